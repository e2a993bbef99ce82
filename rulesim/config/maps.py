"""Reads the rows of a scenario's `[map]`."""

from dataclasses import dataclass
from typing import Any

from rulesim.config.entries import Entry
from rulesim.config.population_keys import MapTable
from rulesim.config.schema import validate
from rulesim.diagnostics import Code, Diagnostic, InputError, Span
from rulesim.files import Files


@dataclass
class Map:
    rows: list[str]
    # For each symbol, the fields of its cells.
    legend: dict[str, dict[str, Any]]


def map_rows(entry: Entry, files: Files) -> list[tuple[str, Span]]:
    """Each row of a map with its place, checked to be a rectangle."""
    table = validate(MapTable, entry)
    if (table.rows is None) == (table.file is None):
        raise InputError(
            Diagnostic(Code.SETTING, "a map needs either `rows` or `file`", entry.span)
        )
    if named := entry.get("file"):
        source = files.read(named.path, named.span)
        rows = [(line, source.line_span(n)) for n, line in enumerate(source.lines, 1) if line]
    else:
        rows = []
        for row in entry.items("rows"):
            is_verbatim = row.span.text[1:-1] == row.value
            rows.append(
                (
                    row.value,
                    Span(row.span.source, row.span.start + 1, row.span.end - 1)
                    if is_verbatim
                    else row.span,
                )
            )
    if not rows or not rows[0][0]:
        raise InputError(Diagnostic(Code.SETTING, "this map has no cells", entry.span))
    width, mistakes = len(rows[0][0]), []
    for number, (text, span) in enumerate(rows, 1):
        if len(text) != width:
            column = min(len(text), width)
            message = (
                f"the map is ragged at row {number}, column {column + 1}: this row has "
                f"{len(text)} cells, and the first has {width}"
            )
            mistakes.append(
                Diagnostic(Code.SETTING, message, part_of(span, text, column, len(text)))
            )
    if mistakes:
        raise InputError(*mistakes[:20])
    return rows


def part_of(span: Span, text: str, start: int, end: int) -> Span:
    return Span(span.source, span.start + start, span.start + end) if span.text == text else span
