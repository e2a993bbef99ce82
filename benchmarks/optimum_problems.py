"""Problems for `tune --maximize`, written as rules, whose best value follows from arithmetic.

In each, the metric `result` is what one run gives, and `truth` is its exact mean. Unless a problem
says otherwise, every setting has luck of its own, so that shared seeds do not help.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from itertools import combinations

import numpy as np
from scipy.special import expit

# The mean of the largest of four standard normal values.
BEST_OF_FOUR = 1.0293753730


@dataclass
class Puzzle:
    rules: str
    vary: list[str]
    # The highest `truth` that any allowed setting has.
    best: float
    targets: dict[str, str] = field(default_factory=dict)


def _params(starts, declared: str) -> tuple[str, list[str]]:
    """Return the rules that declare a param for each start, and `xs`, the list of them all."""
    names = [f"x{at}" for at in range(len(starts))]
    lines = [
        f"param {name} = {start} {declared}"
        for name, start in zip(names, np.asarray(starts).tolist(), strict=True)
    ]
    luck = " + ".join(f"{name} * {1009.7 * 1.7**at:.3f}" for at, name in enumerate(names))
    lines += [f"var xs = [{', '.join(names)}]", f"var luck = round({luck})"]
    return "\n".join(lines) + "\n", names


def _lists(**lists) -> str:
    return "".join(f"param {name} = {np.asarray(each).tolist()}\n" for name, each in lists.items())


def _winning(rate: str) -> str:
    return (
        f"var p = {rate}\nvar won = chance(p, key = luck)\nmetric result = won\nmetric truth = p\n"
    )


def eight_ints(random, is_at_best=False) -> Puzzle:
    """Each int is a step from its best, and a step is worth 2 points of the win rate."""
    peak = random.integers(2, 5, 8)
    params, names = _params(peak + (0 if is_at_best else random.choice([-1, 1], 8)), "in 0..6")
    rate = "0.6 - 0.02 * sum(abs(xs[i] - peak[i]) for i in range(8))"
    return Puzzle(params + _lists(peak=peak) + _winning(rate), names, 0.6)


def twelve_ints(random) -> Puzzle:
    """Too much of a thing and too little have different costs, and the best may be at an end."""
    params, names = _params(random.integers(0, 7, 12), "in 0..6")
    over, under = random.uniform(0.03, 0.18, (2, 12)).round(3)
    data = _lists(peak=random.integers(0, 7, 12), over=over, under=under)
    loss = "max(over[i] * (xs[i] - peak[i]), under[i] * (peak[i] - xs[i]))"
    rate = f"1 / (1 + exp(sum({loss} for i in range(12)) - 1.5))"
    return Puzzle(params + data + _winning(rate), names, float(expit(1.5)))


def twenty_ints(random) -> Puzzle:
    """A score with normal noise, in which each int must also be in balance with the next."""
    params, names = _params(random.integers(0, 5, 20), "in 0..4")
    data = _lists(peak=random.integers(0, 5, 20), weight=random.uniform(0.2, 1, 20).round(3))
    rules = """
var off = [xs[i] - peak[i] for i in range(20)]
var own = sum(weight[i] * abs(off[i]) for i in range(20))
var p = 100 - own - 0.3 * sum(abs(off[i] - off[i + 1]) for i in range(19))
var score = normal(p, 25, key = luck)
metric result = score
metric truth = p
"""
    return Puzzle(params + data + rules, names, 100)


@cache
def _teams() -> np.ndarray:
    return np.array(list(combinations(range(50), 5)), np.int8)


def team(random, purse=None) -> Puzzle:
    """A second copy of a hero adds nothing, and each pair from one clan of ten has a bonus."""
    power = random.uniform(0, 1, 50).round(3)
    cost = (10 + 40 * power + random.uniform(0, 30, 50)).round()
    start = random.choice(np.flatnonzero(cost <= (purse or np.inf) / 5), 5, replace=False)
    heroes = [f"h{at}" for at in range(50)]

    def by_hero(values) -> str:
        return ", ".join(f"{hero} = {value}" for hero, value in zip(heroes, values, strict=True))

    slots = [f"slot{at}" for at in range(5)]
    rules = f"enum Hero: {', '.join(heroes)}\n"
    rules += "".join(f"param {slot}: Hero = h{at}\n" for slot, at in zip(slots, start, strict=True))
    rules += f"""
