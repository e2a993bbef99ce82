"""The pass that finds what each rule waits for, so that ticks in which none can act are skipped.

In such *idle* ticks nothing changes but the time. So a *timeless* expression, which depends on
neither the time nor randomness, keeps its value through them, whatever else it reads.
`entrypoints/idling.py` lowers the result to the look-ahead, which finds the next tick to run.
"""

from rulesim.compiler.analysis.code import MIRRORED, chained, reached_nodes
from rulesim.compiler.analysis.effects import Trait
from rulesim.compiler.passes.context import PassContext
from rulesim.compiler.shortcuts import WakeCondition
from rulesim.language.ir import nodes as t
from rulesim.language.ir.model import Rule
from rulesim.language.ir.parts import leaves
from rulesim.language.ir.types import BOOL, TIMER
from rulesim.language.syntax.nodes import Node, walk

# The traits of deterministic code that changes nothing.
_READ_ONLY = Trait.FAULTS | Trait.LOOPS | Trait.MAKES_LISTS | Trait.FINDS_PATHS | Trait.READS_USAGE


def skip_idle_ticks(context: PassContext) -> None:
    """Record a wake condition for each rule and `stop when`, if some ticks could then be skipped.

    None can be if an invariant depends on the time, or if some rule is due in every tick.
    """
    model = context.model
    if not all(_is_timeless(context, each.value) for each in model.invariants):
        return
    waits: dict[t.Routine, WakeCondition] = {
        rule: _rule_wake_condition(context, rule) for rule in model.rules
    }
    for stop in model.stops:
        # The condition was false when it was last tested, and its timeless parts will stay so.
        timed = [each for each in chained("or", stop.value) if not _is_timeless(context, each)]
        if timed:
            operands = [_WakeAnalysis(context, stop).all_of([each]) for each in timed]
            waits[stop] = WakeCondition("either", stop.value, operands)
    is_always_due = any(
        _is_always(wait) and not (getattr(routine, "every", None) or _may_have_no_subjects(routine))
        for routine, wait in waits.items()
    )
    has_waiting_events = context.options.extra_waiting or any(e.waits for e in model.events)
    is_timed = has_waiting_events or model.processes or any(rule.every for rule in model.rules)
    if not is_always_due and (is_timed or any(map(_is_timed, waits.values()))):
        context.shortcuts.idling = waits


def _may_have_no_subjects(routine: t.Routine) -> bool:
    """Return whether the routine is for entities or behaviors, of which there may be none."""
    return bool(routine.behavior or (routine.subject and not routine.subject.is_cell))


def _is_always(wait: WakeCondition) -> bool:
    """Return whether the condition rules out no tick at all."""
    if wait.form == "either":
        return any(map(_is_always, wait.operands))
    return wait.form == "all" and all(map(_is_always, wait.operands))


def _is_timed(wait: WakeCondition) -> bool:
    """Return whether any part of the condition waits for a time."""
    return wait.form in ("timer", "tick", "now", "every") or any(map(_is_timed, wait.operands))


def _rule_wake_condition(context: PassContext, rule: Rule) -> WakeCondition:
    """Return the condition that must hold for a rule to do anything."""
    analysis = _WakeAnalysis(context, rule)
    if not context.can_skip_order(rule):
        return analysis.all_of([])
    if rule.every:
        # The clock of `every` runs whatever `where` says.
        return (
            WakeCondition("every", rule.every)
            if analysis.is_steady(rule.every)
            else analysis.all_of([])
        )
    wait = analysis.all_of([rule.where] if rule.where else [])
    # A body of nothing but `if`s does nothing until one holds. Coverage counts it even so.
    tests = [each for each in rule.body if isinstance(each, t.If) and not each.otherwise]
    if tests == rule.body and analysis.is_complete and not context.options.coverage:
        # Of several bindings in one `if let`, only the first can be computed on its own.
        branches = [(each.earlier or [each])[0] for test in tests for each in test.branches]
        conditions = [
            t.Exists(each.span, BOOL, each.condition) if each.variable else each.condition
            for each in branches
        ]
        wait.operands.append(
            WakeCondition("either", wait.value, [analysis.all_of([c]) for c in conditions])
        )
    return wait


