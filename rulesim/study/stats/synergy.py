"""Finds how far each pair lies from what its two members alone would give, and which stand out.

Each member gets a strength, fitted to all the pairs, and a pair is expected to have the sum of its
two. For a share they add on the logistic scale, and a smooth curve then takes up whatever else
bends the scale, so that two strong members do not pass for a good pair. Pairs that lie far out
count less in the fit (Huber, 1964).

Real pairs seldom add up exactly. So a pair is *special* only if it lies beyond its own error and
the usual scatter of the pairs together, after allowing for how many pairs there are.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rulesim.runtime.blocks import Floats, Ints
from rulesim.study.stats.changes import ROUNDING
from rulesim.study.stats.estimates import ALPHA, Estimate, z_for

# A member in fewer pairs than this has no strength that could be told from a synergy.
_LEAST_PARTNERS = 3
# The curve has one more degree for each so many pairs, up to a cubic.
_PAIRS_FOR_A_DEGREE = 40
# The rounds of the fit without the curve, which would bend to meet a far pair, and then with it.
_STRAIGHT_ROUNDS, _CURVED_ROUNDS, _SWEEPS = 12, 4, 8
# The median size of a standard normal value, and the size from which a pair counts less.
_MEDIAN_Z, _FAR_Z = 0.6745, 2.5


@dataclass
class Synergy:
    """What a pair's members alone would give, and how far above that it lies."""

    expected: float
    excess: float
    # The simultaneous interval of the excess.
    low: float
    high: float

    @property
    def is_special(self) -> bool:
        return self.low > 0 or self.high < 0

    def json(self) -> dict[str, Any]:
        ends = {"excess_low": self.low, "excess_high": self.high}
        return {
            "expected": self.expected,
            "excess": self.excess,
            **ends,
            "special": self.is_special,
        }


def synergies(pairs: Ints, estimates: Sequence[tuple[Estimate, Estimate]]) -> list[Synergy | None]:
    """Return the synergy of each pair of members, or None where it cannot be told.

    Each pair comes with its estimate, and the same with its simultaneous interval.
    """
    numbers = [(own.value, own.low, own.high, wide.low, wide.high) for own, wide in estimates]
    table, found = (
        np.array(numbers, float).reshape(-1, 5),
        list[Synergy | None]([None] * len(pairs)),
    )
    _, members = np.unique(pairs, return_inverse=True)
    members, is_known = members.reshape(-1, 2), np.isfinite(table).all(axis=1)
    partners = np.bincount(members[is_known].ravel(), minlength=members.max(initial=0) + 1)
    used = np.flatnonzero(is_known & (partners[members] >= _LEAST_PARTNERS).all(axis=1))
    fitted_share = len(np.unique(members[used])) / max(len(used), 1)
    if not len(used) or fitted_share >= 1:
        return found
    values, lows, highs, wide_lows, wide_highs = table[used].T
    counts = np.array([estimates[at][0].seeds for at in used.tolist()], np.float64)
    errors = (highs - lows) / 2 / z_for(ALPHA)
    expected = _expected(members[used], values, errors, counts, estimates[0][0].is_share)
    excess = values - expected
    # The fit has an error of its own, and has drawn the pairs toward itself.
    widening = 1 / np.sqrt(1 - fitted_share)
    scatter = _scatter(excess * widening, errors) * z_for(ALPHA / len(pairs))
    floor = ROUNDING * np.abs(values).max()
    below = np.hypot((values - wide_lows) * widening, scatter) + floor
    above = np.hypot((wide_highs - values) * widening, scatter) + floor
    rows = np.column_stack([expected, excess, excess - below, excess + above])
    for at, row in zip(used.tolist(), rows.tolist(), strict=True):
        found[at] = Synergy(*row)
    return found


def _expected(
    members: Ints, values: Floats, errors: Floats, counts: Floats, is_share: bool
) -> Floats:
    """Return what each pair's two members alone would give."""
    scores, weights = values, counts
    if is_share:
        shares = (values * counts + 0.5) / (counts + 1)
        scores, weights = np.log(shares / (1 - shares)), counts * shares * (1 - shares)
    trust, degree = np.ones(len(values)), min(len(values) // _PAIRS_FOR_A_DEGREE, 3)
    strengths = np.full(members.max() + 1, np.median(scores) / 2)
    for done in range(_STRAIGHT_ROUNDS + _CURVED_ROUNDS):
        _fit_strengths(strengths, members, scores, weights * trust)
        sums = strengths[members].sum(axis=1)
        expected = 1 / (1 + np.exp(-sums)) if is_share else sums
        if done >= _STRAIGHT_ROUNDS and degree > 1 and np.ptp(expected):
            powers = np.vander((expected - expected.mean()) / np.ptp(expected), degree + 1)
            roots = np.sqrt(counts * trust)
            expected = powers @ np.linalg.lstsq(powers * roots[:, None], values * roots)[0]
        distances = np.abs(values - expected)
        reach = _FAR_Z * np.hypot(errors, _scatter(distances, errors))
        nearness = np.divide(reach, distances, np.ones_like(reach), where=distances > reach)
        trust = np.maximum(nearness, 1e-50) ** 2
    return np.asarray(np.clip(expected, 0, 1) if is_share else expected)


def _fit_strengths(strengths: Floats, members: Ints, scores: Floats, weights: Floats) -> None:
    """Move the strengths toward those whose sums fit the scores, by weighted least squares."""
    ends, doubled = members.ravel(), np.repeat(weights, 2)
    totals = np.maximum(np.bincount(ends, doubled), 1e-300)
    for _ in range(_SWEEPS):
        residuals = np.repeat(scores - strengths[members].sum(axis=1), 2)
        # Both members of a pair move at once, so each takes only a part of its step.
        strengths += np.bincount(ends, doubled * residuals) / totals * 2 / 3


def _scatter(excess: Floats, errors: Floats) -> float:
    """Return the deviation that, added to their own errors, explains the typical excess."""
    return float(np.sqrt(max(np.median((excess / _MEDIAN_Z) ** 2 - errors**2), 0)))
