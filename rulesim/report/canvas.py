"""A grid of characters to draw on. Braille gives each of them two by four dots."""

from itertools import pairwise

import numpy as np
import numpy.typing as npt
from rich.cells import cell_len
from rich.text import Span, Text

from rulesim.report.terminal import is_unicode

Ints = npt.NDArray[np.intp]
ACROSS, DOWN = 2, 4
_BRAILLE = 0x2800
_BITS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]], np.uint8)
# Without Unicode, dots are told by how high in the character they are.
_PLAIN_DOTS = np.array(
    [ord(" '.:"[bool(bits & 0x1B) + 2 * bool(bits & 0xE4)]) for bits in range(256)], np.uint32
)


class Canvas:
    def __init__(self, width: int, height: int) -> None:
        self.width, self.height = width, height
        self._codes = np.full((height, width), ord(" "), np.uint32)
        self._dots = np.zeros((height, width), np.uint8)
        self._inks = np.zeros((height, width), np.intp)
        self._styles = {"": 0}

    def ink(self, style: str) -> int:
        return self._styles.setdefault(style, len(self._styles))

    def dots(self, x: Ints, y: Ints, ink: int | Ints) -> None:
        """In dots from the top left corner. They must be on the canvas."""
        at = y // DOWN, x // ACROSS
        np.bitwise_or.at(self._dots, at, _BITS[y % DOWN, x % ACROSS])
        self._inks[at] = ink

    def put(self, x: Ints | int, y: Ints | int, codes: npt.ArrayLike, ink: int | Ints) -> None:
        """Characters, by their code points. They hide the dots beneath."""
        self._codes[y, x], self._inks[y, x], self._dots[y, x] = codes, ink, 0

    def highlight(self, x: int, y: int) -> None:
        self._inks[y, x] = self.ink(f"{list(self._styles)[self._inks[y, x]]} reverse bold")

    def lines(self) -> list[Text]:
        dotted = (
            self._dots.astype(np.uint32) + _BRAILLE if is_unicode() else _PLAIN_DOTS[self._dots]
        )
        codes, styles = np.where(self._dots > 0, dotted, self._codes), list(self._styles)
        wide = [code for code in np.unique(self._codes).tolist() if cell_len(chr(code)) > 1]
        lines = []
        for row, inks in zip(codes.astype("<u4"), self._joined_inks(codes), strict=True):
            if wide:
                row, inks = _with_room_for(wide, row, inks)
            starts, listed = (
                [0, *((inks[1:] != inks[:-1]).nonzero()[0] + 1).tolist()],
                inks.tolist(),
            )
            runs = pairwise([*starts, len(row)])
            spans = [
                Span(start, end, styles[listed[start]]) for start, end in runs if listed[start]
            ]
            lines.append(Text(row.tobytes().decode("utf-32-le"), spans=spans, no_wrap=True))
        return lines

    def _joined_inks(self, codes: npt.NDArray[np.uint32]) -> Ints:
        """A blank takes the ink on its left, since a frame's cost is in its changes of ink."""
        shows = np.array(["reverse" in style for style in self._styles])
        is_blank = (codes == ord(" ")) & ~shows[self._inks]
        sources = np.maximum.accumulate(np.where(is_blank, 0, np.arange(self.width)), axis=1)
        inks = np.take_along_axis(self._inks, sources, axis=1)
        return np.where(is_blank & shows[inks], 0, inks)


def _with_room_for(
    wide: list[int], row: npt.NDArray[np.uint32], inks: Ints
) -> tuple[npt.NDArray[np.uint32], Ints]:
    """A character that is two columns wide covers the one after it."""
    kept = np.ones(len(row), bool)
    for at in np.flatnonzero(np.isin(row, wide)).tolist():
        if at + 1 == len(row):
            row[at] = ord(" ")
        elif kept[at]:
            kept[at + 1] = False
    return row[kept], inks[kept]
