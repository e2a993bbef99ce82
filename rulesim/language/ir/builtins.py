"""The built-in functions. One entry here is all that a new one needs.

`code` is a kernel expression over the arguments: `{x}`, or `{v.x}` and `{v.y}` for a vec. It may
call the support kernels. One that mentions `{rng_key}` is a draw.
A constant is folded by running it.
"""

from collections.abc import Sequence
from typing import Any

from rulesim.language.ir.types import BASIC, Named, Type
from rulesim.language.syntax.nodes import node

# A vec, or an entity that stands for its `pos`.
POSITION = Named("position")


@node
class Builtin:
    name: str
    parameters: dict[str, Type]
    result: Type
    code: str
    doc: str = ""
    # A kernel condition on the arguments, and what it asks for in words.
    needs: tuple[str, str] | None = None
    # The result is not always a finite number, and must be checked.
    partial: bool = False
    # An argument that is infinite or NaN needs no check: it shows in the result, or fails `needs`.
    takes_any_float: bool = False
    always_finite: bool = False

    @property
    def draws(self) -> bool:
        return "{rng_key}" in self.code

    @property
    def uses_space(self) -> bool:
        return POSITION in self.parameters.values() or "world.width" in self.code

    def unmet(self, given: Sequence[str], wanted: str) -> str:
        return f"`{self.name}({', '.join(given)})` needs {wanted}"

    def unanswered(self, given: Sequence[str]) -> str:
        return f"`{self.name}({', '.join(given)})` has no answer that a float can hold"

    @property
    def signature(self) -> str:
        listed = ", ".join(f"{name}: {type}" for name, type in self.parameters.items())
        return f"{self.name}({listed}) -> {self.result}"


BUILTINS: dict[str, list[Builtin]] = {}


def _define(signature: str, code: str, doc: str = "", **options: Any) -> None:
    """Of several entries with one name, the first that fits is used. One of them has the doc."""
    head, result = signature.split(") -> ")
    name, listed = head.split("(")
    types = {**BASIC, "position": POSITION}
    pairs = (parameter.split(": ") for parameter in listed.split(", ") if parameter)
    parameters: dict[str, Type] = {n: types[t] for n, t in pairs}
    BUILTINS.setdefault(name, []).append(
        Builtin(name, parameters, types[result], code, doc, **options)
    )


_FITS_INT = ("fabs({x}) < 9.2e18", "a number that fits an int")
_IN_ORDER = ("{low} <= {high}", "a low end that is not above the high end")

for _number in ("int", "float"):
    _pair = f"(a: {_number}, b: {_number}) -> {_number}"
    _define(
        f"min{_pair}",
        "min({a}, {b})",
        "The least of two or more, or of a query.",
        always_finite=True,
    )
    _define(
        f"max{_pair}",
        "max({a}, {b})",
        "The greatest of two or more, or of a query.",
        always_finite=True,
    )
    _define(
        f"clamp(x: {_number}, low: {_number}, high: {_number}) -> {_number}",
        "min(max({x}, {low}), {high})",
        "`x`, held between the two.",
        needs=_IN_ORDER,
        always_finite=True,
    )
_define(
    "abs(x: int) -> int",
    "max({x}, -{x})",
    needs=("{x} > -9223372036854775807 - 1", "a number whose size fits an int"),
)
_define("abs(x: float) -> float", "fabs({x})", "Its size, without its sign.", takes_any_float=True)
_define("sign(x: float) -> int", "int({x} > 0.0) - int({x} < 0.0)", "-1, 0 or 1.")
for _name in ("floor", "ceil", "round", "int"):
    _define(f"{_name}(x: int) -> int", "{x}")
_define(
    "floor(x: float) -> int",
    "int(floor({x}))",
    "Rounds down.",
    needs=_FITS_INT,
    takes_any_float=True,
)
_define(
    "ceil(x: float) -> int",
    "-int(floor(-{x}))",
    "Rounds up.",
    needs=_FITS_INT,
    takes_any_float=True,
)
_define(
    "round(x: float) -> int",
    "int(round_half_away({x}))",
    "The nearest int. Halves go away from zero.",
    needs=_FITS_INT,
    takes_any_float=True,
)
_define(
    "int(x: float) -> int",
    "int({x})",
    "Rounds toward zero. `true` is 1, and an enum value is its rank from 0.",
    needs=_FITS_INT,
    takes_any_float=True,
)
_define("int(x: bool) -> int", "int({x})")
_define("float(x: float) -> float", "{x}", "An int as a float.", takes_any_float=True)
_define(
    "lerp(a: float, b: float, t: float) -> float",
    "{a} + ({b} - {a}) * {t}",
    "The share `t` of the way from `a` to `b`.",
    takes_any_float=True,
)
_define(
    "lerp(a: vec, b: vec, t: float) -> vec",
    "{a.x} + ({b.x} - {a.x}) * {t}, {a.y} + ({b.y} - {a.y}) * {t}",
    takes_any_float=True,
)
for _name, _doc in {
    "sqrt": "The square root.",
    "exp": "e to that power.",
    "log": "The natural logarithm.",
    "log10": "The logarithm to base 10.",
    **dict.fromkeys(("sin", "cos", "tan"), "Of an angle in radians."),
    **dict.fromkeys(("asin", "acos", "atan"), "Gives an angle in radians."),
    "tanh": "Squeezes any number between -1 and 1.",
}.items():
    _define(
        f"{_name}(x: float) -> float",
        _name + "({x})",
        _doc,
        partial=True,
    )
