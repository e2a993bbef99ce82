"""The live view, driven by its keys and by saving files."""

import asyncio
import io
import sys
from itertools import cycle, product
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, SMALLER, smaller
from rich.cells import cell_len

import rulesim
from rulesim.cli import watch as command
from rulesim.locations import bundled_scenarios
from rulesim.runtime.values import EntityId
from rulesim.scenario.loading import find_model, load
from rulesim.scenario.scenario import Request
from rulesim.scenario.settings.setting import Setting
from rulesim.study import playback
from rulesim.study.execution.execution import Execution
from rulesim.tui.app import LiveView
from rulesim.tui.layout import Layout
from rulesim.tui.session import Session

RULES = """
    space 10 by 5 bounded
    param stride = 1 in 0..3
    cells:
        wall: bool = x == 0
    kind Walker with Tired:
        pos: vec
        luck: float
    behavior Tired for Walker:
        level: int = 7
    var steps: int
    setup:
        spawn Walker(pos = (1.5, 0.5))
        spawn Walker(pos = (1.5, 3.5))
    rule walk for Walker:
        pos.x += stride
        luck = random()
        steps += 1
    metric steps = steps
    show Cell as "#" if wall else " "
    show Walker as "W" color red if pos.y < 1 else blue
"""


class Watcher:
    def __init__(self, view, pilot):
        self.view, self.pilot, self.session = view, pilot, view.session

    @property
    def rows(self):
        """As the terminal has them."""
        return [strip.text for strip in self.view.screen._compositor.render_strips()]

    async def sees(self, *texts):
        async with asyncio.timeout(60):
            while not all(text in "\n".join(self.rows) for text in texts):
                await self.pilot.pause(0.02)

    async def settle(self):
        """Wait until every message has been handled, and a frame has been drawn since."""
        view, frame_counts = self.view, []
        async with asyncio.timeout(60):
            await self.pilot.pause(0)
            while any(
                node.message_queue_size
                for node in (view, *view.screen.walk_children(with_self=True))
            ):
                await self.pilot.pause(0)
            view.enqueue(lambda: frame_counts.append(view.frame_count))
            while not frame_counts or view.frame_count == frame_counts[0]:
                await asyncio.sleep(0.005)
            await self.pilot.pause(0)

    async def press(self, keys, *then):
        for key in keys.split():
            await self.pilot.press(key)
            await self.settle()
        await self.sees(*then)

    def find(self, glyph):
        return [(row.index(glyph), y) for y, row in enumerate(self.rows) if glyph in row[:50]]


@pytest.fixture
def watch(write, cli, monkeypatch):
    write("m.rules", RULES)
    monkeypatch.setattr(command, "has_terminal", lambda: True)
    monkeypatch.delenv("NO_COLOR", raising=False)
    # After each key, Textual's pilot waits up to two seconds for the process to use no CPU, which
    # a playing view always does. `Watcher.settle` waits for the key's effect instead.
    for module in ("app", "pilot"):
        monkeypatch.setattr(f"textual.{module}.wait_for_idle", lambda _: asyncio.sleep(0.001))

    def watch(script, *arguments, size=(80, 24)):
        async def drive(view):
            async with view.run_test(size=size) as pilot:
                watcher = Watcher(view, pilot)
                try:
                    await script(watcher)
                except TimeoutError:
                    pytest.fail("\n".join(watcher.rows))

        monkeypatch.setattr(LiveView, "run", lambda view: asyncio.run(drive(view)))
        finished = cli("watch", *(arguments or ["m.rules", "--paused", "--engine", "closures"]))
        assert finished.code == 0, finished.err

    return watch


def test_keys_step_restart_reseed_and_change_speed(watch):
    async def script(w):
        await w.sees("tick 0/100", "paused", "W Walker")
        (wall, top), (walker, _) = w.find("#")[0], w.find("W")[0]
        await w.press("s s", "tick 2/100")
        # Each cell is four columns wide, and the walker is in the middle of its own.
        assert (walker, w.find("W")[0]) == (wall + 6, (wall + 14, top + 1))
        await w.press("r", "tick 0/100")
        await w.press("n", "seed 2")
        await w.press("question_mark", "next page of metrics")
        await w.press("escape minus space", "5 ticks/s")
        await w.press("plus " * 9, "tick 100/100")
        await w.sees(rulesim.load("m.rules").run(seed=2).digest)
        await w.pilot.press("q")
        assert w.view.return_code == 0

    watch(script)


