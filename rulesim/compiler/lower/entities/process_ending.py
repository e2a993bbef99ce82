"""Emits the ending of an entity's or a behavior's processes, by `destroy`, `detach` or `cancel`."""

from rulesim.compiler.layout import RecordTable
from rulesim.compiler.lower.builder import KernelBuilder
from rulesim.compiler.lower.references import dispatch_on_tag, tag


def end_ring(builder: KernelBuilder, head: str, behavior: str = "-1") -> None:
    """Emit code that ends the processes of the ring in `head`, or only those of one behavior."""
    with builder.block(f"if {head} != 0"):
        builder.emit(f"{head} = {builder.variable(f'process_end_siblings({head}, {behavior})')}")


def end_entitys_processes(builder: KernelBuilder, table: RecordTable, slot: str) -> None:
    """Emit code that ends all the processes of an entity, with those of its behaviors."""
    for heads in table.begun.values():
        end_ring(builder, heads.at(slot))


def end_behaviors_processes(builder: KernelBuilder, table: RecordTable, slot: str) -> None:
    """Emit code that ends the processes of one attached behavior."""
    processes = builder.model.processes.values()
    events = [each.event for each in processes if each.routine.behavior is table.record]
    if not events:
        return
    owner = builder.variable(f"{table.owner}[{slot}]")
    holders = [each for each in builder.layout.entity_tables if each.begun.keys() & set(events)]
    for holder, row in dispatch_on_tag(builder, owner, holders):
        for event, heads in holder.begun.items():
            if event in events:
                end_ring(builder, heads.at(row), tag(table, slot))
