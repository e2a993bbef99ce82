"""Counts the items that each loop visits, so that a profile can point out a quadratic one."""

from collections.abc import Callable
from functools import partial

from rulesim.compiler.layout import count_living
from rulesim.compiler.lower.builder import KernelBuilder
from rulesim.compiler.lower.values import TRUE
from rulesim.diagnostics import Span
from rulesim.language.ir.types import Entity, Type


def count_loop_start(
    builder: KernelBuilder, span: Span, item: Type, may_grow: str = TRUE
) -> Callable[[str], None]:
    """Emit code that counts one start of a loop, and return a function that counts its items.

    That function emits code to add a number of items. Without a profile, neither emits anything.
    Both count only while `may_grow`, which is false if an index would replace a longer loop.
    """
    unit, layout = builder.unit, builder.layout
    if not unit.options.profile:
        return lambda items: None
    number = unit.walks.setdefault(span, len(unit.walks))
    # A loop's length is judged against the number of entities of its kind; or, if its items are not
    # entities, of all kinds.
    tables = layout.tables_of(item) or [
        table
        for record, table in layout.tables.items()
        if isinstance(record, Entity) and not table.is_cell
    ]
    population = builder.variable(count_living(tables))

    def count(times: int, items: str) -> None:
        with builder.when(may_grow):
            builder.emit(f"note_walk({number}, {times}, {items}, {population})")

    count(1, "0")
    return partial(count, 0)
