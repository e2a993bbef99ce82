"""Reads the notes of a traced run into statements, each linked to those that it depends on."""

from dataclasses import dataclass, field
from typing import Any

from rulesim.compiler.lower.builder import Site
from rulesim.diagnostics import Span
from rulesim.language.ir import nodes as t
from rulesim.language.ir.model import Hook, Rule
from rulesim.language.ir.tables import Cell, column_read_by
from rulesim.runtime.state import Note
from rulesim.runtime.values import EntityId

DEEPEST = 14
_HAPPENINGS = ("write", "birth", "death", "attach", "detach", "hear", "link", "unlink")


@dataclass
class Input:
    """A value that went into a statement, and the statements that it came from."""

    span: Span
    value: Any
    sources: list["Statement"]
    # For the read of a table's cell: that, and which of its items.
    cell: tuple[Cell, str] | None = None


@dataclass(eq=False)
class Statement:
    site: Site
    tick: int
    actor: EntityId | None
    values: list[Any]
    # The rule or hook that it ran in, even from inside a function.
    routine: t.Routine
    # In a hook: the statement that raised or sent its event.
    heard: "Statement | None" = None
    # Its serial, which is known even if it was not traced.
    heard_serial: int = 0
    inputs: list[Input] = field(default_factory=list)
    effects: list["Happening"] = field(default_factory=list)
    # For an update of a local, its value before; for an event, what was given to it.
    earlier: "Statement | None" = None
    gifts: list["Statement"] = field(default_factory=list)
    # For a `send`, the statement that holds its `after`.
    delay: "Statement | None" = None


@dataclass(eq=False)
class Happening:
    """What happened to an entity, or with no `subject` to the world."""

    site: Site
    tick: int
    actor: EntityId | None
    subject: EntityId | None
    # A write's are the value before and after. Otherwise they are the fields of what was made.
    values: list[Any]
    cause: Statement | None
    cause_serial: int

    @property
    def untraced_origin(self) -> int:
        """The serial at which the chain of events behind it breaks off, or 0."""
        statement = self.cause
        # Events that wait may go back to the start, and only the last few are told.
        for _ in range(DEEPEST):
            statement = (statement and statement.heard) or statement
        if statement and statement.heard:
            return 0
        return statement.heard_serial if statement else self.cause_serial

    @property
    def field(self) -> str:
        """What a write was to: `hp`, or a behavior's `Poisoned.left`."""
        record, name, _ = self.site.detail
        return str(
            name
            if record is None or (self.subject and record.name == self.subject.kind)
            else f"{record}.{name}"
        )


class Trace:
    """Give `take` to a world as its `on_note`."""

    def __init__(self) -> None:
        self.statements: list[Statement] = []
        self.happenings: list[Happening] = []
        self._by_serial: dict[int, Statement] = {}
        self._latest: dict[object, Statement] = {}
        self._inputs: dict[Span, list[Input]] = {}
        self._running: list[Statement] = []
        self._delay: Statement | None = None

    def take(self, note: Note) -> None:
        what = note.site.what
        if what == "input":
            statement, expr = note.site.detail
            value, *origin = note.values
            if column := column_read_by(expr):
                cell = Cell(column, column.table.ranks[origin[0]]), "".join(origin[1:])
                found = Input(note.site.span, value, [], cell)
            else:
                found = Input(note.site.span, value, self._sources(expr, origin))
            self._inputs.setdefault(statement, []).append(found)
        elif what in _HAPPENINGS:
            subject, *values = note.values
            serial = values.pop(0) if what != "detach" else 0
            cause = self._by_serial.get(serial)
            happening = Happening(
                note.site, note.tick, note.actor, subject or None, values, cause, serial
            )
            self.happenings.append(happening)
            if cause and what != "hear":
                cause.effects.append(happening)
        elif what not in ("log", "event"):
            self._add(note)

    def _sources(self, expr: t.Expr, origin: list[Any]) -> list[Statement]:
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

    def _add(self, note: Note) -> None:
        site, (serial, *values) = note.site, note.values
        follows_a_gap = serial - 1 not in self._by_serial
        if follows_a_gap and self.statements and self.statements[-1].tick == note.tick:
            # What is left is from another stretch, and so from another turn.
            for stale in (self._running, self._latest, self._inputs):
                stale.clear()
        if site.what == "turn" or (self._running and self._running[0].tick != note.tick):
            self._running.clear()
        statement = Statement(site, note.tick, note.actor, values, site.routine)
        if site.what in ("turn", "enter"):
            statement.heard_serial = values[0] if values else 0
            statement.heard = self._by_serial.get(statement.heard_serial)
            self._running.append(statement)
        elif self._running and (
            isinstance(site.routine, Rule | Hook | t.Function) or site.what == "leave"
        ):
            running = self._running.pop() if site.what == "leave" else self._running[-1]
            statement.routine, statement.heard = running.routine, running.heard
            statement.heard_serial = running.heard_serial
        statement.inputs = self._inputs.pop(site.span, [])
        if site.what in ("let", "update"):
            statement.earlier = self._latest.get(site.detail) if site.what == "update" else None
            self._latest[site.detail] = statement
        elif site.what == "give" and (event := self._by_serial.get(values[0])):
            event.gifts.append(statement)
        elif site.what == "after":
            self._delay = statement
        elif site.what == "send":
            statement.delay, self._delay = self._delay, None
        self._by_serial[serial] = statement
        self.statements.append(statement)
