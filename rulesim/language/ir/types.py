"""The types of the rules language, and the rules for converting between them.

The built-in types are constants, such as `INT`. Each enum and each *record* (a declaration with
fields) is a type of its own, and the same object holds what the checker has learnt about it. Named
types are compared by identity, and `Optional`, `ListOf` and `PerEnum` by their contents.
"""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, TypeGuard

from rulesim.diagnostics import Span
from rulesim.language.ir.freezing import Freezable
from rulesim.language.syntax.nodes import node

if TYPE_CHECKING:
    from rulesim.language.ir.nodes import Creation, Expr, Fold, Routine


class Type:
    """A type. `str` gives it as the rules write it."""


@node
class Named(Type, Freezable):
    """A type that is written as one name: a built-in type, an enum or a record."""

    name: str

    def __str__(self) -> str:
        return self.name


@node
class Struct(Named):
    """A built-in type with named members, such as `vec`. Users see its values as tuples."""

    members: dict[str, Type]


BOOL = Named("bool")
INT = Named("int")
FLOAT = Named("float")
VEC = Struct("vec", {"x": FLOAT, "y": FLOAT})
TIMER = Named("timer")
# Units that processes queue for. A value refers to one resource, and is assigned its capacity.
RESOURCE = Named("resource")
# Dice such as `2d6+3`. Users see them as that text, which `dice.py` converts.
DICE = Named("dice")
TEXT = Named("text")
# The type of the literal `none`.
NONE = Named("none")
# The result type of a function that returns no value.
NOTHING = Named("nothing")
# The type of an error that is already reported. It fits anywhere, so nothing is reported twice.
UNKNOWN = Named("unknown")
# Only a built-in's parameter has this type. It takes a vec, or an entity that stands for its `pos`.
POSITION = Named("position")

# The built-in types that rules can write, by name.
BASIC = {str(basic): basic for basic in (BOOL, INT, FLOAT, VEC, TIMER, RESOURCE, DICE)}
# A model may have a type of its own with one of these names, which then hides the built-in one.
MAY_BE_HIDDEN = ("dice", "resource")
NUMBERS = (INT, FLOAT)
# The types that settings, cells and Python give as whole numbers.
WHOLES = (INT, RESOURCE)


@node
class Enum(Named):
    """`enum Name: values`. A run stores a value as its index in `values`."""

    values: list[str]

    @cached_property
    def ranks(self) -> dict[str, int]:
        return {value: rank for rank, value in enumerate(self.values)}

    @property
    def names(self) -> list[str]:
        """What each value is called in the name of a metric or a setting."""
        return self.values

    @property
    def in_rules(self) -> dict[str, int]:
        """The index of each value that rules can name with a bare word, by that word."""
        return self.ranks

    def find(self, text: str) -> str | None:
        """Return the value that a user's text names, or None."""
        return text if text in self.ranks else None


@dataclass(frozen=True)
class Optional(Type):
    """`inner?`: a value of the inner type, or `none`."""

    inner: Type

    def __str__(self) -> str:
        return f"{self.inner}?"


@dataclass(frozen=True)
class ListOf(Type):
    """`list[item]`."""

    item: Type

    def __str__(self) -> str:
        return f"list[{self.item}]"


@dataclass(frozen=True)
class PerEnum(Type):
    """`float[Element]`: one item for each value of an enum."""

    item: Type
    enum: Enum

    def __str__(self) -> str:
        return f"{self.item}[{self.enum}]"

    @property
    def enums(self) -> list[Enum]:
        """The enums that index it, the outermost first."""
        return [self.enum, *(self.item.enums if isinstance(self.item, PerEnum) else ())]

    @property
    def innermost(self) -> Type:
        """The type of an item once all its indexes are given."""
        return self.item.innermost if isinstance(self.item, PerEnum) else self.item

    @property
    def size(self) -> int:
        """How many of those items it has."""
        return math.prod(len(each.values) for each in self.enums)


