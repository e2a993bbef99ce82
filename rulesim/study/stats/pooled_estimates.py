"""Estimates a statistic of all the values that a pooled metric gave, with the seed as the unit.

The values of one run are not independent, and how many there are may depend on how it went. So the
runs are the clusters of a survey. A mean is a ratio of two totals. Its error comes from each run's
*pull*: how far the ratio would move without that run (the jackknife). A share's interval is Korn
and Graubard's (1998), and a quantile's is Woodruff's (1952), both for the *effective count*: the
number of independent values that would give the same error.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rulesim.runtime.blocks import Floats, Ints
from rulesim.study.stats.estimates import (
    ALPHA,
    FEW_EVENTS,
    FEW_SEEDS,
    ROUGH_REASONS,
    SKEWED,
    SOUND,
    THIN_TAIL,
    TOO_FEW,
    Estimate,
    Estimator,
    is_too_skewed,
    seeds_for_quantile,
)
from rulesim.study.stats.intervals import Intervals
from rulesim.study.stats.moments import if_finite, scale_of, sd_of, segment_sums
from rulesim.study.stats.order_statistics import OrderStatistics
from rulesim.study.stats.pooled_values import PooledValues

# The error that a few roundings leave, relative to a float's size.
LAST_BITS = 1e-15
# The skew that a run's squared deviations are taken to have, if they show less.
_SKEW_OF_SQUARES = 6.0
_RUNS_FOR_A_SPREAD = 2000


@dataclass
class Errors:
    """The standard errors of some estimates, and how far each can itself be trusted."""

    error: Floats
    # The degrees of freedom, by Satterthwaite's rule with one for each run. They are few if a few
    # runs make up the error.
    freedom: Floats
    # The skew of the estimate's own distribution.
    skew: Floats

    @staticmethod
    def of(pulls: Floats, starts: Ints, runs: Ints) -> "Errors":
        """Return the errors, given each estimate's pulls from its start on, and its runs."""
        scales = scale_of(np.maximum.reduceat(np.abs(pulls), starts))
        pulls = pulls / np.repeat(scales, np.diff(starts, append=len(pulls)))
        squares = pulls * pulls
        second, third, fourth = (
            np.add.reduceat(squares * each, starts) for each in (1, pulls, squares)
        )
        with np.errstate(all="ignore"):
            freedom = np.fmin(runs - 1, second**2 / fourth)
            error = np.sqrt(second * (runs - 1) / runs) * scales
            return Errors(
                np.where(runs > 1, error, np.nan), freedom, np.nan_to_num(third / second**1.5)
            )

    def assume_skew_of_squares(self, signs: Floats, runs: Ints) -> None:
        """Raise the skew, toward these signs, to what squares have even where it does not show."""
        least = _SKEW_OF_SQUARES / np.sqrt(runs)
        self.skew = np.where(signs * self.skew < least, signs * least, self.skew)

    def critical(self, alpha: float) -> Floats:
        """Return the two-sided critical values of Student's t."""
        from scipy.special import stdtrit

        return np.asarray(-stdtrit(self.freedom, alpha / 2))

    def around(self, values: Floats, alpha: float) -> Intervals:
        """Return t intervals, lengthened by Johnson's term (1978) on the side of the skew."""
        t = self.critical(alpha)
        lean = self.skew * (2 * t * t + 1) / 6
        below, above = (t + np.maximum(sign * lean, 0) for sign in (-1, 1))
        return values - below * self.error, values + above * self.error


