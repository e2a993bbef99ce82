"""Plays one run, or two side by side, a few ticks at a time, for the live view.

`Playback` can advance, step back and save. After any move it gives a `Still` of each world, which
holds everything that a display needs. Nothing here draws.
"""

import io
import time
import weakref
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from rulesim.diagnostics import Diagnostic, RunError, misuse
from rulesim.files import absolute
from rulesim.language.ir.parts import flattened
from rulesim.runtime.blocks import Floats
from rulesim.runtime.deadlocks import Deadlock
from rulesim.runtime.processes import WaitingProcess, processes_of
from rulesim.runtime.results import LogLine, Number, log_line, unit_of
from rulesim.runtime.simulation import Simulation
from rulesim.runtime.snapshots.saving import save_world, write_world
from rulesim.runtime.snapshots.taking import Snapshot, snapshot_of
from rulesim.runtime.state import Row
from rulesim.runtime.values import EntityId, Resource
from rulesim.runtime.views.camera import Camera
from rulesim.runtime.views.picture import Picture
from rulesim.scenario.scenario import Checkpoint, Scenario
from rulesim.storage.loading import future_of, open_world
from rulesim.study.execution.execution import Execution

_CHART_POINTS = 300
# Stepping back restores a checkpoint and runs on from it. One is taken after this many seconds of
# running, at first.
_CHECKPOINT_S = 0.1
# When the checkpoints take more room than this, every other one is dropped.
_MOST_CHECKPOINT_BYTES = 2**28
Fields = dict[str, Any]


@dataclass
class Portrait:
    """The fields, behaviors and processes of the entity that the viewer has selected."""

    entity: EntityId
    fields: Fields
    behaviors: list[tuple[str, Fields]]
    processes: list[WaitingProcess]


@dataclass
class Still:
    """A copy of all that is shown of one world at one moment. It shares nothing with the world."""

    tick: int
    picture: Picture | None
    # The times on the chart, and each metric's value at those times.
    times: Floats
    curves: dict[str, Floats]
    metrics: dict[str, Number | None] = field(default_factory=dict)
    # The unit that each metric is shown in, or "".
    units: dict[str, str] = field(default_factory=dict)
    portrait: Portrait | None = None
    # The hash of the final state, once the run is over.
    digest: str = ""
    # The vars that hold resources, by name; and the deadlock in which the run has ended, if any.
    resources: dict[str, Resource] = field(default_factory=dict)
    deadlock: Deadlock | None = None
    # Why the run failed, or why the picture could not be taken.
    errors: Sequence[Diagnostic] = ()
    # The latest line that the rules logged.
    log: LogLine | None = None


