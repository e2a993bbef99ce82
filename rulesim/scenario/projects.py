"""Finds the scenarios and the models in a folder, and the model that a rules file belongs to.

A rules file that is part of a model, or a variant of one, may not be valid on its own.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from rulesim.diagnostics import InputError
from rulesim.files import Files, absolute
from rulesim.files.lfs import holds_pointer
from rulesim.language.dates import date_text
from rulesim.language.syntax.linker import Linked, link
from rulesim.scenario.loading import START, read_document, rules_paths, scenarios_in, start_of
from rulesim.scenario.models import check_files_despite_errors
from rulesim.scenario.scenario import PROJECT_SCENARIO, Request
from rulesim.scenario.settings.setting import Setting

MAIN = "main.rules"
_PACKAGE_FOLDERS = ("node_modules", "site-packages")
# What the folder of a virtual environment or a conda environment holds.
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


def _folders_under(folder: Path) -> Iterator[Path]:
    """Yield a folder and its sub-folders, except hidden ones and those of installed packages."""
    for parent, inner, _ in os.walk(absolute(folder)):
        inner[:] = sorted(
            name
            for name in inner
            if not (name.startswith(".") or name in _PACKAGE_FOLDERS)
            and not any(os.path.exists(Path(parent, name, mark)) for mark in _ENVIRONMENT_MARKS)
        )
        yield Path(parent)


def scenarios_under(folder: Path, files: Files) -> Iterator[Path]:
    """Yield the scenarios in a folder and in its sub-folders."""
    for parent in _folders_under(folder):
        yield from (each for each in scenarios_in(parent) if is_scenario(each, files))


def is_scenario(path: Path, files: Files) -> bool:
    """Tell a scenario, even a broken one or a Git LFS pointer, from another tool's settings."""
    if path.name == PROJECT_SCENARIO:
        return True
    with suppress(InputError):
        lines = files.read(path).lines
        return any(line.partition("=")[0].strip() in ("rules", "extends") for line in lines)
    return holds_pointer(path)


def start_for(path: Path, files: Files) -> datetime | None:
    """Return the `start` of a scenario; or for rules, that of the first scenario beside them.

    Rules whose tables have dates cannot be checked or tested without one.
    """
    for scenario in scenarios_in(path.parent) if path.suffix == ".rules" else [path]:
        with suppress(InputError):
            if start := start_of(Request(scenario), read_document(scenario, files), files):
                return start
    return None


def start_settings(model: str | Path) -> list[Setting]:
    """Return the setting that lends a rules file the `start` of a scenario beside it, if any."""
    start = start_for(Path(model), Files()) if Path(model).suffix == ".rules" else None
    return [Setting(START, date_text(start), f"--{START}")] if start else []


def _linked(paths: list[Path], files: Files) -> Linked:
    return link([(path, None) for path in paths], files)


def _starts_beside(path: Path, files: Files) -> Iterator[list[Path]]:
    """Yield the lists of files that a model in this folder may load, the likeliest first."""
    if (main := path.with_name(MAIN)).is_file():
        yield [main]
    for scenario in scenarios_in(path.parent):
        with suppress(InputError):
            named = rules_paths(Request(scenario), read_document(scenario, files))
            yield [absolute(each) for each, _ in named]


def whole_model(path: Path, files: Files) -> list[Path]:
    """Return the files to load, in order, so that this one is checked as part of its model.

    That is a model which uses it; or itself, if it is valid alone; or a model that it overrides.
    """
    path = absolute(path)
    starts = list(_starts_beside(path, files))
    for start in starts:
        if path in _linked(start, files).paths:
            return start
    if not (errors := len(check_files_despite_errors([path], files).errors)):
        return [path]
    for other in sorted(path.parent.glob("*.rules")):
        if other != path and path in _linked([other], files).paths:
            return [other]
    for start in starts:
        if len(check_files_despite_errors([*start, path], files).errors) < errors:
            return [*start, path]
    return [path]


def models_under(folder: Path, files: Files) -> list[list[Path]]:
    """Return the files of a model for each rules file, under a folder, that no other uses."""
    found = sorted(path for each in _folders_under(folder) for path in each.glob("[!.]*.rules"))
    uses = {path: _linked([path], files).paths for path in found}
    roots = [p for p in found if not any(p in uses[o] and o not in uses[p] for o in found)]
    return list(map(list, dict.fromkeys(tuple(whole_model(root, files)) for root in roots)))
