"""Estimates how much a pooled statistic differs between two versions that ran the same seeds.

A seed's pull on the change is its pull after the edit, less its pull before
(`pooled_estimates.py`). So the seed stays the unit, and a seed that the edit left alone adds next
to no error.
"""

import math

import numpy as np

from rulesim.runtime.blocks import Floats, Values
from rulesim.study.stats.changes import Change, Side, change_from_sides, t_test
from rulesim.study.stats.estimates import ALPHA, Estimator, is_too_skewed, z_for
from rulesim.study.stats.pooled_estimates import (
    LAST_BITS,
    Errors,
    Quantile,
    Ratios,
    squared_deviations,
)
from rulesim.study.stats.pooled_values import PooledValues


def pooled_change(
    estimator: Estimator, before: PooledValues, after: PooledValues, looks: int = 1
) -> Change:
    """Return the change in the estimator's statistic, with an interval that allows for `looks`."""
    sides, alpha = (before, after), ALPHA / looks
    if not all(side.count for side in sides):
        return Change()
    if estimator.kind == "quantile":
        return _quantile_change(before, after, estimator.level, alpha)
    if any(side.totals.max() == np.inf for side in sides):
        return Change()
    if estimator.kind == "mean":
        (old, old_pulls), (new, new_pulls) = map(_mean_and_pulls, sides)
    elif min(side.count for side in sides) < 2:
        return Change()
    else:
        (old, old_pulls), (new, new_pulls) = map(_spread_and_pulls, sides)
    change = new - old if abs(new - old) > LAST_BITS * abs(new) else 0.0
    result = Change(change, sign=int(np.sign(change)))
    if (runs := min(len(side.runs) for side in sides)) < 2:
        return result
    pulls = new_pulls - old_pulls
    if before.is_share and after.is_share:
        # As in Bonett and Price's interval (2012), one more value goes each way. So the interval of
        # a share's change is never a point.
        pulls = np.append(pulls, [1 / after.count, -1 / before.count])
    errors = Errors.of(
        pulls, np.zeros(1, np.int64), np.array([len(np.union1d(before.runs, after.runs))])
    )
    errors.freedom = np.minimum(errors.freedom, runs - 1)
    result.low, result.high = (end.item() for end in errors.around(np.array([change]), alpha))
    error, result.sd = errors.error.item(), errors.error.item() * math.sqrt(len(before))
    is_noise = error > LAST_BITS * max(abs(old), abs(new))
    result.rough = "strong skew" if is_noise and is_too_skewed(errors.skew, 1).item() else ""
    if change:
        lean = -result.sign * errors.skew.item() / 6
        result.p = t_test(abs(change) / error if error else math.inf, lean, errors.freedom.item())
    return result


def pseudo_values(estimator: Estimator, sample: PooledValues) -> Values:
    """Return a number for each run, whose mean is the statistic and varies as it does (Tukey).

    They let a method for plain means serve. All are missing if there is no statistic.
    """
    value, pulls = math.nan, np.zeros(len(sample))
    if sample.count and estimator.kind == "quantile":
        quantile = Quantile(sample, estimator.level)
        value, (low, high) = quantile.value, quantile.interval(ALPHA)
        if quantile.ratios and (error := quantile.ratios.errors.error[0]) and high - low < math.inf:
            slope = (high - low) / 2 / z_for(ALPHA) / error
            pulls = -slope * sample.for_all_runs(quantile.ratios.pulls[: len(sample.runs)])
    elif sample.count > (estimator.kind == "spread") and sample.totals.max() < math.inf:
        value, pulls = (_mean_and_pulls if estimator.kind == "mean" else _spread_and_pulls)(sample)
    is_present = sample.finished & math.isfinite(value)
    if not is_present.any():
        return Values(np.zeros(len(sample)), is_present)
    offsets = (pulls - pulls[is_present].mean()) * (np.count_nonzero(is_present) - 1)
    return Values(np.where(is_present, value + offsets, 0), is_present)


def _mean_and_pulls(sample: PooledValues) -> tuple[float, Floats]:
    """Return a sample's mean, and the pull of every run on it."""
    ratios = Ratios([sample])
    return ratios.value.item(), sample.for_all_runs(ratios.pulls)


def _spread_and_pulls(sample: PooledValues) -> tuple[float, Floats]:
    """Return a sample's standard deviation, and the pull of every run on it."""
    squares, unit = squared_deviations(sample)
    variance, pulls = _mean_and_pulls(squares)
    without_each = np.sqrt(np.maximum(variance - pulls, 0))
    return math.sqrt(variance) * unit, (math.sqrt(variance) - without_each) * unit


def _quantile_change(
    before: PooledValues, after: PooledValues, level: float, alpha: float
) -> Change:
    """Return the change in a quantile, from each side's interval and the pulls' correlation."""
    sides, quantiles, pulls = [], [], []
    for sample in (before, after):
        # Sorting comes first, since the p-value takes many intervals.
        ordered, quantile = sample.ordered, Quantile(sample, level)
        sides.append(Side(quantile.value, ordered, quantile.interval))
        quantiles.append(quantile)
        own = quantile.ratios.pulls[: len(sample.runs)] if quantile.ratios else np.zeros(1)
        pulls.append(sample.for_all_runs(own))
    olds, news = pulls
    # One run of typical weight is taken to disagree, so that few runs cannot make it look perfect.
    scale, products = math.sqrt((olds @ olds) * (news @ news)), olds * news
    typical = (products @ products) / (np.abs(products).sum() or 1)
    shared = products.sum()
    correlation = min(shared, max(shared - typical, 0)) / scale if scale else 0.0
    result = change_from_sides(sides[0], sides[1], correlation, len(before), alpha)
    if result.low is None or result.high is None:
        result.seeds_needed = max(each.seeds_needed(alpha) or 0 for each in quantiles) or None
    else:
        result.rough = next(filter(None, (each.roughness(alpha) for each in quantiles)), "")
    return result