param power: float[Hero] = [{by_hero(power)}]
param cost: float[Hero] = [{by_hero(cost)}]
param number: int[Hero] = [{by_hero(range(50))}]
var slots = [{", ".join(slots)}]
var members = [h for h in Hero where h in slots]
var luck = sum(number[h] * number[h] * number[h] for h in slots)
fn allies(a: Hero) -> int:
    return count(b in members where number[b] < number[a] and (number[a] - number[b]) mod 10 == 0)
var strength = sum(power[h] + 0.1 * allies(h) for h in members)
metric spent = sum(cost[h] for h in slots)
"""
    teams = _teams()
    teams = teams[cost[teams].sum(axis=1) <= (purse or np.inf)]
    clans = teams % 10
    pairs = sum(clans[:, a] == clans[:, b] for a, b in combinations(range(5), 2))
    best = expit(0.8 * ((power[teams].sum(axis=1) + 0.1 * pairs).max() - 3.5))
    rules += _winning("1 / (1 + exp(0.8 * (3.5 - strength)))")
    return Puzzle(rules, slots, float(best), {"spent": f"..{purse}"} if purse else {})


def _direction(random, count: int) -> np.ndarray:
    ideal = random.normal(size=count)
    return ideal / np.linalg.norm(ideal)


_COSINE = """
var size = sqrt(sum(x * x for x in xs))
var cosine = sum(xs[i] * ideal[i] for i in range(count(xs))) / size if size > 0 else 0
"""


def bot(random) -> Puzzle:
    """Five times, a bot takes the one of four options that its weights rate highest.

    An option's true worth is another weighted sum of its features. All settings meet the same
    options, so shared seeds help.
    """
    params, names = _params(random.uniform(-1, 1, 6).round(2), "in -1..1")
    rules = """
var score = 0.0
setup:
    for turn in range(5):
        let top = -1e9
        let worth = 0.0
        for option in range(4):
            let features = [normal(0, 1) for i in range(6)]
            let rating = sum(features[i] * xs[i] for i in range(6))
            if rating > top:
                top = rating
                worth = sum(features[i] * ideal[i] for i in range(6))
        score += worth
metric result = score
"""
    rules += f"metric truth = {5 * BEST_OF_FOUR} * cosine\n"
    data = _lists(ideal=_direction(random, 6))
    return Puzzle(params + data + _COSINE + rules, names, 5 * BEST_OF_FOUR)


def noisy_bot(random) -> Puzzle:
    """Only the direction of ten weights matters, and a poor direction is as bad as any."""
    params, names = _params(random.uniform(-1, 1, 10).round(2), "in -1..1")
    rate = "0.15 + 0.6 * max(cosine, 0) * max(cosine, 0)"
    return Puzzle(
        params + _lists(ideal=_direction(random, 10)) + _COSINE + _winning(rate), names, 0.75
    )


def terraces(random) -> Puzzle:
    """Each of five floats matters only by which of seven steps it is on."""
    params, names = _params(random.uniform(0, 10, 5).round(2), "in 0..10")
    rate = "0.2 + 0.035 * sum(max(3 - abs(floor(xs[i] / 1.5) - peak[i]), 0) for i in range(5))"
    data = _lists(peak=random.integers(0, 7, 5))
    return Puzzle(params + data + _winning(rate), names, 0.2 + 0.035 * 15)


def far_hill(random) -> Puzzle:
    """All is flat round today's values. Far from them is a hill of three terraces."""
    params, names = _params([1.5, 2.0, 1.0], "in 0..10")
    away = "sqrt(sum((xs[i] - top[i]) * (xs[i] - top[i]) for i in range(3)))"
    rate = f"0.3 + 0.1 * max(3 - floor({away} / 1.3), 0)"
    data = _lists(top=random.uniform(5.5, 9, 3).round(2))
    return Puzzle(params + data + _winning(rate), names, 0.6)


PUZZLES: dict[str, Callable[[np.random.Generator], Puzzle]] = {
    "8 small ints, each a step off": eight_ints,
    "the same, already at their best": lambda random: eight_ints(random, is_at_best=True),
    "12 small ints, lopsided": twelve_ints,
    "20 small ints, coupled": twenty_ints,
    "a team of 5 from 50": team,
    "the same, within a purse": lambda random: team(random, purse=220),
    "a bot's 6 weights, with shared random numbers": bot,
    "a bot's 10 weights, by wins alone": noisy_bot,
    "terraces in 5 floats": terraces,
    "a plateau, and a far hill": far_hill,
}
