"""Lowers `spawn` and `destroy`.

A spawn writes its row at once, even in a simultaneous rule, though others then see it only after
the last turn. A destroyed entity's row is only marked dead, and compaction removes it later. A link
is an entity with two ends, and is destroyed with either of them.
"""

from rulesim.compiler.analysis.effects import Relation
from rulesim.compiler.layout import RecordTable
from rulesim.compiler.lower import tracing
from rulesim.compiler.lower.builder import KernelBuilder, lower_expression, lower_statement
from rulesim.compiler.lower.entities.behaviors import (
    attach_at_birth,
    create_behavior,
    inherit_behaviors,
    join_owner,
)
from rulesim.compiler.lower.entities.process_ending import end_entitys_processes
from rulesim.compiler.lower.entities.rows import (
    GivenFields,
    fill_row,
    given_fields,
    new_row,
    notify_indexes,
    publish_row,
    stored_fields,
)
from rulesim.compiler.lower.index_upkeep import note_row_change
from rulesim.compiler.lower.loops.links import links_ending_at
from rulesim.compiler.lower.references import (
    is_alive,
    is_present,
    none_destroyed,
    reference,
    stored_field,
    table_cases,
    unwrapped,
)
from rulesim.compiler.lower.statements.writes import defer
from rulesim.compiler.lower.values import Value, scalar
from rulesim.diagnostics import Span
from rulesim.language.ir import nodes as t
from rulesim.language.ir.types import Entity


def spawn(
    builder: KernelBuilder,
    table: RecordTable,
    key: str,
    given: GivenFields,
    span: Span,
    with_behaviors: bool = True,
    written: t.Creation | None = None,
) -> Value:
    """Emit code that creates an entity with that key, and return it.

    If one end of a new link has already been destroyed, the link is destroyed too: at once, or at
    the end of a simultaneous rule.
    """
    slot = new_row(builder, table, key, span)
    fill_row(builder, table, slot, given, span, written=written)
    publish_row(builder, table)
    if builder.simultaneous is None:
        notify_indexes(builder, table, slot)
    born = Value(table.record, (slot,), Relation.NEWBORN)
    cause = tracing.statement(builder, "spawn", span)
    tracing.note_history(
        builder, "birth", span, born, [cause, *stored_fields(table, slot)], table.record
    )
    _trace_ends(builder, "link", span, born, cause)
    if with_behaviors:
        attach_at_birth(builder, table, slot)
    if ends := _ends(table, slot):
        with builder.block(f"if not ({' and '.join(_exists(builder, end) for end in ends)})"):
            defer(
                builder, [born, cause], lambda later, pair: destroy(later, pair[0], span, pair[1])
            )
    return born


def spawn_dead_row(builder: KernelBuilder, table: RecordTable, span: Span) -> None:
    """Emit code that adds a dead row in place of a requested link whose end no longer exists.

    The host has already assumed that this request takes up a slot and an id.
    """
    slot = new_row(builder, table, "0", span)
    builder.emit(f"{table.alive}[{slot}] = False", f"{table.count} += 1")


def _ends(table: RecordTable, slot: str) -> list[Value]:
    """Return the two ends of a link's row, or nothing for any other kind."""
    return [
        stored_field(table, slot, name) for name, each in table.record.fields.items() if each.is_end
    ]


def _exists(builder: KernelBuilder, end: Value) -> str:
    return f"({none_destroyed(builder, end.type)} or {is_alive(builder, end)})"


def _trace_ends(builder: KernelBuilder, what: str, span: Span, link: Value, cause: Value) -> None:
    """Note in a trace that a link was made or removed, in the history of both its ends."""
    (table,) = builder.layout.tables_of(link.type)
    ends = _ends(table, link.code) if builder.unit.options.trace else []
    for rank, end in enumerate(ends):
        values = [cause, link, ends[1 - rank]]
        tracing.note_history(
            builder, what, span, builder.pin(end), values, (table.record, bool(rank))
        )


@lower_expression.register
def _spawn(expr: t.Spawn, builder: KernelBuilder) -> Value:
    """Emit a `spawn`. With `inherit`, the parent's behaviors replace those of the kind."""
    assert isinstance(expr.type, Entity)
    table, given = builder.layout.tables[expr.type], given_fields(builder, expr.creation)
    parent = reference(builder, expr.inherit) if expr.inherit else None
    born = spawn(
        builder,
        table,
        builder.draw(expr.creation.place),
        given,
        expr.creation.span,
        parent is None,
        expr.creation,
    )
    if parent:
        inheritable = [
            each
            for each in builder.model.behaviors
            if each.fits(expr.type) and each not in expr.excepted
        ]
        defer(
            builder,
            [parent, born],
            lambda later, pair: inherit_behaviors(later, pair[0], pair[1], inheritable, expr.span),
        )
    for creation in expr.behaviors:
        defer(
            builder,
            [create_behavior(builder, creation, born)],
            lambda later, created: join_owner(later, created[0]),
        )
    return scalar(expr.type, born.code)


def destroy(
    builder: KernelBuilder, target: Value, span: Span, cause: Value = tracing.NO_CAUSE
) -> None:
    """Emit code that at once marks an entity dead, with its processes and its links."""
    for table, slot in table_cases(builder, target):
        with builder.block(f"if {table.alive}[{slot}]"):
            builder.emit(f"{table.alive}[{slot}] = False", f"{table.living} -= 1")
            notify_indexes(builder, table, slot)
            if table.key_index:
                builder.emit(f"{table.key_index}leave({slot})")
            note_row_change(builder, table, slot)
            tracing.note_history(builder, "death", span, scalar(table.record, slot), [cause])
            end_entitys_processes(builder, table, slot)
            _trace_ends(builder, "unlink", span, scalar(table.record, slot), cause)
            for link in links_ending_at(builder, table, slot):
                destroy(builder, link, span, cause)


@lower_statement.register
def _destroy(statement: t.Destroy, builder: KernelBuilder) -> None:
    """Emit a `destroy`, which in a simultaneous rule waits for the rule's end."""
    target = reference(builder, statement.target)
    with builder.when(is_present(target)):
        operands = [unwrapped(target), tracing.statement(builder, "assign", statement.span)]
        defer(
            builder,
            operands,
            lambda later, values: destroy(later, values[0], statement.span, values[1]),
        )
