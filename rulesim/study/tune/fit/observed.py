"""Reads the table of observed data that `tune --fit` makes a model match.

The table has a column of times or dates, and columns that are headed with the names of metrics. In
a *long* table, a metric such as `cases[r]` has one column, and another column gives each row's `r`.
Each value becomes an `Observation`, at the first tick that reaches its time.
"""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from fractions import Fraction
from functools import partial
from pathlib import Path

import numpy as np

from rulesim.diagnostics import Code, Diagnostic, InputError, Span, counted, listed
from rulesim.language.dates import is_date, seconds_since
from rulesim.language.ir.model import Watch
from rulesim.language.ir.nodes import Local
from rulesim.language.ir.types import FLOAT, Enum
from rulesim.language.value_readers import exact
from rulesim.runtime.results import index_names, metric_columns
from rulesim.scenario.scenario import Scenario
from rulesim.scenario.schema import SimConfig
from rulesim.study.tune.fit.noise import Noise, Normal
from rulesim.study.tune.fit.series import Observation, Series
from rulesim.tabular.categorical import Categorical, zip_columns
from rulesim.tabular.cells import EMPTY
from rulesim.tabular.data_table import DataTable
from rulesim.tabular.headers import loose
from rulesim.tabular.numerals import is_missing, is_numeral
from rulesim.tabular.options import Options
from rulesim.tabular.reader import open_table

