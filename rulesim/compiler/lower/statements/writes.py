"""Emits the writes to fields and globals, with their checks and the upkeep of indexes and traces.

In a simultaneous rule, an entity writes only its own fields at once. Any other write is deferred:
it is queued as a *command*, and made after the rule's last turn.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from rulesim.compiler.analysis.effects import Relation
from rulesim.compiler.layout import RecordTable
from rulesim.compiler.lower import tracing
from rulesim.compiler.lower.arithmetic import checked_finite, combine
from rulesim.compiler.lower.builder import Command, KernelBuilder
from rulesim.compiler.lower.index_upkeep import note_overwritten, note_row_change
from rulesim.compiler.lower.lists import checked_position, without_rank
from rulesim.compiler.lower.packed import locate, read_item, write_item
from rulesim.compiler.lower.references import (
    alive_in,
    field_in_place,
    is_turn_entity,
    may_change_own,
    stored_field,
    stored_global,
    table_cases,
)
from rulesim.compiler.lower.resources import as_assigned, set_capacities
from rulesim.compiler.lower.values import Literal, Value, read_words, scalar, words_of
from rulesim.diagnostics import Span
from rulesim.language.ir import nodes as t
from rulesim.language.ir.types import (
    INT,
    VEC,
    Event,
    Field,
    ListOf,
    holds_resources,
    is_packed,
)


@dataclass(frozen=True)
class Change:
    """One write: `op` combines `value` with the part of a variable that `path` leads to.

    `op` is `=`, `pop`, `again` or an arithmetic operator. `path` holds indexes into lists, vecs and
    values that are indexed by an enum.
    """

    span: Span
    op: str
    value: Value
    path: Sequence[Value] = ()
    # The serial, in a trace, of the statement that makes the change.
    cause: Value = tracing.NO_CAUSE
    # The value is known to need no check.
    is_finite: bool = False
    # The value is a position that needs no wrapping or clamping.
    is_placed: bool = False

    @property
    def operands(self) -> list[Value]:
        """The values that a command must carry to make this change later."""
        return [self.value, self.cause, *self.path]

    def with_operands(self, operands: list[Value]) -> "Change":
        """Return the same change, with the operands as read back from a command."""
        return replace(self, value=operands[0], cause=operands[1], path=operands[2:])


def defer(
    builder: KernelBuilder,
    values: list[Value],
    carry_out: Callable[[KernelBuilder, list[Value]], None],
) -> None:
    """Emit the code from `carry_out` here, or in a simultaneous rule queue a command that runs it.

    `carry_out` is given the builder to emit into, and the values as they are available there.
    """
    if builder.simultaneous is None:
        carry_out(builder, values)
        return
    # Constants need not be stored in the command.
    queued = [value for value in values if not value.is_constant]

    def restored(later: KernelBuilder, arrived: list[Value]) -> None:
        remaining = iter(arrived)
        carry_out(later, [value if value.is_constant else next(remaining) for value in values])

    builder.append_words(
        "commands", [str(len(builder.simultaneous.commands)), "world.actor", *words_of(queued)]
    )
    builder.simultaneous.commands.append(
        Command(builder.routine, [each.type for each in queued], restored)
    )


def update(
    builder: KernelBuilder,
    whole: Value,
    path: Sequence[Value],
    store: Callable[[Value], None],
    span: Span,
) -> None:
    """Call `store` with the assignable parts that `path` leads to in `whole`.

    An item of a list is changed in variables, and then written back, to a copy if it is shared.
    """
    if not path:
        store(whole)
    elif is_packed(whole.type):
        type, offset, depth = locate(whole.type, path)
        item = builder.variables(read_item(builder, whole, type, offset))
        update(builder, item, path[depth:], store, span)
        write_item(builder, whole, offset, checked_finite(builder, item, span))
    elif isinstance(whole.type, ListOf):
        items = builder.pin(whole)
        at = checked_position(builder, items, path[0], span)
        item = builder.variables(read_words("heap", at, whole.type.item))
        update(builder, item, path[1:], store, span)
        words = words_of([checked_finite(builder, item, span)])
        changed = builder.variable(f"list_to_change({items.code})")
        at = builder.variable(f"list_start({changed}) + {at} - list_start({items.code})")
        builder.write_words("heap", at, words)
        note_overwritten(builder, item.type, at, f"{at} + 1")
        builder.emit(f"{whole.code} = {changed}")
    elif isinstance(rank := path[0].code, Literal):
        update(builder, whole.members[int(rank.value)], path[1:], store, span)
    else:
        for each, member in enumerate(whole.members):
            with builder.when(f"{rank} == {each}"):
                update(builder, member, path[1:], store, span)


def apply(
    builder: KernelBuilder, whole: Value, change: Change, checked: bool = True, single: bool = False
) -> None:
    """Emit a change to a variable. If `checked`, its floats must be finite, or fit in `single`."""

    def store(target: Value) -> None:
        value = as_assigned(change.value)
        if holds_resources(target.type):
            if change.op != "=":
                value = combine(builder, change.op, as_assigned(target), value, change.span)
            return set_capacities(builder, target, value, change.span)
        if change.op == "pop":
            value = without_rank(builder, builder.pin(target), value)
        elif change.op != "=":
            value = combine(builder, change.op, builder.pin(target), value, change.span)
        if checked and (single or change.op != "=" or not change.is_finite):
            value = checked_finite(builder, value, change.span, single)
        builder.assign(target, value)

    update(builder, whole, change.path, store, change.span)


def _traced(builder: KernelBuilder, stored: Value, change: Change) -> list[Value]:
    """Return what a trace notes of a variable, before a change and again after it.

    That is its value; or of a packed one, only the item that changes, and then that item's indexes.
    """
    if not builder.unit.options.trace:
        return [stored]
    if not (is_packed(stored.type) and change.path):
        return [builder.variables(as_assigned(stored))]
    type, offset, depth = locate(stored.type, change.path)
    return [builder.variables(read_item(builder, stored, type, offset)), *change.path[:depth]]


def set_field(
    builder: KernelBuilder, table: RecordTable, slot: str, name: str, change: Change
) -> None:
    """Emit a write to a field's columns, which wraps or clamps a position.

    It updates no index and no trace, which suits a row that is still being created.
    """
    stored = stored_field(table, slot, name)
    single = any(column.single for column in table.fields[name])
    if builder.layout.is_placed(table, name) and not change.is_placed:
        x, y = (moved := builder.variables(stored)).parts
        apply(builder, moved, change, single=single)
        placed_x = f"placed({x}, world.width, world.last_x)"
        placed_y = f"placed({y}, world.height, world.last_y)"
        builder.assign(stored, Value(VEC, (placed_x, placed_y)))
    else:
        apply(builder, stored, change, single=single)


def indexes_on(builder: KernelBuilder, table: RecordTable, name: str) -> list[str]:
    """Return the prefixes of the indexes that are built from this field."""
    if table.is_cell:
        return [
            index
            for terrain, index in builder.layout.routes.items()
            if any(field and field.name == name for field in (terrain.through, terrain.cost))
        ]
    marking = [table.cell_index] if name == table.marked else []
    if name in table.costs:
        return [*table.costs[name], *marking]
    return table.indexes if name == "pos" else marking


def write_field(
    builder: KernelBuilder, table: RecordTable, slot: str, name: str, change: Change
) -> None:
    """Emit an immediate write to a row's field, and tell the trace, the agendas and the indexes.

    A simultaneous rule marks its indexes as stale at its end instead.
    """
    stored = stored_field(table, slot, name)
    indexes = indexes_on(builder, table, name)
    before = builder.variables(stored) if indexes and table.is_cell else stored
    traced, *_ = _traced(builder, stored, change)
    set_field(builder, table, slot, name, change)
    tracing.note_history(
        builder,
        "write",
        change.span,
        scalar(table.record, slot),
        [change.cause, traced, *_traced(builder, stored, change)],
        (table.record, name, change.op),
    )
    if name in table.stamps:
        builder.emit(f"{table.stamps[name]}touch({slot})")
    if not (
        builder.simultaneous and builder.shortcuts.runs_side_by_side(builder.simultaneous.rule)
    ):
        note_row_change(builder, table, slot, name)
    if builder.simultaneous:
        return
    if builder.layout.is_placed(table, name):
        builder.emit(f"{table.dirty} = True")
    for index in indexes:
        if table.is_cell:
            builder.emit(
                f"world.{index}fresh = world.{index}fresh and {before.code} == {stored.code}"
            )
        else:
            builder.emit(f"{index}changed({slot})")


def write_or_defer(builder: KernelBuilder, owner: Value, field: Field, change: Change) -> None:
    """Emit a write to a field of `owner`, deferred if a simultaneous rule requires that.

    A command is dropped if its row has been destroyed by then. A resource's capacity affects every
    process in its queue, so a simultaneous rule always defers a write to it.
    """
    for table, slot in table_cases(builder, owner):

        def command(later: KernelBuilder, values: list[Value], table: RecordTable = table) -> None:
            with later.when(alive_in(table, values[0].code)):
                write_field(
                    later, table, values[0].code, field.name, change.with_operands(values[1:])
                )

        operands = [scalar(INT, slot), *change.operands]
        if builder.simultaneous and holds_resources(field.type):
            defer(builder, operands, command)
        elif owner.relation is Relation.OWN:
            write_field(builder, table, slot, field.name, change)
        elif (
            builder.simultaneous
            and owner.relation is Relation.UNKNOWN
            and may_change_own(builder, table, field.name)
        ):
            with builder.block(f"if {is_turn_entity(table, slot)}"):
                write_field(builder, table, slot, field.name, change)
            with builder.block("else"):
                defer(builder, operands, command)
        else:
            defer(builder, operands, command)


def write_global(builder: KernelBuilder, variable: t.Global, change: Change) -> None:
    """Emit an immediate write to a var, or to a param in a test."""
    stored = stored_global(builder, variable)
    before, *_ = _traced(builder, stored, change)
    apply(builder, stored, change)
    if variable.word == "param":
        builder.emit("world.param_changes += 1")
    tracing.note_history(
        builder,
        "write",
        change.span,
        None,
        [change.cause, before, *_traced(builder, stored, change)],
        (None, variable.name, change.op),
    )


def write_event(
    builder: KernelBuilder, event: Value, field: Field, edit: Callable[[Value], None]
) -> None:
    """Emit a change to an event's field, which `edit` makes to a copy in variables."""
    assert isinstance(event.type, Event)
    value = builder.variables(field_in_place(builder, event, field))
    edit(value)
    builder.write_words(
        "stack", event.code, words_of([value]), builder.layout.event_offset(event.type, field.name)
    )
