"""Finds a deadlock, in which processes wait for each other with no time limit.

A process is *stuck* if nothing that can still run could end its wait. For a unit, that is so if
stuck processes hold all there are. For an event, it is so if only stuck processes could send it. A
deadlock is a cycle in the *wait-for graph* of the stuck, whose nodes are resources and events.

Processes that all wait for the event which they would pass on, as in a rumour that has died out,
have only run out of work. So an event has no edge to itself.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

import numpy as np

from rulesim.attached_cache import AttachedCache
from rulesim.diagnostics import Code, Diagnostic
from rulesim.kernel.lib.processes.memory import LISTENING, QUEUED, UNTIMED
from rulesim.language.check.secrets.reach import reached
from rulesim.language.ir import nodes as t
from rulesim.language.ir.model import CheckedModel
from rulesim.language.ir.processes import Process, heading_of
from rulesim.language.ir.types import Event
from rulesim.language.syntax.nodes import children
from rulesim.runtime.arrays import Array
from rulesim.runtime.deadlocks.finding import MOST_NAMED, Deadlock
from rulesim.runtime.processes import held_units, point_of, read_process, waiting_rows
from rulesim.runtime.state import State

# What a process waits for: the row of a resource, or an event.
Cause = int | Event
_ALONE = "a process waits for a resource that it already holds"
_SENT = AttachedCache[CheckedModel, None, dict[t.Routine, set[Event]]]()


def _sent_by(model: CheckedModel) -> dict[t.Routine, set[Event]]:
    """Return the events that each rule, hook and setup can lead to, through any other hooks."""

    def own(routine: t.Routine) -> set[Event]:
        nodes = [node for node, _ in reached(model, children(routine))]
        sent = [each.creation.record for each in nodes if isinstance(each, t.Send)]
        raised = [each.type for each in nodes if isinstance(each, t.Raise)]
        return {each for each in (*sent, *raised) if isinstance(each, Event)}

    def make() -> dict[t.Routine, set[Event]]:
        sent = {routine: own(routine) for routine in (*model.rules, *model.hooks, *model.setups)}
        for events in sent.values():
            size = -1
            while size < (size := len(events)):
                events.update(*(sent[hook] for hook in model.hooks if hook.event in events))
        return sent

    return _SENT.get(model, None, make)


def _may_have_a_cycle(state: State) -> bool:
    """Return whether one process with no time limit could end the wait of another.

    This reads only the wait points, so a crowd that merely queues or listens costs little.
    """
    table, arrays, count = state.layout.processes, state.arrays, state.world.process_count
    assert table
    is_untimed = arrays["process_alive"][:count] & (arrays["process_due"][:count] == UNTIMED)
    numbers = np.unique(arrays["process_point"][:count][is_untimed]).tolist()
    points, sent = [table.points[number - 1] for number in numbers], _sent_by(state.program.model)
    awaited = {each: each.wait.event for each in points if isinstance(each.wait, t.WaitFor)}
    return any(each.held for each in points) or any(
        (sent[point.process.routine] - {event}) & {*awaited.values()}
        for point, event in awaited.items()
    )


def find_cycle(state: State, seed: int) -> Deadlock | None:
    """Return a cycle of stuck processes, if there is one."""
    if not _may_have_a_cycle(state):
        return None
    graph = _WaitForGraph(state)
    if not (cycle := graph.cycle()):
        return None
    names = state.resource_names()
    members = [read_process(state, row, names) for row in cycle[:MOST_NAMED]]
    first, *others = map(heading_of, dict.fromkeys(each.point.wait for each in members))
    how = f"{len(cycle):,} processes wait for each other" if cycle[1:] else _ALONE
    heading = Diagnostic(
        Code.DEADLOCK,
        f"the run ends in a deadlock: {how}",
        first,
        related=[(span, "and here") for span in others],
        help="take resources in the same order everywhere, or give a wait a time limit "
        "with `within`",
    )
    named = [(each.entity, each.point.process.routine.title, each.description) for each in members]
    return Deadlock(seed, state.world.tick, len(cycle), len(graph.stuck), named, heading)


class _WaitForGraph:
    """The stuck processes of a world, found by eliminating all those that can continue."""

    def __init__(self, state: State) -> None:
        table, arrays, model = state.layout.processes, state.arrays, state.program.model
        assert table
        self._state, self._sent = state, _sent_by(model)
        rows = waiting_rows(state)
        self._held, self._arrays = held_units(state), arrays
        may_be_stuck = self._may_be_stuck(state, rows)
        # For each row that may be stuck, what it waits for; and the same by cause.
        self.stuck = {row: self._cause_of(row) for row in rows[may_be_stuck].tolist()}
        self._waiters = defaultdict[Cause, list[int]](list)
        for row, cause in self.stuck.items():
            self._waiters[cause].append(row)
        # How many units of each resource those hold.
        self._units = Counter(each for row in self.stuck for each in self._units_of(row))
        if self.stuck:
            numbers = np.unique(arrays["process_point"][rows[~may_be_stuck]]).tolist()
            running = [*model.rules, *(table.points[n - 1].process.routine for n in numbers)]
            self._eliminate([*self._pending(state), *(e for r in running for e in self._sent[r])])

    def _may_be_stuck(self, state: State, rows: Array) -> Array:
        """Return which rows may be stuck: they have no time limit, and no unit will come free."""
        arrays = self._arrays
        is_untimed, status = arrays["process_due"][rows] == UNTIMED, arrays["process_status"][rows]
        count = state.world.process_resource_count
        units = np.bincount(self._held[rows[is_untimed]].ravel(), minlength=count)
        is_full = units >= arrays["process_capacity"][:count]
        is_blocked = is_full[np.where(status == QUEUED, arrays["process_wanted"][rows], 0)]
        is_suspect = is_untimed & is_blocked
        # Without these, there is no cycle, and a long queue need not be read.
        is_linked = (status == LISTENING) | (self._held[rows, 0] != 0)
        return np.asarray(is_suspect & (is_suspect & is_linked).any())

    def _pending(self, state: State) -> Iterable[Event]:
        """Yield the pending events, and all that their hooks can lead to."""
        for event, table in state.layout.waiting.items():
            if state.arrays[table.alive][: state.memory.get(table.count)].any():
                yield event
                for hook in state.program.model.hooks:
                    yield from self._sent[hook] if hook.event is event else ()

    def _process_of(self, row: int) -> Process:
        return point_of(self._state, row).process

    def _cause_of(self, row: int) -> Cause:
        wait = point_of(self._state, row).wait
        return (
            wait.event if isinstance(wait, t.WaitFor) else int(self._arrays["process_wanted"][row])
        )

    def _units_of(self, row: int) -> list[int]:
        return [each for each in self._held[row].tolist() if each]

    def _has_room(self, cause: Cause) -> bool:
        """Return whether it is a resource with a unit that no stuck process holds."""
        return (
            isinstance(cause, int) and self._units[cause] < self._arrays["process_capacity"][cause]
        )

    def _eliminate(self, events: list[Event]) -> None:
        """Remove the processes that these events or a free unit can wake, directly or not."""
        freed: list[Cause] = [*events, *filter(self._has_room, self._waiters)]
        running = set[Process]()
        while freed:
            for row in self._waiters.pop(freed.pop(), ()):
                del self.stuck[row]
                self._units.subtract(units := self._units_of(row))
                freed += filter(self._has_room, units)
                if (process := self._process_of(row)) not in running:
                    running.add(process)
                    freed += self._sent[process.routine]

    def cycle(self) -> list[int]:
        """Return the rows of a cycle, each of which waits for the next; or nothing."""
        # For each cause: the causes that its holders or senders wait for, each with one such row.
        edges = {cause: dict[Cause, int]() for cause in self._waiters}
        for row, wanted in self.stuck.items():
            sent = self._sent[self._process_of(row).routine] - {wanted}
            supplied: list[Cause] = [*self._units_of(row), *sent]
            for cause in supplied:
                edges.get(cause, {}).setdefault(wanted, row)
        try:
            TopologicalSorter(edges).prepare()
        except CycleError as error:
            # It lists each node before one that depends on it.
            rows = [edges[cause][wanted] for cause, wanted in pairwise(error.args[1][::-1])]
            oldest = rows.index(min(rows, key=self._arrays["process_serial"].__getitem__))
            return rows[oldest:] + rows[:oldest]
        return []
