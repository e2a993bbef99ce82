"""Lowers what only reads the world: metrics, invariants and `stop when`."""

from rulesim.compiler import tracing
from rulesim.compiler.arithmetic import SMALLEST_INT, convert, finite
from rulesim.compiler.frame import Frame, Unit, kernel_name, scalar, words_of
from rulesim.compiler.kernels import Effort
from rulesim.compiler.references import alive_in, in_tables, key_in, present, unwrapped
from rulesim.language import tree as t
from rulesim.language import types
from rulesim.language.model import Watch
from rulesim.language.types import Enum


def lower_invariant(unit: Unit, invariant: Watch) -> str:
    frame = Frame(unit, kernel_name("invariant", invariant.name), invariant)
    message = f'the invariant "{invariant.name}" does not hold'
    frame.guard(frame.value(invariant.value).code, invariant.value.span, message, what="invariant")
    return frame.finish(effort=Effort.LIGHT)


def lower_stop(unit: Unit, stop: Watch) -> str:
    frame = Frame(unit, kernel_name("stop", stop.name), stop)
    with frame.block(f"if {frame.value(stop.value).code}"):
        frame.emit("world.stopped = True")
    return frame.finish(effort=Effort.LIGHT)


def lower_metrics(unit: Unit, routine: t.Routine) -> str:
    """Adds a row to `series`: the tick, then a word for each value. The smallest int is `none`."""
    frame = Frame(unit, "record", routine)
    frame.append_words("series", ["world.tick"])
    for metric in unit.model.metrics:
        frame.emit("world.fuel = world.max_loop_turns")
        with frame.using(routine=metric), tracing.timing(frame, metric):
            _record_all(frame, metric)
    frame.guard(
        "world.series_size <= world.max_recorded",
        next((metric.span for metric in unit.model.metrics), routine.span),
        lambda most: f"this run records more than the limit of {int(most):,} values",
        scalar(types.INT, "world.max_recorded"),
        help="set a longer `record_every`, or raise `recorded_values` under `[limits]`",
        what="limit",
    )
    return frame.finish(effort=frame.fitting_effort)


def _record_all(frame: Frame, metric: Watch) -> None:
    variable = metric.variable
    if variable is None:
        frame.append_words("series", [_word(frame, metric)])
    elif isinstance(variable.type, Enum):
        with frame.counting("0", str(len(variable.type.values))) as rank:
            frame.locals[variable] = scalar(variable.type, rank)
            with frame.using(luck=f"chain(world.luck, {rank})"):
                frame.append_words("series", [_word(frame, metric)])
    else:
        tables = frame.layout.tables_of(variable.type)
        with frame.counting("0", "world.named_count") as rank:
            frame.leave_unless(
                " or ".join(f"named_table[{rank}] == {each.number}" for each in tables) or "False",
                "continue",
            )
            word = frame.variable(SMALLEST_INT)
            for table, slot in in_tables(frame, frame.variable(f"named[{rank}]"), tables):
                with (
                    frame.when(alive_in(table, slot)),
                    frame.using(luck=f"chain(world.luck, {key_in(table, slot)})"),
                ):
                    frame.locals[variable] = frame.pin(
                        convert(frame, scalar(table.record, slot), variable.type)
                    )
                    frame.emit(f"{word} = {_word(frame, metric)}")
            frame.append_words("series", [word])


def _word(frame: Frame, metric: Watch) -> str:
    value = finite(frame, frame.value(metric.value), metric.value.span)
    held = unwrapped(value)
    if held.type is types.FLOAT:
        # The bits of -0.0 are those of the smallest int.
        held = scalar(types.FLOAT, f"{held.code} + 0.0")
    return frame.variable(f"{words_of([held])[0]} if {present(value)} else {SMALLEST_INT}")
