"""The passes that choose which indexes a world keeps. With none, a search scans every entity."""

from rulesim.compiler.analysis.effects import Trait
from rulesim.compiler.passes.context import PassContext
from rulesim.compiler.shortcuts import IndexPlan
from rulesim.language.ir import nodes as t
from rulesim.language.ir.types import BOOL, INT, Entity, Enum, Field


def index_searches(context: PassContext) -> None:
    """Plan a radius index for each kind that `near` searches, and a cell index for the others.

    Rules maintain only the indexes that rules use. One for an observer (a metric, an invariant, a
    stop or a `show`) is rebuilt on demand, so that adding a metric compiles no rule again.
    """
    code, effects, shortcuts = context.code, context.effects, context.shortcuts
    acting = [context.actor_effects]
    observing = list(map(effects.of_routine, code.observers))
    for group in (acting, observing):
        for kind, form in {
            search for each in group for search in each.searches if search.is_spatial
        }:
            if not kind.is_cell:
                plans = shortcuts.radius_indexes if form == "near" else shortcuts.cell_indexes
                plan = plans.setdefault(kind, IndexPlan(is_maintained=group is acting))
                plan.has_vacancies |= form == "vacant"


def count_from_marks(context: PassContext) -> None:
    """Find each `count(x in around(…) where x.field == value)` that the cell index can answer.

    The index then keeps a copy of that field for each cell, its *marks*, and the count reads those
    and not the entities. An index has room for the marks of only one field.
    """
    if context.model.is_hex:
        return
    for query in context.code.all(t.Query):
        kind, compared = query.loop.source.item, _equality_counted(query)
        if not (compared and isinstance(kind, Entity) and len(kind.kinds) == 1):
            continue
        plan = context.shortcuts.cell_indexes.get(kind.kinds[0])
        if plan and plan.is_maintained and plan.marked in ("", compared[0].name):
            plan.marked = compared[0].name
            context.shortcuts.counted_marks[query] = compared


def _equality_counted(query: t.Query) -> tuple[Field, t.Expr] | None:
    """Return the field and the value, if the query has the shape that marks can answer."""
    source, where, variable = query.loop.source, query.loop.where, query.loop.variable
    is_square = query.op == "count" and isinstance(source, t.Nearby) and source.form == "around"
    if not (is_square and isinstance(where, t.Binary) and where.op == "=="):
        return None
    for read, value in ((where.left, where.right), (where.right, where.left)):
        is_own_field = isinstance(value, t.FieldRead) and isinstance(value.owner, t.Self)
        match read:
            case t.FieldRead(owner=t.LocalRead(local=local), field=compared) if local is variable:
                is_small = compared.type in (INT, BOOL) or isinstance(compared.type, Enum)
                if is_small and (is_own_field or isinstance(value, t.Constant | t.LocalRead)):
                    return compared, value
    return None


def index_keys(context: PassContext) -> None:
    """Plan a key index for each kind that rules `pick` from, so that a pick takes constant time."""
    context.shortcuts.key_indexes = {
        kind for kind in context.actor_effects.kinds_searched("pick") if not kind.is_cell
    }


def index_links(context: PassContext) -> None:
    """Follow links through their adjacency index, and find the loops that can read it in place.

    A loop that may add links must copy them first, since the index could move under it.
    """
    context.shortcuts.follows_links_by_index = True
    for node, inside in context.code.loops():
        # A sent event may spawn too: in a test, it is handled before the next statement.
        is_linked = isinstance(node.loop.source, t.Linked)
        if is_linked and context.effects.of(inside).lacks(Trait.SPAWNS | Trait.SENDS):
            context.shortcuts.read_in_place.add(node.loop.source)


def cache_paths(context: PassContext) -> None:
    """Let path searches reuse their results for as long as those are valid."""
    context.shortcuts.remembers_paths = True
