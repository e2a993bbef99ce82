"""No mutated input gives a traceback or hangs. `pytest --mutants 100000` tries more of them."""

import io
import random
import re
import zipfile
from pathlib import Path

import pytest
from conftest import INSIDES, ROOT
from mutants import mutated, mutated_world
from workbooks import xlsx

A_TEST = 100
MODEL = """
space side by 3 bounded
enum Hue: red, blue
table Gear from "gear.csv":
    cost: int
    odds: float = 1
    next: Gear?
    against: float[Hue]
table Pet from "pets.json" sheet "pets" where "tier" != "Summoned":
    bite: dice from "hits[0].dice"
    likes: int[Hue] = 0
table Perk from "perks.yaml":
    needs: list[Perk]
    gain: float
table Shop from "shops.toml":
    prices: float[Hue]
table Wage from "wages.csv" header 1..2 where "hue" in Hue by hue, day:
    hue: Hue
    day: float
    pay: int
table Boss from "bosses.xlsx":
    level: int
    hp: float
param side = 4 in 1..
param rate = 0.5 in 0..1
param tints: float[Hue] = [red = 1]
param spots: list[vec] = [(1, 1)]
cells:
    open: bool = true
kind Unit:
    pos: vec
    hp: float = 10 * rate
    hue: Hue
    tint: float[Hue] = tints
    friend: Unit?
    rest: timer
    notes: list[int]
event Hit for Unit:
    force: float = 1 fold old + new
behavior Glow for Unit single:
    level: int = 1
    on Hit as hit where level > 0:
        give level to hit.force
    rule fade every 2s:
        detach
fn worth(extra: float = 0) -> float for Unit:
    return hp + tint[hue] + (friend?.hp else extra)
rule act for Unit sequential by hp where rest.done:
    let hit = raise Hit
    if let other = lowest(distance(u) for u in near(Unit, 2)):
        other.hp -= hit.force
        pos = next_step(other, through = open)?.pos else spots[0]
metric worth[u in Unit] = u.worth()
metric hues[h in Hue] = count(u in Unit where u.hue == h)
metric gear = pick(g in Gear weight g.odds)?.cost
metric pay = (Wage[red, now]?.pay else 0) + roll(Pet.cat.bite + 1d4, times = 2) + Boss.ogre.hp
metric blows in % = h.force for h in Hit where h.force > 0 by hue, notes, notes
invariant "few": count(Unit) < 50
stop when tick > 9
show Unit as "o" color red if hue == Hue.red else "#00ff00" within 1
test "it glows" seeds 2:
    set rate = 1
    let u = spawn Unit(hp = 3) with Glow(level = 2)
    run 1 ticks
    expect average u.worth() ~ 4 within 0.1
"""
SCENARIO = """
rules = ["m.rules"]
extends = "base.toml"
start = 2020-02-28
dt = "1/2s"
duration = "1s"
record_every = 0.5
precision = "single"
warm_up = "0.5s"
[params]
rate = "20%"
tints = { blue = 2 }
spots = [[1, 2]]
[limits]
list_items = 100
[[spawn]]
kind = "Unit"
name = "north"
fields = { pos = [1, 1], hue = "blue", tint.red = 3, friend = "a", rest = "1s" }
behaviors = ["Glow", { name = "Glow", level = 2 }]
[[spawn]]
kind = "Unit"
csv = "units.csv"
[[change]]
at = "0.5s"
params = { rate = 1, tints.red = 0 }
[map]
rows = ["#.u", "..."]
legend = { "#" = { open = false }, "." = {}, u = { spawn = { kind = "Unit", count = 2 } } }
[sweep]
seeds = 2
metrics = ["hues", "max(worth)"]
vary = { rate = "0..1:0.5", north.hp = [1, 2] }
[diff]
seeds = "auto"
max_seeds = 2
metrics = ["p90(gear)", "sum(blows[red,*])"]
margins = { hues = "5%" }
fail_on = ["gear:wider"]
[targets]
"share(hues[red] > 1)" = "..50%"
[tune]
vary = { rate = "±40%", "Gear.*.cost" = "0..9:3" }
fit = "seen.csv"
budget = 20
"""
FILES = {
    "m.rules": MODEL,
    "m.toml": SCENARIO,
    "base.toml": "seed = 3\nticks = 2\n",
    "units.csv": "name,x,y,hp,hue,tint.blue,friend,notes,behaviors,at,count\n"
    'a,1,2,"1,200.5",red,20%,north,1 2,Glow(level=2),,\n,0,0,,BLUE,,,,,0.5s,2\n',
    "gear.csv": 'Name,Cost,Odds,Next,Red,Blue,Notes\nBig Axe,3,20%,Bow,1,.5,"a,b"\nBow,1,,,2,1,\n',
    "pets.json": '{"pets": [{"name": "Cat", "tier": 1, "hits": [{"dice": "2d6+1"}],\n'
    '"likes": {"red": 2}}, // a remark\n{"name": "Bee", "tier": "Summoned", "likes": null},]}',
    "perks.yaml": "Swift: &swift {gain: 1.5K}\nSwifter:\n  <<: *swift\n  needs: [Swift]\n",
    "shops.toml": '[[shop]]\nname = "Inn"\nprices = "red: 2, blue: 1/4"\nopens = 2020-01-01\n',
    "wages.csv": "hue,day,pay\nHue,date,int\nred,2020-02-28,3\ngreen,,\nblue,29/02/2020 10:30,4\n",
    # The formulas of a workbook, which `write_file` makes.
    "bosses.xlsx": "ROUND(B2*20.5,0)+SUM($B$2:B3)\nIF(C2>=3,VLOOKUP(A2,S!A:B,2,FALSE),INT(B3/2))&1",
    "seen.csv": "time,gear,red\n0,2,1\n0.5s,NA,3\n1,2.5,4\n",
    "points.csv": "rate;north.hp;side;tints.red\n0,5;1.000,5;4;1\n20%;2;5;0\n",
}
OTHER_RULES = [
    *sorted(ROOT.glob("rules/classics/*.rules")),
    *sorted(ROOT.glob("tests/language/programs/*.rules")),
]
SMALL = ["--engine=closures", "--set=limits.loop_turns=100", "--set=limits.entities=100"]
SMALL += ["--set=limits.cells=2000", "--set=limits.event_chain=20", "--ticks=2"]
OTHER_TABLES = ["pets.json", "perks.yaml", "shops.toml", "wages.csv"]
COMMANDS = {
    "m.rules": [["run", "m.toml", *SMALL], ["test", "m.rules", *SMALL[:-1]], ["schema", "m.rules"]],
    "m.toml": [["run", "m.toml", *SMALL], ["check", "m.toml"]],
    "gear.csv": [
        ["run", "m.toml", *SMALL],
        ["diff", "m.toml", "--change=Gear.bow.cost+=1", "--seeds=8", *SMALL],
    ],
    **{name: [["run", "m.toml", *SMALL]] for name in OTHER_TABLES},
    "bosses.xlsx": [["run", "m.toml", "--set=Boss.ogre.level=6", *SMALL]],
    "seen.csv": [["check", "m.toml"]],
    "units.csv": [["run", "m.toml", *SMALL]],
    "points.csv": [["sweep", "m.toml", "--points=points.csv", "--seeds=1", *SMALL]],
    "other.rules": [["run", "other.rules", *SMALL]],
}
TARGETS = ["m.rules"] * 7 + ["m.toml"] * 6 + ["units.csv"] * 3 + ["other.rules"] * 3
TARGETS += ["gear.csv", "gear.csv", "points.csv", "seen.csv", *OTHER_TABLES, "bosses.xlsx"]


