"""Lowers the calls of recursive functions.

A *cycle* is a group of functions that can all reach each other by calls, and a *recursive call*
goes from a function to one of its own cycle. Each kernel of a cycle takes its *depth*: how many
calls of the cycle are in progress, including its own. The depth is not stored in the world, so a
fault leaves nothing to undo. The engines keep these calls off the machine's stack: see
`Kernel.cycle`.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from rulesim.compiler.analysis.work import RECURSIVE_CALL
from rulesim.compiler.lower.builder import KernelBuilder
from rulesim.compiler.lower.loops.items import deferred_writes_hint
from rulesim.compiler.lower.values import scalar
from rulesim.diagnostics import InputError
from rulesim.kernel.library import stable_hash
from rulesim.language.ir import nodes as t
from rulesim.language.ir.types import INT

# The most calls of one cycle's functions that may be in progress at once.
MAX_DEPTH = 1000

_Write = Callable[[KernelBuilder], None]


def depth_argument(builder: KernelBuilder, call: t.Call) -> str:
    """Return the depth that a call gives its function. For a recursive call, emit its checks."""
    if not call.is_recursive:
        return "1"
    help = "make sure that it ends; if it does, replace it with a loop over a list of pending work"
    builder.guard(
        f"depth < {MAX_DEPTH}",
        call.span,
        f"this recursion goes more than {MAX_DEPTH:,} calls deep",
        help=". ".join(filter(None, [help, deferred_writes_hint(builder)])),
        what="limit",
    )
    builder.emit("poll()", "world.fuel -= 1")
    builder.guard_limit(
        "world.fuel >= 0",
        call.span,
        lambda most: (
            "this recursion exceeded the limit on loops: one turn of one entity may loop at most "
            f"{int(most):,} times, and each recursive call counts as one"
        ),
        scalar(INT, "world.max_loop_turns"),
        limit="loop_turns",
        advice="store the results that it computes repeatedly",
    )
    builder.count_work(RECURSIVE_CALL + builder.unit.work.of_function(call.function))
    return "depth + 1"


def kernel_in_cycle(
    builder: KernelBuilder, call: t.Call, identity: Sequence[object], write: _Write
) -> str:
    """Return the name of a recursive function's kernel, as `KernelBuilder.helper` does.

    A recursive call only queues its kernel, and the call that enters the cycle writes the whole
    queue. So the compiler's own calls do not nest deeper in a longer cycle.
    """
    queues, kernels = builder.unit.queued_kernels, builder.layout.library.kernels
    leader = call.function.cycle[0]
    queue = queues.setdefault(leader, {})

    def enqueue(inner: KernelBuilder) -> None:
        queue.setdefault(inner.name, lambda: write(inner))

    name = builder.helper("fn", identity, call.function, enqueue)
    if call.is_recursive:
        return name
    cycle, written = stable_hash(leader.title), 0
    try:
        while batch := list(queue)[written:]:
            for each in batch:
                queue[each]()
                kernels[each] = replace(kernels[each], cycle=cycle)
            written += len(batch)
    except InputError:
        # Another test may be lowered later, and must not find a kernel whose callees are missing.
        for each in queue:
            kernels.pop(each, None)
        raise
    finally:
        del queues[leader]
    return name
