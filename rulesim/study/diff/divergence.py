"""Where two versions part: the tick by hash, then the rule by hash, then the line by tracing it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import partial
from itertools import zip_longest
from typing import Any

from rulesim.compiler.fingerprint import Shared
from rulesim.compiler.frame import ENGINE
from rulesim.diagnostics import Span
from rulesim.language import types
from rulesim.language.model import CheckedModel
from rulesim.language.tree import Routine
from rulesim.runtime.simulation import Simulation, compile_scenario
from rulesim.runtime.state import Row
from rulesim.runtime.values import EntityId
from rulesim.study.runs import Setup, interruptibly
from rulesim.study.trace import Statement, Trace

SCENARIO = Routine("the scenario", ENGINE.span)
# The step is traced on closures, which need no compiling. Beyond this many entities it is not.
MOST_TRACED = 30_000
EXISTS, BEHAVIORS = "exists", "behaviors"


@dataclass
class Divergence:
    seed: int
    tick: int
    time: float
    # The rule or hook that first acted differently, and the step of the tick that it ran in.
    routine: Routine
    step: Routine
    span: Span | None = None
    # As the second version numbers it, if it is there. With none, `field` is a var.
    entity: EntityId | None = None
    entity_before: EntityId | None = None
    field: str = ""
    earlier: Any = None
    before: Any = None
    after: Any = None


def shared_state(a: CheckedModel, b: CheckedModel) -> Shared:
    """The kinds, behaviors, fields and vars that both have, with the same types."""

    def described(model: CheckedModel) -> set[tuple[str, str, str]]:
        records = [
            record
            for record in (*model.kinds, *model.behaviors)
            if record is not model.cell or model.uses_cells
        ]
        found = {(record.name, "", type(record).__name__) for record in records}
        found |= {
            (record.name, name, _shape(each.type))
            for record in records
            for name, each in record.fields.items()
        }
        return found | {("", name, _shape(variable.type)) for name, variable in model.vars.items()}

    return frozenset((owner, name) for owner, name, _ in described(a) & described(b))


def _shape(type: types.Type) -> str:
    if isinstance(type, types.PerEnum):
        return f"{_shape(type.item)}{sorted(type.enum.values)}"
    return str(type)


Stage = tuple[Routine, Callable[[], None]]


def _stages(simulation: Simulation, tick: int) -> list[Stage]:
    program, run = simulation.program, simulation.world.run
    steps: list[Stage] = [
        (step.routine, partial(run, step)) for step in (program.rules if tick else program.setups)
    ]
    return (
        [*steps, (SCENARIO, simulation.apply_timed)]
        if tick
        else [(SCENARIO, simulation.populate), *steps]
    )


def find_divergence(sides: Sequence[Setup], seed: int, shared: Shared) -> Divergence | None:
    search = _Search([Simulation(side.scenario, side.compiled) for side in sides], seed, shared)
    return interruptibly(search.run, search.interrupt)


class _Search:
    def __init__(self, simulations: list[Simulation], seed: int, shared: Shared) -> None:
        self.simulations, self.seed, self.shared = simulations, seed, shared

    def interrupt(self) -> None:
        for simulation in self.simulations:
            simulation.world.interrupt()

    def differ(self) -> bool:
        return len({simulation.digest(self.shared) for simulation in self.simulations}) > 1

    def run(self) -> Divergence | None:
        for simulation in self.simulations:
            simulation.start(self.seed)
        while not self.differ():
            if any(simulation.is_over for simulation in self.simulations):
                return None
            for simulation in self.simulations:
                simulation.advance(simulation.tick + 1)
        tick = self.simulations[0].tick
        titles = [
            [routine.title for routine, _ in _stages(each, tick)] for each in self.simulations
        ]
        blocks = list(_aligned(*titles))
        # A difference that is gone again by the end of the tick is not the one that lasted.
        outcomes = list(self._replay(tick, blocks))
        first = max(
            (rank + 1 for rank, differ in enumerate(outcomes[:-1]) if not differ), default=0
        )
        list(self._replay(tick, blocks[:first]))
        return _compare(
            [
                _Side(each, tick, ranks, self.shared)
                for each, ranks in zip(self.simulations, blocks[first], strict=True)
            ],
            self.seed,
            tick,
        )

    def _replay(self, tick: int, blocks: list[tuple[range, range]]) -> Iterator[bool]:
        """Runs into the tick, and says after each block of stages whether the worlds differ."""
        for simulation in self.simulations:
            if tick:
                simulation.start(self.seed)
                simulation.advance(tick - 1)
                simulation.world.call("open_tick")
            else:
                simulation.empty(self.seed)
        for block in blocks:
            for simulation, ranks in zip(self.simulations, block, strict=True):
                for rank in ranks:
                    _stages(simulation, tick)[rank][1]()
            yield self.differ()


def _aligned(a: list[str], b: list[str]) -> Iterator[tuple[range, range]]:
    for tag, i, i_end, j, j_end in SequenceMatcher(None, a, b, autojunk=False).get_opcodes():
        if i_end - i == j_end - j:
            yield from (
                (range(i + k, i + k + 1), range(j + k, j + k + 1)) for k in range(i_end - i)
            )
        elif tag == "replace":
            yield range(i, i_end), range(j, j_end)
        else:
            yield from ((range(k, k + 1), range(0)) for k in range(i, i_end))
            yield from ((range(0), range(k, k + 1)) for k in range(j, j_end))


# An entity in both worlds: its kind and its key. None is the world itself.
Identity = tuple[str, int] | None


@dataclass
class _Act:
    """One thing that a step did, in terms that both versions share."""

    said: tuple[Any, ...]
    statement: Statement | None = None
    target: tuple[Identity, str] | None = None
    earlier: Any = None
    is_marker: bool = False


@dataclass
class _Side:
    """One version, just after the stages in which the worlds part."""

    simulation: Simulation
    tick: int
    ranks: range
    shared: Shared
    trace: Trace = field(default_factory=Trace)

    def __post_init__(self) -> None:
        plain = self.simulation
        state = plain.state
        expected = sum(each.count for each in plain.scenario.spawns) * (not self.tick)
        if expected + sum(state.memory.get(table.count) for table in state.tables) <= MOST_TRACED:
            traced = compile_scenario(plain.scenario, "closures", trace=True)
            self.simulation = Simulation(plain.scenario, traced)
            self.simulation.world.adopt(plain.world)
            self.simulation.world.on_note = self.trace.take
            self.simulation.scalars.tracing = True
        self.stages = [_stages(self.simulation, self.tick)[rank] for rank in self.ranks]
        for _, run in self.stages:
            run()
        self.state = state = self.simulation.state
        tables = [
            table for table in state.layout.entity_tables if (table.record.name, "") in self.shared
        ]
        self.tables = {table.record.name: table for table in tables}
        self._slots: dict[str, dict[int, int]] = {}

    def identity(self, entity: EntityId | None) -> Identity:
        row = entity and self.state.find(entity, even_gone=True)
        return (entity.kind, self.state.key(row) if row else -1) if entity else None

    def row(self, identity: tuple[str, int]) -> Row | None:
        kind, key = identity
        if kind not in self._slots:
            self._slots[kind] = {
                self.state.key(Row(self.tables[kind], slot)): slot
                for slot in self.state.slots(self.tables[kind]).tolist()
            }
        return Row(self.tables[kind], self._slots[kind][key]) if key in self._slots[kind] else None

    def lately_gone(self, identity: tuple[str, int]) -> EntityId | None:
        table, key = self.tables[identity[0]], identity[1]
        if table.is_cell:
            return None
        keys = self.state.arrays[table.key][: self.state.memory.get(table.count)]
        slots = (keys == key).nonzero()[0].tolist()
        return self.state.entity(Row(table, slots[0])) if slots else None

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

    def everything(self) -> Iterator[tuple[Identity, str]]:
        yield from ((None, name) for owner, name in sorted(self.shared) if not owner)
        behaviors = {table.record.name for table in self.state.layout.behavior_tables}
        inner = [
            f"{owner}.{name}" for owner, name in sorted(self.shared) if owner in behaviors and name
        ]
        for kind, table in self.tables.items():
            names = [EXISTS, *(name for name in table.fields if (kind, name) in self.shared)]
            names += [BEHAVIORS, *inner] * bool(table.behaviors)
            for slot in self.state.slots(table).tolist():
                yield from (((kind, self.state.key(Row(table, slot))), name) for name in names)

    def acts(self, both_have: set[str]) -> Iterator[_Act]:
        """A deferred write counts where it was issued."""
        for statement in self.trace.statements:
            site, values = statement.site, statement.values
            if site.what in ("turn", "enter", "leave"):
                if statement.routine.title in both_have:
                    yield _Act(
                        (site.what, statement.routine.title, self.identity(statement.actor)),
                        statement,
                        is_marker=True,
                    )
            elif site.what in ("send", "raise"):
                yield _Act(
                    (
                        site.what,
                        site.detail.name,
                        dict(zip(site.detail.fields, self.portable(values), strict=True)),
                    ),
                    statement,
                )
            elif site.what == "give":
                yield _Act((site.what, site.detail.name, self.portable(values[2])), statement)
            elif site.what == "detach_request":
                yield _Act((site.what,), statement, (self.identity(values[0]), BEHAVIORS))
            yield from self._effects(statement)

    def _effects(self, statement: Statement) -> Iterator[_Act]:
        for effect in statement.effects:
            what, subject = effect.site.what, self.identity(effect.subject)
            if subject and subject[0] not in self.tables:
                continue
            if what == "write":
                record, name, _ = effect.site.detail
                if (record.name if record else "", name) in self.shared and effect.values[
                    0
                ] != effect.values[1]:
                    yield _Act(
                        (what, subject, effect.field, self.portable(effect.values[1])),
                        statement,
                        (subject, effect.field),
                        effect.values[0],
                    )
            elif what == "death":
                yield _Act((what, subject), statement, (subject, EXISTS), True)
            elif ((record := effect.site.detail).name, "") in self.shared:
                yield _Act(
                    (what, subject, record.name),
                    statement,
                    (subject, EXISTS if what == "birth" else BEHAVIORS),
                    False,
                )
                given = dict(zip(record.fields, effect.values, strict=True))
                for name in sorted(name for name in given if (record.name, name) in self.shared):
                    target = subject, name if what == "birth" else f"{record}.{name}"
                    yield _Act((*target, self.portable(given[name])), statement, target)


def _agree(a: _Act | None, b: _Act | None) -> bool:
    if a and b and a.said[0] in ("send", "raise") and a.said[:2] == b.said[:2]:
        return all(value == b.said[2].get(name, value) for name, value in a.said[2].items())
    return bool(a and b and a.said == b.said)


def _compare(sides: list[_Side], seed: int, tick: int) -> Divergence:
    old, new = sides
    titles = [
        {r.title for r in (*side.state.program.model.rules, *side.state.program.model.hooks)}
        for side in sides
    ]
    pairs = list(zip_longest(*(side.acts(titles[0] & titles[1]) for side in sides)))
    parting = next((rank for rank, pair in enumerate(pairs) if not _agree(*pair)), len(pairs))
    later = [act for a, b in pairs[parting:] for act in (b, a) if act]

    step = (new.stages or old.stages)[0][0]
    found = Divergence(seed, tick, tick * new.simulation.scalars.dt, step, step)
    # A side that did something is to blame before one that merely went on to what came next.
    first = min(
        later[:2],
        key=lambda act: (
            act.is_marker,
            bool(act.statement and act.statement.routine.title in titles[0] & titles[1]),
        ),
        default=None,
    )
    if first and first.statement and step is not SCENARIO:
        routine = first.statement.routine
        found.routine = routine if routine.title in titles[0] | titles[1] else step
        found.span = first.statement.site.span
    elif step is not SCENARIO:
        found.span = step.span

    candidates = [
        (act.target, act.earlier) for act in [*filter(None, [first]), *later] if act.target
    ]
    for side in (None, new, old):
        for (identity, name), earlier in (
            ((target, None) for target in side.everything()) if side else candidates
        ):
            before, after = old.value(identity, name), new.value(identity, name)
            if old.portable(before) != new.portable(after):
                entities = [
                    each.state.entity(row) if identity and (row := each.row(identity)) else None
                    for each in sides
                ]
                if identity and None in entities:
                    name, before, after = EXISTS, entities[0] is not None, entities[1] is not None
                if identity:
                    # Each side has its own numbers, even for one that it has just destroyed.
                    entities = [
                        entity or each.lately_gone(identity)
                        for entity, each in zip(entities, sides, strict=True)
                    ]
                found.entity, found.entity_before = entities[1] or entities[0], entities[0]
                found.field, found.earlier, found.before, found.after = name, earlier, before, after
                return found
    return found
