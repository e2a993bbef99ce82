import shlex
import shutil
import textwrap
from pathlib import Path

import pytest
from conftest import ROOT, git, smaller

RULES = """
    param a = 1.0
    param b = 1.0
    param c = 1.0
    param d = 1.0
    param e = 1.0
    kind A:
        x: float = random()
        gain: float = 1
    setup:
        spawn A
    rule grow for A where tick >= 3:
        x += gain * a
    rule other for A:
        pass
    metric total = sum(each.x for each in A)
    metric product = a * b
    metric bump = tick * (10 - tick) * c
    metric steady = 1
"""
QUICK = ["--engine", "closures", "--ticks", 10, "--seeds", 12]


@pytest.fixture
def diff(write, cli):
    write("old.rules", RULES)

    def diff(*arguments, replace=None, add=""):
        if replace or add:
            text = textwrap.dedent(RULES)
            for old, new in (replace or {}).items():
                assert old in text
                text = text.replace(old, new)
            arguments = ("old.rules", write("new.rules", text + add), *arguments)
        report = cli("diff", *QUICK, *arguments, "--json").json
        report["metrics"] = {metric["name"]: metric for metric in report["metrics"]}
        return report

    return diff


def edits(report):
    return [(edit["kind"], edit["name"]) for edit in report["edits"]]


def test_every_way_to_name_two_sides_agrees(diff, write):
    write("a.toml", 'rules = "old.rules"')
    reports = [
        diff(replace={"param a = 1.0": "param a = 3.0"}),
        diff("a.toml", "--change", "a=3"),
        diff("a.toml", "--with", write("patch.rules", "override param a = 3")),
        diff("a.toml", "--rules", "old.rules", "new.rules"),
        diff("a.toml", write("b.toml", 'extends = "a.toml"\nparams = { a = 3 }')),
    ]
    for report in reports:
        total, began = report["metrics"]["total"], report["first_divergence"]
        assert edits(report) == [("param", "a")] and not report["identical"]
        assert (total["change"], total["verdict"]) == (pytest.approx(8 * 2), "higher")
        assert report["metrics"]["steady"]["verdict"] == "identical"
        assert [
            began[key] for key in ("seed", "tick", "rule", "line", "kind", "entity", "field")
        ] == [1, 3, "grow", 12, "A", 1, "x"]
        assert began["after"] - began["before"] == pytest.approx(2)


def test_set_is_for_both_sides(diff):
    product = diff("old.rules", "--set", "b=5", "--change", "a=2")["metrics"]["product"]
    assert (product["before"], product["after"]) == (5, 10)


def test_layout_and_comments_are_no_edits(diff):
    report = diff(
        replace={
            "x += gain * a": "x += (gain\n   * a)  # more",
            "param a = 1.0": "## Doc.\nparam a = 100%",
        }
    )
    assert report["identical"] and report["edits"] == [] and report["first_divergence"] is None


def test_an_unused_draw_in_the_pandemic_is_identical(write, cli):
    shutil.copytree(ROOT / "rules/pandemic", "copy")
    text = Path("copy/disease.rules").read_text("utf-8")
    write(
        "copy/disease.rules",
        text.replace("where not infected:\n", "where not infected:\n    let unused = random()\n"),
    )
    report = cli(
        "diff",
        "pandemic",
        "--rules",
        ROOT / "rules/pandemic/main.rules",
        "copy/main.rules",
        *smaller("pandemic"),
        "--seeds",
        4,
        "--json",
    ).json
    assert report["identical"] and edits(report) == [("rule", "infect")]


def test_weaker_cures_mean_more_deaths(cli):
    flags = "--change=p_cure=0.05", "--duration=10s", "--seeds=12", "--metric=deaths", "--json"
    report = cli("diff", "pandemic", *flags).json
    (deaths,) = report["metrics"]
    assert deaths["verdict"] == "higher" and 0 < deaths["low"] < deaths["change"] < deaths["high"]


def test_edits_are_summed_up(diff):
    report = diff(
        replace={"gain * a": "gain * a * 0.5", "metric steady = 1": ""}, add="metric fresh = 2"
    )
    assert {edit["name"]: edit["summary"] for edit in report["edits"]} == {
        "grow": "x += gain * a → x += gain * a * 0.5",
        "fresh": "added",
        "steady": "removed",
    }
    assert (report["metrics"]["fresh"]["verdict"], report["metrics"]["steady"]["verdict"]) == (
        "added",
        "removed",
    )


def test_moving_a_rule_is_an_edit(diff):
    other = "rule other for A:\n    pass\n"
    assert edits(diff(replace={other: "", "setup:": f"{other}setup:"})) == [("order", "order")]


