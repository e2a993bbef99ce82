"""`diff --across`: each row is a plain diff, gates hold at every value, and agreement is honest."""

import csv
import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from conftest import git
from scipy import stats

import rulesim
from rulesim.runtime.blocks import Values
from rulesim.study.across.agreement import Measured, significant_gap
from rulesim.study.diff import study
from rulesim.study.execution.execution import _Silent
from rulesim.study.stats import looks
from rulesim.study.stats.effects import paired

# `boost=1` adds `skill` to x, exactly.
RULES = """
    param skill = 1 in 0..
    param boost = 0.0
    param salt = 0
    param effort = 0
    table Card from "cards.csv":
        cost: int
    kind Tower:
        reach: float = 10 * skill
    event Hit:
        size: float
    var x: float = boost * skill + normal(0, 1, key = salt)
    var total: float = 0
    rule grow:
        total += skill * (1 + boost) * dt
        send Hit(size = x)
    metric x = x
    metric total = total
    metric reach = sum(t.reach for t in Tower)
    metric bill = Card.bash.cost * boost
    metric size = h.size for h in Hit
    metric spent = sum(random() for i in range(effort))
"""
SCENARIO = 'rules = "m.rules"\nticks = 4\n[[spawn]]\nkind = "Tower"\nname = "north"\n'
FAST = "--engine=closures", "--seeds=12"


@pytest.fixture
def diff(write, cli):
    write("m.rules", RULES)
    write("cards.csv", "name,cost\nBash,2\n")
    write("m.toml", SCENARIO)
    return lambda *flags: cli("diff", *flags, *FAST)


def changes(finished, metric):
    """The change in one metric, by the name of each value."""
    return {
        row["name"]: pytest.approx(next(m["change"] for m in row["metrics"] if m["name"] == metric))
        for row in finished.json["across"]
    }


def agreement(finished, metric):
    return next(each for each in finished.json["agreement"]["metrics"] if each["name"] == metric)


@pytest.mark.parametrize(
    ("across", "flags"),
    [
        ("skill=0,3", ["--change=boost=1", "--change=salt=1", "--blame", "--target=x=0..9"]),
        ("skill=2,3", ["--change=north.reach+=1", "--set=boost=2"]),
        ("skill=2,3", ["--change=skill*=2", "--at=2s"]),
        ("Card.bash.cost=3,4", ["--each=boost=1,2", "--metric=bill", "--metric=p50(size)"]),
        ("north.reach=1,2", ["--change=boost=1", "--at=2s", "--set=salt=4"]),
        ("ticks=2,6", ["--change=dt=0.5"]),
    ],
)
def test_a_row_is_the_plain_diff_with_set(diff, across, flags):
    rows = diff("m.toml", *flags, f"--across={across}", "--json").json["across"]
    key, _, values = across.partition("=")
    assert [each["name"] for each in rows] == [f"{key}={each}" for each in values.split(",")]
    for row in rows:
        plain = diff("m.toml", *flags, f"--set={row['name']}", "--json").json
        assert row | {"format": 1} == plain | {"name": row["name"]}


def test_a_saved_world_takes_each_value_from_then_on(diff, cli):
    cli("run", "m.toml", "--ticks=1", "--save=w.world", "--engine=closures")
    found = diff("w.world", "--change=boost=1", "--across=skill=2,5", "--json")
    assert changes(found, "total") == {"skill=2": 3 * 2, "skill=5": 3 * 5}


@pytest.mark.parametrize(("flags", "seconds"), [([], 4), (["--at=1s"], 3)])
def test_another_dt_keeps_the_duration(diff, flags, seconds):
    found = diff("m.toml", "--change=boost=1", "--across=dt=1,0.25", *flags, "--json")
    assert changes(found, "total") == {"dt=1": seconds, "dt=0.25": seconds}


def test_a_value_brings_its_own_warnings(diff):
    finished = diff("m.toml", "--change=boost=1", "--across=dt=1,3")
    assert finished.err.count("4 s is not a whole number of ticks") == 1


def test_two_flags_give_every_combination(diff):
    found = diff("m.toml", "--change=boost=1", "--across=skill=1,2", "--across=ticks=3,5", "--json")
    assert changes(found, "total") == {
        f"skill={s}, ticks={t}": s * t for s in (1, 2) for t in (3, 5)
    }


