import copy
import gc
import pickle
import runpy
import weakref

import numpy as np
import pytest
from conftest import ROOT

import rulesim

RULES = """
    param speed = 1.0 in 0..5
    space 10 by 10 wrap
    enum Mood: calm, cross
    kind A:
        pos: vec
        mood: Mood
        friend: A?
        luck: float?
        armour: float[Mood] = 2
        seen: int
    behavior Glow for A:
        level: int = 1
    event Poke for A:
        strength: float = 1 fold old + new
    event Lap:
        runner: A
    var pokes: float
    on Poke as poke:
        give 1 to poke.strength
        pokes += poke.strength
    rule move for A:
        seen = count(near(A, 1))
        pos.x += speed
        if pos.x == 0:
            send Lap(runner = self)
    metric n = count(A)
    metric x = mean(a.pos.x for a in A)
"""


def test_the_public_names_are_all_there():
    assert all(getattr(rulesim, name) for name in rulesim.__all__)


def test_stepping_gives_what_running_does():
    loaded = rulesim.load("tower-defense").set(ticks=900)
    world = loaded.start(seed=2)
    world.step(7)
    assert world.metrics["spawned"] == 0 and not world.done
    stepped, whole = world.run(), loaded.run(seed=2)
    assert stepped.digest == whole.digest and world.done
    assert np.array_equal(stepped.series["damage"], whole.series["damage"])


def test_spawning_reading_and_writing(model, engine):
    world = model(RULES, engine).start()
    first = world.spawn("A", pos=(19, 1), mood="cross", armour={"calm": 7})
    second = world.spawn("A", pos=np.array([5, 5]), friend=first, luck=0.5)
    world.step()
    second["pos"] = (0, 1)
    world["speed"] = 2
    world.step()
    assert world.field("A", "pos").tolist() == [[2, 1], [2, 1]] and first["seen"] == 1
    assert world.field("A", "armour").tolist() == [[7, 2], [2, 2]]
    assert world.field("A", "mood").tolist() == ["cross", "calm"]
    assert world.field("A", "friend").tolist() == [-1, first.id] and second["friend"] == first
    assert np.array_equal(world.field("A", "luck"), [np.nan, 0.5], equal_nan=True)
    second.attach("Glow", level=3)
    first.destroy()
    world.step(50)
    assert not first.exists and second["friend"] is None and world.entities("A") == [second]
    assert second.behaviors == [("Glow", {"level": 3})]


def test_events_go_in_and_come_out(model, engine):
    world, heard = model(RULES, engine).start(), []
    runner = world.spawn("A", pos=(7, 0))
    world.subscribe("Poke", heard.append)
    stop = world.subscribe("Lap", lambda lap: world.send("Poke", lap["runner"], strength=lap.tick))
    world.step(15)
    stop()
    world.step(15)
    assert [(e.tick, e.target, e["strength"]) for e in heard] == [(3, runner, 4), (13, runner, 14)]
    assert world["pokes"] == 18


def test_a_world_is_freed_with_its_last_handle(model):
    world = model(RULES, "native").start()
    runner = world.spawn("A", pos=(9, 0))
    world.subscribe("Lap", lambda lap: lap["runner"].attach("Glow"))
    world.step(2)
    memory = weakref.ref(world._simulation.world.memory)
    gc.disable()
    try:
        del world
        assert runner.behaviors == [("Glow", {"level": 1})]
        del runner
        assert memory() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_a_handle_is_copied_with_its_world(model, duplicate):
    world = model(RULES).start()
    runner = world.spawn("A", pos=(1, 0))
    other_world, other_runner = duplicate((world, runner))
    other_world.step(2)
    assert other_world.entities("A") == [other_runner] and other_runner != runner
    assert (runner["pos"], other_runner["pos"]) == ((1, 0), (3, 0))


def test_an_entity_of_the_wrong_kind_is_named(model):
    world = model(RULES + "    kind B:\n        size: int\n").start()
    with pytest.raises(rulesim.InputError, match="expected an `A`, not <B 1>"):
        world.spawn("A", friend=world.spawn("B"))


def test_frames(model):
    loaded = model(RULES, ticks=2)
    world = loaded.start()
    world.spawn("A", pos=(1, 2))
    assert world.table("A").to_pandas().loc[0, ["pos.y", "armour.cross", "mood"]].tolist() == [
        2,
        2,
        "calm",
    ]
    assert world.table("A").to_polars()["luck"].to_list() == [None]
    runs = loaded.run_many(3, seed=4)
    assert runs.to_pandas()["seed"].tolist() == [4, 5, 6] and runs.series.to_polars().shape == (
        9,
        5,
    )
    assert runs[0].to_polars()["x"].to_list() == [None] * 3


def test_diff(model):
    before = model("param p = 1\nmetric m = p + random()")
    found = rulesim.diff(before, before.set(p=3), seeds=10, blame=True)
    assert found.metrics["m"]["change"] == found.blame[0]["change"] == pytest.approx(2)
    assert (
        found.to_pandas()["verdict"].tolist()
        == found.to_polars()["verdict"].to_list()
        == ["higher"]
    )


def test_errors_carry_their_diagnostics(model):
    with pytest.raises(rulesim.InputError) as caught:
        model("var n: int\nmetric a = m\nmetric b = 1 + true")
    assert [d.span.line for d in caught.value.diagnostics] == [2, 3]
    world = model("metric m = 1 / (tick - 2)").start()
    with pytest.raises(rulesim.RunError, match=r"divides by zero.*tick 2"):
        world.step(5)
    with pytest.raises(rulesim.InputError, match="middle of a tick"):
        world.step()


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (lambda world: world.spawn("A", mod="calm"), "did you mean `mood`"),
        (lambda world: world.spawn("A", seen=1.5), "whole number"),
        (lambda world: world.spawn("A", pos=(float("nan"), 0)), "expected a number"),
        (lambda world: world.spawn("A", friend=3), "not an entity"),
        (lambda world: world.step(1.5), "whole number"),
        (lambda world: world.send("Poke", 3), "not an entity"),
        (lambda world: world.send("Poke"), "can only be sent to `A`"),
        (lambda world: world.send("Lap"), "needs a value for its field `runner`"),
        (lambda world: world.__setitem__("speed", 6), "0..5"),
        (lambda world: world.field("B", "pos"), "no kind named `B`"),
    ],
)
def test_misuse_is_refused(model, misuse, cause):
    world = model(RULES).start()
    with pytest.raises(rulesim.InputError, match=cause):
        misuse(world)
    world.step()


def test_a_python_program_can_be_the_colonys_context():
    bare = rulesim.load(ROOT / "examples/colony-without-context.toml").set(duration="4min")
    world = bare.start()
    runpy.run_path(str(ROOT / "examples/colony_context.py"))["Context"](world)
    answered, unanswered = world.run().metrics, bare.run().metrics
    for name in ("wanders", "drinks", "sleeps", "hauled"):
        assert answered[name] > 0 == unanswered[name]
