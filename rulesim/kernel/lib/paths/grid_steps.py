"""The steps that a path may take over a grid of squares or hexes, and distances in them.

A cell is known by its number, counted row by row. Distances go the short way around a torus.
"""

from rulesim.kernel.lib.core.space import HEX, apart, column_of, half_cells_apart, hex_steps, row_of
from rulesim.kernel.lib.core.state import world


def directions(diagonal: bool) -> int:
    """Return how many directions a step may take."""
    return 6 if HEX else 8 if diagonal else 4


def moved(column: int, row: int, direction: int) -> tuple[int, int]:
    """Return the column and row one step away, which may be off the grid.

    The directions are right, down, left and up, and then the diagonals.
    """
    if HEX and direction >= 4:
        return column + 2 * (row & 1) - 1, row + 9 - 2 * direction
    # The constants are tables: each hex digit is one direction's step plus one.
    shift = 4 * direction
    return column + (0x20021012 >> shift & 3) - 1, row + (0x00220121 >> shift & 3) - 1


def fewest_steps(column: int, row: int, to_column: int, to_row: int, diagonal: bool) -> int:
    """Return the steps between two cells if nothing is in the way."""
    if HEX:
        return hex_steps(column, row, to_column, to_row)
    across = apart(column, to_column, world.columns)
    down = apart(row, to_row, world.rows)
    return max(across, down) if diagonal else across + down


def straight_gap(cell: int, goal: int) -> int:
    """Return a number that grows with the straight distance between two cells' centres."""
    down = apart(row_of(cell), row_of(goal), world.rows)
    if HEX:
        across = half_cells_apart(column_of(cell), row_of(cell), column_of(goal), row_of(goal))
        return across * across + 3 * down * down
    across = apart(column_of(cell), column_of(goal), world.columns)
    return across * across + down * down
