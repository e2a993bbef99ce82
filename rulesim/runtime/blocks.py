"""Holds the results of many runs as columns, so that there is no Python object for each run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import numpy.typing as npt

from rulesim.kernel.lib.random.rng import MIXER, ORIGIN, STRIDE
from rulesim.language.ir.types import Type
from rulesim.runtime.deadlocks import Deadlock
from rulesim.runtime.pooling.tallies import Tallies
from rulesim.runtime.profiles import Profile
from rulesim.runtime.results import MISSING, Number, RunResult, as_floats
from rulesim.runtime.words import as_leaf

Ints = npt.NDArray[np.int64]
Floats = npt.NDArray[np.float64]
# A block has at most this many runs, and its last run is the one that takes its series past this
# many words.
MOST_RUNS, MOST_WORDS = 4096, 2**17


@dataclass
class Values:
    """A column of ints, floats or bools that may have gaps. Where one is missing, `held` is 0."""

    held: npt.NDArray[Any]
    is_present: npt.NDArray[np.bool_]

    @staticmethod
    def of(values: "Sequence[Number | None] | Values") -> "Values":
        """Return the column of a list, in which None is a missing value."""
        if isinstance(values, Values):
            return values
        held = np.array([False if value is None else value for value in values])
        return Values(held, np.array([value is not None for value in values], bool))

    @staticmethod
    def of_words(type: Type, words: Ints) -> "Values":
        """Return the column of some recorded words of one type."""
        is_present = words != MISSING
        return Values(as_leaf(type, words * is_present), is_present)

    @staticmethod
    def joined(parts: Sequence["Values"]) -> "Values":
        held = np.concatenate([part.held for part in parts])
        return Values(held, np.concatenate([part.is_present for part in parts]))

    @staticmethod
    def matrix(columns: Sequence["Values"]) -> Floats:
        """Return some columns of one length as the rows of a matrix, with NaN in their gaps."""
        numbers = np.array([each.held for each in columns], float)
        numbers[~np.array([each.is_present for each in columns], bool)] = np.nan
        return numbers

    def __len__(self) -> int:
        return len(self.held)

    @property
    def present(self) -> npt.NDArray[Any]:
        return self.held[self.is_present]

    def is_like(self, other: "Values") -> bool:
        """Return whether two columns have the same values and the same gaps."""
        pairs = (self.held, other.held), (self.is_present, other.is_present)
        return all(np.array_equal(*pair) for pair in pairs)

    def tolist(self) -> list[Any]:
        listed: list[Any] = self.held.tolist()
        if not self.is_present.all():
            for rank in np.flatnonzero(~self.is_present).tolist():
                listed[rank] = None
        return listed


@dataclass
class Block:
    """The results of one scenario for a range of consecutive seeds."""

    seeds: range
    ticks: Ints
    # The hash of each run's last state.
    hashes: Ints
    seconds: Floats
    dt: float
    # The metrics that were followed over time.
    columns: dict[str, Type] = field(repr=False)
    # The runs' series, one after another, each as in `RunResult`. `ends` has the row after each.
    words: Ints = field(repr=False)
    ends: Ints = field(repr=False)
    # All the metrics but the pooled, and a row of their last words for each run.
    final_columns: dict[str, Type] = field(repr=False)
    finals: Ints = field(repr=False)
    pools: dict[str, Tallies] = field(repr=False)
    # These have an item for each run if they were asked for, and are otherwise empty.
    coverage: list[list[int]] = field(default_factory=list, repr=False)
    profiles: list[Profile] = field(default_factory=list, repr=False)
    readings: list[Any] = field(default_factory=list, repr=False)
    # One for each run that ended in a deadlock.
    deadlocks: list[Deadlock] = field(default_factory=list, repr=False)
    # What a sink has made of these runs' exported rows, if there is one.
    exported: Any = field(default=None, repr=False)

    @staticmethod
    def of(results: Sequence[RunResult], readings: list[Any]) -> "Block":
        """Return the block of some runs, and of what was read from each one's world."""
        first = results[0]
        return Block(
            range(first.seed, first.seed + len(results)),
            np.array([each.ticks for each in results]),
            np.array([each.state_hash for each in results]),
            np.array([each.seconds for each in results]),
            first.dt,
            first.columns,
            np.concatenate([each.words for each in results]) if results[1:] else first.words,
            np.array([len(each.words) for each in results]).cumsum(),
            first.final_columns,
            np.array([each.finals for each in results]),
            {name: Tallies.of_runs([each.pools[name] for each in results]) for name in first.pools},
            [each.coverage for each in results if each.coverage],
            [each.profile for each in results if each.profile],
            readings,
            [each.deadlock for each in results if each.deadlock],
        )

    @cached_property
    def starts(self) -> Ints:
        return np.concatenate([[0], self.ends[:-1]])

    @cached_property
    def column_indexes(self) -> dict[str, int]:
        return {name: rank for rank, name in enumerate(self.columns)}

    @cached_property
    def final_indexes(self) -> dict[str, int]:
        return {name: rank for rank, name in enumerate(self.final_columns)}

    def final(self, name: str) -> Values:
        """Return one metric's value at the end of each run."""
        return Values.of_words(self.final_columns[name], self.finals[:, self.final_indexes[name]])

    def values(self, name: str, rows: slice | Ints = slice(None)) -> Values:
        """Return one metric's values in some rows of the series."""
        return Values.of_words(self.columns[name], self.words[rows, 1 + self.column_indexes[name]])

    def table(self, rows: slice | Ints, names: Sequence[str]) -> Floats:
        """Return some metrics in some rows, along the last axis. A missing value is NaN."""
        words = self.words[rows].take([1 + self.column_indexes[name] for name in names], axis=-1)
        return as_floats({name: self.columns[name] for name in names}, words)

    def results(self) -> Iterator[RunResult]:
        """Yield each run on its own."""
        deadlocks = {each.seed: each for each in self.deadlocks}
        columns = self.ticks, self.seconds, self.hashes, self.starts, self.ends
        rows = zip(self.seeds, *(column.tolist() for column in columns), strict=True)
        for rank, (seed, ticks, seconds, hash, start, end) in enumerate(rows):
            series = self.columns, self.words[start:end]
            finals = self.final_columns, self.finals[rank]
            pools = {name: each.of_run(rank) for name, each in self.pools.items()}
            run = seed, ticks, seconds, hash, self.dt
            yield RunResult(*run, *series, *finals, pools, deadlock=deadlocks.get(seed))


def digests_of(hashes: Ints) -> list[str]:
    """Return the digest of each state hash, as `digest_of` would.

    This is the kernels' `chain` for whole arrays. NumPy has no 128-bit product, so that is built
    from 32-bit halves.
    """
    low_63, low_32 = 2**63 - 1, 2**32 - 1
    a = (hashes.view(np.uint64) * STRIDE + ORIGIN) & low_63
    b = a ^ MIXER
    middle = (a >> 32) * (b & low_32) + ((a & low_32) * (b & low_32) >> 32)
    carried = (a & low_32) * (b >> 32) + (middle & low_32)
    high = (a >> 32) * (b >> 32) + (middle >> 32) + (carried >> 32)
    digests: bytes = ((a * b ^ high) & low_63).astype(">u8").tobytes()
    return digests.hex(" ", 8).split()
