"""Pictures of a world, and the pages and plots of reports."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from rulesim.report.world.characters import Painter, fit
from rulesim.runtime.views.camera import Camera

HOSTILE = "<img src=x onerror=alert(1)>$x^$"
RULES = f"""
    ## {HOSTILE}
    param rate = 1.0
    param other = 1
    var total: float
    rule add:
        total += rate * other + random()
    metric total = total
    metric gap = none if tick < 50 else rate
    metric still = 1
"""


def drawn(loaded, width, height):
    picture = Camera(loaded.start()._simulation).take()
    lines, legend = Painter(True).paint(picture, fit(picture, width, height), False, None)
    return [line.plain for line in lines], [entry.plain for entry in legend]


def test_lines_discs_and_glyphs_lie_over_cells(model, engine):
    rules = """
        space 8 by 4 open
        cells:
            wet: bool = y == 3
        component Body:
            pos: vec
        kind Pool has Body
        kind Duck has Body
        kind Fence:
            ends: vec = (7.5, 0.5)
        setup:
            spawn Pool(pos = (1.5, 1.5))
            spawn Duck(pos = (1.5, 1.5))
            spawn Duck(pos = (6.5, 3.5))
            spawn Duck(pos = (-4, 1e300))
            spawn Fence
        show Cell as "~" if wet else " "
        show Pool as "o" within 1
        show Fence as "=" from ends - (3, 0) to ends
        show Body as "D"
    """
    assert drawn(model(rules, engine), 8, 4) == (
        [" o  ====", "oDo     ", " o      ", "~~~~~~D~"],
        ["o Pool ×1", "= Fence ×1", "D Duck ×3", "~ Cell wet"],
    )


def test_the_last_line_that_holds_draws_and_an_override_replaces_them_all(model, engine):
    rules = """
        kind A:
            n: int
        setup:
            for i in range(3): spawn A(n = i)
        show A as "a" where n > 0
        show A as "b" where n > 1
    """
    assert drawn(model(rules, engine), 2, 1) == (["ab"], ["a A n > 0 ×1", "b A n > 1 ×1"])
    replaced = model(rules + '    override show A as "c" where n == 0', engine)
    assert drawn(replaced, 1, 1)[1] == ["c A n == 0 ×1"]


def test_with_no_show_lines_a_lone_kind_is_told_by_its_first_enum(model):
    rules = """
        enum Mood: calm, cross
        kind A:
            mood: Mood
        setup:
            spawn A
            spawn A(mood = cross)
    """
    assert drawn(model(rules), 2, 1) == (["ox"], ["o A calm ×1", "x A cross ×1"])


def test_a_dot_takes_an_eighth_of_a_character(model):
    rules = """
        space 4 by 4 open
        kind A:
            pos: vec
        setup:
            spawn A(pos = (0, 0))
            spawn A(pos = (3, 3))
    """
    assert drawn(model(rules), 2, 1)[0] == ["⠁⢀"]


def test_a_fault_in_a_show_line_has_its_place(write, cli, engine):
    write("m.rules", 'kind A:\n    n: int\nsetup: spawn A\nshow A as "a" if 1 / n > 0 else "b"')
    finished = cli("run", "m.rules", "--gif", "a.gif", "--engine", engine)
    assert finished.code == 3 and "m.rules:4" in finished.err and "for A 1" in finished.err


def test_a_gif_follows_the_world(write, cli):
    rules = """
        space 64 by 48 open
        kind A:
            pos: vec = (8, 24)
        setup: spawn A
        rule go for A:
            pos.x += 10
        show A as "•" color "#ff0000"
    """
    assert cli("run", write("m.rules", rules), "--ticks", 4, "--gif", "a.gif").code == 0
    places = []
    with Image.open("a.gif") as gif:
        for frame in range(gif.n_frames):
            gif.seek(frame)
            red = (np.array(gif.convert("RGB"))[:480] == (255, 0, 0)).all(axis=2)
            places.append(np.argwhere(red)[:, 1].mean())
    assert list(np.diff(places)) == pytest.approx([100] * 4)


COMMANDS = {
    "run": (["--seeds", 3], 3),
    "run --ticks 0": ([], 3),
    "diff": (["--change", "rate=2", "--change", "other=2", "--blame", "--seeds", 8], 5),
    "diff --change rate=1": (["--seeds", 8], 0),
    "sweep": (["--vary", "rate=1..3:1", "--seeds", 2], 2),
    "sweep --vary other=1,2": (["--vary", "rate=1,2", "--seeds", 2], 2),
    "sweep --sample 20": (["--vary", "rate=1..2", "--vary", "other=1..9", "--seeds", 1], 6),
    "sweep --goal total=200": (["--vary", "rate=1..3", "--seeds", 2], 1),
}


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.mark.xdist_group("browser")
@pytest.mark.parametrize("command", COMMANDS)
def test_a_report_opens_offline_with_its_figures(write, cli, browser, command):
    (flags, figures), (verb, *more) = COMMANDS[command], command.split()
    name = write("a&b 'c'.rules", RULES)
    assert cli(verb, name, *more, *flags, "--engine", "closures", "--report", "r.html").code == 0
    page, requests, messages = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: messages.append(message.text))
    page.on("pageerror", lambda error: messages.append(str(error)))
    page.goto(address := Path("r.html").resolve().as_uri())
    assert (requests, messages) == ([address], [])
    drawings = page.locator("figure > svg").all()
    assert len(drawings) == figures and all(each.bounding_box()["height"] > 50 for each in drawings)
    assert page.locator("h1").inner_text().startswith("a&b 'c'") and not page.locator("img").count()
    assert f"rulesim {verb} " in page.locator("pre").last.inner_text()
    text = page.locator("body").text_content()
    if command == "run":
        assert HOSTILE in text
    if command == "diff":
        # Each tick adds 4 in place of 1, and Shapley's method gives each edit half.
        for part in (
            "▲ 198.8% higher",
            "+300",
            "param rate",
            "Where it began",
            "+150",
            "--field total",
        ):
            assert part in text
    page.close()


@pytest.mark.parametrize("command", COMMANDS)
def test_a_plot_is_written(write, cli, command):
    (flags, figures), (verb, *more) = COMMANDS[command], command.split()
    name, ending = write("$x^$.rules", RULES), "png" if command == "run" else "svg"
    assert cli(verb, name, *more, *flags, "--engine", "closures", "--plot", f"p.{ending}").code == 0
    if ending == "png":
        assert np.ptp(np.array(Image.open("p.png").convert("L"))) > 200
    else:
        assert Path("p.svg").read_text(encoding="utf-8").count('id="axes_') >= figures


@pytest.mark.parametrize(
    ("arguments", "library"),
    [
        ("run loot --plot a.png", "matplotlib"),
        ("run loot --gif a.gif", "matplotlib"),
        ("run loot --cluster local", "distributed"),
        ("sweep loot --vary pity=1,2 --out o --format parquet", "pyarrow"),
        ("lsp", "pygls"),
    ],
)
def test_a_missing_extra_says_how_to_install_it(write, cli, monkeypatch, arguments, library):
    monkeypatch.setitem(sys.modules, library, None)
    finished = cli(*arguments.split())
    assert (finished.code, finished.out) == (2, "")
    assert f"pip install {library}" in finished.err
