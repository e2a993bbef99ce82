"""Lowers the expressions that find one cell of the grid: the one at a position, and `vacant`."""

from rulesim.compiler.analysis.effects import Relation
from rulesim.compiler.layout import RecordTable
from rulesim.compiler.lower.arithmetic import finite_value
from rulesim.compiler.lower.builder import KernelBuilder, lower_expression
from rulesim.compiler.lower.references import field_in_place
from rulesim.compiler.lower.values import Value, scalar
from rulesim.kernel.lib.indexes.cell_index import TRIES as VACANCY_TRIES
from rulesim.language.ir import nodes as t
from rulesim.language.ir import types


@lower_expression.register
def _cell_at(expr: t.CellAt, builder: KernelBuilder) -> Value:
    """Return the cell at a position. Outside an open space that is `none`, or else a fault."""
    if expr not in builder.shortcuts.cell_steps:
        return scalar(expr.type, _cell_at_position(expr, builder))
    total = expr.position
    assert isinstance(total, t.Binary) and isinstance(total.left, t.FieldRead)
    origin, step = builder.evaluated(total.left.owner), builder.evaluated(total.right)
    offsets = (part if total.op == "+" else f"0.0 - {part}" for part in step.parts)
    cell = builder.variable(f"cell_after_step({origin.code}, {', '.join(offsets)})")
    with builder.block(f"if {cell} < 0"):
        builder.emit(f"{cell} = {_cell_at_position(expr, builder)}")
    return scalar(expr.type, cell)


def _cell_at_position(expr: t.CellAt, builder: KernelBuilder) -> str:
    """Emit code that computes the position in full, and return the variable with its cell."""
    position = finite_value(builder, expr.position)
    finder = "cell_under" if expr.position in builder.shortcuts.inside else "cell_at"
    cell = builder.variable(f"{finder}({', '.join(position.parts)})")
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
            help="check `inside(pos)` first, or unwrap `cell_at(pos)`",
        )
    return cell


@lower_expression.register
def _vacant(expr: t.Vacant, builder: KernelBuilder) -> Value:
    """Emit code that picks a random cell with no entity of the kind in it, or `none`.

    It tries cells at random. If that keeps failing, it lists all the vacant cells and picks one.
    """
    tables = builder.layout.tables_of(expr.kind)
    rng_key = builder.variable(builder.draw(expr.place))
    if len(tables) == 1 and tables[0].cell_index:
        return scalar(expr.type, builder.variable(f"{tables[0].cell_index}vacant({rng_key})"))
    builder.emit(*(f"{table.cell_index}prepare(0)" for table in tables if table.cell_index))
    cells, found = builder.variable("world.columns * world.rows"), builder.variable("-1")
    with builder.for_range("0", str(VACANCY_TRIES)) as attempt:
        cell = builder.variable(f"below(chain({rng_key}, {attempt}), {cells})")
        with builder.block(f"if {_is_vacant(builder, tables, cell)}"):
            builder.emit(f"{found} = {cell}", "break")
    with builder.block(f"if {found} < 0"):
        start, end = builder.variable(builder.top), builder.variable(builder.top)
        builder.emit(f"reserve(stack, {start} + {cells} + 1)", f"stack[{start}] = -1")
        with (
            builder.for_range("0", cells) as cell,
            builder.block(f"if {_is_vacant(builder, tables, cell)}"),
        ):
            builder.emit(f"stack[{end}] = {cell}", f"{end} += 1")
        rank = f"below(chain({rng_key}, {VACANCY_TRIES}), {end} - {start})"
        builder.emit(f"{found} = stack[{start} + {rank}]")
    return scalar(expr.type, found)


def _is_vacant(builder: KernelBuilder, tables: list[RecordTable], cell: str) -> str:
    """Emit a test that no entity of these tables is in a cell, and return its variable.

    In a simultaneous rule, it uses the positions from when the rule began.
    """
    vacant = builder.variable("True")
    for table in tables:
        if table.cell_index:
            builder.emit(f"{vacant} = {vacant} and {table.cell_index}is_vacant({cell})")
            continue
        with builder.for_range("0", table.count) as slot:
            other = Value(table.record, (slot,), Relation.OTHER)
            position = ", ".join(field_in_place(builder, other, table.record.fields["pos"]).parts)
            with builder.block(f"if {table.alive}[{slot}] and cell_at({position}) == {cell}"):
                builder.emit(f"{vacant} = False")
    return vacant
