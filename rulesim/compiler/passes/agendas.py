"""The pass that finds the rules which need not look at every entity in every tick.

Such a rule gets an *agenda*: an index of the earliest time at which each row could act. That time
must be *row-local*: decided by the row's own fields and the params, so that only a write to one of
those can change it. `entrypoints/agendas.py` lowers the result.
"""

from rulesim.compiler.analysis.code import MIRRORED, chained
from rulesim.compiler.analysis.effects import NO_TRAITS, Relation, Trait
from rulesim.compiler.passes.context import PassContext
from rulesim.compiler.shortcuts import Agenda, WakeCondition
from rulesim.language.ir import nodes as t
from rulesim.language.ir.const_eval import is_pure
from rulesim.language.ir.model import Rule
from rulesim.language.ir.parts import holds_lists, is_reference, leaves
from rulesim.language.ir.types import INT, TIMER, Type, records_of
from rulesim.language.syntax.nodes import Node, walk

# The nodes that are row-local whenever their children are.
_OPERATIONS = (t.Constant, t.Self, t.Unary, t.Binary, t.Convert, t.Conditional, t.Index, t.Compose)


def keep_agendas(context: PassContext) -> None:
    """Give an agenda to each rule whose `every` or `where` is row-local, or that is a behavior's.

    The lowering then visits only the rows that are due.
    """
    # A trace records every turn, even one that fails its `where`.
    if context.options.trace:
        return
    for rule in context.model.rules:
        if rule.subject and (agenda := _agenda(context, rule)):
            context.shortcuts.agendas[rule] = agenda


def _agenda(context: PassContext, rule: Rule) -> Agenda | None:
    """Return the plan for the rule's agenda, or None if one is unsafe or would gain nothing."""
    holder, effects = rule.behavior or rule.subject, context.effects
    assert holder
    # A playout reshuffles the turns that are left, so all of them must be listed.
    if not context.can_skip_order(rule) or (rule.sequential and effects.may_choose(rule)):
        return None
    if rule.every and not _is_row_local(context, rule.every, holder):
        return None
    # The clock of `every` runs whatever `where` says.
    waits = [] if rule.every else _wake_conditions(context, rule, holder)
    deciding = [rule.every] if rule.every else [wait.value for wait in waits]
    fields = {
        node.field.name for each in deciding for node in walk(each) if isinstance(node, t.FieldRead)
    }
    holders, turn_effects = records_of(holder), effects.with_hooks(effects.of_routine(rule))
    written = turn_effects.fields_written(Relation.OTHER, Relation.UNKNOWN)
    wakes_others = rule.sequential and (
        Trait.UNKNOWN in turn_effects.traits
        or any((each, name) in written for each in holders for name in fields)
    )
    if wakes_others:
        is_simple = len(holders) == 1 and not (rule.behavior or rule.order)
        is_simple &= context.model.cell not in holders
        return Agenda(holders, fields, waits, wakes_others) if is_simple else None
    # A condition that involves no time is as quick to test on each entity as to index.
    is_timed = rule.every or any(wait.form != "holds" for wait in waits)
    return Agenda(holders, fields, waits, wakes_others) if is_timed or rule.behavior else None


def _wake_conditions(context: PassContext, rule: Rule, holder: Type) -> list[WakeCondition]:
    """Return the parts of the rule's `where` that tell how soon an entity can pass it."""
    waits = []
    for condition in chained("and", rule.where):
        if wait := _wake_condition(context, condition, holder):
            waits.append(wait)
        elif not context.effects.of([condition]).has_only(Trait.DRAWS):
            # This part may fault or log, so no later part may stop an entity from reaching it.
            break
    return waits


def _wake_condition(context: PassContext, condition: t.Expr, holder: Type) -> WakeCondition | None:
    """Return a condition as a wake condition, or None if it has none of the known forms."""
    match condition:
        case t.Part(name="done") if _is_row_local(context, condition.owner, holder):
            return WakeCondition("timer", condition.owner)
        case t.Binary(op="or") if not _is_row_local(context, condition, holder):
            left, right = (
                _wake_condition(context, condition.left, holder),
                _wake_condition(context, condition.right, holder),
            )
            return WakeCondition("either", condition, [left, right]) if left and right else None
        case t.Binary(op=op, left=left, right=right):
            for comparison, clock, time in ((op, left, right), (MIRRORED.get(op), right, left)):
                is_reached = comparison in (">", ">=", "==") and _is_row_local(
                    context, time, holder
                )
                if is_reached and isinstance(clock, t.Clock) and clock.name in ("tick", "now"):
                    return WakeCondition("tick" if clock.type is INT else "now", time)
    return WakeCondition("holds", condition) if _is_row_local(context, condition, holder) else None


def _is_row_local(context: PassContext, expr: t.Expr, holder: Type) -> bool:
    """Return whether a value stays the same until a param or a field of `self` is written."""

    def is_steady(node: Node) -> bool:
        match node:
            case t.FieldRead(owner=owner):
                has_no_references = not any(map(is_reference, leaves(node.type)))
                return isinstance(owner, t.Self) and owner.type is holder and has_no_references
            case t.GlobalRead(variable=t.Global(word="const", value=t.Expr() as value)):
                # A const's kernel is shared, and would report a fault too early.
                return context.effects.of([value]).has_only(NO_TRAITS)
            case t.GlobalRead():
                return node.variable.word == "param"
            case t.Part():
                return node.owner.type is not TIMER
            case t.Clock():
                return node.name == "dt"
            case t.BuiltinCall():
                return is_pure(node)
            case t.Convert() if TIMER in leaves(node.type):
                return False
        return isinstance(node, _OPERATIONS)

    return all(
        is_steady(node) and isinstance(node, t.Expr) and not holds_lists(node.type)
        for node in walk(expr)
    )
