"""Geometry of the space: its edges, distances across a torus, its grid, and searches for cells.

The space is `world.width` by `world.height`, and is covered by unit cells. A cell is known by its
number, counted row by row, and -1 stands for no cell. A *line* is a column or a row.

The `cells_…` kernels are the searches `here`, `around`, `beside` and `near` over cells. Each pushes
the cells that it finds onto `stack` from `top`, and returns the new top. It leaves out the cell
`skip`, and gives the cells in rising order if `ordered`. The `is_…_of` kernels define the same four
searches for entities, and every index must agree with them.

`kernel/lib/__init__.py` explains `given` and the other conventions of these modules.
"""

from rulesim.kernel.intrinsics import (
    as_single,
    fabs,
    floor,
    given,
    poll,
    reserve,
    roundeven,
    scaled,
    shared,
)
from rulesim.kernel.lib.core.maths import length, squared_length
from rulesim.kernel.lib.core.sorting import sort_slots
from rulesim.kernel.lib.core.state import stack, world
from rulesim.kernel.lib.elementary.exact import fmod
from rulesim.kernel.lib.random.rng import chain

# Whether the space is a torus, or else keeps positions within its edges. If neither, it is open.
WRAPS = given()
BOUNDED = given()
# Whether positions are stored in 32 bits.
SINGLE = given()
# Whether the cells are hexes. Odd rows then lie half a cell to the right of even ones.
HEX = given()

# A line further out than any grid reaches, which is still safe to add to.
FAR = 2000000000


def wrapped(x: float, size: float) -> float:
    """Return a coordinate modulo the size of a torus, from 0 up to but not including `size`."""
    if x < 0.0 or x >= size:
        x = fmod(x, size)
        if x < 0.0:
            x += size
    return x if x < size else 0.0


def placed(x: float, size: float, last: float) -> float:
    """Return a coordinate as it is stored: wrapped, or clamped from 0 to `last`, as the edges say.

    Rounding to 32 bits comes before the last check, since it can land on the far edge.
    """
    if WRAPS:
        x = wrapped(x, size)
    if SINGLE:
        x = as_single(x)
    if WRAPS:
        return x if x < size else 0.0
    if BOUNDED:
        return min(max(x, 0.0), last)
    return x


def offset(x: float, y: float, to_x: float, to_y: float) -> tuple[float, float]:
    """Return the vec from one position to another, the short way around a torus.

    It has no branch, since which neighbours are over the edge is unpredictable.
    """
    dx = to_x - x
    dy = to_y - y
    if WRAPS:
        dx -= world.width * roundeven(dx * world.per_width)
        dy -= world.height * roundeven(dy * world.per_height)
    return dx, dy


def distance(x: float, y: float, to_x: float, to_y: float) -> float:
    dx, dy = offset(x, y, to_x, to_y)
    return length(dx, dy)


def squared_distance(x: float, y: float, to_x: float, to_y: float) -> float:
    dx, dy = offset(x, y, to_x, to_y)
    return squared_length(dx, dy)


def torus_size() -> tuple[float, float]:
    """Return the size of the space if it wraps, or else (0, 0)."""
    if WRAPS:
        return world.width, world.height
    return 0.0, 0.0


def has_hexes() -> bool:
    return int(HEX) == 1


def inside(x: float, y: float) -> bool:
    return x >= 0.0 and x < world.width and y >= 0.0 and y < world.height


def grid_line(x: float, size: float) -> int:
    """Return the column or row of a coordinate. Unless the space wraps, it may be off the grid."""
    if x >= 0.0 and x < size:
        return int(x)
    if WRAPS:
        return int(wrapped(x, size))
    if x >= size:
        return int(min(x, float(FAR))) + int(floor(x) < size)
    return int(floor(max(-float(FAR), x)))


def is_on_grid(column: int, row: int) -> bool:
    return column >= 0 and column < world.columns and row >= 0 and row < world.rows


