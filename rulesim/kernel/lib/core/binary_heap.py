"""A template for a binary min-heap of (key, item) pairs of ints, ordered by key and then by rank.

The module that includes this template owns the arrays, reserves room in them, and counts the
entries. Several heaps may share the arrays: each starts after its own `base` index. Positions
count from 1, so the least entry is at `base + 1`, the children of position `p` are at `2p` and
`2p + 1`, and the arrays must be longer than `base + size`.

This is unrelated to the array `heap` of `state.py`, which stores the items of lists.

`own` holds this copy's scalars. `kernel/lib/__init__.py` explains that and the other conventions.
"""

from collections.abc import Callable

from rulesim.kernel.intrinsics import given

# The arrays of the entries' two halves. A heap of bare keys gives one array for both, and passes
# each key as its own item.
keys: list[int] = given()
items: list[int] = given()
# Whether the heap records where each entry is, so that its key can be changed. The low 32 bits of
# an item are then its id, and `positions[base + id]` is its position, or 0 once it is popped.
IS_INDEXED: bool = given()
# If the heap is not indexed, this may be any array of ints. It is never used.
positions: list[int] = given()
# The function that returns an item's rank, which orders equal keys. With `int`, it is the item.
rank_of: Callable[[int], int] = given()

ID_MASK = 0xFFFFFFFF


def precedes(key: int, item: int, at: int) -> bool:
    """Return whether a pair is less than the entry at index `at` of the arrays."""
    return key < keys[at] or (key == keys[at] and rank_of(item) < rank_of(items[at]))


def put(base: int, position: int, key: int, item: int) -> None:
    """Write an entry at a position, without restoring the heap's order."""
    keys[base + position], items[base + position] = key, item
    if IS_INDEXED:
        positions[base + (item & ID_MASK)] = position


def sift_up(base: int, position: int, key: int, item: int) -> None:
    """Put an entry at `position` or above it, moving greater ancestors down.

    To push an entry, pass the heap's new size. To decrease a key, pass the entry's position.
    """
    while position > 1 and precedes(key, item, base + (position >> 1)):
        parent = position >> 1
        put(base, position, keys[base + parent], items[base + parent])
        position = parent
    put(base, position, key, item)


def sift_down(base: int, size: int, position: int, key: int, item: int) -> None:
    """Put an entry at `position` or below it, moving lesser descendants up."""
    child = 2 * position
    while child <= size:
        left = base + child
        child += int(child < size and precedes(keys[left + 1], items[left + 1], left))
        if precedes(key, item, base + child):
            break
        put(base, child >> 1, keys[base + child], items[base + child])
        child *= 2
    put(base, child >> 1, key, item)


def pop(base: int, size: int) -> tuple[int, int]:
    """Remove and return the least of `size` entries. The caller then counts one fewer."""
    key, item = keys[base + 1], items[base + 1]
    sift_down(base, size - 1, 1, keys[base + size], items[base + size])
    if IS_INDEXED:
        positions[base + (item & ID_MASK)] = 0
    return key, item


def replace(base: int, size: int, position: int, key: int, item: int) -> None:
    """Put an entry in the place of the one at a position, and move it up or down from there."""
    if position > 1 and precedes(key, item, base + (position >> 1)):
        sift_up(base, position, key, item)
    else:
        sift_down(base, size, position, key, item)


def remove(base: int, size: int, position: int) -> None:
    """Remove the entry at a position of an indexed heap. The caller then counts one fewer."""
    positions[base + (items[base + position] & ID_MASK)] = 0
    if position < size:
        replace(base, size - 1, position, keys[base + size], items[base + size])
