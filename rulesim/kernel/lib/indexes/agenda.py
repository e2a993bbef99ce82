"""A template for an agenda, which finds the rows for which a rule may be due without a full scan.

It is copied for each rule that mostly waits, such as for a timer, and each table that the rule runs
over. `wake` gives the time before which a row cannot act. Each block of 32 rows keeps the soonest
of its rows' times, which holds until `write_stamps.py` shows a write in the block to a field that
`wake` reads. A *slot* is a row's number.

A sequential rule takes its turns in the order of their *turn words* (see `random/rng.py`). One turn
may make another row due, and `next_turn` merges such rows into the order.

`own` holds this copy's scalars. `kernel/lib/__init__.py` explains that and the other conventions.
"""

from rulesim.kernel.intrinsics import (
    DERIVED,
    SCRATCH,
    Derived,
    Scratch,
    given,
    include,
    ints,
    reserve,
    shared,
)
from rulesim.kernel.lib.core import binary_heap
from rulesim.kernel.lib.core.state import touched, world
from rulesim.kernel.lib.random.rng import turn_word

# The table's number of rows, whether each is alive, and each one's RNG key.
count = given()
alive = given()
key = given()
# A kernel that returns the time before which the row in a slot cannot act.
wake = given()
# Two kernels over the stamps of the fields that `wake` reads: one makes room for a number of
# blocks, and the other returns the epoch of a block's latest write.
cover_stamps = given()
last_write = given()
# The table's number.
TABLE = given()


class Own:
    """The scalars of one agenda."""

    # The table's number of rows, `world.param_changes` and `world.agenda_epoch` at the last
    # `collect`.
    known: Derived[int]
    param_changes: Derived[int]
    epoch: Derived[int]
    # The number of entries in `woken`.
    woken_size: Scratch[int]


own = Own()
# For each block, the soonest time at which one of its rows may be due.
soonest = ints(DERIVED)
# The slots that `collect` found.
due = ints(DERIVED, bits=32)
# A binary heap of the turn words of the rows that have become due while the rule runs.
woken = ints(SCRATCH)
include(binary_heap, keys=woken, items=woken, IS_INDEXED=False, positions=woken, rank_of=int)

# A time that never comes, and the turn word that follows the last.
NEVER = 0x7FFFFFFFFFFFFFFF


def outdate() -> None:
    """Forget all blocks' times. Call this when the table's rows have moved."""
    own.known = 0


def deadline() -> int:
    """Return the time up to which rows count as due. A test's `run rule` makes nearly all due."""
    return NEVER - 1 if world.forcing else world.units


def next_block_to_check(first: int, blocks: int, now: int, since: int) -> int:
    """Return the first block from `first` on that is due, or was written to from epoch `since`.

    Return `blocks` if there is none.
    """
    for block in range(first, blocks):
        if soonest[block] <= now or last_write(block) >= since:
            return block
    return blocks


@shared
def collect() -> int:
    """Put the slots of the rows that may be due in `due`, oldest first, and return how many."""
    blocks = count + 31 >> 5
    if own.known < count or own.param_changes != world.param_changes:
        reserve(soonest, blocks)
        reserve(due, count + 1)
        cover_stamps(blocks)
        known = own.known if own.param_changes == world.param_changes else 0
        for block in range(known >> 5, blocks):
            soonest[block] = 0
        own.known = count
        own.param_changes = world.param_changes
    since = own.epoch
    world.agenda_epoch += 1
    own.epoch = world.agenda_epoch
    found = 0
    now = deadline()
    block = next_block_to_check(0, blocks, now, since)
    while block < blocks:
        least = NEVER
        for slot in range(32 * block, min(32 * block + 32, count)):
            time = int(wake(slot)) if alive[slot] else NEVER
            least = min(least, time)
            due[found] = slot
            found += int(time <= now)
        soonest[block] = least
        block = next_block_to_check(block + 1, blocks, now, since)
    return found


def earliest() -> int:
    """Return the soonest time at which any row may be due."""
    collect()
    least = NEVER
    for block in range(count + 31 >> 5):
        least = min(least, soonest[block])
    return least


def begin_pass() -> None:
    """Start to watch for rows that become due while a sequential rule runs."""
    world.sequential_table = TABLE + 1
    world.touched_size = 0
    own.woken_size = 0


def next_turn(listed: int, last: int, rng_key: int) -> int:
    """Return the turn word that follows `last`, or `NEVER` when the rule is done.

    That is `listed`, the next of the rows that were due at first, unless a row that has become due
    since comes before it.
    """
    word = listed if world.touched_size + own.woken_size == 0 else next_woken(listed, last, rng_key)
    if word == NEVER:
        world.sequential_table = 0
    return word


@shared
def next_woken(listed: int, last: int, rng_key: int) -> int:
    """Do the general case of `next_turn`, after queueing the touched rows that are due."""
    reserve(woken, own.woken_size + world.touched_size + 1)
    for i in range(world.touched_size):
        slot = touched[i]
        word = turn_word(rng_key, key[slot], slot)
        # A row that was spawned while this rule ran first acts in the next rule.
        if slot < own.known and word > last and int(wake(slot)) <= deadline():
            own.woken_size += 1
            binary_heap.sift_up(0, own.woken_size, word, word)
    world.touched_size = 0
    while own.woken_size > 0 and woken[1] <= last:
        binary_heap.pop(0, own.woken_size)
        own.woken_size -= 1
    return min(listed, woken[1]) if own.woken_size > 0 else listed
