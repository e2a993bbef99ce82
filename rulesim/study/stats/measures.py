"""Measures: the numbers that a study estimates, and the parser of their text.

A metric is a number that the rules record at every recorded tick. A measure takes one value of it
from each run, and then a statistic of those values over the seeds. Examples are `leaks`,
`leaks@60s`, `p90(max(enemies))` and `share(leaks > 3)`. Such text comes in from `--metric`, targets
and the like, and `Measure`s come out. An indexed metric has a column for each index, such as
`alive[doctor]`, and each column counts as a metric here.
"""

import operator
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

import numpy as np
import numpy.typing as npt

from rulesim.diagnostics import Code, InputError, misuse, unknown
from rulesim.language.ir.types import BOOL, FLOAT
from rulesim.language.value_readers import read_duration, read_value
from rulesim.runtime.blocks import Block, Values
from rulesim.runtime.results import may_be_never, metric_columns
from rulesim.scenario.scenario import Scenario
from rulesim.study.stats.estimates import MEAN, Estimate, Estimator
from rulesim.study.stats.moments import segment_sums

# The name that stands for the length of a run, unless the rules declare a metric of that name.
TICKS = "ticks"
_REDUCTIONS = ("max", "min", "mean")
_COMPARISONS = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
}
_LABELLED = re.compile(r"(\w+)\s*=(?!=)\s*(.+)", re.DOTALL)
_CALL = re.compile(r"([\w.]+)\s*\((.+)\)", re.DOTALL)
_QUANTILE = re.compile(r"p([0-9]{1,3}(?:\.[0-9]{1,6})?)")
# An index may hold any character, even `<` or `@`. So the part after those may hold no `]`.
_COMPARED = re.compile(rf"(.+?)\s*({'|'.join(_COMPARISONS)})\s*([^<>=\]]+)", re.DOTALL)
_TIMED = re.compile(r"(.+?)\s*@([^\]@]+)", re.DOTALL)
_SYNTAX_HELP = (
    "write NAME, 'max(NAME)', 'min(NAME)', 'mean(NAME)' or 'NAME@60s'; over the seeds, wrap one as "
    "'median(…)', 'p90(…)', 'spread(…)' or 'share(… > 3)'; and 'label=' before it names it"
)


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

    @property
    def subject(self) -> str:
        """The text for what one run gives, before any statistic or comparison: `max(queue)`."""
        if self.reduction:
            return f"{self.reduction}({self.metric})"
        return self.metric if self.at is None else f"{self.metric}@{float(self.at):g}s"

    @property
    def companions(self) -> list["Measure"]:
        """What a diff compares beside a measure that may be `never`.

        That is the share of the runs that arrive, and in place of a mean, the median.
        """
        if not self.may_be_never:
            return []
        own = replace(self, label=self.subject, statistic=MEAN)
        median = replace(own, label=f"median({own.label})", statistic=Estimator("quantile"))
        arrived = own.compared("!=", "never", np.inf)
        return [median, arrived] if self.statistic == MEAN else [arrived]

    def compared(self, sign: str, written: str, number: float | None) -> "Measure":
        """Return the share of the runs whose value compares so with a number."""
        label = f"share({self.label} {sign} {written})"
        return replace(self, label=label, comparison=(sign, number), may_be_never=False)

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

    def estimate(self, sample: Values, looks: int = 1) -> Estimate:
        """Return its statistic of each run's value, with an interval that allows for `looks`."""
        found = self.statistic.estimate(sample, looks)
        if self.may_be_never and found.reached is None and found.seeds:
            found.reached = 1.0
        return found

    def of(self, block: Block, scenario: Scenario) -> Values:
        """Return its value in each run of a block. With a comparison, the values are bools."""
        values = self._read(block, scenario)
        if not self.comparison:
            return values
        sign, number = self.comparison
        if number is None:
            return Values(values.is_present == (sign == "!="), np.ones(len(values), bool))
        return _where(_COMPARISONS[sign](values.held, number), values.is_present)

    def _read(self, block: Block, scenario: Scenario) -> Values:
        """Return each run's value before any comparison. It is missing if the metric is."""
        if self.metric not in block.columns:
            is_length = self.metric == TICKS
            return _where(block.ticks, np.full(len(block.seeds), is_length))
        if self.reduction:
            return self._reduced(block)
        if self.at is None:
            return block.values(self.metric, block.ends - 1)
        ticks, wanted = block.words[:, 0], scenario.config.tick_at(self.at)
        # Find each run's first row at or after the wanted tick. A run that stopped sooner has none.
        rows = block.starts + np.add.reduceat(ticks < wanted, block.starts, dtype=np.int64)
        rows = np.minimum(rows, block.ends - 1)
        found = block.values(self.metric, rows)
        return _where(found.held, found.is_present & (ticks[rows] == wanted))

    def _reduced(self, block: Block) -> Values:
        """Return each run's `reduction` of the recorded ticks at which the metric has a value."""
        series, starts = block.values(self.metric), block.starts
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


