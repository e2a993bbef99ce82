"""The native engine: kernels in, closures that call machine code out.

Each shared kernel is compiled with those copied into it, and its object code is cached on disk.
The key holds no line numbers and no param values, so only what an edit touched compiles again.
"""

import ctypes
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from pathlib import Path
from threading import RLock
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from rulesim.cache import code_digest, digest, recall, remember
from rulesim.engines.base import Memory
from rulesim.engines.llvm import codegen as translator
from rulesim.engines.llvm.builder import symbol
from rulesim.kernel.intrinsics import Fault
from rulesim.kernel.library import Effort, Kernel, Library

_KERNEL = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)
_GROW = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p)
# Object code that this process has already read or made.
_objects: dict[str, Future[bytes]] = {}


@cache
def _host() -> tuple[str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    try:
        return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    except RuntimeError:
        return "", ""


def _target_machine(effort: Effort) -> Any:
    cpu, features = _host()
    return llvm.Target.from_default_triple().create_target_machine(
        cpu, features, opt=effort - 1, jit=True
    )


def _tuning() -> Any:
    tuning = llvm.create_pipeline_tuning_options(2)
    # The two parts of a vec then share an instruction.
    tuning.slp_vectorization = True
    return tuning


def _light_passes() -> Any:
    """Locals into registers, and the copied kernels into their callers."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_always_inliner_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.add_simplify_cfg_pass()
    return passes


@cache
def _toolchain() -> bytes:
    """All that shapes machine code besides the kernels."""
    facts = (
        llvmlite.__version__,
        llvm.llvm_version_info,
        llvm.get_default_triple(),
        _host(),
    )
    return digest(repr(facts).encode() + code_digest(Path(__file__).parent))


class NativeEngine:
    name = "native"

    def __init__(self, library: Library, lock: RLock) -> None:
        self.library, self.lock = library, lock
        self._machines = {effort: _target_machine(effort) for effort in Effort}
        # The JIT takes over the machine that it is given, and owns all the code loaded into it.
        self._jit = llvm.create_mcjit_compiler(
            llvm.parse_assembly(""), _target_machine(Effort.BRIEF)
        )
        self._addresses: dict[str, int] = {}
        self._functions: dict[str, Callable[[int], int]] = {}

    def prepare(self, kernels: Iterable[str]) -> None:
        with self.lock:
            reached = self.library.reached(kernels)
            new = [
                kernel.name
                for kernel in reached
                if kernel.shared and kernel.name not in self._addresses
            ]
            if not new:
                return
            # LLVM works without the interpreter's lock, so the next kernel is translated meanwhile.
            compiler = ThreadPoolExecutor(1)
            keys = [self._ask_for(name, compiler) for name in new]
            compiler.shutdown(wait=False)
            codes = [_objects[key].result() for key in keys]
            for code in codes:
                self._jit.add_object_file(llvm.ObjectFileRef.from_data(code))
            self._jit.finalize_object()
            self._addresses |= {name: self._jit.get_function_address(symbol(name)) for name in new}

    def address(self, kernel: str) -> int:
        if kernel not in self._addresses:
            self.prepare([kernel])
        return self._addresses[kernel]

    def function(self, kernel: str) -> Callable[[int], int]:
        if kernel not in self._functions:
            self._functions[kernel] = _KERNEL(self.address(kernel))
        return self._functions[kernel]

    def _ask_for(self, name: str, compiler: ThreadPoolExecutor) -> str:
        kernels = self.library.reached([name], through_shared=False)
        key, effort = self._key(kernels), kernels[0].effort
        assert effort
        if key not in _objects and (code := recall(f"{key}.o")):
            _objects[key] = Future()
            _objects[key].set_result(code)
        elif key not in _objects:
            text = translator.translate(self.library, kernels)
            _objects[key] = compiler.submit(
                lambda: remember(f"{key}.o", self._compile(text, effort))
            )
        return key

    def _key(self, kernels: list[Kernel]) -> str:
        library, parts = self.library, [str(kernels[0].effort)]
        for kernel in kernels:
            if kernel.shared and kernel is not kernels[0]:
                parts.append(f"{kernel.is_pure} {kernel.header}")
                continue
            parts.append(f"{kernel.is_lane} {kernel.source}")
            for name in kernel.names:
                if array := library.arrays.get(name):
                    parts.append(f"{array.dtype} {array.offset}")
                elif name.startswith("world."):
                    scalar = library.scalars[name[6:]]
                    parts.append(f"{scalar.sort} {scalar.offset}")
        return digest(_toolchain() + "\n".join(parts).encode()).hex()

    def _compile(self, text: str, effort: Effort) -> bytes:
        machine = self._machines[effort]
        module = llvm.parse_assembly(text)
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        builder = llvm.create_pass_builder(machine, _tuning())
        passes = builder.getModulePassManager() if effort is Effort.FULL else _light_passes()
        passes.run(module, builder)
        code: bytes = machine.emit_object(module)
        return code

    def bind(self, memory: Memory) -> "BoundNative":
        return BoundNative(self, memory)


class BoundNative:
    def __init__(self, engine: NativeEngine, memory: Memory) -> None:
        self._engine, self._world = engine, memory.world
        self._address = ctypes.addressof(memory.world)
        names = {array.offset: name for name, array in engine.library.arrays.items()}
        self._refusals: list[BaseException] = []
        self._callbacks: list[Any] = []
        refusals = self._refusals

        def grow(offset: int, length: int, _: int) -> None:
            # An exception cannot pass through machine code. The kernel sees that nothing grew.
            try:
                memory.reserve(names[offset], length)
            except BaseException as error:
                refusals.append(error)

        self._grow = _GROW(grow)
        self._world.grow_callback = ctypes.c_void_p.from_buffer(self._grow).value

    def call(self, kernel: str) -> None:
        failed, world = self._engine.function(kernel)(self._address), self._world
        if self._refusals:
            raise self._refusals.pop()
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
        refusals = self._refusals

        def step(_: int) -> int:
            try:
                function()
            except BaseException as error:
                refusals.append(error)
            return len(refusals)

        self._callbacks.append(_KERNEL(step))
        # `ctypes.cast` would make a cycle, which keeps the world's memory until a collection.
        return ctypes.c_void_p.from_buffer(self._callbacks[-1]).value or 0
