"""Lowers the counting, indexing, slicing and walking of lists.

A list is one word, which names a slice of the `heap` array. A *rank* is an item's index as the
rules see it, and a *position* is its place in the heap. A destroyed entity stays in its lists as a
*hole* until compaction, but has no rank. The *gap* that a removal leaves in a long list is a hole
too. While there may be holes, ranks are found by a scan, or for a long list by
`kernel/lib/indexes/list_index.py`.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from rulesim.compiler.lower.builder import KernelBuilder
from rulesim.compiler.lower.index_upkeep import note_freed, note_overwritten
from rulesim.compiler.lower.loop_profile import count_loop_start
from rulesim.compiler.lower.references import is_alive, none_destroyed
from rulesim.compiler.lower.values import FALSE, TRUE, Value, equal, read_words, scalar
from rulesim.diagnostics import Span
from rulesim.kernel.library import Effort, constants_of
from rulesim.language.ir.parts import leaves
from rulesim.language.ir.types import INT, Entity, ListOf, Packed, Record, Type, optional

_INDEX_HELP = "the first item of a list is at index 0"


def item_type(items: Value) -> Type:
    assert isinstance(items.type, ListOf)
    return items.type.item


def width_of(items: Value) -> int:
    """Return how many words each item of a list takes."""
    return len(leaves(item_type(items)))


def is_filled(builder: KernelBuilder, item: Value) -> str:
    """Return the condition that an item of a list is not a hole."""
    may_be_destroyed = isinstance(item.type, Record)
    return is_alive(builder, Value(optional(item.type), item.parts)) if may_be_destroyed else TRUE


def _has_no_holes(builder: KernelBuilder, item: Type) -> str:
    """Return a condition under which no list of these entities has a hole.

    If the condition is false, the caller uses the list index. That use is recorded here, since a
    simultaneous rule must know of it before it is split over threads.
    """
    gaps = "".join(f" and not {table.has_gaps}" for table in builder.layout.tables_of(item))
    condition = f"({none_destroyed(builder, item)}{gaps})"
    if builder.simultaneous and (prefix := builder.layout.list_indexes.get(item)):
        builder.simultaneous.indexes_used.setdefault(prefix, condition)
    return condition


def is_long(builder: KernelBuilder, items: Value) -> str:
    """Return the condition that a list is long enough for its index to be used."""
    return f"list_size({items.code}) > {constants_of('core/lists')['LONG']}"


def use_index(builder: KernelBuilder, items: Value) -> str:
    """Return the prefix of the index of such lists, which the current code is about to use."""
    prefix = builder.layout.list_indexes[item_type(items)]
    if builder.simultaneous:
        builder.simultaneous.indexes_used[prefix] = ""
    return prefix


def has_entity_index(builder: KernelBuilder, items: Value) -> bool:
    """Return whether this is a list of entities that is indexed when it is long."""
    return isinstance(item := item_type(items), Entity) and item in builder.layout.list_indexes


def positions_in(builder: KernelBuilder, items: str, width: int = 1) -> AbstractContextManager[str]:
    """Open a loop over the heap positions at which a list's items start, `width` words apart."""
    return builder.for_range(f"list_start({items})", f"list_end({items})", width)


@contextmanager
def live_items(builder: KernelBuilder, items: Value) -> Iterator[Value]:
    """Open a loop over a list's items that skips destroyed entities, and yield the item."""
    with positions_in(builder, items.code, width_of(items)) as at:
        item = builder.pin(read_words("heap", at, item_type(items)))
        builder.leave_unless(is_filled(builder, item), "continue")
        yield item


def mark_shared(builder: KernelBuilder, value: Value) -> Value:
    """Emit code that marks a value's lists as shared, so that the next change copies them.

    Call this whenever the value gains a holder.
    """
    changed_in_place = ListOf if builder.shortcuts.changes_lists_in_place else Packed
    parts = (
        builder.variable(f"list_shared({part})") if isinstance(leaf, changed_in_place) else part
        for part, leaf in value.leaves
    )
    return Value(value.type, tuple(parts), value.relation)


def heap_mark(builder: KernelBuilder, scope: object) -> str:
    """Return a variable with the heap's size, if this rule or loop frees its lists; or else ""."""
    return builder.variable("world.heap_size") if scope in builder.shortcuts.frees_lists else ""


