"""Splits a CSV file, or one sheet of a workbook, into a `Sheet`: columns of text.

Nothing here knows which row is the header, or what a cell means. A workbook comes as the text that
`files/workbook_format.py` defines, in which a `Tab` locates one sheet. The place of a cell in its
file is computed only when a message needs it.
"""

import csv
import io
import re
from array import array
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import filterfalse, islice, pairwise, zip_longest
from operator import not_
from typing import Any

from rulesim.diagnostics import Code, Diagnostic, InputError, Source, Span
from rulesim.files.workbook_format import Tab, unescaped
from rulesim.tabular.categorical import Categorical, auto_numbering, int_array, picked

# The separator of a file whose columns are aligned with spaces.
SPACES = " "
# The limit on a table's cells, for which a short row counts as long as the longest.
MAX_CELLS = 70_000_000
# Rows are turned into columns this many at a time, so that they never all exist at once.
_ROWS_AT_ONCE = 512
# To leave out more rows than this, the others are copied one by one, and not in slices.
_MANY_ROWS = 1000
# With more characters than this, a file is worth loading NumPy for.
_LARGE_FILE = 1_000_000
_LINE = re.compile("^.*", re.MULTILINE)


@dataclass(eq=False)
class Sheet:
    """A rectangle of stripped text, by column. The cells that a short row lacks are empty."""

    columns: Sequence[Categorical[str]]
    # For each row, the number that the user knows it by.
    lines: Sequence[int]
    # Returns the places of a row's cells, given the row's number from `lines`.
    places_in: Callable[[int], list[Span]]

    def __len__(self) -> int:
        return len(self.lines)

    def row(self, row: int) -> list[str]:
        """Return the cells of a row."""
        return [column[row] for column in self.columns]

    def place(self, row: int, column: int = 0) -> Span:
        """Return where a cell is in its file, or its row's last cell if the row ends before it."""
        places = self.places_in(self.lines[row])
        return places[min(column, len(places) - 1)]

    def only(self, row: int) -> "Sheet":
        """Return a sheet of just this row."""
        columns = [Categorical.repeating(text, 1) for text in self.row(row)]
        return Sheet(columns, [self.lines[row]], self.places_in)

    def blank_rows(self, indexes: Iterable[int]) -> list[int]:
        """Return the rows that have nothing in any of these columns."""
        columns = [self.columns[index] for index in indexes]
        rows = columns[0].rows_where(not_) if columns else list(range(len(self)))
        for column in columns[1:]:
            rows = [row for row in rows if not column[row]]
        return rows

    def without(self, rows: Collection[int]) -> "Sheet":
        """Return a copy that lacks these rows."""
        if not rows:
            return self
        if len(rows) > _MANY_ROWS:
            kept = list(filterfalse(set(rows).__contains__, range(len(self))))
            columns = [column.take(kept) for column in self.columns]
            return Sheet(columns, int_array(picked(self.lines, kept)), self.places_in)
        edges = list(pairwise([-1, *sorted(rows), len(self)]))

        def remaining(numbers: Sequence[int]) -> Sequence[int]:
            whole = int_array([])
            for before, after in edges:
                whole.extend(numbers[before + 1 : after])
            return whole

        columns = [
            Categorical(list(column.values), remaining(column.codes)) for column in self.columns
        ]
        for old, new in zip(self.columns, columns, strict=True):
            # A text that only those rows had is blanked, to avoid renumbering the rest.
            for code in new.unused({old.codes[row] for row in rows}):
                new.values[code] = ""
        return Sheet(columns, remaining(self.lines), self.places_in)


