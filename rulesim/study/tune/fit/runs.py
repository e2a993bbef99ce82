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
from rulesim.study.stats.estimates import ALPHA
from rulesim.study.sweep.running import FAILURES_KEPT, Failure
from rulesim.study.tune.fit.cube import Cube
from rulesim.study.tune.fit.series import Series, family_of
from rulesim.study.tune.problem import BudgetSpent

# How many draws a fit gives, and how often a stochastic model is run with each for a forecast.
_DRAWS, _FORECASTS_PER_DRAW = 2000, 4
_FEWEST_FORECASTS = 100
# A batch's stored result: its numbers, and the index and the message of each run that failed.
Outcome = tuple[Floats, list[tuple[int, str]]]


class Journal(Protocol):
    """A place that keeps the outcome of each batch, so that a fit can be replayed after a kill."""

    def recall(self, key: bytes) -> Outcome | None:
        """Return the outcome that was added under a key, if any was."""

    def add(self, key: bytes, outcome: Outcome) -> None:
        """Keep an outcome."""


def rows_at(block: Block, ticks: Ints) -> Ints:
    """Return each run's row of the series at each tick. A run that has stopped gives its last."""
    # Runs record the same ticks for as long as they last.
    longest = int(np.argmax(block.ends - block.starts))
    recorded = block.words[block.starts[longest] : block.ends[longest], 0]
    rows: Ints = block.starts + recorded.searchsorted(ticks)[:, None]
    return np.minimum(rows, block.ends - 1)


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
    """A runner of points, which counts its runs against a budget.

    `setup` ends at the last observation, and `whole` is the same scenario at its full length.
    """

    def __init__(
        self,
        setup: Setup,
        whole: Scenario,
        series: Series,
        cube: Cube,
        execution: Execution,
        journal: Journal | None,
        budget: int,
    ) -> None:
        self.series, self.cube, self._execution, self._journal = series, cube, execution, journal
        self._setup, self._whole, self.first_seed = setup, whole, whole.config.seed
        # The values of the params that are not in the cube.
        self.fixed: Mapping[str, Any] = {}
        # The runs that are kept for after the sampling, until `release_reserve`.
        self.reserve = min(budget // 5, (_FORECASTS_PER_DRAW + 1) * _DRAWS)
        self.runs, self.failed, self.budget = 0, 0, budget - self.reserve
        self._whole_budget = budget
        self.failures: list[Failure] = []
        # Whether the fitted series differ from seed to seed.
        self.is_random = False
        # Called before each batch with the runs so far, and with the name of each stage.
        self.on_batch: Callable[[int], None] = lambda runs: None
        self.stage: Callable[[str], None] = lambda name: None

    def release_reserve(self) -> int:
        """Allow the reserved runs too, and return how many draws can still be run."""
        self.budget = self._whole_budget
        return min(_DRAWS, self.budget - self.runs)

    def reduced(self, points: Floats, reduce: Callable[[Floats], Floats]) -> Floats:
        """Run some points, and return `reduce` applied to the runs. Only that result is stored."""
        return self._outcome(points, self._setup, self.series, reduce)

    def run(self, points: Floats) -> Floats:
        """Return a row for the run at each point, of its value at each observation; or of NaN."""
        return self.reduced(points, lambda runs: runs)

    def read(self, point: Floats, series: Series) -> Floats:
        """Return the values of one run at a point, read at other times up to the data's end."""
        return np.asarray(self._outcome(point[None], self._setup, series, lambda runs: runs)[0])

    def run_on(self, points: Floats, series: Series) -> tuple[Floats, Floats] | None:
        """Return the points and the values of runs of the full length, read at other times.

        Runs with gaps are left out, since they cannot have given the data. If too many have their
        gaps only after the data, the rest would be biased, and None is returned.
        """
        self.stage("forecasting")
        affordable = min((self.budget - self.runs) // len(points), _FORECASTS_PER_DRAW)
        points = np.tile(points, (affordable if self.is_random else 1, 1))
        found = self._outcome(points, self._execution.setup(self._whole), series, lambda runs: runs)
        is_whole, is_known = (
            np.isfinite(found).all(axis=1),
            np.isfinite(found[:, : len(self.series)]),
        )
        # A run that fails has no values at all.
        possible = (is_known.all(axis=1) | ~is_known.any(axis=1)).sum()
        is_enough = is_whole.sum() >= max((1 - ALPHA) * possible, _FEWEST_FORECASTS)
        return (points[is_whole], found[is_whole]) if is_enough else None

    def _outcome(
        self, points: Floats, setup: Setup, series: Series, reduce: Callable[[Floats], Floats]
    ) -> Floats:
        if self.runs + len(points) > self.budget:
            raise BudgetSpent
        self.on_batch(self.runs)
        first, columns = self.first_seed + self.runs, self.cube.columns(points, self.fixed)
        asked = repr((first, list(series.rows))).encode(), points.tobytes(), series.ticks.tobytes()
        key = hashlib.sha256(b"".join(asked)).digest()
        errors: dict[int, RunError] = {}
        if not (outcome := self._journal and self._journal.recall(key)):
            runs, errors = self._simulate(setup, series, Draws(columns, first))
            outcome = reduce(runs), [(at, " ".join(str(e).split())) for at, e in errors.items()]
            if self._journal:
                self._journal.add(key, outcome)
        self.runs, self.failed = self.runs + len(points), self.failed + len(outcome[1])
        for index, message in outcome[1][: FAILURES_KEPT - len(self.failures)]:
            point = {name: own[index : index + 1].tolist()[0] for name, own in columns.items()}
            diagnostics = errors[index].diagnostics if errors else ()
            self.failures.append(Failure(point, first + index, message, diagnostics))
        return outcome[0]

    def _simulate(
        self, setup: Setup, series: Series, draws: Draws
    ) -> tuple[Floats, dict[int, RunError]]:
        """Return the run of each row of some draws, and the error of each failed one, by row."""
        count = draws.rows
        seeds = range(draws.first_seed, draws.first_seed + count)
        recording = Recording(frozenset(map(family_of, series.rows)), {})
        batch = Batch(
            setup, seeds, _Reader(series.ticks, series.rows), recording=recording, draws=draws
        )
        runs, errors, done = np.full((count, len(series)), np.nan), {}, 0
        outcomes = self._execution.outcomes([batch], count)
        with closing(outcomes):
            for each in outcomes:
                if isinstance(each, RunError):
                    errors[done] = each
                else:
                    runs[done : done + len(each)] = each
                done += 1 if isinstance(each, RunError) else len(each)
        return np.where(np.isfinite(runs), runs, np.nan), errors
