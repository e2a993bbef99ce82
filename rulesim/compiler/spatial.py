"""Lowers the questions about space: who is near, which cell, which way."""

from rulesim.compiler.frame import Frame, Value, lower_expression, scalar
from rulesim.compiler.layout import Table
from rulesim.compiler.references import by_table, field_in_place
from rulesim.language import tree as t
from rulesim.language import types
from rulesim.language.types import INT


def asking(frame: Frame, index: str) -> str:
    if frame.plain:
        frame.plain.searches[index] = None
    return index


def own_slot(frame: Frame, table: Table) -> str:
    """What a search of this table leaves out."""
    if frame.subject is None:
        return "-1"
    return by_table(frame, frame.subject, lambda own, slot: slot if own is table else "-1", "-1")


def search_near(
    frame: Frame, table: Table, centre: Value, radius: str, ordered: str, top: str
) -> str:
    """Gives how many slots are found. They are in the index's own array `found`."""
    arguments = ", ".join([*centre.parts, radius, own_slot(frame, table), ordered, top])
    return frame.variable(f"{asking(frame, table.proximity)}within({arguments})")


def search(
    frame: Frame,
    table: Table,
    form: str,
    centre: Value,
    reach: Value | None,
    ordered: str,
    top: str,
) -> str:
    """Pushes the slots that are found in one table, and gives the new top of the stack."""
    place = ", ".join(centre.parts)
    skip = own_slot(frame, table)
    extent = reach.code if reach else "0"
    if form == "here" and table.is_cell:
        frame.emit(f"reserve(stack, {top} + 1)", f"stack[{top}] = cell_at({place})")
        return frame.variable(f"{top} + int(stack[{top}] >= 0 and stack[{top}] != {skip})")
    if table.is_cell:
        extras = {
            "near": f"{extent}, {skip}, ",
            "around": f"{extent}, {ordered}, ",
            "beside": "",
        }
        return frame.variable(f"cells_{form}({place}, {extras[form]}{top})")
    if frame.unit.options.plain:
        return _scan(frame, table, form, centre, extent, skip, top)
    if form == "near":
        found = search_near(frame, table, centre, extent, ordered, top)
        return frame.variable(f"{table.proximity}pushed({found}, {top})")
    arguments = [place, *[extent] * (form == "around"), skip, ordered, top]
    return frame.variable(f"{asking(frame, table.occupancy)}{form}({', '.join(arguments)})")


def _scan(
    frame: Frame, table: Table, form: str, centre: Value, extent: str, skip: str, top: str
) -> str:
    """A search without an index."""
    end = frame.variable(top)
    frame.emit(f"reserve(stack, {end} + {table.count})")
    with frame.counting("0", table.count) as slot:
        place = field_in_place(frame, scalar(table.record, slot), table.record.fields["pos"])
        extents = [extent] * (form in ("near", "around"))
        test = f"is_{form}_of({', '.join([*centre.parts, *place.parts, *extents])})"
        with frame.block(f"if {table.alive}[{slot}] and {slot} != {skip} and {test}"):
            frame.emit(f"stack[{end}] = {slot}", f"{end} += 1")
    return end


@lower_expression.register
def _cell_at(expr: t.CellAt, frame: Frame) -> Value:
    position = frame.pinned(expr.position)
    cell = frame.variable(f"cell_at({', '.join(position.parts)})")
    if (
        not isinstance(expr.type, types.Optional)
        and frame.model.space
        and frame.model.space.edges == "open"
    ):
        frame.guard(
            f"{cell} >= 0",
            expr.span,
            lambda place: f"there is no cell at {place}, which is outside the space",
            position,
            help="ask `inside(pos)` first, or unwrap `cell_at(pos)`",
        )
    return scalar(expr.type, cell)


@lower_expression.register
def _vacant(expr: t.Vacant, frame: Frame) -> Value:
    indexes = [asking(frame, table.occupancy) for table in frame.layout.tables_of(expr.kind)]
    luck = frame.variable(frame.draw(expr.place))
    if len(indexes) == 1:
        return scalar(expr.type, frame.variable(f"{indexes[0]}vacant({luck})"))
    # Several kinds must all be absent: try at random, then take the luckiest of a full scan.
    frame.emit(*(f"{index}prepare(0)" for index in indexes))
    cells = frame.variable("world.columns * world.rows")
    found, best = frame.variable("-1"), frame.variable("-1")

    def is_vacant(cell: str) -> str:
        return " and ".join(f"{index}is_vacant({cell})" for index in indexes) or "True"

    with frame.counting("1", "256") as attempt:
        cell = frame.variable(f"below(chain({luck}, -{attempt}), {cells})")
        with frame.block(f"if {is_vacant(cell)}"):
            frame.emit(f"{found} = {cell}", "break")
    with (
        frame.block(f"if {found} < 0"),
        frame.counting("0", cells) as cell,
        frame.block(f"if {is_vacant(cell)} and chain({luck}, {cell}) > {best}"),
    ):
        frame.emit(f"{found}, {best} = {cell}, chain({luck}, {cell})")
    return scalar(expr.type, found)


@lower_expression.register
def _route(expr: t.Route, frame: Frame) -> Value:
    return route(expr, frame, "world.columns * world.rows")


def route_ends(expr: t.Route, frame: Frame) -> list[str]:
    return [f"cell_at({', '.join(frame.pinned(end).parts)})" for end in (expr.start, expr.goal)]


def route(expr: t.Route, frame: Frame, most_steps: str) -> Value:
    """A length above `most_steps` may come out as `none`."""
    index = asking(frame, frame.layout.routes[expr.through, expr.diagonal])
    ends = ", ".join(route_ends(expr, frame))
    if types.required(expr.type) is not INT:
        return scalar(expr.type, frame.variable(f"{index}next_step({ends})"))
    steps = frame.variable(f"{index}path_length({ends}, {most_steps})")
    return Value(expr.type, (f"({steps} >= 0)", f"max({steps}, 0)"))
