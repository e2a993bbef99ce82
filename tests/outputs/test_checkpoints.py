"""`run --save`, given again after a kill, resumes. It never resumes or destroys another run."""

import shutil
import zipfile
from pathlib import Path

import pytest
from conftest import ROOT

import rulesim
from rulesim.outputs import save_target
from rulesim.study import saving_run

RULES = """
    enum Side: left, right
    param step = 1
    param aim = (0.0, 0.0)
    param side: Side = left
    param extras: list[int] = [0]
    var total: int
    var noise: float
    rule add:
        total += step
        noise += random() + aim.x + sum(n for n in extras) + (1 if side == right else 0)
        log tick
    metric total = total
    metric noise = noise
"""
SCENARIO = """
    rules = "m.rules"
    dt = "1s"
    ticks = 20
    [[change]]
    at = "7s"
    params = { step = 10, aim = [1, 2], side = "right", extras = [1, 2] }
"""
# The change acts after the rules of tick 7.
TOTAL = 7 * 1 + 13 * 10
SAVE = "--save=x.world", "--save-every=5s"


class Killed(BaseException):
    pass


@pytest.fixture
def run(write, cli):
    write("m.rules", RULES), write("m.toml", SCENARIO)
    return lambda *flags: cli("run", "--engine=closures", "--json", *flags)


@pytest.fixture
def kill(run, monkeypatch):
    """Runs a command, and ends it just after it has saved that tick."""

    def kill(tick, *flags):
        def save_and_die(simulation, *given, save=saving_run.save_world, **named):
            save(simulation, *given, **named)
            if simulation.tick == tick:
                raise Killed

        with monkeypatch.context() as patch, pytest.raises(Killed):
            patch.setattr(saving_run, "save_world", save_and_die)
            run(*flags)

    return kill


def ticks_run(finished):
    """Each tick logs a line."""
    return sum(line.startswith("[tick") for line in finished.err.splitlines())


def outcome(finished):
    (only,) = finished.json["runs"]
    return only["ticks"], only["digest"], only["metrics"], finished.json["params"]


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*.*")}


def said(finished):
    return " ".join(finished.err.split())


def test_a_run_that_is_killed_twice_ends_as_an_unbroken_one(run, kill):
    whole, flags = run("m.toml", "--out=whole", "--coverage"), (*SAVE, "--out=o", "--coverage")
    kill(5, "m.toml", *flags)
    kill(15, "m.toml", *flags)
    resumed = run("m.toml", *flags)
    assert (ticks_run(whole), ticks_run(resumed)) == (20, 5)
    assert outcome(resumed) == outcome(whole) and outcome(resumed)[2]["total"] == TOTAL
    assert [each["runs"] for each in resumed.json["coverage"]] == [20]
    assert files("o") == files("whole")


def test_every_feature_resumes(run, kill):
    for name in ("everything.rules", "everything.toml"):
        shutil.copy(ROOT / "tests/runtime" / name, name)
    run("everything.toml", "--out=whole")
    kill(14, "everything.toml", "--save=x.world", "--save-every=7 ticks")
    resumed = run("everything.toml", "--save=x.world", "--out=o")
    assert "resumes from tick 14" in said(resumed) and files("o") == files("whole")


def test_a_finished_run_is_shown_again_and_its_world_is_untouched(run):
    first = run("m.toml", *SAVE)
    before = Path("x.world").stat().st_ino
    again = run("m.toml", *SAVE)
    assert outcome(again) == outcome(first) and ticks_run(again) == 0
    assert Path("x.world").stat().st_ino == before


@pytest.mark.parametrize(("saved", "ticks"), [(10, 30), (10, 12), (10, 10), (20, 30)])
def test_another_length_resumes(run, kill, saved, ticks):
    kill(saved, "m.toml", *SAVE)
    resumed = run("m.toml", *SAVE, f"--duration={ticks}s")
    assert ticks_run(resumed) == ticks - saved
    assert outcome(resumed) == outcome(run("m.toml", f"--duration={ticks}s"))
    assert run("m.toml", *SAVE, "--seed=2").code == 0


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--seed=2"], "`seed` differs"),
        (["--set=step=2"], "`step` differs"),
        (["--set=record_every=2s"], "`record_every` differs"),
        (["--ticks=9"], "gone past the end"),
        (["--duration=8.5s"], "gone past the end"),
        (["--coverage"], "without `--coverage`"),
        ([], "`m.rules` differs"),
    ],
)
def test_an_unfinished_run_of_anything_else_is_left_alone(run, kill, write, flags, cause):
    kill(10, "m.toml", *SAVE)
    before = Path("x.world").read_bytes()
    if not flags:
        write("m.rules", RULES.replace("+= step", "-= step"))
    refused = run("m.toml", *SAVE, *flags)
    assert refused.code == 2 and cause in said(refused) and "tick 10 of 20" in said(refused)
    assert Path("x.world").read_bytes() == before