def test_each_value_plans_its_own_seeds(diff, cli, monkeypatch):
    monkeypatch.setattr(looks, "_FIRST_WORK", 2e6)
    flags = "diff", "m.toml", "--change=boost=1", "--metric=x", "--engine=closures", "--json"
    cheap, costly = (e["seeds"] for e in cli(*flags, "--across=effort=0,500").json["across"])
    assert cheap == cli(*flags).json["seeds"] > costly


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--set=skill=2"], "`skill` is both set and varied"),
        (
            ["--change=skill=2"],
            "`skill` is changed, so `--across` cannot also set it in both versions",
        ),
        (["--each=skill=2,3"], "`skill` is changed"),
        (
            ["--with=default.rules"],
            "the versions differ in `skill`, and `--across` would hide that edit",
        ),
        (["--with=default.rules", "--change=skill+=1"], "the versions differ in `skill`"),
        (["--with=new.rules", "--across=extra=1,2"], "the version before has no `extra`"),
        (["--across=skill=7"], "`skill` is varied twice"),
        (["--across=seed=1,2"], "every value runs the same seeds"),
        (["--across=salt=1,1"], "1 is given twice"),
        (["--across=salt=1..33"], "repeats the diff 66 times, and the limit is 64"),
        (["--across=duration=2s,3s", "--ticks=3"], "`ticks` is both set and varied"),
        (["--across=ticks=1,9", "--at=2s"], "this is in the comparison at `skill=0, ticks=1`"),
    ],
)
def test_what_makes_no_sense_is_refused(diff, write, flags, message):
    write("default.rules", "override param skill = 5")
    write("new.rules", "param extra = 1")
    finished = diff("m.toml", "--change=boost=1", "--across=skill=0,1", *flags)
    assert (finished.code, finished.out) == (2, "") and message in finished.err


def test_a_gate_must_pass_at_every_value(diff):
    flags = "m.toml", "--change=boost=1", "--fail-on=x:higher"
    finished = diff(*flags, "--across=skill=0,2", "--json")
    assert (finished.code, finished.json["gates_failed"]) == (1, ["at skill=2, x is higher"])
    assert "gate failed: at skill=2, x is higher" in finished.err
    assert diff(*flags, "--set=skill=0", "--across=salt=0,2").code == 0
    finished = diff("m.toml", "--each=boost=-1,1", "--fail-on=x:higher", "--across=skill=0,2")
    assert finished.err.splitlines() == ["gate failed: at skill=2, with boost=1, x is higher"]
    flags = "--change=boost=1", "--target=total=..9", "--fail-on=targets", "--across=skill=1,2"
    finished = diff("m.toml", *flags)
    assert "at skill=2: ✗ missed: the edit broke it" in finished.out
    assert finished.err.startswith("gate failed: at skill=2, the target total is no longer in")


def test_verdicts_agree_differ_or_cannot_tell(diff):
    def found(*flags):
        flags = "m.toml", "--change=boost=1", "--metric=x", *flags
        return diff(*flags, "--json"), " ".join(diff(*flags).out.split())

    finished, said = found("--across=skill=0,2")
    gap = {"first": "skill=0", "second": "skill=2", "change": 2, "low": 2, "high": 2}
    assert agreement(finished, "x") == {"name": "x", "verdict": "differ", "gap": pytest.approx(gap)}
    assert said.startswith("The verdicts on x differ across skill.")
    assert "x is identical at skill=0, and higher at skill=2. The changes differ by 2." in said
    finished, said = found("--across=skill=1,2")
    assert finished.json["agreement"]["verdict"] == "agree"
    assert "x is higher at both values. Even so, the changes differ by 1." in said
    # The same change is clear with the same noise on both sides, and unclear with other noise.
    finished, said = found("--change=salt*=2", "--change=boost=0.1", "--across=salt=0,1")
    assert [each["metrics"][0]["verdict"] for each in finished.json["across"]] == [
        "higher",
        "unclear",
    ]
    assert agreement(finished, "x") == {"name": "x", "verdict": "unclear", "gap": None}
    assert said.startswith("Cannot tell if the verdicts on x agree.")
    finished, said = found("--change=salt=1", "--across=skill=0,9")
    assert agreement(finished, "x")["gap"]["change"] == pytest.approx(9)
    assert said.startswith("The changes in x differ across skill.")
    assert "x is unclear at skill=0, and higher at skill=9." in said


