"""A workbook as text, so that it is read and quoted in messages like any other source.

After `WORKBOOK_MARK`, each sheet has a line with its name, and then a line for each row, in which a
tab comes before each cell. On a sheet's line, a tab comes before `hidden` and before the reason why
it was not read. A cell holds its saved value.
"""

import datetime
import io
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rulesim.diagnostics import WORKBOOK_MARK, Source, counted

if TYPE_CHECKING:
    from rulesim.files.surveys import Survey

# In all the sheets together, each from A1 to its last row and column.
MAX_CELLS = 5_000_000
MAX_CHARACTERS = 64 * 2**20
# What stands for a formula that was saved without its value.
UNSAVED_FORMULA = "#FORMULA!"
SPREADSHEET_ERROR = re.compile(r"#(?:N/A|NV|[A-ZÀ-Þ/0¡¿_]{2,}[!?])|Err:[0-9]{3}")
_ESCAPES = {"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r", "\0": "\\0"}
_ESCAPING = str.maketrans(_ESCAPES)
_UNESCAPING = {written: meant for meant, written in _ESCAPES.items()}


@dataclass
class Tab:
    """One sheet of a workbook's text. Its row 1 is the line after `line`."""

    name: str
    line: int
    rows: int
    is_hidden: bool
    refusal: str


def tabs_of(source: Source) -> list[Tab]:
    tabs, starts = [], source.sheet_lines
    for line, after in zip(starts, [*starts[1:], len(source.lines) + 1], strict=False):
        name, hidden, refusal, *_ = [*source.lines[line - 1].split("\t"), "", ""]
        tabs.append(Tab(name, line, after - line - 1, bool(hidden), refusal))
    return tabs


def escaped(cell: str) -> str:
    return cell.translate(_ESCAPING)


def unescaped(cell: str) -> str:
    return re.sub(r"\\.", lambda m: _UNESCAPING.get(m[0], m[0]), cell) if "\\" in cell else cell


def workbook_text(data: bytes) -> str:
    """Raises `OSError` with the cause."""
    import python_calamine as calamine

    from rulesim.files.surveys import survey

    try:
        surveys = survey(data, MAX_CELLS)
        with calamine.CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
            lines, cells, characters = [WORKBOOK_MARK], MAX_CELLS, 0
            for sheet in book.sheets_metadata:
                if sheet.typ != calamine.SheetTypeEnum.WorkSheet:
                    continue
                found = surveys[sheet.name]
                hidden = "" if sheet.visible == calamine.SheetVisibleEnum.Visible else "hidden"
                name = escaped(sheet.name) or "Sheet"
                if found.rows * found.columns > cells:
                    lines.append(f"{name}\t{hidden}\t{found.too_large(MAX_CELLS)}")
                    continue
                cells -= found.rows * found.columns
                lines.append(f"{name}\t{hidden}".rstrip("\t"))
                for line in _rows(book.get_sheet_by_name(sheet.name), found):
                    lines.append(line)
                    if (characters := characters + len(line)) > MAX_CHARACTERS:
                        limit = counted(MAX_CHARACTERS, "character")
                        raise OSError(f"its cells hold more than the limit of {limit}")
    except (OSError, KeyboardInterrupt, SystemExit):
        raise
    except calamine.PasswordError:
        raise OSError("it has a password; save a copy without one") from None
    except BaseException:  # A panic in the library is no `Exception`.
        raise OSError(
            "it is damaged, or is not a workbook; open it in a spreadsheet and save it again"
        ) from None
    return unicodedata.normalize("NFC", "\n".join(lines))


def _rows(sheet: Any, found: "Survey") -> Iterator[str]:
    rows = sheet.to_python(skip_empty_area=False) if sheet.end else []

    def put(row: int, column: int, value: Any) -> None:
        rows.extend([] for _ in range(row + 1 - len(rows)))
        rows[row] += [""] * (column + 1 - len(rows[row]))
        rows[row][column] = value

    for (row, column), error in found.errors.items():
        put(row, column, error)
    # A cell that is merged down several rows holds for each of them.
    room = MAX_CELLS
    for (top, column), (bottom, _) in sheet.merged_cell_ranges or found.merged:
        below = range(top + 1, min(bottom + 1, len(rows)))
        if below and column < len(rows[top]) and (room := room - len(below)) > 0:
            for row in below:
                put(row, column, rows[top][column])
    return ("\t".join(["", *map(_cell_text, row)]) for row in rows)


def _cell_text(value: Any) -> str:
    if type(value) is float:
        if len(exact := repr(value)) < 16 or value.is_integer():
            return exact.removesuffix(".0")
        # A formula's 110.00000000000001 is 110, as its spreadsheet shows it.
        shown = f"{value:.15g}"
        return shown if len(shown) <= 12 else exact
    if isinstance(value, str):
        return escaped(value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    if isinstance(value, datetime.timedelta):
        return f"{_cell_text(value.total_seconds())}s"
    return str(value)
