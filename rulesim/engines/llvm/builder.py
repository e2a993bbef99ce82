"""The low level of writing LLVM IR as text: instructions, blocks, locals, and a world's memory.

`codegen.py` and `intrinsics.py` build on this to translate kernels, which are functions in the
subset of `kernel/intrinsics.py`. Each function's first argument is `%world`: a block of 64-bit
words that holds a world's scalars, and its arrays' addresses and lengths. A local that changes
lives in a stack slot `%name.at`, which LLVM later promotes to a register.
"""

import ast
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from rulesim.kernel.library import Array, Kernel, Library

# The LLVM types of the kernel subset's values.
INT, FLOAT, BOOL = "i64", "double", "i1"
SCALAR_TYPES = {"int": INT, "float": FLOAT, "bool": BOOL}
# The LLVM type of an array's items, for each NumPy dtype.
STORED_TYPES = {
    "i8": "i64",
    "i4": "i32",
    "i2": "i16",
    "i1": "i8",
    "?": "i8",
    "f8": "double",
    "f4": "float",
}
# The LLVM predicate for ints and for floats.
_COMPARISONS = {
    ast.Eq: ("eq", "oeq"),
    ast.NotEq: ("ne", "une"),
    ast.Lt: ("slt", "olt"),
    ast.LtE: ("sle", "ole"),
    ast.Gt: ("sgt", "ogt"),
    ast.GtE: ("sge", "oge"),
}
# The argument that passes the block on. No array lies in the block, and whatever may change the
# block is handed it, so it is never captured.
WORLD = "ptr nocapture %world"
# The suffix of a branch whose condition is seldom true.
UNLIKELY = ", !prof !1"


@dataclass(slots=True)
class Operand:
    """An LLVM value: its type, and its register or literal. As a string, it is both."""

    type: str
    text: str

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


@dataclass
class Signature:
    """The LLVM types of a kernel's parameters and results."""

    parameters: dict[str, str]
    results: list[str]
    may_fail: bool

    @property
    def returned_parts(self) -> list[str]:
        """The types of all that the function returns: a flag if it may fail, then its results."""
        return [INT, *self.results] if self.may_fail else self.results

    @property
    def returned(self) -> str:
        """The function's return type, which is a struct if it has several parts."""
        parts = self.returned_parts
        if not parts:
            return "void"
        return parts[0] if len(parts) == 1 else "{" + ", ".join(parts) + "}"


def symbol(kernel: str) -> str:
    """Return a kernel's name for the linker, prefixed so that it cannot be a C function's."""
    return f"rulesim_{kernel}"


class ModuleWriter:
    """The parts of an LLVM module that its functions share: declarations and metadata."""

    def __init__(self, library: Library) -> None:
        self.library = library
        self.signatures: dict[str, Signature] = {}
        self.declarations: dict[str, str] = {}
        # These are the root of the alias tags, the weights of `UNLIKELY`, an empty node, and a hint
        # not to unroll a loop.
        self.metadata = [
            '!0 = !{!"kernels"}',
            '!1 = !{!"branch_weights", i32 1, i32 2000}',
            "!2 = !{}",
            '!3 = distinct !{!3, !{!"llvm.loop.unroll.disable"}}',
        ]
        self._aliases: dict[str, str] = {}

    def declare(
        self, result: str, name: str, parameters: Sequence[str], attributes: str = ""
    ) -> None:
        """Declare a function that is defined elsewhere."""
        self.declarations[name] = f"declare {result} @{name}({', '.join(parameters)}) {attributes}"

    def table(self, items: Sequence[Operand]) -> str:
        """Define a constant array, and return its name."""
        text = f"private constant [{len(items)} x {items[0].type}] [{', '.join(map(str, items))}]"
        name = f"@table.{len(self.declarations)}"
        self.declarations[name] = f"{name} = {text}"
        return name

    def unrolled(self) -> str:
        """Return the suffix for the back edge of a loop that is to be unrolled whole."""
        number = len(self.metadata)
        self.metadata.append(f'!{number} = distinct !{{!{number}, !{{!"llvm.loop.unroll.full"}}}}')
        return f", !llvm.loop !{number}"

    def alias(self, name: str) -> str:
        """Return the suffix that tags a load or store with the array or scalar that it touches.

        These type-based alias (TBAA) tags tell LLVM that no two arrays or scalars overlap.
        """
        if name not in self._aliases:
            number = len(self.metadata)
            self.metadata.append(f'!{number} = !{{!"{name}", !0, i64 0}}')
            self.metadata.append(f"!{number + 1} = !{{!{number}, !{number}, i64 0}}")
            self._aliases[name] = f", !tbaa !{number + 1}"
        return self._aliases[name]


