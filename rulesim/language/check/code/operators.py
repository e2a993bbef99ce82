"""Checks operators: arithmetic, comparisons, conditions, defaults and `in`."""

import re

from rulesim.diagnostics import Code, InputError, Span
from rulesim.language.check.code.expressions import check_same_type, needs_a_hint
from rulesim.language.check.context import input_error, list_of
from rulesim.language.check.scope import (
    Scope,
    check_expression,
    first_optional,
    held_value,
    known,
    may_be_none,
)
from rulesim.language.ir import nodes as t
from rulesim.language.ir import types
from rulesim.language.ir.types import (
    BOOL,
    DICE,
    FLOAT,
    INT,
    NUMBERS,
    TIMER,
    VEC,
    Enum,
    ListOf,
    PerEnum,
    Record,
    Type,
    described,
)
from rulesim.language.syntax import nodes as s

_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")


@check_expression.register
def _unary(expr: s.Unary, scope: Scope, hint: Type | None) -> t.Expr:
    if expr.op == "not":
        return t.Unary(expr.span, BOOL, "not", scope.expect(expr.operand, BOOL))
    operand = scope.definite(expr.operand)
    if operand.type is DICE:
        return t.Binary(expr.span, DICE, expr.op, t.Constant(expr.span, DICE, "0"), operand)
    if operand.type not in (*NUMBERS, VEC):
        raise input_error(
            Code.MISMATCH,
            f"`{expr.op}` needs a number or a vec, not {described(operand.type)}",
            expr.span,
        )
    if expr.op == "+":
        return operand
    if isinstance(operand, t.Constant) and operand.value > -(2**63):
        return t.Constant(expr.span, operand.type, -operand.value)
    return t.Unary(expr.span, operand.type, "-", operand)


@check_expression.register
def _conditional(expr: s.Conditional, scope: Scope, hint: Type | None) -> t.Expr:
    condition = scope.condition(expr.condition)
    (then, otherwise), shared = check_same_type(scope, [expr.then, expr.otherwise], hint, expr.span)
    return t.Conditional(expr.span, shared, condition, then, otherwise)


@check_expression.register
def _binary(expr: s.Binary, scope: Scope, hint: Type | None) -> t.Expr:
    span, op = expr.span, expr.op
    if op in ("and", "or"):
        left = scope.check(expr.left, BOOL)
        if op == "or" and isinstance(left.type, types.Optional) and left.type.inner is not BOOL:
            help = "write `a else b` for a default, or `exists(a) or …` for a condition"
            raise input_error(
                Code.MISMATCH,
                f"`or` joins two conditions, but its left side is {described(left.type)}",
                span,
                help=help,
            )
        return t.Binary(span, BOOL, op, scope.convert(left, BOOL), scope.expect(expr.right, BOOL))
    if op in _COMPARISONS:
        return _comparison(expr, scope)
    if re.fullmatch("[0-9]{4}-[0-9]{2}-[0-9]{2}", span.text):
        help = (
            "write the time since the scenario's `start`, such as `51d`, or set it in the scenario"
        )
        raise input_error(
            Code.AMBIGUOUS,
            "dates cannot be written in rules: this would be read as a subtraction",
            span,
            help=help,
        )
    if op == "else":
        return _default(expr, scope, hint)
    if op == "in":
        return _membership(expr, scope)
    left = scope.check(expr.left, hint if isinstance(hint, ListOf) else None)
    return arithmetic(scope, span, op, left, expr.right)


def arithmetic(scope: Scope, span: Span, op: str, left: t.Expr, written: s.Expr) -> t.Binary:
    """Check the right operand of an arithmetic operator, and return the operation.

    It applies to numbers, vecs and dice. On a list, `+` and `-` add and remove items.
    """
    hint = left.type
    if isinstance(hint, ListOf) and not isinstance(written, s.Collection):
        hint = hint.item
    right = scope.check(written, hint)
    a, b = known(left).type, known(right).type
    if isinstance(a, ListOf) and op in ("+", "-"):
        return t.Binary(span, a, op, left, right if b == a else scope.convert(right, a.item))
    for side in (left, right):
        if isinstance(side.type, types.Optional):
            raise InputError(may_be_none(side, scope))
    if a in NUMBERS and b in NUMBERS:
        shared = INT if a is b is INT and op != "/" else FLOAT
        return t.Binary(span, shared, op, scope.convert(left, shared), scope.convert(right, shared))
    if {a, b} <= {DICE, INT} and op in ("+", "-"):
        return t.Binary(span, DICE, op, scope.convert(left, DICE), scope.convert(right, DICE))
    if a is b is VEC and op in ("+", "-"):
        return t.Binary(span, VEC, op, left, right)
    if a is VEC and b in NUMBERS and op in ("*", "/"):
        return t.Binary(span, VEC, op, left, scope.convert(right, FLOAT))
    if a in NUMBERS and b is VEC and op == "*":
        return t.Binary(span, VEC, op, scope.convert(left, FLOAT), right)
    help = ""
    if TIMER in (a, b):
        help = "for the time left on a timer, write `.left`"
    elif types.RESOURCE in (a, b):
        help = "use the resource's `.capacity`, `.busy` or `.waiting`"
    elif DICE in (a, b):
        help = "only dice and ints can be added to dice; for a number, write `roll(…)` or `.mean`"
    elif BOOL in (a, b):
        help = "write `int(…)` to count true as 1"
    elif VEC in (a, b):
        help = (
            "a vec can be added to another vec, or multiplied or divided by a number; see also "
            "`dot`"
        )
    raise input_error(
        Code.MISMATCH, f"`{op}` cannot combine {described(a)} and {described(b)}", span, help=help
    )


