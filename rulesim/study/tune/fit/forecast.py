"""Forecasts the data: runs each draw of the params to the end, and adds the noise of observing.

In a model that draws, the data also tells what chance has done so far, such as whether an outbreak
began early. So each run is adjusted by regression, to what it would have been had it given the data
(Beaumont and others, 2002; an ensemble Kalman smoother does the same).
"""

import warnings

import numpy as np

from rulesim.runtime.blocks import Floats
from rulesim.study.tune.fit.emulator import Polynomial, common_factors, regression, weights_of_runs
from rulesim.study.tune.fit.result import LEVELS, Doubt, Fit, Forecast
from rulesim.study.tune.fit.series import Series, Terms

# Data that lies further from the runs than this many standard deviations is not followed further.
_FURTHEST = 4.0
_MOST_LAST_VALUES = 40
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
    seen, typical = np.where(is_seen, terms.values, values[0]), np.median(scales, axis=0)
    each = noise.log_density(noise.measured(seen), noise.measured(values), typical)
    weights = weights_of_runs(each[:, is_seen].sum(axis=1))
    polynomial, even = Polynomial(settings, weights), np.full(len(values), 1 / len(values))
    offsets = noise.offsets(np.vstack([values, seen]))
    linked = noise.linked(values, offsets)
    simulated = noise.linked(noise.draw(random, values, scales), offsets)[:, is_seen]
    _, residuals = polynomial.fit(simulated)
    loadings, own = common_factors(residuals, weights, len(terms.slices), random)
    # The data so far is summed up by its common factors, and by the last value of each series.
    lasts = np.cumsum(is_seen)[[part.stop - 1 for part in terms.slices[:_MOST_LAST_VALUES]]] - 1
    summing = np.column_stack([loadings / own[:, None], np.arange(len(own))[:, None] == lasts])
    summing /= np.sqrt(weights @ (residuals @ summing) ** 2) + 1e-300
    theirs = residuals @ summing
    ours = theirs + (noise.linked(seen, offsets)[is_seen] - simulated) @ summing
    slopes = regression(theirs, polynomial.fit(linked)[1], weights, ridge=1e-4)
    linked = linked + (ours.clip(-_FURTHEST, _FURTHEST) - theirs) @ slopes
    # The draws already allow for the data, so the weights must not favour some of them again.
    weights = weights / np.exp(polynomial.features @ polynomial.fit_logarithm(weights, even, 2))
    chosen = random.choice(len(values), len(values), p=weights / weights.sum())
    return noise.unlinked(linked[chosen], offsets), scales[chosen]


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
    """Give a fit its scores and its doubts, by comparing the data with some simulated terms."""
    is_seen = ~np.isnan(terms.values)
    rows = terms.noise.measured(np.vstack([terms.values, simulated]))[:, is_seen]
    # A count that no run gives would be infinitely many deviations away.
    least = 0.3 if terms.noise.objection(0.5) else 1e-300
    scores = (rows - rows[1:].mean(axis=0)) / np.maximum(rows[1:].std(axis=0), least)
    fit.scores = np.full(len(fit.series), np.nan)
    fit.scores[terms.rows[is_seen]] = scores[0]
    squares, tamed = (scores**2).mean(axis=1), scores.clip(-3, 3)
    is_follower = ~np.isin(np.flatnonzero(is_seen), [part.start for part in terms.slices])[1:]
    streaks = (tamed[:, 1:] * tamed[:, :-1]) @ is_follower / ((tamed**2).sum(axis=1) + 1e-300)
    tests: list[tuple[Doubt, Floats, float]] = [
        ("overdispersed", squares, _MOST_MEAN_SQUARE),
        ("correlated", streaks, _MOST_CORRELATION),
    ]
    fit.doubts += [name for name, s, most in tests if s[0] > max(np.quantile(s[1:], _RARE), most)]
