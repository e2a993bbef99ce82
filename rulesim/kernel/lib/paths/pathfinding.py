"""A template for shortest paths over the grid's open cells: A* search, with a cache of answers.

It serves `next_step` and `path_length` without a `cost`, and is copied for each combination of
their options. A cell is its number, counted row by row, or -1 for a place outside the grid. A path
may start or end at a closed cell.

Of the steps that lie on a shortest path, the one nearest the goal in a straight line is taken. That
depends on the cell and the goal alone, so a cached answer is the one that a search would give.

Once the searches for one goal have cost as much as a flood from it would, that goal gets a
*distance field*: the steps to it from every cell, which answers for any start.

`own` holds this copy's scalars. `kernel/lib/__init__.py` explains that and the other conventions.
"""

from rulesim.kernel.intrinsics import (
    DERIVED,
    Derived,
    flags,
    given,
    hot,
    ints,
    lazy,
    poll,
    reserve,
    shared,
)
from rulesim.kernel.lib.core.space import WRAPS, column_of, neighbour, row_of
from rulesim.kernel.lib.core.state import world
from rulesim.kernel.lib.paths.grid_steps import directions, fewest_steps, moved, straight_gap
from rulesim.kernel.lib.random.rng import below, chain

# Whether diagonal steps are allowed, and whether they may cut the corner of a closed cell.
DIAGONAL = given()
CORNERS = given()
# Whether every cell is open. If not, the column `passable` says which are.
EVERYWHERE = given()
# Whether answers are reused.
CACHES = given()
passable = given()


class Own:
    """The scalars of one copy of the template."""

    # Whether `is_open` matches its column, and whether the arrays have ever been initialised.
    fresh: Derived[bool]
    cleared: Derived[bool]
    # How many searches there have been, which is the serial of the latest.
    searches: Derived[int]
    # Regions that were found by a search before this one belong to older walls.
    first_valid_search: Derived[int]
    # The cache's number of entries, and how many are in use.
    cache_size: Derived[int]
    cache_used: Derived[int]
    # How many distance fields have been made since the walls last changed.
    floods: Derived[int]


own = Own()
# A copy of the column. A simultaneous rule, whose turns all see the world as it was when the rule
# began, may change the column while this stays as it was.
is_open = flags(DERIVED)
# For each cell: its distance from the goal, if `seen_in` holds the latest search's serial.
steps_to_goal = ints(DERIVED, bits=32, beside=is_open)
seen_in = ints(DERIVED, beside=is_open)
# For each cell: the serial of a failed search whose goal is connected to it.
region = ints(DERIVED, beside=is_open)
# The open set, as a bucket queue. A step raises a cell's estimated path length by 0, 1 or 2, so
# three stacks, each with room for all cells, can stand in for a heap.
open_stacks = ints(DERIVED, bits=32)
# The cache, a hash table with linear probing: a start and a goal, or -1; the length of their path;
# and its first step.
cache_keys = ints(DERIVED)
cached_lengths = ints(DERIVED, bits=32, beside=cache_keys)
cached_steps = ints(DERIVED, bits=32, beside=cache_keys)

# For each goal: where its field starts in `fields`, plus 1; or, from 0 down, how many cells the
# searches for it have visited.
field_of = ints(DERIVED, bits=32, beside=is_open)
# For each field and cell: -1 if there is no path, or else its steps, and in the low `STEP_BITS` the
# direction of its next step plus 1, once that has been asked for.
fields = ints(DERIVED, bits=32)
# The goal of each field.
field_goals = ints(DERIVED, bits=32)

STEP_BITS = 4
# The fields have at most this many cells in all, unless there is only one. Then the oldest goes.
MOST_FIELD_CELLS = 1 << 25
# A flood of this many cells costs about as much as a search that visits one.
FLOOD_PACE = 4
# An answer that has not been computed. -1 says that there is no path.
UNKNOWN = -2


def clear_cache() -> None:
    for at in range(own.cache_size):
        cache_keys[at] = -1
    own.cache_used = 0


def freeze() -> None:
    """Bring `is_open` up to date. Call this before a simultaneous rule that changes the column."""
    if not own.fresh:
        rebuild()


def outdate() -> None:
    """Note that the column has been written to."""
    own.fresh = False


@shared
def rebuild() -> None:
    """Copy the column again, and forget all answers and regions if any cell has changed."""
    cells = world.columns * world.rows
    differs = not own.cleared
    if not own.cleared:
        own.cache_size = min(max(16 * cells, 1024), 1048576)
        reserve(is_open, cells)
        reserve(open_stacks, 3 * cells)
        reserve(cache_keys, own.cache_size)
        for cell in range(cells):
            seen_in[cell] = 0
            region[cell] = 0
    for cell in range(cells):
        now_open = EVERYWHERE or passable[cell]
        differs = differs | (now_open != is_open[cell])
        is_open[cell] = now_open
    if differs:
        clear_cache()
        own.first_valid_search = own.searches + 1
        own.floods = 0
        for cell in range(cells):
            field_of[cell] = 0
    own.cleared = True
    own.fresh = True


