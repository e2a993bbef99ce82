"""The entities that a scenario spawns, once they have been read and checked.

They are held by column, since a table may spawn a million. A row stands for `count` entities that
are alike. Values are plain Python, and a field that refers to an entity holds its name.
`runtime/arrivals.py` packs them for a world.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from itertools import groupby
from typing import Any

from rulesim.diagnostics import Diagnostic, Span
from rulesim.language.ir.types import Behavior, Entity
from rulesim.tabular.categorical import Categorical, picked
from rulesim.tabular.live_formulas import LiveCells

# The behaviors to attach to an entity, each with the values for its fields.
Behaviors = list[tuple[Behavior, dict[str, Any]]]
# This stands in a column for a field that its row leaves to the default.
ABSENT: Any = ...


@dataclass
class Spawn:
    """One row: `count` entities that are alike, spawned `at` a time in seconds."""

    kind: Entity
    span: Span
    name: str | None = None
    count: int = 1
    at: Fraction = Fraction(0)
    fields: dict[str, Any] = field(default_factory=dict)
    behaviors: Behaviors = field(default_factory=list)


@dataclass(eq=False)
class Spawning:
    """Consecutive rows of one kind, by column. The columns mean what a `Spawn`'s fields do."""

    kind: Entity
    # Returns where a row is written.
    place: Callable[[int], Span]
    names: list[str | None]
    counts: Categorical[int]
    at: Categorical[Fraction]
    fields: dict[str, Categorical[Any]]
    behaviors: Categorical[Behaviors]

    def __len__(self) -> int:
        return len(self.names)

    def given(self, row: int) -> dict[str, Any]:
        """Return the values that a row gives to fields, and none for those left to the default."""
        values = ((name, column[row]) for name, column in self.fields.items())
        return {name: value for name, value in values if value is not ABSENT}

    def take(self, rows: Sequence[int]) -> "Spawning":
        """Return just these rows."""
        return Spawning(
            self.kind,
            lambda row: self.place(rows[row]),
            picked(self.names, rows),
            self.counts.take(rows),
            self.at.take(rows),
            {name: column.take(rows) for name, column in self.fields.items()},
            self.behaviors.take(rows),
        )


def field_columns(rows: Sequence[dict[str, Any]]) -> dict[str, Categorical[Any]]:
    """Turn rows of fields' values into a column for each field, with `ABSENT` in the gaps."""
    names = {name: None for row in rows for name in row}
    return {name: Categorical.listing(row.get(name, ABSENT) for row in rows) for name in names}


def by_column(spawns: Iterable[Spawn]) -> Iterator[Spawning]:
    """Yield a `Spawning` for each run of spawns of one kind."""
    for kind, group in groupby(spawns, lambda each: each.kind):
        rows = list(group)
        yield Spawning(
            kind,
            [each.span for each in rows].__getitem__,
            [each.name for each in rows],
            Categorical.of(each.count for each in rows),
            Categorical.of(each.at for each in rows),
            field_columns([each.fields for each in rows]),
            Categorical.listing(each.behaviors for each in rows),
        )


class Spawns:
    """All that a scenario spawns, in order. Scenarios that differ only in their params share it."""

    def __init__(
        self,
        spawnings: Iterable[Spawning] = (),
        follow_params: bool = False,
        warnings: Iterable[Diagnostic] = (),
        live_cells: Iterable[Callable[[], LiveCells]] = (),
    ) -> None:
        self.warnings = list(warnings)
        self._spawnings = list(spawnings)
        # The formulas of each spawn's or map's sheet that may depend on a table's cell.
        self.live_cells = list(live_cells)
        # Whether there are any, or a value that was given in part was completed from a default,
        # which may read params. If so, a scenario that has other params cannot share these spawns.
        self.follow_params = follow_params or bool(self.live_cells)

    def __iter__(self) -> Iterator[Spawning]:
        return iter(self._spawnings)

    @cached_property
    def named(self) -> dict[str, Entity]:
        """The kind of each entity that has a name."""
        return {name: each.kind for each in self for name in each.names if name}

    @cached_property
    def births(self) -> dict[str, Fraction]:
        """When each entity that has a name is spawned, in seconds."""
        return {n: each.at[row] for each in self for row, n in enumerate(each.names) if n}

    @cached_property
    def behaviors(self) -> list[Behavior]:
        """The behaviors that any row attaches, each once."""
        lists = (carried for each in self for carried in each.behaviors.values)
        return list({behavior: None for carried in lists for behavior, _ in carried})
