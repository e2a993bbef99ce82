"""Judges a tuning's answer, and the current values, on fresh seeds that the search never saw.

The seeds of a search favour the setting that they chose. So every figure that is reported, and the
choice between the answer and the current values, rests on these. Where the seed changes nothing,
one run of each is exact.
"""

from dataclasses import dataclass, field

import numpy as np

from rulesim.study.execution.counted_work import cost_of_a_run
from rulesim.study.stats.estimates import Estimate
from rulesim.study.stats.looks import ONE_EXACT_RUN, Looks, seeds_for_rare
from rulesim.study.stats.records import RecordList, RunRecord
from rulesim.study.stats.targets import Judged, judge_targets
from rulesim.study.sweep.running import Point, Sweep
from rulesim.study.tune.problem import Problem
from rulesim.study.tune.reading import Reading
from rulesim.study.tune.roots import TARGET_TOLERANCE
from rulesim.study.tune.runs import Runs
from rulesim.study.tune.spec import Plan, read_measures

_LEAST_SEEDS = 128
# The fewest fresh seeds on which to estimate an objective, and their share of the search's runs.
_SEEDS_FOR_OPTIMUM, _SHARE_FOR_OPTIMUM = 512, 1 / 8
# The seeds reserved for the current values. They run more if the answer leaves some of the budget.
_SEEDS_FOR_TODAY = 512
# They also get a fifth of any runs that are left beyond this many.
_PLENTY_OF_RUNS = 20_000
_SIZE_OF_ZERO = 0.01


@dataclass
class Figures:
    """The statistics of one setting, on fresh seeds."""

    seeds: range
    looks: Looks
    # Those of the search's columns, and then those of any groups that the pilot did not have.
    targets: list[Judged]
    objective: Estimate | None
    runs: Runs
    failed: int
    # The single-value targets that are `met` only within the search's tolerance, by name.
    nearly_equal: list[str] = field(default_factory=list)

    @property
    def is_met(self) -> bool:
        return all(each.verdict == "met" for each in self.targets)

    def judged_like(self, others: list[Judged]) -> list[Judged]:
        """Return its verdicts on the targets of `others`. A group that it lacks is `unclear`."""
        own = {each.target.name: each for each in self.targets}
        return [own.get(e.target.name) or Judged(e.target, Estimate(), "unclear") for e in others]

    @property
    def is_missed(self) -> bool:
        return any(each.verdict == "missed" for each in self.targets)


def run_setting(sweep: Sweep, params: Point | None, seeds: range) -> RunRecord:
    """Return the runs of a setting. None stands for setting nothing.

    Any value for a field of an entity that exists at the checkpoint would overwrite what it has by
    then. So such runs are kept out of the store, whose rows all have the same columns.
    """
    if params:
        (found,) = sweep.samples([params], 1, seeds)
        return found
    untouched = Sweep(sweep.setup, sweep.measures, sweep.execution, None, read_measures)
    (found,) = untouched.samples([{}], 1, seeds)
    sweep.runs += untouched.runs
    return found


