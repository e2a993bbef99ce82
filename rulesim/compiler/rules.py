"""Lowers a rule to one step of the plan: a loop that gives each entity its turn."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import takewhile

from rulesim.compiler import tracing
from rulesim.compiler.events import drain
from rulesim.compiler.foresight import foreseeing
from rulesim.compiler.frame import (
    Frame,
    PlainRule,
    Unit,
    Value,
    Whose,
    kernel_name,
    read_words,
    scalar,
)
from rulesim.compiler.kernels import stable_hash
from rulesim.compiler.layout import TAG_BITS, leaves
from rulesim.compiler.loops import Items, Pile, attached, each, everyone
from rulesim.compiler.references import alive, by_table, cases, key, tagged
from rulesim.compiler.writes import indexes_on
from rulesim.language import tree as t
from rulesim.language import types
from rulesim.language.model import Rule
from rulesim.language.patterns import is_harmless
from rulesim.language.syntax import Node, walk
from rulesim.language.types import NOTHING, Entity

# In a shuffle, the low bits of a word say whose it is, and the high bits are its hash.
_WHOSE_BITS = 31
# Handing parts to threads takes about as long as a few thousand turns.
_LEAST_TO_SPLIT = 10_000


def lower_rule(unit: Unit, rule: Rule) -> str:
    name = kernel_name("rule", rule.name)
    if not rule.is_plain:
        frame = Frame(unit, name, rule)
        _run_in_turn(frame, rule)
        return frame.finish(effort=frame.fitting_effort)
    plain = PlainRule(rule)
    frame = Frame(unit, name, rule, plain)
    _turn_kernel(frame, rule)
    if snapshots := plain.other_reads & plain.own_writes.keys():
        frame = Frame(unit, name, rule, PlainRule(rule, frozenset(snapshots)))
        _turn_kernel(frame, rule)
    _run_at_once(frame, rule)
    return frame.finish(effort=frame.fitting_effort)


def _turn_kernel(frame: Frame, rule: Rule) -> str:
    def write(inner: Frame) -> None:
        inner.subject = inner.parameter(rule.subject, Whose.OWN) if rule.subject else None
        if rule.behavior:
            inner.own[rule.behavior] = inner.parameter(rule.behavior, Whose.OWN)
        inner.parameters.append("top: int")
        inner.top, inner.luck = "top", _luck_of_turn(inner, inner.subject, *inner.own.values())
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

    return frame.helper("turn", [rule.name], rule, write)


def _luck_of_turn(frame: Frame, *whose: Value | None) -> str:
    luck = "world.luck"
    for ref in filter(None, whose):
        luck = f"chain({luck}, {key(frame, ref)})"
    return luck


def _wait_until_due(frame: Frame, rule: Rule) -> None:
    assert rule.every
    holder = frame.own[rule.behavior] if rule.behavior else frame.subject

    def clock(part: int) -> str:
        if holder is None:
            return frame.layout.world_clocks[rule][part].name
        return by_table(frame, holder, lambda table, slot: table.clocks[rule][part].at(slot), "0")

    interval = frame.variable(f"units_in({frame.value(rule.every).code})")
    passed = frame.variable(f"world.units - {clock(0)}")
    with frame.block("if world.forcing"):
        frame.emit(f"{passed} = max({interval}, world.units_a_tick)")
    with frame.block("else"):
        total = frame.variable(f"{passed} + {clock(1)}")
        frame.leave_unless(f"{passed} > 0 and {total} >= {interval}", "return")
        reset = f"world.units, {total} % {interval} if {interval} > 0 else 0"
        if holder is None:
            frame.emit(f"{clock(0)}, {clock(1)} = {reset}")
        else:
            for table, slot in cases(frame, holder):
                frame.emit(
                    f"{', '.join(column.at(slot) for column in table.clocks[rule])} = {reset}"
                )
    frame.elapsed = frame.variable(f"seconds_in({passed})")


@contextmanager
def _turns(frame: Frame, rule: Rule, items: Items) -> Iterator[list[Value]]:
    """Each entity, oldest first; for a behavior's rule, with each such behavior that it carries."""
    with each(frame, items) as (entity, _):
        if rule.behavior is None:
            yield [entity]
        else:
            with each(frame, attached(frame, entity, rule.behavior)) as (behavior, _):
                yield [entity, behavior]


