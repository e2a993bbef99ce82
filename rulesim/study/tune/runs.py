"""The runs of one setting in a search: a row for each seed, and a column for each measure."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rulesim.runtime.blocks import Floats, Values
from rulesim.study.stats.measures import Sample
from rulesim.study.stats.moments import Numbers
from rulesim.study.stats.pooled_values import PooledValues


@dataclass
class Runs:
    """Some runs of one setting. Indexing it with a slice gives some of them."""

    # Each run's value, or NaN. For a pooled measure, it is the mean of the run's own values.
    numbers: Floats
    # For each pooled column: how many values each run has, and if they are kept, an array of those.
    counts: dict[int, Numbers] = field(default_factory=dict)
    values: dict[int, Numbers] = field(default_factory=dict)
    # What each column has been divided by. `values` are as they were given.
    units: Floats | None = None

    @staticmethod
    def of(samples: Sequence[Sample]) -> "Runs":
        """Return the runs that have these samples as their columns."""
        plain = [each.run_means() if isinstance(each, PooledValues) else each for each in samples]
        runs = Runs(np.ascontiguousarray(Values.matrix(plain).T))
        for column, each in enumerate(samples):
            if isinstance(each, PooledValues):
                counts = runs.counts[column] = each.for_all_runs(each.counts)
                if each.values is not None:
                    parts = np.split(each.values, np.cumsum(counts, dtype=np.int64)[:-1])
                    runs.values[column] = np.fromiter(parts, object, len(parts))
        return runs

    @staticmethod
    def joined(parts: Sequence["Runs"]) -> "Runs":
        """Return the runs of all the parts, one after another."""
        first = parts[0]
        return Runs(
            np.concatenate([each.numbers for each in parts]),
            {at: np.concatenate([each.counts[at] for each in parts]) for at in first.counts},
            {at: np.concatenate([each.values[at] for each in parts]) for at in first.values},
            parts[-1].units,
        )

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: slice) -> "Runs":
        counts, values = ({at: a[rows] for at, a in e.items()} for e in (self.counts, self.values))
        return replace(self, numbers=self.numbers[rows], counts=counts, values=values)

    def pooled(self, column: int, is_share: bool) -> PooledValues:
        """Return the sample of a pooled column."""
        runs = np.flatnonzero(self.counts[column])
        counts = self.counts[column][runs]
        totals, values = self.numbers[runs, column] * counts, None
        if column in self.values:
            values = np.concatenate([np.zeros(0), *self.values[column][runs]])
            values /= 1 if self.units is None else self.units[column]
        return PooledValues(
            len(self), runs, counts, totals.round() if is_share else totals, is_share, values
        )
