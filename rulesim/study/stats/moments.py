"""Means, standard deviations, skews and sums of arrays, computed so that rounding cannot mislead.

Values that are all equal have exactly that value as their mean, and a deviation of exactly zero, so
a model without randomness shows no noise. The `row_` functions take a matrix with one sample in
each row. A row's result does not depend on the other rows, down to the last bit.
"""

import math
from fractions import Fraction
from itertools import chain
from typing import Any

import numpy as np
import numpy.typing as npt

from rulesim.runtime.blocks import Floats, Ints

# An array of ints, floats or bools.
Numbers = npt.NDArray[Any]


def if_finite(number: float) -> float | None:
    return number if math.isfinite(number) else None


def scale_of(sizes: Floats) -> Floats:
    """Return a power of two near each size. Dividing by it keeps sums in range, exactly."""
    return np.asarray(np.ldexp(0.5, np.frexp(sizes)[1]))


def mean_of(values: Numbers) -> float | None:
    """Return the mean, rounded only once, or None if there are no values."""
    return float(row_means(values[None])[0]) if len(values) else None


def sd_of(values: Numbers) -> float:
    """Return the sample standard deviation, as `row_sds` defines it."""
    return float(row_sds(values[None])[0])


def row_means(rows: Numbers) -> Floats:
    """Return the mean of each row, rounded only once. The rows must not be empty."""
    count = rows.shape[1]
    if rows.dtype == bool:
        return np.asarray(np.count_nonzero(rows, axis=1) / count)
    if rows.dtype.kind != "f":
        return np.array([sum(row) / count for row in rows.tolist()], float)
    if count == 1:
        # Adding 0 turns -0.0 into 0.0, as a sum does.
        return np.asarray(rows[:, 0] + 0.0)
    flat = np.ascontiguousarray(rows).ravel().data
    return np.array([_float_mean(flat[at : at + count]) for at in range(0, len(flat), count)])


def _float_mean(values: memoryview) -> float:
    """Return the mean of floats, from their sum and the part of it that rounding dropped."""
    try:
        total = math.fsum(values)
        # The exact sum is a/b + c/d.
        a, b = total.as_integer_ratio()
        c, d = math.fsum(chain(values, [-total])).as_integer_ratio()
    except (OverflowError, ValueError):
        # Either a value is not finite, or the sum is too large for a float.
        if not all(map(math.isfinite, values)):
            return float(sum(values))
        return float(sum(map(Fraction, values)) / len(values))
    return (a * d + c * b) / (b * d * len(values))


def row_quantiles(rows: Numbers, level: float) -> Floats:
    """Return a quantile of each row, as NumPy interpolates it. Next to an infinity, it is that."""
    numbers = rows.astype(float, copy=False)
    with np.errstate(all="ignore"):
        found = np.quantile(numbers, level, axis=1)
    if np.isfinite(found).all():
        return np.asarray(found)
    return np.where(np.isfinite(found), found, np.quantile(numbers, level, axis=1, method="higher"))


def row_sds(rows: Numbers) -> Floats:
    """Return each row's sample standard deviation: 0 for one value, infinite if it overflows."""
    if rows.shape[1] < 2:
        return np.zeros(len(rows))
    with np.errstate(all="ignore"):
        offsets = differences(rows[:, :1], rows).astype(float, copy=False)
        # Dividing by a power of two loses no bits, and keeps the squares in range.
        scales = scale_of(np.abs(offsets).max(axis=1))
        offsets /= scales[:, None]
        sds = np.std(offsets, axis=1, ddof=1) * scales
    return np.where(np.isfinite(sds), sds, np.inf)


def row_z_scores(rows: Numbers, sds: Floats) -> Floats:
    """Return each value's distance from its row's mean, in units of `sds`, which `row_sds` gave.

    A row whose deviation is zero or infinite gives zeros.
    """
    with np.errstate(all="ignore"):
        scores = np.asarray(rows.astype(float, copy=False) / sds[:, None])
        scores -= scores.mean(axis=1, keepdims=True)
    scores[~np.isfinite(scores)] = 0
    return scores


def row_skews(rows: Numbers, sds: Floats) -> Floats:
    """Return each row's skewness, the mean of its cubed z-scores. `sds` is from `row_sds`."""
    scores = row_z_scores(rows, sds)
    return np.asarray(np.mean(scores * scores * scores, axis=1))


def differences(before: Numbers, after: Numbers) -> Numbers:
    """Return `after - before`. For ints it is exact, even where 64 bits would not hold it."""
    sides = before, after
    if any(side.dtype.kind == "f" for side in sides):
        with np.errstate(over="ignore"):
            return np.asarray(np.subtract(after, before, dtype=float))
    may_overflow = any(np.abs(side.astype(float)).max(initial=0) >= 2**62 for side in sides)
    return np.asarray(np.subtract(after, before, dtype=object if may_overflow else np.int64))


def segment_sums(values: Floats, starts: Ints) -> Floats:
    """Return the sum of the values from each start up to the next, to within the last bit.

    No segment may be empty. Each value is split into a high and a low part, by adding and
    subtracting a large power of two. The high parts add up without rounding (Rump, Ogita and
    Oishi, 2008).
    """
    lengths = np.diff(starts, append=len(values))
    with np.errstate(all="ignore"):
        bounds = np.maximum.reduceat(np.abs(values), starts) * lengths
        pivots = np.ldexp(4.0, np.frexp(bounds)[1])
        pivots = np.repeat(np.where(np.isfinite(pivots + bounds), pivots, 0.0), lengths)
        high = (values + pivots) - pivots
        return np.asarray(np.add.reduceat(high, starts) + np.add.reduceat(values - high, starts))
