"""Drives formualizer, the spreadsheet engine. Import this only when formulas must be calculated."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import formualizer

from rulesim.diagnostics import Address
from rulesim.files.formulas.references import Formula
from rulesim.files.formulas.rewriting import UNSUPPORTED, Unsupported, rewritten, round_to_15_digits
from rulesim.files.number_formats import Raw
from rulesim.files.workbook_format import CIRCULAR_FORMULA, SPREADSHEET_ERROR, UNSAVED_FORMULA

MOST_SECONDS = 10
_ERRORS = {
    "Div": "#DIV/0!",
    "Na": "#N/A",
    "Value": "#VALUE!",
    "Ref": "#REF!",
    "Num": "#NUM!",
    "Null": "#NULL!",
    "Circ": CIRCULAR_FORMULA,
}


def _new_workbook() -> formualizer.Workbook:
    settings = formualizer.EvaluationConfig()
    # Threads would not survive a fork.
    settings.enable_parallel, settings.max_eval_time_ms = False, MOST_SECONDS * 1000
    config = formualizer.WorkbookConfig(eval_config=settings, enable_changelog=False)
    workbook = formualizer.Workbook(config=config)
    workbook.set_temporal_egress("serial")
    workbook.register_function("FORGIVEN", round_to_15_digits, min_args=1, max_args=1)
    return workbook


@cache
def _is_known(function: str) -> bool:
    """Tell whether the engine has a function. In a formula, `IFERROR` could hide its absence."""
    workbook = _new_workbook()
    workbook.add_sheet("probe")
    try:
        workbook.set_formula("probe", 1, 1, f"={function}(1)")
        result = workbook.evaluate_cell("probe", 1, 1)
    except Exception:  # The library has no single error type for a formula that it refuses.
        return False
    return not (isinstance(result, dict) and result["kind"] in ("Name", "NImpl"))


class Engine:
    """Some formulas and the values that they read, ready to be recalculated many times."""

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
        # The cause for each formula that cannot be calculated. Those are left empty.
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
            self._workbook.set_formula(*cell, f"={rewritten(formula.text, cell)}")
        except Unsupported as error:
            return str(error)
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
        """Recalculate what has changed, and return these cells. Raise `OSError` if that fails."""
        try:
            self._workbook.evaluate_all()
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException:  # A panic in the library is no `Exception`.
            cause = f"its formulas failed, or took longer than the limit of {MOST_SECONDS} s"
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
