"""Shares a decision's playouts among its options, and names the best.

Only the final choice counts here, and not what is lost on the way, so UCB alone would dwell too
long on the leader. First the options take turns, so that a rare, large prize can show. After that,
the leader shares the playouts with its *challenger*: the other option with the highest upper
confidence bound. This is a top-two rule, after Russo (2016).

`own` holds this copy's scalars. `kernel/lib/__init__.py` explains that and the other conventions.
"""

from rulesim.kernel.intrinsics import SCRATCH, Scratch, fabs, floats, given, ints, reserve, sqrt
from rulesim.kernel.lib.random.rng import below, chain

# These are as in `tree.py`.
SHRINK: float = given()
confidence = given()

# One in this many of a decision's playouts is spent in turns.
IN_TURNS = 3
# For values that span 1: how far a challenger is trusted beyond its mean, and how far the leader is
# doubted. So an option does not lead on a lucky playout or two.
EXPLORATION = 0.4
CAUTION = 0.15
# By what share of the noise a habit that ranks the options must be beaten. Without this, a few
# playouts would trade a good habit for luck, and play worse than none.
TRUST = 0.7


class Own:
    """The scalars of one decision."""

    # How many options are tried, how many playouts go in turns, and how many have ended.
    tried: Scratch[int]
    in_turns: Scratch[int]
    ended: Scratch[int]
    # `TRUST` if the habit ranks the options, and 0 if it takes any.
    trust: Scratch[float]
    # The range of their values.
    least: Scratch[float]
    greatest: Scratch[float]


own = Own()
# For each option: its playouts, the total of their weights, the weighted total and mean of their
# values, and 1 / sqrt(playouts).
playouts = ints(SCRATCH)
weights = floats(SCRATCH, beside=playouts)
totals = floats(SCRATCH, beside=playouts)
means = floats(SCRATCH, beside=playouts)
errors = floats(SCRATCH, beside=playouts)
# The total of how far each value lay from the mean so far. Unlike squares, it cannot overflow.
deviations = floats(SCRATCH, beside=playouts)
# The options in the order that settles ties: the habit's, and then the others at random.
order = ints(SCRATCH, beside=playouts)


def begin(options: int, habit: int, is_ranked: bool, budget: int, rng_key: int) -> None:
    """Start a decision. With fewer playouts than options, only that many options are tried."""
    reserve(playouts, options)
    for option in range(options):
        playouts[option], order[option] = 0, option
        weights[option], totals[option], means[option], deviations[option] = 0.0, 0.0, 0.0, 0.0
    own.tried, own.ended, own.trust = min(options, budget), 0, TRUST if is_ranked else 0.0
    own.in_turns = own.tried * max(budget // (IN_TURNS * own.tried), 1)
    for place in range(own.tried):
        other = place + below(chain(rng_key, -1 - place), options - place) if place > 0 else habit
        order[place], order[other] = order[other], order[place]


def highest_bound(bonus: float, left_out: int) -> int:
    """Return the option whose mean is highest with this many of its errors added, but for one."""
    found, highest = -1, 0.0
    for place in range(own.tried):
        option = order[place]
        bound = means[option] + bonus * errors[option]
        if option != left_out and (found < 0 or bound > highest):
            found, highest = option, bound
    return found


def leader() -> int:
    return highest_bound(CAUTION * (own.least - own.greatest), -1)


def noise(option: int) -> float:
    """Return roughly the standard error of an option's mean."""
    return deviations[option] / float(playouts[option]) * errors[option]


def best() -> int:
    """Return the option to take: the leader, unless it beats the habit's by too little."""
    first, habit = leader(), order[0]
    doubt = own.trust * (noise(first) + noise(habit))
    return first if means[first] > means[habit] + doubt else habit


def has_ended(budget: int) -> bool:
    return own.ended == budget


def next_option() -> int:
    """Return the option to play out next."""
    if own.ended < own.in_turns:
        return order[own.ended % own.tried]
    first = leader()
    second = highest_bound(EXPLORATION * confidence(own.ended, own.least, own.greatest), first)
    return first if playouts[first] <= playouts[second] else second


def record(option: int, value: float, weight: float) -> None:
    """Add the value of a playout to its option."""
    value *= SHRINK
    own.least = min(value, own.least) if own.ended > 0 else value
    own.greatest = max(value, own.greatest) if own.ended > 0 else value
    own.ended += 1
    playouts[option] += 1
    weights[option] += weight
    totals[option] += value * weight
    means[option] = totals[option] / weights[option]
    errors[option] = 1.0 / sqrt(float(playouts[option]))
    deviations[option] += fabs(value - means[option])


def value_of(option: int) -> float:
    """Return the mean of what an option's playouts gave."""
    return means[option] / SHRINK
