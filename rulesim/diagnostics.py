"""Errors and warnings as data: where they are, what they are, and how to fix them.

A `Source` is the text of a file, a `Span` is a place in one, and a `Diagnostic` is a message about
a span. Every stage reports a user's errors by raising a `RulesimError` that holds diagnostics.
Nothing is printed here. The functions at the end help to write messages.
"""

import re
from array import array
from bisect import bisect_right
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

# The search for errors stops at this many, since building a message takes a few milliseconds.
MOST_ERRORS = 200
# Of a scenario's errors, only the first are shown.
MOST_SHOWN = 50
# A note lists at most this many of the lines on which an error is repeated.
_MOST_ECHOES = 10
# The first line of a workbook's text, which `files/workbook_format.py` describes.
WORKBOOK_MARK = "rulesim workbook, format 1"
# What `visible` shows in place of each control character.
_SYMBOLS = {code: 0x2400 + code for code in range(32) if chr(code) not in "\t\n"} | dict.fromkeys(
    # Among these are the marks that reverse the direction of text.
    [*range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A)],
    0xFFFD,
)


@dataclass(eq=False)
class Source:
    """The text of one file. `name` is what messages call it."""

    path: Path
    name: str
    text: str = field(repr=False)
    # Where another file first named it.
    named_at: "Span | None" = field(default=None, repr=False)
    # Whether it is held in a manifest or a saved world, where nobody can edit it.
    is_stored: bool = False
    # Whether it was read as a scenario, whatever else it was read as.
    is_scenario: bool = False

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the text and its names, as when a diagnostic comes from another machine."""
        return _source_from_elsewhere, (self.path.as_posix(), self.name, self.text)

    def content_key(self) -> str:
        """Return a string that two sources share only if their content is the same.

        Compare this and not `text`, which a stored table would have to render from its cells.
        """
        return self.text

    @cached_property
    def lines(self) -> list[str]:
        """The text of each line, without its line break."""
        return self.text.split("\n")

    @cached_property
    def line_starts(self) -> Sequence[int]:
        """The offset at which each line starts, in an array since a table may have millions."""
        return self._starts(None)

    def _starts(self, most: int | None) -> Sequence[int]:
        ends = map(re.Match.end, re.finditer("\n", self.text))
        return array("q", islice(chain([0], ends), most and max(most, 2)))

    @cached_property
    def sheet_lines(self) -> list[int]:
        """The numbers of the lines that name a workbook's sheets. Any other file has none."""
        if not self.text.startswith(f"{WORKBOOK_MARK}\n"):
            return []
        return [number for number, line in enumerate(self.lines[1:], 2) if line[:1] not in "\t"]

    def line_span(self, line: int) -> "Span":
        """Return the span of a whole line, counting from 1, or of the nearest line that exists."""
        # The header of a table with a million lines is found without indexing them all.
        is_near_top = line < 100 and "line_starts" not in vars(self) and len(self.text) > 2**20
        starts = self._starts(line + 1) if is_near_top else self.line_starts
        line = min(max(line, 1), len(starts))
        end = starts[line] - 1 if line < len(starts) else len(self.text)
        return Span(self, starts[line - 1], end)


def _source_from_elsewhere(path: str, name: str, text: str) -> Source:
    """Rebuild a pickled source. Its path comes as text, which any platform can unpickle."""
    return Source(Path(path), name, text)


def column_letters(column: int) -> str:
    """Return a spreadsheet's letters for a column: 1 is A, and 27 is AA."""
    rest, last = divmod(column - 1, 26)
    return (column_letters(rest) if rest > 0 else "") + chr(ord("A") + last)


class Address(NamedTuple):
    """The place of a cell in a workbook, as in `Units!B4`. Rows and columns count from 1."""

    sheet: str
    row: int
    column: int

    def __str__(self) -> str:
        return f"{self.sheet}!{column_letters(self.column)}{self.row}"


@dataclass(frozen=True)
class Span:
    """A range of a file's characters, from offset `start` up to `end`."""

    source: Source
    start: int
    end: int

    @property
    def line(self) -> int:
        """The line on which the span starts, counting from 1."""
        return bisect_right(self.source.line_starts, self.start)

    @property
    def column(self) -> int:
        """The column at which the span starts, counting from 1."""
        return self.start - self.source.line_starts[self.line - 1] + 1

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def brief(self) -> str:
        """The span's text on one line, with each run of white space as one space."""
        return " ".join(self.text.split())

    @property
    def address(self) -> Address | None:
        """The cell in which the span starts, or None if the file is not a workbook."""
        starts, lines = self.source.sheet_lines, self.source.lines
        if not starts:
            return None
        start = starts[max(bisect_right(starts, self.line) - 1, 0)]
        column = lines[self.line - 1].count("\t", 0, self.column - 1)
        return Address(lines[start - 1].split("\t")[0], max(self.line - start, 1), max(column, 1))

    @property
    def row(self) -> int:
        """The number that the user knows the span's line by: in a workbook, its sheet's row."""
        return address.row if (address := self.address) else self.line

    @property
    def place(self) -> str:
        """The file's name and the line or cell, as in `main.rules:12`."""
        return f"{self.source.path.name}:{self.address or self.line}"


