"""Represents a value while code is generated: its type, and a kernel expression for each leaf.

A *leaf* is one scalar of a value: a number, a bool, an enum's index, a timer, a reference or a
list. A vec has two. The stack, the heap and the queues store each leaf as a *word*, a 64-bit int.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from rulesim.compiler.analysis.effects import Relation
from rulesim.language.ir.parts import leaves, member_spans, sort_of, zero_of
from rulesim.language.ir.types import Type


class Atom(str):
    """Code that is cheap to repeat: a variable's name, or a literal."""


class Literal(Atom):
    """The code of a constant, which also knows its value."""

    value: float


def literal(value: float) -> Literal:
    """Return the code of a number or a bool."""
    code = Literal(f"({value!r})" if repr(value).startswith("-") else repr(value))
    code.value = value
    return code


# Lowerings test for these with `is`, to leave out code. `NO_ROW` is the reference `none`.
TRUE, FALSE, ZERO, NO_ROW = map(literal, (True, False, 0, -1))

# For each sort of scalar, the template of the code that decodes it from a word.
FROM_WORD = {"int": "{}", "float": "bits_float({})", "bool": "({} != 0)"}


def literal_value(code: str) -> float | None:
    """Return the value of a literal, or None for any other code."""
    return code.value if isinstance(code, Literal) else None


@dataclass(frozen=True)
class Value:
    """A lowered value, with one kernel expression in `parts` for each leaf of its type.

    The parts have no effects, and read no memory that may change before they are used.
    """

    type: Type
    parts: tuple[str, ...]
    # For a reference: what is known of how it relates to `self`.
    relation: Relation = Relation.UNKNOWN

    @property
    def code(self) -> str:
        """The only part of a value that has just one."""
        (code,) = self.parts
        return code

    @property
    def is_constant(self) -> bool:
        """Whether every part is a literal."""
        return all(isinstance(part, Literal) for part in self.parts)

    @property
    def leaves(self) -> list[tuple[str, Type]]:
        """Each part with its type."""
        return list(zip(self.parts, leaves(self.type), strict=True))

    @property
    def members(self) -> list["Value"]:
        """The value's components: a vec's x and y, or the item for each value of an enum."""
        return [Value(type, self.parts[span]) for type, span in member_spans(self.type)]


def scalar(type: Type, code: str) -> Value:
    """Return a value of a type that has one leaf."""
    return Value(type, (code,))


def zeroed(type: Type) -> Value:
    """Return a value of this type with every leaf zero, or `none` if it is a reference."""
    return Value(type, tuple(literal(zero_of(leaf)) for leaf in leaves(type)))


def equal(a: Value, b: Value) -> str:
    """Return the condition that two values of one type are equal in every leaf."""
    return f"({' and '.join(f'{x} == {y}' for x, y in zip(a.parts, b.parts, strict=True))})"


def to_word(code: str, leaf: Type) -> str:
    """Return an expression that encodes a leaf as a word. A float keeps its bits."""
    return {"int": "{}", "float": "float_bits({})", "bool": "int({})"}[sort_of(leaf)].format(code)


def from_word(code: str, leaf: Type) -> str:
    """Return an expression that decodes a leaf from a word."""
    return FROM_WORD[sort_of(leaf)].format(code)


def words_of(values: Iterable[Value]) -> list[str]:
    """Return all the leaves of these values, encoded as words."""
    return [to_word(part, leaf) for value in values for part, leaf in value.leaves]


def read_words(array: str, at: str, type: Type, offset: int = 0) -> Value:
    """Return the value whose words lie in an array from `at + offset`. Nothing is read yet."""
    parts = (
        from_word(f"{array}[{at} + {offset + i}]", leaf) for i, leaf in enumerate(leaves(type))
    )
    return Value(type, tuple(parts))
