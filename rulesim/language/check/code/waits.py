"""Checks `wait`, `wait for` and `using`, with which a hook or a `setup` becomes a process.

`check/processes.py` checks where they stand, once all the calls are known.
"""

from rulesim.diagnostics import Code, Span
from rulesim.language.check.code.commands import check_receiver
from rulesim.language.check.code.queries import check_order
from rulesim.language.check.code.statements import check_block, check_statement
from rulesim.language.check.context import input_error
from rulesim.language.check.scope import Scope, check_expression
from rulesim.language.ir import nodes as t
from rulesim.language.ir import types
from rulesim.language.ir.types import FLOAT, RESOURCE, UNKNOWN, Event, Type, described
from rulesim.language.syntax import nodes as s


def _note_wait(scope: Scope, span: Span) -> None:
    scope.effect(span)
    scope.routine.wait = scope.routine.wait or span


def _time_limit(written: s.Expr | None, scope: Scope) -> t.Expr | None:
    """Check a `within`. It may be optional, and `none` is no limit."""
    if not written:
        return None
    limit = scope.check(written, FLOAT)
    may_be_none = isinstance(limit.type, types.Optional) or limit.type is types.NONE
    return scope.convert(limit, types.optional(FLOAT) if may_be_none else FLOAT)


@check_statement.register
def _wait(statement: s.Wait, scope: Scope) -> t.Statement:
    _note_wait(scope, statement.span)
    written = statement.duration
    name = written.text if isinstance(written, s.Name) and not scope.lookup(written) else ""
    if isinstance(scope.model.types.get(name), Event):
        message = f"`{name}` is an event, not a duration"
        raise input_error(
            Code.MISMATCH,
            message,
            written.span,
            help="to wait for the event, add `for`",
            fix=f"for {name}",
        )
    return t.Wait(statement.span, scope.expect(written, FLOAT))


@check_expression.register
def _wait_for(expr: s.WaitFor, scope: Scope, hint: Type | None) -> t.Expr:
    _note_wait(scope, expr.span)
    if expr.event.text not in scope.model.types and (value := scope.lookup(expr.event)):
        help = f"write `wait {expr.event.text}` for a duration, or `using` for a resource"
        message = f"`wait for` takes an event, but this is {described(value.type)}"
        raise input_error(Code.MISMATCH, message, expr.event.span, help=help)
    event = scope.context.named(expr.event, Event)
    event.awaited = event.awaited or expr.span
    target = None
    if event.receivers:
        if not (scope.routine.subject or scope.has_lost_subject):
            message = (
                f"`{event}` is for `{event.receivers[0]}`, but this code does not run for an entity"
            )
            help = f"wait for it in a hook or a function that is `for {event.receivers[0]}`"
            raise input_error(Code.MISPLACED, message, expr.span, help=help)
        target, entity = scope.entity(None, expr.span)
        check_receiver(event, entity, expr.span, "for")
    within = _time_limit(expr.within, scope)
    with scope.block():
        variable = scope.declare(expr.variable, event) if expr.variable else None
        errors = len(scope.context.errors)
        where = scope.condition(expr.where) if expr.where else None
    for each in [] if variable else scope.context.errors[errors:]:
        if each.code is Code.UNKNOWN_NAME and not each.fix:
            each.help = (
                f"to use the event's fields in this `where`, give it a name: `wait for {event} as "
                "e where e.…`"
            )
    type = types.optional(event) if within else event
    return t.WaitFor(expr.span, type, event, target, variable, where, within)


@check_statement.register
def _using(statement: s.Using, scope: Scope) -> t.Statement:
    span = statement.span
    last = statement.within or [statement.resource, *(statement.order or [])][-1]
    heading = Span(span.source, span.start, span.source.text.index(":", last.span.end))
    resource: t.Expr = t.Constant(statement.resource.span, UNKNOWN, None)
    with scope.context.recovering():
        resource = scope.definite(statement.resource)
        if resource.type is not RESOURCE:
            message = f"`using` takes a resource, but this is {described(resource.type)}"
            help = "declare one with its capacity, as in `var nurses: resource = 2`"
            if types.holds_resources(resource.type):
                help = f"say which one, as in `{resource.span.brief}[…]`"
            raise input_error(Code.MISMATCH, message, resource.span, help=help)
    order = check_order(statement.order or [], scope)
    within = _time_limit(statement.within, scope)
    checked = t.Using(span, heading, resource, order, within, [], [])
    _note_wait(scope, heading)
    checked.body = check_block(statement.body, scope)
    checked.otherwise = check_block(statement.otherwise or [], scope)
    if statement.otherwise and not within:
        message = "this `using` has no time limit, so its `else` would never run"
        help = "add a time limit, as in `within 10min`"
        raise input_error(Code.MISPLACED, message, heading, help=help)
    return checked
