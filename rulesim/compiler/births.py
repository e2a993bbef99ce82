"""Lowers the making and unmaking of entities and behaviors.

A row is written at once, even in a plain rule. It is only born, and so found by others, when the
table's `count` passes it. A behavior takes effect when it joins its owner's list.
"""

from collections.abc import Callable, Mapping, Sequence

from rulesim.compiler import tracing
from rulesim.compiler.frame import (
    Frame,
    Value,
    Whose,
    lower_expression,
    lower_statement,
    scalar,
)
from rulesim.compiler.kernels import Effort
from rulesim.compiler.layout import TAG_MASK, Table, zero_of
from rulesim.compiler.loops import behaviors_of
from rulesim.compiler.references import (
    alive,
    alive_in,
    cases,
    in_tables,
    key_in,
    present,
    reference,
    stored_field,
    tagged,
    unwrapped,
)
from rulesim.compiler.writes import Change, defer, set_field
from rulesim.diagnostics import Span
from rulesim.language import tree as t
from rulesim.language.types import INT, Behavior, Entity

# What a record in `pending` asks for, beside the two words that follow.
ATTACH, DETACH, DETACH_EVERY = 0, 1, 2

# A field's value, and the condition under which it is given at all.
Given = Mapping[str, tuple[Value, str]]


def given_fields(frame: Frame, creation: t.Creation) -> Given:
    with tracing.inputs(frame, creation.span):
        return {
            name: (frame.pinned(v), "True")
            for name, v in zip(creation.names, creation.values, strict=True)
        }


def new_row(frame: Frame, table: Table, key: str, span: Span) -> str:
    slot = frame.variable(table.made)
    noun = table.record.name
    frame.guard(
        f"{table.living} + {slot} - {table.count} < world.max_entities",
        span,
        lambda most: f"there are too many of `{noun}`: the most is {int(most):,}",
        scalar(INT, "world.max_entities"),
        help="cap their number in the rules, or raise `entities` under `[limits]` in the scenario",
        what="limit",
    )
    frame.emit(f"reserve({table.alive}, {slot} + 1)", f"{table.made} = {slot} + 1")
    frame.emit(f"{table.alive}[{slot}] = True", f"{table.key}[{slot}] = {key}")
    clear_row(frame, table, slot)
    if isinstance(table.record, Entity):
        frame.emit("world.last_id += 1", f"{table.id}[{slot}] = world.last_id")
    if frame.plain:
        frame.plain.births[table] = None
    return slot


def clear_row(frame: Frame, table: Table, slot: str) -> None:
    frame.emit(
        *(f"{c.at(slot)} = {zero_of(c.leaf)}" for columns in table.fields.values() for c in columns)
    )
    frame.emit(
        *(
            f"{due.at(slot)}, {carry.at(slot)} = world.units, 0"
            for due, carry in table.clocks.values()
        )
    )
    if table.behaviors:
        frame.emit(f"{table.behaviors}[{slot}] = 0")


def fill_row(
    frame: Frame, table: Table, slot: str, given: Given, span: Span, owner: Value | None = None
) -> None:
    """Sets the fields of a cleared row: to what is given, else to their defaults."""
    record = table.record
    for name, (value, condition) in given.items():
        with frame.when(condition):
            set_field(frame, table, slot, name, Change(span, "=", value))
    made = Value(record, (slot,), Whose.NEWBORN)
    luck = f"chain(world.luck, {key_in(table, slot)})"
    with frame.using(subject=owner or made, own={record: made}, luck=luck, on_input=None):
        for name, field in record.fields.items():
            condition = given[name][1] if name in given else "False"
            if field.default and condition != "True":
                with frame.when("True" if condition == "False" else f"not {condition}"):
                    set_field(
                        frame,
                        table,
                        slot,
                        name,
                        Change(field.default.span, "=", frame.pinned(field.default)),
                    )


def _count_in(frame: Frame, table: Table) -> None:
    if frame.plain is None:
        frame.emit(f"{table.count} += 1", f"{table.living} += 1")


def stored_fields(table: Table, slot: str) -> list[Value]:
    return [stored_field(table, slot, name) for name in table.fields]


def spawn(
    frame: Frame, table: Table, key: str, given: Given, span: Span, with_behaviors: bool = True
) -> Value:
    slot = new_row(frame, table, key, span)
    fill_row(frame, table, slot, given, span)
    _count_in(frame, table)
    if frame.plain is None:
        frame.emit(*(f"{index}changed({slot})" for index in table.indexes))
    born = Value(table.record, (slot,), Whose.NEWBORN)
    tracing.happening(
        frame,
        "birth",
        span,
        born,
        [tracing.statement(frame, "spawn", span), *stored_fields(table, slot)],
        table.record,
    )
    if with_behaviors:
        attach_at_birth(frame, table, slot)
    return born


