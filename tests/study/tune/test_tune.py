"""`tune`, on models whose right answers follow from arithmetic."""

import math
import shlex
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import ROOT
from scipy import optimize

import rulesim
from rulesim.outputs.sweep_store import SweepFolder
from rulesim.study.stats.estimates import MEAN
from rulesim.study.tune.bayesian import BayesianSearch
from rulesim.study.tune.bounds import Bounds
from rulesim.study.tune.columns import MeasureColumn
from rulesim.study.tune.problem import Objective, Problem
from rulesim.study.tune.runs import Runs
from rulesim.study.tune.search import Optimizer
from rulesim.study.tune.simplify import simplified
from rulesim.study.tune.space import Space

RULES = """
    enum Mode: slow, quick
    param a = 1.0 in 0..10
    param b = 2 in 1..20
    param p = 20% in 0..1
    param mode: Mode = slow
    param idle = 5.0
    metric product = a * b
    metric won = chance(p)
    metric speed = b * (3 if mode == quick else 1)
    metric hill = normal(10 - pow(a - 4, 2), 1)
    metric wait = exponential(a)
"""


@pytest.fixture
def tune(write, cli):
    write("m.rules", RULES)
    return lambda flags, model="m.rules": cli("tune", model, "--ticks=0", *shlex.split(flags))


def test_a_share_is_brought_into_its_range_and_confirmed_on_fresh_seeds(tune):
    finished = tune("--vary p --target won=45%..55% --json")
    found = finished.json
    assert (finished.code, found["verdict"]) == (0, "met") and 0.45 <= found["params"]["p"] <= 0.55
    (target,) = found["targets"]
    fresh = rulesim.load("m.rules").set(found["params"], ticks=0)
    again = fresh.measure(["won"], seeds=found["seeds"], seed=found["first_seed"])
    assert target["value"] == again["won"]["value"] and found["first_seed"] > 1
    assert found["runs"] <= 20_000 and target["before"]["verdict"] == "missed"


def test_the_change_is_the_least_and_what_does_nothing_is_left_alone(tune):
    found = tune("--vary a --vary idle --target product=6..10 --json").json
    assert found["params"]["idle"] == 5 and 3 <= found["params"]["a"] < 3.2
    assert tune("--vary a --target product=1..3 --json").json["params"] == {"a": 1}


def test_ints_stay_whole_enums_are_choices_and_steps_are_kept(tune):
    found = tune("--vary b --vary mode --target speed=44..46 --json").json
    assert found["params"] == {"b": 15, "mode": "quick"}
    assert tune("--vary a=0..10:0.25 --target product=4.4..4.6 --json").json["params"]["a"] == 2.25


def test_a_tail_is_tuned(tune):
    found = tune("--vary a --target 'p90(wait)=9..12' --json").json
    assert found["verdict"] == "met" and 9 <= found["params"]["a"] * math.log(10) <= 12


def test_the_best_under_a_limit(tune):
    free = tune("--vary a --maximize hill --json")
    assert (free.code, free.json["verdict"]) == (0, "best")
    assert free.json["params"]["a"] == pytest.approx(4, abs=0.2)
    held = tune("--vary a --maximize hill --target product=..6 --json").json
    assert held["verdict"] == "met" and 2.9 < held["params"]["a"] <= 3


def test_targets_that_pull_against_each_other_are_named(tune):
    finished = tune("--vary b --target product=..3 --target speed=10..")
    said = " ".join(finished.out.split())
    # With `a` at 1, both are `b`. Only a missed target is said to have been improved.
    assert finished.code == 1 and said.count("In the search, improving") == 1
    assert (
        "improving speed tended to worsen product" in said
        or "product tended to worsen speed" in said
    )
    assert "A search can miss a solution. Try a larger `--budget`" in said


def test_a_range_that_is_too_tight_is_named(tune):
    finished = tune("--vary a=±40% --target product=5..6 --json")
    assert (finished.code, finished.json["verdict"]) == (1, "nearest")
    assert (finished.json["params"], finished.json["at_an_end"]) == ({"a": 1.4}, ["a"])


