"""Reads a value of one of the language's types from TOML, a table's cell, a flag or Python.

A text or a Python object goes in. The result is in the form that users see: a vec is a tuple, an
enum value is its name, dice are their text, a `float[Element]` is a dict, and a duration is in
seconds. Each reader raises `ValueError` with a message for the user, to which the caller adds the
place.
"""

import json
import math
import numbers
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from fractions import Fraction
from itertools import groupby
from operator import itemgetter
from typing import Any

from rulesim.diagnostics import InputError, closest, listed
from rulesim.language.dates import date_text, without_dates
from rulesim.language.ir import types
from rulesim.language.ir.const_eval import evaluate
from rulesim.language.ir.declared_tables import Table
from rulesim.language.ir.dice import standard_dice
from rulesim.language.ir.parts import zero_value
from rulesim.language.ir.types import Entity, Enum, ListOf, PerEnum, Struct, Type
from rulesim.language.notations import read_amounts, read_fraction, slashed_items
from rulesim.language.syntax.units import SECONDS, read_number

_BOOL_WORDS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
# A number with no unit, short enough that Python's `int` or `float` reads it as the rules would.
_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,10}(\.[0-9]{1,18})?")
# Its groups are a number, an optional divisor and an optional unit, as in `1/60s`.
_DURATION = re.compile(
    rf"([0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{{1,2}})?)(?:/([0-9]+))?({'|'.join(SECONDS)})?"
)

# The letters for thousands, millions, billions and trillions, with their powers of ten.
_POWERS = {"K": 3, "M": 6, "B": 9, "T": 12}
SCALES = tuple(_POWERS)
_SCALED = re.compile(rf"([0-9]+(?:\.[0-9]+)?) ?({'|'.join(SCALES)})")

# In a dict with an item for each enum value or member, the key that stands for all those not named.
OTHERS = "*"
# A function that returns the entity of that type that a value names, or raises `ValueError`.
EntityReader = Callable[[Entity, Any], Any]


