"""Draws a `Picture` of a world in terminal characters, and finds entities in it by position.

`fit` decides where the world lies in a window, and a `Painter` paints it there. A picture holds
cells, links, and layers of entities; the entities of a layer share a `Look`, which is a glyph and a
colour. Dot glyphs are painted in Braille, which is finer than a character.
"""

from dataclasses import dataclass

import numpy as np
from rich.cells import cell_len
from rich.text import Text

from rulesim.report.canvas import ACROSS, DOWN, Canvas, Ints
from rulesim.report.console import is_unicode, line, text
from rulesim.runtime.arrays import Array
from rulesim.runtime.values import EntityId
from rulesim.runtime.views.picture import DOTS, Layer, Look, Picture

_DENSITIES = "·░▒▓█"
# Without colour, these stand in for a glyph that another look already has.
_SPARE_GLYPHS = "ox+*#%&@=abcdefghijklmnpqrstuvwyz"
_PLAIN_GLYPHS = {"•": ".", "■": "#", "□": "O", "≈": "~"}
# A character is about twice as high as it is wide.
_ASPECT = 2
# Beyond this many, lines and discs are drawn as points.
_MOST_SHAPES = 2000


@dataclass
class Viewport:
    """The rectangle of characters that shows a world, and its mapping from positions."""

    # In characters.
    left: int
    top: int
    width: int
    height: int
    # The columns and the rows in one unit of space.
    scale: Array
    # The position in the world at its top left corner.
    origin: Array

    def places(self, positions: Array, subdivisions: tuple[int, int] = (1, 1)) -> tuple[Ints, Ints]:
        """Return the columns and rows, within the viewport, of the positions that are in view.

        With `subdivisions`, they count those parts of a character, across and down.
        """
        with np.errstate(over="ignore"):
            scaled = (positions - self.origin) * self.scale
        inside = ((scaled >= 0) & (scaled < (self.width, self.height))).all(axis=1)
        x, y = (scaled[inside] * subdivisions).astype(np.intp).T
        return x, y

    def position(self, column: int, row: int) -> Array:
        """Return the position in the world at the middle of a character of the window."""
        return np.asarray(
            self.origin + (np.array([column - self.left, row - self.top]) + 0.5) / self.scale
        )


@dataclass(frozen=True)
class Lens:
    """The zoom and the pan: which part of the world is in view."""

    zoom: int = 1
    # The middle of the view, as shares of the world's sides.
    centre: tuple[float, float] = 0.5, 0.5

    def moved(self, across: float, down: float) -> "Lens":
        """Return the lens panned by shares of the view's size, but kept within the world."""
        edge = 0.5 / self.zoom
        x, y = np.clip(np.add(self.centre, (across / self.zoom, down / self.zoom)), edge, 1 - edge)
        return Lens(self.zoom, (x, y))


WHOLE = Lens()


def fit(picture: Picture, width: int, height: int, lens: Lens = WHOLE) -> Viewport:
    """Return a viewport that centres the world in `width` by `height` characters.

    The world keeps its proportions. If it is a grid that fits, each cell gets a whole number of
    characters.
    """
    down = min(width / _ASPECT / picture.width, height / picture.height)
    across = down * _ASPECT
    if picture.is_grid and picture.width <= width and picture.height <= height:
        down = max(int(down), 1)
        across = min(int(width / picture.width), down * _ASPECT)
    used = [
        min(max(round(n), 1), most)
        for n, most in ((across * picture.width, width), (down * picture.height, height))
    ]
    size = np.array([picture.width, picture.height])
    scale = np.array(used) * lens.zoom / size
    used = np.minimum(np.array(used) * lens.zoom, (width, height)).tolist()
    corner = np.clip(size * lens.centre * scale - np.array(used) / 2, 0, size * scale - used)
    left, top = (width - used[0]) // 2, (height - used[1]) // 2
    return Viewport(left, top, used[0], used[1], scale, corner.round() / scale)


