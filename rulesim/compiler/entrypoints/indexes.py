"""Writes the kernels through which list indexes and ordered indexes read a model's items.

The templates `list_index.py` and `ordered_index.py` in `kernel/lib/indexes/` say what each must do.
"""

from rulesim.compiler.lower.arithmetic import convert, sort_key
from rulesim.compiler.lower.builder import ENGINE, KernelBuilder, Unit
from rulesim.compiler.lower.index_upkeep import note_overwritten
from rulesim.compiler.lower.lists import is_filled
from rulesim.compiler.lower.queries.ordered import group_number, item_of_index, tie_identity
from rulesim.compiler.lower.references import alive_in, is_present, select, unwrapped
from rulesim.compiler.lower.values import scalar
from rulesim.compiler.shortcuts import OrderedIndex
from rulesim.kernel.lib.indexes.ordered_index import ABSENT, AGE_BITS, NO_ITEM, UNINDEXABLE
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
        item_value = item_of_index(builder, index, builder.parameter(INT).code)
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
    """Write the kernel that works out an item's label and keys. It reports no fault."""
    builder = KernelBuilder(unit, f"{prefix}describe", ENGINE, is_speculative=True)
    rank, place = (builder.parameter(INT).code for _ in range(2))
    word, age = builder.variable(place), builder.variable(place)
    gone = f"return {ABSENT}, {NO_ITEM}"
    if index.of_lists:
        builder.leave_unless(is_filled(builder, item_of_index(builder, index, place)), gone)
    tables = [] if index.of_lists else unit.layout.tables_of(index.item.type)
    for number, table in enumerate(tables):
        with builder.block(f"if {rank} == {number}"):
            builder.leave_unless(alive_in(table, place), gone)
            reference = convert(builder, scalar(table.record, place), index.item.type)
            builder.emit(f"{word} = {reference.code}")
            if len(tables) > 1:
                builder.emit(f"{age} = {table.id}[{place}]")
    builder.locals[index.item] = item_of_index(builder, index, word)
    absent, unindexable = (f"return {label}, {word}" for label in (ABSENT, UNINDEXABLE))
    builder.bailout = [unindexable]
    builder.emit("world.bailout = False")
    for condition in index.conditions:
        builder.leave_unless(builder.value(condition).code, absent)
    words = []
    for key in index.keys:
        value = builder.evaluated(key)
        builder.leave_unless(is_present(value), absent)
        if index.has_weights:
            builder.leave_unless(f"{value.code} >= 0.0", unindexable)
        words.append(builder.variable(sort_key(builder, unwrapped(value), key.span)))
    for number, each in enumerate([*words, age] if index.ends_with_age else words):
        builder.emit(f"{prefix}set_key({number}, {'-1 - ' if index.is_descending else ''}{each})")
    group = group_number(builder, index.groupings)
    builder.leave_unless(f"{group} >= 0 and {age} < {1 << AGE_BITS}", unindexable)
    builder.emit(f"return {group} << {AGE_BITS} | {age}, {word}")
    builder.finish([INT, INT])
