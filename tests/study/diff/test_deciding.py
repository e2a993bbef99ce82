"""A diff that runs until it is settled: its gates, targets, variants and one screen."""

import math
import textwrap

import numpy as np
import pytest
from scipy import stats

import rulesim
from rulesim.report import console
from rulesim.runtime.blocks import Values
from rulesim.study.diff import study
from rulesim.study.stats.changes import change_in
from rulesim.study.stats.estimates import MEAN, Estimator

NOISY = """
    param shift = 0.0
    param spread = 1.0
    param p = 50%
    param salt = 0
    enum Mode: low, middle, high
    param mode: Mode = middle
    var x: float = shift + int(mode) + spread * normal(0, 1, key = salt)
    var won: bool = chance(p)
    metric x = x
    metric won = won
    metric steady = 1
"""
DROPS = """
    param rate = 1%
    param pity = 90
    var got: int?
    rule pull where got == none and (tick >= pity or chance(rate)):
        got = tick
    metric first_drop = got
"""


@pytest.fixture
def diff(write, cli):
    write("noisy.rules", NOISY)
    return lambda *flags: cli("diff", "noisy.rules", "--ticks", 0, *flags)


def by_name(finished, key="metrics"):
    return {each["name"]: each for each in finished.json[key]}


def test_auto_is_the_default_and_stops_at_its_first_look_if_all_is_clear(diff):
    found = diff("--change", "shift=5", "--metric", "x", "--json").json
    assert (found["seeds"], found["stopped"]) == (32_768, "settled")
    fixed = diff("--change", "shift=5", "--seeds", 64, "--json").json
    assert (fixed["seeds"], fixed["stopped"]) == (64, None)


def test_auto_gives_up_at_the_limit_and_says_so(diff):
    flags = "--change", "salt=1", "--metric", "x", "--margin", "x=0.001", "--max-seeds", 100
    found = diff(*flags, "--json").json
    assert (found["seeds"], found["stopped"]) == (100, "limit")
    assert "Not yet decided: x. Raise `--max-seeds`, or widen the `--margin`." in diff(*flags).out


def test_auto_is_the_same_with_any_jobs_and_engine(diff):
    flags = "--change", "salt=1", "--change", "shift=0.3", "--max-seeds", 3000, "--json"
    assert (
        diff(*flags, "--jobs", 1).json["metrics"]
        == diff(*flags, "--jobs", 3).json["metrics"]
        == diff(*flags, "--engine", "closures").json["metrics"]
    )


def test_no_change_is_equivalent_within_a_fifth_of_the_spread(diff):
    finished = diff("--change", "salt=1", "--seeds", "auto", "--json")
    x, steady = (by_name(finished)[name] for name in ("x", "steady"))
    assert (x["verdict"], steady["verdict"]) == ("equivalent", "identical")
    assert x["margin"] == pytest.approx(0.2, rel=0.1) and 3 / finished.json["seeds"] < 0.01


@pytest.mark.parametrize(("spread", "shape"), [(2, "wider"), (0.5, "narrower")])
def test_a_gate_can_name_a_shape(diff, spread, shape):
    flags = "--change", f"spread={spread}", "--change", "salt=1", "--seeds", 400
    finished = diff(*flags, "--fail-on", f"x:{shape}", "--json")
    assert finished.code == 1 and by_name(finished)["x"]["shape"] == shape
    assert diff(*flags, "--fail-on", "x:higher").code == 0


def test_tails_and_shares_hold_their_closed_forms(diff):
    metrics = "p90(x)", "spread(x)", "share(x > 2)"
    flags = [f"--metric={each}" for each in metrics]
    found = by_name(diff("--change", "spread=2", "--seeds", 4000, *flags, "--json"))
    truths = stats.norm.ppf(0.9), 1, stats.norm.sf(0.5) - stats.norm.sf(1)
    for name, truth in zip(metrics, truths, strict=True):
        assert found[name]["low"] < truth < found[name]["high"]
        assert found[name]["verdict"] == "higher"


def test_a_change_in_a_share_has_tangos_interval():
    # Agresti and Min's example (2005): of 86 pairs, 16 gained and 8 lost.
    olds = np.array([True] * 53 + [True] * 8 + [False] * 16 + [False] * 9)
    news = np.array([True] * 53 + [False] * 8 + [True] * 16 + [False] * 9)
    found = change_in(MEAN, Values.of(olds), Values.of(news))
    assert (found.low, found.high) == pytest.approx((-0.020, 0.207), abs=1e-3)
    assert found.p == pytest.approx(stats.chi2.sf(8**2 / 24, 1))