def test_a_finished_world_is_replaced_by_another_run(run):
    run("m.toml", *SAVE)
    assert ticks_run(run("m.toml", *SAVE, "--set=step=2", "--ticks=3")) == 3
    assert rulesim.load("x.world", engine="closures").start()["total"] == 3 * 2


def test_a_run_from_another_world_resumes_only_from_that_world(run, kill):
    run("m.toml", "--ticks=8", "--save=a.world")
    flags = "a.world", "--ticks=20", "--set=step+=5"
    whole = run(*flags, "--out=whole")
    kill(15, *flags, *SAVE)
    shutil.copy("x.world", "y.world")
    resumed = run(*flags, *SAVE, "--out=o")
    assert ticks_run(resumed) == 5 and files("o") == files("whole")
    assert outcome(resumed) == outcome(whole) and outcome(whole)[2]["total"] == 7 + 10 + 12 * 15
    run("m.toml", "--ticks=9", "--save=a.world")
    assert "a different saved world or `--at`" in said(run(*flags, "--save=y.world"))


def test_a_run_in_place_applies_its_flags_once(run, kill, write):
    run("m.toml", "--ticks=8", "--save=x.world")
    flags = "x.world", "--ticks=20", "--set=step+=5", "--with", write("w.rules", "metric w = 1")
    whole = run(*flags)
    kill(10, *flags, *SAVE)
    kill(15, *flags, *SAVE)
    resumed = run(*flags, *SAVE)
    assert ticks_run(resumed) == 5 and outcome(resumed) == outcome(whole)
    assert outcome(resumed)[2]["total"] == 7 + 10 + 12 * 15


@pytest.mark.parametrize("damage", ["no world", "cut short", "an array"])
def test_what_cannot_be_read_is_left_alone(run, kill, write, damage):
    kill(10, "m.toml", *SAVE)
    data = Path("x.world").read_bytes()
    with zipfile.ZipFile("x.world") as archive:
        series = archive.read("series.npy")
    flipped = data.replace(series, series[:-1] + bytes([series[-1] ^ 1]))
    data = {"no world": b"my notes", "cut short": data[:-40], "an array": flipped}[damage]
    write("x.world", data)
    refused = run("m.toml", *SAVE)
    assert refused.code == 2 and "damaged" in said(refused) and "delete it" in said(refused)
    assert Path("x.world").read_bytes() == data


@pytest.mark.parametrize("saver", ["another build", "Python"])
def test_a_world_that_may_differ_is_kept_and_the_run_starts_again(run, kill, monkeypatch, saver):
    if saver == "Python":
        world = rulesim.load("m.toml", engine="closures").start()
        world.step(10)
        world["total"] = -1000
        world.save("x.world")
    else:
        with monkeypatch.context() as patch:
            patch.setattr(save_target, "build", lambda: "0.0.1")
            kill(10, "m.toml", *SAVE)
    before = Path("x.world").read_bytes()
    again = run("m.toml", *SAVE)
    assert ticks_run(again) == 20 and outcome(again)[2]["total"] == TOTAL
    assert "x-10.world" in said(again) and Path("x-10.world").read_bytes() == before


def test_the_advice_after_a_fault_works(run, write):
    rules = "var z = 4\nvar q: float\nrule bad:\n    z -= 1\n    q += 6 / {}\nmetric q = q"
    line = (
        write("bad.rules", rules.format("z")),
        "--ticks=5",
        "--save=x.world",
        "--save-every=2 ticks",
    )
    assert "run x.world --with FIXED.rules" in " ".join(run(*line).err.split())
    write("bad.rules", rules.format("2"))
    assert "`--with FIXED.rules`" in " ".join(run(*line).err.split())
    write("fix.rules", "override rule bad: q += 3")
    for fixed in ("bad.rules", "fix.rules"):
        assert run("x.world", "--with", fixed).json["runs"][0]["metrics"]["q"] == 6 / 3 + 6 / 2 + 9


def test_a_run_that_would_resume_cannot_write_its_events(run, kill, write):
    write("e.rules", "event Ping\nrule ping: send Ping")
    command = "e.rules", "--ticks=20", "--save=x.world"
    kill(10, *command, "--save-every=5s")
    refused = run(*command, "--out=o", "--events=Ping")
    assert refused.code == 2 and "would lack the earlier events" in said(refused)
    assert run(*command).code == 0 and run(*command, "--out=o", "--events=Ping").code == 0
    assert len(Path("o/events/Ping.csv").read_text().splitlines()) == 1 + 20
