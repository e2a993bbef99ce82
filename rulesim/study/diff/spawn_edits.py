"""Finds and describes how the spawns of a diff's two sides differ.

A scenario's spawns are rows, each of which makes one or more entities. The rows are compared in
*units*, and a unit that differs is one edit. A named entity is a unit, and so are all the unnamed
rows of one kind. A unit's *label* is the entity's name, or "Kind (unnamed)".
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import compress
from operator import ne
from typing import Any

from rulesim.diagnostics import Span, counted
from rulesim.runtime.values import text_of
from rulesim.scenario.population.spawning import ABSENT, Behaviors, Spawning, Spawns
from rulesim.tabular.categorical import Categorical, picked

_CHANGES_SHOWN = 3


def labels_of(spawning: Spawning) -> list[str]:
    """Return the label of each row's unit."""
    unnamed = f"{spawning.kind} (unnamed)"
    return [name or unnamed for name in spawning.names]


def _behavior_texts(behaviors: Behaviors) -> list[str]:
    """Return each behavior as text, with the fields that it is given in order of name."""
    return [
        f"{b}({text_of(dict(sorted(fields.items())), 12)[1:-1]})" if fields else str(b)
        for b, fields in behaviors
    ]


def _properties(spawning: Spawning) -> dict[str, Categorical[Any]]:
    """Return the columns by which rows are compared: kind, count, time, behaviors and fields.

    The key of a field ends in a space, so that a field named `count`, say, does not clash.
    """
    return {
        "kind": Categorical.repeating(spawning.kind.name, len(spawning)),
        "count": spawning.counts,
        "at": spawning.at.map(float),
        "behaviors": spawning.behaviors.map(_behavior_texts),
        **{f"{name} ": column for name, column in spawning.fields.items()},
    }


class _Side:
    """The rows of one side, numbered consecutively across all its `[[spawn]]` entries."""

    def __init__(self, spawns: Spawns) -> None:
        self._spawnings = list(spawns)
        self._properties = list(map(_properties, spawns))
        self.labels = [label for each in spawns for label in labels_of(each)]
        self.property_names = {name for properties in self._properties for name in properties}

    @cached_property
    def groups(self) -> dict[str, list[int]]:
        """The numbers of each unit's rows, by label."""
        groups: dict[str, list[int]] = {}
        for row, label in enumerate(self.labels):
            groups.setdefault(label, []).append(row)
        return groups

    def _locate(self, row: int) -> tuple[int, int]:
        """Return the index of the spawning that holds a row, and the row's index within it."""
        for index, spawning in enumerate(self._spawnings):
            if row < len(spawning):
                return index, row
            row -= len(spawning)
        raise IndexError(row)

    def place(self, row: int) -> Span:
        """Return where a row is written."""
        index, row = self._locate(row)
        return self._spawnings[index].place(row)

    def properties(self, row: int) -> dict[str, Any]:
        """Return the properties that a row gives a value."""
        index, row = self._locate(row)
        values = ((name, column[row]) for name, column in self._properties[index].items())
        return {name: value for name, value in values if value is not ABSENT}

    def column(self, name: str) -> list[Any]:
        """Return one property of every row, with `ABSENT` for the rows that lack it."""
        values: list[Any] = []
        for spawning, properties in zip(self._spawnings, self._properties, strict=True):
            values += properties[name].tolist() if name in properties else [ABSENT] * len(spawning)
        return values

    def row_counts(self, label: str, names: Sequence[str]) -> Counter[str]:
        """Count a unit's rows by their values for these properties."""
        columns = (picked(self.column(name), self.groups[label]) for name in names)
        return Counter(map(str, zip(*columns, strict=True)))


def changed_spawns(before: Spawns, after: Spawns) -> Iterator[tuple[str, str, Span]]:
    """Yield, for each unit that differs, its label, a summary of the difference, and its place."""
    if before is after:
        return
    old, new = _Side(before), _Side(after)
    names = sorted(old.property_names | new.property_names)
    # Pair off each unit's rows in order, so that whole columns can be compared at once.
    paired_old: list[int] = []
    paired_new: list[int] = []
    for label, rows in new.groups.items():
        old_rows = old.groups.get(label, [])
        paired_old += old_rows[: len(rows)]
        paired_new += rows[: len(old_rows)]
    differing: set[int] = set()
    for name in names:
        differs = map(
            ne, picked(old.column(name), paired_old), picked(new.column(name), paired_new)
        )
        differing.update(compress(paired_new, differs))
    for label in {**new.groups, **old.groups}:
        old_rows, new_rows = old.groups.get(label, []), new.groups.get(label, [])
        changed = [
            index
            for index, row in enumerate(new_rows)
            if row in differing or index >= len(old_rows)
        ]
        if not changed and len(old_rows) == len(new_rows):
            continue
        if not old_rows or not new_rows:
            summary = "added" if new_rows else "removed"
        elif len(old_rows) != len(new_rows):
            unchanged = (old.row_counts(label, names) & new.row_counts(label, names)).total()
            summary = (
                f"{counted(len(old_rows), 'row')} → {counted(len(new_rows), 'row')} "
                f"({len(old_rows) - unchanged} removed, {len(new_rows) - unchanged} added)"
            )
        else:
            summary = _summary(
                (
                    f"row {index + 1}, " if len(old_rows) > 1 else "",
                    old.properties(old_rows[index]),
                    new.properties(new_rows[index]),
                )
                for index in changed
            )
        yield (
            label,
            summary,
            new.place(new_rows[changed[0]]) if changed else old.place(old_rows[-1]),
        )


def _summary(rows: Iterator[tuple[str, dict[str, Any], dict[str, Any]]]) -> str:
    """Describe the first few changed values. A row is a prefix, and its old and new properties."""
    shown, count = list[str](), 0
    for prefix, old, new in rows:
        for name in {**old, **new}:
            was, now = old.get(name, "default"), new.get(name, "default")
            count += was != now
            if was != now and count <= _CHANGES_SHOWN:
                shown.append(
                    f"{prefix}{name.strip()} {_value_text(was, now)} → {_value_text(now, was)}"
                )
    more = f", and {count - len(shown)} more" if count > len(shown) else ""
    return ", ".join(shown) + more


def _value_text(value: Any, other: Any) -> str:
    """Return a value as text. Of a dict, show only the items that differ from the other's."""
    if isinstance(value, dict) and isinstance(other, dict):
        value = {key: item for key, item in value.items() if other.get(key) != item}
    return text_of(value, 12)


def is_reordered(before: Spawns, after: Spawns) -> bool:
    """Return whether the units that both sides have first appear in another order."""
    if before is after:
        return False
    old, new = ({n: None for each in side for n in labels_of(each)} for side in (before, after))
    return [label for label in old if label in new] != [label for label in new if label in old]
