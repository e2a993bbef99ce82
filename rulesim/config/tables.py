"""The one reader of tables: a sheet's headings, the rows that count, and their values."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from rulesim.config import headers
from rulesim.config.cells import EMPTY, Cells
from rulesim.config.coded import Coded
from rulesim.config.headers import REMARK, Header, is_hoped_for, loose, unmarked
from rulesim.config.numerals import shown_marks
from rulesim.config.odd_rows import Summaries, bare_rows
from rulesim.config.sheets import SPACES, Sheet, read_csv, read_tab
from rulesim.diagnostics import MOST_SHOWN, Code, Diagnostic, InputError, Source, Span, unknown
from rulesim.files import Files
from rulesim.language.ir.types import Type

PASSED_OVER = ("note", "notes", "comment", "comments", "remarks", "description")
# What pandas, R and people head a column of row numbers with.
_ROW_NUMBERS = re.compile(r"#?|Unnamed: 0(\.[0-9])?|\.\.\.1")
# As under the header of a table in Markdown.
_RULE = re.compile(r":?[-=]{3,}[-=+|: ]*|:-+:?|-+:")

# A name or a heading, or a position that counts from 1.
Key = str | int


@dataclass(frozen=True)
class Wanted:
    keys: tuple[Key, ...]
    # Those whose cells hold several values. Their commas say nothing of how numbers are written.
    lists: tuple[Key, ...]
    # Whether every column is read, so that one without a heading is a mistake.
    strict: bool


def open_table(
    files: Files,
    path: Path,
    named_at: Span | None,
    wanted: Iterable[Key],
    *,
    sheet: str | None = None,
    sheet_at: Span | None = None,
    lists: Iterable[Key] = (),
    strict: bool = False,
) -> "DataTable":
    """`wanted` are the columns that are hoped for; it is no mistake if some are not there."""
    asked = Wanted(tuple(wanted), tuple(lists), strict)
    return _read(files.read(path, named_at), asked, sheet, sheet_at or named_at)


def read_table(source: Source, columns: tuple[str, ...]) -> "DataTable":
    return _read(source, Wanted(columns, (), True), None, source.named_at)


def column_name(heading: str) -> str:
    """`Max HP` is the column `max_hp`."""
    return "_".join(re.split(r"[\s-]+", heading.strip().lower()))


def _read(source: Source, wanted: Wanted, name: str | None, at: Span | None) -> "DataTable":
    """Scenarios that share a file share its table."""
    if (wanted, name) not in source.tables:
        hoped = {loose(key) for key in wanted.keys if isinstance(key, str)}
        if source.sheet_lines:
            tab, header = headers.header_in_workbook(source, hoped, name, at)
            sheet = read_tab(source, tab)
        else:
            header = headers.header_in_text(source, hoped)
            sheet = read_csv(source, header.separator)
        if not sheet.columns or not any(sheet.row(header.row)):
            message = f"`{source.name}` has no rows" + (f" in the sheet `{name}`" if name else "")
            raise InputError(Diagnostic(Code.TABLE, message, at))
        source.tables[wanted, name] = DataTable(source, sheet, header, wanted, hoped)
    table: DataTable = source.tables[wanted, name]
    return table


class DataTable:
    """Rows and columns count from 0. Without a header, every heading is empty."""

    def __init__(
        self, source: Source, sheet: Sheet, header: Header, wanted: Wanted, hoped: set[str]
    ) -> None:
        self.source, self._separator = source, header.separator
        self.warnings: list[Diagnostic] = []
        self._header, first = sheet.only(header.row), sheet.row(header.row)
        self._cells: dict[int | None, Cells] = {}
        positions = {k - 1 for k in wanted.keys if isinstance(k, int) and 0 < k <= len(first)}
        below = [sheet.row(row) for row in range(header.row + 1, min(header.row + 20, len(sheet)))]
        self.has_header = bool(
            header.named
            or not any(isinstance(key, int) for key in wanted.keys)
            or headers.looks_like_a_header(first, below)
        )
        self.headings = [" ".join(cell.split()) * self.has_header for cell in first]
        self._width = len(sheet.places_in(sheet.lines[header.row]))
        self._shift = self._align_headings(below)
        self.headings[0] = unmarked(self.headings[0])

        ranks = range(len(first))
        named = {r for r in ranks if self.headings[r] and is_hoped_for(self.headings[r], hoped)}
        self._read = sorted(named | positions) if not wanted.strict else []
        self._read = self._read or list(ranks)
        listed = {loose(key) if isinstance(key, str) else key - 1 for key in wanted.lists}
        self._lists = {r for r in ranks if r in listed or loose(self.headings[r]) in listed}
        self._first_filled = next(rank for rank in ranks if any(sheet.columns[rank].values))
        labels = self._label_columns(named)

        self.body = sheet.without(self._not_data(sheet, header.row, labels))
        summaries = Summaries(self.body, labels, self._read, lambda r, t: self.cells(r).number(t))
        self.warnings += summaries.warnings
        if summaries.left_out:
            self.body, self._cells = self.body.without(summaries.left_out), {}
        self._check_strays(wanted.strict)
        bare = bare_rows(self.body, labels, sorted({*self._read, *labels}))
        self.bare_rows = sorted(bare)
        for row in self.bare_rows[:MOST_SHOWN]:
            text = self.columns[bare[row]][row]
            message = f"the row `{text}` is empty but for its name"
            help = "if it is a label or a footnote, start it with `#`; if not, fill in a cell"
            place = self.place(row, bare[row])
            self.warnings.append(Diagnostic(Code.ODD_ROW, message, place, help=help))

    def __len__(self) -> int:
        return len(self.body)

    @property
    def columns(self) -> list[Coded[str]]:
        return self.body.columns

    def place(self, row: int, column: int = 0) -> Span:
        return self.body.place(row, column)

    def heading_place(self, column: int = 0) -> Span:
        return self._header.place(0, max(column - self._shift, 0))

    def find(self, key: Key) -> int | None:
        """The column with that very heading, or else with one like it. Two are a mistake."""
        if isinstance(key, int):
            return key - 1 if 0 < key <= len(self.headings) else None
        for spelt in (lambda text: " ".join(text.split()), loose):
            found = [rank for rank, each in enumerate(self.headings) if spelt(each) == spelt(key)]
            if found[1:]:
                related = [(self.heading_place(found[0]), "the first")]
                message, place = f"there are two columns for `{key}`", self.heading_place(found[1])
                raise InputError(Diagnostic(Code.TABLE, message, place, related=related))
            if found:
                return found[0]
        return None

    def missing(self, key: Key, asked_at: Span | None) -> Diagnostic:
        """Says that `find` found nothing, and what there is."""
        if isinstance(key, int):
            message = f"`{self.source.name}` has no column {key}: it has {len(self.headings)}"
            return Diagnostic(Code.TABLE, message, asked_at)
        message = f"`{self.source.name}` has no column `{key}`"
        known = list(filter(None, self.headings))
        found = unknown(Code.TABLE, message, key, asked_at, known, "its columns are")
        found.related = [(self.heading_place(), "the header")] * self.has_header
        # A heading need not be a name that the rules could write.
        found.help, found.fix = "", None
        return found

    def cells(self, column: int | None = None) -> Cells:
        if column not in self._cells:
            texts = () if column is None else self.columns[column].values
            marks = partial(self._decimal_marks, column)
            self._cells[column] = Cells(texts, marks, has_points=not self._separator)
        return self._cells[column]

    def values(self, column: int, type: Type) -> Coded[Any]:
        """`EMPTY` where a cell gives none. Each distinct text is read once."""
        texts, read = self.columns[column], self.cells(column).value
        if plain := self.cells(column).all_at_once(type, texts.values):
            return Coded(plain, texts.codes)
        values, causes = [], {}
        for text in texts.values:
            try:
                values.append(read(type, text))
            except ValueError as error:
                values.append(EMPTY)
                causes[text] = str(error)
        if causes:
            rows = texts.rows_where(causes.__contains__)[:MOST_SHOWN]
            raise InputError(*(self.mistake(row, column, causes[texts[row]]) for row in rows))
        return Coded(values, texts.codes)

    def mistake(self, row: int, column: int, cause: str) -> Diagnostic:
        place, heading = self.place(row, column), self.headings[column]
        subject = f"`{heading}`" if heading else f"column {column + 1}"
        return Diagnostic(Code.TABLE, f"{subject} in row {place.row}: {cause}", place)

    def meaningful_columns(self, known: Collection[str]) -> Iterator[tuple[int, str]]:
        """All but notes and row numbers, unless their headings are `known`."""
        for rank, heading in enumerate(self.headings):
            is_for_people = loose(heading) in PASSED_OVER or _ROW_NUMBERS.fullmatch(heading)
            if heading in known or not is_for_people:
                yield rank, heading

    def number(self, text: str) -> str:
        return self.cells().number(text)

    def _align_headings(self, below: list[list[str]]) -> int:
        """R gives its row numbers no heading at all, and NumPy puts a `#` before the first."""
        rows = [row for row in below if any(row)]
        if not (rows and self.has_header and self._separator):
            return 0
        is_marked = self._separator == SPACES and self.headings[0] == "#"
        if is_marked and not any(row[self._width - 1] for row in rows):
            self.headings = [*self.headings[1:], ""]
            return -1
        is_numbered = all(row[0] == str(n) and row[-1] for n, row in enumerate(rows, 1))
        is_short = self._width + 1 == len(self.headings)
        if is_short and is_numbered and rows[1:] and loose(self.headings[0]) not in ("id", "#"):
            self.headings, self._width = ["", *self.headings[:-1]], self._width + 1
            return 1
        return 0

    def _label_columns(self, named: set[int]) -> list[int]:
        """Where a row says what it is."""
        headed = [r for r, each in enumerate(self.headings) if not _ROW_NUMBERS.fullmatch(each)]
        names = [rank for rank in sorted(named) if loose(self.headings[rank]) in ("name", "id")]
        return sorted({self._first_filled, *headed[:1], *names})

    def _not_data(self, sheet: Sheet, header: int, labels: list[int]) -> set[int]:
        rows = set(range(header + self.has_header))
        rows.update(sheet.blank_rows({*self._read, *labels}))
        # A margin may come before the table.
        first = sheet.columns[self._first_filled]
        rows.update(first.rows_where(REMARK.match))
        for row in first.rows_where(_RULE.fullmatch):
            if all(map(_RULE.fullmatch, filter(None, sheet.row(row)))):
                rows.add(row)
        # A long sheet may repeat its header.
        headings = sheet.row(header)
        if self.has_header and sum(map(bool, headings)) > 1:
            again = sheet.columns[labels[-1]].rows_where(headings[labels[-1]].__eq__)
            rows.update(row for row in again if sheet.row(row) == headings)
        return rows

    def _check_strays(self, strict: bool) -> None:
        """A cell past the header's end shows that a separator in some value has shifted its row."""
        strays = [
            (row, rank)
            for rank, column in enumerate(self.columns)
            if self.has_header and not self.headings[rank] and rank > self._first_filled
            if strict or (self._separator and rank >= self._width)
            for row in column.rows_where(bool)[:1]
        ]
        if not strays:
            return
        row, rank = min(strays)
        separator = {"\t": "tab", SPACES: "space"}.get(self._separator, f"`{self._separator}`")
        help = f"a value that holds a {separator} goes in double quotes"
        if rank < self._width or not self._separator:
            help = "name this column, or remove it; one named `notes` is passed over"
        code = Code.TABLE if strict or self._width - 1 in self._read else Code.ODD_ROW
        found = Diagnostic(
            code, "this cell has no heading above it", self.place(row, rank), help=help
        )
        if found.is_error:
            raise InputError(found)
        self.warnings.append(found)

    def _decimal_marks(self, column: int | None) -> set[str]:
        """Numbers that can be read in only one way show it: those nearest to this column first."""

        def shown_in(ranks: Iterable[int]) -> set[str]:
            columns = (self.columns[rank].values for rank in ranks if rank not in self._lists)
            return shown_marks(chain.from_iterable(columns))

        own = shown_in([] if column is None else [column])
        # A workbook's numbers have points whatever its locale, so they say nothing of its text.
        if not self._separator:
            return own - {"."}
        marks = own or shown_in(self._read)
        return marks or ({"."} if self._separator == "," else shown_in(range(len(self.columns))))
