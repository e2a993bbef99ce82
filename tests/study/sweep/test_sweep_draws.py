"""A sweep over draws gives each seed its own row, the same at every point."""

import csv
import shlex
from pathlib import Path

import pytest

import rulesim

RULES = """
    param a = 0.0 in 0..1
    param b = 0.0
    param c = 0.0
    metric y = 10 * a + b + c
"""
# The means are 3 and 200.
DRAWS = "b,c\n1,100\n2,200\n6,300\n"


@pytest.fixture
def sweep(write, cli):
    write("m.rules", RULES)
    write("d.csv", DRAWS)
    flags = ["--ticks=1", "--engine=closures"]
    return lambda more, model="m.rules": cli("sweep", model, *flags, *shlex.split(more))


def means(report):
    return [point["metrics"]["y"]["mean"] for point in report["points"]]


def test_each_seed_keeps_its_row_and_a_varied_value_wins(sweep):
    report = sweep("--draws d.csv --vary c=0,50 --out out --json").json
    assert (report["seeds"], report["exact"], report["shared_noise"]) == (3, False, None)
    assert report["draws"] == {"file": "d.csv", "rows": 3, "params": ["b"]}
    assert means(report) == [3, 53]
    ys = [float(row["y"]) for row in csv.DictReader(Path("out/metrics.csv").read_text().split())]
    assert sorted(ys[:3]) == [1, 2, 6] and ys[3:] == [y + 50 for y in ys[:3]]
    shown = " ".join(sweep("--draws d.csv --vary c=0,50").out.split())
    assert "cover all 3 draws of b in d.csv" in shown and "replace the draws of c" in shown


def test_draws_come_from_a_scenario_or_from_python(sweep, write):
    write("m.toml", 'rules = "m.rules"\ndraws = "d.csv"')
    assert means(sweep("--vary a=0,1 --json", "m.toml").json) == [203, 213]
    loaded = rulesim.load("m.rules", draws="d.csv", engine="closures").set(ticks=1)
    assert means(rulesim.sweep(loaded, {"a": [0, 1]})) == [203, 213]


@pytest.mark.parametrize(("rows", "seeds"), [(3, 18), (20, 20), (300, 256)])
def test_rules_that_draw_take_each_row_equally_often(sweep, write, rows, seeds):
    write("m.rules", f"{RULES}    metric luck = random()")
    write("d.csv", "b\n" + "1\n" * rows)
    assert sweep("--draws d.csv --vary a=0 --json").json["seeds"] == seeds


def test_a_goal_is_met_over_the_draws(sweep):
    goal = sweep("--draws d.csv --vary a --goal y=205.5 --json").json["goal"]
    assert (goal["verdict"], goal["value"]) == ("met", 0.25)


@pytest.mark.parametrize("vary", ["b=±20%:0.1", "b*=1,2"])
def test_a_drawn_value_is_no_start_for_a_range(sweep, vary):
    finished = sweep(f"--draws d.csv --vary '{vary}'")
    assert finished.code == 2 and "each seed draws its own `b`" in finished.err


def test_a_folder_resumes_only_with_the_same_draws(sweep, write):
    flags = "--vary a=0,1 --seeds 3 --out out --json"
    first = sweep(f"{flags} --draws d.csv").json
    assert sweep(f"{flags} --draws d.csv").json == first
    assert "other parameter draws" in sweep(flags).err
    assert "other parameter draws" in sweep(f"{flags} --draws {write('e.csv', DRAWS)}").err
    write("d.csv", DRAWS.replace("6", "7"))
    assert "`d.csv` differs" in " ".join(sweep(f"{flags} --draws d.csv").err.split())
    assert sweep("--json", "out/manifest.json").json == first


def test_a_drawn_value_holds_until_the_time_from_which_it_is_varied(sweep, write):
    write("m.rules", "param b = 0.0\nvar y = 0.0\nrule add: y += b\nmetric y = y")
    write("d.csv", "b\n1\n2\n6\n")
    # Two ticks of 3 on average, and then one of the varied value.
    assert means(sweep("--draws d.csv --vary b=0,10 --ticks 3 --at 2s --json").json) == [6, 16]


def test_more_seeds_than_rows_tell_no_more_of_the_params(sweep):
    (point,) = sweep("--draws d.csv --vary a=0 --seeds 300 --json").json["points"]
    # The rows give 101, 202 and 306, whose mean has a standard error of 59.
    assert point["metrics"]["y"]["high"] - point["metrics"]["y"]["low"] > 2 * 1.96 * 59


def test_a_saved_world_takes_points_from_the_disk(sweep, write, cli):
    cli("run", "m.rules", "--ticks=0", "--save=w.world")
    write("p.csv", "b\n4\n7\n")
    assert means(sweep("--points p.csv --json", "w.world").json) == [4, 7]


def test_a_report_shows_drawn_params_in_their_units(write, sweep):
    write("t.rules", "param a = 0.0\nparam stay = 5d\nmetric y = a + stay")
    write("t.csv", "stay\n86400\n259200\n")
    sweep("--vary a=0,1 --draws t.csv --report r.md", "t.rules")
    assert "drawn, 1d to 3d" in Path("r.md").read_text()


def test_a_report_does_not_list_a_varied_param_as_drawn(sweep):
    sweep("--vary b=0,1 --draws d.csv --report r.md")
    report = Path("r.md").read_text()
    assert "drawn, 100 to 300" in report and "drawn, 1 to 6" not in report