def test_too_small_a_budget_is_unconfirmed(tune):
    finished = tune("--vary p --target won=49%..51% --budget 300 --json")
    assert (finished.code, finished.json["verdict"]) == (1, "unconfirmed")
    assert finished.json["runs"] <= 300


def test_a_setting_that_fails_is_avoided_and_reported(write, cli):
    write("f.rules", "param a = 8.0 in 0..10\nmetric y = sqrt(5 - a)")
    flags = "tune", "f.rules", "--ticks=0", "--target=y=1..1.5"
    found = cli(*flags, "--vary=a", "--json").json
    assert found["verdict"] == "met" and found["failures"][0]["params"]["a"] > 5
    assert "The rules failed in" in cli(*flags, "--vary=a").out
    assert cli(*flags, "--vary=a=6..10").code == 3


def test_the_answer_is_the_same_with_any_jobs_or_engine(tune):
    flags = "--vary p --vary a --target won=40%..60% --target wait=2..3 --budget 3000 --json"
    assert tune(f"{flags} --jobs 1").json == tune(f"{flags} --jobs 3").json
    assert tune(f"{flags} --engine closures").json == tune(flags).json


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--vary a --target wn=1..2", "there is no metric named `wn`"),
        ("--vary a --target won=0.6..0.5", "ends before it starts"),
        ("--vary a=3..3 --maximize hill", "only one possible value"),
        ("--vary a=5..3 --maximize hill", "ends before it starts"),
        ("--vary a=0..11 --maximize hill", "expected a value in"),
        ("--vary dt=1..2 --maximize hill", "cannot be tuned"),
        ("--vary a", "needs a target"),
        ("--maximize hill", "needs at least one param to vary"),
        ("--vary a --maximize hill --minimize wait", "only one of"),
        ("--vary a --maximize hill --budget 3", "at least 20"),
    ],
)
def test_errors_are_refused_before_anything_runs(tune, flags, message):
    finished = tune(flags)
    assert finished.code == 2 and message in finished.err


SHEET = '\ufeffName;Cost;Odds;Notes\r\nBash;2;12,5%;"a;b"\r\nZap é;10;50%;\r\nFree;0;1%;\r\n'
TABLE = """
    table Card from "cards.csv":
        cost: int
        odds: float
    metric bash = Card.bash.cost * Card.bash.odds
    metric total = sum(c.cost for c in Card)
"""


@pytest.mark.parametrize("out", ["tuned", "."])
def test_a_tuned_sheet_differs_only_in_its_cells(write, cli, out):
    write("cards.csv", SHEET.encode())
    flags = "--vary=Card.*.cost=±40%", "--vary=Card.bash.odds=0..1:0.025", "--ticks=0"
    targets = "--target=bash=0.54..0.56", "--target=total=15..15"
    finished = cli("tune", write("m.rules", TABLE), *flags, *targets, "--out", out)
    copy = Path("tuned/cards.csv" if out == "tuned" else "cards-2.csv")
    assert copy.read_bytes() == SHEET.replace("12,5", "27,5").replace(";10;", ";13;").encode()
    assert Path("cards.csv").read_bytes() == SHEET.encode() and "only one value" in finished.err
    compared = cli(*shlex.split(finished.out.splitlines()[-1])[1:], "--json").json
    assert [each["row"] for each in compared["edits"]] == ["Bash", "Zap é"]
    assert cli("test", f"{out}/tuned.toml", "--json").json["passed"] == 2


def test_a_tuned_duration_keeps_a_unit(write, cli):
    write("steps.csv", "Name,Run (min)\nSaw,10min\nCut,5min\n")
    write("m.rules", 'table T from "steps.csv":\n    t: float from "Run (min)"\nmetric m = T.saw.t')
    cli(
        "tune",
        "m.rules",
        "--vary=T.saw.t=10min..15min:5min",
        "--maximize=m",
        "--out=o",
        "--ticks=0",
    )
    assert Path("o/steps.csv").read_text() == "Name,Run (min)\nSaw,900s\nCut,5min\n"


