"""A template for an ordered index, which finds the best item of a kind or a list in `log n` steps.

It serves `min`, `max`, `lowest`, `highest`, and `first` and `last` with `by`. The best item has the
least keys. A *place* is an index into the array `heap`, or a row: each table of a component has
`own.rows` places. The items are in an `order_tree.py`. A label there is the item's *group*, which
stands for the fields that a query compares with `==`, and then its age or its place in its list.
So the items that a query is about have one range of labels.

A query calls `begin`, and then `best`. If part of its `where` is not in the index, it calls
`next_candidate` and `accept` in a loop, and then `best_accepted`.

`own` holds this copy's scalars. `kernel/lib/__init__.py` explains that and the other conventions.
"""

from collections.abc import Callable

from rulesim.kernel.intrinsics import (
    DERIVED,
    SCRATCH,
    Derived,
    Scratch,
    given,
    include,
    ints,
    lazy,
    reserve,
)
from rulesim.kernel.lib.core.sorting import FEW_TIES, TIE_WIDTH, break_tie, tie_rank
from rulesim.kernel.lib.core.state import stack, world
from rulesim.kernel.lib.indexes import known_places, occurrences, order_tree

KEYS: int = given()
# Whether it is an index of lists, and whether of lists of entities. If not, its number of tables.
OF_LISTS: bool = given()
OF_ENTITY_LISTS: bool = given()
TABLES: int = given()
# `rows_of(table)` is the number of rows in one of those tables.
rows_of: Callable[[int], int] = given()
# `describe(table, place)` writes an item's keys with `set_key`. It returns the label, or one of the
# two constants below, and the word that the index gives for the item: a reference, or the place.
describe: Callable[[int, int], tuple[int, int]] = given()
# `identity_of(item)` is the word that decides a tie between a few items.
identity_of: Callable[[int], int] = given()

# The item is gone, or fails the `where`.
ABSENT = -1
# Its keys cannot be worked out without a fault, or it has no label. Queries must then scan.
UNINDEXABLE = -2
# The low bits of a label hold the age or the place, and the others the group.
AGE_BITS = 32
GROUP_BITS = 30
# What a query gets in place of an item if there is none, and if it must scan after all.
NO_ITEM = -1
UNDECIDED = -2
# A search gives up after one candidate for this many places, since a scan is then quicker.
CANDIDATE_COST = 24
# The counted work of a query.
QUERY_WORK = 40


class Own:
    """The scalars of one index, and of the search that is under way."""

    rows: Derived[int]
    # How many of the items are `UNINDEXABLE`, and `world.param_changes` when they were read.
    unindexable: Derived[int]
    param_changes: Derived[int]
    # The labels that the search is about, and how many nodes are `waiting`.
    low: Scratch[int]
    high: Scratch[int]
    waiting_size: Scratch[int]
    # The node with the best keys so far, and the latest candidate's leaf, or 0.
    bound: Scratch[int]
    candidate: Scratch[int]
    candidates_left: Scratch[int]
    # The records of the items that tie for the best keys lie on the stack, from `top` up to `end`.
    top: Scratch[int]
    end: Scratch[int]


own = Own()
# For each place: its leaf, 0 if it has none, or `UNINDEXABLE`.
leaves = ints(DERIVED, bits=32)
# The nodes that the search has yet to visit: at most one for each bit of a label, and the root.
waiting = ints(SCRATCH)

include(order_tree, KEYS=KEYS)
include(occurrences)


def clear(places: int) -> None:
    """Empty the index, with room for this many places."""
    reserve(leaves, places)
    for place in range(places):
        leaves[place] = 0
    own.rows, own.unindexable, own.param_changes = places // TABLES, 0, world.param_changes
    order_tree.clear()
    if OF_ENTITY_LISTS:
        occurrences.clear(places)


def set_key(rank: int, word: int) -> None:
    order_tree.nodes[order_tree.KEY + rank] = word


