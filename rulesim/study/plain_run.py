"""Decides what `run` measures and records, and reads the result from the record of its runs."""

from collections import Counter
from collections.abc import Sequence

from rulesim.runtime.blocks import Values
from rulesim.runtime.recording import PoolNeeds, Recording
from rulesim.runtime.results import metric_columns
from rulesim.scenario.scenario import Scenario
from rulesim.study.execution.batches import Setup
from rulesim.study.execution.counted_work import cost_of_a_run
from rulesim.study.stats.curves import CURVES_KEPT
from rulesim.study.stats.estimates import MEAN
from rulesim.study.stats.looks import LEAST_SEEDS, Looks, plan_looks
from rulesim.study.stats.measure_parser import choose_measures
from rulesim.study.stats.measures import TICKS, Kept, Measure
from rulesim.study.stats.rankings import MOST_LISTED
from rulesim.study.stats.records import RunRecord, recording_for
from rulesim.study.stats.targets import Judged, Target, judge_targets


def seeds_for_draws(setup: Setup) -> int:
    """Return the seeds of a forecast: one for each draw, as far as the counted work allows."""
    scenario = setup.scenario
    if scenario.drawn_rows <= LEAST_SEEDS:
        return scenario.drawn_rows
    cost = cost_of_a_run(setup, scenario.config.seed, choose_measures([], [scenario]))
    return min(scenario.drawn_rows, plan_looks(*cost).counts[-1])


class RunPlan:
    """The measures and targets of `run`. Making it raises for an error in a measure's text."""

    def __init__(
        self, scenario: Scenario, written: Sequence[str], targets: list[Target], has_curves: bool
    ) -> None:
        """With nothing `written`, every metric is measured."""
        self._columns, self.targets = metric_columns(scenario), targets
        self._pools, self._drawn_rows = scenario.model.pools, scenario.drawn_rows
        self.measures = choose_measures(written, [scenario])
        if not written:
            declared = (m for m in self.measures if m.is_pooled or m.metric in self._columns)
            # What may be `never` has no mean, and its median stands in.
            self.measures = [
                m.companions[0] if m.is_pooled and m.may_be_never else m for m in declared
            ]
        else:
            late = (m for m in self.measures if m.is_pooled and m.may_be_never)
            medians = [m.companions[0] for m in late if m.statistic == MEAN]
            self.measures += [each for each in medians if each not in self.measures]
        # The others are read from the last values, which are kept in any case.
        wanted = [*self.measures, *(each.measure for each in targets)]
        self.recorded = list(dict.fromkeys(m for m in wanted if not self._is_among_finals(m)))
        # Only the metrics that have rows of their own are drawn over time.
        sizes = Counter(each.family for each in self.measures)
        shown = (m for m in self.measures if has_curves and sizes[m.family] <= MOST_LISTED)
        self.followed = list(dict.fromkeys(m.metric for m in shown if m.metric in self._columns))

    def _is_among_finals(self, measure: Measure) -> bool:
        return measure.is_final and (measure.metric != TICKS or TICKS in self._columns)

    def recordings(self, seeds: range, has_files: bool) -> list[tuple[range, Recording]]:
        """Return the seeds in parts, each with what it records.

        Only the first seeds have curves. But with `has_files`, all record every metric.
        """
        if has_files:
            asked = recording_for(self.recorded).pools or {}
            return [(seeds, Recording(pools=dict.fromkeys(self._pools, PoolNeeds()) | {**asked}))]
        parts = (seeds[:CURVES_KEPT], self.followed), (seeds[CURVES_KEPT:], list[str]())
        return [(some, recording_for(self.recorded, followed)) for some, followed in parts if some]

    def read(self, runs: RunRecord) -> tuple[list[tuple[Measure, Kept]], list[Judged]]:
        """Return what is kept for each measure, and the verdicts on the targets."""
        recorded = dict(zip(self.recorded, runs.values, strict=True))
        finals = dict(zip(self._columns, runs.finals.T.copy(), strict=True))

        def kept(measure: Measure) -> Kept:
            if not self._is_among_finals(measure):
                return recorded[measure]
            name = measure.metric
            return measure.tested(Values.of_words(self._columns[name], finals[name]))

        looks = Looks([len(runs)], rows=self._drawn_rows)
        judged = judge_targets(self.targets, [kept(each.measure) for each in self.targets], looks)
        return [(each, kept(each)) for each in self.measures], judged
