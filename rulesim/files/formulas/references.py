"""Finds the cells that a formula reads, and rewrites it so that it names each of them directly.

Defined names, references to tables, ranges through several sheets and formulas that were filled
down all become plain references with their sheet's name. This needs no spreadsheet engine.
"""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from rulesim.diagnostics import Address
from rulesim.files.formulas.book import Area, FormulaBook, NamedTable, column_number

_COLUMN, _ROW = r"\$?[A-Za-z]{1,3}", r"\$?[0-9]{1,7}"
_TOKEN = re.compile(
    r'(?P<text>"(?:[^"]|"")*+")'
    r"|(?P<sheet>(?:'(?:[^']|'')++'|(?:\[[^\]]*+\])?[\w.]*+(?::[\w.]++)?)!)?(?:"
    rf"(?P<area>{_COLUMN}{_ROW}(?::{_COLUMN}{_ROW})?|{_COLUMN}:{_COLUMN}|{_ROW}:{_ROW})(?![\w.(\[])"
    r"|(?P<constant>#[A-Z/0]++[!?]?|[0-9.]++(?:[eE][-+]?[0-9]++)?)"
    r"|(?P<name>[\w\\][\w.\\?]*+)(?:(?P<call>\()|(?P<parts>\[(?:'.|[^\[\]']|\[(?:'.|[^\]'])*+\])*+\]))?"
    r")|(?P<other>[:#\[])"
)
_PUNCTUATION = re.compile(
    r"""\"(?:[^"]|"")*+"|'(?:[^']|'')*+'|(?<![\w.])(?P<name>[\w.]*+)[({]|[,)}]"""
)
_END = re.compile(r"(?:(\$?)([A-Za-z]+))?(?:(\$?)([0-9]+))?")
_LAST_ROW, _LAST_COLUMN = 2**20, 2**14
# An area that ends at or below this row, the last of an .xls file, is meant as whole columns.
_FAR_ROW = 2**16 - 1
# The limits on a formula's length once its names are written out, and on the arrays that it makes.
_LONGEST, _MOST_ITEMS, _DEEPEST_NAME = 30_000, 5_000_000, 16
# Functions whose results cannot be reproduced, with the reason.
_REFUSED = {
    **dict.fromkeys(("RAND", "RANDBETWEEN", "RANDARRAY"), "it is random"),
    **dict.fromkeys(("NOW", "TODAY"), "it depends on the clock"),
    **dict.fromkeys(
        ("SEQUENCE", "MAKEARRAY", "EXPAND", "MUNIT", "LAMBDA", "VSTACK", "HSTACK", "TEXTSPLIT"),
        "it can make an array of any size",
    ),
}
_RESHAPING = frozenset(("TRANSPOSE", "MMULT", "TOROW", "TOCOL", "WRAPROWS", "WRAPCOLS"))
UNKNOWN_CELLS = (
    "it may read any cell, since it has `INDIRECT` or `OFFSET`, or its text cannot be read"
)


@dataclass
class Formula:
    """One formula, with all its references written out."""

    text: str = ""
    # The cells that it reads, or may read.
    areas: list[Area] = field(default_factory=list)
    # The functions that it calls, in capitals, and the texts in quotes that it has.
    functions: set[str] = field(default_factory=set)
    texts: list[str] = field(default_factory=list)
    # Why it cannot be calculated, if it cannot.
    refusal: str = ""


def resolve(book: FormulaBook, cell: Address) -> Formula:
    """Return the formula of a cell that has one."""
    written, resolver = book.formulas[cell], _Resolver(book, cell)
    formula = resolver.formula
    formula.text = resolver.rewritten(written.text, written.down, written.across)
    if formula.functions & {"SUMIF", "AVERAGEIF"}:
        resolver.extend_summed_ranges()
    if "ANCHORARRAY" in formula.functions or resolver.marks - {":"}:
        resolver.may_read({cell.sheet, *(area.sheet for area in formula.areas)})
    elif "OFFSET" in formula.functions:
        origins = (_whole_area(formula, each[0][1]) for each in _arguments(formula.text, "OFFSET"))
        areas = (area for each in origins for area in ([each] if each else formula.areas))
        resolver.may_read({area.sheet for area in areas})
    elif resolver.marks:
        formula.areas += _bounding_areas(formula.areas)
    if "INDIRECT" in formula.functions:
        resolver.may_read(set(book.sizes))
    # Combining a column with a row makes an array as tall as one and as wide as the other.
    rows = max((area.bottom - area.top + 1 for area in formula.areas), default=1)
    columns = max((area.right - area.left + 1 for area in formula.areas), default=1)
    if (rows * columns) ** (2 if formula.functions & _RESHAPING else 1) > _MOST_ITEMS:
        resolver.refuse(f"it may make an array of more than the limit of {_MOST_ITEMS:,} values")
    return formula


