"""Lowers a sequential rule, in which entities take turns and each change is made at once.

The order is a shuffle: each entity's key is hashed with the rule's RNG key, and the hashes are
sorted. So adding or removing one entity does not reorder the others. With `sequential by`, the
shuffled entities are then sorted by those keys. A rule with no `for` is the case of a single turn.
"""

from dataclasses import replace

from rulesim.compiler.entrypoints.turns import (
    for_each_turn,
    take_turn,
    turn_candidates,
    turn_rng_key,
)
from rulesim.compiler.layout import TAG_BITS, count_rows
from rulesim.compiler.lower.builder import KernelBuilder
from rulesim.compiler.lower.delivery import drain_queue
from rulesim.compiler.lower.loops.items import LoopItems, for_each
from rulesim.compiler.lower.loops.sorting import SortBuffer
from rulesim.compiler.lower.prefetch import prefetching
from rulesim.compiler.lower.queries.memos import reset_memos
from rulesim.compiler.lower.references import as_tagged, is_alive, key_of, none_destroyed
from rulesim.compiler.lower.values import TRUE, Value, scalar
from rulesim.kernel.lib.indexes.agenda import NEVER
from rulesim.language.ir.model import Rule

# In a word of the shuffle, the high bits are the hash, and these low bits name the entity.
_ENTITY_BITS = 2**31 - 1


def emit_sequential_rule(builder: KernelBuilder, rule: Rule) -> None:
    """Emit a whole sequential rule. The events that a turn sends are delivered before the next."""
    if rule.subject is None:
        take_turn(builder, rule, [], builder.top)
        drain_queue(builder)
        return
    reset_memos(builder, rule)
    rng_key = builder.variable(builder.draw(f"{rule.title}/order"))
    items, agenda = _shuffled(builder, rule, rng_key), builder.shortcuts.agendas.get(rule)
    if agenda and agenda.wakes_others:
        _run_with_wakeups(builder, rule, prefetching(builder, rule, items), rng_key)
        return
    if rule.order:
        buffer = SortBuffer(builder, items)
        with for_each(builder, buffer.items) as (participant, _):
            participants = _with_owner(builder, rule, participant)
            own = {rule.behavior: participant} if rule.behavior else {}
            builder.emit(
                f"world.actor = {as_tagged(builder, participants[0])}",
                "world.fuel = world.max_loop_turns",
            )
            with builder.using(
                subject=participants[0],
                own=own,
                rng_key=turn_rng_key(builder, *participants),
                top=buffer.end,
            ):
                buffer.push_sortable(rule.order, participant, "0")
        items = buffer.sorted(len(rule.order), participant)
    turns, rng_keys = _drawing_ahead(builder, rule, items)
    salt = builder.variable("world.salt") if builder.unit.effects.may_choose(rule) else ""
    with for_each(builder, turns, changing=True) as (participant, _), builder.using(top=items.top):
        take_turn(builder, rule, _with_owner(builder, rule, participant), items.top, rng_keys)
        drain_queue(builder)
        if salt:
            with builder.block(f"if {salt} != world.salt"):
                builder.emit(f"{salt} = world.salt")
                _reshuffle_rest(builder, rule, items, turns.position)


def _reshuffle_rest(builder: KernelBuilder, rule: Rule, items: LoopItems, position: str) -> None:
    """Emit code that reshuffles the remaining turns, since a playout must not know their order."""
    rest = builder.variable(f"{position} + {items.step}")
    rng_key, keys = builder.variable(builder.draw(f"{rule.title}/order")), len(rule.order)
    with builder.for_range(rest, items.stop, items.step) as at:
        entity = _with_owner(builder, rule, builder.pin(items.item(at)))[0]
        # Among sorted records, the word after the keys breaks their ties.
        word = f"stack[{at} + {keys}]"
        builder.emit(
            f"{word} = turn_word({rng_key}, {key_of(builder, entity)}, {word} & {_ENTITY_BITS})"
        )
    count = f"({items.stop} - {rest}) // {items.step}"
    builder.emit(f"sort_records({rest}, {count}, {items.step}, {keys + 1})")


