"""Holds one world's memory: a block of scalars and addresses, and the arrays that it points to.

Kernels know the block as `world`. Arrays that are in one *group*, such as the columns of a table,
always have the same length and grow together.
"""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from rulesim.kernel.intrinsics import Owner
from rulesim.kernel.library import Array, Library

_C_TYPES = {"int": ctypes.c_int64, "float": ctypes.c_double, "bool": ctypes.c_bool}
_LEAST_LENGTH = 256
# A list keeps its place in the heap in 31 bits, and an index its slots.
_MOST_LENGTH = 2**31 - 1
_HUGE_PAGE, _STAGGER = 2 * 2**20, 2**16


def _allocate(arrays: Sequence[Array], length: int) -> list[npt.NDArray[Any]]:
    """Return zeroed arrays of one length.

    Large ones share a block on huge pages, which NumPy asks for only if a block spans two. One
    block is also likelier than many to come fresh from the system, with no need to clear it.
    """
    sizes = [length * np.dtype(array.dtype).itemsize for array in arrays]
    if max(sizes, default=0) < _HUGE_PAGE // 4:
        return [np.zeros(length, array.dtype) for array in arrays]
    starts, end = [], 0
    for array, size in zip(arrays, sizes, strict=True):
        # Columns that all began a page would compete for the same lines of the cache.
        starts.append(_rounded_up(end, _STAGGER) + array.offset * 2080 % _STAGGER // 64 * 64)
        end = starts[-1] + size
    block = np.zeros(_rounded_up(end, _HUGE_PAGE) + _HUGE_PAGE, np.uint8)
    block = block[-block.ctypes.data % _HUGE_PAGE :]
    return [
        block[start : start + size].view(array.dtype)
        for array, start, size in zip(arrays, starts, sizes, strict=True)
    ]


def _rounded_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


class OutOfRoom(Exception):
    """The world would need more memory than it may have."""


class Blueprint:
    """The layout of memory that all the worlds of one program have in common."""

    def __init__(self, library: Library) -> None:
        self.library = library
        fields: list[tuple[str, Any]] = []
        scalars = {scalar.offset: scalar for scalar in library.scalars.values()}
        for offset in range(library.words):
            scalar = scalars.get(offset)
            fields.append(
                (scalar.name, _C_TYPES[scalar.sort]) if scalar else (f"_{offset}", ctypes.c_int64)
            )
            if scalar and scalar.sort == "bool":
                fields.append((f"_{offset}", ctypes.c_char * 7))
        self.structure = type("Scalars", (ctypes.Structure,), {"_fields_": fields})
        self.scalar_offsets = np.array(list(scalars))
        self.groups: dict[str, list[str]] = {}
        for array in library.arrays.values():
            self.groups.setdefault(array.group, []).append(array.name)

    def scalars_of(self, *owners: Owner) -> list[int]:
        """Return the places, in the block of words, of the scalars that have these owners."""
        return [each.offset for each in self.library.scalars.values() if each.owner in owners]

    def arrays_of(self, *owners: Owner) -> list[Array]:
        return [each for each in self.library.arrays.values() if each.owner in owners]


class Memory:
    """One world's memory. `words` is its block, and `world` gives that block's scalars by name."""

    def __init__(self, blueprint: Blueprint, most_bytes: int) -> None:
        self._blueprint, self.most_bytes = blueprint, most_bytes
        self._declared = blueprint.library.arrays
        self.words = np.zeros(blueprint.library.words, np.int64)
        self.world: Any = blueprint.structure.from_buffer(self.words)  # type: ignore[attr-defined]
        empty = {
            dtype: np.zeros(0, dtype)
            for dtype in {array.dtype for array in self._declared.values()}
        }
        self.arrays: dict[str, npt.NDArray[Any]] = {
            name: empty[a.dtype] for name, a in self._declared.items()
        }
        self.on_growth: Callable[[list[str]], None] | None = None
        self._bytes = 0

    def reserve(self, name: str, length: int) -> None:
        """Make an array and its group at least this long, or raise `OutOfRoom`."""
        held = len(self.arrays[name])
        if length <= held:
            return
        group = self._blueprint.groups[self._declared[name].group]
        row_bytes = sum(self.arrays[member].itemsize for member in group)
        affordable = min(held + (self.most_bytes - self._bytes) // row_bytes, _MOST_LENGTH)
        if length > affordable:
            raise OutOfRoom
        # Room that is never touched costs nothing, so while there is plenty, copy less often.
        growth = 8 if 8 * held * row_bytes < self.most_bytes // 32 else 2
        length = min(max(length, growth * held, _LEAST_LENGTH), affordable)
        try:
            longer = _allocate([self._declared[member] for member in group], length)
        except MemoryError:
            raise OutOfRoom from None
        for member, array in zip(group, longer, strict=True):
            array[:held] = self.arrays[member]
        self._bytes += (length - held) * row_bytes
        self._replace(group, longer)

    def _replace(self, names: list[str], arrays: list[npt.NDArray[Any]]) -> None:
        """Put new arrays in the place of old ones, and give kernels their addresses."""
        for name, array in zip(names, arrays, strict=True):
            self.arrays[name] = array
            offset = self._declared[name].offset
            self.words[offset], self.words[offset + 1] = array.ctypes.data, len(array)
        if self.on_growth:
            self.on_growth(names)

    def provide(self, name: str, length: int) -> None:
        """Make room in an array that only the runtime uses. It does not count toward the limit."""
        if length > len(self.arrays[name]):
            self._replace([name], _allocate([self._declared[name]], length))

    def hand_over(self, name: str, length: int) -> npt.NDArray[Any]:
        """Return the first items of an array, for the caller to keep.

        A large array is not copied, and the world gets an empty one in its place.
        """
        array = self.arrays[name]
        if length * array.itemsize < _HUGE_PAGE:
            return array[:length].copy()
        self._bytes -= array.nbytes
        self._replace([name], [np.zeros(0, array.dtype)])
        return array[:length]

    def save_scalars(self) -> npt.NDArray[np.int64]:
        return self.words.take(self._blueprint.scalar_offsets)

    def restore_scalars(self, saved: npt.NDArray[np.int64]) -> None:
        self.words[self._blueprint.scalar_offsets] = saved

    def take_state(self, other: "Memory") -> None:
        """Take over the state of a world of the same model, which may use another engine.

        The arrays are taken, not copied, so the other world must not run again.
        """
        for group in {array.group: None for array in self._blueprint.arrays_of(Owner.STATE)}:
            names, length = self._blueprint.groups[group], len(other.arrays[group])
            declared = [self._declared[name] for name in names]
            # Only a program that is traced has some columns.
            own = [e for e in declared if e.owner is not Owner.STATE or e.name not in other.arrays]
            fresh = dict(zip((each.name for each in own), _allocate(own, length), strict=True))
            taken = [fresh[name] if name in fresh else other.arrays[name] for name in names]
            self._bytes += sum(each.nbytes for each in taken)
            self._bytes -= sum(self.arrays[name].nbytes for name in names)
            self._replace(names, taken)
        # A scalar may have another place there, as in a program that is traced.
        theirs = other._blueprint.library.scalars
        for name, scalar in self._blueprint.library.scalars.items():
            if scalar.owner is Owner.STATE:
                self.words[scalar.offset] = other.words[theirs[name].offset]

    def get(self, scalar: str) -> Any:
        """Return a scalar, by the name that kernels use, such as `world.tick`."""
        return getattr(self.world, scalar.removeprefix("world."))

    def set(self, scalar: str, value: Any) -> None:
        setattr(self.world, scalar.removeprefix("world."), value)

    def put(self, name: str, values: npt.ArrayLike, start: int = 0) -> int:
        """Write values into an array, which grows to fit. Return the index after the last."""
        flat = np.ravel(np.asarray(values, self.arrays[name].dtype))
        self.reserve(name, start + len(flat))
        self.arrays[name][start : start + len(flat)] = flat
        return start + len(flat)
