"""Writing one kernel: its lines, its temporaries, and what is in scope while it is lowered."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import singledispatch
from pathlib import Path
from typing import Any

from rulesim.compiler.layout import Layout, RecordTable, leaves, sort_of, zero_of
from rulesim.diagnostics import Code, Diagnostic, InputError, Source, Span
from rulesim.kernel.library import Effort, Kernel, stable_hash
from rulesim.language.ir import nodes as t
from rulesim.language.ir.model import CheckedModel, Rule
from rulesim.language.ir.types import Record, Type

# Python allows 20 nested loops and 100 indented blocks in one function.
MAX_LOOPS = 18
MAX_INDENT = 96
# Longer code is given a name, which keeps it within the nesting that Python's parser allows.
MAX_INLINE = 160
# Of generated code, in one kernel and in all. LLVM takes about a second for a thousand lines.
MAX_KERNEL_LINES, MAX_LINES = 50_000, 1_000_000
# Stands for the code that no declaration wrote.
ENGINE = t.Routine("the engine", Source(Path(), "", "").line_span(1))


class Whose(Enum):
    """What is known of a reference in a plain rule, where one's own fields and others' differ."""

    OWN = auto()
    OTHER = auto()
    NEWBORN = auto()
    UNKNOWN = auto()


@dataclass(frozen=True)
class Value:
    """One kernel expression for each part. They have no effects, and read no changing memory."""

    type: Type
    parts: tuple[str, ...]
    whose: Whose = Whose.UNKNOWN

    @property
    def code(self) -> str:
        (code,) = self.parts
        return code


def scalar(type: Type, code: str) -> Value:
    return Value(type, (code,))


def blank(type: Type) -> Value:
    return Value(type, tuple(map(zero_of, leaves(type))))


def to_word(code: str, leaf: Type) -> str:
    return {"int": "{}", "float": "float_bits({})", "bool": "int({})"}[sort_of(leaf)].format(code)


def from_word(code: str, leaf: Type) -> str:
    return {"int": "{}", "float": "bits_float({})", "bool": "({} != 0)"}[sort_of(leaf)].format(code)


def words_of(values: Iterable[Value]) -> list[str]:
    return [
        to_word(part, leaf)
        for v in values
        for part, leaf in zip(v.parts, leaves(v.type), strict=True)
    ]


def read_words(array: str, at: str, type: Type, offset: int = 0) -> Value:
    parts = (
        from_word(f"{array}[{at} + {offset + i}]", leaf) for i, leaf in enumerate(leaves(type))
    )
    return Value(type, tuple(parts))


@dataclass(frozen=True)
class Options:
    single: bool = False
    coverage: bool = False
    profile: bool = False
    trace: bool = False
    # Events can be passed out to a program that subscribes.
    listen: bool = False
    # No shortcut is taken: what the optimised lowering is checked against.
    plain: bool = False


@dataclass
class Site:
    """A place in the rules that a kernel reports from: a fault, a log line, a step of a trace."""

    what: str
    span: Span
    routine: t.Routine
    types: Sequence[Type] = ()
    # For a fault, a function from the values to the message. Otherwise, whatever its reader needs.
    detail: Any = None
    help: str = ""


@dataclass
class Unit:
    """What all the kernels of one program share while they are written."""

    model: CheckedModel
    layout: Layout
    options: Options
    sites: dict[int, Site] = field(default_factory=dict)
    texts: dict[int, str] = field(default_factory=dict)
    # For each kernel, the names of the fields that it assigns to.
    assigned: dict[str, set[str]] = field(default_factory=dict)
    # The kernels written so far, each with whether it has a guard or a log line.
    written: dict[str, bool] = field(default_factory=dict)
    lines: int = 0


@dataclass
class PlainRule:
    """What a plain rule does, found on a first pass, and what the second must do about it."""

    rule: Rule
    snapshots: frozenset[tuple[RecordTable, str]] = frozenset()
    own_writes: dict[tuple[RecordTable, str], None] = field(default_factory=dict)
    other_reads: set[tuple[RecordTable, str]] = field(default_factory=set)
    searches: dict[str, None] = field(default_factory=dict)
    births: dict[RecordTable, None] = field(default_factory=dict)
    commands: list[tuple[t.Routine, list[Type], Callable[["KernelBuilder", list[Value]], None]]] = (
        field(default_factory=list)
    )
    written: dict[str, bool] = field(default_factory=dict)


@singledispatch
def lower_expression(expr: t.Expr, builder: "KernelBuilder") -> Value:
    raise AssertionError(expr)


@singledispatch
def lower_statement(statement: t.Statement, builder: "KernelBuilder") -> None:
    raise AssertionError(statement)


def kernel_name(word: str, *identity: object) -> str:
    return f"{word}_{stable_hash(*identity):x}"


class KernelBuilder:
    def __init__(
        self, unit: Unit, name: str, routine: t.Routine, plain: PlainRule | None = None
    ) -> None:
        self.unit, self.layout, self.model = unit, unit.layout, unit.model
        self.name, self.routine, self.plain = name, routine, plain
        # Such a kernel holds many declarations, such as all the metrics, and none is to blame.
        self._is_engines = routine is ENGINE
        self.parameters: list[str] = []
        self.lines: list[str] = []
        self.indent = 1
        self.loops = 0
        self.serial = 0
        # Counts guards and log lines. Where a loop has none, its order cannot show.
        self.observable = 0
        self.locals: dict[t.Local, Value] = {}
        self.subject: Value | None = None
        # The behavior whose code this is, or the behavior or event being made.
        self.own: dict[Record, Value] = {}
        self.rng_key = "world.rng_key"
        self.top = "world.stack_floor"
        self.elapsed = ""
        self.after_statement: Callable[[], None] = lambda: None
        # While tracing: records the values that go into the statement being lowered.
        self.on_input: Callable[[t.Expr], Value | None] | None = None

    def value(self, expr: t.Expr) -> Value:
        value = (self.on_input and self.on_input(expr)) or lower_expression(expr, self)
        return self.pin(value) if any(len(part) > MAX_INLINE for part in value.parts) else value

    def pinned(self, expr: t.Expr) -> Value:
        return self.pin(self.value(expr))

    def run(self, body: list[t.Statement]) -> None:
        # The events that a block raises lie on the stack until it ends.
        with self.using(top=self.top):
            for statement in body:
                lower_statement(statement, self)
                self.after_statement()

    def emit(self, *lines: str) -> None:
        self.lines += ("    " * self.indent + line for line in lines)
        self.unit.lines += len(lines)
        if len(self.lines) > MAX_KERNEL_LINES or self.unit.lines > MAX_LINES:
            is_whole = self._is_engines or self.unit.lines > MAX_LINES
            message = (
                f"{'this model' if is_whole else f'`{self.routine.title}`'} makes too much code"
            )
            help = "use loops for what repeats, and a list for a long table of values"
            span = None if self.routine is ENGINE else self.routine.span
            raise InputError(Diagnostic(Code.LIMIT, message, span, help=help))

    def fresh(self) -> str:
        self.serial += 1
        return f"v{self.serial}"

    def variable(self, code: str) -> str:
        name = self.fresh()
        self.emit(f"{name} = {code}")
        return name

    def let(self, code: str) -> str:
        """Code that is cheap to repeat."""
        return (
            code
            if code.isidentifier() or code.strip("(-)").replace(".", "").isdigit()
            else self.variable(code)
        )

    def switch_on(self, line: int) -> None:
        """Changes a flag that was written as false, once later code turns out to need it."""
        self.lines[line] = self.lines[line].replace("False", "True")

    def pin(self, value: Value) -> Value:
        return replace(value, parts=tuple(map(self.let, value.parts)))

    def variables(self, value: Value) -> Value:
        """A copy that can be assigned to."""
        return Value(value.type, tuple(map(self.variable, value.parts)))

    def assign(self, target: Value, value: Value) -> None:
        if target.parts:
            self.emit(f"{', '.join(target.parts)} = {', '.join(value.parts)}")

    def results(self, type: Type, call: str) -> Value:
        value = Value(type, tuple(self.fresh() for _ in leaves(type)))
        self.emit(f"{', '.join(value.parts)} = {call}" if value.parts else call)
        return value

    def write_words(self, array: str, at: str, words: Sequence[str], offset: int = 0) -> None:
        self.emit(*(f"{array}[{at} + {offset + i}] = {word}" for i, word in enumerate(words)))

    def append_words(self, array: str, words: Sequence[str]) -> str:
        """Adds to an array whose size is kept in `world`, and says where."""
        at = self.variable(f"world.{array}_size")
        self.emit(
            f"reserve({array}, {at} + {len(words)})", f"world.{array}_size = {at} + {len(words)}"
        )
        self.write_words(array, at, words)
        return at

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        is_loop = header.startswith(("for ", "while "))
        self.emit(f"{header}:")
        start = len(self.lines)
        self.indent += 1
        self.loops += is_loop
        if self.loops > MAX_LOOPS or self.indent > MAX_INDENT:
            message = f"`{self.routine.title}` nests too many loops and conditions"
            raise InputError(
                Diagnostic(
                    Code.LIMIT,
                    message,
                    self.routine.span,
                    help="move the inner part into a function",
                )
            )
        yield
        if len(self.lines) == start:
            self.emit("pass")
        self.indent -= 1
        self.loops -= is_loop

    @contextmanager
    def when(self, condition: str) -> Iterator[None]:
        if condition == "True":
            yield
        else:
            with self.block(f"if {condition}"):
                yield

    @contextmanager
    def counting(self, start: str, stop: str, step: int = 1) -> Iterator[str]:
        index = self.fresh()
        with self.block(f"for {index} in range({start}, {stop}{f', {step}' if step != 1 else ''})"):
            yield index

    def leave_unless(self, condition: str, jump: str) -> None:
        if condition != "True":
            with self.block(f"if not ({condition})"):
                self.emit(jump)

    @contextmanager
    def using(self, **changes: Any) -> Iterator[None]:
        before = {name: getattr(self, name) for name in changes}
        vars(self).update(changes)
        yield
        vars(self).update(before)

    def draw(self, place: str) -> str:
        return f"chain({self.rng_key}, {stable_hash(place)})"

    def site(
        self,
        what: str,
        span: Span,
        values: Sequence[Value] = (),
        detail: Any = None,
        help: str = "",
    ) -> int:
        """The number does not depend on lines, so moving code does not make it compile again."""
        self.serial += 1
        number = stable_hash(self.name, self.serial)
        self.unit.sites[number] = Site(
            what, span, self.routine, [v.type for v in values], detail, help
        )
        return number

    def guard(
        self,
        condition: str,
        span: Span,
        message: str | Callable[..., str],
        *values: Value,
        help: str = "",
        what: str = "fault",
    ) -> None:
        """Stops the run unless the condition holds. `message` is given the values, as text."""
        self.observable += 1
        site = self.site(what, span, values, message, help)
        with self.block(f"if not ({condition})"):
            self.emit(f"fail({', '.join([str(site), *words_of(values)])})")

    def parameter(self, type: Type, whose: Whose = Whose.UNKNOWN) -> Value:
        names = tuple(self.fresh() for _ in leaves(type))
        self.parameters += (
            f"{n}: {sort_of(leaf)}" for n, leaf in zip(names, leaves(type), strict=True)
        )
        return Value(type, names, whose)

    def take_key_and_top(self) -> None:
        self.parameters += ["rng_key: int", "top: int"]
        self.rng_key, self.top = "rng_key", "top"

    def finish(self, result: Type | None = None, effort: Effort | None = None) -> str:
        sorts = [sort_of(leaf) for leaf in leaves(result)] if result else []
        returns = f"tuple[{', '.join(sorts)}]" if len(sorts) > 1 else sorts[0] if sorts else "None"
        header = f"def {self.name}({', '.join(self.parameters)}) -> {returns}:"
        source = "\n".join([header, *(self.lines or ["    pass"]), ""])
        if effort and self.unit.options.trace:
            # Tracing makes much more code, for a run or two.
            effort = Effort.BRIEF
        self.layout.library.kernels[self.name] = Kernel(self.name, source, effort)
        return self.name

    def _called(self, code: str, through_shared: bool) -> list[str]:
        library = self.layout.library
        called = [name for name in Kernel("", code).names if name in library.kernels]
        return [kernel.name for kernel in library.reached(called, through_shared)]

    def reaches(self, code: str, kernel: str) -> bool:
        """Whether this code can come to call that kernel. A test's `run` can call any."""
        return not {kernel, "run_steps"}.isdisjoint(self._called(code, through_shared=True))

    @property
    def fitting_effort(self) -> Effort:
        """Code that deals in behaviors and events is no tight loop."""
        called = self._called("\n".join(self.lines), through_shared=False)
        is_eventful = self.routine.behavior or any(n.startswith(("hear_", "join_")) for n in called)
        return Effort.LIGHT if is_eventful else Effort.FULL

    def helper(
        self,
        word: str,
        identity: Sequence[object],
        routine: t.Routine,
        write: Callable[["KernelBuilder"], object],
        general: bool = False,
    ) -> str:
        """The name of another kernel, which `write` writes and finishes if it is new.

        Each plain rule has helpers of its own, unless they are `general`: the same for any caller.
        """
        plain = None if general else self.plain
        written = plain.written if plain else self.unit.written
        name = kernel_name(word, plain and plain.rule.name, *identity)
        if name not in written:
            builder = KernelBuilder(self.unit, name, routine, plain)
            write(builder)
            written[name] = builder.observable > 0
        self.observable += written[name]
        return name
