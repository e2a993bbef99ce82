"""Loads a stored scenario with more settings, and with files from the disk laid over it.

A stored scenario reads its files from a manifest or a saved world. An overlay is a rules file or a
sheet that `--with` adds, and it comes from the disk, as do the files of any tables that it
declares. The stored model's own tables must still get the cells that were stored, so it is an error
if such a file has other values in them.
"""

import os
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path

from rulesim.diagnostics import Code, Diagnostic, InputError, Span
from rulesim.files import Files, absolute, is_pattern, split_pattern
from rulesim.language.syntax.linker import link
from rulesim.language.syntax.nodes import Table
from rulesim.scenario.loading import load, read_document, rules_paths, with_settings
from rulesim.scenario.models import is_sheet
from rulesim.scenario.scenario import Request, Scenario
from rulesim.storage.manifest import Stored, StoredFiles
from rulesim.tabular.data_files import data_of
from rulesim.tabular.stored.extracting import extract_of
from rulesim.tabular.stored.extracts import request_digest


def load_stored(stored: Stored, new_request: Request) -> Scenario:
    """Load a stored scenario with the settings, overlays and checkpoint of a new request."""
    request = replace(stored.request, past=new_request.past or stored.request.past)
    request = replace(request, settings=[*request.settings, *new_request.settings])
    files = stored.files
    if path := new_request.draws:
        request, files = replace(request, draws=path, drawn_seed=None), _with_file(files, path)
    return _load_with(request, files, new_request.extra_rules)


def with_draws_file(scenario: Scenario, path: Path) -> Scenario:
    """Return a scenario with the draws of a file on the disk, in place of any that it had."""
    request = replace(scenario.request, draws=path, drawn_seed=None)
    return with_settings(replace(reading_from_disk(scenario, path), request=request), [], anew=True)


def reading_from_disk(scenario: Scenario, path: Path | None) -> Scenario:
    """Return a scenario that reads one file as it is on the disk now, wherever its own are from."""
    files = scenario.files
    if not path:
        return scenario
    if isinstance(files, StoredFiles):
        is_only_stored = files.holds(path) and not _is_on_disk(path)
        return scenario if is_only_stored else replace(scenario, files=_with_file(files, path))
    # What one scenario reads must not be stored with another.
    files = copy(files)
    files.sources = {each: source for each, source in files.sources.items() if each != path}
    return replace(scenario, files=files)


def _with_file(stored: StoredFiles, path: Path) -> StoredFiles:
    """Return stored files with one more from the disk, which replaces any at the same path."""
    files = copy(stored)
    files.texts = stored.texts | Files().contents(path, None)
    files.sources = {each: source for each, source in stored.sources.items() if each != path}
    files.laid_over |= {path}
    return files


def with_rules(scenario: Scenario, extra: Sequence[Path]) -> Scenario:
    """Load a scenario again with these files from the disk over it, wherever its own came from."""
    files = scenario.files
    return _load_with(scenario.request, files if isinstance(files, StoredFiles) else None, extra)


def _load_with(request: Request, stored: StoredFiles | None, extra: Sequence[Path]) -> Scenario:
    """Load a request with `extra` overlays. Its own files come from `stored`, or else the disk."""
    request = replace(request, extra_rules=[*request.extra_rules, *extra])
    if not stored:
        return load(request)
    disk, files = Files(), copy(stored)
    link([(path, None) for path in extra if not is_sheet(path)], disk)
    linked_texts = {path: source.text.encode() for path, source in disk.sources.items()}
    files.texts = linked_texts | files.texts
    for path in extra:
        files.texts |= disk.contents(path, None)
    # Other rules read other cells, and what one scenario reads must not be stored with another.
    files.sources = {
        path: source
        for path, source in stored.sources.items()
        if path not in extra and not (extra and data_of(source))
    }
    overlays = {*extra, *(linked_texts.keys() - stored.texts.keys())}
    files.laid_over |= overlays
    sheets = {
        path: named_at
        for path, named_at in _sheets_named_by(overlays, request, files).items()
        if path not in extra and (_is_on_disk(path) or not stored.holds(path))
    }
    for path, named_at in sheets.items():
        files.texts |= disk.contents(path, named_at)
    files.laid_over |= sheets.keys()
    replaced = {path: named_at for path, named_at in sheets.items() if stored.holds(path)}
    try:
        scenario = load(request, files)
    except InputError as error:
        first = error.diagnostics[0]
        notes = (
            f"`{at.source.name}` names `{files.name(path)}`, so the file on disk was read in place "
            "of the stored copy"
            for path, at in replaced.items()
        )
        first.notes = [*first.notes, *notes]
        raise
    for path, named_at in replaced.items():
        if _changes_stored_cells(path, stored, files, overlays):
            name = files.name(path)
            message = f"`{name}` on disk differs from the stored copy, which the model still reads"
            help = (
                "copy the file to another name and use the copy here, or load the model from "
                "its own files"
            )
            raise InputError(Diagnostic(Code.FILE, message, named_at, help=help))
    return scenario


def _is_on_disk(path: Path) -> bool:
    return os.path.exists(split_pattern(path)[0] if is_pattern(path) else path)


def _sheets_named_by(overlays: set[Path], request: Request, files: Files) -> dict[Path, Span]:
    """Return the files of the tables that these rules files declare or override."""
    if not overlays:
        return {}
    paths = rules_paths(request, read_document(request.path, files))
    linked = link([each for each in paths if not is_sheet(each[0])], files)
    return {
        absolute(each.file): each.path.span
        for each in linked.declarations.values()
        if isinstance(each, Table) and each.path.span.source.path in overlays
    }


def _changes_stored_cells(
    path: Path, stored: StoredFiles, files: StoredFiles, overlays: set[Path]
) -> bool:
    """Return whether the stored model's own tables, spawns or map got other cells from `files`."""
    source = files.read(path)
    if not (data := data_of(source)) or not (new := extract_of(source, with_study=False)):
        return False
    own = {
        request_digest(request)
        for request, requesters in data.requested_by.items()
        if requesters - overlays
    }
    tables = [each for each in new.tables if each.request in own]
    if not (old := stored.extract_at(path)):
        return bool(tables or new.map) and stored.fetch(path) != source.text.encode()
    old_map, new_map = (each.map and each.map.cells for each in (old, new))
    return old_map != new_map or not all(map(old.agrees_with, tables))
