"""Lowers the uses of a reference to an entity or a behavior: finding its row, and reading it.

Each kind and behavior has a table, and a *slot* is a row's number in it. A reference is a slot, or
-1 for `none`. If its type allows several tables, it is *tagged*: shifted left, with the table's
number in the low bits. A destroyed entity keeps its row until the table is compacted.

The functions that return a `str` return a kernel expression.
"""

from collections.abc import Callable, Iterator, Sequence

from rulesim.compiler.analysis.effects import Relation
from rulesim.compiler.layout import TAG_BITS, TAG_MASK, RecordTable
from rulesim.compiler.lower.builder import KernelBuilder
from rulesim.compiler.lower.values import FALSE, TRUE, Value, read_words, scalar, zeroed
from rulesim.language.ir import nodes as t
from rulesim.language.ir import types
from rulesim.language.ir.parts import leaves
from rulesim.language.ir.types import Behavior, Entity, Event, Field, Type

# Among more tables than this, a tag's table is found by binary search.
_MOST_TESTED_IN_TURN = 8


def tag(table: RecordTable, slot: str) -> str:
    """Return the tagged reference to a slot of this table."""
    return f"({slot} << {TAG_BITS} | {table.number})"


def as_tagged(builder: KernelBuilder, ref: Value) -> str:
    """Return a reference in its tagged form, whether or not its type needs a tag."""
    if builder.layout.is_tagged(ref.type):
        return ref.code
    (table,) = builder.layout.tables_of(ref.type)
    if isinstance(ref.type, types.Optional):
        return f"(-1 if {ref.code} < 0 else {tag(table, ref.code)})"
    return tag(table, ref.code)


def is_present(value: Value) -> str:
    """Return the condition that an optional is not `none`. For any other type it is `TRUE`."""
    if not isinstance(value.type, types.Optional):
        return TRUE
    return f"{value.code} >= 0" if isinstance(value.type.inner, types.Record) else value.parts[0]


def unwrapped(value: Value) -> Value:
    """Return what an optional holds, with no check. Any other value is returned as it is."""
    inner = types.required(value.type)
    return Value(inner, value.parts[-len(leaves(inner)) :], value.relation)


def dispatch_on_tag(
    builder: KernelBuilder, code: str, tables: Sequence[RecordTable]
) -> Iterator[tuple[RecordTable, str]]:
    """Open an `if` block for each table that a tagged reference may point into.

    Inside each block it yields the table and the slot, so the body of the caller's `for` is emitted
    once for each table.
    """
    if len(tables) > _MOST_TESTED_IN_TURN:
        tables, half = sorted(tables, key=lambda table: table.number), len(tables) // 2
        with builder.block(f"if {code} & {TAG_MASK} < {tables[half].number}"):
            yield from dispatch_on_tag(builder, code, tables[:half])
        with builder.block("else"):
            yield from dispatch_on_tag(builder, code, tables[half:])
        return
    for table in tables:
        with builder.block(f"if {code} & {TAG_MASK} == {table.number}"):
            yield table, builder.variable(f"{code} >> {TAG_BITS}")


def table_cases(builder: KernelBuilder, ref: Value) -> Iterator[tuple[RecordTable, str]]:
    """Yield the table and slot of a reference that is not `none`.

    If its type allows several tables, each is yielded inside its own `if` block.
    """
    tables, code = builder.layout.tables_of(ref.type), builder.let(ref.code)
    if len(tables) == 1:
        yield tables[0], code
    else:
        yield from dispatch_on_tag(builder, code, tables)


def select(index: str, options: Sequence[tuple[int, str]]) -> str:
    """Return an expression that picks the option numbered `index`, by binary search.

    The options' numbers must rise.
    """
    if len({code for _, code in options}) == 1:
        return options[0][1]
    half = len(options) // 2
    low, high = select(index, options[:half]), select(index, options[half:])
    return f"({low} if {index} < {options[half][0]} else {high})"


def select_by_table(
    builder: KernelBuilder, ref: Value, code_for: Callable[[RecordTable, str], str], otherwise: str
) -> str:
    """Return an expression that returns `code_for(table, slot)` for the row that `ref` refers to.

    `otherwise` is for a component that no kind has, and so has no table.
    """
    tables = builder.layout.tables_of(ref.type)
    if len(tables) == 1:
        return code_for(tables[0], ref.code)
    options = [(table.number, code_for(table, f"({ref.code} >> {TAG_BITS})")) for table in tables]
    return select(f"({ref.code} & {TAG_MASK})", options) if options else otherwise


def alive_in(table: RecordTable, slot: str) -> str:
    """Return the condition that a row is alive. A cell always is."""
    return TRUE if table.is_cell else f"{table.alive}[{slot}]"


def key_in(table: RecordTable, slot: str) -> str:
    """Return a row's key: the number that identifies it in random draws and in the digest."""
    return slot if table.is_cell else f"{table.key}[{slot}]"


def age_in(table: RecordTable, slot: str) -> str:
    """Return a word that sorts the entities of all kinds oldest first. Cells come before others."""
    return f"{slot} - {table.count}" if table.is_cell else f"{table.id}[{slot}]"


