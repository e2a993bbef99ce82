"""A sweep: every point of a design on the same seeds. Only each point's means stay in memory."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import tee
from typing import Any, Protocol

import numpy as np
from scipy.special import stdtrit

from rulesim.config.scenario import Scenario
from rulesim.diagnostics import Diagnostic, RunError
from rulesim.runtime.blocks import Block, Floats, digests_of
from rulesim.runtime.results import Number
from rulesim.study.execution import Execution
from rulesim.study.measures import Measure
from rulesim.study.runs import Batch, Setup
from rulesim.study.statistics import ALPHA

Point = dict[str, Any]
FAILURES_KEPT = 100


@dataclass
class Outcomes:
    """Runs of one point, by column. One that failed has only its place in `errors`."""

    seeds: range
    # For each measure.
    values: list[list[Number | None]]
    ticks: list[int | None]
    digests: list[str] = field(default_factory=list)
    # For each run: the recorded ticks, and then each metric at those.
    series: list[list[list[Any]]] = field(default_factory=list)
    # By seed.
    errors: dict[int, str] = field(default_factory=dict)
    diagnostics: Sequence[Diagnostic] = ()


@dataclass
class Failure:
    point: Point
    seed: int
    error: str
    diagnostics: Sequence[Diagnostic]


class Store(Protocol):
    """Keeps runs in the order in which they are asked for."""

    with_series: bool

    def recall(self, number: int, point: Point, seeds: range) -> Outcomes | None:
        """The next stored runs, which must be the first of these; or None, if there are no more."""

    def add(self, number: int, point: Point, outcomes: Outcomes) -> None: ...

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

    def add(self, values: list[Number | None]) -> None:
        """One after another, so that it does not matter how they were cut into blocks."""
        count, total, mean, squares = self.count, self.total, self.mean, self.squares
        for value in values:
            if value is not None:
                count += 1
                total += value
                step = value - mean
                mean += step / count
                squares += step * (value - mean)
        self.count, self.total, self.mean, self.squares = count, total, mean, squares

    def summary(self) -> tuple[float, float, float]:
        mean = self.total / self.count if self.squares else self.mean if self.count else np.nan
        return self.count, mean, self.squares


@dataclass
class _Keep:
    measures: list[Measure]
    with_digests: bool
    with_series: bool

    def __call__(self, block: Block, scenario: Scenario) -> Outcomes:
        values = [measure.of(block, scenario).tolist() for measure in self.measures]
        outcomes = Outcomes(block.seeds, values, block.ticks.tolist())
        if self.with_digests:
            outcomes.digests = digests_of(block.hashes)
        if self.with_series:
            columns = [block.words[:, 0].tolist()]
            columns += (block.values(name).tolist() for name in block.columns)
            stretches = map(slice, block.starts.tolist(), block.ends.tolist())
            outcomes.series = [[column[rows] for column in columns] for rows in stretches]
        return outcomes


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
        for point, outcomes in self._outcomes(iter(points), count, seeds):
            if outcomes.seeds.start == seeds.start:
                tallies = [_Tally() for _ in self.measures]
            for tally, values in zip(tallies, outcomes.values, strict=True):
                tally.add(values)
            self.runs += len(outcomes.seeds)
            self.failed += len(outcomes.errors)
            self.ran_out += outcomes.ticks.count(self.setup.scenario.config.last_tick)
            for seed, error in outcomes.errors.items():
                if len(self.failures) < FAILURES_KEPT:
                    self.failures.append(Failure(point, seed, error, outcomes.diagnostics))
            if outcomes.seeds.stop == seeds.stop:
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
    ) -> Iterator[tuple[Point, Outcomes]]:
        left = count * len(seeds)
        for point in points:
            rest = seeds
            while rest:
                stored = self.store and self.store.recall(self.points + 1, point, rest)
                if not stored:
                    yield from self._fresh(_then(point, rest, points, seeds), left)
                    return
                left, rest = left - len(stored.seeds), rest[len(stored.seeds) :]
                yield point, stored

    def _fresh(
        self, wanted: Iterator[tuple[Point, range]], runs: int
    ) -> Iterator[tuple[Point, Outcomes]]:
        store, (ahead, behind) = self.store, tee(wanted)
        keep = _Keep(self.measures, bool(store), bool(store and store.with_series))

        batches = (Batch(self.setup, seeds, keep, point) for point, seeds in ahead)
        outcomes: Any = self.execution.outcomes(
            batches, runs, meanwhile=store.save_if_due if store else lambda: None
        )
        try:
            for point, seeds in behind:
                while seeds:
                    some = next(outcomes)
                    if isinstance(some, RunError):
                        some = self._failed(seeds[0], some)
                    if store:
                        store.add(self.points + 1, point, some)
                    seeds = seeds[len(some.seeds) :]
                    yield point, some
            next(outcomes, None)
        finally:
            outcomes.close()

    def _failed(self, seed: int, error: RunError) -> Outcomes:
        return Outcomes(
            range(seed, seed + 1),
            [[None] for _ in self.measures],
            [None],
            [""],
            errors={seed: " ".join(str(error).split())},
            diagnostics=error.diagnostics,
        )


def _then(
    first: Point, its_seeds: range, others: Iterator[Point], seeds: range
) -> Iterator[tuple[Point, range]]:
    yield first, its_seeds
    yield from ((point, seeds) for point in others)
