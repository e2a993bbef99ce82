"""Lowers the *observers*, which only read the world: metrics, invariants and `stop when`."""

from rulesim.compiler.lower import tracing
from rulesim.compiler.lower.arithmetic import SMALLEST_INT
from rulesim.compiler.lower.builder import ENGINE, KernelBuilder, Unit, kernel_name
from rulesim.compiler.lower.exports import export_entities
from rulesim.compiler.lower.metrics import for_each_index, metric_value, metric_word
from rulesim.compiler.lower.values import scalar
from rulesim.kernel.library import Effort
from rulesim.language.ir import nodes as t
from rulesim.language.ir import types
from rulesim.language.ir.model import Watch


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
    check_stop(builder, stop)
    return builder.finish(effort=Effort.LIGHT)


def check_stop(builder: KernelBuilder, stop: Watch) -> None:
    """Emit code that sets `world.stopped` if the condition of a `stop when` holds."""
    with builder.block(f"if {builder.value(stop.value).code}"):
        builder.emit("world.stopped = True")


def lower_metrics(unit: Unit) -> str:
    """Write the kernel that adds a row to `series`: the tick, then a word for each value.

    The row has the metrics that are `followed`. While a run is finishing, it has only the others.
    """
    builder = observer_builder(unit, "record", ENGINE, *unit.model.metrics)
    with builder.block("if not world.is_finishing"):
        builder.append_words("series", ["world.tick"])
    for rank, metric in enumerate(unit.model.metrics):
        with builder.block(f"if followed[{rank}] != world.is_finishing"):
            builder.emit("world.fuel = world.max_loop_turns")
            with builder.using(routine=metric), tracing.timing(builder, metric):
                _record_all(builder, metric)
    builder.guard_limit(
        "world.series_size <= world.max_recorded",
        next((metric.span for metric in unit.model.metrics), ENGINE.span),
        lambda most: f"this run records more than the limit of {int(most):,} values",
        scalar(types.INT, "world.max_recorded"),
        limit="recorded_values",
        advice="set a longer `record_every`",
    )
    return builder.finish(effort=builder.effort_for(*unit.model.metrics))


def _record_all(builder: KernelBuilder, metric: Watch) -> None:
    """Emit code that records a metric for each combination of its indexes.

    If the entity of an index has been destroyed, the value is `none`.
    """
    with for_each_index(builder, metric.indexes) as (_, are_alive):
        word = builder.variable(SMALLEST_INT)
        with builder.when(are_alive):
            builder.emit(f"{word} = {metric_word(metric_value(builder, metric.value))}")
        builder.append_words("series", [word])


def lower_finish(unit: Unit) -> str:
    """Write the kernel that reads a run at its end.

    It adds to `series` the metrics that are not followed over time, computes the pooled metrics
    that have no event, exports the entities, and checks for a possible deadlock.
    """
    routines = [pool.routine for pool in unit.model.final_pools]
    builder = observer_builder(unit, "finish", ENGINE, *routines)
    builder.emit("world.is_finishing = True", "record()", "world.is_finishing = False")
    for pool in unit.model.final_pools:
        with builder.block(f"if world.{unit.layout.pools[pool.name]}is_wanted"):
            builder.emit("world.fuel = world.max_loop_turns")
            with builder.using(routine=pool.routine), tracing.timing(builder, pool.routine):
                builder.run(pool.routine.body)
    export_entities(builder)
    if unit.model.processes:
        builder.emit("process_look_for_deadlock()")
    return builder.finish(effort=builder.effort_for(*routines) if routines else Effort.BRIEF)