def cache_entry(start: int, goal: int) -> int:
    """Return the index of a start and goal in the cache, adding an entry if there is none.

    The cache is cleared when it is half full.
    """
    cache_key = start << 31 | goal
    if 2 * own.cache_used > own.cache_size:
        clear_cache()
    at = below(chain(0, cache_key), own.cache_size)
    while cache_keys[at] != cache_key:
        if cache_keys[at] < 0:
            cache_keys[at] = cache_key
            cached_lengths[at] = UNKNOWN
            cached_steps[at] = UNKNOWN
            own.cache_used += 1
        else:
            at = at + 1 if at + 1 < own.cache_size else 0
    return at


def heuristic(column: int, row: int, to_column: int, to_row: int) -> int:
    return fewest_steps(column, row, to_column, to_row, DIAGONAL)


def stepped(column: int, row: int, direction: int) -> int:
    """Return the next cell in a direction, or -1 if there is none or a corner is in the way."""
    to_column, to_row = moved(column, row, direction)
    to = neighbour(to_column, to_row)
    if CORNERS or direction < 4 or to < 0:
        return to
    return to if is_open[neighbour(to_column, row)] and is_open[neighbour(column, to_row)] else -1


def is_cut_off(start: int, goal: int) -> bool:
    """Return whether the goal's region is known, and no neighbour of the start is in it."""
    if region[goal] < own.first_valid_search:
        return False
    for direction in range(directions(DIAGONAL)):
        column, row = moved(column_of(start), row_of(start), direction)
        cell = neighbour(column, row)
        if cell >= 0 and region[cell] == region[goal]:
            return False
    return True


@hot
def a_star(start: int, goal: int, finds_all_paths: bool, max_steps: int) -> int:
    """Search back from the goal, and return the steps to the start, or -1 if there is no path.

    Return `UNKNOWN` on finding that a path would take more than `max_steps`. With
    `finds_all_paths`, every cell of every shortest path gets its `steps_to_goal`, as `best_step`
    needs.
    """
    poll()
    if CACHES and is_cut_off(start, goal):
        return -1
    own.searches += 1
    cells = world.columns * world.rows
    start_column = column_of(start)
    start_row = row_of(start)
    bound = heuristic(column_of(goal), row_of(goal), start_column, start_row)
    seen_in[goal] = own.searches
    steps_to_goal[goal] = 0
    open_stacks[0] = goal
    # Stack `n` holds the cells whose estimated path length is `bound + n`.
    base_0, base_1, base_2 = 0, cells, 2 * cells
    end_0, end_1, end_2 = 1, base_1, base_2
    while end_0 > base_0 or end_1 > base_1 or end_2 > base_2:
        world.work += 25
        field_of[goal] -= int(CACHES)
        if end_0 == base_0:
            if seen_in[start] == own.searches and steps_to_goal[start] <= bound:
                break
            base_0, base_1, base_2 = base_1, base_2, base_0
            end_0, end_1, end_2 = end_1, end_2, base_2
            bound += 1
            if bound > max_steps:
                return UNKNOWN
            continue
        end_0 -= 1
        cell = open_stacks[end_0]
        from_row = row_of(cell)
        from_column = cell - from_row * world.columns
        # Skip a cell that has since been reached by a shorter way.
        if steps_to_goal[cell] + heuristic(from_column, from_row, start_column, start_row) < bound:
            continue
        if cell == start:
            if finds_all_paths:
                continue
            break
        steps = steps_to_goal[cell] + 1
        for direction in range(directions(DIAGONAL)):
            column, row = moved(from_column, from_row, direction)
            to = stepped(from_column, from_row, direction)
            if to < 0 or not (is_open[to] or to == start):
                continue
            if seen_in[to] == own.searches and steps_to_goal[to] <= steps:
                continue
            seen_in[to] = own.searches
            steps_to_goal[to] = steps
            if WRAPS:
                column, row = column_of(to), row_of(to)
            detour = steps + heuristic(column, row, start_column, start_row) - bound
            if detour == 0:
                open_stacks[end_0] = to
                end_0 += 1
            elif detour == 1:
                open_stacks[end_1] = to
                end_1 += 1
            else:
                open_stacks[end_2] = to
                end_2 += 1
    if seen_in[start] == own.searches:
        return steps_to_goal[start]
    if is_open[goal]:
        mark_region(goal)
    return -1


def mark_region(goal: int) -> None:
    """Flood-fill the open cells connected to a goal, so that hopeless searches fail at once."""
    open_stacks[0] = goal
    region[goal] = own.searches
    end = 1
    while end > 0:
        end -= 1
        cell = open_stacks[end]
        for direction in range(directions(DIAGONAL)):
            column, row = moved(column_of(cell), row_of(cell), direction)
            to = neighbour(column, row)
            if to >= 0 and is_open[to] and region[to] != own.searches:
                region[to] = own.searches
                open_stacks[end] = to
                end += 1


