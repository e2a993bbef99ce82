"""Says how sure the params of a least-squares fit are: their intervals, and draws of them.

In come the observations, the fitted setting and fresh runs of it. Out comes a `Fit`.

The intervals come from linearising the model at the answer, so that each fitted param is a weighted
sum of the observations. The data is taken to vary as one run differs from the mean of the runs,
plus the noise of `residuals.py` for whatever part of the residuals that cannot explain. Distances
between settings are in *units*, which run from 0 to 1 over each param's range.

The draws need no linear model. A setting is as likely as it is that this noise moved the fitted
curve from that setting's curve, so draws follow a curved ridge and keep within the ranges.
"""

import math
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from rulesim.runtime.blocks import Floats
from rulesim.study.stats.estimates import ALPHA, t_for, z_for
from rulesim.study.tune.fit.emulator import Polynomial
from rulesim.study.tune.fit.forecast import forecast_of
from rulesim.study.tune.fit.observed import Observed
from rulesim.study.tune.fit.posterior import Posterior
from rulesim.study.tune.fit.residuals import ResidualNoise
from rulesim.study.tune.fit.result import Fit, weights_of
from rulesim.study.tune.fit.runs import FitRuns
from rulesim.study.tune.fit.sampler import LogDensity
from rulesim.study.tune.fit.series import Series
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
# How many sets of noise are drawn, and the degrees of freedom of the t distribution of the draws.
_NOISE_DRAWS, _FREEDOM = 4000, 12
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
        drawn = self._noise_at(self.fit.series, self._mean).draw(self._random, _NOISE_DRAWS)
        self._noise = drawn * self._weights
        errors = self._noise @ sensitivity.T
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

    def draw(self, runs: FitRuns, observed: Observed) -> None:
        """Give the fit its draws and its forecast, if the sampler converges within the budget."""
        cube, fit, random = runs.cube, self.fit, self._random
        if len(fit.series) <= self._basis.shape[1] and not self._deviations.any():
            return
        density, posterior = self._density_of_curves(), Posterior(runs, cube.size, random)

        def emulate(points: Floats, curves: Floats) -> LogDensity:
            is_whole = np.isfinite(curves).all(axis=1)
            settings = cube.settings(points[is_whole])
            polynomial = Polynomial(settings, np.full(len(settings), 1 / len(settings)))
            means, _ = polynomial.fit(curves[is_whole])

            def emulated(points: Floats) -> Floats:
                settings = cube.settings(points)
                found = density(polynomial.features_of(settings) @ means)
                return np.where(polynomial.covers(settings), found, -np.inf)

            return emulated

        runs.is_random = bool(self._deviations.any())
        with suppress(BudgetSpent):
            start = cube.point(self._x[self._space.numeric])
            posterior.approach(lambda curves, _: density(curves), emulate, start)
            posterior.settle()
        if (points := posterior.conclude(fit)) is None:
            return
        fit.take_draws(cube, points, cube.columns(points, runs.fixed))
        series, known = observed.timeline, len(fit.series)
        curves = runs.run_on(points, series)
        curves = curves[np.isfinite(curves[:, :known]).all(axis=1)]
        means = np.append(self._mean, np.nan_to_num(curves[:, known:]).mean(axis=0))
        left, size = fit.series.values - curves[:, :known], math.sqrt(self._extra_share)
        simulated = curves + self._noise_at(series, means).draw(random, len(curves), size, left)
        # What is never negative in the data or in a run is no less so with noise.
        is_signed = (fit.series.values < 0).any() or (curves < 0).any()
        fit.forecast = forecast_of(series, simulated if is_signed else np.maximum(simulated, 0))

    def _density_of_curves(self) -> Callable[[Floats], Floats]:
        """Return a function that gives the log density of the settings that have some curves."""
        basis, extra = self._basis, math.sqrt(self._extra_share) * self._noise
        errors = (self._random.choice(self._deviations, len(extra)) + extra) @ basis
        # The covariance is that of the errors' bulk, scaled so that the 95% intervals agree.
        widths = np.quantile(np.abs(errors), 1 - ALPHA, axis=0)
        bulk = errors.clip(-widths, widths)
        bulk *= widths / t_for(ALPHA, _FREEDOM + 1) / (bulk.std(axis=0) + 1e-300)
        covariance = bulk.T @ bulk / len(bulk) + 1e-12 * np.eye(len(widths))
        precision = np.linalg.inv(covariance)
        # A curve that leaves those directions is held to the noise of the noisiest.
        noisiest = max(*np.linalg.eigvalsh(covariance), (self._residuals**2).mean(), 1e-12)

        def density(curves: Floats) -> Floats:
            with np.errstate(all="ignore"):
                gaps = (curves - self._mean) * self._weights
                along = gaps @ basis
                across = ((gaps - along @ basis.T) ** 2).sum(axis=1) / noisiest
                squares = ((along @ precision) * along).sum(axis=1) + across
                return np.asarray(-(_FREEDOM + len(widths)) / 2 * np.log1p(squares / _FREEDOM))

        return density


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
