"""Writes a workbook's value as the text that a CSV file would have, with the unit of its format.

A cell that shows `250 ms` may hold only 250. Its *unit* is then "ms". Besides such words, a unit
may be `DATE`, `TIME`, `HOURS_AND_MINUTES` or `MINUTES_AND_SECONDS`, whose numbers count days.
"""

import datetime
import math
import re

# A cell's own value: a number, a text, a bool, or None if it is empty. An error is its text.
Raw = float | str | bool | None

DATE, TIME, HOURS_AND_MINUTES, MINUTES_AND_SECONDS = "date", "time", "h:mm", "mm:ss"
CLOCKS = (TIME, HOURS_AND_MINUTES, MINUTES_AND_SECONDS)
# Marks a cell that holds 0.2 and shows `20%`. It is only noted, since the value needs no unit.
PERCENTAGE = "percentage"
# The formats that a workbook does not spell out, by their numbers.
BUILT_IN_UNITS = {
    **dict.fromkeys((9, 10), PERCENTAGE),
    **dict.fromkeys((14, 15, 16, 17, 22), DATE),
    **dict.fromkeys((18, 19, 21, 46, 47), TIME),
    20: HOURS_AND_MINUTES,
    45: MINUTES_AND_SECONDS,
}
# The words that change what a number means. Any other, such as `kg`, is only a label.
UNIT_PATTERN = (
    "%|°|[KMBT]|(?i:ms|msec|milliseconds?|s|secs?|seconds?|mins?|minutes?|h|hrs?|hours?|days?)"
    "|d|deg|degrees"
)
# Matches any unit.
UNITS = f"^(?:{UNIT_PATTERN}|{DATE}|{TIME}|{HOURS_AND_MINUTES}|{MINUTES_AND_SECONDS})$"
_SHOWN = re.compile(rf"([-0-9., ]+)\s?({UNIT_PATTERN})")
# The parts of a format that are shown as they are; and those that pad, or set a colour.
_LITERAL = re.compile(r'"([^"]*)"|\\(.)')
_DECORATION = re.compile(r"[_*].|\[(?![hms]+\])[^\]]*\]", re.IGNORECASE)
_DURATION = re.compile(r"(-?)P(?:([0-9]+)D)?T([0-9]+)H([0-9]+)M([0-9.]+)S")
_DAY, _EPOCH = 86400, datetime.datetime(1899, 12, 30)


def unit_of_format(code: str) -> str:
    """Return the unit of a number format such as `0.0" min"`, or "" if it has none."""
    code = _DECORATION.sub("", code.partition(";")[0])
    symbols = _LITERAL.sub("", code).lower().replace("general", "0").strip()
    if clock := re.fullmatch(r"\[?(h+|m+)\]?:(mm|ss)", symbols):
        return HOURS_AND_MINUTES if clock[1][0] == "h" else MINUTES_AND_SECONDS
    if re.search("[dy]", symbols):
        return DATE
    if re.search("[hms]", symbols):
        return TIME
    if symbols.endswith("%"):
        return PERCENTAGE
    # After a comma that counts thousands, the value is already what is shown.
    if symbols.endswith(","):
        return "ms" if re.search(r'[0#],(" ?s"|(\\? )?\\s)$', code) else ""
    after_digits = re.split("[0#?]|General", code)[-1]
    words = _LITERAL.sub(lambda match: match[1] or match[2] or "", after_digits).strip()
    return words if re.fullmatch(UNIT_PATTERN, words) else ""


def unit_of_shown(shown: str, value: float) -> str:
    """Return the unit of a number, given the text that its format makes of it."""
    if not (match := _SHOWN.fullmatch(shown)):
        return ""
    # A format may show 1500 as `1.5K`, and then the value needs no unit; or as `1.5 s`.
    whole = int(re.sub("[^0-9]", "", re.sub(r"[.,][0-9]{1,2}$", "", match[1].strip())) or 0)
    if match[2] == "s" and abs(value) > whole + 1 and abs(abs(value) / 1000 - whole) <= 1:
        return "ms"
    return match[2] if match[2] not in "KMBT" or abs(whole - abs(value)) <= 1 else ""


