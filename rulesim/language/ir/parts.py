"""What a value is made of. Storage, kernels, settings, CSV files and the API all walk this.

A value is a tree whose leaves are scalars: a number, a bool, an enum's rank, a timer, a reference
or a list. As users see it, a vec is a tuple, `float[Element]` a dict and an enum value its name.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from rulesim.language.ir import types
from rulesim.language.ir.types import Enum, ListOf, PerEnum, Record, Struct, Type


@dataclass(frozen=True)
class Shape:
    """A type's members, and how a value as users see it comes apart into theirs, and back."""

    members: dict[str, Type]
    split: Callable[[Any], Sequence[Any]]
    join: Callable[[list[Any]], Any]


def shape_of(type: Type) -> Shape | None:
    """None for a leaf. An optional reference is one, since it can be -1."""
    if isinstance(type, Struct):
        return Shape(type.members, tuple, tuple)
    if isinstance(type, PerEnum):
        names = type.enum.values
        return Shape(
            dict.fromkeys(names, type.item),
            lambda value: [value[name] for name in names],
            lambda items: dict(zip(names, items, strict=True)),
        )
    if isinstance(type, types.Optional) and not is_reference(type):
        return Shape(
            {"present": types.BOOL, "held": type.inner},
            lambda value: (True, value),
            lambda pair: pair[1] if pair[0] else None,
        )
    return None


def members(type: Type) -> dict[str, Type]:
    """The members that users can name, as in `pos.x` or `resistance.fire`."""
    shape = shape_of(types.required(type))
    return shape.members if shape else {}


def leaves(type: Type) -> list[Type]:
    if shape := shape_of(type):
        return [leaf for member in shape.members.values() for leaf in leaves(member)]
    return [] if type in (types.NOTHING, types.NONE) else [type]


def member_spans(type: Type) -> list[tuple[Type, slice]]:
    """Each member's type, and which of the leaves are its own."""
    spans, start = [], 0
    for member in members(type).values():
        spans.append((member, slice(start, start := start + len(leaves(member)))))
    return spans


def holds_lists(type: Type) -> bool:
    return any(isinstance(leaf, ListOf) for leaf in leaves(type))


def holds_references(type: Type) -> bool:
    return any(
        holds_references(leaf.item) if isinstance(leaf, ListOf) else is_reference(leaf)
        for leaf in leaves(type)
    )


# Leaves


def is_reference(leaf: Type) -> bool:
    return isinstance(types.required(leaf), Record)


def sort_of(leaf: Type) -> str:
    """Its type in a kernel."""
    return "float" if leaf is types.FLOAT else "bool" if leaf is types.BOOL else "int"


def dtype_of(leaf: Type, single: bool) -> str:
    """Its type in a column, as NumPy's code."""
    dtypes = {"float": "f4" if single else "f8", "bool": "?", "int": "i8"}
    return "i2" if isinstance(leaf, Enum) else dtypes[sort_of(leaf)]


def zero_of(leaf: Type) -> float:
    return -1 if is_reference(leaf) else {"float": 0.0, "bool": False, "int": 0}[sort_of(leaf)]


# Values as users see them


def assemble(type: Type, leaf: Callable[[Type], Any]) -> Any:
    """Builds a value. `leaf` gives its leaves one by one: an enum's rank, or the finished value."""
    if shape := shape_of(type):
        return shape.join([assemble(member, leaf) for member in shape.members.values()])
    if type is types.NONE:
        return None
    return type.values[leaf(type)] if isinstance(type, Enum) else leaf(type)


def dismantle(type: Type, value: Any) -> Iterator[tuple[Type, Any]]:
    """The reverse of `assemble`. A leaf that is absent is None."""
    if value is None:
        yield from ((leaf, None) for leaf in leaves(type))
    elif shape := shape_of(type):
        for member, piece in zip(shape.members.values(), shape.split(value), strict=True):
            yield from dismantle(member, piece)
    else:
        yield type, type.ranks[value] if isinstance(type, Enum) else value


def zero_value(type: Type) -> Any:
    """What a field with no default starts at."""

    def zero(leaf: Type) -> Any:
        if isinstance(leaf, ListOf):
            return []
        return None if is_reference(leaf) else 0.0 if leaf is types.TIMER else zero_of(leaf)

    return assemble(type, zero)


def flattened(name: str, type: Type, value: Any) -> Iterator[tuple[str, Any]]:
    """A column for each member: `pos.x`, `resistance.fire`."""
    shape = shape_of(types.required(type))
    if shape is None:
        yield name, value
        return
    pieces = [None] * len(shape.members) if value is None else shape.split(value)
    for (key, member), piece in zip(shape.members.items(), pieces, strict=True):
        yield from flattened(f"{name}.{key}", member, piece)


def with_references(type: Type, value: Any, replace: Callable[[Any], Any]) -> Any:
    """The value with each entity in it replaced, in lists too."""
    if value is None:
        return None
    if isinstance(type, ListOf):
        return [with_references(type.item, item, replace) for item in value]
    if shape := shape_of(type):
        pieces = zip(shape.members.values(), shape.split(value), strict=True)
        return shape.join([with_references(member, piece, replace) for member, piece in pieces])
    return replace(value) if is_reference(type) else value
