"""Collects the text of one kernel, and tracks what is in scope while its code is lowered.

A *kernel* is a function in the subset of Python that `kernel/intrinsics.py` defines. To *lower* a
node of the typed tree is to emit the lines that carry it out. The other modules of `lower/`
register a function for each class of node on `lower_expression` or `lower_statement`.

Random draws have no state. Each is a hash of an *RNG key*, and `chain(key, word)` derives a new key
for each turn, call, loop item and draw.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import singledispatch
from pathlib import Path
from typing import Any, NamedTuple

from rulesim.compiler.analysis.effects import EffectAnalysis, Relation, Trait
from rulesim.compiler.analysis.waits import Wait
from rulesim.compiler.analysis.work import WorkWeights
from rulesim.compiler.layout import Layout, RecordTable
from rulesim.compiler.lower.values import TRUE, Atom, Value, words_of, zeroed
from rulesim.compiler.options import Options
from rulesim.compiler.shortcuts import Footprint, Memo, OrderedIndex, Shortcuts, Stencil
from rulesim.diagnostics import Code, Diagnostic, InputError, Source, Span
from rulesim.kernel.library import Effort, Kernel, stable_hash
from rulesim.language.ir import nodes as t
from rulesim.language.ir.model import CheckedModel, Rule
from rulesim.language.ir.parts import leaves, sort_of
from rulesim.language.ir.types import Record, Type

# Python allows 20 nested loops and 100 indented blocks in one function.
MAX_LOOPS = 18
MAX_INDENT = 96
# A longer expression is put in a variable, which keeps it within the nesting that Python parses.
MAX_INLINE = 160
# The most lines in one kernel, and in all. LLVM takes about a second for a thousand lines.
MAX_KERNEL_LINES, MAX_LINES = 50_000, 1_000_000
# Beyond this many lines, the kernel of the metrics is not optimised in full.
_MOST_OPTIMISED_LINES = 300
# The routine that stands for generated code which belongs to no declaration.
ENGINE = t.Routine("the engine", Source(Path(), "", "").line_span(1))


@dataclass
class Site:
    """A place in the rules that a kernel reports from: a fault, a log line or a step of a trace.

    The kernel reports only the site's number and some words, which the runtime decodes with this.
    """

    # The sort of report, such as `fault`, `limit` or `log`.
    what: str
    span: Span
    routine: t.Routine
    # The types of the values that are reported with it.
    types: Sequence[Type] = ()
    # For a fault, its message or a function from the values to that. Otherwise, what its reader
    # needs.
    detail: Any = None
    help: str = ""


@dataclass
class Unit:
    """The compilation unit: what all the kernels of one program share while they are written."""

    model: CheckedModel
    layout: Layout
    options: Options
    shortcuts: Shortcuts
    effects: EffectAnalysis
    work: WorkWeights
    # The waits whose values are sampled. Without that option, there are none.
    waits: dict[t.Expr, Wait]
    sites: dict[int, Site] = field(default_factory=dict)
    # Each text in the rules, by the hash that stands for it in kernels.
    texts: dict[int, str] = field(default_factory=dict)
    # Where each memo's cache starts and ends in the `memos` array.
    regions: dict[Memo, tuple[int, int]] = field(default_factory=dict)
    # For a profile: the number of each loop whose items are counted.
    walks: dict[Span, int] = field(default_factory=dict)
    # For each `choose`, and each call or `raise` that may reach one: the locals in scope there.
    locals_in_scope: dict[t.Expr, list[t.Local]] = field(default_factory=dict)
    # For each cycle of functions that is being lowered: what writes each of its kernels, by name.
    queued_kernels: dict[t.Function, dict[str, Callable[[], None]]] = field(default_factory=dict)
    # The number of lines emitted so far, in all kernels.
    lines: int = 0


class Command(NamedTuple):
    """One form of deferred write, which a simultaneous rule carries out after its last turn."""

    routine: t.Routine
    # The types of the values that are queued with it.
    operand_types: list[Type]
    # Emits the code that makes the change, given those values.
    carry_out: Callable[["KernelBuilder", list[Value]], None]


@dataclass
class SimultaneousRule:
    """A simultaneous rule that is being lowered, and the work that is left for when it ends."""

    rule: Rule
    footprint: Footprint
    # The tables to which a turn may add rows, as an ordered set.
    births: dict[RecordTable, None] = field(default_factory=dict)
    commands: list[Command] = field(default_factory=list)
    # Set while lowering the turn of a cell that is far from any edge.
    stencil: Stencil | None = None
    # The prefixes of the indexes that a turn may have to bring up to date. An ordered index maps to
    # its plan. A list index maps to the condition under which it is not used, or to "" if it always
    # is.
    indexes_used: dict[str, OrderedIndex | str] = field(default_factory=dict)


@singledispatch
def lower_expression(expr: t.Expr, builder: "KernelBuilder") -> Value:
    """Emit the code of an expression, and return its value. Callers use `KernelBuilder.value`."""
    raise AssertionError(expr)


@singledispatch
def lower_statement(statement: t.Statement, builder: "KernelBuilder") -> None:
    """Emit the code of a statement."""
    raise AssertionError(statement)


def kernel_name(word: str, *identity: object) -> str:
    """Return `word` with a hash of `identity`, so that no user's name gets into source code."""
    return f"{word}_{stable_hash(*identity):x}"


