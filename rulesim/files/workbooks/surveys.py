"""What must be known of a workbook besides its values: sizes, errors, units and formulas.

Calamine allocates a sheet's whole rectangle, and aborts the process if it cannot. It also reads
an error, or a formula with no saved value, as an empty cell.
"""

import html
import re
from collections.abc import Callable
from dataclasses import dataclass, field

from rulesim.diagnostics import column_letters
from rulesim.files.formulas.book import NamedTable, Written

# A row and a column, from 0.
Cell = tuple[int, int]
HAS_PASSWORD = "it has a password; save a copy without one"


@dataclass
class Survey:
    """The size of one sheet, and its unusual cells."""

    rows: int = 0
    columns: int = 0
    # The text to show for each cell that holds an error or an unsaved formula.
    errors: dict[Cell, str] = field(default_factory=dict)
    # For each cell whose format gives its number a unit, that unit. See `number_formats.py`.
    units: dict[Cell, str] = field(default_factory=dict)
    # The first and last cell of each merged range. It is None where calamine gives those.
    merged: list[tuple[Cell, Cell]] | None = None
    # If the sheet has formulas, the function that finds them. Most commands never need them.
    formulas: Callable[[], dict[Cell, Written]] | None = None
    # The numbers of the rows whose cells are shown as percentages, by their column's index.
    percentages: dict[int, set[int]] = field(default_factory=dict)

    def reach(self, rows: int, columns: int) -> None:
        """Grow the sheet to have at least this many rows and columns."""
        self.rows, self.columns = max(self.rows, rows), max(self.columns, columns)

    def too_large(self, most: int) -> str:
        """Return the reason, for the user, why this sheet is over a limit of `most` cells."""
        return (
            f"it reaches row {self.rows:,} and column {column_letters(self.columns)}, which takes "
            f"the workbook past the limit of {most:,} cells; delete any cell far from the rest"
        )


@dataclass
class BookSurvey:
    """The surveys of a workbook's sheets by name, and the names that its formulas may use."""

    sheets: dict[str, Survey] = field(default_factory=dict)
    counts_from_1904: bool = False
    # Given a sheet's name and survey, finds the units that the survey lacks.
    hidden_units: Callable[[str, Survey], dict[Cell, str]] = lambda name, survey: {}
    # As in `FormulaBook`.
    names: dict[tuple[str, str], str] = field(default_factory=dict)
    tables: dict[str, NamedTable] = field(default_factory=dict)


def attribute(tag: bytes, name: bytes) -> str:
    """Return the value of an attribute in an XML tag, or "" if it has none."""
    found = re.search(rb"\s%s\s*=\s*(\"[^\"]*\"|'[^']*')" % name, tag) if name in tag else None
    return html.unescape(found[1][1:-1].decode()) if found else ""


def array_formulas(text: str, first: Cell, last: Cell) -> dict[Cell, Written]:
    """Return a formula for each cell that one array formula fills."""
    (top, left), (bottom, right) = first, last
    if (bottom - top + 1) * (right - left + 1) > 1_000_000:
        raise OSError("an array formula fills more than the limit of 1,000,000 cells")
    return {
        (row, column): Written(f"INDEX(({text}),{row - top + 1},{column - left + 1})")
        for row in range(top, bottom + 1)
        for column in range(left, right + 1)
    }