def read(place: int) -> None:
    """Bring the index up to date with one place."""
    table = place // own.rows if TABLES > 1 else 0
    label, item = describe(table, place - table * own.rows)
    if OF_ENTITY_LISTS:
        occurrences.leave(place)
        if item != NO_ITEM:
            occurrences.enter(place)
    leaf = leaves[place]
    if leaf > 0 and order_tree.nodes[leaf + order_tree.LOW] == label:
        order_tree.rekey(leaf)
        return
    if leaf != 0:
        drop_leaf(place)
    if label >= 0:
        leaves[place] = order_tree.insert(label, item)
    elif label == UNINDEXABLE:
        leaves[place] = UNINDEXABLE
        own.unindexable += 1


def drop_leaf(place: int) -> None:
    """Take the item of a place that has one out of the index."""
    if leaves[place] == UNINDEXABLE:
        own.unindexable -= 1
    else:
        order_tree.remove(leaves[place])
    leaves[place] = 0


include(known_places, read=read, clear=clear)


def outdate() -> None:
    """Drop the index. Call this when its places have moved, or any item's keys may have changed."""
    known_places.outdate()


def forget(start: int, end: int) -> None:
    """Note that the places from `start` up to `end` have been written to."""
    known_places.forget(start, end)


def forget_row(table: int, slot: int) -> None:
    """Note that a row of one of the index's tables has changed."""
    if slot < own.rows:
        forget(table * own.rows + slot, table * own.rows + slot + 1)


def drop_row(table: int, slot: int) -> None:
    """Note that the entity in a row of one of the index's tables has been destroyed."""
    place = table * own.rows + slot
    if slot < own.rows and known_places.own.capacity > 0 and leaves[place] != 0:
        drop_leaf(place)


def forget_item(item: int) -> None:
    """Note that an entity has changed, wherever it is listed."""
    while known_places.own.capacity > 0:
        place = occurrences.take(item)
        if place == 0:
            break
        forget(place, place + 1)


@lazy
def extend(rows: int) -> None:
    """Make room for more rows of the only table, and keep what is known."""
    if not world.is_split:
        reserve(leaves, rows)
        for place in range(own.rows, rows):
            leaves[place] = 0
        own.rows = rows
        known_places.extend(rows)


def covers(start: int, end: int) -> bool:
    """Bring a list's places, or all rows, up to date if that is worth its cost. Say if they are."""
    needed = end
    if not OF_LISTS:
        needed = 0
        for table in range(TABLES):
            needed = max(needed, TABLES * rows_of(table))
    places = world.heap_size + (world.heap_size >> 1) if OF_LISTS else 2 * needed
    known_places.earn(end - start, places)
    if not OF_LISTS and TABLES == 1 and needed > own.rows and known_places.own.capacity > 0:
        extend(places)
    is_valid = (
        max(needed, 1) <= known_places.own.capacity and own.param_changes == world.param_changes
    )
    if not (is_valid or known_places.restart(places)):
        return False
    for table in range(TABLES):
        if not OF_LISTS:
            start, end = table * own.rows, table * own.rows + rows_of(table)
        if not known_places.catch_up(start, end):
            return False
    return own.unindexable == 0


def build(size: int) -> None:
    """Bring an index of `size` rows up to date at any cost, before threads share it."""
    known_places.own.credit += 2 * TABLES * size
    begin(0, 0, size, 0)


@lazy
def begin(group: int, start: int, end: int, top: int) -> bool:
    """Begin a search of a group, in a list's places or in `end` rows. Say if the index can answer.

    The search may use the stack from `top` up.
    """
    if not covers(start, end):
        return False
    world.work += QUERY_WORK
    own.low = (group << AGE_BITS) + start
    own.high = (group << AGE_BITS) + (end if OF_LISTS else 1 << AGE_BITS)
    own.top, own.end, own.bound = top, top, 0
    own.candidates_left = (end - start) // CANDIDATE_COST + FEW_TIES
    reserve(waiting, AGE_BITS + GROUP_BITS + 2)
    wait_for_root()
    return True


def wait_for_root() -> None:
    waiting[0] = order_tree.enclosing(own.low, own.high)
    own.waiting_size = int(waiting[0] != 0)


