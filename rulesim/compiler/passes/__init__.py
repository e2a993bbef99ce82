"""The optimisation passes, and the order in which they run.

Each pass reads the typed tree, and records what it has proved in `Shortcuts`, where the lowering
looks it up. Any of them can be left out with `RULESIM_SKIP`. No pass may change a run's result,
with one exception: optimised code may count fewer loop turns against their limit.
"""

from rulesim.compiler.options import Options
from rulesim.compiler.passes import (
    agendas,
    fusion,
    idling,
    indexes,
    lists,
    loops,
    memos,
    ordering,
    players,
    rules,
    separate,
    stencils,
    values,
)
from rulesim.compiler.passes.context import PassContext
from rulesim.compiler.shortcuts import Shortcuts
from rulesim.diagnostics import Code, InputError, unknown
from rulesim.language.ir.model import CheckedModel

PASSES = [
    # These come first, so that the checks and loops that they remove count as no effect later.
    values.fold_constants,
    values.drop_needless_checks,
    values.compare_squares,
    loops.use_live_counts,
    lists.index_lists_directly,
    lists.keep_literals_off_the_heap,
    # Which indexes there are decides what is counted by them, copied and prefetched.
    indexes.index_searches,
    indexes.count_from_marks,
    indexes.index_keys,
    indexes.index_links,
    indexes.cache_paths,
    lists.index_long_lists,
    ordering.index_by_order,
    lists.change_lists_in_place,
    lists.cache_const_lists,
    loops.unroll_eight_cells,
    loops.step_between_cells,
    loops.bound_paths,
    fusion.fuse_sums,
    loops.skip_sorts,
    loops.read_results_in_place,
    loops.skip_unused_keys,
    loops.trust_counts,
    rules.narrow_footprints,
    # A memo in a simultaneous rule reads the copies of columns that the rule's footprint asks for.
    memos.memoize_queries,
    # A rule over cells that has an agenda needs no stencil.
    agendas.keep_agendas,
    idling.skip_idle_ticks,
    stencils.make_stencils,
    rules.filter_before_shuffling,
    rules.split_over_threads,
    rules.prefetch,
    rules.draw_ahead,
    lists.free_temporary_lists,
    rules.compact,
    players.skip_checkpoints,
    separate.compile_separately,
]
NAMES = [each.__name__ for each in PASSES]


def run_passes(model: CheckedModel, options: Options) -> PassContext:
    """Run every pass that the options do not skip, and return the context with their results."""
    for name in sorted(options.skipped - {"all", *NAMES}):
        message = f"`RULESIM_SKIP`: there is no pass named `{name}`"
        raise InputError(unknown(Code.USAGE, message, name, None, NAMES, "the passes are"))
    context = PassContext(model, options, Shortcuts())
    for each in PASSES:
        if options.skipped.isdisjoint({"all", each.__name__}):
            each(context)
    return context
