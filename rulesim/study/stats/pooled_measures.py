"""The measures of pooled metrics, such as `p90(wait)`, `win_rate[eagle]` and `sum(earned[*])`.

A statistic is of all the values in all the runs. But `sum`, `count`, `max` and `min` first make one
value of each run, which is then treated as any other metric's is.

A *family* is a measure that stands for several groups. Which of them occur is known only after the
runs, when `split` gives a measure for each.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import ClassVar, Self

import numpy as np

from rulesim.language.ir.types import BOOL
from rulesim.runtime.blocks import Block, Ints, Values
from rulesim.runtime.pooling.groups import Groups, groups_of
from rulesim.runtime.pooling.tallies import Tallies
from rulesim.runtime.recording import PoolNeeds
from rulesim.runtime.results import as_floats, declared_name
from rulesim.scenario.scenario import Scenario
from rulesim.study.stats.estimates import Estimate
from rulesim.study.stats.measures import Kept, Measure, Sample, pattern_of
from rulesim.study.stats.pooled_estimates import pooled_estimates
from rulesim.study.stats.pooled_values import GroupedValues, PooledValues, distinct_rows

_MOST_ABSENT = 1000


@dataclass
class ValuesOfRuns(Values):
    """One value for each run, such as its total, made from `pooled` values in all."""

    pooled: int


@dataclass(frozen=True)
class PooledMeasure(Measure):
    """A measure of a pooled metric. Its `reduction` is what it takes of each run's values."""

    # What stands between its brackets: a group, a pattern, or "" for the whole. None stands for
    # every group, and the whole too if there is one.
    index: str | None = None
    has_whole: bool = field(default=False, compare=False)
    is_bool: bool = field(default=False, compare=False)
    is_pooled: ClassVar[bool] = True

    @property
    def is_family(self) -> bool:
        return self.index is None or "*" in self.index

    @property
    def wants_whole(self) -> bool:
        """Whether it stands for all the values together, among other things."""
        return self.index == "" or (self.index is None and self.has_whole)

    def narrowed(self, index: str) -> Self:
        """Return the same measure of other groups, given what stands between their brackets."""
        head = self.label.removesuffix(self.suffix).removesuffix(self.brackets)
        brackets = f"[{index}]" if index else ""
        label, metric = head + brackets + self.suffix, self.name + brackets
        return replace(self, label=label, metric=metric, index=index)

    def covers(self, other: Measure) -> bool:
        """Return whether it is sure to stand for all the groups that another measure does."""
        if not isinstance(other, PooledMeasure) or self.name != other.name:
            return False
        if self.index in (None, other.index) or (self.index == "*" and not other.has_whole):
            return True
        return bool(self.index and other.index and pattern_of(self.index).fullmatch(other.index))

    def includes(self, other: Measure) -> bool:
        is_alike = (self.reduction, self.comparison) == (other.reduction, other.comparison)
        return is_alike and self.statistic == other.statistic and self.covers(other)

    def applies_to(self, scenario: Scenario) -> bool:
        return ("metric", self.name) in scenario.model.declarations

    def is_share(self, scenario: Scenario) -> bool:
        is_bool = self.is_bool and self.reduction not in ("sum", "count")
        return self.statistic.kind == "mean" and (is_bool or bool(self.comparison))

    def hinges_on_rare(self, scenario: Scenario) -> bool:
        """Return whether one rare run can move it by any amount, as one with many values can."""
        return not self.reduction or super().hinges_on_rare(scenario)

    # Reading runs

    @property
    def keeps_values(self) -> bool:
        """Whether it needs the values themselves, and not only their counts and totals."""
        if self.reduction:
            return self.reduction in ("max", "min")
        return self.statistic.kind != "mean" or self.may_be_never

    @property
    def counted_range(self) -> tuple[float, float] | None:
        """For a share of the values, the range to count them in. For `!=`, it is that of `==`."""
        if self.reduction or not self.comparison:
            return None
        sign, number = self.comparison
        assert number is not None
        if sign in ("==", "!="):
            return number, number
        toward = math.inf if ">" in sign else -math.inf
        end = number if "=" in sign else math.nextafter(number, toward)
        is_empty = "=" not in sign and number == toward
        return (1.0, 0.0) if is_empty else (min(end, toward), max(end, toward))

    @property
    def has_shares(self) -> bool:
        """Whether each value that it adds up is 0 or 1."""
        return self.is_bool or bool(self.counted_range)

    @property
    def needs(self) -> PoolNeeds:
        """What a run must tally for it."""
        return PoolNeeds(self.keeps_values, (self.counted_range,) if self.counted_range else ())

    @property
    def source(self) -> object:
        """What decides the result of `of`. Measures that agree in it can share that."""
        return self.name, self.index, self.needs, None if self.reduction else self.comparison

    def of(self, block: Block, scenario: Scenario) -> GroupedValues:
        """Return the values of its groups in a block. There are none if the metric is not there."""
        size, is_share = len(block.seeds), self.has_shares
        if not self.applies_to(scenario):
            return GroupedValues.empty(Groups([], []), is_share, size)
        groups = groups_of(scenario, self.name)
        tallies = block.pools.get(self.name) or self._tallies_of_finals(block, groups)
        totals = tallies.hits[self.counted_range] if self.counted_range else tallies.totals
        if self.counted_range and self.comparison and self.comparison[0] == "!=":
            totals = tallies.counts - totals
        # In another version, the metric may be of another type.
        pool = scenario.model.pools.get(self.name)
        is_share &= bool(self.counted_range) or (pool is not None and pool.type is BOOL)
        runs, keys, counts = tallies.runs, tallies.keys, tallies.counts
        values, entries = (
            (tallies.values, tallies.value_rows) if self.keeps_values else (None, None)
        )
        if self.index and self.index != "*":
            is_chosen = self._choose(groups, keys)
            runs, keys, counts = (each[is_chosen] for each in (runs, keys, counts))
            totals = totals[is_chosen]
            if values is not None and entries is not None:
                values, entries = values[is_kept := is_chosen[entries]], entries[is_kept]
                entries = (np.cumsum(is_chosen, dtype=np.int32) - 1)[entries]
        numbers = runs, keys, counts, totals
        return GroupedValues.of_entries(groups, is_share, size, numbers, values, entries)

    def absent(self, scenario: Scenario) -> GroupedValues:
        empty = GroupedValues.empty(groups_of(scenario, self.name), self.has_shares, 1)
        return replace(empty, failed=(0,))

    def _choose(self, groups: Groups, keys: Ints) -> np.typing.NDArray[np.bool_]:
        """Return whether each row of keys is of a group that it stands for."""
        assert self.index
        if (group := groups.find(self.index)) is not None:
            return np.asarray((keys == group).all(axis=1))
        (distinct, ranks), pattern = distinct_rows(keys), pattern_of(self.index)
        fits = [any(map(pattern.fullmatch, groups.spellings(each))) for each in distinct.tolist()]
        return np.array(fits, bool)[ranks]

    def _tallies_of_finals(self, block: Block, groups: Groups) -> Tallies:
        """Return a metric that this version does not pool, as one with a value in each run."""
        columns = {
            n: type for n, type in block.final_columns.items() if declared_name(n) == self.name
        }
        table = as_floats(columns, block.finals[:, [block.final_indexes[name] for name in columns]])
        runs, places = np.nonzero(~np.isnan(table))
        shape, values = [len(names or ()) for names in groups.labels], table[runs, places]
        keys = np.indices(shape).reshape(len(shape), len(columns)).T[places]
        hits = {(a, b): ((a <= values) & (values <= b)) * 1 for a, b in self.needs.ranges}
        rows = np.arange(len(runs), dtype=np.int32)
        return Tallies(runs, keys, np.ones_like(runs), values, hits, values, rows)

    # Its groups

    def split(self, kept: Kept) -> Iterator[tuple[Self, Sample]]:
        """Yield the measure and the sample of the whole, and of each group that occurs.

        If none does, it yields one sample that has no values.
        """
        assert isinstance(kept, GroupedValues)
        for text, values in self._parts(kept):
            yield self._for_part(text), self.sample_of(values)

    def _for_part(self, text: str) -> Self:
        return self.narrowed(text) if self.is_family else self

    def _parts(self, kept: GroupedValues) -> Iterator[tuple[str, PooledValues]]:
        """Yield the text of each group that it stands for and its values; "" is for the whole."""
        if (self.wants_whole and kept.groups.has_whole) or not len(kept.ranks):
            yield self.index or "", kept.whole()
        if self.index != "" and kept.groups.labels:
            yield from ((kept.groups.text(group), values) for group, values in kept.by_group())

    def split_alike(
        self, sides: Sequence[Kept | None]
    ) -> Iterator[tuple[Measure, list[Sample | None]]]:
        """Yield each group that occurs in any version, with each version's sample of it.

        A version has None if it lacks the metric, or if the group cannot occur there.
        """
        grouped = [each if isinstance(each, GroupedValues) else None for each in sides]
        present = [(at, each) for at, each in enumerate(grouped) if each is not None][::-1]
        by_text: dict[str, dict[int, PooledValues]] = {}
        for at, kept in present:
            # A pair's name follows the order of the rows, which may differ between the versions.
            last, is_last = present[0][1].groups, kept is present[0][1]
            for text, values in self._parts(kept):
                if last.unordered and not is_last and (group := last.find(text)):
                    text = last.text(group)
                by_text.setdefault(text, {})[at] = values
        if any(values.count for each in by_text.values() for values in each.values()):
            by_text = {
                k: each for k, each in by_text.items() if any(v.count for v in each.values())
            }
        for text, found in by_text.items():
            samples: list[Sample | None] = [None] * len(sides)
            for at, kept in present:
                if at in found or "*" in text or kept.groups.may_have(text):
                    samples[at] = self.sample_of(found[at] if at in found else kept.empty_group())
            yield self._for_part(text), samples

    def absent_totals(
        self, sides: Sequence[Kept | None]
    ) -> Iterator[tuple[Measure, list[Sample | None]]]:
        """Yield, as `split_alike` would, the first groups that could occur and did not.

        Only a `sum` or a `count` has a value for those, which is 0.
        """
        grouped = [each if isinstance(each, GroupedValues) else None for each in sides]
        present = [each for each in grouped if each is not None]
        if not (present and self.is_family and self.reduction in ("sum", "count")):
            return
        groups, pattern = present[-1].groups, pattern_of(self.index or "*")
        seen = {each.groups.text(key) for each in present for key in each.keys.tolist()}
        texts = (
            groups.text(group)
            for group in groups.possible()
            if any(map(pattern.fullmatch, names := list(groups.spellings(group))))
            and seen.isdisjoint(names)
        )
        for text in islice(texts, _MOST_ABSENT):
            yield (
                self.narrowed(text),
                [
                    None
                    if each is None or each.groups.find(text) is None
                    else self.sample_of(each.empty_group())
                    for each in grouped
                ],
            )

    def sample_of(self, values: PooledValues) -> Sample:
        """Return one group's values, or with a `reduction`, that of each run."""
        if not self.reduction:
            return (
                values
                if self.keeps_values or values.values is None
                else replace(values, values=None)
            )
        if values.values is not None and self.keeps_values:
            extreme = np.maximum if self.reduction == "max" else np.minimum
            extremes = extreme.reduceat(values.values, values.starts)
            found = values.by_run(extremes.astype(bool) if self.is_bool else extremes)
        else:
            numbers = values.counts if self.reduction == "count" else values.totals
            held = values.for_all_runs(numbers).astype(
                np.int64 if self.reduction == "count" else float
            )
            found = Values(held, values.finished)
        tested = self.tested(found)
        return ValuesOfRuns(tested.held, tested.is_present, values.count)

    def estimates(self, samples: Sequence[Sample], looks: int = 1) -> list[Estimate]:
        if not self.reduction:
            pooled = [each for each in samples if isinstance(each, PooledValues)]
            return list(map(self.described, pooled_estimates(self.statistic, pooled, looks)))
        estimates = super().estimates(samples, looks)
        for found, sample in zip(estimates, samples, strict=True):
            assert isinstance(sample, ValuesOfRuns)
            found.values = sample.pooled
        return estimates
