"""Processes that wait for each other are named at the end of a run, and no others are."""

from pathlib import Path

import pytest

CLOSURES = "--engine", "closures"
PHILOSOPHERS = """
param seats = 5
param is_careful = false
param late = 0%
kind Fork:
    use: resource = 1
kind Thinker
event Dine for Thinker:
    first: Fork
    second: Fork
var forks: list[Fork]
var meals: int
setup:
    for i in range(seats):
        let fork = spawn Fork
        forks += fork
    for i in range(seats):
        let a = (i + 1) mod seats if is_careful and i == seats - 1 else i
        let b = i if a != i else (i + 1) mod seats
        let thinker = spawn Thinker
        let delay = 5s if i == 0 and chance(late) else 0s
        send Dine(first = forks[a], second = forks[b]) to thinker after delay
on Dine as meal:
    using meal.first.use:
        wait 1s
        using meal.second.use:
            meals += 1
metric meals = meals
"""
PING = "event Ping\nevent Pong\n"
PING += "setup:\n    wait for Ping\n    send Pong\nsetup:\n    wait for Pong\n    send Ping\n"
ONE = "var r: resource = 1\n"


def test_a_cycle_is_named_with_what_each_holds(write, cli, engine):
    finished = cli("run", write("a.rules", PHILOSOPHERS), "--json", "--engine", engine)
    assert finished.code == 0 and "5 processes wait for each other" in finished.err
    assert (
        "holds `meal.first.use`, and waits at `using meal.second.use` (a.rules:25)" in finished.err
    )
    found = finished.json["deadlock"]
    assert (found["runs"], found["size"], len(found["processes"])) == (1, 5, 5)


def test_a_long_cycle_is_cut_short(write, cli):
    message = cli("run", write("a.rules", PHILOSOPHERS), "--set=seats=3000", *CLOSURES).err
    assert "the cycle has 3,000 processes in all" in message and len(message.splitlines()) < 20


@pytest.mark.parametrize("flags", [CLOSURES, ["--jobs=1"], ["--jobs=2"]])
def test_the_runs_that_have_one_are_counted(write, cli, flags):
    path = write("a.rules", PHILOSOPHERS)
    found = cli("run", path, "--set=late=50%", "--seeds=40", "--json", *flags).json
    starved = [run["seed"] for run in found["runs"] if run["metrics"]["meals"] == 0]
    assert 0 < len(starved) < 40
    assert (found["deadlock"]["runs"], found["deadlock"]["seed"]) == (len(starved), starved[0])


@pytest.mark.parametrize(
    "command",
    [
        "diff a.rules --set is_careful=true --change is_careful=false --seeds 4",
        "sweep a.rules --vary is_careful=true,false --seeds 2",
    ],
)
def test_a_study_names_it_once(write, cli, command):
    write("a.rules", PHILOSOPHERS)
    message = cli(*command.split(), *CLOSURES).err
    assert message.count("wait for each other") == 1 and "is_careful=false" in message


@pytest.mark.parametrize(
    ("rules", "size"),
    [
        (PHILOSOPHERS.replace("is_careful = false", "is_careful = true"), 0),
        (PHILOSOPHERS.replace("second.use:", "second.use within 1d:"), 0),
        (f"{ONE}setup:\n    using r:\n        using r:\n            pass", 1),
        (f"{ONE}setup:\n    using r:\n        wait 1d\nsetup:\n    using r:\n        pass", 0),
        ("var r: resource\nsetup:\n    using r:\n        pass", 0),
        (PING, 2),
        (f"{PING}setup:\n    send Ping after 1d", 0),
        (f"{PING}setup:\n    wait 1d\n    send Ping", 0),
        (f"{PING}rule r where tick == 999:\n    send Pong", 0),
        (f"{PING}event Go\non Go:\n    send Ping\nsetup:\n    send Go after 1d", 0),
        ("event News\n" + "setup:\n    wait for News\n    send News\n" * 2, 0),
        (
            f"{ONE}event Go\nsetup:\n    using r:\n        wait for Go\n"
            "setup:\n    using r:\n        send Go",
            2,
        ),
        (
            "var r: resource = 2\nvar s: resource = 1\nsetup:\n    using r:\n        wait 1d\n"
            "setup:\n    using r:\n        wait 1s\n        using s:\n            pass\n"
            "setup:\n    using s:\n        using r:\n            pass",
            0,
        ),
    ],
)
def test_what_is_a_deadlock(write, cli, rules, size):
    found = cli("run", write("a.rules", rules), "--json", *CLOSURES).json
    assert found.get("deadlock", {"size": 0})["size"] == size


def test_python_gets_a_warning_and_the_run_keeps_it(model):
    with pytest.warns(UserWarning, match="2 processes wait for each other"):
        assert model(PING).run().deadlock.span.line == 4


