"""Carries out a tuning: runs the search, and then judges its answer on seeds that it never saw.

It takes a `Plan`, which says what to vary and what is wanted, and a `Sweep`, which makes the runs
and stores them for `--out`. It returns `Tuned`, which the reports read. Every figure in it is from
fresh seeds (`confirming.py`).

A `Point` is a value for each varied param. `today` holds the values from before the tuning. The
verdict is `met` if fresh seeds confirm every target, `best` if there are no targets, `nearest` if
no setting that meets them was found, and otherwise `unconfirmed`. The current values run the fresh
seeds too, and remain the answer if those favour them.
"""

import math
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from rulesim.runtime.blocks import Floats
from rulesim.study.execution.counted_work import cost_of_a_run
from rulesim.study.execution.execution import Progress
from rulesim.study.randomness import is_exact
from rulesim.study.stats.moments import row_sds, row_skews
from rulesim.study.stats.records import RunRecord
from rulesim.study.stats.verdicts import SearchVerdict, search_verdict
from rulesim.study.sweep.running import Failure, Point, Sweep, Work
from rulesim.study.tune.confirming import Confirmation, Figures, run_setting
from rulesim.study.tune.fit.least_squares import LeastSquares
from rulesim.study.tune.fit.result import Fit
from rulesim.study.tune.problem import RESERVE, Problem, Trial
from rulesim.study.tune.reading import Reading
from rulesim.study.tune.roots import Root
from rulesim.study.tune.runs import Runs
from rulesim.study.tune.search import Optimizer
from rulesim.study.tune.space import Space
from rulesim.study.tune.spec import Plan

# A flat optimum takes many runs to place, and so does a mean that a rare outcome moves. So unless a
# budget is given, these may go on for this much counted work (20 s of one core), or this many runs.
_CHEAP_WORK, _MOST_CHEAP_RUNS = 20e9, 250_000
# Values that are more skewed than this have a rare outcome. An exponential's skew is 2.
_SKEW_OF_RARE = 3
# The most fresh seeds for each finite difference that a fit's intervals need.
_SEEDS_FOR_SLOPES = 256
# Directions in which targets improve are compared by the cosine of their angle. A target presses on
# a param's bound above the first of these, and two targets are opposed below the second.
_PRESSING, _OPPOSED = 0.2, -0.5
# A search that is resumed shares the runs that it has left among about this many settings.
_RESUMED_TRIALS = 32
# The runs that show which groups of a pooled metric occur: their share of the budget, and the most.
_SHARE_FOR_PILOT, _MOST_IN_PILOT = 1 / 40, 2000


@dataclass
class Tuned:
    """The result of a tuning."""

    plan: Plan
    verdict: SearchVerdict
    params: Point
    runs: int
    # The figures at the current values, and at the answer.
    before: Figures
    after: Figures
    # The first of the fresh seeds.
    first_seed: int
    # Whether the search ended because the budget was spent.
    is_cut_short: bool
    # The first few runs that failed, and how many did in all.
    failures: list[Failure]
    failed: int
    # Whether fresh seeds favoured the current values over what the search found.
    keeps_today: bool = False
    fit: Fit | None = None
    # The 95% interval of each param of a fit, or of one param that is tuned to one exact value.
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    # Pairs of targets, at least one of them missed, that the search's slopes show to be opposed.
    opposed: list[tuple[str, str]] = field(default_factory=list)
    # The params that are at an end of their range, and may do better beyond it.
    at_an_end: list[str] = field(default_factory=list)
    # What must be read before any number.
    alerts: list[str] = field(default_factory=list)

    @property
    def valueless_runs(self) -> dict[str, int]:
        """For each metric of a least-squares fit: how many fresh runs lack a value, if any do."""
        if not self.plan.observed or self.plan.noise or self.after.failed:
            return {}
        series = self.plan.observed.series
        is_missing = ~np.isfinite(self.after.runs.numbers[:, -len(series) :])
        counts = {
            family: int(is_missing[:, np.concatenate(rows)].any(axis=1).sum())
            for family, rows in series.families.items()
        }
        return {family: count for family, count in counts.items() if count}

    @property
    def changes(self) -> Point:
        """The values that must be set to reproduce the answer."""
        # After a checkpoint, setting an entity's field changes the run even at the current value.
        rewritten = () if self.keeps_today else self.plan.rewritten
        return {
            bounds.name: value
            for bounds in self.plan.varied
            if (value := self.params[bounds.name]) != bounds.today or bounds.name in rewritten
        }


