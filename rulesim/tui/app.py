"""The live view's Textual app: its window, its keys and its frame loop.

A key or a click becomes an action on the `Session`, which runs the worlds, or on the `Layout`,
which turns them into lines of text. Actions and ticks run on a second thread, so that the window
still responds while a model compiles or runs.
"""

import asyncio
import os
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar, TypeVar

import numpy as np
from rich.style import Style
from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from rulesim.report.world.characters import Lens, nearest, position_of
from rulesim.runtime.arrays import Array
from rulesim.runtime.values import EntityId
from rulesim.runtime.views.picture import Picture
from rulesim.scenario.settings.setting import Setting
from rulesim.tui.layout import Layout
from rulesim.tui.params import ParamPrompt
from rulesim.tui.session import POLL_EVERY_S, Session

T = TypeVar("T")
_FRAME_S = 1 / 60
# A click further than this many characters from any entity is on the cell.
_CLICK_REACH = 2
_MOST_ZOOM = 1024


class Lines(Widget):
    """A widget that fills the window with lines of text that are already laid out."""

    lines: list[Text]

    def __init__(self) -> None:
        super().__init__()
        self.lines, self._width, self._background = [], 0, Style()

    def render_lines(self, crop: Region) -> list[Strip]:
        # Each of these walks the tree of widgets, which is too slow for every line.
        self._width, self._background = self.size.width, self.rich_style
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        if y >= len(self.lines):
            return Strip.blank(self._width, self._background)
        # Rich leaves out the base style of a text that has no spans.
        row = Text.assemble(self.lines[y])
        strip = Strip(row.render(self.app.console)).adjust_cell_length(self._width)
        return strip.apply_style(self._background)


