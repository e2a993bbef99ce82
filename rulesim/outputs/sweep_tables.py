"""The columns and rows of the tables that a sweep or a tuning writes to `--out`.

A point is one combination of the varied settings. Every row starts with its point's number and
values. The table `metrics` has a row for each run, `series` one for each recorded tick of each run,
and `points` one for each measure at each point. `pooled_rows.py` has those of `pooled`. This file
turns records of runs into CSV text, and rows back into records. It opens no files.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain
from typing import Any

import numpy as np

from rulesim.language.ir import types
from rulesim.outputs.csv_files import cell, csv_lines
from rulesim.outputs.pooled_rows import POOLED_COLUMNS, pooled_lines, read_pooled
from rulesim.runtime.blocks import Values, digests_of
from rulesim.runtime.results import metric_columns
from rulesim.runtime.values import side_by_side, text_of
from rulesim.scenario.scenario import Scenario
from rulesim.scenario.settings.varying import DT, with_tick
from rulesim.study.stats.measures import Measure
from rulesim.study.stats.records import NO_TICKS, RunFailure, RunRecord
from rulesim.study.sweep.means import Means
from rulesim.study.sweep.running import Point

# The names of the tables.
RUNS, SERIES, POINTS, POOLED = "metrics", "series", "points", "pooled"
# Groups of points in the order in which they ran, each with its estimates.
EstimatedPoints = Sequence[tuple[Iterable[Point], Means]]
# The type of each column, by name: "int", "float", "bool" or "text".
Columns = dict[str, str]
# A row that was read back. Its cells are text if it is from CSV, and typed if from Parquet.
Row = Sequence[Any]

_COLUMN_TYPES: dict[object, str] = {types.INT: "int", types.FLOAT: "float", types.BOOL: "bool"}
_OWN_COLUMNS = {
    RUNS: {"seed": "int", "ticks": "int", "digest": "text", "error": "text"},
    SERIES: {"seed": "int", "tick": "int", "time": "float"},
    POINTS: {"metric": "text", "runs": "int", "mean": "float", "low": "float", "high": "float"},
    POOLED: POOLED_COLUMNS,
}
# The cells that `float` cannot read. A missing value is empty in CSV and None in Parquet.
_SPECIAL_CELLS = {"true": 1.0, "false": 0.0, "": math.nan, None: math.nan}


class SweepTables:
    """The layout of one study's tables, which writes their rows and reads them back."""

    def __init__(
        self, scenario: Scenario, values: Mapping[str, Sequence[Any]], measures: Sequence[Measure]
    ) -> None:
        """`values` has some values of each varied setting, which show its column's type."""
        self._scenario, self._measures = scenario, measures
        self.has_pools = any(each.is_pooled for each in measures)
        measures = [each for each in measures if not each.is_pooled]
        self._is_share = [each.is_share(scenario) for each in measures]
        self._time_writers: dict[Any, Callable[[int], str]] = {}
        metrics = {name: _COLUMN_TYPES[type] for name, type in metric_columns(scenario).items()}
        # A measure of the run's length gets no column, since `ticks` is there in any case.
        self._is_length = [m.metric not in metrics and not m.comparison for m in measures]
        measured = {
            measure.label: _type_of_measure(measure, metrics)
            for measure, is_length in zip(measures, self._is_length, strict=True)
            if not is_length
        }
        settings = {name: _type_of_values(each) for name, each in values.items()}
        self._seed_column = 1 + len(settings)
        self.columns = {
            table: _distinct_columns(settings, _OWN_COLUMNS[table], last)
            for table, last in ((RUNS, measured), (SERIES, metrics), (POINTS, {}), (POOLED, {}))
        }

    def header(self, table: str) -> str:
        """Return a table's first line."""
        return csv_lines([map(cell, self.columns[table])])

    def lines(self, number: int, point: Point, record: RunRecord) -> Iterator[tuple[str, str]]:
        """Yield the CSV text for some runs of a point, each piece after the name of its table.

        The record holds either one failed run, or runs that all succeeded.
        """
        prefix = _csv_cells([number, *map(_setting_cell, point.values())])
        outcome: list[Iterable[str]]
        if record.failures:
            outcome = [[""], [""], [_csv_cells([cell(record.failures[0].message)])]]
        else:
            digests = digests_of(record.hashes)
            outcome = [map(str, record.ticks.tolist()), digests, [""] * len(record)]
        plain = [each for each in record.values if isinstance(each, Values)]
        measured = [
            _number_cells(values.tolist())
            for values, is_length in zip(plain, self._is_length, strict=True)
            if not is_length
        ]
        yield RUNS, _prefixed_lines(prefix, map(str, record.seeds), *outcome, *measured)
        if self.has_pools:
            yield (
                POOLED,
                "".join(f"{prefix},{line}" for line in pooled_lines(self._measures, record)),
            )
        for seed, (ticks, *metrics) in zip(record.seeds, record.series, strict=False):
            times = map(self._time_writer(point.get(DT)), ticks)
            yield SERIES, _prefixed_lines(f"{prefix},{seed}", times, *map(_number_cells, metrics))

    def _time_writer(self, varied_dt: Any) -> Callable[[int], str]:
        """Return a function that gives a tick's `tick` and `time` cells, and remembers them."""
        if varied_dt not in self._time_writers:
            dt = with_tick(self._scenario, varied_dt).config.dt
            self._time_writers[varied_dt] = cache(lambda n: f"{n},{round(float(n * dt), 9)}")
        return self._time_writers[varied_dt]

    def are_runs_of(self, rows: Sequence[Row], number: int, seeds: range) -> bool:
        """Return whether rows of `metrics` have this point's number, and just these seeds."""
        stored = [(int(row[0]), int(row[self._seed_column])) for row in rows]
        return stored == [(number, seed) for seed in seeds]

    def has_settings(self, row: Row, point: Point) -> bool:
        """Return whether a row was written for the values of this point."""
        return all(map(_is_cell_of, row[1 : self._seed_column], point.values()))

    def is_pooled_row_of(self, row: Row, number: int, seeds: range) -> bool:
        """Return whether a row of `pooled` is whole, and of this point and one of these seeds."""
        is_whole = len(row) == len(self.columns[POOLED])
        return is_whole and int(row[0]) == number and int(row[self._seed_column]) in seeds

    def record_of(self, rows: Sequence[Row], pooled: Sequence[Row], seeds: range) -> RunRecord:
        """Return the record that rows of `metrics` and `pooled` hold.

        The values of a share are bools, which decides its interval. Other plain values are floats.
        """
        ticks, _digests, errors, *measured = list(zip(*rows, strict=True))[self._seed_column + 1 :]
        unread = iter(measured)
        columns = [ticks, *(ticks if is_length else next(unread) for is_length in self._is_length)]
        numbers = np.array([[float(_SPECIAL_CELLS.get(c, c)) for c in each] for each in columns])
        is_present = ~np.isnan(numbers)
        held = zip(np.where(is_present[1:], numbers[1:], 0), self._is_share, strict=True)
        plain = map(
            Values, (each != 0 if is_share else each for each, is_share in held), is_present[1:]
        )
        failed = tuple(index for index, error in enumerate(errors) if error)
        own_cells = [row[self._seed_column :] for row in pooled]
        grouped = read_pooled(own_cells, self._measures, self._scenario, seeds, failed)
        return RunRecord(
            seeds,
            [grouped[at] if at in grouped else next(plain) for at in range(len(self._measures))],
            np.where(is_present[0], numbers[0], NO_TICKS).astype(np.int64),
            failures=[
                RunFailure(s, error) for s, error in zip(seeds, errors, strict=True) if error
            ],
        )

    def points_table(self, estimated: EstimatedPoints) -> str:
        """Return the whole table of points as CSV."""
        return self.header(POINTS) + csv_lines(_point_rows(estimated))


