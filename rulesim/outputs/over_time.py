"""Writes `over-time.csv`: for each recorded time and metric, its statistics over the seeds.

A quantile needs every seed's value at a time, so the series wait in a temporary file, and are read
back in chunks of times. A run that has stopped counts with its last value, since leaving it
out would make the late times describe only the runs that last.
"""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryFile, gettempdir

import numpy as np

from rulesim.files.writing import writing
from rulesim.outputs.csv_files import CsvFile, lines_of, named_cells, number_cells
from rulesim.outputs.run_files import times_of
from rulesim.runtime.blocks import Floats, Ints
from rulesim.runtime.results import as_floats, metric_columns
from rulesim.scenario.scenario import Scenario
from rulesim.study.stats.moments import row_sds, segment_sums

OVER_TIME = "over-time.csv"
_QUANTILES = {
    "min": 0,
    "p5": 0.05,
    "p10": 0.1,
    "p25": 0.25,
    "median": 0.5,
    "p75": 0.75,
    "p90": 0.9,
    "p95": 0.95,
    "max": 1,
}
_HEADER = ["tick", "time", "metric", "seeds", "running", "mean", "sd", *_QUANTILES]
_VALUES_AT_ONCE, _ROWS_AT_ONCE = 2**21, 2**15


class OverTime:
    """The series of all the runs of one scenario. Use it in a `with` block."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario, self._columns = scenario, metric_columns(scenario)
        self._file = TemporaryFile()  # noqa: SIM115
        self._lengths: list[Ints] = []

    def __enter__(self) -> "OverTime":
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def add(self, words: Ints, ends: Ints) -> None:
        """Add the series of some runs, as a `Block` holds them."""
        with writing(Path(gettempdir()), "set TMPDIR to a folder on a larger disk"):
            self._file.write(np.ascontiguousarray(words).data)
            self._file.flush()
        self._lengths.append(np.diff(ends, prepend=0))

    def file(self) -> CsvFile:
        """Return the whole file."""
        file = CsvFile(_HEADER)
        for lines in self._chunks() if self._columns else ():
            file.add(lines)
        return file

    def _chunks(self) -> Iterator[str]:
        """Yield the lines of the file, for one chunk of times after another."""
        lengths, names = np.concatenate(self._lengths), list(self._columns)
        words = np.memmap(self._file, np.int64, "r").reshape(-1, 1 + len(names))
        lasts = np.cumsum(lengths) - 1
        starts, last_ticks = lasts + 1 - lengths, np.sort(words[lasts, 0])
        # Runs record the same ticks for as long as they last, and each also records its own end.
        longest = int(np.argmax(words[lasts, 0]))
        ticks = np.array(words[starts[longest] : lasts[longest] + 1, 0])
        step = max(min(_VALUES_AT_ONCE // len(lengths), _ROWS_AT_ONCE) // len(names), 1)
        across = max(_VALUES_AT_ONCE // len(lengths), 1)
        for first in range(0, len(ticks), step):
            own = ticks[first : first + step]
            rows = np.minimum(starts + first + np.arange(len(own))[:, None], lasts)
            parts = []
            for left in range(0, len(names), across):
                some = {name: self._columns[name] for name in names[left : left + across]}
                values = as_floats(some, words[:, 1 + left : 1 + left + across][rows])
                parts.append(_statistics(values.transpose(0, 2, 1).reshape(-1, len(lengths))))
            counts, *numbers = np.hstack(parts)
            running = len(lengths) - last_ticks.searchsorted(own)
            clock = (
                np.repeat(each, len(names))
                for each in (own, times_of(own, self._scenario), running)
            )
            tick_cells, time_cells, running_cells = map(number_cells, clock)
            metrics = named_cells(names, np.tile(np.arange(len(names)), len(own)))
            columns = [
                tick_cells,
                time_cells,
                metrics,
                number_cells(counts.astype(int)),
                running_cells,
            ]
            yield lines_of([*columns, *map(number_cells, numbers)])


def _statistics(rows: Floats) -> Floats:
    """Return the count, the mean, the sd and the quantiles of each row, leaving out NaN."""
    ordered = np.sort(rows)
    counts = np.count_nonzero(~np.isnan(ordered), axis=1)
    found = np.full((3 + len(_QUANTILES), len(rows)), np.nan)
    found[0] = counts
    for count in np.unique(counts[counts > 0]).tolist():
        values = ordered[chosen := counts == count, :count]
        places = np.array(list(_QUANTILES.values())) * (count - 1)
        below, above = (
            values[:, np.floor(places).astype(int)],
            values[:, np.ceil(places).astype(int)],
        )
        with np.errstate(all="ignore"):
            between = below + (above - below) * (places % 1)
            offsets = (values - values[:, :1]) / count
            means = values[:, 0] + segment_sums(offsets.ravel(), np.arange(len(values)) * count)
        found[3:, chosen] = np.where(np.isinf(above), above, between).T
        # With `never`, there is no mean and no standard deviation.
        is_finite = np.isfinite(values[:, -1])
        found[1, chosen] = np.where(is_finite, means, np.nan)
        found[2, chosen] = np.where(is_finite & (count > 1), row_sds(values), np.nan)
    return found
