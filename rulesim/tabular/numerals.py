"""Rewrites numbers as sheets have them, in any locale, in the form that the rules use.

A numeral is the text of a number, with any sign, currency, thousands separators or unit. Its
decimal mark is a point or a comma. `1.200` can be read in two ways, so the caller says which marks
the rest of its table is seen to use.
"""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable
from decimal import Decimal

from rulesim.language.syntax.units import SECONDS
from rulesim.language.value_readers import SCALES

_MISSING = frozenset(("", "na", "n/a", "n.a.", "nan", "null", "<na>", "\\n", "-", "--", "–", "—"))
# Digits in groups of three. `%s` stands for the separator's pattern.
_GROUPED = r"[1-9][0-9]{0,2}(?:%s[0-9]{3})+"
# In India, groups above the last have two digits.
_IN_LAKHS = re.compile(r"[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}(?:\.[0-9]+)?")
# Most numbers can be read in only one way.
_PLAIN = re.compile(r"-?[0-9]+(?:\.(?:[0-9]{1,2}|[0-9]{4,}))?")
_MONEY = r"(?:[$€£¥₹₩₽]\s*)?"
# The groups are the sign, the digits with their marks, and the exponent or the unit.
_NUMBER = re.compile(
    rf"{_MONEY}([-+−–]?){_MONEY}([.,]?[0-9][0-9.,'’\s]*?)\s*{_MONEY}([eE][-+]?[0-9]+|[%°×]|[A-Za-z]*)"
)
# Other spellings of units, with the one that the rules use.
_UNITS = {
    **dict.fromkeys(("msec", "millisecond", "milliseconds"), "ms"),
    **dict.fromkeys(("sec", "secs", "second", "seconds"), "s"),
    **dict.fromkeys(("mins", "minute", "minutes"), "min"),
    **dict.fromkeys(("hr", "hrs", "hour", "hours"), "h"),
    **dict.fromkeys(("day", "days"), "d"),
    **dict.fromkeys(("wk", "wks", "week", "weeks"), "w"),
    **dict.fromkeys(("yr", "yrs", "year", "years"), "y"),
    **dict.fromkeys(("°", "degrees"), "deg"),
    **dict.fromkeys(("x", "×"), ""),
}
_KNOWN_UNITS = frozenset((*_UNITS, *SECONDS, *SCALES))
_DICE = re.compile(r"(?i)[0-9]*d[0-9][-+d0-9 ]*")
_CLOCK = re.compile(r"([0-9]{1,9}):([0-5][0-9]):([0-5][0-9](?:[.,][0-9]{1,9})?)")
_SPAN_OF_TIME = re.compile(r"([0-9]{1,9})\s*([a-z]+)\s*")
# No longer text is taken for a number, which bounds the time that the patterns take.
_LONGEST = 400


class Ambiguous(ValueError):
    """A text can be read in two ways. `option` is the table's option that would say which."""

    def __init__(self, option: str, message: str) -> None:
        super().__init__(message)
        self.option = option


def is_missing(text: str) -> bool:
    """Tell whether a text is empty, or is a mark for no value, such as `NA` or `-`."""
    return len(text) < 5 and text.lower() in _MISSING


def is_numeral(text: str) -> bool:
    """Tell whether a text looks like a number, with no unit or with a known one."""
    match = _NUMBER.fullmatch(text.removeprefix("'")) if len(text) < _LONGEST else None
    return bool(match and (not match[3].isalpha() or match[3] in _KNOWN_UNITS))


def unit_named(word: str) -> str:
    """Return the rules' spelling of a unit, as `h` for `hours`; or else ""."""
    unit = "%" if word in ("pct", "percent", "percentage") else _UNITS.get(word, word)
    return unit if unit in (*SECONDS, "%", "deg") else ""


def units_like(unit: str) -> tuple[str, ...]:
    """Return the units that measure what this one does: all those of time, or else only itself."""
    return tuple(SECONDS) if unit in SECONDS else (unit,)


def looks_like_dice(text: str) -> bool:
    return bool(_DICE.fullmatch(text))


def decimal_mark(text: str) -> str:
    """Return the mark that this numeral proves to be the decimal one, or "" if it proves none."""
    match = _NUMBER.fullmatch(text) if len(text) < _LONGEST else None
    marks = re.findall("[.,]", match[2]) if match else []
    if not match or not marks or marks.count(marks[-1]) > 1 or not match[2][-1].isdigit():
        return ""
    could_group = len(marks) == 1 and re.fullmatch(_GROUPED % "[.,]", match[2])
    return "" if could_group else str(marks[-1])


