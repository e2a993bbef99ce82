"""Makes a table of a CSV file or a workbook's sheet, which people lay out for other people.

`sheets.py` splits the file into cells, and `headers.py` and `header_rows.py` find the header. This
module then leaves out the rows that are clearly not data, such as titles, remarks and totals, and
stops at any that may be.
"""

import re
from bisect import bisect
from collections.abc import Collection
from itertools import pairwise

from rulesim.diagnostics import MOST_SHOWN, Code, Diagnostic, InputError, Source, Span
from rulesim.tabular import headers
from rulesim.tabular.categorical import Categorical
from rulesim.tabular.data_table import ROW_NUMBERS, DataTable, TableRequest
from rulesim.tabular.header_rows import HeaderRows, header_rows, joined_headings
from rulesim.tabular.headers import REMARK, Header, is_expected, loose, unmarked
from rulesim.tabular.odd_rows import Doubt, SummaryRows, bare_rows, marked_rows, next_table
from rulesim.tabular.sheets import SPACES, Sheet, read_csv, read_tab

# A cell of a ruled line, such as Markdown has under a table's header.
_RULED_LINE = re.compile(r":?[-=]{3,}[-=+|: ]*|:-+:?|-+:")


def read_sheet_table(source: Source, request: TableRequest, at: Span | None) -> DataTable:
    """Find the header in a user's own file, and make the table. `at` is where it was asked for."""
    options = request.options
    if source.sheet_lines:
        tab, header = headers.header_in_workbook(source, request.headings, options, at)
        sheet, sheet_name = read_tab(source, tab), tab.name
    else:
        header = headers.header_in_text(source, request.headings, options)
        sheet, sheet_name = read_csv(source, header.separator), ""
    first, last = options.header or (0, 0)
    if (
        not sheet.columns
        or not any(sheet.row(header.row))
        or header.row < first - 1
        or last > len(sheet)
    ):
        message = f"`{source.name}` has no {f'header in row {last}' if first else 'rows'}"
        message += f" in the sheet `{options.sheet}`" if options.sheet and sheet_name else ""
        raise InputError(Diagnostic(Code.TABLE, message, at))
    return _SheetTable(source, request, sheet_name, sheet, header)


