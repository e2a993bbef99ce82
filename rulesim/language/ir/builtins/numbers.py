"""Defines the built-in functions of numbers: bounds, rounding, powers and trigonometry.

Each `define` gives a signature, a kernel expression and the text for the manual. `needs` is a
condition on the arguments, with its wording for the error message. A name that is defined twice has
two overloads. See `ir.nodes.Builtin` for the other options.
"""

from rulesim.language.ir.builtins.registry import IN_ORDER, define

_FITS_INT = ("fabs({x}) < 9.2e18", "a number that fits an int")

for _number in ("int", "float"):
    _pair = f"(a: {_number}, b: {_number}) -> {_number}"
    define(
        f"min{_pair}",
        "min({a}, {b})",
        "The smallest of two or more numbers, or of a query's values.",
        always_finite=True,
    )
    define(
        f"max{_pair}",
        "max({a}, {b})",
        "The largest of two or more numbers, or of a query's values.",
        always_finite=True,
    )
    define(
        f"clamp(x: {_number}, low: {_number}, high: {_number}) -> {_number}",
        "min(max({x}, {low}), {high})",
        "`x`, limited to the range from `low` to `high`.",
        needs=IN_ORDER,
        always_finite=True,
    )
define(
    "abs(x: int) -> int",
    "max({x}, -{x})",
    needs=("{x} > -9223372036854775807 - 1", "a number whose absolute value fits an int"),
)
define("abs(x: float) -> float", "fabs({x})", "The absolute value.", takes_any_float=True)
define("sign(x: float) -> int", "int({x} > 0.0) - int({x} < 0.0)", "The sign: -1, 0 or 1.")
for _name in ("floor", "ceil", "round", "round_down", "round_up", "int"):
    define(f"{_name}(x: int) -> int", "{x}")
define(
    "floor(x: float) -> int",
    "int(floor({x}))",
    "Rounds down.",
    needs=_FITS_INT,
    takes_any_float=True,
)
define(
    "ceil(x: float) -> int",
    "-int(floor(-{x}))",
    "Rounds up.",
    needs=_FITS_INT,
    takes_any_float=True,
)
# These take a number that is very nearly whole (or a half) to be exactly so. `%s` tells the kernel
# whether the number may have been stored in single precision, which calls for a wider tolerance.
for _name, _code, _doc in (
    (
        "round",
        "int(round_half_away({x}, %s))",
        "Rounds to the nearest int, with halves away from zero. It ignores tiny floating-point "
        "errors: `round(50 * (1 + 15%))` is 58.",
    ),
    (
        "round_down",
        "int(round_down({x}, %s))",
        "Like `floor`, but ignores tiny floating-point errors: `round_down(100 * (1 + 15%))` is "
        "115.",
    ),
    (
        "round_up",
        "-int(round_down(-{x}, %s))",
        "Like `ceil`, but ignores tiny floating-point errors.",
    ),
):
    define(
        f"{_name}(x: float) -> int",
        _code % False,
        _doc,
        code_for_stored=_code % True,
        needs=_FITS_INT,
        takes_any_float=True,
    )
define(
    "int(x: float) -> int",
    "int({x})",
    "Rounds toward zero. `true` is 1, and an enum value becomes its index, counting from 0.",
    needs=_FITS_INT,
    takes_any_float=True,
)
define("int(x: bool) -> int", "int({x})")
define("float(x: float) -> float", "{x}", "Converts an int to a float.", takes_any_float=True)
define(
    "lerp(a: float, b: float, t: float) -> float",
    "{a} + ({b} - {a}) * {t}",
    "Linear interpolation: `a + (b - a) * t`.",
    takes_any_float=True,
)
define(
    "lerp(a: vec, b: vec, t: float) -> vec",
    "{a.x} + ({b.x} - {a.x}) * {t}, {a.y} + ({b.y} - {a.y}) * {t}",
    takes_any_float=True,
)
for _name, _doc in {
    "sqrt": "The square root.",
    "exp": "e to the power `x`.",
    "log": "The natural logarithm.",
    "log10": "The logarithm to base 10.",
    "sin": "The sine of an angle in radians.",
    "cos": "The cosine of an angle in radians.",
    "tan": "The tangent of an angle in radians.",
    "asin": "The inverse sine, in radians.",
    "acos": "The inverse cosine, in radians.",
    "atan": "The inverse tangent, in radians.",
    "tanh": "The hyperbolic tangent, which is between -1 and 1.",
}.items():
    define(
        f"{_name}(x: float) -> float",
        _name + "({x})",
        _doc,
        partial=True,
    )
define(
    "pow(x: float, y: float) -> float",
    "pow({x}, {y})",
    "`x` to the power `y`.",
    partial=True,
)
define(
    "atan2(y: float, x: float) -> float",
    "atan2({y}, {x})",
    "The angle of `(x, y)` from the x axis, in radians.",
    always_finite=True,
)
