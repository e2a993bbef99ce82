"""Builds a dependency graph from the notes that a traced run sends out.

Code that is compiled for tracing sends a *note* for each value that a statement reads, each
statement that runs, and each thing that happens to an entity (see `compiler/lower/tracing.py`).
`Trace` turns those into `Statement`s, each linked to the statements that it depends on, and into
`Happening`s, each linked to the statement that caused it. `explain` and `diff` read them.

Every statement that runs has a *serial* number, traced or not. Tracing may be on for only some
ranges of serials, so a link may be missing.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rulesim.compiler.lower.builder import Site
from rulesim.diagnostics import Span
from rulesim.language.ir import nodes as t
from rulesim.language.ir.declared_tables import Cell, column_read_by
from rulesim.language.ir.model import Hook, Rule
from rulesim.runtime.state import Note
from rulesim.runtime.values import EntityId

# How many links back a chain of causes is followed.
DEEPEST = 14
_HAPPENING_SORTS = ("write", "birth", "death", "attach", "hear", "link", "unlink")
# These have no statement that caused them.
_UNCAUSED_SORTS = ("detach", "pool", "choose")


@dataclass
class Input:
    """A value that went into a statement, and the statements that it came from."""

    span: Span
    value: Any
    sources: list["Statement"]
    # If it was read from a table: the cell, and the key of the item in it, or "" for all of it.
    cell: tuple[Cell, str] | None = None


class Option(NamedTuple):
    """One option of a decision, with its playouts and the weighted mean of their values."""

    item: Any
    playouts: int
    value: float


@dataclass(eq=False)
class Statement:
    """One execution of a statement, or a marker of a turn's start or of a hook's start or end."""

    site: Site
    tick: int
    # The entity whose rule or hook was running.
    actor: EntityId | None
    # What the statement noted, which depends on `site.what`.
    values: list[Any]
    # The rule or hook that it ran in, even from inside a function.
    routine: t.Routine
    # In a hook: the statement that raised or sent its event, or began its last wait, if traced.
    trigger: "Statement | None" = None
    # The serial of that statement, which is known even if it was not traced.
    trigger_serial: int = 0
    inputs: list[Input] = field(default_factory=list)
    effects: list["Happening"] = field(default_factory=list)
    # For an update of a local: the statement that gave the local its previous value.
    earlier: "Statement | None" = None
    # For the raising or sending of an event: the `give` statements that added to its fields.
    gifts: list["Statement"] = field(default_factory=list)
    # For a `send`: the statement that holds its `after`.
    delay: "Statement | None" = None
    # For a wait: the statement that last gave a value to each local, for when it goes on.
    locals: dict[object, "Statement"] = field(default_factory=dict)


@dataclass(eq=False)
class Happening:
    """Something that happened to an entity (such as a birth), or with no `subject`, to a var."""

    site: Site
    tick: int
    actor: EntityId | None
    subject: EntityId | None
    # For a write: the value before and after. For a birth, an attachment or an event: its fields.
    # For a step of a process: the time, and then what `lower/processes/waits.py` notes.
    # For a choice: the item, and the list of its `Option`s if there was a search.
    values: list[Any]
    # The statement that caused it, if that was traced, and its serial in any case.
    cause: Statement | None
    cause_serial: int

    @property
    def untraced_origin(self) -> int:
        """The serial at which the traced chain of events behind it breaks off, or else 0."""
        statement = self.cause
        # A chain of waiting events may go back to the start, and only its last few links are shown.
        for _ in range(DEEPEST):
            statement = (statement and statement.trigger) or statement
        if statement and statement.trigger:
            return 0
        return statement.trigger_serial if statement else self.cause_serial

    @property
    def field(self) -> str:
        """The field that a write changed: `hp`, or for a behavior's, `Poisoned.left`."""
        record, name, _ = self.site.detail
        is_own = record is None or (self.subject and record.name == self.subject.kind)
        return str(name) if is_own else f"{record}.{name}"


