"""A lowered value: its type, and a kernel expression for each of its leaves."""

from collections.abc import Iterable
from dataclasses import dataclass

from rulesim.compiler.analysis.effects import Whose
from rulesim.language.ir.parts import leaves, member_spans, sort_of, zero_of
from rulesim.language.ir.types import Type


class Atom(str):
    """Code that is cheap to repeat: a variable's name, or a literal."""


class Literal(Atom):
    value: float


def literal(value: float) -> Literal:
    code = Literal(f"({value!r})" if repr(value).startswith("-") else repr(value))
    code.value = value
    return code


TRUE, FALSE, ZERO, NOBODY = map(literal, (True, False, 0, -1))


def known(code: str) -> float | None:
    """Its value, if that is known before the run."""
    return code.value if isinstance(code, Literal) else None


@dataclass(frozen=True)
class Value:
    """The parts have no effects, and read no memory that may change before they are used."""

    type: Type
    parts: tuple[str, ...]
    whose: Whose = Whose.UNKNOWN

    @property
    def code(self) -> str:
        (code,) = self.parts
        return code

    @property
    def is_constant(self) -> bool:
        return all(isinstance(part, Literal) for part in self.parts)

    @property
    def members(self) -> list["Value"]:
        return [Value(type, self.parts[span]) for type, span in member_spans(self.type)]


def scalar(type: Type, code: str) -> Value:
    return Value(type, (code,))


def blank(type: Type) -> Value:
    return Value(type, tuple(literal(zero_of(leaf)) for leaf in leaves(type)))


def to_word(code: str, leaf: Type) -> str:
    return {"int": "{}", "float": "float_bits({})", "bool": "int({})"}[sort_of(leaf)].format(code)


def from_word(code: str, leaf: Type) -> str:
    return {"int": "{}", "float": "bits_float({})", "bool": "({} != 0)"}[sort_of(leaf)].format(code)


def words_of(values: Iterable[Value]) -> list[str]:
    return [
        to_word(part, leaf)
        for v in values
        for part, leaf in zip(v.parts, leaves(v.type), strict=True)
    ]


def read_words(array: str, at: str, type: Type, offset: int = 0) -> Value:
    parts = (
        from_word(f"{array}[{at} + {offset + i}]", leaf) for i, leaf in enumerate(leaves(type))
    )
    return Value(type, tuple(parts))
