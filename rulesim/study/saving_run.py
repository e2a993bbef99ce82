"""Runs one seed for `run --save`, and saves its world at the end, at intervals, and on a stop.

Each save also holds a small record of the run, so that the same command can resume from it after
being cut off. The result is then the same as that of an unbroken run.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from rulesim.diagnostics import CannotGoOn
from rulesim.runtime.blocks import Block
from rulesim.runtime.results import log_line
from rulesim.runtime.simulation import Simulation
from rulesim.runtime.snapshots.saving import restore_from, save_world
from rulesim.scenario.checkpoints.world_header import Count, WorldFile
from rulesim.study.execution.batches import Batch, Logger, interruptibly
from rulesim.study.execution.deadlock_counts import DeadlockCount
from rulesim.study.execution.execution import Execution

T = TypeVar("T")
# Ticks are run in slices of about this many seconds. Between slices the run can save and stop.
_SLICE_S = 0.1
# The name of the run's record in a saved world's archive.
RUN = "run"


class SavedRun(BaseModel):
    """What `run --save` notes in a world, beyond its manifest, so that the run can be resumed."""

    # The build of rulesim that made the save.
    build: str
    # The checkpoint that the run went on from, as a manifest describes it.
    past: dict[str, Any] | None
    # If the run saves over the world that it went on from: its flags, other than its length.
    settings: list[str] | None
    # How often each rule and hook has run, if that is being counted.
    coverage: list[Count] | None = None


@dataclass
class ResumePoint:
    """An earlier save of the same run, from which it can go on."""

    world: WorldFile
    record: SavedRun
    # The params that had changed by then.
    params: dict[str, Any]
    # Whether it is already what the run would save at its end.
    is_final: bool


class SavingRun:
    """A run that saves its world to `path`, every `every_ticks` ticks if given, and at its end."""

    def __init__(
        self,
        path: Path,
        every_ticks: int | None,
        record: SavedRun,
        resume_point: ResumePoint | None,
    ) -> None:
        self.path, self._every = path, every_ticks
        self._record, self._resume_point = record, resume_point
        # A signal handler sets this, to have the run save and stop after the current slice.
        self.should_stop = False
        # The tick of the latest save.
        self.saved_at: int | None = None

    def run(self, batch: Batch[T], execution: Execution, on_log: Logger) -> T:
        """Run the batch's one seed, and return what the batch keeps of it.

        If `should_stop` was set before the end, raise `KeyboardInterrupt` after saving.
        """
        setup, (seed,) = batch.setup, batch.seeds
        recording = replace(batch.recording, is_savable=True)
        simulation = Simulation(setup.scenario, setup.compiled, execution.threads, recording)
        simulation.world.on_note = lambda note: on_log(log_line(seed, note))
        simulation.world.exports.sink = batch.sink and batch.sink(simulation.state)
        interruptibly(
            lambda: self._run(simulation, seed, execution.progress), simulation.world.interrupt
        )
        if not simulation.is_over:
            raise KeyboardInterrupt
        result = simulation.result()
        readings = [batch.read(simulation, result)] if batch.read else []
        block = replace(Block.of([result], readings), exported=simulation.world.exports.take())
        execution.count_deadlocks(setup, DeadlockCount.of(block, {}))
        return batch.keep(block, setup.scenario)

    def _run(
        self, simulation: Simulation, seed: int, progress: Callable[[float, int], None]
    ) -> None:
        """Start or resume, and advance in slices until the run is over or must stop."""
        if self._resume_point:
            self._resume(simulation, seed, self._resume_point)
            # Let go of the saved world. A large one keeps its file open, which holds disk space.
            self._resume_point = None
        else:
            simulation.start(seed)
        slice_ticks, last, every = 1, simulation.last_tick, self._every
        last_saved = simulation.scenario.last_savable_tick
        while not (simulation.is_over or self.should_stop):
            if simulation.tick == last_saved:
                self._save(simulation)
                simulation.advance(last)
                return
            due = min((simulation.tick // every + 1) * every if every else last, last_saved)
            started, before = time.perf_counter(), simulation.tick
            simulation.advance(min(before + slice_ticks, due))
            ticks_per_s = (simulation.tick - before) / max(time.perf_counter() - started, 1e-6)
            slice_ticks = max(1, min(4 * slice_ticks, int(ticks_per_s * _SLICE_S)))
            progress(simulation.tick, last)
            if simulation.tick == due:
                self._save(simulation)
        self._save(simulation)

    def _resume(self, simulation: Simulation, seed: int, resume_point: ResumePoint) -> None:
        """Restore the state into the run's own scenario, so that no output shows the break."""
        world, saved_counts = resume_point.world, resume_point.record.coverage
        simulation.empty(seed)
        try:
            for name, value in resume_point.params.items():
                simulation.set_param(name, value)
            restore_from(world, simulation)
            if (
                saved_counts is not None
                and (live_counts := simulation.coverage_counts()) is not None
            ):
                if len(saved_counts) != len(live_counts):
                    raise CannotGoOn(
                        world.damaged(f"its `{RUN}.json` has coverage counts for different rules")
                    )
                live_counts[:] = saved_counts
        except CannotGoOn as error:
            for each in error.diagnostics:
                each.help = each.help or "delete it to start again, or give `--save` another file"
            raise
        if resume_point.is_final:
            self.saved_at = simulation.tick

    def _save(self, simulation: Simulation) -> None:
        """Save the world with the run's record, unless this tick has been saved already."""
        if self.saved_at != simulation.tick:
            live_counts = simulation.coverage_counts()
            record = self._record.model_dump() | {
                "coverage": None if live_counts is None else live_counts.tolist()
            }
            save_world(simulation, self.path, **{RUN: record})
            self.saved_at = simulation.tick
