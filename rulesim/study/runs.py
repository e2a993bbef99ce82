"""Runs seeds side by side on threads. Results come in order, however many threads there are."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from rulesim.config.scenario import Scenario
from rulesim.runtime.compiled import Compiled
from rulesim.runtime.results import RunResult
from rulesim.runtime.simulation import Simulation
from rulesim.runtime.state import Note

T = TypeVar("T")
# Is told how many runs are done, parts of runs included, and how many there are.
Progress = Callable[[float, int], None]

_PROGRESS_EVERY_S = 0.05
# How far the threads may get ahead of the reader, so that results cannot pile up in memory.
_RUNS_AHEAD_A_THREAD = 64


@dataclass
class Setup:
    scenario: Scenario
    compiled: Compiled


def all_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_seeds(
    setups: Sequence[Setup],
    seeds: range,
    keep: Callable[[Simulation, RunResult], T],
    jobs: int | None = None,
    progress: Progress | None = None,
    on_note: Callable[[int, Note], None] | None = None,
) -> Iterator[T]:
    """For each setup and then each seed, what `keep` takes from the run.

    The first to fail raises.
    """
    pool = _Pool(setups, seeds, keep, on_note)
    # Closures hold the interpreter's lock, so more threads would only slow them down.
    native = all(setup.compiled.engine.name == "native" for setup in setups)
    threads = (jobs or all_cores()) if native else 1
    # Seeds come first. Threads that are left over share the large rules of each run.
    pool.threads_a_run = max(threads // pool.total, 1)
    return pool.results(min(threads, pool.total), progress)


class _Pool(Generic[T]):
    def __init__(
        self,
        setups: Sequence[Setup],
        seeds: range,
        keep: Callable[[Simulation, RunResult], T],
        on_note: Callable[[int, Note], None] | None,
    ) -> None:
        self.setups, self.seeds, self.keep, self.on_note = setups, seeds, keep, on_note
        self.total = len(setups) * len(seeds)
        self.changed = threading.Condition()
        self.started = self.finished = self.allowed = self.awaited = 0
        self.threads_a_run = 1
        self.closed = False
        self.outcomes: dict[int, tuple[T] | BaseException] = {}
        self.running: dict[int, Simulation] = {}

    def results(self, threads: int, progress: Progress | None) -> Iterator[T]:
        self.allowed = threads * _RUNS_AHEAD_A_THREAD
        for _ in range(threads):
            threading.Thread(target=self._work, daemon=True).start()
        try:
            for task in range(self.total):
                outcome = self._wait_for(task, progress)
                if isinstance(outcome, BaseException):
                    raise outcome
                yield outcome[0]
        finally:
            with self.changed:
                self.closed = True
                for simulation in self.running.values():
                    simulation.world.interrupt()
                self.changed.notify_all()

    def _wait_for(self, task: int, progress: Progress | None) -> tuple[T] | BaseException:
        while True:
            with self.changed:
                if task not in self.outcomes:
                    # Waking for every short run would cost more than the run.
                    self.awaited = min(task + (self.allowed - task) // 2, self.total)
                    self.changed.notify_all()
                    self.changed.wait(_PROGRESS_EVERY_S)
                parts = sum(each.tick / max(each.last_tick, 1) for each in self.running.values())
                outcome = self.outcomes.pop(task, None)
                self.allowed += outcome is not None
            if progress:
                progress(self.finished + parts, self.total)
            if outcome is not None:
                return outcome

    def _work(self) -> None:
        simulation, held = None, None
        while (task := self._take()) is not None:
            setup, seed = self.setups[task // len(self.seeds)], self.seeds[task % len(self.seeds)]
            outcome: tuple[T] | BaseException
            try:
                if simulation is None or setup is not held:
                    simulation, held = self._simulation(setup), setup
                with self.changed:
                    self.running[task] = simulation
                outcome = (self.keep(simulation, simulation.run(seed)),)
            except BaseException as error:
                outcome = error
            with self.changed:
                self.running.pop(task, None)
                self.outcomes[task] = outcome
                self.finished += 1
                if self.finished >= self.awaited or isinstance(outcome, BaseException):
                    self.changed.notify_all()

    def _simulation(self, setup: Setup) -> Simulation:
        simulation = Simulation(setup.scenario, setup.compiled, self.threads_a_run)
        if on_note := self.on_note:
            simulation.world.on_note = lambda note: on_note(simulation.world.seed, note)
        return simulation

    def _take(self) -> int | None:
        with self.changed:
            self.changed.wait_for(lambda: self.closed or self.started < self.allowed)
            if self.closed or self.started == self.total:
                return None
            self.started += 1
            return self.started - 1


def interruptibly(work: Callable[[], T], interrupt: Callable[[], None]) -> T:
    """Python hears Ctrl-C only between native calls, so long ones are made on another thread."""
    outcome: list[tuple[T] | BaseException] = []
    done = threading.Event()

    def attempt() -> None:
        try:
            outcome.append((work(),))
        except BaseException as error:
            outcome.append(error)
        done.set()

    threading.Thread(target=attempt, daemon=True).start()
    try:
        while not done.wait(_PROGRESS_EVERY_S):
            pass
    except KeyboardInterrupt:
        interrupt()
        done.wait(0.5)
        raise
    if isinstance(outcome[0], BaseException):
        raise outcome[0]
    return outcome[0][0]