class LiveView(App[None]):
    """The app that `rulesim watch` runs. Textual calls `action_NAME` for a binding to `NAME`."""

    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False
    CSS = "Lines { height: 1fr; background: #14171c; color: #e8eaed; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("q", "quit"),
        Binding("ctrl+c", "quit", priority=True),
        Binding("space", "session('toggle_pause')"),
        Binding("s,full_stop", "session('step')"),
        Binding("b,comma", "session('step_back')"),
        Binding("k", "session('toggle_keeping')"),
        Binding("w", "session('save')"),
        Binding("z", "zoom(2)"),
        Binding("x", "zoom(0.5)"),
        Binding("shift+left,H", "pan(-1, 0)"),
        Binding("shift+right,L", "pan(1, 0)"),
        Binding("shift+up,K", "pan(0, -1)"),
        Binding("shift+down,J", "pan(0, 1)"),
        Binding("plus,equals_sign", "session('scale_speed', 2)"),
        Binding("minus", "session('scale_speed', 0.5)"),
        Binding("r", "session('restart')"),
        Binding("n", "session('restart', 1)"),
        Binding("N", "session('restart', -1)"),
        Binding("p", "param"),
        Binding("e", "select_next"),
        Binding("left", "select_toward(-1, 0)"),
        Binding("right", "select_toward(1, 0)"),
        Binding("up", "select_toward(0, -1)"),
        Binding("down", "select_toward(0, 1)"),
        Binding("escape", "deselect"),
        Binding("m", "next_page"),
        Binding("d", "density"),
        Binding("question_mark", "help"),
    ]

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session, self.layout = session, Layout(has_color=not os.environ.get("NO_COLOR"))
        self.frame_count = 0
        self.view = Lines()
        self._thread = ThreadPoolExecutor(1)
        # These run between frames, so that nothing reads the session while its thread changes it.
        self._pending = deque[Callable[[], Any]]()
        # Set to wake the frame loop while nothing is playing.
        self._wake = asyncio.Event()

    def compose(self) -> ComposeResult:
        yield self.view

    def on_mount(self) -> None:
        self.run_worker(self._frame_loop())

    def on_resize(self) -> None:
        self._wake.set()

    def on_unmount(self) -> None:
        self.workers.cancel_all()
        if self.session.playback:
            self.session.playback.interrupt()
        self._thread.shutdown(wait=False, cancel_futures=True)

    def enqueue(self, action: Callable[[], Any]) -> None:
        """Have the frame loop call `action` on the session's thread, and then draw a frame."""
        self._pending.append(action)
        self._wake.set()

    async def _in_background(self, work: Callable[[], T]) -> T:
        """Run `work` on the session's thread, and return its result."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)

    async def _frame_loop(self) -> None:
        """Reload saved files, run pending actions, play, and draw if anything changed, forever.

        While nothing is playing, it sleeps until an action, a resize or the next poll of the files.
        """
        session, size = self.session, None
        while True:
            started = time.monotonic()
            self._wake.clear()
            changed = bool(self._pending) or size != self.size
            size = self.size
            if not session.load_count or session.has_changed_files():
                self.layout.is_loading = True
                self._draw()
                await self._in_background(session.reload)
                self.layout.is_loading, changed = False, True
            while self._pending:
                await self._in_background(self._pending.popleft())
                changed = True
            if (session.is_playing and await self._in_background(session.play)) or changed:
                self._draw()
            await asyncio.sleep(max(_FRAME_S - (time.monotonic() - started), 0.001))
            if not session.is_playing:
                with suppress(TimeoutError):
                    async with asyncio.timeout(POLL_EVERY_S):
                        await self._wake.wait()

    def _draw(self) -> None:
        self.view.lines = self.layout.lines(self.session, *self.size)
        self.view.refresh()
        self.frame_count += 1

    def action_session(self, method: str, *arguments: Any) -> None:
        """Queue a call of the session's method of this name."""
        self.enqueue(partial(getattr(self.session, method), *arguments))

    def _set_layout(self, name: str, value: Callable[[], object]) -> None:
        """Queue a change to an attribute of the layout. `value` is called when its turn comes."""
        self.enqueue(lambda: setattr(self.layout, name, value()))

    def action_next_page(self) -> None:
        self._set_layout("page", lambda: self.layout.page + 1)

    def action_zoom(self, factor: float) -> None:
        """Multiply the zoom by `factor`, and centre on the selected entity if there is one."""

        def zoomed() -> Lens:
            lens, stills = self.layout.lens, self.session.stills
            picture, centre = stills[-1].picture if stills else None, lens.centre
            if picture and (place := position_of(picture, self.session.selected)) is not None:
                centre = place[0] / picture.width, place[1] / picture.height
            return Lens(min(max(int(lens.zoom * factor), 1), _MOST_ZOOM), centre).moved(0, 0)

        self._set_layout("lens", zoomed)

    def action_pan(self, x: int, y: int) -> None:
        """Move the view by a quarter of its size in this direction."""
        self._set_layout("lens", lambda: self.layout.lens.moved(x / 4, y / 4))

    def on_mouse_scroll_up(self) -> None:
        self.action_zoom(2)

    def on_mouse_scroll_down(self) -> None:
        self.action_zoom(0.5)

    def action_density(self) -> None:
        self._set_layout("dense", lambda: not self.layout.was_dense)

    def action_help(self) -> None:
        self._set_layout("shows_help", lambda: not self.layout.shows_help)

    def action_deselect(self) -> None:
        """Close the help, and select nothing."""
        self._set_layout("shows_help", lambda: False)
        self.action_session("select", None)

    def action_param(self) -> None:
        """Open the prompt for a setting, unless it is open already."""

        def chosen(setting: Setting | None) -> None:
            if setting:
                self.action_session("change", setting)

        if self.session.playback and len(self.screen_stack) == 1:
            self.push_screen(ParamPrompt(self.session.playback.scenarios[-1]), chosen)

    def _select(self, choice: Callable[[Picture], EntityId | None], side: int = -1) -> None:
        """Queue the selection of what `choice` finds in a side's picture, if it finds anything."""

        def select() -> None:
            session = self.session
            if session.stills and (picture := session.stills[side].picture):
                session.select(choice(picture) or session.selected)

        self.enqueue(select)

    def action_select_next(self) -> None:
        """Select the entity with the next id, or the first after the last."""

        def after(picture: Picture) -> EntityId | None:
            last = self.session.selected.id if self.session.selected else -1
            # Each layer offers its first id after `last`, and its first of all to wrap around to.
            ranked = [
                (int(id) <= last, int(id), layer.look.kind)
                for layer in picture.layers
                for id in (layer.ids[0], *layer.ids[layer.ids > last][:1])
            ]
            return EntityId(min(ranked)[2], min(ranked)[1]) if ranked else None

        self._select(after)

    def action_select_toward(self, x: int, y: int) -> None:
        """Select the nearest entity in this direction, or the most central if none is selected."""

        def beside(picture: Picture) -> EntityId | None:
            here = position_of(picture, self.session.selected)
            if here is None:
                return nearest(picture, np.array([picture.width, picture.height]) / 2)[0]
            return nearest(picture, here, (x, y))[0]

        self._select(beside)

    def on_click(self, event: events.Click) -> None:
        """Select what lies under the pointer, unless the prompt is open."""
        if len(self.screen_stack) > 1:
            return
        x, y = event.screen_offset
        for side, view in self.layout.views.items():
            if 0 <= x - view.left < view.width and 0 <= y - view.top < view.height:
                reach = _CLICK_REACH / view.scale[0]
                self._select(partial(_entity_at, view.position(x, y), reach), side)


def _entity_at(position: Array, reach: float, picture: Picture) -> EntityId | None:
    """Return the nearest entity; but if none is within `reach` and cells are drawn, the cell."""
    entity, distance = nearest(picture, position)
    if picture.cells is None or distance <= reach:
        return entity
    x, y = position.astype(int).tolist()
    return EntityId(picture.cell_looks[0].kind, y * picture.cells.shape[1] + x)
