"""Finds sums and counts over one search, which a single loop with no branch can work out."""

from collections.abc import Iterator

from rulesim.compiler.analysis.effects import NO_TRAITS, Trait
from rulesim.compiler.passes.context import PassContext
from rulesim.language.ir import nodes as t
from rulesim.language.ir.types import INT, required
from rulesim.language.syntax.nodes import Node, children, walk

_ONLY_LOOKS = Trait.DRAWS | Trait.FAULTS | Trait.LOOPS


def fuse_sums(context: PassContext) -> None:
    # A trace notes each query among the inputs of its own statement.
    for block in _blocks(context) if not context.options.trace else ():
        groups: dict[object, list[t.Query]] = {}
        # Since each group began, the locals that have been given a value.
        changed: dict[object, set[t.Local]] = {}
        for statement in block:
            if isinstance(statement, t.Let | t.Assign) and _only_looks(context, statement):
                for query in _always_asked(statement.value):
                    if key := _search_of(context, query):
                        used = {n.local for n in walk(query) if isinstance(n, t.LocalRead)}
                        if key not in groups or used & changed[key]:
                            groups[key], changed[key] = [], set()
                            context.shortcuts.fused.setdefault(statement, []).append(groups[key])
                        groups[key].append(query)
            local = _local_set_by(statement)
            if local is None or not _only_looks(context, statement):
                groups.clear()
            for key in groups:
                changed[key].update(filter(None, [local]))


def _blocks(context: PassContext) -> Iterator[list[t.Statement]]:
    code = context.code
    yield from (routine.body for routine in code.actors)
    yield from (function.body for function in {call.function: 0 for call in code.all(t.Call)})
    for node in code.nodes:
        if isinstance(node, t.For | t.Branch | t.If):
            yield node.otherwise if isinstance(node, t.If) else node.body


def _only_looks(context: PassContext, statement: t.Statement) -> bool:
    """Up to its own write, if it has one."""
    return context.effects.of(children(statement)).has_only(_ONLY_LOOKS)


def _local_set_by(statement: t.Statement) -> t.Local | None:
    match statement:
        case t.Let(local=local) | t.Assign(root=t.LocalRead(local=local)):
            return local
    return None


def _always_asked(node: Node) -> Iterator[t.Query]:
    match node:
        case t.Query():
            yield node
        case t.Conditional(condition=first) | t.Unwrap(value=first):
            yield from _always_asked(first)
        case t.Binary(op="and" | "or"):
            yield from _always_asked(node.left)
        case _:
            yield from (query for child in children(node) for query in _always_asked(child))


def _search_of(context: PassContext, query: t.Query) -> object:
    """What queries that can share a loop have in common, or None for one that cannot."""
    source = query.loop.source
    # A sum of ints may overflow.
    is_sum = query.op in ("sum", "mean") and required(query.type) is not INT
    if not (isinstance(source, t.Nearby) and (is_sum or query.op == "count")):
        return None
    is_plain = not any(isinstance(node, t.Call) for node in walk(query))
    if not (is_plain and context.effects.of(children(query)).has_only(NO_TRAITS)):
        return None
    if query in context.shortcuts.counted_marks or source.item is context.model.cell:
        return None
    return _shape(source) if _is_checked_already(context, source) else None


def _is_checked_already(context: PassContext, source: t.Nearby) -> bool:
    shortcuts = context.shortcuts
    return (
        source.centre in shortcuts.finite and (source.reach or source.centre) in shortcuts.never_nan
    )


def _shape(node: object) -> object:
    if isinstance(node, list):
        return tuple(map(_shape, node))
    if isinstance(node, Node):
        return (type(node), *(_shape(part) for name, part in vars(node).items() if name != "span"))
    return node
