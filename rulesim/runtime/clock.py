"""Chooses the units that a world counts time in, and converts arrays of times.

A time is a whole number of units since tick 0. One of `FAR` or more is a *far time*, which holds a
float in the same word (see `kernel/lib/core/clock.py`).
"""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import numpy.typing as npt

from rulesim.kernel.lib.core.clock import BITS_OF_ONE, FAR, LAST_TIME, MOST_SECONDS

Times = npt.NDArray[np.int64]
# In coarse units, a tick holds at least this many, and fewer than ten times as many.
_UNITS_A_TICK = 10**8
_NANOSECONDS = 10**9
# Nanoseconds are used only if a tick holds a number of them between these.
_LEAST_NANOSECONDS, _MOST_NANOSECONDS = 1000, LAST_TIME // 8
# The greatest int that is the far time of a finite float.
LATEST_FAR_TIME = FAR + int(np.float64(MOST_SECONDS).view(np.int64)) - BITS_OF_ONE


@dataclass(frozen=True)
class TimeUnits:
    """How many units of time there are in a tick, and in a second."""

    per_tick: int
    per_second: Fraction

    @property
    def last_tick(self) -> int:
        """The last tick that a clock in these units can reach."""
        return LAST_TIME // self.per_tick


def units_at(tick: int, dt: Fraction, has_exact_times: bool) -> TimeUnits:
    """Return the units in which a world counts up to that tick. Decimal times are whole in them.

    A model whose events keep exact times counts nanoseconds, so that its times round alike at any
    `dt`. After 126 years those run out, and it changes to the coarse units that other models use.
    That happens at the same tick however long the run is, so a saved world goes on alike.
    """
    scale = Fraction(_UNITS_A_TICK, 10 ** (len(str(dt.numerator)) - 1))
    per_tick = round(dt.numerator * scale)
    coarse, nanoseconds = TimeUnits(per_tick, per_tick / dt), dt * _NANOSECONDS
    is_whole = nanoseconds.denominator == 1
    if has_exact_times and is_whole and _LEAST_NANOSECONDS <= nanoseconds <= _MOST_NANOSECONDS:
        fine = TimeUnits(int(nanoseconds), Fraction(_NANOSECONDS))
        if tick <= fine.last_tick or fine.per_tick <= coarse.per_tick:
            return fine
    return coarse


def _multiples_of_far(times: Times, far_from: int) -> npt.NDArray[np.float64]:
    """Return each time divided by `FAR`. Those from `far_from` on are far times."""
    far = (np.maximum(times, FAR) - FAR + BITS_OF_ONE).view(np.float64)
    return np.where(times >= far_from, far, times / FAR)


def seconds_until(times: Times, now: int, units_a_second: float) -> npt.NDArray[np.float64]:
    """Return the seconds from `now` to each time, as the kernel `seconds_between` would."""
    wait = _multiples_of_far(times, FAR) - now / FAR
    far = np.minimum(wait, MOST_SECONDS * (units_a_second / FAR)) / (units_a_second / FAR)
    return np.where(times < FAR, np.maximum(times - now, 0) / units_a_second, far)


def convert_times(times: Times, old: int, new: int, has_far_times: bool = True) -> Times:
    """Convert times from `old` units a tick to `new` ones. No time moves to an earlier tick."""
    if old == new and (has_far_times or times.max(initial=0) < FAR):
        return times
    far_from = FAR if has_far_times else np.iinfo(np.int64).max
    multiples = np.minimum(_multiples_of_far(times, far_from), MOST_SECONDS * (old / new))
    multiples = np.minimum(multiples * (new / old), MOST_SECONDS)
    ticks, rest = np.divmod(times, old)
    exact = ticks.clip(-FAR // new, FAR // new) * new
    exact += np.ceil(rest * (new / old) - 1e-3).astype(np.int64)
    # A far time has only a float's digits, and those beyond them must not make it late.
    nearest = np.round(np.minimum(multiples, 1.0) * FAR).astype(np.int64)
    far = FAR + (np.maximum(multiples, 1.0).view(np.int64) - BITS_OF_ONE)
    return np.where(multiples >= 1.0, far, np.where(times >= far_from, nearest, exact))
