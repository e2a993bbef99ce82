"""For a one-line mutation of a world, the first divergence names the mutated rule or hook."""

import shutil
from pathlib import Path

import pytest
from conftest import ROOT, smaller

from rulesim.study.diff import divergence
from rulesim.study.diff.replay import Replay

# The file, the line as it is, the line mutated, and who must be named (None: nothing may change).
MUTATIONS = {
    "pandemic": [
        ("flight", "force += cohesion_weight", "force -= cohesion_weight", "fly"),
        ("disease", "illness = t_death\n", "illness = t_death / 2\n", "infect"),
        (
            "disease",
            "distance(b) <= b.reach() and b.heals()",
            "distance(b) <= 20 and b.heals()",
            "cure",
        ),
        ("life", "pos = mother.pos", "pos = pos", "reproduce"),
        ("life", "    destroy self\n", "    infected = false\n", "die"),
        ("life", "childhood.done and not antivax", "childhood.done", "promote"),
        ("life", "sex == male and rest.done", "rest.done and sex == male", None),
    ],
    "tower-defense": [
        ("mods", "give 5 * tier", "give 6 * tier", "on Hit in Impact"),
        ("mods", "where chance(odds)", "where chance(odds / 2)", "on Hit in Critical"),
        ("mods", "give true to hit.pierce", "give false to hit.pierce", "on Hit in Pierce"),
        (
            "mods",
            "Poisoned(source = source)",
            "Poisoned(source = source, left = 1s)",
            "on Hit in PoisonCoating",
        ),
        ("statuses", "poison_dps * min(dt, left)", "poison_dps * dt * 2", "Poisoned.burn"),
        ("statuses", "pace *= slow_factor", "pace *= slow_factor / 2", "Slowed.drag"),
        ("enemies", "hp = max_hp / 2", "hp = max_hp / 3", "on Death in Split"),
        ("towers", "give heat to", "give heat / 2 to", "on Fire in RampUp"),
        ("towers", "* 8deg", "* 9deg", "shoot"),
    ],
    "colony": [
        (
            "context",
            "pick(c in beside(Cell) where c.open):",
            "pick(c in around(Cell, 1) where c.open):",
            "on WanderRequest",
        ),
        ("behaviors", "ripeness -= 1", "ripeness = 0", "Grow.grow"),
        (
            "behaviors",
            "level[need] <= need_threshold",
            "level[need] <= 2 * need_threshold",
            "NeedCheck.check",
        ),
        (
            "jobs",
            "lowest(path_length(w,",
            "highest(path_length(w,",
            "meet_need",
        ),
        ("jobs", "item.pos = pos", "item.pos = item.pos", "on Work"),
    ],
}


@pytest.mark.parametrize(
    ("world", "file", "old", "new", "culprit"),
    [
        pytest.param(world, *each, id=f"{world}-{each[3]}")
        for world, cases in MUTATIONS.items()
        for each in cases
    ],
)
def test_the_mutated_code_is_named(write, cli, world, file, old, new, culprit):
    folder = ROOT / "rules" / world.replace("-", "_")
    shutil.copytree(folder, "mutant")
    text = (folder / f"{file}.rules").read_text("utf-8")
    assert text.count(old) == 1
    Path(f"mutant/{file}.rules").write_text(text.replace(old, new))
    sides = "--rules", folder / "main.rules", "mutant/main.rules"
    report = cli("diff", world, *sides, *smaller(world), "--seeds", 2, "--json").json
    assert len(report["edits"]) == 1 and report["identical"] == (culprit is None)
    if culprit:
        began = report["first_divergence"]
        # `fly` writes only through the library's `accelerate`.
        written_in = "steering" if culprit == "fly" else file
        assert (began["rule"], began["file"]) == (culprit, f"{written_in}.rules")
        assert began["before"] != began["after"]


CROWD = """\
param changed = false
var bank: int
kind Coin with Shine:
    serial: int
    worth: int
    lucky: bool = serial == 38
behavior Shine for Coin:
    level: int
    rule polish:
        level += 0
        if changed and lucky and tick == 4 and way == 4:
            level += 1
setup:
    for i in range(40): spawn Coin(serial = i, worth = 7 if changed and way == 5 else 0)
rule grow for Coin:
    worth += 1
    if changed and lucky and tick == 2:
        if way == 0: worth += 5
        if way == 1: destroy self
        if way == 2: spawn Coin(serial = 99)
        if way == 3: bank += 1
    worth += 1
"""


@pytest.mark.parametrize(
    ("way", "expected"),
    [
        (0, [2, "grow", 18, 39, "worth", 4, 9]),
        (1, [2, "grow", 19, 39, "exists", True, False]),
        (2, [2, "grow", 20, 41, "exists", False, True]),
        (3, [2, "grow", 21, None, "bank", 0, 1]),
        (4, [4, "Shine.polish", 12, 39, "Shine.level", 0, 1]),
        (5, [0, "setup", 14, 1, "worth", 0, 7]),
    ],
)
def test_a_world_too_large_to_trace_whole_is_traced_to_the_line(
    write, cli, monkeypatch, engine, way, expected
):
    monkeypatch.setattr(divergence, "MOST_TRACED", 10)
    monkeypatch.setattr(Replay, "everything", lambda _: map(pytest.fail, ["it read everything"]))
    monkeypatch.setattr(Replay, "acts", lambda *_: pytest.fail("it traced everything"))
    flags = [write("m.rules", f"{CROWD}param way = {way}"), "--engine", engine, "--json"]
    report = cli("diff", *flags, "--change", "changed=true", "--ticks", 5, "--seeds", 1).json
    keys = ("tick", "rule", "line", "entity", "field", "before", "after")
    assert [report["first_divergence"][key] for key in keys] == expected


def test_a_world_with_pooled_metrics_is_handed_whole_to_its_traced_copy(cli):
    finished = cli("diff", "tower-defense", "--change=toughness=2", "--seeds=2", "--json")
    assert finished.json["first_divergence"]["rule"] == "release"


@pytest.mark.parametrize(
    ("wait", "named"), [("1s", ("setup", "the events that were due")), ("5s", ("r", "r"))]
)
def test_a_rule_and_a_process_in_its_place_are_each_named_with_their_step(write, cli, wait, named):
    old = write("a.rules", "var n: int\nmetric n = n\nrule r: n += 2")
    new = write("b.rules", f"var n: int\nmetric n = n\nsetup:\n    wait {wait}\n    n += 1")
    found = cli("diff", old, new, "--seeds=2", "--json").json["first_divergence"]
    assert (found["rule"], found["during"]) == named
