"""Which edit did it: runs versions that hold only some of the edits, and shares out each change."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import combinations
from typing import Any, TypeVar

from rulesim.config.entries import entry_at
from rulesim.config.maps import Map
from rulesim.config.population import Spawning
from rulesim.config.scenario import Scenario, space_size
from rulesim.config.schema import config_class, read_param, validate
from rulesim.config.values import read_value
from rulesim.diagnostics import InputError
from rulesim.language.check.checker import check
from rulesim.language.ir.model import CheckedModel
from rulesim.language.ir.types import Behavior, Entity, Record
from rulesim.language.syntax.linker import Linked
from rulesim.study.diff.edits import (
    Edit,
    find_edits,
    matched_declarations,
    spawn_groups,
    spawn_label,
)
from rulesim.study.statistics import Estimate, Sample, estimate

K = TypeVar("K")
V = TypeVar("V")
# Edits, by id.
Group = frozenset[int]
MOST_FOR_SHAPLEY = 4


@dataclass
class Share(Estimate):
    metric: str = ""
    # None of them, for what the edits do only together.
    edits: tuple[int, ...] = ()
    # Those in which every version has a value.
    seeds: int = 0


def _mixed(
    old: dict[K, V], new: dict[K, V], taken: Callable[[K], bool], in_new_order: bool
) -> dict[K, V]:
    """Each entry from one side or the other. One that a side lacks keeps its place in the other."""
    first, second = (new, old) if in_new_order else (old, new)
    order, position = list(first), 0
    for key in second:
        if key not in first:
            order.insert(position, key)
        position = order.index(key) + 1
    sides = {key: new if taken(key) else old for key in order}
    return {key: side[key] for key, side in sides.items() if key in side}


class Versions:
    """Makes the version that has just some of the edits."""

    def __init__(self, before: Scenario, after: Scenario, edits: Sequence[Edit]) -> None:
        self.before, self.after, self.edits = before, after, {edit.id: edit for edit in edits}
        self.all = frozenset(self.edits)
        self._made: dict[Group, Scenario | None] = {frozenset(): before, self.all: after}
        self._models = {
            self._rule_parts(self.all): after.model,
            self._rule_parts(frozenset()): before.model,
        }

    def _parts(self, ids: Iterable[int]) -> frozenset[tuple[str, Any]]:
        return frozenset(part for id in ids for part in self.edits[id].parts)

    def _rule_parts(self, ids: Group) -> frozenset[tuple[str, Any]]:
        return frozenset(part for part in self._parts(ids) if part[0] in ("declaration", "order"))

    def having(self, ids: Group) -> Scenario | None:
        """None, if those edits cannot stand without the others."""
        if ids not in self._made:
            try:
                self._made[ids] = self._make(ids)
            except (InputError, ValueError, KeyError):
                self._made[ids] = None
        return self._made[ids]

    def _model(self, ids: Group) -> CheckedModel:
        parts = self._rule_parts(ids)
        if parts not in self._models:
            sides = matched_declarations(self.before, self.after)
            mixed = _mixed(
                *sides, lambda key: ("declaration", key) in parts, ("order", None) in parts
            )
            self._models[parts] = check(
                Linked(
                    {key: each for key, each in mixed.items() if each.word not in ("test", "show")}
                )
            )
        return self._models[parts]

    def _make(self, ids: Group) -> Scenario:
        before, after, parts, model = self.before, self.after, self._parts(ids), self._model(ids)

        def side(*part: Any) -> Scenario:
            return after if part in parts else before

        settings = {
            name: getattr(side("config", name).config, name)
            for name in ("dt", "ticks", "duration", "record_every", "precision")
        }
        params = {name: side("param", name).config.param_values[name] for name in model.params}
        given = settings | {
            "seed": before.config.seed,
            "limits": after.config.limits.model_dump(),
            "params": params,
        }
        nowhere = next(iter(before.files.sources.values())).line_span(1)
        config = validate(
            config_class(model),
            entry_at({k: v for k, v in given.items() if v is not None}, nowhere),
        )
        size = space_size(model, config.param_values, config.limits.cells)

        groups = _mixed(
            spawn_groups(before),
            spawn_groups(after),
            lambda label: ("spawn", label) in parts,
            ("spawn order", None) in parts,
        )
        leading = [spawn_label(each) for each in side("spawn order", None).spawns]
        spawns = _interleaved(groups, leading)
        named = {each.name: each for each in spawns}

        def rebound(record: Record, fields: dict[str, Any]) -> dict[str, Any]:
            def entity(wanted: Entity, name: str) -> str:
                if not _of(model, named[name].kind, Entity).is_a(wanted):
                    raise ValueError(name)
                return name

            return {
                name: read_value(record.fields[name].type, value, entity)
                for name, value in fields.items()
            }

        def respawned(each: Spawning) -> Spawning:
            kind = _of(model, each.kind, Entity)
            behaviors = [(_of(model, b, Behavior), fields) for b, fields in each.behaviors]
            if not kind.is_kind or not all(behavior.fits(kind) for behavior, _ in behaviors):
                raise ValueError(kind)
            return replace(
                each,
                kind=kind,
                fields=rebound(kind, each.fields),
                behaviors=[(b, rebound(b, f)) for b, f in behaviors],
            )

        drawn = side("map", None).map
        if drawn:
            if not model.cell or len(drawn.rows[0]) > size[0] or len(drawn.rows) > size[1]:
                raise ValueError(size)
            model.uses_cells = True
            drawn = Map(
                drawn.rows,
                {symbol: rebound(model.cell, fields) for symbol, fields in drawn.legend.items()},
            )
        timed = side("changes", None).changes
        changes = {
            at: {n: read_param(model.params[n], v) for n, v in values.items()}
            for at, values in timed.items()
        }
        return Scenario(
            after.request, model, config, after.files, list(map(respawned, spawns)), changes, drawn
        )

    def groups(self) -> list[Group]:
        """Edits that cannot compile apart form one group."""
        groups = [frozenset({id}) for id in self.edits]
        while entangled := self._entangled(groups):
            groups = sorted(
                [group for group in groups if not group & entangled] + [entangled], key=min
            )
        return groups

    def _entangled(self, groups: list[Group]) -> Group | None:
        """Some groups that must become one, if any must."""
        for group in groups:
            for works in (self.having, lambda ids: self.having(self.all - ids)):
                if not works(group):
                    return self._least(group, groups, works)
        failing = next((ids for ids in needed_versions(groups) if not self.having(ids)), None)
        return failing if failing and failing not in groups else None

    def _least(self, group: Group, groups: list[Group], works: Callable[[Group], object]) -> Group:
        """As few other groups as this one needs in order to work."""
        kept, shrank = self.all, True
        while shrank:
            shrank = False
            for other in groups:
                if other != group and other <= kept and works(kept - other):
                    kept, shrank = kept - other, True
        return kept


def version_having(before: Scenario, after: Scenario, ids: Group) -> Scenario:
    version = Versions(before, after, find_edits(before, after)).having(ids)
    assert version
    return version


def _of(model: CheckedModel, record: Record, category: type[V]) -> V:
    found = model.types[record.name]
    if not isinstance(found, category):
        raise ValueError(record)
    return found


def _interleaved(groups: dict[str, list[Spawning]], leading: list[str]) -> list[Spawning]:
    """Keeps the order of one side's rows, in which the groups may be mixed."""
    waiting = {label: list(rows) for label, rows in groups.items()}
    labels, spawns = list(groups), []
    for rank, label in enumerate(leading):
        if waiting.get(label):
            for newcomer in labels[: labels.index(label)]:
                if newcomer not in leading:
                    spawns += waiting.pop(newcomer, [])
            is_last = label not in leading[rank + 1 :]
            spawns += waiting.pop(label) if is_last else [waiting[label].pop(0)]
    return spawns + [row for rows in waiting.values() for row in rows]


