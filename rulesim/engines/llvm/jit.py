"""The native engine, which compiles kernels to machine code and calls it through ctypes.

A *kernel* is a function in the subset of `kernel/intrinsics.py`. Each *shared* kernel is compiled
to one object file, together with the unshared ones that it calls; such a list, with the shared
kernel first, is a *group*. Object code is cached on disk. Its key holds no line numbers and no
param values, so only what an edit touched compiles again.

A *lazy* kernel that is not in the cache is compiled when machine code first calls it.
"""

import ctypes
import weakref
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from pathlib import Path
from threading import Lock, RLock
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from rulesim.cache import code_digest, digest, recall, remember
from rulesim.engines.base import Memory, all_cores
from rulesim.engines.llvm.builder import symbol
from rulesim.engines.llvm.object_code import host, target_machine
from rulesim.fork_safety import delay_forks, delaying_forks
from rulesim.kernel.intrinsics import Fault
from rulesim.kernel.library import Effort, Kernel, Library, stable_hash

# The C type of a kernel: it takes the address of a world's block of words, and returns nonzero if
# it failed.
_KERNEL = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)
# The C type of the callback that grows an array. It takes the array's offset, a length and the
# block.
_GROW = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p)
# The C type of the callback that gives a lazy kernel's address for the hash of its name, or 0.
_LINK = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)
# The object code that this process has already read or made, by its cache key.
_objects: dict[str, bytes] = {}
# Only one thread compiles at a time, so two versions of a model compile what they share once.
_compiling = Lock()
# About how many characters of kernel LLVM gets through in a second.
_CHARACTERS_PER_SECOND = {Effort.BRIEF: 300_000, Effort.LIGHT: 150_000, Effort.FULL: 45_000}
# A helper process takes about a tenth of a second to start, and 60 MB.
_SECONDS_PER_HELPER, _MAX_HELPERS = 0.25, 4


@cache
def _toolchain() -> bytes:
    """Return a digest of all that shapes machine code besides the kernels."""
    facts = (
        llvmlite.__version__,
        llvm.llvm_version_info,
        llvm.get_default_triple(),
        host(),
    )
    return digest(repr(facts).encode() + code_digest(Path(__file__).parent))


def _is_cached(key: str) -> bool:
    """Return whether there is object code for a key, and read it from the disk if it is there."""
    if key not in _objects and (code := recall(f"{key}.o")):
        _objects[key] = code
    return key in _objects


def _estimated_seconds(kernels: list[Kernel]) -> float:
    """Return roughly how long a group will take to compile."""
    size = sum(len(each.source) for each in kernels if each is kernels[0] or not each.shared)
    return size / _CHARACTERS_PER_SECOND[kernels[0].effort or Effort.BRIEF]


