"""Lowers a rule to one step of the plan."""

from rulesim.compiler.entrypoints.plain_rules import run_at_once
from rulesim.compiler.entrypoints.sequential_rules import run_in_turn
from rulesim.compiler.lower.builder import KernelBuilder, PlainRule, Unit, kernel_name
from rulesim.compiler.passes.rules import widest_footprint
from rulesim.language.ir.model import Rule


def lower_rule(unit: Unit, rule: Rule) -> str:
    builder = KernelBuilder(unit, kernel_name("rule", rule.name), rule)
    if rule.is_plain:
        footprint = unit.shortcuts.footprints.get(rule) or widest_footprint(unit.model, rule)
        builder.plain = PlainRule(rule, footprint)
        run_at_once(builder, rule)
    else:
        run_in_turn(builder, rule)
    return builder.finish(effort=builder.effort_for(rule))
