"""Lowers the reading, writing and making of *packed* values, such as a large `int[Unit][Unit]`.

A packed value is one word, a list of its innermost items in order. So it is copied, saved and
collected as any list is. The empty list stands for all zeros, and is filled in at the first write.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rulesim.compiler.lower.builder import KernelBuilder
from rulesim.compiler.lower.values import (
    ZERO,
    Value,
    from_word,
    literal_value,
    scalar,
    words_of,
    zeroed,
)
from rulesim.language.ir.parts import leaves
from rulesim.language.ir.types import PerEnum, Type, is_packed


def words_in(type: Type) -> int:
    """Return how many words a value of this type takes within a packed one."""
    return type.size * len(leaves(type.innermost)) if is_packed(type) else len(leaves(type))


def locate(whole: Type, path: Sequence[Value]) -> tuple[Type, str, int]:
    """Follow a path's leading enum indexes. Return the item's type, its offset, and their count."""
    offsets: list[str] = []
    while isinstance(whole, PerEnum) and len(offsets) < len(path):
        whole = whole.item
        offsets.append(f"{path[len(offsets)].code} * {words_in(whole)}")
    return whole, " + ".join(offsets), len(offsets)


def read_item(builder: KernelBuilder, whole: Value, type: Type, offset: str) -> Value:
    """Return the item of this type at an offset of a packed value. A packed item is a copy."""
    items = builder.let(whole.code)
    at = builder.variable(f"list_start({items}) + {offset}")
    if is_packed(type):
        part = f"list_of({at}, {words_in(type)})"
        return scalar(
            type, builder.variable(f"packed_copy({part}, {words_in(type)}) if {items} != 0 else 0")
        )
    words = (f"(heap[{at} + {i}] if {items} != 0 else 0)" for i in range(words_in(type)))
    return Value(type, tuple(map(from_word, words, leaves(type))))


def write_item(builder: KernelBuilder, whole: Value, offset: str, item: Value) -> None:
    """Emit code that writes an item at an offset of a packed value, whose word can be assigned."""
    changed = builder.variable(f"packed_to_change({whole.code}, {words_in(whole.type)})")
    at = builder.variable(f"list_start({changed}) + {offset}")
    if is_packed(item.type):
        with builder.for_range("0", str(words_in(item.type))) as i:
            word = f"heap[list_start({item.code}) + {i}] if {item.code} != 0 else 0"
            builder.emit(f"heap[{at} + {i}] = {word}")
    else:
        builder.write_words("heap", at, words_of([item]))
    builder.emit(f"{whole.code} = {changed}")


def is_zero(value: Value) -> bool:
    """Return whether a value is known, while compiling, to be all zeros."""
    return all(literal_value(part) == 0 for part in value.parts)


@contextmanager
def for_each_offset(builder: KernelBuilder, type: PerEnum) -> Iterator[str]:
    """Open a loop over the innermost items of a packed type, and yield each one's offset."""
    builder.count_work(words_in(type))
    with builder.for_range("0", str(words_in(type)), words_in(type.innermost)) as offset:
        yield offset


def filled(builder: KernelBuilder, type: PerEnum, item: Value) -> Value:
    """Return a packed value whose innermost items are all this one."""
    if is_zero(item):
        return scalar(type, ZERO)
    whole = builder.variables(zeroed(type))
    with for_each_offset(builder, type) as offset:
        write_item(builder, whole, offset, item)
    return whole


def composed(builder: KernelBuilder, type: PerEnum, items: Sequence[Value]) -> Value:
    """Return a packed value that has these items, one for each value of its outermost enum."""
    whole = builder.variables(zeroed(type))
    for rank, item in enumerate(items):
        if not is_zero(item):
            write_item(builder, whole, str(rank * words_in(type.item)), item)
    return whole
