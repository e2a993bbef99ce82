"""Translates kernels to LLVM IR. It knows the kernel subset, and nothing of the rules language.

Each kernel takes the world's block of words as its first argument. One that may fail returns a flag
before its results. There is no fast-math and no `nsw`, so every operation means what it does in
Python.
"""

import ast
import re
import struct
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from rulesim.compiler.engine import INTERRUPTED
from rulesim.compiler.kernels import Array, Kernel, Library

INT, FLOAT, BOOL = "i64", "double", "i1"
_SORTS = {"int": INT, "float": FLOAT, "bool": BOOL}
_STORED = {"i8": "i64", "i4": "i32", "i2": "i16", "?": "i8", "f8": "double", "f4": "float"}
_INT_OPS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.LShift: "shl",
    ast.RShift: "ashr",
}
_FLOAT_OPS = {ast.Add: "fadd", ast.Sub: "fsub", ast.Mult: "fmul", ast.Div: "fdiv"}
_COMPARISONS = {
    ast.Eq: ("eq", "oeq"),
    ast.NotEq: ("ne", "une"),
    ast.Lt: ("slt", "olt"),
    ast.LtE: ("sle", "ole"),
    ast.Gt: ("sgt", "ogt"),
    ast.GtE: ("sge", "oge"),
}
# IEEE 754 fixes the results of these, so LLVM may use instructions.
_EXACT = ("sqrt", "fabs", "floor")
# These must come from the same libm as Python's, untouched.
LIBM = (
    "exp",
    "log",
    "log10",
    "sin",
    "cos",
    "tan",
    "tanh",
    "asin",
    "acos",
    "atan",
    "atan2",
    "pow",
    "fmod",
)
_OVERFLOWS = {"add_overflows": "sadd", "sub_overflows": "ssub", "mul_overflows": "smul"}
_SMALL_LINES = 40
_CALL = re.compile(r"(\w+)\(")
_RARELY = ", !prof !1"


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


def translate(library: Library, kernels: Sequence[Kernel]) -> str:
    """A module that exports the first kernel. The other shared ones are only declared."""
    module = _Module(library)
    defined = [kernel for kernel in kernels if kernel is kernels[0] or not kernel.shared]
    trees = {}
    for kernel in kernels:
        (tree,) = ast.parse(kernel.source if kernel in defined else f"{kernel.header} pass").body
        assert isinstance(tree, ast.FunctionDef) and tree.returns
        trees[kernel.name] = tree
        results = [
            n.id for n in ast.walk(tree.returns) if isinstance(n, ast.Name) and n.id != "tuple"
        ]
        parameters = {
            a.arg: _SORTS[ast.unparse(a.annotation)] for a in tree.args.args if a.annotation
        }
        signature = Signature(
            parameters, [_SORTS[r] for r in results], library.may_fail(kernel.name)
        )
        module.signatures[kernel.name] = signature
        if kernel not in defined:
            module.declare(
                signature.returned, symbol(kernel.name), ["ptr", *parameters.values()], "nounwind"
            )
    inlined = _worth_inlining(defined)
    functions = [_Function(module, k).translate(trees[k.name], k.name in inlined) for k in defined]
    return "\n".join([*functions, *module.declarations.values(), *module.metadata])


def _worth_inlining(kernels: Sequence[Kernel]) -> set[str]:
    """Those that are called once, or are small with all that is inlined into them."""
    by_name = {kernel.name: kernel for kernel in kernels if not kernel.shared}
    calls = {kernel.name: Counter(_CALL.findall(kernel.source)[1:]) for kernel in kernels}
    callers = sum(calls.values(), Counter())

    @cache
    def size(name: str) -> int:
        inner = (n * size(callee) for callee, n in calls[name].items() if is_inlined(callee))
        return by_name[name].source.count("\n") + sum(inner)

    def is_inlined(name: str) -> bool:
        return name in by_name and (callers[name] == 1 or size(name) <= _SMALL_LINES)

    return set(filter(is_inlined, by_name))


def symbol(kernel: str) -> str:
    """Keeps kernels from being mistaken for functions of the C library."""
    return f"rulesim_{kernel}"


