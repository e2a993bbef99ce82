"""Finds the entities of one kind within a distance.

Entities are sorted by square, so a row of squares is one span to scan. One that steps just outside
its square keeps its seat, and searches look that much further. One that goes far joins a short list
of the new square's, until there are enough to sort again. Results come oldest first, so the size of
the squares and the history of the index cannot show in a run.
"""

from rulesim.kernel.intrinsics import (
    DERIVED,
    SCRATCH,
    Derived,
    Scratch,
    bits_float,
    fabs,
    float_bits,
    floats,
    floor,
    given,
    hot,
    ints,
    poll,
    prefetch,
    reserve,
    sqrt,
)
from rulesim.kernel.lib.sorting import sort_slots
from rulesim.kernel.lib.space import WRAPS, inside, wrapped
from rulesim.kernel.lib.state import stack, world

count = given()
living = given()
alive = given()
pos_x = given()
pos_y = given()


class Own:
    fresh: Derived[bool]
    columns: Derived[int]
    rows: Derived[int]
    x_scale: Derived[float]
    y_scale: Derived[float]
    # The slots below `known` have a square. `unasked` counts changes since the last search.
    known: Derived[int]
    strays: Derived[int]
    moves: Derived[int]
    # How far outside its square, in squares, any seated entity is.
    drift: Derived[float]
    unasked: Derived[int]
    # The last search, which is often repeated at once.
    remembered: Scratch[bool]
    asked_x: Scratch[float]
    asked_y: Scratch[float]
    asked_radius: Scratch[float]
    x: Scratch[float]
    y: Scratch[float]
    radius: Scratch[float]
    squared: Scratch[float]
    skip: Scratch[int]
    found_count: Scratch[int]
    found_ordered: Scratch[bool]


own = Own()
starts = ints(DERIVED, 32)
first_stray = ints(DERIVED, 32, beside=starts)
members = ints(DERIVED, 32)
xs = floats(DERIVED, beside=members)
ys = floats(DERIVED, beside=members)
square_of = ints(DERIVED, 32)
# Where among the members a slot is, or -1 for a stray.
seat = ints(DERIVED, 32, beside=square_of)
next_stray = ints(DERIVED, 32, beside=square_of)
stray_x = floats(DERIVED, beside=square_of)
stray_y = floats(DERIVED, beside=square_of)
found = ints(SCRATCH, 32)

# An x that no search can reach.
NOWHERE = 1e300
MOST_DRIFT = 0.25


def line(x: float, scale: float, lines: int) -> int:
    return int(min(max(0.0, x * scale), float(lines - 1)))


def square(slot: int) -> int:
    row = line(pos_y[slot], own.y_scale, own.rows)
    return row * own.columns + line(pos_x[slot], own.x_scale, own.columns)


@hot
def rebuild() -> None:
    spacing = sqrt(world.width) * sqrt(world.height / float(count + 1))
    side = min(max(own.radius, 1.3 * spacing), 2.0 * spacing)
    own.columns = int(min(max(world.width / side, 1.0), float(count + 1)))
    own.rows = int(min(max(world.height / side, 1.0), float(count + 1)))
    own.x_scale = float(own.columns) / world.width
    own.y_scale = float(own.rows) / world.height
    squares = own.columns * own.rows
    reserve(starts, squares + 1)
    reserve(members, count)
    reserve(square_of, count)
    for at in range(squares + 1):
        starts[at] = 0
        first_stray[at] = -1
    for slot in range(count):
        square_of[slot] = -1
        if alive[slot]:
            square_of[slot] = square(slot)
            starts[square_of[slot]] += 1
    total = 0
    for at in range(squares + 1):
        total += starts[at]
        starts[at] = total
    for back in range(count):
        slot = count - 1 - back
        if alive[slot]:
            at = starts[square_of[slot]] - 1
            starts[square_of[slot]] = at
            seat[slot] = at
            members[at] = slot
            xs[at] = pos_x[slot]
            ys[at] = pos_y[slot]
    own.known = count
    own.strays = 0
    own.moves = 0
    own.drift = 0.0
    own.unasked = 0
    own.remembered = False
    own.fresh = True


