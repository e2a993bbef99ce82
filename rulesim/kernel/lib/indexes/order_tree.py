"""A template for a tree that returns the item with the least keys among any range of labels.

An item is known by its *place*, a small int, and has `KEYS` words that it is compared by. Its
*label* is an int below 2^62, whose low 32 bits are the place. The tree is a binary radix tree (a
PATRICIA trie) over the labels, in which a leaf has the items of `LEAF_SPAN` labels in a row. Each
node holds its *winner*, the first item below it with the least keys, and how many items tie with
that. Most changes stay within one leaf, and none costs more than one path to the root.

`own` holds this copy's scalars. `kernel/lib/__init__.py` explains that and the other conventions.
"""

from rulesim.kernel.intrinsics import DERIVED, Derived, count_ones, given, ints, reserve, unrolled
from rulesim.kernel.lib.random.rng import highest_bit

KEYS: int = given()


class Own:
    """The scalars of one tree."""

    # How many words of `nodes` are in use, and the first of the freed nodes, or 0.
    used: Derived[int]
    freed: Derived[int]


own = Own()
# A node is known by the index of its first word. Node 0 has the root as its left child.
nodes = ints(DERIVED)
# For each place: its leaf, or 0 if it is not in the tree; and from `KEYS * place` on, its keys.
leaves = ints(DERIVED, bits=32)
keys = ints(DERIVED)

# The words of a node, which spans `SPAN` labels from `LOW` on.
LOW = 0
SPAN = 1
PARENT = 2
LEFT = 3
RIGHT = 4
TIES = 5
WINNER = 6
NODE_WORDS = 8
# In place of children, a leaf has a bit for each of its labels that is an item's.
MEMBERS = 3
LEAF_SPAN = 16
PLACE_MASK = 0xFFFFFFFF


def clear() -> None:
    """Empty the tree. `make_room` must then be called for its places."""
    own.used, own.freed = NODE_WORDS, 0
    reserve(nodes, own.used)
    nodes[LEFT], nodes[RIGHT] = 0, 0


def make_room(start: int, end: int) -> None:
    """Add the places from `start` up to `end`, with no item in them."""
    reserve(leaves, end)
    reserve(keys, KEYS * end)
    for place in range(start, end):
        leaves[place] = 0


def is_leaf(node: int) -> bool:
    return nodes[node + SPAN] == LEAF_SPAN


def spans(node: int, label: int) -> bool:
    return label ^ nodes[node + LOW] < nodes[node + SPAN]


def child_toward(node: int, label: int) -> int:
    """Return the child on the side of an inner node where a label that it spans would lie."""
    return nodes[node + LEFT + int(label & nodes[node + SPAN] >> 1 != 0)]


def label_of(place: int) -> int:
    return nodes[leaves[place] + LOW] | place & LEAF_SPAN - 1


def first_member(leaf: int, members: int) -> int:
    """Return the place of the first of some of a leaf's members."""
    return (nodes[leaf + LOW] & PLACE_MASK) + count_ones((members & -members) - 1)


def enclosing(low: int, high: int) -> int:
    """Return a node that has all the labels from `low` up to `high`, or 0 if the tree is empty."""
    node = nodes[LEFT]
    while node != 0 and low ^ high - 1 < nodes[node + SPAN] >> 1:
        if is_leaf(node) or not spans(node, low):
            break
        node = child_toward(node, low)
    return node


def compare(a: int, b: int) -> int:
    """Return -1, 0 or 1, as the keys at place `a` are less than, equal to or greater than `b`'s."""
    order = 0
    for key in unrolled(KEYS):
        x, y = keys[KEYS * a + key], keys[KEYS * b + key]
        sign = int(x > y) - int(x < y)
        order = sign if order == 0 else order
    return order


def allocate(low: int, span: int) -> int:
    """Return a new node with this span, and no ties."""
    node = own.freed
    if node != 0:
        own.freed = nodes[node + PARENT]
    else:
        node = own.used
        own.used += NODE_WORDS
        reserve(nodes, own.used)
    nodes[node + LOW], nodes[node + SPAN], nodes[node + TIES] = low & -span, span, 0
    return node


def free(node: int) -> None:
    nodes[node + PARENT], own.freed = own.freed, node


