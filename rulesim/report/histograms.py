"""Chooses the bins of a histogram."""

import math
from dataclasses import dataclass

import numpy as np

from rulesim.runtime.blocks import Floats, Ints
from rulesim.study.stats.moments import Numbers


@dataclass
class Bins:
    """A histogram's bins. There is one more edge than there are bins."""

    edges: Floats
    # Whether a few far values are gathered in the outer bins.
    is_clipped: bool

    def counts(self, values: Numbers) -> Ints:
        """Return how many values fall in each bin. Those beyond the ends go in the outer bins.

        `never` goes in none.
        """
        inside = np.clip(values[np.isfinite(values)].astype(float), self.edges[0], self.edges[-1])
        return np.histogram(inside, self.edges)[0]


def bins_for(values: Numbers, most: int) -> Bins | None:
    """Return at most about `most` bins for the values, or None if there are no numbers to draw.

    With whole numbers, every bin spans equally many of them, or the bars would look like a comb.
    """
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
