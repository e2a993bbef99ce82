"""Makes and reads manifests. A manifest is JSON that holds all that a run was made from.

With it, the run can be repeated anywhere. Rules and scenarios are under `files`, as text. Of tables
and maps it holds only an extract of what was read, under `data`, as `tabular/stored/extracts.py`
defines. Formats 1 and 2 may hold those whole, under `files`. A run that resumed from a checkpoint
describes that under `past`. A scenario is also sent to other processes as its manifest.
"""

import io
import json
import os
import pickle
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Any

from rulesim.diagnostics import Code, Diagnostic, InputError, Source, Span
from rulesim.files import Files, absolute
from rulesim.locations import RULES, SCENARIOS
from rulesim.scenario.checkpoints.world_header import WorldFile
from rulesim.scenario.loading import load
from rulesim.scenario.scenario import Checkpoint, Request, Scenario
from rulesim.scenario.schema import read_count
from rulesim.scenario.settings.setting import Setting
from rulesim.tabular.data_files import data_of, is_data, mark_as_data
from rulesim.tabular.stored.extracting import extract_of
from rulesim.tabular.stored.extracts import FileExtract
from rulesim.tabular.stored.tables import StoredSource
from rulesim.version import __version__

# A manifest has the lowest format that holds it, so that an older rulesim refuses only what it
# would misread.
FORMAT, _FORMAT_WITH_CHECKPOINT, _FORMAT_WITH_DATA, _FORMAT_WITH_ACROSS = 1, 2, 3, 4
NEWEST_FORMAT = _FORMAT_WITH_DRAWS = 5
# What reading JSON of the wrong shape may raise.
MALFORMED = (ValueError, KeyError, TypeError, AttributeError, RecursionError, OverflowError)


def _portable(path: Path, folder: Path, hides_home: bool = True) -> str:
    """Return the name under which a manifest holds a path: as a rule, relative to `folder`.

    A name starts with `std:` or `home:` where a relative one would spell out where rulesim is
    installed, or whose home folder the file is in.
    """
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
    """Undo `_portable`."""
    for prefix, base in (("std:", RULES / "std"), ("home:", _home())):
        if name.startswith(prefix):
            return absolute(base / name.removeprefix(prefix))
    return absolute(folder / name)


def _home() -> Path:
    return absolute(os.path.expanduser("~"))


def _uses_full_paths(texts: Iterable[tuple[str, str]]) -> bool:
    """Return whether any of these files, given as names and texts, names another by its full path.

    Such a path must still lead where it did, so the manifest has to keep the model's real folder.
    """
    home = re.escape(_home().name or "\0")
    whole = re.compile(rf"""["'](?:/\w|[A-Za-z]:[\\/]|\\\\)|\.\.[\\/][^\n"']*{home}[\\/]""")
    naming = (text for name, text in texts if name.lower().endswith((".toml", ".rules")))
    return any(map(whole.search, naming))


def manifest_of(scenario: Scenario, seeds: int) -> dict[str, Any]:
    """Return the manifest of a run with this many seeds.

    Its `folder` is absolute, so one that is to be saved goes through `relocated` first.
    """
    folder = scenario.request.path.parent
    return _with_checkpoint(scenario, folder, with_study=True) | {
        "seeds": seeds,
        "folder": folder.as_posix(),
    }


def with_across(manifest: dict[str, Any], across: Iterable[Setting]) -> dict[str, Any]:
    """Return the manifest of one version in a diff, with the settings of its `--across`, if any."""
    stored = [each.json() for each in across]
    format = max(manifest["format"], _FORMAT_WITH_ACROSS)
    return manifest | {"format": format, "across": stored} if stored else manifest


def _with_checkpoint(scenario: Scenario, folder: Path, with_study: bool) -> dict[str, Any]:
    """Return a manifest that also describes the checkpoint that the scenario resumes from."""
    manifest = _without_checkpoint(scenario, folder, with_study)
    formats = [manifest["format"], _FORMAT_WITH_CHECKPOINT]
    if not (checkpoint := scenario.request.past):
        return manifest
    record: dict[str, Any] = {"tick": checkpoint.tick}
    if checkpoint.within is not None:
        record["within"] = f"{checkpoint.within}s"
    if checkpoint.world:
        record |= {
            "world": _portable(checkpoint.world.path, folder),
            "checksum": checkpoint.world.archive.checksum,
        }
    else:
        record["manifest"] = _with_checkpoint(checkpoint.scenario, folder, with_study=False)
        formats.append(record["manifest"]["format"])
    return manifest | {"format": max(formats), "past": record}


def manifest_of_files(scenario: Scenario) -> dict[str, Any]:
    """Return a manifest of the model alone: no checkpoint, and no data that only a study read."""
    folder = scenario.request.path.parent
    return _without_checkpoint(scenario, folder, with_study=False) | {"folder": folder.as_posix()}


