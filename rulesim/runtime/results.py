"""Holds the result of one run: its metrics at the end, and their *series* over time."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import product

import numpy as np
import numpy.typing as npt

from rulesim.attached_cache import AttachedCache
from rulesim.kernel.lib.random.rng import ORIGIN, chain
from rulesim.language.ir import types
from rulesim.language.ir.model import Pool, Watch
from rulesim.language.ir.types import Entity, Enum, Type
from rulesim.runtime.deadlocks import Deadlock
from rulesim.runtime.pooling.tallies import Tallies
from rulesim.runtime.profiles import Profile
from rulesim.runtime.state import Note
from rulesim.runtime.values import text_of
from rulesim.runtime.words import as_leaf, from_plain_word
from rulesim.scenario.scenario import Scenario

Number = int | float | bool
# The word that is recorded for a metric whose value is `none`.
MISSING = -(2**63)


@dataclass
class LogLine:
    """The output of one `log` statement. `actor` is the entity whose turn it was, if any."""

    seed: int
    tick: int
    actor: str
    text: str


def log_line(seed: int, note: Note) -> LogLine:
    return LogLine(seed, note.tick, str(note.actor or ""), " ".join(map(text_of, note.values)))


_COLUMNS = AttachedCache[Scenario, None, dict[str, Type]]()


def metric_columns(scenario: Scenario) -> dict[str, Type]:
    """Return the name and type of each recorded value, in the order of `lower_metrics`.

    A metric with indexes has a column for each combination of them, such as `beats[a,b]`. A pooled
    metric has none.
    """

    def make() -> dict[str, Type]:
        columns: dict[str, Type] = {}
        for metric in scenario.model.metrics:
            axes = [index_names(scenario, index.type) for index in metric.indexes]
            names = (f"{metric.name}[{','.join(each)}]" for each in product(*axes))
            type = types.required(metric.value.type)
            columns |= dict.fromkeys(names if axes else [metric.name], type)
        return columns

    return _COLUMNS.get(scenario, None, make)


def unit_of(scenario: Scenario, column: str) -> str:
    """Return the unit that a metric is shown in, or ""."""
    name, model = declared_name(column), scenario.model
    declared: list[Watch | Pool] = [*model.metrics, *model.pools.values()]
    return next((each.unit for each in declared if each.name == name), "")


def declared_name(column: str) -> str:
    """Return the name of a metric without its index: `alive` for `alive[doctor]`."""
    return column.partition("[")[0]


def may_be_never(scenario: Scenario, column: str) -> bool:
    """Return whether a column of `metric_columns` may hold `never`, which is infinity."""
    name = declared_name(column)
    if pool := scenario.model.pools.get(name):
        return pool.routine.may_be_never
    return any(each.may_be_never and each.name == name for each in scenario.model.metrics)


def index_names(scenario: Scenario, over: Type) -> list[str]:
    """Return what a metric's index ranges over: an enum's values, or the named entities."""
    if isinstance(over, Enum):
        return over.names
    assert isinstance(over, Entity)
    return [name for name, kind in scenario.spawns.named.items() if kind.is_a(over)]


def digest_of(state_hash: int) -> str:
    """Return a state hash as the text that users see."""
    return f"{chain(ORIGIN, state_hash):016x}"


def as_floats(columns: dict[str, Type], words: npt.NDArray[np.int64]) -> npt.NDArray[np.float64]:
    """Return recorded words as floats, with NaN where a value is missing."""
    is_float = np.array([type is types.FLOAT for type in columns.values()], bool)
    return np.where(words == MISSING, np.nan, np.where(is_float, words.view(np.float64), words))


@dataclass
class RunResult:
    """The result of one run. `seconds` is the time that it took to compute."""

    seed: int
    ticks: int
    seconds: float
    state_hash: int
    dt: float
    # The metrics that were followed over time.
    columns: dict[str, Type] = field(repr=False)
    # A row for each recorded tick: the tick, then a word for each column.
    words: npt.NDArray[np.int64] = field(repr=False)
    # All the metrics but the pooled, and the word of each at the end.
    final_columns: dict[str, Type] = field(repr=False)
    finals: npt.NDArray[np.int64] = field(repr=False)
    # The pooled metrics that were computed, by name.
    pools: dict[str, Tallies] = field(repr=False)
    # For each rule and then each hook, how often it ran; kept only when asked for.
    coverage: list[int] = field(default_factory=list, repr=False)
    profile: Profile | None = field(default=None, repr=False)
    deadlock: Deadlock | None = field(default=None, repr=False)

    @property
    def digest(self) -> str:
        return digest_of(self.state_hash)

    def values(self, name: str) -> list[Number | None]:
        """Return a metric's value at each recorded tick, exactly as the rules gave it."""
        words, type = self.words[:, 1 + self.column_indexes[name]], self.columns[name]
        return [
            None if word == MISSING else value
            for word, value in zip(words.tolist(), as_leaf(type, words).tolist(), strict=True)
        ]

    @cached_property
    def column_indexes(self) -> dict[str, int]:
        return {name: rank for rank, name in enumerate(self.columns)}

    @cached_property
    def metrics(self) -> dict[str, Number | None]:
        """The final values."""
        last = zip(self.final_columns.items(), self.finals.tolist(), strict=True)
        return {
            name: None if word == MISSING else from_plain_word(type, word)
            for (name, type), word in last
        }

    @property
    def recorded_ticks(self) -> npt.NDArray[np.int64]:
        return self.words[:, 0]

    def table(self, rows: slice | npt.NDArray[np.intp] = slice(None)) -> npt.NDArray[np.float64]:
        """Return a row for each recorded tick and a column for each metric, with NaN for gaps."""
        return as_floats(self.columns, self.words[rows, 1:])

    def series(self, name: str) -> npt.NDArray[np.float64]:
        return np.array(self.values(name), np.float64)
