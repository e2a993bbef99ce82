"""The private half of a `World`, which it shares with its `Entity` handles.

A `Driver` owns the simulation. It checks the values that a Python program gives, and packs them
into *requests*: records of words that a kernel carries out, to spawn, write, attach or send. It
collects the *notes* that kernels write back, which are log lines and events. And it refuses to go
on once a tick has been cut short.

Nothing that a driver holds refers back to it, so it is freed as soon as its last handle is.
"""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rulesim.api.checks import lookup
from rulesim.diagnostics import misuse
from rulesim.files import absolute
from rulesim.kernel.library import stable_hash
from rulesim.language.dates import dates_as_times
from rulesim.language.ir import types
from rulesim.language.ir.nodes import Global
from rulesim.language.value_readers import OTHERS, partial_base, read_value
from rulesim.runtime.compiled import EngineName
from rulesim.runtime.simulation import Simulation
from rulesim.runtime.state import Note, Row
from rulesim.runtime.values import EntityId, text_of
from rulesim.scenario.loading import load
from rulesim.scenario.scenario import Scenario
from rulesim.scenario.schema import read_param
from rulesim.scenario.set_cells import changed_during_run, check_not_spawned_from
from rulesim.storage.loading import WORLD, open_world, stored_in
from rulesim.study.execution.execution import Execution

# It is called with an event's note. It is also given the driver, so that it need not hold that.
Subscriber = Callable[["Driver", Note], object]


class Handle:
    """A lasting reference to one entity of a driver's world, and the base of the public `Entity`.

    It holds the entity's id, since an entity's row changes as the dead are removed.
    """

    def __init__(self, driver: "Driver", identity: EntityId) -> None:
        self._driver, self._identity = driver, identity

    def __repr__(self) -> str:
        return f"<{self._identity}>"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Handle):
            return False
        return self._driver is other._driver and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)


class _Notes:
    """What the kernels have reported: all log lines, and the events still to be delivered."""

    def __init__(self) -> None:
        self.logs: list[str] = []
        self.events: list[Note] = []

    def add(self, note: Note) -> None:
        if note.site.what == "log":
            self.logs.append(" ".join(map(text_of, note.values)))
        else:
            self.events.append(note)