class Painter:
    """Paints pictures as lines of text.

    It remembers the glyph that it gave each look, so that none changes from frame to frame.
    """

    def __init__(self, has_color: bool) -> None:
        self.has_color = has_color
        self._glyphs: dict[Look, str] = {}

    def glyph(self, look: Look) -> str:
        """Return a glyph for the look that the terminal can show; without colour, a unique one."""
        if look not in self._glyphs:
            glyph = look.glyph if is_unicode() else _PLAIN_GLYPHS.get(look.glyph, look.glyph)
            glyph = text(glyph).plain
            if not cell_len(glyph) or not (is_unicode() or glyph.isascii()):
                glyph = look.kind[0] if look.kind.isascii() else "?"
            taken = "".join(self._glyphs.values())
            if any(dot in taken for dot in DOTS):
                # All the dot glyphs are painted as the same Braille dots.
                taken += DOTS
            if not self.has_color and glyph != " " and glyph in taken:
                glyph = next((spare for spare in _SPARE_GLYPHS if spare not in taken), glyph)
            self._glyphs[look] = glyph
        return self._glyphs[look]

    def paint(
        self, picture: Picture, view: Viewport, dense: bool, selected: EntityId | None
    ) -> tuple[list[Text], list[Text]]:
        """Return the world's lines and the entries of its legend.

        With `dense`, shades show how many entities are in each character. The selected entity is
        highlighted.
        """
        canvas = Canvas(view.width, view.height)
        for layer in picture.layers:
            self.glyph(layer.look)
        legend = self._paint_cells(canvas, picture, view)
        if dense:
            legend = [*self._paint_density(canvas, picture, view), *legend]
        else:
            for layer in (*picture.links, *picture.layers):
                self._paint_layer(canvas, layer, view)
            legend += [
                self._legend_entry(each.look, f" ×{len(each.ids):,}") for each in picture.links
            ]
            layers = sorted(picture.layers, key=lambda each: list(self._glyphs).index(each.look))
            legend = [
                *(self._legend_entry(each.look, f" ×{len(each.ids):,}") for each in layers),
                *legend,
            ]
        if (place := position_of(picture, selected)) is not None:
            for x, y in zip(*view.places(place[None]), strict=True):
                canvas.highlight(int(x), int(y))
        return canvas.lines(), legend

    def _legend_entry(self, look: Look, count: str = "") -> Text:
        return line((self.glyph(look), look.color), (f" {look.label}", "dim"), count)

    def _paint_cells(self, canvas: Canvas, picture: Picture, view: Viewport) -> list[Text]:
        """Paint the cells, and return their legend entries."""
        if picture.cells is None:
            return []
        y, x = np.indices((view.height, view.width))
        # A little to the left, so that the half of a hex is a whole character.
        look_indexes = picture.cells_at(
            view.origin[0] + (x + 0.5 - picture.is_hex / 4) / view.scale[0],
            view.origin[1] + (y + 0.5) / view.scale[1],
        )
        codes = np.array([ord(self.glyph(look)) for look in picture.cell_looks])
        inks = np.array([canvas.ink(look.color) for look in picture.cell_looks])
        canvas.put(x, y, codes[look_indexes], inks[look_indexes])
        return [self._legend_entry(look) for look in picture.cell_looks if look.glyph != " "]

    def _paint_layer(self, canvas: Canvas, layer: Layer, view: Viewport) -> None:
        glyph, ink = self.glyph(layer.look), canvas.ink(layer.look.color)
        subdivisions = (ACROSS, DOWN) if glyph in DOTS else (1, 1)
        x, y = view.places(_covered_positions(layer, view, subdivisions), subdivisions)
        if glyph in DOTS:
            canvas.dots(x, y, ink)
        else:
            canvas.put(x, y, ord(glyph), ink)

    def _paint_density(self, canvas: Canvas, picture: Picture, view: Viewport) -> list[Text]:
        """Paint a shade for the number of entities in each character, and return legend entries.

        The shades are on a logarithmic scale. Where the most numerous look in a character is not
        the most numerous in the whole view, its glyph is painted instead.
        """
        if not picture.layers:
            return []
        spots = (view.places(layer.starts) for layer in picture.layers)
        size = view.width * view.height
        counts = np.array([np.bincount(y * view.width + x, minlength=size) for x, y in spots])
        total = counts.sum(axis=0)
        taken, most = np.flatnonzero(total), int(total.max())
        shades = text(_DENSITIES).plain
        levels = (np.log(total[taken]) / np.log(max(most, len(shades))) * (len(shades) - 1)).round()
        inks = np.array([canvas.ink(layer.look.color) for layer in picture.layers])
        glyphs = np.array([ord(self.glyph(layer.look)) for layer in picture.layers])
        leading, commonest = counts.argmax(axis=0)[taken], counts.sum(axis=1).argmax()
        shaded = np.array(list(map(ord, shades)))[levels.astype(int)]
        codes = np.where(leading == commonest, shaded, glyphs[leading])
        canvas.put(taken % view.width, taken // view.width, codes, inks[leading])
        main = picture.layers[commonest]
        scale = line(
            ("density 1 ", "dim"),
            (shades, main.look.color),
            (f" {max(most, len(shades)):,}  {main.look.label}", "dim"),
            f" ×{len(main.ids):,}",
        )
        entries = (
            self._legend_entry(e.look, f" ×{len(e.ids):,}") for e in picture.layers if e is not main
        )
        return [scale, *entries]


def _covered_positions(layer: Layer, view: Viewport, subdivisions: tuple[int, int]) -> Array:
    """Return the positions to mark: each entity's own, and all that its line or disc covers."""
    shaped = np.flatnonzero((layer.starts != layer.ends).any(axis=1) | (layer.reach[:, 0] > 0))
    if not 0 < len(shaped) <= _MOST_SHAPES:
        return layer.starts
    scale, size = view.scale * subdivisions, np.array([view.width, view.height]) * subdivisions
    covered = [layer.starts]
    with np.errstate(all="ignore"):
        for start, end, reach in zip(
            layer.starts[shaped], layer.ends[shaped], layer.reach[shaped, 0], strict=True
        ):
            steps = min(np.abs((end - start) * scale).max(), 4 * size.max())
            covered.append(np.linspace(start, end, int(steps) + 2))
            if reach > 0:
                box = np.minimum(start, end) - reach, np.maximum(start, end) + reach
                low, high = (
                    np.clip((c - view.origin) * scale, 0, size - 1).astype(int) for c in box
                )
                spots = (
                    view.origin + (np.indices(high - low + 1).reshape(2, -1).T + low + 0.5) / scale
                )
                # Keep the spots whose distance from the line is within its reach.
                along = np.nan_to_num((spots - start) @ (end - start) / ((end - start) ** 2).sum())
                nearest = start + np.clip(along, 0, 1)[:, None] * (end - start)
                covered.append(spots[np.hypot(*(spots - nearest).T) <= reach])
    return np.concatenate(covered)


def position_of(picture: Picture, entity: EntityId | None) -> Array | None:
    """Return where an entity or a cell is, or None if the picture does not show it."""
    if not entity:
        return None
    if picture.cells is not None and entity.kind == picture.cell_looks[0].kind:
        return picture.centres(np.array(divmod(entity.id, picture.cells.shape[1])[::-1]))
    for layer in picture.layers:
        if layer.look.kind == entity.kind and (found := layer.ids == entity.id).any():
            return np.asarray(layer.starts[found][0])
    return None


def nearest(
    picture: Picture, to: Array, toward: tuple[int, int] = (0, 0)
) -> tuple[EntityId | None, float]:
    """Return the entity that is closest to the position `to`, and its distance.

    With a direction `toward`, only entities that lie that way count, and those off to a side count
    as further away.
    """
    best: tuple[EntityId | None, float] = None, np.inf
    for layer in picture.layers:
        offsets = layer.starts - to
        distances = np.hypot(*offsets.T)
        if any(toward):
            ahead = offsets @ toward
            # Straight ahead this is the distance itself, and at right angles three times that.
            distances = np.where(ahead > 0, 3 * distances - 2 * ahead, np.inf)
        index = int(distances.argmin())
        if distances[index] <= best[1] and distances[index] < np.inf:
            best = EntityId(layer.look.kind, int(layer.ids[index])), float(distances[index])
    return best
