"""Lowers the hashing of values, by their meaning and not by how they are stored."""

from contextlib import ExitStack

from rulesim.compiler.lower.arithmetic import time_left
from rulesim.compiler.lower.builder import KernelBuilder
from rulesim.compiler.lower.lists import live_items
from rulesim.compiler.lower.packed import locate, read_item
from rulesim.compiler.lower.references import is_alive, is_present, key_of, select, unwrapped
from rulesim.compiler.lower.table_cells import enum_identity
from rulesim.compiler.lower.values import Value, equal, scalar, zeroed
from rulesim.kernel.library import stable_hash
from rulesim.language.ir import types
from rulesim.language.ir.declared_tables import Table
from rulesim.language.ir.parts import members
from rulesim.language.ir.types import INT, Enum, ListOf, Record

_LOW_BITS = 2**62 - 1


def add_unordered(builder: KernelBuilder, total: str, state: str) -> None:
    """Emit code that adds one hash to a total that does not depend on their order."""
    # The carry is dropped too, since it would depend on which hash came last.
    builder.emit(f"{total} = (({total} & {_LOW_BITS}) + ({state} & {_LOW_BITS})) & {_LOW_BITS}")


class Hasher:
    """Emits code that mixes values into the hash in the variable `state`.

    Entities are hashed by their keys, and members and enum values by their names, so that two
    versions of a model can be compared.
    """

    def __init__(self, builder: KernelBuilder, state: str) -> None:
        self.builder, self.state = builder, state

    def add(self, word: str) -> None:
        """Emit code that mixes in one word."""
        self.builder.emit(f"{self.state} = chain({self.state}, {word})")

    def identity(self, ref: Value) -> str:
        """Return the word for an entity or a behavior that exists."""
        return key_of(self.builder, ref)

    @staticmethod
    def plain_word(value: Value) -> str:
        """Return the word of a number, a bool or an enum's value. Both zeros have the same."""
        is_float = value.type is types.FLOAT
        return f"float_bits({value.code} + 0.0)" if is_float else f"int({value.code})"

    def absorb(self, value: Value) -> None:
        """Emit code that mixes in a value of any type."""
        builder, type = self.builder, value.type
        if isinstance(types.required(type), Record):
            ref = builder.pin(value)
            self.add(f"{self.identity(ref)} if {is_alive(builder, ref)} else -1")
        elif isinstance(type, types.Optional):
            self.add(f"int({is_present(value)})")
            with builder.block(f"if {is_present(value)}"):
                self.absorb(unwrapped(value))
        elif types.is_packed(type):
            self.add(self._packed_hash(builder.variables(value), type))
        elif inner := members(type):
            named = zip(inner, value.members, strict=True)
            for _, member in sorted(named, key=lambda pair: pair[0]):
                self.absorb(member)
        elif isinstance(type, ListOf):
            with live_items(builder, builder.variables(value)) as item:
                self.absorb(item)
            self.add("-2")
        elif type is types.RESOURCE:
            for column in ("capacity", "busy", "waiting"):
                self.add(f"process_{column}[{value.code}]")
            self.add(f"float_bits(process_utilisation({value.code}))")
        elif type is types.DICE:
            for part in value.parts:
                self.absorb(scalar(INT, part))
        else:
            self.absorb_leaf(value)

    def absorb_leaf(self, value: Value) -> None:
        """Emit code that mixes in a number, a bool, a timer or an enum's value."""
        builder, type = self.builder, value.type
        if isinstance(type, Table):
            self.add(enum_identity(builder, type, value.code))
        elif isinstance(type, Enum):
            names = [(rank, str(stable_hash(name))) for rank, name in enumerate(type.values)]
            self.add(select(builder.let(value.code), names))
        elif type in (types.TIMER, types.FLOAT):
            number = time_left(value) if type is types.TIMER else builder.let(value.code)
            # The chain takes 63 bits, so the sign is mixed in separately.
            self.add(self.plain_word(scalar(types.FLOAT, number)))
            self.add(f"int({number} < 0.0)")
        else:
            self.add(self.plain_word(value))
            if type is INT:
                self.add(f"int({value.code} < 0)")

    def _packed_hash(self, value: Value, whole: types.PerEnum) -> str:
        """Emit code that adds up a hash of each item that is not zero, with its indexes."""
        builder = self.builder
        total = builder.variable("0")
        with builder.block(f"if {value.code} != 0"), ExitStack() as loops:
            ranks = [builder.for_range("0", str(len(each.values))) for each in whole.enums]
            path = list(map(scalar, whole.enums, map(loops.enter_context, ranks)))
            item = builder.pin(read_item(builder, value, whole.innermost, locate(whole, path)[1]))
            is_zero = equal(item, zeroed(item.type))
            is_optional = isinstance(item.type, types.Optional)
            builder.leave_unless(is_present(item) if is_optional else f"not {is_zero}", "continue")
            hasher = type(self)(builder, builder.variable("0"))
            for each in (*path, item):
                hasher.absorb(each)
            add_unordered(builder, total, self.finished(hasher.state))
        return total

    def finished(self, state: str) -> str:
        """Return a hash in a form that is mixed well enough to be added to others."""
        return state
