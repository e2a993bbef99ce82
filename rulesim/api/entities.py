"""Handles on a world's entities, and the events that it has heard."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rulesim.api.checks import lookup, refuse
from rulesim.language.ir import types
from rulesim.runtime.state import Row
from rulesim.runtime.values import EntityId

if TYPE_CHECKING:
    from rulesim.api.world import World


class Entity:
    """A handle on one entity. It stays valid as ticks pass, until the entity is gone."""

    def __init__(self, world: "World", identity: EntityId) -> None:
        self._world, self._identity = world, identity
        self.kind, self.id, self.name = identity.kind, identity.id, identity.name

    def __repr__(self) -> str:
        return f"<{self._identity}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Entity) and (self._world, self._identity) == (
            other._world,
            other._identity,
        )

    def __hash__(self) -> int:
        return hash(self._identity)

    @property
    def exists(self) -> bool:
        return self._world._state.find(self._identity) is not None

    @property
    def _row(self) -> Row:
        if row := self._world._state.find(self._identity):
            return row
        raise refuse(f"{self._identity} is gone")

    def keys(self) -> list[str]:
        """The names of its fields, so that `dict(entity)` holds them all."""
        return list(self._world._kind(self.kind).fields)

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __getitem__(self, field: str) -> Any:
        row = self._row
        lookup(field, row.table.record.fields, f"field of `{self.kind}`")
        return self._world._outward(self._world._state.field(row, field))

    def __setitem__(self, field: str, value: Any) -> None:
        row, world = self._row, self._world
        world._submit(
            world._program.writing(row.table), row.table.record, row.slot, {field: value}, self
        )

    @property
    def behaviors(self) -> list[tuple[str, dict[str, Any]]]:
        """The name and the fields of each, in the order attached."""
        state = self._world._state
        rows = state.behaviors(self._row)
        return [
            (
                r.table.record.name,
                {n: self._world._outward(state.field(r, n)) for n in r.table.fields},
            )
            for r in rows
        ]

    def attach(self, behavior: str, /, **fields: Any) -> None:
        row, world = self._row, self._world
        record = lookup(behavior, {each.name: each for each in world._model.behaviors}, "behavior")
        if not (isinstance(row.table.record, types.Entity) and record.fits(row.table.record)):
            raise refuse(f"`{record}` is for `{record.host}`, and `{self.kind}` cannot carry it")
        world._submit(world._program.creation(record), record, row.tagged, fields)

    def destroy(self) -> None:
        row, world = self._row, self._world
        if row.table.is_cell:
            raise refuse("cannot destroy a cell")
        world._submit(world._program.destruction(row.table), row.table.record, row.slot, {})


@dataclass(frozen=True)
class Event:
    """An event that was heard, with its fields as its hooks left them."""

    name: str
    tick: int
    target: Entity | None
    fields: dict[str, Any]

    def __getitem__(self, field: str) -> Any:
        return self.fields[field]
