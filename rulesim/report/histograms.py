"""How a value is spread over the seeds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rulesim.report.pages.figures import Lines, Series
from rulesim.runtime.blocks import Floats, Ints, Values
from rulesim.study.moments import Numbers


@dataclass
class Bins:
    edges: Floats
    # Whether a few far values are gathered in the outer bins.
    is_clipped: bool

    def counts(self, values: Numbers) -> Ints:
        inside = np.clip(values.astype(float), self.edges[0], self.edges[-1])
        return np.histogram(inside, self.edges)[0]


def bins_for(values: Numbers, most: int) -> Bins | None:
    """Each bin of whole numbers holds equally many of them, or it would show a comb."""
    known = values.astype(float)
    known = known[np.abs(known) < 1e300]
    if not len(known) or values.dtype == bool:
        return None
    low, high = float(known.min()), float(known.max())
    near_low, near_high = np.quantile(known, (0.005, 0.995), method="nearest").tolist()
    if is_clipped := 0 < 4 * (near_high - near_low) < high - low:
        low, high = near_low, near_high
    most = min(most, max(round(2.5 * len(known) ** 0.4), 8))
    if (known == known.round()).all() and max(-low, high) < 2**50:
        # The values may all be multiples of a price, or of a hit.
        unit = (
            int(np.gcd.reduce(known[(known >= low) & (known <= high)].astype(np.int64) - int(low)))
            or 1
        )
        size = math.ceil(((high - low) / unit + 1) / most) * unit
        return Bins(low - unit / 2 + size * np.arange((high - low) // size + 2), is_clipped)
    if high - low <= 1e-9 * max(-low, high):
        return Bins(np.array([-0.5, 0.5]) * (abs(low) or 1) / 10 + low, False)
    return Bins(np.linspace(low, high, most + 1), is_clipped)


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
