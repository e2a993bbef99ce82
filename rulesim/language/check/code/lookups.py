"""Checks the two ways to index a table: by a row's name in quotes, and by its keys."""

import json

from rulesim.diagnostics import Code, InputError, counted, unknown
from rulesim.language.check.context import input_error
from rulesim.language.check.scope import Scope, known
from rulesim.language.ir import nodes as t
from rulesim.language.ir import types
from rulesim.language.ir.builtins import BUILTINS
from rulesim.language.ir.declared_tables import Column, Table
from rulesim.language.ir.types import FLOAT, INT
from rulesim.language.syntax import nodes as s


def check_row(table: Table, expr: s.Index, scope: Scope) -> t.Expr:
    """Check `Card["Mr. Mime"]`, which is a row, or `Level[xp]`, which is a row or `none`."""
    match expr.indexes:
        case [s.Literal(value=str() as text, span=span)]:
            if (found := table.find(text)) is None:
                message, among = f"`{table}` has no row named `{text}`", "its rows are"
                diagnostic = unknown(Code.UNKNOWN_FIELD, message, text, span, table.values, among)
                diagnostic.fix = diagnostic.fix and json.dumps(diagnostic.fix, ensure_ascii=False)
                raise InputError(diagnostic)
            scope.context.mention_row(s.Name(span, text), table, table.ranks[found])
            return t.Constant(expr.span, table, table.ranks[found])
    if not table.keys:
        help = (
            f'write `{table}["{table.values[0]}"]`; or, to look rows up by a column, declare the '
            "table with `by` and that column's name"
        )
        raise input_error(
            Code.MISMATCH,
            f"`{table}` has no key columns, so its index must be a row's name in quotes",
            expr.span,
            help=help,
        )
    if len(expr.indexes) != len(table.keys):
        message = (
            f"`{table}` is looked up by {counted(len(table.keys), 'key')}, not {len(expr.indexes)}"
        )
        help = f"write `{table}[{', '.join(each.title for each in table.keys)}]`"
        raise input_error(Code.ARGUMENTS, message, expr.span, help=help)
    keys = [
        _key(column, each, scope) for column, each in zip(table.keys, expr.indexes, strict=True)
    ]
    return t.Lookup(expr.span, types.optional(table), keys)


def _key(column: Column, written: s.Expr, scope: Scope) -> t.Expr:
    """Check the value for one key. A float for a last key of ints is rounded down."""
    value = known(scope.check(written, column.item))
    if value.type is FLOAT and column.item is INT and column is column.table.keys[-1]:
        floor = next(each for each in BUILTINS["floor"] if FLOAT in each.parameters.values())
        return t.BuiltinCall(value.span, INT, floor, [value], "")
    return known(scope.convert(value, column.item))
