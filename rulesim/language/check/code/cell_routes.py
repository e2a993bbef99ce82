"""Checks `next_step` and `path_length` for a path over the grid's cells."""

from rulesim.diagnostics import Code
from rulesim.language.check.code.arguments import bind
from rulesim.language.check.code.queries import origin, type_name
from rulesim.language.check.context import input_error
from rulesim.language.check.scope import Scope
from rulesim.language.ir import nodes as t
from rulesim.language.ir import types
from rulesim.language.ir.types import BOOL, INT, NUMBERS, UNKNOWN, Field, Type
from rulesim.language.syntax import nodes as s


def check_route_over_cells(call: s.Call, scope: Scope) -> t.Expr:
    """Check the call, and add its set of options to the model's routes."""
    cell = scope.context.cell(call.name.span)
    given = bind(call, ["goal"], ["through", "diagonal", "at", "cost", "corners"])

    def field(name: str, allowed: tuple[Type, ...], noun: str) -> Field | None:
        if name not in given:
            return None
        found = scope.field(cell, type_name(given[name], f"{noun} field of the cells"))
        if found.computed or found.type not in (*allowed, UNKNOWN):
            message, help = f"`{found.name}` is not {noun} field", ""
            if found.computed:
                message += " declared under `cells:`"
                help = "declare a field there, and store the value in it"
            raise input_error(Code.MISMATCH, message, given[name].span, help=help)
        return found

    through, cost = field("through", (BOOL,), "a `bool`"), field("cost", NUMBERS, "a number")
    diagonal = "diagonal" in given and scope.constant(given["diagonal"], BOOL)
    corners = "corners" not in given or scope.constant(given["corners"], BOOL)
    space = scope.context.linked.declarations["space", "space"]
    if diagonal and isinstance(space, s.Space) and space.hex:
        message = "a hex grid has no diagonals: a step can already go to any of the six neighbours"
        raise input_error(Code.ARGUMENTS, message, given["diagonal"].span, help="leave this out")
    terrain = t.Terrain(through, cost, diagonal, corners or not diagonal)
    if terrain not in scope.model.routes:
        scope.model.routes.append(terrain)
    goal = origin(scope, call, given["goal"])
    result = cell if call.name.text == "next_step" else cost.type if cost else INT
    start = origin(scope, call, given.get("at"))
    return t.Route(call.span, types.optional(result), start, goal, terrain)
