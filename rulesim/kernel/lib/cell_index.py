"""Finds the entities of one kind by cell. Each cell heads a list of those that stand in it."""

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
from rulesim.kernel.lib.rng import below, chain
from rulesim.kernel.lib.sorting import sort_slots
from rulesim.kernel.lib.space import (
    WRAPS,
    cell_at,
    cells_beside,
    grid_line,
    inside,
    lines_within,
    on_grid,
    row_of,
)
from rulesim.kernel.lib.state import stack, world

count = given()
living = given()
alive = given()
pos_x = given()
pos_y = given()
# The field whose values a `count` compares, if there is one. Each cell has a copy.
MARKED = given()
mark_of = given()
HAS_VACANCIES = given()


class Own:
    fresh: Derived[bool]
    cleared: Derived[bool]
    # The slots below `known` have a cell. `unasked` counts changes since the last search.
    known: Derived[int]
    unasked: Derived[int]
    # How many entities stand behind another in their cell.
    sharing: Derived[int]
    # Whether some value has been too large for `marks`.
    overflowed: Derived[bool]


own = Own()
first = ints(DERIVED, 32)
marks = ints(DERIVED, 8)
# A bit for each cell. `vacant` probes at random, and this stays in the cache where `first` cannot.
taken = ints(DERIVED)
taken_in_row = ints(DERIVED, 32)
cell_of = ints(DERIVED, 32)
following = ints(DERIVED, 32, beside=cell_of)

# After this many misses the grid is nearly full, and counting along it is quicker.
TRIES = 48
NOBODY = -128
LANES = 16


def fits_in_marks(value: int) -> bool:
    return value > NOBODY and value < -NOBODY


def mark(cell: int, slot: int) -> None:
    """Notes who is now first in a cell, if anybody."""
    if HAS_VACANCIES:
        taken[cell >> 5] = taken[cell >> 5] & (0xFFFFFFFF ^ 1 << (cell & 31)) | int(slot >= 0) << (
            cell & 31
        )
    if MARKED:
        value = int(mark_of[slot]) if slot >= 0 else 0
        fits = fits_in_marks(value)
        marks[cell] = value if fits and slot >= 0 else NOBODY
        own.overflowed = own.overflowed or not fits


def enter(slot: int) -> None:
    cell = cell_at(pos_x[slot], pos_y[slot]) if living == count or alive[slot] else -1
    cell_of[slot] = cell
    if cell >= 0:
        behind = -1 if HAS_VACANCIES and is_vacant(cell) else first[cell]
        following[slot] = behind
        own.sharing += int(behind >= 0)
        if HAS_VACANCIES:
            taken_in_row[int(pos_y[slot])] += int(behind < 0)
        first[cell] = slot
        mark(cell, slot)


def leave(slot: int) -> None:
    cell = cell_of[slot]
    if cell < 0:
        return
    head = first[cell] if own.sharing > 0 else -1
    if head == slot:
        head = following[slot]
    elif head >= 0:
        before = head
        while following[before] != slot:
            before = following[before]
        following[before] = following[slot]
    first[cell] = head
    mark(cell, head)
    own.sharing -= int(head >= 0)
    if HAS_VACANCIES:
        taken_in_row[row_of(cell)] -= int(head < 0)


def freeze() -> None:
    """Before a plain rule that changes what this is built from."""
    if not own.fresh:
        rebuild()


def outdate() -> None:
    own.fresh = False


@hot
def rebuild() -> None:
    if own.cleared:
        for slot in range(own.known):
            first[max(cell_of[slot], 0)] = -1
            mark(max(cell_of[slot], 0), -1)
    else:
        reserve(first, world.columns * world.rows)
        reserve(taken_in_row, world.rows)
        reserve(taken, (world.columns * world.rows >> 5) + 1)
        if MARKED:
            reserve(marks, world.columns * world.rows + LANES)
        for cell in range(world.columns * world.rows):
            first[cell] = -1
            mark(cell, -1)
    for row in range(world.rows):
        taken_in_row[row] = 0
    reserve(cell_of, count)
    own.sharing = 0
    own.overflowed = False
    for slot in range(count):
        enter(slot)
    own.known = count
    own.unasked = 0
    own.cleared = True
    own.fresh = True


