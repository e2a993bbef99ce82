"""Samples the params' posterior, with real runs, or with an emulator for a stochastic model.

A stochastic model is fitted in *rounds*. Each makes one run at each of a cloud of settings around
the walkers, fits an emulator to those runs, and moves the walkers to where that says. Once the
walkers stop travelling, the runs are kept, and each round doubles them, until two rounds agree. If
they never agree, the last few emulators are mixed, so that their error widens the posterior.
"""

from collections.abc import Callable

import numpy as np
from scipy import optimize

from rulesim.runtime.blocks import Floats
from rulesim.study.tune.fit.result import Fit, Sampling
from rulesim.study.tune.fit.runs import FitRuns
from rulesim.study.tune.fit.sampler import Chains, LogDensity, Walkers

_RUNS_PER_ROUND, _RUNS_PER_PARAM_SQUARED, _MOST_VALUES = 2000, 50, 2e7
# Two rounds agree if the walkers' mean moves by less than the first number, in standard deviations,
# and their spread changes by less than the factor that is the second.
_AGREED_SHIFT, _AGREED_RATIO = 0.3, 1.2
# Walkers that move or change their spread by more than this are still on their way, and
# the runs so far are dropped.
_TRAVELLING_SHIFT, _TRAVELLING_RATIO = 2.0, 1.6
# After this many doublings, a shift below the second number will do, and the third is how many of
# the last emulators are then mixed.
_MOST_DOUBLINGS, _TOLERATED_SHIFT, _MIXED = 4, 1.0, 3
# The share of the step between two walkers by which a round's settings are moved from a third. It
# makes their spread half as large again.
_JITTER = 0.8
# Tempering on single runs has stalled once fewer moves than this are accepted.
_STALLED = 0.1
# An emulator costs no runs, so its chains are limited by this many steps, and not by the budget.
_MOST_EMULATED_STEPS = 1000
# How many of the walkers' starts lie near the suggested one, and how near.
_NEAR_STARTS, _NEAR = 32, (1e-4, 0.1)
_MOST_CLIMBS = 40

# Returns the log density of some runs, at their points.
DensityOfRuns = Callable[[Floats, Floats], Floats]
# Makes a density from some points, and a run at each.
Emulate = Callable[[Floats, Floats], LogDensity]


