"""Lowers `raise`, `send` and `give`, and the running of an event's hooks.

To *handle* an event is to run the hooks for it, of one entity or of the world. Meanwhile the event
is a record on the stack: its serial in a trace, then its fields. `raise` handles it at once. `send`
copies the record to `queue`, which `delivery.py` drains after the turn or the simultaneous rule
that sent it. With `after`, it waits in a table instead: see `waiting_events.py`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby

from rulesim.compiler.analysis.effects import Relation, Trait
from rulesim.compiler.analysis.work import EVENT
from rulesim.compiler.layout import RecordTable
from rulesim.compiler.lower import tracing
from rulesim.compiler.lower.arithmetic import checked_finite, finite_value
from rulesim.compiler.lower.builder import KernelBuilder, lower_expression, lower_statement
from rulesim.compiler.lower.entities.behaviors import apply_pending
from rulesim.compiler.lower.entities.rows import GivenFields, given_fields
from rulesim.compiler.lower.entities.waiting_events import schedule_event
from rulesim.compiler.lower.event_queue import (
    CAUSE_DEPTH,
    number_of,
)
from rulesim.compiler.lower.exports import export_event
from rulesim.compiler.lower.lists import mark_shared, positions_in
from rulesim.compiler.lower.outbox import note
from rulesim.compiler.lower.players.views import showing_locals
from rulesim.compiler.lower.processes.running import process_kernel, take_hook_parameters
from rulesim.compiler.lower.references import (
    alive_in,
    as_tagged,
    dispatch_on_tag,
    field_in_place,
    is_alive,
    key_in,
    reference,
    table_cases,
    tag,
    unwrapped,
)
from rulesim.compiler.lower.statements.writes import update, write_event
from rulesim.compiler.lower.table_cells import enum_identity
from rulesim.compiler.lower.values import FALSE, TRUE, Value, literal, scalar, words_of, zeroed
from rulesim.diagnostics import Span
from rulesim.kernel.library import Effort
from rulesim.language.ir import nodes as t
from rulesim.language.ir.model import Hook, Listener
from rulesim.language.ir.types import INT, Entity, Event, PerEnum, is_packed

# This limits the queue's size. Hooks that each send two events would fill memory long before their
# chain grew too long.
QUEUE_WORDS_PER_LINK = 400


def fields_of(builder: KernelBuilder, event: Value) -> list[Value]:
    """Return the fields of an event on the stack."""
    assert isinstance(event.type, Event)
    return [field_in_place(builder, event, field) for field in event.type.fields.values()]


def new_event(
    builder: KernelBuilder, event: Event, given: GivenFields, rng_key: str, span: Span, verb: str
) -> Value:
    """Emit code that builds an event at the top of the stack, and move the top past it.

    A field that is not given gets its default. `verb` names the statement in a trace.
    """
    record = scalar(event, builder.variable(builder.top))
    builder.top = builder.variable(f"{record.code} + {builder.layout.event_offset(event)}")
    builder.emit(f"reserve(stack, {builder.top})")
    for name, field in event.fields.items():
        offset = builder.layout.event_offset(event, name)
        value, condition = given.get(name, (None, FALSE))
        if value:
            with builder.when(condition):
                builder.write_words(
                    "stack", record.code, words_of([checked_finite(builder, value, span)]), offset
                )
        if condition is not TRUE:
            with (
                builder.when(TRUE if condition is FALSE else f"not {condition}"),
                builder.using(subject=None, own={event: record}, rng_key=rng_key, on_input=None),
            ):
                default = (
                    checked_finite(builder, builder.value(field.default), field.default.span)
                    if field.default
                    else zeroed(field.type)
                )
                builder.write_words("stack", record.code, words_of([default]), offset)
    serial = tracing.statement(builder, verb, span, fields_of(builder, record), event)
    builder.emit(f"stack[{record.code}] = {serial.code}")
    return record


def _hook_kernel(
    builder: KernelBuilder, hook: Hook, table: RecordTable | None, relation: Relation
) -> str:
    """Return the name of the kernel that runs a hook for one kind, or for the world."""

    def write(inner: KernelBuilder) -> None:
        owners, (event,) = take_hook_parameters(inner, table, relation)
        inner.take_key_and_top()
        tracing.statement(inner, "enter", hook.span, [event])
        if hook.where:
            inner.leave_unless(inner.value(hook.where).code, "return")
        tracing.count_run(inner, hook)
        if process := inner.model.processes.get(hook):
            passed = ", ".join([*(each.code for each in (*owners, event)), "0", "rng_key", "top"])
            inner.emit(f"{process_kernel(inner, process, table)}({passed})")
        else:
            inner.count_work(EVENT + inner.unit.work.of(hook.body))
            inner.run(hook.body)
        inner.finish_routine()

    return builder.helper("hook", [hook.title, table and table.record, relation], hook, write)


def _run_hooks(
    builder: KernelBuilder, event: Value, table: RecordTable | None, slot: str, relation: Relation
) -> None:
    """Emit the calls of all the hooks that an entity, or the world, has for an event.

    They run by priority. Within one, the kind's own come first, and then those of its behaviors in
    the order attached. The pooled metrics that listen to the event come last.
    """
    kind = table.record if table and isinstance(table.record, Entity) else None
    hooks = [hook for hook in builder.model.hooks if hook.event is event.type and hook.serves(kind)]
    rng_key = f"chain(rng_key, {key_in(table, slot)})" if table else "rng_key"
    start = end = "top"
    if table and any(hook.behavior for hook in hooks):
        # The behaviors are copied to the stack, so that one which a hook detaches still handles
        # this event.
        behavior_list, end = builder.variable(f"{table.behaviors}[{slot}]"), builder.variable(start)
        builder.emit(f"reserve(stack, top + list_size({behavior_list}))")
        receiving = {builder.layout.tables[hook.behavior]: None for hook in hooks if hook.behavior}
        with positions_in(builder, behavior_list) as at:
            for behavior_table, row in dispatch_on_tag(
                builder, builder.variable(f"heap[{at}]"), list(receiving)
            ):
                builder.emit(
                    f"stack[{end}] = heap[{at}]", f"{end} += int({alive_in(behavior_table, row)})"
                )

    def call(hook: Hook, *arguments: str) -> None:
        joined = ", ".join([*filter(None, arguments), end])
        with tracing.timing(builder, hook):
            builder.emit(f"{_hook_kernel(builder, hook, table, relation)}({joined})")
        tracing.statement(builder, "leave", hook.span)

    for _, group in groupby(
        sorted(hooks, key=lambda hook: hook.priority), lambda hook: hook.priority
    ):
        level = list(group)
        for hook in level:
            if not hook.behavior:
                call(hook, slot, event.code, rng_key)
        if behavior_tables := list(
            dict.fromkeys(builder.layout.tables[hook.behavior] for hook in level if hook.behavior)
        ):
            with builder.for_range(start, end) as at:
                for behavior_table, row in dispatch_on_tag(
                    builder, builder.variable(f"stack[{at}]"), behavior_tables
                ):
                    for hook in level:
                        if hook.behavior is behavior_table.record:
                            own_key = f"chain({rng_key}, {behavior_table.key}[{row}])"
                            call(hook, slot, row, event.code, own_key)
    is_real = " and not world.is_in_playout" if builder.model.players else ""
    for pool in builder.model.pools.values():
        if isinstance(listener := pool.routine, Listener) and listener.event is event.type:
            with builder.block(f"if world.{builder.layout.pools[pool.name]}is_wanted{is_real}"):
                # A metric must not use up the loop turns of the code that raised the event.
                fuel = builder.variable("world.fuel")
                builder.emit("world.fuel = world.max_loop_turns")
                call(listener, slot, event.code, rng_key)
                builder.emit(f"world.fuel = {fuel}")


def _effort_for_hooks(builder: KernelBuilder, event: Event) -> Effort:
    """Return how hard to optimise the kernel of an event's hooks: in full only if they loop."""
    hooks = [hook for hook in builder.model.hooks if hook.event is event]
    own = [hook for hook in hooks if hook not in builder.shortcuts.separate]
    loops = any(Trait.LOOPS in builder.unit.effects.of_routine(hook).traits for hook in own)
    return builder.effort_for(*hooks) if loops else Effort.LIGHT


