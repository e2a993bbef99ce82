"""Lowers what a scenario or a Python program asks of a world. Requests come as records in `inbox`.

A record that makes something starts with its key and its target. Then, for each field in order, it
has a word that says whether the field is given, and the words of its value.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from rulesim.compiler.layout import RecordTable
from rulesim.compiler.lower.builder import ENGINE, KernelBuilder, Unit, kernel_name
from rulesim.compiler.lower.events import drain, send
from rulesim.compiler.lower.lifecycle import (
    Given,
    attach_at_birth,
    clear_row,
    destroy,
    fill_row,
    join,
    new_behavior,
    spawn,
)
from rulesim.compiler.lower.references import in_tables, stored_global
from rulesim.compiler.lower.values import blank, read_words, scalar
from rulesim.compiler.lower.writes import Change, write_field, write_global
from rulesim.kernel.library import Effort
from rulesim.language.ir import nodes as t
from rulesim.language.ir.parts import leaves
from rulesim.language.ir.types import Behavior, Entity, Event, Record


def _builder(unit: Unit, verb: str, record: Record) -> KernelBuilder:
    return KernelBuilder(unit, kernel_name(f"host_{verb}", record), ENGINE)


@contextmanager
def _requests(builder: KernelBuilder, record: Record) -> Iterator[tuple[str, str, Given]]:
    fields = [field for field in record.fields.values() if not field.computed]
    width = 2 + sum(1 + len(leaves(field.type)) for field in fields)
    with builder.counting("0", "world.inbox_size", width) as at:
        builder.emit("world.fuel = world.max_loop_turns")
        given, offset = {}, 2
        for field in fields:
            value = builder.pin(read_words("inbox", at, field.type, offset + 1))
            given[field.name] = value, builder.variable(f"inbox[{at} + {offset}] != 0")
            offset += 1 + len(value.parts)
        yield builder.variable(f"inbox[{at}]"), builder.variable(f"inbox[{at} + 1]"), given


def lower_creation(unit: Unit, record: Record) -> str:
    """Spawns, attaches or sends, by what the record is."""
    verbs: dict[type, str] = {Entity: "spawn", Behavior: "attach", Event: "send"}
    builder, layout = _builder(unit, verbs[type(record)], record), unit.layout
    with _requests(builder, record) as (key, target, given):
        if isinstance(record, Entity):
            spawn(builder, layout.tables[record], key, given, record.span)
        elif isinstance(record, Behavior):
            holders = [layout.tables[kind] for kind in unit.model.kinds if record.fits(kind)]
            for table, slot in in_tables(builder, target, holders):
                join(
                    builder,
                    new_behavior(
                        builder, record, scalar(table.record, slot), key, given, record.span
                    ),
                )
        elif isinstance(record, Event):
            send(
                builder,
                record,
                given,
                target,
                builder.variable(f"chain(world.rng_key, {key})"),
                record.span,
            )
    drain(builder)
    return builder.finish(effort=Effort.BRIEF)


def lower_writing(unit: Unit, table: RecordTable) -> str:
    """Writes the given fields of the entity in the target slot."""
    builder = _builder(unit, "write", table.record)
    with _requests(builder, table.record) as (_, slot, given):
        for name, (value, condition) in given.items():
            with builder.when(condition):
                write_field(builder, table, slot, name, Change(table.record.span, "=", value))
    return builder.finish(effort=Effort.BRIEF)


def lower_destruction(unit: Unit, table: RecordTable) -> str:
    builder = _builder(unit, "destroy", table.record)
    with _requests(builder, table.record) as (_, slot, _):
        destroy(builder, scalar(table.record, slot), table.record.span)
    return builder.finish(effort=Effort.BRIEF)


def lower_beginning(unit: Unit, routine: t.Routine) -> str:
    """Gives an empty world its cells and its vars."""
    builder, model = KernelBuilder(unit, "begin", routine), unit.model
    for variable in model.vars.values():
        builder.assign(stored_global(builder, variable), blank(variable.type))
    if model.cell and model.uses_cells:
        table = unit.layout.tables[model.cell]
        cells = builder.variable("world.columns * world.rows")
        builder.emit(f"reserve({table.alive}, {cells})")
        # A default may look at other cells, so all must hold zeros before any is worked out.
        with builder.counting("0", cells) as slot:
            clear_row(builder, table, slot)
        builder.emit(f"{table.count}, {table.made}, {table.living} = {cells}, {cells}, {cells}")
    for variable in model.vars.values():
        assert variable.value
        with builder.using(routine=variable.routine):
            write_global(
                builder, variable, Change(variable.value.span, "=", builder.pinned(variable.value))
            )
    if model.cell and model.uses_cells:
        with builder.counting("0", cells) as slot:
            builder.emit("world.fuel = world.max_loop_turns")
            fill_row(builder, table, slot, {}, routine.span)
            attach_at_birth(builder, table, slot)
        builder.emit(*(f"{index}outdate()" for index in unit.layout.routes.values()))
    return builder.finish(effort=Effort.LIGHT)


def lower_setup(unit: Unit, setup: t.Routine) -> str:
    builder = KernelBuilder(unit, kernel_name("setup", setup.title), setup)

    def write(inner: KernelBuilder) -> None:
        inner.run(setup.body)
        inner.finish()

    builder.emit(f"{builder.helper('setup_body', [setup.title], setup, write)}()")
    drain(builder)
    return builder.finish(effort=Effort.LIGHT)
