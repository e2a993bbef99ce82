"""A template for the priority queue of one event type's waiting events, ordered by due time.

An event that is sent with `after` waits in a row of a table, and a row's number is its *slot*.
This queue is a binary heap of (due time, slot), which is filled lazily from that table. Rows are in
the order in which they were sent, so of two events that are due together the older comes first.

`own` holds this copy's scalars. `kernel/lib/__init__.py` explains that and the other conventions.
"""

from rulesim.kernel.intrinsics import DERIVED, Derived, given, include, ints, reserve, shared
from rulesim.kernel.lib.core import binary_heap

# The table's number of rows, whether each row's event still waits, and when it is due.
count = given()
alive = given()
due = given()


class Own:
    """The scalars of one queue."""

    # The rows below this one have been pushed.
    known: Derived[int]
    # The number of entries in the heap.
    size: Derived[int]


own = Own()
times = ints(DERIVED)
slots = ints(DERIVED, bits=32, beside=times)
include(binary_heap, keys=times, items=slots, IS_INDEXED=False, positions=slots, rank_of=int)


def outdate() -> None:
    """Empty the queue, so that it is refilled from the table. Call this when rows have moved."""
    own.known = 0
    own.size = 0


@shared
def push_new_rows() -> None:
    """Push the events that have been added to the table since the last call."""
    reserve(times, own.size + count - own.known + 1)
    for slot in range(own.known, count):
        if alive[slot]:
            own.size += 1
            binary_heap.sift_up(0, own.size, due[slot], slot)
    own.known = count


def first() -> int:
    """Return the slot of the event that is due soonest, or -1 if none waits."""
    if own.known < count:
        push_new_rows()
    return slots[1] if own.size > 0 else -1


def drop_first() -> None:
    """Remove the event that `first` returned, and mark its row as no longer waiting."""
    _, slot = binary_heap.pop(0, own.size)
    own.size -= 1
    alive[slot] = False
