"""Lowers the hash of a world's state, which gives a run its digest and a diff its first divergence.

It knows entities by key, and fields and enum values by name. It adds up the entities' hashes, so
neither their order nor where they are stored can show.
"""

from collections.abc import Iterable

from rulesim.compiler.arithmetic import time_left
from rulesim.compiler.frame import ENGINE, Frame, Unit, Value, kernel_name, read_words
from rulesim.compiler.kernels import Effort, stable_hash
from rulesim.compiler.layout import Table, leaves
from rulesim.compiler.loops import each, everyone
from rulesim.compiler.references import (
    alive,
    in_tables,
    key,
    present,
    select,
    stored_field,
    stored_global,
    unwrapped,
)
from rulesim.language import types
from rulesim.language.types import INT, Enum, ListOf, PerEnum, Record

# What two versions of a model have in common: (kind or behavior, field), (kind or behavior, ""),
# and ("", var).
Shared = frozenset[tuple[str, str]]
_LOW_BITS = 2**62 - 1


def lower_fingerprint(unit: Unit, shared: Shared | None) -> str:
    frame = Frame(
        unit, kernel_name("fingerprint", sorted(shared) if shared is not None else None), ENGINE
    )

    def compared(owner: str, names: Iterable[str]) -> list[str]:
        return sorted(name for name in names if shared is None or (owner, name) in shared)

    def add_fields(state: str, table: Table, slot: str) -> None:
        for name in compared(table.record.name, table.fields):
            _absorb(frame, state, stored_field(table, slot, name))
        if shared is None:
            frame.emit(
                *(
                    f"{state} = chain({state}, {c.at(slot)})"
                    for clock in table.clocks.values()
                    for c in clock
                )
            )

    total = frame.variable(f"chain({stable_hash('tick')}, world.tick)")
    for name in compared("", unit.model.vars):
        _absorb(frame, total, stored_global(frame, unit.model.vars[name]))
    for table in unit.layout.entity_tables:
        stored = compared(table.record.name, table.fields) or table.behaviors
        if not compared(table.record.name, [""]) or (table.is_cell and not stored):
            continue
        with each(frame, everyone(frame, table.record)) as (entity, identity):
            state = frame.variable(f"chain({stable_hash(table.record)}, {identity})")
            add_fields(state, table, entity.code)
            if table.behaviors:
                held = frame.variable(f"{table.behaviors}[{entity.code}]")
                carried = [b for b in unit.layout.behavior_tables if compared(b.record.name, [""])]
                with frame.counting(f"list_start({held})", f"list_end({held})") as at:
                    for behavior, row in in_tables(frame, frame.variable(f"heap[{at}]"), carried):
                        with frame.block(f"if {behavior.alive}[{row}]"):
                            frame.emit(f"{state} = chain({state}, {stable_hash(behavior.record)})")
                            add_fields(state, behavior, row)
            frame.emit(f"{total} = (({total} & {_LOW_BITS}) + ({state} & {_LOW_BITS}))")
    frame.emit(f"world.fingerprint = {total}")
    return frame.finish(effort=Effort.BRIEF)


def _absorb(frame: Frame, state: str, value: Value) -> None:
    type = value.type

    def add(word: str) -> None:
        frame.emit(f"{state} = chain({state}, {word})")

    def add_float(code: str) -> None:
        # The chain takes 63 bits, so the sign goes in by itself.
        add(f"float_bits({code} + 0.0)")
        add(f"int({code} < 0.0)")

    if isinstance(types.required(type), Record):
        ref = frame.pin(value)
        add(f"{key(frame, ref)} if {alive(frame, ref)} else -1")
    elif isinstance(type, types.Optional):
        add(f"int({present(value)})")
        with frame.block(f"if {present(value)}"):
            _absorb(frame, state, unwrapped(value))
    elif isinstance(type, PerEnum):
        width = len(leaves(type.item))
        for rank, _ in sorted(enumerate(type.enum.values), key=lambda pair: pair[1]):
            _absorb(frame, state, Value(type.item, value.parts[rank * width :][:width]))
    elif isinstance(type, ListOf):
        items = frame.variable(value.code)
        with frame.counting(
            f"list_start({items})", f"list_end({items})", len(leaves(type.item))
        ) as at:
            item = frame.pin(read_words("heap", at, type.item))
            if isinstance(type.item, Record):
                frame.leave_unless(alive(frame, item), "continue")
            _absorb(frame, state, item)
        add("-2")
    elif isinstance(type, Enum):
        add(
            select(
                frame.let(value.code),
                [(rank, str(stable_hash(n))) for rank, n in enumerate(type.values)],
            )
        )
    elif type is types.TIMER:
        add_float(time_left(value))
    elif type in (types.FLOAT, types.VEC):
        for part in frame.pin(value).parts:
            add_float(part)
    else:
        add(f"int({value.code})")
        if type is INT:
            add(f"int({value.code} < 0)")
