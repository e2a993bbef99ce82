"""Changes the units of a world's clock between two ticks, as saving and loading it would.

Times are stored as whole numbers of units. A very long run outgrows nanoseconds and changes to
coarser units (see `clock.py`), so every stored time must be converted.
"""

import numpy as np

from rulesim.compiler.columns import Column
from rulesim.compiler.layout import WaitingTable
from rulesim.kernel.lib.processes.memory import UNTIMED
from rulesim.language.ir.types import TIMER
from rulesim.runtime.clock import TimeUnits, convert_times
from rulesim.runtime.instance import Instance
from rulesim.runtime.snapshots.catalogue import column_groups


def change_units(world: Instance, units: TimeUnits) -> None:
    """Convert the clock, and every time that the world holds, to these units."""
    memory, scalars = world.memory, world.scalars
    for group in column_groups(world.program.layout):
        time_columns = [column for column in group.columns() if column.leaf is TIMER]
        if isinstance(table := group.table, WaitingTable):
            time_columns.append(Column(table.due, TIMER))
            # The events' priority queue holds copies of the times, so it is emptied and rebuilt.
            memory.set(f"world.{table.index}known", 0)
            memory.set(f"world.{table.index}size", 0)
        for column in time_columns:
            times = convert_times(group.read(memory, column), scalars.units_a_tick, units.per_tick)
            group.write(memory, column, times)
    for name, rows in _times_of_processes(world):
        times = memory.arrays[name][:rows]
        converted = convert_times(times, scalars.units_a_tick, units.per_tick)
        times[:] = np.where(times == UNTIMED, times, converted)
    if world.program.layout.processes:
        _sort_timers(world)
    world.set_clock(scalars.tick, units)
    # Agendas, which note when rules are next due, hold times too. This marks them as stale.
    scalars.param_changes += 1


def _times_of_processes(world: Instance) -> list[tuple[str, int]]:
    """Return each array of times that processes and resources have, with its number of rows."""
    if not (table := world.program.layout.processes):
        return []
    names = ["process_since", "process_due", *(c.name for c in table.columns if c.leaf is TIMER)]
    found = [(name, world.scalars.process_count) for name in names]
    return [*found, ("process_metered", world.scalars.process_resource_count)]


def _sort_timers(world: Instance) -> None:
    """Build the heap of timed waits again, since two of its times may have become equal."""
    arrays, positions = world.memory.arrays, np.arange(1, world.scalars.process_timers + 1)
    rows = arrays["process_timer_rows"][positions]
    rows = rows[np.lexsort((arrays["process_serial"][rows], arrays["process_due"][rows]))]
    arrays["process_timer_rows"][positions] = rows
    arrays["process_timer_position"][rows] = positions
    arrays["process_timer_dues"][positions] = arrays["process_due"][rows]
