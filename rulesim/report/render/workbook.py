"""Writes a `Document` as an Excel workbook: its findings first, and then a sheet for each table.

A `Cell` that holds data is spread over columns of true numbers. Everything else is written as a
string, so no text of a user's can become a formula or a link. Figures are left out.
"""

import io
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import count
from typing import Any

from xlsxwriter import Workbook

from rulesim.diagnostics import counted, visible
from rulesim.report.cells import Cell, Data, Number
from rulesim.report.document import (
    Command,
    Document,
    Findings,
    Line,
    Paragraph,
    Phrase,
    Section,
    Styled,
    Table,
    plain_text,
)
from rulesim.version import __version__

# What Excel allows: the rows under the headings and the columns of a sheet, and a sheet's name.
MOST_ROWS, MOST_COLUMNS, _LONGEST_NAME = 2**20 - 1, 2**14, 31
_NOT_IN_A_NAME = re.compile(r"[\[\]:*?/\\]")
_FIRST_SHEET = "Findings"
# The widths of columns, in characters.
_NARROWEST, _WIDEST, _PROSE_WIDTH = 9, 50, 120


def workbook(document: Document, command: str = "") -> bytes:
    """Return a document as an `.xlsx` file, which names the command that repeats it."""
    file = io.BytesIO()
    with Workbook(file, {"in_memory": True}) as book:
        _Writer(book).write(document, command)
    return file.getvalue()


def _data(phrase: Phrase) -> Data:
    """Return what a table's cell holds, by the headings of the columns that it spreads over."""
    text = phrase.text if isinstance(phrase, Styled) else phrase
    return text.data if isinstance(text, Cell) else {"": plain_text(phrase) or None}


def _spread_out(table: Table) -> list[tuple[str, list[Any]]]:
    """Return the heading and the values of each column of a table's sheet.

    What a name holds besides its text, such as the row of a user's table, follows the results.
    """
    found, details = [], []
    for index, column in enumerate(table.columns):
        cells = [_data(row[index]) for row in table.rows]
        keys = {key: None for each in cells for key in each if key or each[key] is not None}
        for key in keys:
            part = column.heading, key, [each.get(key) for each in cells]
            if key and column.kind == "name" and "" in keys:
                details.append(part)
            else:
                found.append(part)
    found += details
    uses = Counter(key or heading for heading, key, _ in found)
    return [
        (f"{heading} {key}".strip() if uses[key] > 1 or not key else key, values)
        for heading, key, values in found
    ]


def _number_format(places: int | None, unit: str, is_signed: bool) -> str:
    """Return Excel's code for how to show a number."""
    digits = "General" if places is None else f"#,##0.{'0' * places}".rstrip(".")
    if unit == "%":
        digits = f"{'0.00' if places is None else digits}%"
    elif unit:
        digits += f' "{unit}"'
    return f"+{digits};-{digits};{digits}" if is_signed else digits


