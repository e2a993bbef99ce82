"""Writes the legend of a picture from the conditions in a model's `show` lines.

For a glyph of `"x" if state == sick else "o"`, the legend says "sick" beside the `x`.
"""

from rulesim.language.ir import nodes as t
from rulesim.language.ir import types
from rulesim.language.ir.model import Show
from rulesim.language.syntax.nodes import walk


def describe_look(show: Show, glyph: str, color: str) -> str:
    """Return the conditions under which a `show` line gives this glyph and this colour."""
    conditions = [
        _describe(show.where) if show.where else None,
        _conditions_by_text(show.glyph).get(glyph),
        _conditions_by_text(show.color).get(color),
    ]
    return ", ".join(dict.fromkeys(filter(None, conditions)))


def _describe(condition: t.Expr) -> str:
    """Return a condition in few words. A test for an enum value or a behavior is only its name."""
    match condition:
        case t.Binary(op="==", right=t.Constant(type=types.Enum(values=names), value=index)):
            return str(names[index])
        case t.Query(
            op="any", loop=t.Loop(source=t.Attached(item=behavior), where=None), value=None
        ):
            return str(behavior)
        case t.Binary(op="and"):
            return f"{_describe(condition.left)} and {_describe(condition.right)}"
    return condition.span.brief.removesuffix("()")


def _conditions_by_text(expr: t.Expr | None) -> dict[str, str]:
    """Return, for each text that one condition alone selects, that condition in words."""
    nodes = list(walk(expr)) if expr else []
    conditions = {}
    for node in nodes:
        if isinstance(node, t.Conditional) and isinstance(node.then, t.Constant):
            condition = conditions[node.then.value] = _describe(node.condition)
            # A blank is not drawn, so the other branch is the one that needs a label.
            if node.then.value == " " and node is expr and isinstance(node.otherwise, t.Constant):
                conditions[node.otherwise.value] = f"not {condition}"
    texts = [node.value for node in nodes if isinstance(node, t.Constant)]
    return {text: condition for text, condition in conditions.items() if texts.count(text) == 1}