class Ratios:
    """The means of several samples, each of which has a value, with their errors."""

    def __init__(self, samples: Sequence[PooledValues]) -> None:
        self.runs = runs = np.array([len(each.runs) for each in samples])
        starts = np.cumsum(runs) - runs
        counts = np.concatenate([each.counts for each in samples], dtype=float)
        totals = np.concatenate([each.totals for each in samples], dtype=float)
        self.counts = np.add.reduceat(counts, starts)
        # The effective count if each run's values were all alike (Kish, 1965).
        self.least_effective = self.counts**2 / np.add.reduceat(counts * counts, starts)
        with np.errstate(all="ignore"):
            scales = scale_of(np.maximum.reduceat(np.abs(totals), starts))
            scaled = segment_sums(totals / np.repeat(scales, runs), starts)
            self.value = scaled / self.counts * scales
            residuals = totals - np.repeat(self.value, runs) * counts
            residuals[np.abs(residuals) <= LAST_BITS * np.abs(totals)] = 0
            # The pulls of all the samples, one after another.
            self.pulls = np.nan_to_num(residuals / (np.repeat(self.counts, runs) - counts))
        self.errors = Errors.of(self.pulls, starts, runs)

    def effective_counts(self, alpha: float) -> Floats:
        """Return the effective count of each share, reduced for the doubt about its error."""
        from scipy.special import stdtrit

        share, errors = self.value, self.errors
        with np.errstate(all="ignore"):
            counts = share * (1 - share) / errors.error**2
            doubt = (stdtrit(self.counts - 1, alpha / 2) / errors.critical(alpha)) ** 2
            # However doubtful the error, a run's values cannot do worse than to be all alike.
            counts = np.maximum(counts * doubt, np.minimum(counts, self.least_effective))
        # It takes many runs to show that the values are steadier than independent ones.
        counts = np.where(self.runs < FEW_SEEDS, np.minimum(counts, self.counts), counts)
        counts = np.where((share > 0) & (share < 1), counts, self.least_effective)
        return np.where(self.runs > 1, counts, np.nan)

    def share_intervals(self, alpha: float) -> Intervals:
        """Return Clopper and Pearson's intervals for the effective counts, lengthened for skew."""
        from scipy.special import betaincinv

        share, counts = self.value, self.effective_counts(alpha)
        with np.errstate(all="ignore"):
            hits, misses = share * counts, (1 - share) * counts
            low = np.where(hits == 0, 0.0, betaincinv(hits, misses + 1, alpha / 2))
            high = np.where(misses == 0, 1.0, 1 - betaincinv(misses, hits + 1, alpha / 2))
        is_exact = counts > 1e15
        return np.where(is_exact, share, low), np.where(is_exact, share, high)

    def roughness(self, is_share: bool) -> list[str]:
        """Return why each interval may hold the truth less often than it should, or ""."""
        is_skewed = is_too_skewed(self.errors.skew, 1) & (not is_share)
        reasons = np.select([self.runs < FEW_SEEDS, is_skewed], [TOO_FEW, SKEWED], SOUND)
        return [ROUGH_REASONS[each] for each in reasons.tolist()]


def pooled_estimates(
    estimator: Estimator, samples: Sequence[PooledValues], looks: int = 1
) -> list[Estimate]:
    """Return each sample's statistic and its 95% interval, widened to allow for `looks`."""
    found = [outline(estimator, each) for each in samples]
    known = [(estimate, each) for estimate, each in zip(found, samples, strict=True) if each.count]
    if estimator.kind == "mean":
        _add_means([pair for pair in known if not pair[0].is_never], ALPHA / looks)
    for estimate, sample in known:
        if estimator.kind == "quantile":
            _add_quantile(estimate, sample, estimator.level, ALPHA / looks)
        elif estimator.kind == "spread" and not estimate.is_never:
            _add_spread(estimate, sample, ALPHA / looks)
    return found


def outline(estimator: Estimator, sample: PooledValues) -> Estimate:
    """Return an estimate that has only its counts, and what is known of `never`."""
    runs, is_share = len(sample.runs), sample.is_share and estimator.kind == "mean"
    found = Estimate(seeds=runs, is_share=is_share, values=sample.count, silent=len(sample) - runs)
    if sample.has_never:
        found.is_never = found.is_surely_never = estimator.kind != "quantile"
        if sample.values is not None:
            arrived = sample.values[np.isfinite(sample.values)]
            found.reached = len(arrived) / sample.count
            if len(arrived) and estimator.kind == "quantile":
                found.latest = float(arrived.max())
    return found


def _add_means(pairs: Sequence[tuple[Estimate, PooledValues]], alpha: float) -> None:
    """Fill in the estimates of some samples' means. Either all are shares, or none is."""
    if not pairs:
        return
    ratios, is_share = Ratios([sample for _, sample in pairs]), pairs[0][1].is_share
    ends = ratios.share_intervals(alpha) if is_share else ratios.errors.around(ratios.value, alpha)
    numbers = zip(*(each.tolist() for each in (ratios.value, *ends)), strict=True)
    for (found, _), own, rough in zip(pairs, numbers, ratios.roughness(is_share), strict=True):
        found.value, found.low, found.high = map(if_finite, own)
        found.rough = rough if found.low is not None else ""


def squared_deviations(sample: PooledValues) -> tuple[PooledValues, float]:
    """Return a sample whose mean is the variance of this one's values, and the unit of its root."""
    assert sample.values is not None
    offsets = sample.values / 2 - sample.values[0] / 2
    unit = math.ldexp(1.0, math.frexp(np.abs(offsets).max())[1])
    offsets /= unit / 2
    squares = np.square(offsets - offsets.mean()) * (sample.count / max(sample.count - 1, 1))
    return sample.of_function(squares), unit


