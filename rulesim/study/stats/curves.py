"""Curves: a run's metrics sampled at a few evenly spaced times, for sparklines and charts.

A run may record millions of ticks. A curve takes the same small room however long its run was.

How long the longest run will be is not known until all have ended. So each run is sampled over the
planned length, halved as often as it still covers that run. The times of a longer span are among
those of a shorter one, or after its end, so the curves can later be given the same times exactly.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rulesim.runtime.blocks import Block, Floats, Ints
from rulesim.study.stats.moments import Numbers

# How many times a curve has: for a sparkline, and for a chart.
POINTS, FINE_POINTS = 61, 401
# How many of a study's first seeds get curves. A mean or a band is smooth long before that.
CURVES_KEPT = 1000
# A time is multiplied by this, so that a float's rounding does not put it before its tick.
_SLACK = 1 + 1e-12


@dataclass(frozen=True)
class Timeline:
    """The times at which runs are sampled, which are whole numbers of steps."""

    # The planned length of a run in steps, and that of a step in seconds.
    steps: int
    step: float
    # The most times that a curve has.
    points: int

    def times(self, halvings: int) -> Floats:
        """Return even times in seconds over the planned length, halved so often. They can tie."""
        gaps = min(self.points - 1, self.steps)
        steps = [at * self.steps // (max(gaps, 1) << halvings) for at in range(gaps + 1)]
        return np.array([each * self.step for each in steps])

    def halvings(self, lengths: Numbers) -> Ints:
        """Return how often the planned length can be halved, and still cover each of these."""
        ends = [(self.steps >> n) * self.step for n in range(self.steps.bit_length(), 0, -1)]
        return len(ends) - np.searchsorted(np.array(ends) * _SLACK, lengths)

    def aligned(self, sides: Sequence[tuple[Floats, Numbers]]) -> tuple[Floats, list[Floats]]:
        """Return times that end with the longest run, and each side's curves at those.

        A side is the curves that `thinned` gave, and the lengths of its runs in seconds.
        """
        sides = [(curves, lengths[: len(curves)]) for curves, lengths in sides]
        longest = max(lengths.max() for _, lengths in sides)
        fewest = int(self.halvings(np.array([longest]))[0])
        times = self.times(fewest)
        count = np.searchsorted(times * _SLACK, longest) + 1
        kept = np.unique(times[:count], return_index=True)[1]
        found = []
        for curves, lengths in sides:
            # A stride of as many as the points already passes a curve's end.
            strides = 1 << np.minimum(self.halvings(lengths) - fewest, self.points.bit_length())
            places = np.minimum(strides[:, None, None] * kept, len(times) - 1)
            found.append(np.take_along_axis(curves, places, axis=2))
        return np.minimum(times[kept], longest), found


def thinned(block: Block, metrics: Sequence[str], timeline: Timeline, seeds: range) -> Floats:
    """Return the curves of a block, by run, metric and time: the latest value at each time.

    Each run has its own times, until `Timeline.aligned` gives all the same. `seeds` are all those
    of the study. Runs beyond the first `CURVES_KEPT` of them are left out.
    """
    points = len(timeline.times(0))
    runs = min(max(seeds.start + CURVES_KEPT - block.seeds.start, 0), len(block.seeds))
    if not (runs and metrics):
        return np.zeros((runs, len(metrics), points))
    seconds, sizes = block.words[: block.ends[runs - 1], 0] * block.dt, block.ends - block.starts
    halvings = timeline.halvings(block.ticks[:runs] * block.dt)
    # Each recorded row falls in the bin of the first time that reaches it, among its run's bins.
    # The running count of rows, less one, is then the index of the latest row at each time.
    bins = np.repeat(np.arange(runs) * (points + 1), sizes[:runs])
    for each in set(halvings.tolist()):
        own = np.repeat(halvings == each, sizes[:runs])
        bins[own] += np.searchsorted(timeline.times(each) * _SLACK, seconds[own])
    counts = np.bincount(bins, minlength=runs * (points + 1))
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
