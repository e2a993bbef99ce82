"""What must be known of a workbook besides its values.

The library that reads the values makes room for a sheet's whole rectangle, and ends the process if
it cannot. It also gives an error, or a formula with no saved value, as an empty cell.
"""

import html
import io
import posixpath
import re
import zipfile
from collections import defaultdict
from dataclasses import dataclass, field
from xml.etree import ElementTree

from rulesim.diagnostics import UNSAVED_FORMULA, column_letters

MAX_UNPACKED_BYTES = 128 * 2**20
Cell = tuple[int, int]

_PREFIX = rb"<(?:[\w.-]+:)?"
_FILLED_CELL = re.compile(rb'<c r="([A-Z]+)([0-9]+)"[^>]*+(?<!/)>')
_ODD_TAG = re.compile(rb'<(?:c(?! r="[A-Z]+[0-9]+")|[\w.-]+:c)[\s>]')
_TROUBLE = re.compile(rb"""t=["']e["']|(?:</f>|<f\b[^>]*/>)\s*(?!\s|<v>[^<])""")
_ROW_OR_CELL = re.compile(
    _PREFIX + rb"(?:row\b([^>]*)>|c\b([^>]*+)(?:(?<=/)>|>(.*?)(?:</(?:[\w.-]+:)?c>|\Z)))", re.DOTALL
)
_VALUE = re.compile(_PREFIX + rb"(?:v|t)\b[^>]*+(?<!/)>([^<]+)")
_FORMULA = re.compile(_PREFIX + rb"f\b")
_ODS_TAG = re.compile(rb"<table:(table|table-row|table-cell|covered-table-cell)(?=[\s/>])([^>]*)>")
_ODS_TEXT = re.compile(rb"\s*<text:p>([^<]+)")


@dataclass
class Survey:
    """Of one sheet. Rows and columns count from 0."""

    rows: int = 0
    columns: int = 0
    errors: dict[Cell, str] = field(default_factory=dict)
    merged: list[tuple[Cell, Cell]] = field(default_factory=list)

    def reach(self, rows: int, columns: int) -> None:
        self.rows, self.columns = max(self.rows, rows), max(self.columns, columns)

    def too_large(self, most: int) -> str:
        return (
            f"it reaches row {self.rows:,} and column {column_letters(self.columns)}, which takes "
            f"the workbook past the limit of {most:,} cells; delete any cell far from the rest"
        )


def survey(data: bytes, most_cells: int) -> dict[str, Survey]:
    """By the sheet's name."""
    if not data.startswith(b"PK"):
        return defaultdict(Survey)
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        # Pictures are never unpacked.
        parts = [each for each in archive.infolist() if not _is_picture(each.filename)]
        if sum(each.file_size for each in parts) > MAX_UNPACKED_BYTES:
            limit = MAX_UNPACKED_BYTES // 2**20
            raise OSError(f"unpacked, it is larger than the limit of {limit} MB")
        # Reading each part shows that it is whole, and no larger than it claims.
        unpacked = {}
        for each in parts:
            with archive.open(each) as part:
                unpacked[each.filename.replace("\\", "/").lower()] = part.read(each.file_size + 1)
    if "content.xml" in unpacked:
        if b"encryption-data" in unpacked.get("meta-inf/manifest.xml", b""):
            raise OSError("it has a password; save a copy without one")
        return _survey_ods(unpacked["content.xml"], most_cells)
    if "xl/workbook.xml" not in unpacked:
        raise OSError("it is not a workbook of a kind that can be read; save it as .xlsx")
    links = ElementTree.fromstring(unpacked["xl/_rels/workbook.xml.rels"])
    targets = {link.get("Id"): posixpath.join("/xl", link.get("Target", "")) for link in links}
    found = {}
    asks_to_recalculate = bool(
        re.search(rb'fullCalcOnLoad="(1|true)"', unpacked["xl/workbook.xml"])
    )
    for sheet in ElementTree.fromstring(unpacked["xl/workbook.xml"]).iterfind(".//{*}sheet"):
        link = next(value for key, value in sheet.items() if key.endswith("}id"))
        name = posixpath.normpath(targets.get(link, "")).lower().lstrip("/")
        if xml := unpacked.get(name) or unpacked.get(name.removeprefix("xl/")):
            found[sheet.attrib["name"]] = _survey_xlsx(
                _without_stand_ins(xml) if asks_to_recalculate else xml
            )
    return found


