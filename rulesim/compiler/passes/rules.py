"""The passes that decide how a whole rule runs: what it copies, filters, splits and prefetches.

A *turn* is one run of a rule's body for one entity. In a *simultaneous* rule, an entity changes its
own fields at once, and sees the others as they were when the rule began. Its other changes are
queued as *commands* until the rule ends. In a *sequential* rule, the turns run in a shuffled order,
and every change is made at once.
"""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from rulesim.compiler.analysis.code import chained
from rulesim.compiler.analysis.effects import NO_TRAITS, Effects, Relation, Trait
from rulesim.compiler.passes.context import PassContext
from rulesim.compiler.shortcuts import Footprint, Prefetch
from rulesim.language.ir import nodes as t
from rulesim.language.ir.model import CheckedModel, Rule
from rulesim.language.ir.nodes import Builtin
from rulesim.language.ir.parts import is_reference, leaves
from rulesim.language.ir.types import Record, records_of
from rulesim.language.syntax.nodes import Node, children, walk

# In a simultaneous rule, a turn with these traits touches only its own rows, its scratch space and
# its commands.
_THREAD_SAFE = (
    Trait.DRAWS
    | Trait.FAULTS
    | Trait.LOOPS
    | Trait.WRITES
    | Trait.DESTROYS
    | Trait.DETACHES
    | Trait.RAISES
    | Trait.READS_USAGE
)


def _own_records(model: CheckedModel, rule: Rule) -> list[Record]:
    """Return the kinds that the rule is for, and the behaviors that those can carry."""
    kinds = rule.subject.kinds if rule.subject else []
    return [*kinds, *(each for each in model.behaviors if any(map(each.fits, kinds)))]


def widest_footprint(model: CheckedModel, rule: Rule) -> Footprint:
    """Return the footprint of a simultaneous rule that may write and search anything."""
    fields = {
        (record, name)
        for record in _own_records(model, rule)
        for name, field in record.fields.items()
        if not field.computed
    }
    kinds = set(model.kinds)
    return Footprint(fields, fields, kinds, True, kinds)


def narrow_footprints(context: PassContext) -> None:
    """Compute what each simultaneous rule really writes and searches.

    The rule then copies only the columns that it both changes and reads from other entities.
    """
    shortcuts = context.shortcuts
    for rule in context.model.rules:
        effects = context.effects.of_routine(rule)
        if not rule.is_simultaneous or Trait.UNKNOWN in effects.traits:
            continue
        widest = widest_footprint(context.model, rule)
        written = effects.fields_written(Relation.OWN, Relation.UNKNOWN) & widest.own_writes
        read = effects.fields_read(Relation.OTHER, Relation.UNKNOWN)
        spatial = {search for search in effects.searches if search.is_spatial}
        # A search that has no index reads every position itself.
        for kind, form in spatial:
            if kind not in (shortcuts.radius_indexes if form == "near" else shortcuts.cell_indexes):
                read.add((kind, "pos"))
        searched = {search.kind for search in spatial}
        finds_paths = Trait.FINDS_PATHS in effects.traits
        shortcuts.footprints[rule] = Footprint(
            written,
            written & read,
            searched,
            finds_paths,
            effects.kinds_searched("pick"),
        )


def filter_before_shuffling(context: PassContext) -> None:
    """Find the parts of a sequential rule's `where` that no other entity's turn can change.

    They are tested first, and the entities that fail them are left out of the shuffle.
    """
    for rule in context.model.rules:
        if not (rule.sequential and rule.where and len(records_of(rule.subject)) == 1):
            continue
        effects = context.effects.with_hooks(context.effects.of_routine(rule))
        if rule.every or rule.behavior or Trait.UNKNOWN in effects.traits:
            continue
        if not context.can_skip_order(rule):
            continue
        conditions = chained("and", rule.where)
        context.shortcuts.prefilters[rule] = [
            condition
            for condition in takewhile(lambda each: _can_evaluate_early(context, each), conditions)
            if not any(_may_change(part, effects) for part in walk(condition))
        ]


def _can_evaluate_early(context: PassContext, expr: t.Expr) -> bool:
    """Return whether this only reads fields and globals and cannot fail, and so may run early."""
    simple = (t.Constant, t.Self, t.FieldRead, t.GlobalRead, t.Part, t.Unary, t.Binary, t.Convert)
    is_simple = all(isinstance(part, simple) or _is_tick(part) for part in walk(expr))
    return is_simple and context.effects.of([expr]).has_only(NO_TRAITS)


def _is_tick(part: Node) -> bool:
    return isinstance(part, t.Clock) and part.name == "tick"


