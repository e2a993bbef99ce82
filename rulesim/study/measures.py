"""What a diff compares: a metric's final value, or `max(enemies)`, or `leaks@60s`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
import numpy.typing as npt

from rulesim.config.scenario import Scenario
from rulesim.config.values import read_duration
from rulesim.diagnostics import Code, Diagnostic, InputError, unknown
from rulesim.runtime.blocks import Block, Values
from rulesim.runtime.results import metric_columns
from rulesim.study.moments import stretch_sums

TICKS = "ticks"
_REDUCTIONS = ("max", "min", "mean")
_FORM = re.compile(
    r"(?:(?P<label>\w+)\s*=\s*)?(?:(?P<how>\w+)\((?P<inner>.+)\)|(?P<name>[^@]+?)\s*(?:@(?P<at>.+))?)"
)


@dataclass(frozen=True)
class Measure:
    label: str
    metric: str
    reduction: str = ""
    at: Fraction | None = None

    def applies_to(self, scenario: Scenario) -> bool:
        return self.metric == TICKS or self.metric in metric_columns(scenario)

    def of(self, block: Block, scenario: Scenario) -> Values:
        """One for each run."""
        if self.metric not in block.columns:
            is_length = self.metric == TICKS
            return Values(block.ticks * is_length, np.full(len(block.seeds), is_length))
        if self.reduction:
            return self._reduced(block)
        if self.at is None:
            return block.values(self.metric, block.ends - 1)
        ticks, wanted = block.words[:, 0], scenario.config.tick_at(self.at)
        rows = block.starts + np.add.reduceat(ticks < wanted, block.starts, dtype=np.int64)
        rows = np.minimum(rows, block.ends - 1)
        found = block.values(self.metric, rows)
        return _where(found.held, found.is_present & (ticks[rows] == wanted))

    def _reduced(self, block: Block) -> Values:
        series, starts = block.values(self.metric), block.starts
        counts = np.add.reduceat(series.is_present, starts, dtype=np.int64)
        if self.reduction == "mean":
            sums = stretch_sums(series.held.astype(float), starts)
            return _where(sums / np.maximum(counts, 1), counts > 0)
        extreme, opposite = (
            (np.maximum, np.min) if self.reduction == "max" else (np.minimum, np.max)
        )
        filled = np.where(series.is_present, series.held, opposite(series.held))
        return _where(extreme.reduceat(filled, starts), counts > 0)


def _where(held: npt.NDArray[Any], is_present: npt.NDArray[np.bool_]) -> Values:
    return Values(np.where(is_present, held, held.dtype.type(0)), is_present)


def choose_measures(
    written: Sequence[str], sides: Sequence[Scenario], flag: str = "--metric"
) -> list[Measure]:
    names = list({name: None for side in sides for name in metric_columns(side)})
    if not written:
        return [Measure(name, name) for name in dict.fromkeys([*names, TICKS])]
    measures: dict[str, Measure] = {}
    for measure in (each for text in written for each in _parse(text.strip(), names, sides, flag)):
        if measures.setdefault(measure.label, measure) != measure:
            raise InputError(Diagnostic(Code.USAGE, f"two metrics are called `{measure.label}`"))
    return list(measures.values())


def matching(name: str, known: Sequence[str], flag: str) -> list[str]:
    """`alive` stands for `alive[normal]` and `alive[doctor]`."""
    if found := [each for each in known if name in (each, each.partition("[")[0])]:
        return found
    raise InputError(
        unknown(
            Code.USAGE,
            f"`{flag}`: there is no metric named `{name}`",
            name,
            None,
            known,
            "the metrics are",
        )
    )


def _parse(text: str, names: list[str], sides: Sequence[Scenario], flag: str) -> list[Measure]:
    if text in (*names, TICKS):
        return [Measure(text, text)]
    form = _FORM.fullmatch(text)
    if not form or (form["how"] and form["how"] not in _REDUCTIONS):
        help = (
            "write NAME, 'max(NAME)', 'min(NAME)', 'mean(NAME)' or 'NAME@60s', after an "
            "optional 'label='"
        )
        raise InputError(Diagnostic(Code.USAGE, f"cannot read `{flag} {text}`", help=help))
    name = (form["inner"] or form["name"]).strip()
    at = _time(f"{flag} {text}", form["at"], sides) if form["at"] else None
    measures = []
    for metric in matching(name, names, flag):
        label = (
            f"{form['how']}({metric})"
            if form["how"]
            else f"{metric}@{form['at']}"
            if form["at"]
            else metric
        )
        measures.append(
            Measure(
                form["label"] + metric.removeprefix(name) if form["label"] else label,
                metric,
                form["how"] or "",
                at,
            )
        )
    return measures


def _time(text: str, written: str, sides: Sequence[Scenario]) -> Fraction:
    def refuse(cause: str, help: str = "") -> InputError:
        return InputError(Diagnostic(Code.USAGE, f"`{text}`: {cause}", help=help))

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
