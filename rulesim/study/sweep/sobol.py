"""Computes Sobol's indices: how much of a metric's variance is due to each varied param.

A param's first-order index is the share that it causes alone, and its total index adds what it
causes together with others. The input is the estimates of a `sweep --sobol`, whose points are in
Saltelli's order: a block A of samples, a block B, and for each param a block AB, which is A with
that param taken from B.
"""

from dataclasses import dataclass

import numpy as np

from rulesim.runtime.blocks import Floats
from rulesim.study.stats.estimates import ALPHA
from rulesim.study.sweep.means import Means

_RESAMPLES, _LEAST_SAMPLES = 300, 4


@dataclass
class Index:
    """One param's first-order and total indices, each with its 95% interval."""

    param: str
    first: float
    first_low: float
    first_high: float
    total: float
    total_low: float
    total_high: float


@dataclass
class Indices:
    """The indices of all the params, for one measure."""

    # The largest total comes first. The list is empty where nothing varies beyond chance.
    params: list[Index]
    # The share of a single run's variance that is due to randomness. It is None if unknown, as it
    # is with one seed, or for a statistic other than the mean.
    chance: float | None
    # Whether too many points have no value for any index to be estimated.
    lacks_values: bool = False


def _variances(blocks: Floats) -> tuple[Floats, float]:
    """Return the variances due to each param, and the whole variance.

    The former have a row for the first order and one for the total. `blocks` has a row for each
    block, and a column for each sample.
    """
    from scipy.stats import sobol_indices

    # SciPy fails on a single param, so that one is given twice.
    count = len(blocks) - 2
    mixed = np.resize(blocks[2:], (max(count, 2), 1, blocks.shape[1]))
    given = {"f_A": blocks[:1], "f_B": blocks[1:2], "f_AB": mixed}
    by_param, whole = sobol_indices(func=given, n=blocks.shape[1]), float(blocks[:2].var())
    shares = np.reshape([by_param.first_order, by_param.total_order], (2, -1))
    return shares[:, :count] * whole, whole


def indices(names: list[str], means: Means, column: int, is_mean: bool, seed: int) -> Indices:
    """Return the indices of the params `names`, for the measure in that column of the estimates.

    Noise adds as much to every variance of the estimates as to that of their `jitter`, which holds
    nothing but noise. So that is subtracted. The intervals are a bootstrap's, seeded by `seed`.
    """
    values, jitters, sds = (
        each[:, column].reshape(len(names) + 2, -1)
        for each in (means.value, means.jitter, means.sd)
    )
    known = np.flatnonzero(np.isfinite(values).all(axis=0))
    if len(known) < _LEAST_SAMPLES:
        return Indices([], None, lacks_values=True)
    if not (size := np.abs(values[:, known]).max()):
        return Indices([], None)
    values, jitters = values / size, np.nan_to_num(jitters / size)

    def net_variances(samples: np.ndarray) -> tuple[Floats, float]:
        """Return `_variances` for those samples, with the noise subtracted."""
        by_param, whole = _variances(values[:, samples])
        noise, all_noise = _variances(jitters[:, samples]) if jitters.any() else (0 * by_param, 0.0)
        return by_param - noise, whole - all_noise

    # SciPy takes only a power of two, so the samples that lack a value are replaced by others.
    count, random = values.shape[1], np.random.default_rng(seed)
    by_param, whole = net_variances(np.resize(known, count))
    noises, chance = np.square(sds[:2, known] / size), None
    if is_mean and np.isfinite(noises).any() and (noise := float(np.nanmean(noises))) + whole > 0:
        chance = noise / (noise + max(whole, 0))
    resampled = [
        net_variances(np.resize(random.choice(known, len(known)), count))
        for _ in range(_RESAMPLES if whole > 1e-24 else 0)
    ]
    if not resampled or np.quantile([each for _, each in resampled], ALPHA) <= 0:
        return Indices([], chance)
    shares = [part / each for part, each in resampled if each > 0]
    by_param = np.clip(by_param / whole, 0, 1)
    low, high = np.quantile(shares, [ALPHA / 2, 1 - ALPHA / 2], axis=0).clip(0, 1)
    with_ends = np.stack([by_param, np.minimum(low, by_param), np.maximum(high, by_param)], axis=1)
    table = with_ends.reshape(6, -1)
    rows = [Index(name, *each) for name, each in zip(names, table.T.tolist(), strict=True)]
    return Indices(sorted(rows, key=lambda each: -each.total), chance)
