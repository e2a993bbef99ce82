"""Lowers the blocks, branches, loops and calls that hold a wait, so that each can be entered again.

This folder's `__init__.py` explains how code *seeks* a wait point. A statement that holds no wait
is lowered as it would be anywhere.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby

from rulesim.compiler.lower import tracing
from rulesim.compiler.lower.builder import KernelBuilder, lower_statement
from rulesim.compiler.lower.expressions import evaluate_arguments
from rulesim.compiler.lower.lists import is_filled
from rulesim.compiler.lower.loops.items import burn_fuel, for_each_match
from rulesim.compiler.lower.loops.sorting import SortBuffer
from rulesim.compiler.lower.loops.sources import identity_of, open_source, range_ends
from rulesim.compiler.lower.players.views import showing_locals
from rulesim.compiler.lower.processes.frames import Frame
from rulesim.compiler.lower.processes.waits import lower_request, lower_wait, lower_wait_for
from rulesim.compiler.lower.statements.control_flow import branch_condition
from rulesim.compiler.lower.values import Value, read_words, zeroed
from rulesim.language.ir import nodes as t
from rulesim.language.ir.declared_tables import Table
from rulesim.language.ir.parts import leaves
from rulesim.language.ir.processes import WaitPoint, head_of, may_suspend
from rulesim.language.ir.types import Enum, ListOf, Record, event_of
from rulesim.language.syntax.nodes import Node


def lower_resumable(builder: KernelBuilder, points: list[WaitPoint], depth: int) -> None:
    """Emit the body of the builder's routine, which `depth` calls lead to on the way to `points`.

    This adds the kernel's last parameters: `point`, the RNG key and the top of the stack.
    """
    builder.parameters.append("point: int")
    builder.take_key_and_top()
    frame = Frame(builder, points[0].process.resumables[builder.routine], depth, list(points))
    _block(frame, builder.routine.body)
    frame.leave()


def _unless_past(frame: Frame, code: Node) -> str:
    """Return the condition that the point being sought, if any, is not after this code."""
    return f"point <= {frame.points[0].number + frame.resumable.points[code] - 1}"


@contextmanager
def _unless_seeking(builder: KernelBuilder, condition: str = "") -> Iterator[None]:
    """Open a block that is skipped while seeking. The events that it raises stay on the stack."""
    builder.top = top = builder.variable(builder.top)
    with builder.block(f"if point == 0{condition and f' and {condition}'}"):
        yield
        if builder.top is not top:
            builder.emit(f"{top} = {builder.top}")
    builder.top = top


def _block(frame: Frame, body: list[t.Statement]) -> None:
    builder = frame.builder
    with builder.using(top=builder.top):
        for can_wait, statements in groupby(body, frame.resumable.points.__contains__):
            if not can_wait:
                with _unless_seeking(builder):
                    for statement in statements:
                        lower_statement(statement, builder)
                continue
            for statement in statements:
                condition = _unless_past(frame, statement)
                with builder.block(f"if {condition}"), builder.using(top=builder.top):
                    _statement(frame, statement)


def _statement(frame: Frame, statement: t.Statement) -> None:
    """Emit a statement that holds a wait. Any seeking ends within it."""
    match statement:
        case t.Wait():
            lower_wait(frame, statement)
        case t.Using():
            _using(frame, statement)
        case t.If():
            _if(frame, statement)
        case t.While():
            _while(frame, statement)
        case t.For():
            _for(frame, statement)
        case t.Let() | t.Assign() | t.Evaluate() | t.Return() if statement.value:
            _resolve(frame, statement.value)
            lower_statement(statement, frame.builder)


def _resolve(frame: Frame, value: t.Expr) -> None:
    """If a value is a wait or a call that can wait, emit it and put its result in `resolved`."""
    head = head_of(value)
    if isinstance(head, t.WaitFor):
        frame.builder.resolved[head] = lower_wait_for(frame, head)
    elif isinstance(head, t.Call) and may_suspend(head):
        frame.builder.resolved[head] = _call(frame, head)


def _using(frame: Frame, using: t.Using) -> None:
    """Emit a `using`, which releases its unit on every way out of its block."""
    builder, point = frame.builder, frame.points[0]
    resource, has_unit = lower_request(frame, using)
    frame.held[using] = resource

    def release() -> None:
        tracing.note_step(builder, "releases", point, resource=resource)
        builder.emit(f"process_release({resource})")

    with builder.block(f"if {has_unit}"):
        with builder.using(cleanups=[*builder.cleanups, (builder.loops, release)]):
            _block(frame, using.body)
        release()
    if using.otherwise:
        with builder.block("else"):
            _block(frame, using.otherwise)


def _is_taken(frame: Frame, branch: t.Branch) -> str:
    """Emit the head of a branch, and return a variable for whether its body is entered."""
    builder = frame.builder
    holds_wait = branch in frame.resumable.points
    is_taken = builder.variable(_unless_past(frame, branch) if holds_wait else "point == 0")
    where = [t.Branch(branch.span, None, branch.where, None, [])] if branch.where else []
    for part in (*branch.earlier, branch, *where):
        if may_suspend(head_of(part.condition)):
            with builder.block(f"if {is_taken}"):
                _resolve(frame, part.condition)
        with _unless_seeking(builder, is_taken):
            builder.emit(f"{is_taken} = {branch_condition(builder, part)}")
    return is_taken


def _if(frame: Frame, statement: t.If) -> None:
    builder = frame.builder
    is_undecided = builder.variable("True")
    for branch in statement.branches:
        with (
            builder.block(f"if {is_undecided}"),
            builder.using(top=builder.top),
            builder.block(f"if {_is_taken(frame, branch)}"),
        ):
            builder.emit(f"{is_undecided} = False")
            _block(frame, branch.body)
    if statement.otherwise:
        with builder.block(f"if {is_undecided}"):
            _block(frame, statement.otherwise)


def _hidden(frame: Frame, code: Node) -> list[str]:
    """Create a zeroed variable for each hidden local of some code, and return their names."""
    for local in frame.resumable.hidden[code]:
        frame.builder.locals[local] = frame.builder.variables(zeroed(local.type))
    return [frame.builder.locals[local].code for local in frame.resumable.hidden[code]]


def _while(frame: Frame, statement: t.While) -> None:
    builder, branch = frame.builder, statement.branch
    (turn,) = _hidden(frame, statement)
    with (
        builder.block("while True", is_loop=True),
        builder.using(rng_key=f"chain({builder.rng_key}, {turn})"),
    ):
        with builder.block("if point == 0"):
            builder.emit(f"{turn} += 1", "poll()")
            hint = "The count restarts whenever the process waits"
            burn_fuel(builder, branch.condition.span, hint=hint)
            builder.count_work(1 + builder.unit.work.of([branch]))
        builder.leave_unless(_is_taken(frame, branch), "break")
        _block(frame, branch.body)


def _for(frame: Frame, statement: t.For) -> None:
    """Emit a `for`. Unless it counts through a range, it first makes a list of its items."""
    builder, loop = frame.builder, statement.loop
    first, second = _hidden(frame, statement)
    counts = isinstance(loop.source, t.Range) and not statement.order
    with builder.block("if point == 0"), builder.using(top=builder.top):
        if counts:
            assert isinstance(loop.source, t.Range)
            builder.emit(f"{first}, {second} = {', '.join(range_ends(builder, loop.source))}")
        else:
            builder.emit(f"{first} = {_listed(builder, statement).code}")
    item = builder.locals[loop.variable] = builder.variables(zeroed(loop.source.item))
    rng_key = f"chain({builder.rng_key}, {f'{first} - 1' if counts else second})"
    with builder.block("while True", is_loop=True), builder.using(rng_key=rng_key):
        with builder.block("if point == 0"):
            builder.leave_unless(f"{first} < {second}" if counts else f"{first} != 0", "break")
            builder.emit("poll()")
            if counts:
                burn_fuel(builder, loop.source.span)
                builder.emit(f"{item.code} = {first}", f"{first} += 1")
            else:
                _take_item(builder, loop.source, item, first, second)
            if loop.where and not statement.order:
                builder.leave_unless(builder.value(loop.where).code, "continue")
        _block(frame, statement.body)


def _listed(builder: KernelBuilder, statement: t.For) -> Value:
    """Emit code that makes a list of a loop's items. With `by`, they are filtered and sorted."""
    loop, order = statement.loop, statement.order
    buffer = SortBuffer(builder, open_source(builder, loop.source))
    head = loop if order else replace(loop, where=None)
    with for_each_match(builder, head, buffer.items) as (item, identity):
        buffer.push_sortable(order, item, identity)
    if order:
        buffer.sorted(len(order), item)
    return buffer.as_list(ListOf(loop.source.item), loop.source.span)