def _without_stand_ins(xml: bytes) -> bytes:
    """A script that writes a workbook may save 0 for every formula."""
    return xml if re.search(rb"</f><v>(?!0<)[^<]", xml) else xml.replace(b"</f><v>0</v>", b"</f>")


def _is_picture(name: str) -> bool:
    return name.lower().startswith(("xl/media/", "pictures/"))


def _attribute(tag: bytes, name: bytes) -> str:
    found = re.search(rb"\s%s\s*=\s*(\"[^\"]*\"|'[^']*')" % name, tag) if name in tag else None
    return html.unescape(found[1][1:-1].decode()) if found else ""


def _column_number(letters: str) -> int:
    number = 0
    for letter in letters.upper():
        number = number * 26 + ord(letter) - ord("A") + 1
    return number


def _survey_xlsx(xml: bytes) -> Survey:
    found = Survey()
    if not _ODD_TAG.search(xml) and not _TROUBLE.search(xml):
        if cells := _FILLED_CELL.findall(xml):
            columns = {letters for letters, _ in cells}
            last = max(_column_number(letters.decode()) for letters in columns)
            found.reach(max(map(int, {row for _, row in cells})), last)
        return found
    row = column = 0
    for match in _ROW_OR_CELL.finditer(xml):
        row_tag, tag, body = match.groups()
        if tag is None:
            row, column = int(_attribute(row_tag, b"r") or row + 1), 0
            continue
        column += 1
        if address := re.fullmatch(r"([A-Za-z]+)([0-9]+)", _attribute(tag, b"r")):
            row, column = int(address[2]), _column_number(address[1])
        if body:
            found.reach(row, column)
            sort, value = _attribute(tag, b"t"), _VALUE.search(body)
            if sort == "e":
                found.errors[row - 1, column - 1] = value[1].decode() if value else "#N/A"
            elif not value and sort != "str" and _FORMULA.search(body):
                found.errors[row - 1, column - 1] = UNSAVED_FORMULA
    return found


def _survey_ods(xml: bytes, most_cells: int) -> dict[str, Survey]:
    sheets: dict[str, Survey] = {}
    found, row, rows, column, in_others = Survey(), 0, 0, 0, 0
    for match in _ODS_TAG.finditer(xml):
        element, tag = match.groups()
        if element == b"table":
            in_others += found.rows * found.columns
            found, row, rows = sheets.setdefault(_attribute(tag, b"table:name"), Survey()), 0, 0
        elif element == b"table-row":
            row, column = row + rows, 0
            rows = int(_attribute(tag, b"table:number-rows-repeated") or 1)
        else:
            first = column
            column += int(_attribute(tag, b"table:number-columns-repeated") or 1)
            has_value = b"office:" in tag
            if not has_value and b"table:formula" not in tag:
                continue
            if row + rows > found.rows or column > found.columns:
                found.reach(row + rows, column)
                # The library reads every sheet of this format at once.
                if in_others + found.rows * found.columns > most_cells:
                    raise OSError(found.too_large(most_cells))
            if spanned := _attribute(tag, b"table:number-rows-spanned"):
                found.merged.append(((row, first), (row + int(spanned) - 1, first)))
            text = None if tag.endswith(b"/") else _ODS_TEXT.match(xml, match.end())
            if b'value-type="error"' in tag:
                error = text[1].decode() if text else "#N/A"
            elif not has_value and tag.endswith(b"/"):
                error = UNSAVED_FORMULA
            else:
                continue
            cells = ((r, c) for r in range(row, row + rows) for c in range(first, column))
            found.errors.update(dict.fromkeys(cells, error))
    return sheets