# The seconds in one unit of a time column, by its heading. For `tick`, it is the scenario's `dt`.
_UNITS = {"time": 1, "second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 604800}
_TIME_HEADINGS = ("tick", *_UNITS, "date")
MOST_POINTS = 5000
# A time that is further than this from a tick, in ticks, is never taken to be that tick's, rounded.
_MOST_ROUNDING = Fraction(1, 4)
_NOISE_HELP = "correct the value, leave the cell empty, or choose another `--noise`"


@dataclass
class Observed:
    """All the observations in one file. `name` is what messages call the file."""

    name: str
    # Those that are fitted.
    series: Series
    # The same, then those that are held back, and then the later times that a forecast is for.
    timeline: Series
    # For one series of each family, the last ticks that are recorded before its data ends.
    every_tick: Series
    # The date at tick 0, if the scenario or the file gives one.
    start: datetime | None
    warnings: list[Diagnostic] = field(default_factory=list)

    @property
    def held_back(self) -> int:
        """How many observations are left out of the fit, to test its forecast."""
        return int(np.isfinite(self.timeline.values[len(self.series) :]).sum())


def read_observed(
    scenario: Scenario,
    path: Path,
    named_at: Span | None,
    noise: type[Noise] = Normal,
    last_tick: float = math.inf,
) -> Observed:
    """Read the columns for any of a scenario's metrics from a file, or raise `InputError`.

    `named_at` is where a scenario names the file. Observations after `last_tick` are held back.
    """
    metrics = [*metric_columns(scenario)]
    headings = [*_TIME_HEADINGS, *(f"{each}s" for each in _TIME_HEADINGS)]
    indexed = [each for each in scenario.model.metrics if each.indexes]
    keys = [*headings, *metrics, *(each.name for each in indexed)]
    table = open_table(scenario.files, path, named_at, keys, Options(start=scenario.config.start))
    reader = _Reader(scenario, table, noise)
    for name in metrics:
        if (column := _column_of(table, name)) is not None:
            reader.series.append((column, Categorical.repeating(name, len(table))))
    for metric in indexed:
        if (column := table.find(metric.name)) is not None:
            reader.series.append((column, reader.names_in_rows(metric, column)))
    if not reader.series:
        message = "no column heading in this table is the name of a metric"
        notes, help = [f"the metrics are: {listed(metrics)}"], _renaming_help(table, headings)
        place = table.heading_place()
        raise InputError(Diagnostic(Code.TABLE, message, place, notes=notes, help=help))
    points = reader.points(*reader.time_column(headings))
    if not 0 < len(points) <= MOST_POINTS:
        count = counted(len(points), "value")
        message = f"`{table.source.name}` has {count}, but a fit needs 1 to {MOST_POINTS:,}"
        notes = list(reader.skipped)
        raise InputError(Diagnostic(Code.TABLE, message, table.heading_place(), notes=notes))
    unread = [
        f"`{heading}`"
        for at, heading in table.meaningful_columns(metrics)
        if at not in table.used_columns and loose(heading) not in headings
    ]
    if unread:
        verb = "are not metrics, so they are" if unread[1:] else "is not a metric, so it is"
        reader.skipped.append(f"{listed(unread, 6)} {verb} not fitted")
    warnings = [
        Diagnostic(Code.ODD_ROW, f"in `{table.source.name}`, {each}") for each in reader.skipped
    ]
    if not (fitted := Series([each for each in points if each.tick <= last_tick])):
        message = f"`--until` leaves nothing in `{table.source.name}` to fit"
        help = "every observation is after that time, so give a later one"
        raise InputError(Diagnostic(Code.TABLE, message, table.heading_place(), help=help))
    later = [each for each in points if each.tick > last_tick and each.metric in fitted.rows]
    timeline = _continued(scenario, Series([*fitted.points, *later]))
    every_tick, warnings = _every_tick(scenario.config, fitted), table.warnings + warnings
    return Observed(table.source.name, fitted, timeline, every_tick, reader.start, warnings)


def _renaming_help(table: DataTable, time_headings: Sequence[str]) -> str:
    """Return how to make a heading match a metric, with a column of numbers as the example."""
    help = "change the heading of a column to its metric's name, or name the metric after it"
    for at, heading in table.meaningful_columns(()):
        name = "_".join(re.findall(r"\w+", heading.lower()))
        is_usable = name.isidentifier() and loose(name) == loose(heading)
        has_numbers = any(map(is_numeral, table.columns[at].values[:5]))
        if is_usable and has_numbers and loose(heading) not in time_headings:
            return f"{help}: `{heading}` matches `metric {name}`"
    return help


def _continued(scenario: Scenario, series: Series) -> Series:
    """Return the series extended with times to forecast, at its usual spacing, to the run's end."""
    config, added = scenario.config, []
    for name, rows in series.rows.items():
        ticks = np.unique(series.ticks[rows])
        pace = int(np.median(np.diff(ticks))) if len(ticks) > 1 else max(int(ticks[0]), 1)
        times = (config.last_tick - int(ticks[-1])) // pace
        step = pace * max(math.ceil(times * len(series.rows) / MOST_POINTS), 1)
        future = range(int(ticks[-1]) + step, config.last_tick + 1, step)
        added += [Observation(name, at, math.nan) for at in future if _is_recorded(config, at)]
    return Series([*series.points, *added])


def _every_tick(config: SimConfig, series: Series) -> Series:
    """Return the recorded ticks that one series of each family spans, or the last of them."""
    points = []
    for rows, *_ in series.families.values():
        first, last = series.points[rows[0]], series.points[rows[-1]]
        ticks = range(first.tick, last.tick + 1)[-MOST_POINTS // len(series.families) :]
        points += [Observation(last.metric, t, math.nan) for t in ticks if _is_recorded(config, t)]
    return Series(points)


def _is_recorded(config: SimConfig, tick: int) -> bool:
    every = max(config.record_every or config.dt, config.dt)
    return tick in (0, config.last_tick) or tick * config.dt % every < config.dt


def _column_of(table: DataTable, metric: str) -> int | None:
    """Return a metric's column, if there is one. `people[sick]` may be headed just `sick`."""
    found = table.find(metric)
    return table.find(metric.partition("[")[2][:-1]) if found is None and "[" in metric else found


class _Reader:
    """Reads the observations from one table."""

    def __init__(self, scenario: Scenario, table: DataTable, noise: type[Noise]) -> None:
        self._scenario, self._table, self._noise = scenario, table, noise
        self.start = scenario.config.start
        # Each column of values, with the metric of each row, or "" where the model has no such one.
        self.series: list[tuple[int, Categorical[str]]] = []
        # The columns of long series, and what is not fitted, in words for the user.
        self._long: set[int] = set()
        self.skipped: list[str] = []
        table.use("study")

    def names_in_rows(self, metric: Watch, column: int) -> Categorical[str]:
        """Return each row's metric, such as `cases[sp]`, for a column of a long table."""
        self._long.add(column)
        taken, keys = {column}, []
        for index in metric.indexes:
            at = self._key_column(metric, index, taken)
            taken.add(at)
            keys.append(names := self._table.columns[at].map(self._namer(index, at)))
            unknown = {
                self._table.columns[at][row] or "nothing"
                for row in names.rows_where(lambda n: not n)
            }
            words = (
                f"the rows for {listed(unknown, 6)} are not fitted, because `{index.type}` "
                "has no such value"
            )
            self.skipped += [words] if unknown and words not in self.skipped else []
        self._table.use("study", taken)
        return zip_columns(keys).map(
            lambda each: f"{metric.name}[{','.join(each)}]" if all(each) else ""
        )

    def _namer(self, index: Local, column: int) -> Callable[[str], str]:
        """Return a function that names the index's value in a cell, or gives "" for none."""
        type, names = index.type, index_names(self._scenario, index.type)
        if not isinstance(type, Enum):
            return lambda text: text if text in names else ""

        def name(text: str) -> str:
            with suppress(ValueError, KeyError):
                return names[type.ranks[self._table.cells(column).value(type, text)]]
            return ""

        return name

    def _key_column(self, metric: Watch, index: Local, taken: set[int]) -> int:
        """Return the column for an index: that with its name or its type's, or else its values."""
        table = self._table
        for heading in (index.name, str(index.type)):
            if (found := table.find(heading)) is not None and found not in taken:
                return found
        fitting = [
            at
            for at, column in enumerate(table.columns)
            if at not in taken and any(map(self._namer(index, at), column.values[:100]))
        ]
        if len(fitting) == 1:
            return fitting[0]
        cause = "several columns hold" if fitting else "no column holds"
        message = (
            f"cannot tell which `{index.type}` each row of `{metric.name}` is for, because "
            f"{cause} values of `{index.type}`"
        )
        help = f"name the index after its column: `metric {metric.name}[HEADING in {index.type}]`"
        raise InputError(Diagnostic(Code.TABLE, message, table.heading_place(), help=help))

    def time_column(self, headings: Sequence[str]) -> tuple[int, str]:
        """Return the column of times and its unit: that with such a heading, or else with dates."""
        table, values = self._table, {column for column, _ in self.series}
        # With a `start`, a date tells the time, while a column of days may count from any day.
        for heading in ["date", *headings] if self._scenario.config.start else headings:
            if (column := table.find(heading)) is not None and column not in values:
                return column, heading.removesuffix("s")
        dated = [at for at, each in enumerate(table.columns) if any(map(is_date, each.values[:5]))]
        if len(dated) != 1:
            message = "expected one column of dates, or one headed `date`, `tick`, `time` or `day`"
            raise InputError(Diagnostic(Code.TABLE, message, table.heading_place()))
        table.use("study", dated)
        return dated[0], "date"

    def points(self, time_column: int, unit: str) -> list[Observation]:
        """Return the observations. With a `start`, dates outside the run are skipped."""
        table, config = self._table, self._scenario.config
        has_dates = unit == "date" or any(map(is_date, table.columns[time_column].values[:5]))
        times = self._dates(time_column) if has_dates else self._numbers(time_column, unit)
        series = [(at, names, table.values(at, FLOAT)) for at, names in self.series]
        points, outside, between, first_rows = [], 0, 0, dict[tuple[str, int], int]()
        rows_at, repeated = dict[tuple[object, ...], list[int]](), list[int]()
        for row, time in enumerate(times.tolist()):
            given = [
                (at, names[row], own[row])
                for at, names, own in series
                if names[row] and own[row] is not EMPTY
            ]
            if not given:
                continue
            if (
                has_dates
                and config.start
                and time is not None
                and not 0 <= time <= config.last_tick * config.dt
            ):
                outside += 1
                continue
            tick = _tick_of(self._scenario, time, partial(table.error_at, row, time_column))
            between += time != tick * config.dt
            # Replicates are told apart by any cell, even one in a column that is not fitted.
            alike = rows_at.setdefault((time, *given), [])
            if any(all(own[row] == own[other] for own in table.columns) for other in alike):
                repeated.append(row)
            alike.append(row)
            for at, name, value in given:
                if at in self._long and (first := first_rows.setdefault((name, tick), row)) != row:
                    found = table.error_at(row, at, f"`{name}` already has a value at this time")
                    found.related = [(table.place(first, at), "the first value is here")]
                    found.help = "give the metric an index for the column that tells them apart"
                    raise InputError(found)
                if objection := self._noise.objection(float(value)):
                    found = table.error_at(row, at, f"{value:g} {objection}")
                    found.notes, found.help = [f"the noise is `{self._noise.name}`"], _NOISE_HELP
                    raise InputError(found)
                points.append(Observation(name, tick, value))
        if repeated:
            self.skipped.append(
                f"the fit counts {counted(len(repeated), 'duplicate row')} again, starting with "
                f"the one for `{table.columns[time_column][repeated[0]]}`; delete any that is not "
                "a separate observation, since it narrows the intervals and rules out a running "
                "total"
            )
        if outside:
            self.skipped.append(
                f"the fit ignores {counted(outside, 'row')} with a date outside the run"
            )
        if between:
            self.skipped.append(
                f"the time of {counted(between, 'row')} falls between two ticks, so the fit uses "
                "the later tick; a shorter `dt` would match the data more closely"
            )
        return points

    def _numbers(self, column: int, unit: str) -> Categorical[Fraction | None]:
        """Return each row's seconds, or None. `unit` is that of bare numbers, such as `day`."""
        dt = self._scenario.config.dt
        size = dt if unit == "tick" else _UNITS[unit]
        texts, values = self._table.columns[column], self._table.values(column, FLOAT)
        # `36h` carries its own unit.
        seconds = [
            None
            if value is EMPTY
            else _unrounded(exact(value) * (1 if text[-1].islower() else size), text, dt)
            for text, value in zip(texts.values, values.values, strict=True)
        ]
        return Categorical(seconds, texts.codes)

    def _dates(self, column: int) -> Categorical[Fraction | None]:
        """Return each row's seconds since `start`, or else since the earliest date; or None."""
        table = self._table
        dates, failures = table.parse_with(
            lambda cells, text: None if is_missing(text) else cells.date(text), column
        )
        if failures:
            raise InputError(table.error_at(min(failures), column, failures[min(failures)]))
        known = (each.replace(tzinfo=None) for each in dates.values if each)
        self.start = start = self.start or min(known, default=None)
        return dates.map(lambda each: each and exact(seconds_since(start, each)))


def _unrounded(time: Fraction, text: str, dt: Fraction) -> Fraction:
    """Return a tick's time if `text` gives that to the digits that it has, or else `time`."""
    nearest, written = round(time / dt) * dt, re.search(r"(\d*)[.,](\d+)", text)
    # The value of the last digit, as a share of the number. A whole number is exact.
    last_digit = 1 / max(float(written[1] + written[2]), 1) if written else 0
    slack = min(abs(time) * Fraction(max(last_digit * 0.99, 1e-9)), _MOST_ROUNDING * dt)
    return nearest if abs(time - nearest) <= slack else time


def _tick_of(scenario: Scenario, time: Fraction | None, error: Callable[[str], Diagnostic]) -> int:
    """Return the tick for a time, which must be one that the run records.

    `error` turns a message into a diagnostic that points at this time's cell.
    """
    config = scenario.config
    if time is None:
        raise InputError(error("this row has values but no time"))
    tick = config.tick_at(time) if time >= 0 else time // config.dt
    if tick < 0 or tick > config.last_tick:
        found = error(f"this is tick {tick:,}, and the run is from 0 to {config.last_tick:,}")
        found.help = "give a longer `--duration`, or leave out the row" if time > 0 else ""
    elif not _is_recorded(config, tick):
        found = error(f"this is tick {tick:,}, which the run does not record")
        found.help = "set a shorter `record_every`"
    else:
        return tick
    raise InputError(found)
