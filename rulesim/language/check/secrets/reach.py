"""Finds the code that some code leads to, and the facts that a node reads."""

from collections.abc import Iterator, Sequence

from rulesim.language.ir import nodes as t
from rulesim.language.ir.model import CheckedModel, Fact
from rulesim.language.ir.types import records_of
from rulesim.language.syntax.nodes import Node, children, walk


def facts_searched(model: CheckedModel, node: Node) -> list[Fact]:
    """Return the fields that a search or a path reads without naming them."""
    match node:
        case t.Nearby():
            return [Fact(each, "pos") for each in records_of(node.item)]
        case t.Route(terrain=terrain):
            read = filter(None, [terrain.through, terrain.cost])
            return [Fact(model.cell, each.name) for each in read]
        case t.Linked(link=link) | t.LinkRoute(link=link):
            return [Fact(link, name) for name in ("", *link.fields)]
    return []


def reached(
    model: CheckedModel, code: Sequence[Node], with_sent: bool = False
) -> Iterator[tuple[Node, bool]]:
    """Yield the nodes of some code, and of the functions and hooks that it runs at any depth.

    Each comes with whether its `self` is that of the code. `with_sent` adds the hooks of the events
    that it sends with no delay.
    """
    waiting, entered = [(code, True)], set[tuple[t.Routine, bool]]()
    for parts, is_own in waiting:
        for node in (each for part in parts for each in walk(part)):
            yield node, is_own
            routines: list[t.Routine] = []
            match node:
                case t.Call(receiver=target):
                    routines = [node.function]
                case t.Raise(target=target):
                    routines = [hook for hook in model.hooks if hook.event is node.type]
                case t.Send(target=target, delay=None) if with_sent:
                    event = node.creation.record
                    routines = [h for h in model.hooks if h.event is event]
                    routines += (r for r, each in model.processes.items() if each.is_run_by(event))
            for routine in routines:
                if (key := (routine, is_own and isinstance(target, t.Self))) not in entered:
                    entered.add(key)
                    waiting.append((children(routine), key[1]))


def reaches_choice(model: CheckedModel, code: Sequence[Node], with_sent: bool = False) -> bool:
    """Return whether some code may come to a `choose`."""
    return any(isinstance(node, t.Choose) for node, _ in reached(model, code, with_sent))
