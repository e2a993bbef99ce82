"""Carries out a sweep: chooses what to measure, runs the design's points, and gathers the result.

A *design* is the list of points to run. The estimates form a grid, with a row for each point and a
column for each measure.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice

import numpy as np

from rulesim.diagnostics import InputError, misuse
from rulesim.runtime.blocks import Floats
from rulesim.scenario.scenario import Scenario
from rulesim.scenario.settings.domains import vary_table
from rulesim.scenario.settings.setting import Setting
from rulesim.scenario.settings.varying import DT, with_tick
from rulesim.study.stats.estimates import FEW_SEEDS, MEAN
from rulesim.study.stats.measure_parser import choose_measures
from rulesim.study.stats.measures import TICKS, Measure
from rulesim.study.stats.targets import Target, read_targets
from rulesim.study.sweep.goal import GoalResult, read_goal
from rulesim.study.sweep.influence import Influence, influences
from rulesim.study.sweep.means import Means
from rulesim.study.sweep.running import Failure, Point, Sweep
from rulesim.study.sweep.sobol import Indices, indices
from rulesim.study.sweep.spec import DEFAULT_SEEDS, Design, dated_names, exhausts_draws, own_design

MOST_UNASKED_GROUPS = 256


@dataclass
class Swept:
    """The result of a sweep."""

    scenario: Scenario
    # For a goal, its values are all that the search tried, in rising order.
    design: Design
    seeds: range
    means: Means
    # For each measure: the share of its variance between the points, or 0 if not significant.
    movements: Floats
    targets: list[Target]
    # The points in the order in which they ran, and their means.
    asked: list[tuple[Iterable[Point], Means]]
    runs: int
    failed: int
    # How many went on to the last tick.
    ran_out: int
    failures: list[Failure]
    # The pooled metrics that have too many groups to be measured by default.
    unmeasured: list[str]
    # The varied settings whose values were written as dates.
    dated: set[str]
    # What must be read before any number.
    alerts: list[str]
    goal_result: GoalResult | None = None
    influences: dict[str, list[Influence]] = field(default_factory=dict)
    sobol: dict[str, Indices] = field(default_factory=dict)

    @cached_property
    def measures(self) -> list[Measure]:
        return self.means.measures

    @cached_property
    def labels(self) -> list[str]:
        return [measure.label for measure in self.measures]

    @property
    def varied_in_a_grid(self) -> int:
        """How many settings vary, if the points are all their combinations; otherwise 0."""
        return len(self.design.values) if self.design.shape == "product" else 0

    @property
    def shares_noise(self) -> bool:
        """Whether the points share so few seeds that a summary over the points would mislead.

        More points do not average out the noise of those seeds. A table of points is often a sample
        from a fit, made to be summarised, so it needs more seeds than other designs.
        """
        design = self.design
        enough = FEW_SEEDS if design.shape == "table" else DEFAULT_SEEDS
        is_noise_free = design.is_exact or exhausts_draws(self.scenario, len(self.seeds))
        return len(self.seeds) < enough and len(design) > 1 and not (is_noise_free or design.goal)

    @property
    def drawn(self) -> list[str]:
        """The settings that each seed takes from its row of the draws. A varied one is not."""
        draws = self.scenario.draws
        return list(draws.without(self.design.values).columns) if draws else []

    def point(self, row: int) -> Point:
        return next(islice(self.design, row, None))

    def moved(self, most: int) -> list[int]:
        """Return the columns that moved most, in their own order; or else the goal's column."""
        if self.goal_result:
            return [self.labels.index(self.goal_result.goal.measure.label)]
        means = self.means.value
        with np.errstate(all="ignore"):
            spread = (np.fmax.reduce(means) - np.fmin.reduce(means)) / np.fmax.reduce(abs(means))
        order = np.lexsort([-np.nan_to_num(spread), -self.movements]).tolist()
        return sorted([at for at in order if self.movements[at] and not self.lacks_mean(at)][:most])

    def lacks_mean(self, column: int) -> bool:
        """Return whether a column is a mean that is undefined at some point, due to `never`."""
        return (
            self.measures[column].statistic == MEAN and self.means.is_never[:, column].any().item()
        )

    def extremes(self, column: int) -> tuple[int, int]:
        """Return the rows in which a column is lowest, and highest."""
        means = self.means.ordered[:, column]
        return int(np.nanargmin(means)), int(np.nanargmax(means))

    @cached_property
    def gaps(self) -> Floats:
        """How far each point is outside each target's range, in its widths. Inside is negative."""
        found = []
        for target in self.targets:
            means = self.means.value[:, self.means.column_of(target.measure)]
            ends = target.least, target.most
            width = ends[1] - ends[0] if np.isfinite(ends).all() else min(map(abs, ends))
            found.append(np.maximum(ends[0] - means, means - ends[1]) / (width or 1))
        return np.nan_to_num(np.array(found).T, nan=1e100)

    def best_and_worst(self) -> tuple[int, int] | None:
        """Return the rows that are nearest to the targets and farthest from them, if any."""
        if not self.targets or self.goal_result or len(self.design) < 2:
            return None
        order = np.lexsort([self.gaps.max(axis=1), self.gaps.clip(0).sum(axis=1)])
        return int(order[0]), int(order[-1])


