"""Restores a packed `float[Element]` or the like, after its enum has been edited.

A packed value is one list, so it cannot carry over column by column, as others do. Here it is read
as a *grid* of words, with an axis for the rows, one for each enum, and one for an item's leaves.
"""

import math
from itertools import product

import numpy as np

from rulesim.files.archives import Damaged
from rulesim.language.ir import types
from rulesim.language.ir.parts import leaves
from rulesim.language.ir.types import PerEnum, Type
from rulesim.runtime.arrays import Array
from rulesim.runtime.snapshots.catalogue import ColumnGroup, leaf_names
from rulesim.runtime.snapshots.decoding import Decoder
from rulesim.runtime.state import State
from rulesim.runtime.words import as_leaf, as_words, gather_packed, list_extent, list_word
from rulesim.scenario.checkpoints.world_header import Header, part_name


def _saved_names(header: Header, type: PerEnum) -> list[list[str]]:
    return [header.enums.get(each.name, []) for each in type.enums]


def needs_a_grid(header: Header, type: Type) -> bool:
    """Return whether a type is or was packed, and its enums are not as they were saved."""
    if not isinstance(type, PerEnum):
        return False
    saved = _saved_names(header, type)
    is_edited = saved != [each.values for each in type.enums]
    return is_edited and max(type.size, math.prod(map(len, saved))) > types.MOST_UNPACKED


def check_packed(name: str, lists: Array, items: int, item: Type) -> None:
    """Raise unless each list of a packed column is empty, or has all its items."""
    if not np.isin(list_extent(lists)[1], (0, items * len(leaves(item)))).all():
        raise Damaged(f"`{name}` does not have an item for each value of its enum")


def carry_over(
    state: State, header: Header, decoder: Decoder, group: ColumnGroup, name: str
) -> None:
    """Write a field's saved items over its default, by the names of their indexes."""
    type, columns = group.fields[name]
    assert isinstance(type, PerEnum)
    memory, item, saved = state.memory, type.innermost, _saved_names(header, type)
    rows, path, width = group.count(memory), f"{group.path}/fields/{name}", len(leaves(item))
    if (size := math.prod(map(len, saved))) > types.MOST_UNPACKED:
        lists = decoder.column(f"{path}.packed", types.Packed(item), rows)
        check_packed(path, lists, size, item)
        old = gather_packed(memory.arrays["heap"], lists, size * width)
    else:
        old = _saved_columns(decoder, path, saved, item, rows)
    if types.is_packed(type):
        new = gather_packed(
            memory.arrays["heap"], group.read(memory, columns[0]), type.size * width
        )
    else:
        new = np.column_stack([as_words(each.leaf, group.read(memory, each)) for each in columns])
    old_ranks, new_ranks = [], []
    for names, enum in zip(saved, type.enums, strict=True):
        old_ranks.append([rank for rank, each in enumerate(names) if each in enum.ranks])
        new_ranks.append([enum.ranks[names[rank]] for rank in old_ranks[-1]])
    kept = old.reshape(rows, *map(len, saved), width)[np.ix_(range(rows), *old_ranks)]
    grid = new.reshape(rows, *(len(each.values) for each in type.enums), width)
    grid[np.ix_(range(rows), *new_ranks)] = kept
    if types.is_packed(type):
        group.write(memory, columns[0], _on_the_heap(state, new))
        return
    for column, words in zip(columns, new.T, strict=True):
        group.write(memory, column, as_leaf(column.leaf, words))


def _saved_columns(
    decoder: Decoder, path: str, names: list[list[str]], item: Type, rows: int
) -> Array:
    """Return the words of a value that was saved column by column, with a row for each entity."""
    found = [np.zeros((rows, 0), np.int64)]
    for indexes in product(*names):
        own = path
        for each in indexes:
            own = part_name(own, each)
        for column, leaf in zip(leaf_names(own, item), leaves(item), strict=True):
            values = decoder.column(column, leaf, rows)
            if isinstance(leaf, types.Enum) and (values < 0).any():
                raise decoder.removed_value_error(column, leaf, int(values.argmin()))
            found.append(as_words(leaf, values)[:, None])
    return np.hstack(found)


def _on_the_heap(state: State, rows: Array) -> Array:
    """Put each row of words on the heap as a list, and return those lists."""
    world, start, width = state.world, state.world.heap_size, rows.shape[1]
    world.heap_size = state.memory.put("heap", np.append(rows, 0), start) - 1
    state.arrays["usage"][start : world.heap_size + 1] = 0
    world.longest_list = max(world.longest_list, width)
    return np.asarray(list_word(start + width * np.arange(len(rows)), np.full(len(rows), width)))
