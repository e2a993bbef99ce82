"""Converts dice between their text, such as `1d8+2d6-1`, and the ints in which a run holds them.

Outside a run, a value of the type `dice` is its text in one standard form: the largest dice first,
the constant last, and no spaces. `kernel/lib/core/dice.py` describes the ints.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

from rulesim.kernel.lib.core import dice as kernels
from rulesim.kernel.lib.core.dice import MOST_CONSTANT, MOST_DICE, MOST_SIDES, MOST_TERMS

# The names of the ints, under which a saved world holds them.
DICE_WORDS = ("constant", "a", "b", "c", "d")
DICE_LIMITS = (
    f"dice have at most {MOST_TERMS} sizes, {MOST_DICE:,} dice of each size, {MOST_SIDES:,} sides "
    "on a die, and a constant of at most 1e15"
)
# The groups are the sign, and then the count and the sides, or a constant.
_TERM = r"\s*([-+]?)\s*(?:([0-9]{0,20})d([0-9]{1,20}|%)|([0-9]{1,20}))"
_DICE = re.compile(rf"{_TERM}(?:\s*(?=[-+]){_TERM}){{0,99}}\s*")


@lru_cache(4096)
def dice_words(text: str) -> tuple[int, ...]:
    """Return the ints for the text of dice, or raise `ValueError` with a message for the user."""
    text = text.lower().replace("−", "-").replace("–", "-")
    text = re.sub(r"\+ *-", "-", text)
    if ends := re.fullmatch(r"\s*([0-9]{1,9})\s*-\s*([0-9]{1,9})\s*", text):
        low, high = sorted(map(int, ends.groups()))
        same = f"1d{high - low + 1}" + (f"{low - 1:+}" if low != 1 else "")
        raise ValueError(
            f"{text} is a range, not dice; to make each of its numbers equally likely, write {same}"
        )
    if len(text) > 400 or not _DICE.fullmatch(text):
        raise ValueError(f'expected dice such as `2d6+3`, not "{text[:40]}"')
    words: tuple[int, ...] = (0,) * len(DICE_WORDS)
    for sign, written_count, written_sides, constant in re.findall(_TERM, text):
        count, sides = int(written_count or 1), int(written_sides.replace("%", "100") or 1)
        if count and not sides:
            raise ValueError("a die has at least one side")
        if count > MOST_DICE or sides > MOST_SIDES or int(constant or 0) > MOST_CONSTANT:
            raise ValueError(DICE_LIMITS)
        term = sides << kernels.COUNT_BITS + 1 | count if count and not constant else 0
        words = _sum(words, (int(constant or 0), term, 0, 0, 0), -1 if sign == "-" else 1)
    return words


def _sum(left: Sequence[int], right: Sequence[int], sign: int) -> tuple[int, ...]:
    total = kernels.dice_sum(*[*left, *right, sign])
    if total[1] < 0:
        raise ValueError(DICE_LIMITS)
    return total


def dice_text(words: Sequence[int]) -> str:
    """Return the standard text of the dice that these ints hold."""
    constant, a, b, c, d = words
    terms = filter(None, (kernels.term_at(a, b, c, d, index) for index in range(MOST_TERMS)))
    text = "".join(
        f"{kernels.term_sign(term) * kernels.term_count(term):+}d{kernels.term_sides(term)}"
        for term in terms
    )
    return (text + f"{constant:+}" if constant or not text else text).removeprefix("+")


def standard_dice(text: str) -> str:
    """Return dice in their standard form, or raise `ValueError`: `3 + D6` gives `1d6+3`."""
    return dice_text(dice_words(text))


def combined_dice(op: str, left: str, right: str) -> str:
    """Return the sum or the difference of dice, as `op` says, or raise `ValueError`."""
    return dice_text(_sum(dice_words(left), dice_words(right), 1 if op == "+" else -1))
