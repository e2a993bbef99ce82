"""Lowers the *observers*, which only read the world: metrics, invariants and `stop when`."""

from rulesim.compiler.lower import tracing
from rulesim.compiler.lower.arithmetic import SMALLEST_INT, checked_finite, convert, guard_finite
from rulesim.compiler.lower.builder import KernelBuilder, Unit, kernel_name
from rulesim.compiler.lower.references import (
    alive_in,
    dispatch_on_tag,
    is_present,
    key_in,
    unwrapped,
)
from rulesim.compiler.lower.table_cells import enum_identity
from rulesim.compiler.lower.values import TRUE, scalar, words_of, zeroed
from rulesim.kernel.library import Effort
from rulesim.language.ir import nodes as t
from rulesim.language.ir import types
from rulesim.language.ir.model import Watch
from rulesim.language.ir.types import Enum


def observer_builder(
    unit: Unit, name: str, routine: t.Routine, *observers: t.Routine
) -> KernelBuilder:
    """Start a kernel for the `observers`, and return its builder.

    Rules do not maintain an index that only observers use. So the kernel begins by marking such
    indexes as stale, if their table is *dirty*: a row has been added, removed or moved.
    """
    builder = KernelBuilder(unit, name, routine)
    searched = {
        search.kind for each in observers for search in unit.effects.of_routine(each).searches
    }
    for table in unit.layout.entity_tables:
        unmaintained = [
            index
            for index in (table.radius_index, table.cell_index)
            if index and index not in table.indexes
        ]
        if unmaintained and table.record in searched:
            with builder.block(f"if {table.dirty}"):
                builder.emit(
                    f"{table.dirty} = False", *(f"{each}outdate()" for each in unmaintained)
                )
    return builder


def lower_invariant(unit: Unit, invariant: Watch) -> str:
    """Write the kernel that stops the run with a fault unless the invariant holds."""
    builder = observer_builder(unit, kernel_name("invariant", invariant.name), invariant, invariant)
    message = f'the invariant "{invariant.name}" does not hold'
    builder.guard(
        builder.value(invariant.value).code, invariant.value.span, message, what="invariant"
    )
    return builder.finish(effort=Effort.LIGHT)


def lower_stop(unit: Unit, stop: Watch) -> str:
    """Write the kernel that sets `world.stopped` if the condition of a `stop when` holds."""
    builder = observer_builder(unit, kernel_name("stop", stop.name), stop, stop)
    with builder.block(f"if {builder.value(stop.value).code}"):
        builder.emit("world.stopped = True")
    return builder.finish(effort=Effort.LIGHT)


def lower_metrics(unit: Unit, routine: t.Routine) -> str:
    """Write the kernel that adds a row to `series`: the tick, then a word for each value.

    A float is stored as its bits, `never` as those of infinity, and `none` as the smallest int.
    """
    builder = observer_builder(unit, "record", routine, *unit.model.metrics)
    builder.append_words("series", ["world.tick"])
    for metric in unit.model.metrics:
        builder.emit("world.fuel = world.max_loop_turns")
        with builder.using(routine=metric), tracing.timing(builder, metric):
            _record_all(builder, metric)
    builder.guard(
        "world.series_size <= world.max_recorded",
        next((metric.span for metric in unit.model.metrics), routine.span),
        lambda most: f"this run records more than the limit of {int(most):,} values",
        scalar(types.INT, "world.max_recorded"),
        help="set a longer `record_every`, or raise `recorded_values` under `[limits]`",
        what="limit",
    )
    return builder.finish(effort=builder.effort_for(*unit.model.metrics))


def _record_all(
    builder: KernelBuilder, metric: Watch, depth: int = 0, are_alive: str = TRUE
) -> None:
    """Emit code that records a metric for each combination of its indexes, from `depth` on.

    An index runs over an enum's values, or over the entities that the scenario names. The last runs
    fastest. `are_alive` tests the entities chosen so far: if one is gone, the value is `none`.
    """
    if depth == len(metric.indexes):
        word = builder.variable(SMALLEST_INT) if are_alive is not TRUE else ""
        with builder.when(are_alive):
            value = _metric_word(builder, metric)
            if word:
                builder.emit(f"{word} = {value}")
        builder.append_words("series", [word or value])
        return
    index = metric.indexes[depth]
    if isinstance(index.type, Enum):
        with builder.for_range("0", str(len(index.type.values))) as rank:
            builder.locals[index] = scalar(index.type, rank)
            identity = enum_identity(builder, index.type, rank)
            with builder.using(rng_key=f"chain({builder.rng_key}, {identity})"):
                if depth:
                    builder.emit("poll()", "world.fuel = world.max_loop_turns")
                _record_all(builder, metric, depth + 1, are_alive)
        return
    tables = builder.layout.tables_of(index.type)
    with builder.for_range("0", "world.named_count") as rank:
        builder.leave_unless(
            " or ".join(f"named_table[{rank}] == {each.number}" for each in tables) or "False",
            "continue",
        )
        entity = builder.locals[index] = builder.variables(zeroed(index.type))
        identity = builder.variable("0")
        for table, slot in dispatch_on_tag(builder, builder.variable(f"named[{rank}]"), tables):
            with builder.when(alive_in(table, slot)):
                builder.assign(entity, convert(builder, scalar(table.record, slot), index.type))
                builder.emit(f"{identity} = {key_in(table, slot)}")
        with builder.using(rng_key=f"chain({builder.rng_key}, {identity})"):
            _record_all(builder, metric, depth + 1, f"{are_alive} and {entity.code} >= 0")


def _metric_word(builder: KernelBuilder, metric: Watch) -> str:
    """Emit code that evaluates a metric, and return the word that stands for it in `series`."""
    value, span = builder.evaluated(metric.value), metric.value.span
    inner = unwrapped(value)
    if metric.may_be_never:
        # Of the floats that are not finite, only `never` passes.
        guard_finite(
            builder, builder.variable(f"0.0 if {inner.code} > 0.0 else {inner.code}"), span
        )
    else:
        checked_finite(builder, value, span)
    if inner.type is types.FLOAT:
        # Adding 0.0 removes -0.0, whose bits are those of the smallest int.
        inner = scalar(types.FLOAT, f"{inner.code} + 0.0")
    return builder.variable(f"{words_of([inner])[0]} if {is_present(value)} else {SMALLEST_INT}")
