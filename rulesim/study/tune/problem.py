"""The optimisation problem of a tuning: its objective, its budget, and a cache of its runs.

Every part of the search asks a `Problem` to try *settings* (vectors of param values, see
`space.py`), and to compare the resulting `Trial`s. All settings run on the same seeds, so that
their differences show through the noise.

Trials are ordered by a *score* of two numbers. The first is a *penalty* for targets outside their
ranges. The second breaks ties, and is the *cost*: the statistic to minimise, the misfit to data, or
else the size of the change from the current values.

The answer must later be confirmed on fresh seeds, so the search does not settle for the edge of a
noisy target's range. It works with three nested ranges for each target: the user's (`low` to
`high`), a narrower `acceptable` one that carries no penalty, and the narrowest, `aims`, which steps
aim for.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from rulesim.runtime.blocks import Floats
from rulesim.study.tune.columns import MeasureColumn
from rulesim.study.tune.runs import Runs
from rulesim.study.tune.space import Space

# Runs each point on its seeds, and returns its runs, or None if one failed.
Runner = Callable[[list[tuple[dict[str, Any], range]]], list[Runs | None]]
# The share of the budget that is kept for confirming the answer on fresh seeds: if there are
# targets or a fit, and if there is only an extremum.
RESERVE, _RESERVE_FOR_EXTREMUM = 0.3, 0.2
# Statistics within this many powers of two of 1 are searched on as they are. Beyond the second
# number, a value in a statistic's own unit is cut off, so that its square is still a float.
_ORDINARY_BITS, _LARGEST = 24, 1e60
# A noisy target is aimed this many standard errors inside its range, where the standard error is
# that of a fifth of the reserved runs.
_AIM_ERRORS = 5.0


class Score(NamedTuple):
    """How good a setting is. Lower is better, and the penalty is compared first."""

    # How far it is from meeting the targets, which is 0 if it meets them.
    penalty: float
    # What to minimise once they are met: the size of the change, or the user's own objective.
    cost: float


@dataclass
class Objective:
    """What a search is to achieve: targets first, and then an extremum or a fit, if there is one.

    A setting's *statistics* are, in order, those of the targets, that of the extremum, and the mean
    for each observation.
    """

    # Each target's column, and the low and high ends of its range.
    targets: Sequence[tuple[MeasureColumn, float, float]] = ()
    # A column, with 1 to maximise it or -1 to minimise it.
    extremum: tuple[MeasureColumn, int] | None = None
    # The data that the means of the last columns should match, and a weight for each.
    observed: Floats = field(default_factory=lambda: np.empty(0))
    weights: Floats = field(default_factory=lambda: np.empty(0))
    # The fewest seeds to judge a setting on, whatever the statistics are.
    fewest_seeds: int = 2
    # Whether every seed gives the same run, so that each setting is run only once.
    is_exact: bool = False

    @property
    def columns(self) -> list[MeasureColumn]:
        """The columns of the targets, and then that of the extremum."""
        return [each[0] for each in (*self.targets, self.extremum) if each]

    @property
    def least_seeds(self) -> int:
        """The fewest seeds on which every statistic can be estimated."""
        if self.is_exact:
            return 1
        return max([self.fewest_seeds, *(column.least_seeds for column in self.columns)])

    @property
    def seeks_optimum(self) -> bool:
        """Whether there is an extremum or a fit, so that meeting the targets is not the end."""
        return bool(self.extremum or len(self.observed))

    def values(self, runs: Runs) -> Floats:
        """Return all the statistics of one setting's runs."""
        means = self._observed_in(runs).mean(axis=0)
        return np.concatenate([[column.value(runs) for column in self.columns], means])

    def errors(self, runs: Runs) -> Floats:
        """Return the standard error of each statistic."""
        if self.is_exact:
            return np.zeros(len(self.columns) + len(self.observed))
        series = self._observed_in(runs)
        spreads = (series - series[0]).std(axis=0) / math.sqrt(max(len(runs) - 1, 1))
        errors = [column.error(runs) for column in self.columns]
        return np.asarray(np.nan_to_num(np.append(errors, spreads)))

    def _observed_in(self, runs: Runs) -> Floats:
        return runs.numbers[:, runs.numbers.shape[1] - len(self.observed) :]


@dataclass
class Trial:
    """A setting `x`, with its runs and their statistics."""

    x: Floats
    # None, with `values` empty, if a run failed or some statistic has no value.
    runs: Runs | None
    values: Floats


