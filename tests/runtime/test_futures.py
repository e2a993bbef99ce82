"""Edits from a time on: the boundary, what cannot act, and a tuning's answer."""

import shlex
from pathlib import Path

import pytest

import rulesim

CLOSURES = "--engine", "closures"
RULES = """
    enum Element: fire, ice
    table Card from "cards.csv":
        cost: int
    param rate = 1 in 0..100
    param armor: int[Element] = 0
    kind Unit:
        step: int
        luck: float = random()
    var total: int
    rule add:
        total += rate + armor[fire] + sum(c.cost for c in Card) + sum(u.step for u in Unit)
    metric total = total
    metric units = count(Unit)
"""
HERO = '[[spawn]]\nkind = "Unit"\nname = "hero"\nfields = { step = 0 }\n'


def change(at, params):
    return f"[[change]]\nat = {at}\nparams = {{ {params} }}\n"


def spawn(at, more=""):
    return f'[[spawn]]\nkind = "Unit"\nat = {at}\n{more}\n'


@pytest.fixture
def scenario(write):
    write("main.rules", RULES)
    write("cards.csv", "name,cost\nbash,0\n")
    return lambda name, text="": write(name, f'rules = "main.rules"\nticks = 10\n{text}')


@pytest.fixture
def command(cli):
    return lambda written: cli(*shlex.split(written.removeprefix("rulesim ")), *CLOSURES)


@pytest.fixture(params=["a.toml {} --at 5s", "a.world {}"])
def diff(request, command):
    """Compares with `a.toml` from tick 5 on, by `--at` or by a saved world."""

    def diff(more, flags="--json"):
        if "world" in request.param:
            assert command("run a.toml --ticks 5 --save a.world").code == 0
        return command(f"diff {request.param.format(more)} --seeds 1 {flags}")

    return diff


def totals(finished):
    (found,) = (each for each in finished.json["metrics"] if each["name"] == "total")
    return found["before"], found["after"]


def test_what_is_added_at_the_very_time_happens(scenario, diff):
    scenario("a.toml")
    scenario("b.toml", change(5, "rate = 3") + spawn(5, "fields = { step = 100 }"))
    assert totals(diff("b.toml")) == (10, 5 + 5 * 103)


def test_an_override_follows_a_timed_change_even_if_it_repeats_the_default(scenario, write, diff):
    scenario("a.toml", change(2, "rate = 4"))
    write("back.rules", "override param rate = 1")
    assert totals(diff("--with back.rules")) == (2 + 8 * 4, 2 + 3 * 4 + 5)


def test_an_edit_to_an_earlier_change_is_explained(scenario, diff):
    scenario("a.toml", change(2, "rate = 4"))
    scenario("b.toml", change(2, "rate = 9"))
    finished = diff("b.toml", "")
    for stream in (finished.out, finished.err):
        assert "change of `rate` at tick 2 has no effect" in " ".join(stream.split())


def test_a_spawn_cannot_move_across_the_fork(scenario, diff):
    scenario("a.toml", spawn(2, 'name = "hero"'))
    scenario("b.toml", spawn(8, 'name = "hero"'))
    finished = diff("b.toml")
    assert finished.code == 2 and "would happen twice" in finished.err


def test_set_holds_on_both_sides(scenario, command):
    scenario("a.toml", change(2, "rate = 4"))
    command("run a.toml --ticks 5 --save a.world")
    assert totals(command("diff a.world a.toml --set rate=7 --seeds 1 --json")) == (14 + 35,) * 2
    scenario("c.toml")
    scenario("d.toml", "[params]\nrate = 2")
    finished = command("diff c.toml d.toml --at 5s --set rate=7 --seeds 1 --json")
    assert totals(finished) == (70, 70) and "a flag gives it a value" in finished.err


