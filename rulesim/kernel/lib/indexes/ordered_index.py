"""A template for an ordered index, which finds the best item of a kind or a list in `log n` steps.

It serves `min`, `max`, `lowest`, `highest`, and `first` and `last` with `by`. The best item has the
least keys. A *place* is an index into the array `heap`, or a row: each table of a component has
`own.rows` places. The items are in an `order_tree.py`. A label there is the item's *group*, which
stands for the fields that a query compares with `==`, and then its place.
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
    flags,
    given,
    include,
    ints,
    lazy,
    reserve,
)
from rulesim.kernel.lib.core import binary_heap
from rulesim.kernel.lib.core.sorting import FEW_TIES, TIE_WIDTH, break_tie, tie_rank
from rulesim.kernel.lib.core.state import heap, stack, world
from rulesim.kernel.lib.indexes import known_places, occurrences, order_tree
from rulesim.kernel.lib.indexes import occurrences as referrers
from rulesim.kernel.lib.random.rng import highest_bit

KEYS: int = given()
# Whether it is an index of lists, and whether of lists of entities. If not, its number of tables.
OF_LISTS: bool = given()
OF_ENTITY_LISTS: bool = given()
TABLES: int = given()
# How many of an item's fields refer to an entity that its keys or conditions depend on.
REFERENCES: int = given()
# `rows_of(table)` is the number of rows in one of those tables.
rows_of: Callable[[int], int] = given()
# `describe(place)` writes an item's keys with `set_key`, after it calls `note_reference`. It
# returns the item's group, or one of the constants below.
describe: Callable[[int], int] = given()
# `identity_of(place)` is the word that decides a tie between a few items.
identity_of: Callable[[int], int] = given()

# `GONE`: the item has been destroyed. `ABSENT`: it fails the `where`. `UNINDEXABLE`: it has no
# group, or its keys would cause a fault. While any item is unindexable, queries must scan.
GONE = -1
ABSENT = -2
UNINDEXABLE = -3
# The low bits of a label hold the place, and the others the group.
PLACE_BITS = 32
GROUP_BITS = 30
# What a query returns instead of a place if there is no item, and if it must scan after all.
NO_ITEM = -1
UNDECIDED = -2
# A search gives up after one candidate for this many places, since a scan is then quicker.
CANDIDATE_COST = 48
# The counted work of a query.
QUERY_WORK = 40


class Own:
    """The scalars of one index, and of the search that is in progress."""

    rows: Derived[int]
    # How many of the items are `UNINDEXABLE`, and `world.param_changes` when they were read.
    unindexable: Derived[int]
    param_changes: Derived[int]
    # The labels that the search is about, and how many nodes are `waiting`.
    low: Scratch[int]
    high: Scratch[int]
    waiting_size: Scratch[int]
    # The place with the best keys so far, and that of the latest candidate; or `NO_ITEM`.
    bound: Scratch[int]
    candidate: Scratch[int]
    candidates_left: Scratch[int]
    # The part whose winner was the latest candidate, and whose other items are yet to be queued.
    opened: Scratch[int]
    # The records of the items that tie for the best keys lie on the stack, from `top` up to `end`.
    top: Scratch[int]
    end: Scratch[int]


own = Own()
is_unindexable = flags(DERIVED)
# From `REFERENCES * place + 1` on, the values of those fields, as tagged references.
references = ints(DERIVED)
# The *parts* that the search has yet to visit: nodes, and single items, each as -1 less its place.
# For `best` this is a stack, with at most a node for each bit of a label, and the items of a leaf.
# For `next_candidate` it is a heap, by the first keys of the parts' winners.
waiting = ints(SCRATCH)
waiting_keys = ints(SCRATCH, beside=waiting)
MOST_WAITING = 96

include(order_tree, KEYS=KEYS)
include(occurrences, words=heap)
include(referrers, words=references)
include(
    binary_heap, keys=waiting_keys, items=waiting, IS_INDEXED=False, positions=waiting, rank_of=int
)


def clear(places: int) -> None:
    """Empty the index, with room for this many places."""
    own.unindexable, own.param_changes = 0, world.param_changes
    order_tree.clear()
    make_room(0, places)
    if OF_ENTITY_LISTS:
        occurrences.clear(places)
    if REFERENCES > 0:
        reserve(references, REFERENCES * places + 1)
        referrers.clear(REFERENCES * places + 1)


def make_room(start: int, end: int) -> None:
    """Add the places from `start` up to `end`."""
    order_tree.make_room(start, end)
    reserve(is_unindexable, end)
    for place in range(start, end):
        is_unindexable[place] = False
    own.rows = end // TABLES


def row_at(place: int) -> tuple[int, int]:
    """Return which of the index's tables a place is in, and its slot there."""
    table = place // own.rows if TABLES > 1 else 0
    return table, place - table * own.rows


