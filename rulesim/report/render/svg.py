"""Lays out a chart as SVG shapes: its axes, curves, intervals and labels.

A `Figure`, which is a chart's data, comes in. A `Drawing` goes out, which the page's template
writes as SVG. Positions are in pixels from the top left corner.
"""

import math
from typing import Any

import numpy as np

from rulesim.report.figures import (
    COLORS,
    DASHES,
    Figure,
    HeatMap,
    Histogram,
    IntervalChart,
    LineChart,
    Scene,
    Series,
)
from rulesim.report.svg_drawing import FULL_WIDTH, HALF_WIDTH, Drawing
from rulesim.report.world.shapes import draw_world
from rulesim.runtime.blocks import Floats

_HEIGHT = 230
# In pixels. Text cannot be measured here, so every letter is taken to be equally wide.
_ROW_HEIGHT, _LETTER_WIDTH = 26, 6.6
# From red through white to blue, for values on either side of an even match.
_CENTRED_COLORS = np.array([(178, 24, 43), (247, 247, 247), (33, 102, 172)])
# Viridis, at five even steps.
_HEAT_COLORS = np.array([(68, 1, 84), (59, 82, 139), (33, 145, 140), (94, 201, 98), (253, 231, 37)])


class _Scale:
    """An axis that maps values to the pixels from `start` to `end`, with marks at round numbers.

    The marks are 1, 2 or 5 times a power of ten apart. With `is_padded`, the axis is widened to
    begin and end on a mark.
    """

    def __init__(self, values: Floats, start: float, end: float, is_padded: bool = True) -> None:
        known = values[np.abs(values) < 1e300]
        low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, 1.0)
        if high - low <= max(1e-9 * abs(high), 1e-300):
            low, high = low - (abs(low) or 1) / 2, high + (abs(high) or 1) / 2
        power = 10.0 ** math.floor(math.log10((high - low) / 5))
        step = next(power * n for n in (1, 2, 5, 10) if power * n * 5.5 >= high - low)
        if is_padded:
            low, high = math.floor(low / step) * step, math.ceil(high / step) * step
        marks = range(math.ceil(low / step - 1e-6), math.floor(high / step + 1e-6) + 1)
        # The value and the text of each mark on the axis.
        self.marks = [(index * step, f"{index * step:,.10g}") for index in marks]
        self._ends = [low, high], [start, end]

    def __call__(self, value: Any) -> Any:
        """Return the position of a value, or of each value in an array."""
        return np.interp(value, *self._ends)


def draw(figure: Figure) -> Drawing:
    """Return the shapes of any kind of figure."""
    match figure:
        case LineChart():
            return _line_chart(figure)
        case Histogram():
            return _line_chart(figure.as_line_chart())
        case IntervalChart():
            return _interval_chart(figure)
        case HeatMap():
            return _heat_map(figure)
        case Scene():
            return draw_world(figure.title, figure.picture)


def _finite_slices(*curves: Floats) -> list[slice]:
    """Return the longest slices in which none of the curves has a missing or infinite value."""
    known = np.concatenate([[False], np.isfinite(curves).all(axis=0), [False]])
    return [slice(*ends) for ends in np.flatnonzero(np.diff(known)).reshape(-1, 2).tolist()]


def _path(x: Floats, y: Floats) -> str:
    """Return SVG path data through the points. The first is repeated, so a lone point shows."""
    return "M" + " ".join(f"{a:.1f},{b:.1f}" for a, b in zip([x[0], *x], [y[0], *y], strict=True))


def _stroke(series: Series) -> dict[str, Any]:
    """Return the SVG attributes that give a series its colour and dashes. Marks alone get dots."""
    dashes = " ".join(str(2 * each) for each in DASHES[series.style]) if series.has_line else "2 7"
    return {"stroke": COLORS[series.style], "stroke-dasharray": dashes or "none"}


