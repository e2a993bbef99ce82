"""Finds what one run of a scenario costs, by counting the work of its first few seeds.

Kernels count their work as they go (see `compiler/analysis/work.py`). These runs are made in a new
world on one thread, so the count is the same on both engines and whatever `--jobs` is.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from rulesim.diagnostics import RulesimError
from rulesim.runtime.seed_loop import can_use_seed_loop
from rulesim.runtime.simulation import Simulation
from rulesim.scenario.settings.varying import varied
from rulesim.study.execution.batches import Setup, interruptibly

# Seeds are run until this much work is counted, or there are this many.
_SAMPLED_WORK, _MOST_SEEDS = 5e7, 32
# The work that kernels do not count: to start a run in the seed loop, from Python, or from a
# checkpoint; and to make an entity or a cell, or record a value.
_IN_A_LOOP, _FROM_PYTHON, _FROM_A_CHECKPOINT = 3e3, 2e5, 1e6
_ENTITY, _CELL, _RECORDED = 50, 5, 15


def work_of_a_run(
    setup: Setup, first_seed: int, values: Mapping[str, Any] = {}, with_past: bool = True
) -> float:
    """Return the mean work of a run, with these `values` in place of the scenario's.

    `with_past` adds the ticks before `--at`, which all the versions of a study share.
    """
    works = [_IN_A_LOOP]
    # A run that fails is reported when the study comes to it.
    with suppress(RulesimError):
        simulation = Simulation(varied(setup.scenario, values), setup.compiled)
        seeds = range(first_seed, first_seed + _MOST_SEEDS)
        works = interruptibly(
            lambda: _count(simulation, seeds, with_past), simulation.world.interrupt
        )
    return sum(works) / len(works)


def _count(simulation: Simulation, seeds: range, with_past: bool) -> list[float]:
    """Return the work of each of the first seeds."""
    scalars, past, works = simulation.scalars, simulation.past, list[float]()
    start = _IN_A_LOOP if can_use_seed_loop(simulation) else _FROM_PYTHON
    for seed in seeds:
        scalars.work = 0
        simulation.start(seed)
        simulation.advance(simulation.last_tick)
        work = float(scalars.work)
        if with_past and past and not past.world:
            work *= simulation.tick / max(simulation.tick - simulation.first_tick, 1)
        cells = scalars.columns * scalars.rows if simulation.scenario.uses_cells else 0
        work += _ENTITY * scalars.last_id + _CELL * cells + _RECORDED * scalars.series_size
        works.append(work + (_FROM_A_CHECKPOINT if past else start))
        if sum(works) >= _SAMPLED_WORK:
            break
    return works