def measured(before, after):
    return Measured("", paired("m", before, after), [Values.of(before), Values.of(after)])


def test_the_gap_of_two_means_is_the_paired_t_interval():
    noise = np.random.default_rng(1).normal(size=(4, 50))
    a, b = noise[0] + noise[1], noise[0] + noise[1] + 0.3 + noise[2] / 3
    gap = significant_gap(measured(noise[3], noise[3] + a), measured(noise[3], noise[3] + b))
    assert (gap.low, gap.high) == pytest.approx(tuple(stats.ttest_rel(b, a).confidence_interval()))


@pytest.mark.parametrize("is_share", [False, True])
def test_equal_changes_seldom_differ_with_unequal_seeds(is_share):
    random, alarms = np.random.default_rng(2), 0
    for _ in range(300):
        common, points = random.normal(size=(2, 256)), []
        for seeds in (256, 64):
            sides = (common + random.normal(size=(2, 256)) / 2 + [[0], [0.5]])[:, :seeds]
            points.append(measured(*(Values.of(e > 0 if is_share else e) for e in sides)))
        alarms += significant_gap(*points) is not None
    assert stats.binom.ppf(0.001, 300, 0.03) <= alarms <= stats.binom.ppf(0.999, 300, 0.05)


@pytest.mark.parametrize("written", ['"skill=0,2"', '["skill=0..2:2"]', "{ skill = [0, 2] }"])
def test_the_scenario_asks_and_flags_change_it(diff, write, written):
    write("m.toml", f"{SCENARIO}[diff]\nacross = {written}")
    flags = "m.toml", "--change=boost=1", "--json"
    assert changes(diff(*flags), "x") == {"skill=0": 0, "skill=2": 2}
    assert changes(diff(*flags, "--across=salt=3"), "x") == {"salt=3": 1}
    for flag in ("--set=skill=5", "--change=skill=5"):
        finished = diff(*flags, flag)
        assert "across" not in finished.json and "not repeated across it" in finished.err


@pytest.mark.parametrize("written", ['"skil=1,2"', '"skill=-1,2"', "3"])
def test_check_finds_a_mistake_in_the_scenario(diff, write, cli, written):
    write("m.toml", f"{SCENARIO}[diff]\nacross = {written}")
    finished = cli("check", "m.toml")
    assert finished.code == 2 and finished.err.count("m.toml:7") == 1


def test_an_edit_cannot_escape_a_gate_through_across(diff, write):
    gated = f'{SCENARIO}[diff]\nfail_on = ["total:higher"]\n'
    write("m.toml", gated + 'across = "skill=0,2"')
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "first")

    def failed(*flags):
        finished = diff(*flags or ["m.toml"], "--json")
        assert finished.code == bool(finished.json["gates_failed"])
        return finished.json["gates_failed"]

    boosted = "\n[params]\nboost = 1"
    write("m.toml", gated + 'across = "skill=0"' + boosted)
    assert failed() == ["at skill=2, total is higher"]
    assert "drops the comparison at `skill=2`" in diff("m.toml").out
    write("m.toml", gated + 'across = "skill=0,2"\n[params]\nskill = 3')
    assert failed() == ["at skill=(own), total is higher"]
    write("plain.toml", gated)
    write("added.toml", gated + 'across = "skill=0"' + boosted)
    assert failed("plain.toml", "added.toml") == ["at skill=(own), total is higher"]
    write("m.toml", gated)
    write("m.rules", RULES.replace("skill", "talent"))
    assert "the version after cannot have `skill=0`" in failed()[0]


def test_a_new_param_and_its_across_may_come_together(diff, write):
    write("new.rules", "param extra = 1")
    scenario = SCENARIO.replace('"m.rules"', '["m.rules", "new.rules"]')
    write("new.toml", f'{scenario}[diff]\nfail_on = ["x:higher"]\nacross = "extra=1,2"')
    finished = diff("m.toml", "new.toml", "--json")
    assert finished.code == 0 and "across" not in finished.json
    assert "the version before cannot have `extra=2`" in finished.err


