"""Searches one param's range for the value at which a metric's mean meets a goal.

All points share their seeds, so the mean is one fixed curve, and bisection finds where it crosses
the goal. The uncertainty is the stretch of values whose 95% interval holds the goal (the inverted
t test), whose ends are found the same way. Fresh seeds then check the answer.
"""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from rulesim.config.scenario import Scenario
from rulesim.config.sweep import Design
from rulesim.config.values import read_value
from rulesim.diagnostics import Code, Diagnostic, InputError
from rulesim.language.types import FLOAT
from rulesim.study.measures import Measure, choose_measures
from rulesim.study.summary import Floats
from rulesim.study.sweep.running import Means, Sweep

_MOST_ROUNDS = 12
# A crossing need be placed no finer than this share of the uncertainty.
_FINE_ENOUGH = 0.1
# Without noise, a goal is met within this share of all that the metric varies by.
_CLOSE_ENOUGH = 1e-3


@dataclass
class Goal:
    measure: Measure
    target: float


@dataclass
class Finding:
    """`nearest`: the mean steps over the goal, as it may where the param is a whole number."""

    goal: Goal
    param: str
    verdict: Literal["met", "nearest", "unconfirmed", "none"]
    # With the verdict `none`, where the mean comes closest.
    value: float | None
    # An end is None where the range does not bound it.
    low: float | None = None
    high: float | None = None
    crossings: int = 0
    # For each metric at `value`: on the seeds of the search, and on fresh ones.
    found: Means | None = None
    fresh: Means | None = None
    fresh_seeds: range = range(0)


def read_goal(written: str, scenario: Scenario) -> Goal:
    name, _, target = written.rpartition("=")
    try:
        size = read_value(FLOAT, target)
    except ValueError:
        name = ""
    if not name.strip() or name.rstrip()[-1] in "<>=!":
        help = "write METRIC=NUMBER, such as 'deaths=100' or 'max(infected)=50'"
        raise InputError(Diagnostic(Code.USAGE, f"cannot read the goal `{written}`", help=help))
    first, *others = choose_measures([name], [scenario], "--goal")
    if others:
        help = f"name one, such as '{first.label}={target}'"
        raise InputError(Diagnostic(Code.USAGE, f"`{name}` is several metrics", help=help))
    return Goal(first, size)


class Search:
    def __init__(self, sweep: Sweep, design: Design, goal: Goal, seeds: range) -> None:
        self.sweep, self.goal, self.seeds = sweep, goal, seeds
        ((self.param, first_looks),) = design.values.items()
        self.column = sweep.measures.index(goal.measure)
        self.is_whole = isinstance(first_looks[0], int)
        # All that has been tried, in rising order.
        self.values: list[float] = list(first_looks)
        self.means = self._run(first_looks, seeds)

    def _run(self, values: list[float], seeds: range) -> Means:
        return self.sweep.run([{self.param: value} for value in values], len(values), seeds)

    def _try(self, wanted: list[float]) -> bool:
        new = sorted({round(v) if self.is_whole else v for v in wanted} - set(self.values))
        if new:
            parts = zip(
                vars(self.means).values(), vars(self._run(new, self.seeds)).values(), strict=True
            )
            order = np.argsort([*self.values, *new])
            self.means = Means(*map(np.concatenate, parts)).rows(order)
            self.values = sorted([*self.values, *new])
        return bool(new)

    def _gaps(self) -> tuple[Floats, Floats, Floats]:
        """The values where the metric is known; how far it is from the goal; the doubt in that."""
        gaps = self.means.mean[:, self.column] - self.goal.target
        known = np.isfinite(gaps)
        halves = np.nan_to_num(self.means.half[:, self.column])
        return np.array(self.values, float)[known], gaps[known], halves[known]

    def _brackets(self) -> list[tuple[float, float, float] | None]:
        """Where the mean first crosses, and where the goal leaves the interval on each side.

        Each is the two values round that place, and the place by a straight line between them.
        """
        values, gaps, halves = self._gaps()

        def between(rank: int, curve: Floats) -> tuple[float, float, float]:
            a, b = curve[rank], curve[rank + 1]
            share = a / (a - b) if a != b else 0.0
            left, right = values[rank : rank + 2].tolist()
            return left, right, left + float(share) * (right - left)

        rank = int(np.flatnonzero(gaps[:-1] * gaps[1:] <= 0)[0])
        rising = gaps * (np.sign(gaps[rank + 1] - gaps[rank]) or 1)
        below = np.flatnonzero((rising + halves)[: rank + 1] < 0)
        above = rank + 1 + np.flatnonzero((rising - halves)[rank + 1 :] > 0)
        return [
            between(rank, gaps),
            between(below[-1], rising + halves) if len(below) else None,
            between(above[0] - 1, rising - halves) if len(above) else None,
        ]

    def run(self) -> Finding:
        values, gaps, _ = self._gaps()
        signs = np.sign(gaps[gaps != 0])
        crossings = max(int((signs[:-1] != signs[1:]).sum()), int((gaps == 0).any()))
        if not crossings or len(values) < 2:
            closest = self._closest(values.tolist()) if len(values) else None
            return Finding(self.goal, self.param, "none", closest, found=self._at(closest))
        for _ in range(_MOST_ROUNDS):
            _, low, high = brackets = self._brackets()
            doubt = (high[2] if high else self.values[-1]) - (low[2] if low else self.values[0])
            wide = [b for b in brackets if b and b[1] - b[0] > _FINE_ENOUGH * doubt]
            if not self._try([(left + right) / 2 for left, right, _ in wide]):
                break
        centre, low, high = self._brackets()
        assert centre
        estimate = round(centre[2]) if self.is_whole else float(f"{centre[2]:.6g}")
        estimate = min(max(estimate, self.values[0]), self.values[-1])
        self._try([estimate])
        value = self._closest([estimate, *centre[:2]])
        fresh_seeds = range(self.seeds.stop, self.seeds.stop + len(self.seeds))
        found, fresh = self._at(value), self._run([value], fresh_seeds)
        assert found
        ends = [self._end(low, math.floor, min, value), self._end(high, math.ceil, max, value)]
        verdict = self._verdict(found, fresh)
        return Finding(
            self.goal,
            self.param,
            verdict,
            value,
            ends[0],
            ends[1],
            crossings,
            found,
            fresh,
            fresh_seeds,
        )

    def _end(
        self, bracket: tuple[float, float, float] | None, outward: Any, outer: Any, value: float
    ) -> float | None:
        return bracket and outer(outward(bracket[2]) if self.is_whole else bracket[2], value)

    def _closest(self, among: list[float]) -> float:
        gaps = np.abs(self.means.mean[:, self.column] - self.goal.target)
        ranks = [self.values.index(value) for value in among]
        return self.values[min(ranks, key=lambda rank: np.nan_to_num(gaps[rank], nan=np.inf))]

    def _at(self, value: float | None) -> Means | None:
        return None if value is None else self.means.rows([self.values.index(value)])

    def _verdict(self, found: Means, fresh: Means) -> Literal["met", "nearest", "unconfirmed"]:
        at = 0, self.column
        slack = _CLOSE_ENOUGH * float(np.ptp(self._gaps()[1]))
        halves = np.nan_to_num([found.half[at], fresh.half[at]])
        # Both means are uncertain, so they may differ by more than the fresh interval alone.
        if not abs(fresh.mean[at] - found.mean[at]) <= math.hypot(*halves) + slack:
            return "unconfirmed"
        return "met" if abs(found.mean[at] - self.goal.target) <= halves[0] + slack else "nearest"
