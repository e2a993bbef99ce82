"""Warns when a number is set with a unit, or without one, where that was probably not meant.

A bare number always counts seconds, which is how a fit writes its draws. But someone who writes
`7` for a param whose default is `7d` almost certainly means days.

The opposite slip is `40h` for a cell under the heading `MTBF (h)`, whose numbers count hours, or
`20%` for one under `Rush (%)`.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from rulesim.diagnostics import Code, Diagnostic, InputError, Span
from rulesim.language.syntax.units import SECONDS
from rulesim.language.value_readers import read_numeric
from rulesim.scenario.draws_file import DRAWS
from rulesim.scenario.scenario import Scenario
from rulesim.scenario.settings.paths import Scope
from rulesim.scenario.settings.setting import SAVED, Setting
from rulesim.tabular.data_table import DataTable
from rulesim.tabular.heading_units import heading_unit
from rulesim.tabular.numerals import units_like
from rulesim.tabular.table_rows import SheetRows

# What separates the numbers of a list or a range.
_SEPARATORS = re.compile(r"\.\.|[,:±]|\+-")
# The end of a range such as `10±20%`, which is a share of the centre and not a value.
_SHARE = re.compile(r"(±|\+/?-)[0-9. ]+%")
_WITH_UNIT = re.compile(rf"[-+]?[0-9.][0-9_./]* ?({'|'.join(SECONDS)}|%|deg)")


def missing_unit_warnings(scenario: Scenario) -> Iterator[Diagnostic]:
    """Yield a warning for each setting, timed change and column of draws that may lack a unit."""
    settings = [*scenario.file_settings, *scenario.request.settings]
    for table in scenario.document.items("change"):
        settings += scenario.paths.settings_in(table.at(["params"]))
    for each in (setting.with_operator for setting in settings):
        # The values of these flags are computed, and were not typed by the user.
        is_computed = each.flag in (SAVED, DRAWS, "--vary")
        if not (is_computed or each.is_for_the_run or each.operator == "*"):
            yield from _warnings(scenario, each.name, [each.value], each.entry.span)
    if file := scenario.draws_file:
        for name, (_, column) in file.paths.items():
            texts = file.table.columns[column].values
            yield from _warnings(scenario, name, texts, file.table.heading_place(column))


def varied_unit_warnings(scenario: Scenario, varied: Iterable[Setting]) -> Iterator[Diagnostic]:
    """Yield a warning for each list or range of values to try that may lack a unit."""
    for each in varied:
        if each.operator != "*":
            numbers = _SEPARATORS.split(_SHARE.sub("", str(each.value)).strip("[]"))
            yield from _warnings(scenario, each.name, numbers, each.entry.span)


def _warnings(
    scenario: Scenario, name: str, written: Sequence[Any], span: Span
) -> Iterator[Diagnostic]:
    """Yield the warnings about the values that are written for a param or for cells."""
    model = scenario.model
    if name in model.params and (unit := model.unit_of(name)):
        yield from _missing_unit(name, written, span, unit, model.params[name].default)
    if model.tables and scenario.paths.scope_of(name) is Scope.CELL:
        # A name or a value that is not valid is reported where the setting is applied.
        with suppress(InputError, ValueError):
            yield from _cell_warnings(scenario, name, written, span)


def _cell_warnings(
    scenario: Scenario, name: str, written: Sequence[Any], span: Span
) -> Iterator[Diagnostic]:
    """Yield a warning if values for a cell have a unit where its file has none, or the reverse."""
    path = scenario.paths.resolve(name)[0]
    cell = scenario.model.cell_named(path.base)
    if not (cell and isinstance(rows := cell.column.table.rows, SheetRows)):
        return
    columns = rows.columns_of[cell.column.title]
    if (index := columns.get(path.part, next(iter(columns.values()), None))) is None:
        return
    yield from _extra_unit(name, written, span, rows.table, index)
    own = _WITH_UNIT.fullmatch(rows.table.columns[index][cell.row])
    if own and SECONDS.get(own[1], 0) > 1:
        yield from _missing_unit(name, written, span, own[1], read_numeric(own[0]))


def _extra_unit(
    name: str, written: Sequence[Any], span: Span, table: DataTable, column: int
) -> Iterator[Diagnostic]:
    """Yield a warning if a unit is given for cells whose numbers count their heading's unit."""
    matches = (_WITH_UNIT.fullmatch(str(each).strip()) for each in written)
    match = next((each for each in matches if each and read_numeric(each[0])), None)
    if match and match[1] in units_like(unit := heading_unit(table, column)):
        value = read_numeric(match[0])
        meaning = ", its number of seconds" if unit in SECONDS else ""
        message = (
            f"`{name}`: `{match[0]}` is read as {value:,.12g}{meaning}, but the "
            f"numbers under `{table.headings[column]}` are in `{unit}`"
        )
        help = f"write `{value / read_numeric(f'1{unit}'):.12g}`, with no unit, as the file does"
        yield Diagnostic(Code.MISSING_UNIT, message, span, help=help)


def _missing_unit(
    name: str, written: Sequence[Any], span: Span, unit: str, default: float | None
) -> Iterator[Diagnostic]:
    """Yield a warning if the largest bare number is nearer the default when given its unit.

    Nearness is by ratio, so for a default of `7d` the limit is about 2,000.
    """
    size, number = float(SECONDS[unit]), max(map(_bare_size, written), default=0)
    if 0 < number * math.sqrt(size) < (default or size):
        message = (
            f"`{name}`: {number:g} has no unit, so it is read as {number:g} seconds, but the "
            f"default is written in `{unit}`"
        )
        help = f"write `{number:g}{unit}`, or `{number:g}s` if you do mean seconds"
        yield Diagnostic(Code.MISSING_UNIT, message, span, help=help)


def _bare_size(written: Any) -> float:
    """Return the absolute value of a number that is written without a unit, or else 0."""
    try:
        return abs(float(str(written).replace(",", ".")))
    except ValueError:
        return 0
