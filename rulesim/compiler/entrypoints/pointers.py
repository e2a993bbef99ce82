"""Lists every stored column that holds pointers, so that compaction can follow and update them.

A *pointer* is a reference to a row, or a list, which is a slice of the heap. This is the one place
that knows where a world keeps them: the heap's collector and the renumbering of rows both start
from `pointer_columns`. State that holds a pointer and is not listed here is corrupted by both.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from rulesim.compiler.columns import Column
from rulesim.compiler.layout import Layout, RecordTable, WaitingTable
from rulesim.compiler.process_layout import ProcessTable
from rulesim.language.ir.parts import leaves
from rulesim.language.ir.types import INT, RESOURCE, Behavior, Entity, ListOf


@dataclass(frozen=True)
class PointerColumn:
    """A column in which each word is a reference or a list."""

    # A kernel expression for the number of rows in use.
    rows: str
    column: Column
    # The tables that the references point into. For a list, these are its items' tables.
    targets: list[RecordTable]
    # Whether each reference has its table's number in its low bits.
    is_tagged: bool
    # For a field of a waiting event or a local of a process, its table. A destroyed entity keeps
    # its row while one of those refers to it, since their code may still read its fields.
    pinning_table: WaitingTable | ProcessTable | None = None

    @property
    def is_list(self) -> bool:
        """Whether each word is a list, and not a single reference."""
        return isinstance(self.column.leaf, ListOf)


def pointer_columns(layout: Layout) -> list[PointerColumn]:
    """Return every column of the world's state that holds references or lists."""
    return [*_declared_pointers(layout), *_internal_pointers(layout)]


def _declared_pointers(layout: Layout) -> Iterator[PointerColumn]:
    """Yield the pointer columns of params, vars, table cells and fields."""
    for columns in layout.globals.values():
        yield from _pointers_among(layout, "1", columns)
    for sheet, arrays in layout.declared_tables.items():
        for name, declared in sheet.columns.items():
            # A cell's leaves lie side by side. If one is a pointer, all have the same type.
            parts = leaves(declared.item)
            words = str(len(sheet.values) * len(parts))
            yield from _pointers_among(layout, words, [Column(arrays.cells[name], parts[0])])
    for table in layout.tables.values():
        for columns in table.fields.values():
            yield from _pointers_among(layout, table.count, columns)
    for waiting in _waiting_tables(layout):
        for pointers in _pointers_among(layout, waiting.count, waiting.columns):
            yield replace(pointers, pinning_table=waiting)


def _waiting_tables(layout: Layout) -> list[WaitingTable | ProcessTable]:
    return [*layout.waiting.values(), *filter(None, [layout.processes])]


def resource_columns(layout: Layout) -> list[tuple[str, Column]]:
    """Return every column that holds resources, as pairs of its row count and the column."""
    found = [("1", column) for columns in layout.globals.values() for column in columns]
    for table in layout.tables.values():
        found += ((table.count, column) for each in table.fields.values() for column in each)
    found += ((table.count, each) for table in _waiting_tables(layout) for each in table.columns)
    return [(rows, column) for rows, column in found if column.leaf is RESOURCE]


def _pointers_among(layout: Layout, rows: str, columns: list[Column]) -> Iterator[PointerColumn]:
    """Yield the columns whose types show that they hold pointers.

    The checker lets a list hold no list, and no reference inside a larger item.
    """
    for column in columns:
        referent = column.leaf.item if isinstance(column.leaf, ListOf) else column.leaf
        targets = layout.tables_of(referent)
        if targets or isinstance(column.leaf, ListOf):
            yield PointerColumn(rows, column, targets, layout.is_tagged(referent))


def _internal_pointers(layout: Layout) -> Iterator[PointerColumn]:
    """Yield the pointer columns that no declaration names. Their references are always tagged."""

    def tagged(rows: str, column: Column, targets: list[RecordTable]) -> PointerColumn:
        return PointerColumn(rows, column, targets, is_tagged=True)

    model = layout.model
    for record, table in layout.tables.items():
        if isinstance(record, Entity) and table.behaviors:
            carried = [layout.tables[each] for each in model.behaviors if each.fits(record)]
            yield tagged(table.count, Column(table.behaviors, ListOf(INT)), carried)
        if isinstance(record, Behavior):
            yield tagged(table.count, Column(table.owner, INT), layout.owners_of(record))
    for waiting in layout.waiting.values():
        yield tagged(waiting.count, Column(waiting.target, INT), layout.receivers(waiting.event))
    if layout.processes:
        processes = model.processes.values()
        owners = [table for each in processes for table in layout.hosts_of(each)]
        owners += (table for each in processes for table in layout.tables_of(each.routine.behavior))
        yield tagged(layout.processes.count, Column("process_owner", INT), owners)
    yield tagged("world.named_count", Column("named", INT), layout.entity_tables)
