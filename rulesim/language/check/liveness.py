"""Finds the locals that a routine must keep at each place where it can wait.

A local is *live* at a place if any code that can run after it names the local. This is an
overestimate, since a local that is only overwritten counts too.
"""

from collections.abc import Iterable, Set

from rulesim.diagnostics import Code
from rulesim.language.check.context import input_error
from rulesim.language.ir import nodes as t
from rulesim.language.ir.processes import Kept, Resumable, Suspension, head_of, may_suspend
from rulesim.language.ir.types import INT, ListOf, Optional, event_of
from rulesim.language.syntax.nodes import Node, children, walk

Live = Set[t.Local]


def heads_of(code: Node) -> list[t.Expr]:
    """Return the expressions in which a simple statement, or the head of a branch, may wait."""
    match code:
        case t.Branch():
            values = [each.condition for each in (*code.earlier, code)]
            return [head_of(each) for each in (*values, code.where) if each]
        case t.Let() | t.Assign() | t.Evaluate() | t.Return() if code.value:
            return [head_of(code.value)]
    return []


def _named(code: Iterable[Node | None], skipped: Node | None = None) -> set[t.Local]:
    """Return the locals that some code names, outside the node `skipped`."""
    found, waiting = set[t.Local](), [each for each in code if each]
    while waiting:
        if (node := waiting.pop()) is not skipped:
            found |= {node.local} if isinstance(node, t.LocalRead) else set()
            waiting += children(node)
    return found


def _first_named(value: t.Expr) -> t.Local | None:
    """Return the local whose event a value is, if that is known."""
    if isinstance(value, t.Raise) and isinstance(value.event, t.Expr):
        value = value.event
    return value.local if isinstance(value, t.LocalRead) and event_of(value.type) else None


