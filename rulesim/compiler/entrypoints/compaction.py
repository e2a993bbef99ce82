"""Lowers the step that tidies up between ticks: rows that are gone, and lists that nobody holds.

No run can tell when it happens. A table is compacted once its dead rows have cost as much to step
over as they would to remove.
"""

from collections.abc import Callable, Iterator

from rulesim.compiler.layout import TAG_BITS, TAG_MASK, Column, Layout, RecordTable
from rulesim.compiler.lower.builder import KernelBuilder, Unit
from rulesim.compiler.lower.lifecycle import outdate_indexes
from rulesim.compiler.lower.references import cases, stored_field, tag
from rulesim.compiler.lower.values import scalar
from rulesim.kernel.intrinsics import STATE
from rulesim.kernel.library import Effort
from rulesim.language.ir import nodes as t
from rulesim.language.ir.parts import leaves
from rulesim.language.ir.types import INT, Behavior, Entity, ListOf, Type

# Stepping over a dead row costs about as much as moving this many.
_STEP_COST = 4
_LEAST_GARBAGE = 4096


def lower_compaction(unit: Unit, routine: t.Routine) -> str:
    builder, layout = KernelBuilder(unit, "tidy", routine), unit.layout
    for table in layout.tables.values():
        if not table.is_cell:
            cost = " + ".join(
                {table.count: None} | {count: None for count, _, _ in _holders(layout, table)}
            )
            builder.emit(f"{table.waste} += {table.count} - {table.living}")
            with builder.block(f"if {table.waste} * {_STEP_COST} > {cost} + 16"):
                kernel = builder.helper("compact", [table.record], routine, _compactor(table))
                builder.emit(f"{kernel}()")
    lists = [
        (count, column) for count, column in _columns(layout) if isinstance(column.leaf, ListOf)
    ]
    holders = " + ".join(dict.fromkeys(count for count, _ in lists)) or "0"
    with builder.block(f"if world.heap_size > 2 * world.heap_kept + {holders} + {_LEAST_GARBAGE}"):
        garbage_end = builder.variable("world.heap_size")
        builder.emit("stop_tracking()", "forget_moves()", "world.collections += 1")
        for count, column in lists:
            with builder.counting("0", count) as row:
                builder.emit(f"{column.at(row)} = list_rescued({column.at(row)}, {garbage_end})")
        builder.emit(f"drop_garbage({garbage_end})")
    return builder.finish(effort=Effort.LIGHT)


def _columns(layout: Layout) -> Iterator[tuple[str, Column]]:
    """Every column that could hold a list or a reference, with its number of rows."""
    for columns in layout.globals.values():
        yield from (("1", column) for column in columns)
    for sheet, arrays in layout.sheets.items():
        for name, column in sheet.columns.items():
            parts = leaves(column.item)
            yield str(len(sheet.values) * len(parts)), Column(arrays.cells[name], parts[0])
    for table in layout.tables.values():
        yield from (
            (table.count, column) for columns in table.fields.values() for column in columns
        )
        if table.behaviors:
            yield table.count, Column(table.behaviors, ListOf(INT))
    for waiting in layout.waiting.values():
        yield from ((waiting.count, column) for column in waiting.columns)


def _holders(layout: Layout, compacted: RecordTable) -> Iterator[tuple[str, Column, bool]]:
    """Each column that can refer to this table: its rows, itself, and whether it is tagged."""
    for count, column in _columns(layout):
        item: Type = column.leaf.item if isinstance(column.leaf, ListOf) else column.leaf
        if compacted in layout.tables_of(item):
            yield count, column, layout.is_tagged(item)
    record = compacted.record
    for table in layout.tables.values():
        other = table.record
        if isinstance(record, Behavior) and isinstance(other, Entity) and record.fits(other):
            yield table.count, Column(table.behaviors, ListOf(INT)), True
        if isinstance(record, Entity) and isinstance(other, Behavior) and other.fits(record):
            yield table.count, Column(table.owner, INT), True
    for waiting in layout.waiting.values():
        if compacted in layout.hearers(waiting.event):
            yield waiting.count, Column(waiting.target, INT), True
    if isinstance(record, Entity):
        yield "world.named_count", Column("named", INT), True


def _renumber(builder: KernelBuilder, table: RecordTable, ref: str, is_tagged: bool) -> None:
    """Changes a variable that may refer to a row that has moved or gone."""
    if not is_tagged:
        with builder.block(f"if {ref} >= {table.floor}"):
            builder.emit(f"{ref} = remap[{ref}]")
        return
    with builder.block(
        f"if {ref} & {TAG_MASK} == {table.number} and {ref} >> {TAG_BITS} >= {table.floor}"
    ):
        slot = builder.variable(f"remap[{ref} >> {TAG_BITS}]")
        builder.emit(f"{ref} = {tag(table, slot)} if {slot} >= 0 else -1")


