"""Notes what has been read from each data file, since that is all that is stored of it.

A data file holds a table or a map. A manifest, a saved world and a cluster get only its extract:
the cells that were read, which `stored/extracting.py` takes from the file's `DataFile`. So a reader
must open its file with `read_data`, and whatever it does not record there is left out.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from rulesim.attached_cache import AttachedCache

if TYPE_CHECKING:
    from collections.abc import Callable
    from pathlib import Path

    from rulesim.diagnostics import Source, Span
    from rulesim.files import Files
    from rulesim.tabular.data_table import DataTable, TableRequest
    from rulesim.tabular.stored.extracts import MapExtract
    from rulesim.tabular.stored.tables import StoredSource


@dataclass
class DataFile:
    """What has been read from one file."""

    # The source to read from, if the file is only an extract in a manifest.
    stored: StoredSource | None = None
    # The table that was opened for each request.
    tables: dict[TableRequest, DataTable] = field(default_factory=dict)
    # For each table, the rules files and scenarios that asked for it.
    requested_by: dict[TableRequest, set[Path]] = field(default_factory=dict)
    # If a map was read from the file, the function that makes its extract.
    map: Callable[[], MapExtract] | None = None
    # The names of the tables that the file stands in for, where it was given with `--with`.
    replaces: list[str] = field(default_factory=list)


_data_files: AttachedCache[Source, None, DataFile] = AttachedCache()


def data_of(source: Source) -> DataFile | None:
    """Return what has been read from a source, or None if it was never opened as data."""
    return _data_files.entries(source).get(None)


def mark_as_data(source: Source) -> DataFile:
    """Return a source's `DataFile`, which is made on the first call."""
    return _data_files.get(source, None, DataFile)


def read_data(
    files: Files, path: Path, named_at: Span | None = None, code_page: str = ""
) -> tuple[Source, DataFile]:
    """Read a file as data, which from then on is never stored whole."""
    source = files.read(path, named_at, code_page)
    return source, mark_as_data(source)


def is_data(source: Source) -> bool:
    """Tell whether a file was read as data, and is not also rules or a scenario."""
    is_program = source.is_scenario or source.path.suffix.lower() == ".rules"
    return bool(data_of(source)) and not is_program
