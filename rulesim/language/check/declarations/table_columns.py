"""Checks the columns of `table` declarations, and reads their cells from the sheets."""

from rulesim.diagnostics import Code
from rulesim.language.check.context import Context, check_size, input_error
from rulesim.language.check.declarations.records import distinct
from rulesim.language.check.scope import Scope
from rulesim.language.ir import nodes as t
from rulesim.language.ir import types
from rulesim.language.ir.declared_tables import ByRow, Column
from rulesim.language.ir.types import BOOL, NUMBERS, UNKNOWN, Enum, ListOf, PerEnum, described
from rulesim.language.syntax import nodes as s

# The limit on the values in one column, which matters for a type such as `float[Element]`.
_MOST_IN_A_COLUMN = 8_000_000


def declare_columns(context: Context) -> None:
    """Give each table its typed columns. This comes before the globals, which may read cells."""
    for table in context.model.tables:
        declaration = context.linked.declarations["type", table.name]
        assert isinstance(declaration, s.Table)
        distinct([each.name for each in declaration.columns], context)
        for written in declaration.columns:
            assert written.type
            item, span = context.type(written.type), written.name.span
            if item is not UNKNOWN and not _fits_a_cell(item):
                help = "a duration is a `float`" if item is types.TIMER else ""
                notes = [
                    "a cell holds a number, a bool, a vec, dice, an enum's value, a row or a list"
                ]
                message = f"a table cannot hold {described(item)}"
                error = input_error(
                    Code.MISMATCH, message, written.type.span, notes=notes, help=help
                )
                context.errors += error.diagnostics
                item = UNKNOWN
            name = f"{table}.{written.name.text}"
            table.columns[written.name.text] = Column(
                *("param", name, ByRow(item), span, written.doc, t.Routine(name, span)),
                table=table,
                written=written,
                item=item,
            )
        for name in distinct(declaration.key_columns, context):
            table.keys.append(key := table.columns[name])
            if key.item not in (*NUMBERS, BOOL, UNKNOWN) and (
                key.item is table or not isinstance(key.item, Enum)
            ):
                message = (
                    "a key column must hold a number, a bool or an enum value, not "
                    f"{described(key.item)}"
                )
                context.errors += input_error(Code.MISMATCH, message, key.span).diagnostics


def _fits_a_cell(type: types.Type) -> bool:
    type = type.item if isinstance(type, PerEnum) else type
    type = type.item if isinstance(type, ListOf) else types.required(type)
    return types.is_plain(type)


def read_columns(context: Context) -> None:
    """Compute each column's default, and read its cells as its type."""
    for table in context.model.tables:
        for column in table.columns.values():
            with context.recovering():
                if column.item is not UNKNOWN:
                    check_size(PerEnum(column.item, table), _MOST_IN_A_COLUMN, column.span)
                    if column.written.value:
                        scope = Scope(context, column.routine, "a default")
                        column.default = scope.constant(column.written.value, column.item)
                    column.cells = table.rows.read(column)
        with context.recovering():
            if table.keys and not context.errors:
                table.index_under({})
        context.model.warnings += table.rows.warnings
