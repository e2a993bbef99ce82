"""Reads one field of all the living entities of a kind at once, as NumPy arrays.

A world stores a column for each scalar *leaf* of a field's type (see `language/ir/parts.py`).
These functions copy the living rows of those columns, oldest first, and decode them as users see
them. An enum value is its name, an entity its id or -1, a timer the seconds that are left, and a
resource its capacity.
"""

from collections.abc import Iterator

import numpy as np

from rulesim.compiler.layout import RecordTable
from rulesim.language.ir import types
from rulesim.language.ir.parts import leaves, members
from rulesim.language.ir.types import Entity, Enum, ListOf, Type
from rulesim.runtime.arrays import Array
from rulesim.runtime.clock import seconds_until
from rulesim.runtime.state import State
from rulesim.runtime.values import EntityId
from rulesim.runtime.words import as_leaf, dice_texts, gather_packed, references_into


def ids(state: State, table: RecordTable) -> Array:
    """Return the id of each living entity. A cell's id is its slot."""
    slots = state.slots(table)
    return slots if table.is_cell else state.arrays[table.id].take(slots)


def read_parts(state: State, table: RecordTable, name: str) -> list[Array]:
    """Return a flat array for each part of a field, such as `pos.x`, in the order of `flattened`.

    Each has its part's own dtype, unless it is optional. Then a number is a float that is NaN for
    `none`, and anything else is an object that may be None.
    """
    slots = state.slots(table)
    if name not in table.fields:
        # A cell's place is not stored, since it follows from its slot.
        if name == "pos":
            return list(state.centres(slots).T)
        y, x = np.divmod(slots, state.world.columns)
        return [x if name == "x" else y]
    columns = (state.arrays[column.name].take(slots) for column in table.fields[name])
    return list(_decode_parts(state, table.record.fields[name].type, columns))


def read_field(state: State, table: RecordTable, name: str) -> Array:
    """Return a field as one array, with a row for each entity.

    Members of one dtype lie along a second axis, so a vec has the shape (n, 2). Members whose
    dtypes differ make a structured array, in which each keeps its own: `array["layer"]`.
    """
    return _join_parts(table.record.fields[name].type, iter(read_parts(state, table, name)))


def _join_parts(type: Type, parts: Iterator[Array]) -> Array:
    """Take as many parts as the type has, and join them as `read_field` describes."""
    arrays = {name: _join_parts(member, parts) for name, member in members(type).items()}
    if not arrays:
        return next(parts)
    first, *others = arrays.values()
    if all((each.dtype, each.shape) == (first.dtype, first.shape) for each in others):
        return np.stack([first, *others], axis=1)
    dtype = [(name, each.dtype, each.shape[1:]) for name, each in arrays.items()]
    structured = np.empty(len(first), dtype)
    for name, each in arrays.items():
        structured[name] = each
    return structured


def _decode_parts(
    state: State, type: Type, columns: Iterator[Array], is_present: Array | None = None
) -> Iterator[Array]:
    """Take as many stored columns as the type has leaves, and yield its decoded parts.

    `is_present` is given inside an optional value, and is false for the rows where that is `none`.
    """
    is_entity = isinstance(types.required(type), Entity)
    if isinstance(type, types.Optional) and not is_entity:
        flags = next(columns)
        flags = flags if is_present is None else flags & is_present
        yield from _decode_parts(state, type.inner, columns, flags)
    elif types.is_packed(type):
        grid = iter(packed_words(state, type, next(columns)).T)
        for _ in range(type.size):
            own = (as_leaf(leaf, next(grid)) for leaf in leaves(type.innermost))
            yield from _decode_parts(state, type.innermost, own)
    elif inner := members(type):
        for member in inner.values():
            yield from _decode_parts(state, member, columns, is_present)
    else:
        if type is types.DICE:
            values = np.array(dice_texts(columns), object)
        else:
            values = _decode_leaf(state, type, next(columns))
        if is_present is not None:
            is_number = values.dtype.kind in "if"
            values = values.astype(float if is_number else object)
            values[~is_present] = np.nan if is_number else None
        yield values


def packed_words(state: State, type: types.PerEnum, lists: Array) -> Array:
    """Return the words of a column of packed values, with a row for each value."""
    return gather_packed(state.arrays["heap"], lists, type.size * len(leaves(type.innermost)))


def _decode_leaf(state: State, leaf: Type, column: Array) -> Array:
    if isinstance(types.required(leaf), Entity):
        return _ids_of(state, leaf, column)
    if isinstance(leaf, Enum):
        return np.array(leaf.values, object).take(column)
    if leaf is types.TIMER:
        return seconds_until(column, state.world.units, state.world.units_a_second)
    if leaf is types.RESOURCE:
        return state.arrays["process_capacity"].take(column)
    if isinstance(leaf, ListOf):
        lists = np.empty(len(column), object)
        for row, word in enumerate(column.tolist()):
            items = state.read_list(leaf, word)
            lists[row] = [item.id if isinstance(item, EntityId) else item for item in items]
        return lists
    return column


def _ids_of(state: State, type: Type, references: Array) -> Array:
    """Return the id of the entity behind each reference, or -1 if it is `none` or dead."""
    found, is_tagged = np.full(len(references), -1), state.layout.is_tagged(type)
    for table in state.layout.tables_of(type):
        mask, slots = references_into(table.number, references, is_tagged)
        if table.is_cell:
            found[mask] = slots
        else:
            is_alive = state.arrays[table.alive][slots]
            found[mask] = np.where(is_alive, state.arrays[table.id][slots], -1)
    return found
