"""Holds what a study keeps of a pooled metric: for each run, a count and a total for each group.

A group has nothing in a run that gave it no value, so the memory follows the values given. The
values themselves are kept only for a statistic that needs them, such as a quantile.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import numpy as np

from rulesim.diagnostics import Code, Diagnostic, RunError
from rulesim.runtime.blocks import Floats, Ints, Values
from rulesim.runtime.pooling.groups import Group, Groups
from rulesim.study.stats.moments import Numbers, segment_sums

# The most groups that may occur in one study.
MOST_GROUPS = 1_000_000
_PIECE = 2**16
# Up to this many groups are picked out one by one. For more, the values are sorted by group.
_FEW_GROUPS = 8
_NO_INTS = np.zeros(0, np.int8)


@dataclass
class PooledValues:
    """The values of one group, in `size` runs."""

    size: int
    # The ranks of the runs that gave it any values, in order; how many each gave, and their total.
    runs: Numbers
    counts: Numbers
    totals: Numbers
    # Whether each value is 0 or 1, so that their mean is a share.
    is_share: bool
    # If they are kept: all the values, run after run.
    values: Floats | None = None
    # The ranks of the runs that failed, which gave no values but do not count as giving none.
    failed: tuple[int, ...] = ()

    def __len__(self) -> int:
        return self.size

    @cached_property
    def count(self) -> int:
        """How many values there are in all."""
        return int(self.counts.sum(dtype=np.int64))

    @cached_property
    def has_never(self) -> bool:
        return self.totals.dtype.kind == "f" and self.totals.max(initial=0) == np.inf

    @cached_property
    def starts(self) -> Ints:
        """Where each run's values start in `values`."""
        return np.asarray(np.cumsum(self.counts, dtype=np.int64) - self.counts)

    @cached_property
    def ordered(self) -> Floats:
        """The values, from the least to the greatest."""
        assert self.values is not None
        return np.sort(self.values)

    @property
    def finished(self) -> np.typing.NDArray[np.bool_]:
        """Whether each run came to its end."""
        flags = np.ones(self.size, bool)
        flags[list(self.failed)] = False
        return flags

    def for_all_runs(self, numbers: Numbers) -> Numbers:
        """Spread out a number for each of `runs` into one for every run, with zeros between."""
        spread = np.zeros(self.size, numbers.dtype)
        spread[self.runs] = numbers
        return spread

    def by_run(self, numbers: Numbers) -> Values:
        """Return a number for each of `runs` as a sample in which the other runs have no value."""
        return Values(self.for_all_runs(numbers), self.for_all_runs(np.ones(len(numbers), bool)))

    def run_means(self) -> Values:
        """Return the mean of each run's own values."""
        return self.by_run(self.totals / self.counts.astype(float))

    def of_function(self, numbers: Floats) -> "PooledValues":
        """Return the sample of other numbers, one in place of each value."""
        totals = np.add.reduceat(numbers, self.starts)
        return PooledValues(self.size, self.runs, self.counts, totals, is_share=False)

    def share(self, compare: np.ufunc, number: float) -> "PooledValues":
        """Return the sample of whether each value passes a comparison with a number."""
        assert self.values is not None
        # How many values pass before each run's start, and in all.
        before = np.zeros(len(self.runs) + 1, np.int64)
        for piece in pieces_of(self.values):
            passing = np.flatnonzero(compare(self.values[piece], number))
            runs = slice(*self.starts.searchsorted([piece.start, piece.stop]))
            before[runs] = before[-1] + passing.searchsorted(self.starts[runs] - piece.start)
            before[-1] += len(passing)
        return PooledValues(self.size, self.runs, self.counts, np.diff(before), is_share=True)

    def differing(self, other: "PooledValues") -> int:
        """Return in how many runs two samples of the same seeds differ."""
        differs = self.for_all_runs(self.counts) != other.for_all_runs(other.counts)
        if self.count and other.count:
            differs |= self._fingerprints() != other._fingerprints()
        return int(np.count_nonzero(differs))

    def _fingerprints(self) -> Numbers:
        """Return for each run a number that changes with its values, but not with their order."""
        if self.values is None:
            return self.for_all_runs(self.totals)
        words = self.values.view(np.uint64)
        mixed = (words ^ words >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9)
        return self.for_all_runs(np.add.reduceat(mixed ^ mixed >> np.uint64(32), self.starts))

    def is_like(self, other: "PooledValues") -> bool:
        """Return whether every run gave the same in both."""
        return not self.differing(other)