def _list_renumberer(builder: KernelBuilder, table: RecordTable, is_tagged: bool) -> str:
    def write(inner: KernelBuilder) -> None:
        old = inner.parameter(INT).code
        move = inner.variable(f"place_of_move({old})")
        inner.leave_unless(f"{move} < 0 or stack[{move}] != {old}", f"return stack[{move} + 1]")
        new, end = inner.variable(old), inner.variable(f"list_start({old})")
        is_changed = inner.variable("False")
        with inner.counting("0", f"list_size({old})") as rank:
            ref = inner.variable(f"heap[list_start({new}) + {rank}]")
            was = inner.variable(ref)
            _renumber(inner, table, ref, is_tagged)
            with inner.block(f"if {ref} != {was} and not {is_changed}"):
                inner.emit(f"{new} = list_to_change({old})", f"{end} = list_start({new}) + {rank}")
                inner.emit(f"{is_changed} = True")
            inner.emit(f"heap[{end}] = {ref}", f"{end} += int({ref} >= 0)")
        inner.emit(f"{new} = list_of(list_start({new}), {end} - list_start({new}))")
        with inner.block(f"if {move} >= 0"):
            inner.emit(f"stack[{move}], stack[{move} + 1] = {old}, list_shared({new})")
        inner.emit(f"return {new}")
        inner.finish(INT)

    return builder.helper("renumber", [table.record, is_tagged], builder.routine, write)


def _ends_in(layout: Layout, link: RecordTable, table: RecordTable) -> list[str]:
    fields = link.record.fields.values()
    return [each.name for each in fields if each.is_end and table in layout.tables_of(each.type)]


def _mark_the_held(builder: KernelBuilder, table: RecordTable) -> bool:
    """An event's field holds on to an entity that is gone, and to a link's ends.

    Says whether `remap` now marks those.
    """
    layout = builder.layout
    holders = [
        (waiting, column)
        for waiting in layout.waiting.values()
        for column in waiting.columns
        if any(
            each is table or _ends_in(layout, each, table) for each in layout.tables_of(column.leaf)
        )
    ]
    if holders:
        with builder.counting("0", table.count) as slot:
            builder.emit(f"remap[{slot}] = 0")
    for waiting, column in holders:
        with builder.counting("0", waiting.count) as row:
            ref = builder.pin(scalar(column.leaf, column.at(row)))
            builder.leave_unless(f"{waiting.alive}[{row}] and {ref.code} >= 0", "continue")
            for held, slot in cases(builder, ref):
                builder.emit(*[f"remap[{slot}] = 1"] * (held is table))
                for end in _ends_in(layout, held, table):
                    for kind, place in cases(builder, stored_field(held, slot, end)):
                        builder.emit(*[f"remap[{place}] = 1"] * (kind is table))
    return bool(holders)


def _compactor(table: RecordTable) -> Callable[[KernelBuilder], None]:
    def write(builder: KernelBuilder) -> None:
        layout = builder.layout
        moved = [
            a.name
            for a in layout.library.arrays.values()
            if a.group == table.alive and a.owner is STATE and a.name != table.alive
        ]
        kept = builder.variable(table.floor)
        builder.emit(f"reserve(remap, {table.count})")
        are_held = _mark_the_held(builder, table)
        with builder.counting(table.floor, table.count) as slot:
            lives = builder.variable(f"{table.alive}[{slot}]")
            stays = builder.variable(f"{lives} or remap[{slot}] == 1") if are_held else lives
            builder.emit(
                f"remap[{slot}] = {kept} if {stays} else -1", f"{table.alive}[{kept}] = {lives}"
            )
            builder.emit(
                *(f"{array}[{kept}] = {array}[{slot}]" for array in moved),
                f"{kept} += int({stays})",
            )
        builder.emit(f"{table.count}, {table.made}, {table.waste} = {kept}, {kept}, 0")
        outdate_indexes(builder, table)
        by_slot = filter(None, [table.key_index, *table.agendas.values(), *table.link_indexes])
        builder.emit(*(f"{index}outdate()" for index in by_slot))
        for count, column, is_tagged in _holders(layout, table):
            if isinstance(column.leaf, ListOf):
                builder.emit("stop_tracking()", "forget_moves()")
            with builder.counting("0", count) as row:
                if isinstance(column.leaf, ListOf):
                    renumber = _list_renumberer(builder, table, is_tagged)
                    builder.emit(f"{column.at(row)} = {renumber}({column.at(row)})")
                else:
                    _renumber(builder, table, column.at(row), is_tagged)
        for orphans in layout.behavior_tables:
            if (
                isinstance(table.record, Entity)
                and isinstance(orphans.record, Behavior)
                and orphans.record.fits(table.record)
            ):
                with (
                    builder.counting("0", orphans.count) as row,
                    builder.block(f"if {orphans.owner}[{row}] < 0 and {orphans.alive}[{row}]"),
                ):
                    builder.emit(f"{orphans.alive}[{row}] = False", f"{orphans.living} -= 1")
        is_plain = isinstance(table.record, Entity) and not table.behaviors
        builder.finish(effort=Effort.LIGHT if is_plain else Effort.BRIEF)

    return write
