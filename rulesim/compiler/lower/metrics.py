"""Lowers the parts of a metric: its loops over its indexes, its value, and its pooling.

`entrypoints/observers.py` has the kernels that record metrics, and `kernel/lib/core/pool.py` the
tallies that a pooled metric adds to.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from rulesim.compiler.analysis.work import POOLED
from rulesim.compiler.lower import tracing
from rulesim.compiler.lower.arithmetic import SMALLEST_INT, checked_finite, convert, guard_finite
from rulesim.compiler.lower.builder import KernelBuilder, lower_statement
from rulesim.compiler.lower.lists import live_items
from rulesim.compiler.lower.loops.items import burn_fuel, for_each_match
from rulesim.compiler.lower.loops.sources import open_source
from rulesim.compiler.lower.references import (
    alive_in,
    dispatch_on_tag,
    is_present,
    key_in,
    unwrapped,
)
from rulesim.compiler.lower.statements.writes import defer
from rulesim.compiler.lower.table_cells import enum_identity
from rulesim.compiler.lower.values import TRUE, Value, scalar, words_of, zeroed
from rulesim.language.ir import nodes as t
from rulesim.language.ir.types import FLOAT, INT, Enum, ListOf


@contextmanager
def for_each_index(
    builder: KernelBuilder, indexes: Sequence[t.Local]
) -> Iterator[tuple[list[str], str]]:
    """Open a loop over each of a metric's indexes, of which the last runs fastest.

    An index runs over an enum's values, or over the entities that the scenario names. Yield the
    position of each among those, and the condition that all the entities are alive.
    """
    ranks, are_alive = list[str](), str(TRUE)
    with ExitStack() as loops:
        for index in indexes:
            if isinstance(index.type, Enum):
                rank = loops.enter_context(builder.for_range("0", str(len(index.type.values))))
                builder.locals[index] = scalar(index.type, rank)
                identity = enum_identity(builder, index.type, rank)
            else:
                rank = loops.enter_context(builder.for_range("0", "world.named_count"))
                identity = _bind_named(builder, index, rank)
                are_alive += f" and {builder.locals[index].code} >= 0"
            loops.enter_context(builder.using(rng_key=f"chain({builder.rng_key}, {identity})"))
            if ranks:
                builder.emit("poll()", "world.fuel = world.max_loop_turns")
            ranks.append(rank)
        yield ranks, TRUE if are_alive == TRUE else are_alive


def _bind_named(builder: KernelBuilder, index: t.Local, rank: str) -> str:
    """Bind an index to a named entity, or to -1 if that is destroyed, and return its RNG key.

    An entity of another kind is skipped.
    """
    tables = builder.layout.tables_of(index.type)
    is_of_kind = " or ".join(f"named_table[{rank}] == {each.number}" for each in tables)
    builder.leave_unless(is_of_kind or "False", "continue")
    entity = builder.locals[index] = builder.variables(zeroed(index.type))
    identity = builder.variable("0")
    for table, slot in dispatch_on_tag(builder, builder.variable(f"named[{rank}]"), tables):
        with builder.when(alive_in(table, slot)):
            builder.assign(entity, convert(builder, scalar(table.record, slot), index.type))
            builder.emit(f"{identity} = {key_in(table, slot)}")
    return identity


def metric_value(builder: KernelBuilder, expr: t.Expr) -> Value:
    """Emit code that evaluates a metric's value, and checks that it is finite or `never`."""
    value = builder.evaluated(expr)
    if not builder.routine.may_be_never:
        return checked_finite(builder, value, expr.span)
    number = unwrapped(value).code
    guard_finite(builder, builder.variable(f"0.0 if {number} > 0.0 else {number}"), expr.span)
    return value


def metric_word(value: Value) -> str:
    """Return the word that stands for a value: a float's bits, or for `none` the smallest int."""
    inner = unwrapped(value)
    if inner.type is FLOAT:
        # Adding 0.0 removes -0.0, whose bits are those of the smallest int.
        inner = scalar(FLOAT, f"{inner.code} + 0.0")
    return f"{words_of([inner])[0]} if {is_present(value)} else {SMALLEST_INT}"


@lower_statement.register
def _contribute(statement: t.Contribute, builder: KernelBuilder) -> None:
    """Emit all the loops and conditions of a pooled metric, and within them, its value."""
    with for_each_index(builder, statement.indexes) as (ranks, are_alive), ExitStack() as blocks:
        blocks.enter_context(builder.when(are_alive))
        if loop := statement.loop:
            blocks.enter_context(for_each_match(builder, loop, open_source(builder, loop.source)))
        if statement.where:
            blocks.enter_context(builder.when(builder.value(statement.where).code))
        value = metric_value(builder, statement.value)
        with (
            builder.when(is_present(value)),
            _for_each_group(builder, statement.keys) as words,
        ):
            _add(builder, statement, unwrapped(value), [*ranks, *words])


@contextmanager
def _for_each_group(builder: KernelBuilder, keys: list[t.Expr]) -> Iterator[list[str]]:
    """Open a loop over the distinct items of each key that is a list, and yield the keys' words.

    If the same list is given as two keys, the second loop starts after the first one's item, so
    that each unordered pair occurs once.
    """
    with ExitStack() as loops:
        loops.enter_context(builder.using(top=builder.top))
        distinct = list(dict.fromkeys(keys))
        extents = {k: _push_distinct(builder, k) for k in distinct if isinstance(k.type, ListOf)}
        single = {
            key: builder.variable(metric_word(builder.evaluated(key)))
            for key in distinct
            if key not in extents
        }
        words = []
        for key in keys:
            if key in single:
                words.append(single[key])
                continue
            start, end = extents[key]
            burn_fuel(builder, key.span, f"{end} - {start} >> 6", f"{end} - {start} >> 1")
            at = loops.enter_context(builder.for_range(start, end, 2))
            extents[key] = f"{at} + 2", end
            words.append(builder.variable(f"stack[{at}]"))
        yield words


def _push_distinct(builder: KernelBuilder, key: t.Expr) -> tuple[str, str]:
    """Emit code that pushes a list's distinct items in order, two words apart. Return the span."""
    items, start = builder.variables(builder.value(key)), builder.variable(builder.top)
    end = builder.variable(start)
    builder.emit(f"reserve(stack, {start} + 2 * list_size({items.code}))")
    with live_items(builder, items) as item:
        builder.emit(f"stack[{end}] = {words_of([item])[0]}", f"{end} += 2")
    builder.top = builder.variable(f"without_repeats({start}, {end})")
    return start, builder.top


def _add(builder: KernelBuilder, statement: t.Contribute, value: Value, words: list[str]) -> None:
    """Emit code that adds a value to one group. A simultaneous rule defers that until it ends."""
    prefix, keys = builder.layout.pools[statement.pool], [scalar(INT, word) for word in words]
    number = scalar(
        FLOAT,
        builder.variable(
            f"float({words_of([value])[0]})" if value.type is not FLOAT else f"{value.code} + 0.0"
        ),
    )
    if not statement.loop:
        subject, name = builder.subject, statement.pool
        tracing.note_history(builder, "pool", statement.span, subject, [value, *keys], name)

    def add(later: KernelBuilder, operands: list[Value]) -> None:
        if operands[1:]:
            later.emit(f"reserve(stack, {later.top} + {len(keys)})")
        later.write_words("stack", later.top, words_of(operands[1:]))
        with later.unless_muted():
            later.emit(f"{prefix}add({operands[0].code}, {later.top})")
        later.count_work(POOLED)

    defer(builder, [number, *keys], add)
