"""Reads tables from the extracts in a manifest, and refuses to guess at what those left out.

An extract (see `extracts.py`) holds only the columns that the model read. The same rules get the
same answers from it. Rules that `--with` lays over them may ask for other columns: those that the
original file may have had are an error, and not just missing.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import get_args

from rulesim.diagnostics import WORKBOOK_MARK, Code, Diagnostic, InputError, Source, Span, listed
from rulesim.files.workbook_format import Tab, escaped, tabs_of, unescaped
from rulesim.tabular.categorical import Categorical, int_array
from rulesim.tabular.data_table import DataTable, LeftOut, TableRequest, fingerprint
from rulesim.tabular.documents.paths import is_path
from rulesim.tabular.headers import is_expected, loose
from rulesim.tabular.options import Key
from rulesim.tabular.sheets import SPACES, Sheet, places_in_tab, places_in_text
from rulesim.tabular.stored.extracts import (
    FileExtract,
    MapExtract,
    TableExtract,
    options_digest,
    request_digest,
    rows_in,
    split_cells,
)

_AMOUNT_LEFT_OUT = get_args(LeftOut).index
# This stands in place of fingerprints where a column of any name may have been left out.
_ANY_HEADING = "*"
_USE_THE_ORIGINALS = "load the model from its own files, instead of the manifest or saved world"


class StoredSource(Source):
    """A data file of which only an extract is left.

    Its text has the extract's cells in their rows and columns, with all others empty. That is for
    messages to point into, and is made when one first does.
    """

    def __init__(self, path: Path, name: str, extract: FileExtract, named_at: Span | None) -> None:
        self.path, self.name, self.named_at, self.extract = path, name, named_at, extract

    is_stored = True

    def content_key(self) -> str:
        return self.extract.model_dump_json()

    @cached_property
    def text(self) -> str:  # type: ignore[override]
        """The file as far as it can be rebuilt: CSV, or the text form of a workbook."""
        sheets: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
        for area in self.extract.areas:
            rows = sheets[area.sheet]
            for row, column, text in _cells_in(area):
                cells = rows[row]
                cells += [""] * (column - len(cells))
                cells[column - 1] = text or cells[column - 1]
        lines = [WORKBOOK_MARK] if any(sheets) else []
        for name, rows in sheets.items():
            lines += [name] if name else []
            lines += (self._line(rows.get(row, [])) for row in range(1, max(rows, default=0) + 1))
        return "\n".join(lines)

    @cached_property
    def _separator(self) -> str:
        return self.extract.areas[0].separator

    @cached_property
    def _tabs(self) -> dict[str, Tab]:
        return {tab.name: tab for tab in tabs_of(self)}

    def _line(self, cells: list[str]) -> str:
        """Write one row's cells as a line of `text`."""
        separator = self._separator
        if not separator:
            return "\t".join(["", *map(escaped, cells)])

        def quoted(cell: str) -> str:
            is_plain = separator not in cell and '"' not in cell and (cell or separator != SPACES)
            return cell if is_plain else '"' + cell.replace('"', '""') + '"'

        # A line break in a cell would move the rows below it.
        return separator.join(map(quoted, cells)).replace("\n", " ")

    def row_span(self, sheet: str, row: int) -> Span:
        """Return the place of a row in `text`. `sheet` is empty for a text file."""
        return self.line_span(self._tabs[sheet].line + row if sheet else row)

    def places_in(self, sheet: str, row: int) -> list[Span]:
        """Return the place of each of a row's cells in `text`."""
        if sheet:
            return places_in_tab(self, self._tabs[sheet], row)
        return places_in_text(self, self._separator, row)

    def stored_table(self, request: TableRequest, requested_at: Span | None) -> DataTable:
        """Return the table that was stored for this request, or else the one that serves best."""
        digest = request_digest(request)
        same = next((each for each in self.extract.tables if each.request == digest), None)
        return _StoredTable(self, request, same or _best_for(self, request, requested_at))

    def stored_map(self, requested_at: Span | None) -> MapExtract:
        """Return the map that was stored, or raise `InputError` if there is none."""
        if not self.extract.map:
            raise self.lacks("a map", requested_at)
        return self.extract.map

    def lacks(
        self, what: str, requested_at: Span | None, help: str = _USE_THE_ORIGINALS
    ) -> InputError:
        """Make the error for a part of the file that the extract does not hold."""
        message = f"the stored copy of `{self.name}` does not have {what}"
        notes = ["it holds only the cells that the model read; the rest was left out"]
        return InputError(Diagnostic(Code.TABLE, message, requested_at, notes=notes, help=help))


