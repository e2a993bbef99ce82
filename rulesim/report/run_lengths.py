"""Warns of the runs that the default length cut off, for the reports of `run` and `diff`."""

from collections.abc import Mapping

from rulesim.diagnostics import counted
from rulesim.runtime.blocks import Ints
from rulesim.scenario.scenario import Scenario
from rulesim.scenario.schema import DEFAULT_TICKS


def cut_off_alerts(sides: Mapping[str, tuple[Scenario, Ints]]) -> list[str]:
    """Return an alert if a model with a `stop when` was given no length, and runs reached its end.

    `sides` has each version with the ticks of its runs, under the words that follow its count,
    such as `before the edit`.
    """
    counts = []
    for which, (scenario, ticks) in sides.items():
        has_length = scenario.config.ticks is not None or scenario.config.duration is not None
        cut = int((ticks >= DEFAULT_TICKS).sum())
        if cut and scenario.model.stops and not has_length:
            counts.append(f"{cut:,} of {counted(len(ticks), 'run')} {which}".strip())
    alert = (
        f"{' and '.join(counts)} reached the default limit of {DEFAULT_TICKS} ticks, which cuts "
        "off any run that `stop when` has not ended. Give `--ticks` or `--duration` to allow "
        "longer runs."
    )
    return [alert] if counts else []
