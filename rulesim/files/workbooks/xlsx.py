"""Surveys an .xlsx or .xlsm file.

The XML of its sheets is searched with regular expressions, which is much faster than parsing it.
"""

import html
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from xml.etree import ElementTree

from rulesim.diagnostics import column_letters
from rulesim.files.formulas.book import NamedTable, Written, area_of, column_number
from rulesim.files.number_formats import BUILT_IN_UNITS, PERCENTAGE, unit_of_format
from rulesim.files.workbook_format import UNSAVED_FORMULA
from rulesim.files.workbooks.surveys import BookSurvey, Cell, Survey, array_formulas, attribute

_PREFIX = rb"<(?:[\w.-]+:)?"
_FILLED_CELL = re.compile(rb'<c r="([A-Z]+)([0-9]+)"[^>]*+(?<!/)>')
# Patterns for an error, or a formula with no value. Each starts with plain text, for a fast search.
_SIGNS_OF_NO_VALUE = (rb't="e"', rb"t='e'", rb"</f>(?!<v>[^<])", rb"<f\b[^>]*/>(?!<v>[^<])")
_SAMPLE_BYTES = 50_000
_ROW_OR_CELL = re.compile(
    _PREFIX + rb"(?:row\b([^>]*)>|c\b([^>]*+)(?:(?<=/)>|>(.*?)(?:</(?:[\w.-]+:)?c>|\Z)))", re.DOTALL
)
_ADDRESS = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]+)([0-9]+)""")
_STYLE = re.compile(rb"""\ss\s*=\s*["']([0-9]+)""")
_VALUE = re.compile(_PREFIX + rb"(?:v|t)\b[^>]*+(?<!/)>([^<]+)")
_ANY_VALUE = re.compile(_PREFIX + rb"v\b")
# The groups are the formula's attributes, and its text.
_FORMULA = re.compile(_PREFIX + rb"f\b([^>]*+)(?:(?<=/)>|>([^<]*))")


def survey_xlsx(parts: Mapping[str, bytes]) -> BookSurvey:
    """Survey a workbook, given the files in its archive by their names in lower case."""
    found, book = BookSurvey(), ElementTree.fromstring(parts["xl/workbook.xml"])
    targets, units = _targets(parts, "xl/workbook.xml"), _units_by_style(parts.get("xl/styles.xml"))
    asks_to_recalculate = bool(re.search(rb'fullCalcOnLoad="(1|true)"', parts["xl/workbook.xml"]))
    found.counts_from_1904 = bool(re.search(rb'date1904="(1|true)"', parts["xl/workbook.xml"]))
    sheets = list(book.iterfind(".//{*}sheet"))
    for sheet in sheets:
        link = next(value for key, value in sheet.items() if key.endswith("}id"))
        path, name = targets.get(link, ""), sheet.attrib["name"]
        if xml := parts.get(path) or parts.get(path.removeprefix("xl/")):
            xml = _without_placeholder_values(xml) if asks_to_recalculate else xml
            found.sheets[name] = _survey_sheet(xml, units)
        for each in _targets(parts, path).values():
            if "/tables/" in each and each in parts:
                found.tables |= _named_table(name, parts[each])
    for defined in book.iterfind(".//{*}definedName"):
        number = defined.get("localSheetId")
        scope = sheets[int(number)].attrib["name"] if number else ""
        found.names[scope, defined.get("name", "").casefold()] = defined.text or ""
    return found


def _targets(parts: Mapping[str, bytes], path: str) -> dict[str, str]:
    """Return the path of each file in the archive that this one links to, by the link's id."""
    folder, name = posixpath.split(path)
    links = parts.get(f"{folder}/_rels/{name}.rels")
    return {
        link.get("Id", ""): posixpath.normpath(posixpath.join(folder, link.get("Target", "")))
        .lower()
        .lstrip("/")
        for link in (ElementTree.fromstring(links) if links else ())
    }


def _named_table(sheet: str, xml: bytes) -> dict[str, NamedTable]:
    """Return a range that was formatted as a table, under its name."""
    table = ElementTree.fromstring(xml)
    columns = [each.get("name", "").casefold() for each in table.iterfind(".//{*}tableColumn")]
    header, totals = int(table.get("headerRowCount", 1)), int(table.get("totalsRowCount", 0))
    area = area_of(sheet, table.get("ref", ""))
    return {table.get("displayName", "").casefold(): NamedTable(area, columns, header, totals)}