class Trace:
    """The statements and happenings of a run, in order. A world's `on_note` must be `take`."""

    def __init__(self) -> None:
        self.statements: list[Statement] = []
        self.happenings: list[Happening] = []
        self._by_serial: dict[int, Statement] = {}
        # The statement that last gave a value to each local, or to each function's result.
        self._latest: dict[object, Statement] = {}
        # Inputs are noted before their statement, and wait here under its span.
        self._inputs: dict[Span, list[Input]] = {}
        # Those two as each caller of a recursive function left them, outermost first.
        self._callers: list[tuple[dict[object, Statement], dict[Span, list[Input]]]] = []
        # The markers of the turn and the hooks that are running, outermost first.
        self._running: list[Statement] = []
        # An `after` that waits for its `send`.
        self._delay: Statement | None = None
        # The options of a decision, which wait for its choice.
        self._options: list[Option] = []

    def take(self, note: Note) -> None:
        """Add one note to the trace."""
        what = note.site.what
        if what == "input":
            statement, expr = note.site.detail
            value, *origin = note.values
            if column := column_read_by(expr):
                cell = Cell(column, column.table.ranks[origin[0]]), "".join(origin[1:])
                read = Input(note.site.span, value, [], cell)
            else:
                read = Input(note.site.span, value, self._sources(expr, origin))
            self._inputs.setdefault(statement, []).append(read)
        elif what == "option":
            self._options.append(Option(*note.values[1:]))
        elif what in _HAPPENING_SORTS or what in _UNCAUSED_SORTS:
            subject, *values = note.values
            serial = values.pop(0) if what in _HAPPENING_SORTS else 0
            if what == "choose":
                values, self._options = [*values, self._options], []
            if what == "write":
                # Of a packed value, only the item that changed is noted, with its indexes.
                values, indexes = values[:2], values[2:]
                for index in reversed(indexes):
                    values = [{index: each} for each in values]
            cause = self._by_serial.get(serial)
            happening = Happening(
                note.site, note.tick, note.actor, subject or None, values, cause, serial
            )
            self.happenings.append(happening)
            if cause and what != "hear":
                cause.effects.append(happening)
        elif what == "step":
            self.happenings.append(
                Happening(note.site, note.tick, note.actor, note.actor, note.values, None, 0)
            )
        elif what == "call":
            self._enter(note.site.detail)
        elif what == "return":
            self._leave(note.site.detail)
        elif what not in ("log", "event"):
            self._add(note)

    def _enter(self, call: t.Call) -> None:
        """Set the caller's locals aside, and give a recursive function its arguments."""
        outer = self._latest
        self._callers.append((outer, self._inputs))
        pairs = zip(call.function.parameters, call.arguments, strict=True)
        self._latest = {parameter: outer[given] for parameter, given in pairs if given in outer}
        self._inputs = {}

    def _leave(self, call: t.Call) -> None:
        """Go back to the caller's locals, if those were traced, with the function's result."""
        result = self._latest.get(call.function)
        self._latest, self._inputs = self._callers.pop() if self._callers else ({}, {})
        if result:
            self._latest[call.function] = result
        else:
            self._latest.pop(call.function, None)

    def _sources(self, expr: t.Expr, origin: list[Any]) -> list[Statement]:
        """Return the statements that made the value of a local, a call, or a field of an event.

        For an event's field, `origin` holds the event's serial, and then the key of any item read.
        """
        if isinstance(expr, t.LocalRead | t.Call):
            latest = self._latest.get(
                expr.local if isinstance(expr, t.LocalRead) else expr.function
            )
            return [latest] if latest else []
        read = expr.owner if isinstance(expr, t.Index) else expr
        event = self._by_serial.get(origin[0]) if origin else None
        if event is None or not isinstance(read, t.FieldRead):
            return []
        gifts = (gift for gift in event.gifts if gift.site.detail is read.field)
        return [
            gift
            for gift in gifts
            if not (gift.values[3:] and origin[1:]) or gift.values[3] == origin[1]
        ]

    def _resume(self, marker: Statement, serial: int) -> None:
        """Make a process's wait the trigger of what it does next, and bring back its locals."""
        marker.trigger, marker.trigger_serial = self._by_serial.get(serial), serial
        self._latest = dict(marker.trigger.locals) if marker.trigger else {}

    def _add(self, note: Note) -> None:
        """Add the statement that a note reports, and link it to those that it depends on."""
        site, (serial, *values) = note.site, note.values
        follows_a_gap = serial - 1 not in self._by_serial
        if follows_a_gap:
            self._callers.clear()
        if follows_a_gap and self.statements and self.statements[-1].tick == note.tick:
            # Tracing was off for a while, so what is pending belongs to another turn.
            for stale in (self._running, self._latest, self._inputs):
                stale.clear()
        if site.what == "turn" or (self._running and self._running[0].tick != note.tick):
            self._running.clear()
        statement = Statement(site, note.tick, note.actor, values, site.routine)
        if site.what in ("turn", "enter"):
            statement.trigger_serial = values[0] if values else 0
            statement.trigger = self._by_serial.get(statement.trigger_serial)
            self._running.append(statement)
        elif self._running and (
            isinstance(site.routine, Rule | Hook | t.Function)
            or site.what == "leave"
            or site.routine is self._running[-1].routine
        ):
            if site.what == "resume":
                self._resume(self._running[-1], values[0])
            running = self._running.pop() if site.what == "leave" else self._running[-1]
            statement.routine, statement.trigger = running.routine, running.trigger
            statement.trigger_serial = running.trigger_serial
        statement.inputs = self._inputs.pop(site.span, [])
        if site.what in ("let", "update"):
            statement.earlier = self._latest.get(site.detail) if site.what == "update" else None
            self._latest[site.detail] = statement
        elif site.what == "give" and (event := self._by_serial.get(values[0])):
            event.gifts.append(statement)
        elif site.what == "wait":
            statement.locals = dict(self._latest)
        elif site.what == "after":
            self._delay = statement
        elif site.what == "send":
            statement.delay, self._delay = self._delay, None
        self._by_serial[serial] = statement
        self.statements.append(statement)
