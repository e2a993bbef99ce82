"""Checks `key = n`, which any random draw takes, so that the same key gives the same draw."""

from dataclasses import replace

from rulesim.diagnostics import Code
from rulesim.language.check.context import input_error
from rulesim.language.check.scope import Scope, check_expression, known
from rulesim.language.ir import nodes as t
from rulesim.language.ir.types import INT
from rulesim.language.syntax import nodes as s


def check_keyed(call: s.Call, scope: Scope) -> t.Expr | None:
    """Return a built-in's call with its key, or None if it has no `key` argument."""
    keys = [each for each in call.arguments if each.name and each.name.text == "key"]
    if not keys or call.name.text in scope.model.types:
        return None
    if keys[1:]:
        raise input_error(Code.ARGUMENTS, "`key` is given twice", keys[1].span)
    others = [each for each in call.arguments if each is not keys[0]]
    draw = known(check_expression(replace(call, arguments=others), scope, None))
    if isinstance(draw, t.Choose):
        return replace(draw, habit=_with_key(draw.habit, keys[0].value, scope))
    is_deterministic = isinstance(draw, t.Query) and not draw.draws
    if is_deterministic or not getattr(draw, "place", ""):
        message = f"`{call.name.text}` does not use randomness, so it takes no `key`"
        help = (
            "to sort, write `by`; for the item with the least or greatest value, use `lowest` or "
            "`highest`"
        )
        raise input_error(
            Code.ARGUMENTS, message, keys[0].span, help=help if is_deterministic else ""
        )
    return _with_key(draw, keys[0].value, scope)


def _with_key(draw: t.Expr, key: s.Expr, scope: Scope) -> t.Keyed:
    with scope.without_effects("a key"):
        return t.Keyed(draw.span, draw.type, scope.expect(key, INT), draw)