def _add_spread(found: Estimate, sample: PooledValues, alpha: float) -> None:
    """Fill in a standard deviation, with an interval on the logarithm of the variance."""
    if sample.count < 2:
        return
    squares, unit = squared_deviations(sample)
    ratios = Ratios([squares])
    variance, found.rough = ratios.value.item(), spread_roughness(sample, squares)
    found.value = math.sqrt(variance) * unit
    if len(sample.runs) > 1:
        errors = ratios.errors
        errors.assume_skew_of_squares(np.ones(1), ratios.runs)
        ends = (end.item() / (variance or 1) for end in errors.around(np.zeros(1), alpha))
        found.low, found.high = (found.value * math.exp(min(end / 2, 700)) for end in ends)


def spread_roughness(sample: PooledValues, squares: PooledValues) -> str:
    """Return why a spread's interval may hold the truth less often than it should, or "".

    Where runs differ, a spread hinges on the far ones. A sample that lacks those does not even look
    skewed, so it takes many runs to trust it.
    """
    ratios, runs = Ratios([squares]), len(sample.runs)
    if (reason := ratios.roughness(is_share=False)[0]) or runs >= _RUNS_FOR_A_SPREAD:
        return reason
    assert sample.values is not None
    means, whole = sample.totals / sample.counts, sd_of(sample.values)
    by_chance = math.sqrt(np.mean(1 / sample.counts))
    return ROUGH_REASONS[SKEWED if sd_of(means) > (by_chance + 0.2) * whole else SOUND]


class Quantile:
    """One quantile of a sample that has its values, from which any interval of it follows."""

    def __init__(self, sample: PooledValues, level: float) -> None:
        self.sample, self.level, self._ordered = sample, level, OrderStatistics(sample, level)
        self.value = self._ordered.quantile()
        # The shares of the values that lie up to it, and below it. They differ if there are ties.
        sides = (np.less_equal, np.less) if len(sample.runs) > 1 else ()
        shares = [sample.share(side, self.value) for side in sides]
        mixed = [each for each in shares if 0 < each.totals.sum() < each.count] or shares[:1]
        self.ratios = Ratios(mixed) if mixed else None

    def effective_count(self, alpha: float, is_high: bool | None = None) -> float:
        """Return how many independent values would place it as well. For one run, that is 0."""
        if not self.ratios:
            return 0.0
        counts, errors = self.ratios.effective_counts(alpha), self.ratios.errors
        if is_high is not None:
            t = errors.critical(alpha)
            lean = errors.skew * (2 * t * t + 1) / 6 * (-1 if is_high else 1)
            counts = counts * np.nan_to_num(t / (t + np.maximum(lean, 0)), nan=1) ** 2
        return min(counts.min(), 1e15)

    def interval(self, alpha: float) -> tuple[float, float]:
        """Return two of the values, by their ranks. An end that cannot be given is NaN."""
        from scipy.special import bdtrik

        count = self.sample.count

        def end(tail: float, is_high: bool) -> float:
            # If a few runs hold much of one tail, the error is larger than it looks on that side.
            effective = self.effective_count(alpha, is_high)
            if effective * math.log1p(-tail) > math.log(alpha / 2):
                return math.nan
            beyond = min((bdtrik(alpha / 2, effective, tail) + 0.5) / effective, tail)
            rank = max(int(beyond * count) - 1, 0)
            return self._ordered[count - 1 - rank if is_high else rank]

        return end(self.level, False), end(1 - self.level, True)

    def seeds_needed(self, alpha: float) -> int | None:
        """Return about how many seeds would give its interval both ends, if these do not."""
        wanted, effective = seeds_for_quantile(self.level, alpha), self.effective_count(alpha)
        if effective >= wanted or not effective:
            return None
        return math.ceil(len(self.sample) * wanted / max(effective, 1))

    def roughness(self, alpha: float) -> str:
        """Return why its interval may hold the truth less often than it should, or ""."""
        if len(self.sample.runs) < FEW_SEEDS:
            return ROUGH_REASONS[TOO_FEW]
        is_thin = self.effective_count(alpha) * min(self.level, 1 - self.level) < FEW_EVENTS
        return ROUGH_REASONS[THIN_TAIL if is_thin else SOUND]


def _add_quantile(found: Estimate, sample: PooledValues, level: float, alpha: float) -> None:
    """Fill in a quantile. If all of its interval is `never`, its low end is the latest value."""
    quantile = Quantile(sample, level)
    low, high = quantile.interval(alpha)
    found.value, found.low, found.high = map(if_finite, (quantile.value, low, high))
    found.is_never, found.is_surely_never = quantile.value == math.inf, low == math.inf
    found.low = found.latest if found.is_surely_never else found.low
    if math.isnan(low) or math.isnan(high):
        found.seeds_needed = quantile.seeds_needed(alpha)
    else:
        found.rough = quantile.roughness(alpha)