def attach_at_birth(frame: Frame, table: Table, slot: str) -> None:
    assert isinstance(table.record, Entity)
    born = Value(table.record, (slot,), Whose.NEWBORN)
    with frame.using(subject=born, luck=f"chain(world.luck, {key_in(table, slot)})"):
        for creation in table.record.behaviors:
            join(frame, _created(frame, creation, born))


def new_behavior(
    frame: Frame, behavior: Behavior, owner: Value, key: str, given: Given, span: Span
) -> Value:
    table = frame.layout.tables[behavior]
    slot = new_row(frame, table, key, span)
    frame.emit(f"{table.owner}[{slot}] = {tagged(frame, owner)}")
    fill_row(frame, table, slot, given, span, owner)
    _count_in(frame, table)
    made = scalar(behavior, slot)
    tracing.happening(
        frame,
        "attach",
        span,
        made,
        [tracing.statement(frame, "assign", span), *stored_fields(table, slot)],
        behavior,
    )
    return made


def _created(frame: Frame, creation: t.Creation, owner: Value) -> Value:
    assert isinstance(creation.record, Behavior)
    given = given_fields(frame, creation)
    return new_behavior(
        frame, creation.record, owner, frame.draw(creation.place), given, creation.span
    )


def _general(frame: Frame, word: str, write: Callable[[Frame], None]) -> str:
    def finished(inner: Frame) -> None:
        write(inner)
        inner.finish(effort=Effort.LIGHT)

    return frame.helper(word, [], frame.routine, finished, general=True)


def _dropper(frame: Frame) -> str:
    def write(inner: Frame) -> None:
        for table, slot in in_tables(
            inner, inner.parameter(INT).code, inner.layout.behavior_tables
        ):
            with inner.block(f"if {table.alive}[{slot}]"):
                inner.emit(f"{table.alive}[{slot}] = False", f"{table.living} -= 1")
                tracing.happening(
                    inner,
                    "detach",
                    table.record.span,
                    scalar(table.record, slot),
                    detail=table.record,
                )

    return _general(frame, "drop", write)


def _carriers(frame: Frame) -> list[Table]:
    return [table for table in frame.layout.entity_tables if table.behaviors]


def _every_dropper(frame: Frame) -> str:
    def write(inner: Frame) -> None:
        owner, number = inner.parameter(INT).code, inner.parameter(INT).code
        for table, slot in in_tables(inner, owner, _carriers(inner)):
            held = inner.variable(f"{table.behaviors}[{slot}]")
            with (
                inner.counting(f"list_start({held})", f"list_end({held})") as at,
                inner.block(f"if heap[{at}] & {TAG_MASK} == {number}"),
            ):
                inner.emit(f"{_dropper(inner)}(heap[{at}])")

    return _general(frame, "drop_every", write)


def _joiner(frame: Frame) -> str:
    def write(inner: Frame) -> None:
        ref, owner = inner.parameter(INT).code, inner.variable("-1")
        for table, slot in in_tables(inner, ref, inner.layout.behavior_tables):
            inner.emit(f"{owner} = {table.owner}[{slot}]")
            if isinstance(table.record, Behavior) and table.record.single:
                inner.emit(f"{_every_dropper(inner)}({owner}, {table.number})")
        for table, slot in in_tables(inner, owner, _carriers(inner)):
            longer = inner.variable(f"list_longer({table.behaviors}[{slot}], 1)")
            inner.emit(
                f"heap[list_end({longer}) - 1] = {ref}", f"{table.behaviors}[{slot}] = {longer}"
            )

    return _general(frame, "join", write)


def join(frame: Frame, behavior: Value) -> None:
    frame.emit(f"{_joiner(frame)}({tagged(frame, behavior)})")


def _carry_out(frame: Frame, action: int, first: str, second: str) -> None:
    if action == DETACH_EVERY:
        frame.emit(f"{_every_dropper(frame)}({first}, {second})")
    else:
        frame.emit(f"{_joiner(frame) if action == ATTACH else _dropper(frame)}({first})")


def settle(frame: Frame, start: str) -> None:
    """Carries out the attachments and detachments that have waited for a `raise` to return."""

    def write(inner: Frame) -> None:
        first = inner.parameter(INT).code
        with inner.counting(first, "world.pending_size", 3) as at:
            for action in (ATTACH, DETACH, DETACH_EVERY):
                with inner.block(f"if pending[{at}] == {action}"):
                    _carry_out(inner, action, f"pending[{at} + 1]", f"pending[{at} + 2]")
        inner.emit(f"world.pending_size = {first}")

    if frame.model.behaviors:
        with frame.block(f"if world.pending_size > {start}"):
            frame.emit(f"{_general(frame, 'settle', write)}({start})")


