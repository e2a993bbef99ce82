"""Reduces the runs of a sweep's points to their estimates, so that the runs need not be kept.

A point is one combination of the varied settings, and every point runs the same seeds. Its runs
wait, as a matrix, until there are enough values to make NumPy's calls worthwhile. Then the
measures' estimators work on all the waiting points at once.

A pooled metric gets a column for each group that occurs at any point. In the matrix it has its
pseudo-values, which vary from seed to seed as its statistic does.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
from scipy.special import fdtrc

from rulesim.runtime.blocks import Floats, Ints, Values
from rulesim.scenario.scenario import Scenario
from rulesim.study.stats.estimates import ALPHA, FEW_EVENTS, MEAN, Estimate, Estimates
from rulesim.study.stats.measures import Kept, Measure, Sample
from rulesim.study.stats.moments import scale_of
from rulesim.study.stats.pooled_changes import pseudo_values
from rulesim.study.stats.pooled_measures import PooledMeasure, ValuesOfRuns
from rulesim.study.stats.pooled_values import GroupedValues, PooledValues
from rulesim.study.stats.records import RunRecord
from rulesim.study.stats.repeated_draws import widen_estimate

_VALUES_PER_BATCH = 2**16


@dataclass(frozen=True, order=True)
class Column:
    """One measure of a sweep, or one group of a pooled measure."""

    # The index of the sweep's measure, and the key of the group.
    source: int
    group: tuple[int, ...]
    # Whether it stands in for all the groups of a family that a point does not have.
    is_stand_in: bool
    measure: Measure = field(compare=False)
    is_share: bool = field(compare=False)


@dataclass
class Means(Estimates):
    """A sweep's estimates. Each array has a row for each point and a column for each measure."""

    # The standard deviation between a point's runs.
    sd: Floats
    # Half of the difference between the statistics of two halves of the seeds, taken alternately.
    # It varies by chance as much as `value` does, but has none of the settings' effect.
    jitter: Floats
    # For a pooled metric, how many values there were.
    pooled: Ints
    columns: list[Column]
    # How many seeds each point ran.
    seeds: int
    # Whether every seed gives the same run.
    is_exact: bool

    def estimate(self, row: int, column: int) -> Estimate:
        """Return one measure's estimate at one point, as `run` would give it."""
        measure, is_share = self.columns[column].measure, self.columns[column].is_share
        found = measure.statistic.pick(self, (row, column), self.seeds, is_share)
        found.unit = measure.unit
        if measure.is_pooled:
            found.values = int(self.pooled[row, column])
        if measure.has_many_values:
            found.silent, found.missing, found.seeds_needed = found.missing, 0, None
        return measure.statistic.exactly(found) if self.is_exact else found

    @property
    def measures(self) -> list[Measure]:
        return [each.measure for each in self.columns]

    def column_of(self, measure: Measure) -> int:
        """Return the index of a measure's column."""
        return [each.label for each in self.measures].index(measure.label)

    @property
    def ordered(self) -> Floats:
        """The values, with infinity for those that are `never`."""
        return np.where(self.is_never, np.inf, self.value)

    def rows(self, index: Any) -> "Means":
        """Return the points that a NumPy index selects."""
        return replace(self, **{name: getattr(self, name)[index] for name in _ARRAYS})

    def with_columns(self, columns: list[Column]) -> "Means":
        """Return these columns, with the family's stand-in for a group that no point here has."""
        if columns == self.columns:
            return self
        indexes = {each: index for index, each in enumerate(self.columns)}
        stand_ins = {each.source: index for each, index in indexes.items() if each.is_stand_in}
        chosen = [indexes[each] if each in indexes else stand_ins[each.source] for each in columns]
        arrays: dict[str, Any] = {name: getattr(self, name)[:, chosen] for name in _ARRAYS}
        return replace(self, columns=columns, **arrays)

    def shown(self) -> "Means":
        """Return one column for each label. A stand-in stays only if its family has no other."""
        occurring = {each.source for each in self.columns if not each.is_stand_in}
        by_label: dict[str, Column] = {}
        for each in self.columns:
            if not (each.is_stand_in and each.source in occurring):
                by_label.setdefault(each.measure.label, each)
        return self.with_columns(list(by_label.values()))

    @staticmethod
    def joined(parts: Sequence["Means"]) -> "Means":
        """Return the points of all the parts, which must be of the same measures and seeds."""
        columns = sorted({column for part in parts for column in part.columns})
        parts = [part.with_columns(columns) for part in parts]
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in _ARRAYS
        }
        return replace(parts[0], **arrays)


