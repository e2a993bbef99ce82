"""Verdicts fail closed: rare outcomes, gates that cannot be judged, missing values and `never`."""

import math
from pathlib import Path

import pytest
from conftest import ROOT, git

import rulesim
from rulesim.study.stats import looks

RISK = """
    param p = 50%
    param shift = 0.0
    param salt = 0
    var won = chance(p)
    var cost = normal(100, 10, key = salt) + shift
    metric won = won
    metric cost = cost
"""
MILESTONE = """
    param mean = 100.0
    var at: float = exponential(mean)
    metric day = at if at <= 60 else never
"""
FEW = "--ticks=0", "--max-seeds=2048"


def by_name(finished, key="metrics"):
    return {each["name"]: each for each in finished.json[key]}


@pytest.fixture
def diff(write, cli):
    write("risk.rules", RISK)
    return lambda *flags: cli("diff", "risk.rules", "--ticks=0", *flags)


@pytest.mark.parametrize("family", range(15))
def test_a_slice_of_the_generated_commands(family, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks.verdicts import FAMILIES, one_try

    # The default's first look, for a model that is eight times as dear.
    monkeypatch.setattr(looks, "_MOST_AT_FIRST", 4096)
    assert len(FAMILIES) == 15
    tries = [one_try(list(FAMILIES)[family], rank) for rank in (20 + family, 40 + family)]
    assert [passed_wrongly for passed_wrongly, _, _ in tries] == [False, False]
    assert not all(twin_failed for _, _, twin_failed in tries)


def test_the_seeds_follow_from_the_work_of_a_run():
    # A second of work is 1,200 runs of a millisecond, and the budget is 140,000 of them.
    planned = looks.plan_looks(1e6, 0)
    assert (planned.counts[0], planned.enough, planned.counts[-1]) == (1024, 2048, 131_072)
    assert looks.plan_looks(1e12, 0).counts == [32]
    assert looks.plan_looks(1e6, 0, most=3000).counts == [1024, 2048, 3000]


@pytest.mark.parametrize(
    "body",
    [
        "rule r:\n for i in range(n): x += random()",
        "setup:\n for i in range(n): spawn A\nrule r for A: y += random()",
        "on Go:\n x += 1\n if x < n: send Go after 0.1ms\nsetup: send Go",
    ],
)
def test_ten_times_the_work_is_counted_alike_on_both_engines(model, body):
    from rulesim.study.execution.counted_work import cost_of_a_run
    from rulesim.study.execution.execution import Execution

    rules = f"param n = 1\nvar x: float\nkind A:\n y: float\nevent Go\n{body}"

    def work(engine, n):
        setup = Execution(engine).setup(model(rules, n=n, ticks=1)._scenario)
        return cost_of_a_run(setup, 1, []).work

    base, small, large = (work("native", n) for n in (1, 101, 1001))
    assert large - base == pytest.approx(10 * (small - base), rel=0.01) and small > base
    assert work("closures", 101) == small


def test_a_costly_model_says_on_each_line_what_it_could_not_see(diff, cli, monkeypatch):
    for name in ("_FIRST_WORK", "_REASSURING_WORK"):
        monkeypatch.setattr(looks, name, 0)
    flags = "--change=shift=-3", "--metric=cost", "--fail-on=cost:higher"
    shown = diff(*flags).out
    assert "lower" in next(each for each in shown.splitlines() if each.startswith("  cost"))
    caveat = "an outcome rarer than 1 run in 10, which could change the result for cost."
    assert " ".join(shown.split()).count(caveat) == 1
    assert diff(*flags, "--json").json["metrics"][0]["could_miss"] == 3 / 32
    tested = cli("test", "risk.rules", "--set=ticks=0", "--target=cost=50..150")
    assert tested.code == 0 and " ".join(tested.out.split()).count(caveat) == 1


def test_a_gate_waits_for_the_seeds_that_show_a_rare_outcome(diff, monkeypatch):
    monkeypatch.setattr(looks, "_FIRST_WORK", 0)
    flags = "--change=shift=-3", "--metric=cost", "--json"
    seeds = [diff(*flags, *gate).json["seeds"] for gate in ([], ["--fail-on=cost:higher"])]
    assert seeds == [32, 2048]


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("--change=shift=30 --metric=p99(cost) --fail-on=higher --seeds=64", "needs 368 seeds"),
        ("--change=shift=30 --fail-on=cost:higher --seeds=4", "too few seeds"),
        ("--change=salt=1 --margin=cost=1e-3 --fail-on=cost:higher --max-seeds=64", "unclear"),
        ("--change=p=0.501 --target=won=..50.1% --fail-on=targets --max-seeds=4096", "unclear"),
    ],
)
def test_a_gate_that_cannot_be_judged_fails(diff, flags, reason):
    finished = diff(*flags.split())
    assert finished.code == 1 and "could not be judged" in finished.err and reason in finished.err