def pytest_generate_tests(metafunc):
    if "first" in metafunc.fixturenames:
        first, count = map(metafunc.config.getoption, ("first_seed", "mutants"))
        metafunc.parametrize("first", range(first, first + count, A_TEST))


def write_file(name, data):
    """Write a file. For a workbook, `data` has the formulas of its two rows."""
    if name.endswith(".xlsx"):
        text = re.sub(r"[^\n -~\xa0-\ud7ff]", "", data.decode(errors="ignore"))
        first, second, *_ = [*text.split("\n"), "1"]
        rows = [["Name", "Level", "HP"], ["Ogre", 3, f"={first}"], ["Imp", 1, f"={second}"]]
        data = xlsx({"S": rows})
    Path(name).write_bytes(data)


@pytest.fixture
def files(write):
    for name, text in FILES.items():
        write_file(name, text.encode())


def test_the_files_are_right_before_they_are_mutated(files, cli):
    for name in FILES.keys() & COMMANDS.keys():
        assert [cli(*command).code for command in COMMANDS[name]] == [0] * len(COMMANDS[name])


@pytest.mark.timeout(300)
def test_a_mutant_runs_or_gets_a_message(files, cli, first):
    for seed in range(first, first + A_TEST):
        luck = random.Random(seed)
        name = luck.choice(TARGETS)
        clean = FILES.get(name) or luck.choice(OTHER_RULES).read_text(encoding="utf-8")
        write_file(name, mutated(clean, luck))
        try:
            finished = cli(*luck.choice(COMMANDS[name]))
            assert finished.code in (0, 1, 2, 3) and "\x1b" not in finished.err + finished.out
            assert finished.code < 2 or "error" in finished.err.lower()
            assert not INSIDES.search(finished.err), finished.err
        except Exception as error:
            error.add_note(f"in mutant {seed}, of {name}")
            raise
        write_file(name, clean.encode())


@pytest.mark.timeout(300)
def test_a_mutant_of_a_saved_world_runs_or_gets_a_message(write, cli, first):
    """Closures check every index, so what passes here is safe for native code."""
    clean = (ROOT / "tests/stored/world-1.world").read_bytes()
    for seed in range(first, first + A_TEST, 10):
        write("m.world", mutated_world(clean, random.Random(seed)))
        try:
            finished = cli("run", "m.world", "--engine=closures", "--ticks=20", "--out=out")
            assert finished.code in (0, 2, 3) and not INSIDES.search(finished.err), finished.err
        except Exception as error:
            error.add_note(f"in mutant {seed}")
            raise


def test_a_saved_world_whose_ids_would_overflow_is_refused(write, cli):
    clean = (ROOT / "tests/stored/world-1.world").read_bytes()
    with (
        zipfile.ZipFile(io.BytesIO(clean)) as old,
        zipfile.ZipFile(write("m.world", ""), "w") as new,
    ):
        for name in old.namelist():
            new.writestr(
                name, re.sub(rb'"last_id": ?\d+', b'"last_id": %d' % 2**53, old.read(name))
            )
    assert cli("run", "m.world", "--engine=closures", "--ticks=20", "--out=out").code == 2
