"""Checks of what a Python program passes in."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, TypeVar

from rulesim.diagnostics import Code, InputError, misuse, unknown
from rulesim.scenario.seed_limit import MOST_SEEDS_ASKED

T = TypeVar("T")


def whole(name: str, given: Any, least: int = 0) -> int:
    """Return an argument as an int, or raise `InputError` if it is not one from `least` up."""
    if (
        isinstance(given, bool)
        or not isinstance(given, Integral)
        or not least <= int(given) <= 2**62
    ):
        raise misuse(f"`{name}` must be a whole number, {least} or more, not {given!r}")
    return int(given)


def seed_count(name: str, given: Any) -> int:
    if (count := whole(name, given, least=1)) > MOST_SEEDS_ASKED:
        raise misuse(f"`{name}` may be at most {MOST_SEEDS_ASKED:,}, not {count:,}")
    return count


def lookup(name: str, known: Mapping[str, T], noun: str) -> T:
    """Return the item with this name, or raise an `InputError` that lists the known names."""
    if name not in known:
        message = f"there is no {noun} named `{name}`"
        raise InputError(unknown(Code.USAGE, message, str(name), None, known, "the choices are"))
    return known[name]
