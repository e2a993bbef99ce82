"""A large model compiles in parts, first as drafts, and an edit compiles only what it touched."""

import pytest

from rulesim.engines.llvm import helpers, jit, object_cache
from rulesim.kernel.library import Effort
from rulesim.runtime.compiled import compile_scenario
from rulesim.runtime.simulation import Simulation

FUNCTIONS = 14


def large(last_factor=1):
    """Each function adds its number to `total` twenty times, by way of a long body."""
    factors = [1] * (FUNCTIONS - 1) + [last_factor]
    lines = ["var total: int", "param divisor = 1", "metric total = total"]
    for number, factor in enumerate(factors, 1):
        lines += [f"fn add{number}():", *[f"    total += {factor} * {number} div divisor"] * 20]
    lines += ["rule all:", *(f"    add{number}()" for number in range(1, FUNCTIONS + 1))]
    return "\n".join(lines)


PER_TICK = 20 * FUNCTIONS * (FUNCTIONS + 1) // 2


@pytest.fixture
def compiled_levels(monkeypatch):
    """The optimisation level of each module that is compiled from here on."""
    levels, compile_all = [], helpers.compile_all

    def noting(modules, helper_count):
        modules = list(modules)
        levels.extend(level for _, level in modules)
        return compile_all(modules, 0)

    monkeypatch.setattr(helpers, "compile_all", noting)
    return levels


def test_an_edit_to_one_function_compiles_only_that(model, compiled_levels):
    assert model(large(), "native", ticks=2).run().metrics["total"] == 2 * PER_TICK
    compiled_levels.clear()
    edited = model(large(last_factor=7), "native", ticks=1)
    assert edited.run().metrics["total"] == PER_TICK + 6 * 20 * FUNCTIONS
    assert len(compiled_levels) == 1
    with pytest.raises(Exception, match="divides by zero"):
        edited.set(divisor=0).run()


def test_drafts_are_replaced_in_the_middle_of_a_run(model, monkeypatch, tmp_path, compiled_levels):
    monkeypatch.setenv("RULESIM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(object_cache, "_objects", {})
    monkeypatch.setattr(jit, "_LONG_COMPILE_S", 0.0)
    monkeypatch.setattr(jit, "_DRAFTS_LAST_S", 1e9)
    scenario = model(large(), ticks=10)._scenario
    compiled = compile_scenario(scenario, "native")
    simulation = Simulation(scenario, compiled)
    simulation.start(1)
    simulation.advance(4)
    assert set(compiled_levels) == {Effort.BRIEF - 1}
    rule = compiled.program.rules[0].kernel
    handle, draft = compiled.engine.handle(rule), compiled.engine.address(rule)
    monkeypatch.setattr(jit, "_DRAFTS_LAST_S", 0.0)
    compiled.engine.optimiser.join()
    assert compiled.engine.handle(rule) == handle and compiled.engine.address(rule) != draft
    assert Effort.LIGHT - 1 in compiled_levels
    simulation.advance(10)
    assert simulation.state.variable("total") == 10 * PER_TICK


def test_an_index_is_linked_when_a_world_first_needs_it(model):
    rules = """
        param n = 10
        kind A:
            x: int
        setup:
            for i in range(n):
                spawn A(x = 12345 - i)
        metric least = min(a.x for a in A) else 0
    """
    loaded = model(rules, "native", ticks=20)
    engine = compile_scenario(loaded._scenario, "native").engine
    assert "o0_begin" in engine.lazy_kernels.values()
    assert loaded.run().metrics["least"] == 12345 - 9
    assert loaded.set(n=500).run().metrics["least"] == 12345 - 499
    assert "o0_begin" in engine._addresses
