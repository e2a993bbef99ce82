"""Makes the figures of a tuning, which a page or a picture shows."""

from typing import Any

from rulesim.report.cells import Cell
from rulesim.report.figures import (
    Figure,
    Interval,
    IntervalChart,
)
from rulesim.report.formatting import value_text
from rulesim.report.sweep.words import date_cell, date_step_s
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


def as_date(tuned: Tuned, name: str, value: Any, step_s: int = 1) -> Cell | None:
    """Return a param's value as a date, or None unless its range was written as dates."""
    plan = tuned.plan
    return date_cell(plan.scenario.config.start, value, step_s) if name in plan.dated else None


def found_step_s(tuned: Tuned, name: str) -> int:
    """Return the step to which the date that was found for a param is rounded."""
    return date_step_s(*tuned.intervals.get(name, (0, 0)))


def params_chart(tuned: Tuned) -> list[Figure]:
    """Return a chart of how far each number moved, with its interval if it has one.

    A change from 0, or from a date, is no share of the value before. If there is one, every change
    is drawn as a share of its param's range.
    """
    numbers = [
        each
        for each in tuned.plan.varied
        if not (each.choices or isinstance(each, ListBounds) or each.today is None)
    ]
    is_of_range = any(not each.today or each.name in tuned.plan.dated for each in numbers)
    rows = []
    for bounds in numbers:
        name, today, value = bounds.name, bounds.today, tuned.params[bounds.name]
        size = (bounds.high - bounds.low if is_of_range else abs(today)) or 1
        ends = tuned.intervals.get(name, (value, value))
        change, low, high = (100 * (each - today) / size for each in (value, *ends))
        unit = tuned.plan.scenario.model.unit_of(name)
        note = " → ".join(
            as_date(tuned, name, each, step_s) or text_of(each, unit=unit)
            for each, step_s in ((today, 1), (value, found_step_s(tuned, name)))
        )
        rows.append(Interval(name, change, low, high, note, value != today))
    title = "Each value"
    if len(rows) > _MOST_ROWS:
        title += ", largest change first"
        rows.sort(key=lambda row: -abs(row.value))
    axis = (
        "change, as a share of the range searched"
        if is_of_range
        else "change from the value before"
    )
    return IntervalChart.of_first(_MOST_ROWS, title, axis, rows)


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
