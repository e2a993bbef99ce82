"""A manifest holds all that a run was made from, so that it can be repeated anywhere."""

import json
import os
import re
from collections.abc import Iterable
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


def _portable(path: Path, folder: Path, hides_home: bool = True) -> str:
    """From the folder, unless that would spell out where rulesim is, or whose home it is in."""
    home = _home()
    if path.is_relative_to(RULES / "std"):
        return f"std:{path.relative_to(RULES / 'std').as_posix()}"
    if hides_home and path.is_relative_to(home) and not folder.is_relative_to(home):
        return f"home:{path.relative_to(home).as_posix()}"
    try:
        return PurePath(os.path.relpath(path, folder)).as_posix()
    except ValueError:  # on another drive
        return path.as_posix()


def _path_of(name: str, folder: Path) -> Path:
    for prefix, base in (("std:", RULES / "std"), ("home:", _home())):
        if name.startswith(prefix):
            return absolute(base / name.removeprefix(prefix))
    return absolute(folder / name)


def _home() -> Path:
    return absolute(os.path.expanduser("~"))


def _is_tied_to_its_place(texts: Iterable[tuple[str, str]]) -> bool:
    """Whether a file names another by its whole path, which must then lead where it did."""
    home = re.escape(_home().name or "\0")
    whole = re.compile(rf"""["'](?:/\w|[A-Za-z]:[\\/]|\\\\)|\.\.[\\/][^\n"']*{home}[\\/]""")
    naming = (text for name, text in texts if name.lower().endswith((".toml", ".rules")))
    return any(map(whole.search, naming))


def manifest_of(scenario: Scenario, seeds: int) -> dict[str, Any]:
    """One that is to be saved goes through `kept_in`."""
    request, files = scenario.request, scenario.files
    folder = request.path.parent
    hides_home = not _is_tied_to_its_place((p.name, s.text) for p, s in files.sources.items())
    # A manifest that is made from another calls its files the same.
    known = files.stored_as if isinstance(files, StoredFiles) else {}

    def name(path: Path) -> str:
        return known.get(path) or _portable(path, folder, hides_home)

    return {
        "format": FORMAT,
        "version": __version__,
        "model": request.path.name,
        "seeds": seeds,
        "with": list(map(name, request.extra_rules)),
        "rules": request.rules and name(request.rules),
        "settings": [vars(setting) for setting in request.settings],
        "config": scenario.config.model_dump(mode="json", by_alias=True),
        "files": {name(path): source.text for path, source in files.sources.items()},
        "folder": folder.as_posix(),
        # For files that were named as a bundled scenario.
        "bundled": name(SCENARIOS),
    }


def kept_in(folder: Path, manifest: dict[str, Any]) -> dict[str, Any]:
    """With the model's folder as a path from that one, so that it can be shared."""
    if "folder" not in manifest or _is_tied_to_its_place(manifest["files"].items()):
        return manifest
    return manifest | {"folder": _portable(Path(manifest["folder"]), absolute(folder))}


def comes_with_rulesim(name: str, manifest: dict[str, Any]) -> bool:
    """Of a file in a manifest of any release, wherever that was installed."""
    # Deep enough that no `..` is lost at the root.
    folder = absolute("/" + "x/" * 64)
    path, scenarios = (_path_of(each, folder) for each in (name, manifest["bundled"]))
    bundled = (RULES / "std", scenarios, scenarios.with_name(RULES.name))
    return any(map(path.is_relative_to, bundled))


class StoredFiles(Files):
    """The files in a manifest, at the places that they had."""

    def __init__(self, texts: dict[str, str], folder: Path, bundled: str) -> None:
        super().__init__()
        self.folder, self.bundled = folder, _path_of(bundled, folder)
        self.texts = {self.path_of(name): text.encode() for name, text in texts.items()}
        self.stored_as = {self.path_of(name): name for name in texts}
        self.names: dict[Path, str] = {}

    def path_of(self, name: str) -> Path:
        return _path_of(name, self.folder)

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
    stored = _unpack(manifest, Path())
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


def _unpack(manifest: dict[str, Any], place: Path) -> Stored:
    files = StoredFiles(manifest["files"], _path_of(manifest["folder"], place), manifest["bundled"])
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
        return _unpack(manifest, path.parent)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, OverflowError):
        message = f"`{source.name}` is not a manifest that `--out` wrote, or it is damaged"
        raise InputError(Diagnostic(Code.FILE, message)) from None