def _where(numbers: npt.NDArray[Any], is_present: npt.NDArray[np.bool_]) -> Values:
    """Return the numbers as `Values`, in which a missing one must be zero."""
    return Values(np.where(is_present, numbers, numbers.dtype.type(0)), is_present)


def choose_measures(
    written: Sequence[str], sides: Sequence[Scenario], flag: str = "--metric"
) -> list[Measure]:
    """Return the measures that the texts name, or one for every metric if there are no texts.

    An indexed metric gives a measure for each index. `sides` are the scenarios that will be
    measured, and `flag` is what error messages say the texts came from.
    """
    parser = _Parser(sides, flag)
    if not written:
        return list(map(parser.plain, parser.names))
    measures: dict[str, Measure] = {}
    for text in written:
        add_measures(measures, parser.read(text.strip()))
    return list(measures.values())


def add_measures(by_label: dict[str, Measure], measures: Iterable[Measure]) -> None:
    """Add measures under their labels. Raise if a different measure has one of those labels."""
    for measure in measures:
        if by_label.setdefault(measure.label, measure) != measure:
            raise misuse(f"two metrics are called `{measure.label}`")


def matching(name: str, known: Sequence[str], flag: str) -> list[str]:
    """Return the known metrics that a name matches, and raise if there are none.

    Both `alive` and `alive[*]` match `alive[normal]` and `alive[doctor]`.
    """
    if found := [each for each in known if name in (each, each.partition("[")[0])]:
        return found
    parts = (re.escape(part) for part in re.sub(r"\s*,\s*", ",", name).split("*"))
    pattern = re.compile(".*".join(parts).replace(",", r",\s*"), re.DOTALL)
    if "[" in name and (found := list(filter(pattern.fullmatch, known))):
        return found
    message = f"`{flag}`: there is no metric named `{name}`"
    raise InputError(unknown(Code.USAGE, message, name, None, known, "the metrics are"))


