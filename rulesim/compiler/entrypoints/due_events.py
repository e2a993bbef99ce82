"""Lowers the step, before a tick's rules, that delivers the delayed events whose time has come.

An event that is sent with `after` waits in a table for its type, whose index gives the soonest. The
step also resumes the processes whose time has come.
"""

from rulesim.compiler.layout import Layout, WaitingTable
from rulesim.compiler.lower.builder import ENGINE, KernelBuilder, Unit
from rulesim.compiler.lower.delivery import deliver, drain_queue
from rulesim.compiler.lower.entities.waiting_events import waiting_field, will_be_delivered
from rulesim.compiler.lower.references import dispatch_on_tag
from rulesim.compiler.lower.values import scalar, words_of
from rulesim.kernel.lib.indexes.agenda import NEVER
from rulesim.kernel.library import Effort
from rulesim.language.ir.nodes import Routine

# This stands for the step in traces and messages.
DUE_EVENTS = Routine("the events that were due", ENGINE.span)
# The scalars that each event sets to its own values, and that are restored after the last.
_CLOCK = "world.units, world.now, world.rng_key"


def timetables(layout: Layout) -> list[tuple[str, str, str]]:
    """Return, for each timed queue, the call for its first slot, and its times and serials."""
    found = [(f"{each.index}first()", each.due, each.serial) for each in layout.waiting.values()]
    of_processes = "process_first_timed()", "process_due", "process_serial"
    return [*found, of_processes] if layout.model.processes else found


def lower_due_events(unit: Unit) -> str:
    """Write the kernel that delivers all due events by time, and then in the order sent.

    Each iteration of its loop takes the soonest of the tables' first events, sets the clock to that
    event's exact time, and delivers it and all that its hooks send.
    """
    builder, tables = KernelBuilder(unit, "hear_due", ENGINE), list(unit.layout.waiting.values())
    units, now, rng_key = map(builder.variable, _CLOCK.split(", "))
    latest = builder.variable(f"world.end_time if world.tick == world.last_tick else {units}")
    with builder.block("while True", is_loop=True):
        chosen, slot, due, serial = map(builder.variable, ("-1", "-1", latest, str(NEVER)))
        for rank, (call, dues, serials) in enumerate(timetables(unit.layout)):
            first = builder.variable(call)
            time, sent = f"{dues}[{first}]", f"{serials}[{first}]"
            is_sooner = f"{time} < {due} or ({time} == {due} and {sent} < {serial})"
            with builder.block(f"if {first} >= 0 and ({is_sooner})"):
                builder.emit(f"{chosen}, {slot}, {due}, {serial} = {rank}, {first}, {time}, {sent}")
        builder.leave_unless(f"{chosen} >= 0", "break")
        builder.emit("poll()", "world.fuel = world.max_loop_turns", "world.is_exact = True")
        builder.emit(f"world.units, world.now = {due}, seconds_in({due})")
        for rank, table in enumerate(tables):
            with builder.block(f"if {chosen} == {rank}"):
                _deliver_first(builder, table, slot)
        if unit.model.processes:
            with builder.block(f"if {chosen} == {len(tables)}"):
                builder.emit("world.process_heard = -1")
                is_instant = f"{due} <= process_since[{slot}] + 1"
                builder.emit(f"world.instant_chain = process_depth[{slot}] if {is_instant} else 0")
                builder.emit(f"process_resume({slot}, {builder.top})")
        drain_queue(builder)
    builder.emit(f"{_CLOCK} = {units}, {now}, {rng_key}")
    builder.emit("world.is_exact, world.instant_chain = False, 0")
    return builder.finish(effort=Effort.LIGHT)


def _deliver_first(builder: KernelBuilder, table: WaitingTable, slot: str) -> None:
    """Emit code that removes a table's first event, and runs its hooks unless it has lapsed.

    It has lapsed if it was cancelled, or if its target has been destroyed. Otherwise it is copied
    to the stack.
    """
    event, is_live = table.event, will_be_delivered(builder, table, slot)
    builder.emit(f"{table.index}drop_first()")
    builder.leave_unless(is_live, "continue")
    record = scalar(event, builder.variable(builder.top))
    rng_key = builder.variable(f"{table.key}[{slot}]")
    target = builder.variable(f"{table.target}[{slot}]")
    # This makes even the random defaults of whatever the hooks spawn independent of the tick.
    builder.emit(f"world.rng_key = chain({rng_key}, -1)")
    builder.emit(f"world.instant_chain = {table.depth}[{slot}]")
    with builder.using(top=f"{record.code} + {builder.layout.event_offset(event)}"):
        builder.emit(f"reserve(stack, {builder.top})")
        fields = words_of(waiting_field(table, slot, name) for name in table.fields)
        builder.write_words("stack", record.code, [f"{table.origin}[{slot}]", *fields])
        if not event.receivers:
            deliver(builder, record, None, "", rng_key)
        for receiver, row in dispatch_on_tag(builder, target, builder.layout.receivers(event)):
            deliver(builder, record, receiver, row, rng_key)
