"""Reads the text of a measure, such as `p90(max(enemies))`, from `--metric`, a target or the like.

An indexed metric gives a measure for each index. A pooled metric gives one for all the groups that
the text names, since which of them occur is known only after the runs.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cache, partial

import numpy as np

from rulesim.diagnostics import Code, InputError, misuse, unknown
from rulesim.language.dates import without_dates
from rulesim.language.ir.types import BOOL, FLOAT
from rulesim.language.value_readers import read_time, read_value
from rulesim.runtime.pooling.groups import groups_of
from rulesim.runtime.results import declared_name, may_be_never, metric_columns, unit_of
from rulesim.scenario.scenario import Scenario
from rulesim.study.stats.estimates import MEAN, Estimator
from rulesim.study.stats.measures import COMPARISONS, TICKS, Measure, pattern_of
from rulesim.study.stats.pooled_measures import PooledMeasure

_REDUCTIONS = ("max", "min", "mean")
# What can be taken of a pooled metric's values within one run.
_PER_RUN = ("sum", "count", "max", "min")
_MOST_SUGGESTED = 10_000
_LABELLED = re.compile(r"(\w+)\s*=(?!=)\s*(.+)", re.DOTALL)
_CALL = re.compile(r"([\w.]+)\s*\((.+)\)", re.DOTALL)
_QUANTILE = re.compile(r"p([0-9]{1,3}(?:\.[0-9]{1,6})?)")
# An index may hold any character, even `<` or `@`. So the part after those may hold no `]`.
_COMPARED = re.compile(rf"(.+?)\s*({'|'.join(COMPARISONS)})\s*([^<>=\]]+)", re.DOTALL)
_TIMED = re.compile(r"(.+?)\s*@([^\]@]+)", re.DOTALL)
_SYNTAX_HELP = (
    "write NAME, 'max(NAME)', 'min(NAME)', 'mean(NAME)' or 'NAME@60s'. For a statistic over the "
    "seeds, put that inside 'median(…)', 'p90(…)', 'sd(…)' or 'share(… > 3)'. To name the "
    "result, start with 'LABEL='. A pooled metric also has 'sum(NAME)' and 'count(NAME)'"
)


def choose_measures(
    written: Sequence[str], sides: Sequence[Scenario], flag: str = "--metric"
) -> list[Measure]:
    """Return the measures that the texts name, or one for every metric if there are no texts.

    An indexed metric gives a measure for each index. `sides` are the scenarios that will be
    measured, and `flag` is what error messages say the texts came from.
    """
    parser = _Parser(sides, flag)
    if not written:
        return [
            *map(parser.plain, parser.columns),
            *map(parser.pooled, parser.pools),
            *parser.length,
        ]
    measures: dict[str, Measure] = {}
    for text in written:
        add_measures(measures, parser.read(text.strip()))
    return list(measures.values())


def one_measure(written: str, scenario: Scenario, flag: str) -> Measure:
    """Return the measure that a text names, and raise if it names several.

    The bare name of a pooled metric stands for its whole.
    """
    first, *others = choose_measures([written], [scenario], flag)
    if isinstance(first, PooledMeasure) and first.index is None and first.has_whole:
        return first.narrowed("")
    if others or first.is_family:
        example = first.narrowed("…").label if isinstance(first, PooledMeasure) else first.label
        count = f"{1 + len(others):,}" if others else "several"
        help = f"name one, such as `{example}`, or declare a metric that combines them"
        raise misuse(f"`{flag}`: `{written.strip()}` matches {count} metrics", help)
    return first


def add_measures(by_label: dict[str, Measure], measures: Iterable[Measure]) -> None:
    """Add measures under their labels. Raise if a different measure has one of those labels."""
    for measure in measures:
        if by_label.setdefault(measure.label, measure) != measure:
            raise misuse(f"two metrics are called `{measure.label}`")


def matching(name: str, known: Sequence[str], flag: str) -> list[str]:
    """Return the known metrics that a name matches, and raise if there are none.

    Both `alive` and `alive[*]` match `alive[normal]` and `alive[doctor]`.
    """
    if found := [each for each in known if name in (each, declared_name(each))]:
        return found
    if "[" in name and (found := list(filter(pattern_of(name).fullmatch, known))):
        return found
    message = f"`{flag}`: there is no metric named `{name}`"
    # For an error in the name itself, the many groups of one metric would hide the others.
    names = dict.fromkeys(map(declared_name, known))
    known = known if declared_name(name) in names else list(names)
    raise InputError(unknown(Code.USAGE, message, name, None, known, "the metrics are"))


class _Parser:
    """A parser of measures. Each method takes one layer of the text, from the outside in."""

    def __init__(self, sides: Sequence[Scenario], flag: str) -> None:
        self.sides, self.flag, self.written = sides, flag, ""
        # A metric that is pooled on one side is read as pooled on all.
        self.pools = {name: pool for side in sides for name, pool in side.model.pools.items()}
        self.columns = {
            name: type
            for side in sides
            for name, type in metric_columns(side).items()
            if declared_name(name) not in self.pools
        }
        is_declared = TICKS in self.columns or TICKS in self.pools
        self.length = [] if is_declared else [Measure(TICKS, TICKS)]
        self._traits = cache(partial(_traits, sides))

    def plain(self, column: str) -> Measure:
        """Return the measure of a metric's mean at the end of a run."""
        has_never, unit = self._traits(declared_name(column))
        return Measure(column, column, may_be_never=has_never, unit=unit)

    def pooled(self, written: str) -> PooledMeasure:
        """Return the measure of a pooled metric's mean: `wait`, `wait[*]` or `wait[urgent]`."""
        name, bracket, index = (part.strip() for part in written.partition("["))
        pool, (has_never, unit) = self.pools[name], self._traits(name)
        measure = PooledMeasure(name, name, may_be_never=has_never, unit=unit)
        measure = replace(measure, is_bool=pool.type is BOOL, has_whole=pool.has_whole)
        if not bracket:
            return measure if pool.keys else replace(measure, index="")
        if not index.endswith("]"):
            raise self.refusal()
        return measure.narrowed(self._index(name, index[:-1].strip()))

    def _index(self, name: str, written: str) -> str:
        """Return what stands between a pooled metric's brackets, as reports write it, or raise."""
        pool = self.pools[name]
        sides = [
            groups_of(s, name) for s in self.sides[::-1] if ("metric", name) in s.model.declarations
        ]
        for groups in sides:
            if (group := groups.find(written)) is not None:
                return groups.text(group)
        if (pool.keys and any(groups.may_match(written) for groups in sides)) or (
            pool.has_whole and not written
        ):
            return written
        keys = ", ".join(key.text for key in pool.keys)
        if not written:
            cause = "a value may count in several groups, so the groups cannot be combined"
            raise self.refusal(f"{cause}; write `{name}[*]`")
        message = f"`{self.flag}`: `{name}` can have no group `{written}`"
        if len(pool.keys) == 1 and (names := sides[0].labels[0]):
            known = names[:_MOST_SUGGESTED]
            raise InputError(unknown(Code.USAGE, message, written, None, known, "its groups are"))
        raise misuse(message, f"it is grouped by: {keys}" if keys else "it has no `by`")

    def named(self, name: str) -> list[Measure]:
        """Return the measures of the means of the metrics that a name or a pattern stands for."""
        if declared_name(name).strip() in self.pools:
            return [self.pooled(name)]
        known = [*self.columns, *self.pools, *(each.label for each in self.length)]
        return [self.plain(each) for each in matching(name, known, self.flag)]

    def is_bool(self, measure: Measure) -> bool:
        """Return whether the values that a measure takes its statistic of are bools."""
        if isinstance(measure, PooledMeasure):
            return measure.is_bool and measure.reduction not in ("sum", "count")
        return self.columns.get(measure.metric) is BOOL and measure.reduction != "mean"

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
        first, *others = measures
        is_one = not (others or first.is_family) and (
            first.metric in labelled[2] or first.is_pooled
        )
        return [
            replace(each, label=labelled[1] + ("" if is_one else each.brackets), suffix="")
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
        elif function in ("median", "spread", "sd"):
            statistic = Estimator("quantile" if function == "median" else "spread")
        elif quantile := _QUANTILE.fullmatch(function):
            if not 0 < (level := Fraction(quantile[1]) / 100) < 1:
                raise self.refusal("a percentile lies between 0 and 100, as in p1 or p99.9")
            statistic = Estimator("quantile", float(level))
        else:
            return self.of_a_run(text)
        measures = self.of_a_run(inner)
        if statistic != MEAN and any(m.is_pooled and self.is_bool(m) for m in measures):
            raise self.refusal(
                "a share has no percentiles or standard deviation; write only the metric's name"
            )
        return [replace(each.within(function), statistic=statistic) for each in measures]

    def shares(self, inner: str) -> list[Measure]:
        """Parse the inside of `share(…)`: a comparison, or a metric that is a bool."""
        advice = "compare with a number, as in 'share(pulls > 90)', or write 'share(pulls == none)'"
        if not (compared := _COMPARED.fullmatch(inner)):
            if "=" in inner.rpartition("]")[2]:
                raise self.refusal(advice)
            measures = self.of_a_run(inner)
            if not all(map(self.is_bool, measures)):
                raise self.refusal(advice)
            return [each.within("share") for each in measures]
        subject, sign, written = (part.strip() for part in compared.groups())
        literals: dict[str, float | None] = {"true": 1.0, "false": 0.0, "never": np.inf}
        literals |= {"none": None} if sign in ("==", "!=") else {}
        try:
            undated = without_dates(written, self.sides[-1].config.start)
        except ValueError as error:
            raise self.refusal(str(error)) from None
        try:
            number = literals[written] if written in literals else read_value(FLOAT, undated)
        except ValueError:
            raise self.refusal(advice) from None
        measures = self.of_a_run(subject)
        if number is None and any(each.is_pooled for each in measures):
            name = measures[0].metric
            raise self.refusal(f"a pooled value is never `none`; write 'share(count({name}) == 0)'")
        if measures[0].lacks_unit(undated, number or 0):
            raise self.refusal(measures[0].unit_advice(written))
        return [each.compared(sign, written, number) for each in measures]

    def of_a_run(self, text: str) -> list[Measure]:
        """Parse what is taken from one run: `queue`, `max(queue)` or `queue@60s`."""
        call, timed = _CALL.fullmatch(text), _TIMED.fullmatch(text)
        name = call[2].strip() if call else timed[1] if timed else text
        is_known = not call or call[1] in (*_REDUCTIONS, *_PER_RUN)
        if not is_known or re.search(r"[()@<>=]", declared_name(name)):
            raise self.refusal()
        plain = self.named(name)
        if plain[0].is_pooled:
            return [self._of_a_pool(plain[0], call[1] if call else "", is_timed=bool(timed))]
        if (call or timed) and self.length and name == TICKS:
            raise self.refusal("`ticks` is the length of a run, which has no value over time")
        if call and call[1] not in _REDUCTIONS:
            raise self.refusal(
                f"`{call[1]}` is for a pooled metric, which has many values in a run"
            )
        if call:
            return [replace(each.within(call[1]), reduction=call[1]) for each in plain]
        if timed:
            at = _time(f"{self.flag} {self.written}", timed[2], self.sides)
            when = timed[2].strip()
            return [replace(m, label=f"{m.label}@{timed[2]}", at=at, when=when) for m in plain]
        return plain

    def _of_a_pool(self, measure: Measure, function: str, is_timed: bool) -> Measure:
        """Return a pooled measure within `sum` or the like. Within `mean`, it is the same."""
        if is_timed:
            raise self.refusal(
                "a pooled metric has no value at a time; shorten the run to that time instead"
            )
        measure = measure.within(function) if function else measure
        if function == "count":
            return replace(measure, reduction=function, unit="", may_be_never=False)
        if function == "sum" and self.is_bool(measure):
            return replace(measure, reduction=function, unit="")
        return replace(measure, reduction=function) if function in _PER_RUN else measure


def _traits(sides: Sequence[Scenario], metric: str) -> tuple[bool, str]:
    """Return whether a metric may be `never` on any side, and its unit on the last that has one."""
    units = filter(None, (unit_of(side, metric) for side in reversed(sides)))
    return any(may_be_never(side, metric) for side in sides), next(units, "")


def _time(text: str, written: str, sides: Sequence[Scenario]) -> Fraction:
    """Return the time after an `@` in seconds, and raise unless every side records a value then.

    `text` is the whole option, for error messages.
    """

    def refuse(cause: str, help: str = "") -> InputError:
        return misuse(f"`{text}`: {cause}", help)

    try:
        at = read_time(written, sides[-1].config.start)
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
