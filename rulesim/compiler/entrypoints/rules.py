"""Lowers a rule to one step of the plan: a loop that gives each entity its turn."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import takewhile

from rulesim.compiler.layout import TAG_BITS, leaves
from rulesim.compiler.lower import tracing
from rulesim.compiler.lower.builder import (
    KernelBuilder,
    PlainRule,
    Unit,
    Value,
    Whose,
    kernel_name,
    read_words,
    scalar,
)
from rulesim.compiler.lower.events import drain
from rulesim.compiler.lower.loops import Items, Pile, attached, each, everyone
from rulesim.compiler.lower.prefetch import prefetching
from rulesim.compiler.lower.references import alive, by_table, cases, key, tagged
from rulesim.compiler.lower.writes import indexes_on
from rulesim.kernel.library import stable_hash
from rulesim.language.ir import nodes as t
from rulesim.language.ir import types
from rulesim.language.ir.model import Rule
from rulesim.language.ir.patterns import is_harmless
from rulesim.language.ir.types import NOTHING, Entity
from rulesim.language.syntax.nodes import Node, walk

# In a shuffle, the low bits of a word say whose it is, and the high bits are its hash.
_WHOSE_BITS = 31
# Handing parts to threads takes about as long as a few thousand turns.
_LEAST_TO_SPLIT = 10_000


def lower_rule(unit: Unit, rule: Rule) -> str:
    name = kernel_name("rule", rule.name)
    if not rule.is_plain:
        builder = KernelBuilder(unit, name, rule)
        _run_in_turn(builder, rule)
        return builder.finish(effort=builder.fitting_effort)
    plain = PlainRule(rule)
    builder = KernelBuilder(unit, name, rule, plain)
    _turn_kernel(builder, rule)
    if snapshots := plain.other_reads & plain.own_writes.keys():
        builder = KernelBuilder(unit, name, rule, PlainRule(rule, frozenset(snapshots)))
        _turn_kernel(builder, rule)
    _run_at_once(builder, rule)
    return builder.finish(effort=builder.fitting_effort)


def _turn_kernel(builder: KernelBuilder, rule: Rule) -> str:
    def write(inner: KernelBuilder) -> None:
        inner.subject = inner.parameter(rule.subject, Whose.OWN) if rule.subject else None
        if rule.behavior:
            inner.own[rule.behavior] = inner.parameter(rule.behavior, Whose.OWN)
        inner.parameters.append("top: int")
        inner.top, inner.rng_key = "top", _key_of_turn(inner, inner.subject, *inner.own.values())
        if inner.subject:
            inner.emit(
                f"world.actor = {tagged(inner, inner.subject)}", "world.fuel = world.max_loop_turns"
            )
        tracing.statement(inner, "turn", rule.span)
        if rule.every:
            _wait_until_due(inner, rule)
        if rule.where:
            inner.leave_unless(inner.value(rule.where).code, "return")
        tracing.count_run(inner, rule)
        inner.run(rule.body)
        inner.finish()

    return builder.helper("turn", [rule.name], rule, write)


def _key_of_turn(builder: KernelBuilder, *whose: Value | None) -> str:
    rng_key = "world.rng_key"
    for ref in filter(None, whose):
        rng_key = f"chain({rng_key}, {key(builder, ref)})"
    return rng_key


def _wait_until_due(builder: KernelBuilder, rule: Rule) -> None:
    assert rule.every
    holder = builder.own[rule.behavior] if rule.behavior else builder.subject

    def clock(part: int) -> str:
        if holder is None:
            return builder.layout.world_clocks[rule][part].name
        return by_table(builder, holder, lambda table, slot: table.clocks[rule][part].at(slot), "0")

    interval = builder.variable(f"units_in({builder.value(rule.every).code})")
    passed = builder.variable(f"world.units - {clock(0)}")
    with builder.block("if world.forcing"):
        builder.emit(f"{passed} = max({interval}, world.units_a_tick)")
    with builder.block("else"):
        total = builder.variable(f"{passed} + {clock(1)}")
        builder.leave_unless(f"{passed} > 0 and {total} >= {interval}", "return")
        reset = f"world.units, {total} % {interval} if {interval} > 0 else 0"
        if holder is None:
            builder.emit(f"{clock(0)}, {clock(1)} = {reset}")
        else:
            for table, slot in cases(builder, holder):
                builder.emit(
                    f"{', '.join(column.at(slot) for column in table.clocks[rule])} = {reset}"
                )
    builder.elapsed = builder.variable(f"seconds_in({passed})")


@contextmanager
def _turns(builder: KernelBuilder, rule: Rule, items: Items) -> Iterator[list[Value]]:
    """Each entity, oldest first; for a behavior's rule, with each such behavior that it carries."""
    with each(builder, items) as (entity, _):
        if rule.behavior is None:
            yield [entity]
        else:
            with each(builder, attached(builder, entity, rule.behavior)) as (behavior, _):
                yield [entity, behavior]