def shown_marks(texts: Iterable[str]) -> set[str]:
    """Return the marks that any of these texts proves to be decimal ones."""
    # A number such as `12.345` proves nothing, and a column may be all of those.
    cells = re.sub(r"(?m)^-?[1-9][0-9]{0,2}[.,][0-9]{3}$", "", "\n".join(texts))
    return {
        mark
        for mark in ".,"
        if mark in cells
        and any(decimal_mark(cell) == mark for cell in cells.split("\n") if mark in cell)
    }


def numeral(text: str, marks: Callable[[], Collection[str]]) -> str:
    """Return a number as the rules write it. Any other text comes back as it is.

    `marks` returns the decimal marks that the table is seen to use. Raises `ValueError` if those
    leave two ways to read the number.
    """
    if _PLAIN.fullmatch(text) or len(text) >= _LONGEST:
        return text
    match = _NUMBER.fullmatch(text)
    if not match:
        return _rarer_form(text, marks)
    sign, digits, unit = match.groups()
    if re.fullmatch(_GROUPED % r"['’\s]" + "([.,][0-9]+)?", digits):
        digits = re.sub(r"['’\s]", "", digits)
    elif _IN_LAKHS.fullmatch(digits):
        digits = digits.replace(",", "")
    decimal = decimal_mark(digits)
    if unit[1:].lstrip("+-").isdigit() and not decimal:
        decimal = "," if "," in digits else "."
    if not decimal and re.fullmatch(r"[0-9]+[.,][0-9]{3}", digits):
        if len(marks()) != 1:
            whole, mark = digits[:-4] + digits[-3:], digits[-4]
            raise Ambiguous(
                "decimal",
                f"the `{mark}` in {text} could be a decimal mark or a thousands separator; "
                f"write {sign}{whole}{unit}, or {sign}{digits[:-4]}{mark}{digits[-3:]}0{unit}",
            )
        (decimal,) = marks()
    for mark in ".,":
        if mark != decimal and re.fullmatch(_GROUPED % re.escape(mark) + "([.,][0-9]+)?", digits):
            digits = digits.replace(mark, "")
    digits = (digits.replace(",", ".") if decimal == "," else digits).removesuffix(".")
    sign = "-" if sign in ("-", "−", "–") else ""
    digits = f"0{digits}" if digits.startswith(".") else digits
    return sign + digits + _UNITS.get(unit.lower(), unit)


def _rarer_form(text: str, marks: Callable[[], Collection[str]]) -> str:
    """Rewrite the rarer forms: full-width digits, `½`, `0:01:30`, `1m30s`, `x1.5` and `(3)`."""
    # Only full-width characters are made plain: `10²` must not become 102.
    plain = "".join(
        unicodedata.normalize("NFKC", each) if "\uff00" < each < "\uff5f" else each for each in text
    )
    if plain != text:
        return numeral(plain, marks)
    if len(text) == 1 and "FRACTION" in unicodedata.name(text, ""):
        return repr(unicodedata.numeric(text))
    if clock := _CLOCK.fullmatch(text):
        hours, minutes, seconds = (Decimal(part.replace(",", ".")) for part in clock.groups())
        return f"{hours * 3600 + minutes * 60 + seconds}s"
    if re.fullmatch(r"[0-9]+:[0-5][0-9]", text):
        raise Ambiguous(
            "times",
            f"{text} could be hours and minutes, or minutes and seconds; "
            "use a form such as 1:30:00 or 90s",
        )
    parts = [(int(size), _UNITS.get(unit, unit)) for size, unit in _SPAN_OF_TIME.findall(text)]
    if parts and not _SPAN_OF_TIME.sub("", text):
        # Beside seconds or hours, `m` can only be minutes.
        if any(unit in ("s", "h") for _, unit in parts):
            parts = [(size, "min" if unit == "m" else unit) for size, unit in parts]
        if all(unit in SECONDS for _, unit in parts):
            return f"{sum(size * SECONDS[unit] for size, unit in parts)}s"
    if text[:1] in "x×'" and is_numeral(text[1:]):
        return numeral(text[1:], marks)
    # Accountants write a loss in brackets.
    if text[:1] + text[-1:] == "()" and is_numeral(text[1:-1]) and text[1] not in "-+−–":
        return f"-{numeral(text[1:-1], marks)}"
    return text
