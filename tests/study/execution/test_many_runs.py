"""The loop over seeds and the blocks that it gives, against one run at a time."""

import gc
import math
import signal
import statistics
import weakref
from fractions import Fraction

import numpy as np
import pytest
from conftest import needs_signals, start

from rulesim.diagnostics import RunError
from rulesim.runtime import seed_loop
from rulesim.runtime.blocks import Block, digests_of
from rulesim.runtime.results import digest_of, log_line
from rulesim.runtime.seed_loop import SeedLoop
from rulesim.runtime.simulation import Simulation
from rulesim.study import plain_run
from rulesim.study.execution import batches
from rulesim.study.execution.batches import Batch, Worker
from rulesim.study.execution.execution import Execution
from rulesim.study.stats import curves
from rulesim.study.stats.measure_parser import choose_measures
from rulesim.study.stats.moments import differences, mean_of, sd_of

# Its lists grow, are collected and start from the host's; the named die and are compacted.
RULES = """
    param steps: list[int] = [1, 2, 3]
    param risk = 0.0
    space 3 by 2 bounded
    cells:
        food: int = 1
    kind A:
        friend: A?
        had_friend: bool = friend != none
        path: list[int]
        rest: timer
    kind Spark:
        pos: vec
        size: float = random()
    behavior Glow for A:
        level: float = random()
    var seen: list[int] = steps
    var total: float
    setup:
        if chance(4 * risk):
            total = 1 / total
        spawn Spark
    rule grow for A:
        path += tick
        if chance(10%):
            destroy self
    rule add:
        seen += tick
        total += random() + sum(c.food for c in Cell) * sum(s for s in steps)
        if chance(risk):
            total = 1 / (total - total)
        if chance(5%):
            log "at", total
    metric total = total
    metric seen = sum(n for n in seen)
    metric odd = tick mod 2 == 1
    metric walked[a in A] = sum(n for n in a.path)
    stop when chance(10%)
"""
SCENARIO = """
    ticks = 30
    [map]
    rows = ["x..", ".x."]
    legend = { x = { food = 4, spawn = "Spark" }, "." = {} }
    [[spawn]]
    kind = "A"
    count = 20
    behaviors = ["Glow"]
    [[spawn]]
    kind = "A"
    name = "first"
    fields = { friend = "second", path = [7], rest = "2s" }
    [[spawn]]
    kind = "A"
    name = "second"
    fields = { friend = "first", path = [8, 9] }
"""
SEEDS = range(5, 5 + batches.LEAST_FOR_LOOP + 8)


def whole(block, scenario):
    return block


def told(outcome):
    if isinstance(outcome, RunError):
        return str(outcome)
    return outcome.seed, outcome.ticks, outcome.digest, outcome.words.tolist()


def alone(setup, seed, lines):
    """In a world that has run nothing else."""
    simulation = Simulation(setup.scenario, setup.compiled)
    simulation.world.on_note = lambda note: lines.append(log_line(seed, note))
    try:
        return simulation.run(seed)
    except RunError as error:
        return error


@pytest.mark.parametrize("settings", [{}, {"risk": 0.06}, {"limits.recorded_values": 60}])
def test_the_loop_gives_what_runs_alone_do(model, engine, monkeypatch, settings):
    monkeypatch.setattr(seed_loop, "MOST_WORDS", 150)
    monkeypatch.setattr(seed_loop, "MOST_RUNS", 3)
    setup = Execution(engine).setup(model(RULES, engine, SCENARIO, **settings)._scenario)
    expected_lines, lines = [], []
    expected = [told(alone(setup, seed, expected_lines)) for seed in SEEDS]
    monkeypatch.setattr(Simulation, "begin", lambda _: pytest.fail("a run was made in Python"))
    found = []
    for each in Worker().run([Batch(setup, SEEDS, whole)], lines.append).outcomes:
        found += map(told, each.results() if isinstance(each, Block) else [each])
    assert found == expected and lines == expected_lines and lines
    failures = [each for each in found if isinstance(each, str)]
    assert bool(failures) == bool(settings) and len(failures) < len(found)
    assert any("in setup" in each for each in failures) == ("risk" in settings)


def test_the_loop_follows_a_worker_from_point_to_point(model):
    loaded = model(RULES, scenario=SCENARIO, ticks=3)
    setup, points = Execution("closures").setup(loaded._scenario), [[5], [1, 1, 1, 1, 1], []]
    chunk = [Batch(setup, range(1, 13), whole, {"steps": steps}) for steps in points]
    for steps, block in zip(points, Worker().run(chunk, None).outcomes, strict=True):
        assert [*block.results()][-1].digest == loaded.set(steps=steps).run(12).digest


def test_a_few_runs_do_not_compile_the_loop(model):
    loaded = model(RULES, scenario=SCENARIO, ticks=1)
    loaded.run_many(batches.LEAST_FOR_LOOP - 1)
    compiled = Execution("closures").setup(loaded._scenario).compiled
    assert "restart" not in compiled.program.library.kernels


