"""The checked model, which is the checker's result and the compiler's input.

`CheckedModel` holds everything that a set of rules files declares, with every name resolved and
every expression typed. The other classes here are its declarations that hold code. Most are
`Routine`s, whose `subject` is the type after `for`, and whose `body` is their statements.
"""

import math
import re
from collections import Counter
from dataclasses import field
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

from rulesim.diagnostics import Diagnostic, Span
from rulesim.language.ir.declared_tables import Cell, Table, find_cell
from rulesim.language.ir.freezing import Freezable
from rulesim.language.ir.nodes import (
    Expr,
    Function,
    Global,
    GlobalRead,
    Local,
    Return,
    Routine,
    Terrain,
)
from rulesim.language.ir.processes import Process
from rulesim.language.ir.types import (
    BOOL,
    Behavior,
    Entity,
    Enum,
    Event,
    Field,
    Named,
    Record,
    Type,
    holds_resources,
)
from rulesim.language.syntax import nodes as syntax
from rulesim.language.syntax.linker import Key
from rulesim.language.syntax.nodes import node


@node
class Space:
    """`space width by height hex edges`, where `edges` is "wrap", "bounded" or "open"."""

    width: Expr
    height: Expr
    edges: str
    span: Span
    is_hex: bool


@node
class Rule(Routine):
    """`rule name for subject in phase priority … every … sequential by order where …:`.

    A rule runs once a tick for each entity of its subject, or just once if it has no subject.
    """

    name: str = ""
    phase: str = ""
    priority: int = 0
    every: Expr | None = None
    sequential: bool = False
    order: list[Expr] = field(default_factory=list)
    where: Expr | None = None

    @property
    def is_simultaneous(self) -> bool:
        """Whether all its entities act at once, each seeing the others as they were before it."""
        return self.subject is not None and not self.sequential


@node
class Hook(Routine):
    """`on event for subject priority … as variable where …:`, the handler of an event."""

    event: Event = field(kw_only=True)
    priority: int = 0
    variable: Local | None = None
    where: Expr | None = None

    def serves(self, kind: Entity | None) -> bool:
        """Return whether it runs for an event that goes to that kind, or to the world if None."""
        if kind is None or self.subject is None:
            return kind is self.subject
        return kind.is_a(self.subject)


@node
class Listener(Hook):
    """The code of a pooled metric whose source is an event. It runs after all the event's hooks.

    Its `subject` is what all the event's receivers have in common, which may be nothing.
    """

    def serves(self, kind: Entity | None) -> bool:
        return True


class GroupKey(NamedTuple):
    """One of the indexes or keys whose values name the groups of a pooled metric."""

    # How the rules write it.
    text: str
    # An enum, a table, `bool` or `int`; or for an index, an entity.
    type: Type
    # The position of the first key that is the same list, or else its own. The items of such keys
    # are in no order.
    first_alike: int


@node
class Pool:
    """A *pooled* metric, which gives many values in a run. Studies pool them over the seeds."""

    name: str
    unit: str
    # The type of its values: `int`, `float` or `bool`.
    type: Type
    # Its indexes, and then its keys.
    keys: list[GroupKey]
    # Whether each value is in just one group, so that the groups make up a whole.
    has_whole: bool
    # Its body is one `Contribute`. Unless it is a `Listener`, it runs at the end of the run.
    routine: Routine

    @property
    def possible_groups(self) -> int:
        """How many groups the enums and bools among its keys allow."""
        total = 1
        for first, times in Counter(key.first_alike for key in self.keys).items():
            if isinstance(type := self.keys[first].type, Enum) or type is BOOL:
                total *= math.comb(len(type.values) if isinstance(type, Enum) else 2, times)
        return total

    @property
    def event(self) -> Event | None:
        """The event that is its source, if it has one."""
        return self.routine.event if isinstance(self.routine, Listener) else None


@node
class Watch(Routine):
    """`metric name[indexes] in unit = value`, `invariant "name": value` or `stop when value`.

    A metric with indexes has a value for each enum value or named entity that they range over.
    """

    name: str = ""
    doc: str = ""
    unit: str = ""
    indexes: list[Local] = field(default_factory=list)
    value: Expr = field(init=False)


@node
class Show(Routine):
    """`show subject as glyph color … from start to end within reach where …`: how to draw it."""

    glyph: Expr = field(init=False)
    color: Expr | None = None
    # A line's two ends, and the radius of a disc.
    start: Expr | None = None
    end: Expr | None = None
    reach: Expr | None = None
    where: Expr | None = None


