"""Measures: the numbers that a study estimates.

A metric is a number that the rules record at every recorded tick. A measure takes one value of it
from each run, and then a statistic of those values over the seeds. Examples are `leaks`,
`leaks@60s`, `p90(max(enemies))` and `share(leaks > 3)`, which `measure_parser.py` reads. An indexed
metric has a column for each index, such as `alive[doctor]`, and each column counts as a metric
here. `pooled_measures.py` has the measures of metrics that give many values in a run.
"""

import operator
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import numpy.typing as npt

from rulesim.language.dates import is_date
from rulesim.language.ir.types import BOOL
from rulesim.runtime.blocks import Block, Values
from rulesim.runtime.results import declared_name, metric_columns
from rulesim.scenario.scenario import Scenario
from rulesim.study.stats.estimates import MEAN, Estimate, Estimator
from rulesim.study.stats.moments import segment_sums
from rulesim.study.stats.pooled_values import GroupedValues, PooledValues

# The name that stands for the length of a run, unless the rules declare a metric of that name.
TICKS = "ticks"
COMPARISONS = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
}

# What one measure has of some runs, and what a study keeps for it, which may be of many groups.
Sample = Values | PooledValues
Kept = Values | GroupedValues
# Samples are estimated together until they hold about this many numbers.
_AT_ONCE = 2**18
T = TypeVar("T")


