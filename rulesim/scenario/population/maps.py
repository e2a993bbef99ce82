"""Reads a scenario's `[map]`, which sets the fields of the cells of a grid.

A map has two forms. With a `legend`, it is drawn in symbols, and the legend says what each one sets
or spawns. With a `field`, it is a grid of values for that field. Its rows are in the scenario, a
text file or a workbook. `map_rows` finds them, without any heading or labels that a tool wrote
around them, and `population.py` applies the legend.
"""

import csv
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from rulesim.attached_cache import AttachedCache
from rulesim.diagnostics import MOST_SHOWN, Code, Diagnostic, InputError, Source, Span, unknown
from rulesim.files import Files
from rulesim.language.ir.parts import holds_references
from rulesim.language.ir.types import Entity
from rulesim.language.value_readers import partial_base, read_value
from rulesim.scenario.entries import Entry
from rulesim.scenario.population.keys import MapTable
from rulesim.scenario.schema import validate
from rulesim.tabular.cells import EMPTY, Cells
from rulesim.tabular.data_files import data_of, read_data
from rulesim.tabular.headers import header_in_workbook
from rulesim.tabular.live_formulas import Edits, LiveCells
from rulesim.tabular.numerals import is_missing, is_numeral, shown_marks
from rulesim.tabular.options import Options, checked_text
from rulesim.tabular.sheets import records, tab_rows
from rulesim.tabular.stored.extracts import (
    MapExtract,
    joined_cells,
    row_ranges,
    rows_in,
    split_cells,
)

_MOST_LINES_OF_HEADING = 30

_LIVE_MAPS = AttachedCache[Source, None, LiveCells]()


@dataclass
class Map:
    """A finished map: the symbol in each cell, and the values that each symbol gives."""

    rows: list[Sequence[str]]
    # For each symbol, the fields of its cells. In a grid of numbers, each text is a symbol.
    legend: dict[str, dict[str, Any]]


class MapRow(NamedTuple):
    """One row of a map, and its place in its file."""

    # The texts of the cells. In a plain string, each character is a cell.
    cells: Sequence[str]
    span: Span


def map_rows(entry: Entry, files: Files) -> list[MapRow]:
    """Return the rows of a `[map]`, or raise `InputError` if they are not a rectangle."""
    table = validate(MapTable, entry)
    for first, second in (("rows", "file"), ("legend", "field")):
        if (entry.get(first) is None) == (entry.get(second) is None):
            message = f"a map needs either `{first}` or `{second}`"
            raise InputError(Diagnostic(Code.SETTING, message, entry.span))
    if file := entry.get("file"):
        rows = _in_file(files, file, table, (entry.get("sheet") or file).span)
    else:
        rows = [MapRow(row.value, _inside_quotes(row)) for row in entry.items("rows")]
        # Hexes are best drawn with spaces between them, and every other row indented.
        is_spaced = all(" " in str(row.cells).strip() for row in rows)
        if table.legend is None or (is_spaced and " " not in table.legend):
            rows = _split(rows)
        if table.legend is None:
            rows = _without_labels(rows)
    if not rows or not rows[0].cells:
        raise InputError(Diagnostic(Code.SETTING, "this map has no cells", entry.span))
    _check_rectangle(rows)
    return rows


def _in_file(files: Files, file: Entry, table: MapTable, sheet_at: Span) -> list[MapRow]:
    """Read the map's rows from its file, and note them as all that is stored of it."""
    code_page = table.encoding and checked_text("encoding", table.encoding, file.span)
    source, data = read_data(files, file.path, file.span, code_page)
    if stored := data.stored:
        extract = stored.stored_map(file.span)
        data.map = lambda: extract
        return [
            MapRow(
                text if extract.is_drawn else split_cells(text), stored.row_span(extract.sheet, row)
            )
            for row, text in zip(rows_in(extract.rows), extract.cells, strict=True)
        ]
    if source.sheet_lines:
        rows = _in_workbook(source, table.sheet, sheet_at)
    else:
        rows = [MapRow(line, source.line_span(n)) for n, line in enumerate(source.lines, 1) if line]
        rows = _split(rows) if table.legend is None else _drawn(rows, table.legend)
    if table.legend is None:
        rows = _without_labels(rows)
    data.map = partial(_extract_of, rows)
    return rows


def _extract_in(source: Source) -> MapExtract:
    data = data_of(source)
    assert data and data.map
    return data.map()


def live_map(source: Source) -> LiveCells:
    """Return the formulas behind the map in a workbook."""

    def make() -> LiveCells:
        extract = _extract_in(source)
        read = {cell[1:] for row in extract.addresses() for cell in row}
        return LiveCells(source, extract.sheet, lambda *cell: cell in read)

    return _LIVE_MAPS.get(source, None, make)


def rows_after(rows: list[MapRow], edits: Edits) -> list[MapRow]:
    """Return the rows of a workbook's map once its formulas have followed some edits."""
    source = rows[0].span.source
    texts, addresses = live_map(source).texts_after(edits[source]), _extract_in(source).addresses()
    return [
        MapRow([texts.get(cell, old) for cell, old in zip(cells, row.cells, strict=True)], row.span)
        for cells, row in zip(addresses, rows, strict=True)
    ]


