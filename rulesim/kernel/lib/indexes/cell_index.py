"""A template for a cell index, which finds the entities of one kind by the cell that they are in.

Each cell heads a linked list of *slots*, which are the entities' row numbers. A cell is known by
its number, counted row by row. The index is built when it is first searched, follows changes one by
one, and is dropped if many changes come with no search.

The searches `here`, `around` and `beside` push the slots that they find onto `stack` from `top`,
and return the new top. They leave out the slot `skip`, and sort the slots if `ordered`.

There are two optional parts. *Marks* are a byte for each cell, copied from one field of the entity
there, so that neighbours with a given value can be counted by vector. A bitmap of occupied cells
serves `vacant`.

`own` holds this copy's scalars. `kernel/lib/__init__.py` explains that and the other conventions.
"""

from rulesim.kernel.intrinsics import (
    DERIVED,
    Derived,
    count_equal,
    given,
    hot,
    ints,
    poll,
    prefetch,
    reserve,
    shared,
)
from rulesim.kernel.lib.core.sorting import sort_slots
from rulesim.kernel.lib.core.space import (
    BOUNDED,
    HEX,
    WRAPS,
    cell_at,
    cell_under,
    cells_beside,
    column_of,
    grid_line,
    hex_steps_from,
    inside,
    is_on_grid,
    lines_within,
    on_grid,
    row_of,
)
from rulesim.kernel.lib.core.state import stack, world
from rulesim.kernel.lib.random.rng import below, chain

# The table's number of rows, how many of them are alive, and its columns.
count = given()
living = given()
alive = given()
pos_x = given()
pos_y = given()
# Whether marks are kept, and the column that they copy.
MARKED = given()
mark_of = given()
# Whether the bitmap of occupied cells is kept.
HAS_VACANCIES = given()


class Own:
    """The scalars of one index."""

    # Whether the index is up to date.
    fresh: Derived[bool]
    # Whether the arrays over cells have ever been initialised.
    cleared: Derived[bool]
    # The slots below this one have an entry in `cell_of`.
    known: Derived[int]
    # How many changes there have been since the index was last searched.
    changes_since_search: Derived[int]
    # Whether most entities changed between the last two searches, and so are likely to again.
    is_restless: Derived[bool]
    # How many entities are not the first in their cell's list.
    sharing: Derived[int]
    # Whether some value has been too large for `marks`.
    overflowed: Derived[bool]


own = Own()
# For each cell, the first slot in its list, or -1.
first = ints(DERIVED, bits=32)
# For each cell, the mark of its first entity, or `NO_MARK`. The grid has a border of `BORDER` empty
# cells here, so that no square runs over an edge. An index into this is a *spot*.
marks = ints(DERIVED, bits=8)
# A bit for each cell. `vacant` probes at random, and this stays in the cache where `first` cannot.
occupied = ints(DERIVED)
occupied_in_row = ints(DERIVED, bits=32)
# For each slot: its cell, or -1 if it is dead or off the grid; and the next slot in that cell.
cell_of = ints(DERIVED, bits=32)
next_in_cell = ints(DERIVED, bits=32, beside=cell_of)
# For each slot that is on the grid, its spot.
spot_of = ints(DERIVED, bits=32, beside=cell_of)

# After this many probes of `vacant` have missed, the grid is nearly full, and counting is quicker.
TRIES = 48
# Which probe hits cannot be predicted, so this many are made with no branch between them.
PROBES = 4
NO_MARK = -128
BORDER = 7
# How many bytes of a row `count_equal` reads.
LANES = 16


def fits_in_marks(value: int) -> bool:
    return value > NO_MARK and value < -NO_MARK


def stride() -> int:
    """Return the distance in `marks` between rows. Two rows share the border between them."""
    return world.columns + BORDER


def spot(column: int, row: int) -> int:
    """Return a cell's index in `marks`."""
    return (row + BORDER) * stride() + column + BORDER


def flip_occupied(cell: int, row: int, change: int) -> None:
    """Toggle whether a cell is occupied. `change` is 1 if it now is, and otherwise -1."""
    occupied[cell >> 5] ^= 1 << (cell & 31)
    occupied_in_row[row] += change


def mark(slot: int) -> None:
    """Write the mark of an entity that is now the first in its cell."""
    value = int(mark_of[slot])
    fits = fits_in_marks(value)
    marks[spot_of[slot]] = value if fits else NO_MARK
    own.overflowed |= not fits


def enter(slot: int) -> None:
    """Put an entity at the head of its cell's list, unless it is dead or off the grid."""
    x, y = pos_x[slot], pos_y[slot]
    if not (living == count or alive[slot]) or not (WRAPS or BOUNDED or inside(x, y)):
        cell_of[slot] = -1
        return
    cell = cell_under(x, y)
    behind = -1 if HAS_VACANCIES and is_vacant(cell) else first[cell]
    cell_of[slot], next_in_cell[slot], first[cell] = cell, behind, slot
    own.sharing += int(behind >= 0)
    if HAS_VACANCIES and behind < 0:
        flip_occupied(cell, int(y), 1)
    if MARKED:
        spot_of[slot] = spot(int(x), int(y))
        mark(slot)