def test_an_entity_or_a_cell_is_selected_by_key_or_by_click(watch):
    async def script(w):
        await w.sees("paused")
        await w.press("e", "Walker 1", "pos (1.5, 0.5)", "+Tired level = 7")
        await w.press("down s", "Walker 2", "pos (2.5, 3.5)")
        await w.pilot.click(offset=(11, 3))
        await w.sees("Walker 1")
        await w.pilot.click(offset=w.find("#")[-2])
        await w.sees("Cell (0, 4)", "wall true")

    watch(script)


def test_a_resource_and_what_an_entity_waits_for_are_shown(watch, write):
    visit = """
    var desk: resource = 1
    event Visit for Walker
    setup:
        for walker in Walker: send Visit to walker
    on Visit:
        using desk:
            wait 30s
    """
    write("m.rules", RULES + visit)

    async def script(w):
        await w.sees("paused", "desk", "1 of 1 busy, 1 waiting")
        await w.press("e", "Walker 1", "holds `desk`", "wait 30s")
        await w.press("down", "Walker 2", "using desk")

    watch(script, size=(120, 40))


def test_a_param_is_changed_at_a_prompt(watch):
    async def script(w):
        await w.sees("paused")
        await w.press("p", "stride = 1 in 0..3")
        await w.press("s t tab 9 enter", "expected a value in 0..3")
        await w.press("backspace 3 enter", "stride=3")
        await w.press("e s", "pos (4.5, 0.5)")

    watch(script)


def test_a_save_restarts_with_a_ghost_and_a_mistake_waits_to_be_mended(watch):
    def save(old, new):
        Path("m.rules").write_text(Path("m.rules").read_text().replace(old, new))

    async def script(w):
        await w.sees("paused")
        await w.press("n s s s", "seed 2  tick 3/")
        save("steps += 1", "steps += 10")
        await w.sees("seed 2  tick 0/")
        assert list(w.session.previous_run.curves["steps"][:4]) == [0, 2, 4, 6]
        assert any(" 6┤" in row for row in w.rows)
        await w.press("s", " 20┤")
        save("steps += 10", "stepz += 10")
        await w.sees("m.rules:17", "did you mean `steps`?")
        save("stepz += 10", 'steps += more\nuse "more"')
        await w.sees("there is no file `more.rules`")
        Path("more.rules").write_text("const more = 50")
        await w.sees("seed 2  tick 0/")
        await w.press("s", " 100┤")
        save("steps += more", "steps += 1 div (tick - 2)")
        await w.sees("tick 0/")
        await w.press("s s", "failed", "this divides by zero")
        await w.press("r", "tick 0/", "W Walker")

    watch(script)


def test_a_saved_table_or_scenario_restarts_it_too(watch, write):
    write("w.csv", "x,y\n5,2\n")
    write("m.toml", 'rules = "m.rules"\nticks = -1\n[[spawn]]\nkind = "Walker"\ncsv = "w.csv"')

    async def script(w):
        await w.sees("expected at least 0")
        write("m.toml", Path("m.toml").read_text().replace("-1", "7"))
        await w.sees("tick 0/7", "W Walker ×2")
        write("w.csv", "x,y\n5,2\n6,2\n7,2\n")
        await w.sees("W Walker ×4")

    watch(script, "m.toml", "--paused", "--engine", "closures")


def test_two_sides_run_in_step_even_with_different_ticks(watch):
    async def script(w):
        await w.sees("before", "after")
        await w.press("s s s s", "4 → 8")
        assert [still.tick for still in w.session.stills] == [2, 4]

    watch(script, "m.rules", "--change", "dt=0.5s", "--paused", "--engine", "closures")