def next_node(with_ties: bool) -> int:
    """Return the next waiting node that may beat the bound, or tie with it; or 0 if none does."""
    while own.waiting_size > 0:
        own.waiting_size -= 1
        node = waiting[own.waiting_size]
        low = order_tree.nodes[node + order_tree.LOW]
        is_in_range = low < own.high and low + order_tree.nodes[node + order_tree.SPAN] > own.low
        if is_in_range and (own.bound == 0 or order_tree.compare(node, own.bound) < int(with_ties)):
            return node
    return 0


def wait_for_children(node: int, better_first: bool) -> None:
    """Have the search visit a node's children next: the left one first, or else the better."""
    left = order_tree.nodes[node + order_tree.LEFT]
    right = order_tree.nodes[node + order_tree.RIGHT]
    swaps = int(better_first and order_tree.compare(left, right) > 0)
    waiting[own.waiting_size + swaps], waiting[own.waiting_size + 1 - swaps] = right, left
    own.waiting_size += 2


def keep(node: int, word: int, other: int, last: int) -> None:
    """Push a record for a node that ties with the bound, or beats it and all earlier records."""
    if own.bound == 0 or order_tree.compare(node, own.bound) < 0:
        own.bound, own.end = node, own.top
    reserve(stack, own.end + TIE_WIDTH)
    stack[own.end], stack[own.end + 1], stack[own.end + 2] = word, other, last
    own.end += TIE_WIDTH


@lazy
def best(with_ties: bool, rng_key: int) -> tuple[int, int, bool]:
    """Return the best item or `NO_ITEM`, its first key, and whether chance chose it.

    `with_ties` asks that a tie go as `break_tie` decides it. Otherwise the least label wins.
    """
    node = next_node(with_ties)
    while node != 0:
        # A node is of use whole if all that tie in it are in the range.
        is_alone = order_tree.nodes[node + order_tree.TIES] == 1 or not with_ties
        part = order_tree.nodes[node + order_tree.WINNER] if is_alone else node
        low = order_tree.nodes[part + order_tree.LOW]
        if low >= own.low and low + order_tree.nodes[part + order_tree.SPAN] <= own.high:
            keep(node, node, order_tree.nodes[node + order_tree.TIES], 0)
        else:
            wait_for_children(node, False)
        node = next_node(with_ties)
    if own.bound == 0:
        return NO_ITEM, 0, False
    key = order_tree.nodes[own.bound + order_tree.KEY]
    ties = 0
    for at in range(own.top, own.end, TIE_WIDTH):
        ties += stack[at + 1]
    if ties == 1 or not with_ties:
        return order_tree.winner_of(own.bound), key, False
    if ties > FEW_TIES:
        at, rank = own.top, tie_rank(rng_key, ties)
        while rank >= stack[at + 1]:
            at, rank = at + TIE_WIDTH, rank - stack[at + 1]
        return order_tree.tie_at_rank(stack[at], rank), key, True
    own.end = own.top
    wait_for_root()
    while next_candidate(True) >= 0:
        accept()
    return best_accepted(rng_key)


@lazy
def next_candidate(with_ties: bool) -> int:
    """Return an item that beats those accepted so far, or ties with them; or a negative number."""
    own.candidates_left -= 1
    node = next_node(with_ties)
    while node != 0 and not order_tree.is_leaf(node):
        wait_for_children(node, True)
        node = next_node(with_ties)
    own.candidate = node
    world.work += QUERY_WORK
    if node == 0 or own.candidates_left < 0:
        return NO_ITEM
    return order_tree.nodes[node + order_tree.ITEM]


@lazy
def accept() -> None:
    """Note that the latest candidate passes the rest of the query's `where`."""
    item = order_tree.nodes[own.candidate + order_tree.ITEM]
    keep(own.candidate, order_tree.nodes[own.candidate + order_tree.LOW], identity_of(item), item)


@lazy
def best_accepted(rng_key: int) -> tuple[int, int, bool]:
    """Do as `best`, among the accepted candidates. Give `UNDECIDED` if the search gave up."""
    if own.candidate != 0:
        return UNDECIDED, 0, False
    if own.bound == 0:
        return NO_ITEM, 0, False
    key = order_tree.nodes[own.bound + order_tree.KEY]
    return break_tie(own.top, own.end, rng_key, True), key, own.end > own.top + TIE_WIDTH