def enter_all(spare: int) -> None:
    """Enter every entity, where all are on the grid and neither optional part is kept.

    It has no branch on who is alive: the dead go to the cell `spare`, which no search reads.
    """
    sharing = 0
    for slot in range(count):
        is_alive = alive[slot]
        under = cell_under(pos_x[slot], pos_y[slot])
        cell = under if is_alive else spare
        behind = first[cell]
        cell_of[slot], next_in_cell[slot], first[cell] = under if is_alive else -1, behind, slot
        sharing += int((behind >= 0) & is_alive)
    own.sharing = sharing


def leave(slot: int) -> None:
    """Take an entity out of its cell's list."""
    cell = cell_of[slot]
    if cell < 0:
        return
    head = first[cell] if own.sharing > 0 else -1
    if head == slot:
        head = next_in_cell[slot]
    elif head >= 0:
        before = head
        while next_in_cell[before] != slot:
            before = next_in_cell[before]
        next_in_cell[before] = next_in_cell[slot]
    first[cell] = head
    own.sharing -= int(head >= 0)
    if HAS_VACANCIES and head < 0:
        flip_occupied(cell, row_of(cell), -1)
    if MARKED and head < 0:
        marks[spot_of[slot]] = NO_MARK
    elif MARKED:
        mark(head)


def freeze() -> None:
    """Bring the index up to date. Call this before a simultaneous rule that changes its columns."""
    if not own.fresh:
        rebuild()


def outdate() -> None:
    """Drop the index, so that the next search rebuilds it."""
    own.fresh = False


def clear(cells: int) -> None:
    """Allocate the arrays over cells, and empty every cell."""
    reserve(first, cells + 1)
    for cell in range(cells):
        first[cell] = -1
    if HAS_VACANCIES:
        reserve(occupied, (cells >> 5) + 1)
        reserve(occupied_in_row, world.rows)
        for word in range((cells >> 5) + 1):
            occupied[word] = 0
        for row in range(world.rows):
            occupied_in_row[row] = 0
    if MARKED:
        size = spot(0, world.rows + BORDER) + LANES
        reserve(marks, size)
        for at in range(size):
            marks[at] = NO_MARK


@hot
def rebuild() -> None:
    """Build the index from the table. If few cells were occupied, only those are emptied."""
    cells = world.columns * world.rows
    if own.cleared and 8 * own.known < cells:
        for slot in range(own.known):
            cell = cell_of[slot]
            if cell >= 0:
                first[cell] = -1
                if HAS_VACANCIES:
                    occupied[cell >> 5], occupied_in_row[row_of(cell)] = 0, 0
                if MARKED:
                    marks[spot_of[slot]] = NO_MARK
    else:
        clear(cells)
    reserve(cell_of, count)
    own.sharing = 0
    own.overflowed = False
    if (WRAPS or BOUNDED) and not (MARKED or HAS_VACANCIES):
        enter_all(cells)
    else:
        for slot in range(count):
            enter(slot)
    own.known = count
    own.is_restless = 2 * own.changes_since_search > count
    own.changes_since_search = 0
    own.cleared = True
    own.fresh = True


def changed(slot: int) -> None:
    """Follow a change to one row. Call this when an entity has moved, been born or died."""
    own.changes_since_search += 1
    if own.fresh:
        relocate(slot)


