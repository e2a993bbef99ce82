"""Spreads many runs over workers, and gives back their outcomes in order, whoever ran them.

A study asks for batches, each a range of seeds of one scenario. The batches are cut and packed into
chunks that take a worker a short time each. A worker gathers its runs into blocks, which hold their
results by column, and reduces each block with the batch's `keep`. An outcome is what `keep`
returned for a block, or the `RunError` of a run that failed.
"""

import threading
import time
import weakref
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Generic, TypeVar

from rulesim.compiler.entrypoints.state_hash import Shared
from rulesim.diagnostics import CannotGoOn, InputError, RunError
from rulesim.runtime.blocks import MOST_WORDS, Block
from rulesim.runtime.compiled import Compiled
from rulesim.runtime.exports import SinkMaker
from rulesim.runtime.recording import Recording
from rulesim.runtime.results import LogLine, RunResult, log_line
from rulesim.runtime.seed_loop import SeedLoop, can_use_seed_loop
from rulesim.runtime.simulation import Simulation
from rulesim.scenario.drawn_seeds import with_draws
from rulesim.scenario.draws import Draws
from rulesim.scenario.scenario import Scenario
from rulesim.scenario.settings.varying import varied
from rulesim.study.execution.deadlock_counts import DeadlockCount

T = TypeVar("T")
Logger = Callable[[LogLine], None]
_PROGRESS_EVERY_S = 0.05
# How far workers may get ahead of the reader, so that results cannot pile up in memory.
_CHUNKS_AHEAD_PER_WORKER = 8
_LARGEST_CHUNK = 50_000
# How many times shorter than a usual chunk the last ones may be.
_SHORTEST_CHUNK_RATIO = 10
# Fewer runs than this would not repay compiling the loop over seeds.
LEAST_FOR_LOOP = 32


@dataclass(eq=False)
class Setup:
    """A scenario with its compiled code. Setups are compared by identity."""

    scenario: Scenario
    compiled: Compiled
    # A picklable function that builds the scenario on another machine, if its files cannot.
    origin: Callable[[], Scenario] | None = None
    # What warnings call it, if it is one of several versions: "the version before".
    title: str = ""


@dataclass
class Batch(Generic[T]):
    """A request for runs of one scenario, one for each seed."""

    setup: Setup
    seeds: range
    # This reduces each block of runs to what the study needs. It must be picklable.
    keep: Callable[[Block, Scenario], T]
    # Params and fields that differ from the scenario's.
    values: Mapping[str, Any] = field(default_factory=dict)
    # The part of the last state that is hashed, if not all.
    hashed: Shared | None = None
    # What the runs record, which must be all that `keep` and `read` need.
    recording: Recording = field(default_factory=Recording)
    # This reads each world as its run left it, for the block's `readings`. It must be picklable.
    read: Callable[[Simulation, RunResult], Any] | None = None
    # This makes the sink whose work is the block's `exported`.
    sink: SinkMaker | None = None
    # Values for each seed, in place of the scenario's own draws. They win over its settings.
    draws: Draws | None = None

    def part(self, seeds: range) -> "Batch[T]":
        """Return the batch for some of the seeds, which holds only their rows of the draws."""
        return replace(self, seeds=seeds, draws=self.draws and self.draws.for_seeds(seeds))


@dataclass
class ChunkResult:
    """A chunk's outcomes: what was kept of each block, and the `RunError` of each failed run."""

    outcomes: list[Any]
    # How many runs the chunk had, and how long they took together.
    runs: int
    seconds: float
    # What the rules logged, from a worker that cannot show it itself.
    logs: list[LogLine] = field(default_factory=list)
    # For each batch, how its runs ended.
    deadlocks: list[DeadlockCount] = field(default_factory=list)


Chunk = list[Batch[Any]]


