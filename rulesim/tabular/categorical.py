"""A column stored as its distinct values, with a code for each row, as in a pandas categorical.

Work on a column, such as parsing or checking it, is then done once for each distinct value. This
module loads NumPy only for a long column, so that checking a small model does without it.
"""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import compress, count
from typing import Any, Generic, TypeVar

T = TypeVar("T")
U = TypeVar("U")
# With more rows than this, NumPy is used.
_LONG = 100_000


def auto_numbering() -> dict[Any, int]:
    """Return a dict that gives each new key the next number, from 0, when it is looked up."""
    return defaultdict(count().__next__)


def int_array(numbers: Iterable[int]) -> "array[int]":
    """Return the numbers as a compact array of 32-bit ints."""
    return array("i", list(numbers))


def picked(items: Sequence[T], indexes: Iterable[int]) -> list[T]:
    """Return the items at these indexes."""
    return list(map(items.__getitem__, indexes))


@dataclass(eq=False)
class Categorical(Generic[T]):
    """A column in which row `n` has the value `values[codes[n]]`.

    `values` may hold a value more than once, and may hold values that no row has.
    """

    values: list[T]
    codes: Sequence[int]

    @staticmethod
    def of(values: Iterable[U]) -> "Categorical[U]":
        """Return a column of these values, in which equal ones share a code."""
        numbers = auto_numbering()
        codes = int_array(map(numbers.__getitem__, values))
        return Categorical(list(numbers), codes)

    @staticmethod
    def repeating(value: U, rows: int) -> "Categorical[U]":
        """Return a column that has one value in every row."""
        return Categorical([value], int_array([0]) * rows)

    @staticmethod
    def listing(values: Iterable[U]) -> "Categorical[U]":
        """Return a column in which each row has its own code, for values that cannot be hashed."""
        listed = list(values)
        return Categorical(listed, range(len(listed)))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, row: int) -> T:
        return self.values[self.codes[row]]

    def tolist(self) -> list[T]:
        """Return each row's value."""
        if len(self) > _LONG:
            values: list[T] = self._as_array(self.values, object).tolist()
            return values
        return picked(self.values, self.codes)

    def map(self, function: Callable[[T], U]) -> "Categorical[U]":
        """Return the column with `function` applied to its values, once for each code."""
        return Categorical(list(map(function, self.values)), self.codes)

    def rows_where(self, predicate: Callable[[T], object]) -> list[int]:
        """Return the rows whose value satisfies `predicate`, in order."""
        flags = list(map(predicate, self.values))
        if not any(flags):
            return []
        if len(self) > _LONG:
            return list(self._as_array(map(bool, flags), bool).nonzero()[0].tolist())
        return list(compress(count(), picked(flags, self.codes)))

    def _as_array(self, items: Iterable[Any], dtype: type) -> Any:
        """Return a NumPy array of each row's item, given an item for each of `values`."""
        import numpy as np

        return np.fromiter(items, dtype, len(self.values)).take(np.asarray(self.codes))

    def unused(self, codes: set[int]) -> set[int]:
        """Return those of these codes that no row has."""
        if len(self) <= _LONG:
            return codes.difference(self.codes)
        import numpy as np

        counts = np.bincount(np.asarray(self.codes), minlength=len(self.values))
        return {code for code in codes if not counts[code]}

    def take(self, rows: Sequence[int]) -> "Categorical[T]":
        """Return a column of just these rows, without the values that only other rows have."""
        if len(self.values) == 1:
            return Categorical.repeating(self.values[0], len(rows))
        used = Categorical.of(picked(self.codes, rows))
        return Categorical(picked(self.values, used.values), used.codes)

    def changed(self, values: dict[int, T]) -> "Categorical[T]":
        """Return a copy in which the rows that are keys of `values` have those values."""
        if not values:
            return self
        codes = int_array(self.codes)
        for code, row in enumerate(values, len(self.values)):
            codes[row] = code
        return Categorical([*self.values, *values.values()], codes).take(range(len(self)))


def zip_columns(columns: Sequence[Categorical[Any]]) -> Categorical[tuple[Any, ...]]:
    """Return a column whose value in each row is the tuple of these columns' values there."""
    if all(len(column.values) == 1 for column in columns):
        return Categorical.repeating(tuple(column[0] for column in columns), len(columns[0]))
    joint = Categorical.of(zip(*(column.codes for column in columns), strict=True))
    pairs = zip(columns, zip(*joint.values, strict=True), strict=True)
    parts = [picked(column.values, codes) for column, codes in pairs]
    return Categorical(list(zip(*parts, strict=True)), joint.codes)
