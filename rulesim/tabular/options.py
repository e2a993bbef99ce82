"""What a user says about how to read a table's file, after its name or in a `[[spawn]]`.

Most files need none of it. Where the reader could take a file in two ways, it stops, and its
message gives the option that decides between them.
"""

import codecs
import fnmatch
import json
import re
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from rulesim.diagnostics import Code, Diagnostic, InputError, Span, listed
from rulesim.language.dates import DAY_FIRST, MONTH_FIRST

# How a column is asked for: by its heading, or by its position, which counts from 1.
Key = str | int
HOURS_FIRST, MINUTES_FIRST = "h:m", "m:s"
# The options that take one of a few texts.
CHOICES = {
    "decimal": (".", ","),
    "dates": (DAY_FIRST, MONTH_FIRST),
    "times": (HOURS_FIRST, MINUTES_FIRST),
}
_LAST_HEADER_ROW = 1000


@dataclass(frozen=True)
class Condition:
    """One condition of `where`, which a row must meet to be read."""

    key: Key
    # "in" or "not" for a cell that is or is not among the values; or else one of `<`, `>=`, etc.
    op: str
    values: tuple[Any, ...]
    # Whether the values are those of an enum, and so match as its names do in a cell.
    are_names: bool = False
    span: Span | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Options:
    """How to read one table. `docs/spreadsheets.md` explains each option."""

    # A workbook's sheet, or the path to the rows of a document. None means the one that fits best.
    sheet: str | None = None
    # The first and the last row of the header. Both are 0 if there is none.
    header: tuple[int, int] | None = None
    encoding: str = ""
    decimal: str = ""
    dates: str = ""
    times: str = ""
    where: tuple[Condition, ...] = ()
    # The names of rows to read, or to leave out, whatever they look like. `*` stands for any text.
    keep: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    # The name of the first row that is below the table.
    until: str = ""
    # The columns that the user says name the rows.
    named_by: tuple[Key, ...] = ()
    # The scenario's `start`, from which dates count.
    start: datetime | None = None
    # Where the options are written, if they can be. Advice is given in that syntax.
    syntax: Literal["rules", "toml", ""] = ""
    # Whether both the file and the model come from a manifest or a saved world. The user cannot add
    # options there, so anything ambiguous is read as it was in the stored run.
    is_stored: bool = False

    def settled(self) -> list[Any]:
        """Return the options, except `sheet`, that decide the rows and values of a table."""
        where = [(each.key, each.op, each.values) for each in self.where]
        options = [self.header, self.decimal, self.dates, self.times, where, self.keep, self.skip]
        options += [self.until] if self.until else []
        return options if any(options) else []

    def line(self, option: str, value: str) -> str:
        """Return how the user would write an option, in backticks, or "" if there is no place."""
        written = json.dumps(value, ensure_ascii=False)
        if self.syntax == "toml":
            return f"`{option} = {written}`"
        return f"`{option} {value if option == 'header' else written}`" if self.syntax else ""

    def advice_to_add(self, written: str) -> str:
        """Return the words that tell the user where to add an option, as `line` writes it."""
        place = "to the `[[spawn]]`" if self.syntax == "toml" else "after the file's name"
        return f"add {written} {place}"

    def keep_or_skip(self, name: str) -> str:
        """Return the advice for a row that may be data, and may not."""
        if not self.syntax:
            return "if this row is not data, remove it or start it with `# `"
        keep, skip = (self.line(word, name) for word in ("keep", "skip"))
        return f"{self.advice_to_add(keep)} to read it as a row, or {skip} to leave it out"

    def choice(self, option: str) -> str:
        """Return the end of a message that offers the choices of an option, or "" if it cannot."""
        lines = " or ".join(self.line(option, each) for each in CHOICES[option])
        return f"; to say which, {self.advice_to_add(lines)}" if self.syntax else ""


def name_pattern(name: str) -> re.Pattern[str]:
    """Return the pattern for a name in `keep`, `skip` or `until`."""
    return re.compile(fnmatch.translate(re.sub(r"[\[?]", r"[\g<0>]", name.strip())))


def checked_text(option: str, text: str, place: Span) -> str:
    """Return the value of `encoding`, or of one of `CHOICES`. Raise `InputError` if it is bad."""
    if option != "encoding" and text.lower() in CHOICES[option]:
        return text.lower()
    if option != "encoding":
        choices = listed(f'"{each}"' for each in CHOICES[option]).replace('", "', '" or "')
        raise InputError(Diagnostic(Code.TABLE, f"`{option}` must be {choices}", place))
    try:
        b"a".decode(text, "ignore")
    except (LookupError, ValueError):
        help = "the usual ones are cp1250, cp1251, cp1252, gbk, big5, shift_jis and cp949"
        message = f"there is no encoding named `{text}`"
        raise InputError(Diagnostic(Code.TABLE, message, place, help=help)) from None
    return codecs.lookup(text).name


def checked_header(first: object, last: object, place: Span) -> tuple[int, int]:
    """Return the rows of `header`, or raise `InputError` if they cannot be those."""
    if (
        type(first) is int
        and type(last) is int
        and (0 < first <= last <= _LAST_HEADER_ROW or first == last == 0)
    ):
        return first, last
    message = (
        f"`header` must be a row number from 1 to {_LAST_HEADER_ROW:,}, a range such as 1..2, "
        "or 0 for no header"
    )
    raise InputError(Diagnostic(Code.TABLE, message, place))
