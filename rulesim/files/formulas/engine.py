"""Drives formualizer, the spreadsheet engine. Import this only when formulas must be worked out.

Spreadsheets forgive the last digits of a float: `INT(4.35*100)` is 435, and `0.1+0.2=0.3` is true.
The engine does not, so wherever that would show, a value is first rounded to 15 digits.
"""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import formualizer

from rulesim.diagnostics import Address
from rulesim.files.formulas.references import Formula
from rulesim.files.number_formats import Raw
from rulesim.files.workbook_format import CIRCULAR_FORMULA, SPREADSHEET_ERROR, UNSAVED_FORMULA

MOST_SECONDS = 10
UNSUPPORTED = "it is nested too deeply, or is written in a way that is not supported"
_ERRORS = {
    "Div": "#DIV/0!",
    "Na": "#N/A",
    "Value": "#VALUE!",
    "Ref": "#REF!",
    "Num": "#NUM!",
    "Null": "#NULL!",
    "Circ": CIRCULAR_FORMULA,
}
_COMPARISONS = ("=", "<>", "<", "<=", ">", ">=")
_PRECEDENCE = {**dict.fromkeys(_COMPARISONS, 1), "&": 2, "+": 3, "-": 3, "*": 4, "/": 4, "^": 5}
# The functions in which the last digits would show, by name and number of arguments.
_FORGIVING = {
    ("INT", 1): "INT(FORGIVEN({0}))",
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
# These look their first argument up, or round it up.
_FIRST_FORGIVEN = ("VLOOKUP", "HLOOKUP", "LOOKUP", "XLOOKUP", "MATCH", "XMATCH", "EVEN", "ODD")
_MAY_SHOW_DIGITS = re.compile(
    r"[=<>&]|INT|FLOOR|CEILING|MROUND|QUOTIENT|MOD|LOOKUP|MATCH|EVEN|ODD|CONCAT"
)
_LONGEST_CODE = 200_000


def _forgiven(value: Any) -> Any:
    """Round a number, or each in an array, to the 15 digits that a spreadsheet keeps."""
    if type(value) is float:
        return float(f"{value:.15g}")
    return list(map(_forgiven, value)) if isinstance(value, list) else value


def _operand(node: Mapping[str, Any], least: int, is_forgiven: bool = False) -> str:
    """Return an operand's text, in brackets if its own operator binds less than `least`."""
    if is_forgiven and node["node_type"] not in ("Literal", "Omitted"):
        return f"FORGIVEN({_code(node)})"
    is_loose = "operator" in node and _PRECEDENCE.get(node["operator"], 0) < least
    return f"({_code(node)})" if is_loose or node["node_type"] == "UnaryOp" else _code(node)


def _code(node: Mapping[str, Any]) -> str:
    """Return the text for a node of the engine's syntax tree. Raise `ValueError` if it has none."""
    match node:
        case {"node_type": "Reference", "reference": str() as text}:
            return text
        case {"node_type": "Omitted"}:
            return ""
        case {"node_type": "Literal", "value": str() as text}:
            return text if text in _ERRORS.values() else '"' + text.replace('"', '""') + '"'
        case {"node_type": "Literal", "value": value}:
            return repr(value).upper()
        case {"node_type": "Array", "rows": rows}:
            cells = (
                [
                    _code(each).replace("(", "").replace(")", "")
                    if "operator" in each
                    else _code(each)
                    for each in row
                ]
                for row in rows
            )
            return "{" + ";".join(map(",".join, cells)) + "}"
        case {"node_type": "UnaryOp", "operator": op, "operand": operand}:
            return f"{_operand(operand, 9)}%" if op == "%" else f"{op}{_operand(operand, 9)}"
        case {"node_type": "BinaryOp", "operator": op, "left": left, "right": right} if (
            op in _PRECEDENCE
        ):
            own = _PRECEDENCE[op]
            sides = (
                _operand(side, least, own <= _PRECEDENCE["&"] and side.get("operator") != "&")
                for side, least in ((left, own), (right, own + 1))
            )
            return str(op).join(sides)
        case {"node_type": "Function", "name": name, "args": arguments}:
            count = len(arguments) if name == "CONCATENATE" else name in _FIRST_FORGIVEN
            texts = [_operand(each, 0, rank < count) for rank, each in enumerate(arguments)]
            if sum(map(len, texts)) < _LONGEST_CODE:
                template = _FORGIVING.get((name, len(texts)))
                return template.format(*texts) if template else f"{name}({','.join(texts)})"
    raise ValueError


def _new_workbook() -> formualizer.Workbook:
    settings = formualizer.EvaluationConfig()
    # Threads would not survive a fork.
    settings.enable_parallel, settings.max_eval_time_ms = False, MOST_SECONDS * 1000
    config = formualizer.WorkbookConfig(eval_config=settings, enable_changelog=False)
    workbook = formualizer.Workbook(config=config)
    workbook.set_temporal_egress("serial")
    workbook.register_function("FORGIVEN", _forgiven, min_args=1, max_args=1)
    return workbook


@cache
def _is_known(function: str) -> bool:
    """Tell whether the engine has a function. It must be asked, since `IFERROR` may hide a lack."""
    workbook = _new_workbook()
    workbook.add_sheet("probe")
    try:
        workbook.set_formula("probe", 1, 1, f"={function}(1)")
        result = workbook.evaluate_cell("probe", 1, 1)
    except Exception:  # The library has no one error for a formula that it refuses.
        return False
    return not (isinstance(result, dict) and result["kind"] in ("Name", "NImpl"))


class Engine:
    """Some formulas and the values that they read, ready to be worked out again and again."""

    def __init__(
        self,
        sheets: Iterable[str],
        formulas: Mapping[Address, Formula],
        values: Mapping[Address, Raw],
    ) -> None:
        self._workbook = _new_workbook()
        for sheet in sheets:
            self._workbook.add_sheet(sheet)
        self.set({cell: value for cell, value in values.items() if cell not in formulas})
        # The cause for each formula that cannot be worked out. Those are left empty.
        self.refusals = {
            cell: cause for cell, each in formulas.items() if (cause := self._add(cell, each))
        }

    def _add(self, cell: Address, formula: Formula) -> str:
        """Give a cell its formula. Return the cause if that cannot be done, and otherwise ""."""
        if formula.refusal:
            return formula.refusal
        if unknown := sorted(each for each in formula.functions if not _is_known(each)):
            return f"the function `{unknown[0]}` is not supported"
        try:
            code = formula.text
            if _MAY_SHOW_DIGITS.search(code):
                code = _code(formualizer.parse(f"={code}").to_dict())
            self._workbook.set_formula(*cell, f"={code}")
        except Exception:  # As in `_is_known`.
            return UNSUPPORTED
        return ""

    def set(self, values: Mapping[Address, Raw]) -> None:
        for cell, value in values.items():
            if isinstance(value, str) and SPREADSHEET_ERROR.fullmatch(value):
                self._workbook.set_formula(
                    *cell, f"={value if value in _ERRORS.values() else '#N/A'}"
                )
            else:
                self._workbook.set_value(*cell, value)

    def results(self, cells: Iterable[Address]) -> dict[Address, Raw]:
        """Work out what has changed, and return these cells. Raise `OSError` if that fails."""
        try:
            self._workbook.evaluate_all()
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException:  # A panic in the library is no `Exception`.
            cause = f"its formulas could not be worked out within the limit of {MOST_SECONDS} s"
            raise OSError(cause) from None
        value_at = self._workbook.get_value
        return {
            cell: value if type(value := value_at(*cell)) is float else _raw(value)
            for cell in cells
        }


def _raw(result: Any) -> Raw:
    """Return one of the engine's results as a cell's value."""
    if isinstance(result, dict):
        return _ERRORS.get(result.get("kind", ""), UNSAVED_FORMULA)
    if type(result) is int:
        return float(result)
    return result if isinstance(result, str | bool) and result != "" else None
