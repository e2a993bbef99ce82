"""Writes the name of a metric's group as a cell, which also holds its keys and their rows."""

from typing import Any

from rulesim.language.ir.declared_tables import Cell as TableCell
from rulesim.language.ir.declared_tables import Table
from rulesim.language.ir.types import PerEnum, Type
from rulesim.report.cells import Cell, Number
from rulesim.report.formatting import value_cell
from rulesim.runtime.pooling.groups import Group, groups_of
from rulesim.runtime.results import MISSING
from rulesim.runtime.values import text_of
from rulesim.scenario.scenario import Scenario
from rulesim.study.stats.measures import Measure


def keys_of(scenario: Scenario, metric: str) -> list[tuple[str, Type]]:
    """Return how the rules write each of a metric's indexes and keys, with its type."""
    if pool := scenario.model.pools.get(metric):
        return [(key.text, key.type) for key in pool.keys]
    declared = (each.indexes for each in scenario.model.metrics if each.name == metric)
    return [(index.name, index.type) for index in next(declared, [])]


def group_of(scenario: Scenario, measure: Measure) -> Group | None:
    """Return the keys of a measure's group, or None if this scenario has no such group."""
    if not (measure.brackets and ("metric", measure.name) in scenario.model.declarations):
        return None
    return groups_of(scenario, measure.name).find(measure.brackets[1:-1])


class GroupNames:
    """The cells that name measures, under one scenario."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario, self._params = scenario, scenario.config.param_values

    def cell(self, measure: Measure, text: str = "") -> Cell:
        """Return a measure's label, or another text for it.

        Its data has each key, and beside a key that is a table's row, that table's columns.
        """
        data: dict[str, Number | str | bool | None] = {"": text or measure.label}
        if group := group_of(self._scenario, measure):
            keys = keys_of(self._scenario, measure.name)
            names = groups_of(self._scenario, measure.name).names(group)
            kinds = [type for _, type in keys]
            for at, ((written, type), word) in enumerate(zip(keys, group, strict=True)):
                rank = f" {kinds[: at + 1].count(type)}" if kinds.count(type) > 1 else ""
                heading = (str(type) if isinstance(type, Table) else written) + rank
                is_row = isinstance(type, Table) and word != MISSING
                if text != names[at] and not is_row:
                    data[heading] = Number(word) if names[at] == str(word) else names[at]
                if isinstance(type, Table) and is_row:
                    data[heading] = type.values[word]
                    data |= {title + rank: each for title, each in self._row(type, word).items()}
        return Cell(text or measure.label, data)

    def _row(self, table: Table, row: int) -> dict[str, Any]:
        """Return a row's cells as data, except those that hold one value per enum value."""
        columns = {n: c for n, c in table.columns.items() if not isinstance(c.item, PerEnum)}
        values = {name: TableCell(c, row).under(self._params) for name, c in columns.items()}
        return {name: value_cell(each, text_of(each)).data[""] for name, each in values.items()}
