"""Finds the rules for which most entities may be known in advance not to be due."""

from rulesim.compiler.analysis.effects import NO_TRAITS, Trait, Whose, records_of
from rulesim.compiler.passes.context import PassContext
from rulesim.compiler.passes.rules import conjuncts
from rulesim.compiler.shortcuts import Agenda, Wait
from rulesim.language.ir import nodes as t
from rulesim.language.ir.const_eval import is_pure
from rulesim.language.ir.model import Rule
from rulesim.language.ir.parts import holds_lists, is_reference, leaves
from rulesim.language.ir.types import INT, TIMER, Type
from rulesim.language.syntax.nodes import Node, walk

_OPERATIONS = (t.Constant, t.Self, t.Unary, t.Binary, t.Convert, t.Conditional, t.Index, t.Compose)
_MIRRORED = {"<": ">", "<=": ">=", "==": "=="}


def keep_agendas(context: PassContext) -> None:
    # A trace notes each turn.
    for rule in context.model.rules if not context.options.trace else ():
        if rule.subject and (agenda := _agenda(context, rule)):
            context.shortcuts.agendas[rule] = agenda


def _agenda(context: PassContext, rule: Rule) -> Agenda | None:
    holder, effects = rule.behavior or rule.subject, context.effects
    assert holder
    if not context.can_skip_order(rule):
        return None
    if rule.every and not _is_own_to_decide(context, rule.every, holder):
        return None
    # The clock of `every` runs whatever `where` says.
    waits = [] if rule.every else _waits(context, rule, holder)
    decides = [rule.every] if rule.every else [wait.value for wait in waits]
    fields = {
        node.field.name for each in decides for node in walk(each) if isinstance(node, t.FieldRead)
    }
    holders, turns = records_of(holder), effects.with_what_is_heard(effects.of_routine(rule))
    written = turns.fields_written(Whose.OTHER, Whose.UNKNOWN)
    is_disturbed = rule.sequential and (
        Trait.UNKNOWN in turns.traits
        or any((each, n) in written for each in holders for n in fields)
    )
    if is_disturbed:
        is_simple = len(holders) == 1 and not (rule.behavior or rule.order)
        is_simple &= context.model.cell not in holders
        return Agenda(holders, fields, waits, is_disturbed) if is_simple else None
    # A plain condition is as quickly asked of each.
    is_timed = rule.every or any(wait.sort != "holds" for wait in waits)
    return Agenda(holders, fields, waits, is_disturbed) if is_timed or rule.behavior else None


def _waits(context: PassContext, rule: Rule, holder: Type) -> list[Wait]:
    waits = []
    for condition in conjuncts(rule.where):
        if wait := _wait(context, condition, holder):
            waits.append(wait)
        elif not context.effects.of([condition]).has_only(Trait.DRAWS):
            # Whoever gets as far as this must be asked it, since that may show.
            break
    return waits


def _wait(context: PassContext, condition: t.Expr, holder: Type) -> Wait | None:
    match condition:
        case t.Part(name="done") if _is_own_to_decide(context, condition.owner, holder):
            return Wait("timer", condition.owner)
        case t.Binary(op="or") if not _is_own_to_decide(context, condition, holder):
            left, right = (
                _wait(context, condition.left, holder),
                _wait(context, condition.right, holder),
            )
            return Wait("either", condition, [left, right]) if left and right else None
        case t.Binary(op=op, left=left, right=right):
            for how, clock, time in ((op, left, right), (_MIRRORED.get(op), right, left)):
                is_reached = how in (">", ">=", "==") and _is_own_to_decide(context, time, holder)
                if is_reached and isinstance(clock, t.Clock) and clock.name in ("tick", "now"):
                    return Wait("tick" if clock.type is INT else "now", time)
    return Wait("holds", condition) if _is_own_to_decide(context, condition, holder) else None


def _is_own_to_decide(context: PassContext, expr: t.Expr, holder: Type) -> bool:
    """Whether it stays the same until a param, or one of the holder's own fields, is written."""

    def is_steady(node: Node) -> bool:
        match node:
            case t.FieldRead(owner=owner):
                is_kept = not any(map(is_reference, leaves(node.type)))
                return isinstance(owner, t.Self) and owner.type is holder and is_kept
            case t.GlobalRead(variable=t.Global(word="const", value=t.Expr() as value)):
                # Its checks could not be put off.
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
