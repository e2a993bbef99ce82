"""Checks what loops run over, and the queries that reduce a loop to one value.

A *source* is what a loop runs over: a kind, a list, a range, or a search such as `near(Wolf, 5)`. A
*query* is a call such as `sum(w.hp for w in Wolf where w.awake)`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from rulesim.diagnostics import Code, InputError, Span
from rulesim.language.check.code.arguments import bind
from rulesim.language.check.code.links import check_linked
from rulesim.language.check.context import input_error, list_of
from rulesim.language.check.scope import Scope, known
from rulesim.language.ir import nodes as t
from rulesim.language.ir import types
from rulesim.language.ir.types import (
    BOOL,
    FLOAT,
    INT,
    NUMBERS,
    VEC,
    Behavior,
    Entity,
    Enum,
    ListOf,
    Named,
    Type,
    described,
)
from rulesim.language.syntax import nodes as s

QUERIES = (
    "count",
    "any",
    "all",
    "pick",
    "first",
    "last",
    "sum",
    "mean",
    "sd",
    "min",
    "max",
    "quantile",
    "lowest",
    "highest",
    "median",
    "shuffled",
    "sample",
)
_DRAWS = ("pick", "shuffled", "sample")
# These queries work on the items themselves, and not on a value for each.
_OF_ITEMS = ("count", "first", "last", *_DRAWS)
# The sources that search the space, with the type of the distance that each takes.
_REACH = {"near": FLOAT, "around": INT, "here": None, "beside": None}
SOURCES = (*_REACH, "range", "attached", "links", "linked")


def type_name(expr: s.Expr, noun: str) -> s.Name:
    """Return an argument that must be the bare name of something, such as a kind."""
    if not isinstance(expr, s.Name):
        raise input_error(Code.MISMATCH, f"expected the name of {noun}", expr.span)
    return expr


def origin(scope: Scope, call: s.Call, at: s.Expr | None) -> t.Expr:
    """Return the position that a search starts from: that of `at`, or else of `self`."""
    scope.context.need_space(call.name.span)
    return scope.position(known(scope.check(at)) if at else scope.self(call.span))


def check_source(expr: s.Expr, scope: Scope) -> t.Source:
    """Check what a loop runs over."""
    if isinstance(expr, s.Name) and not scope.lookup(expr):
        item = scope.model.types.get(expr.text)
        if item is None and not expr.text[0].isupper():
            scope.definite(expr)
        item = scope.context.named(expr, Named if item else Entity)
        if not isinstance(item, Entity | Enum):
            help = f"write `attached(e, {item})`" if isinstance(item, Behavior) else ""
            raise input_error(Code.MISMATCH, f"cannot loop over `{item}`", expr.span, help=help)
        return t.Source(expr.span, item)
    if isinstance(expr, s.Call) and not expr.receiver and not scope.context.function(expr.name):
        if expr.name.text in _REACH:
            return _nearby(expr, scope)
        if expr.name.text in ("links", "linked"):
            return check_linked(expr, scope)
        if expr.name.text == "attached":
            return attached(expr, scope)
        if expr.name.text == "range":
            ends = bind(expr, ["start", "stop"] if len(expr.arguments) > 1 else ["stop"])
            start = (
                scope.expect(ends["start"], INT)
                if "start" in ends
                else t.Constant(expr.span, INT, 0)
            )
            return t.Range(expr.span, INT, start, scope.expect(ends["stop"], INT))
    items = scope.definite(expr)
    if not isinstance(items.type, ListOf):
        help = f"write `range({expr.span.brief})`" if items.type is INT else ""
        raise input_error(
            Code.MISMATCH, f"cannot loop over {described(items.type)}", expr.span, help=help
        )
    return t.Items(expr.span, items.type.item, items)


def attached(call: s.Call, scope: Scope) -> t.Attached:
    """Check the arguments of `attached` or `has`, which look at an entity's behaviors."""
    given = bind(call, ["entity", "behavior"] if len(call.arguments) != 1 else ["behavior"])
    behavior = scope.context.named(type_name(given["behavior"], "a behavior"), Behavior)
    owner, entity = scope.entity(given.get("entity"), call.span)
    if behavior.host and not behavior.fits(entity) and not any(map(behavior.fits, entity.kinds)):
        raise input_error(
            Code.MISMATCH,
            f"`{entity}` cannot carry `{behavior}`, which is for `{behavior.host}`",
            call.span,
        )
    return t.Attached(call.span, behavior, owner)


def placed_kind(scope: Scope, expr: s.Expr) -> Entity:
    """Return the kind that an argument names, which must have a position."""
    entity = scope.context.named(type_name(expr, "a kind"), Entity)
    scope.position(t.Self(expr.span, entity))
    return entity


