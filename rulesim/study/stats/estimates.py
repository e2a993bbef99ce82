"""The estimator that every study uses: it turns the values of many seeds into one number.

A sample goes in, with one value for each seed, some of which may be missing. Out comes the
statistic, its 95% confidence interval, and whether that interval is rough, which means that it may
hold the truth less often than it should. A sweep estimates many samples in one call, by the same
code, so the same runs give the same answer in every command.

A share is the mean of bools, and a spread is a standard deviation. A look is an interim check, at
which a study judges its seeds so far and may stop; several looks need wider intervals. A value
of infinity stands for `never`: a quantile counts it as later than all, and there is then no mean.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any, Literal

import numpy as np
import numpy.typing as npt

from rulesim.runtime.blocks import Floats, Ints, Values
from rulesim.study.stats import intervals
from rulesim.study.stats.moments import (
    Numbers,
    row_means,
    row_quantiles,
    row_sds,
    row_skews,
    row_z_scores,
)

# The chance that an interval misses the truth, or that a test raises a false alarm.
ALPHA = 0.05
# An interval is rough if it rests on fewer seeds than this, or on fewer seeds that stand out.
FEW_SEEDS = 30
FEW_EVENTS = 10
# An outcome that n seeds never showed has a chance below 3/n, at 95%. This many make that 1%.
_SEEDS_FOR_CONSTANT = 301
# A t interval is rough unless it has more than this many seeds for each unit of squared skew.
# Cochran's rule (Sampling Techniques, 1977) asks for 25, by the skew of the population. A sample
# understates that skew, above all when it lacks the large values and its interval misses. With 25,
# the mean of 128 exponential values is missed without a warning in 5.6% of samples; with 50, in 3%.
SEEDS_PER_SQUARED_SKEW = 50

# From this many samples on, it pays to estimate them as the rows of one matrix.
_MANY_SAMPLES = 32

# Why an interval may be rough. `Estimates.roughness` holds indexes into this.
ROUGH_REASONS = (
    "",
    f"fewer than {FEW_SEEDS} seeds",
    "the same value in every seed",
    "strong skew",
    "few seeds that go the other way",
    "few seeds beyond it",
    f"fewer than {FEW_SEEDS} draws",
)
SOUND, TOO_FEW, CONSTANT, SKEWED, LOPSIDED, THIN_TAIL, FEW_DRAWS = range(len(ROUGH_REASONS))
Roughness = npt.NDArray[np.uint8]
# How many of an interval's high end, its value and its low end are `never`, in that order.
_VALUE_IS_NEVER, _ALL_ARE_NEVER = 2, 3


@dataclass
class Estimate:
    """A statistic of the seeds that have a value, and its interval. What is not known is None."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    # How many seeds have a value, and how many have none.
    seeds: int = 0
    missing: int = 0
    # Whether it is shown as a percentage.
    is_share: bool = False
    # Why the interval may hold the truth less often than it should, or "".
    rough: str = ""
    # For a quantile whose interval lacks an end: how many values would give it both.
    seeds_needed: int | None = None
    # For a metric with `never`: the share of its values that are not, and the latest of those.
    reached: float | None = None
    latest: float | None = None
    # Whether the statistic is `never`, and whether its whole interval is. `value` is then None, and
    # in the second case a quantile's `low` is `latest`.
    is_never: bool = False
    is_surely_never: bool = False
    # For a pooled metric: how many values it rests on, and how many seeds gave it none. Those seeds
    # are not `missing`, since nothing is amiss with them.
    values: int | None = None
    silent: int = 0
    # The unit that it is shown in, or "".
    unit: str = ""

    @property
    def runs(self) -> int:
        """How many seeds ran, with a value or without."""
        return self.seeds + self.missing + self.silent

    @property
    def shown_in(self) -> str:
        """The unit to show it in, which for a share is `%`."""
        return "%" if self.is_share else self.unit

    def json(self) -> dict[str, Any]:
        """Return its keys in a JSON report, where `seeds` includes those with no value."""
        return {
            "value": self.value,
            "low": self.low,
            "high": self.high,
            "seeds": self.runs,
            "missing": self.missing,
            "rough": self.rough or None,
            "seeds_needed": self.seeds_needed,
            "reached": self.reached,
        } | ({} if self.values is None else {"values": self.values})


