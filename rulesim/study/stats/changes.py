"""Estimates how much a statistic differs between two versions that ran the same seeds.

Two samples go in, `before` and `after`, whose items are paired by seed. Either may lack a value in
any seed, and each side's statistic is that of all the values that it has. Out comes a `Change`: the
difference, its 95% interval, and the p-value of "no difference". `looks` is the number of interim
checks at which the study may stop, as for `Estimator.estimate`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rulesim.runtime.blocks import Floats, Values
from rulesim.study.stats.estimates import (
    ALPHA,
    FEW_EVENTS,
    MEAN,
    Estimator,
    is_too_skewed,
    seeds_for_quantile,
    t_intervals,
    z_for,
)
from rulesim.study.stats.intervals import quantile_intervals, share_intervals
from rulesim.study.stats.moments import (
    Numbers,
    differences,
    if_finite,
    mean_of,
    row_sds,
    row_skews,
    sd_of,
)

# Floats that are this close, relative to their size, differ only by rounding.
ROUNDING = 1e-9
# The error that a few roundings leave, relative to a float's size.
_LAST_BITS = 1e-14


@dataclass
class Change:
    """A statistic after an edit minus the same before it, with the interval of that difference."""

    change: float | None = None
    low: float | None = None
    high: float | None = None
    # The deviation of one seed: the standard error times the square root of the number of seeds.
    sd: float = 0.0
    # The two-sided p-value of "no change", at a single look.
    p: float | None = 1.0
    # Why the interval may hold the truth less often than it should, or "".
    rough: str = ""
    # How many seeds would give an interval or a verdict, where these do not.
    seeds_needed: int | None = None
    # The sign of the change, which is known even where one side is `never` and it has no size.
    sign: int = 0


def change_in(estimator: Estimator, before: Values, after: Values, looks: int = 1) -> Change:
    """Return the change in the estimator's statistic, by the method that suits it."""
    sides = before, after
    is_complete = bool(before.is_present.all() and after.is_present.all())
    is_share = estimator == MEAN and before.held.dtype == after.held.dtype == bool
    if not all(side.is_present.any() for side in sides):
        return Change()
    if is_share and is_complete:
        result = _share_change(before.held, after.held, ALPHA / looks)
    elif is_share or estimator.kind == "quantile":
        result = _joined_change(estimator, before, after, ALPHA / looks)
    elif estimator.kind == "spread":
        result = spread_change(before, after, looks)
    else:
        result = _change_of_means(before, after, looks)
    result.sign = result.sign or int(np.sign(result.change or 0))
    return result


def _change_of_means(before: Values, after: Values, looks: int) -> Change:
    """Return the change in a mean, with a t interval on what each seed adds to it.

    Where values are missing, a mean is a ratio of two sums, and those terms are the delta method's.
    """
    sides = before, after
    if any(np.isinf(side.held).any() for side in sides):
        return Change()
    if np.array_equal(before.is_present, after.is_present):
        result = mean_change(differences(before.present, after.present), looks)
        result.sd *= math.sqrt(len(before) / np.count_nonzero(before.is_present))
    else:
        old, new = (mean_of(side.present) or 0.0 for side in sides)
        fewest = min(int(np.count_nonzero(side.is_present)) for side in sides)
        if fewest < 2:
            return Change(new - old)
        with np.errstate(all="ignore"):
            terms = _pulls(after, new) - _pulls(before, old)
        result = _t_change(new - old, terms, fewest, looks)
    is_float = any(side.held.dtype.kind == "f" for side in sides)
    if is_float and result.sd <= _LAST_BITS * float(np.abs(after.held).max()):
        # Every seed moved by the same amount, and the skew of their rounding errors means nothing.
        result.rough = ""
    return result


def _pulls(sample: Values, mean: float) -> Floats:
    """Return each seed's pull on a sample's mean, scaled so that their mean varies as it does."""
    seeds, count = len(sample), int(np.count_nonzero(sample.is_present))
    scale = math.sqrt(seeds * (seeds - 1) / (count * (count - 1)))
    return np.where(sample.is_present, sample.held - mean, 0.0) * scale


def mean_change(changes: Numbers, looks: int = 1) -> Change:
    """Return the mean of the seeds' changes, with the usual t interval and its test."""
    mean = mean_of(changes)
    if mean is None or len(changes) < 2:
        return Change(mean)
    return _t_change(mean, changes, len(changes), looks)