def _extract_of(rows: list[MapRow]) -> MapExtract:
    """Return the form in which a manifest stores these rows of a file."""
    last, address = rows[-1], rows[-1].span.address
    first_column = 1
    if address:
        # Margins and labels may lie to the map's left, but nothing lies to its right.
        lines = (row.span.text.split("\t") for row in rows)
        last_column = max(
            index for line in lines for index, cell in enumerate(line) if cell.strip()
        )
        first_column = max(last_column - len(last.cells) + 1, 1)
    return MapExtract(
        sheet=address.sheet if address else "",
        separator="" if address else (";" if ";" in last.span.text else ","),
        rows=row_ranges([row.span.row for row in rows]),
        first_column=first_column,
        is_drawn=isinstance(last.cells, str),
        cells=[cells if isinstance(cells, str) else joined_cells(cells) for cells, _ in rows],
    )


def _inside_quotes(row: Entry) -> Span:
    """Return the place of a TOML string's content, or of all of it if it has escapes."""
    span = row.span
    return Span(span.source, span.start + 1, span.end - 1) if span.text[1:-1] == row.value else span


def _check_rectangle(rows: list[MapRow]) -> None:
    """Raise `InputError` if the rows are not all as wide."""
    width = len(rows[0].cells)
    errors: list[Diagnostic] = []
    for number, row in enumerate(rows, 1):
        if len(row.cells) != width and len(errors) < 20:
            column = min(len(row.cells), width)
            message = (
                f"the map is not a rectangle at row {number}, column {column + 1}: this row has "
                f"{len(row.cells)} cells, and the first has {width}"
            )
            errors.append(Diagnostic(Code.SETTING, message, place_in(row, column)))
    if errors:
        if len({len(row.cells) for row in rows[1:]}) == 1 and len(rows) > 2:
            message = f"this row has {width} cells, and all the others have {len(rows[1].cells)}"
            help = "fix the row, or remove it if it is a heading"
            errors = [
                Diagnostic(
                    Code.SETTING, f"the map is not a rectangle: {message}", rows[0].span, help=help
                )
            ]
        raise InputError(*errors)


def _in_workbook(source: Source, sheet: str | None, at: Span) -> list[MapRow]:
    """Return the rows of a workbook's sheet, without the empty margins around them."""
    tab, _ = header_in_workbook(source, (), Options(sheet, syntax="toml"), at)
    grid = [[cell.strip() for cell in row] for row in tab_rows(source, tab, 0, tab.rows)]
    filled = [index for index, row in enumerate(grid) if any(row)]
    if not filled:
        return []
    columns = [index for row in grid for index, cell in enumerate(row) if cell]
    left, right, rows = min(columns), max(columns) + 1, []
    for index in range(filled[0], filled[-1] + 1):
        cells = (grid[index] + [""] * right)[left:right]
        rows.append(MapRow(cells, source.line_span(tab.line + index + 1)))
    return rows


def _drawn(rows: list[MapRow], legend: Collection[str]) -> list[MapRow]:
    """Return a drawn map's rows from its file's lines, without a heading or meaningless spaces.

    If the symbols have a separator between them that is not in the legend, rows are split there.
    """
    texts = [str(row.cells) for row in rows]
    if len(set(map(len, texts))) == 1 and set("".join(texts)) <= set(legend):
        return rows
    while texts and not texts[-1].strip():
        texts.pop()
    if not texts:
        return []
    separators = [
        separator
        for separator in ",;\t "
        if separator in texts[-1].strip() and separator not in legend
    ]
    first = _heading_lines(texts, set("".join([*legend, *separators])))
    rows, texts = rows[first : len(texts)], texts[first:]
    if separators:
        return _split(rows)
    if " " not in legend:
        pairs = zip(texts, rows, strict=True)
        return [MapRow(text.strip(), row.span) for text, row in pairs if text.strip()]
    # An editor may have taken the spaces off the ends of lines, or left some there.
    widths = {len(text.rstrip()) for text in texts}
    width = widths.pop() if len(widths) == 1 else max(map(len, texts))
    return [
        MapRow(text.rstrip().ljust(width), row.span) for text, row in zip(texts, rows, strict=True)
    ]


def _heading_lines(texts: list[str], symbols: set[str]) -> int:
    """Count the lines at the top that are mostly not `symbols`, and so are a heading.

    A line as wide as the map is not counted, since it may be a row with errors in it.
    """
    count = 0
    for index, text in enumerate(texts[:-1][:_MOST_LINES_OF_HEADING]):
        characters = "".join(text.split())
        is_words = 2 * sum(each not in symbols for each in characters) > len(characters)
        is_as_wide = len(text.strip()) == len(texts[-1].strip()) and not (count and text == "map")
        if is_words and not is_as_wide:
            count = index + 1
        elif characters:
            break
    return count