class Liveness:
    """The analysis of one routine, which fills in `result`.

    With `keeps_all`, every local in scope counts as live: a player sees those at a decision.
    `points_of` gives the number of wait points of each function that it calls.
    """

    def __init__(
        self, routine: t.Routine, keeps_all: bool, points_of: dict[t.Routine, int]
    ) -> None:
        self.result = Resumable()
        self._keeps_all, self._points_of = keeps_all, points_of
        # The locals in scope, the hidden ones among them, and the `using` blocks that are open.
        self._scope: list[t.Local] = []
        self._hidden: set[t.Local] = set()
        self._held: list[t.Using] = []
        self._aliases: dict[t.Local, t.Local] = {}
        self._chosen_events: set[t.Local] = set()
        parameters = routine.parameters if isinstance(routine, t.Function) else []
        # The caller keeps an event that it passes, so that both go on naming the same one.
        self._callers_events = {each for each in parameters if event_of(each.type)}
        self._scope += filter(None, [*parameters, getattr(routine, "variable", None)])
        self._block(routine.body, set())

    def _count_points(self, code: Node) -> int:
        nodes = [each for each in walk(code) if may_suspend(each)]
        count = sum(self._points_of[n.function] if isinstance(n, t.Call) else 1 for n in nodes)
        if count:
            self.result.points[code] = count
        return count

    def _block(self, body: list[t.Statement], after: Live) -> None:
        """Visit statements, given what is live after the last."""
        outer, lives = len(self._scope), [after]
        for statement in reversed(body[1:]):
            lives.append(lives[-1] | _named([statement]))
        for statement, live in zip(body, reversed(lives), strict=False):
            if self._count_points(statement):
                self._statement(statement, live)
            if isinstance(statement, t.Let):
                self._declare(statement.local, statement.value)
        del self._scope[outer:]

    def _declare(self, local: t.Local, value: t.Expr) -> None:
        self._scope.append(local)
        if first := _first_named(value):
            self._aliases[local] = self._aliases.get(first, first)
        elif event_of(local.type) and not (
            isinstance(value, t.WaitFor) or isinstance(getattr(value, "event", None), t.Creation)
        ):
            self._chosen_events.add(local)

    def _hide(self, code: Node, *locals: t.Local) -> None:
        """Give a loop or a suspension locals of its own, which are live for as long as it runs."""
        self.result.hidden[code] = list(locals)
        self._hidden.update(locals)
        self._scope += locals

    def _statement(self, statement: t.Statement, after: Live) -> None:
        """Visit a statement that can wait."""
        outer, span = len(self._scope), statement.span
        match statement:
            case t.Wait():
                self._suspend(statement, after)
            case t.Using():
                self._suspend(statement, after | _named([*statement.body, *statement.otherwise]))
                self._held.append(statement)
                self._block(statement.body, after)
                self._held.pop()
                self._block(statement.otherwise, after)
            case t.If():
                for rank, branch in enumerate(statement.branches):
                    later = _named([*statement.branches[rank + 1 :], *statement.otherwise])
                    self._branch(branch, after, later)
                self._block(statement.otherwise, after)
            case t.While():
                self._hide(statement, t.Local("the turn of `while`", INT, span))
                again = _named([statement]) & set(self._scope)
                self._branch(statement.branch, after | again, set())
            case t.For():
                self._loop(statement, after)
            case _:
                self._heads(statement, after)
        del self._scope[outer:]

    def _loop(self, statement: t.For, after: Live) -> None:
        """Visit a `for`. It keeps its items to come and an RNG key, or a range's two ends."""
        loop, span, name = statement.loop, statement.span, statement.loop.variable.name
        # Saved worlds store these locals by name, so the names must not change.
        if isinstance(loop.source, t.Range) and not statement.order:
            hidden = {f"the next `{name}`": INT, f"the end of `{name}`": INT}.items()
            self._hide(statement, *(t.Local(text, type, span) for text, type in hidden))
        else:
            rest = t.Local(f"the rest of `{name}`", ListOf(loop.source.item), span)
            self._hide(statement, rest, t.Local(f"the luck of `{name}`", INT, span))
        self._scope += [loop.source.origin] if isinstance(loop.source, t.Linked) else []
        tested = None if statement.order else loop.where
        again = _named([tested, *statement.body]) & set(self._scope)
        self._scope.append(loop.variable)
        self._block(statement.body, after | again)

    def _branch(self, branch: t.Branch, after: Live, otherwise: Live) -> None:
        """Visit a branch. `otherwise` holds the locals that are live if it is not taken."""
        outer, parts = len(self._scope), [*branch.earlier, branch]
        self._count_points(branch)
        for rank, part in enumerate(parts):
            later = [*(each.condition for each in parts[rank + 1 :]), branch.where, *branch.body]
            self._head(part.condition, after | otherwise | _named(later))
            if part.variable:
                self._declare(part.variable, part.condition)
        if branch.where:
            self._head(branch.where, after | otherwise | _named(branch.body))
        self._block(branch.body, after)
        del self._scope[outer:]

    def _heads(self, statement: t.Statement, after: Live) -> None:
        (head,) = heads_of(statement)
        self._head(head, after | _named([statement], head))

    def _head(self, value: t.Expr, after: Live) -> None:
        """Visit a value that may be a `wait for`, or a call that can wait."""
        code, outer = head_of(value), len(self._scope)
        if not may_suspend(code):
            return
        self._count_points(code)
        if isinstance(code, t.WaitFor):
            entity, needed = code.target, _named([code.where])
        else:
            assert isinstance(code, t.Call)
            entity = None if isinstance(code.receiver, t.Self) else code.receiver
            events = [each for each in code.arguments if event_of(each.type)]
            for each in events:
                if not isinstance(each, t.LocalRead):
                    raise _chosen_event(each)
            needed = _named(events)
        if entity:
            self._hide(code, t.Local(f"the `{entity.type}`", entity.type, code.span))
        self._suspend(code, after | needed)
        del self._scope[outer:]

    def _suspend(self, code: t.Wait | t.WaitFor | t.Using | t.Call, after: Live) -> None:
        live = [each for each in self._scope if self._keeps_all or each in after]
        aliases = {each: self._aliases[each] for each in live if each in self._aliases}
        needed = {*live, *aliases.values(), *self._hidden} - aliases.keys() - self._callers_events
        kept: list[Kept] = []
        for local in (each for each in self._scope if each in needed):
            event = event_of(local.type)
            if local in self._chosen_events:
                raise _chosen_event(local)
            kept += [Kept(local)] if not event or isinstance(local.type, Optional) else []
            kept += [Kept(local, each) for each in event.fields.values()] if event else []
        self.result.suspensions[code] = Suspension(code, kept, aliases, list(self._held))


def _chosen_event(where: t.Expr | t.Local) -> Exception:
    message = "an event that was selected by a condition cannot be used after a wait"
    help = "copy the fields that you need before the wait, as in `let size = e.size`"
    return input_error(Code.MISPLACED, message, where.span, help=help)
