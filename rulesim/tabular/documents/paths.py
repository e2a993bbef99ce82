"""Follows a path into a document, such as `armor_class[0].value`. Paths are JMESPath."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from rulesim.diagnostics import Code, Diagnostic, InputError, Source, Span
from rulesim.files.documents.values import REPEATED, Location
from rulesim.tabular.cells import FAILED_PATH
from rulesim.tabular.headers import loose

_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_YAML_NUMBER = re.compile(r"-?[0-9]{1,18}(\.[0-9]{1,30})?")
# A path can copy what it finds, as `[a, a]` does. These limit how often.
_LONGEST, _MOST_COPIES = 500, 64
_SIMPLE_NODES = ("field", "index", "subexpression", "index_expression")
_loose = lru_cache(4096)(loose)


def is_path(heading: str) -> bool:
    """Tell whether a heading may be more than one key."""
    return any(mark in heading for mark in '.[("|*')


def path_text(location: Location) -> str:
    """Return the path that leads to a location: `pets[3].name`."""
    steps = (
        f"[{step}]"
        if isinstance(step, int)
        else f".{step if _NAME.fullmatch(step) else json.dumps(step, ensure_ascii=False)}"
        for step in location
    )
    return "".join(steps).removeprefix(".")


def _key_in(values: Any, name: str) -> str:
    """Return an object's own spelling of a key, which matches as a heading does."""
    if name in values:
        return name
    similar = [key for key in values if _loose(key) == _loose(name)]
    return similar[0] if len(similar) == 1 else name


def _nodes(node: Any) -> Iterator[dict[str, Any]]:
    """Yield the nodes of a path's syntax tree, in the order in which they are written."""
    yield node
    for child in node["children"]:
        yield from _nodes(child) if isinstance(child, dict) else ()


def _typed(value: Any) -> Any:
    """Return a YAML value with numbers and bools for its bare texts, for filters to compare."""
    if isinstance(value, dict):
        return {key: _typed(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_typed, value))
    if type(value) is str and (number := _YAML_NUMBER.fullmatch(value)):
        return float(value) if number[1] else int(value)
    return {"true": True, "false": False}.get(value, value) if type(value) is str else value


def _with_locations(value: Any, location: Location, found: dict[int, Location]) -> Any:
    """Return a copy in which every value is a distinct object, noted in `found` by its id."""
    if isinstance(value, dict):
        value = {key: _with_locations(v, (*location, key), found) for key, v in value.items()}
    elif isinstance(value, list):
        value = [_with_locations(v, (*location, at), found) for at, v in enumerate(value)]
    elif type(value) in _OWN_TYPES:
        value = _OWN_TYPES[type(value)](value)
    elif value is None or isinstance(value, bool):
        return value
    found[id(value)] = location
    return value


# Python shares small ints and short texts, but no instances of subclasses. They keep their bases'
# names, by which JMESPath's functions check their arguments.
_OWN_TYPES = {base: type(base.__name__, (base,), {}) for base in (str, int, float)}


class DocumentPath:
    """A JMESPath expression. Making one raises `ValueError`, with words for the user."""

    def __init__(self, text: str) -> None:
        import jmespath

        self._errors = jmespath.exceptions.JMESPathError, TypeError, ArithmeticError
        if len(text) > _LONGEST:
            raise ValueError(f"a path can have at most {_LONGEST} characters")
        try:
            self._expression = jmespath.compile(text)
        except jmespath.exceptions.JMESPathError:
            raise ValueError(
                "it is not a valid path either; in a path, a key with spaces, hyphens or "
                'letters other than A to Z needs quotes, as in "stats.\\"max hp\\""'
            ) from None
        nodes = list(_nodes(self._expression.parsed))
        copying = (each for each in nodes if each["type"].startswith("multi_select"))
        if math.prod(len(each["children"]) for each in copying) > _MOST_COPIES:
            raise ValueError(f"a path may copy a value at most {_MOST_COPIES} times")
        # A path of only keys and indexes is followed here, which is many times faster.
        self.steps: Location | None = None
        if all(each["type"] in _SIMPLE_NODES for each in nodes):
            self.steps = tuple(each["value"] for each in nodes if "value" in each)

    @staticmethod
    def of_sheet(sheet: str, document: Any, source: Source, at: Span | None) -> "DocumentPath":
        """Return the path to a table's rows. A key at the top matches as a heading does."""
        keys = list(document) if isinstance(document, dict) else []
        similar = [sheet] if sheet in keys else [key for key in keys if loose(key) == loose(sheet)]
        try:
            return DocumentPath(path_text((similar[0],)) if len(similar) == 1 else sheet)
        except ValueError as error:
            message = f"`{source.name}` has no key `{sheet}`"
            raise InputError(Diagnostic(Code.TABLE, message, at, notes=[str(error)])) from None

    def search(self, value: Any, is_yaml: bool) -> Any:
        """Return what the path finds in a value, or None."""
        return self.search_all([value], is_yaml)[0]

    def search_all(self, values: list[Any], is_yaml: bool) -> list[Any]:
        """Return what the path finds in each of these values."""
        if self.steps is None:
            return [self._found(_typed(each) if is_yaml else each) for each in values]
        for step in self.steps:
            if isinstance(step, str):
                values = [
                    v.get(_key_in(v, step)) if type(v) is dict else v if v == REPEATED else None
                    for v in values
                ]
            else:
                values = [
                    v[step] if type(v) is list and -len(v) <= step < len(v) else None
                    for v in values
                ]
        return values

    def _found(self, value: Any) -> Any:
        """Evaluate the path. A function that is given null finds nothing, and does not fail."""
        try:
            return self._expression.search(value)
        except self._errors as error:
            return None if getattr(error, "actual_type", "") == "null" else f"{FAILED_PATH}{error}"

    def locate(self, value: Any, is_yaml: bool) -> Location | None:
        """Return where the path's result is in a value, or None if it is not any one part of it."""
        if self.steps is not None and not any(type(s) is int and s < 0 for s in self.steps):
            if self.search(value, is_yaml) is None:
                return None
            steps: list[str | int] = []
            for step in self.steps:
                if isinstance(value, dict | list):
                    steps.append(_key_in(value, step) if isinstance(step, str) else step)
                    value = value[steps[-1]]  # type: ignore[index]
            return tuple(steps)
        found: dict[int, Location] = {}
        copy = _with_locations(_typed(value) if is_yaml else value, (), found)
        return found.get(id(self._found(copy)))

    def locate_items(self, value: Any, is_yaml: bool) -> dict[Any, Location]:
        """Return where each item of the list that the path makes is in a value, by its index."""
        found: dict[int, Location] = {}
        copy = _with_locations(_typed(value) if is_yaml else value, (), found)
        with suppress(TypeError):
            items = enumerate(self._found(copy))
            return {index: found[id(each)] for index, each in items if id(each) in found}
        return {}
