"""Plans how many seeds a study runs, and after how many of them it may stop.

A *look* is an interim check of the seeds so far. Unless the user fixes the count, the plan
follows from the counted work of one seed, so it is the same on every machine. A mean can hinge on
an outcome that few runs have, and no interval allows for one that was never seen. So a cheap model
runs many seeds before its first look.
"""

from dataclasses import dataclass, replace

# Counted work, in units of about a nanosecond on one core: before the first look; before a verdict
# that all is well; and in all. Counts of seeds are rounded down to a power of two.
_FIRST_WORK, _REASSURING_WORK, _ALL_WORK = 1.2e9, 40e9, 140e9
LEAST_SEEDS, _MOST_AT_FIRST, _MOST_SEEDS = 32, 2**15, 2**20
# The most values that a study keeps, over all its seeds and versions.
_MOST_VALUES = 2**24
# The work of keeping one value, and of the statistics that go over it.
_VALUE_WORK = 700
# This many seeds show an outcome that one run in 300 has, 999 times in 1,000.
SEEDS_FOR_RARE = 2048


@dataclass(frozen=True)
class Looks:
    """The counts of seeds at which a study makes an interim check."""

    counts: list[int]
    # Whether the user chose the one count, and so the risk of what it cannot show.
    is_fixed: bool = True
    # The seeds that a study runs before it stops on a verdict which a rare outcome could overturn.
    enough: int = 0
    # Whether every seed gives the same run, so that an interval is a single value.
    is_exact: bool = False
    # How many rows of draws the seeds take in turn, if there are any.
    rows: int = 0
    # Whether two seeds that take the same row can give different runs.
    has_noise: bool = True

    @property
    def chances(self) -> int:
        """How many looks the intervals allow for.

        Unless the count is fixed that is at least two, for which they are also corrected for skew.
        """
        return 1 if self.is_fixed else max(len(self.counts), 2)

    def over_draws(self, rows: int, has_noise: bool) -> "Looks":
        """Return the looks for so many draws. Without noise, a row is never worth a second run."""
        if has_noise or self.is_fixed or not rows:
            return replace(self, rows=rows, has_noise=has_noise)
        counts = sorted({min(count, rows) for count in self.counts})
        enough = min(self.enough, rows)
        return replace(self, counts=counts, enough=enough, rows=rows, has_noise=False)

    def is_exhausted(self, seeds: int) -> bool:
        """Return whether more seeds could only repeat the runs of these."""
        return not self.has_noise and 0 < self.rows <= seeds

    def could_miss(self, seeds: int) -> float | None:
        """Return the chance below which an outcome may be unseen, if the seeds were too few.

        By the rule of three, what n seeds never showed has a chance below 3/n, at 95%.
        """
        return None if self.is_fixed or seeds >= SEEDS_FOR_RARE else min(3 / seeds, 1)


ONE_EXACT_RUN = Looks([1], is_exact=True)


def plan_looks(work: float, values: int, most: int | None = None, least: int = 0) -> Looks:
    """Return the looks of a study in which a seed takes this `work`, and gives so many `values`.

    `most` is the user's limit on the seeds, in place of the budget of work. `least` is the user's
    count for the first look, if that is more than the work asks for.
    """
    work += _VALUE_WORK * values
    limit = most or _affordable(min(_ALL_WORK / work, _MOST_VALUES / max(values, 1)), _MOST_SEEDS)
    first = max(min(_affordable(_FIRST_WORK / work, _MOST_AT_FIRST), limit), least)
    counts = doublings(first, max(limit, first))
    return Looks(counts, False, min(seeds_for_rare(work), counts[-1]))


def seeds_for_rare(work: float) -> int:
    """Return how many seeds of this work to spend on looking for a rare outcome."""
    return _affordable(_REASSURING_WORK / work, SEEDS_FOR_RARE)


def _affordable(seeds: float, most: int) -> int:
    """Round a count down to a power of two, from `LEAST_SEEDS` up to `most`."""
    return 1 << (int(min(max(seeds, LEAST_SEEDS), most)).bit_length() - 1)


def doublings(first: int, last: int) -> list[int]:
    """Return `first`, its double, and so on, ending with `last`."""
    counts = [min(first, last)]
    while counts[-1] < last:
        counts.append(min(2 * counts[-1], last))
    return counts
