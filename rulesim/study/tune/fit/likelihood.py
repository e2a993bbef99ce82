"""Fits by likelihood, for `--noise`: the likeliest values, and draws from the posterior.

A metric that never falls may be a running total, or a level that only happens to rise, as daily
cases do early on. Unless the user says which, both readings are tried, and the likelier is kept.
A few values seldom settle it. The fit then leans to a total, and the report says that it is unsure.
"""

import math
from contextlib import suppress

import numpy as np
from scipy import stats

from rulesim.diagnostics import Code, Diagnostic, RunError, listed
from rulesim.runtime.blocks import Floats
from rulesim.study.stats.estimates import ALPHA
from rulesim.study.tune.fit import forecast
from rulesim.study.tune.fit.emulator import Emulator
from rulesim.study.tune.fit.noise import Noise
from rulesim.study.tune.fit.observed import Observed
from rulesim.study.tune.fit.posterior import Posterior
from rulesim.study.tune.fit.result import Fit
from rulesim.study.tune.fit.runs import FitRuns
from rulesim.study.tune.fit.sampler import LogDensity, NowhereToStart
from rulesim.study.tune.fit.series import Terms, lags_of
from rulesim.study.tune.problem import BudgetSpent

# The settings that are each run twice, to see whether the seed matters and which metrics can fall.
_PILOT = 32
# If those all give the same values, this many more are tried before the fit is refused.
_LONG_PILOT = 2000
# The runs at the answer, of a stochastic model.
_RUNS_AT_ANSWER = 256
# The largest share of a running total's values that can be corrected later, and the log likelihood
# that each correction costs.
_MOST_CORRECTED, _CORRECTION = 0.2, 8.0
# The log prior odds of a running total. Mistaking one for a level would make intervals far too
# narrow, while the opposite error only widens them.
_ODDS_OF_A_TOTAL = 2.0
# A reading is in doubt unless it has these log odds, which are 20 to 1.
_DECISIVE = 3.0
# A param is confounded with others that explain this share of the variance of its ranks, if only
# the ranges limit it: its extreme draws lie within this distance of a side of the cube.
_TIED, _NEAR_A_SIDE = 0.95, 0.05
# Two params are linked if their correlation is beyond the first number. Their partial correlation
# will do instead, if the plain one is beyond the second, or if a range cuts off the draws.
_LINKED, _MOVES_WITH = 0.8, 0.5
# A range cuts off draws whose interval comes this near to a side, as a share of its own width.
_CUT_OFF = 0.1
# The data says nothing of a param whose interval covers this share of its range.
_UNINFORMED = 0.9


