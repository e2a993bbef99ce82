"""Runs the parts of a large plain rule on several threads, with the same result as one would give.

Each thread has a block of words of its own. It shares the world's state and what is derived from
that, and keeps its scratch, which holds its commands.
The commands are joined in the order of the parts.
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
    """The start and stop of each part. They may be run in any order."""
    return list(pairwise(sorted({rows * part // parts for part in range(parts + 1)})))


class _Thread:
    def __init__(self, compiled: Compiled, most_bytes: int) -> None:
        self.memory = Memory(compiled.blueprint, most_bytes)
        self.bound = compiled.engine.bind(self.memory)
        blueprint = compiled.blueprint
        # An array has two words: its address and its length.
        arrays = blueprint.arrays_of(Owner.STATE, Owner.DERIVED)
        self._shared = blueprint.scalars_of(Owner.STATE, Owner.DERIVED)
        self._shared += [array.offset + word for array in arrays for word in (0, 1)]
        self._scratch = blueprint.scalars_of(Owner.SCRATCH)

    def look_at(self, whole: Memory) -> None:
        self.memory.words[self._shared] = whole.words[self._shared]
        self.memory.words[self._scratch] = 0
        self.memory.world.interrupted = whole.world.interrupted

    def work(self, kernel: str, parts: Iterator[tuple[int, int]]) -> dict[int, _Outcome]:
        """Takes parts until none is left. Those after one that has failed cannot matter."""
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
    def __init__(self, compiled: Compiled, memory: Memory, threads: int) -> None:
        self._compiled, self._memory, self._size = compiled, memory, threads
        self._threads: list[_Thread] = []
        self._pool: ThreadPoolExecutor | None = None
        # The process that has the pool's threads. After a fork, the child needs its own.
        self._process = 0

    def split(self) -> None:
        """Of the parts that fail, the earliest is reported, as one thread would."""
        memory, world = self._memory, self._memory.world
        if self._pool is None or self._process != os.getpid():
            self._pool, self._process = ThreadPoolExecutor(self._size - 1), os.getpid()
            self._threads = [_Thread(self._compiled, memory.most_bytes) for _ in range(self._size)]
        kernel = self._compiled.program.parts[world.part_rule]
        parts = iter(cut(world.part_stop, _PARTS_A_THREAD * self._size))
        for thread in self._threads:
            thread.look_at(memory)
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
