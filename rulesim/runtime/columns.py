"""Reads a field of all the entities of a kind at once, as a NumPy array."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import numpy.typing as npt

from rulesim.compiler.layout import TAG_BITS, TAG_MASK, RecordTable
from rulesim.language.ir import types
from rulesim.language.ir.parts import dismantle, holds_lists, members
from rulesim.language.ir.types import Entity, Enum, ListOf, Type
from rulesim.runtime.clock import seconds_until
from rulesim.runtime.state import Row, State
from rulesim.runtime.values import EntityId

Array = npt.NDArray[Any]


def ids(state: State, table: RecordTable) -> Array:
    slots = state.slots(table)
    return slots if table.is_cell else state.arrays[table.id].take(slots)


def read_field(state: State, table: RecordTable, name: str) -> Array:
    """An enum value is its name, and an entity its id or -1. A number that is `none` is NaN."""
    slots, type = state.slots(table), table.record.fields[name].type
    if name not in table.fields:
        y, x = np.divmod(slots, state.world.columns)
        return np.asarray({"x": x, "y": y, "pos": state.centres(slots)}[name])
    if not holds_lists(type):
        return _assembled(
            state, type, (state.arrays[column.name].take(slots) for column in table.fields[name])
        )
    rows = [state.field(Row(table, slot), name) for slot in slots.tolist()]
    lists = np.empty((len(rows), len(table.fields[name])), object)
    for rank, value in enumerate(rows):
        for part, (_, items) in enumerate(dismantle(type, value)):
            lists[rank, part] = [item.id if isinstance(item, EntityId) else item for item in items]
    return lists[:, 0] if isinstance(type, ListOf) else lists


def _assembled(state: State, type: Type, parts: Iterator[Array]) -> Array:
    if isinstance(types.required(type), Entity):
        return _ids_of(state, type, next(parts))
    if isinstance(type, types.Optional):
        present, held = next(parts), _assembled(state, type.inner, parts)
        is_number = held.dtype.kind in "if"
        held = held.astype(float if is_number else object)
        held[~present] = np.nan if is_number else None
        return held
    if inner := members(type):
        return np.stack([_assembled(state, member, parts) for member in inner.values()], axis=1)
    if type is types.TIMER:
        return seconds_until(next(parts), state.world.units, state.world.units_a_second)
    return (
        np.array(type.values, object).take(next(parts)) if isinstance(type, Enum) else next(parts)
    )


def _ids_of(state: State, type: Type, refs: Array) -> Array:
    found, is_tagged = np.full(len(refs), -1), state.layout.is_tagged(type)
    for table in state.layout.tables_of(type):
        here = (refs >= 0) & ((refs & TAG_MASK == table.number) if is_tagged else True)
        slots = refs[here] >> (TAG_BITS * is_tagged)
        found[here] = (
            slots
            if table.is_cell
            else np.where(state.arrays[table.alive][slots], state.arrays[table.id][slots], -1)
        )
    return found
