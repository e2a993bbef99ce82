"""Emits the code that tells list indexes and ordered indexes of a change.

These indexes come into use only once a list or a kind is large. Until then `world.has_indexes` is
false, and a change costs one test. After that it calls one kernel, however many indexes depend on
it. That only marks places as unknown: see `kernel/lib/indexes/known_places.py`.
"""

from collections.abc import Callable, Sequence

from rulesim.compiler.layout import Layout, RecordTable
from rulesim.compiler.lower.builder import ENGINE, KernelBuilder
from rulesim.compiler.lower.references import tag
from rulesim.compiler.shortcuts import OrderedIndex
from rulesim.kernel.library import Effort
from rulesim.language.ir.types import INT, Type


def _notify(
    builder: KernelBuilder,
    identity: Sequence[object],
    arguments: Sequence[str],
    calls: Callable[..., list[str]],
) -> None:
    """Emit a call of a kernel that makes the `calls` for these arguments, if there are any."""

    def write(inner: KernelBuilder) -> None:
        inner.emit(*calls(*(inner.parameter(INT).code for _ in arguments)))
        inner.finish(effort=Effort.FULL, is_lazy=True)

    if calls(*arguments):
        kernel = builder.helper("forget", identity, ENGINE, write, general=True)
        with builder.block("if world.has_indexes"):
            builder.emit(f"{kernel}({', '.join(arguments)})")


def indexes_of_lists(layout: Layout, item: Type | None = None) -> list[str]:
    """Return the prefixes of the indexes of lists: of those with this type of item, or of all."""
    ordered = [(each.item.type, name) for each, name in layout.ordered.items() if each.of_lists]
    return [name for of, name in [*layout.list_indexes.items(), *ordered] if item in (None, of)]


def note_overwritten(builder: KernelBuilder, item: Type, start: str, end: str) -> None:
    """Emit code that notes a write to a range of the heap, in a list of this type of item."""
    prefixes = indexes_of_lists(builder.layout, item)
    _notify(
        builder,
        ["places", item],
        [start, end],
        lambda start, end: [f"{prefix}forget({start}, {end})" for prefix in prefixes],
    )


def note_freed(builder: KernelBuilder, start: str) -> None:
    """Emit code that notes that the heap is about to be freed from `start` to its end."""
    prefixes = indexes_of_lists(builder.layout)
    _notify(
        builder,
        ["freed"],
        [start],
        lambda start: [f"{prefix}forget({start}, world.heap_size)" for prefix in prefixes],
    )


def _forget_entity(layout: Layout, table: RecordTable, slot: str, item: Type, prefix: str) -> str:
    """Return the call that has an index of lists forget the places of one entity."""
    return f"{prefix}forget_item({tag(table, slot) if layout.is_tagged(item) else slot})"


def _is_referred(layout: Layout, table: RecordTable, index: OrderedIndex) -> bool:
    """Return whether an index reads a field of its items that may refer to this table."""
    return any(table in layout.tables_of(each.type) for each in index.reads.references)


def _calls_for_row(layout: Layout, table: RecordTable, slot: str, name: str | None) -> list[str]:
    """Return the calls that follow a write to a row's field; or with no `name`, its death."""
    calls = []
    for index, prefix in layout.ordered.items():
        tables, field, reads = layout.tables_of(index.item.type), (table.record, name), index.reads
        if field in reads.other_fields if name else table.record in reads.other_kinds:
            calls.append(f"{prefix}outdate()")
            continue
        if field in reads.referred_fields if name else _is_referred(layout, table, index):
            calls.append(f"{prefix}forget_referrers({tag(table, slot)})")
        if table in tables and (field in reads.own_fields or not name):
            in_lists = _forget_entity(layout, table, slot, index.item.type, prefix)
            in_rows = f"{prefix}{'forget' if name else 'drop'}_row({tables.index(table)}, {slot})"
            calls.append(in_lists if index.of_lists else in_rows)
    for item, prefix in layout.list_indexes.items():
        if not name and table in layout.tables_of(item):
            calls.append(_forget_entity(layout, table, slot, item, prefix))
    return calls


def note_row_change(
    builder: KernelBuilder, table: RecordTable, slot: str, name: str | None = None
) -> None:
    """Emit code that notes a write to a row's field; or with no `name`, the entity's death."""
    _notify(
        builder,
        ["row", table.record, name],
        [slot],
        lambda slot: _calls_for_row(builder.layout, table, slot, name),
    )


def indexes_that_read(layout: Layout, table: RecordTable, name: str) -> list[str]:
    """Return the prefixes of the ordered indexes that depend on a field."""
    return [
        prefix
        for each, prefix in layout.ordered.items()
        if (table.record, name) in each.reads.fields
    ]


def indexes_with_rows_of(layout: Layout, table: RecordTable) -> list[str]:
    """Return the prefixes of the list indexes and ordered indexes that hold a table's slots."""
    return [
        *(name for item, name in layout.list_indexes.items() if table in layout.tables_of(item)),
        *(
            name
            for each, name in layout.ordered.items()
            if table in layout.tables_of(each.item.type)
            or table.record in each.reads.other_kinds
            or _is_referred(layout, table, each)
        ),
    ]
