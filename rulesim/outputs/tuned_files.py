"""Writes the answer of a tuning: `tuned.toml`, which extends the scenario, and edited sheets."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any

import tomli_w

from rulesim.files import absolute, is_pattern, split_pattern
from rulesim.files.writing import writing
from rulesim.language.ir.declared_tables import Table
from rulesim.language.syntax import nodes as s
from rulesim.locations import SCENARIOS
from rulesim.outputs.answer_files import AnswerFiles
from rulesim.outputs.json_files import json_text
from rulesim.outputs.tuned_sheets import EditedFiles, tuned_copies
from rulesim.scenario.checkpoints.future_fields import is_rewritten
from rulesim.scenario.checkpoints.world_header import dt_text
from rulesim.scenario.current_values import current_value
from rulesim.scenario.loading import load, rules_paths, with_settings
from rulesim.scenario.models import is_sheet
from rulesim.scenario.scenario import Request, Scenario
from rulesim.scenario.settings.paths import RUN_SETTINGS
from rulesim.scenario.settings.setting import Setting
from rulesim.storage.manifest import kept_in, manifest_of


def write_tuned(
    files: AnswerFiles, scenario: Scenario, changes: Mapping[str, Any], targets: Mapping[str, str]
) -> tuple[Path | None, Path]:
    """Write the files, and return the scenarios from before and after the tuning.

    The first is written only if flags had changed the model, and is otherwise None.
    """
    later: dict[str, Any] = {}
    if past := scenario.request.past:
        # What was tuned from a time on becomes a change at that time. Only the fields of entities
        # that are spawned later can go into their spawns.
        timed = {
            name: _toml_value(value)
            for name, value in changes.items()
            if is_rewritten(scenario, name) or not scenario.field_path(name)
        }
        if timed:
            later["change"] = [{"at": dt_text(past.time), "params": timed}]
        scenario = past.scenario
        changes = {name: value for name, value in changes.items() if name not in timed}
    request = scenario.request
    tuned = _with_values(scenario, changes)
    with writing(files.folder):
        sheets = {}
        for table in scenario.model.tables:
            if copies := tuned_copies(table, scenario, tuned):
                sheets[table.name] = _write_copies(
                    files, absolute(_file_of(scenario, table)), copies
                )
        before = None
        if request.settings or request.extra_rules:
            before = _write_scenario(files, "before.toml", scenario, {}, targets, {})
        return before, _write_scenario(files, "tuned.toml", tuned, sheets, targets, later)


def write_tuned_manifest(
    files: AnswerFiles, scenario: Scenario, changes: Mapping[str, Any]
) -> Path:
    """Write `tuned.json`, for a saved world or a manifest, which no scenario file can extend."""
    manifest = kept_in(files.folder, manifest_of(_with_values(scenario, changes), 1))
    with writing(files.folder):
        return files.write("tuned.json", json_text(manifest).encode())


def _with_values(scenario: Scenario, values: Mapping[str, Any]) -> Scenario:
    return with_settings(scenario, [Setting(n, v, "--vary") for n, v in values.items()])


def _write_copies(files: AnswerFiles, original: Path, copies: Mapping[Path, bytes]) -> str:
    """Write a table's file, or the files of its pattern, and return how the folder names them."""
    if not is_pattern(original):
        return files.write(original.name, copies[original]).name
    base = split_pattern(original)[0]
    target = files.write_folder(base.name, {p.relative_to(base): d for p, d in copies.items()})
    return (Path(target.name) / original.relative_to(base)).as_posix()


def _named_from(folder: Path, path: Path) -> str:
    """Return how a file in `folder` would name a path."""
    with suppress(ValueError):  # on another drive
        return PurePath(os.path.relpath(path, folder)).as_posix()
    return path.as_posix()


def _file_of(scenario: Scenario, table: Table) -> Path:
    declared = scenario.model.declarations["type", table.name]
    assert isinstance(declared, s.Table)
    return declared.file


def _write_scenario(
    files: AnswerFiles,
    name: str,
    scenario: Scenario,
    sheets: Mapping[str, str],
    targets: Mapping[str, str],
    more: dict[str, Any],
) -> Path:
    """Write a scenario file that gives this scenario, flags included, and return its path.

    `sheets` names the edited file for each table, and `more` holds further keys.
    """
    request, folder, document = scenario.request, files.folder, dict[str, Any]()
    if request.path.suffix.lower() == ".toml":
        is_bundled = request.path.parent == SCENARIOS
        document["extends"] = request.path.stem if is_bundled else _named_from(folder, request.path)
    rules = [each for each, _ in rules_paths(request, scenario.document) if not is_sheet(each)]
    if not document or any(not is_sheet(each) for each in request.extra_rules):
        document["rules"] = [_named_from(folder, each) for each in rules]
    tables = dict(sheets)
    for table in scenario.model.tables:
        if absolute(file := _file_of(scenario, table)) in request.extra_rules:
            tables.setdefault(table.name, _named_from(folder, file))
    document |= {key: held for key, held in (("tables", tables), ("targets", targets)) if held}
    # A value that the edited sheets hold already needs no setting.
    _add_settings(document, scenario, _loaded(folder / name, tomli_w.dumps(document).encode()))
    return files.write(name, tomli_w.dumps(document | more).encode())


def _loaded(path: Path, data: bytes) -> Scenario:
    return load(Request(path), EditedFiles({absolute(path): data}))


def _toml_value(value: Any) -> Any:
    """Return a value in a form that TOML can hold."""
    if isinstance(value, dict):
        return {key: _toml_value(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_toml_value, value))
    return "none" if value is None else value


def _add_settings(document: dict[str, Any], wanted: Scenario, base: Scenario) -> None:
    """Add to a TOML document the settings in which `wanted` differs from `base`."""
    new, old = (side.config.model_dump(mode="json") for side in (wanted, base))
    document |= {k: new[k] for k in RUN_SETTINGS if new[k] not in (old[k], None)}
    if limits := {k: v for k, v in new["limits"].items() if v != old["limits"][k]}:
        document["limits"] = limits
    for name, value in wanted.config.param_values.items():
        # A cell that follows others by a formula will do so again.
        is_set = name in wanted.model.globals or name in wanted.config.set_cells
        if is_set and value != base.value_of(name):
            document.setdefault("params", {})[name] = _toml_value(value)
    fields: dict[str, dict[str, Any]] = {}
    for setting in wanted.request.settings:
        if (path := wanted.field_path(setting.name)) and path.entity:
            value = _toml_value(current_value(wanted, path.whole))
            fields.setdefault(path.entity, {})[path.base] = value
    if fields:
        document["spawn"] = [{"name": name, "fields": each} for name, each in fields.items()]
