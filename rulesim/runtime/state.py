"""Reads a world's state as Python values, and turns Python values into words for it.

Each kind and behavior has a table, in which a *slot* is a row's number. A value is stored as its
*leaves*, the scalars that it is made of, each in one 64-bit *word* (see `words.py`).
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import numpy.typing as npt

from rulesim.compiler.layout import RecordTable
from rulesim.compiler.lower.builder import Site
from rulesim.compiler.program import Program
from rulesim.kernel.intrinsics import bits_float
from rulesim.kernel.lib.core.clock import seconds_between, time_after
from rulesim.language.ir import types
from rulesim.language.ir.declared_tables import Cell, find_cell
from rulesim.language.ir.parts import assemble, dismantle, dtype_of, leaves
from rulesim.language.ir.types import Behavior, ListOf, Record, Type
from rulesim.runtime.memory import Memory
from rulesim.runtime.values import EntityId, Overflow, Resource
from rulesim.runtime.words import (
    from_plain_word,
    list_extent,
    list_word,
    plain_word,
    plain_words,
    slot_of,
    table_number_of,
    tag,
)


@dataclass(frozen=True)
class Row:
    """Where an entity or a behavior is stored. This holds only until the next tick."""

    table: RecordTable
    slot: int

    @property
    def tagged(self) -> int:
        return tag(self.slot, self.table.number)


@dataclass
class Note:
    """One report from a kernel to Python, such as a log line or an event. `site` says which."""

    site: Site
    tick: int
    actor: EntityId | None
    values: list[Any]


def reported_value(site: Site, leaf: Type, word: int) -> Any:
    """Return a plain leaf of a note or a fault. It is `never` only in code that can have that."""
    value = from_plain_word(leaf, word)
    if value != math.inf:
        return value
    routines = (site.routine, *dict(site.routine.calls))
    return value if any(each.may_be_never for each in routines) else Overflow(value)


class State:
    """Python's view of one world's memory."""

    def __init__(self, program: Program, memory: Memory) -> None:
        self.program, self.layout, self.memory = program, program.layout, memory
        self.arrays, self.world = memory.arrays, memory.world
        self.tables = list(self.layout.tables.values())
        # The names that the scenario gave, by id.
        self.names: dict[int, str] = {}

    # Entities

    def slots(self, table: RecordTable) -> npt.NDArray[np.intp]:
        """Return the slots of a table's living rows, oldest first."""
        count = self.memory.get(table.count)
        return np.flatnonzero(self.arrays[table.alive][:count])

    def row_at(self, tagged: int) -> Row | None:
        """Return the row that a tagged reference points to, or None for `none`."""
        return Row(self.tables[table_number_of(tagged)], slot_of(tagged)) if tagged >= 0 else None

    def is_alive(self, row: Row) -> bool:
        return bool(self.arrays[row.table.alive][row.slot])

    def key(self, row: Row) -> int:
        """Return the RNG key of a row, from which its random draws follow."""
        return row.slot if row.table.is_cell else int(self.arrays[row.table.key][row.slot])

    def _entity(self, table: RecordTable, id: int) -> EntityId:
        if table.is_cell:
            return EntityId(
                table.record.name, id, f"({id % self.world.columns}, {id // self.world.columns})"
            )
        return EntityId(table.record.name, id, self.names.get(id))

    def _entity_in_note(self, word: int) -> EntityId | None:
        """Return the entity that a note names. The word has its id in place of a slot."""
        return (
            self._entity(self.tables[table_number_of(word)], slot_of(word)) if word >= 0 else None
        )

    def entity(self, row: Row) -> EntityId:
        """Return the identity of a row's entity, which holds even if the row moves."""
        return self._entity(
            row.table, row.slot if row.table.is_cell else int(self.arrays[row.table.id][row.slot])
        )

    def find(self, entity: EntityId, even_gone: bool = False) -> Row | None:
        """Return an entity's row, or None. With `even_gone`, a destroyed one may be found."""
        table = next(table for table in self.tables if table.record.name == entity.kind)
        count, slot = self.memory.get(table.count), entity.id
        if not table.is_cell:
            slot = int(np.searchsorted(self.arrays[table.id][:count], entity.id))
        row = Row(table, slot)
        is_there = 0 <= slot < count and self.entity(row) == entity
        return row if is_there and (even_gone or self.is_alive(row)) else None

    def behaviors(self, row: Row) -> list[Row]:
        """Return the rows of the behaviors that an entity has now."""
        held = (
            self._list_words(int(self.arrays[row.table.behaviors][row.slot]))
            if row.table.behaviors
            else []
        )
        return [each for each in map(self.row_at, held) if each and self.is_alive(each)]

    # Reading

    def centres(self, cells: npt.NDArray[np.intp]) -> npt.NDArray[np.float64]:
        """Return the position of the centre of each cell of the grid, given by its slot."""
        y, x = np.divmod(cells, self.world.columns)
        across = np.minimum(x + 0.5, self.world.last_centre_x)
        if self.program.model.is_hex:
            across = x + 0.25 + y % 2 / 2
        return np.stack([across, np.minimum(y + 0.5, self.world.last_centre_y)], axis=-1)

    def field(self, row: Row, name: str) -> Any:
        """Return the value of a field. A cell's `x`, `y` and `pos` are computed, and not stored."""
        table = row.table
        if name not in table.fields:
            y, x = divmod(row.slot, self.world.columns)
            return {"x": x, "y": y, "pos": tuple(self.centres(np.array(row.slot)).tolist())}[name]
        parts = (self.arrays[column.name][row.slot].item() for column in table.fields[name])
        return self.value_of(table.record.fields[name].type, parts)

    def cell_address(self, cell: Cell) -> tuple[str, int]:
        """Return the array that holds a cell of a `table`, and the cell's first index in it."""
        column = cell.column
        array = self.layout.declared_tables[column.table].cells[column.title]
        return array, cell.row * len(leaves(column.item))

    def variable(self, name: str) -> Any:
        """Return the value of a var, a param or a table's cell."""
        if found := find_cell(self.program.model.types, name):
            array, at = self.cell_address(found[0])
            words = iter(self.arrays[array][at:][: len(leaves(found[0].column.item))].tolist())
            return assemble(
                found[0].column.item,
                lambda leaf: self._read_leaf(leaf, from_plain_word(leaf, next(words))),
            )
        parts = (self.memory.get(column.name) for column in self.layout.globals[name])
        return self.value_of(self.program.model.globals[name].type, parts)

    def _list_words(self, items: int) -> list[int]:
        start, size = list_extent(items)
        words: list[int] = self.arrays["heap"][start : start + size].tolist()
        return words

    def read_list(self, type: ListOf, word: int) -> list[Any]:
        """Return the items of the list that a word points to, without any that are dead."""
        items: list[Any] = self._read_leaf(type, word)
        return items

    def resource(self, row: int) -> Resource:
        """Return the resource in a row. Its utilisation is as the kernel of that name gives it."""
        world = self.world
        capacity, busy, waiting, metered, busy_time, open_time = (
            self.arrays[f"process_{name}"][row].item()
            for name in ("capacity", "busy", "waiting", "metered", "busy_time", "open_time")
        )
        until = min(world.units, world.end_time) if world.tick == world.last_tick else world.units
        seconds = max(until - max(metered, world.warm_up_time), 0) / world.units_a_second
        total, found = open_time + max(busy, capacity) * seconds, Resource(capacity)
        found.busy, found.waiting = busy, waiting
        at_present = busy / max(busy, capacity, 1)
        found.utilisation = (busy_time + busy * seconds) / total if total else at_present
        return found

    def resource_names(self) -> dict[int, str]:
        """Return the name of each resource that a var holds, such as `machines[Saw]`, by row."""
        names: dict[int, str] = {}

        def add(name: str, value: Any) -> None:
            if isinstance(value, dict):
                for key, item in value.items():
                    add(f"{name}[{key}]", item)
            elif value:
                names[value] = name

        for name, variable in self.program.model.vars.items():
            if types.holds_resources(variable.type):
                rows = (self.memory.get(column.name) for column in self.layout.globals[name])
                add(name, assemble(variable.type, partial(next, rows)))
        return names

    def value_of(self, type: Type, parts: Iterable[Any]) -> Any:
        """Return the value that is stored as these leaves."""
        remaining = iter(parts)
        return assemble(type, lambda leaf: self._read_leaf(leaf, next(remaining)))

    def _read_leaf(self, leaf: Type, part: Any) -> Any:
        """Return a stored leaf as users see it: a timer's seconds left, a list, or an entity."""
        if leaf is types.TIMER:
            return seconds_between(self.world.units, int(part), self.world.units_a_second)
        if leaf is types.RESOURCE:
            return self.resource(part)
        if isinstance(leaf, ListOf) and leaf.item in types.NUMBERS:
            start, size = list_extent(part)
            return (
                self.arrays["heap"][start : start + size].view(dtype_of(leaf.item, False)).tolist()
            )
        if isinstance(leaf, ListOf):
            words = self._list_words(part)
            stream = iter(words)
            count = len(words) // len(leaves(leaf.item))
            items = [
                assemble(
                    leaf.item,
                    lambda each: self._read_leaf(each, from_plain_word(each, next(stream))),
                )
                for _ in range(count)
            ]
            return [item for item in items if item is not None or isinstance(leaf, types.Packed)]
        if not isinstance(types.required(leaf), Record):
            return part
        tables = self.layout.tables_of(leaf)
        row = Row(tables[0], part) if len(tables) == 1 and part >= 0 else self.row_at(part)
        return self.entity(row) if row and self.is_alive(row) else None

    def take_notes(self) -> Iterator[Note]:
        """Yield the notes in the outbox, and empty it. `compiler/lower/outbox.py` writes it."""
        words = iter(self.arrays["outbox"][: self.world.outbox_size].tolist())
        self.world.outbox_size = 0

        names: dict[int, str] | None = None
        for number in words:
            site, tick = self.program.sites[number], next(words)
            actor = self._entity_in_note(next(words))
            leaf = partial(self._leaf_in_note, site, words)
            values = [assemble(type, leaf) for type in site.types]
            if site.what == "step":
                # The row of its resource means nothing outside this world.
                names = self.resource_names() if names is None else names
                values[1] = names.get(values[1])
            yield Note(site, tick, actor, values)

    def _leaf_in_note(self, site: Site, words: Iterator[int], type: Type) -> Any:
        """Read one leaf of a note. In a list, each item follows a 1, and a 0 follows the last."""
        word = next(words)
        if isinstance(type, ListOf):
            items = []
            while word:
                items.append(assemble(type.item, partial(self._leaf_in_note, site, words)))
                word = next(words)
            return items
        if isinstance(types.required(type), types.Entity | Behavior):
            return self._entity_in_note(word)
        if type is types.TEXT:
            return self.program.texts[word]
        return bits_float(word) if type is types.TIMER else reported_value(site, type, word)

    # Writing

    def words(self, type: Type, value: Any) -> list[int]:
        """Return a value as kernels hold it. Entities are given as rows. Lists go on the heap."""
        return [self._word(leaf, part) for leaf, part in dismantle(type, value)]

    def _word(self, leaf: Type, part: Any) -> int:
        """Return the word for one leaf of a value."""
        world = self.world
        if isinstance(part, Row):
            return part.tagged if self.layout.is_tagged(leaf) else part.slot
        if leaf is types.TIMER and part and part > 0:
            return time_after(world.units, part, world.units_a_second)
        if isinstance(leaf, ListOf):
            if isinstance(leaf, types.Packed):
                words = plain_words(leaf.item, part or [])
            else:
                items = (item for item in part or () if item is not None)
                words = [word for item in items for word in self.words(leaf.item, item)]
            start = world.heap_size
            world.heap_size = self.memory.put("heap", [*words, 0], start) - 1
            self.arrays["usage"][start : world.heap_size + 1] = 0
            world.longest_list = max(world.longest_list, len(words))
            return list_word(start, len(words))
        return plain_word(leaf, 0 if leaf is types.TIMER else part)

    def set_variable(self, name: str, value: Any) -> None:
        """Write a var, a param or a table's cell, and mark what depends on it as stale."""
        if found := find_cell(self.program.model.types, name):
            array, at = self.cell_address(found[0])
            self.memory.put(array, self.words(found[0].column.item, value), at)
        else:
            words = self.words(self.program.model.globals[name].type, value)
            for column, word in zip(self.layout.globals[name], words, strict=True):
                self.memory.set(column.name, from_plain_word(column.leaf, word))
        self.world.param_changes += 1

    def request(self, record: Record, key: int, target: int, fields: dict[str, Any]) -> list[int]:
        """Return the words that ask a kernel to create or write a record with these fields.

        `compiler/entrypoints/requests.py` describes the words, and reads them.
        """
        words = [key, target, 1, -1, 0]
        for name, field in record.fields.items():
            if not field.computed:
                words += [int(name in fields), *self.words(field.type, fields.get(name))]
        return words
