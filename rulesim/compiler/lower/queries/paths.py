"""Lowers `next_step` and `path_length`, over the grid's cells and over links.

The searches themselves are in `kernel/lib/paths/`. Both functions are one class of node, and its
type tells them apart: an entity for the next step, or a number for the length.
"""

from rulesim.compiler.lower.arithmetic import finite_value
from rulesim.compiler.lower.builder import KernelBuilder, lower_expression
from rulesim.compiler.lower.references import is_alive
from rulesim.compiler.lower.values import Value, scalar
from rulesim.kernel.lib.paths.link_paths import NEGATIVE, NO_WAY
from rulesim.language.ir import nodes as t
from rulesim.language.ir import types
from rulesim.language.ir.types import FLOAT, INT, Entity, required


@lower_expression.register
def _route(expr: t.Route, builder: KernelBuilder) -> Value:
    return route(expr, builder, "world.columns * world.rows")


def route_ends(expr: t.Route, builder: KernelBuilder) -> list[str]:
    """Return the cells at the start and the goal of a path over the grid."""
    return [
        f"cell_at({', '.join(finite_value(builder, end).parts)})" for end in (expr.start, expr.goal)
    ]


def route(expr: t.Route, builder: KernelBuilder, most_steps: str) -> Value:
    """Emit a search over the grid. A length above `most_steps` may come out as `none`."""
    index, cost = builder.layout.routes[expr.terrain], expr.terrain.cost
    ends = ", ".join(route_ends(expr, builder))
    if cost:
        cell = builder.variable(f"{index}negative_cell()")
        builder.guard(
            f"{cell} < 0",
            expr.span,
            lambda x, y: (
                f"a path's cost cannot be negative, but the cell at ({x}, {y}) has a negative "
                f"`{cost.name}`"
            ),
            *(scalar(INT, f"{line}_of({cell})") for line in ("column", "row")),
        )
    if isinstance(types.required(expr.type), types.Entity):
        return scalar(expr.type, builder.variable(f"{index}next_step({ends})"))
    if not cost:
        steps = builder.variable(f"{index}path_length({ends}, {most_steps})")
        return Value(expr.type, (f"({steps} >= 0)", f"max({steps}, 0)"))
    total = builder.variable(f"{index}path_cost({ends})")
    if cost.type is INT:
        builder.guard(f"{total} < 9e15", expr.span, "this path's cost is too large to add up")
    clamped = f"max({total}, 0.0)"
    return Value(
        expr.type, (f"({total} >= 0.0)", f"int({clamped})" if cost.type is INT else clamped)
    )


@lower_expression.register
def _link_route(expr: t.LinkRoute, builder: KernelBuilder) -> Value:
    """Emit a search over links. A simultaneous rule uses the costs from when the rule began."""
    goal, start = builder.evaluated(expr.goal), builder.evaluated(expr.start)
    copied = builder.simultaneous.footprint.snapshots if builder.simultaneous else ()
    is_frozen = bool(expr.cost and (expr.link, expr.cost.name) in copied)
    step, length = builder.variable(str(NO_WAY)), builder.variable("0.0")
    with builder.block(f"if {is_alive(builder, start)} and {is_alive(builder, goal)}"):
        find = f"{builder.layout.link_routes[expr.link, expr.cost]}find"
        builder.emit(f"{step}, {length} = {find}({start.code}, {goal.code}, {is_frozen})")
    if expr.cost:
        name = f"`{expr.link}` has a `{expr.cost.name}`"
        builder.guard(
            f"{step} != {NEGATIVE}",
            expr.span,
            lambda cost: f"a path's cost cannot be negative, but one {name} of {cost}",
            scalar(FLOAT, length),
        )
    if isinstance(required(expr.type), Entity):
        return scalar(expr.type, step)
    return Value(
        expr.type, (f"({step} >= 0)", f"int({length})" if required(expr.type) is INT else length)
    )