class _Parser:
    """A parser of measures. Each method takes one layer of the text, from the outside in."""

    def __init__(self, sides: Sequence[Scenario], flag: str) -> None:
        self.sides, self.flag, self.written = sides, flag, ""
        self.types = {name: type for side in sides for name, type in metric_columns(side).items()}
        self.names = list(dict.fromkeys([*self.types, TICKS]))

    def plain(self, metric: str) -> Measure:
        """Return the measure of a metric's mean at the end of a run."""
        has_never = any(may_be_never(side, metric) for side in self.sides)
        return Measure(metric, metric, may_be_never=has_never)

    def refusal(self, help: str = _SYNTAX_HELP) -> InputError:
        """Return the error for the text that is being parsed."""
        separator = " " if self.flag.startswith("-") else ": "
        message = f"cannot read `{self.flag}{separator}{self.written}`"
        return misuse(message, help)

    def read(self, text: str) -> list[Measure]:
        """Parse a whole measure, which may start with a label: `peak=max(queue)`."""
        self.written = text
        if not (labelled := _LABELLED.fullmatch(text)):
            return self.over_seeds(text)
        measures = self.over_seeds(labelled[2])
        if len(measures) == 1 and measures[0].metric in labelled[2]:
            return [replace(measures[0], label=labelled[1])]
        return [
            replace(each, label=labelled[1] + "".join(each.metric.partition("[")[1:]))
            for each in measures
        ]

    def over_seeds(self, text: str) -> list[Measure]:
        """Parse a statistic over the seeds, such as `p90(…)`. Without one, it is the mean."""
        if not (call := _CALL.fullmatch(text)):
            return self.of_a_run(text)
        function, inner = call[1], call[2].strip()
        if function == "share":
            return self.shares(inner)
        if function == "mean" and (_CALL.fullmatch(inner) or _TIMED.fullmatch(inner)):
            statistic = MEAN
        elif function in ("median", "spread"):
            statistic = Estimator("quantile" if function == "median" else "spread")
        elif quantile := _QUANTILE.fullmatch(function):
            if not 0 < (level := Fraction(quantile[1]) / 100) < 1:
                raise self.refusal("a percentile lies between 0 and 100, as in p1 or p99.9")
            statistic = Estimator("quantile", float(level))
        else:
            return self.of_a_run(text)
        return [
            replace(each, label=f"{function}({each.label})", statistic=statistic)
            for each in self.of_a_run(inner)
        ]

    def shares(self, inner: str) -> list[Measure]:
        """Parse the inside of `share(…)`: a comparison, or a metric that is a bool."""
        advice = "compare with a number, as in 'share(pulls > 90)', or ask 'share(pulls == none)'"
        if not (compared := _COMPARED.fullmatch(inner)):
            if "=" in inner.rpartition("]")[2]:
                raise self.refusal(advice)
            measures = self.of_a_run(inner)
            if any(self.types.get(m.metric) is not BOOL or m.reduction == "mean" for m in measures):
                raise self.refusal(advice)
            return [replace(each, label=f"share({each.label})") for each in measures]
        subject, sign, written = (part.strip() for part in compared.groups())
        literals: dict[str, float | None] = {"true": 1.0, "false": 0.0, "never": np.inf}
        literals |= {"none": None} if sign in ("==", "!=") else {}
        try:
            number = literals[written] if written in literals else read_value(FLOAT, written)
        except ValueError:
            raise self.refusal(advice) from None
        return [each.compared(sign, written, number) for each in self.of_a_run(subject)]

    def of_a_run(self, text: str) -> list[Measure]:
        """Parse what is taken from one run: `queue`, `max(queue)` or `queue@60s`."""
        call, timed = _CALL.fullmatch(text), _TIMED.fullmatch(text)
        name = call[2].strip() if call else timed[1] if timed else text
        if (call and call[1] not in _REDUCTIONS) or re.search(r"[()@<>=]", name.partition("[")[0]):
            raise self.refusal()
        plain = list(map(self.plain, matching(name, self.names, self.flag)))
        if (call or timed) and name == TICKS and TICKS not in self.types:
            raise self.refusal("`ticks` is the length of a run, which has no value over time")
        if call:
            return [replace(m, label=f"{call[1]}({m.label})", reduction=call[1]) for m in plain]
        if timed:
            at = _time(f"{self.flag} {self.written}", timed[2], self.sides)
            return [replace(m, label=f"{m.label}@{timed[2]}", at=at) for m in plain]
        return plain


def _time(text: str, written: str, sides: Sequence[Scenario]) -> Fraction:
    """Return the time after an `@` in seconds, and raise unless every side records a value then.

    `text` is the whole option, for error messages.
    """

    def refuse(cause: str, help: str = "") -> InputError:
        return misuse(f"`{text}`: {cause}", help)

    try:
        at = read_duration(written)
    except ValueError as error:
        raise refuse(str(error)) from None
    for config in (side.config for side in sides):
        tick = config.tick_at(at)
        if tick > config.last_tick:
            raise refuse(f"the run ends before that, at {float(config.last_tick * config.dt):g} s")
        every = config.record_every or config.dt
        if tick != config.last_tick and tick * config.dt % every >= config.dt:
            raise refuse(
                f"nothing is recorded at that time, only every {float(every):g} s",
                f"choose such a time, or add `--set record_every={written}`",
            )
    return at