@dataclass
class Estimates:
    """Many estimates, as arrays of one shape. A number that is not known is NaN."""

    # How many seeds have a value.
    count: npt.NDArray[np.int32]
    value: Floats
    low: Floats
    high: Floats
    # Indexes into `ROUGH_REASONS`.
    roughness: Roughness
    # As in `Estimate`; and how many of `high`, `value` and `low` are `never`.
    reached: Floats
    latest: Floats
    nevers: npt.NDArray[np.uint8]

    @staticmethod
    def unknown(*shape: int) -> "Estimates":
        """Return the estimates of samples that have no values."""
        value, low, high, reached, latest = (np.full(shape, np.nan) for _ in range(5))
        count, roughness, nevers = (np.zeros(shape, each) for each in ("i4", "u1", "u1"))
        return Estimates(count, value, low, high, roughness, reached, latest, nevers)

    @property
    def is_never(self) -> npt.NDArray[np.bool_]:
        return self.nevers >= _VALUE_IS_NEVER

    def assign(self, index: Any, source: "Estimates") -> None:
        """Copy `source` into the places that a NumPy index selects."""
        for name, array in vars(source).items():
            getattr(self, name)[index] = array

    def put(self, index: tuple[int, ...], found: Estimate) -> None:
        """Write one estimate, all but its count."""
        for name in ("value", "low", "high", "reached", "latest"):
            number = getattr(found, name)
            getattr(self, name)[index] = np.nan if number is None else number
        self.roughness[index] = ROUGH_REASONS.index(found.rough)
        self.nevers[index] = (
            _ALL_ARE_NEVER if found.is_surely_never else _VALUE_IS_NEVER * found.is_never
        )

    def make_exact(self) -> None:
        """Narrow each interval to its value, as `Estimator.exactly` does for one."""
        self.low, self.high = np.where(self.is_never, self.latest, self.value), self.value.copy()
        self.nevers[:], self.roughness[:] = self.is_never * _ALL_ARE_NEVER, SOUND

    def rough(self, *index: int) -> str:
        """Return why the interval at that index is rough, or "" if it is not."""
        return ROUGH_REASONS[int(self.roughness[index])]


