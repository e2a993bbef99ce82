"""Carries out any tuning, with the sampling that a fit needs for its draws and forecast.

The samplers are slow to import, so a tuning that needs none does not load them.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from rulesim.study.stats.looks import Looks
from rulesim.study.stats.verdicts import search_verdict
from rulesim.study.sweep.running import FAILURES_KEPT, Sweep
from rulesim.study.tune.confirming import Figures
from rulesim.study.tune.fit.cube import Cube
from rulesim.study.tune.fit.runs import FitRuns, Journal
from rulesim.study.tune.runs import Runs
from rulesim.study.tune.space import Space
from rulesim.study.tune.spec import MOST_SAMPLED, Plan
from rulesim.study.tune.tuning import BudgetProgress, Tuned, Tuning

# The most runs of a sampler, unless a budget is given. It stops sooner if it has converged.
_BUDGET, _BUDGET_PER_PARAM_SQUARED = 300_000, 6000
# A fitted value is at an end of its range if it lies this near it, as a share of its interval.
_AT_AN_END = 0.01


def carry_out(plan: Plan, sweep: Sweep, wants_draws: bool, journal: Journal | None = None) -> Tuned:
    """Return the result of a tuning.

    A fit by least squares gets a forecast only if draws are wanted, or data is held back. Without
    one it is sampled only if its intervals need that.
    """
    if plan.noise:
        tuned = _by_likelihood(plan, sweep, journal)
    else:
        tuned = _by_search(plan, sweep, wants_draws, journal)
    tuned.alerts = sweep.gather_alerts()
    return tuned


def _by_search(plan: Plan, sweep: Sweep, wants_draws: bool, journal: Journal | None) -> Tuned:
    """Return the result of a search for targets, an optimum, or a fit by least squares."""
    display = sweep.execution.progress
    try:
        tuning = Tuning(plan, sweep)
        tuned = tuning.run()
    finally:
        sweep.execution.progress = display
    fit, observed = tuning.least_squares, plan.observed
    if not (fit and observed and len(plan.varied) <= MOST_SAMPLED):
        return tuned
    if (wants_forecast := wants_draws or observed.held_back) or fit.fit.needs_sampling:
        from rulesim.study.tune.fit.least_squares_draws import add_draws

        with _runs_for(plan, sweep, journal) as runs:
            runs.fixed = {b.name: tuned.params[b.name] for b in plan.varied if b.choices}
            add_draws(fit, runs, observed.timeline if wants_forecast else None)
        tuned.intervals = fit.fit.intervals
        tuned.runs, tuned.failed = tuned.runs + runs.runs, tuned.failed + runs.failed
        tuned.failures = [*tuned.failures, *runs.failures][:FAILURES_KEPT]
    return tuned


@contextmanager
def _runs_for(plan: Plan, sweep: Sweep, journal: Journal | None) -> Iterator[FitRuns]:
    """Yield the runner for a sampler, which has what is left of the budget."""
    assert plan.observed
    execution, display, cube = sweep.execution, sweep.execution.progress, Cube(Space(plan.varied))
    budget = _BUDGET + _BUDGET_PER_PARAM_SQUARED * cube.size**2
    budget = plan.budget - sweep.runs if plan.is_budget_given else budget
    runs = FitRuns(
        sweep.setup, plan.scenario, plan.observed.series, cube, execution, journal, budget
    )
    execution.progress = progress = BudgetProgress(display, budget)
    runs.stage, runs.on_batch = progress.stage, lambda done: setattr(progress, "done", done)
    try:
        with execution.keeping_workers():
            yield runs
    finally:
        execution.progress = display


def _by_likelihood(plan: Plan, sweep: Sweep, journal: Journal | None) -> Tuned:
    from rulesim.study.tune.fit.likelihood import LikelihoodFit

    assert plan.observed and plan.noise
    with _runs_for(plan, sweep, journal) as runs:
        fitter = LikelihoodFit(runs, plan.observed, plan.noise, plan.totals)
        values, fit = fitter.run(Space(plan.varied).today)
    params, at_an_end = {}, []
    for bounds, value in zip(plan.varied, values.tolist(), strict=True):
        low, high = fit.intervals.get(bounds.name, (bounds.low, bounds.high))
        if high > low and not bounds.levels:
            # The digits that are kept are a thousand times as fine as the interval.
            places = 3 - math.floor(math.log10(min(high - low, abs(value) or math.inf)))
            value = float(np.clip(round(value, places), low, high))
        params[bounds.name] = bounds.value(value)
        room = min(value - bounds.low, bounds.high - value)
        if (
            fit.intervals
            and not fit.is_confounded(bounds.name)
            and room <= _AT_AN_END * (high - low)
        ):
            at_an_end.append(bounds.name)
    seeds = fit.seeds
    figures = Figures(seeds, Looks([len(seeds)]), [], None, Runs(fit.runs), 0)
    return Tuned(
        plan,
        search_verdict(targets=[], is_confirmed=bool(fit.draws)),
        params,
        runs.runs,
        before=figures,
        after=figures,
        first_seed=seeds.start,
        is_cut_short=bool(fit.sampling and fit.sampling.is_cut_short),
        failures=runs.failures,
        failed=runs.failed,
        fit=fit,
        intervals=fit.intervals,
        at_an_end=at_an_end,
    )
