"""Simplifies a search's answer, as far as that does it no harm.

It puts back the current value for each param that need not have changed, and then rounds the other
values to as few digits as will do.
"""

import math
from collections.abc import Iterator

import numpy as np

from rulesim.runtime.blocks import Floats
from rulesim.study.tune.problem import Problem, Trial
from rulesim.study.tune.surrogate import Surrogate

# The surrogate is smooth, so it is not trusted on a param whose step is this share of its range.
_COARSE_STEP = 0.1


def simplified(problem: Problem, found: Trial, surrogate: Surrogate | None) -> Iterator[Trial]:
    """Yield ever simpler versions of the trial that was found.

    They come one at a time, so that the caller keeps the last if the budget runs out.
    """
    space, best = problem.space, found
    if found.runs is None:
        return
    problem.update_aims(found)
    problem.report_stage("simplifying", found)
    seeds = max(min(len(found.runs), problem.runs_left // 8, 256), 2) if problem.is_noisy else 2

    def tried(x: Floats, is_small: bool = False) -> Trial | None:
        """Return a trial of `x` if it is as good as what was found, or else None.

        For a change that `is_small`, the surrogate's prediction is trusted where there is noise.
        Any other is run unless the surrogate rules it out, which it cannot for a coarse param.
        """
        if (x == best.x).all():
            return best
        is_coarse = (space.step_sizes(best.x)[x != best.x] >= _COARSE_STEP).any()
        is_all_noisy = problem.is_noisy and problem.errors[: problem.target_count].all()
        if surrogate and is_all_noisy and not is_coarse:
            predicted = Trial(x, found.runs, surrogate.predict(found, x))
            if not _is_harmless(problem, found, predicted):
                return None
            if is_small:
                return predicted
        origin, trial = problem.trials([found.x, x], seeds)
        if trial.runs is None or origin.runs is None:
            return None
        # On shared seeds, a difference needs fewer seeds than a value does. So add the difference
        # to the values that were found on many.
        moved = found.values + (trial.values - origin.values)
        trial = Trial(x, found.runs, np.where(problem.errors > 0, moved, trial.values))
        return trial if _is_harmless(problem, found, trial) else None

    changes = np.abs(space.to_units(best.x) - space.to_units(space.start))
    # A fit estimates every param, so none is put back to its current value.
    smallest_first = () if len(problem.objective.observed) else np.argsort(changes, kind="stable")
    for index in smallest_first:
        best = (
            tried(space.snap(np.where(np.arange(len(changes)) == index, space.start, best.x)))
            or best
        )
        yield best
    for rounded in space.roundings(best.x):
        if done := tried(rounded, is_small=True):
            yield done
            return


def _is_harmless(problem: Problem, found: Trial, trial: Trial) -> bool:
    """Return whether the trial's targets and cost are at most negligibly worse than `found`'s."""
    errors, objective = problem.errors[: problem.target_count], problem.objective
    clearances, clearances_before = problem.clearances(trial), problem.clearances(found)
    least = np.where(
        errors > 0,
        np.fmin(clearances_before, problem.margins) - 0.4 * errors,
        np.minimum(clearances_before * 1.01, 0),
    )
    cost, slack = problem.score(found).cost, math.inf
    if objective.extremum:
        slack = max(0.2 * problem.errors[problem.target_count], 1e-4 * abs(cost))
    elif objective.seeks_optimum:
        slack = 0.05 * cost / len(objective.observed) + 1e-14
    return bool((clearances >= least).all()) and problem.score(trial).cost <= cost + slack
