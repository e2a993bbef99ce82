"""Reads TOML into *entries*, which are values that know their places in the file."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rulesim.diagnostics import Source, Span
from rulesim.files.documents.toml_text import load_toml, toml_places
from rulesim.files.documents.values import Location


@dataclass
class Entry:
    """A value, its place, and its key's place. A table or an array holds more entries."""

    value: Any
    span: Span
    key_span: Span
    # How many `extends` lie between the scenario that is loaded and the file that holds this entry.
    depth: int = 0
    # For `[params]`: the same table in the file that this one extends, which applies first.
    inherited: "Entry | None" = None

    @property
    def plain(self) -> Any:
        """The value as tomli gives it, with no entries inside."""
        if isinstance(self.value, dict):
            return {key: entry.plain for key, entry in self.value.items()}
        return [entry.plain for entry in self.value] if isinstance(self.value, list) else self.value

    def at(self, location: Iterable[str | int]) -> "Entry":
        """Return the entry at a path of keys and indexes, or the nearest one on the way there."""
        entry = self
        for step in location:
            held = entry.value
            if isinstance(held, dict):
                entry = held.get(step, entry)
            elif isinstance(held, list) and isinstance(step, int):
                entry = held[step]
        return entry

    def get(self, key: str) -> "Entry | None":
        return self.value.get(key) if isinstance(self.value, dict) else None

    def items(self, key: str) -> "list[Entry]":
        """Return the entries of the array under a key. A single value counts as an array of one."""
        entry = self.get(key)
        return [] if entry is None else entry.value if isinstance(entry.value, list) else [entry]

    @property
    def path(self) -> Path:
        """The value as a path, which is relative to the file that holds it."""
        return self.span.source.path.parent / str(self.value).replace("\\", "/")


def entry_at(value: Any, span: Span, key_span: Span | None = None) -> Entry:
    """Return an entry for a value that comes from no TOML. All inside it gets the same place."""
    if isinstance(value, dict):
        value = {key: entry_at(item, span) for key, item in value.items()}
    elif isinstance(value, list | tuple):
        value = [entry_at(item, span) for item in value]
    return Entry(value, span, key_span or span)


def read_toml(source: Source, depth: int = 0) -> Entry:
    """Return the entry for a whole file, or raise `InputError` if it is not valid TOML."""
    document, places = load_toml(source), toml_places(source)

    def located(value: Any, location: Location, outer: tuple[Span, Span]) -> Entry:
        place = places.get(location, outer)
        if isinstance(value, dict):
            value = {key: located(item, (*location, key), place) for key, item in value.items()}
        elif isinstance(value, list):
            value = [located(item, (*location, rank), place) for rank, item in enumerate(value)]
        return Entry(value, *place, depth)

    return located(document, (), (source.line_span(1), source.line_span(1)))
