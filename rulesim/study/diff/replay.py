"""Replays part of a tick in one version of a world, and reads the result in terms that both share.

A diff uses one `Replay` for each side, to see what the step in which they diverge did differently.
The two worlds number their entities differently, so an entity is known here by its *identity*: its
kind and its RNG key. Only the kinds, fields and vars that both versions have are read.

A tick is a list of *stages*: each rule (or setup, in the first tick), and the scenario's own spawns
and changes.
"""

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

# Stands in for a rule, in the stages that apply the scenario.
SCENARIO = Routine("the scenario", ENGINE.span)
# Names that are read like fields: whether an entity exists, and which behaviors it carries.
EXISTS, BEHAVIORS = "exists", "behaviors"
_SUSPECTS_PER_COLUMN = 3
# Comparing whole tables at once would take more memory than the worlds do.
_ROWS_AT_ONCE = 65_536

# The routine that a stage is blamed on, and a function that runs the stage.
Stage = tuple[Routine, Callable[[], None]]


def stages_of(simulation: Simulation, tick: int) -> list[Stage]:
    """Return the stages of a tick, in the order in which they run."""
    program, run = simulation.program, simulation.world.run
    if tick > simulation.first_tick:
        rules = [(step.routine, partial(run, step)) for step in program.rules]
        return [*rules, (SCENARIO, simulation.apply_timed)]
    if simulation.past:
        return [(SCENARIO, simulation.begin)]
    setups = [(step.routine, partial(run, step)) for step in program.setups]
    return [(SCENARIO, simulation.populate), *setups]


# An entity as both worlds know it: its kind and its key. None stands for the world itself.
Identity = tuple[str, int] | None
# Something that holds a value: an entity and one of its fields, or None and a var.
Location = tuple[Identity, str]


@dataclass
class Action:
    """One thing that a stage did, such as a write, a birth or the sending of an event."""

    # What is compared with the other side's action: its sort, and then its details.
    signature: tuple[Any, ...]
    statement: Statement | None = None
    # What it changed, if anything, and the value that was there before.
    location: Location | None = None
    earlier: Any = None
    # Whether it only marks the start of a turn, or the start or end of a hook.
    is_marker: bool = False


