"""Makes the figures of a diff, which a page or a picture shows."""

from collections.abc import Sequence

from rulesim.report.diff import words
from rulesim.report.figures import (
    Figure,
    Histogram,
    Interval,
    IntervalChart,
    LineChart,
    over_runs,
    time_axis,
)
from rulesim.report.matrices import Matrix
from rulesim.study.diff.comparison import Comparison
from rulesim.study.stats.effects import Effect

_MOST_HISTOGRAMS, _MOST_CURVES, _MOST_INTERVALS = 12, 24, 40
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
        for e in effects[:_MOST_INTERVALS]
        if e.change is not None and (size := 1 if e.is_share else abs(e.before or e.after or 0))
    ]
    axis = "as a share of the value before"
    if any(each.is_share for each in effects):
        axis += "; for a share, in points"
    return [IntervalChart("Changes, with 95% intervals", axis, rows)] if rows else []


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
        name = comparison.question.measures[effect.name].subject
        before, after = comparison.samples[effect.name]
        if before and after and effect.verdict != "identical" and name not in found:
            figure = Histogram(name, [("before", before, _BEFORE), ("after", after, _AFTER)])
            if figure.can_be_drawn:
                found[name] = figure
    return list(found.values())[:_MOST_HISTOGRAMS]


def over_time(comparison: Comparison, effects: Sequence[Effect]) -> list[Figure]:
    """Return both sides' curves of each metric that differs at any time, even if not at the end."""
    x, unit = time_axis(comparison.times)
    names = dict.fromkeys(comparison.question.measures[each.name].metric for each in effects)
    curves = [(name, *comparison.curves[name]) for name in names if name in comparison.curves]
    differing = [(name, old, new) for name, old, new in curves if old.tobytes() != new.tobytes()]
    return [
        LineChart(
            name, unit, [over_runs("before", x, old, _BEFORE), over_runs("after", x, new, _AFTER)]
        )
        for name, old, new in differing[:_MOST_CURVES]
    ]