def set_key(place: int, rank: int, word: int) -> None:
    order_tree.keys[KEYS * place + rank] = word


def note_reference(place: int, rank: int, entity: int) -> None:
    """Record that the item at a place depends on an entity, or on none if that is negative."""
    at = REFERENCES * place + rank + 1
    referrers.leave(at)
    references[at] = entity
    if entity >= 0:
        referrers.enter(at)


def drop(place: int) -> None:
    """Take the item at a place out of the index, if it is in it."""
    order_tree.remove(place)
    if own.unindexable > 0 and is_unindexable[place]:
        own.unindexable, is_unindexable[place] = own.unindexable - 1, False


def read(place: int) -> None:
    """Bring the index up to date with one place."""
    drop(place)
    group = describe(place)
    if OF_ENTITY_LISTS:
        occurrences.leave(place)
        if group != GONE:
            occurrences.enter(place)
    if group >= 0:
        order_tree.insert(group << PLACE_BITS | place)
    elif group == UNINDEXABLE:
        own.unindexable, is_unindexable[place] = own.unindexable + 1, True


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
    if slot < own.rows and known_places.own.capacity > 0:
        drop(table * own.rows + slot)


def forget_item(item: int) -> None:
    """Note that an entity has changed, wherever it is listed."""
    while known_places.own.capacity > 0:
        place = occurrences.take(item)
        if place == 0:
            break
        forget(place, place + 1)