def _cells_in(area: TableExtract | MapExtract) -> Iterator[tuple[int, int, str]]:
    """Yield the row, the column and the text of each cell. A drawn row of a map counts as one."""
    rows = list(rows_in(area.rows))
    if isinstance(area, MapExtract):
        for row, text in zip(rows, area.cells, strict=True):
            cells = [text] if area.is_drawn else split_cells(text)
            yield from ((row, *each) for each in enumerate(cells, area.first_column))
        return
    yield from ((row, 1, "") for row in [area.header_row, *rows])
    for column in area.columns:
        yield area.header_row, column.number, column.heading
        for row, text in zip(rows, split_cells(column.cells), strict=False):
            yield row, column.number, text


def _best_for(
    source: StoredSource, request: TableRequest, requested_at: Span | None
) -> TableExtract:
    """Choose the stored table that has the most columns of a request that was not stored.

    Such a request comes from rules that were laid over the stored ones.
    """
    stored, name, expected = source.extract.tables, request.options.sheet, request.headings
    if not stored:
        raise source.lacks("a table", requested_at)
    # Rows that were all stored can still be chosen from.
    usable = {
        options_digest(each) for each in (request.options, replace(request.options, where=()))
    }
    if not (stored := [each for each in stored if each.options in usable]):
        raise source.lacks("the rows that these options choose", requested_at)
    if stored[0].is_document:
        found = [
            each if name else _as_a_guess(each, expected) for each in stored if each.path == name
        ]
        if not found:
            raise source.lacks(
                f"the rows at `{name}`" if name else "this table's rows", requested_at
            )
    elif not stored[0].sheet:
        found = stored
    elif name is not None:
        found = [each for each in stored if unescaped(each.sheet) == name]
        found = found or [each for each in stored if loose(unescaped(each.sheet)) == loose(name)]
        if not found:
            raise source.lacks(f"the sheet `{name}`", requested_at)
    else:
        found = [_as_a_guess(each, expected) for each in stored if each.is_sheet_guessed]

    def fit(extract: TableExtract) -> int:
        """Count the stored columns that the request asks for."""
        columns = extract.columns
        return sum(
            is_expected(column.heading, expected) or column.number in request.keys
            for column in columns
        )

    found = [_with_columns_of(each, found) for each in found]
    best = [each for each in found if fit(each) == max(map(fit, found))]
    if len({each.sheet for each in best}) != 1:
        sheets = listed({each.sheet for each in stored})
        help = f"name the sheet with `sheet`; it has cells from: {sheets}"
        raise source.lacks("enough headings to tell which sheet to read", requested_at, help)
    return best[0]


def _as_a_guess(extract: TableExtract, expected: set[str]) -> TableExtract:
    """Return a table whose sheet was found by its headings, as it may serve another request.

    Unless all its columns are expected again, the new request might have found another sheet, so
    any column that it lacks counts as left out.
    """
    others = (each for each in extract.columns if each.number != extract.naming_column)
    if all(is_expected(each.heading, expected) for each in others):
        return extract
    return extract.model_copy(update={"left_out": "columns", "fingerprints": [_ANY_HEADING]})