class Worker:
    """The runner of chunks on one thread. It reuses its simulation from run to run."""

    def __init__(self, threads: int = 1) -> None:
        """`threads` is how many threads may share the large rules within each run."""
        self.threads, self.is_stopped = threads, False
        # The simulation that is at work, which other threads read for progress, or interrupt.
        self.running: Simulation | None = None
        # The last simulation, with the setup, and the varied values and the names of the batch's
        # draws, that it was made ready for.
        self._cached: tuple[Setup, object, Simulation] | None = None
        self._loop: SeedLoop | None = None
        self._runs_done = 0

    def run(self, chunk: Chunk, on_log: Logger | None) -> ChunkResult:
        """Run all the batches of a chunk, and return their outcomes."""
        started, runs = time.perf_counter(), sum(len(batch.seeds) for batch in chunk)
        counts, outcomes = [DeadlockCount() for _ in chunk], list[Any]()
        try:
            for batch, count in zip(chunk, counts, strict=True):
                outcomes += self._outcomes(batch, runs, on_log, count)
        finally:
            self.running = None
        self._runs_done += runs
        return ChunkResult(outcomes, runs, time.perf_counter() - started, deadlocks=counts)

    def _outcomes(
        self, batch: Batch[T], runs: int, on_log: Logger | None, count: DeadlockCount
    ) -> Iterator[T | RunError]:
        """Run one batch of a chunk that has `runs` runs in all, and yield its outcomes."""
        self.running = None
        try:
            self.running = simulation = self._simulation(batch)
        except InputError as error:
            yield from [RunError(*error.diagnostics) for _ in batch.seeds]
            return
        # A reference to the world itself would make a cycle, and keep its memory.
        world = weakref.proxy(simulation.world)
        world.on_note = lambda note: on_log(log_line(world.seed, note)) if on_log else None
        world.exports.sink = batch.sink and batch.sink(simulation.state)
        repays_loop = len(batch.seeds) > 1 and (
            self._loop or self._runs_done + runs >= LEAST_FOR_LOOP
        )
        if repays_loop and not batch.read and can_use_seed_loop(simulation):
            blocks = self._in_a_loop(simulation, batch, bool(on_log))
        else:
            blocks = self._one_by_one(simulation, batch)
        for each in blocks:
            if not isinstance(each, RunError):
                each.exported = world.exports.take()
                count.add(DeadlockCount.of(each, batch.values))
            yield each if isinstance(each, RunError) else batch.keep(each, simulation.given)

    def _in_a_loop(
        self, simulation: Simulation, batch: Batch[T], wants_logs: bool
    ) -> Iterator[Block | RunError]:
        """Run the seeds in the compiled loop over seeds, or one by one if that cannot start."""
        self._loop = loop = self._loop or SeedLoop(simulation)
        try:
            loop.start(batch.seeds[0], batch.hashed, wants_logs)
        except (InputError, RunError):
            return self._one_by_one(simulation, batch)
        self._raise_if_stopped()
        return loop.run(batch.seeds)

    def _one_by_one(self, simulation: Simulation, batch: Batch[T]) -> Iterator[Block | RunError]:
        """Run each seed from Python. A block ends at a failure, or when it has grown large."""
        results, readings, words = list[RunResult](), list[Any](), 0
        for seed in batch.seeds:
            failure = None
            try:
                simulation.empty(seed)
                self._raise_if_stopped()
                simulation.begin()
                simulation.advance(simulation.last_tick)
                result = simulation.result(batch.hashed)
                simulation.world.exports.deliver()
                readings += [batch.read(simulation, result)] if batch.read else []
                results.append(result)
                words += result.words.size + result.finals.size
                words += sum(each.size for each in result.pools.values())
            except CannotGoOn:
                raise
            except InputError as error:
                failure = RunError(*error.diagnostics)
            except RunError as error:
                failure = type(error)(*error.diagnostics)
            if results and (failure or words > MOST_WORDS or seed == batch.seeds[-1]):
                yield Block.of(results, readings)
                results, readings, words = [], [], 0
            if failure:
                yield failure

    def _raise_if_stopped(self) -> None:
        """Raise if `stop` was called. Emptying a world clears its own flag for an interrupt."""
        if self.is_stopped:
            raise KeyboardInterrupt

    def _simulation(self, batch: Batch[T]) -> Simulation:
        """Return a simulation for a batch: the last one, if only its params and fields differ."""
        setup, draws = batch.setup, batch.draws
        values = batch.values, draws and [*draws.columns]
        if self._cached and self._cached[2].recording != batch.recording:
            self._cached = None
        if self._cached is None or self._cached[:2] != (setup, values):
            whole = with_draws(setup.scenario, draws) if draws else setup.scenario
            scenario = varied(whole, batch.values)
            simulation = self._cached[2] if self._cached and self._cached[0] is setup else None
            self._cached = None
            if simulation and simulation.scenario.config.dt == scenario.config.dt:
                simulation.take_on(scenario)
            else:
                # Free the old world before the new one takes its memory.
                self._loop = simulation = None
                simulation = Simulation(scenario, setup.compiled, self.threads, batch.recording)
            self._cached = setup, values, simulation
        elif draws:
            self._cached[2].take_rows(draws.without(batch.values))
        return self._cached[2]

    def stop(self) -> None:
        """Interrupt the run under way, and refuse any more. Another thread may call this."""
        self.is_stopped = True
        if simulation := self.running:
            simulation.world.interrupt()


