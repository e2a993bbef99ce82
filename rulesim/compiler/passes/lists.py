"""The passes that speed up lists. Without them, a change copies a list, and a count scans it."""

from rulesim.compiler.analysis.effects import NO_TRAITS, Effects, Trait, holder_of
from rulesim.compiler.passes.context import PassContext
from rulesim.language.ir import nodes as t
from rulesim.language.ir.declared_tables import Table
from rulesim.language.ir.model import Rule
from rulesim.language.ir.parts import holds_lists, holds_references
from rulesim.language.ir.types import BOOL, INT, Entity, ListOf, is_packed
from rulesim.language.syntax.nodes import Node, children, walk

_MOST_UNALLOCATED = 8
# These may change an entity's list of behaviors, in a model that has any.
_MAY_MOVE_BEHAVIORS = Trait.ATTACHES | Trait.DETACHES | Trait.DESTROYS | Trait.RAISES | Trait.SPAWNS


def index_lists_directly(context: PassContext) -> None:
    """Find each `count`, `first` and `last` of a whole list, which then needs no loop."""
    for query in context.code.all(t.Query):
        is_whole = isinstance(query.loop.source, t.Items) and not (query.loop.where or query.order)
        if is_whole and query.op in ("count", "first", "last"):
            context.shortcuts.ranked.add(query)


def keep_literals_off_the_heap(context: PassContext) -> None:
    """Find each short list of plain values that is written out after `for x in` or `x in`.

    Entities and rows are left out, because their draws depend on how often they are in the list.
    """
    for node, _ in context.code.loops():
        is_scanned = isinstance(node, t.For) or node.op in ("any", "all")
        match node.loop.source:
            case t.Items(owner=t.Compose(items=items) as literal, item=item) if (
                is_scanned
                and 0 < len(items) <= _MOST_UNALLOCATED
                and not (isinstance(item, Table) or holds_references(item) or holds_lists(item))
            ):
                context.shortcuts.unallocated.add(literal)


def index_long_lists(context: PassContext) -> None:
    """Plan a list index for each type of entity that is listed, and for ints if they are sought.

    In a long list, `x in xs` then needs no scan. For entities, neither does `xs -= x`, nor counting
    and indexing while some have been destroyed.
    """
    model, shortcuts = context.model, context.shortcuts
    listed = {expr.type.item for expr in context.code.all(t.Expr) if isinstance(expr.type, ListOf)}
    listed.discard(INT)
    for query in context.code.all(t.Query):
        if sought := _sought(query):
            shortcuts.memberships[query] = sought
            listed.add(sought.type)
    candidates = [*model.types.values(), model.cell]
    entities = [each for each in dict.fromkeys(candidates) if isinstance(each, Entity)]
    shortcuts.indexed_lists = [each for each in (*entities, INT) if each in listed]


def _sought(query: t.Query) -> t.Expr | None:
    """Return the `x` of `x in xs`, if that is an entity or an int in a list that may be long."""
    source, item = query.loop.source, query.loop.variable
    if query.op != "any" or query.value or not isinstance(source, t.Items):
        return None
    if isinstance(source.owner, t.Compose) or not (
        item.type is INT or isinstance(item.type, Entity)
    ):
        return None
    match query.loop.where:
        case t.Binary(op="==", left=left, right=t.LocalRead(local=local)) if local is item:
            value = left.value if isinstance(left, t.Convert) else left
            return left if isinstance(value, t.LocalRead) and value.local is not item else None
    return None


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


def _whole_of(items: t.Expr) -> t.Expr:
    """Return the list that an expression is a slice of, or else the expression."""
    return _whole_of(items.owner) if isinstance(items, t.Slice) else items


def _uses(node: Node) -> list[tuple[t.Expr, t.Local | None]]:
    """Return the values that a node needs only while it runs, each with its parameter, if any."""
    match node:
        case t.Index(owner=owner):
            return [(_whole_of(owner), None)]
        case (
            t.Query(loop=t.Loop(source=t.Items() as s)) | t.For(loop=t.Loop(source=t.Items() as s))
        ):
            return [(_whole_of(s.owner), None)]
        case t.Binary() if node.type is BOOL:
            return [(node.left, None), (node.right, None)]
        case t.Log():
            return [(value, None) for value in node.values]
        case t.Contribute():
            return [(key, None) for key in node.keys]
        case t.Call():
            return list(zip(node.arguments, node.function.parameters, strict=True))
    return []


def free_temporary_lists(context: PassContext) -> None:
    """Find the rules and loops whose turns make lists and keep none, so that each frees its own.

    Other lists wait for the collection between ticks.
    """
    if context.options.trace:
        return
    scopes: list[tuple[Rule | t.While | t.Local, list[Node]]] = [
        *((rule, list(children(rule))) for rule in context.model.rules if rule.subject),
        *((loop, list(children(loop))) for loop in context.code.all(t.While)),
        *((node.loop.variable, per_item) for node, per_item in context.code.loops()),
    ]
    effects = [(scope, code, context.effects.of(code)) for scope, code in scopes]
    making = {scope for scope, _, each in effects if Trait.MAKES_LISTS in each.traits}
    # Queries may share a variable, and then it frees lists only if none of them keeps any.
    keeping = {
        scope
        for scope, code, each in effects
        if scope in making and _keeps_lists(context, code, each)
    }
    # A query may hold on to its value for an item, and a sample grows its list as it goes.
    gathering = {
        query.loop.variable
        for query in context.code.all(t.Query)
        if query.size or (query.value and holds_lists(query.value.type))
    }
    context.shortcuts.frees_lists = making - keeping - gathering


def _keeps_lists(context: PassContext, code: list[Node], effects: Effects) -> bool:
    """Return whether code with these effects may leave a list where later code could read it."""
    unsafe = _MAY_MOVE_BEHAVIORS if context.model.behaviors else NO_TRAITS
    if effects.stores_lists or not effects.lacks(unsafe):
        return True
    # In a test, the hook of any event that has been sent may run in the middle of a turn.
    if not context.code.in_tests.isdisjoint(code):
        return True
    nodes = [node for part in code for node in walk(part)]
    declared = {node.local for node in nodes if isinstance(node, t.Let)}
    changed = (t.root_of(node.target) for node in nodes if isinstance(node, t.Assign | t.Pop))
    return any(holder_of(root) not in declared for root in changed if holds_lists(root.type))


def cache_const_lists(context: PassContext) -> None:
    """Cache each const that is a list, or is packed into one.

    A const is otherwise evaluated wherever it is named.
    """
    consts = (each for each in context.model.globals.values() if each.word == "const")
    context.shortcuts.cached_consts = [
        each for each in consts if isinstance(each.type, ListOf) or is_packed(each.type)
    ]
