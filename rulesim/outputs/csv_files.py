"""Writes CSV text: safe cells, whole columns of numbers, and files that may grow very long."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import SpooledTemporaryFile, gettempdir
from typing import Any

import numpy as np
from pydantic_core import to_json

from rulesim.diagnostics import visible
from rulesim.files.writing import writing
from rulesim.runtime.arrays import Array
from rulesim.runtime.values import EntityId, text_of

# This matches wherever a formula could start. In many countries, spreadsheets split at `;`.
_FORMULA = re.compile(r"^(?=\t)|(?:^|[;\t\n])(?=[ \"]*[-=+@\uff0b\uff0d\uff1d\uff20])")
# A file's text goes to the disk past this size, and is read back in pieces of it.
_MOST_IN_MEMORY = 2**22


class CsvFile:
    """A header and some rows for one CSV file. Many rows wait in a temporary file."""

    def __init__(self, header: list[str], rows: str = "") -> None:
        self.header = header
        self._text = SpooledTemporaryFile(_MOST_IN_MEMORY, "w+", encoding="utf-8", newline="")  # noqa: SIM115
        self.add(rows)

    def add(self, rows: str) -> None:
        """Append some lines of CSV."""
        with writing(Path(gettempdir()), "set TMPDIR to a folder on a larger disk"):
            self._text.write(rows)

    def pieces(self) -> Iterator[str]:
        """Yield the text of all its rows, a piece at a time."""
        self._text.seek(0)
        yield from iter(lambda: self._text.read(_MOST_IN_MEMORY), "")

    def __reduce__(self) -> tuple[Any, ...]:
        return CsvFile, (self.header, "".join(self.pieces()))

    def __del__(self) -> None:
        self._text.close()


def cell(value: Any) -> Any:
    """Return a value in the form in which it is written to a CSV cell.

    Text that a spreadsheet would take for a formula gets a `'`, which keeps it text.
    """
    if isinstance(value, EntityId):
        return value.id
    if isinstance(value, list):
        return " ".join(text_of(cell(item), 17) for item in value)
    if isinstance(value, bool):
        return str(value).lower()
    return _FORMULA.sub("\\g<0>'", visible(value)) if isinstance(value, str) else value


def csv_lines(rows: Iterable[Iterable[Any]]) -> str:
    """Return rows as CSV text. Their values must have been through `cell` already."""
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(rows)
    return buffer.getvalue()


def csv_file(header: list[str], rows: Iterable[Iterable[Any]]) -> CsvFile:
    """Return a CSV file of these rows, passing each value through `cell`."""
    return CsvFile(header, csv_lines(map(cell, row) for row in rows))


def quoted(value: Any) -> str:
    """Return a value as it stands in a line of CSV, with quotes if it needs them."""
    return csv_lines([[cell(value), ""]]).removesuffix(",\n")


def number_cells(numbers: Array, is_present: Array | None = None) -> list[str]:
    """Return the cells of a column of ints, floats or bools. An absent one or NaN is empty."""
    # This writes a float several times as fast as Python does, with the same digits.
    text = to_json(numbers.tolist(), inf_nan_mode="constants").decode()[1:-1]
    cells = text.replace("Infinity", "inf").replace("NaN", "").split(",") if text else []
    for row in () if is_present is None else np.flatnonzero(~is_present).tolist():
        cells[row] = ""
    return cells


def named_cells(names: Sequence[str], indexes: Array) -> list[str]:
    """Return the cells of a column of names, given the index of each in `names`."""
    distinct, places = np.unique(indexes, return_inverse=True)
    texts = np.array([quoted(names[index]) for index in distinct.tolist()], object)
    cells: list[str] = texts[places].tolist()
    return cells


def lines_of(columns: Sequence[Sequence[str]]) -> str:
    """Return the lines of CSV that have these columns of cells."""
    return "\n".join([*map(",".join, zip(*columns, strict=True)), ""])
