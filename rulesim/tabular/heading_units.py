"""Compares the unit that a heading names, as `Setup (min)` does, with those of its column's cells.

A heading's unit is never applied to the cells. It serves only for warnings and errors.
"""

import re
from functools import partial
from itertools import filterfalse

from rulesim.diagnostics import Diagnostic
from rulesim.files.workbook_format import WorkbookSource
from rulesim.language.ir import types
from rulesim.language.ir.types import Type
from rulesim.language.value_readers import read_numeric
from rulesim.tabular.data_table import DataTable
from rulesim.tabular.headers import unit_of_heading
from rulesim.tabular.numerals import is_missing, is_numeral, units_like


def heading_unit(table: DataTable, column: int) -> str:
    """Return the unit that a heading names, if its cells are bare numbers; or else ""."""
    unit = unit_of_heading(table.headings[column])
    # A stored copy does not say which of a workbook's numbers were shown as percentages.
    is_unknown = table.source.is_stored and table.sheet_name
    if not unit or (unit == "%" and (is_unknown or _percentages(table, column))):
        return ""
    texts = filterfalse(is_missing, table.columns[column].values)
    return unit if all(is_numeral(each) and not _ends_in_unit(each) for each in texts) else ""


def _percentages(table: DataTable, column: int) -> list[int]:
    """Return the rows in which a workbook shows a number other than 0 as a percentage."""
    found = table.source.percentages if isinstance(table.source, WorkbookSource) else {}
    if not (lines := found.get((table.sheet_name, column))):
        return []
    bare = table.columns[column].rows_where(lambda text: table.cells(column).unit_in(text) == "")
    return [row for row in bare if table.body.lines[row] in lines]


def check_units(table: DataTable, column: int, type: Type) -> None:
    """Refuse a mix of bare numbers and numbers with units, under a heading that names a unit.

    Whether or not the rules multiply by the heading's unit, one of the two would be misread.
    """
    if table.original is not None:
        return check_units(table.original, column, type)
    type, unit = types.required(type), unit_of_heading(table.headings[column])
    item = types.required(type.item) if isinstance(type, types.ListOf | types.PerEnum) else type
    if not unit or item not in (*types.NUMBERS, types.TIMER):
        return None
    texts, cells = table.columns[column], table.cells(column)
    shown = _percentages(table, column) if unit == "%" else []
    odd = re.findall(r"(?m)[^-0-9.,\n].*", "\n".join(texts.values))
    if not shown and all(map(is_missing, odd)):
        return None
    items = texts.map(partial(cells.item_texts, type))
    bare = items.rows_where(
        lambda own: any(not _ends_in_unit(each) and cells.unit_in(each) == "" for each in own)
    )
    if not (bare := sorted(set(bare).difference(shown))):
        return None
    units = units_like(unit)
    written = items.rows_where(lambda own: any(cells.unit_in(each) in units for each in own))
    if with_unit := sorted([*shown, *written]):
        table.doubt(_mixed_units(table, column, unit, bare, with_unit, bool(shown)))
    return None


def _mixed_units(
    table: DataTable,
    column: int,
    unit: str,
    bare: list[int],
    with_unit: list[int],
    has_formats: bool,
) -> Diagnostic:
    """Return the error for `check_units`, at the first cell of the rarer form."""
    if len(with_unit) <= len(bare):
        row, other, label = with_unit[0], bare[0], "this has no unit"
        cause = "this cell has a unit, but the column also has bare numbers"
    else:
        row, other, label = bare[0], with_unit[0], "this has a unit"
        cause = "this cell has no unit, but the column also has numbers with one"
    error = table.error_at(row, column, f"{cause}, so it can be read in two ways")
    error.related = [(table.place(other, column), label)] if other != row else []
    error.notes = [
        f"a heading's unit is not applied: `10` is read as 10, but `10{unit}` as "
        f"{read_numeric(f'10{unit}'):,.12g}"
    ]
    if has_formats:
        error.notes.append("a cell that is formatted as a percentage has the unit `%`")
    error.help = (
        f"write every cell as a bare number, and multiply by `1{unit}` in the rules; or write "
        "the unit in every cell, and do not multiply"
    )
    return error


def _ends_in_unit(text: str) -> bool:
    """Tell quickly whether a numeral ends in a unit."""
    return text[-1:].islower() or text.endswith(("%", "°"))
