import re

import pytest
from conftest import SMALLER

import rulesim
from rulesim.runtime.compiled import compile_scenario
from rulesim.runtime.simulation import Simulation
from rulesim.study.explain import explainer
from rulesim.study.trace import Trace

RULES = """
    use "std/damage"
    kind Tower has Attacker
    kind Enemy has Target
    kind Shot has Missile with Heavy, Keen
    behavior Heavy for Shot:
        on Hit as hit:
            give 60 to hit.flat[physical]
            give 20% to hit.increased[physical]
            give 7 to hit.flat[poison]
    behavior Keen for Shot:
        on Hit as hit:
            give 40 to hit.flat[physical]
            give 50% to hit.more[physical]
    var hits: int
    rule fire for Tower where tick mod 3 == 0:
        spawn Shot(source = self)
    rule strike for Shot:
        for enemy in Enemy:
            let hit = raise Hit(target = enemy)
            deal(hit)
            hits += 1
        destroy self
"""
SCENARIO = """
    rules = "main.rules"
    ticks = 12
    [[spawn]]
    kind = "Tower"
    name = "north"
    [[spawn]]
    kind = "Enemy"
    fields = { hp = 400, resistance = { physical = 0.25 } }
"""


@pytest.fixture
def explain(write, cli):
    write("main.rules", RULES)
    write("a.toml", SCENARIO)
    return lambda *flags, engine="closures": cli("explain", "a.toml", "--engine", engine, *flags)


def flat(node):
    return [node, *(each for child in node.get("children", []) for each in flat(child))]


def test_a_hit_is_told_back_to_its_gifts(explain, engine):
    root = explain("--entity", 2, "--field", "hp", "--tick", 3, "--json", engine=engine).json[
        "value"
    ]
    # 100 × 1.2 × 1.5, less a quarter, and 7 of poison.
    assert root["value"] == 400 - 135 - 7
    poison, physical, earlier = root["children"]
    assert earlier["value"] == 400
    assert (physical["before"], physical["after"], physical["rule"]) == (
        400,
        265,
        "on Hurt for Target",
    )
    nodes = flat(physical)
    gifts = [
        (n["behavior"], n["field"], n["value"], n["line"]) for n in nodes if n["what"] == "give"
    ]
    assert gifts == [
        ("Heavy", "flat[physical]", 60, 7),
        ("Keen", "flat[physical]", 40, 12),
        ("Heavy", "increased[physical]", 0.2, 8),
        ("Keen", "more[physical]", 0.5, 13),
    ]
    inputs = {n["name"]: n["value"] for n in nodes if n["what"] == "input"}
    assert (
        inputs["hit.flat[element]"],
        inputs["hit.more[element]"],
        inputs["resistance[hurt.element]"],
    ) == (100, 1.5, 0.25)
    (sent,) = (n for n in nodes if n["what"] == "send")
    assert (sent["rule"], sent["fields"]["source"]["name"]) == ("strike", "north")
    assert [n["value"] for n in flat(poison) if n["what"] == "give"] == [7]


def test_each_recursive_call_is_told_with_its_own_locals(write, cli, engine):
    rules = """
        kind A:
            x: int
        fn f(n: int, before: int) -> int:
            let own = n * 10
            if n == 0:
                return before
            return n + f(n - 1, n) + own
        setup: spawn A
        rule r for A: x = f(2, 7)
    """
    flags = ("--entity", 1, "--field", "x", "--tick", 1, "--engine", engine, "--json")
    (write_of_x, *_) = cli("explain", write("f.rules", rules), *flags).json["value"]["children"]

    def inputs(node):
        return {(n["name"], n["value"]): inputs(n) for n in node.get("children", [])}

    innermost = {("before", 1): {("n", 1): {}}}
    middle = {("n", 1): {("n", 2): {}}, ("f(n - 1, n)", 1): innermost, ("own", 10): {("n", 1): {}}}
    outermost = {("n", 2): {}, ("f(n - 1, n)", 12): middle, ("own", 20): {("n", 2): {}}}
    assert inputs(write_of_x) == {("f(2, 7)", 34): outermost}


def test_the_tree_on_the_terminal(explain):
    shown = explain("--entity", 2, "--field", "hp", "--tick", 3).out
    assert shown.startswith("Enemy 2 `hp` is 258 at tick 3\n")
    assert (
        "gives 40 to flat[physical], making 100  on Hit in Keen of Shot 3, main.rules:12" in shown
    )


def test_a_life(explain):
    life = explain("--entity", 3, "--json").json["life"]
    assert [(e["tick"], e["what"]) for e in life] == [
        (3, w) for w in ("birth", "attach", "attach", "hear", "death")
    ]
    assert "kills 0 → 1" in explain("--entity", "north").out


