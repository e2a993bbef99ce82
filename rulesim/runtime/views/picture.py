"""What a world looks like at one moment, as plain data.

`camera.py` makes a `Picture`. The terminal, the HTML pages and the animations each paint it in
their own way. Positions are in the units of the model's space, in which a cell is 1 by 1.
"""

from dataclasses import dataclass, field

import numpy as np

from rulesim.runtime.arrays import Array

# The glyphs that are painted as dots, finer than a character. The largest is first.
DOTS = "•·."


@dataclass(frozen=True)
class Look:
    """How some entities of one kind are drawn, and what the legend calls them."""

    glyph: str
    color: str
    kind: str
    # The condition that sets them apart from others of their kind, in the words of the rules.
    when: str = ""

    @property
    def label(self) -> str:
        """The text of its entry in the legend."""
        return f"{self.kind} {self.when}".strip()


@dataclass
class Layer:
    """The entities that share a look. Each array has a row for each of them.

    An entity is drawn as a line from its start to its end, which for most are the same point.
    """

    look: Look
    ids: Array
    # Positions, in the shape (n, 2).
    starts: Array
    ends: Array
    # The radius of a circle to draw around the entity, or 0, in the shape (n, 1).
    reach: Array


@dataclass
class Picture:
    """All that is drawn of a world: its cells, then its links, then its other entities."""

    width: float
    height: float
    # Whether things stand in cells, so that each cell should be drawn the same size.
    is_grid: bool
    is_hex: bool = False
    # Each cell's index in `cell_looks`, by row and then column. None if the cells are not drawn.
    cells: Array | None = None
    cell_looks: list[Look] = field(default_factory=list)
    # In the order of painting, so a later layer covers an earlier one.
    layers: list[Layer] = field(default_factory=list)
    # Each link runs from its source to its target.
    links: list[Layer] = field(default_factory=list)

    def centres(self, cells: Array) -> Array:
        """Return the centres of cells that are given as (column, row) pairs."""
        return np.asarray(cells + 0.5 + self._row_shift(cells[..., 1:]) * (1, 0))

    def cells_at(self, x: Array, y: Array) -> Array:
        """Return the index in `cell_looks` of the cell at each position.

        A hex is drawn as a brick around its centre.
        """
        assert self.cells is not None
        rows = np.minimum(y.astype(int), self.cells.shape[0] - 1)
        columns = np.clip((x - self._row_shift(rows)).astype(int), 0, self.cells.shape[1] - 1)
        return np.asarray(self.cells[rows, columns])

    def _row_shift(self, rows: Array) -> Array:
        """Return how far right each row lies. Hex rows lie a quarter left and right by turns."""
        return rows % 2 / 2 - 0.25 if self.is_hex else np.zeros(np.shape(rows))

    @property
    def entity_count(self) -> int:
        """The number of entities that are drawn, apart from cells and links."""
        return sum(len(layer.ids) for layer in self.layers)
