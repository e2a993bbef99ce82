"""The seed loop, which makes many short runs in one call, each from the same saved start.

The host (`runtime/seed_loop.py`) fills in the range of seeds, the saved start and the *opening*:
the steps of tick 0, each with the requests that it reads from the inbox. It gets back a summary of
each run in `finished`, the runs' series, end to end, in `gathered`, and the last words of the
metrics that are not in the series in `unfollowed`. A *handle* is the number by which `call_step`
knows a kernel or a Python callback.

`own` holds this copy's scalars. `kernel/lib/__init__.py` explains that and the other conventions.
"""

from rulesim.kernel.intrinsics import HOST, Host, call_step, ints, poll, reserve, shared
from rulesim.kernel.lib.core.scheduler import advance, close_tick
from rulesim.kernel.lib.core.state import inbox, named, series, world
from rulesim.kernel.lib.random.rng import chain, key_of_seed

# A step in `opening` is its kernel's handle, and where its requests start and end.
STEP_WIDTH = 3
# A run in `finished` is its number of ticks, its state's hash, and where its series ends.
RUN_WIDTH = 3


class Own:
    """The scalars of the seed loop."""

    # The seed that runs next, and the one to stop before.
    seed: Host[int]
    seeds_end: Host[int]
    # The kernels that restore the saved start, read a run at its end, and hash the state.
    restart_handle: Host[int]
    finish_handle: Host[int]
    hash_handle: Host[int]
    # The callback that reads the outbox, or -1 if there is none.
    notes_handle: Host[int]
    # The callback that looks for a deadlock, at the end of a run that may have one.
    deadlock_handle: Host[int]
    # Where in `opening` the running step is, so that a fault can name it. After tick 0's steps, it
    # is `opening_size`.
    opening_at: Host[int]
    # How many words of each array are in use, and how many `gathered` can hold.
    opening_size: Host[int]
    finished_size: Host[int]
    gathered_size: Host[int]
    gathered_room: Host[int]
    unfollowed_size: Host[int]
    # How many words each run adds to `unfollowed`. It leaves them after its series.
    unfollowed_width: Host[int]


own = Own()

# Copies of the world's scalars and of the array `named`, as they are before tick 0.
saved_words = ints(HOST)
saved_named = ints(HOST)
# For each run of one call, a row of its parameter draws.
drawn_words = ints(HOST)
opening = ints(HOST)
opening_requests = ints(HOST)
finished = ints(HOST)
gathered = ints(HOST)
unfollowed = ints(HOST)


def flush_outbox() -> None:
    """Let the host read the notes in the outbox, and then empty it."""
    if world.outbox_size > 0 and own.notes_handle >= 0:
        call_step(own.notes_handle)
    world.outbox_size = 0


def start_run() -> None:
    """Restore the saved start, seed it with `own.seed`, and run tick 0."""
    call_step(own.restart_handle)
    world.seed_key = key_of_seed(own.seed)
    world.rng_key = chain(world.seed_key, 0)
    for rank in range(world.named_count):
        named[rank] = saved_named[rank]
    for at in range(0, own.opening_size, STEP_WIDTH):
        own.opening_at = at
        world.inbox_size = opening[at + 2] - opening[at + 1]
        reserve(inbox, world.inbox_size)
        for i in range(world.inbox_size):
            inbox[i] = opening_requests[opening[at + 1] + i]
        world.fuel = world.max_loop_turns
        call_step(opening[at])
        world.actor = -1
    own.opening_at = own.opening_size
    close_tick()


@shared
def run_seeds() -> None:
    """Run each seed from `own.seed` up to `own.seeds_end`.

    Return early after a run whose series does not fit in `gathered`. That series stays in `series`.
    Return too once the pooled or the unfollowed metrics hold as much.
    """
    while own.seed < own.seeds_end:
        if max(own.gathered_size, max(world.pooled_size, own.unfollowed_size)) > own.gathered_room:
            return
        poll()
        start_run()
        flush_outbox()
        while world.tick < world.until and not world.stopped:
            advance()
            flush_outbox()
        call_step(own.finish_handle)
        flush_outbox()
        if world.may_be_deadlocked:
            call_step(own.deadlock_handle)
        call_step(own.hash_handle)
        world.series_size -= own.unfollowed_width
        for i in range(own.unfollowed_width):
            unfollowed[own.unfollowed_size + i] = series[world.series_size + i]
        own.unfollowed_size += own.unfollowed_width
        start = own.gathered_size
        own.gathered_size += world.series_size
        if own.gathered_size <= own.gathered_room:
            for i in range(world.series_size):
                gathered[start + i] = series[i]
        finished[own.finished_size] = world.tick
        finished[own.finished_size + 1] = world.state_hash
        finished[own.finished_size + 2] = own.gathered_size
        own.finished_size += RUN_WIDTH
        own.seed += 1
