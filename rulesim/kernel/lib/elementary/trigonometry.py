"""Trigonometric functions and their inverses, with the same bits on every platform.

Sines come from a table of 64 *sectors* of the circle, and angles from a table of 17 slopes, each
with a short polynomial. A name that ends in `rest` holds what rounding left out of its namesake,
and `r` is the reduced argument. The tables and coefficients are in `coefficients.py`.
"""

from rulesim.kernel.intrinsics import fabs, float_bits, pure, sqrt
from rulesim.kernel.lib.elementary import coefficients as c
from rulesim.kernel.lib.elementary.exact import (
    LARGEST,
    ROUNDER,
    extended_quotient,
    fast_two_sum,
    not_a_number,
    power_of_two,
    significand_and_exponent,
    two_product,
    upper_half,
)

LOW_30_BITS = 0x3FFFFFFF


@pure
def reduce_large_angle(x: float) -> tuple[int, float, float]:
    """Do the same as `reduce_angle` for any float, by the method of Payne and Hanek (1983).

    It multiplies by only the 180 bits of 1 / 2π that matter.
    """
    if not fabs(x) <= LARGEST:
        return 0, not_a_number(), 0.0
    significand, exponent = significand_and_exponent(fabs(x))
    last_word = (exponent + 60) // 30 + 6
    shift = 30 - (exponent + 60) % 30
    # Find the fraction of a turn, by long multiplication from the right. Keep its first 150 bits.
    first, second, third, fourth, fifth, later, carry = 0, 0, 0, 0, 0, 0, 0
    for place in range(7):
        word = c.TURNS_A_RADIAN[last_word - place]
        factor = (word << 30 | later) >> shift & LOW_30_BITS if place > 0 else 0
        later = word
        carry += (significand & LOW_30_BITS) * factor
        first, second, third, fourth, fifth = carry & LOW_30_BITS, first, second, third, fourth
        carry = (carry >> 30) + (significand >> 30) * factor
    sector = (first + (1 << 23)) >> 24
    share = float(((first - (sector << 24)) << 30) + second) * power_of_two(-54)
    share, third_rest = fast_two_sum(share, float(third) * power_of_two(-84))
    share, fourth_rest = fast_two_sum(share, float(fourth) * power_of_two(-114))
    share, fifth_rest = fast_two_sum(share, float(fifth) * power_of_two(-144))
    r, rest = two_product(share, c.SECTOR)
    rest += share * c.SECTOR_REST + (third_rest + fourth_rest + fifth_rest) * c.SECTOR
    if x < 0.0:
        return -sector, -r, -rest
    return sector, r, rest


def reduce_angle(x: float) -> tuple[int, float, float]:
    """Return `sector`, `r` and `r_rest`, where `x` is sector * π / 32 + r + r_rest.

    The sector is the nearest one. This is the method of Cody and Waite (1980).
    """
    if not fabs(x) < 131072.0:
        return reduce_large_angle(x)
    count = (x * c.SECTORS_A_RADIAN + ROUNDER) - ROUNDER
    r, first_rest = fast_two_sum(x - count * c.SECTOR_1, count * -c.SECTOR_2)
    r, second_rest = fast_two_sum(r, count * -c.SECTOR_3)
    return int(count), r, first_rest + second_rest - count * c.SECTOR_4


def sine_in_parts(sector: int, r: float, r_rest: float) -> tuple[float, float]:
    """Return the sine of a reduced angle, as a float and a correction.

    The table holds the sine's slope as a power of two and a rest, so that most of its product with
    `r` is exact.
    """
    rank = sector & 63
    sine = c.SINES[rank]
    slope = c.SLOPES[rank]
    slope_rest = c.SLOPES_REST[rank]
    rr = r * r
    odd = r * rr * ((c.SIN_3 + rr * c.SIN_5) + rr * rr * (c.SIN_7 + rr * c.SIN_9))
    even = rr * ((c.COS_2 + rr * c.COS_4) + rr * rr * (c.COS_6 + rr * c.COS_8))
    total, rest = fast_two_sum(sine, slope * r)
    rest += c.SINES_REST[rank] + slope_rest * r
    return total, (rest + sine * even) + (slope + slope_rest) * (r_rest + odd)


