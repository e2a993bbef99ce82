"""Lays out a metric that has two indexes, such as `beats[a, b]`, as a matrix."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from rulesim.report.document import Column, Phrase, Table
from rulesim.report.figures import HeatMap
from rulesim.runtime.results import index_names
from rulesim.scenario.scenario import Scenario
from rulesim.study.stats.estimates import Estimate
from rulesim.study.stats.measures import Measure

# What the short form of `coverage_text` means, for a matrix's heading.
PARTIAL_KEY = "in brackets, the share of the runs that have a value"


@dataclass
class Matrix:
    """The layout of one metric's cells. Their values come from a function of a cell's label."""

    title: str
    # What the metric calls its indexes.
    axes: tuple[str, str]
    rows: Sequence[str]
    columns: Sequence[str]
    # The label of the measure in each row and column.
    labels: dict[tuple[str, str], str]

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
        rows = [[a, *(cell(self.labels[a, b]) for b in self.columns)] for a in self.rows]
        return Table(columns, rows, key_columns=1)

    def heat_map(self, estimate: Callable[[str], Estimate | None], title: str) -> HeatMap:
        """Return it as a heat map."""
        cells = [[estimate(self.labels[a, b]) for b in self.columns] for a in self.rows]
        down, across = self.axes
        return HeatMap(title, across, down, [*self.columns], [*self.rows], cells)


def matrices_of(scenario: Scenario, measures: Iterable[Measure]) -> list[Matrix]:
    """Return a matrix for each metric with two indexes whose cells are all measured alike."""
    families: dict[tuple[str, str], dict[str, str]] = {}
    for each in measures:
        name, bracket, index = each.metric.partition("[")
        title = each.label.replace(bracket + index, "")
        families.setdefault((name, title), {})[index[:-1]] = each.label
    declared = {each.name: each.indexes for each in scenario.model.metrics}
    found = []
    for (name, title), labels in families.items():
        if len(indexes := list(declared.get(name, ()))) != 2:
            continue
        rows, columns = (index_names(scenario, index.type) for index in indexes)
        cells = {(a, b): labels.get(f"{a},{b}", "") for a in rows for b in columns}
        if all(cells.values()):
            found.append(Matrix(title, (indexes[0].name, indexes[1].name), rows, columns, cells))
    return found
