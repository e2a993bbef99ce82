"""Sorts the rows of a table by their keys, so that a run can find one by binary search.

Import this only for a table that has keys, since it loads NumPy.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from rulesim.language.ir.types import FLOAT, Enum, Type

Words = npt.NDArray[np.int64]


class KeyIndex(NamedTuple):
    """A table's rows in the order of their keys."""

    rows: Words
    # For each key, an int for each of those rows that sorts as its value does.
    keys: Words

    def first_repeat(self) -> tuple[int, int] | None:
        """Return two rows that have the same keys, or None if there are none."""
        same = np.flatnonzero((self.keys[:, 1:] == self.keys[:, :-1]).all(axis=0))
        if not len(same):
            return None
        at = same[self.rows[same + 1].argmin()]
        return int(self.rows[at]), int(self.rows[at + 1])


def column_words(type: Type, values: Sequence[Any]) -> Words:
    """Return numbers, bools or an enum's values as the words in which a run holds them."""
    if isinstance(type, Enum):
        return np.fromiter(map(type.ranks.__getitem__, values), np.int64, len(values))
    return np.fromiter(values, np.float64 if type is FLOAT else np.int64, len(values)).view(
        np.int64
    )


def _sortable(type: Type, values: Sequence[Any]) -> Words:
    """Return ints that sort as the values do. For floats, they match the kernel `sortable`."""
    words = column_words(type, values)
    if type is not FLOAT:
        return words
    words = (words.view(np.float64) + 0.0).view(np.int64)
    return words ^ (words >> 63 & 2**63 - 1)


def key_index(columns: Sequence[tuple[Type, Sequence[Any]]]) -> KeyIndex:
    """Return the index of a table, given the type and the values of each of its keys."""
    keys = np.stack([_sortable(*each) for each in columns])
    rows = np.lexsort(keys[::-1]).astype(np.int64)
    return KeyIndex(rows, keys[:, rows])
