"""Makes the figures of a sweep: its metrics against its params, and which params matter."""

from typing import Any

import numpy as np
import numpy.typing as npt

from rulesim.report.figures import Figure, HeatMap, Interval, IntervalChart, LineChart, Series
from rulesim.report.formatting import in_unit, size_of
from rulesim.report.sweep import words
from rulesim.runtime.blocks import Floats
from rulesim.runtime.values import text_of
from rulesim.study.sweep.plan import Swept

_MOST_POINTS, _MOST_MARKS = 1000, 40
# The most bars at each end of a chart of categories: on a screen, and in a file.
_BARS_ON_SCREEN, _BARS_IN_A_FILE = 5, 20
_MOST_HEAT_ROWS_ON_SCREEN, _MOST_HEAT_CELLS_ACROSS = 30, 60


def metric_charts(swept: Swept, columns: list[int], for_file: bool) -> list[Figure]:
    """Return a line or bars for each metric if one param varies, and a heat map for a grid of two.

    For any other sweep, only a file has charts: a scatter plot of each metric against each param.
    """
    if swept.varied_in_a_grid == 2:
        most_rows = _MOST_HEAT_CELLS_ACROSS if for_file else _MOST_HEAT_ROWS_ON_SCREEN
        return [_heat_map(swept, column, most_rows) for column in columns]
    if not for_file and (len(swept.design.values) > 1 or len(swept.design) < 2):
        return []
    (first, values), *others = swept.design.values.items()
    if not others and _positions(list(values))[1]:
        most = _BARS_IN_A_FILE if for_file else _BARS_ON_SCREEN
        return [chart for column in columns for chart in _bars(swept, column, first, most)]
    return [_line_chart(swept, column, name) for column in columns for name in swept.design.values]


def _bars(swept: Swept, column: int, name: str, most: int) -> list[Figure]:
    """Return a bar for each category, or of many, for the `most` highest and as many lowest."""
    means, title = swept.means, swept.labels[column]
    values, unit = [point[name] for point in swept.design], means.estimate(0, column).shown_in
    shown = np.flatnonzero(np.isfinite(means.value[:, column]))
    if len(shown) > 2 * most:
        shown = shown[np.argsort(-means.value[shown, column], kind="stable")]
        shown = np.concatenate([shown[:most], shown[-most:]])
        title += f": the {most} highest and lowest of {len(values):,}"
    rows = []
    for row in shown.tolist():
        value, *ends = (
            a[row, column] / size_of(unit) for a in (means.value, means.low, means.high)
        )
        low, high = np.nan_to_num(ends, nan=value).tolist()
        label, note = (
            words.setting_text(swept, name, values[row]),
            words.estimate_text(means, row, column),
        )
        rows.append(Interval(label, value, low, high, note, True))
    return [IntervalChart(title, in_unit(f"by {name}", unit), rows, "", True)] if rows else []


def _thinned(count: int, most: int) -> npt.NDArray[np.intp]:
    """Return at most `most` evenly spaced indexes below `count`."""
    return np.unique(np.linspace(0, count - 1, most).round().astype(np.intp))


def _cut(drawn: int, count: int, noun: str) -> str:
    """Return what a chart's title says if it draws only some of its rows or points."""
    return f" ({drawn:,} of {count:,} {noun})" if drawn < count else ""


def _heat_map(swept: Swept, column: int, most_rows: int) -> HeatMap:
    (down, rows), (across, columns) = swept.design.values.items()
    kept = _thinned(len(rows), most_rows), _thinned(len(columns), _MOST_HEAT_CELLS_ACROSS)
    row_names = [words.setting_text(swept, down, rows[index]) for index in kept[0]]
    column_names = [words.setting_text(swept, across, columns[index]) for index in kept[1]]
    points = kept[0][:, None] * len(columns) + kept[1]
    grid = [[swept.means.estimate(point, column) for point in row] for row in points.tolist()]
    cuts = (
        _cut(len(k), len(whole), n)
        for k, whole, n in zip(kept, (rows, columns), ("rows", "columns"), strict=True)
    )
    title = swept.labels[column] + "".join(cuts)
    if not swept.movements[column]:
        title += f" (did not move{words.beyond_chance(swept)})"
    return HeatMap(title, across, down, column_names, row_names, grid)


def _positions(values: list[Any]) -> tuple[Floats, list[str]]:
    """Return each value's place on an axis, and the names of the places if they are categories."""
    if all(isinstance(value, int | float) and not isinstance(value, bool) for value in values):
        return np.array(values, float), []
    places = {name: place for place, name in enumerate(dict.fromkeys(map(text_of, values)))}
    return np.array([places[text_of(value)] for value in values], float), list(places)


def _line_chart(swept: Swept, column: int, name: str) -> LineChart:
    means, values = swept.means, [point[name] for point in swept.design]
    x, x_names = _positions(values)
    start = swept.scenario.config.start
    if name in swept.dated and all(words.date_cell(start, each) for each in values):
        x /= size_of("d")
    else:
        start = None
    order = np.argsort(x, kind="stable")[_thinned(len(x), _MOST_POINTS)]
    unit = means.estimate(0, column).shown_in
    y, low, high = (
        each[order, column] / size_of(unit) for each in (means.value, means.low, means.high)
    )
    series = Series("", x[order], y, has_line=False, has_marks=True)
    if len(swept.design.values) == 1:
        series.has_line, series.has_marks = True, len(x) <= _MOST_MARKS
        series.band = low, high
    goal = swept.goal_result.goal.target / size_of(unit) if swept.goal_result else None
    least, greatest = (words.setting_text(swept, name, values[order[end]]) for end in (0, -1))
    title = in_unit(swept.labels[column], unit) + _cut(len(order), len(x), "points")
    return LineChart(title, name, [series], goal, x_names, (least, greatest), start)


def influence_charts(swept: Swept, labels: list[str]) -> list[Figure]:
    """Return a chart for each metric, of each param's share of its variance."""
    charts: list[Figure] = []
    for label in labels:
        rows = []
        for each in swept.influences.get(label, ()):
            share, note = 100 * each.share, words.influence_text(each)
            rows.append(Interval(each.param, share, 0, share, note, each.effect != "unclear"))
        for index in swept.sobol[label].params if swept.sobol else ():
            first = [100 * share for share in (index.first, index.first_low, index.first_high)]
            total = [100 * share for share in (index.total, index.total_low, index.total_high)]
            ways = zip(
                ("by itself", "with the others"),
                (first, total),
                words.sobol_texts(index),
                strict=True,
            )
            for way, (value, low, high), note in ways:
                rows.append(Interval(f"{index.param}, {way}", value, low, high, note, low >= 0.5))
        axis = "share of the variance" if swept.sobol else "share of the variance, by itself"
        charts += [IntervalChart(label, axis, rows)] if rows else []
    return charts
