"""A Gaussian process regression of one noisy statistic on the settings that have been tried.

Its covariance is a weighted sum of *kernels*, each of which stands for one way in which a statistic
may vary: with each param alone, along a parabola or a curve; with the members of a team; or with
all the params together. The weights are those under which the data are most likely. So every run
tells about every param, and a shape is assumed only as far as the data bear it out.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from rulesim.runtime.blocks import Floats, Ints
from rulesim.study.stats.moments import sd_of
from rulesim.study.tune.space import Space

# A curve of one param is a broken line through this many knots. These are the distances, as shares
# of the param's range, over which a smooth curve and a rough one stay alike.
_KNOTS, _CURVE_LENGTHS = 25, (0.5, 0.12)
# The same for all the params together, as shares of the distance between two random settings.
_JOINT_LENGTHS = (1.5, 0.5, 0.17)
# A weight stays above the first, so that it can recover. The second keeps the matrix invertible.
_LEAST_WEIGHT, _LEAST_NOISE = 1e-5, 1e-8
_FITTING_STEPS = 4


def _matern(distances: Floats) -> Floats:
    """Return the Matérn 3/2 correlation at these distances, which are in units of its length."""
    scaled = np.sqrt(3) * distances
    return np.asarray((1 + scaled) * np.exp(-scaled))


@dataclass
class Features:
    """Some settings as the kernels see them. Each array has a row for each setting."""

    # For each kernel that is a dot product, its factor.
    factors: list[Floats]
    # Coordinates in which to measure the distance between settings.
    places: Floats

    def kernels(self, other: "Features") -> list[Floats]:
        """Return each kernel's matrix between these settings and some others."""
        own, theirs = (np.square(each.places).sum(axis=1) for each in (self, other))
        squares = own[:, None] + theirs - 2 * self.places @ other.places.T
        distances = np.sqrt(np.maximum(squares, 0))
        products = [a @ b.T for a, b in zip(self.factors, other.factors, strict=True)]
        return products + [_matern(distances / length) for length in _JOINT_LENGTHS]


def features_of(space: Space, settings: Floats) -> Features:
    """Return the features of some settings, scaled so that each kernel's variance is about 1."""
    factors, places = list[Floats](), list[Floats]()
    if count := len(space.numeric):
        units = space.to_units(settings)[:, space.numeric]
        scores, knots = (units - 0.5) * np.sqrt(12), np.linspace(0, 1, _KNOTS)
        nearness = np.maximum(1 - np.abs(units[..., None] - knots) * (_KNOTS - 1), 0)
        factors += [scores, scores * scores - 1]
        for length in _CURVE_LENGTHS:
            root = np.linalg.cholesky(_matern(np.abs(knots[:, None] - knots) / length))
            factors.append((nearness @ root).reshape(len(settings), -1))
        factors, places = [each / np.sqrt(count) for each in factors], [scores]
    if space.choice_groups:
        # For each group of params that choose among the same values: by setting, param and value.
        chosen = [
            (settings[:, group, None] == np.arange(len(space.bounds[group[0]].choices))) * 1.0
            for group in space.choice_groups
        ]
        counts, size = [each.sum(axis=1) for each in chosen], np.sqrt(space.is_choice.sum())
        # A value may matter by where it stands, by how often it is chosen, or by being there.
        factors.append(np.hstack([each.reshape(len(settings), -1) for each in chosen]) / size)
        factors += [np.hstack(counts) / size, np.hstack(counts).clip(0, 1) / size]
        factors.append(np.transpose([(each - 1).clip(0).sum(axis=1) for each in counts]))
        places += counts
    return Features(factors, np.hstack(places) / np.sqrt(2 * len(space.bounds)))


class GaussianProcess:
    """The regression of one statistic. It keeps its weights from one fit to the next."""

    def __init__(self) -> None:
        # One for each kernel, then one for the noise that a block shares, and one for the rest of
        # it.
        self._weights = np.empty(0)

    def fit(self, kernels: list[Floats], values: Floats, errors: Floats, blocks: Ints) -> None:
        """Fit to the statistic at some settings, given their kernels with each other.

        `errors` are the values' standard errors. Part of that noise may be shared by the settings
        in one of the `blocks`. A value that is NaN is left out.
        """
        self._known = known = np.flatnonzero(~np.isnan(values))
        if len(known) < len(values):
            kernels = [each[np.ix_(known, known)] for each in kernels]
        self._level = values[known].mean()
        self._scale = sd_of(values[known]) or 1.0
        scores, errors = (values[known] - self._level) / self._scale, errors[known] / self._scale
        shared = (blocks[known, None] == blocks[known]) * np.outer(errors, errors)
        parts = [*kernels, shared, np.diag(errors * errors)]
        is_new = not len(self._weights)
        weights = np.append(np.full(len(kernels), 0.1), [0.5, 0.5]) if is_new else self._weights
        # MacKay's fixed-point rule (1992) raises the marginal likelihood.
        for _ in range(_FITTING_STEPS * (1 + 2 * is_new)):
            inverse = self._inverse_of(weights, parts)
            pull = inverse @ scores
            explained = weights * [pull @ each @ pull for each in parts]
            freedom = (weights * [np.vdot(inverse, each) for each in parts]).clip(1e-300)
            weights = weights * np.clip(explained / freedom, 0.1, 10)
            # The size of the noise is known, so only the part of it that is shared is fitted.
            weights[-2:] /= weights[-2:].sum()
            weights = weights.clip(_LEAST_WEIGHT, 1e3)
        self._weights, self._inverse = weights, self._inverse_of(weights, parts)
        self._pull = self._inverse @ scores

    @staticmethod
    def _inverse_of(weights: Floats, parts: list[Floats]) -> Floats:
        """Return the inverse of the data's covariance."""
        covariance = _weighted(weights, parts)
        covariance.flat[:: len(covariance) + 1] *= 1 + _LEAST_NOISE
        upper, _ = linalg.lapack.dpotri(linalg.cholesky(covariance, check_finite=False))
        return np.asarray(upper + np.triu(upper, 1).T)

    def means(self, crossed: list[Floats]) -> Floats:
        """Return the expected statistic at some settings, given their kernels with the tried."""
        covariances = _weighted(self._weights, crossed)[:, self._known]
        return np.asarray(self._level + self._scale * (covariances @ self._pull))

    def errors(self, crossed: list[Floats], own: list[Floats]) -> Floats:
        """Return a square root of the covariance of the errors in `means`.

        `own` are the kernels of those settings with each other.
        """
        covariances = _weighted(self._weights, crossed)[:, self._known]
        left = _weighted(self._weights, own) - covariances @ self._inverse @ covariances.T
        variances, directions = np.linalg.eigh(left)
        # The symmetric root does not depend on the signs that LAPACK gives the directions.
        return np.asarray(self._scale * (directions * np.sqrt(variances.clip(0))) @ directions.T)


def _weighted(weights: Floats, kernels: list[Floats]) -> Floats:
    """Return the weighted sum of some kernels, plus 1, which leaves the level of the data free."""
    return np.asarray(sum((w * each for w, each in zip(weights, kernels, strict=False)), 1.0))
