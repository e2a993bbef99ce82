"""The space: its edges, the short way round a torus, and its grid of cells."""

from rulesim.kernel.intrinsics import (
    as_single,
    floor,
    fmod,
    given,
    poll,
    reserve,
    roundeven,
    scaled,
    shared,
)
from rulesim.kernel.lib.maths import length
from rulesim.kernel.lib.rng import chain
from rulesim.kernel.lib.sorting import sort_slots
from rulesim.kernel.lib.state import stack, world

WRAPS = given()
BOUNDED = given()
SINGLE = given()

# Further out than any grid reaches, and safe to add to.
FAR = 2000000000


def wrapped(x: float, size: float) -> float:
    if x < 0.0 or x >= size:
        x = fmod(x, size)
        if x < 0.0:
            x += size
    return x if x < size else 0.0


def placed(x: float, size: float, last: float) -> float:
    """A coordinate as it is stored. Rounding comes first, since it can land on the far edge."""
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
    """Round a torus without a branch, since which neighbours are over the edge is unpredictable."""
    dx = to_x - x
    dy = to_y - y
    if WRAPS:
        dx -= world.width * roundeven(dx * world.per_width)
        dy -= world.height * roundeven(dy * world.per_height)
    return dx, dy


def distance(x: float, y: float, to_x: float, to_y: float) -> float:
    dx, dy = offset(x, y, to_x, to_y)
    return length(dx, dy)


def inside(x: float, y: float) -> bool:
    return x >= 0.0 and x < world.width and y >= 0.0 and y < world.height


def grid_line(x: float, size: float) -> int:
    """The column or row that holds a coordinate. Unless the space wraps, it may be outside."""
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
    return row * world.columns + column if is_on_grid(column, row) else -1


def row_of(cell: int) -> int:
    """Quicker than dividing, and exact for any grid that is allowed."""
    return scaled(world.rows_a_half_cell, 2 * cell)


def column_of(cell: int) -> int:
    return cell - row_of(cell) * world.columns


def centre_x(cell: int) -> float:
    return min(float(column_of(cell)) + 0.5, world.last_centre_x)


def centre_y(cell: int) -> float:
    return min(float(row_of(cell)) + 0.5, world.last_centre_y)


def cell_at(x: float, y: float) -> int:
    if inside(x, y):
        return int(y) * world.columns + int(x)
    return cell_beyond(x, y)


@shared
def cell_beyond(x: float, y: float) -> int:
    return cell_in(grid_line(x, world.width), grid_line(y, world.height))


def lines_within(centre: int, reach: int, lines: int) -> tuple[int, int]:
    """The range of lines near the centre, each once. Those from `lines` up have wrapped round."""
    reach = min(max(reach, -1), 2 * FAR)
    if not WRAPS:
        return max(centre - reach, 0), min(centre + reach + 1, lines)
    if 2 * reach + 1 >= lines:
        return 0, lines
    first = centre - reach if centre >= reach else centre - reach + lines
    return first, first + 2 * reach + 1


def on_grid(line: int, lines: int) -> int:
    return line - lines if WRAPS and line >= lines else line


def cells_in_square(x: float, y: float, reach: int, skip: int, top: int) -> int:
    left, right = lines_within(grid_line(x, world.width), reach, world.columns)
    upper, lower = lines_within(grid_line(y, world.height), reach, world.rows)
    reserve(stack, top + max(right - left, 0) * max(lower - upper, 0) + 1)
    for row in range(upper, lower):
        first = on_grid(row, world.rows) * world.columns
        for column in range(left, right):
            cell = first + on_grid(column, world.columns)
            stack[top] = cell
            top += int(cell != skip)
    return top


@shared
def cells_around(x: float, y: float, reach: int, ordered: bool, top: int) -> int:
    """Like all searches, this pushes what it finds, and gives the new top of the stack."""
    poll()
    end = cells_in_square(x, y, reach, cell_at(x, y), top)
    if WRAPS and ordered:
        sort_slots(top, end, world.columns * world.rows)
    return end


