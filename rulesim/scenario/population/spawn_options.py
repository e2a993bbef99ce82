"""Reads the keys of a `[[spawn]]` that say how to read its table, as the reader's `Options`."""

from collections.abc import Iterator
from datetime import date, datetime
from typing import Any

from rulesim.diagnostics import Code, Diagnostic, InputError
from rulesim.language.dates import is_date
from rulesim.scenario.entries import Entry
from rulesim.scenario.population.keys import SpawnTable
from rulesim.tabular.options import CHOICES, Condition, Options, checked_header, checked_text

# The keys of a condition that is a table, with the reader's operators for them.
_OPERATORS = {"not": "not", "from": ">=", "to": "<="}


def spawn_options(spawn: Entry, keys: SpawnTable, start: datetime | None) -> Options:
    """Return the options of a `[[spawn]]`, whose keys are known to be of the right types."""
    texts: dict[str, Any] = {
        option: checked_text(option, entry.value, entry.span)
        for option in ("encoding", *CHOICES)
        if (entry := spawn.get(option))
    }
    header = None
    if entry := spawn.get("header"):
        rows = [
            int(each) if each.strip().isdecimal() else each
            for each in str(keys.header)[:20].split("..", 1)
        ]
        header = checked_header(rows[0], rows[-1], entry.span)
    name_column = (keys.columns or {}).get("name")
    where = spawn.at(["where"]).value if keys.where else {}
    return Options(
        sheet=keys.sheet,
        header=header,
        where=tuple(each for pair in where.items() for each in _conditions(*pair)),
        keep=tuple(keys.keep),
        skip=tuple(keys.skip),
        until=keys.until,
        named_by=(name_column,) if isinstance(name_column, str | int) else (),
        start=start,
        syntax="toml",
        **texts,
    )


def _conditions(heading: str, entry: Entry) -> Iterator[Condition]:
    """Yield the conditions on a heading: a value, a list, or a table such as `{ not = 3 }`."""
    tests = entry.plain if isinstance(entry.value, dict) else {"": entry.plain}
    for key, given in tests.items():
        op = _OPERATORS.get(key, "in")
        listed = given if isinstance(given, list) else [given]
        values = tuple(each.isoformat() if isinstance(each, date) else each for each in listed)
        is_bound = len(values) == 1 and (type(values[0]) in (int, float) or is_date(str(values[0])))
        are_plain = all(isinstance(each, str | int | float) for each in values)
        if not (are_plain and key in ("", *_OPERATORS) and (is_bound or op in ("in", "not"))):
            message = (
                f"`{heading}`: expected a value, a list, or a table with `not`, `from` or `to`"
            )
            help = 'for example, `where = { tier = { not = "Summoned" }, level = { from = 3 } }`'
            raise InputError(Diagnostic(Code.SETTING, message, entry.span, help=help))
        yield Condition(heading, op, values, span=entry.span)
