"""Generated commands whose right exit code follows from arithmetic.

Each family makes a pair of cases from a random generator. In the *harmful* one the truth breaks the
gate or the target, so exit code 0 is a wrong pass. In its *harmless* twin only the luck differs.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from scipy import optimize, stats

RULES = """
param scale = 1.0
param centre = 100.0
param width = 10.0
param rare = 0.0
param prize = 0.0
# `part` has a value where a second draw, which also raises that value, lies in a window.
param window = 0.0
param wait = 100.0
param edge = 0.5
param salt = 0
var x = scale * (centre + width * normal(0, 1, key = salt))
var u = random(key = salt)
var at = exponential(wait, key = salt)
var hits = binomial(6, edge, key = salt)
setup:
    x += scale * prize if chance(rare, key = salt) else 0
metric x = x
metric part = x + 100 * u if u >= window and u < window + 0.5 else none
metric day = at if at <= 60 else never
metric hits = hits
"""
FILE = "cases.rules"


@dataclass(frozen=True)
class Side:
    """Values for the params of `RULES`, and what follows from them."""

    scale: float = 1.0
    centre: float = 100.0
    width: float = 10.0
    rare: float = 0.0
    prize: float = 0.0
    window: float = 0.0
    wait: float = 100.0
    edge: float = 0.5
    salt: int = 0

    def below(self, x: float) -> float:
        """Return the chance that `x / scale` is under a number."""
        plain, lucky = stats.norm.cdf(x, self.centre + np.array([0, self.prize]), self.width)
        return (1 - self.rare) * plain + self.rare * lucky

    def truth(self, statistic: str) -> float:
        function, _, subject = statistic.removesuffix(")").rpartition("(")
        level = int(function[1:]) / 100 if function[:1] == "p" else None
        if subject == "day":
            return -self.wait * math.log1p(-level)
        if subject == "hits":
            return stats.binom.ppf(level, 6, self.edge) if level else 6 * self.edge
        if function == "share":
            return 1 - self.below(float(subject.partition(">")[2]) / self.scale)
        if level:
            return self.scale * optimize.brentq(lambda x: self.below(x) - level, -1e6, 1e6)
        if function == "spread":
            jumps = self.prize * math.sqrt(self.rare * (1 - self.rare))
            return self.scale * math.hypot(self.width, jumps)
        mean = self.scale * (self.centre + self.rare * self.prize)
        return mean + 100 * (self.window + 0.25) if subject == "part" else mean

    def flags(self, flag: str, base: "Side") -> list[str]:
        own = {name: value for name, value in vars(self).items() if value != getattr(base, name)}
        return [f"{flag}={name}={value}" for name, value in own.items()]


@dataclass
class Case:
    harmful: list[str]
    harmless: list[str]
    # For a search: whether the values that it offers are wrong, since it may find right ones.
    is_wrong: Callable[[dict], bool] = field(default=lambda report: True)


def _gated(random, before: Side, after: Side, statistic: str) -> Case:
    """A gate on a statistic, with no margin or one that the true change exceeds by 5% to 100%."""
    change = after.truth(statistic) - before.truth(statistic)
    size = abs(change) / random.uniform(1.05, 2)
    margins = [[], [size], [f"{100 * size / abs(before.truth(statistic)):.9f}%"]]
    outcome = random.choice(["higher" if change > 0 else "lower", "change"])
    words = ["diff", FILE, *before.flags("--set", Side()), f"--metric={statistic}"]
    words += [f"--margin=m={each}" for each in margins[random.integers(3)]]
    words = [
        each.replace("--metric=", "--metric=m=") for each in (*words, f"--fail-on=m:{outcome}")
    ]
    after = replace(after, salt=int(random.integers(2)))
    return Case([*words, *after.flags("--change", before)], [*words, "--change=salt=1"])


def _jackpot(random, scale: float = 1.0) -> Side:
    """From 0.3% to 5% of runs get a prize, which adds from 5 to 100 to a mean of 100."""
    rare = math.exp(random.uniform(math.log(0.003), math.log(0.05)))
    return Side(scale, rare=rare, prize=random.uniform(5, 100) / rare)


def new_disaster(random, scale: float = 1.0) -> Case:
    after = replace(_jackpot(random, scale), centre=97.0)
    return _gated(random, Side(scale), after, random.choice(["x", "x", "spread(x)"]))


def likelier_disaster(random) -> Case:
    before = _jackpot(random)
    return _gated(random, before, replace(before, rare=2 * before.rare), "x")


def any_statistic(random, scale: float = 1.0) -> Case:
    statistic = random.choice(["x", "p50(x)", "p90(x)", "spread(x)", f"share(x>{110 * scale})"])
    after = Side(scale, 100 + random.choice([-1, 1]) * random.uniform(3, 6))
    if statistic == "spread(x)":
        after = Side(scale, width=random.choice([7.0, 14.0]))
    return _gated(random, Side(scale), after, statistic)


def other_seeds_missing(random) -> Case:
    after = Side(window=random.uniform(0.1, 0.5))
    return _gated(random, Side(), after, "part")


def censored(random) -> Case:
    statistic = random.choice(["p10(day)", "p30(day)"])
    return _gated(random, Side(), Side(wait=random.uniform(130, 300)), statistic)


def ties(random) -> Case:
    before, after = Side(edge=random.uniform(0.27, 0.4)), Side(edge=random.uniform(0.6, 0.72))
    return _gated(random, before, after, random.choice(["hits", "p50(hits)", "p90(hits)"]))


def constants(random) -> Case:
    after = Side(centre=100 + 10 ** random.uniform(-6, 1), width=0.0)
    return _gated(random, Side(width=0.0), after, "x")


def _targeted(command: list[str], side: Side, statistic: str, ends: Callable) -> Case:
    """A target whose upper end is a little under the truth, and one whose end is well over it."""
    words = [*command, *side.flags("--set", Side())]
    harmful, harmless = (f"--target={statistic}=..{each}" for each in ends(side.truth(statistic)))
    return Case([*words, harmful], [*words, harmless])


def jackpot_target(random, command=("test", FILE), scale: float = 1.0) -> Case:
    statistic = random.choice(["x", "x", "spread(x)"])
    return _targeted(
        list(command), _jackpot(random, scale), statistic, lambda truth: (0.98 * truth, 2.5 * truth)
    )


def censored_target(random) -> Case:
    """The true median is beyond the end of the run, and that of those who arrive is far lower."""
    side = Side(wait=random.uniform(95, 200))
    harmful, harmless = "--target=median(day)=..55", "--target=p20(day)=..55"
    words = ["test", FILE, *side.flags("--set", Side())]
    return Case([*words, harmful], [*words, harmless])


def broken_target(random) -> Case:
    after = _jackpot(random)
    words = [
        "diff",
        FILE,
        "--metric=x",
        "--fail-on=targets",
        f"--target=x=..{after.truth('x') - 1}",
    ]
    return Case([*words, *after.flags("--change", Side())], [*words, "--change=salt=1"])


def tuned_jackpot(random) -> Case:
    """The target's range leaves out what a search would find that saw no jackpot."""
    side = _jackpot(random)
    reach = 0.9 * side.rare * side.prize
    words = ["tune", FILE, "--vary=centre=0..300", f"--target=x={200 - reach}..{200 + reach}"]

    def is_wrong(report: dict) -> bool:
        return abs(replace(side, **report["params"]).truth("x") - 200) > reach

    return Case([*words, *side.flags("--set", Side())], [*words, "--set=width=1"], is_wrong)


