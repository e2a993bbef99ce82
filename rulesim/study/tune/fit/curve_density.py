"""Computes the likelihood of a setting from its curve, relative to a least-squares fit.

Least squares sees the data only along the directions in which the params move the curve. So a
setting's likelihood is the probability that noise moved its curve that far along those directions.
That needs no linear model, so draws follow a curved ridge and keep within the ranges.

In a stochastic model, the runs' own spread is part of that noise, and it differs from setting to
setting. Curves are then compared on a scale that is logarithmic for large values, on which that
spread is more even. What unevenness remains is estimated by regression.
"""

import numpy as np

from rulesim.runtime.blocks import Floats
from rulesim.study.stats.estimates import ALPHA, t_for
from rulesim.study.tune.fit.cube import Cube
from rulesim.study.tune.fit.emulator import Polynomial, regression, weights_of_runs
from rulesim.study.tune.fit.result import Fit, weights_of
from rulesim.study.tune.fit.sampler import LogDensity

# The degrees of freedom of the t distribution of the noise, and the steps that fit one.
_FREEDOM, _REWEIGHTINGS = 6, 10
# The scale turns logarithmic at this many standard deviations of a series' data.
_KNEE = 0.2


class CurveDensity:
    """The density around one fit, whose params move the weighted curve along `basis`'s columns.

    `noise` has rows of the noise that the data has beyond that of a run.
    """

    def __init__(
        self, fit: Fit, basis: Floats, noise: Floats, cube: Cube, random: np.random.Generator
    ) -> None:
        self._basis, self._noise, self._cube, self._random = basis, noise, cube, random
        self._weights, self._mean = weights_of(fit.series), fit.runs.mean(axis=0)
        self._is_random, self._data = fit.is_random, fit.series.values
        self._seen = self._gaps(fit.series.values) @ basis * fit.is_random
        errors = self._gaps(random.choice(fit.runs, len(noise)) + noise) @ basis
        self._scatter = _scatter(errors - errors.mean(axis=0))
        # A curve that leaves those directions is held to the noise of the noisiest.
        misfit = ((fit.residuals * self._weights) ** 2).mean()
        self._noisiest = max(*np.linalg.eigvalsh(self._scatter), misfit, 1e-12)

    def _gaps(self, curves: Floats) -> Floats:
        """Return how far curves lie from the fitted one. Near it, that is the weighted distance."""
        own, mean = curves * self._weights, self._mean * self._weights
        if not self._is_random:
            return np.asarray(own - mean)
        bent = np.arcsinh(own / _KNEE) - np.arcsinh(mean / _KNEE)
        return np.asarray(bent * np.hypot(mean, _KNEE))

    def _density(self, gaps: Floats, scatter: Floats, sizes: Floats) -> Floats:
        """Return the log density of some gaps. `sizes` scales the noise along each direction."""
        with np.errstate(all="ignore"):
            along = gaps @ self._basis
            across = ((gaps - along @ self._basis.T) ** 2).sum(axis=1) / self._noisiest
            squares = _squares((along - self._seen) / sizes, scatter) + across
            heights = -(_FREEDOM + len(scatter)) / 2 * np.log1p(squares / _FREEDOM)
            return np.asarray(heights - np.log(sizes).sum(axis=1))

    def of_runs(self, curves: Floats, points: Floats) -> Floats:
        """Return the log density of the settings with some curves, in a deterministic model."""
        return self._density(self._gaps(curves), self._scatter, np.ones((1, 1)))

    def emulate(self, points: Floats, curves: Floats) -> LogDensity:
        """Return the density near some points, for a stochastic model, from one run at each."""
        is_whole, cube = np.isfinite(curves).all(axis=1), self._cube
        gaps = self._gaps(curves[is_whole] + self._random.choice(self._noise, is_whole.sum()))
        # As in `emulator.py`, runs that are unlike the data count for less.
        kept = weights_of_runs(-1e6 * ((gaps - self._gaps(self._data)) ** 2).sum(axis=1))
        polynomial, shares = Polynomial(cube.settings(points[is_whole]), kept), np.ones(len(gaps))
        weights, favour = kept, polynomial.fit_logarithm(kept, shares / len(gaps), 2)
        features, count = polynomial.features, self._basis.shape[1]
        logarithms = np.zeros((features.shape[1], count))
        # This is regression with t errors, by reweighting, so runs that die out count for little.
        for _ in range(_REWEIGHTINGS):
            means = regression(features, gaps, weights / weights.sum())
            left = (gaps - features @ means) @ self._basis
            for at, own in enumerate(left.T):
                sizes = own * own * shares + 1e-24
                logarithms[:, at] = polynomial.fit_logarithm(sizes, kept, 2) / 2
            sizes = np.exp(features @ logarithms)
            scatter, shares = _reweighted(left / sizes, shares * kept / (shares @ kept))
            weights = kept * shares / np.exp(2 * np.log(sizes).sum(axis=1) / max(count, 1))

        def density(points: Floats) -> Floats:
            features = polynomial.features_of(settings := cube.settings(points))
            sizes = np.exp(np.clip(features @ logarithms, -8, 8))
            found = self._density(features @ means, scatter, sizes) + features @ favour
            return np.where(polynomial.covers(settings), found, -np.inf)

        return density


def _squares(errors: Floats, scatter: Floats) -> Floats:
    """Return the squared Mahalanobis distance of each row."""
    return np.asarray((errors @ np.linalg.inv(scatter) * errors).sum(axis=1))


def _reweighted(errors: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """Return a t distribution's scale matrix, and each error's share in it, after one EM step."""
    size = errors.shape[1]
    scatter = (errors.T * shares) @ errors + 1e-12 * np.eye(size)
    return scatter, (_FREEDOM + size) / (_FREEDOM + _squares(errors, scatter))


def _scatter(errors: Floats) -> Floats:
    """Return the scale matrix of a t distribution whose 95% intervals are those of some errors."""
    shares = np.ones(len(errors))
    for _ in range(_REWEIGHTINGS):
        scatter, shares = _reweighted(errors, shares / len(errors))
    white = np.linalg.solve(np.linalg.cholesky(scatter), errors.T)
    reach = np.quantile(np.abs(white), 1 - ALPHA) if white.size else 0
    return np.asarray(scatter * max(reach / t_for(ALPHA, _FREEDOM + 1), 1) ** 2)
