"""Runs one scenario over many seeds, to estimate its measures or to judge its targets.

A measure is a statistic of a metric, such as `p90(pulls)`, and a target is a range that a measure
should lie in. A look is a moment at which the seeds so far are examined, and the study may stop.
"""

from collections.abc import Sequence

from rulesim.scenario.scenario import Scenario
from rulesim.study.execution.batches import Batch
from rulesim.study.execution.counted_work import work_of_a_run
from rulesim.study.execution.execution import Execution, stage_title
from rulesim.study.stats.estimates import Estimate
from rulesim.study.stats.looks import plan_looks
from rulesim.study.stats.measures import Measure
from rulesim.study.stats.records import Recorder, RunRecord
from rulesim.study.stats.targets import Judged, Target


def estimate_measures(
    scenario: Scenario, measures: list[Measure], execution: Execution, seeds: range
) -> list[Estimate]:
    """Run the seeds, and return each measure's estimate."""
    batch = Batch(execution.setup(scenario), seeds, Recorder(measures))
    samples = RunRecord.joined(execution.results([batch])).values
    return [each.estimate(sample) for each, sample in zip(measures, samples, strict=True)]


def run_targets(
    scenario: Scenario,
    targets: Sequence[Target],
    execution: Execution,
    first_seed: int,
    most: int | None = None,
    least: int = 0,
) -> list[Judged]:
    """Run seeds until every target is settled, and return their verdicts.

    `most` and `least` are the user's limits on the seeds. A target keeps the first verdict that
    settles it.
    """
    setup, recorder = execution.setup(scenario), Recorder([each.measure for each in targets])
    looks = plan_looks(work_of_a_run(setup, first_seed), len(targets), most, least)
    records, done = list[RunRecord](), 0
    judged: dict[str, Judged] = {}
    unsettled: list[str] = []
    for count in looks.counts:
        execution.progress.stage(stage_title(count, unsettled))
        batch = Batch(setup, range(first_seed + done, first_seed + count), recorder)
        records, done = [RunRecord.joined([*records, *execution.results([batch])])], count
        for target, sample in zip(targets, records[0].values, strict=True):
            if target.name not in judged or target.name in unsettled:
                judged[target.name] = target.judge(sample, looks)
        unsettled = [name for name, each in judged.items() if not each.is_settled]
        if not unsettled:
            break
    return list(judged.values())
