"""What 0.2.0 stored keeps opening, whole. The samples are in tests/stored/0.2.0/.

Most are of `shop/`, where Ann buys two ropes at 3 and Bob a lamp at 10 in each tick: 16 in all.
Whatever that model does not read is marked `PRIVATE`.
"""

import csv
import json
import shutil
from pathlib import Path

import pytest
from conftest import ROOT
from test_sweep_folder import contents

import rulesim

CLOSURES = ("--engine", "closures")
SWEEP = ("sweep", "shop", "--vary", "markup=1,2,3", "--seeds", 2, *CLOSURES, "--json")
TUNE = ("tune", "shop", "--vary", "rent=0..40", "--target", "profit=44..44", "--budget", 200)


@pytest.fixture(autouse=True)
def samples(write):
    shutil.copytree(ROOT / "tests/stored/0.2.0", ".", dirs_exist_ok=True)


@pytest.fixture
def without_sources(samples):
    shutil.rmtree("shop")


def rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def profits(finished):
    return [point["metrics"]["profit"]["mean"] for point in finished.json["points"]]


@pytest.mark.parametrize(
    ("name", "profit"),
    [
        ("run-0.2.0/manifest.json", 4 * 16),
        ("run-0.2.0-from-world/manifest.json", 4 * 16),
        ("diff-0.2.0/before.json", 4 * 16),
        ("diff-0.2.0/after.json", 4 * 32),
        ("diff-0.2.0-at/before.json", 4 * 16),
        ("diff-0.2.0-at/after.json", 16 + 3 * 32),
        ("tune-0.2.0/manifest.json", 4 * 16),
    ],
)
def test_a_manifest_runs_again_without_its_sources(without_sources, cli, name, profit):
    run, *_ = cli("run", name, *CLOSURES, "--json").json["runs"]
    assert run["metrics"] == {"profit": profit, "load": 2 * 0.5 + 1}


@pytest.mark.parametrize("folder", ["diff-0.2.0", "diff-0.2.0-at"])
def test_the_sides_of_a_diff_are_compared_again(without_sources, cli, folder):
    sides = (f"{folder}/before.json", f"{folder}/after.json")
    edits = cli("diff", *sides, "--seeds", 2, *CLOSURES, "--json").json["edits"]
    assert [edit["name"] for edit in edits] == ["markup"]


@pytest.mark.parametrize("name", ["run-0.2.0/manifest.json", "shop-0.2.0.world"])
def test_a_column_that_its_model_did_not_read_is_still_there(without_sources, write, cli, name):
    rules = """
    table Supply from "stock.xlsx" sheet "Items":
        cost: int = 0
    metric outlay = sum(s.cost for s in Supply)
    """
    write("shop/costs.rules", rules)
    finished = cli("run", name, "--with", "shop/costs.rules", "--ticks", 4, *CLOSURES, "--json")
    assert finished.json["runs"][0]["metrics"]["outlay"] == 1 + 7


def test_a_finished_sweep_is_recognised_and_left_as_it_is(cli):
    before = contents("sweep-0.2.0")
    finished = cli(*SWEEP, "--out", "sweep-0.2.0")
    assert profits(finished) == [64, 128, 192]
    assert "holds 6 finished runs already" in " ".join(finished.err.split())
    assert contents("sweep-0.2.0") == before


def test_an_unfinished_sweep_is_recognised_and_its_runs_are_kept(cli):
    before = contents("sweep-0.2.0-unfinished")
    assert profits(cli(*SWEEP, "--out", "sweep-0.2.0-unfinished")) == [64, 128, 192]
    (kept,) = Path("sweep-0.2.0-unfinished").glob("rulesim-0.2.0*")
    assert contents(kept) == before


def test_a_finished_tuning_is_recognised_and_its_answer_runs(cli):
    runs = rows("tune-0.2.0/metrics.csv")
    finished = cli(*TUNE, *CLOSURES, "--out", "tune-0.2.0", "--json")
    assert finished.json["params"] == {"rent": 64 - 44}
    assert rows("tune-0.2.0/metrics.csv") == runs
    assert json.loads(Path("tune-0.2.0/manifest.json").read_text())["version"] == "0.2.0"
    assert rulesim.load("tune-0.2.0/tuned.toml", engine="closures").run().metrics["profit"] == 44


@pytest.mark.parametrize(
    ("name", "metrics"),
    [
        ("shop", {"profit": 10 * 16, "load": 2}),
        # At 4 s, a parcel of 30 is due at 8 s, the oven at 7 s, and the next chime at 6 s.
        ("clocks", {"received": 5 + 30, "rung": 3, "baked": 1}),
        # Six cells that start at 0 to 5, two beds and a pipe of 2.
        ("garden", {"heights": 15 + 6 * 10, "wet": 2 * 10, "piped": 2 * 10}),
    ],
)
def test_a_saved_world_goes_on(without_sources, cli, engine, name, metrics):
    finished = cli("run", f"{name}-0.2.0.world", "--ticks", 10, "--engine", engine, "--json")
    assert finished.json["runs"][0]["metrics"] == metrics


def test_what_was_waiting_in_a_saved_world_happens_on_time():
    world, seen = rulesim.load("clocks-0.2.0.world", engine="closures").start(), []
    for _ in range(5):
        world.step()
        seen.append(tuple(world.metrics.values()))
    assert seen == [(5, 1, 0), (5, 2, 0), (5, 2, 1), (35, 2, 1), (35, 3, 1)]
