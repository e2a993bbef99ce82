"""Makes the runs that a sampler asks for: one at each of many settings, each with a new seed."""

import hashlib
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from rulesim.diagnostics import RunError
from rulesim.runtime.blocks import Block, Floats, Ints
from rulesim.runtime.recording import Recording
from rulesim.scenario.draws import Draws
from rulesim.scenario.scenario import Scenario
from rulesim.study.execution.batches import Batch, Setup
from rulesim.study.execution.execution import Execution
from rulesim.study.sweep.running import FAILURES_KEPT, Failure
from rulesim.study.tune.fit.cube import Cube
from rulesim.study.tune.fit.series import Series, family_of
from rulesim.study.tune.problem import BudgetSpent

# What is kept of a batch: its numbers, and the rank and the message of each run that failed.
Outcome = tuple[Floats, list[tuple[int, str]]]


class Journal(Protocol):
    """A place that keeps what came of each batch, so that a fit can be replayed after a kill."""

    def recall(self, key: bytes) -> Outcome | None:
        """Return the outcome that was added under a key, if any was."""

    def add(self, key: bytes, outcome: Outcome) -> None:
        """Keep an outcome."""


def rows_at(block: Block, ticks: Ints) -> Ints:
    """Return each run's row of the series at each tick. A run that has stopped gives its last."""
    # Runs record the same ticks for as long as they last.
    longest = int(np.argmax(block.ends - block.starts))
    recorded = block.words[block.starts[longest] : block.ends[longest], 0]
    return np.minimum(block.starts + recorded.searchsorted(ticks)[:, None], block.ends - 1)


@dataclass
class _Reader:
    """A picklable function from a block to a row for each run, of its value at each observation."""

    ticks: Ints
    rows: dict[str, Ints]

    def __call__(self, block: Block, scenario: Scenario) -> Floats:
        found = np.empty((len(block.seeds), len(self.ticks)))
        for name, own in self.rows.items():
            found[:, own] = block.table(rows_at(block, self.ticks[own]).T, [name])[..., 0]
        return found


class FitRuns:
    """A runner of points, which counts its runs against a budget."""

    def __init__(
        self, setup: Setup, series: Series, cube: Cube, execution: Execution, journal: Journal | None
    ) -> None:
        self.setup, self.series, self.cube, self.execution = setup, series, cube, execution
        self._journal, self.first_seed = journal, setup.scenario.config.seed
        # The values of the params that are not in the cube.
        self.fixed: Mapping[str, Any] = {}
        self.runs = self.failed = self.budget = 0
        self.failures: list[Failure] = []
        # Whether the fitted series differ from seed to seed.
        self.is_random = False
        # Called before each batch.
        self.on_batch: Callable[[], None] = lambda: None

    def reduced(self, points: Floats, reduce: Callable[[Floats], Floats]) -> Floats:
        """Return what `reduce` makes of the runs at some points. Only that much is stored."""
        return self._outcome(points, self.setup, self.series, reduce)

    def run(self, points: Floats) -> Floats:
        """Return a row for the run at each point, of its value at each observation; or of NaN."""
        return self.reduced(points, lambda runs: runs)

    def run_on(self, points: Floats, scenario: Scenario, series: Series) -> Floats:
        """Do as `run` does, for a longer run of the same model that is read at other times."""
        return self._outcome(points, self.execution.setup(scenario), series, lambda runs: runs)

    def _outcome(
        self, points: Floats, setup: Setup, series: Series, reduce: Callable[[Floats], Floats]
    ) -> Floats:
        if self.runs + len(points) > self.budget:
            raise BudgetSpent
        self.on_batch()
        first, columns = self.first_seed + self.runs, self.cube.columns(points, self.fixed)
        asked = repr((first, list(series.rows))).encode(), points.tobytes(), series.ticks.tobytes()
        key = hashlib.sha256(b"".join(asked)).digest()
        if not (outcome := self._journal and self._journal.recall(key)):
            runs, errors = self._simulate(setup, series, Draws(columns, first), len(points))
            outcome = reduce(runs), errors
            if self._journal:
                self._journal.add(key, outcome)
        self.runs, self.failed = self.runs + len(points), self.failed + len(outcome[1])
        for rank, message in outcome[1][: FAILURES_KEPT - len(self.failures)]:
            point = {name: own[rank : rank + 1].tolist()[0] for name, own in columns.items()}
            self.failures.append(Failure(point, first + rank, message, ()))
        return outcome[0]

    def _simulate(self, setup: Setup, series: Series, draws: Draws, count: int) -> Outcome:
        seeds = range(draws.first_seed, draws.first_seed + count)
        recording = Recording(frozenset(map(family_of, series.rows)), {})
        batch = Batch(
            setup, seeds, _Reader(series.ticks, series.rows), recording=recording, draws=draws
        )
        runs, errors, done = np.full((count, len(series)), np.nan), [], 0
        with closing(self.execution.outcomes([batch], count)) as outcomes:
            for each in outcomes:
                if isinstance(each, RunError):
                    errors.append((done, " ".join(str(each).split())))
                else:
                    runs[done : done + len(each)] = each
                done += 1 if isinstance(each, RunError) else len(each)
        return np.where(np.isfinite(runs), runs, np.nan), errors