def _open(frame: Frame, rule: Rule) -> Items:
    assert rule.subject
    if rule.behavior:
        frame.leave_unless(f"{frame.layout.tables[rule.behavior].living} > 0", "return")
    frame.top = frame.variable(frame.top)
    return everyone(frame, rule.subject)


def _take_turn(frame: Frame, rule: Rule, whose: list[Value], top: str) -> None:
    frame.emit(f"{_turn_kernel(frame, rule)}({', '.join([*(ref.code for ref in whose), top])})")


def _run_at_once(frame: Frame, rule: Rule) -> None:
    plain = frame.plain
    assert plain
    items = _open(frame, rule)
    outdated = [
        index for table, name in plain.own_writes for index in indexes_on(frame, table, name)
    ]
    frame.emit(*(f"{index}freeze()" for index in outdated if index in plain.searches))
    for table, name in plain.own_writes:
        if (table, name) in plain.snapshots:
            for column in table.fields[name]:
                frame.emit(
                    f"reserve({column.name}_before, {table.count})",
                    f"copy({column.name}_before, {column.name}, {table.count})",
                )
    if _can_be_split(frame, rule):
        _take_turns_in_parts(frame, rule, items)
    else:
        with _turns(frame, rule, items) as whose:
            _take_turn(frame, rule, whose, items.top)

    frame.emit(*(f"{index}outdate()" for index in outdated))
    for table in plain.births:
        with frame.block(f"if {table.made} > {table.count}"):
            frame.emit(
                f"{table.living} += {table.made} - {table.count}", f"{table.count} = {table.made}"
            )
            frame.emit(*(f"{index}outdate()" for index in table.indexes))
    frame.plain = None
    if plain.commands:
        _carry_out_commands(frame, plain)
    drain(frame)


def part_kernel_name(rule: Rule) -> str:
    return kernel_name("part", rule.name)


def _can_be_split(frame: Frame, rule: Rule) -> bool:
    """Whether its turns write only their own rows, their scratch space and their commands."""
    assert frame.plain
    options, library = frame.unit.options, frame.layout.library
    if (
        options.trace
        or options.plain
        or options.coverage
        or options.profile
        or len(frame.layout.tables_of(rule.subject)) != 1
    ):
        return False
    names = {
        name for kernel in library.reached([_turn_kernel(frame, rule)]) for name in kernel.names
    }
    shared = {
        "queue",
        "outbox",
        "list_copy",
        *(f"{index}rebuild" for index in frame.layout.routes.values()),
    }
    # Without a search or a loop, a turn costs less than its share of the memory traffic.
    return not frame.plain.births and shared.isdisjoint(names) and "poll" in names


def _take_turns_in_parts(frame: Frame, rule: Rule, items: Items) -> None:
    assert frame.plain
    part = Frame(frame.unit, part_kernel_name(rule), rule, frame.plain)
    part.top = part.variable(part.top)
    stretch = replace(items, start="world.part_start", stop="world.part_stop", top=part.top)
    stretch = foreseeing(part, rule, _turn_kernel(part, rule), stretch)
    with _turns(part, rule, stretch) as whose:
        _take_turn(part, rule, whose, part.top)
    part.finish(effort=part.fitting_effort)

    frame.emit(f"world.part_start, world.part_stop = 0, {items.stop}")
    with frame.block(f"if world.threads > 1 and {items.stop} >= {_LEAST_TO_SPLIT}"):
        for index in frame.plain.searches:
            with frame.block(f"if not world.{index}fresh"):
                frame.emit(f"{index}rebuild()")
        frame.emit(f"world.part_rule = {stable_hash(rule.name)}", "call_step(world.split_handle)")
    with frame.block("else"):
        frame.emit(f"{part.name}()")


def _carry_out_commands(frame: Frame, plain: PlainRule) -> None:
    at = frame.variable("0")
    with frame.block(f"while {at} < world.commands_size"):
        number = frame.variable(f"commands[{at}]")
        frame.emit(f"world.actor = commands[{at} + 1]")
        for rank, (routine, carried, carry_out) in enumerate(plain.commands):
            with frame.block(f"if {number} == {rank}"), frame.using(routine=routine):
                values, offset = [], 2
                for type in carried:
                    values.append(frame.pin(read_words("commands", at, type, offset)))
                    offset += len(leaves(type))
                frame.emit(f"{at} += {offset}")
                carry_out(frame, values)
    frame.emit("world.commands_size = 0")


