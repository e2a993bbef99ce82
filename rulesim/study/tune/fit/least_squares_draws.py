"""Gives a least-squares fit its draws and its forecast, by sampling a `CurveDensity`.

Draws need no linear model. For a stochastic model, linearising is far from safe, since its runs may
vary much more at the true setting than at the answer. There the intervals become those of the
draws. On a long ridge, which is seldom straight, they are stretched to hold those.
"""

import math
from contextlib import suppress

import numpy as np

from rulesim.runtime.blocks import Floats
from rulesim.study.tune.fit.curve_density import CurveDensity
from rulesim.study.tune.fit.forecast import forecast_of, given_the_data
from rulesim.study.tune.fit.least_squares import LeastSquares
from rulesim.study.tune.fit.noise import Normal
from rulesim.study.tune.fit.posterior import Posterior
from rulesim.study.tune.fit.residuals import ResidualNoise
from rulesim.study.tune.fit.runs import FitRuns
from rulesim.study.tune.fit.sampler import NowhereToStart
from rulesim.study.tune.fit.series import Series, Terms
from rulesim.study.tune.problem import BudgetSpent

# The draws overrule a linear interval if theirs is this many times as wide.
_FAR_WIDER = 3
# How far a sampler's first points reach beyond the intervals, which may have no width.
_MARGIN = 0.002


def add_draws(found: LeastSquares, runs: FitRuns, forecast_for: Series | None) -> None:
    """Give a fit its draws and any forecast, if the sampler converges within the budget."""
    cube, fit, random = runs.cube, found.fit, found.random
    if len(fit.series) <= found.basis.shape[1] and not fit.is_random:
        return
    density = CurveDensity(fit, found.basis, found.extra_noise, cube, random)
    posterior, runs.is_random = Posterior(runs, cube.size, random), fit.is_random
    answer = found.answer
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
    else:
        # The draws may have found another peak, or a ridge that bends away.
        for name, drawn in fit.intervals_of_draws(cube.names, answer).items():
            both = [*drawn, *fit.intervals[name]]
            if fit.needs_sampling or np.ptp(drawn) > _FAR_WIDER * np.ptp(fit.intervals[name]):
                fit.intervals[name] = min(both), max(both)
    if forecast_for:
        _forecast(found, runs, points, forecast_for)
        fit.has_failed_forecast = not fit.forecast


def _forecast(found: LeastSquares, runs: FitRuns, points: Floats, series: Series) -> None:
    fit, random, known = found.fit, found.random, len(found.fit.series)
    if not (whole := runs.run_on(points, series)):
        return
    points, curves = whole
    # A metric that is never negative in the data or in a run is kept non-negative.
    least = -math.inf if (fit.series.values < 0).any() or (curves < 0).any() else 0
    # One curve cannot show how much of its residuals is noise, so here all of them may be.
    means = np.append(found.curve.mean, curves[:, known:].mean(axis=0))
    noise = ResidualNoise(series, means, found.curve.residuals, found.curve.basis)
    if fit.is_random:
        terms, settings = Terms(series, Normal, [], known), runs.cube.settings(points)
        sizes = np.quantile(np.abs(noise.draw(random, len(curves))), 0.68, axis=0)
        scales = np.tile(terms.of(sizes) + 1e-6 * terms.noise.sizes, (len(curves), 1))
        adjusted, _ = given_the_data(terms, settings, terms.of(curves), scales, random)
        curves[:, terms.rows] = adjusted
    simulated = curves + noise.draw(random, len(curves), fit.series.values - curves[:, :known])
    fit.forecast = forecast_of(series, np.maximum(simulated, least))
