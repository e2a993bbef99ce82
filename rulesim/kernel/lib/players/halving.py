"""Shares a decision's playouts among its options, by sequential halving (Karnin and others, 2013).

Each round gives the options that are left the same number of playouts, and then drops the worse
half. Only the final choice counts here, and not what is lost on the way, so this suits a root
better than UCB does. It needs no scale, and it does not give up on a rare, large prize.

`own` holds this copy's scalars. `kernel/lib/__init__.py` explains that and the other conventions.
"""

from rulesim.kernel.intrinsics import SCRATCH, Scratch, bit_length, floats, ints, reserve
from rulesim.kernel.lib.core.maths import sortable
from rulesim.kernel.lib.core.sorting import sort_records
from rulesim.kernel.lib.core.state import stack, world
from rulesim.kernel.lib.random.rng import chain


class Own:
    """The scalars of one decision."""

    habit: Scratch[int]
    rng_key: Scratch[int]
    # How many options are still in the running, and how many playouts are not yet in a round.
    running: Scratch[int]
    unspent: Scratch[int]
    # How many playouts this round has, and how many of them have begun.
    round_size: Scratch[int]
    begun: Scratch[int]


own = Own()
# For each option: how many playouts it has had, and their weighted mean.
playouts = ints(SCRATCH)
values = floats(SCRATCH, beside=playouts)
# The options, from the best so far. The first `running` are still in the running.
ranking = ints(SCRATCH, beside=playouts)


def sort_running() -> None:
    """Sort the options that are in the running. A tie goes to the habit, and then by chance."""
    top = world.stack_floor
    reserve(stack, top + 3 * own.running)
    for place in range(own.running):
        option, at = ranking[place], top + 3 * place
        stack[at] = sortable(0.0 - values[option])
        stack[at + 1] = -1 if option == own.habit else chain(own.rng_key, -1 - option)
        stack[at + 2] = option
    sort_records(top, own.running, 3, 2)
    for place in range(own.running):
        ranking[place] = stack[top + 3 * place + 2]


def plan_round() -> None:
    """Give the next round an equal share of what is left, and each option at least one playout."""
    own.running = min(own.running, max(own.unspent, 1))
    each = own.unspent // (own.running * max(bit_length(own.running - 1), 1))
    own.round_size = max(each, 1) * own.running if own.running > 1 else 0
    own.unspent -= own.round_size
    own.begun = 0


def begin(options: int, habit: int, budget: int, rng_key: int) -> None:
    """Start a decision. With fewer playouts than options, only that many options are tried."""
    reserve(playouts, options)
    for option in range(options):
        playouts[option], values[option], ranking[option] = 0, 0.0, option
    own.habit, own.rng_key, own.running, own.unspent = habit, rng_key, options, budget
    sort_running()
    plan_round()


def has_next() -> bool:
    """Return whether there is another playout to run, after ending a round that is complete."""
    if own.begun == own.round_size and own.round_size > 0:
        sort_running()
        own.running = own.running + 1 >> 1
        plan_round()
    return own.begun < own.round_size


def next_playout() -> tuple[int, int]:
    """Return the option to play out next, and how many playouts it has had."""
    option = ranking[own.begun % own.running]
    own.begun += 1
    return option, playouts[option]


def record(option: int, value: float) -> None:
    """Add a playout's value to its option. Later ones weigh more, since the tree has learnt."""
    playouts[option] += 1
    # It moves in two halves, since the gap between two values may be more than a float holds.
    half = (0.5 * value - 0.5 * values[option]) * (1.5 / (float(playouts[option]) + 0.5))
    values[option] = values[option] + half + half


def best() -> int:
    return ranking[0]
