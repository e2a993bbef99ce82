"""Lowers what can be asked of a reference: its table, its key, whether it is gone, its fields."""

from collections.abc import Callable, Iterator, Sequence

from rulesim.compiler.analysis.effects import Whose
from rulesim.compiler.layout import TAG_BITS, TAG_MASK, RecordTable
from rulesim.compiler.lower.builder import KernelBuilder
from rulesim.compiler.lower.values import (
    FALSE,
    TRUE,
    Value,
    blank,
    read_words,
    scalar,
)
from rulesim.language.ir import nodes as t
from rulesim.language.ir import types
from rulesim.language.ir.parts import leaves
from rulesim.language.ir.types import Behavior, Entity, Event, Field, Type


def tag(table: RecordTable, slot: str) -> str:
    return f"({slot} << {TAG_BITS} | {table.number})"


def tagged(builder: KernelBuilder, ref: Value) -> str:
    if builder.layout.is_tagged(ref.type):
        return ref.code
    (table,) = builder.layout.tables_of(ref.type)
    if isinstance(ref.type, types.Optional):
        return f"(-1 if {ref.code} < 0 else {tag(table, ref.code)})"
    return tag(table, ref.code)


def present(value: Value) -> str:
    """Whether an optional holds something."""
    if not isinstance(value.type, types.Optional):
        return TRUE
    return f"{value.code} >= 0" if isinstance(value.type.inner, types.Record) else value.parts[0]


def unwrapped(value: Value) -> Value:
    inner = types.required(value.type)
    return Value(inner, value.parts[-len(leaves(inner)) :], value.whose)


def in_tables(
    builder: KernelBuilder, code: str, tables: Sequence[RecordTable]
) -> Iterator[tuple[RecordTable, str]]:
    """Writes a block for each table that a tagged reference may point into."""
    for table in tables:
        with builder.block(f"if {code} & {TAG_MASK} == {table.number}"):
            yield table, builder.variable(f"{code} >> {TAG_BITS}")


def cases(builder: KernelBuilder, ref: Value) -> Iterator[tuple[RecordTable, str]]:
    """The table and slot of a reference that is not `none`, in a block for each if they vary."""
    tables, code = builder.layout.tables_of(ref.type), builder.let(ref.code)
    if len(tables) == 1:
        yield tables[0], code
    else:
        yield from in_tables(builder, code, tables)


def select(index: str, options: Sequence[tuple[int, str]]) -> str:
    """The option with that number, by halving. The numbers must rise."""
    if len({code for _, code in options}) == 1:
        return options[0][1]
    half = len(options) // 2
    low, high = select(index, options[:half]), select(index, options[half:])
    return f"({low} if {index} < {options[half][0]} else {high})"


def by_table(
    builder: KernelBuilder, ref: Value, ask: Callable[[RecordTable, str], str], otherwise: str
) -> str:
    """`cases` as one expression. `otherwise` is for a component that no kind has."""
    tables = builder.layout.tables_of(ref.type)
    if len(tables) == 1:
        return ask(tables[0], ref.code)
    options = [(table.number, ask(table, f"({ref.code} >> {TAG_BITS})")) for table in tables]
    return select(f"({ref.code} & {TAG_MASK})", options) if options else otherwise


def alive_in(table: RecordTable, slot: str) -> str:
    return TRUE if table.is_cell else f"{table.alive}[{slot}]"


def key_in(table: RecordTable, slot: str) -> str:
    return slot if table.is_cell else f"{table.key}[{slot}]"


def alive(builder: KernelBuilder, ref: Value) -> str:
    """Whether a reference, perhaps `none`, is to something that still exists."""
    exists = by_table(builder, ref, alive_in, FALSE)
    return exists if present(ref) is TRUE else f"({present(ref)} and {exists})"


def none_gone(builder: KernelBuilder, type: Type) -> str:
    """While this holds, no reference of that type need be asked whether it lives."""
    if not builder.shortcuts.trusts_counts:
        return FALSE
    return f"({' and '.join(table.all_alive for table in builder.layout.tables_of(type)) or TRUE})"


def key(builder: KernelBuilder, ref: Value) -> str:
    return by_table(builder, ref, key_in, "0")


def reference(builder: KernelBuilder, expr: t.Expr) -> Value:
    """Like `builder.pinned`, except that `self` keeps its own kind, which may be the narrower."""
    if isinstance(expr, t.Self) and isinstance(expr.type, Entity):
        assert builder.subject
        return builder.subject
    return builder.pinned(expr)


def may_change_own(builder: KernelBuilder, table: RecordTable, name: str) -> bool:
    """Whether the one whose turn it is in a plain rule may have changed this field of its own."""
    return bool(builder.plain and (table.record, name) in builder.plain.footprint.own_writes)


def is_own(table: RecordTable, slot: str) -> str:
    owner = f"{table.owner}[{slot}]" if isinstance(table.record, Behavior) else tag(table, slot)
    return f"{owner} == world.taker"


def stored_field(table: RecordTable, slot: str, name: str) -> Value:
    return Value(
        table.record.fields[name].type, tuple(column.at(slot) for column in table.fields[name])
    )


def stored_global(builder: KernelBuilder, variable: t.Global) -> Value:
    return Value(
        variable.type, tuple(column.name for column in builder.layout.globals[variable.name])
    )


def _grid_place_of(builder: KernelBuilder, cell: str, whose: Whose) -> tuple[str, str]:
    if whose is Whose.OWN and builder.plain and builder.plain.stencil:
        return f"({cell} - world.row_start)", "world.row"
    return builder.grid_places.get(cell) or (f"column_of({cell})", f"row_of({cell})")


def _stored(
    builder: KernelBuilder, table: RecordTable, slot: str, field: Field, part: int, whose: Whose
) -> str:
    if field.name not in table.fields:
        column, row = _grid_place_of(builder, slot, whose)
        if field.name == "pos":
            return (f"centre_x({column}, {row})", f"centre_y({row})")[part]
        return column if field.name == "x" else row
    stored = table.fields[field.name][part]
    if builder.plain is None or whose in (Whose.OWN, Whose.NEWBORN):
        return stored.at(slot)
    if (table.record, field.name) not in builder.plain.footprint.snapshots:
        return stored.at(slot)
    before = f"{stored.name}_before[{slot}]"
    if whose is Whose.OTHER:
        return before
    return f"({stored.at(slot)} if {is_own(table, slot)} or {slot} >= {table.count} else {before})"


def field_in_place(builder: KernelBuilder, ref: Value, field: Field) -> Value:
    """A field's parts where they lie. Pin them before anything can write there."""
    if isinstance(ref.type, Event):
        return read_words(
            "stack", ref.code, field.type, builder.layout.event_offset(ref.type, field.name)
        )

    def part(rank: int, zero: str) -> str:
        return by_table(
            builder,
            ref,
            lambda table, slot: _stored(builder, table, slot, field, rank, ref.whose),
            zero,
        )

    return Value(field.type, tuple(part(*each) for each in enumerate(blank(field.type).parts)))


def without_the_gone(builder: KernelBuilder, kept: Value) -> Value:
    """A kept reference reads as `none` once its entity is gone."""

    def checked(part: str, leaf: Type) -> str:
        if not isinstance(leaf, types.Optional):
            return part
        return builder.variable(f"{part} if {alive(builder, scalar(leaf, part))} else -1")

    return Value(kept.type, tuple(map(checked, builder.pin(kept).parts, leaves(kept.type))))
