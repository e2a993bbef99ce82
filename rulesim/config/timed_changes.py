"""A scenario's `[[change]]` tables."""

from dataclasses import replace
from typing import TYPE_CHECKING

from rulesim.config.cell_settings import read_cells, take_cells
from rulesim.config.entries import Entry
from rulesim.config.schema import (
    ChangeTable,
    read_param,
    validate,
)
from rulesim.diagnostics import (
    Code,
    Diagnostic,
    InputError,
    unknown,
)

if TYPE_CHECKING:
    from rulesim.config.scenario import Scenario


def _fixed(name: str, given: Entry) -> InputError:
    message = f"`{name}` sizes the space, so it cannot change during a run"
    return InputError(Diagnostic(Code.SETTING, message, given.key_span))


def add_change(scenario: "Scenario", entry: Entry) -> None:
    model, table = scenario.model, validate(ChangeTable, entry)
    scenario.change_spans.append((table.at, entry.at(["at"]).span))
    current = scenario.config.param_values
    for earlier in sorted(each for each in scenario.changes if each <= table.at):
        current |= scenario.changes[earlier]
    params = replace(entry.at(["params"]))
    for written, given in take_cells(model, params):
        if any(map(model.sizes_space, cells := read_cells(model, [(written, given)], current))):
            raise _fixed(written, given)
        scenario.follows_params |= any(isinstance(each, dict | tuple) for each in cells.values())
        scenario.changes.setdefault(table.at, {}).update(cells)
        current |= cells
    for name, given in params.value.items():
        if name not in model.params:
            raise InputError(
                unknown(
                    Code.SETTING,
                    f"there is no param named `{name}`",
                    name,
                    given.key_span,
                    model.params,
                    "the params are",
                )
            )
        if name in model.fixed_params:
            raise _fixed(name, given)
        scenario.follows_params |= isinstance(given.value, dict)
        try:
            scenario.changes.setdefault(table.at, {})[name] = read_param(
                model.params[name], given.plain, current[name]
            )
        except ValueError as error:
            raise InputError(Diagnostic(Code.SETTING, f"`{name}`: {error}", given.span)) from None
