"""Values as users see them, to and from the parts that a world stores, and as text."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from rulesim.compiler.layout import leaves, zero_of
from rulesim.kernel.intrinsics import bits_float, float_bits
from rulesim.language.ir import types
from rulesim.language.ir.types import Enum, PerEnum, Record, Type


@dataclass(frozen=True)
class EntityId:
    """An entity, by the number that it was given at birth. A cell has its place in the grid."""

    kind: str
    id: int
    name: str | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return f"{self.kind} {self.name or self.id}"


def assemble(type: Type, leaf: Callable[[Type], Any]) -> Any:
    """Builds a value. `leaf` gives its parts one by one: an enum's rank, or the finished value."""
    if type is types.VEC:
        return leaf(types.FLOAT), leaf(types.FLOAT)
    if isinstance(type, PerEnum):
        return {name: assemble(type.item, leaf) for name in type.enum.values}
    if isinstance(type, types.Optional) and not isinstance(type.inner, Record):
        present, value = leaf(types.BOOL), assemble(type.inner, leaf)
        return value if present else None
    if type is types.NONE:
        return None
    return type.values[leaf(type)] if isinstance(type, Enum) else leaf(type)


def dismantle(type: Type, value: Any) -> Iterator[tuple[Type, Any]]:
    """The reverse of `assemble`. A part that is absent is None."""
    if value is None:
        yield from ((leaf, None) for leaf in leaves(type))
    elif type is types.VEC:
        yield from ((types.FLOAT, part) for part in value)
    elif isinstance(type, PerEnum):
        for name in type.enum.values:
            yield from dismantle(type.item, value[name])
    elif isinstance(type, types.Optional) and not isinstance(type.inner, Record):
        yield types.BOOL, True
        yield from dismantle(type.inner, value)
    else:
        yield type, type.values.index(value) if isinstance(type, Enum) else value


def plain_word(leaf: Type, part: Any) -> int:
    if part is None:
        return -1 if zero_of(leaf) == "-1" else 0
    return float_bits(part) if leaf is types.FLOAT else int(part)


def from_plain_word(leaf: Type, word: int) -> Any:
    return bits_float(word) if leaf is types.FLOAT else bool(word) if leaf is types.BOOL else word


def text_of(value: Any, digits: int = 6) -> str:
    """As it would be written in rules."""
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value + 0.0:.{max(digits, min(len(f'{abs(value):.0f}'), 15))}g}"
    if isinstance(value, dict):
        return f"[{', '.join(f'{key} = {text_of(item, digits)}' for key, item in value.items())}]"
    if isinstance(value, tuple | list):
        inner = ", ".join(text_of(item, digits) for item in value)
        return f"({inner})" if isinstance(value, tuple) else f"[{inner}]"
    return str(value)


def jsonable(value: Any) -> Any:
    if isinstance(value, EntityId):
        return {"kind": value.kind, "entity": value.id} | (
            {"name": value.name} if value.name else {}
        )
    if isinstance(value, dict):
        return {key: jsonable(item) for key, item in value.items()}
    return [jsonable(item) for item in value] if isinstance(value, tuple | list) else value


def flattened(name: str, type: Type, value: Any) -> Iterator[tuple[str, Any]]:
    """A column for each part: `pos.x`, `resistance.fire`."""
    type = types.required(type)
    if type is types.VEC:
        yield from zip((f"{name}.x", f"{name}.y"), value or (None, None), strict=True)
    elif isinstance(type, PerEnum):
        for key in type.enum.values:
            yield from flattened(f"{name}.{key}", type.item, value and value[key])
    else:
        yield name, value


def side_by_side(own: Iterable[str], users: Collection[str]) -> list[str]:
    """Column names. Ours give way to the user's of the same name."""
    names: list[str] = []
    for name in own:
        while name in users or name in names:
            name = f"_{name}"
        names.append(name)
    return [*names, *users]
