"""Lowers the step between ticks that removes dead rows and collects the heap's garbage.

A destroyed entity or detached behavior is only marked dead. *Compacting* its table moves the other
rows down, in order, and renumbers every reference to them. A table is compacted once its dead rows
have cost as much to step over as they would to remove. No result depends on when that happens.
"""

from functools import partial

from rulesim.compiler.entrypoints.pointers import PointerColumn, pointer_columns, resource_columns
from rulesim.compiler.layout import TAG_BITS, TAG_MASK, Layout, RecordTable
from rulesim.compiler.lower.builder import ENGINE, KernelBuilder, Unit
from rulesim.compiler.lower.entities.rows import outdate_indexes
from rulesim.compiler.lower.index_upkeep import indexes_of_lists, indexes_with_rows_of
from rulesim.compiler.lower.references import stored_field, table_cases, tag
from rulesim.compiler.lower.values import scalar
from rulesim.kernel.intrinsics import STATE
from rulesim.kernel.library import Effort
from rulesim.language.ir.types import INT, Behavior, Entity

# Stepping over a dead row costs about as much as moving this many.
_STEP_COST = 4
# In the same unit: the fixed cost of a compaction, and the cost of re-indexing one row.
_LEAST_COST, _REINDEX_COST = 1024, 16
# The heap is not collected until it has grown by at least this many words.
_LEAST_GARBAGE = 4096


def lower_compaction(unit: Unit) -> str:
    """Write the kernel that compacts each table if worthwhile, and the heap once it has doubled."""
    builder, pointers = KernelBuilder(unit, "compact", ENGINE), pointer_columns(unit.layout)
    work = builder.variable("world.work - world.work_seen")
    builder.emit("world.work_seen = world.work")
    for table in unit.layout.tables.values():
        if table.is_cell:
            continue
        incoming = [each for each in pointers if table in each.targets]
        cost = " + ".join(dict.fromkeys([table.count, *(each.rows for each in incoming)]))
        # Assume that each dead row is skipped once a tick, unless the tick did too little work for
        # that.
        dead = builder.variable(f"{table.count} - {table.living}")
        share = f"{dead} * {work} // {table.count} + 1 if {work} < {table.count} else {dead}"
        with builder.block(f"if {dead} > 0"):
            builder.emit(f"{table.waste} += {share}")
        indexes = len(indexes_with_rows_of(unit.layout, table))
        rebuilding = f"{_REINDEX_COST * indexes} * {table.living} * int(world.has_indexes)"
        total = f"{cost} + {rebuilding}" if indexes else cost
        is_due = f"{table.waste} * {_STEP_COST} > {total} + {_LEAST_COST}"
        with builder.block(f"if {is_due} or 2 * {dead} > {cost} + {_LEAST_COST}"):
            write = partial(_write_table_compaction, table=table, pointers=pointers)
            builder.emit(f"{builder.helper('compact', [table.record], ENGINE, write)}()")
    cost = " + ".join(dict.fromkeys(each.rows for each in pointers if each.is_list)) or "0"
    with builder.block(f"if world.heap_size > 2 * world.heap_kept + {cost} + {_LEAST_GARBAGE}"):
        collect_garbage(builder)
    _collect_resources(builder)
    return builder.finish(effort=Effort.LIGHT)


def _collect_resources(builder: KernelBuilder) -> None:
    """Emit code that frees the resources of removed rows, once their table has doubled."""
    columns = resource_columns(builder.layout)
    if all(rows == "1" for rows, _ in columns):
        return
    cost = " + ".join(dict.fromkeys(rows for rows, _ in columns))
    is_large = f"world.process_resource_count > 2 * world.process_resources_kept + {cost}"
    with builder.block(f"if world.process_free_resource == 0 and {is_large} + {_LEAST_COST}"):
        builder.emit("process_begin_collection()")
        for rows, column in columns:
            with builder.for_range("0", rows) as row:
                builder.emit(f"process_is_named[{column.at(row)}] = True")
        builder.emit("process_end_collection()")


