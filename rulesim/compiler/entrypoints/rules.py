"""Lowers a rule to the kernel that the scheduler calls for it in each tick."""

from rulesim.compiler.entrypoints.sequential_rules import emit_sequential_rule
from rulesim.compiler.entrypoints.simultaneous_rules import emit_simultaneous_rule
from rulesim.compiler.lower.builder import KernelBuilder, SimultaneousRule, Unit, kernel_name
from rulesim.compiler.passes.rules import widest_footprint
from rulesim.language.ir.model import Rule


def lower_rule(unit: Unit, rule: Rule) -> str:
    """Write the kernel that runs all of a rule's turns, and return its name."""
    builder = KernelBuilder(unit, kernel_name("rule", rule.name), rule)
    if rule.is_simultaneous:
        footprint = unit.shortcuts.footprints.get(rule) or widest_footprint(unit.model, rule)
        builder.simultaneous = SimultaneousRule(rule, footprint)
        emit_simultaneous_rule(builder, rule)
    else:
        emit_sequential_rule(builder, rule)
    return builder.finish(effort=builder.effort_for(rule))
