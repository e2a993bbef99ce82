"""Saves and restores the values that a run's pooled metrics have given so far.

A snapshot has the time, the value and the keys of each, so a run that continues from it can ask for
any statistic, after any `warm_up`. Its tallies are made again from those.
"""

import numpy as np

from rulesim.diagnostics import Code, Diagnostic, InputError
from rulesim.files.archives import Damaged
from rulesim.language.ir.model import Pool
from rulesim.language.ir.types import BOOL
from rulesim.runtime.arrays import Array, NamedArrays
from rulesim.runtime.pooling.groups import Groups, groups_of
from rulesim.runtime.results import MISSING
from rulesim.runtime.run_context import RunContext
from rulesim.runtime.snapshots.decoding import Decoder
from rulesim.scenario.checkpoints.world_header import Header, SavedPool, has_same_groups


def pool_arrays(run: RunContext, header: Header) -> NamedArrays:
    """Yield the arrays of each pooled metric's history, and describe them in the header."""
    assert run.recording.is_savable
    for name, memory in run.pools.items():
        pool, words = memory.pool, run.world.memory.arrays[f"{memory.prefix}history"]
        history = words[: memory.get("history_size")].reshape(-1, 2 + len(pool.keys))
        header.pools[name] = SavedPool.model_construct(
            count=len(history),
            type=str(pool.type),
            keys=[key.text for key in pool.keys],
            labels=groups_of(run.scenario, name).labels,
        )
        yield f"pools/{name}/time", history[:, 0].view(np.float64)
        yield f"pools/{name}/value", history[:, 1].view(np.float64)
        for position in range(len(pool.keys)):
            yield f"pools/{name}/key{position}", history[:, 2 + position]


def restore_pools(run: RunContext, header: Header, decoder: Decoder) -> None:
    """Give each pooled metric the values that it had, unless its keys or its type have changed."""
    for name, memory in run.pools.items():
        saved = header.pools.get(name)
        if saved and saved.count and memory.needs and has_same_groups(saved, memory.pool):
            history = _history(memory.pool, saved, groups_of(run.scenario, name), decoder)
            memory.set(history_size=run.world.memory.put(f"{memory.prefix}history", history))
            run.world.call(f"{memory.prefix}replay")


def _history(pool: Pool, saved: SavedPool, groups: Groups, decoder: Decoder) -> Array:
    """Return the rows of a history, with its keys as they are now numbered.

    A value is dropped if its group can no longer occur, unless that would change the metric's
    whole; and if it is `never` and no longer can be.
    """
    path = f"pools/{pool.name}"
    times, values = (
        decoder.array(f"{path}/{part}", "f", saved.count).astype(np.float64, copy=False)
        for part in ("time", "value")
    )
    are_sound = np.isin(values, (0, 1)) if pool.type is BOOL else values > -np.inf
    if not (np.isfinite(times).all() and are_sound.all()):
        raise Damaged(f"`{path}` holds an invalid number")
    is_kept = np.isfinite(values) | pool.routine.may_be_never
    keys = np.empty((saved.count, len(pool.keys)), np.int64)
    for position, names in enumerate(saved.labels[: len(pool.keys)]):
        words = keys[:, position] = decoder.ints(f"{path}/key{position}", saved.count)
        if names is not None:
            ranks = words[has_name := words != MISSING]
            if ((ranks < 0) | (ranks >= len(names))).any():
                raise Damaged(f"`{path}` holds a key that is out of range")
            found = (groups.word_of(position, name) for name in names)
            keys[has_name, position] = np.array([-1 if w is None else w for w in found])[ranks]
            is_dropped = keys[:, position] == -1
            if pool.has_whole and is_dropped.any():
                raise _dropped_key_error(pool, names[words[is_dropped.argmax()]])
            is_kept &= ~is_dropped
    for positions in groups.unordered:
        keys[:, positions] = np.sort(keys[:, positions])
    return np.column_stack([times.view(np.int64), values.view(np.int64), keys])[is_kept]


def _dropped_key_error(pool: Pool, name: str) -> InputError:
    message = (
        f"`{name}` has been removed, but the metric `{pool.name}` has already pooled values for it"
    )
    help = f"keep `{name}`, or rename the metric so that it starts with no values"
    return InputError(Diagnostic(Code.SETTING, message, pool.routine.span, help=help))
