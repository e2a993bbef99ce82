"""Lowers what a scenario or a Python program asks of a world. Requests come as records in `inbox`.

A record that makes something starts with its key and its target. Then, for each field in order, it
has a word that says whether the field is given, and the words of its value.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from rulesim.compiler.births import (
    Given,
    attach_at_birth,
    clear_row,
    destroy,
    fill_row,
    join,
    new_behavior,
    spawn,
)
from rulesim.compiler.events import drain, send
from rulesim.compiler.frame import ENGINE, Frame, Unit, blank, kernel_name, read_words, scalar
from rulesim.compiler.kernels import Effort
from rulesim.compiler.layout import Table, leaves
from rulesim.compiler.references import in_tables, stored_global
from rulesim.compiler.writes import Change, write_field, write_global
from rulesim.language import tree as t
from rulesim.language.types import Behavior, Entity, Event, Record


def _frame(unit: Unit, verb: str, record: Record) -> Frame:
    return Frame(unit, kernel_name(f"host_{verb}", record), ENGINE)


@contextmanager
def _requests(frame: Frame, record: Record) -> Iterator[tuple[str, str, Given]]:
    fields = [field for field in record.fields.values() if not field.computed]
    width = 2 + sum(1 + len(leaves(field.type)) for field in fields)
    with frame.counting("0", "world.inbox_size", width) as at:
        frame.emit("world.fuel = world.max_loop_turns")
        given, offset = {}, 2
        for field in fields:
            value = frame.pin(read_words("inbox", at, field.type, offset + 1))
            given[field.name] = value, frame.variable(f"inbox[{at} + {offset}] != 0")
            offset += 1 + len(value.parts)
        yield frame.variable(f"inbox[{at}]"), frame.variable(f"inbox[{at} + 1]"), given


def lower_creation(unit: Unit, record: Record) -> str:
    """Spawns, attaches or sends, by what the record is."""
    verbs: dict[type, str] = {Entity: "spawn", Behavior: "attach", Event: "send"}
    frame, layout = _frame(unit, verbs[type(record)], record), unit.layout
    with _requests(frame, record) as (key, target, given):
        if isinstance(record, Entity):
            spawn(frame, layout.tables[record], key, given, record.span)
        elif isinstance(record, Behavior):
            holders = [layout.tables[kind] for kind in unit.model.kinds if record.fits(kind)]
            for table, slot in in_tables(frame, target, holders):
                join(
                    frame,
                    new_behavior(
                        frame, record, scalar(table.record, slot), key, given, record.span
                    ),
                )
        elif isinstance(record, Event):
            send(
                frame,
                record,
                given,
                target,
                frame.variable(f"chain(world.luck, {key})"),
                record.span,
            )
    drain(frame)
    return frame.finish(effort=Effort.BRIEF)


def lower_writing(unit: Unit, table: Table) -> str:
    """Writes the given fields of the entity in the target slot."""
    frame = _frame(unit, "write", table.record)
    with _requests(frame, table.record) as (_, slot, given):
        for name, (value, condition) in given.items():
            with frame.when(condition):
                write_field(frame, table, slot, name, Change(table.record.span, "=", value))
    return frame.finish(effort=Effort.BRIEF)


def lower_destruction(unit: Unit, table: Table) -> str:
    frame = _frame(unit, "destroy", table.record)
    with _requests(frame, table.record) as (_, slot, _):
        destroy(frame, scalar(table.record, slot), table.record.span)
    return frame.finish(effort=Effort.BRIEF)


def lower_beginning(unit: Unit, routine: t.Routine) -> str:
    """Gives an empty world its cells and its vars."""
    frame, model = Frame(unit, "begin", routine), unit.model
    for variable in model.vars.values():
        frame.assign(stored_global(frame, variable), blank(variable.type))
    if model.cell and model.uses_cells:
        table = unit.layout.tables[model.cell]
        cells = frame.variable("world.columns * world.rows")
        frame.emit(f"reserve({table.alive}, {cells})")
        # A default may look at other cells, so all must hold zeros before any is worked out.
        with frame.counting("0", cells) as slot:
            clear_row(frame, table, slot)
        frame.emit(f"{table.count}, {table.made}, {table.living} = {cells}, {cells}, {cells}")
    for variable in model.vars.values():
        assert variable.value
        with frame.using(routine=variable.routine):
            write_global(
                frame, variable, Change(variable.value.span, "=", frame.pinned(variable.value))
            )
    if model.cell and model.uses_cells:
        with frame.counting("0", cells) as slot:
            frame.emit("world.fuel = world.max_loop_turns")
            fill_row(frame, table, slot, {}, routine.span)
            attach_at_birth(frame, table, slot)
        frame.emit(*(f"{index}outdate()" for index in unit.layout.routes.values()))
    return frame.finish(effort=Effort.LIGHT)


def lower_setup(unit: Unit, setup: t.Routine) -> str:
    frame = Frame(unit, kernel_name("setup", setup.title), setup)

    def write(inner: Frame) -> None:
        inner.run(setup.body)
        inner.finish()

    frame.emit(f"{frame.helper('setup_body', [setup.title], setup, write)}()")
    drain(frame)
    return frame.finish(effort=Effort.LIGHT)