def _subsets(groups: Sequence[Group]) -> list[tuple[int, Group]]:
    sizes = range(len(groups) + 1)
    return [
        (size, frozenset[int]().union(*some))
        for size in sizes
        for some in combinations(groups, size)
    ]


def needed_versions(groups: Sequence[Group]) -> list[Group]:
    everything = frozenset[int]().union(*groups)
    if len(groups) <= MOST_FOR_SHAPLEY:
        return [ids for _, ids in _subsets(groups) if ids and ids != everything]
    return [everything - group for group in groups]


def share_out(metric: str, groups: Sequence[Group], values: dict[Group, Sample]) -> list[Share]:
    """Shapley values for each seed. With many groups, each is reverted alone instead."""
    everything, nothing = frozenset[int]().union(*groups), frozenset[int]()
    by_seed = (dict(zip(values, row, strict=True)) for row in zip(*values.values(), strict=True))
    # Exact arithmetic, so that an edit that does nothing gets exactly zero.
    seeds = [
        {ids: Fraction(v) for ids, v in seed.items() if v is not None}
        for seed in by_seed
        if None not in seed.values()
    ]

    def portion(group: Group, seed: dict[Group, Fraction]) -> Fraction:
        if len(groups) > MOST_FOR_SHAPLEY:
            return seed[everything] - seed[everything - group]
        others = _subsets([other for other in groups if other != group])
        gains = (
            (seed[ids | group] - seed[ids]) / math.comb(len(groups) - 1, size)
            for size, ids in others
        )
        return sum(gains, Fraction(0)) / len(groups)

    portions = {group: [portion(group, seed) for seed in seeds] for group in groups}
    if len(groups) > MOST_FOR_SHAPLEY:
        taken = zip(seeds, zip(*portions.values(), strict=True), strict=True)
        portions[nothing] = [seed[everything] - seed[nothing] - sum(each) for seed, each in taken]
    return [
        Share(
            **vars(estimate(list(map(float, each)))),
            metric=metric,
            edits=tuple(sorted(group)),
            seeds=len(seeds),
        )
        for group, each in portions.items()
    ]
