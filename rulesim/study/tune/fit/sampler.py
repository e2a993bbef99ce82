"""Samples a density on the unit cube with emcee's ensemble of walkers. It knows nothing of models.

The walkers start all over the cube, and are brought to the density's peaks by *tempering*: they
follow the density raised to a power, which grows from 0 to 1 (sequential Monte Carlo). They then go
on until the chains pass a test of convergence. Half of the walkers move at once, so each call of
the density is one batch of runs.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import emcee
import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from rulesim.runtime.arrays import Array
from rulesim.runtime.blocks import Floats, Ints

# Returns each point's log density, up to a constant. It may be minus infinity.
LogDensity = Callable[[Floats], Floats]

_FEWEST_WALKERS, _WALKERS_PER_DIMENSION = 200, 24
# How many points are tried for each walker, to choose where they start.
_STARTS_PER_WALKER = 8
# Each rise in the power leaves this share of the walkers effective, and is followed by steps until
# a walker has moved this many times on average, or there have been this many.
_EFFECTIVE_SHARE, _MOVES_PER_STAGE, _MOST_STEPS_PER_STAGE = 0.4, 1.5, 8
# The chains have converged once R-hat is below the first number, and their two halves agree to
# within the second, in standard deviations.
MOST_R_HAT, _MOST_DRIFT = 1.05, 0.15
_STEPS_PER_CHECK = 10
# The share of the points that are in each tail of a coordinate.
_TAIL = 0.05


class NowhereToStart(Exception):
    """Raised if the density is zero at nearly every point that was tried."""


@dataclass
class Chains:
    """The walkers' paths after the burn-in: `points` by step and walker, and their log density."""

    points: Floats
    heights: Floats

    def __post_init__(self) -> None:
        values = np.dstack([self.points, self.heights])
        # Ranks make the test hold for heavy tails too. Folding them compares the walkers' spreads,
        # and being in a tail shows those that are stuck there (Vehtari and others, 2021).
        ranks = stats.rankdata(values.reshape(-1, values.shape[2]), axis=0).reshape(values.shape)
        shares = ranks / (self.heights.size + 1)
        scores = special.ndtri(shares)
        folded = special.ndtri(np.maximum(np.abs(2 * shares - 1), 1 / self.heights.size))
        self.r_hat = max(map(_r_hat, (scores, folded, shares < _TAIL, shares > 1 - _TAIL)))
        first, second = (half.mean(axis=(0, 1)) for half in np.array_split(scores, 2))
        self.has_converged = bool(
            self.r_hat < MOST_R_HAT and np.abs(first - second).max() < _MOST_DRIFT
        )

    def sample(self, count: int) -> Floats:
        """Return this many points, or all of them, spread evenly over the steps and the walkers."""
        steps, walkers, _ = self.points.shape
        ranks = np.arange(min(count, steps * walkers))
        return np.asarray(self.points[ranks * steps // len(ranks), ranks % walkers])


def _r_hat(values: Array) -> float:
    """Return the potential scale reduction factor of the coordinate where it is largest."""
    within = np.maximum(values.var(axis=0).mean(axis=0), 1e-12)
    return float(np.sqrt(1 + values.mean(axis=0).var(axis=0) / within).max())


class _MixtureMove(emcee.moves.RedBlueMove):  # type: ignore[misc]
    """An independent proposal, from t distributions that are fitted to the other walkers.

    With `is_local` there is one for the neighbourhood of each, so that it follows a curved ridge or
    separate peaks. Otherwise there is one for them all, which suits many dimensions better.
    """

    _FREEDOM, _MOST_CENTRES = 8, 64

    def __init__(self, is_local: bool) -> None:
        super().__init__()
        self._is_local = is_local

    def get_proposal(self, own: Floats, others: list[Floats], random: Any) -> tuple[Floats, Floats]:
        (points,), (count, size) = others, own.shape
        groups = points[None]
        if self._is_local:
            white = points @ np.linalg.inv(_cholesky(groups)[0]).T
            gaps = ((white[: self._MOST_CENTRES, None] - white) ** 2).sum(axis=2)
            groups = points[gaps.argsort(axis=1, kind="stable")[:, : 4 * size + 4]]
        centres, factors = groups.mean(axis=1), _cholesky(groups) * (1.4 if self._is_local else 1)
        chosen = random.randint(len(centres), size=count)
        steps = random.randn(count, size, 1) / np.sqrt(
            random.chisquare(self._FREEDOM, (count, 1, 1)) / self._FREEDOM
        )
        proposed = centres[chosen] + (factors[chosen] @ steps)[..., 0]
        offsets = np.concatenate([own, proposed]) - centres[:, None]
        squares = ((offsets @ np.linalg.inv(factors).mT) ** 2).sum(axis=2)
        each = -(self._FREEDOM + size) / 2 * np.log1p(squares / self._FREEDOM)
        each -= np.log(factors.diagonal(0, 1, 2)).sum(axis=1)[:, None]
        heights = np.logaddexp.reduce(each, axis=0)
        return proposed, heights[:count] - heights[count:]


class _Straightened(emcee.moves.RedBlueMove):  # type: ignore[misc]
    """A move that is made in the logarithms of some coordinates, where that suits the walkers.

    Params that are multiplied lie on a curved ridge, whose thin ends a move seldom hits. In their
    logarithms it is straight. The choice depends only on the walkers that stand still, so the move
    keeps detailed balance.
    """

    def __init__(self, move: Any, zeros: Floats) -> None:
        super().__init__()
        self._move, self._zeros, self.setup = move, zeros, move.setup

    def get_proposal(self, own: Floats, others: list[Floats], random: Any) -> tuple[Floats, Floats]:
        at, straight = self._best_as_logarithms(others[0]), np.stack([own, *others])
        straight[..., at] = np.log(straight[..., at] - self._zeros[at])
        proposed, factors = self._move.get_proposal(straight[0], [straight[1]], random)
        jacobians = (proposed - straight[0])[:, at].sum(axis=1)
        proposed[:, at] = np.exp(np.minimum(proposed[:, at], 700)) + self._zeros[at]
        return proposed, factors + jacobians

    def _best_as_logarithms(self, points: Floats) -> Ints:
        """Return the coordinates in whose logarithms the points are most nearly normal."""
        size, able = points.shape[1], np.flatnonzero(self._zeros <= 0)
        logs = np.log(points[:, able] - self._zeros[able])
        both = np.atleast_2d(np.cov(np.hstack([points, logs]).T))
        both += np.diag(1e-12 * both.diagonal() + 1e-28)
        jacobians = logs.mean(axis=0)

        def misfit(is_taken: Array) -> float:
            columns = np.arange(size)
            columns[able[is_taken]] = size + np.flatnonzero(is_taken)
            volume = np.linalg.slogdet(both[np.ix_(columns, columns)])[1] / 2
            return float(volume + jacobians[is_taken].sum())

        is_taken = min(np.zeros(len(able), bool), np.ones(len(able), bool), key=misfit)
        for flip in np.eye(len(able), dtype=bool):
            is_taken = min(is_taken, is_taken ^ flip, key=misfit)
        return np.asarray(able[is_taken])


def _cholesky(groups: Floats) -> Floats:
    """Return the Cholesky factor of the covariance of each group of points."""
    centred = groups - groups.mean(axis=1, keepdims=True)
    covariances = centred.mT @ centred / groups.shape[1]
    # Walkers that are copies of each other would make it singular.
    overall = groups.reshape(-1, groups.shape[2]).var(axis=0)
    return np.linalg.cholesky(covariances + np.diag(1e-12 * overall + 1e-28))


def power_for_share(heights: Floats, share: float, most: float) -> float:
    """Return the largest power, up to `most`, whose weights leave this share of points effective.

    A point's weight is its density raised to the power.
    """
    gaps = heights[np.isfinite(heights)] - heights.max()

    def is_enough(power: float) -> bool:
        weights = np.exp(power * gaps)
        return bool(weights.sum() ** 2 >= share * len(gaps) * (weights @ weights))

    if is_enough(most):
        return most
    low, high = -700.0, np.log(most)
    for _ in range(20):
        middle = (low + high) / 2
        low, high = (middle, high) if is_enough(np.exp(middle)) else (low, middle)
    return float(np.exp(low))


class Walkers:
    """An ensemble of walkers on the unit cube, and the log density at each.

    `zeros` has, for each of the first coordinates, the place at which its param would be 0; or NaN.
    """

    def __init__(self, dimensions: int, random: np.random.Generator, zeros: ArrayLike = ()) -> None:
        self.count = max(_FEWEST_WALKERS, _WALKERS_PER_DIMENSION * dimensions)
        self.points, self.heights = np.empty((0, dimensions)), np.empty(0)
        self._random, self.power = random, 0.0
        self.density: LogDensity = lambda points: np.zeros(len(points))
        moves = _MixtureMove(False), _MixtureMove(True), emcee.moves.DEMove(sigma=0.3)
        self._moves = [_Straightened(each, np.asarray(zeros, float)) for each in moves]
        # How far each sort of move has lately taken the walkers. The best is used the most.
        self._gains = np.ones(len(self._moves))
        # The share of the walkers that the steps of the last stage moved, on average.
        self.acceptance = 1.0

    def scattered(self) -> Floats:
        """Return points from all over the cube, from which the walkers can start."""
        return self._random.random((_STARTS_PER_WALKER * self.count, self.points.shape[1]))

    def place(self, density: LogDensity, starts: Floats) -> None:
        """Start on a density, at the power 0. There must be a start for each walker, or more."""
        self.density, self.power = density, 0.0
        self.points, self.heights = starts, self._inside(starts)
        if np.isfinite(self.heights).sum() <= 2 * starts.shape[1]:
            raise NowhereToStart

    def temper(self) -> Iterator[None]:
        """Raise the power to 1, and yield after each stage."""
        while self.power < 1:
            share = _EFFECTIVE_SHARE * self.count / len(self.points)
            rise = power_for_share(self.heights, share, 1 - self.power)
            self.power = 1.0 if rise == 1 - self.power else self.power + rise
            totals = np.cumsum(np.exp(rise * (self.heights - self.heights.max())))
            places = (np.arange(self.count) + self._random.random()) / self.count
            chosen = totals.searchsorted(places * totals[-1])
            self.points, self.heights = self.points[chosen], self.heights[chosen]
            self.mix(_MOVES_PER_STAGE, _MOST_STEPS_PER_STAGE)
            yield

    def mix(self, moves: float, most_steps: int) -> None:
        """Step until a walker has moved this many times on average, or the steps are used up."""
        shares = list[float]()
        while sum(shares) < moves and len(shares) < most_steps:
            shares.append(self._step(is_adapting=True))
        self.acceptance = float(np.mean(shares))

    def chains(self) -> Iterator[Chains]:
        """Step for ever, and yield the chains so far at intervals. The first third is burn-in."""
        points, heights = list[Floats](), list[Floats]()
        self.mix(2 * _MOVES_PER_STAGE, 2 * _MOST_STEPS_PER_STAGE)
        while True:
            for _ in range(max(_STEPS_PER_CHECK, len(points) // 4)):
                self._step(is_adapting=False)
                points.append(self.points)
                heights.append(self.heights)
            start = max(len(points) - 2 * _STEPS_PER_CHECK, 0) // 3
            yield Chains(np.array(points[start:]), np.array(heights[start:]))

    def _inside(self, points: Floats) -> Floats:
        """Return the log density of some points, which is not asked for those outside the cube."""
        heights, is_inside = np.full(len(points), -np.inf), (np.abs(points - 0.5) < 0.5).all(axis=1)
        if is_inside.any():
            heights[is_inside] = self.density(points[is_inside])
        return np.where(np.isfinite(heights), heights, -np.inf)

    def _step(self, is_adapting: bool) -> float:
        """Offer each walker one move, and return the share of them that took it."""
        odds = (self._gains / self._gains.max()) ** 2 + 0.12
        rank = self._random.choice(len(odds), p=odds / odds.sum())
        state = emcee.State(self.points, self.power * self.heights, copy=True)
        model = emcee.model.Model(
            None,
            lambda points: (self.power * self._inside(points), None),
            None,
            np.random.RandomState(self._random.bit_generator),
        )
        state, is_moved = self._moves[rank].propose(model, state)
        if is_adapting:
            jumps = ((state.coords - self.points) ** 2).mean(axis=0) / (state.coords.var(0) + 1e-28)
            self._gains[rank] += (jumps.min() + 1e-9 - self._gains[rank]) / 2
        self.points, self.heights = state.coords, state.log_prob / self.power
        return float(is_moved.mean())
