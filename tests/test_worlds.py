"""The shipped models, against their own promises and against independent implementations."""

import json
import math
import shutil
import subprocess

import numpy as np
import pytest
from conftest import ROOT

import rulesim
from rulesim.locations import bundled_scenarios


def test_nothing_shipped_has_a_mistake_or_a_warning(cli):
    assert cli("check", *bundled_scenarios(), "--json").json["diagnostics"] == []


def test_flight_agrees_with_numpy():
    world = (
        rulesim.load("pandemic").set(precision="double", world_width=500, world_height=400).start()
    )
    pos, vel, swarm, antivax = (
        world.field("Boid", name) for name in ("pos", "vel", "swarm", "antivax")
    )
    size = np.array([500, 400])
    offsets = (pos[None] - pos[:, None] + size / 2) % size - size / 2
    distance = np.linalg.norm(offsets, axis=2)
    np.fill_diagonal(distance, np.inf)
    away, own = -offsets / distance[..., None] ** 2, swarm[None] == swarm[:, None]

    def limit(v, most):
        return v * (most / np.maximum(np.linalg.norm(v, axis=1, keepdims=True), most))

    def total(values, among):
        return (values * among[..., None]).sum(axis=1)

    def steer(v):
        length = np.linalg.norm(v, axis=1, keepdims=True)
        return np.where(length > 0, limit(v / np.where(length > 0, length, 1) * 3 - vel, 0.1), 0)

    force = 1.5 * steer(total(away, distance <= 25))
    force += steer(total(vel[None], own & (distance <= 50))) + steer(
        total(offsets, own & (distance <= 50))
    )
    force += 3 * total(away, antivax[:, None] & (swarm == "doctor")[None] & (distance <= 100))
    world.step()
    assert np.allclose(world.field("Boid", "vel")[:210], limit(vel + force, 3), rtol=0, atol=1e-9)


def test_every_rule_and_hook_of_the_tower_defence_runs(cli):
    coverage = cli("run", "tower-defense", "--coverage", "--json").json["coverage"]
    assert len(coverage) > 30 and [each["name"] for each in coverage if not each["runs"]] == []


def test_every_enemy_is_accounted_for_over_100_seeds():
    runs = rulesim.load("tower-defense").run_many(100)
    series = runs.series
    assert np.array_equal(series["spawned"], series["kills"] + series["leaks"] + series["enemies"])
    assert 0 < runs.metrics["leaks"].mean() < 0.1 * runs.metrics["spawned"].mean()


def test_poison_is_worth_something():
    game = rulesim.load("tower-defense")
    found = rulesim.diff(game, game.set(poison_dps=0), seeds=32, metrics=["damage", "leaks"])
    assert (found.metrics["damage"]["verdict"], found.metrics["leaks"]["verdict"]) == (
        "lower",
        "higher",
    )


def test_chain_lightning_never_strikes_an_enemy_twice(write, cli):
    write(
        "a.rules",
        f"""
        use "{(ROOT / "rules/tower_defense/main").as_posix()}"
        use "{(ROOT / "examples/chain-lightning").as_posix()}"
        test "it stops when all are struck":
            for i in range(3):
                spawn Enemy(pos = (20 + 3 * i, 10))
                spawned += 1
            spawn Projectile(pos = (10, 10), vel = (10, 0)) with ChainLightning
            run 1 tick
            expect sum(100 - e.hp for e in Enemy) ~ 20 + 14
        """,
    )
    assert cli("test", "a.rules", "--engine", "closures").code == 0


@pytest.mark.parametrize("name", ["colony", "colony-sociable"])
def test_the_colonys_invariants_hold_over_100_seeds(name):
    finals = rulesim.load(name).run_many(100).metrics
    assert all(finals[job].min() >= 24 for job in ("wanders", "drinks", "sleeps", "hauled"))


def test_debug_haul_only():
    metrics = rulesim.load("colony").set(debug_haul_only=True).run().metrics
    assert metrics["wanders"] == metrics["drinks"] == metrics["sleeps"] == 0 < metrics["hauled"]


def test_a_longer_wander_interval_lowers_wanders():
    colony = rulesim.load("colony")
    found = rulesim.diff(colony, colony.set(wander_interval="2s"), seeds=12)
    assert found.metrics["wanders"]["verdict"] == "lower"


def test_pity_gives_the_rate_of_a_cut_off_geometric():
    metrics = rulesim.load("loot").set(income=100, ticks=3000, players=300).run().metrics
    # A legendary takes (1 - 0.99^60) / 0.01 chests on average. The last, unfinished wait costs
    # under 1%.
    assert metrics["drops[legendary]"] == pytest.approx(900_000 * 0.01 / (1 - 0.99**60), rel=0.025)


def test_the_epidemic_follows_its_network():
    world = rulesim.load("sir").set(p_transmit=1).start()
    first = [person for person in world.entities("Person") if person["state"] == "infectious"]
    contacts = {other for person in first for other in person["contacts"]} - set(first)
    world.step()
    assert world.metrics["cases"] == len(contacts) > 0


def test_scent_helps_ants():
    ants = rulesim.load("ants").set(ticks=200)
    assert (
        rulesim.diff(ants.set(trail=0), ants, seeds=16, metrics=["gathered"]).metrics["gathered"][
            "verdict"
        ]
        == "higher"
    )


