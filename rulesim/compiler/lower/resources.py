"""Lowers the reading and the assigning of resources.

A value of the type `resource` is the number of a row in the table of `kernel/lib/processes/`. What
is assigned to one is its capacity. A var or a field holds 0 until then, and so gets a new row.
"""

from rulesim.compiler.lower.builder import KernelBuilder, lower_expression
from rulesim.compiler.lower.values import Value, scalar
from rulesim.diagnostics import Span
from rulesim.language.ir import nodes as t
from rulesim.language.ir.types import INT, assigned_type, holds_resources


def as_assigned(value: Value) -> Value:
    """Return a value with each resource in it as its capacity. Pin it before any change."""
    if not holds_resources(value.type):
        return value
    return Value(assigned_type(value.type), tuple(f"process_capacity[{p}]" for p in value.parts))


def set_capacities(builder: KernelBuilder, target: Value, units: Value, span: Span) -> None:
    """Emit code that gives each resource in a variable its capacity, after a check of that."""
    for resource, capacity in zip(target.parts, builder.pin(units).parts, strict=True):
        builder.guard(
            f"{capacity} >= 0",
            span,
            "a resource cannot have a capacity of {}".format,
            scalar(INT, capacity),
            help="keep it at 0 or more, with `max`",
        )
        made = builder.variable(f"process_with_capacity({resource}, {capacity})")
        builder.emit(f"{resource} = {made}")


@lower_expression.register
def _usage(expr: t.Usage, builder: KernelBuilder) -> Value:
    resource = builder.value(expr.resource).code
    brackets = f"({resource})" if expr.name == "utilisation" else f"[{resource}]"
    return builder.pin(scalar(expr.type, f"process_{expr.name}{brackets}"))
