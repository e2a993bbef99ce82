"""Surveys an .ods file, and rewrites its formulas as an .xlsx file would have them.

Its XML is searched with regular expressions, which is much faster than parsing it.
"""

import re
from functools import partial

from rulesim.files.formulas.book import Written
from rulesim.files.number_formats import DATE, PERCENTAGE, unit_of_clock, unit_of_shown
from rulesim.files.workbook_format import SPREADSHEET_ERROR, UNSAVED_FORMULA
from rulesim.files.workbooks.surveys import BookSurvey, Cell, Survey, array_formulas, attribute

_TAG = re.compile(
    rb"<table:(table|table-row|named-range|named-expression|(?:covered-)?table-cell)(?=[\s/>])([^>]*)>"
)
# Patterns for the tags to visit: those of sheets, rows and names, and of cells that repeat, span
# several, or have a formula, a time or a unit. Each starts with plain text, for a fast search.
_SIGNS = (
    rb"<table:(?:table(?:-row)?[\s/>]|named-)",
    rb":number-",
    rb":formula",
    rb"e-value=(?:(?<=time-value=)|(?<=date-value=))",
    rb"p>[-0-9., ][-0-9., ]*+[^<]",
)
_TEXT = re.compile(rb"\s*<text:p>([^<]+)")
# What OpenFormula writes in its own way: references, separators and the names of some functions.
_OWN_SYNTAX = re.compile(
    r'"(?:[^"]|"")*"|\[((?:\'[^\']*\'|[^\]])*)\]|[;|]|\b(?:COM\.MICROSOFT\.\w+|FLOOR(?=\()|CEILING(?=\())'
)
_RANGE_END = r"\$?('(?:[^']|'')*'|[^.:']*)\.([$A-Z0-9]+)"
_RANGE = re.compile(rf"{_RANGE_END}(?::{_RANGE_END})?")
_EXCEL_SYNTAX = {";": ",", "|": ";", "FLOOR": "FLOOR.MATH", "CEILING": "CEILING.MATH"}


def _cell_count(xml: bytes) -> int:
    return xml.count(b"<table:table-cell") + xml.count(b"<table:covered-table-cell")


def survey_ods(xml: bytes, most_cells: int) -> BookSurvey:
    """Survey the sheets in `content.xml`. Raise `OSError` if they have more than `most_cells`.

    Only sheets, rows and unusual cells are visited. The plain cells between them are counted.
    """
    book, found, name = BookSurvey(), Survey(), ""
    row = repeats = column = cells_in_earlier_sheets = position = 0
    formula_tags: list[tuple[Cell, Cell, bytes]] = []

    def reach(columns: int) -> None:
        found.reach(row + repeats, columns)
        # Calamine reads every sheet of this format at once.
        if cells_in_earlier_sheets + found.rows * found.columns > most_cells:
            raise OSError(found.too_large(most_cells))

    end_of_sheets = xml.rfind(b"</table:table>")
    xml += b"<table:table-row>"
    signs = (match.start() for sign in _SIGNS for match in re.finditer(sign, xml))
    starts = sorted({xml.rfind(b"<table:", 0, at + len("<table:")) for at in signs})
    for match in filter(None, (_TAG.match(xml, at) for at in starts)):
        (element, tag), plain, position = match.groups(), xml[position : match.start()], match.end()
        last_value = max(plain.rfind(b" office:"), 0)
        if filled := _cell_count(plain[:last_value]):
            reach(column + filled)
        column += filled + _cell_count(plain[last_value:])
        if element == b"table":
            cells_in_earlier_sheets += found.rows * found.columns
            name, formula_tags = attribute(tag, b"table:name"), []
            found = book.sheets.setdefault(name, Survey(merged=[]))
            row = repeats = 0
        elif element == b"table-row":
            row, column = row + repeats, 0
            repeats = int(attribute(tag, b"table:number-rows-repeated") or 1)
        elif element.startswith(b"named-"):
            area = attribute(tag, b"table:cell-range-address")
            meaning = f"[{area}]" if area else attribute(tag, b"table:expression")
            scope = name if position < end_of_sheets else ""
            book.names[scope, attribute(tag, b"table:name").casefold()] = _as_excel(meaning)
        else:
            first = row, column
            column += int(attribute(tag, b"table:number-columns-repeated") or 1)
            if b"office:" in tag or b"table:formula" in tag:
                reach(column)
                last = row + repeats - 1, column - 1
                _note_cells(found, first, last, tag, _TEXT.match(xml, position))
                if b"table:formula" in tag:
                    formula_tags.append((first, last, tag))
                    found.formulas = found.formulas or partial(_formulas, formula_tags)
    return book


