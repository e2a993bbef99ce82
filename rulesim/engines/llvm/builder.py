"""Writes the instructions of one LLVM function: its blocks, its locals and its memory."""

import ast
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from rulesim.kernel.library import Array, Kernel, Library

INT, FLOAT, BOOL = "i64", "double", "i1"
SORTS = {"int": INT, "float": FLOAT, "bool": BOOL}
STORED = {
    "i8": "i64",
    "i4": "i32",
    "i2": "i16",
    "i1": "i8",
    "?": "i8",
    "f8": "double",
    "f4": "float",
}
_COMPARISONS = {
    ast.Eq: ("eq", "oeq"),
    ast.NotEq: ("ne", "une"),
    ast.Lt: ("slt", "olt"),
    ast.LtE: ("sle", "ole"),
    ast.Gt: ("sgt", "ogt"),
    ast.GtE: ("sge", "oge"),
}
# No array lies in the block of words, and whatever may change the block is handed it.
WORLD = "ptr nocapture %world"
RARELY = ", !prof !1"


@dataclass(frozen=True)
class Operand:
    type: str
    text: str

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


@dataclass
class Signature:
    parameters: dict[str, str]
    results: list[str]
    may_fail: bool

    @property
    def returned(self) -> str:
        parts = [INT] * self.may_fail + self.results
        return "void" if not parts else parts[0] if len(parts) == 1 else f"{{{', '.join(parts)}}}"


def symbol(kernel: str) -> str:
    """Keeps kernels from being mistaken for functions of the C library."""
    return f"rulesim_{kernel}"


class Module:
    def __init__(self, library: Library) -> None:
        self.library = library
        self.signatures: dict[str, Signature] = {}
        self.declarations: dict[str, str] = {}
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
        self.declarations[name] = f"declare {result} @{name}({', '.join(parameters)}) {attributes}"

    def table(self, items: Sequence[Operand]) -> str:
        """The name of a constant array."""
        text = f"private constant [{len(items)} x {items[0].type}] [{', '.join(map(str, items))}]"
        name = f"@table.{len(self.declarations)}"
        self.declarations[name] = f"{name} = {text}"
        return name

    def unrolled(self) -> str:
        """The hint for the jump back of a loop that is to be unrolled whole."""
        number = len(self.metadata)
        self.metadata.append(f'!{number} = distinct !{{!{number}, !{{!"llvm.loop.unroll.full"}}}}')
        return f", !llvm.loop !{number}"

    def alias(self, name: str) -> str:
        """Tells LLVM that no two arrays or scalars overlap."""
        if name not in self._aliases:
            number = len(self.metadata)
            self.metadata.append(f'!{number} = !{{!"{name}", !0, i64 0}}')
            self.metadata.append(f"!{number + 1} = !{{!{number}, !{number}, i64 0}}")
            self._aliases[name] = f", !tbaa !{number + 1}"
        return self._aliases[name]


class Writer(ABC):
    def __init__(self, module: Module, kernel: Kernel) -> None:
        self.module, self.library, self.kernel = module, module.library, kernel
        self.signature = module.signatures[kernel.name]
        self.locals: dict[str, str] = {}
        self.lines: list[str] = []
        self.loops: list[tuple[str, str]] = []
        self.calls: Counter[str] = Counter()
        self.serial = 0
        self.last_word = 0

    @abstractmethod
    def value(self, node: ast.expr) -> Operand: ...

    def emit(self, line: str) -> None:
        self.lines.append(f"  {line}")

    def name(self) -> str:
        self.serial += 1
        return f"n{self.serial}"

    def op(self, type: str, instruction: str) -> Operand:
        result = Operand(type, f"%{self.name()}")
        self.emit(f"{result.text} = {instruction}")
        return result

    def cast(self, how: str, value: Operand, type: str) -> Operand:
        return value if value.type == type else self.op(type, f"{how} {value} to {type}")

    def jump(self, target: str, then_at: str = "", hint: str = "") -> None:
        self.emit(f"br label %{target}{hint}")
        self.lines.append(f"{then_at or self.name()}:")

    def branch(
        self, condition: Operand, yes: str, no: str, then_at: str, weights: str = ""
    ) -> None:
        assert condition.type == BOOL, self.kernel.source
        self.emit(f"br {condition}, label %{yes}, label %{no}{weights}")
        self.lines.append(f"{then_at}:")

    def fail_if(self, condition: Operand) -> None:
        onward = self.name()
        self.branch(condition, "failed", onward, onward, RARELY)

    def leave(self, results: list[Operand], failed: bool = False) -> None:
        assert [result.type for result in results] == self.signature.results, self.kernel.source
        parts = [Operand(INT, str(int(failed)))] * self.signature.may_fail + results
        whole = Operand(self.signature.returned, "undef") if len(parts) != 1 else parts[0]
        for rank, part in enumerate(parts if len(parts) > 1 else []):
            whole = self.op(whole.type, f"insertvalue {whole}, {part}, {rank}")
        self.emit(f"ret {whole}" if parts else "ret void")

    def external(self, result: str, name: str, arguments: Sequence[Operand]) -> Operand:
        self.module.declare(result, name, [argument.type for argument in arguments])
        call = f"call {result} @{name}({', '.join(map(str, arguments))})"
        if result == "void":
            self.emit(call)
            return Operand(result, "")
        return self.op(result, call)

    # Memory

    def word(self, offset: int) -> Operand:
        self.last_word = max(self.last_word, offset)
        return self.op("ptr", f"getelementptr inbounds i64, ptr %world, i64 {offset}")

    def array(self, node: ast.expr) -> Array:
        assert isinstance(node, ast.Name)
        return self.library.arrays[node.id]

    def base(self, array: Array) -> Operand:
        return self.op(
            "ptr", f"load ptr, {self.word(array.offset)}{self.module.alias(f'{array.name} at')}"
        )

    def address(self, node: ast.expr) -> tuple[Operand, str, str]:
        """Where it is, how it is stored, and what it may alias."""
        if isinstance(node, ast.Attribute):
            scalar = self.library.scalars[node.attr]
            stored = "i8" if scalar.sort == "bool" else SORTS[scalar.sort]
            return self.word(scalar.offset), stored, self.module.alias(f"world {scalar.name}")
        assert isinstance(node, ast.Subscript), ast.unparse(node)
        array, index = self.array(node.value), self.value(node.slice)
        stored = STORED[array.dtype]
        place = self.op("ptr", f"getelementptr inbounds {stored}, {self.base(array)}, {index}")
        return place, stored, self.module.alias(array.name)

    def _is_flag(self, node: ast.expr) -> bool:
        if isinstance(node, ast.Subscript):
            return self.array(node.value).dtype == "?"
        return isinstance(node, ast.Attribute) and self.library.scalars[node.attr].sort == "bool"

    def load(self, node: ast.expr) -> Operand:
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
