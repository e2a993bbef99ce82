"""The search space of a tuning: the values that its params may take, as vectors of floats.

A *setting* is a vector `x` with one number for each varied param. A param is one of three sorts:
- continuous;
- *stepped*: an int, or limited to listed levels;
- a *choice* among values that have no order, held as the index of the value.

The search measures distances in *units*, which run from 0 to 1 over each param's range.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from rulesim.runtime.blocks import Floats
from rulesim.study.tune.bounds import Bounds, ListBounds

# A range more than this many times as wide as the current value is searched on a log-like scale.
_WIDE_RATIO = 8
# A param's alternatives: the most; how many cover its range; and where the near ones lie, in units.
_MOST_ALTERNATIVES, _FAR_COUNT, _NEAR = 100, 14, np.array([0.002, 0.008, 0.025, 0.06])


class Space:
    """The varied params' bounds, with conversions between settings, units and param values."""

    def __init__(self, varied: Sequence[Bounds], is_for_a_fit: bool = False) -> None:
        # A list has a coordinate for each item.
        parts = [each.items if isinstance(each, ListBounds) else [each] for each in varied]
        self.bounds = bounds = [each for part in parts for each in part]
        ends = np.cumsum([0, *map(len, parts)]).tolist()
        self._lists = {
            each.name: (each, slice(*span))
            for each, span in zip(varied, pairwise(ends), strict=True)
            if isinstance(each, ListBounds)
        }
        self.low, self.high = (
            np.array([each.ends[side] for each in bounds], float) for side in (0, 1)
        )
        self.is_choice = np.array([bool(each.choices) for each in bounds])
        self.is_stepped = (
            np.array([bool(each.levels) or each.is_whole for each in bounds]) & ~self.is_choice
        )
        self.is_smooth = ~(self.is_choice | self.is_stepped)
        # The indexes of the choices, grouped by the values that they choose among.
        groups: dict[str, list[int]] = {}
        for index in np.flatnonzero(self.is_choice).tolist():
            groups.setdefault(repr(bounds[index].choices), []).append(index)
        self.choice_groups = list(groups.values())
        # The indexes of the params that are not choices.
        self.numeric = np.flatnonzero(~self.is_choice)
        self._levels = {
            index: np.array(each.levels, float) for index, each in enumerate(bounds) if each.levels
        }
        width = self.high - self.low
        self._step_counts = np.array([len(each.levels[1:]) for each in bounds])
        self._step_counts = np.where(self._step_counts > 0, self._step_counts, width)
        # The setting that the scenario has, which may lie outside the bounds.
        self.today = np.array([each.place for each in bounds], float)
        size = np.abs(self.today)
        # What a change is measured against: the current value, or the range's width if that value
        # is 0.
        self._size = np.where(size > 0, size, width)
        # A wide range is warped by arcsinh, which is linear below the knee and logarithmic above.
        self._knee = np.where(
            size * _WIDE_RATIO < width, np.maximum(self._size, 1e-9 * width), np.inf
        )
        # In a fit, the current value is only a guess, which may be decades out.
        self._knee = np.where(
            [is_for_a_fit and b.spans_decades for b in bounds], self.low, self._knee
        )
        self._is_warped = (self._knee < width) & ~self.is_choice
        self._knee = np.where(self._is_warped, self._knee / 4, 1.0)
        self._origin = self._warped(self.low)
        self._length = self._warped(self.high) - self._origin
        self.start = self.snap(self.today)

    def _warped(self, x: Floats) -> Floats:
        return np.where(self._is_warped, np.arcsinh(x / self._knee), x)

    def to_units(self, x: Floats) -> Floats:
        """Return a setting, or each row of settings, in units."""
        return (self._warped(x) - self._origin) / self._length

    def from_units(self, units: Floats) -> Floats:
        """Return the setting at these units. It may need `snap` before it can be run."""
        warped = self._origin + units * self._length
        x = np.where(
            self._is_warped, np.sinh(np.where(self._is_warped, warped, 0)) * self._knee, warped
        )
        return np.where(units <= 1e-12, self.low, np.where(units >= 1 - 1e-12, self.high, x))

    def snap(self, x: Floats) -> Floats:
        """Return the nearest setting that is allowed."""
        x = np.clip(x, self.low, self.high)
        snapped = np.where(self.is_stepped | self.is_choice, x.round(), x)
        for index, levels in self._levels.items():
            snapped[..., index] = levels[
                np.searchsorted(levels[1:] / 2 + levels[:-1] / 2, x[..., index])
            ]
        for bounds, span in self._lists.values():
            if bounds.is_a_set:
                _make_distinct(np.atleast_2d(snapped)[:, span], len(bounds.choices))
        # Adding zero turns -0.0 into 0.0, so that equal settings have equal bytes.
        return np.asarray(snapped + 0.0)

    def stepped(self, x: Floats, direction: int) -> Floats:
        """Return the setting with each stepped param moved one step up (1) or down (-1)."""
        moved = np.clip(x + direction * self.is_stepped, self.low, self.high)
        for index, levels in self._levels.items():
            level = int(np.searchsorted(levels, x[index])) + direction
            moved[index] = levels[min(max(level, 0), len(levels) - 1)]
        return np.asarray(moved)

    def step_sizes(self, x: Floats) -> Floats:
        """Return the larger of each param's two steps from here, in units; 0 if it has no steps."""
        here = self.to_units(x)
        return np.asarray(
            np.maximum(
                self.to_units(self.stepped(x, 1)) - here, here - self.to_units(self.stepped(x, -1))
            )
        )

    def neighbours(self, x: Floats) -> Floats:
        """Return a row for each setting that is one step, or one choice, away."""
        rows = [
            np.where(np.eye(len(x), dtype=bool), self.stepped(x, direction), x)
            for direction in (-1, 1)
        ]
        for index in np.flatnonzero(self.is_choice).tolist():
            rows.append(np.tile(x, (len(self.bounds[index].choices), 1)))
            rows[-1][:, index] = range(len(rows[-1]))
        found = self.snap(np.concatenate(rows))
        return np.asarray(found[(found != x).any(axis=1)])

    def alternatives(self, x: Floats, index: int, random: np.random.Generator) -> Floats:
        """Return `x`, and then a row for each of some other values of one param.

        Those are all that it has, if they are few. A number gets some near `x`, and some far off.
        """
        rows, here = np.tile(x, (_MOST_ALTERNATIVES, 1)), self.to_units(x)
        if count := len(self.bounds[index].choices):
            places = random.permutation(count)[: len(rows)].astype(float)
        else:
            far = (np.arange(_FAR_COUNT) + random.random()) / _FAR_COUNT
            units = np.tile(here, (len(far) + 2 * len(_NEAR) + 2, 1))
            units[:, index] = [0, 1, *far, *(here[index] + _NEAR), *(here[index] - _NEAR)]
            steps = [self.stepped(x, direction)[index] for direction in (-1, 1)]
            places = np.append(self.snap(self.from_units(units))[:, index], steps)
        others = np.setdiff1d(places, x[index])[: len(rows) - 1]
        rows[1 : 1 + len(others), index] = others
        rows = rows[: 1 + len(others)]
        return np.asarray(rows[(self.snap(rows) == rows).all(axis=1)])

    def scattered(self, count: int, random: np.random.Generator) -> Floats:
        """Return settings that cover the space evenly, as a Latin hypercube."""
        strata = random.permuted(np.tile(np.arange(count), (len(self.bounds), 1)), axis=1).T
        units = (strata + random.random(strata.shape)) / count
        # An end of an int's range has only half a step to itself, so the range is widened by that.
        overhang = np.where(self.is_smooth, 0, 0.5 / self._step_counts)
        return self.snap(self.from_units(units * (1 + 2 * overhang) - overhang))

    def roundings(self, x: Floats) -> Iterator[Floats]:
        """Yield the setting with the continuous values that changed rounded to ever more digits."""
        needs_none = ~self.is_smooth | (x == self.start)
        for digits in range(3, 10):
            rounded = np.array([float(f"{each:.{digits}g}") for each in x])
            yield self.snap(np.where(needs_none, x, rounded))

    def relative_change(self, x: Floats) -> Floats:
        """Return the sum of the squares of the relative changes from the current values.

        Another choice counts as much as a doubling.
        """
        shares = np.where(self.is_choice, x != self.today, (x - self.today) / self._size)
        return np.asarray((shares * shares).sum(axis=-1))

    def point(self, x: Floats) -> dict[str, Any]:
        """Return a setting as the params' values, by name."""
        values = [each.value(place) for each, place in zip(self.bounds, x.tolist(), strict=True)]
        point = {each.name: value for each, value in zip(self.bounds, values, strict=True)}
        return point | {name: values[span] for name, (_, span) in self._lists.items()}


def _make_distinct(rows: Floats, count: int) -> None:
    """Replace each item that repeats an earlier one in its row by the next that the row lacks."""
    for index in np.flatnonzero((np.diff(np.sort(rows)) == 0).any(axis=1)):
        row = rows[index]
        for at in range(len(row)):
            if row[at] in row[:at]:
                following = (row[at] + np.arange(count)) % count
                row[at] = following[~np.isin(following, row)][0]
