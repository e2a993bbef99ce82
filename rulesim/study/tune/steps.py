"""The best allowed setting near another, by a surface. SciPy solves it, and no run is made."""

from itertools import combinations

import numpy as np
import numpy.typing as npt
from scipy.optimize import least_squares, minimize

from rulesim.runtime.blocks import Floats
from rulesim.study.tune.problem import Trial
from rulesim.study.tune.surface import MOST_FOR_PAIRS, Surface


class Step:
    """Within `radius` of the anchor. Only `leeway` of that is for lowering the cost."""

    def __init__(self, surface: Surface, anchor: Trial, radius: float, leeway: float = 1.0) -> None:
        self.surface, self.anchor, self.problem = surface, anchor, surface.problem
        self.space = space = self.problem.space
        here, reach = space.units(anchor.x), np.maximum(radius, space.steps(anchor.x))
        self.box = np.maximum(here - reach, 0), np.minimum(here + reach, 1)
        self.doubts, self.leeway = np.zeros(len(here)), np.full(len(here), leeway * radius)
        self.doubts[space.numbers] = surface.doubts
        self.leeway[space.numbers[surface.is_idle] if leeway < 1 else slice(None)] = 1

    def best(self) -> Floats:
        space = self.space
        x = space.snapped(self._solved(self.anchor.x, ~space.is_choice))
        if not space.is_stepped.any():
            return x
        is_smooth = ~(space.is_choice | space.is_stepped)
        return self._solved(x, is_smooth) if is_smooth.any() else self._walked(x)

    def _solved(self, x: Floats, free: npt.NDArray[np.bool_]) -> Floats:
        """First as near to the targets as can be, and then at the least cost that stays as near."""
        problem, space, surface = self.problem, self.space, self.surface
        here, corner, size = space.units(x), self.box[0][free], (self.box[1] - self.box[0])[free]
        level = self.anchor.values - surface.terms(space.units(self.anchor.x)) @ surface.weights
        ridge = np.maximum(self.doubts[free] * size, 1e-5)

        def units(shares: Floats) -> Floats:
            moved = here.copy()
            moved[free] = corner + shares * size
            return moved

        def values(shares: Floats) -> Floats:
            return np.asarray(level + surface.terms(units(shares)) @ surface.weights)

        def gaps(shares: Floats) -> Floats:
            misses = problem.gaps(values(shares), problem.aim) / problem.scale
            return np.concatenate([misses, ridge * (shares - start)])

        def cost(shares: Floats) -> float:
            return float(problem.cost(space.at(units(shares)), values(shares)))

        shares = start = np.clip((here[free] - corner) / size, 0, 1)
        if gaps(start).any():
            shares = least_squares(gaps, start, bounds=(0, 1), gtol=1e-12, max_nfev=40).x
        reached = values(shares)[: problem.count]
        ends = np.append(np.minimum(problem.aim[0], reached), np.maximum(problem.aim[1], reached))
        signs, binds = np.append(1 / problem.scale, -1 / problem.scale), np.isfinite(ends)

        def room(shares: Floats) -> Floats:
            found = values(shares)[: problem.count]
            return np.asarray(((np.append(found, found) - ends) * signs)[binds] + 1e-7)

        base, leeway = cost(shares), self.leeway[free] / size
        if span := max(abs(cost(shares + shift / 2) - base) for shift in np.eye(len(size))):
            better = minimize(
                lambda shares: (cost(shares) - base) / span,
                shares,
                method="SLSQP",
                bounds=np.clip([shares - leeway, shares + leeway], 0, 1).T,
                constraints=[{"type": "ineq", "fun": room}] * bool(binds.any()),
                options={"ftol": 1e-10, "maxiter": 40},
            ).x.clip(0, 1)
            if cost(better) < base and (room(better) > -1e-6).all():
                shares = better
        return np.where(free, space.at(units(shares)), x)

    def _walked(self, x: Floats) -> Floats:
        """Rounding may have left a range, so single steps and pairs of them go on from there."""
        problem, space, start = self.problem, self.space, self.space.units(x)
        is_noisy = problem.errors[: problem.count] > 0
        low, high = np.where(is_noisy, problem.aim, (problem.low, problem.high))
        for _ in range(4 * len(x)):
            single = space.neighbours(x) - x
            moves = list(single[~single[:, space.is_choice].any(axis=1)])
            if len(x) <= MOST_FOR_PAIRS:
                moves += [a + b for a, b in combinations(moves, 2)]
            tried = space.snapped(x + np.array([0 * x, *moves]))
            units, values = space.units(tried), self.surface.predict(self.anchor, tried)
            is_outside = np.array((np.abs(units - units.clip(*self.box)) > 1e-9).any(axis=1))
            is_outside[0] = False
            misses = problem.miss(values, (low, high)) + (((units - start) * self.doubts) ** 2).sum(
                axis=1
            )
            if not (
                best := np.lexsort([problem.cost(tried, values), misses.round(14), is_outside])[0]
            ):
                break
            x = tried[best]
        return x
