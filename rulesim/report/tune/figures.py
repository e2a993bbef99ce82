"""Makes the figures of a tuning, which a page or a picture shows."""

from typing import Any

from rulesim.report.cells import Cell
from rulesim.report.figures import (
    Figure,
    Interval,
    IntervalChart,
)
from rulesim.report.formatting import value_text
from rulesim.report.sweep.words import date_cell
from rulesim.runtime.values import text_of
from rulesim.study.stats.targets import Judged
from rulesim.study.tune.bounds import Bounds, ListBounds
from rulesim.study.tune.tuning import Tuned

_MOST_ROWS = 60


def relative_change(bounds: Bounds, value: Any) -> float | None:
    """Return a param's change as a share of the current value, or None if that has no meaning."""
    if bounds.choices or isinstance(bounds, ListBounds) or not bounds.today:
        return None
    return float((value - bounds.today) / abs(bounds.today))


def as_date(tuned: Tuned, name: str, value: Any) -> Cell | None:
    """Return a param's value as a date, or None unless its range was written as dates."""
    plan = tuned.plan
    return date_cell(plan.scenario.config.start, value) if name in plan.dated else None


def params_chart(tuned: Tuned) -> list[Figure]:
    """Return a chart of how far each param moved, with its interval if it has one."""
    rows = []
    for bounds in tuned.plan.varied:
        value = tuned.params[bounds.name]
        ends = tuned.intervals.get(bounds.name, (value, value))
        if relative_change(bounds, value) is not None:
            shares = (100 * (relative_change(bounds, each) or 0) for each in (value, *ends))
            change, low, high = shares
            unit = tuned.plan.scenario.model.unit_of(bounds.name)
            note = " → ".join(
                as_date(tuned, bounds.name, each) or text_of(each, unit=unit)
                for each in (bounds.today, value)
            )
            rows.append(Interval(bounds.name, change, low, high, note, value != bounds.today))
    return IntervalChart.of_first(_MOST_ROWS, "Each value", "change from the value before", rows)


def targets_chart(tuned: Tuned) -> list[Figure]:
    """Return a chart of how far outside its range each target was, and is."""
    afters = tuned.after.targets
    rows = [
        row
        for pair in zip(tuned.before.judged_like(afters), afters, strict=True)
        for when, judged in zip(("before", "after"), pair, strict=True)
        if (row := _beyond_range(judged, when))
    ]
    axis = "how far outside its range, as a share of the nearer end"
    return IntervalChart.of_first(2 * _MOST_ROWS, "Each target, before and after", axis, rows)


def _beyond_range(judged: Judged, when: str) -> Interval | None:
    """Return a target's row of the chart, or None if it has no value."""
    target, found = judged.target, judged.estimate
    if found.value is None:
        return None

    def share(value: float | None) -> float:
        value = found.value or 0.0 if value is None else value
        gap = target.shortfall(value)
        return 100 * gap / (abs(value - gap) or abs(gap) or 1)

    note, ends = f"{value_text(found)}  {judged.verdict}", (found.value, found.low, found.high)
    value, low, high = map(share, ends)
    return Interval(f"{target.name}, {when}", value, low, high, note, when == "after")
