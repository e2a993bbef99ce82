"""The data of a report's figures. The renderers draw them: in characters, SVG or matplotlib."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

import numpy as np

from rulesim.language.ir.types import BOOL
from rulesim.report.formatting import (
    coverage_text,
    in_unit,
    number,
    number_cell,
    percent_of_runs,
    size_of,
    value_text,
)
from rulesim.report.histograms import bins_for
from rulesim.runtime.blocks import Floats, Values
from rulesim.runtime.results import metric_columns, unit_of
from rulesim.runtime.views.picture import Picture
from rulesim.scenario.scenario import Scenario
from rulesim.study.stats.estimates import Estimate
from rulesim.study.stats.measures import Measure

# Based on Okabe and Ito's palette for colour-blind readers. Each also has dashes of its own.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
DASHES: tuple[tuple[int, ...], ...] = ((), (4, 2), (1, 2), (6, 2, 1, 2), (2, 1), (8, 3))
# The share of the runs that a curve's band holds. With draws, it is that of a forecast's range.
_BAND, _FORECAST_BAND = 0.8, 0.9
# If one interval reaches this many times as far as the median one, the axis is logarithmic.
_OUTLIER_RATIO = 12
_MOST_BINS = 40
# The win rate, in percent, of an even match.
_EVEN = 50.0
# A chart of less than `_FEW_DAYS` shows times of day too.
_DAY, _FEW_DAYS, _MOST_DATES = 86400, 3, 4
_TIME_UNITS = (("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1))


@dataclass
class Series:
    """One curve or set of points in a chart."""

    label: str
    x: Floats
    y: Floats
    # Its index in `COLORS` and `DASHES`.
    style: int = 0
    # The low and the high edge of a shaded band around it.
    band: tuple[Floats, Floats] | None = None
    has_line: bool = True
    has_marks: bool = False


@dataclass
class LineChart:
    """A chart of series that share their axes."""

    title: str
    x_label: str
    series: list[Series]
    # A level to mark, such as a goal.
    level: float | None = None
    # If the x axis is of categories, the names of those at 0, 1, 2 and so on.
    x_names: Sequence[str] = ()
    # How to write the least and the greatest x, if not as `x_text` does.
    x_ends: tuple[str, str] | None = None
    # If the x axis shows dates: the date at 0. Then x counts days.
    start: datetime | None = None
    # Whether it takes a whole row of a page.
    is_wide: bool = False
    # What to call the `level`, and a place on the x axis to mark, with its name.
    level_name: str = "goal"
    divide: tuple[float, str] | None = None
    # What the y axis shows, if the title does not say.
    y_label: str = ""

    @cached_property
    def _x_range(self) -> tuple[float, float]:
        x = np.concatenate([each.x for each in self.series])
        return float(x.min()), float(x.max())

    def x_text(self, x: float) -> str:
        """Return a place on the x axis as a number or a date."""
        if not self.start:
            return number(x)
        is_short = self._x_range[1] - self._x_range[0] < _FEW_DAYS
        moment = self.start + timedelta(seconds=round(x * _DAY))
        return moment.isoformat(" ", "minutes")[5:16] if is_short else moment.date().isoformat()

    def x_marks(self) -> list[tuple[float, str]]:
        """Return the places to label on an x axis of categories or dates; none on any other."""
        if not self.start:
            return list(enumerate(self.x_names))
        low, high = self._x_range
        size = 1 / 24 if high - low < _FEW_DAYS else 1
        most = _MOST_DATES * (2 if self.is_wide else 1)
        step = size * max(math.ceil((high - low) / size / most), 1)
        places = np.arange(math.ceil(low / size) * size, high + 1e-9, step).tolist() or [low]
        return [(each, self.x_text(each)) for each in places[:most]]


@dataclass
class Histogram:
    """How a value is spread over the seeds, for one or more samples that share their bins."""

    title: str
    # Each sample's label, its values, and its index in `COLORS`.
    samples: Sequence[tuple[str, Values, int]]
    # What the bars count.
    noun: str = "seeds"

    @staticmethod
    def of(measure: Measure, samples: Sequence[tuple[str, Values, int]]) -> "Histogram":
        """Return the histogram of what a measure takes its statistic of, in the metric's unit."""
        unit, size = measure.unit, size_of(measure.unit)
        if unit:
            samples = [(label, Values(v.held / size, v.is_present), at) for label, v, at in samples]
        noun = "values" if measure.has_many_values else "seeds"
        return Histogram(in_unit(measure.subject, unit), samples, noun)

    @cached_property
    def pooled(self) -> Floats:
        """The values of all the samples together."""
        return np.concatenate([values.present for _, values, _ in self.samples])

    @property
    def can_be_drawn(self) -> bool:
        """Whether the values fill more than one bin."""
        bins = bins_for(self.pooled, _MOST_BINS)
        return bins is not None and len(bins.edges) > 2

    def as_line_chart(self) -> LineChart:
        """Return each sample as a filled curve in steps."""
        bins, series = bins_for(self.pooled, _MOST_BINS), []
        assert bins
        for label, values, style in self.samples:
            heights = np.concatenate([[0], np.repeat(bins.counts(values.present), 2), [0]])
            shares = 100 * heights / len(values)
            missing, never = len(values) - len(values.present), np.isinf(values.present).sum()
            for count, words in ((missing, "have no value"), (never, "never")):
                label += f" ({percent_of_runs(count / len(values))} {words})" if count else ""
            band = 0 * shares, shares
            series.append(Series(label, np.repeat(bins.edges, 2), shares, style, band))
        clipped = "the outer bars include all values beyond them" if bins.is_clipped else ""
        return LineChart(self.title, clipped, series, y_label=f"% of {self.noun}")