def lines_apart(a: float, b: float, size: float, lines: int) -> int:
    gap = grid_line(a, size) - grid_line(b, size)
    gap = max(gap, -gap)
    return min(gap, lines - gap) if WRAPS else gap


def is_near_of(x: float, y: float, at_x: float, at_y: float, radius: float) -> bool:
    """Whether a search from `x` and `y` finds one that stands at the other place."""
    return distance(x, y, at_x, at_y) <= radius


def is_here_of(x: float, y: float, at_x: float, at_y: float) -> bool:
    return is_around_of(x, y, at_x, at_y, 0)


def is_around_of(x: float, y: float, at_x: float, at_y: float, reach: int) -> bool:
    across = lines_apart(x, at_x, world.width, world.columns)
    down = lines_apart(y, at_y, world.height, world.rows)
    return cell_at(at_x, at_y) >= 0 and max(across, down) <= reach


def is_beside_of(x: float, y: float, at_x: float, at_y: float) -> bool:
    across = lines_apart(x, at_x, world.width, world.columns)
    down = lines_apart(y, at_y, world.height, world.rows)
    return cell_at(at_x, at_y) >= 0 and across + down == 1


def directions_on_grid(column: int, row: int) -> int:
    """A bit for each of the eight cells round this one that exists, row by row."""
    across = 0x29 * int((column > 0) & (column <= world.columns))
    across |= 0x42 * int((column >= 0) & (column < world.columns))
    across |= 0x94 * int((column >= -1) & (column < world.columns - 1))
    down = 0x07 * int((row > 0) & (row <= world.rows))
    down |= 0x18 * int((row >= 0) & (row < world.rows))
    down |= 0xE0 * int((row >= -1) & (row < world.rows - 1))
    return across & down


def direction_to(column: int, row: int, cell: int) -> int:
    place = 3 * (row_of(cell) - row + 1) + column_of(cell) - column + 1
    return place - int(place > 4)


def random_step(column: int, row: int, allowed: int, rng_key: int) -> int:
    """The first allowed direction of a random series, so barring one changes no other's luck."""
    if allowed == 0:
        return -1
    while allowed >> (rng_key >> 60) & 1 == 0:
        rng_key = chain(rng_key, 1)
    # Each digit is a step plus one.
    shift = 4 * (rng_key >> 60)
    return (row + (0x22211000 >> shift & 3) - 1) * world.columns + (
        column + (0x21020210 >> shift & 3) - 1
    )


def neighbour(column: int, row: int) -> int:
    """The cell at most one step outside the grid, round the torus if there is one."""
    if WRAPS:
        column = on_grid(column, world.columns) if column >= 0 else world.columns - 1
        row = on_grid(row, world.rows) if row >= 0 else world.rows - 1
    return cell_in(column, row)


@shared
def cells_beside(x: float, y: float, top: int) -> int:
    column = grid_line(x, world.width)
    row = grid_line(y, world.height)
    reserve(stack, top + 4)
    end = top
    for side in range(4):
        cell = neighbour(
            column + int(side == 2) - int(side == 1), row + int(side == 3) - int(side == 0)
        )
        # On a narrow torus two sides can be one cell.
        new = cell >= 0 and cell != cell_in(column, row)
        for i in range(top, end):
            new = new and stack[i] != cell
        stack[end] = cell
        end += int(new)
    if WRAPS:
        sort_slots(top, end, world.columns * world.rows)
    return end


@shared
def cells_near(x: float, y: float, radius: float, skip: int, top: int) -> int:
    poll()
    if not radius >= 0.0:
        return top
    found = cells_in_square(x, y, int(min(radius, float(FAR))) + 2, skip, top)
    end = top
    for i in range(top, found):
        cell = stack[i]
        stack[end] = cell
        end += int(distance(x, y, centre_x(cell), centre_y(cell)) <= radius)
    if WRAPS:
        sort_slots(top, end, world.columns * world.rows)
    return end
