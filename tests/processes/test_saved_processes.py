"""Waiting processes go on from a saved world, also under edited rules."""

import textwrap

import numpy as np
import pytest
from conftest import rewritten, with_value

import rulesim

CLOSURES = "--engine", "closures"
# Every sort of wait and of kept value, with entities that come and go.
CLINIC = """
enum Grade: high, low
var desks: resource = 2
var staff: resource[Grade] = 1
var done: list[float]
kind Room:
    beds: resource = 1
kind Patient:
    grade: Grade = pick(Grade)
behavior Restless for Patient:
    turns: int
    on Turn:
        while true:
            wait 1s
            turns += 1
event Arrive for Patient:
    room: Room
event Turn for Patient
event Result for Patient:
    value: float
event Bell
fn queue_for(desk: resource, length: float) -> float:
    let came = now
    using desk within exponential(4s):
        wait length
    return now - came
setup:
    let rooms = [spawn_room(), spawn_room()]
    while true:
        for room in rooms:
            wait exponential(0.7s)
            let patient = spawn Patient
            attach Restless to patient
            send Arrive(room = room) to patient
fn spawn_room() -> Room:
    let room = spawn Room
    return room
setup:
    while true:
        desks = 3 - desks.capacity
        wait 2.5s
        send Bell
on Arrive as visit:
    send Turn to self
    let times = [now]
    let spent = queue_for(desks, exponential(1s))
    using staff[grade] by random(), spent:
        using visit.room.beds by grade:
            send Result(value = spent) to self after exponential(0.5s)
            if let result = wait for Result within 0.6s:
                wait 0.2s
                times += result.value
    detach Restless from self
    wait for Bell
    done += sum(times)
    destroy self
metric done = sum(done)
metric use = desks.utilisation + sum(r.beds.utilisation for r in Room)
"""
VISIT = """
param length = 10s
var desk: resource = 1
var ends: list[float]
kind Person
event Come for Person:
    gift: int = 0
setup:
    for i in range(3):
        let person = spawn Person
        send Come to person
on Come as come:
    let came = now
    let spare = 1
    using desk:
        wait length
    wait 1s
    ends += now - came + come.gift
metric last = max(ends) else 0
metric use = desk.utilisation
"""


def test_going_on_from_any_tick_is_the_unbroken_run(model, as_if_large):
    clinic = model(CLINIC, ticks=25, warm_up="3s")
    whole, world = clinic.run(), clinic.start()
    assert whole.metrics["done"] > 0
    for tick in range(25):
        world.save("w.world")
        loaded = rulesim.load("w.world", engine="native" if tick == 13 else "closures").start()
        assert loaded.result().digest == world.result().digest, tick
        on = loaded.run()
        assert (on.digest, on.metrics) == (whole.digest, whole.metrics), tick
        world.step()
    for tick in (1, 9, 24):
        future = rulesim.Model(clinic._studied(None, f"{tick} ticks"), "closures")
        assert future.run().digest == whole.digest


PLACES = """
space 3 by 2 bounded
cells:
    stand: resource = 1
    grown: int
kind Town:
    n: int
link Road between Town:
    lanes: resource = 1
    crossed: int
behavior Busy for Town:
    gate: resource = 2
    on Visit:
        using gate:
            wait 3s
        n += 1
event Grow for Cell
event Rain for Cell
event Drive for Road
event Visit for Town
var ends: float
setup:
    let a = spawn Town with Busy
    let b = spawn Town with Busy
    let c = spawn Town
    spawn Road(source = a, target = b)
    spawn Road(source = b, target = c)
    for i in range(3):
        for cell in Cell: send Grow to cell
        for road in Road: send Drive to road
        for town in Town: send Visit to town
    wait 7s
    destroy c
    for cell in Cell: send Rain to cell
on Grow:
    using stand:
        wait 2s
    wait for Rain
    grown += 1
on Drive:
    using lanes:
        wait 5s
    crossed += 1
    ends += now
metric grown = sum(c.grown for c in Cell)
metric ends = ends
metric visits = sum(t.n for t in Town)
metric use = sum(c.stand.utilisation for c in Cell)
"""


def test_cells_links_and_behaviors_have_processes_and_resources(model, engine):
    """Each of six stands is busy for 6 s. One road carries three; the other, one before it goes."""
    places = model(PLACES, engine, ticks=20)
    whole, world = places.run(), places.start()
    expected = {"grown": 6 * 3, "ends": 5 + 10 + 15 + 5, "visits": 2 * 3, "use": 6 * 6 / 20}
    assert whole.metrics == pytest.approx(expected)
    for _ in range(3):
        world.step(3)
        assert world.copy().run().digest == whole.digest


def test_another_seed_is_another_future_for_a_process_that_has_begun(model):
    world = model("var x: float\nsetup:\n    wait 5s\n    x = random()\nmetric x = x").start()
    world.step(2)
    world.save("w.world")
    assert len({*rulesim.load("w.world", engine="closures").run_many(4).metrics["x"]}) == 4


