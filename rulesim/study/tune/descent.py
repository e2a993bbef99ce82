"""A trust region: from one setting down the slopes, on a fixed number of shared seeds."""

from collections.abc import Sequence

import numpy as np

from rulesim.runtime.blocks import Floats
from rulesim.study.tune.problem import Problem, Trial
from rulesim.study.tune.steps import Step
from rulesim.study.tune.surface import Cloud, Surface, survey

FIRST_RADIUS, _WIDEST = 0.2, 0.6
_MOST_STEPS = 80
# A cloud is no narrower than leaves this share of noise in its surface.
_NOISE = 0.25


class Descent:
    def __init__(self, problem: Problem, start: Trial, radius: float = FIRST_RADIUS) -> None:
        self.problem, self.space, self.wishes = problem, problem.space, problem.wishes
        self.best, self.radius, self.narrowest = start, radius, 0.0
        self.surface: Surface | None = None
        self._clouds: list[Cloud] = []
        # The runs that a cloud has been found to need.
        self._effort = 0
        self._last_step: tuple[Trial, Trial, Floats] | None = None

    def learn(self, start: Trial, end: Trial) -> None:
        """Over a curve that levels off, a wide cloud gives too gentle a slope."""
        if self.surface and start.runs is not None and end.runs is not None:
            errors = np.hypot(*(self.wishes.errors(runs) for runs in (start.runs, end.runs)))
            self._last_step = start, end, errors
            self.surface.heed(*self._last_step)

    def look(self, reach: float, runs: int) -> None:
        """Brings the surface up to date."""
        problem = self.problem
        for _ in range(3):
            cloud = survey(
                problem, self.best.x, reach, min(max(runs, self._effort), problem.left // 2)
            )
            if not cloud.trials:
                return
            self.surface = Surface(problem, [*self._clouds, cloud])
            if (step := self._last_step) and problem.is_noisy and self.surface.covers(step[0].x):
                self.surface.heed(*step)
            self._clouds = self.surface.clouds if problem.is_noisy else []
            self.narrowest = min(reach * self.surface.noise / _NOISE, 1.5 * reach, _WIDEST / 2)
            spent = cloud.seeds * len(cloud.trials)
            if self.surface.noise < 1.6 * _NOISE or spent > problem.left // 40:
                return
            self._effort, reach = 2 * spent, max(reach, min(self.narrowest, FIRST_RADIUS))

    def run(self, seeds: int) -> None:
        problem, space = self.problem, self.space
        is_stale, is_fresh = True, False
        for _ in range(_MOST_STEPS):
            best = self.best
            problem.aim_from(best)
            problem.tell("closing in", best)
            # What is left is for more seeds to settle.
            if best.runs is None or (
                problem.is_noisy and not self.wishes.seeks_best and problem.is_near(best)
            ):
                return
            if is_stale and len(space.numbers):
                self.look(max(self.radius, self.narrowest), 2 * seeds)
            is_fresh, is_stale = is_stale or is_fresh, True
            stepped = self._stepped(seeds)
            is_foreseen = bool(stepped and self._was_foreseen(stepped))
            if stepped:
                self.learn(best, stepped)
            if stepped and problem.rank(stepped) < problem.rank(best):
                length = float(np.abs(space.units(stepped.x) - space.units(best.x)).max())
                if is_foreseen:
                    self.radius, is_stale = min(max(self.radius, 1.5 * length), _WIDEST), False
                else:
                    self.radius = min(self.radius, max(length, self.radius / 3))
                self.best, is_fresh = stepped, False
            elif (
                not (stepped or self.wishes.seeks_best or problem.rank(best)[0])
                and self.surface
                and self.surface.covers(best.x, 0.25)
            ) or (
                is_fresh
                and not (
                    self._leaps(seeds) or self._narrows(bool(stepped)) or self._shuffles(seeds)
                )
            ):
                return

    def _leaps(self, seeds: int) -> bool:
        """A setting in the cloud may be better than the surface can tell."""
        trials = self.surface.clouds[-1].trials if self.surface else []
        return bool(trials) and self._takes_better([min(trials, key=self.problem.rank).x], seeds)

    def _narrows(self, has_failed: bool) -> bool:
        least = max(
            self.narrowest / (2 if has_failed else 1), 0.02 if self.problem.is_noisy else 1e-5
        )
        finest = np.maximum(self.space.steps(self.best.x), least)[self.space.numbers]
        if is_wide := bool((self.radius > finest).any()):
            self.radius /= 3
        return is_wide

    def _shuffles(self, seeds: int) -> bool:
        near = self.space.neighbours(self.best.x)
        if len(near) * seeds > self.problem.left // 8 or not self._takes_better(near, seeds):
            return False
        self.radius = max(self.radius, FIRST_RADIUS / 2)
        return True

    def _takes_better(self, settings: Sequence[Floats] | Floats, seeds: int) -> bool:
        problem = self.problem
        found = min(problem.trials(settings, seeds), key=problem.rank, default=self.best)
        if is_better := problem.is_worth(self.best, found, doubt=1.0):
            self.best = found
        return is_better

    def _stepped(self, seeds: int) -> Trial | None:
        """A trial of the surface's step, if that promises enough."""
        problem, surface, best = self.problem, self.surface, self.best
        if not surface:
            return None
        x = Step(surface, best, self.radius, self.leeway).best()
        if not problem.is_worth(best, Trial(x, None, surface.predict(best, x)), doubt=0.2):
            return None
        trial = problem.trial(x, seeds)
        # The edge of a target is seldom straight, so a step along it may need a second, inward.
        for _ in range(2):
            if trial.runs is not None and problem.rank(trial)[0] > problem.rank(best)[0] == 0:
                trial = problem.trial(Step(surface, trial, self.radius, 0).best(), seeds)
        return trial

    @property
    def leeway(self) -> float:
        """A move along the targets' edge is as unsure as the slopes are."""
        if self.wishes.seeks_best or not (self.surface and self.surface.noise):
            return 1.0
        return min(0.05 / self.surface.noise, 1.0)

    def _was_foreseen(self, trial: Trial) -> bool:
        """Whether the step gave at least half of what was promised."""
        assert self.surface
        promised = Trial(trial.x, None, self.surface.predict(self.best, trial.x))
        before, hoped, got = map(self.problem.rank, (self.best, promised, trial))
        part = 0 if before[0] else 1
        return before[part] - got[part] >= (before[part] - hoped[part]) / 2
