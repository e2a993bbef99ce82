"""Makes the figures of a diff, which a page or a picture shows."""

from collections.abc import Sequence

from rulesim.report.diff import words
from rulesim.report.figures import (
    Figure,
    Histogram,
    Interval,
    IntervalChart,
    TimeAxis,
    curve_unit,
    over_runs,
)
from rulesim.report.formatting import in_unit, size_of
from rulesim.report.matrices import Matrix
from rulesim.runtime.blocks import Values
from rulesim.study.diff.comparison import Comparison
from rulesim.study.stats.effects import Effect
from rulesim.study.stats.rankings import for_a_histogram

_MOST_INTERVALS = 40
# Each side's index in the colours.
_AFTER, _BEFORE = 0, 1


def interval_row(label: str, effect: Effect, scale: float) -> Interval:
    """Return an effect's change and its interval, multiplied by `scale`, as a row of a chart."""
    assert effect.change is not None
    low, high = (effect.change if end is None else end for end in (effect.low, effect.high))
    note = f"{words.change(effect)}  {words.verdict(effect)}"
    return Interval(label, effect.change * scale, low * scale, high * scale, note, effect.has_moved)


def changes(effects: Sequence[Effect]) -> list[Figure]:
    """Return one chart of the changes, each as a percentage of its metric's size."""
    effects = [each for each in effects if each.verdict != "identical"]
    rows = [
        interval_row(e.name, e, 100 / size)
        for e in sorted(effects, key=lambda each: not each.has_moved)
        if e.change is not None and (size := 1 if e.unit == "%" else abs(e.before or e.after or 0))
    ]
    axis = "change, in % of the value before"
    if any(each.unit == "%" for each in effects):
        axis += "; for a percentage, in points"
    return IntervalChart.of_first(_MOST_INTERVALS, "Changes, with 95% intervals", axis, rows)


def heat_maps(comparison: Comparison, matrix: Matrix) -> list[Figure]:
    """Return a matrix's values before, and after."""
    return [
        matrix.heat_map(lambda label: comparison.effect(label).old, f"{matrix.title}, before"),
        matrix.heat_map(lambda label: comparison.effect(label).new, f"{matrix.title}, after"),
    ]


def histograms(comparison: Comparison, effects: Sequence[Effect]) -> list[Figure]:
    """Return both sides' values over the seeds, once for all the statistics taken of each."""
    found: dict[str, Figure] = {}
    for effect in effects:
        measure = comparison.question.measures[effect.name]
        before, after = (each and for_a_histogram(each) for each in comparison.samples[effect.name])
        is_news = effect.verdict != "identical" and effect.unit != "%"
        if isinstance(before, Values) and isinstance(after, Values) and is_news:
            figure = Histogram.of(measure, [("before", before, _BEFORE), ("after", after, _AFTER)])
            if figure.can_be_drawn:
                found.setdefault(measure.subject, figure)
    return list(found.values())


def over_time(comparison: Comparison, effects: Sequence[Effect]) -> list[Figure]:
    """Return both sides' curves of each metric that differs at any time, even if not at the end."""
    axis = TimeAxis(comparison.times, comparison.after)
    names = dict.fromkeys(comparison.question.measures[each.name].metric for each in effects)
    charts: list[Figure] = []
    for name in filter(comparison.curves.__contains__, names):
        old, new = comparison.curves[name]
        if old.tobytes() != new.tobytes():
            unit = curve_unit(comparison.after, name, len(old))
            sides = ("before", old, _BEFORE), ("after", new, _AFTER)
            series = [
                over_runs(label, axis.x, runs / size_of(unit), at, bool(comparison.draws))
                for label, runs, at in sides
            ]
            charts.append(axis.chart(in_unit(name, unit), series))
    return charts
