"""Finds the edits of the tables that both sides of a diff have, one edit for each row.

A row may be added, removed, or have changed cells. A new order of the rows is one more edit. A cell
that only follows an edited one, by a workbook's formula, is a part of that edit.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import compress, count
from operator import ne
from typing import Any, NamedTuple

from rulesim.diagnostics import Span, counted
from rulesim.language.ir.declared_tables import Cell, Table
from rulesim.runtime.values import text_of
from rulesim.scenario.scenario import Scenario
from rulesim.scenario.set_cells import dependent_cells, formula_shapes

# One thing that an edit replaces, as a sort and a key. For tables, it is ("row", (table, row)) for
# a row that only one side has, ("cells", (table, row)) for a row that both have, or ("row order",
# table).
Part = tuple[str, Any]
_FOLLOWERS_SHOWN = 4


@dataclass
class RowEdit:
    """An edit of one row of a table, or with an empty `row`, of the order of its rows."""

    table: str
    row: str
    part: Part
    summary: str
    span: Span | None
    # A dict for each changed cell, with its `column`, and its values `before` and `after`.
    cells: list[dict[str, Any]] = field(default_factory=list)
    # The same for each cell that follows those, with its `table` and its `row` too.
    followed: list[dict[str, Any]] = field(default_factory=list)
    # The names of the changed cells, as params.
    names: list[str] = field(default_factory=list)

    @property
    def lines(self) -> list[str]:
        """The summary, and then what has followed."""
        changes = [
            ("" if (each["table"], each["row"]) == (self.table, self.row) else f"{each['row']}: ")
            + _change_text(each)
            for each in self.followed[:_FOLLOWERS_SHOWN]
        ]
        if left := len(self.followed) - len(changes):
            changes.append(f"and {counted(left, 'more cell')}")
        return [self.summary, f"by formula, {', '.join(changes)}"] if changes else [self.summary]


def _change_text(change: dict[str, Any]) -> str:
    return f"{change['column']} {text_of(change['before'], 12)} → {text_of(change['after'], 12)}"


def _shared_tables(before: Scenario, after: Scenario) -> Iterator[tuple[Table, Table]]:
    """Yield the old and the new version of each table that both sides have."""
    for new in after.model.tables:
        if isinstance(old := before.model.types.get(new.name), Table):
            yield old, new


class _Change(NamedTuple):
    """A cell of the second side, and its values on both."""

    cell: Cell
    before: Any
    after: Any

    def items(self) -> list[dict[str, Any]]:
        """Return a dict, as in `RowEdit.cells`, for the cell or for each changed item of it."""
        title = self.cell.column.title
        return [
            {"column": f"{title}[{part}]" if part else title, "before": old, "after": new}
            for part, old, new in _differences(self.before, self.after)
        ]

    def place(self) -> Span | None:
        """Return where the new value is in the sheet, or None if it comes from a setting."""
        if self.after != self.cell.under({}):
            return None
        return self.cell.place(_differences(self.before, self.after)[0][0])


def _changed_cells(before: Scenario, after: Scenario) -> dict[str, _Change]:
    """Return, by name, the cells that both sides have and give different values."""
    old_params, new_params = before.config.param_values, after.config.param_values
    found = {}
    for old, new in _shared_tables(before, after):
        for title in (each for each in new.columns if each in old.columns):
            column = new.columns[title]
            olds, news = old.columns[title].under(old_params), column.under(new_params)
            if old.values != new.values:
                ranks = zip(map(old.ranks.get, new.values), news, strict=True)
                olds = [value if rank is None else olds[rank] for rank, value in ranks]
            for row in compress(count(), map(ne, olds, news)):
                if _differences(olds[row], news[row]):
                    found[Cell(column, row).name] = _Change(Cell(column, row), olds[row], news[row])
    return found


def _followers(before: Scenario, after: Scenario, changed: Collection[str]) -> set[str]:
    """Return the changed cells that have the same formula on both sides, and depend on others."""
    dependent = dependent_cells(after.model, changed).intersection(changed)
    dependent -= before.config.set_cells.keys() | after.config.set_cells.keys()
    if before.model is after.model:
        return dependent
    return {
        n for n in dependent if formula_shapes(before.model, n) == formula_shapes(after.model, n)
    }


def row_edits(before: Scenario, after: Scenario) -> Iterator[RowEdit]:
    """Yield the edits of every table that both sides have."""
    changed, followers = edited_cells(before, after)
    by_row: dict[Table, dict[int, list[_Change]]] = {}
    for name, change in changed.items():
        if name not in followers:
            by_row.setdefault(change.cell.column.table, {}).setdefault(change.cell.row, []).append(
                change
            )

    def edit_of(table: Table, row: str, changes: list[_Change]) -> RowEdit:
        cells = [each for change in changes for each in change.items()]
        summary = f"{row}: {', '.join(map(_change_text, cells))}"
        edit = RowEdit(
            table.name, row, ("cells", (table.name, row)), summary, changes[0].place(), cells
        )
        edit.names = [each.cell.name for each in changes]
        # A cell that follows several edits is listed under the first.
        own = followers and followers & dependent_cells(after.model, edit.names)
        for cell, *_ in sorted(
            (changed[name] for name in own), key=partial(_nearest_first, changes[0].cell)
        ):
            where = {"table": cell.column.table.name, "row": cell.column.table.values[cell.row]}
            edit.followed += [where | each for each in changed[cell.name].items()]
        followers.difference_update(list(own))
        return edit

    for old, new in _shared_tables(before, after):
        edited, has_same_rows = by_row.get(new, {}), old.values == new.values
        for row in sorted(edited) if has_same_rows else range(len(new.values)):
            name = new.values[row]
            if row in edited:
                yield edit_of(new, name, edited[row])
            elif name not in old.ranks:
                place = new.rows.place(row)
                yield RowEdit(new.name, name, ("row", (new.name, name)), f"{name}: added", place)
        if not has_same_rows:
            yield from _removals_and_order(old, new)


def _nearest_first(edited: Cell, change: _Change) -> tuple[object, ...]:
    """Return a key that sorts followers as their tables do, with those of the edited row first."""
    column, row = change.cell
    is_elsewhere = (column.table, row) != (edited.column.table, edited.row)
    return is_elsewhere, column.table.name, row, list(column.table.columns).index(column.title)


def _removals_and_order(old: Table, new: Table) -> Iterator[RowEdit]:
    """Yield an edit for each row that was removed, and one if the others were reordered."""
    for name in (name for name in old.values if name not in new.ranks):
        place = old.rows.place(old.ranks[name])
        yield RowEdit(new.name, name, ("row", (new.name, name)), f"{name}: removed", place)
    shared = [[name for name in a.values if name in b.ranks] for a, b in ((old, new), (new, old))]
    if shared[0] != shared[1]:
        yield RowEdit(new.name, "", ("row order", new.name), "its rows are in another order", None)


def edited_cells(before: Scenario, after: Scenario) -> tuple[dict[str, _Change], set[str]]:
    """Return the changed cells by name, and the names of those that only follow others."""
    changed = _changed_cells(before, after)
    return changed, _followers(before, after, changed)


def _differences(a: Any, b: Any) -> list[tuple[str, Any, Any]]:
    """Return the key, old value and new value of each changed item of a cell.

    A cell that is not a dict is one item, whose key is empty. An item that only one side has is
    left out: it came or went with a row, which is an edit of its own.
    """
    if isinstance(a, dict) and isinstance(b, dict):
        return [(key, a[key], b[key]) for key in b if key in a and a[key] != b[key]]
    return [("", a, b)]