@dataclass(frozen=True)
class Estimator:
    """A statistic over seeds, with the means to compute its value, interval and standard error."""

    kind: Literal["mean", "quantile", "spread"] = "mean"
    # Which quantile, from 0 to 1. The other kinds ignore it.
    level: float = 0.5

    def value(self, values: Numbers) -> float | None:
        """Return the statistic of values that are all present: None if too few, inf for `never`."""
        if len(values) < self._least_count:
            return None
        return float(self._values(values[None])[0])

    def value_rows(self, rows: Floats) -> Floats:
        """Return the statistic of each row, or NaN. In `rows`, a missing value is NaN."""
        values = np.full(len(rows), np.nan)
        for chosen, complete in _grouped_by_count(rows):
            if complete.shape[1] >= self._least_count:
                values[chosen] = self._values(complete)
        return values

    def estimate(self, sample: Values, looks: int = 1) -> Estimate:
        """Return the statistic with its 95% interval, which is widened to allow for `looks`."""
        is_share = self.kind == "mean" and sample.held.dtype == bool
        estimates = self._estimates(sample.present[None], looks)
        return self.pick(estimates, (0,), len(sample), is_share, looks)

    def estimate_each(self, samples: Sequence[Values], looks: int = 1) -> list[Estimate]:
        """Return what `estimate` would for each of some samples of one metric and the same runs."""
        if len(samples) < _MANY_SAMPLES:
            return [self.estimate(each, looks) for each in samples]
        is_share, seeds = self.kind == "mean" and samples[0].held.dtype == bool, len(samples[0])
        found = self.estimate_rows(Values.matrix(samples), is_share, looks)
        return [self.pick(found, (row,), seeds, is_share, looks) for row in range(len(samples))]

    def exactly(self, found: Estimate) -> Estimate:
        """Return an estimate as it stands if every seed is known to give the same run."""
        is_one_value = found.seeds == 1 and found.values in (None, 1) and not found.is_never
        value = 0.0 if self.kind == "spread" and is_one_value else found.value
        exact = replace(found, value=value, low=value, high=value, rough="", seeds_needed=None)
        if found.is_never:
            exact.low, exact.is_surely_never = found.latest, True
        return exact

    def outline(self, sample: Values) -> Estimate:
        """Return what `estimate` would, but without an interval where that would take time."""
        present = sample.present
        if np.isinf(present).any():
            return self.estimate(sample)
        is_share = self.kind == "mean" and sample.held.dtype == bool
        value, count = self.value(present), len(present)
        return Estimate(value, None, None, count, len(sample) - count, is_share)

    def is_unbounded(self, is_share: bool) -> bool:
        """Return whether one rare run can move it by any amount. A share or a quantile is safe."""
        return self.kind != "quantile" and not is_share

    def estimate_rows(self, rows: Floats, is_share: bool, looks: int = 1) -> Estimates:
        """Return what `estimate` would for each row. A missing value is NaN."""
        estimates = Estimates.unknown(len(rows))
        for chosen, complete in _grouped_by_count(rows):
            estimates.assign(
                chosen, self._estimates(complete != 0 if is_share else complete, looks)
            )
        return estimates

    def pick(
        self,
        estimates: Estimates,
        index: tuple[int, ...],
        seeds: int,
        is_share: bool,
        looks: int = 1,
    ) -> Estimate:
        """Return one item of this estimator's `estimates`, whose samples had `seeds` seeds."""
        count = int(estimates.count[index])
        arrays = estimates.value, estimates.low, estimates.high, estimates.reached, estimates.latest
        value, low, high, reached, latest = (
            None if math.isnan(each[index]) else float(each[index]) for each in arrays
        )
        picked = Estimate(value, low, high, count, seeds - count, is_share, estimates.rough(*index))
        picked.reached, picked.latest = reached, latest
        picked.is_never = bool(estimates.nevers[index] >= _VALUE_IS_NEVER)
        picked.is_surely_never = bool(estimates.nevers[index] == _ALL_ARE_NEVER)
        if self.kind == "quantile" and count < (n := seeds_for_quantile(self.level, ALPHA / looks)):
            picked.seeds_needed = n
        return picked

    def standard_error(self, values: Floats, is_share: bool) -> float:
        """Return the approximate standard error of the statistic, or 0 for under two values.

        A search steers by this, because it is finite even for a handful of seeds. Nothing that is
        reported rests on it.
        """
        if (count := len(values)) < 2:
            return 0.0
        if is_share:
            # Laplace's rule of succession: there may be noise even if all the seeds go one way.
            share = (values.sum() + 1) / (count + 2)
            return math.sqrt(share * (1 - share) / count)
        if self.kind == "quantile":
            # The quantiles that lie two standard errors of rank to either side are four apart.
            reach = 2 * math.sqrt(self.level * (1 - self.level) / count)
            low, high = np.quantile(values, np.clip([self.level - reach, self.level + reach], 0, 1))
            return float(high - low) / 4
        sd = float((values - values[0]).std(ddof=1))
        return sd / math.sqrt(count if self.kind == "mean" else 2 * (count - 1))

    @property
    def _least_count(self) -> int:
        """The fewest values that have this statistic."""
        return 2 if self.kind == "spread" else 1

    def _values(self, rows: Numbers) -> Floats:
        """Return the statistic of each row. No value is missing, and there are enough."""
        if self.kind == "mean":
            return row_means(rows)
        if self.kind == "spread":
            return row_sds(rows)
        return row_quantiles(rows, self.level)

    def _estimates(self, rows: Numbers, looks: int) -> Estimates:
        """Return the estimate of each row. No value is missing, and bools make a share."""
        count, alpha = rows.shape[1], ALPHA / looks
        result = Estimates.unknown(len(rows))
        result.count[:] = count
        if count < self._least_count:
            return result
        result.value = self._values(rows)
        with np.errstate(all="ignore"):
            if self.kind == "quantile":
                ordered = np.sort(rows.astype(float, copy=False))
                result.low, result.high = intervals.quantile_intervals(ordered, self.level, alpha)
            elif self.kind == "spread":
                scores, z = row_z_scores(rows, result.value), z_for(alpha)
                result.low, result.high = intervals.spread_intervals(result.value, scores, z)
                # A variance is the mean of the squared deviations, so those decide its roughness.
                squares = np.square(scores)
                result.roughness = _roughness(squares, row_skews(squares, row_sds(squares)))
            elif rows.dtype == bool:
                hits = np.count_nonzero(rows, axis=1)
                result.low, result.high = intervals.share_intervals(hits, count, z_for(alpha))
                minority = np.minimum(hits, count - hits)
                result.roughness[(minority > 0) & (minority < FEW_EVENTS / 2)] = LOPSIDED
            elif count > 1:
                sds = row_sds(rows)
                skews = row_skews(rows, sds)
                result.low, result.high = t_intervals(result.value, sds, skews, count, looks)
                result.roughness = _roughness(rows, skews)
        if (is_never := np.isinf(rows)).any():
            self._allow_for_never(result, rows, is_never)
        return result

    def _allow_for_never(
        self, result: Estimates, rows: Numbers, is_never: npt.NDArray[np.bool_]
    ) -> None:
        """Note in the estimates how many values are `never`, and blank the numbers that are."""
        has_never = np.asarray(is_never.any(axis=1))
        result.reached[has_never] = np.mean(~is_never, axis=1)[has_never]
        result.roughness[has_never] = SOUND
        for rank, numbers in enumerate((result.high, result.value, result.low), 1):
            is_blank = np.isinf(numbers) & has_never if self.kind == "quantile" else has_never
            numbers[is_blank], result.nevers[is_blank] = np.nan, rank
        if self.kind == "quantile":
            latest = np.fmax.reduce(np.where(is_never, np.nan, rows), axis=1)
            result.latest[has_never] = latest[has_never]
            result.low = np.where(result.nevers == _ALL_ARE_NEVER, latest, result.low)


