"""What a sweep runs and reports, against arithmetic and SciPy."""

import math
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import rulesim

RULES = """
    enum Mode: calm, wild
    param a = 0.5 in 0..1
    param n = 1 in 0..
    param angle = 0.0
    param mode = calm
    param on = false
    param place = (0, 0)
    param odds: float[Mode] = 1
    kind Tower:
        reach: float = 1
    metric exact = 100 * a + n
    metric noisy = 100 * a + normal(0, 5)
    metric parts = place.x + 10 * place.y + odds[wild] + 100 * odds[calm] + angle
    metric flags = int(mode) + 2 * int(on)
    metric reach = max(t.reach for t in Tower)
"""
SCENARIO = 'rules = "m.rules"\nticks = 1\n[[spawn]]\nkind = "Tower"\nname = "north"\n'


@pytest.fixture
def sweep(write, cli):
    write("m.rules", RULES)
    write("m.toml", SCENARIO)
    return lambda *flags: cli("sweep", "m.toml", "--engine", "closures", "--json", *flags)


def values(report, name):
    return [point["params"][name] for point in report["points"]]


def means(report, metric):
    return [point["metrics"][metric]["mean"] for point in report["points"]]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("a=0.2..0.3:0.025", [0.2, 0.225, 0.25, 0.275, 0.3]),
        ("a=0..1:0.3", [0, 0.3, 0.6, 0.9, 1]),
        ("a=10%..30%:10%", [0.1, 0.2, 0.3]),
        ("a=0.3..0.1:0.1", [0.3, 0.2, 0.1]),
        ("a=0.5..0.5:1", [0.5]),
        ("n=1..3, 10", [1, 2, 3, 10]),
        ("n=9007199254740993..9007199254740994", [2**53 + 1, 2**53 + 2]),
        ("angle=0..90deg:30deg", [math.radians(d) for d in (0, 30, 60, 90)]),
        ("angle=-1..1:1", [-1, 0, 1]),
        ("mode", ["calm", "wild"]),
        ("on", [False, True]),
        ("place=(1,2),(3,4)", [[1, 2], [3, 4]]),
    ],
)
def test_values_are_counted_in_decimals_and_keep_both_ends(sweep, written, expected):
    assert values(sweep("--vary", written, "--seeds", 1).json, written.split("=")[0]) == expected


def test_a_product_covers_params_parts_and_fields(sweep):
    flags = ["place.y=1,2", "odds.wild=3,4", "north.reach=7,8"]
    report = sweep(*(word for each in flags for word in ("--vary", each)), "--seeds", 1).json
    assert means(report, "parts") == [113, 113, 114, 114, 123, 123, 124, 124]
    assert means(report, "reach") == [7, 8] * 4


def test_every_point_runs_the_same_seeds_and_has_its_t_interval(sweep):
    report = sweep("--vary", "a=0,1", "--seeds", 9, "--seed", 5).json
    model = rulesim.load("m.toml", engine="closures")
    for point in report["points"]:
        sample = model.set(point["params"]).run_many(9, seed=5).metrics["noisy"]
        interval = stats.ttest_1samp(sample, 0).confidence_interval()
        found = point["metrics"]["noisy"]
        assert [found[key] for key in ("mean", "low", "high")] == pytest.approx(
            [sample.mean(), *interval]
        )


def test_a_world_that_is_used_again_forgets_the_point_before(cli):
    flags = ["--vary", "side=9,30,12", "--vary", "regrowth=3,9", "--ticks", 20, "--seeds", 1]
    for point in cli("sweep", "wolfsheep-small", *flags, "--jobs", 1, "--json").json["points"]:
        alone = rulesim.load("wolfsheep-small").set(point["params"], ticks=20).run().metrics
        assert {name: each["mean"] for name, each in point["metrics"].items()} == alone


def test_a_table_that_is_given_in_part_follows_the_varied_param(write, cli):
    write(
        "m.rules",
        """
        enum Hue: red, blue
        param base = 1.0
        kind Pot:
            tint: float[Hue] = base
        metric blue = sum(p.tint[blue] for p in Pot)
        """,
    )
    write("m.toml", 'rules = "m.rules"\n[[spawn]]\nkind = "Pot"\nfields.tint = { red = 9 }')
    assert means(cli("sweep", "m.toml", "--vary", "base=2,3", "--json").json, "blue") == [2, 3]


def test_the_rules_compile_once(sweep, monkeypatch):
    from rulesim.runtime import compiled

    made, original = [], compiled.Program
    monkeypatch.setattr(compiled, "Program", lambda *given: made.append(1) or original(*given))
    assert sweep("--vary", "a=0,1", "--vary", "north.reach=1,2").code == 0
    assert len(made) == 1


