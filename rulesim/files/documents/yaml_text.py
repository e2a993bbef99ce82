"""Parses YAML from the events of PyYAML's parser, so that depth and aliases can be limited.

Every scalar but null stays a text, to be read as its column's type. So `no`, `010` and `1:30` mean
what they do in a CSV file, and a tag builds no object.
"""

from typing import Any

import yaml

from rulesim.diagnostics import Code, Diagnostic, InputError, Source, Span
from rulesim.files.documents.values import (
    MAX_DEPTH,
    Location,
    Locator,
    Quoted,
    invalid,
    object_of,
    too_deep,
)

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_NULLS = frozenset(("", "~", "null", "Null", "NULL"))
# The limit on the characters of the file that its aliases repeat, all together.
MOST_REPEATED = 32 * 2**20


def _place(source: Source, start: Any, end: Any = None) -> Span:
    """Return the place between two of the parser's marks, or of the character at one."""
    first, last = (
        min(source.line_span(mark.line + 1).start + mark.column, len(source.text))
        for mark in (start, end or start)
    )
    return Span(source, first, last if end else min(first + 1, len(source.text)))


def load_yaml(source: Source) -> Any:
    """Return the value of a file, or a list if it has several. Raise `InputError` if it is bad."""
    try:
        documents = _documents(source)
    except yaml.YAMLError as error:
        mark, cause = getattr(error, "problem_mark", None), getattr(error, "problem", None)
        place = _place(source, mark) if mark else source.line_span(1)
        raise invalid("YAML", cause or getattr(error, "reason", error), place) from None
    return documents[0] if len(documents) == 1 else documents


def _documents(source: Source) -> list[Any]:
    # The items of the innermost collection. A mapping's keys and values alternate.
    items: list[Any] = []
    # For each open collection: the items around it, its first event, and `repeated` at that time.
    opened: list[tuple[list[Any], Any, int]] = []
    # Each anchor's value, and how many characters that stands for.
    anchors: dict[str, tuple[Any, int]] = {}
    repeated, scalar = 0, yaml.ScalarEvent
    event: Any
    for event in iter(_LOADER(source.text).get_event, None):
        if type(event) is scalar:
            value = event.value
            items.append(Quoted(value) if event.style else None if value in _NULLS else value)
            if event.anchor:
                anchors[event.anchor] = items[-1], len(value) + 1
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((items, event, repeated))
            items = []
            if len(opened) > MAX_DEPTH:
                raise too_deep(_place(source, event.start_mark))
        elif isinstance(event, yaml.CollectionEndEvent):
            outer, first, before = opened.pop()
            outer.append(
                _mapping(items, source, first) if type(event) is yaml.MappingEndEvent else items
            )
            items = outer
            if first.anchor:
                size = event.end_mark.index - first.start_mark.index + repeated - before  # type: ignore[union-attr]
                anchors[first.anchor] = items[-1], size
        elif isinstance(event, yaml.AliasEvent):
            value, size = anchors.get(event.anchor or "", (None, 0))
            repeated += size
            if not size or repeated > MOST_REPEATED:
                raise InputError(_bad_alias(source, event, is_known=bool(size)))
            items.append(value)
    return items


def _bad_alias(source: Source, event: Any, is_known: bool) -> Diagnostic:
    place = _place(source, event.start_mark, event.end_mark)
    if is_known:
        message = f"this file's aliases repeat more than the limit of {MOST_REPEATED // 2**20} MB"
        return Diagnostic(Code.LIMIT, message, place)
    return Diagnostic(
        Code.SYNTAX, f"the anchor `&{event.anchor}` is not defined before this alias", place
    )


def _mapping(items: list[Any], source: Source, first: Any) -> dict[str, Any]:
    """Return a mapping from its keys and values in turn, with those that `<<` merges into it."""
    try:
        found = object_of(list(zip(items[::2], items[1::2], strict=True)))
    except TypeError:
        message = "a key here is a list or a mapping, but keys must be text"
        raise InputError(
            Diagnostic(Code.SYNTAX, message, _place(source, first.start_mark))
        ) from None
    if None in found:
        found["null"] = found.pop(None)  # type: ignore[call-overload]
    if "<<" in found:
        del found["<<"]
        merged = (value for key, value in zip(items[::2], items[1::2], strict=True) if key == "<<")
        for base in (each for one in merged for each in (one if isinstance(one, list) else [one])):
            if not isinstance(base, dict):
                message = "`<<` takes a mapping, or a list of them"
                raise InputError(Diagnostic(Code.SYNTAX, message, _place(source, first.start_mark)))
            found |= {key: value for key, value in base.items() if key not in found}
    return found


def yaml_locator(source: Source) -> Locator:
    """Return a function that finds values in a file that is known to be valid."""
    try:
        documents = list(yaml.compose_all(source.text, _LOADER))
    except yaml.YAMLError:  # This stricter pass refuses an anchor that is given again.
        documents = []
    keyed: dict[int, dict[Any, Any]] = {}

    def inside(node: Any) -> dict[Any, Any]:
        if id(node) not in keyed and isinstance(node, yaml.MappingNode):
            keyed[id(node)] = {key.value: value for key, value in node.value}
        elif id(node) not in keyed:
            keyed[id(node)] = dict(enumerate(node.value if isinstance(node.value, list) else ()))
        return keyed[id(node)]

    def locate(location: Location) -> Span:
        if not documents:
            return source.line_span(1)
        node = documents[0]
        if location and documents[1:]:
            node, location = documents[int(location[0])], location[1:]
        for step in location:
            if step not in inside(node):
                break
            node = inside(node)[step]
        return _place(source, node.start_mark, node.end_mark)

    return locate
