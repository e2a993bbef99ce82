"""Geometry of a radius index: which square a position is in, and which squares a radius touches.

The index sorts entities by the squares of a uniform grid, whose size is in `own`. A *line* is a
column or a row of squares, and `scale` is the number of lines for each unit of length. For a dense
crowd the grid is *folded*: its squares are hashed onto `own.fold_mask + 1` buckets. Only a folded
grid in an open space has an `origin`, which lets it hold negative coordinates.

`own` holds this copy's scalars. `kernel/lib/__init__.py` explains that and the other conventions.
"""

from rulesim.kernel.intrinsics import (
    fabs,
    floor,
)
from rulesim.kernel.lib.indexes.radius_index.memory import (
    own,
    pos_x,
    pos_y,
)


def line_of(x: float, scale: float, lines: int) -> int:
    """Return the line that holds a coordinate, or the nearest one if it is outside the grid."""
    return int(min(max(0.0, x * scale + own.origin), float(lines - 1)))


def square_at(column: int, row: int) -> int:
    """Return the number of a square, or of its bucket if the grid is folded.

    Folded rows start 633/1024 of the buckets apart. That is the golden ratio, which spreads a crowd
    of any shape evenly over them.
    """
    if own.fold_mask == 0:
        return row * own.columns + column
    return (row * ((own.fold_mask * 633) >> 10 | 1) + column) & own.fold_mask


def square_under(x: float, y: float) -> int:
    """Return the square or bucket that holds a position."""
    return square_at(line_of(x, own.x_scale, own.columns), line_of(y, own.y_scale, own.rows))


def quantise(x: float, y: float) -> int:
    """Return a position as two wrapping 16-bit coordinates, packed in a signed 32-bit int."""
    across = int(floor(min(max(x * own.x_scale, -1e15), 1e15))) & 0xFFFF
    down = int(floor(min(max(y * own.y_scale, -1e15), 1e15))) & 0xFFFF
    return ((down ^ 0x8000) - 0x8000) << 16 | across


def distance_outside(slot: int, at: int) -> float:
    """Return how far an entity is outside the square `at`, in squares. Inside, it is below 0.

    The grid must not be folded.
    """
    row = floor((float(at) + 0.5) / float(own.columns))
    across = pos_x[slot] * own.x_scale - (float(at) - row * float(own.columns))
    down = pos_y[slot] * own.y_scale - row
    return max(fabs(across - 0.5), fabs(down - 0.5)) - 0.5


def lines_inside(x: float, scale: float, lines: int) -> tuple[int, int]:
    """Return the half-open range of the lines that the current search touches, within the grid.

    Entities may have moved up to `own.drift` squares out of their own since they were sorted, so it
    reaches that much further, and a little more for rounding.
    """
    reach = own.radius * scale * 1.000001 + 0.000001 + own.drift
    return line_of(x * scale - reach, 1.0, lines), line_of(x * scale + reach, 1.0, lines) + 1


def lines_wrapped(x: float, scale: float, lines: int) -> tuple[int, int]:
    """Do the same as `lines_inside` on a torus. Lines from `lines` up have wrapped around."""
    reach = own.radius * scale * 1.000001 + 0.000001 + own.drift
    low = floor(x * scale - reach)
    span = floor(x * scale + reach) - low + 1.0
    if not span < float(lines):
        return 0, lines
    first = int(low) if low >= 0.0 else int(low) + lines
    return first, first + int(span)
