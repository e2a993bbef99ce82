"""What describes a built-in function."""

from collections.abc import Sequence
from typing import Any

from rulesim.language.ir.types import BASIC, Named, Type
from rulesim.language.syntax.nodes import node

# A vec, or an entity that stands for its `pos`.
POSITION = Named("position")


@node
class Builtin:
    name: str
    parameters: dict[str, Type]
    result: Type
    code: str
    doc: str = ""
    # A kernel condition on the arguments, and what it asks for in words.
    needs: tuple[str, str] | None = None
    # The result is not always a finite number, and must be checked.
    partial: bool = False
    # An argument that is infinite or NaN needs no check: it shows in the result, or fails `needs`.
    takes_any_float: bool = False
    always_finite: bool = False
    # It reads the size or shape of the space, though it is given no position.
    reads_space: bool = False
    # Stands in for `code` where an argument may have been stored in a field, and so may have
    # only single precision. Such a call is never a constant.
    code_for_stored: str = ""

    @property
    def draws(self) -> bool:
        return "{rng_key}" in self.code

    @property
    def uses_space(self) -> bool:
        return POSITION in self.parameters.values() or self.reads_space

    def unmet(self, given: Sequence[str], wanted: str) -> str:
        return f"`{self.name}({', '.join(given)})` needs {wanted}"

    def unanswered(self, given: Sequence[str]) -> str:
        return f"`{self.name}({', '.join(given)})` has no answer that a float can hold"

    @property
    def signature(self) -> str:
        listed = ", ".join(f"{name}: {type}" for name, type in self.parameters.items())
        return f"{self.name}({listed}) -> {self.result}"


IN_ORDER = ("{low} <= {high}", "a low end that is not above the high end")
BUILTINS: dict[str, list[Builtin]] = {}


def define(signature: str, code: str, doc: str = "", **options: Any) -> None:
    """Of several entries with one name, the first that fits is used. One of them has the doc."""
    head, result = signature.split(") -> ")
    name, listed = head.split("(")
    types = {**BASIC, "position": POSITION}
    pairs = (parameter.split(": ") for parameter in listed.split(", ") if parameter)
    parameters: dict[str, Type] = {n: types[t] for n, t in pairs}
    BUILTINS.setdefault(name, []).append(
        Builtin(name, parameters, types[result], code, doc, **options)
    )
