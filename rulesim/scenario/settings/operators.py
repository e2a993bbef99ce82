"""The arithmetic of `+=`, `-=` and `*=` in a setting.

It is exact, on the numbers as they were written, so that 0.1 and 0.2 make 0.3.
"""

from fractions import Fraction
from operator import add, mul, sub
from typing import Any

from rulesim.diagnostics import Code, Diagnostic, listed
from rulesim.language.ir import types
from rulesim.language.ir.dice import combined_dice
from rulesim.language.value_readers import exact, read_value, shown
from rulesim.scenario.settings.paths import SettingPath
from rulesim.scenario.settings.setting import Setting

_OPERATIONS = {"+": add, "-": sub, "*": mul}


def check_takes_operator(path: SettingPath, operator: str) -> None:
    """Raise `ValueError` unless the path is a number, or is dice that are added to."""
    if not (path.is_number or (types.required(path.type) is types.DICE and operator != "*")):
        raise ValueError(f"`{operator}=` is for numbers, and this is {types.described(path.type)}")


def apply_operator(path: SettingPath, old: Any, operator: str, operand: Any) -> int | float | str:
    """Return a number's new value, given its old one and the operand as it was written.

    A product is rounded, half away from zero, if the path is an int. Raises `ValueError`.
    """
    if old is None:
        raise ValueError("it has no value to start from; set it with `=`")
    if isinstance(old, str):
        return combined_dice(operator, old, read_value(types.DICE, operand))
    new = _OPERATIONS[operator](_as_written(old), _as_written(read_value(types.FLOAT, operand)))
    if not path.is_integer:
        try:
            return float(new)
        except OverflowError:
            raise ValueError("the result is too large") from None
    if operator != "*" and new.denominator != 1:
        advice = "; to add a percentage, write `*=110%`" if "%" in str(operand) else ""
        raise ValueError(f"expected a whole number, not {shown(operand)}{advice}")
    return int(new + Fraction(1 if new > 0 else -1, 2))


def is_rounded_away(old: Any, operator: str, operand: Any, new: float | str) -> bool:
    """Return whether an operator that should have changed a number has left it as it was."""
    if isinstance(old, str):
        return False
    operand = _as_written(read_value(types.FLOAT, operand))
    return bool(new == old and _OPERATIONS[operator](_as_written(old), operand) != _as_written(old))


def rounding_diagnostic(setting: Setting, paths: list[SettingPath], is_whole: bool) -> Diagnostic:
    """Return the diagnostic which says that rounding undoes what a setting does to these paths.

    It is an error if that is the whole of a flag's effect, and otherwise a warning.
    """
    names = listed(f"`{path.name}`" for path in paths)
    message = f"rounding undoes `{setting.operator}={setting.value}` for {names}"
    help = "an int is rounded to a whole number; give it a new value with `=`, or make it a float"
    code = Code.SETTING if is_whole and not setting.origin else Code.ROUNDING
    return Diagnostic(code, message, setting.entry.span, help=help if paths[0].is_integer else "")


def _as_written(number: float | Fraction) -> Fraction:
    """Return the simple fraction or short decimal that a float was read from."""
    if not isinstance(number, float):
        return Fraction(number)
    simple = exact(number)
    return simple if float(simple) == number else Fraction(repr(number))
