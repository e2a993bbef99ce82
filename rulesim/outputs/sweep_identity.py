"""Decides whether a stored sweep or tuning is the one that a command asks for, and may resume.

Each is described by its manifest: the JSON that lists its files, settings and design. Where it
runs, and on what engine, does not matter. A manifest's key `past` describes the checkpoint that the
runs start from.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from rulesim.diagnostics import InputError
from rulesim.files import absolute
from rulesim.outputs.folder import MANIFEST, PROGRESS
from rulesim.scenario.scenario import Request, Scenario
from rulesim.storage.loading import load_any
from rulesim.storage.manifest import (
    NEWEST_FORMAT,
    comes_with_rulesim,
    differing_files,
    manifest_of,
)

# What messages call each study, by its key in a manifest.
_STUDIES = {"sweep": "sweep", "tune": "tuning"}
# The keys of a design that a message names with "another", and not with "other".
_SINGULAR = ("goal", "objective", "budget")
# What a message calls the keys of a design whose own names a user would not know.
_SHOWN_AS = {"shape": "points", "values": "points", "adds_seeds": "seeds", "is_capped": "budget"}


def difference(stored: dict[str, Any], wanted: dict[str, Any]) -> str:
    """Return how a stored study differs from the wanted one, or "" if they are the same.

    The text completes a sentence that starts with the folder's name: "holds a sweep with …".
    """
    if stored["format"] > NEWEST_FORMAT:
        return "was written by a newer rulesim"
    key = "tune" if "tune" in wanted else "sweep"
    noun = _STUDIES[key]
    if key not in stored:
        found = next((name for each, name in _STUDIES.items() if each in stored), "run or a diff")
        return f"holds a {found}, not a {noun}"
    if any(stored.get(each) != wanted.get(each) for each in ("draws", "drawn_seed")):
        return f"holds a {noun} with other parameter draws"
    other = differing_files(stored, wanted)
    if stored["version"] != wanted["version"]:
        other = [name for name in other if not comes_with_rulesim(name, stored)]
    if other:
        return f"holds a {noun} of other rules or data: `{other[0]}` differs"
    if any(stored[key] != wanted[key] for key in ("model", "with", "rules")):
        model = " with ".join([stored["model"], *stored["with"]])
        return f"holds a {noun} of another model, `{model}`"
    if _checkpoint_identity(stored) != _checkpoint_identity(wanted):
        return f"holds a {noun} that continues from a different saved world or `--at`"
    # A fit runs only up to `--until`, so a change to that flag would otherwise show as `ticks`.
    has_other_end, has_other_data = (
        name in stored[key] and json.dumps(stored[key][name]) != json.dumps(wanted[key][name])
        for name in ("until", "data")
    )
    if has_other_end and has_other_data:
        return "holds a fit of the data up to another time: `--until` differs"
    other = _differing_settings(stored, wanted)
    # A fit's `ticks` follows from its data. Other settings, such as `start`, can move the data.
    are_fits = stored[key].get("data") and wanted[key].get("data")
    if are_fits and (has_other_end or has_other_data) and {*other} <= {"ticks", "duration"}:
        return "holds a fit of other observations: the data has changed"
    if other:
        return f"holds a {noun} with other settings: `{other[0]}` differs"
    if other := [
        name
        for name, value in stored[key].items()
        if json.dumps(value) != json.dumps(wanted[key][name])
    ]:
        what = _SHOWN_AS.get(other[0], other[0])
        return f"holds a {noun} with {'another' if what in _SINGULAR else 'other'} {what}"
    return ""


def _differing_settings(stored: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    """Return the names of the params, limits, options and entities' fields that differ."""

    def sections(manifest: dict[str, Any]) -> list[dict[str, Any]]:
        config = manifest["config"]
        others = config | {"params": None, "limits": None}
        return [config["params"], config["limits"], others, manifest["tables"]]

    def fields(manifest: dict[str, Any]) -> dict[str, Any]:
        return {each["name"]: each["value"] for each in manifest["settings"] if "." in each["name"]}

    # Only the stored names are compared, so a setting added by a later release does not count.
    pairs = zip(sections(stored), sections(wanted), strict=True)
    names = [name for old, new in pairs for name in old if old[name] != new.get(name)]
    old, new = fields(stored), fields(wanted)
    return names + [name for name in old | new if old.get(name) != new.get(name)]


def _checkpoint_identity(manifest: dict[str, Any]) -> list[Any]:
    """Return what identifies a study's checkpoint, with the params that a timed change replaces."""
    checkpoint = manifest.get("past") or {}
    earlier = checkpoint.get("manifest")
    params = [earlier["config"]["params"], _checkpoint_identity(earlier)] if earlier else []
    return [checkpoint.get("tick"), checkpoint.get("within"), checkpoint.get("checksum"), *params]


def holds_inexact_sweep(folder: Path) -> bool:
    """Return whether a folder has a sweep that treated its results as random.

    Earlier releases did so even for deterministic rules, and ran them on many seeds.
    """
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        stored = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
        return not stored["sweep"].get("is_exact")
    return False


def as_it_was_swept(folder: Path, scenario: Scenario) -> Scenario:
    """Return the scenario to read a folder's sweep with, which is usually `scenario` itself.

    If the sweep is finished, and a release has since changed rules that come with rulesim, it is
    the scenario with the rules that the sweep had.
    """
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError, InputError):
        stored, progress = (
            json.loads((folder / name).read_text(encoding="utf-8")) for name in (MANIFEST, PROGRESS)
        )
        wanted = stored | {"draws": None} | json.loads(json.dumps(manifest_of(scenario, 1)))
        is_older = stored["version"] != wanted["version"] and differing_files(stored, wanted)
        if progress["finished"] and is_older and not difference(stored, wanted):
            return load_any(Request(absolute(folder / MANIFEST)))[0]
    return scenario
