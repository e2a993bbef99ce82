"""Says what is recorded of a run, so that unused metrics are not computed."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class PoolNeeds:
    """What is wanted of a pooled metric, beside the number and the total of each group's values."""

    keeps_values: bool = False
    # Ranges that include both their ends. The values in each are counted.
    ranges: tuple[tuple[float, float], ...] = ()

    def __or__(self, other: "PoolNeeds") -> "PoolNeeds":
        ranges = tuple(dict.fromkeys([*self.ranges, *other.ranges]))
        return PoolNeeds(self.keeps_values or other.keeps_values, ranges)


@dataclass(frozen=True)
class Recording:
    """What a study reads of each run. Metrics go by their declared names, and None stands for all.

    The choice never changes a run, or the value of a metric.
    """

    # The metrics to follow over time. The others are computed once, at the end.
    over_time: frozenset[str] | None = None
    # The pooled metrics to work out.
    pools: Mapping[str, PoolNeeds] | None = None
    # Whether the world may be saved or copied. It then records everything, and keeps each pooled
    # value with its time, since a later run may ask anything of it.
    is_savable: bool = False

    def follows(self, metric: str) -> bool:
        """Return whether a metric is recorded over time."""
        return self.is_savable or self.over_time is None or metric in self.over_time

    def needs_of(self, pool: str) -> PoolNeeds | None:
        """Return what is wanted of a pooled metric, or None if it is not computed."""
        if self.pools is not None and pool in self.pools:
            return self.pools[pool]
        return PoolNeeds() if self.is_savable or self.pools is None else None


EVERYTHING = Recording(is_savable=True)
