"""Estimates the likelihood of a stochastic model, from one run at each of many nearby settings.

This is a synthetic likelihood (Wood, 2010) whose moments come from regression. After the noise's
link, a run's terms are taken to be normal. Their mean is a polynomial of the params, and their
covariance is that of a few common factors, plus a part of each term's own. The noise of the
observations keeps its true distribution, and the factors are integrated out by Laplace's method.
So as the model's own randomness shrinks, the result tends to the exact likelihood.

Runs that look nothing like the data, such as outbreaks that die out, would spoil the normal shape.
So those count for less, by a small power of their likelihood. The likelihood at a setting is then
that of its weighted runs, times their mean weight.
"""

import math
from itertools import combinations_with_replacement

import numpy as np

from rulesim.runtime.blocks import Floats
from rulesim.study.tune.fit.sampler import power_for_share
from rulesim.study.tune.fit.series import Terms

# The share of the runs that have a full weight, the largest power for the others' weights, and the
# share of the runs that must be left effective.
_FULL_SHARE, _MOST_POWER, _EFFECTIVE_SHARE = 0.3, 0.05, 0.6
# A polynomial has no more coefficients than one for this many effective runs.
_RUNS_PER_COEFFICIENT, _HIGHEST_DEGREE = 15, 3
_FACTORS, _FACTORS_PER_SERIES, _MOST_FACTORS, _FACTOR_ITERATIONS = 9, 3, 40, 15
_LAPLACE_STEPS = 4


def weights_of_runs(heights: Floats) -> Floats:
    """Return weights that add up to 1, and are less for the runs of a low log likelihood."""
    heights = np.minimum(heights, np.quantile(heights[np.isfinite(heights)], 1 - _FULL_SHARE))
    power = power_for_share(heights, _EFFECTIVE_SHARE, _MOST_POWER)
    weights = np.exp(power * (heights - heights.max()))
    return np.asarray(weights / weights.sum())


class Polynomial:
    """The polynomials of some settings, fitted by weighted least squares near those that were run.

    Settings have a row each, and the weights add up to 1.
    """

    def __init__(self, settings: Floats, weights: Floats) -> None:
        self._weights, self._centre = weights, settings.mean(axis=0)
        spread = np.where(np.ptp(settings, axis=0) > 0, settings.std(axis=0), np.inf)
        _, sizes, directions = np.linalg.svd((settings - self._centre) / spread, False)
        is_varied = sizes > 1e-9 * sizes[0]
        self._whitening = (
            (directions[is_varied] / spread).T / sizes[is_varied] * len(weights) ** 0.5
        )
        self.effective_runs, count = 1 / float(weights @ weights), int(is_varied.sum())
        degree = _HIGHEST_DEGREE
        while degree > 1 and (
            math.comb(count + degree, degree) * _RUNS_PER_COEFFICIENT > self.effective_runs
        ):
            degree -= 1
        # Each monomial is a product of `degree` of the coordinates, the first of which is always 1.
        ways = combinations_with_replacement(range(count + 1), degree)
        self._monomials = np.array(sorted(ways, key=np.count_nonzero))
        self.degrees = np.count_nonzero(self._monomials, axis=1)
        self.features = self.features_of(settings)
        self._reach = np.quantile(self._distances(settings), 0.999)

    def _distances(self, settings: Floats) -> Floats:
        return np.asarray((((settings - self._centre) @ self._whitening) ** 2).sum(axis=1))

    def covers(self, settings: Floats) -> Floats:
        """Return whether each setting lies among those that were run."""
        return np.asarray(self._distances(settings) <= self._reach)

    def features_of(self, settings: Floats) -> Floats:
        """Return the value of each monomial at each setting."""
        white = (settings - self._centre) @ self._whitening
        padded = np.column_stack([np.ones(len(settings)), white])
        return np.asarray(padded[:, self._monomials].prod(axis=2))

    def fit(self, values: Floats) -> tuple[Floats, Floats]:
        """Return the coefficients for each column of the runs' values, and the residuals."""
        coefficients = regression(self.features, values, self._weights)
        return coefficients, values - self.features @ coefficients

    def fit_logarithm(self, values: Floats, weights: Floats, degree: int) -> Floats:
        """Return the coefficients of the logarithm of the mean of some non-negative values.

        This is Poisson regression, by Newton's method.
        """
        values, is_used = values / (weights @ values), self.degrees <= degree
        features, found = self.features[:, is_used], np.zeros(len(is_used))
        for _ in range(8):
            means = np.exp(np.clip(features @ found[is_used], -30, 30))
            step = regression(features, values / means - 1, weights * means)
            found[is_used] += step / max(np.abs(step).max(), 1)
        return found


def regression(features: Floats, values: Floats, weights: Floats, ridge: float = 1e-9) -> Floats:
    """Return the coefficients of weighted least squares. Features should be of about the size 1."""
    weighted = features.T * weights
    normal = weighted @ features + ridge * np.eye(len(weighted))
    return np.asarray(np.linalg.solve(normal, weighted @ values), float)


