"""Finds the rows for which a rule may be due, without looking at the others.

`wake` gives the time before which a row cannot act. Each block of 32 rows keeps the soonest of
those. A write to what `wake` reads only marks the block, so threads may do that at once.
"""

from rulesim.kernel.intrinsics import (
    DERIVED,
    SCRATCH,
    Derived,
    Scratch,
    given,
    ints,
    reserve,
    shared,
)
from rulesim.kernel.lib.rng import turn_word
from rulesim.kernel.lib.state import world

count = given()
alive = given()
key = given()
wake = given()
# Whether one turn of a sequential rule may make another entity due.
IS_DISTURBED = given()


class Own:
    known: Derived[int]
    param_changes: Derived[int]
    is_passing: Scratch[bool]
    touched_size: Scratch[int]
    woken_size: Scratch[int]


own = Own()
soonest = ints(DERIVED)
due = ints(DERIVED, 32)
touched = ints(SCRATCH, 32)
# A binary heap of the words of those who have become due during the pass.
woken = ints(SCRATCH)

NEVER = 0x7FFFFFFFFFFFFFFF


def outdate() -> None:
    own.known = 0


def touch(slot: int) -> None:
    if slot < own.known:
        soonest[slot >> 5] = 0
        if IS_DISTURBED and own.is_passing:
            reserve(touched, own.touched_size + 1)
            touched[own.touched_size] = slot
            own.touched_size += 1


def deadline() -> int:
    return NEVER - 1 if world.forcing else world.units


@shared
def collect() -> int:
    """Puts the slots in `due`, oldest first, and says how many there are."""
    blocks = count + 31 >> 5
    if own.known < count or own.param_changes != world.param_changes:
        reserve(soonest, blocks)
        reserve(due, count + 1)
        known = own.known if own.param_changes == world.param_changes else 0
        for block in range(known >> 5, blocks):
            soonest[block] = 0
        own.known = count
        own.param_changes = world.param_changes
    found = 0
    now = deadline()
    for block in range(blocks):
        if soonest[block] <= now:
            least = NEVER
            for slot in range(32 * block, min(32 * block + 32, count)):
                time = int(wake(slot)) if alive[slot] else NEVER
                least = min(least, time)
                due[found] = slot
                found += int(time <= now)
            soonest[block] = least
    return found


def earliest() -> int:
    collect()
    least = NEVER
    for block in range(count + 31 >> 5):
        least = min(least, soonest[block])
    return least


def begin_pass() -> None:
    own.is_passing = True
    own.touched_size = 0
    own.woken_size = 0


def next_turn(listed: int, last: int, rng_key: int) -> int:
    """The word after `last`: the next that is `listed`, or that of one who has woken since."""
    word = listed if own.touched_size + own.woken_size == 0 else next_woken(listed, last, rng_key)
    own.is_passing = word != NEVER
    return word


@shared
def next_woken(listed: int, last: int, rng_key: int) -> int:
    reserve(woken, own.woken_size + own.touched_size + 1)
    for i in range(own.touched_size):
        slot = touched[i]
        word = turn_word(rng_key, key[slot], slot)
        if word > last and int(wake(slot)) <= deadline():
            own.woken_size += 1
            at = own.woken_size
            while at > 1 and woken[at >> 1] > word:
                woken[at] = woken[at >> 1]
                at >>= 1
            woken[at] = word
    own.touched_size = 0
    while own.woken_size > 0 and woken[1] <= last:
        word = woken[own.woken_size]
        own.woken_size -= 1
        at = 2
        while at <= own.woken_size:
            at += int(at < own.woken_size and woken[at + 1] < woken[at])
            if woken[at] >= word:
                break
            woken[at >> 1] = woken[at]
            at *= 2
        woken[at >> 1] = word
    return min(listed, woken[1]) if own.woken_size > 0 else listed
