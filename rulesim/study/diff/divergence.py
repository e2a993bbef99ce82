"""Finds where two versions of a model first behave differently, on one seed.

In come the two compiled sides. Out comes a `Divergence`, which names the tick, the rule, the line
and the value. The search narrows down in three steps:
- the tick, by running both worlds and comparing hashes of the state that they share;
- the *stage* of that tick (a rule, a setup, or the scenario's own changes), by hashes again;
- the statement, by replaying that stage with tracing on, and comparing what each side did.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import chain, zip_longest
from typing import Any

from rulesim.compiler.entrypoints.due_events import DUE_EVENTS
from rulesim.compiler.entrypoints.state_hash import Shared
from rulesim.diagnostics import Span
from rulesim.language.ir import types
from rulesim.language.ir.nodes import Routine
from rulesim.runtime.compiled import EngineName, compile_scenario
from rulesim.runtime.simulation import Simulation
from rulesim.runtime.values import EntityId
from rulesim.scenario.scenario import Scenario
from rulesim.study.diff.replay import (
    EXISTS,
    SCENARIO,
    Action,
    Identity,
    Location,
    Replay,
    stages_of,
)
from rulesim.study.execution.batches import Setup, interruptibly

# The whole stage is traced on the closure engine, which needs no compiling. In a world of more rows
# than this, only what it does to one entity that differs is traced.
MOST_TRACED = 30_000
# Stages of a tick that correspond, as their indexes on each side. Either range may be empty.
StagePair = tuple[range, range]


@dataclass
class Divergence:
    """The first place at which the two versions differ, and what differs there."""

    seed: int
    tick: int
    time: float
    # The rule or hook that first acted differently, and the stage of the tick that it ran in.
    routine: Routine
    step: Routine
    span: Span | None = None
    # The entity that differs, as the second version numbers it if it has it, and as the first
    # version does. With no entity, `field` is a var.
    entity: EntityId | None = None
    entity_before: EntityId | None = None
    field: str = ""
    # The field's value before the stage wrote it, and then its new value in each version.
    earlier: Any = None
    before: Any = None
    after: Any = None
    # A description of the difference, where it is not in a field.
    remark: str = ""


def shared_state(a: Scenario, b: Scenario) -> Shared:
    """Return the kinds, behaviors, waiting events, processes, fields and vars that both share."""

    def described(scenario: Scenario) -> set[tuple[str, str, str]]:
        model = scenario.model
        records = [
            record
            for record in (*model.kinds, *model.behaviors, *scenario.waiting_events)
            if record is not model.cell or scenario.uses_cells
        ]
        found = {(record.name, "", type(record).__name__) for record in records}
        found |= {
            (record.name, name, _type_signature(each.type))
            for record in records
            for name, each in record.fields.items()
        }
        found |= {(each.name, "", "process") for each in model.processes.values()}
        return found | {
            ("", name, _type_signature(variable.type)) for name, variable in model.vars.items()
        }

    return frozenset((owner, name) for owner, name, _ in described(a) & described(b))


def _type_signature(type: types.Type) -> str:
    """Return a text that is the same for types whose values can be compared across versions."""
    if isinstance(type, types.PerEnum):
        return f"{_type_signature(type.item)}{sorted(type.enum.values)}"
    return str(type)


def find_divergence(sides: Sequence[Setup], seed: int, shared: Shared) -> Divergence | None:
    """Return where the sides first differ on this seed, or None if they agree until one ends."""
    finder = _DivergenceFinder(sides, seed, shared)
    return interruptibly(finder.run, finder.interrupt)


class _DivergenceFinder:
    """A simulation of each side, run in step."""

    def __init__(self, sides: Sequence[Setup], seed: int, shared: Shared) -> None:
        self.simulations = [Simulation(side.scenario, side.compiled) for side in sides]
        self.engine, self.seed, self.shared = sides[0].compiled.wanted, seed, shared

    def interrupt(self) -> None:
        for simulation in self.simulations:
            simulation.world.interrupt()

    def differ(self) -> bool:
        """Return whether the state that the two worlds share differs at this moment."""
        return len({simulation.state_hash(self.shared) for simulation in self.simulations}) > 1

    def run(self) -> Divergence | None:
        """Find the first tick that differs, then the stage within it, and then the cause."""
        for simulation in self.simulations:
            simulation.start(self.seed)
        # One side may go on from a later time than the other.
        start = max(simulation.tick for simulation in self.simulations)
        starts_apart = any(each.tick < start for each in self.simulations)
        for simulation in self.simulations:
            simulation.advance(min(start, simulation.last_tick))
        if starts_apart and self.differ():
            time = start * self.simulations[0].scalars.dt
            remark = "the versions already differ at the time from which one of them continues"
            return Divergence(self.seed, start, time, SCENARIO, SCENARIO, remark=remark)
        while not self.differ():
            if any(simulation.is_over for simulation in self.simulations):
                return None
            tick = min(simulation.next_busy_tick() for simulation in self.simulations)
            for simulation in self.simulations:
                simulation.advance(tick)
        tick = self.simulations[0].tick
        titles = [
            [routine.title for routine, _ in stages_of(each, tick)] for each in self.simulations
        ]
        pairs = list(_aligned(*titles))
        # Find the last stage before which the worlds agree. An earlier difference, which vanished
        # within the tick, is not the one that lasted.
        first = 0
        self._replay(tick, [])
        for index, pair in enumerate(pairs):
            if index and not self.differ():
                first = index
            self._run_stages(tick, pair)
        return self._find_cause(tick, pairs[:first], pairs[first])

    def _find_cause(
        self, tick: int, earlier_stages: list[StagePair], diverging: StagePair
    ) -> Divergence:
        """Trace the diverging stages on both sides, and compare what they did.

        In a large world, first find an entity that differs, and trace only that.
        """

        def replays(simulations: list[Simulation]) -> list[Replay]:
            pairs = zip(simulations, diverging, strict=True)
            return [Replay(each, tick, indexes, self.shared) for each, indexes in pairs]

        # The rows are counted at the end of the tick, since the stage may be what makes them.
        rows = max(map(_row_count, self.simulations))
        self._replay(tick, earlier_stages)
        if rows <= MOST_TRACED:
            sides = replays(self._start_tracing("closures", [None, None]))
            shared_titles = _routine_titles(sides[0]) & _routine_titles(sides[1])
            return _compare(sides, [side.acts(shared_titles) for side in sides], self.seed)
        sides = replays(self.simulations)
        location, _ = _first_difference(sides, [])
        if location is None:
            return _compare(sides, [[], []], self.seed)
        watch_ids = [side.watch_id(location[0]) for side in sides]
        del sides
        self._replay(tick, earlier_stages)
        sides = replays(self._start_tracing(self.engine, watch_ids))
        return _compare(sides, [side.history(location[0]) for side in sides], self.seed)

    def _start_tracing(self, engine: EngineName, watched: Sequence[int | None]) -> list[Simulation]:
        """Replace each simulation with a traced one, which takes over its memory."""
        for index, watch_id in enumerate(watched):
            self.simulations[index] = _traced(self.simulations[index], engine, watch_id)
        return self.simulations

    def _replay(self, tick: int, pairs: list[StagePair]) -> None:
        """Run both worlds again from the start, into the tick, to the end of these stages."""
        for simulation in self.simulations:
            if tick > simulation.first_tick:
                simulation.start(self.seed)
                simulation.advance(tick - 1)
                simulation.world.call("open_tick")
            else:
                simulation.empty(self.seed)
        for pair in pairs:
            self._run_stages(tick, pair)

    def _run_stages(self, tick: int, pair: StagePair) -> None:
        for simulation, indexes in zip(self.simulations, pair, strict=True):
            for index in indexes:
                stages_of(simulation, tick)[index][1]()


def _row_count(simulation: Simulation) -> int:
    state = simulation.state
    return sum(state.memory.get(table.count) for table in state.tables)


def _traced(plain: Simulation, engine: EngineName, watched: int | None = None) -> Simulation:
    """Return a simulation that goes on from `plain`, and traces everything or only `watched`."""
    traced = Simulation(plain.scenario, compile_scenario(plain.scenario, engine, trace=True))
    traced.adopt(plain)
    if watched is None:
        traced.scalars.tracing = True
    else:
        traced.scalars.watched = watched
    return traced


def _aligned(a: list[str], b: list[str]) -> Iterator[StagePair]:
    """Pair off the two sides' stages by their titles, one to one wherever that is possible."""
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


