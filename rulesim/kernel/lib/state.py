"""What every world holds, whatever its model."""

from rulesim.kernel.intrinsics import clock, flags, ints, reserve, shared


class Scalars:
    # How native code is stopped, grows an array and reports a fault.
    interrupted: int
    grow_callback: int
    fault_site: int
    fault_word_0: int
    fault_word_1: int
    fault_word_2: int
    fault_word_3: int

    # Time. Timers and intervals count in units, of which a tick holds a whole number.
    tick: int
    units: int
    units_a_tick: int
    units_a_second: float
    dt: float
    now: float

    # The hash of the seed, and of the seed and the tick.
    seed_key: int
    rng_key: int

    # The space, and its grid of unit cells. `last_x` is the greatest x that is inside.
    width: float
    height: float
    last_x: float
    last_y: float
    columns: int
    rows: int
    # A side that is not whole cuts the last cell short, and moves its centre.
    last_centre_x: float
    last_centre_y: float
    per_width: float
    per_height: float
    # 1 / (2 * columns), as a 63-bit fraction rounded up.
    rows_a_half_cell: int

    # The scheduler. `plan` holds the rules, then the checks, then the steps that record.
    step: int
    rules_end: int
    checks_end: int
    plan_end: int
    until: int
    last_tick: int
    record_units: int
    stopped: bool
    # A test's `run rule` makes a rule due, and counts so that each run has its own luck.
    forcing: bool
    forced_runs: int

    # A large plain rule is split into parts, each run by a thread with a copy of this block.
    threads: int
    split_handle: int
    part_rule: int
    part_start: int
    part_stop: int

    # The entity whose turn it is, and the loop turns left to it.
    actor: int
    fuel: int
    last_id: int
    # How many `raise`s are under way, and where in the queue the event being heard is.
    raising: int
    cause: int

    max_entities: int
    max_loop_turns: int
    max_event_chain: int
    max_list_items: int
    max_recorded: int

    # How much of each array is in use. What lies below a floor belongs to a test's locals.
    stack_floor: int
    commands_size: int
    pending_size: int
    queue_size: int
    heap_size: int
    heap_floor: int
    heap_kept: int
    inbox_size: int
    outbox_size: int
    series_size: int
    sketch_size: int
    named_count: int

    state_hash: int
    # For a profile: whose time is running, and since when.
    timed: int
    timed_since: int
    tracing: bool
    watched: int
    trace_serial: int
    # The serial after which tracing next starts or stops, and its place in `switches`.
    next_switch: int
    switches_made: int


world = Scalars()

plan = ints()
# Scratch space. A kernel is told the `top`, and may use all above it.
stack = ints()
# What a plain rule has put off until its end.
commands = ints()
# Attachments and detachments that wait for a `raise` to return.
pending = ints()
queue = ints()
# The items of all lists, and which of its words are free to grow into.
heap = ints()
spare = flags(beside=heap)
# Words from the program that runs the world, and words for it.
inbox = ints()
outbox = ints()
series = ints()
sketch = ints()
# The entities that a scenario names, and the table of each.
named = ints()
named_table = ints(beside=named)
remap = ints(32)
# For each rule and hook, how often it ran and for how long.
ran = ints()
spent = ints()
# For each event, whether a program subscribes to it.
listening = flags()
# The serials after which tracing starts and stops by turns, and then a 0.
switches = ints()


def note(word: int) -> None:
    reserve(outbox, world.outbox_size + 1)
    outbox[world.outbox_size] = word
    world.outbox_size += 1


def time_for(routine: int) -> int:
    """Starts another routine's clock, and says whose was running."""
    now, timed = clock(), world.timed
    spent[timed] += now - world.timed_since
    world.timed, world.timed_since = routine, now
    return timed


@shared
def restart_clock() -> None:
    time_for(0)