def diff_at_15s(write, cli, *edits, flags=()):
    """By then the first has left, the second is at the desk until 20 s, and the third queues."""
    text = textwrap.dedent(VISIT)
    write("a.rules", text)
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    flags = "--at=15s", "--ticks=90", "--seeds=2", "--metric=last", "--json", *CLOSURES, *flags
    return cli("diff", "a.rules", write("b.rules", text), *flags)


@pytest.mark.parametrize(
    ("edits", "last"),
    [
        ([("wait length", "wait length / 2")], 20 + 5 + 1),
        ([("param length = 10s", "param length = 3s")], 20 + 3 + 1),
        ([("    wait 1s\n", "")], 30),
        ([("    wait 1s\n", "    wait 1s\n    wait 4s\n")], 35),
        ([("    let came", "    wait 100s\n    let came")], 31),
        ([("        wait length\n", "        wait length\n        desk += 1\n")], 31),
        ([("using desk:", "using desk by 1 within 1s:")], 31),
        ([("ends += now - came", "ends += now")], 31),
        ([("on Come as", "on Come:\n    wait 7s\non Come as")], 31),
        (
            [
                ("    gift: int = 0\n", "    gift: int = 0\n    tip: int = 5\n"),
                ("now - came", "now - came + come.tip"),
            ],
            36,
        ),
    ],
)
def test_a_process_goes_on_in_the_edited_code(write, cli, edits, last):
    (found,) = diff_at_15s(write, cli, *edits).json["metrics"]
    assert (found["before"], found["after"]) == (31, last)


@pytest.mark.parametrize(
    ("edits", "cause"),
    [
        ([("        wait length\n", "        pass\n")], "that wait has been removed"),
        (
            [("        wait length\n", "        wait 1s\n        wait 2s\n")],
            "told apart from another",
        ),
        (
            [("on Come as come:", "event Go for Person:\n    gift: int\non Go as come:")],
            "has been removed",
        ),
        ([("now - came", "now - came + spare")], "the edited code needs `spare`"),
        ([("came = now", "came = 0")], "the type of `came` has changed"),
        (
            [("        wait length\n", "        using desk by 1:\n            wait length\n")],
            "that wait was in 1 `using` block, and is now in 2",
        ),
    ],
)
def test_what_cannot_go_on_is_refused_with_its_hook(write, cli, edits, cause):
    finished = diff_at_15s(write, cli, *edits)
    assert finished.code == 2
    assert "of `on Come` cannot continue from" in finished.err and cause in finished.err


ORCS = "setup:\n    while true:\n        wait 10s\n        last += 1\n"
DRAGONS = "setup:\n    while true:\n        wait 80s\n        last += 100\n"
MINE = "on Work where is_miner:\n    while true:\n        wait 10s\n        last += 1\n"
CAST = "on Work where not is_miner:\n    while true:\n        wait 10s\n        last += 100\n"
BRANCHES = (
    "on Work:\n    if {}:\n        wait 20s\n        {}\n    else:\n        wait 20s\n        {}\n"
)
SEATS = """enum Rank: {}
var seat: resource = 1
event Sit:
    rank: Rank
setup:
    send Sit(rank = common)
    send Sit(rank = common)
    send Sit(rank = noble) after 17s
on Sit as s:
    using seat by s.rank:
        last = now if s.rank == noble else last
        wait 20s
"""
KEPT = "enum E: {}\nsetup:\n    let w: int[E] = [a = 1, b = 2]\n    wait 20s\n    last = w[b]"
STEPS = (
    "enum S: a, b, c, d\nfn step(s: S):\n    wait 10s\n    last = 10 * last + int(s) + 1\nsetup:\n"
)
ROSTER = "setup:\n" + "    last = 10 * last + {}\n    wait 10s\n" * 3
CALLS = "fn visit(n: int):\n    wait 10s\n    last += n\nsetup:\n" + "    visit({})\n" * 3
OVEN = "var {0}: resource = 1\nsetup:\n    using {0}:\n        wait 20s\n"


def steps(names):
    return STEPS + "".join(f"    step({name})\n" for name in names)


