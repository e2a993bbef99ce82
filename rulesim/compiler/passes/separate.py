"""The pass that has the functions and hooks of a large model compiled on their own.

A function is otherwise copied into the kernel of each rule that calls it, where it can be inlined.
But LLVM's time grows faster than a kernel's size, and an edit to one function compiles the whole
kernel again.
"""

from collections import defaultdict

from rulesim.compiler.analysis.code import reached_from
from rulesim.compiler.passes.context import PassContext
from rulesim.language.ir import nodes as t
from rulesim.language.syntax.nodes import children, walk

# The most nodes of the typed tree that go into one kernel, and the fewest that get their own.
MOST_TOGETHER, LEAST_ALONE = 1200, 12


def compile_separately(context: PassContext) -> None:
    """Find the functions and hooks that would be part of too large a kernel.

    Such a kernel is that of a rule or a setup, or that which runs all the hooks of an event.
    """
    model = context.model
    hooks_by_event = defaultdict(list)
    for hook in model.hooks:
        hooks_by_event[hook.event].append(hook)
    alone = ([each] for each in (*model.rules, *model.setups))
    for roots in (*alone, *hooks_by_event.values()):
        calls = (node for root in roots for node in reached_from(root) if isinstance(node, t.Call))
        sizes = {each: _size(each) for each in {*roots, *(call.function for call in calls)}}
        if sum(sizes.values()) > MOST_TOGETHER:
            context.shortcuts.separate.update(r for r, size in sizes.items() if size >= LEAST_ALONE)


def _size(routine: t.Routine) -> int:
    return sum(1 for part in children(routine) for _ in walk(part))
