"""Each distribution against its closed form, and the independence of keyed luck."""

import math
from collections import Counter

import numpy as np
import pytest
from scipy import stats

import rulesim

COUNT = 60_000
DRAWS = f"""
    space 30 by 7 open
    kind A:
        random: float = random()
        uniform: float = uniform(-3, 5)
        normal: float = normal(2, 3)
        exponential: float = exponential(4)
        x: float = random_pos().x
        y: float = random_pos().y
        angle: float = angle(random_direction())
        dice: int = random_int(1, 6)
        coin: int = int(chance(30%))
        few: int = poisson(3.5)
        many: int = poisson(75)
        weighted: int = pick(i in range(4) weight i) else 0
        again: float
    setup:
        for i in range({COUNT}):
            spawn A
    rule draw for A:
        again = random()
"""
CONTINUOUS = {
    "random": stats.uniform(),
    "uniform": stats.uniform(-3, 8),
    "normal": stats.norm(2, 3),
    "exponential": stats.expon(scale=4),
    "x": stats.uniform(0, 30),
    "y": stats.uniform(0, 7),
    "angle": stats.uniform(-math.pi, 2 * math.pi),
}
DISCRETE = {
    "dice": stats.randint(1, 7),
    "coin": stats.bernoulli(0.3),
    "few": stats.poisson(3.5),
    "many": stats.poisson(75),
    "weighted": stats.rv_discrete(values=([1, 2, 3], [1 / 6, 2 / 6, 3 / 6])),
}


def test_distributions_match_their_closed_forms(model):
    table = model(DRAWS, "native").start().table("A")
    for name, law in CONTINUOUS.items():
        assert stats.kstest(table[name], law.cdf).pvalue > 1e-4, name
    for name, law in DISCRETE.items():
        low, high = int(law.ppf(0.001)), int(law.ppf(0.999))
        seen = np.bincount(np.clip(table[name], low, high) - low)
        shares = np.diff([0, *law.cdf(np.arange(low, high)), 1])
        assert stats.chisquare(seen, shares * COUNT).pvalue > 1e-4, name


def test_draws_are_uncorrelated_across_places_entities_ticks_and_seeds(model):
    loaded, columns = model(DRAWS, "native"), []
    for seed in (1, 2):
        world = loaded.start(seed)
        columns += [world.field("A", name) for name in CONTINUOUS]
        for _ in range(3):
            world.step()
            columns.append(world.field("A", "again"))
    columns.append(np.roll(columns[0], 1))
    correlations = np.corrcoef(columns) - np.eye(len(columns))
    assert np.abs(correlations).max() < 4.5 / math.sqrt(COUNT)


def test_every_sequential_order_is_equally_likely(model):
    rules = """
        kind A:
            digit: int
        var order: int
        setup:
            for i in range(4):
                spawn A(digit = i + 1)
        rule forget:
            order = 0
        rule act for A sequential:
            order = 10 * order + digit
        metric order = order
    """
    orders = Counter(model(rules, "native", ticks=24_000).run().series["order"][1:])
    assert len(orders) == 24 and stats.chisquare(list(orders.values())).pvalue > 1e-4


def test_a_large_shuffle_is_a_fair_permutation(model):
    rules = """
        kind A:
            turn: int
        var turns: int
        setup:
            for i in range(300000):
                spawn A
        rule act for A sequential:
            turn = turns
            turns += 1
    """
    world = model(rules, "native").start()
    world.step()
    turns = world.field("A", "turn")
    assert np.array_equal(np.sort(turns), np.arange(300_000))
    assert abs(np.corrcoef(turns, np.arange(300_000))[0, 1]) < 4.5 / math.sqrt(300_000)


BYSTANDERS = {
    "a metric that searches and draws": (
        "metric extra = sum(count(near(Boid, 77, at = b)) * random() for b in Boid)"
    ),
    "a view": 'override show Boid as "x" color red if chance(50%) else blue',
    "a rule that draws and discards": (
        "rule idle for Boid in pre_update sequential:\n    let x = pick(near(Boid, 9))"
    ),
    "a log": "rule tell for Boid in on_store where chance(1%):\n    log pos, random()",
    "other entities": (
        "kind Gnat:\n    pos: vec = random_pos()\nrule hatch in pre_update:\n    spawn Gnat"
    ),
}


