"""Processes as users meet them: in Python, scenarios, diffs, explanations and games."""

import csv

import pytest

import rulesim

CLOSURES = "--engine", "closures"
SHOP = """
param clerks = 1
param length = 10s
var desk: resource = clerks
kind Customer:
    basket: resource = 2
    luck: float
event Come for Customer
event Call for Customer
setup:
    for i in range(3):
        let customer = spawn Customer
        send Come to customer
on Come:
    let came = now
    using desk within 25s:
        wait length
        luck = random()
    wait for Call
    luck += now - came
metric luck = sum(c.luck for c in Customer)
metric busy = desk.busy
"""


def test_python_reads_processes_and_resources_and_drives_them(model, engine):
    world = model(SHOP, engine).start()
    world.step(4)
    first, second, third = world.entities("Customer")
    assert [each.entity for each in world.processes] == [first, second, third]
    (serving,), (queuing,) = first.processes, second.processes
    assert serving == rulesim.Process(
        first, "on Come", "wait length", 16, 0, 6, ["desk"], {"came": 0}
    )
    assert (queuing.wait, queuing.left, queuing.holds) == ("using desk within 25s", 21, [])
    desk = world["desk"]
    assert (desk.capacity, desk.busy, desk.waiting, desk.utilisation) == (1, 1, 2, 1)
    world["desk"] = 2
    assert (world["desk"].waiting, second.processes[0].left) == (1, 10)
    first.destroy()
    assert third.processes[0].holds == ["desk"]
    world.step(10)
    world.send("Call", third)
    assert 14 < third["luck"] < 15 and [each.entity for each in world.processes] == [second]
    with pytest.raises(rulesim.RulesimError, match="capacity"):
        world["desk"] = -1


def test_a_scenario_gives_and_changes_a_capacity_and_an_export_holds_it(write, cli):
    rules = """
        kind Ward:
            beds: resource = 1
        var ends: list[float]
        rule admit for Ward where tick == 1:
            for i in range(6): send Admit to self
        event Admit for Ward
        on Admit:
            using beds:
                wait 10s
            ends += now
        metric ends = sum(ends)
    """
    write("a.rules", rules)
    scenario = """
        rules = "a.rules"
        spawn = [{ kind = "Ward", name = "east", fields = { beds = 2 } }]
        change = [{ at = "5s", params = { "east.beds" = 3 } }]
    """
    found = cli("run", write("a.toml", scenario), "--out=out", "--json", *CLOSURES).json
    assert found["runs"][0]["metrics"]["ends"] == 11 + 11 + 15 + 21 + 21 + 25
    with open("out/entities/Ward.csv", encoding="utf-8") as file:
        assert [row["beds"] for row in csv.DictReader(file)] == ["3"]
    refused = cli("run", "a.toml", "--set=east.beds=-1")
    assert refused.code == 2 and "beds" in refused.err


def test_the_resources_of_the_dead_are_used_again(model, engine):
    rules = """
        kind Stall:
            till: resource = 1
        event Open for Stall
        var served: int
        setup:
            while true:
                let stall = spawn Stall
                let till = stall.till
                destroy stall
                wait 1s
                using till within 0s:
                    served += till.capacity + till.busy + till.waiting
        metric served = served
    """
    world = model(rules, engine, ticks=20_000, record_every="10000s").start()
    assert world.run().metrics["served"] == 2 * 20_000
    assert world._driver.state.world.process_resource_count < 10_000


def test_a_draw_keeps_its_luck_however_long_the_queue_was(model):
    shop = model(SHOP)
    lucks = {shop.set(clerks=n, length=s).run().metrics["luck"] for n in (1, 3) for s in (2, 7.5)}
    assert len(lucks) == 1 and 0 < lucks.pop() < 3


def test_a_life_reads_as_its_steps(write, cli):
    life = cli("explain", write("a.rules", SHOP), "--entity=2", "--json").json["life"]
    steps = [(e["step"], e["time"], e["line"]) for e in life if e["what"] == "step"]
    assert steps[:4] == [
        ("queues", 0, 15),
        ("takes", 10, 15),
        ("sleeps", 10, 16),
        ("releases", 20, 15),
    ]
    assert "takes desk after 10s" in cli("explain", "a.rules", "--entity=2").out


@pytest.mark.parametrize(
    ("old", "new", "tick"),
    [
        ("wait length", "wait length + 1s", 0),
        ("luck = random()", "luck = random() / 2", 10),
        ("    wait for Call\n", "    wait for Call within 1h\n", 10),
    ],
)
def test_the_first_divergence_names_the_hook(write, cli, old, new, tick):
    paths = write("a.rules", SHOP), write("b.rules", SHOP.replace(old, new))
    found = cli("diff", *paths, "--seeds=2", "--json", *CLOSURES).json["first_divergence"]
    assert found["tick"] == tick and "on Come" in str(found)


