"""Lowers `send … after` and `cancel`.

A delayed event waits as a row in a table for its type, until `entrypoints/due_events.py` delivers
it. No rule can see those tables, so even a simultaneous rule changes them at once.

Each waiting event has a rising serial number. `cancel` only records the latest serial on the
target. An event that is cancelled, or whose target has been destroyed, keeps its row until the
table is next pruned.
"""

from rulesim.compiler.layout import WaitingTable
from rulesim.compiler.lower import tracing
from rulesim.compiler.lower.builder import KernelBuilder, lower_statement
from rulesim.compiler.lower.entities.process_ending import end_ring
from rulesim.compiler.lower.references import (
    alive_in,
    dispatch_on_tag,
    field_in_place,
    is_present,
    reference,
    table_cases,
    unwrapped,
)
from rulesim.compiler.lower.statements.writes import defer
from rulesim.compiler.lower.values import TRUE, Value, scalar
from rulesim.diagnostics import Span
from rulesim.kernel.library import Effort
from rulesim.language.ir import nodes as t
from rulesim.language.ir.types import INT, Event

# A table is pruned when it has twice the rows that the last pruning left, and this many more.
_LEAST_TO_PRUNE = 64


def waiting_field(table: WaitingTable, slot: str, name: str) -> Value:
    """Return a field of a waiting event, as parts that can be read or assigned to."""
    return Value(
        table.event.fields[name].type, tuple(column.at(slot) for column in table.fields[name])
    )


def will_be_delivered(builder: KernelBuilder, table: WaitingTable, slot: str) -> str:
    """Emit a test that an event is still waiting, is not cancelled, and has a living target."""
    serial, event = f"{table.serial}[{slot}]", table.event
    if not event.receivers:
        return builder.variable(f"{table.alive}[{slot}] and {serial} > {table.cancelled}")
    is_live, target = builder.variable("False"), builder.variable(f"{table.target}[{slot}]")
    for receiver, row in dispatch_on_tag(builder, target, builder.layout.receivers(event)):
        conditions = [f"{table.alive}[{slot}]", alive_in(receiver, row)]
        conditions += [f"{serial} > {receiver.cancelled[event]}[{row}]"] if event.cancelled else []
        builder.emit(f"{is_live} = {' and '.join(conditions)}")
    return is_live


def _prune_kernel(builder: KernelBuilder, table: WaitingTable) -> str:
    """Return the name of the kernel that removes the events which will never be handled."""

    def write(inner: KernelBuilder) -> None:
        end = inner.variable("0")
        with inner.for_range("0", table.count) as slot:
            inner.leave_unless(will_be_delivered(inner, table, slot), "continue")
            arrays = [table.alive, *table.header, *(column.name for column in table.columns)]
            inner.emit(*(f"{array}[{end}] = {array}[{slot}]" for array in arrays), f"{end} += 1")
        inner.emit(f"{table.count}, {table.kept} = {end}, {end}", f"{table.index}outdate()")
        inner.finish(effort=Effort.LIGHT)

    return builder.helper("sift", [table.event], builder.routine, write, general=True)


def instant_depth(builder: KernelBuilder, due: str, span: Span) -> str:
    """Return the length of the chain of zero-length waits at `due`, and check its limit."""
    # The shortest wait is one unit, which stands for any that is too short to count.
    depth = builder.variable(f"world.instant_chain + 1 if {due} <= world.units + 1 else 0")
    builder.guard_limit(
        f"{depth} <= world.max_event_chain",
        span,
        "this chain of events does not end, and takes no time",
        limit="event_chain",
        advice="use a delay that is longer than 0s",
    )
    return depth


def schedule_event(
    builder: KernelBuilder, record: Value, target: str, rng_key: str, delay: Value, span: Span
) -> None:
    """Emit code that copies an event from the stack to its table, to be handled after `delay`."""
    event = record.type
    assert isinstance(event, Event)
    table, due = builder.layout.waiting[event], builder.variable(f"time_in({delay.code})")
    depth = instant_depth(builder, due, span)
    room = f"min(2 * {table.kept} + {_LEAST_TO_PRUNE}, world.max_waiting)"
    with builder.block(f"if {table.count} >= {room}"):
        builder.emit(f"{_prune_kernel(builder, table)}()")
        builder.guard_limit(
            f"{table.count} < world.max_waiting",
            span,
            lambda most: f"too many `{event}` events are waiting: the limit is {int(most):,}",
            scalar(INT, "world.max_waiting"),
            limit="waiting_events",
            advice="`cancel` the events that are out of date",
        )
    slot = builder.variable(table.count)
    builder.emit(f"reserve({table.alive}, {slot} + 1)", f"{table.count} = {slot} + 1")
    builder.emit("world.last_waiting += 1", f"{table.alive}[{slot}] = True")
    origin = f"stack[{record.code}]"
    header = [due, target, rng_key, "world.last_waiting", origin, depth]
    builder.emit(
        *(f"{array}[{slot}] = {word}" for array, word in zip(table.header, header, strict=True))
    )
    for name, field in event.fields.items():
        builder.assign(waiting_field(table, slot, name), field_in_place(builder, record, field))


@lower_statement.register
def _cancel(statement: t.Cancel, builder: KernelBuilder) -> None:
    """Emit code that cancels the events of one type that wait for an entity, or the world.

    It also ends the processes that such events began, which in a simultaneous rule is a command.
    """
    event = statement.event
    target = reference(builder, statement.target) if statement.target else None
    has_processes = builder.model.begins_processes(event)
    if not (event.waits or has_processes):
        return

    def end_processes(later: KernelBuilder, targets: list[Value]) -> None:
        assert later.layout.processes
        if not targets:
            end_ring(later, later.layout.processes.begun[event].name)
        for table, slot in table_cases(later, targets[0]) if targets else ():
            if event in table.begun:
                end_ring(later, table.begun[event].at(slot))

    with builder.when(is_present(target) if target else TRUE):
        tracing.statement(builder, "cancel", statement.span, detail=event)
        if has_processes:
            defer(builder, [unwrapped(target)] if target else [], end_processes)
        if event.waits and target is None:
            builder.emit(f"{builder.layout.waiting[event].cancelled} = world.last_waiting")
        for table, slot in (
            table_cases(builder, unwrapped(target)) if event.waits and target else ()
        ):
            builder.emit(f"{table.cancelled[event]}[{slot}] = world.last_waiting")
