"""The pass that finds the simultaneous rules over cells which can run as stencils.

In a *stencil*, a cell that is far from any edge finds its neighbours at fixed offsets, with no
search. `entrypoints/stencils.py` lowers the result.
"""

import math

from rulesim.compiler.analysis.code import reached_from
from rulesim.compiler.analysis.effects import NO_TRAITS, Relation, Trait
from rulesim.compiler.passes.context import PassContext
from rulesim.compiler.shortcuts import Stencil
from rulesim.language.ir import nodes as t
from rulesim.language.ir.model import Rule
from rulesim.language.syntax.nodes import Node, walk

# This reach makes a square of 5 by 5. More would take long to compile, and gain little.
_MOST_REACH_UNROLLED = 2
_REPEATABLE = Trait.FAULTS | Trait.LOOPS | Trait.DRAWS | Trait.WRITES


def make_stencils(context: PassContext) -> None:
    """Plan a stencil for each rule that searches around its cell, or that changes only that cell.

    The second sort needs no exit from its loop, which lets LLVM vectorise it.
    """
    options, shortcuts, cell = context.options, context.shortcuts, context.model.cell
    if options.trace or options.coverage:
        return
    for rule in context.model.rules:
        is_over_cells = rule.is_simultaneous and rule.subject is cell and not rule.behavior
        if not is_over_cells or rule in shortcuts.agendas or rule.every:
            continue
        nodes = list(reached_from(rule))
        # A recursion cannot be vectorised, and must count its own work.
        if any(isinstance(node, t.Call) and node.is_recursive for node in nodes):
            continue
        searches = {
            node: _steps(context, node)
            for node in nodes
            if isinstance(node, t.Nearby) and _is_around_self(context, node)
        }
        if context.model.is_hex:
            searches = {node: steps for node, steps in searches.items() if steps}
        is_repeatable = _is_repeatable(context, rule, nodes)
        reads_coordinates = any(
            isinstance(node, t.FieldRead) and node.field.computed for node in nodes
        )
        if searches or is_repeatable:
            shortcuts.stencils[rule] = Stencil(
                searches, is_repeatable, needs_rows=reads_coordinates
            )


def _is_around_self(context: PassContext, source: t.Nearby) -> bool:
    """Return whether this searches the cells around `self`, with one reach for every cell."""
    match source.centre:
        case t.FieldRead(owner=t.Self(), field=field) if field.computed:
            is_fixed = source.form == "beside" or _is_fixed(context, source.reach)
            return is_fixed and source.item is context.model.cell
    return False


def _is_fixed(context: PassContext, reach: t.Expr | None) -> bool:
    """Return whether a reach is made of constants and globals alone, and cannot fail."""
    fixed = (t.Constant, t.GlobalRead, t.Convert, t.Unary, t.Binary, t.BuiltinCall)
    if reach is None or not all(isinstance(node, fixed) for node in walk(reach)):
        return False
    is_safe = context.effects.of([reach]).has_only(NO_TRAITS)
    return is_safe and reach in context.shortcuts.never_nan


def _steps(context: PassContext, source: t.Nearby) -> list[tuple[int, int]] | None:
    """Return the (across, down) step to each cell found, if the reach is a small constant."""
    reach = 1 if source.reach is None else context.shortcuts.constant(source.reach)
    if not (isinstance(reach, int | float) and 1 <= reach < _MOST_REACH_UNROLLED + 1):
        return None
    line = range(-int(reach), int(reach) + 1)
    steps = [(across, down) for down in line for across in line if across or down]
    if context.model.is_hex:
        # These are the steps from an even row. The lowering shifts them for an odd one.
        near = [
            (across, down)
            for across, down in steps
            if abs(2 * across + (down & 1)) + abs(down) <= 2 * reach
        ]
        return None if source.form == "near" else near
    if source.form == "around":
        return steps
    return [
        (across, down)
        for across, down in steps
        if math.sqrt(across * across + down * down) <= reach
    ]


def _is_repeatable(context: PassContext, rule: Rule, nodes: list[Node]) -> bool:
    """Return whether a turn changes only its own cell, so that it can be undone and run again."""
    effects = context.effects.of_routine(rule)
    consts = [
        node for node in nodes if isinstance(node, t.GlobalRead) and node.variable.word == "const"
    ]
    return (
        effects.has_only(_REPEATABLE)
        and not (effects.vars_written or effects.fields_written(Relation.OTHER, Relation.UNKNOWN))
        and all(record is rule.subject for record, _ in effects.fields_written())
        # A repeatable turn does not set `world.actor`, which a draw with a `key` may read.
        and not any(isinstance(node, t.Keyed) for node in nodes)
        # All rules share a const's kernel, so a failed check in it cannot be deferred.
        and context.effects.of(consts).has_only(NO_TRAITS)
    )
