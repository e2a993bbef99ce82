"""A template that records which places an index has read, and has it read the others on demand.

A *place* is a row of a table, or an index into the array `heap`, which holds the items of lists. A
write only marks its place as unknown. Before an index answers for a range of places, `catch_up`
has it read the unknown ones in that range.

Reading a place into an index costs far more than scanning it. So each query earns *credit*, in
proportion to what a scan would cost, and each place that is read spends some. While credit is
short, the caller scans. An index whose places change faster than it is queried thus costs no more
than the scans do, and one that has been useful is rebuilt at once.

`own` holds this copy's scalars. `kernel/lib/__init__.py` explains that and the other conventions.
"""

from collections.abc import Callable

from rulesim.kernel.intrinsics import (
    DERIVED,
    Derived,
    bit_length,
    count_ones,
    given,
    ints,
    lazy,
    reserve,
)
from rulesim.kernel.lib.core.state import world

# `read(place)` enters a place in the index, and `clear(places)` empties it, with room for that
# many.
read: Callable[[int], None] = given()
clear: Callable[[int], None] = given()


class Own:
    """The scalars of one record of places."""

    # How many places the index has room for. While this is 0, the index is not in use.
    capacity: Derived[int]
    # How many places it may read now.
    credit: Derived[int]
    # All the credit that it has earned.
    earned: Derived[int]


own = Own()
# A tree of bitmaps, with 32 bits in a word. Word `i` of a level is at `LEVELS * i + level`. On
# level 0 a set bit is an unknown place, and on a higher one it is a word below that is not zero.
unknown = ints(DERIVED)

LEVELS = 4
ALL_BITS = 0xFFFFFFFF
# Reading a place costs about as much as scanning this many, or clearing this many.
READ_COST = 32
# The first read of each place is charged less, since it can be wasted only once in a run.
FIRST_READ_COST = 6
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


def mark_known(word: int, bits: int) -> None:
    """Clear some bits of a word on level 0."""
    for level in range(LEVELS):
        unknown[LEVELS * word + level] &= ALL_BITS ^ bits
        if unknown[LEVELS * word + level] != 0:
            break
        bits = 1 << (word & 31)
        word >>= 5


def next_unknown(place: int, end: int) -> int:
    """Return the first unknown place from this one on, or a number from `end` up if none is."""
    level = min(bit_length(end - place >> 1) // 5, LEVELS - 1)
    while place < end:
        unit = place >> 5 * level
        bits = unknown[LEVELS * (unit >> 5) + level] >> (unit & 31)
        if bits == 0:
            place = (unit | 31) + 1 << 5 * level
            level = min(level + 1, LEVELS - 1)
        else:
            place = max(place, unit + count_ones((bits & -bits) - 1) << 5 * level)
            if level == 0:
                break
            level -= 1
    return place


def earn(size: int, places: int) -> None:
    """Add the credit for a query over `size` places, up to enough to read twice `places`."""
    credit = (size // FIRST_READ_COST if own.earned < places else size // READ_COST) + 1
    own.credit, own.earned = min(own.credit + credit, 2 * places), own.earned + credit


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
    own.capacity = 0
    clear(places)
    extend(places)
    world.has_indexes = True


def extend(places: int) -> None:
    """Make room for this many places in all. The new ones are unknown."""
    old = own.capacity
    reserve(unknown, LEVELS * (places + 31 >> 5))
    for at in range(LEVELS * (old + 31 >> 5), LEVELS * (places + 31 >> 5)):
        unknown[at] = 0
    own.capacity = places
    forget(old, places)
    world.work += places - old


def catch_up(start: int, end: int) -> bool:
    """Read the unknown places of a range as far as credit allows. Return whether none is left."""
    place = next_unknown(start, end)
    while place < end:
        if own.credit <= 0 or world.is_split:
            return False
        word = place >> 5
        stop = min(end, 32 * word + 32)
        bits = unknown[LEVELS * word] & (1 << stop - place) - 1 << (place & 31)
        own.credit -= count_ones(bits)
        world.work += READ_WORK * count_ones(bits)
        mark_known(word, bits)
        while bits != 0:
            read(32 * word + count_ones((bits & -bits) - 1))
            bits &= bits - 1
        place = next_unknown(stop, end)
    return True
