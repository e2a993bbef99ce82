"""Linearises a model around a setting, and finds the curve that best shows the data's noise.

Distances between settings are in *units*, which run from 0 to 1 over each param's range. Slopes
have a row for each observation, and a column for each numeric param.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rulesim.runtime.blocks import Floats
from rulesim.study.tune.fit.residuals import ResidualNoise
from rulesim.study.tune.fit.result import weights_of
from rulesim.study.tune.fit.series import Series
from rulesim.study.tune.space import Space

# The data cannot identify a combination of params whose effect is less than this share of the
# effect of each alone.
_LEAST_EFFECT = 0.01
# A combination whose effect is between these shares makes a ridge.
_NO_EFFECT, _WEAK_EFFECT = 1e-9, 0.08
# How many times its own variance the square of a param's effect must be.
_CLEAR_EFFECT = 12
# A weighted refit takes at most so many steps. It tries these shares of each, with differences over
# this many units, and stops when the weighted sum of squares falls by less than the last number.
_MOST_STEPS, _SHARES, _DIFFERENCE, _LEAST_GAIN = 12, (1, 0.5, 0.2, 0.05), 1e-3, 0.2
# Runs settings. For each it returns a row for each seed and a column for each observation, or None
# if a run failed.
Runner = Callable[[list[Floats]], list[Floats | None]]


@dataclass
class Curve:
    """The mean of the runs at the setting `x`, at the times of a series, and its slopes there."""

    series: Series
    x: Floats
    mean: Floats
    slopes: Floats

    @cached_property
    def residuals(self) -> Floats:
        return np.asarray(self.series.values - self.mean)

    @cached_property
    def basis(self) -> Floats:
        """The orthonormal directions in which the params move the weighted curve."""
        slopes = self.slopes * weights_of(self.series)[:, None]
        return basis_of(slopes, inverse_of(slopes))

    @cached_property
    def noise(self) -> ResidualNoise:
        return ResidualNoise(self.series, self.mean, self.residuals, self.basis)

    @property
    def whitened_slopes(self) -> Floats:
        """The slopes, in standard deviations of the likeliest noise."""
        return self.noise.whitened(self.slopes.T).T


def weighted_refit(space: Space, curve: Curve, run: Runner) -> Curve:
    """Return the fit by generalised least squares, of a deterministic model.

    Where the noise is uneven, plain least squares follows the noisiest values, and can miss the
    rest by so much that its residuals hide that. This is Gauss and Newton's method, with the noise
    estimated anew at each step.
    """
    series, steps = curve.series, np.full(len(space.numeric), _DIFFERENCE)
    for _ in range(_MOST_STEPS):
        noise, units = curve.noise, space.to_units(curve.x)
        left, slopes = noise.whitened(curve.residuals), curve.whitened_slopes
        step = inverse_of(slopes) @ left
        # A param that is held at an end of its range leaves the step to the others.
        slopes *= np.abs(units[space.numeric] + 1e-9 * np.sign(step) - 0.5) < 0.5
        shift = np.zeros(len(units))
        shift[space.numeric] = inverse_of(slopes) @ left
        if ((slopes @ shift[space.numeric]) ** 2).sum() < _LEAST_GAIN:
            break
        settings = [space.snap(space.from_units(units + share * shift)) for share in _SHARES]
        tried = [
            (float((noise.whitened(series.values - runs[0]) ** 2).sum()), x, runs)
            for x, runs in zip(settings, run(settings), strict=True)
            if runs is not None
        ]
        if not tried or (best := min(tried, key=lambda e: e[0]))[0] > left @ left - _LEAST_GAIN:
            break
        _, x, runs = best
        curve = Curve(series, x, runs[0], slopes_at(space, x, runs, steps, run)[0])
    return curve


def is_on_a_ridge(slopes: Floats) -> bool:
    """Return whether the data only just identifies some combination of the params."""
    effects = np.linalg.svd(slopes / (np.linalg.norm(slopes, axis=0) + 1e-300), compute_uv=False)
    return bool(((effects > _NO_EFFECT) & (effects < _WEAK_EFFECT)).any())


def basis_of(slopes: Floats, inverse: Floats) -> Floats:
    """Return an orthonormal basis for the directions of the slopes that their inverse keeps."""
    rank = round(float((inverse * slopes.T).sum()))
    return np.asarray(np.linalg.svd(slopes @ np.linalg.svd(inverse, False)[0][:, :rank], False)[0])


def inverse_of(slopes: Floats) -> Floats:
    """Return how each fitted param changes with each observation, given exact slopes."""
    return pseudo_inverse(slopes, 0 * slopes)[0]


def pseudo_inverse(slopes: Floats, noise: Floats) -> tuple[Floats, Floats]:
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


def slopes_at(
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
        # A param whose slopes are within their own error has no effect on the mean.
        error = differences.var(axis=0).sum() / len(differences)
        differences *= (differences.mean(axis=0) ** 2).sum() > _CLEAR_EFFECT * error
        slopes.append(differences.mean(axis=0))
        odd = differences[1::2] if len(differences) > 1 else differences
        noise.append(differences[::2].mean(axis=0) / 2 - odd.mean(axis=0) / 2)
    return np.transpose(slopes), np.transpose(noise)
