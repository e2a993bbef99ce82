"""Lowers `attach` and `detach`, and the behaviors that an entity is born with or inherits.

A behavior is a row in its own table, which is written at once. It takes effect when it *joins* its
owner's list of behaviors. Detaching only marks the row as dead. In a simultaneous rule, both wait
for the rule's end. While a `raise` is in progress, they wait in the `pending` array until it
returns.
"""

from collections.abc import Sequence

from rulesim.compiler.analysis.effects import Relation
from rulesim.compiler.layout import TAG_MASK, RecordTable
from rulesim.compiler.lower import tracing
from rulesim.compiler.lower.builder import KernelBuilder, lower_statement
from rulesim.compiler.lower.entities.process_ending import end_behaviors_processes
from rulesim.compiler.lower.entities.renewal import carried_slot, record_given, renew
from rulesim.compiler.lower.entities.rows import (
    GivenFields,
    fill_row,
    general_kernel,
    given_fields,
    new_row,
    publish_row,
    stored_fields,
)
from rulesim.compiler.lower.lists import mark_shared, positions_in
from rulesim.compiler.lower.loops.items import behaviors_of
from rulesim.compiler.lower.references import (
    alive_in,
    as_tagged,
    dispatch_on_tag,
    is_alive,
    is_present,
    key_in,
    reference,
    stored_field,
    unwrapped,
)
from rulesim.compiler.lower.statements.writes import defer
from rulesim.compiler.lower.values import TRUE, Value, scalar
from rulesim.diagnostics import Span
from rulesim.language.ir import nodes as t
from rulesim.language.ir.types import INT, Behavior, Entity

# The actions of a record in `pending`. Two words follow: a tagged behavior and 0; or, for
# `DETACH_EVERY`, a tagged entity and the number of a behavior's table.
ATTACH, DETACH, DETACH_EVERY = 0, 1, 2


def attach_at_birth(
    builder: KernelBuilder, table: RecordTable, slot: str, only: Sequence[int] | None = None
) -> None:
    """Emit code that attaches a kind's declared behaviors, or `only` those at some indexes."""
    assert isinstance(table.record, Entity)
    born = Value(table.record, (slot,), Relation.NEWBORN)
    with builder.using(subject=born, rng_key=f"chain(world.rng_key, {key_in(table, slot)})"):
        for rank, creation in enumerate(table.record.behaviors):
            if only is None or rank in only:
                join_owner(builder, create_behavior(builder, creation, born))


def new_behavior(
    builder: KernelBuilder,
    behavior: Behavior,
    owner: Value,
    key: str,
    given: GivenFields,
    span: Span,
) -> Value:
    """Emit code that creates a behavior's row, and return it. It has yet to join its owner."""
    table = builder.layout.tables[behavior]
    slot = new_row(builder, table, key, span)
    builder.emit(f"{table.owner}[{slot}] = {as_tagged(builder, owner)}")
    fill_row(builder, table, slot, given, span, owner)
    publish_row(builder, table)
    row = scalar(behavior, slot)
    cause = tracing.statement(builder, "assign", span)
    is_new: str = TRUE
    if behavior.renewed:
        record_given(builder, table, slot, given, cause)
        if builder.unit.options.trace:
            is_new = f"{carried_slot(builder, table, as_tagged(builder, owner))} < 0"
    with builder.when(is_new):
        values = [cause, *stored_fields(table, slot)]
        tracing.note_history(builder, "attach", span, row, values, behavior)
    return row


def create_behavior(builder: KernelBuilder, creation: t.Creation, owner: Value) -> Value:
    """Evaluate the fields of a behavior as it is written in the rules, and create its row."""
    assert isinstance(creation.record, Behavior)
    given = given_fields(builder, creation)
    return new_behavior(
        builder, creation.record, owner, builder.draw(creation.place), given, creation.span
    )


def _detach_kernel(builder: KernelBuilder) -> str:
    """Return the name of the kernel that detaches one behavior, given as a tagged reference."""

    def write(inner: KernelBuilder) -> None:
        for table, slot in dispatch_on_tag(
            inner, inner.parameter(INT).code, inner.layout.behavior_tables
        ):
            with inner.block(f"if {table.alive}[{slot}]"):
                inner.emit(f"{table.alive}[{slot}] = False", f"{table.living} -= 1")
                tracing.note_history(
                    inner,
                    "detach",
                    table.record.span,
                    scalar(table.record, slot),
                    detail=table.record,
                )
                end_behaviors_processes(inner, table, slot)

    return general_kernel(builder, "drop", write)


def _detach_every_kernel(builder: KernelBuilder) -> str:
    """Return the name of the kernel that detaches all of an entity's behaviors of one type."""

    def write(inner: KernelBuilder) -> None:
        owner, number = inner.parameter(INT).code, inner.parameter(INT).code
        for table, slot in dispatch_on_tag(inner, owner, inner.layout.owner_tables):
            behavior_list = inner.variable(f"{table.behaviors}[{slot}]")
            with (
                positions_in(inner, behavior_list) as at,
                inner.block(f"if heap[{at}] & {TAG_MASK} == {number}"),
            ):
                inner.emit(f"{_detach_kernel(inner)}(heap[{at}])")

    return general_kernel(builder, "drop_every", write)


