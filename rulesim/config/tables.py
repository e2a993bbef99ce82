"""Reads CSV as spreadsheets save it: any usual separator, a title above the header, empty rows."""

import csv
import re
from collections.abc import Collection, Iterator

from rulesim.config.entries import Entry
from rulesim.diagnostics import Code, Diagnostic, InputError, Source, Span

SEPARATORS = ",;\t|"
PASSED_OVER = ("note", "notes", "comment", "comments", "remarks", "description")
_TOTALS = ("total", "totals", "grand total", "sum")
# Not a spreadsheet's `#N/A`, `#DIV/0!` or `####`, nor a name such as `#1`: those must not vanish.
_REMARK = re.compile(r"```|#(?![0-9]|#+$|[A-ZÀ-Þ/0¡¿_]{2,}[!?]?$)")
_GROUPED = r"[1-9][0-9]{0,2}(?:%s[0-9]{3})+"
_NUMBER = re.compile(r"([-+−]?)([0-9][0-9.,'’\s]*?)\s*([eE][-+]?[0-9]+|%|[a-z]*)")


def column_name(heading: str) -> str:
    """`Max HP` is the column `max_hp`."""
    return "_".join(re.split(r"[\s-]+", heading.strip().lower()))


def _records(source: Source, separator: str) -> Iterator[list[Entry]]:
    reader = csv.reader(
        (f"{line}\n" for line in source.lines),
        delimiter=separator,
        skipinitialspace=True,
        strict=True,
    )
    first_line = 1
    try:
        for cells in reader:
            line = source.line_span(first_line)
            first_line = reader.line_num + 1
            position, record = line.start, []
            for cell in cells:
                start = max(source.text.find(cell.strip(), position, line.end), position)
                span = Span(source, start, min(start + len(cell.strip()), line.end))
                record.append(Entry(cell.strip(), span, span))
                after = source.text.find(separator, span.end, line.end)
                position = after + 1 if after >= 0 else line.end
            if any(entry.value for entry in record) and not _REMARK.match(record[0].value):
                yield record
    except csv.Error as error:
        cause = (
            "a quote is never closed"
            if "end of data" in str(error)
            else "a quote or a long cell breaks this row"
        )
        raise InputError(Diagnostic(Code.TABLE, cause, source.line_span(first_line))) from None


def _find_header(source: Source, known: set[str]) -> tuple[str, int]:
    """The separator and the line that name the most known columns."""
    best = (0, 0, 0)
    for number, line in enumerate(source.lines[:30], 1):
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


class DataTable:
    def __init__(self, source: Source, columns: Collection[str]) -> None:
        self.separator, header_line = _find_header(source, set(map(column_name, columns)))
        records = [r for r in _records(source, self.separator) if r[0].span.line >= header_line]
        if not records:
            raise InputError(
                Diagnostic(Code.TABLE, "this table has no header row", source.line_span(1))
            )
        self.header, *self.rows = records
        for row in self.rows:
            for rank, cell in enumerate(row):
                if cell.value and (rank >= len(self.header) or not self.header[rank].value):
                    help = f"a value that holds a `{self.separator}` goes in double quotes"
                    if rank < len(self.header):
                        help = "name this column, or remove it; one named `notes` is passed over"
                    message = "this cell has no heading above it"
                    raise InputError(Diagnostic(Code.TABLE, message, cell.span, help=help))
        if len(self.rows) > 1 and self.rows[-1][0].value.lower().rstrip(":") in _TOTALS:
            message = "this looks like a row of totals, and it would become an entity"
            help = "remove it, or start it with `#`"
            raise InputError(Diagnostic(Code.TABLE, message, self.rows[-1][0].span, help=help))
        cells = [cell.value for row in self.rows for cell in row]
        # Cells that can be read in only one way show which mark is the decimal one.
        self.decimal_marks = {mark for cell in cells if (mark := _decimal_mark(cell))}
        if self.separator == "," and "," not in self.decimal_marks:
            self.decimal_marks.add(".")

    def meaningful_columns(self, known: Collection[str]) -> Iterator[tuple[int, Entry]]:
        for rank, heading in enumerate(self.header):
            if heading.value in known or column_name(heading.value) not in ("", *PASSED_OVER):
                yield rank, heading

    def number(self, text: str) -> str:
        """A number as the rules write it. Raises `ValueError` if it could be read in two ways."""
        match = _NUMBER.fullmatch(text)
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
