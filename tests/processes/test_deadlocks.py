"""Processes that wait for each other are named at the end of a run, and no others are."""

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