def collect_garbage(builder: KernelBuilder) -> None:
    """Emit a copying collection of the heap. No local may hold a list when it runs."""
    garbage_end = builder.variable("world.heap_size")
    builder.emit("forget_moves()", "world.collections += 1")
    builder.emit(*(f"{index}outdate()" for index in indexes_of_lists(builder.layout)))
    for each in pointer_columns(builder.layout):
        if each.is_list:
            with builder.for_range("0", each.rows) as row:
                word = each.column.at(row)
                builder.emit(f"{word} = list_evacuated({word}, {garbage_end})")
    builder.emit(f"drop_garbage({garbage_end})")


def _write_table_compaction(
    builder: KernelBuilder, table: RecordTable, pointers: list[PointerColumn]
) -> None:
    """Write the kernel that compacts one table. `remap` maps each old slot to its new one, or -1.

    Rows below the table's floor stay where they are, because a test's locals may refer to them.
    """
    moved = [
        array.name
        for array in builder.layout.library.arrays.values()
        if array.group == table.alive and array.owner is STATE and array.name != table.alive
    ]
    end = builder.variable(table.floor)
    builder.emit(f"reserve(remap, {table.count})")
    may_be_pinned = _mark_pinned_rows(builder, table, pointers)
    with builder.for_range(table.floor, table.count) as slot:
        lives = builder.variable(f"{table.alive}[{slot}]")
        stays = builder.variable(f"{lives} or remap[{slot}] == 1") if may_be_pinned else lives
        builder.emit(f"remap[{slot}] = {end} if {stays} else -1", f"{table.alive}[{end}] = {lives}")
        builder.emit(*(f"{array}[{end}] = {array}[{slot}]" for array in moved))
        builder.emit(f"{end} += int({stays})")
    builder.emit(f"{table.count}, {table.made}, {table.waste} = {end}, {end}, 0")
    outdate_indexes(builder, table)
    by_slot = filter(None, [table.key_index, *table.agendas.values(), *table.link_indexes])
    ordered = indexes_with_rows_of(builder.layout, table)
    builder.emit(*(f"{index}outdate()" for index in (*by_slot, *ordered)))
    for each in pointers:
        if table in each.targets:
            _renumber_column(builder, table, each)
    _drop_orphaned_behaviors(builder, table)
    builder.finish(effort=Effort.LIGHT, is_lazy=True)


def _mark_pinned_rows(
    builder: KernelBuilder, table: RecordTable, pointers: list[PointerColumn]
) -> bool:
    """Emit code that sets `remap` to 1 for each row that must stay even if dead, and else to 0.

    A waiting event or process pins each entity that it names; if that is a link, its ends too.
    If nothing can pin a row of this table, emit nothing and return False.
    """
    layout = builder.layout
    pinning = [
        (each.pinning_table, each.column)
        for each in pointers
        if each.pinning_table
        and not each.is_list
        and any(target is table or _ends_in(layout, target, table) for target in each.targets)
    ]
    if not pinning:
        return False
    with builder.for_range("0", table.count) as slot:
        builder.emit(f"remap[{slot}] = 0")
    for waiting, column in pinning:
        with builder.for_range("0", waiting.count) as row:
            ref = builder.pin(scalar(column.leaf, column.at(row)))
            builder.leave_unless(f"{waiting.alive}[{row}] and {ref.code} >= 0", "continue")
            for target, slot in table_cases(builder, ref):
                if target is table:
                    builder.emit(f"remap[{slot}] = 1")
                for end in _ends_in(layout, target, table):
                    for end_table, end_slot in table_cases(
                        builder, stored_field(target, slot, end)
                    ):
                        if end_table is table:
                            builder.emit(f"remap[{end_slot}] = 1")
    return True


