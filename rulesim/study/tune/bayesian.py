"""The tuner's search for a maximum or a minimum: Bayesian optimisation, in batches.

Comparing two settings on noisy runs takes thousands of them. So this search tries many settings on
a few seeds each, and pools them all in a regression (`gaussian_process.py`). The first round is
spread over the whole space. Each later one is a *cloud* around the *incumbent*, which is the
setting that the regression expects to be best. In a cloud, each param takes the values that could
be its best, about as often as they could be (Thompson sampling). Part of a round goes to far
settings, as long as there are some that could beat the incumbent (by their upper confidence
bounds).

Every *block* of a few settings has new seeds. So the search cannot overfit a few seeds, and the
regression removes the noise that the settings in a block share.
"""

import numpy as np
import numpy.typing as npt

from rulesim.runtime.blocks import Floats, Ints
from rulesim.study.stats.looks import SEEDS_FOR_RARE
from rulesim.study.tune.gaussian_process import Features, GaussianProcess, features_of
from rulesim.study.tune.problem import Problem, Trial
from rulesim.study.tune.runs import Runs

# The settings in all, since the regression's time grows with their cube; the share of them in the
# first round; the later rounds; and the settings in a block.
_MOST_SETTINGS, _FIRST_SHARE, _ROUNDS, _BLOCK = 600, 0.25, 10, 4
# Targets make the params trade against each other, which takes this many times as many to learn.
_FOR_TARGETS = 5 / 3
# The seeds for each setting of the first round, if the budget allows. Later rounds share the rest.
_FIRST_SEEDS = 24
# A cloud exaggerates the regression's errors by a factor between these, so that it is wide enough
# to show the slopes.
_BOLDNESS = 1.0, 2.5
# How many far settings are weighed in a round; how many standard errors one may be off by; and the
# most of a round that they may take. The regression understates its errors where it has no data.
_FAR_WEIGHED, _FAR_ERRORS, _FAR_SHARE = 300, 5, 0.25
# The fewest draws that the regret is estimated from, and the sets of prices that each one tries.
_LEAST_DRAWS, _PRICES = 32, 40
# The search ends, and a change is put back, if no more than this share of the gain is at stake.
_NEGLIGIBLE = 0.005
# How many settings near the best give the noise there.
_POOLED = 4
# A setting is avoided if the rules are more likely than this to fail there.
_MOST_FAILING = 0.3
# How many settings are run at the very end, to check that they keep to the targets. Where the rules
# can fail, the last round's runs go to this many attempts at a setting that never does.
_FINALISTS, _ATTEMPTS = 2, 8
# In each of at most so many steps towards the incumbent: the most moves of one param to weigh, and
# the number of each sort of move of several.
_MOST_ASCENTS, _MOST_MOVES, _JOINT_MOVES = 10, 400, 150


