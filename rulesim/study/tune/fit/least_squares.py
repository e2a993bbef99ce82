"""Computes confidence intervals for the params of a least-squares fit.

It takes the observations, the fitted setting and fresh runs of it, and produces a `Fit`.

The intervals come from linearising the model at the answer, so that each fitted param is a weighted
sum of the observations. The data is taken to vary as one run differs from the mean of the runs,
plus the noise of `residuals.py` for whatever part of the residuals that cannot explain.
"""

import math

import numpy as np

from rulesim.runtime.blocks import Floats
from rulesim.study.stats.estimates import ALPHA, t_for, z_for
from rulesim.study.tune.fit.result import Fit, weights_of
from rulesim.study.tune.fit.series import Series
from rulesim.study.tune.fit.slopes import (
    Curve,
    Runner,
    basis_of,
    inverse_of,
    is_on_a_ridge,
    pseudo_inverse,
    slopes_at,
    weighted_refit,
)
from rulesim.study.tune.space import Space

# A fit that explains less than this share of the data's variance is poor, unless single runs differ
# as much from their mean, or its residuals look like mere noise.
_GOOD_FIT = 0.8
# Params are confounded if their estimates are more correlated than the first number, and the
# interval of one is wider than the second, in units.
_MOST_CORRELATION, _WIDE = 0.98, 0.5
# The step for the first finite differences, in units.
_FIRST_STEP = 0.03
# Over less than this many units, even a ridge is taken to be straight.
_STRAIGHT = 0.005
_NOISE_DRAWS = 4000


class LeastSquares:
    """A least-squares fit at the setting `x`, whose fresh `runs` begin with that `seed`."""

    def __init__(self, series: Series, space: Space, x: Floats, runs: Floats, seed: int) -> None:
        self._space, self._x, self.random = space, x, np.random.default_rng(seed)
        self.fit = fit = Fit(series, runs, range(seed, seed + len(runs)))
        self._weights, self._mean = weights_of(series), runs.mean(axis=0)
        self._residuals = fit.residuals * self._weights
        self._deviations = (runs - self._mean) * self._weights
        misfits = (self._deviations * self._deviations).sum(axis=1)
        is_like_a_run = self._residuals @ self._residuals <= np.quantile(misfits, 0.99)
        is_poor = fit.explained < _GOOD_FIT and not is_like_a_run
        fit.doubts = ["unlike"] if is_poor and _has_a_pattern(series, self._residuals) else []
        # Once there are intervals: the orthonormal directions in which the params move the weighted
        # curve, some draws of the noise beyond that of the runs, and the share of it that is used.
        self.basis, self._noise = np.empty((len(series), 0)), np.empty(0)
        self._extra_share = 0.0
        # The curve around which that noise is estimated.
        self.curve = Curve(series, x, self._mean, self.basis)

    @property
    def answer(self) -> Floats:
        """The fitted values of the numeric params."""
        return self._x[self._space.numeric]

    @property
    def extra_noise(self) -> Floats:
        """Rows of the noise that the data has beyond that of a run."""
        return math.sqrt(self._extra_share) * self._noise

    def find_intervals(self, seeds: int, run: Runner) -> None:
        """Give the fit its intervals. `run` uses the first `seeds` of the fresh seeds."""
        space, x, fit = self._space, self._x, self.fit
        steps = np.full(len(space.numeric), _FIRST_STEP)
        first = slopes_at(space, x, fit.runs[:seeds], steps, run)
        self.curve = Curve(fit.series, x, self._mean, first[0])
        if not fit.is_random and self._residuals.any():
            self.curve = weighted_refit(space, self.curve, run)
        half_widths, _ = self._half_widths(*first)
        is_bent = is_on_a_ridge(first[0] * self._weights[:, None]) and half_widths.max() > _STRAIGHT
        fit.needs_sampling = fit.is_random or bool(is_bent)
        # The slopes are measured again, over the width of the interval itself.
        steps = np.clip(np.where(np.isfinite(half_widths), half_widths, steps), 1e-4, 0.15)
        half_widths, groups = self._half_widths(*slopes_at(space, x, fit.runs[:seeds], steps, run))
        half_widths[[at for group in groups for at in group]] = 1
        ends = self._ends(x, half_widths)
        if self.curve.x is not x:
            # The model may be far from linear between the two fits, so both intervals count.
            sensitivity = inverse_of(self.curve.whitened_slopes)
            errors = self.curve.noise.whitened(self._noise) @ sensitivity.T
            ends += self._ends(self.curve.x, np.quantile(np.abs(errors), 1 - ALPHA, axis=0))
        low, high = np.min(ends, axis=0), np.max(ends, axis=0)
        for index in space.numeric.tolist():
            bounds = space.bounds[index]
            fit.intervals[bounds.name] = (
                bounds.value(float(low[index])),
                bounds.value(float(high[index])),
            )
        fit.confounded = [[space.bounds[space.numeric[at]].name for at in each] for each in groups]

    def _ends(self, x: Floats, half_widths: Floats) -> list[Floats]:
        """Return the settings that lie `half_widths` below and above `x`, in units.

        A wide range's units are logarithmic, and the model may be linear in those or in the values.
        """
        space, shift = self._space, np.zeros(len(x))
        shift[space.numeric] = np.minimum(half_widths, 1)
        here = space.to_units(x)
        up, down = (np.clip(here + side * 1e-6, 0, 1) for side in (1, -1))
        straight = (space.from_units(up) - space.from_units(down)) / (up - down) * shift
        ends = [space.from_units(here - shift), space.from_units(here + shift)]
        return [space.snap(each) for each in (*ends, x - straight, x + straight)]

    def _half_widths(self, slopes: Floats, noise: Floats) -> tuple[Floats, list[list[int]]]:
        """Return half the width of each param's interval, in units, and the confounded groups.

        A param that the data does not identify gets an infinite width.
        """
        residuals, deviations = self._residuals, self._deviations
        slopes, noise = slopes * self._weights[:, None], noise * self._weights[:, None]
        sensitivity, unidentified = pseudo_inverse(slopes, noise)
        self.basis = basis = basis_of(slopes, sensitivity)
        run_errors = deviations @ sensitivity.T
        run_covariance = run_errors.T @ run_errors / max(len(deviations) - 1, 1)
        # The misfit that one run would leave. Any more than that is put down to extra noise.
        expected_misfit = ((deviations - deviations @ basis @ basis.T) ** 2).sum(axis=1).mean()
        misfit = residuals @ residuals
        self._extra_share = extra_share = max(1 - expected_misfit / misfit, 0) if misfit else 0.0
        self._noise = self.curve.noise.draw(self.random, _NOISE_DRAWS)
        errors = self._noise * self._weights @ sensitivity.T
        # HC3 holds where the noise is uneven in some way that the residuals' model lacks.
        leverages = (basis * basis).sum(axis=1)
        robust = (sensitivity * (residuals / np.maximum(1 - leverages, 0.1))) ** 2
        freedom = len(residuals) - basis.shape[1]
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


def _has_a_pattern(series: Series, residuals: Floats) -> bool:
    """Return whether neighbouring residuals are more alike, or unlike, than noise would be."""
    products = sum(float(residuals[own[1:]] @ residuals[own[:-1]]) for own in series.rows.values())
    pairs = len(series) - len(series.rows)
    return pairs < 10 or bool(abs(products) > 2 / math.sqrt(pairs) * float(residuals @ residuals))
