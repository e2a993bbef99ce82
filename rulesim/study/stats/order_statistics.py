"""Finds the values that have given ranks among a pooled metric's, which may be many millions.

Sorting those would take as long as the run that gave them, and as much memory again. So a thinned
copy brackets the ranks, and only the values within the bracket are sorted (Floyd and Rivest, 1975).
"""

import math

import numpy as np

from rulesim.runtime.blocks import Floats
from rulesim.study.stats.moments import row_quantiles
from rulesim.study.stats.pooled_values import PooledValues, pieces_of

_MOST_SORTED = 2**20
# The size of the thinned copy, and how many of its values the bracket reaches to either side.
_THINNED, _REACH = 2**15, 2**9


class OrderStatistics:
    """A sample's values by their ranks from 0. Those near one quantile are found quickly."""

    def __init__(self, sample: PooledValues, level: float) -> None:
        self._sample, self._level = sample, level
        # The ranks that the bracket holds; its values in order, with each of its ends only once,
        # since ties there may be most of all; and the rank of the first value past its low end.
        self._ranks, self._bracket, self._start = range(0), np.zeros(0), 0
        assert sample.values is not None
        if sample.count > _MOST_SORTED and "ordered" not in vars(sample):
            self._find_bracket(sample.values)

    def _find_bracket(self, values: Floats) -> None:
        thinned = np.sort(values[np.random.default_rng(0).integers(len(values), size=_THINNED)])
        thinned, centre = np.concatenate([[-np.inf], thinned, [np.inf]]), self._level * _THINNED
        low, high = thinned.take([int(centre - _REACH), int(centre + _REACH)], mode="clip")
        first, end, inside = 0, 0, []
        for piece in (values[each] for each in pieces_of(values)):
            first += int(np.count_nonzero(piece < low))
            end += int(np.count_nonzero(piece <= high))
            self._start += len(piece) - int(np.count_nonzero(is_above := piece > low))
            inside.append(piece.compress(is_above & (piece < high)))
        self._ranks = range(first, end)
        self._bracket = np.concatenate([[low], np.sort(np.concatenate(inside)), [high]])

    def __getitem__(self, rank: int) -> float:
        if rank in self._ranks:
            return float(self._bracket.take(rank - self._start + 1, mode="clip"))
        return float(self._sample.ordered[rank])

    def quantile(self) -> float:
        """Return the quantile, as NumPy interpolates it. Next to `never`, it is that."""
        place = self._level * (self._sample.count - 1)
        neighbours = [self[math.floor(place)], self[math.ceil(place)]]
        return float(row_quantiles(np.array([neighbours]), place % 1)[0])