def _line_chart(figure: LineChart) -> Drawing:
    """Draw each series as a line or as points, over its band, and mark the goal if there is one."""
    width = FULL_WIDTH if figure.is_wide else HALF_WIDTH
    drawing = Drawing(figure.title, width, _HEIGHT)
    heights = [each for s in figure.series for each in (s.y, *(s.band or ()))]
    y = _Scale(
        np.concatenate([*heights, [np.nan if figure.level is None else figure.level]]),
        _HEIGHT - 38,
        8,
    )
    left = 10 + _LETTER_WIDTH * max(len(text) for _, text in y.marks)
    if figure.y_label:
        left += 16
        _label_y_axis(drawing, figure.y_label)
    x = _Scale(np.concatenate([s.x for s in figure.series]), left + 4, width - 18, is_padded=False)
    for value, text in y.marks:
        drawing.add("line", "grid", x1=left, x2=width - 12, y1=y(value), y2=y(value))
        drawing.label(text, left - 5, y(value) + 4, "end")
    named = figure.x_marks()[:: len(figure.x_names) // 7 + 1]
    for value, text in named or x.marks:
        drawing.label(text, x(value), _HEIGHT - 22)
    drawing.label(figure.x_label, (left + width) / 2, _HEIGHT - 5)
    for series in figure.series:
        if not series.band:
            continue
        for part in _finite_slices(*series.band):
            across, (low, high) = x(series.x[part]), (y(each[part]) for each in series.band)
            outline = _path(np.append(across, across[::-1]), np.append(low, high[::-1]))
            drawing.add("path", "band", d=f"{outline}Z", fill=COLORS[series.style])
    for series in figure.series:
        for part in _finite_slices(series.y):
            across, down = x(series.x[part]), y(series.y[part])
            if series.has_line:
                drawing.add("path", "line", d=_path(across, down), **_stroke(series))
            if series.has_marks:
                for a, b in zip(across, down, strict=True):
                    drawing.add("circle", "mark", cx=a, cy=b, r=2.6, fill=COLORS[series.style])
    if figure.level is not None:
        drawing.add("line", "level", x1=left, x2=width - 12, y1=y(figure.level), y2=y(figure.level))
        drawing.label(figure.level_name, width - 14, y(figure.level) - 4, "end")
    if figure.divide:
        place, name = x(figure.divide[0]), figure.divide[1]
        drawing.add("line", "level", x1=place, x2=place, y1=0, y2=_HEIGHT - 38)
        drawing.label(name, place + 5, 5, "start")
    drawing.legend = [(series.label, _stroke(series)) for series in figure.series if series.label]
    return drawing


def _interval_chart(figure: IntervalChart) -> Drawing:
    """Draw a row for each estimate: its label, its value and interval, and its note."""
    rows = figure.rows
    bottom = _ROW_HEIGHT * (figure.lines[-1] + 1) + 6
    drawing = Drawing(figure.title, FULL_WIDTH, bottom + 38)
    left = 24 + min(_LETTER_WIDTH * 1.1 * max(len(row.label) for row in rows), 280)
    right = FULL_WIDTH - 30 - _LETTER_WIDTH * 1.1 * max(len(row.note) for row in rows)
    bent = figure.bent_marks()
    ends = [figure.place(end) for row in rows for end in (row.low, row.high)]
    x = _Scale(np.array([0, *ends, *(at for at, _ in bent)]), left, right, is_padded=not bent)
    for value, text in bent or x.marks:
        drawing.add("line", "grid" if value else "zero", x1=x(value), x2=x(value), y1=0, y2=bottom)
        drawing.label(text + figure.unit, x(value), bottom + 15)
    drawing.label(figure.axis_label, (left + right) / 2, bottom + 33)
    if figure.gap:
        above, words = figure.gap
        drawing.label(words, (left + right) / 2, _ROW_HEIGHT * above + 20)
    for index, row in zip(figure.lines, rows, strict=True):
        y, style = _ROW_HEIGHT * index + 16, "clear" if row.is_clear else "unclear"
        drawing.label(row.label, left - 18, y + 4, "end", "name")
        low, value, high = (x(figure.place(each)) for each in (row.low, row.value, row.high))
        if figure.has_bars:
            start, end = sorted((x(0.0), value))
            drawing.add("rect", "bar", x=start, y=y - 7, width=end - start, height=14)
        drawing.add("line", f"interval {style}", x1=low, x2=high, y1=y, y2=y)
        drawing.add("circle", f"interval {style}", cx=value, cy=y, r=4.5)
        drawing.label(row.note, right + 22, y + 4, "start", "name" if row.is_clear else "")
    return drawing


def _heat_map(figure: HeatMap) -> Drawing:
    """Draw a grid of values as coloured boxes, with the number in each box where it fits."""
    drawing = Drawing(figure.title, HALF_WIDTH, _HEIGHT + 50)
    left = 26 + _LETTER_WIDTH * min(max(map(len, figure.rows)), 16)
    wide, tall = (HALF_WIDTH - left) / len(figure.columns), (_HEIGHT + 8) / len(figure.rows)
    ends, colors = figure.ends, _CENTRED_COLORS if figure.is_centred else _HEAT_COLORS
    for (row, column), value in np.ndenumerate(figure.values):
        x, y, share = left + column * wide, row * tall, np.interp(value, ends, (0, 1))
        shown = figure.texts[row][column]
        if np.isfinite(value):
            tint = [int(np.interp(share, np.linspace(0, 1, len(colors)), p)) for p in colors.T]
            box = {"x": x, "y": y, "width": wide + 0.3, "height": tall + 0.3}
            drawing.add("rect", "", shown, fill=f"#{bytes(tint).hex()}", **box)
        if wide > _LETTER_WIDTH * (len(shown) + 1) and tall > 14:
            drawing.label(
                shown,
                x + wide / 2,
                y + tall / 2 + 4,
                style="" if np.isnan(value) else "on-dark" if figure.is_dark(value) else "on-light",
            )
    for index in range(0, len(figure.rows), math.ceil(15 / tall)):
        drawing.label(figure.rows[index], left - 5, (index + 0.5) * tall + 4, "end")
    every = math.ceil(_LETTER_WIDTH * (max(map(len, figure.columns)) + 1) / wide)
    # Names that do not fit side by side stand on end.
    below = _LETTER_WIDTH * max(map(len, figure.columns)) - 10 if every > 1 and wide >= 13 else 0
    for index in range(0, len(figure.columns), 1 if below else every):
        name, x = figure.columns[index], left + (index + 0.5) * wide
        if below:
            turned = f"translate({x + 4:.1f} {_HEIGHT + 13}) rotate(-90)"
            drawing.add("text", "", name, text_anchor="end", transform=turned)
        else:
            drawing.label(name, x, _HEIGHT + 23)
    drawing.height += below
    key = "red {}, white 50%, blue {}" if figure.is_centred else "dark {}, light {}"
    scale = f"{figure.x_label}   ({key.format(*figure.end_texts())})"
    drawing.label(scale, (left + HALF_WIDTH) / 2, _HEIGHT + 43 + below)
    _label_y_axis(drawing, figure.y_label)
    return drawing


def _label_y_axis(drawing: Drawing, label: str) -> None:
    turned = f"translate(11 {_HEIGHT / 2}) rotate(-90)"
    drawing.add("text", "", label, text_anchor="middle", transform=turned)
