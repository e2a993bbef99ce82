"""Finds the entities of one kind within a distance.

A few are all looked at, roughly and many at a time. More are sorted by square, so a row of squares
is one span to scan. One that steps just outside its square keeps its seat, and searches look that
much further. One that goes far joins a short list of the new square's, until there are enough to
sort again. Where a crowd fills a few squares, they are made as small as the searches, and *folded*
onto as many buckets as there are entities. Results come oldest first, so none of this can show.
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
    keep_close,
    poll,
    prefetch,
    reserve,
    shared,
    sqrt,
)
from rulesim.kernel.lib.sorting import sort_slots
from rulesim.kernel.lib.space import BOUNDED, WRAPS, inside, on_grid, wrapped
from rulesim.kernel.lib.state import stack, world

count = given()
living = given()
alive = given()
pos_x = given()
pos_y = given()


class Own:
    fresh: Derived[bool]
    is_few: Derived[bool]
    is_crowded: Derived[bool]
    # One less than the number of buckets, if the squares are folded; and the radius that they suit.
    fold_mask: Derived[int]
    tuned_radius: Derived[float]
    # In squares: how far the first is before the space's corner.
    origin: Derived[float]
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
    # The searches since the last sort. Only the thread that sorted may sort again for them.
    may_tune: Scratch[bool]
    searches: Scratch[int]
    squared_radii: Scratch[float]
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
# Where each slot was when it was sorted, or last strayed. Among a few, where it is.
place_x = floats(DERIVED, beside=square_of)
place_y = floats(DERIVED, beside=square_of)
# For a few: two 16-bit fractions of the space.
rough = ints(DERIVED, 32)
found = ints(SCRATCH, 32)

# An x that no search can reach.
NOWHERE = 1e300
MOST_DRIFT = 0.25
FEW = 640
# How many an entity shares its square with, on average, in a crowd.
CROWD = 12
MOST_LINES = 268435456.0


def line(x: float, scale: float, lines: int) -> int:
    return int(min(max(0.0, x * scale + own.origin), float(lines - 1)))


def square_at(column: int, row: int) -> int:
    """Folded, the rows lie a golden section apart, so that no shape of crowd piles up."""
    if own.fold_mask == 0:
        return row * own.columns + column
    return row * (own.fold_mask * 633 >> 10 | 1) + column & own.fold_mask


def square(x: float, y: float) -> int:
    return square_at(line(x, own.x_scale, own.columns), line(y, own.y_scale, own.rows))


def roughly(x: float, y: float) -> int:
    across = int(floor(min(max(x * own.x_scale, -1e15), 1e15))) & 0xFFFF
    down = int(floor(min(max(y * own.y_scale, -1e15), 1e15))) & 0xFFFF
    return (down ^ 0x8000) - 0x8000 << 16 | across


def note_among_few(slot: int) -> None:
    place_x[slot] = pos_x[slot] if alive[slot] else NOWHERE
    place_y[slot] = pos_y[slot]
    rough[slot] = roughly(pos_x[slot], pos_y[slot])


@shared
def rebuild() -> None:
    own.is_few = count <= FEW
    own.known = count
    own.strays = 0
    own.remembered = False
    own.fresh = True
    if not own.is_few:
        reserve(square_of, count)
        for slot in range(count):
            place_x[slot], place_y[slot] = pos_x[slot], pos_y[slot]
        own.may_tune, own.searches, own.squared_radii = True, 0, 0.0
        sort()
        return
    reserve(square_of, FEW)
    reserve(rough, FEW + 8)
    own.is_crowded = False
    own.x_scale = 65536.0 / (world.width if WRAPS else 2.0 * max(world.width, world.height))
    own.y_scale = 65536.0 / world.height if WRAPS else own.x_scale
    for slot in range(count):
        note_among_few(slot)


def lay_out(side: float, most_lines: float) -> None:
    own.columns = int(min(max(world.width / side, 1.0), most_lines))
    own.rows = int(min(max(world.height / side, 1.0), most_lines))
    own.x_scale = float(own.columns) / world.width
    own.y_scale = float(own.rows) / world.height


@hot
def tally(squares: int) -> int:
    """Finds where each square ends, and gives the sum of the squares of their sizes."""
    reserve(starts, squares + 1)
    for at in range(squares + 1):
        starts[at] = 0
        first_stray[at] = -1
    for slot in range(own.known):
        square_of[slot] = -1
        if alive[slot]:
            square_of[slot] = square(place_x[slot], place_y[slot])
            starts[square_of[slot]] += 1
    total = 0
    crowding = 0
    for at in range(squares + 1):
        crowding += starts[at] * starts[at]
        total += starts[at]
        starts[at] = total
    return crowding


@shared
def sort() -> None:
    spacing = sqrt(world.width) * sqrt(world.height / float(own.known + 1))
    side = min(max(own.radius, 1.3 * spacing), 2.0 * spacing)
    own.fold_mask, own.origin = 0, 0.0
    lay_out(side, float(own.known + 1))
    own.is_crowded = tally(own.columns * own.rows) > CROWD * own.known
    is_open = not (WRAPS or BOUNDED)
    if own.is_crowded and own.tuned_radius > 0.0 and (is_open or side > 1.5 * own.tuned_radius):
        lay_out(own.tuned_radius, MOST_LINES)
        if is_open:
            own.x_scale = min(1.0 / own.tuned_radius, 1e100)
            own.y_scale, own.origin = own.x_scale, MOST_LINES / 2.0
            own.columns, own.rows = int(MOST_LINES), int(MOST_LINES)
        own.fold_mask = 1
        while own.fold_mask < own.known:
            own.fold_mask += own.fold_mask + 1
        tally(own.fold_mask + 1)
    reserve(members, own.known)
    for back in range(own.known):
        slot = own.known - 1 - back
        if square_of[slot] >= 0:
            at = starts[square_of[slot]] - 1
            starts[square_of[slot]] = at
            seat[slot] = at
            members[at] = slot
            xs[at] = place_x[slot]
            ys[at] = place_y[slot]
    own.strays = 0
    own.moves = 0
    own.drift = 0.0
    own.unasked = 0


@shared
def tune() -> None:
    """Sorts again, for the searches so far. In a plain rule, only its own places can be trusted."""
    radius = max(sqrt(own.squared_radii / float(own.searches)), 1e-100)
    if radius > 2.0 * own.tuned_radius or 2.0 * radius < own.tuned_radius:
        own.tuned_radius = radius
        for slot in range(own.known):
            if square_of[slot] >= 0 and seat[slot] >= 0:
                place_x[slot], place_y[slot] = xs[seat[slot]], ys[seat[slot]]
        sort()


def is_settled() -> bool:
    """Whether threads may search it. A crowd needs one to itself now and then, to tune it."""
    return not own.is_crowded or (own.tuned_radius > 0.0 and world.tick & 15 != 15)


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
    if own.fresh and own.is_few and slot < FEW:
        note_among_few(slot)
        own.known = count
    elif own.fresh:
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
    is_worn = own.unasked > count // 8 + 16 or own.strays > count // 8 + 4 or own.moves > 2 * count
    if is_worn or own.is_few:
        own.fresh = False
        return
    if slot >= own.known:
        reserve(square_of, slot + 1)
        square_of[slot] = -1
        own.known = slot + 1
    old = square_of[slot]
    new = square(pos_x[slot], pos_y[slot]) if living == count or alive[slot] else -1
    if old >= 0 and seat[slot] >= 0:
        if new >= 0 and new != old and own.fold_mask == 0 and outside(slot, old) <= MOST_DRIFT:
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
        place_x[slot], place_y[slot] = pos_x[slot], pos_y[slot]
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
                end += int(is_near(place_x[slot], place_y[slot], wraps) & (slot != own.skip))
                slot = next_stray[slot]
    return end


@shared
def scan_folded(row: int, left: int, right: int, end: int) -> int:
    """A bucket may be met again for another square, so each counts only for its own."""
    for column in range(left, min(right, left + own.fold_mask + 1)):
        bucket = square_at(column, row)
        slot = first_stray[bucket]
        at = starts[bucket]
        while at < starts[bucket + 1] or slot >= 0:
            if at < starts[bucket + 1]:
                x, y, stack[end] = xs[at], ys[at], members[at]
                at += 1
            else:
                x, y, stack[end] = place_x[slot], place_y[slot], slot
                slot = next_stray[slot]
            if is_near(x, y, WRAPS) and stack[end] != own.skip:
                own_column = line(x, own.x_scale, own.columns)
                is_inside = own_column >= left and own_column < right
                end += int(is_inside and line(y, own.y_scale, own.rows) == row)
    return end


@shared
def search_folded(end: int) -> int:
    left, right = lines_inside(own.x, own.x_scale, own.columns)
    upper, lower = lines_inside(own.y, own.y_scale, own.rows)
    if WRAPS:
        left, right = lines_round(own.x, own.x_scale, own.columns)
        upper, lower = lines_round(own.y, own.y_scale, own.rows)
    if (right - left) * (lower - upper) > own.fold_mask:
        return scan(0, own.fold_mask + 1, WRAPS, end)
    for row in range(upper, lower):
        end = scan_folded(on_grid(row, own.rows), left, min(right, own.columns), end)
        end = scan_folded(on_grid(row, own.rows), 0, right - own.columns, end)
    return end


def search(end: int) -> int:
    if own.fold_mask != 0:
        return search_folded(end)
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
        first = on_grid(row, own.rows) * own.columns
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


@shared
def look(x: float, y: float, radius: float, skip: int, ordered: bool, top: int) -> None:
    poll()
    if radius != own.asked_radius or not own.fresh:
        prepare(radius)
    own.asked_x, own.asked_y, own.asked_radius = x, y, radius
    own.x = wrapped(x, world.width) if WRAPS else x
    own.y = wrapped(y, world.height) if WRAPS else y
    own.skip = skip
    own.found_count = look_among_few() if own.is_few else look_among_many(ordered, top)
    own.found_ordered = ordered or own.is_few
    own.remembered = True


@shared
def prepare(radius: float) -> None:
    own.radius = min(radius, 1e140) if radius >= 0.0 else 0.0
    own.squared = greatest_square(own.radius) if radius >= 0.0 else -1.0
    if not own.fresh:
        rebuild()


@hot
def look_among_few() -> int:
    reserve(found, FEW + 8)
    # Each rough coordinate is up to 1 too low, so a rough distance is out by less than 1.5.
    most = min(own.radius * max(own.x_scale, own.y_scale) + 1.5, 46341.0)
    sure = min(own.radius * min(own.x_scale, own.y_scale) - 1.5, 46341.0)
    centre = roughly(own.x, own.y)
    candidates, furthest = keep_close(found, rough, own.known, centre, own.skip, int(most * most))
    # Outside the space, rough places come round again.
    is_enclosed = WRAPS or (BOUNDED and inside(own.x, own.y))
    if is_enclosed and living == own.known and sure > 0.0 and float(furthest) <= sure * sure:
        return candidates
    end = 0
    for at in range(candidates):
        slot = found[at]
        found[end] = slot
        end += int(is_near(place_x[slot], place_y[slot], WRAPS))
    return end


@hot
def look_among_many(ordered: bool, top: int) -> int:
    if own.is_crowded and own.may_tune:
        own.searches += 1
        own.squared_radii += own.radius * own.radius
        # After 8 searches, 64, 512 and so on.
        if own.searches & own.searches - 1 == 0 and own.searches & 0x1249249249248 != 0:
            tune()
    own.unasked = 0
    reserve(stack, top + count + 1)
    end = search(top)
    if ordered and end - top > 1:
        sort_slots(top, end, count)
    reserve(found, end - top)
    for i in range(end - top):
        found[i] = stack[top + i]
    return end - top


def pushed(found_count: int, top: int) -> int:
    """Moves what was found to the stack, where another search leaves it alone."""
    reserve(stack, top + found_count)
    for i in range(found_count):
        stack[top + i] = found[i]
    return top + found_count


def can_foresee() -> bool:
    return own.fresh and not own.is_few and own.fold_mask == 0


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
