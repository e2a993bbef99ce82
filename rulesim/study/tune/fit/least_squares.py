"""Says how sure the params of a least-squares fit are: their intervals, and draws of them.

In come the observations, the fitted setting and fresh runs of it. Out comes a `Fit`.

The intervals come from linearising the model at the answer, so that each fitted param is a weighted
sum of the observations. The data is taken to vary as one run differs from the mean of the runs,
plus the noise of `residuals.py` for whatever part of the residuals that cannot explain. Distances
between settings are in *units*, which run from 0 to 1 over each param's range.

The draws need no linear model: see `curve_density.py`. For a model that draws, linearising is far
from safe, since its runs may vary much more at the true setting than at the answer. There the
intervals are those of the draws.
"""

import math
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from rulesim.runtime.blocks import Floats
from rulesim.study.stats.estimates import ALPHA, t_for, z_for
from rulesim.study.tune.fit.curve_density import CurveDensity
from rulesim.study.tune.fit.forecast import forecast_of, given_the_data
from rulesim.study.tune.fit.noise import Normal
from rulesim.study.tune.fit.posterior import Posterior
from rulesim.study.tune.fit.residuals import ResidualNoise
from rulesim.study.tune.fit.result import Fit, weights_of
from rulesim.study.tune.fit.runs import FitRuns
from rulesim.study.tune.fit.sampler import NowhereToStart
from rulesim.study.tune.fit.series import Series, Terms
from rulesim.study.tune.problem import BudgetSpent
from rulesim.study.tune.space import Space

# A fit that explains less than this share of the data's variance is poor, unless single runs differ
# as much from their mean.
_GOOD_FIT = 0.8
# The data cannot identify a combination of params whose effect is less than this share of the
# effect of each alone.
_LEAST_EFFECT = 0.01
# Params are confounded if their estimates are more correlated than the first number, and the
# interval of one is wider than the second, in units.
_MOST_CORRELATION, _WIDE = 0.98, 0.5
# The step for the first finite differences, in units.
_FIRST_STEP = 0.03
_NOISE_DRAWS = 4000
# How far a sampler's first points reach beyond the intervals, which may have no width.
_MARGIN = 0.002
# Runs settings. For each it gives a row for each seed and a column for each observation, or None if
# a run failed.
Runner = Callable[[list[Floats]], list[Floats | None]]