def limit_help(limit: str, advice: str) -> str:
    """Return the help for a run that exceeds a limit: the `advice`, and how to raise the limit."""
    return f"{advice}, or raise `{limit}` under `[limits]` in the scenario"


class KernelBuilder:
    """The writer of one kernel. Lowerings add lines to it, and `finish` adds it to the library.

    Arguments and results of type `str` are kernel expressions. The attributes from `locals` on
    describe the code that is being lowered, and `using` changes them for a while.
    """

    def __init__(
        self,
        unit: Unit,
        name: str,
        routine: t.Routine,
        simultaneous: SimultaneousRule | None = None,
        is_speculative: bool = False,
    ) -> None:
        self.unit, self.layout, self.model = unit, unit.layout, unit.model
        self.shortcuts = unit.shortcuts
        self.name, self.routine, self.simultaneous = name, routine, simultaneous
        # The engine's kernels hold many declarations, such as all the metrics, so no single one is
        # to blame if they grow too long.
        self._is_engine_code = routine is ENGINE
        self.parameters: list[str] = []
        self.lines: list[str] = []
        # Lines for the top of the kernel, which were found to be needed only later.
        self.opening: list[str] = []
        self.indent = 1
        # How many loops are open, and the most that have been.
        self.loops = self.most_loops = 0
        # The number of the last variable or site.
        self.serial = 0
        self.locals: dict[t.Local, Value] = {}
        # The entity that `self` refers to.
        self.subject: Value | None = None
        # The behavior whose code this is, or the record whose defaults are being evaluated.
        self.own: dict[Record, Value] = {}
        self.rng_key = "world.rng_key"
        # The RNG keys of the draws that have a `key` argument, by their places.
        self.keyed: dict[str, str] = {}
        # For the code of a draw's RNG key, a variable that holds it already.
        self.hashed_ahead: dict[str, str] = {}
        # The first free position of the stack. It is passed down to calls, so nothing is popped.
        self.top = "world.stack_floor"
        # In a rule with `every`: the variable that holds the seconds since it last ran.
        self.elapsed = ""
        # Where a fault cannot be reported: the lines that a failed check runs in its place.
        self.bailout: list[str] = []
        # Whether this code computes a value before any rule needs it, and so must not report a
        # fault.
        self.is_speculative = is_speculative
        if is_speculative or (
            simultaneous and simultaneous.stencil and simultaneous.stencil.is_repeatable
        ):
            result = zeroed(routine.result).parts if isinstance(routine, t.Function) else ()
            self.bailout = ["world.bailout = True", f"return {', '.join(result)}"]
        # The answers of the queries that a fused loop has already evaluated.
        self.answers: dict[t.Query, Value] = {}
        # The results of the waits, and of the calls that wait, once they have been lowered.
        self.resolved: dict[t.Expr, Value] = {}
        # For each open `using`: the number of loops around it, and what emits its release.
        self.cleanups: list[tuple[int, Callable[[], None]]] = []
        # For a variable that holds a cell: its column and row, if those are already in variables.
        self.cell_coordinates: dict[str, tuple[str, str]] = {}
        # For a variable that holds a link: its far end, if that is already in a variable.
        self.far_ends: dict[str, str] = {}
        # For a cached `lowest` or `highest`: the variable that it must set if there is a tie.
        self.tie_flags: dict[t.Query, str] = {}
        # For each read of a table's cell: its row and any further index, for a trace.
        self.cells_read: dict[t.Expr, list[Value]] = {}
        # Emits what follows every statement. A test delivers its events there.
        self.after_statement: Callable[[], None] = lambda: None
        # While tracing: lowers and records an input of the current statement, or returns None.
        self.on_input: Callable[[t.Expr], Value | None] | None = None

    def value(self, expr: t.Expr) -> Value:
        """Emit the code of an expression, and return its value. To reuse it, call `evaluated`."""
        wait, expr = self.unit.waits.get(expr), self.shortcuts.constants.get(expr, expr)
        value = (self.on_input and self.on_input(expr)) or lower_expression(expr, self)
        if wait:
            value = self.pin(value)
            with self.unless_muted():
                self.emit(f"sample_wait({wait.number}, float({value.code}))")
        return self.pin(value) if any(len(part) > MAX_INLINE for part in value.parts) else value

    def evaluated(self, expr: t.Expr) -> Value:
        """Emit the code of an expression, and return its value as variables or literals."""
        return self.pin(self.value(expr))

    def run(self, body: list[t.Statement]) -> None:
        """Emit a block of statements."""
        # The events that a block raises lie on the stack until it ends.
        with self.using(top=self.top):
            for statement in body:
                lower_statement(statement, self)
                self.after_statement()

    def emit(self, *lines: str) -> None:
        """Add lines at the current indentation. Raise `InputError` if the code grows too long."""
        self.lines += ("    " * self.indent + line for line in lines)
        self.unit.lines += len(lines)
        if len(self.lines) > MAX_KERNEL_LINES or self.unit.lines > MAX_LINES:
            is_whole = self._is_engine_code or self.unit.lines > MAX_LINES
            subject = "this model" if is_whole else f"`{self.routine.title}`"
            message = f"{subject} is too large to compile"
            help = "use loops for code that repeats, and a list for a long table of values"
            span = None if self.routine is ENGINE else self.routine.span
            raise InputError(Diagnostic(Code.LIMIT, message, span, help=help))

    def count_work(self, work: int | str) -> None:
        """Emit code that adds to the run's counted work. A stencil counts all its turns at once."""
        if not (self.simultaneous and self.simultaneous.stencil):
            self.emit(f"world.work += {work}")

    def fresh(self) -> str:
        """Return the name of a new variable, without assigning to it."""
        self.serial += 1
        return Atom(f"v{self.serial}")

    def variable(self, code: str) -> str:
        """Emit an assignment of `code` to a new variable, and return its name."""
        name = self.fresh()
        self.emit(f"{name} = {code}")
        return name

    def let(self, code: str) -> str:
        """Return `code` in a form that is cheap to repeat: itself, or else a new variable."""
        return code if isinstance(code, Atom) else self.variable(code)

    def pin(self, value: Value) -> Value:
        """Return the value with each part evaluated now, so it is stable and cheap to repeat."""
        return replace(value, parts=tuple(map(self.let, value.parts)))

    def variables(self, value: Value) -> Value:
        """Return a copy of the value in new variables, which can be assigned to."""
        return Value(value.type, tuple(map(self.variable, value.parts)))

    def assign(self, target: Value, value: Value) -> None:
        """Emit one simultaneous assignment of all the parts of `value` to those of `target`."""
        if target.parts:
            self.emit(f"{', '.join(target.parts)} = {', '.join(value.parts)}")

    def results(self, type: Type, call: str) -> Value:
        """Emit a call that returns a value of this type, and return it in new variables."""
        value = Value(type, tuple(self.fresh() for _ in leaves(type)))
        self.emit(f"{', '.join(value.parts)} = {call}" if value.parts else call)
        return value

    def write_words(self, array: str, at: str, words: Sequence[str], offset: int = 0) -> None:
        """Emit writes of consecutive words to an array, from position `at + offset`."""
        self.emit(*(f"{array}[{at} + {offset + i}] = {word}" for i, word in enumerate(words)))

    def append_words(self, array: str, words: Sequence[str]) -> str:
        """Emit code that appends words to an array, and return the position of the first.

        The array's used length must be the scalar `world.<array>_size`.
        """
        at = self.variable(f"world.{array}_size")
        self.emit(
            f"reserve({array}, {at} + {len(words)})", f"world.{array}_size = {at} + {len(words)}"
        )
        self.write_words(array, at, words)
        return at

    @contextmanager
    def block(self, header: str, is_loop: bool = False) -> Iterator[None]:
        """Open an indented block under a header such as `if x`, which gets its colon here."""
        self.emit(f"{header}:")
        start = len(self.lines)
        self.indent += 1
        self.loops += is_loop
        self.most_loops = max(self.most_loops, self.loops)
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
        """Open an `if` block, or no block if the condition is the literal `TRUE`."""
        if condition is TRUE:
            yield
        else:
            with self.block(f"if {condition}"):
                yield

    @contextmanager
    def for_range(self, start: str, stop: str, step: int = 1) -> Iterator[str]:
        """Open a `for` loop over a range, and yield its variable."""
        index = self.fresh()
        steps = f", {step}" if step != 1 else ""
        with self.block(f"for {index} in range({start}, {stop}{steps})", is_loop=True):
            yield index

    @contextmanager
    def unrolled_range(self, count: int) -> Iterator[str]:
        """Open a loop from 0 to `count` that LLVM is asked to unroll, and yield its variable."""
        index = self.fresh()
        with self.block(f"for {index} in unrolled({count})", is_loop=True):
            yield index

    def leave_unless(self, condition: str, jump: str) -> None:
        """Emit a jump, such as `continue` or `return`, that is taken unless the condition holds."""
        if condition is not TRUE:
            with self.block(f"if not ({condition})"):
                self.emit(jump)

    @contextmanager
    def using(self, **changes: Any) -> Iterator[None]:
        """Set some of the builder's attributes inside a `with` block, and restore them after."""
        before = {name: getattr(self, name) for name in changes}
        vars(self).update(changes)
        yield
        vars(self).update(before)

    def draw(self, place: str) -> str:
        """Return the RNG key of the draw at `place`, the name that the checker gave that draw."""
        code = f"chain({self.salted(self.rng_key)}, {stable_hash(place)})"
        return self.keyed.get(place) or self.hashed_ahead.get(code, code)

    def salted(self, rng_key: str) -> str:
        """Return an RNG key that is unchanged in the real run, and differs in each playout."""
        return f"{rng_key} ^ world.salt" if self.model.players else rng_key

    @contextmanager
    def unless_muted(self) -> Iterator[None]:
        """Open a block for code that reports to the host, which a search must not do."""
        with self.when("not world.is_muted" if self.model.players else TRUE):
            yield

    def site(
        self,
        what: str,
        span: Span,
        values: Sequence[Value] = (),
        detail: Any = None,
        help: str = "",
    ) -> int:
        """Register a site, and return its number.

        The number does not depend on source lines, so moving code does not make it compile again.
        """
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
        """Emit a check that stops the run with a fault unless the condition holds.

        If `message` is a function, it is given the `values` as text. Where a fault cannot be
        reported, the check runs the `bailout` lines.
        """
        if self.bailout:
            with self.block(f"if not ({condition})"):
                self.emit(*self.bailout)
            return
        site = self.site(what, span, values, message, help)
        with self.block(f"if not ({condition})"):
            self.emit(f"fail({', '.join([str(site), *words_of(values)])})")

    def guard_limit(
        self,
        condition: str,
        span: Span,
        message: str | Callable[..., str],
        *values: Value,
        limit: str,
        advice: str,
        hint: str = "",
        what: str = "limit",
    ) -> None:
        """Emit a `guard` for one of the scenario's limits, whose help is `limit_help`."""
        help = limit_help(limit, advice) + (f". {hint}" if hint else "")
        self.guard(condition, span, message, *values, help=help, what=what)

    def parameter(self, type: Type, relation: Relation = Relation.UNKNOWN) -> Value:
        """Add a parameter to the kernel for each leaf of the type, and return them as a value."""
        names = tuple(self.fresh() for _ in leaves(type))
        self.parameters += (
            f"{name}: {sort_of(leaf)}" for name, leaf in zip(names, leaves(type), strict=True)
        )
        return Value(type, names, relation)

    def take_key_and_top(self) -> None:
        """Add the parameters through which a caller passes its RNG key and the top of its stack."""
        self.parameters += ["rng_key: int", "top: int"]
        self.rng_key, self.top = Atom("rng_key"), Atom("top")

    def finish(
        self,
        result: Type | None = None,
        effort: Effort | None = None,
        is_lazy: bool = False,
    ) -> str:
        """Add the kernel to the library, and return its name.

        With an `effort` it is compiled on its own, and can be called from outside. Without one it
        is copied into each kernel that calls it. One that `is_lazy` is compiled at its first call.
        """
        sorts = [sort_of(leaf) for leaf in leaves(result)] if result else []
        returns = f"tuple[{', '.join(sorts)}]" if len(sorts) > 1 else sorts[0] if sorts else "None"
        header = f"def {self.name}({', '.join(self.parameters)}) -> {returns}:"
        source = "\n".join([header, *self.opening, *(self.lines or ["    pass"]), ""])
        if effort and self.unit.options.trace:
            # Tracing makes much more code, for a run or two.
            effort = Effort.BRIEF
        is_lane = bool(
            self.simultaneous
            and self.simultaneous.stencil
            and self.simultaneous.stencil.is_repeatable
        )
        kernel = Kernel(self.name, source, effort, is_lane, is_lazy=is_lazy)
        self.layout.library.kernels[self.name] = kernel
        return self.name

    def finish_routine(self, result: Type | None = None) -> str:
        """Finish the kernel of a function or a hook, which is compiled alone if a pass says so."""
        is_alone = self.routine in self.shortcuts.separate and not self.bailout
        return self.finish(result, self.effort_for(self.routine) if is_alone else None)

    def effort_for(self, *routines: t.Routine) -> Effort:
        """Return how hard to optimise these routines: less if they branch more than they loop."""
        eventful = Trait.RAISES | Trait.ATTACHES
        if self.layout.behavior_tables:
            eventful |= Trait.DESTROYS | Trait.DETACHES
        is_eventful = any(
            each.behavior or self.unit.effects.of_routine(each).traits & eventful
            for each in routines
        )
        # In a large model, full optimisation is worth its time only for nested loops.
        is_minor = self.routine in self.shortcuts.separate and self.most_loops < 2
        is_long = len(self.lines) > _MOST_OPTIMISED_LINES and self._is_engine_code
        return Effort.LIGHT if is_eventful or is_long or is_minor else Effort.FULL

    def helper(
        self,
        word: str,
        identity: Sequence[object],
        routine: t.Routine,
        write: Callable[["KernelBuilder"], object],
        general: bool = False,
    ) -> str:
        """Return the name of another kernel, which `write` writes and finishes if it is new.

        `word` and `identity` make the name. Each simultaneous rule gets its own copy, since reads
        and writes are lowered differently in each, unless the kernel is `general`: the same for any
        caller.
        """
        simultaneous, is_speculative = (
            (None, False) if general else (self.simultaneous, self.is_speculative)
        )
        variant = (
            (simultaneous.rule.name, bool(simultaneous.stencil))
            if simultaneous
            else is_speculative or None
        )
        name = kernel_name(word, variant, *identity)
        if name not in self.layout.library.kernels:
            write(KernelBuilder(self.unit, name, routine, simultaneous, is_speculative))
        return name
