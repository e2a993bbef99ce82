"""Events that wait, idle ticks and rates, against closed forms and the plain lowering."""

import math

import numpy as np
import pytest
from conftest import ROOT

import rulesim
from rulesim.runtime.compiled import compile_scenario
from rulesim.runtime.simulation import Simulation

TICKING = """
event Beat:
    n: int
var beats: int
setup:
    send Beat after 1s
on Beat as beat:
    beats += 1
    send Beat(n = beat.n + 1) after 1s
metric beats = beats
"""


def erlang_c_wait(arrivals, service, servers):
    load = arrivals * service
    busy = load**servers / math.factorial(servers) * servers / (servers - load)
    waits = busy / (busy + sum(load**k / math.factorial(k) for k in range(servers)))
    return waits * service / (servers - load)


def test_a_queue_meets_erlang_c_and_gives_the_same_bits_at_any_dt():
    queue = rulesim.load(ROOT / "benchmarks/workloads/queue.rules")
    queue = queue.set(duration="30d", record_every="1d")
    runs = [queue.set(dt=dt).run(seed=3).metrics for dt in ("1h", "10s", "10ms")]
    assert runs[0] == runs[1] == runs[2]
    waits = [queue.set(dt="1h").run(seed=seed).metrics["mean_wait"] for seed in range(20)]
    error = np.std(waits, ddof=1) / math.sqrt(len(waits))
    assert abs(np.mean(waits) - erlang_c_wait(1 / 60, 140, 3)) < 4 * error < 8


@pytest.mark.parametrize(
    ("rules", "beats"),
    [
        (TICKING, 1000),
        ("var beats: int\nrule r every 1s:\n    beats += 1", 1000),
        ("var beats: int\nvar t: timer\nrule r:\n    if t.done:\n        again(t, 1s)", 0),
        (
            "var beats: int\nkind A:\n    t: timer = 1s\nkind Shot\nsetup:\n    spawn A\n"
            "rule r for A where t.done and beats < 500:\n    t = 1s\n    beats += 1\n"
            "rule fly for Shot:\n    destroy self\nrule once where tick == 5:\n    spawn Shot\n"
            "stop when now >= 900s or any(a in A where beats > 600)",
            500,
        ),
    ],
)
def test_idle_ticks_are_passed_over(model, rules, beats):
    """A billion ticks, on closures."""
    world = model(rules, dt="0.001ms", duration="1000s", record_every="100s").start()
    run = world.run()
    assert world["beats"] == beats
    assert run.ticks == (900 if "stop" in rules else 1000) * 10**6
    assert list(run.series["time"]) == list(range(0, run.ticks // 10**6 + 1, 100))


def test_a_change_from_outside_wakes_the_rules_and_the_checks(model):
    rules = TICKING + "var go: bool\nrule r where go:\n    go = false\n    beats = tick\n"
    world = model(rules + "stop when beats < 0", dt="1ms", record_every="1h").start()
    world.step(10)
    world["go"] = True
    world.step(10)
    assert world["beats"] == 11
    world["beats"] = -1
    world.step(500)
    assert world.tick == 21


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("send Beat after 1e308 * (beats + 10)", "out of range"),
        ("send Beat after 0s", "does not end, and takes no time"),
        ("send Beat after 1e-30", "does not end, and takes no time"),
        (
            "for i in range(3): send Beat after 0.1s",
            "too many `Beat` events are waiting: the limit is 99",
        ),
    ],
)
def test_a_wait_that_goes_wrong_names_its_line(model, engine, line, message):
    rules = TICKING.replace("send Beat(n = beat.n + 1) after 1s", line)
    with pytest.raises(rulesim.RunError, match=message) as caught:
        model(rules, engine, **{"limits.waiting_events": 99, "limits.event_chain": 50}).run()
    assert "in on Beat, at tick" in caught.value.diagnostics[0].notes[0]


def test_cancelled_events_count_against_no_limit_and_take_no_room(model):
    rules = "event Late\nrule r:\n    cancel Late\n    send Late after 1d"
    scenario = model(rules, ticks=3000, **{"limits.waiting_events": 2})._scenario
    simulation = Simulation(scenario, compile_scenario(scenario, "closures"))
    assert simulation.run(1).ticks == 3000
    assert len(simulation.world.memory.arrays["w0_due"]) <= 256


def test_the_digest_holds_what_waits_but_not_what_was_cancelled(model):
    def digest(lines):
        return model(f"event E:\n    n: int\nsetup:\n    {lines}", ticks=1).run().digest

    waiting = digest("send E after 5s")
    assert waiting == digest("send E(n = 4) after 9s\n    cancel E\n    send E after 5s")
    assert len({waiting, digest("send E after 6s"), digest("send E(n = 1) after 5s")}) == 3


def test_the_new_words_are_still_names(model):
    rules = """
        event E
        var after = 2
        var renewed = 0
        fn cancel(again: int):
            renewed += again
        fn happens(key: int) -> int:
            return key
        fn again(n: int):
            cancel(n)
        setup:
            cancel (after)
            again(happens(key = 3))
            send E after after
        metric m = renewed
    """
    assert model(rules, ticks=1).run().metrics == {"m": 5}


def test_a_diff_names_the_wait_that_changed_however_many_ticks_are_idle(write, cli):
    later = "send Beat(n = beat.n + 1) after (gap if now > 500s else 1s)"
    write(
        "a.rules", TICKING.replace("send Beat(n = beat.n + 1) after 1s", later) + "param gap = 1s"
    )
    settings = ["--set", "dt=1ms", "--set", "record_every=100s", "--duration", "600s"]
    out = cli(
        "diff", "a.rules", "--change", "gap=2s", *settings, "--seeds", 2, "--engine", "closures"
    ).out
    assert "tick 501,000" in out and "a.rules:8: " in out


def test_explain_follows_an_event_back_to_the_tick_that_sent_it(write, cli):
    write("a.rules", TICKING.replace("after 1s", "after 2.5s"))
    arguments = [
        "--field",
        "beats",
        "--tick",
        5,
        "--set",
        "record_every=5s",
        "--engine",
        "closures",
    ]
    out = " ".join(cli("explain", "a.rules", *arguments).out.split())
    assert "because of Beat(n = 1), sent in tick 3 with a delay of 2.5s" in out
    assert "because of Beat(n = 0), sent in tick 0 with a delay of 2.5s" in out


def test_sir_has_the_same_outcome_at_a_smaller_dt():
    sir = rulesim.load("sir").set(record_every="365d")
    cases = [
        [sir.set(dt=dt).run(seed=n).metrics["cases"] for n in range(300)] for dt in ("1d", "3h")
    ]
    error = math.hypot(*(np.std(each) / math.sqrt(len(each)) for each in cases))
    assert abs(np.mean(cases[0]) - np.mean(cases[1])) < 3 * error < 20
