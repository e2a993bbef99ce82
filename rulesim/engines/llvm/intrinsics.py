"""The primitives of the kernel subset, written in LLVM IR.

`kernel/intrinsics.py` defines what each one means, in Python. The code here must give the same
bits. `codegen.py` comes here for every call that is not of a kernel.
"""

import ast

from rulesim.engines.base import INTERRUPTED
from rulesim.engines.llvm.builder import (
    BOOL,
    FLOAT,
    INT,
    STORED_TYPES,
    UNLIKELY,
    WORLD,
    FunctionWriter,
    Operand,
)
from rulesim.engines.llvm.vectors import VECTOR_LOOPS
from rulesim.kernel.library import Array

# The LLVM intrinsic for each primitive whose result IEEE 754 fixes. An old processor calls C for
# the last two, and only some C libraries have `roundeven`, so `rint` stands in for it.
_FLOAT_INTRINSICS = {"sqrt": "sqrt", "fabs": "fabs", "floor": "floor", "roundeven": "rint"}
_OVERFLOWS = {"add_overflows": "sadd", "sub_overflows": "ssub", "mul_overflows": "smul"}


class PrimitiveWriter(FunctionWriter):
    """A function writer that can emit calls of the subset's primitives."""

    def primitive(self, name: str, argument_nodes: list[ast.expr]) -> list[Operand]:
        """Emit a call of any primitive, and return its results."""
        if name in ("reserve", "copy", "fill_bytes", "prefetch"):
            getattr(self, name)(self.array(argument_nodes[0]), *argument_nodes[1:])
            return []
        if name in VECTOR_LOOPS:
            return self.vector_loop(name, argument_nodes)
        arguments = [self.value(each) for each in argument_nodes]
        if name == "fail":
            self.fail(arguments)
        elif name == "poll":
            flag = self.word(self.library.scalars["interrupted"].offset)
            stop, onward = self.name(), self.name()
            is_interrupted = self.op(
                BOOL, f"icmp ne {self.op(INT, f'load volatile i64, {flag}')}, 0"
            )
            self.branch(is_interrupted, stop, onward, stop, UNLIKELY)
            self.fail([Operand(INT, str(INTERRUPTED))], onward)
        elif name == "clock":
            return [self.call_external(INT, "llvm.readcyclecounter", [])]
        elif name == "call_step":
            # A handle points to the step's address, which changes when better code is ready.
            handle = self.cast("inttoptr", arguments[0], "ptr")
            step = self.op("ptr", f"load atomic ptr, {handle} acquire, align 8")
            self.fail_if(
                self.op(BOOL, f"icmp ne {self.op(INT, f'call i64 {step.text}({WORLD})')}, 0")
            )
        else:
            return [self.pure_primitive(name, *arguments)]
        return []

    def pure_primitive(self, name: str, a: Operand, *others: Operand) -> Operand:
        """Emit a primitive that only computes a value from its arguments, and return that."""
        b = others[0] if others else a
        if name in _FLOAT_INTRINSICS:
            return self.call_external(FLOAT, f"llvm.{_FLOAT_INTRINSICS[name]}.f64", [a])
        if name in ("add_overflows", "sub_overflows") and self.kernel.is_lane:
            # LLVM's overflow intrinsics have no vector form, so this compares signs instead.
            result = self.op(INT, f"{name[:3]} {a}, {b.text}")
            flipped = self.op(INT, f"xor {a}, {result.text}")
            other = self.op(INT, f"xor {b}, {(result if name == 'add_overflows' else a).text}")
            return self.op(BOOL, f"icmp slt {self.op(INT, f'and {flipped}, {other.text}')}, 0")
        if name in _OVERFLOWS:
            pair = self.call_external(
                "{i64, i1}", f"llvm.{_OVERFLOWS[name]}.with.overflow.i64", [a, b]
            )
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
                return self.call_external(INT, "llvm.ctpop.i64", [a])
            case "bit_length":
                zeros = self.call_external(INT, "llvm.ctlz.i64", [a, Operand(BOOL, "0")])
                return self.op(INT, f"sub i64 64, {zeros.text}")
            case "scaled":
                return self.cast(
                    "trunc", self.op("i128", f"lshr {self.wide_product(a, b)}, 63"), INT
                )
        raise AssertionError(name)

    def wide_product(self, a: Operand, b: Operand) -> Operand:
        """Return the 128-bit product of two ints that are not negative."""
        left, right = self.cast("zext", a, "i128"), self.cast("zext", b, "i128")
        return self.op("i128", f"mul {left}, {right.text}")

    def fail(self, words: list[Operand], then_at: str = "") -> None:
        """Store a fault's site and words in the world, and jump to the failing exit."""
        for name, word in zip(
            ["fault_site", *(f"fault_word_{i}" for i in range(4))], words, strict=False
        ):
            self.store(ast.Attribute(ast.Name("world"), name), word)
        self.jump("failed", then_at)

    def reserve(self, array: Array, length: ast.expr) -> None:
        """Emit a check of an array's length, and a call back to Python if it must grow.

        The function fails if the array is still too short afterwards.
        """
        needed, grow, onward = self.value(length), self.name(), self.name()

        def is_short() -> Operand:
            capacity = self.op(
                INT,
                f"load i64, {self.word(array.offset + 1)}{self.module.alias(f'{array.name} at')}",
            )
            return self.op(BOOL, f"icmp slt {capacity}, {needed.text}")

        self.branch(is_short(), grow, onward, grow, UNLIKELY)
        callback = self.cast(
            "inttoptr", self.load(ast.Attribute(ast.Name("world"), "grow_callback")), "ptr"
        )
        self.emit(f"call void {callback.text}(i64 {array.offset}, {needed}, {WORLD}) cold")
        self.fail_if(is_short())
        self.jump(onward, onward)

    def copy(self, target: Array, source: ast.expr, stop: ast.expr, *start: ast.expr) -> None:
        """Emit a `memcpy` of a range of items from one array to another."""
        item_bytes = 1 if target.dtype == "?" else int(target.dtype[1])
        first, stored = (
            self.value(start[0] if start else ast.Constant(0)),
            STORED_TYPES[target.dtype],
        )
        length = self.op(INT, f"sub {self.value(stop)}, {first.text}")
        size = self.op(INT, f"mul {length}, {item_bytes}")
        ends = [
            self.op("ptr", f"getelementptr {stored}, {self.base(each)}, {first}")
            for each in (target, self.array(source))
        ]
        self.call_external("void", "llvm.memcpy.p0.p0.i64", [*ends, size, Operand(BOOL, "0")])

    def fill_bytes(self, array: Array, start: ast.expr, value: ast.expr) -> None:
        """Emit a `memset` of 32 bytes, which becomes one or two stores."""
        place = self.op("ptr", f"getelementptr i8, {self.base(array)}, {self.value(start)}")
        byte = self.cast("trunc", self.value(value), "i8")
        arguments = [place, byte, Operand(INT, "32"), Operand(BOOL, "0")]
        self.call_external("void", "llvm.memset.p0.i64", arguments)

    def vector_loop(self, name: str, argument_nodes: list[ast.expr]) -> list[Operand]:
        """Add a function of `vectors.py` to the module, call it, and return its results."""
        definition, arrays, results = VECTOR_LOOPS[name]
        self.module.declarations[name] = definition
        arguments = [self.base(self.array(each)) for each in argument_nodes[:arrays]]
        listed = ", ".join(map(str, [*arguments, *map(self.value, argument_nodes[arrays:])]))
        if results == 0:
            self.emit(f"call void @{name}({listed})")
            return []
        if results == 1:
            return [self.op(INT, f"call i64 @{name}({listed})")]
        both = self.op("{i64, i64}", f"call {{i64, i64}} @{name}({listed})")
        return [self.op(INT, f"extractvalue {both}, {rank}") for rank in range(results)]

    def prefetch(self, array: Array, index: ast.expr) -> None:
        """Emit a hint to load an array's item into every level of the data cache, for reading."""
        place = self.op(
            "ptr",
            f"getelementptr {STORED_TYPES[array.dtype]}, {self.base(array)}, {self.value(index)}",
        )
        for_reading, every_level, data_cache = (Operand("i32", flag) for flag in ("0", "3", "1"))
        self.call_external(
            "void", "llvm.prefetch.p0", [place, for_reading, every_level, data_cache]
        )