@pytest.mark.parametrize("addition", BYSTANDERS)
def test_an_addition_leaves_every_earlier_metric_alone(write, addition):
    extra = write("extra.rules", BYSTANDERS[addition])
    plain, more = (
        rulesim.load("pandemic", extra_rules=rules).set(ticks=400).run() for rules in ([], [extra])
    )
    for name in plain.series:
        assert np.array_equal(plain.series[name], more.series[name]), name


def test_a_named_entity_keeps_its_luck_when_another_is_added(model):
    rules = "kind A:\n    x: float = random()\nmetric x[a in A] = a.x"
    spawn = '[[spawn]]\nkind = "A"\nname = "{}"\n'.format
    alone = model(rules, scenario=spawn("b")).run().metrics
    joined = model(rules, scenario=spawn("a") + spawn("b")).run().metrics
    assert joined["x[b]"] == alone["x[b]"] != joined["x[a]"]


def test_an_entity_in_a_list_keeps_its_luck_when_another_joins(model, engine):
    rules = """
        param extra = false
        kind A:
            counted: bool = true
        var xs: list[A]
        setup:
            let a = spawn A
            let b = spawn A
            if extra:
                let c = spawn A(counted = false)
                xs += c
            xs += [a, b, a]
        metric m = sum(random() for x in xs where x.counted)
    """
    assert (
        len({model(rules, engine, extra=extra).run().metrics["m"] for extra in (False, True)}) == 1
    )


WALK = """
    space 5 by 5 {edges}
    kind Walker:
        pos: vec = {start}
        step: vec?
    setup:
        for i in range(8000):
            spawn Walker
    rule walk for Walker:
        step = pick(c in around(Cell, 1) {where})?.pos
"""


def steps(model, engine, start, where="", edges="bounded"):
    world = model(WALK.format(edges=edges, start=start, where=where), engine).start()
    world.step()
    return [tuple(cell) for cell in np.floor(world.field("Walker", "step")).tolist()]


@pytest.mark.parametrize(
    ("start", "edges"),
    [((2, 2), "bounded"), ((0, 0), "bounded"), ((4, 2), "bounded"), ((-1, 5), "open")],
)
def test_a_random_step_is_even_over_the_cells_that_exist(model, engine, start, edges):
    counts = Counter(steps(model, engine, start, edges=edges))
    cells = [(x, y) for x in range(5) for y in range(5)]
    assert set(counts) == {c for c in cells if max(abs(np.subtract(c, start))) == 1}
    assert len(counts) == 1 or stats.chisquare(list(counts.values())).pvalue > 1e-4


def test_barring_a_cell_changes_only_the_steps_that_went_there(model, engine):
    free, barred = (steps(model, engine, (2, 2), where) for where in ("", "where c.x != 3"))
    assert all(a == b or a[0] == 3 for a, b in zip(free, barred, strict=True))
    counts = Counter(barred)
    assert len(counts) == 5 and stats.chisquare(list(counts.values())).pvalue > 1e-4


@pytest.mark.parametrize("scale", [5e-324, 1e-310, 1e-290, 1.0, 4e307])
def test_weights_count_by_their_ratios_at_any_scale(model, scale):
    """The weights go 1, 2, 3, 4 and round again, so the chance of each is its tenth."""
    draws = {
        "few": "pick(i in range(4) weight weight_of(i)) else 0",
        "many": "pick(i in range(68) weight weight_of(i)) else 0",
        "sampled": "sample(i in range(4) weight weight_of(i), 1)[0]",
        "shuffle": "shuffled(i in range(8) weight weight_of(i))[0]",
    }
    rules = (
        "param scale = 1.0\nparam n = 20000\n"
        "fn weight_of(i: int) -> float:\n    return (1 + i mod 4) * scale\n"
        "kind A:\n" + "".join(f"    {name}: int = {draw}\n" for name, draw in draws.items())
    ) + "setup:\n    for i in range(n):\n        spawn A\n"
    native = model(rules, "native", scale=scale).start().table("A")
    closures = model(rules, "closures", scale=scale, n=100).start().table("A")
    for name in draws:
        counts = np.bincount(native[name] % 4, minlength=4)
        assert stats.chisquare(counts, [2000, 4000, 6000, 8000]).pvalue > 1e-4, name
        assert np.array_equal(closures[name], native[name][:100]), name
