"""Saving at any tick and going on equals an unbroken run; and what a saved world may not do."""

import copy
import errno
import json
import os
import pickle
import shlex
import shutil
import signal
import zipfile
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, needs_signals, rewritten, start, wait_until, with_value

import rulesim
from rulesim.compiler.options import Options
from rulesim.compiler.program import Program
from rulesim.files import archives
from rulesim.kernel.intrinsics import STATE
from rulesim.runtime.simulation import Simulation
from rulesim.runtime.snapshots import catalogue, sharing

RULES = (ROOT / "tests/runtime/everything.rules").read_text(encoding="utf-8")
CLOSURES = "--engine", "closures"


@pytest.fixture(autouse=True)
def everything(write):
    shutil.copy(ROOT / "tests/runtime/everything.toml", "e.toml")
    write("everything.rules", RULES)


@pytest.fixture
def loaded():
    return rulesim.load("e.toml", engine="closures")


@pytest.fixture
def saved(loaded):
    world = loaded.start()
    world.step(14)
    world.save("w.world")
    return world


def same(a, b):
    alike = (np.array_equal(a.series[n], b.series[n], equal_nan=True) for n in a.series)
    return a.digest == b.digest and [*a.series] == [*b.series] and all(alike)


def test_going_on_from_any_tick_is_the_unbroken_run(loaded):
    whole, world = loaded.run(), loaded.start()
    for tick in range(31):
        world.save("w.world")
        engine = "native" if tick in (9, 13) else "closures"
        assert same(rulesim.load("w.world", engine=engine).run(), whole), tick
        world.step()
    # `--at` goes on from the middle of a tick.
    for tick in (1, 9, 14, 29):
        future = rulesim.Model(loaded._studied(None, f"{tick} ticks"), "closures")
        assert same(future.run(), whole), tick


def test_the_command_saves_and_counts_from_tick_0(cli):
    whole = cli("run", "e.toml", *CLOSURES, "--out=whole", "--json").json["runs"][0]
    assert "saved tick 10" in cli("run", "e.toml", *CLOSURES, "--ticks=10", "--save=a.world").err
    os.remove("everything.rules")
    assert cli("run", "a.world", *CLOSURES, "--duration=21s", "--save=a.world").code == 0
    (found,) = cli("run", "a.world", *CLOSURES, "--ticks=30", "--out=on", "--json").json["runs"]
    assert found["digest"] == whole["digest"]
    for name in ("series.csv", "entities/Ant.csv"):
        assert Path("on", name).read_bytes() == Path("whole", name).read_bytes()
    again = cli("run", "on/manifest.json", *CLOSURES, "--json").json["runs"][0]
    assert again["digest"] == whole["digest"]
    assert "count from tick 0" in cli("run", "a.world", "--ticks=5").err
    assert sorted(p.name for p in Path().glob("*a.world*")) == ["a.world"]


def test_other_seeds_are_other_futures_of_one_past(saved):
    runs = rulesim.load("w.world", engine="closures").run_many(3)
    assert len({run.digest for run in runs}) == 3 and same(runs[0], saved.run())
    assert len({tuple(run.series["total"][:4]) for run in runs}) == 1


def test_a_run_that_stopped_stays_stopped_unless_that_is_edited(write, cli):
    write("s.rules", "param most = 3\nmetric t = tick\nstop when tick >= most")
    cli("run", "s.rules", *CLOSURES, "--save=s.world")
    ends = [cli("run", "s.world", *CLOSURES, "--json", *more) for more in ([], ["--set=most=5"])]
    assert [each.json["runs"][0]["metrics"]["t"] for each in ends] == [3, 5]


@pytest.mark.parametrize(
    "clone", [rulesim.World.copy, copy.deepcopy, lambda w: pickle.loads(pickle.dumps(w))]
)
def test_a_copy_goes_on_alike_and_alone(saved, clone):
    saved["gain"] = 7.0
    saved.spawn("Bee")
    other, spoilt = clone(saved), clone(saved)
    spoilt.entity("late")["food"] = -1000
    for each in (saved, other):
        each.spawn("Bee")
    assert other["gain"] == 7 and same(other.run(), saved.run())
    assert spoilt.run().metrics["food"] < saved.metrics["food"]


def test_a_model_pickles_with_its_files(loaded):
    pickled, whole = pickle.dumps(loaded.set(gain=3)), loaded.set(gain=3).run()
    os.remove("everything.rules")
    assert same(pickle.loads(pickled).run(), whole) and same(
        copy.deepcopy(loaded).run(), loaded.run()
    )


