"""Lays out the frames of recursive kernels, which lie in the array `stack`.

Such a kernel becomes a *step* function, which runs one frame until it returns or makes a recursive
call, and returns the position of the frame to run next. A loop calls one step after another, so the
machine's stack does not grow with the depth. `steps.py` writes both.

A frame is a header, the kernel's arguments, and the locals that must outlast a recursive call. When
the kernel returns, its results replace the arguments.
"""

import ast
from bisect import bisect_right
from collections.abc import Container
from typing import NamedTuple

from rulesim.engines.llvm.parsing import ParsedKernel

# The words of the header: the address of the step function; the call after which it continues, or 0
# at the start; and the positions of the caller's frame and of the latest callee's.
STEP, RESUME, CALLER, CALLEE = range(4)
HEADER_WORDS = 4
# What a step returns in place of a position: the outermost call has returned, or a call has failed.
DONE, FAILED = -1, -2


class FrameLayout(NamedTuple):
    """What a recursive kernel keeps in its frame."""

    # The parameters, and then the locals that may be needed after a recursive call.
    kept: list[str]
    # The loops that have a recursive call inside.
    loops: list[ast.For | ast.While]


def frame_layout(kernel: ParsedKernel, cycle: Container[str]) -> FrameLayout:
    """Return the layout of a kernel's frame, given the names of the kernels in its cycle.

    A local is kept if it is named both before and after a recursive call. In a loop with such a
    call, that is any local that an earlier turn or the code before the loop may have set.
    """
    nodes = list(ast.walk(kernel.tree))
    first, last, assigned = dict[str, int](), dict[str, int](), set[str]()
    calls = []
    for node in nodes:
        if isinstance(node, ast.Name):
            first[node.id] = min(first.get(node.id, node.lineno), node.lineno)
            last[node.id] = max(last.get(node.id, 0), node.lineno)
            if isinstance(node.ctx, ast.Store):
                assigned.add(node.id)
            elif node.id in cycle:
                calls.append(node.lineno)
    calls.sort()

    def has_any(lines: list[int], after: int, through: int) -> bool:
        return bisect_right(lines, after) < bisect_right(lines, through)

    loops = [
        node
        for node in nodes
        if isinstance(node, ast.For | ast.While)
        and has_any(calls, node.lineno, node.end_lineno or 0)
    ]
    heads = sorted(loop.lineno for loop in loops)
    looped = {line for loop in loops for line in range(loop.lineno, (loop.end_lineno or 0) + 1)}

    def is_kept(name: str) -> bool:
        # A call reads its arguments before it leaves, and sets its results after it comes back.
        return (
            has_any(calls, first[name], last[name] - 1)
            or has_any(heads, first[name], last[name])
            or (name not in kernel.registers and first[name] in looped)
        )

    parameters = [each.arg for each in kernel.tree.args.args]
    return FrameLayout([*parameters, *filter(is_kept, sorted(assigned - {*parameters}))], loops)
