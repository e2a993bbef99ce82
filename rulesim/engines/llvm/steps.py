"""Translates a recursive kernel to its *step* function and its entry, as `frames.py` explains."""

import ast

from rulesim.engines.llvm import frames
from rulesim.engines.llvm.builder import (
    BOOL,
    INT,
    WORLD,
    Operand,
    Signature,
    symbol,
)
from rulesim.engines.llvm.codegen import KernelTranslator
from rulesim.engines.llvm.parsing import ParsedKernel


def step_symbol(kernel: str) -> str:
    """Return the linker's name for the step function of a recursive kernel."""
    return f"{symbol(kernel)}.step"


class _FrameTranslator(KernelTranslator):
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
        self.write_frame(frame, frames.STEP, Operand("ptr", f"@{step_symbol(name)}"))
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


class StepTranslator(_FrameTranslator):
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
        step = super().text(False, step_symbol(self.kernel.name))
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
        """Emit code that leaves the results in the frame, and continues with the caller's."""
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
