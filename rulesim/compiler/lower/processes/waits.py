"""Lowers the three waits: `wait`, `wait for`, and the head of `using`.

Each has two halves. With `point` at 0, it begins its wait and suspends. With its own number there,
it has been resumed, and sets `point` to 0 to continue.
"""

from collections.abc import Iterator

from rulesim.compiler.lower import tracing
from rulesim.compiler.lower.arithmetic import checked_finite, finite_value
from rulesim.compiler.lower.builder import KernelBuilder
from rulesim.compiler.lower.entities.waiting_events import instant_depth
from rulesim.compiler.lower.event_queue import CAUSE_DEPTH
from rulesim.compiler.lower.processes.frames import ROW, Frame
from rulesim.compiler.lower.references import is_present, table_cases, unwrapped
from rulesim.compiler.lower.values import ZERO, Value, scalar
from rulesim.kernel.lib.processes.memory import GRANTED, LISTENING, QUEUED, SLEEPING, UNTIMED
from rulesim.language.ir import nodes as t
from rulesim.language.ir.processes import WaitPoint, heading_of
from rulesim.language.ir.types import FLOAT, INT, Event

# A depth is kept in 32 bits.
_DEEPEST = 2**31 - 1


def _time_limit(builder: KernelBuilder, point: WaitPoint, limit: t.Expr | None) -> list[Value]:
    """Return a wait's time limit, which may be optional, in a list that is empty without one."""
    with tracing.inputs(builder, heading_of(point.wait)):
        return [finite_value(builder, limit)] if limit else []


def _begin(builder: KernelBuilder, point: WaitPoint, status: int, limit: list[Value]) -> str:
    """Emit code that begins a wait, within the limits. Return the process's row."""
    span = heading_of(point.wait)
    builder.guard_limit(
        f"{ROW} != 0 or world.process_living < world.max_processes",
        span,
        lambda most: f"too many processes are waiting: the limit is {int(most):,}",
        scalar(INT, "world.max_processes"),
        limit="waiting_processes",
        advice="make sure that the processes end",
    )
    due = str(UNTIMED)
    for each in limit:
        due = builder.variable(f"time_in({unwrapped(each).code}) if {is_present(each)} else {due}")
    if status == SLEEPING:
        depth = instant_depth(builder, due, span)
    else:
        # A grant or an event may end this wait at once. Whether that happened is known only on
        # resuming.
        depth = builder.variable(f"max(world.instant_chain, {CAUSE_DEPTH}) + 1")
    row = builder.variable(
        f"process_begin_wait({point.number}, {status}, {due}, min({depth}, {_DEEPEST}))"
    )
    builder.emit("world.process_is_suspending = True")
    if builder.unit.options.trace:
        origin = tracing.statement(builder, "wait", span, limit, point)
        with builder.unless_muted():
            builder.emit(f"process_origin[{row}] = {origin.code}")
    return row


def _guard_chain(builder: KernelBuilder, point: WaitPoint) -> None:
    """Emit the check on chains of zero-length waits, for a wait that has just ended."""
    builder.guard_limit(
        "world.instant_chain <= world.max_event_chain",
        heading_of(point.wait),
        "this chain of waits does not end, and takes no time",
        limit="event_chain",
        advice="let some time pass between the waits",
    )


def _stop_seeking(builder: KernelBuilder, point: WaitPoint) -> None:
    """Emit code that stops seeking, so that the process continues from this wait point."""
    builder.emit("point = 0")
    origin = scalar(INT, f"process_origin[{ROW}]")
    tracing.statement(builder, "resume", heading_of(point.wait), [origin], point)


def _waited() -> Value:
    """Return the seconds since the running process began its wait."""
    return scalar(FLOAT, f"seconds_in(world.units - process_since[{ROW}])")


def lower_wait(frame: Frame, statement: t.Wait) -> None:
    """Emit a `wait` for a duration."""
    builder, point = frame.builder, frame.points.pop(0)
    with builder.block("if point == 0"):
        limit = _time_limit(builder, point, statement.duration)
        _begin(builder, point, SLEEPING, limit)
        tracing.note_step(builder, "sleeps", point, limit)
        frame.suspend(point)
    frame.load(point)
    _stop_seeking(builder, point)


def listener_heads(builder: KernelBuilder, event: Event, entity: Value | None) -> Iterator[str]:
    """Yield the head of the ring of processes that wait for an event to an entity or the world.

    If the entity may be of several kinds, each is yielded inside its own `if` block.
    """
    assert builder.layout.processes
    if entity is None:
        yield builder.layout.processes.listeners[event].name
    for table, slot in table_cases(builder, entity) if entity else ():
        yield table.listeners[event].at(slot)


