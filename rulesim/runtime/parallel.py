"""Runs a large simultaneous rule on several threads, with the same result as on one.

In a simultaneous rule all entities act at once, and their writes to others are deferred as
*commands* until it ends. So its rows can be cut into *parts*. Each thread has its own block of
scalars, shares the world's state and indexes, and keeps its own commands. Those are joined in the
order of the parts.
"""

import math
import os
from collections import ChainMap
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import numpy.typing as npt

from rulesim.kernel.intrinsics import Owner
from rulesim.runtime.compiled import Compiled
from rulesim.runtime.memory import Memory

# Some stretches of entities cost more than others, so threads take parts as they get free.
_PARTS_A_THREAD = 8
# A part's commands; or its failure, with whose turn that was.
_Outcome = npt.NDArray[np.int64] | tuple[Exception, int]


def cut(rows: int, parts: int) -> list[tuple[int, int]]:
    """Return the first row and the end of each part. The parts may be run in any order."""
    return list(pairwise(sorted({rows * part // parts for part in range(parts + 1)})))


class _Thread:
    """One thread's view of the world, with scratch memory of its own."""

    def __init__(self, compiled: Compiled, most_bytes: int) -> None:
        self.memory = Memory(compiled.blueprint, most_bytes)
        self.bound = compiled.engine.bind(self.memory)
        blueprint = compiled.blueprint
        # An array has two words: its address and its length.
        arrays = blueprint.arrays_of(Owner.STATE, Owner.DERIVED)
        self._shared = blueprint.scalars_of(Owner.STATE, Owner.DERIVED)
        self._shared += [array.offset + word for array in arrays for word in (0, 1)]
        self._scratch = blueprint.scalars_of(Owner.SCRATCH)

    def share_state_of(self, whole: Memory) -> None:
        """Point at the world's current state, and clear the scratch."""
        self.memory.words[self._shared] = whole.words[self._shared]
        self.memory.words[self._scratch] = 0
        self.memory.world.interrupted = whole.world.interrupted

    def work(self, kernel: str, parts: Iterator[tuple[int, int]]) -> dict[int, _Outcome]:
        """Run parts until none is left, and return each one's outcome by its first row.

        The parts after one that has failed cannot matter, and are skipped.
        """
        world, outcomes = self.memory.world, dict[int, _Outcome]()
        failed_at = math.inf
        for start, stop in parts:
            if start > failed_at:
                continue
            world.part_start, world.part_stop, world.commands_size = start, stop, 0
            try:
                self.bound.call(kernel)
            except Exception as failure:
                outcomes[start], failed_at = (failure, world.actor), start
            else:
                outcomes[start] = self.memory.arrays["commands"][: world.commands_size].copy()
        return outcomes


class ThreadTeam:
    """The threads of one world. They start when a rule is first split."""

    def __init__(self, compiled: Compiled, memory: Memory, threads: int) -> None:
        self._compiled, self._memory, self._size = compiled, memory, threads
        self._threads: list[_Thread] = []
        self._pool: ThreadPoolExecutor | None = None
        # The process that has the pool's threads. After a fork, the child needs its own.
        self._process = 0

    def split(self) -> None:
        """Run the rule that the world's scalars name. A kernel calls this.

        If several parts fail, the earliest failure is raised, as it would be with one thread.
        """
        memory, world = self._memory, self._memory.world
        if self._pool is None or self._process != os.getpid():
            self._pool, self._process = ThreadPoolExecutor(self._size - 1), os.getpid()
            self._threads = [_Thread(self._compiled, memory.most_bytes) for _ in range(self._size)]
        kernel = self._compiled.program.parts[world.part_rule]
        parts = iter(cut(world.part_stop, _PARTS_A_THREAD * self._size))
        for thread in self._threads:
            thread.share_state_of(memory)
        running = [self._pool.submit(thread.work, kernel, parts) for thread in self._threads[1:]]
        try:
            outcomes = self._threads[0].work(kernel, parts)
        except KeyboardInterrupt:
            self.interrupt()
            raise
        finally:
            others = [each.result() for each in running]
        for _, outcome in sorted(ChainMap(outcomes, *others).items()):
            if isinstance(outcome, tuple):
                failure, world.actor = outcome
                raise failure
            world.commands_size = memory.put("commands", outcome, world.commands_size)

    def interrupt(self) -> None:
        for thread in self._threads:
            thread.memory.world.interrupted = 1
