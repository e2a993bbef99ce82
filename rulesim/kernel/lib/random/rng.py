"""Keyed random numbers. An *RNG key* is a 63-bit hash, and each draw is a pure function of one.

There is no generator state. Keys are derived from one another by `chain`: from the seed, to the
tick, to the rule, the entity and the place of the draw. So one draw never shifts another.
"""

from rulesim.kernel.intrinsics import (
    bit_length,
    bits_float,
    fabs,
    float_bits,
    floor,
    folded_mul,
    scaled,
    shared,
    sqrt,
    wrapping_mul_add,
)
from rulesim.kernel.lib.elementary.exponentials import exp, log
from rulesim.kernel.lib.elementary.trigonometry import cos, cos_and_sin

TAU = 6.283185307179586
# The key that a seed is chained to. Zero would not work, since `chain(0, 0)` is 0.
ORIGIN = 0x2D358DCCAA6C78A5
# The increment and the mixing constant of `chain`.
STRIDE = 0x20761D6478BD642F
MIXER = 0x67037ED1A0B428DB


def chain(rng_key: int, word: int) -> int:
    """Derive a new key from a key and a word: output number `word` of wyrand, seeded by the key."""
    state = wrapping_mul_add(word, STRIDE, rng_key)
    return folded_mul(state, state ^ MIXER)


def key_of_seed(seed: int) -> int:
    return chain(ORIGIN, seed)


def fraction(rng_key: int) -> float:
    """Return a uniform float in [0, 1), in steps of 2^-53."""
    return float(rng_key >> 10) * 1.1102230246251565e-16


def below(rng_key: int, count: int) -> int:
    """Return a uniform int from 0 up to but not including `count`."""
    return scaled(rng_key, count)


def highest_bit(word: int) -> int:
    """Return the greatest power of two that is at most `word`, or 0 for 0."""
    return word & 1 << bit_length(word >> 1)


def steady_below(rng_key: int, count: int) -> int:
    """Draw like `below`, but so that a larger count gives the same number or a newly added one.

    This is consistent hashing. The numbers from each power of two to the next are a level, with a
    hash of its own, and the key's highest bit chooses the level. The idea is that of Ertl's
    JumpBackHash (2024).
    """
    top = highest_bit(count - 1)
    if rng_key & top != 0:
        sample = chain(rng_key, top)
        number = top | sample & top - 1
        while number >= count:
            sample = chain(sample, 1)
            number = sample & (top | top - 1)
        if number >= top:
            return number
    level = highest_bit(rng_key & max(top - 1, 0))
    return level | chain(rng_key, level) & max(level - 1, 0)


def turn_word(rng_key: int, key: int, tag: int) -> int:
    """Return an int that sorts as an entity's place in a shuffle, with `tag` in its low 31 bits.

    `key` is the entity's own RNG key. `tag`, such as its row number, says whose word it is.
    """
    return chain(rng_key, key) >> 31 << 31 | tag


def bucket_bits(living: int) -> int:
    """Return how many bits of a key choose its bucket, so that buckets average 4 to 8 entities.

    See `indexes/key_scan.py`. The chance that a bucket has more than its limit of 32 is 3e-11.
    """
    bits = 0
    while 8 << bits < living:
        bits += 1
    return bits


def rank_in_bucket(sample: int) -> int:
    """Return the rank, from 0 to 31, that a rejection sample asks for in its bucket."""
    return sample & 31


def standard_exponential(rng_key: int) -> float:
    """Return an exponential draw with a mean of 1."""
    return 0.0 - log(1.0 - fraction(rng_key))


def race_word(rng_key: int, weight: float) -> int:
    """Return an int that sorts as an exponential draw with a rate of `weight`, which is positive.

    As a float, that draw could overflow. So the weight's exponent is taken apart from its digits.
    """
    is_tiny = weight < 1e-290
    bits = float_bits(weight * 18446744073709551616.0 if is_tiny else weight)
    exponent = (bits >> 52) - 64 * int(is_tiny)
    digits = bits_float(bits & (1 << 52) - 1 | 1023 << 52)
    return (float_bits((standard_exponential(rng_key) + 1e-30) / digits) >> 2) - (exponent << 50)


def standard_normal(rng_key: int) -> float:
    """Return a standard normal draw, by the method of Box and Muller (1958)."""
    return sqrt(2.0 * standard_exponential(rng_key)) * cos(TAU * fraction(chain(rng_key, 1)))


def random_direction(rng_key: int) -> tuple[float, float]:
    """Return a uniformly random vec of length 1."""
    return cos_and_sin(TAU * fraction(rng_key))


def log_factorial(k: float) -> float:
    """Return log(k!) by Stirling's series, after stepping up to where that is good to 1e-12."""
    product = 1.0
    while k < 16.0:
        k += 1.0
        product *= k
    inverse = 1.0 / (k * k)
    series = (1.0 / 12.0 - (1.0 / 360.0 - inverse / 1260.0) * inverse) / k
    return (k + 0.5) * log(k) - k + 0.9189385332046727 + series - log(product)


@shared
def poisson(rng_key: int, mean: float) -> int:
    """Return a Poisson draw with this mean."""
    if mean < 60.0:
        # Inversion takes one number, so a slightly higher mean gives the same count or more.
        count = 0
        term = exp(-mean)
        remaining = fraction(rng_key) - term
        while remaining >= 0.0 and term > 1e-300:
            count += 1
            term *= mean / float(count)
            remaining -= term
        return count
    # Transformed rejection, PTRS in Hörmann (1993).
    b = 0.931 + 2.53 * sqrt(mean)
    a = -0.059 + 0.02483 * b
    while True:
        rng_key = chain(rng_key, 1)
        u = fraction(rng_key) - 0.5
        v = 1.0 - fraction(chain(rng_key, 2))
        edge = max(0.5 - fabs(u), 1e-17)
        k = floor((2.0 * a / edge + b) * u + mean + 0.43)
        if k >= 0.0 and k < 1e18:
            height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b)
            if log(height) <= k * log(mean) - mean - log_factorial(k):
                return int(k)
