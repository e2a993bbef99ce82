"""Arithmetic on dice, such as `1d8 + 2d6 - 1`, and rolling them.

Dice are five ints: a constant, and four words `a` to `d` that each hold two *terms*. A term stands
for the dice of one size and sign, such as `2d6`. From its high bits down it has the number of
sides, a bit for being subtracted, and the count. Terms are in falling order, followed by zeros, so
equal dice have equal words. `language/ir/dice.py` converts them to and from text.

`kernel/lib/__init__.py` explains the conventions of these modules.
"""

from rulesim.kernel.intrinsics import shared
from rulesim.kernel.lib.core.state import world
from rulesim.kernel.lib.random.rng import below, chain

MOST_TERMS = 8
MOST_SIDES = 100_000
# The most dice in one term, and in one roll with `times`.
MOST_DICE = 1000
MOST_ROLLED = 100_000
MOST_CONSTANT = 1_000_000_000_000_000
COUNT_BITS = 13
TERM_BITS = 31


def term_at(a: int, b: int, c: int, d: int, index: int) -> int:
    """Return one of the eight terms."""
    word = (a if index < 2 else b) if index < 4 else (c if index < 6 else d)
    return word >> (index & 1) * TERM_BITS & (1 << TERM_BITS) - 1


def term_count(term: int) -> int:
    return term & (1 << COUNT_BITS) - 1


def term_sign(term: int) -> int:
    return 1 - 2 * (term >> COUNT_BITS & 1)


def term_sides(term: int) -> int:
    return term >> COUNT_BITS + 1


@shared
def with_term(a: int, b: int, c: int, d: int, term: int) -> tuple[int, int, int, int]:
    """Return the words with one more term. `a` is -1 if that exceeds a limit."""
    new_a, new_b, new_c, new_d = 0, 0, 0, 0
    for index in range(MOST_TERMS):
        own = term_at(a, b, c, d, index)
        if own >> COUNT_BITS == term >> COUNT_BITS:
            own, term = own + term_count(term), 0
        elif own < term:
            own, term = term, own
        if term_count(own) > MOST_DICE:
            return -1, 0, 0, 0
        own = own << (index & 1) * TERM_BITS
        new_a |= own if index >> 1 == 0 else 0
        new_b |= own if index >> 1 == 1 else 0
        new_c |= own if index >> 1 == 2 else 0
        new_d |= own if index >> 1 == 3 else 0
    return new_a if term == 0 else -1, new_b, new_c, new_d


@shared
def dice_sum(
    k: int, a: int, b: int, c: int, d: int, m: int, e: int, f: int, g: int, h: int, sign: int
) -> tuple[int, int, int, int, int]:
    """Return the dice (k, a…d) plus `sign` times the dice (m, e…h). If too large, `a` is -1."""
    if max(k, m) > MOST_CONSTANT or min(k, m) < -MOST_CONSTANT:
        return 0, -1, 0, 0, 0
    for index in range(MOST_TERMS):
        term = term_at(e, f, g, h, index)
        if term == 0 or a < 0:
            break
        a, b, c, d = with_term(a, b, c, d, term if sign > 0 else term ^ 1 << COUNT_BITS)
    k += sign * m
    return k, a if k <= MOST_CONSTANT and k >= -MOST_CONSTANT else -1, b, c, d


@shared
def dice_count(a: int, b: int, c: int, d: int) -> int:
    """Return how many dice there are, of all sizes."""
    total = 0
    for index in range(MOST_TERMS):
        total += term_count(term_at(a, b, c, d, index))
    return total


@shared
def dice_end(k: int, a: int, b: int, c: int, d: int, side: int) -> int:
    """Return the greatest total if `side` is 1, and the least if it is -1."""
    for index in range(MOST_TERMS):
        term = term_at(a, b, c, d, index)
        face = term_sides(term) if term_sign(term) == side else 1
        k += term_sign(term) * term_count(term) * face
    return k


def dice_mean(k: int, a: int, b: int, c: int, d: int) -> float:
    return float(dice_end(k, a, b, c, d, -1) + dice_end(k, a, b, c, d, 1)) / 2.0


@shared
def dice_roll(rng_key: int, k: int, a: int, b: int, c: int, d: int, times: int) -> int:
    """Roll every die `times` times, and return the total with the constant added once.

    Each die has a key of its own, so the first two of `3d6` roll the same as `2d6`, and a `d8`
    rolls high whenever a `d6` would have.
    """
    for index in range(MOST_TERMS):
        term = term_at(a, b, c, d, index)
        if term == 0:
            break
        term_key, count = chain(rng_key, index + 1), term_count(term) * times
        total = count
        for die in range(count):
            total += below(chain(term_key, die + 1), term_sides(term))
        k += term_sign(term) * total
        world.work += 2 * count
    return k
