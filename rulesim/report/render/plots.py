"""Draws the charts of a `Document` as one picture, with matplotlib. It leaves out the rest."""

import io
import math
import warnings
from textwrap import wrap

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Picture

from rulesim.diagnostics import visible
from rulesim.report.document import Document, Figures
from rulesim.report.figures import COLORS, DASHES, HeatMap, Histogram, IntervalChart, LineChart

_ACROSS, _MOST = 3, 24
_CHART_INCHES = 3.6, 2.5
NO_CHART = "has no chart, because these results have nothing to draw"
_STYLE = {
    # A `$` in a user's name must not start a formula.
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "axes.formatter.useoffset": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "grid.color": "#e1e4e8",
    "legend.frameon": False,
}


def plot(document: Document, format: str, command: str = "") -> tuple[bytes, int]:
    """Return the picture as `png`, `svg` or `pdf`, and how many charts it has.

    Wide charts take a whole row, at the top. The captions and the command stand at the foot.
    """
    captioned = [
        (figure.as_line_chart() if isinstance(figure, Histogram) else figure, block.caption)
        for section in document.sections
        for block in section.blocks
        if isinstance(block, Figures)
        for figure in block.make()
    ]
    figures = [figure for figure, _ in captioned]
    wide = [
        each
        for each in figures
        if isinstance(each, IntervalChart) or (isinstance(each, LineChart) and each.is_wide)
    ][:_MOST]
    small = [
        each
        for each in figures
        if isinstance(each, HeatMap) or (isinstance(each, LineChart) and not each.is_wide)
    ][:_MOST]
    charts = sum(isinstance(each, IntervalChart | LineChart | HeatMap) for each in figures)
    drawn = len(wide) + len(small)
    shown = set(map(id, [*wide, *small]))
    captions = dict.fromkeys(caption for figure, caption in captioned if id(figure) in shown)
    cut = f"{drawn} of {charts:,} charts are shown." if drawn < charts else ""
    cut = cut if drawn else f"This picture {NO_CHART}."
    across = 2 if len(small) in (2, 4) else min(max(len(small), 1), _ACROSS)
    width = max(across, 2) * _CHART_INCHES[0]
    tall = _CHART_INCHES[1] * (1.5 if across == 1 else 1)
    heights = [
        *(3 if isinstance(e, LineChart) else 0.9 + 0.25 * len(e.rows) for e in wide),
        *[tall] * math.ceil(len(small) / across),
    ]
    # A letter that the font lacks is drawn as a box, which says as much as the warning would.
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):  # type: ignore[arg-type]
        opening = *document.alerts, f"{document.headline} {document.subtitle}".strip(), cut
        said = [each for text in opening for each in wrap(text, int(11 * width))]
        foot = [
            each
            for text in (*captions, command)
            for each in wrap(text, int(13 * width), break_on_hyphens=False)
        ]
        height = sum(heights) + 0.4 + 0.2 * (len(said) + len(foot))
        picture = Picture((width, height), layout="constrained")
        if foot:
            picture.supxlabel("\n".join(foot), x=0.01, ha="left", size="medium")
        picture.suptitle("\n".join([document.title, *said]), x=0.01, ha="left")
        grid = picture.add_gridspec(len(heights) or 1, height_ratios=heights or None)
        rows = [picture.add_subfigure(grid[index]) for index in range(len(heights))]
        for row, chart in zip(rows, wide, strict=False):
            axes = row.subplots()
            _lines(axes, chart) if isinstance(chart, LineChart) else _intervals(axes, chart)
        places = [
            axes for row in rows[len(wide) :] for axes in row.subplots(1, across, squeeze=False)[0]
        ]
        for axes, figure in zip(places, small, strict=False):
            _heat(axes, figure) if isinstance(figure, HeatMap) else _lines(axes, figure)
        for axes in places[len(small) :]:
            axes.set_axis_off()
        written = io.BytesIO()
        picture.savefig(written, format=format, dpi=130)
    # XML cannot hold a control character.
    data = written.getvalue()
    return visible(data.decode()).encode() if format == "svg" else data, drawn


