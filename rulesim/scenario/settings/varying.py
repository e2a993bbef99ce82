"""Makes the scenario for one *point* of a sweep or a tuning: a value for each path that is varied.

A study may have a million points, so this avoids reading the scenario again wherever it can.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any

from rulesim.scenario.loading import with_settings
from rulesim.scenario.scenario import Scenario
from rulesim.scenario.set_cells import with_cells
from rulesim.scenario.settings.setting import LENGTHS, Setting

DT = "dt"


def varied(scenario: Scenario, values: Mapping[str, Any]) -> Scenario:
    """Return the scenario at a point. `values` go by path name, and have been read and checked."""
    if not values:
        return scenario
    model, config, draws = scenario.model, scenario.config, scenario.draws
    draws = draws and draws.without(values)
    if not can_skip_reading(scenario, values):
        settings = [Setting(name, value, "--vary") for name, value in values.items()]
        point = with_settings(scenario, [*settings, *same_duration(scenario, config.dt, settings)])
        return point if loads_draws(point) and point.draws else replace(point, draws=draws)
    # Nothing else depends on these, and reading the scenario again may take longer than a run.
    attributes = {field.alias: name for name, field in type(config.params).model_fields.items()}
    params = {attributes[name]: value for name, value in values.items() if name in attributes}
    config = config.model_copy(update={"params": config.params.model_copy(update=params)})
    cells = {name: value for name, value in values.items() if name not in attributes}
    config = with_cells(model, config, cells) if cells else config
    return replace(scenario, config=config, draws=draws)


def can_skip_reading(scenario: Scenario, names: Iterable[str]) -> bool:
    """Return whether these paths, and those that are drawn, are params that nothing follows."""
    model, draws = scenario.model, scenario.draws
    if draws and (draws.may_change_spawns or (scenario.request.past and loads_draws(scenario))):
        return False
    return not scenario.follows_params and all(
        model.param(name) and not model.sizes_space(name)
        for name in (*names, *(draws.columns if draws else ()))
    )


def loads_draws(scenario: Scenario) -> bool:
    """Return whether a scenario's draws come from its request, and were not given by a study."""
    past = scenario.request.past
    return scenario.request.draws is not False and bool(
        scenario.draws_file or (past and past.scenario.draws)
    )


def same_duration(
    scenario: Scenario, old_dt: Fraction, changes: Iterable[Setting]
) -> list[Setting]:
    """Return the setting, if one is needed, that keeps a run as long when `changes` give it a `dt`.

    Whoever changes `dt` alone is asking about the size of the step. If the scenario gives its
    length in ticks, the run would otherwise grow or shrink with it.
    """
    names = {each.name for each in changes} - scenario.model.params.keys()
    if DT not in names or not names.isdisjoint(LENGTHS) or scenario.config.duration is not None:
        return []
    duration, is_default = f"{scenario.config.last_tick * old_dt}s", scenario.config.ticks is None
    return [Setting("duration", duration, "--duration", is_default_length=is_default)]


def with_tick(scenario: Scenario, dt: Any) -> Scenario:
    """Return the scenario with a point's `dt`. That is None if it has none, and may be a param."""
    return scenario if dt is None or DT in scenario.model.params else varied(scenario, {DT: dt})