def _open(builder: KernelBuilder, rule: Rule) -> Items:
    assert rule.subject
    if rule.behavior:
        builder.leave_unless(f"{builder.layout.tables[rule.behavior].living} > 0", "return")
    builder.top = builder.variable(builder.top)
    return everyone(builder, rule.subject)


def _take_turn(builder: KernelBuilder, rule: Rule, whose: list[Value], top: str) -> None:
    builder.emit(f"{_turn_kernel(builder, rule)}({', '.join([*(ref.code for ref in whose), top])})")


def _run_at_once(builder: KernelBuilder, rule: Rule) -> None:
    plain = builder.plain
    assert plain
    items = _open(builder, rule)
    outdated = [
        index for table, name in plain.own_writes for index in indexes_on(builder, table, name)
    ]
    builder.emit(*(f"{index}freeze()" for index in outdated if index in plain.searches))
    for table, name in plain.own_writes:
        if (table, name) in plain.snapshots:
            for column in table.fields[name]:
                builder.emit(
                    f"reserve({column.name}_before, {table.count})",
                    f"copy({column.name}_before, {column.name}, {table.count})",
                )
    if _can_be_split(builder, rule):
        _take_turns_in_parts(builder, rule, items)
    else:
        with _turns(builder, rule, items) as whose:
            _take_turn(builder, rule, whose, items.top)

    builder.emit(*(f"{index}outdate()" for index in outdated))
    for table in plain.births:
        with builder.block(f"if {table.made} > {table.count}"):
            builder.emit(
                f"{table.living} += {table.made} - {table.count}", f"{table.count} = {table.made}"
            )
            builder.emit(*(f"{index}outdate()" for index in table.indexes))
    builder.plain = None
    if plain.commands:
        _carry_out_commands(builder, plain)
    drain(builder)


def part_kernel_name(rule: Rule) -> str:
    return kernel_name("part", rule.name)


def _can_be_split(builder: KernelBuilder, rule: Rule) -> bool:
    """Whether its turns write only their own rows, their scratch space and their commands."""
    assert builder.plain
    options, library = builder.unit.options, builder.layout.library
    if (
        options.trace
        or options.plain
        or options.coverage
        or options.profile
        or len(builder.layout.tables_of(rule.subject)) != 1
    ):
        return False
    names = {
        name for kernel in library.reached([_turn_kernel(builder, rule)]) for name in kernel.names
    }
    shared = {
        "queue",
        "outbox",
        "list_copy",
        *(f"{index}rebuild" for index in builder.layout.routes.values()),
    }
    # Without a search or a loop, a turn costs less than its share of the memory traffic.
    return not builder.plain.births and shared.isdisjoint(names) and "poll" in names


def _take_turns_in_parts(builder: KernelBuilder, rule: Rule, items: Items) -> None:
    assert builder.plain
    part = KernelBuilder(builder.unit, part_kernel_name(rule), rule, builder.plain)
    part.top = part.variable(part.top)
    stretch = replace(items, start="world.part_start", stop="world.part_stop", top=part.top)
    stretch = prefetching(part, rule, _turn_kernel(part, rule), stretch)
    with _turns(part, rule, stretch) as whose:
        _take_turn(part, rule, whose, part.top)
    part.finish(effort=part.fitting_effort)

    builder.emit(f"world.part_start, world.part_stop = 0, {items.stop}")
    with builder.block(f"if world.threads > 1 and {items.stop} >= {_LEAST_TO_SPLIT}"):
        for index in builder.plain.searches:
            with builder.block(f"if not world.{index}fresh"):
                builder.emit(f"{index}rebuild()")
        builder.emit(f"world.part_rule = {stable_hash(rule.name)}", "call_step(world.split_handle)")
    with builder.block("else"):
        builder.emit(f"{part.name}()")


def _carry_out_commands(builder: KernelBuilder, plain: PlainRule) -> None:
    at = builder.variable("0")
    with builder.block(f"while {at} < world.commands_size"):
        number = builder.variable(f"commands[{at}]")
        builder.emit(f"world.actor = commands[{at} + 1]")
        for rank, (routine, carried, carry_out) in enumerate(plain.commands):
            with builder.block(f"if {number} == {rank}"), builder.using(routine=routine):
                values, offset = [], 2
                for type in carried:
                    values.append(builder.pin(read_words("commands", at, type, offset)))
                    offset += len(leaves(type))
                builder.emit(f"{at} += {offset}")
                carry_out(builder, values)
    builder.emit("world.commands_size = 0")


