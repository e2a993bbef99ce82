"""The searches of a radius index, which finds the entities of one kind within a distance.

`within` is the entry point. It stores the search's centre and radius in `own`, where the other
kernels read them. With few entities, it compares all of them. With many, they are sorted by the
*square* of a grid that they are in, and it scans the squares that the radius touches: each one's
*members*, and its *strays*, which have moved there since the last sort. For a dense crowd the grid
is *folded*, which means that its squares are hashed onto fewer buckets.

Kernels with an `end` parameter write the slots (row numbers) that they find to `stack` from there,
and return the new end.

`own` holds this copy's scalars. `kernel/lib/__init__.py` explains that and the other conventions.
"""

from rulesim.kernel.intrinsics import (
    bits_float,
    fabs,
    float_bits,
    hot,
    keep_close,
    poll,
    reserve,
    shared,
    sqrt,
)
from rulesim.kernel.lib.core.sorting import sort_slots
from rulesim.kernel.lib.core.space import BOUNDED, WRAPS, inside, on_grid, wrapped
from rulesim.kernel.lib.core.state import stack, world
from rulesim.kernel.lib.indexes.radius_index.memory import (
    FEW,
    count,
    first_stray,
    found,
    living,
    members,
    next_stray,
    own,
    place_x,
    place_y,
    quantised,
    starts,
    xs,
    ys,
)
from rulesim.kernel.lib.indexes.radius_index.squares import (
    line_of,
    lines_inside,
    lines_wrapped,
    quantise,
    square_at,
)
from rulesim.kernel.lib.indexes.radius_index.upkeep import rebuild, tune


def greatest_square(radius: float) -> float:
    """Return the greatest squared distance whose rounded square root is at most the radius."""
    squared = radius * radius
    while sqrt(squared) > radius:
        squared = bits_float(float_bits(squared) - 1)
    while sqrt(bits_float(float_bits(squared) + 1)) <= radius:
        squared = bits_float(float_bits(squared) + 1)
    return squared


def is_near(x: float, y: float, wraps: bool) -> bool:
    """Return whether a position is within the current search's radius."""
    dx = x - own.x
    dy = y - own.y
    if wraps:
        dx = min(fabs(dx), world.width - fabs(dx))
        dy = min(fabs(dy), world.height - fabs(dy))
    return dx * dx + dy * dy <= own.squared


def scan(first: int, last: int, wraps: bool, end: int) -> int:
    """Push the near members and strays of the squares from `first` up to `last`.

    Whether one is near cannot be predicted, so it is kept or overwritten without a branch.
    """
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
    """Push the near entities of one row's squares, from `left` up to `right`, in a folded grid.

    Several squares share a bucket, so an entity counts only if it is in one of these.
    """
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
                its_column = line_of(x, own.x_scale, own.columns)
                is_inside = its_column >= left and its_column < right
                end += int(is_inside and line_of(y, own.y_scale, own.rows) == row)
    return end


@shared
def search_folded(end: int) -> int:
    """Search a folded grid: row by row, or all its buckets at once if that is fewer."""
    left, right = lines_inside(own.x, own.x_scale, own.columns)
    upper, lower = lines_inside(own.y, own.y_scale, own.rows)
    if WRAPS:
        left, right = lines_wrapped(own.x, own.x_scale, own.columns)
        upper, lower = lines_wrapped(own.y, own.y_scale, own.rows)
    if (right - left) * (lower - upper) > own.fold_mask:
        return scan(0, own.fold_mask + 1, WRAPS, end)
    for row in range(upper, lower):
        end = scan_folded(on_grid(row, own.rows), left, min(right, own.columns), end)
        end = scan_folded(on_grid(row, own.rows), 0, right - own.columns, end)
    return end


