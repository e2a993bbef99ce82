"""One version of a world just after the step in which two part, in terms that both share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from rulesim.compiler.entrypoints.state_hash import Shared
from rulesim.compiler.layout import RecordTable
from rulesim.compiler.lower.builder import ENGINE
from rulesim.compiler.lower.tracing import NOBODY, WORLD
from rulesim.language.ir.nodes import Routine
from rulesim.runtime.simulation import Simulation
from rulesim.runtime.state import Row
from rulesim.runtime.values import EntityId
from rulesim.study.trace import Statement, Trace

SCENARIO = Routine("the scenario", ENGINE.span)
EXISTS, BEHAVIORS = "exists", "behaviors"
_SUSPECTS_A_COLUMN = 3
# Comparing whole tables at once would take more memory than the worlds do.
_ROWS_AT_ONCE = 65_536

Stage = tuple[Routine, Callable[[], None]]


def stages_of(simulation: Simulation, tick: int) -> list[Stage]:
    program, run = simulation.program, simulation.world.run
    if tick > simulation.first_tick:
        rules = [(step.routine, partial(run, step)) for step in program.rules]
        return [*rules, (SCENARIO, simulation.apply_timed)]
    if simulation.past:
        return [(SCENARIO, simulation.begin)]
    setups = [(step.routine, partial(run, step)) for step in program.setups]
    return [(SCENARIO, simulation.populate), *setups]


# An entity in both worlds: its kind and its key. None is the world itself.
Identity = tuple[str, int] | None
# And one of its fields, or a var.
Target = tuple[Identity, str]


@dataclass
class Act:
    """One thing that a step did, in terms that both versions share."""

    said: tuple[Any, ...]
    statement: Statement | None = None
    target: Target | None = None
    earlier: Any = None
    is_marker: bool = False


@dataclass
class Replay:
    """Runs these stages of the tick. It has acts only if the simulation was built for tracing."""

    simulation: Simulation
    tick: int
    ranks: range
    shared: Shared
    trace: Trace = field(default_factory=Trace)

    def __post_init__(self) -> None:
        self.simulation.world.on_note = self.trace.take
        self.stages = [stages_of(self.simulation, self.tick)[rank] for rank in self.ranks]
        for _, run in self.stages:
            run()
        self.state = state = self.simulation.state
        tables = [
            table for table in state.layout.entity_tables if (table.record.name, "") in self.shared
        ]
        self.tables = {table.record.name: table for table in tables}
        self._by_key: dict[RecordTable, Any] = {}

    def identity(self, entity: EntityId | None) -> Identity:
        row = entity and self.state.find(entity, even_gone=True)
        return (entity.kind, self.state.key(row) if row else -1) if entity else None

    def row(self, identity: tuple[str, int]) -> Row | None:
        table, key = self.tables[identity[0]], identity[1]
        (slot,) = self._slots_with(table, np.array([key])).tolist()
        return Row(table, slot) if slot >= 0 else None

    def _slots_with(self, table: RecordTable, keys: Any) -> Any:
        """Of the oldest living row with each key, or -1."""
        count = self.state.memory.get(table.count)
        if table.is_cell:
            return np.where((keys >= 0) & (keys < count), keys, -1)
        held = self.state.arrays[table.key]
        if table not in self._by_key:
            slots = self.state.slots(table).astype(np.int32)
            slots = slots[np.argsort(held[slots], kind="stable")]
            self._by_key[table] = held[slots], slots
        in_order, slots = self._by_key[table]
        if not len(slots):
            return np.full(len(keys), -1)
        at = np.minimum(in_order.searchsorted(keys), len(slots) - 1)
        return np.where(in_order[at] == keys, slots[at], -1)

    def entity(self, identity: Identity) -> EntityId | None:
        """Each side has its own numbers, even for one that it has just destroyed."""
        if identity is None:
            return None
        if row := self.row(identity):
            return self.state.entity(row)
        table, key = self.tables[identity[0]], identity[1]
        if table.is_cell:
            return None
        keys = self.state.arrays[table.key][: self.state.memory.get(table.count)]
        slots = (keys == key).nonzero()[0].tolist()
        return self.state.entity(Row(table, slots[0])) if slots else None

    def number(self, identity: Identity) -> int:
        """What a world watches it by."""
        entity = self.entity(identity)
        return WORLD if identity is None else entity.id if entity else NOBODY

    def portable(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: self.portable(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self.portable(item) for item in value]
        return self.identity(value) if isinstance(value, EntityId) else value

    def value(self, identity: Identity, name: str) -> Any:
        if identity is None:
            return self.state.variable(name)
        row = self.row(identity)
        if name == EXISTS or row is None:
            return row is not None if name == EXISTS else None
        carried = [
            each
            for each in self.state.behaviors(row)
            if (each.table.record.name, "") in self.shared
        ]
        if name == BEHAVIORS:
            return [each.table.record.name for each in carried]
        behavior, _, inner = name.rpartition(".")
        if not behavior:
            return self.state.field(row, name)
        held = [
            self.state.field(each, inner) for each in carried if each.table.record.name == behavior
        ]
        return held[0] if len(held) == 1 else held

    def _names(self, table: RecordTable) -> list[str]:
        kind, behaviors = table.record.name, self.state.layout.behavior_tables
        names = [EXISTS, *(name for name in table.fields if (kind, name) in self.shared)]
        inner = [
            f"{owner}.{name}"
            for owner, name in sorted(self.shared)
            if name and any(owner == each.record.name for each in behaviors)
        ]
        return names + [BEHAVIORS, *inner] * bool(table.behaviors)

    def _targets(self, table: RecordTable, slots: list[int]) -> Iterator[Target]:
        names = self._names(table)
        for slot in slots:
            identity = table.record.name, self.state.key(Row(table, slot))
            yield from ((identity, name) for name in names)

    def everything(self) -> Iterator[Target]:
        for table in self.tables.values():
            yield from self._targets(table, self.state.slots(table).tolist())

    def suspects(self, other: "Replay") -> Iterator[Target]:
        """Where to look first, since reading `everything` takes a minute for a million entities."""
        yield from ((None, name) for owner, name in sorted(self.shared) if not owner)
        theirs = {table.record.name: table for table in other.state.tables}
        rows: list[Row | None] = []
        for table in self.state.tables:
            if (table.record.name, "") in self.shared:
                slots = self._stored_otherwise(table, other, theirs[table.record.name])
                if table in self.state.layout.behavior_tables:
                    rows += map(self.state.row_at, self.state.arrays[table.owner][slots].tolist())
                else:
                    rows += [Row(table, slot) for slot in slots]
        for table in self.tables.values():
            yield from self._targets(
                table, sorted({r.slot for r in rows if r and r.table is table})
            )

    def _stored_otherwise(
        self, table: RecordTable, other: "Replay", theirs: RecordTable
    ) -> list[int]:
        """A hint only: the same reference, list or enum value may be stored in two ways."""
        arrays, count = self.state.arrays, self.state.memory.get(table.count)
        columns = [
            (arrays[a.name], other.state.arrays[b.name])
            for name, own in table.fields.items()
            if (table.record.name, name) in self.shared
            for a, b in zip(own, theirs.fields[name], strict=True)
        ]
        groups: list[list[int]] = [[] for _ in range(1 + len(columns))]
        for start in range(0, count, _ROWS_AT_ONCE):
            slots = keys = np.arange(start, min(start + _ROWS_AT_ONCE, count))
            if not table.is_cell:
                slots = slots[arrays[table.alive][slots]]
                keys = arrays[table.key][slots]
            found = other._slots_with(theirs, keys)
            own, its = slots[found >= 0], found[found >= 0]
            differing = [slots[found < 0], *(own[a[own] != b[its]] for a, b in columns)]
            for group, more in zip(groups, differing, strict=True):
                group += more[: _SUSPECTS_A_COLUMN - len(group)].tolist()
        return [slot for group in groups for slot in group]

    def history(self, identity: Identity) -> Iterator[Act]:
        """The acts on what the world watched. Their statements were not traced."""
        for each in self.trace.happenings:
            if each.site.what not in ("hear", "detach") and self.identity(each.subject) == identity:
                site = each.site
                yield from self._effects(
                    Statement(site, each.tick, each.actor, [], site.routine, effects=[each])
                )

    def acts(self, both_have: set[str]) -> Iterator[Act]:
        """A deferred write counts where it was issued."""
        for statement in self.trace.statements:
            site, values = statement.site, statement.values
            if site.what in ("turn", "enter", "leave"):
                if statement.routine.title in both_have:
                    yield Act(
                        (site.what, statement.routine.title, self.identity(statement.actor)),
                        statement,
                        is_marker=True,
                    )
            elif site.what in ("send", "raise"):
                yield Act(
                    (
                        site.what,
                        site.detail.name,
                        dict(zip(site.detail.fields, self.portable(values), strict=True)),
                    ),
                    statement,
                )
            elif site.what in ("after", "cancel"):
                yield Act((site.what, site.detail.name, *values), statement)
            elif site.what == "give":
                yield Act((site.what, site.detail.name, self.portable(values[2])), statement)
            elif site.what == "detach_request":
                yield Act((site.what,), statement, (self.identity(values[0]), BEHAVIORS))
            yield from self._effects(statement)

    def _effects(self, statement: Statement) -> Iterator[Act]:
        for effect in statement.effects:
            what, subject = effect.site.what, self.identity(effect.subject)
            if what in ("link", "unlink") or (subject and subject[0] not in self.tables):
                continue
            if what == "write":
                record, name, _ = effect.site.detail
                if (record.name if record else "", name) in self.shared and effect.values[
                    0
                ] != effect.values[1]:
                    yield Act(
                        (what, subject, effect.field, self.portable(effect.values[1])),
                        statement,
                        (subject, effect.field),
                        effect.values[0],
                    )
            elif what == "death":
                yield Act((what, subject), statement, (subject, EXISTS), True)
            elif ((record := effect.site.detail).name, "") in self.shared:
                yield Act(
                    (what, subject, record.name),
                    statement,
                    (subject, EXISTS if what == "birth" else BEHAVIORS),
                    False,
                )
                given = dict(zip(record.fields, effect.values, strict=True))
                for name in sorted(name for name in given if (record.name, name) in self.shared):
                    target = subject, name if what == "birth" else f"{record}.{name}"
                    yield Act((*target, self.portable(given[name])), statement, target)
