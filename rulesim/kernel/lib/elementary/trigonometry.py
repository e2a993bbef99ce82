"""Sines from a table of 64 sectors of the circle, and angles from one of 17 slopes."""

from rulesim.kernel.intrinsics import fabs, float_bits, pure, sqrt
from rulesim.kernel.lib.elementary import coefficients as c
from rulesim.kernel.lib.elementary.exact import (
    digits_and_exponent,
    exact_product,
    exact_sum,
    fine_quotient,
    not_a_number,
    power_of_two,
    upper_half,
)

# Adding this and taking it away again rounds to a whole number.
ROUNDER = 6755399441055744.0
LARGEST = 1.7976931348623157e308
LOW_30_BITS = 0x3FFFFFFF


@pure
def far_sector(x: float) -> tuple[int, float, float]:
    """As `sector_of`, with only the 180 bits of 1 / 2π that matter (Payne and Hanek 1983)."""
    if not fabs(x) <= LARGEST:
        return 0, not_a_number(), 0.0
    digits, exponent = digits_and_exponent(fabs(x))
    last_word = (exponent + 60) // 30 + 6
    shift = 30 - (exponent + 60) % 30
    # The share of a turn, by long multiplication from the right. Its first 150 bits are kept.
    first, second, third, fourth, fifth, later, carry = 0, 0, 0, 0, 0, 0, 0
    for place in range(7):
        word = c.TURNS_A_RADIAN[last_word - place]
        factor = (word << 30 | later) >> shift & LOW_30_BITS if place > 0 else 0
        later = word
        carry += (digits & LOW_30_BITS) * factor
        first, second, third, fourth, fifth = carry & LOW_30_BITS, first, second, third, fourth
        carry = (carry >> 30) + (digits >> 30) * factor
    sector = (first + (1 << 23)) >> 24
    share = float(((first - (sector << 24)) << 30) + second) * power_of_two(-54)
    share, third_rest = exact_sum(share, float(third) * power_of_two(-84))
    share, fourth_rest = exact_sum(share, float(fourth) * power_of_two(-114))
    share, fifth_rest = exact_sum(share, float(fifth) * power_of_two(-144))
    r, rest = exact_product(share, c.SECTOR)
    rest += share * c.SECTOR_REST + (third_rest + fourth_rest + fifth_rest) * c.SECTOR
    if x < 0.0:
        return -sector, -r, -rest
    return sector, r, rest


def sector_of(x: float) -> tuple[int, float, float]:
    """The nearest multiple of π / 32, and what is left (Cody and Waite 1980)."""
    if not fabs(x) < 131072.0:
        return far_sector(x)
    count = (x * c.SECTORS_A_RADIAN + ROUNDER) - ROUNDER
    r, first_rest = exact_sum(x - count * c.SECTOR_1, count * -c.SECTOR_2)
    r, second_rest = exact_sum(r, count * -c.SECTOR_3)
    return int(count), r, first_rest + second_rest - count * c.SECTOR_4


def sine_in_parts(sector: int, r: float, r_rest: float) -> tuple[float, float]:
    """The slope is a power of two and a rest, so that most of its product with `r` is exact."""
    rank = sector & 63
    sine = c.SINES[rank]
    slope = c.SLOPES[rank]
    slope_rest = c.SLOPES_REST[rank]
    rr = r * r
    odd = r * rr * ((c.SIN_3 + rr * c.SIN_5) + rr * rr * (c.SIN_7 + rr * c.SIN_9))
    even = rr * ((c.COS_2 + rr * c.COS_4) + rr * rr * (c.COS_6 + rr * c.COS_8))
    total, rest = exact_sum(sine, slope * r)
    rest += c.SINES_REST[rank] + slope_rest * r
    return total, (rest + sine * even) + (slope + slope_rest) * (r_rest + odd)


@pure
def sin(x: float) -> float:
    sector, r, r_rest = sector_of(x)
    total, rest = sine_in_parts(sector, r, r_rest)
    return x if x == 0.0 else total + rest


@pure
def cos(x: float) -> float:
    sector, r, r_rest = sector_of(x)
    total, rest = sine_in_parts(sector + 16, r, r_rest)
    return total + rest


@pure
def cos_and_sin(x: float) -> tuple[float, float]:
    sector, r, r_rest = sector_of(x)
    across, across_rest = sine_in_parts(sector + 16, r, r_rest)
    up, up_rest = sine_in_parts(sector, r, r_rest)
    return across + across_rest, x if x == 0.0 else up + up_rest


