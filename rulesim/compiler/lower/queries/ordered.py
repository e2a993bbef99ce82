"""Lowers the lookup of a query's best item in an ordered index. See `passes/ordering.py`."""

from math import prod

from rulesim.compiler.lower.arithmetic import convert
from rulesim.compiler.lower.builder import KernelBuilder
from rulesim.compiler.lower.loops.sources import identity_of
from rulesim.compiler.lower.references import select, tag
from rulesim.compiler.lower.values import Value, read_words, scalar, words_of
from rulesim.compiler.passes.ordering import values_of
from rulesim.compiler.shortcuts import OrderedIndex, OrderedQuery
from rulesim.kernel.lib.indexes.ordered_index import GROUP_BITS, UNDECIDED
from rulesim.language.ir import nodes as t
from rulesim.language.ir.types import FLOAT, Entity, Enum, required


def usable_plan(builder: KernelBuilder, query: t.Query) -> OrderedQuery | None:
    """Return the plan for looking up a query's answer, if the current code may follow it.

    It may not if a simultaneous rule writes a field that the index reads, since an index cannot
    show each entity only its own changes.
    """
    plan, simultaneous = builder.shortcuts.ordered.get(query), builder.simultaneous
    if (
        not plan
        or builder.bailout
        or (simultaneous and simultaneous.footprint.own_writes & plan.index.reads.fields)
    ):
        return None
    return plan


def item_at_place(builder: KernelBuilder, index: OrderedIndex, place: str) -> Value:
    """Return the item at one of an index's places."""
    type = index.item.type
    if index.of_lists or not builder.layout.is_tagged(type):
        return builder.pin(
            read_words("heap", place, type) if index.of_lists else scalar(type, place)
        )
    rank, slot = builder.fresh(), builder.fresh()
    builder.emit(f"{rank}, {slot} = {builder.layout.ordered[index]}row_at({place})")
    tagged = [(n, tag(table, slot)) for n, table in enumerate(builder.layout.tables_of(type))]
    return builder.pin(scalar(type, select(rank, tagged)))


def tie_identity(builder: KernelBuilder, item: Value) -> str:
    """Return the word whose hash decides a tie between a few items of a kind or a list."""
    return (
        identity_of(builder, item) if isinstance(item.type, Entity | Enum) else words_of([item])[0]
    )


def group_number(builder: KernelBuilder, parts: list[t.Expr]) -> str:
    """Emit code that packs some values into one number, which is -1 if they do not fit a label."""
    if not parts:
        return "0"
    *small, large = sorted(parts, key=lambda part: values_of(part.type) or 1 << GROUP_BITS)
    half = (1 << GROUP_BITS - 1) // prod(values_of(part.type) for part in small)
    word = builder.variable(f"int({builder.value(large).code})")
    number = f"({word} + {half})"
    for part in small:
        number = f"({number} * {values_of(part.type)} + int({builder.value(part).code}))"
    return builder.variable(f"{number} if {word} >= -{half} and {word} < {half} else -1")


def look_up(
    builder: KernelBuilder,
    query: t.Query,
    plan: OrderedQuery,
    extent: tuple[str, str],
    result: Value,
) -> tuple[str, str]:
    """Emit code that has the index set `result`.

    Return two conditions: that the index could not answer, and that it broke a tie. `extent` is
    where a list starts and ends, or 0 and the number of rows.
    """
    index, prefix = plan.index, builder.layout.ordered[plan.index]
    if builder.simultaneous:
        builder.simultaneous.indexes_used[prefix] = index
    with_ties = query.op in ("lowest", "highest")
    rng_key = builder.draw(query.place) if with_ties else "0"
    found, is_tied = builder.variable(str(UNDECIDED)), builder.variable("False")
    group = group_number(builder, plan.wanted)
    with builder.block(
        f"if {group} >= 0 and {prefix}begin({group}, {', '.join(extent)}, {builder.top})"
    ):
        if plan.residue:
            _try_candidates(builder, query, plan, with_ties)
        best = f"best_accepted({rng_key})" if plan.residue else f"best({with_ties}, {rng_key})"
        builder.emit(f"{found}, {is_tied} = {prefix}{best}")
    with builder.block(f"if {found} >= 0"):
        if query.op in ("min", "max", "heaviest"):
            key = f"{prefix}first_key({found})"
            word = f"(-1 - {key})" if index.is_descending else key
            type = required(query.type)
            answer = scalar(type, f"from_sortable({word})" if type is FLOAT else word)
        else:
            answer = item_at_place(builder, index, found)
        builder.assign(result, convert(builder, answer, query.type))
        if tied := builder.tie_flags.get(query):
            builder.emit(f"{tied} = {is_tied}")
    return f"{found} == {UNDECIDED}", is_tied


def _try_candidates(
    builder: KernelBuilder, query: t.Query, plan: OrderedQuery, with_ties: bool
) -> None:
    """Emit the loop that checks the rest of the `where` for each item that could be the best."""
    prefix = builder.layout.ordered[plan.index]
    with builder.block("while True", is_loop=True):
        word = builder.variable(f"{prefix}next_candidate({with_ties})")
        builder.leave_unless(f"{word} >= 0", "break")
        builder.locals[query.loop.variable] = item_at_place(builder, plan.index, word)
        for condition in plan.residue:
            builder.leave_unless(builder.value(condition).code, "continue")
        builder.emit(f"{prefix}accept()")
