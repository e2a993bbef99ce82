"""Restores a run's *series*, the metrics that it has recorded, and closes the restored tick.

The series has a row for each recorded tick: the tick, and then a word for each metric. Closing a
tick checks the invariants, evaluates `stop when`, and records a row if one is due. The rules or the
scenario may have been edited since the snapshot, so some of that is done again.
"""

import numpy as np

from rulesim.files.archives import Damaged
from rulesim.kernel.lib.random.rng import chain, key_of_seed
from rulesim.language.ir import types
from rulesim.runtime.arrays import Array
from rulesim.runtime.results import MISSING, may_be_never
from rulesim.runtime.run_context import RunContext
from rulesim.scenario.checkpoints.world_header import Header


def restore_series(run: RunContext, header: Header, saved: Array) -> None:
    """Copy the saved series into the world, by the metrics' names.

    An int metric may have become a float. One that is new, or of another type, has missing values.
    So has one that was `never`, and no longer can be.
    """
    saved_types = header.metrics
    if saved.dtype != np.int64 or saved.shape[1:] != (1 + len(saved_types),) or not len(saved):
        raise Damaged("`series` has the wrong type or shape")
    ticks = saved[:, 0]
    if ticks[0] != 0 or ticks[-1] > header.tick or (ticks[1:] <= ticks[:-1]).any():
        raise Damaged("the ticks of `series` are out of order")
    size = len(saved) * (1 + len(run.columns))
    run.world.memory.reserve("series", size)
    run.scalars.series_size = size
    series = run.series()
    series[:] = MISSING
    series[:, 0] = ticks
    saved_columns = {name: column for column, name in enumerate(saved_types, 1)}
    for column, (name, type) in enumerate(run.columns.items(), 1):
        if saved_types.get(name) == str(type):
            series[:, column] = words = saved[:, saved_columns[name]]
            if type is types.FLOAT and not (words.view(np.float64) > -np.inf).all():
                raise Damaged(f"the series of `{name}` holds a number that is not finite")
            if type is types.FLOAT and not may_be_never(run.scenario, name):
                series[np.isinf(words.view(np.float64)), column] = MISSING
        elif saved_types.get(name) == "int" and type is types.FLOAT:
            words = saved[:, saved_columns[name]]
            as_floats = words.astype(float).view(np.int64)
            series[:, column] = np.where(words == MISSING, words, as_floats)


def end_run_if_over(run: RunContext, header: Header) -> None:
    """Decide whether a restored run is over, and if so record its last row.

    If the saved run had stopped, `stop when` is checked again, since it may have been edited.
    """
    scalars, checkpoint = run.scalars, run.past
    if checkpoint and header.tick < checkpoint.tick:
        # It stopped before the time from which the edits hold, so they do not reach it.
        scalars.stopped = True
        return
    if header.stopped:
        for stop in run.program.stops:
            run.world.observe(stop)
    if scalars.stopped or scalars.tick == run.last_tick:
        _drop_current_row(run)
        run.world.observe(run.program.recording)


def close_tick_again(run: RunContext, seed: int) -> None:
    """Check the invariants, evaluate `stop when` and record the metrics, as after a timed change.

    `seed` is the one that the tick ran with, so that only an edit can give other answers.
    """
    scalars = run.scalars
    _drop_current_row(run)
    scalars.stopped, own_key = False, scalars.rng_key
    scalars.rng_key = chain(key_of_seed(seed), scalars.tick)
    run.world.call("close_tick")
    scalars.rng_key = own_key


def _drop_current_row(run: RunContext) -> None:
    """Remove the last row of the series, if it is that of the current tick."""
    last_row = run.series()[-1]
    if last_row[0] == run.tick:
        run.scalars.series_size -= len(last_row)