def free_lists(builder: KernelBuilder, mark: str) -> None:
    """Emit code that frees the lists made since a `heap_mark`. Without a mark, emit nothing."""
    if mark:
        with builder.block(f"if world.heap_size > {mark}"):
            note_freed(builder, mark)
            builder.emit(f"free_lists_from({mark})")


def size_of(builder: KernelBuilder, items: Value) -> str:
    """Return a variable that holds the number of items in a list."""
    words = f"list_size({items.code})"
    if not isinstance(item := item_type(items), Entity):
        return builder.variable(f"{words} // {width_of(items)}")
    scan = _list_kernel(builder, "list_count", items, _write_count)
    return builder.variable(f"{words} if {_has_no_holes(builder, item)} else {scan}({items.code})")


def position_of(builder: KernelBuilder, items: Value, rank: str) -> str:
    """Return a variable that holds the position of the item with that rank, or -1."""
    width, item = width_of(items), item_type(items)
    is_inside = f"{rank} >= 0 and {rank} < list_size({items.code}) // {width}"
    direct = f"list_start({items.code}) + {rank} * {width} if {is_inside} else -1"
    if not isinstance(item, Entity):
        return builder.variable(direct)
    scan = _list_kernel(builder, "list_place", items, _write_position)
    return builder.variable(
        f"({direct}) if {_has_no_holes(builder, item)} else {scan}({items.code}, {rank})"
    )


def last_position(builder: KernelBuilder, items: Value) -> str:
    """Return a variable that holds the position of the last item, or -1."""
    last = builder.variable(
        f"list_end({items.code}) - {width_of(items)} if {items.code} != 0 else -1"
    )
    if isinstance(item := item_type(items), Entity):
        with builder.block(
            f"if {last} >= 0 and not {is_filled(builder, scalar(item, f'heap[{last}]'))}"
        ):
            rank = builder.variable(f"{size_of(builder, items)} - 1")
            builder.emit(f"{last} = {position_of(builder, items, rank)}")
    return last


def checked_position(builder: KernelBuilder, items: Value, index: Value, span: Span) -> str:
    """Return the position of the item at `index`, after a check that there is one."""
    position = position_of(builder, items, index.code)
    with builder.block(f"if {position} < 0"):
        builder.guard(
            FALSE,
            span,
            "there is no item at index {}, because this list has a length of {}".format,
            index,
            scalar(INT, size_of(builder, items)),
            help=_INDEX_HELP,
        )
    return position


def sliced(
    builder: KernelBuilder, items: Value, start: Value | None, stop: Value | None, span: Span
) -> Value:
    """Return a slice of a list, which shares the list's words.

    A bound that is past the last item stands for the list's end.
    """
    positions = [f"list_start({items.code})", f"list_end({items.code})"]
    for side, rank in enumerate((start, stop)):
        if rank:
            message = "a slice cannot start or end at {}, which is negative".format
            builder.guard(f"{rank.code} >= 0", span, message, rank, help=_INDEX_HELP)
            position = position_of(builder, items, rank.code)
            positions[side] = builder.variable(
                f"{position} if {position} >= 0 else list_end({items.code})"
            )
    first, end = positions
    return scalar(items.type, builder.variable(f"list_of({first}, {end} - {first})"))


def without_rank(builder: KernelBuilder, items: Value, rank: Value) -> Value:
    """Return the list without the item at `rank`, or without its last if `rank` has no parts.

    If the item was the first, or the last by default, the holes beyond it are dropped too.
    """
    position = (
        position_of(builder, items, rank.code) if rank.parts else last_position(builder, items)
    )
    remaining, width = builder.variables(items), width_of(items)
    with builder.block(f"if {position} >= 0"):
        if not rank.parts:
            start = f"list_start({items.code})"
            builder.emit(f"{remaining.code} = list_between({items.code}, {start}, {position})")
            return remaining
        with builder.block(f"if {rank.code} == 0"):
            after = f"{position} + {width}, list_end({items.code})"
            builder.emit(f"{remaining.code} = list_between({items.code}, {after})")
        if has_entity_index(builder, items):
            with builder.block(f"elif {is_long(builder, items)}"):
                removal = f"{use_index(builder, items)}without_place({items.code}, {position})"
                builder.emit(f"{remaining.code} = {removal}")
        with builder.block("else"):
            _close_up(builder, remaining, position)
    return remaining


