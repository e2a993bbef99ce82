"""Lowers the hashing of waiting processes, for a digest and for a player's view."""

from collections.abc import Iterator

from rulesim.compiler.lower.builder import KernelBuilder
from rulesim.compiler.lower.hashing import Hasher
from rulesim.compiler.lower.references import dispatch_on_tag
from rulesim.compiler.lower.values import TRUE, Value, scalar
from rulesim.kernel.lib.processes.memory import UNTIMED
from rulesim.kernel.library import stable_hash
from rulesim.language.ir import nodes as t
from rulesim.language.ir.processes import Process, WaitPoint
from rulesim.language.ir.types import FLOAT, TIMER


def waiting_rows(builder: KernelBuilder, processes: list[Process]) -> Iterator[tuple[Process, str]]:
    """Open a loop over the waiting processes, and in it an `if` block for each of these."""
    if not processes:
        return
    with builder.for_range("1", "world.process_count") as row:
        is_waiting = f"process_alive[{row}] and {row} != world.process_current"
        builder.leave_unless(is_waiting, "continue")
        for process in processes:
            with builder.block(f"if {is_at(row, process.points)}"):
                yield process, row


def is_at(row: str, points: list[WaitPoint]) -> str:
    """Return the condition that a row's process waits at one of these consecutive points."""
    point = f"process_point[{row}]"
    return f"{points[0].number} <= {point} and {point} <= {points[-1].number}"


def hash_wait(hasher: Hasher, process: Process, row: str) -> None:
    """Emit code that hashes a process's owner, its sort of wait, and its time limit."""
    builder = hasher.builder
    hasher.add(str(stable_hash(process.name)))
    owners = builder.layout.tables_of(process.routine.behavior or process.routine.subject)
    for table, slot in dispatch_on_tag(builder, builder.variable(f"process_owner[{row}]"), owners):
        hasher.absorb(scalar(table.record, slot))
    hasher.add(f"process_status[{row}]")
    with builder.block(f"if process_due[{row}] != {UNTIMED}"):
        hasher.absorb(scalar(TIMER, f"process_due[{row}]"))


def hash_frames(hasher: Hasher, process: Process, row: str) -> None:
    """Emit code that hashes a process's wait point, its locals, and its keys in a queue."""
    builder, table = hasher.builder, hasher.builder.layout.processes
    assert table
    for rank, point in enumerate(process.points):
        with builder.block(f"if {is_at(row, [point])}"):
            hasher.add(str(rank))
            # The fields of an optional event follow its flag, and count only if that is set.
            flags: dict[t.Local, str] = {}
            for name, kept in point.kept.items():
                value = Value(kept.type, tuple(each.at(row) for each in table.kept[point][name]))
                with builder.when(flags.get(kept.local, TRUE) if kept.field else TRUE):
                    hasher.absorb(value)
                flags |= {kept.local: value.code} if kept.is_flag else {}
            for key in range(len(point.sort_keys)):
                hasher.absorb(
                    scalar(FLOAT, f"process_sort_keys[{row} * {table.most_keys} + {key}]")
                )
