"""A program's library: its kernels, and the layout of the memory that they name.

A *kernel* is the text of one function in the subset of `kernel/intrinsics.py`. The compiler adds
the kernels that it generates, and includes *support modules* from `kernel/lib/`, which are read
here as source. An engine then takes the library and runs it. All names in a kernel are made by the
compiler: no name or string of a user's ever reaches this text.

Each world has one *block* of 64-bit words, which holds its scalars and its arrays' addresses and
lengths. The library assigns their offsets.
"""

import ast
import hashlib
import re
import string
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cache, cached_property, lru_cache
from pathlib import Path

from rulesim.cache import code_digest, kept
from rulesim.kernel.intrinsics import Owner
from rulesim.kernel.syntax import statements_of
from rulesim.locations import PACKAGE

SUPPORT = PACKAGE / "kernel" / "lib"
_SUPPORT_PACKAGE = "rulesim.kernel.lib."
# A dotted name such as `world.tick` counts as one word.
_WORD = re.compile(r"([\w.]+)")
_BETWEEN_WORDS = str.maketrans({mark: " " for mark in string.punctuation if mark not in "_."})
_FAILING_PRIMITIVES = frozenset({"fail", "reserve", "poll", "call_step"})


def stable_hash(*parts: object) -> int:
    """Return a 62-bit hash of the parts' text, which is the same in every process."""
    digest = hashlib.blake2b("\0".join(map(str, parts)).encode(errors="replace"), digest_size=8)
    return int.from_bytes(digest.digest(), "little") >> 2


class Effort(IntEnum):
    """How long the native engine spends on a kernel's machine code.

    Each level takes two or three times as long as the one before.
    """

    # This suits code that seldom runs.
    BRIEF = 1
    # This suits code that spends its time on calls and branches, which optimising does little for.
    LIGHT = 2
    # This suits tight loops.
    FULL = 3


# The effort that each decorator of a support kernel asks for.
_EFFORTS = {"hot": Effort.FULL, "lazy": Effort.FULL, "shared": Effort.LIGHT, "pure": Effort.LIGHT}


@dataclass(frozen=True)
class Kernel:
    """The source of one function in the kernel subset, and how to compile it."""

    name: str
    source: str
    # A kernel with an effort is *shared*. One without is copied into each shared kernel that calls
    # it.
    effort: Effort | None = None
    # Whether it runs for each lane of a loop that should become vector code, and so must be
    # inlined.
    is_lane: bool = False
    # Whether its arguments alone decide its result, so that a call may be moved, shared or dropped.
    is_pure: bool = False
    # Whether it is a shared kernel that is not compiled until it is first called.
    is_lazy: bool = False
    # For a recursive kernel: a number that it shares with all that it may call back and forth, or
    # else 0. `intrinsics.py` says what such a kernel must be like.
    cycle: int = 0

    @property
    def shared(self) -> bool:
        """Whether it is compiled once, on its own, and can be called from outside."""
        return self.effort is not None

    @cached_property
    def names(self) -> list[str]:
        """The distinct words of its source. They serve for linking, never to judge effects."""
        return list(dict.fromkeys(self.source.translate(_BETWEEN_WORDS).split()))

    @property
    def header(self) -> str:
        """Its `def` line, up to the colon."""
        return self.source[: self.source.index(":\n") + 1]


@dataclass(frozen=True)
class Array:
    """An array that kernels may name, which each world has its own copy of."""

    name: str
    # NumPy's code for the items' type, such as "i8".
    dtype: str
    owner: Owner
    # The name of the group of arrays that grow together.
    group: str
    # The word of the world's block that holds its address. The next word holds its length.
    offset: int


@dataclass(frozen=True)
class Scalar:
    """A value in the world's block, which kernels name as `world.name`."""

    name: str
    # Its type: "int", "float" or "bool".
    sort: str
    owner: Owner
    offset: int


