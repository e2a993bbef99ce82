"""Reads a world's waiting processes, for the API, the live view and the report of a deadlock."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rulesim.kernel.lib.core.clock import seconds_between
from rulesim.kernel.lib.processes.memory import UNTIMED
from rulesim.language.ir.nodes import Using
from rulesim.language.ir.processes import WaitPoint, heading_of
from rulesim.language.ir.types import TEXT, Behavior, required
from rulesim.runtime.arrays import Array
from rulesim.runtime.state import Row, State
from rulesim.runtime.values import EntityId, duration_text


@dataclass
class WaitingProcess:
    """One process as it waits. Times are in seconds."""

    point: WaitPoint
    # None for a process of the world's.
    entity: EntityId | None
    since: float
    # How long it will wait at most, or None if there is no limit.
    left: float | None
    # The live locals that have names, with those of the functions that it is in. An event
    # is there field by field, as `e.size`.
    locals: dict[str, Any]
    # The resources of which it has a unit, outermost first. A var's goes by its name, and any
    # other as the rules write it.
    holds: list[str]
    # The resource that it queues for, if its wait does not show which that is, or it has no units.
    wanted: str

    @property
    def description(self) -> str:
        """What it holds and waits for, as a phrase to put after its name."""
        held = " and ".join(f"`{each}`" for each in self.holds)
        verb = f"queues for {self.wanted}" if self.wanted else "waits"
        wait = f"{verb} at `{self.point.text}` ({heading_of(self.point.wait).place})"
        limit = "" if self.left is None else f", for {duration_text(self.left)} more at most"
        return f"{held and f'holds {held}, and '}{wait} since {duration_text(self.since)}{limit}"


def waiting_rows(state: State) -> Array:
    """Return the rows of the processes that wait, in the order in which they began to."""
    if not state.layout.processes:
        return np.zeros(0, np.intp)
    rows = np.flatnonzero(state.arrays["process_alive"][: state.world.process_count])
    # A fault may have stopped one as it ran.
    rows = rows[rows != state.world.process_current]
    return np.asarray(rows[np.argsort(state.arrays["process_serial"][rows])])


def held_units(state: State) -> Array:
    """Return, for each row of processes, the resources of which it holds a unit, padded with 0."""
    assert state.layout.processes
    width = state.layout.processes.most_held
    return state.arrays["process_held"][: state.world.process_count * width].reshape(-1, width)


def processes_of(state: State, entity: Row | None) -> list[WaitingProcess]:
    """Return the processes of an entity and its behaviors, or for None, those of the world."""
    rows = waiting_rows(state)
    owners = [each.tagged for each in (entity, *state.behaviors(entity))] if entity else [-1]
    own = rows[np.isin(state.arrays["process_owner"][rows], owners)] if len(rows) else rows
    names = state.resource_names()
    return [read_process(state, row, names) for row in own.tolist()]


def point_of(state: State, row: int) -> WaitPoint:
    """Return where the process in a row waits."""
    assert state.layout.processes
    return state.layout.processes.points[int(state.arrays["process_point"][row]) - 1]


def read_process(state: State, row: int, names: dict[int, str]) -> WaitingProcess:
    """Return the process that waits in a row. `names` are the state's `resource_names`."""
    table, arrays, world = state.layout.processes, state.arrays, state.world
    assert table
    point = point_of(state, row)
    owner, due = state.row_at(int(arrays["process_owner"][row])), int(arrays["process_due"][row])
    if owner and isinstance(owner.table.record, Behavior):
        owner = state.row_at(int(arrays[owner.table.owner][owner.slot]))
    found: dict[str, Any] = {}
    for name, kept in point.kept.items():
        # A hidden local has no plain name, and a behavior no value that users see.
        is_behavior = isinstance(required(kept.type), Behavior)
        if kept.local.name.isidentifier() and not is_behavior and kept.type is not TEXT:
            parts = (arrays[column.name][row].item() for column in table.kept[point][name])
            found[kept.name] = state.value_of(kept.type, parts)
    left = None if due == UNTIMED else seconds_between(world.units, due, world.units_a_second)
    since = int(arrays["process_since"][row]) / world.units_a_second
    held = zip(arrays["process_held"][row * table.most_held :], point.held, strict=False)
    holds = [names.get(int(resource), using.resource.span.brief) for resource, using in held]
    wanted = ""
    if isinstance(point.wait, Using):
        resource, written = int(arrays["process_wanted"][row]), point.wait.resource.span.brief
        name = names.get(resource, written)
        if not arrays["process_capacity"][resource]:
            wanted = f"`{name}`, whose capacity is 0,"
        elif name != written:
            wanted = f"`{name}`"
    entity = state.entity(owner) if owner else None
    return WaitingProcess(point, entity, since, left, found, holds, wanted)