@pytest.mark.parametrize(
    ("name", "sizes"),
    list(
        zip(
            (n for n in bundled_scenarios() if not n.endswith(("huge", "large"))),
            cycle([[(200, 60), (12, 4)], [(31, 10), (45, 13)], [(12, 4), (31, 10)]]),
        )
    ),
)
def test_a_watched_run_has_the_digest_of_a_plain_one_at_any_size(watch, name, sizes):
    async def script(w):
        await w.sees("tick")
        for size in (*sizes, (80, 24)):
            await w.pilot.resize_terminal(*size)
            await w.settle()
            assert w.view.size == size
            await w.press("e d m right plus")
        await w.sees(rulesim.load(name).set(SMALLER.get(name, {}), ticks=60).run().digest)
        assert {cell_len(row) for row in w.rows} == {80}

    watch(script, name, "--ticks", 60, *smaller(name))


@pytest.mark.parametrize("names", [["pandemic"], ["sir", "sir"], ["colony", "tower-defense"]])
def test_every_small_window_can_be_laid_out(names):
    session = Session(
        lambda: [load(Request(find_model(name))) for name in names], [], Execution("auto", 1)
    )
    session.reload()
    session.step()
    layout = Layout(has_color=True, is_loading=False)
    for selected in (None, EntityId("Boid", 1)):
        session.select(selected)
        for width, height in product((30, 31, 57, 80), range(10, 18)):
            assert len(layout.lines(session, width, height)) == height


def test_changes_show_only_while_they_hold(write):
    path = Path(write("m.rules", RULES)).resolve()
    session = Session(lambda: [load(Request(path))] * 2, [path], Execution("closures", 1))
    session.reload()
    for change in ("seed=9", "ticks=3", "duration=10s", "ticks=4", "renamed=1"):
        session.change(Setting.from_text(change))
    assert (session.seed, list(session.changes)) == (9, ["ticks"])
    assert session.playback.scenarios[1].config.last_tick == 4 and "renamed" in session.message


def test_a_param_may_have_the_name_of_a_run_setting(write, cli):
    session = session_of(
        write("m.rules", "param seed = 1\nparam ticks = 2\nmetric m = seed + ticks")
    )
    for change in ("duration=5s", "ticks=30", "seed=400"):
        session.change(Setting.from_text(change))
    assert (session.seed, session.playback.duration, session.stills[0].metrics) == (
        1,
        5,
        {"m": 430},
    )
    assert cli("diff", "m.rules", "--change=seed=3", "--seeds=2", "--engine=closures").code == 0
    write("m.rules", "metric m = 1")
    assert "both versions run the same seeds" in cli("diff", "m.rules", "--change=seed=3").err


def test_a_seed_with_an_operator_is_for_both_sides(write):
    path = Path(write("m.rules", RULES)).resolve()
    session = Session(lambda: [load(Request(path))] * 2, [path], Execution("closures", 1))
    session.reload()
    session.change(Setting.from_text("seed+=4"))
    assert (session.seed, session.changes) == (5, {})


def test_a_crowd_is_drawn_by_density(watch, write):
    rules = """
        space 99 by 99 wrap
        kind A:
            pos: vec = (uniform(0, 99), uniform(20, 99))
        kind B:
            pos: vec = (uniform(0, 99), uniform(0, 20))
        setup:
            for i in range(5000): spawn A
            for i in range(1000): spawn B
        show A as "•"
        show B as "x" color red
        metric n = count(A)
    """
    write("m.rules", rules)

    async def script(w):
        await w.sees("density 1 ·░▒▓█", "A ×5,000", "xxxxxxxx", "x B ×1,000")
        await w.press("d", "• A ×5,000", "⣿")

    watch(script)