@dataclass
class Library:
    """All the kernels of one program, and the layout of the block of words that they share."""

    kernels: dict[str, Kernel] = field(default_factory=dict)
    arrays: dict[str, Array] = field(default_factory=dict)
    scalars: dict[str, Scalar] = field(default_factory=dict)
    # The block's size so far, which is the next free offset.
    words: int = 0
    _may_fail: dict[str, bool] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """Include the elementary functions, with their coefficients written into them."""
        constants = _read_support("elementary/coefficients").constants
        given = {f"c.{name}": text for name, text in constants.items()}
        for module in ("exact", "exponentials", "trigonometry"):
            self.include(f"elementary/{module}", given=given)

    def array(self, name: str, dtype: str, owner: Owner, group: str = "") -> str:
        """Declare an array, which grows with the array `group` if one is named. Return its name."""
        self.arrays[name] = Array(name, dtype, owner, group or name, self.words)
        self.words += 2
        return name

    def scalar(self, name: str, sort: str, owner: Owner) -> str:
        """Declare a scalar, and return the expression that kernels name it by."""
        self.scalars[name] = Scalar(name, sort, owner, self.words)
        self.words += 1
        return f"world.{name}"

    def callees(self, name: str) -> list[Kernel]:
        """Return the other kernels that a kernel names."""
        return [
            self.kernels[n] for n in self.kernels[name].names if n in self.kernels and n != name
        ]

    def reached(
        self, names: Iterable[str], enters: Callable[[Kernel], bool] = lambda callee: True
    ) -> list[Kernel]:
        """Return these kernels, followed by all that they call, directly or not.

        A callee of which `enters` is false is listed, but its own callees are not.
        """
        found = {name: self.kernels[name] for name in names}
        worklist = list(found)
        for name in worklist:
            for callee in self.callees(name):
                if callee.name not in found:
                    found[callee.name] = callee
                    if enters(callee):
                        worklist.append(callee.name)
        return list(found.values())

    def group(self, name: str) -> list[Kernel]:
        """Return a shared kernel, those that are copied into it, and the shared ones it calls."""
        return self.reached([name], lambda callee: not callee.shared)

    def may_fail(self, name: str) -> bool:
        """Return whether a call of a kernel may end in a fault.

        A shared kernel that is not pure always counts, so that its callers' code does not depend on
        its body. So does a recursive one, which may find no room for its frame.
        """
        if name not in self._may_fail:
            kernel = self.kernels[name]
            self._may_fail[name] = (
                (kernel.shared and not kernel.is_pure)
                or bool(kernel.cycle)
                or not _FAILING_PRIMITIVES.isdisjoint(kernel.names)
                or any(self.may_fail(callee.name) for callee in self.callees(name))
            )
        return self._may_fail[name]

    def include(
        self, module: str, prefix: str = "", given: Mapping[str, object] | None = None
    ) -> dict[str, str]:
        """Add the kernels and memory of a module of `lib/`, and of the templates that it includes.

        With a `prefix`, this is a copy whose names all start with it. `given` holds the text that
        replaces each name that the module leaves open. Return what each name was replaced by.
        """
        support = _read_support(module)
        renamed = {name: str(value) for name, value in (given or {}).items()} | constants_of(module)
        for name, (sort, owner) in support.scalars.items():
            renamed[f"own.{name}"] = self.scalar(prefix + name, sort, owner)
        for name, (dtype, owner, beside) in support.arrays.items():
            group = prefix + beside if beside else ""
            renamed[name] = self.array(prefix + name, dtype, owner, group)
        renamed |= {kernel.name: prefix + kernel.name for kernel in support.kernels}
        for alias, (template, arguments) in support.includes.items():
            passed = {name: renamed.get(value, value) for name, value in arguments.items()}
            inner = self.include(template, f"{prefix}{alias}_", passed)
            renamed |= {f"{alias}.{name}": text for name, text in inner.items()}
        self.kernels |= _renamed_kernels(module, tuple(renamed.items()))
        return renamed

    def leave_room_for(self, module: str) -> None:
        """Skip the words that a module would take, so that later offsets do not depend on it."""
        support = _read_support(module)
        self.words += len(support.scalars) + 2 * len(support.arrays)
        for template, _ in support.includes.values():
            self.leave_room_for(template)


@dataclass
class _SupportModule:
    """What one module of `lib/` declares, before its names are prefixed or filled in."""

    kernels: list[Kernel] = field(default_factory=list)
    # For each kernel, its source split into words and the text between them.
    pieces: list[list[str]] = field(default_factory=list)
    # The type and owner of each scalar.
    scalars: dict[str, tuple[str, Owner]] = field(default_factory=dict)
    # The dtype and owner of each array, and the array that it is beside, or "".
    arrays: dict[str, tuple[str, Owner, str]] = field(default_factory=dict)
    # The expression that replaces each constant.
    constants: dict[str, str] = field(default_factory=dict)
    # For each template that it includes, by its imported name: its path, and its given names.
    includes: dict[str, tuple[str, dict[str, str]]] = field(default_factory=dict)
    # For each upper-case name that it imports from `lib/`: the path of the module that declares it.
    imports: dict[str, str] = field(default_factory=dict)


