"""Maintenance of a radius index: it sorts entities by square, and follows them as they change.

A *slot* is an entity's row number. This folder's `__init__.py` describes the index's modes: *few*
entities that are all compared; *members* sorted by *square*, with *strays* that have left theirs;
and *folded* squares for a crowd. `memory.py` says what each array holds.

`own` holds this copy's scalars. `kernel/lib/__init__.py` explains that and the other conventions.
"""

from rulesim.kernel.intrinsics import (
    hot,
    reserve,
    shared,
    sqrt,
)
from rulesim.kernel.lib.core.space import BOUNDED, WRAPS
from rulesim.kernel.lib.core.state import world
from rulesim.kernel.lib.indexes.radius_index.memory import (
    CROWD,
    FEW,
    MOST_DRIFT,
    MOST_LINES,
    NOWHERE,
    alive,
    count,
    first_stray,
    living,
    member_index,
    members,
    next_stray,
    own,
    place_x,
    place_y,
    pos_x,
    pos_y,
    quantised,
    square_of,
    starts,
    xs,
    ys,
)
from rulesim.kernel.lib.indexes.radius_index.squares import distance_outside, quantise, square_under


def record_among_few(slot: int) -> None:
    """Copy an entity's position, exactly and quantised, in the mode for few entities."""
    place_x[slot] = pos_x[slot] if alive[slot] else NOWHERE
    place_y[slot] = pos_y[slot]
    quantised[slot] = quantise(pos_x[slot], pos_y[slot])


@shared
def rebuild() -> None:
    """Build the index from the table, in the mode that suits its number of rows."""
    own.is_few = count <= FEW
    own.known = count
    own.strays = 0
    own.has_last_result = False
    own.fresh = True
    if not own.is_few:
        reserve(square_of, count)
        for slot in range(count):
            place_x[slot], place_y[slot] = pos_x[slot], pos_y[slot]
        own.may_tune, own.searches, own.squared_radii = True, 0, 0.0
        sort()
        return
    reserve(square_of, FEW)
    reserve(quantised, FEW + 8)
    own.is_crowded = False
    own.x_scale = 65536.0 / (world.width if WRAPS else 2.0 * max(world.width, world.height))
    own.y_scale = 65536.0 / world.height if WRAPS else own.x_scale
    for slot in range(count):
        record_among_few(slot)


def set_grid(side: float, most_lines: float) -> None:
    """Divide the space into squares of about this side, with at most `most_lines` each way."""
    own.columns = int(min(max(world.width / side, 1.0), most_lines))
    own.rows = int(min(max(world.height / side, 1.0), most_lines))
    own.x_scale = float(own.columns) / world.width
    own.y_scale = float(own.rows) / world.height


@hot
def count_by_square(squares: int) -> int:
    """Set `square_of`, and set `starts` to where each square's members will end.

    Return the sum of the squared sizes of the squares, which measures how crowded they are.
    """
    reserve(starts, squares + 1)
    for at in range(squares + 1):
        starts[at] = 0
        first_stray[at] = -1
    for slot in range(own.known):
        square_of[slot] = -1
        if alive[slot]:
            square_of[slot] = square_under(place_x[slot], place_y[slot])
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
    """Choose the squares' size, fold them if they are crowded, and counting-sort the entities.

    Positions are taken from `place_x` and `place_y`. Afterwards there are no strays.
    """
    spacing = sqrt(world.width) * sqrt(world.height / float(own.known + 1))
    side = min(max(own.radius, 1.3 * spacing), 2.0 * spacing)
    own.fold_mask, own.origin = 0, 0.0
    set_grid(side, float(own.known + 1))
    own.is_crowded = count_by_square(own.columns * own.rows) > CROWD * own.known
    is_open = not (WRAPS or BOUNDED)
    if own.is_crowded and own.tuned_radius > 0.0 and (is_open or side > 1.5 * own.tuned_radius):
        set_grid(own.tuned_radius, MOST_LINES)
        if is_open:
            own.x_scale = min(1.0 / own.tuned_radius, 1e100)
            own.y_scale, own.origin = own.x_scale, MOST_LINES / 2.0
            own.columns, own.rows = int(MOST_LINES), int(MOST_LINES)
        own.fold_mask = 1
        while own.fold_mask < own.known:
            own.fold_mask += own.fold_mask + 1
        count_by_square(own.fold_mask + 1)
    reserve(members, own.known)
    for back in range(own.known):
        slot = own.known - 1 - back
        if square_of[slot] >= 0:
            at = starts[square_of[slot]] - 1
            starts[square_of[slot]] = at
            member_index[slot] = at
            members[at] = slot
            xs[at] = place_x[slot]
            ys[at] = place_y[slot]
    own.strays = 0
    own.moves = 0
    own.drift = 0.0
    own.changes_since_search = 0