def _ends_in(layout: Layout, link: RecordTable, table: RecordTable) -> list[str]:
    """Return the names of the link's ends that can refer to `table`. Other kinds have none."""
    fields = link.record.fields.values()
    return [each.name for each in fields if each.is_end and table in layout.tables_of(each.type)]


def _renumber_column(builder: KernelBuilder, table: RecordTable, pointers: PointerColumn) -> None:
    """Emit a loop that updates each of the column's references to the compacted table."""
    if pointers.is_list:
        builder.emit("forget_moves()")
    with builder.for_range("0", pointers.rows) as row:
        word = pointers.column.at(row)
        if pointers.is_list:
            kernel = _list_renumbering_kernel(builder, table, pointers.is_tagged)
            builder.emit(f"{word} = {kernel}({word})")
        else:
            _renumber(builder, table, word, pointers.is_tagged)


def _renumber(builder: KernelBuilder, table: RecordTable, ref: str, is_tagged: bool) -> None:
    """Emit code that assigns to `ref` its row's new slot, or -1 if the row was removed."""
    if not is_tagged:
        with builder.block(f"if {ref} >= {table.floor}"):
            builder.emit(f"{ref} = remap[{ref}]")
        return
    with builder.block(
        f"if {ref} & {TAG_MASK} == {table.number} and {ref} >> {TAG_BITS} >= {table.floor}"
    ):
        slot = builder.variable(f"remap[{ref} >> {TAG_BITS}]")
        builder.emit(f"{ref} = {tag(table, slot)} if {slot} >= 0 else -1")


def _list_renumbering_kernel(builder: KernelBuilder, table: RecordTable, is_tagged: bool) -> str:
    """Return the name of a kernel that renumbers a list's items, and drops those that were removed.

    A shared list is copied at its first changed item. Pairs of an old list and its new one are
    cached on the stack, so that a list with many holders is usually renumbered only once.
    """

    def write(inner: KernelBuilder) -> None:
        old = inner.parameter(INT).code
        move = inner.variable(f"place_of_move({old})")
        inner.leave_unless(f"{move} < 0 or stack[{move}] != {old}", f"return stack[{move} + 1]")
        new, end = inner.variable(old), inner.variable(f"list_start({old})")
        is_changed = inner.variable("False")
        with inner.for_range("0", f"list_size({old})") as rank:
            ref = inner.variable(f"heap[list_start({new}) + {rank}]")
            old_ref = inner.variable(ref)
            _renumber(inner, table, ref, is_tagged)
            with inner.block(f"if {ref} != {old_ref} and not {is_changed}"):
                inner.emit(f"{new} = list_to_change({old})", f"{end} = list_start({new}) + {rank}")
                inner.emit(f"{is_changed} = True")
            inner.emit(f"heap[{end}] = {ref}", f"{end} += int({ref} >= 0)")
        inner.emit(f"{new} = list_of(list_start({new}), {end} - list_start({new}))")
        with inner.block(f"if {move} >= 0"):
            inner.emit(f"stack[{move}], stack[{move} + 1] = {old}, list_shared({new})")
        inner.emit(f"return {new}")
        inner.finish(INT)

    return builder.helper("renumber", [table.record, is_tagged], builder.routine, write)


def _drop_orphaned_behaviors(builder: KernelBuilder, table: RecordTable) -> None:
    """Emit loops that mark as dead each behavior whose owner's row has just been removed."""
    if not isinstance(kind := table.record, Entity):
        return
    for behaviors in builder.layout.behavior_tables:
        if isinstance(behaviors.record, Behavior) and behaviors.record.fits(kind):
            with (
                builder.for_range("0", behaviors.count) as row,
                builder.block(f"if {behaviors.owner}[{row}] < 0 and {behaviors.alive}[{row}]"),
            ):
                builder.emit(f"{behaviors.alive}[{row}] = False", f"{behaviors.living} -= 1")