def test_with_a_fixed_count_an_unclear_verdict_passes_with_a_warning(diff):
    finished = diff("--change=salt=1", "--fail-on=cost:higher", "--seeds=64")
    assert finished.code == 0 and "its change is unclear" in finished.err


@pytest.mark.parametrize("rules", ["param a = 1", "param a = 1\nmetric m = a if a > 5 else none"])
def test_a_gate_with_no_values_to_judge_fails(write, cli, rules):
    finished = cli("diff", write("a.rules", rules), "--change=a=2", "--fail-on=change", *FEW)
    assert finished.code == 1 and "no run has a value" in finished.err


def test_a_margin_has_its_own_statistics_unit(diff):
    refused = diff("--change=p=10%", "--margin=won=2")
    assert refused.code == 2 and "`0.02`" in refused.err and "`2%`" in refused.err
    flags = "--change=shift=1", "--metric=share(cost > 110)", "--margin=cost=2", "--seeds=2000"
    assert diff(*flags).code == 2
    found = by_name(diff(*flags, "--metric=cost", "--json"))
    assert [found[name]["verdict"] for name in ("cost", "share(cost > 110)")] == [
        "equivalent",
        "higher",
    ]


def test_a_change_within_the_margin_is_said_to_have_moved(diff):
    flags = "--change=shift=1", "--margin=cost=2", "--seeds=64"
    assert diff(*flags).out.startswith("1 edit moved 1 of 2 metrics, by less than the margin.")
    assert by_name(diff(*flags, "--json"))["cost"]["moved"] == "higher"


@pytest.mark.parametrize(
    ("table", "listed"),
    [
        ("", "drops the gate `cost:higher`"),
        ('fail_on = ["cost:higher"]\nmargins = { cost = 50 }', "widens the margin of `cost`"),
        ('fail_on = ["cost:higher"]\nmargins = { cost = 1 }\nseeds = 8', "allows fewer seeds"),
    ],
)
def test_the_first_sides_gates_hold(write, cli, table, listed):
    write("risk.rules", RISK)
    top = 'rules = "risk.rules"\nticks = 0\n'
    write("a.toml", top + '[diff]\nseeds = 64\nfail_on = ["cost:higher"]\nmargins = { cost = 1 }')
    table = table if "seeds" in table else f"seeds = 64\n{table}"
    write("b.toml", f"{top}[params]\nshift = 5\n[diff]\n{table}")
    finished = cli("diff", "a.toml", "b.toml", "--blame", "--json")
    assert (finished.code, finished.json["gates_failed"]) == (1, ["cost is higher"])
    assert listed in finished.json["edits"][-1]["summary"]


@pytest.mark.parametrize(
    ("rest", "code"),
    [
        ('[params]\np = 0.52\n[targets]\nwon = "40%..60%"', 0),
        ('[params]\np = 0.9\n[targets]\nwon = "40%..60%"', 1),
        ('[params]\np = 0.9\n[targets]\nwon = "40%..95%"', 1),
        ("[params]\np = 0.9", 1),
    ],
)
def test_the_gate_on_targets(write, cli, rest, code):
    write("risk.rules", RISK)
    write("a.toml", 'rules = "risk.rules"\n[targets]\nwon = "40%..60%"\ncost = "0..1"')
    write("b.toml", f'rules = "risk.rules"\n{rest}')
    assert cli("diff", "a.toml", "b.toml", *FEW, "--fail-on=targets").code == code
    assert cli("diff", "a.toml", "b.toml", *FEW).code == 0


def test_a_sheet_that_git_ignores_fails_the_gate(write, cli):
    write("a.rules", 'table T from "t.csv":\n    n: int\nmetric m = sum(t.n for t in T)')
    write("t.csv", "name,n\na,1\n")
    write(".gitignore", "t.csv")
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "first"]):
        git(*command)
    assert cli("diff", "a.rules", "--seeds=8").code == 0
    finished = cli("diff", "a.rules", "--seeds=8", "--fail-on=change", "--json")
    assert finished.code == 1 and "t.csv" in finished.json["blind_spots"][0]


