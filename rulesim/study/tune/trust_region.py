"""The tuner's local search: a trust-region method, on a fixed number of shared seeds.

Each round fits a surrogate model to a *cloud* of trials around the best setting (`surrogate.py`),
asks it for the best step within a radius (`steps.py`), and runs that step. The radius grows when
the model predicted well, and shrinks when it did not. Radii are in *units*, which run from 0 to 1
over each param's range. A cloud's own radius is its *reach*.

A *trial* is one setting with its runs. Its score is a `penalty` for missing the targets, and then a
`cost`, which is the size of the change or the user's objective. The fractions and factors here are
heuristics, chosen on the problems of `benchmarks/tuning_problems.py`.
"""

from collections.abc import Sequence

import numpy as np

from rulesim.runtime.blocks import Floats
from rulesim.study.tune.problem import Problem, Trial
from rulesim.study.tune.steps import Step
from rulesim.study.tune.surrogate import Cloud, Surrogate, sample_cloud

FIRST_RADIUS, _WIDEST_RADIUS = 0.2, 0.6
_MOST_STEPS = 80
# A cloud is kept wide enough that only about this share of its slopes is noise.
_TOLERATED_NOISE = 0.25


class TrustRegion:
    """The state of one local search: its best trial, its radius and its surrogate model."""

    def __init__(self, problem: Problem, start: Trial, radius: float = FIRST_RADIUS) -> None:
        self.problem, self.space, self.objective = problem, problem.space, problem.objective
        self.best, self.radius = start, radius
        # A cloud narrower than this would show mostly noise.
        self.least_reach = 0.0
        self.surrogate: Surrogate | None = None
        self._clouds: list[Cloud] = []
        # The runs that a cloud has been found to need, to rise above the noise.
        self._cloud_runs = 0
        # The start and end of the last step, and the standard errors of their difference.
        self._last_step: tuple[Trial, Trial, Floats] | None = None

    def learn_from_step(self, start: Trial, end: Trial) -> None:
        """Correct the surrogate's slopes by a step that was run.

        A slope that is fitted over a wide cloud is too gentle if the curve levels off further out.
        The step itself measures the slope nearby.
        """
        if self.surrogate and start.runs is not None and end.runs is not None:
            errors = np.hypot(*(self.objective.errors(runs) for runs in (start.runs, end.runs)))
            self._last_step = start, end, errors
            self.surrogate.correct_slopes(*self._last_step)

    def refit(self, reach: float, runs: int) -> None:
        """Fit the surrogate to a new cloud of about this reach and this many runs.

        While the fit is too noisy, add up to two larger clouds, if the budget allows.
        """
        problem = self.problem
        for _ in range(3):
            cloud = sample_cloud(
                problem,
                self.best.x,
                reach,
                min(max(runs, self._cloud_runs), problem.runs_left // 2),
            )
            if not cloud.trials:
                return
            self.surrogate = Surrogate(problem, [*self._clouds, cloud])
            if (step := self._last_step) and problem.is_noisy and self.surrogate.covers(step[0].x):
                self.surrogate.correct_slopes(*step)
            self._clouds = self.surrogate.clouds if problem.is_noisy else []
            self.least_reach = min(
                reach * self.surrogate.noise / _TOLERATED_NOISE, 1.5 * reach, _WIDEST_RADIUS / 2
            )
            spent = cloud.seeds * len(cloud.trials)
            if self.surrogate.noise < 1.6 * _TOLERATED_NOISE or spent > problem.runs_left // 40:
                return
            self._cloud_runs, reach = 2 * spent, max(reach, min(self.least_reach, FIRST_RADIUS))

    def run(self, seeds: int) -> None:
        """Step from `best` until no step helps, or until only more seeds could tell."""
        problem, space = self.problem, self.space
        needs_refit, was_fitted_at_best = True, False
        for _ in range(_MOST_STEPS):
            best = self.best
            problem.update_aims(best)
            problem.report_stage("refining", best)
            if best.runs is None or (
                problem.is_noisy
                and not self.objective.seeks_optimum
                and problem.is_within_noise(best)
            ):
                return
            if needs_refit:
                if len(space.numeric):
                    self.refit(max(self.radius, self.least_reach), 2 * seeds)
                was_fitted_at_best = True
            # Only a step that goes as predicted lets the next one use the same surrogate.
            needs_refit = True
            trial = self._try_step(seeds)
            was_as_predicted = bool(trial and self._was_as_predicted(trial))
            if trial:
                self.learn_from_step(best, trial)
            if trial and problem.score(trial) < problem.score(best):
                length = float(np.abs(space.to_units(trial.x) - space.to_units(best.x)).max())
                if was_as_predicted:
                    self.radius = min(max(self.radius, 1.5 * length), _WIDEST_RADIUS)
                    needs_refit = False
                else:
                    self.radius = min(self.radius, max(length, self.radius / 3))
                self.best, was_fitted_at_best = trial, False
            elif not trial and self._has_converged():
                return
            elif was_fitted_at_best:
                # A new surrogate found no better step, so fitting it again would not help.
                can_go_on = (
                    self._jump_to_cloud_best(seeds)
                    or self._shrink(has_failed=bool(trial))
                    or self._try_neighbours(seeds)
                )
                if not can_go_on:
                    return

    def _has_converged(self) -> bool:
        """Return whether the targets are met, with a nearby surrogate and no objective."""
        if self.objective.seeks_optimum or self.problem.score(self.best).penalty:
            return False
        return bool(self.surrogate and self.surrogate.covers(self.best.x, 0.25))

    def _jump_to_cloud_best(self, seeds: int) -> bool:
        """Move to the best setting in the last cloud, if that is better. Return whether it is.

        The cloud may hold a good setting that the surrogate is too smooth to show.
        """
        trials = self.surrogate.clouds[-1].trials if self.surrogate else []
        return bool(trials) and self._take_if_better([min(trials, key=self.problem.score).x], seeds)

    def _shrink(self, has_failed: bool) -> bool:
        """Cut the radius to a third, unless it is at its minimum. Return whether it was cut."""
        least = max(
            self.least_reach / (2 if has_failed else 1), 0.02 if self.problem.is_noisy else 1e-5
        )
        finest = np.maximum(self.space.step_sizes(self.best.x), least)[self.space.numeric]
        if is_wide := bool((self.radius > finest).any()):
            self.radius /= 3
        return is_wide

    def _try_neighbours(self, seeds: int) -> bool:
        """Move to a better setting one step or one choice away. Return whether there is one."""
        near = self.space.neighbours(self.best.x)
        if len(near) * seeds > self.problem.runs_left // 8 or not self._take_if_better(near, seeds):
            return False
        self.radius = max(self.radius, FIRST_RADIUS / 2)
        return True

    def _take_if_better(self, settings: Sequence[Floats] | Floats, seeds: int) -> bool:
        """Run the settings, and move to the best if it is an improvement. Return whether it is."""
        problem = self.problem
        found = min(problem.trials(settings, seeds), key=problem.score, default=self.best)
        if is_better := problem.is_improvement(self.best, found, standard_errors=1.0):
            self.best = found
        return is_better

    def _try_step(self, seeds: int) -> Trial | None:
        """Run the step that the surrogate proposes, or return None if it promises too little."""
        problem, surrogate, best = self.problem, self.surrogate, self.best
        if not surrogate:
            return None
        x = Step(surrogate, best, self.radius, self.leeway).best()
        if not problem.is_improvement(
            best, Trial(x, None, surrogate.predict(best, x)), standard_errors=0.2
        ):
            return None
        trial = problem.trial(x, seeds)
        # The boundary of the settings that meet the targets is seldom straight. So a step along it
        # may leave them, and need another to get back in.
        for _ in range(2):
            if (
                trial.runs is not None
                and problem.score(trial).penalty > problem.score(best).penalty == 0
            ):
                trial = problem.trial(Step(surrogate, trial, self.radius, 0).best(), seeds)
        return trial

    @property
    def leeway(self) -> float:
        """The share of the radius that a step may use to lower the cost.

        A move along the boundary of the targets is as unsure as the slopes, so noise shortens it.
        """
        if self.objective.seeks_optimum or not (self.surrogate and self.surrogate.noise):
            return 1.0
        return min(0.05 / self.surrogate.noise, 1.0)

    def _was_as_predicted(self, trial: Trial) -> bool:
        """Return whether the step gained at least half of what the surrogate predicted."""
        assert self.surrogate
        promised = Trial(trial.x, None, self.surrogate.predict(self.best, trial.x))
        before, predicted, actual = map(self.problem.score, (self.best, promised, trial))
        if before.penalty:
            return before.penalty - actual.penalty >= (before.penalty - predicted.penalty) / 2
        return before.cost - actual.cost >= (before.cost - predicted.cost) / 2