def unit_of_clock(shown: str, duration: str) -> str:
    """Return the unit of a time, given the text that it is shown as and its ISO 8601 form."""
    if not (clock := re.fullmatch("([0-9]+):[0-9]{2}", shown)):
        return TIME
    hours = round(_seconds_in(duration)) // 3600
    return HOURS_AND_MINUTES if int(clock[1]) in (hours, hours % 24) else MINUTES_AND_SECONDS


def _seconds_in(duration: str) -> float:
    """Return the seconds in a duration such as `PT24H00M00S`, or 0 for any other text."""
    if not (match := _DURATION.fullmatch(duration)):
        return 0
    days, hours, minutes, seconds = (float(each or 0) for each in match.groups()[1:])
    return (days * _DAY + hours * 3600 + minutes * 60 + seconds) * (-1 if match[1] else 1)


def raw_value(value: object, unit: str) -> tuple[Raw, str]:
    """Return what calamine read from a cell as the cell's own value and unit."""
    if isinstance(value, str):
        is_duration = unit and _DURATION.fullmatch(value)
        return (_seconds_in(value) / _DAY, unit) if is_duration else (value or None, unit)
    if isinstance(value, datetime.date):
        moment = datetime.datetime.fromisoformat(value.isoformat())
        return days_of(moment), unit if unit in CLOCKS else DATE
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(_EPOCH, value) - _EPOCH
    if isinstance(value, datetime.timedelta):
        return value.total_seconds() / _DAY, unit if unit and unit != DATE else TIME
    assert isinstance(value, int | float)
    return value if isinstance(value, bool) else float(value), unit


def duration_of(moment: datetime.date, counts_from_1904: bool) -> datetime.timedelta | str:
    """Convert a date back to the duration, of a day or more, that calamine misread as that date.

    Excel takes 1900 for a leap year, so its days before March are off by one. Two of those days
    give the same date, and for that one the result is `#NUM!`.
    """
    span = datetime.datetime.fromisoformat(moment.isoformat()) - _EPOCH
    if span.days == 60 and not counts_from_1904:
        return "#NUM!"
    return span - datetime.timedelta(1462 if counts_from_1904 else int(span.days < 60))


def days_of(moment: datetime.datetime) -> float:
    """Return the number that a workbook holds for a date."""
    return (moment.replace(tzinfo=None) - _EPOCH).total_seconds() / _DAY


def number_text(value: float) -> str:
    """Return a number's shortest text. A formula's 110.00000000000001 is 110, as it is shown."""
    if len(exact := repr(value)) < 16 or value.is_integer() or not math.isfinite(value):
        return exact.removesuffix(".0")
    shown = f"{value:.15g}"
    return shown if len(shown) <= 12 else exact


def cell_text(value: Raw, unit: str) -> str:
    """Return a cell's text. A time is in seconds, unless it is shown as ambiguously as `1:30`."""
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, bool):
        return str(value).upper()
    if unit == DATE and 0 <= value < 2_900_000:
        moment = _EPOCH + datetime.timedelta(seconds=round(value * _DAY, 3))
        return str(moment).removesuffix(" 00:00:00")
    if unit not in CLOCKS:
        return f"{number_text(value)} {unit}" if unit and unit != DATE else number_text(value)
    seconds = round(value * _DAY, 4)
    # Typed as minutes and seconds, `1:30` is held as hours and minutes.
    is_doubtful = seconds > 0 if unit == HOURS_AND_MINUTES else unit != TIME and seconds >= 3600
    if is_doubtful and seconds % 60 == 0:
        return f"{seconds // 3600:.0f}:{seconds // 60 % 60:02.0f}"
    return f"{number_text(seconds)}s"
