"""Builds the versions of a model that lie between the two sides of a diff.

In come the two scenarios, `before` and `after`, and the edits between them. Out comes, for any set
of those edits, the scenario that has just that set. `blame.py` compares the runs of these to tell
which edit caused a change.

An edit is a list of *parts*, each of which names one thing to take from `after` (see `Edit`). Edits
that work only together, such as a new param and the rule that reads it, form one *group*.
"""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any, TypeVar

from rulesim.diagnostics import InputError
from rulesim.language.check.checker import check
from rulesim.language.ir.model import CheckedModel
from rulesim.language.ir.nodes import Global
from rulesim.language.ir.parts import members
from rulesim.language.ir.types import Behavior, Entity, Record
from rulesim.language.syntax.linker import Linked
from rulesim.language.value_readers import read_value
from rulesim.scenario.checkpoints.future_fields import field_of
from rulesim.scenario.drawn_seeds import for_seed
from rulesim.scenario.draws import Draws
from rulesim.scenario.entries import entry_at
from rulesim.scenario.population.maps import Map
from rulesim.scenario.population.spawning import ABSENT, Behaviors, Spawning, Spawns
from rulesim.scenario.scenario import Scenario
from rulesim.scenario.schema import config_class, read_param, validate
from rulesim.scenario.set_cells import dependent_cells, with_cells
from rulesim.scenario.settings.paths import Scope
from rulesim.scenario.settings.value_parts import WHOLE
from rulesim.scenario.space import space_size
from rulesim.scenario.timed_changes import TimedChange
from rulesim.study.diff.declarations import matched_declarations
from rulesim.study.diff.edits import Edit, find_edits
from rulesim.study.diff.mixed_tables import MixedRows, mixed_cells
from rulesim.study.diff.mixing import mixed_entries, mixed_spawns
from rulesim.study.diff.table_edits import Part

V = TypeVar("V")
# A set of edits, by their ids.
Group = frozenset[int]
# With more groups than this, there are too many combinations of them to run.
MOST_FOR_SHAPLEY = 4
# With more edits than this, those of one table form one group, and so do those of the spawns.
_MOST_APART = 100


