"""Lowers a simultaneous rule, in which each entity acts on the world as it was when the rule began.

An entity's *turn* changes its own fields at once, so the columns that others read are first copied
to `…_before` arrays, and the indexes are frozen. Every other change is a deferred write, which is
queued as a *command* and carried out after the last turn. The turns are thus independent, and can
be split over threads.
"""

from dataclasses import replace

from rulesim.compiler.analysis.effects import SearchEffect
from rulesim.compiler.entrypoints.stencils import lay_out_stencil, run_stencil
from rulesim.compiler.entrypoints.turns import for_each_turn, take_turn, turn_candidates
from rulesim.compiler.layout import count_rows
from rulesim.compiler.lower.builder import KernelBuilder, SimultaneousRule, kernel_name
from rulesim.compiler.lower.delivery import drain_queue
from rulesim.compiler.lower.entities.rows import outdate_indexes
from rulesim.compiler.lower.index_upkeep import indexes_that_read
from rulesim.compiler.lower.lists import mark_shared
from rulesim.compiler.lower.loops.items import LoopItems
from rulesim.compiler.lower.prefetch import prefetching
from rulesim.compiler.lower.queries.memos import reset_memos
from rulesim.compiler.lower.statements.writes import indexes_on
from rulesim.compiler.lower.values import read_words, scalar
from rulesim.kernel.library import stable_hash
from rulesim.language.ir.model import Rule
from rulesim.language.ir.parts import leaves
from rulesim.language.ir.types import ListOf

# Handing parts to threads takes about as long as a few thousand turns.
_LEAST_TO_SPLIT = 10_000
# The turns of a vectorised stencil are this many times as quick as ordinary ones.
_STENCIL_PACE = 50
# Threads cannot bring a list's index up to date. So if any list is longer than this, it is quicker
# to run on one thread and use the index.
_LONGEST_SCANNED = 1024


def emit_simultaneous_rule(builder: KernelBuilder, rule: Rule) -> None:
    """Emit a whole simultaneous rule: its column copies, turns, births, commands and events."""
    simultaneous = builder.simultaneous
    assert simultaneous
    items, footprint = turn_candidates(builder, rule), simultaneous.footprint
    written = [
        (table, name)
        for table in builder.layout.tables.values()
        for name in table.fields
        if (table.record, name) in footprint.own_writes
    ]
    outdated = {index: None for each in written for index in indexes_on(builder, *each)}
    searched = _searched_indexes(builder)
    builder.emit(*(f"{index}freeze()" for index in outdated if index in searched))
    for table, name in written:
        if (table.record, name) in footprint.snapshots:
            for column in table.fields[name]:
                builder.emit(
                    f"reserve({column.name}_before, {table.count})",
                    f"copy({column.name}_before, {column.name}, {table.count})",
                )
                if isinstance(column.leaf, ListOf):
                    with builder.for_range("0", table.count) as slot:
                        mark_shared(builder, scalar(column.leaf, column.at(slot)))
    if rule in builder.shortcuts.stencils:
        lay_out_stencil(builder, rule)
    if rule in builder.shortcuts.split:
        _take_turns_in_parts(builder, rule, items)
    else:
        _take_turns(builder, rule, items)

    if builder.shortcuts.runs_side_by_side(rule):
        outdated |= {i: None for each in written for i in indexes_that_read(builder.layout, *each)}
    builder.emit(*(f"{index}outdate()" for index in outdated))
    builder.emit(*(f"{table.dirty} = True" for table, name in written if name == "pos"))
    for table in simultaneous.births:
        with builder.block(f"if {table.made} > {table.count}"):
            builder.emit(
                f"{table.living} += {table.made} - {table.count}", f"{table.count} = {table.made}"
            )
            outdate_indexes(builder, table)
    builder.simultaneous = None
    if simultaneous.commands:
        _carry_out_commands(builder, simultaneous)
    drain_queue(builder)


def _take_turns(builder: KernelBuilder, rule: Rule, items: LoopItems) -> None:
    """Emit the loop that runs the turn of each of these entities."""
    reset_memos(builder, rule)
    if rule in builder.shortcuts.stencils:
        run_stencil(builder, rule, items)
        return
    with for_each_turn(builder, rule, items) as participants:
        take_turn(builder, rule, participants, items.top)


