"""Reads a scenario's `[[change]]` tables into `TimedChange`s, checking every name and value.

A change holds only the parts of a value that were written down, such as the `x` of a vec, so that
the other parts keep whatever they hold by then. `+=`, `-=` and `*=` are computed here, before the
run, so a `TimedChange` always holds plain values.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from fractions import Fraction
from typing import Any

from rulesim.diagnostics import Diagnostic
from rulesim.language.ir import types
from rulesim.language.ir.types import Entity, PerEnum, Struct
from rulesim.language.value_readers import OTHERS, read_choice, read_value
from rulesim.scenario.current_values import value_before_change
from rulesim.scenario.entries import Entry
from rulesim.scenario.scenario import Scenario
from rulesim.scenario.set_cells import changed_during_run, check_not_spawned_from, dependent_cells
from rulesim.scenario.settings.operators import (
    apply_operator,
    check_takes_operator,
    is_rounded_away,
    rounding_diagnostic,
)
from rulesim.scenario.settings.paths import Scope, SettingPath, reading_value, refuse
from rulesim.scenario.settings.setting import Setting
from rulesim.scenario.settings.value_parts import WHOLE, parts_of, with_parts
from rulesim.scenario.timed_changes import TimedChange


def add_changes(scenario: Scenario, at: Fraction, table: Entry, skipped: Collection[str]) -> None:
    """Add what one `[[change]]` table changes to `scenario.changes`. Call it in order of time.

    Changes to the entities named in `skipped` are left out.
    """
    reader, resolver = _ChangeReader(scenario, at), scenario.paths
    span = table.at(["at"]).span
    for setting in resolver.settings_in(table.at(["params"])):
        is_field = resolver.scope_of(setting.name) is Scope.FIELD
        if is_field and setting.name.partition(".")[0] in skipped:
            continue
        for path in reader.changeable_paths(setting):
            with reading_value(path.name, setting.entry.span):
                parts = reader.new_parts(path, setting)
                warning = reader.rounded_away(path, setting)
                followers = reader.followers(path, parts) if path.scope is Scope.CELL else {}
            scenario.changes.append(TimedChange(at, path.base, parts, span, path.entity, warning))
            scenario.changes += (
                TimedChange(at, name, own, span, follows=True) for name, own in followers.items()
            )


class _ChangeReader:
    """Reads the settings of one `[[change]]` table, which is timed for `at`."""

    def __init__(self, scenario: Scenario, at: Fraction) -> None:
        self._scenario, self._at = scenario, at

    def changeable_paths(self, setting: Setting) -> Iterator[SettingPath]:
        """Yield the paths that a setting names. Raise for one that cannot change during a run."""
        scenario, span = self._scenario, setting.entry.key_span
        paths = scenario.paths.paths_of(setting)
        # `*.reach` means the entities spawned by then. If there are none, the first is refused.
        present = [path for path in paths if not path.entity or self._is_born(path.entity)]
        for path in present or paths:
            if path.entity:
                if scenario.spawns.named[path.entity].fields[path.base].is_end:
                    raise refuse(f"`{path.name}` is an end of a link, so it cannot change", span)
            elif path.scope is Scope.RUN:
                raise refuse(f"`{path.name}` is fixed for the whole run, so it cannot change", span)
            elif cause := scenario.model.why_fixed(path.base):
                message = f"`{path.base}` {cause}, so it cannot change during a run"
                raise refuse(message, span)
            yield path

    def new_parts(self, path: SettingPath, setting: Setting) -> dict[str, Any]:
        """Return the parts that a setting gives a path, as a `TimedChange` holds them."""
        written = setting.value
        if path.entity:
            self._check_born(path.entity)
        if setting.operator:
            check_takes_operator(path, setting.operator)
            written = apply_operator(path, self._old_value(path), setting.operator, written)
        type, is_partial = path.type, isinstance(written, dict) and OTHERS not in written
        if is_partial and isinstance(type, Struct) and not path.part:
            noun = f"a part of a {type}"
            parts = {read_choice(key, list(type.members), noun): written[key] for key in written}
            return {part: self._read(replace(path, part=part), parts[part]) for part in parts}
        value = self._read(path, written)
        if path.part and isinstance(path.base_type, types.Optional):
            # An optional value is stored whole, so its other parts must be filled in.
            return {WHOLE: path.put_in(self._old_value(path.whole), value)}
        if path.part:
            return {path.part: value}
        if is_partial and isinstance(type, PerEnum):
            return {name: value[name] for name in (read_value(type.enum, key) for key in written)}
        return parts_of(type, value)

    def followers(self, path: SettingPath, parts: dict[str, Any]) -> dict[str, dict[str, Any]]:
        """Return the new parts of each cell that follows a changed one by a workbook's formulas."""
        scenario, model = self._scenario, self._scenario.model
        check_not_spawned_from(scenario, path.base)
        if not dependent_cells(model, [path.base]):
            return {}
        scenario.follows_params = True
        # What was changed before a checkpoint is already among the params.
        checkpoint, held = scenario.request.past, scenario.config.param_values
        for change in scenario.changes:
            cell = None if change.entity else model.cell_named(change.name)
            if cell and not (checkpoint and change.at <= checkpoint.time):
                held[change.name] = with_parts(cell.column.item, cell.under(held), change.parts)
        new = {path.base: with_parts(path.base_type, held.get(path.base, path.default), parts)}
        return {
            name: parts_of(cell.column.item, value)
            for name, value in changed_during_run(model, held, new).items()
            if (cell := model.cell_named(name))
        }

    def rounded_away(self, path: SettingPath, setting: Setting) -> Diagnostic | None:
        """Return a warning if rounding undoes what a setting's operator does to a path."""
        if not setting.operator:
            return None
        given = self._old_value(path), setting.operator, setting.value
        is_lost = is_rounded_away(*given, apply_operator(path, *given))
        return rounding_diagnostic(setting, [path], is_whole=False) if is_lost else None

    def _read(self, path: SettingPath, written: Any) -> Any:
        def read_entity(wanted: Entity, name: Any) -> str:
            self._check_born(found := path.read_entity(wanted, name))
            return found

        return path.read(written, read_entity)

    def _old_value(self, path: SettingPath) -> Any:
        self._scenario.follows_params = True
        return value_before_change(self._scenario, path, self._at)

    def _is_born(self, entity: str) -> bool:
        tick_at = self._scenario.config.tick_at
        return tick_at(self._scenario.spawns.births[entity]) <= tick_at(self._at)

    def _check_born(self, entity: str) -> None:
        if not self._is_born(entity):
            raise ValueError(f"`{entity}` has not been spawned yet at this time")