def test_finding_an_entity(explain):
    shots = explain("--entity", "Shot", "--json").json["entities"]
    assert [(s["entity"], s["born"], s["died"]) for s in shots] == [
        (3, 3, 3),
        (4, 6, 6),
        (5, 9, 9),
        (6, 12, 12),
    ]
    assert "north" in explain().out


def test_a_var_and_its_deferred_writes(explain):
    root = explain("--field", "hits", "--json").json["value"]
    assert root["value"] == 3 and [(w["tick"], w["actor"]["entity"]) for w in root["children"]] == [
        (9, 5),
        (6, 4),
        (3, 3),
    ]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--entity", "nort"], "did you mean `north`?"),
        (["--entity", "99"], "there is no entity 99"),
        (["--entity", "2", "--field", "resistence"], "did you mean `resistance`?"),
        (["--entity", "2", "--field", "hp", "--tick", "13"], "the run ends at tick 12"),
        (["--entity", "5", "--field", "source", "--tick", "1"], "not yet born"),
    ],
)
def test_bad_questions_exit_2(explain, flags, cause):
    finished = explain(*flags)
    assert finished.code == 2 and cause in finished.err


def test_a_run_that_fails_is_explained_up_to_there(write, cli):
    write("a.rules", "var n = 3\nrule r:\n    n -= 1\nmetric m = 1 / n")
    finished = cli("explain", "a.rules", "--field", "n", "--engine", "closures")
    assert finished.code == 3 and "tick 3: n 1 → 0" in finished.out


@pytest.mark.parametrize("name", ["pandemic", "tower-defense", "colony"])
def test_tracing_does_not_change_the_run_and_is_absent_when_off(name):
    scenario = rulesim.load(name).set(SMALLER.get(name, {}))._scenario
    plain, traced = (
        Simulation(scenario, compile_scenario(scenario, trace=trace)) for trace in (False, True)
    )
    for simulation in (plain, traced):
        simulation.start(1)
        simulation.advance(400)
        simulation.scalars.tracing = True
        simulation.advance(405)
    assert plain.digest() == traced.digest()
    kernels = plain.program.library.kernels.values()
    assert not any(re.search(r"world\.(tracing|trace_)", kernel.source) for kernel in kernels)


def test_a_value_that_changes_without_a_write(write, cli):
    write("a.rules", "kind A:\n    rest: timer = 5s\nsetup:\n    spawn A")
    told = cli("explain", "a.rules", "--entity", 1, "--field", "rest", "--tick", 4, "--json").json
    assert told["value"]["value"] == 1


def test_an_unusual_event_is_not_lost_among_its_like(write, cli):
    rules = (
        "kind A\nevent E for A:\n    n: int\nsetup:\n    spawn A\nrule r for A:\n"
        "    send E(n = 50 if tick == 40 else 1) to self"
    )
    shown = cli("explain", write("a.rules", rules), "--entity", 1, "--engine", "closures").out
    assert "handles E(n = 50)" in shown and shown.count("handles") <= 3


RELAY = """
    event Pass for Runner:
        baton: int
    kind Runner:
        rank: int
        held: int
    setup:
        for i in range(60): spawn Runner(rank = i)
    rule start for Runner:
        let baton = rank * 10
        if rank == 3: send Pass(baton = baton) to self
    rule idle for Runner:
        let baton = -1
        held += 0 * baton
    on Pass for Runner as it:
        held = it.baton + 1
"""


def test_only_the_statements_before_each_cause_are_traced(write, cli, monkeypatch, engine):
    monkeypatch.setattr(explainer, "TRACED_BEFORE", 6)
    taken, take = [], Trace.take
    monkeypatch.setattr(Trace, "take", lambda self, note: (taken.append(note), take(self, note)))
    flags = ["--entity", "Runner 4", "--field", "held", "--tick", 1, "--engine", engine, "--json"]
    told = cli("explain", write("m.rules", RELAY), *flags).json["value"]
    texts = [node["text"] for node in flat(told)]
    assert {"held 0 → 31", "because of Pass(baton = 30), sent", "rank = 3"} <= set(texts)
    assert not {note.actor.id for note in taken if note.actor} & set(range(10, 55))


@pytest.mark.parametrize("who", ["1", "first"])
def test_only_a_failure_up_to_the_asked_tick_is_reported(write, cli, who):
    write("m.rules", "kind A:\n    n: int\nrule r for A: n += 6 div (3 - tick)")
    write("m.toml", 'rules = "m.rules"\n[[spawn]]\nkind = "A"\nname = "first"')
    flags = ["explain", "m.toml", "--entity", who, "--field", "n", "--engine", "closures"]
    assert [cli(*flags, *at).code for at in (["--tick", 2], ["--tick", 3], [])] == [0, 3, 3]
