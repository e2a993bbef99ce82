"""The passes that find loops and queries which can be lowered to cheaper code."""

from rulesim.compiler.analysis.code import is_whole_kind
from rulesim.compiler.analysis.effects import SearchEffect, Trait
from rulesim.compiler.analysis.finiteness import is_position
from rulesim.compiler.passes.context import PassContext
from rulesim.language.ir import nodes as t
from rulesim.language.ir.types import Entity, records_of

# The queries whose answer does not depend on the order of the items.
_ORDER_INDEPENDENT = ("count", "any", "all", "min", "max", "lowest", "highest", "pick", "quantile")
# The traits of code that has no visible effect if it runs twice, never, or out of order.
_UNOBSERVABLE = Trait.DRAWS | Trait.FINDS_PATHS | Trait.MAKES_LISTS


def use_live_counts(context: PassContext) -> None:
    """Find each `count(Kind)`, which then reads the table's count of living rows."""
    for query in context.code.all(t.Query):
        if query.op == "count" and is_whole_kind(query.loop.source) and not query.loop.where:
            context.shortcuts.live_counts.add(query)


def unroll_eight_cells(context: PassContext) -> None:
    """Find each `around(Cell, 1)` on a square grid, the commonest search there.

    It becomes a loop of eight fixed steps, which LLVM can unroll.
    """
    for source in context.code.all(t.Nearby):
        is_square = source.form == "around" and context.shortcuts.constant(source.reach) == 1
        if is_square and source.item is context.model.cell and not context.model.is_hex:
            context.shortcuts.eight_cells.add(source)


def step_between_cells(context: PassContext) -> None:
    """Find each `cell_at` of a square cell's position plus or minus a step, as in a board game.

    A whole step needs no float arithmetic. For any other, the position is evaluated again.
    """
    if context.model.is_hex or context.options.trace:
        return
    for expr in context.code.all(t.CellAt):
        match expr.position:
            case t.Binary(op="+" | "-", left=t.FieldRead(owner=owner) as start) if (
                is_position(start)
                and owner.type is context.model.cell
                and context.effects.of([expr.position]).has_only(Trait.FAULTS)
            ):
                context.shortcuts.cell_steps.add(expr)


def bound_paths(context: PassContext) -> None:
    """Find each query for the least of many path lengths.

    Its searches then follow no path beyond the shortest so far.
    """
    for query in context.code.all(t.Query):
        # A first pass over the items finds a bound, and would repeat what they log.
        counts_steps = isinstance(query.value, t.Route) and not query.value.terrain.cost
        is_shortest = query.op in ("min", "lowest") and counts_steps
        if is_shortest and context.effects.of([query]).lacks(Trait.LOGS):
            context.shortcuts.bounded_paths.add(query)


def skip_sorts(context: PassContext) -> None:
    """Find the queries whose answer and faults do not depend on the order of their entities.

    Their searches then skip sorting the results by age.
    """
    for query, inside in context.code.loops():
        if not isinstance(query, t.Query):
            continue
        source = query.loop.source
        is_merged = type(source) is t.Source and len(records_of(source.item)) > 1
        if not (is_merged or isinstance(source, t.Nearby)):
            continue
        # A weighted pick reports the first negative weight, which depends on the order.
        ignores_order = query.op in _ORDER_INDEPENDENT and not (query.op == "pick" and query.extra)
        if ignores_order and context.effects.of(inside).has_only(_UNOBSERVABLE):
            context.shortcuts.unsorted.add(query.loop.source)


def read_results_in_place(context: PassContext) -> None:
    """Find the loops over `near` that cannot search the same kind again while they run.

    They read the results from the index's own array. Others copy them to the stack first.
    """
    for node, inside in context.code.loops():
        source = node.loop.source
        if isinstance(source, t.Nearby) and source.form == "near":
            effects, kinds = context.effects.of(inside), records_of(source.item)
            same_searches = {
                SearchEffect(kind, "near") for kind in kinds if isinstance(kind, Entity)
            }
            # A sent event may search too: in a test, it is handled before the next statement.
            if effects.lacks(Trait.SENDS) and same_searches.isdisjoint(effects.searches):
                context.shortcuts.read_in_place.add(source)


def skip_unused_keys(context: PassContext) -> None:
    """Find the calls and the loops over lists that use no randomness, and so need no RNG key."""
    effects, keyless = context.effects, context.shortcuts.keyless
    for call in context.code.all(t.Call):
        if effects.of_routine(call.function).lacks(Trait.DRAWS):
            keyless.add(call)
    for node, inside in context.code.loops():
        # `lowest` and `highest` use randomness, but have an identity of their own for the items
        # that tie.
        draws = isinstance(node, t.Query) and node.op in ("pick", "sample")
        is_listed = isinstance(node.loop.source, t.Items)
        if is_listed and not draws and effects.of(inside).lacks(Trait.DRAWS):
            keyless.add(node.loop.source)


def trust_counts(context: PassContext) -> None:
    """Skip the check that an entity is alive for as long as its table has no dead rows."""
    context.shortcuts.trusts_counts = True
