"""Warns of code whose result depends on `dt`, the length of a tick."""

from collections.abc import Iterator

from rulesim.diagnostics import Code, Diagnostic
from rulesim.language.ir import nodes as t
from rulesim.language.ir.model import CheckedModel
from rulesim.language.syntax.nodes import children, walk


def tied_to_ticks(model: CheckedModel) -> Iterator[Diagnostic]:
    """Yield warnings of `chance(rate * dt)`, `now mod x == 0`, and a `cancel` with no effect."""
    for routine in (*model.rules, *model.hooks, *model.functions.values()):
        for node in (node for root in children(routine) for node in walk(root)):
            match node:
                case t.BuiltinCall(arguments=[odds]) if node.builtin.name == "chance":
                    if _is_scaled_by_time(odds):
                        yield _not_a_rate(node, odds)
                case t.Binary(
                    op="==",
                    left=t.Binary(op="mod", left=t.Clock(name="now"), right=interval),
                    right=t.Constant(value=0),
                ):
                    yield Diagnostic(
                        Code.TIED_TO_TICKS,
                        "this can miss most of the intended times, because `now` is a float that "
                        "advances in steps of `dt`",
                        node.span,
                        help=f"write a rule with `every {interval.span.brief}`",
                    )
    for event in model.events:
        if event.cancelled and not (event.waits or model.begins_processes(event)):
            message = f"nothing sends `{event}` with `after`, so there is nothing to cancel"
            yield Diagnostic(Code.UNUSED, message, event.cancelled)


def _is_step(expr: t.Expr) -> bool:
    return isinstance(expr, t.Clock) and expr.name in ("dt", "elapsed")


def _is_scaled_by_time(expr: t.Expr) -> bool:
    if isinstance(expr, t.Binary) and expr.op in "*/":
        return _is_scaled_by_time(expr.left) or (expr.op == "*" and _is_scaled_by_time(expr.right))
    return _is_step(expr)


def _not_a_rate(call: t.BuiltinCall, odds: t.Expr) -> Diagnostic:
    """Return the warning for `chance(rate * dt)`, with the `happens(rate)` to write instead."""
    rate = "rate"
    match odds:
        case t.Binary(op="*") if _is_step(odds.right) or _is_step(odds.left):
            rate = (odds.left if _is_step(odds.right) else odds.right).span.brief
        case t.Binary(op="/") if _is_step(odds.left):
            rate = "1" + odds.span.brief.removeprefix(odds.left.span.brief)
    return Diagnostic(
        Code.TIED_TO_TICKS,
        "a rate multiplied by a time step only approximates a probability, so the result depends "
        "on `dt`",
        call.span,
        help=f"write `happens({rate})`",
    )
