"""Tests a table's cells against the conditions of `where`."""

import operator
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from rulesim.language.dates import is_date, read_date, seconds_since
from rulesim.language.ir import types
from rulesim.tabular.cells import EMPTY, Cells, check_for_error
from rulesim.tabular.headers import loose
from rulesim.tabular.numerals import is_missing, is_numeral
from rulesim.tabular.options import Condition

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def _folded(text: str) -> str:
    return " ".join(text.casefold().split())


def meets(condition: Condition, cells: Cells) -> Callable[[str], bool]:
    """Return a function that tells whether a cell's text meets a condition.

    It raises `ValueError`, with words for the user, for a cell that cannot be compared.
    """
    if condition.op in _ORDERS:
        return lambda text: _is_in_order(condition, cells, text)
    normalized = loose if condition.are_names else _folded
    texts = {normalized(each) for each in condition.values if isinstance(each, str)}
    others = [each for each in condition.values if not isinstance(each, str) or is_date(each)]

    def is_met(text: str) -> bool:
        check_for_error(text)
        is_among = normalized(text) in texts or any(_equals(cells, text, each) for each in others)
        return is_among == (condition.op == "in")

    return is_met


def _equals(cells: Cells, text: str, value: Any) -> bool:
    """Tell whether a cell has this value: a number, a bool, the text of a date, or None."""
    if value is None or is_missing(text):
        return is_missing(text) and (value is None or value is False)
    if isinstance(value, bool):
        with suppress(ValueError):
            return cells.value(types.BOOL, text) is value
        return False
    is_comparable = is_date(text) if isinstance(value, str) else is_numeral(text)
    return is_comparable and _difference(cells, text, value) == 0


def _is_in_order(condition: Condition, cells: Cells, text: str) -> bool:
    """Tell whether a cell meets a condition such as `>= 3`. One with no value does not."""
    if is_missing(text):
        return False
    return bool(_ORDERS[condition.op](_difference(cells, text, condition.values[0]), 0))


def _difference(cells: Cells, text: str, value: float | str) -> float:
    """Return by how much a cell is above a number, or after a date."""
    if isinstance(value, str):
        return seconds_since(read_date(value), cells.date(text))
    number = cells.value(types.FLOAT, text)
    if number is EMPTY:
        raise ValueError(f"expected a number, not {text}")
    return float(number - value)
