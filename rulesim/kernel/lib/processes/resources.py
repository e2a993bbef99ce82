"""Makes resources, meters their use, and hands their units to the processes that queue.

This folder's `__init__.py` explains the terms.
"""

from rulesim.kernel.intrinsics import hot, include, reserve, shared
from rulesim.kernel.lib.core import pairing_heap
from rulesim.kernel.lib.core import ring as line
from rulesim.kernel.lib.core.scheduler import seconds_in
from rulesim.kernel.lib.core.state import world
from rulesim.kernel.lib.processes.memory import (
    GRANTED,
    KEYS,
    announce_grant,
    busy,
    busy_time,
    capacity,
    child,
    first_queued,
    is_named,
    metered,
    open_time,
    own,
    previous,
    serial,
    sibling,
    sort_keys,
    status,
    waiting,
    wanted,
)
from rulesim.kernel.lib.processes.timers import stop_timer


def comes_before(row: int, other: int) -> bool:
    """Return whether a process is served before another: by its keys, and then by its arrival."""
    for rank in range(KEYS):
        if sort_keys[row * KEYS + rank] != sort_keys[other * KEYS + rank]:
            return sort_keys[row * KEYS + rank] < sort_keys[other * KEYS + rank]
    return serial[row] < serial[other]


include(pairing_heap, child=child, sibling=sibling, previous=previous, precedes=comes_before)
# In a model with no keys, a queue is a ring in order of arrival.
include(line, following=sibling, preceding=previous)


def time_of_meters() -> int:
    """Return the time up to which use counts: now, or the end of the run if that has passed."""
    return min(world.units, world.end_time) if world.tick == world.last_tick else world.units


def unmetered_seconds(resource: int) -> float:
    """Return the time since a resource was last metered, without any before the warm-up's end."""
    return seconds_in(max(time_of_meters() - max(metered[resource], world.warm_up_time), 0))


def units_there(resource: int) -> int:
    """Return the number of units, including any still busy after the capacity was lowered."""
    return max(busy[resource], capacity[resource])


def meter(resource: int) -> None:
    """Add to a resource's totals. Call this before its capacity or its busy units change."""
    seconds = unmetered_seconds(resource)
    busy_time[resource] += float(busy[resource]) * seconds
    open_time[resource] += float(units_there(resource)) * seconds
    metered[resource] = time_of_meters()


def utilisation(resource: int) -> float:
    """Return the share of time that the units were busy, or if no time has passed, are busy."""
    seconds = unmetered_seconds(resource)
    total = open_time[resource] + float(units_there(resource)) * seconds
    if total > 0.0:
        return (busy_time[resource] + float(busy[resource]) * seconds) / total
    return float(busy[resource]) / float(max(units_there(resource), 1))


def new_resource() -> int:
    """Return a new resource, with no units."""
    resource = own.free_resource
    if resource == 0:
        resource = own.resource_count
        reserve(capacity, resource + 1)
        own.resource_count = resource + 1
    else:
        own.free_resource = first_queued[resource]
    capacity[resource], busy[resource], waiting[resource], first_queued[resource] = 0, 0, 0, 0
    busy_time[resource], open_time[resource], metered[resource] = 0.0, 0.0, time_of_meters()
    return resource


@shared
def with_capacity(resource: int, units: int) -> int:
    """Set the capacity of a resource, which is created if it is 0, and return the resource."""
    if resource == 0:
        resource = new_resource()
    if units != capacity[resource]:
        meter(resource)
        capacity[resource] = units
        grant_units(resource)
    return resource


def try_to_acquire(resource: int) -> bool:
    """Take a unit if one is free, which implies that nobody queues. Return whether one was."""
    if busy[resource] >= capacity[resource]:
        return False
    meter(resource)
    busy[resource] += 1
    return True


def release(resource: int) -> None:
    """Give back a unit, which goes to the first in the queue."""
    meter(resource)
    busy[resource] -= 1
    if waiting[resource] > 0:
        grant_units(resource)


@hot
def grant_units(resource: int) -> None:
    """Give each free unit to the first in the queue. The resource must have just been metered."""
    while waiting[resource] > 0 and busy[resource] < capacity[resource]:
        row = first_queued[resource]
        leave_queue(row)
        stop_timer(row)
        busy[resource] += 1
        status[row] = GRANTED
        announce_grant(row)


@hot
def join_queue(row: int, resource: int) -> None:
    """Put a process in a resource's queue. Its keys and its serial must be set."""
    wanted[row] = resource
    waiting[resource] += 1
    first = first_queued[resource]
    first_queued[resource] = (
        pairing_heap.pushed(first, row) if KEYS > 0 else line.appended(first, row)
    )


def leave_queue(row: int) -> None:
    """Take a process out of the queue that it is in."""
    resource = wanted[row]
    waiting[resource] -= 1
    first = first_queued[resource]
    first_queued[resource] = (
        pairing_heap.without(first, row) if KEYS > 0 else line.without(first, row)
    )


def begin_collection() -> None:
    """Begin to free the resources that nothing names. The caller then sets `is_named`."""
    for resource in range(own.resource_count):
        is_named[resource] = busy[resource] > 0 or waiting[resource] > 0


def end_collection() -> None:
    """Put on the free list each resource that is neither named nor in use."""
    own.free_resource, own.resources_kept = 0, own.resource_count
    for resource in range(1, own.resource_count):
        if not is_named[resource]:
            first_queued[resource] = own.free_resource
            own.free_resource = resource
            own.resources_kept -= 1
