"""A template for cheapest paths over the grid's cells, where entering a cell has a cost.

It serves `next_step` and `path_length` with a `cost`, and is copied for each combination of their
options. A cell is its number, counted row by row, or -1 for a place outside the grid. The search is
`dijkstra.py`, with the number of steps to the goal as a label's tiebreak.

Of equally cheap paths it takes the one with the fewest steps, so that a path never circles through
cells of zero cost, and then the step nearest the goal in a straight line.

`own` holds this copy's scalars. `kernel/lib/__init__.py` explains that and the other conventions.
"""

from rulesim.kernel.intrinsics import (
    DERIVED,
    Derived,
    flags,
    floats,
    given,
    hot,
    include,
    poll,
    reserve,
    shared,
)
from rulesim.kernel.lib.core.space import column_of, neighbour, row_of
from rulesim.kernel.lib.core.state import world
from rulesim.kernel.lib.paths import dijkstra
from rulesim.kernel.lib.paths.grid_steps import directions, moved, straight_gap

# Whether diagonal steps are allowed, and whether they may cut the corner of a closed cell.
DIAGONAL = given()
CORNERS = given()
# Whether every cell is open. If not, the column `passable` says which are.
EVERYWHERE = given()
passable = given()
# The column of the cells' costs.
cost_of = given()
# Whether searches are cached between queries.
CACHES = given()


class Own:
    """The scalars of one copy of the template."""

    # Whether `is_open` and `entry_costs` match the columns that they are copied from.
    fresh: Derived[bool]
    # One more than the first open cell whose cost is negative, or 0 if there is none.
    negative: Derived[int]


own = Own()
# Copies of the two columns. A simultaneous rule, whose turns all see the world as it was when the
# rule began, may change the columns while these stay as they were.
is_open = flags(DERIVED)
entry_costs = floats(DERIVED, beside=is_open)


def freeze() -> None:
    """Update the copies. Call this before a simultaneous rule that changes the columns."""
    if not own.fresh:
        rebuild()


def outdate() -> None:
    """Note that one of the columns has been written to."""
    own.fresh = False


@shared
def rebuild() -> None:
    """Copy the columns again, and forget the cached searches if any value has changed."""
    cells = world.columns * world.rows
    reserve(is_open, cells)
    has_changed = False
    own.negative = 0
    for cell in range(cells):
        now_open, cost = EVERYWHERE or passable[cell], float(cost_of[cell])
        has_changed |= (now_open != is_open[cell]) | (max(cost, 0.0) != entry_costs[cell])
        is_open[cell], entry_costs[cell] = now_open, max(cost, 0.0)
        if now_open and cost < 0.0 and own.negative == 0:
            own.negative = cell + 1
    if has_changed:
        dijkstra.forget()
    own.fresh = True


def negative_cell() -> int:
    """Return the first open cell whose cost is negative, or -1. The caller reports the fault."""
    freeze()
    return own.negative - 1


def stepped(cell: int, direction: int) -> int:
    """Return the next cell in a direction, or -1 if there is none or a corner is in the way."""
    column, row = column_of(cell), row_of(cell)
    to_column, to_row = moved(column, row, direction)
    to = neighbour(to_column, to_row)
    if CORNERS or direction < 4 or to < 0:
        return to
    return to if is_open[neighbour(to_column, row)] and is_open[neighbour(column, to_row)] else -1


def entry_cost(cell: int) -> float:
    return entry_costs[cell]


def is_open_cell(cell: int) -> bool:
    return is_open[cell]


def relax_neighbours(cell: int, cost: float, steps: int) -> None:
    """Offer each neighbour the path through a cell that is `steps` from the goal."""
    for direction in range(directions(DIAGONAL)):
        to = stepped(cell, direction)
        if to >= 0:
            dijkstra.relax(to, cost, steps + 1)


include(
    dijkstra,
    expand=relax_neighbours,
    node_cost=entry_cost,
    is_passable=is_open_cell,
    HAS_EDGE_COSTS=False,
    CACHES=CACHES,
)


@hot
def has_path(start: int, goal: int) -> bool:
    """Return whether a path joins two cells. If so, the search's labels describe it."""
    if start < 0 or goal < 0:
        return False
    poll()
    freeze()
    return dijkstra.solve(start, goal, world.columns * world.rows)


def path_cost(start: int, goal: int) -> float:
    """Return the cost of the cheapest path, or -1 if there is none."""
    return dijkstra.cost_from(start) if has_path(start, goal) else -1.0


@shared
def next_step(start: int, goal: int) -> int:
    """Return the next cell on the cheapest path, or -1 if there is none. At the goal, return it."""
    if not has_path(start, goal):
        return -1
    if start == goal:
        return goal
    cost, steps = dijkstra.cost_from(start), dijkstra.tiebreak_of(start)
    best = -1
    for direction in range(directions(DIAGONAL)):
        to = stepped(start, direction)
        if to >= 0 and dijkstra.is_labelled(to) and (is_open[to] or to == goal):
            is_cheapest = dijkstra.cost_from(to) + entry_costs[to] == cost
            is_on_the_way = is_cheapest and dijkstra.tiebreak_of(to) == steps - 1
            if is_on_the_way and (best < 0 or straight_gap(to, goal) < straight_gap(best, goal)):
                best = to
    return best
