"""Checks that each wait stands where a process can run, and lists the model's wait points.

`ir/processes.py` explains the terms, and `liveness.py` finds what each wait must keep.
"""

from collections.abc import Iterator
from itertools import count

from rulesim.diagnostics import Code, Diagnostic, Span
from rulesim.language.check.context import Context, input_error
from rulesim.language.check.liveness import Liveness, heads_of
from rulesim.language.check.secrets.reach import reaches_choice
from rulesim.language.ir import nodes as t
from rulesim.language.ir.model import CheckedModel, Hook, Rule, Test
from rulesim.language.ir.processes import (
    Process,
    Resumable,
    Suspension,
    WaitPoint,
    heading_of,
    may_suspend,
)
from rulesim.language.syntax.nodes import Node, children, walk

# A function's code is compiled again for each chain of calls that leads to it.
MAX_WAIT_POINTS = 1000
_IN_A_HOOK = "move it into a hook, and `send` that hook's event from here"


def check_processes(context: Context) -> None:
    """Report the misplaced waits. If there are none, add the processes to the model."""
    model = context.model
    waiting = [each for each in context.routines if each.reached_wait]
    context.errors += (found for each in waiting for found in _misplaced(model, each))
    context.errors += (found for each in context.routines for found in _raised(model, each))
    if context.errors:
        return
    numbers = count(1)
    for routine in (each for each in (*model.setups, *model.hooks) if each.reached_wait):
        with context.recovering():
            model.processes[routine] = _process_of(model, routine, numbers)


def _misplaced(model: CheckedModel, routine: t.Routine) -> Iterator[Diagnostic]:
    """Yield an error if a routine may not wait, or for each waiting call inside an expression."""
    nodes = [node for part in children(routine) for node in walk(part)]
    suspensions = list(filter(may_suspend, nodes))
    # A call where nothing may change has been reported already.
    if suspensions and (refusal := _refusal(model, routine)):
        yield _cannot_wait(suspensions[0], *refusal)
        return
    heads = {head for node in nodes for head in heads_of(node)}
    for each in suspensions:
        if isinstance(each, t.Call) and each not in heads:
            message = f"`{each.function.title}` waits, so it cannot be part of a larger expression"
            yield _cannot_wait(each, message, "call it in a line of its own, such as `let x = …`")


def _refusal(model: CheckedModel, routine: t.Routine) -> tuple[str, str] | None:
    """Return the message and the help for a routine that may not wait, or None if it may."""
    if isinstance(routine, Rule):
        return (
            "a rule cannot wait, because it must finish within its tick",
            f"{_IN_A_HOOK}; or use `every` or a `timer`",
        )
    if isinstance(routine, Test):
        return "a test cannot wait", f"write `run 5min` to let time pass; or {_IN_A_HOOK}"
    if isinstance(routine, t.Function) and routine.cycle:
        return (
            "a recursive function cannot wait",
            "write a loop, or `send` an event whose hook waits",
        )
    if any(routine is each.guess for each in model.players):
        return "a `guess` cannot wait", _IN_A_HOOK
    return None


def _cannot_wait(code: Node, message: str, help: str) -> Diagnostic:
    inner = code.function.reached_wait if isinstance(code, t.Call) else None
    related = [(inner, "it waits here")] if inner else []
    return Diagnostic(Code.MISPLACED, message, heading_of(code), related=related, help=help)


def _raised(model: CheckedModel, routine: t.Routine) -> Iterator[Diagnostic]:
    """Yield an error for each `raise` in a routine that would run a hook which can wait."""
    for event, entity, span in routine.raises:
        kinds = entity.kinds if entity else [None]
        hooks = (h for h in model.hooks if h.event is event and any(map(h.serves, kinds)))
        if wait := next(filter(None, (hook.reached_wait for hook in hooks)), None):
            yield Diagnostic(
                Code.MISPLACED,
                f"cannot `raise` the event `{event}`, because one of its hooks waits",
                span,
                related=[(wait, "it waits here")],
                help="`send` the event instead, or move the wait into the hook of a second event",
            )


def _process_of(model: CheckedModel, root: t.Routine, numbers: Iterator[int]) -> Process:
    """Return a hook or a setup as a process, whose wait points take the next numbers."""
    keeps_all = bool(model.players) and reaches_choice(model, root.body)
    resumables: dict[t.Routine, Resumable] = {}
    points_of: dict[t.Routine, int] = {}

    def analyse(routine: t.Routine) -> None:
        for callee, _ in routine.calls:
            if callee.reached_wait and callee not in resumables:
                analyse(callee)
        resumable = resumables[routine] = Liveness(routine, keeps_all, points_of).result
        points_of[routine] = sum(resumable.points.get(each, 0) for each in routine.body)

    def list_points(routine: t.Routine, path: list[Suspension]) -> None:
        for node in (each for statement in routine.body for each in walk(statement)):
            suspension = resumables[routine].suspensions.get(node)
            if suspension and isinstance(node, t.Call):
                list_points(node.function, [*path, suspension])
            elif suspension:
                if (number := next(numbers)) > MAX_WAIT_POINTS:
                    raise _too_many(root.span)
                process.points.append(WaitPoint(number, process, [*path, suspension]))

    analyse(root)
    process = Process(root, root.event if isinstance(root, Hook) else None, resumables)
    list_points(root, [])
    return process


def _too_many(span: Span) -> Exception:
    message = (
        f"the model waits in more than {MAX_WAIT_POINTS:,} places, counting each call of a "
        "function that waits separately"
    )
    help = "call such functions from fewer places, for example in a loop"
    return input_error(Code.LIMIT, message, span, help=help)
