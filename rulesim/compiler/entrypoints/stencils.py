"""Lowers a simultaneous rule over cells as a *stencil*, in which neighbours lie at fixed offsets.

The rule's turn is written twice. A cell near an edge takes the ordinary turn, with its searches. A
cell in the interior takes the stencil's. If a turn changes only its own cell, it is *repeatable*: a
failed check then only sets a *bailout* flag, so that the loop has no exit and LLVM vectorises it.
"""

from dataclasses import replace

from rulesim.compiler.entrypoints.turns import take_turn
from rulesim.compiler.lower.builder import KernelBuilder
from rulesim.compiler.lower.loops.items import LoopItems
from rulesim.compiler.lower.values import scalar
from rulesim.kernel.library import Effort
from rulesim.language.ir.model import Rule
from rulesim.language.ir.types import INT


def lay_out_stencil(builder: KernelBuilder, rule: Rule) -> None:
    """Emit code that sets the width of the edge, and lists the offsets that are not constants."""
    searches = builder.shortcuts.stencils[rule].searches
    builder.emit("world.margin = 0")
    end = builder.variable(str(2 * len(searches)))
    for rank, (source, steps) in enumerate(searches.items()):
        is_round = source.form == "near"
        if steps:
            builder.emit(f"widen_margin({max(across for across, _ in steps)}, {is_round})")
        elif source.reach:
            radius = f"float({builder.value(source.reach).code})"
            builder.emit(f"{end} = list_offsets({rank}, {end}, {radius}, {is_round})")


def run_stencil(builder: KernelBuilder, rule: Rule, cells: LoopItems) -> None:
    """Emit the turns of a range of cells: row by row, if a turn needs its coordinates."""
    if not builder.shortcuts.stencils[rule].needs_rows:
        _run_interior(builder, rule, cells.start, cells.stop, cells.top)
        return
    with builder.for_range(f"row_of({cells.start})", f"row_of({cells.stop} - 1) + 1") as row:
        first = builder.variable(f"max({cells.start}, {row} * world.columns)")
        last = builder.variable(f"min({cells.stop}, ({row} + 1) * world.columns)")
        start, stop = builder.fresh(), builder.fresh()
        builder.emit(f"{start}, {stop} = interior_of_row({row}, {first}, {last})")
        edge = _ordinary_turns(builder, rule)
        builder.emit(f"{edge}({first}, {start}, {cells.top})")
        _run_interior(builder, rule, start, stop, cells.top)
        builder.emit(f"{edge}({stop}, {last}, {cells.top})")


def _ordinary_turns(builder: KernelBuilder, rule: Rule) -> str:
    """Return the name of a kernel that runs the ordinary turn for each of a range of cells."""

    def write(inner: KernelBuilder) -> None:
        assert rule.subject
        start, stop, top = (inner.parameter(INT).code for _ in range(3))
        with inner.for_range(start, stop) as slot:
            take_turn(inner, rule, [scalar(rule.subject, slot)], top)
        # With no search there is no edge, and this runs only to report a fault.
        has_edges = builder.shortcuts.stencils[rule].searches
        inner.finish(effort=Effort.LIGHT if has_edges else Effort.BRIEF)

    return builder.helper("edge", [], rule, write)


def _run_interior(builder: KernelBuilder, rule: Rule, start: str, stop: str, top: str) -> None:
    """Emit the loop that runs the stencil's turn for each of a range of cells.

    A repeatable turn that bails out is undone, and the first such cell is run again afterwards.
    """
    simultaneous, stencil = builder.simultaneous, builder.shortcuts.stencils[rule]
    assert simultaneous and rule.subject
    (table,) = builder.layout.tables_of(rule.subject)
    written = (
        name for name in table.fields if (table.record, name) in simultaneous.footprint.own_writes
    )
    columns = [column for name in written for column in table.fields[name]]
    if not stencil.is_repeatable:
        with (
            builder.for_range(start, stop) as slot,
            builder.using(simultaneous=replace(simultaneous, stencil=stencil)),
        ):
            take_turn(builder, rule, [scalar(rule.subject, slot)], top)
        return
    start, stop = builder.variable(start), builder.variable(stop)
    first_failed = builder.variable(stop)
    with (
        builder.for_range(start, stop) as slot,
        builder.using(simultaneous=replace(simultaneous, stencil=stencil)),
    ):
        before = [builder.variable(column.at(slot)) for column in columns]
        builder.emit("world.bailout = False")
        take_turn(builder, rule, [scalar(rule.subject, slot)], top)
        has_failed = builder.variable("world.bailout")
        for column, old in zip(columns, before, strict=True):
            new = builder.variable(column.at(slot))
            builder.emit(f"{column.at(slot)} = {old} if {has_failed} else {new}")
        builder.emit(f"{first_failed} = min({first_failed}, {slot} if {has_failed} else {stop})")
    # The cell is as it was, so its ordinary turn fails at the same check, and reports it.
    with builder.block(f"if {first_failed} < {stop}"):
        builder.emit(f"{_ordinary_turns(builder, rule)}({first_failed}, {first_failed} + 1, {top})")
