"""The tree of the decisions after a search's root, where each player maximises its own `wants`.

A *node* is an information set: a decision, with all that its player knows there. So a player in the
tree can respond to the random outcomes that it has seen, but not to what is hidden from it. A node
has an *edge* for each option. A playout takes edges by UCB1 (Auer and others, 2002) until it comes
to a new node, where it follows the habit. What each player wants at its end is then added to the
edges that this player took.

A playout in which a later player only explores says little about the earlier edges, since that
player would not play so. It gets less *weight* there as the later node's visits grow.

The searcher's own secrets are the same in all its playouts, so a rival that learnt from those would
come to know them. A rival with a `guess` learns only from *lessons*: playouts in which it guesses
too, and which count for nothing before that. This is self-determinization (Cowling and others,
2015).

`own` holds this copy's scalars. `kernel/lib/__init__.py` explains that and the other conventions.
"""

from rulesim.kernel.intrinsics import (
    SCRATCH,
    Scratch,
    bit_length,
    fabs,
    floats,
    given,
    hot,
    ints,
    reserve,
    sqrt,
)
from rulesim.kernel.lib.core.state import world
from rulesim.kernel.lib.random.rng import below, chain

# This evaluates a player's `wants`, from its tagged reference.
wants_of = given()
root_player: int = given()

# The offsets of a node's words in `counts`: its key, its number of options, its visits, and where
# its player's *range* is. Its edges follow, each with its visits.
KEY = 0
OPTIONS = 1
VISITS = 2
RANGE = 3
FIRST_EDGE = 4
# A range is a node with no edges. In `values` it has the least and the greatest that a player got.
LEAST = 0
GREATEST = 1
# How much UCB1 explores, for values that span 1. A lesson explores more, so that equal options get
# about equal visits.
EXPLORATION = 0.5
LESSON_EXPLORATION = 1.2
# A node's exploring has its full weight for this many visits for each option.
FULL_WEIGHT_VISITS = 4.0
LEAST_WEIGHT = 1e-9
# Values are kept as this share of themselves, 2^-32, so that no total overflows.
SHRINK = 2.3283064365386963e-10
# The work that is counted for a node, and for each of its edges.
NODE_WORK = 30
EDGE_WORK = 2


class Own:
    """The scalars of the tree."""

    # How much of `counts` is in use, and the size of `slots`, which is a power of two.
    size: Scratch[int]
    slots_size: Scratch[int]
    # The option that this playout took at the root, and how many edges it has taken since.
    root_option: Scratch[int]
    depth: Scratch[int]
    # Whether this playout may become a lesson, and the depth at which it has, or else -1.
    may_teach: Scratch[bool]
    lesson_depth: Scratch[int]
    # The weight that the edge which `best_edge` last gave leaves to those before it.
    weight: Scratch[float]


own = Own()
counts = ints(SCRATCH)
# For an edge: the weighted mean of its values, the total of their weights, and 1 / sqrt(visits).
values = floats(SCRATCH, beside=counts)
weights = floats(SCRATCH, beside=counts)
errors = floats(SCRATCH, beside=counts)
# A hash table of where the nodes start, in which 0 is an empty slot.
slots = ints(SCRATCH, bits=32)
# For each edge that this playout has taken: where it is, its node, its player, and what that gets.
path = ints(SCRATCH)
path_nodes = ints(SCRATCH, beside=path)
path_players = ints(SCRATCH, beside=path)
path_values = floats(SCRATCH, beside=path)
# The weight that it leaves to the edges before it, and whether it learns only from lessons.
path_weights = floats(SCRATCH, beside=path)
path_needs_lesson = ints(SCRATCH, beside=path)


def clear(playouts: int) -> None:
    """Empty the tree, for this many playouts and as many lessons. Each adds up to two nodes."""
    own.size, own.slots_size, own.lesson_depth = 1, 4 << bit_length(playouts), -1
    reserve(slots, own.slots_size)
    for slot in range(own.slots_size):
        slots[slot] = 0


def begin_playout(root_option: int) -> None:
    """Start at the root. No lesson follows another."""
    own.may_teach = own.lesson_depth < 0
    own.root_option, own.depth, own.lesson_depth = root_option, 0, -1


def is_lesson() -> bool:
    return own.lesson_depth >= 0


def has_just_become_lesson() -> bool:
    return own.lesson_depth == own.depth - 1


def last_move_of(player: int) -> int:
    """Return a number for the last choice that a player made in this playout, or 0 for none."""
    for back in range(own.depth):
        if path_players[own.depth - 1 - back] == player:
            return path[own.depth - 1 - back]
    return -1 - own.root_option if player == root_player else 0


def new_node(key: int, options: int) -> int:
    """Add a node that has had no visits, and return where it starts."""
    node = own.size
    own.size += FIRST_EDGE + options
    reserve(counts, own.size)
    for at in range(node, own.size):
        counts[at], values[at], weights[at], errors[at] = 0, 0.0, 0.0, 0.0
    counts[node + KEY], counts[node + OPTIONS] = key, options
    return node


def node_of(key: int, options: int) -> int:
    """Return where the node with this key starts. It is a new one if it has had no visits."""
    slot = key & own.slots_size - 1
    while slots[slot] != 0:
        node = slots[slot]
        if counts[node + KEY] == key and counts[node + OPTIONS] == options:
            return node
        slot = slot + 1 & own.slots_size - 1
    node = new_node(key, options)
    slots[slot] = node
    return node