def _may_change(part: Node, turn_effects: Effects) -> bool:
    """Return whether other entities' turns may change what this node reads."""
    if isinstance(part, t.FieldRead):
        # A stored reference also changes, to `none`, when its entity is destroyed.
        is_written = any(
            name == part.field.name
            for _, name in turn_effects.fields_written(Relation.OTHER, Relation.UNKNOWN)
        )
        return is_written or any(map(is_reference, leaves(part.type)))
    if isinstance(part, t.GlobalRead):
        return part.variable in turn_effects.vars_written or any(
            map(is_reference, leaves(part.type))
        )
    return False


def split_over_threads(context: PassContext) -> None:
    """Find the simultaneous rules whose turns can run side by side, and do enough to gain by it."""
    options = context.options
    if options.trace or options.coverage or options.profile:
        return
    # Reporting an event to a listening program writes to the outbox, which is one thread's.
    allowed = _THREAD_SAFE & ~Trait.RAISES if options.listen else _THREAD_SAFE
    for rule in context.model.rules:
        effects = context.effects.of_routine(rule)
        # Without a search or a loop, a turn costs less than its share of the memory traffic.
        is_worthwhile = Trait.LOOPS in effects.traits and len(records_of(rule.subject)) == 1
        # An agenda gathers a behavior's owners on the stack, which is one thread's.
        is_worthwhile &= not (rule.behavior and rule in context.shortcuts.agendas)
        if rule.is_simultaneous and is_worthwhile and effects.has_only(allowed):
            context.shortcuts.split.add(rule)


def prefetch(context: PassContext) -> None:
    """Record what each rule over one kind is likely to read, for the lowering to fetch early."""
    for rule in context.model.rules:
        kinds = rule.subject.kinds if rule.subject else []
        if len(kinds) != 1 or kinds[0].is_cell or rule.behavior or context.options.trace:
            continue
        effects = context.effects.of_routine(rule)
        context.shortcuts.prefetched[rule] = Prefetch(
            rule.where if rule.where and _can_evaluate_early(context, rule.where) else None,
            effects.fields_read() | effects.fields_written(),
            effects.kinds_searched("near"),
            {each.kind for each in effects.searches if each.is_spatial and each.form != "near"},
            moves=(kinds[0], "pos") in effects.fields_written() or Trait.DESTROYS in effects.traits,
            draws=Trait.DRAWS in effects.traits,
            followed=[] if rule.every else list(_followed_sources(context, rule.body, [])),
        )


def _followed_sources(
    context: PassContext, code: Sequence[Node], conditions: list[t.Expr]
) -> Iterator[tuple[t.Items | t.Linked, list[t.Expr]]]:
    """Yield the entity's own lists and links that the code reads, with the conditions around each.

    Those behind a condition that cannot be evaluated early are left out, since it may seldom hold.
    """
    for node in code:
        match node:
            case t.Items(owner=t.FieldRead(owner=t.Self())) | t.Linked(at=t.Self()):
                yield node, conditions
            case t.If():
                yield from _followed_sources(context, [node.branches[0].condition], conditions)
                for each in node.branches:
                    if not each.variable and _can_evaluate_early(context, each.condition):
                        yield from _followed_sources(
                            context, each.body, [*conditions, each.condition]
                        )
            case t.Binary(op="and"):
                yield from _followed_sources(context, [node.left], conditions)
                if _can_evaluate_early(context, node.left):
                    yield from _followed_sources(context, [node.right], [*conditions, node.left])
            case _:
                yield from _followed_sources(context, children(node), conditions)


def draw_ahead(context: PassContext) -> None:
    """Compute a turn's first random draw during the turn before, so its branches resolve sooner."""
    shortcuts = context.shortcuts
    for rule in shortcuts.prefetched:
        is_suited = rule.sequential and shortcuts.runs_for_all(rule)
        is_suited &= not context.effects.may_choose(rule)
        if is_suited and (place := _first_draw(context, rule.body)):
            shortcuts.first_draws[rule] = place


def _first_draw(context: PassContext, code: Sequence[Node]) -> str | None:
    """Return the first draw's place, outside any branch or loop. A wrong one only costs time."""
    for node in code:
        match node:
            case t.If():
                return _first_draw(context, [node.branches[0].condition])
            case t.Call() if Trait.DRAWS in context.effects.of([node]).traits:
                return node.place
            case t.Query(draws=True) | t.BuiltinCall(builtin=Builtin(draws=True)):
                return node.place
            case t.Conditional(condition=first) | t.Unwrap(value=first):
                inner: Sequence[Node] = [first]
            case t.Query() | t.For() | t.While() | t.Keyed() | t.Binary(op="and" | "or"):
                inner = []
            case _:
                inner = children(node)
        if place := _first_draw(context, inner):
            return place
    return None


def compact(context: PassContext) -> None:
    """Turn on the removal of dead rows and unused lists between ticks."""
    context.shortcuts.compacts = True
