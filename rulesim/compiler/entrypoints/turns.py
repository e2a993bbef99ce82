"""Lowers a *turn*: one run of a rule's clauses and body for one entity.

Simultaneous and sequential rules share this code. A turn's *participants* are its entity and, in a
behavior's rule, that behavior. A rule with no `for` has one turn with no participants.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rulesim.compiler.analysis.code import reached_from
from rulesim.compiler.analysis.effects import Relation, Trait
from rulesim.compiler.analysis.work import ITEM, TURN
from rulesim.compiler.entrypoints.agendas import due_entities
from rulesim.compiler.layout import count_living
from rulesim.compiler.lower import tracing
from rulesim.compiler.lower.arithmetic import finite_value
from rulesim.compiler.lower.builder import KernelBuilder
from rulesim.compiler.lower.lists import free_lists, heap_mark
from rulesim.compiler.lower.loops.items import LoopItems, all_entities, attached_behaviors, for_each
from rulesim.compiler.lower.references import as_tagged, key_of, select_by_table, table_cases
from rulesim.compiler.lower.values import Value
from rulesim.kernel.lib.core.clock import FAR
from rulesim.language.ir import nodes as t
from rulesim.language.ir.model import Rule
from rulesim.language.ir.types import INT

# A stencil's turn takes about this many times less work than an ordinary one.
_STENCIL_GAIN = 32


def turn_kernel(builder: KernelBuilder, rule: Rule) -> str:
    """Return the name of a turn's kernel, which takes the participants and the stack's top."""

    def write(inner: KernelBuilder) -> None:
        inner.subject = inner.parameter(rule.subject, Relation.OWN) if rule.subject else None
        if rule.behavior:
            inner.own[rule.behavior] = inner.parameter(rule.behavior, Relation.OWN)
        inner.parameters.append("top: int")
        inner.top, inner.rng_key = "top", turn_rng_key(inner, inner.subject, *inner.own.values())
        if place := inner.shortcuts.first_draws.get(rule):
            inner.rng_key, first = (inner.parameter(INT).code for _ in range(2))
            inner.hashed_ahead[inner.draw(place)] = first
        if inner.subject:
            actor = as_tagged(inner, inner.subject)
            # A turn that bails out reports no fault, and so need not name its entity.
            if not inner.bailout:
                inner.emit(f"world.actor = {actor}")
            if inner.simultaneous:
                inner.emit(f"world.turn_entity = {actor}")
            inner.emit("world.fuel = world.max_loop_turns")
        tracing.statement(inner, "turn", rule.span)
        if rule.every:
            _wait_until_due(inner, rule)
        if rule.where:
            inner.leave_unless(inner.value(rule.where).code, "return")
        tracing.count_run(inner, rule)
        if not _counts_turns_at_once(inner, rule):
            inner.count_work(TURN + inner.unit.work.of(rule.body))
        inner.run(rule.body)
        inner.finish()

    return builder.helper("turn", [rule.name], rule, write)


def _counts_turns_at_once(builder: KernelBuilder, rule: Rule) -> bool:
    """Return whether a rule's work is counted once for all its turns, and not in each."""
    return builder.shortcuts.runs_for_all(rule) and rule not in builder.shortcuts.stencils


def turn_rng_key(builder: KernelBuilder, *participants: Value | None) -> str:
    """Return the RNG key of a turn: the tick's key, chained with that of each participant."""
    rng_key = "world.rng_key"
    for ref in filter(None, participants):
        rng_key = f"chain({rng_key}, {key_of(builder, ref)})"
    return rng_key


def _clock_holder(builder: KernelBuilder, rule: Rule) -> Value | None:
    """Return the behavior or entity that keeps this turn's `every` clock, or None for the world."""
    return builder.own[rule.behavior] if rule.behavior else builder.subject


def clock_of(builder: KernelBuilder, rule: Rule) -> list[str]:
    """Return this turn's `every` clock: when the rule was last due, and the time left over then."""
    holder = _clock_holder(builder, rule)
    if holder is None:
        return [column.name for column in builder.layout.world_clocks[rule]]
    return [
        select_by_table(builder, holder, lambda table, slot: table.clocks[rule][0].at(slot), "0"),
        select_by_table(builder, holder, lambda table, slot: table.clocks[rule][1].at(slot), "0"),
    ]


