"""Whether two manifests are of one sweep. Where it runs, and on what engine, does not matter."""

import json
from typing import Any

from rulesim.config.manifest import FORMAT


def difference(stored: dict[str, Any], wanted: dict[str, Any]) -> str:
    """Why a folder with that manifest cannot take this sweep."""
    if stored["format"] > FORMAT:
        return "was written by a newer rulesim"
    if "sweep" not in stored:
        return "holds a run or a diff, not a sweep"

    def on_entities(manifest: dict[str, Any]) -> dict[str, Any]:
        return {each["name"]: each["value"] for each in manifest["settings"] if "." in each["name"]}

    # A file that only one has is a table of points, which is compared by its values below.
    if other := [n for n, text in stored["files"].items() if wanted["files"].get(n, text) != text]:
        return f"holds a sweep of other rules or data: `{other[0]}` differs"
    if any(stored[key] != wanted[key] for key in ("model", "with", "rules")):
        return (
            f"holds a sweep of another model, `{' with '.join([stored['model'], *stored['with']])}`"
        )
    old, new = (
        [
            m["config"]["params"],
            m["config"]["limits"],
            m["config"] | {"params": 0, "limits": 0},
            m["tables"],
        ]
        for m in (stored, wanted)
    )
    # A setting that a later release adds is none of this sweep's.
    other = [name for a, b in zip(old, new, strict=True) for name in a if a[name] != b.get(name)]
    fields = on_entities(stored), on_entities(wanted)
    other += [name for name in fields[0] | fields[1] if fields[0].get(name) != fields[1].get(name)]
    if other:
        return f"holds a sweep with other settings: `{other[0]}` differs"
    if other := [
        key
        for key, value in stored["sweep"].items()
        if json.dumps(value) != json.dumps(wanted["sweep"][key])
    ]:
        what = "points" if other[0] in ("shape", "values") else other[0]
        return f"holds a sweep with {'another goal' if what == 'goal' else f'other {what}'}"
    return ""
