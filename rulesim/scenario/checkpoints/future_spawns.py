"""Finds the edits to a scenario's spawns that can still take effect after a checkpoint.

A *future* is a scenario that continues from a checkpoint, and its *past* is the run up to there. An
edit to a spawn that has already happened gets a warning. Moving a spawn across the checkpoint is
refused, since it would happen twice or never.
"""

from collections import Counter
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any
from weakref import WeakKeyDictionary

from rulesim.attached_cache import AttachedCache
from rulesim.diagnostics import Code, Diagnostic, Span
from rulesim.scenario.population.spawning import Behaviors, Spawning, Spawns
from rulesim.scenario.scenario import Checkpoint, Scenario
from rulesim.tabular.categorical import Categorical

EARLIER_START = "use an earlier `--at` or an earlier saved world"


@dataclass(eq=False)
class SpawnRow:
    """One row of a scenario's spawns."""

    spawning: Spawning
    row: int
    tick: int

    @property
    def fields(self) -> dict[str, Any]:
        return self.spawning.given(self.row)

    @property
    def span(self) -> Span:
        return self.spawning.place(self.row)

    @property
    def count(self) -> int:
        return self.spawning.counts[self.row]

    @property
    def kind_name(self) -> str:
        return self.spawning.kind.name

    @property
    def contents(self) -> tuple[str, str]:
        """Its kind and behaviors, in a form that two models can compare."""
        return self.kind_name, _described(self.spawning.behaviors[self.row])


@dataclass
class SpawnEdits:
    """How a future's spawns differ from those of its past."""

    has_differences: bool = False
    # The rows that are added to the checkpoint's own, finished tick. With each row is the number
    # of its entities that the past has already spawned.
    added: dict[SpawnRow, int] = field(default_factory=dict)
    # For each named entity that is already there and has edited fields: its old row, and its new.
    amended: dict[str, tuple[SpawnRow, SpawnRow]] = field(default_factory=dict)
    warnings: list[Diagnostic] = field(default_factory=list)
    refusals: list[Diagnostic] = field(default_factory=list)


# A checkpoint outlives its many futures, so it does not keep their spawns alive.
_EDITS = AttachedCache[Checkpoint, None, WeakKeyDictionary[Spawns, SpawnEdits]]()


def spawn_edits(past: Checkpoint, future: Scenario) -> SpawnEdits:
    """Return how the future's spawns differ. All futures with the same spawns share the answer."""
    known = _EDITS.get(past, None, WeakKeyDictionary)
    if future.spawns not in known:
        known[future.spawns] = _Comparison(past, future).run()
    return known[future.spawns]


def _described(behaviors: Behaviors) -> str:
    return str([(each.name, sorted(given.items())) for each, given in behaviors])


def _are_equal(old: Spawning, new: Spawning) -> bool:
    def content(spawning: Spawning) -> list[Any]:
        columns: list[Categorical[Any]] = [
            spawning.counts,
            spawning.at,
            spawning.behaviors.map(_described),
        ]
        coded = [(each.values, each.codes) for each in (*columns, *spawning.fields.values())]
        return [spawning.kind.name, spawning.names, list(spawning.fields), coded]

    return old is new or content(old) == content(new)


class _Comparison:
    """One comparison of two scenarios' spawns."""

    def __init__(self, past: Checkpoint, future: Scenario) -> None:
        self.past, self.future, self.edits = past, future, SpawnEdits()

    def run(self) -> SpawnEdits:
        """Pair the rows that differ, by name or else by what they spawn, and judge each pair."""
        named: list[dict[str, SpawnRow]] = [{}, {}]
        unnamed: dict[tuple[str, str, str], list[list[SpawnRow]]] = {}
        for pair in zip_longest(self.past.scenario.spawns, self.future.spawns):
            if None not in pair and _are_equal(*pair):
                continue
            self.edits.has_differences = True
            for side, spawning in enumerate(pair):
                ticks = spawning.at.map(self.future.config.tick_at).tolist() if spawning else []
                for rank, tick in enumerate(ticks):
                    row = SpawnRow(spawning, rank, tick)
                    if name := spawning.names[rank]:
                        named[side][name] = row
                    else:
                        key = *row.contents, str(sorted(row.fields.items()))
                        unnamed.setdefault(key, [[], []])[side].append(row)
        for name in named[0] | named[1]:
            self._compare_named(name, named[0].get(name), named[1].get(name))
        self._compare_unnamed(list(unnamed.values()))
        return self.edits

    def _compare_named(self, name: str, old: SpawnRow | None, new: SpawnRow | None) -> None:
        """Judge the edit to one named entity's row. A version without it is None."""
        past, what = self.past, f"`{name}`"
        if old and past.has_finished(old.tick):
            if new and not past.has_finished(new.tick):
                self._refuse_move(what, old, new)
            elif not new or old.tick != new.tick or old.contents != new.contents:
                self._warn(what, new or old, old.tick)
            if new and old.kind_name == new.kind_name and old.fields != new.fields:
                self.edits.amended[name] = old, new
        elif new and new.tick < past.tick:
            if old:
                self._refuse_move(what, old, new)
            else:
                self._warn(what, new, new.tick)
        elif new and past.has_finished(new.tick):
            self.edits.added[new] = 0

    def _compare_unnamed(self, groups: list[list[list[SpawnRow]]]) -> None:
        """Judge groups of old rows and new rows that differ only in their times and counts."""
        past, replaced = self.past, set[str]()
        for olds, news in groups:
            what = f"`{(olds or news)[0].kind_name}`"
            lost, gained = _surplus(olds, news), _surplus(news, olds)
            for old in (row for row in lost if past.has_finished(row.tick)):
                self._warn(what, old, old.tick)
                if old.tick == past.tick:
                    replaced.add(old.kind_name)
            for new, count in gained.items():
                if new.tick < past.tick:
                    self._warn(what, new, new.tick)
                elif past.has_finished(new.tick):
                    self.edits.added[new] = new.count - count
                for old in (row for row in lost if lost[row] == count):
                    if past.has_finished(old.tick) == (new.tick >= past.tick):
                        self._refuse_move(what, old, new)
        # A row that replaces one which has already been spawned is an edit, not an addition.
        for new in [row for row in self.edits.added if row.kind_name in replaced]:
            if not new.spawning.names[new.row]:
                del self.edits.added[new]

    def _warn(self, what: str, row: SpawnRow, tick: int) -> None:
        message = (
            f"the edit to the spawn of {what} at tick {tick:,} has no effect, because the run "
            f"continues from {self.past.description}"
        )
        self.edits.warnings.append(Diagnostic(Code.UNUSED, message, row.span, help=EARLIER_START))

    def _refuse_move(self, what: str, old: SpawnRow, new: SpawnRow) -> None:
        outcome = "happen twice" if old.tick < new.tick else "never happen"
        message = (
            f"the spawn of {what} moved from tick {old.tick:,} to tick {new.tick:,}, and would "
            f"{outcome}, because the run continues from {self.past.description}"
        )
        self.edits.refusals.append(Diagnostic(Code.SETTING, message, new.span, help=EARLIER_START))


def _surplus(rows: list[SpawnRow], others: list[SpawnRow]) -> dict[SpawnRow, int]:
    """Return how many of each row's entities have no counterpart in the same tick."""
    unmatched, surplus = Counter[int](), {}
    for other in others:
        unmatched[other.tick] += other.count
    for row in rows:
        matched = min(row.count, unmatched[row.tick])
        unmatched[row.tick] -= matched
        if matched < row.count:
            surplus[row] = row.count - matched
    return surplus
