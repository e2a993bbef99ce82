"""A manifest holds all that a run was made from, so that it can be repeated anywhere."""

import json
import os
from pathlib import Path, PurePath
from typing import Any

from rulesim.config.scenario import Request, Scenario, Setting, load
from rulesim.diagnostics import Code, Diagnostic, InputError, Span
from rulesim.files import Files, absolute
from rulesim.language.modules import link
from rulesim.locations import RULES, SCENARIOS
from rulesim.version import __version__

FORMAT = 1


def _portable(path: Path, folder: Path) -> str:
    if path.is_relative_to(RULES / "std"):
        return f"std:{path.relative_to(RULES / 'std').as_posix()}"
    try:
        return PurePath(os.path.relpath(path, folder)).as_posix()
    except ValueError:  # on another drive
        return path.as_posix()


def manifest_of(scenario: Scenario, seeds: int) -> dict[str, Any]:
    request = scenario.request
    folder = request.path.parent
    return {
        "format": FORMAT,
        "version": __version__,
        "model": request.path.name,
        "seeds": seeds,
        "with": [_portable(path, folder) for path in request.extra_rules],
        "rules": request.rules and _portable(request.rules, folder),
        "settings": [vars(setting) for setting in request.settings],
        "config": scenario.config.model_dump(mode="json", by_alias=True),
        "files": {
            _portable(path, folder): source.text for path, source in scenario.files.sources.items()
        },
        # For files that were named by an absolute path, or as a bundled scenario.
        "folder": folder.as_posix(),
        "bundled": _portable(SCENARIOS, folder),
    }


class StoredFiles(Files):
    """The files in a manifest, at the places that they had."""

    def __init__(self, texts: dict[str, str], folder: Path, bundled: str) -> None:
        super().__init__()
        self.folder, self.bundled = folder, absolute(folder / bundled)
        self.texts = {self.path_of(name): text.encode() for name, text in texts.items()}

    def path_of(self, name: str) -> Path:
        return RULES / "std" / name[4:] if name.startswith("std:") else absolute(self.folder / name)

    def fetch(self, path: Path) -> bytes:
        # rulesim may have been installed elsewhere since.
        moved = (
            absolute(self.bundled / os.path.relpath(path, SCENARIOS))
            if path.drive == SCENARIOS.drive
            else path
        )
        for candidate in (path, moved):
            if candidate in self.texts:
                return self.texts[candidate]
        raise FileNotFoundError(path)

    def identity(self, path: Path) -> Path:
        return absolute(path)

    def missing(self, path: Path, named_at: Span | None) -> Diagnostic:
        return Diagnostic(Code.FILE, f"the manifest does not hold `{path.name}`", named_at)


def load_manifest(asked: Request) -> tuple[Scenario, int, str]:
    """The stored scenario under what is asked, its seeds, and the version that wrote it."""
    request, files, seeds, version = _read(asked.path)
    disk = Files()
    link([(path, None) for path in asked.extra_rules], disk)
    added = {path: source.text.encode() for path, source in disk.sources.items()}
    files.texts = (
        added | files.texts | {path: disk.read(path).text.encode() for path in asked.extra_rules}
    )
    extra, settings = (
        [*request.extra_rules, *asked.extra_rules],
        [*request.settings, *asked.settings],
    )
    return load(Request(request.path, extra, request.rules, settings), files), seeds, version


def _read(path: Path) -> tuple[Request, StoredFiles, int, str]:
    source = Files().read(path)
    try:
        stored = json.loads(source.text)
        if stored["format"] > FORMAT:
            message = (
                f"`{source.name}` has format {stored['format']}, and this rulesim reads up to "
                f"{FORMAT}"
            )
            raise InputError(Diagnostic(Code.FILE, message, help="upgrade rulesim"))
        if "diff" in stored:
            help = "run `before.json` or `after.json` beside it, or `diff` the two"
            raise InputError(Diagnostic(Code.FILE, "this is the manifest of a diff", help=help))
        files = StoredFiles(stored["files"], absolute(stored["folder"]), stored["bundled"])
        settings = [
            Setting(str(each["name"]), each["value"], str(each["flag"]))
            for each in stored["settings"]
        ]
        request = Request(
            files.path_of(stored["model"]),
            [files.path_of(name) for name in stored["with"]],
            files.path_of(stored["rules"]) if stored["rules"] else None,
            settings,
        )
        return request, files, max(int(stored["seeds"]), 1), str(stored["version"])
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, OverflowError):
        message = (
            f"`{source.name}` is not a manifest that `rulesim run --out` wrote, or it is damaged"
        )
        raise InputError(Diagnostic(Code.FILE, message)) from None
