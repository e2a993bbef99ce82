"""Reduces the runs of a sweep's points to their estimates, so that the runs need not be kept.

A point is one combination of the varied settings, and every point runs the same seeds. Its runs
come in as a matrix, and wait until there are enough values to make NumPy's calls worthwhile. Then
the measures' estimators work on all the waiting points at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from scipy.special import fdtrc

from rulesim.runtime.blocks import Floats
from rulesim.scenario.scenario import Scenario
from rulesim.study.stats.estimates import ALPHA, Estimate, Estimates, Estimator
from rulesim.study.stats.measures import Measure

_VALUES_PER_BATCH = 2**16


@dataclass
class Means(Estimates):
    """A sweep's estimates. Each array has a row for each point and a column for each measure."""

    # The standard deviation between a point's runs.
    sd: Floats
    # Half of the difference between the statistics of two halves of the seeds, taken alternately.
    # It varies by chance as much as `value` does, but has none of the settings' effect.
    jitter: Floats
    # For each column: its estimator, and whether it is a share.
    columns: list[tuple[Estimator, bool]]
    # How many seeds each point ran.
    seeds: int

    def estimate(self, row: int, column: int) -> Estimate:
        """Return one measure's estimate at one point, as `run` would give it."""
        estimator, is_share = self.columns[column]
        return estimator.pick(self, (row, column), self.seeds, is_share)

    @property
    def ordered(self) -> Floats:
        """The values, with infinity for those that are `never`."""
        return np.where(self.is_never, np.inf, self.value)

    def rows(self, index: Any) -> "Means":
        """Return the points that a NumPy index selects."""
        return replace(self, **{name: getattr(self, name)[index] for name in _ARRAYS})

    @staticmethod
    def joined(parts: Sequence["Means"]) -> "Means":
        """Return the points of all the parts, which must have the same measures and seeds."""
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in _ARRAYS
        }
        return replace(parts[0], **arrays)


_ARRAYS = [*(each.name for each in fields(Estimates)), "sd", "jitter"]


class Tally:
    """An accumulator that takes the runs of one point after another, and keeps their estimates."""

    def __init__(self, measures: Sequence[Measure], scenario: Scenario) -> None:
        self._columns = [(measure.statistic, measure.is_share(scenario)) for measure in measures]
        self._pending: list[Floats] = []
        self._parts: list[Means] = []
        # For each measure and seed: how far its runs lay from their points' means, in total.
        self._seed_effects: Any = 0.0

    def add(self, runs: Floats) -> None:
        """Add a point's runs: a row for each seed, a column for each measure, NaN where missing."""
        self._pending.append(runs.T)
        if len(self._pending) * runs.size >= _VALUES_PER_BATCH:
            self._reduce_pending()

    def means(self) -> Means:
        """Return the estimates of all the points so far. There must be at least one."""
        self._reduce_pending()
        self._parts = [Means.joined(self._parts)]
        return self._parts[0]

    def _reduce_pending(self) -> None:
        if not self._pending:
            return
        # The axes are points, measures and seeds.
        runs, self._pending = np.array(self._pending), []
        points, measures, seeds = runs.shape
        estimates = Estimates.unknown(points, measures)
        with np.errstate(all="ignore"):
            jitter = _plain_mean(runs[..., ::2]) / 2 - _plain_mean(runs[..., 1::2]) / 2
            for estimator, is_share in dict.fromkeys(self._columns):
                chosen = np.array([each == (estimator, is_share) for each in self._columns])
                cells = np.broadcast_to(chosen, (points, measures))
                samples = runs[cells]
                estimates.assign(cells, estimator.estimate_rows(samples, is_share))
                if estimator.kind != "mean":
                    first, second = (estimator.value_rows(samples[:, at::2]) for at in (0, 1))
                    jitter[cells] = first / 2 - second / 2
            deviations = np.where(np.isnan(runs), 0, runs - _plain_mean(runs)[..., None])
            freedom = np.where(estimates.count > 1, estimates.count - 1, np.nan)
            # `hypot` squares nothing, so neither 1e200 nor 1e-200 leaves the range of a float.
            sd = np.hypot.reduce(deviations, axis=-1) / np.sqrt(freedom)
            self._seed_effects = self._seed_effects + deviations.sum(axis=0)
        self._parts.append(
            Means(
                **vars(estimates),
                sd=sd,
                jitter=jitter,
                columns=self._columns,
                seeds=seeds,
            )
        )

    def movements(self) -> Floats:
        """Return, for each measure, the share of its variance that lies between the points.

        It is 0 where chance would explain the differences. For a mean, an analysis of variance
        decides that, in which what a seed does at every point alike does not count as noise. For
        another statistic, the intervals of some two points must not overlap.
        """
        means = self.means()
        points, seeds = len(means.value), means.seeds
        with np.errstate(all="ignore"):
            known, runs = (means.count > 0).sum(axis=0), means.count.sum(axis=0)
            unit = np.fmax.reduce(np.fmax(np.abs(means.value), means.sd))
            unit = np.ldexp(1.0, np.frexp(np.nan_to_num(unit))[1] - 1)
            deviations = (means.value - _plain_mean(means.value.T)) / unit
            between = np.nansum(means.count * deviations * deviations, axis=0)
            within = np.nansum((means.sd / unit) ** 2 * (means.count - 1), axis=0)
            # A seed's effect can be taken out only where no run lacks a value.
            is_paired = runs == points * seeds
            of_seeds = ((self._seed_effects / unit[:, None]) ** 2).sum(axis=-1) / points
            noise = np.maximum(np.where(is_paired, within - of_seeds, within), 0)
            freedom = runs - known - np.where(is_paired, seeds - 1, 0)
            p = fdtrc(known - 1, freedom, between / (known - 1) / (noise / freedom))
            # These are negated so that NaN, which means that no noise was seen, counts as clear.
            passes_test = ~(p > ALPHA / len(self._columns))
            is_apart = ~(np.fmax.reduce(means.low) <= np.fmin.reduce(means.high))
            is_mean = [estimator.kind == "mean" for estimator, _ in self._columns]
            is_clear = np.where(is_mean, passes_test, is_apart)
            shares = np.where(between > 0, np.nan_to_num(between / (between + within), nan=1), 0)
        # A measure that has a value at only some points has moved too, and ranks last.
        valued = np.isfinite(means.value).sum(axis=0)
        is_partial = (valued > 0) & (valued < points)
        return np.where(is_clear & (shares > 0), shares, np.where(is_partial, 1e-9, 0))


def _plain_mean(values: Floats) -> Floats:
    """Return the mean along the last axis, ignoring NaNs, as a centre to measure deviations from.

    Values that are all equal give exactly that value. Others may be off in the last bits.
    """
    is_known = ~np.isnan(values)
    least, most = (each.reduce(values, axis=-1, initial=np.nan) for each in (np.fmin, np.fmax))
    means = np.where(is_known, values, 0).sum(axis=-1) / is_known.sum(axis=-1)
    return np.asarray(np.where(least == most, least, means))
