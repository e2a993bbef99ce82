"""Solves an equation in one param: finds where a noisy statistic equals a target, with an interval.

This is the tuner's method for `sweep --goal`, and for a `tune` of one param to one exact value. It
takes a function that estimates the statistic at given values of the param, and some values to scan
first. It returns a `Root`.

Every value is run on the same seeds, so the estimate is one fixed curve, and bisection finds where
that curve crosses the target. Unlike the trust region, bisection needs no slope, so it also places
a jump. The root's interval is the range of values whose own 95% interval holds the target (the
inverted t or score test), and its ends are bisected for in the same way.

A finished `--out` folder is read back by making the same requests again. So a change to the values
that are tried here keeps the folders of earlier releases from opening.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from rulesim.runtime.blocks import Floats

# Returns three rows with a column for each value: the estimate, and the low and high ends of its
# 95% interval. What is not known is NaN.
Curve = Callable[[list[float]], Floats]

_MOST_ROUNDS = 60
# A crossing need be placed no more finely than this share of the width of the root's interval.
_SHARE_OF_INTERVAL = 0.1
# A statistic without noise equals its target if it is within this relative tolerance.
TARGET_TOLERANCE = 1e-4
# The relative tolerance to which a jump is located.
_VALUE_TOLERANCE = 1e-7
_ROUNDING_ERROR = 1e-12


@dataclass
class Root:
    """The value of the param at which the statistic is nearest to the target."""

    # None if the statistic is known at no value.
    value: float | None
    # How often the scanned values cross the target. With 0, `value` is only the closest of them.
    crossings: int = 0
    # The 95% interval. An end is None where the scanned range does not bound it.
    low: float | None = None
    high: float | None = None
    # How far from the target a statistic without noise may be, and still count as equal to it.
    tolerance: float = 0.0


@dataclass
class _Bracket:
    """Two neighbouring values of the param, between which a curve changes its sign."""

    left: float
    right: float
    # Where the straight line between the two is zero.
    crossing: float
    # How much the curve changes between them.
    rise: float
    # The smaller of their two margins of error.
    margin: float


class RootFinder:
    """One bisection search. It makes no runs until `solve` is called."""

    def __init__(
        self,
        curve: Curve,
        target: float,
        scan: Sequence[float],
        start: float = -math.inf,
        snap: Callable[[float], float] | None = None,
    ) -> None:
        """`scan` is in rising order, and if it holds ints, only ints are tried.

        Of several crossings, the one nearest to `start` is taken, which by default is the first.
        `snap` gives the nearest allowed value, for a param that takes only some.
        """
        self._curve, self._target, self._scan = curve, target, scan
        self._start = max(start, scan[0])
        self._is_whole = isinstance(scan[0], int)
        self._snap = snap or (round if self._is_whole else float)
        self._tolerance = 0.0
        # The estimate and its interval, at each value that has been tried.
        self._estimates: dict[float, Floats] = {}

    def solve(self, most_values: float = math.inf) -> Root:
        """Scan, bisect, and return the root. The scan is made whatever `most_values` allows."""
        self._evaluate(self._scan)
        values, residuals, _ = self._residuals()
        signs = np.sign(residuals[residuals != 0])
        crossings = max(int((signs[:-1] != signs[1:]).sum()), int((residuals == 0).any()))
        if not crossings or len(values) < 2:
            return Root(self._closest(self._scan) if len(values) else None)
        size = abs(self._target) or TARGET_TOLERANCE * float(np.ptp(residuals))
        self._tolerance = TARGET_TOLERANCE * size
        self._bisect(most_values - 1)

        centre, below, above = self._brackets()
        interpolated = min(max(self._snap(centre.crossing), centre.left), centre.right)
        self._evaluate([interpolated])
        value = self._closest([interpolated, centre.left, centre.right])
        root = Root(value, crossings, tolerance=self._tolerance)
        if below:
            root.low = min(math.floor(below.crossing) if self._is_whole else below.crossing, value)
        if above:
            root.high = max(math.ceil(above.crossing) if self._is_whole else above.crossing, value)
        return root

    def _bisect(self, most_values: float) -> None:
        """Halve the brackets of the root and of its interval's ends, until all are narrow."""
        for _ in range(_MOST_ROUNDS):
            _, below, above = brackets = self._brackets()
            low = below.crossing if below else self._scan[0]
            high = above.crossing if above else self._scan[-1]
            wide = [each for each in brackets if each and not self._is_narrow(each, high - low)]
            midpoints = {self._snap(each.left / 2 + each.right / 2) for each in wide}
            untried = sorted(midpoints - self._estimates.keys())
            if not untried or len(self._estimates) + len(untried) > most_values:
                return
            self._evaluate(untried)

    def _evaluate(self, values: Sequence[float]) -> None:
        """Estimate the statistic at those of the values that have not been tried."""
        if untried := [value for value in values if value not in self._estimates]:
            self._estimates.update(zip(untried, self._curve(untried).T, strict=True))

    def _residuals(self) -> tuple[Floats, Floats, Floats]:
        """Return the values at which the statistic is known, their residuals and their margins.

        The values are in rising order. A residual is the estimate minus the target. The margins are
        two rows: how far each interval reaches below its estimate, and how far above.
        """
        values = sorted(self._estimates)
        estimate, low, high = np.transpose([self._estimates[value] for value in values])
        residuals = estimate - self._target
        # Three times 0.3 should meet a target of 0.9.
        residuals[np.abs(residuals) <= _ROUNDING_ERROR * abs(self._target)] = 0
        is_known = np.isfinite(residuals)
        reaches = np.nan_to_num([estimate - low, high - estimate])
        return np.array(values, float)[is_known], residuals[is_known], reaches[:, is_known]

    def _brackets(self) -> tuple[_Bracket, _Bracket | None, _Bracket | None]:
        """Return the brackets of the root, and of the low and high ends of its interval."""
        values, residuals, reaches = self._residuals()
        # How far each value's interval reaches towards the target.
        margins = np.where(residuals > 0, reaches[0], reaches[1])
        excludes_target = np.abs(residuals) > margins

        def bracket(index: int, heights: Floats) -> _Bracket:
            """Return the bracket from the value at `index` to the next, on this curve."""
            pair = slice(index, index + 2)
            (left, right), (a, b) = values[pair].tolist(), heights[pair].tolist()
            crossing = left + (a / (a - b) if a != b else 0) * (right - left)
            return _Bracket(left, right, crossing, abs(b - a), float(margins[pair].min()))

        def interval_end(outwards: range) -> _Bracket | None:
            """Return where the intervals stop holding the target, going through these indexes.

            Of many close values, some exclude the target by chance. So only a scanned value ends
            the walk, and the end lies just past the last value before it that holds the target.
            """
            outside = None
            for index in outwards:
                if not excludes_target[index]:
                    outside = None
                    continue
                outside = index if outside is None else outside
                if values[index] in self._scan:
                    break
            if outside is None:
                return None
            side = residuals[outside]
            clearances = np.sign(side) * residuals - reaches[int(side < 0)]
            return bracket(outside - 1 if outwards.step > 0 else outside, clearances)

        crossed = np.flatnonzero(np.sign(residuals[:-1]) * np.sign(residuals[1:]) <= 0)
        distances = np.maximum(values[crossed] - self._start, self._start - values[crossed + 1])
        nearest = int(crossed[distances.argmin()])
        return (
            bracket(nearest, residuals),
            interval_end(range(nearest, -1, -1)),
            interval_end(range(nearest + 1, len(values))),
        )

    def _is_narrow(self, bracket: _Bracket, interval_width: float) -> bool:
        """Return whether halving the bracket again would tell nothing more."""
        width = bracket.right - bracket.left
        is_within_noise = (
            width <= _SHARE_OF_INTERVAL * interval_width and bracket.rise <= 2 * bracket.margin
        )
        size = max(abs(bracket.crossing), _VALUE_TOLERANCE * (self._scan[-1] - self._scan[0]))
        is_a_jump = width <= _VALUE_TOLERANCE * size
        return is_within_noise or bracket.rise <= self._tolerance or is_a_jump

    def _closest(self, values: Sequence[float]) -> float:
        """Return the one of these tried values whose estimate is nearest to the target."""
        distances = np.abs([self._estimates[value][0] - self._target for value in values])
        return values[int(np.nan_to_num(distances, nan=np.inf).argmin())]
