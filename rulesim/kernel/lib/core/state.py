"""The scalars and arrays that every world has, whatever its model, with kernels for profiling.

Kernels read a scalar as `world.name`. The annotation of each scalar, and the first argument of each
array, is its `Owner` (see `kernel/intrinsics.py`), which says whether a copy of the world or
another thread gets it. The *host* is the Python program that runs the world. A *handle* is the
number by which `call_step` knows a kernel, and an *RNG key* is a hash that draws are made from. In
a *simultaneous rule*, every entity's turn sees the others as they were when the rule began.
"""

from rulesim.kernel.intrinsics import (
    HOST,
    SCRATCH,
    STATE,
    Derived,
    Host,
    Scratch,
    State,
    clock,
    flags,
    ints,
    reserve,
    shared,
)


class Scalars:
    """The scalars that every world has."""

    # How native code is stopped, grows an array, finds a lazy kernel and reports a fault.
    interrupted: Host[int]
    grow_callback: Host[int]
    link_callback: Host[int]
    fault_site: Host[int]
    fault_word_0: Host[int]
    fault_word_1: Host[int]
    fault_word_2: Host[int]
    fault_word_3: Host[int]

    # Time. Timers and intervals count in units, of which a tick holds a whole number.
    tick: State[int]
    units: State[int]
    units_a_tick: State[int]
    units_a_second: State[float]
    dt: State[float]
    now: State[float]
    # During a turn of a rule with `every`, the seconds that the turn stands for; otherwise 0.
    elapsed: Scratch[float]
    # Whether a delayed event is being handled. `units` and `now` are then its own time.
    is_exact: Scratch[bool]
    # How many events have led to that one with no time passing.
    instant_chain: Scratch[int]
    # The serial of the last event that was sent with `after`, or of the last wait of a process.
    last_waiting: State[int]

    # The RNG keys of the seed, and of the seed and the tick.
    seed_key: State[int]
    rng_key: State[int]

    # The space, and its grid of unit cells. `last_x` is the greatest x that is inside.
    width: State[float]
    height: State[float]
    last_x: State[float]
    last_y: State[float]
    columns: State[int]
    rows: State[int]
    # The centre of the last cell. A side that is not whole cuts that cell short.
    last_centre_x: State[float]
    last_centre_y: State[float]
    # The reciprocals of `width` and `height`.
    per_width: State[float]
    per_height: State[float]
    # 1 / (2 * columns), as a 63-bit fraction rounded up.
    rows_a_half_cell: State[int]

    # The scheduler: the step of `plan` that is running, or -1; where the plan's rules, its checks
    # and its recording steps end; and the tick that `advance` runs to.
    step: Scratch[int]
    rules_end: Host[int]
    checks_end: Host[int]
    plan_end: Host[int]
    until: Host[int]
    # The kernel that computes `wake`, the time before which no rule can act; or -1, to run every
    # tick.
    wake_handle: Host[int]
    wake: Scratch[int]
    # The tick with which the run ends.
    last_tick: State[int]
    # A `duration` may end within the last tick. No event is delivered after it.
    end_time: State[int]
    # The same two for the end that players plan for, which is later if the run is only paused.
    game_last_tick: State[int]
    game_end_time: State[int]
    # The time from which the use of resources counts.
    warm_up_time: State[int]
    # The time between two recordings of the metrics.
    record_units: State[int]
    # Whether the run has ended, and the metrics that are not `followed` are being recorded.
    is_finishing: Scratch[bool]
    stopped: State[bool]
    # Whether a test's `run rule` is making a rule due. The threads that take the rule's turns must
    # see this too. Such runs are counted, so that each has its own RNG key.
    forcing: Derived[bool]
    forced_runs: State[int]

    # This rises each time that an agenda is brought up to date. Writes are stamped with it.
    agenda_epoch: Derived[int]
    # While the turns of a sequential rule may make other rows due: the number of their table plus
    # 1, and how many slots are in `touched`.
    sequential_table: Scratch[int]
    touched_size: Scratch[int]

    # A large simultaneous rule is split into parts, each run by a thread with a copy of these
    # scalars. `split_handle` is the host's callback for that, and `part_…` say which rule and rows
    # to run.
    threads: Host[int]
    split_handle: Host[int]
    part_rule: Scratch[int]
    part_start: Scratch[int]
    part_stop: Scratch[int]
    # Whether threads are running those parts, so that no index may be changed.
    is_split: Derived[bool]
    # Whether any list index or ordered index has come into use, and so must be told of changes.
    has_indexes: Derived[bool]

    # The entity whose code is running, as a tagged reference, or -1.
    actor: Scratch[int]
    # The entity whose turn it is in a simultaneous rule. It alone sees its own changes.
    turn_entity: Scratch[int]
    # How many more loop turns the running code may take.
    fuel: Scratch[int]
    # The id of the newest entity.
    last_id: State[int]
    # How many `raise`s are in progress, and where in `queue` the event being handled is.
    raising: Scratch[int]
    cause: Scratch[int]

    # The scenario's limits.
    max_entities: State[int]
    max_loop_turns: State[int]
    max_event_chain: State[int]
    max_waiting: State[int]
    max_processes: State[int]
    max_list_items: State[int]
    max_recorded: State[int]
    max_playout_ticks: State[int]

    # How much of each array is in use. What lies below a floor, such as a test's locals, must not
    # be moved or overwritten.
    stack_floor: Scratch[int]
    commands_size: Scratch[int]
    pending_size: Scratch[int]
    queue_size: Scratch[int]
    heap_size: State[int]
    heap_floor: State[int]
    # The heap's size after its last garbage collection.
    heap_kept: State[int]
    # Where the heap ended when a list was last cached. No turn frees what lies before that.
    heap_pinned: Derived[int]
    # How much of each of the host's arrays, and of `series` and `named`, is in use.
    inbox_size: Host[int]
    outbox_size: Host[int]
    series_size: State[int]
    sketch_size: Host[int]
    exported_items_size: Host[int]
    # The callback that reads and empties the exported rows.
    export_handle: Host[int]
    # How many words all the pooled metrics have tallied, which the host has yet to read.
    pooled_size: Host[int]
    named_count: State[int]
    # How often params have changed, and how often the heap's garbage has been collected. A value
    # that is cached from params or on the heap is stale once one of these has risen.
    param_changes: State[int]
    collections: State[int]
    # An upper bound on the size of any list, in words.
    longest_list: State[int]

    # The work that this thread has counted, as `compiler/analysis/work.py` weighs it.
    work: Host[int]
    # The value of `work` when compaction was last considered.
    work_seen: Derived[int]
    # The result of the kernel that hashes the state.
    state_hash: Host[int]
    # Whether the host must look for a deadlock or a stall among the processes, as a run ends.
    may_be_deadlocked: Host[bool]
    # For a profile: the routine whose clock is running, since when, and the size of `walks`.
    timed: Host[int]
    timed_since: Host[int]
    walks_end: Host[int]
    # For a trace: whether everything is being traced, the id of an entity that is traced in any
    # case, and the serial of the last statement.
    tracing: Host[bool]
    watched: Host[int]
    trace_serial: Host[int]
    # The serial after which tracing next starts or stops, and its place in `switches`.
    next_switch: Host[int]
    switches_made: Host[int]


