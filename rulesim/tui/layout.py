"""Lays out the live view as lines of text, for a window of any size.

A status line is at the top and the keys at the bottom. Between them are the world and a chart of
each metric, all drawn from the session's *stills*: copies of what each world holds now. When two
versions are watched, each is a *side* and has a still of its own.
"""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from rich.text import Text

from rulesim.diagnostics import Diagnostic, counted
from rulesim.report.character_charts import Curve, line_chart, side_by_side
from rulesim.report.console import console, line, text
from rulesim.report.diagnostics import render, tally
from rulesim.report.formatting import Precision, number, seconds, size_of
from rulesim.report.world.characters import WHOLE, Lens, Painter, Viewport, fit
from rulesim.runtime.values import Resource, text_of
from rulesim.study.playback import Still
from rulesim.tui.session import Session

# For each key: its word in the bottom line, if it is shown there, and its text in the help.
KEYS = [
    ("space", "pause", "pause or resume"),
    ("s b", "step", "step one tick forward or back"),
    ("+ -", "speed", "double or halve the speed"),
    ("r", "restart", "restart with the same seed"),
    ("n", "seed", "restart with the next seed (N: the previous seed)"),
    ("p", "param", "change a param"),
    ("e", "select", "select an entity (or click one); arrows move, Esc deselects"),
    ("z x", "", "zoom in or out (or use the wheel); Shift and an arrow pans"),
    ("k", "", "switch between restarting and keeping the world after an edit"),
    ("w", "", "save the world to a file"),
    ("m", "", "show the next page of metrics"),
    ("d", "", "switch between drawing each entity and drawing their density"),
    ("?", "help", "show or hide this help"),
    ("q", "quit", "quit"),
]
_LEAST_SIZE = 30, 10
_CHART_WIDTH, _CHART_HEIGHTS, _AXIS_WIDTH = 28, (3, 9), 7
_MOST_LEGEND_ROWS, _MOST_PROCESSES = 2, 4
# Curves cost more to draw than the world, and move slowly.
_REPLOT_EVERY_S = 0.1


