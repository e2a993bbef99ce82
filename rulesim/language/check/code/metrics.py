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

MAX_INDEXES = 2


def check_metric(declaration: s.Watch, scope: Scope) -> tuple[list[t.Local], t.Expr]:
    """Return a metric's indexes, and the expression of its value."""
    indexes = []
    for index in declaration.indexes:
        assert isinstance(index.value, s.Name)
        is_enum = isinstance(scope.model.types.get(index.value.text), Enum)
        over = scope.context.named(index.value, Enum if is_enum else Entity)
        indexes.append(scope.declare(index.name, over))
    for extra in declaration.indexes[MAX_INDEXES:]:
        raise mistake(Code.LIMIT, "a metric has at most two indexes", extra.span)
    value = known(scope.check(declaration.value))
    if types.required(value.type) not in (INT, FLOAT, BOOL):
        message = f"a metric is a number, and this is {described(value.type)}"
        raise mistake(Code.MISMATCH, message, value.span)
    scope.routine.may_be_never = _may_be_never(value)
    for node in s.walk(value):
        if isinstance(node, t.Query | t.BuiltinCall | t.Call | t.Compose):
            for part in filter(_may_be_never, s.children(node)):
                message = "`never` cannot be given to a function, a query or a list"
                help = "work with the optional values, and end the metric with `else never`"
                raise mistake(Code.MISPLACED, message, part.span, help=help)
    return indexes, value


def _may_be_never(node: s.Node) -> bool:
    """Return whether `never` can reach an expression's value, also through another metric."""
    if isinstance(node, t.Expr) and types.required(node.type) in (BOOL, INT):
        return False
    if isinstance(node, t.Never) or (isinstance(node, t.Call) and node.function.may_be_never):
        return True
    return any(map(_may_be_never, s.children(node)))


def may_read_metrics(scope: Scope) -> bool:
    """Return whether this code only watches the run, so that it may use metrics and `never`."""
    return isinstance(scope.routine, Watch | Test) or scope.pure == "a metric"


def read_metric(name: s.Name, indexes: list[s.Expr], span: Span, scope: Scope) -> t.Expr | None:
    """Return the call that reads a metric, or None if there is none that this code may read.

    A rule may not read one, so that adding or removing a metric cannot change the run.
    """
    context = scope.context
    declaration = context.linked.declarations.get(("metric", name.text))
    if not (isinstance(declaration, s.Watch) and may_read_metrics(scope)):
        return None
    function = _as_function(declaration, name, scope)
    if len(indexes) != len(function.parameters):
        gaps = ", ".join("…" for _ in function.parameters)
        form = f"{name.text}[{gaps}]" if gaps else name.text
        raise mistake(Code.ARGUMENTS, f"this metric is read as `{form}`", span)
    pairs = zip(indexes, function.parameters, strict=True)
    arguments = [scope.expect(index, parameter.type) for index, parameter in pairs]
    scope.routine.calls.append((function, span))
    context.mention(name, function.span, function.result)
    return t.Call(span, function.result, function, None, arguments, scope.place(function.title))


def _as_function(declaration: s.Watch, name: s.Name, scope: Scope) -> t.Function:
    """Return a metric as a function of its indexes, checking it the first time."""
    made = scope.context.metric_functions
    if name.text not in made:
        if sum(each is None for each in made.values()) > MAX_CALL_DEPTH:
            raise mistake(Code.LIMIT, "too many metrics are built on each other", name.span)
        title, span = f"the metric {name.text}", declaration.name.span
        function = t.Function(title, span, result=types.UNKNOWN)
        made[name.text] = None
        try:
            indexes, value = check_metric(declaration, Scope(scope.context, function, "a metric"))
        finally:
            made[name.text] = function
        function.parameters = indexes
        function.result, function.body = value.type, [t.Return(value.span, value)]
    if not (found := made[name.text]):
        help = "a metric has no memory; keep a running value in a `var`"
        raise mistake(Code.CYCLE, f"`{name.text}` is defined by itself", name.span, help=help)
    if found.result is types.UNKNOWN:
        raise InputError
    return found
