"""Emits the creation of a row in a table, for a new entity or a new behavior.

A row is written at once, even in a simultaneous rule. Others can find it only when the table's
`count` passes it, which in a simultaneous rule is after the last turn. A *slot* is a row's number,
and a row's *key* identifies it in random draws.
"""

from collections.abc import Callable, Mapping

from rulesim.compiler.analysis.effects import Relation
from rulesim.compiler.layout import RecordTable
from rulesim.compiler.lower import tracing
from rulesim.compiler.lower.builder import KernelBuilder
from rulesim.compiler.lower.references import key_in, stored_field
from rulesim.compiler.lower.statements.writes import Change, set_field
from rulesim.compiler.lower.values import FALSE, TRUE, Value, scalar
from rulesim.diagnostics import Span
from rulesim.kernel.library import Effort
from rulesim.language.ir import nodes as t
from rulesim.language.ir.parts import zero_of
from rulesim.language.ir.types import INT, Entity

# A wider row is cleared by one kernel, or the code would grow with its width times its spawns.
_WIDEST_CLEARED_INLINE = 32

# The fields that a creation sets: for each, its value and the condition under which it is given.
GivenFields = Mapping[str, tuple[Value, str]]


def given_fields(builder: KernelBuilder, creation: t.Creation) -> GivenFields:
    """Evaluate the fields that are written in a `spawn`, an `attach` or an event."""
    with tracing.inputs(builder, creation.span):
        return {
            name: (builder.evaluated(value), TRUE)
            for name, value in zip(creation.names, creation.values, strict=True)
        }


def new_row(builder: KernelBuilder, table: RecordTable, key: str, span: Span) -> str:
    """Emit code that appends a cleared row, within the limit on entities. Return its slot."""
    slot = builder.variable(table.made)
    noun = table.record.name
    builder.guard_limit(
        f"{table.living} + {slot} - {table.count} < world.max_entities",
        span,
        lambda most: f"cannot create another `{noun}`: the limit is {int(most):,} at a time",
        scalar(INT, "world.max_entities"),
        limit="entities",
        advice="cap their number in the rules",
    )
    builder.emit(f"reserve({table.alive}, {slot} + 1)", f"{table.made} = {slot} + 1")
    builder.emit(f"{table.alive}[{slot}] = True", f"{table.key}[{slot}] = {key}")
    clear_row(builder, table, slot)
    if isinstance(table.record, Entity):
        builder.emit("world.last_id += 1", f"{table.id}[{slot}] = world.last_id")
    if builder.simultaneous:
        builder.simultaneous.births[table] = None
    return slot


def clear_row(builder: KernelBuilder, table: RecordTable, slot: str) -> None:
    """Emit code that sets a row's columns to zero, and starts its `every` clocks."""

    def clearing(slot: str) -> list[str]:
        columns = [column for columns in table.fields.values() for column in columns]
        others = filter(None, [table.behaviors, *table.cancelled.values(), *table.ring_heads])
        return [
            *(f"{column.at(slot)} = {zero_of(column.leaf)}" for column in columns),
            *(
                f"{due.at(slot)}, {carry.at(slot)} = world.units, 0"
                for due, carry in table.clocks.values()
            ),
            *(f"{column}[{slot}] = 0" for column in others),
        ]

    def write(inner: KernelBuilder) -> None:
        inner.emit(*clearing(inner.parameter(INT).code))

    width = len(table.fields) + len(table.clocks) + len(table.cancelled)
    if width <= _WIDEST_CLEARED_INLINE:
        builder.emit(*clearing(slot))
    else:
        builder.emit(f"{general_kernel(builder, f'clear_{table.name}', write)}({slot})")


def _first_write(builder: KernelBuilder, span: Span, value: Value, expr: t.Expr | None) -> Change:
    """Return the write of a new row's field, without the checks that are known to pass."""
    shortcuts = builder.shortcuts
    return Change(
        span, "=", value, is_finite=expr in shortcuts.finite, is_placed=expr in shortcuts.placed
    )


def fill_row(
    builder: KernelBuilder,
    table: RecordTable,
    slot: str,
    given: GivenFields,
    span: Span,
    owner: Value | None = None,
    written: t.Creation | None = None,
) -> None:
    """Emit code that sets a cleared row's fields to what is given, or else to their defaults.

    For a behavior, `owner` is the entity that its defaults see as `self`. `written` is where the
    rules give the fields, if they do.
    """
    record = table.record
    exprs = dict(zip(written.names, written.values, strict=True)) if written else {}
    for name, (value, condition) in given.items():
        with builder.when(condition):
            set_field(
                builder, table, slot, name, _first_write(builder, span, value, exprs.get(name))
            )
    row = Value(record, (slot,), Relation.NEWBORN)
    rng_key = f"chain(world.rng_key, {key_in(table, slot)})"
    with builder.using(subject=owner or row, own={record: row}, rng_key=rng_key, on_input=None):
        for name, field in record.fields.items():
            condition = given[name][1] if name in given else FALSE
            if field.default and condition is not TRUE:
                with builder.when(TRUE if condition is FALSE else f"not {condition}"):
                    value = builder.evaluated(field.default)
                    change = _first_write(builder, field.default.span, value, field.default)
                    set_field(builder, table, slot, name, change)


def publish_row(builder: KernelBuilder, table: RecordTable) -> None:
    """Emit code that makes the newest row visible. A simultaneous rule does so when it ends."""
    if builder.simultaneous is None:
        builder.emit(f"{table.count} += 1", f"{table.living} += 1")


def notify_indexes(builder: KernelBuilder, table: RecordTable, slot: str) -> None:
    """Emit code that tells a table's spatial indexes that one row was added or removed."""
    builder.emit(f"{table.dirty} = True", *(f"{index}changed({slot})" for index in table.indexes))


def outdate_indexes(builder: KernelBuilder, table: RecordTable) -> None:
    """Emit code that marks a table's spatial indexes as stale, to be rebuilt when next used."""
    builder.emit(f"{table.dirty} = True", *(f"{index}outdate()" for index in table.indexes))


def stored_fields(table: RecordTable, slot: str) -> list[Value]:
    """Return all the stored fields of a row."""
    return [stored_field(table, slot, name) for name in table.fields]


def general_kernel(
    builder: KernelBuilder, word: str, write: Callable[[KernelBuilder], None]
) -> str:
    """Return the name of a kernel that all callers share, whose body `write` emits once."""

    def finished(inner: KernelBuilder) -> None:
        write(inner)
        inner.finish(effort=Effort.LIGHT)

    return builder.helper(word, [], builder.routine, finished, general=True)