@pure
def tan(x: float) -> float:
    if fabs(x) < 1e-9:
        return x
    sector, r, r_rest = sector_of(x)
    up, up_rest = sine_in_parts(sector, r, r_rest)
    up, up_rest = exact_sum(up, up_rest)
    across, across_rest = sine_in_parts(sector + 16, r, r_rest)
    across, across_rest = exact_sum(across, across_rest)
    ratio, rest = fine_quotient(up, up_rest, across, across_rest)
    return ratio + rest


def slight_angle(a: float, a_rest: float, b: float, b_rest: float) -> tuple[float, float, float]:
    """Of the slope `a / b`, from 0 to 1: an angle from the table, a small one, and a rest."""
    ratio = a / b
    if ratio < 1e-20:
        return 0.0, ratio, 0.0
    if b > 1e100 or b < 1e-100:
        scale = power_of_two(-600 if b > 1.0 else 600)
        a *= scale
        b *= scale
    sixteenths = (16.0 * ratio + ROUNDER) - ROUNDER
    slope = 0.0625 * sixteenths
    # Turn (b, a) back by that slope's angle. Its products with halves of floats are exact.
    a_upper = upper_half(a)
    b_upper = upper_half(b)
    up, up_rest = exact_sum(a - slope * b_upper, slope * (b_upper - b))
    across, across_rest = exact_sum(b, slope * a_upper)
    across, across_rest = exact_sum(across, across_rest + b_rest + slope * (a - a_upper + a_rest))
    r, rest = fine_quotient(up, up_rest + (a_rest - slope * b_rest), across, across_rest)
    rr = r * r
    late = (c.ATAN_7 + rr * c.ATAN_9) + rr * rr * c.ATAN_11
    series = r * rr * ((c.ATAN_3 + rr * c.ATAN_5) + rr * rr * late)
    rank = int(sixteenths)
    return c.ARCTANGENTS[rank], r, (c.ARCTANGENTS_REST[rank] + rest) + series


@pure
def fine_angle(y: float, y_rest: float, x: float, x_rest: float) -> float:
    """Of a finite point that is not the origin. The rests add to the sizes of `x` and `y`."""
    up = fabs(y)
    across = fabs(x)
    is_steep = up > across
    start, small, rest = slight_angle(
        min(up, across),
        x_rest if is_steep else y_rest,
        max(up, across),
        y_rest if is_steep else x_rest,
    )
    is_left = x < 0.0
    quarters = float(int(is_steep) + 2 * int(is_left and not is_steep))
    way = float(1 - 2 * int(is_steep != is_left))
    total, total_rest = exact_sum(quarters * c.RIGHT_ANGLE + way * start, way * small)
    total += total_rest + (quarters * c.RIGHT_ANGLE_REST + way * rest)
    return total * float(float_bits(y) >> 63 | 1)


@pure
def atan2(y: float, x: float) -> float:
    if x != x or y != y:
        return not_a_number()
    if fabs(x) > LARGEST or fabs(y) > LARGEST:
        y = float(float_bits(y) >> 63 | 1) * float(int(fabs(y) > LARGEST))
        x = float(float_bits(x) >> 63 | 1) * float(int(fabs(x) > LARGEST))
    elif x == 0.0 and y == 0.0:
        x = float(float_bits(x) >> 63 | 1)
    return fine_angle(y, 0.0, x, 0.0)


def atan(x: float) -> float:
    return atan2(x, 1.0)


def other_side(x: float) -> tuple[float, float]:
    """The square root of 1 - x²."""
    if fabs(x) == 1.0:
        return 0.0, 0.0
    xx, xx_rest = exact_product(x, x)
    left, left_rest = exact_sum(1.0, -xx)
    left, left_rest = exact_sum(left, left_rest - xx_rest)
    root = sqrt(left)
    square, square_rest = exact_product(root, root)
    return root, ((left - square) - square_rest + left_rest) / (2.0 * root)


@pure
def asin(x: float) -> float:
    if not fabs(x) <= 1.0:
        return not_a_number()
    side, side_rest = other_side(x)
    return fine_angle(x, 0.0, side, side_rest)


@pure
def acos(x: float) -> float:
    if not fabs(x) <= 1.0:
        return not_a_number()
    side, side_rest = other_side(x)
    return fine_angle(side, side_rest, x, 0.0)
