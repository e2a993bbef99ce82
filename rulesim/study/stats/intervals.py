"""The formulas of the confidence intervals for a mean, a share, a quantile and a spread.

Each takes many samples of the same size at once, and returns arrays with an item for each sample.
An end that the sample cannot give is NaN. `z` and `t` are the critical values of the normal and of
Student's distribution, and `alpha` is the chance that an interval misses the truth.

`scipy.stats` takes longer to import than most studies take to run. So these are built on
`scipy.special`, and the tests compare them with the intervals of `scipy.stats`.
"""

import math
from bisect import bisect_right

import numpy as np

from rulesim.runtime.blocks import Floats, Ints

# The lower ends, and the upper ends.
Intervals = tuple[Floats, Floats]


def mean_intervals(means: Floats, sds: Floats, skews: Floats, count: int, t: float) -> Intervals:
    """Return Student's intervals, lengthened by Johnson's term (1978) on the side of the skew.

    With `skews` of zero they are the plain t intervals.
    """
    errors = sds / math.sqrt(count)
    lean = skews * (2 * t * t + 1) / (6 * math.sqrt(count))
    return means - (t + np.maximum(-lean, 0)) * errors, means + (t + np.maximum(lean, 0)) * errors


def share_intervals(hits: Ints, count: int, z: float) -> Intervals:
    """Return Wilson's score intervals (1927), for `hits` successes in `count` trials."""
    squared = z**2
    centres = (hits + squared / 2) / (count + squared)
    halves = np.sqrt(squared * (hits * (count - hits) / count + squared / 4)) / (count + squared)
    return np.where(hits > 0, centres - halves, 0.0), np.where(hits < count, centres + halves, 1.0)


def quantile_intervals(sorted_rows: Floats, level: float, alpha: float) -> Intervals:
    """Return two order statistics of each row, which hold whatever the distribution is."""
    from scipy.special import bdtr

    count = sorted_rows.shape[1]

    def rank_from_end(tail: float) -> int:
        return bisect_right(range(count), alpha / 2, key=lambda rank: bdtr(rank, count, tail))

    below, above = rank_from_end(level), rank_from_end(1 - level)
    return (
        sorted_rows[:, below - 1] if below else np.full(len(sorted_rows), np.nan),
        sorted_rows[:, -above] if above else np.full(len(sorted_rows), np.nan),
    )


def spread_intervals(sds: Floats, z_scores: Floats, z: float) -> Intervals:
    """Return Bonett's intervals (2006) for standard deviations.

    They do not assume normal tails. Each sample's own kurtosis is taken from its row of `z_scores`,
    about a trimmed mean, which makes it less biased for a skewed sample.
    """
    count = z_scores.shape[1]
    if count <= z + 1:
        return np.zeros(len(sds)), np.full(len(sds), np.nan)
    trimmed = min(int(count / (2 * math.sqrt(max(count - 4, 1)))), (count - 1) // 2)
    centres = np.sort(z_scores)[:, trimmed : count - trimmed].mean(axis=1, keepdims=True)
    kurtoses = np.mean(np.square(np.square(z_scores - centres)), axis=1)
    kurtoses *= (count / (count - 1)) ** 2
    widening = count / (count - z)
    errors = widening * np.sqrt(np.maximum(kurtoses - (count - 3) / count, 0) / (count - 1))
    lows, highs = (sds * np.sqrt(widening * np.exp(sign * z * errors)) for sign in (-1, 1))
    return np.minimum(lows, sds), highs
