"""Presents the values of a world to users: as text, as JSON, and in columns."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from rulesim.language.syntax.units import SECONDS


@dataclass(frozen=True)
class EntityId:
    """An entity, by the number that it was given at birth. A cell has its place in the grid."""

    kind: str
    id: int
    name: str | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return f"{self.kind} {self.name or self.id}"


class Resource(int):
    """A resource as it was when it was read. As a number, it is its capacity."""

    busy: int
    waiting: int
    utilisation: float

    @property
    def capacity(self) -> int:
        """How many units it has."""
        return int(self)

    @property
    def usage(self) -> str:
        """Its state in words, such as `2 of 3 busy, 5 waiting`."""
        return f"{self.busy:,} of {self.capacity:,} busy, {self.waiting:,} waiting"


class Overflow(float):
    """An infinity that came from arithmetic, and so is not shown as `never`."""


_LONGEST_BRIEF = 2000


def text_of(value: Any, digits: int = 6, unit: str = "") -> str:
    """Return a value as it would be written in rules. A duration can be given in a `unit`."""
    if unit and type(value) in (int, float):
        return text_of(value / float(SECONDS[unit]), digits) + unit
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if value == math.inf and not isinstance(value, Overflow):
        return "never"
    if isinstance(value, float):
        return f"{value + 0.0:.{max(digits, min(len(f'{abs(value):.0f}'), 15))}g}"
    if isinstance(value, dict):
        return f"[{', '.join(f'{key} = {text_of(item, digits)}' for key, item in value.items())}]"
    if isinstance(value, tuple | list):
        inner = ", ".join(text_of(item, digits) for item in value)
        return f"({inner})" if isinstance(value, tuple) else f"[{inner}]"
    return str(value)


def duration_text(seconds: float) -> str:
    """Return a duration as rules could write it, in the largest unit of which it has two."""
    fitting = (unit for unit in ("d", "h", "min") if abs(seconds) >= 2 * SECONDS[unit])
    return text_of(float(seconds), 4, next(fitting, "s"))


def brief_text_of(value: Any) -> str:
    """Return a value as `text_of` does, but cut short if it has very many items."""
    text = text_of(value)
    return (
        text if len(text) <= _LONGEST_BRIEF else text[:_LONGEST_BRIEF].rpartition(",")[0] + ", …]"
    )


def jsonable(value: Any) -> Any:
    """Return a value in the form that JSON can hold, in which an entity is an object."""
    if isinstance(value, EntityId):
        return {"kind": value.kind, "entity": value.id} | (
            {"name": value.name} if value.name else {}
        )
    if isinstance(value, dict):
        return {key: jsonable(item) for key, item in value.items()}
    return [jsonable(item) for item in value] if isinstance(value, tuple | list) else value


def side_by_side(own: Iterable[str], users: Collection[str]) -> list[str]:
    """Return the names of our columns followed by the user's. Where they clash, ours get a `_`."""
    names: list[str] = []
    for name in own:
        while name in users or name in names:
            name = f"_{name}"
        names.append(name)
    return [*names, *users]


def drawn_text(column: Sequence[Any], unit: str = "") -> str:
    """Return a column of draws as text: `drawn, 0.21 to 0.39`."""
    if not all(type(each) in (int, float) for each in column):
        return "drawn"
    return f"drawn, {text_of(min(column), 4, unit)} to {text_of(max(column), 4, unit)}"
