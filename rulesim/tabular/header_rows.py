"""Finds a table's headings when its header has several rows.

Studios put rows of comments and of types between the names of the columns and the data. Such a row
has words above the columns that hold numbers.
"""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from rulesim.language.dates import is_date
from rulesim.tabular.headers import Header, is_expected, loose, unmarked
from rulesim.tabular.numerals import is_missing, is_numeral, looks_like_dice
from rulesim.tabular.sheets import SPACES, Sheet

_MOST_ROWS, _ROWS_SAMPLED = 8, 20
_TYPE = re.compile(
    r"(?i)(?:(?:list|array|vector|map|dict)\W+)*(?:u?int\d*|integer|u?long|short|byte|float\d*|double"
    r"|decimal|number|numeric|num|real|fixed|bool|boolean|string|str|text|enum|date|datetime|dice"
    r"|[iuf](?:8|16|32|64))(?:[?\[\]<>#&(].*)?"
)


class HeaderRows(NamedTuple):
    """The rows of a header, by their indexes in the sheet."""

    rows: range
    # Those of them that are taken for comments only because they do not look like data.
    presumed: list[int]


def is_figure(text: str) -> bool:
    """Tell whether a cell is a number, a date or dice, which no row of a header holds."""
    return is_numeral(text) or is_date(text) or looks_like_dice(text)


def is_word(text: str) -> bool:
    """Tell whether a cell has letters, and is no mark for a missing value, error or formula."""
    return any(map(str.isalpha, text)) and not (is_missing(text) or text[0] in "#=")


def figure_columns(sheet: Sheet, first: int) -> set[int]:
    """Return the columns in which most of the filled cells, from this row on, are figures."""
    found, rows = set(), range(first, min(first + _ROWS_SAMPLED, len(sheet)))
    for index, column in enumerate(sheet.columns):
        cells = [text for row in rows if not is_missing(text := column[row])]
        if 2 * sum(map(is_figure, cells)) > len(cells):
            found.add(index)
    return found


def header_rows(sheet: Sheet, header: Header, expected: Collection[str]) -> HeaderRows:
    """Return the rows that belong to the header, given the one with the most expected headings."""
    main = header.row
    headings = sheet.row(main)
    lacking = set(expected) - {loose(unmarked(each)) for each in headings}

    def adds_headings(row: list[str]) -> bool:
        joined = [
            f"{a} {b}"
            for pair in zip(row, headings, strict=True)
            for a, b in (pair, pair[::-1])
            if a and b
        ]
        return any(loose(each) in lacking for each in [*row, *joined] if each)

    first = main
    for row in range(main - 1, max(main - _MOST_ROWS, -1), -1):
        # Where spaces separate the cells, a title has as many as it has words.
        if sum(map(bool, sheet.row(row))) < 2 or header.separator == SPACES:
            break
        first = row if adds_headings(sheet.row(row)) else first

    below = range(main + 1, min(main + 1 + _MOST_ROWS, len(sheet)))
    data = next((row for row in below if any(map(is_figure, sheet.row(row)))), None)
    numeric = set() if data is None else figure_columns(sheet, data)
    last, presumed = main, list[int]()
    for row in range(main + 1, data or below.stop):
        cells = sheet.row(row)
        words = {at: cells[at] for at in numeric if is_word(cells[at])}
        if _is_types(cells, list(words.values())) or (words and adds_headings(cells)):
            last, presumed = row, []
        elif words and cells[0].startswith(("#", "//")):
            last = row
        elif row == last + 1 and (
            _is_comments(words, headings, expected) or _is_units(cells, numeric)
        ):
            last, presumed = row, [*presumed, row]
    return HeaderRows(range(first, last + 1), presumed)


def _is_types(cells: Sequence[str], above_numbers: Sequence[str]) -> bool:
    """Tell whether a row names the types of its columns."""
    if above_numbers:
        return 2 * sum(bool(_TYPE.fullmatch(each)) for each in above_numbers) >= len(above_numbers)
    return "string" in cells and all(map(_TYPE.fullmatch, filter(None, cells)))


def _is_units(cells: Sequence[str], numeric: Collection[int]) -> bool:
    """Tell whether a row that has no figures has no name either, and texts only above numbers."""
    return (
        any(cells) and not cells[0] and all(at in numeric for at, each in enumerate(cells) if each)
    )


def _is_comments(words: dict[int, str], headings: Sequence[str], expected: Collection[str]) -> bool:
    """Tell whether a row has too many words above numbers for them to be typos in a row of data.

    One word, or the same word again, may be a value that is still to come, such as `TBD`.
    """
    is_unreadable = any(is_expected(headings[at], expected) for at in words if headings[at])
    phrases = {each for each in words.values() if not each[0].isdigit()}
    return is_unreadable and sum(1 + (" " in each or not each.isascii()) for each in phrases) > 1


def joined_headings(sheet: Sheet, main: int, rows: range, expected: Collection[str]) -> list[str]:
    """Return one heading for each column: an expected one from any row, or else the main row's.

    A heading may also be that of a group followed by the column's own, as in `Attack` over `Min`.
    """
    own = [" ".join(cell.split()) for cell in sheet.row(main)]
    if len(rows) == 1:
        return own
    lacking = set(expected) - {loose(each) for each in own if own.count(each) == 1}
    found, group = [], ""
    for index, column in enumerate(sheet.columns):
        texts = [" ".join(column[row].split()) for row in rows]
        # A group's heading may stand only over its first column.
        group = texts[0] or group
        pairs = [
            f"{above} {text}"
            for above, text in zip([group, *texts[1:]], texts[1:], strict=False)
            if text
        ]
        wanted = [each for each in [*pairs, *texts] if each and loose(each) in lacking]
        is_own = loose(own[index]) in set(expected) - lacking
        others = (each for each in texts if each and not _TYPE.fullmatch(each))
        found.append(own[index] if is_own else next(iter(wanted), own[index] or next(others, "")))
    return found
