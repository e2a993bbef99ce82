"""Estimates the range of an edit's effect over the draws, without the noise of single runs.

The *effect given a draw* is the mean paired difference of many runs with that row. A study has only
one run of each row, or a few, so the quantiles of its differences would be too far apart. Each
row's effect is therefore estimated in two parts:

1. A regression on the drawn values, which pools the rows. It is a polynomial, perhaps with one
   step, whose terms the Bayesian information criterion chooses.
2. What that leaves over. Its noise is measured between the runs of one row, or else between each
   row and its nearest neighbour.

A part is dropped unless it is clearly more than noise. Otherwise it is shrunk until its variance
lacks that of the noise. Shrinking each row to its best estimate would put the quantiles too close.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from rulesim.runtime.blocks import Floats, Ints, Values
from rulesim.study.stats.changes import ROUNDING
from rulesim.study.stats.estimates import FEW_SEEDS
from rulesim.study.stats.measures import Sample

LEVELS = (0.05, 0.95)
_HIGHEST_DEGREE, _MOST_TERMS, _LEAST_ROWS_A_TERM = 4, 120, 3
# A part counts as more than noise from this many standard errors on.
_CLEAR = 2.5
# An end that noise could explain is taken for zero, if it is within this share of the range.
_NEAR_ZERO = 0.07
_MOST_NEIGHBOURS, _MOST_INDICATORS = 2048, 8


class EffectRanges:
    """Finds the ranges of the effects of one comparison."""

    def __init__(self, columns: Mapping[str, Sequence[Any]], row_of: Ints, is_exact: bool) -> None:
        """`row_of` has the row of each seed. `is_exact` says that runs have no noise."""
        table = np.column_stack([each for column in columns.values() for each in _numbers(column)])
        # Equal rows are one draw, whose runs show the noise.
        self._points, distinct = np.unique(table, axis=0, return_inverse=True)
        self._draw_of, self._is_exact = distinct.ravel()[row_of], is_exact
        # A row counts once in the quantiles, however many seeds it has.
        self._row_of = row_of
        self._last: _Regression | None = None

    def of(self, before: Sample, after: Sample) -> tuple[float, float] | None:
        """Return the middle 90% of the effects on a mean, or None if that cannot be told."""
        old, new = (s if isinstance(s, Values) else s.run_means() for s in (before, after))
        is_pair = old.is_present & new.is_present
        # Each side's mean is of its own runs, so pairs say nothing of it where those differ.
        is_partial = isinstance(before, Values) and (old.is_present != new.is_present).any()
        olds, news = (side.held[is_pair].astype(float) for side in (old, new))
        if is_partial or not len(olds) or not np.isfinite([olds, news]).all():
            return None
        effects, error = (changes := news - olds), 0.0
        if not self._is_exact and np.ptp(changes):
            scale = np.abs(changes).max()
            if not (found := self._regression(self._draw_of[is_pair]).effects(changes / scale)):
                return None
            effects, error = found[0] * scale, found[1] * scale
        _, firsts = np.unique(self._row_of[is_pair], return_index=True)
        ends = np.quantile(effects[firsts], LEVELS).clip(changes.min(), changes.max())
        # Where some draws have no effect, rounding or noise must not give the range both signs.
        rounding = ROUNDING * min(np.abs(changes).max(), np.median(np.abs(olds)))
        noise = min(_CLEAR * error, _NEAR_ZERO * np.ptp(ends)) if ends[0] < 0 < ends[1] else 0
        low, high = np.where(np.abs(ends) <= max(rounding, noise), 0.0, ends).tolist()
        return low, high

    def _regression(self, draw_of: Ints) -> "_Regression":
        """Return the regression for runs with these draws, which as a rule is the last one."""
        if not (self._last and np.array_equal(self._last.draw_of, draw_of)):
            self._last = _Regression(self._points, draw_of)
        return self._last


def _numbers(column: Sequence[Any]) -> list[Floats]:
    """Return a column as numbers: itself, or else an indicator for each of its commonest values."""
    if all(isinstance(each, int | float) for each in column):
        return [np.array(column, float)]
    _, codes, counts = np.unique(list(map(repr, column)), return_inverse=True, return_counts=True)
    indicators = (codes == each for each in np.argsort(-counts)[:_MOST_INDICATORS])
    return [each.astype(float) for each in (codes, *indicators)]


class _Regression:
    """The regression of runs on their draws, which many metrics share."""

    def __init__(self, points: Floats, draw_of: Ints) -> None:
        self.draw_of = draw_of
        used, self._ranks, self._counts = np.unique(
            draw_of, return_inverse=True, return_counts=True
        )
        # A draw's mean is weighted by the root of its number of runs, so that all have equal noise.
        self._weights = np.sqrt(self._counts)
        varying = points[used][:, np.ptp(points[used], axis=0) > 0]
        self._scores = (varying - varying.mean(axis=0)) / varying.std(axis=0)

    @cached_property
    def _bases(self) -> list[Floats]:
        """Orthonormal bases for ever richer polynomials. The first is that of a constant."""
        count, width = self._scores.shape
        most, columns = min(count // _LEAST_ROWS_A_TERM, _MOST_TERMS), range(width)
        choices: list[list[tuple[int, ...]]] = [[()]]
        for degree in range(1, _HIGHEST_DEGREE + 1):
            if 1 + width * degree <= most:
                choices.append([(), *((c,) * d for d in range(1, degree + 1) for c in columns)])
            if degree > 1 and width > 1 and math.comb(width + degree, degree) <= most:
                degrees = range(degree + 1)
                choices.append(
                    [term for d in degrees for term in combinations_with_replacement(columns, d)]
                )
        return [self._basis(each) for each in choices]

    def _basis(self, terms: list[tuple[int, ...]]) -> Floats:
        """Return an orthonormal basis for some terms, each the product of the columns it lists."""
        products = [self._scores[:, list(term)].prod(axis=1) * self._weights for term in terms]
        vectors, sizes, _ = np.linalg.svd(np.column_stack(products), full_matrices=False)
        return np.asarray(vectors[:, sizes > 1e-9 * sizes[0]])

    @cached_property
    def _neighbours(self) -> Ints:
        """For each of some evenly spaced draws, its own rank and that of its nearest neighbour."""
        from scipy.spatial import KDTree

        some = np.arange(0, len(self._scores), -(-len(self._scores) // _MOST_NEIGHBOURS))
        return np.asarray(KDTree(self._scores).query(self._scores[some], 2, eps=0.5)[1].T)

    def _with_a_step(self, basis: Floats, observed: Floats) -> list[Floats]:
        """Return bases with a step where the fitted effects pass some level: alone, and added."""
        if basis.shape[1] < 2 or len(observed) < FEW_SEEDS:
            return []
        weights = self._weights
        order = np.argsort(basis @ (observed @ basis) / weights)
        sums, sizes = np.cumsum((observed * weights)[order]), np.cumsum(self._counts[order])
        gains = sums[:-1] ** 2 / sizes[:-1] / (sizes[-1] - sizes[:-1])
        step = weights * (np.argsort(order) > gains.argmax())
        return [np.linalg.qr(np.column_stack([each, step]))[0] for each in (weights, basis)]

    def effects(self, changes: Floats) -> tuple[Floats, float] | None:
        """Return the effect of each run's draw, and its usual error. Too few runs give None."""
        counts, weights, mean = self._counts, self._weights, changes.mean()
        draws, repeats = len(counts), len(changes) - len(counts)
        if draws == 1:
            return np.full(len(changes), mean), 0.0
        if len(self._bases) == 1 and repeats < draws:
            return None
        means = np.bincount(self._ranks, changes) / counts
        observed = (means - mean) * weights
        within = float(np.square(changes - means[self._ranks]).sum())

        def criterion(basis: Floats, more_terms: int = 0) -> float:
            left = observed @ observed - np.square(observed @ basis).sum() + within
            size = int(basis.shape[1] + more_terms) * math.log(len(changes))
            return len(changes) * math.log(max(left, 1e-14 * (observed @ observed), 1e-300)) + size

        basis = min(self._bases[1:] or self._bases, key=criterion)
        # The place of a step is a choice too, which counts for two more terms.
        stepped = self._with_a_step(basis, observed)
        basis = min([basis, *stepped], key=lambda b: criterion(b, 2 * (b is not basis)))
        fitted = basis @ (observed @ basis)
        left, freedom = observed - fitted, draws - basis.shape[1]
        if repeats >= min(draws, FEW_SEEDS):
            noise, error = within / repeats, math.sqrt(2 / freedom + 2 / repeats)
        else:
            own, nearest = left[self._neighbours]
            noise, error = np.square(own - nearest).mean() / 2, math.sqrt(2 / len(own))
        # Noise whose size differs from draw to draw makes both parts less sure.
        squares, terms = left * left, basis.shape[1] - 1
        error *= math.sqrt(max(squares.var() / (2 * squares.mean() ** 2 + 1e-300), 1))
        leverages = (basis * basis).sum(axis=1)
        unevenness = max(leverages @ squares / (leverages.sum() * squares.mean() + 1e-300), 1)
        if left @ left <= noise * freedom * (1 + _CLEAR * error):
            noise, left, freedom = (left @ left + within) / (freedom + repeats), 0 * left, 0
            noise *= unevenness
            if fitted @ fitted <= noise * (terms + _CLEAR * math.sqrt(2 * terms)):
                fitted = 0 * fitted
        signal = _shrunk(fitted, noise * terms) + _shrunk(left, noise * freedom)
        usual_error = math.sqrt(noise * (1 + terms + freedom) / len(changes))
        return np.asarray(mean + signal / weights)[self._ranks], usual_error


def _shrunk(values: Floats, noise: float) -> Floats:
    """Return the values, scaled so that their sum of squares is less by `noise`."""
    squares = float(values @ values)
    return values * math.sqrt(1 - noise / squares) if squares > noise else 0 * values
