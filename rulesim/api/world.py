"""`World`: one run that a Python program steps, reads and changes between ticks.

This is the public face, which `docs/python.md` describes. It looks up the names that a program
gives, and leaves the running and the checking of values to a private `Driver`.
"""

import math
from collections.abc import Callable, Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np

from rulesim.api import networks
from rulesim.api.checks import lookup, whole
from rulesim.api.driver import Driver
from rulesim.api.entities import (
    Entity,
    Event,
    Process,
    entity_at,
    event_of,
    process_of,
    with_handles,
)
from rulesim.api.named_values import read_named, write_named
from rulesim.api.results import Run, Table, beside
from rulesim.compiler.layout import RecordTable
from rulesim.diagnostics import misuse
from rulesim.language.ir import types
from rulesim.language.ir.parts import flattened
from rulesim.runtime import columns
from rulesim.runtime.arrays import Array
from rulesim.runtime.pooling.groups import groups_of
from rulesim.runtime.processes import read_process, waiting_rows
from rulesim.runtime.results import RunResult
from rulesim.runtime.simulation import Simulation
from rulesim.runtime.state import Row
from rulesim.runtime.values import EntityId
from rulesim.scenario.scenario import Scenario
from rulesim.storage.loading import WORLD
from rulesim.study.execution.batches import interruptibly
from rulesim.study.execution.execution import Execution


def metrics_of(result: RunResult, scenario: Scenario) -> dict[str, Any]:
    """Return a run's last values, and the mean of each pooled group that occurs in it."""
    metrics = dict(result.metrics)
    for name, tallies in result.pools.items():
        groups, means = groups_of(scenario, name), (tallies.totals / tallies.counts).tolist()
        if means and scenario.model.pools[name].has_whole:
            metrics[name] = math.fsum(tallies.totals / tallies.counts.sum())
        keyed = sorted(zip(tallies.keys.tolist(), means, strict=True))
        metrics |= {groups.label(name, key): mean for key, mean in keyed}
    return metrics


def run_of(result: RunResult, scenario: Scenario) -> Run:
    """Convert the runtime's result of one run to the public `Run`."""
    ticks = result.recorded_ticks
    series = dict(zip(result.columns, result.table().T, strict=True))
    table = Table(beside({"tick": ticks, "time": np.round(ticks * result.dt, 9)}, series))
    metrics = metrics_of(result, scenario)
    deadlock = result.deadlock.diagnostic() if result.deadlock else None
    return Run(result.seed, result.ticks, result.digest, metrics, table, deadlock)


