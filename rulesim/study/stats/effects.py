"""Gathers the evidence on what an edit did to each metric of a diff, and whether it is enough.

`paired` turns a metric's values before and after the edit, on the same seeds, into an `Effect`.
`judge` then tests all the effects together, and `is_settled` says whether one needs more seeds. An
effect's shape says whether the metric's spread grew or shrank.

With `--seeds auto`, a diff makes several interim checks, called *looks*, and may stop at any.
The chance of a false alarm is divided among the looks (Bonferroni), and then among the metrics
(Holm, 1979).
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal

import numpy as np

from rulesim.runtime.blocks import Values
from rulesim.study.stats.changes import Change, change_in, spread_change
from rulesim.study.stats.estimates import (
    ALPHA,
    FEW_EVENTS,
    FEW_SEEDS,
    MEAN,
    Estimate,
    Estimator,
    z_for,
)
from rulesim.study.stats.looks import SEEDS_FOR_RARE, Looks
from rulesim.study.stats.margins import Margin
from rulesim.study.stats.measures import Measure, Sample, in_batches
from rulesim.study.stats.moments import Numbers, sd_of
from rulesim.study.stats.pooled_changes import pooled_changes
from rulesim.study.stats.pooled_measures import ValuesOfRuns
from rulesim.study.stats.pooled_values import PooledValues
from rulesim.study.stats.verdicts import ChangeVerdict, Direction, change_verdict

# The chance of a verdict that `seeds_needed` aims for.
POWER = 0.8
# Under `auto`, a metric with no margin gets the least of these shares: of its spread between seeds;
# of its mean absolute deviation, which is the same for normal values, but which a rare jackpot does
# not swell; and of its size, unless it has both signs.
_SMALL_IN_SPREADS, _SMALL_IN_DEVIATIONS, _SMALL_IN_SIZES = 0.2, 0.25, 0.1
# The chance of a false alarm for each of three lesser families of tests: shapes, missing values,
# and the metrics that were not chosen. Under `auto` these are taken out of `ALPHA`. With a fixed
# count the verdicts keep all of `ALPHA`, and the first two families add to it.
SIDE_ALPHA = 0.005
# With fewer differing seeds than this, the sign test cannot reach `ALPHA`.
LEAST_DIFFERING = math.ceil(1 - math.log2(ALPHA))

Shape = Literal["wider", "narrower"]


@dataclass
class Effect(Change):
    """What an edit did to one metric. Each side's value is that of all its runs that have one."""

    name: str = ""
    # The statistic on each side, with no interval. It is None where a version lacks the metric.
    old: Estimate | None = None
    new: Estimate | None = None
    statistic: Estimator = MEAN
    is_share: bool = False
    # Whether it is of all the values of a pooled metric. Its spread is then not compared.
    is_pooled: bool = False
    # Whether the user asked for this metric, so that it must be decided and is always shown.
    is_chosen: bool = True
    # The direction of the change if it is significant, even where it lies within the margin.
    moved: Direction | None = None
    # The p-value after allowing for all the metrics and looks, to be compared with `ALPHA`.
    p_adjusted: float | None = None
    # How many times more seeds unpaired runs would need for an interval as narrow.
    variance_reduction: float | None = None
    # In how many seeds the sides differ, by their values or by having one.
    differing: int = 0
    # The absolute margin, and whether it was given rather than made up by `auto`.
    margin: float | None = None
    has_own_margin: bool = False
    # The margin that `auto` gives it, if it has none.
    small: float = 0.0
    # Each side's standard deviation, and the change in it.
    spreads: tuple[float, float] = (0.0, 0.0)
    widening: Change = field(default_factory=Change)
    shape: Shape | None = None
    # How many seeds had a value only before, and how many have one only after.
    lost: int = 0
    gained: int = 0
    # Whether those two counts differ by more than chance, so that the sides are not alike.
    missing_differs: bool = False
    # Whether an edit is too small to show at this `dt`, though it might change this metric.
    is_swallowed: bool = False
    # If the seeds were too few to show a rare outcome: the chance below which one may be unseen.
    could_miss: float | None = None
    # With draws: the 5% and 95% points, over the draws, of the change that a draw gives.
    effect_low: float | None = None
    effect_high: float | None = None
    # Whether nearly all of its error is that of the draws, so that more seeds would not help.
    lacks_draws: bool = False

    @property
    def depends_on_draw(self) -> bool:
        """Whether the edit raises the metric for some draws, and lowers it for others."""
        return (self.effect_low or 0) < 0 < (self.effect_high or 0)

    @property
    def verdict(self) -> ChangeVerdict:
        """The verdict. Until `judge` has seen the effect, it is not `higher` or `lower`."""
        return change_verdict(
            sides=(self.old is not None, self.new is not None),
            is_same=not self.differing,
            is_within_margin=_lies_within(self, self.margin),
            direction=self.moved,
            may_be_hidden=self.is_swallowed or self.may_lack_more,
        )

    @property
    def before(self) -> float | None:
        return self.old.value if self.old else None

    @property
    def after(self) -> float | None:
        return self.new.value if self.new else None

    @property
    def unit(self) -> str:
        """The unit to show its values in, which for a share is `%`."""
        side = self.new or self.old
        return "%" if self.is_share else side.unit if side else ""

    @property
    def missing_before(self) -> int:
        return self.old.missing if self.old else 0

    @property
    def missing_after(self) -> int:
        return self.new.missing if self.new else 0

    @property
    def values(self) -> int:
        """How many seeds have a value, on the side that has fewer."""
        return min(side.seeds if side else 0 for side in (self.old, self.new))

    @property
    def relative_change(self) -> float:
        """The size of the change, as a share of the larger of the two sides."""
        scale = max(abs(self.before or 0), abs(self.after or 0))
        return abs(self.change or 0) / scale if scale else 0.0

    @property
    def has_moved(self) -> bool:
        """Whether the verdict is `higher` or `lower`."""
        return self.verdict in ("higher", "lower")

    @property
    def has_changed(self) -> bool:
        """Whether anything is shown to matter: the statistic, the spread or the missing values."""
        return self.has_moved or self.missing_differs or self.shape is not None

    @property
    def lacks_statistic(self) -> bool:
        """Whether so many runs are `never` that no count of seeds could give a verdict."""
        sides = [side for side in (self.old, self.new) if side and side.is_surely_never]
        return len(sides) >= (2 if self.statistic.kind == "quantile" else 1)

    @property
    def hinges_on_rare(self) -> bool:
        """Whether an outcome that no seed has shown could overturn the verdict."""
        return not self.differing or self.is_pooled or self.statistic.is_unbounded(self.is_share)

    @property
    def is_shape_known(self) -> bool:
        """Whether the spread is shown to have changed, or to have changed little if at all."""
        own = self.margin if self.has_own_margin and self.margin else 0.0
        small = max(own, _SMALL_IN_SPREADS * max(self.spreads))
        return bool(self.shape or not self.widening.change or _lies_within(self.widening, small))

    @property
    def missing_p(self) -> float:
        """The p-value of McNemar's exact test that both sides lack a value equally often."""
        if self.lost == self.gained:
            return 1.0
        from scipy.special import bdtr

        return min(1.0, 2 * float(bdtr(min(self.lost, self.gained), self.lost + self.gained, 0.5)))

    @property
    def may_lack_more(self) -> bool:
        """Whether one side lacks more values, or may turn out to with more seeds."""
        is_one_sided = bool(self.lost) != bool(self.gained)
        seeds = self.old.runs if self.old else 0
        return self.missing_p < ALPHA or (is_one_sided and seeds < SEEDS_FOR_RARE)


