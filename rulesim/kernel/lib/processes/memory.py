"""The memory of processes and resources. This folder's `__init__.py` explains the terms.

`kernel/lib/__init__.py` explains `given` and the other conventions of these modules.
"""

from rulesim.kernel.intrinsics import STATE, Scratch, State, flags, floats, given, ints

# The most units that one process holds at a wait, but at least 1; and the most keys after a `by`.
HELD: int = given()
KEYS: int = given()
# Generated kernels, which each take a row. The first empties the locals that hold pointers. The
# second queues a notice that it may continue. The third undoes its `wait for`, and traces its end.
clear_locals = given()
announce_grant = given()
abandon_wait = given()

# What a process waits for: only the time, a unit, its turn to continue with a unit, or an event.
SLEEPING = 0
QUEUED = 1
GRANTED = 2
LISTENING = 3
# The `due` of a wait with no time limit.
UNTIMED = -1
# A long wait in a queue that moves is a stall only once this many later waits have begun.
LATER_WAITS = 1000
# A backlog exceeds `early_peak` by a quarter and this many. By chance, an M/M/1 queue does so in at
# most about 1 run in 100 at a load of 95%, and 1 in 500 at 90%.
BACKLOG_MARGIN = 40


class Own:
    """The scalars of the two tables."""

    # The number of rows, and of those in use. The unused rows form a linked list that starts at
    # `free` and follows `following`.
    count: State[int]
    living: State[int]
    free: State[int]
    # The most that were in use in the first half of the run. It is not saved, so a restored world
    # starts from the number that it has.
    early_peak: State[int]
    # The number of entries in the heap of timers.
    timers: State[int]
    # The number of resources; the head of the list of free ones, which `first_queued` links; and
    # how many were in use when those that nothing names were last freed.
    resource_count: State[int]
    free_resource: State[int]
    resources_kept: State[int]

    # The row of the process that is running, or 0 if it has not waited yet.
    current: Scratch[int]
    # Whether it has begun a wait, and is returning from its calls; and whether it must end there.
    is_suspending: Scratch[bool]
    is_ended: Scratch[bool]
    # For a process that an event wakes: where that is on the stack, or -1; and its RNG key.
    heard: Scratch[int]
    heard_key: Scratch[int]


own = Own()

alive = flags(STATE)
# The number of its wait point, and what it waits for there.
point = ints(STATE, bits=16, beside=alive)
status = ints(STATE, bits=8, beside=alive)
# The behavior or the entity whose hook it is, as a tagged reference, or -1; and its RNG key.
owner = ints(STATE, beside=alive)
key = ints(STATE, beside=alive)
# When its wait began, and when that ends at the latest. Serials order all waits and delayed events.
since = ints(STATE, beside=alive)
due = ints(STATE, beside=alive)
serial = ints(STATE, beside=alive)
# How many events and waits have led to this one with no time passing.
depth = ints(STATE, bits=32, beside=alive)
# The resource that it has queued for.
wanted = ints(STATE, bits=32, beside=alive)
# Its links in that resource's queue. The last two also link those that wait for one event.
child = ints(STATE, bits=32, beside=alive)
sibling = ints(STATE, bits=32, beside=alive)
previous = ints(STATE, bits=32, beside=alive)
# Its links among the processes that one event began on one entity, in the order of their serials.
following = ints(STATE, bits=32, beside=alive)
preceding = ints(STATE, bits=32, beside=alive)
# The heap of the waits that have a time limit, and each row's position in it, or 0.
timer_dues = ints(STATE, beside=alive)
timer_rows = ints(STATE, bits=32, beside=alive)
timer_position = ints(STATE, bits=32, beside=alive)
# For each row, `HELD` resources of which it holds a unit, outermost first and padded with 0.
held = ints(STATE, bits=32)
# For each row, the `KEYS` keys of its place in a queue, padded with 0.
sort_keys = floats(STATE)

capacity = ints(STATE)
busy = ints(STATE, beside=capacity)
waiting = ints(STATE, beside=capacity)
first_queued = ints(STATE, bits=32, beside=capacity)
# The seconds for which its units have been busy, and have existed, up to the time `metered`.
busy_time = floats(STATE, beside=capacity)
open_time = floats(STATE, beside=capacity)
metered = ints(STATE, beside=capacity)
# While resources are collected: whether anything names it.
is_named = flags(STATE, beside=capacity)