class Versions:
    """A maker and cache of the versions that have only some of the edits."""

    def __init__(self, before: Scenario, after: Scenario, edits: Sequence[Edit]) -> None:
        self.before, self.after, self.edits = before, after, {edit.id: edit for edit in edits}
        self.all = frozenset(self.edits)
        self._versions: dict[Group, Scenario | None] = {frozenset(): before, self.all: after}
        self._models = {
            self._rule_parts(self.all): after.model,
            self._rule_parts(frozenset()): before.model,
        }

    def _parts(self, ids: Iterable[int]) -> frozenset[Part]:
        """Return all the parts of these edits."""
        return frozenset(part for id in ids for part in self.edits[id].parts)

    def _rule_parts(self, ids: Group) -> frozenset[Part]:
        """Return those parts of the edits that change the checked model, not just its scenario."""
        sorts = ("declaration", "order", "row", "row order")
        return frozenset(part for part in self._parts(ids) if part[0] in sorts)

    def having(self, ids: Group) -> Scenario | None:
        """Return the version with just these edits, or None if they do not work without others."""
        if ids not in self._versions:
            try:
                self._versions[ids] = self._with_draws(self._make(ids), ids)
            except (InputError, ValueError, KeyError):
                self._versions[ids] = None
        return self._versions[ids]

    def _with_draws(self, version: Scenario, ids: Group) -> Scenario:
        """Return a version in which each drawn value is that of the side that it is taken from."""
        sides, parts = (self.before, self.after), self._parts(ids)
        if not (drawn := [side.draws for side in sides if side.draws]):
            return version
        is_plain = not any(each.may_change_spawns for each in drawn)
        is_plain &= not any(side.follows_params for side in sides)
        columns = {}
        for name in dict.fromkeys(name for each in drawn for name in each.columns):
            try:
                *_, path = (side.paths.one(name) for side in (*sides, version))
            except InputError:
                is_plain = False
                continue
            part: Part = "param", path.base
            if path.scope is Scope.CELL and (cell := version.model.cell_named(path.base)):
                part = "cells", (cell.column.table.name, cell.column.table.values[cell.row])
                is_plain &= not any(dependent_cells(side.model, [path.base]) for side in sides)
            if (own := sides[part in parts].draws) and name in own.columns:
                columns[name] = own.columns[name]
        draws = Draws(columns, rows=drawn[0].rows, may_change_spawns=not is_plain)
        return replace(version, draws=draws, for_seed=partial(self._for_seed, ids))

    def _for_seed(self, ids: Group, seed: int) -> Scenario:
        """Return the version with just these edits, made from the sides of one seed."""
        maker = copy(self)
        maker.before, maker.after = for_seed(self.before, seed), for_seed(self.after, seed)
        return maker._make(ids)

    def _model(self, ids: Group) -> CheckedModel:
        """Return the checked model with just these edits."""
        parts = self._rule_parts(ids)
        if parts not in self._models:
            sides = matched_declarations(self.before, self.after)
            declarations = mixed_entries(
                *sides, lambda key: ("declaration", key) in parts, ("order", None) in parts
            )
            runnable = {
                key: each for key, each in declarations.items() if each.word not in ("test", "show")
            }
            self._models[parts] = check(
                Linked(runnable),
                lambda table, _: MixedRows(self.before, self.after, table.name.text, parts),
                self.after.model.start,
            )
        return self._models[parts]

    def _make(self, ids: Group) -> Scenario:
        """Build the version with just these edits. Raise if they do not work without others."""
        before, after, parts, model = self.before, self.after, self._parts(ids), self._model(ids)

        def side(*part: Any) -> Scenario:
            """Return the scenario that this part is taken from."""
            return after if part in parts else before

        times = ("start", "dt", "ticks", "duration", "record_every", "warm_up", "plan_until")
        settings = {n: getattr(side("config", n).config, n) for n in (*times, "precision")}
        params = {name: side("param", name).config.param_values[name] for name in model.params}
        document = settings | {
            "seed": before.config.seed,
            "limits": after.config.limits.model_dump(),
            "params": params,
        }
        # Entries need a place in some file, though no message about these is ever shown.
        nowhere = next(iter(before.files.sources.values())).line_span(1)
        config = validate(
            config_class(model),
            entry_at({k: v for k, v in document.items() if v is not None}, nowhere),
        )
        cells = mixed_cells(before, after, model, self._parts(self.all), parts)
        config = with_cells(model, config, cells)
        uses_cells = model.uses_cells or side("map", None).map
        size = space_size(model, config.param_values, config.limits.cells if uses_cells else None)

        taken = {label for sort, label in parts if sort == "spawn"}
        spawns = mixed_spawns(before.spawns, after.spawns, taken, ("spawn order", None) in parts)
        rebinder = _Rebinder(model, spawns)
        cell_map = side("map", None).map

        # After a shared checkpoint, a setting of a field is an edit of its entity.
        kept_settings = [each for each in after.request.settings if not field_of(after, each.name)]
        for source in (before, after):
            kept_settings += [
                each
                for each in source.request.settings
                if (field := field_of(source, each.name)) and side("spawn", field[0]) is source
            ]
        return Scenario(
            replace(after.request, settings=kept_settings),
            model,
            config,
            after.files,
            self.after.document,
            Spawns(map(rebinder.spawning, spawns)),
            list(map(rebinder.change, side("changes", None).changes)),
            rebinder.cell_map(cell_map, size) if cell_map else None,
        )

    def groups(self) -> list[Group]:
        """Return the edits in groups, so that every version that blame needs can be built."""
        groups = [frozenset({id}) for id in self.edits]
        if len(groups) > _MOST_APART:
            together: dict[object, set[int]] = {}
            for id, edit in self.edits.items():
                key = edit.name if edit.kind == "table" else None if edit.kind == "spawn" else id
                together.setdefault(key, set()).add(id)
            groups = list(map(frozenset, together.values()))
        for edit in (each for each in self.edits.values() if each.causes):
            groups = _merged(groups, edit.causes | {edit.id})
        while entangled := self._entangled(groups):
            groups = _merged(groups, entangled)
        return groups

    def _entangled(self, groups: list[Group]) -> Group | None:
        """Return the edits of some groups that must be merged, or None if none must.

        A group must work both applied alone to `before`, and reverted alone from `after`.
        """
        for group in groups:
            for works in (self.having, lambda ids: self.having(self.all - ids)):
                if not works(group):
                    return self._with_dependencies(group, groups, works)
        failing = next((ids for ids in needed_versions(groups) if not self.having(ids)), None)
        return failing if failing and failing not in groups else None

    def _with_dependencies(
        self, group: Group, groups: list[Group], works: Callable[[Group], object]
    ) -> Group:
        """Return the group's edits, with as few other groups as make `works` true."""
        needed, shrank = self.all, True
        while shrank:
            shrank = False
            for other in groups:
                if other != group and other <= needed and works(needed - other):
                    needed, shrank = needed - other, True
        return needed


