"""A diff's statistics: paired t intervals, a floor on p from the signs, and Holm's correction."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit

from rulesim.config.values import read_value
from rulesim.diagnostics import Code, Diagnostic, InputError
from rulesim.language.ir.types import FLOAT
from rulesim.runtime.blocks import Values
from rulesim.study.estimates import ALPHA as ALPHA
from rulesim.study.moments import Numbers, differences, mean_of, sd_of

POWER = 0.8
FEW_SEEDS = 30
FEW_DIFFERENCES = 10

Verdict = Literal["identical", "higher", "lower", "equivalent", "unclear", "added", "removed"]
Sample = Values | Sequence[float | None]


@dataclass(frozen=True)
class Margin:
    size: float
    is_share: bool = False

    def around(self, before: float) -> float:
        return self.size * abs(before) if self.is_share else self.size


def read_margin(metric: str, written: str | float) -> Margin:
    """`1`, or `5%` of the value before."""
    try:
        size = read_value(FLOAT, written)
    except ValueError:
        size = -1
    if size < 0:
        message = f"the margin of `{metric}` must be a size such as 1 or 5%, not `{written}`"
        raise InputError(Diagnostic(Code.USAGE, message))
    return Margin(size, str(written).strip().endswith("%"))


@dataclass
class Estimate:
    """A mean with its 95% t interval, which needs two values."""

    change: float | None = None
    low: float | None = None
    high: float | None = None
    sd: float = 0.0


@dataclass
class Effect(Estimate):
    """What an edit did to one metric. Means are over the seeds that have a value on both sides."""

    name: str = ""
    verdict: Verdict = "unclear"
    before: float | None = None
    after: float | None = None
    p: float | None = None
    p_adjusted: float | None = None
    # How many times more seeds unpaired runs would need for an interval as narrow.
    variance_reduction: float | None = None
    pairs: int = 0
    differing: int = 0
    missing_before: int = 0
    missing_after: int = 0
    rough: str = ""
    margin: float | None = None
    seeds_needed: int | None = None

    @property
    def relative_change(self) -> float:
        scale = max(abs(self.before or 0), abs(self.after or 0))
        return abs(self.change or 0) / scale if scale else 0.0


def _mean(sample: Sample | None) -> float | None:
    return None if sample is None else mean_of(Values.of(sample).present)


def estimate(values: Numbers) -> Estimate:
    centre, sd = mean_of(values), sd_of(values)
    if centre is None or len(values) < 2:
        return Estimate(centre)
    half = float(stdtrit(len(values) - 1, 1 - ALPHA / 2)) * sd / math.sqrt(len(values))
    return Estimate(centre, centre - half, centre + half, sd)


def paired(
    name: str, before: Sample | None, after: Sample | None, margin: Margin | None = None
) -> Effect:
    """The verdict stays `unclear` until `judge` has seen all the metrics."""
    if before is None or after is None:
        return Effect(
            name=name,
            verdict="added" if before is None else "removed",
            before=_mean(before),
            after=_mean(after),
        )
    old, new = Values.of(before), Values.of(after)
    is_pair = old.is_present & new.is_present
    olds, news = old.held[is_pair], new.held[is_pair]
    changes = differences(olds, news)
    effect = Effect(**vars(estimate(changes)), name=name, before=mean_of(olds), after=mean_of(news))
    effect.pairs, effect.differing = len(changes), int(np.count_nonzero(changes))
    effect.missing_before, effect.missing_after = (
        len(old) - len(old.present),
        len(new) - len(new.present),
    )
    effect.margin = margin.around(effect.before or 0) if margin else None
    effect.p = _p_value(effect)
    if not effect.differing and np.array_equal(old.is_present, new.is_present):
        effect.verdict = "identical"
        return effect
    if not effect.pairs:
        effect.before, effect.after = _mean(old), _mean(new)
    if effect.sd:
        ratio = math.hypot(sd_of(olds), sd_of(news)) / effect.sd
        effect.variance_reduction = ratio * ratio
    effect.rough = _roughness(effect, changes) if effect.low is not None else ""
    return effect


def _p_value(effect: Effect) -> float:
    if effect.pairs < 2 or not effect.change:
        return 1.0
    t = abs(effect.change) / effect.sd * math.sqrt(effect.pairs) if effect.sd else math.inf
    # k differences that all point one way are no rarer than 2^(1-k), however alike they are.
    return min(1.0, max(2 * float(stdtr(effect.pairs - 1, -t)), 2.0 ** (1 - effect.differing)))


def _roughness(effect: Effect, changes: Numbers) -> str:
    if effect.pairs < FEW_SEEDS:
        return f"fewer than {FEW_SEEDS} seeds"
    if effect.differing < FEW_DIFFERENCES:
        return f"fewer than {FEW_DIFFERENCES} seeds differ"
    if effect.sd and effect.change is not None:
        with np.errstate(all="ignore"):
            scores = (changes.astype(float) - effect.change) / effect.sd
            skew = float(np.mean(scores * scores * scores))
        # Cochran's rule: a t interval needs more than 25 times the square of the skew.
        if effect.pairs <= 25 * skew * skew:
            return "strong skew"
    return ""


def judge(effects: Sequence[Effect], seeds: int) -> None:
    """Holm (1979), over the metrics that are not identical."""
    family = sorted(
        (effect for effect in effects if effect.verdict == "unclear"),
        key=lambda effect: effect.p or 0,
    )
    adjusted = 0.0
    for rank, effect in enumerate(family):
        adjusted = effect.p_adjusted = min(
            1.0, max(adjusted, (len(family) - rank) * (effect.p or 0))
        )
        if _is_within_margin(effect):
            effect.verdict = "equivalent"
        elif adjusted <= ALPHA and effect.change:
            effect.verdict = "higher" if effect.change > 0 else "lower"
    undecided = [effect for effect in family if effect.verdict == "unclear"]
    for effect in undecided:
        effect.seeds_needed = _seeds_needed(effect, seeds, ALPHA / len(undecided))


def _is_within_margin(effect: Effect) -> bool:
    if effect.margin is None or effect.low is None or effect.high is None:
        return False
    # Where a value is missing on one side only, the change there is not known at all.
    is_whole = effect.missing_before == effect.missing_after
    return is_whole and -effect.margin <= effect.low and effect.high <= effect.margin


def _seeds_needed(effect: Effect, seeds: int, alpha: float) -> int | None:
    """For a verdict four times in five, if the change is as large as it looks now."""
    size, options = abs(effect.change or 0), []

    def pairs_for(gap: float, level: float) -> float:
        ratio = float(ndtri(1 - level / 2) + ndtri(POWER)) * effect.sd / gap
        return ratio * ratio + 2

    if size and effect.pairs > 1:
        for_signs = (1 - math.log2(alpha)) * effect.pairs / effect.differing
        options.append(max(pairs_for(size, alpha), for_signs))
    if effect.margin is not None and effect.margin > size and effect.pairs > 1:
        options.append(pairs_for(effect.margin - size, ALPHA))
    needed = max(min(options) * seeds / effect.pairs, seeds + 1) if options else math.inf
    if not needed < 1e12:
        return None
    step = 10 ** max(0, math.floor(math.log10(needed)) - 1)
    return int(math.ceil(needed / step) * step)
