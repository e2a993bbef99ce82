"""A template for Dijkstra's algorithm, with a cache of searches that can be resumed.

A search runs backward from a goal, and pauses as soon as it knows the cheapest path from the start
that was asked for. A later query for the same goal resumes it. The module that includes this
template numbers its nodes from 0, supplies the edges through `expand`, and calls `forget` when they
change. It calls `solve`, and then reads the *labels* that the search has given to nodes.

A label is the cost of a node's path to the goal, with a *tiebreak*: an int from 0 to 2^31 - 1 whose
meaning is the includer's. Nodes are expanded in order of cost, then tiebreak, then number, and a
label is replaced only by a cheaper one. So no final label depends on earlier queries.

`own` holds this copy's scalars. `kernel/lib/__init__.py` explains that and the other conventions.
"""

from collections.abc import Callable

from rulesim.kernel.intrinsics import (
    DERIVED,
    Derived,
    bits_float,
    float_bits,
    floats,
    given,
    include,
    ints,
    reserve,
)
from rulesim.kernel.lib.core import binary_heap
from rulesim.kernel.lib.core.state import world

# `expand(node, cost, tiebreak)` calls `relax` for each neighbour that can step to the node. `cost`
# is the node's own cost plus that of its path, and `tiebreak` is from its label.
expand: Callable[[int, float, int], None] = given()
# The cost of entering a node. Like the cost of an edge, it is never negative.
node_cost: Callable[[int], float] = given()
# Whether paths may pass through a node. They may start or end at any.
is_passable: Callable[[int], bool] = given()
# Whether edges have costs. If only nodes do, then the first label that a node gets is final.
HAS_EDGE_COSTS: bool = given()
# Whether searches are cached. If not, each query starts a new one.
CACHES: bool = given()


class Own:
    """The scalars of one cache of searches."""

    # How many searches are cached, and the number of nodes that they were made for.
    searches: Derived[int]
    nodes: Derived[int]
    # How many queries there have been. A search's serial is this count when it began.
    questions: Derived[int]
    # How many items of `stamps` have been initialised.
    stamps_size: Derived[int]
    # The current search: where its nodes start in the arrays, its serial, and its heap's size.
    base: Derived[int]
    serial: Derived[int]
    queue_size: Derived[int]


own = Own()
# For each search: its goal, its serial, the last query that used it, and its heap's size.
goals = ints(DERIVED)
serials = ints(DERIVED, beside=goals)
last_used = ints(DERIVED, beside=goals)
queue_sizes = ints(DERIVED, beside=goals)
# For each search and node: its label, which is valid only if its stamp is the search's serial.
stamps = ints(DERIVED)
costs = floats(DERIVED, beside=stamps)
tiebreaks = ints(DERIVED, bits=32, beside=stamps)
# For each search: a heap of the nodes that wait to be expanded. A key is the bits of a cost, which
# sort as the cost does since it is not negative. An item is `tiebreak << 32 | node`.
queue_keys = ints(DERIVED, beside=stamps)
queue_items = ints(DERIVED, beside=stamps)
queue_positions = ints(DERIVED, bits=32, beside=stamps)
include(
    binary_heap,
    keys=queue_keys,
    items=queue_items,
    IS_INDEXED=HAS_EDGE_COSTS,
    positions=queue_positions,
    rank_of=int,
)

# The cache holds at least one search, and otherwise stays within both of these limits.
MAX_SEARCHES = 64
MAX_LABELS = 2000000


def forget() -> None:
    """Empty the cache of searches."""
    own.searches = 0


def is_labelled(node: int) -> bool:
    """Return whether the current search has reached a node."""
    return stamps[own.base + node] == own.serial


def is_final(node: int) -> bool:
    """Return whether a node has a label that the current search can no longer improve."""
    return is_labelled(node) and (not HAS_EDGE_COSTS or queue_positions[own.base + node] == 0)


def cost_from(node: int) -> float:
    """Return the cost of a labelled node's path to the goal, without the node's own cost."""
    return costs[own.base + node]


def tiebreak_of(node: int) -> int:
    """Return the tiebreak of a labelled node."""
    return tiebreaks[own.base + node]


def relax(node: int, cost: float, tiebreak: int) -> None:
    """Label a node and queue it for expansion, unless it already has a label that is as cheap."""
    at = own.base + node
    if stamps[at] != own.serial:
        position = own.queue_size + 1
    elif HAS_EDGE_COSTS and cost < costs[at] and queue_positions[at] > 0:
        position = queue_positions[at]
    else:
        return
    stamps[at], costs[at], tiebreaks[at] = own.serial, cost, tiebreak
    if is_passable(node):
        own.queue_size = max(own.queue_size, position)
        key = float_bits(cost + node_cost(node))
        binary_heap.sift_up(own.base, position, key, tiebreak << 32 | node)


def allocate_search() -> int:
    """Return the number for a new search. If the cache is full, evict the least recently used."""
    if own.searches >= max(min(MAX_LABELS // own.nodes, MAX_SEARCHES), 1):
        oldest = 0
        for search in range(own.searches):
            oldest = search if last_used[search] < last_used[oldest] else oldest
        return oldest
    labels = (own.searches + 1) * own.nodes
    reserve(goals, own.searches + 1)
    # A heap's positions count from 1, so the last heap needs one item more.
    reserve(stamps, labels + 1)
    for at in range(own.stamps_size, labels):
        stamps[at] = 0
    own.stamps_size = max(own.stamps_size, labels)
    own.searches += 1
    return own.searches - 1


def search_for(goal: int) -> int:
    """Return the number of the cached search from a goal, or begin one with the goal queued."""
    for search in range(own.searches):
        if goals[search] == goal:
            return search
    search = allocate_search()
    goals[search], serials[search], queue_sizes[search] = goal, own.questions, 1
    base = search * own.nodes
    stamps[base + goal], costs[base + goal], tiebreaks[base + goal] = own.questions, 0.0, 0
    # Adding 0.0 turns a cost of -0.0, whose bits are negative, into 0.0.
    binary_heap.put(base, 1, float_bits(node_cost(goal) + 0.0), goal)
    return search


def solve(start: int, goal: int, nodes: int) -> bool:
    """Search until the start's label is final, and return whether it has a path to the goal.

    `nodes` is the number of nodes in the graph. The goal's search becomes the current one.
    """
    if not CACHES or own.nodes != nodes:
        forget()
        own.nodes = nodes
    own.questions += 1
    search = search_for(goal)
    last_used[search] = own.questions
    own.base, own.serial, own.queue_size = search * nodes, serials[search], queue_sizes[search]
    while own.queue_size > 0 and not is_final(start):
        key, item = binary_heap.pop(own.base, own.queue_size)
        own.queue_size -= 1
        world.work += 80
        expand(item & binary_heap.ID_MASK, bits_float(key), item >> 32)
    queue_sizes[search] = own.queue_size
    return is_labelled(start)
