"""Fills an empty world from a snapshot, whose rules may have been edited since it was taken.

A snapshot has a *saved table* for each kind, behavior and sort of waiting event, and one for the
vars. The world's matching columns are a `ColumnGroup`. Tables and fields carry over by name. What
only the snapshot has is dropped, and a field that only the rules have gets its default.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from rulesim.compiler.columns import Column
from rulesim.compiler.layout import RecordTable, WaitingTable
from rulesim.diagnostics import CannotGoOn, Code, Diagnostic
from rulesim.files.archives import Damaged
from rulesim.kernel.intrinsics import STATE
from rulesim.kernel.lib.core.clock import FAR
from rulesim.kernel.lib.random.rng import chain
from rulesim.language.ir import types
from rulesim.language.ir.parts import is_reference, leaves, shape_of, zero_of
from rulesim.language.ir.types import Entity, Field, Type
from rulesim.runtime.arrays import Array
from rulesim.runtime.run_context import RunContext
from rulesim.runtime.snapshots.catalogue import ColumnGroup, column_groups, transient_columns
from rulesim.runtime.snapshots.decoding import MAX_INT, Decoder
from rulesim.runtime.snapshots.event_defaults import default_words
from rulesim.runtime.snapshots.grids import carry_over, check_packed, needs_a_grid
from rulesim.runtime.snapshots.pools import restore_pools
from rulesim.runtime.snapshots.processes import check_resources, restore_processes
from rulesim.runtime.snapshots.series import end_run_if_over, restore_series
from rulesim.runtime.words import from_plain_word, references_into, tag
from rulesim.scenario.checkpoints.world_header import Header, SavedTable, dt_text

# Stands for a table that the snapshot does not have.
_EMPTY_TABLE = SavedTable.model_construct(rows=0, fields={})


def restore(run: RunContext, header: Header, fetch: Callable[[str], Array]) -> None:
    """Fill the run's empty world from a snapshot, whose arrays `fetch` gives by name.

    Raises `Damaged` if the snapshot is not sound, and `CannotGoOn` if it does not fit the rules.
    """
    _Restorer(run, header, fetch).restore()


class _Restorer:
    """The steps of restoring one snapshot, which `restore` takes in order."""

    def __init__(self, run: RunContext, header: Header, fetch: Callable[[str], Array]) -> None:
        self.run, self.header, self.fetch = run, header, fetch
        self.state, self.memory, self.scalars = run.state, run.world.memory, run.scalars
        self.layout, self.decoder = run.state.layout, Decoder(header, fetch, run.state)
        # If the enum of a `float[Element]` has grown, the whole field gets its default. These are
        # its saved columns, to write again over that.
        self._partly_saved: list[tuple[ColumnGroup, Column, Array]] = []
        # The same for fields that are packed, or were, by name.
        self._as_grids: list[tuple[ColumnGroup, str]] = []

    def restore(self) -> None:
        groups = column_groups(self.layout)
        self._set_clock()
        for group in groups:
            self._make_rows(group)
        lacking = [(group, self._fill_fields(group)) for group in groups]
        for group in groups:
            self._fill_clocks(group)
            if isinstance(group.table, RecordTable):
                self._check_positions(group, group.table)
                self._attach_behaviors(group, group.table)
        for table in self.state.tables:
            self._count_living(table)
        for group in groups:
            if isinstance(group.table, WaitingTable):
                self._schedule_events(group, group.table)
        self._name_entities()
        if self.layout.processes or self.header.processes:
            restore_processes(self.run, self.header, self.decoder, self._is_whole)
        restore_series(self.run, self.header, self.fetch("series"))
        restore_pools(self.run, self.header, self.decoder)
        # The vars go first, since a field's default may read one.
        for group, names in sorted(lacking, key=lambda pair: pair[0].table is not None):
            self._give_defaults(group, names)
        for group, column, values in self._partly_saved:
            group.write(self.memory, column, values)
        for group, name in self._as_grids:
            carry_over(self.state, self.header, self.decoder, group, name)
        check_resources(self.run, self.header, self.decoder)
        if self.scalars.queue_size:
            self.run.world.call(self.run.program.resumption())
        self.run.request_counts.update(self.header.requests)
        end_run_if_over(self.run, self.header)

    def _saved_table(self, group: ColumnGroup) -> SavedTable:
        return self.header.tables.get(group.path, _EMPTY_TABLE)

    def _set_clock(self) -> None:
        """Set the time, and the scalars that follow from the header."""
        header, scalars, config = self.header, self.scalars, self.run.scenario.config
        expected = dt_text(config.dt), config.precision, [scalars.width, scalars.height]
        if (header.dt, header.precision, header.size) != expected:
            raise Damaged("its `dt`, precision or space does not match its scenario")
        units = self.run.world.units_at(header.tick)
        if header.tick > units.last_tick or self.decoder.saved_time > MAX_INT:
            raise Damaged("its clock is out of range")
        self.run.world.set_clock(header.tick, units)
        scalars.rng_key = chain(scalars.seed_key, header.tick)
        scalars.last_id, scalars.last_waiting = header.last_id, header.last_waiting

    def _make_rows(self, group: ColumnGroup) -> None:
        """Give a table its rows, with whether each is alive, its RNG key and its id."""
        table, path, memory, decoder = group.table, group.path, self.memory, self.decoder
        if not table:
            return
        rows = self._saved_table(group).rows
        if isinstance(table, RecordTable) and table.is_cell:
            cells = self.scalars.columns * self.scalars.rows
            if rows not in (0, cells):
                raise Damaged("its cells do not fill its space")
            rows = cells if self.layout.uses_cells else 0
        elif rows:
            # Check the header's count against one array before allocating that many rows.
            name, dtype_kind = ("alive", "b") if isinstance(table, RecordTable) else ("key", "i")
            decoder.array(f"{path}/{name}", dtype_kind, rows)
        memory.reserve(table.alive, rows)
        memory.set(table.count, rows)
        # The arrays that grow with the table but are not state may hold an earlier run's values.
        for array in self.layout.library.arrays.values():
            if array.group == table.alive and array.owner is not STATE:
                memory.arrays[array.name][:rows] = 0
        if not isinstance(table, RecordTable):
            return
        memory.set(table.made, rows)
        for name in transient_columns(table):
            memory.arrays[name][:rows] = 0
        if table.is_cell:
            memory.arrays[table.alive][:rows] = True
        elif rows:
            memory.put(table.alive, decoder.bools(f"{path}/alive", rows))
            memory.put(table.key, decoder.ints(f"{path}/key", rows, 0))
            if isinstance(table.record, Entity):
                memory.put(table.id, decoder.increasing(f"{path}/id", rows, self.header.last_id))
            else:
                # A behavior gets its owner in `_attach_behaviors`.
                memory.arrays[table.owner][:rows] = -1

    def _fill_fields(self, group: ColumnGroup) -> list[str]:
        """Write the fields, with zeros for what the snapshot lacks. Return the names of those."""
        saved, count = self._saved_table(group), group.count(self.memory)
        if not count:
            return []
        lacking = []
        is_in_use = self._alive(group.table) if isinstance(group.table, RecordTable) else True
        for name, (type, columns) in group.fields.items():
            has_field = saved.rows == count and name in saved.fields
            if has_field and needs_a_grid(self.header, type):
                self._as_grids.append((group, name))
                has_field = False
            saved_leaves = self._saved_leaves(type) if has_field else [False] * len(columns)
            is_whole = all(saved_leaves)
            named_columns = group.field_columns(name)
            for (saved_name, column), is_saved in zip(named_columns, saved_leaves, strict=True):
                values: Any = zero_of(column.leaf)
                if is_saved:
                    values = self.decoder.whole_column(
                        saved_name, column.leaf, count, is_in_use, column.single
                    )
                    if types.is_packed(type):
                        check_packed(saved_name, values, type.size, type.innermost)
                    if not is_whole:
                        self._partly_saved.append((group, column, values))
                        # The default must not be assigned to a resource that was saved.
                        values = 0 if column.leaf is types.RESOURCE else values
                group.write(self.memory, column, values)
            if not is_whole:
                lacking.append(name)
        return lacking

    def _saved_leaves(self, type: Type) -> list[bool]:
        """Return whether the snapshot has each leaf of a field. It lacks a new enum value's."""
        if types.is_packed(type) or not (shape := shape_of(type)):
            return [True] * len(leaves(type))
        saved_members = (
            self.header.enums.get(type.enum.name, ())
            if isinstance(type, types.PerEnum)
            else shape.members
        )
        return [
            name in saved_members and is_saved
            for name, member in shape.members.items()
            for is_saved in self._saved_leaves(member)
        ]

    def _fill_clocks(self, group: ColumnGroup) -> None:
        """Write the clock of each rule with `every`. That of a new rule starts now."""
        saved, count = self._saved_table(group), group.count(self.memory)
        if not count:
            return
        now, saved_now = self.scalars.units, self.decoder.saved_time
        for rule in group.clocks:
            (due_name, due_column), (carry_name, carry_column) = group.clock_columns(rule)
            due, carry = now, np.zeros(1, np.int64)
            if saved.rows == count and rule in saved.clocks:
                due = self.decoder.times(due_name, count, 0, saved_now).clip(0, now)
                carry = self.decoder.times(carry_name, count, -saved_now, FAR - 1).clip(max=FAR - 1)
            group.write(self.memory, due_column, due)
            group.write(self.memory, carry_column, carry)

    def _check_positions(self, group: ColumnGroup, table: RecordTable) -> None:
        """Refuse a position outside a space that wraps or is bounded."""
        space = self.layout.model.space
        if not space or space.edges == "open" or table.is_cell:
            return
        if not (self.layout.is_placed(table, "pos") and group.count(self.memory)):
            return
        limits = self.scalars.last_x, self.scalars.last_y
        for column, limit in zip(table.fields["pos"], limits, strict=True):
            values = group.read(self.memory, column)
            if values.min() < 0 or values.max() > limit:
                message = f"a saved `{table.record}` lies outside the space"
                raise CannotGoOn(Diagnostic(Code.FILE, message, space.span))

    def _attach_behaviors(self, group: ColumnGroup, table: RecordTable) -> None:
        """Restore each entity's list of behaviors, and make it the owner of those."""
        if not table.behaviors:
            return
        saved, count, kind = self._saved_table(group), group.count(self.memory), table.record
        assert isinstance(kind, Entity)
        arrays, name = self.memory.arrays, f"{group.path}/behaviors"
        if not (count and saved.has_behaviors and saved.rows == count):
            arrays[table.behaviors][:count] = 0
            return
        behavior_tables = [
            self.layout.tables[each] for each in self.layout.model.behaviors if each.fits(kind)
        ]
        items = self.decoder.references(f"{name}/items", behavior_tables, None)
        lists, starts, ends = self.decoder.put_lists(name, count, [items], items >= 0)
        items, sizes = items[items >= 0], ends - starts
        if sizes.sum() > len(items):
            raise Damaged(f"two entities share a behavior in `{name}`")
        self.memory.put(table.behaviors, lists)
        # Line the items up by entity, beside the slot of the entity that each belongs to.
        owners = np.repeat(np.arange(count), sizes)
        new_starts = np.cumsum(sizes) - sizes
        items = items[np.repeat(starts - new_starts, sizes) + np.arange(len(owners))]
        for behaviors in behavior_tables:
            mask, slots = references_into(behaviors.number, items)
            arrays[behaviors.owner][slots] = tag(owners[mask], table.number)

    def _look_up(
        self, type: Type, references: Array, flags_of: Callable[[RecordTable], Array]
    ) -> Array:
        """Return the flag of the row behind each reference, or false for `none`."""
        flags, is_tagged = np.zeros(len(references), bool), self.layout.is_tagged(type)
        for table in self.layout.tables_of(type):
            mask, slots = references_into(table.number, references, is_tagged)
            flags[mask] = flags_of(table)[slots]
        return flags

    def _alive(self, table: RecordTable) -> Array:
        """Return a view of whether each row is alive."""
        return self.memory.arrays[table.alive][: int(self.memory.get(table.count))]

    def _link_ends(self, table: RecordTable) -> list[tuple[Field, Array]]:
        """Return the two end fields of a link, each with its column. Other tables have none."""
        count = self.memory.get(table.count)
        return [
            (field, self.memory.arrays[table.fields[field.name][0].name][:count])
            for field in table.record.fields.values()
            if field.is_end
        ]

    def _has_ends(self, table: RecordTable) -> Array:
        """Return a flag for each row, which is false only for a link with an end that is `none`."""
        flags = np.ones(self.memory.get(table.count), bool)
        for _, references in self._link_ends(table):
            flags &= references >= 0
        return flags

    def _is_whole(self, type: Type, references: Array) -> Array:
        """Return whether each reference is to a row that is still there, as a link's ends are."""
        return self._look_up(type, references, self._has_ends)

    def _count_living(self, table: RecordTable) -> None:
        """Count the living, after marking dead each behavior or link whose entity was dropped."""
        alive, is_kind = self._alive(table), isinstance(table.record, Entity)
        if not is_kind:
            alive &= self.memory.arrays[table.owner][: len(alive)] >= 0
        for end, references in self._link_ends(table):
            alive &= self._look_up(end.type, references, self._alive)
        living = int(np.count_nonzero(alive))
        if is_kind and not table.is_cell and living > self.scalars.max_entities:
            message = (
                f"the saved world has {living:,} `{table.record}` entities, more than the limit"
            )
            raise CannotGoOn(Diagnostic(Code.LIMIT, message, help="raise `limits.entities`"))
        self.memory.set(table.living, living)

    def _schedule_events(self, group: ColumnGroup, table: WaitingTable) -> None:
        """Restore when each waiting event is due and whom it is for.

        An event is dropped if a field that cannot be `none` referred to an entity that was dropped.
        """
        memory, decoder, header, path = self.memory, self.decoder, self.header, group.path
        if not (count := group.count(memory)):
            return
        earliest = max(decoder.saved_time - header.units_a_tick, 0)
        receivers = self.layout.receivers(table.event)
        memory.put(table.due, decoder.times(f"{path}/due", count, earliest).clip(0))
        memory.put(table.serial, decoder.increasing(f"{path}/serial", count, header.last_waiting))
        memory.put(table.depth, decoder.ints(f"{path}/depth", count, 0, 2**62))
        memory.put(table.target, decoder.references(f"{path}/target", receivers, count))
        rng_keys = decoder.ints(f"{path}/key", count, 0).astype(np.int64)
        if header.seed != self.run.world.seed:
            # A different seed gives different random numbers, even to events already sent.
            rng_keys ^= self.scalars.seed_key & MAX_INT
        memory.put(table.key, rng_keys)
        memory.arrays[table.origin][:count] = 0
        is_pending = np.ones(count, bool)
        for column in table.columns:
            if is_reference(column.leaf):
                references = group.read(memory, column)
                is_valid = self._is_whole(column.leaf, references)
                references[~is_valid] = -1
                if not isinstance(column.leaf, types.Optional):
                    is_pending &= is_valid
        memory.put(table.alive, is_pending)

    def _name_entities(self) -> None:
        """Restore the entities' names, and find the row of each that the scenario names."""
        saved_ids, arrays = self.header.names, self.memory.arrays
        self.state.names.update({id: name for name, id in saved_ids.items()})
        ids = np.array([saved_ids.get(n, -1) for n in self.run.scenario.spawns.named], np.int64)
        table_numbers = arrays["named_table"][: len(ids)]
        for table in self.layout.entity_tables:
            indexes = np.flatnonzero(table_numbers == table.number)
            count = self.memory.get(table.count)
            if len(indexes) and count:
                table_ids = arrays[table.id][:count]
                slots = np.minimum(table_ids.searchsorted(ids[indexes]), count - 1)
                is_found = table_ids[slots] == ids[indexes]
                arrays["named"][indexes] = np.where(is_found, tag(slots, table.number), -1)

    def _give_defaults(self, group: ColumnGroup, names: list[str]) -> None:
        """Give these fields their defaults, and entities the new behaviors of their kind."""
        table, saved, count = group.table, self._saved_table(group), group.count(self.memory)
        if isinstance(table, WaitingTable):
            for name in names:
                words = default_words(self.run, table.event.fields[name])
                for column, word in zip(group.fields[name][1], words, strict=True):
                    group.write(self.memory, column, from_plain_word(column.leaf, word))
            return
        record = table and table.record
        born_with = record.behaviors if isinstance(record, Entity) and count else ()
        are_rows_new = saved.rows != count
        new_behaviors = tuple(
            index
            for index, each in enumerate(born_with)
            if are_rows_new or each.record.name not in saved.born_with
        )
        if names or new_behaviors:
            self.run.world.call(self.run.program.defaults(table, tuple(names), new_behaviors))
