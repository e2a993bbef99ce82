"""Checks metrics, and lets other metrics and tests read one as if it were a function."""

from rulesim.diagnostics import Code, InputError, Span
from rulesim.language.check.call_graph import MAX_CALL_DEPTH
from rulesim.language.check.context import mistake
from rulesim.language.check.scope import Scope, known
from rulesim.language.ir import nodes as t
from rulesim.language.ir import types
from rulesim.language.ir.model import Test, Watch
from rulesim.language.ir.types import BOOL, FLOAT, INT, Entity, Enum, described
from rulesim.language.syntax import nodes as s


def check_metric(declaration: s.Watch, scope: Scope) -> tuple[t.Local | None, t.Expr]:
    """Its variable, if it has one, and its value."""
    variable = None
    if declaration.variable and declaration.source:
        found = scope.model.types.get(declaration.source.text)
        over = found if isinstance(found, Enum) else scope.context.named(declaration.source, Entity)
        variable = scope.declare(declaration.variable, over)
    value = known(scope.check(declaration.value))
    if types.required(value.type) not in (INT, FLOAT, BOOL):
        message = f"a metric is a number, and this is {described(value.type)}"
        raise mistake(Code.MISMATCH, message, value.span)
    return variable, value


def read_metric(name: s.Name, index: s.Expr | None, span: Span, scope: Scope) -> t.Expr | None:
    """None where there is no such metric, or where a rule asks: a metric cannot change the run."""
    context = scope.context
    declaration = context.linked.declarations.get(("metric", name.text))
    may_read = isinstance(scope.routine, Watch | Test) or scope.pure == "a metric"
    if not (isinstance(declaration, s.Watch) and may_read):
        return None
    function = _as_function(declaration, name, scope)
    if bool(index) != bool(function.parameters):
        form = f"{name.text}[…]" if function.parameters else name.text
        raise mistake(Code.ARGUMENTS, f"this metric is read as `{form}`", span)
    arguments = [scope.expect(index, function.parameters[0].type)] if index else []
    scope.routine.calls.append((function, span))
    context.mention(name, function.span, function.result)
    return t.Call(span, function.result, function, None, arguments, scope.place(function.title))


def _as_function(declaration: s.Watch, name: s.Name, scope: Scope) -> t.Function:
    made = scope.context.metric_functions
    if name.text not in made:
        if sum(each is None for each in made.values()) > MAX_CALL_DEPTH:
            raise mistake(Code.LIMIT, "too many metrics are built on each other", name.span)
        title, span = f"the metric {name.text}", declaration.name.span
        function = t.Function(title, span, result=types.UNKNOWN)
        made[name.text] = None
        try:
            variable, value = check_metric(declaration, Scope(scope.context, function, "a metric"))
        finally:
            made[name.text] = function
        function.parameters = [variable] if variable else []
        function.result, function.body = value.type, [t.Return(value.span, value)]
    if not (found := made[name.text]):
        help = "a metric has no memory; keep a running value in a `var`"
        raise mistake(Code.CYCLE, f"`{name.text}` is defined by itself", name.span, help=help)
    if found.result is types.UNKNOWN:
        raise InputError
    return found