def test_a_scenario_may_hold_the_sweep_and_flags_replace_it(sweep, write, cli):
    table = '[sweep]\nseeds = 3\n[sweep.vary]\nn = [1, 2]\nnorth.reach = "1..2:1"'
    write("m.toml", SCENARIO + table)
    assert (sweep().json["runs"], means(sweep().json, "reach")) == (12, [1, 2, 1, 2])
    assert sweep("--vary", "a=1").json["runs"] == 3
    write("m.toml", SCENARIO + table.replace(":1", ":0"))
    assert "m.toml:10" in cli("check", "m.toml").err


def test_points_from_a_spreadsheet(sweep, write):
    write("p.csv", "Trials;;\n\nA;N;Notes\n0,5;2;first\n20%;1.000;\n")
    assert means(sweep("--points", "p.csv").json, "exact") == [52, 1020]
    assert "both set and varied" in sweep("--points", "p.csv", "--set", "a=1").err
    write("p.csv", "a,n\n0.5,2\n0.5,\n")
    assert "p.csv:3" in sweep("--points", "p.csv").err


def test_a_sample_uses_each_stratum_once(sweep):
    report = sweep("--vary", "a", "--vary", "n=1..10", "--vary", "mode", "--sample", 20).json
    assert sorted(int(a * 20) for a in values(report, "a")) == list(range(20))
    assert sorted(values(report, "n")) == sorted([*range(1, 11)] * 2)
    assert values(report, "mode").count("wild") == 10


def test_the_ranking_finds_each_share_of_the_variance(write, cli):
    params = "".join(f"param {name} = 0.0 in -1..1\n" for name in ("up", "down", "bowl", "idle"))
    write("m.rules", params + "metric y = 2 * up - down + 3 * bowl * bowl")
    flags = [word for name in ("idle", "bowl", "down", "up") for word in ("--vary", name)]
    report = cli("sweep", "m.rules", *flags, "--sample", 1000, "--seeds", 1, "--ticks", 0, "--json")
    ranked = report.json["influence"]["y"]
    assert [(each["param"], each["effect"]) for each in ranked] == [
        *(("up", "raises"), ("bowl", "both ways"), ("down", "lowers"), ("idle", "unclear"))
    ]
    # On -1..1, x has the variance 1/3, and its square 4/45.
    variances = np.array([4 / 3, 9 * 4 / 45, 1 / 3, 0])
    assert [each["share"] for each in ranked] == pytest.approx(
        variances / variances.sum(), abs=0.04
    )


def test_a_goal_without_noise_is_found_exactly(sweep):
    goal = sweep("--vary", "a", "--goal", "exact=38").json["goal"]
    assert (goal["verdict"], goal["value"]) == ("met", pytest.approx(0.37))


def test_a_goal_has_the_interval_of_the_inverted_t_test_and_fresh_seeds(sweep):
    goal = sweep("--vary", "a", "--goal", "noisy=40", "--seeds", 20).json["goal"]
    noise = rulesim.load("m.toml", engine="closures").set(a=0).run_many(40).metrics["noisy"]
    low, high = stats.ttest_1samp(noise[:20], 0).confidence_interval()
    expected = [(40 - each) / 100 for each in (noise[:20].mean(), high, low)]
    assert [goal[key] for key in ("value", "low", "high")] == pytest.approx(expected, abs=1e-5)
    assert goal["confirmation"]["mean"] == pytest.approx(100 * goal["value"] + noise[20:].mean())
    assert (goal["verdict"], goal["confirmation"]["first_seed"]) == ("met", 21)


@pytest.mark.parametrize(
    ("formula", "flags", "verdict", "value", "ends"),
    [
        ("a * a + random() - 0.5", "a=0..100000 --goal y=4", "met", 2, (1.9, 2.1)),
        ("pow(n, 3)", "n=0..1000000 --goal y=1000", "met", 10, (10, 10)),
        ("pow(n, 3)", "n=0..1000 --goal y=500", "nearest", 8, (7, 8)),
        ("pow(a - 5, 2)", "a=0..10 --goal y=0", "met", 5, (5, 5)),
        ("pow(a - 5, 2) + normal(0, 0.1)", "a=0..10 --goal y=1", "met", 4, (3.9, 4.1)),
        ("floor(a)", "a=0..10 --goal y=3.4", "nearest", 4, (4, 4)),
    ],
)
def test_a_goal_on_a_curve_that_is_steep_turns_or_jumps(
    write, cli, formula, flags, verdict, value, ends
):
    write("m.rules", f"param a = 0.0\nparam n = 0\nmetric y = {formula}")
    goal = cli("sweep", "m.rules", "--ticks", 0, "--vary", *flags.split(), "--json").json["goal"]
    assert (goal["verdict"], goal["value"]) == (verdict, pytest.approx(value, abs=0.05))
    assert ends[0] - 1e-5 <= goal["low"] <= goal["value"] <= goal["high"] <= ends[1] + 1e-5


