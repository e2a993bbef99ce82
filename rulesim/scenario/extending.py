"""Reads a scenario file together with the file that it `extends`, which is its *base*.

The result is one document. Tables merge key by key, and the extending file wins. `[[spawn]]` and
`[[change]]` tables are added to the base's, while `[sweep]` and `[tune]` replace the base's whole.
`[params]` is a list of settings, which apply after the base's.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rulesim.diagnostics import Code, Diagnostic, InputError, Span
from rulesim.files import Files
from rulesim.locations import bundled_scenarios
from rulesim.scenario.entries import Entry, read_toml
from rulesim.scenario.settings.setting import LENGTHS

# A table that has all the keys of one of these groups is a `[map]`.
_KEYS_OF_A_MAP = (("legend",), ("field", "file"), ("field", "rows"))
# In a map, giving either key of a pair drops both of the base's.
_EXCLUSIVE_MAP_KEYS = ({"rows", "file"}, {"legend", "field"})


def read_with_bases(
    path: Path, files: Files, named_at: Span | None = None, extended_by: Sequence[Path] = ()
) -> Entry:
    """Return a scenario file's TOML, merged over that of its base, and so on down the chain.

    For a base, `named_at` is the `extends` that names it, and `extended_by` the files above it.
    """
    if files.identity(path) in extended_by:
        raise InputError(Diagnostic(Code.CYCLE, "these scenarios extend each other", named_at))
    source = files.read(path, named_at)
    source.is_scenario = True
    document = read_toml(source, depth=len(extended_by))
    if all(document.get(key) for key in LENGTHS):
        span = document.at(["duration"]).key_span
        raise InputError(Diagnostic(Code.SETTING, "give `ticks` or `duration`, not both", span))
    if not (extends := document.value.pop("extends", None)):
        return document
    if not isinstance(extends.value, str):
        message = "`extends`: expected the name of one file, in quotes"
        raise InputError(Diagnostic(Code.SETTING, message, extends.span))
    base_path = extends.path
    if not base_path.suffix:
        base_path = bundled_scenarios().get(extends.value, base_path)
    base = read_with_bases(base_path, files, extends.span, [*extended_by, files.identity(path)])
    return _extended(base, document)


def _extended(base: Entry, document: Entry) -> Entry:
    """Return a whole document laid over that of its base."""
    if any(document.get(key) for key in LENGTHS):
        base.value = {key: entry for key, entry in base.value.items() if key not in LENGTHS}
    for study in filter(document.get, ("sweep", "tune")):
        base.value.pop(study, None)
    merged = merge(base, document)
    if own := document.get("params"):
        merged.value["params"] = replace(own, inherited=base.get("params"))
    if document.get("change"):
        merged.value["change"].value = base.items("change") + document.items("change")
    if document.get("spawn"):
        spawns = _merged_spawns(base.items("spawn"), document.items("spawn"))
        merged.value["spawn"] = Entry(spawns, merged.span, merged.span)
    return merged


def merge(base: Entry, over: Entry) -> Entry:
    """Return a copy of `over`. If both are tables, it also has the keys that only `base` has."""
    if not (isinstance(base.value, dict) and isinstance(over.value, dict)):
        return replace(over)
    own = {key: merge(base.get(key) or entry, entry) for key, entry in over.value.items()}
    is_map = any(all(base.get(key) for key in keys) for keys in _KEYS_OF_A_MAP)
    dropped = {key for keys in _EXCLUSIVE_MAP_KEYS if is_map and keys & own.keys() for key in keys}
    inherited = {key: entry for key, entry in base.value.items() if key not in dropped}
    return replace(over, value=inherited | own)


def _merged_spawns(inherited: list[Entry], own: list[Entry]) -> list[Entry]:
    """Return both lists of spawns as one. One with an inherited one's name is merged into it."""
    merged = list(inherited)
    ranks = {
        str(name.value): rank for rank, spawn in enumerate(merged) if (name := spawn.get("name"))
    }
    for spawn in own:
        name = spawn.get("name")
        rank = ranks.pop(str(name.value), None) if name else None
        if rank is None:
            merged.append(spawn)
        else:
            merged[rank] = merge(merged[rank], spawn)
    return merged
