"""Rewrites a formula so that the engine computes what a spreadsheet would, or refuses it.

Spreadsheets ignore the last digits of a float: `INT(4.35*100)` is 435, and `0.1+0.2=0.3` is true.
The engine does not, so wherever that would show, a value is first rounded to 15 digits. Nor does it
narrow a range to the formula's own row, or apply a function such as `LEN` to each item of an array.
"""

import re
from collections.abc import Mapping
from typing import Any

import formualizer

from rulesim.diagnostics import Address
from rulesim.files.formulas.book import Area, area_of
from rulesim.files.workbook_format import SPREADSHEET_ERROR

Node = Mapping[str, Any]
UNSUPPORTED = "it is nested too deeply, or is written in a way that is not supported"
_COMPARISONS = ("=", "<>", "<", "<=", ">", ">=")
_PRECEDENCE = {**dict.fromkeys(_COMPARISONS, 1), "&": 2, "+": 3, "-": 3, "*": 4, "/": 4, "^": 5}
# What to write in place of a call, by the function's name and number of arguments.
_TEMPLATES = {
    ("INT", 1): "INT(FORGIVEN({0}))",
    **{(name, 1): f"{name}({{0}},0)" for name in ("ROUND", "ROUNDUP", "ROUNDDOWN")},
    ("FLOOR", 2): "(INT(FORGIVEN(({0})/({1})))*({1}))",
    ("CEILING", 2): "(-INT(-FORGIVEN(({0})/({1})))*({1}))",
    ("MROUND", 2): "(ROUND(FORGIVEN(({0})/({1})),0)*({1}))",
    ("QUOTIENT", 2): "TRUNC(FORGIVEN(({0})/({1})))",
    ("MOD", 2): "(FORGIVEN({0})-FORGIVEN(INT(FORGIVEN(({0})/({1})))*({1})))",
    **{(f"FLOOR.{end}", 1): "INT(FORGIVEN({0}))" for end in ("MATH", "PRECISE")},
    **{(f"CEILING.{end}", 1): "(-INT(-FORGIVEN({0})))" for end in ("MATH", "PRECISE")},
    **{
        (f"{name}.{end}", 2): f"({sign}INT({sign}FORGIVEN(({{0}})/ABS({{1}})))*ABS({{1}}))"
        for name, sign in (("FLOOR", ""), ("CEILING", "-"))
        for end in ("MATH", "PRECISE")
    },
}
_ALL = range(255)
# These look values up. For each, the positions of its arguments that are single values.
_LOOKUPS = {
    **dict.fromkeys(("VLOOKUP", "HLOOKUP", "MATCH", "XMATCH"), (0, 2, 3)),
    **dict.fromkeys(("LOOKUP", "RANK", "RANK.EQ", "RANK.AVG"), (0,)),
    **dict.fromkeys(("SUMIF", "AVERAGEIF", "COUNTIF"), (1,)),
    **dict.fromkeys(("SUMIFS", "AVERAGEIFS", "MAXIFS", "MINIFS"), _ALL[2::2]),
    "COUNTIFS": _ALL[1::2],
    "XLOOKUP": (0, 4, 5),
}
# These return an array.
_MAKE_ARRAYS = ("TRANSPOSE", "MMULT", "FILTER", "SORT", "SORTBY", "UNIQUE", "FREQUENCY")
_SUMMARIES = (
    "SUM SUMPRODUCT SUMSQ SUMXMY2 PRODUCT AVERAGE AVERAGEA MIN MINA MAX MAXA COUNT COUNTA "
    "COUNTBLANK MEDIAN MODE MODE.SNGL STDEV STDEVP STDEV.S STDEV.P VAR VARP VAR.S VAR.P AVEDEV "
    "DEVSQ GEOMEAN HARMEAN SKEW KURT CORREL PEARSON RSQ SLOPE INTERCEPT COVAR AND OR XOR GCD LCM "
    "CONCAT TEXTJOIN NPV IRR ROWS COLUMNS SUBTOTAL AGGREGATE LET"
)
_QUANTILES = ("PERCENTILE", "QUARTILE", "PERCENTRANK")
# The same for every function that takes a range. Any other takes only single values.
_SINGLE_VALUES = {
    **dict.fromkeys((*_SUMMARIES.split(), *_MAKE_ARRAYS), ()),
    **_LOOKUPS,
    **{f"{name}{end}": (1,) for name in _QUANTILES for end in ("", ".INC", ".EXC")},
    **dict.fromkeys(("LARGE", "SMALL", "TRIMMEAN"), (1,)),
    **dict.fromkeys(("FORECAST", "FORECAST.LINEAR"), (0,)),
    **dict.fromkeys(("NETWORKDAYS", "WORKDAY"), (0, 1)),
    "INDEX": (1, 2),
}
# These return one of their arguments, which may be a value or a range.
_CHOICES = ("IF", "IFERROR", "CHOOSE")
_MAY_CHANGE = re.compile(
    r"[=<>&:{]|INT|FLOOR|CEILING|ROUND|QUOTIENT|MOD|LOOKUP|MATCH|EVEN|ODD|CONCAT|IFS?\(|ROW|COLUMN"
)
_LONGEST_CODE = 200_000


class Unsupported(Exception):
    """The engine cannot be given this formula. The message says why, for the user."""


def round_to_15_digits(value: Any) -> Any:
    """Round a number, or each in an array, to the 15 digits that a spreadsheet keeps."""
    if type(value) is float:
        return float(f"{value:.15g}")
    return list(map(round_to_15_digits, value)) if isinstance(value, list) else value


def rewritten(text: str, cell: Address) -> str:
    """Return a cell's formula for the engine. Its function `FORGIVEN` is `round_to_15_digits`."""
    if not _MAY_CHANGE.search(text):
        return text
    return _Writer(cell, formualizer.parse(f"={text}").to_dict()).text


