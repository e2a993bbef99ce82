"""One run that saves its world: at its end, every so often, and when it is told to stop."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from rulesim.runtime.blocks import Block
from rulesim.runtime.results import log_line
from rulesim.runtime.simulation import Simulation
from rulesim.runtime.snapshots.saving import save_world
from rulesim.study.execution import Execution
from rulesim.study.runs import Batch, Logger, interruptibly

T = TypeVar("T")
# Ticks are run in stretches of about this long, between which the world is whole.
_STRETCH_S = 0.1


class SavingRun:
    def __init__(self, path: Path, every_ticks: int | None) -> None:
        self.path, self._every = path, every_ticks
        self.should_stop = False
        self.saved_at: int | None = None

    def run(self, batch: Batch[T], execution: Execution, on_log: Logger) -> T:
        """Raises `KeyboardInterrupt` once it has saved, if `should_stop` was set."""
        setup, (seed,) = batch.setup, batch.seeds
        simulation = Simulation(setup.scenario, setup.compiled, execution.threads)
        simulation.world.on_note = lambda note: on_log(log_line(seed, note))
        interruptibly(
            lambda: self._run(simulation, seed, execution.progress), simulation.world.interrupt
        )
        if not simulation.is_over:
            raise KeyboardInterrupt
        result = simulation.result()
        readings = [batch.read(simulation, result)] if batch.read else []
        return batch.keep(Block.of([result], readings), setup.scenario)

    def _run(
        self, simulation: Simulation, seed: int, progress: Callable[[float, int], None]
    ) -> None:
        simulation.start(seed)
        stretch, last, every = 1, simulation.last_tick, self._every
        while not (simulation.is_over or self.should_stop):
            due = (simulation.tick // every + 1) * every if every else last
            started, before = time.perf_counter(), simulation.tick
            simulation.advance(min(before + stretch, due, last))
            pace = (simulation.tick - before) / max(time.perf_counter() - started, 1e-6)
            stretch = max(1, min(4 * stretch, int(pace * _STRETCH_S)))
            progress(simulation.tick, last)
            if simulation.tick == due:
                self._save(simulation)
        self._save(simulation)

    def _save(self, simulation: Simulation) -> None:
        if self.saved_at != simulation.tick:
            save_world(simulation, self.path)
            self.saved_at = simulation.tick