def handle_event(
    builder: KernelBuilder,
    event: Value,
    table: RecordTable | None,
    slot: str,
    rng_key: str,
    relation: Relation = Relation.OWN,
) -> None:
    """Emit a call that runs one entity's hooks for an event; or, with no table, the world's.

    In a simultaneous rule, that may be another entity than the one whose turn it is, reached by
    `other.f()`. `relation` says what is known of that.
    """
    assert isinstance(event.type, Event)
    declared = event.type

    def write(inner: KernelBuilder) -> None:
        receiver = inner.parameter(table.record) if table else None
        heard = inner.parameter(declared)
        inner.take_key_and_top()
        tracing.note_history(
            inner, "hear", declared.span, receiver, [heard, *fields_of(inner, heard)], declared
        )
        actor = inner.variable("world.actor")
        inner.emit(f"world.actor = {tag(table, receiver.code) if table and receiver else -1}")
        _run_hooks(inner, heard, table, receiver.code if receiver else "", relation)
        inner.emit(f"world.actor = {actor}")
        export_event(inner, heard, receiver)
        if inner.unit.options.listen:
            with inner.block(f"if listening[{inner.model.events.index(declared)}]"):
                note(
                    inner,
                    "event",
                    declared.span,
                    [receiver or scalar(INT, "0"), *fields_of(inner, heard)],
                    declared,
                )
        inner.finish(effort=None if inner.simultaneous else _effort_for_hooks(inner, declared))

    routine = t.Routine(f"event {declared}", declared.span)
    name = builder.helper("hear", [declared, table and table.record, relation], routine, write)
    builder.emit(f"{name}({', '.join(filter(None, [slot, event.code, rng_key, builder.top]))})")