def _without_checkpoint(scenario: Scenario, folder: Path, with_study: bool) -> dict[str, Any]:
    """Return the files, settings and config of a scenario, with paths relative to `folder`.

    `with_study` includes the tables that only a study read, such as those of `--fit`.
    """
    request, files = scenario.request, scenario.files
    texts = {path: each.text for path, each in files.sources.items() if not is_data(each)}
    extracts = {
        path: extract
        for path, source in files.sources.items()
        if (extract := extract_of(source, with_study))
    }
    hides_home = not _uses_full_paths((path.name, text) for path, text in texts.items())
    # A manifest that is made from another calls its files the same.
    known = files.stored_as if isinstance(files, StoredFiles) else {}

    def name(path: Path) -> str:
        return known.get(path) or _portable(path, folder, hides_home)

    manifest = {
        "format": _FORMAT_WITH_DATA if extracts else FORMAT,
        "version": __version__,
        "model": name(request.path) if request.path.parent != folder else request.path.name,
        "seeds": 1,
        "with": list(map(name, request.extra_rules)),
        "rules": request.rules and name(request.rules),
        "settings": [setting.json(bool(scenario.draws_file)) for setting in request.settings],
        "config": scenario.config.model_dump(mode="json", by_alias=True),
        "files": {name(path): text for path, text in texts.items()},
        "data": {name(path): extract.document() for path, extract in extracts.items()},
        # Where the bundled scenarios were, so that files that were named as one are found again.
        "bundled": name(SCENARIOS),
    }
    if scenario.draws_file:
        draws = {"draws": request.draws and name(request.draws), "drawn_seed": request.drawn_seed}
        manifest |= {"format": _FORMAT_WITH_DRAWS, **draws}
    return manifest


def kept_in(folder: Path, manifest: dict[str, Any]) -> dict[str, Any]:
    """Return a manifest for saving in `folder`, with the model's folder relative to that one.

    It can then be shared or moved.
    """
    if "folder" not in manifest or _uses_full_paths(manifest["files"].items()):
        return manifest
    return manifest | {"folder": _portable(Path(manifest["folder"]), absolute(folder))}


def comes_with_rulesim(name: str, manifest: dict[str, Any]) -> bool:
    """Return whether a file in a manifest was bundled with the rulesim that wrote it.

    That may have been any release, installed anywhere.
    """
    # This made-up folder is deep enough that no `..` is lost at the root.
    folder = absolute("/" + "x/" * 64)
    path, scenarios = (_path_of(each, folder) for each in (name, manifest["bundled"]))
    bundled = (RULES / "std", scenarios, scenarios.with_name(RULES.name))
    return any(map(path.is_relative_to, bundled))