def test_a_quantile_with_too_few_seeds_says_how_many_it_needs():
    values = np.arange(64.0)
    found = change_in(Estimator("quantile", 0.99), Values.of(values), Values.of(values + 1))
    assert found.low is None and found.seeds_needed == math.ceil(math.log(0.025, 0.99))


@pytest.mark.parametrize("report", [None, "r.md", "r.html"])
def test_runs_that_lose_their_value_come_first_and_fail_the_gate(write, cli, tmp_path, report):
    flags = "--change", "pity=150", "--change", "rate=1.1%", "--seeds", 2000
    flags += "--fail-on", "first_drop:higher", *(["--report", report] if report else [])
    finished = cli("diff", write("drops.rules", DROPS), *flags)
    told = (tmp_path / report).read_text("utf-8") if report else finished.out
    assert finished.code == 1 and told.index("has no value in") < told.rindex("unclear")
    assert finished.out.startswith("! first_drop has no value in")
    (found,) = cli("diff", "drops.rules", *flags, "--json").json["metrics"]
    assert (found["verdict"], found["missing_before"]) == ("unclear", 0)
    assert found["missing_after"] == pytest.approx(2000 * 0.989**100, rel=0.1)


def test_a_gate_on_a_renamed_metric_fails(write, cli):
    write("old.rules", "metric leaks = 1")
    finished = cli(
        "diff", "old.rules", write("new.rules", "metric l = 9"), "--fail-on=leaks:higher"
    )
    assert finished.code == 1 and "could not be judged" in finished.err


def test_equivalent_has_the_caveat_of_what_is_rare(diff):
    assert (
        "1 run in 21"
        in diff("--change=spread=1.001", "--metric=x", "--margin=x=1", "--seeds=64").out
    )


def test_a_shorter_tick_is_compared_at_equal_times(write, cli):
    write("a.rules", "var x: float\nrule go:\n    x += dt\nmetric x = x")
    for length in ("--duration=10s", "--ticks=10"):
        finished = cli("diff", "a.rules", length, "--change=dt=0.5s", "--fail-on=change", "--json")
        assert finished.code == 0 and finished.json["first_divergence"] is None
        assert by_name(finished)["x"]["after"] == 10


@pytest.mark.parametrize("opening", ["setup:", "on Go:"])
def test_two_swapped_blocks_are_one_move(write, cli, opening):
    blocks = [f"{opening}\n    x += 3\n", f"{opening}\n    x *= 2\n"]
    rest = "event Go\nvar x: int\nrule go:\n    send Go\nmetric x = x\n"
    sides = write("a.rules", rest + "".join(blocks)), write("b.rules", rest + "".join(blocks[::-1]))
    found = cli("diff", *sides, "--ticks=1", "--seeds=8", "--blame", "--json").json
    assert [each["kind"] for each in found["edits"]] == ["order"]
    assert [each["change"] for each in found["blame"]] == [3 - 6]


def test_a_repeated_change_points_to_each(diff):
    finished = diff("--change", "shift=1", "--change", "shift=2", "--json")
    assert "--each" in finished.err and by_name(finished)["x"]["change"] == pytest.approx(2)


def test_variants_are_ranked_against_one_baseline(diff, write):
    write("patch.rules", "override param shift = -4.0")
    each = "--each=shift+=2,3", "--each=mode", "--each=patch.rules"
    found = diff(*each, "--metric", "x", "--json").json["variants"]
    changes = {each["name"]: round(each["metrics"][0]["change"], 9) for each in found}
    assert list(changes.items()) == [
        *(("shift+=3", 3), ("shift+=2", 2), ("mode=high", 1), ("mode=low", -1)),
        ("patch.rules", -4),
    ]


def test_false_alarms_are_controlled_over_all_variants(model):
    noisy = model(NOISY, "native", ticks=0)
    salts = ["salt=" + ",".join(map(str, range(1, 41)))]
    found = [
        rulesim.diff(noisy, each=salts, metrics="x", seeds=64, seed=100 * n) for n in range(20)
    ]
    # Uncorrected, seven diffs in eight would raise one.
    alarms = [
        any(v.metrics["x"]["verdict"] != "unclear" for v in each.variants.values())
        for each in found
    ]
    assert sum(alarms) <= 3


