"""The dependency graph of a workbook's formulas: which cells a change to others can reach."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator

from rulesim.diagnostics import Address
from rulesim.files.formulas.book import Area, FormulaBook
from rulesim.files.formulas.references import Formula, resolve
from rulesim.files.number_formats import Raw

MOST_FORMULAS = 200_000
# An area of up to this many cells is indexed cell by cell, and a larger one column by column.
_SMALL_AREA = 32
# The limit on the entries of that index, and on the steps of one search through it.
_MOST_STEPS = 20_000_000
_TOO_MANY_RANGES = "its formulas refer to too many ranges"

# A sheet's name and a column's number.
_Column = tuple[str, int]


class FormulaGraph:
    """The formulas that some cells depend on, directly or through others.

    Making or searching one raises `OSError` past a limit, with the cause for the user.
    """

    def __init__(self, book: FormulaBook, outputs: Iterable[Address]) -> None:
        self.book = book
        self.formulas: dict[Address, Formula] = {}
        # The formulas that read each cell or small area, and those that read each larger area.
        self._readers: dict[Address | Area, list[Address]] = defaultdict(list)
        self._large_areas: dict[_Column, list[Area]] = defaultdict(list)
        self._steps_left = _MOST_STEPS
        # The rows of the formulas that have not been reached yet, in order.
        unreached: dict[_Column, list[int]] = defaultdict(list)
        for sheet, row, column in sorted(book.formulas):
            unreached[sheet, column].append(row)
        waiting = [cell for cell in outputs if cell in book.formulas]
        while waiting:
            if (cell := waiting.pop()) in self.formulas:
                continue
            if len(self.formulas) == MOST_FORMULAS:
                raise OSError(f"it needs more than the limit of {MOST_FORMULAS:,} formulas")
            formula = self.formulas[cell] = resolve(book, cell)
            for area in formula.areas:
                if self._add_reader(area, cell):
                    waiting += _take(unreached, area, self._columns(area))

    def _columns(self, area: Area) -> range:
        """Return the columns of an area in which its sheet may have cells."""
        return range(area.left, min(area.right, self.book.largest[1]) + 1)

    def _add_reader(self, area: Area, reader: Address) -> bool:
        """Note that a formula reads an area. Return False if another is known to read it too."""
        if area.size <= _SMALL_AREA:
            for column in range(area.left, area.right + 1):
                for row in range(area.top, area.bottom + 1):
                    self._readers[Address(area.sheet, row, column)].append(reader)
            return True
        if is_new := area not in self._readers:
            for column in self._columns(area):
                self._large_areas[area.sheet, column].append(area)
            self._steps_left -= 10 * len(self._columns(area))
            if self._steps_left < 0:
                raise OSError(_TOO_MANY_RANGES)
        self._readers[area].append(reader)
        return is_new

    def dependents(self, cells: Iterable[Address]) -> set[Address]:
        """Return the formulas that read any of these cells, directly or through others."""
        found, waiting, steps_left = set[Address](), list(cells), _MOST_STEPS
        unreached, reached = dict(self._large_areas), set[Area]()
        while waiting:
            cell = waiting.pop()
            readers = self._readers.get(cell, [])
            if areas := unreached.get((cell.sheet, cell.column)):
                if (steps_left := steps_left - len(areas)) < 0:
                    raise OSError(_TOO_MANY_RANGES)
                if holding := {each for each in areas if each.top <= cell.row <= each.bottom}:
                    unreached[cell.sheet, cell.column] = [e for e in areas if e not in holding]
                    readers = [*readers, *(r for e in holding - reached for r in self._readers[e])]
                    reached |= holding
            for reader in readers:
                if reader not in found:
                    found.add(reader)
                    waiting.append(reader)
        return found

    def inputs(self, formulas: Iterable[Address]) -> dict[Address, Raw]:
        """Return the saved value of each filled cell that these formulas read."""
        spans: dict[_Column, list[tuple[int, int]]] = defaultdict(list)
        for area in {area for cell in formulas for area in self.formulas[cell].areas}:
            for column in self._columns(area):
                spans[area.sheet, column].append((area.top, area.bottom))
        found: dict[Address, Raw] = {}
        for (sheet, column), ranges in spans.items():
            values, done = self.book.sheet(sheet).values, 0
            for top, bottom in sorted(ranges):
                for row in range(max(top, done + 1), min(bottom, self.book.sizes[sheet][0]) + 1):
                    if (row, column) in values:
                        found[Address(sheet, row, column)] = values[row, column]
                done = max(done, bottom)
        return found


def _take(unreached: dict[_Column, list[int]], area: Area, columns: range) -> Iterator[Address]:
    """Yield the formulas in an area that have not been reached yet, and note that they have."""
    for column in columns:
        if rows := unreached.get((area.sheet, column)):
            inside = slice(bisect_left(rows, area.top), bisect_right(rows, area.bottom))
            yield from [Address(area.sheet, row, column) for row in rows[inside]]
            del rows[inside]