class Fact(NamedTuple):
    """A part of a world's state that a player may know or not.

    It is a var, with no `owner`; a field of a kind or a behavior; or, with no `name`, which
    entities, behaviors or waiting events of one type there are. The processes that an event began
    count as waiting events of its type, and those of `setup` as a var with that name.
    """

    owner: Record | None
    name: str

    @staticmethod
    def of(process: Process) -> "Fact":
        """Return the fact that a process's state is a part of."""
        return Fact(process.event, "" if process.event else "setup")

    def __str__(self) -> str:
        return ".".join(filter(None, [self.owner.name if self.owner else "", self.name]))


@node
class Player:
    """`player for subject:`, which says how the entities of a type, or else the world, look ahead.

    Each of its lines that holds code is a function for the subject.
    """

    title: str
    span: Span
    subject: Entity | None
    wants: Function = field(init=False)
    playouts: Function = field(init=False)
    horizon: Function | None = None
    guess: Function | None = None
    # The part of `guess` that is run for the subject's other entities too, since it assigns only
    # fields of `self` that the player does not see.
    guess_for_others: Function | None = None
    # The facts that `guess` assigns. Of some fields among them, the player still sees its own
    # value, and of some, every value but its own.
    guessed: set[Fact] = field(default_factory=set)
    seen_on_self: set[Fact] = field(default_factory=set)
    seen_on_others: set[Fact] = field(default_factory=set)

    def may_be(self, chooser: Entity | None) -> bool:
        """Return whether an entity of this type, or for None the world, can be this player."""
        if chooser and self.subject:
            return chooser.overlaps(self.subject)
        return chooser is self.subject

    @property
    def playouts_value(self) -> Expr:
        """The expression after `playouts`."""
        (statement,) = self.playouts.body
        assert isinstance(statement, Return) and statement.value
        return statement.value

    @property
    def at_decisions(self) -> list[Function]:
        """The functions that a `choose` may call."""
        return list(filter(None, [self.playouts, self.horizon, self.guess, self.guess_for_others]))


@node
class Test(Routine):
    """`test "name" seeds …:`.

    `settings` holds the `set` statements at its top, which give `dt` and params their values before
    the world is made. They are not in `body`.
    """

    name: str = ""
    seeds: int = 1
    settings: dict[str, Any] = field(default_factory=dict)


