"""Reads one measure from a setting's runs, for a search. Its `Estimator` does the statistics."""

import math
from dataclasses import dataclass

import numpy as np

from rulesim.runtime.blocks import Floats
from rulesim.study.stats.changes import Change, change_in
from rulesim.study.stats.estimates import ALPHA, MEAN, Estimate, Estimator, values_of
from rulesim.study.stats.pooled_changes import pooled_changes, pseudo_values
from rulesim.study.stats.pooled_estimates import pooled_estimates
from rulesim.study.tune.runs import Runs

# A setting is judged on enough seeds for about this many of them to have each pooled group.
_SEEDS_WITH_A_GROUP, _LEAST_SEEDS_CAP = 12, 2000
# Passing this many interim checks to `change_in` makes it correct for skew.
_CORRECTED_FOR_SKEW = 2


@dataclass
class MeasureColumn:
    """One column of the runs, with the estimator that turns it into a number to search on."""

    column: int
    estimator: Estimator
    is_share: bool
    # Whether most runs may lack a value. Unless a target limits that, it must be false, or a
    # setting could look good by having no value in the runs that go badly.
    allows_missing: bool = False
    # For a share: how near an end of its target comes to 0 or 1.
    rarity: float = 0.5

    @property
    def least_seeds(self) -> int:
        """The fewest seeds worth judging a setting on: enough to expect one in the tail."""
        if self.estimator.kind == "spread":
            return 8
        level = self.estimator.level
        tail = min(level, 1 - level) if self.estimator.kind == "quantile" else self.rarity
        return min(math.ceil(1 / tail), 200)

    @property
    def limits(self) -> tuple[float, float]:
        """The least and the greatest value that the statistic can have."""
        if self.is_share:
            return 0.0, 1.0
        return (0.0 if self.estimator.kind == "spread" else -math.inf), math.inf

    def value(self, runs: Runs) -> float:
        """Return the statistic, or NaN if too many of the runs have no value or are `never`.

        A quantile that is `never` is extrapolated from the share of finite values, to give it a
        slope.
        """
        values = self._present(runs)
        if not len(values) or self._lacks_values(len(values), len(runs)):
            return math.nan
        value, arrived = self.estimator.value(values) or 0.0, values[np.isfinite(values)]
        if value == math.inf and self.estimator.kind == "quantile" and len(arrived):
            return float(arrived.max()) * max(self.estimator.level * len(values) / len(arrived), 1)
        return value if math.isfinite(value) else math.nan

    def error(self, runs: Runs) -> float:
        """Return the standard error of the statistic."""
        values = self._present(runs)
        latest = values.max(initial=-math.inf, where=np.isfinite(values))
        return self.estimator.standard_error(np.minimum(values, latest), self.is_share)

    def is_better(self, runs: Runs, other: Runs, sign: int) -> bool:
        """Return whether `other`, on the same seeds, is significantly higher (1) or lower (-1)."""
        change = self._change(runs, other)
        if change.change is None or len(runs) < 2:
            # What is `never`, or has no value, has no interval either.
            was, now = (sign * self.value(each) for each in (runs, other))
            return now > was or (math.isnan(was) and not math.isnan(now))
        return change.sign == sign and (change.p or 0) <= 2 * ALPHA

    def estimate(self, runs: Runs) -> Estimate:
        """Return the statistic with its interval."""
        return self.estimator.estimate(values_of(runs.numbers[:, self.column], self.is_share))

    def _lacks_values(self, values: int, runs: int) -> bool:
        return 2 * values < runs and not self.allows_missing

    def _change(self, *sides: Runs) -> Change:
        old, new = (values_of(each.numbers[:, self.column], self.is_share) for each in sides)
        return change_in(self.estimator, old, new, _CORRECTED_FOR_SKEW)

    def _present(self, runs: Runs) -> Floats:
        values = runs.numbers[:, self.column]
        return np.asarray(values[~np.isnan(values)])


@dataclass
class PooledColumn(MeasureColumn):
    """A column whose statistic is of all the values that the runs give to one pooled group."""

    # The share of the runs that give it any values, and how many a run gives on average.
    presence: float = 1.0
    values_per_run: float = 1.0

    @property
    def least_seeds(self) -> int:
        for_tail = super().least_seeds / max(self.values_per_run, 1 / _LEAST_SEEDS_CAP)
        for_group = _SEEDS_WITH_A_GROUP / max(self.presence, 1 / _LEAST_SEEDS_CAP)
        return min(
            math.ceil(max(for_tail, for_group if self.presence < 1 else 2)), _LEAST_SEEDS_CAP
        )

    def value(self, runs: Runs) -> float:
        if self.estimator != MEAN:
            return super().value(runs)
        means, counts = self._means_and_counts(runs)
        if not (len(means) and np.isfinite(means).all()):
            return math.nan
        return float(means[0] + (means - means[0]) @ counts / counts.sum())

    def error(self, runs: Runs) -> float:
        if self.estimator != MEAN:
            pseudo = pseudo_values(self.estimator, runs.pooled(self.column, False)).present
            return MEAN.standard_error(pseudo, False) or super().error(runs)
        means, counts = self._means_and_counts(runs)
        if len(means) < 2:
            return 0.0
        if self.is_share and means.min() == means.max() and means[0] in (0, 1):
            return MEAN.standard_error(means, is_share=True)
        return MEAN.standard_error((means - self.value(runs)) * counts / counts.mean(), False)

    def estimate(self, runs: Runs) -> Estimate:
        return pooled_estimates(self.estimator, [runs.pooled(self.column, self.is_share)])[0]

    def _lacks_values(self, values: int, runs: int) -> bool:
        return False

    def _means_and_counts(self, runs: Runs) -> tuple[Floats, Floats]:
        counts = runs.counts[self.column]
        return runs.numbers[counts > 0, self.column], counts[counts > 0].astype(float)

    def _change(self, *sides: Runs) -> Change:
        old, new = (each.pooled(self.column, self.is_share) for each in sides)
        return pooled_changes(self.estimator, [(old, new)], _CORRECTED_FOR_SKEW)[0]

    def _present(self, runs: Runs) -> Floats:
        values = runs.pooled(self.column, False).values
        assert values is not None
        return values
