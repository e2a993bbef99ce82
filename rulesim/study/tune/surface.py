"""A local picture of how each statistic follows the numbers.

It is a regression over clouds of settings on shared seeds, so it sees through noise and plateaus.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rulesim.runtime.blocks import Floats
from rulesim.study.tune.problem import Problem, Trial

# With more numbers than this, a curved surface has no terms for pairs of them.
MOST_FOR_PAIRS = 10


@dataclass
class Cloud:
    centre: Floats
    # Along each number, in units.
    reach: Floats
    trials: list[Trial]
    seeds: int
    # For each trial, half of the difference between two halves of its seeds: noise alone.
    jitters: Floats


def _terms(shifts: Floats, is_curved: bool) -> Floats:
    if not is_curved:
        return shifts
    count = shifts.shape[-1]
    first, second = np.triu_indices(count) if count <= MOST_FOR_PAIRS else np.diag_indices(count)
    return np.concatenate([shifts, shifts[..., first] * shifts[..., second]], axis=-1)


def survey(problem: Problem, centre: Floats, radius: float, runs: int) -> Cloud:
    """Spends about so many runs round the centre."""
    space, wishes = problem.space, problem.wishes
    here, count = space.units(centre), len(space.numbers)
    reach = np.maximum(radius, 1.3 * space.steps(centre))[space.numbers]
    # Opposite pairs keep curvature out of the slopes, and a random frame spreads them evenly.
    pairs = max(count, len(_terms(reach, bool(wishes.objective))) - count) * 3 // 2 + 2
    frame = np.linalg.qr(problem.random.normal(size=(pairs, count)))[0] * np.sqrt(pairs / 3)
    units = np.tile(here, (2 * pairs, 1))
    units[:, space.numbers] += np.concatenate([frame, -frame]) * reach
    seeds = 2 * max(runs // (4 * pairs), wishes.least_seeds // 2, 1 + problem.is_noisy)
    trials = problem.trials([centre, *space.snapped(space.at(units))], seeds)
    jitters = [
        (wishes.values(each.runs[::2]) - wishes.values(each.runs[1::2])) / 2
        for each in trials
        if each.runs is not None
    ]
    trials = [each for each in trials if each.runs is not None]
    return Cloud(here, reach, trials, seeds, np.nan_to_num(jitters))


class Surface:
    """Flat, but for an objective, whose best may lie where it turns."""

    def __init__(self, problem: Problem, clouds: Sequence[Cloud]) -> None:
        """The last cloud gives the centre. Earlier ones count if they lie over it."""
        self.problem, self.centre, self.reach = problem, clouds[-1].centre, clouds[-1].reach
        space, count = problem.space, len(self.reach)
        self.clouds = [
            each
            for each in clouds
            if each.trials
            and (each.reach <= 2 * self.reach).all()
            and (np.abs(each.centre - self.centre)[space.numbers] <= 0.7 * self.reach).all()
            and (each.centre == self.centre)[space.is_choice].all()
        ]

        def pooled(parts: list[Floats]) -> Floats:
            # Each cloud has its own seeds, and so its own level.
            shifted = [part - part[0] for part in parts]
            pairs = zip(shifted, self.clouds, strict=True)
            return np.concatenate([(p - p.mean(axis=0)) * np.sqrt(c.seeds) for p, c in pairs])

        places = [space.units(np.array([t.x for t in each.trials])) for each in self.clouds]
        design = pooled(list(map(self.terms, places)))
        solver = np.linalg.pinv(design, rcond=1e-6)
        # A row for each term, and a column for each statistic.
        self.weights = solver @ pooled(
            [np.array([t.values for t in c.trials]) for c in self.clouds]
        )
        noise = (pooled([each.jitters for each in self.clouds]) ** 2).mean(axis=0)
        self.variances = np.outer((solver * solver).sum(axis=1), noise)
        sizes = np.concatenate([1 / problem.scale, problem.wishes.weights]) ** 2
        shown, unsure = (
            each[:count, : len(sizes)] * sizes for each in (self.weights**2, self.variances)
        )
        parts = [
            (shown[:, at], unsure[:, at]) for at in np.split(np.arange(len(sizes)), [problem.count])
        ]
        if problem.wishes.objective:
            parts.append((self.weights[count:, -1] ** 2, self.variances[count:, -1] / 2))
        # The share of what it shows that is noise.
        self.noise = float(np.sqrt(max([0, *(b.sum() / a.sum() for a, b in parts if a.any())])))
        # For each number: how much a move of a unit may add to the miss unforeseen.
        self.doubts = np.sqrt(unsure[:, : problem.count].sum(axis=1)) / self.reach
        strengths = shown.sum(axis=1)
        self.is_idle = (strengths <= 6 * unsure.sum(axis=1)) & (strengths <= strengths.max() / 30)
        self.is_idle &= not problem.wishes.seeks_best
        self.weights[:count][self.is_idle] = 0

    def terms(self, units: Floats) -> Floats:
        shifts = (units - self.centre)[..., self.problem.space.numbers] / self.reach
        return _terms(shifts, bool(self.problem.wishes.objective))

    @property
    def slopes(self) -> Floats:
        """By unit: a row for each number."""
        return np.asarray(self.weights[: len(self.reach)] / self.reach[:, None])

    def predict(self, anchor: Trial, x: Floats) -> Floats:
        units = self.problem.space.units
        shifts = self.terms(units(x)) - self.terms(units(anchor.x))
        return np.asarray(anchor.values + shifts @ self.weights)

    def heed(self, start: Trial, end: Trial, errors: Floats) -> None:
        """Makes the targets' slopes agree with a step that was seen, beyond its noise (Broyden)."""
        space, count = self.problem.space, self.problem.count
        shift = (space.units(end.x) - space.units(start.x))[space.numbers] / self.reach
        missed = (end.values - self.predict(start, end.x))[:count]
        is_real = np.abs(missed) > 3 * errors[:count]
        if shift.any() and (start.x == end.x)[space.is_choice].all():
            self.weights[: len(shift), :count] += np.outer(
                shift / (shift @ shift), missed * is_real
            )

    def covers(self, x: Floats, share: float = 1.0) -> bool:
        away = np.abs(self.problem.space.units(x) - self.centre)[self.problem.space.numbers]
        return bool((away <= share * self.reach).all())
