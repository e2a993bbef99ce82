"""Writes the kernels through which list indexes and ordered indexes read a model's items.

The templates `list_index.py` and `ordered_index.py` in `kernel/lib/indexes/` say what each must do.
"""

from rulesim.compiler.lower.arithmetic import sort_key
from rulesim.compiler.lower.builder import ENGINE, KernelBuilder, Unit
from rulesim.compiler.lower.index_upkeep import note_overwritten
from rulesim.compiler.lower.lists import is_filled
from rulesim.compiler.lower.queries.ordered import group_number, item_at_place, tie_identity
from rulesim.compiler.lower.references import (
    as_tagged,
    field_in_place,
    is_alive,
    is_present,
    select,
    select_by_table,
    unwrapped,
)
from rulesim.compiler.shortcuts import OrderedIndex
from rulesim.kernel.lib.indexes.ordered_index import ABSENT, GONE, UNINDEXABLE
from rulesim.language.ir.types import BOOL, INT, Type


def lower_index_readers(unit: Unit) -> None:
    """Write the kernels that each list index and each ordered index is given."""
    for item, prefix in unit.layout.list_indexes.items():
        _lower_list_readers(unit, item, prefix)
    for index, prefix in unit.layout.ordered.items():
        builder = KernelBuilder(unit, f"{prefix}rows_of", ENGINE)
        counts = [table.count for table in unit.layout.tables_of(index.item.type)] or ["0"]
        builder.emit(f"return {select(builder.parameter(INT).code, list(enumerate(counts)))}")
        builder.finish(INT)

        builder = KernelBuilder(unit, f"{prefix}identity_of", ENGINE)
        item_value = item_at_place(builder, index, builder.parameter(INT).code)
        builder.emit(f"return {tie_identity(builder, item_value)}")
        builder.finish(INT)
        _lower_describe(unit, index, prefix)


def _lower_list_readers(unit: Unit, item: Type, prefix: str) -> None:
    builder = KernelBuilder(unit, f"{prefix}exists", ENGINE)
    builder.emit(f"return {is_filled(builder, builder.parameter(item))}")
    builder.finish(BOOL)

    builder = KernelBuilder(unit, f"{prefix}note_gap", ENGINE)
    builder.emit(*(f"{table.has_gaps} = True" for table in unit.layout.tables_of(item)))
    builder.finish()

    builder = KernelBuilder(unit, f"{prefix}overwritten", ENGINE)
    note_overwritten(builder, item, builder.parameter(INT).code, builder.parameter(INT).code)
    builder.finish()


def _lower_describe(unit: Unit, index: OrderedIndex, prefix: str) -> None:
    """Write the kernel that computes an item's group and keys. It reports no fault."""
    builder = KernelBuilder(unit, f"{prefix}describe", ENGINE, is_speculative=True)
    place, absent = builder.parameter(INT).code, f"return {ABSENT}"
    item = builder.locals[index.item] = item_at_place(builder, index, place)
    exists = is_filled(builder, item) if index.of_lists else is_alive(builder, item)
    builder.leave_unless(exists, f"return {GONE}")
    for rank, field in enumerate(index.reads.references):
        referred = as_tagged(builder, builder.pin(field_in_place(builder, item, field)))
        builder.emit(f"{prefix}note_reference({place}, {rank}, {referred})")
    builder.bailout = [f"return {UNINDEXABLE}"]
    builder.emit("world.bailout = False")
    for condition in index.conditions:
        builder.leave_unless(builder.value(condition).code, absent)
    words = []
    for key in index.keys:
        value = builder.evaluated(key)
        builder.leave_unless(is_present(value), absent)
        if index.has_weights:
            builder.leave_unless(f"{value.code} >= 0.0", *builder.bailout)
        words.append(builder.variable(sort_key(builder, unwrapped(value), key.span)))
    if index.ends_with_age:
        is_merged = not index.of_lists and unit.layout.is_tagged(item.type)
        ids = select_by_table(builder, item, lambda table, slot: f"{table.id}[{slot}]", "0")
        words.append(ids if is_merged else place)
    for rank, word in enumerate(words):
        builder.emit(
            f"{prefix}set_key({place}, {rank}, {'-1 - ' if index.is_descending else ''}{word})"
        )
    group = group_number(builder, index.groupings)
    builder.emit(f"return {group} if {group} >= 0 else {UNINDEXABLE}")
    builder.finish(INT)