# One group's measure, its sample before and after the edit, and its margin.
Compared = tuple[Measure, Sequence[Sample | None], Margin | None]


def effects_on(compared: Iterable[Compared], looks: int) -> Iterator[Effect]:
    """Yield the effect on each group. The groups of a pooled measure are estimated together."""

    def sort_of(each: Compared) -> object:
        measure, sides, _ = each
        is_pooled = any(isinstance(side, PooledValues) for side in sides)
        return (measure.name, measure.family, measure.statistic) if is_pooled else None

    for sort, alike in groupby(compared, sort_of):
        if sort is None:
            yield from (_plain_effect(*each, looks) for each in alike)
            continue
        for batch in in_batches(alike, lambda each: each[1]):
            yield from _pooled_effects(batch, looks)


def _plain_effect(
    measure: Measure, sides: Sequence[Sample | None], margin: Margin | None, looks: int
) -> Effect:
    """Return the effect on a measure that has one value in each run."""
    before, after = (each if isinstance(each, Values) else None for each in sides)
    effect = paired(measure.label, before, after, margin, measure.statistic, looks)
    for found, sample in zip((effect.old, effect.new), sides, strict=True):
        if found:
            found.unit = measure.unit
            found.values = sample.pooled if isinstance(sample, ValuesOfRuns) else None
    if measure.unit == "%":
        # The spread of a percentage is not compared, whatever its type.
        effect.widening = Change()
    return effect


