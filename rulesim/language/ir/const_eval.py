"""Evaluates typed expressions before the run: defaults, ranges, priorities, the size of the space.

A typed expression goes in, and a Python value comes out, in the form that users see: a vec is a
pair, an enum value is its name, and a `float[Element]` is a dict. The helpers for a param's range
are here too.
"""

import math
import operator
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

from rulesim.diagnostics import Code, Diagnostic, InputError
from rulesim.kernel import intrinsics
from rulesim.kernel.lib.core import dice, maths
from rulesim.kernel.lib.elementary import exponentials, trigonometry
from rulesim.language.ir import nodes as t
from rulesim.language.ir.declared_tables import Cell, Column
from rulesim.language.ir.dice import combined_dice, standard_dice
from rulesim.language.ir.parts import shape_of, stored_shape
from rulesim.language.ir.types import (
    DICE,
    FLOAT,
    INT,
    Enum,
    ListOf,
    PerEnum,
    Struct,
    Type,
    required,
)
from rulesim.language.syntax.units import SECONDS

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "div": lambda a, b: a // b if isinstance(a, int) or b == 0 else maths.float_div(a, b),
    "mod": lambda a, b: a % b if isinstance(a, int) or b == 0 else maths.float_mod(a, b),
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
# The names that a built-in's code may use. Kernels are a subset of Python, so they can be run here.
_KERNELS = vars(intrinsics) | vars(exponentials) | vars(trigonometry) | vars(maths) | vars(dice)


def evaluate(expr: t.Expr, params: Mapping[str, Any] | None = None) -> Any:
    """Return the value of an expression. It may read params only if `params` gives their values.

    Raise `InputError` with the code `NOT_CONSTANT` if the value cannot be known before the run, or
    with `FAULT` if computing it fails, as on a division by zero.
    """
    try:
        value = _evaluate(expr, params)
    except ZeroDivisionError:
        raise _fault("this divides by zero", expr) from None
    for number in value if isinstance(value, tuple) else [value]:
        too_large = expr.type is INT and not -(2**63) <= number < 2**63
        if too_large or (isinstance(number, float) and not math.isfinite(number)):
            raise _fault("this number is out of range", expr)
    return value


def is_pure(call: t.BuiltinCall) -> bool:
    """Return whether a call's arguments alone decide its result."""
    return not (call.builtin.draws or call.builtin.uses_space)


def _fault(message: str, expr: t.Expr) -> InputError:
    return InputError(Diagnostic(Code.FAULT, message, expr.span))


