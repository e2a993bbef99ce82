"""Decides which columns of the table of processes hold the locals of each wait point.

`kernel/lib/processes/memory.py` declares the rest of that table. A process is at one point at a
time, so the points share columns: there are as many of each type as any one point needs.
"""

from collections import Counter

from rulesim.compiler.columns import Column
from rulesim.kernel.intrinsics import STATE
from rulesim.kernel.library import Library
from rulesim.language.ir.model import CheckedModel
from rulesim.language.ir.parts import dtype_of, is_reference, leaves
from rulesim.language.ir.processes import WaitPoint
from rulesim.language.ir.types import INT, RESOURCE, Event, ListOf, Type

PREFIX = "process_"
# The kernels that the support module is given. `entrypoints/processes.py` writes them.
_GENERATED = ("clear_locals", "announce_grant", "abandon_wait")


def holds_pointer(leaf: Type) -> bool:
    """Return whether a column of this type is followed by compaction, and so must not go stale."""
    return is_reference(leaf) or isinstance(leaf, ListOf) or leaf is RESOURCE


class ProcessTable:
    """The memory of a model's processes and resources, which it declares in a library."""

    count, alive = f"world.{PREFIX}count", f"{PREFIX}alive"

    def __init__(self, model: CheckedModel, library: Library, is_traced: bool) -> None:
        self.points = [point for each in model.processes.values() for point in each.points]
        self.most_held = max([1, *(len(point.held) for point in self.points)])
        self.most_keys = max([0, *(len(point.sort_keys) for point in self.points)])
        given = {"HELD": self.most_held, "KEYS": self.most_keys}
        library.include("processes", PREFIX, given | {n: PREFIX + n for n in _GENERATED})
        # For each event of the world's, the head of a ring: of the processes that it began, if it
        # can be cancelled, and of those that wait for it. `RecordTable` has the same for a kind.
        self.begun: dict[Event, Column] = {}
        self.listeners: dict[Event, Column] = {}
        for rank, event in enumerate(model.events):
            if not event.receivers and event.cancelled and model.begins_processes(event):
                self.begun[event] = Column(library.scalar(f"e{rank}_begun", "int", STATE), INT)
            if not event.receivers and event.awaited:
                name = library.scalar(f"e{rank}_listeners", "int", STATE)
                self.listeners[event] = Column(name, INT)
        self._columns: dict[tuple[Type, int], Column] = {}
        # For each point: the columns of each value that it keeps, by name.
        self.kept = {point: self._place(point) for point in self.points}
        self.columns = list(self._columns.values())
        for column in self.columns:
            library.array(column.name, dtype_of(column.leaf, False), STATE, self.alive)
        if is_traced:
            # The serial, in the trace, of the statement that began each row's wait.
            library.array(f"{PREFIX}origin", "i8", STATE, self.alive)

    def _place(self, point: WaitPoint) -> dict[str, list[Column]]:
        """Assign columns to a point's values in order, so that a caller's columns never differ."""
        used = Counter[Type]()

        def column_for(leaf: Type) -> Column:
            used[leaf] += 1
            new = Column(f"{PREFIX}local_{len(self._columns)}", leaf)
            return self._columns.setdefault((leaf, used[leaf]), new)

        return {n: list(map(column_for, leaves(kept.type))) for n, kept in point.kept.items()}
