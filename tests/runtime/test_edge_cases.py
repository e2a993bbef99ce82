"""Faults that users of simulation tools have met. Those that rules alone can show are in
`language/edge_cases.rules` and `language/small_torus.rules`.
"""

import json
import os
from pathlib import Path

import pandas as pd
import pytest
from conftest import start

import rulesim
from rulesim.study.stats.effects import paired


@pytest.mark.parametrize("edges", ["wrap", "bounded", "open"])
@pytest.mark.parametrize("radius", [0, 0.5, 3, 100])
def test_any_radius_finds_what_a_scan_of_all_pairs_does(model, engine, edges, radius):
    rules = f"""
        space 9 by 7 {edges}
        param r = 0.0
        kind A:
            pos: vec = (random_int(-4, 24) / 2, random_int(-4, 20) / 2)
            found: int
            wrong: int
        setup:
            for i in range(80): spawn A
        rule look for A:
            found = count(near(A, r))
            wrong = found - count(a in A where a != self and distance(a) <= r)
            wrong += 1000 * count(a in near(A, r) where distance(a) > r)
        metric found = sum(a.found for a in A)
        metric right = all(a.wrong == 0 for a in A)
    """
    metrics = model(rules, engine, r=radius, ticks=1).run().metrics
    assert metrics["right"] and metrics["found"] > 0


def test_a_field_of_the_nearest_enemy_is_refused_with_the_way_to_write_it(write, cli):
    rules = "space 9 by 9 wrap\nkind Enemy:\n    pos: vec\n    hp: float\nrule r for Enemy:\n"
    reading = "    hp = lowest(distance(e) for e in near(Enemy, 5)).hp"
    finished = cli("check", write("a.rules", rules + reading))
    assert finished.code == 2 and "may be `none`" in finished.err and "if let" in finished.err


def test_endless_reflection_is_an_error_that_shows_the_hooks(model, engine):
    rules = """
        kind Unit
        event Hurt for Unit:
            source: Unit
        on Hurt as hurt:
            send Hurt(source = self) to hurt.source
        setup:
            let a = spawn Unit
            let b = spawn Unit
            send Hurt(source = a) to b
    """
    with pytest.raises(rulesim.RunError, match=r"2\. on Hurt sent Hurt to Unit 1.*3\. .* Unit 2"):
        model(rules, engine).run()


def test_a_thirsty_colonist_leaves_a_job_and_does_it_later(cli, engine):
    report = cli("test", "colony", "--only", "thirst", "--engine", engine, "--json").json
    assert report["passed"] >= 1 and report["failed"] == 0


def test_fresh_processes_agree_whatever_the_hash_seed_and_jobs():
    def runs(hash_seed, jobs):
        flags = ["--seeds", 5, "--duration", "20s", "--jobs", jobs, "--json"]
        process = start("run", "colony", *flags, env=os.environ | {"PYTHONHASHSEED": hash_seed})
        return [run | {"seconds": 0} for run in json.loads(process.communicate()[0])["runs"]]

    first = runs("1", 1)
    assert first == runs("2", 3) and [run["seed"] for run in first] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    "addition",
    [
        "metric luck = random() + count(s in Sheep where chance(50%))",
        'override show Sheep as "s" color red if chance(50%) else blue',
        "rule tell for Wolf: log random(), pos",
        "rule idle for Sheep sequential priority -1:\n    let unused = pick(here(Wolf))",
    ],
)
def test_an_addition_leaves_every_earlier_metric_alone(write, addition):
    before = rulesim.load("wolfsheep-small").run().series
    after = rulesim.load("wolfsheep-small", extra_rules=[write("a.rules", addition)]).run().series
    assert all(list(before[name]) == list(after[name]) for name in before)


def test_a_paired_interval():
    effect = paired("m", [100, 200, 300], [101, 202, 303])
    assert (effect.change, round(effect.low, 2), round(effect.high, 2)) == (2, -0.48, 4.48)


@pytest.mark.parametrize("command", [["run"], ["sweep", "--vary", "step=1", "--seeds", 1]])
def test_the_last_tick_is_recorded_too(write, cli, command):
    write("a.rules", "param step = 1\nvar n: int\nrule r: n += step\nmetric n = n")
    cli(*command, "a.rules", "--ticks", 3, "--set", "record_every=2", "--out", "out")
    assert pd.read_csv("out/series.csv")[["tick", "n"]].values.tolist() == [[0, 0], [2, 2], [3, 3]]


def test_a_range_keeps_its_end_and_a_step_of_zero_is_refused(write, cli):
    write("a.rules", "param p = 0.0\nmetric m = p")
    points = cli("sweep", "a.rules", "--vary", "p=0.2..0.3:0.025", "--json").json["points"]
    assert [each["params"]["p"] for each in points] == [0.2, 0.225, 0.25, 0.275, 0.3]
    assert cli("sweep", "a.rules", "--vary", "p=0.2..0.3:0").code == 2


def test_the_third_of_four_runs_fails(write, cli):
    write("a.rules", "param p = 0\nmetric m = 6 div (p - 3)")
    finished = cli("sweep", "a.rules", "--vary", "p=1..4", "--seeds", 1, "--seed", 7, "--out", "o")
    assert finished.code == 3 and "p=3, seed 7" in finished.err
    assert list(pd.read_csv("o/metrics.csv")["m"].dropna()) == [-3, -6, 6]


def test_the_mean_of_no_entities_is_missing_everywhere(write, cli):
    write("a.rules", "param n = 0\nkind A\nsetup:\n for i in range(n): spawn A\n"
          "metric m = mean(5 for a in A)")  # fmt: skip
    assert cli("run", "a.rules", "--json", "--out", "o").json["runs"][0]["metrics"] == {"m": None}
    assert Path("o/metrics.csv").read_text().splitlines()[1].endswith(",")
    (metric,) = cli("diff", "a.rules", "--change", "n=1", "--seeds=64", "--json").json["metrics"]
    assert (metric["before"], metric["change"], metric["missing_before"]) == (None, None, 64)


def test_settings_are_widened_or_refused_but_never_dropped(write, cli):
    def run(setting):
        write("a.rules", "param speed = 2.0\nparam count = 1\nmetric m = speed * count")
        return cli("run", write("a.toml", f'rules = "a.rules"\n[params]\n{setting}'), "--json")

    assert repr(run("speed = 1").json["params"]["speed"]) == "1.0"
    for mistake in ("count = 9.5", "sped = 1"):
        assert run(mistake).code == 2 and "a.toml:3" in run(mistake).err


def test_awkward_names_are_read_whole_and_written_as_text(write, cli):
    write("a.rules", "kind A:\n    hp: int")
    write("a.csv", b'\xef\xbb\xbfname,hp\r\n"a,""b""",1\r\n=1+1,2\r\n')
    write("a.toml", 'rules = "a.rules"\n[[spawn]]\nkind = "A"\ncsv = "a.csv"')
    cli("run", "a.toml", "--out", "o")
    assert list(pd.read_csv("o/entities/A.csv")["name"]) == ['a,"b"', "'=1+1"]
