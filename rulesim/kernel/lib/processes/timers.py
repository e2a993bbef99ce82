"""Keeps the waits that have a time limit in a heap, by their times and then by their serials.

A process whose time has come stays at the top while it runs, since it often waits again at once.
This folder's `__init__.py` explains the terms.
"""

from rulesim.kernel.intrinsics import include
from rulesim.kernel.lib.core import binary_heap
from rulesim.kernel.lib.processes.memory import (
    due,
    own,
    serial,
    timer_dues,
    timer_position,
    timer_rows,
)


def serial_of(row: int) -> int:
    return serial[row]


include(
    binary_heap,
    keys=timer_dues,
    items=timer_rows,
    IS_INDEXED=True,
    positions=timer_position,
    rank_of=serial_of,
)


def start_timer(row: int) -> None:
    """Add a process to the heap, or move it there. Its `due` and its serial must be set."""
    position = timer_position[row]
    if position == 0:
        own.timers += 1
        position = own.timers
    binary_heap.replace(0, own.timers, position, due[row], row)


def stop_timer(row: int) -> None:
    """Take a process out of the heap, if it is there."""
    if timer_position[row] != 0:
        binary_heap.remove(0, own.timers, timer_position[row])
        own.timers -= 1


def first_timed() -> int:
    """Return the process whose time comes first, or -1 if none has a time limit."""
    return timer_rows[1] if own.timers > 0 else -1