_ARRAYS = [*(each.name for each in fields(Estimates)), "sd", "jitter", "pooled"]


class Tally:
    """An accumulator that takes the runs of one point after another, and keeps their estimates."""

    def __init__(
        self, measures: Sequence[Measure], scenario: Scenario, is_exact: bool = False
    ) -> None:
        """`is_exact` says that every seed gives the same run, so that nothing is uncertain."""
        self._is_exact, self._draws = is_exact, scenario.draws.rows if scenario.draws else 0
        self._sources = [
            Column(index, (), False, each, each.is_share(scenario))
            for index, each in enumerate(measures)
        ]
        # The columns of the points that wait; for each of those, its matrix, and by column, the
        # estimate of each measure that is pooled, or whose seeds repeat the rows of the draws.
        self._columns: list[Column] = []
        self._pending: list[tuple[Floats, dict[int, Estimate]]] = []
        self._parts: list[Means] = []
        # For each column and seed: how far its runs lay from their points' means, in total.
        self._seed_effects: dict[Column, Floats] = {}

    def add(self, record: RunRecord) -> None:
        """Add all the runs of a point."""
        columns, rows, estimates = list[Column](), [], {}
        for source, kept in zip(self._sources, record.values, strict=True):
            for column, sample in _samples(source, kept):
                repeats_draws = 1 < self._draws < len(sample)
                if repeats_draws or isinstance(sample, PooledValues | ValuesOfRuns):
                    found = estimates[len(columns)] = column.measure.estimate(sample)
                    widen_estimate(found, column.measure.statistic, sample, self._draws)
                if isinstance(sample, PooledValues):
                    sample = pseudo_values(column.measure.statistic, sample)
                columns.append(column)
                rows.append(sample)
        if columns != self._columns:
            self._reduce_pending()
            self._columns = columns
        matrix = Values.matrix(rows)
        self._pending.append((matrix, estimates))
        if len(self._pending) * matrix.size >= _VALUES_PER_BATCH:
            self._reduce_pending()

    def means(self) -> Means:
        """Return the estimates of all the points so far. There must be at least one."""
        self._reduce_pending()
        self._parts = [Means.joined(self._parts)]
        return self._parts[0]

    def _reduce_pending(self) -> None:
        if not self._pending:
            return
        # The axes are points, measures and seeds.
        (matrices, pooled), self._pending = zip(*self._pending, strict=True), []
        runs = np.array(matrices)
        points, measures, seeds = runs.shape
        estimates = Estimates.unknown(points, measures)
        methods = [
            (MEAN, False) if c.measure.has_many_values else (c.measure.statistic, c.is_share)
            for c in self._columns
        ]
        with np.errstate(all="ignore"):
            jitter = _plain_mean(runs[..., ::2]) / 2 - _plain_mean(runs[..., 1::2]) / 2
            for estimator, is_share in dict.fromkeys(methods):
                chosen = np.array([each == (estimator, is_share) for each in methods])
                cells = np.broadcast_to(chosen, (points, measures))
                samples = runs[cells]
                estimates.assign(cells, estimator.estimate_rows(samples, is_share))
                if estimator.kind != "mean":
                    first, second = (estimator.value_rows(samples[:, at::2]) for at in (0, 1))
                    jitter[cells] = first / 2 - second / 2
            deviations = np.where(np.isnan(runs), 0, runs - _plain_mean(runs)[..., None])
            freedom = np.where(estimates.count > 1, estimates.count - 1, np.nan)
            # `hypot` squares nothing, so neither 1e200 nor 1e-200 leaves the range of a float.
            sd = np.hypot.reduce(deviations, axis=-1) / np.sqrt(freedom)
            for column, effects in zip(self._columns, deviations.sum(axis=0), strict=True):
                self._seed_effects[column] = self._seed_effects.get(column, 0.0) + effects
        counts = np.zeros((points, measures), np.int64)
        for point, found in enumerate(pooled):
            for index, each in found.items():
                estimates.put((point, index), each)
                counts[point, index] = each.values or 0
        own: dict[str, Any] = {"sd": sd, "jitter": jitter, "pooled": counts, **vars(estimates)}
        means = Means(columns=self._columns, seeds=seeds, is_exact=self._is_exact, **own)
        if self._is_exact:
            is_spread = np.array([c.measure.statistic.kind == "spread" for c in self._columns])
            means.value[is_spread & (means.count == 1) & (counts <= 1) & ~means.is_never] = 0
            means.sd[:] = means.jitter[:] = 0
            means.make_exact()
        self._parts.append(means)

    def movements(self) -> Floats:
        """Return, for each measure, the share of its variance that lies between the points.

        It is 0 where chance would explain the differences. For a mean, an analysis of variance
        decides that, in which what a seed does at every point alike does not count as noise. For
        another statistic, the intervals of some two points must not overlap.
        """
        means = self.means().shown()
        seed_effects = np.array([self._seed_effects[each] for each in means.columns])
        points, seeds = len(means.value), means.seeds
        # A pooled group has a pseudo-value in every run. One that few runs have can show nothing.
        is_pooled = np.array([each.has_many_values for each in means.measures])
        is_seen = means.count >= min(FEW_EVENTS, seeds)
        count = np.where(is_pooled, is_seen * seeds, means.count)
        value = np.where(count > 0, means.value, np.nan)
        with np.errstate(all="ignore"):
            known, runs = (count > 0).sum(axis=0), count.sum(axis=0)
            sd = np.where(np.isfinite(means.sd) & (count > 0), means.sd, np.nan)
            unit = np.fmax.reduce(np.fmax(np.abs(value), sd))
            unit = scale_of(np.nan_to_num(unit))
            deviations = (value - _plain_mean(value.T)) / unit
            between = np.nansum(count * deviations * deviations, axis=0)
            within = np.nansum((sd / unit) ** 2 * (count - 1), axis=0)
            # A seed's effect can be taken out only where no run lacks a value.
            is_paired = runs == points * seeds
            of_seeds = ((seed_effects / unit[:, None]) ** 2).sum(axis=-1) / points
            noise = np.maximum(np.where(is_paired, within - of_seeds, within), 0)
            freedom = runs - known - np.where(is_paired, seeds - 1, 0)
            p = fdtrc(known - 1, freedom, between / (known - 1) / (noise / freedom))
            # These are negated so that NaN, which means that no noise was seen, counts as clear.
            passes_test = ~(p > ALPHA / len(means.columns))
            low, high = np.fmax.reduce(means.low), np.fmin.reduce(means.high)
            is_apart = np.where(is_pooled & (seeds > 1), low > high, ~(low <= high))
            is_mean = [each.statistic.kind == "mean" for each in means.measures]
            is_clear = np.where(is_mean, passes_test, is_apart) | self._is_exact
            shares = np.where(between > 0, np.nan_to_num(between / (between + within), nan=1), 0)
        # A measure that has a value at only some points has moved too, and ranks last.
        valued = np.isfinite(means.value).sum(axis=0)
        is_partial = np.isfinite(value).any(axis=0) & (valued < points)
        return np.where(is_clear & (shares > 0), shares, np.where(is_partial, 1e-9, 0))


def _samples(source: Column, kept: Kept) -> Iterator[tuple[Column, Sample]]:
    """Yield the columns that one of the sweep's measures has at a point, with their samples."""
    measure = source.measure
    if not (isinstance(measure, PooledMeasure) and isinstance(kept, GroupedValues)):
        yield from ((source, sample) for _, sample in measure.split(kept))
        return
    for part, sample in measure.split(kept):
        group = kept.groups.find(part.index or "") if measure.is_family else None
        if group or not measure.is_family or measure.wants_whole:
            yield replace(source, group=group or (), measure=part), sample
    if measure.is_family:
        yield replace(source, is_stand_in=True), measure.sample_of(kept.empty_group())


def _plain_mean(values: Floats) -> Floats:
    """Return the mean along the last axis, ignoring NaNs, as a centre to measure deviations from.

    Values that are all equal give exactly that value. Others may be off in the last bits.
    """
    is_known = ~np.isnan(values)
    least, most = (each.reduce(values, axis=-1, initial=np.nan) for each in (np.fmin, np.fmax))
    means = np.where(is_known, values, 0).sum(axis=-1) / is_known.sum(axis=-1)
    return np.asarray(np.where(least == most, least, means))
