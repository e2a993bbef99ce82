"""Runs one scenario over many seeds, to estimate its measures or to judge its targets.

A measure is a statistic of a metric, such as `p90(pulls)`, and a target is a range that a measure
should lie in. A *look* is an interim check of the seeds so far, at which the study may stop.
"""

from collections.abc import Sequence

from rulesim.scenario.scenario import Scenario
from rulesim.study.execution.batches import Batch
from rulesim.study.execution.counted_work import cost_of_a_run
from rulesim.study.execution.execution import Execution, stage_title
from rulesim.study.randomness import draws_nothing
from rulesim.study.run_lengths import cut_off_alerts, cut_off_count
from rulesim.study.stats.looks import plan_looks
from rulesim.study.stats.measures import Measure
from rulesim.study.stats.rankings import Estimated, estimate_groups
from rulesim.study.stats.records import Detail, Recorder, RecordList
from rulesim.study.stats.targets import Judged, Target, judge_targets


def estimate_measures(
    scenario: Scenario, measures: list[Measure], execution: Execution, seeds: range
) -> list[Estimated]:
    """Run the seeds, and return the estimate of each measure, or of each of its groups."""
    recorder = Recorder(measures)
    batch = Batch(execution.setup(scenario), seeds, recorder, recording=recorder.recording)
    kept = RecordList(scenario, execution.results([batch])).joined().values
    return estimate_groups(zip(measures, kept, strict=True), scenario.drawn_rows)


def run_targets(
    scenario: Scenario,
    targets: Sequence[Target],
    execution: Execution,
    first_seed: int,
    most: int | None = None,
    least: int = 0,
) -> list[Judged]:
    """Run seeds until every target is decided, and return their verdicts.

    `most` and `least` are the user's limits on the seeds. A target keeps the first verdict that
    decides it.
    """
    setup = execution.setup(scenario)
    recorder = Recorder([each.measure for each in targets], Detail.TICKS)
    looks = plan_looks(*cost_of_a_run(setup, first_seed, recorder.measures), most, least)
    looks = looks.over_draws(scenario.drawn_rows, not draws_nothing(scenario))
    records, judged, unsettled = RecordList(scenario), dict[str, Judged](), list[str]()
    for count in looks.counts:
        execution.progress.stage(stage_title(count, unsettled))
        seeds = range(first_seed + records.runs, first_seed + count)
        records.extend(
            execution.results([Batch(setup, seeds, recorder, recording=recorder.recording)])
        )
        settled = {name: each for name, each in judged.items() if each.is_settled}
        found = judge_targets(targets, records.joined().values, looks)
        judged = {each.target.name: settled.get(each.target.name, each) for each in found}
        unsettled = [name for name, each in judged.items() if not each.is_settled]
        if not unsettled:
            break
    cut_off = cut_off_count(scenario, records.joined().ticks)
    for alert in cut_off_alerts({f"of `{scenario.name}`": (cut_off, records.runs)}):
        execution.on_notice(alert)
    return list(judged.values())
