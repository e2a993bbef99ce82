"""Provides the object code of a library's shared kernels: from memory, from the disk, or compiled.

Each *shared* kernel is compiled to one object file, together with the unshared ones that it calls;
such a list, with the shared kernel first, is a *group*. Its cache key holds no line numbers and no
param values, so only what an edit touched compiles again. A *draft* is the same group compiled with
the least effort, which takes half the time or less.
"""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from threading import Lock
from typing import NamedTuple

import llvmlite
import llvmlite.binding as llvm

from rulesim.cache import code_digest, digest, recall, remember
from rulesim.engines.base import all_cores
from rulesim.engines.llvm.object_code import host
from rulesim.kernel.library import Effort, Library

# The object code that this process has already read or made, by its cache key.
_objects: dict[str, bytes] = {}
# Only one thread compiles at a time, so two versions of a model compile what they share once.
_compiling = Lock()
# About how many characters of kernel LLVM gets through in a second.
_CHARACTERS_PER_SECOND = {Effort.BRIEF: 300_000, Effort.LIGHT: 150_000, Effort.FULL: 45_000}
# A helper process takes about a tenth of a second to start, and 60 MB.
_SECONDS_PER_HELPER, _MAX_HELPERS = 0.25, 4


class Module(NamedTuple):
    """A shared kernel's name, and the effort with which its group is to be compiled."""

    name: str
    effort: Effort


@cache
def _toolchain() -> bytes:
    """Return a digest of all that shapes machine code besides the kernels."""
    facts = (llvmlite.__version__, llvm.llvm_version_info, llvm.get_default_triple(), host())
    return digest(repr(facts).encode() + code_digest(Path(__file__).parent))


class ObjectCache:
    """The source of object code for one library."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._digests: dict[str, str] = {}

    def final(self, name: str) -> Module:
        """Return a kernel with the effort that it asks for."""
        return Module(name, self._library.kernels[name].effort or Effort.BRIEF)

    def has(self, module: Module) -> bool:
        """Return whether a module is compiled already, and read it if it is on the disk."""
        key = self._key(module)
        if key not in _objects and (code := recall(key)):
            _objects[key] = code
        return key in _objects

    def seconds_for(self, module: Module) -> float:
        """Return roughly how long a module will take to compile."""
        first, *others = self._library.group(module.name)
        size = len(first.source) + sum(len(each.source) for each in others if not each.shared)
        return size / _CHARACTERS_PER_SECOND[module.effort]

    def object_code(self, modules: Iterable[Module]) -> list[bytes]:
        """Return the modules' object code, and compile those that the cache lacks."""
        wanted = list(modules)
        with _compiling:
            seconds = {each: self.seconds_for(each) for each in wanted if not self.has(each)}
            if seconds:
                from rulesim.engines.llvm.helpers import compile_all

                # The longest go first, so that all the workers finish at about the same time.
                missing = sorted(seconds, key=lambda each: -seconds[each])
                worthwhile = int(sum(seconds.values()) / _SECONDS_PER_HELPER)
                helpers = min(worthwhile, len(missing) - 1, all_cores() - 1, _MAX_HELPERS)
                codes = compile_all(map(self._translated, missing), helpers)
                for each, code in zip(missing, codes, strict=True):
                    _objects[self._key(each)] = remember(self._key(each), code)
        return [_objects[self._key(each)] for each in wanted]

    def _translated(self, module: Module) -> tuple[str, int]:
        """Return a module's LLVM IR, and its optimisation level."""
        from rulesim.engines.llvm.modules import translate

        return translate(self._library, self._library.group(module.name)), module.effort - 1

    def _key(self, module: Module) -> str:
        if module.name not in self._digests:
            self._digests[module.name] = self._digest(module.name)
        return f"{self._digests[module.name]}.{module.effort:d}.o"

    def _digest(self, name: str) -> str:
        """Return a hash of all that a group's machine code depends on, except the effort.

        That is its source, the signatures of the shared kernels that it calls, the types and
        offsets of the memory that it names, and the toolchain.
        """
        library, parts = self._library, []
        for kernel in library.group(name):
            if kernel.shared and kernel.name != name:
                parts.append(f"{kernel.is_pure} {kernel.is_lazy} {kernel.cycle} {kernel.header}")
                continue
            parts.append(f"{kernel.is_lane} {kernel.cycle} {kernel.source}")
            # The frames of a recursive kernel lie in `stack`, which its source need not name.
            for word in [*kernel.names, "stack"] if kernel.cycle else kernel.names:
                if array := library.arrays.get(word):
                    parts.append(f"{array.dtype} {array.offset}")
                elif word.startswith("world."):
                    scalar = library.scalars[word.removeprefix("world.")]
                    parts.append(f"{scalar.sort} {scalar.offset}")
        return digest(_toolchain() + "\n".join(parts).encode()).hex()
