"""Lowers queries, which reduce the items of a source to one value: `count`, `sum`, `any` and so on.

A query takes whatever shortcut the passes allow, and is otherwise a loop with an accumulator.
Values that are `none` are skipped. `pick`, `sample` and the extremes have modules of their own.
"""

from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial

from rulesim.compiler.analysis.effects import Relation
from rulesim.compiler.analysis.finiteness import is_position
from rulesim.compiler.layout import count_living
from rulesim.compiler.lower.arithmetic import checked_finite, combine, convert
from rulesim.compiler.lower.builder import KernelBuilder, lower_expression
from rulesim.compiler.lower.lists import is_long, last_position, position_of, size_of, use_index
from rulesim.compiler.lower.loops.items import LoopItems, burn_fuel, for_each_match, for_each_value
from rulesim.compiler.lower.loops.nearby import evaluate_search, search_results
from rulesim.compiler.lower.loops.sorting import SortBuffer
from rulesim.compiler.lower.loops.sources import charge_fuel, list_items, open_source
from rulesim.compiler.lower.loops.spatial import SpatialSearch, index_may_miss_own_change, own_slot
from rulesim.compiler.lower.picks import lower_pick
from rulesim.compiler.lower.queries.extremes import lower_extreme
from rulesim.compiler.lower.queries.fusion import mean_of
from rulesim.compiler.lower.queries.memos import memoized, reset_memos
from rulesim.compiler.lower.queries.samples import lower_sample
from rulesim.compiler.lower.references import is_present, may_change_own, stored_field, unwrapped
from rulesim.compiler.lower.values import (
    FALSE,
    TRUE,
    ZERO,
    Value,
    read_words,
    scalar,
    words_of,
    zeroed,
)
from rulesim.language.ir import nodes as t
from rulesim.language.ir import types
from rulesim.language.ir.types import BOOL, FLOAT, INT


@lower_expression.register
def _query(query: t.Query, builder: KernelBuilder) -> Value:
    """Return a query's answer: from a fused loop, from its cache, or else by evaluating it."""
    if query in builder.answers:
        return builder.answers.pop(query)
    reset_memos(builder, query)
    return memoized(builder, query, lambda: _evaluate(query, builder))


def _evaluate(query: t.Query, builder: KernelBuilder) -> Value:
    """Emit the cheapest code that evaluates a query."""
    source, shortcuts = query.loop.source, builder.shortcuts
    if query in shortcuts.ranked:
        return _by_rank(query, builder)
    if query in shortcuts.live_counts:
        return scalar(INT, builder.variable(count_living(builder.layout.tables_of(source.item))))
    if query in shortcuts.counted_marks:
        return _count_marked(query, builder)
    if query in shortcuts.memberships:
        return _membership(query, builder)
    if query.op in t.BY_VALUE or (query.order and query.op != "list"):
        return lower_extreme(query, builder)
    if query.op == "pick":
        return lower_pick(query, builder)
    if query.op == "sample":
        return lower_sample(query, builder)
    if query.op == "quantile" and query.extra:
        share = builder.evaluated(query.extra)
        return _quantile(query, builder, open_source(builder, source), share)
    may_leave = query.op in ("any", "all", "first") and not isinstance(
        source, t.Nearby | t.Attached | t.Linked
    )
    return _LOWERINGS[query.op](query, builder, open_source(builder, source, may_leave))


def _by_rank(query: t.Query, builder: KernelBuilder) -> Value:
    """Emit `count`, `first` or `last` of a whole list, with no loop."""
    source = query.loop.source
    assert isinstance(source, t.Items)
    items = builder.evaluated(source.owner)
    if query.op == "count":
        return scalar(INT, size_of(builder, items))
    at = position_of(builder, items, ZERO) if query.op == "first" else last_position(builder, items)
    found = builder.variables(zeroed(query.type))
    with builder.block(f"if {at} >= 0"):
        builder.assign(found, convert(builder, read_words("heap", at, source.item), query.type))
    return found


def _values(
    builder: KernelBuilder, query: t.Query, items: LoopItems
) -> AbstractContextManager[tuple[Value, Value, str]]:
    """Open a loop that yields each of the query's present values, its item and its identity."""
    assert query.value
    return for_each_value(builder, query.loop, items, partial(builder.evaluated, query.value))


def _membership(query: t.Query, builder: KernelBuilder) -> Value:
    """Emit `x in xs`, which uses the list index if the list is long."""
    source = query.loop.source
    assert isinstance(source, t.Items)
    items, found = builder.variables(builder.value(source.owner)), builder.fresh()
    with builder.block(f"if {is_long(builder, items)}"):
        burn_fuel(builder, source.span)
        sought = builder.value(builder.shortcuts.memberships[query])
        builder.emit(
            f"{found} = {use_index(builder, items)}place_of({items.code}, {sought.code}) >= 0"
        )
    with builder.block("else"):
        listed = list_items(builder, source, items.code)
        charge_fuel(builder, listed, source, may_leave=True, may_grow=FALSE)
        builder.emit(f"{found} = {_any_or_all(query, builder, listed).code}")
    return scalar(BOOL, found)


def _count(query: t.Query, builder: KernelBuilder, items: LoopItems) -> Value:
    count = builder.variable("0")
    with for_each_match(builder, query.loop, items):
        builder.emit(f"{count} += 1")
    return scalar(INT, count)