def goal_with_jackpot(random) -> Case:
    side, words = _jackpot(random), ["sweep", FILE, "--vary=centre=0..300", "--metric=x"]

    def is_wrong(report: dict) -> bool:
        goal, true = report["goal"], 200 - side.rare * side.prize
        return not (goal["low"] or -math.inf) <= true <= (goal["high"] or math.inf)

    words.append("--goal=x=200")
    return Case([*words, *side.flags("--set", Side())], words, is_wrong)


def _extreme(family: Callable, random) -> Case:
    return family(random, scale=float(random.choice([1e200, 1e-200])))


FAMILIES: dict[str, Callable[[np.random.Generator], Case]] = {
    "a new rare disaster, and a small saving": new_disaster,
    "a rare disaster twice as often": likelier_disaster,
    "a mean, quantile, spread or share": any_statistic,
    "values missing in other seeds": other_seeds_missing,
    "a quantile of times, of which most never come": censored,
    "ties": ties,
    "constants": constants,
    "any statistic, at 1e200 or 1e-200": partial(_extreme, any_statistic),
    "a rare disaster, at 1e200 or 1e-200": partial(_extreme, new_disaster),
    "`--fail-on targets`, with a rare disaster": broken_target,
    "`test`, with a jackpot": jackpot_target,
    "`test`, the same at 1e200 or 1e-200": partial(_extreme, jackpot_target),
    "`test` of a median that never comes": censored_target,
    "`tune`, with a jackpot": tuned_jackpot,
    "`sweep --goal`, with a jackpot": goal_with_jackpot,
}