def cell_in(column: int, row: int) -> int:
    """Return the cell at a column and row, or -1 if that is off the grid."""
    return row * world.columns + column if is_on_grid(column, row) else -1


def row_of(cell: int) -> int:
    """Return a cell's row. Multiplying is quicker than dividing, and exact for any allowed grid."""
    return scaled(world.rows_a_half_cell, 2 * cell)


def column_of(cell: int) -> int:
    return cell - row_of(cell) * world.columns


def centre_x(column: int, row: int) -> float:
    if HEX:
        return float(column) + 0.25 + 0.5 * float(row & 1)
    return min(float(column) + 0.5, world.last_centre_x)


def centre_y(row: int) -> float:
    return min(float(row) + 0.5, world.last_centre_y)


def cell_under(x: float, y: float) -> int:
    """Return the cell at a position that is known to be inside the space."""
    return int(y) * world.columns + int(x)


def cell_at(x: float, y: float) -> int:
    """Return the cell at any position, or -1 if there is none."""
    if inside(x, y):
        return cell_under(x, y)
    return cell_beyond(x, y)


def cell_after_step(cell: int, dx: float, dy: float) -> int:
    """Return the cell at an offset from a square cell's centre, or -1 if `cell_at` must decide.

    It answers for a whole step that ends in a whole cell. Only the test needs the cell's
    coordinates, so the processor can read the other cell before it has computed those .
    """
    if not fabs(dx) + fabs(dy) < float(FAR):
        return -1
    across, down = int(dx), int(dy)
    if float(across) != dx or float(down) != dy:
        return -1
    column, row = column_of(cell) + across, row_of(cell) + down
    if column >= 0 and column < int(world.width) and row >= 0 and row < int(world.height):
        return cell + down * world.columns + across
    return -1


@shared
def cell_beyond(x: float, y: float) -> int:
    """Do the rare case of `cell_at`, for a position outside the space."""
    return cell_in(grid_line(x, world.width), grid_line(y, world.height))


def lines_within(centre: int, reach: int, lines: int) -> tuple[int, int]:
    """Return the half-open range of the lines within `reach` of `centre`, with none twice.

    On a torus the range may go past `lines`, the number of lines. `on_grid` wraps those back.
    """
    reach = min(max(reach, -1), 2 * FAR)
    if not WRAPS:
        return max(centre - reach, 0), min(centre + reach + 1, lines)
    if 2 * reach + 1 >= lines:
        return 0, lines
    first = centre - reach if centre >= reach else centre - reach + lines
    return first, first + 2 * reach + 1


def on_grid(line: int, lines: int) -> int:
    """Wrap a line that is past the far edge of a torus back onto the grid."""
    return line - lines if WRAPS and line >= lines else line


def cells_in_square(x: float, y: float, reach: int, skip: int, skip_too: int, top: int) -> int:
    """Push the cells within `reach` lines of a position, except two, and return the new top."""
    left, right = lines_within(grid_line(x, world.width), reach, world.columns)
    upper, lower = lines_within(grid_line(y, world.height), reach, world.rows)
    reserve(stack, top + max(right - left, 0) * max(lower - upper, 0) + 1)
    for row in range(upper, lower):
        first = on_grid(row, world.rows) * world.columns
        for column in range(left, right):
            cell = first + on_grid(column, world.columns)
            stack[top] = cell
            top += int((cell != skip) & (cell != skip_too))
    return top


def cells_here(x: float, y: float, skip: int, ordered: bool, top: int) -> int:
    """Push the cell at a position, if there is one."""
    reserve(stack, top + 1)
    stack[top] = cell_at(x, y)
    return top + int(stack[top] >= 0 and stack[top] != skip)


def half_cells_apart(column: int, row: int, to_column: int, to_row: int) -> int:
    """Return the horizontal distance between the centres of two hexes, in half cells."""
    gap = 2 * (column - to_column) + (row & 1) - (to_row & 1)
    gap = max(gap, -gap)
    return min(gap, 2 * world.columns - gap) if WRAPS else gap


