"""The form that every loop takes: a range of positions, and code that finds the item at each.

This module emits the loop itself, and lists the entities of a kind and the behaviors of an entity.
Entities come oldest first wherever their order could change a result.

*Fuel* is what is left of the limit on loop turns, which stops rules from running forever. An item's
*identity* is the word that is chained into the RNG key, to give the item its own random draws.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from rulesim.compiler.analysis.effects import Relation
from rulesim.compiler.analysis.work import ITEM
from rulesim.compiler.layout import TAG_BITS, TAG_MASK, RecordTable
from rulesim.compiler.lower.builder import KernelBuilder
from rulesim.compiler.lower.lists import free_lists, heap_mark, positions_in
from rulesim.compiler.lower.references import (
    age_in,
    dispatch_on_tag,
    is_alive,
    is_present,
    key_of,
    none_destroyed,
    select_by_table,
    tag,
    unwrapped,
)
from rulesim.compiler.lower.values import TRUE, Value, scalar
from rulesim.diagnostics import Span
from rulesim.language.ir import nodes as t
from rulesim.language.ir.types import INT, Behavior, Record, Type


@dataclass
class LoopItems:
    """A source that is ready to loop over: a range of positions, and the item at each."""

    start: str
    stop: str
    # Returns the item at a position. It may emit code, even a `continue`.
    item: Callable[[str], Value]
    # The top of the stack, above whatever was gathered.
    top: str
    step: int = 1
    # Some of its entities may already have been destroyed.
    may_hold_dead: bool = False
    # It is a list of entities, which may hold gaps.
    may_hold_gaps: bool = False
    # It goes through the rows of one table, one after another.
    is_in_order: bool = False
    # Returns the identity of the item at a position. By default that is the entity's key.
    identity: Callable[[str], str] | None = None
    # While a loop over the items is open, the variable that holds its position.
    position: str = ""
    # For a `range`, which may be practically endless: where it is written. Each item costs fuel.
    costs_fuel: Span | None = None
    # It has a small, fixed number of items, so the loop is unrolled and costs no fuel.
    is_unrolled: bool = False
    # Fuel is charged during the loop, not in advance, since the loop may well be left early.
    pays_per_item: bool = False
    # The work to count for each item, if it pays its fuel as it goes.
    work: int = ITEM
    # Emits code that adds a number of items to the loop's count in a profile.
    count_items: Callable[[str], None] = lambda items: None


def deferred_writes_hint(builder: KernelBuilder) -> str:
    """Return a hint on why a loop or a recursion may not end in a simultaneous rule, or else ""."""
    hint = (
        "A simultaneous rule defers its writes to vars and to other entities until the rule ends, "
        "so try making this rule `sequential`"
    )
    return hint if builder.simultaneous else ""


def burn_fuel(
    builder: KernelBuilder,
    span: Span,
    turns: str = "1",
    items: str = "0",
    is_endless: bool = False,
    hint: str = "",
) -> None:
    """Emit code that takes `turns` from the fuel, and faults at `span` if it runs out.

    The loop at which the fuel runs out is most likely the one that burns most of it. `items`, the
    loop's length, `is_endless` and `hint` only choose the message.
    """

    def message(most: str, count: str) -> str:
        limit = f"one turn of one entity may loop at most {int(most):,} times"
        if is_endless:
            return f"this loop does not end: {limit}"
        length = f", which goes over {int(count):,} items each time," if int(count) > 1 else ""
        return f"this loop{length} exceeded the limit on loops: {limit}"

    builder.emit(f"world.fuel -= {turns}")
    builder.guard_limit(
        "world.fuel >= 0",
        span,
        message,
        scalar(INT, "world.max_loop_turns"),
        scalar(INT, items),
        limit="loop_turns",
        advice="make sure that the loop ends and is not inside another long loop",
        hint=hint,
    )


def all_entities(builder: KernelBuilder, entity: Type, ordered: bool = True) -> LoopItems:
    """Return every entity of a type. Without `ordered`, several kinds need not be merged by age."""
    tables = builder.layout.tables_of(entity)
    if len(tables) == 1:
        return LoopItems(
            "0",
            builder.variable(tables[0].count),
            lambda at: scalar(entity, at),
            builder.top,
            may_hold_dead=True,
            is_in_order=True,
        )

    def gather(table: RecordTable, top: str) -> str:
        end = builder.variable(top)
        builder.emit(f"reserve(stack, {end} + {table.count} + 1)")
        with builder.for_range("0", table.count) as slot:
            builder.emit(
                f"stack[{end}] = {slot}",
                f"{end} += int({table.alive}[{slot}])",
            )
        return end

    return merge_tables(builder, entity, gather, Relation.UNKNOWN, ordered)


def merge_tables(
    builder: KernelBuilder,
    entity: Type,
    gather: Callable[[RecordTable, str], str],
    relation: Relation,
    ordered: bool,
) -> LoopItems:
    """Emit code that gathers entities from several tables, as pairs of an age and a reference.

    `gather(table, top)` must push one table's slots on the stack from `top`, and return the new
    top. Those are widened to pairs in place, from the last to the first. The references are tagged.
    """
    start = end = builder.variable(builder.top)
    for table in builder.layout.tables_of(entity):
        count = builder.variable(f"{gather(table, end)} - {end}")
        builder.emit(f"reserve(stack, {end} + 2 * {count})")
        with builder.for_range("0", count) as back:
            rank = builder.variable(f"{count} - 1 - {back}")
            slot = builder.variable(f"stack[{end} + {rank}]")
            words = [age_in(table, slot), tag(table, slot)]
            builder.write_words("stack", f"{end} + 2 * {rank}", words)
        end = builder.variable(f"{end} + 2 * {count}")
    if ordered:
        builder.emit(f"sort_records({start}, ({end} - {start}) >> 1, 2, 1)")
    return LoopItems(
        start,
        end,
        lambda at: Value(entity, (f"stack[{at} + 1]",), relation),
        end,
        step=2,
    )


def behaviors_of(builder: KernelBuilder, owner: Value) -> str:
    """Return a variable that holds the list of an entity's behaviors, in the order attached.

    Its items are tagged references. Detached behaviors stay in it until compaction.
    """
    behavior_list = select_by_table(
        builder,
        owner,
        lambda table, slot: f"{table.behaviors}[{slot}]" if table.behaviors else "0",
        "0",
    )
    return builder.variable(
        behavior_list
        if is_present(owner) is TRUE
        else f"{behavior_list} if {is_present(owner)} else 0"
    )


def living_behaviors(
    builder: KernelBuilder, owners: RecordTable, slot: str, tables: list[RecordTable]
) -> Iterator[tuple[RecordTable, str]]:
    """Open a loop over the behaviors that a row carries, and in it a block for each of `tables`.

    Yield the behavior's table and slot inside each block. A kind with no behaviors gets no code.
    """
    if owners.behaviors:
        with positions_in(builder, builder.variable(f"{owners.behaviors}[{slot}]")) as at:
            for table, row in dispatch_on_tag(builder, builder.variable(f"heap[{at}]"), tables):
                with builder.block(f"if {table.alive}[{row}]"):
                    yield table, row


def attached_behaviors(builder: KernelBuilder, owner: Value, behavior: Behavior) -> LoopItems:
    """Return an entity's behaviors of one type."""
    behavior_list, table = behaviors_of(builder, owner), builder.layout.tables[behavior]
    relation = (
        owner.relation if owner.relation in (Relation.OWN, Relation.NEWBORN) else Relation.UNKNOWN
    )

    def item(at: str) -> Value:
        builder.leave_unless(f"heap[{at}] & {TAG_MASK} == {table.number}", "continue")
        return Value(behavior, (f"heap[{at}] >> {TAG_BITS}",), relation)

    return LoopItems(
        f"list_start({behavior_list})",
        f"list_end({behavior_list})",
        item,
        builder.top,
        may_hold_dead=True,
    )


