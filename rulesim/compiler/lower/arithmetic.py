"""Lowers operators and conversions, with the checks that make both engines fail alike.

Python and machine code differ on overflow, division by zero and floats that are not finite, so the
emitted code tests for each of those itself. `+` and `-` on lists are here too.
"""

from contextlib import nullcontext

from rulesim.compiler.lower.builder import KernelBuilder
from rulesim.compiler.lower.index_upkeep import note_overwritten
from rulesim.compiler.lower.lists import (
    item_type,
    live_items,
    mark_shared,
    remove_item,
    size_of,
    width_of,
)
from rulesim.compiler.lower.packed import filled, is_zero
from rulesim.compiler.lower.references import as_tagged, is_present, unwrapped
from rulesim.compiler.lower.values import Value, literal_value, scalar, words_of, zeroed
from rulesim.diagnostics import Span
from rulesim.kernel.lib.core.dice import MOST_CONSTANT
from rulesim.language.ir import nodes as t
from rulesim.language.ir import types
from rulesim.language.ir.dice import DICE_LIMITS
from rulesim.language.ir.parts import leaves
from rulesim.language.ir.types import DICE, FLOAT, INT, TIMER, VEC, ListOf, PerEnum, Record, Type

LARGEST_FLOAT = "1.7976931348623157e308"
LARGEST_SINGLE = "3.4028234663852886e38"
SMALLEST_INT = "(-9223372036854775807 - 1)"
_OUT_OF_RANGE = "this number is out of range"
_FLOAT_HELP = "a float can hold values up to about 1.8e308; look for a value that keeps growing"
_SINGLE_HELP = "in single precision, a float field can hold values up to about 3.4e38"
_OVERFLOWS = {"+": "add_overflows", "-": "sub_overflows", "*": "mul_overflows"}


def guard_finite(builder: KernelBuilder, code: str, span: Span, single: bool = False) -> None:
    """Emit a check that a float is finite, or that it fits in `single` precision."""
    if literal_value(code) is None or single:
        builder.guard(
            f"fabs({code}) <= {LARGEST_SINGLE if single else LARGEST_FLOAT}",
            span,
            _OUT_OF_RANGE + (" for single precision" if single else ""),
            help=_SINGLE_HELP if single else _FLOAT_HELP,
        )


def checked_finite(builder: KernelBuilder, value: Value, span: Span, single: bool = False) -> Value:
    """Emit a check that all the floats in a value are finite, and return it pinned.

    No infinity or NaN is ever stored, sent or recorded. With `single`, each must fit in 32 bits.
    """
    value = builder.pin(value)
    for part, leaf in value.leaves:
        if leaf is FLOAT:
            guard_finite(builder, part, span, single)
    return value


def finite_value(builder: KernelBuilder, expr: t.Expr) -> Value:
    """Lower an expression, and check that its floats are finite unless a pass has proved so.

    This is for uses that would hide an infinity or a NaN: a position, a time or a bound.
    """
    value = builder.evaluated(expr)
    return value if expr in builder.shortcuts.finite else checked_finite(builder, value, expr.span)


def comparable_value(builder: KernelBuilder, expr: t.Expr) -> Value:
    """Lower an expression, and check that it holds no NaN unless a pass has proved so.

    An infinity may be compared, since it is above or below every number. NaN is neither.
    """
    value = builder.value(expr)
    if expr in builder.shortcuts.never_nan or FLOAT not in leaves(value.type):
        return value
    value = builder.pin(value)
    floats = (part for part, leaf in value.leaves if leaf is FLOAT)
    are_numbers = " and ".join(f"{part} == {part}" for part in floats)
    builder.guard(are_numbers, expr.span, _OUT_OF_RANGE, help=_FLOAT_HELP)
    return value


def dice_constant(builder: KernelBuilder, expr: t.Expr) -> Value:
    """Lower an int that is to become dice, and check that it is small enough for that."""
    value = builder.evaluated(expr)
    code = value.parts[-1]
    builder.guard(
        f"{code} <= {MOST_CONSTANT} and {code} >= -{MOST_CONSTANT}", expr.span, DICE_LIMITS
    )
    return value


def convert(builder: KernelBuilder, value: Value, wanted: Type) -> Value:
    """Return a value as another type, which the checker has found that it converts to."""
    given = value.type
    if given == wanted:
        return value
    if given is types.NONE:
        return zeroed(wanted)
    if isinstance(wanted, PerEnum) and is_zero(value) and wanted.innermost in (INT, FLOAT):
        return zeroed(wanted)
    if isinstance(wanted, PerEnum) and types.is_packed(wanted):
        return filled(builder, wanted, builder.pin(convert(builder, value, wanted.innermost)))
    if isinstance(wanted, PerEnum):
        item = mark_shared(builder, builder.pin(convert(builder, value, wanted.item)))
        return Value(wanted, item.parts * len(wanted.enum.values))
    if isinstance(types.required(wanted), Record):
        code = (
            as_tagged(builder, builder.pin(value))
            if builder.layout.is_tagged(wanted)
            else value.code
        )
        return Value(wanted, (code,), value.relation)
    if isinstance(wanted, types.Optional):
        return Value(
            wanted, (is_present(value), *convert(builder, unwrapped(value), wanted.inner).parts)
        )
    if wanted is DICE:
        return Value(DICE, (value.code, *zeroed(DICE).parts[1:]))
    if wanted is TIMER:
        return scalar(
            TIMER,
            builder.variable(f"time_in({convert(builder, value, FLOAT).code})"),
        )
    return scalar(wanted, f"{'float' if wanted is FLOAT else 'int'}({value.code})")


