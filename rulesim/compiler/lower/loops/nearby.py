"""Lowers the spatial sources of a loop: `near`, `here`, `around` and `beside`.

It chooses the cheapest way to list what a search finds that the passes allow: fixed offsets, eight
fixed steps, the index's own array, or else slots pushed on the stack by `spatial.py`.
"""

from collections.abc import Callable, Sequence

from rulesim.compiler.analysis.effects import Relation
from rulesim.compiler.layout import RecordTable
from rulesim.compiler.lower.arithmetic import comparable_value, finite_value
from rulesim.compiler.lower.builder import KernelBuilder
from rulesim.compiler.lower.loops.items import LoopItems, merge_tables
from rulesim.compiler.lower.loops.spatial import (
    SpatialSearch,
    grid_coordinates,
    own_slot,
    push_matches,
    search_near_in_place,
)
from rulesim.compiler.lower.values import NO_ROW, ZERO, Value
from rulesim.compiler.shortcuts import Stencil
from rulesim.language.ir import nodes as t


def evaluate_search(builder: KernelBuilder, source: t.Nearby) -> SpatialSearch:
    """Evaluate and check the centre and the reach of a search."""
    reach = builder.let(comparable_value(builder, source.reach).code) if source.reach else ZERO
    return SpatialSearch(source.form, finite_value(builder, source.centre), reach)


def search_results(builder: KernelBuilder, source: t.Source, search: SpatialSearch) -> LoopItems:
    """Emit a search, and return the entities that it finds."""
    shortcuts, tables = builder.shortcuts, builder.layout.tables_of(source.item)
    is_own = builder.subject and builder.subject.relation is Relation.OWN
    relation, ordered = (
        Relation.OTHER if is_own else Relation.UNKNOWN,
        source not in shortcuts.unsorted,
    )

    def found(slot: str) -> Value:
        return Value(source.item, (slot,), relation)

    if len(tables) != 1:
        return merge_tables(
            builder,
            source.item,
            lambda table, top: push_matches(builder, table, search, False, top),
            relation,
            ordered,
        )
    stencil = builder.simultaneous and builder.simultaneous.stencil
    if stencil and is_own and isinstance(source, t.Nearby) and source in stencil.searches:
        return _at_offsets(builder, stencil, source, found)
    # On a torus the eight cells do not come in order, and two of them may be the same.
    if source in shortcuts.eight_cells and not builder.layout.wraps:
        assert isinstance(source, t.Nearby)
        return _eight_cells(
            builder,
            tables[0],
            grid_coordinates(builder, search.centre, source.centre),
            found,
        )
    start = builder.variable(builder.top)
    if source in shortcuts.read_in_place and (
        count := search_near_in_place(builder, tables[0], search, ordered, start)
    ):
        return LoopItems(
            "0", count, lambda at: found(f"{tables[0].radius_index}found[{at}]"), start
        )
    end = push_matches(builder, tables[0], search, ordered, start)
    return LoopItems(start, end, lambda at: found(f"stack[{at}]"), end)


def _at_offsets(
    builder: KernelBuilder, stencil: Stencil, source: t.Nearby, found: Callable[[str], Value]
) -> LoopItems:
    """Return the cells around one that is far from any edge, in a stencil.

    Their offsets are constants, or else have been listed in the `offsets` array.
    """
    assert builder.subject
    centre, steps = builder.subject.code, stencil.searches[source]
    if steps is None:
        rank = list(stencil.searches).index(source)
        start, stop = (builder.variable(f"offsets[{2 * rank + end}]") for end in (0, 1))
        return LoopItems(start, stop, lambda at: found(f"{centre} + offsets[{at}]"), builder.top)

    def item(at: str) -> Value:
        across, down = (_packed_lookup(line, at) for line in zip(*steps, strict=True))
        if builder.model.is_hex:
            across = f"{across} + ({down} & world.row & 1)"
        return found(f"{centre} + {down} * world.columns + {across}")

    return LoopItems("0", str(len(steps)), item, builder.top, is_unrolled=True)


def _packed_lookup(numbers: Sequence[int], at: str) -> str:
    """Return an expression for `numbers[at]`, as arithmetic that folds away once `at` is known.

    There may be up to 24 numbers from -4 to 3. They are packed into two ints, at three bits each.
    """
    low, high = (
        sum((n + 4) << (3 * i) for i, n in enumerate(half)) for half in (numbers[:12], numbers[12:])
    )
    return f"((({low} if {at} < 12 else {high}) >> 3 * ({at} % 12) & 7) - 4)"


def _eight_cells(
    builder: KernelBuilder,
    cells: RecordTable,
    centre: tuple[str, str],
    found: Callable[[str], Value],
) -> LoopItems:
    """Return the eight cells around one, as a loop of known length that unrolls into arithmetic."""
    column, row = centre
    middle = builder.variable(f"{row} * world.columns + {column}")

    def item(at: str) -> Value:
        # The nine cells of the square are numbered row by row, and this skips the middle, 4.
        place = builder.variable(f"{at} + ({at} >> 2)")
        across, down = builder.variable(f"{place} % 3 - 1"), builder.variable(f"{place} // 3 - 1")
        builder.leave_unless(f"is_on_grid({column} + {across}, {row} + {down})", "continue")
        cell = builder.variable(f"{middle} + {down} * world.columns + {across}")
        if (skip := own_slot(builder, cells)) is not NO_ROW:
            builder.leave_unless(f"{cell} != {skip}", "continue")
        return found(cell)

    return LoopItems("0", "8", item, builder.top)