def _agree(a: Action | None, b: Action | None) -> bool:
    """Return whether two actions are the same. Only an event's shared fields count."""
    if a and b and a.signature[0] in ("send", "raise") and a.signature[:2] == b.signature[:2]:
        return all(
            value == b.signature[2].get(name, value) for name, value in a.signature[2].items()
        )
    return bool(a and b and a.signature == b.signature)


def _routine_titles(side: Replay) -> set[str]:
    model = side.state.program.model
    return {routine.title for routine in (*model.rules, *model.hooks, *model.processes)}


def _first_difference(sides: list[Replay], actions: list[Action]) -> tuple[Location | None, Any]:
    """Return a location whose value differs between the sides, or None; and its earlier value.

    What the actions changed is tried first, and only for those is the earlier value known.
    """
    old, new = sides
    others = chain(new.suspects(old), old.suspects(new), new.everything(), old.everything())
    written = ((action.location, action.earlier) for action in actions if action.location)
    for location, earlier in chain(written, ((location, None) for location in others)):
        if old.comparable(old.value(*location)) != new.comparable(new.value(*location)):
            return location, earlier
    return None, None


def _compare(sides: list[Replay], actions: Sequence[Iterable[Action]], seed: int) -> Divergence:
    """Describe the divergence, from the first pair of actions at which the sides disagree."""
    (old, new), tick = sides, sides[0].tick
    titles = [_routine_titles(side) for side in sides]
    pairs = list(zip_longest(*actions))
    diverging = next((index for index, pair in enumerate(pairs) if not _agree(*pair)), len(pairs))
    later = [action for a, b in pairs[diverging:] for action in (b, a) if action]

    # Of that pair, blame an action that did something before a mere marker, and then one in a
    # routine that only one side has.
    first = min(
        later[:2],
        key=lambda action: (
            action.is_marker,
            bool(action.statement and action.statement.routine.title in titles[0] & titles[1]),
        ),
        default=None,
    )
    is_old = first is not None and any(first is a for a, _ in pairs)
    step = (old.stages if is_old else new.stages or old.stages)[0][0]
    divergence = Divergence(seed, tick, tick * new.simulation.scalars.dt, step, step)
    if first and first.statement and step is not SCENARIO:
        routine = first.statement.routine
        divergence.routine = routine if routine.title in titles[0] | titles[1] else step
        divergence.span = first.statement.site.span
    elif step not in (SCENARIO, DUE_EVENTS):
        divergence.span = step.span

    location, divergence.earlier = _first_difference(sides, [*filter(None, [first]), *later])
    if location:
        identity, divergence.field = location
        if identity and not all(side.row(identity) for side in sides):
            divergence.field = EXISTS
        divergence.before, divergence.after = (
            side.value(identity, divergence.field) for side in sides
        )
        divergence.entity_before = old.entity(identity)
        divergence.entity = new.entity(identity) or divergence.entity_before
    elif (
        len(later) > 1
        and later[0].signature[0] == "after"
        and later[0].signature[:2] == later[1].signature[:2]
    ):
        now, before = (action.signature[2] for action in later[:2])
        divergence.remark = (
            f"`{later[0].signature[1]}` now waits {now:.10g} s instead of {before:.10g} s"
        )
    elif waits := [each for each in later[:2] if each.signature[0] == "wait"]:
        divergence.entity = new.entity(_actor_of(sides, pairs[diverging], waits[0]))
        divergence.remark = _wait_remark(divergence.entity, *pairs[diverging])
    return divergence


def _actor_of(sides: list[Replay], pair: tuple[Action | None, ...], action: Action) -> Identity:
    """Return the entity whose code took one of a pair of actions."""
    side = sides[0] if action is pair[0] else sides[1]
    return side.identity(action.statement.actor) if action.statement else None


def _wait_remark(entity: EntityId | None, before: Action | None, after: Action | None) -> str:
    """Describe a pair of actions that differ, of which at least one begins a wait."""

    def did(action: Action | None) -> str:
        if not (action and action.statement and action.signature[0] == "wait"):
            return "did not wait"
        _, form, *limit = action.signature
        length = "".join(f"{each:.10g} s" for each in limit if each is not None)
        how_long = length and f" for {'' if form == 'wait' else 'at most '}{length}"
        return f"waited at `{action.statement.site.detail.text}`{how_long}"

    was, now = (
        f" in `{each.statement.routine.title}`" if each and each.statement else ""
        for each in (before, after)
    )
    if was and now and was != now:
        return f"a process{was} {did(before)}; with the edit, one{now} {did(after)}"
    return f"{entity or 'the process'} {did(before)}; with the edit, it {did(after)}"
