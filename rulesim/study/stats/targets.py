"""Reads and judges targets. A target is a range that a statistic of a metric should lie in.

It is `met` if the statistic's whole interval is inside the range, `missed` if all of it is outside,
and otherwise `unclear`.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

from rulesim.diagnostics import Code, Diagnostic, InputError, Span, misuse
from rulesim.language.dates import without_dates
from rulesim.language.ir.types import BOOL
from rulesim.language.value_readers import shown
from rulesim.runtime.results import metric_columns
from rulesim.scenario.scenario import Scenario
from rulesim.scenario.settings.ranges import read_interval
from rulesim.study.stats.estimates import FEW_SEEDS, Estimate
from rulesim.study.stats.looks import Looks
from rulesim.study.stats.measure_parser import choose_measures
from rulesim.study.stats.measures import Kept, Measure, Sample
from rulesim.study.stats.pooled_measures import PooledMeasure
from rulesim.study.stats.pooled_values import PooledValues
from rulesim.study.stats.repeated_draws import widen_estimate
from rulesim.study.stats.verdicts import TargetVerdict, target_verdict

_RANGES = 'write "45%..55%", "..180", "2min.." or "50% ± 5%"'


@dataclass(frozen=True)
class Target:
    """A measure and its range, which includes both ends. An open end is infinite."""

    measure: Measure
    least: float
    most: float
    written: str
    # Whether another target says how often there may be no value.
    allows_missing: bool = False
    is_from_flag: bool = field(default=False, compare=False)
    # Whether it is of the version before an edit, and holds beside those of the version after.
    is_held: bool = field(default=False, compare=False)

    @property
    def name(self) -> str:
        return self.measure.label

    def implies(self, other: "Target") -> bool:
        """Return whether another target must hold wherever this one does."""
        is_inside = other.least <= self.least and self.most <= other.most
        return (
            self.measure == other.measure
            and is_inside
            and self.allows_missing <= other.allows_missing
        )

    def shortfall(self, value: float) -> float:
        """Return how far a value is outside the range: negative below it, and positive above."""
        return min(value - self.least, 0.0) + max(value - self.most, 0.0)

    def judge(self, sample: Sample, looks: Looks | None = None) -> "Judged":
        """Return the verdict on one group's sample. A study checks it at so many `looks`."""
        looks = looks or Looks([len(sample)])
        found = self.measure.estimate(sample, looks.chances)
        found = self.measure.statistic.exactly(found) if looks.is_exact else found
        lacks_draws = widen_estimate(
            found, self.measure.statistic, sample, looks.rows, looks.chances
        )
        hinges_on_rare = self.measure.statistic.is_unbounded(found.is_share)
        hinges_on_rare |= isinstance(sample, PooledValues)
        found.is_share |= "%" in self.written
        low = -math.inf if found.low is None else found.low
        high = math.inf if found.high is None else found.high
        # A sum of floats can miss by a rounding the end that it was meant to reach.
        slack = 1e-12 * abs(found.value or 0) if math.isfinite(found.value or 0) else 0.0
        is_inside = self.least <= low + slack and high - slack <= self.most
        is_outside = high + slack < self.least or low - slack > self.most
        judged = Judged(
            self, found, "unclear", lacks_draws=lacks_draws or len(sample) == looks.rows
        )
        judged.verdict = target_verdict(
            is_inside=is_inside and found.seeds > 0 and not judged.is_too_rare,
            is_outside=is_outside or (found.is_surely_never and self.most < math.inf),
            lacks_values=judged.lacks_values,
        )
        if judged.verdict == "unclear":
            is_hopeless = judged.lacks_values or found.is_surely_never or not found.seeds
            judged.is_settled = (is_hopeless or lacks_draws) and len(sample) >= looks.enough
        elif hinges_on_rare:
            judged.could_miss = looks.could_miss(len(sample))
            judged.is_exhausted = looks.is_exhausted(len(sample))
            is_sure_miss = judged.verdict == "missed" and not found.rough
            judged.is_settled = is_sure_miss or len(sample) >= looks.enough
        return judged


@dataclass
class Judged:
    """A target's verdict, and the estimate that it rests on."""

    target: Target
    estimate: Estimate
    verdict: TargetVerdict
    # Whether a study may stop here.
    is_settled: bool = True
    # If the seeds were too few to show a rare outcome: the chance below which one may be unseen.
    could_miss: float | None = None
    # Whether only more draws could show such an outcome, because more seeds would repeat the runs.
    is_exhausted: bool = False
    # Whether a narrower interval would need more rows of draws, and not more seeds.
    lacks_draws: bool = False

    @property
    def lacks_values(self) -> bool:
        """Whether some runs have no value. Leaving them out could hide what the target is for."""
        return bool(self.estimate.missing) and not self.target.allows_missing

    @property
    def is_too_rare(self) -> bool:
        """Whether it is of a group that so few of the runs have that it cannot be `met`."""
        return bool(self.estimate.silent) and self.estimate.seeds < FEW_SEEDS

    def json(self) -> dict[str, Any]:
        target = self.target
        ends = [end if math.isfinite(end) else None for end in (target.least, target.most)]
        own = {"range": ends, "verdict": self.verdict, "could_miss": self.could_miss}
        return {"name": target.name, **self.estimate.json(), **own}