class Confirmation:
    """The runs of fresh seeds that follow a search, within what is left of `budget`."""

    def __init__(
        self, plan: Plan, sweep: Sweep, problem: Problem, reading: Reading, budget: int
    ) -> None:
        self.plan, self.sweep, self.problem, self._budget = plan, sweep, problem, budget
        self._reading = reading

    @property
    def runs_left(self) -> int:
        return self._budget - self.sweep.runs

    def of_answer(self, params: Point) -> Figures:
        """Run a setting on fresh seeds, until every target is decided or the budget is spent."""
        first, looks = self.problem.fresh_seed, self._looks(params)
        records = RecordList(self.plan.scenario)
        for count in looks.counts:
            records.extend(
                [run_setting(self.sweep, params, range(first + records.runs, first + count))]
            )
            found = self._figures(records.joined(), looks)
            if found.failed or all(each.is_settled for each in found.targets):
                break
        return found

    def _looks(self, params: Point) -> Looks:
        """Plan the interim checks of the answer. They are few, since each widens the intervals."""
        if self.problem.objective.is_exact:
            return ONE_EXACT_RUN
        plan, left = self.plan, self.runs_left
        # The rest is for the current values, and for a fit's slopes.
        is_compared = plan.observed or (plan.objective and not plan.targets)
        for_today = min(left // 5, _SEEDS_FOR_TODAY) + max(left - _PLENTY_OF_RUNS, 0) // 5
        most = max(left // 2 if is_compared else left - for_today, 2)
        least = enough = _LEAST_SEEDS
        if any(each.hinges_on_rare(plan.scenario) for each in plan.measures):
            work = cost_of_a_run(
                self.sweep.setup, self.problem.fresh_seed, plan.measures, params
            ).work
            least = enough = max(seeds_for_rare(work), enough)
        if plan.objective:
            least = max(least, _SEEDS_FOR_OPTIMUM, int(self.sweep.runs * _SHARE_FOR_OPTIMUM))
        counts = [each for each in (least, 4 * least, 16 * least) if 1.5 * each <= most]
        return Looks([*counts, most], is_fixed=False, enough=min(enough, most))

    def of_today(self, answer: Figures) -> Figures:
        """Return the figures of the unchanged scenario, on the answer's fresh seeds.

        If the budget cannot pay for them all, it runs the first of them.
        """
        plan, records = self.plan, RecordList(self.plan.scenario)
        seeds = answer.seeds[: max(self.runs_left, 0) // (3 if plan.observed else 1)]
        # The current value of a field may be unknown, such as a random default. Then nothing is
        # run.
        absent = [each.absent(plan.scenario) for each in plan.measures]
        found = self._figures(RunRecord(seeds[:1], absent).first(0), answer.looks)
        for count in (_SEEDS_FOR_TODAY, len(seeds)) if None not in plan.today.values() else ():
            if wanted := seeds[records.runs : count]:
                records.extend(
                    [run_setting(self.sweep, None if plan.rewritten else plan.today, wanted)]
                )
                found = self._figures(records.joined(), answer.looks)
            if found.failed:
                break
        return found

    def _figures(self, record: RunRecord, looks: Looks) -> Figures:
        """Judge the targets on these runs, allowing for the interim checks."""
        plan, reading = self.plan, self._reading
        samples = list(reading.samples(record))
        targets = [t.judge(each, looks) for t, each in zip(reading.targets, samples, strict=False)]
        nearly_equal = []
        for column, each in enumerate(targets):
            if looks.is_exact and each.verdict == "missed" and self._is_nearly_equal(column, each):
                each.verdict = "met"
                nearly_equal.append(each.target.name)
        if any(each.measure.is_family for each in plan.targets):
            names = {each.name for each in reading.targets}
            occurring = judge_targets(plan.targets, record.values[: len(plan.targets)], looks)
            targets += [each for each in occurring if each.target.name not in names]
        objective = plan.objective and plan.objective[0].estimate(samples[len(reading.targets)])
        if plan.objective and objective and looks.is_exact:
            objective = plan.objective[0].statistic.exactly(objective)
        runs, failed = Runs.of(samples), len(record.failures)
        return Figures(record.seeds, looks, targets, objective, runs, failed, nearly_equal)

    def _is_nearly_equal(self, column: int, judged: Judged) -> bool:
        """Return whether an exact statistic is within tolerance of a target that is one value.

        A numerical search cannot hit such a value to the last bit. A statistic that is a whole
        number is taken to be a count, which must match exactly.
        """
        target, value, problem = judged.target, judged.estimate.value, self.problem
        if target.least != target.most or value is None or float(value).is_integer():
            return False
        # A target of 0 has no size, so a small share of the statistic's scale stands in for one.
        scale = problem.scales[column] * np.nan_to_num(problem.units[column], nan=1)
        size = abs(target.least) or _SIZE_OF_ZERO * scale
        return bool(abs(value - target.least) <= TARGET_TOLERANCE * size)

    def favours_today(self, today: Figures, answer: Figures) -> bool:
        """Return whether the current values should be kept in place of the search's answer.

        The targets come first. If both meet them, an extremum must be shown to have improved.
        """
        problem, space, count = self.problem, self.problem.space, len(today.runs)
        if not count or today.failed:
            return False
        if answer.failed or today.is_met != answer.is_met:
            return today.is_met
        old, new = (
            problem.trial_of(space.today, problem.in_units(each.runs[:count]))
            for each in (today, answer)
        )
        if old.runs is None or new.runs is None:
            return old.runs is not None
        if not today.is_met:
            was, now = (problem.penalty(t.values, (problem.low, problem.high)) for t in (old, new))
            return answer.is_missed and bool(was < now)
        if not problem.objective.extremum:
            return bool(self.plan.observed) and problem.score(old).cost < problem.score(new).cost
        column, sign = problem.objective.extremum
        if (space.today != space.start).any():
            # The user has ruled the current values out, so they are kept only if the answer is
            # worse.
            return column.is_better(new.runs, old.runs, sign)
        return not column.is_better(old.runs, new.runs, sign)