def _point_rows(estimated: EstimatedPoints) -> Iterator[list[Any]]:
    means = Means.joined([each for _, each in estimated]).shown()
    points = chain.from_iterable(each for each, _ in estimated)
    labels = [cell(each.label) for each in means.measures]
    each_point = zip(points, means.count, means.ordered, means.low, means.high, strict=True)
    for number, (point, *arrays) in enumerate(each_point, 1):
        prefix = [number, *map(_setting_cell, point.values())]
        for label, runs, *numbers in zip(labels, *(a.tolist() for a in arrays), strict=True):
            yield [*prefix, label, runs, *("" if math.isnan(n) else n for n in numbers)]


def _distinct_columns(settings: Columns, own: Columns, metrics: Columns) -> Columns:
    """Return the columns of a table in order, renaming those whose names clash.

    A metric keeps its name. A setting is renamed before a metric is, and our own columns first.
    """
    users = side_by_side(list(settings), metrics)
    point, *others = side_by_side(["point", *own], users)
    names = [point, *users[: len(settings)], *others[: len(own)], *metrics]
    column_types = ["int", *settings.values(), *own.values(), *metrics.values()]
    return dict(zip(names, column_types, strict=True))


def _type_of_measure(measure: Measure, metrics: Columns) -> str:
    """Return the column type of what a measure takes from one run."""
    if measure.comparison:
        return "bool"
    return "float" if measure.reduction == "mean" else metrics[measure.metric]


def _type_of_values(values: Sequence[Any]) -> str:
    """Return the column type of a setting, from its first value other than `none`."""
    first = next((value for value in values if value is not None), "")
    return type(first).__name__ if isinstance(first, int | float) else "text"


def _setting_cell(value: Any) -> Any:
    return cell(text_of(value, 17) if isinstance(value, tuple | list | dict) else value)


def _is_cell_of(stored: Any, value: Any) -> bool:
    """Return whether a cell that was read back holds this value of a setting.

    A float may be off in its last digits, since a search does not round alike on every machine.
    """
    if isinstance(value, int | float):
        return math.isclose(float(_SPECIAL_CELLS.get(stored, stored)), value, rel_tol=1e-6)
    return (stored or "") == ("" if value is None else str(_setting_cell(value)))


def _number_cells(column: list[Any]) -> Iterable[str]:
    """Return the text that `cell` would give for each number or bool, but much faster."""
    if None in column:
        return ("" if value is None else str(cell(value)) for value in column)
    return map(("false", "true").__getitem__ if isinstance(column[0], bool) else repr, column)


def _csv_cells(cells: Iterable[Any]) -> str:
    """Return a part of a CSV line, with no line break."""
    return csv_lines([cells]).removesuffix("\n")


def _prefixed_lines(prefix: str, *columns: Iterable[str]) -> str:
    """Return CSV lines that all start with `prefix`. The cells must need no more quoting."""
    rows = map(",".join, zip(*columns, strict=True))
    return f"{prefix}," + f"\n{prefix},".join(rows) + "\n"
