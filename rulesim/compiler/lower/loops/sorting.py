"""Lowers the gathering of a loop's items on the stack, to sort them or to make a list of them."""

from dataclasses import replace

from rulesim.compiler.lower.arithmetic import guard_list_size, sort_key
from rulesim.compiler.lower.builder import KernelBuilder
from rulesim.compiler.lower.loops.items import LoopItems
from rulesim.compiler.lower.values import TRUE, Value, read_words, scalar, words_of
from rulesim.diagnostics import Span
from rulesim.language.ir import nodes as t
from rulesim.language.ir.parts import leaves
from rulesim.language.ir.types import ListOf, Type


class SortBuffer:
    """Records of equal width that are pushed while a loop runs, above what its source gathered.

    Loop over the buffer's own `items`, whose top of the stack stays above the records.
    """

    def __init__(self, builder: KernelBuilder, items: LoopItems) -> None:
        self.builder = builder
        self.start, self.end = builder.variable(items.top), builder.variable(items.top)
        self.items = replace(items, top=self.end)
        self.width = 1

    @property
    def count(self) -> str:
        """The number of records."""
        return f"({self.end} - {self.start}) // {self.width}"

    def push(self, words: list[str], condition: str = TRUE) -> None:
        """Emit code that pushes one record, if the condition holds. It has no branch."""
        self.width = len(words)
        self.builder.emit(f"reserve(stack, {self.end} + {self.width})")
        self.builder.write_words("stack", self.end, words)
        step = self.width if condition is TRUE else f"{self.width} * int({condition})"
        self.builder.emit(f"{self.end} += {step}")

    def push_sortable(self, order: list[t.Expr], item: Value, identity: str) -> None:
        """Emit code that pushes a record of the sort keys in `order`, the identity and the item."""
        keys = [sort_key(self.builder, self.builder.value(expr), expr.span) for expr in order]
        self.push([*keys, identity, *words_of([item])])

    def sorted(self, keys: int, like: Value) -> LoopItems:
        """Emit a sort of the records by their first `keys` words, and return their items.

        The lowest come first, and ties keep their order. `like` gives the items' type.
        """
        self.builder.emit(f"sort_records({self.start}, {self.count}, {self.width}, {keys})")
        return LoopItems(
            self.start,
            self.end,
            lambda at: replace(
                read_words("stack", at, like.type, keys + 1), relation=like.relation
            ),
            self.end,
            self.width,
            identity=lambda at: self.builder.variable(f"stack[{at} + {keys}]"),
        )

    def as_list(self, type: Type, span: Span, most: str = "", is_shuffled: bool = False) -> Value:
        """Emit code that makes a list of the records' items, or of only the first `most`.

        An item is the last words of its record. With `is_shuffled`, a hash comes before it, by
        which the items are sorted.
        """
        builder = self.builder
        assert isinstance(type, ListOf)
        width = len(leaves(type.item))
        count = builder.variable(f"min({self.count}, {most})" if most else self.count)
        guard_list_size(builder, count, span)
        made = (
            f"list_from_stack({self.start} + {self.width - width}, {count}, {self.width}, {width})"
        )
        if is_shuffled:
            made = f"list_shuffled({self.start}, {self.count}, {width}, {count})"
        return scalar(type, builder.variable(made))