def _units_by_style(xml: bytes | None) -> dict[bytes, str]:
    """Return the unit of each cell style whose number format has one, by the style's number."""
    if not xml:
        return {}
    styles = ElementTree.fromstring(xml)
    units = BUILT_IN_UNITS | {
        int(each.get("numFmtId", 0)): unit_of_format(each.get("formatCode", ""))
        for each in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    formats = (int(each.get("numFmtId", 0)) for each in styles.iterfind("{*}cellXfs/{*}xf"))
    return {b"%d" % style: units[each] for style, each in enumerate(formats) if units.get(each)}


def _without_placeholder_values(xml: bytes) -> bytes:
    """Remove the formulas' saved values from a sheet's XML if all of them are 0.

    A script that writes a workbook may save 0 for every formula, instead of calculating it.
    """
    return xml if re.search(rb"</f><v>(?!0<)[^<]", xml) else xml.replace(b"</f><v>0</v>", b"</f>")


def _up_to(last: str, least: str, greatest: str) -> str:
    """Return a pattern for the row numbers, or the column letters, that do not come after `last`.

    `least` and `greatest` are the ends of the alphabet: 0 and 9, or A and Z.
    """
    symbol = f"[{least}-{greatest}]"
    shorter = [f"{symbol}{{1,{len(last) - 1}}}"] if len(last) > 1 else []
    as_long = [
        f"{last[:at]}[{least}-{chr(ord(each) - 1)}]{symbol}{{{len(last) - at - 1}}}"
        for at, each in enumerate(last)
        if each > least
    ]
    return f"(?:{'|'.join([*shorter, *as_long, last])})"


def _cells_with(xml: bytes, signs: Iterable[bytes]) -> Iterator[tuple[Cell, bytes, bytes]]:
    """Yield the place, tag and content of each filled cell in which one of these patterns occurs.

    If the sheet is written in an unusual way, every filled cell is yielded.
    """
    found = (match.start() for sign in signs for match in re.finditer(sign, xml))
    starts = sorted(
        {at if xml.startswith(b"<c", at) else xml.rfind(b"<c ", 0, at) for at in found} - {-1}
    )
    cells: Iterable[re.Match[bytes]] = filter(None, (_ROW_OR_CELL.match(xml, at) for at in starts))
    if re.search(rb":c[\s>]", xml) or not all(xml.startswith(b'<c r="', at) for at in starts):
        cells = _ROW_OR_CELL.finditer(xml)
    row = column = 0
    for match in cells:
        row_tag, tag, body = match.groups()
        if tag is None:
            row, column = int(attribute(row_tag, b"r") or row + 1), 0
            continue
        column += 1
        if address := _ADDRESS.search(tag):
            row, column = int(address[2]), column_number(address[1].decode())
        if body:
            yield (row - 1, column - 1), tag, body


def _survey_sheet(xml: bytes, units: Mapping[bytes, str]) -> Survey:
    """Survey the XML of one sheet. `units` has the unit of each style that has one.

    The size is first estimated from both ends of the XML. Then only the cells that lie outside it,
    have a unit or may lack a value are visited.
    """
    found = Survey(1, 1)
    # Percentages are common, so in a sheet that is written as usual they are not visited.
    styles = b"|".join(style for style, unit in units.items() if unit == PERCENTAGE)
    if styles and re.search(rb'<c r="[A-Z0-9]+" s="', xml):
        rows = defaultdict(list)
        for letters, row in re.findall(rb'<c r="([A-Z]++)([0-9]++)" s="(?:%s)"' % styles, xml):
            rows[letters].append(row)
        for letters, numbers in rows.items():
            found.percentages[column_number(letters.decode()) - 1] = set(map(int, numbers))
        units = {style: unit for style, unit in units.items() if unit != PERCENTAGE}
    for letters, row in _FILLED_CELL.findall(xml[:_SAMPLE_BYTES] + xml[-_SAMPLE_BYTES:]):
        found.reach(int(row), column_number(letters.decode()))
    inside = _up_to(column_letters(found.columns), "A", "Z") + _up_to(str(found.rows), "0", "9")
    signs = [rf'<c(?! r="{inside}")(?=[\s>])[^>]*+(?<!/)>'.encode(), *_SIGNS_OF_NO_VALUE]
    if units:
        signs.append(rb""" s=["'](?:%s)["']""" % b"|".join(units))
    for cell, tag, body in _cells_with(xml, signs):
        if cell[0] >= found.rows or cell[1] >= found.columns:
            found.reach(cell[0] + 1, cell[1] + 1)
        if (style := _STYLE.search(tag)) and style[1] in units:
            found.units[cell] = units[style[1]]
        if body.startswith(b"<v>") and b"e" not in tag:
            continue
        cell_type, value = attribute(tag, b"t"), _VALUE.search(body)
        if cell_type == "e":
            found.errors[cell] = value[1].decode() if value else "#N/A"
        # An empty text is a value, and is saved as an empty element.
        elif value or (cell_type == "str" and _ANY_VALUE.search(body)):
            continue
        elif formula := _FORMULA.search(body):
            unsaved = list(_formulas_in(cell, formula, {})) or [cell]
            found.errors |= dict.fromkeys(unsaved, UNSAVED_FORMULA)
            found.reach(*(1 + each for each in max(unsaved)))
    if units:
        empty = rb'<c r="(%s)" s="(%s)"[^>]*+(?<=/)>' % (inside.encode(), b"|".join(units))
        for name, style_number in re.findall(empty, xml):
            _, row, column, *_ = area_of("", name.decode())
            found.units[row - 1, column - 1] = units[style_number]
    if re.search(rb"<f\b", xml) or re.search(rb":f\b", xml):
        found.formulas = partial(_formulas, xml)
    return found


def _formulas(xml: bytes) -> dict[Cell, Written]:
    """Return the formulas in the XML of one sheet."""
    found: dict[Cell, Written] = {}
    shared: dict[str, tuple[str, Cell]] = {}
    for cell, _, body in _cells_with(xml, [rb"<f\b"]):
        if formula := _FORMULA.search(body):
            found |= _formulas_in(cell, formula, shared)
    return found


def _formulas_in(
    cell: Cell, formula: re.Match[bytes], shared: dict[str, tuple[str, Cell]]
) -> dict[Cell, Written]:
    """Return what one formula element stands for: as a rule, the formula of its own cell.

    A formula that was filled down is written once, and `shared` remembers it for the other cells.
    """
    tag, text = formula[1], html.unescape((formula[2] or b"").decode())
    sort = attribute(tag, b"t")
    if sort == "shared":
        text, first = shared.setdefault(attribute(tag, b"si"), (text, cell))
        return {cell: Written(text, cell[0] - first[0], cell[1] - first[1])}
    if sort in ("array", "dataTable"):
        area = area_of("", attribute(tag, b"ref"))
        # A what-if table has no formula, and may depend on any cell.
        text = text or "INDIRECT()"
        return array_formulas(
            text, (area.top - 1, area.left - 1), (area.bottom - 1, area.right - 1)
        )
    return {cell: Written(text)} if text else {}
