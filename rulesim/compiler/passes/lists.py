"""The passes that speed up lists. Without them, a change copies a list, and a count scans it."""

from rulesim.compiler.analysis.effects import Trait, holder_of, is_rank_query
from rulesim.compiler.passes.context import PassContext
from rulesim.language.ir import nodes as t
from rulesim.language.ir.parts import holds_lists
from rulesim.language.ir.types import BOOL, ListOf, is_packed
from rulesim.language.syntax.nodes import Node


def index_lists_directly(context: PassContext) -> None:
    """Find each `count`, `first` and `last` of a whole list, which then needs no loop."""
    context.shortcuts.ranked.update(filter(is_rank_query, context.code.all(t.Query)))


def track_holes(context: PassContext) -> None:
    """Find the kinds whose lists are counted or indexed.

    A destroyed entity leaves a *hole* in each list that holds it. For these kinds, a long list
    keeps a record of its holes, so that finding an item by its index needs no scan.
    """
    context.shortcuts.tracked = {
        kind for kind in context.actor_effects.kinds_searched("rank") if not kind.is_cell
    }


def change_lists_in_place(context: PassContext) -> None:
    """Let a list with one holder be changed in place, and find the reads that only *borrow* it.

    Any other read marks the list as shared, so that its next change copies it. A read borrows if
    the code that uses it neither keeps the list nor changes it.
    """
    # A trace records a list's old value only after the change, so that must be a copy.
    context.shortcuts.changes_lists_in_place = not context.options.trace
    for node in context.code.nodes:
        if uses := [(used, parameter) for used, parameter in _uses(node) if holds_lists(used.type)]:
            effects = context.effects.of([node])
            context.shortcuts.borrowed.update(
                used
                for used, parameter in uses
                if effects.lacks(Trait.SENDS)
                and effects.lists_changed.isdisjoint({holder_of(used), parameter})
            )


def _uses(node: Node) -> list[tuple[t.Expr, t.Local | None]]:
    """Return the values that a node needs only while it runs, each with its parameter, if any."""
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
        case t.Contribute():
            return [(key, None) for key in node.keys]
        case t.Call():
            return list(zip(node.arguments, node.function.parameters, strict=True))
    return []


def cache_const_lists(context: PassContext) -> None:
    """Cache each const that is a list, or is packed into one.

    A const is otherwise evaluated wherever it is named.
    """
    consts = (each for each in context.model.globals.values() if each.word == "const")
    context.shortcuts.cached_consts = [
        each for each in consts if isinstance(each.type, ListOf) or is_packed(each.type)
    ]
