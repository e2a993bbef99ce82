"""Writes the *outline* of processes: their statements as a tree, with their waiting calls inlined.

A saved world holds this, so that `wait_matching.py` can find its waits again in edited rules.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from rulesim.attached_cache import AttachedCache
from rulesim.diagnostics import Span
from rulesim.language.check.liveness import heads_of
from rulesim.language.ir import nodes as t
from rulesim.language.ir.model import CheckedModel, Hook
from rulesim.language.ir.processes import Process, WaitPoint, heading_of, may_suspend
from rulesim.language.syntax.nodes import Node

# The text of the line whose children are the branches of an `if` or a `match`.
FORK = ""
# The calls that lead to some code, outermost first.
Calls = tuple[Node, ...]
_OUTLINES = AttachedCache[CheckedModel, None, dict[str, "Outline"]]()
_NUMBER = re.compile(r"\b\d[\w.%]*")


class Line(NamedTuple):
    """One line of an outline. Its parent is the last before it that has a lesser depth."""

    depth: int
    text: str
    # The text without what is likeliest to be tuned: the numbers outside the head of a block, and
    # the keys and the limit of a `using`.
    key: str
    # For a wait, its `WaitPoint.form`.
    form: str = ""


class Outline:
    """The outline of all the processes that one event begins, or of all the setups."""

    def __init__(self, processes: Iterable[Process]) -> None:
        self.lines: list[Line] = []
        # The wait points, by the index of their line.
        self.points: dict[int, WaitPoint] = {}
        self._by_path: dict[Calls, WaitPoint] = {}
        for process in processes:
            self._by_path |= {tuple(each.code for each in p.path): p for p in process.points}
            heading = _heading_of(process.routine)
            self.lines.append(Line(0, heading, heading))
            self._add_block(process.routine.body, 1, ())

    def _add_block(self, body: list[t.Statement], depth: int, calls: Calls) -> None:
        for statement in body:
            match statement:
                case t.If():
                    self.lines.append(Line(depth, FORK, FORK))
                    heads = [self._add(b, b.body, depth + 1, calls) for b in statement.branches]
                    self._add_else(statement.otherwise, heads, depth + 1, calls)
                case t.While():
                    self._add(statement.branch, statement.branch.body, depth, calls)
                case t.Using():
                    self._add_suspension(statement, depth, calls)
                    self._add_block(statement.body, depth + 1, calls)
                    self._add_else(statement.otherwise, [], depth + 1, calls)
                case t.Wait():
                    self._add_suspension(statement, depth, calls)
                case _:
                    self._add(statement, getattr(statement, "body", []), depth, calls)

    def _add_else(
        self, body: list[t.Statement], heads: list[str], depth: int, calls: Calls
    ) -> None:
        """Add an `else`, if it has a block. It is known by the keys of the branches before it."""
        if body:
            text = " ".join(["else", *sorted(heads)])
            self.lines.append(Line(depth, text, text))
            self._add_block(body, depth + 1, calls)

    def _add(self, code: Node, body: list[t.Statement], depth: int, calls: Calls) -> str:
        """Add a statement or a branch, with the waits in its head and its block. Return its key."""
        span, suspensions = code.span, list(filter(may_suspend, heads_of(code)))
        key = text = _plain(span.text.partition("\n")[0] if body else span.text)
        for each in suspensions:
            key = key.replace(_plain(each.span.text), "…")
        self.lines.append(Line(depth, text, key if body else _NUMBER.sub("#", key)))
        for each in suspensions:
            self._add_suspension(each, depth + 1, calls)
        self._add_block(body, depth + 1, calls)
        return key

    def _add_suspension(self, code: Node, depth: int, calls: Calls) -> None:
        text = _plain(heading_of(code).text)
        key = _NUMBER.sub("#", text)
        if isinstance(code, t.Call):
            self.lines.append(Line(depth, text, key))
            self._add_block(code.function.body, depth + 1, (*calls, code))
            return
        point = self.points[len(self.lines)] = self._by_path[*calls, code]
        key = f"using {_plain(code.resource.span.text)}" if isinstance(code, t.Using) else key
        self.lines.append(Line(depth, text, key, point.form))


def outlines_of(model: CheckedModel) -> dict[str, Outline]:
    """Return a model's outlines, by names such as `on Arrive` and `setup`."""

    def make() -> dict[str, Outline]:
        groups: dict[str, list[Process]] = {}
        for each in model.processes.values():
            groups.setdefault(f"on {each.event}" if each.event else "setup", []).append(each)
        return {name: Outline(processes) for name, processes in groups.items()}

    return _OUTLINES.get(model, None, make)


def _heading_of(routine: t.Routine) -> str:
    """Return what tells a hook from the others of its event."""
    where: Span | None = routine.where.span if isinstance(routine, Hook) and routine.where else None
    parts = routine.subject, routine.behavior, where and _plain(where.text)
    return " ".join(["on", *map(str, filter(None, parts))])


def _plain(code: str) -> str:
    """Return code on one line, without its comments and with even spaces."""
    return " ".join(word for line in code.splitlines() for word in line.partition("#")[0].split())
