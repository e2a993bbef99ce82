"""Functions of chance."""

from rulesim.language.ir.builtins.entry import IN_ORDER, define

define("random() -> float", "fraction({rng_key})", "From 0 up to 1.", always_finite=True)
define(
    "chance(p: float) -> bool",
    "fraction({rng_key}) < {p}",
    "True with that chance: never for 0 or less, always for 1 or more.",
)
define(
    "uniform(low: float, high: float) -> float",
    "{low} + ({high} - {low}) * fraction({rng_key})",
    "Any float between the two.",
    needs=IN_ORDER,
)
define(
    "random_int(low: int, high: int) -> int",
    "{low} + below({rng_key}, {high} - {low} + 1)",
    "Any int between the two, both included.",
    needs=(
        "{low} <= {high} and float({high}) - float({low}) < 4e18",
        "a low end that is not above the high end, nor 4e18 below it",
    ),
)
define(
    "normal(mean: float, sd: float) -> float",
    "{mean} + {sd} * standard_normal({rng_key})",
    "A draw from a bell curve.",
    needs=("{sd} >= 0.0", "a standard deviation of 0 or more"),
)
define(
    "exponential(mean: float) -> float",
    "{mean} * standard_exponential({rng_key})",
    "A wait for something that comes at random, with that mean.",
    needs=("{mean} >= 0.0", "a mean of 0 or more"),
)
define(
    "poisson(mean: float) -> int",
    "poisson({rng_key}, {mean})",
    "A count of things that come at random, with that mean.",
    needs=("{mean} >= 0.0 and {mean} <= 1e12", "a mean from 0 to 1e12"),
)
define(
    "random_pos() -> vec",
    "world.width * fraction({rng_key}), world.height * fraction(chain({rng_key}, 1))",
    "Any place in the space.",
    always_finite=True,
)
define(
    "random_direction() -> vec",
    "random_direction({rng_key})",
    "Any vec of length 1.",
    always_finite=True,
)