world = Scalars()

# The handles of a tick's steps.
plan = ints(HOST)
# Scratch space. A kernel is told the `top`, and may use all from there up.
stack = ints(SCRATCH)
# The writes and other effects that a simultaneous rule has deferred until its end.
commands = ints(SCRATCH)
# Attachments and detachments that wait for a `raise` to return.
pending = ints(SCRATCH)
# The events that have been sent and not yet delivered.
queue = ints(SCRATCH)
# The rows of the `sequential_table` that the last turn may have made due.
touched = ints(SCRATCH, bits=32)
# The items of all lists, and how each word is used. See `lists.py`.
heap = ints(STATE)
usage = ints(STATE, bits=8, beside=heap)
# Requests from the host, and notes for it: log lines, traces and events.
inbox = ints(HOST)
outbox = ints(HOST)
# The recorded metrics, and for each metric, whether it is recorded over time or only at the end.
series = ints(STATE)
followed = flags(HOST)
# The items of the lists in exported rows.
exported_items = ints(HOST)
# What a model's `show` lines draw, for the host to make a picture of.
sketch = ints(HOST)
# The entities that a scenario names, and the table of each.
named = ints(STATE)
named_table = ints(STATE, beside=named)
# During compaction, the new slot of each row, or -1.
remap = ints(SCRATCH, bits=32)
# For each rule and hook, how often it ran.
ran = ints(HOST)
# For a profile: the time spent in the engine, and then in each routine.
spent = ints(HOST)
# For a profile, six words for each loop: the current tick; how often the loop ran in it, and over
# how many items; the same two for the tick with the most items; and the population then.
walks = ints(HOST)
WALK_WORDS = 6
# For each event, whether the host subscribes to it.
listening = flags(HOST)
# The serials after which tracing alternately starts and stops, and then a 0.
switches = ints(HOST)


def note(word: int) -> None:
    """Append a word to the outbox."""
    reserve(outbox, world.outbox_size + 1)
    outbox[world.outbox_size] = word
    world.outbox_size += 1


def time_for(routine: int) -> int:
    """Switch the profile's clock to a routine, and return the routine that it was timing."""
    now, previous = clock(), world.timed
    spent[previous] += now - world.timed_since
    world.timed, world.timed_since = routine, now
    return previous


def note_walk(loop: int, times: int, items: int, population: int) -> None:
    """Add to a loop's counts in `walks`: it ran `times` more times, over `items` more items."""
    at = WALK_WORDS * loop
    if at >= world.walks_end:
        return
    if walks[at] != world.tick:
        walks[at], walks[at + 1], walks[at + 2] = world.tick, 0, 0
    walks[at + 1] += times
    walks[at + 2] += items
    if walks[at + 2] > walks[at + 4]:
        walks[at + 3], walks[at + 4], walks[at + 5] = walks[at + 1], walks[at + 2], population


@shared
def restart_clock() -> None:
    """Start charging the profile's time to the engine."""
    time_for(0)