def apart(a: int, b: int, lines: int) -> int:
    """Return the distance between two lines, the short way around a torus."""
    gap = max(a - b, b - a)
    return min(gap, lines - gap) if WRAPS else gap


def hex_steps(column: int, row: int, to_column: int, to_row: int) -> int:
    """Return the steps between two hexes. Each step down or up also goes half a cell across."""
    down = apart(row, to_row, world.rows)
    return down + max(half_cells_apart(column, row, to_column, to_row) - down, 0) // 2


def hex_steps_from(x: float, y: float, cell: int) -> int:
    """Return the steps from the hex at a position to another."""
    column, row = grid_line(x, world.width), grid_line(y, world.height)
    return hex_steps(column, row, column_of(cell), row_of(cell))


@shared
def cells_around(x: float, y: float, reach: int, skip: int, ordered: bool, top: int) -> int:
    """Push the other cells within `reach` steps of a position's cell, diagonals included."""
    poll()
    end = cells_in_square(x, y, reach, skip, cell_at(x, y), top)
    if HEX:
        found, end = end, top
        for at in range(top, found):
            stack[end] = stack[at]
            end += int(hex_steps_from(x, y, stack[at]) <= reach)
    if WRAPS and ordered:
        sort_slots(top, end, world.columns * world.rows)
    return end


def lines_apart(a: float, b: float, size: float, lines: int) -> int:
    """Return how many lines apart two coordinates are."""
    return apart(grid_line(a, size), grid_line(b, size), lines)


def axis_gap(a: float, b: float, size: float) -> float:
    """Return the distance along one axis between a stored coordinate `a` and any coordinate `b`."""
    gap = fabs(a - (wrapped(b, size) if WRAPS else b))
    return min(gap, size - gap) if WRAPS else gap


def is_near_of(at_x: float, at_y: float, x: float, y: float, radius: float) -> bool:
    """Return whether `near` from (x, y) finds an entity at (at_x, at_y)."""
    return length(axis_gap(at_x, x, world.width), axis_gap(at_y, y, world.height)) <= radius


def is_here_of(at_x: float, at_y: float, x: float, y: float) -> bool:
    """Return whether `here` from (x, y) finds an entity at (at_x, at_y)."""
    return is_around_of(at_x, at_y, x, y, 0)


def is_around_of(at_x: float, at_y: float, x: float, y: float, reach: int) -> bool:
    """Return whether `around` from (x, y) finds an entity at (at_x, at_y)."""
    if HEX:
        return cell_at(at_x, at_y) >= 0 and hex_steps_from(x, y, cell_at(at_x, at_y)) <= reach
    across = lines_apart(x, at_x, world.width, world.columns)
    down = lines_apart(y, at_y, world.height, world.rows)
    return cell_at(at_x, at_y) >= 0 and max(across, down) <= reach


def is_beside_of(at_x: float, at_y: float, x: float, y: float) -> bool:
    """Return whether `beside` from (x, y) finds an entity at (at_x, at_y)."""
    if HEX:
        return cell_at(at_x, at_y) >= 0 and hex_steps_from(x, y, cell_at(at_x, at_y)) == 1
    across = lines_apart(x, at_x, world.width, world.columns)
    down = lines_apart(y, at_y, world.height, world.rows)
    return cell_at(at_x, at_y) >= 0 and across + down == 1


@shared
def with_or_without(start: int, end: int, slot: int, is_wanted: bool) -> int:
    """Correct a search's results on the stack for one row, and return their new end.

    The row's `slot` is removed, and if `is_wanted` it is inserted again in its order.
    """
    new_end = start
    for at in range(start, end):
        stack[new_end] = stack[at]
        new_end += int(stack[at] != slot)
    if not is_wanted:
        return new_end
    reserve(stack, new_end + 1)
    place = new_end
    while place > start and stack[place - 1] > slot:
        stack[place] = stack[place - 1]
        place -= 1
    stack[place] = slot
    return new_end + 1


