"""Runs a scenario in a world: the map, the spawns, `setup`, then the ticks."""

import time
from collections import Counter
from collections.abc import Iterable
from itertools import groupby
from typing import Any

import numpy as np

from rulesim.compiler.entrypoints.state_hash import Shared
from rulesim.compiler.lower.tracing import timed_routines
from rulesim.compiler.options import Options
from rulesim.config.maps import Map
from rulesim.config.population import Spawning
from rulesim.config.scenario import Scenario
from rulesim.kernel.lib.rng import ORIGIN, chain
from rulesim.kernel.library import stable_hash
from rulesim.language.ir.parts import with_references
from rulesim.language.ir.types import Entity, Record
from rulesim.runtime.compiled import Compiled, EngineName
from rulesim.runtime.instance import Instance
from rulesim.runtime.results import RunResult, metric_columns
from rulesim.runtime.state import Row

# Requests are made this many at a time, so that a huge `count` needs little memory.
_BATCH = 16384


def compile_scenario(scenario: Scenario, engine: EngineName = "auto", **wanted: Any) -> Compiled:
    """Scenarios that share a model share its code. Nothing is left for a run to wait for."""
    model, options = scenario.model, Options(single=scenario.config.precision == "single", **wanted)
    key = options, engine, model.uses_cells
    if key not in model.compiled:
        model.compiled[key] = Compiled(model, options, engine)
    compiled: Compiled = model.compiled[key]
    program, cell = compiled.program, scenario.model.cell
    records: dict[Record, None] = {spawning.kind: None for spawning in scenario.spawns}
    records |= {
        behavior: None for spawning in scenario.spawns for behavior, _ in spawning.behaviors
    }
    kernels = [program.state_hash(), *map(program.creation, records)]
    kernels += ["restart_clock"] * program.options.profile
    if scenario.map and cell:
        kernels.append(program.writing(program.layout.tables[cell]))
    compiled.engine.prepare(kernels)
    return compiled