def _run_in_turn(frame: Frame, rule: Rule) -> None:
    if rule.subject is None:
        _take_turn(frame, rule, [], frame.top)
        drain(frame)
        return
    items = _shuffled(frame, rule)
    if rule.order:
        pile = Pile(frame, items)
        with each(frame, pile.items) as (taker, _):
            whose = _with_owner(frame, rule, taker)
            own = {rule.behavior: taker} if rule.behavior else {}
            frame.emit(
                f"world.actor = {tagged(frame, whose[0])}", "world.fuel = world.max_loop_turns"
            )
            with frame.using(
                subject=whose[0], own=own, luck=_luck_of_turn(frame, *whose), top=pile.end
            ):
                pile.push_sortable(rule.order, taker, "0")
        items = pile.sorted(len(rule.order), taker)
    items = foreseeing(frame, rule, _turn_kernel(frame, rule), items)
    with each(frame, items, changing=True) as (taker, _), frame.using(top=items.top):
        _take_turn(frame, rule, _with_owner(frame, rule, taker), items.top)
        drain(frame)


def _with_owner(frame: Frame, rule: Rule, taker: Value) -> list[Value]:
    if rule.behavior is None or rule.subject is None:
        return [taker]
    owner = f"{frame.layout.tables[rule.behavior].owner}[{taker.code}]"
    entity = frame.pin(
        scalar(
            rule.subject,
            owner if frame.layout.is_tagged(rule.subject) else f"{owner} >> {TAG_BITS}",
        )
    )
    frame.leave_unless(alive(frame, entity), "continue")
    return [entity, taker]


def _settled_conditions(frame: Frame, rule: Rule) -> list[t.Expr]:
    """The parts of `where` that no turn can change. Those who fail them need no shuffling."""
    if (
        rule.where is None
        or frame.unit.options.plain
        or rule.every
        or rule.behavior
        or rule.order
        or frame.layout.is_tagged(rule.subject or NOTHING)
    ):
        return []
    reached = frame.layout.library.reached([_turn_kernel(frame, rule)])
    if any("queue" in kernel.names for kernel in reached):
        return []
    assigned = {name for kernel in reached for name in frame.unit.assigned.get(kernel.name, ())}

    def can_change(part: Node) -> bool:
        if isinstance(part, t.FieldRead):
            return part.field.name in assigned or isinstance(types.required(part.type), Entity)
        return isinstance(part, t.GlobalRead) and part.variable.word == "var"

    conditions = [rule.where]
    while isinstance(first := conditions[0], t.Binary) and first.op == "and":
        conditions[:1] = first.left, first.right
    return [c for c in takewhile(is_harmless, conditions) if not any(map(can_change, walk(c)))]


def _shuffled(frame: Frame, rule: Rule) -> Items:
    """Those who take a turn, in the order of their hashes."""
    assert rule.subject
    items = _open(frame, rule)
    luck = frame.variable(frame.draw(f"{rule.title}/order"))
    taker = rule.behavior or rule.subject
    # A tagged reference is too long for the low bits, so they say where on the stack it is.
    indirect = frame.layout.is_tagged(taker)
    start, end = frame.variable(items.top), frame.variable(items.top)
    most = " + ".join(table.count for table in frame.layout.tables_of(taker)) or "0"
    frame.emit(f"reserve(stack, {start} + {most})")
    with _turns(frame, rule, items) as whose:
        with frame.using(subject=whose[0]):
            for condition in _settled_conditions(frame, rule):
                frame.leave_unless(frame.value(condition).code, "continue")
        low = f"({end} - {start})" if indirect else whose[-1].code
        frame.emit(
            f"stack[{end}] = chain({luck}, {key(frame, whose[0])}) >> {_WHOSE_BITS} << "
            f"{_WHOSE_BITS} | {low}",
            f"{end} += 1",
        )
    frame.emit(f"sort_hashes({start}, {end})")

    def item(at: str) -> Value:
        low = f"(stack[{at}] & {(1 << _WHOSE_BITS) - 1})"
        return (
            items.item(f"{items.start} + {items.step} * {low}") if indirect else scalar(taker, low)
        )

    return Items(start, end, item, end)
