"""Splits the language's types and values into scalars, and puts them together again.

A type is a tree. Its *members* are the types one level down, such as the `x` and `y` of a vec. Its
*leaves* are the scalars at the bottom, each of which fits one column or one kernel variable: a
number, a bool, an enum's index, a timer, a reference to a record, or a list. Storage,
kernels, settings, CSV files and the API all walk this tree.

Values here are in the form that users see: a vec is a tuple, a `float[Element]` is a dict, and an
enum value is its name. Dice are their text.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

from rulesim.language.ir import types
from rulesim.language.ir.dice import DICE_WORDS, dice_text, dice_words
from rulesim.language.ir.types import Enum, ListOf, PerEnum, Record, Struct, Type


@dataclass(frozen=True)
class Shape:
    """The members of a compound type, with functions that split a value into them and join it."""

    members: dict[str, Type]
    split: Callable[[Any], Sequence[Any]]
    join: Callable[[list[Any]], Any]


def shape_of(type: Type) -> Shape | None:
    """Return the shape of a compound type, or None for a leaf.

    An optional number is a flag and a number. An optional reference is a leaf, since -1 stands for
    `none`.
    """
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


def stored_shape(type: Type) -> Shape | None:
    """Return the shape that a type is stored in. A packed value's one member is a list."""
    if type is types.DICE:
        return Shape(dict.fromkeys(DICE_WORDS, types.INT), dice_words, dice_text)
    if not types.is_packed(type):
        return shape_of(type)
    members: dict[str, Type] = {"packed": types.Packed(type.innermost)}
    return Shape(members, lambda value: [_packed(type, value)], lambda one: _unpacked(type, one[0]))


def _packed(type: PerEnum, value: Any) -> list[Any]:
    """Return the innermost items of a value, in order."""
    items = [value]
    for enum in type.enums:
        items = [each[name] for each in items for name in enum.values]
    return items


def _unpacked(type: PerEnum, items: list[Any]) -> Any:
    """Return the value that has these innermost items, or zeros if there are none."""
    items = items or [zero_value(type.innermost)] * type.size
    for names in (enum.values for enum in reversed(type.enums)):
        starts = range(0, len(items), len(names))
        items = [dict(zip(names, items[at : at + len(names)], strict=True)) for at in starts]
    return items[0]


def members(type: Type) -> dict[str, Type]:
    """Return the members that users can name, as in `pos.x` or `resistance.fire`."""
    shape = shape_of(types.required(type))
    return shape.members if shape else {}


def member_of(type: Type, value: Any, name: str) -> Any:
    """Return one member of a value, or all of it if `name` is empty. That of `none` is None."""
    if not name or value is None:
        return value
    shape = shape_of(types.required(type))
    assert shape
    return shape.split(value)[list(shape.members).index(name)]


def with_member(type: Type, value: Any, name: str, member: Any) -> Any:
    """Return a value with one member replaced."""
    shape = shape_of(types.required(type))
    assert shape
    pieces = dict(zip(shape.members, shape.split(value) if value else repeat(None), strict=False))
    return shape.join(list((pieces | {name: member}).values()))


def leaves(type: Type) -> list[Type]:
    """Return the types of the scalars that a value of this type is stored as, in order."""
    if shape := stored_shape(type):
        return [leaf for member in shape.members.values() for leaf in leaves(member)]
    return [] if type in (types.NOTHING, types.NONE) else [type]


def member_spans(type: Type) -> list[tuple[Type, slice]]:
    """Return each member's type, with the slice of the type's leaves that belongs to it."""
    spans, start = [], 0
    for member in members(type).values():
        stop = start + len(leaves(member))
        spans.append((member, slice(start, stop)))
        start = stop
    return spans


def holds_lists(type: Type) -> bool:
    return any(isinstance(leaf, ListOf) for leaf in leaves(type))


def holds_references(type: Type) -> bool:
    """Return whether a value of this type can refer to a record, directly or from a list."""
    return any(
        holds_references(leaf.item) if isinstance(leaf, ListOf) else is_reference(leaf)
        for leaf in leaves(type)
    )


# Leaves


def is_reference(leaf: Type) -> bool:
    """Return whether a leaf refers to a record: an entity, a behavior or an event."""
    return isinstance(types.required(leaf), Record)


def sort_of(leaf: Type) -> str:
    """Return the type that a leaf has in a kernel: "float", "bool" or "int"."""
    if leaf is types.FLOAT:
        return "float"
    return "bool" if leaf is types.BOOL else "int"


def dtype_of(leaf: Type, single: bool) -> str:
    """Return NumPy's code for a leaf's column. With `single`, a float has single precision."""
    dtypes = {"float": "f4" if single else "f8", "bool": "?", "int": "i8"}
    if isinstance(leaf, Enum):
        return "i2" if len(leaf.values) < 2**15 else "i4"
    return dtypes[sort_of(leaf)]


def zero_of(leaf: Type) -> float:
    """Return the scalar that a leaf starts at: zero, false, or -1 for a reference."""
    return -1 if is_reference(leaf) else {"float": 0.0, "bool": False, "int": 0}[sort_of(leaf)]


# Values as users see them


def assemble(type: Type, leaf: Callable[[Type], Any]) -> Any:
    """Build a value of a type from its leaves.

    `leaf` is called for each leaf in order. It returns the index for an enum, and the finished
    value for any other type.
    """
    if shape := stored_shape(type):
        return shape.join([assemble(member, leaf) for member in shape.members.values()])
    if type is types.NONE:
        return None
    return type.values[leaf(type)] if isinstance(type, Enum) else leaf(type)


def dismantle(type: Type, value: Any) -> Iterator[tuple[Type, Any]]:
    """Yield each leaf of a value with its type, reversing `assemble`. An absent leaf is None."""
    if value is None:
        yield from ((leaf, None) for leaf in leaves(type))
    elif shape := stored_shape(type):
        for member, piece in zip(shape.members.values(), shape.split(value), strict=True):
            yield from dismantle(member, piece)
    else:
        yield type, type.ranks[value] if isinstance(type, Enum) else value


def zero_value(type: Type) -> Any:
    """Return the value that a field with no default starts at."""

    def zero(leaf: Type) -> Any:
        if isinstance(leaf, ListOf):
            return []
        if is_reference(leaf):
            return None
        return 0.0 if leaf is types.TIMER else zero_of(leaf)

    return assemble(type, zero)


def flattened(name: str, type: Type, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield a column's name and value for each innermost member, such as `pos.x` and `pos.y`."""
    shape = shape_of(types.required(type))
    if shape is None:
        yield name, value
        return
    pieces = [None] * len(shape.members) if value is None else shape.split(value)
    for (key, member), piece in zip(shape.members.items(), pieces, strict=True):
        yield from flattened(f"{name}.{key}", member, piece)


def with_references(type: Type, value: Any, replace: Callable[[Any], Any]) -> Any:
    """Return a value with `replace` applied to each reference in it, those in lists included."""
    if value is None:
        return None
    if isinstance(type, ListOf):
        return [with_references(type.item, item, replace) for item in value]
    if shape := shape_of(type):
        pieces = zip(shape.members.values(), shape.split(value), strict=True)
        return shape.join([with_references(member, piece, replace) for member, piece in pieces])
    return replace(value) if is_reference(type) else value