def test_one_unlucky_look_does_not_cut_a_goals_interval_short(write, cli):
    # 0.4375 is the first value that the search bisects to.
    formula = "100 * a + normal(0, 40) + 99 * int(a == 0.4375)"
    write("m.rules", f"param a = 0.0\nmetric y = {formula}")
    write("m.toml", 'rules = "m.rules"\nticks = 0')
    noise = rulesim.load("m.toml", engine="closures").run_many(16).metrics["y"]
    low, high = stats.ttest_1samp(noise, 0).confidence_interval()
    flags = "--vary", "a=0..1", "--goal", f"y={40 + noise.mean()}", "--seeds=16", "--json"
    goal = cli("sweep", "m.toml", *flags).json["goal"]
    half = (high - low) / 200
    assert [goal["low"], goal["high"]] == pytest.approx([0.4 - half, 0.4 + half], abs=1e-5)


def test_a_part_is_varied_of_a_whole_that_is_set(sweep):
    assert means(sweep("--set", "place=(7,0)", "--vary", "place.y=1,2").json, "parts") == [118, 128]


def test_a_goal_between_whole_numbers_or_out_of_reach(sweep):
    between = sweep("--vary", "n=0..100", "--goal", "exact=87.3").json["goal"]
    assert (between["verdict"], between["value"]) == ("nearest", 37)
    beyond = sweep("--vary", "a", "--goal", "exact=500").json["goal"]
    assert (beyond["verdict"], beyond["value"], beyond["closest"]) == ("none", None, 1)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "needs at least one param to vary"),
        ("--vary angel=1,2", "did you mean `angle`?"),
        ("--vary north.raech=1", "did you mean `north.reach`?"),
        ("--vary a=0..1:0", "the step of a range cannot be 0"),
        ("--vary a=0..1:-0.5", "cannot be negative"),
        ("--vary a=0..2:0.5", "expected a value in 0..1"),
        ("--vary a=0..1", "needs a step"),
        ("--vary a=0:1:0.1", "`from..to:step`"),
        ("--vary n=1..3:0.5", "expected a whole number"),
        ("--vary n=1,2,1", "given twice"),
        ("--vary n=1 --vary n=2", "varied twice"),
        ("--vary n=1,2 --set n=3", "both set and varied"),
        ("--vary place=(1,2) --vary place.x=3", "`place.x` is varied twice"),
        ("--vary place=(1,2) --set place.x=3", "`place.x` is both set and varied"),
        ("--vary mode=calm..wild", "cannot take a range"),
        ("--vary seed=1,2", "`--seeds`"),
        ("--vary a=0..1:1e-300", "more than 1,000,000 runs"),
        ("--vary n=1..999 --vary angle=1..999:1", "998,001 points of 16 seeds"),
        ("--vary a --vary n=1,2 --goal exact=1", "one varied param"),
        ("--vary a --goal exact", "cannot read the goal"),
        ("--vary a --goal exakt=1", "did you mean `exact`?"),
    ],
)
def test_bad_input_is_refused_before_any_run(sweep, tmp_path, flags, message):
    finished = sweep(*flags.split(), "--out", "runs")
    assert (finished.code, finished.out) == (2, "") and message in finished.err
    assert not (tmp_path / "runs").exists()


def test_the_terminal_shows_a_chart_a_heat_map_and_a_ranking(sweep, cli):
    def shown(*flags):
        return cli("sweep", "m.toml", "--engine", "closures", "--metric", "exact", *flags).out

    assert "101┤" in shown("--vary", "a=0..1:0.5")
    assert "1 ·░▒▓█ 102" in shown("--vary", "a=0,1", "--vary", "n=1,2")
    assert "raises it" in shown("--vary", "a", "--sample", 30)
    assert "exact = 38 at a = 0.37." in shown("--vary", "a", "--goal", "exact=38")


@pytest.mark.parametrize(
    ("flags", "is_shared"),
    [
        ("--vary a --sample 9 --seeds 1", True),
        ("--vary a=0,1 --seeds 15", True),
        ("--vary a=0,1", False),
        ("--vary a=0 --seeds 1", False),
        ("--points p.csv", True),
        ("--points p.csv --seeds 30", False),
    ],
)
def test_points_with_few_seeds_are_said_to_share_their_noise(sweep, write, flags, is_shared):
    write("p.csv", "a\n0.1\n0.2\n")
    finished = sweep("--metric=noisy", *flags.split())
    assert ("--draws" in (finished.json["shared_noise"] or "")) == is_shared
    assert ("--draws" in finished.err) == is_shared


def test_shared_noise_is_told_in_every_medium(sweep, cli):
    shown = cli(
        "sweep", "m.toml", "--vary=a=0,1", "--seeds=1", "--engine=closures", "--report=r.md"
    )
    for text in (shown.out, Path("r.md").read_text()):
        assert "does not reduce the noise" in " ".join(text.split()) and "95%" not in text
    with pytest.warns(UserWarning, match="does not reduce the noise"):
        rulesim.sweep(rulesim.load("m.toml", engine="closures"), {"a": [0, 1]}, seeds=1)
