"""Presents a model's params and tables: for `rulesim params`, and at the end of a report."""

from collections.abc import Collection
from typing import Any

from rulesim.diagnostics import counted
from rulesim.language.ir import declared_tables, types
from rulesim.language.ir.const_eval import range_text
from rulesim.language.ir.nodes import Global
from rulesim.language.ir.parts import flattened
from rulesim.report.document import Block, Column, Line, Phrase, Section, Table, notes, quiet
from rulesim.report.formatting import JSON_FORMAT, value_cell
from rulesim.runtime.values import drawn_text, text_of
from rulesim.scenario.draws_file import DrawsFile
from rulesim.scenario.scenario import Scenario
from rulesim.scenario.settings.paths import is_within

_ROWS_SHOWN = 30


def draws_json(file: DrawsFile | None) -> dict[str, Any]:
    """Return the key that describes a study's draws, or no key if it has none."""
    if not file:
        return {}
    return {"draws": {"file": file.name, "rows": file.draws.rows, "params": list(file.paths)}}


def fixed_values(scenario: Scenario) -> dict[str, Any]:
    """Return the values of the params and of the cells that are set. One set by draws is None."""
    drawn = scenario.draws.columns if scenario.draws else ()
    return {
        name: None if any(is_within(each, name) for each in drawn) else value
        for name, value in scenario.config.param_values.items()
    }


def params_json(scenario: Scenario) -> dict[str, Any]:
    """Return what `rulesim params --json` prints."""
    values = fixed_values(scenario)
    params = [
        {
            "name": param.name,
            "type": str(param.type),
            "value": values[param.name],
            "default": param.default,
            "low": param.low,
            "high": param.high,
            "doc": param.doc,
        }
        for param in _in_written_order(scenario)
    ]
    tables = [_table_json(scenario, table) for table in scenario.model.tables]
    found = {"format": JSON_FORMAT, "model": scenario.name, "params": params, "tables": tables}
    return found | draws_json(scenario.draws_file)


def _table_json(scenario: Scenario, table: declared_tables.Table) -> dict[str, Any]:
    rows = table.under(scenario.config.param_values).items()
    return {
        "name": table.name,
        "file": table.rows.file_name,
        "doc": scenario.model.declarations["type", table.name].doc,
        "columns": [
            {"name": n, "type": str(c.item), "doc": c.doc} for n, c in table.columns.items()
        ],
        "rows": [
            {"name": name, "shown": shown, "cells": cells}
            for name, (shown, cells) in zip(table.names, rows, strict=True)
        ],
    }


def params_sections(scenario: Scenario, everything: bool) -> list[Section]:
    """Return what `rulesim params` shows: the params, and then each table."""
    model = scenario.model
    if not (model.params or model.tables):
        return [Section("", [Line(f"{scenario.name} has no params.")])]
    sections = [Section("Params", [_params_table(scenario)])]
    sections += [_table_section(scenario, table, everything) for table in model.tables]
    if model.tables and (first := model.tables[0]).columns:
        name = f"{first}.{first.names[0]}.{next(iter(first.columns))}"
        sections.append(Section("", [Line(quiet(f"Each cell is a param, such as `{name}`."))]))
    return sections


def folded_params(scenario: Scenario, varied: Collection[str] = ()) -> Section:
    """Return the section that records a study's params, except those that it varied."""
    table = _params_table(scenario, varied)
    table.is_folded = True
    return Section("Params", [table])


def _in_written_order(scenario: Scenario) -> list[Global]:
    params = scenario.model.params
    return [
        params[n] for space, n in scenario.model.declarations if space == "value" and n in params
    ]


def _params_table(scenario: Scenario, left_out: Collection[str] = ()) -> Table:
    values, rows = scenario.config.param_values, list[list[Phrase]]()
    drawn = dict(scenario.draws.without(left_out).columns) if scenario.draws else {}
    for param in _in_written_order(scenario):
        if param.name in left_out:
            continue
        value, unit = values[param.name], scenario.model.unit_of(param.name)
        has_range = (param.low, param.high) != (None, None)
        bounds = range_text(param.low, param.high, unit).strip() if has_range else ""
        default = f" (default {text_of(param.default, unit=unit)})"
        meaning: Phrase = [param.doc, quiet(default)] if value != param.default else param.doc
        shown = value_cell(value, text_of(value, unit=unit), unit)
        if param.name in drawn:
            meaning = param.doc
            shown = value_cell(None, drawn_text(drawn.pop(param.name), unit))
        elif any(is_within(each, param.name) for each in drawn):
            shown = value_cell(None, "partly from the draws")
        rows.append([param.name, str(param.type), shown, bounds, meaning])
    for name, column in drawn.items():
        rows.append([name, str(scenario.paths.one(name).type), drawn_text(column), "", ""])
    columns = [
        Column("param", "name", "strong"),
        Column("type", style="quiet"),
        Column("value", "number"),
        Column("range", style="quiet"),
        Column("meaning"),
    ]
    return Table(columns, rows)


def _flattened(table: declared_tables.Table, cells: dict[str, Any]) -> dict[str, Any]:
    """Return a row's cells, where a `float[Element]` has one for each element, as in the sheet."""
    flat: dict[str, Any] = {}
    for title, value in cells.items():
        type = table.columns[title].item
        flat |= flattened(title, type, value) if isinstance(type, types.PerEnum) else {title: value}
    return flat


def _table_section(scenario: Scenario, table: declared_tables.Table, everything: bool) -> Section:
    """Return a table's first rows and its changed ones. A changed cell also shows its old value."""
    now, written = table.under(scenario.config.param_values), table.under({})
    columns = [Column("", "name", "strong")]
    for title, value in _flattened(table, now[table.values[0]]).items():
        # In a table of one column, such as a matrix, the parts alone tell the headings apart.
        heading = title.partition(".")[2] or title if len(table.columns) == 1 else title
        columns.append(Column(heading, "number" if type(value) in (int, float) else "text"))

    def cell(value: Any, in_sheet: Any) -> Phrase:
        was = f" (sheet has {text_of(in_sheet)})" if value != in_sheet else ""
        return [text_of(value), quiet(was)]

    rows = [
        [name, *map(cell, *(_flattened(table, each[name]).values() for each in (now, written)))]
        for index, name in enumerate(now)
        if everything or index < _ROWS_SHOWN or now[name] != written[name]
    ]
    blocks: list[Block] = [Table(columns, rows)]
    if left := len(now) - len(rows):
        blocks += notes([f"and {counted(left, 'more row')}; `--all` shows them"])
    if scenario.draws and any(is_within(each, table.name) for each in scenario.draws.columns):
        blocks += notes(["A cell that the parameter draws set shows its value for seed 1."])
    origin = f"{counted(len(now), 'row')} from {table.rows.file_name}"
    return Section(f"table {table}", blocks, origin, needs_title=True)