@dataclass
class Replay:
    """One world, just after it has run some stages of a tick. Making a `Replay` runs them.

    It has actions only if the simulation was compiled for tracing.
    """

    simulation: Simulation
    tick: int
    stage_indexes: range
    # What both versions have, as pairs: (kind or behavior, field), (kind or behavior, "") for the
    # record itself, and ("", var).
    shared: Shared
    trace: Trace = field(default_factory=Trace)

    def __post_init__(self) -> None:
        self.simulation.world.on_note = self.trace.take
        self.stages = [stages_of(self.simulation, self.tick)[index] for index in self.stage_indexes]
        for _, run in self.stages:
            run()
        self.state = state = self.simulation.state
        tables = [
            table for table in state.layout.entity_tables if (table.record.name, "") in self.shared
        ]
        self.tables = {table.record.name: table for table in tables}
        # For each table: the keys of its living rows in rising order, and the slots of those rows.
        self._by_key: dict[RecordTable, Any] = {}

    def identity(self, entity: EntityId | None) -> Identity:
        """Return the identity of one of this world's entities, even if it has been destroyed."""
        if not entity:
            return None
        row = self.state.find(entity, even_gone=True)
        return entity.kind, self.state.key(row) if row else -1

    def row(self, identity: tuple[str, int]) -> Row | None:
        """Return the living row that has this identity, if there is one."""
        table, key = self.tables[identity[0]], identity[1]
        (slot,) = self._slots_with(table, np.array([key])).tolist()
        return Row(table, slot) if slot >= 0 else None

    def _slots_with(self, table: RecordTable, keys: Any) -> Any:
        """Return the slot of the oldest living row with each key, or -1 where there is none."""
        count = self.state.memory.get(table.count)
        if table.is_cell:
            return np.where((keys >= 0) & (keys < count), keys, -1)
        all_keys = self.state.arrays[table.key]
        if table not in self._by_key:
            slots = self.state.slots(table).astype(np.int32)
            slots = slots[np.argsort(all_keys[slots], kind="stable")]
            self._by_key[table] = all_keys[slots], slots
        sorted_keys, slots = self._by_key[table]
        if not len(slots):
            return np.full(len(keys), -1)
        at = np.minimum(sorted_keys.searchsorted(keys), len(slots) - 1)
        return np.where(sorted_keys[at] == keys, slots[at], -1)

    def entity(self, identity: Identity) -> EntityId | None:
        """Return this world's own id for an identity, even if it has just been destroyed."""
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

    def watch_id(self, identity: Identity) -> int:
        """Return the value for `world.watched` that traces this entity, or the vars for None."""
        entity = self.entity(identity)
        if identity is None:
            return WORLD
        return entity.id if entity else NOBODY

    def comparable(self, value: Any) -> Any:
        """Return the value with each entity in it replaced by its identity."""
        if isinstance(value, dict):
            return {name: self.comparable(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self.comparable(item) for item in value]
        return self.identity(value) if isinstance(value, EntityId) else value

    def value(self, identity: Identity, name: str) -> Any:
        """Return the value of a var or a field, or None if the entity does not exist.

        The name may also be `EXISTS`, `BEHAVIORS` or `Behavior.field`. The last gives a list,
        unless the entity carries that behavior exactly once.
        """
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
        behavior, _, field_name = name.rpartition(".")
        if not behavior:
            return self.state.field(row, name)
        values = [
            self.state.field(each, field_name)
            for each in carried
            if each.table.record.name == behavior
        ]
        return values[0] if len(values) == 1 else values

    def _field_names(self, table: RecordTable) -> list[str]:
        """Return every name that `value` can compare, for the entities of this table."""
        kind, behaviors = table.record.name, self.state.layout.behavior_tables
        names = [EXISTS, *(name for name in table.fields if (kind, name) in self.shared)]
        behavior_fields = [
            f"{owner}.{name}"
            for owner, name in sorted(self.shared)
            if name and any(owner == each.record.name for each in behaviors)
        ]
        return [*names, BEHAVIORS, *behavior_fields] if table.behaviors else names

    def _locations(self, table: RecordTable, slots: list[int]) -> Iterator[Location]:
        names = self._field_names(table)
        for slot in slots:
            identity = table.record.name, self.state.key(Row(table, slot))
            yield from ((identity, name) for name in names)

    def everything(self) -> Iterator[Location]:
        """Yield every shared field of every living entity."""
        for table in self.tables.values():
            yield from self._locations(table, self.state.slots(table).tolist())

    def suspects(self, other: "Replay") -> Iterator[Location]:
        """Yield the locations that are most likely to differ from the other side's.

        These are the vars, and the fields of a few rows whose stored bits differ. They are tried
        first, since reading `everything` takes a minute for a million entities.
        """
        yield from ((None, name) for owner, name in sorted(self.shared) if not owner)
        other_tables = {table.record.name: table for table in other.state.tables}
        rows: list[Row | None] = []
        for table in self.state.tables:
            if (table.record.name, "") in self.shared:
                slots = self._differing_slots(table, other, other_tables[table.record.name])
                if table in self.state.layout.behavior_tables:
                    rows += map(self.state.row_at, self.state.arrays[table.owner][slots].tolist())
                else:
                    rows += [Row(table, slot) for slot in slots]
        for table in self.tables.values():
            yield from self._locations(
                table, sorted({r.slot for r in rows if r and r.table is table})
            )

    def _differing_slots(
        self, table: RecordTable, other: "Replay", other_table: RecordTable
    ) -> list[int]:
        """Return a few slots that the other side lacks, and a few that differ in each column.

        This is only a hint: the same reference, list or enum value may be stored in two ways.
        """
        arrays, count = self.state.arrays, self.state.memory.get(table.count)
        columns = [
            (arrays[a.name], other.state.arrays[b.name])
            for name, ours in table.fields.items()
            if (table.record.name, name) in self.shared
            for a, b in zip(ours, other_table.fields[name], strict=True)
        ]
        groups: list[list[int]] = [[] for _ in range(1 + len(columns))]
        for start in range(0, count, _ROWS_AT_ONCE):
            slots = keys = np.arange(start, min(start + _ROWS_AT_ONCE, count))
            if not table.is_cell:
                slots = slots[arrays[table.alive][slots]]
                keys = arrays[table.key][slots]
            found = other._slots_with(other_table, keys)
            ours, theirs = slots[found >= 0], found[found >= 0]
            differing = [slots[found < 0], *(ours[a[ours] != b[theirs]] for a, b in columns)]
            for group, more in zip(groups, differing, strict=True):
                group += more[: _SUSPECTS_PER_COLUMN - len(group)].tolist()
        return [slot for group in groups for slot in group]

    def history(self, identity: Identity) -> Iterator[Action]:
        """Yield the actions on the watched entity, for a run whose statements were not traced."""
        for each in self.trace.happenings:
            if (
                each.site.what not in ("hear", "detach", "pool", "choose", "step")
                and self.identity(each.subject) == identity
            ):
                site = each.site
                yield from self._effects(
                    Statement(site, each.tick, each.actor, [], site.routine, effects=[each])
                )

    def acts(self, shared_titles: set[str]) -> Iterator[Action]:
        """Yield every traced action in order. A deferred write counts where it was issued.

        Only the rules and hooks in `shared_titles`, which both versions have, yield markers.
        """
        for statement in self.trace.statements:
            site, values = statement.site, statement.values
            if site.what in ("turn", "enter", "leave"):
                if statement.routine.title in shared_titles:
                    yield Action(
                        (site.what, statement.routine.title, self.identity(statement.actor)),
                        statement,
                        is_marker=True,
                    )
            elif site.what in ("send", "raise"):
                yield Action(
                    (
                        site.what,
                        site.detail.name,
                        dict(zip(site.detail.fields, self.comparable(values), strict=True)),
                    ),
                    statement,
                )
            elif site.what in ("after", "cancel"):
                yield Action((site.what, site.detail.name, *values), statement)
            elif site.what == "wait":
                yield Action((site.what, site.detail.form, *values), statement)
            elif site.what == "give":
                yield Action((site.what, site.detail.name, self.comparable(values[2])), statement)
            elif site.what == "detach_request":
                yield Action((site.what,), statement, (self.identity(values[0]), BEHAVIORS))
            yield from self._effects(statement)

    def _effects(self, statement: Statement) -> Iterator[Action]:
        """Yield a statement's writes, births, deaths and attachments in the shared state."""
        for effect in statement.effects:
            what, subject = effect.site.what, self.identity(effect.subject)
            if what in ("link", "unlink") or (subject and subject[0] not in self.tables):
                continue
            if what == "write":
                record, name, _ = effect.site.detail
                before, after = effect.values[:2]
                if (record.name if record else "", name) in self.shared and before != after:
                    signature = what, subject, effect.field, self.comparable(after)
                    yield Action(signature, statement, (subject, effect.field), earlier=before)
            elif what == "death":
                yield Action((what, subject), statement, (subject, EXISTS), earlier=True)
            elif ((record := effect.site.detail).name, "") in self.shared:
                yield Action(
                    (what, subject, record.name),
                    statement,
                    (subject, EXISTS if what == "birth" else BEHAVIORS),
                    earlier=False,
                )
                fields = dict(zip(record.fields, effect.values, strict=True))
                for name in sorted(name for name in fields if (record.name, name) in self.shared):
                    location = subject, name if what == "birth" else f"{record}.{name}"
                    yield Action((*location, self.comparable(fields[name])), statement, location)