def _join_kernel(builder: KernelBuilder) -> str:
    """Return the name of the kernel that adds a behavior to its owner's list.

    A `single` behavior first detaches the others of its type. A `renewed` one updates the one that
    the owner has, if any, and does not join.
    """

    def write(inner: KernelBuilder) -> None:
        ref, owner = inner.parameter(INT).code, inner.variable("-1")
        for table, slot in dispatch_on_tag(inner, ref, inner.layout.behavior_tables):
            inner.emit(f"{owner} = {table.owner}[{slot}]")
            if isinstance(table.record, Behavior) and table.record.single:
                inner.emit(f"{_detach_every_kernel(inner)}({owner}, {table.number})")
            if table.given_by:
                renew(inner, table, slot, owner)
        for table, slot in dispatch_on_tag(inner, owner, inner.layout.owner_tables):
            longer = inner.variable(f"list_longer({table.behaviors}[{slot}], 1)")
            inner.emit(
                f"heap[list_end({longer}) - 1] = {ref}", f"{table.behaviors}[{slot}] = {longer}"
            )

    return general_kernel(builder, "join", write)


def join_owner(builder: KernelBuilder, behavior: Value) -> None:
    """Emit a call that adds a new behavior to its owner's list at once."""
    builder.emit(f"{_join_kernel(builder)}({as_tagged(builder, behavior)})")


def _carry_out(builder: KernelBuilder, action: int, first: str, second: str) -> None:
    """Emit the call that carries out one of the actions of `pending`."""
    if action == DETACH_EVERY:
        builder.emit(f"{_detach_every_kernel(builder)}({first}, {second})")
    else:
        builder.emit(
            f"{_join_kernel(builder) if action == ATTACH else _detach_kernel(builder)}({first})"
        )


def apply_pending(builder: KernelBuilder, start: str) -> None:
    """Emit code that carries out the pending actions from `start` on, after a `raise`."""

    def write(inner: KernelBuilder) -> None:
        first = inner.parameter(INT).code
        with inner.for_range(first, "world.pending_size", 3) as at:
            for action in (ATTACH, DETACH, DETACH_EVERY):
                with inner.block(f"if pending[{at}] == {action}"):
                    _carry_out(inner, action, f"pending[{at} + 1]", f"pending[{at} + 2]")
        inner.emit(f"world.pending_size = {first}")

    if builder.model.behaviors:
        with builder.block(f"if world.pending_size > {start}"):
            builder.emit(f"{general_kernel(builder, 'settle', write)}({start})")


def _request(builder: KernelBuilder, action: int, first: str, second: int = 0) -> None:
    """Emit code that carries out an action, after any simultaneous rule or `raise` has ended."""

    def now_or_after_the_raise(later: KernelBuilder, values: list[Value]) -> None:
        with later.block("if world.raising > 0"):
            later.append_words("pending", [str(action), values[0].code, str(second)])
        with later.block("else"):
            _carry_out(later, action, values[0].code, str(second))

    defer(builder, [builder.pin(scalar(INT, first))], now_or_after_the_raise)


@lower_statement.register
def _attach(statement: t.Attach, builder: KernelBuilder) -> None:
    target = reference(builder, statement.target)
    with builder.when(is_alive(builder, target)):
        behavior = create_behavior(builder, statement.creation, unwrapped(target))
        _request(builder, ATTACH, as_tagged(builder, behavior))


@lower_statement.register
def _detach(statement: t.Detach, builder: KernelBuilder) -> None:
    target = reference(builder, statement.target)
    with builder.when(is_present(target)):
        ref = as_tagged(builder, unwrapped(target))
        tracing.statement(builder, "detach_request", statement.span, [unwrapped(target)])
        if statement.every:
            _request(builder, DETACH_EVERY, ref, builder.layout.tables[statement.every].number)
        else:
            _request(builder, DETACH, ref)


def inherit_behaviors(
    builder: KernelBuilder, parent: Value, child: Value, inheritable: Sequence[Behavior], span: Span
) -> None:
    """Emit code that copies to a child each of its parent's behaviors that is `inheritable`.

    A copy keeps the fields, and the progress of its `every` clocks if they ran on the parent.
    """
    assert isinstance(child.type, Entity)
    parent_kinds = [
        table.record
        for table in builder.layout.tables_of(parent.type)
        if isinstance(table.record, Entity)
    ]
    tables = [
        builder.layout.tables[each] for each in inheritable if any(map(each.fits, parent_kinds))
    ]
    behavior_list = behaviors_of(builder, parent)
    child_key = key_in(builder.layout.tables[child.type], child.code)
    with positions_in(builder, behavior_list) as at:
        for table, old in dispatch_on_tag(builder, builder.variable(f"heap[{at}]"), tables):
            behavior = table.record
            assert isinstance(behavior, Behavior)
            builder.leave_unless(alive_in(table, old), "continue")
            given = {
                name: (mark_shared(builder, builder.pin(stored_field(table, old, name))), TRUE)
                for name in table.fields
            }
            copy = new_behavior(
                builder, behavior, child, f"chain({child_key}, {table.key}[{old}])", given, span
            )
            running = [
                str(builder.layout.tables[kind].number)
                for kind in parent_kinds
                if behavior.runs_on(kind)
            ]
            with builder.when(
                " or ".join(f"{table.owner}[{old}] & {TAG_MASK} == {number}" for number in running)
                or "False"
            ):
                for due, carry in table.clocks.values():
                    builder.emit(
                        f"{carry.at(copy.code)} = {carry.at(old)} + world.units - {due.at(old)}"
                    )
            join_owner(builder, copy)
