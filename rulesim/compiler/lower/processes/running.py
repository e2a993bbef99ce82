"""Writes the kernel that runs a process for one kind, from its start or from a wait point.

It runs until the process ends or waits, and then keeps or frees the process's row.
"""

from rulesim.compiler.analysis.effects import Relation
from rulesim.compiler.analysis.work import EVENT
from rulesim.compiler.layout import RecordTable
from rulesim.compiler.lower.builder import KernelBuilder
from rulesim.compiler.lower.processes.blocks import lower_resumable
from rulesim.compiler.lower.processes.frames import ROW
from rulesim.compiler.lower.references import as_tagged, is_alive
from rulesim.compiler.lower.values import TRUE, Value
from rulesim.kernel.library import Effort
from rulesim.language.ir.model import Hook
from rulesim.language.ir.processes import Process


def siblings_head(
    builder: KernelBuilder, process: Process, table: RecordTable | None, slot: str
) -> str:
    """Return the head of a process's ring, or "" if nothing can end it from outside."""
    assert builder.layout.processes
    heads = table.begun if table else builder.layout.processes.begun
    return heads[process.event].at(slot) if process.event in heads and process.event else ""


def take_hook_parameters(
    builder: KernelBuilder, table: RecordTable | None, relation: Relation = Relation.OWN
) -> tuple[list[Value], list[Value]]:
    """Add the parameters for the entity, behavior and event of a hook or a process, if it has them.

    Return a list of the entity and the behavior, and a list of the event.
    """
    routine, events = builder.routine, []
    builder.subject = builder.parameter(table.record, relation) if table else None
    if routine.behavior:
        builder.own[routine.behavior] = builder.parameter(routine.behavior, relation)
    if isinstance(routine, Hook):
        events.append(builder.parameter(routine.event))
        builder.locals |= {routine.variable: events[0]} if routine.variable else {}
    return [*filter(None, [builder.subject]), *builder.own.values()], events


def process_kernel(builder: KernelBuilder, process: Process, table: RecordTable | None) -> str:
    """Return the name of the kernel that runs a process.

    It takes the entity, the behavior and the event, if it has those. Then it takes the wait point
    to resume from (or 0), the RNG key and the top of the stack.
    """
    routine, identity = process.routine, [process.routine.title, table and table.record]

    def write_body(inner: KernelBuilder) -> None:
        take_hook_parameters(inner, table)
        lower_resumable(inner, process.points, 0)
        inner.finish()

    def write(inner: KernelBuilder) -> None:
        owners, _ = take_hook_parameters(inner, table)
        inner.parameters.append("point: int")
        inner.take_key_and_top()
        inner.count_work(EVENT + inner.unit.work.of(routine.body) // (1 + len(process.points)))
        last_serial = inner.variable("world.last_waiting")
        passed = ", ".join(each.partition(":")[0] for each in inner.parameters)
        inner.emit(f"{inner.helper('process_body', identity, routine, write_body)}({passed})")
        row = inner.variable(ROW)
        inner.leave_unless(f"{row} != 0", "return")
        head = siblings_head(inner, process, table, owners[0].code if owners else "")
        _keep_or_free_row(inner, row, owners, head, last_serial)
        inner.finish(effort=Effort.FULL)

    return builder.helper("process", identity, routine, write, general=True)


def _keep_or_free_row(
    builder: KernelBuilder, row: str, owners: list[Value], head: str, last_serial: str
) -> None:
    """Emit code that keeps or frees the row of a process that has just run.

    A ring is in the order of the serials. So a process that has begun a new wait moves to its end.
    """
    are_alive = (
        each for each in (is_alive(builder, owner) for owner in owners) if each is not TRUE
    )
    may_wait = builder.variable(" and ".join(["not world.process_is_ended", *are_alive]))
    is_waiting = builder.variable("world.process_is_suspending")
    builder.emit(f"{ROW}, world.process_is_suspending, world.process_is_ended = 0, False, False")
    builder.leave_unless(f"not {is_waiting} or process_serial[{row}] > {last_serial}", "return")
    with builder.block("if point == 0"):
        owner = as_tagged(builder, owners[-1]) if owners else "-1"
        builder.emit(f"process_owner[{row}], process_key[{row}] = {owner}, rng_key")
    if head:
        with builder.block("else"):
            builder.emit(f"{head} = process_siblings_without({head}, {row})")
    with builder.block(f"if not {is_waiting}"):
        builder.emit(f"process_free_row({row})")
    with builder.block(f"elif not {may_wait}"):
        builder.emit(f"process_end_process({row})")
    if head:
        with builder.block("else"):
            builder.emit(f"{head} = process_siblings_appended({head}, {row})")