def combine(builder: KernelBuilder, op: str, left: Value, right: Value, span: Span) -> Value:
    """Emit a checked operation on numbers, vecs, dice, timers or lists. Return its result."""
    if isinstance(left.type, ListOf):
        return scalar(
            left.type, _change_list(builder, op, builder.pin(left), builder.pin(right), span)
        )
    if left.type is DICE:
        arguments = ", ".join([*left.parts, *right.parts, f"{op}1".removeprefix("+")])
        total = builder.results(DICE, f"dice_sum({arguments})")
        builder.guard(f"{total.parts[1]} >= 0", span, DICE_LIMITS)
        return total
    if op == "again":
        return scalar(TIMER, f"timer_again({left.code}, {right.code})")
    if left.type is TIMER:
        return convert(builder, scalar(FLOAT, f"({time_left(left)} {op} {right.code})"), TIMER)
    if op in ("/", "div", "mod"):
        right = builder.pin(right)
        if not literal_value(right.code):
            zero = "0" if right.type is INT else "0.0"
            builder.guard(
                f"{right.code} != {zero}",
                span,
                "this divides by zero",
                help="check the divisor first, or keep it above zero with `max`",
            )
    if VEC in (left.type, right.type):
        a, b = (
            side.parts if side.type is VEC else builder.pin(side).parts * 2
            for side in (left, right)
        )
        return Value(VEC, tuple(f"({x} {op} {y})" for x, y in zip(a, b, strict=True)))
    if left.type is INT:
        return scalar(
            INT, _int_operation(builder, op, builder.let(left.code), builder.let(right.code), span)
        )
    if op in ("div", "mod"):
        return scalar(FLOAT, f"float_{op}({left.code}, {right.code})")
    return scalar(FLOAT, f"({left.code} {op} {right.code})")


def _int_operation(builder: KernelBuilder, op: str, a: str, b: str, span: Span) -> str:
    """Emit the overflow check of an operation on ints, and return its result."""
    if op in ("div", "mod") and literal_value(b) not in (None, -1, 0):
        return f"({a} {'//' if op == 'div' else '%'} {b})"
    if op == "mod":
        return f"(0 if {b} == -1 else {a} % {b})"
    fits = (
        f"{b} != -1 or {a} != {SMALLEST_INT}" if op == "div" else f"not {_OVERFLOWS[op]}({a}, {b})"
    )
    builder.guard(
        fits,
        span,
        "this number is out of range for an int",
        help="an int can hold values up to about 9.2e18; use a float for larger ones",
    )
    return f"({a} {'//' if op == 'div' else op} {b})"


def time_left(timer: Value) -> str:
    """Return an expression for the seconds that a timer has left."""
    return f"seconds_until({timer.code})"


def _change_list(builder: KernelBuilder, op: str, items: Value, other: Value, span: Span) -> str:
    """Emit `items + other` or `items - other`, where `other` is an item or a list of them.

    Subtraction removes the first item that is equal, for each item of `other`.
    """
    is_list, type, width = other.type == items.type, item_type(items), width_of(items)
    result = builder.variables(items)
    if op == "-":
        with live_items(builder, other) if is_list else nullcontext(other) as unwanted:
            remove_item(builder, result, unwanted, span)
        return result.code
    added = f"list_size({other.code})" if is_list else str(width)
    with builder.block(f"if list_size({items.code}) + {added} > {width} * world.max_list_items"):
        # Holes do not count, since their number depends on when they were last removed.
        size = f"{size_of(builder, items)} + {size_of(builder, other) if is_list else 1}"
        guard_list_size(builder, size, span)
    if is_list:
        builder.emit(f"{result.code} = list_joined({items.code}, {other.code})")
    else:
        words = words_of([checked_finite(builder, other, span)])
        builder.emit(f"{result.code} = list_longer({items.code}, {width})")
        builder.write_words("heap", builder.variable(f"list_end({result.code}) - {width}"), words)
    end = f"list_end({result.code})"
    note_overwritten(builder, type, f"{end} - {added}", end)
    return result.code


def guard_list_size(builder: KernelBuilder, size: str, span: Span) -> None:
    """Emit a check that a list may have this many items."""
    builder.guard_limit(
        f"{size} <= world.max_list_items",
        span,
        lambda most: f"this list is too long: the limit is {int(most):,} items",
        scalar(INT, "world.max_list_items"),
        limit="list_items",
        advice="remove old items with `-=`",
    )


def sort_key(builder: KernelBuilder, value: Value, span: Span) -> str:
    """Return a word that sorts as the value does, after a check that it is finite."""
    value = checked_finite(builder, value, span)
    return f"sortable({value.code})" if value.type is FLOAT else f"int({value.code})"
