"""Takes a snapshot of a run between ticks: a header, and arrays that go by name.

The arrays are the world's columns, under the names that `catalogue.py` gives them, and grouped in
a *saved table* for each kind, behavior and sort of waiting event. Most are taken as they are. Those
whose words depend on the world's layout are spelled out:

- A reference is a row number. If it can point into several tables, the array `NAME/sheaf` has the
  index of each one's saved table. Otherwise the header's `refers_to` has it for the whole column.
- A list is `NAME/start` and `NAME/size`, which count items in the array `NAME/items`.

`decoding.py` reads these back.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rulesim.compiler.layout import RecordTable, WaitingTable
from rulesim.language.ir.parts import dtype_of, is_reference, leaves
from rulesim.language.ir.types import Entity, ListOf, Type
from rulesim.runtime.arrays import Array, NamedArrays
from rulesim.runtime.run_context import RunContext
from rulesim.runtime.snapshots.catalogue import ColumnGroup, column_groups, leaf_names, note_enums
from rulesim.runtime.snapshots.pools import pool_arrays
from rulesim.runtime.snapshots.processes import process_arrays
from rulesim.runtime.words import as_leaf, list_extent, references_into, slot_of, table_number_of
from rulesim.scenario.checkpoints.world_header import Header, SavedTable, dt_text


@dataclass
class Snapshot:
    """A snapshot that is held in memory. It shares nothing with its world."""

    header: Header
    arrays: dict[str, Array]

    @property
    def size(self) -> int:
        """The size of its arrays, in bytes."""
        return sum(each.nbytes for each in self.arrays.values())


def snapshot_of(run: RunContext) -> Snapshot:
    """Copy the state of a run that is between ticks."""
    encoder = Encoder(run)
    return Snapshot(encoder.header, {name: each.copy() for name, each in encoder.arrays()})


class Encoder:
    """Gives a snapshot's arrays one at a time, so that saving a world need not copy all of it.

    `header` is complete only once `arrays` has been read to its end.
    """

    def __init__(self, run: RunContext) -> None:
        self._run, self._layout, self._memory = run, run.program.layout, run.world.memory
        config, scalars = run.scenario.config, run.scalars
        self.header = Header.model_construct(
            tick=run.tick,
            seed=run.world.seed,
            dt=dt_text(config.dt),
            precision=config.precision,
            size=[scalars.width, scalars.height],
            units_a_tick=scalars.units_a_tick,
            stopped=scalars.stopped,
            last_id=scalars.last_id,
            last_waiting=scalars.last_waiting,
            tables={},
            names={name: id for id, name in run.state.names.items()},
            changed=dict(run.changed_params),
            metrics={name: str(type) for name, type in run.columns.items()},
            pools={},
            processes={},
            requests=dict(run.request_counts),
        )

    def arrays(self) -> NamedArrays:
        """Yield each array after its name. Most are views of the world's own."""
        for group in column_groups(self._layout):
            yield from self._table_arrays(group)
        if self._layout.processes:
            yield from process_arrays(self._run, self.header, self._column, _tagged_references)
        yield from pool_arrays(self._run, self.header)
        scalars, series = self._run.scalars, self._run.series()
        # A run records its last tick even if no row is due. A longer run would not have that row.
        is_row_due = scalars.units % scalars.record_units < scalars.units_a_tick
        yield "series", series if is_row_due else series[series[:, 0] < scalars.tick]

    def _table_arrays(self, group: ColumnGroup) -> NamedArrays:
        """Yield the arrays of one saved table, and describe it in the header."""
        memory, path, table = self._memory, group.path, group.table
        count = group.count(memory)
        rows: Any = self._pending_events(table) if isinstance(table, WaitingTable) else slice(count)
        saved = self.header.tables[path] = SavedTable.model_construct(
            rows=count if isinstance(rows, slice) else len(rows),
            fields={name: str(type) for name, (type, _) in group.fields.items()},
            clocks=list(group.clocks),
        )
        if isinstance(table, WaitingTable):
            yield f"{path}/due", memory.arrays[table.due][rows]
            yield f"{path}/key", memory.arrays[table.key][rows]
            yield f"{path}/serial", memory.arrays[table.serial][rows]
            yield f"{path}/depth", memory.arrays[table.depth][rows]
            yield from _tagged_references(f"{path}/target", memory.arrays[table.target][rows])
        elif table:
            yield from self._identity_arrays(path, table, saved)
        for name, (type, _) in group.fields.items():
            note_enums(self.header, type)
            for saved_name, column in group.field_columns(name):
                yield from self._column(saved_name, column.leaf, group.read(memory, column)[rows])
        for rule in group.clocks:
            for saved_name, column in group.clock_columns(rule):
                yield saved_name, group.read(memory, column)

    def _identity_arrays(self, path: str, table: RecordTable, saved: SavedTable) -> NamedArrays:
        """Yield what rows have beside their fields: being alive, RNG keys, ids and behaviors."""
        arrays, record = self._memory.arrays, table.record
        if not table.is_cell:
            yield f"{path}/alive", arrays[table.alive][: saved.rows]
            yield f"{path}/key", arrays[table.key][: saved.rows]
            if isinstance(record, Entity):
                yield f"{path}/id", arrays[table.id][: saved.rows]
        if isinstance(record, Entity):
            saved.born_with = [each.record.name for each in record.behaviors]
        if table.behaviors:
            saved.has_behaviors, name = True, f"{path}/behaviors"
            extents, items = self._gather_lists(name, arrays[table.behaviors][: saved.rows], 1)
            yield from extents
            yield from _tagged_references(f"{name}/items", items[:, 0])

    def _pending_events(self, table: WaitingTable) -> Array:
        """Return the rows of the events that still wait, uncancelled, and for a living target."""
        memory, arrays, count = self._memory, self._memory.arrays, self._memory.get(table.count)
        serials, targets = arrays[table.serial][:count], arrays[table.target][:count]
        # This holds for an event to the world. One to an entity is decided by its target.
        is_pending = serials > memory.get(table.cancelled)
        if table.event.receivers:
            is_pending[:] = False
        for receiver in self._layout.receivers(table.event):
            mask, slots = references_into(receiver.number, targets)
            is_pending[mask] = arrays[receiver.alive][slots]
            if last_cancelled := receiver.cancelled.get(table.event):
                is_pending[mask] &= serials[mask] > arrays[last_cancelled][slots]
        return np.flatnonzero(is_pending & arrays[table.alive][:count])

    def _column(self, name: str, leaf: Type, values: Array) -> NamedArrays:
        """Yield the arrays that stand for one column, whose scalar type is `leaf`."""
        if isinstance(leaf, ListOf):
            item_leaves = leaves(leaf.item)
            extents, items = self._gather_lists(name, values, len(item_leaves))
            yield from extents
            item_names = leaf_names(f"{name}/items", leaf.item)
            for item_name, item_leaf, words in zip(item_names, item_leaves, items.T, strict=True):
                typed = as_leaf(item_leaf, words).astype(dtype_of(item_leaf, False))
                yield from self._column(item_name, item_leaf, typed)
        elif is_reference(leaf) and self._layout.is_tagged(leaf):
            yield from _tagged_references(name, values)
        else:
            if is_reference(leaf):
                self.header.refers_to[name] = self._layout.tables_of(leaf)[0].number
            yield name, values

    def _gather_lists(
        self, name: str, lists: Array, item_width: int
    ) -> tuple[list[tuple[str, Array]], Array]:
        """Copy the items of a column of lists out of the heap, once for each distinct list.

        Returns the named `start` and `size` arrays, and a row of `item_width` words for each item.
        """
        distinct, codes = np.unique(lists, return_inverse=True)
        heap_starts, sizes = list_extent(distinct)
        new_starts = np.cumsum(sizes) - sizes
        in_heap = np.repeat(heap_starts - new_starts, sizes) + np.arange(sizes.sum())
        extents = [
            (f"{name}/start", new_starts[codes] // item_width),
            (f"{name}/size", sizes[codes] // item_width),
        ]
        return extents, self._memory.arrays["heap"][in_heap].reshape(-1, item_width)


def _tagged_references(name: str, references: Array) -> NamedArrays:
    """Yield the row of each reference, and the index of its saved table."""
    yield name, slot_of(references)
    yield f"{name}/sheaf", np.where(references < 0, 0, table_number_of(references)).astype(np.int16)
