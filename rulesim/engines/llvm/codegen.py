"""Translates kernels to LLVM IR. It knows the kernel subset, and nothing of the rules language.

A *kernel* is a function in the subset of Python that `kernel/intrinsics.py` defines. A *shared*
kernel becomes one module, together with private copies of the unshared kernels that it calls.

Each function takes the world's block of words as its first argument. One that may fail returns a
flag before its results. There is no fast-math and no `nsw`, so every operation means what it does
in Python. `frames.py` explains how recursive kernels run.
"""

import ast
import struct
from collections import Counter
from collections.abc import Sequence
from functools import cache

from rulesim.engines.base import INTERRUPTED
from rulesim.engines.llvm import frames
from rulesim.engines.llvm.builder import (
    BOOL,
    FLOAT,
    INT,
    SCALAR_TYPES,
    UNLIKELY,
    WORLD,
    ModuleWriter,
    Operand,
    Signature,
    symbol,
)
from rulesim.engines.llvm.intrinsics import PrimitiveWriter
from rulesim.engines.llvm.parsing import ParsedKernel, parsed
from rulesim.kernel.library import Kernel, Library, stable_hash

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
_SMALL_LINES = 40
_MAX_UNROLLED_TURNS = 8


def translate(library: Library, kernels: Sequence[Kernel]) -> str:
    """Return the IR of a module that exports the first kernel.

    The other kernels are all that it calls. Those that are shared are only declared.
    """
    module = ModuleWriter(library)
    defined = [kernel for kernel in kernels if kernel is kernels[0] or not kernel.shared]
    trees = {}
    for kernel in kernels:
        is_defined = kernel is kernels[0] or not kernel.shared
        trees[kernel.name] = parsed(kernel.source if is_defined else f"{kernel.header} pass")
        signature = _signature(trees[kernel.name].tree, library.may_fail(kernel.name))
        module.signatures[kernel.name] = signature
        if not is_defined and not kernel.is_lazy:
            attributes = "nounwind willreturn memory(none)" if kernel.is_pure else "nounwind"
            module.declare(
                signature.returned,
                symbol(kernel.name),
                ["ptr", *signature.parameters.values()],
                attributes,
            )
            if kernel.cycle:
                module.declare(INT, _step_symbol(kernel.name), ["ptr", INT], "nounwind")
    functions = {
        kernel.name: (_StepTranslator if kernel.cycle else _KernelTranslator)(module, kernel)
        for kernel in defined
    }
    for name, function in functions.items():
        function.translate(trees[name])
    inlined = _worth_inlining(defined, {name: each.calls for name, each in functions.items()})
    texts = [function.text(name in inlined) for name, function in functions.items()]
    return "\n".join([*texts, *module.declarations.values(), *module.metadata])


def _signature(tree: ast.FunctionDef, may_fail: bool) -> Signature:
    """Read a kernel's signature from its annotations."""
    assert tree.returns
    parameters = {
        each.arg: SCALAR_TYPES[each.annotation.id]
        for each in tree.args.args
        if isinstance(each.annotation, ast.Name)
    }
    names = [node.id for node in ast.walk(tree.returns) if isinstance(node, ast.Name)]
    results = [SCALAR_TYPES[name] for name in names if name != "tuple"]
    return Signature(parameters, results, may_fail)


def _worth_inlining(kernels: Sequence[Kernel], calls: dict[str, Counter[str]]) -> set[str]:
    """Return the kernels to inline: those called once, vector lanes, and small ones.

    A kernel's size includes all that is inlined into it. `calls` counts each kernel's calls.
    """
    by_name = {kernel.name: kernel for kernel in kernels if not kernel.shared}
    callers = sum(calls.values(), Counter())

    @cache
    def size(name: str) -> int:
        inner = (n * size(callee) for callee, n in calls[name].items() if is_inlined(callee))
        return by_name[name].source.count("\n") + sum(inner)

    def is_inlined(name: str) -> bool:
        return name in by_name and (
            callers[name] == 1 or by_name[name].is_lane or size(name) <= _SMALL_LINES
        )

    return set(filter(is_inlined, by_name))


class _KernelTranslator(PrimitiveWriter):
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
        # A callback that fails sets no site, so this one must not linger.
        self.store(fault_site, Operand(INT, str(INTERRUPTED)))
        return self.op(BOOL, f"xor {failed}, 1")

    def lazy_address(self, name: str) -> str:
        """Emit code that gives a lazy kernel's address. The first time, it asks the engine."""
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


