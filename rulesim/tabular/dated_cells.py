"""Parses the dates in one column, which together may show whether the day comes first."""

import re
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from rulesim.language.dates import UnknownOrder, read_date, seconds_since, shown_order
from rulesim.tabular.options import Options

# Lines that are each empty, or a date in ISO 8601 with no time zone.
_PLAIN_DATES = re.compile(r"(?:(?:[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9:.]{5,15})?)?\n)*+")
_ZONE = re.compile(r"(?m):[0-9.]+(Z|[-+][0-9]{2}(?::?[0-9]{2})?)$")
_BARE_NUMBER = re.compile(r"(?m)^-?[0-9]+(?:[.,][0-9]+)?$")
# A spreadsheet's count of days, `20260131`, or Unix time.
_DATE_AS_NUMBER = re.compile(r"(?m)^(?:[2-7][0-9]{4}(?:\.[0-9]+)?|(?:19|20)[0-9]{6}|1[0-9]{9,12})$")


def date_as_number(heading: str, texts: Collection[str]) -> str:
    """Return a text that stands for a date and is a number, if the heading has the word `date`."""
    is_of_dates = re.search(r"(?<![A-Za-z])(?i:dat(?:e|um))|[a-z]Date", heading)
    match = _DATE_AS_NUMBER.search("\n".join(texts)) if is_of_dates else None
    return match[0] if match else ""


class DatedCells:
    """The dates among a column's texts. Its methods raise `ValueError` with words for the user."""

    def __init__(self, texts: Collection[str], options: Options) -> None:
        self._texts, self._options = texts, options

    @cached_property
    def _order(self) -> str:
        return self._options.dates or shown_order(self._texts)

    @cached_property
    def _why_not_times(self) -> str:
        """The reason why the column's dates cannot be taken as times, or "" if they can."""
        lines, start = "\n".join(self._texts), self._options.start
        if number := _BARE_NUMBER.search(lines):
            return (
                f"the column also has numbers, such as {number[0]}, so a spreadsheet may have "
                "converted a number into this date"
            )
        zones = [datetime.fromisoformat(f"2000-01-01T00:00{e}") for e in set(_ZONE.findall(lines))]
        # Summer time moves a zone by an hour.
        if start and not start.tzinfo and zones and max(zones) - min(zones) > timedelta(hours=1):
            example = f"{start.isoformat()}Z"
            return (
                f"the column has several time zones; give `start` a time zone too, as in {example}"
            )
        return ""

    def date(self, text: str) -> datetime:
        try:
            return read_date(text, self._order)
        except UnknownOrder as error:
            advice = self._options.choice("dates") or "; write dates as 2026-01-31"
            raise ValueError(f"{error}{advice}") from None

    def time(self, text: str) -> float:
        """Return a date as the seconds since the scenario's `start`."""
        if self._why_not_times:
            raise ValueError(f"{text} is a date, but {self._why_not_times}")
        return seconds_since(self._options.start, self.date(text))

    def times_in_bulk(self, texts: list[str], lines: str, empty: Any) -> list[Any] | None:
        """Return the time of each text if all are plain dates or empty, and otherwise None.

        `lines` has the texts, each with a line break after it.
        """
        if self._options.start and _PLAIN_DATES.fullmatch(lines):
            start, parse = self._options.start.replace(tzinfo=None), datetime.fromisoformat
            with suppress(ValueError):
                return [(parse(text) - start).total_seconds() if text else empty for text in texts]
        return None
