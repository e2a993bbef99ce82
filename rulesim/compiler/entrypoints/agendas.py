"""Lowers a rule's *agenda*: an index of the earliest time at which each row could act.

The index itself is `kernel/lib/indexes/agenda.py`. This module writes the small kernels that it
calls for one rule, and the code that lists the entities which are due. Times are in the clock's
units.
"""

from rulesim.compiler.analysis.effects import Relation
from rulesim.compiler.layout import RecordTable
from rulesim.compiler.lower.arithmetic import comparable_value, finite_value
from rulesim.compiler.lower.builder import KernelBuilder, Unit
from rulesim.compiler.lower.loops.items import LoopItems, merge_tables
from rulesim.compiler.lower.references import age_in, dispatch_on_tag
from rulesim.compiler.lower.values import scalar
from rulesim.compiler.shortcuts import WakeCondition
from rulesim.kernel.lib.core.clock import LAST_TIME
from rulesim.kernel.lib.indexes.agenda import NEVER
from rulesim.language.ir.model import Rule
from rulesim.language.ir.types import INT

# A tick beyond the end of any run. In the clock's units, it still fits an int.
_LAST_TICK = 2_000_000_000


def due_entities(builder: KernelBuilder, rule: Rule) -> LoopItems:
    """Emit code that lists the entities which may be due for a rule, oldest first.

    The list may hold some that are not due, and leaves out none that is.
    """
    assert rule.subject
    subject, holders = rule.subject, builder.layout.tables_of(rule.behavior or rule.subject)
    counts = {table: _collect_due(builder, rule, table) for table in holders}
    if rule.behavior:
        return _due_owners(builder, rule, holders[0], counts[holders[0]])
    if len(holders) == 1:
        due = f"{holders[0].agendas[rule]}due"
        return LoopItems(
            "0", counts[holders[0]], lambda at: scalar(subject, f"{due}[{at}]"), builder.top
        )

    def gather(table: RecordTable, top: str) -> str:
        builder.emit(f"reserve(stack, {top} + {counts[table]})")
        with builder.for_range("0", counts[table]) as at:
            builder.emit(f"stack[{top} + {at}] = {table.agendas[rule]}due[{at}]")
        return f"{top} + {counts[table]}"

    return merge_tables(builder, subject, gather, Relation.UNKNOWN, ordered=True)


def _due_owners(
    builder: KernelBuilder, rule: Rule, behaviors: RecordTable, count: str
) -> LoopItems:
    """Emit code that lists the owners of the due behaviors on the stack, once each, by age."""
    assert rule.subject
    subject, start, end = rule.subject, builder.variable(builder.top), builder.variable(builder.top)
    builder.emit(f"reserve(stack, {start} + 2 * {count})")
    with builder.for_range("0", count) as at:
        owner = builder.variable(f"{behaviors.owner}[{behaviors.agendas[rule]}due[{at}]]")
        for table, slot in dispatch_on_tag(builder, owner, builder.layout.tables_of(subject)):
            ref = owner if builder.layout.is_tagged(subject) else slot
            builder.write_words("stack", end, [age_in(table, slot), ref])
            builder.emit(f"{end} += 2")
    builder.emit(f"{end} = without_repeats({start}, {end})")
    return LoopItems(
        start, end, lambda at: scalar(subject, f"stack[{at} + 1]"), end, 2, may_hold_dead=True
    )


def _collect_due(builder: KernelBuilder, rule: Rule, table: RecordTable) -> str:
    """Emit a call that fills the agenda's `due` array, and return the number of rows in it."""
    _lower_wake(builder.unit, rule, table)
    _lower_stamp_readers(builder.unit, rule, table)
    return builder.variable(f"{table.agendas[rule]}collect()")


def _lower_stamp_readers(unit: Unit, rule: Rule, table: RecordTable) -> None:
    """Write the two kernels through which an agenda sees the writes to its fields.

    A write stamps its block of rows with the current epoch. One kernel makes room for the stamps,
    and the other returns a block's latest.
    """
    fields = unit.shortcuts.agendas[rule].fields
    stamps = [prefix for name, prefix in table.stamps.items() if name in fields]
    cover = KernelBuilder(unit, f"{table.agendas[rule]}cover_stamps", rule)
    blocks = cover.parameter(INT).code
    cover.emit(*(f"{prefix}cover({blocks})" for prefix in stamps))
    cover.finish()

    latest = KernelBuilder(unit, f"{table.agendas[rule]}last_write", rule)
    block, epoch = latest.parameter(INT).code, latest.variable("-1")
    latest.emit(*(f"{epoch} = max({epoch}, {prefix}stamps[{block}])" for prefix in stamps))
    latest.emit(f"return {epoch}")
    latest.finish(INT)


def _lower_wake(unit: Unit, rule: Rule, table: RecordTable) -> None:
    """Write the kernel that returns the time before which a row cannot act."""
    wake = KernelBuilder(unit, f"{table.agendas[rule]}wake", rule)
    # If a check fails, the row counts as due, and its turn reports the fault.
    wake.bailout = ["return 0"]
    row = wake.parameter(table.record, Relation.OWN)
    wake.subject, wake.own = row, {table.record: row}
    time = wake.variable("0")
    if rule.every:
        last, carried = (column.at(row.code) for column in table.clocks[rule])
        wake.emit(f"{time} = {last} - {carried} + units_in({finite_value(wake, rule.every).code})")
    for condition in unit.shortcuts.agendas[rule].conditions:
        wake.emit(f"{time} = max({time}, {earliest_time(wake, condition)})")
    wake.emit(f"return {time}")
    wake.finish(INT)


def earliest_time(builder: KernelBuilder, condition: WakeCondition) -> str:
    """Return an expression for a time before which the condition cannot hold."""
    if condition.form == "either":
        return f"min({', '.join(earliest_time(builder, each) for each in condition.operands)})"
    value = builder.pin(comparable_value(builder, condition.value)).code
    # In a model with waiting events, a tick may hold many more units.
    last = f"{LAST_TIME} // world.units_a_tick" if builder.layout.has_exact_times else _LAST_TICK
    return {
        "holds": f"(0 if {value} else {NEVER})",
        "timer": value,
        "tick": f"min(max({value}, 0), {last}) * world.units_a_tick",
        "now": f"units_in({value}) - world.units_a_tick",
    }[condition.form]
