"""Ties a table's rows and columns to the cells of its workbook, so that it can follow formulas."""

from collections.abc import Mapping
from functools import cache, partial

from rulesim.attached_cache import AttachedCache
from rulesim.diagnostics import Address
from rulesim.tabular.conditions import meets
from rulesim.tabular.data_table import DataTable
from rulesim.tabular.live_formulas import CellEdit, Edits, LiveCells

_LIVE = AttachedCache[DataTable, frozenset[int], "LiveTable"]()


def address_of(table: DataTable, row: int, column: int) -> Address:
    return Address(table.sheet_name, table.body.lines[row], column + 1)


def live_table(table: DataTable) -> "LiveTable":
    """Return the formulas behind a table's used columns. Its workbook must have some."""
    return _LIVE.get(table, frozenset(table.used_columns), partial(LiveTable, table))


def live_cells(table: DataTable) -> LiveCells:
    return live_table(table).cells


class LiveTable:
    """The cells of a table that may follow others."""

    def __init__(self, table: DataTable) -> None:
        self._table, columns = table, {index + 1 for index in table.used_columns}
        # The row of the table for each row of the sheet that it has.
        self.rows = {line: row for row, line in enumerate(table.body.lines)}
        self._conditions = list(
            zip(table.tested_columns, table.request.options.where, strict=False)
        )
        # These columns are followed in every row, since a change could make `where` choose it.
        self.tested = {index + 1 for index in table.tested_columns}
        self.cells = LiveCells(
            table.source,
            table.sheet_name,
            lambda row, column: column in self.tested or (column in columns and row in self.rows),
        )
        self._located = cache(self._locate)

    def _locate(self, cell: Address) -> tuple[tuple[int, int] | None, str]:
        """Return a cell's row and column in the table, if it has its row, and its saved text."""
        if (row := self.rows.get(cell.row)) is None:
            return None, ""
        return (row, cell.column - 1), self._table.columns[cell.column - 1][row]

    def texts_after(self, edits: Edits) -> dict[tuple[int, int], str]:
        """Return the new text of each cell that changes with some edits, by its row and column."""
        own, found = edits.get(self._table.source, {}), {}
        for cell, text in self.cells.texts_after(own, self._table).items() if own else ():
            if cell.column in self.tested:
                self._check_conditions(own, cell, text)
            place, saved = self._located(cell)
            if place and text != saved:
                found[place] = text
        return found

    def _check_conditions(
        self, edits: Mapping[Address, CellEdit], cell: Address, text: str
    ) -> None:
        """Raise `InputError` if a cell's new text would add its row to the table, or remove it."""
        for index, condition in self._conditions:
            if index == cell.column - 1:
                test = meets(condition, self._table.cells(index))
                try:
                    is_same = test(text) == test(self.cells.saved_text(cell))
                except ValueError:
                    is_same = False
                if not is_same:
                    raise self.cells.refusal(edits, cell, "would change which rows `where` chooses")
