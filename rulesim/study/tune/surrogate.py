"""A surrogate model: a local regression of each statistic on the numeric params.

The search uses it to choose a step without making runs. It is fitted to *clouds*, which are sets of
settings scattered around a centre and run on the same seeds. A regression over a cloud averages out
noise, and finds a slope across small plateaus.

Positions are in *units*, which run from 0 to 1 over each param's range (see `space.py`).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rulesim.runtime.blocks import Floats
from rulesim.study.tune.problem import Problem, Trial

# With more params than this, there are too many pairs of them to model or to try.
MOST_FOR_PAIRS = 10


@dataclass
class Cloud:
    """Trials of settings that are scattered around a centre, all on the same seeds."""

    centre: Floats
    # How far it extends from the centre along each numeric param, in units.
    reach: Floats
    trials: list[Trial]
    seeds: int
    # For each trial and statistic: half the difference between its odd and even seeds. That has the
    # variance of the statistic's noise, and none of its signal.
    noise_samples: Floats


def _polynomial_terms(shifts: Floats, is_curved: bool) -> Floats:
    """Return the regression's terms: the shifts, and if curved, their squares and products."""
    if not is_curved:
        return shifts
    count = shifts.shape[-1]
    first, second = np.triu_indices(count) if count <= MOST_FOR_PAIRS else np.diag_indices(count)
    return np.concatenate([shifts, shifts[..., first] * shifts[..., second]], axis=-1)


def sample_cloud(problem: Problem, centre: Floats, radius: float, runs: int) -> Cloud:
    """Try settings within about `radius` of the centre, at a cost of about `runs` runs."""
    space, objective = problem.space, problem.objective
    here, count = space.to_units(centre), len(space.numeric)
    reach = np.maximum(radius, 1.3 * space.step_sizes(centre))[space.numeric]
    # Opposite pairs keep curvature out of the slopes, and a random frame spreads them evenly.
    pairs = max(count, len(_polynomial_terms(reach, bool(objective.extremum))) - count) * 3 // 2 + 2
    frame = np.linalg.qr(problem.random.normal(size=(pairs, count)))[0] * np.sqrt(pairs / 3)
    units = np.tile(here, (2 * pairs, 1))
    units[:, space.numeric] += np.concatenate([frame, -frame]) * reach
    seeds = 2 * max(runs // (4 * pairs), objective.least_seeds // 2, 1 + problem.is_noisy)
    trials = problem.trials([centre, *space.snap(space.from_units(units))], seeds)
    noise_samples = [
        np.zeros_like(each.values)
        if objective.is_exact
        else (objective.values(each.runs[::2]) - objective.values(each.runs[1::2])) / 2
        for each in trials
        if each.runs is not None
    ]
    trials = [each for each in trials if each.runs is not None]
    return Cloud(here, reach, trials, seeds, np.nan_to_num(noise_samples))


class Surrogate:
    """A least-squares model of the statistics near one setting.

    It is linear, unless there is a statistic to maximise or minimise. Then it is quadratic, since
    the best value may lie where the curve turns.
    """

    def __init__(self, problem: Problem, clouds: Sequence[Cloud]) -> None:
        """Fit to the last cloud, and to any earlier ones that lie over it."""
        self.problem, self.centre, self.reach = problem, clouds[-1].centre, clouds[-1].reach
        space, count = problem.space, len(self.reach)
        self.clouds = [
            each
            for each in clouds
            if each.trials
            and (each.reach <= 2 * self.reach).all()
            and (np.abs(each.centre - self.centre)[space.numeric] <= 0.7 * self.reach).all()
            and (each.centre == self.centre)[space.is_choice].all()
        ]

        def pooled(parts: list[Floats]) -> Floats:
            """Stack the clouds' rows, each centred on its own mean and weighted by its seeds."""
            # Each cloud has its own number of seeds, and so its own level.
            shifted = [part - part[0] for part in parts]
            pairs = zip(shifted, self.clouds, strict=True)
            return np.concatenate([(p - p.mean(axis=0)) * np.sqrt(c.seeds) for p, c in pairs])

        positions = [space.to_units(np.array([t.x for t in each.trials])) for each in self.clouds]
        design = pooled(list(map(self.terms, positions)))
        solver = np.linalg.pinv(design, rcond=1e-6)
        # A row for each term, and a column for each statistic.
        self.coefficients = solver @ pooled(
            [np.array([t.values for t in c.trials]) for c in self.clouds]
        )
        noise = (pooled([each.noise_samples for each in self.clouds]) ** 2).mean(axis=0)
        self.variances = np.outer((solver * solver).sum(axis=1), noise)
        weights = np.concatenate([1 / problem.scales, problem.objective.weights]) ** 2
        signal, uncertainty = (
            each[:count, : len(weights)] * weights
            for each in (self.coefficients**2, self.variances)
        )
        groups = [
            (signal[:, columns], uncertainty[:, columns])
            for columns in np.split(np.arange(len(weights)), [problem.target_count])
        ]
        if problem.objective.extremum:
            groups.append((self.coefficients[count:, -1] ** 2, self.variances[count:, -1] / 2))
        # How much of the fitted slopes, or of the curvature, is noise: 0 for none, and 1 for all.
        self.noise = float(np.sqrt(max([0, *(b.sum() / a.sum() for a, b in groups if a.any())])))
        # For each numeric param: how far a move of one unit may throw the scaled targets off what
        # is predicted.
        self.slope_errors = np.sqrt(uncertainty[:, : problem.target_count].sum(axis=1)) / self.reach
        strengths = signal.sum(axis=1)
        # A param whose slopes are both tiny and within noise is left where it is.
        self.has_no_effect = (strengths <= 6 * uncertainty.sum(axis=1)) & (
            strengths <= strengths.max() / 30
        )
        self.has_no_effect &= not problem.objective.seeks_optimum
        self.coefficients[:count][self.has_no_effect] = 0

    def terms(self, units: Floats) -> Floats:
        """Return the regression's terms at these positions."""
        shifts = (units - self.centre)[..., self.problem.space.numeric] / self.reach
        return _polynomial_terms(shifts, bool(self.problem.objective.extremum))

    @property
    def slopes(self) -> Floats:
        """The change in each statistic for one unit: a row for each numeric param."""
        return np.asarray(self.coefficients[: len(self.reach)] / self.reach[:, None])

    def predict(self, anchor: Trial, x: Floats) -> Floats:
        """Return the statistics at `x`: those of the anchor, plus the modelled difference."""
        units = self.problem.space.to_units
        shifts = self.terms(units(x)) - self.terms(units(anchor.x))
        return np.asarray(anchor.values + shifts @ self.coefficients)

    def correct_slopes(self, start: Trial, end: Trial, errors: Floats) -> None:
        """Make the targets' slopes agree with a step that was really taken (Broyden's update).

        Only a disagreement of more than three standard `errors` is corrected.
        """
        space, count = self.problem.space, self.problem.target_count
        shift = (space.to_units(end.x) - space.to_units(start.x))[space.numeric] / self.reach
        surprise = (end.values - self.predict(start, end.x))[:count]
        is_real = np.abs(surprise) > 3 * errors[:count]
        if shift.any() and (start.x == end.x)[space.is_choice].all():
            self.coefficients[: len(shift), :count] += np.outer(
                shift / (shift @ shift), surprise * is_real
            )

    def covers(self, x: Floats, share: float = 1.0) -> bool:
        """Return whether `x` is within this share of the cloud's reach from the centre."""
        away = np.abs(self.problem.space.to_units(x) - self.centre)[self.problem.space.numeric]
        return bool((away <= share * self.reach).all())
