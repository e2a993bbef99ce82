"""Lowers a loop's or a query's *source*: the kind, enum, range, list, search or links after `in`.

Each becomes `LoopItems`: a range of positions, with the item at each. Opening a source also charges
its *fuel*, against the limit on loop turns. An item's *identity* is the word that is chained into
the RNG key, to give the item its own random draws.
"""

from dataclasses import replace
from functools import partial

from rulesim.compiler.lower.arithmetic import finite_value
from rulesim.compiler.lower.builder import KernelBuilder
from rulesim.compiler.lower.loop_profile import count_loop_start
from rulesim.compiler.lower.loops.items import (
    LoopItems,
    all_entities,
    attached_behaviors,
    burn_fuel,
)
from rulesim.compiler.lower.loops.links import follow, item_at
from rulesim.compiler.lower.loops.nearby import evaluate_search, search_results
from rulesim.compiler.lower.references import key_of, reference, select
from rulesim.compiler.lower.table_cells import enum_identity
from rulesim.compiler.lower.values import TRUE, Value, read_words, scalar
from rulesim.language.ir import nodes as t
from rulesim.language.ir.declared_tables import Table
from rulesim.language.ir.parts import leaves
from rulesim.language.ir.types import INT, Behavior, Enum, Record

# Against the limit on loop turns, 64 items of a source count as one.
_ITEMS_A_TURN_BITS = 6


def open_source(builder: KernelBuilder, source: t.Source, may_leave: bool = False) -> LoopItems:
    """Emit code that evaluates a source and charges its fuel, and return its items.

    Pass `may_leave` if the loop may stop before its last item.
    """
    return charge_fuel(builder, uncharged_source(builder, source), source, may_leave)


def charge_fuel(
    builder: KernelBuilder,
    items: LoopItems,
    source: t.Source,
    may_leave: bool = False,
    is_paid: bool = False,
    may_grow: str = TRUE,
) -> LoopItems:
    """Emit code that charges fuel for a loop over these items, and return them.

    Such a loop always ends, but a few inside each other could take almost forever. If the fuel
    `is_paid` already, only the work is counted. `may_grow` is for `count_loop_start`.
    """
    items.work = builder.unit.work.of_item(source)
    if not (items.costs_fuel or items.is_unrolled):
        size = f"({items.stop} - {items.start})"
        turns = "1" if may_leave else f"1 + ({size} >> {_ITEMS_A_TURN_BITS})"
        if not is_paid:
            burn_fuel(builder, source.span, turns, f"{size} // {items.step}")
        items.pays_per_item = may_leave
        if not isinstance(source.item, Enum) or isinstance(source, t.Items):
            items.count_items = count_loop_start(builder, source.span, source.item, may_grow)
        if not may_leave:
            items.count_items(f"{size} // {items.step}")
            builder.count_work(f"{size} * {max(items.work // items.step, 1)}")
    return items


def uncharged_source(builder: KernelBuilder, source: t.Source) -> LoopItems:
    """Emit code that evaluates a source, and return its items. The caller must charge fuel."""
    item, top = source.item, builder.top
    if isinstance(source, t.Nearby):
        return search_results(builder, source, evaluate_search(builder, source))
    if isinstance(source, t.Attached):
        assert isinstance(item, Behavior)
        return attached_behaviors(builder, reference(builder, source.owner), item)
    if isinstance(source, t.Linked):
        return _linked(builder, source)
    if isinstance(source, t.Range):
        return range_items(builder, source, *range_ends(builder, source))
    if isinstance(source, t.Items) and source.owner in builder.shortcuts.unallocated:
        return _unallocated_items(builder, source)
    if isinstance(source, t.Items):
        return list_items(builder, source, builder.variable(builder.value(source.owner).code))
    if isinstance(item, Enum):
        identity = partial(enum_identity, builder, item)
        return LoopItems(
            "0", str(len(item.values)), lambda at: scalar(item, at), top, identity=identity
        )
    builder.emit("poll()")
    return all_entities(builder, item, ordered=source not in builder.shortcuts.unsorted)


def _linked(builder: KernelBuilder, source: t.Linked) -> LoopItems:
    """Return the links at an entity, or the entities at their far ends."""
    origin = builder.locals[source.origin] = builder.variables(builder.value(source.at))
    in_place = source in builder.shortcuts.read_in_place
    followed = follow(builder, source.link, source.incoming, origin.code, in_place)
    # Two links may join the same two entities, so an item's identity is its link's key.
    keys = builder.layout.tables[source.link].key
    return LoopItems(
        followed.start,
        followed.stop,
        lambda at: item_at(builder, source, followed, at),
        followed.top,
        identity=lambda at: f"{keys}[{followed.link(at)}]",
    )


def range_ends(builder: KernelBuilder, source: t.Range) -> list[str]:
    """Evaluate the start and the stop of a `range` into variables."""
    return [builder.variable(builder.value(end).code) for end in (source.start, source.stop)]


def range_items(builder: KernelBuilder, source: t.Range, start: str, stop: str) -> LoopItems:
    """Return the numbers from `start` up to `stop`."""
    builder.emit("poll()")
    return LoopItems(
        start, stop, lambda at: scalar(INT, at), builder.top, identity=str, costs_fuel=source.span
    )


def list_items(builder: KernelBuilder, source: t.Items, list_word: str) -> LoopItems:
    """Return the items of the list in the variable `list_word`."""
    item, start = source.item, builder.variable(f"list_start({list_word})")
    builder.emit("poll()")
    items = LoopItems(
        start,
        f"list_end({list_word})",
        lambda at: read_words("heap", at, item),
        builder.top,
        len(leaves(item)),
    )
    items.may_hold_dead = items.may_hold_gaps = isinstance(item, Record)
    if source in builder.shortcuts.keyless or not isinstance(item, Record | Table):
        return replace(items, identity=lambda at: f"({at} - {start})")
    # An entity or a table's row may be in a list twice, so its identity includes how often it has
    # come before.
    repeats = builder.variable(builder.top)
    items.top = builder.variable(f"count_repeats({list_word}, {repeats})")

    def identity(at: str) -> str:
        own = identity_of(builder, items.item(at))
        return f"chain({own}, repeats_before({list_word}, {at}, {repeats}))"

    items.identity = identity
    return items


def _unallocated_items(builder: KernelBuilder, source: t.Items) -> LoopItems:
    """Evaluate a written-out list into variables. Its positions are as in `list_items`."""
    assert isinstance(source.owner, t.Compose)
    values = [builder.variables(finite_value(builder, each)) for each in source.owner.items]
    width = len(leaves(source.item))
    options = [[(width * n, each.parts[i]) for n, each in enumerate(values)] for i in range(width)]

    def item(at: str) -> Value:
        return Value(source.item, tuple(select(at, each) for each in options))

    return LoopItems("0", str(width * len(values)), item, builder.top, width, identity=str)


def identity_of(builder: KernelBuilder, item: Value) -> str:
    """Return the identity of an entity, or of an enum's value."""
    is_record = isinstance(item.type, Record)
    return key_of(builder, item) if is_record else enum_identity(builder, item.type, item.code)
