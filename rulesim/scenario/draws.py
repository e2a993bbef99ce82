"""Holds *draws*: a table of settings, of which each seed takes one row.

`draws_file.py` reads them from a file, and `drawn_seeds.py` makes the scenario of one seed.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from rulesim.scenario.settings.paths import is_within


@dataclass(frozen=True, eq=False)
class Draws:
    """Values for each seed. The rows go to the seeds in order, and then start again."""

    # Lists or NumPy arrays of one length, by the name of a setting's path. They have been checked.
    columns: Mapping[str, Any]
    # The seed that takes the first row.
    first_seed: int = 1
    # The number of rows. It need only be given if there are no columns.
    rows: int = 0
    # Whether a row may change a spawn's fields, though no spawn is computed from the params.
    may_change_spawns: bool = False

    def __post_init__(self) -> None:
        if self.columns:
            object.__setattr__(self, "rows", len(next(iter(self.columns.values()))))

    def row_of(self, seeds: Any) -> Any:
        """Return the row that a seed takes, or the row of each seed in an array."""
        return (seeds - self.first_seed) % self.rows

    def values_of(self, seed: int) -> dict[str, Any]:
        """Return the values that a seed takes, as plain Python values."""
        row = self.row_of(seed)
        cells = {name: column[row] for name, column in self.columns.items()}
        return {name: v.item() if hasattr(v, "item") else v for name, v in cells.items()}

    def for_seeds(self, seeds: range) -> "Draws":
        """Return draws that give these seeds the same values, with fewer rows if possible."""
        start = self.row_of(seeds.start)
        if (end := start + len(seeds)) > self.rows:
            return self
        columns = {name: column[start:end] for name, column in self.columns.items()}
        return replace(self, columns=columns, first_seed=seeds.start)

    def without(self, names: Collection[str]) -> "Draws":
        """Return the draws without the columns of these settings, or of their parts."""
        kept = {
            name: column
            for name, column in self.columns.items()
            if not any(is_within(name, whole) for whole in names)
        }
        return replace(self, columns=kept)
