"""`tune --maximize` on ints, choices and lists, whose best values follow from arithmetic."""

import json
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT

import rulesim
from rulesim.study.tune import bayesian
from rulesim.study.tune.search import Optimizer

INTS = """
    param a = 2 in 0..6
    param b = 2 in 0..6
    param c = 5 in 0..6
    param d = 3 in 0..6
    var won = chance(0.6 - 0.03 * sum(abs(x - 3) for x in [a, b, c, d]), key = a + 7 * b + 49 * c)
    metric win = won
"""
TEAM = """
    enum Hero: ash, bo, cy, di, ed, flo, gus, hal
    param team: list[Hero] = [ash, bo, cy]
    param weights: list[float] = [0, 0]
    var luck = normal(0, 3, key = sum(int(h) * int(h) for h in team))
    metric power = sum(int(h) for h in team) + luck
    metric cost = sum(int(h) * int(h) for h in team)
    metric aim = -abs(weights[0] - 0.5) - abs(weights[1] + 0.25)
"""


@pytest.fixture(autouse=True)
def fewer_settings(monkeypatch):
    monkeypatch.setattr(bayesian, "_MOST_SETTINGS", 200)


def test_small_ints_whose_luck_is_not_shared(model):
    found = rulesim.tune(model(INTS, "native", ticks=0), [*"abcd"], maximize="win")
    assert (found.verdict, found.params) == ("best", dict.fromkeys("abcd", 3))


def test_an_answer_that_is_no_better_on_fresh_seeds_is_not_offered(model, cli, monkeypatch):
    model(INTS)
    monkeypatch.setattr(Optimizer, "_optimise", lambda self: np.array([0.0, 6.0]))
    flags = "tune", "main.rules", "--ticks=0", "--vary=a", "--vary=b", "--maximize=win"
    finished = cli(*flags, "--out=o", "--budget=2000")
    assert finished.code == 0 and "The current values are kept." in finished.out
    assert rulesim.load("o/tuned.toml").params == {"a": 2, "b": 2, "c": 5, "d": 3}


def test_the_items_of_a_list_are_searched_and_a_teams_stay_distinct(model, cli):
    game = model(TEAM, "native", ticks=0)
    flags = "tune", "main.rules", "--ticks=0", "--vary=team", "--maximize=power", "--budget=8000"
    found = cli(*flags, "--out=o", "--report=r.html", "--json").json
    assert sorted(found["params"]["team"]) == ["flo", "gus", "hal"]
    assert cli(*flags, "--out=o", "--json").json["params"] == found["params"]
    assert rulesim.load("o/tuned.toml").params["team"] == found["params"]["team"]
    # Of three different numbers whose squares add up to at most 50, 3 + 4 + 5 is the largest sum.
    capped = rulesim.tune(game, "team", maximize="power", targets={"cost": "..50"}, budget=20_000)
    assert sorted(capped.params["team"]) == ["di", "ed", "flo"]
    aimed = rulesim.tune(game, "weights=-1..1", maximize="aim", budget=3000)
    assert aimed.params["weights"] == pytest.approx([0.5, -0.25], abs=0.02)


def test_a_team_stays_distinct_without_noise(model):
    found = rulesim.tune(model(TEAM, "native", ticks=0), "team", maximize="cost", budget=1000)
    assert sorted(found.params["team"]) == ["flo", "gus", "hal"]


def test_it_keeps_away_from_where_the_rules_only_sometimes_fail(model):
    rules = "param risk = 1.0 in 0..10\nvar g = normal(risk, 1)\nmetric gain = g\n"
    rules += "var check = sqrt(-1 if chance(3%) and risk > 5 else 1)"
    found = rulesim.tune(model(rules, "native", ticks=0), "risk", maximize="gain", budget=20_000)
    assert found.verdict == "best" and 4 < found.params["risk"] <= 5


def test_a_rare_loss_that_grows_with_one_param_does_not_hide_the_other(model):
    rules = (
        "param bet = 10.0 in 0..100\nparam n = 5 in 0..10\nvar loss = 300 if chance(0.5%) else 0\n"
    )
    rules += "var g = normal(bet * (1 - loss) + (10 if n == 4 else 2), 1)\nmetric gain = g"
    found = rulesim.tune(model(rules, "native", ticks=0), ["bet", "n"], maximize="gain")
    # The mean is 10 - bet / 2 at best, and -3 at the start.
    assert found.params["n"] == 4 and found.params["bet"] / 2 < 1.3


def test_a_search_that_missed_a_jackpot_is_made_again(model):
    rules = "param base = 50.0 in -50..50\nmetric gold = base + (1000 if chance(1%) else 0)"
    game = model(rules, "native", ticks=0)
    blind = next(
        n for n in range(1, 999, 64) if max(game.run_many(64, seed=n).metrics["gold"]) == 50
    )
    found = rulesim.tune(game, "base", targets={"gold": "..20"}, seed=blind)
    assert found.verdict == "met" and found.params["base"] + 10 <= 20


def test_a_tuning_that_another_release_made_otherwise_is_set_aside(model, cli):
    model(INTS)
    flags = "tune", "main.rules", "--ticks=0", "--vary=a", "--target=win=0.5..", "--budget=400"
    first = cli(*flags, "--out=o", "--json").json
    # Its runs are those of another search, and of another build.
    cli(*flags, "--seed=1000", "--out=other")
    runs = Path("other/metrics.csv").read_bytes()
    progress = json.loads(Path("other/progress.json").read_text()) | {"build": "0.2.0+0"}
    Path("o/metrics.csv").write_bytes(runs)
    Path("o/progress.json").write_text(json.dumps(progress))
    again = cli(*flags, "--out=o", "--json")
    assert again.json["params"] == first["params"] and "starts again" in again.err
    assert Path("o/rulesim-0.2.0/metrics.csv").read_bytes() == runs


def test_a_higher_hill_is_found_that_the_first_round_only_grazed(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    monkeypatch.setattr(bayesian, "_MOST_SETTINGS", 600)
    from benchmarks.tuning import ours, problem_of
    from benchmarks.tuning_problems import peaks

    case = peaks(np.random.default_rng(4))
    normals = np.random.default_rng(0).normal(size=(100_003, 56))
    # Today's hill is 6 high, and the other one 10.
    assert case.means(ours(problem_of(case, normals, 20_000))) > 9.5


def test_the_search_avoids_the_benchmarks_settings_that_fail():
    from benchmarks.tuning import ours, tried
    from benchmarks.tuning_problems import CASES

    assert tried(ours, CASES["rules that fail"], tries=2).startswith("100%")
