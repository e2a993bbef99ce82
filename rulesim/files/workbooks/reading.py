"""Converts a workbook to the text that `workbook_format.py` defines, and reads its formulas."""

import datetime
import io
import re
import threading
import unicodedata
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property, partial
from itertools import chain
from typing import Any

import python_calamine as calamine

from rulesim.diagnostics import WORKBOOK_MARK, Address, counted
from rulesim.files.formulas.book import FormulaBook, SheetValues
from rulesim.files.number_formats import (
    CLOCKS,
    PERCENTAGE,
    Raw,
    cell_text,
    duration_of,
    number_text,
    raw_value,
)
from rulesim.files.workbook_format import UNSAVED_FORMULA, Percentages, escaped, marked_texts
from rulesim.files.workbooks.surveys import HAS_PASSWORD, BookSurvey, Cell
from rulesim.fork_safety import delaying_forks

# The limits are for all the sheets together. Each counts from A1 to its last row and column.
MAX_CELLS = 5_000_000
MAX_CHARACTERS = 64 * 2**20
MAX_UNPACKED_BYTES = 128 * 2**20
_MAY_BE_GROUPED = re.compile(r"\.[0-9]{3}(?![0-9])")

Rows = list[list[Any]]
# Calamine fails if two threads read one workbook at once.
_CALAMINE_LOCK = threading.Lock()


def read_workbook(data: bytes) -> tuple[str, Callable[[], FormulaBook] | None, Percentages]:
    """Return a workbook's text form, a function that returns any formulas, and its percentages.

    Both functions raise `OSError`, with the cause for the user. A sheet that would take the
    workbook past `MAX_CELLS` is marked as not read, and the others are.
    """
    with _explaining():
        workbook = _Workbook(data)
        lines, characters = [WORKBOOK_MARK], 0
        for line in workbook.lines():
            lines.append(line)
            if (characters := characters + len(line)) > MAX_CHARACTERS:
                limit = counted(MAX_CHARACTERS, "character")
                raise OSError(f"its cells hold more than the limit of {limit}")
    has_formulas = any(each.formulas for each in workbook.survey.sheets.values())
    text = unicodedata.normalize("NFC", "\n".join(lines))
    return text, (lambda: workbook.formulas) if has_formulas else None, workbook.percentages


@contextmanager
def _explaining() -> Iterator[None]:
    """Turn whatever a damaged workbook raises into an `OSError` with words for the user."""
    try:
        yield
    except (OSError, KeyboardInterrupt, SystemExit):
        raise
    except calamine.PasswordError:
        raise OSError(HAS_PASSWORD) from None
    except BaseException:  # A panic in the library is no `Exception`.
        raise OSError(
            "it is damaged, or is not a workbook; open it in a spreadsheet and save it again"
        ) from None


def _survey(data: bytes) -> BookSurvey:
    """Survey a workbook of any format. Raise `OSError` for one to refuse."""
    if not data.startswith(b"PK"):
        from rulesim.files.workbooks.xls import survey_xls

        return survey_xls(data)
    parts = _unpacked(data)
    if "content.xml" in parts or "encrypted-package" in parts:
        from rulesim.files.workbooks.ods import survey_ods
        from rulesim.files.workbooks.ods_styles import hidden_units

        if b"encryption-data" in parts.get("meta-inf/manifest.xml", b""):
            raise OSError(HAS_PASSWORD)
        found = survey_ods(parts["content.xml"], MAX_CELLS)
        if any(each.formulas for each in found.sheets.values()):
            found.hidden_units = partial(
                hidden_units, parts["content.xml"], parts.get("styles.xml", b"")
            )
        return found
    if "xl/workbook.xml" not in parts:
        raise OSError("this kind of workbook cannot be read; save it as .xlsx")
    from rulesim.files.workbooks.xlsx import survey_xlsx

    return survey_xlsx(parts)


