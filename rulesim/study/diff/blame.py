"""Shares out a metric's change between two versions among the edits, to tell which edit caused it.

In come the metric's values, seed by seed, in versions that have only some of the edits (see
`versions.py`). Out comes a `Share` for each group of edits, with a 95% interval. A *group* is a set
of edits that work only together.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from rulesim.runtime.blocks import Values
from rulesim.study.diff.versions import MOST_FOR_SHAPLEY, Group, subsets
from rulesim.study.stats.changes import Change, mean_change
from rulesim.study.stats.estimates import ALPHA, MEAN, Estimator, z_for
from rulesim.study.stats.moments import Numbers, sd_of
from rulesim.study.stats.repeated_draws import widen_change

# How many resamples are made, and the most seeds that one draws.
_RESAMPLES, _DRAWN = 200, 4096


@dataclass
class Share(Change):
    """The part of a metric's change that one group of edits accounts for."""

    metric: str = ""
    # The ids of the edits. It is empty for the remainder: what the groups do only together.
    edits: tuple[int, ...] = ()
    # The fewest seeds that have a value in any version.
    seeds: int = 0


def _as_exact_ints(values: list[Numbers]) -> tuple[list[Numbers], int]:
    """Return the values as Python ints, and the power of two that they were multiplied by."""
    # A float is exactly its 53-bit mantissa times a power of two.
    splits = [np.frexp(each) if each.dtype.kind == "f" else None for each in values]
    shift = max((53 - int(each[1].min(initial=53)) for each in splits if each), default=0)
    integers = [
        np.ldexp(split[0], 53).astype(np.int64).astype(object)
        << (split[1] - 53 + shift).astype(object)
        if split
        else each.astype(np.int64).astype(object) << shift
        for each, split in zip(values, splits, strict=True)
    ]
    return integers, 1 << shift


def _resampled(estimator: Estimator, values: Values) -> Numbers:
    """Return the statistic of the values, followed by that of each bootstrap resample.

    The generator's seed is fixed, so that every version resamples the same seeds. A statistic that
    has no value is NaN.
    """
    random, numbers = np.random.default_rng(0), np.where(values.is_present, values.held, np.nan)
    resamples = numbers[random.integers(len(values), size=(_RESAMPLES, min(len(values), _DRAWN)))]
    return np.append(estimator.value_rows(numbers[None]), estimator.value_rows(resamples))


def _bootstrap_change(seeds: int, shares: Numbers) -> Change:
    """Return the first value, with a normal interval from the spread of the resamples after it."""
    error = sd_of(shares[1:]) * math.sqrt(min(_DRAWN / seeds, 1))
    share, half = float(shares[0]), z_for(ALPHA) * error
    return Change(share, share - half, share + half)


def share_out(
    metric: str,
    groups: Sequence[Group],
    values: dict[Group, Values],
    estimator: Estimator = MEAN,
    rows: int = 0,
) -> list[Share]:
    """Return each group's share of the change. `values` holds the metric for each set of edits.

    The shares are Shapley values: a group's effect, averaged over every order in which the groups
    could be applied. With more than `MOST_FOR_SHAPLEY` groups, a share is instead the effect of
    reverting that group alone, and one more share holds the remainder.

    The shares of a mean that every run has are computed for each seed, and any others for each
    bootstrap resample. Their spread gives the interval. If some version has no statistic, there are
    no shares. `rows` is how many rows of draws the seeds took in turn.
    """
    everything, nothing = frozenset[int]().union(*groups), frozenset[int]()
    count, seeds = len(values[nothing]), min(len(each.present) for each in values.values())
    is_resampled = (estimator != MEAN or seeds < count) and count > 1
    columns = [_resampled(estimator, v) if is_resampled else v.held for v in values.values()]
    is_known = np.logical_and.reduce([np.isfinite(each) for each in columns])
    if not (is_known[0] if is_resampled else seeds and is_known.all()):
        return []
    columns = [each[is_known] for each in columns]
    # The arithmetic is exact, so that an edit that does nothing gets exactly zero.
    integers, divisor = _as_exact_ints(columns)
    exact = dict(zip(values, integers, strict=True))

    def shapley_sum(group: Group) -> Any:
        """Return the group's effect, summed over every order of the groups."""
        others = subsets([other for other in groups if other != group])
        return sum(
            (exact[ids | group] - exact[ids])
            * (math.factorial(size) * math.factorial(len(groups) - 1 - size))
            for size, ids in others
        )

    if len(groups) > MOST_FOR_SHAPLEY:
        portions = {group: exact[everything] - exact[everything - group] for group in groups}
        portions[nothing] = exact[everything] - exact[nothing] - sum(portions.values())
    else:
        portions = {group: shapley_sum(group) for group in groups}
        divisor *= math.factorial(len(groups))
    summarise = partial(_bootstrap_change, count) if is_resampled else mean_change
    shares = []
    for group, portion in portions.items():
        change = summarise(own := (portion / divisor).astype(float))
        if rows:
            # A resampled share varies between the rows about as reverting its group does.
            sides = [values[everything - group if group else nothing], values[everything]]
            if not is_resampled:
                sides = [Values(each, np.ones(count, bool)) for each in (0 * own, own)]
            widen_change(change, estimator if is_resampled else MEAN, sides, rows)
        shares.append(Share(**vars(change), metric=metric, edits=tuple(sorted(group)), seeds=seeds))
    return shares
