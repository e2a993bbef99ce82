"""What the formats of documents share: the form of their values, and their limits."""

from collections.abc import Callable, Sequence
from typing import Any

from rulesim.diagnostics import Code, Diagnostic, InputError, Span

# The keys and indexes that lead from the top of a document to one of its values.
Location = tuple[str | int, ...]
# Returns the place of a value, or of the nearest one on the way there that the file has.
Locator = Callable[[Location], Span]

MAX_DEPTH = 100
# The value of a key that one object has twice. It is a mistake only where it is read.
REPEATED = "#REPEATED!"


class Quoted(str):
    """A text that YAML has in quotes. Its other scalars are texts too, whatever they look like."""


def object_of(pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    """Return an object's keys and values as a dict, with `REPEATED` for any that conflict."""
    found = dict(pairs)
    if len(found) < len(pairs):
        found |= {key: REPEATED for key, value in pairs if found[key] != value}
    return found


def too_deep(place: Span) -> InputError:
    message = f"this file is nested more than the limit of {MAX_DEPTH} deep"
    return InputError(Diagnostic(Code.LIMIT, message, place))