class Simulation:
    """One run at a time. `start` may be called again, for another seed."""

    def __init__(self, scenario: Scenario, compiled: Compiled, threads: int = 1) -> None:
        config = scenario.config
        self.program = compiled.program
        self.world = Instance(
            compiled, config.param_values, config.dt, config.limits, threads=threads
        )
        self.scalars, self.state = self.world.scalars, self.world.state
        self._plan(scenario)

    def take_on(self, scenario: Scenario) -> None:
        """Another scenario that differs only in its params and its entities' fields."""
        self.world.set_params(scenario.config.param_values)
        self._plan(scenario)

    def _plan(self, scenario: Scenario) -> None:
        self.scenario, config = scenario, scenario.config
        self.last_tick = config.last_tick
        self._columns = metric_columns(scenario)
        self._named = {s.name: rank for rank, s in enumerate(s for s in scenario.spawns if s.name)}
        self._arrivals: dict[int, list[tuple[Spawning, int]]] = {}
        ranks: Counter[Entity] = Counter()
        for spawning in scenario.spawns:
            arrival = spawning, ranks[spawning.kind]
            self._arrivals.setdefault(config.tick_at(spawning.at), []).append(arrival)
            ranks[spawning.kind] += 0 if spawning.name else spawning.count
        self._changes: dict[int, dict[str, Any]] = {}
        for at in sorted(scenario.changes):
            self._changes.setdefault(config.tick_at(at), {}).update(scenario.changes[at])
        self._timed = sorted({*self._arrivals, *self._changes} - {0})
        self._started = 0.0

    @property
    def tick(self) -> int:
        return int(self.scalars.tick)

    @property
    def is_over(self) -> bool:
        return bool(self.scalars.stopped or self.tick >= self.last_tick)

    def run(self, seed: int) -> RunResult:
        self.start(seed)
        self.advance(self.last_tick)
        return self.result()

    def start(self, seed: int) -> None:
        self.empty(seed)
        self.begin()

    def begin(self) -> None:
        """Tick 0."""
        self.populate()
        for setup in self.program.setups:
            self.world.run(setup)
        self.finish_tick()

    def empty(self, seed: int) -> None:
        self._started = time.perf_counter()
        world, config = self.world, self.scenario.config
        world.empty(seed)
        world.record_every(config.record_every or config.dt)
        self.scalars.last_tick = self.last_tick
        if self.program.options.coverage:
            world.memory.arrays["ran"][:] = 0
        if self.program.options.profile:
            world.call("restart_clock")
            world.memory.arrays["spent"][:] = 0
        if self._named:
            tables = self.program.layout.tables
            self.scalars.named_count = world.memory.put("named", [-1] * len(self._named))
            world.memory.put(
                "named_table", [tables[s.kind].number for s in self.scenario.spawns if s.name]
            )

    def populate(self) -> None:
        self.world.run(self.program.beginning)
        if self.scenario.map:
            self._draw(self.scenario.map)
        self._spawn(self._arrivals.get(0, []))

    def advance(self, until: int) -> None:
        """Runs to that tick, or until the rules stop. Native code runs many ticks in one call."""
        while self.tick < until and not self.scalars.stopped:
            timed = next((tick for tick in self._timed if tick > self.tick), until + 1)
            if timed == self.tick + 1:
                self.world.call("open_tick")
                self.world.call("run_rules")
                self.finish_tick()
            else:
                self.scalars.until = min(until, timed - 1)
                self.world.call("advance")

    def finish_tick(self) -> None:
        self.apply_timed()
        self.world.call("close_tick")

    def apply_timed(self) -> None:
        for name, value in self._changes.get(self.tick, {}).items():
            self.state.set_variable(name, value)
        if self.tick:
            self._spawn(self._arrivals.get(self.tick, []))

    def digest(self, shared: Shared | None = None) -> str:
        self.world.call(self.program.state_hash(shared))
        return f"{chain(ORIGIN, self.scalars.state_hash):016x}"

    def result(self) -> RunResult:
        seconds = time.perf_counter() - self._started
        arrays, model, profile = self.world.memory.arrays, self.scenario.model, []
        if self.program.options.profile:
            self.world.call("restart_clock")
            spent = arrays["spent"][: 1 + len(timed_routines(model))]
            profile = (spent * (seconds / max(spent.sum(), 1))).tolist()
        words = (
            arrays["series"][: self.scalars.series_size].reshape(-1, 1 + len(self._columns)).copy()
        )
        ran = (
            arrays["ran"][: len(model.rules) + len(model.hooks)].tolist()
            if self.program.options.coverage
            else []
        )
        return RunResult(
            self.world.seed,
            self.tick,
            seconds,
            self.digest(),
            self.scalars.dt,
            self._columns,
            words,
            ran,
            profile,
        )

    def result_so_far(self, series: bool = True) -> RunResult:
        """Its last row is the world as it is now. What the run has recorded stays as it is."""
        size, width = self.scalars.series_size, 1 + len(self._columns)
        try:
            self.world.look(self.program.recording)
        finally:
            self.scalars.series_size = size
        words = self.world.memory.arrays["series"][: size + width].reshape(-1, width)
        earlier = words[:-1][words[:-1, 0] < self.tick] if series else words[:0]
        rows, digest = np.concatenate([earlier, words[-1:]]), self.digest() if series else ""
        return RunResult(
            self.world.seed, self.tick, 0.0, digest, self.scalars.dt, self._columns, rows
        )

    def recorded(self, most_rows: int) -> RunResult:
        """Evenly chosen rows of what has been recorded, at a cost that does not grow with them."""
        width = 1 + len(self._columns)
        rows = self.scalars.series_size // width
        words = self.world.memory.arrays["series"][: rows * width].reshape(rows, width)
        chosen = words[:: max(-(-rows // most_rows), 1)].copy()
        return RunResult(
            self.world.seed, self.tick, 0.0, "", self.scalars.dt, self._columns, chosen
        )

    def named_row(self, name: str) -> Row | None:
        return self.state.row_at(int(self.world.memory.arrays["named"][self._named[name]]))

    def _draw(self, drawn: Map) -> None:
        cell = self.scenario.model.cell
        assert cell
        meanings = np.array(
            [self.state.request(cell, 0, 0, fields) for fields in drawn.legend.values()], np.int64
        )
        ranks = {symbol: rank for rank, symbol in enumerate(drawn.legend)}
        requests = meanings[[ranks[symbol] for row in drawn.rows for symbol in row]]
        y, x = np.divmod(np.arange(len(requests)), len(drawn.rows[0]))
        requests[:, 1] = y * self.scalars.columns + x
        self.world.submit(self.program.writing(self.program.layout.tables[cell]), requests)

    def _spawn(self, arrivals: list[tuple[Spawning, int]]) -> None:
        """Each row's place is worked out first, since the entities may refer to each other."""
        if not arrivals:
            return
        memory, tables = self.world.memory, self.program.layout.tables
        ends = {table: memory.get(table.made) for table in tables.values()}
        id, placed = self.scalars.last_id + 1, []
        for spawning, rank in arrivals:
            first = Row(tables[spawning.kind], ends[tables[spawning.kind]])
            if spawning.name:
                memory.arrays["named"][self._named[spawning.name]] = first.tagged
                self.state.names[id] = spawning.name
                memory.reserve(first.table.alive, first.slot + 1)
                memory.arrays[first.table.alive][first.slot] = False
            placed.append((spawning, rank, first))
            ends[first.table] += spawning.count
            id += spawning.count
        self._submit(
            self._requests(s.kind, s.fields, s, rank, first, 0) for s, rank, first in placed
        )
        self._submit(
            self._requests(
                behavior,
                fields,
                s,
                rank,
                first,
                stable_hash(behavior, [b for b, _ in s.behaviors[:place]].count(behavior)),
            )
            for s, rank, first in placed
            for place, (behavior, fields) in enumerate(s.behaviors)
        )

    def _requests(
        self,
        record: Record,
        fields: dict[str, Any],
        spawning: Spawning,
        rank: int,
        first: Row,
        salt: int,
    ) -> tuple[Record, Iterable[list[int]]]:
        given = {
            name: with_references(record.fields[name].type, value, self.named_row)
            for name, value in fields.items()
        }
        words = self.state.request(record, 0, 0, given)[2:]
        origin = stable_hash("name", spawning.name) if spawning.name else stable_hash(spawning.kind)
        start = 0 if spawning.name else rank
        return record, (
            [chain(chain(origin, start + i), salt), Row(first.table, first.slot + i).tagged, *words]
            for i in range(spawning.count)
        )

    def _submit(self, groups: Iterable[tuple[Record, Iterable[list[int]]]]) -> None:
        for record, alike in groupby(groups, lambda group: group[0]):
            batch = []
            for request in (request for _, requests in alike for request in requests):
                batch.append(request)
                if len(batch) == _BATCH:
                    self.world.submit(self.program.creation(record), batch)
                    batch = []
            self.world.submit(self.program.creation(record), batch)
