"""Delivers the rows that a world has exported: its final entities and its handled events.

`compiler/lower/exports.py` describes the rows.
"""

from collections.abc import Callable
from typing import Any, Protocol

from rulesim.language.ir.types import Record
from rulesim.runtime.arrays import Words
from rulesim.runtime.state import State


class Sink(Protocol):
    """A receiver of one world's exported rows."""

    def add(self, record: Record, words: Words, items: Words) -> None:
        """Take some rows of a kind or an event, and the items of their lists. Both are views."""

    def take(self) -> Any:
        """Return what it has made of the rows so far, and begin again."""


# Makes the sink for a world. It must be picklable.
SinkMaker = Callable[[State], Sink]


class Exports:
    """The exported rows of one world. With no `sink`, they are dropped."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.sink: Sink | None = None

    def deliver(self) -> None:
        """Give the rows that wait to the sink. A kernel calls this when there are many."""
        memory, arrays = self._state.memory, self._state.arrays
        for record, array in self._state.layout.exports.items():
            if self.sink and (size := memory.get(f"{array}_size")):
                self.sink.add(record, arrays[array][:size], arrays["exported_items"])
            memory.set(f"{array}_size", 0)
        memory.world.exported_items_size = 0

    def take(self) -> Any:
        """Deliver the rows that wait, and return what the sink has made of all so far, or None."""
        self.deliver()
        return self.sink.take() if self.sink else None
