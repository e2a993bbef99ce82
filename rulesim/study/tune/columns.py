"""How a search reads one measure from the runs of a setting.

The runs come as a matrix of floats, with a row for each seed and a column for each measure, in
which a missing value is NaN. The measure's `Estimator` does the statistics.
"""

import math
from dataclasses import dataclass

import numpy as np

from rulesim.runtime.blocks import Floats
from rulesim.study.stats.changes import change_in
from rulesim.study.stats.estimates import ALPHA, Estimator, values_of

# A change is corrected for skew if it allows for this many looks.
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

    def value(self, runs: Floats) -> float:
        """Return the statistic, or NaN if too many of the runs have no value or never arrive.

        A quantile that is `never` is extrapolated from the share that arrives, to give it a slope.
        """
        values = self._present(runs)
        if not len(values) or (2 * len(values) < len(runs) and not self.allows_missing):
            return math.nan
        value, arrived = self.estimator.value(values) or 0.0, values[np.isfinite(values)]
        if value == math.inf and self.estimator.kind == "quantile" and len(arrived):
            return float(arrived.max()) * max(self.estimator.level * len(values) / len(arrived), 1)
        return value if math.isfinite(value) else math.nan

    def error(self, runs: Floats) -> float:
        """Return the standard error of the statistic."""
        values = self._present(runs)
        latest = values.max(initial=-math.inf, where=np.isfinite(values))
        return self.estimator.standard_error(np.minimum(values, latest), self.is_share)

    def is_better(self, runs: Floats, other: Floats, sign: int) -> bool:
        """Return whether other runs, of the same seeds, are shown to go further by this sign."""
        old, new = (values_of(each[:, self.column], self.is_share) for each in (runs, other))
        change = change_in(self.estimator, old, new, _CORRECTED_FOR_SKEW)
        if change.change is None or len(runs) < 2:
            # What is `never`, or has no value, has no interval either.
            was, now = (sign * self.value(each) for each in (runs, other))
            return now > was or (math.isnan(was) and not math.isnan(now))
        return change.sign == sign and (change.p or 0) <= 2 * ALPHA

    def _present(self, runs: Floats) -> Floats:
        values = runs[:, self.column]
        return np.asarray(values[~np.isnan(values)])