class _Writer:
    """The sheets of one workbook."""

    def __init__(self, book: Workbook) -> None:
        self._book, self._taken = book, {_FIRST_SHEET.lower(), "history"}
        self._style = cache(lambda **properties: book.add_format(properties))
        self._first, self._lines = book.add_worksheet(_FIRST_SHEET), count()
        self._first.set_column(0, 0, _PROSE_WIDTH, self._style(text_wrap=True, valign="top"))
        self._first.hide_gridlines(2)

    def write(self, document: Document, command: str) -> None:
        self._add_line(document.title, bold=True, font_size=14)
        self._add_line(document.headline, bold=True)
        self._add_line(document.subtitle)
        for alert in document.alerts:
            self._add_line(alert, bold=True, font_color="#b00020")
        for section in document.sections:
            self._section(section)
        next(self._lines)
        self._add_line(f"To repeat this, with rulesim {__version__}:" if command else "", bold=True)
        self._add_line(command)

    def _add_line(self, text: str, **style: Any) -> None:
        """Add a line to the first sheet, unless it is empty."""
        if text:
            wrapped = self._style(text_wrap=True, valign="top", **style)
            self._first.write_string(next(self._lines), 0, visible(text), wrapped)

    def _section(self, section: Section) -> None:
        """Write a section's words on the first sheet, with a link to the sheet of each table."""
        tables = [each for each in section.blocks if isinstance(each, Table) and each.rows]
        sentences = [each for block in section.blocks for each in _sentences(block)]
        if not (tables or sentences or section.needs_title):
            return
        next(self._lines)
        self._add_line(": ".join(filter(None, [section.title, section.aside])), bold=True)
        for table in tables:
            title = table.title or section.title or table.columns[0].heading
            for name, rows in self._table(table, title):
                target, text = (
                    "internal:'{}'!A1".format(name.replace("'", "''")),
                    f"The sheet “{name}”",
                )
                self._first.write_url(
                    next(self._lines), 0, target, string=f"{text} has {counted(rows, 'row')}."
                )
        for sentence in sentences:
            self._add_line(sentence)

    def _table(self, table: Table, title: str) -> Iterator[tuple[str, int]]:
        """Write a table on as many sheets as it needs, and yield each one's name and rows."""
        columns = _spread_out(table)
        keys = columns[: max(table.key_columns, 1)]
        room = MOST_COLUMNS - len(keys)
        for top in range(0, len(table.rows), MOST_ROWS):
            for left in range(len(keys), max(len(columns), len(keys) + 1), room):
                part = [
                    (h, values[top : top + MOST_ROWS])
                    for h, values in [*keys, *columns[left : left + room]]
                ]
                name = self._name_for(title)
                self._sheet(name, part)
                yield name, len(table.rows[top : top + MOST_ROWS])

    def _name_for(self, title: str) -> str:
        """Return a name that Excel allows for a new sheet, and that no other has."""
        stem = _NOT_IN_A_NAME.sub("_", visible(title)).strip("' ") or "Table"
        ends = ("" if number == 1 else f" {number}" for number in count(1))
        names = (stem[: _LONGEST_NAME - len(end)].rstrip("'") + end for end in ends)
        name = next(each for each in names if each.lower() not in self._taken)
        self._taken.add(name.lower())
        return name

    def _sheet(self, name: str, columns: Sequence[tuple[str, list[Any]]]) -> None:
        sheet, rows = self._book.add_worksheet(name), 0
        for index, (heading, values) in enumerate(columns):
            sheet.write_string(0, index, visible(heading), self._style(bold=True, bottom=1))
            for row, value in enumerate(values, 1):
                self._cell(sheet, row, index, value)
            texts = (len(each) for each in values if isinstance(each, str))
            # A filter's button takes the room of three characters.
            width = max(len(heading) + 3, max(texts, default=0) + 1, _NARROWEST)
            sheet.set_column(index, index, min(width + 2, _WIDEST))
            rows = len(values)
        sheet.autofilter(0, 0, rows, max(len(columns) - 1, 0))
        sheet.freeze_panes(1, 0)

    def _cell(self, sheet: Any, row: int, column: int, value: Number | str | bool | None) -> None:
        if isinstance(value, Number) and math.isfinite(value.value):
            code = _number_format(value.places, value.unit, value.is_signed)
            sheet.write_number(row, column, value.value, self._style(num_format=code))
        elif isinstance(value, bool):
            sheet.write_boolean(row, column, value)
        elif value is not None:
            sheet.write_string(
                row, column, visible(value if isinstance(value, str) else str(value.value))
            )


def _sentences(block: object) -> list[str]:
    """Return the words of a block that is not a table or a figure."""
    match block:
        case Paragraph() | Line():
            return [plain_text(block.text)]
        case Findings():
            return [f"{lead} {rest}".strip() for lead, rest in block.items]
        case Command():
            return [f"{block.purpose.capitalize()}: {block.text}" if block.purpose else block.text]
    return []