@pytest.fixture(scope="module")
def yardstick(tmp_path_factory):
    if not shutil.which("gcc"):
        pytest.skip("the yardstick needs gcc")
    program = tmp_path_factory.mktemp("yardstick") / "yardstick"
    subprocess.run(
        ["gcc", "-O2", "-o", program, ROOT / "benchmarks/yardstick.c", "-lm"], check=True
    )
    return lambda *arguments: json.loads(subprocess.check_output([program, *map(str, arguments)]))


@pytest.mark.parametrize(
    ("name", "size", "ticks", "seeds"),
    [
        ("flocking", "small", 100, 300),
        ("flocking", "large", 100, 80),
        ("schelling", "small", 3, 400),
        ("schelling", "large", 3, 60),
        ("wolfsheep", "small", 10, 1000),
        ("wolfsheep", "small", 100, 1000),
        ("wolfsheep", "large", 100, 60),
    ],
)
def test_the_classics_give_the_outcomes_of_the_c_yardstick(yardstick, name, size, ticks, seeds):
    theirs = yardstick(name, size, seeds, ticks)
    ours = rulesim.load(f"{name}-{size}").set(ticks=ticks).run_many(seeds).metrics
    for metric in ours.keys() - {"seed", "ticks"}:
        error = math.sqrt((ours[metric].var(ddof=1) + theirs[metric]["sd"] ** 2) / seeds)
        assert abs(ours[metric].mean() - theirs[metric]["mean"]) <= 4 * error, metric


@pytest.mark.parametrize(
    ("name", "shortest_known"), [("flocking", 42), ("schelling", 26), ("wolfsheep", 73)]
)
def test_the_classics_are_short(name, shortest_known):
    lines = (ROOT / f"rules/classics/{name}.rules").read_text("utf-8").splitlines()
    assert sum(bool(line.strip()) and not line.startswith("#") for line in lines) < shortest_known


WITH_TARGETS = ["deck", "army", "brawl", "gacha", "mage", "emergency"]


@pytest.mark.parametrize("name", WITH_TARGETS)
def test_a_world_passes_its_tests_and_meets_its_targets(cli, name):
    found = cli("test", name, "--json").json
    assert found["failed"] == 0 and found["tests"] and found["targets"]


@pytest.mark.parametrize("name", sorted(bundled_scenarios().keys() - set(WITH_TARGETS)))
def test_every_other_bundled_scenario_passes_its_tests(cli, name):
    assert cli("test", name).code == 0


def test_stat_weights_pair_well_and_owe_nothing_to_the_tick():
    def weights(dt):
        mage = rulesim.load("mage").set(dt=dt)
        found = rulesim.diff(mage, each=["crit+=50", "haste+=50"], metrics="dps", seeds=600)
        return [each.metrics["dps"] for each in found.variants.values()]

    coarse = weights("1s")
    assert coarse == weights("10ms")
    assert all(e["verdict"] == "higher" and e["variance_reduction"] >= 4 for e in coarse)


def test_the_epidemic_holds_at_any_small_tick():
    sir = rulesim.load("sir")
    found = rulesim.diff(sir.set(dt="3h"), sir.set(dt="90min"), metrics="cases", seeds=400)
    assert abs(found.metrics["cases"]["change"]) < 6


def test_each_policy_lowers_the_citys_cases():
    city = rulesim.load("city").set(people=4000)
    found = rulesim.diff(city, each="policy", metrics="cases", seeds=16).variants
    assert [each.metrics["cases"]["verdict"] for each in found.values()] == ["lower"] * 3
    assert len((ROOT / "rules/city/main.rules").read_text("utf-8").splitlines()) < 80


def test_the_gachas_tail_agrees_with_its_exact_distribution():
    rates = np.minimum(0.006 + 0.06 * np.maximum(np.arange(1, 91) - 73, 0), 1)
    rates[-1] = 1
    first = np.append(0, rates * np.cumprod(np.append(1, 1 - rates[:-1])))
    featured = np.cumsum(np.pad(first, (0, 90)) / 2 + np.convolve(first, first) / 2)
    found = rulesim.load("gacha").measure(["p90(pulls)", "p99(pulls)"], seeds=4000).values()
    for each, level in zip(found, (0.9, 0.99), strict=True):
        assert each["low"] <= np.searchsorted(featured, level) <= each["high"]


def test_the_emergency_department_agrees_with_ciw():
    # The mean and standard error of 60 runs of the same department in Ciw 3.2.7.
    theirs = {
        "p90(wait[urgent])": (16.70 * 60, 0.084 * 60),
        "p90(wait[standard])": (43.59 * 60, 0.40 * 60),
        "p90(wait[minor])": (96.77 * 60, 0.67 * 60),
        "left_unseen": (0.3383, 0.0021),
        "utilisation[nurse]": (0.3499, 0.0005),
        "utilisation[doctor]": (0.9178, 0.0008),
        "utilisation[machine]": (0.4140, 0.0011),
    }
    department = rulesim.load("emergency").set(duration="65d", warm_up="5d")
    for name, ours in department.measure(list(theirs), seeds=60).items():
        expected, their_error = theirs[name]
        error = math.hypot(their_error, (ours["high"] - ours["low"]) / 4)
        assert abs(ours["value"] - expected) <= 4 * error, name
    assert len((ROOT / "rules/emergency/main.rules").read_text("utf-8").splitlines()) <= 50