class Code(StrEnum):
    """The code that is shown with a diagnostic. Errors start with E, and warnings with W."""

    SYNTAX = "E0101"
    INDENTATION = "E0102"
    FILE = "E0103"
    UNKNOWN_NAME = "E0201"
    DUPLICATE = "E0202"
    AMBIGUOUS = "E0203"
    UNKNOWN_FIELD = "E0204"
    MISMATCH = "E0301"
    OPTIONAL = "E0302"
    ARGUMENTS = "E0303"
    NOT_CONSTANT = "E0304"
    READ_ONLY = "E0305"
    MISPLACED = "E0401"
    EFFECT = "E0402"
    CYCLE = "E0403"
    NO_RETURN = "E0404"
    PEEKING = "E0405"
    SETTING = "E0501"
    TABLE = "E0502"
    USAGE = "E0503"
    FAULT = "E0601"
    INVARIANT = "E0602"
    EXPECTATION = "E0603"
    LIMIT = "E0604"
    UNUSED = "W0701"
    LOST_UPDATE = "W0702"
    CONTESTED = "W0703"
    CERTAIN = "W0704"
    GLYPH = "W0705"
    ROUNDING = "W0709"
    ODD_ROW = "W0710"
    MISSING_UNIT = "W0712"
    TIED_TO_TICKS = "W0720"
    DEADLOCK = "W0721"
    FROM_DISK = "W0711"


@dataclass
class Diagnostic:
    """One error or warning."""

    code: Code
    message: str
    span: Span | None = None
    # A few words that are shown beside the span.
    label: str = ""
    # Other places that are involved, each with its own label.
    related: Sequence[tuple[Span, str]] = ()
    # Further facts, and then advice on what to do.
    notes: Sequence[str] = ()
    help: str = ""
    # Text that could replace what `span` covers.
    fix: str | None = None
    # For a name that is not known: all the names that would be valid there.
    candidates: Sequence[str] = field(default=(), repr=False)
    # Errors with equal causes are one problem, such as each use of a name that is not declared.
    cause: Hashable = field(default=None, repr=False)

    @property
    def is_error(self) -> bool:
        return self.code.startswith("E")

    def __str__(self) -> str:
        span = self.span
        place = f"{span.source.name}:{span.address or span.line}: " if span else ""
        details = [text for text in (self.label, *self.notes, self.help) if text]
        return "; ".join([place + self.message, *details])


class RulesimError(Exception):
    """A failure that the user can fix. `diagnostics` says what and where.

    `exit_code` is the status with which a command then ends.
    """

    exit_code = 2

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = list(diagnostics)

    def __str__(self) -> str:
        return "\n".join(str(diagnostic) for diagnostic in self.diagnostics)


class InputError(RulesimError):
    """An error in rules, a scenario or a setting. Nothing was run."""


def misuse(message: str, help: str = "") -> InputError:
    """Return the error for an error in a command line, or in a call from Python."""
    return InputError(Diagnostic(Code.USAGE, message, help=help))


class CannotGoOn(InputError):
    """No seed could resume from a checkpoint, which is an input error, not a failed run."""


class WriteError(InputError):
    """An output could not be written."""


class RunError(RulesimError):
    """The rules failed while running."""

    exit_code = 3


class InvariantError(RunError):
    """An `invariant` did not hold."""

    exit_code = 1


def in_reading_order(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Return the diagnostics sorted by file and place, without repeats."""
    unique = {(d.span and (d.span.source.name, d.span.start), d.message): d for d in diagnostics}
    return [unique[key] for key in sorted(unique, key=lambda key: key[0] or ("", 0))]


def without_echoes(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Return only the first error in each file for each `cause`, with a note of the later lines."""
    groups: dict[Hashable, list[Diagnostic]] = {}
    for each in in_reading_order(diagnostics):
        key = (each.span.source, each.cause) if each.span and each.cause else id(each)
        groups.setdefault(key, []).append(each)
    found = []
    for first, *echoes in groups.values():
        if lines := list(dict.fromkeys(each.span.line for each in echoes if each.span)):
            more = f" and {len(lines) - _MOST_ECHOES} more" if lines[_MOST_ECHOES:] else ""
            numbers = ", ".join(map(str, lines[:_MOST_ECHOES])) + more
            note = f"the same problem occurs again on {'lines' if lines[1:] else 'line'} {numbers}"
            first = replace(first, notes=[*first.notes, note])
        found.append(first)
    return found


def closest(name: str, candidates: Iterable[str]) -> str | None:
    """Return the candidate that `name` is most likely a misspelling of, or None.

    One edit is allowed for every three letters, whatever their case. Ties go alphabetically.
    """
    from rapidfuzz.distance import OSA

    allowed, wanted = len(name) // 3, name.lower()
    distances = (
        (OSA.distance(wanted, each.lower(), score_cutoff=allowed), each)
        for each in candidates
        if each != name
    )
    distance, best = min(distances, default=(allowed + 1, ""))
    return best if distance <= allowed else None


def visible(text: str) -> str:
    """Return a text with its control characters as symbols, except tabs and line breaks.

    An escape becomes `␛`, so that a user's file cannot control the terminal.
    """
    return text if text.isprintable() else text.translate(_SYMBOLS)


def listed(names: Iterable[str], most: int = 16) -> str:
    """Return the names in alphabetical order, with commas. Any beyond `most` are only counted."""
    ordered = sorted(names)
    more = f" and {len(ordered) - most} more" if len(ordered) > most else ""
    return ", ".join(ordered[:most]) + more


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, as in `1 row` or `1,200 rows`."""
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('ss') else 's'}"


def unknown(
    code: Code, message: str, name: str, span: Span | None, known: Iterable[str], among: str = ""
) -> Diagnostic:
    """Return the error for a `name` that is not in `known`, with a suggestion if one is close.

    If `among` is given, a note lists the known names after those words.
    """
    names = list(known)
    diagnostic = Diagnostic(code, message, span, candidates=names)
    if among and names:
        diagnostic.notes = [f"{among}: {listed(names)}"]
    if guess := closest(name, names):
        diagnostic.label = f"did you mean `{guess}`?"
        if span and span.text == name:
            diagnostic.help, diagnostic.fix = "correct the spelling", guess
    return diagnostic
