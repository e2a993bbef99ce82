"""Lowers the lookup of a `table`'s rows, and reads and writes of its cells.

A table's rows are the values of an enum. Each column is an array of words, ordered by row.
"""

from rulesim.compiler.lower.arithmetic import finite_value
from rulesim.compiler.lower.builder import KernelBuilder, lower_expression
from rulesim.compiler.lower.values import Value, read_words, words_of
from rulesim.language.ir import nodes as t
from rulesim.language.ir.declared_tables import Column, Table, column_of
from rulesim.language.ir.parts import leaves
from rulesim.language.ir.types import FLOAT, NUMBERS, Type, required


def enum_identity(builder: KernelBuilder, type: Type, rank: str) -> str:
    """Return the word that identifies an enum's value in an RNG key.

    That is its index, or for a table's row a hash of its name, which moving rows does not change.
    """
    return (
        f"{builder.layout.declared_tables[type].prefix}keys[{rank}]"
        if isinstance(type, Table)
        else rank
    )


def _locate(builder: KernelBuilder, read: t.Index, column: Column) -> tuple[str, str]:
    """Emit the indexes of a cell, and return its column's array and its position in that."""
    steps = [read] if column_of(read) else [read.owner, read]
    ranks, offsets = [], []
    for step in steps:
        assert isinstance(step, t.Index)
        ranks.append(builder.evaluated(step.index))
        offsets.append(f"{ranks[-1].code} * {len(leaves(step.type))}")
    builder.cells_read[read] = ranks
    array = builder.layout.declared_tables[column.table].cells[column.title]
    return array, builder.variable(" + ".join(offsets))


def read_cell(builder: KernelBuilder, read: t.Index, column: Column) -> Value:
    """Return the cell that an expression names, or one item of that cell."""
    return read_words(*_locate(builder, read, column), read.type)


@lower_expression.register
def _lookup(expr: t.Lookup, builder: KernelBuilder) -> Value:
    """Narrow the sorted rows down, key by key, and return the last of those that are left."""
    table = required(expr.type)
    assert isinstance(table, Table)
    prefix = builder.layout.declared_tables[table].prefix
    values = [finite_value(builder, each) for each in expr.keys]
    low, high = builder.variable("0"), builder.variable(str(len(table.values)))
    for rank, value in enumerate(values):
        word = builder.variable(f"{'sortable' if value.type is FLOAT else 'int'}({value.code})")
        builder.emit(f"{high} = {prefix}key_bound({rank}, {low}, {high}, {word}, True)")
        if rank < len(values) - 1 or value.type not in NUMBERS:
            builder.emit(f"{low} = {prefix}key_bound({rank}, {low}, {high}, {word}, False)")
    row = f"{prefix}rows_by_key[{high} - 1] if {low} < {high} else 0"
    return Value(expr.type, (builder.variable(f"{low} < {high}"), builder.variable(row)))


def write_cell(builder: KernelBuilder, target: t.Index, column: Column, value: Value) -> None:
    """Emit a write to a cell, for a test's `set`. It counts as a change of a param."""
    builder.write_words(*_locate(builder, target, column), words_of([value]))
    builder.emit("world.param_changes += 1")
