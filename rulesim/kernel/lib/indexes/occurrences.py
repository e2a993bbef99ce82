"""A template for a hash table from an item to the places in an array that hold it.

The places of one bucket form a doubly linked list. A place stays in its bucket when it is
overwritten, until it is entered again, so a lookup compares each place with the array.

`own` holds this copy's scalars. `kernel/lib/__init__.py` explains that and the other conventions.
"""

from rulesim.kernel.intrinsics import DERIVED, Derived, given, ints, reserve

# The array, whose place 0 is never entered.
words: list[int] = given()


class Own:
    """The scalars of one hash table."""

    # The buckets are numbered after the places, so that each is the head of its own list.
    places: Derived[int]
    buckets: Derived[int]


own = Own()
# At `2 * place`: the next place in its bucket, and then the previous one. 0 stands for none.
links = ints(DERIVED, bits=32)


def clear(places: int) -> None:
    """Empty the table, with room for this many places."""
    own.places, own.buckets = places, places // 420 * 210 + 211
    reserve(links, 2 * (places + own.buckets))
    for at in range(2 * (places + own.buckets)):
        links[at] = 0


def bucket_of(item: int) -> int:
    """Return an item's bucket. A remainder keeps the buckets of neighbouring rows together.

    The number of buckets has no factor below 11, so that round numbers do not crowd into a few.
    """
    return own.places + item % own.buckets


def leave(place: int) -> None:
    """Take a place out of its bucket, if it is in one."""
    following, previous = links[2 * place], links[2 * place + 1]
    if previous != 0:
        links[2 * previous], links[2 * following + 1] = following, previous
        links[2 * place + 1] = 0


def enter(place: int) -> None:
    """Put a place that is in no bucket into that of the item which it holds."""
    bucket = bucket_of(words[place])
    following = links[2 * bucket]
    links[2 * place], links[2 * place + 1] = following, bucket
    links[2 * bucket], links[2 * following + 1] = place, place


def take(item: int) -> int:
    """Take out and return one of the places that hold an item, or return 0 if none does."""
    place = links[2 * bucket_of(item)]
    while place != 0 and words[place] != item:
        place = links[2 * place]
    if place != 0:
        leave(place)
    return place


def first_place(item: int, start: int, end: int) -> int:
    """Return an item's first place in a range whose places have all been entered, or -1.

    It scans the range while it walks the bucket, since an item with many places comes early.
    """
    first = end
    scanned = start
    place = links[2 * bucket_of(item)]
    while place != 0 and scanned < first:
        if place >= start and place < first and words[place] == item:
            first = place
        if words[scanned] == item:
            first = scanned
        scanned += 1
        place = links[2 * place]
    return first if first < end else -1