# A `PerEnum` with more items than this is *packed*: it is stored as a list, and not item by item.
MOST_UNPACKED = 256


@dataclass(frozen=True)
class Packed(ListOf):
    """The list that stores a packed `PerEnum`: its items in order, or none if all are zero."""


def is_packed(type: Type) -> TypeGuard[PerEnum]:
    return isinstance(type, PerEnum) and type.size > MOST_UNPACKED


@node
class Field:
    """A field of a record: `name: type = default fold …`."""

    name: str
    type: Type
    span: Span
    # Stands for the default's code in the call graph.
    routine: Routine
    default: Expr | None = None
    fold: Fold | None = None
    # Whether it is a cell's `x`, `y` or `pos`, which follow from where the cell is.
    computed: bool = False
    # Whether it is a link's `source` or `target`.
    is_end: bool = False


@node
class Record(Named):
    """A declared type with fields: an entity, a behavior or an event."""

    span: Span
    fields: dict[str, Field] = field(default_factory=dict)


@node
class Entity(Record):
    """A kind or a component.

    A *kind* is a type whose entities exist in the world; links and the grid's cells are kinds too.
    A *component* is a set of fields that kinds include with `has`. As a type, it stands for an
    entity of any of those kinds.
    """

    is_kind: bool = False
    is_cell: bool = False
    is_link: bool = False
    # Whether it is a link declared with `from … to …`, and not with `between`.
    is_one_way: bool = False
    # The kinds that a value of this type can be. For a kind, only itself.
    kinds: list[Entity] = field(default_factory=list)
    # The components that it has, directly or through another component.
    components: list[Entity] = field(default_factory=list)
    # The types after `carries`. It can hold their behaviors dormant, for others to inherit.
    carries: list[Entity] = field(default_factory=list)
    # For a kind, the behaviors that each new entity is born with.
    behaviors: list[Creation] = field(default_factory=list)

    def ends(self, incoming: bool = False) -> tuple[Field, Field]:
        """Return a link's near and far end: `source` and `target`, or the reverse if `incoming`."""
        source, target = self.fields["source"], self.fields["target"]
        return (target, source) if incoming else (source, target)

    def is_a(self, other: Entity) -> bool:
        """Return whether this type is `other`, or has it as a component."""
        return other is self or other in self.components

    def overlaps(self, other: Entity) -> bool:
        """Return whether one entity could be of both types."""
        return self.is_a(other) or other.is_a(self) or any(k in other.kinds for k in self.kinds)

    @property
    def has_position(self) -> bool:
        return "pos" in self.fields and self.fields["pos"].type is VEC


@node
class Behavior(Record):
    """`behavior Name for host`: fields, rules and hooks that can be attached to an entity."""

    host: Entity | None = None
    # Whether attaching it again replaces the one that is there.
    single: bool = False
    # Whether attaching it again updates the one that is there.
    renewed: bool = False
    priority: int = 0

    def runs_on(self, kind: Entity) -> bool:
        """Return whether its rules and hooks run when an entity of that type holds it."""
        return self.host is not None and kind.is_a(self.host)

    def fits(self, kind: Entity) -> bool:
        """Return whether an entity of that type can hold it, running or dormant."""
        return self.runs_on(kind) or any(self.runs_on(carried) for carried in kind.carries)


@node
class Event(Record):
    """`event Name for receivers`. One with no receivers goes to the world, and to no entity."""

    receivers: list[Entity] = field(default_factory=list)
    # Whether some code sends it with `after`.
    waits: bool = False
    # A place where some code has `wait for` it, if there is one.
    awaited: Span | None = None
    # A place where some code cancels it, if there is one.
    cancelled: Span | None = None

    def reaches(self, entity: Entity) -> bool:
        """Return whether an entity of that type can receive it."""
        return any(entity.is_a(receiver) for receiver in self.receivers)