class LikelihoodFit:
    """One fit by likelihood. `totals` names the running totals, or is None to find them."""

    def __init__(
        self, runs: FitRuns, observed: Observed, noise: type[Noise], totals: list[str] | None
    ) -> None:
        self._runs, self._observed, self._noise, self._totals = runs, observed, noise, totals
        self._random, self._cube = np.random.default_rng(runs.first_seed), runs.cube
        # The likeliest *reading* (choice of running totals) so far, or the one being tried.
        self._best: tuple[Terms, Posterior, list[str]] | None = None
        # The families that the data would allow to be read the other way too.
        self._ambiguous: list[str] = []

    def run(self, today: Floats) -> tuple[Floats, Fit]:
        """Return the likeliest values, and the fit. Raise `RunError` if no run can be compared."""
        runs, cube, start = self._runs, self._cube, self._cube.point(today)
        try:
            self._choose_reading(start)
            assert self._best
            self._best[1].settle()
        except NowhereToStart:
            raise self._no_start() from None
        except BudgetSpent:
            assert self._best
        terms, posterior, totals = self._best
        runs.release_reserve()
        point, height = posterior.highest if len(posterior.walkers.points) else (start, None)
        with suppress(BudgetSpent):
            if posterior.chains and posterior.chains.has_converged:
                point, height = posterior.peak()
        count = min(_RUNS_AT_ANSWER, runs.reserve // 8) if runs.is_random else 1
        seeds = range(first := runs.first_seed + runs.runs, first + max(count, 1))
        at_answer = runs.run(np.tile(point, (len(seeds), 1)))
        at_answer = at_answer[np.isfinite(at_answer).all(axis=1)]
        if not len(at_answer):
            raise self._no_start()
        fit = Fit(runs.series, at_answer, seeds, noise=self._noise.name, totals=totals)
        fit.corrected, fit.ambiguous = len(runs.series) - len(terms), self._ambiguous
        if (points := posterior.conclude(fit)) is not None:
            fit.log_likelihood = height
            self._describe(fit, terms, points, point)
            self._forecast(fit, points)
            fit.has_failed_forecast = not fit.forecast
        with suppress(BudgetSpent):
            recent = self._observed.every_tick
            fit.lags = lags_of(runs.series, recent, runs.read(point, recent))
        return cube.values(point), fit

    def _no_start(self) -> RunError:
        if failures := self._runs.failures:
            return failures[0].as_error("the rules failed at nearly every setting that was tried")
        message = "in nearly every run, a fitted metric has no value at the time of an observation"
        help = "give the metric a fallback, such as `else 0`, or remove those times from the data"
        return RunError(Diagnostic(Code.FAULT, message, help=help))

    def _choose_reading(self, start: Floats) -> None:
        """Approach the posterior under each reading that is plausible, and keep the likeliest."""
        rising = self._pilot(start)
        best = self._approach(rising if self._totals is None else self._totals, start)
        for family in rising if self._totals is None else ():
            assert self._best
            kept = self._best
            found = self._approach(
                [each for each in kept[2] if each != family], start, is_rival=True
            )
            odds = best + _ODDS_OF_A_TOTAL - found
            if abs(odds) < _DECISIVE:
                self._ambiguous.append(family)
            best, self._best = (found, self._best) if odds < 0 else (best, kept)

    def _pilot(self, start: Floats) -> list[str]:
        """Find whether the model is stochastic. Return the families that may be running totals."""
        runs, series = self._runs, self._runs.series
        points = self._random.random((_PILOT, self._cube.size))
        found = runs.run(np.concatenate([points, points]))
        runs.is_random = not np.array_equal(found[:_PILOT], found[_PILOT:], equal_nan=True)
        if (found == found[0]).all():
            self._require_an_effect(found[0], start)
        rising = []
        for family, parts in series.families.items():
            later, earlier = (np.concatenate([p[cut] for p in parts]) for cut in np.s_[1:, :-1])
            if (series.ticks[later] == series.ticks[earlier]).any():
                continue
            falls = found[:, later] < found[:, earlier] - 1e-9 * np.abs(found[:, earlier])
            corrected = len(series) - len(Terms(series, self._noise, [family]))
            is_plausible = corrected <= _MOST_CORRECTED * len(later) and not falls.any()
            if is_plausible and (series.values[later] > series.values[earlier]).any():
                rising.append(family)
        return rising

    def _require_an_effect(self, usual: Floats, start: Floats) -> None:
        """Raise `RunError` if a wider search finds no setting whose run differs from the usual."""
        runs = self._runs
        points = self._random.random((min(_LONG_PILOT, runs.budget // 2), self._cube.size))
        points[0] = start
        if (runs.run(points) != usual).any():
            return
        names = listed(f"`{each}`" for each in runs.series.families)
        message = f"the varied params have no effect on {names} at the observed times"
        help = "vary a param that affects the metric"
        is_constant = not np.ptp(usual)
        values = f"{usual[0]:g} at every observed time" if is_constant else "the same values"
        note = f"all {runs.runs:,} runs, from all over the ranges, gave {values}"
        if is_constant:
            help = f"check that no rule resets it before it is recorded, or {help}"
        raise RunError(Diagnostic(Code.FAULT, message, notes=[note], help=help))

    def _approach(self, totals: list[str], start: Floats, is_rival: bool = False) -> float:
        """Approach the posterior under one reading, and return the log evidence for it."""
        runs, cube, random = self._runs, self._cube, self._random
        terms = Terms(runs.series, self._noise, totals)
        posterior = Posterior(runs, cube.size + len(terms.scale_names), random)
        self._best = self._best if is_rival else (terms, posterior, totals)

        def emulate(points: Floats, found: Floats) -> LogDensity:
            heights = terms.log_likelihood(found, np.median(points, axis=0)[None])
            emulator = Emulator(terms, cube.settings(points), found, heights, random)
            return lambda at: emulator.log_likelihood(cube.settings(at), terms.scales_of_terms(at))

        posterior.approach(terms.log_likelihood, start)
        if runs.is_random:
            posterior.close_in(emulate, posterior.walkers.points)
        self._best, corrected = (terms, posterior, totals), len(runs.series) - len(terms)
        # A value that is left out counts as an average term, and costs a correction besides.
        each_corrected = posterior.highest[1] / len(terms) - _CORRECTION
        return posterior.evidence + each_corrected * corrected

    def _describe(self, fit: Fit, terms: Terms, points: Floats, peak: Floats) -> None:
        """Give a fit its draws, its intervals and its confounded params."""
        cube, names = self._cube, [f"dispersion_of_{name}" for name in terms.scale_names]
        sizes = terms.noise.dispersion(terms.scales_at(np.vstack([peak, points])))
        fit.take_draws(
            cube, points, cube.columns(points) | dict(zip(names, sizes[1:].T, strict=True))
        )
        fit.intervals = fit.intervals_of_draws(cube.names, cube.values(peak))
        ends = fit.intervals_of_draws(names, sizes[0]).values()
        for name, best, own in zip(terms.scale_names, sizes[0].tolist(), ends, strict=True):
            fit.dispersions[name] = best, *own
        fit.confounded = [
            [cube.names[at] for at in each] for each in _confounded(points, cube.size)
        ]

    def _forecast(self, fit: Fit, points: Floats) -> None:
        """Give a fit its forecast, and check the data against that."""
        runs, series = self._runs, self._observed.timeline
        if not (found := runs.run_on(points, series)):
            return
        terms = Terms(series, self._noise, fit.totals, len(fit.series))
        points, values = found[0], terms.of(found[1])
        scales = terms.scales_of_terms(points)
        if runs.is_random:
            settings = self._cube.settings(points)
            values, scales = forecast.given_the_data(terms, settings, values, scales, self._random)
        simulated = terms.noise.draw(self._random, values, scales)
        forecast.check_against_data(fit, terms, simulated)
        observations = forecast.observations_from(terms, series, simulated)
        fit.forecast = forecast.forecast_of(series, observations)


def _confounded(points: Floats, size: int) -> list[list[int]]:
    """Return the groups of params whose draws are limited by their ranges, and not by the data."""
    own = points[:, :size]
    ranks = stats.zscore(stats.rankdata(own, axis=0))
    correlations = ranks.T @ ranks / len(own)
    precision = np.linalg.inv(correlations + 1e-9 * np.eye(size))
    scale, groups = np.sqrt(precision.diagonal()), set[tuple[int, ...]]()
    low, high = np.quantile(own, [ALPHA / 2, 1 - ALPHA / 2], axis=0)
    # A param that the data pins down can still have a strong partial correlation with a ridge.
    is_cut_off = np.minimum(low, 1 - high) < _CUT_OFF * (high - low)
    are_linked = np.abs(precision) > _LINKED * np.outer(scale, scale)
    are_linked &= is_cut_off | (np.abs(correlations) > _MOVES_WITH)
    are_linked |= np.abs(correlations) > _LINKED
    for at in range(size):
        group, order = np.flatnonzero(are_linked[at]), own[:, at].argsort()
        tail = math.ceil(len(own) * ALPHA / 2)
        margins = np.minimum(own, 1 - own)[:, group].min(axis=1)
        is_held_in = all(
            margins[end].mean() < _NEAR_A_SIDE for end in (order[:tail], order[-tail:])
        )
        if len(group) > 1 and 1 - 1 / precision[at, at] > _TIED and is_held_in:
            groups.add(tuple(group.tolist()))
        elif len(group) == 1 and high[at] - low[at] > _UNINFORMED:
            groups.add((at,))
    return [list(each) for each in sorted(groups) if not any({*each} < {*g} for g in groups)]