def test_without_colour_or_unicode_every_look_has_its_own_plain_glyph(watch, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    monkeypatch.setattr(sys, "__stdout__", io.TextIOWrapper(io.BytesIO(), "ascii"))

    async def script(w):
        await w.sees("paused")
        await w.press("s s", "tick 2/", "W Walker", "o Walker")
        assert "".join(w.rows).isascii()

    watch(script)


def test_users_text_stays_text(watch, write):
    extra = 'setup: log "[bold]x[/] \x1b[31m"\noverride show Walker as "🐑"\n'
    Path("m.rules").write_text(Path("m.rules").read_text() + extra, encoding="utf-8")

    async def script(w):
        await w.sees("[bold]x[/] ␛[31m", "🐑")
        assert {cell_len(row) for row in w.rows} == {80}
        assert (
            len(
                {
                    cell_len(row[: row.index("│", 9)])
                    for row in w.rows
                    if "#" in row and "│" in row[:9]
                }
            )
            == 1
        )

    watch(script)


def test_without_a_terminal_it_points_to_run(cli):
    finished = cli("watch", "pandemic")
    assert finished.code == 2 and "rulesim run pandemic" in finished.err


def test_a_frame_that_comes_due_while_the_view_closes_is_dropped(watch):
    async def script(w):
        await w.press("space", "ticks/s")
        w.view.on_unmount()
        async with asyncio.timeout(60):
            while any(worker.is_running for worker in w.view.workers):
                await asyncio.sleep(0.01)
        assert not w.view.return_code

    watch(script)


def session_of(path):
    session = Session(lambda: [load(Request(find_model(path)))], [], Execution("closures"))
    session.reload()
    return session


@pytest.mark.parametrize("checkpoint_s", [0, 1000])
def test_stepping_back_and_on_again_ends_as_a_plain_run(write, monkeypatch, checkpoint_s):
    monkeypatch.setattr(playback, "_CHECKPOINT_S", checkpoint_s)
    session = session_of(path := str(ROOT / "tests/runtime/everything.toml"))
    seen = {0: session.stills[0].metrics}
    for move in "sssssssssssssbbbbbsbbsssss" + "s" * 30 + "bbs" + "s":
        session.step() if move == "s" else session.step_back()
        still = session.stills[0]
        assert seen.setdefault(still.tick, still.metrics) == still.metrics
    assert still.digest == rulesim.load(path, engine="closures").run().digest


def test_the_world_is_kept_across_an_edit_and_can_be_saved(write):
    session = session_of(write("m.rules", RULES))
    session.toggle_keeping()
    for _ in range(3):
        session.step()
    write("m.rules", RULES.replace("steps += 1", "steps += 100"))
    session.reload()
    session.step()
    session.change(Setting("stride", "0"))
    assert (session.stills[0].tick, session.stills[0].metrics["steps"]) == (4, 206)
    session.save()
    assert (
        session.message == "saved m-4.world" and rulesim.load("m-4.world").start()["steps"] == 206
    )
    write("m.rules", RULES.replace("steps: int", "steps: float"))
    session.reload()
    assert (
        session.stills[0].tick == 0 and "so restarted: `steps` is a `float` now" in session.message
    )


def test_zooming_and_panning(watch):
    async def script(watcher):
        await watcher.sees("paused", "#")
        await watcher.press("z", "zoom 2×")
        assert len(watcher.find("#")) == 1, "the wall is in the legend alone"
        await watcher.press("shift+left shift+left shift+up shift+up", "#", "W")
        await watcher.press("s s b x", "tick 1/")

    watch(script, "m.rules", "--paused")


@pytest.mark.parametrize("space", ["", "space 30 by 30 bounded"])
def test_links_are_drawn_between_their_ends(write, space):
    rules = f"""
        {space}
        use "std/networks"
        kind Person has Node:
            pos: vec = (uniform(0, 30), uniform(0, 30))
        setup:
            for i in range(40):
                spawn Person
            ring([p for p in Person])
    """
    picture = session_of(write("n.rules", rules)).stills[0].picture
    (people,), (links,) = picture.layers, picture.links
    assert np.array_equal(links.starts, people.starts)
    assert np.array_equal(links.ends, np.roll(people.starts, -1, axis=0))
    # Laid out, a ring's neighbours lie close.
    assert space or np.hypot(*(links.ends - links.starts).T).max() < 0.7
