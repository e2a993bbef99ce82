"""What is kept of a run when many are compared: its final values, and a thinned series."""

from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from rulesim.runtime.results import Number, RunResult

Floats = npt.NDArray[np.float64]
# How many values of a series are kept: for a sparkline, and for a chart.
POINTS, FINE_POINTS = 61, 401


def thinned(result: RunResult, times: Floats) -> Floats:
    """A row for each metric: its latest value at each of these times, in seconds."""
    rows = np.searchsorted(result.recorded_ticks * result.dt, times * (1 + 1e-12), side="right") - 1
    return result.table(rows).T


@dataclass
class RunSummary:
    seed: int
    ticks: int
    seconds: float
    digest: str
    metrics: dict[str, Number | None]
    # For each metric: its least and greatest recorded value, and its values at even times.
    extremes: Floats
    curves: Floats
    coverage: list[int]
    profile: list[float]


def summarise(result: RunResult, span_ticks: int | None, points: int) -> RunSummary:
    table = result.table()
    extremes = np.stack([np.fmin.reduce(table), np.fmax.reduce(table)], axis=1)
    ticks = result.ticks if span_ticks is None else span_ticks
    curves = thinned(result, np.linspace(0, ticks * result.dt, min(points, ticks + 1)))
    return RunSummary(
        result.seed,
        result.ticks,
        result.seconds,
        result.digest,
        result.metrics,
        extremes,
        curves,
        result.coverage,
        result.profile,
    )


def mean_ignoring_gaps(values: Floats) -> Floats:
    """Along the first axis. Where all are missing, so is the mean."""
    present = ~np.isnan(values)
    counts = present.sum(axis=0)
    return np.where(
        counts > 0, np.where(present, values, 0).sum(axis=0) / np.maximum(counts, 1), np.nan
    )
