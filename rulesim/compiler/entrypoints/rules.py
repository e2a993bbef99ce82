"""Lowers a rule to one step of the plan: a loop that gives each entity its turn."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from rulesim.compiler.analysis.effects import Whose
from rulesim.compiler.layout import TAG_BITS
from rulesim.compiler.lower import tracing
from rulesim.compiler.lower.arithmetic import finite_value
from rulesim.compiler.lower.builder import KernelBuilder, PlainRule, Unit, kernel_name
from rulesim.compiler.lower.events import drain
from rulesim.compiler.lower.lifecycle import outdate_indexes
from rulesim.compiler.lower.loops import Items, Pile, attached, each, everyone
from rulesim.compiler.lower.prefetch import prefetching
from rulesim.compiler.lower.references import alive, by_table, cases, key, tagged
from rulesim.compiler.lower.values import (
    Value,
    read_words,
    scalar,
)
from rulesim.compiler.lower.writes import indexes_on
from rulesim.compiler.passes.rules import widest_footprint
from rulesim.kernel.library import stable_hash
from rulesim.language.ir.model import Rule
from rulesim.language.ir.parts import leaves

# In a shuffle, the low bits of a word say whose it is, and the high bits are its hash.
_WHOSE_BITS = 31
# Handing parts to threads takes about as long as a few thousand turns.
_LEAST_TO_SPLIT = 10_000


def lower_rule(unit: Unit, rule: Rule) -> str:
    builder = KernelBuilder(unit, kernel_name("rule", rule.name), rule)
    if rule.is_plain:
        footprint = unit.shortcuts.footprints.get(rule) or widest_footprint(unit.model, rule)
        builder.plain = PlainRule(rule, footprint)
        _run_at_once(builder, rule)
    else:
        _run_in_turn(builder, rule)
    return builder.finish(effort=builder.effort_for(rule))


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
        if inner.plain:
            inner.emit("world.taker = world.actor")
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

    interval = builder.variable(f"units_in({finite_value(builder, rule.every).code})")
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
    items, footprint = _open(builder, rule), plain.footprint
    written = [
        (table, name)
        for table in builder.layout.tables.values()
        for name in table.fields
        if (table.record, name) in footprint.own_writes
    ]
    outdated = {index: None for each in written for index in indexes_on(builder, *each)}
    searched = _searched_indexes(builder)
    builder.emit(*(f"{index}freeze()" for index in outdated if index in searched))
    for table, name in written:
        if (table.record, name) in footprint.snapshots:
            for column in table.fields[name]:
                builder.emit(
                    f"reserve({column.name}_before, {table.count})",
                    f"copy({column.name}_before, {column.name}, {table.count})",
                )
    if rule in builder.shortcuts.split:
        _take_turns_in_parts(builder, rule, items)
    else:
        with _turns(builder, rule, items) as whose:
            _take_turn(builder, rule, whose, items.top)

    builder.emit(*(f"{index}outdate()" for index in outdated))
    builder.emit(*(f"{table.stirred} = True" for table, name in written if name == "pos"))
    for table in plain.births:
        with builder.block(f"if {table.made} > {table.count}"):
            builder.emit(
                f"{table.living} += {table.made} - {table.count}", f"{table.count} = {table.made}"
            )
            outdate_indexes(builder, table)
    builder.plain = None
    if plain.commands:
        _carry_out_commands(builder, plain)
    drain(builder)


def part_kernel_name(rule: Rule) -> str:
    return kernel_name("part", rule.name)


def _searched_indexes(builder: KernelBuilder) -> list[str]:
    assert builder.plain
    layout, footprint = builder.layout, builder.plain.footprint
    indexes = [
        index
        for kind in builder.model.kinds
        if kind in footprint.searched
        for index in layout.tables[kind].indexes
    ]
    return [*indexes, *(layout.routes.values() if footprint.finds_paths else ())]


def _take_turns_in_parts(builder: KernelBuilder, rule: Rule, items: Items) -> None:
    assert builder.plain
    part = KernelBuilder(builder.unit, part_kernel_name(rule), rule, builder.plain)
    part.top = part.variable(part.top)
    stretch = replace(items, start="world.part_start", stop="world.part_stop", top=part.top)
    stretch = prefetching(part, rule, stretch)
    with _turns(part, rule, stretch) as whose:
        _take_turn(part, rule, whose, part.top)
    part.finish(effort=part.effort_for(rule))

    builder.emit(f"world.part_start, world.part_stop = 0, {items.stop}")
    with builder.block(f"if world.threads > 1 and {items.stop} >= {_LEAST_TO_SPLIT}"):
        for index in _searched_indexes(builder):
            with builder.block(f"if not world.{index}fresh"):
                builder.emit(f"{index}rebuild()")
        builder.emit(f"world.part_rule = {stable_hash(rule.name)}", "call_step(world.split_handle)")
    with builder.block("else"):
        builder.emit(f"{part.name}()")


def _carry_out_commands(builder: KernelBuilder, plain: PlainRule) -> None:
    at = builder.variable("0")
    with builder.block(f"while {at} < world.commands_size", is_loop=True):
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
    items = prefetching(builder, rule, items)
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
            for condition in builder.shortcuts.settled.get(rule, ()):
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