@dataclass
class Pool:
    """A set of workers that is ready for chunks, whether they are threads or a cluster."""

    submit: Callable[[Chunk], Future[ChunkResult]]
    # This returns how many workers there are at present.
    workers: Callable[[], int]
    # How long a chunk should take: long enough that handing it over costs little in comparison.
    chunk_seconds: float
    # This returns how far the unfinished runs have come, as a number of whole runs.
    runs_under_way: Callable[[], float] = lambda: 0.0
    # This raises if what has been submitted will never finish.
    check: Callable[[], None] = lambda: None


class Runner(ABC):
    """Where runs happen: on this machine's threads, or on a cluster."""

    # While workers are kept, the last measured seconds for a run of each setup.
    _speeds: dict[Setup, float] | None = None

    @contextmanager
    def keeping_workers(self) -> Iterator[None]:
        """Keep the workers' worlds and the speed of runs between calls of `outcomes`."""
        self._speeds = {}
        try:
            yield
        finally:
            self._speeds = None

    @abstractmethod
    def pool(self, runs: int, on_log: Logger | None) -> AbstractContextManager[Pool]:
        """Return a context with a pool for that many runs. Leaving it abandons unfinished runs."""

    def outcomes(
        self,
        batches: Iterable[Batch[T]],
        runs: int,
        progress: Callable[[float, int], None],
        on_log: Logger | None,
        on_ended: Callable[[Setup, DeadlockCount], None],
    ) -> Generator[T | RunError, None, None]:
        """Yield the outcomes in the order of the batches and their seeds: `runs` runs in all."""
        chunks, waiting = _Chunks(iter(batches), runs), deque[Future[ChunkResult]]()
        finished, submitted = 0, deque[Chunk]()
        speeds = {} if self._speeds is None else self._speeds
        if speeds and runs:
            chunks.seconds_per_run = speeds.get(chunks.next_batch().setup, chunks.seconds_per_run)
        with self.pool(runs, on_log) as pool:
            while finished < runs:
                workers = pool.workers()
                while chunks.left and len(waiting) < _CHUNKS_AHEAD_PER_WORKER * workers:
                    submitted.append(chunks.take(pool.chunk_seconds, workers))
                    waiting.append(pool.submit(submitted[-1]))
                if wait([waiting[0]], _PROGRESS_EVERY_S).done:
                    done = waiting.popleft().result()
                    chunks.seconds_per_run = done.seconds / done.runs
                    finished += done.runs
                    for batch, count in zip(submitted.popleft(), done.deadlocks, strict=True):
                        on_ended(batch.setup, count)
                        if self._speeds is not None:
                            speeds[batch.setup] = chunks.seconds_per_run
                    for line in done.logs:
                        assert on_log
                        on_log(line)
                    yield from done.outcomes
                else:
                    pool.check()
                progress(min(finished + pool.runs_under_way(), runs), runs)


