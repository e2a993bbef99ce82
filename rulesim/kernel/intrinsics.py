"""The kernel subset of Python, and the meaning of its primitives.

Rules are compiled to *kernels*, which an engine runs as Python closures or as machine code. A
kernel is a function over `int` (64 bits), `float` and `bool`, and may return a tuple of them. It
may use locals, `if`, `while`, `for … in range(…)`, calls, the scalars `world.name`, flat arrays,
and items of a constant tuple. Types never mix: write `float(i)` and `int(b)`. A local keeps its
first type. Int arithmetic must not overflow, an index must be in range, and a divisor must not be
zero: check first.

Kernels may call each other in a circle only if they have the same `Kernel.cycle`. Such a call is a
whole statement, or the whole right side of an assignment to locals. The last parameter of such a
kernel is the first free position of the array `stack`. An engine may put a frame there, and give
the kernel a higher position. Neither engine nests these calls on the machine's stack.

The declarations below do nothing when they are called: `library.py` reads them from a module's
source. The closure engine calls the plain primitives as they are, and the native engine has its own
version of each.
"""

import math
import struct
import time
from bisect import bisect_left
from collections.abc import Callable
from enum import Enum, auto
from types import ModuleType
from typing import Annotated, Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

_WORD, _DOUBLE, _SINGLE = struct.Struct("q"), struct.Struct("d"), struct.Struct("f")
_LOW_63_BITS = 2**63 - 1


# Declarations


class Owner(Enum):
    """The owner of an array or a scalar, which decides how copies and threads treat it."""

    # It is part of the world. A copy of the world needs all of this, and nothing else.
    STATE = auto()
    # It is computed from the state when needed; zeros mean "not yet". Threads share it.
    DERIVED = auto()
    # Each thread has its own. It holds nothing that matters between two steps of a tick.
    SCRATCH = auto()
    # It belongs to the program that runs the world: a handle, a request, or a record of events.
    HOST = auto()


STATE, DERIVED, SCRATCH, HOST = Owner
# A scalar declares its owner and type by one of these annotations: `tick: State[int]`.
State = Annotated[T, STATE]
Derived = Annotated[T, DERIVED]
Scratch = Annotated[T, SCRATCH]
Host = Annotated[T, HOST]


def shared(kernel: F) -> F:
    """Mark a kernel to be compiled once, on its own. Unmarked ones are copied into each caller."""
    return kernel


def hot(kernel: F) -> F:
    """Mark a shared kernel that is worth optimising in full."""
    return kernel


def lazy(kernel: F) -> F:
    """Mark a hot kernel that many runs never call. It is compiled at its first call."""
    return kernel


def pure(kernel: F) -> F:
    """Mark a shared kernel that only computes a value. It names no memory, and cannot fail."""
    return kernel


def ints(owner: Owner, *, bits: int = 64, beside: object = None) -> list[int]:
    """Declare an array of ints. One that is `beside` another grows when that one does."""
    return []


def floats(owner: Owner, *, beside: object = None) -> list[float]:
    """Declare an array of 64-bit floats."""
    return []


def flags(owner: Owner, beside: object = None) -> list[bool]:
    """Declare an array of bools."""
    return []


def given() -> Any:
    """Declare a name that the compiler replaces with a constant, an array, a scalar or a kernel."""


def include(template: ModuleType, **given_names: object) -> None:
    """Declare that each copy of this module has a copy of another template, as `template.name`.

    Each keyword sets one of the template's `given` names to a literal or to a name of this module.
    To include one template twice, import it under two names.
    """


# Primitives that act on one world. Each engine supplies them.


def reserve(array: list[Any], length: int) -> None:
    """Make an array at least this long. The items that it gains hold no particular values."""


def call_step(handle: int) -> None:
    """Call a kernel, or a Python callback, by the handle that the engine gave for it."""


def poll() -> None:
    """End the run with a fault if it has been interrupted."""


# Plain primitives


class Fault(Exception):
    """The error of a kernel that called `fail`.

    Its arguments are the *site*, a number that identifies the failed check, and then up to four
    ints that describe the failure. The runtime turns those into a diagnostic.
    """


def fail(site: int, *words: int) -> None:
    """Stop the running kernel and all its callers, by raising `Fault`."""
    raise Fault(site, *words)


def completes(site: int, kernel: Callable[..., None], *arguments: Any) -> bool:
    """Call a kernel, and return False if it fails at this site. Any other failure is passed on."""
    try:
        kernel(*arguments)
    except Fault as fault:
        if fault.args[0] != site:
            raise
        return False
    return True


def unrolled(count: int) -> range:
    """Return `range(count)`, and ask the native engine to unroll this short, fixed loop."""
    return range(count)


