"""Turns the records of a diff's runs into each metric's effect and each target's verdicts.

`study.py` decides which seeds to run, and calls this at each interim check.
"""

import numpy as np

from rulesim.runtime.blocks import Values
from rulesim.scenario.scenario import Scenario
from rulesim.study.diff.comparison import Comparison
from rulesim.study.diff.spec import Question
from rulesim.study.diff.target_changes import TargetChange
from rulesim.study.stats.changes import ROUNDING
from rulesim.study.stats.effect_ranges import EffectRanges
from rulesim.study.stats.effects import Effect, effects_on
from rulesim.study.stats.estimates import MEAN, Estimator
from rulesim.study.stats.looks import Looks
from rulesim.study.stats.margins import Margin
from rulesim.study.stats.measures import TICKS, Kept, Measure, Sample
from rulesim.study.stats.pooled_values import PooledValues
from rulesim.study.stats.records import RunRecord
from rulesim.study.stats.repeated_draws import widen_change
from rulesim.study.stats.targets import split_targets

# The counterpart of `ROUNDING` for single precision.
_SINGLE_ROUNDING = 1e-4


class EffectReader:
    """Reads the measures and targets of a question from records that hold its `measures`."""

    def __init__(self, sides: list[Scenario], question: Question) -> None:
        """The first side is the baseline."""
        self._question, self._baseline_dt = question, sides[0].config.dt
        # A measure that is both a metric and a target is recorded once.
        wanted = [*question.measures.values(), *(each.measure for each in question.targets)]
        self.measures = list(dict.fromkeys(wanted))
        self._indexes = {measure: index for index, measure in enumerate(self.measures)}
        self._declares_ticks = any(("metric", TICKS) in side.model.declarations for side in sides)

    def values(self, measure: Measure, side: Scenario, runs: RunRecord) -> Kept | None:
        """Return what is kept for a measure of one side's runs, or None if that side lacks it."""
        if not measure.applies_to(side):
            return None
        values, scale = runs.values[self._indexes[measure]], side.config.dt / self._baseline_dt
        if (
            scale != 1
            and self._is_length(measure)
            and isinstance(values, Values)
            and not measure.comparison
        ):
            # A run's length is given in the ticks of the version before, so equal times are equal.
            return Values(values.held * scale.numerator / scale.denominator, values.is_present)
        return values

    def _is_length(self, measure: Measure) -> bool:
        """Return whether a measure is of the run's length, and not of a declared metric."""
        return measure.metric == TICKS and not self._declares_ticks

    def fill_in(self, comparison: Comparison, olds: RunRecord, news: RunRecord) -> None:
        """Fill in a comparison's samples, effects and targets. `judge` has yet to see them."""
        sides, looks = [(comparison.before, olds), (comparison.after, news)], comparison.looks
        comparison.ticks = olds.ticks, news.ticks
        checkpoint = comparison.after.request.past
        comparison.stopped_early = int((news.ticks < checkpoint.tick).sum()) if checkpoint else 0
        groups, comparison.samples = dict[str, list[Measure]](), {}
        for label, measure in self._question.measures.items():
            is_chosen = label in self._question.chosen
            if self._is_length(measure) and not (is_chosen or _lengths_vary(sides)):
                continue
            for part, samples in measure.split_alike([self.values(measure, *s) for s in sides]):
                if any(each is not None for each in samples):
                    groups.setdefault(label, []).append(part)
                    comparison.samples[part.label] = samples
        question = comparison.question = self._question.for_groups(groups)
        comparison.effects_by_label, comparison.targets = {}, []
        compared = (
            (
                question.measures[k],
                own,
                question.margins.get(k) or _rounding_margin(comparison, own),
            )
            for k, own in comparison.samples.items()
        )
        for effect in effects_on(compared, looks.chances):
            effect.is_chosen = question.must_settle(effect.name)
            effect.is_swallowed = comparison.has_swallowed_wait
            _allow_for_draws(effect, comparison.samples[effect.name], looks)
            comparison.effects_by_label[effect.name] = effect
        comparison.effects = list(comparison.effects_by_label.values())
        kept = [[self.values(t.measure, *side) for t in question.targets] for side in sides]
        for target, (before, after) in split_targets(question.targets, kept):
            old, new = (target.judge(side, looks) if side else None for side in (before, after))
            comparison.targets.append(TargetChange(target, old, new, _are_alike(before, after)))


def _allow_for_draws(effect: Effect, samples: list[Sample | None], looks: Looks) -> None:
    """Widen an effect's intervals, if its seeds have repeated the rows of the draws."""
    before, after = samples
    if before is not None and after is not None:
        sides, rows = (before, after), looks.rows
        effect.lacks_draws = widen_change(effect, effect.statistic, sides, rows, looks.chances)
        widen_change(effect.widening, Estimator("spread"), sides, rows)


def add_ranges(comparison: Comparison, has_noise: bool) -> None:
    """Give each effect on a mean or a share its range over the draws, if there are any."""
    if not comparison.draws:
        return
    draws, seeds = comparison.draws.draws, comparison.seeds
    row_of = (np.arange(len(seeds)) + draws.row_of(seeds.start)) % draws.rows
    ranges = EffectRanges(draws.columns, row_of, not has_noise)
    for effect in comparison.effects:
        before, after = comparison.samples[effect.name]
        if effect.statistic == MEAN and before is not None and after is not None:
            effect.effect_low, effect.effect_high = ranges.of(before, after) or (None, None)


def _are_alike(before: Sample | None, after: Sample | None) -> bool:
    """Return whether both versions have a measure, and every seed gave the same in both."""
    if isinstance(before, Values) and isinstance(after, Values):
        return before.is_like(after)
    return (
        isinstance(before, PooledValues)
        and isinstance(after, PooledValues)
        and before.is_like(after)
    )


def _lengths_vary(sides: list[tuple[Scenario, RunRecord]]) -> bool:
    """Return whether the runs differ in length, so that `ticks` is worth reporting.

    With two lengths of tick, a difference of less than one tick at the end does not count.
    """
    a, b = (side.config for side, _ in sides)
    if a.dt == b.dt:
        return bool(np.ptp([runs.ticks for _, runs in sides]))
    stopped = any(runs.ticks.min() < side.config.last_tick for side, runs in sides)
    return stopped or abs(a.last_tick * a.dt - b.last_tick * b.dt) >= max(a.dt, b.dt)


def _rounding_margin(comparison: Comparison, sides: list[Sample | None]) -> Margin | None:
    """Return a margin that covers rounding, if rounding is all that differs between the sides.

    Ticks of another length round floats differently, which is not an effect of the edit.
    """
    if not comparison.has_other_dt:
        return None
    before, after = (s.run_means() if isinstance(s, PooledValues) else s for s in sides)
    if not (before and after and after.held.dtype == float):
        return None
    is_single = "single" in (
        side.config.precision for side in (comparison.before, comparison.after)
    )
    largest = float(np.abs(after.held).max(initial=0, where=np.isfinite(after.held)))
    size = (_SINGLE_ROUNDING if is_single else ROUNDING) * largest
    return Margin(size) if np.allclose(before.held, after.held, 0, size) else None
