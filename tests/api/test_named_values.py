"""`world[name]` takes the names and the operators that `--set` does."""

import pytest

import rulesim
from rulesim import InputError

RULES = """
    enum Mode: calm, wild
    table Card from "cards.csv":
        cost: int
        bonus: float[Mode] = 1
    param x = 4.0 in 0..100
    param place = (1, 2)
    param weights: float[Mode] = 2
    var total: float = 3
    kind Tower:
        pos: vec
        reach: float = 3
        armor: float[Mode] = 1
        friend: Tower?
    kind Trap:
        reach: int = 1
    metric m = x + place.x + place.y + weights[wild] + sum(c.cost + c.bonus[wild] for c in Card)
    metric towers = sum(t.reach + t.pos.x + t.pos.y for t in Tower) + sum(t.reach for t in Trap)
    metric risky = 1 / (tick - 3)
"""
SCENARIO = """
spawn = [
    { kind = "Tower", name = "north", fields = { pos = [5, 6], reach = 7 } },
    { kind = "Tower", name = "south", fields = { pos = [8, 9] } },
    { kind = "Trap", name = "pit" },
]
"""
# For each pattern, the paths that it matches and the values that they start with.
PATTERNS = {
    "x": {"x": 4},
    "place.y": {"place.y": 2},
    "place.*": {"place.x": 1, "place.y": 2},
    "weights.*": {"weights.calm": 2, "weights.wild": 2},
    "north.reach": {"north.reach": 7},
    "north.pos.*": {"north.pos.x": 5, "north.pos.y": 6},
    "*.reach": {"north.reach": 7, "south.reach": 3, "pit.reach": 1},
    'Card["Iron Wave"].cost': {"Card.iron_wave.cost": 6},
    "Card.*.cost": {"Card.bash.cost": 2, "Card.iron_wave.cost": 6},
    "Card.*.bonus.wild": {"Card.bash.bonus.wild": 1, "Card.iron_wave.bonus.wild": 1},
}


@pytest.fixture
def towers(model, write):
    write("cards.csv", "name,cost\nBash,2\nIron Wave,6\n")
    return model(RULES, "closures", scenario=SCENARIO)


def test_a_name_means_what_it_does_in_a_setting(towers):
    for pattern, old in PATTERNS.items():
        assert towers.start()[pattern] == (old if "*" in pattern else next(iter(old.values())))
        for operator, new in (("", lambda _: 3), ("+", lambda v: v + 3), ("*", lambda v: v * 3)):
            world = towers.start()
            world[pattern + operator] = 3
            assert {name: world[name] for name in old} == {n: new(v) for n, v in old.items()}
            assert world.metrics == towers.set({pattern + operator: 3}).start().metrics
            assert world.copy().metrics == world.metrics


def test_a_star_in_a_dict_stands_for_the_other_keys(towers):
    world = towers.start()
    for name in ("weights", "Card.bash.bonus", "north.armor"):
        world[name] = {"calm": 9, "*": 5}
        assert world[name] == {"calm": 9, "wild": 5}
        world[name] = {"wild": 6}
        assert world[name] == {"calm": 9, "wild": 6}


def test_vars_and_entities_as_values(towers):
    world = towers.start()
    world["total*"] = "150%"
    world["*.friend"] = "south"
    assert (world["total"], world["north.friend"]) == (4.5, world.entity("south"))


def test_a_wildcard_skips_the_dead_and_a_name_does_not(towers):
    world = towers.start()
    world.entity("north").destroy()
    world["*.reach"] = 2
    assert world["*.reach"] == {"south.reach": 2, "pit.reach": 2}
    with pytest.raises(InputError, match="the entity north does not exist"):
        world["north.reach"]
    world.entity("south").destroy()
    world["*.pos"] = (1, 1)
    assert world["*.pos"] == {}


def test_a_refused_write_changes_nothing(towers):
    world = towers.start()
    before = world.result().digest, world["Card.*.cost"]
    for name, value, message in [
        ("totl", 1, "there is no var or param named `totl`"),
        (3, 1, "there is no var or param named `3`"),
        ("west.reach", 1, "there is no param named `west`, and no entity or table with that name"),
        ("north.pos.z", 1, "`north.pos` has no part named `z`"),
        ("dt", 1, "`dt` is fixed for the whole run"),
        ("x+", 97, "`x`: expected a value in 0..100"),
        ("place*", 2, "`place`: `*=` is for numbers"),
        ("*.reach", 1.5, "expected a whole number"),
        ("Card.*.cost*", 2**61, "`Card.iron_wave.cost`: expected a number"),
    ]:
        with pytest.raises(InputError) as caught:
            world[name] = value
        assert message in caught.value.diagnostics[0].message
    assert (world.result().digest, world["Card.*.cost"]) == before


def test_a_world_that_failed_within_a_tick_takes_no_write(towers):
    world = towers.start()
    with pytest.raises(rulesim.RunError):
        world.step(5)
    for name in ("x", "total", "Card.bash.cost", "north.reach"):
        old = world[name]
        with pytest.raises(InputError, match="middle of a tick"):
            world[name] = 1
        assert world[name] == old


def test_a_list_beyond_the_memory_limit_is_a_run_error(model):
    rules = "var history: list[int]\nkind A:\n    items: list[int]"
    world, long = model(rules, "closures").set({"limits.memory_mb": 1}).start(), [0] * 140_000
    with pytest.raises(rulesim.RunError, match="more memory"):
        world["history"] = long
    with pytest.raises(rulesim.RunError, match="more memory"):
        world.spawn("A", items=long)