_define(
    "pow(x: float, y: float) -> float",
    "pow({x}, {y})",
    "`x` to the power `y`.",
    partial=True,
)
_define(
    "atan2(y: float, x: float) -> float",
    "atan2({y}, {x})",
    "The angle of `(x, y)`.",
    always_finite=True,
)

_define("length(v: vec) -> float", "length({v.x}, {v.y})", "How long it is.", takes_any_float=True)
_define(
    "unit(v: vec) -> vec",
    "unit({v.x}, {v.y})",
    "Its direction, with length 1. Zero stays zero.",
    always_finite=True,
)
_define(
    "limit(v: vec, most: float) -> vec",
    "limit({v.x}, {v.y}, {most})",
    "Shortened to that length, if it is longer.",
    needs=("{most} >= 0.0", "a length of 0 or more"),
    always_finite=True,
)
_define(
    "dot(a: vec, b: vec) -> float",
    "{a.x} * {b.x} + {a.y} * {b.y}",
    "The dot product.",
    takes_any_float=True,
)
_define(
    "cross(a: vec, b: vec) -> float",
    "{a.x} * {b.y} - {a.y} * {b.x}",
    "`a.x * b.y - a.y * b.x`.",
    takes_any_float=True,
)
_define(
    "rotate(v: vec, angle: float) -> vec",
    "rotate({v.x}, {v.y}, {angle})",
    "Turned from x toward y.",
)
_define(
    "angle(v: vec) -> float",
    "atan2({v.y} + 0.0, {v.x} + 0.0)",
    "Its angle from the x axis, in radians.",
    always_finite=True,
)
_define(
    "offset(start: position, end: position) -> vec",
    "offset({start.x}, {start.y}, {end.x}, {end.y})",
    "From one place to another, the short way round a torus. With one place, from this entity.",
)
_define(
    "distance(start: position, end: position) -> float",
    "distance({start.x}, {start.y}, {end.x}, {end.y})",
    "The length of their `offset`. With one place, from this entity.",
)
_define("inside(p: position) -> bool", "inside({p.x}, {p.y})", "Whether it is in the space.")

_define("random() -> float", "fraction({rng_key})", "From 0 up to 1.", always_finite=True)
_define(
    "chance(p: float) -> bool",
    "fraction({rng_key}) < {p}",
    "True with that chance: never for 0 or less, always for 1 or more.",
)
_define(
    "uniform(low: float, high: float) -> float",
    "{low} + ({high} - {low}) * fraction({rng_key})",
    "Any float between the two.",
    needs=_IN_ORDER,
)
_define(
    "random_int(low: int, high: int) -> int",
    "{low} + below({rng_key}, {high} - {low} + 1)",
    "Any int between the two, both included.",
    needs=(
        "{low} <= {high} and float({high}) - float({low}) < 4e18",
        "a low end that is not above the high end, nor 4e18 below it",
    ),
)
_define(
    "normal(mean: float, sd: float) -> float",
    "{mean} + {sd} * standard_normal({rng_key})",
    "A draw from a bell curve.",
    needs=("{sd} >= 0.0", "a standard deviation of 0 or more"),
)
_define(
    "exponential(mean: float) -> float",
    "{mean} * standard_exponential({rng_key})",
    "A wait for something that comes at random, with that mean.",
    needs=("{mean} >= 0.0", "a mean of 0 or more"),
)
_define(
    "poisson(mean: float) -> int",
    "poisson({rng_key}, {mean})",
    "A count of things that come at random, with that mean.",
    needs=("{mean} >= 0.0 and {mean} <= 1e12", "a mean from 0 to 1e12"),
)
_define(
    "random_pos() -> vec",
    "world.width * fraction({rng_key}), world.height * fraction(chain({rng_key}, 1))",
    "Any place in the space.",
    always_finite=True,
)
_define(
    "random_direction() -> vec",
    "random_direction({rng_key})",
    "Any vec of length 1.",
    always_finite=True,
)
