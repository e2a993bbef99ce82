"""A template for pairing heaps: priority queues whose nodes are the rows of a table.

Any number of heaps share the arrays, and each is known by its *root*, the node that comes first. A
node is in at most one. The node 0 stands for none, and its items are scratch space. To add a node
takes constant time, and to remove any one `log n`, amortised (Fredman and others, 1986).

`kernel/lib/__init__.py` explains `given` and the other conventions of these modules.
"""

from collections.abc import Callable

from rulesim.kernel.intrinsics import given

# A node's first child, its next sibling, and the node that points to it by one of those.
child: list[int] = given()
sibling: list[int] = given()
previous: list[int] = given()
# Whether one node comes before another. No two may tie.
precedes: Callable[[int, int], bool] = given()


def melded(first: int, second: int) -> int:
    """Join the heaps of two roots, and return the root of the whole."""
    if precedes(second, first):
        first, second = second, first
    sibling[second], previous[second] = child[first], first
    previous[child[first]] = second
    child[first] = second
    return first


def pushed(root: int, node: int) -> int:
    """Add a node to a heap, and return its root."""
    child[node] = 0
    return node if root == 0 else melded(root, node)


def melded_children(node: int) -> int:
    """Join a node's children in pairs, and then the pairs from the last. Return the root."""
    first, pairs = child[node], 0
    while first != 0:
        second = sibling[first]
        rest = 0 if second == 0 else sibling[second]
        pair = first if second == 0 else melded(first, second)
        sibling[pair] = pairs
        pairs, first = pair, rest
    root = 0
    while pairs != 0:
        rest = sibling[pairs]
        root = pairs if root == 0 else melded(root, pairs)
        pairs = rest
    return root


def without(root: int, node: int) -> int:
    """Remove a node from a heap, and return its root."""
    rest = melded_children(node)
    if node == root:
        return rest
    before, after = previous[node], sibling[node]
    if child[before] == node:
        child[before] = after
    else:
        sibling[before] = after
    previous[after] = before
    return root if rest == 0 else melded(root, rest)