def _pooled_effects(compared: Sequence[Compared], looks: int) -> Iterator[Effect]:
    """Yield the effects on a statistic of all the values, for some groups of one measure."""
    measure, statistic = compared[0][0], compared[0][0].statistic
    groups = [[s if isinstance(s, PooledValues) else None for s in each[1]] for each in compared]
    both = [(old, new) for old, new in groups if old is not None and new is not None]
    changes = iter(pooled_changes(statistic, both, looks))
    estimates = [
        iter(measure.estimates([each for each in side if each is not None]))
        for side in zip(*groups, strict=True)
    ]
    for (own, _, margin), sides in zip(compared, groups, strict=True):
        before, after = sides
        change = Change(p=None) if before is None or after is None else next(changes)
        effect = Effect(**vars(change), name=own.label, statistic=statistic, is_pooled=True)
        effect.old, effect.new = (
            None if side is None else next(each)
            for side, each in zip(sides, estimates, strict=True)
        )
        effect.is_share = all(each.is_share for each in (effect.old, effect.new) if each)
        if before is not None and after is not None:
            _compare_pooled(effect, before, after, margin)
        yield effect


def _compare_pooled(
    effect: Effect, before: PooledValues, after: PooledValues, margin: Margin | None
) -> None:
    """Fill in how a group's runs differ between the sides, and its margin."""
    if not (before.count and after.count):
        # A group may come and go from run to run. Only one that a side never has is lacking there.
        effect.lost, effect.gained = len(before.runs), len(after.runs)
    effect.differing = before.differing(after)
    if effect.differing:
        own = (s.totals / s.counts if s.values is None else s.values for s in (before, after))
        _add_spreads(effect, *own)
    if effect.low == effect.high == 0 and effect.statistic == MEAN:
        # Only the number of values differs, and they are all the same.
        effect.margin = 0.0
    _complete(effect, margin)