@pytest.mark.parametrize(
    ("old", "new", "last"),
    [
        (ORCS + DRAGONS, DRAGONS + ORCS, 109),
        (MINE + CAST, CAST + MINE, 9),
        (MINE, CAST + MINE.replace("10s", "35s"), 2 + 2),
        (MINE, MINE.replace("Work", "Work for Unit"), 9),
        (ORCS + DRAGONS, DRAGONS + ORCS.replace("+= 1", "-= 5"), "that wait has been removed"),
        (
            BRANCHES.format("is_miner", "last = 1", "last = 2"),
            BRANCHES.format("not is_miner", "last = 2", "last = 1"),
            "that wait has been removed",
        ),
        (SEATS.format("noble, common"), SEATS.format("king, prince, noble, common"), 20),
        (KEPT.format("a, b"), KEPT.format("b, a"), 2),
        (KEPT.format("a, b"), KEPT.format("a, b, c"), "an item for each value of `E`"),
        (steps("abc"), steps("acb"), "that wait has been removed"),
        (steps("abc"), steps("bcd"), 1234),
        (steps("abc"), steps("abdc"), 1243),
        (steps("abc"), steps("ab"), 12),
        (ROSTER.format(2, 3, 4), ROSTER.format(3, 4, 5), 235),
        (ROSTER.format(2, 3, 4), ROSTER.format(2, 4, 3), 233),
        (CALLS.format(2, 3, 4), CALLS.format(2, 4, 3), "that wait has been removed"),
        (
            SEATS.format("noble, common"),
            SEATS.format("noble, common").replace(" by s.rank", ""),
            40,
        ),
        (OVEN.format("oven"), OVEN.format("stove"), "has been removed or renamed"),
    ],
)
def test_no_process_goes_on_in_the_code_or_the_queue_of_another(write, cli, old, new, last):
    head = "var last: float\nmetric last = last\nkind Unit:\n    is_miner: bool = true\n"
    head += "event Work for Unit\nsetup:\n    let unit = spawn Unit\n    send Work to unit\n"
    paths = write("a.rules", head + old), write("b.rules", head + new)
    finished = cli("diff", *paths, "--at=15s", "--ticks=90", "--seeds=2", "--json", *CLOSURES)
    if isinstance(last, str):
        assert finished.code == 2 and last in finished.err
    else:
        assert finished.json["metrics"][0]["after"] == last


def test_a_first_capacity_that_is_edited_too_late_gets_a_warning(write, cli):
    finished = diff_at_15s(write, cli, ("resource = 1", "resource = 2"))
    assert finished.json["metrics"][0]["after"] == 31 and "`desk`" in finished.err


def test_the_processes_of_a_dropped_kind_end_and_release_their_units(write, cli):
    rest = "var desk: resource = 1\nvar last: float\nmetric last = last\n"
    rest += "setup:\n    wait 1s\n    using desk:\n        last = now\n"
    hog = "kind Hog\nevent Eat for Hog\non Eat:\n    using desk:\n        wait 50s\n"
    hog += "rule feed where tick == 1:\n    pass\nsetup:\n    let h = spawn Hog\n    send Eat to h"
    flags = "--at=15s", "--ticks=90", "--seeds=2", "--json", *CLOSURES
    (last,) = cli("diff", write("a.rules", rest + hog), write("b.rules", rest), *flags).json[
        "metrics"
    ]
    assert (last["before"], last["after"]) == (50, 15)


@pytest.fixture
def saved(model):
    world = model(VISIT, ticks=40).start()
    world.step(15)
    world.save("w.world")


def test_a_utilisation_can_count_from_a_later_time_but_not_from_another_in_the_past(saved, cli):
    later = cli("run", "w.world", "--set=warm_up=20s", "--json", *CLOSURES).json["runs"][0]
    assert later["metrics"]["use"] == 10 / 20
    refused = cli("run", "w.world", "--set=warm_up=5s", *CLOSURES)
    assert refused.code == 2 and "utilisation cannot be counted" in refused.err


def test_a_saved_world_is_held_to_the_limit_on_processes(saved, cli):
    refused = cli("run", "w.world", "--set=limits.waiting_processes=1", *CLOSURES)
    assert refused.code == 2 and "has 2 waiting processes" in refused.err


def test_every_array_of_processes_is_checked(saved, cli):
    with np.load("w.world") as file:
        names = [name for name in file.files if name.startswith(("processes/", "resources/"))]
        ints = [n for n in names if file[n].dtype.kind == "i" and "locals" not in n]
    assert len(ints) > 15
    for name in names:
        changes = [lambda array: array[1:], *([-7] if name in ints else [])]
        for change in changes:
            finished = cli("run", rewritten(with_value(name, change)), *CLOSURES)
            assert finished.code == 2 and name in finished.err, (name, change)


def test_waits_keep_their_ends_when_a_run_is_made_much_longer(model):
    """Past 126 years, the clock has a coarser unit."""
    rules = """
        var desk: resource = 1
        var ends: list[float]
        setup:
            using desk:
                wait 150y
            ends += now / 1y
        setup:
            using desk within 100y:
                pass
            else:
                ends += now / 1y
    """
    world = model(rules + "    metric use = desk.utilisation", dt="1y", duration="10y").start()
    world.step(10)
    world.save("w.world")
    longer = rulesim.load("w.world", engine="closures").set(duration="300y").start()
    assert longer.run().metrics["use"] == 0.5 and longer["ends"] == [100, 150]