def _lines(axes: Axes, figure: LineChart) -> None:
    for series in figure.series:
        color = COLORS[series.style]
        if series.band:
            axes.fill_between(series.x, *series.band, color=color, alpha=0.16, linewidth=0)
        dashes = (0, DASHES[series.style]) if series.has_line else "none"
        marker = "o" if series.has_marks or len(series.x) == 1 else ""
        (drawn,) = axes.plot(
            series.x, series.y, color=color, linestyle=dashes, marker=marker, markersize=3
        )
        drawn.set_label(f" {series.label}" if series.label else None)
    if figure.level is not None:
        axes.axhline(
            figure.level, color="black", linewidth=1, linestyle=":", label=figure.level_name
        )
    if figure.divide:
        place, name = figure.divide
        axes.axvline(place, color="black", linewidth=1, linestyle=":", label=name)
    if marks := figure.x_marks():
        places, texts = zip(*marks, strict=True)
        # Dates would run into each other if they lay flat.
        slant, side = (25, "right") if figure.start else (0, "center")
        axes.set_xticks(places, texts, rotation=slant, ha=side)
    if any(series.label for series in figure.series):
        axes.legend(fontsize=8)
    axes.set(title=figure.title, xlabel=figure.x_label, ylabel=figure.y_label)
    axes.grid(axis="y")


def _intervals(axes: Axes, figure: IntervalChart) -> None:
    positions = figure.lines
    if figure.has_bars:
        values = [row.value for row in figure.rows]
        axes.barh(positions, values, 0.6, color=COLORS[0], alpha=0.3)
    if figure.gap:
        above, words = figure.gap
        axes.axhspan(above - 0.4, above + 0.4, color="white", zorder=3)
        axes.text(0.5, above, words, ha="center", va="center", transform=axes.get_yaxis_transform())
    for index, row in zip(positions, figure.rows, strict=True):
        color = COLORS[0] if row.is_clear else "#5d6672"
        low, value, high = map(figure.place, (row.low, row.value, row.high))
        axes.plot([low, high], [index, index], color=color, linewidth=2 if row.is_clear else 1)
        axes.plot(
            value, index, "o", color=color, markerfacecolor=color if row.is_clear else "white"
        )
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_yticks(positions, [row.label for row in figure.rows])
    notes = axes.secondary_yaxis("right")
    notes.set_yticks(positions, [row.note for row in figure.rows])
    notes.tick_params(length=0)
    notes.spines["right"].set_visible(False)
    if bent := figure.bent_marks():
        axes.set_xticks([at for at, _ in bent], [text + figure.unit for _, text in bent])
    else:
        axes.xaxis.set_major_formatter(lambda value, _: f"{value:,.10g}{figure.unit}")
    axes.set(title=figure.title, xlabel=figure.axis_label, ylim=(positions[-1] + 0.5, -0.5))
    axes.grid(axis="x")


def _heat(axes: Axes, figure: HeatMap) -> None:
    low, high = figure.ends
    colors = "RdBu" if figure.is_centred else "viridis"
    image = axes.imshow(figure.values, colors, aspect="auto", vmin=low, vmax=high)
    axes.figure.colorbar(image, ax=axes, label=figure.unit)
    for axis, names in ((axes.xaxis, figure.columns), (axes.yaxis, figure.rows)):
        every = math.ceil(len(names) / 16)
        axis.set_ticks(range(0, len(names), every), names[::every])
    if len(figure.columns) * (max(map(len, figure.columns)) + 1) > 36:
        axes.tick_params(axis="x", labelrotation=90)
    if len(figure.columns) <= 6 and len(figure.rows) <= 10:
        for (row, column), value in np.ndenumerate(figure.values):
            color = "white" if figure.is_dark(value) else "black"
            shown = figure.texts[row][column].replace("; ", "\n").replace(" (", "\n(")
            axes.text(column, row, shown, ha="center", va="center", color=color, size=7)
    axes.set(title=figure.title, xlabel=figure.x_label, ylabel=figure.y_label)
