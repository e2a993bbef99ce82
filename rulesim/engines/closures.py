"""The closure engine, which runs kernels as Python closures over one world's arrays.

A kernel is already Python, in the subset of `kernel/intrinsics.py`. So this engine only wraps its
source in a *factory*: a function that binds the kernel's free names to a world's scalars and to
memoryviews of its arrays. It needs no compiler, starts at once, and checks every index.

A recursive kernel becomes a generator, which yields each recursive call for a loop to run. So no
depth of recursion meets Python's limit, or uses the C stack.
"""

import re
from collections.abc import Callable, Generator, Iterable
from functools import lru_cache
from threading import RLock
from types import CodeType
from typing import Any

from rulesim.engines.base import INTERRUPTED, Memory
from rulesim.fork_safety import delaying_forks
from rulesim.kernel import intrinsics
from rulesim.kernel.library import Kernel, Library

# The only built-in names that a kernel can reach.
_BUILTINS = {each.__name__: each for each in (bool, float, int, len, max, min, range, tuple)}
_RESERVE = re.compile(r"^( +)reserve\((\w+), (.*)\)$", re.MULTILINE)
_CALL = re.compile(r"\b(\w+)\(")


@lru_cache(maxsize=2048)
def _compiled(source: str, name: str) -> CodeType:
    """Compile a kernel. Most support kernels are the same in every program."""
    return compile(source, f"<{name}>", "exec")


def _as_generator(source: str, kernel: Kernel, library: Library) -> str:
    """Return a recursive kernel's source as a generator, and then a function that runs that."""

    def yielded(call: re.Match[str]) -> str:
        callee = library.kernels.get(call[1])
        return f"yield {call[1]}_steps(" if callee and callee.cycle == kernel.cycle else call[0]

    name, (header, _, body) = kernel.name, source.partition("\n")
    # The last `yield` makes it a generator even if its recursive calls were folded away.
    return (
        f"{header.replace(name, f'{name}_steps', 1)}\n{_CALL.sub(yielded, body)}"
        "    return\n    yield\n"
        f"{name} = lambda *given: run_steps({name}_steps(*given))"
    )


def _run_steps(call: Generator[Any, Any, Any]) -> Any:
    """Run a recursive kernel's generator, and each one that is yielded, and return its result."""
    calls, result = [call], None
    while calls:
        try:
            calls.append(calls[-1].send(result))
            result = None
        except StopIteration as returned:
            calls.pop()
            result = returned.value
    return result


class ClosureEngine:
    """An engine that compiles each shared kernel to the Python code of its factory."""

    name = "closures"

    def __init__(self, library: Library, lock: RLock) -> None:
        self.library, self.lock = library, lock
        self._factories: dict[str, CodeType] = {}

    def start(self, kernels: Iterable[str]) -> None:
        """Do nothing, since there is no work that another thread could do."""

    def prepare(self, kernels: Iterable[str]) -> None:
        for kernel in kernels:
            self.factory(kernel)

    def factory(self, name: str) -> CodeType:
        """Return the code that defines a shared kernel's factory, `close`."""
        with delaying_forks(), self.lock:
            if name not in self._factories:
                self._factories[name] = _compiled(self._source(name), name)
            return self._factories[name]

    def _source(self, name: str) -> str:
        """Return the source of a factory for a shared kernel and the kernels copied into it.

        The factory returns the kernel's closure, a function that rebinds its arrays after they have
        grown, and those arrays' names. It gets other shared kernels from `closure_of`.
        """
        library = self.library

        def is_copied(kernel: Kernel) -> bool:
            # Kernels that call each other must be in one factory, to see each other's generators.
            return kernel.name == name or not kernel.shared or bool(kernel.cycle)

        kernels = library.reached([name], is_copied)
        defined = list(filter(is_copied, kernels))
        arrays = list({n: None for kernel in defined for n in kernel.names if n in library.arrays})
        lines = ["def close(world, views, reserve, poll, call_step, closure_of):"]
        lines += [
            f"    {kernel.name} = {'lambda *given: ' if kernel.is_lazy else ''}"
            f"closure_of({kernel.name!r}){'(*given)' if kernel.is_lazy else ''}"
            for kernel in kernels
            if not is_copied(kernel)
        ]
        lines += [f"    {array} = None" for array in arrays]
        lines += [
            "    def refresh():",
            *(f"        nonlocal {a}\n        {a} = views[{a!r}]" for a in arrays),
            "        pass",
        ]
        for kernel in defined:
            # `reserve` needs the array's name, and is called only if the array is too short.
            source = _RESERVE.sub(r"\1if len(\2) < \3: reserve('\2', \3)", kernel.source)
            source = _as_generator(source, kernel, library) if kernel.cycle else source
            lines += [f"    {line}" for line in source.splitlines()]
        return "\n".join([*lines, f"    return {name}, refresh, {arrays}"])

    def bind(self, memory: Memory) -> "BoundClosures":
        return BoundClosures(self, memory)


class BoundClosures:
    """The closures of one world, each made when it is first needed."""

    def __init__(self, engine: ClosureEngine, memory: Memory) -> None:
        self._engine, self._memory = engine, memory
        self._views = {name: array.data for name, array in memory.arrays.items()}
        self._closures: dict[str, Callable[..., Any]] = {}
        # For each array, the functions that give its new view to the closures that use it.
        self._refreshers: dict[str, list[Callable[[], None]]] = {}
        # What `call_step` can call. A handle is an index into this.
        self._steps: list[Callable[[], None]] = []
        memory.on_growth = self._on_growth

    def _on_growth(self, names: list[str]) -> None:
        self._views.update({name: self._memory.arrays[name].data for name in names})
        for refresh in {each for name in names for each in self._refreshers.get(name, ())}:
            refresh()

    def _closure(self, name: str) -> Callable[..., Any]:
        """Return a shared kernel's closure over this world."""
        if name not in self._closures:
            world, steps = self._memory.world, self._steps

            def poll() -> None:
                if world.interrupted:
                    raise intrinsics.Fault(INTERRUPTED)

            namespace = {**vars(intrinsics), "run_steps": _run_steps, "__builtins__": _BUILTINS}
            exec(self._engine.factory(name), namespace)
            closure, refresh, arrays = namespace["close"](
                world,
                self._views,
                self._memory.reserve,
                poll,
                lambda step: steps[step](),
                self._closure,
            )
            refresh()
            for array in arrays:
                self._refreshers.setdefault(array, []).append(refresh)
            self._closures[name] = closure
        return self._closures[name]

    def call(self, kernel: str) -> None:
        self._closure(kernel)()

    def handle(self, kernel: str) -> int:
        return self.handle_for(self._closure(kernel))

    def handle_for(self, function: Callable[[], None]) -> int:
        self._steps.append(function)
        return len(self._steps) - 1
