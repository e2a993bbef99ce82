"""Finds the waits whose edit is lost, because the old and the new value come to the same tick.

A cooldown that goes from 0.5 s to 0.25 s changes nothing if a tick is a second. The runs are then
identical, though the game would not be. So both versions run a few seeds with their waits sampled
(see `compiler/analysis/waits.py`), and the samples of the same moments are compared.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import partial

import numpy as np

from rulesim.compiler.analysis.waits import Rounding, waits_of
from rulesim.diagnostics import RulesimError, Span
from rulesim.kernel.lib.core.wait_samples import SLOTS
from rulesim.runtime.blocks import Floats, Ints
from rulesim.runtime.simulation import Simulation
from rulesim.runtime.values import text_of
from rulesim.scenario.scenario import Scenario
from rulesim.scenario.schema import SimConfig
from rulesim.study.execution.batches import interruptibly
from rulesim.study.execution.execution import Execution

# Waits that differ by less than this share of a tick differ only by a float's rounding.
_SAME = 1e-7
# Random waits are taken to have been edited only if this many of them differ in the same way.
_LEAST_ALIKE = 8


@dataclass
class WaitSample:
    """The sampled values of one wait."""

    # The title of the declaration that it stands in.
    owner: str
    span: Span
    rounding: Rounding
    # For each slot: the key of the moment that it holds, or 0; and the wait then, in ticks.
    keys: Ints
    ticks: Floats

    @property
    def rounded(self) -> Floats:
        """The ticks that the waits really take."""
        if self.rounding is Rounding.PASSED:
            return np.floor(self.ticks + _SAME)
        is_carried = self.rounding is Rounding.CARRIED
        return np.maximum(self.ticks if is_carried else np.ceil(self.ticks - _SAME), 1)


def sample_waits(scenario: Scenario, execution: Execution, seeds: range) -> list[WaitSample]:
    """Run these seeds, and return the samples of the scenario's waits."""
    if not (waits := waits_of(scenario.model)):
        return []
    simulation = Simulation(scenario, execution.setup(scenario, samples_waits=True).compiled)
    memory, size = simulation.world.memory, 2 * SLOTS * len(waits)
    memory.provide("wait_samples", size)
    memory.arrays["wait_samples"][:size] = 0
    for seed in seeds:
        # A run that fails is reported when the diff comes to it.
        with suppress(RulesimError):
            interruptibly(partial(simulation.run, seed), simulation.world.interrupt)
    slots = memory.arrays["wait_samples"][:size].reshape(len(waits), SLOTS, 2)
    samples, dt = [], float(scenario.config.dt)
    for expr, wait in waits.items():
        keys, bits = slots[wait.number].T.copy()
        samples.append(
            WaitSample(wait.owner, expr.span, wait.rounding, keys, bits.view(float) / dt)
        )
    return samples


def swallowed_waits(olds: list[WaitSample], news: list[WaitSample], config: SimConfig) -> list[str]:
    """Return a sentence for each wait that was edited, but by too little for a tick to show."""
    found = []
    for old, new in _counterparts(olds, news):
        if (slot := _swallowed_slot(old, new, config.last_tick)) is not None:
            ticks = old.ticks[slot], new.ticks[slot], 1.0
            was, now, tick = (text_of(each * float(config.dt), 4) for each in ticks)
            found.append(
                f"the duration `{new.span.brief}` at {new.span.place} goes from {was} s to "
                f"{now} s, which is too small an edit to show with ticks of {tick} s; "
                "set a shorter `dt`"
            )
    return found


def _counterparts(
    olds: list[WaitSample], news: list[WaitSample]
) -> Iterator[tuple[WaitSample, WaitSample]]:
    """Pair the waits of two versions: within each declaration, and then among what is left over."""
    spare: tuple[list[WaitSample], list[WaitSample]] = [], []
    for owner in dict.fromkeys(each.owner for each in (*olds, *news)):
        old, new = ([each for each in side if each.owner == owner] for side in (olds, news))
        if len(old) == len(new):
            yield from zip(old, new, strict=True)
        else:
            spare = spare[0] + old, spare[1] + new
    old_texts, new_texts = ([each.span.text for each in side] for side in spare)
    for _, a, a_end, b, b_end in SequenceMatcher(None, old_texts, new_texts).get_opcodes():
        if a_end - a == b_end - b:
            yield from zip(spare[0][a:a_end], spare[1][b:b_end], strict=True)


def _swallowed_slot(old: WaitSample, new: WaitSample, last_tick: int) -> int | None:
    """Return a slot that shows an edit too small for the tick, or None if there is none.

    One line may serve many rows of a table, of which only some are edited so. Two worlds that have
    diverged also differ by chance. So this looks for a group of waits that all differ in one way:
    by the same two values, by the same factor, or in the same direction.
    """
    # A value that both versions have is no edit, and one beyond the run's end has no effect.
    is_new = ~(
        np.isin(old.ticks, new.ticks[new.keys > 0]) & np.isin(new.ticks, old.ticks[old.keys > 0])
    )
    differs = (old.keys == new.keys) & (np.abs(old.ticks - new.ticks) > _SAME) & is_new
    slots = np.flatnonzero(differs & (np.minimum(old.ticks, new.ticks) <= last_tick))
    before, after, is_felt = old.ticks[slots], new.ticks[slots], (old.rounded != new.rounded)[slots]
    with np.errstate(all="ignore"):
        groupings = [(before + 1j * after, 2), (np.round(after / before, 6), _LEAST_ALIKE)]
    if len(np.unique(after > before)) == 1:
        groupings.append((np.zeros(len(slots)), _LEAST_ALIKE))
    for labels, least in groupings:
        _, firsts, groups, counts = np.unique(labels, True, True, True)
        is_swallowed = (counts >= least) & (np.bincount(groups, is_felt, len(counts)) == 0)
        if is_swallowed.any():
            return int(slots[firsts[is_swallowed][0]])
    return None