def _wait_until_due(builder: KernelBuilder, rule: Rule) -> None:
    """Emit code that returns unless the rule's interval has passed, and otherwise resets its clock.

    A test's `run rule` sets `world.forcing`, which makes the rule due and leaves its clock alone.
    """
    assert rule.every
    holder = _clock_holder(builder, rule)
    last, carried = clock_of(builder, rule)
    seconds = finite_value(builder, rule.every).code
    interval = builder.variable(f"units_in({seconds})")
    passed = builder.variable(f"world.units - {last}")
    with builder.block("if world.forcing"):
        builder.emit(f"{passed} = max({interval}, world.units_a_tick)")
    with builder.block("else"):
        total = builder.variable(f"{passed} + {carried}")
        builder.leave_unless(f"{passed} > 0 and {total} >= {interval}", "return")
        reset = f"world.units, {total} % {interval} if {interval} > 0 else 0"
        if holder is None:
            builder.emit(f"{last}, {carried} = {reset}")
        else:
            for table, slot in table_cases(builder, holder):
                builder.emit(
                    f"{', '.join(column.at(slot) for column in table.clocks[rule])} = {reset}"
                )
    builder.elapsed = builder.variable(f"seconds_in({passed}) if {passed} < {FAR} else {seconds}")
    if _needs_elapsed(builder, rule):
        builder.emit(f"world.elapsed = {builder.elapsed}")


def _needs_elapsed(builder: KernelBuilder, rule: Rule) -> bool:
    """Return whether a rule with `every` may reach a `happens`, which reads `world.elapsed`."""
    if not rule.every:
        return False
    raises = Trait.RAISES in builder.unit.effects.of_routine(rule).traits
    hooks = builder.model.hooks_and_listeners if raises else []
    return any(
        isinstance(node, t.BuiltinCall) and node.builtin.name == "happens"
        for routine in (rule, *hooks)
        for node in reached_from(routine)
    )


@contextmanager
def for_each_turn(builder: KernelBuilder, rule: Rule, items: LoopItems) -> Iterator[list[Value]]:
    """Open a loop over the entities in `items`, and yield each turn's participants.

    For a behavior's rule, there is an inner loop over the entity's behaviors of that type.
    """
    with for_each(builder, items) as (entity, _):
        if rule.behavior is None:
            yield [entity]
        else:
            behaviors = attached_behaviors(builder, entity, rule.behavior)
            with for_each(builder, behaviors) as (behavior, _):
                yield [entity, behavior]


def turn_candidates(builder: KernelBuilder, rule: Rule) -> LoopItems:
    """Emit code that lists the entities which may take a turn: those that are due, or else all."""
    assert rule.subject
    if rule.behavior:
        builder.leave_unless(f"{builder.layout.tables[rule.behavior].living} > 0", "return")
    builder.top = builder.variable(builder.top)
    has_agenda = rule in builder.shortcuts.agendas
    items = due_entities(builder, rule) if has_agenda else all_entities(builder, rule.subject)
    work = ITEM + builder.unit.work.of(filter(None, [rule.where, rule.every]))
    if rule in builder.shortcuts.stencils:
        work += builder.unit.work.of(rule.body) // _STENCIL_GAIN
    elif _counts_turns_at_once(builder, rule):
        living = count_living(builder.layout.tables_of(rule.subject))
        builder.count_work(f"({living}) * {TURN + builder.unit.work.of(rule.body)}")
    builder.count_work(f"({items.stop} - {items.start}) * {work}")
    return items


def take_turn(
    builder: KernelBuilder,
    rule: Rule,
    participants: list[Value],
    top: str,
    rng_keys: Sequence[str] = (),
) -> None:
    """Emit the call of one turn's kernel. It may use the stack from `top` up.

    A rule that draws ahead also takes the `rng_keys` of the turn and of its first draw.
    """
    arguments = [*(ref.code for ref in participants), top, *rng_keys]
    mark = heap_mark(builder, rule)
    builder.emit(f"{turn_kernel(builder, rule)}({', '.join(arguments)})")
    free_lists(builder, mark)
    if _needs_elapsed(builder, rule):
        builder.emit("world.elapsed = 0.0")