def records(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[list[str]]:
    """Yield each CSV record's cells. With `SPACES`, any run of spaces or tabs separates them."""
    if separator == SPACES:
        lines = (line.replace("\t", " ").replace("\xa0", " ") for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


class _Columns:
    """Builds categorical columns from rows of any length, a batch at a time."""

    def __init__(self) -> None:
        # For each column: the code of each distinct text, and each row's code.
        self.texts: list[dict[str, int]] = []
        self.codes: list[array[int]] = []
        self.rows = 0

    def add(self, rows: list[list[str]], source: Source) -> None:
        """Append rows, or raise `InputError` if the table would be too large."""
        width = max(len(self.texts), *map(len, rows))
        if width * (self.rows + len(rows)) > MAX_CELLS:
            message = f"this table has more than the limit of {MAX_CELLS:,} cells"
            raise InputError(Diagnostic(Code.LIMIT, message, source.line_span(1)))
        columns = list(zip_longest(*rows, fillvalue=""))
        while len(self.texts) < width:
            self.texts.append(auto_numbering())
            self.codes.append(int_array([self.texts[-1][""]]) * self.rows)
        columns += [("",) * len(rows)] * (width - len(columns))
        for code_of, codes, cells in zip(self.texts, self.codes, columns, strict=True):
            codes.fromlist(list(map(code_of.__getitem__, map(str.strip, cells))))
        self.rows += len(rows)

    def finish(self) -> list[Categorical[str]]:
        """Return the finished columns."""
        return [
            Categorical(list(texts), codes)
            for texts, codes in zip(self.texts, self.codes, strict=True)
        ]


def read_csv(source: Source, separator: str) -> Sheet:
    """Split a text file into cells. Raises `InputError` for a quote that is never closed."""
    if len(source.text) > _LARGE_FILE and separator != SPACES:
        from rulesim.tabular.large_csv import split_large_csv

        if found := split_large_csv(source.text, separator, MAX_CELLS, '"' in source.text):
            return Sheet(*found, partial(places_in_text, source, separator))
    reader: Any = records(io.StringIO(f"{source.text}\n", newline="\n"), separator, strict=True)
    # `lines` has the line on which each record starts, and last the one for the next record.
    columns, lines = _Columns(), int_array([1])
    while True:
        rows: list[list[str]] = []
        try:
            rows.extend(islice(reader, _ROWS_AT_ONCE))
        except csv.Error as error:
            line = lines[-1] + sum(map(_height, rows))
            rows.append(_loosely_quoted(source, separator, line, reader.line_num, str(error)))
        if not rows:
            break
        columns.add(rows, source)
        if reader.line_num + 1 - lines[-1] == len(rows):
            lines.fromlist(list(range(lines[-1] + 1, lines[-1] + 1 + len(rows))))
        else:
            for row in rows:
                lines.append(lines[-1] + _height(row))
    return Sheet(columns.finish(), lines[:-1], partial(places_in_text, source, separator))


def _loosely_quoted(source: Source, separator: str, first: int, last: int, error: str) -> list[str]:
    """Return the cells of a record that strict CSV refused, or raise `InputError`.

    The record runs from line `first` to line `last`. Text may follow a closing quote, as in `"Iron"
    wave`, if the record keeps to one line.
    """
    cause = "a quote is never closed"
    if "field limit" in error:
        cause += f", or a cell is longer than {csv.field_size_limit():,} characters"
    elif (
        first == last and "end of data" not in error and source.lines[first - 1].count('"') % 2 == 0
    ):
        with suppress(csv.Error):
            return next(records([source.lines[first - 1]], separator))
    raise InputError(Diagnostic(Code.TABLE, cause, source.line_span(first)))


def _height(record: list[str]) -> int:
    """Return how many lines a record takes, since a quoted cell may hold line breaks."""
    return 1 + "".join(record).count("\n")


def places_in_text(source: Source, separator: str, first_line: int) -> list[Span]:
    """Return the place of each cell of the CSV record that starts on this line."""
    line = source.line_span(first_line)
    following = (f"{match[0]}\n" for match in _LINE.finditer(source.text, line.start))
    position, places = line.start, []
    for cell in map(str.strip, next(records(following, separator))):
        start = max(source.text.find(cell, position, line.end), position)
        places.append(Span(source, start, min(start + len(cell), line.end)))
        after = source.text.find(separator, places[-1].end, line.end)
        position = after + 1 if after >= 0 else line.end
        if separator == SPACES:
            position = places[-1].end
    return places or [line]


def tab_rows(source: Source, tab: Tab, start: int, stop: int) -> list[list[str]]:
    """Return the cells of a workbook sheet's rows, from index `start` up to `stop`."""
    lines = source.lines[tab.line + start : tab.line + min(stop, tab.rows)]
    return [
        list(map(unescaped, line.split("\t")[1:])) if "\\" in line else line.split("\t")[1:]
        for line in lines
    ]


def read_tab(source: Source, tab: Tab) -> Sheet:
    """Split one sheet of a workbook into cells."""
    text = "\n".join(source.lines[tab.line : tab.line + tab.rows])
    if len(text) > _LARGE_FILE and "\\" not in text:
        from rulesim.tabular.large_csv import split_large_csv

        if found := split_large_csv(text, "\t", MAX_CELLS, has_quotes=False):
            return Sheet(found[0][1:], found[1], partial(places_in_tab, source, tab))
    columns = _Columns()
    for start in range(0, tab.rows, _ROWS_AT_ONCE):
        columns.add(tab_rows(source, tab, start, start + _ROWS_AT_ONCE), source)
    return Sheet(columns.finish(), range(1, tab.rows + 1), partial(places_in_tab, source, tab))


def places_in_tab(source: Source, tab: Tab, row: int) -> list[Span]:
    """Return the place of each cell in a row of a workbook's sheet. Rows count from 1."""
    line = source.line_span(tab.line + row)
    position, places = line.start, []
    for cell in line.text.split("\t")[1:]:
        places.append(Span(source, position + 1, position + 1 + len(cell)))
        position = places[-1].end
    return places or [line]
