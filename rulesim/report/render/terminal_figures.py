"""Draws a document's figures in characters, for the terminal renderer."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
from rich.cells import cell_len
from rich.text import Text

from rulesim.report.character_charts import Curve, heat_map, line_chart, side_by_side
from rulesim.report.console import line, text
from rulesim.report.figures import Figure, HeatMap, Histogram, IntervalChart, LineChart, Scene
from rulesim.report.formatting import number
from rulesim.report.histograms import bins_for
from rulesim.report.small_charts import column_chart, interval_bars
from rulesim.report.world.characters import Painter, fit

# Sizes are in characters.
_MOST_WIDTH, _MOST_CHART_WIDTH, _LEAST_CHART_WIDTH = 120, 70, 40
_CHART_HEIGHT, _HISTOGRAM_HEIGHT, _SCENE_HEIGHT = 7, 5, 20
_SERIES_COLORS = ("cyan", "magenta", "green", "red", "yellow", "blue")


def draw_figures(figures: Sequence[Figure], width: int) -> list[Text]:
    """Return the figures' lines, indented, with an empty line before each row of figures."""
    width, drawings = min(width, _MOST_WIDTH) - 2, []
    for is_line_chart, group in groupby(figures, lambda figure: isinstance(figure, LineChart)):
        charts = list(group)
        # Line charts stand in pairs where there is room.
        beside = 2 if is_line_chart and charts[1:] and width + 2 >= 2 * _LEAST_CHART_WIDTH else 1
        each = (width + 2) // beside - 2
        blocks = [_draw(chart, each) for chart in charts]
        for first in range(0, len(blocks), beside):
            row = blocks[first : first + beside]
            drawings.append(side_by_side(row, min(each, _MOST_CHART_WIDTH) + 1))
    return [each for drawing in drawings for each in (Text(), *map(_indented, drawing))]


def _indented(row: Text) -> Text:
    row = Text("  ") + row
    row.rstrip()
    return row


def _title(title: str, aside: str = "") -> Text:
    return line((title, "bold"), (f" {aside}", "dim"))


def _draw(figure: Figure, width: int) -> list[Text]:
    match figure:
        case LineChart():
            return _line_chart(figure, min(width, _MOST_CHART_WIDTH))
        case Histogram():
            return _histogram(figure, min(width - 2, _MOST_CHART_WIDTH))
        case IntervalChart():
            return _interval_chart(figure, width)
        case HeatMap():
            axes = f"by {figure.y_label} (down) and {figure.x_label} (across)"
            lines = heat_map(figure, width)
            return [_title(figure.title, axes), *lines]
        case Scene():
            view = fit(figure.picture, width, _SCENE_HEIGHT)
            world, legend = Painter(has_color=True).paint(figure.picture, view, False, None)
            return [_title(figure.title), *world, *legend]


def _line_chart(figure: LineChart, width: int) -> list[Text]:
    """Draw each series as a curve between the dotted edges of its band, and the goal as a line."""
    all_x = np.concatenate([series.x for series in figure.series])
    ends = float(all_x.min()), float(all_x.max())
    curves = [Curve(s.x, edge, "dim", 4) for s in figure.series for edge in s.band or ()]
    if figure.level is not None:
        curves.append(Curve(np.array(ends), np.full(2, figure.level), "yellow"))
    title = _title(figure.title, f"by {figure.x_label}")
    for series in figure.series:
        color, spacing = _SERIES_COLORS[series.style], series.style + 1
        curves.append(Curve(series.x, series.y, color, spacing))
        if series.label:
            title += text(f"  {'·'.ljust(spacing) * 2}{series.label}", color)
    labels = figure.x_ends or (figure.x_text(ends[0]), figure.x_text(ends[1]))
    return [title, *line_chart(curves, width - 1, _CHART_HEIGHT, ends, labels)]


def _histogram(figure: Histogram, width: int) -> list[Text]:
    """Draw each sample's bars, one above another, over the axis that they share."""
    bins, lines = bins_for(figure.pooled, width), []
    assert bins
    bar_width = min(width // (len(bins.edges) - 1), 4)
    for label, values, _ in figure.samples:
        counts = bins.counts(values.present)
        tallest = (
            f"over the {figure.noun}; the tallest bar is {counts.max() / len(values):.0%} of them"
        )
        lines.append(_title(f"{figure.title}, {label}" if label else figure.title, tallest))
        bars = column_chart(np.repeat(counts, bar_width), _HISTOGRAM_HEIGHT)
        lines += [text(row, "magenta") for row in bars]
    inside = figure.pooled[(figure.pooled >= bins.edges[0]) & (figure.pooled <= bins.edges[-1])]
    low, high = number(inside.min().item()), number(inside.max().item())
    if bins.is_clipped:
        low, high = f"{low} or less", f"{high} or more"
    gap = " " * max(bar_width * (len(bins.edges) - 1) - len(low) - len(high), 1)
    return [*lines, text(low if low == high else low + gap + high, "dim")]


def _interval_chart(figure: IntervalChart, width: int) -> list[Text]:
    """Draw a line for each row: its label, its interval as a bar, and its note."""
    rows = figure.rows
    labels = max(cell_len(row.label) for row in rows)
    room = min(max(width - labels - max(cell_len(row.note) for row in rows) - 4, 9), 41)
    places = [[figure.place(each) for each in (row.low, row.value, row.high)] for row in rows]
    lines = [_title(figure.title, figure.axis_label)]
    for row, bar in zip(rows, interval_bars(places, room, figure.has_bars), strict=True):
        label = row.label + " " * (labels - cell_len(row.label))
        lines.append(text(f"{label}  {bar:<{room}}  {row.note}", "" if row.is_clear else "dim"))
    if figure.gap:
        above, words = figure.gap
        lines.insert(1 + above, text(words, "dim"))
    return lines
