"""Finds the plain rules over cells that can run as stencils, away from the edges."""

import math

from rulesim.compiler.analysis.code import reached_from
from rulesim.compiler.analysis.effects import NO_TRAITS, Trait, Whose
from rulesim.compiler.passes.context import PassContext
from rulesim.compiler.shortcuts import Stencil
from rulesim.language.ir import nodes as t
from rulesim.language.ir.model import Rule
from rulesim.language.syntax.nodes import Node, walk

# A square of 5 by 5. More would take long to compile, and gain little.
_MOST_REACH_UNROLLED = 2
_REPEATABLE = Trait.FAULTS | Trait.LOOPS | Trait.DRAWS | Trait.WRITES


def make_stencils(context: PassContext) -> None:
    options, shortcuts, cell = context.options, context.shortcuts, context.model.cell
    for rule in context.model.rules if not (options.trace or options.coverage) else ():
        is_over_cells = rule.is_plain and rule.subject is cell and not rule.behavior
        if not is_over_cells or rule in shortcuts.agendas or rule.every:
            continue
        nodes = list(reached_from(rule))
        searches = {
            node: _steps(context, node)
            for node in nodes
            if isinstance(node, t.Nearby) and _is_round_self(context, node)
        }
        if context.model.is_hex:
            searches = {node: steps for node, steps in searches.items() if steps}
        is_repeatable = _is_repeatable(context, rule, nodes)
        asks_where = any(isinstance(node, t.FieldRead) and node.field.computed for node in nodes)
        if searches or is_repeatable:
            shortcuts.stencils[rule] = Stencil(searches, is_repeatable, needs_rows=asks_where)


def _is_round_self(context: PassContext, source: t.Nearby) -> bool:
    """With a reach that is the same for every cell."""
    match source.centre:
        case t.FieldRead(owner=t.Self(), field=field) if field.computed:
            is_fixed = source.form == "beside" or _is_fixed(context, source.reach)
            return is_fixed and source.item is context.model.cell
    return False


def _is_fixed(context: PassContext, reach: t.Expr | None) -> bool:
    fixed = (t.Constant, t.GlobalRead, t.Convert, t.Unary, t.Binary, t.BuiltinCall)
    if reach is None or not all(isinstance(node, fixed) for node in walk(reach)):
        return False
    is_safe = context.effects.of([reach]).has_only(NO_TRAITS)
    return is_safe and reach in context.shortcuts.never_nan


def _steps(context: PassContext, source: t.Nearby) -> list[tuple[int, int]] | None:
    reach = 1 if source.reach is None else context.shortcuts.constant(source.reach)
    if not (isinstance(reach, int | float) and 1 <= reach < _MOST_REACH_UNROLLED + 1):
        return None
    line = range(-int(reach), int(reach) + 1)
    steps = [(across, down) for down in line for across in line if across or down]
    if context.model.is_hex:
        # Those of an even row.
        near = [(a, b) for a, b in steps if abs(2 * a + (b & 1)) + abs(b) <= 2 * reach]
        return None if source.form == "near" else near
    if source.form == "around":
        return steps
    return [(a, b) for a, b in steps if math.sqrt(a * a + b * b) <= reach]


def _is_repeatable(context: PassContext, rule: Rule, nodes: list[Node]) -> bool:
    effects = context.effects.of_routine(rule)
    consts = [n for n in nodes if isinstance(n, t.GlobalRead) and n.variable.word == "const"]
    return (
        effects.has_only(_REPEATABLE)
        and not (effects.vars_written or effects.fields_written(Whose.OTHER, Whose.UNKNOWN))
        and all(record is rule.subject for record, _ in effects.fields_written())
        # Such a turn does not say whose it is, which a draw with a key may ask.
        and not any(isinstance(node, t.Keyed) for node in nodes)
        # All rules share the code of a const, so a check in it cannot be put off.
        and context.effects.of(consts).has_only(NO_TRAITS)
    )
