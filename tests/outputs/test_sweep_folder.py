"""A sweep's folder: what reads it, and that nothing is lost, doubled or mixed."""

import errno
import json
import os
import shutil
import signal
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pytest
from conftest import ROOT, start, wait_until
from filelock import FileLock

from rulesim import InputError
from rulesim.outputs import sweep_store as sweep_folder
from rulesim.outputs.sweep_store import SweepFolder
from rulesim.study.execution.execution import Execution
from rulesim.study.stats.measures import Measure
from rulesim.study.sweep.running import Sweep

RULES = """
    param n = 1
    param work = 0
    var count: int
    var noise: float
    rule add:
        count += 1
        noise += sum(random() for i in range(work)) + 1 / (n - 3)
    metric count = count
    metric n = noise
    metric late = 0.5 if tick > 2 and n > 1 else none
    metric odd = tick mod 2 == 1
"""
FLAGS = ["--vary", "n=1..4", "--seeds", 1, "--ticks", 3, "--set", "record_every=2"]


@pytest.fixture
def sweep(write, cli):
    write("m.rules", RULES)
    return lambda *flags, out="runs": cli("sweep", "m.rules", "--json", "--out", out, *flags)


def contents(folder):
    return {
        p.name: p.read_bytes()
        for p in Path(folder).iterdir()
        if p.is_file() and not p.name.startswith(".")
    }


def saved_runs(folder):
    path = Path(folder, "progress.json")
    return json.loads(path.read_text())["runs"] if path.exists() else -1


def test_a_failure_is_recorded_and_the_others_go_on(sweep):
    for finished in (sweep(*FLAGS), sweep(*FLAGS)):
        assert finished.code == 3 and "n=3, seed 1: m.rules:7: this divides by zero" in finished.err
        assert [(f["params"], f["seed"]) for f in finished.json["failures"]] == [({"n": 3}, 1)]
        assert [p["metrics"]["count"]["mean"] for p in finished.json["points"]] == [3, 3, None, 3]
    runs = pd.read_csv("runs/metrics.csv")
    assert list(runs["_n"]) == [1, 2, 3, 4] and list(runs["error"].notna()) == [0, 0, 1, 0]


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_pandas_polars_and_duckdb_read_the_tables_with_no_options(sweep, format):
    first, again = (sweep(*FLAGS, "--format", format).json for _ in range(2))
    assert first == again
    assert set(contents("runs")) == {
        *("manifest.json", "progress.json"),
        *(f"{name}.{format}" for name in ("metrics", "series", "points")),
    }
    for read in (
        getattr(pd, f"read_{format}"),
        lambda path: getattr(pl, f"read_{format}")(path).to_pandas(),
        lambda path: duckdb.sql(f"select * from '{path}'").df(),
    ):
        series = read(f"runs/series.{format}").query("point == 2")
        assert list(zip(series["tick"], series["count"], strict=True)) == [(0, 0), (2, 2), (3, 3)]
        assert list(series["odd"]) == [False, False, True]
        assert list(read(f"runs/metrics.{format}")["late"].isna()) == [True, False, True, False]
        assert list(read(f"runs/points.{format}").query("metric == 'count'")["runs"]) == [
            1,
            1,
            0,
            1,
        ]


def test_a_finished_parquet_sweep_leaves_the_users_own_csv_files(sweep, write):
    sweep(*FLAGS, "--format", "parquet")
    write("runs/metrics.csv", "mine"), write("runs/points.csv", "mine too")
    before = contents("runs")
    Path("runs/points.parquet").unlink()
    assert sweep(*FLAGS, "--format", "parquet").code == 3 and contents("runs") == before


def test_names_that_clash_each_keep_a_column(write, cli):
    write("m.rules", "param error = 1\nmetric error = 10 * error")
    cli("sweep", "m.rules", "--vary", "error=2", "--seeds", 1, "--out", "o", "--report", "o/r.html")
    (row,) = pd.read_csv("o/metrics.csv", keep_default_na=False).to_dict("records")
    assert [row[name] for name in ("error", "_error", "__error", "ticks")] == [20, 2, "", 100]


LONG = ["--vary", "n=4..13", "--seeds", 60, "--ticks", 10, "--set", "work=120000", "--jobs", 2]


def test_a_sweep_that_is_killed_again_and_again_ends_as_an_unbroken_one(sweep):
    unbroken, stops = sweep(*LONG, out="whole").json, []
    # On Windows, SIGTERM kills at once, and no other can be sent.
    signs = ["TERM"] * 5 if os.name == "nt" else ["KILL", "KILL", "INT", "TERM", "KILL"]
    for sign in (signal.Signals[f"SIG{name}"] for name in signs):
        # The first comes as soon as there is a folder; the others after some new runs.
        before = saved_runs("runs")
        Path("held").unlink(missing_ok=True)
        process = start("sweep", "m.rules", "--out", "runs", *LONG, hold_after=110)
        wait_until(lambda: saved_runs("runs") > before)  # noqa: B023
        process.send_signal(sign)
        _, errors = process.communicate(timeout=30)
        assert process.returncode == (
            130 if sign == signal.SIGINT else 1 if os.name == "nt" else -sign
        )
        assert "Traceback" not in errors
        stops.append(saved_runs("runs"))
        with open("runs/series.csv", "a") as torn:
            torn.write("7,4,1,")
    assert 0 < stops[1] < stops[2] < stops[3] < stops[4] < 600
    resumed = sweep(*LONG)
    assert f"holds {stops[-1]} finished runs" in resumed.err
    assert resumed.json == unbroken and contents("runs") == contents("whole")


