"""Warnings: what is allowed, and is probably not what was meant."""

from collections.abc import Iterator
from itertools import pairwise

from rulesim.diagnostics import Code, Diagnostic
from rulesim.language.ir import nodes as t
from rulesim.language.ir.model import CheckedModel, Rule
from rulesim.language.ir.types import Behavior, Event
from rulesim.language.syntax import nodes as s
from rulesim.locations import RULES


def unused(model: CheckedModel, also_used: set[object]) -> list[Diagnostic]:
    """`also_used` are the behaviors that a scenario attaches. The library is not held to this."""
    used = model.used | also_used
    found = [
        Diagnostic(
            Code.UNUSED,
            f"nothing reads the param `{param.name}`",
            param.span,
            help="use it, or remove it",
        )
        for param in model.params.values()
        if param not in used
    ]
    found += [
        Diagnostic(
            Code.UNUSED,
            f"nothing attaches the behavior `{behavior}`",
            behavior.span,
            help="`attach` it, or name it after `with` or in a scenario",
        )
        for behavior in model.behaviors
        if behavior not in used
    ]
    found += [
        Diagnostic(
            Code.UNUSED,
            f"nothing raises or sends `{hook.event}`, so this hook never runs",
            hook.span,
        )
        for hook in model.hooks
        if hook.event not in used
    ]
    return [w for w in found if w.span and not w.span.source.path.is_relative_to(RULES / "std")]


def races(rule: Rule) -> Iterator[Diagnostic]:
    """In a plain rule all entities decide at once, from the same old values."""
    yield from _stale_reads(rule.body)
    for statement in (node for top in rule.body for node in s.walk(top)):
        if isinstance(statement, t.Assign):
            yield from _lost_update(statement)
        elif isinstance(statement, t.For | t.Branch):
            yield from _stale_reads(statement.body)
        elif isinstance(statement, t.If):
            for branch in statement.branches:
                yield from _contested(branch)


def _is_shared(target: t.Expr) -> bool:
    while isinstance(target, t.Part | t.Index):
        target = target.owner
    if isinstance(target, t.FieldRead):
        return not isinstance(target.owner, t.Self) and not isinstance(
            target.owner.type, Event | Behavior
        )
    return isinstance(target, t.GlobalRead)


def _is_own(target: t.Expr) -> bool:
    return not _is_shared(target) and any(isinstance(node, t.Self) for node in s.walk(target))


def _reads(expr: t.Expr | None, target: t.Expr) -> bool:
    return expr is not None and any(node.span.brief == target.span.brief for node in s.walk(expr))


def _lost_update(assign: t.Assign) -> Iterator[Diagnostic]:
    if assign.op == "=" and _is_shared(assign.target) and _reads(assign.value, assign.target):
        yield Diagnostic(
            Code.LOST_UPDATE,
            f"when two entities do this to `{assign.target.span.brief}` at once, only the "
            "last counts",
            assign.span,
            help="write `+=` or `-=`, which add up, or make the rule `sequential`",
        )


def _stale_reads(body: list[t.Statement]) -> Iterator[Diagnostic]:
    for write, after in pairwise(body):
        if isinstance(write, t.Assign) and _is_shared(write.target) and isinstance(after, t.If):
            condition = after.branches[0].condition
            if _reads(condition, write.target):
                yield Diagnostic(
                    Code.LOST_UPDATE,
                    f"this still sees the old `{write.target.span.brief}`",
                    condition.span,
                    related=[(write.span, "a plain rule does this only when it ends")],
                    help="make the rule `sequential`, or test it in a later rule",
                )


def _contested(branch: t.Branch) -> Iterator[Diagnostic]:
    gains = any(isinstance(each, t.Assign) and _is_own(each.target) for each in branch.body)
    taken: list[s.Node] = [branch.condition] if isinstance(branch.condition, t.Vacant) else []
    for statement in branch.body:
        match statement:
            case t.Destroy(target=t.LocalRead(local=local)) if local is branch.variable:
                taken.append(statement)
            case t.Assign(target=target) if _is_shared(target):
                tested = _reads(branch.condition, target) or _reads(branch.where, target)
                if tested and not isinstance(target, t.GlobalRead):
                    taken.append(statement)
    if gains and taken:
        yield Diagnostic(
            Code.CONTESTED,
            "two entities could both take this, since a plain rule acts on all at once",
            taken[0].span,
            help="make the rule `sequential`, so that they take turns",
        )