# The first job keeps the machine until there is space, which never comes. Later jobs might send it.
JAM = """
enum Machine: lathe, mill
var machines: resource[Machine] = 1
event Job
event Space
setup:
    while true:
        wait 1h
        send Job
        send Space after 1y
fn work(machine: resource):
    using machine:
        wait for Space
on Job:
    work(machines[mill])
"""
# One job arrives each minute, and takes `length`.
LINE = """
param length = 30s
param units = 1
var desk: resource = units
event Job
setup:
    while true:
        send Job
        wait 1min
on Job:
    using desk:
        wait length
"""
HOURS = "--set=dt=1h", "--json"


def test_a_stall_is_counted_and_its_oldest_is_named(write, cli, engine):
    flags = "--duration=20h", "--seeds=3", "--engine", engine
    finished = cli("run", write("a.rules", JAM), *HOURS, *flags)
    # Those that came at 1 h to 9 h have waited for more than 10 h.
    assert (finished.json["stall"]["runs"], finished.json["stall"]["size"]) == (3, 9)
    assert finished.code == 0 and "deadlock" not in finished.json
    assert "for 19h: it holds `machines[mill]`, and waits at `wait for Space`" in finished.err
    assert "(a.rules:12)" in finished.err and "leave them out" in finished.err


@pytest.mark.parametrize(
    ("rules", "flags", "size"),
    [
        (LINE, "--duration=100h", 0),
        # The 30 that came in the first half hour.
        (LINE, "--duration=1h --set=units=0", 30),
        # The queue moves, and the run is short.
        (LINE, "--duration=1h --set=length=40min", 0),
        # Jobs 0 to 857 have begun by minute 6,000, and jobs 0 to 2,999 came in the first half.
        (LINE, "--duration=100h --set=length=7min", 3000 - 858),
        ("event Go\n" + "setup:\n    wait for Go\n" * 2, "--duration=100h", 0),
        (JAM.replace("for Space", "for Space within 90min"), "--duration=100h", 0),
    ],
)
def test_what_is_a_stall(write, cli, engine, rules, flags, size):
    path = write("a.rules", rules)
    found = cli("run", path, *HOURS, *flags.split(), "--seeds=2", "--engine", engine).json
    assert found.get("stall", {"size": 0})["size"] == size


# Each job wakes whenever one leaves, so none stays long at one wait.
BUFFER = LINE.replace("on Job:", "var inside = 0\nevent Space\non Job:").replace(
    "    using desk:\n        wait length",
    "    while inside > 0:\n        wait for Space\n    inside += 1\n"
    "    using desk:\n        wait length\n    inside -= 1\n    send Space",
)
CLOSING = f"{LINE}param closes = 0min\nsetup:\n    wait closes\n    desk = 0\n"
NIGHTS = f"{LINE}setup:\n    while true:\n        wait 16h\n        desk = 0\n        wait 8h\n"
NIGHTS += "        desk = 1\n"
CREW = "var desk: resource = 1\nevent Work\nsetup:\n    for i in range(500):\n        send Work\n"
CREW += "on Work:\n    while true:\n        using desk:\n            wait 1min\n"


@pytest.mark.parametrize(
    ("rules", "flags", "size"),
    [
        # Of the 2,401 that have come by minute 2,400, jobs 0 to 2,181 have begun.
        (LINE, "--duration=40h --set=length=66s", 2401 - 2182),
        (BUFFER, "--duration=40h --set=length=66s", 2401 - 2182),
        # The early peak is one job and two setups, so up to 3 + 40 may wait.
        (CLOSING, "--duration=10h --set=closes=556.7min", 44),
        (CLOSING, "--duration=10h --set=closes=557.7min", 0),
        # The queue at the end of the third night is no longer than that of the first.
        (NIGHTS, "--duration=72h", 0),
        (CREW, "--duration=100h", 0),
        (BUFFER.replace("using desk:", "if true:"), "--duration=40h --set=length=66s", 0),
    ],
    ids=["overload", "buffer", "late", "within the margin", "nights", "crew", "no resource"],
)
def test_what_is_a_backlog(write, cli, engine, rules, flags, size):
    path = write("a.rules", rules)
    finished = cli("run", path, *HOURS, *flags.split(), "--engine", engine)
    assert finished.json.get("stall", {"size": 0})["size"] == size
    assert ("a backlog has grown" in finished.err) == bool(size)


def test_a_backlog_is_found_in_each_of_many_short_runs(write, cli):
    flags = "--duration=40h", "--set=length=66s", "--seeds=500", "--jobs=1"
    rules = LINE.replace("wait 1min", "wait uniform(59.9s, 60.1s)")
    assert cli("run", write("a.rules", rules), *HOURS, *flags).json["stall"]["runs"] == 500