def shown(value: Any) -> str:
    """Return a value as an error message quotes it: as JSON, cut to 40 characters."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= 40 else f"{text[:37]}…"


def as_typed(value: Any) -> str:
    """Return the text that `--set` would read as this value."""
    if isinstance(value, list | tuple):
        return f"({','.join(map(as_typed, value))})"
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def exact(number: float) -> Fraction:
    """Return the simple fraction that a float stands for: such as a tenth for 0.1."""
    simple = Fraction(number).limit_denominator(1_000_000)
    return simple if float(simple) == number else Fraction(repr(number)).limit_denominator(10**9)


def read_duration(value: Any) -> Fraction:
    """Return a duration as exact seconds, from `"1/60s"`, `"2min"` or a bare number."""
    if isinstance(value, Fraction):
        return value
    if isinstance(value, str):
        match = _DURATION.fullmatch("".join(value.split()))
        if match and len(match[0]) < 40 and int(match[2] or 1):
            return Fraction(match[1]) / int(match[2] or 1) * Fraction(SECONDS[match[3] or "s"])
    elif (
        isinstance(value, numbers.Real)
        and not isinstance(value, bool)
        and 0 <= float(value) < 1e100
    ):
        return exact(float(value))
    if "tick" in str(value):
        raise ValueError(
            "a duration cannot be in ticks; to set a run's length in ticks, use `ticks`"
        )
    raise ValueError(f'expected a duration such as "30s", "2min" or "1/60s", not {shown(value)}')


def read_time(value: Any, start: datetime | None) -> Fraction:
    """Return a time in a run as exact seconds, from a duration or a date from `start` on."""
    duration = without_dates(value, start)
    if duration != value and str(duration).startswith("-") and start:
        raise ValueError(f"{value} is before `start`, which is {date_text(start)}")
    return read_duration(duration)


def read_numeric(value: Any) -> int | float:
    """Return a finite number, from a Python number or a text such as `20%`, `1.5K` or `1/60s`."""
    if isinstance(value, str):
        if plain := _PLAIN_NUMBER.fullmatch(value):
            return float(value) if plain[1] else int(value)
        text = re.sub(r"\s+(?=[%a-z])", "", value.strip()).replace("−", "-")
        digits = re.sub(r"^\.", "0.", text.removeprefix("-").removeprefix("+"))
        if fraction := read_fraction(text):
            return fraction
        if scaled := _SCALED.fullmatch(digits):
            digits = f"{scaled[1]}e{_POWERS[scaled[2]]}"
        with suppress(ValueError):
            size = (
                float(read_duration(digits))
                if "/" in digits and digits[-1].isalpha()
                else read_number(digits)
            )
            return -size if text.startswith("-") else size
    elif isinstance(value, numbers.Integral) and not isinstance(value, bool):
        if abs(int(value)) < 2**63:
            return int(value)
    elif isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value):
        return float(value)
    raise ValueError(f"expected a number, not {shown(value)}{about_units(str(value))}")


def about_units(text: str) -> str:
    """Return a hint to append to a message if the text is like `5m` or `5k`, or else "".

    `m` could mean minutes, metres or millions, so it is not read.
    """
    if re.fullmatch(r"[\d.]{1,20}m", text):
        return f"; minutes are `{text}in`, and millions are `{text.upper()}`"
    return f"; write `{text.upper()}`" if re.fullmatch(r"[\d.]{1,20}[kbt]", text) else ""


def read_int(value: Any) -> int:
    """Return a whole number that fits 64 bits. A float with no fraction, such as `1e3`, will do."""
    number = read_numeric(value)
    if number != int(number) or abs(number) >= 2**63:
        raise ValueError(f"expected a whole number, not {shown(value)}")
    return int(number)


def read_choice(value: Any, choices: list[str], noun: str) -> str:
    """Return the choice that a value names, ignoring letter case if only one then fits.

    `noun` says what a choice is, with its article, for the error message.
    """
    if isinstance(value, str):
        if value.strip() in choices:
            return value.strip()
        fitting = [choice for choice in choices if choice.lower() == value.strip().lower()]
        if len(fitting) == 1:
            return fitting[0]
    guess = closest(str(value), choices)
    advice = f"did you mean `{guess}`?" if guess else f"expected one of: {listed(choices)}"
    raise ValueError(f"{shown(value)} is not {noun}; {advice}")


def _items(value: Any) -> list[Any] | None:
    """Return the items of an iterable, or of a text such as `(1, 2)` or `a b`; or else None."""
    if isinstance(value, str):
        inner = value.strip().strip("()[]")
        parts = re.split("[,;|]", inner) if re.search("[,;|]", inner) else inner.split()
        return [part.strip().strip('"') for part in parts if part.strip()]
    return list(value) if hasattr(value, "__iter__") and not isinstance(value, dict) else None


def names_items(type: PerEnum, value: Any) -> bool:
    """Return whether a value is a text that names some items, and not one number for them all."""
    is_named = types.assigned_type(type.item) in (*types.NUMBERS, types.BOOL, types.DICE)
    if not (isinstance(value, str) and is_named):
        return False
    with suppress(ValueError):
        read_value(type.item, value)
        return False
    return any(map(str.isalpha, value)) or any(mark in value for mark in ":=")


def read_named_items(
    type: PerEnum, text: str, name_of: Callable[[str], str | None]
) -> dict[str, str]:
    """Return the text of each item that a text such as `3 ore, 1 wood` names, by its enum value.

    `name_of` gives the value that a word names. A name alone counts as 1 for an int, and as true.
    """
    amounts = read_amounts(text, name_of)
    items: dict[str, str] = {}
    for written, group in groupby(sorted(amounts), itemgetter(0)):
        name, given = read_value(type.enum, written), [amount for _, amount in group]
        if any(given) and given[1:]:
            raise ValueError(f"`{name}` is given twice in {shown(text)}")
        if not given[0] and type.item not in (*types.WHOLES, types.BOOL):
            raise ValueError(f"`{name}` needs an amount, as in `{name}: 2`")
        items[name] = given[0] or str(len(given) if type.item in types.WHOLES else 1)
    return items


def partial_base(field: types.Field, given: Any, params: dict[str, Any] | None) -> Any:
    """Return the `base` for `read_value` when a per-enum field is given only some of its items.

    That is the field's default, evaluated with these params. Return None if no base is needed, or
    if the field has no default.
    """
    if not (isinstance(field.type, PerEnum) and field.default):
        return None
    if names_items(field.type, given):
        given = read_named_items(field.type, given, field.type.enum.find)
    if not isinstance(given, dict) or OTHERS in given or len(given) >= len(field.type.enum.values):
        return None
    try:
        return evaluate(field.default, params)
    except InputError:
        raise ValueError(
            "give a value for every item, because the field's default is not known before the run"
        ) from None


def read_value(type: Type, value: Any, entity: EntityReader | None = None, base: Any = None) -> Any:
    """Return a value as the given type.

    `entity` reads references, and must be given if the type holds any. For a per-enum type such as
    `float[Element]`, `base` supplies the items that a dict leaves out; without it they are zero.
    """
    if type is types.FLOAT:
        return float(read_numeric(value))
    if isinstance(type, types.Optional):
        absent = value is None or (isinstance(value, str) and value.strip().lower() in ("", "none"))
        return None if absent else read_value(type.inner, value, entity, base)
    if isinstance(type, Entity):
        assert entity
        return entity(type, value)
    if isinstance(type, Enum):
        is_named = isinstance(value, str | int) and not isinstance(value, bool)
        found = type.find(str(value).strip()) if is_named else None
        noun = "row" if isinstance(type, Table) else "value"
        return found or read_choice(value, type.names, f"a {noun} of `{type}`")
    if type is types.DICE:
        return standard_dice(str(value).removesuffix(".0"))
    if isinstance(type, PerEnum):
        if names_items(type, value):
            value = read_named_items(type, value, type.enum.find)
        if not isinstance(value, dict):
            return {name: read_value(type.item, value, entity) for name in type.enum.values}
        if OTHERS in value:
            base = read_value(type, value[OTHERS], entity)
        given = {
            read_value(type.enum, key): read_value(type.item, item, entity)
            for key, item in value.items()
            if key != OTHERS
        }
        return {**(base or zero_value(type)), **given}
    if isinstance(type, ListOf):
        items = _items(value)
        if isinstance(value, str) and not isinstance(type.item, Entity | Enum):
            items = slashed_items(type.item, value.strip("()[] ")) or items
        elif items and len(items) == 1 and isinstance(type.item, Enum):
            items = items if type.item.find(str(items[0])) else str(items[0]).split("/")
        if items is None:
            raise ValueError(f"expected a list, not {shown(value)}")
        return [read_value(type.item, item, entity) for item in items]
    if isinstance(type, Struct):
        return _read_struct(type, value)
    if type is types.BOOL:
        text = str(value).strip().lower()
        if text not in _BOOL_WORDS or (text.isdigit() and not isinstance(value, str)):
            raise ValueError(f"expected true or false, not {shown(value)}")
        return _BOOL_WORDS[text]
    if type is types.RESOURCE and read_int(value) < 0:
        raise ValueError(f"a resource cannot have a capacity of {shown(value)}")
    return read_int(value) if type in types.WHOLES else float(read_numeric(value))


def _read_struct(type: Struct, value: Any) -> tuple[Any, ...]:
    """Return a vec, or another struct, from its members in order or from a dict of them by name."""
    names = list(type.members)
    if isinstance(value, dict) and OTHERS in value:
        whole = dict(zip(names, read_value(type, value[OTHERS]), strict=True))
        value = whole | {key: part for key, part in value.items() if key != OTHERS}
    is_named = isinstance(value, dict) and value.keys() == set(names)
    given = [value[name] for name in names] if is_named else _items(value)
    if given is None or len(given) != len(names):
        example = list(range(3, 3 + len(names)))
        wanted = f"a {type}, which is {len(names)} numbers such as {example}"
        raise ValueError(f"expected {wanted}, not {shown(value)}")
    return tuple(map(read_value, type.members.values(), given))
