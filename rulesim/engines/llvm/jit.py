"""The native engine, which loads kernels' machine code and calls it through ctypes.

A *kernel* is a function in the subset of `kernel/intrinsics.py`. `object_cache.py` gives the code
of each *shared* one. A *lazy* kernel that is not in that cache is compiled when it is first called.

A large program is first compiled as *drafts*, with the least effort. If it is still in use a little
later, a thread compiles it properly, and the scheduler's next call of each step takes that code.
"""

import ctypes
import threading
import time
import weakref
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import llvmlite.binding as llvm

from rulesim.engines.base import Memory
from rulesim.engines.llvm.builder import symbol
from rulesim.engines.llvm.object_cache import Module, ObjectCache
from rulesim.engines.llvm.object_code import target_machine
from rulesim.fork_safety import delay_forks, delaying_forks
from rulesim.kernel.intrinsics import Fault
from rulesim.kernel.library import Effort, Kernel, Library, stable_hash

# The C type of a kernel: it takes the address of a world's block of words, and returns nonzero if
# it failed.
_KERNEL = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)
# The C type of the callback that grows an array. It takes the array's offset, a length and the
# block.
_GROW = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p)
# The C type of the callback that returns a lazy kernel's address for the hash of its name, or 0.
_LINK = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)
# Drafts come first if compiling would otherwise take longer than this.
_LONG_COMPILE_S = 4.0
# They are replaced only once they have been loaded for this long, which a short run never reaches.
_DRAFTS_LAST_S = 1.5


class NativeEngine:
    """An engine that compiles kernels on a background thread, and loads them into LLVM's JIT."""

    name = "native"

    def __init__(self, library: Library, lock: threading.RLock) -> None:
        self.library, self.lock, self._cache = library, lock, ObjectCache(library)
        self._jit = self._new_jit()
        # The shared kernels whose compilation has begun, and the batches that are not yet loaded.
        self._started: set[str] = set()
        self._pending: list[Future[dict[Module, bytes]]] = []
        # For each kernel that is loaded, a word that holds its address. A handle points to that.
        self._addresses: dict[str, ctypes.c_int64] = {}
        self._functions: dict[str, Callable[[int], int]] = {}
        # The lazy kernels that the loaded code may call, by the hashes of their names.
        self.lazy_kernels: dict[int, str] = {}
        # The thread that replaces the drafts, if any have been loaded.
        self.optimiser: threading.Thread | None = None

    def _new_jit(self) -> Any:
        """Return a JIT, which owns the code that is loaded into it while this engine lives."""
        with delaying_forks():
            jit = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine(0))
        # Freeing the JIT takes llvmlite's lock, on whichever thread collects the garbage.
        weakref.finalize(self, delaying_forks()(jit.close)).atexit = False
        return jit

    def start(self, kernels: Iterable[str]) -> None:
        """Begin to compile these kernels, and the shared ones that they call, on another thread."""
        with delaying_forks(), self.lock:
            if not (named := [name for name in kernels if name not in self._started]):
                return
            reached = self.library.reached(named, self._is_wanted_now)
            self.lazy_kernels |= {stable_hash(k.name): k.name for k in reached if k.is_lazy}
            wanted = (k.name for k in reached if k.shared and self._is_wanted_now(k))
            new = [name for name in dict.fromkeys([*named, *wanted]) if name not in self._started]
            # LLVM releases the interpreter's lock, so the caller can work meanwhile.
            compiler = ThreadPoolExecutor(1)
            future, finish = compiler.submit(self._object_code, new), delay_forks()
            future.add_done_callback(lambda _: finish())
            self._pending.append(future)
            self._started.update(new)
            compiler.shutdown(wait=False)

    def _is_wanted_now(self, kernel: Kernel) -> bool:
        """Return whether to load a kernel with its callers: a lazy one only if it is cached."""
        return not kernel.is_lazy or self._cache.has(self._cache.final(kernel.name))

    def _object_code(self, names: list[str]) -> dict[Module, bytes]:
        """Return each kernel's optimised code, or a draft if optimising would take too long."""
        cache = self._cache
        finals = [each for each in map(cache.final, names) if not cache.has(each)]
        drafts = {each.name: Module(each.name, Effort.BRIEF) for each in finals}
        missing = [each for each in finals if not cache.has(drafts[each.name])]
        if sum(map(cache.seconds_for, missing)) <= _LONG_COMPILE_S:
            for each in missing:
                del drafts[each.name]
        modules = [drafts.get(name) or cache.final(name) for name in names]
        return dict(zip(modules, cache.object_code(modules), strict=True))

    def prepare(self, kernels: Iterable[str]) -> None:
        """Compile these kernels, wait for all that have been started, and load their code."""
        with delaying_forks(), self.lock:
            self.start(kernels)
            codes = {k: code for future in self._pending for k, code in future.result().items()}
            self._pending.clear()
            self._load(codes)
            has_drafts = any(each != self._cache.final(each.name) for each in codes)
            if has_drafts and not (self.optimiser and self.optimiser.is_alive()):
                self.optimiser = threading.Thread(target=_replace_drafts, args=[weakref.ref(self)])
                self.optimiser.start()

    def _load(self, codes: dict[Module, bytes]) -> None:
        """Link object code into the JIT, and point each kernel's word at it."""
        for code in codes.values():
            self._jit.add_object_file(llvm.ObjectFileRef.from_data(code))
        if codes:
            self._jit.finalize_object()
        for name, _ in codes:
            address = self._jit.get_function_address(symbol(name))
            self._addresses.setdefault(name, ctypes.c_int64(address)).value = address
            self._functions.pop(name, None)

    def improve(self) -> bool:
        """Optimise one draft and return True. If none is left, reload all and return False."""
        cache = self._cache
        with delaying_forks():
            with self.lock:
                finals = [cache.final(name) for name in self._addresses]
                if not (draft := next((each for each in finals if not cache.has(each)), None)):
                    # The old JIT stays, since other threads may be running its code.
                    self._jit = self._new_jit()
                    self._load(dict(zip(finals, cache.object_code(finals), strict=True)))
                    return False
            cache.object_code([draft])
        return True

    def handle(self, kernel: str) -> int:
        """Return the address of the word that holds a shared kernel's address."""
        if kernel not in self._addresses:
            self.prepare([kernel])
        return ctypes.addressof(self._addresses[kernel])

    def address(self, kernel: str) -> int:
        """Return the address of a shared kernel's machine code, compiling it if need be."""
        return ctypes.c_int64.from_address(self.handle(kernel)).value

    def function(self, kernel: str) -> Callable[[int], int]:
        """Return a ctypes function for a shared kernel that takes only the world."""
        if not (function := self._functions.get(kernel)):
            function = self._functions[kernel] = _KERNEL(self.address(kernel))
        return function

    def bind(self, memory: Memory) -> "BoundNative":
        return BoundNative(self, memory)


