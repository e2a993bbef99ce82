"""`Entity`, `Event` and `Process`: how a Python program sees what is in a world.

All are public. An entity reads and changes its world through the world's private `Driver`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rulesim.api.checks import lookup
from rulesim.api.driver import Driver, Handle
from rulesim.diagnostics import misuse
from rulesim.language.ir import types
from rulesim.runtime.processes import WaitingProcess, processes_of
from rulesim.runtime.state import Note, Row
from rulesim.runtime.values import EntityId


class Entity(Handle):
    """A handle on one entity. It stays valid as ticks pass, until the entity is destroyed.

    Read and write a field as `entity["hp"]`. `name` is the one that the scenario gave, or None.
    """

    def __init__(self, driver: Driver, identity: EntityId) -> None:
        super().__init__(driver, identity)
        self.kind, self.id, self.name = identity.kind, identity.id, identity.name

    @property
    def exists(self) -> bool:
        """Whether the entity is still alive."""
        return self._driver.state.find(self._identity) is not None

    def keys(self) -> list[str]:
        """Return the names of its fields, so that `dict(entity)` holds them all."""
        return list(self._driver.kind(self.kind).fields)

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __getitem__(self, field: str) -> Any:
        row = self._driver.row_of(self)
        lookup(field, row.table.record.fields, f"field of `{self.kind}`")
        return field_value(self._driver, row, field)

    def __setitem__(self, field: str, value: Any) -> None:
        self._driver.set_fields([(self._driver.row_of(self), field, value)])

    @property
    def behaviors(self) -> list[tuple[str, dict[str, Any]]]:
        """The name and the fields of each of its behaviors, in the order attached."""
        driver, behaviors = self._driver, []
        for row in driver.state.behaviors(driver.row_of(self)):
            fields = {name: field_value(driver, row, name) for name in row.table.fields}
            behaviors.append((row.table.record.name, fields))
        return behaviors

    @property
    def processes(self) -> "list[Process]":
        """Its waiting processes, including those of its behaviors."""
        found = processes_of(self._driver.state, self._driver.row_of(self))
        return [process_of(self._driver, each) for each in found]

    def attach(self, behavior: str, /, **fields: Any) -> None:
        """Attach a behavior. The fields that are not given get their defaults."""
        driver, row = self._driver, self._driver.row_of(self)
        record = lookup(behavior, {each.name: each for each in driver.model.behaviors}, "behavior")
        if not (isinstance(row.table.record, types.Entity) and record.fits(row.table.record)):
            raise misuse(
                f"`{record}` is for `{record.host}`, so it cannot be attached to `{self.kind}`"
            )
        driver.create(record, row.tagged, fields)

    def destroy(self) -> None:
        """Remove the entity from its world, as the `destroy` statement does."""
        driver, row = self._driver, self._driver.row_of(self)
        if row.table.is_cell:
            raise misuse("cannot destroy a cell")
        request = driver.request(row.table.record, row.slot, {})
        driver.submit(driver.program.destruction(row.table), [request])


@dataclass(frozen=True)
class Event:
    """An event that was delivered, with its fields as its hooks left them: `event["amount"]`."""

    name: str
    tick: int
    # None for an event to the world.
    target: Entity | None
    fields: dict[str, Any]

    def __getitem__(self, field: str) -> Any:
        return self.fields[field]


@dataclass(frozen=True)
class Process:
    """A process as it was when it was read. Times are in seconds."""

    # None for a process of the world's.
    entity: Entity | None
    # Its hook, such as `on Arrive` or `setup`; its wait as written; and that wait's line.
    hook: str
    wait: str
    line: int
    since: float
    # How much longer it waits at most, or None if there is no limit.
    left: float | None
    # The resources of which it has a unit, as the rules write them.
    holds: list[str]
    locals: dict[str, Any]


def process_of(driver: Driver, found: WaitingProcess) -> Process:
    """Return a waiting process as a Python program sees it."""
    point = found.point
    entity, kept = with_handles(driver, [found.entity, found.locals])
    place = point.process.routine.title, point.text, point.wait.span.line
    return Process(entity, *place, found.since, found.left, found.holds, kept)


def entity_at(driver: Driver, row: Row) -> Entity:
    """Return a handle on the entity in a row."""
    return Entity(driver, driver.state.entity(row))


def with_handles(driver: Driver, value: Any) -> Any:
    """Return a value that was read from a world, with an `Entity` in place of each `EntityId`."""
    if isinstance(value, dict):
        return {key: with_handles(driver, item) for key, item in value.items()}
    if isinstance(value, list):
        return [with_handles(driver, item) for item in value]
    return Entity(driver, value) if isinstance(value, EntityId) else value


def field_value(driver: Driver, row: Row, name: str) -> Any:
    """Return a field of an entity or a behavior, as a Python program sees it."""
    return with_handles(driver, driver.state.field(row, name))


def event_of(driver: Driver, note: Note) -> Event:
    """Return the event that a kernel reported, in a note of its target and then its fields."""
    record = note.site.detail
    target, *values = with_handles(driver, note.values)
    return Event(
        record.name, note.tick, target or None, dict(zip(record.fields, values, strict=True))
    )
