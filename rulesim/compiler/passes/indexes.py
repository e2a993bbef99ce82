"""Passes that choose what is kept to make searches quick. Without them, a search looks at all."""

from rulesim.compiler.analysis.effects import Trait
from rulesim.compiler.passes.context import PassContext
from rulesim.compiler.shortcuts import IndexPlan
from rulesim.language.ir import nodes as t
from rulesim.language.ir.types import BOOL, INT, Entity, Enum, Field


def index_searches(context: PassContext) -> None:
    """Rules keep no index for an observer, so that adding a metric compiles none of them again."""
    code, effects, shortcuts = context.code, context.effects, context.shortcuts
    acting = [context.acting]
    watching = list(map(effects.of_routine, code.observers))
    for group in (acting, watching):
        for kind, form in {one for each in group for one in each.searches if one.is_spatial}:
            if not kind.is_cell:
                plans = shortcuts.radius_indexes if form == "near" else shortcuts.cell_indexes
                plan = plans.setdefault(kind, IndexPlan(is_kept=group is acting))
                plan.has_vacancies |= form == "vacant"


def count_from_marks(context: PassContext) -> None:
    """`count(x in around(…) where x.field == value)` reads a copy of the field, cell by cell."""
    for query in () if context.model.is_hex else context.code.all(t.Query):
        kind, compared = query.loop.source.item, _equality_counted(query)
        if not (compared and isinstance(kind, Entity) and len(kind.kinds) == 1):
            continue
        plan = context.shortcuts.cell_indexes.get(kind.kinds[0])
        if plan and plan.is_kept and plan.marked in ("", compared[0].name):
            plan.marked = compared[0].name
            context.shortcuts.counted_marks[query] = compared


def _equality_counted(query: t.Query) -> tuple[Field, t.Expr] | None:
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
    """So that `pick(Kind)` takes constant time."""
    context.shortcuts.key_indexes = {
        k for k in context.acting.kinds_sought("pick") if not k.is_cell
    }


def index_links(context: PassContext) -> None:
    """A loop reads the index in place, unless it may add links, which can move what it reads."""
    context.shortcuts.follows_links_by_index = True
    for node, inside in context.code.loops():
        # In a test, what a statement sends is heard before the next.
        is_linked = isinstance(node.loop.source, t.Linked)
        if is_linked and context.effects.of(inside).lacks(Trait.SPAWNS | Trait.SENDS):
            context.shortcuts.read_in_place.add(node.loop.source)


def remember_paths(context: PassContext) -> None:
    context.shortcuts.remembers_paths = True
