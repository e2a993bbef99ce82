"""Answers `sweep --goal` with the tuner's root finder, and checks the answer on fresh seeds.

A goal is a number that a metric should equal. The search takes a `Plan` that has one, and the
`Sweep` that makes its runs. It returns the sweep's usual result, whose points are all the values
that were tried, with a `GoalResult` that holds the answer.
"""

import math
from dataclasses import replace

import numpy as np

from rulesim.runtime.blocks import Floats
from rulesim.study.execution.counted_work import cost_of_a_run
from rulesim.study.stats.changes import ROUNDING
from rulesim.study.stats.estimates import ALPHA, z_for
from rulesim.study.stats.looks import Looks, seeds_for_rare
from rulesim.study.stats.measures import Measure
from rulesim.study.stats.verdicts import search_verdict
from rulesim.study.sweep.goal import GoalResult
from rulesim.study.sweep.means import Means
from rulesim.study.sweep.plan import Plan, Swept
from rulesim.study.sweep.running import Sweep
from rulesim.study.tune.roots import Curve, RootFinder

# A search tries about this many values.
_VALUES_TRIED = 32
# Fresh seeds that vary this many times as much as the search's show that those missed something.
_MOST_SURPRISE = 2
# Unless the count is fixed, fresh seeds must differ at this level to refute an answer.
_REFUTING_ALPHA = 0.01


def seek_goal(plan: Plan, sweep: Sweep) -> Swept:
    """Search the plan's one param for the value that meets its goal.

    A few seeds may lack a rare outcome. So unless the user fixed the count, a noisy mean or spread
    is searched for again, on as many seeds as the counted work allows.
    """
    assert plan.goal
    if not (plan.design.adds_seeds and plan.goal.measure.hinges_on_rare(plan.scenario)):
        return _search(plan, sweep, plan.seeds, Looks([len(plan.seeds)]))
    ((param, scan),) = plan.design.values.items()
    middle = {param: scan[len(scan) // 2]}
    work = cost_of_a_run(sweep.setup, plan.seeds.start, plan.measures, middle).work
    count = max(seeds_for_rare(_VALUES_TRIED * work), len(plan.seeds))
    confirming = Looks([count], is_fixed=False)
    swept = _search(plan, sweep, plan.seeds, confirming)
    found = swept.goal_result
    assert found
    if found.fresh and found.verdict != "unconfirmed":
        value, low, high = _estimates(found.fresh, plan.goal.measure)[:, 0]
        if high - low <= ROUNDING * abs(value):
            return swept
    return _search(
        plan, sweep, range(plan.seeds.stop + count, plan.seeds.stop + 2 * count), confirming
    )


def _search(plan: Plan, sweep: Sweep, seeds: range, confirming: Looks) -> Swept:
    """Search on these seeds, and check the answer on the count that `confirming` gives."""
    goal = plan.goal
    assert goal
    ((param, scan),) = plan.design.values.items()
    is_exact = plan.design.is_exact
    # The statistics of every measure, at each value that has been tried.
    tried: dict[float, Means] = {}

    def run(values: list[float], seeds: range) -> Means:
        return sweep.run([{param: value} for value in values], len(values), seeds, is_exact).means()

    def curve(values: list[float]) -> Floats:
        if untried := [value for value in values if value not in tried]:
            means = run(untried, seeds)
            tried.update((value, means.rows([row])) for row, value in enumerate(untried))
        return _estimates(Means.joined([tried[value] for value in values]), goal.measure)

    root = RootFinder(curve, goal.target, scan).solve()
    result = GoalResult(goal, param, "none", root.value, root.low, root.high, root.crossings)
    holds_goal = is_confirmed = False
    if root.value is not None:
        result.found = tried[root.value]
    if result.found and root.crossings and is_exact:
        miss = abs(_estimates(result.found, goal.measure)[0, 0] - goal.target)
        holds_goal, is_confirmed = miss <= root.tolerance, True
    elif root.value is not None and result.found and root.crossings:
        result.fresh_seeds = range(seeds.stop, seeds.stop + confirming.counts[0])
        result.fresh = run([root.value], result.fresh_seeds)
        found, fresh = (_estimates(m, goal.measure)[:, 0] for m in (result.found, result.fresh))
        holds_goal = abs(found[0] - goal.target) <= _margin(found, goal.target) + root.tolerance
        # Both estimates are uncertain, so they may differ by more than either interval allows.
        allowed = math.hypot(_margin(found, fresh[0]), _margin(fresh, found[0]))
        allowed *= 1 if confirming.is_fixed else z_for(_REFUTING_ALPHA) / z_for(ALPHA)
        is_confirmed = abs(fresh[0] - found[0]) <= allowed + root.tolerance
        if not confirming.is_fixed:
            seen, fresh_sd = (
                m.sd[0, m.column_of(goal.measure)] for m in (result.found, result.fresh)
            )
            is_confirmed &= fresh_sd <= _MOST_SURPRISE * seen + root.tolerance
            result.could_miss = confirming.could_miss(len(result.fresh_seeds))
        if is_confirmed and not confirming.is_fixed:
            wider = RootFinder(_widened(curve, fresh - found[0]), goal.target, scan).solve()
            result.low, result.high = wider.low, wider.high
    result.verdict = search_verdict(
        targets=["met" if holds_goal else "missed"],
        is_confirmed=is_confirmed,
        has_answer=bool(result.found and root.crossings),
    )

    values = sorted(tried)
    means = Means.joined([tried[value] for value in values]).shown()
    result.found, result.fresh = (
        m and m.with_columns(means.columns) for m in (result.found, result.fresh)
    )
    swept = plan.result(sweep, means, movements=np.ones(len(means.columns)))
    design = replace(plan.design, values={param: values})
    return replace(swept, design=design, seeds=seeds, goal_result=result)


def _widened(curve: Curve, offsets: Floats) -> Curve:
    """Return the curve with intervals that also contain those of the fresh seeds.

    Seeds that have too few of a rare outcome give a narrow interval on the wrong side of the truth.
    Two sets of seeds seldom both do. `offsets` is the fresh estimate, less that of the search.
    """

    def wider(values: list[float]) -> Floats:
        value, low, high = curve(values)
        return np.array(
            [value, np.fmin(low, value + offsets[1]), np.fmax(high, value + offsets[2])]
        )

    return wider


def _estimates(means: Means, measure: Measure) -> Floats:
    """Return one measure's estimates, low ends and high ends, as three rows."""
    column = means.column_of(measure)
    return np.array([means.value[:, column], means.low[:, column], means.high[:, column]])


def _margin(estimate: Floats, towards: float) -> float:
    """Return how far an estimate's interval reaches in the direction of a number."""
    value, low, high = estimate
    return float(np.nan_to_num(abs((high if towards > value else low) - value)))