@pytest.mark.parametrize(
    ("rule", "swallowed", "felt"),
    [
        ("rule r where t.done:\n    t = cd\n    n += 1", (1.2, 1.7), (1.7, 2.2)),
        ("rule r where t.done:\n    again(t, cd)\n    n += 1", (0.5, 0.25), (1.2, 1.7)),
        ("rule r every cd: n += 1\n", (0.5, 0.25), (1.2, 1.7)),
        ("rule r where now - last >= cd:\n    last = now\n    n += 1", (2.1, 3), (3, 3.1)),
    ],
)
def test_an_edit_that_the_tick_swallows_is_unclear(write, cli, rule, swallowed, felt):
    head = "param cd = 1.0\nvar t: timer\nvar last: float\nvar n: int\nmetric n = n\n"
    write("a.rules", head + rule)

    def found(old, new):
        flags = f"--set=cd={old}", f"--change=cd={new}", "--seeds=8", "--engine=closures"
        return cli("diff", "a.rules", *flags, "--fail-on=n:higher", "--json")

    hidden, seen = found(*swallowed), found(*felt)
    assert (hidden.code, hidden.json["metrics"][0]["verdict"]) == (1, "unclear")
    line = 7 if "t.done" in rule else 6
    assert f"a.rules:{line} " in hidden.json["blind_spots"][0] and not hidden.json["identical"]
    assert (seen.code, seen.json["blind_spots"]) == (0, [])


def test_a_swallowed_wait_is_found_beside_another_edit(write, cli, engine):
    rules = "param k = 1\nkind A:\n    t: timer\nsetup: spawn A\nvar n: int\nmetric n = n\n"
    rules += "rule r for A where t.done:\n    n += k\n    t = WAIT\n"
    sides = [write(f"{n}.rules", rules.replace("WAIT", f"{n}ms")) for n in (500, 250)]
    found = cli("diff", *sides, "--change=k=2", "--seeds=8", f"--engine={engine}", "--json").json
    assert found["metrics"][0]["verdict"] == "higher" and "250.rules:9" in found["blind_spots"][0]


@pytest.mark.parametrize(
    ("wait", "changes", "is_swallowed"),
    [
        ("cds[w]", ["cds.knife=0.1", "cds.axe=5"], True),
        ("cds[w] * uniform(0.9, 1.1)", ["cds.knife=0.1", "cds.axe=5"], True),
        ("cds[w]", ["cds.axe=5"], False),
        ("uniform(0.1, 0.9, key = salt + tick)", ["salt=1000"], False),
        ("cds[w] + 500", ["cds.knife=0.1"], False),
    ],
)
def test_one_swallowed_row_is_told_from_a_real_edit_and_from_luck(
    write, cli, wait, changes, is_swallowed
):
    rules = "enum W: knife, axe\nparam cds: float[W] = [knife = 0.5, axe = 3]\nparam salt = 0\n"
    rules += "kind H:\n    w: W\n    t: timer\nsetup:\n    for w in W: spawn H(w = w)\n"
    write("a.rules", f"{rules}rule r for H where t.done: t = {wait}")
    flags = [f"--change={each}" for each in changes]
    found = cli("diff", "a.rules", *flags, "--seeds=2", "--engine=closures", "--json").json
    assert bool(found["blind_spots"]) == is_swallowed


def test_a_swallowed_wait_is_found_in_a_renamed_rule(write, cli):
    rules = "var t: timer\nrule {} where t.done: t = {}"
    sides = write("a.rules", rules.format("a", 2.2)), write("b.rules", rules.format("b", 2.9))
    assert cli("diff", *sides, "--seeds=2", "--engine=closures", "--json").json["blind_spots"]


def test_a_product_that_rounds_back_is_an_error_or_fails_the_gate(write, cli):
    write("a.rules", "enum E: a, b\nparam d: int[E] = [a = 1, b = 10]\nmetric m = d[a]")
    for flag in ("--change", "--set", "--each"):
        finished = cli("diff", "a.rules", f"{flag}=d.a*=1.2", "--change=d.b=9")
        assert finished.code == 2 and "rounding undoes `*=1.2` for `d.a`" in finished.err
    write("b.toml", 'rules = "a.rules"\n[[change]]\nat = 1\nparams = { "d.a*" = 1.2 }')
    for words in (["a.rules", "--change=d.**=1.2"], ["a.rules", "b.toml"]):
        finished = cli("diff", *words, "--seeds=8", "--fail-on=m:higher")
        assert finished.code == 1 and "rounding undoes" in finished.err