def search_squares(end: int) -> int:
    """Search the squares that the radius touches. Away from a torus's edges, nothing need wrap."""
    if own.fold_mask != 0:
        return search_folded(end)
    margin = 1.001 * own.radius + 1e-9 * (world.width + world.height)
    if not WRAPS or (
        inside(own.x - margin, own.y - margin) and inside(own.x + margin, own.y + margin)
    ):
        left, right = lines_inside(own.x, own.x_scale, own.columns)
        upper, lower = lines_inside(own.y, own.y_scale, own.rows)
        for row in range(upper, lower):
            end = scan(row * own.columns + left, row * own.columns + right, False, end)
        return end
    left, right = lines_wrapped(own.x, own.x_scale, own.columns)
    upper, lower = lines_wrapped(own.y, own.y_scale, own.rows)
    for row in range(upper, lower):
        first = on_grid(row, own.rows) * own.columns
        end = scan(first + left, first + min(right, own.columns), True, end)
        if right > own.columns:
            end = scan(first, first + right - own.columns, True, end)
    return end


def within(x: float, y: float, radius: float, skip: int, ordered: bool, top: int) -> int:
    """Put the slots within `radius` of a position in `found`, and return how many there are.

    The slot `skip` is left out, and the slots are sorted if `ordered`. `top` is the first free
    index of the stack. A search that repeats the last one reuses its result.
    """
    same = x == own.query_x and y == own.query_y and radius == own.query_radius and skip == own.skip
    if not (same and own.has_last_result and (own.found_ordered or not ordered)):
        run_search(x, y, radius, skip, ordered, top)
    return own.found_count


@shared
def run_search(x: float, y: float, radius: float, skip: int, ordered: bool, top: int) -> None:
    """Do the work of `within`, and remember its arguments."""
    poll()
    if radius != own.query_radius or not own.fresh:
        prepare(radius)
    own.query_x, own.query_y, own.query_radius = x, y, radius
    own.x = wrapped(x, world.width) if WRAPS else x
    own.y = wrapped(y, world.height) if WRAPS else y
    own.skip = skip
    own.found_count = search_few() if own.is_few else search_many(ordered, top)
    own.found_ordered = ordered or own.is_few
    own.has_last_result = True


@shared
def prepare(radius: float) -> None:
    """Store a search's radius, and bring the index up to date. A negative radius finds nothing."""
    # The limit keeps the square finite.
    own.radius = min(radius, 1e140) if radius >= 0.0 else 0.0
    own.squared = greatest_square(own.radius) if radius >= 0.0 else -1.0
    if not own.fresh:
        rebuild()


@hot
def search_few() -> int:
    """Fill `found` by comparing all quantised positions, and return the count.

    The candidates are then checked exactly, unless even the furthest is surely near.
    """
    # `keep_close` writes 8 at a time.
    reserve(found, FEW + 8)
    # Each quantised coordinate is up to 1 too low, so their distance is out by less than 1.5.
    # No two are further apart than 46,341, the diagonal of a square of side 2**15.
    most = min(own.radius * max(own.x_scale, own.y_scale) + 1.5, 46341.0)
    sure = min(own.radius * min(own.x_scale, own.y_scale) - 1.5, 46341.0)
    centre = quantise(own.x, own.y)
    candidates, furthest = keep_close(
        found, quantised, own.known, centre, own.skip, int(most * most)
    )
    # Outside the space, quantised positions wrap around, so a far entity may look near.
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
def search_many(ordered: bool, top: int) -> int:
    """Fill `found` from the squares, and return the count. In a crowd, resize them at times."""
    if own.is_crowded and own.may_tune:
        own.searches += 1
        own.squared_radii += own.radius * own.radius
        # After 8 searches, 64, 512 and so on: at the powers of two whose bit is in the mask.
        if own.searches & (own.searches - 1) == 0 and own.searches & 0x1249249249248 != 0:
            tune()
    own.changes_since_search = 0
    reserve(stack, top + count + 1)
    end = search_squares(top)
    if ordered and end - top > 1:
        sort_slots(top, end, count)
    reserve(found, end - top)
    for i in range(end - top):
        found[i] = stack[top + i]
    return end - top


def pushed(found_count: int, top: int) -> int:
    """Copy `found` to the stack, where another search leaves it alone, and return the new top."""
    reserve(stack, top + found_count)
    for i in range(found_count):
        stack[top + i] = found[i]
    return top + found_count