def test_numpy_opens_it(saved):
    with np.load("w.world", allow_pickle=False) as file:
        food = file["kinds/Ant/fields/food"][file["kinds/Ant/alive"]]
        assert json.loads(file["world.json"])["format"] == 2
    assert np.array_equal(food, saved.field("Ant", "food"))


def test_state_that_a_snapshot_does_not_know_is_noticed(loaded):
    layout = Program(loaded._scenario.model, Options()).layout
    layout.library.array("novel", "i8", STATE)
    with pytest.raises(AssertionError, match="novel"):
        catalogue.column_groups(layout)


def test_the_stored_sample_holds_what_it_did():
    world = rulesim.load(ROOT / "tests/stored/world-1.world", engine="closures").start()
    with np.load(ROOT / "tests/stored/world-1.world") as file:
        alive = file["kinds/Ant/alive"]
        assert np.array_equal(world.field("Ant", "food"), file["kinds/Ant/fields/food"][alive])
        assert np.array_equal(
            world.field("Ant", "pos")[:, 0], file["kinds/Ant/fields/pos.x"][alive]
        )
    assert (world.tick, world["gain"], world.entity("late").kind) == (14, 2.5, "Ant")
    assert world.run().ticks == 30


def edited(write, *pairs):
    text = RULES
    for old, new in pairs:
        assert old in text
        text = text.replace(old, new)
    write("new/everything.rules", text)
    return shutil.copy("e.toml", "new/e.toml")


def going_on(path):
    from rulesim.storage.loading import branched

    past = rulesim.load("w.world")._scenario.request.past
    return rulesim.Model(branched(past, rulesim.load(path)._scenario), "closures").start()


def test_state_carries_over_by_name(saved, write):
    path = edited(
        write,
        ("enum Mood: calm, cross", "enum Mood: glad, cross, calm"),
        (
            "    food: float\n",
            "    twice: float = 7\n    food: float\n    half: float = food / 2\n",
        ),
        ("    moods: int[Mood]", "    moods: int[Mood] = 9"),
        ("    naps: int\n", "    naps: int\n    mark: float = food\n"),
        ("    best: float?\n", ""),
        ("        best = food\n", ""),
        ("with Tired:", "with Tired, Stung:"),
        ("var total", "var ants: int = count(Ant)\nvar total"),
        ("kind Bee has Body\n", ""),
        ("        spawn Bee\n", ""),
    )
    world, ant = going_on(path), saved.entities("Ant")[0]
    for name in ("food", "mood", "pos"):
        assert np.array_equal(world.field("Ant", name), saved.field("Ant", name))
    now = world.entity(ant.id)
    assert (now["twice"], now["half"], now["moods"]) == (
        7,
        ant["food"] / 2,
        ant["moods"] | {"glad": 9},
    )
    assert dict(now.behaviors)["Tired"]["mark"] == ant["food"] and "Stung" in dict(now.behaviors)
    assert [each.id for each in now["seen"]] == [e.id for e in ant["seen"] if e.kind == "Ant"]
    assert (world["days"], world["ants"]) == (saved["days"], len(saved.entities("Ant")))
    assert world.run().ticks == 30


def test_events_on_their_way_are_heard_though_no_rule_sends_them_now(write, cli):
    rules = "event E\nvar n: int\non E:\n    n += 1\nmetric n = n\nsetup:\n    send E"
    write("a.rules", f"{rules} after 5s")
    flags = "--at=2s", "--ticks=9", "--seeds=2", "--json", *CLOSURES
    (n,) = cli("diff", "a.rules", write("b.rules", rules), *flags).json["metrics"]
    assert (n["before"], n["after"]) == (1, 1)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "naps: int",
            "naps: float",
            "`naps` is a `float` now, but the saved world has it as `int`",
        ),
        ("space 12", "space 13", "the size of the space was 12 by 8"),
        ("calm, cross", "calm, glad", "`cross` has been removed from `Mood`"),
        (
            "    gift: float = 1",
            "    gift: float = 1\n    luck: float = random()",
            "have no value for the new field `luck`",
        ),
    ],
)
def test_what_cannot_carry_over(saved, write, cli, old, new, message):
    finished = cli("diff", "w.world", edited(write, (old, new)), "--seeds=2", *CLOSURES)
    assert finished.code == 2 and message in finished.err


