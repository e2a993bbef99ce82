"""Reads the goal of `sweep --goal`, and holds its answer. `tune/goal_seeking.py` searches."""

from dataclasses import dataclass

from rulesim.diagnostics import counted, misuse
from rulesim.language.ir.types import FLOAT
from rulesim.language.value_readers import read_value
from rulesim.scenario.scenario import Scenario
from rulesim.study.stats.estimates import ALPHA, seeds_for_quantile
from rulesim.study.stats.measure_parser import one_measure
from rulesim.study.stats.measures import Measure
from rulesim.study.stats.verdicts import SearchVerdict
from rulesim.study.sweep.means import Means
from rulesim.study.sweep.spec import Design


@dataclass
class Goal:
    """The number that a metric should equal."""

    measure: Measure
    target: float


@dataclass
class GoalResult:
    """The value of a param that meets a goal, with its 95% interval.

    The verdict `nearest` means that the mean steps over the goal, as it may for a whole number.
    """

    goal: Goal
    param: str
    verdict: SearchVerdict
    # With the verdict `none`, where the mean comes closest.
    value: float | None
    # An end is None where the range does not bound it.
    low: float | None = None
    high: float | None = None
    # How many times the mean was seen to cross the goal.
    crossings: int = 0
    # For each metric at `value`: on the seeds of the search, and on fresh ones.
    found: Means | None = None
    fresh: Means | None = None
    fresh_seeds: range = range(0)
    # If those were too few to show a rare outcome: the chance below which one may be unseen.
    could_miss: float | None = None


def read_goal(written: str, scenario: Scenario, design: Design) -> Goal:
    """Parse `METRIC=NUMBER`, for a sweep of this design. Raise `InputError` if wrong."""
    name, _, target = written.rpartition("=")
    try:
        size = read_value(FLOAT, target)
    except ValueError:
        name = ""
    if not name.strip() or name.rstrip()[-1] in "<>=!":
        help = "write METRIC=NUMBER, such as 'deaths=100' or 'max(infected)=50'"
        raise misuse(f"cannot read the goal `{written}`", help)
    measure = one_measure(name, scenario, "--goal")
    if measure.lacks_unit(target, size):
        raise misuse(f"cannot read the goal `{written}`", measure.unit_advice(target))
    level, seeds = measure.statistic.level, design.seeds
    if (
        measure.statistic.kind == "quantile"
        and not (measure.has_many_values or design.is_exact)
        and seeds < (needed := seeds_for_quantile(level, ALPHA))
    ):
        message = f"`{measure.label}` has no interval on {counted(seeds, 'seed')}"
        raise misuse(message, f"`--goal` needs an interval, so use `--seeds {needed}` or more")
    return Goal(measure, size)