def test_measures_of_a_block_are_those_of_each_series(model):
    scenario = model(RULES, scenario=SCENARIO)._scenario
    setup = Execution("closures").setup(scenario)
    (block,) = Worker().run([Batch(setup, SEEDS, whole)], None).outcomes
    for name in ("total", "seen", "odd", "walked[first]"):
        series = [result.values(name) for result in block.results()]
        present = [[value for value in each if value is not None] for each in series]
        expected = {
            name: [each[-1] for each in series],
            f"{name}@6s": [each[6] if len(each) > 6 else None for each in series],
            f"max({name})": list(map(max, present)),
            f"min({name})": list(map(min, present)),
            f"mean({name})": list(map(statistics.fmean, present)),
        }
        for measure in choose_measures(list(expected), [scenario]):
            assert repr(measure.of(block, scenario).tolist()) == repr(expected[measure.label])
    timeline = curves.Timeline(steps=12, step=2.5, points=13)
    thinned = curves.thinned(block, list(block.columns), timeline, SEEDS)
    times, (aligned,) = timeline.aligned([(thinned, block.ticks * block.dt)])
    assert times[1] == 2.5 and times[-1] == block.ticks.max()
    for result, curve in zip(block.results(), aligned, strict=True):
        rows = np.minimum(times.astype(int), result.ticks)
        np.testing.assert_array_equal(curve, result.table()[rows].T)


WALK = """
    param step = 1.0
    var x: float
    rule walk:
        x += step * uniform(-1, 1.2)
    metric x = x
    metric big = 9007199254740993 + tick
    stop when x > 2
"""


@pytest.mark.parametrize(
    "command",
    [
        ["run"],
        ["diff", "--change", "step=1.1", "--metric", "mean(x)", "--metric", "big"],
        ["sweep", "--vary", "step=1,2"],
    ],
)
def test_no_report_depends_on_how_the_runs_are_cut(write, cli, monkeypatch, command):
    for module in (curves, plain_run):
        monkeypatch.setattr(module, "CURVES_KEPT", 50)
    command = [*command, write("m.rules", WALK), "--ticks", 9, "--seeds", 300]

    def reports(jobs):
        document = cli(*command, "--jobs", jobs, "--json").json
        for each in [document, *document["runs"]] if command[0] == "run" else [document]:
            each.pop("seconds", None)
        lines = cli(*command, "--jobs", jobs).out.splitlines()
        return document, lines

    monkeypatch.setattr(batches, "LEAST_FOR_LOOP", 2)
    monkeypatch.setattr(seed_loop, "MOST_RUNS", 7)
    looped = reports(2)
    monkeypatch.setattr(batches, "_LARGEST_CHUNK", 1)
    assert reports(1) == looped
    if command[0] == "run":
        assert all(run["metrics"]["big"] == 2**53 + 1 + run["ticks"] for run in looped[0]["runs"])


def test_a_page_says_when_its_curves_are_a_sample(write, cli, tmp_path):
    seeds = curves.CURVES_KEPT + 1
    cli("run", write("m.rules", WALK), "--ticks", 3, "--seeds", seeds, "--report", "r.html")
    assert "the first 1,000 of the 1,001 seeds" in (tmp_path / "r.html").read_text("utf-8")


@needs_signals
def test_ctrl_c_ends_the_loop(write):
    rules = write("m.rules", 'setup:\n    if chance(0.001%):\n        log "far on"')
    with start("run", rules, "--ticks", 1, "--seeds", 100_000_000) as process:
        assert "far on" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130


def test_a_world_is_freed_without_the_collector(model):
    setup = Execution("native").setup(model(WALK, "native")._scenario)
    worker = Worker()
    gc.disable()
    try:
        worker.run([Batch(setup, SEEDS, whole)], print)
        assert isinstance(worker._loop, SeedLoop)
        memory = weakref.ref(worker._loop.world.memory)
        del worker
        assert memory() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(
    "values", [[0.1] * 7, [1e308, 1.5e308, 1.7e308], [2**62, 2**62 + 2, -5], [1e-200, 3e-200]]
)
def test_moments_agree_with_exact_arithmetic(values):
    array = np.array(values)
    assert mean_of(array) == float(sum(map(Fraction, values)) / len(values))
    assert math.isclose(sd_of(array), statistics.stdev(values), rel_tol=1e-14)


def test_digests_in_bulk_are_those_of_each_hash():
    hashes = np.append(np.random.default_rng(0).integers(2**63, size=1000), [0, 2**63 - 1])
    assert digests_of(hashes) == list(map(digest_of, hashes.tolist()))


def test_ints_are_subtracted_exactly():
    before, after = np.array([-(2**62), 2**60]), np.array([2**62, 2**60 + 1])
    assert differences(before, after).tolist() == [2**63, 1]