def repair(node: int) -> None:
    """Compute a node again from its children, and then its ancestors, until one is unchanged."""
    while node != 0:
        left, right = nodes[node + LEFT], nodes[node + RIGHT]
        order = compare(nodes[left + WINNER], nodes[right + WINNER])
        best = right if order > 0 else left
        ties = nodes[best + TIES] + int(order == 0) * nodes[right + TIES]
        if (nodes[node + TIES] == ties) & (nodes[node + WINNER] == nodes[best + WINNER]):
            break
        nodes[node + TIES], nodes[node + WINNER] = ties, nodes[best + WINNER]
        node = nodes[node + PARENT]


def put_in_place_of(old: int, new: int) -> None:
    """Give the parent of node `old` the child `new` instead."""
    parent = nodes[old + PARENT]
    nodes[parent + LEFT + int(nodes[parent + RIGHT] == old)] = new
    nodes[new + PARENT] = parent


def leaf_for(label: int) -> int:
    """Return the leaf for a label. A new one is empty, and its parent is yet to be repaired."""
    node = nodes[LEFT]
    while node != 0 and spans(node, label):
        if is_leaf(node):
            return node
        node = child_toward(node, label)
    leaf = allocate(label, LEAF_SPAN)
    nodes[leaf + MEMBERS] = 0
    if node == 0:
        nodes[LEFT], nodes[leaf + PARENT] = leaf, 0
        return leaf
    half = highest_bit(label ^ nodes[node + LOW])
    fork, side = allocate(label, 2 * half), int(label & half != 0)
    put_in_place_of(node, fork)
    nodes[fork + LEFT + side], nodes[fork + RIGHT - side] = leaf, node
    nodes[leaf + PARENT], nodes[node + PARENT] = fork, fork
    return leaf


def insert(label: int) -> None:
    """Add the item with this label, whose keys have been written."""
    place = label & PLACE_MASK
    # Items often come in order, so the leaf is likely to be that of the place before.
    leaf = leaves[max(place - 1, 0)]
    if leaf == 0 or not spans(leaf, label):
        leaf = leaf_for(label)
    leaves[place] = leaf
    order = compare(place, nodes[leaf + WINNER]) if nodes[leaf + MEMBERS] != 0 else -1
    nodes[leaf + MEMBERS] |= 1 << (place & LEAF_SPAN - 1)
    if order <= 0:
        nodes[leaf + TIES] = nodes[leaf + TIES] + 1 if order == 0 else 1
        nodes[leaf + WINNER] = min(place, nodes[leaf + WINNER]) if order == 0 else place
        repair(nodes[leaf + PARENT])


def remove(place: int) -> None:
    """Take out the item at a place, if there is one. Its keys must not have changed."""
    leaf = leaves[place]
    if leaf == 0:
        return
    leaves[place] = 0
    nodes[leaf + MEMBERS] ^= 1 << (place & LEAF_SPAN - 1)
    if compare(place, nodes[leaf + WINNER]) != 0:
        return
    parent = nodes[leaf + PARENT]
    if nodes[leaf + MEMBERS] != 0:
        find_winner(leaf)
        repair(parent)
        return
    if parent == 0:
        nodes[LEFT] = 0
    else:
        put_in_place_of(parent, nodes[parent + LEFT] + nodes[parent + RIGHT] - leaf)
        repair(nodes[parent + PARENT])
        free(parent)
    free(leaf)


def find_winner(leaf: int) -> None:
    """Compute a leaf's winner and ties from its members, of which it must have one."""
    members = nodes[leaf + MEMBERS]
    winner, ties = first_member(leaf, members), 0
    while members != 0:
        place = first_member(leaf, members)
        order = compare(place, winner)
        winner = place if order < 0 else winner
        ties = ties * int(order >= 0) + int(order <= 0)
        members &= members - 1
    nodes[leaf + WINNER], nodes[leaf + TIES] = winner, ties


def tie_at_rank(node: int, rank: int) -> int:
    """Return the place with this rank, by label, among those that tie with a node's winner."""
    winner = nodes[node + WINNER]
    while not is_leaf(node):
        left = nodes[node + LEFT]
        before = nodes[left + TIES] * int(compare(nodes[left + WINNER], winner) == 0)
        if rank < before:
            node = left
        else:
            node, rank = nodes[node + RIGHT], rank - before
    members = nodes[node + MEMBERS]
    while True:
        place = first_member(node, members)
        rank -= int(compare(place, winner) == 0)
        if rank < 0:
            return place
        members &= members - 1