def changed(slot: int) -> None:
    """To be called when an entity has moved, been born or been destroyed."""
    if own.fresh:
        relocate(slot)


@hot
def relocate(slot: int) -> None:
    own.unasked += 1
    if own.unasked > count // 8 + 16:
        own.fresh = False
        return
    if slot >= own.known:
        reserve(cell_of, slot + 1)
        own.known = slot + 1
    else:
        leave(slot)
    enter(slot)


def prepare(top: int) -> None:
    if not own.fresh:
        rebuild()
    own.unasked = 0
    reserve(stack, top + count + 5)


def scan(start: int, stop: int, skip: int, end: int) -> int:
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
            slot = following[slot]
    return end


def here(x: float, y: float, skip: int, ordered: bool, top: int) -> int:
    prepare(top)
    cell = cell_at(x, y)
    slot = first[cell] if cell >= 0 else -1
    end = top
    while slot >= 0:
        stack[end] = slot
        end += int(slot != skip)
        slot = following[slot]
    if ordered:
        sort_slots(top, end, count)
    return end


@hot
def around(x: float, y: float, reach: int, skip: int, ordered: bool, top: int) -> int:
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
    if ordered:
        sort_slots(top, end, count)
    return end


@shared
def beside(x: float, y: float, skip: int, ordered: bool, top: int) -> int:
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


def count_marked(x: float, y: float, reach: int, skip: int, value: int) -> int:
    """How many in a square have this value, a row at a time; or -1 where it is not so simple."""
    is_simple = own.fresh and own.sharing == 0 and not own.overflowed and inside(x, y)
    if not (is_simple and reach >= 0 and 2 * reach < LANES and fits_in_marks(value)):
        return -1
    left, right = lines_within(int(x), reach, world.columns)
    upper, lower = lines_within(int(y), reach, world.rows)
    if WRAPS and (right > world.columns or lower > world.rows):
        return -1
    own.unasked = 0
    found = 0
    if skip >= 0 and skip < own.known and cell_of[skip] >= 0:
        if cell_of[skip] != int(y) * world.columns + int(x):
            return -1
        found -= int(marks[cell_of[skip]] == value)
    for row in range(upper, lower):
        found += count_equal(marks, row * world.columns + left, right - left, value)
    return found


def foresee_cells(x: float, y: float) -> None:
    cell = cell_at(x, y)
    for step in range(-1, 2):
        if MARKED:
            # `count_equal` reads all its lanes, which may end in the next line of the cache.
            prefetch(marks, cell + step * world.columns - 1)
            prefetch(marks, cell + step * world.columns + LANES - 2)
        else:
            prefetch(first, cell + step * world.columns)


def is_vacant(cell: int) -> bool:
    return taken[cell >> 5] >> (cell & 31) & 1 == 0


@hot
def vacant(rng_key: int) -> int:
    """Depends only on which cells are vacant, not on the order in which they were left."""
    prepare(0)
    cells = world.columns * world.rows
    for attempt in range(TRIES):
        cell = below(chain(rng_key, attempt), cells)
        if is_vacant(cell):
            return cell
    free = cells
    for row in range(world.rows):
        free -= taken_in_row[row]
    rank = below(chain(rng_key, TRIES), free)
    for row in range(world.rows):
        in_row = world.columns - taken_in_row[row]
        if rank < in_row:
            for cell in range(row * world.columns, (row + 1) * world.columns):
                rank -= int(is_vacant(cell))
                if rank < 0:
                    return cell
        rank -= in_row
    return -1
