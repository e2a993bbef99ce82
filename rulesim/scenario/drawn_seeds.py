"""Makes the scenario that one seed runs, with that seed's row of the draws."""

from dataclasses import replace

from rulesim.diagnostics import InputError
from rulesim.scenario.checkpoints.future_params import starting_settings
from rulesim.scenario.draws import Draws
from rulesim.scenario.loading import with_settings
from rulesim.scenario.scenario import Scenario
from rulesim.scenario.settings.setting import SAVED
from rulesim.scenario.settings.varying import can_skip_reading, loads_draws, varied


def for_seed(scenario: Scenario, seed: int) -> Scenario:
    """Return the scenario with the values that one seed draws, and so with no draws."""
    try:
        return _with_row(scenario, scenario.draws, seed) if scenario.draws else scenario
    except InputError as error:
        for each in error.diagnostics:
            each.notes = list(
                dict.fromkeys([*each.notes, f"this happened with the draw of seed {seed}"])
            )
        raise


def _with_row(scenario: Scenario, draws: Draws, seed: int) -> Scenario:
    if scenario.for_seed:
        return scenario.for_seed(seed)
    request = replace(scenario.request, drawn_seed=seed)
    fixed, past = replace(scenario, request=request, draws=None), request.past
    if not loads_draws(scenario) or can_skip_reading(scenario, ()):
        return varied(fixed, draws.values_of(seed))
    if not past or past.world:
        return with_settings(fixed, [], draws.may_change_spawns)
    # What the future carries over must be computed again, from this seed's past.
    flags = [each.flag for each in request.settings]
    at = flags.index(SAVED) if SAVED in flags else None
    earlier = replace(past, scenario=for_seed(past.scenario, seed))
    if at is None:
        fixed.request = replace(request, past=earlier)
        return with_settings(fixed, [], draws.may_change_spawns)
    fixed.request = replace(request, settings=request.settings[:at], past=None)
    start = with_settings(fixed, [], draws.may_change_spawns)
    start.request = replace(start.request, past=earlier)
    changes = [each for each in request.settings[at:] if each.flag != SAVED]
    return with_settings(start, [*starting_settings(earlier, start), *changes])


def with_draws(scenario: Scenario, draws: Draws) -> Scenario:
    """Return a scenario with these draws in place of its own. They win over all its settings."""
    if scenario.draws:
        request = replace(scenario.request, draws=False)
        scenario = with_settings(replace(scenario, request=request), [], anew=True)
    return replace(scenario, draws=draws)
