"""Generates the kernel that brings a saved world up to date with rules that have been edited.

New fields and vars get their default values, and entities get the behaviors that their kind is now
spawned with. The kernel runs once, when the world is loaded, so it is compiled with little
optimisation. `lower/builder.py` has the `KernelBuilder`, which collects a kernel's lines.
"""

from collections.abc import Iterator

from rulesim.compiler.analysis.effects import Relation
from rulesim.compiler.layout import RecordTable
from rulesim.compiler.lower.builder import ENGINE, KernelBuilder, Unit, kernel_name
from rulesim.compiler.lower.entities.behaviors import attach_at_birth
from rulesim.compiler.lower.references import alive_in, dispatch_on_tag, key_in
from rulesim.compiler.lower.statements.writes import Change, write_field, write_global
from rulesim.compiler.lower.values import Value, scalar
from rulesim.kernel.library import Effort
from rulesim.language.ir import nodes as t
from rulesim.language.ir.types import Behavior


def initialise_var(builder: KernelBuilder, variable: t.Global) -> None:
    """Emit code that gives a var the value that it is declared with."""
    assert variable.value
    with builder.using(routine=variable.routine):
        value = builder.evaluated(variable.value)
        write_global(builder, variable, Change(variable.value.span, "=", value))


def lower_defaults(
    unit: Unit, table: RecordTable | None, names: tuple[str, ...], behaviors: tuple[int, ...]
) -> str:
    """Write the kernel that fills in one table's rows, or with no table sets the new vars.

    `names` are the new fields or vars, and `behaviors` are the positions of the new behaviors among
    those that the kind is born with.
    """
    table_name = table.record.name if table else ""
    builder = KernelBuilder(unit, kernel_name("defaults", table_name, names, behaviors), ENGINE)
    if table is None:
        for name in names:
            initialise_var(builder, unit.model.vars[name])
        return builder.finish(effort=Effort.BRIEF)
    with builder.for_range("0", table.count) as slot:
        # Each row may be interrupted, and gets a new allowance of loop turns.
        builder.emit("poll()", "world.fuel = world.max_loop_turns")
        builder.leave_unless(alive_in(table, slot), "continue")
        # As for an entity that is being spawned, its fields are read and written directly.
        row = Value(table.record, (slot,), Relation.NEWBORN)
        rng_key = f"chain(world.rng_key, {key_in(table, slot)})"
        for owner in _subjects(builder, table, row):
            # In the defaults, `self` is the owner, bare field names are the row's, and no input is
            # traced.
            with builder.using(
                subject=owner, own={table.record: row}, rng_key=rng_key, on_input=None
            ):
                for name in names:
                    if default := table.record.fields[name].default:
                        change = Change(default.span, "=", builder.evaluated(default))
                        write_field(builder, table, slot, name, change)
        if behaviors:
            attach_at_birth(builder, table, slot, behaviors)
    return builder.finish(effort=Effort.BRIEF)


def _subjects(builder: KernelBuilder, table: RecordTable, row: Value) -> Iterator[Value]:
    """Yield the entity that is `self` in a row's defaults: the row itself, or a behavior's owner.

    For a behavior, each is yielded inside an `if` block for one kind of owner.
    """
    if not isinstance(record := table.record, Behavior):
        yield row
        return
    holders = builder.layout.owners_of(record)
    owner = builder.variable(f"{table.owner}[{row.code}]")
    yield from (
        scalar(each.record, slot) for each, slot in dispatch_on_tag(builder, owner, holders)
    )
