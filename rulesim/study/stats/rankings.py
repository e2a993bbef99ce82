"""Estimates all the groups of some measures, and ranks those of a metric that has many.

The highest of many estimates is high partly by chance. So a ranking also gives each group an
interval that is *simultaneous*: all of them hold together, 95 times in 100 (Bonferroni).
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import median
from typing import Any

import numpy as np

from rulesim.runtime.blocks import Values
from rulesim.study.stats.estimates import FEW_SEEDS, MEAN, Estimate
from rulesim.study.stats.measures import Kept, Measure, Sample, in_batches
from rulesim.study.stats.pooled_values import GroupedValues
from rulesim.study.stats.repeated_draws import widen_estimate
from rulesim.study.stats.synergy import Synergy, synergies

# A metric with more groups than this is shown as a ranking.
MOST_LISTED = 20
_IN_A_HISTOGRAM = 2**15


@dataclass
class Estimated:
    """The estimate of one measure, which is of one group at most."""

    measure: Measure
    estimate: Estimate
    # Unless it is among many: each run's value, or some of its pooled values if they are kept.
    shown: Values | None = None
    # Among many groups: its simultaneous interval, and its place from 1 for the highest. A group
    # that is seen in far fewer runs than most has no place.
    simultaneous: Estimate | None = None
    rank: int | None = None
    synergy: Synergy | None = None

    def json(self) -> dict[str, Any]:
        row = {"name": self.measure.label} | self.estimate.json()
        if among_all := self.simultaneous:
            ends = {"simultaneous_low": among_all.low, "simultaneous_high": among_all.high}
            row |= {"rank": self.rank} | ends
        return row | (self.synergy.json() if self.synergy else {})


def estimate_groups(measured: Iterable[tuple[Measure, Kept]], draws: int = 0) -> list[Estimated]:
    """Return an estimate for each group of each measure. A label that comes again is left out.

    `draws` is how many rows of draws the seeds took in turn.
    """
    found: dict[str, Estimated] = {}
    for _, family in groupby(measured, lambda pair: (pair[0].family, bool(pair[0].brackets))):
        for each in _estimate_family(list(family), draws):
            found.setdefault(each.measure.label, each)
    return list(found.values())


def in_ranked_order(estimates: Iterable[Estimated]) -> list[Estimated]:
    """Return estimates with each family's groups from the highest down, and then its unranked."""
    families = (each for _, each in groupby(estimates, lambda each: each.measure.family))

    def place(each: Estimated) -> float:
        return each.rank or (math.inf if each.simultaneous else 0)

    return [each for family in families for each in sorted(family, key=place)]


def _estimate_family(family: Sequence[tuple[Measure, Kept]], draws: int) -> list[Estimated]:
    """Return the estimates of measures that differ only in their groups, ranked if many."""
    first, kept = family[0]
    count = sum(len(each.keys) if isinstance(each, GroupedValues) else 1 for _, each in family)
    has_pairs = isinstance(kept, GroupedValues) and kept.groups.are_pairs and len(family) == 1
    found: list[Estimated] = []
    parts = (part for measure, each in family for part in measure.split(each))
    for batch in in_batches(parts, lambda part: part[1:]):
        measures, samples = zip(*batch, strict=True)
        shown = [None if count > MOST_LISTED else for_a_histogram(each) for each in samples]
        rows = list(map(Estimated, measures, first.estimates(samples), shown))
        if count > MOST_LISTED or (has_pairs and count):
            for row, among_all in zip(rows, first.estimates(samples, count), strict=True):
                row.simultaneous = among_all if row.measure.brackets else None
        for rank, row in enumerate(rows if draws else ()):
            widen_estimate(row.estimate, first.statistic, samples[rank], draws)
            if row.simultaneous:
                widen_estimate(row.simultaneous, first.statistic, samples[rank], draws, count)
        found += rows
        # The next group's values are picked out while these would still be held.
        del batch, samples
    groups = list({e.measure.label: e for e in found[::-1] if e.simultaneous}.values())[::-1]
    for rank, group in enumerate(ranked_groups(groups), 1):
        group.rank = rank
    if (
        isinstance(kept, GroupedValues)
        and has_pairs
        and first.statistic == MEAN
        and not first.reduction
    ):
        estimates = [(each.estimate, each.simultaneous or each.estimate) for each in groups]
        for each, synergy in zip(groups, synergies(kept.keys, estimates), strict=False):
            each.synergy = synergy
    return found


def for_a_histogram(sample: Sample) -> Values | None:
    """Return each run's value, or evenly spaced ones of the pooled values if they are kept."""
    if isinstance(sample, Values):
        return sample
    if sample.values is None or sample.is_share:
        return None
    # An odd stride does not fall into step with values that alternate.
    values = sample.values[:: sample.count // _IN_A_HISTOGRAM | 1].copy()
    return Values(values, np.ones(len(values), bool))


def ranked_groups(groups: Sequence[Estimated]) -> list[Estimated]:
    """Return the groups with a value, highest first, but none seen in far fewer runs than most.

    A group that won the only run that it was in would otherwise come first.
    """

    def height(found: Estimate) -> tuple[bool, float]:
        return found.is_never, -(found.reached or 0) if found.is_never else found.value or 0

    known = [e for e in groups if e.estimate.value is not None or e.estimate.is_never]
    least = min(median([each.estimate.seeds for each in known] or [0]) / 4, FEW_SEEDS)
    ranked = [each for each in known if each.estimate.seeds >= least]
    return sorted(ranked, key=lambda each: height(each.estimate), reverse=True)