def _drawing_ahead(
    builder: KernelBuilder, rule: Rule, items: LoopItems
) -> tuple[LoopItems, list[str]]:
    """Return the items with their prefetches, and the variables that hold each turn's RNG keys.

    Looking up one item also computes the keys of the next. The list of variables is empty unless
    the `draw_ahead` pass chose this rule.
    """
    prefetched = prefetching(builder, rule, items)
    if not (place := builder.shortcuts.first_draws.get(rule)):
        return prefetched, []
    current, coming = [builder.fresh() for _ in range(2)], [builder.variable("0") for _ in range(2)]

    def hash_keys(at: str) -> None:
        rng_key = builder.variable(turn_rng_key(builder, builder.pin(items.item(at))))
        with builder.using(rng_key=rng_key):
            builder.emit(f"{', '.join(coming)} = {rng_key}, {builder.draw(place)}")

    def item(at: str) -> Value:
        builder.emit(f"{', '.join(current)} = {', '.join(coming)}")
        hash_keys(builder.variable(f"min({at} + {items.step}, {items.stop} - {items.step})"))
        return prefetched.item(at)

    with builder.block(f"if {items.start} < {items.stop}"):
        hash_keys(items.start)
    return replace(items, item=item), current


def _with_owner(builder: KernelBuilder, rule: Rule, participant: Value) -> list[Value]:
    """Return the participants of a turn: the entity, and then the behavior if the rule is one's.

    For a behavior, emit a `continue` that is taken if its owner has been destroyed.
    """
    if rule.behavior is None or rule.subject is None:
        return [participant]
    owner = f"{builder.layout.tables[rule.behavior].owner}[{participant.code}]"
    entity = builder.pin(
        scalar(
            rule.subject,
            owner if builder.layout.is_tagged(rule.subject) else f"{owner} >> {TAG_BITS}",
        )
    )
    builder.leave_unless(is_alive(builder, entity), "continue")
    return [entity, participant]


def _run_with_wakeups(builder: KernelBuilder, rule: Rule, items: LoopItems, rng_key: str) -> None:
    """Emit the turns of a rule in which one turn may make another entity due.

    `items` lists only the entities that were due at the start. The agenda merges in any that become
    due later, if their place in the shuffle is still to come.
    """
    (table,) = builder.layout.tables_of(rule.subject)
    agenda, at, word = table.agendas[rule], builder.variable(items.start), builder.variable("-1")
    builder.emit(f"{agenda}begin_pass()")
    with builder.block("while True", is_loop=True), builder.using(top=items.top):
        listed = builder.variable(f"stack[{at}] if {at} < {items.stop} else {NEVER}")
        builder.emit(f"{word} = {agenda}next_turn({listed}, {word}, {rng_key})")
        builder.leave_unless(f"{word} != {NEVER}", "break")
        with builder.block(f"if {word} == {listed}"):
            # The item is not needed, but looking it up emits the prefetches.
            items.item(at)
            builder.emit(f"{at} += 1")
        participant = builder.pin(scalar(table.record, f"{word} & {_ENTITY_BITS}"))
        builder.leave_unless(
            f"{none_destroyed(builder, participant.type)} or {is_alive(builder, participant)}",
            "continue",
        )
        take_turn(builder, rule, [participant], items.top)
        drain_queue(builder)


def _shuffled(builder: KernelBuilder, rule: Rule, rng_key: str) -> LoopItems:
    """Emit code that lists the rule's entities, or its behaviors, on the stack, shuffled."""
    assert rule.subject
    items = turn_candidates(builder, rule)
    item_type = rule.behavior or rule.subject
    # A tagged reference is too long for the low bits, so they say where on the stack it is.
    indirect = builder.layout.is_tagged(item_type)
    start, end = builder.variable(items.top), builder.variable(items.top)
    most = count_rows(builder.layout.tables_of(item_type))
    builder.emit(f"reserve(stack, {start} + {most})")
    prefilters = builder.shortcuts.prefilters.get(rule, ())
    # A branch on whether a row is alive would be mispredicted. So where nothing else is tested,
    # every row is written, and only a living one advances the end.
    is_branchless = items.is_in_order and not (prefilters or rule.behavior)
    with for_each_turn(
        builder, rule, replace(items, may_hold_dead=False) if is_branchless else items
    ) as participants:
        with builder.using(subject=participants[0]):
            for condition in prefilters:
                builder.leave_unless(builder.value(condition).code, "continue")
        low = f"({end} - {start})" if indirect else participants[-1].code
        builder.emit(
            f"stack[{end}] = turn_word({rng_key}, {key_of(builder, participants[0])}, {low})",
            f"{end} += int({is_alive(builder, participants[0]) if is_branchless else TRUE})",
        )
    builder.emit(f"sort_turns({start}, {end})")

    def item(at: str) -> Value:
        low = f"(stack[{at}] & {_ENTITY_BITS})"
        return (
            items.item(f"{items.start} + {items.step} * {low}")
            if indirect
            else scalar(item_type, low)
        )

    return LoopItems(start, end, item, end)
