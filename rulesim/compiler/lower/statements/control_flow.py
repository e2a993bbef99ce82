"""Lowers `let`, `if`, `while`, `for`, jumps, `return` and `log` to their kernel equivalents.

Loops also burn *fuel*, against the limit on loop turns, and give each iteration its own RNG key.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from rulesim.compiler.lower import tracing
from rulesim.compiler.lower.builder import KernelBuilder, lower_statement
from rulesim.compiler.lower.lists import free_lists, heap_mark
from rulesim.compiler.lower.loops.items import burn_fuel, deferred_writes_hint, for_each_match
from rulesim.compiler.lower.loops.sorting import SortBuffer
from rulesim.compiler.lower.loops.sources import open_source
from rulesim.compiler.lower.outbox import note
from rulesim.compiler.lower.queries.fusion import lower_fused_queries
from rulesim.compiler.lower.queries.memos import reset_memos
from rulesim.compiler.lower.references import is_present, unwrapped
from rulesim.language.ir import nodes as t
from rulesim.language.syntax.nodes import walk


@lower_statement.register
def _let(statement: t.Let, builder: KernelBuilder) -> None:
    lower_fused_queries(builder, statement)
    with tracing.inputs(builder, statement.span):
        value = builder.locals[statement.local] = builder.variables(builder.value(statement.value))
    tracing.statement(builder, "let", statement.span, [value], statement.local)


@lower_statement.register
def _evaluate(statement: t.Evaluate, builder: KernelBuilder) -> None:
    builder.value(statement.value)


def branch_condition(builder: KernelBuilder, branch: t.Branch) -> str:
    """Emit a branch's test, and return its condition. An `if let` also binds its variable."""
    if branch.variable is None:
        return builder.value(branch.condition).code
    with tracing.inputs(builder, branch.condition.span):
        value = builder.variables(builder.value(branch.condition))
    builder.locals[branch.variable] = unwrapped(value)
    tracing.statement(builder, "let", branch.condition.span, [value], branch.variable)
    return is_present(value)


@contextmanager
def _branch_block(builder: KernelBuilder, branch: t.Branch) -> Iterator[None]:
    """Emit all of a branch's bindings and its `where`, and open the `if` block of its body."""
    first, *others = *branch.earlier, branch
    condition = branch_condition(builder, first)
    if others or branch.where:
        condition = builder.variable(condition)
    for binding in others:
        with builder.block(f"if {condition}"):
            builder.emit(f"{condition} = {branch_condition(builder, binding)}")
    if branch.where:
        with builder.block(f"if {condition}"):
            builder.emit(f"{condition} = {builder.value(branch.where).code}")
    with builder.block(f"if {condition}"):
        yield


@lower_statement.register
def _if(statement: t.If, builder: KernelBuilder) -> None:
    first, *others = statement.branches
    if not others:
        with _branch_block(builder, first):
            builder.run(first.body)
        if statement.otherwise:
            with builder.block("else"):
                builder.run(statement.otherwise)
        return
    # A flag keeps a long chain of `elif`s from nesting deeper and deeper.
    undecided = builder.variable("True")
    for branch in statement.branches:
        with (
            builder.block(f"if {undecided}"),
            builder.using(top=builder.top),
            _branch_block(builder, branch),
        ):
            builder.emit(f"{undecided} = False")
            builder.run(branch.body)
    with builder.block(f"if {undecided}"):
        builder.run(statement.otherwise)


def _may_leave(body: list[t.Statement]) -> bool:
    """Return whether a loop's body holds a `break` or a `return`, at any depth."""
    return any(
        isinstance(node, t.Return) or (isinstance(node, t.Jump) and node.word == "break")
        for statement in body
        for node in walk(statement)
    )


@lower_statement.register
def _while(statement: t.While, builder: KernelBuilder) -> None:
    """Emit a `while True` that tests the condition inside, since that may need lines of its own."""
    turn, branch = builder.variable("0"), statement.branch
    is_endless = getattr(branch.condition, "value", None) is True and not _may_leave(branch.body)
    reset_memos(builder, statement)
    mark = heap_mark(builder, statement)
    with (
        builder.block("while True", is_loop=True),
        builder.using(rng_key=f"chain({builder.rng_key}, {turn})", top=builder.top),
    ):
        builder.emit(f"{turn} += 1", "poll()")
        free_lists(builder, mark)
        with _branch_block(builder, branch):
            hint = "" if is_endless else deferred_writes_hint(builder)
            burn_fuel(builder, branch.condition.span, is_endless=is_endless, hint=hint)
            builder.count_work(1 + builder.unit.work.of([branch]))
            builder.run(branch.body)
        with builder.block("else"):
            builder.emit("break")


@lower_statement.register
def _for(statement: t.For, builder: KernelBuilder) -> None:
    """Emit a `for`. With `by`, a first loop gathers the items that pass `where`, to sort them."""
    loop = statement.loop
    may_leave = _may_leave(statement.body) and not statement.order
    reset_memos(builder, statement)
    items = open_source(builder, loop.source, may_leave)
    if statement.order:
        buffer = SortBuffer(builder, items)
        with for_each_match(builder, loop, buffer.items) as (item, identity):
            buffer.push_sortable(statement.order, item, identity)
        items = buffer.sorted(len(statement.order), item)
        loop = replace(loop, where=None)
    with for_each_match(builder, loop, items, changing=True):
        builder.run(statement.body)


@lower_statement.register
def _jump(statement: t.Jump, builder: KernelBuilder) -> None:
    if statement.word != "pass":
        _clean_up(builder, builder.loops)
    builder.emit(statement.word)


def _clean_up(builder: KernelBuilder, loops: int = 0) -> None:
    """Emit the release of each `using` that a jump leaves: those inside at least `loops` loops."""
    for depth, release in reversed(builder.cleanups):
        if depth >= loops:
            release()


@lower_statement.register
def _return(statement: t.Return, builder: KernelBuilder) -> None:
    if statement.value is None:
        _clean_up(builder)
        builder.emit("return")
        return
    with tracing.inputs(builder, statement.span):
        value = builder.evaluated(statement.value)
    tracing.statement(builder, "let", statement.span, [value], builder.routine)
    _clean_up(builder)
    builder.emit(f"return {', '.join(value.parts)}")


@lower_statement.register
def _log(statement: t.Log, builder: KernelBuilder) -> None:
    note(builder, "log", statement.span, [builder.evaluated(value) for value in statement.values])