def _comparison(expr: s.Binary, scope: Scope) -> t.Expr:
    """Check `==`, `<` and the like. Only numbers and enum values have an order."""
    inner = expr.left
    is_bracketed = inner.span.start != expr.span.start
    if isinstance(inner, s.Binary) and inner.op in _COMPARISONS and not is_bracketed:
        fix = f"{inner.span.text} and {inner.right.span.text} {expr.op} {expr.right.span.text}"
        raise input_error(
            Code.SYNTAX,
            "comparisons cannot be chained",
            expr.span,
            help="write two comparisons, joined with `and`",
            fix=fix,
        )
    (left, right), shared = check_same_type(scope, [expr.left, expr.right], None, expr.span)
    if expr.op in ("==", "!="):
        if not _has_equality(shared):
            raise input_error(Code.MISMATCH, f"{described(shared)} cannot be compared", expr.span)
    elif isinstance(shared, types.Optional):
        raise InputError(may_be_none(first_optional([left, right]) or left, scope))
    elif shared not in NUMBERS and not isinstance(shared, Enum):
        advice: dict[Type, str] = {
            VEC: "compare `length(…)`, `.x` or `.y`",
            TIMER: "compare its `.left`",
            DICE: "compare `roll(…)`, or its `.mean`",
        }
        raise input_error(
            Code.MISMATCH,
            f"{described(shared)} cannot be compared with `{expr.op}`",
            expr.span,
            help=advice.get(shared, ""),
        )
    return t.Binary(expr.span, BOOL, expr.op, left, right)


def _has_equality(type: Type) -> bool:
    if isinstance(type, ListOf):
        return not isinstance(type.item, Record)
    if isinstance(type, PerEnum):
        return not isinstance(type.item, ListOf) and _has_equality(type.item)
    return types.required(type) not in (TIMER, types.RESOURCE, types.NONE)


def _default(expr: s.Binary, scope: Scope, hint: Type | None) -> t.Expr:
    """Check `a else b`, which is `b` where `a` is `none`."""
    value = scope.check(expr.left, hint)
    local, held = held_value(value)
    otherwise = known(scope.check(expr.right, held.type))
    if known(value).type is types.NONE:
        return otherwise
    shared = types.common(held.type, otherwise.type)
    if shared is None or isinstance(types.required(shared), types.Event | ListOf | PerEnum):
        message = f"{described(otherwise.type)} cannot be the default for {described(held.type)}"
        help = (
            "`else` applies to everything on each side of it, so write `(a else b)` inside a "
            "longer expression"
        )
        raise input_error(Code.MISMATCH, message, otherwise.span, help=help)
    return t.Unwrap(
        expr.span,
        shared,
        value,
        local,
        scope.convert(held, shared),
        scope.convert(otherwise, shared),
    )


def _membership(expr: s.Binary, scope: Scope) -> t.Expr:
    """Check `value in list`, which becomes an `any` query over the list."""
    span = expr.span
    if isinstance(expr.right, s.Tuple):
        fix = f"[{expr.right.span.text[1:-1]}]"
        raise input_error(
            Code.MISMATCH,
            "`in` needs a list",
            expr.right.span,
            help="write square brackets",
            fix=fix,
        )
    literal = isinstance(expr.right, s.Collection) and not needs_a_hint(expr.left, scope)
    value = known(scope.check(expr.left)) if literal else None
    # A written list has the type that it would have in a variable, if it has one of its own.
    hint = None
    if value and isinstance(expr.right, s.Collection):
        sought = types.required(value.type)
        if isinstance(sought, Enum) or not expr.right.items:
            hint = list_of(sought, span)
    items = scope.definite(expr.right, hint)
    if not isinstance(items.type, ListOf):
        raise input_error(
            Code.MISMATCH,
            f"`in` needs a list, but this is {described(items.type)}",
            expr.right.span,
        )
    item_type = items.type.item
    value = value or known(scope.check(expr.left, item_type))
    shared = types.common(types.required(value.type), item_type)
    if shared is None:
        raise input_error(
            Code.MISMATCH, f"{described(items.type)} cannot hold {described(value.type)}", span
        )
    local, held = held_value(value)
    absent = t.Constant(span, BOOL, False)
    variable = t.Local("", item_type, span)
    item = t.LocalRead(span, item_type, variable)
    equal = t.Binary(span, BOOL, "==", scope.convert(held, shared), scope.convert(item, shared))
    loop = t.Loop(span, variable, t.Items(span, item_type, items), equal)
    found = t.Query(span, BOOL, "any", loop, None, None, "")
    return t.Unwrap(span, BOOL, value, local, found, absent)
