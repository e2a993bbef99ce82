"""Float arithmetic that loses nothing: error-free transformations (Dekker 1971), and remainders.

The elementary functions use these for extra precision. A name that ends in `rest` holds what
rounding left out of its namesake.
"""

from rulesim.kernel.intrinsics import bits_float, fabs, float_bits, pure

# Adding this and subtracting it again rounds to a whole number.
ROUNDER = 6755399441055744.0
LARGEST = 1.7976931348623157e308


def infinity() -> float:
    return bits_float(0x7FF0000000000000)


def not_a_number() -> float:
    return bits_float(0x7FF8000000000000)


def power_of_two(exponent: int) -> float:
    """Return 2 to a power from -1022 to 1023."""
    return bits_float((exponent + 1023) << 52)


def significand_and_exponent(x: float) -> tuple[int, int]:
    """Return ints `m` and `e` such that a positive `x` is `m * 2**e`."""
    bits = float_bits(x)
    exponent = max(bits >> 52, 1)
    return bits - ((exponent - 1) << 52), exponent - 1075


def upper_half(x: float) -> float:
    """Return the first 26 bits of `x`, by Veltkamp's splitting. What is left fits 26 too.

    `x` must be below 1e300.
    """
    spread = x * 134217729.0
    return spread - (spread - x)


def fast_two_sum(a: float, b: float) -> tuple[float, float]:
    """Return `a + b` and its rounding error.

    `a` must be the larger, or at least a multiple of `b`'s last place.
    """
    total = a + b
    return total, (a - total) + b


def two_product(a: float, b: float) -> tuple[float, float]:
    """Return `a * b` and its rounding error."""
    a_upper = upper_half(a)
    b_upper = upper_half(b)
    a_lower = a - a_upper
    b_lower = b - b_upper
    product = a * b
    rest = (a_upper * b_upper - product) + a_upper * b_lower + a_lower * b_upper
    return product, rest + a_lower * b_lower


def extended_quotient(a: float, a_rest: float, b: float, b_rest: float) -> tuple[float, float]:
    """Return `(a + a_rest) / (b + b_rest)` as a float and a small correction."""
    ratio = a / b
    product, rest = two_product(ratio, b)
    return ratio, ((a - product) - rest + (a_rest - ratio * b_rest)) / b


@pure
def fmod(x: float, y: float) -> float:
    """Return the exact remainder of `x / y`, with the sign of `x`, as C's `fmod` does."""
    size = fabs(x)
    divisor = fabs(y)
    if size < divisor:
        return x
    if not (size <= LARGEST and divisor > 0.0):
        return not_a_number()
    remainder = size - divisor
    if remainder >= divisor:
        # This is long division, by as many bits at a time as a word has to spare.
        significand, exponent = significand_and_exponent(size)
        divisor_significand, divisor_exponent = significand_and_exponent(divisor)
        while True:
            shift = min(exponent - divisor_exponent, 10)
            significand = (significand << shift) % divisor_significand
            exponent -= shift
            if exponent == divisor_exponent:
                break
        remainder = (
            float(significand)
            * power_of_two(divisor_exponent >> 1)
            * power_of_two(divisor_exponent - (divisor_exponent >> 1))
        )
    return -remainder if x < 0.0 else remainder