def test_each_side_is_all_its_runs_that_have_a_value(write, cli):
    # In 55% of runs: 50 in a tenth of all, and otherwise 1 before or 1000 after.
    rules = "param flip = false\nvar u = random()\nmetric m = "
    rules += "50 if u < 10% else (1000 if flip else 1) if (u < 55%) != flip else none"
    flags = "diff", write("a.rules", rules), "--change=flip=true", "--margin=m=1", *FEW
    finished = cli(*flags, "--fail-on=change", "--json")
    (found,) = finished.json["metrics"]
    assert finished.code == 1 and found["low"] < (450 - 0.45) / 0.55 < found["high"]
    assert (found["before"], found["after"]) == pytest.approx((5.45 / 0.55, 455 / 0.55), rel=0.1)
    assert "% of runs with a value" in cli(*flags).out


@pytest.mark.parametrize("command", ["run", "diff --change=k=2", "sweep --vary=k=1,2"])
def test_a_statistic_of_some_runs_says_so_in_every_format(write, cli, command):
    rules = "param k = 1\nenum E: a, b\nvar has = random() < 0.5\nmetric m = k if has else none\n"
    write("a.rules", rules + "metric grid[x in E, y in E] = m")
    having = sum(run.metrics["m"] is not None for run in rulesim.load("a.rules").run_many(50))
    verb, *flags = command.split()
    for name in ("r.md", "r.html"):
        shown = cli(verb, "a.rules", *flags, "--seeds=50", "--ticks=0", "--report", name).out
        for text in (shown, Path(name).read_text("utf-8")):
            assert f"in the {2 * having}% of runs with a value" in text
            assert text.count(f"(in {2 * having}%)") >= 4 or verb == "sweep"


def test_a_quantile_counts_never_as_later_than_all(write, cli):
    flags = "run", write("a.rules", MILESTONE), "--seeds=4000", "--ticks=0", "--out=o"
    flags += "--metric=median(day)", "--metric=p20(day)", "--metric=day"
    finished = cli(*flags, "--json")
    median, early, mean = finished.json["metrics"]
    assert (median["value"], mean["value"], mean["low"]) == (None, None, None)
    assert median["reached"] == pytest.approx(1 - math.exp(-0.6), abs=0.025)
    assert early["low"] < -100 * math.log(0.8) < early["high"]
    assert f"over 60; {median['reached']:.0%} reach it" in cli(*flags, "--report=r.html").out
    nevers = [run["metrics"]["day"] for run in finished.json["runs"]].count(None)
    assert Path("o/metrics.csv").read_text().count(",inf\n") == nevers > 0


def test_targets_on_what_never_comes(model):
    wanted = {"median(day)": "..50", "day": "..500", "p60(day)": "30..", "p70(day)": "80.."}
    judged = model(MILESTONE, "native", ticks=0).test_targets(wanted, max_seeds=2048)
    assert [each["verdict"] for each in judged.values()] == ["missed", "missed", "met", "unclear"]


def test_a_diff_compares_the_share_that_arrives(write, cli):
    flags = write("a.rules", MILESTONE), "--set=mean=40", "--change=mean=100", "--blame", *FEW
    finished = cli("diff", *flags, "--fail-on=median(day):higher", "--report=r.html", "--json")
    found = by_name(finished)
    assert finished.code == 1 and found["median(day)"]["verdict"] == "higher"
    arrived = found["share(day != never)"]
    assert arrived["low"] < math.exp(-1.5) - math.exp(-0.6) < arrived["high"]
    assert (found["day"]["after"], found["day"]["verdict"]) == (None, "unclear")
    assert "`never` in too many runs" in cli("diff", *flags, "--fail-on=day:higher").err


def test_never_in_a_sweep_a_tuning_and_a_saved_world(model, cli, engine):
    game = model(MILESTONE + "    metric is_late = day > 30 and day == never\n", engine, ticks=2)
    swept = rulesim.sweep(game, ["mean=10,1e9"], metrics=["median(day)"], seeds=64)
    last = swept["points"][1]["metrics"]["median(day)"]
    assert (last["value"], last["reached"]) == (None, 0)
    assert swept["extremes"]["median(day)"]["highest"]["params"] == {"mean": 1e9}
    tuned = rulesim.tune(game, ["mean=5..2000"], targets={"median(day)": "20..40"}, budget=2000)
    assert 20 <= tuned.params["mean"] * math.log(2) <= 40
    cli("run", "main.rules", "--set=mean=1e9", "--ticks=2", "--save=a.world")
    run = rulesim.load("a.world", engine=engine).set(ticks=4).run()
    assert list(run.series["day"]) == [math.inf] * 5 and run.metrics["is_late"]