@node
class CheckedModel(Freezable):
    """All that a set of rules files declares. Scenarios share it, so no later stage changes it."""

    # The syntax trees that it was made from.
    declarations: dict[Key, syntax.Declaration]
    # The scenario's `start`, from which the dates in its tables were counted.
    start: datetime | None = None
    space: Space | None = None
    phases: list[str] = field(default_factory=list)
    types: dict[str, Named] = field(default_factory=dict)
    # The params, consts and vars. Each comes after those that its value reads.
    globals: dict[str, Global] = field(default_factory=dict)
    functions: dict[str, Function] = field(default_factory=dict)
    # In the order in which a tick runs them.
    rules: list[Rule] = field(default_factory=list)
    hooks: list[Hook] = field(default_factory=list)
    setups: list[Routine] = field(default_factory=list)
    # The hooks and setups that can wait.
    processes: dict[Routine, Process] = field(default_factory=dict)
    players: list[Player] = field(default_factory=list)
    # The metrics that have one value at a time, and by name, those that are pooled.
    metrics: list[Watch] = field(default_factory=list)
    pools: dict[str, Pool] = field(default_factory=dict)
    invariants: list[Watch] = field(default_factory=list)
    stops: list[Watch] = field(default_factory=list)
    shows: list[Show] = field(default_factory=list)
    tests: list[Test] = field(default_factory=list)
    warnings: list[Diagnostic] = field(default_factory=list)
    # Whether the rules name the grid. A map also needs one: see `Scenario.uses_cells`.
    uses_cells: bool = False
    # Each distinct set of options with which the rules ask for a path over cells.
    routes: list[Terrain] = field(default_factory=list)
    # The same for paths over links: the kind of link, and the field that is its cost.
    link_routes: list[tuple[Entity, Field | None]] = field(default_factory=list)
    # The globals that code outside tests reads, and the records that it creates.
    used: set[object] = field(default_factory=set)

    def freeze(self) -> None:
        """Forbid any more assignments to the model or its types. The checker calls this last."""
        super().freeze()
        for type in self.types.values():
            type.freeze()

    @property
    def kinds(self) -> list[Entity]:
        return [t for t in self.types.values() if isinstance(t, Entity) and t.is_kind]

    @property
    def links(self) -> list[Entity]:
        return [kind for kind in self.kinds if kind.is_link]

    @property
    def behaviors(self) -> list[Behavior]:
        return [t for t in self.types.values() if isinstance(t, Behavior)]

    @property
    def events(self) -> list[Event]:
        return [t for t in self.types.values() if isinstance(t, Event)]

    @property
    def hooks_and_listeners(self) -> list[Hook]:
        """All the code that may run when an event is delivered."""
        routines = (pool.routine for pool in self.pools.values())
        return [*self.hooks, *(each for each in routines if isinstance(each, Listener))]

    @cached_property
    def resources(self) -> list[Fact]:
        """The vars and the fields that hold resources."""
        found = [Fact(None, name) for name, each in self.vars.items() if holds_resources(each.type)]
        for record in (*self.kinds, *self.behaviors):
            found += (Fact(record, n) for n, f in record.fields.items() if holds_resources(f.type))
        return found

    def begins_processes(self, event: Event) -> bool:
        """Return whether a hook of the event can wait."""
        return any(each.event is event for each in self.processes.values())

    @property
    def final_pools(self) -> list[Pool]:
        """The pooled metrics that are read once, at the end of a run."""
        return [pool for pool in self.pools.values() if not pool.event]

    @property
    def enums(self) -> list[Enum]:
        return [t for t in self.types.values() if isinstance(t, Enum)]

    @property
    def params(self) -> dict[str, Global]:
        return {name: g for name, g in self.globals.items() if g.word == "param"}

    @property
    def tables(self) -> list[Table]:
        return [t for t in self.types.values() if isinstance(t, Table)]

    def param(self, name: str) -> Global | None:
        """Return the param with that name, or the table cell as a param, or None."""
        variable = self.globals.get(name)
        if variable and variable.word == "param":
            return variable
        cell, part = find_cell(self.types, name) or (None, "")
        return cell.as_param if cell and not part else None

    def cell_named(self, name: str) -> Cell | None:
        """Return the cell whose own name this is. It is much faster than `find_cell`."""
        table, _, rest = name.partition(".")
        row, _, title = rest.rpartition(".")
        found = self.types.get(table)
        if isinstance(found, Table) and title in found.columns and row in found.ranks_by_name:
            return Cell(found.columns[title], found.ranks_by_name[row])
        return None

    def unit_of(self, name: str) -> str:
        """Return `min` or a longer unit if a param's default is written in that unit, or else "".

        Reports show the param in that unit.
        """
        variable = self.globals.get(name)
        written = variable.value.span.text if variable and variable.value else ""
        return match[1] if (match := re.fullmatch(r"[\d_.]+(min|h|d|w|y)", written)) else ""

    def sizes_space(self, name: str) -> bool:
        """Return whether the size of the space depends on that param, or on that cell's column."""
        cell, _ = find_cell(self.types, name) or (None, "")
        return (cell.column.name if cell else name) in self.fixed_params

    def why_fixed(self, name: str) -> str:
        """Return why a param or a cell cannot change during a run, or "" if it can."""
        cell, _ = find_cell(self.types, name) or (None, "")
        if cell and cell.column in cell.column.table.keys:
            return "is a key of its table"
        return "sizes the space" if self.sizes_space(name) else ""

    @property
    def fixed_params(self) -> set[str]:
        """The params that size the space, and so cannot change during a run."""
        waiting = [self.space.width, self.space.height] if self.space else []
        found: dict[str, Global] = {}
        for expr in waiting:
            for part in syntax.walk(expr):
                if isinstance(part, GlobalRead) and part.variable.name not in found:
                    found[part.variable.name] = part.variable
                    waiting += [part.variable.value] if part.variable.value else []
        return {name for name, variable in found.items() if variable.word == "param"}

    @property
    def vars(self) -> dict[str, Global]:
        return {name: g for name, g in self.globals.items() if g.word == "var"}

    @property
    def is_hex(self) -> bool:
        return bool(self.space and self.space.is_hex)

    @property
    def cell(self) -> Entity | None:
        """The kind `Cell` of the grid, or None if there is no space or the name is taken."""
        cell = self.types.get("Cell")
        return cell if isinstance(cell, Entity) and cell.is_cell else None