class Driver:
    """One simulation under a Python program's control. `begin` brings it to its first state."""

    def __init__(
        self, scenario: Scenario, execution: Execution, begin: Callable[[Simulation], None]
    ) -> None:
        compiled = execution.setup(scenario, listen=bool(scenario.model.events)).compiled
        self.simulation = simulation = Simulation(scenario, compiled, execution.threads)
        self.state, self.program = simulation.state, simulation.program
        self.model, self._execution = self.program.model, execution
        # The vars and the params, by name.
        self.variables = self.model.vars | self.model.params
        self.notes = _Notes()
        simulation.world.on_note = self.notes.add
        # By the name of the event. No list here is empty.
        self.subscribers: dict[str, list[Subscriber]] = {}
        self._is_mid_tick = False
        self.perform(lambda: begin(simulation))

    # Running

    def check_between_ticks(self) -> None:
        """Raise `InputError` if a fault or an interrupt has left the world within a tick."""
        if self._is_mid_tick:
            raise misuse(
                "this world stopped in the middle of a tick, so it can be read, but not "
                "run or changed"
            )

    def perform(self, work: Callable[[], None]) -> None:
        """Do work that changes the world, and then give its events to their subscribers."""
        self.check_between_ticks()
        # This stays set if the work raises.
        self._is_mid_tick = True
        work()
        self._is_mid_tick = False
        events, self.notes.events = self.notes.events, []
        for note in events:
            for subscriber in list(self.subscribers.get(note.site.detail.name, ())):
                subscriber(self, note)

    def subscribe(self, event: str, subscriber: Subscriber) -> Callable[[], None]:
        """Have kernels report an event to the subscriber. Return a function that undoes that."""
        indexes = {each.name: index for index, each in enumerate(self.model.events)}
        index = lookup(event, indexes, "event")
        # The result does not hold the driver, so a subscriber may keep it without making a cycle.
        subscribers, listening = self.subscribers, self.state.arrays["listening"]
        subscribers.setdefault(event, []).append(subscriber)
        listening[index] = True

        def unsubscribe() -> None:
            if subscriber in subscribers.get(event, []):
                subscribers[event].remove(subscriber)
                if not subscribers[event]:
                    del subscribers[event]
                    listening[index] = False

        return unsubscribe

    # Finding entities. Each of these raises `InputError` if there is none.

    def kind(self, name: str) -> types.Entity:
        """Return the kind with this name."""
        return lookup(name, {kind.name: kind for kind in self.model.kinds}, "kind")

    def find(self, name_or_id: str | int) -> Row:
        """Return the row of the living entity with this name or id."""
        if isinstance(name_or_id, str):
            id = lookup(name_or_id, {name: id for id, name in self.state.names.items()}, "entity")
        else:
            id = int(name_or_id)
        for kind in self.model.kinds:
            if not kind.is_cell and (row := self.state.find(EntityId(kind.name, id))):
                return row
        raise misuse(f"the entity {name_or_id} does not exist at this time")

    def row_of(self, entity: object) -> Row:
        """Return the row of a living entity, given its handle, its name or its `EntityId`."""
        if isinstance(entity, str):
            return self.find(entity)
        if isinstance(entity, Handle) and entity._driver is self:
            entity = entity._identity
        if not isinstance(entity, EntityId):
            raise misuse(f"{entity!r} is not an entity of this world")
        if row := self.state.find(entity):
            return row
        raise misuse(f"{entity} has been destroyed")

    # Writing

    def request(
        self, record: types.Record, target: int, fields: dict[str, Any], existing: Row | None = None
    ) -> list[int]:
        """Check the fields that a program gave for a kind, behavior or event, and pack a request.

        `target` is the slot to write or destroy, or a tagged reference to the entity to attach or
        send to. `existing` is the entity whose fields are written, if they are not of a new one.
        """
        settable = {name: each for name, each in record.fields.items() if not each.computed}
        values = {}
        for name, value in fields.items():
            field, base = lookup(name, settable, f"field of `{record}`"), None
            if existing and field.is_end:
                raise misuse("the ends of a link cannot change; destroy it and spawn another")
            if isinstance(field.type, types.PerEnum) and isinstance(value, dict):
                base = self.state.field(existing, name) if existing else self._default(field, value)
            values[name] = self._checked(name, field.type, value, base)
        counts = self.simulation.request_counts
        counts[record.name] += 1
        rng_key = stable_hash("python", record, counts[record.name])
        with self.simulation.world.within_memory_limit():
            return self.state.request(record, rng_key, target, values)

    def submit(self, kernel: str, requests: list[list[int]]) -> None:
        """Have a kernel carry out requests, with all the hooks that they set off."""
        self.perform(lambda: self.simulation.world.submit(kernel, requests))

    def create(self, record: types.Record, target: int, fields: dict[str, Any]) -> None:
        """Spawn an entity, attach a behavior or send an event, by what the record is."""
        self.submit(self.program.creation(record), [self.request(record, target, fields)])

    def set_fields(self, changes: list[tuple[Row, str, Any]]) -> None:
        """Check a new value for a field of each of some entities, and then write them all."""
        by_kernel: dict[str, list[list[int]]] = {}
        for row, name, value in changes:
            request = self.request(row.table.record, row.slot, {name: value}, existing=row)
            by_kernel.setdefault(self.program.writing(row.table), []).append(request)

        def submit_all() -> None:
            for kernel, requests in by_kernel.items():
                self.simulation.world.submit(kernel, requests)

        self.perform(submit_all)

    def set_variables(self, values: dict[Global, Any]) -> None:
        """Check a new value for each of some vars, params or cells, and then write them all."""
        self.check_between_ticks()
        checked = {}
        for variable, value in values.items():
            old = self.state.variable(variable.name)
            param = variable if variable.word == "param" else None
            checked[variable] = self._checked(variable.name, variable.type, value, old, param)
        new = {variable.name: value for variable, value in checked.items()}
        held = self.simulation.scenario.config.param_values | self.simulation.changed_params
        try:
            for name in new:
                check_not_spawned_from(self.simulation.scenario, name)
            followers = changed_during_run(self.model, held, new)
        except ValueError as error:
            raise misuse(f"`{next(iter(new))}`: {error}") from None
        with self.simulation.world.within_memory_limit():
            for variable, value in checked.items():
                if variable.word == "param":
                    self.simulation.set_param(variable.name, value)
                elif types.holds_resources(variable.type):
                    self.submit(
                        self.program.capacities(variable), [self.state.words(variable.type, value)]
                    )
                else:
                    self.state.set_variable(variable.name, value)
            for name, value in followers.items():
                self.simulation.set_param(name, value)

    def _default(self, field: types.Field, given: dict[str, Any]) -> Any:
        """Return the default that fills in the items missing from a `float[Element]`."""
        params = {name: self.state.variable(name) for name in self.model.params}
        try:
            return partial_base(field, given, params)
        except ValueError as error:
            raise misuse(f"`{field.name}`: {error}") from None

    def _checked(
        self, name: str, type: types.Type, value: Any, base: Any, param: Global | None = None
    ) -> Any:
        """Return a program's value in the form of its type, with rows for its entities.

        A dict takes the keys that it lacks from `base`, unless its key `"*"` gives a value for
        those. A param's value must be in its range.
        """

        def read_entity(expected: types.Entity, given: Any) -> Row:
            row = given if isinstance(given, Row) else self.row_of(given)
            kind = self.kind(row.table.record.name)
            if not kind.is_a(expected):
                found = types.described(kind) if given is row else f"<{self.state.entity(row)}>"
                raise ValueError(f"expected {types.described(expected)}, not {found}")
            return row

        if isinstance(value, dict) and isinstance(base, dict) and OTHERS not in value:
            value = {key: item for key, item in base.items() if key not in value} | value
        try:
            value = dates_as_times(type, value, self.model.start)
            return read_param(param, value) if param else read_value(type, value, read_entity)
        except ValueError as error:
            raise misuse(f"`{name}`: {error}") from None

    # Copying. A copy has the log lines so far, and no subscribers.

    def __deepcopy__(self, memo: object) -> "Driver":
        from rulesim.runtime.snapshots.taking import snapshot_of

        self.check_between_ticks()
        snapshot, scenario = snapshot_of(self.simulation), self.simulation.scenario
        copy = Driver(scenario, self._execution, lambda other: other.go_back_to(snapshot))
        copy.notes.logs = list(self.notes.logs)
        return copy

    def __reduce__(self) -> tuple[Any, ...]:
        from rulesim.runtime.snapshots.saving import write_world

        self.check_between_ticks()
        write_world(saved := io.BytesIO(), self.simulation, Path.cwd())
        return _unpickle, (saved.getvalue(), self._execution.engine, self.notes.logs)


def _unpickle(saved: bytes, engine: EngineName, logs: list[str]) -> Driver:
    """Make a driver from the bytes of a saved world."""
    stored = stored_in(open_world(absolute(f"pickled{WORLD}"), saved))
    scenario = load(stored.request, stored.files)
    driver = Driver(scenario, Execution(engine), lambda each: each.start(scenario.config.seed))
    driver.notes.logs = logs
    return driver
