"""Parses JSON, with the comments and trailing commas that games allow, and JSON Lines."""

import json
import re
from collections.abc import Iterator
from functools import cache
from itertools import accumulate
from typing import Any

from rulesim.diagnostics import Code, Diagnostic, InputError, Source, Span
from rulesim.files.documents.values import (
    MAX_DEPTH,
    Location,
    Locator,
    invalid,
    object_of,
    too_deep,
)

_DECODER = json.JSONDecoder(object_pairs_hook=object_of, strict=False)
_COMMENT = r"//[^\n]*+|/\*.*?(?:\*/|\Z)"
# A string is matched too, so that nothing inside it is taken for a comment.
_EXTRAS = re.compile(
    rf'("(?:[^"\\]++|\\.)*+"?)|{_COMMENT}|,(?=(?:\s++|(?>{_COMMENT}))*+[\]}}])', re.DOTALL
)
# Quick tests for a comment or a trailing comma. Each starts with literal text, for a fast search.
_SIGNS_OF_EXTRAS = (r"//(?<!http://)(?<!https://)", r"/\*", r",\s*+[\]}]")
_SPACE, _GAP = re.compile(r"\s*+"), re.compile(r"[\s,:]*+")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_DEPTH_STEPS = dict.fromkeys(b"[{", 1) | dict.fromkeys(b"]}", -1)


def _standard(text: str) -> str:
    """Return the text with spaces in place of its comments and trailing commas."""
    if not any(re.search(sign, text) for sign in _SIGNS_OF_EXTRAS):
        return text
    return _EXTRAS.sub(lambda match: match[1] or " " * len(match[0]), text)


def _is_too_deep(text: str) -> bool:
    """Tell whether the parser would recurse too far, which could end the process."""
    outside_strings = "".join(text.replace("\\\\", "").replace('\\"', "").split('"')[::2])
    brackets = outside_strings.encode(errors="replace").translate(None, _NOT_BRACKETS)
    return any(map(MAX_DEPTH.__lt__, accumulate(map(_DEPTH_STEPS.__getitem__, brackets))))


def _after(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position


def _documents(text: str) -> Iterator[tuple[Any, int, int]]:
    """Yield each value at the top of a text, with its start and its end."""
    start = _after(_SPACE, text, 0)
    while start < len(text):
        value, end = _DECODER.raw_decode(text, start)
        yield value, start, end
        start = _after(_SPACE, text, end)


def json_in_cell(text: str) -> Any:
    """Return the value of a cell's JSON, or raise `ValueError`."""
    if _is_too_deep(text):
        raise ValueError(f"this is nested deeper than the limit of {MAX_DEPTH} levels")
    return _DECODER.decode(text)


def load_json(source: Source) -> Any:
    """Return the value of a file, or a list if it has several. Raise `InputError` if it is bad."""
    text = _standard(source.text)
    if _is_too_deep(text):
        raise too_deep(Span(source, 0, 1))
    try:
        values = [value for value, _, _ in _documents(text)]
    except json.JSONDecodeError as error:
        cause = error.msg[0].lower() + error.msg[1:].removesuffix(" at")
        place = Span(source, error.pos, min(error.pos + 1, len(text)))
        raise invalid("JSON", cause, place) from None
    except ValueError:
        message = "this file holds a number that is too long"
        raise InputError(Diagnostic(Code.LIMIT, message, Span(source, 0, 1))) from None
    return values[0] if len(values) == 1 else values


def json_locator(source: Source) -> Locator:
    """Return a function that finds values in a file that is known to be valid."""
    text = _standard(source.text)
    documents = [(start, end) for _, start, end in _documents(text)]

    @cache
    def inside(start: int) -> dict[str | int, tuple[int, int]]:
        """Return the start and the end of each value in the list or object that starts here."""
        found: dict[str | int, tuple[int, int]] = {}
        position = _after(_GAP, text, start + 1)
        while text[start] in "[{" and text[position] not in "]}":
            key: str | int = len(found)
            if text[start] == "{":
                key, position = _DECODER.raw_decode(text, position)
                position = _after(_GAP, text, position)
            found[key] = position, _DECODER.raw_decode(text, position)[1]
            position = _after(_GAP, text, found[key][1])
        return found

    def locate(location: Location) -> Span:
        ends = documents[0] if documents else (0, 0)
        if location and documents[1:]:
            ends, location = documents[int(location[0])], location[1:]
        for step in location:
            if step not in inside(ends[0]):
                break
            ends = inside(ends[0])[step]
        return Span(source, *ends)

    return locate
