"""Warns of the runs that the default length may have cut off."""

from collections.abc import Mapping

from rulesim.diagnostics import counted
from rulesim.runtime.blocks import Ints
from rulesim.scenario.scenario import Scenario
from rulesim.scenario.schema import DEFAULT_TICKS


def cut_off_count(scenario: Scenario, ticks: Ints) -> int:
    """Return how many runs reached the default length, in a model that has a `stop when`."""
    config, settings = scenario.config, scenario.request.settings
    is_default = config.ticks is None and (
        config.duration is None or any(each.is_default_length for each in settings)
    )
    return int((ticks >= config.last_tick).sum()) if scenario.model.stops and is_default else 0


def cut_off_alerts(sides: Mapping[str, tuple[int, int]]) -> list[str]:
    """Return an alert if any runs were cut off.

    `sides` has each version's `cut_off_count` and its number of runs, under the words that follow
    them, such as `before the edit`.
    """
    counts = [
        f"{cut:,} of {counted(runs, 'run')} {which}".strip()
        for which, (cut, runs) in sides.items()
        if cut
    ]
    alert = (
        f"{' and '.join(counts)} reached the default limit of {DEFAULT_TICKS} ticks, which cuts "
        "off any run that `stop when` has not ended. Give `--ticks` or `--duration` to allow "
        "longer runs."
    )
    return [alert] if counts else []