def test_an_edit_within_a_short_block_is_shown(write, cli):
    rules = "var r: resource = 1\nsetup:\n    using r:\n        wait {}s"
    paths = write("a.rules", rules.format(2)), write("b.rules", rules.format(1))
    assert "wait 2s → wait 1s" in cli("diff", *paths, "--seeds=2", *CLOSURES).out


def test_a_player_counts_on_what_a_process_will_do(model, engine):
    rules = """
        var gold = 0
        var oven: resource = 1
        event Bake:
            hours: int
        player:
            wants gold
            playouts 30
            sees all
        setup:
            using oven:
                wait 3s
        setup:
            wait 1s
            let hours = choose(range(10)) else 0
            using oven:
                wait hours * 1s
            gold += hours
        metric gold = gold
    """
    assert model(rules, engine, ticks=9).run().metrics["gold"] == 9 - 3


@pytest.mark.parametrize(
    "secret",
    [
        "let card = random_int(0, 3)\n    wait 2s\n    right = 1 if call == card else 0",
        "wait uniform(1.1, 1.9)\n    right = 1 if call == floor((now - 1.1) * 5) else 0",
    ],
)
def test_what_a_process_keeps_is_a_secret(model, secret):
    rules = "var right = 0\nvar call = 0\nevent Deal\nsetup: send Deal\n"
    rules += f"on Deal:\n    {secret}\nmetric right = right\n"
    rules += "rule r where tick == 1: call = choose(range(4)) else 0\n"
    rules += "player:\n    wants right\n    playouts 12\n    sees right, call\n"
    with pytest.raises(rulesim.RulesimError, match="Deal"):
        model(rules, ticks=3).run()
    peeking = model(rules.replace("sees ", "sees Deal, "), ticks=3).run_many(20)
    assert peeking.metrics["right"].mean() == 1
    fair = model(f"{rules}    guess:\n        cancel Deal\n        send Deal", ticks=3)
    assert fair.run_many(100).metrics["right"].mean() < 1 / 4 + 4 * (3 / 16 / 100) ** 0.5


@pytest.mark.parametrize(
    ("secret", "rules"),
    [
        (
            "Go",
            "event Go for K\nevent Bell for K\nrule ring for K sequential: raise Bell\n"
            "on Go:\n    wait for Bell\n    wait 3s\nsetup:\n    for k in K: send Go to k",
        ),
        (
            "desk",
            "event Go\nsetup: send Go\non Go:\n    if chance(50%):\n        using desk: wait 1s",
        ),
    ],
)
def test_the_order_of_waking_and_the_past_use_of_a_resource_are_secrets(model, secret, rules):
    game = "kind K\nvar desk: resource = 1\nvar got = 0\nrule r: got = choose(range(2)) else 0\n"
    game += "player:\n    wants got\n    playouts 9\n    guess:\n        desk = 1\n"
    with pytest.raises(rulesim.RulesimError, match=f"would know.*`{secret}`"):
        model(game + rules)


def test_a_utilisation_starts_from_the_share_that_is_busy(model, engine):
    rules = "var r: resource = 4\nsetup:\n    using r: wait 1h\nmetric use = r.utilisation"
    world = model(rules, engine, ticks=9, warm_up="5s").start()
    assert world["r"].utilisation == 0.25 and {*world.run().series["use"]} == {0.25}


def test_old_programs_keep_the_words_of_processes_as_names(model):
    rules = """
        kind resource:
            wait: timer
            using: int = 2
            capacity: int = 3
        var within = 1
        var w = 2
        var y = 3
        fn wait(n: int): within += n
        fn using(n: int) -> int: return 2 * n
        setup:
            wait(3)
            let r = spawn resource
            r.using += using(w) + r.capacity
        rule step for resource where tick == 1:
            wait = 5s
            using -= 1
            within += using * y
        metric within = within
    """
    assert model(rules).run().metrics["within"] == 1 + 3 + (2 + 4 + 3 - 1) * 3


@pytest.mark.parametrize("resource", ["NAME.till", "tills[fast if any(NAME in Shop) else slow]"])
def test_renaming_a_local_in_a_resource_changes_no_draw(model, resource):
    rules = f"""
        kind Shop:
            till: resource = 1
        enum Lane: slow, fast
        var tills: resource[Lane] = 1
        var took: float
        setup:
            let {"NAME" if resource.startswith("NAME") else "other"} = spawn Shop
            using {resource}:
                wait uniform(0, 1s)
                took = now
        metric took = took
        """
    first, second = (model(rules.replace("NAME", name), ticks=2).run() for name in ("a", "b"))
    assert 0 < first.metrics["took"] == second.metrics["took"]
