"""Writes numbers, estimates and lists of names as text, in the same way for every report.

An estimate gets the digits that its interval supports, and no more. A star marks an interval that
is *rough*, which means that it may hold the truth less often than it should.
"""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rulesim.diagnostics import visible
from rulesim.language.syntax.units import SECONDS
from rulesim.report.cells import Cell, Data, Number

if TYPE_CHECKING:
    from rulesim.study.stats.changes import Change
    from rulesim.study.stats.estimates import Estimate

# The version of all the JSON that commands print.
JSON_FORMAT = 1
# Control characters, line separators, and the marks that change the direction of text.
_CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def on_one_line(content: str) -> str:
    """Return text in which nothing can break the line, reverse it or act as an escape code."""
    return _CONTROL.sub("?", visible(content))


def number(value: float | None, signed: bool = False) -> str:
    """Return a number with about four significant digits, or a dash if it is missing."""
    if value is None or math.isnan(value):
        return "-"
    if value == math.inf and not signed:
        return "never"
    if isinstance(value, bool):
        return str(value).lower()
    sign, size = "+" if signed and value else "", abs(value)
    if isinstance(value, int) or 1e4 <= size < 1e12 or (size < 1e4 and value == int(value)):
        # Adding 0 turns -0.0 into 0.0.
        return f"{value + 0:{sign},.0f}" if isinstance(value, float) else f"{value:{sign},}"
    return f"{value:{sign},.1f}" if 100 <= size < 1e4 else f"{value:{sign}.4g}"


def seconds(duration: float) -> str:
    """Return a duration in the unit that suits it: `3 ms`, `90 s`, `5 h` or `13 d`."""
    for unit, size in (("d", 86400), ("h", 3600)):
        if duration >= 2 * size:
            return f"{number(round(duration / size, 2))} {unit}"
    if 0 < duration < 0.9995:
        return f"{duration * 1000:.3g} ms"
    return f"{number(round(duration, 2))} s"


def name_list(names: Sequence[str], width: int = 48) -> str:
    """Return as many names as fit the width, and at least one: `a, b and 7 more`."""
    shown = 1
    while shown < len(names) and len(", ".join(names[: shown + 1])) <= width:
        shown += 1
    listed = ", ".join(names[:shown])
    return f"{listed} and {len(names) - shown:,} more" if shown < len(names) else listed


def size_of(unit: str) -> float:
    """Return how much one of a unit is: 60 for `min`, 0.01 for `%`, and 1 for no unit."""
    return 0.01 if unit == "%" else float(SECONDS.get(unit, 1))


def unit_of_change(unit: str) -> str:
    """Return the unit of a difference between two values, which for a share is points."""
    return "points" if unit == "%" else unit


def in_unit(title: str, unit: str) -> str:
    """Return the title of a chart whose numbers are in a unit."""
    return f"{title}, in {unit}" if unit else title


@dataclass(frozen=True)
class Precision:
    """Writes numbers in a unit, with the digits that an uncertainty supports."""

    # Half the width of an interval. With 0, numbers are written as `number` writes them.
    uncertainty: float = 0.0
    # `%`, a unit of time, or "".
    unit: str = ""

    @staticmethod
    def of(low: float | None, high: float | None, unit: str = "") -> "Precision":
        """Return the precision that an interval supports."""
        return Precision(0.0 if low is None or high is None else high / 2 - low / 2, unit)

    @staticmethod
    def of_estimate(found: "Estimate") -> "Precision":
        return Precision.of(found.low, found.high, found.shown_in)

    def text(self, value: float | None, signed: bool = False, unit: bool = True) -> Cell:
        """Return a number as text. A `signed` one is a change, which for a share is in points."""
        if value is None or math.isnan(value):
            return Cell("-", {"": None})
        if value == math.inf and not signed:
            return Cell("never", {"": "never"})
        scale = 100 if self.unit == "%" else 1 / size_of(self.unit)
        shown = value * scale if self.unit else value
        written = _rounded(shown, self.uncertainty * scale, signed)
        word = unit_of_change(self.unit) if signed else self.unit
        places = None if "e" in written else len(written.partition(".")[2])
        data = {"": Number(value if word == "%" else shown, places, word, signed)}
        return Cell(
            f"{written}{'' if word == '%' else ' '}{word}" if word and unit else written, data
        )

    def ends(self, low: float | None, high: float | None, signed: bool = False) -> Data:
        """Return an interval as the data of a cell."""
        return {"low": self.text(low, signed).data[""], "high": self.text(high, signed).data[""]}


def _rounded(value: float, uncertainty: float, signed: bool) -> str:
    """Round to the first digit of the uncertainty, or to the second where the first is a 1."""
    if not 1e-12 * abs(value) < uncertainty < 1e300 or abs(value) >= 1e15:
        return number(value if isinstance(value, int) else float(f"{value:.12g}"), signed)
    places = max(-math.floor(math.log10(uncertainty / 2)), 0)
    if places > 8:
        exponent = math.floor(math.log10(abs(value))) if value else -places
        return f"{value:{'+' if signed else ''}.{max(exponent + places, 0)}e}"
    rounded = round(value, places) + 0.0
    return f"{rounded:{'+' if signed and rounded else ''},.{places}f}"


def number_cell(value: float | None, unit: str = "") -> Cell:
    """Return an exact number, or a bool, as a table's cell."""
    if isinstance(value, bool):
        return Cell(number(value), {"": value})
    return Precision(unit=unit).text(value)


def value_cell(value: Any, text: str, unit: str = "") -> Cell:
    """Return the text of a param's or a table's value as a cell, with any number as data."""
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return Cell(text, {"": Number(value / size_of(unit), None, unit) if is_number else text})


