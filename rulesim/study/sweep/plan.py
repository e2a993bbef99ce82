"""Carries out a design: runs its points, or searches for its goal, and gathers what was found."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from rulesim.config.scenario import Scenario
from rulesim.config.sweep import Design, own_design
from rulesim.diagnostics import InputError
from rulesim.study.measures import TICKS, choose_measures
from rulesim.study.sweep.goal import Finding, Search, read_goal
from rulesim.study.sweep.influence import Influence, influences
from rulesim.study.sweep.running import Failure, Means, Point, Sweep


@dataclass
class Swept:
    scenario: Scenario
    # For a goal, its values are all that the search tried, in rising order.
    design: Design
    seeds: range
    labels: list[str]
    means: Means
    # The points in the order in which they ran, and their means.
    asked: list[tuple[Iterable[Point], Means]]
    runs: int
    failed: int
    # How many went on to the last tick.
    ran_out: int
    failures: list[Failure]
    finding: Finding | None = None
    influences: dict[str, list[Influence]] = field(default_factory=dict)

    @property
    def varied_in_a_grid(self) -> int:
        return len(self.design.values) if self.design.shape == "product" else 0

    def liveliest(self, most: int) -> list[int]:
        """The columns whose means vary most, for their size; or that of the goal."""
        if self.finding:
            return [self.labels.index(self.finding.goal.measure.label)]
        means = self.means.mean
        with np.errstate(all="ignore"):
            spread = (np.fmax.reduce(means) - np.fmin.reduce(means)) / np.fmax.reduce(abs(means))
        order = np.argsort(-np.nan_to_num(spread), kind="stable").tolist()
        return sorted([column for column in order if spread[column] > 0][:most])


class Plan:
    """Mistakes in what is asked for are raised when it is made, before anything runs."""

    def __init__(self, scenario: Scenario, design: Design) -> None:
        self.scenario, self.design = scenario, design
        self.goal = read_goal(design.goal, scenario) if design.goal else None
        self.measures = choose_measures(design.metrics, [scenario])
        declared = [metric.name for metric in scenario.model.metrics]
        if declared and not (design.metrics or scenario.model.stops or TICKS in declared):
            self.measures = [each for each in self.measures if each.metric != TICKS]
        if self.goal and self.goal.measure not in self.measures:
            wanted = self.goal.measure
            self.measures = [wanted, *(m for m in self.measures if m.label != wanted.label)]

    def run(self, sweep: Sweep) -> Swept:
        design, first = self.design, self.scenario.config.seed
        seeds, finding = range(first, first + design.seeds), None
        if self.goal:
            search = Search(sweep, design, self.goal, seeds)
            finding = search.run()
            design, means = replace(design, values={search.param: search.values}), search.means
        else:
            means = sweep.run(design, len(design), seeds)
        labels = [measure.label for measure in self.measures]
        tally = sweep.asked, sweep.runs, sweep.failed, sweep.ran_out, sweep.failures
        swept = Swept(self.scenario, design, seeds, labels, means, *tally, finding)
        if design.shape == "sample":
            columns = zip(labels, means.mean.T, strict=True)
            swept.influences = {label: influences(design.values, each) for label, each in columns}
        return swept


def check_own_sweep(scenario: Scenario) -> None:
    """Raises for a mistake in its `[sweep]`."""
    try:
        if design := own_design(scenario):
            Plan(scenario, design)
    except InputError as error:
        for each in error.diagnostics:
            each.span = each.span or (scenario.sweep.span if scenario.sweep else None)
        raise