class BudgetSpent(Exception):
    """Raised in place of making runs that the budget cannot pay for."""


def _units_for(sizes: Floats) -> Floats:
    """Return a unit for numbers of each size: 1 if that is ordinary, and NaN if it is 0."""
    bits = np.frexp(sizes)[1] - 1
    units = np.where(np.abs(bits) > _ORDINARY_BITS, np.ldexp(1.0, bits), 1.0)
    return np.where(sizes > 0, units, np.nan)


class Problem:
    """An objective over a space, with the runs that have been made and the budget that is left."""

    def __init__(
        self, space: Space, objective: Objective, runs: Runner, budget: int, seed: int
    ) -> None:
        self.space, self.objective, self._run, self._first_seed = space, objective, runs, seed
        is_extremum_alone = objective.extremum and not objective.targets
        self.reserve = math.ceil(budget * (_RESERVE_FOR_EXTREMUM if is_extremum_alone else RESERVE))
        self.runs_left = budget - self.reserve
        self.random = np.random.default_rng(seed)
        # The first seed that the search has not used.
        self.fresh_seed = seed
        # The runs of each setting, by its bytes; None for one at which a run failed.
        self._cache: dict[bytes, Runs | None] = {}
        self.target_count = len(objective.targets)
        ends = np.array([t[1:] for t in objective.targets], float).reshape(-1, 2)
        # The unit of each statistic, which keeps the arithmetic in range. It is a power of two, and
        # is NaN until a number other than 0 is known. Everything else here is in those units.
        sizes = np.abs(np.nan_to_num(ends, posinf=0, neginf=0)).max(axis=1)
        sizes = np.append(sizes, [0] if objective.extremum else 1 / objective.weights)
        self.units = _units_for(sizes)
        units = np.nan_to_num(self.units, nan=1)
        self.low, self.high = (ends / units[: self.target_count, None]).T.copy()
        if len(objective.observed):
            own = units[self.target_count :]
            observed, weights = objective.observed / own, objective.weights * own
            self.objective = replace(objective, observed=observed, weights=weights)
        limits = np.array([column.limits for column, _, _ in objective.targets], float).reshape(
            -1, 2
        )
        self._width = np.minimum(self.high, limits[:, 1]) - np.maximum(self.low, limits[:, 0])
        # An end that the statistic cannot pass, such as 100% for a share, needs no margin.
        self.low[self.low <= limits[:, 0]] = -np.inf
        self.high[self.high >= limits[:, 1]] = np.inf
        # What each target's residual is divided by, so that different targets can be compared.
        self.scales: Floats = np.ones(self.target_count)
        self.aims = self.acceptable = self.low, self.high
        # At the last trial given to `update_aims`: each statistic's standard error, each target's
        # standard deviation between runs, and how far inside its range each target is aimed.
        self.errors = self.spreads = self.margins = np.zeros(self.target_count)
        self.has_scales = False
        # Called with the name of each stage of the search, and the best trial so far.
        self.report_stage: Callable[[str, Trial], None] = lambda stage, best: None

    @property
    def is_noisy(self) -> bool:
        """Whether any statistic varied between seeds, at the last trial given to `update_aims`."""
        return bool(self.errors.any())

    def trials(self, settings: Sequence[Floats] | Floats, seeds: int) -> list[Trial]:
        """Return a trial of each setting, on the first `seeds` seeds.

        No run is made twice, and a setting that has failed is not run again. Raise `BudgetSpent`,
        before running anything, if the budget cannot pay for them all.
        """
        seeds = 1 if self.objective.is_exact else seeds
        # The settings that need more runs, grouped by how many they already have.
        missing: dict[int, dict[bytes, Floats]] = {}
        for x in settings:
            cached = self._cache.get(x.tobytes(), ())
            if cached is not None and len(cached) < seeds:
                missing.setdefault(len(cached), {})[x.tobytes()] = x
        self._spend(sum((seeds - done) * len(group) for done, group in missing.items()))
        self.fresh_seed = max(self.fresh_seed, self._first_seed + seeds)
        for done, group in missing.items():
            wanted = range(self._first_seed + done, self._first_seed + seeds)
            found = self._runs_of([(x, wanted) for x in group.values()])
            for key, runs in zip(group, found, strict=True):
                earlier = self._cache.get(key)
                self._cache[key] = Runs.joined([earlier, runs]) if earlier and runs else runs
        cached_runs = (self._cache[x.tobytes()] for x in settings)
        return [
            self.trial_of(x, None if runs is None else runs[:seeds])
            for x, runs in zip(settings, cached_runs, strict=True)
        ]

    def trials_on_new_seeds(self, settings: Floats, seeds: int, block: int) -> list[Trial]:
        """Return a trial of each setting. Each `block` of them shares seeds that are yet unused."""
        if self.objective.is_exact:
            return self.trials(settings, 1)
        self._spend(len(settings) * seeds)
        starts = (self.fresh_seed + np.arange(len(settings)) // block * seeds).tolist()
        self.fresh_seed = starts[-1] + seeds
        work = [(x, range(start, start + seeds)) for x, start in zip(settings, starts, strict=True)]
        return list(map(self.trial_of, settings, self._runs_of(work)))

    def _spend(self, runs: int) -> None:
        if runs > self.runs_left:
            raise BudgetSpent
        self.runs_left -= runs

    def _runs_of(self, work: list[tuple[Floats, range]]) -> list[Runs | None]:
        """Run each setting on its seeds, and return the runs in the statistics' units."""
        found = self._run([(self.space.point(x), seeds) for x, seeds in work])
        return [None if runs is None else self.in_units(runs) for runs in found]

    def in_units(self, runs: Runs) -> Runs:
        """Return some runs in the statistics' units, and fix any unit that is still unknown."""
        numbers = runs.numbers
        if np.isnan(self.units).any():
            sizes = np.abs(numbers).max(axis=0, initial=0, where=np.isfinite(numbers))
            self.units = np.where(np.isnan(self.units), _units_for(sizes), self.units)
        units = np.nan_to_num(self.units, nan=1)
        with np.errstate(over="ignore"):
            scaled = np.clip(numbers / units, -_LARGEST, _LARGEST)
        return replace(runs, numbers=np.where(np.isinf(numbers), numbers, scaled), units=units)

    def trial(self, x: Floats, seeds: int) -> Trial:
        return self.trials([x], seeds)[0]

    def all_runs(self) -> list[Runs]:
        """Return the runs of each setting that has been tried without a failure."""
        return [runs for runs in self._cache.values() if runs is not None]

    def trial_of(self, x: Floats, runs: Runs | None) -> Trial:
        """Return the trial of a setting that has these runs, which are None if one failed."""
        if runs is not None and np.isfinite(values := self.objective.values(runs)).all():
            return Trial(x, runs, values)
        return Trial(x, None, np.empty(0))

    def update_aims(self, trial: Trial) -> None:
        """Measure the noise at this trial, and from it set `aims` and `acceptable`.

        The first call also fixes the `scales`: a target's width, or for one with no finite width, a
        fifth of the size of its end, or its spread if that is more.
        """
        if trial.runs is None:
            return
        self.errors = self.objective.errors(trial.runs)
        errors = self.errors[: self.target_count]
        self.spreads = errors * math.sqrt(len(trial.runs))
        if not self.has_scales:
            end = np.abs(
                np.nan_to_num(np.where(np.isfinite(self.low), self.low, self.high), posinf=0)
            )
            size = np.maximum(
                np.where(end > 0, end, np.abs(trial.values[: self.target_count])) / 5, self.spreads
            )
            self.scales = np.where(np.isfinite(self._width) & (self._width > 0), self._width, size)
            self.scales[self.scales == 0], self.has_scales = 1.0, True
        least_margin = self.scales * (1e-6 if self.objective.seeks_optimum else 0.02)
        # With more noisy targets, each must be surer, for all of them to be confirmed.
        depth = _AIM_ERRORS * (1 + 0.3 * math.log(max(int(np.count_nonzero(errors)), 1)))
        margins = np.maximum(depth * self.spreads / math.sqrt(self.reserve / 5), least_margin)
        self.margins = margins = np.minimum(margins, self._width / 2)
        self.aims = self.low + margins, self.high - margins
        inset = np.where(errors > 0, margins - 1.5 * errors, 0.0)
        self.acceptable = self.low + inset, self.high - inset

    def residuals(self, values: Floats, ends: tuple[Floats, Floats]) -> Floats:
        """Return how far each target is above the range between `ends`; negative if below it."""
        values = values[..., : self.target_count]
        return np.asarray(values - np.clip(values, *ends))

    def penalty(self, values: Floats, ends: tuple[Floats, Floats]) -> Floats:
        """Return the sum of the squares of the targets' scaled residuals."""
        return np.asarray(((self.residuals(values, ends) / self.scales) ** 2).sum(axis=-1))

    def cost(self, x: Floats, values: Floats) -> Floats:
        """Return what is to be minimised once the targets are met."""
        objective = self.objective
        if objective.extremum:
            return -objective.extremum[1] * values[..., self.target_count]
        if objective.seeks_optimum:
            residuals = (values[..., self.target_count :] - objective.observed) * objective.weights
            return np.asarray((residuals * residuals).sum(axis=-1))
        return self.space.relative_change(x)

    def score(self, trial: Trial) -> Score:
        """Return the trial's penalty and cost, which are infinite for one that failed."""
        if not len(trial.values):
            return Score(math.inf, math.inf)
        penalty = self.penalty(trial.values, self.acceptable)
        return Score(float(penalty), float(self.cost(trial.x, trial.values)))

    def clearances(self, trial: Trial) -> Floats:
        """Return how far each target is inside the user's range; negative if it is outside."""
        values = trial.values[: self.target_count]
        return np.asarray(np.minimum(values - self.low, self.high - values))

    def is_missed(self, trial: Trial) -> bool:
        """Return whether the trial failed, or misses a target by more than noise could explain.

        This also updates the aims from the trial.
        """
        self.update_aims(trial)
        return trial.runs is None or bool(
            (self.clearances(trial) < -3.5 * self.errors[: self.target_count]).any()
        )

    def is_confirmable(self, trial: Trial) -> bool:
        """Return whether the fresh seeds can be expected to confirm every target."""
        if self.is_missed(trial):
            return False
        needed = 2 * self.errors[: self.target_count] + 4 * self.spreads / math.sqrt(self.reserve)
        return bool((self.clearances(trial) >= needed).all())

    def is_on_aim(self, trial: Trial) -> bool:
        """Return whether the trial is close to its aims, so that it needs only more seeds."""
        residuals = np.abs(self.residuals(trial.values, self.aims))
        is_inside = np.where(
            self.errors[: self.target_count] > 0,
            residuals <= 0.3 * self.margins,
            self.clearances(trial) >= 0,
        )
        return bool(is_inside.all())

    def is_within_noise(self, trial: Trial) -> bool:
        """Return whether the trial is as close to its aims as these seeds can tell."""
        errors, residuals = (
            self.errors[: self.target_count],
            np.abs(self.residuals(trial.values, self.aims)),
        )
        return bool(
            np.where(errors > 0, residuals <= 2.5 * errors, self.clearances(trial) >= 0).all()
        )

    def wins_race(self, current: Trial, other: Trial) -> bool:
        """Return whether `other` should replace `current`, when both have run the same new seeds.

        It should if it is nearer to the targets, or is as near and has a clearly better extremum.
        """
        assert self.objective.extremum
        if current.runs is None or other.runs is None:
            return other.runs is not None
        self.update_aims(other)
        penalty, new_penalty = self.score(current).penalty, self.score(other).penalty
        if penalty or new_penalty:
            return new_penalty < penalty
        column, sign = self.objective.extremum
        return column.is_better(current.runs, other.runs, sign)

    def is_improvement(self, current: Trial, other: Trial, standard_errors: float) -> bool:
        """Return whether `other` is better by enough to matter, and by `standard_errors`."""
        (penalty, cost), (new_penalty, new_cost) = self.score(current), self.score(other)
        errors, objective = self.errors, self.objective
        if math.isinf(penalty) or math.isinf(new_penalty):
            return new_penalty < penalty
        if penalty or new_penalty > 1e-12:
            noise = float((errors[: self.target_count] / self.scales).max())
            return math.sqrt(new_penalty) < 0.995 * math.sqrt(penalty) - standard_errors * noise
        if objective.extremum:
            return bool(
                cost - new_cost > max(standard_errors * errors[self.target_count], 1e-9 * abs(cost))
            )
        if objective.seeks_optimum:
            noise = float((errors[self.target_count :] * objective.weights).max())
            # The least gain that matters is that of moving a param by a tenth of its standard
            # error.
            gain = math.sqrt(cost * (1 - 0.01 / len(objective.observed))) - math.sqrt(new_cost)
            return gain > standard_errors * noise + 1e-9
        return standard_errors <= 1 and new_cost < 0.99 * cost
