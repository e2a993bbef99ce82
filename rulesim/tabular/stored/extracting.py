"""Makes the extract of a data file, from what its readers noted in its `DataFile`.

An extract is the part of the file that a manifest stores. `extracts.py` defines its form.
"""

from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from rulesim.attached_cache import AttachedCache
from rulesim.diagnostics import Address, Source
from rulesim.tabular.data_files import DataFile, data_of
from rulesim.tabular.data_table import DataTable
from rulesim.tabular.live_formulas import explaining, formulas_of, has_formulas
from rulesim.tabular.live_tables import address_of, live_table
from rulesim.tabular.stored.extracts import (
    ColumnExtract,
    FileExtract,
    MapExtract,
    TableExtract,
    joined_cells,
    options_digest,
    request_digest,
    row_ranges,
)
from rulesim.tabular.stored.formula_extracts import FormulaExtract, formula_extract

Part = TypeVar("Part")
# Caches the text of each column and of each table's row numbers, which every save stores again.
_texts: WeakKeyDictionary[Any, str] = WeakKeyDictionary()
_FORMULAS = AttachedCache[Source, object, FormulaExtract | None]()


def extract_of(source: Source, with_study: bool) -> FileExtract | None:
    """Return what is stored of a file, or None if it is not data or nothing in it was used.

    `with_study` includes the tables that only a study reads, such as those of `--fit`.
    """
    if not (data := data_of(source)):
        return None
    readers = ("model", "study") if with_study else ("model",)
    tables = [_table_extract(each) for each in data.tables.values() if each.reader in readers]
    map_extract = data.map() if data.map else None
    if not (tables or map_extract or data.replaces):
        return None
    formulas = _formulas(source, data, map_extract) if has_formulas(source) else None
    return FileExtract(replaces=data.replaces, tables=tables, map=map_extract, formulas=formulas)


def _formulas(source: Source, data: DataFile, map: MapExtract | None) -> FormulaExtract | None:
    """Return the formulas through which the cells that the model reads depend on each other."""
    tables = [each for each in data.tables.values() if each.reader == "model"]

    def make() -> FormulaExtract | None:
        read: list[Address] = [cell for row in map.addresses() for cell in row] if map else []
        for table in tables:
            read += (
                address_of(table, row, at) for at in table.used_columns for row in range(len(table))
            )
            read += live_table(table).cells.formula_cells
        with explaining(source):
            return formula_extract(formulas_of(source), sorted(set(read)))

    key = bool(map), *((each, frozenset(each.used_columns)) for each in tables)
    return _FORMULAS.get(source, key, make)


def _cached_text(part: Part, write: Callable[[Part], str]) -> str:
    """Return `write(part)` for a column or a sheet, from the cache if it is there."""
    if part not in _texts:
        _texts[part] = write(part)
    return _texts[part]


def _table_extract(table: DataTable) -> TableExtract:
    """Return the used columns of a table, with what the reader concluded about them."""
    assert table.reader
    used, twinned = table.used_columns, table.twinned_columns()

    def number(index: int | None) -> int | None:
        return None if index is None else index + 1

    def column(index: int) -> ColumnExtract:
        marks = table.decimal_marks.get(index)
        return ColumnExtract(
            number=index + 1,
            heading=table.headings[index],
            cells=_cached_text(table.columns[index], lambda each: joined_cells(each.tolist())),
            decimal_marks=None if marks is None else "".join(sorted(marks)),
            has_twin=index in twinned,
        )

    return TableExtract(
        sheet=table.sheet_name,
        path=table.request.options.sheet if table.is_document else None,
        separator=table.separator,
        rows=_cached_text(table.body, lambda each: row_ranges(each.lines)),
        request=request_digest(table.request),
        options=options_digest(table.request.options),
        reader=table.reader,
        is_document=table.is_document,
        is_sheet_guessed=bool(table.sheet_name) and table.request.options.sheet is None,
        header_row=table.header_row,
        has_header=table.has_header,
        left_out=table.left_out(),
        fingerprints=sorted(table.unused_fingerprints()),
        lookups=[(key, number(index)) for key, index in table.lookups.items()],
        tested=[index + 1 for index in table.tested_columns],
        naming_column=number(table.naming_column),
        columns=list(map(column, sorted(used))),
    )
