"""The tuner's search, which decides which method to use next and on how many seeds.

It takes a `Problem`, and returns the best setting that was found. The stages are:
- for a maximum or a minimum, Bayesian optimisation (`bayesian.py`). The other stages refine its
  answer only if the objective has no noise, or a target has some;
- a local search, from the current values or that answer, on a few seeds (`trust_region.py`);
- a global one, if targets are still missed or a fit is wanted (`exploring.py`);
- further steps on more and more seeds, until fresh seeds can be expected to confirm the answer; or
  for one noisy equation, bisection (`equation.py`);
- putting back needless changes, and rounding (`simplify.py`);
- if the budget ended a search whose objective has no noise, single steps with the runs left over.

Nothing in it depends on the clock, or on where the runs are made.
"""

from contextlib import suppress

import numpy as np

from rulesim.runtime.blocks import Floats
from rulesim.study.tune.bayesian import BayesianSearch
from rulesim.study.tune.equation import is_noisy_equation, solve_equation
from rulesim.study.tune.exploring import explore
from rulesim.study.tune.problem import BudgetSpent, Problem, Trial
from rulesim.study.tune.roots import Root
from rulesim.study.tune.simplify import simplified
from rulesim.study.tune.steps import Step
from rulesim.study.tune.trust_region import FIRST_RADIUS, TrustRegion

# The seeds that a search starts on; the fewest that it may end on; and the fewest that it may end
# on with noise, if it seeks an optimum or has missed a target.
_FIRST_SEEDS, _LAST_SEEDS, _SEEDS_FOR_OPTIMUM = 16, 64, 500
_MOST_EXPLORATIONS = 3


