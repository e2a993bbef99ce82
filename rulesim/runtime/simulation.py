"""Runs a scenario in a world.

Tick 0 makes the cells and vars, applies the map, spawns the first entities and runs each `setup`.
Every later tick is *opened*, runs the rules, applies the spawns and changes that the scenario has
timed for it, and is *closed*: the invariants and `stop when` are checked, and the metrics are
recorded. Ticks in which the scenario does nothing run many to a call of the engine.

A *future* is a scenario that continues from a *checkpoint* in place of tick 0. A checkpoint is a
saved world, or the same seed's run of another scenario up to some tick (`--at`).

The modules of `snapshots/` are imported only when needed, since most runs use none of them.
"""

import threading
import time
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from rulesim.attached_cache import AttachedCache
from rulesim.diagnostics import Code, Diagnostic, RunError
from rulesim.fork_safety import delaying_forks
from rulesim.kernel.lib.core.clock import LAST_TIME
from rulesim.language.ir.parts import with_references
from rulesim.runtime.arrays import Words
from rulesim.runtime.arrivals import Arrival, arrivals_of, map_requests
from rulesim.runtime.compiled import Compiled, compile_scenario
from rulesim.runtime.future_start import FutureStart
from rulesim.runtime.profiles import start_profile
from rulesim.runtime.recording import EVERYTHING, Recording
from rulesim.runtime.results import RunResult
from rulesim.runtime.run_context import RunContext
from rulesim.runtime.state import Row
from rulesim.runtime.values import EntityId
from rulesim.scenario.drawn_seeds import for_seed
from rulesim.scenario.draws import Draws
from rulesim.scenario.scenario import Checkpoint, Scenario
from rulesim.scenario.settings.value_parts import with_parts
from rulesim.scenario.timed_changes import TimedChange

if TYPE_CHECKING:
    from rulesim.runtime.snapshots.sharing import SharedSnapshots
    from rulesim.runtime.snapshots.taking import Snapshot


class _Spare(threading.local):
    """Each thread's simulation of a checkpoint's scenario, to use again for the next seed."""

    simulation: "Simulation | None" = None


_SPARES: AttachedCache["SharedSnapshots", None, _Spare] = AttachedCache()
# A world whose snapshot is larger is not kept as a spare, beside the future's own world.
_MOST_SPARE_BYTES = 2**24
_compile_lock = threading.Lock()


