"""Checks `show` lines, which say how a kind is drawn."""

import re

from rulesim.diagnostics import Code, Diagnostic
from rulesim.language.check.context import Context, input_error
from rulesim.language.check.scope import Scope, known
from rulesim.language.ir import nodes as t
from rulesim.language.ir.model import Show
from rulesim.language.ir.types import FLOAT, TEXT, Entity
from rulesim.language.syntax import nodes as s

# The colours that have names. The shades suit a dark background.
COLORS = {
    "black": "#4a4f57",
    "blue": "#5b9dff",
    "brown": "#b5835a",
    "cyan": "#4fd6e0",
    "gray": "#8a919c",
    "green": "#5ecb6b",
    "grey": "#8a919c",
    "magenta": "#e77de0",
    "orange": "#ffa347",
    "pink": "#ffa3c2",
    "purple": "#a98bff",
    "red": "#ff5d5d",
    "white": "#e8eaed",
    "yellow": "#f5d95a",
}


def is_color(text: str) -> bool:
    return text in COLORS or bool(re.fullmatch("#[0-9a-fA-F]{6}", text))


def check_show(declaration: s.Show, context: Context) -> None:
    """Check a `show` line's glyph, condition, shape and colour, and add it to the model."""
    subject = context.named(declaration.subject, Entity)
    show = Show(f"show {subject}", declaration.name.span, subject)
    scope = Scope(context, show, "`show`")
    show.glyph = scope.expect(declaration.glyph, TEXT)
    for part in s.walk(show.glyph):
        if (
            isinstance(part, t.Constant)
            and part.type is TEXT
            and len(part.value.rstrip("\ufe0f")) > 1
        ):
            message = "only the first character of this is drawn"
            help = "to see an entity's fields, select it in `rulesim watch`"
            context.model.warnings.append(Diagnostic(Code.GLYPH, message, part.span, help=help))
    show.where = scope.condition(declaration.where) if declaration.where else None
    context.model.shows.append(show)
    if shaped := declaration.start or declaration.end or declaration.reach:
        context.need_space(shaped.span)
        if subject.is_cell:
            message = "a cell is always drawn as a square"
            help = "give it only a character and a colour"
            raise input_error(Code.MISPLACED, message, shaped.span, help=help)
        if not declaration.start:
            scope.position(scope.self(shaped.span))
    show.start, show.end = (
        scope.position(known(scope.check(place))) if place else None
        for place in (declaration.start, declaration.end)
    )
    show.reach = scope.expect(declaration.reach, FLOAT) if declaration.reach else None
    if declaration.color:
        scope.colors = frozenset(COLORS)
        show.color = scope.expect(declaration.color, TEXT)
        for part in s.walk(show.color):
            if isinstance(part, t.Constant) and part.type is TEXT and not is_color(part.value):
                help = 'write a name such as `red`, or "#ff8800"'
                raise input_error(Code.MISMATCH, "this is not a colour", part.span, help=help)
