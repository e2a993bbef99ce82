"""The curves of runs that stop at different times."""

import numpy as np
import pytest

from rulesim.study.execution.batches import Batch, Worker
from rulesim.study.execution.execution import Execution
from rulesim.study.stats.curves import Timeline
from rulesim.study.stats.records import Detail, Recorder, RunRecord

RULES = """
    param most = 1
    var end: int
    setup:
        end = 1 + floor(most * random() * random())
    stop when tick >= end
    metric age = tick
"""


@pytest.mark.parametrize(
    ("ticks", "most", "points"), [(100, 8, 61), (10**9, 300, 21), (50, 400, 7), (0, 1, 61)]
)
@pytest.mark.parametrize("size", [1, 7, 21])
def test_curves_end_at_the_longest_run_however_the_runs_are_cut(model, ticks, most, points, size):
    scenario, seeds = model(RULES, ticks=ticks, most=most, dt="0.1s")._scenario, range(21)
    setup, timeline = Execution("closures").setup(scenario), Timeline(ticks, 0.1, points)
    recorder = Recorder([], Detail.TICKS | Detail.CURVES, seeds, timeline, ["age"])
    batches = [Batch(setup, seeds[first : first + size], recorder) for first in seeds[::size]]
    runs = RunRecord.joined(Worker().run(batches, None).outcomes)
    times, (curves,) = timeline.aligned([(runs.curves, runs.ticks * 0.1)])

    at, longest = (times / 0.1).round(), runs.ticks.max()
    assert (at[0], at[-1]) == (0, longest) and (np.diff(at) > 0).all()
    assert len(at) >= min(longest + 1, points // 2)
    np.testing.assert_array_equal(curves[:, 0], np.minimum(at, runs.ticks[:, None]))
