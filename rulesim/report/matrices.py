"""Lays out a metric that has two indexes, such as `beats[a, b]`, as a matrix."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from rulesim.report.document import Column, Phrase, Table
from rulesim.report.figures import HeatMap
from rulesim.report.group_names import group_of, keys_of
from rulesim.runtime.pooling.groups import groups_of
from rulesim.scenario.scenario import Scenario
from rulesim.study.stats.estimates import Estimate
from rulesim.study.stats.measures import Measure
from rulesim.study.stats.rankings import MOST_LISTED

T = TypeVar("T")
# What the short form of `coverage_text` means, for a matrix's heading.
PARTIAL_KEY = "in brackets, the share of the runs that have a value"


@dataclass
class Matrix:
    """The layout of one metric's cells. Their values come from a function of a cell's label."""

    title: str
    # The names of the metric's two indexes.
    axes: tuple[str, str]
    rows: Sequence[str]
    columns: Sequence[str]
    # The label of the measure in each row and column, unless that group does not occur.
    labels: dict[tuple[str, str], str]

    @property
    def fits(self) -> bool:
        """Whether it is small enough to read on a screen."""
        return max(len(self.rows), len(self.columns)) <= MOST_LISTED

    def cut_to(self, wanted: Collection[str]) -> "Matrix":
        """Return only the rows and columns that hold one of these labels."""
        places = [place for place, label in self.labels.items() if label in wanted]
        rows, columns = ({place[side] for place in places} for side in (0, 1))
        return replace(
            self,
            rows=[each for each in self.rows if each in rows],
            columns=[each for each in self.columns if each in columns],
        )

    def table(self, cell: Callable[[str], Phrase]) -> Table:
        """Return it as a table, whose first column names the rows."""
        corner = Column(f"{self.axes[0]} ↓  {self.axes[1]} →", "name")
        columns = [corner, *(Column(name, "number") for name in self.columns)]
        cells: list[list[Phrase]] = self._grid(cell, "-")
        rows = [[a, *row] for a, row in zip(self.rows, cells, strict=True)]
        return Table(columns, rows, key_columns=1, title=self.title, is_folded=not self.fits)

    def _grid(self, content: Callable[[str], T], absent: T) -> list[list[T]]:
        places = ([(a, b) for b in self.columns] for a in self.rows)
        return [
            [content(self.labels[p]) if p in self.labels else absent for p in row] for row in places
        ]

    def heat_map(self, estimate: Callable[[str], Estimate | None], title: str) -> HeatMap:
        """Return it as a heat map."""
        cells = self._grid(estimate, None)
        down, across = self.axes
        return HeatMap(title, across, down, [*self.columns], [*self.rows], cells)


def matrices_of(scenario: Scenario, measures: Iterable[Measure]) -> list[Matrix]:
    """Return a matrix for each metric with two indexes or keys whose cells are all measured alike.

    A pooled metric's matrix has only the rows and the columns that occur. Pairs make no matrix.
    """
    families: dict[tuple[str, str], list[Measure]] = {}
    for each in measures:
        families.setdefault((each.name, each.family), []).append(each)
    found = []
    for (name, title), members in families.items():
        if (
            len(keys := keys_of(scenario, name)) != 2
            or (groups := groups_of(scenario, name)).are_pairs
        ):
            continue
        labels = {group: each.label for each in members if (group := group_of(scenario, each))}
        sides = [sorted({group[side] for group in labels}) for side in (0, 1)]
        if members[0].is_pooled:
            is_matrix = min(map(len, sides)) > 1
        else:
            is_matrix = len(labels) == math.prod(len(each or ()) for each in groups.labels) > 0
        if is_matrix:
            rows, columns = (
                [groups.name(at, word) for word in words] for at, words in enumerate(sides)
            )
            cells = {
                (groups.name(0, a), groups.name(1, b)): label for (a, b), label in labels.items()
            }
            found.append(Matrix(title, (keys[0][0], keys[1][0]), rows, columns, cells))
    return found
