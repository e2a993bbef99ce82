"""Translates a kernel to LLVM IR. It knows the kernel subset, and nothing of the rules language.

A *kernel* is a function in the subset of Python that `kernel/intrinsics.py` defines.

Each function takes the world's block of words as its first argument. One that may fail returns a
flag before its results. There is no fast-math and no `nsw`, so every operation means what it does
in Python.
"""

import ast
import struct

from rulesim.engines.base import INTERRUPTED
from rulesim.engines.llvm.builder import (
    BOOL,
    FLOAT,
    INT,
    UNLIKELY,
    WORLD,
    Operand,
    symbol,
)
from rulesim.engines.llvm.intrinsics import PrimitiveWriter
from rulesim.engines.llvm.parsing import ParsedKernel
from rulesim.kernel.library import stable_hash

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
# A kernel or a loop body of up to this many lines may be inlined or unrolled.
SMALL_LINES = 40
_MAX_UNROLLED_TURNS = 8


class KernelTranslator(PrimitiveWriter):
    """The translator of one kernel's statements and expressions."""

    def translate(self, kernel: ParsedKernel) -> None:
        """Emit the function's body, and its failing exit if it may fail."""
        signature, tree = self.signature, kernel.tree
        self.register_names = kernel.registers
        for name, type in signature.parameters.items():
            self.store(ast.Name(name), Operand(type, f"%{name}.in"))
        self.statements(tree.body)
        if signature.results:
            self.emit("unreachable")
        else:
            self.emit_return([])
        if signature.may_fail:
            self.lines.append("failed:")
            self.emit_return([Operand(type, "undef") for type in signature.results], failed=True)

    def text(self, inline: bool, name: str = "") -> str:
        """Return the whole definition of the translated function, by default as the kernel's."""
        signature = self.signature
        world = (
            f"ptr noalias nocapture align 8 dereferenceable({8 * self.highest_offset + 8}) %world"
        )
        parameters = ", ".join(
            [world, *(f"{type} %{name}.in" for name, type in signature.parameters.items())]
        )
        linkage = "" if self.kernel.shared else "internal "
        head = f"{linkage}{signature.returned} @{name or symbol(self.kernel.name)}({parameters})"
        attributes = "nounwind alwaysinline" if inline else "nounwind"
        header = f"define {head} {attributes} {{"
        slots = [f"  %{name}.at = alloca {type}" for name, type in self.locals.items()]
        return "\n".join([header, *slots, *self.lines, "}"])

    # Statements

    def statements(self, body: list[ast.stmt]) -> None:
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
                    UNLIKELY if _only_fails(node.body) else "",
                )
                self.statements(node.body)
                self.jump(end, otherwise)
                self.statements(node.orelse)
                self.jump(end, end)
            case ast.While():
                test, body, end = self.name(), self.name(), self.name()
                self.jump(test, test)
                self.branch(self.value(node.test), body, end, body)
                self.loop_body(node.body, test, end)
                self.jump(test, end)
            case ast.For(iter=ast.Call(args=arguments)):
                self.for_range(node, [self.value(argument) for argument in arguments])
            case ast.Break() | ast.Continue():
                next_turn, end = self.loops[-1]
                self.jump(end if isinstance(node, ast.Break) else next_turn)
            case ast.Return():
                self.emit_return(self.values(node.value) if node.value else [])
                self.lines.append(f"{self.name()}:")
            case _:
                assert isinstance(node, ast.Pass), ast.unparse(node)

    def loop_body(self, body: list[ast.stmt], next_turn: str, end: str) -> None:
        """Emit a loop's body, in which `continue` goes to `next_turn` and `break` to `end`."""
        self.loops.append((next_turn, end))
        self.statements(body)
        self.loops.pop()

    def for_range(self, node: ast.For, bounds: list[Operand]) -> None:
        """Emit a `for` loop over a range with these arguments. Its step must be positive.

        It counts in a hidden local, so that the body may assign to the loop's variable, as in
        Python.
        """
        start, stop = bounds[:2] if len(bounds) > 1 else (Operand(INT, "0"), bounds[0])
        counter, test, body, next_turn, end = (
            ast.Name(self.name()),
            *(self.name() for _ in range(4)),
        )
        self.store(counter, start)
        self.jump(test, test)
        index = self.load(counter)
        self.branch(self.op(BOOL, f"icmp slt {index}, {stop.text}"), body, end, body)
        self.store(node.target, index)
        self.loop_body(node.body, next_turn, end)
        self.jump(next_turn, next_turn)
        self.store(
            counter, self.op(INT, f"add {index}, {bounds[2].text if len(bounds) > 2 else 1}")
        )
        is_marked = isinstance(node.iter, ast.Call) and ast.unparse(node.iter.func) == "unrolled"
        is_short = (
            start.text == "0" and stop.text.isdigit() and int(stop.text) <= _MAX_UNROLLED_TURNS
        )
        should_unroll = (is_marked or is_short) and _is_small(node)
        self.jump(test, end, self.module.unrolled() if should_unroll else "")

    # Expressions

    def values(self, node: ast.expr) -> list[Operand]:
        """Emit the code for an expression, and return its values: none, one, or a tuple's."""
        if isinstance(node, ast.Tuple):
            return [self.value(item) for item in node.elts]
        if isinstance(node, ast.Call):
            assert isinstance(node.func, ast.Name)
            if node.func.id == "completes":
                return [self.completes(*node.args)]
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
            case ast.Subscript(value=ast.Tuple() as table):
                items = [self.value(ast.Constant(item)) for item in ast.literal_eval(table)]
                sort, name, index = items[0].type, self.module.table(items), self.value(node.slice)
                place = self.op("ptr", f"getelementptr inbounds {sort}, ptr {name}, {index}")
                return self.op(sort, f"load {sort}, {place}")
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
                    return self.conditional(first, rest, ast.Constant(False))
                return self.conditional(first, ast.Constant(True), rest)
            case ast.IfExp(body=ast.Name() | ast.Constant(), orelse=ast.Name() | ast.Constant()):
                test, then, otherwise = map(self.value, (node.test, node.body, node.orelse))
                return self.op(then.type, f"select {test}, {then}, {otherwise}, !unpredictable !2")
            case ast.IfExp():
                return self.conditional(node.test, node.body, node.orelse)
            case ast.Call():
                (result,) = self.values(node)
                return result
        return self.load(node)

    def conditional(self, test: ast.expr, then: ast.expr, otherwise: ast.expr) -> Operand:
        """Emit `then if test else otherwise`, with branches, so that only one side is evaluated."""
        result, yes, no, end = ast.Name(self.name()), self.name(), self.name(), self.name()
        self.branch(self.value(test), yes, no, yes)
        self.store(result, self.value(then))
        self.jump(end, no)
        self.store(result, self.value(otherwise))
        self.jump(end, end)
        return self.load(result)

    def binary(self, operator: ast.operator, left: Operand, right: Operand) -> Operand:
        """Emit an arithmetic or bitwise operation on two values of one type."""
        assert left.type == right.type, self.kernel.source
        if not isinstance(operator, ast.FloorDiv | ast.Mod):
            instruction = (_FLOAT_OPS if left.type == FLOAT else _INT_OPS)[type(operator)]
            return self.op(left.type, f"{instruction} {left}, {right.text}")
        # LLVM's division rounds toward zero and Python's rounds down, so the result is corrected.
        remainder = self.op(INT, f"srem {left}, {right.text}")
        signs_differ = self.op(
            BOOL, f"icmp slt {self.op(INT, f'xor {remainder}, {right.text}')}, 0"
        )
        inexact = self.op(BOOL, f"icmp ne {remainder}, 0")
        too_high = self.op(BOOL, f"and {signs_differ}, {inexact.text}")
        if isinstance(operator, ast.Mod):
            return self.op(
                INT,
                f"select {too_high}, {self.op(INT, f'add {remainder}, {right.text}')}, {remainder}",
            )
        quotient = self.op(INT, f"sdiv {left}, {right.text}")
        return self.op(INT, f"sub {quotient}, {self.cast('zext', too_high, INT).text}")

    def call(self, name: str, argument_nodes: list[ast.expr]) -> list[Operand]:
        """Emit a call of another kernel, pass on any failure, and return its results."""
        self.calls[name] += 1
        signature, arguments = (
            self.module.signatures[name],
            [self.value(each) for each in argument_nodes],
        )
        assert [a.type for a in arguments] == list(signature.parameters.values()), (
            name,
            self.kernel.source,
        )
        listed = ", ".join([WORLD, *map(str, arguments)])
        callee = (
            self.lazy_address(name) if self.library.kernels[name].is_lazy else f"@{symbol(name)}"
        )
        call = f"call {signature.returned} {callee}({listed})"
        types = signature.returned_parts
        if not types:
            self.emit(call)
            return []
        aggregate = self.op(signature.returned, call)
        parts = (
            [aggregate]
            if len(types) == 1
            else [self.op(t, f"extractvalue {aggregate}, {i}") for i, t in enumerate(types)]
        )
        if signature.may_fail:
            self.fail_if(self.op(BOOL, f"icmp ne {parts.pop(0)}, 0"))
        return parts

    def completes(self, site: ast.expr, kernel: ast.expr, *arguments: ast.expr) -> Operand:
        """Emit a call of a shared kernel that catches its failure at one site."""
        name = ast.unparse(kernel)
        listed = ", ".join([WORLD, *(str(self.value(each)) for each in arguments)])
        failed = self.op(BOOL, f"icmp ne {self.op(INT, f'call i64 @{symbol(name)}({listed})')}, 0")
        fault_site = ast.Attribute(ast.Name("world"), "fault_site")
        is_other = self.compare(ast.NotEq, self.load(fault_site), self.value(site))
        self.fail_if(self.op(BOOL, f"and {failed}, {is_other.text}"))
        # A callback that fails sets no site, so this one must be cleared.
        self.store(fault_site, Operand(INT, str(INTERRUPTED)))
        return self.op(BOOL, f"xor {failed}, 1")

    def lazy_address(self, name: str) -> str:
        """Emit code that loads a lazy kernel's address. The first call has it compiled."""
        slot, link, linked = f"@address.{name}", self.name(), self.name()
        self.module.declarations[slot] = f"{slot} = internal global i64 0"

        def address() -> Operand:
            return self.op(INT, f"load atomic i64, ptr {slot} acquire, align 8")

        self.branch(self.op(BOOL, f"icmp eq {address()}, 0"), link, linked, link, UNLIKELY)
        callback = self.load(ast.Attribute(ast.Name("world"), "link_callback"))
        function = self.cast("inttoptr", callback, "ptr").text
        found = self.op(INT, f"call i64 {function}(i64 {stable_hash(name)}) cold")
        self.fail_if(self.op(BOOL, f"icmp eq {found}, 0"))
        self.emit(f"store atomic {found}, ptr {slot} release, align 8")
        self.jump(linked, linked)
        return self.cast("inttoptr", address(), "ptr").text


def _only_fails(body: list[ast.stmt]) -> bool:
    """Return whether a block is just a call of `fail`, and so is seldom reached."""
    match body:
        case [ast.Expr(value=ast.Call(func=ast.Name(id="fail")))]:
            return True
    return False


def _is_small(loop: ast.For) -> bool:
    """Return whether a loop is small enough to unroll. LLVM warns about one that is not."""
    inner = [each for each in ast.walk(loop) if isinstance(each, ast.stmt)][1:]
    return len(inner) <= SMALL_LINES and not any(isinstance(s, ast.For | ast.While) for s in inner)
