"""Decides whether a metric's verdicts agree between the points of `diff --across`.

"Changed here, and unclear there" does not show that two effects differ, and neither do two verdicts
that lie just either side of a margin. So verdicts *differ* only if the *gap* between the two
changes is itself significant (Gelman and Stern, 2006).

Every point runs the same seeds from the first on, though not equally many. So the gap's interval
joins those of the two changes, by how strongly the seeds that they share correlate them (Zou and
Donner, 2008). The chance of a false alarm is divided among the pairs, the metrics and the looks.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from rulesim.runtime.blocks import Floats, Values
from rulesim.study.diff.comparison import Comparison
from rulesim.study.stats.changes import ROUNDING, joined_reach
from rulesim.study.stats.effects import Effect
from rulesim.study.stats.estimates import ALPHA, MEAN
from rulesim.study.stats.measures import Sample
from rulesim.study.stats.pooled_changes import pseudo_values
from rulesim.study.stats.pooled_values import PooledValues
from rulesim.study.stats.verdicts import AgreementVerdict, agreement_verdict


@dataclass
class Gap:
    """The change at the `second` point minus that at the `first`, with its 95% interval."""

    first: str
    second: str
    change: float
    low: float
    high: float


@dataclass
class Agreement:
    """How the verdicts on one metric compare between the points, for one version after."""

    metric: str
    # The variant's name, or "".
    variant: str
    # By the point's name. It is None if the point was not run, or no run there has the metric.
    effects: dict[str, Effect | None]
    verdict: AgreementVerdict
    # The clearest gap that is significant. If the verdicts differ, it lies between two that do.
    gap: Gap | None

    @property
    def known(self) -> list[Effect]:
        """The effects at the points that have one."""
        return [each for each in self.effects.values() if each]

    @property
    def is_chosen(self) -> bool:
        return any(each.is_chosen for each in self.known)

    @property
    def is_gap_decided(self) -> bool:
        """Whether both ends of the gap have a verdict. If not, only the changes surely differ."""
        return bool(self.gap and _is_decided(self.gap, self.effects))


def outcome_of(effect: Effect | None) -> str:
    """Return what counts as one verdict here, where `identical` agrees with `equivalent`."""
    verdict = effect.verdict if effect else "unclear"
    return "equivalent" if verdict == "identical" else verdict


def find_agreements(points: Mapping[str, Sequence[Comparison]]) -> list[Agreement]:
    """Return an agreement for each version after and each metric, from each point's comparisons."""
    found: dict[tuple[str, str], dict[str, Measured]] = {}
    for point, comparisons in points.items():
        for each in comparisons:
            for effect in each.effects:
                measured = Measured(point, effect, each.samples[effect.name], each.looks.chances)
                found.setdefault((each.name, effect.name), {})[point] = measured
    tested = [own for own in found.values() if any(m.effect.differing for m in own.values())]
    chosen = sum(map(_is_chosen, tested))
    agreements = []
    for (variant, metric), own in found.items():
        effects = {point: own[point].effect if point in own else None for point in points}
        tests = math.comb(len(points), 2) * (chosen if _is_chosen(own) else len(tested))
        gaps = _significant_gaps(own.values(), max(tests, 1))
        telling = [g for g in gaps if outcome_of(effects[g.first]) != outcome_of(effects[g.second])]
        # Where the spread is all that changed, the verdict is not that nothing did.
        outcomes = (
            e.shape if e and e.shape and outcome_of(e) == "equivalent" else outcome_of(e)
            for e in effects.values()
        )
        verdict = agreement_verdict(outcomes=outcomes, has_gap=bool(telling))
        gaps = [each for each in telling if _is_decided(each, effects)] or telling or gaps
        gap = max(gaps, key=lambda g: min(abs(g.low), abs(g.high)), default=None)
        agreements.append(Agreement(metric, variant, effects, verdict, gap))
    return agreements


def _is_decided(gap: Gap, effects: Mapping[str, Effect | None]) -> bool:
    return "unclear" not in (outcome_of(effects[gap.first]), outcome_of(effects[gap.second]))


def _is_chosen(by_point: Mapping[str, "Measured"]) -> bool:
    return any(each.effect.is_chosen for each in by_point.values())


