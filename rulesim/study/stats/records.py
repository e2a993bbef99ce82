"""The record that every study keeps of its runs, and the recorder that fills it.

A worker hands over its runs in blocks, each with the whole series of every metric. A `Recorder`
reduces a block to a `RunRecord`, on the worker, so that only what the study needs is kept or sent.
The study then joins the records of consecutive blocks. To keep something more of each run, add a
field to `RunRecord` and fill it in `Recorder`: joining and slicing go by the field's type.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import Flag, auto
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from rulesim.diagnostics import Code, Diagnostic, RunError, counted
from rulesim.runtime.blocks import Block, Floats, Ints, Values
from rulesim.runtime.profiles import Profile
from rulesim.runtime.recording import PoolNeeds, Recording
from rulesim.runtime.results import declared_name
from rulesim.scenario.scenario import Scenario
from rulesim.study.stats.curves import Timeline, thinned
from rulesim.study.stats.measures import Kept, Measure
from rulesim.study.stats.pooled_measures import PooledMeasure
from rulesim.study.stats.pooled_values import GroupedValues

# Returns each measure's values in a block. It must be picklable.
Reader = Callable[[list[Measure], Block, Scenario], list[Kept]]
# The `ticks` of a run that failed.
NO_TICKS = -1
# The multipliers of SplitMix64.
_MIXERS = 0xBF58476D1CE4E5B9, 0x94D049BB133111EB
# Joining, splitting and sorting pooled values holds about this many copies of them at once.
_WORKING_COPIES = 3
_NO_INTS, _NO_FLOATS = np.zeros(0, np.int64), np.zeros(0)


class Detail(Flag):
    """What a recorder keeps of each run beside its measures. Each names a field of `RunRecord`."""

    NONE = 0
    TICKS = auto()
    HASHES = auto()
    SERIES_HASHES = auto()
    SERIES = auto()
    CURVES = auto()
    # The fields that only the report of `run` shows: `seconds`, and those from `finals` on.
    REPORT = auto()
    SUMMARY = TICKS | HASHES | CURVES | REPORT


@dataclass
class RunFailure:
    """Why one run failed. A failure that was read back from a folder has no diagnostics."""

    seed: int
    message: str
    diagnostics: Sequence[Diagnostic] = ()


@dataclass
class RunRecord:
    """What is kept of some runs of one scenario, whose seeds follow each other.

    Each array has an item or a row for each run. A field that was not recorded is empty.
    """

    seeds: range
    # For each of the recorder's measures: its value in each run, or its pooled values.
    values: list[Kept]
    # How long each run lasted.
    ticks: Ints = field(default_factory=lambda: _NO_INTS)
    # The hash of each run's last state, and that of its series.
    hashes: Ints = field(default_factory=lambda: _NO_INTS)
    series_hashes: Ints = field(default_factory=lambda: _NO_INTS)
    # For each run: a list of the recorded ticks, and then a list of each metric at those.
    series: list[list[list[Any]]] = field(default_factory=list)
    # The metrics by run, metric and time, as `thinned` gives them. Only the first runs have them.
    curves: Floats = field(default_factory=lambda: _NO_FLOATS)
    # The runs that failed, for a study that goes on past them. Their `values` are missing.
    failures: list[RunFailure] = field(default_factory=list)
    # The wall-clock time that each run took.
    seconds: Floats = field(default_factory=lambda: _NO_FLOATS)
    # The last word of each metric that is not pooled, in the order of `metric_columns`.
    finals: Ints = field(default_factory=lambda: _NO_INTS)
    # The least and greatest value of each metric that has curves, in a study of a single run.
    extremes: Floats | None = None
    # For each run, with `--coverage` and `--profile`: how often each rule ran, and for how long.
    coverage: list[list[int]] = field(default_factory=list)
    profiles: list[Profile] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.seeds)

    @staticmethod
    def of_failure(
        failure: RunFailure, measures: Sequence[Measure], scenario: Scenario
    ) -> "RunRecord":
        """Return the record of one run that failed, in which each of the measures has no value."""
        seeds, values = (
            range(failure.seed, failure.seed + 1),
            [m.absent(scenario) for m in measures],
        )
        return RunRecord(seeds, values, np.array([NO_TICKS]), failures=[failure])

    @staticmethod
    def joined(records: Iterable["RunRecord"]) -> "RunRecord":
        """Return one record of all these runs. They must come in the order of their seeds."""
        if len(parts := list(records)) == 1:
            return parts[0]
        seeds = range(parts[0].seeds.start, parts[-1].seeds.stop)
        # Measures that shared their values in every part go on sharing them.
        joined: dict[tuple[int, ...], Kept] = {}
        values = []
        for each in zip(*(part.values for part in parts), strict=True):
            if (identity := tuple(map(id, each))) not in joined:
                joined[identity] = type(each[0]).joined(each)
            values.append(joined[identity])
        others = {
            name: _joined([getattr(part, name) for part in parts])
            for name in vars(parts[0])
            if name not in ("seeds", "values")
        }
        return RunRecord(seeds, values, **others)

    def first(self, count: int) -> "RunRecord":
        """Return the record of the first `count` runs. Its arrays are views of this one's."""
        seeds = self.seeds[:count]
        fields = {name: _first(each, count) for name, each in vars(self).items()}
        fields["values"] = [_first(each, count) for each in self.values]
        fields["failures"] = [each for each in self.failures if each.seed in seeds]
        fields["extremes"] = self.extremes
        return RunRecord(**fields)


