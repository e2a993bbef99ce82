"""Holds what one pooled metric tallied in some runs: a row for each group in each run."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import numpy.typing as npt


@dataclass
class Tallies:
    """The rows of consecutive runs, in order. A group has no row in a run that gave it no value."""

    # The rank of each row's run, and the words of its group, as `groups.py` reads them.
    runs: npt.NDArray[np.int64]
    keys: npt.NDArray[np.int64]
    counts: npt.NDArray[np.int64]
    totals: npt.NDArray[np.float64]
    # For each range that was asked for: how many of each row's values lay in it.
    hits: dict[tuple[float, float], npt.NDArray[np.int64]]
    # If they were asked for: all the values in the order given, and if there are keys, their rows.
    values: npt.NDArray[np.float64] | None = None
    value_rows: npt.NDArray[np.int32] | None = None

    @property
    def size(self) -> int:
        """About how many words it holds."""
        return (
            3 * len(self.runs) + self.keys.size + (0 if self.values is None else len(self.values))
        )

    @staticmethod
    def of_runs(parts: Sequence["Tallies"]) -> "Tallies":
        """Return the tallies of several runs, given those of each."""
        first = parts[0]
        if len(parts) == 1:
            return first
        sizes = [len(each.runs) for each in parts]
        values = [each.values for each in parts if each.values is not None]
        starts = zip(parts, accumulate(sizes, initial=0), strict=False)
        rows = [each.value_rows + start for each, start in starts if each.value_rows is not None]
        return Tallies(
            np.repeat(np.arange(len(parts)), sizes),
            np.concatenate([each.keys for each in parts]),
            np.concatenate([each.counts for each in parts]),
            np.concatenate([each.totals for each in parts]),
            {ends: np.concatenate([each.hits[ends] for each in parts]) for ends in first.hits},
            np.concatenate(values) if values else None,
            np.concatenate(rows) if rows else None,
        )

    def of_run(self, rank: int) -> "Tallies":
        """Return the counts and totals of one of the runs."""
        rows = slice(*self.runs.searchsorted([rank, rank + 1]))
        return Tallies(
            self.runs[rows] - rank, self.keys[rows], self.counts[rows], self.totals[rows], {}
        )
