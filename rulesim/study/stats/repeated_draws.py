"""Widens an interval whose seeds outnumber the rows of the draws.

The rows are themselves a sample of what the params may be. Seeds that repeat a row take out the
noise of its runs, but tell no more of the params. So the part of the variance that lies between
rows is divided by the number of rows, not of seeds: the design effect of a cluster sample.
"""

import math
from collections.abc import Sequence

import numpy as np

from rulesim.runtime.blocks import Floats, Values
from rulesim.study.stats.changes import Change
from rulesim.study.stats.estimates import (
    ALPHA,
    FEW_DRAWS,
    FEW_SEEDS,
    MEAN,
    ROUGH_REASONS,
    Estimate,
    Estimator,
    t_for,
    z_for,
)
from rulesim.study.stats.measures import Sample
from rulesim.study.stats.pooled_changes import pseudo_values

# From this factor on, nearly all of the error is that of the draws, so more seeds would not help.
_HOPELESS_FACTOR = 3
# Below 30 rows, an interval is rough if it is widened by this factor.
_ROUGH_FACTOR = 1.5


def widen_estimate(found: Estimate, statistic: Estimator, sample: Sample, rows: int) -> bool:
    """Widen an estimate whose seeds took `rows` rows in turn. Return whether it needs more rows."""
    if not 1 < rows < len(sample) or found.value is None:
        return False
    factor = _factor(_pulls(statistic, sample), rows)
    _widen(found, found.value, factor, rows)
    if found.is_share and found.low is not None and found.high is not None:
        found.low, found.high = max(found.low, 0.0), min(found.high, 1.0)
    return factor >= _HOPELESS_FACTOR


def widen_change(found: Change, statistic: Estimator, sides: Sequence[Sample], rows: int) -> bool:
    """Widen a change as `widen_estimate` does an estimate, and raise its p-value to match."""
    before, after = sides
    if not 1 < rows < len(before) or found.change is None or found.low == found.high:
        return False
    factor = _factor(_pulls(statistic, after) - _pulls(statistic, before), rows)
    _widen(found, found.change, factor, rows)
    if factor > 1 and found.sd:
        found.sd *= factor
        score = abs(found.change) / found.sd * math.sqrt(len(before))
        found.p = max(found.p or 0, math.erfc(score / math.sqrt(2)))
    return factor >= _HOPELESS_FACTOR


def _widen(found: Estimate | Change, centre: float, factor: float, rows: int) -> None:
    if factor > 1:
        ends = found.low, found.high
        found.low, found.high = (e if e is None else centre + (e - centre) * factor for e in ends)
    if factor >= _ROUGH_FACTOR and rows < FEW_SEEDS:
        found.rough = ROUGH_REASONS[FEW_DRAWS]


def _pulls(statistic: Estimator, sample: Sample) -> Floats:
    """Return how far each seed pulls the statistic, up to a factor that is the same for all."""
    if not isinstance(sample, Values):
        statistic, sample = MEAN, pseudo_values(statistic, sample)
    values, pulls = sample.present.astype(float), np.zeros(len(sample))
    if len(values):
        with np.errstate(all="ignore"):
            if statistic.kind == "quantile":
                values = 1.0 * (values > (statistic.value(values) or 0))
            elif statistic.kind == "spread":
                values = np.square(values - values.mean()) / (values.std() or 1)
            pulls[sample.is_present] = values - values.mean()
    return pulls


def _factor(pulls: Floats, rows: int) -> float:
    """Return how many times wider an interval must be, by an analysis of variance."""
    if not 0 < (largest := float(np.abs(pulls).max())) < math.inf:
        return 1.0
    seeds, pulls = len(pulls), pulls / largest
    row_of = np.arange(seeds) % rows
    counts = np.bincount(row_of)
    means = np.bincount(row_of, pulls) / counts
    within = np.square(pulls - means[row_of]).sum() / (seeds - rows)
    between = counts @ np.square(means - pulls.mean()) / (rows - 1)
    size = counts @ counts / seeds
    of_rows = max(between - within, 0) * (rows - 1) / (seeds - size)
    # That variance is known only from `rows` values.
    allowance = (t_for(ALPHA, rows) / z_for(ALPHA)) ** 2
    return math.sqrt(1 + allowance * of_rows * (size - 1) / (pulls.var(ddof=1) or 1))