def _with_columns_of(extract: TableExtract, others: list[TableExtract]) -> TableExtract:
    """Return an extract with the columns of any others that have the same rows and sheet."""

    def layout(each: TableExtract) -> object:
        return (
            each.sheet,
            each.separator,
            each.header_row,
            each.has_header,
            each.rows,
            each.path,
            each.options,
        )

    same_layout = [each for each in others if layout(each) == layout(extract)]
    joined = {
        "columns": list(
            {column.number: column for each in same_layout for column in each.columns}.values()
        ),
        "lookups": [lookup for each in same_layout for lookup in each.lookups],
        "naming_column": next(
            (each.naming_column for each in same_layout if each.naming_column), None
        ),
    }
    return extract.model_copy(update=joined)


class _StoredTable(DataTable):
    """A table with the layout and the answers that were stored. Its other columns are empty."""

    def __init__(self, source: StoredSource, request: TableRequest, extract: TableExtract) -> None:
        super().__init__(source, request, extract.sheet, extract.separator, extract.is_document)
        self._lacks, self._extract = source.lacks, extract
        self._stored_columns = {column.number - 1: column for column in extract.columns}
        self._stored_lookups = {
            key: number - 1 if number else None for key, number in extract.lookups
        }
        self._requested_columns = sorted(self._stored_columns)
        lines = int_array(rows_in(extract.rows))
        width = max(max(self._stored_columns, default=0) + 1, *extract.tested, 1)
        columns = [Categorical.repeating("", len(lines))] * width
        self.headings = [""] * width
        for index, column in self._stored_columns.items():
            columns[index] = Categorical.of(split_cells(column.cells) if lines else [])
            self.headings[index] = column.heading
        self.body = Sheet(columns, lines, partial(source.places_in, extract.sheet))
        self.has_header, self.header_row = extract.has_header, extract.header_row
        if extract.options == options_digest(request.options):
            self.tested_columns = [number - 1 for number in extract.tested]
        else:
            self.body = self.body.without(self.rows_not_chosen())

    def heading_place(self, column: int = 0) -> Span:
        places = self.body.places_in(self.header_row)
        return places[min(column, len(places) - 1)]

    def left_out(self) -> LeftOut:
        return max(self._extract.left_out, super().left_out(), key=_AMOUNT_LEFT_OUT)

    def unused_fingerprints(self) -> set[str]:
        return {*self._extract.fingerprints, *super().unused_fingerprints()}

    def twinned_columns(self) -> set[int]:
        earlier = {index for index, column in self._stored_columns.items() if column.has_twin}
        return earlier | super().twinned_columns()

    def _search(self, key: Key, requested_at: Span | None) -> int | None:
        if key in self._stored_lookups:
            return self._stored_lookups[key]
        index = super()._search(key, requested_at)
        if index in self._stored_columns and (
            isinstance(key, int) or not self._stored_columns[index].has_twin
        ):
            return index
        if index is None and not self._may_have_had(key):
            return None
        what = f"column {key}" if isinstance(key, int) else f"a column `{key}`"
        raise self._lacks(f"{what}, which the original may have", requested_at)

    def _may_have_had(self, key: Key) -> bool:
        """Tell whether the original file may have had a column that was not stored."""
        if isinstance(key, int):
            return self._extract.left_out != "nothing"
        if self.is_document and is_path(key):
            return True
        return not {fingerprint(loose(key)), _ANY_HEADING}.isdisjoint(self._extract.fingerprints)

    def _search_names(self, requested_at: Span | None) -> int:
        if "name" in self._stored_lookups:
            self.find("name", requested_at)
        if number := self._extract.naming_column:
            return number - 1
        if self._extract.left_out == "nothing" or self.find("name", requested_at) is not None:
            return super()._search_names(requested_at)
        help = f"name a column with `by`, or {_USE_THE_ORIGINALS}"
        raise self._lacks("the first columns, one of which names the rows", requested_at, help)

    def _decimal_marks(self, column: int) -> set[str]:
        marks = stored.decimal_marks if (stored := self._stored_columns.get(column)) else None
        return super()._decimal_marks(column) if marks is None else set(marks)
