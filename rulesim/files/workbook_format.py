"""The text form of a workbook, in which it is read, stored and quoted like any other source.

The first line is `WORKBOOK_MARK`. Each sheet then has a line with its name, and a line for each of
its rows, in which a tab comes before each cell. A cell holds its saved value, as
`number_formats.py` writes it. After a sheet's name may come a tab and `hidden`, and another tab and
the reason why the sheet was not read.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from rulesim.diagnostics import Source
from rulesim.files.formulas.book import FormulaBook

# What stands for a formula that was saved without its value and cannot be calculated, and for one
# that refers to itself.
UNSAVED_FORMULA, CIRCULAR_FORMULA = "#FORMULA!", "#CIRCULAR!"
# What a spreadsheet shows for a formula that fails, such as `#DIV/0!`, in several languages.
SPREADSHEET_ERROR = re.compile(r"#(?:N/A|NV|[A-ZÀ-Þ/0¡¿_]{2,}[!?])|Err:[0-9]{3}")
_ESCAPES = {"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r", "\0": "\\0"}
_ESCAPING = str.maketrans(_ESCAPES)
_UNESCAPING = {written: meant for meant, written in _ESCAPES.items()}
# A number whose point could be a thousands separator, and one whose point could not.
_MAY_BE_GROUPED = re.compile(r"[-+$€£ ]{0,3}[1-9][0-9]{0,2}\.[0-9]{3}\D{0,12}")
_HAS_DECIMAL_POINT = re.compile(r"[-+$€£ ]{0,3}[0-9,]*\.[0-9]+\D{0,12}")
# Put before a text that looks like a number, as in a spreadsheet.
TEXT_MARK = "'"

# The numbers of the rows whose cells are shown as percentages, by sheet and column's index.
Percentages = dict[tuple[str, int], set[int]]


@dataclass(eq=False)
class WorkbookSource(Source):
    """A workbook's text. If it has formulas, `formulas` returns them, or raises `OSError`."""

    formulas: Callable[[], FormulaBook] | None = field(default=None, repr=False)
    percentages: Percentages = field(default_factory=dict, repr=False)


@dataclass
class Tab:
    """Where one sheet lies in a workbook's text."""

    # The sheet's name, still escaped.
    name: str
    # The number of the line that has the name. Row 1 is on the next.
    line: int
    # How many rows it has.
    rows: int
    is_hidden: bool
    # Why the sheet was not read, or empty if it was.
    refusal: str


def tabs_of(source: Source) -> list[Tab]:
    """Return the sheets in a workbook's text, in order."""
    tabs, starts = [], source.sheet_lines
    for line, after in zip(starts, [*starts[1:], len(source.lines) + 1], strict=False):
        name, hidden, refusal, *_ = [*source.lines[line - 1].split("\t"), "", ""]
        tabs.append(Tab(name, line, after - line - 1, bool(hidden), refusal))
    return tabs


def marked_texts(texts: Iterable[str]) -> dict[str, str]:
    """Return the marked form of each text in a column, such as `1.200`, that has two readings.

    Without the mark it would pass for the number 1.2. None needs it if another text, such as `2.5`,
    shows that the column has decimal points.
    """
    numbers = {each for each in texts if _HAS_DECIMAL_POINT.fullmatch(each)}
    doubtful = {each for each in numbers if _MAY_BE_GROUPED.fullmatch(each)}
    return {each: TEXT_MARK + each for each in doubtful} if doubtful == numbers else {}


def escaped(cell: str) -> str:
    """Return a cell with backslash escapes for tabs, line breaks, NULs and backslashes."""
    return cell.translate(_ESCAPING)


def unescaped(cell: str) -> str:
    """Undo `escaped`."""
    return re.sub(r"\\.", lambda m: _UNESCAPING.get(m[0], m[0]), cell) if "\\" in cell else cell
