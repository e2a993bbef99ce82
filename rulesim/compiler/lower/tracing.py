"""Emits the instrumentation for traces, coverage and profiles. With those off, it emits nothing.

A trace is a series of *notes* in the outbox, which `study/trace.py` reads. While `world.tracing` is
set, each statement notes the values that went into it, and then itself. Its note has a *serial*
number, by which the writes and events that it causes refer to it. The history of the
`world.watched` entity is noted at all times.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rulesim.compiler.layout import TAG_BITS
from rulesim.compiler.lower.builder import KernelBuilder, lower_expression
from rulesim.compiler.lower.outbox import identify, note
from rulesim.compiler.lower.references import as_tagged
from rulesim.compiler.lower.values import ZERO, Value, scalar
from rulesim.diagnostics import Span
from rulesim.language.ir import nodes as t
from rulesim.language.ir.model import CheckedModel, Listener
from rulesim.language.ir.processes import WaitPoint, heading_of
from rulesim.language.ir.types import FLOAT, INT, NOTHING, Event, PerEnum, event_of

# What `world.watched` can be besides an id: nothing, the vars, or all births and deaths.
NOBODY, WORLD, CENSUS = -1, -2, -3
# The scalars that say how far a trace has come.
TRACE_POSITION = ("world.trace_serial", "world.tracing", "world.next_switch", "world.switches_made")
# The serial for a change that no traced statement caused.
NO_CAUSE = scalar(INT, ZERO)
# The expressions whose values are noted as a statement's inputs, beside random draws.
_INPUTS = (
    t.LocalRead,
    t.GlobalRead,
    t.FieldRead,
    t.Index,
    t.Part,
    t.Usage,
    t.Slice,
    t.Call,
    t.Query,
    t.Choose,
    t.Clock,
    t.Route,
    t.LinkRoute,
    t.FarEnd,
)


@contextmanager
def inputs(builder: KernelBuilder, statement: Span) -> Iterator[None]:
    """Note each named value that is lowered in the `with` block, as an input of that statement."""

    def on_input(expr: t.Expr) -> Value | None:
        is_input = isinstance(expr, _INPUTS) or (
            isinstance(expr, t.BuiltinCall) and expr.builtin.draws
        )
        if not is_input or expr.type is NOTHING or event_of(expr.type):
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
    """Return which event or row a field or a table's cell was read from, and at which index."""
    if expr in builder.cells_read:
        return builder.cells_read[expr]
    index = []
    if (
        isinstance(expr, t.Index)
        and isinstance(expr.owner.type, PerEnum)
        and _is_simple_read(expr.index)
    ):
        with builder.using(on_input=None):
            index, expr = [builder.value(expr.index)], expr.owner
    if (
        isinstance(expr, t.FieldRead)
        and isinstance(expr.owner.type, Event)
        and _is_simple_read(expr.owner)
    ):
        return [lower_expression(expr.owner, builder), *index]
    return []


def _is_simple_read(expr: t.Expr) -> bool:
    """Return whether an expression can be evaluated a second time with no effect."""
    if isinstance(expr, t.FieldRead):
        return _is_simple_read(expr.owner)
    return isinstance(expr, t.LocalRead | t.Constant | t.Self)


def statement(
    builder: KernelBuilder, what: str, span: Span, values: Sequence[Value] = (), detail: Any = None
) -> Value:
    """Emit a note that a statement ran, and return its serial.

    `switches` lists the serials at which tracing is to be turned on or off.
    """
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


@contextmanager
def own_locals(builder: KernelBuilder, call: t.Call) -> Iterator[None]:
    """Note the start and the end of a recursive function's call, which has locals of its own."""

    def mark(what: str) -> None:
        if builder.unit.options.trace and call.function.cycle:
            with builder.block("if world.tracing"):
                note(builder, what, call.span, [], call)

    mark("call")
    yield
    mark("return")


def note_history(
    builder: KernelBuilder,
    what: str,
    span: Span,
    to: Value | None,
    values: Sequence[Value] = (),
    detail: Any = None,
) -> None:
    """Emit a note of what happened to an entity, a behavior or, if `to` is None, the world."""
    if builder.unit.options.trace:
        entity_id = (
            f"{identify(builder, as_tagged(builder, to))} >> {TAG_BITS}" if to else str(WORLD)
        )
        or_census = f" or world.watched == {CENSUS}" if what in ("birth", "death") else ""
        with builder.block(f"if world.tracing or world.watched == {entity_id}{or_census}"):
            note(builder, what, span, [to or scalar(INT, "0"), *values], detail)


def note_step(
    builder: KernelBuilder,
    verb: str,
    point: WaitPoint,
    values: Sequence[Value] = (),
    resource: str = ZERO,
) -> None:
    """Emit a note of what the running process does at a wait point, for its entity's history.

    `resource` is the row of the one that the step concerns, which the runtime turns into a name.
    """
    if builder.unit.options.trace:
        entity = builder.variable(identify(builder, "world.actor"))
        entity_id = f"({entity} >> {TAG_BITS} if {entity} >= 0 else {WORLD})"
        with builder.block(f"if world.tracing or world.watched == {entity_id}"):
            first = [scalar(FLOAT, "world.now"), scalar(INT, resource)]
            note(builder, "step", heading_of(point.wait), [*first, *values], (verb, point))


def count_run(builder: KernelBuilder, routine: t.Routine) -> None:
    """Emit code that counts one run of a rule's or a hook's body, for coverage."""
    if builder.unit.options.coverage and not isinstance(routine, Listener):
        with builder.unless_muted():
            builder.emit(f"ran[{[*builder.model.rules, *builder.model.hooks].index(routine)}] += 1")


@contextmanager
def timing(builder: KernelBuilder, routine: t.Routine) -> Iterator[None]:
    """Charge the time of the code in the `with` block to a routine, excluding that of its hooks."""
    if not builder.unit.options.profile:
        yield
        return
    outer = builder.variable(f"time_for({1 + timed_routines(builder.model).index(routine)})")
    yield
    builder.emit(f"time_for({outer})")


def timed_routines(model: CheckedModel) -> list[t.Routine]:
    """Return the routines in the order of their times in `spent`, from its second entry on.

    The first entry is the time that belongs to none of them.
    """
    return [
        *model.setups,
        *model.rules,
        *model.hooks,
        *model.metrics,
        *(pool.routine for pool in model.pools.values()),
        *model.invariants,
        *model.stops,
    ]