def freeze() -> None:
    """Before a plain rule that moves entities. The index has its own copy of where they are."""
    if not own.fresh or own.strays > count // 64:
        rebuild()


def outdate() -> None:
    own.fresh = False
    own.remembered = False


def changed(slot: int) -> None:
    """To be called when an entity has moved, been born or been destroyed."""
    own.remembered = False
    if own.fresh:
        relocate(slot)


def outside(slot: int, at: int) -> float:
    """How far an entity is from a square, in squares."""
    row = floor((float(at) + 0.5) / float(own.columns))
    across = pos_x[slot] * own.x_scale - (float(at) - row * float(own.columns))
    down = pos_y[slot] * own.y_scale - row
    return max(fabs(across - 0.5), fabs(down - 0.5)) - 0.5


@hot
def relocate(slot: int) -> None:
    own.unasked += 1
    own.moves += 1
    if own.unasked > count // 8 + 16 or own.strays > count // 8 + 4 or own.moves > 2 * count:
        own.fresh = False
        return
    if slot >= own.known:
        reserve(square_of, slot + 1)
        square_of[slot] = -1
        own.known = slot + 1
    old = square_of[slot]
    new = square(slot) if living == count or alive[slot] else -1
    if old >= 0 and seat[slot] >= 0:
        if new >= 0 and new != old and outside(slot, old) <= MOST_DRIFT:
            own.drift = max(own.drift, outside(slot, old))
            new = old
        xs[seat[slot]] = pos_x[slot] if new == old else NOWHERE
        ys[seat[slot]] = pos_y[slot]
    elif old >= 0 and new != old:
        if first_stray[old] == slot:
            first_stray[old] = next_stray[slot]
        else:
            before = first_stray[old]
            while next_stray[before] != slot:
                before = next_stray[before]
            next_stray[before] = next_stray[slot]
    if new >= 0 and new != old:
        seat[slot] = -1
        next_stray[slot] = first_stray[new]
        first_stray[new] = slot
        own.strays += 1
    if new >= 0 and seat[slot] < 0:
        stray_x[slot], stray_y[slot] = pos_x[slot], pos_y[slot]
    square_of[slot] = new


def greatest_square(radius: float) -> float:
    """The greatest square of a distance that `distance` would round to the radius or less."""
    squared = radius * radius
    while sqrt(squared) > radius:
        squared = bits_float(float_bits(squared) - 1)
    while sqrt(bits_float(float_bits(squared) + 1)) <= radius:
        squared = bits_float(float_bits(squared) + 1)
    return squared


def lines_inside(x: float, scale: float, lines: int) -> tuple[int, int]:
    """The range of lines that the radius touches, with a little to spare for rounding."""
    reach = own.radius * scale * 1.000001 + 0.000001 + own.drift
    return line(x * scale - reach, 1.0, lines), line(x * scale + reach, 1.0, lines) + 1


def lines_round(x: float, scale: float, lines: int) -> tuple[int, int]:
    """The same across the edge of a torus. Those from `lines` up have wrapped round."""
    reach = own.radius * scale * 1.000001 + 0.000001 + own.drift
    low = floor(x * scale - reach)
    span = floor(x * scale + reach) - low + 1.0
    if not span < float(lines):
        return 0, lines
    first = int(low) if low >= 0.0 else int(low) + lines
    return first, first + int(span)


def is_near(x: float, y: float, wraps: bool) -> bool:
    dx = x - own.x
    dy = y - own.y
    if wraps:
        dx = min(fabs(dx), world.width - fabs(dx))
        dy = min(fabs(dy), world.height - fabs(dy))
    return dx * dx + dy * dy <= own.squared


def scan(first: int, last: int, wraps: bool, end: int) -> int:
    """Keeps what is near without a branch, since whether it is cannot be predicted."""
    for at in range(starts[first], starts[last]):
        stack[end] = members[at]
        end += int(is_near(xs[at], ys[at], wraps) & (members[at] != own.skip))
    if own.strays > 0:
        for at in range(first, last):
            slot = first_stray[at]
            while slot >= 0:
                stack[end] = slot
                end += int(is_near(stray_x[slot], stray_y[slot], wraps) & (slot != own.skip))
                slot = next_stray[slot]
    return end


