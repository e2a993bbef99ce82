"""Exponentials, logarithms and powers, by a table and a short polynomial (Tang 1989, 1990)."""

from rulesim.kernel.intrinsics import bits_float, fabs, float_bits, floor, pure, sqrt
from rulesim.kernel.lib.elementary import coefficients as c
from rulesim.kernel.lib.elementary.exact import (
    exact_product,
    exact_sum,
    fine_quotient,
    infinity,
    not_a_number,
    power_of_two,
)

# Adding this and taking it away again rounds to a whole number.
ROUNDER = 6755399441055744.0
LARGEST = 1.7976931348623157e308


def exp_in_parts(x: float, x_rest: float) -> tuple[float, float, int]:
    """The sum of the first two, times 2 to the power of the third. The first is a root of 2."""
    steps = (x * c.STEPS_A_UNIT + ROUNDER) - ROUNDER
    r = (x - steps * c.STEP) - (steps * c.STEP_REST - x_rest)
    rr = r * r
    late = (c.EXP_4 + r * c.EXP_5) + rr * c.EXP_6
    growth = r + (rr * (c.EXP_2 + r * c.EXP_3) + rr * rr * late)
    count = int(steps)
    root = c.ROOTS[count & 31]
    return root, c.ROOTS_REST[count & 31] + root * growth, count >> 5


def exp_of_sum(x: float, x_rest: float) -> float:
    if not fabs(x) < 750.0:
        return 0.0 if x < 0.0 else x * infinity()
    root, more, exponent = exp_in_parts(x, x_rest)
    if fabs(x) < 700.0:
        return (root + more) * power_of_two(exponent)
    return (root + more) * power_of_two(exponent >> 1) * power_of_two(exponent - (exponent >> 1))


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
        late = c.TANH_11 + xx * (c.TANH_13 + xx * (c.TANH_15 + xx * c.TANH_17))
        series = c.TANH_3 + xx * (c.TANH_5 + xx * (c.TANH_7 + xx * (c.TANH_9 + xx * late)))
        return x + x * xx * series
    root, more, exponent = exp_in_parts(2.0 * min(size, 20.0), 0.0)
    root, more = exact_sum(root, more)
    one = power_of_two(-exponent)
    top, top_rest = exact_sum(root, -one)
    under, under_rest = exact_sum(root, one)
    ratio, rest = fine_quotient(top, top_rest + more, under, under_rest + more)
    return ratio + rest if x > 0.0 else -(ratio + rest)


def log_in_parts(x: float) -> tuple[float, float, float]:
    """The log is the sum of the first two, and of the log of 1 + the third, which is below 0.006.

    Each inverse in the table has 8 bits, so the third is exact.
    """
    exponent = 0
    if x < 2.2250738585072014e-308:
        x *= 18014398509481984.0
        exponent = -54
    word = float_bits(x)
    # 128 cells to each doubling, counted from the one that has 45/64 at its centre.
    cell = (word - 0x3FE6700000000000) >> 45
    rank = cell & 127
    near_one = bits_float(word - (cell >> 7 << 52))
    centre = bits_float(0x3FE6800000000000 + (rank << 45))
    inverse = c.INVERSES[rank]
    doublings = float(exponent + (cell >> 7))
    r = (centre * inverse - 1.0) + (near_one - centre) * inverse
    return doublings * c.LN2 + c.LOGS[rank], doublings * c.LN2_REST + c.LOGS_REST[rank], r


def log_of_extreme(x: float) -> float:
    if x == 0.0:
        return -infinity()
    return x if x > 0.0 else not_a_number()


@pure
def log(x: float) -> float:
    if not (x > 0.0 and x <= LARGEST):
        return log_of_extreme(x)
    start, start_rest, r = log_in_parts(x)
    total, rest = exact_sum(start, r)
    rr = r * r
    late = (c.LOG_4 + r * c.LOG_5) + rr * (c.LOG_6 + r * c.LOG_7)
    return total + ((rest + start_rest + rr * (c.LOG_2 + r * c.LOG_3)) + rr * rr * late)


def fine_log(x: float) -> tuple[float, float]:
    """Good to 66 bits, since a power multiplies its error by as much as 745."""
    start, start_rest, r = log_in_parts(x)
    rr, rr_rest = exact_product(r, r)
    total, first_rest = exact_sum(start, r)
    total, second_rest = exact_sum(total, -0.5 * rr)
    late = (c.FINE_LOG_7 + r * c.FINE_LOG_8) + rr * c.FINE_LOG_9
    late = (c.FINE_LOG_5 + r * c.FINE_LOG_6) + rr * late
    series = r * rr * ((c.FINE_LOG_3 + r * c.FINE_LOG_4) + rr * late)
    return exact_sum(total, (start_rest + first_rest + second_rest - 0.5 * rr_rest) + series)


@pure
def log10(x: float) -> float:
    if not (x > 0.0 and x <= LARGEST):
        return log_of_extreme(x)
    natural, natural_rest = fine_log(x)
    product, rest = exact_product(natural, c.LOG10_E)
    return product + (rest + (natural * c.LOG10_E_REST + natural_rest * c.LOG10_E))


def power_of_size(size: float, y: float) -> float:
    if size == 1.0:
        return 1.0
    if not (size > 0.0 and size <= LARGEST and fabs(y) < 1e20):
        if size != size or y != y:
            return not_a_number()
        return infinity() if (size > 1.0) == (y > 0.0) else 0.0
    if y == 0.5:
        return sqrt(size)
    natural, natural_rest = fine_log(size)
    product, rest = exact_product(y, natural)
    return exp_of_sum(product, rest + y * natural_rest)


@pure
def pow(x: float, y: float) -> float:
    if y == 2.0:
        return x * x
    if y == 0.0:
        return 1.0
    power = power_of_size(fabs(x), y)
    if x > 0.0:
        return power
    if floor(y) != y:
        return not_a_number() if x < 0.0 and x >= -LARGEST else power
    return -power if float_bits(x) < 0 and floor(0.5 * y) != 0.5 * y else power
