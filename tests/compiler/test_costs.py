"""Everyday operations stay right, and cheap, in a large world. Cost is counted here, never timed.

With few loop turns or little memory allowed, whatever walks or copies too much stops the run.
"""

from collections import Counter

import numpy as np
import pytest
from outcomes import outcome
from scipy import ndimage, stats
from scipy.spatial import cKDTree

import rulesim
from rulesim.compiler.options import Options
from rulesim.compiler.program import Program
from rulesim.kernel.lib.random import rng

# `test_generated.py` checks the same kernels when they are optimised in full.
pytestmark = pytest.mark.usefixtures("lightly_compiled")


def test_a_histogram_is_never_copied(model):
    rules = """
        var hist: list[int] = [0 for i in range(5000)]
        kind A:
            bin: int = random_int(0, 4999)
        setup:
            for i in range(50000):
                spawn A
        rule tally for A:
            hist[bin] += 1
    """
    world = model(rules, "native", **{"limits.memory_mb": 16}).start()
    world.step(3)
    assert world["hist"] == (3 * np.bincount(world.field("A", "bin"), minlength=5000)).tolist()


@pytest.mark.parametrize(
    "code",
    [
        "rule r for A:\n    let gaps = [abs(a.k - k) for a in A]\n    total += gaps[0]",
        "rule r for A sequential:\n    total += sum([k - a.k for a in A where a != self][0:1])",
        "rule r:\n    for i in range(4000):\n        let ys = ks\n        ys[0] = i\n"
        "        total += ys[0]",
        "rule r:\n    let i = 0\n    while i < 4000:\n"
        "        total += (ks + ks)[i]\n        i += 1",
        "rule r:\n    total = sum((ks + ks)[a.k] for a in A)",
    ],
)
def test_temporary_lists_do_not_pile_up_within_a_tick(model, code):
    """Each turn makes 32 KB or more, so the 4,000 turns would need 128 MB."""
    rules = (
        "kind A:\n    k: int\nvar total: int\nvar ks: list[int] = [i for i in range(4000)]\n"
        "setup:\n    for i in range(4000):\n        spawn A(k = i)\nmetric total = total\n"
    )
    run = model(rules + code, "native", ticks=1, **{"limits.memory_mb": 32}).run()
    # In the second case, the oldest entity is compared with the next, and not with itself.
    assert run.metrics["total"] == 3999 * 4000 // 2 - ("self" in code)


def test_a_long_list_that_many_hold_is_kept_once(model):
    rules = """
        kind A:
            all: list[A]
            junk: list[int]
        setup:
            for i in range(20000):
                spawn A
            let everyone = [a for a in A]
            for a in A:
                a.all = everyone
        rule r for A sequential:
            junk = [tick for i in range(9)]
            if chance(20%): destroy self
        metric agrees = all(a in A where count(a.all) == count(A))
    """
    run = model(rules, "native", ticks=6, **{"limits.memory_mb": 48}).run()
    assert run.series["agrees"].all()


CHURN = """
    kind P:
        n: int
    var roll: list[P]
    var made: int
    fn join():
        made += 1
        roll += spawn P(n = made)
    setup:
        for i in range(400):
            join()
    rule churn:
        for i in range(150):
            let what = random_int(0, 6)
            let rank = random_int(0, count(roll) - 1)
            log what, rank, count(roll), roll[rank].n, first(roll)?.n, last(roll)?.n
            if what == 0: destroy roll[rank]
            elif what == 1: roll[rank] = roll[rank div 2]
            elif what == 2: pop(roll)
            elif what == 3: roll -= roll[rank]
            else: join()
"""


