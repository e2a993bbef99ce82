"""Lowers the questions about space: who is near, which cell, which way."""

from rulesim.compiler.layout import RecordTable
from rulesim.compiler.lower.builder import KernelBuilder, Value, lower_expression, scalar
from rulesim.compiler.lower.references import by_table, field_in_place
from rulesim.language.ir import nodes as t
from rulesim.language.ir import types
from rulesim.language.ir.types import INT


def asking(builder: KernelBuilder, index: str) -> str:
    if builder.plain:
        builder.plain.searches[index] = None
    return index


def own_slot(builder: KernelBuilder, table: RecordTable) -> str:
    """What a search of this table leaves out."""
    if builder.subject is None:
        return "-1"
    return by_table(
        builder, builder.subject, lambda own, slot: slot if own is table else "-1", "-1"
    )


def search_near(
    builder: KernelBuilder, table: RecordTable, centre: Value, radius: str, ordered: str, top: str
) -> str:
    """Gives how many slots are found. They are in the index's own array `found`."""
    arguments = ", ".join([*centre.parts, radius, own_slot(builder, table), ordered, top])
    return builder.variable(f"{asking(builder, table.radius_index)}within({arguments})")


def search(
    builder: KernelBuilder,
    table: RecordTable,
    form: str,
    centre: Value,
    reach: Value | None,
    ordered: str,
    top: str,
) -> str:
    """Pushes the slots that are found in one table, and gives the new top of the stack."""
    place = ", ".join(centre.parts)
    skip = own_slot(builder, table)
    extent = reach.code if reach else "0"
    if form == "here" and table.is_cell:
        builder.emit(f"reserve(stack, {top} + 1)", f"stack[{top}] = cell_at({place})")
        return builder.variable(f"{top} + int(stack[{top}] >= 0 and stack[{top}] != {skip})")
    if table.is_cell:
        extras = {
            "near": f"{extent}, {skip}, ",
            "around": f"{extent}, {ordered}, ",
            "beside": "",
        }
        return builder.variable(f"cells_{form}({place}, {extras[form]}{top})")
    if builder.unit.options.plain:
        return _scan(builder, table, form, centre, extent, skip, top)
    if form == "near":
        found = search_near(builder, table, centre, extent, ordered, top)
        return builder.variable(f"{table.radius_index}pushed({found}, {top})")
    arguments = [place, *[extent] * (form == "around"), skip, ordered, top]
    return builder.variable(f"{asking(builder, table.cell_index)}{form}({', '.join(arguments)})")


def _scan(
    builder: KernelBuilder,
    table: RecordTable,
    form: str,
    centre: Value,
    extent: str,
    skip: str,
    top: str,
) -> str:
    """A search without an index."""
    end = builder.variable(top)
    builder.emit(f"reserve(stack, {end} + {table.count})")
    with builder.counting("0", table.count) as slot:
        place = field_in_place(builder, scalar(table.record, slot), table.record.fields["pos"])
        extents = [extent] * (form in ("near", "around"))
        test = f"is_{form}_of({', '.join([*centre.parts, *place.parts, *extents])})"
        with builder.block(f"if {table.alive}[{slot}] and {slot} != {skip} and {test}"):
            builder.emit(f"stack[{end}] = {slot}", f"{end} += 1")
    return end


@lower_expression.register
def _cell_at(expr: t.CellAt, builder: KernelBuilder) -> Value:
    position = builder.pinned(expr.position)
    cell = builder.variable(f"cell_at({', '.join(position.parts)})")
    if (
        not isinstance(expr.type, types.Optional)
        and builder.model.space
        and builder.model.space.edges == "open"
    ):
        builder.guard(
            f"{cell} >= 0",
            expr.span,
            lambda place: f"there is no cell at {place}, which is outside the space",
            position,
            help="ask `inside(pos)` first, or unwrap `cell_at(pos)`",
        )
    return scalar(expr.type, cell)


@lower_expression.register
def _vacant(expr: t.Vacant, builder: KernelBuilder) -> Value:
    indexes = [asking(builder, table.cell_index) for table in builder.layout.tables_of(expr.kind)]
    rng_key = builder.variable(builder.draw(expr.place))
    if len(indexes) == 1:
        return scalar(expr.type, builder.variable(f"{indexes[0]}vacant({rng_key})"))
    # Several kinds must all be absent: try at random, then take the luckiest of a full scan.
    builder.emit(*(f"{index}prepare(0)" for index in indexes))
    cells = builder.variable("world.columns * world.rows")
    found, best = builder.variable("-1"), builder.variable("-1")

    def is_vacant(cell: str) -> str:
        return " and ".join(f"{index}is_vacant({cell})" for index in indexes) or "True"

    with builder.counting("1", "256") as attempt:
        cell = builder.variable(f"below(chain({rng_key}, -{attempt}), {cells})")
        with builder.block(f"if {is_vacant(cell)}"):
            builder.emit(f"{found} = {cell}", "break")
    with (
        builder.block(f"if {found} < 0"),
        builder.counting("0", cells) as cell,
        builder.block(f"if {is_vacant(cell)} and chain({rng_key}, {cell}) > {best}"),
    ):
        builder.emit(f"{found}, {best} = {cell}, chain({rng_key}, {cell})")
    return scalar(expr.type, found)


@lower_expression.register
def _route(expr: t.Route, builder: KernelBuilder) -> Value:
    return route(expr, builder, "world.columns * world.rows")


def route_ends(expr: t.Route, builder: KernelBuilder) -> list[str]:
    return [f"cell_at({', '.join(builder.pinned(end).parts)})" for end in (expr.start, expr.goal)]


def route(expr: t.Route, builder: KernelBuilder, most_steps: str) -> Value:
    """A length above `most_steps` may come out as `none`."""
    index = asking(builder, builder.layout.routes[expr.through, expr.diagonal])
    ends = ", ".join(route_ends(expr, builder))
    if types.required(expr.type) is not INT:
        return scalar(expr.type, builder.variable(f"{index}next_step({ends})"))
    steps = builder.variable(f"{index}path_length({ends}, {most_steps})")
    return Value(expr.type, (f"({steps} >= 0)", f"max({steps}, 0)"))