def _run_in_turn(builder: KernelBuilder, rule: Rule) -> None:
    if rule.subject is None:
        _take_turn(builder, rule, [], builder.top)
        drain(builder)
        return
    items = _shuffled(builder, rule)
    if rule.order:
        pile = Pile(builder, items)
        with each(builder, pile.items) as (taker, _):
            whose = _with_owner(builder, rule, taker)
            own = {rule.behavior: taker} if rule.behavior else {}
            builder.emit(
                f"world.actor = {tagged(builder, whose[0])}", "world.fuel = world.max_loop_turns"
            )
            with builder.using(
                subject=whose[0], own=own, rng_key=_key_of_turn(builder, *whose), top=pile.end
            ):
                pile.push_sortable(rule.order, taker, "0")
        items = pile.sorted(len(rule.order), taker)
    items = prefetching(builder, rule, _turn_kernel(builder, rule), items)
    with each(builder, items, changing=True) as (taker, _), builder.using(top=items.top):
        _take_turn(builder, rule, _with_owner(builder, rule, taker), items.top)
        drain(builder)


def _with_owner(builder: KernelBuilder, rule: Rule, taker: Value) -> list[Value]:
    if rule.behavior is None or rule.subject is None:
        return [taker]
    owner = f"{builder.layout.tables[rule.behavior].owner}[{taker.code}]"
    entity = builder.pin(
        scalar(
            rule.subject,
            owner if builder.layout.is_tagged(rule.subject) else f"{owner} >> {TAG_BITS}",
        )
    )
    builder.leave_unless(alive(builder, entity), "continue")
    return [entity, taker]


def _settled_conditions(builder: KernelBuilder, rule: Rule) -> list[t.Expr]:
    """The parts of `where` that no turn can change. Those who fail them need no shuffling."""
    if (
        rule.where is None
        or builder.unit.options.plain
        or rule.every
        or rule.behavior
        or rule.order
        or builder.layout.is_tagged(rule.subject or NOTHING)
    ):
        return []
    reached = builder.layout.library.reached([_turn_kernel(builder, rule)])
    if any("queue" in kernel.names for kernel in reached):
        return []
    assigned = {name for kernel in reached for name in builder.unit.assigned.get(kernel.name, ())}

    def can_change(part: Node) -> bool:
        if isinstance(part, t.FieldRead):
            return part.field.name in assigned or isinstance(types.required(part.type), Entity)
        return isinstance(part, t.GlobalRead) and part.variable.word == "var"

    conditions = [rule.where]
    while isinstance(first := conditions[0], t.Binary) and first.op == "and":
        conditions[:1] = first.left, first.right
    return [c for c in takewhile(is_harmless, conditions) if not any(map(can_change, walk(c)))]


def _shuffled(builder: KernelBuilder, rule: Rule) -> Items:
    """Those who take a turn, in the order of their hashes."""
    assert rule.subject
    items = _open(builder, rule)
    rng_key = builder.variable(builder.draw(f"{rule.title}/order"))
    taker = rule.behavior or rule.subject
    # A tagged reference is too long for the low bits, so they say where on the stack it is.
    indirect = builder.layout.is_tagged(taker)
    start, end = builder.variable(items.top), builder.variable(items.top)
    most = " + ".join(table.count for table in builder.layout.tables_of(taker)) or "0"
    builder.emit(f"reserve(stack, {start} + {most})")
    with _turns(builder, rule, items) as whose:
        with builder.using(subject=whose[0]):
            for condition in _settled_conditions(builder, rule):
                builder.leave_unless(builder.value(condition).code, "continue")
        low = f"({end} - {start})" if indirect else whose[-1].code
        builder.emit(
            f"stack[{end}] = chain({rng_key}, {key(builder, whose[0])}) >> {_WHOSE_BITS} << "
            f"{_WHOSE_BITS} | {low}",
            f"{end} += 1",
        )
    builder.emit(f"sort_hashes({start}, {end})")

    def item(at: str) -> Value:
        low = f"(stack[{at}] & {(1 << _WHOSE_BITS) - 1})"
        return (
            items.item(f"{items.start} + {items.step} * {low}") if indirect else scalar(taker, low)
        )

    return Items(start, end, item, end)
