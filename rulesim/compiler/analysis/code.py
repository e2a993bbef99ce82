"""Enumerates a checked model's code, so that a pass can visit every node of the typed tree."""

from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property
from typing import Any, TypeVar

from rulesim.language.ir import nodes as t
from rulesim.language.ir.model import CheckedModel
from rulesim.language.ir.types import Entity
from rulesim.language.syntax.nodes import Node, children, walk

N = TypeVar("N", bound=Node)

# Each comparison as it reads with its sides swapped.
MIRRORED = {"<": ">", "<=": ">=", "==": "==", ">": "<", ">=": "<="}


class ModelCode:
    """Every node of one model, from its routines, its defaults and the functions that they call."""

    def __init__(self, model: CheckedModel) -> None:
        self.model = model
        self._by_class: dict[type, list[Any]] = {}

    @property
    def observers(self) -> list[t.Routine]:
        """The routines that only read the world: metrics, invariants, stops, `show` and `wants`."""
        model = self.model
        final_pools = (pool.routine for pool in model.final_pools)
        watching = [*model.metrics, *final_pools, *model.invariants, *model.stops, *model.shows]
        return [*watching, *(player.wants for player in model.players)]

    @property
    def actors(self) -> list[t.Routine]:
        """The routines that run while the world changes: rules, hooks, listeners, setups, tests."""
        model = self.model
        deciding = (each for player in model.players for each in player.at_decisions)
        return [*model.rules, *model.hooks_and_listeners, *model.setups, *model.tests, *deciding]

    @cached_property
    def defaults(self) -> list[Node]:
        """The code outside any routine.

        That is the values of vars and consts, the defaults and folds of fields, and the behaviors
        that each kind is born with.
        """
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
        """Every node, parents before their children. A function that nothing calls is left out."""
        roots = [root for each in (*self.actors, *self.observers) for root in children(each)]
        return list(reached_nodes([*roots, *self.defaults]))

    @cached_property
    def in_tests(self) -> set[Node]:
        """The nodes of `test` blocks, where events are delivered after every statement."""
        return {node for test in self.model.tests for part in test.body for node in walk(part)}

    def all(self, category: type[N]) -> list[N]:
        """Return every node of that class."""
        if category not in self._by_class:
            self._by_class[category] = [each for each in self.nodes if isinstance(each, category)]
        return self._by_class[category]

    @cached_property
    def _loops(self) -> list[t.Query | t.For]:
        return [node for node in self.nodes if isinstance(node, t.Query | t.For)]

    def loops(self) -> Iterator[tuple[t.Query | t.For, list[Node]]]:
        """Yield each query and `for`, with the code that runs for each of its items."""
        for node in self._loops:
            if isinstance(node, t.Query):
                per_item = (
                    node.loop.where,
                    node.value,
                    None if node.op == "quantile" else node.extra,
                    *node.order,
                )
                yield node, [part for part in per_item if part]
            else:
                yield node, [*filter(None, [node.loop.where]), *node.order, *node.body]


def reached_from(routine: t.Routine) -> Iterator[Node]:
    """Yield a routine's own nodes, and those of the functions that it calls at any depth."""
    return reached_nodes(children(routine))


def reached_nodes(code: Iterable[Node]) -> Iterator[Node]:
    """Yield all the nodes of some code, and those of the functions that it calls at any depth."""
    roots, called = list(code), set[t.Function]()
    for root in roots:
        for node in walk(root):
            yield node
            if isinstance(node, t.Call) and node.function not in called:
                called.add(node.function)
                roots += node.function.body


def chained(op: str, condition: t.Expr | None) -> list[t.Expr]:
    """Return the parts of `a and b and c`, or with "or" of `a or b or c`, in evaluation order."""
    if isinstance(condition, t.Binary) and condition.op == op:
        return [*chained(op, condition.left), *chained(op, condition.right)]
    return [condition] if condition else []


def is_whole_kind(source: t.Source) -> bool:
    """Return whether a loop's source is all the entities of a kind or a component."""
    return type(source) is t.Source and isinstance(source.item, Entity)


def structure_of(code: object, locals: dict[t.Local, int] | None = None) -> Hashable:
    """Return a hashable form of a tree, which is equal for equal code wherever it is written.

    If `locals` is given, it is used to number the locals, so that two trees also compare equal when
    they differ only in their locals.
    """
    if isinstance(code, t.Local) and locals is not None:
        return code.type, locals.setdefault(code, len(locals))
    if isinstance(code, Node):
        parts = (part for name, part in vars(code).items() if name not in ("span", "place"))
        return type(code), *(structure_of(part, locals) for part in parts)
    if isinstance(code, list):
        return tuple(structure_of(part, locals) for part in code)
    # As numbers, 1, 1.0 and true would be equal.
    return repr(code) if isinstance(code, int | float) else code
