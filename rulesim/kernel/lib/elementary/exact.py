"""Arithmetic that loses nothing: a result with its rounding error (Dekker 1971), and remainders."""

from rulesim.kernel.intrinsics import bits_float, fabs, float_bits, pure


def infinity() -> float:
    return bits_float(0x7FF0000000000000)


def not_a_number() -> float:
    return bits_float(0x7FF8000000000000)


def power_of_two(exponent: int) -> float:
    """From -1022 to 1023."""
    return bits_float((exponent + 1023) << 52)


def digits_and_exponent(x: float) -> tuple[int, int]:
    """A positive `x` is the first times 2 to the power of the second."""
    word = float_bits(x)
    exponent = max(word >> 52, 1)
    return word - ((exponent - 1) << 52), exponent - 1075


def upper_half(x: float) -> float:
    """Its first 26 bits. What is left fits 26 too. `x` is below 1e300."""
    spread = x * 134217729.0
    return spread - (spread - x)


def exact_sum(a: float, b: float) -> tuple[float, float]:
    """`a` is the larger, or at least a multiple of `b`'s last place."""
    total = a + b
    return total, (a - total) + b


def exact_product(a: float, b: float) -> tuple[float, float]:
    a_upper = upper_half(a)
    b_upper = upper_half(b)
    a_lower = a - a_upper
    b_lower = b - b_upper
    product = a * b
    rest = (a_upper * b_upper - product) + a_upper * b_lower + a_lower * b_upper
    return product, rest + a_lower * b_lower


def fine_quotient(a: float, a_rest: float, b: float, b_rest: float) -> tuple[float, float]:
    ratio = a / b
    product, rest = exact_product(ratio, b)
    return ratio, ((a - product) - rest + (a_rest - ratio * b_rest)) / b


@pure
def fmod(x: float, y: float) -> float:
    """Has the sign of `x`."""
    size = fabs(x)
    divisor = fabs(y)
    if size < divisor:
        return x
    if not (size <= 1.7976931348623157e308 and divisor > 0.0):
        return not_a_number()
    left = size - divisor
    if left >= divisor:
        # Long division, as many bits at a time as a word has to spare.
        digits, exponent = digits_and_exponent(size)
        under, least = digits_and_exponent(divisor)
        while True:
            shift = min(exponent - least, 10)
            digits = (digits << shift) % under
            exponent -= shift
            if exponent == least:
                break
        left = float(digits) * power_of_two(least >> 1) * power_of_two(least - (least >> 1))
    return -left if x < 0.0 else left
