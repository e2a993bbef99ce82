"""Names the storage of one scalar part of a value."""

from dataclasses import dataclass

from rulesim.language.ir.types import Type


@dataclass(frozen=True)
class Column:
    """The storage for one scalar part of a value, such as a position's x.

    It is an array, except for a param, a var or the clock of a rule without `for`, which each have
    one value and so are scalars.
    """

    name: str
    # The type of the part, and whether it is a float that is stored in 32 bits.
    leaf: Type
    single: bool = False

    def at(self, slot: str) -> str:
        """Return the kernel expression for a row's value. A scalar ignores the slot."""
        return self.name if self.name.startswith("world.") else f"{self.name}[{slot}]"