def _replace_drafts(engine: "weakref.ref[NativeEngine]") -> None:
    """Wait a little, and then replace an engine's drafts. Stop if it or the program has ended."""
    started = time.monotonic()
    while threading.main_thread().is_alive() and engine():
        if time.monotonic() < started + _DRAFTS_LAST_S:
            time.sleep(0.05)
        elif not ((current := engine()) and current.improve()):
            return


class BoundNative:
    """The machine code of an engine, bound to one world's memory."""

    def __init__(self, engine: NativeEngine, memory: Memory) -> None:
        self._engine, self._world = engine, memory.world
        self._address = ctypes.addressof(memory.world)
        names = {array.offset: name for name, array in engine.library.arrays.items()}
        # An exception cannot pass through machine code, so a callback leaves it here for `call`.
        self._callback_errors: list[BaseException] = []
        # These ctypes callbacks must be kept alive while machine code may call them.
        self._callbacks: list[Any] = []
        errors = self._callback_errors

        def grow(offset: int, length: int, _: int) -> None:
            # After an error, the kernel sees that the array has not grown, and fails.
            try:
                memory.reserve(names[offset], length)
            except BaseException as error:
                errors.append(error)

        def link(name_hash: int) -> int:
            try:
                return engine.address(engine.lazy_kernels[name_hash])
            except BaseException as error:
                errors.append(error)
                return 0

        self._grow, self._link = _GROW(grow), _LINK(link)
        self._world.link_callback = ctypes.c_void_p.from_buffer(self._link).value
        self._world.grow_callback = ctypes.c_void_p.from_buffer(self._grow).value

    def call(self, kernel: str) -> None:
        failed, world = self._engine.function(kernel)(self._address), self._world
        if self._callback_errors:
            raise self._callback_errors.pop()
        if failed:
            raise Fault(
                world.fault_site,
                world.fault_word_0,
                world.fault_word_1,
                world.fault_word_2,
                world.fault_word_3,
            )

    def handle(self, kernel: str) -> int:
        return self._engine.handle(kernel)

    def handle_for(self, function: Callable[[], None]) -> int:
        errors = self._callback_errors

        def step(_: int) -> int:
            try:
                function()
            except BaseException as error:
                errors.append(error)
            return len(errors)

        self._callbacks.append(_KERNEL(step))
        return ctypes.addressof(self._callbacks[-1])