def split_targets(
    targets: Sequence[Target], sides: Sequence[Sequence[Kept | None]]
) -> list[tuple[Target, list[Sample | None]]]:
    """Return a target for each group that occurs, with each version's sample of it.

    `sides` has, for each version, what is kept for each target. Where two targets meet in a group,
    a flag's wins over a scenario's, and then the one that names the group itself.
    """
    found: dict[tuple[str, bool], tuple[tuple[bool, bool], Target, list[Sample | None]]] = {}
    for target, kept in zip(targets, zip(*sides, strict=True), strict=True):
        strength = target.is_from_flag, not target.measure.is_family
        parts = target.measure.split_alike(kept)
        if isinstance(target.measure, PooledMeasure) and target.shortfall(0):
            parts = chain(target.measure.absent_totals(kept), parts)
        for measure, samples in parts:
            key = measure.label, target.is_held
            if key not in found or strength >= found[key][0]:
                found[key] = strength, replace(target, measure=measure), samples
    return [(target, samples) for _, target, samples in found.values()]


def judge_targets(
    targets: Sequence[Target], kept: Sequence[Kept], looks: Looks | None = None
) -> list[Judged]:
    """Return the verdict of each target on what is kept for it, and for a family, of each group."""
    groups = split_targets(targets, [kept])
    return [target.judge(sample, looks) for target, (sample,) in groups if sample is not None]


def read_targets(
    scenario: Scenario, written: Sequence[str] | Mapping[str, str] = (), is_lenient: bool = False
) -> list[Target]:
    """Return the scenario's `[targets]`, and those of `--target`, which replace their namesakes.

    `is_lenient` is for a scenario that can no longer be edited. It leaves out any of the scenario's
    own whose range cannot be read.
    """
    found: dict[str, Target] = {}
    errors: list[Diagnostic] = []
    for flag, entries in (("targets", _table_of(scenario)), ("--target", _flags(written))):
        groups = []
        for name, wanted, name_span, span in entries:
            try:
                groups.append(_targets(scenario, name, wanted, flag))
            except ValueError as error:
                message = f"the target `{name}`: {error}"
                if not (is_lenient and span):
                    errors.append(Diagnostic(Code.SETTING, message, span, help=_RANGES))
            except InputError as error:
                errors += [replace(each, span=name_span) for each in error.diagnostics]
        found |= {each.name: each for group in groups for each in group}
        # `win_rate[mage]` is an exception to `win_rate[*]`, wherever it stands.
        found |= {group[0].name: group[0] for group in groups if len(group) == 1}
    if errors:
        raise InputError(*errors)
    measures = [each.measure for each in found.values()]
    counted = {each.metric for each in measures if each.comparison and each.comparison[1] is None}
    return [replace(each, allows_missing=each.measure.metric in counted) for each in found.values()]


_Entries = list[tuple[str, Any, Span | None, Span | None]]


def _table_of(scenario: Scenario) -> _Entries:
    if not (table := scenario.document.get("targets")):
        return []
    if not isinstance(table.value, dict):
        help = 'write `[targets]`, and under it `won = "45%..55%"`'
        raise InputError(
            Diagnostic(Code.SETTING, "`targets`: expected a table", table.span, help=help)
        )
    return [(name, each.plain, each.key_span, each.span) for name, each in table.value.items()]


def _flags(written: Sequence[str] | Mapping[str, str]) -> _Entries:
    if isinstance(written, Mapping):
        return [(name, wanted, None, None) for name, wanted in written.items()]
    entries: _Entries = []
    for each in [written] if isinstance(written, str) else written:
        name, _, wanted = each.rpartition("=")
        if not name.strip() or name.endswith(("<", ">", "=", "!")):
            help = "write `--target 'won=45%..55%'`, or with one end open, `--target 'leaks=..3'`"
            raise misuse(f"cannot read `--target {each}`", help)
        entries.append((name.strip(), wanted, None, None))
    return entries


def _targets(scenario: Scenario, name: str, wanted: Any, flag: str) -> list[Target]:
    measures = choose_measures([name], [scenario], flag)
    least, most = read_interval(without_dates(wanted, scenario.config.start))
    first = measures[0]
    is_bool = metric_columns(scenario).get(first.metric) is BOOL and first.statistic.kind == "mean"
    is_bool |= first.is_share(scenario)
    is_large = any(1 < end < math.inf for end in (least, most))
    if (is_bool or first.comparison) and is_large and "%" not in wanted:
        raise ValueError(f"a share is at most 1, or 100%, so {shown(wanted)} needs its `%`")
    if first.lacks_unit(without_dates(wanted, scenario.config.start), least, most):
        raise ValueError(first.unit_advice(wanted))
    is_from_flag = flag.startswith("-")
    return [Target(m, least, most, wanted.strip(), is_from_flag=is_from_flag) for m in measures]
