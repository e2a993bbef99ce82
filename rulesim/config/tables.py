"""A table in a sheet, as spreadsheets save it: any usual separator, a title, empty rows."""

import re
from bisect import bisect_left
from collections.abc import Collection, Iterator
from functools import cached_property

from rulesim.config.sheets import Sheet, read_csv
from rulesim.diagnostics import Code, Diagnostic, InputError, Source, Span

SEPARATORS = ",;\t|"
PASSED_OVER = ("note", "notes", "comment", "comments", "remarks", "description")
_TOTALS = ("total", "totals", "grand total", "sum")
# Not a spreadsheet's `#N/A`, `#DIV/0!` or `####`, nor a name such as `#1`: those must not vanish.
_REMARK = re.compile(r"```|#(?![0-9]|#+$|[A-ZÀ-Þ/0¡¿_]{2,}[!?]?$)")
_GROUPED = r"[1-9][0-9]{0,2}(?:%s[0-9]{3})+"
# Most numbers can be read in only one way.
_PLAIN = re.compile(r"-?[0-9]+(?:\.(?:[0-9]{1,2}|[0-9]{4,}))?")
_NUMBER = re.compile(r"([-+−]?)([0-9][0-9.,'’\s]*?)\s*([eE][-+]?[0-9]+|%|[a-z]*)")


def column_name(heading: str) -> str:
    """`Max HP` is the column `max_hp`."""
    return "_".join(re.split(r"[\s-]+", heading.strip().lower()))


def _find_header(source: Source, known: set[str]) -> tuple[str, int]:
    """The separator and the line that name the most known columns."""
    best = (0, 0, 0)
    for number, line in enumerate(source.text.split("\n", 30)[:30], 1):
        for rank, separator in enumerate(SEPARATORS):
            headings = [column_name(cell.strip('" ')) for cell in line.split(separator)]
            named = sum(
                re.split(r"[.\[]", h)[0] in known
                or h.removesuffix("_x").removesuffix("_y") in known
                for h in headings
            )
            best = max(best, (named, -number, -rank))
    if best[0]:
        return SEPARATORS[-best[2]], -best[1]
    return max(SEPARATORS, key=source.text.count), 1


def read_table(source: Source, columns: tuple[str, ...]) -> "DataTable":
    """`columns` are the headings to look for. Scenarios that share a file share its table."""
    if columns not in source.tables:
        separator, header_line = _find_header(source, set(map(column_name, columns)))
        sheet = read_csv(source, separator)
        unread = {*range(bisect_left(sheet.lines, header_line)), *sheet.blank_rows()}
        unread.update(row for first in sheet.columns[:1] for row in first.rows_where(_REMARK.match))
        header = next((row for row in range(len(sheet)) if row not in unread), None)
        if header is None:
            message = "this table has no header row"
            raise InputError(Diagnostic(Code.TABLE, message, source.line_span(1)))
        body = sheet.without({*unread, header})
        source.tables[columns] = DataTable(sheet.only(header), body, separator)
    table: DataTable = source.tables[columns]
    return table


class DataTable:
    def __init__(self, header: Sheet, body: Sheet, separator: str) -> None:
        self._header, self.body, self.separator = header, body, separator
        self.headings = header.row(0)
        strays = [
            (row, rank)
            for rank, column in enumerate(body.columns)
            if not self.headings[rank]
            for row in column.rows_where(bool)[:1]
        ]
        if strays:
            row, rank = min(strays)
            help = f"a value that holds a `{separator}` goes in double quotes"
            if rank < len(header.places_in(header.lines[0])):
                help = "name this column, or remove it; one named `notes` is passed over"
            message = "this cell has no heading above it"
            raise InputError(Diagnostic(Code.TABLE, message, body.place(row, rank), help=help))
        if len(body) > 1 and body.columns[0][-1].lower().rstrip(":") in _TOTALS:
            message = "this looks like a row of totals, and it would become an entity"
            help = "remove it, or start it with `#`"
            raise InputError(Diagnostic(Code.TABLE, message, body.place(-1), help=help))

    def heading_place(self, column: int = 0) -> Span:
        return self._header.place(0, column)

    @cached_property
    def decimal_marks(self) -> set[str]:
        """Cells that can be read in only one way show which mark is the decimal one."""

        def is_shown(mark: str) -> bool:
            cells = (cell for column in self.body.columns for cell in column.values)
            return any(_decimal_mark(cell) == mark for cell in cells if mark in cell)

        marks = set(filter(is_shown, ".,"))
        return marks | {"."} if self.separator == "," and "," not in marks else marks

    def meaningful_columns(self, known: Collection[str]) -> Iterator[tuple[int, str]]:
        for rank, heading in enumerate(self.headings):
            if heading in known or column_name(heading) not in ("", *PASSED_OVER):
                yield rank, heading

    def number(self, text: str) -> str:
        """A number as the rules write it. Raises `ValueError` if it could be read in two ways."""
        match = None if _PLAIN.fullmatch(text) else _NUMBER.fullmatch(text)
        if not match:
            return text
        sign, digits, unit = match.groups()
        if re.fullmatch(_GROUPED % r"['’\s]" + "([.,][0-9]+)?", digits):
            digits = re.sub(r"['’\s]", "", digits)
        decimal = _decimal_mark(digits)
        if not decimal and re.fullmatch(r"[0-9]+[.,][0-9]{3}", digits):
            if len(self.decimal_marks) != 1:
                raise ValueError(
                    f"{text} could be a decimal or have a thousands separator; write it without one"
                )
            (decimal,) = self.decimal_marks
        for mark in ".,":
            if mark != decimal and re.fullmatch(
                _GROUPED % re.escape(mark) + "([.,][0-9]+)?", digits
            ):
                digits = digits.replace(mark, "")
        return sign + (digits.replace(",", ".") if decimal == "," else digits) + unit


def _decimal_mark(text: str) -> str:
    match = _NUMBER.fullmatch(text)
    marks = re.findall("[.,]", match[2]) if match else []
    if not match or not marks or marks.count(marks[-1]) > 1:
        return ""
    could_group = len(marks) == 1 and re.fullmatch(_GROUPED % "[.,]", match[2])
    return "" if could_group else str(marks[-1])
