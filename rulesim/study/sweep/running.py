"""Runs the points of a sweep or a tuning.

A point is one combination of values for the varied settings. Each point's runs come out as one
record, which the caller reduces before the next arrives, so memory does not grow with the runs.
With a store, such as the folder of `--out`, stored runs are read back, and only the rest are run.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain, tee
from typing import Any, Protocol

from rulesim.diagnostics import Code, Diagnostic, RunError
from rulesim.scenario.settings.varying import DT, with_tick
from rulesim.study.execution.batches import Batch, Setup
from rulesim.study.execution.execution import MOST_DEADLOCKS, Execution
from rulesim.study.run_lengths import cut_off_alerts, cut_off_count
from rulesim.study.stats.measures import Measure
from rulesim.study.stats.records import (
    Detail,
    Reader,
    Recorder,
    RecordList,
    RunFailure,
    RunRecord,
    read_each,
)
from rulesim.study.sweep.means import Means, Tally

# The value of each varied setting, by name.
Point = dict[str, Any]
# A point, and the seeds to run it on.
Work = tuple[Point, range]
FAILURES_KEPT = 100


@dataclass
class Failure:
    """A run that failed, with the point at which it did."""

    point: Point
    seed: int
    error: str
    diagnostics: Sequence[Diagnostic]

    def as_error(self, note: str) -> RunError:
        """Return an error that reports this failure, with a note on why it ends the study."""
        found = list(self.diagnostics) or [Diagnostic(Code.FAULT, self.error)]
        found[0].notes = [*found[0].notes, note]
        return RunError(*found)


class Store(Protocol):
    """A place that keeps runs in the order in which they are made. Points are numbered from 1."""

    # Whether it wants each run's whole series.
    with_series: bool
    # What was said of deadlocks in its runs, which their stored values do not show.
    alerts: list[str]

    def recall(self, number: int, point: Point, seeds: range) -> RunRecord | None:
        """Return the next stored runs, which must be the first of `seeds`; None at its end."""

    def add(self, number: int, point: Point, record: RunRecord) -> None:
        """Append some new runs of a point."""

    def save_if_due(self) -> None:
        """Make the added runs durable, if some time has passed. It is called often."""


class Sweep:
    """A runner of points, which counts the runs and the failures of all its calls."""

    def __init__(
        self,
        setup: Setup,
        measures: list[Measure],
        execution: Execution,
        store: Store | None = None,
        read: Reader = read_each,
    ) -> None:
        self.setup, self.measures, self.execution, self.store = setup, measures, execution, store
        details = Detail.TICKS
        if store:
            details |= Detail.HASHES | (Detail.SERIES if store.with_series else Detail.NONE)
        self._recorder = Recorder(measures, details, read=read)
        self._scenario_with_dt = cache(partial(with_tick, setup.scenario))
        # How many points and runs are done, and how many runs failed, or reached the last tick.
        self.points = self.runs = self.failed = self.ran_out = 0
        # How many runs reached the default length, in a model that has a `stop when`.
        self.cut_off = 0
        self._stored_alerts = list(store.alerts) if store else []
        # The points of each call of `run`, with their estimates.
        self.asked: list[tuple[Iterable[Point], Means]] = []
        # The first `FAILURES_KEPT` of the runs that failed.
        self.failures: list[Failure] = []

    def run(
        self, points: Iterable[Point], count: int, seeds: range, is_exact: bool = False
    ) -> Tally:
        """Run `count` points, and return their estimates. It may be called again for more."""
        tally = Tally(self.measures, self.setup.scenario, is_exact)
        for record in self.samples(points, count, seeds):
            tally.add(record)
        self.asked.append((points, tally.means()))
        return tally

    def samples(self, points: Iterable[Point], count: int, seeds: range) -> Iterator[RunRecord]:
        """Run `count` points, and yield the record of each one's runs."""
        return self.samples_of(((point, seeds) for point in points), count * len(seeds))

    def samples_of(self, work: Iterator[Work], runs: int) -> Iterator[RunRecord]:
        """Run each point on its own seeds, `runs` runs in all, and yield each point's record."""
        parts = RecordList(self.setup.scenario)
        for (point, seeds), record in self._records(work, runs):
            parts.extend([RunRecord(record.seeds, record.values, failures=record.failures)])
            self._count(point, record)
            if record.seeds.stop == seeds.stop:
                self.points += 1
                yield parts.joined()
                parts = RecordList(self.setup.scenario)

    def gather_alerts(self) -> list[str]:
        """Return what must be read before any number: runs that were cut off, or that jammed."""
        return cut_off_alerts({"": (self.cut_off, self.runs)}) + self._note_deadlocks()

    def _note_deadlocks(self) -> list[str]:
        """Return the alerts about deadlocks in stored runs and new ones, and have them stored."""
        alerts = list(dict.fromkeys(self._stored_alerts + self.execution.alerts()))[:MOST_DEADLOCKS]
        if self.store:
            self.store.alerts = alerts
        return alerts

    def _count(self, point: Point, record: RunRecord) -> None:
        """Add some runs of a point to the totals."""
        scenario = self._scenario_with_dt(point.get(DT))
        self.runs += len(record)
        self.failed += len(record.failures)
        self.ran_out += record.ticks.tolist().count(scenario.config.last_tick)
        self.cut_off += cut_off_count(scenario, record.ticks)
        for each in record.failures[: FAILURES_KEPT - len(self.failures)]:
            self.failures.append(Failure(point, each.seed, each.message, each.diagnostics))

    def _records(self, work: Iterator[Work], runs: int) -> Iterator[tuple[Work, RunRecord]]:
        """Yield all the runs in order: from the store while it has any, and then new ones."""
        for point, rest in work:
            while rest:
                stored = self.store.recall(self.points + 1, point, rest) if self.store else None
                if stored is None:
                    yield from self._new_records(chain([(point, rest)], work), runs)
                    return
                yield (point, rest), stored
                runs, rest = runs - len(stored), rest[len(stored) :]

    def _new_records(self, work: Iterator[Work], runs: int) -> Iterator[tuple[Work, RunRecord]]:
        """Run each point on its seeds, which make `runs` runs in all, and add them to the store."""
        store, (to_submit, to_collect) = self.store, tee(work)
        batches = (
            Batch(self.setup, seeds, self._recorder, point, recording=self._recorder.recording)
            for point, seeds in to_submit
        )
        meanwhile = store.save_if_due if store else lambda: None
        with closing(self.execution.outcomes(batches, runs, meanwhile=meanwhile)) as outcomes:
            for point, seeds in to_collect:
                while seeds:
                    record = next(outcomes)
                    if isinstance(record, RunError):
                        message = " ".join(str(record).split())
                        failure = RunFailure(seeds[0], message, record.diagnostics)
                        record = RunRecord.of_failure(failure, self.measures, self.setup.scenario)
                    if store:
                        self._note_deadlocks()
                        store.add(self.points + 1, point, record)
                    yield (point, seeds), record
                    seeds = seeds[len(record) :]
            # Reading past the last outcome lets the progress bar finish.
            next(outcomes, None)
