"""Lowers control flow, locals and log lines."""

from collections.abc import Iterator
from contextlib import contextmanager

from rulesim.compiler import tracing
from rulesim.compiler.frame import Frame, lower_statement
from rulesim.compiler.loops import Pile, burn_fuel, looping, open_source
from rulesim.compiler.notes import note
from rulesim.compiler.references import present, unwrapped
from rulesim.language import tree as t


@lower_statement.register
def _let(statement: t.Let, frame: Frame) -> None:
    with tracing.inputs(frame, statement.span):
        value = frame.locals[statement.local] = frame.variables(frame.value(statement.value))
    tracing.statement(frame, "let", statement.span, [value], statement.local)


@lower_statement.register
def _evaluate(statement: t.Evaluate, frame: Frame) -> None:
    frame.value(statement.value)


@contextmanager
def _taken(frame: Frame, branch: t.Branch) -> Iterator[None]:
    """Opens one `if` block, which runs when the branch is taken."""
    if branch.variable is None:
        condition = frame.value(branch.condition).code
    else:
        with tracing.inputs(frame, branch.condition.span):
            value = frame.variables(frame.value(branch.condition))
        frame.locals[branch.variable] = unwrapped(value)
        tracing.statement(frame, "let", branch.condition.span, [value], branch.variable)
        condition = present(value)
        if branch.where:
            condition = frame.variable(condition)
            with frame.block(f"if {condition}"):
                frame.emit(f"{condition} = {frame.value(branch.where).code}")
    with frame.block(f"if {condition}"):
        yield


@lower_statement.register
def _if(statement: t.If, frame: Frame) -> None:
    first, *others = statement.branches
    if not others:
        with _taken(frame, first):
            frame.run(first.body)
        if statement.otherwise:
            with frame.block("else"):
                frame.run(statement.otherwise)
        return
    # A flag keeps a long chain of `elif`s from nesting deeper and deeper.
    undecided = frame.variable("True")
    for branch in statement.branches:
        with frame.block(f"if {undecided}"), frame.using(top=frame.top), _taken(frame, branch):
            frame.emit(f"{undecided} = False")
            frame.run(branch.body)
    with frame.block(f"if {undecided}"):
        frame.run(statement.otherwise)


@lower_statement.register
def _while(statement: t.While, frame: Frame) -> None:
    turn, branch = frame.variable("0"), statement.branch
    with frame.block("while True"), frame.using(luck=f"chain({frame.luck}, {turn})", top=frame.top):
        frame.emit(f"{turn} += 1", "poll()")
        with _taken(frame, branch):
            burn_fuel(frame, branch.condition.span)
            frame.run(branch.body)
        with frame.block("else"):
            frame.emit("break")


@lower_statement.register
def _for(statement: t.For, frame: Frame) -> None:
    loop = statement.loop
    items = open_source(frame, loop.source)
    if statement.order:
        pile = Pile(frame, items)
        with looping(frame, loop, pile.items, ordered=True) as (item, identity):
            pile.push_sortable(statement.order, item, identity)
        items, loop = (
            pile.sorted(len(statement.order), item),
            t.Loop(loop.span, loop.variable, loop.source, None),
        )
    with looping(frame, loop, items, ordered=True, changing=True):
        frame.run(statement.body)


@lower_statement.register
def _jump(statement: t.Jump, frame: Frame) -> None:
    frame.emit(statement.word)


@lower_statement.register
def _return(statement: t.Return, frame: Frame) -> None:
    if statement.value is None:
        frame.emit("return")
        return
    with tracing.inputs(frame, statement.span):
        value = frame.pinned(statement.value)
    tracing.statement(frame, "let", statement.span, [value], frame.routine)
    frame.emit(f"return {', '.join(value.parts)}")


@lower_statement.register
def _log(statement: t.Log, frame: Frame) -> None:
    frame.observable += 1
    note(frame, "log", statement.span, [frame.pinned(value) for value in statement.values])
