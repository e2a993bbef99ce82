"""Applies settings in order, so that a later one replaces an earlier one.

An *assignment* is a resolved path with the entry that is written for it.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from rulesim.language.ir.types import PerEnum
from rulesim.scenario.entries import Entry, entry_at
from rulesim.scenario.extending import merge
from rulesim.scenario.population.drafts import with_part
from rulesim.scenario.settings.paths import Scope, SettingPath, reading_value
from rulesim.scenario.settings.setting import LENGTHS

Assignment = tuple[SettingPath, Entry]


def param_entries(assignments: Iterable[Assignment]) -> dict[str, Entry]:
    """Return one entry for each param that is assigned, whole or in part.

    The entries are not read yet, so an invalid value does no harm if a later one replaces it.
    """
    entries: dict[str, Entry] = {}
    for path, entry in assignments:
        if path.scope is not Scope.PARAM:
            continue
        if path.part:
            default = (
                entry_at(path.default, entry.span) if isinstance(path.default, tuple) else None
            )
            whole = entries.get(path.base, default)
            if (old := whole and whole.get(path.part)) and old.depth > entry.depth:
                # A part that is a table itself is merged with that of an extended file.
                entry = merge(old, entry)
            entry = with_part(whole, path.part, entry)
        entries[path.base] = entry
    return entries


def cell_values(assignments: Iterable[Assignment]) -> dict[str, Any]:
    """Return the value of each cell that is assigned. Parts that are not come from its sheet."""
    values: dict[str, Any] = {}
    for path, entry in assignments:
        if path.scope is not Scope.CELL:
            continue
        old = values.get(path.base, path.default)
        if isinstance(path.type, PerEnum):
            # The values that a table such as `{ fire = 2 }` leaves out stay as they are.
            path = replace(path, default=old)
        with reading_value(path.name, entry.span):
            values[path.base] = path.put_in(old, path.read(entry.plain))
    return values


def assign_in(document: Entry, assignments: list[Assignment]) -> None:
    """Write the params and the run settings into a document, where `SimConfig` will read them."""
    params = document.value.setdefault("params", entry_at({}, document.span))
    if isinstance(params.value, dict):
        params.value = param_entries(assignments)
    for path, entry in assignments:
        if path.scope is not Scope.RUN or is_overridden(document, path, entry):
            continue
        if path.base in LENGTHS:
            document.value = {k: each for k, each in document.value.items() if k not in LENGTHS}
        table_name, _, key = path.base.rpartition(".")
        table = document
        if table_name:
            table = document.value.setdefault(table_name, entry_at({}, entry.span))
        if isinstance(table.value, dict):
            table.value[key] = entry


def is_overridden(document: Entry, path: SettingPath, entry: Entry) -> bool:
    """Return whether a setting in an extended file's `[params]` is overridden by a later file.

    Run settings and fields have places of their own: the top of the file, and `[[spawn]]`.
    """
    if entry.depth == 0:
        return False
    if path.entity:
        spawns = (
            each for each in document.items("spawn") if each.at(["name"]).value == path.entity
        )
        rivals = [each.at(["fields"]).get(path.base) for each in spawns]
    elif path.base in LENGTHS:
        rivals = [document.get(key) for key in LENGTHS]
    else:
        *tables, key = path.base.split(".")
        rivals = [document.at(tables).get(key)]
    return any(rival and rival.depth < entry.depth for rival in rivals)