class Simulation(RunContext):
    """Runs one seed of a scenario at a time. `start` may be called again, for another seed.

    With draws, `scenario` is that of the seed that was last started, and `given` is the whole.
    """

    def __init__(
        self,
        scenario: Scenario,
        compiled: Compiled,
        threads: int = 1,
        recording: Recording = EVERYTHING,
    ) -> None:
        super().__init__(scenario, compiled, threads, recording)
        self.given = scenario
        # The seed whose row of the draws the world has.
        self._drawn_seed: int | None = None

    def take_on(self, scenario: Scenario) -> None:
        """Switch to a scenario that differs only in its params and its entities' fields."""
        self.given, self._drawn_seed = scenario, None
        self._switch_to(scenario)

    def take_rows(self, draws: Draws) -> None:
        """Switch to other draws for the same settings."""
        self.given, self._drawn_seed = replace(self.given, draws=draws), None

    def _switch_to(self, scenario: Scenario) -> None:
        self.world.set_params(scenario.config.param_values)
        self._set_scenario(scenario)

    def _set_scenario(self, scenario: Scenario) -> None:
        super()._set_scenario(scenario)
        self._arrivals = arrivals_of(scenario, self.program.layout)
        # The requests of tick 0, each array with the name of the kernel that carries it out.
        self.first_requests: list[tuple[str, Words]] = []
        # The scalars that every seed starts from, once `_prepare` has made them.
        self._start_scalars: Words | None = None
        self._changes_by_tick: dict[int, list[TimedChange]] = {}
        for change in scenario.changes:
            tick = scenario.config.scheduled_tick(change.at)
            self._changes_by_tick.setdefault(tick, []).append(change)
        self._future_start = FutureStart(self.past, scenario, self._arrivals) if self.past else None
        # The ticks after 0 in which the scenario spawns or changes something.
        self._timed_ticks = sorted({*self._arrivals.by_tick, *self._changes_by_tick} - {0})

    @property
    def has_timed_actions(self) -> bool:
        """Whether the scenario spawns or changes anything after the setups."""
        is_within_run = any(tick <= self.last_tick for tick in self._timed_ticks)
        return is_within_run or 0 in self._changes_by_tick

    def run(self, seed: int) -> RunResult:
        """Run one seed from start to end."""
        self.start(seed)
        self.advance(self.last_tick)
        return self.result()

    # Starting

    def start(self, seed: int) -> None:
        """Bring the world to the end of its first tick, for this seed."""
        self.empty(seed)
        self.begin()

    def empty(self, seed: int) -> None:
        """Reset the world to before tick 0, for this seed and its row of the draws."""
        if self.given.draws and seed != self._drawn_seed:
            self._drawn_seed = None
            self._switch_to(for_seed(self.given, seed))
            self._drawn_seed = seed
        self.reset(seed)

    def reset(self, seed: int) -> None:
        """Reset the world as `empty` does, but leave the drawn values as they are."""
        self._started_at = time.perf_counter()
        self.changed_params.clear()
        self.request_counts.clear()
        world = self.world
        with world.within_memory_limit():
            if self._start_scalars is None:
                self._prepare(seed)
            world.empty(seed, self._start_scalars)
            self._start_pools()
        world.memory.arrays["named"][: self.scalars.named_count] = -1
        if self.program.options.coverage:
            world.memory.arrays["ran"][:] = 0
        if self.program.options.profile:
            start_profile(world)

    def _prepare(self, seed: int) -> None:
        """Compute what is the same for every seed: the first scalars, and tick 0's requests.

        A field's default cannot spawn, so the rows that tick 0's entities will take are known.
        """
        world, config = self.world, self.scenario.config
        world.empty(seed)
        world.schedule(config)
        self.scalars.named_count = world.memory.put("named_table", self._arrivals.named_tables)
        requests = []
        for batch in map_requests(self.scenario, self.state):
            assert self.scenario.model.cell
            cells = self.program.layout.tables[self.scenario.model.cell]
            requests.append((self.program.writing(cells), batch))
        if (arrival := self._arrivals.by_tick.get(0)) and not self.past:
            requests += self._spawn_requests(arrival)
        self.first_requests, self._start_scalars = requests, world.save_start()

    def _spawn_requests(self, arrival: Arrival) -> list[tuple[str, Words]]:
        """Return the requests that make these spawns, each array with its kernel."""
        arrival.place_names(self.state)
        batches = arrival.batches(self.state)
        return [(self.program.creation(record), batch) for record, batch in batches]

    def begin(self) -> None:
        """Run tick 0 in an empty world, or continue from the scenario's checkpoint."""
        if self._future_start:
            self._begin_future(self._future_start)
            return
        self.populate()
        for setup in self.program.setups:
            self.world.run(setup)
        self._finish_tick()

    def populate(self) -> None:
        """Do the part of tick 0 before `setup`: the cells, the vars, the map and the spawns."""
        self.world.run(self.program.beginning)
        self.place_first_names()
        for kernel, requests in self.first_requests:
            self.world.submit(kernel, requests)

    def place_first_names(self) -> None:
        """Note the rows that the named entities of tick 0 will take."""
        if arrival := self._arrivals.by_tick.get(0):
            with self.world.within_memory_limit():
                arrival.place_names(self.state)

    # Continuing from elsewhere

    def _begin_future(self, start: FutureStart) -> None:
        """Restore the checkpoint, make the future's edits in its last tick, and close that tick."""
        from rulesim.runtime.snapshots.series import close_tick_again

        checkpoint = start.checkpoint
        with self.world.within_memory_limit():
            # The given checkpoint serves every seed, and so holds the snapshots that are shared.
            self._restore_checkpoint(self.given.request.past or checkpoint)
        self.first_tick = self.tick
        if self.tick < checkpoint.tick:
            # The run stopped before the checkpoint's time, so no edit reaches it.
            return
        self.changed_params |= start.changed_params
        self._apply(start.changes, start.arrival)
        if checkpoint.is_mid_tick or start.has_edits:
            seed = checkpoint.world.header.seed if checkpoint.world else self.world.seed
            close_tick_again(self, seed)

    def _restore_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Load the checkpoint's saved world, or this seed's run up to it, which futures share."""
        from rulesim.runtime.snapshots.saving import restore_from
        from rulesim.runtime.snapshots.sharing import shared_snapshots
        from rulesim.runtime.snapshots.taking import Snapshot

        if checkpoint.world:
            restore_from(checkpoint.world, self)
            return
        shared = shared_snapshots(checkpoint)
        spare = _SPARES.get(shared, None, _Spare)
        saved = shared.get(self.world.seed, lambda: self._run_to_checkpoint(checkpoint, spare))
        if isinstance(saved, Snapshot):
            self._restore(saved)
        else:
            restore_from(saved, self)

    def _run_to_checkpoint(self, checkpoint: Checkpoint, spare: _Spare) -> "Snapshot":
        """Run this seed of the checkpoint's scenario in another world, and return a snapshot."""
        from rulesim.runtime.snapshots.taking import snapshot_of

        if not (other := spare.simulation):
            with delaying_forks(), _compile_lock:
                compiled = compile_scenario(checkpoint.scenario, self.engine)
            other = Simulation(checkpoint.scenario, compiled, self.scalars.threads)
        try:
            other.empty(self.world.seed)
            with self.world.waiting_on(other.world):
                other.begin()
                if checkpoint.is_mid_tick:
                    other.advance(checkpoint.tick - 1)
                    if not other.scalars.stopped:
                        other._run_next_rules()
                if other.tick < checkpoint.tick:
                    # No edit reaches this run, so what is read at its end is read by its own rules.
                    for pool in other.pools.values():
                        pool.set(keeps_history=True)
                    other.finish(other.world.observe)
        except RunError as error:
            for each in error.diagnostics:
                each.notes = [
                    *each.notes,
                    "this happened in the run up to `--at`, which all versions share",
                ]
            raise
        snapshot = snapshot_of(other)
        if other.tick < checkpoint.tick:
            # No future continues from a run that has stopped, so the row of its end is kept.
            snapshot.arrays["series"] = other.series().copy()
        spare.simulation = other if snapshot.size < _MOST_SPARE_BYTES else None
        return snapshot

    def go_back_to(self, snapshot: "Snapshot") -> None:
        """Put the run back to a snapshot that was taken of the same scenario."""
        self.empty(snapshot.header.seed)
        for name, value in snapshot.header.changed.items():
            self.set_param(name, value)
        self._restore(snapshot)

    def _restore(self, snapshot: "Snapshot") -> None:
        """Fill the empty world from a snapshot. The params stay as they are."""
        from rulesim.runtime.snapshots.restoring import restore

        with self.world.within_memory_limit():
            restore(self, snapshot.header, snapshot.arrays.__getitem__)

    def adopt(self, other: "Simulation") -> None:
        """Take over a run of the same scenario, on any engine. The other must not run again."""
        self.empty(other.world.seed)
        self.world.memory.take_state(other.world.memory)
        self.state.names.update(other.state.names)
        self.changed_params, self.first_tick = dict(other.changed_params), other.first_tick
        for each in self.pools.values():
            self.world.call(f"{each.prefix}replay")

    # Ticks

    def advance(self, until: int) -> None:
        """Run to the end of that tick, or until the rules stop."""
        while until > (clock_limit := LAST_TIME // self.scalars.units_a_tick):
            self.advance(clock_limit)
            if self.scalars.stopped:
                return
            self._coarsen_clock()
        while self.tick < until and not self.scalars.stopped:
            timed = self._next_timed_tick(otherwise=until + 1)
            if timed == self.tick + 1:
                self._run_next_rules()
                self._finish_tick()
            else:
                self.scalars.until = min(until, timed - 1)
                self.world.call("advance")

    def _next_timed_tick(self, otherwise: int) -> int:
        return next((tick for tick in self._timed_ticks if tick > self.tick), otherwise)

    def _run_next_rules(self) -> None:
        """Open the next tick and run its rules. `_finish_tick` does the rest."""
        if self.tick >= LAST_TIME // self.scalars.units_a_tick:
            self._coarsen_clock()
        self.world.call("open_tick")
        self.world.call("run_rules")

    def _finish_tick(self) -> None:
        self.apply_timed()
        self.world.call("close_tick")

    def _coarsen_clock(self) -> None:
        """Change to larger units of time, once the clock has reached its limit in these."""
        from rulesim.runtime.snapshots.rescaling import change_units

        units = self.world.units_at(self.tick + 1)
        if units.last_tick <= self.tick:
            message = f"this world's clock cannot go beyond tick {self.tick:,}"
            raise RunError(Diagnostic(Code.LIMIT, message, help="use a longer `dt`"))
        change_units(self.world, units)

    def next_busy_tick(self) -> int:
        """Return the next tick in which anything but the time may change."""
        kernel, scalars = self.program.look_ahead(), self.scalars
        if kernel is None:
            return self.tick + 1
        self.world.call(kernel)
        wake_tick = -(-int(scalars.wake) // int(scalars.units_a_tick))
        timed_tick = self._next_timed_tick(otherwise=self.last_tick)
        return max(min(wake_tick, timed_tick, self.last_tick), self.tick + 1)

    # Timed spawns and changes

    def apply_timed(self) -> None:
        """Apply the spawns and changes that the scenario has timed for this tick."""
        # The spawns of tick 0 come before `setup`, in `populate`.
        arrival = self._arrivals.by_tick.get(self.tick) if self.tick else None
        self._apply(self._changes_by_tick.get(self.tick, []), arrival)

    def _apply(self, changes: list[TimedChange], arrival: Arrival | None) -> None:
        """Set params, then spawn, and then set fields, so that each step sees the one before."""
        for change in changes:
            if not change.entity and (param := self.scenario.model.param(change.name)):
                old = self.state.variable(change.name)
                self.set_param(change.name, with_parts(param.type, old, change.parts))
        if arrival:
            with self.world.within_memory_limit():
                batches = self._spawn_requests(arrival)
            for kernel, requests in batches:
                self.world.submit(kernel, requests)
        for change in changes:
            if change.entity:
                self._set_field(change.entity, change.name, change.parts)

    def _set_field(self, entity_name: str, field: str, parts: dict[str, Any]) -> None:
        """Write some parts of a named entity's field, if that entity is alive."""
        name_indexes, named = self._arrivals.name_indexes, self.world.memory.arrays["named"]

        def row_of(entity: str | EntityId) -> Row | None:
            if isinstance(entity, EntityId):
                return self.state.find(entity)
            return self.state.row_at(int(named[name_indexes[entity]]))

        if (row := row_of(entity_name)) and self.state.is_alive(row):
            record = row.table.record
            type = record.fields[field].type
            value = with_parts(type, self.state.field(row, field), parts)
            values = {field: with_references(type, value, row_of)}
            with self.world.within_memory_limit():
                request = self.state.request(record, 0, row.slot, values)
            self.world.submit(self.program.writing(row.table), [request])
