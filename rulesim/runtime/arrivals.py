"""Packs a scenario's spawns into arrays of requests, once for all seeds and worlds.

A *request* is a row of words that asks a kernel to spawn entities or attach a behavior (see
`compiler/entrypoints/requests.py`). Its header has an RNG key, a target, a count, a rank and a
salt. The key and the rank decide the new entities' random draws, so they are chosen to stay the
same when other rows of the scenario are edited. An `Arrival` is all the requests of one tick.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import groupby
from threading import Lock
from typing import Any

import numpy as np
import numpy.typing as npt

from rulesim.attached_cache import AttachedCache
from rulesim.compiler.entrypoints.requests import HEADER, field_offsets
from rulesim.compiler.layout import Layout
from rulesim.fork_safety import delaying_forks
from rulesim.kernel.library import stable_hash
from rulesim.language.ir import types
from rulesim.language.ir.parts import (
    dismantle,
    holds_lists,
    holds_references,
    is_reference,
    leaves,
    with_references,
)
from rulesim.language.ir.types import Entity, Record, Type
from rulesim.runtime.arrays import Words
from rulesim.runtime.state import State
from rulesim.runtime.words import offset_references, plain_word, slot_of, table_number_of, tag
from rulesim.scenario.checkpoints.future_spawns import spawn_edits
from rulesim.scenario.population.spawning import ABSENT, Spawning, Spawns, field_columns
from rulesim.scenario.scenario import Checkpoint, Scenario
from rulesim.tabular.categorical import Categorical, picked

# Requests are made this many at a time, so that a long table takes little of a world's memory.
_BATCH = 16384
_KEY, _TARGET, _COUNT, _RANK, _SALT = range(HEADER)
_packing_lock = Lock()


def _ints(values: Sequence[int]) -> Words:
    return np.array(values, np.int64)


def _are_named(spawning: Spawning) -> npt.NDArray[np.bool_]:
    return np.frombuffer(bytes(map(bool, spawning.names)), bool)


def _keys_by_ends(links: Spawning, earlier_tables: int) -> Words:
    """Return an RNG key for each link, made from the names of its two ends."""
    keys = np.full(len(links), stable_hash(links.kind, earlier_tables))
    for end in links.kind.ends():
        column = links.fields.get(end.name) or Categorical.repeating(ABSENT, len(links))
        hashes = _ints([stable_hash(end.name, name) for name in column.values])
        keys ^= hashes[np.asarray(column.codes)]
    return keys


def _counts_above_with_same_key(keys: Words, counts: Words) -> Words:
    """Return, for each row, the total count of the rows above it that have the same key."""
    order, earlier = np.argsort(keys, kind="stable"), np.empty_like(counts)
    before = np.cumsum(counts[order]) - counts[order]
    earlier[order] = before - before[np.searchsorted(keys[order], keys[order])]
    return earlier


def _plain_words(type: Type, values: list[Any]) -> Words:
    """Return the words of values that hold no list, reference or timer, in order."""
    if type in types.NUMBERS or (
        isinstance(type, types.Struct) and all(leaf is types.FLOAT for leaf in leaves(type))
    ):
        return np.array(values, np.int64 if type is types.INT else np.float64).view(np.int64)
    return _ints([plain_word(*part) for value in values for part in dismantle(type, value)])


@dataclass
class _WorldDependentField:
    """A field whose words can be known only in a world, from its time, rows or heap."""

    type: Type
    # The columns and the rows of the requests that it fills.
    place: slice
    rows: Words | slice
    codes: npt.NDArray[np.int32]
    # The distinct values, which `codes` index. For a reference, the indexes of
    # their names, with -1 for `none`.
    values: Any


class _Requests:
    """The requests for one kind or behavior, with all the words that can be packed ahead.

    Until there is a world, a target is an entity's number among the new ones of its kind.
    """

    def __init__(
        self,
        record: Record,
        header: Words,
        fields: dict[str, Categorical[Any]],
        ranks: dict[str, int],
    ) -> None:
        self.record, self._ranks = record, ranks
        self._world_dependent: list[_WorldDependentField] = []
        offsets, width = field_offsets(record)
        self._words = np.zeros((len(header), width), np.int64)
        self._words[:, :HEADER] = header
        for name, column in fields.items():
            type, at = record.fields[name].type, offsets[name]
            values = [value for value in column.values if value is not ABSENT]
            is_given = np.array([value is not ABSENT for value in column.values])
            codes = np.asarray(column.codes, np.int32)
            rows = slice(None) if is_given[codes].all() else np.flatnonzero(is_given[codes])
            codes = (is_given.cumsum(dtype=np.int32) - 1)[codes[rows]]
            place = slice(at + 1, at + 1 + len(leaves(type)))
            self._words[rows, at] = 1
            if not values:
                continue
            if is_reference(type):
                named = _ints([ranks.get(value, -1) for value in values])
                self._world_dependent.append(_WorldDependentField(type, place, rows, codes, named))
            elif holds_lists(type) or holds_references(type) or types.TIMER in leaves(type):
                self._world_dependent.append(_WorldDependentField(type, place, rows, codes, values))
            else:
                distinct = _plain_words(type, values).reshape(len(values), -1)
                self._words[rows, place] = distinct[codes]

    def words(self, state: State, first_slots: Words, is_first_arrival: bool) -> Words:
        """Return the finished requests for a world, and put their lists on its heap.

        `first_slots` has the first free slot of each table.
        """
        words, named = self._words, state.arrays["named"]
        # Without lists, the words are the same in every empty world, so the array is shared.
        if not is_first_arrival or any(
            holds_lists(dependent.type) for dependent in self._world_dependent
        ):
            words = words.copy()
            words[:, _TARGET] = offset_references(words[:, _TARGET], first_slots)

        def row(name: str) -> Any:
            return state.row_at(int(named[self._ranks[name]]))

        for dependent in self._world_dependent:
            if is_reference(dependent.type):
                held = np.full(len(dependent.values), -1)
                held[dependent.values >= 0] = named[dependent.values[dependent.values >= 0]]
                held = held if state.layout.is_tagged(dependent.type) else slot_of(held)
            else:
                given = (with_references(dependent.type, value, row) for value in dependent.values)
                held = _ints(
                    [word for value in given for word in state.words(dependent.type, value)]
                )
            distinct = held.reshape(len(dependent.values), -1)
            words[dependent.rows, dependent.place] = distinct[dependent.codes]
        return words


@dataclass
class Arrival:
    """All that is spawned in one tick: the entities, and then their behaviors."""

    requests: list[_Requests] = field(default_factory=list)
    # The order in which to submit them. Each step is an index in `requests`, and a range of rows.
    steps: list[tuple[int, int, int]] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    # Three rows, with a column for each of `names`: its index among all the scenario's names, its
    # number among this tick's new entities, and its target.
    named: Words = field(default_factory=lambda: np.zeros((3, 0), np.int64))
    # Whether these are the first entities of a world.
    is_first_arrival: bool = False

    def add_step(self, rank: int, start: int, stop: int) -> None:
        """Add the rows from `start` to `stop` of `requests[rank]`, in batches."""
        self.steps += [(rank, at, min(at + _BATCH, stop)) for at in range(start, stop, _BATCH)]

    def place_names(self, state: State) -> None:
        """Tell the world which row each named entity is going to have.

        This comes before any is spawned, since their fields may refer to each other.
        """
        if not self.names:
            return
        ranks, numbers, targets = self.named
        state.arrays["named"][ranks] = placed = offset_references(targets, _first_free_slots(state))
        tables, slots = table_number_of(placed), slot_of(placed)
        ids = (numbers + state.world.last_id + 1).tolist()
        state.names.update(zip(ids, self.names, strict=True))
        for table in state.layout.entity_tables:
            if len(own := slots[tables == table.number]):
                state.memory.reserve(table.alive, int(own[-1]) + 1)
                state.arrays[table.alive][own] = False

    def batches(self, state: State) -> list[tuple[Record, Words]]:
        """Return the requests to submit, in order. `place_names` must have been called."""
        first_slots = _first_free_slots(state)
        words = [each.words(state, first_slots, self.is_first_arrival) for each in self.requests]
        return [(self.requests[n].record, words[n][start:stop]) for n, start, stop in self.steps]


def _first_free_slots(state: State) -> Words:
    return _ints([state.memory.get(table.made) for table in state.tables])


def _edited_past(scenario: Scenario) -> Checkpoint | None:
    """Return the checkpoint that the scenario continues from, if that had other spawns."""
    past = scenario.request.past
    return past if past and spawn_edits(past, scenario).has_differences else None


def _avoid_used_ranks(header: Words, spawning: Spawning, past: Checkpoint) -> None:
    """Renumber unnamed entities that would reuse an earlier one's rank and random numbers.

    That happens when an edit adds or removes a row above one that was spawned before the
    checkpoint.
    """
    starts, ends, total = [], [], 0
    for old in past.scenario.spawns:
        if old.kind.name == spawning.kind.name and not old.kind.is_link:
            counts = _ints(old.counts.tolist()) * ~_are_named(old)
            ticks = old.at.map(past.scenario.config.tick_at)
            is_used = np.array(ticks.map(past.has_finished).tolist(), bool) & (counts > 0)
            own_ends = total + np.cumsum(counts)
            starts += (own_ends - counts)[is_used].tolist()
            ends += own_ends[is_used].tolist()
            total += int(counts.sum())
    ranks = header[:, _RANK]
    next_used = _ints([*starts, 2**62])[np.searchsorted(ends, ranks, side="right")]
    overlaps = (next_used < ranks + header[:, _COUNT]) & ~_are_named(spawning)
    header[overlaps, _RANK] += (past.tick + 1) << 32


class Arrivals:
    """All of a scenario's spawns, as an `Arrival` for each tick in `by_tick`."""

    def __init__(self, scenario: Scenario, layout: Layout) -> None:
        named, self._layout = scenario.spawns.named, layout
        self.name_indexes = dict(zip(named, range(len(named)), strict=True))
        self.named_tables = _ints([layout.tables[kind].number for kind in named.values()])
        parts: dict[int, list[tuple[Spawning, Words]]] = {}
        unnamed: Counter[Entity] = Counter()
        past, added = _edited_past(scenario), []
        edits = spawn_edits(past, scenario).added if past else {}
        for spawning in scenario.spawns:
            header = self._header(spawning, unnamed)
            if own := {new.row: made for new, made in edits.items() if new.spawning is spawning}:
                rows = sorted(own)
                # Leave out the entities of a row that were spawned before the checkpoint.
                header[rows, _RANK] += [own[row] for row in rows]
                header[rows, _COUNT] -= [own[row] for row in rows]
            if past:
                _avoid_used_ranks(header, spawning, past)
            if own:
                added.append((spawning.take(rows), header[rows]))
            ticks = spawning.at.map(scenario.config.scheduled_tick)
            if len(set(ticks.values)) == 1:
                parts.setdefault(ticks[0], []).append((spawning, header))
                continue
            by_tick: dict[int, list[int]] = {}
            for row, tick in enumerate(ticks.tolist()):
                by_tick.setdefault(tick, []).append(row)
            for tick, rows in by_tick.items():
                parts.setdefault(tick, []).append((spawning.take(rows), header[rows]))
        self.by_tick = {tick: self._arrival(each) for tick, each in parts.items()}
        if first := self.by_tick.get(0):
            first.is_first_arrival = True
        # The spawns that an edit has added to the checkpoint's own, finished tick.
        self.added = self._arrival(added) if added else None

    def _header(self, spawning: Spawning, unnamed: Counter[Entity]) -> Words:
        """Return the headers of one `[[spawn]]`'s rows, and add its entities to `unnamed`.

        An entity's random numbers depend on its name, or else on its index among the unnamed of its
        kind. A link's depend on the names of its ends, so adding a row does not change the others'.
        """
        header = np.zeros((len(spawning), HEADER), np.int64)
        is_named = _are_named(spawning)
        header[:, _KEY] = stable_hash(spawning.kind)
        header[is_named, _KEY] = [stable_hash("name", name) for name in spawning.names if name]
        header[:, _COUNT] = _ints(spawning.counts.values)[np.asarray(spawning.counts.codes)]
        counts = header[:, _COUNT] * ~is_named
        header[:, _RANK] = (unnamed[spawning.kind] + np.cumsum(counts) - counts) * ~is_named
        if spawning.kind.is_link:
            rows = np.flatnonzero(~is_named)
            keys = _keys_by_ends(spawning, unnamed[spawning.kind])[rows]
            header[rows, _KEY] = keys
            header[rows, _RANK] = _counts_above_with_same_key(keys, counts[rows])
        unnamed[spawning.kind] += 1 if spawning.kind.is_link else int(counts.sum())
        return header

    def _arrival(self, parts: list[tuple[Spawning, Words]]) -> Arrival:
        """Return the arrival of some spawns that share a tick, each given with its headers."""
        arrival, made = Arrival(), Counter[Entity]()
        # A link's ends must be there before it is.
        parts = sorted(parts, key=lambda part: part[0].kind.is_link)
        for spawning, header in parts:
            kind, counts = spawning.kind, header[:, _COUNT]
            before = np.cumsum(counts) - counts
            header[:, _TARGET] = tag(made[kind] + before, self._layout.tables[kind].number)
            if names := list(filter(None, spawning.names)):
                rows = np.flatnonzero(_are_named(spawning))
                ranks = _ints([self.name_indexes[name] for name in names])
                named = np.stack([ranks, made.total() + before[rows], header[rows, _TARGET]])
                arrival.names += names
                arrival.named = np.hstack([arrival.named, named])
            made[kind] += int(counts.sum())
            arrival.add_step(len(arrival.requests), 0, len(spawning))
            arrival.requests.append(_Requests(kind, header, spawning.fields, self.name_indexes))
        for spawning, header in parts:
            if any(spawning.behaviors.values):
                self._add_behaviors(arrival, spawning, header)
        return arrival

    def _add_behaviors(self, arrival: Arrival, spawning: Spawning, header: Words) -> None:
        """Add the requests that attach one spawn's behaviors, in the order of its rows."""
        variants: list[tuple[Record, dict[str, Any], int]] = []
        carried = []
        for behaviors in spawning.behaviors.values:
            carried.append(range(len(variants), len(variants) + len(behaviors)))
            for place, (behavior, fields) in enumerate(behaviors):
                earlier = sum(other is behavior for other, _ in behaviors[:place])
                variants.append((behavior, fields, stable_hash(behavior, earlier)))
        wanted = [
            (row, variant)
            for row, own in enumerate(picked(carried, spawning.behaviors.codes))
            for variant in own
        ]
        records = [variants[variant][0] for _, variant in wanted]
        ranks, used = dict[Record, int](), Counter[Record]()
        for record in dict.fromkeys(records):
            own = [pair for pair, each in zip(wanted, records, strict=True) if each is record]
            chosen = Categorical.of(variant for _, variant in own).map(variants.__getitem__)
            requests = header[[row for row, _ in own]]
            requests[:, _SALT] = [salt for _, _, salt in chosen.tolist()]
            columns = field_columns([fields for _, fields, _ in chosen.values])
            given = {name: Categorical(each.values, chosen.codes) for name, each in columns.items()}
            ranks[record] = len(arrival.requests)
            arrival.requests.append(_Requests(record, requests, given, self.name_indexes))
        for record, alike in groupby(records):
            start = used[record]
            used[record] += len(list(alike))
            arrival.add_step(ranks[record], start, used[record])


