"""Encodes and decodes *words*, the 64-bit ints in which kernels hold values.

- A *plain* word is an int, a bool as 0 or 1, an enum value's index, or the bits of a float.
- A *reference* is the *slot* (row number) of an entity or a behavior in its table, or -1 for
  `none`. Where it could point into several tables it is *tagged*: its low bits hold the table's
  number, and the slot lies above them.
- A *list word* holds where the list starts in the world's heap and how many words it takes. The
  empty list is 0.

The compiler and the kernels define these formats. No other part of the runtime does arithmetic on
their bits. A function whose argument is a `Word` takes one int or a NumPy array of them.
"""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
import numpy.typing as npt

from rulesim.compiler.layout import TAG_BITS, TAG_MASK
from rulesim.kernel.intrinsics import bits_float, float_bits
from rulesim.kernel.lib.core.lists import LIST_SIZE_BITS
from rulesim.language.ir import types
from rulesim.language.ir.dice import DICE_WORDS, dice_text
from rulesim.language.ir.parts import dismantle, zero_of
from rulesim.language.ir.types import Type
from rulesim.runtime.arrays import Array, Words

Word = TypeVar("Word", int, Words)
_LIST_SIZE_MASK = (1 << LIST_SIZE_BITS) - 1


# Plain words


def plain_word(leaf: Type, part: Any) -> int:
    """Encode one scalar part of a value. A part that is None gets its type's zero."""
    if part is None:
        return int(zero_of(leaf))
    return float_bits(part) if leaf is types.FLOAT else int(part)


def plain_words(item: Type, items: Sequence[Any]) -> list[int]:
    """Encode the items of a list, which hold no reference, list or timer."""
    if item in (*types.NUMBERS, types.BOOL):
        numbers = np.array(items, np.float64 if item is types.FLOAT else np.int64)
        return list(numbers.view(np.int64).tolist())
    return [plain_word(*part) for each in items for part in dismantle(item, each)]


def from_plain_word(leaf: Type, word: int) -> Any:
    """Decode a float or a bool. A word of any other type is returned as it is."""
    if leaf is types.FLOAT:
        return bits_float(word)
    return bool(word) if leaf is types.BOOL else word


def dice_texts(columns: Iterator[Array]) -> list[str]:
    """Take the columns that hold dice, and return the text of each row."""
    return list(map(dice_text, zip(*(next(columns).tolist() for _ in DICE_WORDS), strict=True)))


# References


def tag(slot: Word, table_number: int | Word) -> Word:
    """Return the tagged reference to a slot of a table."""
    return slot << TAG_BITS | table_number


def slot_of(tagged: Word) -> Word:
    """Return the slot of a tagged reference, which is -1 for `none`."""
    return tagged >> TAG_BITS


def table_number_of(tagged: Word) -> Word:
    """Return the number of a tagged reference's table. For `none` the result means nothing."""
    return tagged & TAG_MASK


def offset_references(tagged: Words, offset_by_table: Words) -> Words:
    """Return tagged references, none of them `none`, with each slot moved by its table's offset."""
    moved: Words = tagged + (offset_by_table[tagged & TAG_MASK] << TAG_BITS)
    return moved


def references_into(
    table_number: int, references: Words, is_tagged: bool = True
) -> tuple[npt.NDArray[np.bool_], Words]:
    """Return a mask of the references that point into a table, and the slots of those.

    References that are not tagged can only point into that table.
    """
    mask = references >= 0
    if not is_tagged:
        return mask, references[mask]
    mask &= table_number_of(references) == table_number
    return mask, slot_of(references[mask])


# Lists


def list_word(start: Word, size: Word) -> Word:
    """Return the word of the list that takes `size` words of the heap, from `start` on."""
    return (start << LIST_SIZE_BITS | size) * (size > 0)


def list_extent(word: Word) -> tuple[Word, Word]:
    """Return where a list starts in the heap, and how many words it takes."""
    return word >> LIST_SIZE_BITS, word & _LIST_SIZE_MASK


def offset_lists(words: Words, offset: int) -> Words:
    """Return the words of these lists as they are once their items lie `offset` further on."""
    return np.where(words == 0, 0, words + (offset << LIST_SIZE_BITS))


def gather_packed(heap: Array, lists: Array, width: int) -> Array:
    """Return a row of `width` words for each packed value. The empty list gives zeros."""
    rows = np.zeros((len(lists), width), np.int64)
    starts, sizes = list_extent(lists)
    for row in np.flatnonzero(sizes).tolist():
        rows[row] = heap[starts[row] : starts[row] + width]
    return rows


def as_leaf(leaf: Type, words: Array) -> Array:
    """Return some words as the floats, bools or ints that a leaf of this type makes of them."""
    if leaf is types.FLOAT:
        return words.view(np.float64)
    return words != 0 if leaf is types.BOOL else words


def as_words(leaf: Type, values: Array) -> Words:
    """Return the words that hold these values of a leaf's type. `as_leaf` is the inverse."""
    if leaf is types.FLOAT:
        return values.astype(np.float64).view(np.int64)
    return values.astype(np.int64)