def test_tuned_toml_holds_params_and_fields_even_of_a_sheets_rows(write, cli):
    write(
        "m.rules",
        "param k = 1.0\nkind T:\n    reach: float\nmetric r = k * sum(t.reach for t in T)",
    )
    write("towers.csv", "name,reach\nnorth,4\n")
    spawn = '[[spawn]]\nkind = "T"\ncsv = "towers.csv"'
    table = '[targets]\nr = "20..21"\n[tune.vary]\nnorth.reach = "1..9"'
    write("m.toml", f'rules = "m.rules"\nticks = 0\n{spawn}\n{table}')
    assert cli("tune", "m.toml", "--set=k=4", "--out=t").out.endswith(
        "t/before.toml t/tuned.toml\n"
    )
    assert 20 <= rulesim.load("t/tuned.toml").run().metrics["r"] <= 21
    assert rulesim.load("t/before.toml").run().metrics["r"] == 16


def test_a_tuning_that_is_cut_off_goes_on_to_the_same_end(tune, monkeypatch):
    flags = "--vary p --target won=45%..55% --json --out"
    whole, add = tune(f"{flags} whole").json, SweepFolder.add

    def failing(folder, *given):
        if folder.runs > whole["runs"] // 2:
            raise KeyboardInterrupt
        add(folder, *given)

    with monkeypatch.context() as patched:
        patched.setattr(SweepFolder, "add", failing)
        assert tune(f"{flags} cut").code == 130
    resumed = tune(f"{flags} cut")
    assert "already" in resumed.err and resumed.json | {"diff": 0} == whole | {"diff": 0}
    assert Path("cut/metrics.csv").read_bytes() == Path("whole/metrics.csv").read_bytes()
    assert "other targets" in tune(f"--target wait=1..2 {flags} cut").err


def test_a_finished_tuning_is_read_back_with_the_same_intervals(tune):
    flags = "--vary p --target won=45%..55% --out t"
    assert tune(flags).out == tune(flags).out


DECAY = """
    param start = 50.0
    param rate = 0.1 in 0..1
    param scale = 1.0
    metric left = scale * start * exp(-rate * now / 1d)
"""
DAYS = np.arange(12)
SEEN = 200 * np.exp(-0.3 * DAYS) + np.random.default_rng(0).normal(0, 3, 12)


@pytest.fixture
def fit(write, cli):
    def fit(table, *flags):
        model = write("m.rules", DECAY), "--set=dt=12h", "--duration=20d"
        vary = "--vary=start", "--vary=rate"
        return cli("tune", *model, *vary, "--fit", write("seen.csv", table), *flags)

    return fit


@pytest.mark.parametrize(
    ("heading", "time"),
    [
        ("day", str),
        ("Tick", lambda day: 2 * day),
        ("time", lambda day: f"{24 * day}h"),
        ("when", lambda day: f"2026-03-{day + 5:02}"),
        ("date", lambda day: f"{day + 5}/03/2026"),
    ],
)
def test_a_fit_is_that_of_least_squares(fit, heading, time):
    rows = "".join(f"{time(day)},{value}\n" for day, value in zip(DAYS, SEEN, strict=True))
    found = fit(f"{heading},Left\n{rows}{time(13)},NA\n", "--json").json
    best, spread = optimize.curve_fit(lambda t, a, k: a * np.exp(-k * t), DAYS, SEEN, (100, 0.1))
    assert [*found["params"].values()] == pytest.approx(best, rel=0.005)
    for (low, high), error in zip(
        found["intervals"].values(), spread.diagonal() ** 0.5, strict=True
    ):
        assert 2.1 * error < (high - low) / 2
    assert (found["verdict"], found["fit"]["poor"]) == ("best", False)