class BudgetProgress:
    """A progress display that shows all the batches of runs as one bar, against the budget."""

    def __init__(self, display: Progress, budget: int) -> None:
        self._display, self.budget, self.done, self._title = display, budget, 0, ""

    def stage(self, title: str) -> None:
        if title != self._title:
            self._title = title
            self._display.stage(title)

    def __call__(self, done: float, total: int) -> None:
        self._display(self.done + done, self.budget)


class Tuning:
    """One tuning, from the search to the verdict."""

    def __init__(self, plan: Plan, sweep: Sweep) -> None:
        self.plan, self.sweep, self.space = plan, sweep, Space(plan.varied, bool(plan.observed))
        self.budget = self._cheap_budget() if plan.objective else plan.budget
        self.progress = BudgetProgress(sweep.execution.progress, self.budget)
        sweep.execution.progress = self.progress
        self.reading, seed = Reading(plan, self._pilot()), plan.scenario.config.seed
        objective, budget = self.reading.objective(), self.budget - sweep.runs
        self.problem = Problem(self.space, objective, self._runs_unless_failed, budget, seed)
        self.problem.report_stage = self._report_stage
        # Once `run` has fitted data: what the fit's draws can be made from.
        self.least_squares: LeastSquares | None = None

    def _pilot(self) -> RunRecord | None:
        """Run the current values to see which pooled groups occur. Return None with no pools."""
        plan, first = self.plan, self.plan.scenario.config.seed
        if not any(each.is_pooled for each in plan.measures):
            return None
        count = max(min(int(self.budget * _SHARE_FOR_PILOT), _MOST_IN_PILOT), 2)
        count = 1 if is_exact(plan.scenario) else count
        return run_setting(self.sweep, None, range(first, first + count))

    def _cheap_budget(self) -> int:
        """Return the budget for a very noisy search: more than the default, if runs are cheap."""
        plan = self.plan
        if plan.is_budget_given or is_exact(plan.scenario):
            return plan.budget
        work = cost_of_a_run(self.sweep.setup, plan.scenario.config.seed, plan.measures).work
        return max(min(int(_CHEAP_WORK / work), _MOST_CHEAP_RUNS), plan.budget)

    def _report_stage(self, stage: str, best: Trial) -> None:
        problem = self.problem
        inside = int((problem.clearances(best) >= 0).sum()) if len(best.values) else 0
        count = problem.target_count
        self.progress.stage(f"{stage}, {inside} of {count} targets in range" if count else stage)

    def _runs_unless_failed(self, work: list[Work]) -> list[Runs | None]:
        self.progress.done = self.sweep.runs
        samples = self.sweep.samples_of(iter(work), sum(len(seeds) for _, seeds in work))
        return [None if each.failures else self.reading.runs(each) for each in samples]

    def run(self) -> Tuned:
        """Search, and confirm the answer. Raise `RunError` if every run of the search failed."""
        plan, sweep, problem = self.plan, self.sweep, self.problem
        self.progress.stage("searching")
        search, piloted = Optimizer(problem), sweep.runs
        x = search.run()
        if sweep.failed == sweep.runs - piloted:
            raise sweep.failures[0].as_error("the rules failed at every setting that was tried")
        after = self._confirm(x)
        if seeds := self._seeds_to_resume_with(search, after):
            x = search.resume(seeds)
            after = self._confirm(x)
        confirmation = Confirmation(plan, sweep, problem, self.reading, self.budget)
        is_today = plan.today == self.space.point(x) and not plan.rewritten
        before = after if is_today else confirmation.of_today(after)
        keeps_today = not is_today and confirmation.favours_today(before, after)
        tuned = Tuned(
            plan,
            # A search that ended where the rules fail has not shown the current values to be the
            # best.
            self._verdict(
                search, before if keeps_today and not (after.failed and plan.objective) else after
            ),
            plan.today if keeps_today else self.space.point(x),
            runs=0,
            before=before,
            after=before if keeps_today else after,
            first_seed=after.seeds.start,
            is_cut_short=search.is_cut_short,
            failures=sweep.failures,
            failed=0,
            keeps_today=keeps_today,
        )
        x = self.space.today if keeps_today else x
        if plan.observed and not tuned.after.failed:
            tuned.fit = self._fit(x, tuned.after)
            tuned.intervals = tuned.fit.intervals if tuned.fit else {}
        if search.root:
            tuned.intervals = self._root_interval(search.root, tuned.params)
        self._diagnose(tuned, search, x)
        tuned.runs, tuned.failed = sweep.runs, sweep.failed
        return tuned

    def _confirm(self, x: Floats) -> Figures:
        self.progress.stage("confirming")
        self.progress.done = self.sweep.runs
        confirmation = Confirmation(self.plan, self.sweep, self.problem, self.reading, self.budget)
        return confirmation.of_answer(self.space.point(x))

    def _seeds_to_resume_with(self, search: Optimizer, after: Figures) -> int:
        """Return how many seeds to search on with, if a target on a mean is not met; or 0.

        A rare outcome may move that mean, and the search's few seeds may have lacked it. If the
        fresh seeds show one, the budget grows. Enough is kept for another confirmation.
        """
        problem, scenario = self.problem, self.plan.scenario
        doubted = [
            at
            for at, each in enumerate(after.targets[: problem.target_count])
            if each.verdict != "met" and each.target.measure.hinges_on_rare(scenario)
        ]
        if not doubted or search.root or after.failed or after.looks.is_exact:
            return 0
        rows = after.runs.numbers[:, doubted].T
        if (np.abs(row_skews(rows, row_sds(rows))) > _SKEW_OF_RARE).any():
            self.progress.budget = self.budget = self._cheap_budget()
            problem.reserve = math.ceil(self.budget * RESERVE)
        problem.runs_left = self.budget - self.sweep.runs - problem.reserve
        problem.fresh_seed = after.seeds.stop
        seeds = problem.runs_left // _RESUMED_TRIALS
        return seeds if seeds > 2 * problem.objective.least_seeds else 0

    def _root_interval(self, root: Root, params: Point) -> dict[str, tuple[float, float]]:
        """Return the root's interval, with an open end closed at the end of the param's range."""
        (bounds,) = self.plan.varied
        low = bounds.low if root.low is None else root.low
        high = bounds.high if root.high is None else root.high
        # Rounding the answer may have moved it just outside.
        answer = params[bounds.name]
        return {bounds.name: (min(low, answer), max(high, answer))}

    def _seemed_met(self, search: Optimizer) -> bool:
        """Return whether the search, on its own seeds, saw its answer meet the targets."""
        best = search.best
        return bool(
            search.root or (len(best.values) and (self.problem.clearances(best) >= 0).all())
        )

    def _verdict(self, search: Optimizer, after: Figures) -> SearchVerdict:
        """Return the verdict. Fresh seeds contradict the search if they miss what it saw met."""
        verdicts = [each.verdict for each in after.targets]
        observed = len(self.plan.observed.series) if self.plan.observed else 0
        lacks_value = (after.objective and after.objective.value is None) or (
            observed and not np.isfinite(after.runs.numbers[:, -observed:]).all()
        )
        is_contradicted = after.is_missed and self._seemed_met(search)
        return search_verdict(
            targets=verdicts, is_confirmed=not (after.failed or lacks_value or is_contradicted)
        )

    def _fit(self, x: Floats, fresh: Figures) -> Fit | None:
        """Judge the fit to the data, or return None if a run lacks an observed metric."""
        assert self.plan.observed
        runs, first = fresh.runs.numbers, fresh.seeds.start
        points, setting_count = self.plan.observed.series, 2 * len(self.space.numeric)
        runs = runs[:, -len(points) :]
        if not np.isfinite(runs).all():
            return None
        affordable = (self.budget - self.sweep.runs) // max(2 * setting_count, 1)
        count = min(1 if (runs == runs[0]).all() else _SEEDS_FOR_SLOPES, len(runs), affordable)

        def series(settings: list[Floats]) -> list[Floats | None]:
            if self.sweep.runs + count * len(settings) > self.budget:
                return [None] * len(settings)
            seeds = range(first, first + count)
            found = self._runs_unless_failed([(self.space.point(x), seeds) for x in settings])
            cut = (None if each is None else each.numbers[:, -len(points) :] for each in found)
            return [None if each is None or np.isnan(each).any() else each for each in cut]

        found = LeastSquares(points, self.space, x, runs, first)
        if setting_count and count >= 1 + found.fit.is_random:
            found.find_intervals(count, series)
            self.least_squares = found
        return found.fit

    def _diagnose(self, tuned: Tuned, search: Optimizer, x: Floats) -> None:
        """Record the params at their bounds and the opposed targets, by the answer's slopes."""
        space, problem, surrogate = self.space, self.problem, search.region.surrogate
        units = space.to_units(x)[space.numeric]
        # For each numeric param: -1 at its low end, 1 at its high end, and otherwise 0.
        sides = np.where(units <= 1e-9, -1, np.where(units >= 1 - 1e-9, 1, 0))
        names = [space.bounds[index].name for index in space.numeric.tolist()]
        if tuned.verdict in ("best", "met") or not surrogate:
            # Once the targets are met, a bound matters only if there is also an objective.
            if tuned.verdict != "met" or problem.objective.seeks_optimum:
                ends, fit = dict.fromkeys(compress(names, sides)), tuned.fit
                tuned.at_an_end = [each for each in ends if not (fit and fit.is_confounded(each))]
            return
        judged = tuned.after.targets[: problem.target_count]
        values = np.array(
            [np.nan if j.estimate.value is None else j.estimate.value for j in judged]
        )
        values /= np.nan_to_num(problem.units[: len(values)], nan=1)
        residuals = np.nan_to_num(problem.residuals(values, problem.aims))
        # The search aims for a range a little inside each target's. For each target that is short
        # of its aim, this is the direction that would bring it nearer.
        pulls = -np.sign(residuals) * surrogate.slopes[:, : problem.target_count] / problem.scales
        pulls /= np.maximum(np.linalg.norm(pulls, axis=0), 1e-300)
        unmet = [at for at, each in enumerate(judged) if each.verdict != "met"]
        is_pressed = np.array((pulls[:, unmet] * sides[:, None] > _PRESSING).any(axis=1))
        tuned.at_an_end = list(dict.fromkeys(compress(names, is_pressed)))
        # The slopes are noisy, so each missed target is paired only with its strongest opponent.
        cosines = pulls.T @ pulls
        missed = [at for at in unmet if judged[at].verdict == "missed"]
        rivals = ((at, int(cosines[at].argmin())) for at in missed)
        pairs = {(min(pair), max(pair)) for pair in rivals if cosines[pair] < _OPPOSED}
        tuned.opposed = [
            (judged[a].target.name, judged[b].target.name)
            for a, b in sorted(pairs, key=lambda pair: (cosines[pair], pair))
        ]