class FunctionWriter(ABC):
    """The body of one kernel's LLVM function, as it is being written."""

    def __init__(self, module: ModuleWriter, kernel: Kernel) -> None:
        self.module, self.library, self.kernel = module, module.library, kernel
        self.signature = module.signatures[kernel.name]
        # The LLVM type of each local.
        self.locals: dict[str, str] = {}
        # The locals that need no slot, and the value of each that has been assigned.
        self.register_names: frozenset[str] = frozenset()
        self.registers: dict[str, Operand] = {}
        self.lines: list[str] = []
        # For each enclosing loop, the labels that `continue` and `break` jump to.
        self.loops: list[tuple[str, str]] = []
        # How often it calls each kernel, which decides what is inlined.
        self.calls: Counter[str] = Counter()
        self.names_used = 0
        # The last word of the block that it touches, up to which the block is dereferenceable.
        self.highest_offset = 0

    @abstractmethod
    def value(self, node: ast.expr) -> Operand:
        """Emit the code for an expression that has one value, and return that."""

    def emit(self, line: str) -> None:
        self.lines.append(f"  {line}")

    def name(self) -> str:
        """Return a new name for a register, a label or a hidden local."""
        self.names_used += 1
        return f"n{self.names_used}"

    def op(self, type: str, instruction: str) -> Operand:
        """Emit an instruction that has a result, and return the result."""
        result = Operand(type, f"%{self.name()}")
        self.emit(f"{result.text} = {instruction}")
        return result

    def cast(self, how: str, value: Operand, type: str) -> Operand:
        """Convert a value by the instruction `how`, unless it already has that type."""
        return value if value.type == type else self.op(type, f"{how} {value} to {type}")

    def jump(self, target: str, then_at: str = "", hint: str = "") -> None:
        """End this block with a jump, and begin the block `then_at`, or an unreachable one."""
        self.emit(f"br label %{target}{hint}")
        self.lines.append(f"{then_at or self.name()}:")

    def branch(
        self, condition: Operand, yes: str, no: str, then_at: str, weights: str = ""
    ) -> None:
        """End the current block with a conditional jump, and begin the block `then_at`."""
        assert condition.type == BOOL, self.kernel.source
        self.emit(f"br {condition}, label %{yes}, label %{no}{weights}")
        self.lines.append(f"{then_at}:")

    def fail_if(self, condition: Operand) -> None:
        """Emit a jump to the function's failing exit, which is taken if the condition holds."""
        passed = self.name()
        self.branch(condition, "failed", passed, passed, UNLIKELY)

    def emit_return(self, results: list[Operand], failed: bool = False) -> None:
        """Emit a return of these results, after the failure flag if the function has one."""
        assert [result.type for result in results] == self.signature.results, self.kernel.source
        parts = [Operand(INT, str(int(failed))), *results] if self.signature.may_fail else results
        if len(parts) <= 1:
            self.emit(f"ret {parts[0]}" if parts else "ret void")
            return
        struct = Operand(self.signature.returned, "undef")
        for rank, part in enumerate(parts):
            struct = self.op(struct.type, f"insertvalue {struct}, {part}, {rank}")
        self.emit(f"ret {struct}")

    def call_external(self, result: str, name: str, arguments: Sequence[Operand]) -> Operand:
        """Declare and call a function that is not a kernel, such as an LLVM intrinsic."""
        self.module.declare(result, name, [argument.type for argument in arguments])
        call = f"call {result} @{name}({', '.join(map(str, arguments))})"
        if result == "void":
            self.emit(call)
            return Operand(result, "")
        return self.op(result, call)

    # Memory

    def word(self, offset: int) -> Operand:
        """Return a pointer to a word of the world's block."""
        self.highest_offset = max(self.highest_offset, offset)
        return self.op("ptr", f"getelementptr inbounds i64, ptr %world, i64 {offset}")

    def array(self, node: ast.expr) -> Array:
        """Return the array that a name refers to."""
        assert isinstance(node, ast.Name)
        return self.library.arrays[node.id]

    def base(self, array: Array) -> Operand:
        """Load an array's current address, which changes when the array grows."""
        return self.op(
            "ptr", f"load ptr, {self.word(array.offset)}{self.module.alias(f'{array.name} at')}"
        )

    def address(self, node: ast.expr) -> tuple[Operand, str, str]:
        """Return the pointer to a scalar or an array's item, its stored type, and its alias tag."""
        if isinstance(node, ast.Attribute):
            scalar = self.library.scalars[node.attr]
            stored = "i8" if scalar.sort == "bool" else SCALAR_TYPES[scalar.sort]
            return self.word(scalar.offset), stored, self.module.alias(f"world {scalar.name}")
        assert isinstance(node, ast.Subscript), ast.unparse(node)
        array, index = self.array(node.value), self.value(node.slice)
        stored = STORED_TYPES[array.dtype]
        place = self.op("ptr", f"getelementptr inbounds {stored}, {self.base(array)}, {index}")
        return place, stored, self.module.alias(array.name)

    def _is_flag(self, node: ast.expr) -> bool:
        """Return whether a scalar or an array's item is a bool, which is stored as a byte."""
        if isinstance(node, ast.Subscript):
            return self.array(node.value).dtype == "?"
        return isinstance(node, ast.Attribute) and self.library.scalars[node.attr].sort == "bool"

    def load(self, node: ast.expr) -> Operand:
        """Load a local, a scalar or an array's item, and widen it to the subset's type."""
        if isinstance(node, ast.Name) and node.id in self.register_names:
            return self.registers[node.id]
        if isinstance(node, ast.Name):
            return self.op(self.locals[node.id], f"load {self.locals[node.id]}, ptr %{node.id}.at")
        place, stored, alias = self.address(node)
        value = self.op(stored, f"load {stored}, {place}{alias}")
        if self._is_flag(node):
            return self.op(BOOL, f"icmp ne {value}, 0")
        return (
            self.cast("fpext", value, FLOAT)
            if stored in ("float", FLOAT)
            else self.cast("sext", value, INT)
        )

    def store(self, node: ast.expr, value: Operand) -> None:
        """Store to a local, a scalar or an array's item, narrowing to the stored type."""
        if isinstance(node, ast.Name) and node.id in self.register_names:
            self.registers[node.id] = value
            return
        if isinstance(node, ast.Name):
            assert self.locals.setdefault(node.id, value.type) == value.type, (
                node.id,
                self.kernel.source,
            )
            self.emit(f"store {value}, ptr %{node.id}.at")
            return
        place, stored, alias = self.address(node)
        sort = BOOL if self._is_flag(node) else FLOAT if stored in ("float", FLOAT) else INT
        assert value.type == sort, ast.unparse(node)
        narrowed = self.cast(
            {BOOL: "zext", INT: "trunc", FLOAT: "fptrunc"}[value.type], value, stored
        )
        self.emit(f"store {narrowed}, {place}{alias}")

    def compare(self, relation: type[ast.cmpop], left: Operand, right: Operand) -> Operand:
        assert left.type == right.type, self.kernel.source
        for_ints, for_floats = _COMPARISONS[relation]
        test = f"fcmp {for_floats}" if left.type == FLOAT else f"icmp {for_ints}"
        return self.op(BOOL, f"{test} {left}, {right.text}")
