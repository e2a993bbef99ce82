"""Holds one world: its memory, and the compiled kernels that are bound to that memory.

A world knows its rules and params, and nothing of a scenario's spawns or changes. It can be emptied
and used again. Its *plan* lists the steps of a tick: the rules, the checks, and recording.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from typing import Any

import numpy as np
import numpy.typing as npt

from rulesim.compiler.entrypoints.tests import MAX_TEST_TICKS
from rulesim.compiler.lower.builder import ENGINE
from rulesim.compiler.lower.tracing import timed_routines
from rulesim.compiler.program import Step
from rulesim.diagnostics import RunError
from rulesim.engines.base import INTERRUPTED
from rulesim.kernel.intrinsics import Fault
from rulesim.kernel.lib.core.clock import FAR
from rulesim.kernel.lib.core.state import WALK_WORDS
from rulesim.kernel.lib.random.rng import chain, key_of_seed
from rulesim.language.ir.nodes import Routine
from rulesim.language.ir.parts import holds_lists
from rulesim.runtime.clock import TimeUnits, units_at
from rulesim.runtime.compiled import Compiled
from rulesim.runtime.exports import Exports
from rulesim.runtime.faults import explain_fault, explain_shortage
from rulesim.runtime.memory import Memory, OutOfRoom
from rulesim.runtime.parallel import ThreadTeam
from rulesim.runtime.state import Note, State
from rulesim.runtime.table_cells import TableCells
from rulesim.scenario.schema import Limits, SimConfig
from rulesim.scenario.space import space_size


class Instance:
    """One world. `on_note` is called with each log line or event that its kernels report."""

    def __init__(
        self,
        compiled: Compiled,
        params: dict[str, Any],
        dt: Fraction,
        limits: Limits,
        records: bool = True,
        threads: int = 1,
    ) -> None:
        """Make an empty world. Without `records`, as in a test, it skips metrics and stops."""
        self.program = program = compiled.program
        self.memory = memory = Memory(compiled.blueprint, limits.memory_mb << 20)
        self.scalars = scalars = memory.world
        self.state = State(program, memory)
        self.on_note: Callable[[Note], None] = lambda note: None
        self.seed = 0
        self.exports = Exports(self.state)
        self._awaited: Instance | None = None
        self.bound = compiled.engine.bind(memory)
        # Closures hold the interpreter's lock, so more threads would only slow them down.
        scalars.threads = threads if compiled.engine.name == "native" else 1
        self._team = ThreadTeam(compiled, memory, scalars.threads)
        scalars.split_handle = self.bound.handle_for(self._team.split)

        if program.layout.exports:
            scalars.export_handle = self.bound.handle_for(self.exports.deliver)

        self.plan = [*program.rules, *program.checks, *(program.stops if records else ())]
        scalars.rules_end, scalars.checks_end = len(program.rules), len(self.plan)
        self.plan += [program.recording] if records else []
        scalars.plan_end = memory.put(
            "plan", [self.bound.handle(step.kernel) for step in self.plan]
        )
        memory.put("ran", [0] * (len(program.model.rules) + len(program.model.hooks)))
        memory.put("spent", [0] * (1 + len(timed_routines(program.model))))
        scalars.walks_end = memory.put("walks", [0] * WALK_WORDS * len(program.walks))
        memory.put("followed", [True] * len(program.model.metrics))
        memory.put("listening", [False] * len(program.model.events))
        # No list starts at 0, which is the empty one.
        scalars.heap_size = scalars.heap_floor = memory.put("heap", [0])
        scalars.step = scalars.actor = scalars.cause = scalars.watched = scalars.last_tick = -1
        scalars.max_entities, scalars.max_event_chain = limits.entities, limits.event_chain
        scalars.max_waiting, scalars.wake_handle = limits.waiting_events, -1
        scalars.max_processes = limits.waiting_processes
        if not records:
            self._skip_idle_ticks()
        scalars.fuel = scalars.max_loop_turns = limits.loop_turns
        scalars.max_list_items, scalars.max_recorded = limits.list_items, limits.recorded_values
        scalars.max_playout_ticks, scalars.game_last_tick = limits.playout_ticks, -1

        self._dt, self._record_every, self._duration = dt, dt, Fraction(0)
        self._game_end = self.warm_up = Fraction(0)
        scalars.dt = float(dt)
        # A test runs within one kernel, where the units cannot change.
        self.set_clock(0, self.units_at(0 if records else MAX_TEST_TICKS))
        self._most_cells, self._params = limits.cells, dict[str, Any]()
        # Lists lie on the heap, which a run changes, so they are written again for each.
        self._list_params = [n for n, p in program.model.params.items() if holds_lists(p.type)]
        self._cells = TableCells(self.state) if program.model.tables else None
        self._changes_at_start = 0
        self._empty = memory.save_scalars()
        self.set_params(params)

    def set_params(self, params: dict[str, Any]) -> None:
        """Set the params for the runs to come. This discards the current run."""
        self.memory.restore_scalars(self._empty)
        most_cells = self._most_cells if self.program.layout.uses_cells else None
        self._lay_out_space(*space_size(self.program.model, params, most_cells))
        for name in self.program.model.params:
            value = params[name]
            if name not in self._list_params and repr(value) != repr(self._params.get(name, ())):
                self.state.set_variable(name, value)
        if self._cells:
            self._cells.set(params)
        self._params, self._empty = params, self.memory.save_scalars()

    def _lay_out_space(self, width: float, height: float) -> None:
        """Set the scalars that describe the space, with those that save kernels a division."""

        def last_below(size: float) -> float:
            if not self.program.options.single:
                return math.nextafter(size, 0)
            rounded = np.float32(size)
            return float(rounded if float(rounded) < size else np.nextafter(rounded, np.float32(0)))

        scalars = self.scalars
        scalars.width, scalars.height = width, height
        scalars.last_x, scalars.last_y = last_below(width), last_below(height)
        scalars.columns, scalars.rows = math.ceil(width), math.ceil(height)
        scalars.last_centre_x = (scalars.columns - 1 + width) / 2
        scalars.last_centre_y = (scalars.rows - 1 + height) / 2
        scalars.per_width, scalars.per_height = 1 / width, 1 / height
        scalars.rows_a_half_cell = -(-(2**62) // scalars.columns)

    def units_at(self, tick: int) -> TimeUnits:
        return units_at(tick, self._dt, has_exact_times=self.program.layout.has_exact_times)

    def set_clock(self, tick: int, units: TimeUnits) -> None:
        """Set the time, and all the scalars that are counted in its units."""
        scalars = self.scalars
        scalars.units_a_tick, scalars.units_a_second = units.per_tick, float(units.per_second)
        scalars.tick, scalars.units = tick, tick * units.per_tick
        scalars.now = float(scalars.units) / scalars.units_a_second
        scalars.record_units = min(max(round(self._record_every * units.per_second), 1), FAR)
        scalars.end_time = min(math.floor(self._duration * units.per_second), FAR)
        scalars.game_end_time = min(math.floor(self._game_end * units.per_second), FAR)
        scalars.warm_up_time = min(math.floor(self.warm_up * units.per_second), FAR)

    def schedule(self, config: SimConfig) -> None:
        """Set when the warm-up and the run end, the end that players plan for, and the recording.

        The world must be at tick 0.
        """
        duration, game_end = self._duration, self._game_end = config.end, config.game_end
        self._record_every = config.record_every or config.dt
        self.warm_up = config.warm_up or Fraction(0)
        self.scalars.game_last_tick = min(math.ceil(game_end / self._dt), FAR)
        self.scalars.last_tick = math.ceil(duration / self._dt)
        self.set_clock(0, self.units_at(0))
        if self._record_every > self._dt:
            self._skip_idle_ticks()

    def _skip_idle_ticks(self) -> None:
        """Let the scheduler jump over ticks in which nothing can happen, if the model allows."""
        if kernel := self.program.look_ahead():
            self.scalars.wake_handle = self.bound.handle(kernel)

    def empty(self, seed: int, start: npt.NDArray[np.int64] | None = None) -> None:
        """Go back to before tick 0, or to what `save_start` gave. The arrays stay allocated."""
        if self._cells and self.scalars.param_changes != self._changes_at_start:
            self._cells.restore()
        self.memory.restore_scalars(self._empty if start is None else start)
        self.state.names.clear()
        self.seed = self.scalars.seed = seed
        self.scalars.seed_key = key_of_seed(seed)
        self.scalars.rng_key = chain(self.scalars.seed_key, 0)
        for name in self._list_params if start is None else ():
            self.state.set_variable(name, self._params[name])
        self._changes_at_start = self.scalars.param_changes

    def save_start(self) -> npt.NDArray[np.int64]:
        """Return the current scalars, for many runs to start from. The lists so far are kept."""
        scalars = self.scalars
        if scalars.heap_size > scalars.heap_floor:
            # The word after the last list is kept too, so that the list never grows into it.
            scalars.heap_size = scalars.heap_floor = scalars.heap_kept = scalars.heap_size + 1
        scalars.interrupted = 0
        return self.memory.save_scalars()

    def trace_intervals(self, intervals: Sequence[tuple[int, int]]) -> None:
        """Trace only the statements whose serial number is above a pair's start, up to its end."""
        now = self.scalars.trace_serial
        edges = [edge for interval in intervals for edge in interval]
        ahead = [*(edge for edge in edges if edge > now), 0]
        self.memory.put("switches", ahead)
        self.scalars.tracing = len(ahead) % 2 == 0
        self.scalars.switches_made, self.scalars.next_switch = 0, ahead[0]

    def call(self, kernel: str, routine: Routine = ENGINE) -> None:
        """Run a kernel, deliver its notes, and raise its failure as a `RunError`."""
        try:
            self.bound.call(kernel)
        except (Fault, OutOfRoom) as failure:
            raise self.explain(failure, routine) from None
        self.deliver_notes()

    def explain(self, failure: Fault | OutOfRoom, routine: Routine = ENGINE) -> RunError:
        """Return the error for a kernel's failure, or raise `KeyboardInterrupt` if it was that."""
        try:
            return self._error_for(failure, routine)
        finally:
            if self.is_in_playout:
                self.bound.call("abandon_search")

    @property
    def is_in_playout(self) -> bool:
        """Whether the world is in a player's playout, which is possible while a kernel runs."""
        return bool(self.program.model.players and self.scalars.is_in_playout)

    @property
    def real_tick(self) -> int:
        """The tick of the run itself, even during a playout. Another thread may read this."""
        return int(self.scalars.root_tick if self.is_in_playout else self.scalars.tick)

    def _error_for(self, failure: Fault | OutOfRoom, routine: Routine) -> RunError:
        step = self.plan[self.scalars.step].routine if self.scalars.step >= 0 else routine
        if isinstance(failure, OutOfRoom):
            self.scalars.outbox_size = 0
            return explain_shortage(self.state, step, self.seed)
        if failure.args[0] == INTERRUPTED:
            raise KeyboardInterrupt from None
        self.deliver_notes()
        return explain_fault(failure, self.state, step, self.seed)

    @contextmanager
    def within_memory_limit(self) -> Iterator[None]:
        """Turn an `OutOfRoom` that the block raises into a `RunError`."""
        try:
            yield
        except OutOfRoom as failure:
            raise self.explain(failure) from None

    def deliver_notes(self) -> None:
        if self.scalars.outbox_size:
            for note in list(self.state.take_notes()):
                self.on_note(note)

    def run(self, step: Step) -> None:
        """Run one step of the plan on its own, outside the scheduler."""
        self.scalars.actor, self.scalars.fuel = -1, self.scalars.max_loop_turns
        self.call(step.kernel, step.routine)
        self.scalars.actor = -1

    def observe(self, step: Step) -> None:
        """Run a step that only reads, outside any tick. Its log lines are discarded."""
        on_note, self.on_note = self.on_note, lambda note: None
        try:
            self.run(step)
        finally:
            self.on_note = on_note

    def submit(
        self, kernel: str, requests: Sequence[Sequence[int]] | npt.NDArray[np.int64]
    ) -> None:
        """Have a kernel of `compiler/entrypoints/requests.py` carry out these requests."""
        try:
            self.scalars.inbox_size = self.memory.put("inbox", requests)
        except OutOfRoom:
            raise explain_shortage(self.state, ENGINE, self.seed) from None
        self.call(kernel)

    def interrupt(self) -> None:
        """Make the run raise `KeyboardInterrupt` soon. This may be called from another thread."""
        self.scalars.interrupted = 1
        self._team.interrupt()
        if other := self._awaited:
            other.interrupt()

    @contextmanager
    def waiting_on(self, other: "Instance") -> Iterator[None]:
        """Pass this world's interrupts on to another world, for the length of the block."""
        self._awaited = other
        try:
            if self.scalars.interrupted:
                raise KeyboardInterrupt
            yield
        finally:
            self._awaited = None
