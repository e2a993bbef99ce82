"""Changes the units of a world's clock between two ticks, as saving and loading it would."""

from rulesim.compiler.layout import Column, WaitingTable
from rulesim.language.ir.types import TIMER
from rulesim.runtime.clock import TimeUnits, converted
from rulesim.runtime.instance import Instance
from rulesim.runtime.snapshots.catalogue import holders_of


def change_units(world: Instance, units: TimeUnits) -> None:
    memory, scalars = world.memory, world.scalars
    for holder in holders_of(world.program.layout):
        groups = [*(columns for _, columns in holder.fields.values()), *holder.clocks.values()]
        if isinstance(table := holder.table, WaitingTable):
            groups.append([Column(table.due, TIMER)])
            # Its heap holds copies of the times, and is built again from the first row.
            memory.set(f"world.{table.index}known", 0)
            memory.set(f"world.{table.index}size", 0)
        for column in (each for columns in groups for each in columns if each.leaf is TIMER):
            times = converted(holder.read(memory, column), scalars.units_a_tick, units.a_tick)
            holder.write(memory, column, times)
    world.set_clock(scalars.tick, units)
    # So that the agendas, which hold times too, are worked out again.
    scalars.param_changes += 1
