"""The tuner's search for a maximum or a minimum: Bayesian optimisation, in batches.

Comparing two settings on noisy runs takes thousands of them. So this search tries many settings on
a few seeds each, and pools them all in a regression (`gaussian_process.py`). The first round is
spread over the whole space. Each later one is a *cloud* round the *incumbent*, which is the setting
that the regression expects to be best. In a cloud, each param takes the values that could be its
best, about as often as they could be (Thompson sampling).

Every *block* of a few settings has new seeds. So the search cannot fit the luck of a few seeds, and
where settings share their luck, the regression takes out that of each block.
"""

import numpy as np

from rulesim.runtime.blocks import Floats, Ints
from rulesim.study.tune.gaussian_process import Features, GaussianProcess, features_of
from rulesim.study.tune.problem import Problem, Trial

# The regression's time grows with the cube of the number of settings.
_MOST_SETTINGS, _FIRST_SHARE, _ROUNDS, _BLOCK = 900, 0.25, 9, 4
# A cloud exaggerates the regression's errors by a factor between these, so that it is wide enough
# to show the slopes.
_BOLDNESS = 1.5, 8.0
# The search ends, and a change is put back, if no more than this share of the gain is at stake.
_NEGLIGIBLE = 0.005
# How many settings near the best give the noise there.
_POOLED = 4
_MOST_MOVES, _RANDOM_MOVES, _MOST_ASCENTS = 500, 200, 10


