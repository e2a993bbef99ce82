"""Runs many seeds of one scenario in each call of a kernel, and returns them in blocks.

For short runs, returning to Python for each seed would take most of the time. The kernel, in
`kernel/lib/core/seeds.py`, resets the world itself and repeats the *opening*: the steps of tick 0.
"""

import time
import weakref
from collections.abc import Callable, Iterator

import numpy as np

from rulesim.compiler.entrypoints.state_hash import Shared
from rulesim.compiler.lower.builder import ENGINE
from rulesim.diagnostics import RunError
from rulesim.kernel.intrinsics import Fault
from rulesim.kernel.lib.core.seeds import RUN_WIDTH, STEP_WIDTH
from rulesim.language.ir.nodes import Routine
from rulesim.runtime.blocks import MOST_RUNS, MOST_WORDS, Block
from rulesim.runtime.deadlocks import Deadlock, find_deadlock
from rulesim.runtime.instance import Instance
from rulesim.runtime.memory import OutOfRoom
from rulesim.runtime.simulation import Simulation
from rulesim.runtime.state import State


def can_use_seed_loop(simulation: Simulation) -> bool:
    """Return whether a simulation's runs need nothing of Python once they have begun."""
    options = simulation.program.options
    if simulation.last_tick > simulation.world.units_at(0).last_tick:
        # The units of its clock must change on the way.
        return False
    return not (
        simulation.past or simulation.has_timed_actions or options.coverage or options.profile
    )


def _note_reader(world: "weakref.ref[Instance]") -> Callable[[], None]:
    """Return the callback through which the kernel delivers a run's log lines.

    The world holds it, so a strong reference would keep the world's memory from being freed.
    """

    def read() -> None:
        instance = world()
        assert instance
        instance.seed = instance.scalars.seed
        instance.deliver_notes()

    return read


def _deadlock_finder(state: State, found: list[Deadlock]) -> Callable[[], None]:
    """Return the callback that adds a run's deadlock, if it has one, to a list."""
    return lambda: found.extend(filter(None, [find_deadlock(state, state.world.seed)]))


class SeedLoop:
    """The seed loop of one simulation. Call `start`, and then `run`."""

    def __init__(self, simulation: Simulation) -> None:
        self.simulation, self.world = simulation, simulation.world
        self._read_notes = self.world.bound.handle_for(_note_reader(weakref.ref(self.world)))
        self._deadlocks: list[Deadlock] = []
        finder = _deadlock_finder(self.world.state, self._deadlocks)
        self._find_deadlock = self.world.bound.handle_for(finder)
        self._handles: dict[str, int] = {}
        self._routines: list[Routine] = []
        self._loaded: object = None

    def _handle(self, kernel: str) -> int:
        """Return the number by which one kernel can call another."""
        if kernel not in self._handles:
            self._handles[kernel] = self.world.bound.handle(kernel)
        return self._handles[kernel]

    def _load(self) -> None:
        """Write the opening into the world: each step's kernel, and its range of requests."""
        program, memory = self.simulation.program, self.world.memory
        submissions = self.simulation.first_requests
        steps, end = [self._handle(program.beginning.kernel), 0, 0], 0
        memory.provide("opening_requests", sum(words.size for _, words in submissions))
        for kernel, words in submissions:
            start, end = end, memory.put("opening_requests", words, end)
            steps += self._handle(kernel), start, end
        steps += (word for setup in program.setups for word in (self._handle(setup.kernel), 0, 0))
        self._routines = [ENGINE] * (1 + len(submissions))
        self._routines += [*(setup.routine for setup in program.setups), ENGINE]
        memory.provide("opening", len(steps))
        memory.put("opening", steps)
        memory.provide("gathered", MOST_WORDS)
        memory.provide("finished", RUN_WIDTH * MOST_RUNS)
        self._loaded = submissions

    def start(self, seed: int, hashed: Shared | None, hears_notes: bool) -> None:
        """Prepare the empty world to which each seed returns.

        `hashed` limits the state hash to what two versions share. Without `hears_notes`, log lines
        are dropped.
        """
        simulation, memory, scalars = self.simulation, self.world.memory, self.world.scalars
        simulation.empty(seed)
        simulation.place_first_names()
        if self._loaded is not simulation.first_requests:
            self._load()
        named = memory.arrays["named"][: scalars.named_count]
        for name, words in (("saved_named", named), ("saved_words", memory.words)):
            memory.provide(name, len(words))
            memory.put(name, words)
        scalars.restart_handle = self._handle(simulation.program.restart())
        scalars.finish_handle = self._handle(simulation.program.finishing.kernel)
        scalars.hash_handle = self._handle(simulation.program.state_hash(hashed))
        scalars.notes_handle = self._read_notes if hears_notes else -1
        scalars.deadlock_handle = self._find_deadlock
        scalars.opening_size = STEP_WIDTH * (len(self._routines) - 1)
        scalars.gathered_room, scalars.until = MOST_WORDS, simulation.last_tick
        scalars.unfollowed_width = len(simulation.final_columns) - len(simulation.columns)
        memory.provide("unfollowed", MOST_WORDS + scalars.unfollowed_width)

    def run(self, seeds: range) -> Iterator[Block | RunError]:
        """Yield the results in blocks. A seed that fails yields its error, and the others go on."""
        world, scalars = self.world, self.world.scalars
        while seeds:
            scalars.seed, scalars.seeds_end = seeds.start, seeds[:MOST_RUNS].stop
            scalars.finished_size = scalars.gathered_size = scalars.pooled_size = 0
            scalars.unfollowed_size = 0
            self._deadlocks.clear()
            for each in self.simulation.pools.values():
                # Each run begins by adding 1 to this rank.
                each.clear(next_run=-1)
            started, error = time.perf_counter(), None
            try:
                world.bound.call("run_seeds")
            except (Fault, OutOfRoom) as failure:
                world.seed = scalars.seed
                error = world.explain(failure, self._routines[scalars.opening_at // STEP_WIDTH])
            done = scalars.finished_size // RUN_WIDTH
            if done:
                yield self._block(seeds[:done], time.perf_counter() - started)
            if error:
                yield error
            seeds = seeds[done + bool(error) :]

    def _block(self, seeds: range, seconds: float) -> Block:
        """Return the runs that the kernel has finished. They share the time that it took evenly."""
        arrays, scalars = self.world.memory.arrays, self.world.scalars
        finished = arrays["finished"][: scalars.finished_size].reshape(-1, RUN_WIDTH)
        ticks, hashes, ends = finished.T.copy()
        # If the last run's series did not fit among the others, it is still where it was recorded.
        left = scalars.series_size if scalars.gathered_size > MOST_WORDS else 0
        parts = arrays["gathered"][: scalars.gathered_size - left], arrays["series"][:left]
        simulation, words = self.simulation, np.concatenate(parts)
        columns, final_columns = simulation.columns, simulation.final_columns
        rows, ends = words.reshape(-1, 1 + len(columns)), ends // (1 + len(columns))
        unfollowed = arrays["unfollowed"][: scalars.unfollowed_size].reshape(len(seeds), -1)
        finals = simulation.final_words(rows[ends - 1], unfollowed)
        shares = np.full(len(seeds), seconds / len(seeds))
        runs, pools = (seeds, ticks, hashes, shares), simulation.tallies(len(seeds))
        block = Block(*runs, scalars.dt, columns, rows, ends, final_columns, finals, pools)
        block.deadlocks = list(self._deadlocks)
        return block
