"""Lowers notes: records in the outbox, which the program that runs the world reads later.

A note is its site, the tick, the actor, and then its values. `runtime/state.py` reads them.
"""

from collections.abc import Sequence
from typing import Any

from rulesim.compiler.frame import Frame, Value, read_words, scalar, words_of
from rulesim.compiler.kernels import Effort
from rulesim.compiler.layout import Table, leaves
from rulesim.compiler.references import alive, in_tables, tag, tagged
from rulesim.diagnostics import Span
from rulesim.language import types
from rulesim.language.types import INT, ListOf, Record, Type


def identify(frame: Frame, code: str) -> str:
    """For a tagged reference, one that outlasts the row: an id, tagged.

    A behavior has its owner's.
    """

    def write(inner: Frame) -> None:
        ref = inner.parameter(INT).code
        for table, slot in in_tables(inner, ref, inner.layout.behavior_tables):
            inner.emit(f"{ref} = {table.owner}[{slot}]")
        inner.leave_unless(f"{ref} >= 0", "return -1")
        for table, slot in in_tables(inner, ref, inner.layout.entity_tables):
            inner.emit(f"return {identity_in(table, slot)}")
        inner.emit("return -1")
        inner.finish(INT, effort=Effort.BRIEF)

    return f"{frame.helper('identify', [], frame.routine, write, general=True)}({code})"


def identity_in(table: Table, slot: str) -> str:
    return tag(table, slot if table.is_cell else f"{table.id}[{slot}]")


def note(frame: Frame, what: str, span: Span, values: Sequence[Value], detail: Any = None) -> None:
    values = [frame.pin(value) for value in values]
    site = frame.site(what, span, values, detail)

    def write(inner: Frame) -> None:
        inner.append_words(
            "outbox", [inner.parameter(INT).code, "world.tick", identify(inner, "world.actor")]
        )
        inner.finish(effort=Effort.BRIEF)

    frame.emit(f"{frame.helper('begin_note', [], frame.routine, write, general=True)}({site})")
    for value in values:
        for part, leaf in zip(value.parts, leaves(value.type), strict=True):
            _note_part(frame, part, leaf)


def _note_part(frame: Frame, part: str, leaf: Type) -> None:
    if isinstance(leaf, ListOf):
        frame.emit(f"{_list_noter(frame, leaf)}({part})")
    elif leaf is types.TIMER:
        frame.emit(f"note(float_bits(seconds_in(max({part} - world.units, 0))))")
    elif isinstance(leaf, types.Event):
        frame.emit(f"note(stack[{part}])")
    elif isinstance(types.required(leaf), Record):
        frame.emit(f"note({identify(frame, tagged(frame, scalar(leaf, part)))})")
    else:
        frame.emit(f"note({words_of([scalar(leaf, part)])[0]})")


def _list_noter(frame: Frame, whole: ListOf) -> str:
    """Writes a 1 before each item, and a 0 after the last."""

    def write(inner: Frame) -> None:
        items, parts = inner.parameter(whole).code, leaves(whole.item)
        with inner.counting(f"list_start({items})", f"list_end({items})", len(parts)) as at:
            item = inner.pin(read_words("heap", at, whole.item))
            if isinstance(whole.item, Record):
                inner.leave_unless(alive(inner, item), "continue")
            inner.emit("note(1)")
            for part, leaf in zip(item.parts, parts, strict=True):
                _note_part(inner, part, leaf)
        inner.emit("note(0)")
        inner.finish(effort=Effort.BRIEF)

    return frame.helper("note_list", [whole], frame.routine, write, general=True)
