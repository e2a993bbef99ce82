"""Finds a table's header in a user's file: the sheet, the separator between cells, and the row.

People put titles and remarks above a header, so it is taken to be the row that has the most of the
expected headings. Those are the names of the columns that the caller wants, in the form that
`loose` gives.
"""

import csv
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from rulesim.diagnostics import Code, Diagnostic, InputError, Source, Span, listed, unknown
from rulesim.files.workbook_format import Tab, tabs_of, unescaped
from rulesim.tabular.numerals import is_missing, is_numeral, unit_named
from rulesim.tabular.options import Options
from rulesim.tabular.sheets import SPACES, records, tab_rows

SEPARATORS = ",;\t|"
# The start of a row that is a remark: `#`, or a Markdown fence. It does not match a spreadsheet's
# `#N/A`, `#DIV/0!` or `####`, a name such as `#1`, or a colour, since those rows must not vanish.
REMARK = re.compile(r"```|#(?![0-9]|#+$|[A-ZÀ-Þ/0¡¿_]{2,}[!?]?$|[0-9a-fA-F]{6}$)")
# The header is looked for in this many rows, not counting empty ones.
_ROWS_SEARCHED = 50
_PUNCTUATION = re.compile(r"[\s_./'’\u200b\ufeff-]+")

Rows = list[list[str]]


def loose(name: str) -> str:
    """Return a name without case or punctuation, so `BaseHP`, `Base HP` and `base_hp` are equal."""
    return _PUNCTUATION.sub("", name.casefold()) or name


def unmarked(heading: str) -> str:
    """Return a heading without the `# ` that NumPy writes before the first one."""
    return heading.lstrip("# ") or heading


def without_unit(heading: str) -> str:
    """Return a heading without the unit or remark at its end: `Cooldown (ms)` gives `Cooldown`."""
    return re.sub(r"\s*(?:[(\[\uff08].*|%|, .*)$", "", heading) or heading


def words_of(heading: str) -> str:
    """Return a heading's words in lower case: `baseHP (max)` gives `base hp max`."""
    return " ".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", heading).casefold()))


def last_word(heading: str) -> str:
    return words_of(heading).rpartition(" ")[2]


def unit_of_heading(heading: str) -> str:
    """Return the unit that a heading names, or "" if it names none, or seconds.

    The unit of a rate does not count: `Orders per day` has none, and `Setup (min/job)` has `min`.
    """
    if "%" in heading:
        return "%"
    words = words_of(re.sub(r"°(?!\s?[CF])", " deg ", heading).replace("/", " per "))
    unit = unit_named(last_word(re.sub(r"\bper \S+$", "", words)))
    return "" if unit == "s" else unit


def is_expected(heading: str, expected: Collection[str]) -> bool:
    """Tell whether a heading is among the `expected` normalized names, or is a part of one.

    A part is written as in `pos.x`, `pos_x` or `armour[fire]`.
    """
    return any(name in expected for name in names_in(heading))


def names_in(heading: str) -> tuple[str, str]:
    """Return the normalized forms of a heading, and of the field that it may name a part of."""
    return loose(heading), loose(re.split(r"[.\[]|[ _][xyXY]$", heading)[0])


@dataclass
class Header:
    """A row that may be a table's header."""

    # Its index among all the rows, the empty ones included.
    row: int
    # How many of the expected headings it has.
    matches: int
    # The character between cells, which is empty for a workbook.
    separator: str


def _first_filled_rows(rows: Iterable[list[str]], options: Options) -> dict[int, list[str]]:
    """Return the rows in which to look for the header, by their index, with their cells stripped.

    They are those that `header` names, or else the first that are not empty.
    """
    found: dict[int, list[str]] = {}
    stripped = enumerate([cell.strip() for cell in row] for row in rows)
    first, last = options.header or (0, 0)
    with suppress(csv.Error):
        if first:
            found.update(each for each in islice(stripped, first - 1, last) if any(each[1]))
            return found
        found.update(islice((each for each in stripped if any(each[1])), _ROWS_SEARCHED))
    return found


def _best_row(rows: dict[int, list[str]], expected: Collection[str], separator: str) -> Header:
    """Return the row with the most expected headings, or else the first that is not a title.

    The rows are visited from the last to the first, so that each is judged against those below.
    """
    best, matches_below, width_below = Header(0, 0, separator), 0, None
    for index, row in reversed(rows.items()):
        matches = len({c for c in [unmarked(row[0]), *row[1:]] if c and is_expected(c, expected)})
        width, is_remark = sum(map(bool, row)), bool(REMARK.match(row[0]))
        # A remark or a title may well mention a column.
        is_prose = separator == SPACES and (
            (matches * 2 < width - is_remark and width - is_remark != width_below)
            or any(mark in cell for cell in row for mark in ",;")
        )
        is_likely = not is_remark or (matches > 2 * matches_below and matches > best.matches)
        # Where a long sheet repeats its header, the first one counts.
        is_repeated = best.matches > 0 and row == rows[best.row]
        if is_repeated or (matches >= max(best.matches, 1) and is_likely and not is_prose):
            best = Header(index, matches, separator)
        if not is_remark:
            matches_below, width_below = matches, width
    return best if best.matches else Header(_first_full_row(rows), 0, separator)


