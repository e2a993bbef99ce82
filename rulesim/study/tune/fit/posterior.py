"""Samples the params' posterior, with real runs if the model draws nothing and else an emulator.

A model that draws is fitted in *rounds*. Each makes one run at each of a cloud of settings round
the walkers, fits an emulator to those runs, and moves the walkers to where that says. The rounds
end when two in a row agree, and each has more runs for as long as they only waver.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from rulesim.runtime.blocks import Floats
from rulesim.study.tune.fit.sampler import Chains, LogDensity, Walkers

_RUNS_A_ROUND, _RUNS_A_PARAM_SQUARED, _MOST_VALUES_A_ROUND = 2000, 50, 2e7
# Two rounds agree if the walkers' mean moves by less than the first number, in standard deviations,
# and their spread changes by less than the factor that is the second.
_AGREED_SHIFT, _AGREED_RATIO = 0.3, 1.25
# A mean that moves by more than this is still on its way.
_TRAVELLING_SHIFT = 1.0
# Tempering on single runs has stalled once fewer moves than this are accepted.
_STALLED = 0.1
# An emulator costs no runs, so the budget does not end its chains. This many steps does.
_MOST_EMULATED_STEPS = 1500


class Simulator(Protocol):
    """Runs a model at points of the unit cube, whose first coordinates are its params."""

    size: int
    # Whether the fitted series differ from seed to seed.
    is_random: bool
    width: int

    def run(self, points: Floats, reduce: Callable[[Floats], Floats] = ...) -> Floats:
        """Return what `reduce` makes of a run at each point, or raise `BudgetSpent`."""

    def settings(self, points: Floats) -> Floats:
        """Return the params at some points, on scales on which the model is likely to be simple."""

    def points(self, settings: Floats) -> Floats:
        """Return the points of some `settings`. They may lie outside the cube."""


# Makes a density from some points, and a run at each.
Emulate = Callable[[Floats, Floats], LogDensity]


class Posterior:
    """One sampling. If the budget ends it, `walkers` and `chains` say how far it came."""

    def __init__(self, simulator: Simulator, dimensions: int, random: np.random.Generator) -> None:
        self._simulator, self._random = simulator, random
        self.walkers = Walkers(dimensions, random)
        self.chains: Chains | None = None
        self.density: LogDensity = lambda points: np.zeros(len(points))

    def approach(self, of_runs: Callable[[Floats, Floats], Floats], starts: Floats) -> None:
        """Bring the walkers near the peak. `of_runs` gives the log density of runs at points."""
        simulator, walkers = self._simulator, self.walkers
        self.density = lambda points: simulator.run(points, lambda runs: of_runs(runs, points))
        walkers.place(self.density, starts)
        for _ in walkers.temper():
            if simulator.is_random and walkers.acceptance < _STALLED:
                break

    def emulate(self, emulate: Emulate) -> None:
        """Go on in rounds, until an emulator of the density has settled."""
        simulator, walkers = self._simulator, self.walkers
        count = _RUNS_A_ROUND + _RUNS_A_PARAM_SQUARED * simulator.size**2
        most = max(count, int(_MOST_VALUES_A_ROUND / simulator.width))
        earlier, last, wavering = None, self._summary(walkers.points), 0
        cloud = walkers.points
        while True:
            points = self._around(cloud, count)
            runs = simulator.run(points)
            cloud = self._follow(emulate(points, runs), points)
            (old, old_spread), (new, spread) = last, (last := self._summary(cloud))
            shift = np.max(np.abs(new - old) / spread)
            ratio = np.exp(np.abs(np.log(spread / old_spread)).max())
            print("   round", count, round(shift,2), round(ratio,2)) if DEBUG else None
            if earlier and shift < _AGREED_SHIFT and ratio < _AGREED_RATIO:
                both = [np.concatenate(each) for each in zip(earlier, (points, runs), strict=True)]
                self._follow(emulate(*both), both[0])
                return
            wavering += bool(earlier) and shift < _TRAVELLING_SHIFT and ratio < 2
            count = min(count * 3 // 2, most) if wavering > 1 else count
            earlier = points, runs

    def settle(self) -> None:
        """Step until the chains have converged, or those of an emulator have had their steps."""
        for self.chains in self.walkers.chains():
            is_endless = self._simulator.is_random and len(self.chains.points) > _MOST_EMULATED_STEPS
            if self.chains.has_converged or is_endless:
                return

    def _follow(self, density: LogDensity, points: Floats) -> Floats:
        """Move the walkers to a new density, from some of these points. Return where they went."""
        walkers, size, self.density = self.walkers, self._simulator.size, density
        starts = points[: 3 * walkers.count].copy()
        starts[::2, size:] = self._random.random(starts[::2, size:].shape)
        walkers.place(density, starts)
        list(walkers.temper())
        visited = []
        for _ in range(3):
            walkers.mix(0.8, 4)
            visited.append(walkers.points)
        return np.concatenate(visited)

    def _summary(self, points: Floats) -> tuple[Floats, Floats]:
        own = points[:, : self._simulator.size]
        return own.mean(axis=0), own.std(axis=0) + 1e-300

    def _around(self, cloud: Floats, count: int) -> Floats:
        """Return points that spread about half as wide again as a cloud, within the cube."""
        simulator, found = self._simulator, cloud[self._random.integers(len(cloud), size=count)]
        settings = simulator.settings(found)
        centred, is_left = settings - settings.mean(axis=0), np.ones(count, bool)
        for _ in range(10):
            first, second = self._random.permutation(centred), self._random.permutation(centred)
            moved = simulator.points(settings + 0.8 * (first - second))
            is_inside = is_left & (np.abs(moved - 0.5) < 0.5).all(axis=1)
            found[is_inside, : simulator.size] = moved[is_inside]
            is_left &= ~is_inside
        return found
DEBUG=False