def common_factors(
    residuals: Floats, weights: Floats, series_count: int, random: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return the loadings of the residuals' common factors, and each column's own variance.

    This is factor analysis by maximum likelihood, with subspace iteration for the eigenvectors.
    Factors that chance alone could give are dropped (Marchenko and Pastur).
    """
    rows, size = residuals * np.sqrt(weights)[:, None], residuals.shape[1]
    count = min(_FACTORS + _FACTORS_PER_SERIES * series_count, _MOST_FACTORS, size)
    total = (rows * rows).sum(axis=0) + 1e-18
    own, basis = total / 2, random.normal(size=(size, count))
    for _ in range(_FACTOR_ITERATIONS):
        roots = np.sqrt(own)[:, None]
        basis = np.linalg.qr(rows.T @ (rows @ (basis / roots)) / roots)[0]
        scores = rows @ (basis / roots)
        eigenvalues, vectors = np.linalg.eigh(scores.T @ scores)
        is_real = eigenvalues > (1 + math.sqrt(size * (weights @ weights))) ** 2
        loadings = roots * basis @ (vectors[:, is_real] * np.sqrt(eigenvalues[is_real] - 1))
        own = np.maximum(total - (loadings * loadings).sum(axis=1), 1e-6 * total)
    return loadings, own


class Emulator:
    """The likelihood near some settings. Each has a row in `runs`, and a log likelihood."""

    def __init__(
        self,
        terms: Terms,
        settings: Floats,
        runs: Floats,
        heights: Floats,
        random: np.random.Generator,
    ) -> None:
        weights = weights_of_runs(heights)
        self._terms, noise = terms, terms.noise
        self._polynomial = polynomial = Polynomial(settings, weights)
        values = np.where(np.isfinite(heights)[:, None], terms.of(runs), terms.values)
        self._offsets = noise.offsets(np.vstack([values, terms.values]))
        self._means, residuals = polynomial.fit(noise.linked(values, self._offsets))
        residuals /= math.sqrt(max(1 - len(self._means) / polynomial.effective_runs, 0.25))
        self._loadings, self._own = common_factors(residuals, weights, len(terms.slices), random)
        count = self._loadings.shape[1]
        self._products = (self._loadings[:, :, None] * self._loadings[:, None]).reshape(
            len(terms), count * count
        )
        # How the size of the factors, that of the rest, and the runs' weight depend on the params.
        scores = np.linalg.solve(
            self._precision(1 / self._own[None])[0], self._loadings.T @ (residuals / self._own).T
        ).T
        rests = (residuals - scores @ self._loadings.T) ** 2 / self._own
        self._logarithms = np.transpose(
            [
                polynomial.fit_logarithm((scores * scores).sum(axis=1) + 1e-12, weights, 1),
                polynomial.fit_logarithm(rests.sum(axis=1) + 1e-12, weights, 1),
                polynomial.fit_logarithm(weights, np.full(len(runs), 1 / len(runs)), 2),
            ]
        )
        # The mean weight, as a share of a full one, which makes emulators comparable.
        self._level = -math.log(weights.max() * len(runs))

    def _precision(self, weights: Floats) -> Floats:
        """Return the precision of the factors, given terms that have each row of precisions."""
        count = self._loadings.shape[1]
        return np.eye(count) + (weights @ self._products).reshape(len(weights), count, count)

    def log_likelihood(self, settings: Floats, scales: Floats) -> Floats:
        """Return the log likelihood at each setting, or minus infinity far from those that ran."""
        noise, features = self._terms.noise, self._polynomial.features_of(settings)
        common, own, weight = (features @ self._logarithms).T[:, :, None]
        spread, own = np.exp(np.clip(common, -8, 8) / 2), self._own * np.exp(np.clip(own, -8, 8))
        prior, seen = features @ self._means, noise.measured(self._terms.values)
        linked = noise.linked(self._terms.values, self._offsets)
        with np.errstate(all="ignore"):
            # Fisher scoring finds the likeliest factors, starting from a run that equals the data.
            for _ in range(_LAPLACE_STEPS):
                means, slopes, extra = noise.moments(linked, own, self._offsets)
                weights = np.nan_to_num(slopes * slopes / noise.variance(means, scales, extra))
                wanted = linked + np.clip((seen - means) / slopes, -2, 2) - prior
                precision = self._precision(weights * spread**2)
                pulls = np.nan_to_num(weights * wanted) @ self._loadings * spread
                factors = np.linalg.solve(precision, pulls[..., None])[..., 0]
                linked = prior + factors @ self._loadings.T * spread
            means, _, extra = noise.moments(linked, own, self._offsets)
            found = noise.log_density(seen, means, scales, extra).sum(axis=1)
            found -= ((factors * factors).sum(axis=1) + np.linalg.slogdet(precision)[1]) / 2
        found += weight[:, 0] + self._level
        return np.where(self._polynomial.covers(settings), found, -np.inf)