def paired(
    name: str,
    before: Values | Sequence[float | None] | None,
    after: Values | Sequence[float | None] | None,
    margin: Margin | None = None,
    statistic: Estimator = MEAN,
    looks: int = 1,
) -> Effect:
    """Return the effect on one metric, from its value in each seed before and after the edit.

    A side is None if that version lacks the metric.
    """
    old, new = (None if side is None else Values.of(side) for side in (before, after))
    change = Change(p=None) if old is None or new is None else change_in(statistic, old, new, looks)
    effect = Effect(**vars(change), name=name, statistic=statistic)
    effect.is_share = statistic == MEAN and all(s.held.dtype == bool for s in (old, new) if s)
    effect.old, effect.new = (statistic.outline(side) if side else None for side in (old, new))
    if old is None or new is None:
        return effect
    effect.lost = int(np.count_nonzero(old.is_present > new.is_present))
    effect.gained = int(np.count_nonzero(old.is_present < new.is_present))
    differs = (old.held != new.held) | (old.is_present != new.is_present)
    effect.differing = int(np.count_nonzero(differs))
    if effect.differing:
        _add_spreads(effect, old.present, new.present)
        if effect.sd and statistic == MEAN:
            ratio = math.hypot(*effect.spreads) / effect.sd
            effect.variance_reduction = ratio * ratio
        # The spread of bools follows from their share.
        if old.held.dtype != bool and statistic.kind != "spread":
            effect.widening = spread_change(old, new, looks)
    _complete(effect, margin)
    return effect


def _complete(effect: Effect, margin: Margin | None) -> None:
    """Give an effect its margin, and allow for how few seeds may differ."""
    if margin:
        effect.margin, effect.has_own_margin = margin.around(effect.before or 0), True
    if not effect.differing:
        effect.rough, effect.seeds_needed = "", None
        return
    # By the sign test, k differences all point one way with a chance of 2^(1-k). So no p-value may
    # be lower than that, however alike the differences are.
    for each in (effect, effect.widening):
        each.p = min(1.0, max(each.p or 0, 2.0 ** (1 - min(effect.differing, effect.values))))
    if effect.low is not None and effect.values < FEW_SEEDS:
        effect.rough = f"fewer than {FEW_SEEDS} seeds"
    elif effect.low is not None and effect.differing < FEW_EVENTS:
        effect.rough = f"fewer than {FEW_EVENTS} seeds differ"


def _add_spreads(effect: Effect, *sides: Numbers) -> None:
    """Fill in the effect's `spreads` and `small`, from the values before and after."""
    arrived = [values[np.isfinite(values)] for values in sides]
    effect.spreads = sd_of(arrived[0]), sd_of(arrived[1])
    effect.small = _SMALL_IN_SPREADS * min(effect.spreads)
    if len(olds := arrived[0].astype(float)):
        deviation = float(np.abs(olds - olds.mean()).mean())
        size = math.inf if olds.min() < 0 < olds.max() else abs(effect.before or 0)
        effect.small = min(effect.small, _SMALL_IN_DEVIATIONS * deviation, _SMALL_IN_SIZES * size)


def _holm(family: Sequence[Effect], p_of: Callable[[Effect], float | None]) -> list[float]:
    """Return each effect's p-value, adjusted for the size of the family by Holm's method."""
    values = [p_of(each) or 0.0 for each in family]
    adjusted, largest = [1.0] * len(family), 0.0
    for rank, index in enumerate(sorted(range(len(family)), key=values.__getitem__)):
        largest = min(1.0, max(largest, (len(family) - rank) * values[index]))
        adjusted[index] = largest
    return adjusted


def judge(effects: Sequence[Effect], seeds: int, looks: Looks) -> None:
    """Test each effect that differs: whether it moved, changed its shape, or lacks more values."""
    family = [effect for effect in effects if effect.differing]
    side_alpha = SIDE_ALPHA / looks.chances
    incomplete = [effect for effect in family if effect.lost or effect.gained]
    for effect, p in zip(incomplete, _holm(incomplete, lambda each: each.missing_p), strict=True):
        effect.missing_differs = p <= side_alpha
    shaped = [effect for effect in family if effect.widening.change]
    for effect, p in zip(shaped, _holm(shaped, lambda each: each.widening.p), strict=True):
        is_small = effect.has_own_margin and _lies_within(effect.widening, effect.margin)
        if p <= side_alpha and not (is_small or effect.missing_differs):
            effect.shape = "wider" if (effect.widening.change or 0) > 0 else "narrower"
    if looks.is_fixed:
        _judge_family(family, seeds, ALPHA, is_auto=False)
        return
    others = [effect for effect in family if not effect.is_chosen]
    lesser_families = sum(1 for each in (incomplete, shaped, others) if each)
    rest = ALPHA / looks.chances - side_alpha * lesser_families
    _judge_family([effect for effect in family if effect.is_chosen], seeds, rest, is_auto=True)
    _judge_family(others, seeds, side_alpha, is_auto=True)
    for effect in effects:
        if effect.hinges_on_rare and effect.verdict not in ("unclear", "added", "removed"):
            effect.could_miss = looks.could_miss(seeds)