def _t_change(mean: float, terms: Numbers, count: int, looks: int) -> Change:
    """Return a change that varies as the mean of `terms` does, and rests on `count` values."""
    sds = row_sds(terms[None])
    # Seen as `count` values, the terms have this deviation and this skew.
    share = math.sqrt(count / len(terms))
    sd, skews = sds.item() * share, row_skews(terms[None], sds) * share
    low, high = t_intervals(np.array([mean]), np.array([sd]), skews, count, looks)
    result = Change(mean, low.item(), high.item(), sds.item())
    result.rough = "strong skew" if is_too_skewed(skews, count).item() else ""
    if mean:
        score = abs(mean) / sd * math.sqrt(count) if sd else math.inf
        lean = -math.copysign(1, mean) * skews.item() / (6 * math.sqrt(count)) if looks > 1 else 0.0
        result.p = t_test(score, lean, count - 1)
    return result


def t_test(score: float, lean: float, freedom: float) -> float:
    """Return the p-value of a change that lies `score` standard errors from zero.

    Where Johnson's term, `lean` times 2t² + 1, lengthens the interval toward zero, the test must
    agree with it. So the score becomes the t at which that interval would just reach zero.
    """
    from scipy.special import stdtr

    if lean > 1e-9 and score < math.inf:
        score = (math.sqrt(1 + 8 * lean * max(score - lean, 0)) - 1) / (4 * lean)
    return 2 * float(stdtr(freedom, -score))


def _share_change(before: Numbers, after: Numbers, alpha: float) -> Change:
    """Return the change in a share, with Tango's score interval (1998) and McNemar's test.

    The interval leaves out zero exactly when the test rejects it.
    """
    count, z = len(before), z_for(alpha)
    gained, lost = int(np.count_nonzero(after > before)), int(np.count_nonzero(after < before))
    change = (gained - lost) / count

    def is_plausible(shift: float) -> bool:
        """Return whether the score test accepts `shift` as the true change."""
        b, c = (2 * count - gained + lost) * shift - gained - lost, lost * shift * (1 - shift)
        likeliest_lost = (math.sqrt(max(b * b + 8 * count * c, 0)) - b) / (4 * count)
        variance = count * (2 * likeliest_lost + shift * (1 - shift))
        return (gained - lost - count * shift) ** 2 <= z * z * variance

    low, high = (_bisect(is_plausible, change, end, 50) for end in (-1.0, 1.0))
    sd = math.sqrt(max((gained + lost) / count - change**2, 0) * count / max(count - 1, 1))
    p = math.erfc(abs(gained - lost) / math.sqrt(2 * (gained + lost))) if change else 1.0
    return Change(change, low, high, sd, p)


def _bisect(holds: Callable[[float], bool], inside: float, outside: float, steps: int) -> float:
    """Return the point nearest to `outside` at which `holds` is true, as it is at `inside`."""
    for _ in range(steps):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if holds(middle) else (inside, middle)
    return inside


def spread_change(before: Values, after: Values, looks: int = 1) -> Change:
    """Return the change in the standard deviation, with a t interval on the squared deviations.

    It assumes nothing about the tails. A shift that leaves the spread alone gives exactly zero.
    """
    olds, news = (side.present.astype(float) for side in (before, after))
    sds = sd_of(olds), sd_of(news)
    if min(len(olds), len(news)) < 2 or not math.isfinite(total := sum(sds)):
        return Change()

    def squares(side: Values, values: Floats) -> Values:
        """Return terms whose mean is the side's variance, divided by `total`."""
        shifted, terms = values - values[0], np.zeros(len(side))
        scaled = np.square((shifted - np.mean(shifted)) / total)
        terms[side.is_present] = np.nan_to_num(scaled * total * (len(values) / (len(values) - 1)))
        return Values(terms, side.is_present)

    with np.errstate(all="ignore"):
        rounding = ROUNDING * max(total, abs(olds[0]), abs(news[0]))
        is_paired = np.array_equal(before.is_present, after.is_present)
        if is_paired and abs(sds[1] - sds[0]) <= rounding and sd_of(news - olds) <= rounding:
            return Change(0.0, 0.0, 0.0)
        # The change in the variance, divided by the sum of the two deviations, is the change in the
        # deviation.
        return _change_of_means(squares(before, olds), squares(after, news), looks)