class Posterior:
    """One sampling, whose methods raise `BudgetSpent` when the runs are used up."""

    def __init__(self, runs: FitRuns, dimensions: int, random: np.random.Generator) -> None:
        self._runs, self._cube, self._random = runs, runs.cube, random
        self.walkers = Walkers(dimensions, random, runs.cube.zeros)
        self.chains: Chains | None = None
        self._is_finished = self._is_mixed = False

    @property
    def highest(self) -> tuple[Floats, float]:
        """The likeliest point so far, and its log density."""
        points, heights = self.walkers.points, self.walkers.heights
        if self.chains:
            points = np.concatenate([points, *self.chains.points])
            heights = np.concatenate([heights, *self.chains.heights])
        return points[heights.argmax()], float(heights.max())

    @property
    def evidence(self) -> float:
        """The logarithm of the density's integral, up to a constant: its height and its volume."""
        points, heights = self.walkers.points, self.walkers.heights
        return float(heights.mean() + np.linalg.slogdet(np.atleast_2d(np.cov(points.T)))[1] / 2)

    def approach(self, of_runs: DensityOfRuns, start: Floats) -> None:
        """Bring the walkers to the density from all over the cube. A few begin near `start`.

        For a stochastic model, they come only as near as single runs can tell.
        """
        runs, walkers = self._runs, self.walkers
        starts = walkers.scattered()
        near = starts[:_NEAR_STARTS, : len(start)]
        near += (start - near) * (1 - np.geomspace(*_NEAR, _NEAR_STARTS)[:, None])
        runs.stage("searching")
        walkers.place(lambda points: runs.reduced(points, lambda r: of_runs(r, points)), starts)
        for _ in walkers.temper():
            if runs.is_random and walkers.acceptance < _STALLED:
                break

    def settle(self) -> None:
        """Step until the chains have converged, or those of an emulator have had their steps."""
        self._runs.stage("sampling")
        for chains in self.walkers.chains():
            self.chains = chains
            is_endless = self._runs.is_random and len(chains.points) > _MOST_EMULATED_STEPS
            if chains.has_converged or is_endless:
                break
        self._is_finished = True

    def conclude(self, fit: Fit) -> Floats | None:
        """Record how the sampling ended. Return the points of its draws, if it converged."""
        chains = self.chains
        has_converged = bool(chains and chains.has_converged)
        draws, r_hat = self._runs.release_reserve(), chains.r_hat if chains else None
        fit.sampling = Sampling(has_converged, r_hat, not self._is_finished, self._runs.budget)
        return chains.sample(draws) if chains and has_converged else None

    def peak(self) -> tuple[Floats, float]:
        """Return the top of the peak near the likeliest point, and its log density, by L-BFGS-B.

        The peaks of a mixture are its emulators' errors, so it gives its most central walker.
        """
        points = self.walkers.points
        (start, height), sizes = self.highest, points.std(axis=0) + 1e-12
        if self._is_mixed:
            return points[np.abs((points - np.median(points, 0)) / sizes).sum(1).argmin()], height
        steps = 1e-3 * np.vstack([0 * sizes, np.eye(len(sizes)), -np.eye(len(sizes))])

        def depth(offset: Floats) -> tuple[float, Floats]:
            points = np.clip(start + (offset + steps) * sizes, 1e-12, 1 - 1e-12)
            here, *others = np.maximum(self.walkers.density(points) - height, -1e6)
            up, down = np.split(np.array(others), 2)
            return -here, (down - up) / 2e-3

        bounds = np.transpose([-start, 1 - start]) / sizes[:, None]
        options = {"maxfun": _MOST_CLIMBS, "gtol": 1e-3}
        found = optimize.minimize(depth, 0 * start, jac=True, bounds=bounds, options=options)
        if not found.fun < 0:
            return start, height
        return np.clip(start + found.x * sizes, 0, 1), height - found.fun

    def close_in(self, emulate: Emulate, cloud: Floats) -> None:
        """Run rounds, starting from a cloud of points, until the emulator is stable."""
        runs, size = self._runs, self._cube.size
        least = _RUNS_PER_ROUND + _RUNS_PER_PARAM_SQUARED * size**2
        most = max(2 * least, int(_MOST_VALUES / len(runs.series)))
        points, found = cloud[:0], np.empty((0, len(runs.series)))
        recent: list[tuple[LogDensity, float, Floats]] = []
        runs.stage("refining")
        while True:
            kept, old = min(len(points), most // 2), cloud[:, :size]
            new = self._around(cloud, max(kept, least))
            points, found = (
                np.vstack([new, points[:kept]]),
                np.vstack([runs.run(new), found[:kept]]),
            )
            cloud = self._follow(density := emulate(points, found), new)
            spread = cloud[:, :size].std(axis=0) + 1e-300
            shift = np.max(np.abs(cloud[:, :size].mean(axis=0) - old.mean(axis=0)) / spread)
            ratio = np.exp(np.abs(np.log(spread / (old.std(axis=0) + 1e-300))).max())
            if kept and shift < _AGREED_SHIFT and ratio < _AGREED_RATIO:
                return
            if not kept and (shift > _TRAVELLING_SHIFT or ratio > _TRAVELLING_RATIO):
                points = points[:0]
            recent += [(density, self.evidence, cloud)] if kept else []
            if (
                len(recent) >= _MOST_DOUBLINGS
                and shift < _TOLERATED_SHIFT
                and ratio < _TRAVELLING_RATIO
            ):
                return self._follow_mixture(recent[-_MIXED:])

    def _follow_mixture(self, parts: list[tuple[LogDensity, float, Floats]]) -> None:
        """Move the walkers to an even mixture of densities, each with its evidence and a cloud."""
        (densities, evidences, clouds), self._is_mixed = zip(*parts, strict=True), True
        shifts = np.mean(evidences) - np.array(evidences)[:, None] - np.log(len(parts))
        self._follow(
            lambda at: np.logaddexp.reduce([each(at) for each in densities] + shifts, axis=0),
            self._random.permutation(np.concatenate(clouds)),
        )

    def _follow(self, density: LogDensity, points: Floats) -> Floats:
        """Move the walkers to a new density, from some of these points. Return where they went."""
        walkers, size = self.walkers, self._cube.size
        starts = points[: 3 * walkers.count].copy()
        # The noise may now be of quite another scale, since it need not cover that of the runs.
        starts[::2, size:] = self._random.random(starts[::2, size:].shape)
        walkers.place(density, starts)
        list(walkers.temper())
        visited = []
        for _ in range(3):
            walkers.mix(0.8, 4)
            visited.append(walkers.points)
        return np.concatenate(visited)

    def _around(self, cloud: Floats, count: int) -> Floats:
        """Return points that spread more widely than a cloud, within the cube."""
        found, is_left = self._random.choice(cloud, count), np.ones(count, bool)
        for _ in range(10):
            starts, ends = self._random.choice(cloud, (2, count))
            moved = self._cube.moved(found, starts, ends, _JITTER)
            is_inside = is_left & (np.abs(moved - 0.5) < 0.5).all(axis=1)
            found[is_inside, : self._cube.size] = moved[is_inside]
            is_left &= ~is_inside
        return found
