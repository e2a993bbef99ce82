"""Lowers the following of links from an entity, which is called their *origin*.

A link is an entity with two ends. Its adjacency index lists the links at each entity.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from rulesim.compiler.layout import RecordTable
from rulesim.compiler.lower.builder import KernelBuilder, lower_expression
from rulesim.compiler.lower.references import is_alive, none_destroyed, stored_field, tag
from rulesim.compiler.lower.values import Value, scalar
from rulesim.language.ir import nodes as t
from rulesim.language.ir.types import Entity


class AdjacentLinks(NamedTuple):
    """The links at one entity: a range of positions, and the link and the far end at each.

    Some of those links may have been destroyed.
    """

    start: str
    stop: str
    link: Callable[[str], str]
    far_end: Callable[[str], str]
    # The top of the stack, above any links that were copied there.
    top: str


def follow(
    builder: KernelBuilder, link: Entity, incoming: bool, origin: str, in_place: bool
) -> AdjacentLinks:
    """Return the links at `origin`: `in_place` in the index, or else copied to the stack."""
    index = builder.layout.adjacencies[link, incoming]
    if in_place:
        start, stop = builder.fresh(), builder.fresh()
        builder.emit(f"{index}refresh()", f"{start}, {stop} = {index}stretch({origin})")
        return AdjacentLinks(
            start,
            stop,
            lambda at: f"{index}slots[{at}]",
            lambda at: f"{index}other_at({at}, {origin})",
            builder.top,
        )
    first, end = builder.variable(builder.top), builder.variable(builder.top)
    with _links_of(builder, link, incoming, origin) as each:
        builder.emit(f"reserve(stack, {end} + 1)", f"stack[{end}] = {each.code}", f"{end} += 1")
    return AdjacentLinks(
        first,
        end,
        lambda at: f"stack[{at}]",
        lambda at: f"{index}across(stack[{at}], {origin})",
        end,
    )


def item_at(builder: KernelBuilder, source: t.Linked, followed: AdjacentLinks, at: str) -> Value:
    """Return the link at a position, or its far end. Emit a `continue` for a destroyed link."""
    link = scalar(source.link, followed.link(at))
    builder.leave_unless(
        f"{none_destroyed(builder, source.link)} or {is_alive(builder, link)}", "continue"
    )
    if source.item is not source.link:
        return scalar(source.item, followed.far_end(at))
    link = builder.pin(link)
    builder.far_ends[link.code] = builder.variable(followed.far_end(at))
    return link


@contextmanager
def _links_of(builder: KernelBuilder, link: Entity, incoming: bool, origin: str) -> Iterator[Value]:
    """Open a loop over the links at `origin`, by the index or by a scan, and yield the link."""
    if builder.shortcuts.follows_links_by_index:
        followed = follow(builder, link, incoming, origin, in_place=True)
        with builder.for_range(followed.start, followed.stop) as at:
            yield builder.pin(scalar(link, followed.link(at)))
        return
    table = builder.layout.tables[link]
    ends = link.ends(incoming)[: 1 if link.is_one_way else 2]
    with builder.for_range("0", table.count) as slot:
        is_at = " or ".join(
            f"{stored_field(table, slot, end.name).code} == {origin}" for end in ends
        )
        builder.leave_unless(f"{table.alive}[{slot}] and ({is_at})", "continue")
        yield scalar(link, slot)


def links_ending_at(builder: KernelBuilder, table: RecordTable, slot: str) -> Iterator[Value]:
    """Open a loop for each sort of link that this entity can have, and yield the link in each.

    The loops use no stack.
    """
    layout = builder.layout
    for link, incoming in layout.adjacencies:
        near = link.ends(incoming)[0].type
        if table in layout.tables_of(near):
            origin = builder.variable(tag(table, slot) if layout.is_tagged(near) else slot)
            with _links_of(builder, link, incoming, origin) as each:
                yield each


@lower_expression.register
def _far_end(expr: t.FarEnd, builder: KernelBuilder) -> Value:
    """Return the other end of a link, which the loop that found the link may already have read."""
    link = builder.evaluated(expr.link)
    assert isinstance(link.type, Entity)
    index = builder.layout.adjacencies[link.type, expr.incoming]
    looked_up = f"{index}across({link.code}, {builder.value(expr.origin).code})"
    return builder.pin(scalar(expr.type, builder.far_ends.get(link.code, looked_up)))