def test_independent_errors_get_intervals_near_the_textbooks(fit):
    days, ratios = np.arange(40) / 2, []
    for seed in range(7):
        seen = 200 * np.exp(-0.15 * days) + np.random.default_rng(seed).normal(0, 3, 40)
        rows = "".join(f"{day},{value}\n" for day, value in zip(days, seen, strict=True))
        ends = np.array([*fit(f"day,left\n{rows}", "--json").json["intervals"].values()])
        _, spread = optimize.curve_fit(lambda t, a, k: a * np.exp(-k * t), days, seen, (100, 0.1))
        ratios.append((ends[:, 1] - ends[:, 0]) / (2 * 2.02 * spread.diagonal() ** 0.5))
    assert np.min(ratios) > 0.9 and np.mean(ratios) < 1.5


def test_a_fit_says_what_the_data_cannot_tell_apart(fit):
    rows = "".join(f"{day},{value}\n" for day, value in zip(DAYS, SEEN, strict=True))
    found = fit(f"day,left\n{rows}", "--vary=scale", "--json").json
    assert found["fit"]["confounded"] == [["start", "scale"]]
    assert found["intervals"]["start"] == [5, 500] and found["intervals"]["rate"][1] < 0.35


def test_a_poor_fit_says_so(fit):
    rows = "".join(f"{day},{100 * math.sin(day / 3.5):.1f}\n" for day in DAYS)
    assert fit(f"day,left\n{rows}", "--report=r.html").out.startswith("A poor fit")
    assert "observed" in Path("r.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("day,left\n1,5\n30,4\n", "in row 3: this is tick 60, and the run is from 0 to 40"),
        ("day,left\n-1,5\n", "the run is from 0"),
        ("day,lefts\n1,5\n", "no column heading in this table is the name of a metric"),
        ("day,left\n1,many\n", "`left` in row 2"),
        ("day,left\n1,4\n,5\n", "no time"),
        ("place,left\nhere,5\n", "expected one column of dates"),
        ("date,left\n01/02/2026,5\n02/02/2026,4\n", "day or the month first"),
    ],
)
def test_data_that_cannot_be_fitted(fit, table, message):
    finished = fit(table)
    assert finished.code == 2 and message in finished.err


def test_the_boarding_school_gives_the_published_rates():
    found = rulesim.tune(ROOT / "examples/flu", budget=3000)
    assert found.params == pytest.approx({"contacts": 1.9, "recovery": 0.48}, rel=0.1)
    assert found.fit["rmse"]["in_bed"] < 20


def test_an_army_that_is_knocked_off_comes_back():
    army = rulesim.load("army").set({"Unit.militia.cost": 75, "Unit.knight.cost": 830})
    found = rulesim.tune(army)
    rates = found.model.measure(["win_rate"], seeds=2000, seed=10**6).values()
    assert found.verdict == "met" and all(0.45 <= each["value"] <= 0.55 for each in rates)
    assert all(cost % 5 == 0 for cost in found.params.values())


def test_a_sweep_from_python(model):
    found = rulesim.sweep(model(RULES, ticks=0), {"b": [1, 3]}, metrics=["product"])
    assert [each["metrics"]["product"]["mean"] for each in found["points"]] == [1, 3]


def test_the_current_values_run_the_same_fresh_seeds_if_the_budget_allows(tune):
    found = tune("--vary p --target won=47%..53% --budget 100000 --json").json
    today = rulesim.load("m.rules").set(ticks=0)
    again = today.measure(["won"], seeds=found["seeds"], seed=found["first_seed"])
    assert found["seeds_before"] == found["seeds"] > 512
    assert found["targets"][0]["before"]["value"] == again["won"]["value"]