def copy(target: Any, source: Any, stop: int, start: int = 0) -> None:
    """Copy the items from `start` up to `stop` of one array to another of the same type."""
    target[start:stop] = source[start:stop]


def fill_bytes(array: Any, start: int, value: int) -> None:
    """Set 32 items of an array of 8-bit ints, from `start` on, to a value that is not negative."""
    array[start : start + 32] = memoryview(bytes([value]) * 32).cast("b")


def count_equal(array: Any, start: int, stride: int, side: int, value: int) -> int:
    """Count the items that equal `value` in a square of an array of 8-bit ints.

    The square's rows begin at `start` and lie `stride` apart. `side` is from 1 to 15. The native
    version reads 16 items of each row, so the array must have those.
    """
    rows = range(start, start + side * stride, stride)
    return sum(array[row : row + side].tolist().count(value) for row in rows)


def rank_words(array: Any, start: int, count: int, target: int) -> None:
    """Write from `target` on, for each of `count` words from `start`, how many of them are less.

    The native version reads and writes up to 7 words past each range, so the array must have those.
    """
    words = array[start : start + count].tolist()
    in_order = sorted(words)
    for at, word in enumerate(words, target):
        array[at] = bisect_left(in_order, word)


def keep_close(
    found: Any, places: Any, count: int, centre: int, skip: int, most: int
) -> tuple[int, int]:
    """Put in `found` the indexes of the `places` within a squared distance `most` of `centre`.

    The index `skip` is left out. Return how many were found, and a squared distance that none of
    them is beyond. A place is two 16-bit coordinates that wrap around. Both arrays hold 32-bit
    items, and must have 8 to spare beyond `count`.
    """
    import numpy as np

    pairs = np.frombuffer(places, np.int16, 2 * count).reshape(count, 2)
    gaps = (pairs - np.array([centre], np.int32).view(np.int16)).astype(np.int64)
    squares = np.einsum("ij,ij->i", gaps, gaps)
    close = np.flatnonzero((squares <= most) & (np.arange(count) != skip))
    np.asarray(found)[: len(close)] = close
    return len(close), int(squares[close].max(initial=0))


def prefetch(array: list[Any], index: int) -> None:
    """Hint that an item will be read soon. The index may be out of range."""


def wrapping_mul_add(a: int, b: int, c: int) -> int:
    """Return the low 63 bits of `a * b + c`."""
    return (a * b + c) & _LOW_63_BITS


def folded_mul(a: int, b: int) -> int:
    """Return the low 63 bits of the XOR of the product's two words. No factor is negative."""
    product = a * b
    return (product ^ product >> 64) & _LOW_63_BITS


def scaled(fraction: int, whole: int) -> int:
    """Return `whole * fraction / 2**63`, rounded down. Neither argument is negative."""
    return (fraction * whole) >> 63


def count_ones(word: int) -> int:
    """Return the number of set bits in an int that is not negative."""
    return word.bit_count()


def bit_length(word: int) -> int:
    """Return how many bits it takes to write an int that is not negative."""
    return word.bit_length()


def clock() -> int:
    """Return a steadily growing count, in units of the engine's choosing. Only profiles use it."""
    return time.perf_counter_ns()


def add_overflows(a: int, b: int) -> bool:
    return not -(2**63) <= a + b < 2**63


def sub_overflows(a: int, b: int) -> bool:
    return not -(2**63) <= a - b < 2**63


def mul_overflows(a: int, b: int) -> bool:
    return not -(2**63) <= a * b < 2**63


def float_bits(x: float) -> int:
    """Return a float's IEEE 754 bits as a signed int."""
    word: int = _WORD.unpack(_DOUBLE.pack(x))[0]
    return word


def bits_float(word: int) -> float:
    """Return the float that has these IEEE 754 bits."""
    x: float = _DOUBLE.unpack(_WORD.pack(word))[0]
    return x


def as_single(x: float) -> float:
    """Round a float to 32-bit precision. It must be within that range."""
    rounded: float = _SINGLE.unpack(_SINGLE.pack(x))[0]
    return rounded


def floor(x: float) -> float:
    """Round down to a whole float, as C does: infinities, NaN and the sign of zero are kept."""
    return math.copysign(math.floor(x), x) if math.isfinite(x) else x


def roundeven(x: float) -> float:
    """Round to the nearest whole float, with ties to even, as C does."""
    return math.copysign(round(x), x) if math.isfinite(x) else x


def sqrt(x: float) -> float:
    """Return the square root, or NaN for a negative number."""
    return math.nan if x < 0.0 else math.sqrt(x)


fabs = math.fabs