def part_kernel_name(rule: Rule) -> str:
    """Return the name of the kernel that runs one thread's share of a rule's turns."""
    return kernel_name("part", rule.name)


def _searched_indexes(builder: KernelBuilder) -> list[str]:
    """Return the prefixes of the spatial and path indexes that the rule may use."""
    assert builder.simultaneous
    layout, footprint = builder.layout, builder.simultaneous.footprint
    indexes = [
        index
        for kind in builder.model.kinds
        if kind in footprint.searched
        for index in layout.tables[kind].indexes
    ]
    return [*indexes, *(layout.routes.values() if footprint.finds_paths else ())]


def _take_turns_in_parts(builder: KernelBuilder, rule: Rule, items: LoopItems) -> None:
    """Write the kernel for a share of the turns, and emit code that runs it on one thread or many.

    The rule is split only if it is large. Every index that it uses is first brought up to date,
    since the threads share the indexes and must not change them.
    """
    assert builder.simultaneous
    part = KernelBuilder(builder.unit, part_kernel_name(rule), rule, builder.simultaneous)
    part.top = part.variable(part.top)
    share = replace(items, start="world.part_start", stop="world.part_stop", top=part.top)
    _take_turns(part, rule, prefetching(part, rule, share))
    part.finish(effort=part.effort_for(rule))

    builder.emit(f"world.part_start, world.part_stop = 0, {items.stop}")
    stencil, footprint = builder.shortcuts.stencils.get(rule), builder.simultaneous.footprint
    is_quick = stencil and stencil.is_repeatable and all(stencil.searches.values())
    conditions = [
        "world.threads > 1",
        f"{items.stop} >= {_LEAST_TO_SPLIT * (_STENCIL_PACE if is_quick else 1)}",
    ]
    tables = builder.layout.entity_tables
    used = builder.simultaneous.indexes_used
    is_short = f"world.longest_list <= {_LONGEST_SCANNED}"
    for use in used.values():
        if isinstance(use, str) or use.of_lists:
            conditions.append(
                f"({use} or {is_short})" if use and isinstance(use, str) else is_short
            )
    splits = builder.variable(" and ".join(conditions))
    with builder.block(f"if {splits}"):
        picked = (table for table in tables if table.key_index and table.record in footprint.picked)
        builder.emit(*(f"{table.key_index}rebuild()" for table in picked))
        for prefix, use in used.items():
            if not isinstance(use, str) and not use.of_lists:
                rows = count_rows(builder.layout.tables_of(use.item.type))
                builder.emit(f"{prefix}build({rows})")
        searches = builder.unit.effects.of_routine(rule).searches
        for (link, incoming), index in builder.layout.adjacencies.items():
            if SearchEffect(link, "incoming" if incoming else "links") in searches:
                builder.emit(f"{index}refresh()")
        for index in _searched_indexes(builder):
            with builder.block(f"if not world.{index}fresh"):
                builder.emit(f"{index}rebuild()")
            if any(index == table.radius_index for table in tables):
                builder.emit(f"{splits} = {splits} and {index}is_settled()")
    with builder.block(f"if {splits}"):
        builder.emit(f"world.part_rule = {stable_hash(rule.name)}", "world.is_split = True")
        builder.emit("call_step(world.split_handle)", "world.is_split = False")
    with builder.block("else"):
        builder.emit(f"{part.name}()")


def _carry_out_commands(builder: KernelBuilder, simultaneous: SimultaneousRule) -> None:
    """Emit the loop that carries out the queued commands in order.

    A command is its number, the entity that issued it, and then the words of its operands.
    """
    at = builder.variable("0")
    with builder.block(f"while {at} < world.commands_size", is_loop=True):
        number = builder.variable(f"commands[{at}]")
        builder.emit(f"world.actor = commands[{at} + 1]")
        for rank, (routine, operand_types, carry_out) in enumerate(simultaneous.commands):
            with builder.block(f"if {number} == {rank}"), builder.using(routine=routine):
                values, offset = [], 2
                for type in operand_types:
                    values.append(builder.pin(read_words("commands", at, type, offset)))
                    offset += len(leaves(type))
                builder.emit(f"{at} += {offset}")
                carry_out(builder, values)
    builder.emit("world.commands_size = 0")
