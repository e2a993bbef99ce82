"""A record of runs does not depend on how the runs were cut up, and holds only what it must."""

import pickle

import numpy as np

from rulesim.study.execution.batches import Batch, Worker
from rulesim.study.execution.execution import Execution
from rulesim.study.stats.curves import Timeline
from rulesim.study.stats.measures import Measure
from rulesim.study.stats.records import Detail, Recorder, RunFailure, RunRecord

RULES = "var u: float = random()\nmetric x = u + tick\nmetric high = 1 if u > 0.5 else none"
MEASURES = [Measure("x", "x"), Measure("high", "high")]


def records(scenario, recorder, *ranges):
    setup = Execution("closures").setup(scenario)
    return Worker().run([Batch(setup, seeds, recorder) for seeds in ranges], None).outcomes


def test_the_start_of_joined_records_is_the_record_of_those_runs(model):
    game = model(RULES, ticks=2)
    scenario, runs = game._scenario, game.run_many(4, seed=1)
    recorder = Recorder(MEASURES, ~Detail.NONE, range(1, 6), Timeline(2, 1.0, 3), ["x", "high"])
    start = RunRecord.joined(records(scenario, recorder, range(1, 3), range(3, 6))).first(4)
    (alone,) = records(scenario, recorder, range(1, 5))

    assert start.seeds == range(1, 5) and len(start.seconds) == 4
    for name, values in zip(["x", "high"], start.values, strict=True):
        assert values.tolist() == [run.metrics[name] for run in runs]
    assert start.curves[3, 0].tolist() == runs[3].series["x"].tolist()
    assert start.series == alone.series
    for name in ("ticks", "finals", "hashes", "series_hashes", "curves"):
        np.testing.assert_array_equal(getattr(start, name), getattr(alone, name))


def test_a_failed_run_keeps_its_place(model):
    scenario = model("metric x = 0.5\nmetric high = 2", ticks=0)._scenario
    good = records(scenario, Recorder(MEASURES, Detail.TICKS), range(1, 2))
    record = RunRecord.joined(
        [*good, RunRecord.of_failure(RunFailure(2, "it broke"), MEASURES, scenario)]
    )
    assert [each.tolist() for each in record.values] == [[0.5, None], [2, None]]
    assert (len(record.failures), record.first(1).failures) == (1, [])


def test_a_measure_takes_nine_bytes_a_run_and_nothing_else_is_kept(model):
    scenario, recorder = model(RULES, ticks=0)._scenario, Recorder(MEASURES)
    few, more = (
        len(pickle.dumps(RunRecord.joined(records(scenario, recorder, range(count)))))
        for count in (300, 600)
    )
    assert more - few == 300 * 9 * len(MEASURES)
