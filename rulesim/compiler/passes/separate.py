"""The pass that chooses which functions and hooks of a large model are compiled on their own.

A function is otherwise copied into the kernel of each rule that calls it, where it can be inlined.
But LLVM's time grows faster than a kernel's size, and an edit to one function compiles the whole
kernel again.
"""

from collections import defaultdict
from functools import cache

from rulesim.compiler.passes.context import PassContext
from rulesim.language.ir import nodes as t
from rulesim.language.syntax.nodes import Node, children, walk

# The most nodes of the typed tree that go into one kernel, and the fewest that get their own.
MOST_TOGETHER, LEAST_ALONE = 1200, 12


def compile_separately(context: PassContext) -> None:
    """Find the functions and hooks that would be part of too large a kernel.

    Such a kernel is that of a rule or a setup, or that which runs all the hooks of an event.
    """
    model = context.model
    if len(context.code.nodes) <= MOST_TOGETHER:
        return
    steps, nodes_of = [*model.rules, *model.setups], cache(_nodes)
    kernels: dict[object, list[t.Routine]] = defaultdict(list, {each: [each] for each in steps})
    for hook in model.hooks:
        kernels[hook.event].append(hook)
    for routines in kernels.values():
        for routine in routines:
            called = {node.function: None for node in nodes_of(routine) if isinstance(node, t.Call)}
            routines += [each for each in called if each not in routines]
        if sum(len(nodes_of(each)) for each in routines) > MOST_TOGETHER:
            large = {each for each in routines if len(nodes_of(each)) >= LEAST_ALONE}
            context.shortcuts.separate |= large.difference(steps)


def _nodes(routine: t.Routine) -> list[Node]:
    return [node for part in children(routine) for node in walk(part)]