def _step_symbol(kernel: str) -> str:
    """Return the linker's name for the step function of a recursive kernel."""
    return f"{symbol(kernel)}.step"


class _FrameTranslator(_KernelTranslator):
    """A translator that can read and write the frames of recursive kernels."""

    def frame_word(self, frame: Operand, offset: int) -> str:
        """Return a pointer to a word of a frame, with its alias tag. Frames move as they grow."""
        index = self.op(INT, f"add {frame}, {offset}")
        base = self.base(self.library.arrays["stack"])
        place = self.op("ptr", f"getelementptr inbounds i64, {base}, {index}")
        return f"{place}{self.module.alias('stack')}"

    def read_frame(self, frame: Operand, offset: int, type: str = INT) -> Operand:
        stored = INT if type == BOOL else type
        word = self.op(stored, f"load {stored}, {self.frame_word(frame, offset)}")
        return self.cast("trunc", word, type)

    def write_frame(self, frame: Operand, offset: int, *values: Operand) -> None:
        for at, value in enumerate(values, offset):
            word = self.cast("zext", value, INT) if value.type == BOOL else value
            self.emit(f"store {word}, {self.frame_word(frame, at)}")

    def reserve_frame(self, frame: Operand, words: int) -> Operand:
        """Emit code that makes room for the first words of a frame, and return where they end."""
        end = ast.Name(self.name())
        self.store(end, self.op(INT, f"add {frame}, {words}"))
        self.reserve(self.library.arrays["stack"], end)
        return self.load(end)

    def push_frame(self, name: str, arguments: list[Operand], caller: Operand) -> Operand:
        """Emit code that begins a frame for a call, where its last argument says, and return it."""
        signature, frame = self.module.signatures[name], arguments[-1]
        assert [each.type for each in arguments] == list(signature.parameters.values()), name
        self.reserve_frame(frame, frames.HEADER_WORDS + max(len(arguments), len(signature.results)))
        self.write_frame(frame, frames.STEP, Operand("ptr", f"@{_step_symbol(name)}"))
        self.write_frame(frame, frames.RESUME, Operand(INT, "0"))
        self.write_frame(frame, frames.CALLER, caller)
        self.write_frame(frame, frames.HEADER_WORDS, *arguments)
        return frame

    def results_in(self, frame: Operand, name: str) -> list[Operand]:
        """Return the results that a call of this kernel has left in its frame."""
        results = enumerate(self.module.signatures[name].results, frames.HEADER_WORDS)
        return [self.read_frame(frame, at, type) for at, type in results]


class _EntryTranslator(_FrameTranslator):
    """The writer of the function by which a recursive kernel is called from outside its cycle."""

    def statements(self, body: list[ast.stmt]) -> None:
        """Emit, in place of the body, a loop that runs steps until the first frame returns."""
        name, current = self.kernel.name, ast.Name(self.name())
        arguments = [self.load(ast.Name(each)) for each in self.signature.parameters]
        first = self.push_frame(name, arguments, Operand(INT, str(frames.DONE)))
        self.store(current, first)
        run, end = self.name(), self.name()
        self.jump(run, run)
        frame = self.load(current)
        step = self.read_frame(frame, frames.STEP, "ptr")
        following = self.op(INT, f"call i64 {step.text}({WORLD}, {frame})")
        self.store(current, following)
        self.branch(self.op(BOOL, f"icmp sge {following}, 0"), run, end, end)
        self.fail_if(self.op(BOOL, f"icmp eq {following}, {frames.FAILED}"))
        self.emit_return(self.results_in(first, name))
        self.lines.append(f"{self.name()}:")