def constants_of(module: str) -> dict[str, str]:
    """Return the expression that replaces each constant that a module declares or imports."""
    support = _read_support(module)
    imported = {
        name: constant
        for name, origin in support.imports.items()
        # A folder's own files have been read with it, and a `given` name is not a constant.
        if not origin.startswith(f"{module}/")
        and (constant := _read_support(origin).constants.get(name))
    }
    return imported | support.constants


@lru_cache(maxsize=512)
def _renamed_kernels(module: str, replacements: tuple[tuple[str, str], ...]) -> dict[str, Kernel]:
    """Return a module's kernels with these words replaced. Most programs ask for the same ones."""
    support, renamed, kernels = _read_support(module), dict(replacements), {}
    for kernel, pieces in zip(support.kernels, support.pieces, strict=True):
        # A piece that is not renamed is its own default.
        source, name = "".join(map(renamed.get, pieces, pieces)), renamed[kernel.name]
        kernels[name] = replace(kernel, name=name, source=source)
    return kernels


@cache
def _read_support(module: str) -> _SupportModule:
    """Read a module of `lib/`, through the disk cache. A folder's files are read as one."""
    path, reader = SUPPORT / module, code_digest(Path(__file__).parent)
    files = sorted(path.glob("*.py")) or [path.with_suffix(".py")]
    text = "".join(file.read_text(encoding="utf-8") for file in files)
    return kept(f"kernels of {path}", reader + text.encode(), lambda: _parse_support(text))


def _parse_support(text: str) -> _SupportModule:
    """Collect the kernels, memory, constants and includes that a module's source declares."""
    lines, support = text.split("\n"), _SupportModule()
    imported: dict[str, str] = {}
    for item in statements_of(text):
        match item:
            case ast.ImportFrom(module=str(package)) if package.startswith(_SUPPORT_PACKAGE):
                folder = package.removeprefix(_SUPPORT_PACKAGE).replace(".", "/")
                imported |= {n.asname or n.name: f"{folder}/{n.name}" for n in item.names}
                support.imports |= {n.name: folder for n in item.names if n.name.isupper()}
            case ast.Expr(
                value=ast.Call(func=ast.Name(id="include"), args=[ast.Name(id=alias)]) as call
            ):
                arguments = {str(each.arg): ast.unparse(each.value) for each in call.keywords}
                support.includes[alias] = imported[alias], arguments
            case ast.FunctionDef():
                decorators = [ast.unparse(decorator) for decorator in item.decorator_list]
                effort = _EFFORTS[decorators[0]] if decorators else None
                source = _bare_source(item, lines)
                is_pure, is_lazy = "pure" in decorators, "lazy" in decorators
                support.kernels.append(
                    Kernel(item.name, source, effort, is_pure=is_pure, is_lazy=is_lazy)
                )
                support.pieces.append(list(map(sys.intern, _WORD.split(source))))
            case ast.ClassDef():
                for member in item.body:
                    if isinstance(member, ast.AnnAssign):
                        # The annotation is like `State[int]`.
                        owner, _, sort = ast.unparse(member.annotation)[:-1].partition("[")
                        support.scalars[ast.unparse(member.target)] = sort, Owner[owner.upper()]
            case ast.Assign(
                targets=[ast.Name(id=name)], value=ast.Call(func=ast.Name(id=declarer)) as call
            ):
                options = {each.arg: ast.unparse(each.value) for each in call.keywords}
                bits = int(options.get("bits", 64))
                dtypes = {"ints": f"i{bits // 8}", "floats": "f8", "flags": "?"}
                if declarer in dtypes:
                    owner_of_array = Owner[ast.unparse(call.args[0])]
                    beside = options.get("beside", "")
                    support.arrays[name] = dtypes[declarer], owner_of_array, beside
            case ast.Assign(targets=[ast.Name(id=name)]):
                support.constants[name] = f"({ast.unparse(item.value)})"
    return support


def _bare_source(function: ast.FunctionDef, lines: list[str]) -> str:
    """Return a function's source without its docstring and comments.

    Their words would otherwise be taken for names when kernels are linked.
    """
    first = function.body[0]
    doc = range(first.lineno, (first.end_lineno or 0) + 1) if ast.get_docstring(function) else ()
    numbers = range(function.lineno, (function.end_lineno or 0) + 1)
    stripped = (lines[number - 1].split("#")[0].rstrip() for number in numbers if number not in doc)
    return "".join(f"{line}\n" for line in stripped if line)
