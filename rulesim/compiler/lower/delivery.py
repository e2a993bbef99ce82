"""Delivers the events that were sent, and drains the queue that holds them.

To *deliver* an event is to *handle* it, by running its hooks as `events.py` explains, and then to
resume the processes that wait for it. `event_queue.py` describes the queue's records.
"""

from rulesim.compiler.layout import RecordTable
from rulesim.compiler.lower.builder import KernelBuilder
from rulesim.compiler.lower.event_queue import (
    DEPTH,
    GRANT,
    NUMBER,
    QUEUE_HEADER,
    RNG_KEY,
    TARGET,
    WORLD_KEY,
    number_of,
)
from rulesim.compiler.lower.events import handle_event
from rulesim.compiler.lower.processes.waits import listener_heads
from rulesim.compiler.lower.references import (
    alive_in,
    dispatch_on_tag,
)
from rulesim.compiler.lower.values import Value, scalar
from rulesim.kernel.library import Effort
from rulesim.language.ir.types import INT, Event


def deliver(
    builder: KernelBuilder,
    event: Value,
    table: RecordTable | None,
    slot: str,
    rng_key: str,
    was_raised: bool = False,
) -> None:
    """Emit code that handles an event, unless it `was_raised`, and resumes waiting processes.

    They resume in the order in which they began to wait. A process that this event's own hooks have
    started is not resumed.
    """
    declared = event.type
    assert isinstance(declared, Event)
    latest = builder.variable("world.last_waiting") if declared.awaited else ""
    if not was_raised:
        handle_event(builder, event, table, slot, rng_key)
    if not (latest and builder.model.processes):
        return
    for head in listener_heads(builder, declared, scalar(table.record, slot) if table else None):
        start = builder.variable(builder.top)
        end = builder.variable(f"process_push_listeners({head}, {latest}, {start})")
        with builder.for_range(start, end, 2) as at:
            builder.leave_unless(
                f"process_is_still_waiting(stack[{at}], stack[{at} + 1])", "continue"
            )
            builder.emit(f"world.process_heard, world.process_heard_key = {event.code}, {rng_key}")
            builder.emit(f"process_resume(stack[{at}], {end})")


def drain_queue(builder: KernelBuilder) -> None:
    """Emit code that delivers every queued event, and all that their hooks send."""

    def write(inner: KernelBuilder) -> None:
        inner.top, at = inner.parameter(INT).code, inner.variable("0")
        has_processes = bool(inner.model.processes)
        with inner.block(f"while {at} < world.queue_size", is_loop=True):
            inner.emit("poll()", f"world.cause = {at}", "world.fuel = world.max_loop_turns")
            header = [inner.variable(f"queue[{at} + {w}]") for w in (NUMBER, TARGET, RNG_KEY)]
            if has_processes:
                _take_grant(inner, at, *header)
                # A process sets `world.rng_key` to its own key, so the events that it sent must use
                # that key too.
                outer_key = inner.variable("world.rng_key")
                inner.emit(f"world.rng_key = queue[{at} + {WORLD_KEY}]")
            for event in inner.model.events:
                for was_raised in (False, True) if event.awaited and has_processes else (False,):
                    _take_event(inner, event, was_raised, at, *header)
            if has_processes:
                inner.emit(f"world.rng_key = {outer_key}")
        inner.emit("world.queue_size = 0", "world.cause = -1")
        inner.finish(effort=Effort.LIGHT)

    if builder.model.events or builder.model.processes:
        with builder.block("if world.queue_size > 0"):
            name = builder.helper("drain", [], builder.routine, write, general=True)
            builder.emit(f"{name}({builder.top})")


def _take_event(
    builder: KernelBuilder,
    event: Event,
    was_raised: bool,
    at: str,
    number: str,
    target: str,
    rng_key: str,
) -> None:
    """Emit code that delivers the queue's record at `at` and steps past it, if it is this event."""
    size, record = builder.layout.event_offset(event), scalar(event, builder.top)
    with (
        builder.block(f"if {number} == {number_of(builder.model, event, was_raised)}"),
        builder.using(top=f"{record.code} + {size}"),
    ):
        builder.emit(f"reserve(stack, {builder.top})")
        words = [f"queue[{at} + {QUEUE_HEADER + i}]" for i in range(size)]
        builder.write_words("stack", record.code, words)
        builder.emit(f"{at} += {QUEUE_HEADER + size}")
        if not event.receivers:
            deliver(builder, record, None, "", rng_key, was_raised)
        for table, slot in dispatch_on_tag(builder, target, builder.layout.receivers(event)):
            with builder.when(alive_in(table, slot)):
                deliver(builder, record, table, slot, rng_key, was_raised)


def _take_grant(builder: KernelBuilder, at: str, number: str, row: str, serial: str) -> None:
    """Emit code that resumes a process and takes the next record, if the one at `at` is a grant."""
    with builder.block(f"if {number} == {GRANT}"):
        with builder.block(f"if process_is_still_waiting({row}, {serial})"):
            outer = builder.variable("world.instant_chain")
            builder.emit(f"world.instant_chain = queue[{at} + {DEPTH}]")
            builder.emit(f"process_resume({row}, {builder.top})", f"world.instant_chain = {outer}")
        builder.emit(f"{at} += {QUEUE_HEADER}", "continue")
