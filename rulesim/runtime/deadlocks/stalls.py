"""Finds a stall, in which work is left waiting although no deadlock can be proved.

The proof of a deadlock fails if anything that still runs might end a wait, even though it never
does. So there are two signs of a stall, which both count only waits with no time limit.

A *long wait* is that of a process which holds or queues for a resource, and has been at one wait
for more than half of the run. In a short run, that also happens by chance in a queue that moves, so
a wait in such a queue counts only once `LATER_WAITS` more have begun.

A *backlog* is far more waiting processes than were ever alive at once in the first half of the run.
An overloaded queue doubles in the second half, while a stable one, a batch and a fixed crew do not
grow. Only processes whose code has a `using` count, so a growing crowd of listeners is no backlog.
"""

import numpy as np

from rulesim.diagnostics import Code, Diagnostic
from rulesim.kernel.lib.processes.memory import BACKLOG_MARGIN, LATER_WAITS, QUEUED, UNTIMED
from rulesim.language.ir import nodes as t
from rulesim.language.ir.processes import heading_of
from rulesim.runtime.arrays import Array
from rulesim.runtime.deadlocks.finding import MOST_NAMED, Deadlock
from rulesim.runtime.processes import held_units, read_process
from rulesim.runtime.state import State
from rulesim.runtime.values import duration_text

_HELP = (
    "look for a full buffer, a capacity of 0 or a queue that is overloaded; if the wait is "
    "intended, make the run longer, or give the wait a time limit with `within`"
)


def find_stall(state: State, seed: int) -> Deadlock | None:
    """Return the stall among a world's processes, if there is a long wait or a backlog."""
    arrays, world = state.arrays, state.world
    count = world.process_count
    is_untimed = arrays["process_alive"][:count] & (arrays["process_due"][:count] == UNTIMED)
    untimed = np.flatnonzero(is_untimed)
    if len(rows := _long_waits(state, untimed)):
        who = "1 process that holds or queues for a resource has"
        if len(rows) > 1:
            who = f"{len(rows):,} processes that hold or queue for a resource have"
        sign, first = f"{who} been at one wait for more than half of the run", _oldest(state, rows)
    elif len(rows := _backlog(state, untimed)):
        sign = (
            f"a backlog has grown to {len(rows):,} waiting processes, from a peak of "
            f"{world.process_early_peak:,} earlier in the run"
        )
        # A few may have starved elsewhere, so this starts from where most of them wait.
        points = arrays["process_point"][rows]
        first = _oldest(state, rows[points == np.bincount(points).argmax()])
    else:
        return None
    names = state.resource_names()
    chain = [read_process(state, row, names) for row in _chain_of_holders(state, first, untimed)]
    waited = duration_text(world.units / world.units_a_second - chain[0].since)
    texts = [f"has waited for {waited}: it {chain[0].description}"]
    texts += [f"is in its way: it {each.description}" for each in chain[1:]]
    named = [
        (each.entity, each.point.process.routine.title, text)
        for each, text in zip(chain, texts, strict=True)
    ]
    place = heading_of(chain[-1].point.wait)
    heading = Diagnostic(Code.DEADLOCK, f"the run ends in a stall: {sign}", place, help=_HELP)
    return Deadlock(seed, world.tick, len(rows), len(untimed), named, heading, is_stall=True)


def _long_waits(state: State, untimed: Array) -> Array:
    """Return those of the rows with no time limit whose processes are in a long wait."""
    arrays, world, held = state.arrays, state.world, held_units(state)
    rows = untimed[arrays["process_since"][untimed] < (world.units + 1) // 2]
    rows = rows[(arrays["process_status"][rows] == QUEUED) | (held[rows, 0] != 0)]
    busy, size = arrays["process_busy"][: world.process_resource_count], 0
    while size != (size := len(rows)):
        # A queue moves if a process that is not stalled holds one of the units.
        moves = busy > np.bincount(held[rows].ravel(), minlength=len(busy))
        is_queued = arrays["process_status"][rows] == QUEUED
        is_recent = world.last_waiting - arrays["process_serial"][rows] < LATER_WAITS
        wanted = np.where(is_queued, arrays["process_wanted"][rows], 0)
        rows = rows[~(is_queued & is_recent & moves[wanted])]
    return np.asarray(rows)


def _backlog(state: State, untimed: Array) -> Array:
    """Return those of the rows with no time limit that form a backlog, or none of them."""
    table, peak = state.layout.processes, state.world.process_early_peak
    assert table
    most = peak + peak // 4 + BACKLOG_MARGIN
    if len(untimed) <= most:
        return untimed[:0]
    users = {each.process for each in table.points if isinstance(each.wait, t.Using)}
    numbers = [each.number for each in table.points if each.process in users]
    rows = untimed[np.isin(state.arrays["process_point"][untimed], numbers)]
    return rows if len(rows) > most else rows[:0]


def _oldest(state: State, rows: Array) -> int:
    """Return the one of these rows whose wait began first."""
    return int(rows[state.arrays["process_serial"][rows].argmin()])


def _chain_of_holders(state: State, row: int, untimed: Array) -> list[int]:
    """Return a row, then a holder of what it queues for, and so on while those have no limit."""
    arrays, held, chain = state.arrays, held_units(state)[untimed], [row]
    while arrays["process_status"][row] == QUEUED and len(chain) < MOST_NAMED:
        holders = untimed[(held == arrays["process_wanted"][row]).any(axis=1)]
        if not len(holders := np.setdiff1d(holders, chain)):
            break
        chain.append(row := _oldest(state, holders))
    return chain
