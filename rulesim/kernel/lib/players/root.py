"""Shares a decision's playouts among its options, and names the best.

Only the final choice matters here (simple regret, not cumulative regret), so UCB alone would spend
too many playouts on the leader. First the options take turns, so that a rare, large reward can be
found. After that, the leader shares the playouts with its *challenger*: the other option with the
highest upper confidence bound. This is a top-two rule, after Russo (2016).

`own` holds this copy's scalars. `kernel/lib/__init__.py` explains that and the other conventions.
"""

from rulesim.kernel.intrinsics import SCRATCH, Scratch, fabs, floats, given, ints, reserve, sqrt
from rulesim.kernel.lib.random.rng import below, chain

# These are as in `tree.py`.
SHRINK: float = given()
confidence = given()

# One in this many of a decision's playouts goes to the options in rotation.
IN_TURNS = 3
# For values that span 1: the bonus that is added to a challenger's mean, and the penalty that is
# taken from the leader's, so that one or two lucky playouts do not make an option the leader.
EXPLORATION = 0.4
CAUTION = 0.15
# The margin, as a share of the standard errors, by which an option must beat a habit that ranks the
# options. Without it, noise in a few playouts would override a good habit, and the player would do
# worse than with no playouts.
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
# The options in the order that breaks ties: the habit's, and then the others at random.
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
    """Return the option, other than `left_out`, with the highest mean plus `bonus` errors."""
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
    """Return the mean value of an option's playouts."""
    return means[option] / SHRINK
