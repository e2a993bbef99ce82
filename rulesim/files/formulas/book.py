"""A workbook's formulas as they are written, with the cells and the names that they may refer to.

Rows and columns count from 1.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import NamedTuple

from rulesim.diagnostics import Address, column_letters
from rulesim.files.number_formats import Raw


class Written(NamedTuple):
    """A formula's text, without `=`, and how far it was filled down and across from its source."""

    text: str
    down: int = 0
    across: int = 0


class Area(NamedTuple):
    """A rectangle of cells, with both its ends."""

    sheet: str
    top: int
    left: int
    bottom: int
    right: int

    @property
    def size(self) -> int:
        return (self.bottom - self.top + 1) * (self.right - self.left + 1)

    def __str__(self) -> str:
        first, last = (self.top, self.left), (self.bottom, self.right)
        ends = ":".join(f"{column_letters(c)}{r}" for r, c in dict.fromkeys([first, last]))
        return "'" + self.sheet.replace("'", "''") + f"'!{ends}"


class NamedTable(NamedTuple):
    """A range that is formatted as a table, so that formulas can write `Units[Level]`."""

    area: Area
    # Its headings, in lower case.
    columns: list[str]
    header_rows: int
    totals_rows: int


@dataclass
class SheetValues:
    """The saved cells of one sheet, each by its row and column."""

    values: dict[tuple[int, int], Raw] = field(default_factory=dict)
    units: dict[tuple[int, int], str] = field(default_factory=dict)
    # For each column whose numbers all have one unit, that unit. Its other cells take it too.
    column_units: dict[int, str] = field(default_factory=dict)
    # For each cell that a merged cell covers, that merged cell.
    merged: dict[tuple[int, int], tuple[int, int]] = field(default_factory=dict)


@dataclass(eq=False)
class FormulaBook:
    """The formulas of one workbook, or those of them that a manifest holds."""

    formulas: Mapping[Address, Written]
    # The number of rows and of columns of each sheet, in the order of the sheets.
    sizes: Mapping[str, tuple[int, int]]
    # Returns a sheet's cells, which are read when first needed.
    sheet: Callable[[str], SheetValues]
    # What each defined name stands for, by its sheet, or "" for all, and its name in lower case.
    names: Mapping[tuple[str, str], str] = field(default_factory=dict)
    tables: Mapping[str, NamedTable] = field(default_factory=dict)

    def value(self, cell: Address) -> Raw:
        return self.sheet(cell.sheet).values.get(cell[1:])

    def unit(self, cell: Address) -> str:
        sheet = self.sheet(cell.sheet)
        return sheet.units.get(cell[1:]) or sheet.column_units.get(cell.column, "")

    def holder(self, cell: Address) -> Address:
        """Return the cell whose value this one shows: itself, unless a merged cell covers it."""
        first = self.sheet(cell.sheet).merged.get(cell[1:])
        return Address(cell.sheet, *first) if first else cell

    @cached_property
    def largest(self) -> tuple[int, int]:
        """The most rows and the most columns that any sheet has."""
        rows, columns = zip((1, 1), *self.sizes.values(), strict=True)
        return max(rows), max(columns)


@cache
def column_number(letters: str) -> int:
    """Return the number of a column's letters: A is 1, and AA is 27."""
    number = 0
    for letter in letters.upper():
        number = number * 26 + ord(letter) - ord("A") + 1
    return number


def area_of(sheet: str, text: str) -> Area:
    """Return the area that a text such as `B2:C9` or `B2` names."""
    ends = [(int(row), column_number(name)) for name, row in re.findall(r"([A-Z]+)\$?(\d+)", text)]
    return Area(sheet, *ends[0], *ends[-1])
