"""Applies settings to the cells of tables, and recomputes the formulas that depend on them.

A cell that is *set* has a setting of its own. In a workbook, the cells whose formulas depend on
those *follow* them. All values here go by the cells' names as params, such as `Monster.ogre.hp`.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from rulesim.attached_cache import AttachedCache
from rulesim.diagnostics import Address, InputError, Source
from rulesim.files.formulas.references import formula_shape
from rulesim.language.ir.declared_tables import Cell, Column, Table
from rulesim.language.ir.model import CheckedModel
from rulesim.language.ir.parts import member_of, with_member
from rulesim.scenario.scenario import Scenario
from rulesim.scenario.schema import SimConfig
from rulesim.tabular.live_formulas import CellEdit, Edits, formulas_of, has_formulas
from rulesim.tabular.live_tables import address_of, live_table
from rulesim.tabular.table_rows import SheetRows

_LIVE_TABLES = AttachedCache[CheckedModel, None, dict[Table, SheetRows]]()
# A declared column, the part of it that one column of the file holds, and the parser for that.
_Reader = tuple[Column, str, Callable[[str], Any]]


def with_cells(
    model: CheckedModel, config: SimConfig, cells: Mapping[str, Any], others: Edits | None = None
) -> SimConfig:
    """Return a config in which these cells are set too, and the rest follow. Raise `InputError`.

    `others` are edits to cells that no `table` declares.
    """
    set_cells = {**config.set_cells, **cells}
    followed = followed_cells(model, set_cells, others)
    for table in model.tables:
        if table.keys:
            table.index_under(set_cells | followed)
    return config.with_cells(set_cells, followed)


def _live_tables(model: CheckedModel) -> dict[Table, SheetRows]:
    """Return the tables that are read from workbooks with formulas."""

    def find() -> dict[Table, SheetRows]:
        read = {each: each.rows for each in model.tables if isinstance(each.rows, SheetRows)}
        return {each: rows for each, rows in read.items() if has_formulas(rows.table.source)}

    return _LIVE_TABLES.get(model, None, find)


def feeds_a_table(model: CheckedModel, source: Source) -> bool:
    """Return whether a file is a workbook with formulas, of which a setting could change a cell."""
    return any(rows.table.source is source for rows in _live_tables(model).values())


def _in_workbooks(
    model: CheckedModel, names: Collection[str]
) -> Iterator[tuple[Cell, SheetRows, str, Address]]:
    """Yield the parts of the named cells that are in workbooks with formulas, with their places."""
    live = _live_tables(model)
    for name in names if live else ():
        if (cell := model.cell_named(name)) and (rows := live.get(cell.column.table)):
            for part, index in rows.columns_of[cell.column.title].items():
                yield cell, rows, part, address_of(rows.table, cell.row, index)


def workbook_edits(
    model: CheckedModel, cells: Mapping[str, Any], others: Edits | None = None
) -> Edits:
    """Return the edits that set cells make to workbooks with formulas, together with `others`."""
    edits = {source: dict(own) for source, own in (others or {}).items()}
    for cell, rows, part, address in _in_workbooks(model, cells):
        column, table = cell.column, rows.table
        value = member_of(column.item, cells[cell.name], part)
        # A setting of one part leaves the formulas of the others alone.
        if not part or value != member_of(column.item, column.cells[cell.row], part):
            parse, texts = rows.parser(column, part), table.columns[address.column - 1].values
            edits.setdefault(table.source, {})[address] = CellEdit(
                cell.name, value, parse, texts, model.start, table
            )
    return edits


def _readers(table: Table, rows: SheetRows) -> dict[int, list[_Reader]]:
    """Return, for each column of the file, the declared columns and their parts that read it."""
    readers: dict[int, list[_Reader]] = {}
    for title, parts in rows.columns_of.items():
        for part, index in parts.items():
            column = table.columns[title]
            readers.setdefault(index, []).append((column, part, rows.parser(column, part)))
    return readers


def followed_cells(
    model: CheckedModel, cells: Mapping[str, Any], others: Edits | None = None
) -> dict[str, Any]:
    """Return the new value of each cell that follows those that are set. Raise `InputError`.

    A set cell is among them if some other part of it follows.
    """
    edits, followed = workbook_edits(model, cells, others), dict[str, Any]()
    for table, rows in _live_tables(model).items():
        if rows.table.source not in edits:
            continue
        live, readers = live_table(rows.table), _readers(table, rows)
        refusal = partial(live.cells.refusal, edits[rows.table.source])
        for (row, index), text in live.texts_after(edits).items():
            if index == rows.name_column:
                raise refusal(address_of(rows.table, row, index), "would rename its row")
            for column, part, parse in readers.get(index, ()):
                try:
                    value = parse(text)
                except ValueError as error:
                    cause = f"would not be valid for `{column.name}`: {error}"
                    raise refusal(address_of(rows.table, row, index), cause) from None
                name = column.cell_name(row)
                if part:
                    whole = followed.get(name, cells.get(name, column.cells[row]))
                    value = with_member(column.item, whole, part, value)
                followed[name] = value
    return followed


def dependent_cells(model: CheckedModel, names: Collection[str]) -> set[str]:
    """Return the cells whose formulas depend on any of the named ones."""
    changed: dict[Source, dict[Address, object]] = {}
    for _, rows, _, address in _in_workbooks(model, names):
        changed.setdefault(rows.table.source, {})[address] = rows.table
    found: set[str] = set()
    for table, rows in _live_tables(model).items():
        if not (edited := changed.get(rows.table.source)):
            continue
        live = live_table(rows.table)
        reached = live.cells.reached_by(edited)
        # Another table may read the very cell that is edited.
        twins = [at for at, by in edited.items() if by is not rows.table and live.cells.reads(at)]
        reached.update(at for at in twins if live.cells.reached_by([at]))
        readers = _readers(table, rows)
        for cell in (each for each in reached if each.row in live.rows):
            columns = readers.get(cell.column - 1, ())
            found.update(column.cell_name(live.rows[cell.row]) for column, *_ in columns)
    return found


def spawned_dependents(scenario: Scenario, names: Collection[str]) -> set[Address]:
    """Return the cells that spawns or the map read, and that depend on any of the named ones."""
    return {
        reached
        for _, rows, _, address in _in_workbooks(scenario.model, names)
        for cells in (each() for each in scenario.spawns.live_cells)
        if cells.source is rows.table.source
        for reached in cells.reached_by([address])
    }


def check_not_spawned_from(scenario: Scenario, name: str) -> None:
    """Raise `ValueError` if a cell cannot change once a run has begun, because of a spawn."""
    if reached := spawned_dependents(scenario, [name]):
        raise ValueError(
            f"a spawn or the map reads {min(reached)}, whose formula depends on it, so it can be "
            "set only before the run; to change it later, read that cell through a `table` and "
            "spawn in the rules"
        )


def formula_shapes(model: CheckedModel, name: str) -> list[str]:
    """Return the formula of a cell, or of each of its parts, as `formula_shape` gives it."""
    return [
        formula_shape(formulas_of(rows.table.source), address)
        for _, rows, _, address in _in_workbooks(model, [name])
    ]


def without_followers(model: CheckedModel, cells: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of some cells' values that do not just follow from the others."""
    unsure = dependent_cells(model, cells) & cells.keys()
    while unsure:
        followed: dict[str, Any] = {}
        with suppress(InputError):
            followed = followed_cells(model, {n: v for n, v in cells.items() if n not in unsure})
        differing = {name for name in unsure if cells[name] != _value(model, followed, name)}
        if not differing:
            break
        # A cell may differ only because one that it depends on does.
        unsure -= differing - dependent_cells(model, differing) or differing
    return {name: value for name, value in cells.items() if name not in unsure}


def _value(model: CheckedModel, cells: Mapping[str, Any], name: str) -> Any:
    cell = model.cell_named(name)
    assert cell
    return cell.under(cells)


def changed_during_run(
    model: CheckedModel, held: Mapping[str, Any], new: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the new value of each cell that follows, when a run sets some params or cells.

    `held` has the values until then, of at least those cells that are not as their sheets have
    them.
    """
    if not (reached := dependent_cells(model, new)):
        return {}
    cells = {name: value for name, value in held.items() if name not in model.globals}
    set_cells = without_followers(model, cells) | {
        n: v for n, v in new.items() if n not in model.globals
    }
    values = set_cells | followed_cells(model, set_cells)
    old = {**held, **new}
    changed = {
        name: value
        for name in sorted(reached)
        if (value := _value(model, values, name)) != _value(model, old, name)
    }
    for name in changed:
        if cause := model.why_fixed(name):
            raise ValueError(f"`{name}` depends on it through a formula, and {cause}")
    return changed
