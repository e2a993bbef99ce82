"""Finds the values that have given ranks among a pooled metric's, which may be many millions.

Sorting those would take as long as the run that gave them, and as much memory again. So a thinned
copy brackets the ranks, and only the values within the bracket are sorted (Floyd and Rivest, 1975).
"""

import math
from collections.abc import Sequence

import numpy as np

from rulesim.study.stats.moments import row_quantiles
from rulesim.study.stats.pooled_values import PooledValues

_MOST_SORTED = 2**20
# The size of the thinned copy, and how many of its values the bracket reaches to either side.
_THINNED, _REACH = 2**15, 2**9


def order_statistics(sample: PooledValues, ranks: Sequence[int]) -> list[float]:
    """Return the values with these ranks from 0, which must rise and lie close together."""
    values = sample.values
    assert values is not None
    if len(values) > _MOST_SORTED and "ordered" not in vars(sample):
        thinned = np.sort(values[np.random.default_rng(0).integers(len(values), size=_THINNED)])
        thinned = np.concatenate([[-np.inf], thinned, [np.inf]])
        centre = ranks[0] * _THINNED // len(values)
        low, high = thinned.take([centre - _REACH, centre + _REACH], mode="clip")
        below, up_to = np.count_nonzero(values < low), np.count_nonzero(values <= high)
        if below <= ranks[0] and ranks[-1] < up_to:
            inside = np.sort(values[((is_above := values > low) & (values < high))])
            # Those that equal an end are left out of the sort, since they may be most of all.
            start = len(values) - np.count_nonzero(is_above)
            bracket = np.concatenate([[low], inside, [high]])
            return list(map(float, bracket.take(np.array(ranks) - start + 1, mode="clip")))
    return [float(sample.ordered[rank]) for rank in ranks]


def quantile_of(sample: PooledValues, level: float) -> float:
    """Return a quantile of the values, as NumPy interpolates it. Next to `never`, it is that."""
    place = level * (sample.count - 1)
    neighbours = order_statistics(sample, [math.floor(place), math.ceil(place)])
    return float(row_quantiles(np.array([neighbours]), place % 1)[0])
