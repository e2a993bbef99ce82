"""Lowers the hash of a world's state, which gives a run its digest and a diff its first divergence.

The hash identifies entities by their keys, and fields and enum values by their names. It adds up
the entities' hashes, so neither their order nor where they are stored can change it.
"""

from collections.abc import Callable, Iterable
from contextlib import ExitStack

from rulesim.compiler.layout import RecordTable, WaitingTable
from rulesim.compiler.lower.arithmetic import time_left
from rulesim.compiler.lower.builder import ENGINE, KernelBuilder, Unit, kernel_name
from rulesim.compiler.lower.entities.waiting_events import waiting_field, will_be_heard
from rulesim.compiler.lower.lists import live_items, positions_in
from rulesim.compiler.lower.loops.items import all_entities, for_each
from rulesim.compiler.lower.packed import locate, read_item
from rulesim.compiler.lower.references import (
    dispatch_on_tag,
    is_alive,
    is_present,
    key_in,
    key_of,
    select,
    stored_field,
    stored_global,
    unwrapped,
)
from rulesim.compiler.lower.table_cells import enum_identity
from rulesim.compiler.lower.values import Value, equal, scalar, zeroed
from rulesim.kernel.library import Effort, stable_hash
from rulesim.language.ir import types
from rulesim.language.ir.declared_tables import Table
from rulesim.language.ir.parts import members
from rulesim.language.ir.types import INT, Enum, ListOf, Record

# What two versions of a model have in common: (kind or behavior, field), (kind or behavior, ""),
# and ("", var).
Shared = frozenset[tuple[str, str]]
_LOW_BITS = 2**62 - 1


def lower_state_hash(unit: Unit, shared: Shared | None) -> str:
    """Write the kernel that sets `world.state_hash`, from all state or only the `shared` names."""
    builder = KernelBuilder(
        unit, kernel_name("state_hash", sorted(shared) if shared is not None else None), ENGINE
    )

    def compared(owner: str, names: Iterable[str]) -> list[str]:
        return sorted(name for name in names if shared is None or (owner, name) in shared)

    def add_fields(state: str, table: RecordTable, slot: str) -> None:
        for name in compared(table.record.name, table.fields):
            _absorb(builder, state, stored_field(table, slot, name))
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
        _absorb(builder, total, stored_global(builder, unit.model.vars[name]))
    for table in unit.layout.entity_tables:
        has_state = compared(table.record.name, table.fields) or table.behaviors
        if not compared(table.record.name, [""]) or (table.is_cell and not has_state):
            continue
        with for_each(builder, all_entities(builder, table.record)) as (entity, identity):
            state = builder.variable(f"chain({stable_hash(table.record)}, {identity})")
            add_fields(state, table, entity.code)
            if table.behaviors:
                behavior_list = builder.variable(f"{table.behaviors}[{entity.code}]")
                carried = [
                    behavior_table
                    for behavior_table in unit.layout.behavior_tables
                    if compared(behavior_table.record.name, [""])
                ]
                with positions_in(builder, behavior_list) as at:
                    for behavior, row in dispatch_on_tag(
                        builder, builder.variable(f"heap[{at}]"), carried
                    ):
                        with builder.block(f"if {behavior.alive}[{row}]"):
                            builder.emit(
                                f"{state} = chain({state}, {stable_hash(behavior.record)})"
                            )
                            add_fields(state, behavior, row)
            builder.emit(f"{total} = (({total} & {_LOW_BITS}) + ({state} & {_LOW_BITS}))")
    for waiting in unit.layout.waiting.values():
        if compared(waiting.event.name, [""]):
            with builder.for_range("0", waiting.count) as slot:
                state = _hash_waiting(builder, waiting, slot, compared)
                builder.emit(f"{total} = (({total} & {_LOW_BITS}) + ({state} & {_LOW_BITS}))")
    builder.emit(f"world.state_hash = {total}")
    # It runs once a run, which counts only where runs are short and so the model is small.
    return builder.finish(effort=Effort.LIGHT if len(builder.lines) < 200 else Effort.BRIEF)


def _hash_waiting(
    builder: KernelBuilder,
    table: WaitingTable,
    slot: str,
    compared: Callable[[str, Iterable[str]], list[str]],
) -> str:
    """Emit code that hashes one waiting event, or skips it if it will never be heard."""
    builder.leave_unless(will_be_heard(builder, table, slot), "continue")
    state = builder.variable(str(stable_hash(table.event)))
    target = builder.variable(f"{table.target}[{slot}]")
    for receiver, row in dispatch_on_tag(builder, target, builder.layout.receivers(table.event)):
        builder.emit(f"{state} = chain({state}, {key_in(receiver, row)})")
    _absorb(builder, state, scalar(types.TIMER, f"{table.due}[{slot}]"))
    for name in compared(table.event.name, table.fields):
        _absorb(builder, state, waiting_field(table, slot, name))
    return state


def _packed_hash(builder: KernelBuilder, value: Value, type: types.PerEnum) -> str:
    """Emit code that adds up a hash of each item that is not zero, with its indexes' names."""
    total = builder.variable("0")
    with builder.block(f"if {value.code} != 0"), ExitStack() as loops:
        ranks = [builder.for_range("0", str(len(each.values))) for each in type.enums]
        path = list(map(scalar, type.enums, map(loops.enter_context, ranks)))
        item = builder.pin(read_item(builder, value, type.innermost, locate(type, path)[1]))
        is_zero = equal(item, zeroed(item.type))
        is_optional = isinstance(item.type, types.Optional)
        builder.leave_unless(is_present(item) if is_optional else f"not {is_zero}", "continue")
        state = builder.variable("0")
        for each in (*path, item):
            _absorb(builder, state, each)
        builder.emit(f"{total} = (({total} & {_LOW_BITS}) + ({state} & {_LOW_BITS}))")
    return total


def _absorb(builder: KernelBuilder, state: str, value: Value) -> None:
    """Emit code that mixes a value into the hash in the variable `state`."""
    type = value.type

    def add(word: str) -> None:
        builder.emit(f"{state} = chain({state}, {word})")

    def add_float(code: str) -> None:
        # The chain takes 63 bits, so the sign goes in by itself.
        add(f"float_bits({code} + 0.0)")
        add(f"int({code} < 0.0)")

    if isinstance(types.required(type), Record):
        ref = builder.pin(value)
        add(f"{key_of(builder, ref)} if {is_alive(builder, ref)} else -1")
    elif isinstance(type, types.Optional):
        add(f"int({is_present(value)})")
        with builder.block(f"if {is_present(value)}"):
            _absorb(builder, state, unwrapped(value))
    elif types.is_packed(type):
        add(_packed_hash(builder, builder.variables(value), type))
    elif inner := members(type):
        for _, member in sorted(zip(inner, value.members, strict=True), key=lambda pair: pair[0]):
            _absorb(builder, state, member)
    elif isinstance(type, ListOf):
        with live_items(builder, builder.variables(value)) as item:
            _absorb(builder, state, item)
        add("-2")
    elif isinstance(type, Table):
        add(enum_identity(builder, type, value.code))
    elif isinstance(type, Enum):
        add(
            select(
                builder.let(value.code),
                [(rank, str(stable_hash(name))) for rank, name in enumerate(type.values)],
            )
        )
    elif type is types.DICE:
        for part in value.parts:
            _absorb(builder, state, scalar(INT, part))
    elif type is types.TIMER:
        add_float(time_left(value))
    elif type is types.FLOAT:
        add_float(builder.let(value.code))
    else:
        add(f"int({value.code})")
        if type is INT:
            add(f"int({value.code} < 0)")
