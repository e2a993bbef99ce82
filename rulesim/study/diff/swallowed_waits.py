"""Finds the waits whose edit is lost, because the old and the new value come to the same tick.

A cooldown that goes from 0.5 s to 0.25 s changes nothing if a tick is a second. The runs are then
identical, though the game would not be. So both versions run a few seeds with their waits sampled
(see `compiler/analysis/waits.py`), and the samples of the same moments are compared.
"""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from rulesim.compiler.analysis.waits import Rounding, waits_of
from rulesim.diagnostics import RulesimError, Span
from rulesim.kernel.lib.core.wait_samples import SLOTS
from rulesim.runtime.blocks import Floats, Ints
from rulesim.runtime.simulation import Simulation
from rulesim.runtime.values import text_of
from rulesim.scenario.scenario import Scenario
from rulesim.study.execution.batches import interruptibly
from rulesim.study.execution.execution import Execution

# Waits that differ by less than this share of a tick differ only by a float's rounding.
_SAME = 1e-7


@dataclass
class WaitSample:
    """The sampled values of one wait."""

    span: Span
    rounding: Rounding
    # For each slot: the key of the moment that it holds, or 0; and the wait then, in ticks.
    keys: Ints
    ticks: Floats


# The samples of each declaration's waits, by its title.
WaitSamples = dict[str, list[WaitSample]]


def sample_waits(scenario: Scenario, execution: Execution, seeds: range) -> WaitSamples:
    """Run these seeds, and return the samples of the scenario's waits."""
    if not (waits := waits_of(scenario.model)):
        return {}
    simulation = Simulation(scenario, execution.setup(scenario, samples_waits=True).compiled)
    memory, size = simulation.world.memory, 2 * SLOTS * len(waits)
    memory.provide("wait_samples", size)
    memory.arrays["wait_samples"][:size] = 0
    for seed in seeds:
        # A run that fails is reported when the diff comes to it.
        with suppress(RulesimError):
            interruptibly(partial(simulation.run, seed), simulation.world.interrupt)
    slots = memory.arrays["wait_samples"][:size].reshape(len(waits), SLOTS, 2)
    samples, dt = defaultdict(list), float(scenario.config.dt)
    for expr, wait in waits.items():
        keys, bits = slots[wait.number].T.copy()
        samples[wait.owner].append(
            WaitSample(expr.span, wait.rounding, keys, bits.view(float) / dt)
        )
    return samples


def swallowed_waits(olds: WaitSamples, news: WaitSamples, dt: float) -> list[str]:
    """Return a sentence for each wait that differs between the versions, but never by a tick."""
    found = []
    for owner, waits in news.items():
        pairs = (
            zip(olds[owner], waits, strict=True) if len(olds.get(owner, ())) == len(waits) else ()
        )
        for old, new in pairs:
            differs = (old.keys == new.keys) & (np.abs(old.ticks - new.ticks) > _SAME)
            before, after = old.ticks[differs], new.ticks[differs]
            is_same = np.array_equal(_rounded(before, old.rounding), _rounded(after, new.rounding))
            if len(before) and is_same:
                was, now, tick = (text_of(each * dt, 4) for each in (before[0], after[0], 1.0))
                found.append(
                    f"the wait `{new.span.brief}` at {new.span.place} goes from {was} s to "
                    f"{now} s, which a tick of {tick} s swallows; set a shorter `dt`"
                )
    return found


def _rounded(ticks: Floats, rounding: Rounding) -> Floats:
    """Return the ticks that these waits really take."""
    if rounding is Rounding.PASSED:
        return np.floor(ticks + _SAME)
    return np.maximum(ticks if rounding is Rounding.CARRIED else np.ceil(ticks - _SAME), 1)