@dataclass(frozen=True)
class Measure:
    """A value to take from each run, with the estimator that makes one number of those values."""

    # What reports call it.
    label: str
    metric: str
    # "max", "min" or "mean" over a run's recorded ticks, or "" for the value at a single time.
    reduction: str = ""
    # That time in seconds, or None for the end of the run.
    at: Fraction | None = None
    # The test of a share, such as `(">", 3.0)`. None in place of the number stands for `none`.
    comparison: tuple[str, float | None] | None = None
    statistic: Estimator = MEAN
    # Whether a run's value may be `never`.
    may_be_never: bool = field(default=False, compare=False)
    # The unit that it is shown in, or "".
    unit: str = field(default="", compare=False)
    # What follows the metric's name and index in the label.
    suffix: str = field(default="", compare=False)
    # The time `at`, as it was written.
    when: str = field(default="", compare=False)
    is_pooled: ClassVar[bool] = False

    @property
    def name(self) -> str:
        """The metric's name as it is declared, with no index."""
        return declared_name(self.metric)

    @property
    def brackets(self) -> str:
        """The metric's index with its brackets, or ""."""
        return self.metric.removeprefix(self.name)

    @property
    def family(self) -> str:
        """The label without the index, which the same measure of the other groups shares."""
        return self.label.replace(self.brackets, "")

    @property
    def is_family(self) -> bool:
        """Whether it stands for groups that are known only after the runs."""
        return False

    @property
    def has_many_values(self) -> bool:
        """Whether its statistic is of many values in a run, and not of one such as their sum."""
        return self.is_pooled and not self.reduction

    @property
    def is_final(self) -> bool:
        """Whether it needs only the last value of a metric that is not pooled."""
        return not (self.is_pooled or self.reduction or self.at is not None)

    @property
    def subject(self) -> str:
        """The text for what one run gives, before any statistic or comparison: `max(queue)`."""
        if self.reduction:
            return f"{self.reduction}({self.metric})"
        return self.metric if self.at is None else f"{self.metric}@{self.when}"

    @property
    def companions(self) -> list["Measure"]:
        """What a diff compares beside a measure that may be `never`.

        That is the share of the runs that reach it, and in place of a mean, the median.
        """
        if not self.may_be_never:
            return []
        label = self.subject
        if self.at is not None and not is_date(self.when):
            # These labels are names in JSON, which give a duration in seconds.
            label = f"{self.metric}@{float(self.at):g}s"
        own = replace(self, label=label, suffix=label.partition(self.metric)[2], statistic=MEAN)
        median = replace(own.within("median"), statistic=Estimator("quantile"))
        arrived = own.compared("!=", "never", np.inf)
        return [median, arrived] if self.statistic == MEAN else [arrived]

    def within(self, function: str, rest: str = "") -> Self:
        """Return it under the label `function(label rest)`."""
        return replace(
            self, label=f"{function}({self.label}{rest})", suffix=f"{self.suffix}{rest})"
        )

    def compared(self, sign: str, written: str, number: float | None) -> Self:
        """Return the share of the runs whose value passes a comparison with a number."""
        share = self.within("share", f" {sign} {written}")
        return replace(share, comparison=(sign, number), may_be_never=False, unit="")

    def lacks_unit(self, written: str, *numbers: float) -> bool:
        """Return whether a user's bare numbers could be meant in the unit that it is shown in.

        They would be read as seconds or as a fraction.
        """
        least = 1 if self.unit == "%" else 0
        is_bare = self.unit not in ("", "s") and re.fullmatch(r"[\d\s.,_±eE+-]*", written)
        return bool(is_bare) and any(least < abs(each) < np.inf for each in numbers)

    def unit_advice(self, written: str) -> str:
        """Return what is wrong with a bare number, for an error message."""
        return f"`{self.family}` is shown in {self.unit}, so `{written.strip()}` needs a unit"

    def includes(self, other: "Measure") -> bool:
        """Return whether another measure is this one, or the same for some of its groups."""
        return self == other

    def applies_to(self, scenario: Scenario) -> bool:
        """Return whether the scenario has its metric. One version of a diff may lack it."""
        return self.metric == TICKS or self.metric in metric_columns(scenario)

    def is_share(self, scenario: Scenario) -> bool:
        """Return whether it is the mean of bools, which is shown as a percentage."""
        is_bool = metric_columns(scenario).get(self.metric) is BOOL and self.reduction != "mean"
        return self.statistic.kind == "mean" and (is_bool or bool(self.comparison))

    def hinges_on_rare(self, scenario: Scenario) -> bool:
        """Return whether one rare run can move its statistic by any amount."""
        return self.statistic.is_unbounded(self.is_share(scenario))

    def estimate(self, sample: Sample, looks: int = 1) -> Estimate:
        """Return its statistic of a sample, with an interval that allows for `looks`."""
        return self.estimates([sample], looks)[0]

    def estimates(self, samples: Sequence[Sample], looks: int = 1) -> list[Estimate]:
        """Return its statistic of each of some samples of the same runs, such as groups."""
        columns = [each for each in samples if isinstance(each, Values)]
        return list(map(self.described, self.statistic.estimate_each(columns, looks)))

    def described(self, found: Estimate) -> Estimate:
        """Return an estimate of it, after adding what its metric's declaration says."""
        found.unit = self.unit
        if self.may_be_never and found.reached is None and found.seeds:
            found.reached = 1.0
        return found

    def split(self, kept: Kept) -> Iterator[tuple["Measure", Sample]]:
        """Yield the measure and the sample of each group that it stands for: here, only itself."""
        assert isinstance(kept, Values)
        yield self, kept

    def split_alike(
        self, sides: Sequence[Kept | None]
    ) -> Iterator[tuple["Measure", list[Sample | None]]]:
        """Do as `split` does, for several versions. A version that lacks the metric has None."""
        yield self, [each if isinstance(each, Values) else None for each in sides]

    def of(self, block: Block, scenario: Scenario) -> Kept:
        """Return what a study keeps for it of a block: here, its value in each run."""
        return self.tested(self._read(block, scenario))

    def absent(self, scenario: Scenario) -> Kept:
        """Return what a study keeps for it of a run that failed."""
        return Values.of([None])

    def tested(self, values: Values) -> Values:
        """Return whether each run's value passes its comparison. Without one, return the values."""
        if not self.comparison:
            return values
        sign, number = self.comparison
        if number is None:
            return Values(values.is_present == (sign == "!="), np.ones(len(values), bool))
        return _where(COMPARISONS[sign](values.held, number), values.is_present)

    def _read(self, block: Block, scenario: Scenario) -> Values:
        """Return each run's value before any comparison. It is missing if the metric is."""
        if self.metric not in block.final_columns:
            is_length = self.metric == TICKS
            return _where(block.ticks, np.full(len(block.seeds), is_length))
        if self.reduction:
            return self._reduced(
                block, scenario.config.tick_at(scenario.config.warm_up or Fraction())
            )
        if self.at is None:
            return block.final(self.metric)
        ticks, wanted = block.words[:, 0], scenario.config.tick_at(self.at)
        # Find each run's first row at or after the wanted tick. A run that stopped sooner has none.
        rows = block.starts + np.add.reduceat(ticks < wanted, block.starts, dtype=np.int64)
        rows = np.minimum(rows, block.ends - 1)
        found = block.values(self.metric, rows)
        return _where(found.held, found.is_present & (ticks[rows] == wanted))

    def _reduced(self, block: Block, first_tick: int) -> Values:
        """Return each run's `reduction` of the metric's recorded values, from a tick on."""
        series, starts = block.values(self.metric), block.starts
        if first_tick:
            series = _where(series.held, series.is_present & (block.words[:, 0] >= first_tick))
        counts = np.add.reduceat(series.is_present, starts, dtype=np.int64)
        if self.reduction == "mean":
            sums = segment_sums(series.held.astype(float), starts)
            sums[np.logical_or.reduceat(np.isinf(series.held), starts)] = np.inf
            return _where(sums / np.maximum(counts, 1), counts > 0)
        extreme, opposite = (
            (np.maximum, np.min) if self.reduction == "max" else (np.minimum, np.max)
        )
        filled = np.where(series.is_present, series.held, opposite(series.held))
        return _where(extreme.reduceat(filled, starts), counts > 0)


def in_batches(
    items: Iterable[T], samples_of: Callable[[T], Iterable[Sample | None]]
) -> Iterator[list[T]]:
    """Yield the items in lists whose samples are small enough to estimate at once."""
    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += sum(
            s.count if isinstance(s, PooledValues) else len(s or ()) for s in samples_of(item)
        )
        if size >= _AT_ONCE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _where(numbers: npt.NDArray[Any], is_present: npt.NDArray[np.bool_]) -> Values:
    """Return the numbers as `Values`, in which a missing one must be zero."""
    return Values(np.where(is_present, numbers, numbers.dtype.type(0)), is_present)


def pattern_of(written: str) -> re.Pattern[str]:
    """Return the pattern of a name in which `*` is anything, and spaces may follow commas."""
    parts = (re.escape(part) for part in re.sub(r"\s*,\s*", ",", written).split("*"))
    return re.compile(".*".join(parts).replace(",", r",\s*"), re.DOTALL)