def _nearby(call: s.Call, scope: Scope) -> t.Source:
    """Check `near`, `around`, `here` or `beside`."""
    form = call.name.text
    reach_type = _REACH[form]
    given = bind(call, ["kind", "reach"] if reach_type else ["kind"], ["at"])
    entity = placed_kind(scope, given["kind"])
    reach = scope.expect(given["reach"], reach_type) if reach_type else None
    centre = origin(scope, call, given.get("at"))
    scope.model.uses_cells |= form != "near"
    return t.Nearby(call.span, entity, form, centre, reach)


@contextmanager
def looping(scope: Scope, variable: s.Name, over: s.Expr, where: s.Expr | None) -> Iterator[t.Loop]:
    """Check the head of a loop, and keep its variable in scope for the length of the block."""
    source = t.Source(over.span, types.UNKNOWN)
    with scope.context.recovering():
        source = check_source(over, scope)
    with scope.block():
        local = scope.declare(variable, source.item)
        if isinstance(source, t.Linked):
            scope.followed[local] = source
        yield t.Loop(over.span, local, source, scope.condition(where) if where else None)


def check_order(keys: list[s.Expr], scope: Scope) -> list[t.Expr]:
    """Check the keys after `by`."""
    checked = []
    for key in keys:
        with scope.context.recovering(), scope.without_effects("a sort order"):
            value = scope.definite(key)
            if value.type not in (*NUMBERS, BOOL) and not isinstance(value.type, Enum):
                raise input_error(
                    Code.MISMATCH, f"cannot sort by {described(value.type)}", key.span
                )
            checked.append(value)
    return checked


def is_query(call: s.Call) -> bool:
    """Return whether a call is a query. `min` and `max` of several arguments are not."""
    return call.name.text in QUERIES and (
        call.name.text not in ("min", "max") or len(call.arguments) == 1
    )


def check_query(call: s.Call, scope: Scope) -> t.Expr:
    """Check a query: `op(value for x in source where …)`, `op(x in source)` or `op(source)`."""
    op = call.name.text
    for argument in call.arguments:
        _refuse_order(op, argument.value)
    written, second = _query_argument(call)
    query = (
        written
        if isinstance(written, s.Comprehension)
        else s.Comprehension(written.span, written, None, None, None, None)
    )
    value: s.Expr | None = query.value
    variable, over = query.variable, query.source
    if variable is None or over is None:
        match query.value:
            case s.Binary(left=s.Name() as variable, op="in", right=over):
                value = None
            case _:
                variable, over, value = s.Name(query.span, "this item"), query.value, None
                if query.where or query.weight or query.order:
                    clause = "where" if query.where or query.weight else "by"
                    help = f"write `{op}(x in {over.span.brief} {clause} x.…)`"
                    raise input_error(
                        Code.ARGUMENTS, "this query needs a name for its item", over.span, help=help
                    )
    if op == "choose":
        op = "highest" if value else "pick"
        if value and query.weight:
            message = "`choose` takes either a value for each item or a `weight`, but not both"
            raise input_error(Code.ARGUMENTS, message, query.weight.span)
    if query.weight and op not in _DRAWS:
        message = "only `pick`, `sample` and `shuffled` take a `weight`"
        raise input_error(Code.ARGUMENTS, message, query.weight.span)
    if value and op in _OF_ITEMS:
        help = f"write `{op}({variable.text} in {over.span.brief} where …)`"
        raise input_error(
            Code.ARGUMENTS,
            f"`{op}` works on the items themselves, so it takes no value before `for`",
            value.span,
            help=help,
        )
    with scope.without_effects("a query"):
        extra = scope.expect(second, FLOAT) if second and op == "quantile" else None
        size = scope.expect(second, INT) if second and op == "sample" else None
        place = scope.place(op)
        with looping(scope, variable, over, query.where) as loop:
            if query.weight:
                extra = scope.expect(query.weight, FLOAT)
            order = check_order(query.order, scope)
            item = t.LocalRead(over.span, loop.variable.type, loop.variable)
            checked = known(scope.check(value) if value else item)
    if op in ("shuffled", "sample"):
        drawn = list_of(loop.source.item, call.span)
        return t.Query(call.span, drawn, "sample", loop, None, extra, place, size=size)
    if op in _OF_ITEMS or (op in ("any", "all") and not value and checked.type is not BOOL):
        found = t.Query(
            call.span, _result_of_items(op, loop, extra), op, loop, None, extra, place, order=order
        )
        if extra and not isinstance(loop.source, t.Nearby | t.Attached | t.Linked):
            again = replace(loop, source=replace(loop.source))
            found.heaviest = t.Query(call.span, FLOAT, "heaviest", again, extra, None, "")
        return found
    result = _result_of_values(op, checked, known(item).type, call.name.text)
    if op == "median":
        op, extra = "quantile", t.Constant(call.span, FLOAT, 0.5)
    if op in ("any", "all") and not value and query.where:
        return t.Query(call.span, result, op, loop, None, extra, place)
    return t.Query(call.span, result, op, loop, checked, extra, place)