def _take_item(
    builder: KernelBuilder, source: t.Source, item: Value, rest: str, identity: str
) -> None:
    """Emit code that moves the first item of the list `rest` to `item`, and sets its `identity`."""
    start = builder.variable(f"list_start({rest})")
    builder.assign(item, read_words("heap", start, item.type))
    width = len(leaves(item.type))
    builder.emit(f"{rest} = list_between({rest}, {start} + {width}, list_end({rest}))")
    if isinstance(item.type, Record):
        builder.leave_unless(is_filled(builder, item), "continue")
    if not isinstance(item.type, Record | Table | Enum):
        builder.emit(f"{identity} += 1")
    elif isinstance(source, t.Items | t.Linked):
        # The same item may come twice, so its identity also depends on the items before it.
        builder.emit(f"{identity} = chain({identity}, {identity_of(builder, item)})")
    else:
        builder.emit(f"{identity} = {identity_of(builder, item)}")


def _call(frame: Frame, call: t.Call) -> Value:
    """Emit a call of a function that can wait. Each chain of calls has its own copy of that."""
    builder, function = frame.builder, call.function
    condition, count = _unless_past(frame, call), frame.resumable.points[call]
    points, frame.points = frame.points[:count], frame.points[count:]
    results = builder.variables(zeroed(call.type))
    with builder.block(f"if {condition}"):
        receiver = builder.subject if call.receiver else None
        if call in frame.resumable.hidden:
            _hidden(frame, call)
            receiver = builder.locals[frame.resumable.hidden[call][0]]
        arguments = [
            builder.locals[each.local]
            if isinstance(each, t.LocalRead) and event_of(each.type)
            else builder.variables(zeroed(each.type))
            for each in call.arguments
        ]
        with builder.block("if point == 0"):
            given, values = evaluate_arguments(builder, call)
            for variable, value in zip([receiver, *arguments], [given, *values], strict=True):
                if variable and value and variable.parts != value.parts:
                    builder.assign(variable, value)
        with builder.block("else"):
            frame.load(points[0])

        def write(inner: KernelBuilder) -> None:
            inner.subject = receiver and inner.parameter(receiver.type, receiver.relation)
            inner.locals = {each: inner.parameter(each.type) for each in function.parameters}
            lower_resumable(inner, points, frame.depth + 1)
            inner.finish_routine(function.result)

        identity = [builder.name, points[0].number]
        name = builder.helper("waiting_fn", identity, function, write)
        parts = [part for value in filter(None, [receiver, *arguments]) for part in value.parts]
        passed = ", ".join([*parts, "point", builder.draw(call.place), builder.top])
        with showing_locals(builder, call):
            builder.assign(results, builder.results(call.type, f"{name}({passed})"))
        with builder.block("if world.process_is_suspending"):
            frame.suspend(points[0])
        builder.emit("point = 0")
    return results