def _bounding_areas(areas: list[Area]) -> list[Area]:
    """Return, for each sheet, the smallest area that holds all of these areas in it."""
    found = []
    for sheet in dict.fromkeys(area.sheet for area in areas):
        _, tops, lefts, bottoms, rights = zip(*(a for a in areas if a.sheet == sheet), strict=True)
        found.append(Area(sheet, min(tops), min(lefts), max(bottoms), max(rights)))
    return found


def _arguments(text: str, function: str) -> Iterator[list[tuple[int, str]]]:
    """Yield the arguments of each call of a function, each with its place in the text."""
    # For each open bracket, the name before it and where each of its arguments starts.
    opened: list[tuple[str, list[int]]] = []
    for match in _PUNCTUATION.finditer(text):
        if match["name"] is not None:
            opened.append((match["name"], [match.end()]))
        elif opened and match[0] == ",":
            opened[-1][1].append(match.end())
        elif opened and match[0] in ")}":
            name, starts = opened.pop()
            if name == function:
                yield [(a, text[a : b - 1]) for a, b in pairwise([*starts, match.end()])]


def _whole_area(formula: Formula, argument: str) -> Area | None:
    """Return the area that an argument is, if it is nothing else."""
    return next((area for area in formula.areas if str(area) == argument.strip()), None)


def formula_shape(book: FormulaBook, cell: Address) -> str:
    """Return a cell's formula without its references, which move when rows do; or "" for none."""
    holder = book.holder(cell)
    text = resolve(book, holder).text if holder in book.formulas else ""
    return _TOKEN.sub(lambda match: "_" if match["area"] else match[0], text)


