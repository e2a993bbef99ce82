"""Builds the tables of a version that has only some of a diff's edits.

`MixedRows` chooses which rows a table has, for the checker. `mixed_cells` then chooses, as
settings, the values of the cells that differ, so that versions which differ only in cells share one
checked model. A *part* names one thing that an edit replaces (see `table_edits.py`).
"""

from collections.abc import Callable, Collection
from functools import cache
from typing import Any

from rulesim.diagnostics import Diagnostic, Span
from rulesim.language.ir import types
from rulesim.language.ir.declared_tables import Cell, Column, Table, find_cell
from rulesim.language.ir.model import CheckedModel
from rulesim.language.value_readers import read_value
from rulesim.scenario.scenario import Scenario
from rulesim.scenario.set_cells import followed_cells
from rulesim.study.diff.mixing import mixed_entries
from rulesim.study.diff.table_edits import Part, edited_cells

_ABSENT: Any = object()


def _column_values(side: Scenario, table: str, title: str) -> Callable[[str], Any]:
    """Return a function for a row's value in a column of one side, with settings, or `_ABSENT`."""
    found = side.model.types.get(table)
    if not (isinstance(found, Table) and title in found.columns):
        return lambda row: _ABSENT
    values, ranks = found.columns[title].under(side.config.param_values), found.ranks
    return lambda row: values[ranks[row]] if row in ranks else _ABSENT


def _value_for(column: Column, preferred: Any, fallback: Any) -> Any:
    """Return the preferred value, the fallback or else the default, read as the column's type.

    A column with an item for each value of an enum is filled item by item. Raise `ValueError` if
    some value is missing from all three.
    """
    type = column.item
    if isinstance(type, types.PerEnum):
        items: dict[str, Any] = {}
        for each in (column.default, fallback, preferred):
            items |= each if isinstance(each, dict) else {}
        if not items.keys() >= type.enum.ranks.keys():
            raise ValueError(column.name)
        return read_value(type, {name: items[name] for name in type.enum.values})
    for value in (preferred, fallback):
        if value is not _ABSENT:
            return read_value(type, value)
    if column.written.value is None:
        raise ValueError(column.name)
    return column.default


class MixedRows:
    """A source of rows for the table `name`, in the version that takes these parts from `after`."""

    def __init__(
        self, before: Scenario, after: Scenario, name: str, parts: Collection[Part]
    ) -> None:
        self._sides, self.warnings = (after, before), list[Diagnostic]()
        found = (side.model.types.get(name) for side in (before, after))
        self._tables = [each for each in found if isinstance(each, Table)]
        self.file_name = self._tables[-1].rows.file_name
        old, new = self._tables[0].ranks, self._tables[-1].ranks
        in_new_order = ("row order", name) in parts
        self.names = list(
            mixed_entries(old, new, lambda row: ("row", (name, row)) in parts, in_new_order)
        )
        if not self.names:
            raise ValueError(name)

    def read(self, column: Column) -> list[Any]:
        """Return a column's values, from `after` where it has them, for `mixed_cells` to fix."""
        preferred, fallback = (
            _column_values(side, column.table.name, column.title) for side in self._sides
        )
        return [_value_for(column, preferred(row), fallback(row)) for row in self.names]

    def place(self, row: int, column: Column | None = None, part: str = "") -> Span:
        """Return where a row or a cell is written, in `after` if that has the row."""
        table = next(each for each in reversed(self._tables) if self.names[row] in each.ranks)
        return table.rows.place(table.ranks[self.names[row]], column, part)


def mixed_cells(
    before: Scenario,
    after: Scenario,
    model: CheckedModel,
    edited: Collection[Part],
    taken: Collection[Part],
) -> dict[str, Any]:
    """Return settings for the cells of each row that is edited, or that a side's settings touch.

    `edited` holds the parts of all the edits. A row comes from `after` if its part is in `taken`.
    """
    rows = {part[1] for part in edited if part[0] == "cells"}
    for side in (before, after):
        cells = filter(None, (find_cell(side.model.types, n) for n in side.config.param_values))
        rows |= {(c.column.table.name, c.column.table.values[c.row]) for c, _ in cells}
    chosen: dict[str, Any] = {}
    values_of = cache(lambda is_after, *at: _column_values(after if is_after else before, *at))
    for name, row in sorted(rows):
        table = model.types.get(name)
        sides = (True, False) if ("cells", (name, row)) in taken else (False, True)
        for title, column in table.columns.items() if isinstance(table, Table) else ():
            if row in column.table.ranks:
                values = (values_of(side, name, title)(row) for side in sides)
                chosen[Cell(column, column.table.ranks[row]).name] = _value_for(column, *values)
    return chosen | _followers_in(model, before, after, chosen)


def _followers_in(
    model: CheckedModel, before: Scenario, after: Scenario, chosen: dict[str, Any]
) -> dict[str, Any]:
    """Return what the cells that only follow edits come to, when the others are as `chosen`."""
    changed, followers = edited_cells(before, after)
    if not followers:
        return {}
    edited = {name: chosen[name] for name in changed.keys() - followers if name in chosen}
    followed = followed_cells(after.model, after.config.set_cells | edited)
    return {
        name: changed[name].cell.under(followed) for name in followers if model.cell_named(name)
    }
