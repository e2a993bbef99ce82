"""Waits of any length are kept, and no event is heard after the run's end."""

from fractions import Fraction

import numpy as np
import pytest

import rulesim
from rulesim.kernel.lib.core.clock import FAR, seconds_between, time_after
from rulesim.runtime.clock import convert_times, seconds_until

YEAR = 365 * 86400
LIFE = """
const YEAR = 365d
param years = 80.0
event Die
kind Tree:
    bark: timer = years * YEAR
var life: timer = years * YEAR
var heard: float
var done: float
var due: float
setup:
    spawn Tree
    send Die after years * YEAR
on Die: heard = now / YEAR
rule wither for Tree where bark.done and done == 0: done = now / YEAR
rule once every years * YEAR where due == 0: due = elapsed / YEAR
metric left = life.left / YEAR
metric heard = heard
metric done = done
metric due = due
"""
# Whoever is born at a random moment lives for a random time.
GENERATIONS = """
event Birth
event Death for Person
kind Person:
    nap: timer = uniform(0, 300 * 365d)
    naps: int
var ages: float
setup: send Birth after exponential(365d)
on Birth:
    let child = spawn Person
    send Death to child after exponential(70 * 365d)
    send Birth after exponential(3 * 365d)
on Death:
    ages += now
    destroy self
rule sleep for Person where nap.done: again(nap, 9.7 * 365d)
rule count for Person every 3.3 * 365d: naps += 1
metric ages = ages
metric naps = sum(p.naps + p.nap.left for p in Person)
"""


def settings(years, dt="73d"):
    return {"dt": dt, "duration": f"{years * 365}d", "record_every": "3650d"}


@pytest.mark.parametrize("years", [80, 140, 200, 1000])
def test_a_long_wait_keeps_its_length(model, engine, years):
    loaded = model(LIFE, engine, years=years)
    assert loaded.set(settings(10, "1d")).run().metrics["left"] == years - 10
    expected = {"left": 0, "heard": years, "done": years, "due": years}
    assert loaded.set(settings(years + 5)).run().metrics == expected


@pytest.mark.parametrize("years", [80, 200])
def test_a_long_wait_keeps_its_length_across_a_save(model, write, cli, years):
    model(LIFE)
    flags = ["--set", "dt=1d", "--set", "record_every=3650d", "--set", f"years={years}"]
    assert cli("run", "main.rules", *flags, "--duration", "3650d", "--save", "x.world").code == 0
    longer = rulesim.load("x.world", engine="closures").set(duration=f"{365 * (years + 5)}d")
    assert longer.run().metrics == {"left": 0, "heard": years, "done": years, "due": years}


@pytest.mark.parametrize("dt", ["1ms", "1d"])
@pytest.mark.parametrize("seconds", [YEAR, 1e30, 1e299])
def test_what_is_left_of_a_timer_is_right_at_any_tick_length(model, dt, seconds):
    rules = f"kind A:\n    t: timer = {seconds}\nsetup: spawn A\nrule r for A: t -= dt\n"
    world = model(rules + "metric left = sum(a.t.left for a in A)", dt=dt).start()
    world.step(3)
    expected = pytest.approx(seconds - 6 * world.now / 3, rel=1e-14)
    assert world.result().metrics["left"] == expected
    assert world.field("A", "t")[0] == world.entities("A")[0]["t"] == expected


@pytest.mark.parametrize("saved_at", [10, 126, 127, 150])
def test_a_run_of_centuries_is_the_same_wherever_it_is_saved(model, engine, saved_at):
    loaded = model(GENERATIONS, engine, **settings(200, "365d"))
    world = loaded.set(duration=f"{saved_at * 365}d").start()
    world.run()
    world.save("x.world")
    resumed = rulesim.load("x.world", engine=engine).set(duration=f"{200 * 365}d").run()
    unbroken = loaded.run()
    assert (resumed.digest, resumed.metrics) == (unbroken.digest, unbroken.metrics)


def test_many_seeds_of_centuries_are_as_each_alone(model):
    loaded = model(LIFE, years=140, **settings(150, "3650d"))
    assert {run.metrics["heard"] for run in loaded.run_many(40, jobs=1)} == {140}


def test_times_keep_their_order_and_length_where_they_become_far():
    start, rate = 10**18, 1e9
    waits = sorted((FAR - start) / rate * share for share in (0.5, 1 - 1e-15, 1, 1 + 1e-15, 2, 1e9))
    times = [time_after(start, wait, rate) for wait in waits]
    assert times == sorted(times) and times[1] < FAR < times[3]
    lengths = [seconds_between(start, time, rate) for time in times]
    assert lengths == pytest.approx(waits, rel=1e-15)
    assert seconds_until(np.array(times), start, rate).tolist() == lengths


def test_a_world_of_format_1_holds_plain_times():
    plain = np.array([FAR + 10**18])
    (time,) = convert_times(plain, 10**9, 10**9, has_far_times=False).tolist()
    assert seconds_between(0, time, 1e9) == pytest.approx(float(Fraction(FAR + 10**18, 10**9)))


BELLS = """
event Bell
var heard: int
var seen: int
setup:
    for time in [9.9s, 10s, 10.4s, 12s]: send Bell after time
on Bell: heard += 1
rule look: seen += heard
metric heard = heard
metric seen = seen
"""


@pytest.mark.parametrize(("length", "heard"), [({"duration": "10s"}, 2), ({"ticks": 4}, 4)])
def test_no_event_is_heard_after_the_end(model, engine, length, heard):
    loaded = model(BELLS, engine, dt="3s", **length)
    assert loaded.run().metrics["heard"] == heard
    assert {run.metrics["heard"] for run in loaded.run_many(40, jobs=1)} == {heard}


LATE = """
dt = "3s"
spawn = [{ kind = "Guest", at = "10s" }, { kind = "Guest", at = "11s" }]
change = [{ at = "10.4s", params = { price = 2 } }]
"""
GUESTS = "kind Guest\nparam price = 1\nmetric guests = count(Guest)\nmetric price = price\n"


def test_no_spawn_or_change_happens_after_the_end(model, cli):
    assert model(GUESTS, scenario=LATE, duration="12s").run().metrics == {"guests": 2, "price": 2}
    finished = cli("run", "main.toml", "--duration", "10s", "--json")
    assert finished.json["runs"][0]["metrics"] == {"guests": 1, "price": 1}
    assert "the ticks run to 12 s" in finished.err


@pytest.mark.parametrize(("rules", "scenario"), [(BELLS, 'dt = "3s"'), (GUESTS, LATE)])
def test_a_run_that_ends_within_a_tick_goes_on_as_an_unbroken_one(model, cli, rules, scenario):
    loaded = model(rules, scenario=scenario)
    short = ["run", "main.toml", "--duration", "10s", "--save", "x.world", "--engine", "closures"]
    for flags in ([], ["--save-every", "3s"]):
        ended = cli(*short, *flags, "--json").json["runs"][0]["digest"]
        saved = rulesim.load("x.world", engine="closures")
        assert ended == saved.run().digest == loaded.set(duration="10s").run().digest
        resumed, unbroken = (each.set(duration="30s").run() for each in (saved, loaded))
        np.testing.assert_equal(dict(resumed.series), dict(unbroken.series))
    # It counts as finished, so another run may replace it.
    assert cli(*short, "--seed", 2).code == 0


def test_python_does_not_save_a_world_that_has_skipped_a_spawn(model):
    world = model(GUESTS, scenario=LATE, duration="10s").start()
    world.run()
    with pytest.raises(rulesim.RulesimError, match="ended in the middle of a tick"):
        world.save("x.world")
