"""Draws charts as plain strings, small enough for a table's cell: sparklines and bars."""

import math
from collections.abc import Sequence

import numpy as np

from rulesim.runtime.blocks import Floats, Ints

_BARS = "▁▂▃▄▅▆▇█"


def sparkline(values: Floats, width: int) -> str:
    """Return a series as a row of bars of different heights, with a space where it has no value."""
    if len(values) > width:
        values = values[np.linspace(0, len(values) - 1, width).round().astype(int)]
    # Halved, so that the largest floats do not overflow.
    present = values[np.isfinite(values)] / 2
    if not len(present):
        return ""
    low, span = present.min(), present.max() - present.min() or 1.0
    return "".join(
        _BARS[round((v / 2 - low) / span * (len(_BARS) - 1))] if math.isfinite(v) else " "
        for v in values
    )


def column_chart(counts: Ints, height: int) -> list[str]:
    """Return the lines of a bar chart, from the top. Any count above zero is visible."""
    eighths = np.ceil(counts * 8 * height / max(counts.max(), 1)).astype(int)
    levels = (np.clip(eighths - 8 * row, 0, 8) for row in reversed(range(height)))
    return ["".join(f" {_BARS}"[each] for each in row).rstrip() for row in levels]


def share_bar(share: float, width: int, with_others: float = 0.0) -> str:
    """Return a bar that fills a share of the width, and continues in a shade to `with_others`."""
    solid = round(width * share)
    return "█" * solid + "░" * (round(width * with_others) - solid)


def interval_bars(
    intervals: Sequence[Sequence[float]], width: int, is_solid: bool = False
) -> list[str]:
    """Return `──●──` for each low end, value and high end, on one axis with a line at zero.

    With `is_solid`, a bar also reaches from there to the interval.
    """
    known = [0.0, *(end / 2 for each in intervals for end in each if np.isfinite(end))]
    least, extent = min(known), max(known) - min(known) or 1.0

    def place(value: float) -> int:
        return round((value / 2 - least) / extent * (width - 1))

    bars = []
    for low, value, high in intervals:
        bar = [" "] * width
        if is_solid and np.isfinite(value):
            start, end = sorted((place(0), place(value)))
            bar[start : end + 1] = "█" * (end + 1 - start)
        if np.isfinite([low, high]).all():
            bar[place(low) : place(high) + 1] = "─" * (place(high) + 1 - place(low))
        bar[place(0)] = "┼" if bar[place(0)] == "─" else "│"
        if np.isfinite(value):
            bar[place(value)] = "●"
        bars.append("".join(bar).rstrip())
    return bars
