"""The observations of a fit as arrays, and the *terms* of a likelihood that are made of them.

A *series* is one column of a metric over time, such as `cases[north]`, and its *family* is the
metric as it is declared: `cases`. A term is an observation, or for a running total, the increase
since the one before.
"""

from bisect import bisect_right
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rulesim.runtime.blocks import Floats, Ints
from rulesim.study.tune.fit.noise import Noise, Normal


@dataclass(frozen=True)
class Observation:
    """The value that a metric was seen to have at one tick. It is NaN if that is yet to be seen."""

    metric: str
    tick: int
    value: float


def family_of(metric: str) -> str:
    return metric.partition("[")[0]


class Series:
    """Some observations, in a given order."""

    def __init__(self, points: Sequence[Observation]) -> None:
        self.points = points
        self.values = np.array([each.value for each in points], float)
        self.ticks = np.array([each.tick for each in points])
        rows: dict[str, list[int]] = {}
        for at, each in enumerate(points):
            rows.setdefault(each.metric, []).append(at)
        # The indexes of each series' observations, in order of time.
        self.rows: dict[str, Ints] = {
            name: np.array(own)[self.ticks[own].argsort(kind="stable")]
            for name, own in rows.items()
        }

    def __len__(self) -> int:
        return len(self.points)

    @cached_property
    def families(self) -> dict[str, list[Ints]]:
        """The `rows` of the series of each family."""
        found: dict[str, list[Ints]] = {}
        for name, rows in self.rows.items():
            found.setdefault(family_of(name), []).append(rows)
        return found


class Terms:
    """The terms of a likelihood, with their noise. `totals` names the families of running totals.

    Values that would make a total fall are left out. Only the first `known` observations, if
    that is given, count as seen.
    """

    def __init__(
        self, series: Series, noise: type[Noise], totals: Collection[str], known: int | None = None
    ) -> None:
        seen = np.where(np.arange(len(series)) < (known or len(series)), series.values, np.nan)
        rows, earlier, spans, groups = list[Ints](), list[Ints](), list[Floats](), list[str]()
        for name, own in series.rows.items():
            is_total = family_of(name) in totals
            if is_total and noise.objection(-1.0):
                own = _uncorrected(own, seen, allows_zero=not noise.objection(0.0))
            gaps = np.diff(series.ticks[own])
            known_gaps = gaps[~np.isnan(seen[own[1:]])]
            rows.append(own)
            earlier.append(np.append(-1, own[:-1]) if is_total else np.full(len(own), -1))
            spans.append(np.ones(len(own)))
            if is_total and len(known_gaps):
                fitted = own[: len(known_gaps) + 1]
                spans[-1][0] = _first_span(series.ticks[fitted], seen[fitted], noise)
                spans[-1][1:] = gaps / np.median(known_gaps)
            # The errors of `normal` are in the units of their series, so each has its own.
            groups += [name if noise is Normal else family_of(name)] * len(own)
        # For each term: its observation, and the one that is subtracted from it, or -1.
        self.rows, self.earlier = np.concatenate(rows), np.concatenate(earlier)
        self.values = self.of(seen)
        ends = np.cumsum([len(each) for each in rows])
        # The terms of each series.
        self.slices = [slice(end - len(own), end) for end, own in zip(ends, rows, strict=True)]
        sizes = [np.nanmax(np.abs(self.values[each]), initial=0) or 1.0 for each in self.slices]
        self.noise = noise(np.repeat(sizes, np.diff(ends, prepend=0)))
        # What each scale that is estimated is for, and its unit.
        self.scale_names = list(dict.fromkeys(groups)) if noise.scale_range else []
        self._units = np.array(sizes) if noise is Normal else 1.0
        self._groups = [self.scale_names.index(each) for each in groups if self.scale_names]
        self._factors = np.concatenate(spans) ** noise.summing_power

    def __len__(self) -> int:
        return len(self.rows)

    def of(self, values: Floats) -> Floats:
        """Return the terms of some values, which have a column for each observation."""
        return values[..., self.rows] - np.where(self.earlier < 0, 0, values[..., self.earlier])

    def scales_at(self, points: Floats) -> Floats:
        """Return each estimated scale, from the last coordinates of some points of the unit cube.

        The fourth power gives a prior that is nearly Jeffreys', and yet keeps away from 0.
        """
        least, greatest = self.noise.scale_range or (0, 0)
        own = points[:, points.shape[1] - len(self.scale_names) :]
        return np.asarray((least + greatest * own**4) * self._units)

    def scales_of_terms(self, points: Floats) -> Floats:
        """Return the scale of each term's noise, at each of some points."""
        if not self.scale_names:
            return np.zeros((len(points), len(self)))
        return np.asarray(self.scales_at(points)[:, self._groups] * self._factors)

    def log_likelihood(self, runs: Floats, points: Floats) -> Floats:
        """Return the log likelihood of the data, given each run and the scales of its point."""
        seen, means = self.noise.measured(self.values), self.noise.measured(self.of(runs))
        with np.errstate(all="ignore"):
            found = self.noise.log_density(seen, means, self.scales_of_terms(points)).sum(axis=1)
        return np.where(np.isfinite(found), found, -np.inf)


def lags_of(seen: Series, every_tick: Series, run: Floats) -> dict[str, tuple[int, int]]:
    """Return the families that change as often as they are observed, but on other ticks.

    Each has the ticks between its changes, and the usual age of a value when it is observed.
    """
    found = {}
    for name, rows in every_tick.rows.items():
        changes = every_tick.ticks[rows[1:]][np.abs(np.diff(run[rows])) > 0]
        ticks = np.unique(seen.ticks[seen.rows[name]])
        if len(changes) < 3 or len(ticks) < 2:
            continue
        period = int(np.gcd.reduce(np.diff(changes)))
        lag = int(np.median((ticks - changes[0]) % period))
        if lag and period == np.median(np.diff(changes)) == np.median(np.diff(ticks)):
            found[family_of(name)] = period, lag
    return found


def _first_span(ticks: Ints, seen: Floats, noise: type[Noise]) -> float:
    """Return how many usual steps the first value of a running total is the sum of.

    Noise that grows with the value comes mostly from the last steps of a total that grew fast.
    """
    span = ticks[0] / np.median(np.diff(ticks))
    usual = np.abs(np.diff(seen[:4])).mean()
    return float(max(span if noise is Normal or not usual else min(span, seen[0] / usual), 1))


def _uncorrected(rows: Ints, seen: Floats, allows_zero: bool) -> Ints:
    """Return a running total's rows, after dropping as few as possible so that it never falls.

    That is its longest rising subsequence. Of two values that conflict, the later is kept. Without
    `allows_zero`, a value that only repeats the one before is left out too.
    """
    ends, lengths, is_seen = list[float](), [], ~np.isnan(seen[rows])
    for value in seen[rows[is_seen]].tolist():
        lengths.append(length := bisect_right(ends, value))
        ends[length : length + 1] = [value]
    is_kept, wanted = ~is_seen, len(ends) - 1
    for at, length in zip(np.flatnonzero(is_seen)[::-1], lengths[::-1], strict=True):
        is_kept[at] = length == wanted
        wanted -= length == wanted
    rows = rows[is_kept]
    return rows if allows_zero else rows[np.diff(seen[rows], prepend=0) != 0]
