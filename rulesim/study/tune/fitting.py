"""Judges a fit to observed data: how well it matches, and how closely the data pins down each
param.

In come the observations, the fitted setting and fresh runs of it. Out comes a `Fit`, with an
interval for each numeric param.

The intervals come from linearising the model at the answer, so that each fitted param is a weighted
sum of the observations. The data is taken to vary as one run differs from the mean of the runs,
plus independent noise for whatever part of the residuals that cannot explain. Distances between
settings are in *units*, which run from 0 to 1 over each param's range.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from rulesim.runtime.blocks import Floats
from rulesim.study.stats.estimates import ALPHA, t_for, z_for
from rulesim.study.stats.moments import sd_of
from rulesim.study.tune.observed import Observation
from rulesim.study.tune.space import Space

# A fit that explains less than this share of the data's variance is poor, unless single runs differ
# as much from their mean.
_GOOD_FIT = 0.8
# The data cannot identify a combination of params whose effect is less than this share of the
# effect of each alone.
_LEAST_EFFECT = 0.01
# Params whose estimates are more correlated than this are confounded.
_MOST_CORRELATION = 0.98
# The step for the first finite differences, in units.
_FIRST_STEP = 0.03
# Runs settings. For each it gives a row for each seed and a column for each observation, or None if
# a run failed.
Series = Callable[[list[Floats]], list[Floats | None]]


@dataclass
class Fit:
    """How well the fitted model matches the data, and how sure its params are."""

    points: Sequence[Observation]
    # The fresh runs: a row for each, and a column for each observation.
    runs: Floats
    # The root mean square error of each metric, in its own units.
    errors: dict[str, float]
    # The share of the data's variance that the mean of the runs explains.
    explained: float
    is_poor: bool
    # The 95% interval of each numeric param. It is empty if the budget left no runs for them.
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    # Groups of params that the data cannot tell apart. A group of one has no effect on the fit.
    confounded: list[list[str]] = field(default_factory=list)


def weights_of(points: Sequence[Observation]) -> Floats:
    """Return a weight for each observation, so that each series counts alike whatever its units."""
    values, metrics = np.array([p.value for p in points]), np.array([p.metric for p in points])
    weights = np.ones(len(points))
    for metric in set(metrics.tolist()):
        own = values[metrics == metric]
        weights[metrics == metric] = 1 / (
            sd_of(own) * math.sqrt(1 - 1 / len(own)) or abs(own[0]) or 1
        )
    return weights


def judge_fit(
    points: Sequence[Observation], space: Space, x: Floats, runs: Floats, seeds: int, series: Series
) -> Fit:
    """Return the quality of the fit at `x`, whose fresh runs are `runs`, and its intervals.

    `series` runs other settings on the first `seeds` of the same seeds, to measure slopes.
    """
    data, metrics = np.array([p.value for p in points]), np.array([p.metric for p in points])
    weights, mean = weights_of(points), runs.mean(axis=0)
    residuals, deviations = (data - mean) * weights, (runs - mean) * weights
    own = {name: metrics == name for name in dict.fromkeys(metrics.tolist())}
    errors = {
        name: math.hypot(*(data - mean)[at]) / math.sqrt(at.sum()) for name, at in own.items()
    }
    total_variation = sum(
        float((((data[at] - data[at].mean()) * weights[at]) ** 2).sum()) for at in own.values()
    )
    explained = 1 - float(residuals @ residuals) / (total_variation or len(points))
    is_like_a_run = residuals @ residuals <= np.quantile(
        (deviations * deviations).sum(axis=1), 0.99
    )
    fit = Fit(points, runs, errors, explained, explained < _GOOD_FIT and not is_like_a_run)
    if not len(space.numeric) or seeds < min(len(runs), 2):
        return fit
    steps, here = np.full(len(space.numeric), _FIRST_STEP), space.to_units(x)
    for _ in range(2):
        slopes, noise = (
            each * weights[:, None] for each in _slopes(space, x, runs[:seeds], steps, series)
        )
        half_widths, groups = _half_widths(slopes, noise, residuals, deviations)
        # The second round measures the slopes over the width of the interval itself.
        steps = np.clip(np.where(np.isfinite(half_widths), half_widths, steps), 1e-4, 0.15)
    shift = np.zeros(len(x))
    shift[space.numeric] = np.minimum(half_widths, 1)
    low, high = (space.snap(space.from_units(here + direction * shift)) for direction in (-1, 1))
    for index in space.numeric.tolist():
        bounds = space.bounds[index]
        fit.intervals[bounds.name] = (
            bounds.value(float(low[index])),
            bounds.value(float(high[index])),
        )
    fit.confounded = [[space.bounds[space.numeric[at]].name for at in each] for each in groups]
    return fit


def _slopes(
    space: Space, x: Floats, centre: Floats, steps: Floats, series: Series
) -> tuple[Floats, Floats]:
    """Return the Jacobian by central differences, and a matrix like it that holds noise alone.

    Both have a row for each observation and a column for each numeric param. The noise is half the
    difference between odd and even seeds. Where one side fails, `centre` (the runs at `x`) stands
    in.
    """
    here, least_steps, settings = space.to_units(x), space.step_sizes(x), []
    for index, step in zip(space.numeric.tolist(), steps.tolist(), strict=True):
        shift = np.eye(len(x))[index] * max(step, least_steps[index])
        for direction in (-1, 1):
            moved = space.snap(space.from_units(here + direction * shift))
            settings.append(np.where(shift > 0, moved, x))
    found, slopes, noise = series(settings), [], []
    for at, index in enumerate(space.numeric.tolist()):
        (a, low), (b, high) = (
            (x, centre) if (runs := found[each]) is None else (settings[each], runs)
            for each in (2 * at, 2 * at + 1)
        )
        differences = (high - low) / ((space.to_units(b) - space.to_units(a))[index] or math.inf)
        slopes.append(differences.mean(axis=0))
        odd = differences[1::2] if len(differences) > 1 else differences
        noise.append(differences[::2].mean(axis=0) / 2 - odd.mean(axis=0) / 2)
    return np.transpose(slopes), np.transpose(noise)


def _half_widths(
    slopes: Floats, noise: Floats, residuals: Floats, deviations: Floats
) -> tuple[Floats, list[list[int]]]:
    """Return half the width of each param's interval, in units, and the confounded groups.

    `residuals` are the data less the mean of the runs, and `deviations` each run less that mean. A
    param that the data does not identify gets an infinite width.
    """
    count, sizes = slopes.shape[1], np.linalg.norm(slopes, axis=0)
    sizes = np.where(sizes > 1e-9, sizes, math.inf)
    # Find the directions in which the fit changes by more than the noise in the slopes.
    eigenvalues, directions = np.linalg.eigh((slopes / sizes).T @ (slopes / sizes))
    floor = np.maximum(4 * ((noise / sizes @ directions) ** 2).sum(axis=0), _LEAST_EFFECT**2)
    is_identified = eigenvalues > floor
    identified, unidentified = (
        directions[:, is_identified],
        directions[:, ~is_identified] @ directions[:, ~is_identified].T,
    )
    # How each fitted param changes with each observation: the pseudo-inverse of the slopes.
    sensitivity = (
        (identified / eigenvalues[is_identified])
        @ identified.T
        @ (slopes / sizes).T
        / sizes[:, None]
    )
    hat = slopes @ sensitivity
    run_covariance = (
        (deviations @ sensitivity.T).T @ (deviations @ sensitivity.T) / max(len(deviations) - 1, 1)
    )
    # The misfit that one run would leave. Any more than that is put down to extra noise.
    expected_misfit = ((deviations - deviations @ hat.T) ** 2).sum(axis=1).mean()
    extra_share = max(1 - expected_misfit / (residuals @ residuals), 0) if residuals.any() else 0.0
    freedom = max(len(residuals) - int(is_identified.sum()), 1)
    # For that noise, take the larger of the classical variance and HC3, which also holds where the
    # noise is uneven.
    classical = residuals @ residuals / freedom * (sensitivity @ sensitivity.T)
    robust = (sensitivity * (residuals / np.maximum(1 - hat.diagonal(), 0.1))) ** 2
    extra_variance = extra_share * np.maximum(classical.diagonal(), robust.sum(axis=1))
    half_widths = np.sqrt(
        z_for(ALPHA) ** 2 * run_covariance.diagonal() * (1 + 1 / len(deviations))
        + t_for(ALPHA, freedom + 1) ** 2 * extra_variance
    )
    is_unidentified = unidentified.diagonal() > 0.02
    covariance = run_covariance + extra_share * classical
    scale = np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
    are_tied = (np.abs(unidentified) > 0.02) | (
        np.abs(covariance) > _MOST_CORRELATION * scale + 1e-300
    )
    groups = {tuple(np.flatnonzero(are_tied[at]).tolist()) for at in range(count)}
    confounded = [
        list(each) for each in sorted(groups) if each[1:] or (each and is_unidentified[each[0]])
    ]
    return np.where(is_unidentified, math.inf, half_widths), confounded