def _is_timeless(context: PassContext, expr: t.Expr) -> bool:
    """Return whether an expression has no effects, and depends on neither time nor randomness."""

    def reads_the_time(node: Node) -> bool:
        if isinstance(node, t.Clock):
            return node.name != "dt"
        if isinstance(node, t.Usage):
            return node.name == "utilisation"
        if isinstance(node, t.Part):
            return node.owner.type is TIMER
        if isinstance(node, t.Assign):
            return node.target.type is TIMER
        if isinstance(node, t.GlobalRead) and node.variable.word == "const":
            return TIMER in leaves(node.type)
        return isinstance(node, t.Convert) and TIMER in leaves(node.type)

    is_read_only = context.effects.of([expr]).has_only(_READ_ONLY)
    return is_read_only and not any(map(reads_the_time, reached_nodes([expr])))


class _WakeAnalysis:
    """A translator of one routine's conditions into wake conditions."""

    def __init__(self, context: PassContext, routine: t.Routine) -> None:
        self._context, self._routine = context, routine
        # False once a condition has been met that must be evaluated in every tick.
        self.is_complete = True

    def all_of(self, conditions: list[t.Expr]) -> WakeCondition:
        """Return a wake condition that holds whenever all these conditions do.

        Parts that cannot be translated are left out, so with no parts it always holds.
        """
        wait = WakeCondition("all", t.Constant(self._routine.span, BOOL, True))
        for condition in (part for each in conditions for part in chained("and", each)):
            inner = _WakeAnalysis(self._context, self._routine)
            if found := inner._translate(condition):
                wait.operands.append(found)
            is_harmless = self._context.effects.of([condition]).has_only(Trait.DRAWS)
            if not ((found and inner.is_complete) or is_harmless):
                # This part may fault or log, so no later part may cause it to be skipped.
                self.is_complete = False
                break
        return wait

    def _translate(self, condition: t.Expr) -> WakeCondition | None:
        """Return one condition as a wake condition, or None if it has none of the known forms."""
        if self.is_steady(condition):
            return WakeCondition("holds", condition)
        # A condition such as `now < 5` lapses as time passes. A trace numbers the turns, and so
        # must not depend on whether the look-ahead came before or after that.
        may_lapse = not self._context.options.trace
        match condition:
            case t.Part(name="done") if self.is_steady(condition.owner):
                return WakeCondition("timer", condition.owner)
            case t.Unary(operand=t.Part(name="done", owner=timer)) if self.is_steady(timer):
                return WakeCondition("holds", condition) if may_lapse else None
            case t.Binary(op="or"):
                sides = [self.all_of([side]) for side in (condition.left, condition.right)]
                return WakeCondition("either", condition, sides)
            case t.Binary(op=op, left=left, right=right) if op in MIRRORED:
                for comparison, clock, time in ((op, left, right), (MIRRORED[op], right, left)):
                    if isinstance(clock, t.Clock) and clock.name != "dt" and self.is_steady(time):
                        not_yet_passed = t.Binary(
                            condition.span, BOOL, comparison.replace("==", "<="), clock, time
                        )
                        waits = []
                        if "<" not in comparison:
                            waits.append(WakeCondition(clock.name, time))
                        if ">" not in comparison and may_lapse:
                            waits.append(WakeCondition("holds", not_yet_passed))
                        # With no parts, the look-ahead would not evaluate it, nor see a fault.
                        return WakeCondition("all", condition, waits) if waits else None
        return None

    def is_steady(self, expr: t.Expr) -> bool:
        """Return whether it is timeless, and is cheap and safe to evaluate between ticks."""
        effects, is_traced = self._context.effects, self._context.options.trace
        # For each entity, a loop would cost as much as the rule.
        allowed = Trait.FAULTS if self._routine.subject else Trait.FAULTS | Trait.LOOPS
        allowed |= Trait.READS_USAGE
        for node in walk(expr):
            # Functions and consts share their kernels with the rules, and would report a fault.
            if isinstance(node, t.Call) and (is_traced or effects.of_routine(node.function).traits):
                return False
            if isinstance(node, t.GlobalRead) and effects.of([node]).traits:
                return False
        return effects.of([expr]).has_only(allowed) and _is_timeless(self._context, expr)
