"""Lowers events.

One that is being heard is a record on the stack; one that is sent waits in `queue`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby

from rulesim.compiler import tracing
from rulesim.compiler.arithmetic import finite
from rulesim.compiler.births import Given, given_fields, settle
from rulesim.compiler.frame import (
    Frame,
    Value,
    Whose,
    blank,
    lower_expression,
    lower_statement,
    scalar,
    words_of,
)
from rulesim.compiler.kernels import Effort
from rulesim.compiler.layout import Table
from rulesim.compiler.notes import note
from rulesim.compiler.references import (
    alive,
    alive_in,
    cases,
    field_in_place,
    in_tables,
    key_in,
    reference,
    tag,
    tagged,
    unwrapped,
)
from rulesim.compiler.writes import update, write_event
from rulesim.diagnostics import Span
from rulesim.language import tree as t
from rulesim.language.model import Hook
from rulesim.language.types import INT, Entity, Event, PerEnum

# The words before a queued event's record. `CAUSE` is where the event whose hook sent it is.
NUMBER, SITE, CAUSE, DEPTH, TARGET, LUCK, QUEUE_HEADER = range(7)
# Hooks that each send two events double the queue long before the chain is long.
QUEUE_WORDS_PER_LINK = 400


def fields_of(frame: Frame, event: Value) -> list[Value]:
    assert isinstance(event.type, Event)
    return [field_in_place(frame, event, field) for field in event.type.fields.values()]


def new_event(frame: Frame, event: Event, given: Given, luck: str, span: Span, verb: str) -> Value:
    """Writes an event at the top of the stack, and moves the top past it."""
    made = scalar(event, frame.variable(frame.top))
    frame.top = frame.variable(f"{made.code} + {frame.layout.event_offset(event)}")
    frame.emit(f"reserve(stack, {frame.top})")
    for name, field in event.fields.items():
        offset = frame.layout.event_offset(event, name)
        value, condition = given.get(name, (None, "False"))
        if value:
            with frame.when(condition):
                frame.write_words(
                    "stack", made.code, words_of([finite(frame, value, span)]), offset
                )
        if condition != "True":
            with (
                frame.when("True" if condition == "False" else f"not {condition}"),
                frame.using(own={event: made}, luck=luck, on_input=None),
            ):
                default = (
                    finite(frame, frame.value(field.default), field.default.span)
                    if field.default
                    else blank(field.type)
                )
                frame.write_words("stack", made.code, words_of([default]), offset)
    serial = tracing.statement(frame, verb, span, fields_of(frame, made), event)
    frame.emit(f"stack[{made.code}] = {serial.code}")
    return made


def _hook_kernel(frame: Frame, hook: Hook, table: Table | None) -> str:
    def write(inner: Frame) -> None:
        inner.subject = inner.parameter(table.record, Whose.OWN) if table else None
        if hook.behavior:
            inner.own[hook.behavior] = inner.parameter(hook.behavior, Whose.OWN)
        event = inner.parameter(hook.event)
        inner.take_luck_and_top()
        if hook.variable:
            inner.locals[hook.variable] = event
        tracing.statement(inner, "enter", hook.span, [event])
        if hook.where:
            inner.leave_unless(inner.value(hook.where).code, "return")
        tracing.count_run(inner, hook)
        inner.run(hook.body)
        inner.finish()

    return frame.helper("hook", [hook.title, table and table.record], hook, write)


def _run_hooks(frame: Frame, event: Value, table: Table | None, slot: str) -> None:
    """By priority; then those of the kind itself, then those of its behaviors as attached."""
    kind = table.record if table and isinstance(table.record, Entity) else None
    hooks = [hook for hook in frame.model.hooks if hook.event is event.type and hook.serves(kind)]
    luck = f"chain(luck, {key_in(table, slot)})" if table else "luck"
    start = end = "top"
    if table and any(hook.behavior for hook in hooks):
        # The list of hooks is fixed now, whatever they detach.
        held, end = frame.variable(f"{table.behaviors}[{slot}]"), frame.variable(start)
        frame.emit(f"reserve(stack, top + list_size({held}))")
        hearing = {frame.layout.tables[hook.behavior]: None for hook in hooks if hook.behavior}
        with frame.counting(f"list_start({held})", f"list_end({held})") as at:
            for carrier, row in in_tables(frame, frame.variable(f"heap[{at}]"), list(hearing)):
                frame.emit(f"stack[{end}] = heap[{at}]", f"{end} += int({alive_in(carrier, row)})")

    def call(hook: Hook, *arguments: str) -> None:
        listed = ", ".join([*filter(None, arguments), end])
        with tracing.timing(frame, hook):
            frame.emit(f"{_hook_kernel(frame, hook, table)}({listed})")
        tracing.statement(frame, "leave", hook.span)

    for _, group in groupby(
        sorted(hooks, key=lambda hook: hook.priority), lambda hook: hook.priority
    ):
        level = list(group)
        for hook in level:
            if not hook.behavior:
                call(hook, slot, event.code, luck)
        if carriers := list(
            dict.fromkeys(frame.layout.tables[h.behavior] for h in level if h.behavior)
        ):
            with frame.counting(start, end) as at:
                for carrier, row in in_tables(frame, frame.variable(f"stack[{at}]"), carriers):
                    for hook in level:
                        if hook.behavior is carrier.record:
                            call(
                                hook, slot, row, event.code, f"chain({luck}, {carrier.key}[{row}])"
                            )


def hear(frame: Frame, event: Value, table: Table | None, slot: str, luck: str) -> None:
    """Runs the hooks of one entity, or with no table those of the world."""
    assert isinstance(event.type, Event)
    declared = event.type

    def write(inner: Frame) -> None:
        hearer = inner.parameter(table.record) if table else None
        heard = inner.parameter(declared)
        inner.take_luck_and_top()
        tracing.happening(
            inner, "hear", declared.span, hearer, [heard, *fields_of(inner, heard)], declared
        )
        actor = inner.variable("world.actor")
        inner.emit(f"world.actor = {tag(table, hearer.code) if table and hearer else -1}")
        _run_hooks(inner, heard, table, hearer.code if hearer else "")
        inner.emit(f"world.actor = {actor}")
        if inner.unit.options.listen:
            with inner.block(f"if listening[{inner.model.events.index(declared)}]"):
                note(
                    inner,
                    "event",
                    declared.span,
                    [hearer or scalar(INT, "0"), *fields_of(inner, heard)],
                    declared,
                )
        inner.finish(effort=None if inner.plain else Effort.LIGHT)

    routine = t.Routine(f"event {declared}", declared.span)
    name = frame.helper("hear", [declared, table and table.record], routine, write)
    frame.emit(f"{name}({', '.join(filter(None, [slot, event.code, luck, frame.top]))})")


@lower_expression.register
def _raise(expr: t.Raise, frame: Frame) -> Value:
    assert isinstance(expr.type, Event)
    luck = frame.variable(frame.draw(expr.place))
    if isinstance(expr.event, t.Creation):
        event = new_event(
            frame, expr.type, given_fields(frame, expr.event), luck, expr.event.span, "raise"
        )
    else:
        event = frame.pinned(expr.event)
    target = reference(frame, expr.target) if expr.target else None
    with frame.when(alive(frame, target) if target else "True"), _raising(frame):
        for table, slot in cases(frame, unwrapped(target)) if target else [(None, "")]:
            hear(frame, event, table, slot, luck)
    return event


@contextmanager
def _raising(frame: Frame) -> Iterator[None]:
    """In a plain rule, what the hooks attach or detach is a command, and waits anyway."""
    if frame.plain:
        yield
        return
    start = frame.variable("world.pending_size")
    frame.emit("world.raising += 1")
    yield
    frame.emit("world.raising -= 1")
    settle(frame, start)


def send(frame: Frame, event: Event, given: Given, target: str, luck: str, span: Span) -> None:
    with frame.using(top=frame.top):
        made = new_event(frame, event, given, luck, span, "send")
    depth = frame.variable(f"queue[world.cause + {DEPTH}] + 1 if world.cause >= 0 else 0")
    frame.guard(
        f"{depth} < world.max_event_chain and ({depth} < 8 or world.queue_size < "
        f"{QUEUE_WORDS_PER_LINK} * (world.max_event_chain + world.last_id))",
        span,
        "this chain of events does not end",
        help="make sure that it dies out; if it does, raise `event_chain` under `[limits]` in "
        "the scenario",
        what="chain",
    )
    header = [
        str(frame.model.events.index(event)),
        str(frame.site("send", span, detail=event)),
        "world.cause",
        depth,
        target,
        luck,
    ]
    frame.append_words(
        "queue",
        header + [f"stack[{made.code} + {i}]" for i in range(frame.layout.event_offset(event))],
    )


@lower_statement.register
def _send(statement: t.Send, frame: Frame) -> None:
    creation = statement.creation
    assert isinstance(creation.record, Event)
    given = given_fields(frame, creation)
    target = reference(frame, statement.target) if statement.target else None
    with frame.when(alive(frame, target) if target else "True"):
        code = tagged(frame, unwrapped(target)) if target else "-1"
        send(
            frame,
            creation.record,
            given,
            code,
            frame.variable(frame.draw(creation.place)),
            creation.span,
        )


def drain(frame: Frame) -> None:
    """Delivers all that was sent, and all that its hooks send."""

    def write(inner: Frame) -> None:
        top, at = inner.parameter(INT).code, inner.variable("0")
        with inner.block(f"while {at} < world.queue_size"):
            inner.emit("poll()", f"world.cause = {at}", "world.fuel = world.max_loop_turns")
            number, target, luck = (
                inner.variable(f"queue[{at} + {word}]") for word in (NUMBER, TARGET, LUCK)
            )
            for rank, event in enumerate(inner.model.events):
                size = inner.layout.event_offset(event)
                with inner.block(f"if {number} == {rank}"), inner.using(top=f"{top} + {size}"):
                    inner.emit(f"reserve(stack, {inner.top})")
                    inner.write_words(
                        "stack", top, [f"queue[{at} + {QUEUE_HEADER + i}]" for i in range(size)]
                    )
                    inner.emit(f"{at} += {QUEUE_HEADER + size}")
                    if not event.receivers:
                        hear(inner, scalar(event, top), None, "", luck)
                    hearers = [
                        inner.layout.tables[kind]
                        for kind in inner.model.kinds
                        if event.reaches(kind)
                    ]
                    for table, slot in in_tables(inner, target, hearers):
                        with inner.when(alive_in(table, slot)):
                            hear(inner, scalar(event, top), table, slot, luck)
        inner.emit("world.queue_size = 0", "world.cause = -1")
        inner.finish(effort=Effort.LIGHT)

    if frame.model.events:
        with frame.block("if world.queue_size > 0"):
            frame.emit(
                f"{frame.helper('drain', [], frame.routine, write, general=True)}({frame.top})"
            )


@lower_statement.register
def _give(statement: t.Give, frame: Frame) -> None:
    span, field = statement.span, statement.target.field
    fold = field.fold
    assert fold
    with tracing.inputs(frame, span):
        value = frame.pinned(statement.value)
    event = frame.pinned(statement.target.owner)
    index = [frame.pinned(statement.index)] if statement.index else []

    def store(old: Value) -> None:
        frame.locals[fold.old], frame.locals[fold.new] = old, value
        frame.assign(old, finite(frame, frame.value(fold.value), span))

    def edit(whole: Value) -> None:
        if index or not isinstance(whole.type, PerEnum):
            update(frame, whole, index, store, span)
        else:
            for rank in range(len(whole.type.enum.values)):
                update(frame, whole, [scalar(INT, str(rank))], store, span)

    write_event(frame, event, field, edit)
    tracing.statement(
        frame, "give", span, [event, value, field_in_place(frame, event, field), *index], field
    )