def _count_marked(query: t.Query, builder: KernelBuilder) -> Value:
    """Emit a count that reads the cell index's own copy of the field.

    Where that copy cannot answer, the count is -1, and an ordinary loop runs.
    """
    source, (field, wanted) = query.loop.source, builder.shortcuts.counted_marks[query]
    assert isinstance(source, t.Nearby)
    (table,), count = builder.layout.tables_of(source.item), builder.variable("-1")
    subject, value = builder.subject, f"int({builder.value(wanted).code})"
    is_around_self = is_position(source.centre) and isinstance(
        getattr(source.centre, "owner", None), t.Self
    )
    is_own = subject and subject.type is table.record and subject.relation is Relation.OWN
    if subject and is_own and is_around_self and not may_change_own(builder, table, "pos"):
        assert source.reach
        reach = builder.evaluated(source.reach).code
        builder.emit(
            f"{count} = {table.cell_index}count_marked_round({subject.code}, {reach}, {value})"
        )
        search = SpatialSearch(source.form, stored_field(table, subject.code, "pos"), reach)
    else:
        search = evaluate_search(builder, source)
        if not any(index_may_miss_own_change(builder, table, name) for name in ("pos", field.name)):
            arguments = f"{search.arguments}, {own_slot(builder, table)}, {value}"
            builder.emit(f"{count} = {table.cell_index}count_marked({arguments})")
    with builder.block(f"if {count} < 0"):
        items = charge_fuel(builder, search_results(builder, source, search), source)
        builder.emit(f"{count} = {_count(query, builder, items).code}")
    return scalar(INT, count)


def _any_or_all(query: t.Query, builder: KernelBuilder, items: LoopItems) -> Value:
    """Emit a loop that stops at the first item that decides the answer."""
    wants_all = query.op == "all"
    loop, test = query.loop, query.value
    if wants_all and test is None:
        # In `all(x in Kind where c)`, the condition is what must hold for each.
        loop, test = replace(loop, where=None), loop.where
    result = builder.variable(str(wants_all))
    with for_each_match(builder, loop, items):
        value = builder.evaluated(test) if test else scalar(BOOL, TRUE)
        builder.leave_unless(is_present(value), "continue")
        with builder.block(f"if {'not ' if wants_all else ''}{unwrapped(value).code}"):
            builder.emit(f"{result} = {not wants_all}", "break")
    return scalar(BOOL, result)


def _sum_or_mean(query: t.Query, builder: KernelBuilder, items: LoopItems) -> Value:
    total = builder.variables(zeroed(types.required(query.type)))
    count = builder.variable("0")
    with _values(builder, query, items) as (value, _, _):
        builder.assign(
            total, combine(builder, "+", total, convert(builder, value, total.type), query.span)
        )
        builder.emit(f"{count} += 1")
    return total if query.op == "sum" else mean_of(query, total, count)


def _sd(query: t.Query, builder: KernelBuilder, items: LoopItems) -> Value:
    """Emit the sample standard deviation, by Welford's method. It is `none` for fewer than two."""
    count, mean, squares = (builder.variable("0.0") for _ in range(3))
    with _values(builder, query, items) as (value, _, _):
        number = builder.let(convert(builder, value, FLOAT).code)
        step = builder.variable(f"{number} - {mean}")
        builder.emit(f"{count} += 1.0", f"{mean} += {step} / {count}")
        builder.emit(f"{squares} += {step} * ({number} - {mean})")
    return Value(query.type, (f"({count} > 1.0)", f"sqrt({squares} / max({count} - 1.0, 1.0))"))


def _first_or_last(query: t.Query, builder: KernelBuilder, items: LoopItems) -> Value:
    result = builder.variables(zeroed(query.type))
    with for_each_match(builder, query.loop, items) as (item, _):
        builder.assign(result, convert(builder, item, query.type))
        if query.op == "first":
            builder.emit("break")
    return result


def _list(query: t.Query, builder: KernelBuilder, items: LoopItems) -> Value:
    """Emit a loop that builds a list of the values, sorted if the query has a `by`."""
    buffer = SortBuffer(builder, items)
    with _values(builder, query, buffer.items) as (value, _, _):
        value = checked_finite(builder, value, query.span)
        if query.order:
            buffer.push_sortable(query.order, value, "0")
        else:
            buffer.push(words_of([value]))
    if query.order:
        buffer.sorted(len(query.order), value)
    return buffer.as_list(query.type, query.span)


def _quantile(query: t.Query, builder: KernelBuilder, items: LoopItems, share: Value) -> Value:
    """Emit code that gathers the values on the stack, and finds their quantile."""
    assert query.extra
    builder.guard(
        f"{share.code} >= 0.0 and {share.code} <= 1.0",
        query.extra.span,
        lambda given: f"a quantile must be from 0 to 1, but this one is {given}",
        share,
    )
    buffer = SortBuffer(builder, items)
    with _values(builder, query, buffer.items) as (value, _, _):
        number = checked_finite(builder, convert(builder, value, FLOAT), query.span)
        buffer.push([f"sortable({number.code})"])
    found = builder.variable(f"{buffer.end} > {buffer.start}")
    quantile = f"quantile({buffer.start}, {buffer.end}, {share.code}) if {found} else 0.0"
    return Value(query.type, (found, builder.variable(quantile)))


_LOWERINGS = {
    "count": _count,
    "sd": _sd,
    "list": _list,
    **dict.fromkeys(("first", "last"), _first_or_last),
    **dict.fromkeys(("any", "all"), _any_or_all),
    **dict.fromkeys(("sum", "mean"), _sum_or_mean),
}
