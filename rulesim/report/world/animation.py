"""Records a run as an animated GIF: a frame every few ticks, with a caption and a legend.

Each frame is drawn from a `Picture` of the world, in which the cells or entities that share a
`Look` have one glyph and colour. Pillow and the font both come with matplotlib.
"""

import io
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from rulesim.engines.base import all_cores
from rulesim.report.formatting import seconds
from rulesim.runtime.compiled import Compiled
from rulesim.runtime.simulation import Simulation
from rulesim.runtime.views.camera import Camera
from rulesim.runtime.views.picture import DOTS, Layer, Look, Picture
from rulesim.scenario.scenario import Scenario
from rulesim.study.execution.batches import interruptibly
from rulesim.study.execution.execution import Progress

_LARGEST_SIZE, _MARGIN, _LINE_HEIGHT = (640, 480), 8, 18
_MOST_FRAMES, _FRAME_MS, _SLOW_FRAME_MS, _LAST_FRAME_MS = 150, 60, 120, 1500
_BACKGROUND, _BORDER, _TEXT = "#14171c", "#232831", "#c9ced6"
# How much of a cell these glyphs fill.
_FILLS = {" ": 0.0, "░": 0.3, "▒": 0.5, "▓": 0.7, "█": 0.85}
# A glyph of fewer pixels is drawn as a dot. With more entities, each is a single pixel.
_LEAST_GLYPH_SIZE, _MOST_GLYPHS = 7, 20_000
# Positions are clamped to this many pixels from the origin.
_FAR = 1e5


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    path = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSansMono-Bold.ttf")
    return ImageFont.truetype(path, size)


@cache
def _glyph_mask(glyph: str, size: int) -> Image.Image:
    """Return a mask, twice `size` on each side, with the glyph at its centre."""
    mask = Image.new("L", (2 * size, 2 * size))
    pen = ImageDraw.Draw(mask)
    if glyph in DOTS:
        radius = max(size / (6 if glyph == DOTS[0] else 10), 1)
        pen.ellipse((size - radius, size - radius, size + radius, size + radius), 255)
    else:
        pen.text((size, size), glyph, 255, _font(size), anchor="mm")
    return mask


def _tinted(color: str, share: float) -> tuple[int, ...]:
    """Return the RGB of `color` laid over the background with an opacity of `share`."""
    ground, ink = (np.array(ImageColor.getrgb(each)) for each in (_BACKGROUND, color))
    return tuple((ground + share * (ink - ground)).astype(int).tolist())


