"""Parses a document in whichever format its name says, and finds the places of its values."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rulesim.attached_cache import AttachedCache
from rulesim.diagnostics import Source, Span
from rulesim.files import format_of
from rulesim.files.documents.values import Location, Locator

_VALUES = AttachedCache[Source, None, Any]()
_LOCATORS = AttachedCache[Source, None, Locator]()


def is_yaml(source: Source) -> bool:
    return format_of(source.path) in (".yaml", ".yml")


def _format(source: Source) -> tuple[Callable[[Source], Any], Callable[[Source], Locator]]:
    """Return the functions that parse a source, and that make its locator."""
    if is_yaml(source):
        from rulesim.files.documents.yaml_text import load_yaml, yaml_locator

        return load_yaml, yaml_locator
    if format_of(source.path) == ".toml":
        from rulesim.files.documents.toml_text import load_toml, toml_locator

        return load_toml, toml_locator
    from rulesim.files.documents.json_text import json_locator, load_json

    return load_json, json_locator


@contextmanager
def _without_collection() -> Iterator[None]:
    """Pause the garbage collector, which would scan a growing document again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def parse_document(source: Source) -> Any:
    """Return a document's value, or raise `InputError`. Several in one file make a list."""
    with _without_collection():
        return _VALUES.get(source, None, lambda: _format(source)[0](source))


def place_in_document(source: Source, location: Location) -> Span:
    """Return where a value is written, or else the nearest one on the way to it."""
    with _without_collection():
        return _LOCATORS.get(source, None, lambda: _format(source)[1](source))(location)