class _Resolver:
    """Rewrites the formula of one cell, and notes in `formula` what it finds there."""

    def __init__(self, book: FormulaBook, cell: Address) -> None:
        self._book, self._cell, self.formula = book, cell, Formula()
        self._characters_left, self._depth = _LONGEST, 0
        # The operators of computed ranges, such as the `:` in `A1:INDEX(…)`.
        self.marks: set[str] = set()

    def refuse(self, cause: str) -> None:
        self.formula.refusal = self.formula.refusal or cause

    def may_read(self, sheets: set[str]) -> None:
        """Note that the formula may read any cell of these sheets."""
        self.formula.areas += [Area(each, 1, 1, *self._book.largest) for each in sorted(sheets)]
        self.refuse(UNKNOWN_CELLS)

    def extend_summed_ranges(self) -> None:
        """Give the range that a `SUMIF` adds up the shape of the one that it tests."""
        formula, changes = self.formula, []
        for name in ("SUMIF", "AVERAGEIF"):
            for (_, first), *others in _arguments(formula.text, name):
                at, last = others[1] if others[1:] else (0, "")
                tested, summed = (_whole_area(formula, each) for each in (first, last))
                if tested and summed:
                    bottom = summed.top + tested.bottom - tested.top
                    right = summed.left + tested.right - tested.left
                    changes.append(
                        (at, last, self._read(summed._replace(bottom=bottom, right=right)))
                    )
        for at, old, new in sorted(changes, reverse=True):
            formula.text = formula.text[:at] + new + formula.text[at + len(old) :]

    def rewritten(self, text: str, down: int, across: int) -> str:
        """Return a formula's text, with its relative references moved by this much."""
        self._characters_left -= len(text)
        if self._characters_left < 0 or self._depth > _DEEPEST_NAME:
            self.formula.functions.add("INDIRECT")
            self.refuse("it is too long, or the names that it uses have a circular reference")
            return "INDIRECT()"
        return _TOKEN.sub(lambda match: self._token(match, down, across), text)

    def _token(self, match: re.Match[str], down: int, across: int) -> str:
        if match["text"]:
            self.formula.texts.append(match["text"][1:-1].replace('""', '"'))
        elif match["other"]:
            self.marks.add(match["other"])
        elif match["call"]:
            name = re.sub(r"^(_XL\w\w\.)+", "", match["name"].upper())
            self.formula.functions.add(name)
            if name in _REFUSED:
                self.refuse(_REFUSED[name])
            return f"{name}("
        elif match["constant"]:
            return match["constant"]
        elif not (sheets := self._sheets(match["sheet"])):
            return match[0]
        elif match["area"]:
            return ",".join(self._read(self._area(s, match["area"], down, across)) for s in sheets)
        else:
            return self._named(sheets[0], match["name"], match["parts"]) or match[0]
        return match[0]

    def _sheets(self, prefix: str | None) -> list[str]:
        """Return the sheets that a prefix such as `'Tier 1:Tier 3'!` names. It may name none."""
        if not prefix:
            return [self._cell.sheet]
        name = prefix[:-1].removeprefix("'").removesuffix("'").replace("''", "'")
        if name in self._book.sizes:
            return [name]
        sheets = list(self._book.sizes)
        known = {each.casefold(): index for index, each in enumerate(sheets)}
        ends = unicodedata.normalize("NFC", name).casefold().split(":")
        if all(end in known for end in ends):
            indexes = [known[end] for end in ends]
            return sheets[min(indexes) : max(indexes) + 1]
        if "[" not in name:
            self.formula.functions.add("INDIRECT")
        self.refuse("it reads another file, or a sheet that does not exist")
        return []

    def _read(self, area: Area) -> str:
        self.formula.areas.append(area)
        return str(area)

    def _area(self, sheet: str, text: str, down: int, across: int) -> Area:
        """Return an area such as `$A$1:B9`. Whole rows and columns end where the sheets do."""
        rows, columns = [], []
        for end in text.split(":"):
            match = _END.fullmatch(end)
            assert match
            column_is_fixed, letters, row_is_fixed, digits = match.groups()
            if letters:
                moved = column_number(letters) + (0 if column_is_fixed else across)
                columns.append((moved - 1) % _LAST_COLUMN + 1)
            if digits:
                rows.append((int(digits) + (0 if row_is_fixed else down) - 1) % _LAST_ROW + 1)
        most_rows, most_columns = self._book.largest
        rows, columns = sorted(rows or [1, _LAST_ROW]), sorted(columns or [1, most_columns])
        bottom = rows[-1] if rows[-1] < _FAR_ROW else min(rows[-1], max(rows[0], most_rows))
        return Area(sheet, rows[0], columns[0], bottom, columns[-1])

    def _named(self, sheet: str, name: str, parts: str | None) -> str:
        """Return what a defined name or a reference to a table stands for, or "" if nothing."""
        key, names = name.casefold(), self._book.names
        if table := self._book.tables.get(key):
            area = _table_area(table, parts or "", self._cell.row)
            if area and (sheets := self._sheets(f"'{area.sheet}'!")):
                return self._read(area._replace(sheet=sheets[0]))
        elif meaning := names.get((sheet, key)) or names.get(("", key)):
            self._depth += 1
            # A relative reference in a name is saved as it would be seen from A1.
            text = self.rewritten(meaning, self._cell.row - 1, self._cell.column - 1)
            self._depth -= 1
            is_reference = all(each["area"] for each in _TOKEN.finditer(text))
            return text if is_reference and not _TOKEN.sub("", text).strip(",") else f"({text})"
        elif key in ("true", "false") or "LET" in self.formula.functions:
            return ""
        self.formula.functions.add("INDIRECT")
        self.refuse(f"it uses `{name}`, which the workbook does not define")
        return ""


def _table_area(table: NamedTable, parts: str, row: int) -> Area | None:
    """Return the cells that a table's part, such as `[[#This Row],[Level]]`, means in a row."""
    whole = table.area
    found = re.findall(r"\[((?:'.|[^\[\]'])+)\]", parts.casefold().replace("[@", "[[#this row]["))
    first, last = whole.top + table.header_rows, whole.bottom - table.totals_rows
    rows_of = {
        "#all": (whole.top, whole.bottom),
        "#data": (first, last),
        "#headers": (whole.top, whole.top),
        "#totals": (whole.bottom, whole.bottom),
        "#this row": (row, row),
    }
    rows = [end for each in found for end in rows_of.get(each, ())] or [first, last]
    headings = [re.sub("'(.)", r"\1", each) for each in found if each not in rows_of]
    if not all(each in table.columns for each in headings):
        return None
    columns = [whole.left + table.columns.index(each) for each in headings]
    columns = columns or [whole.left, whole.right]
    return Area(whole.sheet, min(rows), min(columns), max(rows), max(columns))
