"""Pooled metrics in each study, and the rankings and files that hand their results over."""

import csv
import re
from pathlib import Path

import numpy as np
import openpyxl
import pytest

import rulesim

UNITS = "Name,Skill,Motto\n" + "".join(f"u{n},{0.2 + n / 50:.2f},x\n" for n in range(30))
# Each unit plays 20 games a run, and wins with the chance of its skill.
GAMES = """
    table Unit from "units.csv":
        skill: float
    param slow = 1.0 in 0.1..10
    event Game:
        unit: Unit
        won: bool
        length: float
    setup:
        for u in Unit:
            for i in range(20):
                send Game(unit = u, won = chance(u.skill), length = exponential(slow * 1min))
    metric win_rate = g.won for g in Game by g.unit
    metric length in min = g.length for g in Game
"""


@pytest.fixture
def games(write):
    write("units.csv", UNITS)
    write("games.rules", GAMES)
    return write("games.toml", 'rules = "games.rules"\nticks = 0')


def read(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_ranking_shows_its_ends_and_counts_the_rest(games, cli):
    shown = cli("run", games, "--seeds", 2000, "--top", 2).out
    ranked = [line.split()[:2] for line in shown.splitlines() if "40,000 values" in line]
    assert ranked == [["1", "u29"], ["2", "u28"], ["29", "u1"], ["30", "u0"]]
    assert "26 more in between" in shown and re.search(r"length +(1\.00|0\.99)\d* min", shown)
    rows = {
        each["name"]: each for each in cli("run", games, "--seeds", 400, "--json").json["metrics"]
    }
    for n in range(30):
        row = rows[f"win_rate[u{n}]"]
        assert row["simultaneous_low"] < min(row["low"], 0.2 + n / 50) and row["values"] == 8000
        assert row["simultaneous_high"] > max(row["high"], 0.2 + n / 50)


def test_brawl_fits_one_screen_and_a_diff_says_whose_win_rate_moved(cli):
    shown = cli("run", "brawl", "--seeds", 100).out
    assert len(shown.splitlines()) < 24 and "42 groups" in shown and "861 pairs" in shown
    changed = cli("diff", "brawl", "--change", "Unit.wolf.attack=14", "--seeds", 100).out
    assert changed.splitlines()[3].split()[0] == "win_rate[wolf]"


def test_a_diff_gates_on_one_group_and_blames_the_edit(games, cli):
    edits = ["--change", "Unit.u3.skill=0.46", "--change", "slow=2", "--seeds", 200, "--json"]
    asked = ["--metric", "win_rate[*]", "--metric", "median(length)"]
    found = cli("diff", games, *edits, *asked, "--blame", "--fail-on", "win_rate[u3]:higher")
    moved = {e["name"]: e for e in found.json["metrics"] if e["verdict"] != "identical"}
    assert found.code == 1 and list(moved) == ["median(length)", "win_rate[u3]"]
    for row, change in zip(moved.values(), (60 * np.log(2), 0.2), strict=True):
        assert row["low"] < change < row["high"]
    assert cli("diff", games, *edits, "--fail-on", "win_rate[u4]:higher").code == 0


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_a_sweep_reads_its_pooled_values_back(games, cli, format):
    sweep = ["sweep", games, "--vary", "slow=1,2", "--seeds", 40, "--json"]
    sweep += ["--metric", "p90(length)", "--metric", "win_rate[u5]"]
    plain, stored = cli(*sweep).json["points"], ["--out", "o", "--format", format]
    assert cli(*sweep, *stored).json["points"] == cli(*sweep, *stored).json["points"] == plain
    first, second = (each["metrics"]["p90(length)"]["mean"] for each in plain)
    assert second == pytest.approx(2 * first) and first == pytest.approx(60 * np.log(10), rel=0.03)


def test_tune_brings_every_group_and_a_quantile_into_their_ranges(games):
    targets = {"win_rate[u2*]": "48%..52%", "p90(length)": "4min..5min"}
    vary = ["slow", *(f"Unit.u{n}.skill=0.1..0.9" for n in (2, *range(20, 30)))]
    found = rulesim.tune(rulesim.load(games), vary, targets=targets, budget=8000)
    params = dict(found.params)
    assert found.verdict == "met" and 4 <= params.pop("slow") * np.log(10) <= 5
    assert len(params) == 11 and all(0.48 <= each <= 0.52 for each in params.values())


def test_a_workbook_and_a_page_hold_every_row_and_text_stays_text(games, write, cli):
    write("units.csv", UNITS.replace("u7,", "=1+1,"))
    for name in ("r.xlsx", "r.html"):
        assert cli("run", games, "--seeds", 50, "--report", name).code == 0
    book = openpyxl.load_workbook("r.xlsx")
    sheet = book["win_rate"]
    headings, *rows = sheet.values
    rows = [dict(zip(headings, row, strict=True)) for row in rows]
    assert book.sheetnames[0] == "Findings" and sheet.auto_filter.ref.endswith("31")
    assert sorted(each["skill"] for each in rows) == pytest.approx(0.2 + np.arange(30) / 50)
    assert all(abs(each["win_rate"] - each["skill"]) < 0.07 for each in rows)
    assert sheet.cell(2, 1 + headings.index("win_rate")).number_format.endswith("%")
    assert all(cell.data_type != "f" for each in book for row in each for cell in row)
    page = Path("r.html").read_text(encoding="utf-8")
    assert all(f">{each['group']}<" in page for each in rows)


@pytest.mark.parametrize(
    "study",
    [
        "diff --change slow=2",
        "diff --each slow=2 --each slow=3",
        "sweep --vary slow=1,2",
        "tune --vary slow --target length=2min..3min --budget 600",
    ],
)
def test_every_study_writes_a_workbook(games, cli, study):
    command, *flags = study.split()
    seeds = [] if command == "tune" else ["--seeds", 16]
    assert cli(command, games, *flags, *seeds, "--report", "r.xlsx").code == 0
    first, *tables = openpyxl.load_workbook("r.xlsx")
    cells = [cell for each in tables for row in each.values for cell in row]
    assert first.title == "Findings" and any(isinstance(each, float) for each in cells)


def test_out_has_the_events_and_each_runs_totals(games, cli):
    assert cli("run", games, "--seeds", 40, "--out", "o", "--events", "Game").code == 0
    events, totals = read("o/events/Game.csv"), read("o/pooled.csv")
    assert len(events) == 40 * 600 and len(totals) == 40 * 31
    (row,) = (each for each in totals if (each["seed"], each["metric"]) == ("9", "win_rate[u4]"))
    own = [each["won"] == "true" for each in events if (each["seed"], each["unit"]) == ("9", "u4")]
    assert (int(row["count"]), float(row["total"])) == (20, sum(own))
    assert cli("run", games, "--out", "o", "--events", "Gam").code == 2


def test_over_time_has_the_statistics_of_the_series(write, cli):
    rules = "var x: float\nrule r: x += random()\nmetric x = x\nstop when x > 3"
    assert cli("run", write("m.rules", rules), "--seeds", 50, "--out", "o").code == 0
    runs = {}
    for row in read("o/series.csv"):
        runs.setdefault(row["seed"], []).append(float(row["x"]))
    found = read("o/over-time.csv")
    assert len(found) == max(map(len, runs.values()))
    for tick, row in enumerate(found):
        values = np.array([each[min(tick, len(each) - 1)] for each in runs.values()])
        expected = [values.mean(), values.std(ddof=1), *np.quantile(values, [0.05, 0.5, 1])]
        assert [float(row[key]) for key in ("mean", "sd", "p5", "median", "max")] == pytest.approx(
            expected
        )
        assert int(row["running"]) == sum(len(each) > tick for each in runs.values())


@pytest.mark.parametrize(
    "command",
    [
        "run --metric=share(length>2)",
        "run --target=length=..2",
        "diff --change=slow=2 --margin=length=2",
        "sweep --vary=slow --goal=length=2",
    ],
)
def test_a_bare_number_is_refused_for_a_metric_in_minutes(games, cli, command):
    refused = cli(*command.split(), games)
    assert refused.code == 2 and "needs a unit" in refused.err


def test_a_group_that_never_occurs_has_a_count_of_zero_for_a_target(model):
    rules = "enum Sort: a, b, c\nmetric m = 1 for s in Sort where s != b by s"
    game = model(rules, scenario='ticks = 0\n[targets]\n"count(m[*])" = "1.."')
    verdicts = {name: each["verdict"] for name, each in game.test_targets(max_seeds=32).items()}
    assert verdicts == {"count(m[a])": "met", "count(m[b])": "missed", "count(m[c])": "met"}


def test_a_difference_that_only_pooled_values_keep_is_traced_to_its_rule(model):
    rules = """
        param damage = 3
        kind Foe:
            hp: int = 12
        event Died for Foe
        setup: spawn Foe
        rule hit for Foe:
            hp -= damage
            if hp <= 0:
                raise Died
                destroy self
        metric lasted = tick for d in Died
    """
    game = model(rules, ticks=9)
    found = rulesim.diff(game, game.set(damage=4), seeds=8).first_divergence
    assert (found["tick"], found["field"], found["before"], found["after"]) == (1, "hp", 9, 8)


def test_a_metric_that_stops_being_pooled_loses_its_whole(write, cli):
    write("a.rules", "enum G: x, y\nmetric v = int(g) for g in G by g")
    write("b.rules", "enum G: x, y\nmetric v[g in G] = int(g)")
    found = cli("diff", "a.rules", "b.rules", "--ticks", 0, "--seeds", 4, "--json").json
    verdicts = {each["name"]: each["verdict"] for each in found["metrics"]}
    assert verdicts == {"v": "removed", "v[x]": "identical", "v[y]": "identical"}


@pytest.mark.parametrize("pooling", ["", " for i in range(3)"])
def test_a_sweep_finds_that_a_time_which_may_never_come_has_moved(write, cli, pooling):
    rules = f"param q = 0.5\nmetric day = (uniform(1, 2) if chance(q) else never){pooling}"
    shown = cli(
        "sweep", write("m.rules", rules), "--ticks=0", "--vary=q=0.6,0.9", "--seeds=900"
    ).out
    assert "median(day) is lowest" in shown and "share(day != never) is lowest" in shown


def test_a_file_of_variants_has_every_metric(games, cli):
    flags = ["--each", "slow=2,3", "--seeds", 8, "--report", "r.xlsx"]
    assert cli("diff", games, *flags).code == 0
    assert openpyxl.load_workbook("r.xlsx")["Every metric"].max_row == 1 + 2 * 32