@pytest.mark.parametrize("flags", [[], ["--at=2s"]])
def test_the_manifests_repeat_it(diff, cli, flags):
    flags = "--change=skill+=2", "--across=skill=±1", *flags
    first = diff("m.toml", *flags, "--out=out", "--json")
    assert first.json == json.loads(Path("out/diff.json").read_text("utf-8"))
    for name in ("m.toml", "m.rules", "cards.csv"):
        Path(name).unlink()
    again = diff("out/before.json", "out/after.json", "--json").json["across"]
    assert [(e["name"], e["metrics"]) for e in again] == [
        (f"skill={skill}", each["metrics"]) for skill, each in enumerate(first.json["across"])
    ]
    with open("out/pairs.csv", encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["metric"] == "total"]
    assert [(row["across"], float(row["before"])) for row in rows] == [
        (f"skill={skill}", 4 * skill) for skill in range(3) for _ in range(12)
    ]
    assert cli("run", "out/before.json", "--engine=closures").code == 0


@pytest.mark.parametrize("flag", ["--change=boost=1", "--each=boost=1,2"])
def test_every_medium_has_every_value(diff, flag):
    for name in ("r.md", "r.html", "r.xlsx"):
        finished = diff(
            "m.toml", flag, "--across=skill=0,7", "--fail-on=x:higher", "--report", name
        )
        data = Path(name).read_bytes()
        if name == "r.xlsx":
            data = zipfile.ZipFile(io.BytesIO(data)).read("xl/sharedStrings.xml")
        assert finished.code == 1
        for words in ("x is identical at skill=0, and higher at skill=7", "Gate failed", "spent"):
            assert words in data.decode(), name


def test_the_report_fits_one_screen(diff):
    flags = "m.toml", "--change=boost=1", "--across=skill=0,2"
    assert len(diff(*flags).out.splitlines()) <= 24
    lines = diff(*flags, "--metric=total").out.splitlines()
    assert [" ".join(each.split()) for each in lines[4:6]] == [
        "skill=0 0 → 0 0 0 to 0 identical",
        "skill=2 8 → 16 +8 +8 to +8 * ▲ higher",
    ]


def test_progress_names_the_value_and_an_interrupt_keeps_the_rest(diff, monkeypatch):
    def run_up_to(count, versions, execution, real=study.run_up_to):
        if versions[0].batch.setup.scenario.value_of("skill") == 2:
            raise KeyboardInterrupt
        real(count, versions, execution)

    monkeypatch.setattr(study, "run_up_to", run_up_to)
    flags = "m.toml", "--change=boost=1", "--across=skill=1,2", "--fail-on=x:lower"
    finished = diff(*flags, "--json")
    assert (finished.code, finished.json["stopped"]) == (130, "interrupted")
    assert changes(finished, "x") == {"skill=1": 1}
    assert finished.json["agreement"]["verdict"] == "unclear"
    assert "interrupted before skill=2" in finished.json["gates_failed"][0]
    assert "not run" in diff(*flags).out
    titles = []
    monkeypatch.setattr(_Silent, "stage", lambda _, title: titles.append(title))
    model = rulesim.load("m.toml", engine="closures")
    rulesim.diff(model, model.set(boost=1), across="skill=0,1", seeds=2)
    assert "skill=1 (2 of 2): running" in titles


def test_python(diff):
    model = rulesim.load("m.toml", engine="closures")
    options = {"metrics": "x", "fail_on": "x:higher", "seeds": 12}
    found = rulesim.diff(model, model.set(boost=1), across={"skill": range(0, 3, 2)}, **options)
    rows = found.to_pandas()
    assert rows["across"].tolist() == list(found.across) == ["skill=0", "skill=2"]
    assert rows["change"].tolist() == pytest.approx([0, 2])
    assert (found.agreement["verdict"], found.identical) == ("differ", False)
    assert found.gates_failed == ["at skill=2, x is higher"] and "skill=2" in found.markdown
    found = rulesim.diff(model, each=["boost=2,3"], across=["skill=4,5"], **options)
    assert found.across["skill=5"].variants["boost=3"].metrics["x"]["change"] == pytest.approx(15)
    found = rulesim.diff(model, model.set({"skill*": 3}), across="skill=2", at=1, seeds=2)
    assert found.across["skill=2"].metrics["total"]["change"] == 3 * (6 - 2)
