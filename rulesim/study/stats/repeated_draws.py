"""Widens an interval whose seeds outnumber the rows of the draws.

The rows are themselves a sample of what the params may be. Seeds that repeat a row take out the
noise of its runs, but tell no more of the params. So the part of the variance that lies between
rows is divided by the number of rows, not of seeds: the design effect of a cluster sample.
"""

import math
from collections.abc import Sequence

import numpy as np

from rulesim.runtime.blocks import Floats, Values
from rulesim.study.stats.changes import Change, change_in, t_test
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
_FEW_ROWS = 10


def widen_estimate(
    found: Estimate, statistic: Estimator, sample: Sample, rows: int, looks: int = 1
) -> bool:
    """Widen an estimate whose seeds took `rows` rows in turn. Return whether it needs more rows."""
    if not 1 < rows < len(sample) or found.value is None:
        return False
    factor = _factor(pulls := _pulls(statistic, sample), rows)
    if isinstance(sample, Values) and not statistic.is_unbounded(found.is_share):
        # The interval of a share or a quantile is that of a smaller sample with the same shape.
        lacks_rows = _rests_on_few(pulls, rows)
        shrinking = len(sample) / rows if lacks_rows else min(factor**2, len(sample) / rows)
        count = math.ceil(len(ordered := np.sort(sample.present)) / shrinking)
        thinned = ordered[((np.arange(count) + 0.5) * len(ordered) / count).astype(int)]
        wider = statistic.estimate(Values(thinned, np.ones(count, bool)), looks)
        _join(found, wider)
        found.rough = ROUGH_REASONS[FEW_DRAWS] if rows < FEW_SEEDS else found.rough or wider.rough
        return lacks_rows or factor >= _HOPELESS_FACTOR
    _widen(found, found.value, factor, rows)
    if found.is_share and found.low is not None and found.high is not None:
        found.low, found.high = max(found.low, 0.0), min(found.high, 1.0)
    return factor >= _HOPELESS_FACTOR


def widen_change(
    found: Change, statistic: Estimator, sides: Sequence[Sample], rows: int, looks: int = 1
) -> bool:
    """Widen a change as `widen_estimate` does an estimate, and raise its p-value to match."""
    before, after = sides
    if not 1 < rows < len(before) or found.change is None or found.low == found.high:
        return False
    pulls = [_pulls(statistic, each) for each in sides]
    factor = _factor(pulls[1] - pulls[0], rows)
    _widen(found, found.change, factor, rows)
    if factor > 1 and found.sd:
        found.sd *= factor
        score = abs(found.change) / found.sd * math.sqrt(len(before))
        found.p = max(found.p or 0, t_test(score, 0, len(before) - 1))
    if isinstance(before, Values) and isinstance(after, Values):
        is_tail = not statistic.is_unbounded(before.held.dtype == bool)
        if is_tail and all(_rests_on_few(each, rows) for each in pulls):
            once = (Values(each.held[:rows], each.is_present[:rows]) for each in (before, after))
            _join(found, wider := change_in(statistic, next(once), next(once), looks))
            found.p = wider.p and max(found.p or 0, wider.p)
            return True
    return factor >= _HOPELESS_FACTOR


def _rests_on_few(pulls: Floats, rows: int) -> bool:
    """Return whether few rows have runs on the rarer side of a quantile, or of a share.

    Rows that the table happens to lack could then matter, which no variance among its own can show.
    """
    sides = (np.unique(np.flatnonzero(each) % rows) for each in (pulls > 0, pulls < 0))
    return min(map(len, sides)) < min(_FEW_ROWS, rows)


def _join(found: Estimate | Change, other: Estimate | Change) -> None:
    """Stretch an interval to hold another. An end that either lacks is not known."""
    found.low = None if found.low is None or other.low is None else min(found.low, other.low)
    found.high = None if found.high is None or other.high is None else max(found.high, other.high)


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
