"""Warns where rounding a product with a percentage can be off by one."""

from collections.abc import Iterator

from rulesim.diagnostics import Code, Diagnostic
from rulesim.language.ir.model import CheckedModel
from rulesim.language.syntax import nodes as s


def unforgiving_roundings(model: CheckedModel) -> Iterator[Diagnostic]:
    """Yield a warning for each `floor`, `ceil` or `int` of a product with a percentage.

    `floor(100 * (1 + 15%))` is 114, since a float cannot hold 15% exactly.
    """
    percentages = {
        name
        for (space, name), each in model.declarations.items()
        if space == "value" and isinstance(each, s.Value) and each.value
        if any(map(_is_percentage, s.walk(each.value)))
    }
    for node in (node for each in model.declarations.values() for node in s.walk(each)):
        match node:
            case s.Call(name=s.Name(text="floor" | "ceil" | "int" as name), arguments=[given]):
                products = [n for n in s.walk(given) if isinstance(n, s.Binary) and n.op in "*/"]
                if name not in model.functions and any(
                    _is_percentage(part) or (isinstance(part, s.Name) and part.text in percentages)
                    for product in products
                    for part in s.walk(product)
                ):
                    better = "round_up" if name == "ceil" else "round_down"
                    yield Diagnostic(
                        Code.ROUNDING,
                        f"a percentage is not stored exactly, so `{name}` can be off by one here",
                        node.name.span,
                        notes=["`floor(100 * (1 + 15%))` is 114, but `round_down` returns 115"],
                        help=f"write `{better}`",
                        fix=better,
                    )


def _is_percentage(node: s.Node) -> bool:
    return isinstance(node, s.Literal) and node.span.text.endswith("%")
