"""Finds what one run of a scenario costs, by counting the work of its first few seeds.

Kernels count their work as they go (see `compiler/analysis/work.py`). These runs are made in a new
world on one thread, so the count is the same on both engines and whatever `--jobs` is.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from rulesim.diagnostics import RulesimError
from rulesim.runtime.seed_loop import can_use_seed_loop
from rulesim.runtime.simulation import Simulation
from rulesim.scenario.settings.varying import can_skip_reading, varied
from rulesim.study.execution.batches import Setup, interruptibly
from rulesim.study.stats.measures import Measure
from rulesim.study.stats.pooled_measures import PooledMeasure
from rulesim.study.stats.records import recording_for

# Seeds are run until this much work is counted, or there are this many.
_SAMPLED_WORK, _MOST_SEEDS = 5e7, 32
# The work that kernels do not count: to start a run in the seed loop, from Python, or from a
# checkpoint; and to make an entity or a cell, or record a value.
_IN_A_LOOP, _FROM_PYTHON, _FROM_A_CHECKPOINT = 3e3, 2e5, 1e6
# The work of reading the scenario again, for a row of draws that other values follow.
_READING_AGAIN = 1e6
_ENTITY, _CELL, _RECORDED = 50, 5, 15


class RunCost(NamedTuple):
    """The mean work of a run, and how many numbers a study keeps of it."""

    work: float
    values: int


def cost_of_a_run(
    setup: Setup,
    first_seed: int,
    measures: Sequence[Measure],
    values: Mapping[str, Any] = {},
    followed: Sequence[str] = (),
    with_past: bool = True,
) -> RunCost:
    """Return what a run costs that is read for these measures, and follows those metrics over time.

    `values` stand in place of the scenario's. `with_past` adds the ticks before `--at`, which all
    the versions of a study share.
    """
    costs = [RunCost(_IN_A_LOOP, len(measures))]
    # A run that fails is reported when the study comes to it.
    with suppress(RulesimError):
        scenario, recording = varied(setup.scenario, values), recording_for(measures, followed)
        simulation = Simulation(scenario, setup.compiled, recording=recording)
        seeds = range(first_seed, first_seed + _MOST_SEEDS)
        costs = interruptibly(
            lambda: _count(simulation, seeds, measures, with_past), simulation.world.interrupt
        )
    work, kept = (sum(each) / len(costs) for each in zip(*costs, strict=True))
    return RunCost(work, math.ceil(kept))


def _count(
    simulation: Simulation, seeds: range, measures: Sequence[Measure], with_past: bool
) -> list[RunCost]:
    """Return the cost of each of the first seeds."""
    scalars, past, costs = simulation.scalars, simulation.past, list[RunCost]()
    given, start = simulation.given, _IN_A_LOOP
    if not can_use_seed_loop(simulation):
        start = _FROM_A_CHECKPOINT if past else _FROM_PYTHON
        start += _READING_AGAIN if given.draws and not can_skip_reading(given, ()) else 0
    for seed in seeds:
        scalars.work = 0
        simulation.start(seed)
        simulation.advance(simulation.last_tick)
        recorded = scalars.series_size + len(simulation.finish(simulation.world.run))
        work = float(scalars.work)
        if with_past and past and not past.world:
            work *= simulation.tick / max(simulation.tick - simulation.first_tick, 1)
        cells = scalars.columns * scalars.rows if simulation.scenario.uses_cells else 0
        work += _ENTITY * scalars.last_id + _CELL * cells + _RECORDED * recorded
        kept = _values_kept(simulation, measures)
        costs.append(RunCost(work + start, kept))
        if sum(each.work for each in costs) >= _SAMPLED_WORK:
            break
    return costs


def _values_kept(simulation: Simulation, measures: Sequence[Measure]) -> int:
    """Return about how many numbers these measures keep of the run that has just ended."""
    tallies, kept = simulation.tallies(), 0
    for each in measures:
        if not (isinstance(each, PooledMeasure) and (found := tallies.get(each.name))):
            kept += 1
            continue
        rows = len(found.runs)
        # A sum or a count has a number in every run, even for a group that the run lacks.
        possible = simulation.scenario.model.pools[each.name].possible_groups
        groups = max(rows, possible if each.reduction else 0) if each.is_family else 1
        share = 1 if each.is_family or not each.index else 1 / max(rows, 1)
        kept += groups + (int(found.counts.sum() * share) if each.keeps_values else 0)
    return kept
