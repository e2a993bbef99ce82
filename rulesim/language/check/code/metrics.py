"""Checks metrics, and lets other metrics and tests read one as if it were a function."""

import math

from rulesim.diagnostics import Code, InputError, Span
from rulesim.language.check.call_graph import MAX_CALL_DEPTH
from rulesim.language.check.context import input_error
from rulesim.language.check.scope import Scope, known
from rulesim.language.ir import nodes as t
from rulesim.language.ir import types
from rulesim.language.ir.model import Test, Watch
from rulesim.language.ir.types import BOOL, FLOAT, INT, Entity, Enum, described
from rulesim.language.syntax import nodes as s
from rulesim.language.syntax.units import SECONDS

MAX_INDEXES = 2
# The most groups that a metric may have, unless it is pooled. Each costs time in every run.
MOST_GROUPS = 250_000
UNITS = (*SECONDS, "%")


def check_metric(declaration: s.Watch, scope: Scope) -> tuple[list[t.Local], t.Expr]:
    """Return the indexes of a metric that is not pooled, and the expression of its value."""
    indexes = check_indexes(declaration, scope)
    groups = math.prod(len(each.type.values) for each in indexes if isinstance(each.type, Enum))
    help = "make it a pooled metric, with `for … by …`, which computes only the groups that occur"
    check_group_count(declaration, groups, MOST_GROUPS, help)
    return indexes, check_value(declaration, scope)


def check_indexes(declaration: s.Watch, scope: Scope) -> list[t.Local]:
    """Declare a metric's indexes as locals, and return them."""
    indexes = []
    for index in declaration.indexes:
        assert isinstance(index.value, s.Name)
        is_enum = isinstance(scope.model.types.get(index.value.text), Enum)
        over = scope.context.named(index.value, Enum if is_enum else Entity)
        indexes.append(scope.declare(index.name, over))
    if extra := declaration.indexes[MAX_INDEXES:]:
        raise input_error(Code.LIMIT, "a metric can have at most two indexes", extra[0].span)
    return indexes


def check_group_count(declaration: s.Watch, groups: int, most: int, help: str) -> None:
    """Raise if a metric can have more than the `most` groups."""
    if groups > most:
        message = f"`{declaration.name.text}` can have {groups:,} groups, but the limit is {most:,}"
        raise input_error(Code.LIMIT, message, declaration.name.span, help=help)


def check_unit(declaration: s.Watch, value: t.Expr) -> str:
    """Return the unit that a metric is shown in, or "" if it names none."""
    if not (unit := declaration.unit):
        return ""
    if unit.text not in UNITS:
        help = f"the units are {', '.join(UNITS)}"
        raise input_error(Code.UNKNOWN_NAME, f"`{unit.text}` is not a unit", unit.span, help=help)
    if types.required(value.type) is BOOL and unit.text != "%":
        message = f"this metric is a `bool`, so it cannot be shown in `{unit.text}`"
        raise input_error(Code.MISMATCH, message, unit.span)
    return unit.text


def check_value(declaration: s.Watch, scope: Scope) -> t.Expr:
    """Return the expression of a metric's value."""
    value = known(scope.check(declaration.value))
    if types.required(value.type) not in (INT, FLOAT, BOOL):
        message = f"a metric must be a number or a bool, but this is {described(value.type)}"
        raise input_error(Code.MISMATCH, message, value.span)
    scope.routine.may_be_never = _may_be_never(value)
    for node in s.walk(value):
        if isinstance(node, t.Query | t.BuiltinCall | t.Call | t.Compose):
            for part in filter(_may_be_never, s.children(node)):
                message = "`never` cannot be passed to a function or a query, or put in a list"
                help = "use optional values here, and end the metric with `else never`"
                raise input_error(Code.MISPLACED, message, part.span, help=help)
    return value


def _may_be_never(node: s.Node) -> bool:
    """Return whether `never` can reach an expression's value, also through another metric."""
    if isinstance(node, t.Expr) and types.required(node.type) in (BOOL, INT):
        return False
    if isinstance(node, t.Never) or (isinstance(node, t.Call) and node.function.may_be_never):
        return True
    return any(map(_may_be_never, s.children(node)))


def may_read_metrics(scope: Scope) -> bool:
    """Return whether this code only watches the run, so that it may use metrics and `never`."""
    return isinstance(scope.routine, Watch | Test) or scope.pure in ("a metric", "`wants`")


def read_metric(name: s.Name, indexes: list[s.Expr], span: Span, scope: Scope) -> t.Expr | None:
    """Return the call that reads a metric, or None if there is none that this code may read.

    A rule may not read one, so that adding or removing a metric cannot change the run.
    """
    context = scope.context
    declaration = context.linked.declarations.get(("metric", name.text))
    if not (isinstance(declaration, s.Watch) and may_read_metrics(scope)):
        return None
    if declaration.pooling:
        message = f"`{name.text}` is pooled over the seeds, so it has no value within a run"
        help = "write the query itself, as in `mean(x.field for x in …)`, or keep a total in a var"
        raise input_error(Code.MISPLACED, message, span, help=help)
    function = _as_function(declaration, name, scope)
    if len(indexes) != len(function.parameters):
        gaps = ", ".join("…" for _ in function.parameters)
        form = f"{name.text}[{gaps}]" if gaps else name.text
        raise input_error(Code.ARGUMENTS, f"this metric must be written as `{form}`", span)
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
            raise input_error(Code.LIMIT, "too many metrics are built on each other", name.span)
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
        help = "a metric cannot read its earlier value; store a running value in a `var`"
        raise input_error(
            Code.CYCLE, f"`{name.text}` is defined in terms of itself", name.span, help=help
        )
    if found.result is types.UNKNOWN:
        raise InputError
    return found
