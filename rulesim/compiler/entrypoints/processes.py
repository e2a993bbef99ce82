"""Writes the kernels that deal with any process, whichever wait point it is at.

They resume one, undo its wait, and enter the processes of a saved world in their queues.
`kernel/lib/processes/` calls some of them.
"""

from collections.abc import Iterator

from rulesim.compiler.entrypoints.players import deliver_host_events
from rulesim.compiler.layout import RecordTable
from rulesim.compiler.lower import event_queue, tracing
from rulesim.compiler.lower.builder import ENGINE, KernelBuilder, Unit
from rulesim.compiler.lower.process_hashing import is_at
from rulesim.compiler.lower.processes.running import process_kernel, siblings_head
from rulesim.compiler.lower.processes.waits import listener_heads
from rulesim.compiler.lower.references import dispatch_on_tag, tag
from rulesim.compiler.lower.values import Value, scalar
from rulesim.compiler.process_layout import holds_pointer
from rulesim.kernel.lib.processes.memory import QUEUED, UNTIMED
from rulesim.kernel.library import Effort
from rulesim.language.ir import nodes as t
from rulesim.language.ir.model import Hook
from rulesim.language.ir.parts import zero_of
from rulesim.language.ir.processes import Process
from rulesim.language.ir.types import INT


def lower_process_kernels(unit: Unit) -> None:
    """Write the kernels that every model with processes or resources has."""
    for name, write in {
        "process_clear_locals": _clear_locals,
        "process_announce_grant": _announce_grant,
        "process_abandon_wait": _abandon_wait,
    }.items():
        builder = KernelBuilder(unit, name, ENGINE)
        write(builder, builder.parameter(INT).code)
        builder.finish()
    builder = KernelBuilder(unit, "process_resume", ENGINE)
    row, builder.top = builder.parameter(INT).code, builder.parameter(INT).code
    _resume(builder, row)
    builder.finish(effort=Effort.FULL)


def _clear_locals(builder: KernelBuilder, row: str) -> None:
    assert builder.layout.processes
    pointers = (each for each in builder.layout.processes.columns if holds_pointer(each.leaf))
    builder.emit(*(f"{column.at(row)} = {zero_of(column.leaf)}" for column in pointers))


def _announce_grant(builder: KernelBuilder, row: str) -> None:
    """Emit code that queues a grant. It begins a new chain, unless the process waited no time."""
    depth = f"process_depth[{row}] if process_since[{row}] == world.units else 0"
    header = [str(event_queue.GRANT), "0", "-1", depth, row, f"process_serial[{row}]", "0"]
    builder.append_words("queue", header)


def _owner_cases(
    builder: KernelBuilder, row: str
) -> Iterator[tuple[Process, RecordTable | None, list[str]]]:
    """Open an `if` block for each process and kind that a row may belong to.

    Inside each, yield the process, the kind's table, and the slots of its entity and its behavior,
    if it has those.
    """
    owner = builder.variable(f"process_owner[{row}]")
    for rank, process in enumerate(builder.model.processes.values()):
        with builder.block(f"{'elif' if rank else 'if'} {is_at(row, process.points)}"):
            routine, entity, behavior = process.routine, owner, []
            if routine.behavior:
                (table,) = builder.layout.tables_of(routine.behavior)
                for _, slot in dispatch_on_tag(builder, owner, [table]):
                    entity, behavior = builder.variable(f"{table.owner}[{slot}]"), [slot]
            if not routine.subject:
                yield process, None, []
            for table, slot in dispatch_on_tag(builder, entity, builder.layout.hosts_of(process)):
                yield process, table, [slot, *behavior]