def forget_referrers(entity: int) -> None:
    """Note that an entity has changed, which may change the items that refer to it."""
    while known_places.own.capacity > 0:
        at = referrers.take(entity)
        if at == 0:
            break
        forget((at - 1) // REFERENCES, (at - 1) // REFERENCES + 1)


@lazy
def extend(rows: int) -> None:
    """Make room for more rows of the only table, and keep what is known."""
    if not world.is_split:
        make_room(own.rows, rows)
        known_places.extend(rows)


def covers(start: int, end: int) -> bool:
    """Update a list's places, or all rows, if worthwhile. Return whether the index can answer."""
    needed = end
    if not OF_LISTS:
        needed = 0
        for table in range(TABLES):
            needed = max(needed, TABLES * rows_of(table))
    places = world.heap_size + (world.heap_size >> 1) if OF_LISTS else 2 * needed
    known_places.earn(end - start, places)
    can_extend = not OF_LISTS and TABLES == 1 and REFERENCES == 0
    if can_extend and needed > own.rows and known_places.own.capacity > 0:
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
    """Begin a search of a group, in a list's places or `end` rows. Return False if it must scan.

    The search may use the stack from `top` up.
    """
    if not covers(start, end):
        return False
    world.work += QUERY_WORK
    own.low = (group << PLACE_BITS) + start
    own.high = (group << PLACE_BITS) + (end if OF_LISTS else 1 << PLACE_BITS)
    own.top, own.end, own.bound = top, top, NO_ITEM
    own.candidates_left = (end - start) // CANDIDATE_COST + FEW_TIES
    reserve(waiting, MOST_WAITING)
    start_search()
    return True


def start_search() -> None:
    """Queue the whole range, at index 1 of `waiting`, where both the stack and the heap start."""
    waiting[1] = order_tree.enclosing(own.low, own.high)
    own.waiting_size, own.opened = int(waiting[1] != 0), 0


def winner_of(part: int) -> int:
    """Return the first place with the least keys in a part."""
    return order_tree.nodes[part + order_tree.WINNER] if part > 0 else -1 - part


def ties_in(part: int) -> int:
    return order_tree.nodes[part + order_tree.TIES] if part > 0 else 1


def labels_of(part: int) -> tuple[int, int]:
    """Return the first label that a part spans, and the one after its last."""
    if part < 0:
        return order_tree.label_of(-1 - part), order_tree.label_of(-1 - part) + 1
    low = order_tree.nodes[part + order_tree.LOW]
    return low, low + order_tree.nodes[part + order_tree.SPAN]


def may_win(part: int, with_ties: bool) -> bool:
    """Return whether a part overlaps the range, and may beat the bound or tie with it."""
    if own.bound >= 0 and order_tree.compare(winner_of(part), own.bound) >= int(with_ties):
        return False
    low, high = labels_of(part)
    return low < own.high and high > own.low


def is_within(part: int) -> bool:
    low, high = labels_of(part)
    return low >= own.low and high <= own.high


def stack_parts(node: int) -> None:
    """Put the parts of a node on the stack, so that they come off in order of label."""
    if order_tree.is_leaf(node):
        members = order_tree.nodes[node + order_tree.MEMBERS]
        while members != 0:
            last = highest_bit(members)
            own.waiting_size += 1
            waiting[own.waiting_size] = -1 - order_tree.first_member(node, last)
            members ^= last
    else:
        own.waiting_size += 2
        waiting[own.waiting_size - 1] = order_tree.nodes[node + order_tree.RIGHT]
        waiting[own.waiting_size] = order_tree.nodes[node + order_tree.LEFT]


def enqueue(part: int, with_ties: bool) -> None:
    if may_win(part, with_ties):
        own.waiting_size += 1
        binary_heap.sift_up(0, own.waiting_size, first_key(winner_of(part)), part)


def enqueue_rest(node: int, with_ties: bool) -> None:
    """Put on the heap the parts that make up a node without its winner."""
    reserve(waiting, own.waiting_size + MOST_WAITING)
    winner = winner_of(node)
    while not order_tree.is_leaf(node):
        side = int(winner_of(order_tree.nodes[node + order_tree.LEFT]) != winner)
        enqueue(order_tree.nodes[node + order_tree.RIGHT - side], with_ties)
        node = order_tree.nodes[node + order_tree.LEFT + side]
    members = order_tree.nodes[node + order_tree.MEMBERS]
    while members != 0:
        if order_tree.first_member(node, members) != winner:
            enqueue(-1 - order_tree.first_member(node, members), with_ties)
        members &= members - 1


def keep(place: int, first: int, second: int, third: int) -> None:
    """Push a record for a place that ties with the bound, or beats it and all earlier records."""
    if own.bound < 0 or order_tree.compare(place, own.bound) < 0:
        own.bound, own.end = place, own.top
    reserve(stack, own.end + TIE_WIDTH)
    stack[own.end], stack[own.end + 1], stack[own.end + 2] = first, second, third
    own.end += TIE_WIDTH


def first_key(place: int) -> int:
    return order_tree.keys[KEYS * place]


@lazy
def best(with_ties: bool, rng_key: int) -> tuple[int, bool]:
    """Return the best item's place or `NO_ITEM`, and whether a tie was broken at random.

    With `with_ties`, a tie is decided as `break_tie` would decide it. Otherwise the first place
    wins.
    """
    while own.waiting_size > 0:
        part = waiting[own.waiting_size]
        own.waiting_size -= 1
        if not may_win(part, with_ties):
            continue
        # A part can be taken whole if its winner, and every item that ties with it, is in the
        # range.
        if is_within(part if with_ties and ties_in(part) > 1 else -1 - winner_of(part)):
            keep(winner_of(part), part, ties_in(part), 0)
        else:
            stack_parts(part)
    ties = 0
    for at in range(own.top, own.end, TIE_WIDTH):
        ties += stack[at + 1]
    if ties <= 1 or not with_ties:
        return own.bound, False
    if ties > FEW_TIES:
        at, rank = own.top, tie_rank(rng_key, ties)
        while rank >= stack[at + 1]:
            at, rank = at + TIE_WIDTH, rank - stack[at + 1]
        return order_tree.tie_at_rank(stack[at], rank) if rank > 0 else winner_of(stack[at]), True
    own.end = own.top
    start_search()
    while next_candidate(True) >= 0:
        accept()
    return best_accepted(rng_key)


@lazy
def next_candidate(with_ties: bool) -> int:
    """Return a place that beats those accepted so far, or ties with them; or else `NO_ITEM`."""
    own.candidate = NO_ITEM
    while own.candidate < 0:
        if own.opened > 0 and may_win(own.opened, with_ties and ties_in(own.opened) > 1):
            enqueue_rest(own.opened, with_ties)
        own.opened = 0
        if own.waiting_size == 0:
            return NO_ITEM
        _, part = binary_heap.pop(0, own.waiting_size)
        own.waiting_size -= 1
        if may_win(part, with_ties):
            own.opened = part
            own.candidate = winner_of(part) if is_within(-1 - winner_of(part)) else NO_ITEM
    own.candidates_left -= 1
    world.work += CANDIDATE_COST
    return own.candidate if own.candidates_left >= 0 else NO_ITEM


@lazy
def accept() -> None:
    """Note that the latest candidate passes the rest of the query's `where`."""
    keep(own.candidate, own.candidate, identity_of(own.candidate), own.candidate)


@lazy
def best_accepted(rng_key: int) -> tuple[int, bool]:
    """Return the `best` of the accepted candidates, or `UNDECIDED` if the search gave up."""
    if own.candidate >= 0:
        return UNDECIDED, False
    if own.end <= own.top + TIE_WIDTH:
        return own.bound, False
    return break_tie(own.top, own.end, rng_key, True), True