class LeastSquares:
    """A least-squares fit at the setting `x`, whose fresh `runs` begin with that `seed`."""

    def __init__(self, series: Series, space: Space, x: Floats, runs: Floats, seed: int) -> None:
        self._space, self._x, self._random = space, x, np.random.default_rng(seed)
        self.fit = fit = Fit(series, runs, range(seed, seed + len(runs)))
        self._weights, self._mean = weights_of(series), runs.mean(axis=0)
        self._residuals = fit.residuals * self._weights
        self._deviations = (runs - self._mean) * self._weights
        misfits = (self._deviations * self._deviations).sum(axis=1)
        is_like_a_run = self._residuals @ self._residuals <= np.quantile(misfits, 0.99)
        fit.doubts = ["unlike"] if fit.explained < _GOOD_FIT and not is_like_a_run else []
        # Once there are intervals: the orthonormal directions in which the params move the weighted
        # curve, some draws of the noise beyond that of the runs, and the share of it that is used.
        self._basis, self._noise = np.empty((len(series), 0)), np.empty(0)
        self._extra_share = 0.0

    def find_intervals(self, seeds: int, run: Runner) -> None:
        """Give the fit its intervals. `run` uses the first `seeds` of the fresh seeds."""
        space, x, fit = self._space, self._x, self.fit
        steps, here = np.full(len(space.numeric), _FIRST_STEP), space.to_units(x)
        for _ in range(2):
            found = _slopes(space, x, fit.runs[:seeds], steps, run)
            half_widths, groups = self._half_widths(*(e * self._weights[:, None] for e in found))
            # The second round measures the slopes over the width of the interval itself.
            steps = np.clip(np.where(np.isfinite(half_widths), half_widths, steps), 1e-4, 0.15)
        half_widths[[at for group in groups for at in group]] = 1
        shift = np.zeros(len(x))
        shift[space.numeric] = np.minimum(half_widths, 1)
        low, high = (space.snap(space.from_units(here + side * shift)) for side in (-1, 1))
        for index in space.numeric.tolist():
            bounds = space.bounds[index]
            ends = (bounds.value(float(end[index])) for end in (low, high))
            fit.intervals[bounds.name] = next(ends), next(ends)
        fit.confounded = [[space.bounds[space.numeric[at]].name for at in each] for each in groups]

    def _half_widths(self, slopes: Floats, noise: Floats) -> tuple[Floats, list[list[int]]]:
        """Return half the width of each param's interval, in units, and the confounded groups.

        A param that the data does not identify gets an infinite width.
        """
        residuals, deviations = self._residuals, self._deviations
        sensitivity, unidentified = _pseudo_inverse(slopes, noise)
        hat = slopes @ sensitivity
        rank = round(float(hat.trace()))
        self._basis = basis = np.linalg.svd(
            slopes @ np.linalg.svd(sensitivity, False)[0][:, :rank], False
        )[0]
        run_errors = deviations @ sensitivity.T
        run_covariance = run_errors.T @ run_errors / max(len(deviations) - 1, 1)
        # The misfit that one run would leave. Any more than that is put down to extra noise.
        expected_misfit = ((deviations - deviations @ basis @ basis.T) ** 2).sum(axis=1).mean()
        misfit = residuals @ residuals
        self._extra_share = extra_share = max(1 - expected_misfit / misfit, 0) if misfit else 0.0
        self._noise = self._noise_at(self.fit.series, self._mean).draw(self._random, _NOISE_DRAWS)
        errors = self._noise * self._weights @ sensitivity.T
        # HC3 holds where the noise is uneven in some way that the residuals' model lacks.
        robust = (sensitivity * (residuals / np.maximum(1 - hat.diagonal(), 0.1))) ** 2
        freedom = len(residuals) - rank
        extra_widths = np.maximum(
            np.quantile(np.abs(errors), 1 - ALPHA, axis=0),
            t_for(ALPHA, max(freedom, 1) + 1) * np.sqrt(robust.sum(axis=1)),
        )
        half_widths = np.sqrt(
            z_for(ALPHA) ** 2 * run_covariance.diagonal() * (1 + 1 / len(deviations))
            + extra_share * extra_widths**2
        )
        is_unidentified = unidentified.diagonal() > 0.02
        covariance = run_covariance + extra_share * errors.T @ errors / len(errors)
        scale = np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
        is_wide = 2 * half_widths > _WIDE
        are_tied = (np.abs(covariance) > _MOST_CORRELATION * scale + 1e-300) & (
            is_wide | is_wide[:, None]
        )
        are_tied |= np.abs(unidentified) > 0.02
        groups = {tuple(np.flatnonzero(row).tolist()) for row in are_tied}
        confounded = [
            list(each) for each in sorted(groups) if each[1:] or (each and is_unidentified[each[0]])
        ]
        # With as many params as observations, no residual is left to show the noise.
        is_unbounded = is_unidentified | (freedom < 1 and not deviations.any())
        return np.where(is_unbounded, math.inf, half_widths), confounded

    def _noise_at(self, series: Series, means: Floats) -> ResidualNoise:
        return ResidualNoise(series, means, self.fit.residuals, self._basis)

    def draw(self, runs: FitRuns, forecast_for: Series | None) -> None:
        """Give the fit its draws and any forecast, if the sampler converges within the budget."""
        cube, fit, random = runs.cube, self.fit, self._random
        if len(fit.series) <= self._basis.shape[1] and not fit.is_random:
            return
        noise = math.sqrt(self._extra_share) * self._noise
        density = CurveDensity(fit, self._basis, noise, cube, random)
        posterior, runs.is_random = Posterior(runs, cube.size, random), fit.is_random
        answer = self._x[self._space.numeric]
        with suppress(BudgetSpent, NowhereToStart):
            if fit.is_random:
                # It starts in the box of the linear intervals, where an emulator is accurate.
                low, high = map(cube.point, np.array([*fit.intervals.values()], float).T)
                box = np.maximum(low - _MARGIN, 0), np.minimum(high + _MARGIN, 1)
                posterior.close_in(density.emulate, random.uniform(*box, (1000, cube.size)))
            else:
                posterior.approach(density.of_runs, cube.point(answer))
            posterior.settle()
        if (points := posterior.conclude(fit)) is None:
            return
        fit.take_draws(cube, points, cube.columns(points, runs.fixed))
        if fit.is_random:
            tied = {name: fit.intervals[name] for group in fit.confounded for name in group}
            fit.intervals = fit.intervals_of_draws(cube.names, answer) | tied
        if forecast_for:
            self._forecast(runs, points, forecast_for)
            fit.has_failed_forecast = not fit.forecast

    def _forecast(self, runs: FitRuns, points: Floats, series: Series) -> None:
        fit, random, known = self.fit, self._random, len(self.fit.series)
        curves = runs.run_on(points, series)
        if (is_whole := np.isfinite(curves).all(axis=1)).mean() < 1 - ALPHA:
            return
        curves = curves[is_whole]
        # What is never negative in the data or in a run is no less so with noise.
        least = -math.inf if (fit.series.values < 0).any() or (curves < 0).any() else 0
        # One curve cannot show how much of its residuals is noise, so here all of them may be.
        noise = self._noise_at(series, np.append(self._mean, curves[:, known:].mean(axis=0)))
        if fit.is_random:
            terms, settings = Terms(series, Normal, [], known), runs.cube.settings(points[is_whole])
            sizes = np.quantile(np.abs(noise.draw(random, len(curves))), 0.68, axis=0)
            scales = np.tile(terms.of(sizes) + 1e-6 * terms.noise.sizes, (len(curves), 1))
            found, _ = given_the_data(terms, settings, terms.of(curves), scales, random)
            curves[:, terms.rows] = found
        simulated = curves + noise.draw(random, len(curves), fit.series.values - curves[:, :known])
        fit.forecast = forecast_of(series, np.maximum(simulated, least))


def _pseudo_inverse(slopes: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """Return how each fitted param changes with each observation.

    Only directions in which the fit changes by more than the noise in the slopes count. The second
    result is the projection onto the others.
    """
    sizes = np.linalg.norm(slopes, axis=0)
    sizes = np.where(sizes > 1e-9, sizes, math.inf)
    eigenvalues, directions = np.linalg.eigh((slopes / sizes).T @ (slopes / sizes))
    floor = np.maximum(4 * ((noise / sizes @ directions) ** 2).sum(axis=0), _LEAST_EFFECT**2)
    is_identified = eigenvalues > floor
    known, unknown = directions[:, is_identified], directions[:, ~is_identified]
    inverse = (known / eigenvalues[is_identified]) @ known.T @ (slopes / sizes).T / sizes[:, None]
    return inverse, unknown @ unknown.T


def _slopes(
    space: Space, x: Floats, centre: Floats, steps: Floats, run: Runner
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
    found, slopes, noise = run(settings), [], []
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
