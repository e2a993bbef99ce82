"""The result of a fit, by least squares or by likelihood."""

import math
from dataclasses import dataclass, field
from itertools import combinations
from typing import Literal

import numpy as np

from rulesim.runtime.arrays import Array
from rulesim.runtime.blocks import Floats
from rulesim.study.stats.estimates import ALPHA
from rulesim.study.stats.moments import sd_of
from rulesim.study.tune.fit.cube import Cube
from rulesim.study.tune.fit.series import Series

# The quantiles that a forecast holds. Its band runs from the first to the last.
LEVELS = {"low": 0.025, "p5": 0.05, "p25": 0.25, "median": 0.5, "p75": 0.75, "p95": 0.95}
LEVELS["high"] = 0.975
# Two params trade off if the rank correlation of their draws is at least this strong.
_TRADE_OFF = 0.5
# The data hardly determines a param whose interval covers this share of its range.
_VAGUE = 0.8
# Why a fit is poor: no run looks like the data, the data scatters more than the noise allows, or
# its residuals are autocorrelated.
Doubt = Literal["unlike", "overdispersed", "correlated"]


@dataclass
class Forecast:
    """What would be observed, at the times of the data and on to the end of the run."""

    # The fitted observations, then those that were held back, and then some with no value.
    series: Series
    # Each of the `LEVELS`, for each of those. It is NaN for a total that was corrected later.
    quantiles: dict[str, Floats]

    def held(self, fitted: int) -> tuple[int, int]:
        """Return how many observations that were held back lie in the band, and how many exist."""
        seen, low, high = (
            each[fitted:]
            for each in (self.series.values, self.quantiles["low"], self.quantiles["high"])
        )
        return int(((low <= seen) & (seen <= high)).sum()), int(np.isfinite(seen + low).sum())


@dataclass
class Sampling:
    """How a sampler ended."""

    has_converged: bool
    # The R-hat of its last chains, or None if it stopped before it had any.
    r_hat: float | None
    is_cut_short: bool
    budget: int


@dataclass
class Fit:
    """How well the fitted model matches the data, and how sure its params are."""

    series: Series
    # Runs at the fitted values: a row for each, and a column for each observation.
    runs: Floats
    seeds: range
    doubts: list[Doubt] = field(default_factory=list)
    # The 95% interval of each numeric param. It is empty if the budget left no runs for them.
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    # Groups of params that the data cannot tell apart. A group of one has no effect on the fit.
    confounded: list[list[str]] = field(default_factory=list)
    # For least squares: whether the model is too far from linear for intervals without draws.
    needs_sampling: bool = False
    # None if no draws were wanted. There are draws, by column, only if it has converged.
    sampling: Sampling | None = None
    draws: dict[str, Array] = field(default_factory=dict)
    # Pairs of params, with the rank correlation of their draws, from the strongest down.
    trade_offs: list[tuple[str, str, float]] = field(default_factory=list)
    # The median draw of each param whose interval covers most of its range.
    vague: dict[str, float] = field(default_factory=dict)
    forecast: Forecast | None = None
    # Whether a forecast was tried, and too many of its runs failed or lacked a value.
    has_failed_forecast: bool = False
    # The rest is for a fit by likelihood. `totals` are the families that were fitted by increases.
    noise: str | None = None
    totals: list[str] = field(default_factory=list)
    # How many of their values were left out, since a total cannot fall.
    corrected: int = 0
    # The families for which the data cannot tell a running total from a level.
    ambiguous: list[str] = field(default_factory=list)
    # For each family that changes between its observations only: its period and its lag, in ticks.
    lags: dict[str, tuple[int, int]] = field(default_factory=dict)
    log_likelihood: float | None = None
    # For each family or series: the fitted dispersion, and the ends of its 95% interval.
    dispersions: dict[str, tuple[float, float, float]] = field(default_factory=dict)
    # How many standard deviations each observation, or its increase, lies from what was expected.
    scores: Floats | None = None

    def __post_init__(self) -> None:
        data, weights = self.series.values, weights_of(self.series)
        # Least squares fits the mean of the runs. A likelihood follows the typical ones.
        self.residuals = gaps = data - (np.median if self.noise else np.mean)(self.runs, axis=0)
        own, self.is_random = self.series.rows, bool(np.ptp(self.runs, axis=0).any())
        # The root mean square error of each series, in its own units.
        self.errors = {name: math.hypot(*gaps[at]) / math.sqrt(len(at)) for name, at in own.items()}
        variation = sum(
            float((((data[at] - data[at].mean()) * weights[at]) ** 2).sum()) for at in own.values()
        )
        # The share of the data's variance that the runs explain.
        self.explained = 1 - float(((gaps * weights) ** 2).sum()) / (variation or len(data))

    def is_confounded(self, name: str) -> bool:
        return any(name in group for group in self.confounded)

    def take_draws(self, cube: Cube, points: Floats, columns: dict[str, Array]) -> None:
        """Keep the draws at some points, and find the params that are vague or trade off."""
        from scipy.stats import rankdata

        self.draws, ranks = columns, rankdata(cube.values(points), axis=0)
        low, high = np.quantile(points[:, : cube.size], [ALPHA / 2, 1 - ALPHA / 2], axis=0)
        medians = np.quantile(cube.values(points), 0.5, axis=0, method="inverted_cdf").tolist()
        self.vague = {
            name: medians[at]
            for at, name in enumerate(cube.names)
            if high[at] - low[at] > _VAGUE and np.ptp(ranks[:, at])
        }
        varied = np.flatnonzero(np.ptp(ranks, axis=0)).tolist()
        pairs = (
            (cube.names[a], cube.names[b], float(np.corrcoef(ranks[:, a], ranks[:, b])[0, 1]))
            for a, b in combinations(varied, 2)
        )
        strong = (each for each in pairs if abs(each[2]) >= _TRADE_OFF)
        self.trade_offs = sorted(strong, key=lambda each: -abs(each[2]))

    def intervals_of_draws(self, names: list[str], best: Floats) -> dict[str, tuple[float, float]]:
        """Return the middle 95% of the draws of some columns, stretched to hold the best values.

        Those may lie at the very end of a range, beyond all the draws.
        """
        found = {}
        for name, value in zip(names, best, strict=True):
            own = self.draws[name]
            ends = np.quantile(own, [ALPHA / 2, 1 - ALPHA / 2], method="inverted_cdf").tolist()
            ends.append(own.dtype.type(value).item())
            found[name] = min(ends), max(ends)
        return found


def weights_of(series: Series) -> Floats:
    """Return a weight for each observation, so that each series counts alike whatever its units."""
    weights = np.ones(len(series))
    for rows in series.rows.values():
        own = series.values[rows]
        weights[rows] = 1 / (sd_of(own) * math.sqrt(1 - 1 / len(own)) or abs(own[0]) or 1)
    return weights
