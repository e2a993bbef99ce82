"""Surveys an .xls file.

The library xlrd reads its formats and names, and turns a formula's bytes back into text. It does
not tell which cells have formulas, so the records of each sheet are scanned here, as Microsoft's
specification [MS-XLS] describes them.
"""

import io
import re
import struct
from functools import partial
from typing import Any

import xlrd
from xlrd import formula as decompiler

from rulesim.files.formulas.book import Written
from rulesim.files.number_formats import BUILT_IN_UNITS, unit_of_format
from rulesim.files.workbook_format import UNSAVED_FORMULA
from rulesim.files.workbooks.surveys import HAS_PASSWORD, BookSurvey, Cell, Survey, array_formulas

# The types of records.
_START, _END, _FORMULA, _SHARED_FORMULA, _ARRAY_FORMULA = 0x809, 0xA, 0x6, 0x4BC, 0x221
_NUMBERS, _BOOL_OR_ERROR, _BLANK = 0xBD, 0x205, 0x201
_CELLS = frozenset((_FORMULA, _NUMBERS, _BOOL_OR_ERROR, 0x203, 0x27E, 0xFD, 0x204, 0xD6))
# A row and a column; and the start of a cell's record: its type, size, row, column and style.
_PLACE, _CELL = struct.Struct("<HH"), struct.Struct("<HHHHH")
# The first byte of a formula's saved value, where that is no number.
_ERROR, _EMPTY_TEXT = 2, 3
# A formula that starts with this byte only points to a shared one.
_POINTER = b"\x01"


def survey_xls(data: bytes) -> BookSurvey:
    """Survey all the sheets of a workbook. Raise `OSError` if it has a password."""
    if "EncryptedPackage".encode("utf-16-le") in data:
        raise OSError(HAS_PASSWORD)
    try:
        book = xlrd.open_workbook(
            file_contents=data, on_demand=True, formatting_info=True, logfile=io.StringIO()
        )
    except xlrd.XLRDError as error:
        if "encrypted" in str(error):
            raise OSError(HAS_PASSWORD) from None
        raise
    units = [
        BUILT_IN_UNITS.get(each.format_key)
        or unit_of_format(getattr(book.format_map.get(each.format_key), "format_str", None) or "")
        for each in book.xf_list
    ]
    found, names = BookSurvey(counts_from_1904=bool(book.datemode)), book.sheet_names()
    for name, start in zip(names, book._sh_abs_posn, strict=True):
        found.sheets[name] = _survey_sheet(book, start, units)
    for each in book.name_obj_list:
        scope = names[each.scope] if each.scope >= 0 else ""
        text = _text(book, each.basic_formula_len.to_bytes(2, "little") + each.raw_formula)
        # A relative reference that points up or to the left has wrapped around this format's edges.
        is_wrapped = re.search(r"[A-Z]6[0-9]{4}\b|(?<![$\w])[HI][A-Z]\$?[0-9]", text)
        found.names[scope, each.name.casefold()] = "INDIRECT()" if is_wrapped else text
    return found


def _survey_sheet(book: Any, start: int, units: list[str]) -> Survey:
    """Survey the sheet whose records start here. `units` has the unit of each cell style."""
    found, stream, position, depth = Survey(), book.mem + bytes(_CELL.size), start, 0
    with_units = {style for style, unit in enumerate(units) if unit}
    # The type and the content of each record that has to do with formulas.
    formula_records: list[tuple[int, bytes]] = []
    last_row = last_column = -1
    while True:
        sort, size, row, column, style = _CELL.unpack_from(stream, position)
        position += 4 + size
        # A chart in the sheet has a start and an end of its own.
        if depth != 1 or sort not in _CELLS:
            if depth == 1 and sort == _BLANK and style in with_units:
                found.units[row, column] = units[style]
            if sort in (_START, _END) and (depth := depth + (1 if sort == _START else -1)) <= 0:
                break
            if depth == 1 and sort in (_SHARED_FORMULA, _ARRAY_FORMULA):
                formula_records.append((sort, stream[position - size : position]))
            continue
        if style in with_units:
            found.units[row, column] = units[style]
        if sort in (_NUMBERS, _FORMULA, _BOOL_OR_ERROR):
            record = stream[position - size : position]
            if sort == _NUMBERS:
                styles = enumerate(struct.iter_unpack("<H4x", record[4:-2]), column)
                found.units |= {(row, at): units[n] for at, (n,) in styles if n in with_units}
                column += size // 6 - 2
            elif error := _error(sort, record):
                found.errors[row, column] = error
            formula_records += [(sort, record)] if sort == _FORMULA else []
        if row > last_row:
            last_row = row
        if column > last_column:
            last_column = column
    found.reach(last_row + 1, last_column + 1)
    found.formulas = partial(_formulas, book, formula_records) if formula_records else None
    return found


def _error(sort: int, record: bytes) -> str:
    """Return the error that a cell shows, `UNSAVED_FORMULA`, or "" if it has a value."""
    is_no_number = sort == _FORMULA and record[12:14] == b"\xff\xff"
    if (sort == _BOOL_OR_ERROR and record[7]) or (is_no_number and record[6] == _ERROR):
        return str(xlrd.error_text_from_code.get(record[8 if is_no_number else 6], "#N/A"))
    # An empty text is also what a script saves in place of a value.
    return UNSAVED_FORMULA if is_no_number and record[6] == _EMPTY_TEXT else ""


def _formulas(book: Any, records: list[tuple[int, bytes]]) -> dict[Cell, Written]:
    """Return the formulas in a sheet's records."""
    found: dict[Cell, Written] = {}
    # The cells that point to another's formula, and the shared formulas by their first cell.
    pointers, shared, cell = dict[Cell, Cell](), dict[Cell, bytes](), (0, 0)
    for sort, record in records:
        if sort == _FORMULA:
            cell = _PLACE.unpack_from(record)
            if record[22:23] == _POINTER:
                pointers[cell] = _PLACE.unpack_from(record, 23)
            else:
                found[cell] = Written(_text(book, record[20:]))
        elif sort == _SHARED_FORMULA:
            shared[cell] = record[8:]
        elif sort == _ARRAY_FORMULA:
            top, bottom, left, right = struct.unpack_from("<HHBB", record)
            text = _text(book, record[12:])
            found |= array_formulas(text, (top, left), (bottom, right))
    for cell, first in pointers.items():
        if cell not in found:
            text = _text(book, shared.get(first, b""), cell)
            found[cell] = Written(text)
    return found


def _text(book: Any, code: bytes, origin: Cell = (0, 0)) -> str:
    """Return the text of a formula's bytes, or one that may depend on anything if xlrd cannot.

    A shared formula's references count from its cell, and any other's from A1. All are read as
    shared, since xlrd otherwise fails on a relative range in another sheet.
    """
    try:
        size, sort = int.from_bytes(code[:2], "little"), decompiler.FMLA_TYPE_SHARED
        text = decompiler.decompile_formula(book, code[2:], size, sort, *origin)
    except Exception:  # xlrd has no single error type for what it does not know.
        text = None
    # A function that is newer than the format is saved as a call of an add-in.
    return re.sub(r'CALL_ADDIN\("?([\w.]+)"?,?', r"\1(", text) if text else "INDIRECT()"
