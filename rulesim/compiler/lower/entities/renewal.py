"""Lowers `renewed` behaviors, of which an entity carries at most one.

Attaching one creates a row, as for any behavior. If the owner already carries one when the new row
is about to join, the fields that were given are copied to the old row, and the new row is dropped.
"""

from collections.abc import Mapping

from rulesim.compiler.layout import TAG_BITS, TAG_MASK, RecordTable
from rulesim.compiler.lower.builder import KernelBuilder
from rulesim.compiler.lower.lists import mark_shared, positions_in
from rulesim.compiler.lower.references import dispatch_on_tag, stored_field
from rulesim.compiler.lower.statements.writes import Change, write_field
from rulesim.compiler.lower.values import FALSE, Value, scalar
from rulesim.language.ir.types import INT


def record_given(
    builder: KernelBuilder,
    table: RecordTable,
    slot: str,
    given: Mapping[str, tuple[Value, str]],
    cause: Value,
) -> None:
    """Emit code that records which fields of a new row were given, and by which statement."""
    builder.emit(f"{table.given_by}[{slot}] = {cause.code}")
    for name, column in table.given.items():
        builder.emit(f"{column}[{slot}] = {given[name][1] if name in given else FALSE}")


def carried_slot(builder: KernelBuilder, table: RecordTable, owner: str) -> str:
    """Emit a search for an entity's behavior of this table. Return its slot, or -1."""
    found = builder.variable("-1")
    owner_tables = builder.layout.owner_tables
    for owner_table, slot in dispatch_on_tag(builder, builder.let(owner), owner_tables):
        behavior_list = builder.variable(f"{owner_table.behaviors}[{slot}]")
        with positions_in(builder, behavior_list) as at:
            row = builder.variable(f"heap[{at}] >> {TAG_BITS}")
            is_of_type = f"heap[{at}] & {TAG_MASK} == {table.number}"
            with builder.block(f"if {is_of_type} and {table.alive}[{row}]"):
                builder.emit(f"{found} = {row}")
    return found


def renew(builder: KernelBuilder, table: RecordTable, new: str, owner: str) -> None:
    """Emit code that renews the owner's behavior from the row `new` and returns, if it has one."""
    old = carried_slot(builder, table, owner)
    with builder.block(f"if {old} >= 0"):
        cause = builder.pin(scalar(INT, f"{table.given_by}[{new}]"))
        for name, column in table.given.items():
            with builder.block(f"if {column}[{new}]"):
                value = mark_shared(builder, builder.pin(stored_field(table, new, name)))
                change = Change(table.record.span, "=", value, cause=cause, is_finite=True)
                write_field(builder, table, old, name, change)
        builder.emit(f"{table.alive}[{new}] = False", f"{table.living} -= 1", "return")
