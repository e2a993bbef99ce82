"""All the code of a model, wherever it stands."""

from collections.abc import Iterator
from functools import cached_property
from typing import TypeVar

from rulesim.language.ir import nodes as t
from rulesim.language.ir.model import CheckedModel
from rulesim.language.syntax.nodes import Node, children, walk

N = TypeVar("N", bound=Node)


class Code:
    def __init__(self, model: CheckedModel) -> None:
        self.model = model

    @property
    def observers(self) -> list[t.Routine]:
        """What only looks at the world."""
        model = self.model
        return [*model.metrics, *model.invariants, *model.stops, *model.shows]

    @property
    def actors(self) -> list[t.Routine]:
        model = self.model
        return [*model.rules, *model.hooks, *model.setups, *model.tests]

    @cached_property
    def defaults(self) -> list[Node]:
        """What is worked out for a new world, entity, behavior or event, and the folds."""
        model = self.model
        records = (*model.kinds, *model.behaviors, *model.events)
        fields = dict.fromkeys(field for record in records for field in record.fields.values())
        return [
            *(each.value for each in model.globals.values() if each.value and each.word != "param"),
            *(field.default for field in fields if field.default),
            *(field.fold.value for field in fields if field.fold),
            *(creation for kind in model.kinds for creation in kind.behaviors),
        ]

    @cached_property
    def nodes(self) -> list[Node]:
        """Parents come before their children. A function that nothing calls is left out."""
        roots = [root for each in (*self.actors, *self.observers) for root in children(each)]
        roots += self.defaults
        found, called = list[Node](), set[t.Function]()
        for root in roots:
            for node in walk(root):
                found.append(node)
                if isinstance(node, t.Call) and node.function not in called:
                    called.add(node.function)
                    roots += node.function.body
        return found

    def all(self, category: type[N]) -> list[N]:
        return [node for node in self.nodes if isinstance(node, category)]

    def loops(self) -> Iterator[tuple[t.Query | t.For, list[Node]]]:
        """Each, with the code that runs for each of its items."""
        for node in self.nodes:
            if isinstance(node, t.Query):
                each = (node.loop.where, node.value, None if node.op == "quantile" else node.extra)
                yield node, [part for part in each if part]
            elif isinstance(node, t.For):
                yield node, [*filter(None, [node.loop.where]), *node.order, *node.body]


def reached_from(routine: t.Routine) -> Iterator[Node]:
    """Its own nodes, and those of the functions that it calls."""
    roots, called = list(children(routine)), set[t.Function]()
    for root in roots:
        for node in walk(root):
            yield node
            if isinstance(node, t.Call) and node.function not in called:
                called.add(node.function)
                roots += node.function.body
