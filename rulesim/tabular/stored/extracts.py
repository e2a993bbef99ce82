"""Extracts: the form in which a manifest holds what was read from a table's or a map's file.

An extract has the cells that were read and the reader's conclusions about them, so nothing is
guessed again from cells that are gone. These pydantic models are its JSON: `extracting.py` makes
one, and `stored/tables.py` reads it. Rows and columns have the numbers that the user knows them by,
from 1.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from itertools import chain, compress, count, islice, pairwise
from operator import sub
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from rulesim.diagnostics import Address
from rulesim.files import MAX_FILE_BYTES
from rulesim.tabular.data_table import LeftOut, Reader, TableRequest
from rulesim.tabular.options import Options
from rulesim.tabular.sheets import MAX_CELLS
from rulesim.tabular.stored.formula_extracts import FormulaExtract

# Each row or column of a file takes at least a byte of it.
_Number = Annotated[int, Field(ge=1, le=MAX_FILE_BYTES + 2)]


def joined_cells(cells: Sequence[str]) -> str:
    r"""Join cells with `|`, which is far shorter than a JSON list. In a cell, it is `\p`."""
    text = "|".join(cells)
    if "\\" in text or text.count("|") >= len(cells):
        return "|".join(cell.replace("\\", "\\\\").replace("|", "\\p") for cell in cells)
    return text


def split_cells(text: str) -> list[str]:
    """Undo `joined_cells`, for one cell or more."""
    if "\\" not in text:
        return text.split("|")
    return [re.sub(r"\\(.)", _unescape, cell) for cell in text.split("|")]


def _unescape(match: re.Match[str]) -> str:
    return "|" if match[1] == "p" else match[1]


def row_ranges(rows: Sequence[int]) -> str:
    """Write rising numbers as ranges: `2-40 42-50`."""
    if rows and rows[-1] - rows[0] + 1 == len(rows):
        return f"{rows[0]}-{rows[-1]}"
    steps = map(sub, islice(rows, 1, None), rows)
    starts = [0, *compress(count(1), map((1).__ne__, steps)), len(rows)] if rows else []
    return " ".join(f"{rows[start]}-{rows[end - 1]}" for start, end in pairwise(starts))


def _ranges(text: str) -> list[range]:
    """Parse the text that `row_ranges` writes."""
    ends = (each.split("-") for each in text.split())
    return [range(int(first), int(last) + 1) for first, last in ends]


def rows_in(text: str) -> Iterator[int]:
    """Yield the numbers in the text that `row_ranges` writes."""
    return chain.from_iterable(_ranges(text))


def request_digest(request: TableRequest) -> str:
    """Return a short name for what was asked of a file, by which its extract is found again."""
    options = request.options
    return _digest([request.keys, request.lists, request.strict, options.sheet, *options.settled()])


def options_digest(options: Options) -> str:
    """Return a short name for the options that decide a table's rows and values, or "" for none."""
    return _digest(options.settled()) if options.settled() else ""


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


class _Model(BaseModel):
    """The base of the extracts' models."""

    # A later release may add keys without a new format.
    model_config = ConfigDict(extra="ignore", defer_build=True)


class _Area(_Model):
    """Some rows of a workbook's `sheet`, or of a text file with a `separator` between its cells."""

    sheet: Annotated[str, Field(pattern=r"^[^\t\n]*$")] = ""
    separator: Annotated[str, Field(pattern=r"^[,;\t| ]?$")] = ""
    # The rows' numbers, as `row_ranges` writes them.
    rows: str

    def _checked_height(self, width: int) -> int:
        """Count the rows. Raises `ValueError` unless a file could have had them."""
        ranges = _ranges(self.rows)
        last = max((each.stop - 1 for each in ranges), default=0)
        if bool(self.sheet) == bool(self.separator) or any(each.start < 1 for each in ranges):
            raise ValueError("its sheet or row numbers are not valid")
        height = sum(map(len, ranges))
        if max(last, height) > MAX_FILE_BYTES + 2 or width * height > MAX_CELLS:
            raise ValueError("it is larger than the limit for a file")
        return height


class ColumnExtract(_Model):
    """One column of a table."""

    number: _Number
    heading: str
    # A cell for each row, as `joined_cells` writes them.
    cells: str
    # The marks that the table showed to be decimal ones, if a cell such as `1.200` needed them.
    decimal_marks: Annotated[str, Field(pattern=r"^[.,]*$")] | None = None
    # Whether a column that was left out had a heading like this one.
    has_twin: bool = False