class NativeEngine:
    """An engine that compiles kernels on a background thread, and loads them into LLVM's JIT."""

    name = "native"

    def __init__(self, library: Library, lock: RLock) -> None:
        self.library, self.lock = library, lock
        # The JIT takes over the machine that it is given, and owns all the code loaded into it.
        with delaying_forks():
            self._jit = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine(0))
        # Freeing the JIT takes llvmlite's lock, on whichever thread collects the garbage.
        weakref.finalize(self, delaying_forks()(self._jit.close)).atexit = False
        # The shared kernels whose compilation has begun, and the batches of them that are not yet
        # loaded.
        self._started: set[str] = set()
        self._pending: list[tuple[list[str], Future[list[bytes]]]] = []
        self._addresses: dict[str, int] = {}
        self._functions: dict[str, Callable[[int], int]] = {}
        self._keys: dict[str, str] = {}
        # The lazy kernels that the loaded code may call, by the hashes of their names.
        self.lazy_kernels: dict[int, str] = {}

    def start(self, kernels: Iterable[str]) -> None:
        """Begin to compile these kernels, and the shared ones that they call, on another thread."""
        with delaying_forks(), self.lock:
            named = list(kernels)
            reached = self.library.reached(named, self._is_wanted_now)
            self.lazy_kernels |= {stable_hash(k.name): k.name for k in reached if k.is_lazy}
            wanted = (k.name for k in reached if k.shared and self._is_wanted_now(k))
            new = [name for name in dict.fromkeys([*named, *wanted]) if name not in self._started]
            if new:
                # LLVM releases the interpreter's lock, so the caller can work meanwhile.
                compiler = ThreadPoolExecutor(1)
                future, finish = compiler.submit(self._object_code, new), delay_forks()
                future.add_done_callback(lambda _: finish())
                self._pending.append((new, future))
                self._started.update(new)
                compiler.shutdown(wait=False)

    def _is_wanted_now(self, kernel: Kernel) -> bool:
        """Return whether to load a kernel with its callers: a lazy one only if it is cached."""
        return not kernel.is_lazy or _is_cached(self._key(kernel.name))

    def prepare(self, kernels: Iterable[str]) -> None:
        """Compile these kernels, wait for all that have been started, and load their code."""
        with delaying_forks(), self.lock:
            self.start(kernels)
            codes = [code for _, future in self._pending for code in future.result()]
            names = [name for names, _ in self._pending for name in names]
            self._pending.clear()
            if names:
                for code in codes:
                    self._jit.add_object_file(llvm.ObjectFileRef.from_data(code))
                self._jit.finalize_object()
                self._addresses |= {n: self._jit.get_function_address(symbol(n)) for n in names}

    def address(self, kernel: str) -> int:
        """Return the address of a shared kernel's machine code, compiling it if need be."""
        if kernel not in self._addresses:
            self.prepare([kernel])
        return self._addresses[kernel]

    def function(self, kernel: str) -> Callable[[int], int]:
        """Return a ctypes function for a shared kernel that takes only the world."""
        if kernel not in self._functions:
            self._functions[kernel] = _KERNEL(self.address(kernel))
        return self._functions[kernel]

    def _object_code(self, names: list[str]) -> list[bytes]:
        """Return the shared kernels' object code: from memory, from the disk, or newly compiled."""
        with _compiling:
            missing = (name for name in names if not _is_cached(self._key(name)))
            groups_by_key = {self._key(name): self.library.group(name) for name in missing}
            seconds = {key: _estimated_seconds(group) for key, group in groups_by_key.items()}
            if seconds:
                from rulesim.engines.llvm.helpers import compile_all

                # The longest go first, so that all the workers finish at about the same time.
                keys = sorted(seconds, key=lambda key: -seconds[key])
                worthwhile = int(sum(seconds.values()) / _SECONDS_PER_HELPER)
                helpers = min(worthwhile, len(keys) - 1, all_cores() - 1, _MAX_HELPERS)
                codes = compile_all((self._module(groups_by_key[key]) for key in keys), helpers)
                for key, code in zip(keys, codes, strict=True):
                    _objects[key] = remember(f"{key}.o", code)
        return [_objects[self._key(name)] for name in names]

    def _module(self, kernels: list[Kernel]) -> tuple[str, int]:
        """Return a group's LLVM IR, and its optimisation level."""
        from rulesim.engines.llvm.codegen import translate

        return translate(self.library, kernels), (kernels[0].effort or Effort.BRIEF) - 1

    def _key(self, name: str) -> str:
        """Return the key under which a shared kernel's object code is cached."""
        if name not in self._keys:
            self._keys[name] = self._cache_key(self.library.group(name))
        return self._keys[name]

    def _cache_key(self, kernels: list[Kernel]) -> str:
        """Return a hash of all that a group's machine code depends on.

        That is its source, the signatures of the shared kernels that it calls, the types and
        offsets of the memory that it names, and the toolchain.
        """
        library, parts = self.library, [str(kernels[0].effort)]
        for kernel in kernels:
            if kernel.shared and kernel is not kernels[0]:
                parts.append(f"{kernel.is_pure} {kernel.is_lazy} {kernel.header}")
                continue
            parts.append(f"{kernel.is_lane} {kernel.source}")
            for name in kernel.names:
                if array := library.arrays.get(name):
                    parts.append(f"{array.dtype} {array.offset}")
                elif name.startswith("world."):
                    scalar = library.scalars[name.removeprefix("world.")]
                    parts.append(f"{scalar.sort} {scalar.offset}")
        return digest(_toolchain() + "\n".join(parts).encode()).hex()

    def bind(self, memory: Memory) -> "BoundNative":
        return BoundNative(self, memory)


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
        return self._engine.address(kernel)

    def handle_for(self, function: Callable[[], None]) -> int:
        errors = self._callback_errors

        def step(_: int) -> int:
            try:
                function()
            except BaseException as error:
                errors.append(error)
            return len(errors)

        self._callbacks.append(_KERNEL(step))
        # `ctypes.cast` would make a cycle, which keeps the world's memory until a collection.
        return ctypes.c_void_p.from_buffer(self._callbacks[-1]).value or 0