def _resume(builder: KernelBuilder, row: str) -> None:
    """Emit code that runs a row's process from its wait point, as its entity's code."""
    actor, world_key = builder.variable("world.actor"), builder.variable("world.rng_key")
    rng_key = builder.variable(f"process_key[{row}]")
    builder.emit(f"world.process_current, world.fuel = {row}, world.max_loop_turns")
    # This makes even the random defaults of whatever it spawns independent of the tick, and of the
    # event that woke it.
    builder.emit(f"world.rng_key = chain({rng_key}, -1)")
    for process, table, slots in _owner_cases(builder, row):
        routine = process.routine
        builder.emit(f"world.actor = {tag(table, slots[0]) if table else -1}")
        event = ["-1"] if isinstance(routine, Hook) else []
        passed = ", ".join([*slots, *event, f"process_point[{row}]", rng_key, builder.top])
        with builder.using(routine=routine), tracing.timing(builder, routine):
            tracing.statement(builder, "enter", routine.span, [tracing.NO_CAUSE])
            builder.emit(f"{process_kernel(builder, process, table)}({passed})")
            tracing.statement(builder, "leave", routine.span)
    builder.emit(f"world.actor, world.rng_key = {actor}, {world_key}")


def _listener_heads(builder: KernelBuilder, row: str) -> Iterator[str]:
    """Yield the head of the ring of listeners that a row is in, inside an `if` block for each."""
    table = builder.layout.processes
    assert table
    for point in table.points:
        if isinstance(wait := point.wait, t.WaitFor):
            with builder.block(f"if {is_at(row, [point])}"):
                entity: Value | None = None
                if wait.target:
                    # The target is the last value that this wait saves.
                    (column,) = list(table.kept[point].values())[-1]
                    entity = scalar(column.leaf, column.at(row))
                yield from listener_heads(builder, wait.event, entity)


def _abandon_wait(builder: KernelBuilder, row: str) -> None:
    assert builder.layout.processes
    for head in _listener_heads(builder, row):
        builder.emit(f"{head} = process_listeners_without({head}, {row})")
    if builder.unit.options.trace:
        actor = builder.variable("world.actor")
        builder.emit(f"world.actor = process_owner[{row}]")
        for point in builder.layout.processes.points:
            with (
                builder.block(f"if {is_at(row, [point])}"),
                builder.using(routine=point.process.routine),
            ):
                tracing.note_step(builder, "ends", point)
        builder.emit(f"world.actor = {actor}")


def lower_reentry(unit: Unit) -> str:
    """Write the kernel that enters a saved world's processes in their rings and queues.

    The inbox lists their rows, in the order of their serials.
    """
    builder = KernelBuilder(unit, "process_reenter", ENGINE)
    with builder.for_range("0", "world.inbox_size") as at:
        row = builder.variable(f"inbox[{at}]")
        with builder.block(f"if process_due[{row}] != {UNTIMED}"):
            builder.emit(f"process_start_timer({row})")
        with builder.block(f"if process_status[{row}] == {QUEUED}"):
            builder.emit(f"process_join_queue({row}, process_wanted[{row}])")
        for head in _listener_heads(builder, row):
            builder.emit(f"{head} = process_listeners_appended({head}, {row})")
        for process, table, slots in _owner_cases(builder, row):
            if head := siblings_head(builder, process, table, slots[0] if slots else ""):
                builder.emit(f"{head} = process_siblings_appended({head}, {row})")
    # A unit can be free while processes queue for it only if loading dropped its holder, because
    # the holder's kind was removed from the rules.
    with builder.for_range("1", "world.process_resource_count") as resource:
        is_free = f"process_busy[{resource}] < process_capacity[{resource}]"
        with builder.block(f"if process_waiting[{resource}] > 0 and {is_free}"):
            builder.emit(f"process_meter({resource})", f"process_grant_units({resource})")
    return builder.finish(effort=Effort.BRIEF)


def lower_resumption(unit: Unit) -> str:
    """Write the kernel that resumes the processes which got a unit while a world was loaded."""
    builder = KernelBuilder(unit, "process_resume_granted", ENGINE)
    deliver_host_events(builder)
    return builder.finish(effort=Effort.BRIEF)
