"""Exponentials, logarithms and powers, by a table and a short polynomial (Tang 1989, 1990).

They give the same bits on every platform, within one unit in the last place. A name that ends in
`rest` holds what rounding left out of its namesake, and `r` is the reduced argument. The tables and
coefficients are in `coefficients.py`.
"""

from rulesim.kernel.intrinsics import bits_float, fabs, float_bits, floor, pure, sqrt
from rulesim.kernel.lib.elementary import coefficients as c
from rulesim.kernel.lib.elementary.exact import (
    LARGEST,
    ROUNDER,
    extended_quotient,
    fast_two_sum,
    infinity,
    not_a_number,
    power_of_two,
    two_product,
)


def exp_in_parts(x: float, x_rest: float) -> tuple[float, float, int]:
    """Return `root`, `correction` and `n`, where exp(x + x_rest) is (root + correction) * 2^n.

    `root` is a power of the 32nd root of 2, from a table.
    """
    steps = (x * c.STEPS_A_UNIT + ROUNDER) - ROUNDER
    r = (x - steps * c.STEP) - (steps * c.STEP_REST - x_rest)
    rr = r * r
    higher_terms = (c.EXP_4 + r * c.EXP_5) + rr * c.EXP_6
    growth = r + (rr * (c.EXP_2 + r * c.EXP_3) + rr * rr * higher_terms)
    count = int(steps)
    root = c.ROOTS[count & 31]
    return root, c.ROOTS_REST[count & 31] + root * growth, count >> 5


def exp_of_sum(x: float, x_rest: float) -> float:
    """Return exp(x + x_rest), which may overflow to infinity or underflow to 0."""
    if not fabs(x) < 750.0:
        return 0.0 if x < 0.0 else x * infinity()
    root, correction, exponent = exp_in_parts(x, x_rest)
    if fabs(x) < 700.0:
        return (root + correction) * power_of_two(exponent)
    return (
        (root + correction) * power_of_two(exponent >> 1) * power_of_two(exponent - (exponent >> 1))
    )


@pure
def exp(x: float) -> float:
    return exp_of_sum(x, 0.0)


@pure
def tanh(x: float) -> float:
    size = fabs(x)
    if not size > 1e-9:
        return x
    if size < 0.25:
        xx = x * x
        higher_terms = c.TANH_11 + xx * (c.TANH_13 + xx * (c.TANH_15 + xx * c.TANH_17))
        series = c.TANH_3 + xx * (c.TANH_5 + xx * (c.TANH_7 + xx * (c.TANH_9 + xx * higher_terms)))
        return x + x * xx * series
    root, correction, exponent = exp_in_parts(2.0 * min(size, 20.0), 0.0)
    root, correction = fast_two_sum(root, correction)
    one = power_of_two(-exponent)
    numerator, numerator_rest = fast_two_sum(root, -one)
    denominator, denominator_rest = fast_two_sum(root, one)
    ratio, rest = extended_quotient(
        numerator, numerator_rest + correction, denominator, denominator_rest + correction
    )
    return ratio + rest if x > 0.0 else -(ratio + rest)


def log_in_parts(x: float) -> tuple[float, float, float]:
    """Return `start`, `start_rest` and `r`, where log(x) is start + start_rest + log(1 + r).

    `x` must be positive and finite. `r` is below 0.006, and is exact, since each inverse in the
    table has only 8 bits.
    """
    exponent = 0
    if x < 2.2250738585072014e-308:
        x *= 18014398509481984.0
        exponent = -54
    word = float_bits(x)
    # The table has 128 cells to each doubling, counted from the one that has 45/64 at its centre.
    cell = (word - 0x3FE6700000000000) >> 45
    rank = cell & 127
    near_one = bits_float(word - (cell >> 7 << 52))
    centre = bits_float(0x3FE6800000000000 + (rank << 45))
    inverse = c.INVERSES[rank]
    doublings = float(exponent + (cell >> 7))
    r = (centre * inverse - 1.0) + (near_one - centre) * inverse
    return doublings * c.LN2 + c.LOGS[rank], doublings * c.LN2_REST + c.LOGS_REST[rank], r


def log_of_extreme(x: float) -> float:
    """Return the log of zero, a negative number, infinity or NaN."""
    if x == 0.0:
        return -infinity()
    return x if x > 0.0 else not_a_number()


@pure
def log(x: float) -> float:
    if not (x > 0.0 and x <= LARGEST):
        return log_of_extreme(x)
    start, start_rest, r = log_in_parts(x)
    total, rest = fast_two_sum(start, r)
    rr = r * r
    higher_terms = (c.LOG_4 + r * c.LOG_5) + rr * (c.LOG_6 + r * c.LOG_7)
    return total + ((rest + start_rest + rr * (c.LOG_2 + r * c.LOG_3)) + rr * rr * higher_terms)


def extended_log(x: float) -> tuple[float, float]:
    """Return log(x) and a rest, good to 66 bits, as `pow` magnifies its error up to 745 times."""
    start, start_rest, r = log_in_parts(x)
    rr, rr_rest = two_product(r, r)
    total, first_rest = fast_two_sum(start, r)
    total, second_rest = fast_two_sum(total, -0.5 * rr)
    higher_terms = (c.FINE_LOG_7 + r * c.FINE_LOG_8) + rr * c.FINE_LOG_9
    higher_terms = (c.FINE_LOG_5 + r * c.FINE_LOG_6) + rr * higher_terms
    series = r * rr * ((c.FINE_LOG_3 + r * c.FINE_LOG_4) + rr * higher_terms)
    return fast_two_sum(total, (start_rest + first_rest + second_rest - 0.5 * rr_rest) + series)


@pure
def log10(x: float) -> float:
    if not (x > 0.0 and x <= LARGEST):
        return log_of_extreme(x)
    natural, natural_rest = extended_log(x)
    product, rest = two_product(natural, c.LOG10_E)
    return product + (rest + (natural * c.LOG10_E_REST + natural_rest * c.LOG10_E))


def power_of_magnitude(size: float, y: float) -> float:
    """Return `size` to the power `y`, where `size` is not negative and `y` is not 0."""
    if size == 1.0:
        return 1.0
    if not (size > 0.0 and size <= LARGEST and fabs(y) < 1e20):
        if size != size or y != y:
            return not_a_number()
        return infinity() if (size > 1.0) == (y > 0.0) else 0.0
    if y == 0.5:
        return sqrt(size)
    natural, natural_rest = extended_log(size)
    product, rest = two_product(y, natural)
    return exp_of_sum(product, rest + y * natural_rest)


@pure
def pow(x: float, y: float) -> float:
    if y == 2.0:
        return x * x
    if y == 0.0:
        return 1.0
    power = power_of_magnitude(fabs(x), y)
    if x > 0.0:
        return power
    if floor(y) != y:
        return not_a_number() if x < 0.0 and x >= -LARGEST else power
    return -power if float_bits(x) < 0 and floor(0.5 * y) != 0.5 * y else power