def search(end: int) -> int:
    margin = 1.001 * own.radius + 1e-9 * (world.width + world.height)
    if not WRAPS or (
        inside(own.x - margin, own.y - margin) and inside(own.x + margin, own.y + margin)
    ):
        left, right = lines_inside(own.x, own.x_scale, own.columns)
        upper, lower = lines_inside(own.y, own.y_scale, own.rows)
        for first in range(upper, lower):
            end = scan(first * own.columns + left, first * own.columns + right, False, end)
        return end
    left, right = lines_round(own.x, own.x_scale, own.columns)
    upper, lower = lines_round(own.y, own.y_scale, own.rows)
    for row in range(upper, lower):
        first = (row if row < own.rows else row - own.rows) * own.columns
        end = scan(first + left, first + min(right, own.columns), True, end)
        if right > own.columns:
            end = scan(first, first + right - own.columns, True, end)
    return end


def within(x: float, y: float, radius: float, skip: int, ordered: bool, top: int) -> int:
    """Puts the slots in `found`, and says how many there are."""
    same = x == own.asked_x and y == own.asked_y and radius == own.asked_radius and skip == own.skip
    if not (same and own.remembered and (own.found_ordered or not ordered)):
        look(x, y, radius, skip, ordered, top)
    return own.found_count


@hot
def look(x: float, y: float, radius: float, skip: int, ordered: bool, top: int) -> None:
    poll()
    if radius != own.asked_radius:
        own.radius = min(radius, 1e140) if radius >= 0.0 else 0.0
        own.squared = greatest_square(own.radius) if radius >= 0.0 else -1.0
    if not own.fresh:
        rebuild()
    own.asked_x, own.asked_y, own.asked_radius = x, y, radius
    own.x = wrapped(x, world.width) if WRAPS else x
    own.y = wrapped(y, world.height) if WRAPS else y
    own.skip = skip
    own.unasked = 0
    reserve(stack, top + count + 1)
    end = search(top)
    if ordered and end - top > 1:
        sort_slots(top, end, count)
    reserve(found, end - top)
    for i in range(end - top):
        found[i] = stack[top + i]
    own.found_count = end - top
    own.found_ordered = ordered
    own.remembered = True


def pushed(found_count: int, top: int) -> int:
    """Moves what was found to the stack, where another search leaves it alone."""
    reserve(stack, top + found_count)
    for i in range(found_count):
        stack[top + i] = found[i]
    return top + found_count


def foresee_squares(x: float, y: float) -> None:
    row = line(y, own.y_scale, own.rows)
    at = row * own.columns + line(x, own.x_scale, own.columns)
    for step in range(-1, 2):
        prefetch(starts, at + step * own.columns)
        prefetch(first_stray, at + step * own.columns)


def foresee_members(x: float, y: float) -> None:
    left, right = lines_inside(x, own.x_scale, own.columns)
    upper, lower = lines_inside(y, own.y_scale, own.rows)
    for row in range(upper, min(lower, upper + 4)):
        first = starts[row * own.columns + left]
        last = starts[row * own.columns + right] - 1
        prefetch(members, first)
        prefetch(members, last)
        prefetch(xs, first)
        prefetch(xs, last)
        prefetch(ys, first)
        prefetch(ys, last)


def foresee_neighbours(x: float, y: float, top: int) -> int:
    """Pushes most of those that a search like the last would find here."""
    left, right = lines_inside(x, own.x_scale, own.columns)
    upper, lower = lines_inside(y, own.y_scale, own.rows)
    reserve(stack, top + count + 1)
    for row in range(upper, min(lower, upper + 4)):
        for at in range(starts[row * own.columns + left], starts[row * own.columns + right]):
            stack[top] = members[at]
            top += int((xs[at] - x) * (xs[at] - x) + (ys[at] - y) * (ys[at] - y) <= own.squared)
    return top
