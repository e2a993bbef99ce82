"""Tracing is a way of lowering: with the option off, none of this writes any code.

While `world.tracing`, each statement notes the values that went into it, and then itself, with a
serial that the writes and events which it causes refer to. What happens to the `world.watched`
entity is noted at all times. `study/trace.py` reads the notes.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rulesim.compiler.layout import TAG_BITS
from rulesim.compiler.lower.builder import KernelBuilder, lower_expression
from rulesim.compiler.lower.outbox import identify, note
from rulesim.compiler.lower.references import tagged
from rulesim.compiler.lower.values import ZERO, Value, scalar
from rulesim.diagnostics import Span
from rulesim.language.ir import nodes as t
from rulesim.language.ir.model import CheckedModel
from rulesim.language.ir.types import INT, NOTHING, Event, PerEnum

# What `world.watched` can be besides an id: nothing, the vars, or all births and deaths.
NOBODY, WORLD, CENSUS = -1, -2, -3
NO_CAUSE = scalar(INT, ZERO)
_INPUTS = (
    t.LocalRead,
    t.GlobalRead,
    t.FieldRead,
    t.Index,
    t.Part,
    t.Slice,
    t.Call,
    t.Query,
    t.Clock,
    t.Route,
    t.LinkRoute,
    t.FarEnd,
)


@contextmanager
def inputs(builder: KernelBuilder, statement: Span) -> Iterator[None]:
    """Notes each named value that is read meanwhile, as an input of that statement."""

    def on_input(expr: t.Expr) -> Value | None:
        is_input = isinstance(expr, _INPUTS) or (
            isinstance(expr, t.BuiltinCall) and expr.builtin.draws
        )
        if not is_input or expr.type is NOTHING or isinstance(expr.type, Event):
            return None
        if isinstance(expr, t.LocalRead) and not expr.local.name:
            return None
        with builder.using(on_input=None):
            value = builder.pin(lower_expression(expr, builder))
        with builder.block("if world.tracing"):
            note(builder, "input", expr.span, [value, *_origin(builder, expr)], (statement, expr))
        return value

    with builder.using(on_input=on_input if builder.unit.options.trace else None):
        yield


def _origin(builder: KernelBuilder, expr: t.Expr) -> list[Value]:
    """For a field of an event, or a table's cell: which event or row, and which of its items."""
    if expr in builder.cells_read:
        return builder.cells_read[expr]
    index = []
    if (
        isinstance(expr, t.Index)
        and isinstance(expr.owner.type, PerEnum)
        and _is_plain_name(expr.index)
    ):
        with builder.using(on_input=None):
            index, expr = [builder.value(expr.index)], expr.owner
    if (
        isinstance(expr, t.FieldRead)
        and isinstance(expr.owner.type, Event)
        and _is_plain_name(expr.owner)
    ):
        return [lower_expression(expr.owner, builder), *index]
    return []


def _is_plain_name(expr: t.Expr) -> bool:
    """Whether it can be worked out again without harm."""
    if isinstance(expr, t.FieldRead):
        return _is_plain_name(expr.owner)
    return isinstance(expr, t.LocalRead | t.Constant | t.Self)


def statement(
    builder: KernelBuilder, what: str, span: Span, values: Sequence[Value] = (), detail: Any = None
) -> Value:
    """Notes that a statement ran, and gives its serial."""
    if not builder.unit.options.trace:
        return NO_CAUSE
    builder.emit("world.trace_serial += 1")
    serial = scalar(INT, builder.variable("world.trace_serial"))
    with builder.block("if world.tracing"):
        note(builder, what, span, [serial, *values], detail)
    with builder.block(f"if {serial.code} == world.next_switch"):
        builder.emit(
            "world.tracing = not world.tracing",
            "world.switches_made += 1",
            "world.next_switch = switches[world.switches_made]",
        )
    return serial


def happening(
    builder: KernelBuilder,
    what: str,
    span: Span,
    to: Value | None,
    values: Sequence[Value] = (),
    detail: Any = None,
) -> None:
    """Notes what happened to an entity, to one of its behaviors, or (with none) to the world."""
    if builder.unit.options.trace:
        id = f"{identify(builder, tagged(builder, to))} >> {TAG_BITS}" if to else str(WORLD)
        counted = f" or world.watched == {CENSUS}" if what in ("birth", "death") else ""
        with builder.block(f"if world.tracing or world.watched == {id}{counted}"):
            note(builder, what, span, [to or scalar(INT, "0"), *values], detail)


def count_run(builder: KernelBuilder, routine: t.Routine) -> None:
    if builder.unit.options.coverage:
        builder.emit(f"ran[{[*builder.model.rules, *builder.model.hooks].index(routine)}] += 1")


@contextmanager
def timing(builder: KernelBuilder, routine: t.Routine) -> Iterator[None]:
    """For a profile: the time meanwhile is that routine's, less that of its hooks."""
    if not builder.unit.options.profile:
        yield
        return
    outer = builder.variable(f"time_for({1 + timed_routines(builder.model).index(routine)})")
    yield
    builder.emit(f"time_for({outer})")


def timed_routines(model: CheckedModel) -> list[t.Routine]:
    """In the order of `spent`, which starts with the time that is none of theirs."""
    return [
        *model.setups,
        *model.rules,
        *model.hooks,
        *model.metrics,
        *model.invariants,
        *model.stops,
    ]
