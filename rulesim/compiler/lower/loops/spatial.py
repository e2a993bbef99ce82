"""Lowers a search by position in one table, to a call of its index or else to a scan of its rows.

A search pushes the slots (row numbers) that it finds on the stack. It never finds `self`.
"""

from dataclasses import dataclass

from rulesim.compiler.analysis.effects import Relation
from rulesim.compiler.layout import TAG_BITS, TAG_MASK, RecordTable
from rulesim.compiler.lower.builder import KernelBuilder
from rulesim.compiler.lower.references import (
    field_in_place,
    may_change_own,
    select_by_table,
    stored_field,
)
from rulesim.compiler.lower.values import NO_ROW, Value, scalar
from rulesim.language.ir import nodes as t


@dataclass(frozen=True)
class SpatialSearch:
    """A `near`, `here`, `around` or `beside`, with its centre and its reach evaluated."""

    form: str
    centre: Value
    reach: str

    @property
    def arguments(self) -> str:
        """The centre, and the reach if this form has one, as the arguments of a call."""
        reach = [self.reach] if self.form in ("near", "around") else []
        return ", ".join([*self.centre.parts, *reach])

    def matches(self, position: Value) -> str:
        """Return the condition that an entity at that position is found. Every index must agree."""
        return f"is_{self.form}_of({', '.join(position.parts)}, {self.arguments})"


def grid_coordinates(builder: KernelBuilder, position: Value, expr: t.Expr) -> tuple[str, str]:
    """Return the column and the row of a position, which is the value of `expr`."""
    x, y = position.parts
    if expr in builder.shortcuts.inside:
        return builder.variable(f"int({x})"), builder.variable(f"int({y})")
    column = builder.variable(f"grid_line({x}, world.width)")
    return column, builder.variable(f"grid_line({y}, world.height)")


def own_slot(builder: KernelBuilder, table: RecordTable) -> str:
    """Return the slot of `self` if it is in this table, for a search to leave out, or else -1."""
    if builder.subject is None:
        return NO_ROW
    return select_by_table(
        builder, builder.subject, lambda own, slot: slot if own is table else NO_ROW, NO_ROW
    )


def index_may_miss_own_change(builder: KernelBuilder, table: RecordTable, name: str) -> bool:
    """Return whether an index may be wrong about this field of the entity whose turn it is.

    An index is frozen through a simultaneous rule, while that entity's own changes take effect at
    once. Its own searches leave it out, but one that it makes through `other.f()` does not.
    """
    is_own = builder.subject and builder.subject.relation is Relation.OWN
    return not is_own and may_change_own(builder, table, name)


def search_near_in_place(
    builder: KernelBuilder, table: RecordTable, search: SpatialSearch, ordered: bool, top: str
) -> str | None:
    """Emit a `near` that leaves its slots in the index's `found` array, and return their number.

    If the index cannot serve this search, emit nothing and return None.
    """
    if not table.radius_index or index_may_miss_own_change(builder, table, "pos"):
        return None
    arguments = f"{search.arguments}, {own_slot(builder, table)}, {ordered}, {top}"
    return builder.variable(f"{table.radius_index}within({arguments})")


def push_matches(
    builder: KernelBuilder, table: RecordTable, search: SpatialSearch, ordered: bool, top: str
) -> str:
    """Emit code that pushes the slots found in one table from `top`, and return the new top."""
    skip = own_slot(builder, table)
    arguments = f"{search.arguments}, {skip}, {ordered}, {top}"
    if table.is_cell:
        return builder.variable(f"cells_{search.form}({arguments})")
    index = table.radius_index if search.form == "near" else table.cell_index
    if not index:
        return _scan_rows(builder, table, search, top)
    if search.form == "near":
        end = builder.variable(f"{index}pushed({index}within({arguments}), {top})")
    else:
        end = builder.variable(f"{index}{search.form}({arguments})")
    if index_may_miss_own_change(builder, table, "pos"):
        with builder.block(f"if world.turn_entity & {TAG_MASK} == {table.number}"):
            turn_slot = builder.variable(f"world.turn_entity >> {TAG_BITS}")
            position = stored_field(table, turn_slot, "pos")
            is_found = f"{turn_slot} != {skip} and {search.matches(position)}"
            builder.emit(f"{end} = with_or_without({top}, {end}, {turn_slot}, {is_found})")
    return end


def _scan_rows(builder: KernelBuilder, table: RecordTable, search: SpatialSearch, top: str) -> str:
    """Emit a search that has no index, and tests every row."""
    end, skip = builder.variable(top), own_slot(builder, table)
    builder.emit(f"reserve(stack, {end} + {table.count})")
    with builder.for_range("0", table.count) as slot:
        position = field_in_place(builder, scalar(table.record, slot), table.record.fields["pos"])
        with builder.block(
            f"if {table.alive}[{slot}] and {slot} != {skip} and {search.matches(position)}"
        ):
            builder.emit(f"stack[{end}] = {slot}", f"{end} += 1")
    return end