def _unpacked(data: bytes) -> dict[str, bytes]:
    """Return the files in an archive, except pictures, by their names in lower case."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        named = ((each.filename.replace("\\", "/").lower(), each) for each in archive.infolist())
        parts = [pair for pair in named if not pair[0].startswith(("xl/media/", "pictures/"))]
        if sum(each.file_size for _, each in parts) > MAX_UNPACKED_BYTES:
            limit = MAX_UNPACKED_BYTES // 2**20
            raise OSError(f"once unpacked, it is larger than the limit of {limit} MB")
        # Reading each part shows that it is whole, and no larger than it claims.
        unpacked = {}
        for name, each in parts:
            with archive.open(each) as part:
                unpacked[name] = part.read(each.file_size + 1)
    return unpacked


def _put(rows: Rows, cell: Cell, value: Any) -> None:
    row, column = cell
    rows.extend([] for _ in range(row + 1 - len(rows)))
    rows[row] += [""] * (column + 1 - len(rows[row]))
    rows[row][column] = value


def _at(rows: Rows, cell: Cell) -> Any:
    row, column = cell
    return rows[row][column] if row < len(rows) and column < len(rows[row]) else ""


def _shown(value: Any, unit: str = "") -> str:
    """Return the text of what calamine read from a cell."""
    if type(value) is float and not unit:
        return number_text(value)
    return escaped(value if type(value) is str and not unit else cell_text(*raw_value(value, unit)))


def _mark_texts(rows: Rows) -> Iterator[str]:
    """Mark the texts that would otherwise pass for other numbers than they may mean. Yield each."""
    for column in range(max(map(len, rows))):
        cells = [_at(rows, (row, column)) for row in range(len(rows))]
        marked = marked_texts(each for each in cells if type(each) is str)
        for row, cell in enumerate(cells) if marked else ():
            if cell in marked:
                rows[row][column] = marked[cell]
        yield from marked.values()


class _Workbook:
    """An open workbook. A sheet's values are read again when formulas need them."""

    def __init__(self, data: bytes) -> None:
        self.survey = _survey(data)
        self.percentages: Percentages = {}
        for name, survey in self.survey.sheets.items():
            for row, column in [at for at, unit in survey.units.items() if unit == PERCENTAGE]:
                del survey.units[row, column]
                survey.percentages.setdefault(column, set()).add(row + 1)
            self.percentages |= {(_key(name), at): rows for at, rows in survey.percentages.items()}
        self._book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = self._book.sheets_metadata
        self._sheets = [each for each in sheets if each.typ == calamine.SheetTypeEnum.WorkSheet]
        self._too_large, cells_left = set[str](), MAX_CELLS
        for sheet in self._sheets:
            survey = self.survey.sheets[sheet.name]
            if survey.rows * survey.columns > cells_left:
                self._too_large.add(sheet.name)
            else:
                cells_left -= survey.rows * survey.columns
        # For each sheet, the values that were calculated for its unsaved formulas.
        self._calculated: dict[str, dict[Cell, Raw]] = {each.name: {} for each in self._sheets}

    def lines(self) -> Iterator[str]:
        """Yield the lines of the text form."""
        if unsaved := self._unsaved():
            from rulesim.files.formulas.calculation import calculate_unsaved

            names = {_key(name): name for name in self._calculated}
            for cell, value in calculate_unsaved(self.formulas, unsaved).items():
                self._calculated[names[cell.sheet]][cell.row - 1, cell.column - 1] = value
            del self.formulas
        for sheet in self._sheets:
            hidden = "" if sheet.visible == calamine.SheetVisibleEnum.Visible else "hidden"
            if sheet.name in self._too_large:
                cause = self.survey.sheets[sheet.name].too_large(MAX_CELLS)
                yield f"{_key(sheet.name)}\t{hidden}\t{cause}"
            else:
                yield f"{_key(sheet.name)}\t{hidden}".rstrip("\t")
                yield from ("\t".join(["", *row]) for row in self._texts(sheet.name))

    def _unsaved(self) -> list[Address]:
        return [
            _address(name, cell)
            for name in self._calculated.keys() - self._too_large
            for cell, error in self.survey.sheets[name].errors.items()
            if error == UNSAVED_FORMULA
        ]

    def _read(self, name: str) -> tuple[Rows, dict[Cell, Cell]]:
        """Return a sheet's values, and for each cell that a merged one covers, that merged cell."""
        survey = self.survey.sheets[name]
        sheet = self._book.get_sheet_by_name(name, load_merged_cells=survey.merged is None)
        rows: Rows = sheet.to_python(skip_empty_area=False) if sheet.end else []
        for cell, value in (survey.errors | self._calculated[name]).items():
            _put(rows, cell, "" if value is None else value)
        for cell, unit in survey.units.items():
            if unit in CLOCKS and isinstance(moment := _at(rows, cell), datetime.date):
                _put(rows, cell, duration_of(moment, self.survey.counts_from_1904))
        covered: dict[Cell, Cell] = {}
        cells_left = MAX_CELLS
        for first, last in (
            sheet.merged_cell_ranges if survey.merged is None else survey.merged
        ) or ():
            value = _at(rows, first)
            # A text that is alone in its row is a title or a section's label.
            is_label = type(value) is str and value and not any(rows[first[0]][: first[1]])
            is_label = is_label and not any(each != "" for each in rows[first[0]][first[1] + 1 :])
            down = range(first[0], min(last[0] + 1, len(rows)))
            across = range(first[1], first[1] + 1 if is_label else min(last[1] + 1, survey.columns))
            if value != "" and (cells_left := cells_left - len(down) * len(across)) > 0:
                covered |= {(r, c): first for r in down for c in across if (r, c) != first}
        return rows, covered

    def _texts(self, name: str) -> Iterator[list[str]]:
        """Yield the text of each row's cells. A merged cell holds for all that it covers."""
        rows, covered = self._read(name)
        key, units = _key(name), dict[int, dict[int, str]]()
        for (row, column), unit in self.survey.sheets[name].units.items():
            units.setdefault(row, {})[column] = unit
        for cell, first in covered.items():
            _put(rows, cell, _at(rows, first))
            units.setdefault(cell[0], {})[cell[1]] = self.survey.sheets[name].units.get(first, "")
            if first[0] + 1 in self.percentages.get((key, first[1]), ()):
                self.percentages.setdefault((key, cell[1]), set()).add(cell[0] + 1)
        # As a key, `True` would be the same as 1.
        if bool in map(type, chain.from_iterable(rows)):
            rows = [[_shown(each) if type(each) is bool else each for each in row] for row in rows]
        text_of = {each: _shown(each) for each in set(chain.from_iterable(rows))}
        if _MAY_BE_GROUPED.search("\t".join(each for each in text_of if type(each) is str)):
            text_of |= {each: escaped(each) for each in _mark_texts(rows)}
        for number, values in enumerate(rows):
            texts = list(map(text_of.__getitem__, values))
            for column, unit in units.get(number, {}).items():
                if column < len(values):
                    texts[column] = _shown(values[column], unit)
            yield texts

    def _values(self, name: str) -> SheetValues:
        """Return a sheet's cells as formulas see them."""
        found, survey = SheetValues(), self.survey.sheets[name]
        with _explaining(), delaying_forks(), _CALAMINE_LOCK:
            rows, covered = self._read(name)
            units = self.survey.hidden_units(name, survey) | survey.units
        # A formula that shows nothing gives an empty text, which is no empty cell.
        found.values = {cell[1:]: "" for cell in self.formulas.formulas if cell.sheet == _key(name)}
        found.units = {(row + 1, column + 1): unit for (row, column), unit in units.items()}
        units_of_numbers: dict[int, set[str]] = {}
        for row, values in enumerate(rows):
            for column, value in enumerate(values):
                raw, unit = raw_value(value, survey.units.get((row, column), ""))
                if type(raw) is float:
                    units_of_numbers.setdefault(column + 1, set()).add(unit)
                if raw is not None:
                    found.values[row + 1, column + 1] = raw
                if unit:
                    found.units[row + 1, column + 1] = unit
        found.column_units = {at: min(own) for at, own in units_of_numbers.items() if len(own) == 1}
        found.merged = {
            (r + 1, c + 1): (top + 1, left + 1) for (r, c), (top, left) in covered.items()
        }
        return found

    @cached_property
    def formulas(self) -> FormulaBook:
        """The formulas of the sheets that were read, with all that they may refer to."""
        names = {
            _key(each.name): each.name for each in self._sheets if each.name not in self._too_large
        }
        surveys = {key: self.survey.sheets[name] for key, name in names.items()}
        with _explaining():
            formulas = {
                _address(names[key], cell): written
                for key, survey in surveys.items()
                if survey.formulas
                for cell, written in survey.formulas().items()
            }
        return FormulaBook(
            formulas,
            {key: (each.rows, each.columns) for key, each in surveys.items()},
            cache(lambda key: self._values(names[key])),
            {
                (scope and _key(scope), name): each
                for (scope, name), each in self.survey.names.items()
            },
            self.survey.tables,
        )


def _key(name: str) -> str:
    """Return a sheet's name as the text form has it."""
    return unicodedata.normalize("NFC", escaped(name)) or "Sheet"


def _address(sheet: str, cell: Cell) -> Address:
    return Address(_key(sheet), cell[0] + 1, cell[1] + 1)