class _Rebinder:
    """Checks one side's spawns, map and timed changes against a mixed model, and ties them to it.

    Each method raises `ValueError`, `KeyError` or `InputError` if the model has no place for what
    it is given.
    """

    def __init__(self, model: CheckedModel, spawns: Spawns) -> None:
        self._model, self._kinds_by_name = model, spawns.named

    def spawning(self, spawning: Spawning) -> Spawning:
        kind = _counterpart(self._model, spawning.kind, Entity)
        if not kind.is_kind:
            raise ValueError(kind)
        fields = {
            name: column.map(partial(self._field, kind, name))
            for name, column in spawning.fields.items()
            if any(value is not ABSENT for value in column.values)
        }
        behaviors = spawning.behaviors.map(partial(self._behaviors, kind))
        return replace(spawning, kind=kind, fields=fields, behaviors=behaviors)

    def cell_map(self, cell_map: Map, size: tuple[float, float]) -> Map:
        cell, rows = self._model.cell, cell_map.rows
        if not cell or len(rows[0]) > size[0] or len(rows) > size[1]:
            raise ValueError(size)
        legend = {symbol: self._fields(cell, fields) for symbol, fields in cell_map.legend.items()}
        return Map(rows, legend)

    def change(self, change: TimedChange) -> TimedChange:
        if change.entity:
            type = self._kind_of(change.entity).fields[change.name].type
        else:
            param = _param(self._model, change.name)
            type = param.type
            if WHOLE in change.parts:
                read_param(param, change.parts[WHOLE])
        part_types = {WHOLE: type} | members(type)
        parts = {
            name: read_value(part_types[name], value, self._reference)
            for name, value in change.parts.items()
        }
        return replace(change, parts=parts)

    def _behaviors(self, kind: Entity, written: Behaviors) -> Behaviors:
        behaviors = [(_counterpart(self._model, b, Behavior), fields) for b, fields in written]
        if not all(behavior.fits(kind) for behavior, _ in behaviors):
            raise ValueError(kind)
        return [(behavior, self._fields(behavior, fields)) for behavior, fields in behaviors]

    def _fields(self, record: Record, fields: dict[str, Any]) -> dict[str, Any]:
        return {name: self._field(record, name, value) for name, value in fields.items()}

    def _field(self, record: Record, name: str, value: Any) -> Any:
        if value is ABSENT:
            return value
        return read_value(record.fields[name].type, value, self._reference)

    def _kind_of(self, name: str) -> Entity:
        return _counterpart(self._model, self._kinds_by_name[name], Entity)

    def _reference(self, wanted: Entity, name: str) -> str:
        """Return the name, if the entity that has it is of the wanted kind."""
        if not self._kind_of(name).is_a(wanted):
            raise ValueError(name)
        return name


def _merged(groups: list[Group], ids: Group) -> list[Group]:
    """Return the groups, with those that hold any of these edits made into one."""
    joined = ids.union(*(group for group in groups if group & ids))
    return sorted([*(group for group in groups if not group & ids), joined], key=min)


def version_having(before: Scenario, after: Scenario, ids: Group) -> Scenario:
    """Return the version with just these edits, which must be known to work."""
    version = Versions(before, after, find_edits(before, after)).having(ids)
    assert version
    return version


def _param(model: CheckedModel, name: str) -> Global:
    if param := model.param(name):
        return param
    raise KeyError(name)


def _counterpart(model: CheckedModel, record: Record, category: type[V]) -> V:
    """Return the model's type that has the record's name. Raise unless it is of that category."""
    found = model.types[record.name]
    if not isinstance(found, category):
        raise ValueError(record)
    return found


def subsets(groups: Sequence[Group]) -> list[tuple[int, Group]]:
    """Return every combination of the groups, as the number of groups in it and their edits."""
    sizes = range(len(groups) + 1)
    return [
        (size, frozenset[int]().union(*some))
        for size in sizes
        for some in combinations(groups, size)
    ]


def needed_versions(groups: Sequence[Group]) -> list[Group]:
    """Return the sets of edits that must be run for blame, besides all of them and none."""
    everything = frozenset[int]().union(*groups)
    if len(groups) <= MOST_FOR_SHAPLEY:
        return [ids for _, ids in subsets(groups) if ids and ids != everything]
    return [everything - group for group in groups]