def differing_files(stored: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    """List the files that both manifests hold, and that differ in what the model reads.

    `stored` may be of any release. What only a study read, such as its points, is not compared.
    """
    texts = wanted["files"]
    names = [name for name, text in stored["files"].items() if texts.get(name, text) != text]
    old, new = stored.get("data", {}), wanted["data"]
    if whole := [name for name in new if name in stored["files"] and name not in old]:
        try:
            earlier = unpack(stored, Path())
            old = manifest_of_files(load(earlier.request, earlier.files))["data"]
        except InputError:
            return names + whole

    def contents(document: dict[str, Any]) -> object:
        return FileExtract.model_validate(document).contents()

    return names + [n for n in new if n in old and contents(old[n]) != contents(new[n])]


class StoredFiles(Files):
    """The files in a manifest, read as if they were still at the paths that they had."""

    is_stored = True

    def __init__(self, manifest: dict[str, Any], folder: Path) -> None:
        super().__init__()
        self.folder, self.bundled = folder, _path_of(manifest["bundled"], folder)
        texts, data = manifest["files"], manifest.get("data", {})
        self.texts: dict[Path, bytes] = {
            self.path_of(name): text.encode() for name, text in texts.items()
        }
        self.extracts = {self.path_of(n): FileExtract.model_validate(e) for n, e in data.items()}
        # Each file's name in the manifest, and any name that messages should use for it.
        self.stored_as = {self.path_of(name): name for name in [*texts, *data]}
        self.names: dict[Path, str] = {}
        # The files that `--with` has laid over the stored ones.
        self.laid_over: frozenset[Path] = frozenset()
        # For one version in a diff, the settings of its `--across`, which no stored file holds.
        self.across = list(map(Setting.from_json, manifest.get("across", ())))

    def path_of(self, name: str) -> Path:
        """Return the path of a file, from the name that it has in the manifest."""
        return _path_of(name, self.folder)

    def _stored_path(self, path: Path) -> Path:
        """Return the path that the file had when it was stored: rulesim may have moved since."""
        if path in self.texts or path in self.extracts or path.drive != SCENARIOS.drive:
            return path
        return absolute(self.bundled / os.path.relpath(path, SCENARIOS))

    def holds(self, path: Path) -> bool:
        """Return whether the manifest has this file, whole or as an extract."""
        return self._stored_path(path) in self.texts or self._stored_path(path) in self.extracts

    def extract_at(self, path: Path) -> FileExtract | None:
        """Return the extract that a file is read from, or None if the whole file is held."""
        stored_path = self._stored_path(path)
        return None if stored_path in self.texts else self.extracts.get(stored_path)

    def fetch(self, path: Path) -> bytes:
        stored_path = self._stored_path(path)
        if stored_path in self.texts:
            return self.texts[stored_path]
        if stored_path in self.extracts:
            return StoredSource(path, path.name, self.extracts[stored_path], None).text.encode()
        raise FileNotFoundError(path)

    def read(self, path: Path, named_at: Span | None = None, code_page: str = "") -> Source:
        path = absolute(path)
        if path not in self.sources and (extract := self.extracts.get(self._stored_path(path))):
            if self._stored_path(path) in self.texts:  # `--with` has put a whole file in its place
                data = mark_as_data(super().read(path, named_at, code_page))
            else:
                stored = self.sources[path] = StoredSource(path, self.name(path), extract, named_at)
                data = mark_as_data(stored)
                data.stored = stored
            data.replaces = extract.replaces
        source = super().read(path, named_at, code_page)
        source.is_stored = path not in self.laid_over
        return source

    def identity(self, path: Path) -> Path:
        return absolute(path)

    def name(self, path: Path) -> str:
        return self.names.get(path) or super().name(path)

    def missing(self, path: Path, named_at: Span | None) -> Diagnostic:
        return Diagnostic(Code.FILE, f"the manifest does not contain `{path.name}`", named_at)


@dataclass
class Stored:
    """The run that a manifest describes: its request, its files and its number of seeds."""

    request: Request
    files: StoredFiles
    seeds: int
    # The release of rulesim that wrote it.
    version: str
    # The manifest's JSON for its sweep and for its checkpoint, where it has them.
    sweep: dict[str, Any] | None
    past: dict[str, Any] | None


class _ScenarioPickler(pickle.Pickler):
    """A pickler that writes each scenario as its manifest, and paths in a portable form."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Path):
            # One platform cannot unpickle another's.
            return Path, (value.as_posix(),)
        if isinstance(value, WorldFile):
            # The scenario is sent apart from the world, and an earlier release's manifest holds
            # whole workbooks, which must not travel.
            archive = value.archive.with_document_erased("manifest")
            return WorldFile, (value.path, value.name, archive, value.header)
        if not isinstance(value, Scenario):
            return NotImplemented
        # The files of a pattern are stored as one table, and `where` may have left some out.
        names = {
            path: source.name
            for path, source in value.files.sources.items()
            if not (data := data_of(source)) or data.tables or data.map
        }
        return scenario_of, (manifest_of_files(value), names, value.request.past)


def pickled(value: object) -> bytes:
    """Pickle a value for another process or machine, with each scenario in it as its manifest."""
    _ScenarioPickler(buffer := io.BytesIO()).dump(value)
    return buffer.getvalue()


def scenario_of(
    manifest: dict[str, Any], names: dict[Path, str], checkpoint: Checkpoint | None
) -> Scenario:
    """Load a scenario that `pickled` wrote. `names` are what messages call its files."""
    stored = unpack(manifest, Path())
    stored.files.names = names
    return load(replace(stored.request, past=checkpoint), stored.files)


def unpack(manifest: dict[str, Any], place: Path) -> Stored:
    """Return the run that a manifest describes. `place` is the folder that the manifest is in.

    A damaged manifest raises one of `MALFORMED`.
    """
    files = StoredFiles(manifest, _path_of(manifest["folder"], place))
    settings = list(map(Setting.from_json, manifest["settings"]))
    request = Request(
        files.path_of(manifest["model"]),
        [files.path_of(name) for name in manifest["with"]],
        files.path_of(manifest["rules"]) if manifest["rules"] else None,
        settings,
        draws=files.path_of(manifest["draws"]) if manifest.get("draws") else None,
        drawn_seed=None if (seed := manifest.get("drawn_seed")) is None else int(seed),
    )
    seeds, version = read_count(max(int(manifest["seeds"]), 1)), str(manifest["version"])
    return Stored(request, files, seeds, version, manifest.get("sweep"), manifest.get("past"))


class _ManifestFiles(Files):
    """A reader with no limit on size, since a manifest holds any number of files and digests."""

    def most_bytes(self, path: Path) -> None:
        return None


def read_manifest(path: Path) -> Stored:
    """Read a manifest's file, or raise `InputError` with the cause."""
    source = _ManifestFiles().read(path)
    try:
        manifest = json.loads(source.text)
        if manifest["format"] > NEWEST_FORMAT:
            message = (
                f"`{source.name}` has format {manifest['format']}, but this version of rulesim "
                "reads formats up to "
                f"{NEWEST_FORMAT}"
            )
            raise InputError(Diagnostic(Code.FILE, message, help="upgrade rulesim"))
        if "diff" in manifest:
            help = "run `before.json` or `after.json` beside it, or `diff` the two"
            raise InputError(
                Diagnostic(Code.FILE, "this is the manifest of a diff, not of one run", help=help)
            )
        return unpack(manifest, path.parent)
    except MALFORMED:
        message = f"`{source.name}` is not a manifest that `--out` wrote, or it is damaged"
        raise InputError(Diagnostic(Code.FILE, message)) from None