def lower_wait_for(frame: Frame, expr: t.WaitFor) -> Value:
    """Emit a `wait for`, and return the event or `none`.

    A process is resumed for each such event, and suspends again unless its `where` holds.
    """
    builder, point = frame.builder, frame.points.pop(0)
    heard, entity = scalar(expr.type, builder.variable("-1")), None
    if expr.target:
        (local,) = frame.resumable.hidden[expr]
        entity = builder.locals[local] = builder.variables(builder.value(expr.target))
    with builder.block(f"if point <= {point.number}"):
        goes_on = builder.variable("point != 0")
        with builder.block("if point == 0"):
            limit = _time_limit(builder, point, expr.within)
            row = _begin(builder, point, LISTENING, limit)
            for head in listener_heads(builder, expr.event, entity):
                builder.emit(f"{head} = process_listeners_appended({head}, {row})")
            tracing.note_step(builder, "listens", point, limit)
        with builder.block("else"):
            frame.load(point)
            builder.emit(f"{heard.code} = world.process_heard")
            if expr.variable:
                builder.locals[expr.variable] = scalar(expr.event, heard.code)
            if expr.where:
                rng_key = f"chain({builder.rng_key}, world.process_heard_key)"
                with builder.block(f"if {heard.code} >= 0"), builder.using(rng_key=rng_key):
                    builder.emit(f"{goes_on} = {builder.value(expr.where).code}")
        with builder.block(f"if not {goes_on}"):
            builder.emit("world.process_is_suspending = True")
            frame.suspend(point)
        for head in listener_heads(builder, expr.event, entity):
            builder.emit(f"{head} = process_listeners_without({head}, {ROW})")
        _guard_chain(builder, point)
        _stop_seeking(builder, point)
        _note_outcome(builder, point, f"{heard.code} >= 0", "wakes")
    return heard


def lower_request(frame: Frame, using: t.Using) -> tuple[str, str]:
    """Emit the head of a `using`. Return variables for its resource, and for whether it got a unit.

    While the code seeks a point in one of its blocks, the second variable says whether that block
    is the body and not the `else`.
    """
    builder, point = frame.builder, frame.points.pop(0)
    assert builder.layout.processes
    width = builder.layout.processes.most_keys
    in_body = sum(frame.resumable.points.get(each, 0) for each in using.body)
    resource, has_unit = (
        builder.variable("0"),
        builder.variable(f"point <= {point.number + in_body}"),
    )
    with builder.block("if point == 0"):
        builder.emit(f"{resource} = {builder.value(using.resource).code}")
        keys = [checked_finite(builder, builder.value(key), key.span) for key in using.order]
        limit = _time_limit(builder, point, using.within)
        builder.emit(f"{has_unit} = process_try_to_acquire({resource})")
        balks = [f"({is_present(each)} and {unwrapped(each).code} <= 0.0)" for each in limit]
        with builder.block(f"if not ({' or '.join([has_unit, *balks])})"):
            row = _begin(builder, point, QUEUED, limit)
            words = [key.code if key.type is FLOAT else f"float(int({key.code}))" for key in keys]
            words += ["0.0"] * (width - len(words))
            builder.write_words("process_sort_keys", f"{row} * {width}", words)
            others = scalar(INT, f"process_waiting[{resource}]")
            capacity = scalar(INT, f"process_capacity[{resource}]")
            tracing.note_step(builder, "queues", point, [others, capacity, *limit], resource)
            builder.emit(f"process_join_queue({row}, {resource})")
            frame.suspend(point)
        _note_outcome(builder, point, has_unit, "takes", resource, scalar(FLOAT, "0.0"))
    with builder.block(f"elif point == {point.number}"):
        frame.load(point)
        builder.emit(f"{resource} = process_wanted[{ROW}]")
        builder.emit(f"{has_unit} = process_status[{ROW}] == {GRANTED}")
        with builder.block(f"if not {has_unit}"):
            builder.emit(f"process_leave_queue({ROW})")
        _guard_chain(builder, point)
        _stop_seeking(builder, point)
        _note_outcome(builder, point, has_unit, "takes", resource)
    return resource, has_unit


def _note_outcome(
    builder: KernelBuilder,
    point: WaitPoint,
    succeeds: str,
    verb: str,
    resource: str = ZERO,
    waited: Value | None = None,
) -> None:
    """Emit the note of how a wait ended, for a trace: as `verb` says, or by giving up."""
    if builder.unit.options.trace:
        for header, each in ((f"if {succeeds}", verb), ("else", "gives up")):
            with builder.block(header):
                tracing.note_step(builder, each, point, [waited or _waited()], resource)
