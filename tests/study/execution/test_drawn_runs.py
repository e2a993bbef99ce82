"""Each seed's row of a batch's draws, in the seed loop and one run at a time."""

import numpy as np
import pytest

from rulesim.diagnostics import RunError
from rulesim.runtime.seed_loop import can_use_seed_loop
from rulesim.runtime.simulation import Simulation
from rulesim.scenario.drawn_seeds import with_draws
from rulesim.scenario.draws import Draws
from rulesim.study.execution import batches
from rulesim.study.execution.batches import Batch
from rulesim.study.execution.execution import Execution

RULES = """
    enum Age: young, old
    table Town from "towns.csv":
        r: float
    param a = 1.0
    param n = 1
    param rate: float[Age] = 7
    param on = true
    kind Hero:
        hp: float = 2 * a
    var noise: float
    rule stir:
        noise += random() / n
    metric total = a + 10 * n + 100 * Town.b.r + 1000 * rate[old] + rate[young] + Town.a.r
    metric hp = sum(h.hp for h in Hero where on)
    metric stirred = noise
"""
SCENARIO = 'ticks = 3\n[[spawn]]\nkind = "Hero"\nname = "hero"\n'
NUMBERS = {
    "a": np.array([0.25, 0.5, 0.75]),
    "n": np.array([1, 2, 3]),
    "Town.b.r": [4.0, 5.0, 6.0],
    "rate.old": np.array([7.0, 8.0, 9.0]),
}
TOTALS = [7418.25, 8528.5, 9638.75]


@pytest.fixture
def scenario(model, write):
    write("towns.csv", "name,r\na,1\nb,2\n")
    return model(RULES, scenario=SCENARIO)._scenario


def runs_of(block, scenario):
    finals = (block.final(name).tolist() for name in ("total", "hp", "stirred"))
    return list(zip(*finals, block.hashes.tolist(), strict=True))


def run(execution, setup, seeds, **more):
    blocks = execution.results([Batch(setup, seeds, runs_of, **more)])
    return [each for block in blocks for each in block]


def test_the_loop_and_python_give_each_seed_its_row(scenario, engine, monkeypatch):
    execution, draws, seeds = Execution(engine, 1), Draws(NUMBERS, first_seed=5), range(6, 86)
    setup = execution.setup(scenario)
    assert can_use_seed_loop(Simulation(with_draws(scenario, draws), setup.compiled))
    looped = run(execution, setup, seeds, draws=draws)
    assert [each[0] for each in looped] == [TOTALS[(seed - 5) % 3] for seed in seeds]
    assert [each[1] for each in looped[:3]] == [1.0, 1.5, 0.5]
    monkeypatch.setattr(batches, "can_use_seed_loop", lambda simulation: False)
    assert run(execution, setup, seeds[:7], draws=draws) == looped[:7]


def test_kept_workers_forget_the_last_call(scenario):
    execution, seeds = Execution("closures"), range(1, 41)
    setup = execution.setup(scenario)

    def first(column=0, seeds=seeds, **more):
        return [each[column] for each in run(execution, setup, seeds, **more)[:2]]

    with execution.keeping_workers():
        assert first(draws=Draws(NUMBERS)) == TOTALS[:2]
        assert first(draws=Draws(NUMBERS, 0)) == TOTALS[1:]
        assert first(seeds=range(1, 2), draws=Draws(NUMBERS)) == TOTALS[:1]
        assert first(draws=Draws(NUMBERS), values={"a": 0.0}) == [7418, 8528]
        assert first() == [7219, 7219]
        assert first(1, draws=Draws({"hero.hp": [3.0, 4.0], "on": [True, False]})) == [3, 0]
        with pytest.raises(RunError, match="seed 2"):
            first(draws=Draws({"n": [1, 0]}))
        assert first(draws=Draws({"n": [1, 2]})) == [7219, 7229]
