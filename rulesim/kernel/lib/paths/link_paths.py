"""A template for cheapest paths over links, copied for each link type and cost field.

A *link* is an entity that joins a source to a target, and is known here by its row in its table.
The entities that links join are known by references, which `indexes/adjacency.py` maps to node
numbers. The search is `dijkstra.py`, with the first link of a node's path as its label's tiebreak.
So ties go to the older link, and an answer depends only on the links, the start and the goal.

`own` holds this copy's scalars. `kernel/lib/__init__.py` explains that and the other conventions.
"""

from rulesim.kernel.intrinsics import Derived, Scratch, given, include, poll, shared
from rulesim.kernel.lib.paths import dijkstra

# The link table's number of rows, how many of them are alive, and its columns.
count = given()
living = given()
alive = given()
source = given()
target = given()
# The kernels and the pool of the adjacency index that follows links backward, from their targets.
refresh = given()
links_at = given()
node_of = given()
ref_of = given()
other_at = given()
slots = given()
# An expression for the number of nodes.
NODES = given()
# An expression for a link's cost, in terms of the parameters of `cost_of`.
COST = given()
# Whether searches are cached between queries.
CACHES = given()


class Own:
    """The scalars of one copy of the template."""

    # `count` and `living` when the cached searches were made. They show whether a link has been
    # added or destroyed since.
    links_made: Derived[int]
    links_living: Derived[int]
    # The links before this one are known to cost 0 or more.
    checked: Derived[int]
    # The argument of the current call of `find`.
    is_frozen: Scratch[bool]


own = Own()

# What `find` returns in place of an entity.
NO_WAY = -1
NEGATIVE = -2


def cost_of(link: int, is_frozen: bool) -> float:
    """Return a link's cost: if `is_frozen`, its cost when the simultaneous rule began."""
    return float(COST)


def outdate() -> None:
    """Forget all that is known. Call this when the rows of the links or their ends have moved."""
    dijkstra.forget()
    own.checked = 0


def changed(link: int) -> None:
    """Note that a link's cost has been written to."""
    dijkstra.forget()
    if cost_of(link, False) < 0.0:
        own.checked = 0


def no_cost(node: int) -> float:
    return 0.0


def is_any_node(node: int) -> bool:
    return True


def relax_links(node: int, cost: float, _: int) -> None:
    """Offer the path through a node to each entity that has a link to it."""
    ref = ref_of(node)
    first, end = links_at(ref)
    for at in range(first, end):
        link = slots[at]
        if alive[link]:
            dijkstra.relax(node_of(other_at(at, ref)), cost + cost_of(link, own.is_frozen), link)


include(
    dijkstra,
    expand=relax_links,
    node_cost=no_cost,
    is_passable=is_any_node,
    HAS_EDGE_COSTS=True,
    CACHES=CACHES,
)


@shared
def find(start: int, goal: int, is_frozen: bool) -> tuple[int, float]:
    """Return the next entity on the cheapest path between two entities, and the path's cost.

    Return `NO_WAY` if there is no path. If any living link has a negative cost, on the path or not,
    return `NEGATIVE` and that cost. Pass `is_frozen` in a simultaneous rule that changes the costs.
    """
    while own.checked < count:
        if alive[own.checked] and cost_of(own.checked, is_frozen) < 0.0:
            return NEGATIVE, cost_of(own.checked, is_frozen)
        own.checked += 1
    if start == goal:
        return goal, 0.0
    if max(node_of(start), node_of(goal)) >= NODES:
        return NO_WAY, 0.0
    poll()
    refresh()
    if own.links_made != count or own.links_living != living:
        dijkstra.forget()
        own.links_made, own.links_living = count, living
    own.is_frozen = is_frozen
    if not dijkstra.solve(node_of(start), node_of(goal), NODES):
        return NO_WAY, 0.0
    link = dijkstra.tiebreak_of(node_of(start))
    step = source[link] if target[link] == start else target[link]
    return step, dijkstra.cost_from(node_of(start))
