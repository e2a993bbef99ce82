"""The pass that finds queries which would be evaluated repeatedly with the same answer.

Each gets a *memo*: a cache from its *inputs*, the values that it takes from outside itself, to its
answer. The cache lasts for one run of its *scope*, a rule or a loop around the query.
`lower/queries/memos.py` writes the lookup.
"""

from collections.abc import Iterator

from rulesim.compiler.analysis.code import is_whole_kind, reached_from
from rulesim.compiler.analysis.effects import NO_TRAITS, Effects, Relation, Trait
from rulesim.compiler.passes.context import PassContext
from rulesim.compiler.shortcuts import Memo
from rulesim.language.ir import nodes as t
from rulesim.language.ir.model import Rule
from rulesim.language.ir.parts import holds_lists, leaves
from rulesim.language.ir.types import Entity, Event
from rulesim.language.syntax.nodes import Node, children, walk

_MOST_INPUT_WORDS = 6
# The traits of a query that may be skipped when its answer is known.
_UNOBSERVABLE = Trait.FAULTS | Trait.LOOPS | Trait.MAKES_LISTS
# The traits of a scope that changes the world by assignment alone.
_ONLY_WRITES = _UNOBSERVABLE | Trait.DRAWS | Trait.LOGS | Trait.FINDS_PATHS | Trait.WRITES


def memoize_queries(context: PassContext) -> None:
    """Plan a memo for each query over a whole kind or a global's list that has a safe scope.

    That is a simultaneous rule, which sees the world as it was when it began; or a sequential rule
    or a loop that changes nothing that the query reads.
    """
    if context.options.trace:
        return
    found = {query: _inputs(context, query) for query in context.code.all(t.Query)}
    inputs = {query: each for query, each in found.items() if each is not None}
    if not inputs:
        return
    memos, rules = context.shortcuts.memos, [rule for rule in context.model.rules if rule.subject]
    for rule in rules:
        for node in reached_from(rule) if rule in context.shortcuts.footprints else ():
            if isinstance(node, t.Query) and node in inputs:
                memos |= _simultaneous_rule_memo(context, rule, node, inputs[node])
    loops = [each for each in context.code.nodes if isinstance(each, t.Query | t.For | t.While)]
    # The outermost scopes come first, so that a cache lasts as long as it can.
    for scope in (*(rule for rule in rules if rule.sequential), *loops):
        for query in _queries_in(scope):
            if query in inputs and (None, query) not in memos:
                scope_effects = context.effects.of(children(scope))
                if _is_undisturbed(context.effects.of([query]), scope_effects):
                    memos[None, query] = Memo(scope, inputs[query])


def _queries_in(scope: Rule | t.Query | t.For | t.While) -> Iterator[t.Query]:
    """Yield the queries that a scope may repeat. A loop's source is evaluated only once."""
    parts = list(children(scope))
    if isinstance(scope, t.Query | t.For):
        parts = [*filter(None, [scope.loop.where]), *(p for p in parts if p is not scope.loop)]
    return (node for part in parts for node in walk(part) if isinstance(node, t.Query))


def _inputs(context: PassContext, query: t.Query) -> list[t.Expr] | None:
    """Return the query's inputs, or None if a memo would be unsafe or would gain nothing."""
    shortcuts, source = context.shortcuts, query.loop.source
    is_long = is_whole_kind(source)
    is_long |= isinstance(source, t.Items) and isinstance(t.root_of(source.owner), t.GlobalRead)
    if not is_long or query.op in ("pick", "sample") or query in shortcuts.ranked:
        return None
    if query in shortcuts.live_counts:
        return None
    # Only the query's parts must be deterministic. `lowest` and `highest` break a tie at random, so
    # the lowering stores their answer only when there was none.
    if not context.effects.of(children(query)).has_only(_UNOBSERVABLE):
        return None
    bound = {node.variable for node in walk(query) if isinstance(node, t.Loop)}
    bound |= {node.local for node in walk(query) if isinstance(node, t.Unwrap)}
    bound |= {node.origin for node in walk(query) if isinstance(node, t.Linked)}
    inputs: list[t.Expr] = []
    unvisited: list[Node] = [query]
    for node in unvisited:
        match node:
            case t.FieldRead(owner=t.Self()) | t.Clock(name="elapsed"):
                inputs.append(node)
            case t.FieldRead(owner=t.LocalRead(local=local)) | t.LocalRead(local=local) if (
                local not in bound
            ):
                inputs.append(node)
            # These differ for each entity, since a search leaves out the entity that makes it.
            case t.Self() | t.Nearby():
                return None
            # Whether this passes the limit on depth depends on how deep the query itself stands.
            case t.Call(is_recursive=True):
                return None
            case _:
                unvisited += children(node)
    if any(holds_lists(each.type) or isinstance(each.type, Event) for each in inputs):
        return None
    return inputs if sum(len(leaves(each.type)) for each in inputs) <= _MOST_INPUT_WORDS else None


def _is_undisturbed(query: Effects, scope_effects: Effects) -> bool:
    """Return whether the scope changes nothing that the query reads, other than its inputs."""
    written = scope_effects.fields_written()
    return (
        scope_effects.has_only(_ONLY_WRITES)
        and written.isdisjoint(query.fields_read(Relation.OTHER, Relation.UNKNOWN))
        and written.isdisjoint((each.kind, "pos") for each in query.searches)
        and scope_effects.vars_written.isdisjoint(query.vars_read)
    )


def _simultaneous_rule_memo(
    context: PassContext, rule: Rule, query: t.Query, inputs: list[t.Expr]
) -> dict[tuple[Rule | None, t.Query], Memo]:
    """Return a dict for `Shortcuts.memos` with the query's memo in this rule, or an empty one.

    During a simultaneous rule, nothing changes except what each entity writes to itself.
    """
    effects, changed = context.effects.of([query]), context.shortcuts.footprints[rule].own_writes
    own_fields = changed & effects.fields_read(Relation.OTHER, Relation.UNKNOWN)
    may_have_moved = any((each.kind, "pos") in changed for each in effects.searches)
    if may_have_moved or not all(isinstance(record, Entity) for record, _ in own_fields):
        return {}
    return {(rule, query): Memo(rule, inputs, own_fields, _is_correctable(context, query))}


def _is_correctable(context: PassContext, query: t.Query) -> bool:
    """Return whether this is a count in which each entity's own fields alone decide its part."""
    loop = query.loop
    if not (query.op == "count" and type(loop.source) is t.Source and loop.where):
        return False
    owners = [node.owner for node in walk(loop.where) if isinstance(node, t.FieldRead)]
    return (
        context.effects.of([loop.where]).has_only(NO_TRAITS)
        and not any(isinstance(node, t.Call) for node in walk(loop.where))
        and all(
            isinstance(owner, t.Self) or getattr(owner, "local", None) is loop.variable
            for owner in owners
        )
    )