def test_the_scenarios_table_asks_and_flags_change_it(write, cli):
    write("noisy.rules", NOISY)
    table = '[diff]\nseeds = "auto"\nmetrics = ["x"]\nmargins = { x = 2 }\nfail_on = ["x:higher"]'
    write("a.toml", f'rules = "noisy.rules"\nticks = 0\n{table}')
    small = cli("diff", "a.toml", "--change", "shift=1", "--json")
    assert small.code == 0 and [*by_name(small)] == ["x", "won", "steady"]
    assert cli("diff", "a.toml", "--change", "shift=3").code == 1
    assert cli("diff", "a.toml", "--change", "shift=1", "--margin", "x=0.5").code == 1
    write("a.toml", f'rules = "noisy.rules"\n{table.replace("x:", "y:")}')
    assert "a.toml:6" in cli("check", "a.toml").err + cli("check", "a.toml").out


def test_targets_are_tested_and_a_diff_tells_what_broke_them(write, cli):
    write("noisy.rules", NOISY)
    write("a.toml", 'rules = "noisy.rules"\nticks = 0\n[targets]\nwon = "45%..55%"')
    assert cli("test", "a.toml").code == 0
    for p, verdict in (("70%", "missed"), ("55%", "unclear")):
        finished = cli("test", "a.toml", "--set", f"p={p}", "--json")
        assert (finished.code, finished.json["targets"][0]["verdict"]) == (1, verdict)
    (target,) = cli("diff", "a.toml", "--change=p=80%", "--seeds=4000", "--json").json["targets"]
    assert (target["edit"], target["range"]) == ("broke", [0.45, 0.55])


def test_run_gives_statistics_and_a_share_that_is_never_a_point(write, cli):
    flags = write("noisy.rules", NOISY), "--ticks=0", "--set=p=1", "--metric=won"
    (won,) = cli("run", *flags, "--seeds=16", "--json").json["metrics"]
    assert (won["low"], won["high"]) == pytest.approx((0.806, 1), abs=1e-3)
    shown = cli("run", *flags, "--metric=p90(x)", "--seeds=300").out
    assert "x over the seeds" in shown and "median" in shown


def test_ctrl_c_reports_what_is_known(diff, monkeypatch):
    def interrupted(count, *others, run=study.run_up_to):
        if count > 32_768:
            raise KeyboardInterrupt
        run(count, *others)

    monkeypatch.setattr(study, "run_up_to", interrupted)
    finished = diff("--change=salt=1", "--margin=x=1e-6", "--fail-on=won:lower", "--json")
    assert (finished.code, finished.json["seeds"]) == (130, 32_768)
    assert finished.json["stopped"] == "interrupted" and finished.json["gates_failed"]


def test_many_metrics_fit_one_screen_and_all_shows_them(write, cli, monkeypatch):
    monkeypatch.setattr(console, "_PIPED_WIDTH", 100)
    metrics = "".join(f"metric m{n} = a * {n + 1} + random()\n" for n in range(40))
    flags = "diff", write("a.rules", f"param a = 1\n{metrics}"), "--change=a=2", "--ticks=0"
    flags += ("--seeds=64",)
    lines = cli(*flags).out.splitlines()
    assert sum(max(math.ceil(len(each) / 100), 1) for each in lines) <= 24
    assert lines[0].startswith("1 edit changed 40 of 40 metrics.")
    assert all(f"m{n} " in cli(*flags, "--all").out for n in (0, 39))


MATRIX = """
    enum Unit: archer, knight
    param bonus = 0
    metric beats[a in Unit, b in Unit] = 10 * int(a) + int(b) + bonus
"""


def test_two_indexes_show_as_a_matrix(write, cli):
    ran = cli("run", write("a.rules", MATRIX), "--report", "r.html").out
    assert textwrap.indent("archer         0       1\nknight        10      11", "  ") in ran
    compared = cli("diff", "a.rules", "--change=bonus=2", "--report", "r.md").out
    assert "  knight      +2 ▲    +2 ▲" in compared


def test_an_edited_sheet_is_told_and_blamed_by_row(write, cli):
    write("cards.csv", "name,cost\nBash,2\nIron Wave,1\n")
    write("patch.csv", "name,cost\nBash,1\nIron Wave,5\n")
    rules = 'table Card from "cards.csv":\n    cost: int\nmetric all = sum(c.cost for c in Card)'
    flags = "diff", write("a.rules", rules), "--with=patch.csv", "--blame"
    assert cli(*flags).out.split()[-6:] == ["Bash", "Iron", "Wave", "all", "-1", "+4"]
    edit = cli(*flags, "--json").json["edits"][0]
    assert (edit["row"], edit["cells"]) == ("Bash", [{"column": "cost", "before": 2, "after": 1}])
