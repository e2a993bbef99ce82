"""Emits the saving and the loading of one routine's part of a waiting process: its *frame*.

Loading moves the locals out of the row, so that a list keeps a single holder. An event lies on the
stack, and so is saved field by field, and built again in a *home* at the start of the routine's
part of the stack.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from rulesim.compiler.lower.arithmetic import checked_finite
from rulesim.compiler.lower.builder import KernelBuilder
from rulesim.compiler.lower.lists import mark_shared
from rulesim.compiler.lower.references import field_in_place, is_present, unwrapped
from rulesim.compiler.lower.values import Value, scalar, words_of, zeroed
from rulesim.compiler.process_layout import holds_pointer
from rulesim.language.ir import nodes as t
from rulesim.language.ir.parts import zero_of
from rulesim.language.ir.processes import Kept, Resumable, Suspension, WaitPoint, heading_of
from rulesim.language.ir.types import BOOL, event_of

# The row of the process that is running.
ROW = "world.process_current"


@dataclass
class Frame:
    """A routine as one chain of calls reaches it. `depth` is the number of those calls."""

    builder: KernelBuilder
    resumable: Resumable
    depth: int
    # The wait points within it that have yet to be lowered.
    points: list[WaitPoint]

    def __post_init__(self) -> None:
        # For each open `using`: the variable that holds its resource.
        self.held: dict[t.Using, str] = {}
        builder, self._homes = self.builder, dict[t.Local, str]()
        kept = (kept for each in self.resumable.suspensions.values() for kept in each.kept)
        for local in dict.fromkeys(each.local for each in kept):
            if event := event_of(local.type):
                self._homes[local] = builder.top
                builder.top = builder.variable(
                    f"{builder.top} + {builder.layout.event_offset(event)}"
                )
        if self._homes:
            builder.emit(f"reserve(stack, {builder.top})")

    def _columns(self, point: WaitPoint, row: str) -> Iterator[tuple[Kept, Value]]:
        """Yield what this routine keeps on the way to a point, each with its place in the row."""
        assert self.builder.layout.processes
        columns = self.builder.layout.processes.kept[point]
        first = sum(len(each.kept) for each in point.path[: self.depth])
        names = list(point.kept)[first:]
        for name, kept in zip(names, point.path[self.depth].kept, strict=False):
            yield kept, Value(kept.type, tuple(column.at(row) for column in columns[name]))

    def _units(self, point: WaitPoint, row: str) -> Iterator[tuple[str, str]]:
        """Yield the variable of each resource that the routine holds, and its place in the row."""
        assert self.builder.layout.processes
        width = self.builder.layout.processes.most_held
        first = sum(len(each.held) for each in point.path[: self.depth])
        for rank, using in enumerate(point.path[self.depth].held, first):
            yield self.held[using], f"process_held[{row} * {width} + {rank}]"

    def suspend(self, point: WaitPoint) -> None:
        """Emit code that saves the frame, and returns. The wait at `point` must have begun."""
        builder = self.builder
        row, span = builder.variable(ROW), heading_of(point.path[self.depth].code)
        for kept, stored in self._columns(point, row):
            value = builder.locals[kept.local]
            if not event_of(value.type):
                builder.assign(stored, checked_finite(builder, value, span))
            elif not kept.field:
                builder.assign(stored, scalar(BOOL, is_present(value)))
            else:
                if value.type is not event_of(value.type):
                    builder.assign(stored, zeroed(stored.type))
                with builder.when(is_present(value)):
                    field = builder.pin(field_in_place(builder, unwrapped(value), kept.field))
                    builder.assign(stored, mark_shared(builder, field))
        builder.emit(*(f"{stored} = {variable}" for variable, stored in self._units(point, row)))
        self.leave()

    def leave(self) -> None:
        """Emit a `return` with placeholder values, which the caller ignores."""
        routine = self.builder.routine
        values = zeroed(routine.result).parts if isinstance(routine, t.Function) else ()
        self.builder.emit(f"return {', '.join(values)}".rstrip())

    def load(self, point: WaitPoint) -> None:
        """Emit code that takes the frame out of the row, as it was saved on the way to `point`."""
        builder, row = self.builder, self.builder.variable(ROW)
        suspension: Suspension = point.path[self.depth]
        for local in dict.fromkeys(each.local for each in suspension.kept):
            if home := self._homes.get(local):
                builder.emit(f"{builder.locals[local].code} = {home}", f"stack[{home}] = 0")
        for kept, stored in self._columns(point, row):
            value = builder.locals[kept.local]
            if not (event := event_of(value.type)):
                builder.assign(value, stored)
            elif not kept.field:
                builder.emit(f"{value.code} = {value.code} if {stored.code} else -1")
            else:
                offset = builder.layout.event_offset(event, kept.field.name)
                builder.write_words("stack", self._homes[kept.local], words_of([stored]), offset)
            for part, leaf in stored.leaves:
                builder.emit(*([f"{part} = {zero_of(leaf)}"] if holds_pointer(leaf) else []))
        for alias, first in suspension.aliases.items():
            builder.assign(builder.locals[alias], builder.locals[first])
        for variable, stored_unit in self._units(point, row):
            builder.emit(f"{variable} = {stored_unit}", f"{stored_unit} = 0")
