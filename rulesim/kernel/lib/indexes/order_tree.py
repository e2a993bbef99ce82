"""A template for a tree that gives the item with the least keys among any range of labels.

Each item has a distinct *label*, an int from 0 up to 2^62, and `KEYS` words that it is compared
by. The items are the leaves of a binary radix tree (a PATRICIA trie) over their labels. Each inner
node holds the least keys below it, how many leaves tie for those, and the first such leaf.
So the shape depends only on which labels there are, and a change costs one path to the root.

`own` holds this copy's scalars. `kernel/lib/__init__.py` explains that and the other conventions.
"""

from rulesim.kernel.intrinsics import DERIVED, Derived, given, ints, reserve, unrolled
from rulesim.kernel.lib.random.rng import highest_bit

# How many words of keys an item has.
KEYS: int = given()


class Own:
    """The scalars of one tree."""

    # How many words of `nodes` are in use, and the first of the freed nodes, or 0.
    used: Derived[int]
    freed: Derived[int]
    # The leaf that was added last, or 0. Labels often come in order, so the next may lie near it.
    latest: Derived[int]


own = Own()
# A node is known by the index of its first word. Node 0 has the root as its left child.
nodes = ints(DERIVED)

# The words of a node. It spans `SPAN` labels from `LOW` on, which is one label for a leaf.
LOW = 0
SPAN = 1
PARENT = 2
LEFT = 3
RIGHT = 4
TIES = 5
WINNER = 6
KEY = 7
# A leaf has no children, and keeps its item in their place.
ITEM = 4
# Two labels are near if they differ only in the bits below this.
NEAR = 256


def clear() -> None:
    own.used, own.freed, own.latest = KEY + KEYS, 0, 0
    reserve(nodes, own.used)
    nodes[LEFT], nodes[RIGHT] = 0, 0


def root() -> int:
    """Return the root, or 0 if the tree is empty."""
    return nodes[LEFT]


def is_leaf(node: int) -> bool:
    return nodes[node + SPAN] == 1


def spans(node: int, label: int) -> bool:
    return label ^ nodes[node + LOW] < nodes[node + SPAN]


def child_toward(node: int, label: int) -> int:
    """Return the child on the side of an inner node where a label that it spans would lie."""
    return nodes[node + LEFT + int(label & nodes[node + SPAN] >> 1 != 0)]


def winner_of(node: int) -> int:
    """Return the first item that has a node's keys."""
    return nodes[nodes[node + WINNER] + ITEM]


def enclosing(low: int, high: int) -> int:
    """Return a node that has all the labels from `low` up to `high`, or 0 if the tree is empty."""
    node = root()
    while node != 0 and spans(node, low) and low ^ high - 1 < nodes[node + SPAN] >> 1:
        node = child_toward(node, low)
    return node


def allocate() -> int:
    """Return a node that is not in use."""
    node = own.freed
    if node != 0:
        own.freed = nodes[node + PARENT]
        return node
    own.used += KEY + KEYS
    reserve(nodes, own.used)
    return own.used - (KEY + KEYS)


def free(node: int) -> None:
    nodes[node + PARENT], own.freed = own.freed, node


def compare(a: int, b: int) -> int:
    """Return -1, 0 or 1, as the keys of node `a` are less than, equal to or greater than `b`'s."""
    order = 0
    for key in unrolled(KEYS):
        x, y = nodes[a + KEY + key], nodes[b + KEY + key]
        sign = int(x > y) - int(x < y)
        order = sign if order == 0 else order
    return order


def copy_keys(target: int, source: int) -> None:
    for key in unrolled(KEYS):
        nodes[target + KEY + key] = nodes[source + KEY + key]


def repair(node: int) -> None:
    """Work out a node again from its children, and then its ancestors, until one is unchanged."""
    while node != 0:
        left, right = nodes[node + LEFT], nodes[node + RIGHT]
        order = compare(left, right)
        best = right if order > 0 else left
        ties = nodes[best + TIES] + int(order == 0) * nodes[right + TIES]
        is_same = (nodes[node + TIES] == ties) & (nodes[node + WINNER] == nodes[best + WINNER])
        if is_same & (compare(node, best) == 0):
            break
        nodes[node + TIES], nodes[node + WINNER] = ties, nodes[best + WINNER]
        copy_keys(node, best)
        node = nodes[node + PARENT]


def put_in_place_of(old: int, new: int) -> None:
    """Give the parent of node `old` the child `new` instead."""
    parent = nodes[old + PARENT]
    nodes[parent + LEFT + int(nodes[parent + RIGHT] == old)] = new
    nodes[new + PARENT] = parent


def insert(label: int, item: int) -> int:
    """Add an item with the keys that are in node 0, and return its leaf."""
    leaf = allocate()
    nodes[leaf + LOW], nodes[leaf + SPAN] = label, 1
    nodes[leaf + TIES], nodes[leaf + WINNER], nodes[leaf + ITEM] = 1, leaf, item
    copy_keys(leaf, 0)
    node = root()
    if node == 0:
        nodes[LEFT], nodes[leaf + PARENT] = leaf, 0
        return leaf
    if own.latest != 0 and label ^ nodes[own.latest + LOW] < NEAR:
        node = own.latest
        while nodes[node + PARENT] != 0 and not spans(nodes[node + PARENT], label):
            node = nodes[node + PARENT]
        node = nodes[node + PARENT] if nodes[node + PARENT] != 0 else node
    own.latest = leaf
    while spans(node, label):
        node = child_toward(node, label)
    half = highest_bit(label ^ nodes[node + LOW])
    fork, side = allocate(), int(label & half != 0)
    put_in_place_of(node, fork)
    nodes[fork + LOW], nodes[fork + SPAN], nodes[fork + TIES] = label & -2 * half, 2 * half, 0
    nodes[fork + LEFT + side], nodes[fork + RIGHT - side] = leaf, node
    nodes[leaf + PARENT], nodes[node + PARENT] = fork, fork
    repair(fork)
    return leaf


def remove(leaf: int) -> None:
    fork = nodes[leaf + PARENT]
    own.latest = 0 if own.latest == leaf else own.latest
    if fork == 0:
        nodes[LEFT] = 0
    else:
        put_in_place_of(fork, nodes[fork + LEFT] + nodes[fork + RIGHT] - leaf)
        repair(nodes[fork + PARENT])
        free(fork)
    free(leaf)


def rekey(leaf: int) -> None:
    """Give a leaf the keys that are in node 0."""
    copy_keys(leaf, 0)
    repair(nodes[leaf + PARENT])


def tie_at_rank(node: int, rank: int) -> int:
    """Return the item with this rank, by label, among those that tie for a node's keys."""
    while rank > 0:
        left = nodes[node + LEFT]
        before = nodes[left + TIES] * int(compare(left, node) == 0)
        if rank < before:
            node = left
        else:
            node, rank = nodes[node + RIGHT], rank - before
    return winner_of(node)