class _Chunks:
    """A cutter of batches into chunks, whose size follows the measured speed of the runs."""

    def __init__(self, batches: Iterator[Batch[Any]], runs: int) -> None:
        self._batches, self.left = batches, runs
        # The rest of a batch whose first seeds went into the last chunk.
        self._remainder: Batch[Any] | None = None
        # Until a chunk has been timed, each chunk gets a single run.
        self.seconds_per_run = float("inf")

    def next_batch(self) -> Batch[Any]:
        """Return the batch, or the rest of one, with which the next chunk begins."""
        self._remainder = self._remainder or next(self._batches)
        return self._remainder

    def take(self, seconds: float, workers: int) -> Chunk:
        """Return the next chunk, which should take about `seconds`.

        Chunks shrink toward the end, so that all the workers finish together, but not so far that
        handing one over would cost as much as running it.
        """
        fitting = int(seconds / max(self.seconds_per_run, 1e-6))
        share = max(self.left // (4 * workers), fitting // _SHORTEST_CHUNK_RATIO)
        wanted = max(1, min(fitting, share, self.left, _LARGEST_CHUNK))
        self.left -= wanted
        chunk = []
        while wanted:
            batch = self.next_batch()
            chunk.append(batch.part(batch.seeds[:wanted]))
            self._remainder = replace(batch, seeds=rest) if (rest := batch.seeds[wanted:]) else None
            wanted -= len(chunk[-1].seeds)
        return chunk


class _Crew:
    """Some threads, each with its `Worker`."""

    def __init__(self, count: int, threads_each: int) -> None:
        self.workers = [Worker(threads_each) for _ in range(count)]
        idle = list(self.workers)
        self._per_thread = per_thread = threading.local()
        self._executor = ThreadPoolExecutor(
            count, initializer=lambda: setattr(per_thread, "worker", idle.pop())
        )

    def submit(self, chunk: Chunk, on_log: Logger | None) -> Future[ChunkResult]:
        return self._executor.submit(lambda: self._per_thread.worker.run(chunk, on_log))

    def runs_under_way(self) -> float:
        running = filter(None, (worker.running for worker in self.workers))
        return sum(each.world.real_tick / max(each.last_tick, 1) for each in running)

    def stop(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)
        for worker in self.workers:
            worker.stop()


class Threads(Runner):
    """A runner on this process's threads, with a `Worker` for each."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._kept: _Crew | None = None

    @contextmanager
    def keeping_workers(self) -> Iterator[None]:
        try:
            with super().keeping_workers():
                yield
        finally:
            self._take_kept(0)

    def _take_kept(self, count: int) -> _Crew | None:
        """Return the crew that was kept, if it has this many workers. Otherwise stop it."""
        crew, self._kept = self._kept, None
        if crew and len(crew.workers) != count:
            crew.stop()
            return None
        return crew

    @contextmanager
    def pool(self, runs: int, on_log: Logger | None) -> Iterator[Pool]:
        # Seeds come first. Threads that are left over share the large rules of each run.
        count = max(min(self.threads, runs), 1)
        crew = self._take_kept(count) or _Crew(count, self.threads // count)
        try:
            yield Pool(
                partial(crew.submit, on_log=on_log), lambda: count, 0.02, crew.runs_under_way
            )
            # A crew whose runs were abandoned may still be at work, so it is never kept.
            if self._speeds is not None and not self._kept:
                self._kept = crew
        finally:
            if self._kept is not crew:
                crew.stop()


def interruptibly(work: Callable[[], T], interrupt: Callable[[], None]) -> T:
    """Return the result of `work`. On Ctrl-C, call `interrupt` and raise.

    Python handles Ctrl-C only between native calls, so `work` runs on another thread.
    """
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