class Plan:
    """A sweep that is ready to run. Creating it raises `InputError` for an invalid request."""

    def __init__(self, scenario: Scenario, design: Design, vary: Sequence[Setting] = ()) -> None:
        """`vary` is the `--vary` flags that the design was read from, if there were any."""
        self.scenario, self.design = scenario, design
        self.dated = dated_names(scenario, vary)
        if not vary and (table := scenario.document.get("sweep")):
            # The table has not been checked if the points came from a file or a manifest.
            with suppress(InputError, ValueError):
                self.dated = dated_names(scenario, vary_table(table.get("vary")))
        if design.goal and design.targets:
            help = "`rulesim tune` searches for values that meet targets"
            raise misuse("`--target` cannot be combined with a goal", help)
        self.goal = read_goal(design.goal, scenario, design) if design.goal else None
        ticks = design.values.get(DT, ()) if DT not in scenario.model.params else ()
        versions = [with_tick(scenario, dt) for dt in dict.fromkeys(ticks)] or [scenario]
        self.measures = choose_measures(design.metrics, versions)
        declared = [name for space, name in scenario.model.declarations if space == "metric"]
        # The pooled metrics that are left out unless they are asked for.
        self.unmeasured = [
            name
            for name, pool in scenario.model.pools.items()
            if pool.possible_groups > MOST_UNASKED_GROUPS and not design.metrics
        ]
        self.measures = [each for each in self.measures if each.name not in self.unmeasured]
        if declared and not (design.metrics or scenario.model.stops or TICKS in declared):
            self.measures = [each for each in self.measures if each.metric != TICKS]
        beside = (each for m in self.measures if m.statistic == MEAN for each in m.companions)
        self.measures += [each for each in list(beside) if each not in self.measures]
        targets = read_targets(scenario, design.targets, is_lenient=scenario.files.is_stored)
        labels = {each.label for each in self.measures}
        needed = [each for each in targets if each.is_from_flag or not design.metrics]
        others = [each.measure for each in needed if each.name not in labels]
        self.measures += [each for each in others if not self._is_measured(each)]
        if self.goal and self.goal.measure not in self.measures:
            wanted = self.goal.measure
            others = [m for m in self.measures if m.label != wanted.label or m.is_family]
            self.measures = [wanted, *others]
        self.targets = [each for each in targets if self._is_measured(each.measure)]
        if not self.measures:
            self.measures, self.unmeasured = choose_measures(self.unmeasured, versions), []

    def _is_measured(self, wanted: Measure) -> bool:
        """Return whether a measure is among those of the sweep, alone or in a family."""
        return any(each.includes(wanted) for each in self.measures)

    def _targets_among(self, measures: list[Measure]) -> list[Target]:
        """Return a target for each of these measures that has one. A group's own wins."""
        by_label = {
            each.label: replace(target, measure=each)
            for target in sorted(self.targets, key=lambda each: not each.measure.is_family)
            for each in (measures if target.measure.is_pooled else [target.measure])
            if target.measure.includes(each)
        }
        return list(by_label.values())

    @property
    def seeds(self) -> range:
        """The seeds that every point runs."""
        first = self.scenario.config.seed
        return range(first, first + self.design.seeds)

    def result(self, sweep: Sweep, means: Means, movements: Floats) -> Swept:
        """Return the points' statistics together with the sweep's counts of runs and failures."""
        return Swept(
            self.scenario,
            self.design,
            self.seeds,
            means,
            movements,
            self._targets_among(means.measures),
            sweep.asked,
            sweep.runs,
            sweep.failed,
            sweep.ran_out,
            sweep.failures,
            self.unmeasured,
            self.dated,
            sweep.gather_alerts(),
        )

    def run(self, sweep: Sweep) -> Swept:
        """Run every point of the design. For a plan with a goal, call `seek_goal` instead."""
        design, first = self.design, self.seeds.start
        tally = sweep.run(design, len(design), self.seeds, design.is_exact)
        means = tally.means().shown()
        swept = self.result(sweep, means, tally.movements())
        for column, measure in enumerate(means.measures):
            if design.shape == "sample":
                swept.influences[measure.label] = influences(design.values, means.value[:, column])
            elif design.shape == "sobol":
                is_mean = measure.statistic.kind == "mean"
                swept.sobol[measure.label] = indices(
                    [*design.values], means, column, is_mean, first
                )
        return swept


def check_own_sweep(scenario: Scenario) -> None:
    """Raise `InputError` for an error in the scenario's `[sweep]` table."""
    try:
        if design := own_design(scenario):
            Plan(scenario, design)
    except InputError as error:
        for each in error.diagnostics:
            each.span = each.span or scenario.document.at(["sweep"]).span
        raise
