"""Makes copies of a table's files in which only the tuned values have changed."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from rulesim.diagnostics import InputError, Source, Span
from rulesim.files import (
    DOCUMENT_SUFFIXES,
    Files,
    format_of,
    is_pattern,
    split_pattern,
)
from rulesim.files.encodings import encoded_like
from rulesim.language.ir.declared_tables import Table, find_cell
from rulesim.language.value_readers import as_typed
from rulesim.scenario.loading import load
from rulesim.scenario.scenario import Scenario
from rulesim.tabular.table_rows import SheetRows


class EditedFiles(Files):
    """The disk, as it would be if some files were written."""

    def __init__(self, edited: Mapping[Path, bytes]) -> None:
        super().__init__()
        self._edited = edited

    def fetch(self, path: Path) -> bytes:
        return self._edited[path] if path in self._edited else super().fetch(path)


def tuned_copies(table: Table, before: Scenario, after: Scenario) -> dict[Path, bytes]:
    """Return the content of a table's file, or of each file of its pattern, with the tuned values.

    There is none for a workbook, if no cell changed, or if the copy would not read back as it
    should.
    """
    rows, edits, tuned = table.rows, dict[Span, Any](), {}
    assert isinstance(rows, SheetRows)
    source = rows.table.source
    if source.sheet_lines:
        return {}
    for setting in after.request.settings[len(before.request.settings) :]:
        cell, part = find_cell(before.model.types, setting.name) or (None, "")
        if (
            cell
            and cell.column.table is table
            and (span := rows.value_place(cell.row, cell.column, part))
        ):
            edits[span], tuned[cell.name] = setting.value, cell.under(after.config.param_values)
    if not edits:
        return {}
    paths = (
        [split_pattern(source.path)[0] / name for name in source.lines]
        if is_pattern(source.path)
        else [source.path]
    )
    code_page, files = rows.table.request.options.encoding, before.files
    copies = {path: files.fetch(path) for path in paths}
    for each in {span.source for span in edits}:
        copies[each.path] = encoded_like(copies[each.path], _edited_text(each, edits), code_page)
    # Flags, such as one that sets `start`, may affect how the file is read.
    request = replace(before.request, past=None)
    with suppress(InputError):
        copy = load(request, EditedFiles(copies)).model.types[table.name]
        if isinstance(copy, Table) and copy.under({}) == table.under(tuned):
            return copies
    return {}


def _edited_text(source: Source, edits: Mapping[Span, Any]) -> str:
    """Return a file's text with new values in those of these places that are in it."""
    pieces, position = [], 0
    for span in sorted(
        (each for each in edits if each.source is source), key=lambda each: each.start
    ):
        pieces += [source.text[position : span.start], _value_text(span, edits[span])]
        position = span.end
    return "".join([*pieces, source.text[position:]])


def _value_text(span: Span, value: Any) -> str:
    """Return a value's new text, with the file's own units, decimal marks and quotes."""
    source, old = span.source, span.text
    is_number = type(value) in (int, float)
    text = as_typed(value)
    if type(value) is float:
        text = f"{value * 100:.12g}%" if old.strip("\"'").endswith("%") else f"{value:.15g}"
        # A bare number among durations with units would be refused under a heading like `Run (h)`.
        if re.search(r"(?i)[0-9](:| ?(ms|min|[shdwy]))", old):
            text += "s"
    if format_of(source.path) not in DOCUMENT_SUFFIXES:
        has_commas = (
            is_number and ";" in source.lines[span.line - 1] and re.search(r"\d,\d", source.text)
        )
        return text.replace(".", ",") if has_commas else text
    if not is_number:
        return json.dumps(value, ensure_ascii=False)
    # A game's own reader may expect a text, or a float, where it had one.
    is_float = re.fullmatch(r"-?[0-9]+\.[0-9]+", old) and re.fullmatch("-?[0-9]+", text)
    return f"{old[0]}{text}{old[0]}" if old[:1] in ("'", '"') else f"{text}.0" if is_float else text