def test_edits_in_config_and_tables(diff, write):
    for side, gain, dt in (("a", 1, 1), ("b", 4, 2)):
        write(f"{side}.csv", f"name,gain\nfirst,1\nsecond,{gain}")
        write(
            f"{side}.toml",
            f'rules = "old.rules"\ndt = {dt}\n[[spawn]]\nkind = "A"\ncsv = "{side}.csv"',
        )
    report = diff("a.toml", "b.toml", "--blame", "--metric", "total")
    assert [(e["kind"], e["name"], e["summary"]) for e in report["edits"]] == [
        ("config", "dt", "1s → 2s"),
        ("spawn", "second", "gain 1 → 4"),
    ]
    assert [share["change"] for share in report["blame"]] == [0, pytest.approx(8 * 3)]
    assert (report["first_divergence"]["tick"], report["first_divergence"]["field"]) == (0, "gain")


def test_metrics_from_the_series(diff):
    chosen = ["--metric", "peak=max(bump)", "--metric", "mean(bump)", "--metric", "bump@2s"]
    metrics = diff("old.rules", "--change", "c=2", *chosen)["metrics"]
    assert {name: each["change"] for name, each in metrics.items()} == {
        "peak": 25,
        "mean(bump)": 15,
        "bump@2s": 16,
    }


def test_ticks_join_when_runs_stop_at_different_times(diff):
    report = diff(add="stop when tick == 4")
    assert report["metrics"]["ticks"]["change"] == -6 and not report["identical"]
    assert "ticks" not in diff("old.rules", "--change", "a=2")["metrics"]


def test_a_missing_mean_is_missing(diff, cli):
    report = diff(replace={"metric steady = 1": "metric steady = mean(x.x for x in A where false)"})
    steady = report["metrics"]["steady"]
    assert (steady["before"], steady["after"], steady["change"], steady["missing_after"]) == (
        1,
        None,
        None,
        12,
    )
    assert (
        "steady has no value in 12 (100%) of 12 runs after the edit, and in 0 before"
        in cli("diff", "old.rules", "new.rules", *QUICK).out
    )


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("rule cull for A where tick == 5:\n    destroy self", [5, "cull", "exists", True, False]),
        ("rule breed where tick == 2:\n    spawn A", [2, "breed", "exists", False, True]),
        (
            "kind B:\n    n: int\nsetup:\n    spawn B\nrule r for B:\n    n += 1\n"
            "    for x in A where n == 4:\n        x.gain = 9",
            [4, "r", "gain", 1, 9],
        ),
    ],
)
def test_divergence_by_birth_death_and_a_kind_that_one_side_lacks(diff, rule, expected):
    began = diff(add=rule)["first_divergence"]
    assert [began[key] for key in ("tick", "rule", "field", "before", "after")] == expected


def test_a_field_that_one_side_lacks_is_not_compared(diff):
    assert diff(
        replace={
            "    gain: float = 1": "    age: int\n    gain: float = 1",
            "    pass": "    age += 1",
        }
    )["identical"]


def test_the_explain_command_shows_the_same_value(diff, cli):
    began = diff("old.rules", "--change", "a=7", "--set", "b=2")["first_divergence"]
    told = cli(*shlex.split(began["explain"])[1:], "--json").json
    assert told["value"]["value"] == began["after"]


def shares(report, metric):
    return {
        tuple(share["edits"]): share["change"]
        for share in report["blame"]
        if share["metric"] == metric
    }


def test_blame_gives_idle_edits_exactly_zero(diff):
    report = diff(
        "--blame",
        replace={
            "param d = 1.0": "param d = 2.0",
            "gain * a": "gain * a * 1.1",
            "    pass": "    let y = random()",
        },
    )
    assert shares(report, "total") == {(1,): 0, (2,): report["metrics"]["total"]["change"], (3,): 0}


def test_shapley_shares_an_interaction_evenly(diff):
    # From 1 × 1 to 3 × 5: a adds 2 alone and 10 last; b adds 4 alone and 12 last.
    report = diff("old.rules", "--change", "a=3", "--change", "b=5", "--blame")
    assert shares(report, "product") == {(1,): 6, (2,): 8}


def test_beyond_four_each_is_reverted_alone(diff):
    changes = [
        word
        for name, value in zip("abcde", "35222", strict=True)
        for word in ("--change", f"{name}={value}")
    ]
    report = diff("old.rules", *changes, "--blame")
    assert shares(report, "product") == {(1,): 10, (2,): 12, (3,): 0, (4,): 0, (5,): 0, (): -8}


def test_edits_that_cannot_compile_apart_are_one_group(diff):
    report = diff(
        "--blame",
        replace={"gain * a": "gain * a * boost", "param b = 1.0": "param b = 2.0"},
        add="param boost = 2",
    )
    assert edits(report) == [("param", "b"), ("rule", "grow"), ("param", "boost")]
    assert shares(report, "total") == {(1,): 0, (2, 3): pytest.approx(8)}


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        (["--fail-on", "total:higher"], 1),
        (["--fail-on", "total:lower"], 0),
        (["--fail-on", "change"], 1),
        (["--fail-on", "total:higher", "--margin", "total=9"], 0),
        (["--fail-on", "totl:higher"], 2),
        (["--fail-on", "total:worse"], 2),
        (["--metric", "totl"], 2),
        (["--metric", "total@99s"], 2),
        (["--margin", "total=wide"], 2),
        (["--report", "a.pdf"], 2),
    ],
)
def test_exit_codes(diff, cli, flags, code):
    assert cli("diff", "old.rules", "--change", "a=2", *QUICK, *flags).code == code


