"""Gathers the files of a new project: the starter model's, or a copy of a bundled world's."""

import re
from pathlib import Path

from rulesim.diagnostics import Code, InputError, unknown
from rulesim.locations import RULES, SCENARIOS, bundled_scenarios
from rulesim.scaffold.workflows import TEMPLATE
from rulesim.scenario.loading import load
from rulesim.scenario.scenario import PROJECT_SCENARIO, Request

STARTER = RULES / "starter"


def project_files(world: str | None) -> dict[str, bytes]:
    """Return the model's files, by their paths in the project."""
    if world is not None:
        return _copy_of(world)
    return {each.name: each.read_bytes() for each in sorted(STARTER.iterdir()) if each != TEMPLATE}


def _copy_of(world: str) -> dict[str, bytes]:
    """Return a bundled world's files, rearranged to stand alone in one folder."""
    if world not in (bundled := bundled_scenarios()):
        message = f"there is no bundled world named `{world}`"
        raise InputError(unknown(Code.USAGE, message, world, None, bundled, "the worlds are"))
    # A scenario that this one extends must stand by itself too.
    scenarios = [each for each in _sources(bundled[world]) if each.suffix == ".toml"]
    read = [path for each in scenarios for path in _sources(each)]
    # A world with a folder of its own brings its tests and its variants too.
    folders = {each.parent for each in read if each.name == "main.rules"}
    files = {}
    for path in sorted({*read, *(each for folder in folders for each in folder.iterdir())}):
        data = path.read_bytes()
        if path.is_relative_to(SCENARIOS):
            name = (
                PROJECT_SCENARIO
                if path == bundled[world]
                else path.relative_to(SCENARIOS).as_posix()
            )
            files[name] = re.sub(rb'"\.\./rules/\w+/', b'"', data)
        elif not path.is_relative_to(RULES / "std"):
            files[path.name] = data
    return files


def _sources(scenario: Path) -> list[Path]:
    return [*load(Request(scenario)).files.sources]