def _request(frame: Frame, action: int, first: str, second: int = 0) -> None:
    def now_or_after_the_raise(later: Frame, values: list[Value]) -> None:
        with later.block("if world.raising > 0"):
            later.append_words("pending", [str(action), values[0].code, str(second)])
        with later.block("else"):
            _carry_out(later, action, values[0].code, str(second))

    defer(frame, [frame.pin(scalar(INT, first))], now_or_after_the_raise)


@lower_statement.register
def _attach(statement: t.Attach, frame: Frame) -> None:
    target = reference(frame, statement.target)
    with frame.when(alive(frame, target)):
        made = _created(frame, statement.creation, unwrapped(target))
        _request(frame, ATTACH, tagged(frame, made))


@lower_statement.register
def _detach(statement: t.Detach, frame: Frame) -> None:
    target = reference(frame, statement.target)
    with frame.when(present(target)):
        ref = tagged(frame, unwrapped(target))
        tracing.statement(frame, "detach_request", statement.span, [unwrapped(target)])
        if statement.every:
            _request(frame, DETACH_EVERY, ref, frame.layout.tables[statement.every].number)
        else:
            _request(frame, DETACH, ref)


@lower_expression.register
def _spawn(expr: t.Spawn, frame: Frame) -> Value:
    assert isinstance(expr.type, Entity)
    table, given = frame.layout.tables[expr.type], given_fields(frame, expr.creation)
    parent = reference(frame, expr.inherit) if expr.inherit else None
    born = spawn(
        frame, table, frame.draw(expr.creation.place), given, expr.creation.span, parent is None
    )
    if parent:
        heirlooms = [
            b for b in frame.model.behaviors if b.fits(expr.type) and b not in expr.excepted
        ]
        defer(
            frame,
            [parent, born],
            lambda later, pair: _inherit(later, pair[0], pair[1], heirlooms, expr.span),
        )
    for creation in expr.behaviors:
        defer(frame, [_created(frame, creation, born)], lambda later, made: join(later, made[0]))
    return scalar(expr.type, born.code)


def _inherit(
    frame: Frame, parent: Value, child: Value, heirlooms: Sequence[Behavior], span: Span
) -> None:
    assert isinstance(child.type, Entity)
    holders = [
        table.record
        for table in frame.layout.tables_of(parent.type)
        if isinstance(table.record, Entity)
    ]
    tables = [frame.layout.tables[b] for b in heirlooms if any(map(b.fits, holders))]
    held, child_key = (
        behaviors_of(frame, parent),
        key_in(frame.layout.tables[child.type], child.code),
    )
    with frame.counting(f"list_start({held})", f"list_end({held})") as at:
        for table, old in in_tables(frame, frame.variable(f"heap[{at}]"), tables):
            behavior = table.record
            assert isinstance(behavior, Behavior)
            frame.leave_unless(alive_in(table, old), "continue")
            given = {
                name: (frame.pin(stored_field(table, old, name)), "True") for name in table.fields
            }
            copy = new_behavior(
                frame, behavior, child, f"chain({child_key}, {table.key}[{old}])", given, span
            )
            running = [
                str(frame.layout.tables[kind].number) for kind in holders if behavior.runs_on(kind)
            ]
            with frame.when(
                " or ".join(f"{table.owner}[{old}] & {TAG_MASK} == {n}" for n in running) or "False"
            ):
                for due, carry in table.clocks.values():
                    frame.emit(
                        f"{carry.at(copy.code)} = {carry.at(old)} + world.units - {due.at(old)}"
                    )
            join(frame, copy)


def destroy(frame: Frame, target: Value, span: Span, cause: Value = tracing.NO_CAUSE) -> None:
    for table, slot in cases(frame, target):
        with frame.block(f"if {table.alive}[{slot}]"):
            frame.emit(f"{table.alive}[{slot}] = False", f"{table.living} -= 1")
            frame.emit(*(f"{index}changed({slot})" for index in table.indexes))
            tracing.happening(frame, "death", span, scalar(table.record, slot), [cause])


@lower_statement.register
def _destroy(statement: t.Destroy, frame: Frame) -> None:
    target = reference(frame, statement.target)
    with frame.when(present(target)):
        operands = [unwrapped(target), tracing.statement(frame, "assign", statement.span)]
        defer(
            frame,
            operands,
            lambda later, values: destroy(later, values[0], statement.span, values[1]),
        )
