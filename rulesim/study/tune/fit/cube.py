"""Maps the unit cube to the numeric params of a fit, and so states their prior.

It is uniform over each range, or over its logarithm if the range spans decades. Each int, and each
listed number, gets an equal stretch.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rulesim.runtime.arrays import Array
from rulesim.runtime.blocks import Floats
from rulesim.study.tune.space import Space

# A range that starts at 0 is shifted by this share of its width, to have a logarithm.
_SHIFT = 0.02


class Cube:
    """The numeric params of a space. Further coordinates of a point are ignored."""

    def __init__(self, space: Space) -> None:
        self.bounds = bounds = [space.bounds[at] for at in space.numeric.tolist()]
        self.names, self.size = [each.name for each in bounds], len(bounds)
        self._levels = {at: np.array(b.levels, float) for at, b in enumerate(bounds) if b.levels}
        self._is_stepped = space.is_stepped[space.numeric]
        self.is_logarithmic = np.array([b.spans_decades and not b.levels for b in bounds], bool)
        # A param's *place* is its value, or its index among its levels.
        ends = [(0, len(b.levels) - 1) if b.levels else (b.low, b.high) for b in bounds]
        self._least, self._greatest = np.array(ends, float).reshape(-1, 2).T
        overhang = self._is_stepped / 2
        self._origin = self._warped(self._least - overhang)
        self._length = self._warped(self._greatest + overhang) - self._origin
        low, high = space.low[space.numeric], space.high[space.numeric]
        self._is_positive, self._shifts = low >= 0, (low == 0) * _SHIFT * high
        # Where each param would be 0, on the line of its coordinate. A logarithm has no such place.
        self.zeros = np.where(self.is_logarithmic, np.nan, -self._origin / self._length)

    def _warped(self, places: Floats) -> Floats:
        return np.log(places, out=np.array(places, float), where=self.is_logarithmic)

    def _places(self, points: Floats) -> Floats:
        warped = self._origin + points[..., : self.size] * self._length
        return np.exp(warped, out=warped, where=self.is_logarithmic)

    def values(self, points: Floats) -> Floats:
        """Return the params' values at a point, or at each of some."""
        places = np.clip(self._places(points), self._least, self._greatest)
        values = np.where(self._is_stepped, places.round(), places)
        for at, levels in self._levels.items():
            values[..., at] = levels[values[..., at].astype(int)]
        return values

    def point(self, values: Floats) -> Floats:
        """Return the point that is nearest to these values."""
        places = np.clip(values, *np.transpose([(b.low, b.high) for b in self.bounds]))
        for at, levels in self._levels.items():
            places[at] = np.abs(levels - values[at]).argmin()
        return np.clip((self._warped(places) - self._origin) / self._length, 1e-9, 1 - 1e-9)

    def columns(self, points: Floats, fixed: Mapping[str, Any] = {}) -> dict[str, Array]:
        """Return each param's value at each point, by name, followed by the `fixed` ones."""
        values = zip(self.bounds, self.values(points).T, strict=True)
        found = {b.name: own.astype(int) if b.is_whole else own for b, own in values}
        return found | {name: np.full(len(points), v, object) for name, v in fixed.items()}

    def settings(self, points: Floats) -> Floats:
        """Return the values at some points, as logarithms where no value is negative.

        Params that trade off are most often multiplied, and logarithms make that linear.
        """
        values = self.values(points)
        np.log(values + self._shifts, out=values, where=self._is_positive)
        return values

    def moved(self, points: Floats, starts: Floats, ends: Floats, share: float) -> Floats:
        """Return each point moved by a share of the step from a start to an end.

        Steps are measured as in `settings`. The result may lie outside the cube, or be NaN.
        """
        is_bent = self._is_positive & ~self._is_stepped & ~self.is_logarithmic
        bases = np.where(is_bent, (self._least + self._shifts) / self._length, 0)
        own, start, end = (each[:, : self.size] + bases for each in (points, starts, ends))
        return np.where(is_bent, own * (end / start) ** share, own + share * (end - start)) - bases