def _draw_world(picture: Picture, room: tuple[int, int]) -> Image.Image:
    """Return an image of the picture, scaled to fit in `room` pixels (width, height)."""
    scale = min(room[0] / picture.width, room[1] / picture.height)
    size = max(round(picture.width * scale), 1), max(round(picture.height * scale), 1)
    glyph_size = int(min(scale * 1.1, 40)) if picture.is_grid else 13
    image = Image.new("RGB", size, _BACKGROUND)
    layers = list(picture.layers)
    if picture.cells is not None:
        is_legible = glyph_size >= _LEAST_GLYPH_SIZE
        looks = picture.cell_looks
        tints = [
            _tinted(look.color, _FILLS.get(look.glyph, 0.0 if is_legible else 0.85))
            for look in looks
        ]
        under = picture.cells.copy()
        for layer in layers if is_legible else ():
            # A glyph on a full cell could not be read, so that cell gets the background.
            x, y = np.clip(layer.starts, 0, np.array(under.shape[::-1]) - 1).astype(int).T
            is_full = np.array([look.glyph == "█" for look in looks])[picture.cells[y, x]]
            under[y[is_full], x[is_full]] = len(looks)
        x, y = ((np.arange(side) + 0.5) / scale for side in size)
        look_indexes = replace(picture, cells=under).cells_at(x[None], y[:, None])
        image = Image.fromarray(np.array([*tints, _tinted(_BACKGROUND, 0)], np.uint8)[look_indexes])
        for index, look in enumerate(looks):
            if is_legible and look.glyph not in _FILLS:
                # These cells are drawn as glyphs, like entities, beneath the other layers.
                centres = picture.centres(np.argwhere(picture.cells == index)[:, ::-1])
                layers.insert(0, Layer(look, centres, centres, centres, centres[:, :1] * 0))
    pen = ImageDraw.Draw(image)
    for layer in picture.links:
        lines = np.hstack([layer.starts, layer.ends])[:: len(layer.ids) // _MOST_GLYPHS + 1] * scale
        for each in lines.clip(-_FAR, _FAR).tolist():
            pen.line(each, _tinted(layer.look.color, 0.5))
    for layer in layers:
        _draw_layer(image, layer, scale, glyph_size if picture.entity_count <= _MOST_GLYPHS else 0)
    return image


def _draw_layer(image: Image.Image, layer: Layer, scale: float, size: int) -> None:
    """Draw a layer's entities as glyphs of `size` pixels, or as lines, with their discs.

    `scale` is the number of pixels in a unit of space. Small glyphs become dots, and the smallest
    become single pixels.
    """
    look, pen = layer.look, ImageDraw.Draw(image)
    starts, ends, reach = (
        (np.clip(each, -_FAR / scale, _FAR / scale) * scale).astype(int)
        for each in (layer.starts, layer.ends, layer.reach[:, 0])
    )
    if size < 3:
        pen.point(starts.ravel().tolist(), look.color)
        return
    mask = (
        _glyph_mask(look.glyph, size)
        if size >= _LEAST_GLYPH_SIZE
        else _glyph_mask(DOTS[0], 2 * size)
    )
    for start, end, radius in zip(starts.tolist(), ends.tolist(), reach.tolist(), strict=True):
        if radius > 0:
            pen.line((*start, *end), _tinted(look.color, 0.3), 2 * radius)
            for x, y in (start, end):
                pen.ellipse(
                    (x - radius, y - radius, x + radius, y + radius), _tinted(look.color, 0.3)
                )
        if start == end:
            image.paste(look.color, (start[0] - mask.width // 2, start[1] - mask.width // 2), mask)
        else:
            pen.line((*start, *end), look.color, 2)


def _draw_legend(looks: list[Look], width: int) -> Image.Image:
    """Return an image of each look's glyph and label, wrapped on to at most six lines."""
    image = Image.new("RGB", (width, _LINE_HEIGHT * 6), _BORDER)
    pen, font, x, y = ImageDraw.Draw(image), _font(11), 0.0, 0
    for look in looks:
        length = 24 + font.getlength(look.label)
        x, y = (0, y + _LINE_HEIGHT) if x and x + length > width else (x, y)
        pen.text((x, y), look.glyph, look.color, _font(12))
        pen.text((x + 12, y), look.label, _TEXT, font)
        x += length
    return image.crop((0, 0, width, min(y + _LINE_HEIGHT, image.height)))


def animate(scenario: Scenario, compiled: Compiled, ticks: int, progress: Progress) -> bytes:
    """Run the scenario's first seed for `ticks` ticks, and return the bytes of its GIF."""
    simulation = Simulation(scenario, compiled, all_cores())
    camera, interrupt = Camera(simulation), simulation.world.interrupt
    interruptibly(partial(simulation.start, scenario.config.seed), interrupt)
    frame_ticks = [*range(0, ticks, max(-(-ticks // _MOST_FRAMES), 1)), ticks]
    worlds, looks = [], dict[Look, None]()
    for done, tick in enumerate(frame_ticks):
        interruptibly(partial(simulation.advance, tick), interrupt)
        picture = camera.take()
        worlds.append(_draw_world(picture, _LARGEST_SIZE))
        shown = (*(layer.look for layer in picture.layers), *picture.cell_looks)
        looks |= {look: None for look in shown if look.glyph != " "}
        progress(done, len(frame_ticks))
    width, height = max(400, *(w.width for w in worlds)), max(world.height for world in worlds)
    legend = _draw_legend(sorted(looks, key=lambda look: look.label), width)
    top = _MARGIN + _LINE_HEIGHT
    frames = []
    for tick, world in zip(frame_ticks, worlds, strict=True):
        frame = Image.new(
            "RGB", (width + 2 * _MARGIN, top + height + _MARGIN + legend.height), _BORDER
        )
        caption = f"{scenario.name}  tick {tick:,} ({seconds(float(tick * scenario.config.dt))})"
        ImageDraw.Draw(frame).text((_MARGIN, 6), caption, _TEXT, _font(12))
        frame.paste(world, (_MARGIN + (width - world.width) // 2, top))
        frame.paste(legend, (_MARGIN, top + height + 6))
        frames.append(frame)
    return _encode_gif(frames, list(looks))


def _encode_gif(frames: list[Image.Image], looks: list[Look]) -> bytes:
    """Return the frames as a GIF that loops, and pauses on the last frame."""
    # One palette for all frames, so that only what moves is stored again. It holds 256 colours.
    shades = [
        _tinted(look.color, share) for look in looks[:48] for share in (0.3, 0.5, 0.7, 0.85, 1)
    ]
    shades += [_tinted(_BORDER, 1), *(_tinted(_TEXT, share) for share in (0, 0.3, 0.6, 1))]
    palette = Image.new("P", (1, 1))
    palette.putpalette([part for shade in shades for part in shade])
    first, *others = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    frame_ms = _FRAME_MS if len(frames) > _MOST_FRAMES / 2 else _SLOW_FRAME_MS
    durations = [*[frame_ms] * len(others), _LAST_FRAME_MS]
    written = io.BytesIO()
    first.save(
        written,
        "GIF",
        save_all=True,
        append_images=others,
        duration=durations if others else frame_ms,
        loop=0,
    )
    return written.getvalue()
