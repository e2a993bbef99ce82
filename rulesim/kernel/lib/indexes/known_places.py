"""A template that records which places an index has read, and has it read the others on demand.

A *place* is a row of a table, or an index into the array `heap`, which holds the items of lists. A
write only marks its place as unknown. Before an index answers for a range of places, `catch_up`
has it read the unknown ones in that range.

Reading a place into an index costs far more than scanning it. So each question earns *credit*, in
proportion to what a scan would cost, and each place that is read spends some. While credit is
short, the caller scans. An index whose places change faster than it is asked thus costs no more
than the scans do, and one that has been useful is rebuilt at once.

`own` holds this copy's scalars. `kernel/lib/__init__.py` explains that and the other conventions.
"""

from collections.abc import Callable

from rulesim.kernel.intrinsics import DERIVED, Derived, count_ones, given, ints, lazy, reserve
from rulesim.kernel.lib.core.state import world

# `read(place)` enters a place in the index, and `clear(places)` empties it, with room for so many.
read: Callable[[int], None] = given()
clear: Callable[[int], None] = given()


class Own:
    """The scalars of one record of places."""

    # How many places the index has room for. While this is 0, the index is not in use.
    capacity: Derived[int]
    # How many places it may read now.
    credit: Derived[int]


own = Own()
# A tree of bitmaps, with 32 bits in a word. Word `i` of a level is at `LEVELS * i + level`. On
# level 0 a set bit is an unknown place, and on a higher one it is a word below that is not zero.
unknown = ints(DERIVED)

LEVELS = 4
ALL_BITS = 0xFFFFFFFF
# Reading a place costs about as much as scanning this many, or clearing this many.
READ_COST = 32
# The counted work of reading a place.
READ_WORK = 40


def outdate() -> None:
    """Drop the index. Call this when its places have moved, or may all have changed."""
    own.capacity = 0


def forget(start: int, end: int) -> None:
    """Mark the places from `start` up to `end` as unknown."""
    end = min(end, own.capacity)
    while start < end:
        word = start >> 5
        stop = min(end, 32 * word + 32)
        bits = (1 << stop - start) - 1 << (start & 31)
        for level in range(LEVELS):
            old = unknown[LEVELS * word + level]
            unknown[LEVELS * word + level] = old | bits
            if old != 0:
                break
            bits = 1 << (word & 31)
            word >>= 5
        start = stop


def mark_known(place: int) -> None:
    for level in range(LEVELS):
        at = LEVELS * (place >> 5) + level
        unknown[at] &= ALL_BITS ^ 1 << (place & 31)
        if unknown[at] != 0:
            break
        place >>= 5


def next_unknown(place: int, end: int) -> int:
    """Return the first unknown place from this one on, or a number from `end` up if none is."""
    level = 0
    while place < end:
        unit = place >> 5 * level
        bits = unknown[LEVELS * (unit >> 5) + level] >> (unit & 31)
        if bits == 0:
            place = (unit | 31) + 1 << 5 * level
            level = min(level + 1, LEVELS - 1)
        else:
            place = unit + count_ones((bits & -bits) - 1) << 5 * level
            if level == 0:
                break
            level -= 1
    return place


def earn(size: int, places: int) -> None:
    """Add the credit for a question about `size` places, up to enough to read twice `places`."""
    own.credit = min(own.credit + size // READ_COST + 1, 2 * places)


def restart(places: int) -> bool:
    """Empty the index and give it room for this many places, if the credit allows."""
    if world.is_split or own.credit < places // READ_COST:
        return False
    own.credit -= places // READ_COST
    start_afresh(places)
    return True


@lazy
def start_afresh(places: int) -> None:
    """Empty the index, with room for this many places, which are all unknown."""
    words = LEVELS * ((places >> 5) + 1)
    reserve(unknown, words)
    for at in range(words):
        unknown[at] = 0
    clear(places)
    own.capacity = places
    forget(0, places)
    world.work += places
    world.has_indexes = True


def catch_up(start: int, end: int) -> bool:
    """Read the unknown places of a range as far as credit allows. Return whether none is left."""
    place = next_unknown(start, end)
    while place < end:
        if own.credit <= 0 or world.is_split:
            return False
        own.credit -= 1
        world.work += READ_WORK
        read(place)
        mark_known(place)
        place = next_unknown(place + 1, end)
    return True
