"""Everything that makes up one run at one moment, and the results that can be read from it.

A `RunContext` is a world, the scenario that it follows, and the little state that Python keeps
beside the world's memory. It cannot run: its subclass `Simulation` does that. Code that only reads,
saves or restores a run takes a `RunContext`, so that `Simulation` can in turn call that code.
"""

import time
from collections import Counter
from collections.abc import Callable
from fractions import Fraction
from itertools import compress
from typing import Any

import numpy as np

from rulesim.compiler.entrypoints.state_hash import Shared
from rulesim.compiler.program import Step
from rulesim.runtime.arrays import Words
from rulesim.runtime.compiled import Compiled
from rulesim.runtime.deadlocks import Deadlock, find_deadlock
from rulesim.runtime.instance import Instance
from rulesim.runtime.pooling.pools import PoolMemory
from rulesim.runtime.pooling.tallies import Tallies
from rulesim.runtime.profiles import read_profile
from rulesim.runtime.recording import EVERYTHING, Recording
from rulesim.runtime.results import RunResult, declared_name, digest_of, metric_columns
from rulesim.scenario.scenario import Scenario

_NO_WORDS = np.zeros(0, np.int64)


class RunContext:
    """A world with its scenario. Up to `threads` threads share a large simultaneous rule."""

    def __init__(
        self,
        scenario: Scenario,
        compiled: Compiled,
        threads: int = 1,
        recording: Recording = EVERYTHING,
    ) -> None:
        config = scenario.config
        self.program, self.engine = compiled.program, compiled.wanted
        self.world = Instance(
            compiled, config.param_values, config.dt, config.limits, threads=threads
        )
        self.scalars, self.state = self.world.scalars, self.world.state
        # The params and table cells that have been set since the start, with their values.
        self.changed_params: dict[str, Any] = {}
        # How many requests the Python API has made of each kind, behavior and event. A request's
        # RNG key follows from its number.
        self.request_counts = Counter[str]()
        self._started_at = 0.0
        self.recording = recording
        self.pools = {n: PoolMemory(self.world, each) for n, each in scenario.model.pools.items()}
        self._set_scenario(scenario)

    def _set_scenario(self, scenario: Scenario) -> None:
        self.scenario = scenario
        # The checkpoint that the scenario continues from, if it does not start at tick 0.
        self.past = scenario.request.past
        self.first_tick = self.past.tick if self.past else 0
        self.last_tick = scenario.config.last_tick
        # The name and type of each metric's values: of all, and of those followed over time. A
        # future follows all, since a run that stopped before its checkpoint keeps its last row.
        self.final_columns = metric_columns(scenario)
        followed = {
            each.name: bool(self.past) or self.recording.follows(each.name)
            for each in scenario.model.metrics
        }
        self.world.memory.put("followed", list(followed.values()))
        self._is_followed = np.array([followed[declared_name(c)] for c in self.final_columns], bool)
        self.columns = dict(compress(self.final_columns.items(), self._is_followed))

    def _start_pools(self) -> None:
        """Tell the pooled metrics of an emptied world what to tally."""
        recording, warm_up = self.recording, self.scenario.config.warm_up or Fraction(0)
        for name, each in self.pools.items():
            each.start(recording.needs_of(name), recording.is_savable, warm_up)

    @property
    def tick(self) -> int:
        """The tick that the world has reached."""
        return int(self.scalars.tick)

    @property
    def is_over(self) -> bool:
        """Whether the last tick is reached, or `stop when` has held."""
        return bool(self.scalars.stopped or self.tick >= self.last_tick)

    def set_param(self, name: str, value: Any) -> None:
        """Change a param or a table's cell for the rest of this run."""
        self.state.set_variable(name, value)
        self.changed_params[name] = value

    def state_hash(self, shared: Shared | None = None) -> int:
        """Return a hash of the world's state, or of the part that two versions have in common."""
        self.world.call(self.program.state_hash(shared))
        return int(self.scalars.state_hash)

    def digest(self) -> str:
        """Return the hash of the world's state, as users see it."""
        return digest_of(self.state_hash())

    def deadlock(self) -> Deadlock | None:
        """Return a deadlock among the world's processes, if there is one now."""
        return find_deadlock(self.state, self.world.seed)

    def coverage_counts(self) -> Words | None:
        """Return a view of how often each rule and then each hook has run, if that is counted."""
        if not self.program.options.coverage:
            return None
        model = self.scenario.model
        return self.world.memory.arrays["ran"][: len(model.rules) + len(model.hooks)]

    def series(self) -> Words:
        """Return a view of what has been recorded. A row is a tick and a word for each column."""
        words = self.world.memory.arrays["series"][: self.scalars.series_size]
        return words.reshape(-1, 1 + len(self.columns))

    def finish(self, run: Callable[[Step], None]) -> Words:
        """Compute the end-of-run metrics, and return the words of those that have no series.

        `run` runs the step that does it.
        """
        size = self.scalars.series_size
        is_as_saved = bool(self.past and self.tick < self.past.tick)
        pools = [] if is_as_saved else self.scenario.model.final_pools
        for pool in pools:
            self.pools[pool.name].clear()
        try:
            if pools or len(self.columns) < len(self.final_columns) or self.program.options.exports:
                run(self.program.finishing)
            return self.world.memory.arrays["series"][size : self.scalars.series_size].copy()
        finally:
            self.scalars.series_size = size

    def final_words(self, last_rows: Words, others: Words) -> Words:
        """Return each metric's last word, from last rows of series and the words of the others."""
        finals = np.empty((*last_rows.shape[:-1], len(self.final_columns)), np.int64)
        finals[..., self._is_followed], finals[..., ~self._is_followed] = last_rows[..., 1:], others
        return finals

    def tallies(self, runs: int = 1) -> dict[str, Tallies]:
        """Return what each pooled metric that is computed has tallied, in the first `runs`."""
        return {name: each.read(runs) for name, each in self.pools.items() if each.needs}

    def result(self, hashed: Shared | None = None) -> RunResult:
        """Return the result of a run that has ended. `hashed` is as for `state_hash`."""
        others = self.finish(self.world.run)
        seconds = time.perf_counter() - self._started_at
        counts = self.coverage_counts()
        profile = read_profile(self.world, seconds) if self.program.options.profile else None
        result = self._result_of(self.series().copy(), self.state_hash(hashed), seconds, others)
        result.pools, result.deadlock = self.tallies(), self.deadlock()
        result.coverage, result.profile = [] if counts is None else counts.tolist(), profile
        return result

    def result_so_far(self, series: bool = True) -> RunResult:
        """Return a result whose last row has the metrics as they are now, without recording them.

        Without `series`, it has only that row, and no state hash.
        """
        size = self.scalars.series_size
        try:
            self.world.observe(self.program.recording)
            rows = self.series()
        finally:
            self.scalars.series_size = size
        rows = np.concatenate([rows[rows[:, 0] < self.tick] if series else rows[:0], rows[-1:]])
        result = self._result_of(rows, self.state_hash() if series else 0)
        self.finish(self.world.observe)
        result.pools = self.tallies()
        return result

    def recorded(self, most_rows: int) -> RunResult:
        """Return evenly spaced rows of the series, at a cost that does not grow with its length."""
        rows = self.series()
        stride = max(-(-len(rows) // most_rows), 1)
        return self._result_of(rows[::stride].copy())

    def _result_of(
        self, rows: Words, state_hash: int = 0, seconds: float = 0.0, others: Words = _NO_WORDS
    ) -> RunResult:
        """Return a result with these rows as its series. `others` is as `finish` gives it."""
        finals = self.final_words(rows[-1], others) if len(rows) else _NO_WORDS
        run = self.world.seed, self.tick, seconds, state_hash, self.scalars.dt
        return RunResult(*run, self.columns, rows, self.final_columns, finals, {})