def _joined_change(estimator: Estimator, before: Values, after: Values, alpha: float) -> Change:
    """Return the change in a quantile, or in a share that some seeds lack."""
    is_quantile, level = estimator.kind == "quantile", estimator.level

    def side(sample: Values) -> Side:
        ordered = np.sort(sample.present.astype(float))

        def interval(alpha: float) -> tuple[float, float]:
            hits, count = np.array([np.count_nonzero(ordered)]), len(ordered)
            low, high = (
                quantile_intervals(ordered[None], level, alpha)
                if is_quantile
                else share_intervals(hits, count, z_for(alpha))
            )
            return low.item(), high.item()

        return Side(estimator.value(ordered) or 0.0, ordered, interval)

    old, new, is_pair = side(before), side(after), before.is_present & after.is_present
    cuts = (old.value, new.value) if is_quantile else (0, 0)
    correlation = _correlation(before.held[is_pair] > cuts[0], after.held[is_pair] > cuts[1])
    correlation *= np.count_nonzero(is_pair) / math.sqrt(len(old.ordered) * len(new.ordered))
    result = change_from_sides(old, new, correlation, len(before), alpha)
    if any(map(math.isnan, (*old.interval(alpha), *new.interval(alpha)))):
        result.seeds_needed = seeds_for_quantile(level, alpha)
    elif (
        is_quantile and min(len(old.ordered), len(new.ordered)) * min(level, 1 - level) < FEW_EVENTS
    ):
        result.rough = f"fewer than {FEW_EVENTS} seeds beyond it"
    return result


class Side(NamedTuple):
    """One version's statistic, its sorted values, and a function from alpha to its interval."""

    value: float
    ordered: Floats
    interval: Callable[[float], tuple[float, float]]


def change_from_sides(
    before: Side, after: Side, correlation: float, seeds: int, alpha: float
) -> Change:
    """Return a change whose interval joins those of its sides, by how strongly they are correlated.

    The method is Zou and Donner's (2008). The p-value is the least alpha that leaves out zero.
    """
    (old, olds, _), (new, news, _) = before, after

    def interval(alpha: float) -> tuple[float, float] | None:
        ends = old_low, old_high, new_low, new_high = (
            *before.interval(alpha),
            *after.interval(alpha),
        )
        if any(map(math.isnan, ends)):
            return None
        if any(map(math.isinf, ends)):
            # With `never`, only the gap between the two intervals tells. NaN says that it cannot.
            return new_low - old_high, new_high - old_low
        # A quantile moves in steps, and however alike the sides are, one may take a step alone.
        steps = _longest_step(olds, old_low, old_high), _longest_step(news, new_low, new_high)

        def combined(x: float, y: float) -> float:
            return max(joined_reach(x, y, correlation), min(max(steps), x + y))

        below = combined(new - new_low, old_high - old)
        above = combined(new_high - new, old - old_low)
        return new - old - below, new - old + above

    def leaves_out_zero(log_alpha: float) -> bool:
        ends = interval(math.exp(log_alpha))
        return ends is not None and (ends[0] > 0 or ends[1] < 0)

    result = Change(if_finite(new - old), sign=(new > old) - (new < old))
    if (ends := interval(alpha)) is None:
        return result
    result.low, result.high = map(if_finite, ends)
    if result.low is not None and result.high is not None:
        result.sd = (result.high - result.low) / 2 / z_for(alpha) * math.sqrt(seeds)
    if result.sign and leaves_out_zero(math.log(0.5)):
        result.p = math.exp(_bisect(leaves_out_zero, math.log(0.5), -40, 12))
    return result


def joined_reach(x: float, y: float, correlation: float) -> float:
    """Return how far a difference's interval reaches, given the reaches of its two terms."""
    return math.hypot(x - correlation * y, y * math.sqrt(max(1 - correlation**2, 0)))


def _longest_step(ordered: Floats, low: float, high: float) -> float:
    """Return the widest gap between neighbours among the sorted values from `low` to `high`."""
    inside = ordered[np.searchsorted(ordered, low) : np.searchsorted(ordered, high, "right")]
    return float(np.diff(inside).max(initial=0))


def _correlation(a: Numbers, b: Numbers) -> float:
    """Return the correlation of two arrays of bools, reduced for small counts (Newcombe, 1998)."""
    count, in_a, in_b, in_both = len(a), *(int(np.count_nonzero(each)) for each in (a, b, a & b))
    excess = count * in_both - in_a * in_b
    scale = math.sqrt(in_a * (count - in_a) * in_b * (count - in_b))
    return min(excess, max(excess - count, 0)) / scale if scale else 0.0
