"""Lowers the hash of a world's state, which gives a run its digest and a diff its first divergence.

The hash identifies entities by their keys, and fields and enum values by their names. It adds up
the entities' hashes, so neither their order nor where they are stored can change it.
"""

from collections.abc import Callable, Iterable

from rulesim.compiler.layout import RecordTable, WaitingTable
from rulesim.compiler.lower.builder import ENGINE, KernelBuilder, Unit, kernel_name
from rulesim.compiler.lower.entities.waiting_events import waiting_field, will_be_delivered
from rulesim.compiler.lower.hashing import Hasher, add_unordered
from rulesim.compiler.lower.loops.items import all_entities, for_each, living_behaviors
from rulesim.compiler.lower.process_hashing import hash_frames, hash_wait, waiting_rows
from rulesim.compiler.lower.references import (
    dispatch_on_tag,
    key_in,
    stored_field,
    stored_global,
)
from rulesim.compiler.lower.values import scalar
from rulesim.kernel.library import Effort, stable_hash
from rulesim.language.ir import types

# What two versions of a model have in common: (kind or behavior, field), (kind or behavior, ""),
# ("", var), and (the name of a process, "").
Shared = frozenset[tuple[str, str]]


def lower_state_hash(unit: Unit, shared: Shared | None) -> str:
    """Write the kernel that sets `world.state_hash`, from all state or only the `shared` names."""
    builder = KernelBuilder(
        unit, kernel_name("state_hash", sorted(shared) if shared is not None else None), ENGINE
    )

    def compared(owner: str, names: Iterable[str]) -> list[str]:
        return sorted(name for name in names if shared is None or (owner, name) in shared)

    def add_fields(state: str, table: RecordTable, slot: str) -> None:
        for name in compared(table.record.name, table.fields):
            Hasher(builder, state).absorb(stored_field(table, slot, name))
        if shared is None:
            builder.emit(
                *(
                    f"{state} = chain({state}, {column.at(slot)})"
                    for clock in table.clocks.values()
                    for column in clock
                )
            )

    total = builder.variable(f"chain({stable_hash('tick')}, world.tick)")
    for name in compared("", unit.model.vars):
        Hasher(builder, total).absorb(stored_global(builder, unit.model.vars[name]))
    behaviors = [each for each in unit.layout.behavior_tables if compared(each.record.name, [""])]
    for table in unit.layout.entity_tables:
        has_state = compared(table.record.name, table.fields) or table.behaviors
        if not compared(table.record.name, [""]) or (table.is_cell and not has_state):
            continue
        with for_each(builder, all_entities(builder, table.record)) as (entity, identity):
            state = builder.variable(f"chain({stable_hash(table.record)}, {identity})")
            add_fields(state, table, entity.code)
            for behavior, row in living_behaviors(builder, table, entity.code, behaviors):
                builder.emit(f"{state} = chain({state}, {stable_hash(behavior.record)})")
                add_fields(state, behavior, row)
            add_unordered(builder, total, state)
    for waiting in unit.layout.waiting.values():
        if compared(waiting.event.name, [""]):
            with builder.for_range("0", waiting.count) as slot:
                state = _hash_waiting(builder, waiting, slot, compared)
                add_unordered(builder, total, state)
    processes = [each for each in unit.model.processes.values() if compared(each.name, [""])]
    for process, row in waiting_rows(builder, processes):
        hasher = Hasher(builder, builder.variable("0"))
        hash_wait(hasher, process, row)
        # Two versions may save different locals at different wait points, and still behave the
        # same.
        if shared is None:
            hash_frames(hasher, process, row)
        add_unordered(builder, total, hasher.state)
    builder.emit(f"world.state_hash = {total}")
    # It runs once a run, so its speed matters only where runs are short, and those models are
    # small.
    return builder.finish(effort=Effort.LIGHT if len(builder.lines) < 200 else Effort.BRIEF)


def _hash_waiting(
    builder: KernelBuilder,
    table: WaitingTable,
    slot: str,
    compared: Callable[[str, Iterable[str]], list[str]],
) -> str:
    """Emit code that hashes one waiting event, or skips it if it will not be delivered."""
    builder.leave_unless(will_be_delivered(builder, table, slot), "continue")
    state = builder.variable(str(stable_hash(table.event)))
    target = builder.variable(f"{table.target}[{slot}]")
    for receiver, row in dispatch_on_tag(builder, target, builder.layout.receivers(table.event)):
        builder.emit(f"{state} = chain({state}, {key_in(receiver, row)})")
    Hasher(builder, state).absorb(scalar(types.TIMER, f"{table.due}[{slot}]"))
    for name in compared(table.event.name, table.fields):
        Hasher(builder, state).absorb(waiting_field(table, slot, name))
    return state
