"""Describes a deadlock or a stall that was found, and makes its warning."""

from dataclasses import dataclass, replace

from rulesim.diagnostics import Diagnostic, counted
from rulesim.runtime.values import EntityId

# The most processes that a warning names.
MOST_NAMED = 6


@dataclass
class Deadlock:
    """A cycle of processes in one run, or a stall. It holds no world, so it can be pickled."""

    seed: int
    tick: int
    # The length of the cycle, and how many processes are stuck in all. For a stall: how many are
    # stalled, and how many wait with no time limit.
    size: int
    stuck: int
    # For the first few of the cycle, or one of a stall and the holders that it waits for: the
    # entity, the hook's title, and what it holds and waits at.
    members: list[tuple[EntityId | None, str, str]]
    # The message, with the places of the waits, and no notes.
    heading: Diagnostic
    is_stall: bool = False

    def diagnostic(self, where: str = "") -> Diagnostic:
        """Return the warning that names it. `where` is a first note, on which runs have one."""
        notes = [f"{entity or f'`{title}`'} {text}" for entity, title, text in self.members]
        if self.is_stall:
            if self.stuck > self.size:
                notes.append(f"{self.stuck:,} processes in all wait for a resource or an event")
            notes.append("metrics of finished work leave them out, and so may look too good")
        else:
            if self.size > len(notes):
                notes.append(f"the cycle has {self.size:,} processes in all")
            if self.stuck > self.size:
                others = counted(self.stuck - self.size, "other process")
                notes.append(f"{others} can never continue either")
        where = where or f"at tick {self.tick:,}, seed {self.seed}"
        return replace(self.heading, notes=[where, *notes])
