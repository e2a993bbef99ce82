"""The primitives of the kernel subset, in LLVM IR. `intrinsics.py` gives their meaning."""

import ast

from rulesim.engines.base import INTERRUPTED
from rulesim.engines.llvm.builder import BOOL, FLOAT, INT, RARELY, STORED, WORLD, Operand, Writer
from rulesim.engines.llvm.vectors import VECTOR_LOOPS
from rulesim.kernel.library import Array

# IEEE 754 fixes the results of these. An old processor calls C for the last two, and only some C
# libraries have `roundeven`.
_EXACT = {"sqrt": "sqrt", "fabs": "fabs", "floor": "floor", "roundeven": "rint"}
_OVERFLOWS = {"add_overflows": "sadd", "sub_overflows": "ssub", "mul_overflows": "smul"}


class Primitives(Writer):
    def primitive(self, name: str, written: list[ast.expr]) -> list[Operand]:
        if name in ("reserve", "copy", "prefetch"):
            getattr(self, name)(self.array(written[0]), *written[1:])
            return []
        if name in VECTOR_LOOPS:
            return self.vector_loop(name, written)
        arguments = [self.value(each) for each in written]
        if name == "fail":
            self.fail(arguments)
        elif name == "poll":
            flag = self.word(self.library.scalars["interrupted"].offset)
            stop, onward = self.name(), self.name()
            raised = self.op(BOOL, f"icmp ne {self.op(INT, f'load volatile i64, {flag}')}, 0")
            self.branch(raised, stop, onward, stop, RARELY)
            self.fail([Operand(INT, str(INTERRUPTED))], onward)
        elif name == "clock":
            return [self.external(INT, "llvm.readcyclecounter", [])]
        elif name == "call_step":
            step = self.cast("inttoptr", arguments[0], "ptr")
            self.fail_if(
                self.op(BOOL, f"icmp ne {self.op(INT, f'call i64 {step.text}({WORLD})')}, 0")
            )
        else:
            return [self.function(name, *arguments)]
        return []

    def function(self, name: str, a: Operand, *others: Operand) -> Operand:
        b = others[0] if others else a
        if name in _EXACT:
            return self.external(FLOAT, f"llvm.{_EXACT[name]}.f64", [a])
        if name in ("add_overflows", "sub_overflows") and self.kernel.is_lane:
            # LLVM's own test has no vector form. The result's sign shows it as well.
            result = self.op(INT, f"{name[:3]} {a}, {b.text}")
            flipped = self.op(INT, f"xor {a}, {result.text}")
            other = self.op(INT, f"xor {b}, {(result if name == 'add_overflows' else a).text}")
            return self.op(BOOL, f"icmp slt {self.op(INT, f'and {flipped}, {other.text}')}, 0")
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

        self.branch(is_short(), grow, onward, grow, RARELY)
        callback = self.cast(
            "inttoptr", self.load(ast.Attribute(ast.Name("world"), "grow_callback")), "ptr"
        )
        self.emit(f"call void {callback.text}(i64 {array.offset}, {needed}, {WORLD}) cold")
        self.fail_if(is_short())
        self.jump(onward, onward)

    def copy(self, target: Array, source: ast.expr, length: ast.expr) -> None:
        size = self.op(
            INT, f"mul {self.value(length)}, {1 if target.dtype == '?' else target.dtype[1]}"
        )
        ends = [self.base(target), self.base(self.array(source))]
        self.external("void", "llvm.memcpy.p0.p0.i64", [*ends, size, Operand(BOOL, "0")])

    def vector_loop(self, name: str, written: list[ast.expr]) -> list[Operand]:
        self.module.declarations[name], arrays, results = VECTOR_LOOPS[name]
        arguments = [self.base(self.array(each)) for each in written[:arrays]]
        listed = ", ".join(map(str, [*arguments, *map(self.value, written[arrays:])]))
        if results == 1:
            return [self.op(INT, f"call i64 @{name}({listed})")]
        both = self.op("{i64, i64}", f"call {{i64, i64}} @{name}({listed})")
        return [self.op(INT, f"extractvalue {both}, {rank}") for rank in range(results)]

    def prefetch(self, array: Array, index: ast.expr) -> None:
        place = self.op(
            "ptr", f"getelementptr {STORED[array.dtype]}, {self.base(array)}, {self.value(index)}"
        )
        self.external("void", "llvm.prefetch.p0", [place, *(Operand("i32", n) for n in "031")])
