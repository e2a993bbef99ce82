"""Lists the columns of a world's layout under the names that they have in a snapshot.

A snapshot has a *saved table* for each kind, behavior and sort of waiting event, and one with a
single row for the vars. A column's name is its table's path, its field and its part, as in
`kinds/Wolf/fields/pos.x`. Every array and scalar that is declared as `STATE` must be accounted for
here, so that new state cannot be left out of snapshots unnoticed.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from rulesim.compiler.columns import Column
from rulesim.compiler.layout import Layout, RecordTable, WaitingTable
from rulesim.compiler.process_layout import PREFIX
from rulesim.kernel.intrinsics import STATE
from rulesim.language.ir.parts import dtype_of, stored_shape
from rulesim.language.ir.types import Enum, ListOf, Optional, PerEnum, Type
from rulesim.runtime.arrays import Array
from rulesim.runtime.memory import Memory
from rulesim.scenario.checkpoints.world_header import VARS, Header, part_name, path_of

# State that a snapshot leaves out, because the scenario sets it again.
_SET_BY_SCENARIO = """
    units_a_tick units_a_second dt width height last_x last_y columns rows last_centre_x
    last_centre_y per_width per_height rows_a_half_cell last_tick end_time record_units
    max_entities max_loop_turns max_event_chain max_waiting max_list_items max_recorded
    named_count named_table heap_floor seed_key param_changes collections forced_runs
    game_last_tick game_end_time max_playout_ticks max_processes warm_up_time
"""
_OF_A_TABLE = "keys rows_by_hash bucket_starts rows_by_key sorted_keys"
# State that is in no saved table, but is in the header or is rebuilt on restoring.
_REBUILT = """
    tick units now rng_key stopped last_id last_waiting named series series_size
    heap usage heap_size heap_kept longest_list
"""


def leaf_names(name: str, type: Type) -> list[str]:
    """Return a name for each scalar leaf of a value, in order: `pos.x`, `best.present`."""
    if not (shape := stored_shape(type)):
        return [name]
    parts = shape.members.items()
    return [leaf for key, member in parts for leaf in leaf_names(part_name(name, key), member)]


def note_enums(header: Header, type: Type) -> None:
    """List in a header the values of each enum that a type mentions, since they may be edited."""
    match type:
        case PerEnum():
            note_enums(header, type.enum)
            note_enums(header, type.item)
        case ListOf(item=inner) | Optional(inner=inner):
            note_enums(header, inner)
        case Enum():
            header.enums |= {type.name: type.values}


@dataclass
class ColumnGroup:
    """The columns of a world that make up one saved table."""

    path: str
    # None for the vars, whose columns are scalars.
    table: RecordTable | WaitingTable | None
    # Each field's type, and a column for each of its leaves.
    fields: dict[str, tuple[Type, list[Column]]]
    # For each rule with `every`, by name: when it was last due, and the time carried over.
    clocks: dict[str, list[Column]] = field(default_factory=dict)

    def count(self, memory: Memory) -> int:
        """Return the number of rows, with those of the dead."""
        return int(memory.get(self.table.count)) if self.table else 1

    def read(self, memory: Memory, column: Column) -> Array:
        """Return a column's value in each row. For a table, this is a view of the world's array."""
        if self.table:
            return memory.arrays[column.name][: self.count(memory)]
        return np.array([memory.get(column.name)], dtype_of(column.leaf, False))

    def write(self, memory: Memory, column: Column, values: Any) -> None:
        """Fill a column, given one value for each row or one for all."""
        if self.table:
            memory.arrays[column.name][: self.count(memory)] = values
        else:
            memory.set(column.name, np.ravel(values)[0].item())

    def columns(self) -> Iterator[Column]:
        """Yield the columns of all the fields and clocks."""
        for _, columns in self.fields.values():
            yield from columns
        for columns in self.clocks.values():
            yield from columns

    def field_columns(self, name: str) -> Iterator[tuple[str, Column]]:
        """Yield each column of a field, after its name in a snapshot."""
        type, columns = self.fields[name]
        return zip(leaf_names(f"{self.path}/fields/{name}", type), columns, strict=True)

    def clock_columns(self, rule: str) -> Iterator[tuple[str, Column]]:
        """Yield the two columns of a rule's clock, each after its name in a snapshot."""
        names = (f"{self.path}/clocks/{rule}.{part}" for part in ("due", "carry"))
        return zip(names, self.clocks[rule], strict=True)


@lru_cache(maxsize=32)
def column_groups(layout: Layout) -> list[ColumnGroup]:
    """Return the groups of the kinds and behaviors, then the waiting events, and then the vars.

    So the index of a kind's or a behavior's group is the number of its table.
    """
    groups = [
        ColumnGroup(
            path_of(table.record),
            table,
            {n: (table.record.fields[n].type, columns) for n, columns in table.fields.items()},
            {rule.name: columns for rule, columns in table.clocks.items()},
        )
        for table in layout.tables.values()
    ]
    for event, waiting in layout.waiting.items():
        fields = {n: (event.fields[n].type, columns) for n, columns in waiting.fields.items()}
        groups.append(ColumnGroup(path_of(event), waiting, fields))
    variables = {n: (each.type, layout.globals[n]) for n, each in layout.model.vars.items()}
    clocks = {rule.name: columns for rule, columns in layout.world_clocks.items()}
    groups.append(ColumnGroup(VARS, None, variables, clocks))
    assert not (lost := _unaccounted(layout, groups)), f"a snapshot would lose {lost}"
    return groups


def _unaccounted(layout: Layout, groups: list[ColumnGroup]) -> list[str]:
    """Return the names of the `STATE` arrays and scalars that snapshots know nothing of."""
    known = {*_SET_BY_SCENARIO.split(), *_REBUILT.split()}
    known.update(column.name for name in layout.model.params for column in layout.globals[name])
    known.update(
        each + name for each in layout.pools.values() for name in ("history", "history_size")
    )
    if layout.processes:
        # `processes.py` saves the rows of processes and resources, and links them again.
        declared_names = (*layout.library.arrays, *layout.library.scalars)
        known.update(name for name in declared_names if name.startswith(PREFIX))
        rings = (*layout.processes.begun.values(), *layout.processes.listeners.values())
        known.update(each.name for each in rings)
    for sheet in layout.declared_tables.values():
        known.update(
            sheet.cells.values(),
            (sheet.prefix + n for n in _OF_A_TABLE.split()),
        )
    for group in groups:
        known.update(column.name for column in group.columns())
        if isinstance(table := group.table, RecordTable):
            known.update([table.alive, table.key, table.id, table.owner, table.behaviors])
            known.update([table.count, table.made, table.living, table.waste, table.floor])
            # Restoring leaves the gaps out of lists.
            known.update([table.has_gaps, *transient_columns(table)])
        elif table:
            known.update([table.alive, table.count, table.kept, table.cancelled, *table.header])
    known = {name.removeprefix("world.") for name in known}
    declared: list[Any] = [*layout.library.arrays.values(), *layout.library.scalars.values()]
    return [each.name for each in declared if each.owner is STATE and each.name not in known]


def transient_columns(table: RecordTable) -> list[str]:
    """Return the arrays of a table that are not saved, and are zeroed on restoring.

    Those of a `renewed` behavior mean nothing between ticks. Those that mark events as cancelled
    are not needed, since a snapshot leaves such events out. Rings of processes are built again.
    """
    given_by = [table.given_by] if table.given_by else []
    return [*table.cancelled.values(), *table.given.values(), *given_by, *table.ring_heads]
