"""A manifest holds all that a run was made from, so that it can be repeated anywhere."""

import json
import os
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from rulesim.config.models import is_sheet
from rulesim.config.scenario import Request, Scenario, Setting, load
from rulesim.diagnostics import Code, Diagnostic, InputError, Span
from rulesim.files import Files, absolute
from rulesim.language.syntax.linker import link
from rulesim.language.syntax.nodes import Table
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
        self.names: dict[Path, str] = {}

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

    def name(self, path: Path) -> str:
        return self.names.get(path) or super().name(path)

    def missing(self, path: Path, named_at: Span | None) -> Diagnostic:
        return Diagnostic(Code.FILE, f"the manifest does not hold `{path.name}`", named_at)


@dataclass
class Stored:
    """What a manifest holds."""

    request: Request
    files: StoredFiles
    seeds: int
    version: str
    sweep: dict[str, Any] | None


def scenario_of(manifest: dict[str, Any], names: list[str]) -> Scenario:
    """On another machine. `names` are how messages call the files."""
    stored = _unpack(manifest)
    stored.files.names = dict(zip(stored.files.texts, names, strict=True))
    return load(stored.request, stored.files)


def load_manifest(asked: Request) -> tuple[Scenario, Stored]:
    """The stored scenario under what is asked."""
    stored = _read(asked.path)
    request, files, disk = stored.request, stored.files, Files()
    linked = link([(path, None) for path in asked.extra_rules if not is_sheet(path)], disk)
    for each in linked.declarations.values():
        if isinstance(each, Table):
            disk.read(each.file, each.path.span)
    added = {path: source.text.encode() for path, source in disk.sources.items()}
    files.texts = (
        added | files.texts | {path: disk.read(path).text.encode() for path in asked.extra_rules}
    )
    extra = [*request.extra_rules, *asked.extra_rules]
    settings = [*request.settings, *asked.settings]
    return load(Request(request.path, extra, request.rules, settings), files), stored


def _unpack(manifest: dict[str, Any]) -> Stored:
    files = StoredFiles(manifest["files"], absolute(manifest["folder"]), manifest["bundled"])
    settings = [
        Setting(str(each["name"]), each["value"], str(each["flag"]))
        for each in manifest["settings"]
    ]
    request = Request(
        files.path_of(manifest["model"]),
        [files.path_of(name) for name in manifest["with"]],
        files.path_of(manifest["rules"]) if manifest["rules"] else None,
        settings,
    )
    seeds, version = max(int(manifest["seeds"]), 1), str(manifest["version"])
    return Stored(request, files, seeds, version, manifest.get("sweep"))


def _read(path: Path) -> Stored:
    source = Files().read(path)
    try:
        manifest = json.loads(source.text)
        if manifest["format"] > FORMAT:
            message = (
                f"`{source.name}` has format {manifest['format']}, and this rulesim reads up to "
                f"{FORMAT}"
            )
            raise InputError(Diagnostic(Code.FILE, message, help="upgrade rulesim"))
        if "diff" in manifest:
            help = "run `before.json` or `after.json` beside it, or `diff` the two"
            raise InputError(Diagnostic(Code.FILE, "this is the manifest of a diff", help=help))
        return _unpack(manifest)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, OverflowError):
        message = f"`{source.name}` is not a manifest that `--out` wrote, or it is damaged"
        raise InputError(Diagnostic(Code.FILE, message)) from None