def _area(node: Node) -> Area | None:
    """Return the cells of a node that is a reference."""
    if node["node_type"] != "Reference" or "!" not in node["reference"]:
        return None
    sheet, _, cells = node["reference"].rpartition("!")
    return area_of(sheet[1:-1].replace("''", "'") if sheet[0] == "'" else sheet, cells)


def _is_array(node: Node) -> bool:
    """Tell whether a node has several values, where ranges are not narrowed."""
    if area := _area(node):
        return area.size > 1
    if node["node_type"] == "Array" or node.get("name") in _MAKE_ARRAYS:
        return True
    operands = [node[side] for side in ("left", "right", "operand") if side in node]
    choices = node["args"] if node.get("name") in _CHOICES else []
    return node.get("operator") == ":" or any(map(_is_array, [*operands, *choices]))


class _Writer:
    """Writes the engine's syntax tree of one cell's formula as `text`.

    `is_single` means that a place takes one value. A range there stands for its cell in the
    formula's row or column, which spreadsheets call implicit intersection.
    """

    def __init__(self, cell: Address, root: Node) -> None:
        self._cell, self._root = cell, root
        self.text = self._code(root, is_single=True)

    def _code(self, node: Node, is_single: bool) -> str:
        match node:
            case {"node_type": "Reference", "reference": str() as text}:
                area = _area(node)
                return self._narrowed(area) if area and area.size > 1 and is_single else text
            case {"node_type": "Omitted"}:
                return ""
            case {"node_type": "Literal", "value": str() as text}:
                is_error = SPREADSHEET_ERROR.fullmatch(text)
                return text if is_error else '"' + text.replace('"', '""') + '"'
            case {"node_type": "Literal", "value": value}:
                return repr(value).upper()
            case {"node_type": "Array", "rows": rows}:
                items = ([self._code(each, is_single=False) for each in row] for row in rows)
                return "{" + ";".join(map(",".join, items)) + "}"
            case {"node_type": "UnaryOp", "operator": "%" | "+" | "-" as op, "operand": operand}:
                text = self._operand(operand, is_single, 9)
                return f"{text}%" if op == "%" else f"{op}{text}"
            case {"node_type": "BinaryOp", "operator": ":", "left": left, "right": right}:
                return f"{self._code(left, is_single=False)}:{self._code(right, is_single=False)}"
            case {"node_type": "BinaryOp", "operator": str() as op} if op in _PRECEDENCE:
                own, sides = _PRECEDENCE[op], []
                for side, least in ((node["left"], own), (node["right"], own + 1)):
                    shows_digits = own <= _PRECEDENCE["&"] and side.get("operator") != "&"
                    sides.append(self._operand(side, is_single, least, shows_digits))
                return op.join(sides)
            case {"node_type": "Function"}:
                return self._constant(node) or self._call(node, is_single)
        raise Unsupported(UNSUPPORTED)

    def _narrowed(self, area: Area) -> str:
        _, row, column = self._cell
        if area.left == area.right and area.top <= row <= area.bottom:
            return str(area._replace(top=row, bottom=row))
        if area.top == area.bottom and area.left <= column <= area.right:
            return str(area._replace(left=column, right=column))
        raise Unsupported("it has a range where a single value is expected")

    def _operand(self, node: Node, is_single: bool, least: int, is_rounded: bool = False) -> str:
        """Return an operand's text, in brackets if its own operator binds less than `least`."""
        text = self._code(node, is_single)
        if is_rounded and node["node_type"] not in ("Literal", "Omitted"):
            return f"FORGIVEN({text})"
        binding = (
            0 if node["node_type"] == "UnaryOp" else _PRECEDENCE.get(node.get("operator", ""), 9)
        )
        return f"({text})" if binding < least else text

    def _constant(self, call: Node) -> str:
        """Return the value of a call such as `ROWS(C2:C9)`, which reads no cell; or else ""."""
        own = Area(*self._cell, *self._cell[1:])
        if call["name"] not in ("ROW", "COLUMN", "ROWS", "COLUMNS"):
            return ""
        if not (area := _area(call["args"][0]) if call["args"] else own):
            return ""
        first, last = area[1::2] if call["name"].startswith("ROW") else area[2::2]
        if call["name"].endswith("S"):
            return str(last - first + 1)
        separator = ";" if call["name"] == "ROW" else ","
        numbers = separator.join(map(str, range(first, last + 1)))
        return numbers if first == last else f"{{{numbers}}}"

    def _call(self, call: Node, is_single: bool) -> str:
        name, texts = call["name"], []
        if name in ("SUBTOTAL", "AGGREGATE") and call is not self._root:
            # Standing alone, it is checked against its saved value.
            raise Unsupported(f"rulesim cannot tell which rows its `{name}` leaves out")
        for position, each in enumerate(call["args"]):
            may_be_array = name in _CHOICES and (name, position) != ("CHOOSE", 0)
            takes_one = not may_be_array and position in _SINGLE_VALUES.get(name, _ALL)
            is_narrowed = is_single and (takes_one or may_be_array)
            if takes_one and (each["node_type"] == "Array" or (not is_single and _is_array(each))):
                raise Unsupported(f"it applies `{name}` to each item of an array")
            shows_digits = takes_one and (
                name in _LOOKUPS or name in ("EVEN", "ODD", "CONCATENATE")
            )
            texts.append(self._operand(each, is_narrowed, 0, shows_digits))
        if sum(map(len, texts)) > _LONGEST_CODE:
            raise Unsupported(UNSUPPORTED)
        template = _TEMPLATES.get((name, len(texts)))
        return template.format(*texts) if template else f"{name}({','.join(texts)})"