def test_a_saved_queue_is_no_backlog(write, cli):
    path = write("a.rules", CREW)
    assert cli("run", path, *HOURS, "--duration=90h", "--save=a.world", *CLOSURES).code == 0
    assert "stall" not in cli("run", "a.world", "--json", "--duration=100h", *CLOSURES).json


OWNED = {
    "cells": """
space 3 by 2 bounded
cells:
    wet: bool
event Start for Cell
setup:
    for c in Cell:
        send Start to c
on Start:
    queue()
""",
    "links": """
kind Town
link Road from Town to Town
event Start for Road
setup:
    let hub = spawn Town
    for i in range(6):
        let town = spawn Town
        let road = spawn Road(source = hub, target = town)
        send Start to road
on Start:
    queue()
""",
    "behaviors": """
kind Job with Busy
event Start for Job
behavior Busy for Job:
    on Start:
        queue()
setup:
    for i in range(6):
        let job = spawn Job
        send Start to job
""",
}
# `Go` might still be sent, so this is no deadlock.
QUEUE = """
var desk: resource = 1
event Go
rule late where tick > 99:
    send Go
fn queue():
    using desk:
        wait for Go
"""


@pytest.mark.parametrize("owner", OWNED)
def test_a_stall_is_found_whatever_owns_the_processes(write, cli, engine, owner):
    path = write("a.rules", QUEUE + OWNED[owner])
    finished = cli("run", path, "--json", "--ticks=9", "--engine", engine)
    # One holds the desk, and five queue for it.
    assert finished.json["stall"]["size"] == 6, finished.err


def test_a_stall_is_followed_to_a_holder(write, cli):
    # The holder's wait begins after that of the first in the queue.
    rules = JAM.replace("        wait for Space", "        wait 90min\n        wait for Space")
    finished = cli("run", write("a.rules", rules), *HOURS, "--duration=20h", *CLOSURES)
    queuer, holder = (each["text"] for each in finished.json["stall"]["processes"])
    assert queuer.startswith("has waited for 18h: it queues for `machines[mill]`")
    assert "holds `machines[mill]`, and waits at `wait for Space` (a.rules:13)" in holder
    assert "20 processes in all wait" in finished.err and "make the run longer" in finished.err


@pytest.mark.parametrize("word", ["acquire", "request", "seize", "release"])
def test_another_language_s_word_points_to_using(write, cli, word):
    message = cli("check", write("a.rules", f"{ONE}setup:\n    {word} r\n")).err
    assert f"there is no `{word}`" in message and "`using` block" in message


def test_a_study_warns_of_a_stall(write, cli):
    write("a.rules", f"{LINE}metric waiting = desk.waiting")
    message = cli("sweep", "a.rules", "--vary=units=0,1", "--set=dt=1min", "--ticks=9").err
    assert message.count("ends in a stall") == 1 and "units=0" in message
    assert "queues for `desk`, whose capacity is 0, at `using desk`" in message


@pytest.mark.parametrize(
    "command",
    [
        "sweep --vary=units=0,1",
        "tune --vary=units=0,1 --maximize=waiting",
        "diff --change=units=0 --seeds=2",
    ],
)
def test_a_stall_is_in_a_study_s_files_also_when_it_resumes(write, cli, command):
    write("a.rules", f"{LINE}metric waiting = desk.waiting")
    flags = "--set=dt=1min", "--ticks=9", "--json", "--out=out", *CLOSURES
    for report in ("first.md", "again.md"):
        (alert,) = cli(*command.split(), "a.rules", *flags, "--report", report).json["alerts"]
        assert "ends in a stall" in alert and "units=0" in alert
        assert "ends in a stall" in Path(report).read_text("utf-8")


def test_a_deadlock_is_named_before_an_earlier_stall(write, cli):
    rules = "var r: resource = int(chance(20%))\nsetup:\n    using r:\n        using r:\n"
    path = write("a.rules", f"{rules}            pass\nmetric units = r.capacity")
    finished = cli("run", path, "--seeds=40", "--ticks=2", "--json", *CLOSURES)
    units = [run["metrics"]["units"] for run in finished.json["runs"]]
    assert units[0] == 0 and finished.json["deadlock"]["runs"] == sum(units)
    assert f"besides a stall in {40 - sum(units)};" in finished.err


def test_explain_names_the_resource(write, cli):
    path = write("a.rules", JAM.replace("[Machine] = 1", "[Machine]"))
    shown = cli("explain", path, "--set=dt=1h", "--ticks=3", *CLOSURES).out
    assert "queues for machines[mill] with 1 other while its capacity is 0" in shown