MEAN = Estimator()


def values_of(column: Floats, is_bool: bool) -> Values:
    """Return the sample that an array of floats stands for, in which a missing value is NaN."""
    is_present = ~np.isnan(column)
    return Values(np.where(is_present, column, 0).astype(bool if is_bool else float), is_present)


def _grouped_by_count(rows: Floats) -> Iterator[tuple[Ints, Floats]]:
    """Yield the indexes of the rows that have equally many values, and those rows without NaNs."""
    is_present = ~np.isnan(rows)
    counts = np.count_nonzero(is_present, axis=1)
    for count in np.unique(counts).tolist():
        chosen = np.flatnonzero(counts == count)
        yield chosen, rows[chosen][is_present[chosen]].reshape(len(chosen), count)


def _roughness(rows: Numbers, skews: Floats) -> Roughness:
    """Return why a t interval for the mean of each row would be rough."""
    count = rows.shape[1]
    if count < FEW_SEEDS:
        return np.full(len(rows), TOO_FEW, np.uint8)
    roughness = np.where(is_too_skewed(skews, count), SKEWED, SOUND).astype(np.uint8)
    if count < _SEEDS_FOR_CONSTANT:
        roughness[(rows == rows[:, :1]).all(axis=1)] = CONSTANT
    return roughness


def is_too_skewed(skews: Floats, count: int) -> npt.NDArray[np.bool_]:
    """Return, for each skew, whether `count` values are too few for a t interval to be trusted."""
    return count <= SEEDS_PER_SQUARED_SKEW * skews * skews


def t_intervals(
    means: Floats, sds: Floats, skews: Floats, count: int, looks: int
) -> intervals.Intervals:
    """Return the 95% intervals of means of `count` values each, widened to allow for `looks`.

    Several looks push the ends far into the tails, where skew misleads Student's t the most. So
    the intervals are corrected for skew only then.
    """
    corrected = skews if looks > 1 else np.zeros_like(skews)
    with np.errstate(all="ignore"):
        return intervals.mean_intervals(means, sds, corrected, count, t_for(ALPHA / looks, count))


def z_for(alpha: float) -> float:
    """Return the two-sided critical value of the normal distribution: 1.96 for 0.05."""
    return -NormalDist().inv_cdf(alpha / 2)


def t_for(alpha: float, count: int) -> float:
    """Return the two-sided critical value of Student's t, for a sample of `count` values."""
    from scipy.special import stdtrit

    return -float(stdtrit(count - 1, alpha / 2))


def seeds_for_quantile(level: float, alpha: float) -> int:
    """Return the fewest values for which a quantile's interval has both of its ends."""
    return math.ceil(math.log(alpha / 2) / math.log1p(-min(level, 1 - level)))