def test_the_broken_side_is_named(diff, write, cli):
    write("bad.rules", "metric m = nothing")
    assert "the version before (bad.rules)" in cli("diff", "bad.rules", "old.rules").err
    failed = cli(
        "diff", "old.rules", "--with", write("late.rules", "rule late: log 1 / (tick - 4)"), *QUICK
    )
    assert failed.code == 3 and "the version after" in failed.err and "seed 1" in failed.err


def test_the_terminal_answers_four_questions(diff, cli):
    shown = cli("diff", "old.rules", "--change", "a=3", "--change", "b=2", "--blame", *QUICK).out
    for part in (
        "What changed",
        "1 → 3",
        "2 edits changed 2 of 4 metrics.",
        "▲ 5 higher",
        "Where it began",
        "rule grow, old.rules:12: `x` of A 1",
        "Which edit did it",
    ):
        assert part in shown


def test_the_report_keeps_users_text_as_text(write, cli):
    write("r.rules", "kind A:\n    x: int\nmetric x[a in A] = a.x")
    write("a.toml", 'rules = "r.rules"\n[[spawn]]\nkind = "A"\nname = "<b>|`@all"')
    assert cli("diff", "a.toml", "--change", "<b>|`@all.x=1", "--report", "r.md", *QUICK).code == 0
    report = Path("r.md").read_text("utf-8")
    assert "| `` x[<b>\\|`@all] `` | 0 | 1 | +1 |" in report and "\\<b\\>" in report


def test_out_keeps_both_sides(diff):
    first = diff("old.rules", "--change", "a=3", "--out", "out")
    assert len(Path("out/pairs.csv").read_text("utf-8").splitlines()) == 1 + 4 * 12
    assert diff("out/before.json", "out/after.json")["metrics"] == first["metrics"]


def test_revisions(diff, write, cli):
    write("game/a.toml", 'rules = "../old.rules"\n[[spawn]]\nkind = "A"\ncsv = "a b.csv"')
    git("--version")
    assert "not in a git repository" in cli("diff", "game/a.toml").err
    git("init")
    for gain in (1, 2):
        write("game/a b.csv", f"gain\n{gain}")
        git("add", ".")
        git("commit", "-m", "version")
    write("game/a b.csv", "gain\n10")
    status = git("status", "--porcelain")
    forms = [[], ["--rev", "HEAD~1"], ["--rev", "HEAD~1..HEAD"]]
    changes = [diff("game/a.toml", *form)["metrics"]["total"]["change"] for form in forms]
    assert changes == pytest.approx([8 * 8, 8 * 9, 8 * 1])
    assert git("status", "--porcelain") == status
    unknown = cli("diff", "game/a.toml", "--rev", "nowhere")
    assert unknown.code == 2 and "no revision `nowhere`" in unknown.err
    untracked = cli("diff", write("fresh.rules", "metric m = 1"))
    assert untracked.code == 2 and "no file `fresh.rules` at revision `HEAD`" in untracked.err


def test_a_new_setup_or_hook_above_another_is_one_edit_and_moves_no_luck(diff, write):
    hook = "event E\nvar h: float\nrule r:\n    send E\non E:\n    h += random()\nmetric h = h\n"
    write("old.rules", textwrap.dedent(RULES) + hook)
    above = "kind Z\nvar n: int\nsetup:\n    spawn Z\non E:\n    n += 1\n"
    report = diff("old.rules", write("new.rules", above + textwrap.dedent(RULES) + hook))
    assert report["identical"] and {edit["summary"] for edit in report["edits"]} == {"added"}


def test_the_shares_add_up_though_a_version_lacks_values(write, cli):
    write(
        "a.rules",
        "param a = 0\nparam b = 0\nmetric m = none if a > b and chance(50%) else a + random()",
    )
    flags = "--change=a=1", "--change=b=1", "--blame", "--json"
    shares = [each["change"] for each in cli("diff", "a.rules", *flags, *QUICK).json["blame"]]
    assert sum(shares) == pytest.approx(1) and shares[0] == pytest.approx(1, abs=0.2)


DEATH = "rule r for A where deadly: destroy self"


def test_looking_closer_at_a_death_looks_at_the_side_that_has_it(write, cli):
    write("a.rules", "param deadly = false\nkind A\nsetup: spawn A\n" + DEATH)
    for flags in ("--change deadly=true", "--set deadly=true --change deadly=false"):
        found = cli("diff", "a.rules", *flags.split(), "--seeds", 2, "--json").json[
            "first_divergence"
        ]
        assert "destroyed" in cli(*found["explain"].split()[1:]).out


def test_a_gate_fails_when_it_had_nothing_to_judge(write, cli):
    write("a.rules", "param lost = false\nmetric won_at = none if lost else 5")
    failed = cli("diff", "a.rules", "--change", "lost=true", *QUICK, "--fail-on", "change")
    assert failed.code == 1 and "the gate on won_at could not be judged" in failed.err
