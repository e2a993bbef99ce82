"""The pass that finds sums and counts over the same search, which can share one loop.

`lower/queries/fusion.py` writes that loop, which has no branch.
"""

from collections.abc import Iterator

from rulesim.compiler.analysis.code import structure_of
from rulesim.compiler.analysis.effects import NO_TRAITS, Trait
from rulesim.compiler.passes.context import PassContext
from rulesim.language.ir import nodes as t
from rulesim.language.ir.types import INT, required
from rulesim.language.syntax.nodes import Node, children, walk

# The traits of code that changes nothing.
_READ_ONLY = Trait.DRAWS | Trait.FAULTS | Trait.LOOPS


def fuse_sums(context: PassContext) -> None:
    """Group the sums, means and counts over equal searches in each run of assignments to locals.

    The lowering computes a whole group just before the statement that holds its first query. So a
    group ends at any other effect, and at a query that uses a local set since the group began.
    """
    # A trace records each query among the inputs of its own statement.
    if context.options.trace:
        return
    for block in _blocks(context):
        groups: dict[object, list[t.Query]] = {}
        # Since each group began, the locals that have been given a value.
        changed: dict[object, set[t.Local]] = {}
        for statement in block:
            if isinstance(statement, t.Let | t.Assign) and _is_read_only(context, statement):
                for query in _unconditional_queries(statement.value):
                    if key := _fusion_key(context, query):
                        used = {n.local for n in walk(query) if isinstance(n, t.LocalRead)}
                        if key not in groups or used & changed[key]:
                            groups[key], changed[key] = [], set()
                            context.shortcuts.fused.setdefault(statement, []).append(groups[key])
                        groups[key].append(query)
            local = _local_set_by(statement)
            if local is None or not _is_read_only(context, statement):
                groups.clear()
            else:
                for key in groups:
                    changed[key].add(local)


def _blocks(context: PassContext) -> Iterator[list[t.Statement]]:
    """Yield each list of statements in the model."""
    code = context.code
    called = dict.fromkeys(call.function for call in code.all(t.Call))
    yield from (routine.body for routine in code.actors)
    yield from (function.body for function in called)
    for node in code.nodes:
        if isinstance(node, t.For | t.Branch | t.Using):
            yield node.body
        if isinstance(node, t.If | t.Using):
            yield node.otherwise


def _is_read_only(context: PassContext, statement: t.Statement) -> bool:
    """Return whether a statement changes nothing, apart from its own assignment."""
    return context.effects.of(children(statement)).has_only(_READ_ONLY)


def _local_set_by(statement: t.Statement) -> t.Local | None:
    match statement:
        case t.Let(local=local) | t.Assign(root=t.LocalRead(local=local)):
            return local
    return None


def _unconditional_queries(node: Node) -> Iterator[t.Query]:
    """Yield the outermost queries that are evaluated whenever this node is."""
    match node:
        case t.Query():
            yield node
        case t.Conditional(condition=first) | t.Unwrap(value=first):
            yield from _unconditional_queries(first)
        case t.Binary(op="and" | "or"):
            yield from _unconditional_queries(node.left)
        case _:
            yield from (
                query for child in children(node) for query in _unconditional_queries(child)
            )


def _fusion_key(context: PassContext, query: t.Query) -> object:
    """Return a key that is equal for queries that can share a loop, or None if this one cannot."""
    source = query.loop.source
    # A sum of ints may overflow.
    is_sum = query.op in ("sum", "mean") and required(query.type) is not INT
    if not (isinstance(source, t.Nearby) and (is_sum or query.op == "count")):
        return None
    has_no_calls = not any(isinstance(node, t.Call) for node in walk(query))
    if not (has_no_calls and context.effects.of(children(query)).has_only(NO_TRAITS)):
        return None
    if query in context.shortcuts.counted_marks or source.item is context.model.cell:
        return None
    return structure_of(source) if _needs_no_checks(context, source) else None


def _needs_no_checks(context: PassContext, source: t.Nearby) -> bool:
    """Return whether the search's centre and reach need no check, which could fault."""
    shortcuts = context.shortcuts
    return (
        source.centre in shortcuts.finite and (source.reach or source.centre) in shortcuts.never_nan
    )
