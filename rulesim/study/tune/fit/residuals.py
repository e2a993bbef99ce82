"""Models the residuals of a least-squares fit, so that more noise like them can be simulated.

The noise of a series may be correlated from each observation to the next (AR(1)), or may add up as
that of a running total does. Its variance may grow as a power of the fitted value, or of its
increase. Few residuals cannot decide which of these *shapes* is right, so each is drawn as often
as its restricted likelihood (REML) says. Series that move together at one tick are allowed for too.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rulesim.runtime.blocks import Floats, Ints
from rulesim.study.tune.fit.result import weights_of
from rulesim.study.tune.fit.series import Series

# Each correlation between neighbours, and each power, with its prior weight. 1 is a running total.
_CORRELATIONS = {0: 16, 0.3: 1, 0.5: 1, 0.65: 1, 0.78: 1, 0.87: 1, 0.93: 0.5, 0.98: 0.2, 1: 0.7}
# Data looks like a running total if no more than this share of its steps are falls. That shape then
# has this prior weight.
_MOST_FALLS, _WEIGHT_OF_A_TOTAL = 0.05, 10
_POWERS = {0: 8, 0.5: 0.5, 1: 0.5, 1.5: 0.5, 2: 1}
_POWERS_OF_COUNTS = {0: 0.5, 0.5: 0.5, 1: 2, 1.5: 2, 2: 3}
# A value counts as no smaller than this share of the largest in its series.
_FLOOR = 0.003
# Each family has a shape of its own if all have this many observations.
_ENOUGH_FOR_A_SHAPE = 8
# A series with fewer degrees of freedom than this borrows the rest from the others.
_ENOUGH_FREEDOM = 4


@dataclass
class _Shape:
    """One shape of noise, over some observations that lie series by series, in order of time.

    Each value is `carried` times the one before, plus an *innovation* with this standard deviation.
    """

    carried: Floats
    deviations: Floats

    def innovations(self, values: Floats) -> Floats:
        """Return the innovations in each row of values, in standard deviations."""
        return np.asarray((values - self.carried * np.roll(values, 1, -1)) / self.deviations)


class _Group:
    """Some series that share a shape. Of the fitted `means`, the first `known` are seen."""

    def __init__(self, series: Series, parts: list[Ints], means: Floats, known: int) -> None:
        self.rows = np.concatenate(parts)
        self.is_seen, self.ticks = self.rows < known, series.ticks[self.rows]
        self.owners = np.repeat(np.arange(len(parts)), [len(each) for each in parts])
        self.is_first = np.diff(self.owners, prepend=-1) > 0
        self.is_last_seen = self.is_seen & ~np.roll(self.is_seen, -1)
        gaps = np.diff(self.ticks, prepend=0)
        usual = gaps[self.is_seen & ~self.is_first & (gaps > 0)]
        self._gaps = np.where(self.is_first | (gaps <= 0), 1, gaps / np.median([*usual] or [1]))
        levels = means[self.rows]
        steps = (levels - np.where(self.is_first, 0, np.roll(levels, 1))) / self._gaps
        self._levels, self._steps = self._relative(levels), self._relative(steps)
        seen = series.values[self.rows[self.is_seen]]
        self._powers = _POWERS_OF_COUNTS if (seen == np.abs(seen.round())).all() else _POWERS
        changes = np.diff(series.values[self.rows], prepend=0)[self.is_seen & ~self.is_first]
        self._looks_like_a_total = (changes < 0).sum() <= _MOST_FALLS * len(changes)

    def _relative(self, values: Floats) -> Floats:
        largest = np.zeros(self.owners[-1] + 1)
        np.maximum.at(largest, self.owners, np.abs(values) * self.is_seen)
        return np.asarray(np.abs(values) / np.where(largest > 0, largest, 1)[self.owners] + _FLOOR)

    def shapes(self) -> Iterator[tuple[_Shape, float]]:
        """Yield each shape, with its prior weight."""
        for power, weight in self._powers.items():
            sizes = self._levels ** (power / 2)
            for correlation, own_weight in _CORRELATIONS.items():
                kept = np.where(self.is_first, 0, correlation**self._gaps)
                shape = _Shape(kept * sizes / np.roll(sizes, 1), sizes * np.sqrt(1 - kept**2))
                if correlation == 1:
                    shape = _Shape(kept, np.sqrt(self._gaps * self._steps**power))
                    own_weight = _WEIGHT_OF_A_TOTAL if self._looks_like_a_total else own_weight
                yield shape, weight * own_weight


@dataclass
class _Estimate:
    """A shape that has been fitted to a group."""

    shape: _Shape
    log_weight: float
    # For each series: its innovations' variance, and the degrees of freedom of that.
    variances: Floats
    freedoms: Floats
    # The correlation between the innovations of different series at one tick.
    shared: float


def _estimate(
    group: _Group, shape: _Shape, weight: float, residuals: Floats, slopes: Floats
) -> _Estimate:
    """Fit a shape. The rows of `slopes` span what the params could have taken up."""
    seen, owners = group.is_seen, group.owners[group.is_seen]
    known = _Shape(shape.carried[seen], shape.deviations[seen])
    innovations, features = known.innovations(residuals), known.innovations(slopes).T
    variances = np.ones(owners[-1] + 1)
    for _ in range(3 if owners[-1] else 1):
        used, sizes = variances, np.sqrt(variances[owners])
        basis, triangle = np.linalg.qr(features / sizes[:, None])
        left = innovations - basis @ (basis.T @ (innovations / sizes)) * sizes
        squares = np.bincount(owners, left * left) + 1e-30
        freedoms = np.bincount(owners, 1 - (basis * basis).sum(axis=1))
        total = max(freedoms.sum(), 1)
        borrowed = np.maximum(min(_ENOUGH_FREEDOM, total) - freedoms, 0)
        variances = (squares + borrowed * squares.sum() / total) / (freedoms + borrowed)
    log_weight = np.log(weight) - np.log(known.deviations * sizes).sum()
    log_weight -= np.log(np.abs(triangle.diagonal())).sum()
    log_weight -= (freedoms @ np.log(variances / used) + (squares / variances).sum()) / 2
    scores = left / np.sqrt(variances[owners])
    _, times, counts = np.unique(group.ticks[seen], return_inverse=True, return_counts=True)
    products = (np.bincount(times, scores) ** 2).sum() - scores @ scores
    shared = products / max(counts @ (counts - 1), 1)
    return _Estimate(
        shape,
        log_weight,
        variances,
        np.add(freedoms, borrowed, dtype=float),
        min(max(shared, 0), 1),
    )


class ResidualNoise:
    """The noise around a fit, at its observations and at any later times in `series`.

    `means` has the fitted value at each. `residuals` has a row for each observation, and so has
    `basis`: the orthonormal directions in which the params move the weighted curve.
    """

    def __init__(self, series: Series, means: Floats, residuals: Floats, basis: Floats) -> None:
        self._size, known = len(series), len(residuals)
        weights = weights_of(Series(series.points[:known]))
        groups = list(series.families.values())
        if any((np.concatenate(each) < known).sum() < _ENOUGH_FOR_A_SHAPE for each in groups):
            groups = [list(series.rows.values())]
        self._groups: list[tuple[_Group, list[_Estimate], Floats]] = []
        for parts in groups:
            group = _Group(series, parts, means, known)
            rows = group.rows[group.is_seen]
            own, shares, _ = np.linalg.svd(basis[rows], False)
            # A direction that other families pin down takes little from this one's residuals.
            spanned, scaled = own[:, shares**2 > 0.2].T, residuals[rows] * weights[rows]
            found = [_estimate(group, *each, scaled, spanned) for each in group.shapes()]
            self._groups.append((group, found, 1 / weights[[each[0] for each in parts]]))

    def whitened(self, values: Floats) -> Floats:
        """Return some rows of values as innovations of size 1, under the likeliest shapes."""
        found = np.empty_like(values)
        for group, estimates, units in self._groups:
            best = max(estimates, key=lambda each: each.log_weight)
            sizes = (units * np.sqrt(best.variances))[group.owners]
            found[..., group.rows] = best.shape.innovations(values[..., group.rows]) / sizes
        return found

    def draw(self, random: np.random.Generator, count: int, left: Floats | None = None) -> Floats:
        """Return `count` rows of noise, with a column for each time.

        With `left`, a row of residuals for each, the later times go on from the last of those.
        """
        found = np.empty((count, self._size))
        for group, estimates, units in self._groups:
            odds = np.array([each.log_weight for each in estimates])
            odds = np.exp(odds - odds.max())
            chosen = [estimates[at] for at in random.choice(len(odds), count, p=odds / odds.sum())]
            variances, freedoms = np.swapaxes([(e.variances, e.freedoms) for e in chosen], 0, 1)
            shared = np.array([each.shared for each in chosen])
            sizes = units * np.sqrt(variances * freedoms / random.chisquare(freedoms))
            ticks, times = np.unique(group.ticks, return_inverse=True)
            steps = random.normal(size=(len(ticks), count))[times] * np.sqrt(shared)
            steps += random.normal(size=steps.shape) * np.sqrt(1 - shared)
            steps *= (sizes[:, group.owners] * [each.shape.deviations for each in chosen]).T
            carried, last = np.transpose([each.shape.carried for each in chosen]), np.zeros(count)
            for at, row in enumerate(group.rows.tolist()):
                last = found[:, row] = carried[at] * last + steps[at]
                if left is not None and group.is_last_seen[at]:
                    last = left[:, row]
        return found