def check_choice(call: s.Call, scope: Scope) -> t.Expr:
    """Check `choose`, which has the forms of `pick` and of `highest`, and may take `optional`."""
    if scope.pure and not scope.allows_choice:
        help = "move it to a statement in a rule, such as `let x = choose(…)`"
        raise input_error(Code.EFFECT, f"{scope.pure} cannot use `choose`", call.span, help=help)
    flags = [each for each in call.arguments if each.name and each.name.text == "optional"]
    if flags[1:]:
        raise input_error(Code.ARGUMENTS, "`optional` is given twice", flags[1].span)
    others = [each for each in call.arguments if each not in flags]
    habit = check_query(replace(call, arguments=others), scope)
    scope.effect(call.span)
    scope.routine.choices.append(call.span)
    if not flags:
        return t.Choose(call.span, habit.type, habit, None)
    return t.Choose(call.span, types.optional(habit.type), habit, scope.condition(flags[0].value))


def _refuse_order(op: str, argument: s.Expr) -> None:
    """Raise if the argument of a query has a `by` that the query does not take."""
    if isinstance(argument, s.Comprehension) and argument.order and op not in ("first", "last"):
        help = "use `by` with `first` or `last`, or make a sorted list with `[x for x in … by …]`"
        raise input_error(
            Code.ARGUMENTS, f"`{op}` takes no `by`", argument.order[0].span, help=help
        )


def check_listing(query: s.Comprehension, span: Span, scope: Scope, hint: Type | None) -> t.Expr:
    """Check the list comprehension `[value for x in source where … by …]`."""
    if not (query.variable and query.source) or query.weight:
        help = "write `[x for x in SOURCE where … by …]`"
        raise input_error(
            Code.SYNTAX, "this is neither a list of values nor a query", span, help=help
        )
    wanted = hint.item if isinstance(hint, ListOf) else None
    with (
        scope.without_effects("a query"),
        looping(scope, query.variable, query.source, query.where) as loop,
    ):
        value = known(scope.check(query.value, wanted))
        item = (
            wanted
            if wanted and types.converts(types.required(value.type), wanted)
            else types.required(value.type)
        )
        value = scope.convert(
            value, types.optional(item) if isinstance(value.type, types.Optional) else item
        )
        order = check_order(query.order, scope)
    return t.Query(span, list_of(item, span), "list", loop, value, None, "", order=order)


def _query_argument(call: s.Call) -> tuple[s.Expr, s.Expr | None]:
    """Return what a query runs over, and the second argument of `quantile` or `sample`."""
    op = call.name.text
    values = [argument.value for argument in call.arguments]
    if op == "quantile" and len(values) == 2:
        share_first = isinstance(values[1], s.Comprehension) or isinstance(values[0], s.Literal)
        return (values[1], values[0]) if share_first else (values[0], values[1])
    if op == "sample" and len(values) == 2:
        return values[0], values[1]
    second = {"quantile": ", 90%", "sample": ", 3"}.get(op, "")
    if second or len(values) != 1 or call.arguments[0].name:
        is_of_items = op in (*_OF_ITEMS, "any", "all", "choose")
        inside = "x in Kind where …" if is_of_items else "x.field for x in Kind"
        help = f"write `{op}({inside}{second})`"
        raise input_error(Code.ARGUMENTS, f"`{op}` takes one query", call.span, help=help)
    return values[0], None


def _result_of_items(op: str, loop: t.Loop, weight: t.Expr | None) -> Type:
    """Return the type of a query about items, such as `count` or `pick`."""
    if op in ("count", "any", "all"):
        return INT if op == "count" else BOOL
    item = loop.source.item
    always_one = (
        type(loop.source) is t.Source and isinstance(item, Enum) and not (loop.where or weight)
    )
    return item if always_one else types.optional(item)


def _result_of_values(op: str, value: t.Expr, item: Type, name: str) -> Type:
    """Return the type of a query about values, such as `sum`, or raise if they do not suit it."""
    given = types.required(value.type)
    ordered = given in NUMBERS or isinstance(given, Enum)
    if op in ("any", "all") and given is BOOL:
        return BOOL
    if op in ("sum", "mean") and given in (*NUMBERS, VEC):
        return given if op == "sum" else types.optional(VEC if given is VEC else FLOAT)
    if op in ("min", "max") and ordered:
        return types.optional(given)
    if op in ("lowest", "highest") and ordered:
        return types.optional(item)
    if op in ("quantile", "median", "sd") and given in NUMBERS:
        return types.optional(FLOAT)
    if given is types.UNKNOWN:
        raise InputError
    help = ""
    if isinstance(given, Entity):
        help = f"say which field to use, as in `{name}(x.field for x in …)`"
    elif given is BOOL:
        help = "write `count(x in … where …)`, or `int(…)` to count true as 1"
    wanted = "conditions" if op in ("any", "all") else "numbers"
    raise input_error(
        Code.MISMATCH,
        f"`{name}` needs {wanted}, but this is {described(given)}",
        value.span,
        help=help,
    )
