"""What an engine is: it compiles a library's kernels, and binds them to one world's memory."""

import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    import numpy.typing as npt


class Memory(Protocol):
    # The block of words, as a ctypes structure.
    world: Any
    arrays: "dict[str, npt.NDArray[Any]]"
    # Called with the names of the arrays that have been replaced by longer ones.
    on_growth: Callable[[list[str]], None] | None

    def reserve(self, name: str, length: int) -> None: ...


class Bound(Protocol):
    """Compiled kernels, closed over one world."""

    def call(self, kernel: str) -> None:
        """Runs a shared kernel that takes no arguments. Raises `Fault` if it fails."""

    def handle(self, kernel: str) -> int:
        """What `call_step` knows this kernel by."""

    def handle_for(self, function: Callable[[], None]) -> int:
        """The same for a Python function. What it raises comes out of `call`."""


class Engine(Protocol):
    name: str

    def start(self, kernels: Iterable[str]) -> None:
        """Begins what `prepare` does, and need not wait for its end."""

    def prepare(self, kernels: Iterable[str]) -> None:
        """Compiles these, and all that they call. Others are compiled when first called."""

    def bind(self, memory: Memory) -> Bound: ...


# The site that a kernel fails with when the run is interrupted.
INTERRUPTED = 0


def all_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