# The key is the length of a tick, the run's end if it cuts a tick short, and the edited checkpoint.
_PACKED = AttachedCache[Spawns, tuple[Fraction, Fraction | None, str | None], Arrivals]()


def arrivals_of(scenario: Scenario, layout: Layout) -> Arrivals:
    """Return a scenario's arrivals. Scenarios that differ only in params share them."""
    past = _edited_past(scenario)
    config = scenario.config
    end = config.end if scenario.skips_scheduled else None
    key = config.dt, end, past.token if past else None
    with delaying_forks(), _packing_lock:
        return _PACKED.get(scenario.spawns, key, lambda: Arrivals(scenario, layout))


def map_requests(scenario: Scenario, state: State) -> Iterator[Words]:
    """Yield batches of requests that write the scenario's map into the cells."""
    drawn, cell = scenario.map, scenario.model.cell
    if drawn and cell:
        meanings = np.array([state.request(cell, 0, 0, each) for each in drawn.legend.values()])
        ranks = {symbol: rank for rank, symbol in enumerate(drawn.legend)}
        requests = meanings[[ranks[symbol] for row in drawn.rows for symbol in row]]
        y, x = np.divmod(np.arange(len(requests)), len(drawn.rows[0]))
        requests[:, _TARGET] = y * state.world.columns + x
        yield from (requests[at : at + _BATCH] for at in range(0, len(requests), _BATCH))