def _first_full_row(rows: dict[int, list[str]]) -> int:
    """Return the first row that is neither a remark nor a title, which has only one cell."""
    widths = {
        index: sum(map(bool, row))
        for index, row in rows.items()
        if (row[0] == "#" and row[1:]) or not REMARK.match(row[0])
    }
    widest = max(widths.values(), default=0)
    return next((index for index, width in widths.items() if width > 1 or widest < 3), 0)


def header_in_text(source: Source, expected: Collection[str], options: Options) -> Header:
    """Return the header of a text file, trying each separator on its first lines."""
    lines = [f"{line}\n" for line in source.text[:1_000_000].split("\n", 1000)[:1000]]
    rows_by_separator = {
        each: _first_filled_rows(records(lines, each), options) for each in SEPARATORS + SPACES
    }

    def score(header: Header) -> tuple[int, ...]:
        """Return a key by which the best candidate for the header sorts last."""
        rows = rows_by_separator[header.separator]
        width = len(rows.get(header.row, ()))
        rows_as_wide = sum(
            len(row) == width > 1 for index, row in rows.items() if index >= header.row
        )
        is_punctuation = header.separator != SPACES
        if header.matches:
            return header.matches, is_punctuation, -header.row
        # Without a heading to go by, `1,5;2,5` is two cells.
        is_table = rows_as_wide > 0 and (
            is_punctuation or all(map(is_numeral, list(rows.values())[-1][1:2]))
        )
        return 0, is_table, is_punctuation, rows_as_wide, is_table and header.separator != ","

    return max(
        (_best_row(rows, expected, each) for each, rows in rows_by_separator.items()), key=score
    )


def header_in_workbook(
    source: Source, expected: Collection[str], options: Options, at: Span | None
) -> tuple[Tab, Header]:
    """Return a workbook's sheet and its header. `at` is where the sheet was asked for.

    Without a `sheet`, it is the visible one that has the most of the expected headings.
    """
    tabs, sheet = tabs_of(source), options.sheet
    names = [unescaped(tab.name) for tab in tabs]
    if sheet is None:
        tabs = [tab for tab in tabs if tab.rows or tab.refusal] or tabs
        tabs = [tab for tab in tabs if not tab.is_hidden] or tabs
    else:
        tabs = [tab for tab, name in zip(tabs, names, strict=True) if name == sheet] or [
            tab for tab, name in zip(tabs, names, strict=True) if loose(name) == loose(sheet)
        ]
        if not tabs:
            message = f"`{source.name}` has no sheet named `{sheet}`"
            raise InputError(unknown(Code.TABLE, message, sheet, at, names, "its sheets are"))
    found = [
        (tab, _best_row(_first_filled_rows(tab_rows(source, tab, 0, 1000), options), expected, ""))
        for tab in tabs
    ]
    most = max(header.matches for _, header in found)
    best = [each for each in found if each[1].matches == most]
    if len(best) > 1:
        message = f"`{source.name}` has several sheets that could hold this table"
        notes = [f"they are: {listed(tab.name for tab, _ in best)}"]
        line = options.line("sheet", unescaped(best[0][0].name))
        help = f"name one, as in {line}" if line else "name one with `sheet`"
        raise InputError(Diagnostic(Code.TABLE, message, at, notes=notes, help=help))
    # A sheet that was too large to read may have been the better fit.
    for tab in tabs:
        if tab.refusal:
            message = f"cannot read the sheet `{tab.name}` of `{source.name}`: {tab.refusal}"
            help = "to read another sheet, name it with `sheet`" if len(tabs) > 1 else ""
            raise InputError(Diagnostic(Code.LIMIT, message, at, help=help))
    return best[0]


def looks_like_a_header(first: list[str], below: Rows) -> bool:
    """Tell whether a first row is a header, where columns are asked for only by position.

    It is one if it has a word above a column of numbers, or an empty corner.
    """
    for index, heading in enumerate(first):
        cells = [row[index] for row in below if not is_missing(row[index])]
        if cells and not heading and not index:
            return True
        if (
            cells
            and not (is_missing(heading) or is_numeral(heading))
            and all(map(is_numeral, cells))
        ):
            return True
    return False