def is_alive(builder: KernelBuilder, ref: Value) -> str:
    """Return the condition that a reference, which may be `none`, is to something that exists."""
    exists = select_by_table(builder, ref, alive_in, FALSE)
    return exists if is_present(ref) is TRUE else f"({is_present(ref)} and {exists})"


def none_destroyed(builder: KernelBuilder, type: Type) -> str:
    """Return a condition under which no reference of this type can be to a dead row.

    It compares two counters, which is cheaper than reading the row.
    """
    if not builder.shortcuts.trusts_counts:
        return FALSE
    return f"({' and '.join(table.all_alive for table in builder.layout.tables_of(type)) or TRUE})"


def key_of(builder: KernelBuilder, ref: Value) -> str:
    """Return the key of the row that a reference refers to."""
    return select_by_table(builder, ref, key_in, "0")


def reference(builder: KernelBuilder, expr: t.Expr) -> Value:
    """Lower a reference like `builder.evaluated`, but `self` keeps its own, narrower, kind."""
    if isinstance(expr, t.Self) and isinstance(expr.type, Entity):
        assert builder.subject
        return builder.subject
    return builder.evaluated(expr)


def may_change_own(builder: KernelBuilder, table: RecordTable, name: str) -> bool:
    """Return whether this is a simultaneous rule whose entities may write this field on `self`."""
    return bool(
        builder.simultaneous and (table.record, name) in builder.simultaneous.footprint.own_writes
    )


def is_turn_entity(table: RecordTable, slot: str) -> str:
    """Return the condition that a row is the entity whose turn it is, or one of its behaviors."""
    owner = f"{table.owner}[{slot}]" if isinstance(table.record, Behavior) else tag(table, slot)
    return f"{owner} == world.turn_entity"


def stored_field(table: RecordTable, slot: str, name: str) -> Value:
    """Return a field's columns at a slot, as parts that can be read or assigned to."""
    return Value(
        table.record.fields[name].type, tuple(column.at(slot) for column in table.fields[name])
    )


def stored_global(builder: KernelBuilder, variable: t.Global) -> Value:
    """Return the scalars of a param or a var, as parts that can be read or assigned to."""
    return Value(
        variable.type, tuple(column.name for column in builder.layout.globals[variable.name])
    )


def _coordinates_of(builder: KernelBuilder, cell: str, relation: Relation) -> tuple[str, str]:
    """Return a cell's column and row, without a division if they are already known."""
    if relation is Relation.OWN and builder.simultaneous and builder.simultaneous.stencil:
        return f"({cell} - world.row_start)", "world.row"
    return builder.cell_coordinates.get(cell) or (f"column_of({cell})", f"row_of({cell})")


def _visible_part(
    builder: KernelBuilder,
    table: RecordTable,
    slot: str,
    field: Field,
    part: int,
    relation: Relation,
) -> str:
    """Return one leaf of a row's field, as the current code should see it.

    A cell's `pos`, `x` and `y` are computed from its slot. In a simultaneous rule, other entities'
    fields come from the copy made when the rule began, if there is one.
    """
    if field.name not in table.fields:
        column, row = _coordinates_of(builder, slot, relation)
        if field.name == "pos":
            return (f"centre_x({column}, {row})", f"centre_y({row})")[part]
        return column if field.name == "x" else row
    stored = table.fields[field.name][part]
    if builder.simultaneous is None or relation in (Relation.OWN, Relation.NEWBORN):
        return stored.at(slot)
    if (table.record, field.name) not in builder.simultaneous.footprint.snapshots:
        return stored.at(slot)
    before = f"{stored.name}_before[{slot}]"
    if relation is Relation.OTHER:
        return before
    is_own_or_newborn = f"{is_turn_entity(table, slot)} or {slot} >= {table.count}"
    return f"({stored.at(slot)} if {is_own_or_newborn} else {before})"


def field_in_place(builder: KernelBuilder, ref: Value, field: Field) -> Value:
    """Return a field as the current code should see it, without reading it yet.

    Pin the result before emitting anything that could write to the field.
    """
    if isinstance(ref.type, Event):
        return read_words(
            "stack", ref.code, field.type, builder.layout.event_offset(ref.type, field.name)
        )

    def part(rank: int, zero: str) -> str:
        return select_by_table(
            builder,
            ref,
            lambda table, slot: _visible_part(builder, table, slot, field, rank, ref.relation),
            zero,
        )

    return Value(field.type, tuple(part(*each) for each in enumerate(zeroed(field.type).parts)))


def read_stored(builder: KernelBuilder, stored: Value) -> Value:
    """Read a stored value, with `none` in place of each reference to a destroyed entity."""

    def checked(part: str, leaf: Type) -> str:
        if not isinstance(leaf, types.Optional):
            return part
        return builder.variable(f"{part} if {is_alive(builder, scalar(leaf, part))} else -1")

    return Value(stored.type, tuple(map(checked, builder.pin(stored).parts, leaves(stored.type))))