class _SheetTable(DataTable):
    """A table in a user's own file, whose layout is inferred from all its cells."""

    def __init__(
        self, source: Source, request: TableRequest, sheet_name: str, sheet: Sheet, header: Header
    ) -> None:
        super().__init__(source, request, sheet_name, header.separator)
        first_row = self._read_header(sheet, header)
        indexes, expected = range(len(sheet.columns)), request.headings
        positions = {key - 1 for key in request.keys if isinstance(key, int) and key - 1 in indexes}
        matched = {
            at for at in indexes if self.headings[at] and is_expected(self.headings[at], expected)
        }
        self._requested_columns = sorted(matched | positions) if not request.strict else []
        self._requested_columns = self._requested_columns or list(indexes)
        self._first_filled = next(index for index in indexes if any(sheet.columns[index].values))
        self._labels = self._label_columns(matched)
        self.body = sheet.without({*range(first_row), *self._not_data(sheet, header.row)})
        self._drop_merged_duplicates()
        self._choose_rows()

    def _read_header(self, sheet: Sheet, header: Header) -> int:
        """Find the headings, and return the index of the first row after them."""
        request, main = self.request, header.row
        self._header, self.header_row = sheet.only(main), sheet.lines[main]
        below = [sheet.row(row) for row in range(main + 1, min(main + 20, len(sheet)))]
        if given := request.options.header:
            self.has_header, found = given[0] > 0, HeaderRows(range(given[0] - 1, given[1]), [])
        else:
            self.has_header = bool(
                header.matches
                or not any(isinstance(key, int) for key in request.keys)
                or headers.looks_like_a_header(sheet.row(main), below)
            )
            found = header_rows(sheet, header, request.headings)
        self.headings = [""] * len(sheet.columns)
        # How many cells the header's own rows have. Other rows may be longer.
        self._width, self._shift = len(self.headings), 0
        if not self.has_header:
            return 0 if given else main
        self.headings = joined_headings(sheet, main, found.rows, request.headings)
        self._width = max(len(sheet.places_in(sheet.lines[row])) for row in found.rows)
        self._shift = self._align_headings(below)
        if not re.fullmatch(r"##\w*", self.headings[0]) or is_expected(
            unmarked(self.headings[0]), request.headings
        ):
            self.headings[0] = unmarked(self.headings[0])
        for row in found.presumed:
            message = "this row has words in place of numbers, so it is read as part of the header"
            line = request.options.line("header", f"{found.rows.start + 1}..{found.rows.stop}")
            help = f"to silence this warning, {request.options.advice_to_add(line)}" if line else ""
            self.warnings.append(Diagnostic(Code.ODD_ROW, message, sheet.place(row), help=help))
        return found.rows.stop

    def heading_place(self, column: int = 0) -> Span:
        return self._header.place(0, max(column - self._shift, 0))

    def _align_headings(self, below: list[list[str]]) -> int:
        """Move the headings over their columns, and return by how many they moved to the right.

        R gives its row numbers no heading at all, and NumPy puts a `#` before the first heading.
        """
        rows = [row for row in below if any(row)]
        if not (rows and self.has_header and self.separator):
            return 0
        is_marked = self.separator == SPACES and self.headings[0] == "#"
        if is_marked and not any(row[self._width - 1] for row in rows):
            self.headings = [*self.headings[1:], ""]
            return -1
        is_numbered = all(row[0] == str(n) and row[-1] for n, row in enumerate(rows, 1))
        is_short = self._width + 1 == len(self.headings)
        if (
            is_short
            and is_numbered
            and len(rows) > 1
            and loose(self.headings[0]) not in ("id", "#")
        ):
            self.headings, self._width = ["", *self.headings[:-1]], self._width + 1
            return 1
        return 0

    def _label_columns(self, matched: set[int]) -> list[int]:
        """Return the columns in which a row would say what it is, such as `Total`."""
        headed = [
            index for index, each in enumerate(self.headings) if not ROW_NUMBERS.fullmatch(each)
        ]
        names = [
            index for index in sorted(matched) if loose(self.headings[index]) in ("name", "id")
        ]
        return sorted({self._first_filled, *headed[:1], *names})

    def _drop_merged_duplicates(self) -> None:
        """Empty a column whose heading is merged with the one before, if it adds nothing."""
        headings, columns = list(self.headings), list(self.columns)
        for left, right in pairwise(range(len(headings)) if self.sheet_name else ()):
            if headings[right] and headings[left] == headings[right]:
                twin = self.columns[right].tolist()
                if not any(twin) or twin == self.columns[left].tolist():
                    self.headings[right], columns[right] = "", Categorical.repeating("", len(self))
        self.body.columns = columns

    def _not_data(self, sheet: Sheet, header: int) -> set[int]:
        """Return the rows that cannot be data: blanks, ruled lines, and the header again."""
        labels = self._labels
        rows = set(sheet.blank_rows({*self._requested_columns, *labels}))
        for row in sheet.columns[self._first_filled].rows_where(_RULED_LINE.fullmatch):
            if all(map(_RULED_LINE.fullmatch, filter(None, sheet.row(row)))):
                rows.add(row)
        headings = sheet.row(header)
        if self.has_header and sum(map(bool, headings)) > 1:
            repeats = sheet.columns[labels[-1]].rows_where(headings[labels[-1]].__eq__)
            rows.update(row for row in repeats if sheet.row(row) == headings)
        return rows

    def _name_of(self, row: int) -> str:
        return next(filter(None, (self.columns[label][row] for label in self._labels)), "")

    def _choose_rows(self) -> None:
        """Leave out remarks, summaries and what the options exclude. Stop at an unclear row."""
        options = self.request.options
        self.body = self.body.without(self.rows_past_end(self._labels))
        # Empty columns may come before the table, so a remark starts in the first filled one.
        remarks = set(self.columns[self._first_filled].rows_where(REMARK.match))
        remarks -= (kept := self.rows_named("keep", options.keep, self._labels))
        skipped = self.rows_named("skip", options.skip, self._labels)
        doubts = marked_rows(
            self.body, sorted(remarks), self._first_filled, self._requested_columns
        )
        dropped = sorted(remarks - {each.row for each in doubts} | skipped)
        doubts = [
            e._replace(row=e.row - bisect(dropped, e.row)) for e in doubts if e.row not in skipped
        ]
        self.body = self.body.without(dropped)
        left_out = self.rows_not_chosen()
        decided = left_out | {row - bisect(dropped, row) for row in kept - skipped}

        def numeral(index: int, text: str) -> str:
            return self.cells(index).number(text)

        summaries = SummaryRows(
            self.body,
            self._labels,
            self._requested_columns,
            numeral,
            decided,
            {each.row for each in doubts},
        )
        self.warnings += summaries.warnings
        left_out |= summaries.left_out
        if (row := next_table(self.body, self._requested_columns, decided)) and options.syntax:
            line = options.line("until", self._name_of(row))
            help = f"to end the table above it, {options.advice_to_add(line)}"
            message = "another table seems to start at this row"
            self.doubt(Diagnostic(Code.TABLE, message, self.place(row), help=help))
        doubts += [*summaries.doubts, *bare_rows(self.body, self._labels), *self._shifted_rows()]
        decided |= left_out
        left_out |= self._resolve_doubts([each for each in doubts if each.row not in decided])
        self.body = self.body.without(left_out)
        # The search for totals has read cells that the model may never read.
        self._cells, self.decimal_marks = {}, {}
        if self.request.strict:
            self._check_cells_have_headings()

    def _resolve_doubts(self, doubts: Collection[Doubt]) -> set[int]:
        """Raise `InputError` for these rows. In a stored run, return those that it left out."""
        options, by_row = self.request.options, {each.row: each for each in reversed(list(doubts))}
        errors = []
        for row, column, message, _ in sorted(by_row.values())[:MOST_SHOWN]:
            name = self._name_of(row)
            name = "#*" if name.startswith("#") and len(by_row) > 3 else name
            help = options.keep_or_skip(name)
            errors.append(Diagnostic(Code.TABLE, message, self.place(row, column), help=help))
        if errors and not options.is_stored:
            raise InputError(*errors)
        for each in errors:
            self.doubt(each)
        return {row for row, each in by_row.items() if not each.is_kept}

    def _shifted_rows(self) -> list[Doubt]:
        """Return the rows that go past the header's end, as when a value holds a separator."""
        separator = {"\t": "tab", SPACES: "space"}.get(self.separator, f"`{self.separator}`")
        message = f"this cell has no heading above it; a value with a {separator} goes in quotes"
        beyond = range(self._width, len(self.columns)) if self.has_header and self.separator else ()
        return [
            Doubt(row, at, message) for at in beyond for row in self.columns[at].rows_where(bool)
        ]

    def _check_cells_have_headings(self) -> None:
        """Raise `InputError` for the first cell with no heading, where every column is read."""
        strays = [
            (row, index)
            for index, column in enumerate(self.columns[: self._width])
            if self.has_header and not self.headings[index] and index > self._first_filled
            for row in column.rows_where(bool)[:1]
        ]
        if strays:
            message, place = "this cell has no heading above it", self.place(*min(strays))
            help = "name this column, or remove it; a column named `notes` is ignored"
            raise InputError(Diagnostic(Code.TABLE, message, place, help=help))