class _Side:
    """One world in a playback, with the checkpoints that let it step back."""

    def __init__(self, scenario: Scenario, execution: Execution) -> None:
        self.simulation = Simulation(
            scenario, execution.setup(scenario).compiled, execution.threads
        )
        self.camera, self.config = Camera(self.simulation), scenario.config
        self.failure: RunError | None = None
        self.logs = deque[LogLine](maxlen=1)
        self._checkpoints: list[Snapshot] = []
        # The seconds of running since the last checkpoint, and how many call for another.
        self._running_s, self._interval_s = 0.0, _CHECKPOINT_S
        # The callback holds neither this side nor the world, so that no cycle keeps them in memory.
        logs, world = self.logs, weakref.proxy(self.simulation.world)
        world.on_note = lambda note: logs.append(log_line(world.seed, note))

    @property
    def is_over(self) -> bool:
        return bool(self.failure) or self.simulation.is_over

    def start(self, seed: int) -> None:
        self.failure = None
        self.logs.clear()
        self._checkpoints, self._running_s = [], 0.0
        try:
            self.simulation.start(seed)
        except RunError as error:
            self.failure = error

    def advance(self, until: int) -> None:
        """Run up to the tick `until`. A failure is kept in `failure`, not raised."""
        started = time.perf_counter()
        try:
            if not self.failure:
                self.simulation.advance(min(until, self.simulation.last_tick))
        except RunError as error:
            self.failure = error
        self._running_s += time.perf_counter() - started
        if self._running_s > self._interval_s and not self.failure:
            self._keep_checkpoint()

    def _keep_checkpoint(self) -> None:
        started = time.perf_counter()
        self._checkpoints.append(snapshot_of(self.simulation))
        # Space the checkpoints so that they take no more than a twentieth of the time.
        self._running_s, self._interval_s = (
            0.0,
            max(self._interval_s, 20 * (time.perf_counter() - started)),
        )
        if sum(each.size for each in self._checkpoints) > _MOST_CHECKPOINT_BYTES:
            self._checkpoints, self._interval_s = self._checkpoints[1::2], 2 * self._interval_s

    def go_back(self, tick: int) -> None:
        """Go back to an earlier tick, from the last checkpoint before it or from the start."""
        if tick >= self.simulation.tick and not self.failure:
            return
        earlier = [each for each in self._checkpoints if each.header.tick <= tick]
        if earlier:
            self.simulation.go_back_to(earlier[-1])
            self.failure, self._checkpoints, self._running_s = None, earlier, 0.0
            self.logs.clear()
        else:
            self.start(self.simulation.world.seed)
        # Stop a little short first, which may leave a checkpoint near for the next step back.
        self.advance((self.simulation.tick + 7 * tick) // 8)
        self.advance(tick)

    def intact_simulation(self) -> Simulation:
        """Return the simulation, or raise if a failure left it in the middle of a tick."""
        if self.failure:
            message = "the world failed in the middle of a tick; step back first"
            raise misuse(message)
        return self.simulation

    def future(self, scenario: Scenario) -> Scenario:
        """Return the scenario, changed to go on from this world's present state."""
        write_world(saved := io.BytesIO(), self.intact_simulation(), Path.cwd())
        old = self.simulation.scenario
        checkpoint = Checkpoint(
            old, self.simulation.tick, open_world(absolute("the world"), saved.getvalue())
        )
        return future_of(checkpoint, scenario)

    def still(self, selected: EntityId | None) -> Still:
        """Return what is to be shown of the world, with a portrait of the selected entity."""
        simulation = self.simulation
        recorded = simulation.recorded(_CHART_POINTS)
        times, table = recorded.recorded_ticks.astype(float) * recorded.dt, recorded.table()
        still = Still(simulation.tick, None, times, {}, log=self.logs[0] if self.logs else None)
        still.units = {name: unit_of(simulation.scenario, name) for name in recorded.columns}
        if self.failure:
            # The world stopped in the middle of a tick, so no more of its code may run.
            still.errors = self.failure.diagnostics
        else:
            # A metric may have no answer at a tick where the run itself does not ask for it.
            with suppress(RunError):
                now = simulation.result_so_far(series=False)
                still.metrics, still.times = now.metrics, np.append(times, now.ticks * now.dt)
                table = np.concatenate([table, now.table()])
            if simulation.is_over:
                still.digest, still.deadlock = simulation.digest(), simulation.deadlock()
            for owner, name in simulation.scenario.model.resources:
                if not owner:
                    type = simulation.scenario.model.vars[name].type
                    still.resources |= flattened(name, type, simulation.state.variable(name))
            try:
                still.picture = self.camera.take()
            except RunError as error:
                still.errors = error.diagnostics
        # `never` cannot be drawn, so it is a gap.
        table[np.isinf(table)] = np.nan
        still.curves = dict(zip(recorded.columns, table.T, strict=True))
        still.portrait = self._portrait(selected) if selected else None
        return still

    def _portrait(self, entity: EntityId) -> Portrait | None:
        """Return the entity's fields and behaviors, or None if this world does not have it."""
        state = self.simulation.state
        is_known = any(table.record.name == entity.kind for table in state.layout.entity_tables)
        row = state.find(entity) if is_known else None
        if not row:
            return None

        def fields(owner: Row) -> Fields:
            return {name: state.field(owner, name) for name in owner.table.record.fields}

        carried = [(each.table.record.name, fields(each)) for each in state.behaviors(row)]
        return Portrait(state.entity(row), fields(row), carried, processes_of(state, row))


class Playback:
    """The worlds of one or more scenarios, kept at the same simulated time.

    `tick` counts the ticks of the last scenario; the others may have ticks of another length. Use
    it from one thread only, except for `interrupt`.
    """

    def __init__(self, scenarios: Sequence[Scenario], execution: Execution) -> None:
        self.scenarios = scenarios
        self._sides = [_Side(scenario, execution) for scenario in scenarios]
        self.dt, self.tick = scenarios[-1].config.dt, 0
        self.duration = max(each.config.last_tick * each.config.dt for each in scenarios)

    @property
    def is_over(self) -> bool:
        return all(side.is_over for side in self._sides)

    def start(self, seed: int) -> None:
        for side in self._sides:
            side.start(seed)
        self.tick = self._sides[-1].simulation.first_tick

    def step_back(self) -> None:
        """Go back by one tick."""
        shown = max(int(side.simulation.tick * side.config.dt / self.dt) for side in self._sides)
        self.tick = max(min(self.tick, shown) - 1, self._sides[-1].simulation.first_tick)
        for side in self._sides:
            side.go_back(self.tick * self.dt // side.config.dt)

    def futures(self, scenarios: Sequence[Scenario]) -> list[Scenario]:
        """Return the scenarios, each changed to go on from its side's world as it stands."""
        return [side.future(each) for side, each in zip(self._sides, scenarios, strict=True)]

    def save(self, path: Path) -> None:
        """Save the last scenario's world."""
        save_world(self._sides[-1].intact_simulation(), path)

    def advance(self, ticks: int) -> None:
        """Go forward by this many ticks. A world that ends or fails stays where it is."""
        self.tick += ticks
        for side in self._sides:
            side.advance(self.tick * self.dt // side.config.dt)

    def stills(self, selected: EntityId | None = None) -> list[Still]:
        return [side.still(selected) for side in self._sides]

    def interrupt(self) -> None:
        """Stop any world that is running. This may be called from another thread."""
        for side in self._sides:
            side.simulation.world.interrupt()