def test_figures_and_points_say_what_never_arrives(write, cli):
    rules = "param a = 0\nparam b = 0\nmetric day = 7 if a + b < 2 else never"
    flags = write("a.rules", rules), "--ticks=0", "--seeds=8", "--metric=median(day)"
    swept = cli("sweep", *flags, "--vary=a=0,1", "--vary=b=0,1", "--out=o", "--report=r.html")
    assert "never; 0% reach it" in swept.out.split("(across)")[1]
    assert "never; 0% reach it</text>" in Path("r.html").read_text()
    assert "\n4,1,1,median(day),8,inf," in Path("o/points.csv").read_text()
    assert "to never; 0% reach it" in cli("diff", *flags, "--each=a=1,2").out


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("var x: float\nrule r: x = never", "`never` can only be used in a metric"),
        ("var x: float?\nmetric m = max(x else never, 1)", "cannot be passed to a function"),
        ("param never = 2\nmetric m = max(never, 1)", ""),
    ],
)
def test_where_never_may_stand(write, cli, rules, message):
    finished = cli("check", write("a.rules", rules))
    assert finished.code == (2 if message else 0) and message in finished.out + finished.err


@pytest.mark.parametrize(
    "flag",
    ["--target=cost=1..2min", "--target=won=1..50%", "--target=cost=2min±10", "--vary=p=0..50%:5"],
)
def test_a_range_with_a_unit_on_one_number_only_is_refused(write, cli, flag):
    finished = cli("tune", write("a.rules", RISK), "--vary=shift=0..1", "--maximize=won", flag)
    assert finished.code == 2 and "needs a unit" in finished.err


def test_a_stored_target_that_is_now_refused_does_not_keep_its_run_from_opening(write, cli):
    write("risk.rules", RISK)
    write("a.toml", 'rules = "risk.rules"\nticks = 0\n[targets]\ncost = "1..2min"')
    assert cli("run", "a.toml", "--out=o").code == 0
    assert [cli(verb, "o/manifest.json", "--seeds=4").code for verb in ("run", "test")] == [0, 2]


@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_searches_and_sweeps_work_at_any_scale(model, scale):
    rules = f"param x = 1.0 in 0.5..4\nparam idle = 0\nmetric gold = {scale} * x * uniform(1, 2)\n"
    game = model(f"{rules}metric peak = {scale} * (3 - (x - 2) * (x - 2))", "native", ticks=0)
    found = rulesim.tune(game, "x", targets={"gold": f"{2.9 * scale}..{3.1 * scale}"})
    assert found.verdict == "met" and 2.9 <= 1.5 * found.params["x"] <= 3.1
    best = rulesim.tune(game, "x", maximize="peak", budget=400)
    assert best.params["x"] == pytest.approx(2, abs=0.02)
    moved = [rulesim.sweep(game, [each])["moved"] for each in ("x=1,2", "idle=0,1")]
    assert moved == [["gold", "peak"], []]


def test_a_goal_finds_the_size_of_a_jackpot_that_its_first_seeds_lack(model):
    game = model(
        "param prize = 0.0\nmetric y = 10 + (prize if chance(2%) else 0)", "native", ticks=0
    )
    blind = next(
        n
        for n in range(1, 999, 16)
        if game.set(prize=1).measure("y", seeds=16, seed=n)["y"]["value"] == 10
    )
    goal = rulesim.sweep(game, ["prize=0..10000"], goal="y=70", seed=blind)["goal"]
    assert goal["verdict"] == "met" and goal["low"] < 3000 < goal["high"]


def test_a_goals_interval_holds_when_its_seeds_have_too_few_jackpots(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks.verdicts import one_try

    # The search's own seeds give 148 to 200 here, and the truth is 128.
    assert one_try("`sweep --goal`, with a jackpot", 88) == (False, False, False)


def test_a_goal_that_is_not_met_exits_1(write, cli):
    flags = "sweep", write("a.rules", "param n = 1 in 0..8\nmetric m = 2 * n"), "--vary=n"
    assert [cli(*flags, f"--goal=m={each}", "--seeds=2").code for each in (4, 5, 99)] == [0, 1, 1]
