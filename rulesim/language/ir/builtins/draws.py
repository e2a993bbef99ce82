"""Defines the built-in functions that draw random values.

Each `define` gives a signature, a kernel expression and the text for the manual. `needs` is a
condition on the arguments, with its wording for the error message. See `ir.nodes.Builtin`.

There is no stream of random numbers. `{rng_key}` is a hash that identifies this one draw, and the
kernels of `kernel/lib/random/` turn it into a value. `fraction` gives a uniform number from 0 up to
1. `open_fraction` also excludes 0, and feeds the quantile functions (inverse transform sampling).
"""

from rulesim.language.ir.builtins.registry import IN_ORDER, define

_SHAPE_RANGE = "from 1e-9 to 1e15"


def _is_shape(name: str) -> str:
    """Return the kernel condition that the argument `name` is a valid shape parameter."""
    return f"{{{name}}} >= 1e-9 and {{{name}}} <= 1e15"


define(
    "random() -> float",
    "fraction({rng_key})",
    "A uniformly distributed number from 0 up to, but not including, 1.",
    always_finite=True,
)
define(
    "chance(p: float) -> bool",
    "fraction({rng_key}) < {p}",
    "True with probability `p`: never if `p` is 0 or less, and always if it is 1 or more.",
)
define(
    "uniform(low: float, high: float) -> float",
    "{low} + ({high} - {low}) * fraction({rng_key})",
    "A uniformly distributed number between `low` and `high`.",
    needs=IN_ORDER,
)
define(
    "random_int(low: int, high: int) -> int",
    "{low} + below({rng_key}, {high} - {low} + 1)",
    "A uniformly distributed int from `low` to `high`, inclusive.",
    needs=(
        "{low} <= {high} and float({high}) - float({low}) < 4e18",
        "a low end that is not above the high end, and a range of less than 4e18",
    ),
)
define(
    "normal(mean: float, sd: float) -> float",
    "{mean} + {sd} * standard_normal({rng_key})",
    "A normally distributed number.",
    needs=("{sd} >= 0.0", "a standard deviation of 0 or more"),
)
define(
    "exponential(mean: float) -> float",
    "{mean} * standard_exponential({rng_key})",
    "An exponentially distributed number, such as the time between random arrivals.",
    needs=("{mean} >= 0.0", "a mean of 0 or more"),
)
define(
    "poisson(mean: float) -> int",
    "poisson({rng_key}, {mean})",
    "A Poisson-distributed count, such as the number of random arrivals in a period.",
    needs=("{mean} >= 0.0 and {mean} <= 1e12", "a mean from 0 to 1e12"),
)
define(
    "binomial(n: int, p: float) -> int",
    "binomial_quantile(open_fraction({rng_key}), {n}, {p})",
    "The number of successes in `n` trials, each with probability `p`.",
    needs=(
        "{n} >= 0 and {n} <= 1000000000000 and {p} >= 0.0 and {p} <= 1.0",
        "from 0 to 1e12 trials, and a probability from 0 to 1",
    ),
)
define(
    "negative_binomial(mean: float, k: float) -> int",
    "negative_binomial_quantile(open_fraction({rng_key}), {mean}, {k})",
    "A negative binomial count, which varies more than `poisson`. Its variance is "
    "mean + mean² / k.",
    needs=(
        f"{{mean}} >= 0.0 and {{mean}} <= 1e12 * min({{k}}, 1.0) and {_is_shape('k')}",
        f"a `k` {_SHAPE_RANGE}, and a mean from 0 to 1e12 that is at most 1e12 times `k`",
    ),
)
define(
    "lognormal(mean: float, sd: float) -> float",
    "lognormal_quantile(open_fraction({rng_key}), {mean}, {sd})",
    "A log-normally distributed number. `mean` and `sd` describe the values, not their logarithms.",
    needs=(
        "{sd} >= 0.0 and ({mean} > 0.0 or {mean} == 0.0 and {sd} == 0.0)",
        "a mean above 0, and a standard deviation of 0 or more",
    ),
    partial=True,
)
define(
    "gamma(shape: float, scale: float) -> float",
    "{scale} * gamma_quantile(open_fraction({rng_key}), {shape})",
    "A gamma-distributed number, with mean `shape * scale`.",
    needs=(
        f"{_is_shape('shape')} and {{scale}} >= 0.0",
        f"a shape {_SHAPE_RANGE}, and a scale of 0 or more",
    ),
    partial=True,
)
define(
    "beta(a: float, b: float) -> float",
    "beta_quantile(open_fraction({rng_key}), {a}, {b})",
    "A beta-distributed number between 0 and 1, with mean `a / (a + b)`.",
    needs=(f"{_is_shape('a')} and {_is_shape('b')}", f"two shapes {_SHAPE_RANGE}"),
    always_finite=True,
)
define(
    "weibull(shape: float, scale: float) -> float",
    "{scale} * weibull_quantile(open_fraction({rng_key}), {shape})",
    "A Weibull-distributed number, such as a time to failure. A `shape` above 1 means that the "
    "failure rate rises with age. About 63% of the values are below `scale`.",
    needs=(
        f"{_is_shape('shape')} and {{scale}} >= 0.0",
        f"a shape {_SHAPE_RANGE}, and a scale of 0 or more",
    ),
    partial=True,
)
define(
    "triangular(low: float, mode: float, high: float) -> float",
    "triangular_quantile(open_fraction({rng_key}), {low}, {mode}, {high})",
    "A number from a triangular distribution between `low` and `high`, with its peak at `mode`.",
    needs=("{low} <= {mode} and {mode} <= {high}", "a mode between the low end and the high end"),
    always_finite=True,
)
define(
    "random_pos() -> vec",
    "world.width * fraction({rng_key}), world.height * fraction(chain({rng_key}, 1))",
    "A uniformly distributed position in the space.",
    reads_space=True,
    always_finite=True,
)
define(
    "random_direction() -> vec",
    "random_direction({rng_key})",
    "A vec of length 1 in a random direction.",
    always_finite=True,
)
