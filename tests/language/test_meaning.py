"""One answer, whatever the spelling, the threads or the other declarations."""

import pytest

BOSS = """
    kind Boss:
        hp: int
    kind Ant
    event Hurt for Boss
    on Hurt:
        hp += 1
    fn hurt() for Boss:
        raise Hurt
    setup:
        spawn Boss
        for i in range(100000):
            spawn Ant
    rule bite for Ant:
        for b in Boss:
            b.hurt()
    metric hits = sum(b.hp for b in Boss)
"""


def test_no_write_is_lost_on_threads(model):
    (run,) = model(BOSS, "native", ticks=20).run_many(1, jobs=2)
    assert run.metrics["hits"] == 100_000 * 20


STEP = """
    param one = 1
    space 7 by 7 {}
    kind A:
        pos: vec = (3.5, 3.5)
    setup:
        spawn A
    rule walk for A:
        pos = pick(c in around(Cell, {}){})?.pos else pos
"""


@pytest.mark.parametrize("edges", ["bounded", "wrap"])
def test_a_step_is_the_same_however_its_reach_is_written(model, edges):
    spellings = [("1", ""), ("2 - 1", ""), ("one", ""), ("1", " where true")]
    assert len({model(STEP.format(edges, *each), ticks=30).run().digest for each in spellings}) == 1


HEAD = """
param p = 0.5
kind A:
    old: float
    new: float
event E for A
setup:
    for i in range(40):
        spawn A
rule r for A:
    send E to self
metric old = sum(a.old for a in A)
metric new = sum(a.new for a in A)
"""
BLOCKS = {
    "an assignment": "on E:\n    {0} += random()\n",
    "a condition": "on E:\n    if chance(p):\n        {0} += 1\n",
    "a local": "on E:\n    let r = random()\n    let s = r * 2\n    {0} += s\n",
    "a clause": "on E where chance(p):\n    {0} += 1\n",
    "a setup": "setup:\n    for a in A:\n        a.{0} = random()\n",
}


@pytest.mark.parametrize("block", BLOCKS)
def test_a_new_hook_or_setup_leaves_the_luck_of_the_old_alone(model, block):
    old, new = (BLOCKS[block].format(name) for name in ("old", "new"))
    alone, above, below = (
        model(HEAD + rules, ticks=5).run().metrics for rules in (old, new + old, old + new)
    )
    assert alone["old"] == above["old"] == below["old"]
    assert above["new"] == below["new"] != alone["old"]


def test_a_hook_keeps_its_luck_through_an_edit_and_its_twin_has_its_own(model):
    hook = "on E:\n    if chance(p):\n        old += 1\n"
    edited = (
        "var n: int\non E:\n    n += 1\n    if chance(1 * p):\n        n += 1\n        old += 2\n"
    )
    once, doubled, twice = (
        model(HEAD + rules, ticks=9).run().metrics["old"] for rules in (hook, edited, 2 * hook)
    )
    assert doubled == 2 * once != twice


CONTESTS = {
    "for q in P where not q.sick:\n        q.sick = true\n        cases += 1": True,
    "for q in P:\n        if q.sick: continue\n        q.sick = true\n        cases += 1": True,
    "if let q = pick(p in P where not p.sick):\n        q.sick = true\n        spawn P": True,
    "let found = pick(p in P where not p.sick)\n    if let q = found:\n"
    "        q.sick = true\n        food += 1": True,
    "for q in P:\n        destroy q\n        food += 1": True,
    "if cases > 0:\n        cases -= 1\n        food += 1": True,
    "for q in P where not q.sick:\n        q.sick = true": False,
    "for q in P where q.sick:\n        q.food += 1\n        cases += 1": False,
    "if not sick:\n        sick = true\n        cases += 1": False,
}


@pytest.mark.parametrize("body", CONTESTS)
def test_what_is_contested_is_warned_of(model, body):
    rules = "kind P:\n    sick: bool\n    food: int\nvar cases: int\nrule r for P{}:\n    " + body
    plain, sequential = (model(rules.format(each)).warnings for each in ("", " sequential"))
    assert ["could both take this" in each.message for each in plain] == [True] * CONTESTS[body]
    assert sequential == []


@pytest.mark.parametrize(
    "name",
    ["sinh", "log1p", "cumsum", "slerp", "isqrt", "fmod", "cot2", "argmax", "nanmean", "exp2"],
)
def test_another_function_is_never_offered_as_a_spelling(write, cli, name):
    message = cli("check", write("a.rules", f"metric m = {name}(1)")).err
    assert f"no function named `{name}`" in message and "did you mean" not in message


@pytest.mark.parametrize(
    ("slip", "meant"), [("sqr", "sqrt"), ("nromal", "normal"), ("clampp", "clamp"), ("Abs", "abs")]
)
def test_a_slip_is_still_mended(write, cli, slip, meant):
    assert f"did you mean `{meant}`" in cli("check", write("a.rules", f"metric m = {slip}(1)")).err


def test_only_a_metric_is_ever_never(write, cli, engine):
    rules = 'metric day = never\ntest "a":\n    log "day", day\n'
    rules += 'test "b":\n    let x = 1e308 * 10\n    log "x", x\n    log min(x, 3)\n'
    rules += 'test "c":\n    expect day < 3\n'
    finished = cli("test", write("a.rules", rules), "--engine", engine)
    shown = finished.out + finished.err
    assert "`min(inf, 3)` needs finite numbers" in shown and "x inf" in shown
    assert "day is never" in shown.replace("`", "").replace("=", "is")