def _split(rows: list[MapRow]) -> list[MapRow]:
    """Split lines into cells, at the separator that the last line has, and drop the empty lines.

    Lines of nothing but digits have a cell for each digit.
    """
    rows = [row for row in rows if str(row.cells).strip(" \t,;")]
    texts = [str(row.cells).rstrip(" ") for row in rows]
    last = texts[-1] if texts else ""
    separator = next((each for each in ";\t" if each in last.strip()), ",")
    if separator == "," and re.search(r"[^,\s] +[^,\s]", last):
        separator = " "
    if len(last) > 1 and all(text.isdigit() for text in texts[-2:]) and len(texts) > 1:
        grid = [list(text) if text.isdigit() else text.split() for text in texts]
    else:
        try:
            grid = [[cell.strip() for cell in next(records([text], separator))] for text in texts]
        except csv.Error:
            message = "a cell of this map is too long"
            raise InputError(Diagnostic(Code.SETTING, message, rows[0].span)) from None
    # The map editor Tiled ends every row but the last with a comma.
    if not any(cells[-1] for cells in grid[:-1]) and len(grid) > 1:
        grid = [cells if cells[-1] else cells[:-1] for cells in grid]
    return [MapRow(cells, row.span) for cells, row in zip(grid, rows, strict=True)]


def _without_labels(rows: list[MapRow]) -> list[MapRow]:
    """Return a grid of numbers without words above it, or the labels that pandas and R add.

    Cells that have an Esri grid's `NODATA_value` become empty.
    """
    if not rows or not any(map(is_numeral, rows[-1].cells)):
        return rows
    width, no_data = len(rows[-1].cells), None
    for _ in range(min(_MOST_LINES_OF_HEADING, len(rows) - 1)):
        cells = rows[0].cells
        words = [cell for cell in cells if not is_missing(cell) and not is_numeral(cell)]
        is_numbered = list(cells[1:]) in ([*map(str, range(n, n + width - 1))] for n in (0, 1))
        if len(cells) == width > 2 and not cells[0] and (is_numbered or len(words) == width - 1):
            labels = [row.cells[0] for row in rows[1:]]
            if len(set(labels) - {""}) == len(labels):
                return [MapRow(row.cells[1:], row.span) for row in rows[1:]]
        is_short = len(cells) != width and bool(cells) and cells[0] in words
        has_numbers = any(map(is_numeral, cells))
        if any(cells) and not is_short and (has_numbers or not words or words[0][0] == "#"):
            break
        # The heading of an Esri grid names the number that stands for no value.
        if found := re.match(r"(?i)\s*nodata_value\s+(\S+)", rows[0].span.text):
            no_data = found[1]
        rows = rows[1:]
    if no_data:
        rows = [
            MapRow(["" if cell == no_data else cell for cell in row.cells], row.span)
            for row in rows
        ]
    return rows


def grid_legend(field: Entry, cell: Entity, rows: list[MapRow]) -> dict[str, dict[str, Any]]:
    """Return a legend for a grid of values, in which each distinct text sets `field`.

    `cell` is the kind of the grid's cells. An empty text sets nothing, which leaves the default.
    """
    settable = {
        name: each
        for name, each in cell.fields.items()
        if not each.computed and not holds_references(each.type)
    }
    if field.value not in settable:
        message = f"`{cell}` has no field named `{field.value}` that a map can set"
        raise InputError(
            unknown(Code.SETTING, message, field.value, field.span, settable, "the fields are")
        )
    texts = dict.fromkeys(chain.from_iterable(row.cells for row in rows))
    last = rows[-1].span
    usual = set() if ";" in last.text else {"."}
    read = Cells(texts, lambda: shown_marks(texts) or usual, bool(last.address)).value
    legend, causes, type = {}, {}, settable[field.value].type
    for text in texts:
        try:
            if isinstance(value := read(type, text), dict):
                value = read_value(
                    type, value, base=partial_base(settable[field.value], value, None)
                )
            legend[text] = {} if value is EMPTY else {field.value: value}
        except ValueError as error:
            causes[text] = str(error)
    errors: list[Diagnostic] = []
    for y, row in enumerate(rows) if causes else ():
        for x, text in enumerate(row.cells):
            if text in causes and len(errors) < MOST_SHOWN:
                message = (
                    f"`{field.value}` at row {y + 1}, column {x + 1} of the map: {causes[text]}"
                )
                errors.append(Diagnostic(Code.TABLE, message, place_in(row, x)))
    if errors:
        raise InputError(*errors)
    return legend


def place_in(row: MapRow, column: int) -> Span:
    """Return the place of a cell, or of the row's end if the row is shorter.

    If the row is not written as it reads, because of quotes or escapes, it is the whole row's.
    """
    text, start, end = row.span.text, 0, 0
    for cell in row.cells[: column + 1]:
        start = text.find(cell, end)
        end = start + len(cell)
        if start < 0:
            return row.span
    start = end if column >= len(row.cells) else start
    return Span(row.span.source, row.span.start + start, row.span.start + end)
