"""Lowers *notes*: the records in which kernels report log lines, traces and failed tests.

A kernel appends them to the `outbox` array, and `runtime/state.py` reads them later. A note is the
number of its site in the rules, the tick, the entity whose code ran, and then its values.
"""

from collections.abc import Sequence
from typing import Any

from rulesim.compiler.layout import RecordTable
from rulesim.compiler.lower.builder import KernelBuilder
from rulesim.compiler.lower.lists import live_items
from rulesim.compiler.lower.references import as_tagged, dispatch_on_tag, tag
from rulesim.compiler.lower.resources import as_assigned
from rulesim.compiler.lower.values import Value, scalar, words_of
from rulesim.diagnostics import Span
from rulesim.kernel.library import Effort
from rulesim.language.ir import types
from rulesim.language.ir.types import INT, ListOf, Record, Type


def identify(builder: KernelBuilder, code: str) -> str:
    """Return an expression that turns a tagged reference into a tagged id, or -1 for `none`.

    Unlike a row's slot, an id survives compaction. A behavior is given its owner's.
    """

    def write(inner: KernelBuilder) -> None:
        ref = inner.parameter(INT).code
        for table, slot in dispatch_on_tag(inner, ref, inner.layout.behavior_tables):
            inner.emit(f"{ref} = {table.owner}[{slot}]")
        inner.leave_unless(f"{ref} >= 0", "return -1")
        for table, slot in dispatch_on_tag(inner, ref, inner.layout.entity_tables):
            inner.emit(f"return {identity_in(table, slot)}")
        inner.emit("return -1")
        inner.finish(INT, effort=Effort.BRIEF)

    return f"{builder.helper('identify', [], builder.routine, write, general=True)}({code})"


def identity_in(table: RecordTable, slot: str) -> str:
    """Return the tagged id of an entity's row. A cell's id is its slot."""
    return tag(table, slot if table.is_cell else f"{table.id}[{slot}]")


def stable_word(builder: KernelBuilder, leaf: Value) -> str:
    """Return a word for a leaf, other than a list, that stays valid as the world changes.

    A timer becomes its seconds left, a resource its capacity, and a reference a tagged id.
    """
    if leaf.type is types.TIMER:
        return f"float_bits(seconds_until({leaf.code}))"
    if isinstance(types.required(leaf.type), Record):
        return identify(builder, as_tagged(builder, leaf))
    return words_of([as_assigned(leaf)])[0]


def note(
    builder: KernelBuilder, what: str, span: Span, values: Sequence[Value], detail: Any = None
) -> None:
    """Emit code that appends a note of these values. `what` and `detail` are stored in its site."""
    values = [builder.pin(value) for value in values]
    site = builder.site(what, span, values, detail)

    def write(inner: KernelBuilder) -> None:
        inner.append_words(
            "outbox", [inner.parameter(INT).code, "world.tick", identify(inner, "world.actor")]
        )
        inner.finish(effort=Effort.BRIEF)

    begin = builder.helper("begin_note", [], builder.routine, write, general=True)
    with builder.unless_muted():
        builder.emit(f"{begin}({site})")
        for value in values:
            for part, leaf in value.leaves:
                _note_part(builder, part, leaf)


def _note_part(builder: KernelBuilder, part: str, leaf: Type) -> None:
    """Emit code that appends one leaf, in a form that stays valid as the world changes."""
    if isinstance(leaf, ListOf):
        builder.emit(f"{_note_list_kernel(builder, leaf)}({part})")
    elif types.event_of(leaf):
        builder.emit(f"note(stack[{part}] if {part} >= 0 else 0)")
    else:
        builder.emit(f"note({stable_word(builder, scalar(leaf, part))})")


def _note_list_kernel(builder: KernelBuilder, list_type: ListOf) -> str:
    """Return the name of a kernel that appends a list: a 1 before each item, and a 0 at the end."""

    def write(inner: KernelBuilder) -> None:
        with live_items(inner, inner.parameter(list_type)) as item:
            inner.emit("note(1)")
            for part, leaf in item.leaves:
                _note_part(inner, part, leaf)
        inner.emit("note(0)")
        inner.finish(effort=Effort.BRIEF)

    return builder.helper("note_list", [list_type], builder.routine, write, general=True)
