"""Runs many seeds of one scenario in each call of a kernel, and returns them in blocks.

For short runs, returning to Python for each seed would take most of the time. The kernel, in
`kernel/lib/core/seeds.py`, resets the world itself and repeats the *opening*: the steps of tick 0.
It also writes each seed's draws, where those are numbers from which nothing else is computed.
"""

import time
import weakref
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from rulesim.attached_cache import AttachedCache
from rulesim.compiler.entrypoints.restart import Place
from rulesim.compiler.entrypoints.state_hash import Shared
from rulesim.compiler.lower.builder import ENGINE
from rulesim.diagnostics import RunError
from rulesim.kernel.intrinsics import Fault
from rulesim.kernel.lib.core.seeds import RUN_WIDTH, STEP_WIDTH
from rulesim.language.ir import types
from rulesim.language.ir.declared_tables import find_cell
from rulesim.language.ir.nodes import Routine
from rulesim.language.ir.parts import leaves, members
from rulesim.runtime.arrays import Words
from rulesim.runtime.blocks import MOST_RUNS, MOST_WORDS, Block
from rulesim.runtime.deadlocks import Deadlock, find_deadlock
from rulesim.runtime.instance import Instance
from rulesim.runtime.memory import OutOfRoom
from rulesim.runtime.simulation import Simulation
from rulesim.runtime.state import State
from rulesim.scenario.draws import Draws
from rulesim.scenario.scenario import Scenario
from rulesim.scenario.set_cells import dependent_cells
from rulesim.scenario.settings.paths import Scope


class DrawnPlaces(NamedTuple):
    """Where each column of some draws goes in a world's memory, and whether it holds floats."""

    places: tuple[Place, ...] = ()
    are_floats: tuple[bool, ...] = ()

    def words(self, draws: Draws, seeds: range) -> Words:
        """Return a row of words for each of these seeds."""
        first, count = draws.row_of(seeds.start), len(seeds)
        words = np.empty((count, len(self.places)), np.int64)
        for at, column in enumerate(draws.columns.values()):
            # A list may be far longer than the seeds, so only what is needed is converted.
            head = column[first : first + count]
            parts = head, column[: min(count - len(head), first)]
            dtype = np.float64 if self.are_floats[at] else np.int64
            once = np.concatenate([np.asarray(each, dtype) for each in parts]).view(np.int64)
            words[:, at] = once if len(once) == count else np.resize(once, count)
        return words


def _find_places(scenario: Scenario, names: tuple[str, ...], state: State) -> DrawnPlaces | None:
    """Return where these settings go, or None unless all are numbers that no other cell follows."""
    model, places, are_floats = scenario.model, list[Place](), list[bool]()
    for path in map(scenario.paths.one, names):
        parts: list[str] = list(members(path.base_type)) if path.part else [path.part]
        has_a_word = path.type in types.NUMBERS and len(leaves(path.base_type)) == len(parts)
        if not has_a_word or path.scope not in (Scope.PARAM, Scope.CELL):
            return None
        if model.why_fixed(path.base) or dependent_cells(model, [path.base]):
            return None
        rank = parts.index(path.part)
        if found := find_cell(model.types, path.base):
            array, at = state.cell_address(found[0])
            places.append((array, at + rank))
        else:
            places.append((state.layout.globals[path.base][rank].name, None))
        are_floats.append(path.type is types.FLOAT)
    return DrawnPlaces(tuple(places), tuple(are_floats))


_PLACES = AttachedCache[Simulation, object, DrawnPlaces | None]()


def _places(simulation: Simulation) -> DrawnPlaces | None:
    """Return where the loop is to write each seed's draws, or None if it cannot."""
    given = simulation.given
    if not (draws := given.draws):
        return DrawnPlaces()
    if given.follows_params or draws.may_change_spawns:
        return None
    names = tuple(draws.columns)
    return _PLACES.get(simulation, names, lambda: _find_places(given, names, simulation.state))


def can_use_seed_loop(simulation: Simulation) -> bool:
    """Return whether a simulation's runs need nothing of Python once they have begun."""
    options = simulation.program.options
    if simulation.last_tick > simulation.world.units_at(0).last_tick:
        # The units of its clock must change on the way.
        return False
    if _places(simulation) is None:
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
        self._drawn = DrawnPlaces()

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
        self._drawn = _places(simulation) or DrawnPlaces()
        simulation.reset(seed)
        simulation.place_first_names()
        if self._loaded is not simulation.first_requests:
            self._load()
        named = memory.arrays["named"][: scalars.named_count]
        for name, words in (("saved_named", named), ("saved_words", memory.words)):
            memory.provide(name, len(words))
            memory.put(name, words)
        scalars.restart_handle = self._handle(simulation.program.restart(self._drawn.places))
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
            if draws := self.simulation.given.draws:
                words = self._drawn.words(draws, seeds[:MOST_RUNS])
                world.memory.provide("drawn_words", words.size)
                world.memory.put("drawn_words", words)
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
