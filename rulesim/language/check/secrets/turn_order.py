"""Finds the facts that depend on the order of a sequential rule's turns.

That order is random, and with `by`, so is the order of ties.
"""

from collections.abc import Iterator

from rulesim.diagnostics import Span
from rulesim.language.check.secrets.reach import facts_searched, reached
from rulesim.language.ir import nodes as t
from rulesim.language.ir.model import CheckedModel, Fact, Rule
from rulesim.language.ir.types import FLOAT, INT, Event, records_of
from rulesim.language.syntax.nodes import Node, children


def facts_left_to_order(model: CheckedModel, rule: Rule) -> Iterator[tuple[Fact, Span]]:
    """Yield each fact that depends on the order of turns, with the place where it is changed.

    Those are what one turn changes and another reads or replaces. A total that turns only add to is
    the same in any order.
    """
    if not (rule.subject and rule.sequential):
        return
    nodes = list(reached(model, children(rule), with_sent=True))
    totals = {node.root for node, _ in nodes if isinstance(node, t.Assign) and _adds(node)}
    read: set[tuple[Fact, bool]] = set()
    for node, is_own in nodes:
        read.update(_accesses(node, is_own) if node not in totals else ())
        read.update((fact, False) for fact in facts_searched(model, node))
    for node, is_own in nodes:
        match node:
            case t.Assign() | t.Pop():
                for fact, is_private in _accesses(t.root_of(node.target), is_own):
                    if (fact, False) in read or (not is_private and (fact, True) in read):
                        yield fact, node.span
            case t.Spawn(creation=made):
                yield from ((Fact(made.record, name), node.span) for name in ("", *made.names))
            case t.Attach(creation=made) | t.Send(creation=made, delay=t.Expr()):
                yield Fact(made.record, ""), node.span
            case t.Send(creation=t.Creation(record=event)) | t.Raise(type=Event() as event):
                # The processes that it begins, or wakes, queue in the order of the turns.
                affected = (p for p in model.processes.values() if p.is_run_by(event))
                yield from ((Fact.of(each), node.span) for each in affected)
            case t.Destroy() | t.Detach():
                gone = getattr(node, "every", None) or node.target.type
                yield from ((Fact(each, ""), node.span) for each in records_of(gone))


def _adds(statement: t.Assign) -> bool:
    return statement.op in ("+", "-") and statement.target.type in (INT, FLOAT)


def _accesses(node: Node, is_own: bool) -> list[tuple[Fact, bool]]:
    """Return the facts that a var or a field names, each with whether it is the turn's own."""
    if isinstance(node, t.GlobalRead):
        return [(Fact(None, node.variable.name), False)]
    if isinstance(node, t.FieldRead):
        is_private = is_own and isinstance(node.owner, t.Self)
        return [(Fact(each, node.field.name), is_private) for each in records_of(node.owner.type)]
    return []
