"""Reads dates, and turns them into times: the seconds since a scenario's `start`.

A date may have a time of day and a time zone. Each function raises `ValueError` with a message for
the user.
"""

import re
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from typing import Any

from rulesim.language.ir import types
from rulesim.language.ir.parts import leaves

# The orders in which a date with slashes may be written.
DAY_FIRST, MONTH_FIRST = "d/m/y", "m/d/y"
_TIME = (
    r"(?:[T ](?P<time>[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]{1,9})?)?"
    r"(?:Z|[-+][0-9]{2}(?::?[0-9]{2})?| UTC| GMT| ?[AaPp][Mm])?))?"
)
_ISO = re.compile(rf"[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}{_TIME}")
_YEAR_FIRST = re.compile(
    rf"(?P<y>[0-9]{{4}})[-/.](?P<m>[0-9]{{1,2}})[-/.](?P<d>[0-9]{{1,2}}){_TIME}"
)
_DOTTED = re.compile(rf"(?P<d>[0-9]{{1,2}})\. ?(?P<m>[0-9]{{1,2}})\. ?(?P<y>[0-9]{{4}}){_TIME}")
_DAY_AND_NAME = re.compile(
    rf"(?P<d>[0-9]{{1,2}})[- ](?P<m>[A-Za-z]{{3,9}})[- ](?P<y>[0-9]{{4}}|[0-9]{{2}}){_TIME}"
)
_NAME_AND_DAY = re.compile(
    rf"(?P<m>[A-Za-z]{{3,9}}) (?P<d>[0-9]{{1,2}}),? (?P<y>[0-9]{{4}}){_TIME}"
)
# The day or the month may come first in this one.
_SLASHED = re.compile(
    rf"(?P<a>[0-9]{{1,2}})[-/](?P<b>[0-9]{{1,2}})[-/](?P<y>[0-9]{{4}}|[0-9]{{2}}){_TIME}"
)
_FORMS = (_YEAR_FIRST, _DOTTED, _DAY_AND_NAME, _NAME_AND_DAY, _SLASHED)
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)


class UnknownOrder(ValueError):
    """A date does not show which of its numbers is the day."""


def _match(text: str) -> re.Match[str] | None:
    return next(filter(None, (form.fullmatch(text) for form in _FORMS)), None)


def is_date(text: str) -> bool:
    """Return whether a text has the form of a date, even of one that does not exist."""
    return 5 < len(text) < 50 and _match(text) is not None


def shown_order(texts: Iterable[str]) -> str:
    """Return the order that these dates prove, as 31/01/2026 does, or "" if they prove none.

    Raise `ValueError` if some prove each.
    """
    found = [each for each in map(_SLASHED.fullmatch, texts) if each and len(each["y"]) == 4]
    orders = {DAY_FIRST for each in found if int(each["a"]) > 12}
    orders |= {MONTH_FIRST for each in found if int(each["b"]) > 12}
    if len(orders) > 1:
        raise ValueError("some dates here have the day first, and others have the month first")
    return orders.pop() if orders else ""


def read_date(value: Any, order: str = "") -> datetime:
    """Return a date from TOML, Python or text. `order` says how to read one such as 01/02/2026."""
    if isinstance(value, date):
        return value if isinstance(value, datetime) else datetime.combine(value, time())
    text = str(value).strip()
    if not (match := _match(text)):
        raise ValueError(f"expected a date such as 2026-01-31, not {text[:40]}")
    parts = match.groupdict()
    if "a" in parts:
        order = order or shown_order([text])
        if not order and (int(parts["a"]) != int(parts["b"]) or len(parts["y"]) == 2):
            raise UnknownOrder(f"{text} could have the day or the month first")
        parts["d"], parts["m"] = (
            match.group("a", "b") if order == DAY_FIRST else match.group("b", "a")
        )
    # A year of two digits is read as POSIX has it: from 1969 to 2068.
    year = int(parts["y"]) if len(parts["y"]) == 4 else (int(parts["y"]) - 1969) % 100 + 1969
    named = (at for at, name in enumerate(_MONTHS, 1) if name.startswith(parts["m"].lower()))
    month = int(parts["m"]) if parts["m"].isdigit() else next(named, 0)
    clock = re.sub(" (UTC|GMT)", "Z", re.sub("^(?=.:)", "0", parts["time"] or "00:00"))
    if half := re.fullmatch("(0[1-9]|1[0-2])(.*?) ?([AP])M", clock.upper()):
        clock = f"{int(half[1]) % 12 + 12 * (half[3] == 'P'):02}{half[2]}"
    try:
        return datetime.combine(date(year, month, int(parts["d"])), time.fromisoformat(clock))
    except ValueError:
        raise ValueError(f"there is no such date as {text}") from None


def date_text(moment: datetime) -> str:
    """Return a date in ISO 8601, without a time of day if that is midnight."""
    return moment.isoformat().removesuffix("T00:00:00")


def date_text_at(start: datetime, seconds: float) -> str | None:
    """Return a time as a date in ISO 8601, or None if it lies outside the years 1 to 9999."""
    try:
        return date_text(start + timedelta(seconds=seconds))
    except OverflowError:
        return None


def seconds_since(start: datetime | None, moment: datetime) -> float:
    """Return a date as a time. Time zones are ignored unless both dates have one."""
    if start is None:
        raise ValueError(
            f"the date {date_text(moment)} needs a `start` to count from: write "
            f"a line such as `start = {moment.date()}` at the top of the scenario"
        )
    if not (start.tzinfo and moment.tzinfo):
        start, moment = start.replace(tzinfo=None), moment.replace(tzinfo=None)
    return (moment - start).total_seconds()


def without_dates(value: Any, start: datetime | None) -> Any:
    """Return a setting's value, with each date in it as a duration such as `86400s`."""

    def duration(moment: Any) -> str:
        return f"{seconds_since(start, read_date(moment))!r}".removesuffix(".0") + "s"

    if isinstance(value, dict):
        return {key: without_dates(item, start) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_dates(item, start) for item in value]
    if isinstance(value, date) or (isinstance(value, str) and is_date(value.strip())):
        return duration(value)
    return _ISO.sub(lambda match: duration(match[0]), value) if isinstance(value, str) else value


def dates_as_times(type: types.Type, value: Any, start: datetime | None) -> Any:
    """Apply `without_dates` to the value, if its type can hold times."""
    held = (leaf.item if isinstance(leaf, types.ListOf) else leaf for leaf in leaves(type))
    holds_times = not {types.FLOAT, types.TIMER}.isdisjoint(held)
    return without_dates(value, start) if holds_times else value
