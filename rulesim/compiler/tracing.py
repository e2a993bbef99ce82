"""Tracing is a way of lowering: with the option off, none of this writes any code.

While `world.tracing`, each statement notes the values that went into it, and then itself, with a
serial that the writes and events which it causes refer to. What happens to the `world.watched`
entity is noted at all times. `study/trace.py` reads the notes.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rulesim.compiler.frame import Frame, Value, lower_expression, scalar
from rulesim.compiler.layout import TAG_BITS
from rulesim.compiler.notes import identify, note
from rulesim.compiler.references import tagged
from rulesim.diagnostics import Span
from rulesim.language import tree as t
from rulesim.language.model import CheckedModel
from rulesim.language.types import INT, NOTHING, Event, PerEnum

# What `world.watched` can be besides an id: nothing, the vars, or all births and deaths.
NOBODY, WORLD, CENSUS = -1, -2, -3
NO_CAUSE = scalar(INT, "0")
_INPUTS = (
    t.LocalRead,
    t.GlobalRead,
    t.FieldRead,
    t.Index,
    t.Part,
    t.Call,
    t.Query,
    t.Clock,
    t.Route,
)


@contextmanager
def inputs(frame: Frame, statement: Span) -> Iterator[None]:
    """Notes each named value that is read meanwhile, as an input of that statement."""

    def on_input(expr: t.Expr) -> Value | None:
        is_input = isinstance(expr, _INPUTS) or (
            isinstance(expr, t.BuiltinCall) and expr.builtin.draws
        )
        if not is_input or expr.type is NOTHING or isinstance(expr.type, Event):
            return None
        if isinstance(expr, t.LocalRead) and not expr.local.name:
            return None
        with frame.using(on_input=None):
            value = frame.pin(lower_expression(expr, frame))
        with frame.block("if world.tracing"):
            note(frame, "input", expr.span, [value, *_origin(frame, expr)], (statement, expr))
        return value

    with frame.using(on_input=on_input if frame.unit.options.trace else None):
        yield


def _origin(frame: Frame, expr: t.Expr) -> list[Value]:
    """For a field of an event: which event, and which of the field's items."""
    index = []
    if (
        isinstance(expr, t.Index)
        and isinstance(expr.owner.type, PerEnum)
        and _is_plain_name(expr.index)
    ):
        with frame.using(on_input=None):
            index, expr = [frame.value(expr.index)], expr.owner
    if (
        isinstance(expr, t.FieldRead)
        and isinstance(expr.owner.type, Event)
        and _is_plain_name(expr.owner)
    ):
        return [lower_expression(expr.owner, frame), *index]
    return []


def _is_plain_name(expr: t.Expr) -> bool:
    """Whether it can be worked out again without harm."""
    if isinstance(expr, t.FieldRead):
        return _is_plain_name(expr.owner)
    return isinstance(expr, t.LocalRead | t.Constant | t.Self)


def statement(
    frame: Frame, what: str, span: Span, values: Sequence[Value] = (), detail: Any = None
) -> Value:
    """Notes that a statement ran, and gives its serial."""
    if not frame.unit.options.trace:
        return NO_CAUSE
    frame.emit("world.trace_serial += 1")
    serial = scalar(INT, frame.variable("world.trace_serial"))
    with frame.block("if world.tracing"):
        note(frame, what, span, [serial, *values], detail)
    with frame.block(f"if {serial.code} == world.next_switch"):
        frame.emit(
            "world.tracing = not world.tracing",
            "world.switches_made += 1",
            "world.next_switch = switches[world.switches_made]",
        )
    return serial


def happening(
    frame: Frame,
    what: str,
    span: Span,
    to: Value | None,
    values: Sequence[Value] = (),
    detail: Any = None,
) -> None:
    """Notes what happened to an entity, to one of its behaviors, or (with none) to the world."""
    if frame.unit.options.trace:
        id = f"{identify(frame, tagged(frame, to))} >> {TAG_BITS}" if to else str(WORLD)
        counted = f" or world.watched == {CENSUS}" if what in ("birth", "death") else ""
        with frame.block(f"if world.tracing or world.watched == {id}{counted}"):
            note(frame, what, span, [to or scalar(INT, "0"), *values], detail)


def count_run(frame: Frame, routine: t.Routine) -> None:
    if frame.unit.options.coverage:
        frame.emit(f"ran[{[*frame.model.rules, *frame.model.hooks].index(routine)}] += 1")


@contextmanager
def timing(frame: Frame, routine: t.Routine) -> Iterator[None]:
    """For a profile: the time meanwhile is that routine's, less that of its hooks."""
    if not frame.unit.options.profile:
        yield
        return
    outer = frame.variable(f"time_for({1 + timed_routines(frame.model).index(routine)})")
    yield
    frame.emit(f"time_for({outer})")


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