@dataclass
class Layout:
    """The display's own state, such as the zoom and the page of charts, and the code to draw it."""

    has_color: bool
    # Whether to draw entities as shades of density. None chooses by how crowded the view is.
    dense: bool | None = None
    # Which page of charts to show, modulo the number of pages.
    page: int = 0
    lens: Lens = WHOLE
    shows_help: bool = False
    is_loading: bool = True
    # Where in the window each side's world was last drawn, and whether by density.
    views: dict[int, Viewport] = field(default_factory=dict)
    was_dense: bool = False

    def __post_init__(self) -> None:
        self._painter, self._load_count, self._legend_rows = Painter(self.has_color), 0, 1
        self._plots, self._plotted_at = dict[tuple[str, int, int], list[Text]](), 0.0

    def lines(self, session: Session, width: int, height: int) -> list[Text]:
        """Return the lines of one frame, for a window of `width` by `height` characters."""
        if width < _LEAST_SIZE[0] or height < _LEAST_SIZE[1]:
            return _wrapped([text("This window is too small. Press q to quit.")], width)
        if session.load_count != self._load_count:
            self._painter, self._legend_rows = Painter(self.has_color), 1
            self._load_count = session.load_count
        if not session.is_playing or time.monotonic() > self._plotted_at + _REPLOT_EVERY_S:
            self._plots, self._plotted_at = {}, time.monotonic()
        self.views, room = {}, height - 2
        if self.shows_help:
            body = [Text(), *(line((f"  {key:>6}  ", "bold"), meaning) for key, _, meaning in KEYS)]
            body += [
                Text(),
                text("  Saving a file restarts the run. The previous run's curves are dotted."),
            ]
        elif session.errors:
            body = _error_lines(session.errors, width, "Edit and save to try again.")
        else:
            body = self._body(session, width, room) if session.stills else []
        keys = [line((key, "bold"), (f" {word}", "dim")) for key, word, _ in KEYS if word]
        return [
            self._status_line(session),
            *_padded(body, room),
            Text("  " if width >= 86 else " ").join(keys),
        ]

    def _status_line(self, session: Session) -> Text:
        """Return the top line: the scenario, seed, tick and state, then a message or changes."""
        if not (playback := session.playback):
            return text("loading…" if self.is_loading else "waiting for a save", "bold")
        last = session.stills[-1]
        state = f"{number(round(session.speed, 2))} ticks/s"
        if self.is_loading or session.errors:
            state = "loading…" if self.is_loading else "waiting for a save"
        elif any(still.errors and not still.metrics for still in session.stills):
            state = "failed"
        elif all(still.digest for still in session.stills):
            state = f"ended, digest {last.digest}"
        elif session.is_paused:
            state = "paused"
        scenario = playback.scenarios[-1]
        changes = "".join(f"  {each.key}={each.value}" for each in session.changes.values())
        if session.keeps_world:
            changes += "  keeping the world"
        if self.lens.zoom > 1:
            changes += f"  zoom {self.lens.zoom}×"
        return line(
            (scenario.name, "bold"),
            f"  seed {session.seed}  tick {last.tick:,}/{scenario.config.last_tick:,}",
            (f" ({seconds(float(last.tick * playback.dt))})  ", "dim"),
            (state, "bold cyan"),
            (f"  {session.message}" if session.message else changes, "yellow"),
        )

    def _body(self, session: Session, width: int, height: int) -> list[Text]:
        """Return one world with its panel beside it, or two with it below, and the last log."""
        stills, logged = session.stills, session.stills[-1].log
        footer = [line((f"[tick {logged.tick}] ", "dim"), logged.text)] if logged else []
        footer += _process_lines(stills[-1], width)
        height -= len(footer)
        if len(stills) == 2:
            block_height, half = height - max(height // 3, _CHART_HEIGHTS[0] + 1), width // 2 - 1
            worlds = [
                [
                    text(title, "bold"),
                    *self._world(session, side, (side * (half + 2), 2), half, block_height - 1),
                ]
                for side, title in enumerate(("before (dotted)", "after"))
            ]
            return [
                *side_by_side(worlds, half + 2),
                *self._panel(session, width, height - block_height),
                *footer,
            ]
        picture = stills[0].picture
        if (
            picture
            and not (picture.layers or picture.cell_looks or session.selected)
            and picture.width == 1
        ):
            # There is no world to draw, so the charts get the whole window.
            return [*self._panel(session, width, height), *footer]
        block_width = width - min(max(width // 4, _CHART_WIDTH), width // 2) - 1
        if picture and self.lens.zoom == 1:
            # What the world does not need goes to the charts.
            block_width = min(
                block_width, max(fit(picture, block_width - 2, height - 1).width + 2, width // 2)
            )
        blocks = (
            self._world(session, 0, (0, 1), block_width, height),
            self._panel(session, width - block_width - 1, height),
        )
        return [*side_by_side(blocks, block_width + 1), *footer]

    def _world(
        self, session: Session, side: int, corner: tuple[int, int], width: int, height: int
    ) -> list[Text]:
        """Return the lines of one side's world and legend, or of the errors that stopped it.

        `corner` is the column and row of the window at which they will be shown. It goes into
        `views`, so that a click can be turned into a position.
        """
        still = session.stills[side]
        if not (picture := still.picture):
            return _padded(_error_lines(still.errors, width, "Edit and save to try again."), height)
        room = max(height - self._legend_rows, 3)
        view = fit(picture, width - 2, room - 2)
        # The frame is left out if it alone would keep a grid's cells from having a character each.
        is_framed = not (
            picture.is_grid and view.scale.min() < 1 <= fit(picture, width, room).scale.min()
        )
        border = 1 if is_framed else 0
        view = fit(picture, width - 2 * border, room - 2 * border, self.lens)
        crowded = picture.entity_count > view.width * view.height * self.lens.zoom**2
        self.was_dense = crowded if self.dense is None else self.dense
        lines, legend = self._painter.paint(picture, view, self.was_dense, session.selected)
        if is_framed:
            edge = text("│", "dim")
            top, bottom = (text(f"{a}{'─' * view.width}{b}", "dim") for a, b in ("┌┐", "└┘"))
            lines = [top, *(Text.assemble(edge, each, edge) for each in lines), bottom]
        margin, view.top = " " * view.left, corner[1] + border
        view.left += corner[0] + border
        self.views[side] = view
        entries = _packed_in_rows(legend, width, max(height - len(lines), 1))
        # If the legend is cut short, the next frame takes a row from the world for it.
        can_shrink = self.was_dense or not picture.is_grid
        if can_shrink and len(_packed_in_rows(legend, width, _MOST_LEGEND_ROWS)) > len(entries):
            self._legend_rows = _MOST_LEGEND_ROWS
        return _padded([*(Text.assemble(margin, each) for each in lines), *entries], height)

    def _panel(self, session: Session, width: int, height: int) -> list[Text]:
        """Return the fields of the selected entity, if there is one, and then the charts."""
        if not session.selected:
            return self._charts(session, width, height)
        if len(session.stills) == 2:
            columns = [
                _packed_in_rows(_entity_lines(session, s), width // 2 - 1, height)
                for s in session.stills
            ]
            portrait = side_by_side(columns, width // 2 + 1)
        else:
            portrait = [*_wrapped(_entity_lines(session, session.stills[0]), width), Text()]
        return [*portrait, *self._charts(session, width, height - len(portrait))][:height]

    def _charts(self, session: Session, width: int, height: int) -> list[Text]:
        """Return a grid with a chart for each metric, or one page of them if not all fit."""
        names = list({name: None for still in reversed(session.stills) for name in still.curves})
        if not names or height <= _CHART_HEIGHTS[0]:
            return [] if names else _wrapped([text("This model has no metrics.", "dim")], width)
        # Use as few columns of charts as will hold them all, within the width.
        across = max(
            min(width // _CHART_WIDTH, math.ceil(len(names) * (_CHART_HEIGHTS[0] + 2) / height)), 1
        )
        block_height = min(
            max(height // math.ceil(len(names) / across), _CHART_HEIGHTS[0]), _CHART_HEIGHTS[1]
        )
        more = []
        if len(names) > across * (height // block_height):
            fitting = across * ((height - 1) // block_height)
            pages = math.ceil(len(names) / fitting)
            names = names[self.page % pages * fitting :][:fitting]
            more = [
                line(("m", "bold"), (f" more metrics ({self.page % pages + 1}/{pages})", "dim"))
            ]
        block_width = width // across
        gap = 1 if across > 1 else 0
        charts = [self._chart(session, name, block_width - gap, block_height) for name in names]
        rows = (
            side_by_side(charts[at : at + across], block_width)
            for at in range(0, len(charts), across)
        )
        return [*(each for row in rows for each in row), *more]

    def _chart(self, session: Session, name: str, width: int, height: int) -> list[Text]:
        """Return a metric's name and current value, above a plot that may be a few frames old."""
        precision = Precision(unit=session.stills[-1].units.get(name, ""))
        value = " → ".join(precision.text(still.metrics.get(name)) for still in session.stills)
        title = text(name)
        title.truncate(max(width - len(text(value)) - 1, 1), pad=True)
        if (name, width, height) not in self._plots:
            self._plots[name, width, height] = _plot(session, name, width, height - 1)
        return [title + text(f" {value}", "bold"), *self._plots[name, width, height]]


def _plot(session: Session, name: str, width: int, height: int) -> list[Text]:
    """Return a plot of one metric over time, with a curve for each side and the previous run."""
    assert session.playback
    *before, now = session.stills
    # Each curve's still, its style, and the spacing of its dots.
    drawn = [
        (session.previous_run, "dim", 6 if before else 3),
        *((b, "yellow", 3) for b in before),
        (now, "cyan", 1),
    ]
    curves = [
        Curve(s.times, s.curves[name] / size_of(now.units.get(name, "")), style, spacing)
        for s, style, spacing in drawn
        if s and name in s.curves
    ]
    # The axis doubles as the run goes on, so that it seldom changes and the curves fill half.
    latest, end = (
        max((float(c.x[-1]) for c in curves if len(c.x)), default=0),
        float(session.playback.duration),
    )
    while end / 2 >= latest > 0:
        end /= 2
    return line_chart(curves, width, height, (0.0, max(end, latest)), margin=_AXIS_WIDTH)


def _entity_lines(session: Session, still: Still) -> list[Text]:
    """Return the selected entity's name, its fields, and its behaviors with their fields."""
    if not (portrait := still.portrait):
        return [text(f"{session.selected} does not exist at this tick", "bold")]
    lines = [text(str(portrait.entity), "bold reverse")]
    lines += [
        line((f"{name} ", "dim"), value.usage if isinstance(value, Resource) else text_of(value, 4))
        for name, value in portrait.fields.items()
    ]
    for name, fields in portrait.behaviors:
        values = ", ".join(f"{field} = {text_of(value, 4)}" for field, value in fields.items())
        lines.append(line((f"+{name}", "green"), f" {values}".rstrip()))
    for each in portrait.processes[:_MOST_PROCESSES]:
        lines.append(line((each.point.process.name, "cyan"), f" {each.description}"))
    if (others := len(portrait.processes) - _MOST_PROCESSES) > 0:
        lines.append(text(f"and {counted(others, 'other process')}", "dim"))
    return lines


def _process_lines(still: Still, width: int) -> list[Text]:
    """Return a row or two on the vars that are resources, and on a deadlock at the run's end."""
    entries = [line((f"{name} ", "dim"), each.usage) for name, each in still.resources.items()]
    lines = _packed_in_rows(entries, width, _MOST_LEGEND_ROWS)
    if still.deadlock:
        warning = still.deadlock.diagnostic()
        words = text(f"{warning.message}; {'; '.join(warning.notes[1:])}", "yellow")
        lines += _wrapped([words], width)[: _MOST_LEGEND_ROWS + 1]
    return lines


def _error_lines(errors: Sequence[Diagnostic], width: int, advice: str) -> list[Text]:
    """Return a count of the errors, the advice, and the first ten in full."""
    lines = [text(f"{tally(errors)} {advice}", "bold"), Text()]
    return _wrapped(
        [*lines, *(row for each in errors[:10] for row in (*render(each), Text()))], width
    )


def _wrapped(lines: Sequence[Text], width: int) -> list[Text]:
    return [part for each in lines for part in each.wrap(console(), width)]


def _padded(lines: Sequence[Text], height: int) -> list[Text]:
    """Return exactly `height` lines, by adding blank ones or dropping the last."""
    return [*lines, *[Text()] * height][:height]


def _packed_in_rows(entries: Sequence[Text], width: int, most_rows: int) -> list[Text]:
    """Return rows that hold as many entries as fit. Entries beyond `most_rows` are left out."""
    rows: list[Text] = []
    gap = "  "
    for entry in entries:
        if rows and rows[-1].cell_len + len(gap) + entry.cell_len <= width:
            rows[-1] = Text.assemble(rows[-1], gap, entry)
        elif len(rows) < most_rows:
            rows.append(entry.copy())
            rows[-1].truncate(width)
    return rows