@pytest.mark.parametrize("flags", [["--format", "parquet"], ["--goal", "n=1"]])
def test_a_full_disk_at_any_moment_loses_nothing(sweep, monkeypatch, flags):
    flags = ["--vary", "n=4,9", "--ticks", 3, "--seeds", 2, *flags]
    unbroken, left = sweep(*flags, out="whole").json, [0]
    monkeypatch.setattr(sweep_folder, "_SAVE_EVERY_S", -1)

    def fsync(_):
        left[0] -= 1
        if left[0] < 0:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    for moment in range(1, 8):
        left[0] = moment
        finished = sweep(*flags, out=f"runs{moment}")
        assert finished.code == 2 and "no space left" in finished.err
        assert "Nothing was simulated" not in finished.err
        left[0] = 10**6
        assert sweep(*flags, out=f"runs{moment}").json == unbroken
        assert contents(f"runs{moment}") == contents("whole")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda: ["--seeds", 2], "other seeds"),
        (lambda: ["--seed", 2], "`seed` differs"),
        (lambda: ["--vary", "work=1,2"], "other points"),
        (lambda: ["--set", "work=1"], "`work` differs"),
        (lambda: ["--metric", "count"], "other metrics"),
        (lambda: ["--no-series"], "`series` differs"),
        (lambda: Path("m.rules").write_text("param n = 1") and [], "`m.rules` differs"),
        (lambda: Path("runs/metrics.csv").write_text("mine") and [], "was changed"),
        (lambda: Path("runs/manifest.json").write_text("[") and [], "damaged"),
        (lambda: Path("runs/progress.json").unlink() or [], "that this sweep did not write"),
    ],
)
def test_a_folder_of_anything_else_is_refused_and_left_alone(sweep, change, message):
    sweep(*FLAGS)
    flags, before = change(), contents("runs")
    finished = sweep(*FLAGS, *flags)
    assert finished.code == 2 and message in finished.err and contents("runs") == before


def test_runs_and_sweeps_keep_out_of_each_others_folders(sweep, cli):
    sweep(*FLAGS)
    assert "holds a sweep" in cli("run", "m.rules", "--out", "runs").err
    cli("run", "m.rules", "--out", "one")
    assert "not a sweep" in sweep(*FLAGS, out="one").err
    with FileLock("runs/.lock"):
        assert "in use" in sweep(*FLAGS).err


def test_a_manifest_repeats_its_sweep_without_the_files(sweep, cli):
    first = sweep("--vary", "n=4..99", "--sample", 5).json
    Path("m.rules").unlink()
    assert cli("sweep", "runs/manifest.json", "--json").json == first


def test_a_stored_sweep_of_format_1_opens(write, cli):
    shutil.copytree(ROOT / "tests/stored/sweep-1", "runs")
    before = contents("runs")
    report = cli("sweep", "runs/manifest.json", "--out", "runs", "--json").json
    assert [point["metrics"]["total"]["mean"] for point in report["points"]] == [3, 6]
    assert contents("runs") == before


def test_another_value_in_the_past_makes_another_sweep(write, cli):
    write("a.rules", "param rate = 1\nparam n = 1\nvar x: int\nrule r: x += rate\nmetric m = x * n")
    write("a.toml", 'rules = "a.rules"\nticks = 8\nchange = [{ at = "2s", params = { rate = 2 } }]')
    command = ["sweep", "a.toml", "--at", "5s", "--vary", "n=1,2", "--seeds", 2, "--out", "s"]
    assert cli(*command, "--set", "rate=3", "--engine", "closures").code == 0
    assert "a different saved world or `--at`" in cli(*command, "--set", "rate=50").err


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_a_search_does_not_take_the_runs_of_other_points(model, tmp_path, format):
    scenario = model("param a = 1.0\nparam b = true\nmetric x = a", ticks=0)._scenario
    execution, measures = Execution("closures"), [Measure("x", "x")]
    values, study = {"a": [0.5], "b": [True]}, {"sweep": {"goal": "x=1"}}

    def search(a, b):
        folder = SweepFolder(tmp_path / "out", scenario, study, values, measures, False, format)
        with folder:
            runner = Sweep(execution.setup(scenario), measures, execution, folder)
            (runs,) = runner.samples([{"a": a, "b": b}], 1, range(1, 3))
            folder.finish([])
        return runs.values[0].tolist()

    assert search(0.1, True) == search(0.1, True) == [0.1, 0.1]
    for other in [(0.2, True), (0.1, False)]:
        with pytest.raises(InputError, match="holds runs that differ"):
            search(*other)