def test_a_long_list_of_entities_is_right_through_births_and_deaths(model, engine):
    world = model(CHURN, engine).start()
    world.step(8)
    roll, made = list(range(1, 401)), 400
    for line in world.logs:
        what, rank, *seen = map(int, line.split())
        assert seen == [len(roll), roll[rank], roll[0], roll[-1]]
        if what == 0:
            roll = [each for each in roll if each != roll[rank]]
        elif what == 1:
            roll[rank] = roll[rank // 2]
        elif what == 2:
            roll.pop()
        elif what == 3:
            roll.remove(roll[rank])
        else:
            roll.append(made := made + 1)
    assert len(world.logs) == 8 * 150


CROWD = """
    param extra = 0
    component Body:
        n: int
    kind P has Body
    kind Q has Body
    var roll: list[P]
    var picked: list[int]
    setup:
        for i in range(300 + extra):
            roll += spawn P(n = i)
        for i in range(100):
            spawn Q(n = 1000 + i)
        for p in P where p.n mod 3 == 0:
            destroy p
    rule choose:
        for i in range({}):
            picked += {} else -1
"""
ALIVE = [n for n in range(300) if n % 3]
PICKS = {
    "pick(P)?.n": ALIVE,
    "pick(roll)?.n": ALIVE,
    "pick(Body)?.n": [*ALIVE, *range(1000, 1100)],
    "pick(p in P where p.n mod 5 > 0)?.n": [n for n in ALIVE if n % 5],
    "pick(p in roll where p.n < 30)?.n": [n for n in ALIVE if n < 30],
    "pick(p in P where p.n < 200 weight 3)?.n": [n for n in ALIVE if n < 200],
    "pick(range(7, 107))": list(range(7, 107)),
}


@pytest.mark.parametrize("pick", PICKS)
def test_a_pick_among_many_is_even(model, pick):
    world = model(CROWD.format(30000, pick), "native").start()
    world.step()
    counts = Counter(world["picked"])
    assert sorted(counts) == PICKS[pick]
    assert stats.chisquare(list(counts.values())).pvalue > 1e-4


@pytest.mark.parametrize("source", ["P", "roll"])
@pytest.mark.parametrize("power", [1, 9])
def test_a_weighted_pick_among_many_follows_the_weights(model, source, power):
    pick = f"pick(p in {source} weight pow(p.n / 300, {power}))?.n"
    world = model(CROWD.format(30000, pick), "native").start()
    world.step()
    # In groups, so that none is expected only a few times.
    edges, weights = [0, 200, 230, 260, 280, 300], (np.array(ALIVE) / 300) ** power
    expected = np.histogram(ALIVE, edges, weights=30000 * weights / weights.sum())[0]
    assert stats.chisquare(np.histogram(world["picked"], edges)[0], expected).pvalue > 1e-4


# Ten more among 200 must take 1 pick in 21. In a kind, each also moves half of a bucket of about
# six, so 4 in 21 change. These weights need 1.4 throws, and the heaviest grows by 2.5%.
@pytest.mark.parametrize(
    ("pick", "kept"),
    [
        ("pick(roll)?.n", 20 / 21),
        ("pick(P)?.n", 17 / 21),
        ("pick(p in P weight p.n + 300)?.n", 0.975 * (17 / 21) ** 1.4),
    ],
)
def test_a_few_more_candidates_change_few_picks(model, pick, kept):
    worlds = [model(CROWD.format(2000, pick), "native", extra=n).start() for n in (0, 15)]
    for world in worlds:
        world.step()
    noise = 3 * (kept * (1 - kept) / 2000) ** 0.5
    assert np.mean(np.equal(*(world["picked"] for world in worlds))) > kept - noise


def test_a_longer_list_changes_a_pick_only_to_a_newcomer():
    for rng_key in (rng.key_of_seed(seed) for seed in range(200)):
        picks = [rng.steady_below(rng_key, count) for count in range(1, 300)]
        assert picks[0] == 0
        assert all(picks[rank] in (picks[rank - 1], rank) for rank in range(1, len(picks)))


SHARE = """
    kind P:
        group: int = random_int(0, 4)
        sick: bool = chance(30%)
        seen: int
        alike: int
        richest: float
        wealth: float = random()
    setup:
        for i in range(100000):
            spawn P
    rule look for P:
        sick = not sick
        seen = count(p in P where p.sick)
        alike = count(p in P where p.group == group)
        richest = highest(p.wealth for p in P)?.wealth else 0
    metric spread = mean(abs(p.wealth - (mean(q.wealth for q in P) else 0)) for p in P)
"""


@pytest.mark.timeout(60)
def test_a_query_that_all_share_is_right_for_each(model):
    world = model(SHARE, "native").start()
    was, group, wealth = (world.field("P", name) for name in ("sick", "group", "wealth"))
    world.step()
    # Each sees its own change, and none of the others'.
    assert (world.field("P", "seen") == was.sum() + np.where(was, -1, 1)).all()
    assert (world.field("P", "alike") == np.bincount(group)[group]).all()
    assert (world.field("P", "richest") == wealth.max()).all()
    assert world.metrics["spread"] == pytest.approx(abs(wealth - wealth.mean()).mean())


PLACES = {
    "outside": ("100 by 100 open", "(uniform(-900, -800), uniform(1e6, 1e6 + 100))"),
    "corner": ("1e7 by 1e7 bounded", "(uniform(0, 100), uniform(0, 100))"),
    "over the edges": ("1e5 by 1e5 wrap", "(uniform(-50, 50), uniform(-50, 50))"),
    "line": ("9000 by 9000 bounded", "(7, uniform(0, 900))"),
    "two knots": ("1e6 by 1e6 open", "(normal(0, 9) + 5e5 * random_int(0, 1), normal(0, 9))"),
}


@pytest.mark.parametrize("manner", ["", "sequential"])
@pytest.mark.parametrize("place", PLACES)
def test_near_finds_the_same_wherever_the_crowd_stands(model, place, manner):
    space, where = PLACES[place]
    rules = f"""
        space {space}
        kind A:
            pos: vec = {where}
            near_me: int
        setup:
            for i in range(12000):
                spawn A
        rule move for A {manner}:
            near_me = count(near(A, 1.5))
            pos += random_direction()
        rule look for A:
            near_me = count(near(A, 2))
    """
    world = model(rules, "native").start()
    world.step(2)
    places = world.field("A", "pos")
    tree = cKDTree(places, boxsize=1e5 if "wrap" in space else None)
    assert (
        world.field("A", "near_me") == tree.query_ball_point(places, 2, return_length=True) - 1
    ).all()


SOURCES = {
    "around(Cell, 1)": lambda x, y: max(abs(x), abs(y)) <= 1,
    "around(Cell, reach)": lambda x, y: max(abs(x), abs(y)) <= 3,
    "beside(Cell)": lambda x, y: abs(x) + abs(y) == 1,
    "near(Cell, 2.3)": lambda x, y: x * x + y * y <= 2.3**2,
    "near(Cell, reach + 0.5)": lambda x, y: x * x + y * y <= 3.5**2,
}


@pytest.mark.parametrize("edges", ["wrap", "bounded"])
@pytest.mark.parametrize("source", SOURCES)
def test_a_stencil_is_a_convolution(model, as_if_large, source, edges):
    rules = f"""
        param reach = 3
        space 37 by 11 {edges}
        cells:
            n: int = random_int(0, 9)
            flow: vec = (random(), 1)
        rule r for Cell:
            n = sum(c.n for c in {source}) + x
            flow = sum(c.flow for c in {source})
    """
    world = model(rules, "native").start()
    n, flow = (
        world.field("Cell", "n").reshape(11, 37),
        world.field("Cell", "flow").reshape(11, 37, 2),
    )
    world.step()
    line, mode = range(-3, 4), "wrap" if edges == "wrap" else "constant"
    weights = np.array([[int(SOURCES[source](x, y) and any((x, y))) for x in line] for y in line])
    expected = ndimage.correlate(n, weights, mode=mode) + np.arange(37)
    assert (world.field("Cell", "n") == expected.ravel()).all()
    expected = ndimage.correlate(flow, weights[..., None], mode=mode)
    assert np.allclose(world.field("Cell", "flow"), expected.reshape(-1, 2), rtol=1e-12)


def test_a_stencil_names_the_first_cell_that_fails(model, engine):
    rules = """
        space 40 by 40 bounded
        cells:
            n: int = 4 if y == 7 and x in [19, 30] else 0
        fn shifted(by: int) -> int for Cell:
            return 8 div (n - by)
        rule r for Cell:
            n += 1
            n = shifted(1 + count(beside(Cell)))
    """
    with pytest.raises(rulesim.RunError, match=r"divides by zero.*for Cell \(19, 7\), at tick 1"):
        model(rules, engine).run()


WAITS = {
    "where wait.done": "wait = period * 1s",
    "where made >= 0 and (wait.done or period == 0)": "wait = period * 1s",
    "where tick >= next": "next += period",
    "where next <= now": "next += period",
    "every period * 1s": "pass",
}


@pytest.mark.parametrize("manner", ["", "sequential"])
@pytest.mark.parametrize("clause", WAITS)
def test_those_who_wait_act_when_they_are_due(model, clause, manner):
    rules = f"""
        kind A:
            period: int = random_int(1, 60)
            wait: timer = period * 1s
            next: int = period
            made: int
        setup:
            for i in range(500):
                spawn A
        rule work for A {manner} {clause}:
            made += 1
            {WAITS[clause]}
        rule cull for A where tick == 50 and chance(70%):
            destroy self
    """
    world = model(rules).start()
    world.step(100)
    assert (world.field("A", "made") == 100 // world.field("A", "period")).all()


def test_an_agenda_follows_a_change_of_params(model):
    rules = """
        param gap = 1000s
        kind A:
            made: int
        setup:
            spawn A
        rule work for A every gap:
            made += 1
        metric made = sum(a.made for a in A)
    """
    loaded = model(rules, scenario='ticks = 30\n[[change]]\nat = "10s"\nparams = { gap = 5 }')
    # Due at 11 s with 1 s over, and then at 15, 20, 25 and 30.
    assert loaded.run().metrics == {"made": 5}
    assert outcome(loaded, "closures") == outcome(loaded, "closures", skipped=["all"])


def test_a_loop_that_is_left_early_pays_only_for_what_it_saw(model):
    rules = """
        var queue: list[int] = [i for i in range(64000)]
        var served: int
        setup:
            while let next = first(q in queue where q >= 0):
                queue -= next
                served += 1
    """
    assert model(rules, "native", **{"limits.loop_turns": 200_000}).start()["served"] == 64000


def test_too_long_a_loop_names_what_was_costly(model):
    rules = """
        kind A:
            n: int
        setup:
            for i in range(6400):
                spawn A(n = i)
            for a in A:
                a.n = count(b in A where b.n > a.n)
    """
    with pytest.raises(
        rulesim.RunError,
        match=r"main.rules:7: this loop, which goes over 6,400 items each time, exceeded the limit",
    ):
        model(rules, "native", **{"limits.loop_turns": 20_000}).run()


@pytest.mark.parametrize(
    "rule",
    [
        "rule r{0} for A where rest.done and step == {0}:\n    rest = 2s\n    step += 1",
        "rule r{0} for A sequential where rest.done:\n    if let a = pick(A): a.rest = {0}s",
        "rule r{0} for A every {0}s:\n    if step == {0}: spawn A",
    ],
)
def test_code_grows_in_step_with_the_rules_that_share_a_field(model, rule):
    def lines(count):
        rules = "kind A:\n    rest: timer\n    step: int\n"
        rules += "\n".join(rule.format(rank + 1) for rank in range(count))
        program = Program(model(rules)._scenario.model, Options())
        program.look_ahead()
        return sum(each.source.count("\n") for each in program.library.kernels.values())

    few, more, most = lines(40), lines(80), lines(120)
    assert most - more <= 1.05 * (more - few)
