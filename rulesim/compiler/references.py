"""Lowers what can be asked of a reference: its table, its key, whether it is gone, its fields."""

from collections.abc import Callable, Iterator, Sequence

from rulesim.compiler.frame import Frame, Value, Whose, blank, read_words, scalar
from rulesim.compiler.layout import TAG_BITS, TAG_MASK, Table, leaves
from rulesim.language import tree as t
from rulesim.language import types
from rulesim.language.types import Behavior, Entity, Event, Field, Type


def tag(table: Table, slot: str) -> str:
    return f"({slot} << {TAG_BITS} | {table.number})"


def tagged(frame: Frame, ref: Value) -> str:
    if frame.layout.is_tagged(ref.type):
        return ref.code
    (table,) = frame.layout.tables_of(ref.type)
    if isinstance(ref.type, types.Optional):
        return f"(-1 if {ref.code} < 0 else {tag(table, ref.code)})"
    return tag(table, ref.code)


def present(value: Value) -> str:
    """Whether an optional holds something."""
    if not isinstance(value.type, types.Optional):
        return "True"
    return f"{value.code} >= 0" if isinstance(value.type.inner, types.Record) else value.parts[0]


def unwrapped(value: Value) -> Value:
    inner = types.required(value.type)
    return Value(inner, value.parts[-len(leaves(inner)) :], value.whose)


def in_tables(frame: Frame, code: str, tables: Sequence[Table]) -> Iterator[tuple[Table, str]]:
    """Writes a block for each table that a tagged reference may point into."""
    for table in tables:
        with frame.block(f"if {code} & {TAG_MASK} == {table.number}"):
            yield table, frame.variable(f"{code} >> {TAG_BITS}")


def cases(frame: Frame, ref: Value) -> Iterator[tuple[Table, str]]:
    """The table and slot of a reference that is not `none`, in a block for each if they vary."""
    tables, code = frame.layout.tables_of(ref.type), frame.let(ref.code)
    if len(tables) == 1:
        yield tables[0], code
    else:
        yield from in_tables(frame, code, tables)


def select(index: str, options: Sequence[tuple[int, str]]) -> str:
    """The option with that number, by halving. The numbers must rise."""
    if len({code for _, code in options}) == 1:
        return options[0][1]
    half = len(options) // 2
    low, high = select(index, options[:half]), select(index, options[half:])
    return f"({low} if {index} < {options[half][0]} else {high})"


def by_table(frame: Frame, ref: Value, ask: Callable[[Table, str], str], otherwise: str) -> str:
    """`cases` as one expression. `otherwise` is for a component that no kind has."""
    tables = frame.layout.tables_of(ref.type)
    if len(tables) == 1:
        return ask(tables[0], ref.code)
    options = [(table.number, ask(table, f"({ref.code} >> {TAG_BITS})")) for table in tables]
    return select(f"({ref.code} & {TAG_MASK})", options) if options else otherwise


def alive_in(table: Table, slot: str) -> str:
    return "True" if table.is_cell else f"{table.alive}[{slot}]"


def key_in(table: Table, slot: str) -> str:
    return slot if table.is_cell else f"{table.key}[{slot}]"


def alive(frame: Frame, ref: Value) -> str:
    """Whether a reference, perhaps `none`, is to something that still exists."""
    exists = by_table(frame, ref, alive_in, "False")
    return exists if present(ref) == "True" else f"({present(ref)} and {exists})"


def key(frame: Frame, ref: Value) -> str:
    return by_table(frame, ref, key_in, "0")


def reference(frame: Frame, expr: t.Expr) -> Value:
    """Like `frame.pinned`, except that `self` keeps its own kind, which may be the narrower."""
    if isinstance(expr, t.Self) and isinstance(expr.type, Entity):
        assert frame.subject
        return frame.subject
    return frame.pinned(expr)


def could_be_own(frame: Frame, table: Table) -> bool:
    assert frame.plain
    kinds = frame.plain.rule.subject.kinds if frame.plain.rule.subject else []
    record = table.record
    return any(map(record.fits, kinds)) if isinstance(record, Behavior) else record in kinds


def is_own(table: Table, slot: str) -> str:
    owner = f"{table.owner}[{slot}]" if isinstance(table.record, Behavior) else tag(table, slot)
    return f"{owner} == world.actor"


def stored_field(table: Table, slot: str, name: str) -> Value:
    return Value(
        table.record.fields[name].type, tuple(column.at(slot) for column in table.fields[name])
    )


def stored_global(frame: Frame, variable: t.Global) -> Value:
    return Value(
        variable.type, tuple(column.name for column in frame.layout.globals[variable.name])
    )


def _stored(frame: Frame, table: Table, slot: str, field: Field, part: int, whose: Whose) -> str:
    if field.name not in table.fields:
        kernel = {"x": "column_of", "y": "row_of", "pos": ("centre_x", "centre_y")[part]}
        return f"{kernel[field.name]}({slot})"
    stored = table.fields[field.name][part]
    if frame.plain is None or whose in (Whose.OWN, Whose.NEWBORN):
        return stored.at(slot)
    frame.plain.other_reads.add((table, field.name))
    if (table, field.name) not in frame.plain.snapshots:
        return stored.at(slot)
    before = f"{stored.name}_before[{slot}]"
    if whose is Whose.OTHER:
        return before
    return f"({stored.at(slot)} if {is_own(table, slot)} or {slot} >= {table.count} else {before})"


def field_in_place(frame: Frame, ref: Value, field: Field) -> Value:
    """A field's parts where they lie. Pin them before anything can write there."""
    if isinstance(ref.type, Event):
        return read_words(
            "stack", ref.code, field.type, frame.layout.event_offset(ref.type, field.name)
        )

    def part(rank: int, zero: str) -> str:
        return by_table(
            frame,
            ref,
            lambda table, slot: _stored(frame, table, slot, field, rank, ref.whose),
            zero,
        )

    return Value(field.type, tuple(part(*each) for each in enumerate(blank(field.type).parts)))


def without_the_gone(frame: Frame, kept: Value) -> Value:
    """A kept reference reads as `none` once its entity is gone."""

    def checked(part: str, leaf: Type) -> str:
        if not isinstance(leaf, types.Optional):
            return part
        return frame.variable(f"{part} if {alive(frame, scalar(leaf, part))} else -1")

    return Value(kept.type, tuple(map(checked, frame.pin(kept).parts, leaves(kept.type))))
