"""Runs the parts of a large plain rule on several threads, with the same result as one would give.

Each thread has a copy of the world's block of words. It shares all the columns, and has scratch
space and commands of its own. The commands are joined in the order of the parts.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from rulesim.runtime.compiled import Compiled
from rulesim.runtime.memory import Memory


class _Hand:
    def __init__(self, compiled: Compiled, most_bytes: int) -> None:
        self.memory = Memory(compiled.blueprint, most_bytes)
        self.bound = compiled.engine.bind(self.memory)
        library = compiled.program.library
        scratch = [
            a
            for a in library.arrays.values()
            if a.name in ("stack", "commands", "tallies") or a.name.endswith("_near_found")
        ]
        self._own_words = np.array(
            [
                library.scalars["grow_callback"].offset,
                *(a.offset + i for a in scratch for i in (0, 1)),
            ]
        )
        self._memos = [name for name in library.scalars if name.endswith("_near_remembered")]

    def take_part(self, whole: Memory, start: int, stop: int) -> None:
        words, world = self.memory.words, self.memory.world
        own = words[self._own_words]
        words[:] = whole.words
        words[self._own_words] = own
        world.part_start, world.part_stop, world.stack_floor, world.commands_size = (
            start,
            stop,
            0,
            0,
        )
        for memo in self._memos:
            setattr(world, memo, False)


class Crew:
    def __init__(
        self, compiled: Compiled, memory: Memory, call: Callable[[str], None], threads: int
    ) -> None:
        self._compiled, self._memory, self._call = compiled, memory, call
        self._threads = threads
        self._hands: list[_Hand] = []
        self._pool: ThreadPoolExecutor | None = None

    def split(self) -> None:
        """The calling thread takes the first part.

        The earliest part to fail is the one reported.
        """
        memory, world = self._memory, self._memory.world
        if self._pool is None:
            self._pool = ThreadPoolExecutor(self._threads - 1)
            self._hands = [
                _Hand(self._compiled, memory.most_bytes) for _ in range(self._threads - 1)
            ]
        kernel, count = self._compiled.program.parts[world.part_rule], world.part_stop
        ends = [count * part // self._threads for part in range(1, self._threads + 1)]
        for hand, start, stop in zip(self._hands, ends, ends[1:], strict=False):
            hand.take_part(memory, start, stop)
        running = [self._pool.submit(hand.bound.call, kernel) for hand in self._hands]
        world.part_stop = ends[0]
        try:
            self._call(kernel)
        except BaseException:
            self.interrupt()
            raise
        finally:
            failures = [part.exception() for part in running]
        for hand, failure in zip(self._hands, failures, strict=True):
            theirs = hand.memory
            if failure:
                world.actor = theirs.world.actor
                raise failure
            issued = theirs.arrays["commands"][: theirs.world.commands_size]
            world.commands_size = memory.put("commands", issued, world.commands_size)

    def interrupt(self) -> None:
        for hand in self._hands:
            hand.memory.world.interrupted = 1