def confidence(visits: int, least: float, greatest: float) -> float:
    """Return UCB1's sqrt(ln(visits)), roughly, times the span of the values.

    After a thousand visits it grows as their fourth root, since the edges' values drift as the
    later nodes learn (Shah and others, 2020). Where all values have been the same, any span makes
    the options take turns.
    """
    span = greatest - least if greatest > least else max(fabs(least), SHRINK)
    return sqrt(max(0.6931 * float(bit_length(visits)), 0.3 * sqrt(float(visits)))) * span


def best_edge(node: int, rng_key: int) -> int:
    """Return the index of the option with the highest upper confidence bound, with random ties.

    An option that is untried counts as if it had given a middling value once. So a player stays
    with what wins, and tries another after a loss.
    """
    options, visits, edges = counts[node + OPTIONS], counts[node + VISITS], node + FIRST_EDGE
    extent = counts[node + RANGE]
    least, greatest = values[extent + LEAST], values[extent + GREATEST]
    bonus = (LESSON_EXPLORATION if is_lesson() else EXPLORATION) * confidence(
        visits, least, greatest
    )
    untried = 0.5 * (least + greatest) + (bonus if greatest > least else 2.0 * bonus)
    best, highest, highest_mean, first = 0, -1.7e308, -1.7e308, below(rng_key, options)
    for offset in range(options):
        rank = first + offset - options * int(first + offset >= options)
        tried = values[edges + rank] + bonus * errors[edges + rank]
        score = tried if counts[edges + rank] > 0 else untried
        best = rank if score > highest else best
        highest = max(score, highest)
        highest_mean = max(
            values[edges + rank] if counts[edges + rank] > 0 else least, highest_mean
        )
    if counts[edges + best] == 0 or values[edges + best] < highest_mean:
        own.weight = min(FULL_WEIGHT_VISITS * float(options) / float(visits), 1.0)
    return best


def usual_edge(node: int, rng_key: int) -> int:
    """Return a random option's index, weighted by visits, so an unsure rival mixes its play."""
    rank, left = 0, below(rng_key, counts[node + VISITS])
    while left >= counts[node + FIRST_EDGE + rank]:
        left -= counts[node + FIRST_EDGE + rank]
        rank += 1
    return rank


@hot
def descend(player: int, view: int, has_secrets: bool, options: int, rng_key: int) -> int:
    """Take an edge of a decision's node, and return its index, or -1 at a new node.

    `view` is a hash of what the player sees. One that sees everything shares a node between all the
    ways to come to it. Any other also remembers its own choices.
    """
    node = node_of(chain(view, last_move_of(player) if has_secrets else own.depth), options)
    rank, own.weight, needs_lesson = -1, 1.0, has_secrets and player != root_player
    if counts[node + RANGE] == 0:
        extent = node_of(chain(1, player), 0)
        counts[node + RANGE] = extent
    elif needs_lesson and own.may_teach:
        own.may_teach, own.lesson_depth = False, own.depth
    if counts[node + VISITS] > 0:
        edge_key = chain(rng_key, own.depth)
        rank = (
            usual_edge(node, edge_key)
            if needs_lesson and not is_lesson()
            else best_edge(node, edge_key)
        )
    reserve(path, own.depth + 1)
    path[own.depth], path_nodes[own.depth] = node + FIRST_EDGE + rank, node
    path_players[own.depth], path_weights[own.depth] = player, own.weight
    path_needs_lesson[own.depth] = int(needs_lesson)
    own.depth += 1
    world.work += NODE_WORK + EDGE_WORK * options
    return rank


def take_first_edge(rank: int) -> None:
    """Take an edge of the new node at which `descend` has stopped."""
    path[own.depth - 1] += rank + 1


def widen(extent: int, value: float) -> None:
    """Extend a player's range to include a value."""
    is_first = counts[extent + VISITS] == 0
    values[extent + LEAST] = value if is_first else min(value, values[extent + LEAST])
    values[extent + GREATEST] = value if is_first else max(value, values[extent + GREATEST])
    counts[extent + VISITS] += 1


def add_to_edge(node: int, edge: int, value: float, weight: float) -> None:
    widen(counts[node + RANGE], value)
    counts[node + VISITS] += 1
    counts[edge] += 1
    weights[edge] += weight
    values[edge] += (value - values[edge]) * (weight / weights[edge])
    errors[edge] = 1.0 / sqrt(float(counts[edge]))


def back_up(root_value: float) -> float:
    """Add each player's result to the edges that it took, and return the weight at the root."""
    weight, depth = 1.0, own.depth - 1
    while depth >= max(own.lesson_depth, 0):
        player, later, value = path_players[depth], depth + 1, root_value
        if player != root_player:
            while later < own.depth and path_players[later] != player:
                later += 1
            value = path_values[later] if later < own.depth else wants_of(player)
        path_values[depth] = value
        if is_lesson() or path_needs_lesson[depth] == 0:
            add_to_edge(path_nodes[depth], path[depth], value * SHRINK, weight)
        weight = max(weight * path_weights[depth], LEAST_WEIGHT)
        depth -= 1
    return weight