@hot
def relocate(slot: int) -> None:
    """Move an entity to its present cell, or drop the index if a rebuild would be cheaper."""
    if own.changes_since_search > (4 if own.is_restless else count // 8 + 16):
        own.fresh = False
        return
    if slot >= own.known:
        reserve(cell_of, slot + 1)
        own.known = slot + 1
    else:
        leave(slot)
    enter(slot)


def prepare(top: int) -> None:
    """Begin a search: bring the index up to date, and make room on the stack for any result."""
    if not own.fresh:
        rebuild()
    own.changes_since_search = 0
    reserve(stack, top + count + 10)


def scan(start: int, stop: int, skip: int, end: int) -> int:
    """Push the entities in the cells from `start` up to `stop` at `end`, and return the new end."""
    if own.sharing == 0:
        for cell in range(start, stop):
            slot = first[cell]
            stack[end] = slot
            end += int((slot >= 0) & (slot != skip))
        return end
    for cell in range(start, stop):
        slot = first[cell]
        while slot >= 0:
            stack[end] = slot
            end += int(slot != skip)
            slot = next_in_cell[slot]
    return end


def here(x: float, y: float, skip: int, ordered: bool, top: int) -> int:
    """Push the entities in the cell at a position."""
    prepare(top)
    cell = cell_at(x, y)
    slot = first[cell] if cell >= 0 else -1
    end = top
    while slot >= 0:
        stack[end] = slot
        end += int(slot != skip)
        slot = next_in_cell[slot]
    if ordered:
        sort_slots(top, end, count)
    return end


@hot
def around(x: float, y: float, reach: int, skip: int, ordered: bool, top: int) -> int:
    """Push the entities within `reach` steps of a position's cell, that cell included."""
    poll()
    prepare(top)
    left, right = lines_within(grid_line(x, world.width), reach, world.columns)
    upper, lower = lines_within(grid_line(y, world.height), reach, world.rows)
    end = top
    for row in range(upper, lower):
        start = on_grid(row, world.rows) * world.columns
        end = scan(start + left, start + min(right, world.columns), skip, end)
        if right > world.columns:
            end = scan(start, start + right - world.columns, skip, end)
    if HEX:
        found, end = end, top
        for at in range(top, found):
            stack[end] = stack[at]
            end += int(hex_steps_from(x, y, cell_of[stack[at]]) <= reach)
    if ordered:
        sort_slots(top, end, count)
    return end


@shared
def beside(x: float, y: float, skip: int, ordered: bool, top: int) -> int:
    """Push the entities in the cells that share a side with a position's cell."""
    prepare(top)
    cells_end = cells_beside(x, y, -1, False, top)
    end = cells_end
    for i in range(top, cells_end):
        end = scan(stack[i], stack[i] + 1, skip, end)
    for i in range(end - cells_end):
        stack[top + i] = stack[cells_end + i]
    end -= cells_end - top
    if ordered:
        sort_slots(top, end, count)
    return end


def can_count(reach: int, value: int) -> bool:
    """Return whether the marks show every entity, and can answer for this reach and value."""
    is_simple = own.fresh & (own.sharing == 0) & (not own.overflowed)
    return is_simple & (reach >= 0) & (reach <= BORDER) & fits_in_marks(value)


def count_in_square(centre: int, reach: int, value: int) -> int:
    """Return how many marks within `reach` of the spot `centre` equal a value."""
    own.changes_since_search = 0
    return count_equal(marks, centre - reach * (stride() + 1), stride(), 2 * reach + 1, value)


def crosses_an_edge(column: int, row: int, reach: int) -> bool:
    return not (is_on_grid(column - reach, row - reach) and is_on_grid(column + reach, row + reach))


def count_marked(x: float, y: float, reach: int, skip: int, value: int) -> int:
    """Return how many entities within `reach` of a position have a value, leaving out `skip`.

    Return -1 if the marks cannot tell, so that the caller must search.
    """
    if not (can_count(reach, value) and inside(x, y)):
        return -1
    if WRAPS and crosses_an_edge(int(x), int(y), reach):
        return -1
    centre = spot(int(x), int(y))
    if skip < 0 or skip >= own.known or cell_of[skip] < 0:
        return count_in_square(centre, reach, value)
    if spot_of[skip] != centre:
        return -1
    return count_in_square(centre, reach, value) - int(marks[centre] == value)


def count_marked_round(slot: int, reach: int, value: int) -> int:
    """Do the same as `count_marked` around an indexed entity, leaving that entity out."""
    if not (can_count(reach, value) and slot < own.known):
        return -1
    if not (living == count and BOUNDED) and cell_of[slot] < 0:
        return -1
    if WRAPS and crosses_an_edge(column_of(cell_of[slot]), row_of(cell_of[slot]), reach):
        return -1
    centre = spot_of[slot]
    return count_in_square(centre, reach, value) - int(marks[centre] == value)


def prefetch_cells(x: float, y: float) -> None:
    """Prefetch what a search of the cells around a position will read."""
    column, row = grid_line(x, world.width), grid_line(y, world.height)
    for step in range(-1, 2):
        if MARKED:
            # `count_equal` reads all its lanes, which may end in the next line of the cache.
            prefetch(marks, spot(column, row + step) - 1)
            prefetch(marks, spot(column, row + step) + LANES - 2)
        else:
            prefetch(first, (row + step) * world.columns + column)


def is_vacant(cell: int) -> bool:
    return occupied[cell >> 5] >> (cell & 31) & 1 == 0


@hot
def vacant(rng_key: int) -> int:
    """Return a random cell that holds no entity, or -1 if there is none.

    It probes random cells, and if all miss it draws a rank among the vacant ones. The result
    depends only on which cells are vacant, not on the order in which they were left.
    """
    prepare(0)
    cells = world.columns * world.rows
    for attempt in range(0, TRIES, PROBES):
        cell = -1
        for back in range(PROBES):
            probed = below(chain(rng_key, attempt + PROBES - 1 - back), cells)
            cell = probed if is_vacant(probed) else cell
        if cell >= 0:
            return cell
    free = cells
    for row in range(world.rows):
        free -= occupied_in_row[row]
    rank = below(chain(rng_key, TRIES), free)
    for row in range(world.rows):
        in_row = world.columns - occupied_in_row[row]
        if rank < in_row:
            for cell in range(row * world.columns, (row + 1) * world.columns):
                rank -= int(is_vacant(cell))
                if rank < 0:
                    return cell
        rank -= in_row
    return -1
