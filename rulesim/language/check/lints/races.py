"""Warns of race conditions in simultaneous rules.

In a simultaneous rule all entities decide at once, from the same old values, and their writes to
anything *shared* (another entity's field, or a var) happen when the rule ends.
"""

from collections.abc import Iterator
from itertools import pairwise

from rulesim.diagnostics import Code, Diagnostic
from rulesim.language.ir import nodes as t
from rulesim.language.ir.model import Rule
from rulesim.language.ir.types import Behavior, Event, holds_resources
from rulesim.language.syntax import nodes as s


def races(rule: Rule) -> Iterator[Diagnostic]:
    """Yield warnings of lost updates, stale reads, and things that two entities could both take."""
    yield from _stale_reads(rule.body)
    for statement in (node for top in rule.body for node in s.walk(top)):
        if isinstance(statement, t.Assign):
            yield from _lost_update(statement)
        elif isinstance(statement, t.For | t.Branch):
            yield from _stale_reads(statement.body)
    pops = (node for top in rule.body for node in s.walk(top) if isinstance(node, t.Pop))
    tested = _ContestFinder().in_rule(rule)
    for taken in dict.fromkeys([*tested, *(pop for pop in pops if _is_shared(pop.target))]):
        yield Diagnostic(
            Code.CONTESTED,
            "two entities could both take this, because in a simultaneous rule they all act at "
            "once",
            taken.span,
            help="make the rule `sequential`, so that they take turns",
        )


def _is_shared(target: t.Expr) -> bool:
    """Return whether other entities could write this too."""
    while isinstance(target, t.Part | t.Index):
        target = target.owner
    if isinstance(target, t.FieldRead):
        return not isinstance(target.owner, t.Self) and not isinstance(
            target.owner.type, Event | Behavior
        )
    return isinstance(target, t.GlobalRead)


def _is_deferred(target: t.Expr) -> bool:
    """Return whether a write to this is deferred. A write to a resource's capacity always is."""
    return _is_shared(target) or holds_resources(target.type)


def _is_own(target: t.Expr) -> bool:
    """Return whether this is a field of the entity whose turn it is."""
    return not _is_shared(target) and any(isinstance(node, t.Self) for node in s.walk(target))


def _reads(expr: t.Expr | None, target: t.Expr) -> bool:
    """Return whether an expression contains the target, comparing their source text."""
    return expr is not None and any(node.span.brief == target.span.brief for node in s.walk(expr))


def _lost_update(assign: t.Assign) -> Iterator[Diagnostic]:
    """Yield a warning for `x = x + 1` on something shared."""
    if assign.op == "=" and _is_shared(assign.target) and _reads(assign.value, assign.target):
        yield Diagnostic(
            Code.LOST_UPDATE,
            f"if two entities assign to `{assign.target.span.brief}` at once, only the last write "
            "counts",
            assign.span,
            help="write `+=` or `-=`, which add up, or make the rule `sequential`",
        )


def _stale_reads(body: list[t.Statement]) -> Iterator[Diagnostic]:
    """Yield a warning where an `if` tests something right after a deferred write to it."""
    for write, after in pairwise(body):
        if isinstance(write, t.Assign) and _is_deferred(write.target) and isinstance(after, t.If):
            condition = after.branches[0].condition
            if _reads(condition, write.target):
                yield Diagnostic(
                    Code.LOST_UPDATE,
                    f"this still reads the old value of `{write.target.span.brief}`",
                    condition.span,
                    related=[
                        (
                            write.span,
                            "in a simultaneous rule, this write is deferred until the rule ends",
                        )
                    ],
                    help="make the rule `sequential`, or test it in a later rule",
                )


class _ContestFinder:
    """Finds check-then-act races: something is tested, then taken, and something is gained."""

    def __init__(self) -> None:
        # For a local that holds what a query chose, that query's own name for it.
        self._chosen_as: dict[t.Local, t.Local] = {}
        self._holds: dict[t.Local, t.Expr] = {}
        self._called: set[t.Function] = set()
        # The functions that are yet to be searched. A long cycle of calls must not nest the search.
        self._unsearched: list[t.Function] = []

    def in_rule(self, rule: Rule) -> Iterator[s.Node]:
        """Yield the nodes that take something contested, in a rule and in what it calls."""
        yield from self.within(rule.body, [rule.where] if rule.where else [])
        for function in self._unsearched:
            yield from self.within(function.body, [])

    def within(self, body: list[t.Statement], tests: list[t.Expr]) -> Iterator[s.Node]:
        """Yield the nodes that take something contested, given the conditions on the way here."""
        for statement in body:
            match statement:
                case t.Let():
                    tests = [*tests, *self._bind(statement.local, statement.value)]
                case t.For(loop=loop):
                    yield from self.within(statement.body, [*tests, *filter(None, [loop.where])])
                case t.While(branch=branch):
                    yield from self.within([t.If(statement.span, [branch], [])], tests)
                case t.If():
                    inner = list(tests)
                    for branch in statement.branches:
                        inner += [branch.condition, *filter(None, [branch.where])]
                        inner += self._bind(branch.variable, branch.condition)
                        if isinstance(branch.condition, t.Vacant) and _gains(branch.body):
                            yield branch.condition
                        yield from self.within(branch.body, inner)
                        if branch.body and isinstance(branch.body[-1], t.Jump | t.Return):
                            tests = [*tests, branch.condition]
                    yield from self.within(statement.otherwise, inner)
                case t.Evaluate(value=t.Call(receiver=t.Self() | None, function=function)):
                    if function not in self._called:
                        self._called.add(function)
                        self._unsearched.append(function)
                case _ if self._takes(statement, tests):
                    if _gains([each for each in body if each is not statement]):
                        yield statement
                        return

    def _bind(self, local: t.Local | None, value: t.Expr) -> list[t.Expr]:
        """Note what a local holds, and return the conditions that it has passed already."""
        while isinstance(value, t.LocalRead) and value.local in self._holds:
            value = self._holds[value.local]
        if local:
            self._holds[local] = value
        if local and isinstance(value, t.Query) and value.loop.where:
            self._chosen_as[local] = value.loop.variable
            return [value.loop.where]
        return []

    def _takes(self, statement: t.Statement, tests: list[t.Expr]) -> bool:
        """Return whether a statement destroys a chosen entity, or writes what was tested."""
        if isinstance(statement, t.Destroy):
            target = statement.target
            return isinstance(target, t.LocalRead) and not target.local.mutable
        if not (isinstance(statement, t.Assign) and _is_shared(statement.target)):
            return False
        return any(self._is_same(read, statement.root) for test in tests for read in s.walk(test))

    def _is_same(self, read: s.Node, target: t.Expr) -> bool:
        """Return whether a node reads the target, perhaps under a query's name for its owner."""
        match read, target:
            case t.FieldRead(owner=t.LocalRead(local=a)), t.FieldRead(owner=t.LocalRead(local=b)):
                assert isinstance(read, t.FieldRead) and isinstance(target, t.FieldRead)
                return read.field.name == target.field.name and a in (b, self._chosen_as.get(b))
        return type(read) is type(target) and read.span.brief == target.span.brief


def _gains(body: list[t.Statement]) -> bool:
    """Return whether running these statements twice does more than running them once."""
    for statement in body:
        if isinstance(statement, t.Assign) and not isinstance(statement.root, t.LocalRead):
            if _is_own(statement.target) or statement.op != "=":
                return True
        elif isinstance(statement, t.Send) or isinstance(
            getattr(statement, "value", None), t.Spawn
        ):
            return True
    return False