def is_plain(type: Type) -> bool:
    """Return whether a type is a single value that means the same in any world and at any time.

    A param, a table's cell and a list can all hold those.
    """
    return type in (*NUMBERS, BOOL, DICE) or isinstance(type, Enum | Struct)


def holds_resources(type: Type) -> bool:
    """Return whether a type is `resource`, or has one for each value of an enum."""
    return (type.innermost if isinstance(type, PerEnum) else type) is RESOURCE


def assigned_type(type: Type) -> Type:
    """Return the type of what a var or a field of this type is given: for a resource, an int."""
    if isinstance(type, PerEnum) and holds_resources(type):
        return PerEnum(assigned_type(type.item), type.enum)
    return INT if type is RESOURCE else type


def event_of(type: Type) -> Event | None:
    """Return the event that a value of this type is, or may be if it is optional."""
    return inner if isinstance(inner := required(type), Event) else None


def optional(inner: Type) -> Type:
    """Return the optional form of a type. One that can hold `none` already is returned as it is."""
    return inner if isinstance(inner, Optional) or inner in (NONE, UNKNOWN) else Optional(inner)


def required(maybe: Type) -> Type:
    """Return a type without its `?`, if it has one."""
    return maybe.inner if isinstance(maybe, Optional) else maybe


def records_of(type: Type | None) -> list[Record]:
    """Return the kinds, or the behavior, that a reference of this type can refer to."""
    inner = type and required(type)
    if isinstance(inner, Entity):
        return list(inner.kinds)
    return [inner] if isinstance(inner, Behavior) else []


def converts(given: Type, wanted: Type) -> bool:
    """Return whether a value of the given type may stand where the other is wanted."""
    if given == wanted or UNKNOWN in (given, wanted):
        return True
    if wanted is FLOAT or wanted is TIMER:
        return given in NUMBERS
    if wanted is DICE:
        return given is INT
    if isinstance(wanted, Optional):
        return given is NONE or converts(required(given), wanted.inner)
    if isinstance(wanted, PerEnum):
        return not isinstance(given, PerEnum) and converts(given, wanted.item)
    return isinstance(given, Entity) and isinstance(wanted, Entity) and given.is_a(wanted)


def makes_dice(given: Type, wanted: Type) -> bool:
    """Return whether a conversion turns an int into dice, which fails for a very large one."""
    return required(given) is INT and required(getattr(wanted, "innermost", wanted)) is DICE


def common(a: Type, b: Type) -> Type | None:
    """Return the type that both types convert to, or None."""
    if NONE in (a, b):
        return optional(b if a is NONE else a)
    if isinstance(a, Optional) or isinstance(b, Optional):
        inner = common(required(a), required(b))
        return inner and optional(inner)
    if converts(a, b):
        return a if a is UNKNOWN else b
    if converts(b, a):
        return a
    if isinstance(a, Entity) and isinstance(b, Entity):
        return next((shared for shared in a.components if b.is_a(shared)), None)
    return None


# The names that take "an": an `Undead` and an `Hour`, but a `Unit` and a `User`.
_SOUNDS_LIKE_A_VOWEL = re.compile(r"(?i)hour|hono|heir|(?!uni|us[aeu]|ut[io]|eu)[aeiou]")


def described(type: Type) -> str:
    """Return a type with its article, for use in a message: "an `int`", "a `Wolf?`"."""
    if type is DICE:
        return "`dice`"
    if type in (NONE, NOTHING, TEXT):
        return "`none`" if type is NONE else str(type)
    return f"{'an' if _SOUNDS_LIKE_A_VOWEL.match(str(type)) else 'a'} `{type}`"


def needs_a_value(type: Type) -> bool:
    """Return whether a type lacks a zero to start from, as a non-optional entity does."""
    return needs_a_value(type.item) if isinstance(type, PerEnum) else isinstance(type, Record)
