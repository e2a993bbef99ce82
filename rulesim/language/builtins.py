"""The built-in functions. One entry here is all that a new one needs.

`code` is a kernel expression over the arguments: `{x}`, or `{v.x}` and `{v.y}` for a vec. It may
call the support kernels. One that mentions `{luck}` is a draw.
"""

import math
from collections.abc import Callable
from typing import Any

from rulesim.language.syntax import node
from rulesim.language.types import BASIC, Named, Type

# A vec, or an entity that stands for its `pos`.
POSITION = Named("position")


@node
class Builtin:
    name: str
    parameters: dict[str, Type]
    result: Type
    code: str
    # A kernel condition on the arguments, and what it asks for in words.
    needs: tuple[str, str] | None = None
    # The result is not always a finite number, and must be checked.
    partial: bool = False
    # Gives the same value in Python, so that constants may use it.
    fold: Callable[..., Any] | None = None

    @property
    def draws(self) -> bool:
        return "{luck}" in self.code

    @property
    def uses_space(self) -> bool:
        return POSITION in self.parameters.values() or "world.width" in self.code

    @property
    def signature(self) -> str:
        return f"{self.name}({', '.join(f'{n}: {t}' for n, t in self.parameters.items())})"


BUILTINS: dict[str, list[Builtin]] = {}


def _define(signature: str, code: str, **options: Any) -> None:
    """Of several entries with one name, the first that fits is used."""
    head, result = signature.split(") -> ")
    name, listed = head.split("(")
    types = {**BASIC, "position": POSITION}
    pairs = (parameter.split(": ") for parameter in listed.split(", ") if parameter)
    parameters: dict[str, Type] = {n: types[t] for n, t in pairs}
    BUILTINS.setdefault(name, []).append(Builtin(name, parameters, types[result], code, **options))


_FITS_INT = ("fabs({x}) < 9.2e18", "a number that fits an int")

for _number in ("int", "float"):
    _define(f"min(a: {_number}, b: {_number}) -> {_number}", "min({a}, {b})", fold=min)
    _define(f"max(a: {_number}, b: {_number}) -> {_number}", "max({a}, {b})", fold=max)
    _define(
        f"clamp(x: {_number}, low: {_number}, high: {_number}) -> {_number}",
        "min(max({x}, {low}), {high})",
        needs=("{low} <= {high}", "a low end that is not above the high end"),
    )
_define(
    "abs(x: int) -> int",
    "max({x}, -{x})",
    needs=("{x} > -9223372036854775807 - 1", "a number whose size fits an int"),
    fold=abs,
)
_define("abs(x: float) -> float", "fabs({x})", fold=abs)
_define("sign(x: float) -> int", "int({x} > 0.0) - int({x} < 0.0)")
for _name in ("floor", "ceil", "round", "int"):
    _define(f"{_name}(x: int) -> int", "{x}", fold=int)
_define("floor(x: float) -> int", "int(floor({x}))", needs=_FITS_INT, fold=math.floor)
_define("ceil(x: float) -> int", "-int(floor(-{x}))", needs=_FITS_INT, fold=math.ceil)
_define("round(x: float) -> int", "int(round_half_away({x}))", needs=_FITS_INT)
_define("int(x: float) -> int", "int({x})", needs=_FITS_INT, fold=int)
_define("int(x: bool) -> int", "int({x})", fold=int)
_define("float(x: float) -> float", "{x}", fold=float)
_define("lerp(a: float, b: float, t: float) -> float", "{a} + ({b} - {a}) * {t}")
_define(
    "lerp(a: vec, b: vec, t: float) -> vec",
    "{a.x} + ({b.x} - {a.x}) * {t}, {a.y} + ({b.y} - {a.y}) * {t}",
)

for _name in ("sqrt", "exp", "log", "log10", "sin", "cos", "tan", "asin", "acos", "atan", "tanh"):
    _define(f"{_name}(x: float) -> float", _name + "({x})", partial=True, fold=getattr(math, _name))
_define("pow(x: float, y: float) -> float", "pow({x}, {y})", partial=True, fold=math.pow)
_define("atan2(y: float, x: float) -> float", "atan2({y}, {x})", fold=math.atan2)

_define("length(v: vec) -> float", "length({v.x}, {v.y})")
_define("unit(v: vec) -> vec", "unit({v.x}, {v.y})")
_define(
    "limit(v: vec, most: float) -> vec",
    "limit({v.x}, {v.y}, {most})",
    needs=("{most} >= 0.0", "a length of 0 or more"),
)
_define("dot(a: vec, b: vec) -> float", "{a.x} * {b.x} + {a.y} * {b.y}")
_define("cross(a: vec, b: vec) -> float", "{a.x} * {b.y} - {a.y} * {b.x}")
_define("rotate(v: vec, angle: float) -> vec", "rotate({v.x}, {v.y}, {angle})")
_define("angle(v: vec) -> float", "atan2({v.y} + 0.0, {v.x} + 0.0)")

_define(
    "offset(start: position, end: position) -> vec",
    "offset({start.x}, {start.y}, {end.x}, {end.y})",
)
_define(
    "distance(start: position, end: position) -> float",
    "distance({start.x}, {start.y}, {end.x}, {end.y})",
)
_define("inside(p: position) -> bool", "inside({p.x}, {p.y})")

_define("random() -> float", "fraction({luck})")
_define("chance(p: float) -> bool", "fraction({luck}) < {p}")
_define(
    "uniform(low: float, high: float) -> float",
    "{low} + ({high} - {low}) * fraction({luck})",
    needs=("{low} <= {high}", "a low end that is not above the high end"),
)
_define(
    "random_int(low: int, high: int) -> int",
    "{low} + below({luck}, {high} - {low} + 1)",
    needs=(
        "{low} <= {high} and float({high}) - float({low}) < 4e18",
        "a low end that is not above the high end, nor 4e18 below it",
    ),
)
_define(
    "normal(mean: float, sd: float) -> float",
    "{mean} + {sd} * standard_normal({luck})",
    needs=("{sd} >= 0.0", "a standard deviation of 0 or more"),
)
_define(
    "exponential(mean: float) -> float",
    "{mean} * standard_exponential({luck})",
    needs=("{mean} >= 0.0", "a mean of 0 or more"),
)
_define(
    "poisson(mean: float) -> int",
    "poisson({luck}, {mean})",
    needs=("{mean} >= 0.0 and {mean} <= 1e12", "a mean from 0 to 1e12"),
)
_define(
    "random_pos() -> vec",
    "world.width * fraction({luck}), world.height * fraction(chain({luck}, 1))",
)
_define("random_direction() -> vec", "random_direction({luck})")