def test_variants_in_python_follow_a_timed_change(scenario, write):
    model = rulesim.load(scenario("a.toml", change(2, "rate = 4")), engine="closures")
    each = [write("o.rules", "override param rate = 6")]
    each.append(scenario("b.toml", change(2, "rate = 4") + change(5, "rate = 7")))
    variants = rulesim.diff(model, each=each, at="5s", seeds=1, metrics="total").variants
    assert [variants[name].metrics["total"]["change"] for name in each] == [5 * 2, 5 * 3]


def test_a_new_unnamed_spawn_has_luck_of_its_own(scenario):
    from rulesim.storage.loading import branched, past_at

    old = rulesim.load(scenario("a.toml", spawn(0)))._scenario
    new = rulesim.load(scenario("b.toml", spawn(7) + spawn(0)))._scenario
    world = rulesim.Model(branched(past_at(old, "5s"), new), "closures").start()
    world.run()
    assert len(set(world.field("Unit", "luck"))) == 2


def test_changes_in_part_take_effect_in_order_of_time(scenario):
    text = change(8, "armor = { ice = 1 }") + change(2, "armor = { fire = 3 }")
    text += HERO + change(9, "hero.step = 100")
    model = rulesim.load(scenario("a.toml", text), engine="closures")
    assert model.run().metrics["total"] == 10 + 8 * 3 + 100


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ("hero.stop = 1", "did you mean `hero.step`?"),
        ("late.step = 1", "`late` has not been spawned yet"),
        ('"rate.x" = 1', "only be set as a whole"),
        ("rate = 101", "expected a value in 0..100"),
        ("nobody.step = 1", "no param named `nobody`"),
    ],
)
def test_mistakes_in_a_change(scenario, cli, params, message):
    finished = cli(
        "check", scenario("a.toml", HERO + spawn(9, 'name = "late"') + change(2, params))
    )
    assert finished.code == 2 and message in finished.err


# With the change at 2 s, the total is 8 at tick 5, and 18 at the end. The late unit has 2 ticks.
@pytest.mark.parametrize("name", ["armor.fire", "Card.bash.cost", "hero.step", "late.step"])
def test_a_tuned_file_reproduces_the_answer(scenario, command, name):
    late = spawn(8, 'name = "late"\nfields = { step = 0 }')
    scenario("a.toml", HERO + late + change(2, "rate = 2"))
    flags = f"--vary {name}=4,6,10 --target total=38..38 --at 4.5s --out o --json --budget 100"
    found = command(f"tune a.toml {flags}").json
    assert found["params"] == {name: 10 if name == "late.step" else 4}
    assert found["targets"][0]["before"]["value"] == 18
    assert command("test o/tuned.toml").code == 0
    assert totals(command(f"{found['diff']} --seeds 1 --json")) == (18, 38)


@pytest.mark.parametrize("more", ["", "--at 5s --with more.rules"])
def test_a_tuned_saved_world_reproduces_the_answer(scenario, write, command, more):
    scenario("a.toml", change(2, "rate = 2"))
    write("more.rules", "metric twice = 2 * total")
    command(f"run a.toml --ticks {3 if more else 5} --save a.world")
    target = "--target total=38..38"
    found = command(f"tune a.world --vary rate=5,6 {target} {more} --out o --json --budget 100")
    assert found.json["params"] == {"rate": 6} and Path("o/tuned.json").is_file()
    assert command(f"test o/tuned.json {target}").code == 0
    shown = command(f"{found.json['diff']} --seeds 1 --json")
    if "--with" in more:
        assert shown.json["points"][0]["metrics"]["total"]["mean"] == 38
    else:
        assert totals(shown) == (18, 38)


def test_a_tuned_model_reproduces_the_answer(scenario):
    model = rulesim.load(scenario("a.toml"), engine="closures")
    tuned = rulesim.tune(model, "rate=5,6", targets={"total": "30..30"}, at="5s", budget=100)
    assert tuned.model.run().metrics["total"] == 30
    assert rulesim.diff(model, tuned.model, seeds=1).metrics["total"]["change"] == 20
