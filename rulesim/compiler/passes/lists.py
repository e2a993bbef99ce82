"""Passes over lists. Without them, each change copies a list, and each index walks it."""

from rulesim.compiler.analysis.effects import Trait, asks_by_rank, holder_of
from rulesim.compiler.passes.context import PassContext
from rulesim.language.ir import nodes as t
from rulesim.language.ir.parts import holds_lists
from rulesim.language.ir.types import BOOL, ListOf
from rulesim.language.syntax.nodes import Node


def ask_lists_by_rank(context: PassContext) -> None:
    context.shortcuts.ranked.update(filter(asks_by_rank, context.code.all(t.Query)))


def track_holes(context: PassContext) -> None:
    """A long list hears of its entities' deaths, so that it need not be walked."""
    context.shortcuts.tracked = {k for k in context.acting.kinds_sought("rank") if not k.is_cell}


def change_lists_in_place(context: PassContext) -> None:
    """Any read makes a list shared, and so to be copied at its next change, unless it borrows."""
    # A trace notes a value from before a change only after it.
    context.shortcuts.changes_lists_in_place = not context.options.trace
    for node in context.code.nodes:
        if uses := [(used, name) for used, name in _uses(node) if holds_lists(used.type)]:
            effects = context.effects.of([node])
            context.shortcuts.borrowed.update(
                used
                for used, name in uses
                if effects.lacks(Trait.SENDS)
                and effects.lists_changed.isdisjoint({holder_of(used), name})
            )


def _uses(node: Node) -> list[tuple[t.Expr, t.Local | None]]:
    """The values that it needs only while it runs, each with the name that it gives that."""
    match node:
        case t.Index(owner=owner):
            return [(owner, None)]
        case (
            t.Query(loop=t.Loop(source=t.Items() as s)) | t.For(loop=t.Loop(source=t.Items() as s))
        ):
            return [(s.owner, None)]
        case t.Binary() if node.type is BOOL:
            return [(node.left, None), (node.right, None)]
        case t.Log():
            return [(value, None) for value in node.values]
        case t.Call():
            return list(zip(node.arguments, node.function.parameters, strict=True))
    return []


def keep_const_lists(context: PassContext) -> None:
    """A const is otherwise worked out wherever it is named."""
    consts = (each for each in context.model.globals.values() if each.word == "const")
    context.shortcuts.kept_consts = [each for each in consts if isinstance(each.type, ListOf)]
