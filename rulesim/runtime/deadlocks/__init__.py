"""Finds processes that are left waiting as a run ends: a deadlock, or else a stall."""

from rulesim.runtime.deadlocks.cycles import find_cycle
from rulesim.runtime.deadlocks.finding import Deadlock
from rulesim.runtime.deadlocks.stalls import find_stall
from rulesim.runtime.state import State

__all__ = ["Deadlock", "find_deadlock"]


def find_deadlock(state: State, seed: int) -> Deadlock | None:
    """Return a world's deadlock, or else its stall, if it has one. It must be between ticks."""
    if not (state.program.model.processes and state.world.process_living):
        return None
    return find_cycle(state, seed) or find_stall(state, seed)
