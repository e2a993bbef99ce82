"""A template for an index of the long lists of one type, which finds an item without a scan.

The items of all lists are words of the array `heap`, and a *place* is an index into that. A place
is a *hole* if its entity is destroyed, or if it holds `GAP`, which is left where an entity was
taken from the middle of a long list. Holes stay until their table is compacted or their list is
squeezed. A Fenwick tree counts them, and so gives an item's rank and the item at a rank in
logarithmic time. `occurrences.py` gives an item's place.

`own` holds this copy's scalars. `kernel/lib/__init__.py` explains that and the other conventions.
"""

from collections.abc import Callable

from rulesim.kernel.intrinsics import (
    DERIVED,
    Derived,
    count_ones,
    given,
    include,
    ints,
    lazy,
    reserve,
)
from rulesim.kernel.lib.core.lists import (
    GAP,
    list_between,
    list_end,
    list_start,
    list_to_change,
)
from rulesim.kernel.lib.core.state import heap, world
from rulesim.kernel.lib.indexes import known_places, occurrences
from rulesim.kernel.lib.random.rng import below, chain

# `exists(item)` says whether a word is not a hole.
exists: Callable[[int], bool] = given()
# `note_gap()` records that lists of this type may hold gaps.
note_gap: Callable[[], None] = given()
# `overwritten(start, end)` tells every index of such lists, this one too, that places have changed.
overwritten: Callable[[int, int], None] = given()


class Own:
    """The scalars of one index."""

    # The number of blocks of 32 places that the tree covers, which is a power of two.
    blocks: Derived[int]
    # How many gaps have been made.
    removals: Derived[int]


own = Own()
# For each block, a bit for each hole; and the nodes of the tree, which counts the holes by block.
hole_bits = ints(DERIVED)
hole_sums = ints(DERIVED, bits=32, beside=hole_bits)

# A list's holes are counted after one removal in this many, chosen at random.
REMOVALS_A_CHECK = 13


def clear(places: int) -> None:
    """Empty the index, with room for this many places."""
    own.blocks = 1
    while own.blocks <= places >> 5:
        own.blocks *= 2
    reserve(hole_bits, own.blocks + 1)
    for block in range(own.blocks + 1):
        hole_bits[block], hole_sums[block] = 0, 0
    occurrences.clear(places)


def read(place: int) -> None:
    """Bring the index up to date with one place."""
    is_hole = not exists(heap[place])
    occurrences.leave(place)
    if not is_hole:
        occurrences.enter(place)
    change = int(is_hole) - (hole_bits[place >> 5] >> (place & 31) & 1)
    if change != 0:
        hole_bits[place >> 5] ^= 1 << (place & 31)
        node = (place >> 5) + 1
        while node <= own.blocks:
            hole_sums[node] += change
            node += node & -node


include(occurrences, words=heap)
include(known_places, read=read, clear=clear)


def outdate() -> None:
    """Drop the index. Call this when lists or rows have moved."""
    known_places.outdate()


def forget(start: int, end: int) -> None:
    """Note that the places from `start` up to `end` have been written to."""
    known_places.forget(start, end)


def forget_item(item: int) -> None:
    """Note that an entity has been destroyed, wherever it is listed."""
    while known_places.own.capacity > 0:
        place = occurrences.take(item)
        if place == 0:
            break
        forget(place, place + 1)


@lazy
def covers(start: int, end: int) -> bool:
    """Bring a range of places up to date if that is worth its cost, and return whether it is."""
    places = world.heap_size + (world.heap_size >> 1)
    known_places.earn(end - start, places)
    has_room = end <= known_places.own.capacity or known_places.restart(places)
    return has_room and known_places.catch_up(start, end)


def filled_before(place: int) -> int:
    """Return how many places before this one are not holes."""
    node = place >> 5
    filled = place - count_ones(hole_bits[node] & (1 << (place & 31)) - 1)
    while node > 0:
        filled -= hole_sums[node]
        node &= node - 1
    return filled


def filled_between(start: int, end: int) -> int:
    """Return how many places of a covered range are not holes."""
    return filled_before(end) - filled_before(start)


@lazy
def place_at_rank(start: int, end: int, rank: int) -> int:
    """Return the place of the item with this rank in a covered range, without its holes; or -1."""
    before = filled_before(start)
    if rank >= filled_before(end) - before:
        return -1
    rank += before
    node = 0
    step = own.blocks >> 1
    while step > 0:
        filled = 32 * step - hole_sums[node + step]
        if filled <= rank:
            node += step
            rank -= filled
        step >>= 1
    bits = hole_bits[node] ^ 0xFFFFFFFF
    for _ in range(rank):
        bits &= bits - 1
    return 32 * node + count_ones((bits & -bits) - 1)


@lazy
def place_of(items: int, item: int) -> int:
    """Return an item's first place in a non-empty list, or -1 if it is absent or destroyed."""
    start, end = list_start(items), list_end(items)
    if not exists(item):
        return -1
    if heap[start] == item:
        return start
    if covers(start, end):
        return occurrences.first_place(item, start, end)
    place = start
    while place < end and heap[place] != item:
        place += 1
    world.work += place - start
    return place if place < end else -1


@lazy
def without_place(items: int, place: int) -> int:
    """Return a list of entities without the item at a place, and without holes at its ends.

    An item in the middle leaves a gap. The list is squeezed once half of it is holes.
    """
    start, end = list_start(items), list_end(items)
    if place == start:
        start += 1
    elif place == end - 1:
        end -= 1
    else:
        items = list_to_change(items)
        place += list_start(items) - start
        start, end = list_start(items), list_end(items)
        heap[place] = GAP
        note_gap()
        overwritten(place, place + 1)
        own.removals += 1
        is_due = below(chain(0, own.removals), REMOVALS_A_CHECK) == 0 and covers(start, end)
        if is_due and 2 * filled_between(start, end) < end - start:
            end = squeeze(start, end)
    while start < end and not exists(heap[start]):
        start += 1
    while start < end and not exists(heap[end - 1]):
        end -= 1
    return list_between(items, start, end)


def squeeze(start: int, end: int) -> int:
    """Move the items of a range down over its holes, and return its new end."""
    kept = start
    for place in range(start, end):
        heap[kept] = heap[place]
        kept += int(exists(heap[place]))
    overwritten(start, end)
    return kept
