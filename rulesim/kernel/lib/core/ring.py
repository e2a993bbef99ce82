"""A template for *rings*: circular, doubly linked lists whose nodes are the rows of a table.

Any number of rings share the arrays, and each is known by its *head*, the first node. The empty
ring is 0. `kernel/lib/__init__.py` explains `given` and the other conventions of these modules.
"""

from rulesim.kernel.intrinsics import given

following: list[int] = given()
preceding: list[int] = given()


def appended(head: int, node: int) -> int:
    """Add a node at the end of a ring, and return its head."""
    if head == 0:
        following[node], preceding[node] = node, node
        return node
    last = preceding[head]
    following[node], preceding[node] = head, last
    following[last], preceding[head] = node, node
    return head


def without(head: int, node: int) -> int:
    """Remove a node from a ring, and return its head."""
    before, after = preceding[node], following[node]
    if after == node:
        return 0
    following[before], preceding[after] = after, before
    return after if node == head else head
