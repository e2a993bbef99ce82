"""A template that tallies the values of one pooled metric, group by group.

A group is named by `KEYS` words. It gets a row in `rows` when it first occurs in a run, and a hash
table finds that row again, so nothing is spent on a group that does not occur. The seed loop leaves
the rows of its runs one after another, for the host to read and clear.

The values themselves are kept only if the host asks for them, as a quantile needs. A world that may
be saved also keeps a `history`, from which the tallies can be made again for any later analysis.

`own` holds this copy's scalars. `kernel/lib/__init__.py` explains that and the other conventions.
"""

from rulesim.kernel.intrinsics import (
    HOST,
    STATE,
    Derived,
    Host,
    State,
    bits_float,
    float_bits,
    floats,
    given,
    ints,
    reserve,
    shared,
)
from rulesim.kernel.lib.core.state import stack, world
from rulesim.kernel.lib.random.rng import chain

KEYS: int = given()

# The words of a row: the index of its run; how many values it has; their total, and what rounding
# has dropped from that. The keys follow, and then how many values lay in each of the `ranges`.
RUN = 0
COUNT = 1
TOTAL = 2
DROPPED = 3
FIRST_KEY = 4
LEAST_CAPACITY = 64


class Own:
    """The scalars of one pooled metric."""

    # Whether the metric is computed at all. The threads of a simultaneous rule must see this too.
    is_wanted: Derived[bool]
    keeps_values: Host[bool]
    keeps_history: Host[bool]
    # Values from before this time, in seconds, are not tallied.
    warm_up: Host[float]
    range_count: Host[int]
    # The index of the current run among those in `rows`, and where its rows start.
    run: Host[int]
    run_start: Host[int]
    # How much of each array is in use. The size of `slots` is 0 or a power of two.
    rows_size: Host[int]
    slots_size: Host[int]
    values_size: Host[int]
    history_size: State[int]


own = Own()

rows = ints(HOST)
# The hash table. It holds where rows end, so an entry up to `run_start` is an empty one.
slots = ints(HOST)
# The low and the high end of each range whose values are counted, as for `share(wait > 4h)`.
ranges = floats(HOST)
# Each value in the order given, and if there are keys, where its row starts.
values = floats(HOST)
value_rows = ints(HOST, bits=32)
# For each value, even before `warm_up`: its time, the value, and its keys.
history = ints(STATE)


def row_width() -> int:
    return FIRST_KEY + KEYS + own.range_count


def open_run() -> None:
    """Begin another run, whose rows follow those of the last."""
    own.run += 1
    own.run_start = own.rows_size


def has_keys(row: int, top: int) -> bool:
    """Return whether a row is of the group whose keys are on the stack at `top`."""
    is_same = True
    for key in range(KEYS):
        is_same = is_same and rows[row + FIRST_KEY + key] == stack[top + key]
    return is_same


def slot_of(top: int) -> int:
    """Return the slot of the group whose keys are at `top`, or the empty one that it would take."""
    hashed = 0
    for key in range(KEYS):
        hashed = chain(hashed, stack[top + key])
    slot = hashed & own.slots_size - 1
    while slots[slot] > own.run_start and not has_keys(slots[slot] - row_width(), top):
        slot = slot + 1 & own.slots_size - 1
    return slot


@shared
def grow_slots(top: int) -> None:
    """Make the hash table larger, and put this run's rows into it."""
    own.slots_size = max(4 * own.slots_size, LEAST_CAPACITY)
    reserve(slots, own.slots_size)
    reserve(stack, top + KEYS)
    for slot in range(own.slots_size):
        slots[slot] = 0
    row = own.run_start
    while row < own.rows_size:
        for key in range(KEYS):
            stack[top + key] = rows[row + FIRST_KEY + key]
        row += row_width()
        slots[slot_of(top)] = row


def new_row(top: int) -> None:
    """Add a row with no values, for the group whose keys are at `top`."""
    row = own.rows_size
    reserve(rows, row + row_width())
    own.rows_size += row_width()
    world.pooled_size += row_width()
    for word in range(row, own.rows_size):
        rows[word] = 0
    rows[row + RUN] = own.run
    for key in range(KEYS):
        rows[row + FIRST_KEY + key] = stack[top + key]


def row_of_group(top: int) -> int:
    """Return where the row of the group whose keys are at `top` starts. It may be a new one."""
    if KEYS == 0:
        if own.rows_size == own.run_start:
            new_row(top)
        return own.run_start
    if 2 * (own.rows_size - own.run_start) >= own.slots_size * row_width():
        grow_slots(top + KEYS)
    slot = slot_of(top)
    if slots[slot] <= own.run_start:
        new_row(top)
        slots[slot] = own.rows_size
    return slots[slot] - row_width()


def tally(value: float, top: int) -> None:
    """Count a value in the group whose keys are at `top`."""
    row = row_of_group(top)
    rows[row + COUNT] += 1
    # Knuth's two-sum gives exactly what the addition drops.
    before = bits_float(rows[row + TOTAL])
    total = before + value
    added = total - before
    dropped = (before - (total - added)) + (value - added)
    rows[row + TOTAL] = float_bits(total)
    rows[row + DROPPED] = float_bits(bits_float(rows[row + DROPPED]) + dropped)
    for rank in range(own.range_count):
        is_inside = ranges[2 * rank] <= value and value <= ranges[2 * rank + 1]
        rows[row + FIRST_KEY + KEYS + rank] += int(is_inside)
    if own.keeps_values:
        reserve(values, own.values_size + 1)
        values[own.values_size] = value
        if KEYS > 0:
            reserve(value_rows, own.values_size + 1)
            value_rows[own.values_size] = row
        own.values_size += 1
        world.pooled_size += 1


def add(value: float, top: int) -> None:
    """Record a new value for the group whose keys are at `top`."""
    if own.keeps_history:
        at = own.history_size
        reserve(history, at + 2 + KEYS)
        own.history_size += 2 + KEYS
        history[at], history[at + 1] = float_bits(world.now), float_bits(value)
        for key in range(KEYS):
            history[at + 2 + key] = stack[top + key]
    if world.now >= own.warm_up:
        tally(value, top)


@shared
def replay() -> None:
    """Tally all the values in the `history`."""
    top = world.stack_floor
    reserve(stack, top + KEYS)
    at = 0
    while at < own.history_size:
        for key in range(KEYS):
            stack[top + key] = history[at + 2 + key]
        if bits_float(history[at]) >= own.warm_up:
            tally(bits_float(history[at + 1]), top)
        at += 2 + KEYS
