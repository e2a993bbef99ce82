"""Finds the units of an .ods file's cells that hold no number, and so do not show theirs.

This may parse all of the file's XML, so it is done only when formulas are to follow a change.
"""

from collections.abc import Iterator
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from rulesim.files.number_formats import unit_of_format
from rulesim.files.workbooks.surveys import Cell, Survey

_TABLE, _STYLE, _OFFICE = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("table", "style", "office")
)
# The symbol in Excel's number formats for each element of a data style.
_SYMBOLS = {"number": "0", "hours": "h", "minutes": "mm", "seconds": "ss", "day": "d", "year": "y"}


def hidden_units(content: bytes, styles: bytes, name: str, size: Survey) -> dict[Cell, str]:
    """Return the unit of each such cell in the sheet with this name."""
    head = content[: content.find(b"<office:body")] + b"</office:document-content>"
    if not (
        units := _units_by_style([ElementTree.fromstring(xml) for xml in (head, styles) if xml])
    ):
        return {}
    sheets, found = ElementTree.fromstring(content).iter(f"{_TABLE}table"), {}
    sheet = next(each for each in sheets if each.get(f"{_TABLE}name") == name)
    default = f"{_TABLE}default-cell-style-name"
    columns = _repeated(sheet.iter(f"{_TABLE}table-column"), "columns", size.columns)
    of_columns = {at: each.get(default) for at, each in columns}
    for row, cells in _repeated(sheet.iter(f"{_TABLE}table-row"), "rows", size.rows):
        for column, cell in _repeated(iter(cells), "columns", size.columns):
            style = cell.get(f"{_TABLE}style-name") or of_columns.get(column)
            if cell.get(f"{_OFFICE}value-type", "string") == "string" and style in units:
                found[row, column] = units[style]
    return found


def _repeated(elements: Iterator[Element], axis: str, count: int) -> Iterator[tuple[int, Element]]:
    """Yield the first `count` rows or columns, each with the element that stands for it."""
    start = 0
    for each in elements:
        stop = min(start + int(each.get(f"{_TABLE}number-{axis}-repeated", 1)), count)
        yield from ((at, each) for at in range(start, stop))
        start = stop


def _units_by_style(roots: list[Element]) -> dict[str | None, str]:
    """Return the unit of each cell style that has one."""
    named = {
        each.get(f"{_STYLE}name"): each
        for root in roots
        for each in root.iterfind(f"*/*[@{_STYLE}name]")
    }
    found = {}
    for name, style in named.items():
        parent = named.get(style.get(f"{_STYLE}parent-style-name"), style)
        key = f"{_STYLE}data-style-name"
        if (data := named.get(style.get(key) or parent.get(key))) is not None:
            # A format in sections names the one for positive numbers first.
            first = data.find(f"{_STYLE}map")
            data = (
                data if first is None else named.get(first.get(f"{_STYLE}apply-style-name"), data)
            )
            found[name] = unit_of_format(_format_code(data))
    return {name: unit for name, unit in found.items() if unit}


def _format_code(data_style: Element) -> str:
    """Return as much of a data style, in Excel's notation, as shows its unit."""
    code = ""
    for part in () if data_style.tag.endswith("percentage-style") else data_style:
        tag, text = part.tag.rpartition("}")[2], part.text or ""
        code += _SYMBOLS.get(tag, "") if tag != "text" else text if text == ":" else f'"{text}"'
        code += "," * any(key.endswith("display-factor") for key in part.attrib)
    return code
