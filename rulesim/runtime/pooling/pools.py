"""Tells a world what its pooled metrics should tally, and reads the tallies back.

`kernel/lib/core/pool.py` is the other half, and describes the rows.
"""

from fractions import Fraction

import numpy as np

from rulesim.diagnostics import Code, Diagnostic, RunError
from rulesim.kernel.lib.core.pool import COUNT, DROPPED, FIRST_KEY, RUN, TOTAL
from rulesim.language.ir.model import Pool
from rulesim.runtime.instance import Instance
from rulesim.runtime.pooling.tallies import Tallies
from rulesim.runtime.recording import PoolNeeds

# The time of a tick may have been rounded down by this share of itself.
_ROUNDING = 1e-15


class PoolMemory:
    """One pooled metric's memory in one world."""

    def __init__(self, world: Instance, pool: Pool) -> None:
        self.pool, self.prefix = pool, world.program.layout.pools[pool.name]
        self._memory = world.memory
        # What is being tallied, or None if the metric is not computed.
        self.needs: PoolNeeds | None = None

    def set(self, **scalars: float) -> None:
        """Set some of its scalars, by their names in the template."""
        for name, value in scalars.items():
            self._memory.set(self.prefix + name, value)

    def get(self, scalar: str) -> int:
        return int(self._memory.get(self.prefix + scalar))

    def start(self, needs: PoolNeeds | None, keeps_history: bool, warm_up: Fraction) -> None:
        """Say what to tally, in a world that has just been emptied."""
        if needs and needs != self.needs:
            self._memory.put(f"{self.prefix}ranges", needs.ranges)
        self.needs = needs
        if needs:
            self.set(
                is_wanted=True,
                keeps_values=needs.keeps_values,
                range_count=len(needs.ranges),
                keeps_history=keeps_history and bool(self.pool.event),
                warm_up=float(warm_up) * (1 - _ROUNDING) if self.pool.event else 0.0,
            )

    def clear(self, next_run: int = 0) -> None:
        """Drop all that has been tallied, and set the rank that the next values' run has."""
        self.set(run=next_run, run_start=0, rows_size=0, slots_size=0, values_size=0)

    def read(self, runs: int = 1) -> Tallies:
        """Return the tallies of the first `runs` runs. Any values leave the world."""
        assert self.needs
        memory, prefix, ranges = self._memory, self.prefix, self.needs.ranges
        first_hit = FIRST_KEY + len(self.pool.keys)
        width = first_hit + len(ranges)
        rows = memory.arrays[f"{prefix}rows"][: self.get("rows_size")].reshape(-1, width)
        columns = rows[: rows[:, RUN].searchsorted(runs)].T.copy()
        totals, dropped = (columns[word].view(np.float64) for word in (TOTAL, DROPPED))
        if not (self.pool.routine.may_be_never or np.isfinite(totals).all()):
            message = f"the values of `{self.pool.name}` are too large to add up"
            raise RunError(Diagnostic(Code.FAULT, message, self.pool.routine.span))
        tallies = Tallies(
            columns[RUN],
            columns[FIRST_KEY:first_hit].T,
            columns[COUNT],
            totals + np.nan_to_num(dropped),
            dict(zip(ranges, columns[first_hit:], strict=True)),
        )
        if self.needs.keeps_values:
            count = int(tallies.counts.sum())
            tallies.values = memory.hand_over(f"{prefix}values", count)
            if self.pool.keys:
                tallies.value_rows = memory.hand_over(f"{prefix}value_rows", count)
                tallies.value_rows //= width
        return tallies