def best_step(cell: int, goal: int) -> int:
    """Return the neighbour on a shortest path that is nearest the goal, by the latest search."""
    best = -1
    least = 0
    for direction in range(directions(DIAGONAL)):
        to = stepped(column_of(cell), row_of(cell), direction)
        is_nearer = (
            to >= 0 and seen_in[to] == own.searches and steps_to_goal[to] == steps_to_goal[cell] - 1
        )
        if is_nearer and (best < 0 or straight_gap(to, goal) < least):
            best = to
            least = straight_gap(to, goal)
    return best


def field_for(goal: int) -> int:
    """Return where a goal's distance field starts, which is made if it is due; or return -1."""
    cells = world.columns * world.rows
    if CACHES and field_of[goal] < -(cells // FLOOD_PACE):
        field_of[goal] = flood(goal) + 1 if cells < 1 << 31 - STEP_BITS else 0
    return max(field_of[goal] - 1, -1)


@lazy
def flood(goal: int) -> int:
    """Make a goal's distance field by breadth-first search, and return where it starts."""
    cells = world.columns * world.rows
    number = own.floods % max(MOST_FIELD_CELLS // cells, 1)
    base = number * cells
    reserve(fields, base + cells)
    reserve(field_goals, number + 1)
    if number < own.floods:
        field_of[field_goals[number]] = 0
    field_goals[number] = goal
    own.floods += 1
    for cell in range(cells):
        fields[base + cell] = -1
    fields[base + goal], open_stacks[0] = 0, goal
    head, end = 0, 1
    while head < end:
        cell = open_stacks[head]
        head += 1
        column, row = column_of(cell), row_of(cell)
        for direction in range(directions(DIAGONAL)):
            to = stepped(column, row, direction)
            if to >= 0 and fields[base + to] < 0:
                # A path may start at a closed cell, but cannot continue through it.
                fields[base + to] = fields[base + cell] + (1 << STEP_BITS)
                open_stacks[end] = to
                end += int(is_open[to])
    world.work += cells + 8 * end
    return base


def downhill(base: int, cell: int, goal: int) -> int:
    """Return the next step from a cell that is not the goal, by the goal's field; or -1."""
    word = fields[base + cell]
    if word < 0:
        return -1
    if word & (1 << STEP_BITS) - 1 == 0:
        word |= best_direction(base, cell, goal) + 1
        fields[base + cell] = word
    column, row = moved(column_of(cell), row_of(cell), (word & (1 << STEP_BITS) - 1) - 1)
    return neighbour(column, row)


@lazy
def best_direction(base: int, cell: int, goal: int) -> int:
    """Return the direction of the step that `best_step` would give, by the goal's field."""
    best = -1
    least = 0
    for direction in range(directions(DIAGONAL)):
        to = stepped(column_of(cell), row_of(cell), direction)
        is_nearer = (
            to >= 0
            and (is_open[to] or to == goal)
            and fields[base + to] >> STEP_BITS == (fields[base + cell] >> STEP_BITS) - 1
        )
        if is_nearer and (best < 0 or straight_gap(to, goal) < least):
            best = direction
            least = straight_gap(to, goal)
    return best


def least_steps(start: int, goal: int) -> int:
    """Return a lower bound on a path's length. Off the grid, it is longer than any path."""
    if start < 0 or goal < 0:
        return world.columns * world.rows
    return heuristic(column_of(start), row_of(start), column_of(goal), row_of(goal))


def path_length(start: int, goal: int, max_steps: int) -> int:
    """Return the steps of a shortest path, or a negative number if there is none.

    It may also be negative if the path would take more than `max_steps`.
    """
    if start < 0 or goal < 0 or least_steps(start, goal) > max_steps:
        return -1
    return 0 if start == goal else cached_length(start, goal, max_steps)


@shared
def cached_length(start: int, goal: int, max_steps: int) -> int:
    """Do the general case of `path_length`, from the cache or by a search."""
    if not own.fresh:
        rebuild()
    base = field_for(goal)
    if base >= 0:
        return fields[base + start] >> STEP_BITS
    at = cache_entry(start, goal)
    if not CACHES or cached_lengths[at] == UNKNOWN:
        cached_lengths[at] = a_star(start, goal, False, max_steps)
    return cached_lengths[at]


@shared
def next_step(start: int, goal: int) -> int:
    """Return the next cell on a shortest path, or -1 if there is none. At the goal, return it.

    The answers for every cell along the path are cached too.
    """
    if start < 0 or goal < 0:
        return -1
    if start == goal:
        return goal
    if not own.fresh:
        rebuild()
    base = field_for(goal)
    if base >= 0:
        return downhill(base, start, goal)
    at = cache_entry(start, goal)
    if CACHES and cached_steps[at] != UNKNOWN:
        return cached_steps[at]
    if a_star(start, goal, True, world.columns * world.rows) < 0:
        cached_steps[at] = -1
        return -1
    cell = start
    while cell != goal:
        at = cache_entry(cell, goal)
        cached_lengths[at] = steps_to_goal[cell]
        cell = best_step(cell, goal)
        cached_steps[at] = cell
    return best_step(start, goal)