def _evaluate(expr: t.Expr, params: Mapping[str, Any] | None) -> Any:
    """Return the value of an expression, without checking its range."""
    match expr:
        case t.Constant(type=Enum(values=names), value=rank):
            return names[rank]
        case t.Constant():
            return expr.value
        case t.GlobalRead(variable=t.Global(word="const", value=t.Expr() as value)):
            return evaluate(value, params)
        case t.GlobalRead(variable=t.Global(word="param", name=name)) if params is not None:
            return params[name]
        case t.Index(owner=t.GlobalRead(variable=Column() as column)) if params is not None:
            return Cell(column, column.table.ranks[evaluate(expr.index, params)]).under(params)
        case t.Convert(value=t.Expr(type=Enum(ranks=ranks))) if expr.type is INT:
            return ranks[evaluate(expr.value, params)]
        case t.Convert():
            try:
                return _convert(evaluate(expr.value, params), expr.type)
            except ValueError as error:
                raise _fault(str(error), expr) from None
        case t.Unary(op="not"):
            return not evaluate(expr.operand, params)
        case t.Unary():
            return _apply_operator("*", evaluate(expr.operand, params), -1)
        case t.Binary(op="and"):
            return evaluate(expr.left, params) and evaluate(expr.right, params)
        case t.Binary(op="or"):
            return evaluate(expr.left, params) or evaluate(expr.right, params)
        case t.Binary() if expr.type is DICE:
            sides = [evaluate(side, params) for side in (expr.left, expr.right)]
            try:
                return combined_dice(expr.op, *sides)
            except ValueError as error:
                raise _fault(str(error), expr) from None
        case t.Binary(left=t.Expr(type=Enum(ranks=ranks))):
            left, right = (ranks[evaluate(side, params)] for side in (expr.left, expr.right))
            return _apply_operator(expr.op, left, right)
        case t.Binary() if not isinstance(expr.type, ListOf):
            return _apply_operator(
                expr.op, evaluate(expr.left, params), evaluate(expr.right, params)
            )
        case t.Conditional():
            return evaluate(
                expr.then if evaluate(expr.condition, params) else expr.otherwise, params
            )
        case t.Part(owner=t.Expr(type=Struct() as whole)):
            return evaluate(expr.owner, params)[list(whole.members).index(expr.name)]
        case t.Index(owner=t.Expr(type=PerEnum())):
            return evaluate(expr.owner, params)[evaluate(expr.index, params)]
        case t.Compose():
            items, shape = [evaluate(item, params) for item in expr.items], shape_of(expr.type)
            return shape.join(items) if shape else items
        case t.BuiltinCall() if is_pure(expr):
            return _call_builtin(expr, [evaluate(argument, params) for argument in expr.arguments])
    allowed = "numbers, consts and params" if params is not None else "numbers and consts"
    message = "this value must be known before the run starts"
    raise InputError(
        Diagnostic(Code.NOT_CONSTANT, message, expr.span, help=f"build it from {allowed}")
    )


def _call_builtin(call: t.BuiltinCall, values: list[Any]) -> Any:
    """Run the built-in's own kernel code, so that a constant is exactly what a run would give."""
    builtin, names = call.builtin, dict[str, Any]()
    for (name, type), value in zip(builtin.parameters.items(), values, strict=True):
        if shape := stored_shape(type):
            value = SimpleNamespace(**dict(zip(shape.members, shape.split(value), strict=True)))
        names[name] = value

    def run(template: str) -> Any:
        # `{v.x}` becomes `given.v.x`. The code is our own, and only the values are the user's.
        return eval(template.replace("{", "given.").replace("}", ""), _KERNELS, scope)

    scope = {"given": SimpleNamespace(**names)}
    if builtin.needs and not run(builtin.needs[0]):
        written = [argument.span.brief for argument in call.arguments]
        raise _fault(builtin.unmet(written, builtin.needs[1]), call)
    return run(builtin.code)


def _apply_operator(op: str, left: Any, right: Any) -> Any:
    """Apply a binary operator. Arithmetic on a vec applies to each of its two parts."""
    if op in ("==", "!=") or tuple not in (type(left), type(right)):
        return _OPERATORS[op](left, right)
    pairs = [side if isinstance(side, tuple) else (side, side) for side in (left, right)]
    return tuple(map(_OPERATORS[op], *pairs))


def _convert(value: Any, wanted: Type) -> Any:
    """Return a value as the wanted type: an int as a float, or one item for each of an enum's."""
    wanted = required(wanted)
    if isinstance(wanted, PerEnum) and not isinstance(value, dict):
        return dict.fromkeys(wanted.enum.values, _convert(value, wanted.item))
    if wanted is DICE and value is not None:
        return standard_dice(str(value))
    return float(value) if wanted is FLOAT and value is not None else value


def range_text(low: float | None, high: float | None, unit: str = "") -> str:
    """Return a param's range as it is written: `0..1`, `0..`, or with a unit, `1h..2h`."""
    size = float(SECONDS.get(unit, 1))
    return "..".join("" if end is None else f"{end / size:.12g}{unit}" for end in (low, high))


def in_range(value: Any, low: float | None, high: float | None) -> bool:
    """Return whether every number in a value lies in a range. An end that is None is no limit."""
    if isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        return all(in_range(item, low, high) for item in items)
    return value is None or ((low is None or value >= low) and (high is None or value <= high))
