"""Computes the params and cells with which a run continues from a checkpoint.

The scenario that continues is the *future*, and its files may have been edited. Each param keeps
the value that it had at the checkpoint, unless an edit gives it a new one, as `--change` would. An
edit to a `[[change]]` that is timed for the checkpoint's own tick counts too.
"""

from contextlib import suppress
from typing import Any

from rulesim.diagnostics import InputError
from rulesim.language.ir.types import PerEnum
from rulesim.scenario.scenario import Checkpoint, Scenario
from rulesim.scenario.schema import read_param
from rulesim.scenario.settings.assignments import cell_values, param_entries
from rulesim.scenario.settings.paths import Scope
from rulesim.scenario.settings.setting import SAVED, Setting
from rulesim.scenario.settings.value_parts import parts_of, with_parts

# Values by the name of their param or cell, each as `parts_of` splits it.
Parts = dict[str, dict[str, Any]]


class FileValues:
    """The values that a scenario's files give its params and cells, whatever flags it has."""

    def __init__(self, scenario: Scenario) -> None:
        self._model, resolver = scenario.model, scenario.paths
        assignments = [
            (path, setting.entry)
            for setting in scenario.file_settings
            for path in resolver.paths_of(setting)
        ]
        # The values under `[params]`. One that is not valid must have been replaced by a flag.
        self.stated: dict[str, Any] = {}
        with suppress(InputError):
            self.stated |= cell_values(assignments)
        for name, entry in param_entries(assignments).items():
            with suppress(ValueError):
                self.stated[name] = read_param(self._model.params[name], entry.plain)

    def parts(self, name: str) -> dict[str, Any]:
        """Return the stated value or else the default, by parts. An unknown name has none."""
        param = self._model.param(name)
        return parts_of(param.type, self.stated.get(name, param.default)) if param else {}


def is_newly_overridden(old: Scenario, new: Scenario, name: str) -> bool:
    """Return whether the new rules add an `override param`, even with the old default."""
    was, now = (side.model.declarations.get(("value", name)) for side in (old, new))
    if not (was and now and now.override):
        return False
    # If the old override's file is still in use, the new one was laid over it.
    texts = [each.content_key() for each in new.files.sources.values()]
    is_laid_over = was.span.source.text != now.span.source.text and was.span.source.text in texts
    return not was.override or is_laid_over


def _changes_at(scenario: Scenario, tick: int) -> Parts:
    """Return what the scenario's timed changes give its params and cells in one tick."""
    found: Parts = {}
    for change in scenario.changes:
        if not change.entity and scenario.config.tick_at(change.at) == tick:
            found.setdefault(change.name, {}).update(change.parts)
    return found


def can_undo(checkpoint: Checkpoint, name: str) -> bool:
    """Return whether the value that a param had before the checkpoint's tick is still known."""
    settings = checkpoint.scenario.request.settings
    was_carried_over = any(each.flag == SAVED and each.name == name for each in settings)
    return checkpoint.is_mid_tick or not was_carried_over


def starting_settings(checkpoint: Checkpoint, future: Scenario) -> list[Setting]:
    """Return the settings that give a future its params and cells at the checkpoint."""
    old, tick = checkpoint.scenario, checkpoint.tick
    edits = file_edits(checkpoint, future)
    # `--set` holds in both versions whatever their files say, until a timed change replaces it.
    for name in set_by_flags(checkpoint, future) - checkpoint.after_timed_changes(tick).keys():
        edits.pop(name, None)
    old_timed, new_timed = _changes_at(old, tick), _changes_at(future, tick)
    before_the_tick = checkpoint.after_timed_changes(tick - 1)
    settings = []
    for name in checkpoint.changed | edits | old_timed | new_timed:
        if not (param := future.model.param(name)):
            continue
        parts: dict[str, Any] = {}
        old_change, new_change = old_timed.get(name, {}), new_timed.get(name, {})
        if old_param := old.model.param(name):
            if name in checkpoint.changed:
                parts = parts_of(old_param.type, checkpoint.changed[name])
            if can_undo(checkpoint, name):
                # A change in the checkpoint's tick that the future no longer has is taken back.
                before = parts_of(old_param.type, before_the_tick.get(name, old.value_of(name)))
                parts |= {part: before[part] for part in old_change if part not in new_change}
        parts |= edits.get(name, {})
        parts |= {part: new for part, new in new_change.items() if old_change.get(part, ...) != new}
        settings.append(Setting(name, with_parts(param.type, future.value_of(name), parts), SAVED))
    return settings


def file_edits(checkpoint: Checkpoint, future: Scenario) -> Parts:
    """Return the parts of params and cells to which the future's files give new values.

    An edit to a vec counts for the whole of it. Of a value for each member of an enum, only the
    members that differ count. A value that is newly stated counts even if it repeats the default.
    """
    old, new = FileValues(checkpoint.scenario), FileValues(future)
    edits = {}
    # After a saved world, each seed takes these from its own row, and not from the one at hand.
    file = future.draws_file if checkpoint.world and future.draws else None
    drawn = {path.base for path, _ in file.paths.values()} if file else set()
    for name in checkpoint.scenario.config.param_values | checkpoint.changed:
        if name in drawn or not (param := future.model.param(name)):
            continue
        was, now = old.parts(name), new.parts(name)
        edited = {part: value for part, value in now.items() if was.get(part, value) != value}
        if name in new.stated:
            is_newly_stated = name not in old.stated and not edited
        else:
            is_newly_stated = is_newly_overridden(checkpoint.scenario, future, name)
        if is_newly_stated or (edited and not isinstance(param.type, PerEnum)):
            edited = now
        if edited:
            edits[name] = edited
    return edits


def set_by_flags(checkpoint: Checkpoint, future: Scenario) -> set[str]:
    """Return the params and cells that flags give values to.

    The flags that a saved world was run with are a part of its history, and do not count.
    """
    saved: Checkpoint | None = checkpoint
    while saved and not saved.world:
        saved = saved.scenario.request.past
    history, resolver = saved.scenario.request.settings if saved else (), future.paths
    return {
        path.base
        for setting in future.request.settings
        if setting.flag != SAVED and setting not in history
        for path in resolver.paths_of(setting)
        if path.scope in (Scope.PARAM, Scope.CELL)
    }
