"""Histograms as a figure."""

from collections.abc import Sequence

import numpy as np

from rulesim.report.histograms import bins_for
from rulesim.report.pages.figures import Lines, Series
from rulesim.runtime.blocks import Values


def distributions(title: str, sides: Sequence[tuple[str, Values, int]]) -> Lines | None:
    """Each side has a label, its values and a style. They share their bins."""
    if not (bins := bins_for(np.concatenate([values.present for _, values, _ in sides]), 40)):
        return None
    series = []
    for label, values, style in sides:
        heights = np.concatenate([[0], np.repeat(bins.counts(values.present), 2), [0]])
        shares, missing = 100 * heights / len(values), 1 - len(values.present) / len(values)
        label += f" ({missing:.0%} have no value)" * bool(missing)
        series.append(Series(label, np.repeat(bins.edges, 2), shares, style, (0 * shares, shares)))
    axis = "% of seeds at each value" + "; the ends hold all beyond" * bins.is_clipped
    return Lines(title, axis, series)
