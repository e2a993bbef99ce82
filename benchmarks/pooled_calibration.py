"""Whether the intervals of pooled metrics hold the truth, and whether special pairs are real.

The runs are drawn with NumPy, so that thousands of studies take minutes. The truth is the plain
statistic of 400,000 runs. `tests/study/stats/test_pooled_estimates.py` runs a slice of this.
"""

from collections.abc import Callable, Iterator

import numpy as np

from benchmarks.measuring import Row
from rulesim.study.stats.estimates import MEAN, Estimator
from rulesim.study.stats.pooled_changes import pooled_changes
from rulesim.study.stats.pooled_estimates import pooled_estimates
from rulesim.study.stats.pooled_values import PooledValues

STUDIES, SEEDS, RUNS_FOR_TRUTH = 2000, (64, 512), 400_000
# Each run has a load, an exponential draw that both versions share. Given the loads, a model gives
# how many values each run has, and their level. The edit raises every load by a tenth.
Model = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
MODELS: dict[str, tuple[Model, bool]] = {
    "independent values": (lambda load: (20 + 0 * load, 1 + 0 * load), False),
    "a run's values nearly all alike": (lambda load: (20 + 0 * load, load), True),
    "more values where they are larger": (lambda load: (2 + 10 * load, load), False),
    "both of those": (lambda load: (2 + 10 * load, load), True),
    "fewer values where they are larger": (lambda load: (30 / (0.5 + load), load), True),
    "one run in 10 has ten times the values, thrice as large": (
        lambda load: (np.where(load > 2.3, 100, 10), np.where(load > 2.3, 3.0, 1.0)),
        False,
    ),
    "two runs in three have none": (lambda load: (0.4 + 0 * load, 0.5 + load / 2), False),
}
# Each statistic's estimator, and its plain form.
STATISTICS = {
    "mean": (MEAN, np.mean),
    "share": (MEAN, lambda values: np.mean(values > 2)),
    "median": (Estimator("quantile", 0.5), np.median),
    "spread": (Estimator("spread"), np.std),
    "p90": (Estimator("quantile", 0.9), lambda values: np.quantile(values, 0.9)),
}


def _sides(name: str, seeds: int, random: np.random.Generator) -> list[PooledValues]:
    """The runs before the edit and after it. They share their loads, and nothing else."""
    (model, are_alike), loads, sides = MODELS[name], random.exponential(size=seeds), []
    for expected, levels in (model(loads), model(1.1 * loads)):
        counts = random.poisson(expected)
        size, runs = counts.sum(), np.flatnonzero(counts)
        noise = random.uniform(0.9, 1.1, size) if are_alike else random.exponential(size=size)
        values = np.repeat(levels, counts) * noise
        totals = np.bincount(np.repeat(np.arange(seeds), counts), values, seeds)
        sides.append(PooledValues(seeds, runs, counts[runs], totals[runs], False, values))
    return sides


def coverages(name: str, seeds: int, studies: int) -> dict[str, float]:
    """The share of the intervals that hold the truth. A missing end claims nothing."""
    random = np.random.default_rng(1)
    whole = _sides(name, RUNS_FOR_TRUTH, random)
    truths = {key: [plain(side.values) for side in whole] for key, (_, plain) in STATISTICS.items()}
    held = dict.fromkeys([*STATISTICS, *(f"change in {key}" for key in STATISTICS)], 0)
    for _ in range(studies):
        sides = _sides(name, seeds, random)
        for key, (estimator, _) in STATISTICS.items():
            samples = [s.share(np.greater, 2) for s in sides] if key == "share" else sides
            old, new = truths[key]
            for label, found, truth in (
                (key, pooled_estimates(estimator, samples[:1])[0], old),
                (f"change in {key}", pooled_changes(estimator, [samples])[0], new - old),
            ):
                is_below = found.low is not None and truth < found.low
                held[label] += not (is_below or (found.high is not None and truth > found.high))
    return {label: count / studies for label, count in held.items()}


def coverage() -> Iterator[Row]:
    yield ["runs", "seeds", *STATISTICS, *(f"change in {key}" for key in STATISTICS)]
    for name in MODELS:
        for seeds in SEEDS:
            shares = coverages(name, seeds, STUDIES).values()
            yield [name, str(seeds), *(f"{share:.1%}" for share in shares)]