@dataclass(eq=False)
class Measured:
    """A metric's effect at one point, with what the seeds gave before and after the edit."""

    point: str
    effect: Effect
    samples: Sequence[Sample | None]
    # How many looks the effect's interval allows for.
    looks: int = 1

    @cached_property
    def changes(self) -> Floats:
        """Each seed's change, which is NaN where a side has no value."""
        plain = (s.run_means() if isinstance(s, PooledValues) else s for s in self.samples)
        before, after = Values.matrix([each for each in plain if isinstance(each, Values)])
        with np.errstate(all="ignore"):
            return np.asarray(after - before)

    @cached_property
    def pulls(self) -> Floats | None:
        """Each seed's pull on the change, or None for a statistic that is not a sum of such."""
        statistic, sides = self.effect.statistic, []
        for each in self.samples:
            if isinstance(each, PooledValues):
                each = pseudo_values(statistic, each)
            elif statistic != MEAN:
                return None
            if not (isinstance(each, Values) and len(present := each.present.astype(float))):
                return None
            with np.errstate(all="ignore"):
                sides.append(
                    np.where(each.is_present, each.held - present.mean(), 0) / len(present)
                )
        return np.asarray(sides[1] - sides[0])

    def reaches(self, tests: int) -> tuple[float, float]:
        """Return how far the interval reaches below the change and above, as one of `tests`."""
        from scipy.special import stdtrit

        effect, tail = self.effect, ALPHA / self.looks / 2
        assert effect.change is not None and effect.low is not None and effect.high is not None
        freedom = max(effect.values - 1, 1)
        widening = float(stdtrit(freedom, tail / tests) / stdtrit(freedom, tail))
        return (effect.change - effect.low) * widening, (effect.high - effect.change) * widening


def _significant_gaps(points: Iterable[Measured], tests: int) -> list[Gap]:
    """Return the gaps that are significant, among the points that stand out for their verdict."""
    usable = [each for each in points if _has_interval(each.effect)]
    by_outcome: dict[str, list[Measured]] = {}
    for each in usable:
        by_outcome.setdefault(outcome_of(each.effect), []).append(each)
    # Testing every pair would take long for a metric with thousands of groups.
    extremes = {max(some, key=lambda m: m.effect.low or 0) for some in by_outcome.values()}
    extremes |= {min(some, key=lambda m: m.effect.high or 0) for some in by_outcome.values()}
    pairs = combinations([each for each in usable if each in extremes], 2)
    return [gap for pair in pairs if (gap := significant_gap(*pair, tests))]


def _has_interval(effect: Effect) -> bool:
    return None not in (effect.change, effect.low, effect.high) and not effect.missing_differs


def significant_gap(first: Measured, second: Measured, tests: int = 1) -> Gap | None:
    """Return the gap between two changes if it is significant as one of `tests`, or else None."""
    effects = first.effect, second.effect
    change = (second.effect.change or 0) - (first.effect.change or 0)
    rounding = ROUNDING * max(abs(value or 0) for e in effects for value in (e.before, e.after))
    if abs(change) <= rounding:
        return None
    shared = min(len(first.changes), len(second.changes))
    olds, news = first.changes[:shared], second.changes[:shared]
    differing = np.count_nonzero(~np.isclose(olds, news, 0, rounding, equal_nan=True))
    # By the sign test, k seeds that differ all point one way with a chance of 2^(1-k).
    if 2.0 ** (1 - int(differing)) > ALPHA / tests:
        return None
    # Either point may have stopped at any of its looks.
    old_below, old_above = first.reaches(tests * second.looks)
    new_below, new_above = second.reaches(tests * first.looks)
    correlation = _correlation(first.pulls, second.pulls, shared)
    correlation *= math.sqrt(shared / max(len(first.changes), len(second.changes)))

    low = change - joined_reach(new_below, old_above, correlation)
    high = change + joined_reach(new_above, old_below, correlation)
    return Gap(first.point, second.point, change, low, high) if low > 0 or high < 0 else None


def _correlation(first: Floats | None, second: Floats | None, shared: int) -> float:
    """Return the correlation over the shared seeds. If it is unknown, return the worst, -1."""
    if first is None or second is None:
        return -1.0
    with np.errstate(all="ignore"):
        a, b = (each[:shared] - each[:shared].mean() for each in (first, second))
        scale = math.sqrt(a @ a) * math.sqrt(b @ b)
        found = float(a @ b) / scale if scale else 0.0
    return found if math.isfinite(found) else -1.0
