"""What the formats of documents share: the form of their values, and their limits."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from rulesim.diagnostics import Code, Diagnostic, InputError, Span

# The keys and indexes that lead from the top of a document to one of its values.
Location = tuple[str | int, ...]
# Returns the place of a value, or of the nearest one on the way there that the file has.
Locator = Callable[[Location], Span]

MAX_DEPTH = 100
# The value of a key that one object has twice. It is an error only where it is read.
REPEATED = "#REPEATED!"


class Quoted(str):
    """A text that YAML has in quotes. Its other scalars are texts too, whatever they look like."""


def object_of(pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    """Return an object's keys and values as a dict, with `REPEATED` for any that conflict."""
    found = dict(pairs)
    if len(found) < len(pairs):
        found |= {key: REPEATED for key, value in pairs if found[key] != value}
    return found


def typing_advice(line: str) -> str:
    """Return advice for a line with a character that a word processor puts in, or else ""."""
    if re.search("[“”‘’]", line):
        return 'write straight quotes, "like these"'
    has_odd_space = re.search(r"[^\S \t]", line)
    return (
        "replace the non-breaking space in this line with an ordinary space"
        if has_odd_space
        else ""
    )


def invalid(format: str, cause: object, place: Span) -> InputError:
    """Return the error for a file's syntax. The cause may be in the line before `place`."""
    lines = place.source.lines[max(place.line - 2, 0) : place.line]
    help = next(filter(None, map(typing_advice, reversed(lines))), "")
    return InputError(
        Diagnostic(Code.SYNTAX, f"this is not valid {format}: {cause}", place, help=help)
    )


def too_deep(place: Span) -> InputError:
    message = f"this file is nested deeper than the limit of {MAX_DEPTH} levels"
    return InputError(Diagnostic(Code.LIMIT, message, place))
