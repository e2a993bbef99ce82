"""Shapes in the checked tree for which the compiler has quicker code."""

from rulesim.language.ir import nodes as t
from rulesim.language.ir.types import BOOL, INT, Enum, Field


def equality_counted(query: t.Query) -> tuple[Field, t.Expr] | None:
    """For `count(x in around(…) where x.field == value)`: the field, and a simple value."""
    source, where, variable = query.loop.source, query.loop.where, query.loop.variable
    is_square = query.op == "count" and isinstance(source, t.Nearby) and source.form == "around"
    if not (is_square and isinstance(where, t.Binary) and where.op == "=="):
        return None
    for read, value in ((where.left, where.right), (where.right, where.left)):
        is_own_field = isinstance(value, t.FieldRead) and isinstance(value.owner, t.Self)
        match read:
            case t.FieldRead(owner=t.LocalRead(local=local), field=compared) if local is variable:
                is_small = compared.type in (INT, BOOL) or isinstance(compared.type, Enum)
                if is_small and (is_own_field or isinstance(value, t.Constant | t.LocalRead)):
                    return compared, value
    return None


def is_harmless(expr: t.Expr) -> bool:
    """Whether it is cheap and cannot fail, so that it may be worked out early."""
    match expr:
        case t.Binary():
            return expr.type is BOOL and is_harmless(expr.left) and is_harmless(expr.right)
        case t.Unary(op="not"):
            return is_harmless(expr.operand)
        case t.FieldRead() | t.Part():
            return is_harmless(expr.owner)
        case t.GlobalRead():
            return expr.variable.word != "const"
    return isinstance(expr, t.Constant | t.Self)