class _StepTranslator(_FrameTranslator):
    """The translator of a recursive kernel's body to its step function."""

    _FRAME = Operand(INT, "%frame.in")

    def translate(self, kernel: ParsedKernel) -> None:
        """Emit the body, after a jump to the place at which the frame was left."""
        self._entry = _EntryTranslator(self.module, self.kernel)
        self._entry.translate(kernel)
        callees = [self.kernel, *self.library.callees(self.kernel.name)]
        self._cycle = {each.name for each in callees if each.cycle == self.kernel.cycle}
        kept, self._loops = frames.frame_layout(kernel, self._cycle)
        # A loop with a recursive call also keeps its counter, its end and its step.
        kept += [f"for.{loop.lineno}.{i}" for loop in self._loops for i in range(3)]
        self._offsets = {name: at for at, name in enumerate(kept, frames.HEADER_WORDS)}
        self._types, self._resumptions = dict(self.signature.parameters), list[str]()
        self.register_names = kernel.registers
        *_, top = self.signature.parameters
        self.signature = Signature({"frame": INT}, [INT], may_fail=False)

        resume = self.read_frame(self._FRAME, frames.RESUME)
        switch_at = len(self.lines)
        self.lines.append("start:")
        self.store(ast.Name(top), self.reserve_frame(self._FRAME, frames.HEADER_WORDS + len(kept)))
        self.statements(kernel.tree.body)
        self.emit_return([])
        self.lines += ["failed:", f"  ret i64 {frames.FAILED}"]
        cases = (f"i64 {rank}, label %{label}" for rank, label in enumerate(self._resumptions, 1))
        self.lines.insert(switch_at, f"  switch {resume}, label %start [{' '.join(cases)}]")

    def text(self, inline: bool, name: str = "") -> str:
        """Return the step function, and the kernel's own. Only the second can be inlined."""
        step = super().text(False, _step_symbol(self.kernel.name))
        return f"{step}\n{self._entry.text(inline)}"

    def load(self, node: ast.expr) -> Operand:
        if isinstance(node, ast.Name) and node.id in self._offsets:
            return self.read_frame(self._FRAME, self._offsets[node.id], self._types[node.id])
        return super().load(node)

    def store(self, node: ast.expr, value: Operand) -> None:
        if isinstance(node, ast.Name) and node.id in self._offsets:
            assert self._types.setdefault(node.id, value.type) == value.type, self.kernel.source
            self.write_frame(self._FRAME, self._offsets[node.id], value)
        else:
            super().store(node, value)

    def emit_return(self, results: list[Operand], failed: bool = False) -> None:
        """Emit code that leaves the results in the frame, and goes on with the caller's."""
        self.write_frame(self._FRAME, frames.HEADER_WORDS, *results)
        self.emit(f"ret {self.read_frame(self._FRAME, frames.CALLER)}")

    def call(self, name: str, argument_nodes: list[ast.expr]) -> list[Operand]:
        """Emit a call. A recursive one ends this step, and a later step takes its results."""
        if name not in self._cycle:
            return super().call(name, argument_nodes)
        callee = self.push_frame(name, [self.value(each) for each in argument_nodes], self._FRAME)
        self._resumptions.append(self.name())
        self.write_frame(self._FRAME, frames.RESUME, Operand(INT, str(len(self._resumptions))))
        self.write_frame(self._FRAME, frames.CALLEE, callee)
        self.lines += [f"  ret {callee}", f"{self._resumptions[-1]}:"]
        return self.results_in(self.read_frame(self._FRAME, frames.CALLEE), name)

    def for_range(self, node: ast.For, bounds: list[Operand]) -> None:
        """Emit a `for` loop. One that holds a recursive call keeps its state in the frame."""
        if node not in self._loops:
            return super().for_range(node, bounds)
        counter, stop, step = state = [ast.Name(f"for.{node.lineno}.{i}") for i in range(3)]
        bounds = bounds if len(bounds) > 1 else [Operand(INT, "0"), *bounds]
        for each, value in zip(state, [*bounds, Operand(INT, "1")], strict=False):
            self.store(each, value)
        advance = [ast.Assign([node.target], counter), ast.AugAssign(counter, ast.Add(), step)]
        test = ast.Compare(counter, [ast.Lt()], [stop])
        self.statement(ast.While(test, [*advance, *node.body], []))


def _only_fails(body: list[ast.stmt]) -> bool:
    """Return whether a block is just a call of `fail`, and so is seldom reached."""
    match body:
        case [ast.Expr(value=ast.Call(func=ast.Name(id="fail")))]:
            return True
    return False


def _is_small(loop: ast.For) -> bool:
    """Return whether a loop is small enough to unroll. LLVM warns aloud about one that is not."""
    inner = [each for each in ast.walk(loop) if isinstance(each, ast.stmt)][1:]
    return len(inner) <= _SMALL_LINES and not any(isinstance(s, ast.For | ast.While) for s in inner)
