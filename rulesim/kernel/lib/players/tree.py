"""The tree of the decisions that follow a search's root, in which each player serves itself.

A *node* is an information set: a decision, with all that its player knows there. So a player in the
tree can answer what it has seen of the dice, and cannot answer what is hidden from it. A node has
an *edge* for each option. A playout takes edges by UCB1 (Auer and others, 2002) until it comes to
a new node, where it follows the habit. What each player wants at its end is then added to the edges
that this player took.

`own` holds this copy's scalars. `kernel/lib/__init__.py` explains that and the other conventions.
"""

from rulesim.kernel.intrinsics import (
    SCRATCH,
    Scratch,
    bit_length,
    floats,
    given,
    hot,
    ints,
    reserve,
    sqrt,
)
from rulesim.kernel.lib.core.state import world
from rulesim.kernel.lib.random.rng import chain

# This gives what a player wants, from its tagged reference.
wants_of = given()
root_player: int = given()

# The offsets of a node's words. In `counts`, they are its key, its number of options and its
# visits. In `values`, they are the least and the greatest value that it has led to. An edge has its
# visits in one array, and its weighted mean in the other.
KEY = 0
OPTIONS = 1
VISITS = 2
LEAST = 0
GREATEST = 1
FIRST_EDGE = 3
# How much UCB1 explores, for values that span 1.
EXPLORATION = 0.5
# The work that is counted for a node, and for each of its edges.
NODE_WORK = 40
EDGE_WORK = 3


class Own:
    """The scalars of the tree."""

    # How much of `counts` is in use, and the size of `slots`, which is a power of two.
    size: Scratch[int]
    slots_size: Scratch[int]
    # The option that this playout took at the root, and how many edges it has taken since.
    root_option: Scratch[int]
    depth: Scratch[int]


own = Own()
counts = ints(SCRATCH)
values = floats(SCRATCH, beside=counts)
# A hash table of where the nodes start, in which 0 is an empty slot.
slots = ints(SCRATCH, bits=32)
# For each edge that this playout has taken: where it is, its node, its player, and what that gets.
path = ints(SCRATCH)
path_nodes = ints(SCRATCH, beside=path)
path_players = ints(SCRATCH, beside=path)
path_values = floats(SCRATCH, beside=path)


def clear(playouts: int) -> None:
    """Empty the tree, for a search of this many playouts. Each adds at most one node."""
    own.size, own.slots_size = 1, 2 << bit_length(playouts)
    reserve(slots, own.slots_size)
    for slot in range(own.slots_size):
        slots[slot] = 0


def begin_playout(root_option: int) -> None:
    own.root_option, own.depth = root_option, 0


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
        counts[at], values[at] = 0, 0.0
    counts[node + KEY], counts[node + OPTIONS] = key, options
    return node


def best_edge(node: int, habit: int, rng_key: int) -> int:
    """Return the rank of a random option that is untried, or else of the best by UCB1."""
    options, visits, edges = counts[node + OPTIONS], counts[node + VISITS], node + FIRST_EDGE
    best = habit
    if visits < options:
        luckiest = -1
        for rank in range(options):
            luck = chain(rng_key, rank) if counts[edges + rank] == 0 else -1
            best = rank if luck > luckiest else best
            luckiest = max(luck, luckiest)
        return best
    span = values[node + GREATEST] - values[node + LEAST]
    # Where all values have been the same, any bonus makes the options take turns.
    bonus = EXPLORATION * sqrt(0.6931 * float(bit_length(visits))) * span
    highest = -1.0
    for rank in range(options):
        gain = values[edges + rank] - values[node + LEAST] if span > 0.0 else 0.0
        score = gain + (bonus if span > 0.0 else 1.0) / sqrt(float(counts[edges + rank]))
        best = rank if score > highest else best
        highest = max(score, highest)
    return best


@hot
def descend(
    player: int, view: int, has_secrets: bool, options: int, habit: int, rng_key: int
) -> tuple[int, bool]:
    """Take an edge of a decision's node. Return its rank, and whether the node was there before.

    `view` is a hash of what the player sees. One that sees everything shares a node between all the
    ways to come to it. Any other also remembers its own choices.
    """
    key = chain(view, last_move_of(player) if has_secrets else own.depth)
    slot = key & own.slots_size - 1
    node = slots[slot]
    while node != 0 and (counts[node + KEY] != key or counts[node + OPTIONS] != options):
        slot = slot + 1 & own.slots_size - 1
        node = slots[slot]
    is_known, rank = node != 0, habit
    if is_known:
        rank = best_edge(node, habit, chain(rng_key, own.depth))
    else:
        node = new_node(key, options)
        slots[slot] = node
    reserve(path, own.depth + 1)
    path[own.depth], path_nodes[own.depth] = node + FIRST_EDGE + rank, node
    path_players[own.depth] = player
    own.depth += 1
    world.work += NODE_WORK + EDGE_WORK * options
    return rank, is_known


def back_up(root_value: float) -> None:
    """Add what each player has got, now that the playout has ended, to the edges that it took."""
    for depth in range(own.depth):
        player, earlier = path_players[depth], depth - 1
        value = root_value
        if player != root_player:
            while earlier >= 0 and path_players[earlier] != player:
                earlier -= 1
            value = path_values[earlier] if earlier >= 0 else wants_of(player)
        path_values[depth] = value
        # An eighth leaves room to subtract any two values, and to add a bonus.
        value *= 0.125
        node, edge = path_nodes[depth], path[depth]
        is_first = counts[node + VISITS] == 0
        values[node + LEAST] = value if is_first else min(value, values[node + LEAST])
        values[node + GREATEST] = value if is_first else max(value, values[node + GREATEST])
        counts[node + VISITS] += 1
        counts[edge] += 1
        values[edge] += (value - values[edge]) * (1.5 / (float(counts[edge]) + 0.5))
