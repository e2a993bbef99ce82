"""`sweep` and `tune` run a deterministic model once for each setting, with exact results."""

import csv
import json
import shlex
from pathlib import Path

import pytest

RULES = """
    param a = 1.0 in 0..10
    param n = 2 in 1..9
    metric line = a * tick + n
    metric high = a > 6
    metric hill = -(a - 4) * (a - 4)
    metric late = 1 if a > 6 else never
    metric steps = a * i for i in range(3)
"""


@pytest.fixture
def study(write, cli):
    write("m.rules", RULES)
    flags = ["--ticks=4", "--engine=closures"]
    return lambda command, more: cli(command, "m.rules", *flags, *shlex.split(more))


def stored_runs():
    return list(csv.DictReader(Path("out/metrics.csv").read_text().splitlines()))


@pytest.mark.parametrize(("flag", "seeds"), [("", 1), ("--seeds 3", 3)])
def test_every_statistic_of_a_sweep_is_exact(study, flag, seeds):
    wanted = {"line": 30, "high": 1, "p90(line)": 30, "spread(line)": 0, "steps": 7, "late": 1}
    flags = f"--vary a=1,7 {flag} " + " ".join(f"--metric '{each}'" for each in wanted)
    report = study("sweep", f"{flags} --json").json
    assert (report["exact"], report["seeds"], report["runs"]) == (True, seeds, 2 * seeds)
    for label, value in wanted.items():
        found = report["points"][1]["metrics"][label]
        assert [found[key] for key in ("mean", "low", "high", "rough")] == [value] * 3 + [None]
    assert {"line", "high", "p90(line)", "steps"} <= set(report["moved"])
    shown = study("sweep", flags).out
    assert "exact" in shown and not any(word in shown for word in ("rough", "seed", "chance"))


@pytest.mark.parametrize(
    ("flags", "verdict", "value"),
    [("a --goal 'p90(line)=12'", "met", 2.5), ("n --goal line=9.25", "nearest", 5)],
)
def test_a_goal_runs_each_value_once(study, flags, verdict, value):
    report = study("sweep", f"--vary {flags} --json").json
    goal = report["goal"]
    assert (goal["verdict"], goal["value"]) == (verdict, pytest.approx(value, 1e-4))
    assert report["runs"] == len(report["points"]) and goal["confirmation"] is None
    assert "seed" not in study("sweep", f"--vary {flags}").out


@pytest.mark.parametrize("flags", ["--vary a=1,7", "--vary a --goal line=12"])
def test_a_folder_from_before_exact_sweeps_keeps_its_seeds(study, monkeypatch, flags):
    monkeypatch.setattr("rulesim.study.tune.goal_seeking.seeds_for_rare", lambda _: 32)
    with monkeypatch.context() as earlier:
        earlier.setattr("rulesim.study.sweep.spec.is_exact", lambda _: False)
        first = study("sweep", f"{flags} --out out --json").json
    manifest = json.loads(Path("out/manifest.json").read_text())
    del manifest["sweep"]["is_exact"]
    Path("out/manifest.json").write_text(json.dumps(manifest))
    assert study("sweep", f"{flags} --out out --json").json == first and first["seeds"] == 16


def test_an_exact_sweep_is_read_back_but_not_trusted_under_rules_that_draw(study, cli, write):
    first, again = (study("sweep", "--vary a=1,7 --out out --json") for _ in range(2))
    assert again.json == first.json and "holds 2 finished runs" in again.err
    write("luck.rules", "metric luck = random()")
    lucky = cli(
        "sweep", "out/manifest.json", "--with=luck.rules", "--engine=closures", "--json"
    ).json
    assert (lucky["exact"], lucky["seeds"]) == (False, 16)


@pytest.mark.parametrize(
    ("flags", "verdict", "low", "high"),
    [
        ("--target line=22..26 --target 'spread(line)=..1'", "met", 5, 6),
        ("--target high=99%.. --target 'p90(line)=..30'", "met", 6, 7),
        ("--target 'median(steps)=3..3.5'", "met", 3, 3.5),
        ("--target line=50..60 --budget 60", "nearest", 10, 10),
        ("--maximize hill --budget 60", "best", 3.95, 4.05),
        ("--fit data.csv --budget 100", "best", 2.99, 3.01),
    ],
)
def test_a_tuning_runs_each_setting_once(study, write, flags, verdict, low, high):
    write("data.csv", "tick,line\n1,5.1\n2,8.1\n3,10.9\n4,14\n")
    found = study("tune", f"--vary a {flags} --out out --json").json
    assert (found["verdict"], found["seeds"]) == (verdict, 1)
    assert low <= found["params"]["a"] <= high
    for each in found["targets"]:
        assert each["verdict"] == ("met" if verdict == "met" else "missed")
    for each in filter(None, [*found["targets"], found["objective"]]):
        assert each["low"] == each["value"] == each["high"]
        assert not (each["rough"] or each["seeds_needed"] or each.get("could_miss"))
    # The pilot of a pooled metric is not stored. The answer and today's values run once more.
    runs = [(row["a"], row["seed"]) for row in stored_runs()]
    assert found["runs"] == len(runs) + ("steps" in flags)
    searched = [a for a, seed in runs if seed == "1"]
    assert len(set(searched)) == len(searched) >= len(runs) - (6 if found["fit"] else 2)
    if found["fit"]:
        assert found["intervals"]["a"][0] < 3 < found["intervals"]["a"][1]


@pytest.mark.parametrize(
    ("metric", "vary", "target", "verdict"),
    [
        ("a * a * a", "a", 50, "met"),
        ("a * a - 2", "a", 0, "met"),
        ("exp(a) / 1e12", "a", 5e-11, "met"),
        ("a * a * a", "a=0..3.68", 50, "nearest"),
        ("1000000 + 2 * floor(a)", "a", 1000005, "nearest"),
    ],
)
def test_a_target_of_one_value_is_met_within_tolerance(write, cli, metric, vary, target, verdict):
    write("m.rules", f"param a = 1.0 in 0..10\nmetric y = {metric}")
    flags = "tune", "m.rules", "--ticks=0", f"--vary={vary}", f"--target=y={target}..{target}"
    done = cli(*flags, "--engine=closures", "--json")
    assert (done.json["verdict"], done.code) == (verdict, 0 if verdict == "met" else 1)
    shown = cli(*flags, "--engine=closures").out
    assert ("which counts as" in shown) == (verdict == "met") and "interval" not in shown