@dataclass
class Interval:
    """One row of an `IntervalChart`. A row that `is_clear` is drawn boldly."""

    label: str
    value: float
    low: float
    high: float
    note: str
    is_clear: bool


@dataclass
class IntervalChart:
    """A forest plot: a row for each estimate and its interval, all on one axis."""

    title: str
    x_label: str
    rows: list[Interval]
    unit: str = "%"
    # Whether each row is drawn as a bar from zero, as the values of categories are.
    has_bars: bool = False
    # Whether the axis stays linear even if one row dwarfs the rest, since that is what it shows.
    is_linear: bool = False
    # If rows are left out of the middle: how many stand above the gap, and the words to put in it.
    gap: tuple[int, str] | None = None

    @staticmethod
    def of_first(most: int, title: str, x_label: str, rows: list[Interval]) -> list["Figure"]:
        """Return a chart of the first rows, whose title says if there are more; or no chart."""
        cut = f" (the first {most} of {len(rows):,})" if len(rows) > most else ""
        return [IntervalChart(title + cut, x_label, rows[:most])] if rows else []

    @property
    def lines(self) -> list[int]:
        """The line that each row is drawn on, from the top. A gap takes a line of its own."""
        above = self.gap[0] if self.gap else len(self.rows)
        return [index + (index >= above) for index in range(len(self.rows))]

    @cached_property
    def _knee(self) -> float | None:
        """Where the axis turns from linear to logarithmic; None unless one row dwarfs the rest."""
        reaches = [max(abs(row.low), abs(row.high)) for row in self.rows]
        known = sorted(each for each in reaches if 0 < each < 1e300)
        if (
            self.has_bars
            or self.is_linear
            or not known
            or known[-1] <= _OUTLIER_RATIO * (usual := known[(len(known) - 1) // 2])
        ):
            return None
        return float(10.0 ** math.floor(math.log10(max(usual, known[-1] * 1e-6))))

    @property
    def axis_label(self) -> str:
        return self.x_label + (" (logarithmic away from 0)" if self._knee else "")

    def place(self, value: float) -> float:
        """Return a value's position on the axis."""
        return math.asinh(2 * value / self._knee) if self._knee else value

    def bent_marks(self) -> list[tuple[float, str]]:
        """Return the position and the text of each mark on a logarithmic axis; none if linear."""
        if not self._knee:
            return []
        ends = [end for row in self.rows for end in (row.low, row.high)]
        low, high = min(*ends, -self._knee), max(*ends, self._knee)
        values = [sign * self._knee * 10**power for sign in (-1, 1) for power in range(8)]
        inside = [0.0, *(value for value in values if low <= value <= high)]
        return [(self.place(value), f"{value:,.10g}") for value in inside]


@dataclass
class HeatMap:
    """A grid of values, shown as colours."""

    title: str
    x_label: str
    y_label: str
    columns: list[str]
    rows: list[str]
    # The estimates, row by row. One is None where there is no such measure.
    cells: Sequence[Sequence[Estimate | None]]

    @cached_property
    def unit(self) -> str:
        return next((each.shown_in for row in self.cells for each in row if each), "")

    @cached_property
    def values(self) -> Floats:
        """The cells' values in their unit, with NaN for those that have none."""
        values = np.array([[each and each.value for each in row] for row in self.cells], float)
        return np.asarray(values / size_of(self.unit))

    @cached_property
    def _extent(self) -> tuple[float, float]:
        known = self.values[np.isfinite(self.values)]
        return (float(known.min()), float(known.max())) if len(known) else (0.0, 1.0)

    @property
    def is_centred(self) -> bool:
        """Whether it holds win rates, whose colours run both ways from 50%."""
        low, high = self._extent
        return self.unit == "%" and (self.rows == self.columns or low < _EVEN < high)

    @property
    def ends(self) -> tuple[float, float]:
        """The values that get the first colour and the last."""
        reach = max(abs(end - _EVEN) for end in self._extent) or 1.0
        return (_EVEN - reach, _EVEN + reach) if self.is_centred else self._extent

    def end_texts(self) -> list[str]:
        return [number_cell(end * size_of(self.unit), self.unit) for end in self.ends]

    def is_dark(self, value: float) -> bool:
        """Return whether a value's colour needs light text on it."""
        share = float(np.interp(value, self.ends, (0, 1)))
        return abs(share - 0.5) > 0.3 if self.is_centred else share < 0.6

    @cached_property
    def texts(self) -> list[list[str]]:
        """The cells' values in words, which say if only some runs have or reach one."""
        return [[_cell_text(each) for each in row] for row in self.cells]


def _cell_text(found: Estimate | None) -> str:
    if found and coverage_text(found):
        return value_text(found, is_brief=True)
    return value_text(found) if found and found.shown_in else number(found.value if found else None)


@dataclass
class Scene:
    """A picture of a world."""

    title: str
    picture: Picture


Figure = LineChart | Histogram | IntervalChart | HeatMap | Scene


class TimeAxis:
    """The x axis of charts over time: in dates if the scenario has a `start`, or else in a unit."""

    def __init__(self, seconds: Floats, scenario: Scenario, start: datetime | None = None) -> None:
        """`seconds` are rising times. `start` is the date at 0, if the scenario has none."""
        start = scenario.config.start or start
        has_dates = start and 60 <= seconds[-1] < (datetime.max.year - start.year) * 365 * _DAY
        units = (
            [("date", _DAY)]
            if has_dates
            else [each for each in _TIME_UNITS if seconds[-1] >= 3 * each[1]]
        )
        self._label, size = [*units, _TIME_UNITS[-1]][0]
        self.x, self._start = seconds / size, start if has_dates else None

    def chart(self, title: str, series: list[Series]) -> LineChart:
        return LineChart(title, self._label, series, start=self._start)


def curve_unit(scenario: Scenario, column: str, runs: int) -> str:
    """Return the unit of a metric's curve. Over many runs, that of a bool is a share."""
    is_share = runs > 1 and metric_columns(scenario)[column] is BOOL
    return "%" if is_share else unit_of(scenario, column)


def band_caption(drawn: int, runs: int, has_draws: bool = False, end_apart: bool = False) -> str:
    """Return the caption for curves that `over_runs` made from the first of the runs.

    `end_apart` says that some of those stopped before the chart ends.
    """
    share = _FORECAST_BAND if has_draws else _BAND
    words = f"A line over time is the mean; its band holds the middle {share:.0%} of runs."
    if drawn < runs:
        words += f" Both are computed from the first {drawn:,} of the {runs:,} seeds."
    if end_apart:
        words += " A run that has stopped keeps its last value."
    return words


def over_runs(
    label: str, x: Floats, runs: Floats, style: int = 0, has_draws: bool = False
) -> Series:
    """Return the mean of the runs, with a band for the middle ones. Each run is a row."""
    tail = (1 - (_FORECAST_BAND if has_draws else _BAND)) / 2
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        low, high = np.nanquantile(runs, (tail, 1 - tail), axis=0)
        return Series(
            label, x, np.nanmean(runs, axis=0), style, (low, high) if len(runs) > 1 else None
        )
