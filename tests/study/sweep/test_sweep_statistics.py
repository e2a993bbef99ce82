"""A sweep's shares, quantiles and sensitivities, against arithmetic and SciPy."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rulesim
from rulesim.runtime.blocks import Values
from rulesim.study.stats.measures import Measure
from rulesim.study.stats.records import RunRecord
from rulesim.study.sweep.means import Tally

ISHIGAMI = "".join(f"param {name} = 0.0 in -pi..pi\n" for name in "abc") + (
    "metric y = sin(a) + 7 * pow(sin(b), 2) + 0.1 * pow(c, 4) * sin(a)\n"
)


@pytest.fixture
def sweep(write, cli):
    def sweep(rules, flags, scenario="ticks = 0\n"):
        write("m.rules", rules)
        write("m.toml", 'rules = "m.rules"\n' + scenario)
        return cli("sweep", "m.toml", "--engine", "closures", *flags.split())

    return sweep


def test_statistics_have_their_own_intervals_and_survive_a_folder(sweep):
    rules = "param a = 1.0\nmetric x = exponential(a)\nmetric won = a > 1"
    flags = "--vary a=1,2 --seeds 40 --json --out o --metric p90(x) --metric share(x>1) "
    flags += "--metric won --metric spread(x) --metric share(ticks>0)"
    report = sweep(rules, flags).json
    assert sweep(rules, flags).json == report
    found = report["points"][1]["metrics"]
    x = rulesim.load("m.toml", engine="closures").set(a=2).run_many(40).metrics["x"]
    assert found["p90(x)"]["value"] == pytest.approx(np.quantile(x, 0.9))
    assert found["p90(x)"]["high"] == stats.quantile_test(x, p=0.9).confidence_interval().high
    assert found["spread(x)"]["value"] == pytest.approx(x.std(ddof=1))
    for name, hits in {"share(x > 1)": (x > 1).sum(), "won": 40, "share(ticks > 0)": 0}.items():
        interval = stats.binomtest(int(hits), 40).proportion_ci(method="wilson")
        assert [found[name][key] for key in ("mean", "low", "high")] == pytest.approx(
            [hits / 40, *interval]
        )


def test_a_goal_for_a_share_has_the_interval_of_the_inverted_score_test(sweep):
    rules = "param p = 0.5 in 0..1\nvar u: float = random()\nmetric u = u\nmetric won = u < p"
    goal = sweep(rules, "--vary p --goal won=0.95 --json").json["goal"]
    draws = np.sort(rulesim.load("m.toml", engine="closures").run_many(16).metrics["u"])
    # Wilson's interval holds 0.95 from 14 wins in 16 on.
    assert (goal["low"], goal["high"]) == (pytest.approx(draws[13], abs=0.02), None)


def test_a_goal_is_not_missed_by_a_rounding_and_a_second_one_warns(sweep):
    finished = sweep(
        "param n = 0\nmetric k = min(n, 3) * 0.3",
        "--vary n=0..100 --goal k=0.3 --goal k=0.9 --json",
    )
    assert (finished.json["goal"]["verdict"], finished.json["goal"]["value"]) == ("met", 3)
    assert "`--goal k=0.9` replaces this" in finished.err and "rulesim tune" in finished.err


def test_a_sample_finds_the_share_of_a_wave(sweep):
    rules = "param a = 0.0 in -pi..pi\nparam b = 0.0 in 0..1\nmetric y = 7 * pow(sin(a), 2) + 2 * b"
    ranked = sweep(rules, "--vary a --vary b --sample 1000 --seeds 1 --json").json["influence"]["y"]
    variances = np.array([49 / 8, 4 / 12])
    assert [each["share"] for each in ranked] == pytest.approx(
        variances / variances.sum(), abs=0.02
    )
    assert [each["effect"] for each in ranked] == ["both ways", "raises"]


def test_ishigamis_indices(sweep):
    report = sweep(ISHIGAMI, "--vary a --vary b --vary c --sobol 1000 --seeds 1 --json").json
    assert (report["runs"], report["chance"]) == (5 * 1024, {"y": 0})
    known = {"a": (0.314, 0.558), "b": (0.442, 0.442), "c": (0, 0.244)}
    assert [each["param"] for each in report["sobol"]["y"]] == list(known)
    for each in report["sobol"]["y"]:
        for order, value in zip(("first", "total"), known[each["param"]], strict=True):
            assert each[order] == pytest.approx(value, abs=0.03)
            assert each[f"{order}_low"] <= value <= each[f"{order}_high"]


def test_chance_is_kept_out_of_the_indices(sweep):
    # Each point has luck of its own, with the variance 1/2. That of `a` is 1/3.
    rules = "param a = 0.0 in -1..1\nparam idle = 0.0 in 0..1\n"
    rules += "metric y = a + sin(1e6 * (a + idle + random()))\nmetric flat = 1"
    report = sweep(rules, "--vary a --vary idle --sobol 512 --seeds 4 --json").json
    assert report["chance"]["y"] == pytest.approx(0.6, abs=0.05) and report["sobol"]["flat"] == []
    assert [each["total"] for each in report["sobol"]["y"]] == pytest.approx([1, 0], abs=0.12)


def test_only_what_moved_is_shown_with_its_ends_and_the_best_point(sweep):
    rules = "param a = 0.0\nmetric small = a + normal(0, 100)\n"
    rules += "".join(f"metric m{n} = normal({n}, 1)\n" for n in range(12))
    scenario = 'ticks = 0\n[targets]\n"share(small > 1e9)" = "..1%"\nlevel = "1.9..2.2"'
    rules += "metric level = a"
    report = sweep(rules, "--vary a=0..4:1 --json", scenario).json
    assert (report["moved"], report["best"], report["worst"]) == (
        ["small", "level"],
        {"a": 2},
        {"a": 0},
    )
    assert report["extremes"]["level"]["highest"] == {"params": {"a": 4}, "value": 4}
    shown = sweep(rules, "--vary a=0..4:1", scenario).out
    assert (
        "small by a" in shown
        and "m3 by a" not in shown
        and "Did not move beyond chance: m0" in shown
    )


def test_a_varied_tick_keeps_the_duration(sweep):
    rules = "var x = 1.0\nrule grow:\n    x += x * dt\nmetric x = x"
    report = sweep(rules, "--vary dt=1s,500ms,1/3s --seeds 2 --json --out o", "ticks = 2").json
    expected = [(1 + 1 / n) ** (2 * n) for n in (1, 2, 3)]
    assert [each["metrics"]["x"]["mean"] for each in report["points"]] == pytest.approx(expected)
    assert list(pd.read_csv("o/series.csv").groupby("point")["time"].max()) == [2, 2, 2]


def test_a_star_stands_for_every_row_and_a_range_may_lie_round_today(sweep, write):
    write("u.csv", "name,cost\nImp,10\nOld Ogre,33\n")
    rules = 'table U from "u.csv":\n    cost: int\nmetric all = sum(u.cost for u in U)'
    points = sweep(rules, "--vary U.*.cost=±20%:5 --seeds 1 --json").json["points"]
    assert [each["params"] for each in points] == [
        {"U.imp.cost": 10, "U.old_ogre.cost": n} for n in (30, 35)
    ]
    points = sweep(rules, "--vary U.imp.cost=1 --vary U.*.cost=+-1 --seeds 1 --json").json["points"]
    assert [each["metrics"]["all"]["mean"] for each in points] == [33, 34, 35]


def test_noise_is_seldom_taken_for_movement(model):
    scenario, random = model("metric x = 0.5")._scenario, np.random.default_rng(1)
    alarms = 0
    for _ in range(400):
        tally, luck = Tally([Measure("x", "x")] * 10, scenario), random.normal(size=(16, 10))
        for _ in range(3):
            runs = (3 * luck + random.normal(size=(16, 10))).T
            tally.add(RunRecord(range(16), [Values(each, np.ones(16, bool)) for each in runs]))
        alarms += tally.movements().any()
    # Within three standard errors of 5%.
    assert 7 <= alarms <= 33
