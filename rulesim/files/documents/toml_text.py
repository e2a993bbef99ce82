"""Parses TOML, for scenarios and tables alike.

tomli reads the values but not their places, so a second, lenient pass finds those.
"""

import re
from typing import Any

import tomli

from rulesim.diagnostics import Code, Diagnostic, InputError, Source, Span
from rulesim.files.documents.values import Location, Locator, typing_advice

_STRING = r'"""(?:[^\\]|\\.)*?"{3,5}|\'\'\'.*?\'{3,5}|"(?:[^"\\]|\\.)*"|\'[^\']*\''
_DATE_AND_TIME = r"[0-9-]{10} [0-9]{2}:[-+:.0-9Z]+"
_BARE_KEY = re.compile(r"[\w-]+")
_TOKEN = re.compile(
    rf"{_STRING}|{_DATE_AND_TIME}|#[^\n]*|[\[\]{{}},=]|[^\s\[\]{{}},=#\"']+", re.DOTALL
)
_NEEDS_QUOTES = re.compile(r"=\s*([^\s\"'\[{#][^#]*?)\s*(#.*)?$")


def load_toml(source: Source) -> dict[str, Any]:
    """Return the value of a file, or raise `InputError` if it is not valid TOML."""
    try:
        return tomli.loads(source.text)
    except tomli.TOMLDecodeError as error:
        raise InputError(_explain(source, error)) from None
    except (RecursionError, ValueError):
        message = "this file nests too deeply, or holds a number that is too long"
        raise InputError(Diagnostic(Code.LIMIT, message, source.line_span(1))) from None


def toml_places(source: Source) -> dict[Location, tuple[Span, Span]]:
    """Return the place of each value and of its key, in a file that is known to be valid."""
    return _Scanner(source).places


def toml_locator(source: Source) -> Locator:
    """Return a function that finds values in a file that is known to be valid."""
    places = toml_places(source)

    def locate(location: Location) -> Span:
        ways = (location[:length] for length in range(len(location), 0, -1))
        return next((places[each][0] for each in ways if each in places), source.line_span(1))

    return locate


def _explain(source: Source, error: tomli.TOMLDecodeError) -> Diagnostic:
    """Return a syntax error, with advice for the errors that people often make."""
    position = min(error.pos, len(source.text))
    span = Span(source, position, position + (source.text[position : position + 1].strip() != ""))
    line = source.lines[span.line - 1]
    diagnostic = Diagnostic(
        Code.SYNTAX, f"this is not valid TOML: {error.msg[0].lower()}{error.msg[1:]}", span
    )
    if advice := typing_advice(line):
        diagnostic.help = advice
    elif key := re.match(r"\s*([^\s=\"'#\[]*[^\x00-\x7f][^\s=]*)\s*=", line):
        diagnostic.help = f'a key with letters other than A to Z needs quotes: "{key[1]}"'
    elif re.match(r"\s*\w+\s*:", line):
        diagnostic.help = "write `=` between a key and its value"
    elif "overwrite" in error.msg or "twice" in error.msg:
        diagnostic.message, diagnostic.span = "this key is set twice", source.line_span(span.line)
    elif "\\" in line:
        diagnostic.help = "write `/` in a path, not `\\`"
    elif bare := _NEEDS_QUOTES.search(line):
        text = bare[1]
        if truth := re.search(r"=\s*(True|False|TRUE|FALSE)\b", line):
            diagnostic.help = f"write `{truth[1].lower()}`"
        elif "=" in text or text.endswith(("}", "]")):
            diagnostic.help = 'put quotes around text, and around a number with a unit: "30s"'
        elif re.fullmatch(r"\d+,\d+|\.\d+|\d+\.", text):
            diagnostic.help = "write a decimal point with a digit on both sides"
        else:
            diagnostic.help = f'put quotes around text, and around a number with a unit: "{text}"'
    return diagnostic


class _Scanner:
    """Finds the places of the values and keys in TOML that is known to be valid."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.tokens = [match for match in _TOKEN.finditer(source.text) if match[0][0] != "#"]
        self.next = 0
        self.places: dict[Location, tuple[Span, Span]] = {}
        self.counts: dict[Location, int] = {}
        table: Location = ()
        try:
            while self.peek():
                if self.peek() == "[":
                    table = self.header()
                else:
                    self.pair(table)
        except (IndexError, tomli.TOMLDecodeError):
            # What follows is placed at the table that holds it.
            pass

    def peek(self) -> str:
        return self.tokens[self.next][0] if self.next < len(self.tokens) else ""

    def span_from(self, first: int) -> Span:
        return Span(self.source, self.tokens[first].start(), self.tokens[self.next - 1].end())

    def key(self, until: str) -> tuple[list[str], Span]:
        """Read a dotted key, up to and including the token `until`. Return its parts and span."""
        first = self.next
        while self.tokens[self.next][0] != until:
            self.next += 1
        span, parts = self.span_from(first), []
        nested: Any = (
            {span.text: 0} if _BARE_KEY.fullmatch(span.text) else tomli.loads(f"{span.text} = 0")
        )
        while isinstance(nested, dict):
            ((part, nested),) = nested.items()
            parts.append(part)
        self.next += 1
        return parts, span

    def header(self) -> Location:
        """Read a `[table]` or `[[array]]` header, and return the location of its table."""
        is_array = self.tokens[self.next + 1][0] == "["
        self.next += 1 + is_array
        parts, span = self.key("]")
        self.next += is_array
        location: Location = ()
        for depth, part in enumerate(parts, 1):
            location = (*location, part)
            self.places.setdefault(location, (span, span))
            if is_array and depth == len(parts):
                self.counts[location] = self.counts.get(location, 0) + 1
            if location in self.counts:
                location = (*location, self.counts[location] - 1)
        self.places[location] = span, span
        return location

    def pair(self, table: Location) -> None:
        """Read one `key = value` in a table."""
        parts, span = self.key("=")
        for length in range(1, len(parts)):
            self.places.setdefault((*table, *parts[:length]), (span, span))
        self.value((*table, *parts), span)

    def value(self, location: Location, key_span: Span | None) -> None:
        """Read one value, and record its place and those of all that it holds."""
        first, opener = self.next, self.peek()
        self.next += 1
        if closer := {"[": "]", "{": "}"}.get(opener):
            index = 0
            while self.tokens[self.next][0] != closer:
                if opener == "{":
                    self.pair(location)
                else:
                    self.value((*location, index), None)
                index += 1
                self.next += self.peek() == ","
            self.next += 1
        span = self.span_from(first)
        self.places[location] = span, key_span or span