def _plan_rounds(runs: int, least_seeds: int, has_targets: bool) -> list[tuple[int, int]]:
    """Return how many settings each round tries, and on how many seeds each.

    The seeds grow from round to round, so that a search that ends early has spent little.
    """
    runs = max(runs - _FINALISTS * least_seeds, 2)
    factor = _FOR_TARGETS if has_targets else 1
    most, rounds = int(_MOST_SETTINGS * factor), int(_ROUNDS * factor)
    count = max(min(most, runs // least_seeds), 2)
    first = max(round(count * _FIRST_SHARE), 2)
    sizes = np.array([first, *map(len, np.array_split(np.arange(count - first), rounds))])
    sizes = sizes[sizes > 0]
    start = max(min(max(_FIRST_SEEDS, least_seeds), runs // count), 1)
    plans = (start * np.geomspace(1, np.geomspace(1, 1e6, 2000), len(sizes)).T).astype(int)
    seeds = plans[plans @ sizes <= runs][-1]
    return list(zip(sizes.tolist(), seeds.tolist(), strict=True))


class BayesianSearch:
    """One search, which may spend `runs` runs."""

    def __init__(self, problem: Problem, runs: int) -> None:
        self.problem, self.space, self.random = problem, problem.space, problem.random
        self._rounds = _plan_rounds(runs, problem.objective.least_seeds, problem.target_count > 0)
        # What has been tried: the settings; their runs; their statistics, with the spread of each
        # between seeds; their seeds; and their blocks. Where the rules failed, the numbers are NaN.
        self._settings = np.empty((0, len(self.space.bounds)))
        self._runs: list[Runs | None] = []
        self._values = self._spreads = np.empty((0, problem.target_count + 1))
        self._seed_counts: Ints = np.empty(0, np.int64)
        self._blocks: Ints = np.empty(0, np.int64)
        # Whether each statistic has varied between the seeds of any setting.
        self.is_noisy = np.zeros(problem.target_count + 1, bool)
        # A regression for each statistic, and a last one for whether the rules fail.
        self._models = [GaussianProcess() for _ in range(problem.target_count + 2)]
        self._tried: Features
        self._can_fail, self._most_failing = False, _MOST_FAILING

    def run(self) -> Floats | None:
        """Search, and return the best setting, or None if the rules failed at every one."""
        space, calm_rounds = self.space, 0
        self.is_noisy |= self.problem.errors > 0 if self.problem.is_noisy else False
        for rank, (size, seeds) in enumerate(self._rounds, 1):
            if np.isnan(self._values).all():
                self._try(np.vstack([space.start, space.scattered(size, self.random)[1:]]), seeds)
                continue
            incumbent = self._refit()
            far = self._far_rivals(incumbent)[: int(size * _FAR_SHARE)]
            cloud, regret = self._cloud(incumbent, size - 1 - len(far))
            calm_rounds = (calm_rounds + 1) * (regret <= _NEGLIGIBLE * self._gain(incumbent))
            if calm_rounds > 2 or (self._can_fail and rank == len(self._rounds)):
                break
            self._try(np.vstack([incumbent, cloud, far]), seeds)
        return None if np.isnan(self._values).all() else self._answer()

    def trial_at(self, x: Floats) -> Trial:
        """Return the statistics that are expected at a setting, as a trial that has no runs."""
        return Trial(x, None, self._predicted(self._crossed(x[None]))[0, :-1])

    def _try(self, settings: Floats, seeds: int, needs_all: bool = False) -> None:
        """Run some settings in blocks. Until some noise has shown, a few seeds are enough."""
        problem = self.problem
        seeds = (
            seeds if self.is_noisy.any() or needs_all else min(problem.objective.least_seeds, seeds)
        )
        block = _BLOCK if self.is_noisy.any() else 1
        trials = problem.trials_on_new_seeds(settings, seeds, block)
        values = np.full((len(settings), len(self.is_noisy)), np.nan)
        spreads = values.copy()
        for at, trial in enumerate(trials):
            if trial.runs is not None:
                values[at] = trial.values
                spreads[at] = problem.objective.errors(trial.runs) * np.sqrt(seeds)
                self.is_noisy |= np.fmin.reduce(trial.runs.numbers) < np.fmax.reduce(
                    trial.runs.numbers
                )
        self._runs += [each.runs for each in trials]
        self._settings = np.vstack([self._settings, settings])
        self._values = np.vstack([self._values, values])
        self._spreads = np.vstack([self._spreads, spreads])
        self._seed_counts = np.append(self._seed_counts, [seeds] * len(settings))
        self._blocks = np.append(self._blocks, len(self._blocks) + np.arange(len(values)) // block)

    def _refit(self) -> Floats:
        """Fit the regressions to all that has been tried, and return the new incumbent."""
        self._tried = features_of(self.space, self._settings)
        kernels, failed = self._tried.kernels(self._tried), np.isnan(self._values[:, -1])
        self._can_fail = bool(failed.any())
        errors = self._errors(likeness=kernels[-1], failed=failed)
        for model, values, own in zip(self._models, self._values.T, errors, strict=False):
            model.fit(kernels, values, own, self._blocks)
        if self._can_fail:
            self._models[-1].fit(kernels, failed * 1.0, np.full(len(failed), 0.1), self._blocks)
        best = self._settings[self._ranking(self._settings, self._predicted(kernels))[0]]
        # The targets' margins follow from the noise near the best setting so far.
        nearby = np.abs(self.space.to_units(self._settings) - self.space.to_units(best)).sum(axis=1)
        runs = [self._runs[at] for at in np.argsort(nearby, kind="stable")]
        pooled = Runs.joined([each for each in runs if each is not None][:_POOLED])
        self.problem.update_aims(trial := self.problem.trial_of(best, pooled))
        self.problem.report_stage("refining", trial)
        return self._ascend(best)

    def _errors(self, likeness: Floats, failed: npt.NDArray[np.bool_]) -> Floats:
        """Return the standard errors of what has been tried, with a row for each statistic.

        A few seeds give a poor estimate of the noise, and may lack a rare outcome. So each
        setting's is pooled with that of the settings most like it, until they have enough seeds.
        """
        order = np.argsort(-likeness, axis=1, kind="stable")
        seeds = np.where(failed, 0, self._seed_counts)[order]
        weights = seeds * (seeds.cumsum(axis=1) - seeds < SEEDS_FOR_RARE)
        variances = np.square(np.nan_to_num(self._spreads.T))[:, order]
        pooled = (variances * weights).sum(axis=-1) / weights.sum(axis=1)
        return np.asarray(np.sqrt(pooled / self._seed_counts))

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
        failing = (predicted[..., -1] - self._most_failing).clip(0) / _MOST_FAILING
        return np.asarray(problem.penalty(predicted, (low, high)) + 100 * failing)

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
            singles = np.vstack([space.alternatives(x, at, random)[1:] for at in range(len(x))])
            singles = np.vstack([x, random.permutation(singles)[:_MOST_MOVES]])
            sizes = np.geomspace(0.003, 0.2, _JOINT_MOVES)[:, None] * ~space.is_choice
            shifted = space.from_units(space.to_units(x) + sizes * random.normal(size=sizes.shape))
            moves = space.snap(np.vstack([x, self._combined(singles), shifted]))
            best = moves[self._ranking(moves, self._predicted(self._crossed(moves)))[0]]
            if (best == x).all():
                break
            x = best
        return x

    def _combined(self, singles: Floats) -> Floats:
        """Return the most promising combinations of some moves of one param each.

        The first row is the setting that they start from. If their effects added up, the best would
        be all that help at once; or with a target in the way, two that make up for each other.
        """
        x, predicted = singles[0], self._predicted(self._crossed(singles))
        order, together = self._ranking(singles, predicted), x
        for move in singles[order[: int(np.argmax(order == 0))][::-1]]:
            together = np.where(move != x, move, together)
        moved = np.where((singles != x).any(axis=1), (singles != x).argmax(axis=1), -1)
        first, second = np.nonzero(moved[:, None] < moved)
        best = self._ranking(x, predicted[first] + predicted[second] - predicted[0])[:_JOINT_MOVES]
        pairs = np.where(singles[first[best]] != x, singles[first[best]], singles[second[best]])
        return np.vstack([singles[order[0]], together, pairs])

    def _far_rivals(self, x: Floats) -> Floats:
        """Return settings from all over the space that could beat `x`, the likeliest first."""
        assert self.problem.objective.extremum
        sign = self.problem.objective.extremum[1]
        settings = np.vstack([x, self.space.scattered(_FAR_WEIGHED, self.random)])
        features = features_of(self.space, settings)
        crossed = features.kernels(self._tried)
        predicted = self._predicted(crossed)
        root = self._models[-2].errors(crossed, features.kernels(features))
        leads = sign * (predicted[:, -2] - predicted[0, -2])
        leads += _FAR_ERRORS * np.linalg.norm(root - root[0], axis=1)
        penalties = self._penalties(predicted)
        rivals = np.flatnonzero((leads > _NEGLIGIBLE * self._gain(x)) & (penalties <= penalties[0]))
        return settings[rivals[np.argsort(-leads[rivals])]]

    def _cloud(self, x: Floats, count: int) -> tuple[Floats, float]:
        """Return settings to try around the incumbent, and how much better it could turn out to be.

        For each setting, the objective along each param is drawn from the regression, and each
        param takes its best value. With targets, that is done at several *prices* for them
        (Lagrange multipliers), and the best outcome that keeps to them is taken.
        """
        problem, random = self.problem, self.random
        assert problem.objective.extremum
        sign, draws = problem.objective.extremum[1], max(count, _LEAST_DRAWS)
        lines = [self.space.alternatives(x, at, random) for at in range(len(x))]
        features = [features_of(self.space, each) for each in lines]
        crossed = [each.kernels(self._tried) for each in features]
        means = [self._predicted(each) for each in crossed]
        spreads = np.concatenate([each - each[0] for each in means]).std(axis=0)
        # These are by price, draw and statistic. The first prices are 0.
        shape = _PRICES if problem.target_count else 1, draws, len(spreads)
        prices = random.normal(size=shape) * spreads[-2] / np.where(spreads > 0, spreads, np.inf)
        prices[0], prices[..., -2], prices[..., -1] = 0, sign, -10 * spreads[-2]
        outcomes, clouds = np.tile(means[0][0], (*shape[:2], 1)), np.tile(x, (*shape[:2], 1))
        boldness, regret = random.uniform(*_BOLDNESS, size=(draws, 1)), 0.0
        for at, line in enumerate(lines):
            root = self._models[-2].errors(crossed[at], features[at].kernels(features[at]))
            errors = random.normal(size=(draws, len(line))) @ root
            chosen = np.argmax(prices @ means[at].T + boldness * errors, axis=-1)
            clouds[..., at] = line[chosen, at]
            outcomes += means[at][chosen] - means[at][0]
            outcomes[..., -2] += sign * (boldness * errors)[np.arange(draws), chosen]
            # A value that is expected to be better must be one that a target rules out.
            losses = (sign * (means[at][:, -2] - means[at][0, -2])).clip(max=0)
            regret += float((losses + errors - errors[:, :1]).max(axis=1).mean())
        best = np.lexsort([-sign * outcomes[..., -2], self._penalties(outcomes)], axis=0)[0]
        return self.space.snap(clouds[best, np.arange(draws)])[:count], regret

    # The answer

    def _answer(self) -> Floats:
        """Return the simplified incumbent. If the rules fail there, keep further from failures."""
        size, seeds = self._rounds[-1]
        seeds = min(size * seeds // _ATTEMPTS, 4 * SEEDS_FOR_RARE)
        for _ in range(_ATTEMPTS if self._can_fail and seeds else 0):
            x = self._simplified(self._refit())
            self._try(x[None], seeds, needs_all=True)
            if not np.isnan(self._values[-1]).any():
                return self._first_that_holds([x])
            self._most_failing /= 2
        incumbent = self._refit()
        return self._first_that_holds([self._simplified(incumbent), incumbent])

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
        self._try(np.array(candidates), self.problem.objective.least_seeds)
        predicted = self._predicted(self._crossed(self._settings))[:, :-1]
        values = np.where(self.is_noisy, predicted, self._values)
        ends = self.problem.low, self.problem.high
        misses = self.problem.residuals(values, ends)[:, ~self.is_noisy[:-1]]
        holds = np.array(~(np.isnan(self._values).any(axis=1) | misses.any(axis=1)))
        for x, is_sound in zip(candidates, holds[-len(candidates) :], strict=True):
            if is_sound:
                return x
        penalties = self.problem.penalty(values, self.problem.acceptable)
        costs = self.problem.cost(self._settings, values)
        return np.asarray(self._settings[np.lexsort([costs, penalties, ~holds])[0]])