class BayesianSearch:
    """One search, which may spend `runs` runs."""

    def __init__(self, problem: Problem, runs: int) -> None:
        self.problem, self.space, self.random = problem, problem.space, problem.random
        least = max(problem.objective.least_seeds, 2)
        self._count = max(min(_MOST_SETTINGS, runs // least - 3), 2)
        self._seeds = max(runs // (self._count + 3), 1)
        # What has been tried: the settings, their runs and statistics, their seeds and their blocks. Where
        # the rules failed, the statistics are NaN.
        self._settings = np.empty((0, len(self.space.bounds)))
        self._runs: list[Floats | None] = []
        self._values = np.empty((0, problem.target_count + 1))
        self._seed_counts: Ints = np.empty(0, np.int64)
        self._blocks: Ints = np.empty(0, np.int64)
        # Whether each statistic has varied between the seeds of any setting.
        self.is_noisy = np.zeros(problem.target_count + 1, bool)
        # A regression for each statistic, and a last one for whether the rules fail.
        self._models = [GaussianProcess() for _ in range(problem.target_count + 2)]
        self._tried: Features

    def run(self) -> Floats | None:
        """Search, and return the best setting; or None if the rules failed at all that were tried."""
        problem, first = self.problem, max(round(self._count * _FIRST_SHARE), 2)
        self.is_noisy |= problem.errors > 0 if problem.is_noisy else False
        self._try(np.vstack([self.space.start, self.space.scattered(first - 1, self.random)]))
        sizes = map(len, np.array_split(np.arange(self._count - first), _ROUNDS))
        calm_rounds = 0
        for size in filter(None, sizes):
            if np.isnan(self._values).all():
                self._try(self.space.scattered(size, self.random))
                continue
            incumbent = self._refit()
            cloud, regret = self._cloud(incumbent, size - 1)
            calm_rounds = (calm_rounds + 1) * (regret <= _NEGLIGIBLE * self._gain(incumbent))
            if calm_rounds > 2:
                break
            self._try(np.vstack([incumbent, cloud]))
        if np.isnan(self._values).all():
            return None
        incumbent = self._refit()
        return self._first_that_holds([self._simplified(incumbent), incumbent])

    def trial_at(self, x: Floats) -> Trial:
        """Return the statistics that are expected at a setting, as a trial that has no runs."""
        return Trial(x, None, self._predicted(self._crossed(x[None]))[0, :-1])

    def _try(self, settings: Floats) -> None:
        """Run some settings in blocks. Until some noise has shown, a few seeds are enough."""
        problem = self.problem
        least = min(problem.objective.least_seeds, self._seeds)
        seeds = self._seeds if self.is_noisy.any() else least
        block = _BLOCK if self.is_noisy.any() else 1
        trials = problem.trials_on_new_seeds(settings, seeds, block)
        values = np.full((len(settings), len(self.is_noisy)), np.nan)
        for row, trial in zip(values, trials, strict=True):
            if trial.runs is not None:
                row[:] = trial.values
                self.is_noisy |= np.fmin.reduce(trial.runs) < np.fmax.reduce(trial.runs)
        self._runs += [each.runs for each in trials]
        self._settings = np.vstack([self._settings, settings])
        self._values = np.vstack([self._values, values])
        self._seed_counts = np.append(self._seed_counts, [seeds] * len(settings))
        self._blocks = np.append(self._blocks, len(self._blocks) + np.arange(len(values)) // block)

    def _refit(self) -> Floats:
        """Fit the regressions to all that has been tried, and return the new incumbent."""
        self._tried = features_of(self.space, self._settings)
        kernels, failed = self._tried.kernels(self._tried), np.isnan(self._values[:, -1])
        self._can_fail = bool(failed.any())
        for model, values in zip(self._models, [*self._values.T, failed * 1.0], strict=True):
            if model is not self._models[-1] or self._can_fail:
                model.fit(kernels, values, self._seed_counts, self._blocks)
        best = self._settings[self._ranking(self._settings, self._predicted(kernels))[0]]
        # The targets' margins follow from the noise near the best setting so far.
        nearby = np.abs(self.space.to_units(self._settings) - self.space.to_units(best)).sum(axis=1)
        runs = [self._runs[at] for at in np.argsort(nearby, kind="stable")]
        pooled = np.concatenate([each for each in runs if each is not None][:_POOLED])
        self.problem.update_aims(trial := self.problem.trial_of(best, pooled))
        self.problem.report_stage("closing in", trial)
        return self._ascend(best)

    # What the regressions expect

    def _crossed(self, settings: Floats) -> list[Floats]:
        return features_of(self.space, settings).kernels(self._tried)

    def _predicted(self, crossed: list[Floats]) -> Floats:
        """Return the expected statistics of some settings, and in a last column, their failures."""
        columns = [model.means(crossed) for model in self._models[:-1]]
        failures = self._models[-1].means(crossed) if self._can_fail else 0 * columns[0]
        return np.transpose([*columns, failures])

    def _penalties(self, predicted: Floats) -> Floats:
        """Return how far some settings are expected to be from meeting the targets, or running."""
        problem, is_exact = self.problem, ~self.is_noisy[:-1]
        # A regression is a little off even without noise. Whole numbers may lie just on an end.
        slack = 1e-3 * problem.scales * (-1 if self.space.is_smooth.any() else 1)
        slack = np.maximum(slack, (problem.low - problem.high) / 4)
        low, high = np.where(is_exact, (problem.low - slack, problem.high + slack), problem.aims)
        return problem.penalty(predicted, (low, high)) + (predicted[:, -1] - 0.3).clip(0) * 100

    def _ranking(self, settings: Floats, predicted: Floats) -> Ints:
        """Return the order of some settings, from the best to the worst."""
        return np.lexsort([self.problem.cost(settings, predicted), self._penalties(predicted)])

    def _gain(self, x: Floats) -> float:
        """Return by how much a setting's objective is expected to differ from that of the start."""
        return float(np.ptp(self._models[-2].means(self._crossed(np.array([self.space.start, x])))))

    def _ascend(self, x: Floats) -> Floats:
        """Return the best setting that moves from `x` lead to, as the regressions expect it."""
        space, random = self.space, self.random
        for _ in range(_MOST_ASCENTS):
            singles = np.vstack([space.alternatives(x, at, random) for at in range(len(x))])
            singles = random.permutation(singles)[:_MOST_MOVES]
            # A move of several params takes each from a single move, or shifts them all a little.
            picks = singles[random.integers(len(singles), size=(3, _RANDOM_MOVES))]
            pairs = np.where(picks[0] != x, picks[0], picks[1])
            triples = np.where(pairs != x, pairs, picks[2])[: _RANDOM_MOVES // 2]
            sizes = np.geomspace(0.003, 0.2, _RANDOM_MOVES // 2)[:, None] * ~space.is_choice
            shifted = space.from_units(
                space.to_units(x) + sizes * random.normal(size=triples.shape)
            )
            moves = space.snap(np.vstack([x, singles, pairs, triples, shifted]))
            predicted = self._predicted(self._crossed(moves))
            order = self._ranking(moves, predicted)
            # Also try all the single moves that help at once, the better replacing the worse.
            together = [moves[order[0]], x]
            for index in order[: int(np.argmax(order == 0))][::-1]:
                if index <= len(singles):
                    together[1] = np.where(moves[index] != x, moves[index], together[1])
            finalists = space.snap(np.array(together))
            best = finalists[self._ranking(finalists, self._predicted(self._crossed(finalists)))[0]]
            if (best == x).all():
                break
            x = best
        return x

    def _cloud(self, x: Floats, count: int) -> tuple[Floats, float]:
        """Return settings to try round the incumbent, and how much better it could turn out to be.

        With targets, each setting weighs them against the objective at rates of its own. Several
        times too many are drawn, and those that keep nearest to the targets are returned.
        """
        problem, random = self.problem, self.random
        assert problem.objective.extremum
        drawn = max(count * (6 if problem.target_count or self._can_fail else 1), 32)
        boldness = np.exp(random.uniform(*np.log(_BOLDNESS), size=(drawn, 1)))
        lines = [self.space.alternatives(x, at, random) for at in range(len(x))]
        features = [features_of(self.space, each) for each in lines]
        crossed = [each.kernels(self._tried) for each in features]
        means = [self._predicted(each) for each in crossed]
        spreads = np.concatenate([each - each[0] for each in means]).std(axis=0)
        rates = random.normal(size=(drawn, len(spreads))) * spreads[-2] / (spreads + 1e-300)
        rates[:, -2], rates[:, -1] = problem.objective.extremum[1], -10 * spreads[-2]
        cloud, regret = np.tile(x, (drawn, 1)), 0.0
        for at, line in enumerate(lines):
            root = self._models[-2].errors(crossed[at], features[at].kernels(features[at]))
            errors = random.normal(size=(drawn, len(line))) @ root
            cloud[:, at] = line[np.argmax(rates @ means[at].T + boldness * errors, axis=1), at]
            allowed = self._penalties(means[at]) <= self._penalties(means[at])[0]
            worths = (problem.objective.extremum[1] * means[at][:, -2] + errors)[:, allowed]
            regret += float(np.mean(worths.max(axis=1) - worths[:, 0]))
        cloud = self.space.snap(cloud)
        if drawn > 2 * count:
            predicted = self._predicted(self._crossed(cloud))
            # Distance from the incumbent's own values is what counts, once the targets are met.
            gaps = (predicted - means[0][0]) / (spreads + 1e-300)
            is_bound = np.append(self._binding(means), [False, self._can_fail])
            cloud = cloud[np.argsort(np.square(gaps[:, is_bound]).sum(axis=1), kind="stable")]
        return cloud[:count], regret

    def _binding(self, means: list[Floats]) -> Floats:
        """Return, for each target, whether some single move from the incumbent would miss it."""
        problem = self.problem
        return np.asarray(problem.residuals(np.concatenate(means), problem.aims).any(axis=0))

    # The answer

    def _simplified(self, x: Floats) -> Floats:
        """Return the setting with needless changes put back, and the other values rounded."""
        space, problem = self.space, self.problem
        (first,) = self._predicted(self._crossed(x[None]))
        most_cost = problem.cost(x, first) + _NEGLIGIBLE * self._gain(x)

        def is_harmless(other: Floats) -> bool:
            predicted = self._predicted(self._crossed(other[None]))
            keeps_targets = self._penalties(predicted) <= self._penalties(first[None])
            return bool(keeps_targets.all() and problem.cost(other, predicted[0]) <= most_cost)

        for at in np.argsort(np.abs(space.to_units(x) - space.to_units(space.start))):
            put_back = space.snap(np.where(np.arange(len(x)) == at, space.start, x))
            x = put_back if is_harmless(put_back) else x
        return next(filter(is_harmless, space.roundings(x)), x)

    def _first_that_holds(self, candidates: list[Floats]) -> Floats:
        """Return the first candidate at which the rules run, and the targets with no noise are met.

        If there is none, return the best of the settings that were tried.
        """
        self._try(np.array(candidates))
        predicted = self._predicted(self._crossed(self._settings))[:, :-1]
        values = np.where(self.is_noisy, predicted, self._values)
        ends = self.problem.low, self.problem.high
        misses = self.problem.residuals(values, ends)[:, ~self.is_noisy[:-1]]
        holds = ~(np.isnan(self._values).any(axis=1) | misses.any(axis=1))
        for x, is_sound in zip(candidates, holds[-len(candidates) :], strict=True):
            if is_sound:
                return x
        penalties = self.problem.penalty(values, self.problem.acceptable)
        costs = self.problem.cost(self._settings, values)
        return np.asarray(self._settings[np.lexsort([costs, penalties, ~holds])[0]])
