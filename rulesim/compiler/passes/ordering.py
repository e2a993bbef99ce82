"""The pass that plans an *ordered index* for the queries that find the best of many items.

Those are `min`, `max`, `lowest`, `highest`, and `first` and `last` with `by`, over a whole kind or
a list. A weighted `pick` also needs its greatest weight. Their keys must depend on the item, and on
nothing else that changes unnoticed. Each part of their `where` is then one of three sorts:

- A *condition* depends on the item in the same way. The index holds only the items that pass it.
- A *grouping* is such a value `==` one from outside. The index keeps each value's items together.
- A *residue* is anything else that cannot fail. It is checked for each item in turn, starting with
  the best.

Queries of the same shape share an index. `lower/queries/ordered.py` writes the lookups.
"""

from collections.abc import Hashable
from math import prod

from rulesim.compiler.analysis.code import chained, reached_nodes, structure_of
from rulesim.compiler.analysis.effects import NO_TRAITS
from rulesim.compiler.analysis.item_dependence import dependence_of, mentions
from rulesim.compiler.passes.context import PassContext
from rulesim.compiler.shortcuts import OrderedIndex, OrderedQuery
from rulesim.language.ir import nodes as t
from rulesim.language.ir.types import BOOL, INT, NUMBERS, Entity, Enum, Type, required

# The most combinations of bools and enum values that a group may be made of.
_MOST_COMBINATIONS = 256


def index_by_order(context: PassContext) -> None:
    """Plan an ordered index for each query that can use one, so that it takes `log n` steps."""
    if context.options.trace:
        return
    # A default sees rows that are only partly filled in, which no index is told of.
    in_defaults = set(reached_nodes(context.code.defaults))
    shared: dict[Hashable, OrderedIndex] = {}
    for query in context.code.all(t.Query):
        if query not in in_defaults and (plan := _plan(context, query)):
            index = plan.index
            parts = [index.item, index.conditions, index.groupings, index.keys]
            manner = index.of_lists, index.is_descending, index.ends_with_age, index.has_weights
            shape = manner, structure_of(parts, {})
            plan.index = shared.setdefault(shape, index)
            context.shortcuts.ordered[query] = plan


def _plan(context: PassContext, query: t.Query) -> OrderedQuery | None:
    """Return how an index would answer a query, or None if none can."""
    item, source, effects = query.loop.variable, query.loop.source, context.effects
    is_by_value = query.op in t.BY_VALUE
    keys = [query.value] if is_by_value and query.value else query.order
    if not keys or query.op == "list" or not _is_indexable(source):
        return None
    conditions, groupings, wanted, residue = (list[t.Expr]() for _ in range(4))
    for part in chained("and", query.loop.where):
        if dependence_of([part], item, effects):
            conditions.append(part)
        elif (sides := _grouping(context, part, item)) and _can_pack([*groupings, sides[0]]):
            groupings.append(sides[0])
            wanted.append(sides[1])
        elif effects.of([part]).has_only(NO_TRAITS):
            residue.append(part)
        else:
            return None
    if not (depends := dependence_of([*conditions, *groupings, *keys], item, effects)):
        return None
    index = OrderedIndex(
        item,
        isinstance(source, t.Items),
        conditions,
        groupings,
        keys,
        is_descending=query.op in ("max", "highest", "heaviest", "last"),
        has_weights=query.op == "heaviest",
        ends_with_age=not is_by_value,
        reads=depends,
    )
    return OrderedQuery(index, wanted, residue)


def _is_indexable(source: t.Source) -> bool:
    """Return whether a source is a whole kind, or a stored list of entities or numbers."""
    item = source.item
    if isinstance(source, t.Items):
        is_kept = isinstance(t.root_of(source.owner), t.LocalRead | t.GlobalRead | t.FieldRead)
        return is_kept and (isinstance(item, Entity) or item in NUMBERS)
    if type(source) is not t.Source or not isinstance(item, Entity):
        return False
    # Cells have no ids, by which the entities of several kinds are put in order of age.
    return len(item.kinds) == 1 or (bool(item.kinds) and not any(k.is_cell for k in item.kinds))


def _grouping(context: PassContext, part: t.Expr, item: t.Local) -> tuple[t.Expr, t.Expr] | None:
    """Return the item's side and the other side of a comparison that can be a grouping."""
    if not (isinstance(part, t.Binary) and part.op == "=="):
        return None
    for own, other in ((part.left, part.right), (part.right, part.left)):
        is_word = own.type in (INT, BOOL) or isinstance(own.type, Enum)
        if (
            (is_word or isinstance(required(own.type), Entity))
            and not mentions(other, item)
            and context.effects.of([part]).has_only(NO_TRAITS)
            and dependence_of([own], item, context.effects)
        ):
            return own, other
    return None


def values_of(type: Type) -> int:
    """Return how many values a bool or an enum has, or 0 for an int or a reference."""
    return 2 if type is BOOL else len(type.values) if isinstance(type, Enum) else 0


def _can_pack(groupings: list[t.Expr]) -> bool:
    """Return whether these values can be packed into one number, of which only one may be large."""
    *smaller, _ = sorted((values_of(each.type) or _MOST_COMBINATIONS + 1) for each in groupings)
    return prod(smaller) <= _MOST_COMBINATIONS
