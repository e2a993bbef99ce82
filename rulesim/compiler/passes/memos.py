"""Finds the queries that would be worked out again and again with the same answer."""

from collections.abc import Iterator

from rulesim.compiler.analysis.code import reached_from
from rulesim.compiler.analysis.effects import NO_TRAITS, Effects, Trait, Whose
from rulesim.compiler.passes.context import PassContext
from rulesim.compiler.shortcuts import Memo
from rulesim.language.ir import nodes as t
from rulesim.language.ir.model import Rule
from rulesim.language.ir.parts import holds_lists, leaves
from rulesim.language.ir.types import Entity, Event
from rulesim.language.syntax.nodes import Node, children, walk

_MOST_INPUT_WORDS = 6
_LEAVES_NO_SIGN = Trait.FAULTS | Trait.LOOPS | Trait.MAKES_LISTS
_ONLY_WRITES = _LEAVES_NO_SIGN | Trait.DRAWS | Trait.LOGS | Trait.FINDS_PATHS | Trait.WRITES


def remember_queries(context: PassContext) -> None:
    """For as long as a plain rule lasts, or a rule or loop that changes nothing that they read."""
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
                memos |= _through_plain_rule(context, rule, node, inputs[node])
    loops = [each for each in context.code.nodes if isinstance(each, t.Query | t.For | t.While)]
    # The outermost come first.
    for scope in (*(rule for rule in rules if rule.sequential), *loops):
        for query in _queries_in(scope):
            if query in inputs and (None, query) not in memos:
                around = context.effects.of(children(scope))
                if _is_undisturbed(context.effects.of([query]), around):
                    memos[None, query] = Memo(scope, inputs[query])


def _queries_in(scope: Rule | t.Query | t.For | t.While) -> Iterator[t.Query]:
    """A loop's source is worked out only once anyway."""
    parts = list(children(scope))
    if isinstance(scope, t.Query | t.For):
        parts = [*filter(None, [scope.loop.where]), *(p for p in parts if p is not scope.loop)]
    return (node for part in parts for node in walk(part) if isinstance(node, t.Query))


def _inputs(context: PassContext, query: t.Query) -> list[t.Expr] | None:
    """The values from outside that it depends on; or None, where a memo cannot be, or is no use."""
    shortcuts, source = context.shortcuts, query.loop.source
    is_long = type(source) is t.Source and isinstance(source.item, Entity)
    is_long |= isinstance(source, t.Items) and isinstance(t.root_of(source.owner), t.GlobalRead)
    if not is_long or query.op in ("pick", "sample") or query in shortcuts.ranked:
        return None
    if query in shortcuts.counted_living:
        return None
    # A tie goes by chance, so `lowest` and `highest` are remembered only where there is none.
    if not context.effects.of(children(query)).has_only(_LEAVES_NO_SIGN):
        return None
    bound = {node.variable for node in walk(query) if isinstance(node, t.Loop)}
    bound |= {node.local for node in walk(query) if isinstance(node, t.Unwrap)}
    bound |= {node.origin for node in walk(query) if isinstance(node, t.Linked)}
    inputs: list[t.Expr] = []
    waiting: list[Node] = [query]
    for node in waiting:
        match node:
            case t.FieldRead(owner=t.Self()) | t.Clock(name="elapsed"):
                inputs.append(node)
            case t.FieldRead(owner=t.LocalRead(local=local)) | t.LocalRead(local=local) if (
                local not in bound
            ):
                inputs.append(node)
            # These differ for each entity. A search leaves out the one who asks.
            case t.Self() | t.Nearby():
                return None
            case _:
                waiting += children(node)
    if any(holds_lists(each.type) or isinstance(each.type, Event) for each in inputs):
        return None
    return inputs if sum(len(leaves(each.type)) for each in inputs) <= _MOST_INPUT_WORDS else None


def _is_undisturbed(query: Effects, around: Effects) -> bool:
    written = around.fields_written()
    return (
        around.has_only(_ONLY_WRITES)
        and written.isdisjoint(query.fields_read(Whose.OTHER, Whose.UNKNOWN))
        and written.isdisjoint((each.kind, "pos") for each in query.searches)
        and around.vars_written.isdisjoint(query.vars_read)
    )


def _through_plain_rule(
    context: PassContext, rule: Rule, query: t.Query, inputs: list[t.Expr]
) -> dict[tuple[Rule | None, t.Query], Memo]:
    """All stands still there, but for what the one who asks has changed of itself."""
    effects, changed = context.effects.of([query]), context.shortcuts.footprints[rule].own_writes
    own_fields = changed & effects.fields_read(Whose.OTHER, Whose.UNKNOWN)
    may_have_moved = any((each.kind, "pos") in changed for each in effects.searches)
    if may_have_moved or not all(isinstance(record, Entity) for record, _ in own_fields):
        return {}
    return {(rule, query): Memo(rule, inputs, own_fields, _is_correctable(context, query))}


def _is_correctable(context: PassContext, query: t.Query) -> bool:
    loop = query.loop
    if not (query.op == "count" and type(loop.source) is t.Source and loop.where):
        return False
    owners = [node.owner for node in walk(loop.where) if isinstance(node, t.FieldRead)]
    return (
        context.effects.of([loop.where]).has_only(NO_TRAITS)
        and not any(isinstance(node, t.Call) for node in walk(loop.where))
        and all(isinstance(o, t.Self) or getattr(o, "local", 0) is loop.variable for o in owners)
    )
