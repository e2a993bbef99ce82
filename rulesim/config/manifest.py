"""A manifest holds all that a run was made from, so that it can be repeated anywhere."""

import io
import json
import os
import pickle
import re
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Any

from rulesim.config.diff_table import read_count
from rulesim.config.models import is_sheet
from rulesim.config.pasts import Past
from rulesim.config.scenario import Request, Scenario, Setting, load
from rulesim.diagnostics import Code, Diagnostic, InputError, Span
from rulesim.files import Files, absolute
from rulesim.language.syntax.linker import link
from rulesim.language.syntax.nodes import Table
from rulesim.locations import RULES, SCENARIOS
from rulesim.version import __version__

# One with a past is of format 2, so that an older rulesim does not run it from tick 0.
FORMAT, NEWEST_FORMAT = 1, 2
MALFORMED = (ValueError, KeyError, TypeError, AttributeError, RecursionError, OverflowError)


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
    folder = scenario.request.path.parent
    return _with_past(scenario, folder) | {"seeds": seeds, "folder": folder.as_posix()}


def _with_past(scenario: Scenario, folder: Path) -> dict[str, Any]:
    manifest = _without_past(scenario, folder)
    if not (past := scenario.request.past):
        return manifest
    told: dict[str, Any] = {"tick": past.tick}
    if past.world:
        told |= {
            "world": _portable(past.world.path, folder),
            "checksum": past.world.archive.checksum,
        }
    else:
        told["manifest"] = _with_past(past.scenario, folder)
    return manifest | {"format": NEWEST_FORMAT, "past": told}


def manifest_of_files(scenario: Scenario) -> dict[str, Any]:
    """Without its past, for where that is kept in another way."""
    folder = scenario.request.path.parent
    return _without_past(scenario, folder) | {"folder": folder.as_posix()}


def _without_past(scenario: Scenario, folder: Path) -> dict[str, Any]:
    request, files = scenario.request, scenario.files
    hides_home = not _is_tied_to_its_place((p.name, s.text) for p, s in files.sources.items())
    # A manifest that is made from another calls its files the same.
    known = files.stored_as if isinstance(files, StoredFiles) else {}

    def name(path: Path) -> str:
        return known.get(path) or _portable(path, folder, hides_home)

    return {
        "format": FORMAT,
        "version": __version__,
        "model": name(request.path) if request.path.parent != folder else request.path.name,
        "seeds": 1,
        "with": list(map(name, request.extra_rules)),
        "rules": request.rules and name(request.rules),
        "settings": [vars(setting) for setting in request.settings],
        "config": scenario.config.model_dump(mode="json", by_alias=True),
        "files": {name(path): source.text for path, source in files.sources.items()},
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
    past: dict[str, Any] | None


class _Packer(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Path):
            # One platform cannot unpickle another's.
            return Path, (value.as_posix(),)
        if not isinstance(value, Scenario):
            return NotImplemented
        names = [source.name for source in value.files.sources.values()]
        return scenario_of, (manifest_of_files(value), names, value.request.past)


def pickled(value: object) -> bytes:
    """With each scenario in it as its files, for another process or machine."""
    _Packer(buffer := io.BytesIO()).dump(value)
    return buffer.getvalue()


def scenario_of(manifest: dict[str, Any], names: list[str], past: Past | None) -> Scenario:
    """`names` are how messages call the files."""
    stored = unpack(manifest, Path())
    stored.files.names = dict(zip(stored.files.texts, names, strict=True))
    return load(replace(stored.request, past=past), stored.files)


def load_stored(stored: Stored, asked: Request) -> Scenario:
    """The stored scenario under what is asked."""
    request = replace(stored.request, past=asked.past or stored.request.past)
    request = replace(request, settings=[*request.settings, *asked.settings])
    return _load_with(request, stored.files, asked.extra_rules)


def with_rules(scenario: Scenario, extra: Sequence[Path]) -> Scenario:
    """With these files from the disk laid over it, wherever its own came from."""
    files = scenario.files
    return _load_with(scenario.request, files if isinstance(files, StoredFiles) else None, extra)


def _load_with(request: Request, stored: StoredFiles | None, extra: Sequence[Path]) -> Scenario:
    request = replace(request, extra_rules=[*request.extra_rules, *extra])
    if not stored:
        return load(request)
    disk, files = Files(), copy(stored)
    linked = link([(path, None) for path in extra if not is_sheet(path)], disk)
    for each in linked.declarations.values():
        if isinstance(each, Table):
            disk.read(each.file, each.path.span)
    added = {path: source.text.encode() for path, source in disk.sources.items()}
    files.texts = added | files.texts | {path: disk.read(path).text.encode() for path in extra}
    files.sources = {path: each for path, each in stored.sources.items() if path not in extra}
    return load(request, files)


def unpack(manifest: dict[str, Any], place: Path) -> Stored:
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
    seeds, version = read_count(max(int(manifest["seeds"]), 1)), str(manifest["version"])
    return Stored(request, files, seeds, version, manifest.get("sweep"), manifest.get("past"))


def read_manifest(path: Path) -> Stored:
    source = Files().read(path)
    try:
        manifest = json.loads(source.text)
        if manifest["format"] > NEWEST_FORMAT:
            message = (
                f"`{source.name}` has format {manifest['format']}, and this rulesim reads up to "
                f"{NEWEST_FORMAT}"
            )
            raise InputError(Diagnostic(Code.FILE, message, help="upgrade rulesim"))
        if "diff" in manifest:
            help = "run `before.json` or `after.json` beside it, or `diff` the two"
            raise InputError(Diagnostic(Code.FILE, "this is the manifest of a diff", help=help))
        return unpack(manifest, path.parent)
    except MALFORMED:
        message = f"`{source.name}` is not a manifest that `--out` wrote, or it is damaged"
        raise InputError(Diagnostic(Code.FILE, message)) from None