@lower_expression.register
def _raise(expr: t.Raise, builder: KernelBuilder) -> Value:
    """Emit code that builds an event and handles it at once, and return the event."""
    assert isinstance(expr.type, Event)
    rng_key = builder.variable(builder.draw(expr.place))
    if isinstance(expr.event, t.Creation):
        event = new_event(
            builder, expr.type, given_fields(builder, expr.event), rng_key, expr.event.span, "raise"
        )
    else:
        event = builder.evaluated(expr.event)
    target = reference(builder, expr.target) if expr.target else None
    is_delivered = is_alive(builder, target) if target else TRUE
    with builder.when(is_delivered), _raising(builder), showing_locals(builder, expr):
        for table, slot in table_cases(builder, unwrapped(target)) if target else [(None, "")]:
            relation = target.relation if target and builder.simultaneous else Relation.OWN
            handle_event(builder, event, table, slot, rng_key, relation)
            if expr.type.awaited and builder.model.processes:
                receiver = tag(table, slot) if table else "-1"
                _enqueue(builder, event, receiver, rng_key, expr.span, is_raised=True)
    return event


@contextmanager
def _raising(builder: KernelBuilder) -> Iterator[None]:
    """Hold back the attachments and detachments of the hooks in this block until it ends.

    In a simultaneous rule they are commands, which wait anyway.
    """
    if builder.simultaneous:
        yield
        return
    start = builder.variable("world.pending_size")
    builder.emit("world.raising += 1")
    yield
    builder.emit("world.raising -= 1")
    apply_pending(builder, start)


def send(
    builder: KernelBuilder, event: Event, given: GivenFields, target: str, rng_key: str, span: Span
) -> None:
    """Emit code that builds an event and adds it to the queue. `target` is tagged, or -1."""
    with builder.using(top=builder.top):
        record = new_event(builder, event, given, rng_key, span, "send")
    _enqueue(builder, record, target, rng_key, span)


