"""Estimates how much a pooled statistic differs between two versions that ran the same seeds.

A seed's pull on the change is its pull after the edit, less its pull before
(`pooled_estimates.py`). So the seed stays the unit, and a seed that the edit left alone adds next
to no error.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from rulesim.runtime.blocks import Floats, Values
from rulesim.study.stats.changes import Change, Side, change_from_sides, t_test
from rulesim.study.stats.estimates import (
    ALPHA,
    ROUGH_REASONS,
    SKEWED,
    SOUND,
    Estimator,
    is_too_skewed,
    z_for,
)
from rulesim.study.stats.pooled_estimates import (
    LAST_BITS,
    Errors,
    Quantile,
    Ratios,
    spread_roughness,
    squared_deviations,
)
from rulesim.study.stats.pooled_values import PooledValues

Sides = tuple[PooledValues, PooledValues]


def pooled_changes(estimator: Estimator, groups: Sequence[Sides], looks: int = 1) -> list[Change]:
    """Return the change in each group's statistic, with an interval that allows for `looks`."""
    alpha, found = ALPHA / looks, [Change() for _ in groups]
    known = {at: sides for at, sides in enumerate(groups) if _has_statistic(estimator, sides)}
    if estimator.kind == "quantile":
        changes = [_quantile_change(*sides, estimator.level, alpha) for sides in known.values()]
    else:
        changes = _moment_changes(estimator, list(known.values()), alpha) if known else []
    for at, change in zip(known, changes, strict=True):
        found[at] = change
    return found


def _has_statistic(estimator: Estimator, samples: Iterable[PooledValues]) -> bool:
    """Return whether each sample has enough values, and no `never` that the statistic minds."""
    least, is_quantile = 1 + (estimator.kind == "spread"), estimator.kind == "quantile"
    return all(s.count >= least and (is_quantile or not s.has_never) for s in samples)


def _moment_changes(estimator: Estimator, groups: Sequence[Sides], alpha: float) -> list[Change]:
    """Return the changes in means or in spreads."""
    befores, afters = zip(*groups, strict=True)
    (olds, old_pulls), (news, new_pulls) = (_with_pulls(estimator, s) for s in (befores, afters))
    # Each group has a place for each run, and two more.
    width = len(befores[0]) + 2
    firsts = np.arange(len(groups)) * width
    runs = np.array([[len(each.runs) for each in side] for side in (befores, afters)])
    places = [
        np.concatenate([each.runs for each in side]) + np.repeat(firsts, own)
        for side, own in zip((befores, afters), runs, strict=True)
    ]
    pulls, is_share = [-old_pulls, new_pulls], befores[0].is_share and afters[0].is_share
    if is_share:
        # As in Bonett and Price's interval (2012), one more value goes each way. So the interval of
        # a share's change is never a point.
        places += [firsts + width - 2, firsts + width - 1]
        pulls += [
            np.array([-1 / s.count for s in befores]),
            np.array([1 / s.count for s in afters]),
        ]
    used, ranks = np.unique(np.concatenate(places), return_inverse=True)
    starts = used.searchsorted(firsts)
    either = np.diff(starts, append=len(used)) - 2 * is_share
    errors = Errors.of(np.asarray(np.bincount(ranks, np.concatenate(pulls)), float), starts, either)
    errors.freedom = np.minimum(errors.freedom, runs.min(axis=0) - 1)
    rounding = LAST_BITS * np.maximum(np.abs(olds), np.abs(news))
    changes = np.where(np.abs(news - olds) > rounding, news - olds, 0.0)
    errors.error[errors.error <= rounding] = 0
    is_skewed = (errors.error > 0) & is_too_skewed(errors.skew, 1)
    if estimator.kind == "spread":
        errors.assume_skew_of_squares(np.sign(changes), either)
    with np.errstate(all="ignore"):
        ends = errors.around(changes, alpha)
    rows = np.column_stack([changes, *ends, errors.error, errors.skew, errors.freedom]).tolist()
    found = []
    for sides, (change, low, high, error, skew, freedom), rough in zip(
        groups, rows, is_skewed.tolist(), strict=True
    ):
        found.append(result := Change(change, sign=(change > 0) - (change < 0)))
        if min(len(side.runs) for side in sides) < 2:
            continue
        result.low, result.high, result.sd = low, high, error * math.sqrt(width - 2)
        result.rough = ROUGH_REASONS[SKEWED if rough else SOUND]
        if estimator.kind == "spread" and error and not rough:
            result.rough = max(spread_roughness(s, squared_deviations(s)[0]) for s in sides)
        if change:
            result.p = t_test(
                abs(change) / error if error else math.inf, -result.sign * skew / 6, freedom
            )
    return found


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
    elif _has_statistic(estimator, [sample]):
        values, own = _with_pulls(estimator, [sample])
        value, pulls = values.item(), sample.for_all_runs(own)
    is_present = sample.finished & math.isfinite(value)
    if not is_present.any():
        return Values(np.zeros(len(sample)), is_present)
    offsets = (pulls - pulls[is_present].mean()) * (np.count_nonzero(is_present) - 1)
    return Values(np.where(is_present, value + offsets, 0), is_present)


def _with_pulls(estimator: Estimator, samples: Sequence[PooledValues]) -> tuple[Floats, Floats]:
    """Return each sample's mean or spread, and the pulls of all their runs, one after another."""
    if estimator.kind == "mean":
        means = Ratios(samples)
        return means.value, means.pulls
    squares, units = zip(*map(squared_deviations, samples), strict=True)
    variances = Ratios(squares)
    whole, scales = (np.repeat(each, variances.runs) for each in (variances.value, units))
    without_each = np.sqrt(np.maximum(whole - variances.pulls, 0))
    return np.sqrt(variances.value) * units, (np.sqrt(whole) - without_each) * scales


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
