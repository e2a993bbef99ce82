"""A sweep: every point of a design on the same seeds. Only each point's means stay in memory."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import tee
from typing import Any, Protocol

import numpy as np
from scipy.special import stdtrit

from rulesim.diagnostics import Diagnostic, RunError
from rulesim.runtime.results import Number, RunResult
from rulesim.runtime.simulation import Simulation
from rulesim.study.execution import Execution
from rulesim.study.measures import Measure
from rulesim.study.runs import Batch, Setup
from rulesim.study.statistics import ALPHA
from rulesim.study.summary import Floats

Point = dict[str, Any]
FAILURES_KEPT = 100


@dataclass
class Outcome:
    """One run. If it failed, it has only an `error`."""

    values: Sequence[Number | None]
    ticks: int | None = None
    digest: str = ""
    # The recorded ticks, and then each metric at those.
    series: list[list[Any]] = field(default_factory=list)
    error: str = ""
    diagnostics: Sequence[Diagnostic] = ()


@dataclass
class Failure:
    point: Point
    seed: int
    outcome: Outcome


class Store(Protocol):
    """Keeps runs in the order in which they are asked for."""

    with_series: bool

    def recall(self, number: int, point: Point, seed: int) -> Outcome | None:
        """The next stored run, which must be this one; or None, once there are no more."""

    def add(self, number: int, point: Point, seed: int, outcome: Outcome) -> None: ...

    def save_if_due(self) -> None: ...


@dataclass
class Means:
    """A row for each point, a column for each metric. What is not known is NaN."""

    count: Floats
    mean: Floats
    # Half the width of the 95% t interval.
    half: Floats

    @property
    def low(self) -> Floats:
        return self.mean - self.half

    @property
    def high(self) -> Floats:
        return self.mean + self.half

    def rows(self, chosen: Any) -> "Means":
        return Means(*(each[chosen] for each in vars(self).values()))


class _Tally:
    """Welford's method, so that a point's runs need not be kept."""

    def __init__(self) -> None:
        self.count, self.total, self.mean, self.squares = 0, 0.0, 0.0, 0.0

    def add(self, value: float) -> None:
        self.count += 1
        self.total += value
        step = value - self.mean
        self.mean += step / self.count
        self.squares += step * (value - self.mean)

    def summary(self) -> tuple[float, float, float]:
        mean = self.total / self.count if self.squares else self.mean if self.count else np.nan
        return self.count, mean, self.squares


@dataclass
class _Keep:
    measures: list[Measure]
    with_series: bool

    def __call__(self, simulation: Simulation, result: RunResult) -> Outcome:
        values = [measure.of(result, simulation.scenario) for measure in self.measures]
        outcome = Outcome(values, result.ticks, result.digest)
        if self.with_series:
            outcome.series = [result.recorded_ticks.tolist(), *map(result.values, result.columns)]
        return outcome


class Sweep:
    def __init__(
        self,
        setup: Setup,
        measures: list[Measure],
        execution: Execution,
        store: Store | None = None,
    ) -> None:
        self.setup, self.measures, self.execution = setup, measures, execution
        self.store = store
        self.points = self.runs = self.failed = self.ran_out = 0
        self.asked: list[tuple[Iterable[Point], Means]] = []
        # The first few.
        self.failures: list[Failure] = []

    def run(self, points: Iterable[Point], count: int, seeds: range) -> Means:
        """May be called again, for more points."""
        sums = array("d")
        tallies: list[_Tally] = []
        for point, seed, outcome in self._outcomes(iter(points), count, seeds):
            if seed == seeds[0]:
                tallies = [_Tally() for _ in self.measures]
            for tally, value in zip(tallies, outcome.values, strict=True):
                if value is not None:
                    tally.add(value)
            self.runs += 1
            self.failed += bool(outcome.error)
            self.ran_out += outcome.ticks == self.setup.scenario.config.last_tick
            if outcome.error and len(self.failures) < FAILURES_KEPT:
                self.failures.append(Failure(point, seed, outcome))
            if seed == seeds[-1]:
                self.points += 1
                sums.extend(part for tally in tallies for part in tally.summary())
        counts, means, squares = np.array(sums).reshape(count, -1, 3).transpose(2, 0, 1)
        freedom = np.where(counts > 1, counts - 1, np.nan)
        with np.errstate(all="ignore"):
            errors = np.sqrt(squares / freedom / counts)
            found = Means(counts, means, errors * stdtrit(freedom, 1 - ALPHA / 2))
        self.asked.append((points, found))
        return found

    def _outcomes(
        self, points: Iterator[Point], count: int, seeds: range
    ) -> Iterator[tuple[Point, int, Outcome]]:
        left = count * len(seeds)
        for point in points:
            for rank, seed in enumerate(seeds):
                stored = self.store and self.store.recall(self.points + 1, point, seed)
                if not stored:
                    yield from self._fresh(_then(point, seeds[rank:], points, seeds), left)
                    return
                left -= 1
                yield point, seed, stored

    def _fresh(
        self, wanted: Iterator[tuple[Point, range]], runs: int
    ) -> Iterator[tuple[Point, int, Outcome]]:
        store, (ahead, behind) = self.store, tee(wanted)
        keep = _Keep(self.measures, bool(store and store.with_series))

        batches = (Batch(self.setup, seeds, keep, point) for point, seeds in ahead)
        asked = ((point, seed) for point, seeds in behind for seed in seeds)
        outcomes: Any = self.execution.outcomes(
            batches, runs, meanwhile=store.save_if_due if store else lambda: None
        )
        try:
            for outcome, (point, seed) in zip(outcomes, asked, strict=True):
                if isinstance(outcome, RunError):
                    nothing = [None] * len(self.measures)
                    error = " ".join(str(outcome).split())
                    outcome = Outcome(nothing, error=error, diagnostics=outcome.diagnostics)
                if store:
                    store.add(self.points + 1, point, seed, outcome)
                yield point, seed, outcome
        finally:
            outcomes.close()


def _then(
    first: Point, its_seeds: range, others: Iterator[Point], seeds: range
) -> Iterator[tuple[Point, range]]:
    yield first, its_seeds
    yield from ((point, seeds) for point in others)
