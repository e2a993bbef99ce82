"""Problems for a search, in NumPy, whose true means follow from arithmetic."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit

from rulesim.study.tune.bounds import Bounds

INF = np.inf


@dataclass
class Case:
    bounds: list[Bounds]
    # The true means at a setting, or None where the rules would fail.
    means: Callable[[np.ndarray], np.ndarray | None]
    ranges: list[tuple[float, float]] = field(default_factory=list)
    # The spread of a run; with `fights`, each is instead a share of that many.
    noise: float | list[float] = 0.0
    fights: int = 0
    # Whether all settings share a seed's random draws.
    is_shared: bool = True
    # For the last mean, if that is to be made large: what counts as large enough.
    enough: float | None = None
    # Where no setting meets the targets: the least sum of squared misses, in widths.
    least_miss: float | None = None

    def runs(self, x: np.ndarray, seeds: range, normals: np.ndarray) -> np.ndarray | None:
        means = self.means(x)
        if means is None:
            return None
        means = np.atleast_1d(np.array(means, float))
        shift = 0 if self.is_shared else int(np.sin(x @ np.arange(1.0, len(x) + 1) * 1e3) * 1e9)
        draws = normals[(np.arange(seeds.start, seeds.stop) + shift) % len(normals)]
        if self.fights:
            wins = expit(1.702 * draws[:, : len(means) * self.fights])
            return (wins.reshape(len(draws), self.fights, -1) < means).mean(axis=1)
        return means + np.multiply(self.noise, draws[:, : len(means)])

    def is_solved(self, x: np.ndarray) -> bool:
        means = self.means(x)
        if means is None:
            return False
        means, (low, high) = np.atleast_1d(means), np.reshape(self.ranges, (-1, 2)).T
        gaps = means[: len(low)] - np.clip(means[: len(low)], low, high)
        if self.least_miss is not None:
            return ((gaps / (high - low)) ** 2).sum() <= 1.1 * self.least_miss
        return not gaps.any() and (self.enough is None or means[-1] >= self.enough)


def numbers(todays, low, high, **more) -> list[Bounds]:
    ends = np.broadcast_to(low, len(todays)), np.broadcast_to(high, len(todays))
    return [
        Bounds(f"p{n}", *each, **more) for n, each in enumerate(zip(todays, *ends, strict=True))
    ]


def army(random, units=8, fights=7, purse=0) -> Case:
    """Costs knocked off by up to 30%. With a purse, only whole units can be bought."""
    fair = random.integers(50, 200, units)
    today = (fair * random.uniform(0.7, 1.3, units)).round()

    def means(costs):
        power = np.log((purse // costs) / (purse // fair) if purse else fair / costs)
        return (expit(8 * (power[:, None] - power)).sum(axis=1) - 0.5) / (units - 1)

    bounds = numbers(today, np.ceil(today * 0.6), np.floor(today * 1.45), is_whole=True)
    return Case(bounds, means, [(0.45, 0.55)] * units, fights=fights, is_shared=False)


def two(random) -> Case:
    bounds = numbers(random.uniform(1, 3, 2), 0, 10)
    return Case(bounds, lambda x: [x[0] * x[1], x[0] - x[1]], [(19, 21), (0.5, 1.5)], [5, 2])


def thirty(random) -> Case:
    mix, answer = random.normal(size=(12, 30)) / 5, random.uniform(0.7, 1.3, 30)
    ranges = [(-0.05, 0.05)] * 12
    return Case(
        numbers(np.ones(30), 0.5, 1.5),
        lambda x: np.tanh(mix @ (x - answer)),
        ranges,
        0.2,
        is_shared=False,
    )


def stairs(random) -> Case:
    """Hits to kill."""
    bounds = numbers(random.uniform(8, 14, 3), 5, 60)
    return Case(
        bounds,
        lambda x: np.ceil([100, 170, 260] / (x + x[::-1] / 4)),
        [(2.5, 3.5), (4.5, 5.5), (6.5, 7.5)],
        0.5,
    )


def flat(random) -> Case:
    """Nothing moves anywhere near today's values."""
    centre = random.uniform(6, 9, 3)
    bounds = numbers([2, 2, 2], 0, 10)
    return Case(
        bounds,
        lambda x: max(0, 1 - np.linalg.norm(x - centre) / 3),
        [(0.6, 0.8)],
        0.2,
        is_shared=False,
    )


def mixed(random) -> Case:
    bonus = random.permutation([0, 3, 6, 30]), random.permutation([0.5, 1, 2])
    bounds = [*numbers([3, 3], 1, 9, is_whole=True), Bounds("x", 0.5, 0, 1)]
    bounds += [
        Bounds(f"c{n}", int(np.argmin(b)), choices=range(len(b))) for n, b in enumerate(bonus)
    ]

    def means(x):
        return [x[0] + x[2] + bonus[0][int(x[3])], x[1] * bonus[1][int(x[4])] + x[2]]

    return Case(bounds, means, [(36.2, 36.8), (14.2, 14.8)], 0.5)


def cliff(random) -> Case:
    """The rules fail today, and just past the answer."""
    bounds = numbers(random.uniform(6, 9, 2), 0, 10)
    return Case(bounds, lambda x: None if x.sum() > 10 else x[0] * x[1], [(21, 24)], 2)


def opposed(random) -> Case:
    """The sum cannot be both 4 to 5 and 7 to 8. At 6 each is missed by a width."""
    bounds = numbers(random.uniform(0.5, 4, 4), 0, 5)
    return Case(bounds, lambda x: [x.sum()] * 2, [(4, 5), (7, 8)], 1, is_shared=False, least_miss=2)


def build(random) -> Case:
    """The product is largest, 2⁴, where the 100 points are split evenly."""
    bounds = numbers(random.integers(5, 20, 4), 0, 100, is_whole=True)
    return Case(
        bounds,
        lambda x: [x.sum(), np.prod(1 + x / 25)],
        [(-INF, 100)],
        [0, 3],
        is_shared=False,
        enough=15.7,
    )


def peaks(random) -> Case:
    """Today's values are on a lower hill."""
    top = random.uniform(6, 9, 3)

    def means(x):
        return 6 * np.exp(-((x - 2) ** 2).sum() / 8) + 10 * np.exp(-((x - top) ** 2).sum() / 8)

    return Case(numbers([1, 2, 3], 0, 10), means, noise=1, is_shared=False, enough=9.8)


CASES = {
    "2 params, smooth": two,
    "8 whole costs, 7 fights a run": army,
    "the same, 1 fight a run": lambda random: army(random, fights=1),
    "the same, 7 fights, in whole units": lambda random: army(random, purse=10_000),
    "30 params, 12 targets": thirty,
    "stairs": stairs,
    "a plateau around the current values": flat,
    "ints, enums and a float": mixed,
    "rules that fail": cliff,
    "no solution": opposed,
    "the best under a limit": build,
    "the higher of two peaks": peaks,
}