COUNTING = """
    param a = 1
    param b = 0
    kind T:
        step: int
    var n: int
    rule go:
        n += a + b + sum(t.step for t in T)
    metric n = n
    metric luck = random()
"""


@pytest.fixture
def counting(write, cli):
    write("c.rules", COUNTING)
    spawn = '[[spawn]]\nkind = "T"\nname = "t"\nfields = { step = 0 }'
    write(
        "c.toml",
        f'rules = "c.rules"\nticks = 10\n{spawn}\n[[change]]\nat = 2\nparams = {{ b = 10 }}',
    )
    return lambda command, flags: (
        cli(command, "c.toml", *CLOSURES, *shlex.split(flags), "--json").json
    )


def test_a_diff_at_a_time_changes_only_what_follows(counting, cli):
    found = counting(
        "diff", "--at 6s --change a=2 --change b=0 --change t.step=100 --blame --seeds 8"
    )
    assert (found["metrics"][0]["before"], found["metrics"][0]["change"]) == (
        90,
        4 * (1 - 10 + 100),
    )
    assert [each["change"] for each in found["blame"]] == [4, -40, 400]
    assert (found["first_divergence"]["tick"], found["first_divergence"]["field"]) == (6, "step")
    later = counting("diff", "--at '6 ticks' --change b+=1 --seeds 8")["first_divergence"]
    assert (later["tick"], later["rule"], later["after"]) == (7, "go", 58)
    assert "is 58 at tick 7" in cli(*shlex.split(later["explain"])[1:], *CLOSURES).out
    ranked = counting("diff", "--at 6s --each a=3,2 --metric n --seeds 8")["variants"]
    assert [each["metrics"][0]["change"] for each in ranked] == [8, 4]


@pytest.mark.parametrize("most_bytes", [0, 2**20])
def test_a_sweep_runs_each_past_once(counting, monkeypatch, most_bytes):
    begun, populate = [], Simulation.populate
    monkeypatch.setattr(sharing, "MOST_BYTES_IN_MEMORY", most_bytes)
    monkeypatch.setattr(Simulation, "populate", lambda s: begun.append(s.world.seed) or populate(s))
    found = counting("sweep", "--at 6s --vary b=0,1,2 --seeds 3 --out s")
    assert [each["metrics"]["n"]["mean"] for each in found["points"]] == [50, 54, 58]
    assert sorted(begun) == [1, 2, 3]


def test_a_sweep_from_a_past_is_repeated_and_never_mixed_with_another(counting, cli):
    found = counting("sweep", "--at 6s --vary b=0,1 --seeds 2 --out s")
    assert cli("sweep", "s/manifest.json", *CLOSURES, "--json").json["points"] == found["points"]
    other = cli("sweep", "c.toml", "--at=5s", "--vary=b=0,1", "--seeds=2", "--out=s")
    assert other.code == 2 and "a different saved world" in other.err


def test_tuning_from_a_time_on(counting):
    assert counting("tune", "--at 6s --vary a=0..20 --target n=110..110")["params"] == {"a": 6}


def test_many_futures_of_one_saved_past(counting, cli):
    cli("run", "c.toml", *CLOSURES, "--ticks=6", "--save=c.world")
    found = cli("diff", "c.world", "--change=a=2", "--seeds=8", *CLOSURES, "--json").json
    assert found["metrics"][0]["change"] == 4
    base = rulesim.load("c.toml", engine="closures")
    assert rulesim.diff(base, base.set(b=0), at="6s", seeds=8).metrics["n"]["change"] == -40
    told = cli("explain", "c.world", "--entity=t", "--field=step", *CLOSURES).out
    assert "as it has been since tick 6" in told
    assert "1  T     t" in cli("explain", "c.world", "--entity=T", *CLOSURES).out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("diff e.toml --change gain=2 --at 30s", "the run goes from tick 0 to 30"),
        ("diff e.toml --change gain=2 --at soon", "expected a duration"),
        ("diff e.toml --change dt=2s --at 3s", "`dt` was 1s"),
        ("run e.toml --save a.toml", "end its name in .world"),
        ("run e.toml --save a.world --seeds 2", "needs a single seed"),
        ("run e.toml --save-every 2s", "needs a file"),
        ("run missing.world", "there is no file"),
    ],
)
def test_mistakes(cli, flags, message):
    finished = cli(*flags.split())
    assert finished.code == 2 and message in finished.err


