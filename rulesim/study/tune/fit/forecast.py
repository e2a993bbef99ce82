"""Forecasts the data: runs each draw of the params to the end, and adds the noise of observing.

In a stochastic model, the data also shows how the run has gone so far, such as whether an outbreak
began early. So the runs that are nearest to the data are kept, and each is adjusted by regression,
to what it would have been had it given the data (Beaumont and others, 2002).
"""

import warnings

import numpy as np

from rulesim.runtime.blocks import Floats
from rulesim.study.tune.fit.emulator import Polynomial, common_factors, regression
from rulesim.study.tune.fit.result import LEVELS, Doubt, Fit, Forecast
from rulesim.study.tune.fit.sampler import power_for_share
from rulesim.study.tune.fit.series import Series, Terms

# Data that lies further from the runs than this many standard deviations is not followed further.
_FURTHEST = 4.0
_MOST_LAST_VALUES = 40
# The share of the runs that count, and their least number. Their nearness to the data is judged
# mostly by the last share of each series.
_NEAREST_SHARE, _FEWEST_NEAREST, _RECENT = 0.05, 300, 0.15
# The floor on a draw's relative weight, which limits how much reweighting can boost its runs.
_LEAST_FAVOUR = 0.3
# Data is doubted if a statistic of its residuals is beyond this quantile of that of simulated data,
# and also large enough to matter: a mean square above the second number, or a correlation between
# neighbours above the third.
_RARE, _MOST_MEAN_SQUARE, _MOST_CORRELATION = 0.998, 1.25, 0.15


def forecast_of(series: Series, observed: Floats) -> Forecast:
    """Return the forecast from some simulated data, which has a row for each run."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        found = np.nanquantile(observed, list(LEVELS.values()), axis=0, method="inverted_cdf")
    return Forecast(series, dict(zip(LEVELS, found, strict=True)))


def given_the_data(
    terms: Terms, settings: Floats, values: Floats, scales: Floats, random: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return runs that are like the data so far, and their scales.

    `values` has the terms of a run at each of the `settings`, which are draws from the posterior.
    """
    noise, is_seen = terms.noise, ~np.isnan(terms.values)
    seen = np.where(is_seen, terms.values, values[0])
    offsets = noise.offsets(np.vstack([values, seen]))
    linked = noise.linked(values, offsets)
    simulated = noise.linked(noise.draw(random, values, scales), offsets)
    weights = _nearness(terms, simulated - noise.linked(seen, offsets))
    polynomial, even = Polynomial(settings, weights), np.full(len(values), 1 / len(values))
    _, residuals = polynomial.fit(simulated := simulated[:, is_seen])
    loadings, own = common_factors(residuals, weights, len(terms.slices), random)
    # The data so far is summed up by its common factors, and by the last value of each series.
    lasts = np.cumsum(is_seen)[[part.stop - 1 for part in terms.slices[:_MOST_LAST_VALUES]]] - 1
    summing = np.column_stack([loadings / own[:, None], np.arange(len(own))[:, None] == lasts])
    summing /= np.sqrt(weights @ (residuals @ summing) ** 2) + 1e-300
    theirs = residuals @ summing
    ours = theirs + (noise.linked(seen, offsets)[is_seen] - simulated) @ summing
    slopes = regression(theirs, polynomial.fit(linked)[1], weights, ridge=1e-4)
    linked = linked + (ours.clip(-_FURTHEST, _FURTHEST) - theirs) @ slopes
    # The draws already allow for the data, so the weights should not favour some of them again.
    favour = np.exp(
        np.minimum(polynomial.features @ polynomial.fit_logarithm(weights, even, 2), 30)
    )
    weights = weights / np.maximum(favour, _LEAST_FAVOUR)
    chosen = random.choice(len(values), len(values), p=weights / weights.sum())
    return noise.unlinked(linked[chosen], offsets), scales[chosen]


def _nearness(terms: Terms, gaps: Floats) -> Floats:
    """Return weights that add up to 1, for the runs that are nearest to the latest data."""
    squares = np.zeros(len(gaps))
    for part in terms.slices:
        own = gaps[:, part][:, ~np.isnan(terms.values[part])]
        recency = np.exp(-np.arange(own.shape[1])[::-1] / (_RECENT * own.shape[1] + 1))
        distances = (own * own) @ recency
        squares += distances / (np.median(distances) + 1e-300)
    share = min(max(_NEAREST_SHARE, _FEWEST_NEAREST / len(gaps)), 1)
    weights = np.exp(power_for_share(-squares, share, 1e6) * (squares.min() - squares))
    return np.asarray(weights / weights.sum())


def observations_from(terms: Terms, series: Series, simulated: Floats) -> Floats:
    """Return simulated terms as observations. A running total goes on from its last value."""
    found = np.full((len(simulated), len(series)), np.nan)
    for part in terms.slices:
        rows, own = terms.rows[part], simulated[:, part]
        if (terms.earlier[part] >= 0).any():
            own, last = own.cumsum(axis=1), np.flatnonzero(~np.isnan(terms.values[part]))[-1]
            own[:, last + 1 :] += series.values[rows[last]] - own[:, last, None]
        found[:, rows] = own
    return found


def check_against_data(fit: Fit, terms: Terms, simulated: Floats) -> None:
    """Set a fit's `scores` and `doubts` by a posterior predictive check of the data."""
    is_seen = ~np.isnan(terms.values)
    rows = terms.noise.measured(np.vstack([terms.values, simulated]))[:, is_seen]
    # A count that no run gives would be infinitely many deviations away.
    least = 0.3 if terms.noise.objection(0.5) else 1e-300
    scores = (rows - rows[1:].mean(axis=0)) / np.maximum(rows[1:].std(axis=0), least)
    fit.scores = np.full(len(fit.series), np.nan)
    fit.scores[terms.rows[is_seen]] = scores[0]
    squares, tamed = (scores**2).mean(axis=1), scores.clip(-3, 3)
    is_follower = ~np.isin(np.flatnonzero(is_seen), [part.start for part in terms.slices])[1:]
    # Autocorrelation does not matter in residuals that are far smaller than the noise.
    sizes = np.maximum((tamed**2).sum(axis=1), tamed.shape[1] / 4)
    autocorrelations = (tamed[:, 1:] * tamed[:, :-1]) @ is_follower / sizes
    tests: list[tuple[Doubt, Floats, float]] = [
        ("overdispersed", squares, _MOST_MEAN_SQUARE),
        ("correlated", autocorrelations, _MOST_CORRELATION),
    ]
    fit.doubts += [name for name, s, most in tests if s[0] > max(np.quantile(s[1:], _RARE), most)]