@pure
def sin(x: float) -> float:
    sector, r, r_rest = reduce_angle(x)
    total, rest = sine_in_parts(sector, r, r_rest)
    return x if x == 0.0 else total + rest


@pure
def cos(x: float) -> float:
    sector, r, r_rest = reduce_angle(x)
    total, rest = sine_in_parts(sector + 16, r, r_rest)
    return total + rest


@pure
def cos_and_sin(x: float) -> tuple[float, float]:
    sector, r, r_rest = reduce_angle(x)
    across, across_rest = sine_in_parts(sector + 16, r, r_rest)
    up, up_rest = sine_in_parts(sector, r, r_rest)
    return across + across_rest, x if x == 0.0 else up + up_rest


@pure
def tan(x: float) -> float:
    if fabs(x) < 1e-9:
        return x
    sector, r, r_rest = reduce_angle(x)
    up, up_rest = sine_in_parts(sector, r, r_rest)
    up, up_rest = fast_two_sum(up, up_rest)
    across, across_rest = sine_in_parts(sector + 16, r, r_rest)
    across, across_rest = fast_two_sum(across, across_rest)
    ratio, rest = extended_quotient(up, up_rest, across, across_rest)
    return ratio + rest


def octant_angle(a: float, a_rest: float, b: float, b_rest: float) -> tuple[float, float, float]:
    """Return atan(a / b), for a slope from 0 to 1, as a table's angle, a small one and a rest."""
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
    up, up_rest = fast_two_sum(a - slope * b_upper, slope * (b_upper - b))
    across, across_rest = fast_two_sum(b, slope * a_upper)
    across, across_rest = fast_two_sum(
        across, across_rest + b_rest + slope * (a - a_upper + a_rest)
    )
    r, rest = extended_quotient(up, up_rest + (a_rest - slope * b_rest), across, across_rest)
    rr = r * r
    higher_terms = (c.ATAN_7 + rr * c.ATAN_9) + rr * rr * c.ATAN_11
    series = r * rr * ((c.ATAN_3 + rr * c.ATAN_5) + rr * rr * higher_terms)
    rank = int(sixteenths)
    return c.ARCTANGENTS[rank], r, (c.ARCTANGENTS_REST[rank] + rest) + series


@pure
def extended_atan2(y: float, y_rest: float, x: float, x_rest: float) -> float:
    """Return the angle of a finite point that is not the origin.

    The rests add to the magnitudes of `x` and `y`.
    """
    up = fabs(y)
    across = fabs(x)
    is_steep = up > across
    start, small, rest = octant_angle(
        min(up, across),
        x_rest if is_steep else y_rest,
        max(up, across),
        y_rest if is_steep else x_rest,
    )
    is_left = x < 0.0
    quarters = float(int(is_steep) + 2 * int(is_left and not is_steep))
    sign = float(1 - 2 * int(is_steep != is_left))
    total, total_rest = fast_two_sum(quarters * c.RIGHT_ANGLE + sign * start, sign * small)
    total += total_rest + (quarters * c.RIGHT_ANGLE_REST + sign * rest)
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
    return extended_atan2(y, 0.0, x, 0.0)


def atan(x: float) -> float:
    return atan2(x, 1.0)


def other_side(x: float) -> tuple[float, float]:
    """Return the square root of 1 - x², as a float and a correction."""
    if fabs(x) == 1.0:
        return 0.0, 0.0
    xx, xx_rest = two_product(x, x)
    left, left_rest = fast_two_sum(1.0, -xx)
    left, left_rest = fast_two_sum(left, left_rest - xx_rest)
    root = sqrt(left)
    square, square_rest = two_product(root, root)
    return root, ((left - square) - square_rest + left_rest) / (2.0 * root)


@pure
def asin(x: float) -> float:
    if not fabs(x) <= 1.0:
        return not_a_number()
    side, side_rest = other_side(x)
    return extended_atan2(x, 0.0, side, side_rest)


@pure
def acos(x: float) -> float:
    if not fabs(x) <= 1.0:
        return not_a_number()
    side, side_rest = other_side(x)
    return extended_atan2(side, side_rest, x, 0.0)