def with_header(**given):
    return lambda m: m.update({"world.json": json.dumps(json.loads(m["world.json"]) | given)})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (with_value("kinds/Ant/fields/friend", 10**6), "refers to a row that does not exist"),
        (with_value("kinds/Ant/fields/friend/sheaf", 99), "out of range"),
        (
            with_value("kinds/Ant/fields/mood", 2),
            "`kinds/Ant/fields/mood` holds a value that is out",
        ),
        (with_value("kinds/Ant/fields/food", np.nan), "not finite"),
        (with_value("kinds/Ant/fields/pos.x", 12), "outside the space"),
        (with_value("kinds/Ant/fields/seen/start", 10**6), "out of range"),
        (with_value("kinds/Ant/key", -1), "out of range"),
        (with_value("kinds/Ant/id", 1), "out of order"),
        (with_value("kinds/Ant/fields/food", lambda a: a[1:]), "has the wrong type or length"),
        (
            with_value("kinds/Ant/fields/food", lambda a: a.astype(object)),
            "not an array of numbers",
        ),
        (with_value("events/Dawn/due", 0), "out of range"),
        (lambda members: members.pop("series.npy"), "lacks `series.npy`"),
        (with_header(tick=-1), "`tick` in its `world.json`"),
        (with_header(format=3), "upgrade rulesim"),
    ],
)
def test_a_damaged_world_is_refused_with_the_cause(saved, cli, change, cause):
    finished = cli("run", rewritten(change), *CLOSURES)
    assert finished.code == 2 and cause in finished.err


def test_one_that_is_cut_short_or_has_a_flipped_bit_is_refused(saved, write, cli):
    data = Path("w.world").read_bytes()
    at = data.index(b"kinds/Ant/fields/food") + 200
    for broken in (data[:-100], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :], b"text"):
        finished = cli("run", write("x.world", broken), *CLOSURES)
        assert finished.code == 2 and "damaged" in finished.err


@pytest.mark.parametrize("held_bytes", [0, 2**30])
def test_a_long_column_is_checked_to_its_end_and_may_be_compressed(
    model, cli, write, monkeypatch, held_bytes
):
    monkeypatch.setattr(archives, "_HELD_BYTES", held_bytes)
    monkeypatch.setattr(archives, "_PIECE", 1000)
    rules = "kind A:\n    n: int\nsetup:\n    for i in range(2000):\n        spawn A(n = i)\n"
    model(rules + "metric total = sum(a.n for a in A)", ticks=1).start().save("w.world")
    with (
        zipfile.ZipFile("w.world") as stored,
        zipfile.ZipFile("small.world", "w", zipfile.ZIP_DEFLATED) as packed,
    ):
        for name in stored.namelist():
            packed.writestr(name, stored.read(name))
    for name in ("w.world", "small.world"):
        assert rulesim.load(name, engine="closures").run().metrics == {"total": 1999 * 1000}
    last = np.array([1998, 1999]).tobytes()
    before, _, after = Path("w.world").read_bytes().rpartition(last)
    finished = cli("run", write("x.world", before + bytes(len(last)) + after), *CLOSURES)
    assert finished.code == 2 and "`kinds/A/fields/n.npy` fails its checksum" in finished.err


def test_a_full_disk_leaves_the_last_good_save(saved, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    good = Path("w.world").read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    saved.step()
    with pytest.raises(rulesim.InputError, match="no space left"):
        saved.save("w.world")
    assert Path("w.world").read_bytes() == good and not [*Path().glob(".w.world*")]


@needs_signals
@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
def test_a_run_that_is_stopped_leaves_a_world_to_go_on_from(write, stop):
    write("long.rules", "var x: float\nrule go:\n    x += random()\nmetric x = x")
    flags = "--ticks=1000000000", "--set=record_every=1000s", "--save=l.world", "--save-every=999s"
    process = start("run", "long.rules", *flags, *CLOSURES)
    wait_until(Path("l.world").exists)
    process.send_signal(getattr(signal, stop))
    _, said = process.communicate()
    world = rulesim.load("l.world", engine="closures").start()
    assert (process.returncode, "saved tick" in said) == (
        (130, True) if stop == "SIGINT" else (-9, False)
    )
    unbroken = rulesim.load("long.rules", engine="closures").set(ticks=world.tick).run()
    assert world.metrics == unbroken.metrics and world.tick >= 999