@contextmanager
def for_each(
    builder: KernelBuilder, items: LoopItems, changing: bool = False
) -> Iterator[tuple[Value, str]]:
    """Open a loop over the items, skipping destroyed ones, and yield the item and its identity.

    Pass `changing` if the body may change the world, and so destroy items that are still to come.
    """
    with (
        builder.unrolled_range(int(items.stop))
        if items.is_unrolled
        else builder.for_range(items.start, items.stop, items.step)
    ) as at:
        items.position = at
        if items.costs_fuel:
            burn_fuel(builder, items.costs_fuel)
        elif items.pays_per_item:
            builder.emit(f"world.fuel -= int({at} - {items.start} & 63 == 63)")
            items.count_items("1")
        if items.costs_fuel or items.pays_per_item:
            builder.count_work(items.work)
        item = builder.pin(items.item(at))
        if items.may_hold_gaps:
            builder.leave_unless(f"{item.code} >= 0", "continue")
        may_be_destroyed = items.may_hold_dead or (changing and not builder.simultaneous)
        if (
            isinstance(item.type, Record)
            and may_be_destroyed
            and is_alive(builder, item) is not TRUE
        ):
            # In a large world, reading a random row waits for memory, so the counts come first.
            trusted = "" if items.is_in_order else f"{none_destroyed(builder, item.type)} or "
            builder.leave_unless(trusted + is_alive(builder, item), "continue")
        yield item, items.identity(at) if items.identity else key_of(builder, item)


@contextmanager
def for_each_match(
    builder: KernelBuilder, loop: t.Loop, items: LoopItems, changing: bool = False
) -> Iterator[tuple[Value, str]]:
    """Open a loop whose body runs for each item that passes `where`.

    Inside it, the loop's variable is bound, and the RNG key is the item's own.
    """
    mark = heap_mark(builder, loop.variable)
    with for_each(builder, items, changing) as (item, identity):
        free_lists(builder, mark)
        builder.locals[loop.variable] = item
        with builder.using(
            rng_key=f"chain({builder.rng_key}, {identity})", top=items.top, on_input=None
        ):
            if loop.where:
                builder.leave_unless(builder.value(loop.where).code, "continue")
            yield item, identity


@contextmanager
def for_each_tested(
    builder: KernelBuilder, loop: t.Loop, items: LoopItems
) -> Iterator[tuple[Value, str, str]]:
    """Open a loop over all the items, and yield each with its identity and whether `where` holds.

    A body that needs no branch on that is quicker where the test is hard to predict.
    """
    with for_each_match(builder, replace(loop, where=None), items) as (item, identity):
        yield item, identity, builder.let(builder.value(loop.where).code) if loop.where else TRUE


@contextmanager
def for_each_value(
    builder: KernelBuilder, loop: t.Loop, items: LoopItems, evaluate: Callable[[], Value]
) -> Iterator[tuple[Value, Value, str]]:
    """Open a loop over the values that `evaluate` gives for the matching items, without `none`.

    It yields the value, its item and that item's identity.
    """
    with for_each_match(builder, loop, items) as (item, identity):
        value = builder.pin(evaluate())
        builder.leave_unless(is_present(value), "continue")
        yield unwrapped(value), item, identity
