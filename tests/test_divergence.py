"""For a one-line mutation of a world, the first divergence names the mutated rule or hook."""

import shutil
from pathlib import Path

import pytest
from conftest import ROOT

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
        ("jobs", "item.pos = pos", "item.pos = item.pos", "work"),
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
    text = (folder / f"{file}.rules").read_text()
    assert text.count(old) == 1
    Path(f"mutant/{file}.rules").write_text(text.replace(old, new))
    report = cli(
        "diff", world, "--rules", folder / "main.rules", "mutant/main.rules", "--seeds", 2, "--json"
    ).json
    assert len(report["edits"]) == 1 and report["identical"] == (culprit is None)
    if culprit:
        began = report["first_divergence"]
        # `fly` writes only through the library's `accelerate`.
        written_in = "steering" if culprit == "fly" else file
        assert (began["rule"], began["file"]) == (culprit, f"{written_in}.rules")
        assert began["before"] != began["after"]
