"""Solves a tuning that asks for the value of one param at which a noisy statistic is one number.

The trust region aims for the inside of a target's range, and such a target has none. The root
finder answers it as it answers `sweep --goal`, and gives an interval for the param.
"""

import numpy as np

from rulesim.runtime.blocks import Floats
from rulesim.study.tune.problem import Problem, Trial
from rulesim.study.tune.roots import Root, RootFinder

_SCANNED_VALUES = 9
# The runs that are left are shared among this many values, which is enough to place a jump.
_MOST_VALUES = 32


def is_noisy_equation(problem: Problem) -> bool:
    """Return whether the root finder suits the problem, and the budget can pay for it.

    The statistic must have been seen on both sides of its target. A target at the end of what a
    model can do, such as no leaks at all, is met on a plateau, and not at a crossing.
    """
    space, objective = problem.space, problem.objective
    is_one_number = len(space.bounds) == len(space.numeric) == 1
    is_one_value = problem.target_count == 1 and problem.low[0] == problem.high[0]
    if not (is_one_number and is_one_value and problem.is_noisy) or objective.seeks_optimum:
        return False
    residuals = (
        np.array([objective.values(runs)[0] for runs in problem.all_runs()]) - problem.low[0]
    )
    is_affordable = problem.runs_left // _MOST_VALUES >= objective.least_seeds
    return bool((residuals < 0).any() and (residuals > 0).any() and is_affordable)


def solve_equation(problem: Problem, near: Trial) -> tuple[Trial, Root] | None:
    """Return the trial at the crossing nearest to `near`, and its root; or None if none is seen."""
    space, (bounds,), (column,) = problem.space, problem.space.bounds, problem.objective.columns
    target, seeds = float(problem.low[0]), problem.runs_left // _MOST_VALUES
    # The values at which the statistic is the target beyond doubt, as a median of ints can be.
    exact: list[float] = []

    def snap(value: float) -> float:
        allowed: float = bounds.value(float(space.snap(np.array([value]))[0]))
        return allowed

    def curve(values: list[float]) -> Floats:
        found = np.full((3, len(values)), np.nan)
        for index, trial in enumerate(problem.trials(np.array(values, float)[:, None], seeds)):
            if trial.runs is not None:
                estimate = column.estimate(trial.runs)
                found[:, index] = np.array([estimate.value, estimate.low, estimate.high], float)
        exact.extend(np.array(values)[(found == target).all(axis=0)].tolist())
        return found

    start, even = float(near.x[0]), np.linspace(bounds.low, bounds.high, _SCANNED_VALUES)
    scan = sorted({snap(value) for value in (*even, start)})
    root = RootFinder(curve, target, scan, start, snap).solve(_MOST_VALUES)
    if root.value is None or not root.crossings:
        return None
    value = min(exact, key=lambda each: abs(each - start), default=root.value)
    return problem.trial(np.array([value], float), seeds), root