class RecordList:
    """The records of a study's runs so far, whose pooled values must stay within a limit."""

    def __init__(self, scenario: Scenario, records: Iterable[RunRecord] = ()) -> None:
        self._most_mb, self._records = scenario.config.limits.memory_mb, list[RunRecord]()
        self.runs = self._bytes = 0
        # The values that have been moved out of the records, by measure; some share theirs. These
        # grow in place, where joining the records would hold each value twice.
        self._moved: dict[int, bytearray] = {}
        self.extend(records)

    def extend(self, records: Iterable[RunRecord]) -> None:
        """Add the records of the next runs."""
        for record in records:
            pooled = {id(each): each for each in record.values if isinstance(each, GroupedValues)}
            self._bytes += sum(each.size_in_bytes for each in pooled.values())
            if len(self._records) == 1:
                self._records = [self._without_values(self._records[0])]
            self._records.append(self._without_values(record) if self._records else record)
            self.runs += len(record)
            if self._bytes * _WORKING_COPIES > self._most_mb << 20:
                raise RunError(
                    Diagnostic(
                        Code.LIMIT,
                        f"the pooled values of {counted(self.runs, 'run')} need more memory than "
                        f"the limit of {self._most_mb:,} MB",
                        help="run fewer seeds, or raise `memory_mb` under `[limits]`. A quantile "
                        "or a spread keeps every value, and a mean or a share does not",
                    )
                )

    def joined(self) -> RunRecord:
        """Return one record of all the runs."""
        whole = RunRecord.joined(self._records)
        for rank, moved in self._moved.items():
            kept = whole.values[rank]
            assert isinstance(kept, GroupedValues)
            kept.values = np.frombuffer(moved)
        self._records, self._moved = [whole], {}
        return whole

    def _without_values(self, record: RunRecord) -> RunRecord:
        """Move a record's pooled values to the end of those so far, and return the rest of it."""
        values, grown = list(record.values), set[int]()
        stand_ins: dict[int, tuple[GroupedValues, bytearray]] = {}
        for rank, kept in enumerate(record.values):
            if isinstance(kept, GroupedValues) and kept.values is not None:
                new = replace(kept, values=None), bytearray()
                values[rank], moved = stand_ins.setdefault(id(kept), new)
                if id(moved := self._moved.setdefault(rank, moved)) not in grown:
                    moved.extend(kept.values.data)
                    grown.add(id(moved))
        return replace(record, values=values)


def _joined(parts: list[Any]) -> Any:
    """Return one field of several records, joined along its runs."""
    match parts[0]:
        case None:
            return None
        case list():
            return list(chain.from_iterable(parts))
    # NumPy's sums follow the memory layout, which must not depend on how the runs were cut up.
    return np.ascontiguousarray(np.concatenate(parts))


