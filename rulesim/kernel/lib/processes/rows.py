"""Begins the waits of processes, and ends processes. This folder's `__init__.py` has the terms."""

from rulesim.kernel.intrinsics import include, reserve, shared
from rulesim.kernel.lib.core import ring as listeners
from rulesim.kernel.lib.core import ring as siblings
from rulesim.kernel.lib.core.state import stack, world
from rulesim.kernel.lib.processes.memory import (
    BACKLOG_MARGIN,
    GRANTED,
    HELD,
    KEYS,
    LATER_WAITS,
    LISTENING,
    QUEUED,
    UNTIMED,
    abandon_wait,
    alive,
    busy,
    clear_locals,
    depth,
    due,
    following,
    held,
    own,
    owner,
    point,
    preceding,
    previous,
    serial,
    sibling,
    since,
    sort_keys,
    status,
    timer_position,
    wanted,
)
from rulesim.kernel.lib.processes.resources import leave_queue, new_resource, release
from rulesim.kernel.lib.processes.timers import start_timer, stop_timer

include(siblings, following=following, preceding=preceding)
include(listeners, following=sibling, preceding=previous)


@shared
def new_row() -> int:
    """Add a row that is not in use, and return it."""
    row = own.count
    reserve(alive, row + 1)
    reserve(held, (row + 1) * HELD)
    reserve(sort_keys, (row + 1) * KEYS)
    own.count = row + 1
    alive[row], owner[row], timer_position[row] = False, -1, 0
    for rank in range(HELD):
        held[row * HELD + rank] = 0
    clear_locals(row)
    return row


def open_tables() -> None:
    """Give both tables of an empty world their row 0."""
    new_row()
    new_resource()


def begin_wait(number: int, state: int, time: int, links: int) -> int:
    """Make the running process wait at the point with that number, and return its row.

    `state` is its status, `time` its limit, and `links` its depth.
    """
    row = own.current
    if row == 0:
        row = own.free
        if row == 0:
            row = new_row()
            if world.units <= world.end_time // 2:
                own.early_peak = own.living + 1
        else:
            own.free = following[row]
        own.living += 1
        own.current, alive[row] = row, True
    world.last_waiting += 1
    point[row], status[row], serial[row] = number, state, world.last_waiting
    since[row], due[row], depth[row] = world.units, time, links
    if time == UNTIMED:
        stop_timer(row)
    else:
        start_timer(row)
    return row


def free_row(row: int) -> None:
    """Free the row of a process that has ended, and is in no ring."""
    stop_timer(row)
    alive[row], owner[row], following[row] = False, -1, own.free
    own.free = row
    own.living -= 1


@shared
def end_process(row: int) -> None:
    """End a waiting process that has left its siblings, and release all that it holds."""
    abandon_wait(row)
    if status[row] == QUEUED:
        leave_queue(row)
    elif status[row] == GRANTED:
        release(wanted[row])
    for back in range(HELD):
        at = (row + 1) * HELD - 1 - back
        if held[at] != 0:
            release(held[at])
            held[at] = 0
    clear_locals(row)
    free_row(row)


@shared
def end_siblings(head: int, behavior: int) -> int:
    """End a ring's processes that belong to a behavior, or all if that is -1. Return its head.

    The one that is running continues until its next wait.
    """
    row, last = head, preceding[head]
    while row != 0:
        after = 0 if row == last else following[row]
        world.work += 1
        if behavior < 0 or owner[row] == behavior:
            if row == own.current:
                own.is_ended = True
            else:
                head = siblings.without(head, row)
                end_process(row)
        row = after
    return head


def push_listeners(head: int, latest: int, top: int) -> int:
    """Push the row and the serial of each in a ring of listeners, up to the serial `latest`."""
    row = head
    while row != 0 and serial[row] <= latest:
        reserve(stack, top + 2)
        stack[top], stack[top + 1] = row, serial[row]
        top += 2
        row = 0 if sibling[row] == head else sibling[row]
    return top


def is_still_waiting(row: int, number: int) -> bool:
    """Return whether a row's process is in the wait that has this serial."""
    return alive[row] and serial[row] == number


@shared
def look_for_deadlock() -> None:
    """Set `world.may_be_deadlocked`, unless the waits rule out both a deadlock and a stall.

    This quick test spares most runs the full search in `runtime/deadlocks/`, so it must pass every
    world in which that would find something.
    """
    holding, listening, starving = 0, 0, 0
    for row in range(1, own.count):
        if alive[row] and due[row] == UNTIMED:
            holding += int(held[row * HELD] != 0)
            listening += int(status[row] == LISTENING)
            if status[row] == QUEUED and world.units - since[row] > since[row]:
                is_left_behind = world.last_waiting - serial[row] >= LATER_WAITS
                starving += int(is_left_behind or busy[wanted[row]] == 0)
    has_grown = own.living > own.early_peak + BACKLOG_MARGIN
    world.may_be_deadlocked = holding > 0 or listening > 1 or starving > 0 or has_grown
