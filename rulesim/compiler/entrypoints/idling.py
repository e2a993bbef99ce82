"""Lowers the look ahead, which sets `world.wake` to a time before which no tick need run."""

from rulesim.compiler.analysis.effects import Whose
from rulesim.compiler.entrypoints.agendas import soonest
from rulesim.compiler.entrypoints.observers import observer
from rulesim.compiler.entrypoints.turns import clock_of, turns
from rulesim.compiler.lower.arithmetic import comparable_value, finite_value
from rulesim.compiler.lower.builder import ENGINE, KernelBuilder, Unit
from rulesim.compiler.lower.loops import everyone
from rulesim.compiler.lower.values import TRUE, Value
from rulesim.compiler.shortcuts import Wait
from rulesim.kernel.lib.agenda import NEVER
from rulesim.kernel.library import Effort
from rulesim.language.ir.model import Rule


def lower_look_ahead(unit: Unit, _: None) -> str:
    builder = observer(unit, "look_ahead", ENGINE, *unit.model.stops)
    # The next tick must run, and whatever has gone wrong here is then reported.
    builder.give_up = ["return"]
    builder.emit("world.wake = 0")
    wake, coming = (
        builder.variable(str(NEVER)),
        builder.variable("world.units + world.units_a_tick"),
    )

    def no_later_than(time: str) -> None:
        builder.emit(f"{wake} = min({wake}, {time})")
        builder.leave_unless(f"{wake} > {coming}", "return")

    for table in unit.layout.waiting.values():
        first = builder.variable(f"{table.index}first()")
        no_later_than(f"{table.due}[{first}] if {first} >= 0 else {NEVER}")
    for routine, wait in (unit.shortcuts.idling or {}).items():
        builder.routine = routine
        if not (isinstance(routine, Rule) and routine.subject):
            builder.emit("world.fuel = world.max_loop_turns")
            no_later_than(_time_of(builder, wait))
            continue
        holders = unit.layout.tables_of(routine.behavior or routine.subject)
        must_ask: str = TRUE
        if routine in unit.shortcuts.agendas:
            bound = builder.variable(str(NEVER))
            for holder in holders:
                builder.emit(f"{bound} = min({bound}, {holder.agendas[routine]}earliest())")
            # An agenda goes by a part of the condition, so each is asked only if it finds one due.
            must_ask = builder.variable(f"{bound} <= {coming}")
            builder.emit(f"{wake} = {wake} if {must_ask} else min({wake}, {bound})")
            if routine.every or _is_same(wait, unit.shortcuts.agendas[routine].waits):
                builder.leave_unless(f"not {must_ask}", "return")
                continue
        with (
            builder.when(must_ask),
            builder.block(f"if {' + '.join(each.living for each in holders) or 0} > 0"),
            turns(builder, routine, everyone(builder, routine.subject, ordered=False)) as whose,
        ):
            subject, *carried = (Value(each.type, each.parts, Whose.OWN) for each in whose)
            with builder.using(subject=subject, own={each.type: each for each in carried}):
                no_later_than(_time_of(builder, wait))
    builder.emit(f"world.wake = {wake}")
    return builder.finish(effort=Effort.LIGHT)


def _is_same(wait: Wait, agenda: list[Wait]) -> bool:
    return [each.value for each in wait.others] == [each.value for each in agenda]


def _time_of(builder: KernelBuilder, wait: Wait) -> str:
    if wait.sort == "every":
        assert isinstance(builder.routine, Rule)
        last, carried = (clock_of(builder, builder.routine, part) for part in (0, 1))
        return f"{last} - {carried} + units_in({finite_value(builder, wait.value).code})"
    if wait.sort == "now":
        return f"units_in({comparable_value(builder, wait.value).code}) - world.units_a_tick"
    if wait.sort not in ("all", "either"):
        return soonest(builder, wait)
    time, combine = ("0", "max") if wait.sort == "all" else (str(NEVER), "min")
    time = builder.variable(time)
    for each in wait.others:
        with builder.when(f"{time} < {NEVER}" if wait.sort == "all" else TRUE):
            builder.emit(f"{time} = {combine}({time}, {_time_of(builder, each)})")
    return time
