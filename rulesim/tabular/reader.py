"""Opens a table in a user's file: a CSV or other text file, a workbook's sheet, or a document.

Every table is opened here: a `table` in the rules, a `[[spawn]]`, `--points` and `--fit`. The
result is a `DataTable`: from `sheet_tables.py`, `documents/` or, in a manifest,
`stored/tables.py`.
"""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from rulesim.diagnostics import Code, Diagnostic, InputError, Source, Span
from rulesim.files import (
    DOCUMENT_SUFFIXES,
    MAX_FILE_BYTES,
    Files,
    format_of,
    is_pattern,
    split_pattern,
)
from rulesim.tabular.data_files import read_data
from rulesim.tabular.data_table import DataTable, TableRequest
from rulesim.tabular.options import Key, Options
from rulesim.tabular.sheet_tables import read_sheet_table


def open_table(
    files: Files,
    path: Path,
    named_at: Span | None,
    keys: Iterable[Key],
    options: Options,
    *,
    sheet_at: Span | None = None,
    lists: Iterable[Key] = (),
    strict: bool = False,
) -> DataTable:
    """Open a table, or return the one that an equal request opened from the same `files`.

    `named_at` is where the user named the file, and `sheet_at` the sheet. `keys` are the columns
    that are expected; `TableRequest` explains them and the other arguments. A caller that goes on
    to read the table says so with `DataTable.use`, or it is not stored.
    """
    source, data = read_data(files, path, named_at, options.encoding)
    requester = files.sources.get(named_at.source.path, source) if named_at else source
    is_stored = source.is_stored and requester.is_stored
    keys = [*keys, *(each.key for each in options.where)]
    request = TableRequest(tuple(keys), tuple(lists), strict, replace(options, is_stored=is_stored))
    if named_at:
        data.requested_by.setdefault(request, set()).add(named_at.source.path)
    if request not in data.tables:
        at = sheet_at or named_at
        if data.stored:
            data.tables[request] = data.stored.stored_table(request, at)
        elif format_of(path) in DOCUMENT_SUFFIXES and not source.sheet_lines:
            from rulesim.tabular.documents.tables import DocumentTable

            members = _members(files, source, options) if is_pattern(source.path) else []
            data.tables[request] = DocumentTable(source, members, request, at)
        else:
            data.tables[request] = read_sheet_table(source, request, at)
    return data.tables[request]


def _members(files: Files, pattern: Source, options: Options) -> list[Source]:
    """Read the files that a pattern matches."""
    folder, members, size = split_pattern(pattern.path)[0], [], 0
    for name in pattern.lines:
        members.append(read_data(files, folder / name, pattern.named_at, options.encoding)[0])
        if (size := size + len(members[-1].text)) > MAX_FILE_BYTES:
            limit = MAX_FILE_BYTES // 2**20
            message = f"the files of `{pattern.name}` hold more than the limit of {limit} MB"
            raise InputError(Diagnostic(Code.LIMIT, message, pattern.named_at))
    return members