def _first(whole: Any, count: int) -> Any:
    """Return the part of one field of a record that belongs to its first `count` runs."""
    match whole:
        case None:
            return None
        case GroupedValues():
            return whole.first(count)
        case Values():
            return Values(whole.held[:count], whole.is_present[:count])
    return whole[:count]


def read_each(measures: list[Measure], block: Block, scenario: Scenario) -> list[Kept]:
    """Return each measure's values in a block. This is the usual `Reader`.

    Pooled measures that need the same values, such as two quantiles, share them.
    """
    sources = [m.source if isinstance(m, PooledMeasure) else at for at, m in enumerate(measures)]
    found = {
        key: m.of(block, scenario) for key, m in dict(zip(sources, measures, strict=True)).items()
    }
    return [found[key] for key in sources]


def recording_for(measures: Iterable[Measure], followed: Iterable[str] = ()) -> Recording:
    """Return what runs must record for these measures, and to follow those metrics over time."""
    over_time, pools = set(map(declared_name, followed)), dict[str, PoolNeeds]()
    for each in measures:
        if isinstance(each, PooledMeasure):
            pools[each.name] = pools.get(each.name, PoolNeeds()) | each.needs
        elif not each.is_final:
            over_time.add(each.name)
    return Recording(frozenset(over_time), pools)


@dataclass
class Recorder:
    """A picklable function from a block of runs to its `RunRecord`, for use as a batch's `keep`."""

    measures: list[Measure]
    details: Detail = Detail.NONE
    # All the seeds of the study. They decide which runs get `curves` and `extremes`.
    seeds: range = range(0)
    # The times of the curves, if `details` has those.
    timeline: Timeline | None = None
    # The metrics in `curves`, `extremes` and `series_hashes`.
    followed: Sequence[str] = ()
    read: Reader = read_each

    @cached_property
    def recording(self) -> Recording:
        """What the runs that it is given must have recorded."""
        recording = recording_for(self.measures, self.followed)
        return replace(recording, over_time=None) if Detail.SERIES in self.details else recording

    def __call__(self, block: Block, scenario: Scenario) -> RunRecord:
        record = RunRecord(block.seeds, self.read(self.measures, block, scenario))
        if Detail.TICKS in self.details:
            record.ticks = block.ticks
        if Detail.HASHES in self.details:
            record.hashes = block.hashes
        if Detail.SERIES_HASHES in self.details:
            record.series_hashes = _series_hashes(block, self.followed)
        if Detail.SERIES in self.details:
            record.series = _series(block)
        if Detail.CURVES in self.details:
            assert self.timeline
            record.curves = thinned(block, self.followed, self.timeline, self.seeds)
        if Detail.REPORT in self.details:
            record.finals, record.seconds = block.finals, block.seconds
            record.coverage, record.profiles = block.coverage, block.profiles
            if len(self.seeds) == 1:
                table = block.table(slice(None), self.followed)
                record.extremes = np.stack([np.fmin.reduce(table), np.fmax.reduce(table)], axis=1)
        return record


def _series(block: Block) -> list[list[list[Any]]]:
    """Return each run's recorded ticks and metrics, as `RunRecord.series` holds them."""
    columns = [block.words[:, 0].tolist(), *(block.values(n).tolist() for n in block.columns)]
    rows_of_runs = map(slice, block.starts.tolist(), block.ends.tolist())
    return [[column[rows] for column in columns] for rows in rows_of_runs]


def _series_hashes(block: Block, metrics: Sequence[str]) -> Ints:
    """Return a hash of each run's series of those metrics.

    A row's hash includes its tick, so adding up the rows' hashes does not lose their order.
    """
    words = block.words.view(np.uint64)
    hashes = np.zeros(len(words), np.uint64)
    for column in (0, *(1 + block.column_indexes[name] for name in metrics)):
        hashes ^= words[:, column]
        hashes ^= hashes >> np.uint64(31)
        hashes *= np.uint64(_MIXERS[0])
    hashes ^= hashes >> np.uint64(27)
    hashes *= np.uint64(_MIXERS[1])
    hashes ^= hashes >> np.uint64(31)
    return np.add.reduceat(hashes, block.starts).view(np.int64)
