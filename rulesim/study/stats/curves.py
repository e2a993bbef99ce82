"""Curves: a run's metrics sampled at a few evenly spaced times, for sparklines and charts.

A run may record millions of ticks. A curve takes the same small room however long its run was.
"""

from collections.abc import Sequence

import numpy as np

from rulesim.runtime.blocks import Block, Floats

# How many times a curve has: for a sparkline, and for a chart.
POINTS, FINE_POINTS = 61, 401
# How many of a study's first seeds get curves. A mean or a band is smooth long before that.
CURVES_KEPT = 1000


def thinned(block: Block, metrics: Sequence[str], times: Floats, seeds: range) -> Floats:
    """Return the curves of a block, by run, metric and time: the latest value at each of `times`.

    `seeds` are all those of the study. Runs beyond the first `CURVES_KEPT` of them are left out.
    """
    runs = min(max(seeds.start + CURVES_KEPT - block.seeds.start, 0), len(block.seeds))
    if not (runs and metrics):
        return np.zeros((runs, len(metrics), len(times)))
    ticks = block.words[: block.ends[runs - 1], 0]
    # Each recorded row falls in the bin of the first time that reaches it, among its run's bins.
    # The running count of rows, less one, is then the index of the latest row at each time.
    bins = np.searchsorted(times * (1 + 1e-12), ticks * block.dt)
    bins += np.repeat(np.arange(runs) * (len(times) + 1), (block.ends - block.starts)[:runs])
    counts = np.bincount(bins, minlength=runs * (len(times) + 1))
    rows = counts.cumsum().reshape(runs, -1)[:, :-1] - 1
    curves = block.table(rows, metrics).transpose(0, 2, 1)
    # `never` cannot be drawn, so it is a gap.
    curves[np.isinf(curves)] = np.nan
    return curves


def mean_ignoring_gaps(values: Floats) -> Floats:
    """Return the mean along the first axis, leaving out NaNs. Where all are NaN, so is the mean."""
    present = ~np.isnan(values)
    counts = present.sum(axis=0)
    sums = np.where(present, values, 0).sum(axis=0)
    return np.where(counts > 0, sums / np.maximum(counts, 1), np.nan)
