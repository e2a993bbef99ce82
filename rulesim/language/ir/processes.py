"""Describes where a model's processes can wait, and what they keep meanwhile.

A *process* is one run of a hook or a `setup` block that can wait. A *suspension* is a place where
a routine may stop: a `wait`, a `wait for`, a `using`, or a call of a function that has one. A *wait
point* is a wait together with the calls that lead to it, and is all that a waiting process must
know of where it is. `check/processes.py` computes these.
"""

from dataclasses import field
from functools import cached_property
from typing import NamedTuple

from rulesim.diagnostics import Span
from rulesim.language.ir import nodes as t
from rulesim.language.ir.types import BOOL, Event, Field, Record, Type, event_of
from rulesim.language.syntax.linker import unnumbered
from rulesim.language.syntax.nodes import Node, node

AnyWait = t.Wait | t.WaitFor | t.Using


def may_suspend(code: Node) -> bool:
    """Return whether this very node is a wait, or a call of a function that can wait."""
    return isinstance(code, AnyWait) or bool(
        isinstance(code, t.Call) and code.function.reached_wait
    )


def head_of(value: t.Expr) -> t.Expr:
    """Return a value without its conversions and `not`s. Only there may an expression wait."""
    while isinstance(value, t.Convert) or (isinstance(value, t.Unary) and value.op == "not"):
        value = value.value if isinstance(value, t.Convert) else value.operand
    return value


def heading_of(code: Node) -> Span:
    """Return where a node is written. Of a `using`, that leaves out its blocks."""
    return code.heading if isinstance(code, t.Using) else code.span


class Kept(NamedTuple):
    """A value that a waiting process keeps: a local, or a part of the event that a local names."""

    local: t.Local
    # For an event: one of its fields, or None for whether an optional one is there.
    field: Field | None = None

    @property
    def is_flag(self) -> bool:
        return not self.field and bool(event_of(self.local.type))

    @property
    def type(self) -> Type:
        return self.field.type if self.field else BOOL if self.is_flag else self.local.type

    @property
    def name(self) -> str:
        return f"{self.local.name}.{self.field.name}" if self.field else self.local.name


@node
class Suspension:
    """A place where one routine may stop, with the part of its state that it needs afterwards."""

    code: AnyWait | t.Call
    kept: list[Kept]
    # The later names of events, each with the local that first named the same one.
    aliases: dict[t.Local, t.Local]
    # The routine's own `using` blocks that it stands in, outermost first.
    held: list[t.Using]


@node
class Resumable:
    """What is known of a routine that can wait."""

    suspensions: dict[Node, Suspension] = field(default_factory=dict)
    # The state that has no name in the rules: how far a loop has come, the receiver of a call, and
    # the entity of a `wait for`.
    hidden: dict[Node, list[t.Local]] = field(default_factory=dict)
    # How many wait points each statement and suspension holds. Those with none are left out.
    points: dict[Node, int] = field(default_factory=dict)


@node
class WaitPoint:
    """A wait, reached from a process's own code by certain calls."""

    # It is unique in the model. Points are numbered from 1, in the order of the source.
    number: int
    process: "Process"
    # The suspensions of the calls, outermost first, and then that of the wait.
    path: list[Suspension]

    @property
    def wait(self) -> AnyWait:
        code = self.path[-1].code
        assert not isinstance(code, t.Call)
        return code

    @property
    def text(self) -> str:
        """The wait as it is written, on one line."""
        return heading_of(self.wait).brief

    @property
    def form(self) -> str:
        """What sort of wait it is: `wait`, `using`, or `wait for` with its event."""
        wait = self.wait
        if isinstance(wait, t.WaitFor):
            return f"wait for {wait.event}"
        return "using" if isinstance(wait, t.Using) else "wait"

    @property
    def sort_keys(self) -> list[t.Expr]:
        """The keys after its `by`, if it is a `using`."""
        return self.wait.order if isinstance(self.wait, t.Using) else []

    @property
    def held(self) -> list[t.Using]:
        """The `using` blocks whose units the process holds here, outermost first."""
        return [using for each in self.path for using in each.held]

    @cached_property
    def kept(self) -> dict[str, Kept]:
        """All that the process keeps here, by a name that an edit elsewhere leaves alone."""
        found: dict[str, Kept] = {}
        prefix = ""
        for each in self.path:
            for kept in each.kept:
                name = prefix + kept.name
                # An inner block may declare a name again.
                while name in found:
                    name += "'"
                found[name] = kept
            if isinstance(each.code, t.Call):
                prefix += f"{each.code.function.title}: "
        return found


@node
class Process:
    """A hook or a `setup` block that can wait."""

    routine: t.Routine
    # The event that begins it, or None for a `setup`.
    event: Event | None
    # Its own code's part, and that of each function that it can wait in.
    resumables: dict[t.Routine, Resumable]
    points: list[WaitPoint] = field(default_factory=list)

    def is_run_by(self, event: Record) -> bool:
        """Return whether an event begins it, or is one that it waits for."""
        waits = (each.wait for each in self.points)
        return event is self.event or any(getattr(each, "event", None) is event for each in waits)

    @property
    def name(self) -> str:
        """Its title, which hooks of the same event and kind share."""
        return unnumbered(self.routine.title)
