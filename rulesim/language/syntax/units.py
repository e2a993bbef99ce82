"""Reads a number as the rules write it, with its unit: `1_000`, `20%`, `250ms` or `90deg`."""

import math
import re
from decimal import Decimal

MAX_INT = 2**63 - 1

# The seconds in each unit of time.
SECONDS: dict[str, Decimal | int] = {
    "ms": Decimal("0.001"),
    "s": 1,
    "min": 60,
    "h": 3600,
    "d": 86400,
    "w": 7 * 86400,
    "y": 365 * 86400,
}
_NUMBER = re.compile(r"([0-9_]+(\.[0-9]+)?([eE][-+]?[0-9]+)?)(.*)")


def read_number(text: str) -> int | float:
    """Return the value of an unsigned number, or raise `ValueError` with a message for the user.

    Plain digits give an int. A point, an exponent or a unit gives a float: a duration is in
    seconds, and an angle in radians. Decimal arithmetic makes `7%` exactly `0.07`.
    """
    match = _NUMBER.fullmatch(text)
    if not match:
        raise ValueError(f"`{text}` is not a number")
    digits, fraction, exponent, unit = match.groups()
    if unit and unit not in (*SECONDS, "%", "deg"):
        raise ValueError(f"`{unit}` is not a unit; the units are %, ms, s, min, h, d, w, y and deg")
    if math.isfinite(float(digits)):
        exact = Decimal(digits) if float(digits) else Decimal(0)
        if not (fraction or exponent or unit):
            if exact <= MAX_INT:
                return int(exact)
        elif unit == "deg":
            return math.radians(exact)
        else:
            value = float(exact / 100 if unit == "%" else exact * SECONDS.get(unit, 1))
            if math.isfinite(value):
                return value
    raise ValueError("this number is too large")