class Optimizer:
    """One search of a problem, within its budget."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.space, self.objective = problem, problem.space, problem.objective
        self.seeds = max(
            min(max(_FIRST_SEEDS, self.objective.least_seeds), problem.runs_left // 20), 2
        )
        if self.objective.is_exact:
            self.seeds = 1
        self.region = TrustRegion(problem, Trial(self.space.start, None, np.empty(0)))
        self._explorations = 0
        # Whether the search ended because the budget was spent.
        self.is_cut_short = False
        # The answer with its interval, if the problem was solved as an equation.
        self.root: Root | None = None

    @property
    def best(self) -> Trial:
        return self.region.best

    def run(self) -> Floats:
        """Search, and return the best setting."""
        try:
            self._rerun_best(self.seeds)
            if self.objective.extremum:
                return self._optimise()
            if not self.objective.seeks_optimum and self._is_met_already():
                return self.best.x
        except BudgetSpent:
            self.is_cut_short = True
        return self._finish()

    def resume(self, seeds: int) -> Floats:
        """Search on with at least this many seeds for each setting, and return the best."""
        self.objective.fewest_seeds = self.seeds = seeds
        # The search may have wandered, where too few seeds showed it no slope.
        start = min(
            self.problem.trials([self.space.start, self.best.x], seeds), key=self.problem.score
        )
        self.region, self._explorations = TrustRegion(self.problem, start), _MOST_EXPLORATIONS
        return self._finish()

    def _finish(self) -> Floats:
        """Search on from the best setting, simplify the answer, and return it."""
        problem = self.problem
        for_simplifying = problem.runs_left // 25
        problem.runs_left -= for_simplifying
        try:
            self._converge()
        except BudgetSpent:
            self.is_cut_short = True
        finally:
            problem.runs_left += for_simplifying
        with suppress(BudgetSpent):
            for trial in simplified(problem, self.best, self.region.surrogate):
                self.region.best = trial
        return self.best.x

    def _optimise(self) -> Floats:
        """Return the best setting by Bayesian optimisation, refined if the budget allows that."""
        problem, total = self.problem, self.problem.runs_left
        # A noisy target may need steps of its own, to come where it can be confirmed.
        has_noisy_target = problem.errors[: problem.target_count].any()
        search = BayesianSearch(problem, total * 2 // 3 if has_noisy_target else total)
        if (found := search.run()) is None:
            return self.best.x
        self.is_cut_short = problem.runs_left < total // 4
        if self.is_cut_short or (search.is_noisy[-1] and not search.is_noisy[:-1].any()):
            self.region = TrustRegion(problem, search.trial_at(found))
            return found
        for_the_race = min(problem.runs_left // 4, 2 * _SEEDS_FOR_OPTIMUM)
        problem.runs_left -= for_the_race
        self.region = TrustRegion(problem, problem.trial(found, self.seeds), FIRST_RADIUS / 4)
        refined = self._finish()
        problem.runs_left += for_the_race
        if (refined != found).any():
            seeds = max(for_the_race // 2, 1) if search.is_noisy.any() else 1
            old, new = problem.trials_on_new_seeds(np.array([found, refined]), seeds, 2)
            if not problem.wins_race(old, new):
                self.region = TrustRegion(problem, old)
        if self.is_cut_short and not search.is_noisy[-1]:
            with suppress(BudgetSpent):
                while better := self._better_neighbour():
                    self.region.best = better
            problem.update_aims(self.best)
        return self.best.x

    def _better_neighbour(self) -> Trial | None:
        """Return a setting one step away that has a lower cost and clearly meets the targets.

        The cost has no noise, so a few seeds show which neighbours are worth running on more.
        """
        problem, cost = self.problem, self.problem.score(self.best).cost
        near = problem.trials(self.space.neighbours(self.best.x), self.objective.least_seeds)
        for each in sorted(near, key=problem.score):
            if problem.score(each).cost < cost:
                trial = problem.trial(each.x, max(self.seeds, _FIRST_SEEDS))
                if problem.is_confirmable(trial) and problem.score(trial).cost < cost:
                    return trial
        return None

    def _rerun_best(self, seeds: int) -> None:
        """Judge the best setting on this many seeds, and use that many from here on."""
        self.region.best, self.seeds = self.problem.trial(self.best.x, seeds), seeds
        self.problem.update_aims(self.best)

    def _is_met_already(self) -> bool:
        """Return whether the current values meet the targets. Double the seeds until sure."""
        problem, trial, seeds = self.problem, self.best, self.seeds
        if self.objective.is_exact:
            return not problem.is_missed(trial)
        while not problem.is_missed(trial):
            if problem.is_confirmable(trial) and seeds >= _LAST_SEEDS:
                return True
            if (seeds := 2 * seeds) > problem.runs_left // 6:
                return problem.is_confirmable(trial)
            trial = problem.trial(trial.x, seeds)
        return False

    def _converge(self) -> None:
        """Search locally, explore and add seeds, until the answer is decided or out of reach."""
        problem = self.problem
        self._descend(self.region)
        # `is_stalled`: the local search has already failed from here, so is not worth repeating.
        is_stalled, may_bisect = True, True
        while True:
            if may_bisect and is_noisy_equation(problem):
                may_bisect = False
                if solved := solve_equation(problem, self.best):
                    self.region.best, self.root = solved
                    return
            if problem.is_missed(self.best) and not is_stalled:
                self._descend(self.region)
            is_missed = problem.is_missed(self.best)
            if self._explorations < (
                _MOST_EXPLORATIONS if is_missed else int(len(self.objective.observed) > 0)
            ):
                self._explore()
                is_stalled = True
                continue
            if self.best.runs is None or self.objective.is_exact:
                return
            needs_many_seeds = problem.is_noisy and (is_missed or self.objective.seeks_optimum)
            if len(self.best.runs) >= (
                _SEEDS_FOR_OPTIMUM if needs_many_seeds else _LAST_SEEDS
            ) and (is_missed or problem.is_confirmable(self.best)):
                return
            if problem.is_noisy:
                self._refine()
            else:
                # No noise has shown, but a rare outcome may need more seeds to appear.
                self._rerun_best(max(_LAST_SEEDS, self.seeds))
            is_stalled = is_missed

    def _descend(self, region: TrustRegion) -> None:
        """Run a local search. Without noise, two seeds are enough for it."""
        self.problem.update_aims(region.best)
        fewest = min(self.objective.fewest_seeds, self.seeds)
        region.run(self.seeds if self.problem.is_noisy else fewest)

    def _explore(self) -> None:
        """Search the whole space, descend from the best point found, and keep the better region."""
        problem, current = self.problem, self.region
        problem.report_stage("exploring", self.best)
        is_exact = self.best.runs is not None and not problem.is_noisy
        seeds = (
            1
            if is_exact
            else min(self.seeds, max(self.objective.least_seeds, 4 * 2**self._explorations))
        )
        found = explore(problem, seeds, problem.runs_left // 4, self._explorations)
        self._explorations += 1
        if finalists := problem.trials([each.x for each in found[:4]], self.seeds):
            rival = TrustRegion(problem, min(finalists, key=problem.score), FIRST_RADIUS / 2)
            try:
                self._descend(rival)
            finally:
                problem.update_aims(current.best)
                self.region = min(current, rival, key=lambda each: problem.score(each.best))

    def _refine(self) -> None:
        """Take one step, and double the seeds.

        A step as small as the noise is taken on trust, since testing it would cost more than taking
        the next. It is undone only if the doubled seeds show it to be clearly worse.
        """
        problem, region, before = self.problem, self.region, self.best
        problem.report_stage("refining", before)
        if len(self.space.numeric) and (
            self.objective.seeks_optimum or not problem.is_on_aim(before)
        ):
            surrogate = region.surrogate
            if self.objective.seeks_optimum or not (
                surrogate and surrogate.noise < 0.2 and surrogate.covers(before.x, 0.7)
            ):
                region.refit(
                    max(region.least_reach, 0.03) if surrogate else region.radius, 3 * self.seeds
                )
            with suppress(BudgetSpent):
                region.best = self._predicted_step()
        seeds = 2 * self.seeds
        if not self.objective.seeks_optimum and problem.runs_left < 3 * seeds:
            seeds = problem.runs_left
        if not 1.3 * self.seeds < seeds <= problem.runs_left:
            raise BudgetSpent
        self._rerun_best(seeds)
        region.learn_from_step(before, self.best)
        if problem.is_improvement(self.best, before, standard_errors=4.0):
            region.best, region.least_reach = before, region.least_reach / 2
            self._rerun_best(seeds)
            if problem.runs_left > 20 * seeds:
                self._descend(region)

    def _predicted_step(self) -> Trial:
        """Return the surrogate's next step, as a trial whose values are predicted and not run."""
        problem, region, anchor = self.problem, self.region, self.best
        if not (surrogate := region.surrogate):
            return anchor
        radius, leeway = float(surrogate.reach.max()), region.leeway
        if not self.objective.seeks_optimum:
            leeway *= min(_LAST_SEEDS / self.seeds, 1)
        is_exact = problem.errors == 0
        is_exact[problem.target_count :] = False
        for _ in range(3):
            x = Step(surrogate, anchor, radius, leeway).best()
            anchor, leeway = Trial(x, anchor.runs, surrogate.predict(anchor, x)), 0.0
            if not is_exact.any():
                return anchor
            # A target that has no noise can be checked for next to nothing.
            if (check := problem.trial(x, self.objective.least_seeds)).runs is None:
                return self.best
            anchor.values = np.where(is_exact, check.values, anchor.values)
            is_no_worse = problem.clearances(anchor) >= np.minimum(problem.clearances(self.best), 0)
            if is_no_worse[is_exact[: problem.target_count]].all():
                return anchor
        return anchor if problem.score(anchor) < problem.score(self.best) else self.best