class TableExtract(_Area):
    """The columns that were read for one request, and how the table was laid out."""

    # The `request_digest` of what was asked of the file.
    request: str
    # The `options_digest` of that request.
    options: str = ""
    reader: Reader = "model"
    # Whether it is from JSON, YAML or TOML. Its rows are then numbered as those of a CSV file.
    is_document: bool = False
    # The path to a document's rows, if one was given.
    path: str | None = None
    # Whether the sheet was found by its headings, and not by its name.
    is_sheet_guessed: bool = False
    header_row: _Number
    has_header: bool = True
    left_out: LeftOut
    # The fingerprints of the headings that were left out. Any other heading was never there.
    fingerprints: list[str] = []
    # Each heading or position that was looked up, with its column, or None if there was none.
    lookups: list[tuple[str | int, _Number | None]]
    # The column of each condition of `where`. Its cells need not be stored.
    tested: list[_Number] = []
    naming_column: _Number | None = None
    columns: list[ColumnExtract]

    @model_validator(mode="after")
    def _check(self) -> Self:
        numbers = {column.number for column in self.columns}
        height = self._checked_height(max(numbers, default=1))
        if any(column.cells.count("|") + 1 != height for column in self.columns if height):
            raise ValueError("a column has the wrong number of rows")
        named = {self.naming_column, *(number for _, number in self.lookups)}
        if not named <= {None, *numbers}:
            raise ValueError("it refers to a cell that it lacks")
        return self

    def contents(self) -> object:
        """Return the cells that the model read, for comparing, without their places in the file."""
        cells = {each.number: (each.cells, each.decimal_marks or "") for each in self.columns}
        return (
            sum(map(len, _ranges(self.rows))),
            sorted((each.heading, cells[each.number]) for each in self.columns),
            {key: cells[number] for key, number in self.lookups if number},
            self.naming_column and cells[self.naming_column],
        )


class MapExtract(_Area):
    """The cells of a map, as a text for each row."""

    first_column: _Number = 1
    # Whether each character of a row is a cell. Otherwise a row is as `joined_cells` gives it.
    is_drawn: bool = False
    cells: list[str]

    def addresses(self) -> list[list[Address]]:
        """Return the place in its workbook of each cell, row by row."""
        return [
            [Address(self.sheet, row, self.first_column + at) for at in range(text.count("|") + 1)]
            for row, text in zip(rows_in(self.rows), self.cells, strict=True)
        ]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self._checked_height(self.first_column) != len(self.cells):
            raise ValueError("it has the wrong number of rows")
        return self


class FileExtract(_Model):
    """All that was read from one file."""

    # The names of the tables that the file stands in for, where it was given with `--with`.
    replaces: list[str] = []
    # A table for each different request. Two that read one sheet need not find the same rows.
    tables: list[TableExtract] = []
    map: MapExtract | None = None
    formulas: FormulaExtract | None = None

    @property
    def areas(self) -> list[TableExtract | MapExtract]:
        """The map, if there is one, and the tables."""
        return [self.map, *self.tables] if self.map else [*self.tables]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len({bool(area.sheet) for area in self.areas}) > 1:
            raise ValueError("it is both a workbook and a text file")
        return self

    def agrees_with(self, table: TableExtract) -> bool:
        """Tell whether a table from another copy of the file has the cells that this one holds."""
        if same := [each for each in self.tables if each.request == table.request]:
            return same[0].contents() == table.contents()
        # A spawn asks for more columns once its kind has gained a field.
        columns = {(each.heading, each.cells) for each in table.columns}
        return any(
            all((each.heading, each.cells) in columns for each in stored.columns)
            for stored in self.tables
            if stored.sheet == table.sheet
        )

    def document(self) -> dict[str, Any]:
        """Return the extract as JSON data, without the keys that have their defaults."""
        return self.model_dump(mode="json", exclude_defaults=True)

    def contents(self) -> object:
        """Return what the model read, for comparing. Cells that it did not read do not count."""
        tables = {each.request: each.contents() for each in self.tables if each.reader == "model"}
        return (
            self.replaces,
            tables,
            self.map and (self.map.is_drawn, self.map.cells),
            self.formulas,
        )