def _between(first: Cell, last: Cell) -> list[Cell]:
    rows, columns = (range(start, end + 1) for start, end in zip(first, last, strict=True))
    return [(row, column) for row in rows for column in columns]


def _far_corner(first: Cell, tag: bytes, prefix: bytes) -> Cell:
    """Return the last cell of the range that a merged cell or an array formula spans."""
    rows, columns = (
        int(attribute(tag, b"table:number-%s%s-spanned" % (prefix, axis)) or 1)
        for axis in (b"rows", b"columns")
    )
    return first[0] + rows - 1, first[1] + columns - 1


def _note_cells(
    found: Survey, first: Cell, last: Cell, tag: bytes, text: re.Match[bytes] | None
) -> None:
    """Note any error, unit or merge of the cells that one tag stands for."""
    shown = text[1].decode() if text else ""
    if b"-spanned" in tag and found.merged is not None:
        found.merged.append((first, _far_corner(first, tag, b"")))
    if error := _error(tag, shown):
        found.errors |= dict.fromkeys(_between(first, last), error)
    elif unit := _unit(tag, shown):
        found.units |= dict.fromkeys(_between(first, last), unit)


def _error(tag: bytes, shown: str) -> str:
    """Return the error that a cell shows, `UNSAVED_FORMULA`, or "" if it has a value."""
    # Only LibreOffice marks an error as one. Others save it as 0, and show what it is.
    if b'value-type="error"' in tag or (
        b"table:formula" in tag and SPREADSHEET_ERROR.fullmatch(shown)
    ):
        return shown or "#N/A"
    return UNSAVED_FORMULA if b"office:" not in tag and tag.endswith(b"/") else ""


def _unit(tag: bytes, shown: str) -> str:
    """Return the unit of a cell's number, judged by the text that it is shown as."""
    if b"date-value" in tag:
        return DATE
    if b"time-value" in tag:
        return unit_of_clock(shown, attribute(tag, b"office:time-value"))
    if b'office:value-type="percentage"' in tag:
        return PERCENTAGE
    is_number = b'office:value-type="float"' in tag and not shown[-1:].isdigit()
    return unit_of_shown(shown, float(attribute(tag, b"office:value"))) if is_number else ""


def _formulas(tags: list[tuple[Cell, Cell, bytes]]) -> dict[Cell, Written]:
    """Return the formulas of a sheet, given each one's tag and the cells that it repeats over."""
    found: dict[Cell, Written] = {}
    for first, last, tag in tags:
        text = _as_excel(attribute(tag, b"table:formula"))
        found |= dict.fromkeys(_between(first, last), Written(text))
        if b"matrix" in tag:
            found |= array_formulas(text, first, _far_corner(first, tag, b"matrix-"))
    return found


def _as_excel(formula: str) -> str:
    """Rewrite OpenFormula, such as `of:=SUM([.A1:.B2];[$Other.C1])`, in Excel's syntax."""

    def rewritten(match: re.Match[str]) -> str:
        if match[1] is None:
            return _EXCEL_SYNTAX.get(match[0], match[0].removeprefix("COM.MICROSOFT."))
        if not (ends := _RANGE.fullmatch(match[1])):
            # It is in another file, or has been deleted.
            return "[0]other!A1"
        sheets = ":".join(dict.fromkeys(each.strip("'") for each in ends.group(1, 3) if each))
        return (f"'{sheets}'!" if sheets else "") + ":".join(filter(None, ends.group(2, 4)))

    return _OWN_SYNTAX.sub(rewritten, re.sub(r"^(\w+:)?=", "", formula))