def takes_steps(reach: int) -> bool:
    """Return whether a `pick` of the cells within `reach` is a choice of eight directions."""
    return reach == 1 and not HEX and (not WRAPS or min(world.columns, world.rows) >= 3)


def directions_on_grid(column: int, row: int) -> int:
    """Return a mask of which of the eight cells around this one exist, with bits in row order."""
    if WRAPS:
        return 0xFF
    across = 0x29 * int((column > 0) & (column <= world.columns))
    across |= 0x42 * int((column >= 0) & (column < world.columns))
    across |= 0x94 * int((column >= -1) & (column < world.columns - 1))
    down = 0x07 * int((row > 0) & (row <= world.rows))
    down |= 0x18 * int((row >= 0) & (row < world.rows))
    down |= 0xE0 * int((row >= -1) & (row < world.rows - 1))
    return across & down


def step_to(line: int, other: int) -> int:
    """Return the step from a line to itself or an adjacent one: -1, 0 or 1.

    A longer gap is one step across the edge of a torus.
    """
    gap = other - line
    return -1 if gap > 1 else 1 if gap < -1 else gap


def direction_to(column: int, row: int, cell: int) -> int:
    """Return the direction, from 0 to 7 in row order, of an adjacent cell."""
    place = 3 * step_to(row, row_of(cell)) + step_to(column, column_of(cell)) + 4
    return place - int(place > 4)


def random_step(column: int, row: int, allowed: int, rng_key: int) -> tuple[int, int]:
    """Return the column and row of a random neighbour in the mask `allowed`, which is not 0.

    It takes the first allowed direction of a random series. So forbidding one direction changes
    only the draws that would have taken it.
    """
    while allowed >> (rng_key >> 60) & 1 == 0:
        rng_key = chain(rng_key, 1)
    # The constants are tables: each hex digit is one direction's step plus one.
    shift = 4 * (rng_key >> 60)
    column += (0x21020210 >> shift & 3) - 1
    row += (0x22211000 >> shift & 3) - 1
    if WRAPS:
        column = on_grid(column, world.columns) if column >= 0 else world.columns - 1
        row = on_grid(row, world.rows) if row >= 0 else world.rows - 1
    return column, row


def neighbour(column: int, row: int) -> int:
    """Return the cell at a column and row at most one step off the grid: wrapped, or else -1."""
    if WRAPS:
        column = on_grid(column, world.columns) if column >= 0 else world.columns - 1
        row = on_grid(row, world.rows) if row >= 0 else world.rows - 1
    return cell_in(column, row)


@shared
def cells_beside(x: float, y: float, skip: int, ordered: bool, top: int) -> int:
    """Push the cells that share a side with a position's cell."""
    if HEX:
        return cells_around(x, y, 1, skip, ordered, top)
    column = grid_line(x, world.width)
    row = grid_line(y, world.height)
    reserve(stack, top + 4)
    end = top
    for side in range(4):
        cell = neighbour(
            column + int(side == 2) - int(side == 1), row + int(side == 3) - int(side == 0)
        )
        # On a narrow torus two sides can be one cell.
        new = cell >= 0 and cell != cell_in(column, row) and cell != skip
        for i in range(top, end):
            new = new and stack[i] != cell
        stack[end] = cell
        end += int(new)
    if WRAPS and ordered:
        sort_slots(top, end, world.columns * world.rows)
    return end


@shared
def cells_near(x: float, y: float, radius: float, skip: int, ordered: bool, top: int) -> int:
    """Push the cells whose centres are within `radius` of a position."""
    poll()
    if not radius >= 0.0:
        return top
    found = cells_in_square(x, y, int(min(radius, float(FAR))) + 2, skip, skip, top)
    end = top
    for i in range(top, found):
        cell = stack[i]
        stack[end] = cell
        end += int(
            distance(x, y, centre_x(column_of(cell), row_of(cell)), centre_y(row_of(cell)))
            <= radius
        )
    if WRAPS and ordered:
        sort_slots(top, end, world.columns * world.rows)
    return end