def starred(text: str, rough: str) -> str:
    """Return an interval's text, with a star if there is a reason why it is rough."""
    return f"{text} *" if rough else text


def rough_notes(reasons: Iterable[str]) -> list[str]:
    """Return the one note that explains the stars, or no note if nothing is rough."""
    distinct = dict.fromkeys(filter(None, reasons))
    note = f"* marks a rough interval, which may be too narrow: {'; '.join(distinct)}."
    return [note] if distinct else []


def percent_of_runs(share: float) -> str:
    """Return a share of the runs, with the digits that keep it from reading as none or as all."""
    nearest = min(share, 1 - share)
    places = max(math.ceil(-math.log10(100 * nearest)), 0) if nearest > 0 else 0
    return f"{share:.{places}%}"


def bare_value_text(found: "Estimate", precision: Precision | None = None) -> Cell:
    """Return an estimate's value alone. For `never`, that is `over` the latest value seen."""
    if not found.is_never:
        return (precision or Precision.of_estimate(found)).text(found.value)
    has_words = found.latest is not None or not found.reached
    text = never_text(found.latest, found.unit) if has_words else "no mean"
    return Cell(text, {"": text})


def never_text(latest: float | None, unit: str = "") -> str:
    """Return a quantile that is `never`, given the latest value that was seen: `over 60`."""
    if latest is None:
        return "never"
    latest /= size_of(unit)
    short = float(f"{latest:.2g}")
    is_near = not float(latest).is_integer() and math.isclose(short, latest, rel_tol=0.01)
    return f"over {number_cell((short if is_near else latest) * size_of(unit), unit)}"


def coverage_text(*sides: "Estimate", is_brief: bool = False) -> str:
    """Return what must follow a value that only some runs have, or reach; or "" if all do.

    That is `, in the 46% of runs with a value` or `; 46% reach it`. Two versions give `46% → 40%`.
    """

    def shares(each: list[float]) -> str:
        return " → ".join(dict.fromkeys(map(percent_of_runs, each)))

    text = ""
    if any(each.missing for each in sides) and any(each.seeds for each in sides):
        having = shares([each.seeds / (each.seeds + each.missing) for each in sides])
        text = f" (in {having})" if is_brief else f", in the {having} of runs with a value"
    reached = [1.0 if each.reached is None else each.reached for each in sides if each.seeds]
    return f"{text}; {shares(reached)} reach it" if min(reached, default=1) < 1 else text


def value_text(
    found: "Estimate", precision: Precision | None = None, is_brief: bool = False
) -> Cell:
    """Return an estimate's value, with the share of runs if not all: `over 60; 46% reach it`."""
    bare, remark = bare_value_text(found, precision), coverage_text(found).lstrip(",; ")
    data = {**bare.data, "note": remark} if remark else bare.data
    return Cell(bare + coverage_text(found, is_brief=is_brief), data)


def could_miss_text(chance: float | None) -> str:
    """Return a clause to follow one verdict from too few seeds to show a rare outcome, or ""."""
    return f"; an outcome {_rarer_than(chance)} could be missed" if chance else ""


def rare_outcome_notes(chance: float | None, names: Iterable[str], is_exhausted: bool) -> list[str]:
    """Return the one note on the results that an outcome which no seed showed could overturn.

    `chance` is how likely such an outcome may be. With no chance or no names, there is no note.
    `is_exhausted` says that every draw of a deterministic model has run.
    """
    if not (chance and (distinct := list(dict.fromkeys(names)))):
        return []
    what = f"an outcome {_rarer_than(chance)}" if chance <= 0.5 else "even a common outcome"
    results = f"{'results' if distinct[1:] else 'result'} for {name_list(distinct, 40)}"
    runs, advice = ("draws", "Use more draws") if is_exhausted else ("seeds", "Run more seeds")
    return [f"These {runs} can miss {what}, which could change the {results}. {advice} to check."]


def _rarer_than(chance: float) -> str:
    return f"rarer than 1 run in {int(1 / chance):,}"


def interval_cell(
    text: str, precision: Precision, found: "Estimate | Change", signed: bool = False
) -> Cell:
    """Return the text of an interval as a cell, with its ends and why it may be rough."""
    ends = precision.ends(found.low, found.high, signed)
    remark = found.rough if found.low is not None and found.high is not None else text.strip("-")
    return Cell(text, {**ends, "caution": remark} if remark else ends)


def interval_text(found: "Estimate") -> Cell:
    """Return both ends of an estimate's interval, as in `41% to 59%`."""
    precision = Precision.of_estimate(found)
    if found.seeds_needed:
        text = f"needs {found.seeds_needed:,} seeds"
    elif found.low is None or found.is_surely_never:
        text = "-"
    elif found.high is None:
        text = "-" if found.reached is None else f"{precision.text(found.low)} or later"
    else:
        low = precision.text(found.low, unit=precision.unit == "%")
        text = starred(f"{low} to {precision.text(found.high)}", found.rough)
    return interval_cell(text, precision, found)


def uncertainty_text(found: "Estimate", is_mean: bool) -> Cell:
    """Return a mean's interval as `± 0.4`. Other intervals are lopsided, so they get both ends."""
    is_even = is_mean and found.shown_in != "%" and found.values is None
    if not is_even or found.low is None or found.high is None:
        return interval_text(found)
    precision = Precision.of_estimate(found)
    reach = f"± {precision.text(precision.uncertainty, unit=False)}"
    return interval_cell(starred(reach, found.rough), precision, found)
