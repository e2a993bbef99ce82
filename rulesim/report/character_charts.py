"""Draws line charts and heat maps in a terminal. They can be read without their colours."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
from rich.cells import cell_len
from rich.text import Text

from rulesim.report.canvas import ACROSS, DOWN, Canvas
from rulesim.report.console import line, text
from rulesim.report.figures import HeatMap
from rulesim.report.formatting import number
from rulesim.runtime.blocks import Floats

_SHADES = "·░▒▓█"
_HEATS = ("#3b528b", "#21918c", "#5ec962", "#addc30", "#fde725")
_CENTRED_HEATS = ("#d6604d", "#f4a582", "#bababa", "#92c5de", "#4393c3")


@dataclass
class Curve:
    """One line of a chart. `x` must rise, and the `spacing` of the dots tells curves apart."""

    x: Floats
    y: Floats
    style: str = "cyan"
    spacing: int = 1


def line_chart(
    curves: Sequence[Curve],
    width: int,
    height: int,
    ends: tuple[float, float],
    labels: tuple[str, str] | None = None,
    margin: int = 0,
) -> list[Text]:
    """Return the lines of a chart of curves, of which the later ones lie on top.

    `ends` are the two ends of the x axis, and `labels` go under them. `margin` is the least width
    for the numbers of the y axis.
    """
    known = np.concatenate([curve.y[np.isfinite(curve.y)] for curve in curves])
    low, high = (float(known.min()), float(known.max())) if len(known) else (np.nan, np.nan)
    marks = {0: number(high) if high > low else "", height - 1: number(low)}
    margin = max(margin, *map(len, marks.values()))
    canvas = Canvas(max(width - margin - 1, 1), height)
    across, down = canvas.width * ACROSS - 1, height * DOWN - 1
    for curve in curves:
        # Halved, so that the largest floats do not overflow.
        x = (curve.x / 2 - ends[0] / 2) / (ends[1] / 2 - ends[0] / 2 or 1) * across
        y = (
            (high / 2 - curve.y / 2) / (high / 2 - low / 2) * down
            if high > low
            else curve.y * 0 + down
        )
        x, y = _traced(x, y, curve.spacing)
        x, y = np.clip(x.round(), 0, across), np.clip(y.round(), 0, down)
        canvas.dots(x.astype(np.intp), y.astype(np.intp), canvas.ink(curve.style))
    rows = [
        line((f"{marks.get(row, ''):>{margin}}{'┤' if marks.get(row) else '│'}", "dim")) + drawn
        for row, drawn in enumerate(canvas.lines())
    ]
    if labels:
        gap = max(canvas.width - sum(map(cell_len, labels)), 1)
        rows.append(text(f"{' ' * (margin + 1)}{labels[0]}{' ' * gap}{labels[1]}", "dim"))
    return rows


def _traced(x: Floats, y: Floats, spacing: float) -> tuple[Floats, Floats]:
    """Return evenly spaced points along a line, with a gap where a value is missing."""
    steps = np.nan_to_num(np.maximum(np.abs(np.diff(x)), np.abs(np.diff(y))), nan=1.0)
    along = np.concatenate([[0.0], np.cumsum(steps)])[: len(x)]
    if not len(x):
        return x, y
    at = np.arange(0, along[-1], spacing)
    corners = slice(None) if spacing == 1 else slice(-1, None)
    x, y = (np.concatenate([np.interp(at, along, each), each[corners]]) for each in (x, y))
    return x[np.isfinite(y)], y[np.isfinite(y)]


def heat_map(figure: HeatMap, width: int) -> list[Text]:
    """Return the lines of a heat map. Each cell is a shade, with its number if there is room."""
    values, numbers, rows, columns = figure.values, figure.texts, figure.rows, figure.columns
    (low, high), heats = figure.ends, _CENTRED_HEATS if figure.is_centred else _HEATS
    margin = max(map(cell_len, rows))
    size = max(*(len(n) + 2 for row in numbers for n in row), *map(cell_len, columns)) + 1
    has_numbers = margin + size * len(columns) <= width
    size = size if has_numbers else max(1, min(4, (width - margin - 1) // len(columns)))

    def shaded(value: float, shown: str) -> Text:
        if np.isnan(value):
            return text((shown if has_numbers else "-").rjust(size))
        level = min(
            int((value / 2 - low / 2) / (high / 2 - low / 2 or 1) * len(_SHADES)), len(_SHADES) - 1
        )
        if not has_numbers:
            return text(_SHADES[level] * size, heats[level])
        return line(shown.rjust(size - 2), (_SHADES[level] * 2, heats[level]))

    head = "".join(
        name.rjust(size - 2).ljust(size) if len(name) < size - 2 else name.rjust(size)
        for name in columns
    )
    if not has_numbers:
        head = columns[0] + columns[-1].rjust(
            max(size * len(columns) - len(columns[0]), len(columns[-1]) + 1)
        )
    lines = [text(" " * (margin + 1) + head, "dim")]
    for name, row, shown in zip(rows, values.tolist(), numbers, strict=True):
        lines.append(Text.assemble(text(f"{name:>{margin}} ", "dim"), *map(shaded, row, shown)))
    scale, (least, most) = zip(_SHADES, heats, strict=True), figure.end_texts()
    return [
        *lines,
        line(" " * (margin + 1), (f"{least} ", "dim"), *scale, (f" {most}", "dim")),
    ]


def side_by_side(blocks: Sequence[list[Text]], width: int) -> list[Text]:
    """Return blocks of lines joined from left to right, each padded to `width`."""
    return [
        Text.assemble(*(part for each in row for part in (each, " " * (width - each.cell_len))))
        for row in zip_longest(*blocks, fillvalue=Text())
    ]