@shared
def tune() -> None:
    """Sort again if the searches' typical radius is over twice, or under half, the tuned one.

    It uses the index's own copy of the positions, since a simultaneous rule may be changing the
    table's.
    """
    radius = max(sqrt(own.squared_radii / float(own.searches)), 1e-100)
    if radius > 2.0 * own.tuned_radius or 2.0 * radius < own.tuned_radius:
        own.tuned_radius = radius
        for slot in range(own.known):
            if square_of[slot] >= 0 and member_index[slot] >= 0:
                place_x[slot], place_y[slot] = xs[member_index[slot]], ys[member_index[slot]]
        sort()


def is_settled() -> bool:
    """Return whether several threads may search the index at once.

    A crowd needs one thread to itself now and then, so that it can be tuned.
    """
    return not own.is_crowded or (own.tuned_radius > 0.0 and world.tick & 15 != 15)


def freeze() -> None:
    """Bring the index up to date. Call this before a simultaneous rule that moves entities.

    The index has its own copy of their positions, which then stays as the rule found it.
    """
    if not own.fresh or own.strays > count // 64:
        rebuild()


def outdate() -> None:
    """Drop the index, so that the next search rebuilds it."""
    own.fresh = False
    own.has_last_result = False


def changed(slot: int) -> None:
    """Follow a change to one row. Call this when an entity has moved, been born or died."""
    own.has_last_result = False
    if own.fresh and own.is_few and slot < FEW:
        record_among_few(slot)
        own.known = count
    elif own.fresh:
        relocate(slot)


@hot
def relocate(slot: int) -> None:
    """Update one entity among the squares, or drop the index if a rebuild would be cheaper."""
    own.changes_since_search += 1
    own.moves += 1
    needs_rebuild = (
        own.changes_since_search > count // 8 + 16
        or own.strays > count // 8 + 4
        or own.moves > 2 * count
    )
    if needs_rebuild or own.is_few:
        own.fresh = False
        return
    if slot >= own.known:
        reserve(square_of, slot + 1)
        square_of[slot] = -1
        own.known = slot + 1
    old = square_of[slot]
    new = square_under(pos_x[slot], pos_y[slot]) if living == count or alive[slot] else -1
    # A member stays while it is in or just outside its square. Otherwise its entry is blanked.
    if old >= 0 and member_index[slot] >= 0:
        if (
            new >= 0
            and new != old
            and own.fold_mask == 0
            and distance_outside(slot, old) <= MOST_DRIFT
        ):
            own.drift = max(own.drift, distance_outside(slot, old))
            new = old
        xs[member_index[slot]] = pos_x[slot] if new == old else NOWHERE
        ys[member_index[slot]] = pos_y[slot]
    elif old >= 0 and new != old:
        # A stray leaves its old square's list.
        if first_stray[old] == slot:
            first_stray[old] = next_stray[slot]
        else:
            before = first_stray[old]
            while next_stray[before] != slot:
                before = next_stray[before]
            next_stray[before] = next_stray[slot]
    if new >= 0 and new != old:
        member_index[slot] = -1
        next_stray[slot] = first_stray[new]
        first_stray[new] = slot
        own.strays += 1
    if new >= 0 and member_index[slot] < 0:
        place_x[slot], place_y[slot] = pos_x[slot], pos_y[slot]
    square_of[slot] = new
