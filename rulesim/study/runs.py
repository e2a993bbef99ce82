"""Many runs, handed to an executor in chunks. Outcomes come in order, whoever ran them."""

import os
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

from rulesim.config.scenario import Scenario
from rulesim.config.varying import varied
from rulesim.diagnostics import InputError, RunError
from rulesim.runtime.compiled import Compiled
from rulesim.runtime.results import LogLine, RunResult, log_line
from rulesim.runtime.simulation import Simulation

T = TypeVar("T")
Logger = Callable[[LogLine], None]
_PROGRESS_EVERY_S = 0.05
# How far workers may get ahead of the reader, so that results cannot pile up in memory.
_CHUNKS_AHEAD_A_WORKER = 8
_LARGEST_CHUNK = 500


@dataclass(eq=False)
class Setup:
    scenario: Scenario
    compiled: Compiled
    # Makes the scenario again on another machine, where its files alone would not.
    origin: Callable[[], Scenario] | None = None


@dataclass
class Batch(Generic[T]):
    """Runs of one scenario. `keep` takes what is wanted of each, and must be picklable."""

    setup: Setup
    seeds: range
    keep: Callable[[Simulation, RunResult], T]
    # Params and fields that differ from the scenario's.
    values: Mapping[str, Any] = field(default_factory=dict)


@dataclass
class Done:
    """A chunk's outcomes: for each run, what was kept or its `RunError`."""

    outcomes: list[Any]
    seconds: float
    logs: list[LogLine] = field(default_factory=list)


Chunk = list[Batch[Any]]


def all_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Worker:
    """One thread's world, which it keeps from run to run."""

    def __init__(self, threads: int = 1) -> None:
        self.threads, self.is_stopped = threads, False
        self.running: Simulation | None = None
        self._held: tuple[Setup, Mapping[str, Any], Simulation] | None = None

    def run(self, chunk: Chunk, on_log: Logger | None) -> Done:
        started = time.perf_counter()
        outcomes = [self._outcome(batch, seed, on_log) for batch in chunk for seed in batch.seeds]
        return Done(outcomes, time.perf_counter() - started)

    def _outcome(self, batch: Batch[T], seed: int, on_log: Logger | None) -> T | RunError:
        try:
            simulation = self._simulation(batch)
            simulation.world.on_note = lambda note: on_log(log_line(seed, note)) if on_log else None
            self.running = simulation
            # Emptying a world forgets that it was interrupted.
            simulation.empty(seed)
            if self.is_stopped:
                raise KeyboardInterrupt
            simulation.begin()
            simulation.advance(simulation.last_tick)
            return batch.keep(simulation, simulation.result())
        except InputError as error:
            return RunError(*error.diagnostics)
        except RunError as error:
            return error.with_traceback(None)
        finally:
            self.running = None

    def _simulation(self, batch: Batch[T]) -> Simulation:
        setup, values = batch.setup, batch.values
        if self._held is None or self._held[:2] != (setup, values):
            scenario = varied(setup.scenario, values)
            if self._held and self._held[0] is setup:
                simulation = self._held[2]
                self._held = None
                simulation.take_on(scenario)
            else:
                simulation = Simulation(scenario, setup.compiled, self.threads)
            self._held = setup, values, simulation
        return self._held[2]

    def stop(self) -> None:
        self.is_stopped = True
        if simulation := self.running:
            simulation.world.interrupt()


@dataclass
class Pool:
    """An executor, ready for chunks."""

    submit: Callable[[Chunk], Future[Done]]
    workers: Callable[[], int]
    # Long enough that handing a chunk over costs little beside it.
    chunk_seconds: float
    runs_under_way: Callable[[], float] = lambda: 0.0


class Runner(ABC):
    """Where runs happen: on this machine's threads, or on a cluster."""

    @abstractmethod
    def pool(self, runs: int, on_log: Logger | None) -> AbstractContextManager[Pool]:
        """Leaving it abandons what has not finished."""

    def outcomes(
        self,
        batches: Iterable[Batch[T]],
        runs: int,
        progress: Callable[[float, int], None],
        on_log: Logger | None,
    ) -> Iterator[T | RunError]:
        """For each batch and then each seed. `runs` is how many that makes."""
        chunks, waiting = _Chunks(iter(batches), runs), deque[Future[Done]]()
        told = 0
        with self.pool(runs, on_log) as pool:
            while told < runs:
                workers = pool.workers()
                while chunks.left and len(waiting) < _CHUNKS_AHEAD_A_WORKER * workers:
                    waiting.append(pool.submit(chunks.take(pool.chunk_seconds, workers)))
                if wait([waiting[0]], _PROGRESS_EVERY_S).done:
                    done = waiting.popleft().result()
                    chunks.seconds_a_run = done.seconds / len(done.outcomes)
                    told += len(done.outcomes)
                    for line in done.logs:
                        assert on_log
                        on_log(line)
                    yield from done.outcomes
                progress(min(told + pool.runs_under_way(), runs), runs)


class _Chunks:
    def __init__(self, batches: Iterator[Batch[Any]], runs: int) -> None:
        self._batches, self.left = batches, runs
        self._begun: Batch[Any] | None = None
        self.seconds_a_run = float("inf")

    def take(self, seconds: float, workers: int) -> Chunk:
        """They shrink toward the end, so that all workers finish together."""
        fitting = int(seconds / max(self.seconds_a_run, 1e-6))
        wanted = max(1, min(fitting, self.left // (4 * workers), _LARGEST_CHUNK))
        self.left -= wanted
        chunk = []
        while wanted:
            batch = self._begun or next(self._batches)
            chunk.append(replace(batch, seeds=batch.seeds[:wanted]))
            self._begun = replace(batch, seeds=rest) if (rest := batch.seeds[wanted:]) else None
            wanted -= len(chunk[-1].seeds)
        return chunk


class Threads(Runner):
    def __init__(self, threads: int) -> None:
        self.threads = threads

    @contextmanager
    def pool(self, runs: int, on_log: Logger | None) -> Iterator[Pool]:
        # Seeds come first. Threads that are left over share the large rules of each run.
        count = max(min(self.threads, runs), 1)
        workers = [Worker(self.threads // count) for _ in range(count)]
        idle, own = list(workers), threading.local()
        executor = ThreadPoolExecutor(count, initializer=lambda: setattr(own, "worker", idle.pop()))

        def runs_under_way() -> float:
            running = filter(None, (worker.running for worker in workers))
            return sum(each.tick / max(each.last_tick, 1) for each in running)

        def submit(chunk: Chunk) -> Future[Done]:
            return executor.submit(lambda: own.worker.run(chunk, on_log))

        try:
            yield Pool(submit, lambda: count, 0.02, runs_under_way)
        finally:
            executor.shutdown(wait=False, cancel_futures=True)
            for worker in workers:
                worker.stop()


def interruptibly(work: Callable[[], T], interrupt: Callable[[], None]) -> T:
    """Python hears Ctrl-C only between native calls, so long ones are made on another thread."""
    executor = ThreadPoolExecutor(1)
    future = executor.submit(work)
    executor.shutdown(wait=False)
    try:
        while not wait([future], _PROGRESS_EVERY_S).done:
            pass
    except KeyboardInterrupt:
        interrupt()
        wait([future], 0.5)
        raise
    return future.result()
