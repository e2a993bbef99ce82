"""One run, or two in step, played a little at a time for somebody to watch."""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rulesim.config.scenario import Scenario
from rulesim.diagnostics import Diagnostic, RunError
from rulesim.runtime.blocks import Floats
from rulesim.runtime.pictures import Camera, Picture
from rulesim.runtime.results import LogLine, Number, log_line
from rulesim.runtime.simulation import Simulation
from rulesim.runtime.state import Row
from rulesim.runtime.values import EntityId
from rulesim.study.execution import Execution

_CHART_POINTS = 300
Fields = dict[str, Any]


@dataclass
class Portrait:
    entity: EntityId
    fields: Fields
    behaviors: list[tuple[str, Fields]]


@dataclass
class Still:
    """All that is shown of one world at one moment. It shares nothing with the world."""

    tick: int
    picture: Picture | None
    times: Floats
    curves: dict[str, Floats]
    metrics: dict[str, Number | None] = field(default_factory=dict)
    portrait: Portrait | None = None
    # Once the run is over.
    digest: str = ""
    mistakes: Sequence[Diagnostic] = ()
    log: LogLine | None = None


class _Side:
    def __init__(self, scenario: Scenario, execution: Execution) -> None:
        self.simulation = Simulation(
            scenario, execution.setup(scenario).compiled, execution.threads
        )
        self.camera, self.config = Camera(self.simulation), scenario.config
        self.failure: RunError | None = None
        self.logs = deque[LogLine](maxlen=1)
        world = self.simulation.world
        world.on_note = lambda note: self.logs.append(log_line(world.seed, note))

    @property
    def is_over(self) -> bool:
        return bool(self.failure) or self.simulation.is_over

    def start(self, seed: int) -> None:
        self.failure = None
        self.logs.clear()
        try:
            self.simulation.start(seed)
        except RunError as error:
            self.failure = error

    def advance(self, until: int) -> None:
        try:
            if not self.failure:
                self.simulation.advance(min(until, self.simulation.last_tick))
        except RunError as error:
            self.failure = error

    def still(self, selected: EntityId | None) -> Still:
        simulation = self.simulation
        recorded = simulation.recorded(_CHART_POINTS)
        times, table = recorded.recorded_ticks.astype(float) * recorded.dt, recorded.table()
        still = Still(simulation.tick, None, times, {}, log=self.logs[0] if self.logs else None)
        if self.failure:
            # It stopped in the middle of a tick, where no more of its code may run.
            still.mistakes = self.failure.diagnostics
        else:
            # A metric may have no answer at a tick where the run itself does not ask for it.
            with suppress(RunError):
                now = simulation.result_so_far(series=False)
                still.metrics, still.times = now.metrics, np.append(times, now.ticks * now.dt)
                table = np.concatenate([table, now.table()])
            still.digest = simulation.digest() if simulation.is_over else ""
            try:
                still.picture = self.camera.take()
            except RunError as error:
                still.mistakes = error.diagnostics
        still.curves = dict(zip(recorded.columns, table.T, strict=True))
        still.portrait = self._portrait(selected) if selected else None
        return still

    def _portrait(self, entity: EntityId) -> Portrait | None:
        state = self.simulation.state
        is_known = any(table.record.name == entity.kind for table in state.layout.entity_tables)
        if not (row := is_known and state.find(entity)):
            return None

        def fields(of: Row) -> Fields:
            return {name: state.field(of, name) for name in of.table.record.fields}

        carried = [(each.table.record.name, fields(each)) for each in state.behaviors(row)]
        return Portrait(state.entity(row), fields(row), carried)


class Playback:
    """The last scenario's ticks are the clock. Use it from one thread, `interrupt` aside."""

    def __init__(self, scenarios: Sequence[Scenario], execution: Execution) -> None:
        self.scenarios = scenarios
        self._sides = [_Side(scenario, execution) for scenario in scenarios]
        self.dt, self.tick = scenarios[-1].config.dt, 0
        self.duration = max(each.config.last_tick * each.config.dt for each in scenarios)

    @property
    def is_over(self) -> bool:
        return all(side.is_over for side in self._sides)

    def start(self, seed: int) -> None:
        self.tick = 0
        for side in self._sides:
            side.start(seed)

    def advance(self, ticks: int) -> None:
        self.tick += ticks
        for side in self._sides:
            side.advance(self.tick * self.dt // side.config.dt)

    def stills(self, selected: EntityId | None = None) -> list[Still]:
        return [side.still(selected) for side in self._sides]

    def interrupt(self) -> None:
        for side in self._sides:
            side.simulation.world.interrupt()
