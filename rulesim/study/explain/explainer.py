"""Answers `rulesim explain` by replaying one seed of a scenario with tracing on.

It can tell an entity's life, or the writes and events behind one value. Both come out as `Node`s,
which are lines of text with children.

Tracing every statement would be too slow. So the first replay records only the *happenings*
(writes, births and so on) of one watched entity, each with the *serial* number of the statement
that caused it. Later replays trace the statements just before those serials, and so follow the
chain of causes back one event at a time.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import product

from rulesim.compiler.lower.tracing import CENSUS, NOBODY, WORLD
from rulesim.diagnostics import Code, InputError, RunError, counted, misuse, unknown
from rulesim.language.ir.types import Entity
from rulesim.runtime.compiled import EngineName, compile_scenario
from rulesim.runtime.results import declared_name
from rulesim.runtime.simulation import Simulation
from rulesim.runtime.state import Row
from rulesim.runtime.values import EntityId, brief_text_of
from rulesim.scenario.scenario import Scenario
from rulesim.study.execution.batches import interruptibly
from rulesim.study.explain.lines import (
    CauseTree,
    Node,
    is_no_op,
    line_of,
    overwrites,
    pooled_line,
    sets_field,
    value_after,
)
from rulesim.study.trace import DEEPEST, Happening, Trace

_WRITES_SHOWN = 3
# A tick may run millions of statements, so only this many before each cause are traced.
TRACED_BEFORE = 50_000
# The serials of the statements to trace, by tick.
Causes = Mapping[int, Collection[int]]
_NO_CAUSES: Causes = {}
# Stands for a tick in `Causes`, for statements in some earlier tick that sent a waiting event.
_EARLIER = -1


@dataclass
class Lifetime:
    """An entity, with the ticks of its birth and of its death, if it died."""

    entity: EntityId
    born: int
    died: int | None = None


def _trace_ranges(serials: Collection[int]) -> list[tuple[int, int]]:
    """Return the ranges of serials that lead up to these, merged where they overlap."""
    ranges: list[tuple[int, int]] = []
    for serial in sorted(serials):
        start = serial - TRACED_BEFORE
        if ranges and start <= ranges[-1][1]:
            start, _ = ranges.pop()
        ranges.append((start, serial))
    return ranges


class Explainer:
    """One seed of a scenario, compiled for tracing, which each question replays from the start."""

    def __init__(self, scenario: Scenario, engine: EngineName) -> None:
        self.scenario, self.model, self.seed = scenario, scenario.model, scenario.config.seed
        self.compiled = compile_scenario(scenario, engine, trace=True)
        self.simulation = Simulation(scenario, self.compiled)
        # What ended the last replay early. A run can still be explained up to its failure.
        self.failure: RunError | None = None
        # For each traced tick: the serial of the last statement before it.
        self._serials_before: dict[int, int] = {}
        # The entities that were already alive at the checkpoint that the scenario continues from.
        self._inherited: list[EntityId] = []

    def _living(self) -> list[EntityId]:
        """Return the living entities, other than cells, in order of id."""
        state = self.simulation.state
        tables = [each for each in state.layout.entity_tables if not each.is_cell]
        rows = (Row(table, slot) for table in tables for slot in state.slots(table).tolist())
        return sorted(map(state.entity, rows), key=lambda each: each.id)

    def _replay(self, watched: int, until: int | None = None, causes: Causes = _NO_CAUSES) -> Trace:
        """Run from the start to the tick `until`, or to the end, and return the trace.

        `watched` is an entity's id, or `WORLD` for the vars, `CENSUS` for all births and deaths, or
        `NOBODY`. Statements are traced only on the way to the `causes`.
        """
        simulation, trace = self.simulation, Trace()
        simulation.world.on_note = trace.take
        last = simulation.last_tick if until is None else min(until, simulation.last_tick)
        set_trace_ranges = simulation.world.trace_intervals

        def run() -> None:
            simulation.empty(self.seed)
            simulation.scalars.watched = watched
            earlier = causes.get(_EARLIER, ())
            first = simulation.first_tick
            set_trace_ranges(_trace_ranges([*causes.get(first, ()), *earlier]))
            simulation.begin()
            if simulation.past and not self._inherited:
                self._inherited = self._living()
            for tick in sorted(set(causes) - {first, _EARLIER}):
                simulation.advance(tick - 1)
                self._serials_before[tick] = simulation.scalars.trace_serial
                set_trace_ranges(_trace_ranges([*causes[tick], *earlier]))
            simulation.advance(last)

        self.failure = None
        try:
            interruptibly(run, simulation.world.interrupt)
        except RunError as error:
            self.failure = error
        return trace

    def census(self) -> list[Lifetime]:
        """Return the lifetime of every entity in the run."""
        happenings = self._replay(CENSUS).happenings
        lives = {each: Lifetime(each, self.simulation.first_tick) for each in self._inherited}
        for happening in happenings:
            assert happening.subject
            if happening.site.what == "birth":
                lives[happening.subject] = Lifetime(happening.subject, happening.tick)
            else:
                lives[happening.subject].died = happening.tick
        return list(lives.values())

    def find(self, written: str) -> EntityId | list[Lifetime]:
        """Return the entity with this name or number, or the cell at `x,y`.

        For the name of a kind, return the lifetimes of all its entities.
        """
        text = written.strip()
        if entity := self._entity_called(text):
            return entity
        kind, scalars = self.model.types.get(text), self.simulation.scalars
        place = re.fullmatch(r"(?:Cell )?\(?(\d{1,9}), ?(\d{1,9})\)?", text)
        if place and self.scenario.uses_cells:
            x, y = int(place[1]), int(place[2])
            if x >= scalars.columns or y >= scalars.rows:
                raise misuse(
                    f"there is no cell at ({x}, {y}): the grid is {scalars.columns} by "
                    f"{scalars.rows}"
                )
            return EntityId("Cell", y * scalars.columns + x, f"({x}, {y})")
        if isinstance(kind, Entity):
            if kind.is_cell:
                raise misuse(
                    "`--entity` needs one cell, and cannot list them",
                    "give its column and row, such as `--entity 3,4`",
                )
            names = {each.name for each in kind.kinds}
            return [life for life in self.census() if life.entity.kind in names]
        if text.isdigit():
            raise misuse(
                f"there is no entity {text}: this run has only {len(self.census()):,}",
                "`--entity KIND` lists the entities of a kind, with their numbers",
            )
        known = [*(each.name for each in self.model.kinds), *self._names().values()]
        raise InputError(
            unknown(
                Code.USAGE,
                f"there is no entity or kind named `{text}`",
                text,
                None,
                known,
                "there are",
            )
        )

    def _names(self) -> dict[int, str]:
        """Return the name of each named entity in the run, by id."""
        self._replay(NOBODY)
        return dict(self.simulation.state.names)

    def _entity_called(self, text: str) -> EntityId | None:
        """Return the entity that this name or number means, if any.

        It takes no census, which is slow in a large world.
        """
        numbers = []
        if any(map(text.endswith, self.scenario.spawns.named)):
            numbers = [n for n, name in self._names().items() if text.endswith(name)]
        if written := re.fullmatch(r"(?:\S+ )?([0-9]{1,15})", text):
            numbers.append(int(written[1]))
        # Most entities are there from the start, so try a replay of tick 0 before a whole one.
        for until, number in product((0, None), numbers):
            happenings = self._replay(number, until).happenings
            born = next((each.subject for each in happenings if each.site.what == "birth"), None)
            born = born or next((each for each in self._inherited if each.id == number), None)
            if born and text in (born.name, str(born.id), f"{born.kind} {born.id}", str(born)):
                return born
        return None

    def _happenings(
        self, entity: EntityId | None, until: int | None, causes: Causes = _NO_CAUSES
    ) -> list[Happening]:
        """Replay the run, and return what happened to the entity, or for None, to the vars."""
        if until is not None and until > self.simulation.last_tick:
            raise misuse(
                f"the run ends at tick {self.simulation.last_tick:,}, before tick {until:,}"
            )
        if until is not None and until < self.simulation.first_tick:
            raise misuse(
                f"this run continues from tick {self.simulation.first_tick:,}, so it cannot "
                f"explain tick {until:,}"
            )
        trace = self._replay(entity.id if entity else WORLD, until, causes)
        return [happening for happening in trace.happenings if happening.subject == entity]

    def _with_causes(
        self,
        entity: EntityId | None,
        until: int,
        happenings: list[Happening],
        wanted: list[Happening],
    ) -> list[Happening]:
        """Return the `wanted` ones of the happenings again, with their chains of causes traced.

        Each replay traces the statements at which the chains broke off in the last one.
        """
        index_of = {each: index for index, each in enumerate(happenings)}
        indexes = [index_of[each] for each in wanted]
        causes: defaultdict[int, set[int]] = defaultdict(set)
        for _ in range(DEEPEST):
            untraced = {
                (
                    _EARLIER if serial <= self._serials_before.get(each.tick, 0) else each.tick,
                    serial,
                )
                for each in wanted
                if (serial := each.untraced_origin)
            }
            if all(serial in causes[tick] for tick, serial in untraced):
                break
            for tick, serial in untraced:
                causes[tick].add(serial)
            replayed = self._happenings(entity, until, causes)
            wanted = [replayed[index] for index in indexes]
        return wanted

    def life(self, entity: EntityId, tick: int | None = None) -> list[Node]:
        """Return a line for each thing that happened to the entity, in the run or in one tick."""
        happenings = self._happenings(entity, tick)
        shown = [each for each in happenings if tick in (None, each.tick) and not is_no_op(each)]
        if tick is not None:
            shown = self._with_causes(entity, tick, happenings, shown)
        scenario = self.simulation.scenario
        return [pooled_line(e, scenario) if e.site.what == "pool" else line_of(e) for e in shown]

    def decisions(self, tick: int | None = None) -> list[Node]:
        """Return a line for each choice that the world made, in the run or in one tick."""
        has_player = any(not player.subject for player in self.model.players)
        return self._world_lines("choose", tick) if has_player else []

    def steps(self, tick: int | None = None) -> list[Node]:
        """Return a line for each step of the world's own processes, in the run or in one tick."""
        has_process = any(not routine.subject for routine in self.model.processes)
        return self._world_lines("step", tick) if has_process else []

    def _world_lines(self, what: str, tick: int | None) -> list[Node]:
        """Return a line for each happening of this sort that belongs to no entity."""
        found = (each for each in self._happenings(None, tick) if each.site.what == what)
        return [line_of(each) for each in found if tick in (None, each.tick)]

    def value(
        self, entity: EntityId | None, name: str, tick: int | None, most_writes: int | None
    ) -> Node:
        """Explain the value of an entity's field, or of a var, at a tick or at the end of the run.

        The root line gives the value. Its children are the last writes, newest first, each with its
        causes. With `most_writes`, that many are shown, even from before the value was overwritten.
        All the writes of the last tick that had any are always shown.
        """
        self._check_field(entity, name)
        happenings = self._happenings(entity, tick)
        history = [each for each in happenings if sets_field(each, name)]
        if tick is not None and tick > self.simulation.tick and not self.failure:
            raise misuse(f"`stop when` ends this run at tick {self.simulation.tick:,}")
        tick = self.simulation.tick
        subject = f"{entity} `{name}`" if entity else f"`{name}`"
        if not history:
            return self._never_written(entity, name, subject, tick)
        significant = [
            each for each in history if not is_no_op(each) or each.tick == tick
        ] or history
        # Writes from before the value was last overwritten did not contribute to it.
        overwritten = [index for index, each in enumerate(significant) if overwrites(each, name)]
        contributing = significant[overwritten[-1] if overwritten and not most_writes else 0 :]
        in_last_tick = sum(each.tick == contributing[-1].tick for each in contributing)
        most_writes = most_writes or (1 if contributing[-1].tick == tick else _WRITES_SHOWN)
        shown = contributing[-max(most_writes, in_last_tick) :]
        traced = self._with_causes(entity, tick, happenings, shown)
        value = value_after(history[-1], name)
        # Timers run down and references lapse without any write.
        row = self.simulation.state.find(entity) if entity else None
        if entity is None:
            value = self.simulation.state.variable(name)
        elif row and "." not in name:
            value = self.simulation.state.field(row, name)
        root = Node(
            "value",
            f"{subject} is {brief_text_of(value)} at tick {tick:,}",
            {"field": name, "value": value},
            tick=tick,
        )
        root.children = [CauseTree().happening(each, name) for each in reversed(traced)]
        if hidden := len(contributing) - len(shown):
            start = contributing[0]
            origin = value_after(start, name) if overwrites(start, name) else start.values[0]
            text = (
                f"{counted(hidden, 'earlier write')}, starting from {brief_text_of(origin)} "
                f"at tick {start.tick:,}"
            )
            root.children.append(Node("earlier", text, {"writes": hidden, "value": origin}))
        return root

    def _never_written(self, entity: EntityId | None, name: str, subject: str, tick: int) -> Node:
        """Return the line for a value that nothing has set in this run, if that exists."""
        state = self.simulation.state
        row = state.find(entity) if entity else None
        checkpoint = self.simulation.past
        since = f"since tick {self.simulation.first_tick:,}" if checkpoint else "from the start"
        carried = state.behaviors(row) if row and checkpoint else ()
        matching = [each for each in carried if each.table.record.name == name.partition(".")[0]]
        if entity and (row is None or ("." in name and not matching)):
            cause = "has not carried that behavior" if row else "is not yet born"
            raise misuse(
                f"{entity} {cause} at tick {tick:,}",
                "leave out `--field` and `--tick` to see its history",
            )
        value = (
            state.field(matching[0] if matching else row, name.split(".")[-1])
            if row
            else state.variable(name)
        )
        return Node(
            "value",
            f"{subject} is {brief_text_of(value)} at tick {tick:,}, as it has been {since}",
            {"field": name, "value": value},
            tick=tick,
        )

    def _check_field(self, entity: EntityId | None, name: str) -> None:
        """Raise `InputError` unless the name is a field of the entity, or for None, a var."""
        known, owner = list(self.model.vars), "there is no var"
        if entity:
            kind = self.model.types[entity.kind]
            assert isinstance(kind, Entity)
            known = [
                *kind.fields,
                *(f"{b}.{each}" for b in self.model.behaviors if b.fits(kind) for each in b.fields),
            ]
            owner = f"`{kind}` has no field"
        if name not in known:
            diagnostic = unknown(
                Code.USAGE, f"{owner} named `{name}`", name, None, known, "there are"
            )
            diagnostic.help = "" if entity else "if it is a field, name its entity with `--entity`"
            if name.partition(".")[0] in known:
                diagnostic.help = f"ask for the whole of `{name.partition('.')[0]}`"
            elif ("metric", declared_name(name)) in self.model.declarations:
                diagnostic.help = "this is a metric; ask about a field or a var that it reads"
            raise InputError(diagnostic)
