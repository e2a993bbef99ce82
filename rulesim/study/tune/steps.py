"""Chooses the search's next setting: the best one near the current one, by the surrogate model.

This is the subproblem of a trust-region method. It makes no runs, since SciPy works on the model's
predictions. The *anchor* is the trial that the step starts from. Distances are in *units*, which
run from 0 to 1 over each param's range.
"""

from itertools import combinations

import numpy as np
import numpy.typing as npt
from scipy.optimize import least_squares, minimize

from rulesim.runtime.blocks import Floats
from rulesim.study.tune.problem import Trial
from rulesim.study.tune.surrogate import MOST_FOR_PAIRS, Surrogate


class Step:
    """The problem of finding the best allowed setting within `radius` of the anchor.

    All of the radius may be used to meet the targets, but only the share `leeway` of it to lower
    the cost. Choices among unordered values are left as they are.
    """

    def __init__(
        self, surrogate: Surrogate, anchor: Trial, radius: float, leeway: float = 1.0
    ) -> None:
        self.surrogate, self.anchor, self.problem = surrogate, anchor, surrogate.problem
        self.space = space = self.problem.space
        here, reach = space.to_units(anchor.x), np.maximum(radius, space.step_sizes(anchor.x))
        # The lowest and the highest units that the step may reach.
        self.box = np.maximum(here - reach, 0), np.minimum(here + reach, 1)
        self.slope_errors, self.leeway = np.zeros(len(here)), np.full(len(here), leeway * radius)
        self.slope_errors[space.numeric] = surrogate.slope_errors
        # A param with no effect on the targets may move freely, and so may all with full leeway.
        self.leeway[space.numeric[surrogate.has_no_effect] if leeway < 1 else slice(None)] = 1

    def best(self) -> Floats:
        """Return the best setting.

        It is solved for as if every number were continuous, and then rounded. After that, the
        continuous params make up for the rounding, or if there are none, single steps do.
        """
        space = self.space
        x = space.snap(self._solve_continuous(self.anchor.x, ~space.is_choice))
        if not space.is_stepped.any():
            return x
        if space.is_smooth.any():
            return self._solve_continuous(x, space.is_smooth)
        return self._walk_discrete(x)

    def _solve_continuous(self, x: Floats, free: npt.NDArray[np.bool_]) -> Floats:
        """Return `x` with its `free` params moved to their best values.

        First, least squares brings the targets as near to their aims as it can. Then SLSQP lowers
        the cost, without letting any target get further away. Both work on a *position*, which runs
        from 0 to 1 across the box for each free param.
        """
        problem, space, surrogate = self.problem, self.space, self.surrogate
        here, corner, size = space.to_units(x), self.box[0][free], (self.box[1] - self.box[0])[free]
        level = (
            self.anchor.values
            - surrogate.terms(space.to_units(self.anchor.x)) @ surrogate.coefficients
        )
        # A penalty on distance, which is greater along the slopes that are less certain.
        ridge = np.maximum(self.slope_errors[free] * size, 1e-5)

        def units(position: Floats) -> Floats:
            moved = here.copy()
            moved[free] = corner + position * size
            return moved

        def values(position: Floats) -> Floats:
            return np.asarray(level + surrogate.terms(units(position)) @ surrogate.coefficients)

        def residuals(position: Floats) -> Floats:
            scaled = problem.residuals(values(position), problem.aims) / problem.scales
            return np.concatenate([scaled, ridge * (position - start)])

        def cost(position: Floats) -> float:
            return float(problem.cost(space.from_units(units(position)), values(position)))

        position = start = np.clip((here[free] - corner) / size, 0, 1)
        if residuals(start).any():
            position = least_squares(residuals, start, bounds=(0, 1), gtol=1e-12, max_nfev=40).x
        reached = values(position)[: problem.target_count]
        ends = np.append(np.minimum(problem.aims[0], reached), np.maximum(problem.aims[1], reached))
        signs, is_bounded = np.append(1 / problem.scales, -1 / problem.scales), np.isfinite(ends)

        def slack(position: Floats) -> Floats:
            """Return how far each target is inside each of its ends. None may be negative."""
            found = values(position)[: problem.target_count]
            return np.asarray(((np.append(found, found) - ends) * signs)[is_bounded] + 1e-7)

        # `span` scales the cost to about 1 for the solver. If it is 0, the cost is flat here.
        base, leeway = cost(position), self.leeway[free] / size
        if span := max(abs(cost(position + shift / 2) - base) for shift in np.eye(len(size))):
            better = minimize(
                lambda position: (cost(position) - base) / span,
                position,
                method="SLSQP",
                bounds=np.clip([position - leeway, position + leeway], 0, 1).T,
                constraints=[{"type": "ineq", "fun": slack}] if is_bounded.any() else [],
                options={"ftol": 1e-10, "maxiter": 40},
            ).x.clip(0, 1)
            if cost(better) < base and (slack(better) > -1e-6).all():
                position = better
        return np.where(free, space.from_units(units(position)), x)

    def _walk_discrete(self, x: Floats) -> Floats:
        """Improve a rounded setting greedily, by one step of a param, or of two, at a time."""
        problem, space, start = self.problem, self.space, self.space.to_units(x)
        is_noisy = problem.errors[: problem.target_count] > 0
        low, high = np.where(is_noisy, problem.aims, (problem.low, problem.high))
        for _ in range(4 * len(x)):
            single = space.neighbours(x) - x
            moves = list(single[~single[:, space.is_choice].any(axis=1)])
            if len(x) <= MOST_FOR_PAIRS:
                moves += [a + b for a, b in combinations(moves, 2)]
            tried = space.snap(x + np.array([0 * x, *moves]))
            units, values = space.to_units(tried), self.surrogate.predict(self.anchor, tried)
            is_outside = np.array((np.abs(units - units.clip(*self.box)) > 1e-9).any(axis=1))
            is_outside[0] = False
            uncertainty = (((units - start) * self.slope_errors) ** 2).sum(axis=1)
            penalties = problem.penalty(values, (low, high)) + uncertainty
            best = np.lexsort([problem.cost(tried, values), penalties.round(14), is_outside])[0]
            # The first row is the move that changes nothing.
            if best == 0:
                break
            x = tried[best]
        return x