class World:
    """One run of a model, to step, read and change. It is made by `Model.start`.

    `world[name]` reads or writes a var, or a param, a table's cell or a named entity's field, which
    are named as for `--set`. A world can be pickled and deep-copied, without its subscribers.
    """

    def __init__(
        self, scenario: Scenario, execution: Execution, begin: Callable[[Simulation], None]
    ) -> None:
        self._driver = Driver(scenario, execution, begin)

    @property
    def _simulation(self) -> Simulation:
        return self._driver.simulation

    def copy(self) -> "World":
        """Return an independent copy of this world, without its subscribers."""
        return deepcopy(self)

    def __copy__(self) -> "World":
        return self.copy()

    def save(self, path: str | Path) -> None:
        """Write a saved world, from which `load(path).start()` goes on."""
        from rulesim.runtime.snapshots.saving import save_world

        self._driver.check_between_ticks()
        if Path(path).suffix.lower() != WORLD:
            raise misuse(f"the file name of a saved world must end in {WORLD}")
        save_world(self._simulation, Path(path))

    # Running

    @property
    def seed(self) -> int:
        """The seed of this run."""
        return self._simulation.world.seed

    @property
    def tick(self) -> int:
        """The number of the last tick that has run."""
        return self._simulation.tick

    @property
    def now(self) -> float:
        """The simulated time, in seconds."""
        return float(self._simulation.scalars.now)

    @property
    def done(self) -> bool:
        """Whether the scenario's length is reached, or `stop when` has held."""
        return self._simulation.is_over

    def step(self, ticks: int = 1) -> None:
        """Run some ticks, past the scenario's length if need be, but never past `stop when`."""
        ticks = whole("ticks", ticks)
        driver, simulation, until = self._driver, self._simulation, self.tick + ticks
        if ticks > 1 and not driver.subscribers:
            # With nobody to call back between ticks, the engine can run them all at once.
            driver.perform(
                lambda: interruptibly(lambda: simulation.advance(until), simulation.world.interrupt)
            )
        while self.tick < until and not simulation.scalars.stopped:
            driver.perform(lambda: simulation.advance(self.tick + 1))

    def run(self) -> Run:
        """Run to the end of the scenario, and return the result."""
        self.step(max(self._simulation.last_tick - self.tick, 0))
        return self.result()

    def result(self) -> Run:
        """Return the run so far, ending with the world as it is now."""
        result = self._simulation.result_so_far()
        result.deadlock = self._simulation.deadlock()
        return run_of(result, self._simulation.scenario)

    @property
    def processes(self) -> list[Process]:
        """All the waiting processes, in the order in which they began to wait."""
        state = self._driver.state
        names = state.resource_names()
        return [
            process_of(self._driver, read_process(state, row, names))
            for row in waiting_rows(state).tolist()
        ]

    @property
    def metrics(self) -> dict[str, Any]:
        """The value of each metric, as the world is now."""
        return metrics_of(self._simulation.result_so_far(series=False), self._simulation.scenario)

    @property
    def logs(self) -> list[str]:
        """The lines that `log` statements have written."""
        return self._driver.notes.logs

    @logs.setter
    def logs(self, lines: list[str]) -> None:
        self._driver.notes.logs = lines

    # Entities

    def _table_of(self, kind: str) -> RecordTable:
        return self._driver.program.layout.tables[self._driver.kind(kind)]

    def entities(self, kind: str) -> list[Entity]:
        """Return the living entities of a kind, oldest first."""
        table = self._table_of(kind)
        slots = self._driver.state.slots(table).tolist()
        return [entity_at(self._driver, Row(table, slot)) for slot in slots]

    def entity(self, name_or_id: str | int) -> Entity:
        """Return the living entity with this name or id."""
        return entity_at(self._driver, self._driver.find(name_or_id))

    def cell(self, x: float, y: float) -> Entity | None:
        """Return the cell at a position, or None outside the grid."""
        scalars, layout = self._simulation.scalars, self._driver.program.layout
        if not ((kind := self._driver.model.cell) and layout.uses_cells):
            raise misuse("this model has no cells")
        if not (0 <= x < scalars.columns and 0 <= y < scalars.rows):
            return None
        return entity_at(self._driver, Row(layout.tables[kind], int(y) * scalars.columns + int(x)))

    def field(self, kind: str, name: str) -> Array:
        """Return a copy of one field of all entities, oldest first. A vec has the shape (n, 2)."""
        table = self._table_of(kind)
        lookup(name, table.record.fields, f"field of `{kind}`")
        return columns.read_field(self._driver.state, table, name)

    def table(self, kind: str) -> Table:
        """Return a row for each entity: its `id`, and a column for each part of each field."""
        state, table = self._driver.state, self._table_of(kind)
        parts: dict[str, Array] = {}
        for name, field in table.record.fields.items():
            part_names = [part for part, _ in flattened(name, field.type, None)]
            parts |= dict(zip(part_names, columns.read_parts(state, table, name), strict=True))
        return Table(beside({"id": columns.ids(state, table)}, parts))

    def spawn(self, kind: str, /, **fields: Any) -> Entity:
        """Make an entity, with the behaviors of its kind and defaults for the fields not given."""
        record = self._driver.kind(kind)
        if record.is_cell:
            raise misuse("cannot spawn a cell")
        if record.is_link and not {"source", "target"} <= fields.keys():
            raise misuse(f"`{kind}` is a link, so it needs a `source` and a `target`")
        id = self._simulation.scalars.last_id + 1
        self._driver.create(record, 0, fields)
        return Entity(self._driver, EntityId(kind, id))

    # Values by name

    def __iter__(self) -> Iterator[str]:
        return iter(self._driver.variables)

    def __getitem__(self, name: str) -> Any:
        return with_handles(self._driver, read_named(self._driver, name))

    def __setitem__(self, name: str, value: Any) -> None:
        write_named(self._driver, name, value)

    # Links

    def to_networkx(self, link: str) -> Any:
        """Return a graph of these links and all that they can join, by name or else by id."""
        return networks.to_networkx(self._driver, self._link(link))

    def from_networkx(self, graph: Any, link: str) -> dict[Any, Entity]:
        """Spawn a graph's nodes and edges, and return the entity of each node."""
        return networks.from_networkx(self._driver, self._link(link), graph)

    def _link(self, name: str) -> types.Entity:
        return lookup(name, {link.name: link for link in self._driver.model.links}, "link")

    # Events

    def send(self, event: str, target: Entity | str | None = None, /, **fields: Any) -> None:
        """Send an event to an entity or the world. Its hooks, and all they send, run at once."""
        driver = self._driver
        row = None if target is None else driver.row_of(target)
        record = lookup(event, {each.name: each for each in driver.model.events}, "event")
        fits = record.reaches(driver.kind(row.table.record.name)) if row else not record.receivers
        if not fits:
            receivers = " or ".join(f"`{each}`" for each in record.receivers) or "the world"
            raise misuse(f"`{event}` can only be sent to {receivers}")
        for name, field in record.fields.items():
            if types.needs_a_value(field.type) and field.default is None and name not in fields:
                raise misuse(f"`{event}` needs a value for its field `{name}`")
        driver.create(record, row.tagged if row else -1, fields)

    def subscribe(self, event: str, callback: Callable[[Event], object]) -> Callable[[], None]:
        """Call `callback` each time this event is delivered. Return a function to unsubscribe.

        The callback runs after the tick, and may change the world.
        """
        return self._driver.subscribe(event, lambda driver, note: callback(event_of(driver, note)))
