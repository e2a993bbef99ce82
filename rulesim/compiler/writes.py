"""Lowers assignment. In a plain rule, a write to anything but one's own is put off as a command."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from rulesim.compiler import tracing
from rulesim.compiler.arithmetic import combine, finite, guard_finite
from rulesim.compiler.expressions import list_position
from rulesim.compiler.frame import (
    Frame,
    Value,
    Whose,
    lower_statement,
    read_words,
    scalar,
    words_of,
)
from rulesim.compiler.layout import Table, leaves
from rulesim.compiler.references import (
    alive_in,
    cases,
    could_be_own,
    field_in_place,
    is_own,
    reference,
    stored_field,
    stored_global,
)
from rulesim.diagnostics import Span
from rulesim.language import tree as t
from rulesim.language.types import FLOAT, INT, VEC, Event, Field, ListOf, PerEnum


@dataclass(frozen=True)
class Change:
    """What to do to a variable: `op` combines `value` with the part that `path` leads to."""

    span: Span
    op: str
    value: Value
    path: Sequence[Value] = ()
    cause: Value = tracing.NO_CAUSE

    @property
    def operands(self) -> list[Value]:
        return [self.value, self.cause, *self.path]

    def with_operands(self, operands: list[Value]) -> "Change":
        return replace(self, value=operands[0], cause=operands[1], path=operands[2:])


def defer(
    frame: Frame, values: list[Value], carry_out: Callable[[Frame, list[Value]], None]
) -> None:
    """Does it now; or in a plain rule, issues a command that does it when the rule ends."""
    if frame.plain is None:
        carry_out(frame, values)
        return
    # Constants need not travel with the command.
    travels = [
        not all(part.strip("(-)").replace(".", "").isdigit() for part in v.parts) for v in values
    ]
    carried = [value for value, moves in zip(values, travels, strict=True) if moves]

    def restored(later: Frame, arrived: list[Value]) -> None:
        waiting = iter(arrived)
        carry_out(
            later, [next(waiting) if moves else v for v, moves in zip(values, travels, strict=True)]
        )

    frame.append_words(
        "commands", [str(len(frame.plain.commands)), "world.actor", *words_of(carried)]
    )
    frame.plain.commands.append((frame.routine, [value.type for value in carried], restored))


def update(
    frame: Frame, whole: Value, path: Sequence[Value], store: Callable[[Value], None], span: Span
) -> None:
    """Calls `store` with the assignable parts that the path leads to."""
    if not path:
        store(whole)
    elif isinstance(whole.type, ListOf):
        at = list_position(frame, frame.pin(whole), path[0], span)
        item = frame.variables(read_words("heap", at, whole.type.item))
        update(frame, item, path[1:], store, span)
        size = frame.variable(f"list_size({whole.code})")
        changed = frame.variable(f"list_copy({whole.code}, {size}, {size})")
        frame.write_words(
            "heap",
            frame.variable(f"list_start({changed}) + {at} - list_start({whole.code})"),
            words_of([finite(frame, item, span)]),
        )
        frame.emit(f"{whole.code} = {changed}")
    else:
        item_type = whole.type.item if isinstance(whole.type, PerEnum) else FLOAT
        width, rank = len(leaves(item_type)), path[0].code
        for each in [int(rank)] if rank.isdigit() else range(len(whole.parts) // width):
            with frame.when("True" if rank.isdigit() else f"{rank} == {each}"):
                update(
                    frame,
                    Value(item_type, whole.parts[each * width :][:width]),
                    path[1:],
                    store,
                    span,
                )


def apply(
    frame: Frame, whole: Value, change: Change, checked: bool = True, single: bool = False
) -> None:
    def store(target: Value) -> None:
        value = change.value
        if change.op != "=":
            value = combine(frame, change.op, frame.pin(target), value, change.span)
        if checked:
            value = frame.pin(value)
            for part, leaf in zip(value.parts, leaves(value.type), strict=True):
                if leaf is FLOAT:
                    guard_finite(frame, part, change.span, single)
        frame.assign(target, value)

    update(frame, whole, change.path, store, change.span)


def set_field(frame: Frame, table: Table, slot: str, name: str, change: Change) -> None:
    """Writes the columns and nothing else, as for an entity that is not yet born."""
    stored = stored_field(table, slot, name)
    single = any(column.single for column in table.fields[name])
    if frame.layout.is_placed(table, name):
        x, y = (moved := frame.variables(stored)).parts
        apply(frame, moved, change, single=single)
        frame.assign(
            stored,
            Value(
                VEC,
                (
                    f"placed({x}, world.width, world.last_x)",
                    f"placed({y}, world.height, world.last_y)",
                ),
            ),
        )
    else:
        apply(frame, stored, change, single=single)


def indexes_on(frame: Frame, table: Table, name: str) -> list[str]:
    """The indexes that are built from this field."""
    if table.is_cell:
        return [
            index
            for (field, _), index in frame.layout.routes.items()
            if field and field.name == name
        ]
    return table.indexes if name == "pos" else [table.occupancy] * (name == table.marked)


def write_field(frame: Frame, table: Table, slot: str, name: str, change: Change) -> None:
    stored = stored_field(table, slot, name)
    frame.unit.assigned.setdefault(frame.name, set()).add(name)
    indexes = indexes_on(frame, table, name)
    before = (
        frame.variables(stored)
        if frame.unit.options.trace or (indexes and table.is_cell)
        else stored
    )
    set_field(frame, table, slot, name, change)
    tracing.happening(
        frame,
        "write",
        change.span,
        scalar(table.record, slot),
        [change.cause, before, stored],
        (table.record, name, change.op),
    )
    if frame.plain:
        frame.plain.own_writes[table, name] = None
        return
    for index in indexes:
        if table.is_cell:
            frame.emit(
                f"world.{index}fresh = world.{index}fresh and {before.code} == {stored.code}"
            )
        else:
            frame.emit(f"{index}changed({slot})")


def write_through(frame: Frame, owner: Value, field: Field, change: Change) -> None:
    for table, slot in cases(frame, owner):

        def command(later: Frame, values: list[Value], table: Table = table) -> None:
            with later.when(alive_in(table, values[0].code)):
                write_field(
                    later, table, values[0].code, field.name, change.with_operands(values[1:])
                )

        operands = [scalar(INT, slot), *change.operands]
        if owner.whose is Whose.OWN:
            write_field(frame, table, slot, field.name, change)
        elif frame.plain and owner.whose is Whose.UNKNOWN and could_be_own(frame, table):
            with frame.block(f"if {is_own(table, slot)}"):
                write_field(frame, table, slot, field.name, change)
            with frame.block("else"):
                defer(frame, operands, command)
        else:
            defer(frame, operands, command)


def write_global(frame: Frame, variable: t.Global, change: Change) -> None:
    stored = stored_global(frame, variable)
    before = frame.variables(stored) if frame.unit.options.trace else stored
    apply(frame, stored, change)
    tracing.happening(
        frame,
        "write",
        change.span,
        None,
        [change.cause, before, stored],
        (None, variable.name, change.op),
    )


def write_event(frame: Frame, event: Value, field: Field, edit: Callable[[Value], None]) -> None:
    assert isinstance(event.type, Event)
    value = frame.variables(field_in_place(frame, event, field))
    edit(value)
    frame.write_words(
        "stack", event.code, words_of([value]), frame.layout.event_offset(event.type, field.name)
    )


@lower_statement.register
def _assign(statement: t.Assign, frame: Frame) -> None:
    span, root = statement.span, statement.target
    steps: list[t.Expr] = []
    while isinstance(root, t.Index | t.Part):
        steps.insert(
            0,
            root.index
            if isinstance(root, t.Index)
            else t.Constant(span, INT, "xy".index(root.name)),
        )
        root = root.owner
    owner = reference(frame, root.owner) if isinstance(root, t.FieldRead) else None
    path = [frame.pinned(step) for step in steps]
    with tracing.inputs(frame, span):
        change = Change(span, statement.op, frame.pinned(statement.value), path)
    if isinstance(root, t.LocalRead):
        apply(frame, frame.locals[root.local], change, checked=False)
        tracing.statement(
            frame,
            "let" if statement.op == "=" and not path else "update",
            span,
            [frame.locals[root.local]],
            root.local,
        )
    elif isinstance(root, t.GlobalRead):
        variable = root.variable
        change = replace(change, cause=tracing.statement(frame, "assign", span))
        defer(
            frame,
            change.operands,
            lambda later, values: write_global(later, variable, change.with_operands(values)),
        )
    elif isinstance(root, t.FieldRead) and owner and isinstance(owner.type, Event):
        write_event(frame, owner, root.field, lambda value: apply(frame, value, change))
        tracing.statement(
            frame,
            "give",
            span,
            [owner, change.value, field_in_place(frame, owner, root.field), *path[:1]],
            root.field,
        )
    else:
        assert isinstance(root, t.FieldRead) and owner
        write_through(
            frame,
            owner,
            root.field,
            replace(change, cause=tracing.statement(frame, "assign", span)),
        )
