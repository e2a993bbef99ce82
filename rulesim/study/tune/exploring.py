"""Looks over the whole space, for where slopes do not lead: a scatter, and then CMA-ES."""

import numpy as np

from rulesim.runtime.blocks import Floats
from rulesim.study.tune.problem import Problem, Rank, Trial

_SCATTERED_A_KNOB = 24
# It hands over once its population is this narrow, in units.
_NARROW = 0.02


def explore(problem: Problem, seeds: int, runs: int, attempt: int) -> list[Trial]:
    """The settings tried in about so many runs, the best first. Later attempts are broader."""
    from cmaes import CMA
    from scipy.stats import qmc

    space, floor = problem.space, problem.left - runs
    # Choices have no order, so each has a coordinate of its own, and the highest is taken.
    ends = np.cumsum([len(knob.choices) or 1 for knob in space.knobs])

    def setting(shares: Floats) -> Floats:
        parts = zip(np.split(shares, ends)[:-1], space.knobs, strict=True)
        units = [p.argmax() / (len(p) - 1) if knob.choices else p[0] for p, knob in parts]
        return space.snapped(space.at(np.array(units)))

    def rank(trial: Trial) -> Rank:
        # On a plateau, a liking for small changes would only pull it back to where it began.
        miss, cost = problem.rank(trial)
        return miss, cost if problem.wishes.seeks_best or not miss else 0.0

    size = max(int(ends[-1]), 2)
    count = max(min(_SCATTERED_A_KNOB * len(ends) * 2**attempt, runs // (3 * seeds)), 2)
    scatter = qmc.LatinHypercube(size, seed=problem.random).random(count)
    seen = problem.trials(list(map(setting, scatter)), seeds)
    if not problem.has_scale:
        problem.aim_from(next((each for each in seen if each.runs is not None), seen[0]))
    first = min(range(count), key=lambda at: rank(seen[at]))
    best, idle = seen[first], 0
    optimiser = CMA(
        mean=scatter[first],
        sigma=0.2,
        bounds=np.tile([0.0, 1.0], (size, 1)),
        n_max_resampling=1,
        seed=int(problem.random.integers(2**32)),
        population_size=(6 + int(3 * np.log(size))) * 2**attempt,
    )
    while (
        (problem.wishes.seeks_best or rank(best)[0])
        and idle < 8 + len(ends)
        and problem.left - optimiser.population_size * seeds >= floor
        and not optimiser.should_stop()
    ):
        asked = [optimiser.ask() for _ in range(optimiser.population_size)]
        trials = problem.trials(list(map(setting, asked)), seeds)
        order = sorted(range(len(trials)), key=lambda at: rank(trials[at]))
        optimiser.tell([(asked[at], float(place)) for place, at in enumerate(order)])
        seen += trials
        idle = 0 if rank(trials[order[0]]) < rank(best) else idle + 1
        best = min(best, trials[order[0]], key=rank)
        if space.units(np.array([each.x for each in trials])).std(axis=0).max() < _NARROW:
            break
    distinct = {each.x.tobytes(): each for each in seen if each.runs is not None}
    return sorted(distinct.values(), key=rank)
