"""What a release wrote keeps opening. Its files are in tests/stored/, by format."""

import csv
import json
import shutil
from pathlib import Path

import pytest
from conftest import ROOT
from test_sweep_folder import contents

import rulesim

STORED = ROOT / "tests/stored"
NOTE = "rulesim 0.1.0 wrote this file, so the results may differ"


@pytest.fixture
def stored(write):
    return lambda name: Path(shutil.copytree(STORED / name, "runs"))


def rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_a_run_is_repeated_with_a_note(cli):
    finished = cli("run", STORED / "run-1/manifest.json", "--json")
    assert NOTE in " ".join(finished.err.split())
    assert [3 <= run["metrics"]["total"] <= 3 * 6 for run in finished.json["runs"]] == [True] * 2


def test_a_diff_is_repeated_from_its_sides(cli):
    finished = cli("diff", STORED / "diff-1/before.json", STORED / "diff-1/after.json", "--json")
    assert [edit["name"] for edit in finished.json["edits"]] == ["sides"]


@pytest.mark.parametrize("name", ["dice", "goal", "sample", "parquet"])
def test_a_finished_sweep_shows_its_stored_results_untouched(stored, cli, name):
    folder = stored(f"sweep-1-{name}")
    before, tables = contents(folder), json.loads((folder / "manifest.json").read_text())["tables"]
    flags = ["--format", tables["format"], "--series" if tables["series"] else "--no-series"]
    finished = cli("sweep", "runs/manifest.json", "--out", "runs", "--json", *flags)
    points = rows(STORED / f"sweep-1-{name.replace('parquet', 'dice')}/points.csv")
    shown = {p["params"]["sides"]: p["metrics"]["total"]["mean"] for p in finished.json["points"]}
    assert shown.items() <= {(int(row["sides"]), float(row["mean"])) for row in points}
    assert len(shown) == len({row["sides"] for row in points})
    assert "made by rulesim 0.1.0" in " ".join(finished.err.split())
    assert contents(folder) == before


def test_an_unfinished_sweep_is_set_aside_whole_and_starts_again(stored, cli):
    before = contents(stored("sweep-1-unfinished"))
    with open("runs/metrics.csv", "a") as file:
        file.write("2,20,2,3,torn")
    finished = cli("sweep", "runs/manifest.json", "--out", "runs", "--json")
    said = " ".join(finished.err.split())
    assert f"starts again; its 4 finished runs are kept in {Path('runs/rulesim-0.1.0')}" in said
    assert contents("runs/rulesim-0.1.0") == before
    assert finished.json == cli("sweep", "runs/manifest.json", "--json").json
    assert len(rows("runs/metrics.csv")) == 6
    assert json.loads(Path("runs/manifest.json").read_text())["version"] == rulesim.__version__


@pytest.mark.parametrize("step", range(7))
def test_setting_aside_can_be_cut_off_at_any_step(stored, cli, monkeypatch, step):
    before, replace, left = contents(stored("sweep-1-unfinished")), Path.replace, [step]

    def replace_or_fail(*given):
        left[0] -= 1
        if left[0] == -1:
            raise OSError(28, "No space left on device")
        return replace(*given)

    monkeypatch.setattr(Path, "replace", replace_or_fail)
    command = ["sweep", STORED / "sweep-1-unfinished/manifest.json", "--out", "runs"]
    assert [cli(*command).code for _ in range(2)] == [2, 0]
    assert contents("runs/rulesim-0.1.0") == before and len(rows("runs/metrics.csv")) == 6


def test_a_finished_sweep_of_a_bundled_world_opens_after_its_rules_have_changed(write, cli):
    command = [
        "sweep",
        "sir",
        "--vary",
        "vaccinated=0,0.5",
        "--seeds",
        2,
        "--out",
        "runs",
        "--json",
    ]
    first = cli(*command).json
    manifest = json.loads(Path("runs/manifest.json").read_text())
    manifest["files"]["../rules/classics/sir.rules"] += "# An older release's.\n"
    write("runs/manifest.json", json.dumps(manifest | {"version": "0.1.0"}))
    before = contents("runs")
    assert cli(*command).json == first and contents("runs") == before