def _judge_family(family: list[Effect], seeds: int, alpha: float, is_auto: bool) -> None:
    """Test whether each effect moved, where all share one chance `alpha` of a false alarm."""
    for effect, p in zip(family, _holm(family, lambda each: each.p), strict=True):
        effect.p_adjusted = min(1.0, p * (ALPHA / alpha))
        if effect.missing_differs:
            continue
        if p <= alpha and effect.sign:
            effect.moved = "higher" if effect.sign > 0 else "lower"
        elif is_auto and effect.margin is None and effect.low is not None:
            effect.margin = effect.small
    undecided = [each for each in family if each.verdict == "unclear" and not each.missing_differs]
    for effect in undecided:
        if not effect.seeds_needed:
            effect.seeds_needed = _seeds_needed(effect, seeds, alpha / len(undecided), alpha)
        elif effect.values < seeds:
            effect.seeds_needed = math.ceil(effect.seeds_needed * seeds / effect.values)


def _lies_within(change: Change, margin: float | None) -> bool:
    """Return whether there is a margin, and the whole interval of the change is inside it."""
    if margin is None or change.low is None or change.high is None:
        return False
    return -margin <= change.low and change.high <= margin


def is_settled(effect: Effect, seeds: int, looks: Looks) -> bool:
    """Return whether `auto` may stop, as far as this effect's verdict is concerned."""
    if effect.verdict in ("added", "removed") or effect.missing_differs:
        return True
    if effect.verdict == "unclear":
        is_hidden = effect.is_swallowed and (_lies_within(effect, effect.margin) or not effect.sd)
        return is_hidden or effect.lacks_statistic or effect.lacks_draws
    return effect.has_moved or not effect.hinges_on_rare or seeds >= looks.enough


def may_be_refined(effect: Effect) -> bool:
    """Return whether more seeds may show that a change is within its margin, or is in doubt."""
    may_be_small = effect.margin is not None and abs(effect.change or math.inf) < effect.margin
    may_be_small &= not effect.lacks_draws
    return effect.has_moved and (may_be_small or effect.may_lack_more)


def _seeds_needed(effect: Effect, seeds: int, alpha: float, margin_alpha: float) -> int | None:
    """Return how many seeds would give a verdict four times in five, if the change is as it looks.

    It is the fewer of those that would show a change, at `alpha`, and those that would show it to
    be within the margin, at `margin_alpha`, rounded up to two digits. It is None if no count would.
    """
    if effect.low is None or effect.high is None:
        return None
    size, options = abs(effect.change or 0), []

    def seeds_for(gap: float, level: float) -> float:
        """Return how many seeds a test at that level needs to detect a difference of `gap`."""
        ratio = (z_for(level) + z_for(2 * (1 - POWER))) * effect.sd / gap
        return ratio * ratio + 2

    if size:
        for_sign_test = (1 - math.log2(alpha)) * seeds / effect.differing
        options.append(max(seeds_for(size, alpha), for_sign_test))
    if effect.margin is not None and effect.margin > size:
        options.append(seeds_for(effect.margin - size, margin_alpha))
    needed = max(min(options), seeds + 1) if options else math.inf
    if not needed < 1e12:
        return None
    step = 10 ** max(0, math.floor(math.log10(needed)) - 1)
    return int(math.ceil(needed / step) * step)
