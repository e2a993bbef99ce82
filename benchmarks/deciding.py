"""Whether `--seeds auto` can be trusted. The samples come from NumPy, with known truths."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import stats

from benchmarks.measuring import Row
from rulesim.runtime.blocks import Values
from rulesim.study.stats.effects import Effect, is_settled, judge, paired
from rulesim.study.stats.estimates import MEAN, Estimator
from rulesim.study.stats.looks import SEEDS_FOR_RARE, Looks, doublings

TRIALS = 2000
# The most looks that a diff takes up to this many seeds, as one of a costly model would.
MOST_SEEDS = 4096
LOOKS = Looks(doublings(32, MOST_SEEDS), is_fixed=False, enough=SEEDS_FOR_RARE)
P90 = Estimator("quantile", 0.9)
# The seeds that one who knew the effect would need, to find it at 5% four times in five.
KNOWN = 60, 150, 400
Sides = tuple[Values, Values]


@dataclass
class Kind:
    """`value` turns a uniform into a value, for a side whose mean is raised by `shift`."""

    value: Callable[[np.ndarray, float], np.ndarray]
    mean: float
    p90: float | None = None
    missing: float = 0.0

    def sides(self, random: np.random.Generator, shift: float, count: int = MOST_SEEDS) -> Sides:
        """Half of the seeds share their luck."""
        first, other, coin = random.random((3, count))
        lucks = first, np.where(coin < 0.5, first, other)
        return tuple(
            Values(self.value(luck, by), random.random(count) >= self.missing)
            for luck, by in zip(lucks, (0.0, shift), strict=True)
        )

    def shift_for(self, seeds: int) -> float:
        random, shift = np.random.default_rng(0), 0.0
        for _ in range(8):
            old, new = self.sides(random, shift, 200_000)
            sd = np.std(new.held.astype(float) - old.held)
            shift = 2.8016 * sd / math.sqrt(seeds * (1 - self.missing) ** 2)
        return shift


def _t4(u: np.ndarray) -> np.ndarray:
    """Student's t with 4 degrees of freedom, whose quantiles have a closed form."""
    root = np.sqrt(4 * u * (1 - u))
    return np.sign(u - 0.5) * 2 * np.sqrt(np.cos(np.arccos(root) / 3) / root - 1)


def _rare(u: np.ndarray, shift: float) -> np.ndarray:
    """An exponential prize of 50, in 2% of seeds."""
    chance = 0.02 + shift / 50
    return -50 * np.log(np.minimum(u / chance, 1))


_Z90 = stats.norm.ppf(0.9)
KINDS = {
    "normal": Kind(lambda u, by: stats.norm._ppf(u) + by, 0, _Z90),
    "skewed": Kind(lambda u, by: np.exp(stats.norm._ppf(u)) + by, math.exp(0.5), math.exp(_Z90)),
    "heavy-tailed": Kind(lambda u, by: _t4(u) + by, 0, stats.t.ppf(0.9, 4)),
    "rare": Kind(_rare, 1),
    "boolean": Kind(lambda u, by: u < 0.3 + by, 0.3),
    "sometimes missing": Kind(lambda u, by: stats.norm._ppf(u) + by, 0, _Z90, missing=0.1),
}


def first(values: Values, count: int) -> Values:
    return Values(values.held[:count], values.is_present[:count])


def decided(metrics: list[tuple[Sides, Estimator]]) -> tuple[list[Effect], int]:
    """As a diff looks at them."""
    for count in LOOKS.counts:
        effects = [
            paired("", first(old, count), first(new, count), None, statistic, LOOKS.chances)
            for (old, new), statistic in metrics
        ]
        judge(effects, count, LOOKS)
        if all(is_settled(each, count, LOOKS) for each in effects):
            break
    return effects, count


def false_alarm(random: np.random.Generator, kinds: list[Kind]) -> bool:
    metrics = []
    for kind in kinds:
        sides = kind.sides(random, 0.0)
        metrics += [(sides, MEAN), *[(sides, P90)] * (kind.p90 is not None)]
    return any(each.has_changed for each in decided(metrics)[0])


def _holds(found, truth: float) -> bool:
    """An interval that is marked rough must hold the truth too. One that lacks an end does."""
    return found.low is None or found.high is None or found.low <= truth <= found.high


def measure(trials: int = TRIALS) -> Iterator[Row]:
    yield [
        "metric",
        "false alarms",
        "a mean or share holds",
        "its change, at 64 seeds",
        "at the stop",
        "p90 holds",
        "its change",
        "marked rough",
        "seeds used / ideal",
    ]
    random = np.random.default_rng(1)
    for name, kind in KINDS.items():
        shifts = {seeds: kind.shift_for(seeds) for seeds in KNOWN}
        tally, used = [], {seeds: [] for seeds in KNOWN}
        for trial in range(trials):
            known = KNOWN[trial % len(KNOWN)]
            shift, sides = shifts[known], kind.sides(random, shifts[known])
            few, more = ([first(side, count) for side in sides] for count in (64, 256))
            (stopped,), count = decided([(sides, MEAN)])
            used[known].append(count / known)
            fixed = paired("", *few)
            tails = P90.estimate(more[0]), paired("", *more, statistic=P90)
            tally.append(
                [
                    false_alarm(random, [kind]),
                    _holds(MEAN.estimate(few[0]), kind.mean),
                    _holds(fixed, shift),
                    _holds(stopped, shift),
                    *map(_holds, tails, (kind.p90 or 0, shift)),
                    bool(fixed.rough),
                ]
            )
        shares = [f"{each:.1%}" for each in np.mean(tally, axis=0)]
        shares[4:6] = shares[4:6] if kind.p90 else ["", ""]
        yield [name, *shares, ", ".join(f"{np.median(each):.1f}" for each in used.values())]
    alarms = np.mean([false_alarm(random, list(KINDS.values())) for _ in range(trials)])
    yield ["all six in one diff", f"{alarms:.1%}", *[""] * 7]