def _close_up(builder: KernelBuilder, items: Value, position: str) -> None:
    """Emit code that removes an item from the list in a variable, by moving its neighbours."""
    builder.emit(f"{items.code} = list_without({items.code}, {position}, {width_of(items)})")
    ends = f"list_start({items.code})", f"list_end({items.code})"
    note_overwritten(builder, item_type(items), *ends)


def remove_item(builder: KernelBuilder, items: Value, unwanted: Value, span: Span) -> None:
    """Emit code that removes the first item that equals `unwanted` from the list in a variable."""
    code, type, width = items.code, item_type(items), width_of(items)
    is_short: str = TRUE
    if has_entity_index(builder, items):
        prefix, is_short = (
            use_index(builder, items),
            builder.variable(f"not {is_long(builder, items)}"),
        )
        with builder.block(f"if not {is_short}"):
            place = builder.variable(f"{prefix}place_of({code}, {unwanted.code})")
            with builder.block(f"if {place} >= 0"):
                builder.emit(f"{code} = {prefix}without_place({code}, {place})")
    with builder.when(is_short):
        # If only holes lie before the item, they go with it, so a queue stays quick.
        front = builder.variable(f"list_start({code})")
        count_items = count_loop_start(builder, span, type, TRUE if is_short is TRUE else FALSE)
        with builder.for_range(front, f"list_end({code})", width) as at:
            count_items("1")
            builder.count_work(1)
            item = builder.pin(read_words("heap", at, type))
            with builder.block(f"if {equal(item, unwanted)}"):
                with builder.block(f"if {front} == {at}"):
                    builder.emit(f"{code} = list_between({code}, {at} + {width}, list_end({code}))")
                with builder.block("else"):
                    _close_up(builder, items, at)
                builder.emit("break")
            if isinstance(type, Entity):
                builder.emit(f"{front} += int({front} == {at} and not {is_filled(builder, item)})")


def _list_kernel(
    builder: KernelBuilder, word: str, items: Value, write: Callable[[KernelBuilder, Value], None]
) -> str:
    """Return the name of a kernel, one for each type of list, whose body `write` emits."""

    def finished(inner: KernelBuilder) -> None:
        write(inner, inner.parameter(items.type))
        inner.finish(INT, Effort.LIGHT)

    return builder.helper(word, [items.type], builder.routine, finished, general=True)


def _write_count(builder: KernelBuilder, items: Value) -> None:
    """Emit the body of the kernel that counts a list's living entities."""
    ends = f"list_start({items.code})", f"list_end({items.code})"
    _return_if_indexed(builder, items, f"filled_between({', '.join(ends)})")
    count = builder.variable("0")
    with builder.for_range(*ends) as at:
        item = builder.pin(read_words("heap", at, item_type(items)))
        builder.emit(f"{count} += int({is_filled(builder, item)})")
    builder.emit(f"return {count}")


def _write_position(builder: KernelBuilder, items: Value) -> None:
    """Emit the body of the kernel that finds the position of a living entity by its rank."""
    rank, ends = (
        builder.parameter(INT).code,
        (f"list_start({items.code})", f"list_end({items.code})"),
    )
    builder.leave_unless(f"{rank} >= 0", "return -1")
    _return_if_indexed(builder, items, f"place_at_rank({', '.join(ends)}, {rank})")
    with builder.for_range(*ends) as at:
        item = builder.pin(read_words("heap", at, item_type(items)))
        builder.emit(f"{rank} -= int({is_filled(builder, item)})")
        builder.leave_unless(f"{rank} >= 0", f"return {at}")
    builder.emit("return -1")


def _return_if_indexed(builder: KernelBuilder, items: Value, answer: str) -> None:
    """Emit code that returns the list index's answer, if that covers the list."""
    if has_entity_index(builder, items):
        prefix = use_index(builder, items)
        covers = f"{prefix}covers(list_start({items.code}), list_end({items.code}))"
        with builder.block(f"if {is_long(builder, items)} and {covers}"):
            builder.emit(f"return {prefix}{answer}")