def _enqueue(
    builder: KernelBuilder,
    record: Value,
    target: str,
    rng_key: str,
    span: Span,
    is_raised: bool = False,
) -> None:
    """Emit code that copies an event from the stack to the queue, within the limit on chains."""
    event = record.type
    assert isinstance(event, Event)
    for field in fields_of(builder, record) if is_raised else ():
        mark_shared(builder, field)
    depth = builder.variable(f"{CAUSE_DEPTH} + 1")
    builder.guard_limit(
        f"{depth} < world.max_event_chain and ({depth} < 8 or world.queue_size < "
        f"{QUEUE_WORDS_PER_LINK} * (world.max_event_chain + world.last_id))",
        span,
        "this chain of events does not end",
        limit="event_chain",
        advice="make sure that the hooks eventually stop sending events",
        what="chain",
    )
    header = [
        str(number_of(builder.model, event, is_raised)),
        str(builder.site("send", span, detail=event)),
        "world.cause",
        depth,
        target,
        rng_key,
        "world.rng_key",
    ]
    builder.append_words(
        "queue",
        header + [f"stack[{record.code} + {i}]" for i in range(builder.layout.event_offset(event))],
    )


@lower_statement.register
def _send(statement: t.Send, builder: KernelBuilder) -> None:
    """Emit a `send`, which does nothing if its target has been destroyed."""
    creation = statement.creation
    assert isinstance(creation.record, Event)
    given = given_fields(builder, creation)
    target = reference(builder, statement.target) if statement.target else None
    with tracing.inputs(builder, creation.span):
        delay = finite_value(builder, statement.delay) if statement.delay else None
    with builder.when(is_alive(builder, target) if target else TRUE):
        code = as_tagged(builder, unwrapped(target)) if target else "-1"
        rng_key = builder.variable(builder.draw(creation.place))
        if delay is None:
            send(builder, creation.record, given, code, rng_key, creation.span)
            return
        tracing.statement(builder, "after", statement.span, [delay], creation.record)
        with builder.using(top=builder.top):
            record = new_event(builder, creation.record, given, rng_key, creation.span, "send")
        schedule_event(builder, record, code, rng_key, delay, statement.span)


@lower_statement.register
def _give(statement: t.Give, builder: KernelBuilder) -> None:
    """Emit code that folds a value into an event's field.

    If the field has an item for each value of an enum, and no index is given, it goes to them all.
    """
    span, field = statement.span, statement.target.field
    fold = field.fold
    assert fold
    with tracing.inputs(builder, span):
        value = builder.evaluated(statement.value)
    event = builder.evaluated(statement.target.owner)
    index = [builder.evaluated(statement.index)] if statement.index else []

    def give_to(whole: Value, path: list[Value]) -> None:
        def store(old: Value) -> None:
            builder.locals[fold.old], builder.locals[fold.new] = old, value
            builder.assign(old, checked_finite(builder, builder.value(fold.value), span))

        # Each `give`, and each item that it goes to, has its own RNG key.
        type = whole.type
        part = enum_identity(builder, type.enum, path[0].code) if isinstance(type, PerEnum) else 0
        rng_key = f"chain({builder.draw(statement.place)}, {part})"
        with builder.using(subject=None, rng_key=rng_key):
            update(builder, whole, path, store, span)

    def edit(whole: Value) -> None:
        if index or not isinstance(whole.type, PerEnum):
            give_to(whole, index)
        elif is_packed(whole.type):
            with builder.for_range("0", str(len(whole.type.enum.values))) as each:
                give_to(whole, [scalar(INT, each)])
        else:
            for rank in range(len(whole.type.enum.values)):
                give_to(whole, [scalar(INT, literal(rank))])

    write_event(builder, event, field, edit)
    tracing.statement(
        builder, "give", span, [event, value, field_in_place(builder, event, field), *index], field
    )