def test_current_values_on_fewer_seeds_show_their_interval(tune):
    flags = "--vary p --target won=49%..51% --budget 3000"
    found, said = tune(f"{flags} --json").json, " ".join(tune(flags).out.split())
    before, seeds = found["targets"][0]["before"], found["seeds_before"]
    assert seeds < found["seeds"] and f"`before` is from only {seeds} of the fresh seeds" in said
    assert before["high"] - before["low"] > 2 * 1.96 * math.sqrt(0.15 * 0.85 / seeds)
    assert f"({before['low']:.0%} to {before['high']:.0%})" in said


def test_a_coarse_change_is_put_back_whatever_the_surrogate_predicts():
    # The mean is 10 - 4a + 0b, so a = 2 is enough. The surrogate believes that b is needed too.
    def runs(work):
        noise = np.random.default_rng(0).normal(size=(1000, 1))
        return [Runs(10 - 4 * at["a"] + noise[seeds]) for at, seeds in work]

    space = Space([Bounds("a", 0, 0, 2, True), Bounds("b", 0, 0, 1, True)])
    problem = Problem(space, Objective([(MeasureColumn(0, MEAN, False), 0, 4)]), runs, 10**4, 0)
    wrong = SimpleNamespace(predict=lambda found, x: found.values + 9)
    *_, last = simplified(problem, problem.trial(np.array([2.0, 1.0]), 64), wrong)
    assert last.x.tolist() == [2, 0]


def test_a_search_that_the_budget_ends_says_so_and_tries_single_steps(write, cli, monkeypatch):
    def cut_short(search):
        search.is_cut_short = True
        return search.best.x

    monkeypatch.setattr(BayesianSearch, "run", lambda search: np.array([2.0, 1, 1, 1, 1, 1, 1, 3]))
    monkeypatch.setattr(Optimizer, "_finish", cut_short)
    names = [f"n{rank}" for rank in range(8)]
    rules = "".join(f"param {name} = 3 in 0..3\n" for name in names)
    waits = " + ".join(f"1000 * int({name} == 0)" for name in names)
    write("s.rules", f"{rules}metric cost = {' + '.join(names)}\nmetric wait = {waits} + random()")
    vary = [f"--vary={name}" for name in names]
    flags = "--ticks=0", "--minimize=cost", "--target=wait=..5", "--budget=1500"
    said = " ".join(cli("tune", "s.rules", *vary, *flags).out.split())
    # Every param must be at least 1.
    assert "cost 24 8 " in said and "its budget ran out. A larger `--budget`" in said


@pytest.mark.parametrize(
    ("flags", "is_suggested"),
    [
        ("--vary b=1..5 --maximize speed", True),
        ("--vary b=5..20 --minimize speed", True),
        ("--vary b=5..20 --maximize speed", False),
        ("--vary b --target speed=30..", False),
    ],
)
def test_a_wider_range_is_suggested_only_if_the_rules_allow_one(tune, flags, is_suggested):
    said = tune(flags).out
    assert ("A wider range" in said) == is_suggested
    assert ("b is at the limit that the rules allow" in said) != is_suggested


def test_a_share_at_its_limit_needs_no_wider_range(write, tune):
    write("w.rules", "param n = 1\nmetric won = chance(n / 3)")
    said = tune("--vary n=1..3 --maximize won --budget 2000", "w.rules").out
    assert "100.0%" in said and "wider" not in said and "--budget" not in said


def test_a_single_value_is_not_blamed_on_the_budget(tune):
    said = " ".join(tune("--vary a --target wait=7..7 --budget 3000").out.split())
    assert "Use the 95% interval of a, or give the target a range." in said
    assert "--budget" not in said


def test_a_range_of_dates_is_answered_with_a_date(write, cli):
    write("d.rules", "param close = 10d\nmetric days = close / 1d")
    write("d.toml", 'rules = "d.rules"\nticks = 0\nstart = 2026-10-01')
    dated, plain = (
        " ".join(cli("tune", "d.toml", f"--vary=close={each}", "--target=days=25..25").out.split())
        for each in ("2026-10-20..2026-11-10:1d", "19d..40d:1d")
    )
    assert "close 2026-10-11 2026-10-26 15d later" in dated and "close 10d 25d" in plain