@dataclass
class GroupedValues:
    """The values of many groups in consecutive runs. An *entry* is one group in one run."""

    groups: Groups
    is_share: bool
    # The words of each group that occurs, in order.
    keys: Ints
    # How many entries each run has.
    sizes: Numbers
    # For each entry, run after run: its group's rank in `keys`, its count and its total. These take
    # the narrowest types that hold them, since there may be many millions.
    ranks: Numbers
    counts: Numbers
    totals: Numbers
    # If they are kept: all the values, run after run, and with several groups, the rank of each's.
    values: Floats | None = None
    value_ranks: Numbers | None = None
    # The ranks of the runs that failed.
    failed: tuple[int, ...] = ()

    def __len__(self) -> int:
        return len(self.sizes)

    @staticmethod
    def of_entries(
        groups: Groups,
        is_share: bool,
        size: int,
        entries: tuple[Ints, Ints, Ints, Numbers],
        values: Floats | None = None,
        value_entries: Numbers | None = None,
    ) -> "GroupedValues":
        """Return the sample of `size` runs, given each entry's run, keys, count and total.

        `value_entries` has the entry of each value, unless the metric has no keys.
        """
        runs, words, counts, totals = entries
        keys, ranks = distinct_rows(words)
        sizes = _narrowed(np.bincount(runs, minlength=size))
        value_ranks = None if value_entries is None else _taken(ranks, value_entries)
        numbers = ranks, _narrowed(counts), _narrowed(totals)
        return GroupedValues(groups, is_share, keys, sizes, *numbers, values, value_ranks)

    @staticmethod
    def empty(groups: Groups, is_share: bool, size: int) -> "GroupedValues":
        """Return the sample of `size` runs that gave no values."""
        keys, sizes = np.zeros((0, len(groups.labels)), np.int64), np.zeros(size, np.int8)
        return GroupedValues(groups, is_share, keys, sizes, _NO_INTS, _NO_INTS, _NO_INTS)

    @staticmethod
    def joined(parts: Sequence["GroupedValues"]) -> "GroupedValues":
        """Return one sample of the runs of all the parts."""
        if len(parts) == 1:
            return parts[0]
        keys, ranks = distinct_rows(np.concatenate([part.keys for part in parts]))
        new_ranks = np.split(ranks, np.cumsum([len(part.keys) for part in parts]))
        pairs = list(zip(new_ranks, parts, strict=False))
        starts = zip(accumulate(map(len, parts), initial=0), parts, strict=False)
        values = [part.values for part in parts if part.values is not None]
        value_ranks = [_taken(new, p.value_ranks) for new, p in pairs if p.value_ranks is not None]
        return replace(
            parts[0],
            is_share=all(part.is_share for part in parts),
            keys=keys,
            sizes=np.concatenate([part.sizes for part in parts]),
            ranks=np.concatenate([_taken(new, part.ranks) for new, part in pairs]),
            counts=np.concatenate([part.counts for part in parts]),
            totals=np.concatenate([part.totals for part in parts]),
            values=np.concatenate(values) if values else None,
            value_ranks=np.concatenate(value_ranks) if value_ranks else None,
            failed=tuple(start + at for start, part in starts for at in part.failed),
        )

    def first(self, count: int) -> "GroupedValues":
        """Return the sample of the first `count` runs. Its arrays are views of this one's."""
        entries = slice(int(self.sizes[:count].sum(dtype=np.int64)))
        values = slice(int(self.counts[entries].sum(dtype=np.int64)))
        return replace(
            self,
            sizes=self.sizes[:count],
            ranks=self.ranks[entries],
            counts=self.counts[entries],
            totals=self.totals[entries],
            values=None if self.values is None else self.values[values],
            value_ranks=None if self.value_ranks is None else self.value_ranks[values],
            failed=tuple(at for at in self.failed if at < count),
        )

    @property
    def runs(self) -> Numbers:
        """The rank of each entry's run."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.sizes)

    @property
    def size_in_bytes(self) -> int:
        return sum(each.nbytes for each in vars(self).values() if isinstance(each, np.ndarray))

    def fingerprints(self) -> Floats:
        """Return for each run a number that changes with its groups, their counts and totals."""
        weights = np.random.default_rng(0).uniform(1, 2, self.keys.shape[1])
        marks = (1 + self.keys.astype(float) @ weights)[self.ranks]
        sizes = np.pi * self.counts + np.nan_to_num(self.totals.astype(float), posinf=-np.e)
        return np.asarray(np.bincount(self.runs, marks * sizes, len(self)), float)

    def whole(self) -> PooledValues:
        """Return the values of all the groups together."""
        if not len(runs := np.flatnonzero(self.sizes)):
            return self.empty_group()
        starts = (np.cumsum(self.sizes, dtype=np.int64) - self.sizes)[runs]
        counts = np.add.reduceat(self.counts, starts, dtype=np.int64)
        totals = segment_sums(self.totals.astype(float), starts)
        totals[np.isinf(np.maximum.reduceat(self.totals, starts))] = np.inf
        return self._group(runs, counts, totals, self.values)

    def empty_group(self) -> PooledValues:
        """Return the values of a group that does not occur."""
        return self._group(_NO_INTS, _NO_INTS, _NO_INTS, np.zeros(0))

    def _group(
        self, runs: Numbers, counts: Numbers, totals: Numbers, values: Floats | None
    ) -> PooledValues:
        return PooledValues(len(self), runs, counts, totals, self.is_share, values, self.failed)

    def by_group(self) -> Iterator[tuple[Group, PooledValues]]:
        """Yield each group that occurs, in order, with its values."""
        count = len(self.keys)
        entries = _split(self.ranks, count, self.runs, self.counts, self.totals)
        values: Iterator[Sequence[Floats | None]] = iter([[self.values]] * count)
        if self.values is not None and self.value_ranks is not None and count > 1:
            values = _split(self.value_ranks, count, self.values)
        for key, (runs, counts, totals), (own,) in zip(
            self.keys.tolist(), entries, values, strict=True
        ):
            if len(runs):
                yield tuple(key), self._group(runs, counts, totals, own)


def pieces_of(array: Numbers) -> Iterator[slice]:
    """Yield slices that cover an array. Work on one needs little memory, and stays in the cache."""
    return (slice(start, start + _PIECE) for start in range(0, len(array), _PIECE))


def _split(ranks: Numbers, count: int, *arrays: Numbers) -> Iterator[list[Numbers]]:
    """Yield, for each rank below `count`, the items of the arrays that have it, in their order."""
    if count <= _FEW_GROUPS:
        for rank in range(count):
            yield _having(ranks, rank, arrays)
        return
    # A counting sort, which holds a third as much as `argsort` would.
    sizes = sum(np.bincount(ranks[piece], minlength=count) for piece in pieces_of(ranks))
    starts = np.cumsum(sizes) - sizes
    order, ends = np.empty(len(ranks), np.min_scalar_type(len(ranks))), starts.copy()
    for piece in pieces_of(ranks):
        own, among = np.bincount(ranks[piece], minlength=count), ranks[piece].argsort(kind="stable")
        places = np.repeat(ends - (np.cumsum(own) - own), own) + np.arange(len(among))
        order[places] = among + piece.start
        ends += own
    for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
        yield [_taken(each, order[start:end]) for each in arrays]


def _having(ranks: Numbers, rank: int, arrays: Sequence[Numbers]) -> list[Numbers]:
    """Return the items of each array that have one rank. This is twice as fast as a mask."""
    size, end = sum(np.count_nonzero(ranks[piece] == rank) for piece in pieces_of(ranks)), 0
    found = [np.empty(size, each.dtype) for each in arrays]
    for piece in pieces_of(ranks):
        places = np.flatnonzero(ranks[piece] == rank)
        start, end = end, end + len(places)
        for own, each in zip(found, arrays, strict=True):
            own[start:end] = each[piece].take(places)
    return found


def _taken(table: Numbers, indexes: Numbers) -> Numbers:
    """Return `table[indexes]`, without the copy in 64 bits that NumPy makes of all the indexes."""
    found = np.empty(len(indexes), table.dtype)
    for piece in pieces_of(indexes):
        found[piece] = table.take(indexes[piece])
    return found


def _narrowed(numbers: Numbers) -> Numbers:
    """Return the numbers in the narrowest type of int that holds them all, if there is one."""
    least, most = numbers.min(initial=0), numbers.max(initial=0)
    for dtype in (np.int8, np.int16, np.int32):
        if np.iinfo(dtype).min <= least and most <= np.iinfo(dtype).max:
            narrow = numbers.astype(dtype)
            return narrow if (narrow == numbers).all() else numbers
    return numbers


def distinct_rows(words: Ints) -> tuple[Ints, Numbers]:
    """Return the distinct rows of a matrix in order, and each row's rank among those."""
    ranks, count = np.zeros(len(words), np.int64), min(len(words), 1)
    for column in words.T if count else ():
        digits, base = _dense_ranks(column)
        ranks, count = _dense_ranks(ranks * base + digits)
    if count > MOST_GROUPS:
        message = f"more than {MOST_GROUPS:,} groups of one pooled metric occur"
        help = "group it by fewer keys, or put an int into bands, as in `by n div 100`"
        raise RunError(Diagnostic(Code.LIMIT, message, help=help))
    keys = np.empty((count, words.shape[1]), np.int64)
    keys[ranks] = words
    return keys, _narrowed(ranks)


def _dense_ranks(numbers: Ints) -> tuple[Ints, int]:
    """Return each number's rank among the distinct ones, and how many of those there are."""
    if numbers.min() >= 0 and numbers.max() < 4 * len(numbers):
        # Counting is ten times as fast as sorting.
        passed = np.cumsum(np.bincount(numbers) > 0)
        return passed[numbers] - 1, int(passed[-1])
    distinct, ranks = np.unique(numbers, return_inverse=True)
    return ranks, len(distinct)
