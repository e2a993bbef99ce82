"""Lowers the *look-ahead*: the kernel that sets `world.wake` to a time before which no rule acts.

The scheduler skips the ticks before that time. The kernel takes the earliest of the waiting events'
times and of the wake conditions that `passes/idling.py` found for each rule and `stop when`.
"""

from rulesim.compiler.analysis.effects import Relation
from rulesim.compiler.entrypoints.agendas import earliest_time
from rulesim.compiler.entrypoints.due_events import timetables
from rulesim.compiler.entrypoints.observers import observer_builder
from rulesim.compiler.entrypoints.turns import clock_of, for_each_turn
from rulesim.compiler.layout import count_living
from rulesim.compiler.lower.arithmetic import finite_value
from rulesim.compiler.lower.builder import ENGINE, KernelBuilder, Unit
from rulesim.compiler.lower.loops.items import all_entities
from rulesim.compiler.lower.values import TRUE, Value
from rulesim.compiler.shortcuts import WakeCondition
from rulesim.kernel.lib.indexes.agenda import NEVER
from rulesim.kernel.library import Effort
from rulesim.language.ir.model import Rule

# The look-ahead is split into kernels of this many routines, so that none grows with the model.
_ROUTINES_A_KERNEL = 50
# The time of the next tick.
_NEXT_TICK_TIME = "world.units + world.units_a_tick"
# The lines that end the look-ahead with no tick skipped.
_SKIP_NOTHING = ["world.wake = 0", "return"]


def lower_look_ahead(unit: Unit) -> str:
    """Write the look-ahead kernel and its parts, and return its name."""
    builder = observer_builder(unit, "look_ahead", ENGINE, *unit.model.stops)
    wake = builder.variable(str(NEVER))
    for call, dues, _serials in timetables(unit.layout):
        first = builder.variable(call)
        _no_later_than(builder, wake, f"{dues}[{first}] if {first} >= 0 else {NEVER}")
    conditions = list((unit.shortcuts.idling or {}).items())
    for start in range(0, len(conditions), _ROUTINES_A_KERNEL):
        part = KernelBuilder(unit, f"look_ahead_{start}", ENGINE)
        # If a check fails, the next tick runs, and reports the fault.
        part.bailout = _SKIP_NOTHING
        part_wake = part.variable(str(NEVER))
        for routine, condition in conditions[start : start + _ROUTINES_A_KERNEL]:
            part.routine = routine
            _include_routine(part, part_wake, condition)
        part.emit(f"world.wake = {part_wake}")
        builder.emit(f"{part.finish(effort=Effort.LIGHT if start else None)}()")
        _no_later_than(builder, wake, "world.wake")
    builder.emit(f"world.wake = {wake}")
    return builder.finish(effort=Effort.LIGHT)


def _no_later_than(builder: KernelBuilder, wake: str, time: str) -> None:
    """Emit code that lowers `wake` to `time`, and returns early once the next tick must run."""
    builder.emit(f"{wake} = min({wake}, {time})")
    with builder.block(f"if {wake} <= {_NEXT_TICK_TIME}"):
        builder.emit(*_SKIP_NOTHING)


def _include_routine(builder: KernelBuilder, wake: str, condition: WakeCondition) -> None:
    """Emit code that lowers `wake` to the earliest time at which the routine could act."""
    routine, agendas = builder.routine, builder.shortcuts.agendas
    if not (isinstance(routine, Rule) and routine.subject):
        builder.emit("world.fuel = world.max_loop_turns")
        _no_later_than(builder, wake, _time_of(builder, condition))
        return
    holders = builder.layout.tables_of(routine.behavior or routine.subject)
    must_test: str = TRUE
    if routine in agendas:
        bound = builder.variable(str(NEVER))
        for holder in holders:
            builder.emit(f"{bound} = min({bound}, {holder.agendas[routine]}earliest())")
        if routine.every or _is_covered_by(condition, agendas[routine].conditions):
            _no_later_than(builder, wake, bound)
            return
        # The agenda covers only a part of the condition. If it finds an entity due, each entity is
        # tested against the whole.
        must_test = builder.variable(f"{bound} <= {_NEXT_TICK_TIME}")
        builder.emit(f"{wake} = {wake} if {must_test} else min({wake}, {bound})")
    with (
        builder.when(must_test),
        builder.block(f"if {count_living(holders)} > 0"),
        for_each_turn(
            builder, routine, all_entities(builder, routine.subject, ordered=False)
        ) as participants,
    ):
        subject, *carried = (Value(each.type, each.parts, Relation.OWN) for each in participants)
        with builder.using(subject=subject, own={each.type: each for each in carried}):
            _no_later_than(builder, wake, _time_of(builder, condition))


def _is_covered_by(condition: WakeCondition, agenda: list[WakeCondition]) -> bool:
    """Return whether an agenda covers all of a rule's wake condition."""
    return [each.value for each in condition.operands] == [each.value for each in agenda]


def _time_of(builder: KernelBuilder, condition: WakeCondition) -> str:
    """Return an expression for a time before which the condition cannot hold."""
    if condition.form == "every":
        assert isinstance(builder.routine, Rule)
        last, carried = clock_of(builder, builder.routine)
        return f"{last} - {carried} + units_in({finite_value(builder, condition.value).code})"
    if condition.form not in ("all", "either"):
        return earliest_time(builder, condition)
    time, combine = ("0", "max") if condition.form == "all" else (str(NEVER), "min")
    time = builder.variable(time)
    for each in condition.operands:
        with builder.when(f"{time} < {NEVER}" if condition.form == "all" else TRUE):
            builder.emit(f"{time} = {combine}({time}, {_time_of(builder, each)})")
    return time