class _Module:
    def __init__(self, library: Library) -> None:
        self.library = library
        self.signatures: dict[str, Signature] = {}
        self.declarations: dict[str, str] = {}
        self.metadata = [
            '!0 = !{!"kernels"}',
            '!1 = !{!"branch_weights", i32 1, i32 2000}',
            "!2 = !{}",
        ]
        self._aliases: dict[str, str] = {}

    def declare(
        self, result: str, name: str, parameters: Sequence[str], attributes: str = ""
    ) -> None:
        self.declarations[name] = f"declare {result} @{name}({', '.join(parameters)}) {attributes}"

    def alias(self, name: str) -> str:
        """Tells LLVM that no two arrays or scalars overlap."""
        if name not in self._aliases:
            number = len(self.metadata)
            self.metadata.append(f'!{number} = !{{!"{name}", !0, i64 0}}')
            self.metadata.append(f"!{number + 1} = !{{!{number}, !{number}, i64 0}}")
            self._aliases[name] = f", !tbaa !{number + 1}"
        return self._aliases[name]


class _Function:
    def __init__(self, module: _Module, kernel: Kernel) -> None:
        self.module, self.library, self.kernel = module, module.library, kernel
        self.signature = module.signatures[kernel.name]
        self.locals: dict[str, str] = {}
        self.lines: list[str] = []
        self.loops: list[tuple[str, str]] = []
        self.serial = 0
        self.last_word = 0

    def translate(self, tree: ast.FunctionDef, inline: bool) -> str:
        signature = self.signature
        for name, type in signature.parameters.items():
            self.store(ast.Name(name), Operand(type, f"%{name}.in"))
        self.run(tree.body)
        if signature.results:
            self.emit("unreachable")
        else:
            self.leave([])
        if signature.may_fail:
            self.lines.append("failed:")
            self.leave([Operand(type, "undef") for type in signature.results], failed=True)
        world = f"ptr align 8 dereferenceable({8 * self.last_word + 8}) %world"
        parameters = ", ".join(
            [world, *(f"{type} %{name}.in" for name, type in signature.parameters.items())]
        )
        linkage = "" if self.kernel.shared else "internal "
        head = f"{linkage}{signature.returned} @{symbol(self.kernel.name)}({parameters})"
        header = f"define {head} nounwind{' alwaysinline' * inline} {{"
        slots = [f"  %{name}.at = alloca {type}" for name, type in self.locals.items()]
        return "\n".join([header, *slots, *self.lines, "}"])

    # Instructions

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

    def jump(self, target: str, then_at: str = "") -> None:
        self.emit(f"br label %{target}")
        self.lines.append(f"{then_at or self.name()}:")

    def branch(
        self, condition: Operand, yes: str, no: str, then_at: str, weights: str = ""
    ) -> None:
        assert condition.type == BOOL, self.kernel.source
        self.emit(f"br {condition}, label %{yes}, label %{no}{weights}")
        self.lines.append(f"{then_at}:")

    def fail_if(self, condition: Operand) -> None:
        onward = self.name()
        self.branch(condition, "failed", onward, onward, _RARELY)

    def leave(self, results: list[Operand], failed: bool = False) -> None:
        assert [result.type for result in results] == self.signature.results, self.kernel.source
        parts = [Operand(INT, str(int(failed)))] * self.signature.may_fail + results
        whole = Operand(self.signature.returned, "undef") if len(parts) != 1 else parts[0]
        for rank, part in enumerate(parts if len(parts) > 1 else []):
            whole = self.op(whole.type, f"insertvalue {whole}, {part}, {rank}")
        self.emit(f"ret {whole}" if parts else "ret void")

    def external(
        self, result: str, name: str, arguments: Sequence[Operand], attributes: str = ""
    ) -> Operand:
        self.module.declare(result, name, [argument.type for argument in arguments], attributes)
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
            stored = "i8" if scalar.sort == "bool" else _SORTS[scalar.sort]
            return self.word(scalar.offset), stored, self.module.alias(f"world {scalar.name}")
        assert isinstance(node, ast.Subscript), ast.unparse(node)
        array, index = self.array(node.value), self.value(node.slice)
        stored = _STORED[array.dtype]
        place = self.op("ptr", f"getelementptr inbounds {stored}, {self.base(array)}, {index}")
        return place, stored, self.module.alias(array.name)

    def load(self, node: ast.expr) -> Operand:
        if isinstance(node, ast.Name):
            return self.op(self.locals[node.id], f"load {self.locals[node.id]}, ptr %{node.id}.at")
        place, stored, alias = self.address(node)
        value = self.op(stored, f"load {stored}, {place}{alias}")
        if stored == "i8":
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
        assert value.type == {"i8": BOOL, "float": FLOAT, FLOAT: FLOAT}.get(stored, INT), (
            ast.unparse(node)
        )
        narrowed = self.cast(
            {BOOL: "zext", INT: "trunc", FLOAT: "fptrunc"}[value.type], value, stored
        )
        self.emit(f"store {narrowed}, {place}{alias}")

    # Statements

    def run(self, body: list[ast.stmt]) -> None:
        for statement in body:
            self.statement(statement)

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign(targets=[target]):
                targets = target.elts if isinstance(target, ast.Tuple) else [target]
                for each, value in zip(targets, self.values(node.value), strict=True):
                    self.store(each, value)
            case ast.AugAssign():
                self.store(
                    node.target,
                    self.binary(node.op, self.load(node.target), self.value(node.value)),
                )
            case ast.Expr():
                self.values(node.value)
            case ast.If():
                then, otherwise, end = self.name(), self.name(), self.name()
                self.branch(
                    self.value(node.test),
                    then,
                    otherwise,
                    then,
                    _RARELY if _only_fails(node.body) else "",
                )
                self.run(node.body)
                self.jump(end, otherwise)
                self.run(node.orelse)
                self.jump(end, end)
            case ast.While():
                test, body, end = self.name(), self.name(), self.name()
                self.jump(test, test)
                self.branch(self.value(node.test), body, end, body)
                self.loop_body(node.body, test, end)
                self.jump(test, end)
            case ast.For(iter=ast.Call(args=arguments)):
                self.count(node, [self.value(argument) for argument in arguments])
            case ast.Break() | ast.Continue():
                self.jump(self.loops[-1][isinstance(node, ast.Break)])
            case ast.Return():
                self.leave(self.values(node.value) if node.value else [])
                self.lines.append(f"{self.name()}:")
            case _:
                assert isinstance(node, ast.Pass), ast.unparse(node)

    def loop_body(self, body: list[ast.stmt], onward: str, end: str) -> None:
        self.loops.append((onward, end))
        self.run(body)
        self.loops.pop()

    def count(self, node: ast.For, bounds: list[Operand]) -> None:
        start, stop = bounds[:2] if len(bounds) > 1 else (Operand(INT, "0"), bounds[0])
        counter, test, body, onward, end = ast.Name(self.name()), *(self.name() for _ in range(4))
        self.store(counter, start)
        self.jump(test, test)
        index = self.load(counter)
        self.branch(self.op(BOOL, f"icmp slt {index}, {stop.text}"), body, end, body)
        self.store(node.target, index)
        self.loop_body(node.body, onward, end)
        self.jump(onward, onward)
        self.store(
            counter, self.op(INT, f"add {index}, {bounds[2].text if len(bounds) > 2 else 1}")
        )
        self.jump(test, end)

    # Expressions

    def values(self, node: ast.expr) -> list[Operand]:
        if isinstance(node, ast.Tuple):
            return [self.value(item) for item in node.elts]
        if isinstance(node, ast.Call):
            assert isinstance(node.func, ast.Name)
            is_kernel = node.func.id in self.module.signatures
            return (
                self.call(node.func.id, node.args)
                if is_kernel
                else self.primitive(node.func.id, node.args)
            )
        return [self.value(node)]

    def value(self, node: ast.expr) -> Operand:
        match node:
            case ast.Constant(value=bool() as truth):
                return Operand(BOOL, str(int(truth)))
            case ast.Constant(value=int() as whole):
                return Operand(INT, str(whole))
            case ast.Constant(value=float() as real):
                return Operand(FLOAT, f"0x{struct.pack('>d', real).hex()}")
            case ast.BinOp():
                return self.binary(node.op, self.value(node.left), self.value(node.right))
            case ast.UnaryOp():
                operand = self.value(node.operand)
                negations = {
                    BOOL: f"xor {operand}, 1",
                    INT: f"sub i64 0, {operand.text}",
                    FLOAT: f"fneg {operand}",
                }
                assert (operand.type == BOOL) == isinstance(node.op, ast.Not), ast.unparse(node)
                return self.op(operand.type, negations[operand.type])
            case ast.Compare(ops=[relation], comparators=[right]):
                return self.compare(type(relation), self.value(node.left), self.value(right))
            case ast.BoolOp(values=[first, *others]):
                rest = others[0] if len(others) == 1 else ast.BoolOp(node.op, others)
                if isinstance(node.op, ast.And):
                    return self.either(first, rest, ast.Constant(False))
                return self.either(first, ast.Constant(True), rest)
            case ast.IfExp(body=ast.Name() | ast.Constant(), orelse=ast.Name() | ast.Constant()):
                test, then, otherwise = map(self.value, (node.test, node.body, node.orelse))
                return self.op(then.type, f"select {test}, {then}, {otherwise}, !unpredictable !2")
            case ast.IfExp():
                return self.either(node.test, node.body, node.orelse)
            case ast.Call():
                (result,) = self.values(node)
                return result
        return self.load(node)

    def either(self, test: ast.expr, then: ast.expr, otherwise: ast.expr) -> Operand:
        result, yes, no, end = ast.Name(self.name()), self.name(), self.name(), self.name()
        self.branch(self.value(test), yes, no, yes)
        self.store(result, self.value(then))
        self.jump(end, no)
        self.store(result, self.value(otherwise))
        self.jump(end, end)
        return self.load(result)

    def compare(self, relation: type[ast.cmpop], left: Operand, right: Operand) -> Operand:
        assert left.type == right.type, self.kernel.source
        for_ints, for_floats = _COMPARISONS[relation]
        return self.op(
            BOOL,
            f"{f'fcmp {for_floats}' if left.type == FLOAT else f'icmp {for_ints}'} {left}, {right.text}",
        )

    def binary(self, operator: ast.operator, left: Operand, right: Operand) -> Operand:
        assert left.type == right.type, self.kernel.source
        if not isinstance(operator, ast.FloorDiv | ast.Mod):
            instruction = (_FLOAT_OPS if left.type == FLOAT else _INT_OPS)[type(operator)]
            return self.op(left.type, f"{instruction} {left}, {right.text}")
        # LLVM rounds toward zero, and Python down.
        rest = self.op(INT, f"srem {left}, {right.text}")
        signs_differ = self.op(BOOL, f"icmp slt {self.op(INT, f'xor {rest}, {right.text}')}, 0")
        inexact = self.op(BOOL, f"icmp ne {rest}, 0")
        too_high = self.op(BOOL, f"and {signs_differ}, {inexact.text}")
        if isinstance(operator, ast.Mod):
            return self.op(
                INT, f"select {too_high}, {self.op(INT, f'add {rest}, {right.text}')}, {rest}"
            )
        quotient = self.op(INT, f"sdiv {left}, {right.text}")
        return self.op(INT, f"sub {quotient}, {self.cast('zext', too_high, INT).text}")

    def call(self, name: str, written: list[ast.expr]) -> list[Operand]:
        signature, arguments = self.module.signatures[name], [self.value(each) for each in written]
        assert [a.type for a in arguments] == list(signature.parameters.values()), (
            name,
            self.kernel.source,
        )
        call = f"call {signature.returned} @{symbol(name)}({', '.join(['ptr %world', *map(str, arguments)])})"
        types = [INT] * signature.may_fail + signature.results
        if not types:
            self.emit(call)
            return []
        whole = self.op(signature.returned, call)
        parts = (
            [whole]
            if len(types) == 1
            else [self.op(t, f"extractvalue {whole}, {i}") for i, t in enumerate(types)]
        )
        if signature.may_fail:
            self.fail_if(self.op(BOOL, f"icmp ne {parts.pop(0)}, 0"))
        return parts

    def primitive(self, name: str, written: list[ast.expr]) -> list[Operand]:
        if name in ("reserve", "copy", "prefetch"):
            getattr(self, name)(self.array(written[0]), *written[1:])
            return []
        if name == "count_equal":
            return [self.count_equal(self.array(written[0]), *map(self.value, written[1:]))]
        arguments = [self.value(each) for each in written]
        if name == "fail":
            self.fail(arguments)
        elif name == "poll":
            flag = self.word(self.library.scalars["interrupted"].offset)
            stop, onward = self.name(), self.name()
            raised = self.op(BOOL, f"icmp ne {self.op(INT, f'load volatile i64, {flag}')}, 0")
            self.branch(raised, stop, onward, stop, _RARELY)
            self.fail([Operand(INT, str(INTERRUPTED))], onward)
        elif name == "clock":
            return [self.external(INT, "llvm.readcyclecounter", [])]
        elif name == "call_step":
            step = self.cast("inttoptr", arguments[0], "ptr")
            self.fail_if(
                self.op(BOOL, f"icmp ne {self.op(INT, f'call i64 {step.text}(ptr %world)')}, 0")
            )
        else:
            return [self.function(name, *arguments)]
        return []

    def function(self, name: str, a: Operand, *others: Operand) -> Operand:
        b = others[0] if others else a
        if name in _EXACT:
            return self.external(FLOAT, f"llvm.{name}.f64", [a])
        if name in LIBM:
            return self.external(
                FLOAT, name, [a, *others], "nobuiltin nounwind willreturn memory(none)"
            )
        if name in _OVERFLOWS:
            pair = self.external("{i64, i1}", f"llvm.{_OVERFLOWS[name]}.with.overflow.i64", [a, b])
            return self.op(BOOL, f"extractvalue {pair}, 1")
        match name:
            case "min" | "max":
                second_wins = self.compare(ast.Lt if name == "min" else ast.Gt, b, a)
                return self.op(a.type, f"select {second_wins}, {b}, {a}")
            case "int":
                return self.cast("zext" if a.type == BOOL else "fptosi", a, INT)
            case "float":
                return self.cast("sitofp", a, FLOAT)
            case "float_bits" | "bits_float":
                return self.cast("bitcast", a, INT if name == "float_bits" else FLOAT)
            case "as_single":
                return self.cast("fpext", self.cast("fptrunc", a, "float"), FLOAT)
            case "wrapping_mul_add":
                total = self.op(INT, f"add {self.op(INT, f'mul {a}, {b.text}')}, {others[1].text}")
                return self.op(INT, f"and {total}, {2**63 - 1}")
            case "folded_mul":
                wide = self.wide_product(a, b)
                folded = self.op("i128", f"xor {wide}, {self.op('i128', f'lshr {wide}, 64').text}")
                return self.op(INT, f"and {self.cast('trunc', folded, INT)}, {2**63 - 1}")
            case "count_ones":
                return self.external(INT, "llvm.ctpop.i64", [a])
            case "scaled":
                return self.cast(
                    "trunc", self.op("i128", f"lshr {self.wide_product(a, b)}, 63"), INT
                )
        raise AssertionError(name)

    def wide_product(self, a: Operand, b: Operand) -> Operand:
        left, right = self.cast("zext", a, "i128"), self.cast("zext", b, "i128")
        return self.op("i128", f"mul {left}, {right.text}")

    def fail(self, words: list[Operand], then_at: str = "") -> None:
        for name, word in zip(
            ["fault_site", *(f"fault_word_{i}" for i in range(4))], words, strict=False
        ):
            self.store(ast.Attribute(ast.Name("world"), name), word)
        self.jump("failed", then_at)

    def reserve(self, array: Array, length: ast.expr) -> None:
        needed, grow, onward = self.value(length), self.name(), self.name()

        def is_short() -> Operand:
            held = self.op(
                INT,
                f"load i64, {self.word(array.offset + 1)}{self.module.alias(f'{array.name} at')}",
            )
            return self.op(BOOL, f"icmp slt {held}, {needed.text}")

        self.branch(is_short(), grow, onward, grow, _RARELY)
        callback = self.cast(
            "inttoptr", self.load(ast.Attribute(ast.Name("world"), "grow_callback")), "ptr"
        )
        self.emit(f"call void {callback.text}(i64 {array.offset}, {needed}) cold")
        self.fail_if(is_short())
        self.jump(onward, onward)

    def copy(self, target: Array, source: ast.expr, length: ast.expr) -> None:
        size = self.op(
            INT, f"mul {self.value(length)}, {1 if target.dtype == '?' else target.dtype[1]}"
        )
        ends = [self.base(target), self.base(self.array(source))]
        self.external("void", "llvm.memcpy.p0.p0.i64", [*ends, size, Operand(BOOL, "0")])

    def count_equal(self, array: Array, start: Operand, length: Operand, value: Operand) -> Operand:
        lanes = "<16 x i16>"
        place = self.op("ptr", f"getelementptr inbounds i16, {self.base(array)}, {start}")
        items = self.op(lanes, f"load {lanes}, {place}, align 2{self.module.alias(array.name)}")
        one = self.op(
            lanes, f"insertelement {lanes} poison, {self.cast('trunc', value, 'i16')}, i64 0"
        )
        spread = self.op(lanes, f"shufflevector {one}, {lanes} poison, <16 x i32> zeroinitializer")
        equal = self.cast("bitcast", self.op("<16 x i1>", f"icmp eq {items}, {spread.text}"), "i16")
        wanted = self.op(INT, f"sub {self.op(INT, f'shl i64 1, {length.text}')}, 1")
        bits = self.op(INT, f"and {self.cast('zext', equal, INT)}, {wanted.text}")
        return self.external(INT, "llvm.ctpop.i64", [bits])

    def prefetch(self, array: Array, index: ast.expr) -> None:
        place = self.op(
            "ptr", f"getelementptr {_STORED[array.dtype]}, {self.base(array)}, {self.value(index)}"
        )
        self.external("void", "llvm.prefetch.p0", [place, *(Operand("i32", n) for n in "031")])


def _only_fails(body: list[ast.stmt]) -> bool:
    match body:
        case [ast.Expr(value=ast.Call(func=ast.Name(id="fail")))]:
            return True
    return False
